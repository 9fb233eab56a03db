/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/qp_state.h 0.2: the settings, reports and state of a queue pair. Part of qp.h.
 *
 * Below the types lies what the requester and the responder both use: scatter lists, completions and flushing.
 *
 * Needs: qp_work.h, mr.h, packet.h, packet_build.h, packet_parse.h, crc.h.
 * Threads: as qp.h. Knobs: those of packet.h.
 */
#ifndef TWILL_RDMA_QP_STATE_H
#define TWILL_RDMA_QP_STATE_H 200

#include "packet.h"
#include "qp_work.h"
#if TWILL_RDMA_PACKET_H + 0 != 200 || TWILL_RDMA_QP_WORK_H + 0 != 200 || \
    (defined(TWILL_RDMA_QP_H) && TWILL_RDMA_QP_H + 0 != 200)
#error "twill: qp_state.h 0.2 is mixed with a file of another release"
#endif

/* shared: the deadline of something that waits for nothing */
#ifndef TWILL_NEVER_NS
#if defined(__KERNEL__) || defined(__APPLE__) || defined(__OpenBSD__) /* the literal that is a uint64_t there */
#define TWILL_NEVER_NS 0xffffffffffffffffull
#else
#define TWILL_NEVER_NS 0xffffffffffffffffu
#endif
#endif
/* end shared */

#define TWILL_QP_MULTICAST 0xffffffu /* the destination number of every multicast packet */
#define TWILL_QP_RNR_RETRY_FOREVER 7

/* twill_qp_size() as a constant expression, for static memory. It checks nothing. A multiple of 8. */
#define TWILL_QP_BYTES(send_capacity, receive_capacity, max_sges, responder_resources) \
    ((size_t)(send_capacity) * (sizeof(struct twill_qp_send_) + TWILL_QP_INLINE_BYTES(max_sges)) + \
     (size_t)(responder_resources) * sizeof(struct twill_qp_answer_) + TWILL_QP_SRQ_BYTES(receive_capacity, max_sges))

enum twill_qp_type {
    TWILL_QP_RC = 2, /* reliable connection */
    TWILL_QP_UC = 3, /* unreliable connection */
    TWILL_QP_UD = 4  /* unreliable datagram */
};

enum twill_qp_state {
    TWILL_QP_STATE_RESET = 0,
    TWILL_QP_STATE_INIT = 1, /* receives may be posted */
    TWILL_QP_STATE_RTR = 2,  /* ready to receive */
    TWILL_QP_STATE_RTS = 3,  /* ready to send */
    TWILL_QP_STATE_SQD = 4,  /* send queue drain: messages that have begun finish, and no other begins */
    TWILL_QP_STATE_SQE = 5,  /* send queue error, on UC and UD: sends are flushed and receiving goes on */
    TWILL_QP_STATE_ERROR = 6 /* all requests are flushed */
};

/* What is fixed for a queue pair's life (ibv_qp_init_attr). Many queue pairs may share each object named here. */
struct twill_qp_config {
    enum twill_qp_type type;
    uint32_t number; /* QPN: below TWILL_QP_MULTICAST, and its own among those that share a completion queue */
    uint32_t pd;     /* protection domain */
    struct twill_mr_table *regions;
    struct twill_qp_cq *send_cq, *receive_cq; /* may be the same */
    struct twill_qp_srq *srq;                 /* null for a receive queue of its own */
    uint32_t send_capacity;                   /* a power of two */
    uint32_t receive_capacity;                /* 0 with a shared receive queue */
    uint32_t max_sges;                        /* of one request; 0 means 1 */
    /* max_dest_rd_atomic: READs and atomics that the peer may have open. A power of two up to 256; or 0, and then the
     * peer's first READ ends the connection. */
    uint32_t responder_resources;
    bool signal_all; /* as if every send had TWILL_QP_SIGNALLED */
};

/* What changes of state set (ibv_qp_attr). Start from twill_qp_attributes_default(). */
struct twill_qp_attributes {
    /* Read on entering Init, and again whenever attributes are given. */
    uint16_t pkey;
    uint32_t qkey;   /* UD */
    uint32_t access; /* the TWILL_MR_REMOTE_WRITE, _READ and _ATOMIC that the peer may ask for */

