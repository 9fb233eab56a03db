/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/qp_work.h 0.2: work requests, completions, and the queues that queue pairs share. Part of qp.h.
 *
 * These are the work request (WR, WQE), work completion (WC, CQE), CQ and SRQ of verbs, and opcodes, flags and statuses
 * have its numbers. A completion queue cannot overflow: each request reserves its place when it is posted, signalled or
 * not, and a post that finds none is refused.
 *
 * Needs: mr.h. Threads: as qp.h. Knobs: TWILL_API.
 */
#ifndef TWILL_RDMA_QP_WORK_H
#define TWILL_RDMA_QP_WORK_H 200

#include "mr.h"
#if __SIZEOF_INT__ < 4
#error "twill: qp_work.h needs an int of 32 bits"
#endif
#if TWILL_RDMA_MR_H + 0 != 200 || (defined(TWILL_RDMA_QP_H) && TWILL_RDMA_QP_H + 0 != 200)
#error "twill: qp_work.h 0.2 is mixed with a file of another release"
#endif

#define TWILL_QP_MAX_SGES 16
#define TWILL_QP_MAX_CAPACITY 0x100000u /* of any one queue */
#define TWILL_QP_MAX_MESSAGE_BYTES 0x80000000u

/* The `_size` functions as constant expressions, for static memory. They check nothing. Multiples of 8. */
#define TWILL_QP_CQ_BYTES(capacity) ((size_t)(capacity) * sizeof(struct twill_qp_completion))
#define TWILL_QP_SRQ_BYTES(capacity, max_sges) \
    (((size_t)(capacity) * (sizeof(struct twill_qp_receive_) + TWILL_QP_INLINE_BYTES(max_sges)) + 7) / 8 * 8)

/* The most that a request with TWILL_QP_INLINE can carry: its data takes the place of its scatter list. */
#define TWILL_QP_INLINE_BYTES(max_sges) (((size_t)(max_sges) + ((max_sges) == 0)) * sizeof(struct twill_qp_sge))

enum twill_qp_error {
    TWILL_QP_OK = 0,
    TWILL_QP_ERR_CONFIG = 1,
    TWILL_QP_ERR_SIZE = 2,
    TWILL_QP_ERR_ALIGNMENT = 3,
    TWILL_QP_ERR_STATE = 4,
    TWILL_QP_ERR_ATTRIBUTE = 5,
    TWILL_QP_ERR_ROUTE = 6,
    TWILL_QP_ERR_OPERATION = 7,
    TWILL_QP_ERR_SGES = 8,
    TWILL_QP_ERR_LENGTH = 9,
    TWILL_QP_ERR_FULL = 10,
    TWILL_QP_ERR_CQ_FULL = 11,
    TWILL_QP_ERR_EXISTS = 12,
    TWILL_QP_ERR_NOT_FOUND = 13
};

/* One entry of a scatter list (ibv_sge). Its key is checked each time that its bytes move; an empty entry needs none.
 */
struct twill_qp_sge {
    uint64_t address;
    uint32_t bytes;
    uint32_t lkey;
};

enum twill_qp_opcode {
    TWILL_QP_WRITE = 0,           /* RC, UC */
    TWILL_QP_WRITE_IMMEDIATE = 1, /* RC, UC; uses up a receive */
    TWILL_QP_SEND = 2,
    TWILL_QP_SEND_IMMEDIATE = 3,
    TWILL_QP_READ = 4,             /* RC */
    TWILL_QP_COMPARE_SWAP = 5,     /* RC; the list takes the 8 original bytes, as a uint64_t of this host */
    TWILL_QP_FETCH_ADD = 6,        /* likewise */
    TWILL_QP_LOCAL_INVALIDATE = 7, /* RC, UC; waits for all earlier requests, and later ones wait for it */
    TWILL_QP_SEND_INVALIDATE = 9   /* RC */
};

enum twill_qp_send_flag {
    TWILL_QP_FENCE = 1,     /* start only when all earlier READs and atomics are complete */
    TWILL_QP_SIGNALLED = 2, /* give a completion on success too */
    TWILL_QP_SOLICITED = 4
};

/* One more, for a SEND or a WRITE: posting copies the data; the addresses are pointers and need no keys. It stands
 * outside the enum so that a `switch` which names every member stays complete. */
#define TWILL_QP_INLINE 8

struct twill_packet_route;

