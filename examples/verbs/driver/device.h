/* The upper half of the driver: the objects of libibverbs. Each wraps the struct that programs see, and is known to a
 * table by its handle, as it would be to the kernel. Unless a call's manual says otherwise, it fails with an errno as
 * its result, or with null. */
#ifndef EXAMPLES_VERBS_DEVICE_H
#define EXAMPLES_VERBS_DEVICE_H

#include <infiniband/verbs.h>
#include <stdlib.h>

#include "events.h"
#include "port.h"

#define DEVICE_NAME "twill0"
#define DEVICE_FILE "uverbs_twill0"

enum {
    MAX_OF_A_KIND = 1 << 16,
    MAX_DEVICE_MEMORY_BYTES = 1 << 18,
    MAX_WORK_REQUESTS = 32768,
    MAX_CQ_ENTRIES = TWILL_QP_MAX_CAPACITY / 2,
    MAX_INLINE_BYTES = TWILL_QP_INLINE_BYTES(TWILL_QP_MAX_SGES),
    MAX_OPEN_READS = 16
};

#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

struct context {
    struct event_queue events;
    struct verbs_context verbs;
};

struct channel {
    struct ibv_comp_channel verbs;
    struct event_queue events;
};

struct cq {
    union {
        struct ibv_cq verbs;
        struct ibv_cq_ex extended;
    };
    struct twill_nic_cq nic;
    void *memory;
    uint32_t capacity, events_taken;
    bool overran;
    struct ibv_wc current; /* of ibv_start_poll() */
};

struct srq {
    struct ibv_srq verbs;
    struct twill_qp_srq queue;
    struct ibv_srq_attr attributes;
    uint32_t events_taken;
    uint64_t memory[];
};

struct ah {
    struct ibv_ah verbs;
    struct twill_packet_route route;
};

struct qp {
    union {
        struct ibv_qp verbs;
        struct ibv_qp_ex extended;
    };
    struct pair pair;
    struct ibv_qp_attr attributes; /* as the program set them */
    bool signals_all;
    uint32_t events_taken;
    struct twill_packet_route *routes; /* UD: copies for the posted sends, since an address handle may go first */
    uint32_t next_route;
    struct batch *batch; /* of the ibv_wr_* calls */
    uint64_t memory[];
};

static inline struct context *context_of(struct ibv_context *verbs)
{
    return CONTAINER_OF(verbs, struct context, verbs.context);
}

/* For `return fail(explain(...))`. */
static inline void *fail(int error)
{
    errno = error;
    return NULL;
}

static inline uint32_t power_of_two_from(uint32_t count)
{
    return count <= 1 ? 1 : 2u << (31 - __builtin_clz(count - 1));
}

/* -- objects.c -- */

/* In the order in which they can be destroyed. */
enum kind {
    KIND_QP = 1,
    KIND_MW,
    KIND_MR,
    KIND_DM,
    KIND_AH,
    KIND_SRQ,
    KIND_CQ,
    KIND_PD
};

/* Zeroed memory with a handle, or null. It keeps `pd`, which may be null, from being freed. */
void *object_new(enum kind kind, size_t bytes, struct ibv_context *context, struct ibv_pd *pd, uint32_t *handle);
/* Takes it from the table; the memory is the caller's to free. */
void object_forget(uint32_t handle);
/* 0, or ENOENT for what is no live object of that kind and of the context that it names. */
int object_check(enum kind kind, const void *object, uint32_t handle);
/* The same, or EBUSY while it has users. */
int object_check_unused(enum kind kind, const void *object, uint32_t handle);
void object_count_user(uint32_t handle, int change);
void object_move(uint32_t handle, struct ibv_pd *pd);
/* The next of this kind and context from `*handle` on, or null. */
void *object_next(enum kind kind, const struct ibv_context *context, uint32_t *handle);

/* Call it without the lock: an object may go only when the program has acknowledged each event that it took. */
void await_acknowledgement(const uint32_t *completed, uint32_t taken);

/* -- What programs call through the tables in a context -- */

struct ibv_mw *mw_alloc(struct ibv_pd *pd, enum ibv_mw_type type);
int mw_dealloc(struct ibv_mw *mw);
int mw_bind(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);

struct ibv_dm *dm_alloc(struct ibv_context *context, struct ibv_alloc_dm_attr *wish);
int dm_free(struct ibv_dm *verbs);
struct ibv_mr *dm_register(struct ibv_pd *pd, struct ibv_dm *verbs, uint64_t offset, size_t bytes, unsigned access);

struct ibv_cq_ex *cq_create(struct ibv_context *context, struct ibv_cq_init_attr_ex *attributes);
int cq_poll(struct ibv_cq *verbs, int count, struct ibv_wc *out);
int cq_arm(struct ibv_cq *verbs, int solicited_only);

struct ibv_qp *qp_create(struct ibv_context *context, struct ibv_qp_init_attr_ex *wish);
int post_sends(struct ibv_qp *verbs, struct ibv_send_wr *request, struct ibv_send_wr **bad);
int post_receives(struct ibv_qp *verbs, struct ibv_recv_wr *request, struct ibv_recv_wr **bad);
int post_shared_receives(struct ibv_srq *verbs, struct ibv_recv_wr *request, struct ibv_recv_wr **bad);

/* -- Between the files -- */

/* qp.h reserves a place for each request, even an unsignalled one, so a queue grows instead of overflowing. */
void cq_make_room(struct ibv_cq *verbs);
/* The region lies in that device memory, which cannot go before it. */
void mr_depend_on(struct ibv_mr *mr, const struct ibv_dm *dm);
/* Gives the queue pair the ibv_wr_* calls. Returns 0 or an errno. */
int batch_open(struct qp *qp, uint64_t operations);

/* With the lock, these take an object out of use. Waiting for acknowledgements and freeing it are left to the caller.
 */
void qp_retire(struct qp *qp);
void mw_retire(struct ibv_mw *mw);
void mr_retire(struct ibv_mr *mr);
void dm_retire(struct ibv_dm *verbs);
void cq_retire(struct cq *cq);
void srq_retire(struct srq *srq);
void withdraw_events(struct event_queue *queue, const void *subject);

#endif