    /* Read on entering RTR. `rnr_timer` is read again on the way to RTS or SQD, and `route` from SQD to SQD. */
    struct twill_packet_route route; /* to the peer; on UD, any valid route on the link */
    uint32_t dest_qp;
    uint32_t mtu_bytes; /* 256, 512, 1024, 2048 or 4096 */
    uint32_t receive_psn;
    uint8_t rnr_timer; /* min_rnr_timer, the wait that our RNR NAKs ask for: 1 is 10 us, 12 is 640 us, 0 is 655 ms */

    /* Read from RTR to RTS. From SQD to SQD, all but `send_psn` are read again. */
    uint32_t send_psn;
    uint8_t timeout;               /* wait 4.096 us << timeout for an answer, up to 31; 0 waits for ever */
    uint8_t retry_count;           /* resends without progress, up to 7 */
    uint8_t rnr_retry_count;       /* up to 6, or TWILL_QP_RNR_RETRY_FOREVER */
    uint16_t initiator_depth;      /* max_rd_atomic: READs and atomics open at once; at most the peer's resources */
    uint16_t ack_interval_packets; /* within a message, ask for an ACK this often; 0 means 64 */
};

/* How a queue pair behaves where verbs has no attribute for it. All are zero at first. */
struct twill_qp_options {
    bool notify_marks;          /* RC, UC: answer each marked packet but an ACK with a CNP; at most 64 wait at a time */
    uint8_t cnp_dscp, ack_dscp; /* RoCEv2: for CNPs, and for ACKs and NAKs; up to 63, and 0 means the route's */

    bool checks_late; /* as adapters do: a send that can never work is taken and completes with an error, and the list
                       * of a READ or an atomic is checked only when its response comes */
    bool must_drain;  /* as verbs demands: SQD to RTS is refused until TWILL_QP_EVENT_DRAINED has been raised */
    bool reports_framing; /* UD on RoCE: a completion's `service_level` is the packet's enum twill_packet_framing */

    bool clears_migreq; /* RC, UC: as soft-RoCE does. Adapters set that bit of each packet. */
    /* Otherwise a RoCEv2 route whose source port is still 49152 gets twill_packet_flow_port(), unless its link is
     * TWILL_PACKET_LINK_UDP, where the port is the socket's. RC and UC choose when they read the route. */
    bool keeps_source_port;
};

/* What became of an arriving packet. All but the first leave memory untouched. */
enum twill_qp_verdict {
    TWILL_QP_PACKET_ACCEPTED = 0,
    TWILL_QP_PACKET_MALFORMED = 1,
    TWILL_QP_PACKET_BAD_CRC = 2,
    TWILL_QP_PACKET_WRONG_QP = 3, /* another number or service */
    TWILL_QP_PACKET_WRONG_STATE = 4,
    TWILL_QP_PACKET_WRONG_PKEY = 5,
    TWILL_QP_PACKET_WRONG_QKEY = 6,
    TWILL_QP_PACKET_WRONG_ADDRESS = 7,   /* not from the connection's peer, or not to this end */
    TWILL_QP_PACKET_DUPLICATE = 8,       /* answered again, and not applied again */
    TWILL_QP_PACKET_OUT_OF_SEQUENCE = 9, /* an earlier request or response is missing */
    TWILL_QP_PACKET_NO_RECEIVE = 10,
    TWILL_QP_PACKET_INVALID_REQUEST = 11, /* its opcode, length or alignment, or one READ too many */
    TWILL_QP_PACKET_WRONG_RKEY = 12,      /* unknown, stale, of another domain, or without the right */
    TWILL_QP_PACKET_OUT_OF_BOUNDS = 13,
    TWILL_QP_PACKET_TOO_LONG = 14,       /* for the receive */
    TWILL_QP_PACKET_WRONG_LKEY = 15,     /* the local scatter list failed its check */
    TWILL_QP_PACKET_STALE_RESPONSE = 16, /* to nothing that is outstanding */
    TWILL_QP_PACKET_BAD_RESPONSE = 17    /* does not fit its request */
};
/* The size of the array below, which leaves room for further verdicts. */
#define TWILL_QP_VERDICT_SLOTS 24

struct twill_qp_counters {
    uint64_t received[TWILL_QP_VERDICT_SLOTS]; /* packets, by verdict */
    uint64_t sent;                             /* packets of every kind */
    uint64_t resent;                           /* request packets */
    uint64_t timeouts, naks_received, rnr_naks_received, cnps_sent, cnps_received;
};

