/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/qp.h 0.2: RC, UC and UD queue pairs: the InfiniBand and RoCE transport, with no I/O of its own.
 *
 * A queue pair (QP) takes work and gives completions as ibv_post_send() and ibv_poll_cq() do. RC repairs a loss by
 * go-back-N, and holds SENDs back by end-to-end credits and RNR NAKs, after chapter 9 of the InfiniBand specification.
 * You carry the packets: one is built only when you ask, so a pacer or link credits can hold it back. This pair is
 * connected to itself:
 *
 *     enum { DEPTH = 8 };
 *     static uint64_t mr_memory[TWILL_MR_BYTES(4) / 8], cq_memory[TWILL_QP_CQ_BYTES(2 * DEPTH) / 8];
 *     static uint64_t qp_memory[TWILL_QP_BYTES(DEPTH, DEPTH, 1, 1) / 8];
 *     static char text[] = "hello -----";
 *     struct twill_mr_table regions;
 *     struct twill_mr_keys keys;
 *     struct twill_qp_cq cq;
 *     struct twill_qp qp;
 *     uint32_t rights = TWILL_MR_LOCAL_WRITE | TWILL_MR_REMOTE_WRITE;
 *     struct twill_qp_config config = twill_qp_config_default(TWILL_QP_RC, 17, &regions, &cq, DEPTH);
 *     struct twill_packet_route route = twill_packet_route_ipv4(0x7f000001, 0x7f000001);
 *     struct twill_qp_attributes attributes = twill_qp_attributes_default(&route, 17);
 *     if (twill_mr_init(&regions, mr_memory, sizeof mr_memory, (struct twill_mr_config){.capacity = 4}) ||
 *         twill_mr_register(&regions, &keys, twill_mr_region_of(text, sizeof text, 0, rights)) ||
 *         twill_qp_cq_init(&cq, cq_memory, sizeof cq_memory, (struct twill_qp_cq_config){.capacity = 2 * DEPTH}) ||
 *         twill_qp_init(&qp, qp_memory, sizeof qp_memory, config) || twill_qp_connect(&qp, &attributes))
 *         return 1;
 *
 *     struct twill_qp_sge from = {(uintptr_t)text, 5, keys.lkey};
 *     struct twill_qp_send_request write = {.opcode = TWILL_QP_WRITE, .flags = TWILL_QP_SIGNALLED,
 *         .sges = &from, .sge_count = 1, .remote_address = (uintptr_t)text + 6, .rkey = keys.rkey};
 *     if (twill_qp_post_send(&qp, &write))
 *         return 1;
 *
 *     uint8_t frame[TWILL_PACKET_MAX_BYTES];
 *     for (size_t n; (n = twill_qp_next_packet(&qp, 0, frame, sizeof frame)) > 0;)
 *         twill_qp_on_frame(&qp, 0, frame, n);      // the WRITE, then its ACK
 *
 *     struct twill_qp_completion done;
 *     size_t count = twill_qp_cq_poll(&cq, &done, 1);
 *     assert(count == 1 && done.status == TWILL_QP_SUCCESS && strcmp(text, "hello hello") == 0);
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

/* `capacity` sends and as many receives, with one list entry each, on one completion queue in domain 0. The peer may
 * have one READ or atomic open, as twill_qp_attributes_default() expects. Its size is
 * TWILL_QP_BYTES(capacity, capacity, 1, 1). */
TWILL_API struct twill_qp_config twill_qp_config_default(enum twill_qp_type type, uint32_t number,
                                                         struct twill_mr_table *regions, struct twill_qp_cq *cq,
                                                         uint32_t capacity);

/* Bytes of memory for the queues, beyond the struct; 0 if the config's type or sizes are bad. */
TWILL_API size_t twill_qp_size(struct twill_qp_config config);

/* Makes a queue pair in Reset. To discard one, bring it back to Reset: that gives back what it holds of shared queues.
 * After a failure it stays in Reset for good, and refuses all work and packets. */
TWILL_API enum twill_qp_error twill_qp_init(struct twill_qp *qp, void *memory, size_t memory_bytes,
                                            struct twill_qp_config config);

/* Replaces all the options, in any state; best before it connects. They outlast a Reset. ERR_ATTRIBUTE: a bad DSCP. */
TWILL_API enum twill_qp_error twill_qp_set_options(struct twill_qp *qp, struct twill_qp_options options);

/* The default P_Key, every remote right, MTU 1024, PSNs 0, a 67 ms timeout with 7 retries, endless RNR retries after
 * 640 us, and one READ or atomic at a time. */
TWILL_API struct twill_qp_attributes twill_qp_attributes_default(const struct twill_packet_route *route,
                                                                 uint32_t dest_qp);

/* Changes the state as ibv_modify_qp() allows. `attributes` may be null except on the way from Reset to RTS.
 *
 *   Reset -> Init -> RTR -> RTS <-> SQD     Init, RTS and SQD also to themselves; for SQD to RTS see `must_drain`
 *                            ^-- SQE        any to Reset, and any but Reset to Error
 *
 * Error flushes all requests, and still sends the responses that are due. Reset drops both, and removes the queue
 * pair's completions that nobody has polled. So to leave a peer in good order, send what is due before Reset. */
