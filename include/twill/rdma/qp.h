/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/qp.h 0.2: RC, UC and UD queue pairs: the InfiniBand and RoCE transport, with no I/O of its own.
 *
 * Work goes in and completions come out as in verbs. You carry the packets: a queue pair builds one only when asked,
 * so a pacer or link credits can hold it back. This one is connected to itself:
 *
 *     static uint64_t mr_memory[64], cq_memory[64], qp_memory[128];
 *     static char text[] = "hello -----";
 *     struct twill_mr_table regions;
 *     struct twill_mr_keys keys;
 *     twill_mr_init(&regions, mr_memory, sizeof mr_memory, (struct twill_mr_config){.capacity = 4});
 *     uint32_t rights = TWILL_MR_LOCAL_WRITE | TWILL_MR_REMOTE_WRITE;
 *     twill_mr_register(&regions, &keys, twill_mr_region_of(text, sizeof text, 0, rights));
 *
 *     struct twill_qp_cq cq;
 *     struct twill_qp qp;
 *     twill_qp_cq_init(&cq, cq_memory, sizeof cq_memory, (struct twill_qp_cq_config){.capacity = 8});
 *     struct twill_qp_config config = {.type = TWILL_QP_RC, .number = 17, .regions = &regions,
 *                                      .send_cq = &cq, .receive_cq = &cq, .send_capacity = 8};
 *     twill_qp_init(&qp, qp_memory, sizeof qp_memory, config);
 *     struct twill_packet_route route = twill_packet_route_ipv4(0x7f000001, 0x7f000001);
 *     struct twill_qp_attributes attributes = twill_qp_attributes_default(&route, 17);
 *     twill_qp_connect(&qp, &attributes);
 *
 *     struct twill_qp_sge from = {(uintptr_t)text, 5, keys.lkey};
 *     struct twill_qp_send_request write = {.opcode = TWILL_QP_WRITE, .flags = TWILL_QP_SIGNALLED,
 *         .sges = &from, .sge_count = 1, .remote_address = (uintptr_t)text + 6, .rkey = keys.rkey};
 *     twill_qp_post_send(&qp, &write);
 *
 *     uint8_t frame[TWILL_PACKET_MAX_BYTES];
 *     for (size_t n; (n = twill_qp_next_packet(&qp, 0, frame, sizeof frame)) > 0;)
 *         twill_qp_on_frame(&qp, 0, frame, n);      // the WRITE, then its ACK
 *
 *     struct twill_qp_completion done;
 *     assert(twill_qp_cq_poll(&cq, &done, 1) == 1 && done.status == TWILL_QP_SUCCESS);
 *     assert(strcmp(text, "hello hello") == 0);
 *
 * Requests, completions and the shared queues are described in qp_work.h; settings, events and counters in qp_state.h.
 * qp_table.h adds the look-up by number and multicast groups. The protocol is checked against Linux's soft-RoCE and no
 * hardware. No outside peer confirms credit counts, CNPs, native InfiniBand, or the SQD and SQE states.
 *
 * Needs: qp_work.h, qp_state.h, qp_requester.h, qp_responder.h, mr.h, packet.h, packet_build.h, packet_parse.h, crc.h.
 * Threads: one for a queue pair and all that it shares. Knobs: those of packet.h.
 */
#ifndef TWILL_RDMA_QP_H
#define TWILL_RDMA_QP_H 200
#define TWILL_QP_RELEASE 200

#include "qp_requester.h"
#include "qp_responder.h"
#if TWILL_RDMA_QP_REQUESTER_H + 0 != 200 || TWILL_RDMA_QP_RESPONDER_H + 0 != 200
#error "twill: qp.h 0.2 is mixed with a file of another release"
#endif

/* -- Set-up -- */

/* Bytes of memory for the queues, beyond the struct; 0 if the config's type or sizes are bad. */
TWILL_API size_t twill_qp_size(struct twill_qp_config config);

/* Makes a queue pair in Reset. To discard one, bring it back to Reset: that gives back what it holds of shared queues.
 */
TWILL_API enum twill_qp_error twill_qp_init(struct twill_qp *qp, void *memory, size_t memory_bytes,
                                            struct twill_qp_config config);

/* The default P_Key, every remote right, MTU 1024, PSNs 0, a 67 ms timeout with 7 retries, endless RNR retries after
 * 640 us, and one READ or atomic at a time. */
TWILL_API struct twill_qp_attributes twill_qp_attributes_default(const struct twill_packet_route *route,
                                                                 uint32_t dest_qp);

/* Changes the state as verbs allows: Reset to Init to RTR to RTS; between RTS and SQD; SQE to RTS; Init, RTS and SQD to
 * themselves; any to Reset, which drops all requests without completions; any but Reset to Error, which flushes them.
 * `attributes` may be null except on the way from Reset to RTS. */