enum twill_qp_event {
    TWILL_QP_EVENT_MARKED = 0x1,       /* a packet came with ECN "congestion experienced", or a native one with FECN */
    TWILL_QP_EVENT_CNP = 0x2,          /* a CNP came, or a native packet with BECN: slow down */
    TWILL_QP_EVENT_LOSS = 0x4,         /* went back after a sequence NAK or a gap in the responses */
    TWILL_QP_EVENT_TIMEOUT = 0x8,      /* went back after the ACK timeout */
    TWILL_QP_EVENT_RNR = 0x10,         /* the peer had no receive */
    TWILL_QP_EVENT_RTT = 0x20,         /* `rtt_ns` is set */
    TWILL_QP_EVENT_ESTABLISHED = 0x40, /* a request with the right PSN came in RTR */
    TWILL_QP_EVENT_DRAINED = 0x80,     /* in SQD, no message is under way any more */
    TWILL_QP_EVENT_FAILED = 0x100      /* it went to Error or SQE by itself; see twill_qp_last_fault() */
};

/* Two more. They stand outside the enum so that a `switch` which names every member stays complete. */
#define TWILL_QP_EVENT_SRQ_LIMIT 0x200    /* it took the shared receive queue below the limit of twill_qp_srq_arm() */
#define TWILL_QP_EVENT_LAST_RECEIVE 0x400 /* it went to Error, and takes no more from its shared receive queue */

struct twill_qp_events {
    uint32_t flags;         /* enum twill_qp_event */
    uint32_t acked_packets; /* PSNs newly acknowledged */
    uint64_t acked_bytes;   /* their payload; for a READ, that of its responses */
    uint64_t rtt_ns;        /* the latest sample: one packet is timed at a time, and never a resent one */
};

/* The same, and the two more figures that a congestion controller wants. */
struct twill_qp_report {
    uint32_t flags, acked_packets;
    uint64_t acked_bytes, rtt_ns;
    uint64_t lost_bytes; /* in flight, and given up, at a LOSS or a TIMEOUT */
    uint32_t cnps;       /* how many packets raised TWILL_QP_EVENT_CNP */
};

/* What went wrong, for a message to a person. Fields that do not apply are 0. */
struct twill_qp_fault {
    enum twill_qp_status status;   /* TWILL_QP_SUCCESS if UC or UD only dropped a message */
    enum twill_qp_verdict verdict; /* on the peer's request; 0 if one of ours failed */
    enum twill_mr_error
        key_error;        /* if `key` failed its check at this end; twill_mr_query() has its range and rights */
    uint32_t key, access; /* what was asked for: that key, or else the request's R_Key, and which right */
    uint32_t psn;
    uint64_t address, bytes;
    uint64_t work_id;     /* of our send, or of the receive that the peer's request had taken */
    uint32_t limit_bytes; /* what a length was held against: that receive's, or the MTU */
    uint8_t opcode;       /* with a verdict an enum twill_packet_opcode, or else an enum twill_qp_opcode; 8 is a bind */
};

/* One copy between a region and a packet. */
struct twill_qp_copy {
    uint64_t place;  /* in the region, as twill_mr_check() gives it */
    uint16_t offset; /* in the packet's payload */
    uint16_t bytes;
    bool from_extra; /* receiving: `offset` is in twill_qp_dma's `extra` instead */
};

/* The memory accesses that one packet needs. */
struct twill_qp_dma {
    uint32_t copy_count;
    struct twill_qp_copy copies[TWILL_QP_MAX_SGES + 1];

    /* Sending. */
    uint32_t payload_bytes;
    const struct twill_packet_route *route;

    /* Receiving. */
    uint8_t extra[TWILL_PACKET_GRH_BYTES]; /* what is stored but is no payload: a UD header, an atomic's result */
    bool has_atomic;                       /* on the uint64_t at `atomic_place`, with the packet's operands */
    uint64_t atomic_place;
};