TWILL_API enum twill_qp_error twill_qp_modify(struct twill_qp *qp, enum twill_qp_state state,
                                              const struct twill_qp_attributes *attributes);

/* From Reset or Init to RTS in one step. */
TWILL_API enum twill_qp_error twill_qp_connect(struct twill_qp *qp, const struct twill_qp_attributes *attributes);

TWILL_API enum twill_qp_state twill_qp_current_state(const struct twill_qp *qp);

/* ibv_query_qp(): the attributes in force, with the next new PSN of each direction. 0 where none is set. */
TWILL_API struct twill_qp_attributes twill_qp_current_attributes(const struct twill_qp *qp);

/* Why it went to Error or SQE by itself, or TWILL_QP_SUCCESS. A refused plain WRITE, READ or atomic gives the responder
 * no completion, and shows only here: as TWILL_QP_LOCAL_ACCESS_ERROR or TWILL_QP_REMOTE_INVALID_REQUEST. */
TWILL_API enum twill_qp_status twill_qp_failure(const struct twill_qp *qp);

/* That failure in detail; or, while there is none, the last message that UC or UD dropped. */
TWILL_API struct twill_qp_fault twill_qp_last_fault(const struct twill_qp *qp);

/* Fails now, as if by itself: the oldest send ends with `status`, which is no success, and the state becomes Error. For
 * a peer that is known to be dead. Does nothing in Reset and Error. */
TWILL_API void twill_qp_give_up(struct twill_qp *qp, enum twill_qp_status status);

/* -- Work. Keys are checked later, as bytes move, so a bad one shows in the completion. -- */

/* Needs RTS or a later state; in SQE and Error the request is flushed at once. ERR_LENGTH: over 2 GiB, over the MTU on
 * UD, over TWILL_QP_INLINE_BYTES() with TWILL_QP_INLINE, or an atomic that is not 8 bytes. A READ may see the effect of
 * a later request that lacks TWILL_QP_FENCE. */
TWILL_API enum twill_qp_error twill_qp_post_send(struct twill_qp *qp, const struct twill_qp_send_request *request);

/* Posts the binding of a memory window, on RC or UC. It waits for all earlier requests, and later ones wait for it, so
 * a SEND behind it can carry the new key. A failure ends the queue pair with TWILL_QP_BIND_ERROR. */
TWILL_API enum twill_qp_error twill_qp_post_bind(struct twill_qp *qp, uint64_t work_id, uint32_t flags,
                                                 const struct twill_mr_binding *binding);

/* How many more sends and binds the send queue and its completion queue have room for. */
TWILL_API uint32_t twill_qp_send_room(const struct twill_qp *qp);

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

/* Takes a packet that parsed without error, or with TWILL_PACKET_ERR_OPCODE, which RC answers with a NAK. Checks its
 * CRCs; one that cannot be checked passes. For other threads: the last byte of a WRITE lands last, with release order,
 * and an aligned last word lands whole. Atomics are the CPU's own where it has 64-bit ones and the word is aligned. */
TWILL_API enum twill_qp_verdict twill_qp_on_packet(struct twill_qp *qp, uint64_t now_ns,
                                                   const struct twill_packet *packet);

/* Parses first, with the link of the queue pair's route. For a UDP socket use twill_packet_parse_udp() instead. */
TWILL_API enum twill_qp_verdict twill_qp_on_frame(struct twill_qp *qp, uint64_t now_ns, const void *frame,
                                                  size_t bytes);

/* When an ACK timeout or an RNR wait ends, or TWILL_NEVER_NS. */
TWILL_API uint64_t twill_qp_deadline_ns(const struct twill_qp *qp);
TWILL_API void twill_qp_on_timer(struct twill_qp *qp, uint64_t now_ns);

/* As twill_qp_on_timer(), but a timeout that is due uses up no retry. For a peer that is known to be only paused. */
TWILL_API void twill_qp_excuse_timeout(struct twill_qp *qp, uint64_t now_ns);

/* Sets the attribute `timeout` in any state, as for a back-off. It counts from the timer's next start. */
TWILL_API enum twill_qp_error twill_qp_set_timeout(struct twill_qp *qp, uint8_t timeout);

TWILL_API const char *twill_qp_verdict_text(enum twill_qp_verdict verdict);

/* -- Congestion control -- */

/* What has happened since the last call of either. twill_sender_on_report() of cc/sender.h passes a report on to any
 * controller. A mark is not for this end's controller: the peer must hear of it, by the option `notify_marks` or by one
 * of the next two calls. */
TWILL_API struct twill_qp_events twill_qp_take_events(struct twill_qp *qp);
TWILL_API struct twill_qp_report twill_qp_take_report(struct twill_qp *qp);

/* Makes a CNP to the peer the next packet. Needs RC or UC, from RTR on. */
TWILL_API enum twill_qp_error twill_qp_send_cnp(struct twill_qp *qp);

/* For UD, which has no one peer: builds the CNP that answers a datagram, and returns its length. 0 if the packet is no
 * marked datagram to this queue pair alone, or `out` is too small. */
TWILL_API size_t twill_qp_cnp_for(struct twill_qp *qp, const struct twill_packet *packet, void *out, size_t out_bytes);

/* On RC, holds requests back while this much is unacknowledged, but never all of them. At first there is no limit. */
TWILL_API void twill_qp_set_window(struct twill_qp *qp, uint64_t window_bytes);
TWILL_API uint64_t twill_qp_in_flight_bytes(const struct twill_qp *qp);