TWILL_API enum twill_qp_error twill_qp_modify(struct twill_qp *qp, enum twill_qp_state state,
                                              const struct twill_qp_attributes *attributes);

/* From Reset or Init to RTS in one step. */
TWILL_API enum twill_qp_error twill_qp_connect(struct twill_qp *qp, const struct twill_qp_attributes *attributes);

TWILL_API enum twill_qp_state twill_qp_current_state(const struct twill_qp *qp);

/* Why it went to Error or SQE by itself, or TWILL_QP_SUCCESS. A refused WRITE, READ or atomic gives the responder no
 * completion, and shows only here: as TWILL_QP_LOCAL_ACCESS_ERROR or TWILL_QP_REMOTE_INVALID_REQUEST. */
TWILL_API enum twill_qp_status twill_qp_failure(const struct twill_qp *qp);

/* -- Work. Keys are checked later, as bytes move, so a bad one shows in the completion. -- */

/* Needs RTS or a later state; in SQE and Error the request is flushed at once. ERR_LENGTH: over 2 GiB, over the MTU on
 * UD, or an atomic that is not 8 bytes. A READ may see the effect of a later request that lacks TWILL_QP_FENCE. */
TWILL_API enum twill_qp_error twill_qp_post_send(struct twill_qp *qp, const struct twill_qp_send_request *request);

/* Needs Init or a later state, and a receive queue of its own. */
TWILL_API enum twill_qp_error twill_qp_post_receive(struct twill_qp *qp,
                                                    const struct twill_qp_receive_request *request);

/* -- Packets and time. After any call that changes a queue pair, ask it for packets and read its deadline. -- */

/* Builds the next packet and returns its length, or 0 if there is none. One that is longer than `out_bytes` stays
 * next, so the link's credits can be passed as the size. Runs the timer first. */
TWILL_API size_t twill_qp_next_packet(struct twill_qp *qp, uint64_t now_ns, void *out, size_t out_bytes);

/* The same, but only ACKs, NAKs and CNPs, which should not wait for a pacer. */
TWILL_API size_t twill_qp_next_control_packet(struct twill_qp *qp, uint64_t now_ns, void *out, size_t out_bytes);

/* False if twill_qp_next_packet() has nothing to do before the deadline. For a scheduler of many queue pairs. */
TWILL_API bool twill_qp_has_work(const struct twill_qp *qp);

/* Takes a packet that parsed without error, and checks its CRCs. One that cannot be checked passes. Atomics are atomic
 * among the queue pairs of one thread, not against other CPUs. */
TWILL_API enum twill_qp_verdict twill_qp_on_packet(struct twill_qp *qp, uint64_t now_ns,
                                                   const struct twill_packet *packet);

/* Parses first, with the link of the queue pair's route. For a UDP socket use twill_packet_parse_udp() instead. */
TWILL_API enum twill_qp_verdict twill_qp_on_frame(struct twill_qp *qp, uint64_t now_ns, const void *frame,
                                                  size_t bytes);

/* When an ACK timeout or an RNR wait ends, or TWILL_NEVER_NS. */
TWILL_API uint64_t twill_qp_deadline_ns(const struct twill_qp *qp);
TWILL_API void twill_qp_on_timer(struct twill_qp *qp, uint64_t now_ns);

TWILL_API const char *twill_qp_verdict_text(enum twill_qp_verdict verdict);

/* -- Congestion control -- */

/* What has happened since the last call. For cc.h, acknowledged bytes are a TWILL_CC_ACK, a CNP is a TWILL_CC_NOTIFY,
 * and a loss or a timeout has the same name. A mark is not for this end's controller: the peer must hear of it. */
TWILL_API struct twill_qp_events twill_qp_take_events(struct twill_qp *qp);

/* Makes a CNP to the peer the next packet. Needs RC or UC, from RTR on. */
TWILL_API enum twill_qp_error twill_qp_send_cnp(struct twill_qp *qp);

/* On RC, holds requests back while this much is unacknowledged, but never all of them. At first there is no limit. */
TWILL_API void twill_qp_set_window(struct twill_qp *qp, uint64_t window_bytes);
TWILL_API uint64_t twill_qp_in_flight_bytes(const struct twill_qp *qp);

/* -- DMA. These calls touch no region, and list the accesses in `dma` instead. Do those in the order of the calls, and
 * before passing on any completion or sending any packet that came after them. -- */

/* As twill_qp_next_packet(), but writes only the headers and returns their length. Gather the payload behind them and
 * call twill_packet_seal() with `dma->route`, or let hardware add the pad and the CRCs. */
TWILL_API size_t twill_qp_next_headers(struct twill_qp *qp, uint64_t now_ns, void *out, size_t out_bytes,
                                       struct twill_qp_dma *dma);

/* As twill_qp_on_packet(). The payload is not needed, so twill_packet_parse_headers() will do if the CRCs were checked
 * elsewhere. Follow each `has_atomic` with twill_qp_on_atomic_done(); later responses wait for that. */
