/* Protection domains, memory regions and memory windows, over mr.h. A domain's number is its handle. */
#include <sys/mman.h>

#include "device.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

struct mr {
    struct ibv_mr verbs;
    struct twill_mr_region region; /* with its key: a program may overwrite those in `verbs` */
    const struct ibv_dm *dm;       /* that it lies in, or null */
};

struct mw {
    struct ibv_mw verbs;
    uint32_t key;
};

EXPORTED struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    LOCKED;
    uint32_t handle;
    struct ibv_pd *pd = object_new(KIND_PD, sizeof *pd, context, NULL, &handle);
    if (pd)
        *pd = (struct ibv_pd){context, handle};
    return pd;
}

EXPORTED int ibv_dealloc_pd(struct ibv_pd *pd)
{
    LOCKED;
    if (object_check_unused(KIND_PD, pd, pd->handle))
        return errno;
    object_forget(pd->handle);
    free(pd);
    return 0;
}

/* -- Regions -- */

/* Where an adapter would pin the pages, this faults them in, and so finds those that are missing or read-only. A kernel
 * before 5.14 can tell only the first. */
static int check_pages(void *start, size_t bytes, bool writes)
{
    uintptr_t offset = (uintptr_t)start % (uintptr_t)getpagesize();
    char *page = (char *)((uintptr_t)start - offset);
    int advice = writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    if (bytes > UINTPTR_MAX - (uintptr_t)start)
        return explain(EINVAL, "ibv_reg_mr: %zu bytes from %p run past the end of memory", bytes, start);
    if (bytes > 0 && (msync(page, offset + bytes, MS_ASYNC) ||
                      (madvise(page, 0, advice) == 0 && madvise(page, offset + bytes, advice))))
        return explain(EFAULT, "ibv_reg_mr: the %zu bytes at %p are not all mapped and %s", bytes, start,
                       writes ? "writable" : "readable");
    return 0;
}

static int translate_rights(uint32_t *rights, unsigned access)
{
    const unsigned same =
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    const unsigned others = IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;
    *rights = (access & same) | (access & IBV_ACCESS_MW_BIND ? TWILL_MR_BIND : 0);
    if (access & IBV_ACCESS_ON_DEMAND)
        return explain(EOPNOTSUPP, "ibv_reg_mr: " DEVICE_NAME " has no on-demand paging");
    if (access & ~(same | others))
        return explain(EINVAL, "ibv_reg_mr: the access flags %#x are unknown", access & ~(same | others));
    if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) && !(access & IBV_ACCESS_LOCAL_WRITE))
        return explain(EINVAL, "ibv_reg_mr: remote writes and atomics need IBV_ACCESS_LOCAL_WRITE too");
    return 0;
}

static int enter(struct mr *mr, struct ibv_pd *pd, struct twill_mr_region region)
{
    struct twill_mr_keys keys;
    region.pd = pd->handle;
    enum twill_mr_error error = twill_mr_register(&port.regions, &keys, region);
    if (error)
        return explain(error == TWILL_MR_ERR_FULL ? ENOMEM : EINVAL, "ibv_reg_mr: %s", twill_mr_strerror(error));
    mr->region = region;
    mr->region.key = keys.lkey;
    mr->verbs = (struct ibv_mr){pd->context, pd,       (void *)(uintptr_t)region.place, region.bytes, mr->verbs.handle,
                                keys.lkey,   keys.lkey};
    return 0;
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
    struct twill_mr_region region = twill_mr_region_of(addr, length, 0, 0);
    region.address = access & IBV_ACCESS_ZERO_BASED ? 0 : iova;
    if (translate_rights(&region.access, access) || check_pages(addr, length, access & IBV_ACCESS_LOCAL_WRITE))
        return NULL;
    LOCKED;
    uint32_t handle;
    struct mr *mr = object_new(KIND_MR, sizeof *mr, pd->context, pd, &handle);
    if (!mr)
        return NULL;
    mr->verbs.handle = handle;
    if (enter(mr, pd, region)) {
        object_forget(handle);
        free(mr);
        return NULL;
    }
    return &mr->verbs;
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, iova, (unsigned)access);
}