/* -- DMA. These calls touch no region, and list the accesses in `dma` instead. Do those in the order of the calls, and
 * before passing on any completion or sending any packet that came after them. -- */

/* As twill_qp_next_packet(), but writes only the headers and returns their length. Gather the payload behind them and
 * call twill_packet_seal() with `dma->route`, or let hardware add the pad and the CRCs. */
TWILL_API size_t twill_qp_next_headers(struct twill_qp *qp, uint64_t now_ns, void *out, size_t out_bytes,
                                       struct twill_qp_dma *dma);

/* After that call: the one copy is inline data, and its place is a pointer into the send queue, good until the next
 * post. */
TWILL_API bool twill_qp_dma_is_inline(const struct twill_qp_dma *dma);

/* As twill_qp_on_packet(). The payload is not needed, so twill_packet_parse_headers() will do if the CRCs were checked
 * elsewhere. Follow each `has_atomic` with twill_qp_on_atomic_done(); later responses wait for that. */
TWILL_API enum twill_qp_verdict twill_qp_on_headers(struct twill_qp *qp, uint64_t now_ns,
                                                    const struct twill_packet *packet, struct twill_qp_dma *dma);

/* The oldest open atomic found `original` in memory. */
TWILL_API void twill_qp_on_atomic_done(struct twill_qp *qp, uint64_t original);

/* ---- Implementation ---- */

/* -- Set-up -- */

TWILL_API struct twill_qp_config twill_qp_config_default(enum twill_qp_type type, uint32_t number,
                                                         struct twill_mr_table *regions, struct twill_qp_cq *cq,
                                                         uint32_t capacity)
{
    struct twill_qp_config config = {type, number, 0, regions, cq, cq, NULL, capacity, capacity, 1, 1, false};
    return config;
}

TWILL_API size_t twill_qp_size(struct twill_qp_config config)
{
    if (config.type < TWILL_QP_RC || config.type > TWILL_QP_UD || config.max_sges > TWILL_QP_MAX_SGES ||
        config.send_capacity == 0 || !twill_qp_is_ring_capacity_(config.send_capacity) ||
        config.receive_capacity > (config.srq ? 0 : TWILL_QP_MAX_CAPACITY) || config.responder_resources > 256 ||
        !twill_qp_is_ring_capacity_(config.responder_resources))
        return 0;
    return TWILL_QP_BYTES(config.send_capacity, config.receive_capacity, config.max_sges, config.responder_resources);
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
    __builtin_memset(&qp->fault_, 0, sizeof qp->fault_);
    __builtin_memset(&qp->route_, 0, sizeof qp->route_);
    requester->head = requester->next = requester->tail = ~0u;
    requester->receives_posted = requester->receives_done = ~0u;
    requester->receive_limit = requester->receives_done + 1; /* until a credit count comes */
    requester->receives_at_rnr = requester->receives_done - TWILL_QP_MAX_CAPACITY;
    responder->answer_next = responder->answer_tail = ~0u;
    requester->window_bytes = ~(uint64_t)0;
    requester->deadline_ns = TWILL_NEVER_NS;
    qp->state_ = TWILL_QP_STATE_RESET;
    qp->dest_qp_ = qp->qkey_ = qp->access_ = qp->pkey_ = 0;
    qp->mtu_shift_ = 12;
    qp->requests_passed_ = qp->responses_passed_ = 0;
    qp->cnp_due_ = 0;
}

TWILL_API enum twill_qp_error twill_qp_init(struct twill_qp *qp, void *memory, size_t memory_bytes,
                                            struct twill_qp_config config)
{
    __builtin_memset(qp, 0, sizeof *qp);
    twill_qp_clear_(qp);
    if (!config.regions || !config.send_cq || !config.receive_cq || config.number >= TWILL_QP_MULTICAST)
        return TWILL_QP_ERR_CONFIG;
    enum twill_qp_error error = twill_qp_check_memory_(memory, memory_bytes, twill_qp_size(config));
    if (error)
        return error;

    qp->number_ = config.number;
    qp->pd_ = config.pd;
    qp->max_sges_ = config.max_sges ? config.max_sges : 1;
    if (config.type != TWILL_QP_RC)
        qp->service_ = config.type == TWILL_QP_UC ? TWILL_PACKET_UC : TWILL_PACKET_UD;
    qp->signal_all_ = config.signal_all;
    qp->migrated_ = config.type != TWILL_QP_UD;
    qp->spread_ports_ = true;
    qp->regions_ = config.regions;
    qp->send_cq_ = config.send_cq;
    qp->receive_cq_ = config.receive_cq;
    qp->srq_ = config.srq;

    qp->requester_.ring = (uint8_t *)memory;
    qp->requester_.mask = config.send_capacity - 1;
    qp->requester_.stride = (uint32_t)TWILL_QP_BYTES(1, 0, config.max_sges, 0);
    void *after_sends = qp->requester_.ring + (size_t)config.send_capacity * qp->requester_.stride;
    qp->responder_.answers = (struct twill_qp_answer_ *)after_sends;
    qp->responder_.answer_capacity = config.responder_resources;
    struct twill_qp_srq_config receives = {config.receive_capacity, config.max_sges, config.pd};
    twill_qp_srq_lay_out_(&qp->own_receives_, qp->responder_.answers + config.responder_resources, receives);
    return TWILL_QP_OK;
}

