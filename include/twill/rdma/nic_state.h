/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/nic_state.h 0.2: the settings, reports and state of a port. Part of nic.h.
 *
 * Needs: qp_table.h, qp.h, qp_work.h, qp_state.h, qp_requester.h, qp_responder.h,
 * mr.h, packet.h, packet_build.h, packet_parse.h, crc.h.
 * Threads: as nic.h. Knobs: those of packet.h.
 */
#ifndef TWILL_RDMA_NIC_STATE_H
#define TWILL_RDMA_NIC_STATE_H 200

#include "qp_table.h"
#if TWILL_RDMA_QP_TABLE_H + 0 != 200 || (defined(TWILL_RDMA_NIC_H) && TWILL_RDMA_NIC_H + 0 != 200)
#error "twill: nic_state.h 0.2 is mixed with a file of another release"
#endif

struct twill_nic_config {
    uint32_t capacity;        /* queue pairs: a power of two */
    uint32_t max_attachments; /* of one queue pair to one multicast group */
    uint32_t first_number;    /* twill_nic_unused_number() gives numbers from here on; 0 means 2 */
    uint32_t last_number;     /* up to here; 0 means TWILL_QP_MULTICAST - 1 */
    uint32_t turn_bytes;      /* what one sender may send before the next has its turn: 64 to 2^30; 0 means 16 KiB */

    /* RC requests wait while the whole port has this much unacknowledged; 0 for no limit. A READ counts as its
     * responses, and each packet as its payload and `packet_overhead_bytes` (a Linux socket charges about 1 KiB). One
     * queue pair takes at most 3/4 of what the others leave, so that a dead peer does not stop the port. */
    uint32_t window_bytes, packet_overhead_bytes;
};

/* What became of an arriving frame. */
enum twill_nic_verdict {
    TWILL_NIC_PACKET_ACCEPTED = 0, /* by a queue pair; of a group, by at least one */
    TWILL_NIC_PACKET_MANAGEMENT =
        1,                        /* a sound MAD for QP 0 or 1, and the port has no such queue pair: yours to handle */
    TWILL_NIC_PACKET_REFUSED = 2, /* by its queue pair, or by all of its group; duplicates too */
    TWILL_NIC_PACKET_NOT_RDMA = 3,
    TWILL_NIC_PACKET_MALFORMED = 4,
    TWILL_NIC_PACKET_BAD_CRC = 5,
    TWILL_NIC_PACKET_UNKNOWN_QP = 6,
    TWILL_NIC_PACKET_UNKNOWN_GROUP = 7,
    TWILL_NIC_PACKET_BAD_MANAGEMENT = 8 /* for QP 0 or 1, but with the wrong opcode, length, Q_Key or lane */
};
/* The size of the array below, which leaves room for further verdicts. */
#define TWILL_NIC_VERDICT_SLOTS 12

struct twill_nic_counters {
    uint64_t received[TWILL_NIC_VERDICT_SLOTS]; /* frames, by verdict */
    uint64_t received_bytes, sent, sent_bytes;
};

struct twill_nic_link_ {
    struct twill_nic_link_ *next, *previous; /* null while on no list */
};

/* A completion queue that can be armed. Poll `cq` with twill_qp_cq_poll(). It serves the queue pairs of one port. */
struct twill_nic_cq {
    struct twill_qp_cq cq;
    void *context; /* yours */

    struct twill_nic_link_ notified_;
    uint8_t armed_;
};

/* A queue pair has three of these, which stand in line apart: for control packets, READ responses and requests. */
struct twill_nic_sender_ {
    struct twill_nic_link_ link; /* in its line, or at a gate */
    uint64_t ticket;             /* when it joined its line */
    uint32_t spent_bytes;        /* of its turn */
    uint8_t role, line;
};

/* A queue pair on a port. Use `qp` with the calls of qp.h, but for those on packets, timers and events. */
struct twill_nic_qp {
    struct twill_qp qp;
    void *context; /* yours */