/* ibv_send_wr. Posting copies it and its list. The data, and a UD route, must stay as they are until it completes. */
struct twill_qp_send_request {
    uint64_t work_id; /* wr_id: comes back in the completion */
    enum twill_qp_opcode opcode;
    uint32_t flags; /* enum twill_qp_send_flag */
    const struct twill_qp_sge *sges;
    uint32_t sge_count;

    uint32_t rkey; /* WRITE, READ, atomics; or the key to invalidate */
    uint64_t remote_address;
    uint64_t swap_add, compare;
    uint32_t immediate; /* a number, in the host's byte order */

    uint32_t dest_qp;                       /* UD; TWILL_QP_MULTICAST for a group */
    uint32_t qkey;                          /* UD; if its top bit is set, the queue pair's own goes instead */
    const struct twill_packet_route *route; /* UD: the address handle */
};

/* ibv_recv_wr. On UD the first 40 bytes of the list take the packet's network header, and the payload follows. */
struct twill_qp_receive_request {
    uint64_t work_id;
    const struct twill_qp_sge *sges;
    uint32_t sge_count;
};

enum twill_qp_status {
    TWILL_QP_SUCCESS = 0,
    TWILL_QP_LOCAL_LENGTH_ERROR = 1,
    TWILL_QP_LOCAL_PROTECTION_ERROR = 4,
    TWILL_QP_FLUSHED = 5,
    TWILL_QP_BAD_RESPONSE = 7,
    TWILL_QP_LOCAL_ACCESS_ERROR = 8,
    TWILL_QP_REMOTE_INVALID_REQUEST = 9,
    TWILL_QP_REMOTE_ACCESS_ERROR = 10,
    TWILL_QP_REMOTE_OPERATION_ERROR = 11,
    TWILL_QP_RETRIES_EXCEEDED = 12,
    TWILL_QP_RNR_RETRIES_EXCEEDED = 13
};

enum twill_qp_completion_opcode {
    TWILL_QP_DONE_SEND = 0,
    TWILL_QP_DONE_WRITE = 1,
    TWILL_QP_DONE_READ = 2,
    TWILL_QP_DONE_COMPARE_SWAP = 3,
    TWILL_QP_DONE_FETCH_ADD = 4,
    TWILL_QP_DONE_LOCAL_INVALIDATE = 6,
    TWILL_QP_DONE_RECEIVE = 128,
    TWILL_QP_DONE_RECEIVE_WRITE = 129 /* a WRITE with immediate data has arrived */
};

/* Two more statuses and an opcode. They stand outside their enums so that a `switch` which names every member stays
 * complete. Only windows and the option `checks_late` bring them. */
#ifdef __cplusplus
#define TWILL_QP_LOCAL_OPERATION_ERROR (static_cast<twill_qp_status>(2))
#define TWILL_QP_BIND_ERROR (static_cast<twill_qp_status>(6))
#define TWILL_QP_DONE_BIND (static_cast<twill_qp_completion_opcode>(5))
#else
#define TWILL_QP_LOCAL_OPERATION_ERROR 2
#define TWILL_QP_BIND_ERROR 6
#define TWILL_QP_DONE_BIND 5
#endif

/* queue/cq.h has other values for its flags: convert them one by one. */
enum twill_qp_completion_flag {
    TWILL_QP_WITH_GRH = 1, /* UD: the first 40 bytes were written */
    TWILL_QP_WITH_IMMEDIATE = 2,
    TWILL_QP_WITH_INVALIDATE = 8,
    TWILL_QP_WITH_SOLICITED = 0x8000 /* verbs has no such flag */
};

/* ibv_wc. After an error only `work_id`, `status`, `opcode` and `qp_number` are set. */
struct twill_qp_completion {
    uint64_t work_id;
    enum twill_qp_status status;
    enum twill_qp_completion_opcode opcode;
    uint32_t qp_number;
    uint32_t bytes;
    uint32_t flags;        /* enum twill_qp_completion_flag */
    uint32_t immediate;    /* or the key that was invalidated */
    uint32_t source_qp;    /* UD */
    uint16_t source_lid;   /* UD on native InfiniBand */
    uint8_t service_level; /* likewise; on RoCE see the option `reports_framing` */
};

struct twill_qp_cq_config {
    uint32_t capacity; /* a power of two: requests not yet complete, and completions not yet polled */
};

/* A completion queue within one thread; queue/cq.h carries completions on to a driver. All fields are private. */
struct twill_qp_cq {
    struct twill_qp_completion *ring_;
    uint32_t mask_, head_, tail_;
    uint32_t unreserved_;
    uint8_t raised_; /* the kinds of completion that came since nic.h cleared this */
};