TWILL_API enum twill_qp_error twill_qp_set_options(struct twill_qp *qp, struct twill_qp_options options)
{
    if (options.cnp_dscp > 63 || options.ack_dscp > 63)
        return TWILL_QP_ERR_ATTRIBUTE;
    bool connected = qp->service_ != TWILL_PACKET_UD;
    qp->notify_marks_ = options.notify_marks && connected;
    qp->cnp_dscp_ = options.cnp_dscp;
    qp->ack_dscp_ = options.ack_dscp;
    qp->checks_late_ = options.checks_late;
    qp->must_drain_ = options.must_drain;
    qp->reports_framing_ = options.reports_framing;
    qp->migrated_ = !options.clears_migreq && connected;
    qp->spread_ports_ = !options.keeps_source_port;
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
    TWILL_QP_READS_RNR_TIMER_ = 32,
    TWILL_QP_READS_ALL_ = 63
};

TWILL_PRIVATE enum twill_qp_error twill_qp_check_attributes_(const struct twill_qp_attributes *attributes,
                                                             unsigned groups)
{
    if (!attributes || (attributes->pkey & 0x7fff) == 0)
        return TWILL_QP_ERR_ATTRIBUTE;
    uint32_t mtu = attributes->mtu_bytes;
    if (groups & TWILL_QP_READS_PEER_ &&
        (mtu < 256 || mtu > 4096 || (mtu & (mtu - 1)) != 0 || attributes->dest_qp >= TWILL_QP_MULTICAST ||
         attributes->receive_psn > TWILL_QP_PSN_MASK_))
        return TWILL_QP_ERR_ATTRIBUTE;
    if (groups & TWILL_QP_READS_RNR_TIMER_ && attributes->rnr_timer > TWILL_QP_CODE_MASK_)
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

TWILL_PRIVATE void twill_qp_set_route_(struct twill_qp *qp, const struct twill_packet_route *route)
{
    qp->route_ = *route;
    if (qp->service_ != TWILL_PACKET_UD && twill_qp_picks_port_(qp, &qp->route_))
        qp->route_.udp_source_port = twill_packet_flow_port(qp->route_.flow_label, qp->number_, qp->dest_qp_);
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
    if (groups & TWILL_QP_READS_PEER_) {
        qp->dest_qp_ = attributes->dest_qp;
        for (qp->mtu_shift_ = 8; twill_qp_mtu_(qp) < attributes->mtu_bytes;)
            qp->mtu_shift_++;
        qp->responder_.expected_psn = attributes->receive_psn | ~TWILL_QP_PSN_MASK_;
    }
    if (groups & TWILL_QP_READS_ROUTE_)
        twill_qp_set_route_(qp, &attributes->route);
    if (groups & TWILL_QP_READS_RNR_TIMER_)
        qp->responder_.rnr_timer = attributes->rnr_timer;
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
    const unsigned always = TWILL_QP_READS_KEYS_ | TWILL_QP_READS_RNR_TIMER_;
    if (to == TWILL_QP_STATE_INIT && from <= TWILL_QP_STATE_INIT)
        return TWILL_QP_READS_KEYS_;
    if (to == TWILL_QP_STATE_RTR && from == TWILL_QP_STATE_INIT)
        return always | TWILL_QP_READS_ROUTE_ | TWILL_QP_READS_PEER_;
    if (to == TWILL_QP_STATE_RTS && from == TWILL_QP_STATE_RTR)
        return always | TWILL_QP_READS_LIMITS_ | TWILL_QP_READS_SEND_PSN_;
    if (to == TWILL_QP_STATE_RTS && from >= TWILL_QP_STATE_RTS && from <= TWILL_QP_STATE_SQE)
        return always;
    if (to == TWILL_QP_STATE_SQD && from == TWILL_QP_STATE_SQD)
        return always | TWILL_QP_READS_ROUTE_ | TWILL_QP_READS_LIMITS_;
    return to == TWILL_QP_STATE_SQD && from == TWILL_QP_STATE_RTS ? always : 0;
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
    twill_qp_cq_purge_(qp->send_cq_, qp->number_);
    if (qp->receive_cq_ != qp->send_cq_)
        twill_qp_cq_purge_(qp->receive_cq_, qp->number_);
    twill_qp_clear_(qp);
}

TWILL_API enum twill_qp_error twill_qp_modify(struct twill_qp *qp, enum twill_qp_state state,
                                              const struct twill_qp_attributes *attributes)
{
    enum twill_qp_state from = qp->state_;
    if (!qp->send_cq_) /* its init failed */
        return TWILL_QP_ERR_CONFIG;
    if (state == TWILL_QP_STATE_RESET) {
        if (from != TWILL_QP_STATE_RESET) /* its number may be another's by now */
            twill_qp_reset_(qp);
        return TWILL_QP_OK;
    }
    if (state == TWILL_QP_STATE_ERROR && from != TWILL_QP_STATE_RESET) {
        twill_qp_enter_error_(qp);
        return TWILL_QP_OK;
    }
    unsigned groups = twill_qp_transition_(from, state);
    bool is_early = from == TWILL_QP_STATE_SQD && state == TWILL_QP_STATE_RTS && qp->requester_.draining;
    if (groups == 0 || (is_early && qp->must_drain_))
        return TWILL_QP_ERR_STATE;
    if (attributes || (from < TWILL_QP_STATE_RTS && from != state)) {
        enum twill_qp_error error = twill_qp_set_attributes_(qp, attributes, groups);
        if (error)
            return error;
    }
    qp->state_ = state;
    __builtin_memset(&qp->fault_, 0, sizeof qp->fault_);
    if (state != from)
        qp->requester_.draining = state == TWILL_QP_STATE_SQD;
    if (qp->requester_.draining)
        twill_qp_watch_drain_(qp);
    return TWILL_QP_OK;
}

TWILL_API enum twill_qp_error twill_qp_connect(struct twill_qp *qp, const struct twill_qp_attributes *attributes)
{
    if (!qp->send_cq_)
        return TWILL_QP_ERR_CONFIG;
    if (qp->state_ > TWILL_QP_STATE_INIT)
        return TWILL_QP_ERR_STATE;
    enum twill_qp_error error = twill_qp_set_attributes_(qp, attributes, TWILL_QP_READS_ALL_);
    if (!error)
        qp->state_ = TWILL_QP_STATE_RTS;
    return error;
}

TWILL_API enum twill_qp_state twill_qp_current_state(const struct twill_qp *qp) { return qp->state_; }

TWILL_API struct twill_qp_attributes twill_qp_current_attributes(const struct twill_qp *qp)
{
    struct twill_qp_attributes attributes;
    __builtin_memset(&attributes, 0, sizeof attributes);
    attributes.pkey = qp->pkey_;
    attributes.qkey = qp->qkey_;
    attributes.access = qp->access_;
    attributes.route = qp->route_;
    attributes.dest_qp = qp->dest_qp_;
    attributes.mtu_bytes = qp->state_ >= TWILL_QP_STATE_RTR ? twill_qp_mtu_(qp) : 0;
    attributes.receive_psn = qp->responder_.expected_psn & TWILL_QP_PSN_MASK_;
    attributes.rnr_timer = qp->responder_.rnr_timer;
    attributes.send_psn = qp->requester_.fresh_psn & TWILL_QP_PSN_MASK_;
    attributes.timeout = qp->requester_.timeout;
    attributes.retry_count = qp->requester_.retry_count;
    attributes.rnr_retry_count = qp->requester_.rnr_retry_count;
    attributes.initiator_depth = qp->requester_.initiator_depth;
    attributes.ack_interval_packets = qp->requester_.ack_interval_packets;
    return attributes;
}

TWILL_API enum twill_qp_status twill_qp_failure(const struct twill_qp *qp) { return qp->fault_.status; }

TWILL_API struct twill_qp_fault twill_qp_last_fault(const struct twill_qp *qp) { return qp->fault_; }

TWILL_API void twill_qp_give_up(struct twill_qp *qp, enum twill_qp_status status)
{
    TWILL_ASSERT(status != TWILL_QP_SUCCESS);
    if (qp->state_ == TWILL_QP_STATE_RESET)
        return;
    if (qp->requester_.head != qp->requester_.tail) {
        twill_qp_fail_send_(qp, status);
    } else {
        struct twill_qp_fault fault;
        __builtin_memset(&fault, 0, sizeof fault);
        fault.status = status;
        twill_qp_note_fault_(qp, &fault);
    }
    twill_qp_enter_error_(qp);
}

/* -- Work -- */

#define TWILL_QP_ORDER_FLAGS_ ((uint32_t)(TWILL_QP_FENCE | TWILL_QP_SIGNALLED | TWILL_QP_SOLICITED))

TWILL_API enum twill_qp_error twill_qp_post_send(struct twill_qp *qp, const struct twill_qp_send_request *request)
{
    uint32_t opcode = (uint32_t)request->opcode;
    if (qp->state_ < TWILL_QP_STATE_RTS)
        return TWILL_QP_ERR_STATE;
    if (opcode > TWILL_QP_SEND_INVALIDATE || opcode == TWILL_QP_BIND_ ||
        request->flags & ~(TWILL_QP_ORDER_FLAGS_ | TWILL_QP_INLINE))
        return TWILL_QP_ERR_OPERATION;
    if (request->sge_count > qp->max_sges_)
        return TWILL_QP_ERR_SGES;
    uint64_t bytes = twill_qp_list_bytes_(request->sges, request->sge_count);
    if (request->flags & TWILL_QP_INLINE && bytes > TWILL_QP_INLINE_BYTES(qp->max_sges_))
        return TWILL_QP_ERR_LENGTH;
    enum twill_qp_error doom = twill_qp_check_work_(qp, request, bytes);
    enum twill_qp_error error = doom && !qp->checks_late_ ? doom : twill_qp_check_room_(qp);
    if (error)
        return error;
    if (doom)
        twill_qp_queue_doomed_(qp, request, bytes, doom);
    else
        twill_qp_queue_send_(qp, request, (uint32_t)bytes);
    if (qp->state_ >= TWILL_QP_STATE_SQE)
        twill_qp_flush_sends_(qp);
    return TWILL_QP_OK;
}

TWILL_API enum twill_qp_error twill_qp_post_bind(struct twill_qp *qp, uint64_t work_id, uint32_t flags,
                                                 const struct twill_mr_binding *binding)
{
    if (qp->state_ < TWILL_QP_STATE_RTS)
        return TWILL_QP_ERR_STATE;
    if (qp->service_ == TWILL_PACKET_UD || flags & ~TWILL_QP_ORDER_FLAGS_)
        return TWILL_QP_ERR_OPERATION;
    enum twill_qp_error error = twill_qp_check_room_(qp);
    if (error)
        return error;
    struct twill_qp_send_ *send = twill_qp_new_send_(qp, work_id, TWILL_QP_BIND_, flags, 0);
    send->remote_address = binding->address;
    send->local_bytes = binding->bytes;
    send->key = binding->key;
    send->region_key = binding->lkey;
    send->window_access = binding->access;
    if (qp->state_ >= TWILL_QP_STATE_SQE)
        twill_qp_flush_sends_(qp);
    return TWILL_QP_OK;
}

TWILL_API uint32_t twill_qp_send_room(const struct twill_qp *qp)
{
    uint32_t places = qp->requester_.mask + 1 - (qp->requester_.tail - qp->requester_.head);
    uint32_t completions = qp->send_cq_ ? qp->send_cq_->unreserved_ : 0;
    return places < completions ? places : completions;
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
        twill_qp_on_deadline_(qp, false);
}

TWILL_API void twill_qp_excuse_timeout(struct twill_qp *qp, uint64_t now_ns)
{
    if (now_ns >= qp->requester_.deadline_ns)
        twill_qp_on_deadline_(qp, true);
}

TWILL_API enum twill_qp_error twill_qp_set_timeout(struct twill_qp *qp, uint8_t timeout)
{
    if (timeout > 31)
        return TWILL_QP_ERR_ATTRIBUTE;
    qp->requester_.timeout = timeout;
    return TWILL_QP_OK;
}

TWILL_API bool twill_qp_has_work(const struct twill_qp *qp)
{
    return qp->cnp_due_ || twill_qp_may_respond_(&qp->responder_) || twill_qp_may_request_(qp);
}

TWILL_PRIVATE void twill_qp_start_cnp_(const struct twill_qp *qp, struct twill_packet_transport *transport)
{
    bool native = qp->route_.link == TWILL_PACKET_LINK_INFINIBAND;
    twill_qp_start_transport_(qp, transport, native ? TWILL_PACKET_CNP_INFINIBAND : TWILL_PACKET_CNP_ROCE, 0);
    transport->migration_request = false;
    transport->becn = true;
}

TWILL_PRIVATE size_t twill_qp_build_cnp_(struct twill_qp *qp, struct twill_qp_output_ *output)
{
    struct twill_packet_transport transport;
    twill_qp_start_cnp_(qp, &transport);
    size_t header_bytes = twill_qp_emit_with_dscp_(qp, output, &transport, qp->cnp_dscp_);
    if (header_bytes > 0) {
        qp->cnp_due_--;
        qp->counters.cnps_sent++;
    }
    return header_bytes;
}

/* Control packets go first, but not for ever: the peer can draw one with each packet, which may be all that the link
 * takes. READ responses take turns with requests. A step may end without a packet, as when a request fails; but one
 * that does not fit ends the search, so that smaller ones cannot starve it. */
TWILL_PRIVATE size_t twill_qp_next_(struct twill_qp *qp, uint64_t now_ns, struct twill_qp_output_ *output,
                                    unsigned kinds)
{
    size_t header_bytes = 0;
    output->dma->copy_count = 0;
    twill_qp_on_timer(qp, now_ns);
    while (header_bytes == 0 && !output->lacks_room) {
        bool data = twill_qp_responds_with_data_(&qp->responder_);
        bool responds =
            kinds & (data ? TWILL_QP_NEXT_RESPONSE_ : TWILL_QP_NEXT_CONTROL_) && twill_qp_may_respond_(&qp->responder_);
        bool requests = kinds & TWILL_QP_NEXT_REQUEST_ && twill_qp_may_request_(qp);
        bool request_waits = !requests || qp->requests_passed_ < TWILL_QP_MOST_PASSES_;
        if (qp->cnp_due_ && kinds & TWILL_QP_NEXT_CONTROL_ && request_waits &&
            (!responds || qp->responses_passed_ < TWILL_QP_MOST_PASSES_)) {
            header_bytes = twill_qp_build_cnp_(qp, output);
            qp->requests_passed_ += (uint8_t)(requests && header_bytes > 0);
            qp->responses_passed_ += (uint8_t)(responds && header_bytes > 0);
        } else if (responds && request_waits && (!data || qp->answer_has_turn_ || !requests)) {
            header_bytes = twill_qp_next_response_(qp, output);
            if (header_bytes > 0) {
                qp->answer_has_turn_ &= !data;
                qp->requests_passed_ += (uint8_t)(requests && !data);
                qp->responses_passed_ = 0;
            }
        } else if (requests) {
            header_bytes = twill_qp_next_request_(qp, now_ns, output, kinds & TWILL_QP_NEXT_ASKS_);
            if (header_bytes > 0) {
                qp->answer_has_turn_ = true;
                qp->requests_passed_ = 0;
            }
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
    return twill_qp_next_(qp, now_ns, &output, TWILL_QP_NEXT_ANY_);
}

TWILL_API bool twill_qp_dma_is_inline(const struct twill_qp_dma *dma)
{
    return dma->copy_count == 1 && dma->copies[0].from_extra;
}

TWILL_INLINE_ uint8_t *twill_qp_pointer_(uint64_t place) { return (uint8_t *)(uintptr_t)place; }

/* `output->dma` is scratch space. */
TWILL_PRIVATE size_t twill_qp_next_whole_(struct twill_qp *qp, uint64_t now_ns, struct twill_qp_output_ *output,
                                          unsigned kinds)
{
    const struct twill_qp_dma *dma = output->dma;
    size_t header_bytes = twill_qp_next_(qp, now_ns, output, kinds);
    if (header_bytes == 0)
        return 0;
    uint8_t *out = (uint8_t *)output->out, *payload = out + header_bytes;
    if (dma->payload_bytes < TWILL_PACKET_FUSED_BYTES_) {
        for (const struct twill_qp_copy *copy = dma->copies; copy < dma->copies + dma->copy_count; copy++)
            __builtin_memcpy(payload + copy->offset, twill_qp_pointer_(copy->place), copy->bytes);
        return twill_packet_seal(out, dma->route, header_bytes, dma->payload_bytes);
    }
    struct twill_packet_sum sum;
    twill_packet_sum_init(&sum, dma->route, out, header_bytes, dma->payload_bytes);
    for (const struct twill_qp_copy *copy = dma->copies; copy < dma->copies + dma->copy_count; copy++)
        twill_packet_sum_copy(&sum, payload + copy->offset, twill_qp_pointer_(copy->place), copy->bytes);
    return header_bytes + dma->payload_bytes + twill_packet_sum_finish(&sum, payload + dma->payload_bytes);
}

TWILL_API size_t twill_qp_next_packet(struct twill_qp *qp, uint64_t now_ns, void *out, size_t out_bytes)
{
    if (qp->requester_.next == qp->requester_.tail && now_ns < qp->requester_.deadline_ns && !twill_qp_has_work(qp))
        return 0; /* as every loop ends */
    struct twill_qp_dma dma;
    struct twill_qp_output_ output = {out, out_bytes, &dma, false, false};
    return twill_qp_next_whole_(qp, now_ns, &output, TWILL_QP_NEXT_ANY_);
}

TWILL_API size_t twill_qp_next_control_packet(struct twill_qp *qp, uint64_t now_ns, void *out, size_t out_bytes)
{
    struct twill_qp_dma dma;
    struct twill_qp_output_ output = {out, out_bytes, &dma, false, false};
    return twill_qp_next_whole_(qp, now_ns, &output, TWILL_QP_NEXT_CONTROL_);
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
    if (packet->traits == 0 && (transport->opcode & TWILL_PACKET_SERVICE_MASK) != TWILL_PACKET_RC)
        return TWILL_QP_PACKET_MALFORMED;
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

/* RoCEv2 has ECN, and ignores FECN and BECN. A native port ignores FECN on an ACK. */
TWILL_INLINE_ bool twill_qp_is_marked_(const struct twill_packet *packet)
{
    if (packet->route.framing <= TWILL_PACKET_ROCE_V2_IPV6)
        return (packet->route.traffic_class & TWILL_PACKET_ECN_MASK) == TWILL_PACKET_ECN_CE;
    return packet->route.link == TWILL_PACKET_LINK_INFINIBAND && packet->transport.fecn &&
           packet->transport.opcode != TWILL_PACKET_ACK;
}

TWILL_INLINE_ void twill_qp_note_congestion_(struct twill_qp *qp, const struct twill_packet *packet)
{
    bool is_cnp = packet->traits & TWILL_PACKET_IS_CNP;
    if (is_cnp || (packet->transport.becn && packet->route.link == TWILL_PACKET_LINK_INFINIBAND)) {
        qp->events_.flags |= TWILL_QP_EVENT_CNP;
        qp->events_.cnps++;
    }
    if (is_cnp) {
        qp->counters.cnps_received++;
    } else if (twill_qp_is_marked_(packet)) {
        qp->events_.flags |= TWILL_QP_EVENT_MARKED;
        if (qp->notify_marks_ && packet->transport.opcode != TWILL_PACKET_ACK && qp->cnp_due_ < TWILL_QP_MOST_CNPS_DUE_)
            qp->cnp_due_++;
    }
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

/* Without its floating-point registers, as in a kernel, 32-bit x86 would call libatomic. */
#if defined(__GCC_ATOMIC_LLONG_LOCK_FREE) && __GCC_ATOMIC_LLONG_LOCK_FREE == 2 && !defined(__CUDACC__) && \
    !(defined(__i386__) && defined(_SOFT_FLOAT))
#define TWILL_QP_WORD_ATOMICS_ 1
typedef uint64_t __attribute__((__may_alias__, __aligned__(8))) twill_qp_word_;
#else
#define TWILL_QP_WORD_ATOMICS_ 0
#endif

/* A region may start at any byte, so the word need not be aligned in memory. */
TWILL_PRIVATE uint64_t twill_qp_do_atomic_(void *word, const struct twill_packet_transport *request)
{
    bool adds = request->opcode == TWILL_PACKET_FETCH_ADD;
    uint64_t original = request->compare;
#if TWILL_QP_WORD_ATOMICS_
    if ((uintptr_t)word % 8 == 0) {
        if (adds)
            return __atomic_fetch_add((twill_qp_word_ *)word, request->swap_add, __ATOMIC_SEQ_CST);
        __atomic_compare_exchange_n((twill_qp_word_ *)word, &original, request->swap_add, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST);
        return original;
    }
#endif
    __builtin_memcpy(&original, word, 8);
    uint64_t result = adds ? original + request->swap_add : request->swap_add;
    if (adds || original == request->compare)
        __builtin_memcpy(word, &result, 8);
    return original;
}

/* Programs wait for a WRITE by polling its end, which memcpy() may store first, or twice. The release pairs with their
 * acquire of that byte or word. */
TWILL_INLINE_ void twill_qp_store_end_last_(uint8_t *to, const uint8_t *from, size_t bytes)
{
#if TWILL_QP_WORD_ATOMICS_
    if (bytes >= 8 && (uintptr_t)(to + bytes) % 8 == 0) {
        uint64_t word;
        __builtin_memcpy(&word, from + bytes - 8, 8);
        if (bytes > 8)
            __builtin_memcpy(to, from, bytes - 8);
        __atomic_store_n((twill_qp_word_ *)(void *)(to + bytes - 8), word, __ATOMIC_RELEASE);
        return;
    }
#endif
    __builtin_memcpy(to, from, bytes - 1);
    __atomic_store_n(to + bytes - 1, from[bytes - 1], __ATOMIC_RELEASE);
}

TWILL_API enum twill_qp_verdict twill_qp_on_packet(struct twill_qp *qp, uint64_t now_ns,
                                                   const struct twill_packet *packet)
{
    const uint32_t ends_write = TWILL_PACKET_IS_WRITE | TWILL_PACKET_IS_LAST;
    if (packet->payload_bytes > 0 && !packet->payload)
        return twill_qp_count_(qp, TWILL_QP_PACKET_MALFORMED);
    struct twill_qp_dma dma;
    enum twill_qp_verdict verdict = twill_qp_on_headers(qp, now_ns, packet, &dma);
    for (const struct twill_qp_copy *copy = dma.copies; copy < dma.copies + dma.copy_count; copy++) {
        const uint8_t *from = (copy->from_extra ? dma.extra : packet->payload) + copy->offset;
        if ((packet->traits & ends_write) == ends_write)
            twill_qp_store_end_last_(twill_qp_pointer_(copy->place), from, copy->bytes);
        else
            __builtin_memcpy(twill_qp_pointer_(copy->place), from, copy->bytes);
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
    enum twill_packet_error error = twill_packet_parse(&packet, frame, bytes, qp->route_.link);
    if (error && error != TWILL_PACKET_ERR_OPCODE)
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

TWILL_API struct twill_qp_report twill_qp_take_report(struct twill_qp *qp)
{
    struct twill_qp_report report = qp->events_;
    __builtin_memset(&qp->events_, 0, sizeof qp->events_);
    return report;
}

TWILL_API struct twill_qp_events twill_qp_take_events(struct twill_qp *qp)
{
    struct twill_qp_report report = twill_qp_take_report(qp);
    struct twill_qp_events events = {report.flags, report.acked_packets, report.acked_bytes, report.rtt_ns};
    return events;
}

TWILL_API enum twill_qp_error twill_qp_send_cnp(struct twill_qp *qp)
{
    if (qp->service_ == TWILL_PACKET_UD)
        return TWILL_QP_ERR_OPERATION;
    if (qp->state_ < TWILL_QP_STATE_RTR || qp->state_ == TWILL_QP_STATE_ERROR)
        return TWILL_QP_ERR_STATE;
    if (qp->cnp_due_ == 0)
        qp->cnp_due_ = 1;
    return TWILL_QP_OK;
}

TWILL_API size_t twill_qp_cnp_for(struct twill_qp *qp, const struct twill_packet *packet, void *out, size_t out_bytes)
{
    if (!(packet->traits & TWILL_PACKET_HAS_DETH) || packet->transport.dest_qp != qp->number_ ||
        !twill_qp_is_marked_(packet) || qp->state_ < TWILL_QP_STATE_RTR)
        return 0;
    struct twill_packet_route route = twill_packet_route_reply(&packet->route);
    struct twill_packet_transport transport;
    twill_qp_set_dscp_(&route, qp->cnp_dscp_);
    if (route.link == TWILL_PACKET_LINK_UDP) /* the ICRC covers the port of our own socket */
        route.udp_source_port = qp->route_.udp_source_port;
    twill_qp_start_cnp_(qp, &transport);
    transport.dest_qp = packet->transport.source_qp;
    size_t bytes = twill_packet_build(out, out_bytes, &route, &transport, NULL, 0);
    qp->counters.sent += bytes > 0;
    qp->counters.cnps_sent += bytes > 0;
    return bytes;
}

TWILL_API void twill_qp_set_window(struct twill_qp *qp, uint64_t window_bytes)
{
    qp->requester_.window_bytes = window_bytes;
}

TWILL_API uint64_t twill_qp_in_flight_bytes(const struct twill_qp *qp) { return qp->requester_.in_flight_bytes; }

#endif