TWILL_API enum twill_qp_verdict twill_qp_on_headers(struct twill_qp *qp, uint64_t now_ns,
                                                    const struct twill_packet *packet, struct twill_qp_dma *dma);

/* The oldest open atomic found `original` in memory. */
TWILL_API void twill_qp_on_atomic_done(struct twill_qp *qp, uint64_t original);

/* ---- Implementation ---- */

/* -- Set-up -- */

TWILL_PRIVATE uint32_t twill_qp_send_stride_(uint32_t max_sges)
{
    return (uint32_t)(sizeof(struct twill_qp_send_) + (max_sges ? max_sges : 1) * sizeof(struct twill_qp_sge));
}

TWILL_API size_t twill_qp_size(struct twill_qp_config config)
{
    if (config.type < TWILL_QP_RC || config.type > TWILL_QP_UD || config.max_sges > TWILL_QP_MAX_SGES ||
        config.send_capacity == 0 || !twill_qp_is_ring_capacity_(config.send_capacity) ||
        config.receive_capacity > (config.srq ? 0 : TWILL_QP_MAX_CAPACITY) || config.responder_resources > 256 ||
        !twill_qp_is_ring_capacity_(config.responder_resources))
        return 0;
    return (size_t)config.send_capacity * twill_qp_send_stride_(config.max_sges) +
           config.responder_resources * sizeof(struct twill_qp_answer_) +
           config.receive_capacity * twill_qp_receive_stride_(config.max_sges);
}

/* Empties both halves, keeping only where their memory is. Indices start at the wrap, so that every run crosses it. */
TWILL_PRIVATE void twill_qp_clear_(struct twill_qp *qp)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    struct twill_qp_responder_ *responder = &qp->responder_;
    __builtin_memset(&requester->head, 0, sizeof *requester - __builtin_offsetof(struct twill_qp_requester_, head));
    __builtin_memset(&responder->answer_count, 0,
                     sizeof *responder - __builtin_offsetof(struct twill_qp_responder_, answer_count));
    __builtin_memset(&qp->events_, 0, sizeof qp->events_);
    requester->head = requester->next = requester->tail = ~0u;
    requester->receives_posted = requester->receives_done = ~0u;
    responder->answer_next = responder->answer_tail = ~0u;
    requester->window_bytes = ~(uint64_t)0;
    requester->deadline_ns = TWILL_NEVER_NS;
    qp->state_ = TWILL_QP_STATE_RESET;
    qp->failure_ = TWILL_QP_SUCCESS;
    qp->mtu_shift_ = 12;
    qp->cnp_due_ = false;
}

TWILL_API enum twill_qp_error twill_qp_init(struct twill_qp *qp, void *memory, size_t memory_bytes,
                                            struct twill_qp_config config)
{
    if (!config.regions || !config.send_cq || !config.receive_cq || config.number >= TWILL_QP_MULTICAST)
        return TWILL_QP_ERR_CONFIG;
    enum twill_qp_error error = twill_qp_check_memory_(memory, memory_bytes, twill_qp_size(config));
    if (error)
        return error;

    __builtin_memset(qp, 0, sizeof *qp);
    qp->number_ = config.number;
    qp->pd_ = config.pd;
    qp->max_sges_ = config.max_sges ? config.max_sges : 1;
    if (config.type != TWILL_QP_RC)
        qp->service_ = config.type == TWILL_QP_UC ? TWILL_PACKET_UC : TWILL_PACKET_UD;
    qp->signal_all_ = config.signal_all;
    qp->regions_ = config.regions;
    qp->send_cq_ = config.send_cq;
    qp->receive_cq_ = config.receive_cq;
    qp->srq_ = config.srq;

    qp->requester_.ring = (uint8_t *)memory;
    qp->requester_.mask = config.send_capacity - 1;
    qp->requester_.stride = twill_qp_send_stride_(config.max_sges);
    void *after_sends = qp->requester_.ring + (size_t)config.send_capacity * qp->requester_.stride;
    qp->responder_.answers = (struct twill_qp_answer_ *)after_sends;
    qp->responder_.answer_capacity = config.responder_resources;
    struct twill_qp_srq_config receives = {config.receive_capacity, config.max_sges, config.pd};
    twill_qp_srq_lay_out_(&qp->own_receives_, qp->responder_.answers + config.responder_resources, receives);
    twill_qp_clear_(qp);
    return TWILL_QP_OK;
}

TWILL_API struct twill_qp_attributes twill_qp_attributes_default(const struct twill_packet_route *route,
                                                                 uint32_t dest_qp)
{
    struct twill_qp_attributes attributes;
    __builtin_memset(&attributes, 0, sizeof attributes);
    attributes.pkey = 0xffff;
    attributes.access = TWILL_MR_REMOTE_WRITE | TWILL_MR_REMOTE_READ | TWILL_MR_REMOTE_ATOMIC;
    attributes.route = *route;
    attributes.dest_qp = dest_qp;
    attributes.mtu_bytes = 1024;
    attributes.rnr_timer = 12;
    attributes.timeout = 14;
    attributes.retry_count = 7;
    attributes.rnr_retry_count = TWILL_QP_RNR_RETRY_FOREVER;
    attributes.initiator_depth = 1;
    return attributes;
}