struct twill_qp_srq_config {
    uint32_t capacity;
    uint32_t max_sges; /* 0 means 1 */
    uint32_t pd;       /* of the keys in its requests */
};

/* A posted receive. Its scatter list follows it in memory. */
struct twill_qp_receive_ {
    uint64_t work_id;
    struct twill_qp_receive_ *next;
    uint32_t bytes, sge_count;
};

/* A shared receive queue. Its users finish their messages in any order, hence lists. All fields are private. */
struct twill_qp_srq {
    struct twill_qp_receive_ *oldest_, *newest_, *unused_;
    uint32_t posted_, limit_, max_sges_, pd_;
};

/* As everywhere in qp.h, `size` is 0 for a bad config, and `memory` is aligned as a uint64_t and outlives its user.
 * After a failed `init` a queue has no room, and refuses every post. */
TWILL_API size_t twill_qp_cq_size(struct twill_qp_cq_config config);
TWILL_API enum twill_qp_error twill_qp_cq_init(struct twill_qp_cq *cq, void *memory, size_t memory_bytes,
                                               struct twill_qp_cq_config config);

/* Takes up to `count` completions, oldest first, and returns how many. */
TWILL_API size_t twill_qp_cq_poll(struct twill_qp_cq *cq, struct twill_qp_completion *out, size_t count);

TWILL_API size_t twill_qp_srq_size(struct twill_qp_srq_config config);
TWILL_API enum twill_qp_error twill_qp_srq_init(struct twill_qp_srq *srq, void *memory, size_t memory_bytes,
                                                struct twill_qp_srq_config config);

/* The request completes on the receive completion queue of whichever queue pair takes it. While that is full, the
 * queue pair acts as if no receive were posted. Fails with ERR_SGES or ERR_FULL. */
TWILL_API enum twill_qp_error twill_qp_srq_post(struct twill_qp_srq *srq,
                                                const struct twill_qp_receive_request *request);

/* The receives that no queue pair has taken yet. */
TWILL_API uint32_t twill_qp_srq_count(const struct twill_qp_srq *srq);

/* srq_limit: the queue pair that next leaves fewer than `limit` receives gets TWILL_QP_EVENT_SRQ_LIMIT. That sets the
 * limit back to 0, which is none. */
TWILL_API void twill_qp_srq_arm(struct twill_qp_srq *srq, uint32_t limit);
TWILL_API uint32_t twill_qp_srq_limit(const struct twill_qp_srq *srq);

TWILL_API const char *twill_qp_strerror(enum twill_qp_error error);
TWILL_API const char *twill_qp_status_text(enum twill_qp_status status);

/* ---- Implementation ---- */

TWILL_PRIVATE bool twill_qp_is_ring_capacity_(uint32_t capacity)
{
    return capacity <= TWILL_QP_MAX_CAPACITY && (capacity & (capacity - 1)) == 0;
}

TWILL_PRIVATE enum twill_qp_error twill_qp_check_memory_(const void *memory, size_t memory_bytes, size_t needed_bytes)
{
    if (needed_bytes == 0)
        return TWILL_QP_ERR_CONFIG;
    if (!memory || memory_bytes < needed_bytes)
        return TWILL_QP_ERR_SIZE;
    return (uintptr_t)memory % __alignof__(struct twill_qp_sge) ? TWILL_QP_ERR_ALIGNMENT : TWILL_QP_OK;
}

TWILL_PRIVATE uint64_t twill_qp_list_bytes_(const struct twill_qp_sge *sges, uint32_t count)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes += sges[i].bytes;
    return bytes;
}

/* Field by field: the caller has just stored them so, and a wider load would wait for those stores to retire. */
TWILL_PRIVATE void twill_qp_copy_list_(struct twill_qp_sge *out, const struct twill_qp_sge *in, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        out[i].address = in[i].address;
        out[i].bytes = in[i].bytes;
        out[i].lkey = in[i].lkey;
    }
}

/* -- Completion queues -- */

enum {
    TWILL_QP_CQ_SOLICITED_ = 1, /* or failed */
    TWILL_QP_CQ_ANY_ = 2
};

TWILL_API size_t twill_qp_cq_size(struct twill_qp_cq_config config)
{
    return twill_qp_is_ring_capacity_(config.capacity) ? TWILL_QP_CQ_BYTES(config.capacity) : 0;
}

