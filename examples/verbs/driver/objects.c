/* The table of handles. It catches an object that is forged, destroyed twice, or destroyed while in use. */
#include "device.h"

#define NONE UINT32_MAX

static const char *const kind_names[] = {
    [KIND_QP] = "queue pair",        [KIND_MW] = "memory window",         [KIND_MR] = "memory region",
    [KIND_AH] = "address handle",    [KIND_SRQ] = "shared receive queue", [KIND_CQ] = "completion queue",
    [KIND_PD] = "protection domain", [KIND_DM] = "piece of device memory"};

static struct entry {
    void *object; /* null while free */
    struct ibv_context *context;
    enum kind kind;
    uint32_t users, pd, next_free;
} * table;
static uint32_t entry_count, capacity, first_free = NONE, counts[KIND_PD + 1];

static bool grow(void)
{
    uint32_t wanted = capacity ? 2 * capacity : 256;
    struct entry *larger = realloc(table, wanted * sizeof *table);
    if (larger) {
        table = larger;
        capacity = wanted;
    }
    return larger;
}

void *object_new(enum kind kind, size_t bytes, struct ibv_context *context, struct ibv_pd *pd, uint32_t *handle)
{
    if (pd && object_check(KIND_PD, pd, pd->handle))
        return fail(ENOENT);
    if (pd && pd->context != context)
        return fail(explain(EINVAL, "the protection domain belongs to another context"));
    if (counts[kind] == MAX_OF_A_KIND)
        return fail(explain(ENOMEM, "no further %s can be made: the process has %d", kind_names[kind], MAX_OF_A_KIND));
    void *object = first_free != NONE || entry_count < capacity || grow() ? calloc(1, bytes) : NULL;
    if (!object)
        return fail(explain(ENOMEM, "there is no memory for another %s", kind_names[kind]));
    *handle = first_free != NONE ? first_free : entry_count++;
    if (first_free != NONE)
        first_free = table[first_free].next_free;
    table[*handle] = (struct entry){.object = object, .context = context, .kind = kind, .pd = NONE};
    object_move(*handle, pd);
    counts[kind]++;
    return object;
}

void object_move(uint32_t handle, struct ibv_pd *pd)
{
    if (table[handle].pd != NONE)
        object_count_user(table[handle].pd, -1);
    table[handle].pd = pd ? pd->handle : NONE;
    if (pd)
        object_count_user(pd->handle, 1);
}

void object_forget(uint32_t handle)
{
    object_move(handle, NULL);
    counts[table[handle].kind]--;
    table[handle] = (struct entry){.next_free = first_free};
    first_free = handle;
}

/* Each struct of verbs starts with its context. */
int object_check(enum kind kind, const void *object, uint32_t handle)
{
    if (handle < entry_count && table[handle].object == object && table[handle].kind == kind &&
        table[handle].context == *(struct ibv_context *const *)object)
        return 0;
    return explain(ENOENT, "%p, with handle %u, is no %s of its context", object, handle, kind_names[kind]);
}

int object_check_unused(enum kind kind, const void *object, uint32_t handle)
{
    if (object_check(kind, object, handle))
        return ENOENT;
    uint32_t users = table[handle].users;
    return users ? explain(EBUSY, "the %s cannot go while it has users, and it has %u", kind_names[kind], users) : 0;
}

void object_count_user(uint32_t handle, int change) { table[handle].users += (uint32_t)change; }

void *object_next(enum kind kind, const struct ibv_context *context, uint32_t *handle)
{
    for (; *handle < entry_count; ++*handle)
        if (table[*handle].kind == kind && table[*handle].context == context)
            return table[(*handle)++].object;
    return NULL;
}

void await_acknowledgement(const uint32_t *completed, uint32_t taken)
{
    for (int waited_ms = 0; (int32_t)(taken - __atomic_load_n(completed, __ATOMIC_ACQUIRE)) > 0; waited_ms++) {
        if (waited_ms == 1000)
            explain(0, "a destroy call waits for ibv_ack_cq_events, ibv_ack_async_event or rdma_ack_cm_event");
        usleep(1000);
    }
}