/* The groups of attributes that a change of state reads. */
enum {
    TWILL_QP_READS_KEYS_ = 1,
    TWILL_QP_READS_ROUTE_ = 2,
    TWILL_QP_READS_PEER_ = 4,
    TWILL_QP_READS_LIMITS_ = 8,
    TWILL_QP_READS_SEND_PSN_ = 16,
    TWILL_QP_READS_ALL_ = 31
};

TWILL_PRIVATE enum twill_qp_error twill_qp_check_attributes_(const struct twill_qp_attributes *attributes,
                                                             unsigned groups)
{
    if (!attributes || (attributes->pkey & 0x7fff) == 0)
        return TWILL_QP_ERR_ATTRIBUTE;
    uint32_t mtu = attributes->mtu_bytes;
    if (groups & TWILL_QP_READS_PEER_ &&
        (mtu < 256 || mtu > 4096 || (mtu & (mtu - 1)) != 0 || attributes->dest_qp >= TWILL_QP_MULTICAST ||
         attributes->receive_psn > TWILL_QP_PSN_MASK_ || attributes->rnr_timer > TWILL_QP_CODE_MASK_))
        return TWILL_QP_ERR_ATTRIBUTE;
    if (groups & TWILL_QP_READS_LIMITS_ &&
        (attributes->timeout > 31 || attributes->retry_count > 7 || attributes->rnr_retry_count > 7))
        return TWILL_QP_ERR_ATTRIBUTE;
    if (groups & TWILL_QP_READS_SEND_PSN_ && attributes->send_psn > TWILL_QP_PSN_MASK_)
        return TWILL_QP_ERR_ATTRIBUTE;
    if (groups & TWILL_QP_READS_ROUTE_ && twill_packet_route_check(&attributes->route))
        return TWILL_QP_ERR_ROUTE;
    return TWILL_QP_OK;
}

/* Sets all of `groups`, or nothing. The bits above a PSN start as ones, so that both wraps come together. */
TWILL_PRIVATE enum twill_qp_error
twill_qp_set_attributes_(struct twill_qp *qp, const struct twill_qp_attributes *attributes, unsigned groups)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    enum twill_qp_error error = twill_qp_check_attributes_(attributes, groups);
    if (error)
        return error;
    qp->pkey_ = attributes->pkey;
    qp->qkey_ = attributes->qkey;
    qp->access_ = attributes->access;
    if (groups & TWILL_QP_READS_ROUTE_)
        qp->route_ = attributes->route;
    if (groups & TWILL_QP_READS_PEER_) {
        qp->dest_qp_ = attributes->dest_qp;
        for (qp->mtu_shift_ = 8; twill_qp_mtu_(qp) < attributes->mtu_bytes;)
            qp->mtu_shift_++;
        qp->responder_.expected_psn = attributes->receive_psn | ~TWILL_QP_PSN_MASK_;
        qp->responder_.rnr_timer = attributes->rnr_timer;
    }
    if (groups & TWILL_QP_READS_LIMITS_) {
        requester->timeout = attributes->timeout;
        requester->retry_count = attributes->retry_count;
        requester->rnr_retry_count = attributes->rnr_retry_count;
        requester->initiator_depth = attributes->initiator_depth;
        requester->ack_interval_packets = attributes->ack_interval_packets ? attributes->ack_interval_packets : 64;
    }
    if (groups & TWILL_QP_READS_SEND_PSN_) {
        requester->posted_psn = requester->fresh_psn = attributes->send_psn | ~TWILL_QP_PSN_MASK_;
        requester->acked_psn = requester->asked_psn = requester->next_psn = requester->fresh_psn;
    }
    return TWILL_QP_OK;
}

/* The attributes that a change to a working state reads, or 0 if there is no such change. */
TWILL_PRIVATE unsigned twill_qp_transition_(enum twill_qp_state from, enum twill_qp_state to)
{
    const unsigned keys = TWILL_QP_READS_KEYS_;
    if (to == TWILL_QP_STATE_INIT && from <= TWILL_QP_STATE_INIT)
        return keys;
    if (to == TWILL_QP_STATE_RTR && from == TWILL_QP_STATE_INIT)
        return keys | TWILL_QP_READS_ROUTE_ | TWILL_QP_READS_PEER_;
    if (to == TWILL_QP_STATE_RTS && from == TWILL_QP_STATE_RTR)
        return keys | TWILL_QP_READS_LIMITS_ | TWILL_QP_READS_SEND_PSN_;
    if (to == TWILL_QP_STATE_RTS && from >= TWILL_QP_STATE_RTS && from <= TWILL_QP_STATE_SQE)
        return keys;
    if (to == TWILL_QP_STATE_SQD && from == TWILL_QP_STATE_SQD)
        return keys | TWILL_QP_READS_ROUTE_ | TWILL_QP_READS_LIMITS_;
    return to == TWILL_QP_STATE_SQD && from == TWILL_QP_STATE_RTS ? keys : 0;
}