TWILL_API enum twill_qp_error twill_qp_cq_init(struct twill_qp_cq *cq, void *memory, size_t memory_bytes,
                                               struct twill_qp_cq_config config)
{
    enum twill_qp_error error = twill_qp_check_memory_(memory, memory_bytes, twill_qp_cq_size(config));
    cq->ring_ = error ? NULL : (struct twill_qp_completion *)memory;
    cq->mask_ = error ? 0 : config.capacity - 1;
    cq->head_ = cq->tail_ = ~0u; /* so that every run crosses the wrap */
    cq->unreserved_ = error ? 0 : config.capacity;
    cq->raised_ = 0;
    return error;
}

TWILL_API size_t twill_qp_cq_poll(struct twill_qp_cq *cq, struct twill_qp_completion *out, size_t count)
{
    size_t taken = 0;
    for (; taken < count && cq->head_ != cq->tail_; taken++)
        out[taken] = cq->ring_[cq->head_++ & cq->mask_];
    cq->unreserved_ += (uint32_t)taken;
    return taken;
}

/* Fills a place that was reserved before. */
TWILL_PRIVATE struct twill_qp_completion *twill_qp_cq_push_(struct twill_qp_cq *cq, uint32_t qp_number, uint64_t id,
                                                            enum twill_qp_completion_opcode opcode,
                                                            enum twill_qp_status status)
{
    struct twill_qp_completion *completion = &cq->ring_[cq->tail_++ & cq->mask_];
    cq->raised_ |= status ? TWILL_QP_CQ_ANY_ | TWILL_QP_CQ_SOLICITED_ : TWILL_QP_CQ_ANY_;
    completion->work_id = id;
    completion->status = status;
    completion->opcode = opcode;
    completion->qp_number = qp_number;
    completion->bytes = completion->flags = completion->immediate = completion->source_qp = 0;
    completion->source_lid = completion->service_level = 0;
    return completion;
}

/* Removes one queue pair's completions, and keeps the order of the rest. */
TWILL_PRIVATE void twill_qp_cq_purge_(struct twill_qp_cq *cq, uint32_t qp_number)
{
    uint32_t kept = cq->head_;
    for (uint32_t index = cq->head_; index != cq->tail_; index++)
        if (cq->ring_[index & cq->mask_].qp_number != qp_number)
            cq->ring_[kept++ & cq->mask_] = cq->ring_[index & cq->mask_];
    cq->unreserved_ += cq->tail_ - kept;
    cq->tail_ = kept;
}

/* -- Receive queues -- */

TWILL_PRIVATE struct twill_qp_sge *twill_qp_receive_list_(struct twill_qp_receive_ *receive)
{
    return (struct twill_qp_sge *)(void *)(receive + 1);
}

TWILL_PRIVATE size_t twill_qp_receive_stride_(uint32_t max_sges)
{
    return sizeof(struct twill_qp_receive_) + TWILL_QP_INLINE_BYTES(max_sges);
}

TWILL_API size_t twill_qp_srq_size(struct twill_qp_srq_config config)
{
    if (config.capacity > TWILL_QP_MAX_CAPACITY || config.max_sges > TWILL_QP_MAX_SGES)
        return 0;
    return TWILL_QP_SRQ_BYTES(config.capacity, config.max_sges);
}

TWILL_PRIVATE void twill_qp_srq_release_(struct twill_qp_srq *srq, struct twill_qp_receive_ *receive)
{
    receive->next = srq->unused_;
    srq->unused_ = receive;
}

TWILL_PRIVATE void twill_qp_srq_lay_out_(struct twill_qp_srq *srq, void *memory, struct twill_qp_srq_config config)
{
    srq->oldest_ = srq->newest_ = srq->unused_ = NULL;
    srq->posted_ = srq->limit_ = 0;
    srq->max_sges_ = config.max_sges ? config.max_sges : 1;
    srq->pd_ = config.pd;
    for (uint32_t i = config.capacity; i-- > 0;) {
        void *entry = (uint8_t *)memory + i * twill_qp_receive_stride_(config.max_sges);
        twill_qp_srq_release_(srq, (struct twill_qp_receive_ *)entry);
    }
}

TWILL_API enum twill_qp_error twill_qp_srq_init(struct twill_qp_srq *srq, void *memory, size_t memory_bytes,
                                                struct twill_qp_srq_config config)
{
    enum twill_qp_error error = twill_qp_check_memory_(memory, memory_bytes, twill_qp_srq_size(config));
    if (error)
        config.capacity = 0;
    twill_qp_srq_lay_out_(srq, memory, config);
    return error;
}