EXPORTED struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

static int take_out(struct mr *mr)
{
    if (object_check(KIND_MR, mr, mr->verbs.handle))
        return ENOENT;
    if (twill_mr_deregister(&port.regions, mr->region.key))
        return explain(EBUSY, "the region with key %#x cannot go while a window is bound to it", mr->region.key);
    return 0;
}

/* The region keeps its key, since its slot is free for the moment. */
EXPORTED int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length, int access)
{
    bool moves = flags & IBV_REREG_MR_CHANGE_TRANSLATION, new_rights = flags & IBV_REREG_MR_CHANGE_ACCESS;
    if (flags & ~IBV_REREG_MR_FLAGS_SUPPORTED || (moves && (!addr || !length || ((struct mr *)mr)->dm)) ||
        (access && !new_rights)) {
        explain(EINVAL, "ibv_rereg_mr: the flags %#x do not fit the other arguments", (unsigned)flags);
        return IBV_REREG_MR_ERR_INPUT;
    }
    LOCKED;
    if (!(flags & IBV_REREG_MR_CHANGE_PD))
        pd = mr->pd;
    if (object_check(KIND_MR, mr, mr->handle) || object_check(KIND_PD, pd, pd ? pd->handle : UINT32_MAX))
        return IBV_REREG_MR_ERR_CMD;
    struct twill_mr_region region = ((struct mr *)mr)->region;
    if (moves) {
        region.address = region.place = (uintptr_t)addr;
        region.bytes = length;
    }
    if ((new_rights && translate_rights(&region.access, (unsigned)access)) ||
        check_pages((void *)(uintptr_t)region.place, region.bytes, region.access & TWILL_MR_LOCAL_WRITE) ||
        take_out((struct mr *)mr) || enter((struct mr *)mr, pd, region))
        return IBV_REREG_MR_ERR_CMD;
    object_move(mr->handle, pd);
    return 0;
}

void mr_depend_on(struct ibv_mr *mr, const struct ibv_dm *dm)
{
    ((struct mr *)mr)->dm = dm;
    mr->addr = NULL;
    object_count_user(dm->handle, 1);
}

static int retire(struct mr *mr)
{
    if (take_out(mr))
        return errno;
    if (mr->dm)
        object_count_user(mr->dm->handle, -1);
    object_forget(mr->verbs.handle);
    return 0;
}

void mr_retire(struct ibv_mr *mr) { retire((struct mr *)mr); }

EXPORTED int ibv_dereg_mr(struct ibv_mr *mr)
{
    LOCKED;
    if (retire((struct mr *)mr))
        return errno;
    free(mr);
    return 0;
}

/* -- Windows. Binding one is a send request. -- */

struct ibv_mw *mw_alloc(struct ibv_pd *pd, enum ibv_mw_type type)
{
    LOCKED;
    uint32_t handle;
    struct mw *mw = object_new(KIND_MW, sizeof *mw, pd->context, pd, &handle);
    if (!mw)
        return NULL;
    enum twill_mr_error error =
        twill_mr_add_window(&port.regions, &mw->key, pd->handle, (enum twill_mr_window_type)type);
    if (error) {
        object_forget(handle);
        free(mw);
        return fail(
            explain(error == TWILL_MR_ERR_FULL ? ENOMEM : EINVAL, "ibv_alloc_mw: %s", twill_mr_strerror(error)));
    }
    mw->verbs = (struct ibv_mw){pd->context, pd, mw->key, handle, type};
    return &mw->verbs;
}

void mw_retire(struct ibv_mw *mw)
{
    twill_mr_deregister(&port.regions, ((struct mw *)mw)->key);
    object_forget(mw->handle);
}

int mw_dealloc(struct ibv_mw *mw)
{
    LOCKED;
    if (object_check(KIND_MW, mw, mw->handle))
        return ENOENT;
    mw_retire(mw);
    free(mw);
    return 0;
}

/* Nothing is pinned, so a fork needs no preparation. */
EXPORTED int ibv_fork_init(void) { return 0; }

EXPORTED enum ibv_fork_status ibv_is_fork_initialized(void) { return IBV_FORK_UNNEEDED; }