/* A posted send. Its scatter list, or its inline data, follows it in memory. */
struct twill_qp_send_ {
    uint64_t work_id;
    __extension__ union {
        uint64_t remote_address;
        const struct twill_packet_route *route;
    };
    __extension__ union {
        uint64_t swap_add;
        uint32_t dest_qp;
        uint64_t local_bytes; /* of a bind, or of a request that can never work */
    };
    __extension__ union {
        uint64_t compare;
        uint32_t window_access;
        uint32_t doomed_opcode;
    };
    uint32_t key; /* R_Key or Q_Key */
    __extension__ union {
        uint32_t immediate;
        uint32_t region_key;
        uint32_t doomed_status;
    };
    uint32_t bytes, first_psn;
    uint32_t receives; /* of the peer's, that the requests up to and with this one use up */
    uint8_t opcode, flags, sge_count;
    bool waits_for_head; /* can go on, or fail, only when every earlier request is complete */
};

/* PSNs run free in 32 bits here, and are cut to 24 on the wire. In order: acked_psn, asked_psn, next_psn, fresh_psn. */
struct twill_qp_requester_ {
    uint8_t *ring;
    uint32_t mask, stride;
    uint32_t head, next, tail; /* the oldest request, the one to send from, and one past the newest */
    uint32_t acked_psn;        /* the oldest that is not acknowledged */
    uint32_t asked_psn;        /* one past the last that the peer must answer */
    uint32_t next_psn;
    uint32_t fresh_psn;                                     /* the first that was never sent */
    uint32_t posted_psn;                                    /* the first of the next request to be posted */
    uint32_t timed_psn;                                     /* one past the packet whose round trip is being timed */
    uint32_t receives_posted, receives_done, receive_limit; /* end-to-end credits, counted as `receives` is */
    uint32_t receives_at_rnr;                               /* receives_done at the last RNR NAK */
    uint64_t in_flight_bytes, window_bytes;
    uint64_t deadline_ns, timed_since_ns;
    uint16_t open_reads, initiator_depth, ack_interval_packets;
    uint8_t timeout, retry_count, rnr_retry_count, retries, rnr_retries;
    bool timing, draining, waits_for_rnr;
    bool limit_is_promised; /* receive_limit comes from a credit count, and is no guess */
    bool went_back;         /* for the gap at acked_psn, so that further signs of it mean nothing */
    bool peer_replays;      /* an old READ's response has come since the timer started */
};

/* The answer to a READ or an atomic, kept after it is sent because the request may come again. */
struct twill_qp_answer_ {
    __extension__ union {
        uint64_t address; /* of the next byte to send */
        uint64_t original;
    };
    uint32_t rkey, left_bytes;
    uint32_t first_psn, packets, next_psn, msn;
    bool is_atomic, awaits_original, due;
    bool begun;     /* this time round */
    bool sent_once; /* to its end */
};

struct twill_qp_responder_ {
    struct twill_qp_answer_ *answers;
    uint32_t answer_capacity, answer_count; /* the count stops at the capacity */
    uint32_t answer_next, answer_tail;      /* the oldest that is due, and one past the newest */
    uint32_t expected_psn, msn;
    uint32_t seen_psn; /* of the latest request, in sequence or not */

    struct twill_qp_receive_ *receive; /* taken for the message under way */
    uint32_t message_kind;             /* TWILL_PACKET_IS_SEND or _WRITE, or 0 between messages */
    uint32_t message_bytes;            /* so far */
    uint64_t write_address;
    uint32_t write_rkey, write_bytes;

    uint32_t ack_psn, nak_psn;
    uint8_t nak; /* the syndrome that is due, or 0 */
    uint8_t rnr_timer;
    bool ack_due;
    bool ends_with_fetch; /* the latest request was a READ or an atomic */
    bool refused_gap;     /* expected_psn has had its NAK */
    bool gave_no_credit;  /* in an ACK of the latest request */
};

/* Only `counters` is public. */
struct twill_qp {
    struct twill_qp_counters counters;

    enum twill_qp_state state_;
    uint32_t number_, pd_, dest_qp_, qkey_, access_, max_sges_;
    uint32_t group_count_; /* multicast groups that it is attached to */
    uint16_t pkey_;
    uint8_t service_, mtu_shift_;
    uint8_t cnp_due_;                            /* how many */
    uint8_t requests_passed_, responses_passed_; /* by so many control packets in a row */
    uint8_t cnp_dscp_, ack_dscp_;
    bool signal_all_, answer_has_turn_, migrated_, spread_ports_, notify_marks_, checks_late_, must_drain_;
    bool reports_framing_;
    struct twill_mr_table *regions_;
    struct twill_qp_cq *send_cq_, *receive_cq_;
    struct twill_qp_srq *srq_, own_receives_;
    struct twill_packet_route route_;
    struct twill_qp_report events_;
    struct twill_qp_requester_ requester_;
    struct twill_qp_responder_ responder_;
    struct twill_qp_fault fault_;
};

