/* Device memory (ibv_alloc_dm): bytes that a program reaches only by copying, in words of four, or through a region. */
#include "device.h"

struct dm {
    struct ibv_dm verbs;
    size_t bytes;
    _Alignas(uint64_t) uint8_t data[];
};

static size_t allocated_bytes;

static int check_range(const char *call, const struct dm *dm, uint64_t offset, size_t bytes, size_t unit)
{
    if (offset > dm->bytes || bytes > dm->bytes - offset)
        return explain(EFAULT, "%s: %zu bytes from offset %llu do not fit the %zu of the device memory", call, bytes,
                       (unsigned long long)offset, dm->bytes);
    if (offset % unit || bytes % unit)
        return explain(EINVAL, "%s: the offset and the length must be multiples of %zu", call, unit);
    return 0;
}

static int copy_in(struct ibv_dm *verbs, uint64_t offset, const void *from, size_t bytes)
{
    LOCKED;
    struct dm *dm = (struct dm *)verbs;
    if (check_range("ibv_memcpy_to_dm", dm, offset, bytes, 4))
        return errno;
    memcpy(dm->data + offset, from, bytes);
    return 0;
}

static int copy_out(void *to, struct ibv_dm *verbs, uint64_t offset, size_t bytes)
{
    LOCKED;
    const struct dm *dm = (struct dm *)verbs;
    if (check_range("ibv_memcpy_from_dm", dm, offset, bytes, 4))
        return errno;
    memcpy(to, dm->data + offset, bytes);
    return 0;
}

/* No address of it is ever seen, so any alignment that is asked for holds. */
struct ibv_dm *dm_alloc(struct ibv_context *context, struct ibv_alloc_dm_attr *wish)
{
    LOCKED;
    if (wish->comp_mask || wish->length == 0)
        return fail(explain(EINVAL, "ibv_alloc_dm: comp_mask must be 0, and the length must not"));
    if (wish->length > MAX_DEVICE_MEMORY_BYTES - allocated_bytes)
        return fail(explain(ENOMEM, "ibv_alloc_dm: %zu bytes are asked for, and %zu are free", wish->length,
                            MAX_DEVICE_MEMORY_BYTES - allocated_bytes));
    uint32_t handle;
    struct dm *dm = object_new(KIND_DM, sizeof *dm + wish->length, context, NULL, &handle);
    if (!dm)
        return NULL;
    dm->verbs = (struct ibv_dm){context, copy_in, copy_out, IBV_DM_MASK_HANDLE, handle};
    dm->bytes = wish->length;
    allocated_bytes += dm->bytes;
    return &dm->verbs;
}

struct ibv_mr *dm_register(struct ibv_pd *pd, struct ibv_dm *verbs, uint64_t offset, size_t bytes, unsigned access)
{
    LOCKED;
    struct dm *dm = (struct dm *)verbs;
    if (object_check(KIND_DM, dm, verbs->handle) || check_range("ibv_reg_dm_mr", dm, offset, bytes, 1))
        return fail(EINVAL);
    if (!(access & IBV_ACCESS_ZERO_BASED) || pd->context != verbs->context)
        return fail(explain(EINVAL, "ibv_reg_dm_mr: it needs IBV_ACCESS_ZERO_BASED, and a domain of the same context"));
    struct ibv_mr *mr = ibv_reg_mr_iova2(pd, dm->data + offset, bytes, 0, access);
    if (mr)
        mr_depend_on(mr, verbs);
    return mr;
}

void dm_retire(struct ibv_dm *verbs)
{
    allocated_bytes -= ((struct dm *)verbs)->bytes;
    object_forget(verbs->handle);
}

int dm_free(struct ibv_dm *verbs)
{
    LOCKED;
    if (object_check_unused(KIND_DM, verbs, verbs->handle))
        return errno;
    dm_retire(verbs);
    free(verbs);
    return 0;
}