TWILL_API enum twill_qp_error twill_qp_srq_post(struct twill_qp_srq *srq,
                                                const struct twill_qp_receive_request *request)
{
    struct twill_qp_receive_ *receive = srq->unused_;
    if (request->sge_count > srq->max_sges_)
        return TWILL_QP_ERR_SGES;
    if (!receive)
        return TWILL_QP_ERR_FULL;
    srq->unused_ = receive->next;

    uint64_t bytes = twill_qp_list_bytes_(request->sges, request->sge_count);
    receive->work_id = request->work_id;
    receive->next = NULL;
    receive->bytes = bytes < TWILL_QP_MAX_MESSAGE_BYTES ? (uint32_t)bytes : TWILL_QP_MAX_MESSAGE_BYTES;
    receive->sge_count = request->sge_count;
    twill_qp_copy_list_(twill_qp_receive_list_(receive), request->sges, request->sge_count);
    if (srq->posted_++ == 0)
        srq->oldest_ = receive;
    else
        srq->newest_->next = receive;
    srq->newest_ = receive;
    return TWILL_QP_OK;
}

TWILL_API uint32_t twill_qp_srq_count(const struct twill_qp_srq *srq) { return srq->posted_; }

TWILL_API void twill_qp_srq_arm(struct twill_qp_srq *srq, uint32_t limit) { srq->limit_ = limit; }

TWILL_API uint32_t twill_qp_srq_limit(const struct twill_qp_srq *srq) { return srq->limit_; }

/* The queue is not empty. */
TWILL_PRIVATE struct twill_qp_receive_ *twill_qp_srq_take_(struct twill_qp_srq *srq)
{
    struct twill_qp_receive_ *receive = srq->oldest_;
    srq->oldest_ = receive->next;
    srq->posted_--;
    return receive;
}

TWILL_PRIVATE void twill_qp_srq_put_back_(struct twill_qp_srq *srq, struct twill_qp_receive_ *receive)
{
    receive->next = srq->oldest_;
    srq->oldest_ = receive;
    if (srq->posted_++ == 0)
        srq->newest_ = receive;
}

/* -- Words -- */

TWILL_API const char *twill_qp_strerror(enum twill_qp_error error)
{
    switch (error) {
    case TWILL_QP_OK: return "success";
    case TWILL_QP_ERR_CONFIG: return "the config lacks a field or has one out of range";
    case TWILL_QP_ERR_SIZE: return "the memory is too small";
    case TWILL_QP_ERR_ALIGNMENT: return "the memory is not aligned as a uint64_t";
    case TWILL_QP_ERR_STATE: return "the queue pair's state does not allow it";
    case TWILL_QP_ERR_ATTRIBUTE: return "an attribute is missing or out of range";
    case TWILL_QP_ERR_ROUTE: return "the route or the destination is missing or impossible";
    case TWILL_QP_ERR_OPERATION: return "this queue pair cannot do that operation";
    case TWILL_QP_ERR_SGES: return "the scatter list has too many entries";
    case TWILL_QP_ERR_LENGTH: return "the length does not suit the operation";
    case TWILL_QP_ERR_FULL: return "the queue or table is full";
    case TWILL_QP_ERR_CQ_FULL: return "the completion queue has no place left to reserve";
    case TWILL_QP_ERR_EXISTS: return "the table has that entry already";
    case TWILL_QP_ERR_NOT_FOUND: return "the table has no such entry";
    }
    return "unknown error";
}

TWILL_API const char *twill_qp_status_text(enum twill_qp_status status)
{
    switch ((int)status) {
    case TWILL_QP_SUCCESS: return "success";
    case TWILL_QP_LOCAL_LENGTH_ERROR: return "local length error";
    case TWILL_QP_LOCAL_OPERATION_ERROR: return "local operation error";
    case TWILL_QP_LOCAL_PROTECTION_ERROR: return "local protection error";
    case TWILL_QP_FLUSHED: return "flushed";
    case TWILL_QP_BIND_ERROR: return "memory window bind error";
    case TWILL_QP_BAD_RESPONSE: return "bad response";
    case TWILL_QP_LOCAL_ACCESS_ERROR: return "local access error";
    case TWILL_QP_REMOTE_INVALID_REQUEST: return "remote invalid request";
    case TWILL_QP_REMOTE_ACCESS_ERROR: return "remote access error";
    case TWILL_QP_REMOTE_OPERATION_ERROR: return "remote operation error";
    case TWILL_QP_RETRIES_EXCEEDED: return "transport retries exceeded";
    case TWILL_QP_RNR_RETRIES_EXCEEDED: return "RNR retries exceeded";
    default: return "unknown status";
    }
}

#endif