/* ---- Implementation ---- */

#define TWILL_QP_PSN_MASK_ 0xffffffu
#define TWILL_QP_PSN_HALF_ 0x800000u /* at most so many PSNs are outstanding; so far behind is a duplicate */
#define TWILL_QP_CODE_MASK_ 31u      /* of a syndrome */
#define TWILL_QP_NO_CREDIT_COUNT_ 31u
#define TWILL_QP_MOST_CNPS_DUE_ 64
#define TWILL_QP_MOST_PASSES_ 8 /* of a request by control packets, or of a response by CNPs */

/* Opcodes of the send queue that no request carries. */
enum {
    TWILL_QP_BIND_ = 8,
    TWILL_QP_DOOMED_ = 10 /* can never work, and only waits for its turn to fail */
};

/* What a caller lets a queue pair send. */
enum {
    TWILL_QP_NEXT_CONTROL_ = 1,  /* CNPs, ACKs, NAKs and the results of atomics */
    TWILL_QP_NEXT_RESPONSE_ = 2, /* the data of READs */
    TWILL_QP_NEXT_REQUEST_ = 4,
    TWILL_QP_NEXT_ANY_ = 7,
    TWILL_QP_NEXT_ASKS_ = 8 /* an RC request must ask for an ACK */
};

/* Where the next packet goes. */
struct twill_qp_output_ {
    void *out;
    size_t out_bytes;
    struct twill_qp_dma *dma;
    bool headers_only; /* `out` need not hold the rest */
    bool lacks_room;
};

TWILL_INLINE_ bool twill_qp_before_(uint32_t a, uint32_t b) { return (a - b) >> 31; }

TWILL_INLINE_ uint32_t twill_qp_mtu_(const struct twill_qp *qp) { return 1u << qp->mtu_shift_; }

TWILL_INLINE_ uint32_t twill_qp_packets_(const struct twill_qp *qp, uint32_t bytes)
{
    return bytes ? ((bytes - 1) >> qp->mtu_shift_) + 1 : 1;
}

/* Credit counts and RNR waits share one scale: 0, 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on. */
TWILL_INLINE_ uint32_t twill_qp_scale_(uint32_t code) { return code < 2 ? code : (2 + (code & 1)) << (code / 2 - 1); }

/* -- Moving bytes. Nothing is touched here: accesses are listed, and done once the whole packet has passed. -- */

TWILL_INLINE_ struct twill_qp_copy *twill_qp_add_copy_(struct twill_qp_dma *dma, uint64_t place, uint32_t offset,
                                                       uint32_t bytes)
{
    struct twill_qp_copy *copy = &dma->copies[dma->copy_count++];
    copy->place = place;
    copy->offset = (uint16_t)offset;
    copy->bytes = (uint16_t)bytes;
    copy->from_extra = false;
    return copy;
}

/* Lists the copies for `bytes` bytes that lie `skip` bytes into a scatter list that is long enough. */
TWILL_INLINE_ bool twill_qp_map_list_(const struct twill_qp *qp, struct twill_qp_dma *dma,
                                      const struct twill_qp_sge *sge, uint32_t pd, uint32_t access, uint32_t skip,
                                      uint32_t bytes, bool from_extra)
{
    for (uint32_t done = 0; done < bytes; sge++) {
        if (skip >= sge->bytes) {
            skip -= sge->bytes;
            continue;
        }
        uint64_t place;
        if (twill_mr_check(qp->regions_, &place, sge->lkey, pd, access, sge->address, sge->bytes)) {
            dma->copy_count = 0;
            return false;
        }
        uint32_t piece = sge->bytes - skip < bytes - done ? sge->bytes - skip : bytes - done;
        twill_qp_add_copy_(dma, place + skip, done, piece)->from_extra = from_extra;
        done += piece;
        skip = 0;
    }
    return true;
}