    struct twill_nic_sender_ senders_[3];
    uint64_t timer_ns_;       /* its key in the heap, never later than its real deadline; TWILL_NEVER_NS if not there */
    uint64_t held_until_ns_;  /* 0 if it is not held */
    uintptr_t successor_;     /* whose packet came after its own last time; only ever prefetched, so it may have gone */
    uint32_t successor_home_; /* its place in the table */
    uint32_t timer_index_, charged_bytes_;
    uint8_t pending_; /* events not yet taken, a bit for each */
    bool established_, reports_congestion_;
    struct twill_nic_link_ eventful_;
};

struct twill_nic_qp_config {
    struct twill_qp_config qp;                 /* its `send_cq` and `receive_cq` are not read */
    struct twill_nic_cq *send_cq, *receive_cq; /* may be the same */
    void *context;
    bool reports_congestion; /* raise TWILL_NIC_EVENT_CONGESTION */
};

/* Senders that wait for one thing of yours, such as room at a destination. All zeros is an empty gate. It must not move
 * or go while any wait. */
struct twill_nic_gate {
    struct twill_nic_link_ waiting_;
};

/* Who sends next, and where to. Good until the next call that changes the port or the queue pair. */
struct twill_nic_turn {
    struct twill_nic_qp *pair;
    const struct twill_packet_route *route; /* never null; the queue pair's own if the turn will need no packet */
    uint32_t dest_qp;
    bool is_control; /* an ACK, a NAK or a CNP, which a pacer should not count */

    struct twill_nic_sender_ *sender_;
};

struct twill_nic_arrival {
    enum twill_nic_verdict verdict;
    enum twill_qp_verdict reason; /* of TWILL_NIC_PACKET_REFUSED */
    struct twill_nic_qp *pair;    /* that accepted or refused it (of a group, the last to do so), or null */
};

/* Those below 256 are the asynchronous events of verbs, with its numbers. */
enum twill_nic_event_kind {
    TWILL_NIC_EVENT_REQUEST_ERROR = 2, /* `pair` failed, because its peer's request was invalid */
    TWILL_NIC_EVENT_ACCESS_ERROR = 3,  /* `pair` failed, because its peer's request broke a key's rights or bounds */
    TWILL_NIC_EVENT_ESTABLISHED = 4,   /* the first request came while `pair` was in RTR */
    TWILL_NIC_EVENT_DRAINED = 5,       /* in SQD, `pair` has no message under way any more */
    TWILL_NIC_EVENT_SRQ_LIMIT = 15,    /* `pair` took the receive that brought `srq` below its limit */
    TWILL_NIC_EVENT_LAST_RECEIVE = 16, /* `pair` is in Error, and will take no more from `srq` */
    TWILL_NIC_EVENT_COMPLETION = 256,  /* `cq` was armed and got a completion; it is armed no more */
    TWILL_NIC_EVENT_CONGESTION = 257,  /* `congestion` has news for the controller of `pair` */
    TWILL_NIC_EVENT_WORK_FAILED = 258  /* `pair` failed for any other cause, which a completion gives */
};

struct twill_nic_event {
    enum twill_nic_event_kind kind;
    struct twill_nic_qp *pair; /* null for TWILL_NIC_EVENT_COMPLETION */
    struct twill_nic_cq *cq;   /* null for all others */
    struct twill_qp_srq *srq;  /* that of `pair`, or null */
    struct twill_qp_report congestion;
};

struct twill_nic_timer_ {
    uint64_t at_ns;
    struct twill_nic_qp *pair;
};

/* Only `counters` is public. Neither it nor its queue pairs and completion queues may move. */
struct twill_nic {
    struct twill_nic_counters counters;

    struct twill_qp_table table_;
    struct twill_nic_link_ lines_[3], eventful_, notified_;
    struct twill_nic_timer_ *timers_;    /* a binary heap */
    struct twill_nic_qp *last_receiver_; /* or null */
    uint64_t ticket_, in_flight_bytes_;
    uint32_t timer_count_, turn_bytes_, window_bytes_, packet_overhead_bytes_;
    uint32_t control_run_; /* control packets since the last other one, up to the limit */
    uint32_t first_number_, last_number_, next_number_;
};

#endif