TWILL_PRIVATE void twill_qp_reset_(struct twill_qp *qp)
{
    qp->send_cq_->unreserved_ += qp->requester_.tail - qp->requester_.head;
    if (qp->responder_.receive) {
        twill_qp_srq_put_back_(twill_qp_receives_(qp), qp->responder_.receive);
        qp->receive_cq_->unreserved_ += qp->srq_ != NULL;
    }
    for (; qp->own_receives_.posted_ > 0; qp->receive_cq_->unreserved_++)
        twill_qp_srq_release_(&qp->own_receives_, twill_qp_srq_take_(&qp->own_receives_));
    twill_qp_clear_(qp);
}

TWILL_API enum twill_qp_error twill_qp_modify(struct twill_qp *qp, enum twill_qp_state state,
                                              const struct twill_qp_attributes *attributes)
{
    enum twill_qp_state from = qp->state_;
    if (state == TWILL_QP_STATE_RESET) {
        twill_qp_reset_(qp);
        return TWILL_QP_OK;
    }
    if (state == TWILL_QP_STATE_ERROR && from != TWILL_QP_STATE_RESET) {
        twill_qp_enter_error_(qp);
        qp->responder_.answer_next = qp->responder_.answer_tail;
        qp->responder_.ack_due = false;
        qp->responder_.nak = 0;
        return TWILL_QP_OK;
    }
    unsigned groups = twill_qp_transition_(from, state);
    if (groups == 0)
        return TWILL_QP_ERR_STATE;
    if (attributes || (from < TWILL_QP_STATE_RTS && from != state)) {
        enum twill_qp_error error = twill_qp_set_attributes_(qp, attributes, groups);
        if (error)
            return error;
    }
    qp->state_ = state;
    qp->failure_ = TWILL_QP_SUCCESS;
    if (state != from)
        qp->requester_.draining = state == TWILL_QP_STATE_SQD;
    if (qp->requester_.draining)
        twill_qp_watch_drain_(qp);
    return TWILL_QP_OK;
}

TWILL_API enum twill_qp_error twill_qp_connect(struct twill_qp *qp, const struct twill_qp_attributes *attributes)
{
    if (qp->state_ > TWILL_QP_STATE_INIT)
        return TWILL_QP_ERR_STATE;
    enum twill_qp_error error = twill_qp_set_attributes_(qp, attributes, TWILL_QP_READS_ALL_);
    if (!error)
        qp->state_ = TWILL_QP_STATE_RTS;
    return error;
}

TWILL_API enum twill_qp_state twill_qp_current_state(const struct twill_qp *qp) { return qp->state_; }

TWILL_API enum twill_qp_status twill_qp_failure(const struct twill_qp *qp) { return qp->failure_; }

/* -- Work -- */

TWILL_API enum twill_qp_error twill_qp_post_send(struct twill_qp *qp, const struct twill_qp_send_request *request)
{
    uint64_t bytes = 0;
    enum twill_qp_error error = twill_qp_check_send_(qp, request, &bytes);
    if (error)
        return error;
    twill_qp_queue_send_(qp, request, (uint32_t)bytes);
    if (qp->state_ >= TWILL_QP_STATE_SQE)
        twill_qp_flush_sends_(qp);
    return TWILL_QP_OK;
}

TWILL_API enum twill_qp_error twill_qp_post_receive(struct twill_qp *qp, const struct twill_qp_receive_request *request)
{
    if (qp->srq_)
        return TWILL_QP_ERR_OPERATION;
    if (qp->state_ == TWILL_QP_STATE_RESET)
        return TWILL_QP_ERR_STATE;
    if (qp->receive_cq_->unreserved_ == 0)
        return TWILL_QP_ERR_CQ_FULL;
    enum twill_qp_error error = twill_qp_srq_post(&qp->own_receives_, request);
    if (error)
        return error;
    qp->receive_cq_->unreserved_--;
    if (qp->state_ == TWILL_QP_STATE_ERROR)
        twill_qp_flush_receives_(qp);
    else if (qp->responder_.gave_no_credit)
        qp->responder_.ack_due = true;
    return TWILL_QP_OK;
}

/* -- Sending -- */

TWILL_API uint64_t twill_qp_deadline_ns(const struct twill_qp *qp) { return qp->requester_.deadline_ns; }

TWILL_API void twill_qp_on_timer(struct twill_qp *qp, uint64_t now_ns)
{
    if (now_ns >= qp->requester_.deadline_ns)
        twill_qp_on_deadline_(qp);
}