/* No memset(): gcc makes a string instruction of it, which costs more than a small packet. */
TWILL_INLINE_ void twill_qp_start_transport_(const struct twill_qp *qp, struct twill_packet_transport *transport,
                                             uint32_t opcode, uint32_t psn)
{
    transport->opcode = (uint8_t)opcode;
    transport->solicited = transport->ack_request = false;
    transport->migration_request = qp->migrated_;
    transport->fecn = transport->becn = false;
    transport->version = transport->syndrome = 0;
    transport->address = transport->swap_add = transport->compare = transport->original = 0;
    transport->msn = transport->rkey = transport->dma_bytes = transport->immediate = transport->invalidate_rkey = 0;
    transport->qkey = transport->source_qp = transport->xrc_srq = 0;
    transport->pkey = qp->pkey_;
    transport->dest_qp = qp->dest_qp_;
    transport->psn = psn;
}

/* Returns the length of the headers, or 0 if the packet does not fit. */
TWILL_INLINE_ size_t twill_qp_emit_(struct twill_qp_output_ *output, const struct twill_packet_route *route,
                                    const struct twill_packet_transport *transport, uint32_t payload_bytes)
{
    size_t header_bytes = 0;
    if (output->headers_only || output->out_bytes >= TWILL_PACKET_MAX_BYTES ||
        output->out_bytes >= twill_packet_size(route, transport->opcode, payload_bytes))
        header_bytes = twill_packet_build_headers(output->out, output->out_bytes, route, transport, payload_bytes);
    if (header_bytes == 0) {
        output->dma->copy_count = 0;
        output->lacks_room = true;
        return 0;
    }
    output->dma->route = route;
    output->dma->payload_bytes = payload_bytes;
    return header_bytes;
}

TWILL_PRIVATE void twill_qp_set_dscp_(struct twill_packet_route *route, uint32_t dscp)
{
    if (dscp && route->framing <= TWILL_PACKET_ROCE_V2_IPV6)
        route->traffic_class = (uint8_t)(dscp << 2 | (route->traffic_class & TWILL_PACKET_ECN_MASK));
}

/* A packet without payload. The ICRC leaves the traffic class out, so the queue pair's own route can seal it. */
TWILL_PRIVATE size_t twill_qp_emit_with_dscp_(const struct twill_qp *qp, struct twill_qp_output_ *output,
                                              const struct twill_packet_transport *transport, uint32_t dscp)
{
    struct twill_packet_route route = qp->route_;
    twill_qp_set_dscp_(&route, dscp);
    size_t header_bytes = twill_qp_emit_(output, &route, transport, 0);
    output->dma->route = &qp->route_;
    return header_bytes;
}

TWILL_INLINE_ bool twill_qp_picks_port_(const struct twill_qp *qp, const struct twill_packet_route *route)
{
    return qp->spread_ports_ && route->udp_source_port == TWILL_PACKET_FIRST_PORT_ &&
           route->framing <= TWILL_PACKET_ROCE_V2_IPV6 && route->link != TWILL_PACKET_LINK_UDP;
}

/* -- Completing -- */

TWILL_INLINE_ struct twill_qp_send_ *twill_qp_send_at_(const struct twill_qp_requester_ *requester, uint32_t index)
{
    return (struct twill_qp_send_ *)(void *)(requester->ring + (size_t)(index & requester->mask) * requester->stride);
}

TWILL_INLINE_ struct twill_qp_sge *twill_qp_send_list_(struct twill_qp_send_ *send)
{
    return (struct twill_qp_sge *)(void *)(send + 1);
}

TWILL_INLINE_ struct twill_qp_srq *twill_qp_receives_(struct twill_qp *qp)
{
    return qp->srq_ ? qp->srq_ : &qp->own_receives_;
}

TWILL_INLINE_ enum twill_qp_completion_opcode twill_qp_completion_opcode_(uint32_t opcode)
{
    switch (opcode) {
    case TWILL_QP_WRITE:
    case TWILL_QP_WRITE_IMMEDIATE: return TWILL_QP_DONE_WRITE;
    case TWILL_QP_READ: return TWILL_QP_DONE_READ;
    case TWILL_QP_COMPARE_SWAP: return TWILL_QP_DONE_COMPARE_SWAP;
    case TWILL_QP_FETCH_ADD: return TWILL_QP_DONE_FETCH_ADD;
    case TWILL_QP_BIND_: return (enum twill_qp_completion_opcode)TWILL_QP_DONE_BIND;
    case TWILL_QP_LOCAL_INVALIDATE: return TWILL_QP_DONE_LOCAL_INVALIDATE;
    default: return TWILL_QP_DONE_SEND;
    }
}

/* Completes the oldest send. */
TWILL_PRIVATE void twill_qp_complete_send_(struct twill_qp *qp, enum twill_qp_status status)
{
    const struct twill_qp_send_ *send = twill_qp_send_at_(&qp->requester_, qp->requester_.head++);
    if (status == TWILL_QP_SUCCESS && !(send->flags & TWILL_QP_SIGNALLED)) {
        qp->send_cq_->unreserved_++;
        return;
    }
    struct twill_qp_completion *completion =
        twill_qp_cq_push_(qp->send_cq_, qp->number_, send->work_id, twill_qp_completion_opcode_(send->opcode), status);
    completion->bytes = status == TWILL_QP_SUCCESS ? send->bytes : 0;
}

/* Completes the receive that the responder holds. */
TWILL_PRIVATE struct twill_qp_completion *twill_qp_complete_receive_(struct twill_qp *qp, enum twill_qp_status status)
{
    struct twill_qp_receive_ *receive = qp->responder_.receive;
    qp->responder_.receive = NULL;
    twill_qp_srq_release_(twill_qp_receives_(qp), receive);
    return twill_qp_cq_push_(qp->receive_cq_, qp->number_, receive->work_id, TWILL_QP_DONE_RECEIVE, status);
}

/* -- Flushing -- */

TWILL_PRIVATE void twill_qp_flush_sends_(struct twill_qp *qp)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    while (requester->head != requester->tail)
        twill_qp_complete_send_(qp, TWILL_QP_FLUSHED);
    requester->next = requester->tail;
    requester->acked_psn = requester->asked_psn = requester->next_psn = requester->posted_psn = requester->fresh_psn;
    requester->in_flight_bytes = 0;
    requester->deadline_ns = TWILL_NEVER_NS;
}

/* A shared queue keeps its requests for the other queue pairs. */
TWILL_PRIVATE void twill_qp_flush_receives_(struct twill_qp *qp)
{
    if (qp->responder_.receive)
        twill_qp_complete_receive_(qp, TWILL_QP_FLUSHED);
    while (qp->own_receives_.posted_ > 0) {
        qp->responder_.receive = twill_qp_srq_take_(&qp->own_receives_);
        twill_qp_complete_receive_(qp, TWILL_QP_FLUSHED);
    }
}

/* Leaves the responses that are due: the peer must learn what was delivered, and from a NAK why the rest was not. */
TWILL_PRIVATE void twill_qp_enter_error_(struct twill_qp *qp)
{
    if (qp->srq_ && qp->state_ != TWILL_QP_STATE_ERROR)
        qp->events_.flags |= TWILL_QP_EVENT_LAST_RECEIVE;
    qp->state_ = TWILL_QP_STATE_ERROR;
    qp->cnp_due_ = 0;
    qp->responder_.gave_no_credit = false;
    twill_qp_flush_sends_(qp);
    twill_qp_flush_receives_(qp);
}

/* -- Faults. Their details are worked out afterwards, so that good packets pay nothing for them. -- */

/* The first failure's record stays until the state is changed, unless a worse one follows it. */
TWILL_PRIVATE void twill_qp_note_fault_(struct twill_qp *qp, const struct twill_qp_fault *fault)
{
    if (qp->state_ == TWILL_QP_STATE_ERROR || (qp->fault_.status && !fault->status))
        return;
    qp->fault_ = *fault;
    if (fault->status)
        qp->events_.flags |= TWILL_QP_EVENT_FAILED;
}

/* Finds the first entry of a scatter list whose key fails. */
TWILL_PRIVATE bool twill_qp_blame_list_(const struct twill_qp *qp, struct twill_qp_fault *fault,
                                        const struct twill_qp_sge *sge, uint32_t count, uint32_t pd, uint32_t access)
{
    for (uint64_t place; count > 0; count--, sge++) {
        enum twill_mr_error error =
            twill_mr_check(qp->regions_, &place, sge->lkey, pd, access, sge->address, sge->bytes);
        if (!error || sge->bytes == 0)
            continue;
        fault->key_error = error;
        fault->key = sge->lkey;
        fault->access = access;
        fault->address = sge->address;
        fault->bytes = sge->bytes;
        return true;
    }
    return false;
}

#endif