TWILL_API bool twill_qp_has_work(const struct twill_qp *qp)
{
    return qp->cnp_due_ || twill_qp_may_respond_(&qp->responder_) || twill_qp_may_request_(qp);
}

TWILL_PRIVATE size_t twill_qp_build_cnp_(struct twill_qp *qp, struct twill_qp_output_ *output)
{
    struct twill_packet_transport transport;
    bool native = qp->route_.link == TWILL_PACKET_LINK_INFINIBAND;
    twill_qp_start_transport_(qp, &transport, native ? TWILL_PACKET_CNP_INFINIBAND : TWILL_PACKET_CNP_ROCE, 0);
    transport.becn = true;
    size_t header_bytes = twill_qp_emit_(output, &qp->route_, &transport, 0);
    if (header_bytes > 0) {
        qp->cnp_due_ = false;
        qp->counters.cnps_sent++;
    }
    return header_bytes;
}

/* Control packets go first, and READ responses take turns with requests. A step may end without a packet, as when a
 * request fails; but one that does not fit ends the search, so that smaller ones cannot starve it. */
TWILL_PRIVATE size_t twill_qp_next_(struct twill_qp *qp, uint64_t now_ns, struct twill_qp_output_ *output,
                                    bool control_only)
{
    size_t header_bytes = 0;
    output->dma->copy_count = 0;
    twill_qp_on_timer(qp, now_ns);
    while (header_bytes == 0 && !output->lacks_room) {
        bool data = twill_qp_responds_with_data_(&qp->responder_);
        bool requests = !control_only && twill_qp_may_request_(qp);
        if (qp->cnp_due_) {
            header_bytes = twill_qp_build_cnp_(qp, output);
        } else if (data ? !control_only && (qp->answer_has_turn_ || !requests)
                        : twill_qp_may_respond_(&qp->responder_)) {
            header_bytes = twill_qp_next_response_(qp, output);
            qp->answer_has_turn_ &= !data || header_bytes == 0;
        } else if (requests) {
            header_bytes = twill_qp_next_request_(qp, now_ns, output);
            qp->answer_has_turn_ |= header_bytes > 0;
        } else {
            break;
        }
    }
    qp->counters.sent += header_bytes > 0;
    return header_bytes;
}

TWILL_API size_t twill_qp_next_headers(struct twill_qp *qp, uint64_t now_ns, void *out, size_t out_bytes,
                                       struct twill_qp_dma *dma)
{
    struct twill_qp_output_ output = {out, out_bytes, dma, true, false};
    return twill_qp_next_(qp, now_ns, &output, false);
}

TWILL_INLINE_ uint8_t *twill_qp_pointer_(uint64_t place) { return (uint8_t *)(uintptr_t)place; }

TWILL_PRIVATE size_t twill_qp_next_whole_(struct twill_qp *qp, uint64_t now_ns, void *out, size_t out_bytes,
                                          bool control_only)
{
    struct twill_qp_dma dma;
    struct twill_qp_output_ output = {out, out_bytes, &dma, false, false};
    size_t header_bytes = twill_qp_next_(qp, now_ns, &output, control_only);
    if (header_bytes == 0)
        return 0;
    uint8_t *payload = (uint8_t *)out + header_bytes;
    if (dma.copy_count == 0)
        return twill_packet_seal(out, dma.route, header_bytes, 0);
    struct twill_packet_sum sum;
    twill_packet_sum_init(&sum, dma.route, out, header_bytes, dma.payload_bytes);
    for (const struct twill_qp_copy *copy = dma.copies; copy < dma.copies + dma.copy_count; copy++)
        twill_packet_sum_copy(&sum, payload + copy->offset, twill_qp_pointer_(copy->place), copy->bytes);
    return header_bytes + dma.payload_bytes + twill_packet_sum_finish(&sum, payload + dma.payload_bytes);
}

TWILL_API size_t twill_qp_next_packet(struct twill_qp *qp, uint64_t now_ns, void *out, size_t out_bytes)
{
    return twill_qp_next_whole_(qp, now_ns, out, out_bytes, false);
}

TWILL_API size_t twill_qp_next_control_packet(struct twill_qp *qp, uint64_t now_ns, void *out, size_t out_bytes)
{
    return twill_qp_next_whole_(qp, now_ns, out, out_bytes, true);
}

/* -- Receiving -- */

TWILL_INLINE_ bool twill_qp_is_from_peer_(const struct twill_packet_route *ours, const struct twill_packet_route *its)
{
    if (its->framing != ours->framing)
        return false;
    if (its->framing == TWILL_PACKET_IB_LOCAL)
        return its->source_lid == ours->destination_lid && its->destination_lid == ours->source_lid;
    return __builtin_memcmp(its->source_gid, ours->destination_gid, 16) == 0 &&
           __builtin_memcmp(its->destination_gid, ours->source_gid, 16) == 0;
}

/* The checks that drop a packet in silence. */
TWILL_INLINE_ enum twill_qp_verdict twill_qp_admit_(const struct twill_qp *qp, const struct twill_packet *packet)
{
    const struct twill_packet_transport *transport = &packet->transport;
    if (twill_packet_check_icrc(packet) == TWILL_PACKET_CRC_BAD ||
        (packet->route.link == TWILL_PACKET_LINK_INFINIBAND && twill_packet_check_vcrc(packet) == TWILL_PACKET_CRC_BAD))
        return TWILL_QP_PACKET_BAD_CRC;
    if (transport->dest_qp != qp->number_ && (transport->dest_qp != TWILL_QP_MULTICAST || qp->group_count_ == 0))
        return TWILL_QP_PACKET_WRONG_QP;
    if ((transport->opcode & TWILL_PACKET_SERVICE_MASK) != qp->service_ && !(packet->traits & TWILL_PACKET_IS_CNP))
        return TWILL_QP_PACKET_WRONG_QP;
    if (qp->state_ < TWILL_QP_STATE_RTR || qp->state_ == TWILL_QP_STATE_ERROR)
        return TWILL_QP_PACKET_WRONG_STATE;
    /* One partition, and at least one of the two a full member of it. */
    if ((transport->pkey ^ qp->pkey_) & 0x7fff || !((transport->pkey | qp->pkey_) & 0x8000))
        return TWILL_QP_PACKET_WRONG_PKEY;
    if (qp->service_ != TWILL_PACKET_UD && !twill_qp_is_from_peer_(&qp->route_, &packet->route))
        return TWILL_QP_PACKET_WRONG_ADDRESS;
    return TWILL_QP_PACKET_ACCEPTED;
}

TWILL_INLINE_ void twill_qp_note_congestion_(struct twill_qp *qp, const struct twill_packet *packet)
{
    bool is_cnp = packet->traits & TWILL_PACKET_IS_CNP;
    bool has_ecn = packet->route.link != TWILL_PACKET_LINK_INFINIBAND && packet->route.framing != TWILL_PACKET_ROCE_V1;
    if (is_cnp || packet->transport.becn)
        qp->events_.flags |= TWILL_QP_EVENT_CNP;
    if (is_cnp)
        qp->counters.cnps_received++;
    else if (packet->transport.fecn ||
             (has_ecn && (packet->route.traffic_class & TWILL_PACKET_ECN_MASK) == TWILL_PACKET_ECN_CE))
        qp->events_.flags |= TWILL_QP_EVENT_MARKED;
}

TWILL_INLINE_ enum twill_qp_verdict twill_qp_dispatch_(struct twill_qp *qp, uint64_t now_ns,
                                                       const struct twill_packet *packet, struct twill_qp_dma *dma)
{
    twill_qp_note_congestion_(qp, packet);
    if (packet->traits & TWILL_PACKET_IS_CNP)
        return TWILL_QP_PACKET_ACCEPTED;
    if (packet->traits & TWILL_PACKET_IS_RESPONSE)
        return qp->state_ == TWILL_QP_STATE_RTR ? TWILL_QP_PACKET_WRONG_STATE
                                                : twill_qp_on_response_(qp, now_ns, packet, dma);
    if (qp->service_ == TWILL_PACKET_UD)
        return twill_qp_on_datagram_(qp, packet, dma);
    if (qp->state_ == TWILL_QP_STATE_RTR)
        qp->events_.flags |= TWILL_QP_EVENT_ESTABLISHED;
    return qp->service_ == TWILL_PACKET_RC ? twill_qp_on_rc_request_(qp, packet, dma)
                                           : twill_qp_on_uc_request_(qp, packet, dma);
}

TWILL_INLINE_ enum twill_qp_verdict twill_qp_count_(struct twill_qp *qp, enum twill_qp_verdict verdict)
{
    qp->counters.received[verdict]++;
    return verdict;
}

TWILL_API enum twill_qp_verdict twill_qp_on_headers(struct twill_qp *qp, uint64_t now_ns,
                                                    const struct twill_packet *packet, struct twill_qp_dma *dma)
{
    dma->copy_count = 0;
    dma->has_atomic = false;
    enum twill_qp_verdict verdict = twill_qp_admit_(qp, packet);
    return twill_qp_count_(qp, verdict ? verdict : twill_qp_dispatch_(qp, now_ns, packet, dma));
}

TWILL_API void twill_qp_on_atomic_done(struct twill_qp *qp, uint64_t original)
{
    struct twill_qp_responder_ *responder = &qp->responder_;
    for (uint32_t index = responder->answer_next; index != responder->answer_tail; index++) {
        struct twill_qp_answer_ *answer = twill_qp_answer_at_(responder, index);
        if (answer->awaits_original) {
            answer->awaits_original = false;
            answer->original = original;
            return;
        }
    }
}

/* A region may start at any byte, so the word need not be aligned in memory. */
TWILL_PRIVATE uint64_t twill_qp_do_atomic_(uint8_t *word, const struct twill_packet_transport *request)
{
    uint64_t original;
    __builtin_memcpy(&original, word, 8);
    bool adds = request->opcode == TWILL_PACKET_FETCH_ADD;
    uint64_t result = adds ? original + request->swap_add : request->swap_add;
    if (adds || original == request->compare)
        __builtin_memcpy(word, &result, 8);
    return original;
}

TWILL_API enum twill_qp_verdict twill_qp_on_packet(struct twill_qp *qp, uint64_t now_ns,
                                                   const struct twill_packet *packet)
{
    if (packet->payload_bytes > 0 && !packet->payload)
        return twill_qp_count_(qp, TWILL_QP_PACKET_MALFORMED);
    struct twill_qp_dma dma;
    enum twill_qp_verdict verdict = twill_qp_on_headers(qp, now_ns, packet, &dma);
    for (const struct twill_qp_copy *copy = dma.copies; copy < dma.copies + dma.copy_count; copy++) {
        const uint8_t *from = copy->from_extra ? dma.extra : packet->payload;
        __builtin_memcpy(twill_qp_pointer_(copy->place), from + copy->offset, copy->bytes);
    }
    if (dma.has_atomic)
        twill_qp_on_atomic_done(qp, twill_qp_do_atomic_(twill_qp_pointer_(dma.atomic_place), &packet->transport));
    return verdict;
}

TWILL_API enum twill_qp_verdict twill_qp_on_frame(struct twill_qp *qp, uint64_t now_ns, const void *frame, size_t bytes)
{
    struct twill_packet packet;
    if (qp->state_ < TWILL_QP_STATE_RTR) /* it has no link yet */
        return twill_qp_count_(qp, TWILL_QP_PACKET_WRONG_STATE);
    if (twill_packet_parse(&packet, frame, bytes, qp->route_.link))
        return twill_qp_count_(qp, TWILL_QP_PACKET_MALFORMED);
    return twill_qp_on_packet(qp, now_ns, &packet);
}

TWILL_API const char *twill_qp_verdict_text(enum twill_qp_verdict verdict)
{
    switch (verdict) {
    case TWILL_QP_PACKET_ACCEPTED: return "accepted";
    case TWILL_QP_PACKET_MALFORMED: return "malformed";
    case TWILL_QP_PACKET_BAD_CRC: return "bad CRC";
    case TWILL_QP_PACKET_WRONG_QP: return "for another queue pair or service";
    case TWILL_QP_PACKET_WRONG_STATE: return "the queue pair is not ready, or has failed";
    case TWILL_QP_PACKET_WRONG_PKEY: return "wrong P_Key";
    case TWILL_QP_PACKET_WRONG_QKEY: return "wrong Q_Key";
    case TWILL_QP_PACKET_WRONG_ADDRESS: return "wrong source or destination address";
    case TWILL_QP_PACKET_DUPLICATE: return "duplicate";
    case TWILL_QP_PACKET_OUT_OF_SEQUENCE: return "out of sequence";
    case TWILL_QP_PACKET_NO_RECEIVE: return "no receive is posted";
    case TWILL_QP_PACKET_INVALID_REQUEST: return "invalid request";
    case TWILL_QP_PACKET_WRONG_RKEY: return "wrong R_Key";
    case TWILL_QP_PACKET_OUT_OF_BOUNDS: return "outside the region";
    case TWILL_QP_PACKET_TOO_LONG: return "too long for the receive";
    case TWILL_QP_PACKET_WRONG_LKEY: return "wrong local scatter list";
    case TWILL_QP_PACKET_STALE_RESPONSE: return "stale response";
    case TWILL_QP_PACKET_BAD_RESPONSE: return "the response does not fit its request";
    }
    return "unknown verdict";
}

/* -- Congestion control -- */

TWILL_API struct twill_qp_events twill_qp_take_events(struct twill_qp *qp)
{
    struct twill_qp_events events = qp->events_;
    __builtin_memset(&qp->events_, 0, sizeof qp->events_);
    return events;
}

TWILL_API enum twill_qp_error twill_qp_send_cnp(struct twill_qp *qp)
{
    if (qp->service_ == TWILL_PACKET_UD)
        return TWILL_QP_ERR_OPERATION;
    if (qp->state_ < TWILL_QP_STATE_RTR || qp->state_ == TWILL_QP_STATE_ERROR)
        return TWILL_QP_ERR_STATE;
    qp->cnp_due_ = true;
    return TWILL_QP_OK;
}

TWILL_API void twill_qp_set_window(struct twill_qp *qp, uint64_t window_bytes)
{
    qp->requester_.window_bytes = window_bytes;
}

TWILL_API uint64_t twill_qp_in_flight_bytes(const struct twill_qp *qp) { return qp->requester_.in_flight_bytes; }

#endif
