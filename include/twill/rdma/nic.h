/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/nic.h 0.2: one port with many queue pairs: dispatch, fair turns, timers, a window, events and armed CQs.
 *
 * Drive each queue pair with the calls of qp.h, and then ring its doorbell. The port says whose packet goes next, and
 * hands arriving ones to their queue pairs. Idle queue pairs cost a packet nothing. Here one sends to itself:
 *
 *     static uint64_t nic_memory[TWILL_NIC_BYTES(64, 0) / 8], mr_memory[TWILL_MR_BYTES(4) / 8];
 *     static uint64_t cq_memory[TWILL_QP_CQ_BYTES(8) / 8], qp_memory[TWILL_QP_BYTES(4, 4, 1, 0) / 8];
 *     struct twill_nic nic;
 *     struct twill_mr_table regions;
 *     struct twill_nic_cq cq;
 *     if (twill_nic_init(&nic, nic_memory, sizeof nic_memory, (struct twill_nic_config){.capacity = 64}) ||
 *         twill_mr_init(&regions, mr_memory, sizeof mr_memory, (struct twill_mr_config){.capacity = 4}) ||
 *         twill_nic_cq_init(&cq, cq_memory, sizeof cq_memory, (struct twill_qp_cq_config){.capacity = 8}))
 *         return 1;
 *     struct twill_nic_qp pair;
 *     struct twill_nic_qp_config config = {.send_cq = &cq, .receive_cq = &cq,
 *         .qp = {.type = TWILL_QP_RC, .number = 17, .regions = &regions, .send_capacity = 4, .receive_capacity = 4}};
 *     struct twill_packet_route route = twill_packet_route_ipv4(0x7f000001, 0x7f000001);
 *     struct twill_qp_attributes attributes = twill_qp_attributes_default(&route, 17);
 *     if (twill_nic_add(&nic, &pair, qp_memory, sizeof qp_memory, config) || twill_qp_connect(&pair.qp, &attributes))
 *         return 1;
 *
 *     twill_nic_cq_arm(&cq, TWILL_NIC_ARM_ANY);
 *     if (twill_qp_post_receive(&pair.qp, &(struct twill_qp_receive_request){.work_id = 1}) ||
 *         twill_qp_post_send(&pair.qp, &(struct twill_qp_send_request){.opcode = TWILL_QP_SEND}))
 *         return 1;
 *     twill_nic_doorbell(&nic, &pair);
 *
 *     uint8_t frame[TWILL_PACKET_MAX_BYTES];
 *     struct twill_packet packet;
 *     for (size_t n; (n = twill_nic_next_packet(&nic, 0, frame, sizeof frame)) > 0;)
 *         twill_nic_on_frame(&nic, 0, &packet, frame, n, TWILL_PACKET_LINK_ETHERNET);  // the SEND, then its ACK
 *     struct twill_nic_event event;
 *     bool woken = twill_nic_next_event(&nic, &event);
 *     assert(woken && event.kind == TWILL_NIC_EVENT_COMPLETION && event.cq == &cq);
 *
 * Configs, verdicts, turns and events are described in nic_state.h.
 *
 * Needs: nic_state.h, nic_schedule.h, qp_table.h, qp.h, qp_work.h, qp_state.h, qp_requester.h, qp_responder.h,
 * mr.h, packet.h, packet_build.h, packet_parse.h, crc.h.
 * Threads: one for a port and all that is on it. Knobs: those of packet.h.
 */
#ifndef TWILL_RDMA_NIC_H
#define TWILL_RDMA_NIC_H 200
#define TWILL_NIC_RELEASE 200

#include "nic_schedule.h"
#if TWILL_RDMA_NIC_SCHEDULE_H + 0 != 200
#error "twill: nic.h 0.2 is mixed with a file of another release"
#endif

/* -- Set-up. Errors are those of qp.h, for twill_qp_strerror(). -- */

/* twill_nic_size() as a constant expression, for static memory. It checks nothing. A multiple of 8. */
#define TWILL_NIC_BYTES(capacity, max_attachments) \
    (((size_t)(capacity) * sizeof(struct twill_nic_timer_) + 7) / 8 * 8 + \
     TWILL_QP_TABLE_BYTES(capacity, max_attachments))

/* Bytes of memory beyond the struct, or 0 if the config is bad. */
TWILL_API size_t twill_nic_size(struct twill_nic_config config);

/* `memory` is aligned as a uint64_t and outlives the port. A failure leaves `nic` as it was. */
TWILL_API enum twill_qp_error twill_nic_init(struct twill_nic *nic, void *memory, size_t memory_bytes,
                                             struct twill_nic_config config);

/* A number that no queue pair of the port has, or 0 if there is none. Numbers come in turn, so that late packets for a
 * removed queue pair find no new one. */
TWILL_API uint32_t twill_nic_unused_number(struct twill_nic *nic);

/* Makes a queue pair in Reset, in twill_qp_size(config.qp) bytes. Fails as twill_qp_init() does, or with ERR_EXISTS or
 * ERR_FULL. */
TWILL_API enum twill_qp_error twill_nic_add(struct twill_nic *nic, struct twill_nic_qp *pair, void *memory,
                                            size_t memory_bytes, struct twill_nic_qp_config config);

/* Resets a queue pair and forgets it, with its groups and the events not yet taken; then it may be freed. Send what is
 * due first: a last ACK would be lost with it. ERR_NOT_FOUND if it is not on this port. */
TWILL_API enum twill_qp_error twill_nic_remove(struct twill_nic *nic, struct twill_nic_qp *pair);

/* Null if there is none. */
TWILL_API struct twill_nic_qp *twill_nic_find(const struct twill_nic *nic, uint32_t number);

/* As twill_qp_table_attach() and _detach(). A packet that the port sends to a group reaches the port's own members only
 * if you hand it back. */
TWILL_API enum twill_qp_error twill_nic_attach(struct twill_nic *nic, struct twill_nic_qp *pair, const uint8_t gid[16]);
TWILL_API enum twill_qp_error twill_nic_detach(struct twill_nic *nic, struct twill_nic_qp *pair, const uint8_t gid[16]);

/* Ring it after each call of qp.h that changes `pair->qp`: a change of state, a new window, a CNP, or a post of either
 * kind. One ring serves a run of posts. O(1), or O(log timers) when a deadline comes nearer. */
TWILL_API void twill_nic_doorbell(struct twill_nic *nic, struct twill_nic_qp *pair);

/* -- Sending. ACKs, NAKs and CNPs go first, 64 in a row at most. Requests and READ responses then share the port by
 * deficit round robin (Shreedhar and Varghese), in the form that charges a packet after it has gone. -- */

/* Runs the timers, builds the next packet and returns its length, or 0 if there is none. One that is longer than
 * `out_bytes` stays next. */
TWILL_API size_t twill_nic_next_packet(struct twill_nic *nic, uint64_t now_ns, void *out, size_t out_bytes);

/* The same in two steps, to build a packet in its destination's own buffer. The first runs the timers, and is false if
 * nobody may send. Follow it with twill_nic_build() or twill_nic_defer(), or else the same turn comes again. */
TWILL_API bool twill_nic_next_turn(struct twill_nic *nic, uint64_t now_ns, struct twill_nic_turn *turn);

/* Returns the packet's length. With TWILL_PACKET_MAX_BYTES of room, 0 means that the turn needed no packet (a request
 * failed, or was local): go on to the next. With less, it may also mean that the packet did not fit and stays next. */
TWILL_API size_t twill_nic_build(struct twill_nic *nic, uint64_t now_ns, const struct twill_nic_turn *turn, void *out,
                                 size_t out_bytes);

/* The same for DMA, as twill_qp_next_headers(); TWILL_PACKET_MAX_HEADER_BYTES is room enough. To receive by DMA, use
 * twill_nic_find(), twill_qp_on_headers() and the doorbell. */
TWILL_API size_t twill_nic_build_headers(struct twill_nic *nic, uint64_t now_ns, const struct twill_nic_turn *turn,
                                         void *out, size_t out_bytes, struct twill_qp_dma *dma);

/* The destination is full: the turn waits at `gate`, and others go on. What is not sent cannot time out, so if the
 * destination is dead, build its packets and drop them instead. O(1). */
TWILL_API void twill_nic_defer(struct twill_nic_gate *gate, const struct twill_nic_turn *turn);

/* Puts the `count` that have waited longest back at the front, and says whether any still wait. O(count). */
TWILL_API bool twill_nic_admit(struct twill_nic *nic, struct twill_nic_gate *gate, size_t count);

/* For a pacer: no request or READ response of `pair` goes before `until_ns`. Replaces an earlier hold, so a time that
 * has come ends one, and TWILL_NEVER_NS lasts until then. For a window, use twill_qp_set_window() and the doorbell. */
TWILL_API void twill_nic_hold(struct twill_nic *nic, uint64_t now_ns, struct twill_nic_qp *pair, uint64_t until_ns);

/* False if nobody may send before the deadline, the next arrival or the next call of yours. O(1), and needs no clock.
 */
TWILL_API bool twill_nic_has_work(const struct twill_nic *nic);

/* When the first timer or hold ends, or TWILL_NEVER_NS: ask for a packet then. Tidies the timers, so ask before you
 * sleep and not for each packet. */
TWILL_API uint64_t twill_nic_deadline_ns(struct twill_nic *nic);

/* A queue pair whose ACK timeout has run out, before the port acts on it; or null. For a caller that can tell a paused
 * peer from a dead one: call twill_qp_excuse_timeout() or twill_qp_on_timer(), ring the doorbell, and ask again. */
TWILL_API struct twill_nic_qp *twill_nic_overdue(struct twill_nic *nic, uint64_t now_ns);

/* What counts against the port's window now. */
TWILL_API uint64_t twill_nic_in_flight_bytes(const struct twill_nic *nic);

/* -- Receiving. A frame may hold anything, and is not needed after the call. Whether its address is the port's is your
 * check; a connected queue pair makes its own. -- */

/* Parses a frame into `*packet`, checks its CRCs, counts it, and hands it to each queue pair that it is for. */
TWILL_API struct twill_nic_arrival twill_nic_on_frame(struct twill_nic *nic, uint64_t now_ns,
                                                      struct twill_packet *packet, const void *frame, size_t bytes,
                                                      enum twill_packet_link link);

/* The same for a datagram from a UDP socket, with the `route` of twill_packet_parse_udp(). */
TWILL_API struct twill_nic_arrival twill_nic_on_udp(struct twill_nic *nic, uint64_t now_ns, struct twill_packet *packet,
                                                    const void *data, size_t bytes,
                                                    const struct twill_packet_route *route);

/* The same for a packet that you have parsed, as twill_qp_on_packet() takes it. */
TWILL_API struct twill_nic_arrival twill_nic_on_packet(struct twill_nic *nic, uint64_t now_ns,
                                                       const struct twill_packet *packet);

TWILL_API const char *twill_nic_verdict_text(enum twill_nic_verdict verdict);

/* -- Events. They are kept in the objects that they concern, so none is ever lost for lack of room; two of one kind for
 * one object merge until taken. Any call on the port may raise some. -- */

/* False if there is none. O(1). */
TWILL_API bool twill_nic_next_event(struct twill_nic *nic, struct twill_nic_event *event);

TWILL_API const char *twill_nic_event_text(enum twill_nic_event_kind kind);

/* -- Completion queues -- */

enum twill_nic_arm_mode {
    TWILL_NIC_ARM_NONE = 0,      /* also withdraws an event not yet taken: do this before you free the queue */
    TWILL_NIC_ARM_SOLICITED = 1, /* a receive that its sender marked TWILL_QP_SOLICITED, or any error */
    TWILL_NIC_ARM_ANY = 2
};

/* As twill_qp_cq_init(), in twill_qp_cq_size(config) bytes. It starts unarmed, with a null `context`. */
TWILL_API enum twill_qp_error twill_nic_cq_init(struct twill_nic_cq *cq, void *memory, size_t memory_bytes,
                                                struct twill_qp_cq_config config);

/* Asks for one TWILL_NIC_EVENT_COMPLETION at the next such completion. Those already there raise none, so poll once
 * more after arming. As in verbs, ARM_SOLICITED does not narrow an ARM_ANY that still stands. */
TWILL_API void twill_nic_cq_arm(struct twill_nic_cq *cq, enum twill_nic_arm_mode mode);

/* Completions that wait to be polled. */
TWILL_API uint32_t twill_nic_cq_count(const struct twill_nic_cq *cq);

/* Those, and the places that posted requests have reserved. */
TWILL_API uint32_t twill_nic_cq_used(const struct twill_nic_cq *cq);

/* Moves the queue with its completions into other memory; the old may then be freed. Fails as init does, or with
 * ERR_CQ_FULL if the capacity is below twill_nic_cq_used(). A post that met ERR_CQ_FULL can be repeated after it. */
TWILL_API enum twill_qp_error twill_nic_cq_resize(struct twill_nic_cq *cq, void *memory, size_t memory_bytes,
                                                  struct twill_qp_cq_config config);

/* ---- Implementation ---- */

/* -- Set-up -- */

TWILL_API size_t twill_nic_size(struct twill_nic_config config)
{
    struct twill_qp_table_config table = {config.capacity, config.max_attachments};
    uint32_t first = config.first_number ? config.first_number : 2;
    if (twill_qp_table_size(table) == 0 || first >= TWILL_QP_MULTICAST || config.last_number >= TWILL_QP_MULTICAST ||
        (config.last_number != 0 && config.last_number < first) ||
        (config.turn_bytes != 0 && (config.turn_bytes < 64 || config.turn_bytes > (uint32_t)1 << 30)))
        return 0;
    return TWILL_NIC_BYTES(config.capacity, config.max_attachments);
}

TWILL_API enum twill_qp_error twill_nic_init(struct twill_nic *nic, void *memory, size_t memory_bytes,
                                             struct twill_nic_config config)
{
    struct twill_qp_table_config table = {config.capacity, config.max_attachments};
    enum twill_qp_error error = twill_qp_check_memory_(memory, memory_bytes, twill_nic_size(config));
    if (error)
        return error;
    __builtin_memset(nic, 0, sizeof *nic);
    nic->timers_ = (struct twill_nic_timer_ *)memory;
    for (unsigned line = 0; line <= TWILL_NIC_WINDOW_LINE_; line++)
        twill_nic_empty_(&nic->lines_[line]);
    twill_nic_empty_(&nic->eventful_);
    twill_nic_empty_(&nic->notified_);
    nic->turn_bytes_ = config.turn_bytes ? config.turn_bytes : 16384;
    nic->window_bytes_ = config.window_bytes;
    nic->packet_overhead_bytes_ = config.packet_overhead_bytes;
    nic->first_number_ = nic->next_number_ = config.first_number ? config.first_number : 2;
    nic->last_number_ = config.last_number ? config.last_number : TWILL_QP_MULTICAST - 1;
    return twill_qp_table_init(&nic->table_, nic->timers_ + config.capacity, twill_qp_table_size(table), table);
}

TWILL_API struct twill_nic_qp *twill_nic_find(const struct twill_nic *nic, uint32_t number)
{
    return (struct twill_nic_qp *)(void *)twill_qp_table_find(&nic->table_, number); /* `qp` is its first field */
}

TWILL_API uint32_t twill_nic_unused_number(struct twill_nic *nic)
{
    for (uint32_t tried = 0; tried <= nic->last_number_ - nic->first_number_; tried++) {
        uint32_t number = nic->next_number_;
        nic->next_number_ = number == nic->last_number_ ? nic->first_number_ : number + 1;
        if (!twill_nic_find(nic, number))
            return number;
    }
    return 0;
}

TWILL_API enum twill_qp_error twill_nic_add(struct twill_nic *nic, struct twill_nic_qp *pair, void *memory,
                                            size_t memory_bytes, struct twill_nic_qp_config config)
{
    if (!config.send_cq || !config.receive_cq)
        return TWILL_QP_ERR_CONFIG;
    if (twill_nic_find(nic, config.qp.number)) /* before `pair` is touched, since it may be that one */
        return TWILL_QP_ERR_EXISTS;
    config.qp.send_cq = &config.send_cq->cq;
    config.qp.receive_cq = &config.receive_cq->cq;
    enum twill_qp_error error = twill_qp_init(&pair->qp, memory, memory_bytes, config.qp);
    if (error)
        return error;
    __builtin_memset(&pair->context, 0, sizeof *pair - __builtin_offsetof(struct twill_nic_qp, context));
    pair->context = config.context;
    pair->timer_ns_ = TWILL_NEVER_NS;
    pair->reports_congestion_ = config.reports_congestion;
    for (unsigned role = TWILL_NIC_RESPONDER_; role <= TWILL_NIC_REQUESTER_; role++) {
        pair->senders_[role].role = (uint8_t)role;
        pair->senders_[role].line = TWILL_NIC_OPEN_LINE_;
    }
    if (config.qp.type == TWILL_QP_RC && nic->window_bytes_ > 0)
        pair->senders_[TWILL_NIC_REQUESTER_].line = TWILL_NIC_WINDOW_LINE_;
    return twill_qp_table_add(&nic->table_, &pair->qp);
}

TWILL_API enum twill_qp_error twill_nic_remove(struct twill_nic *nic, struct twill_nic_qp *pair)
{
    enum twill_qp_error error = twill_qp_table_remove(&nic->table_, &pair->qp);
    if (error)
        return error;
    twill_qp_modify(&pair->qp, TWILL_QP_STATE_RESET, NULL);
    twill_nic_doorbell(nic, pair);
    twill_nic_set_timer_(nic, pair, TWILL_NEVER_NS);
    twill_nic_unlink_(&pair->eventful_);
    nic->last_receiver_ = NULL;
    return TWILL_QP_OK;
}

TWILL_API enum twill_qp_error twill_nic_attach(struct twill_nic *nic, struct twill_nic_qp *pair, const uint8_t gid[16])
{
    return twill_qp_table_attach(&nic->table_, &pair->qp, gid);
}

TWILL_API enum twill_qp_error twill_nic_detach(struct twill_nic *nic, struct twill_nic_qp *pair, const uint8_t gid[16])
{
    return twill_qp_table_detach(&nic->table_, &pair->qp, gid);
}

TWILL_API void twill_nic_doorbell(struct twill_nic *nic, struct twill_nic_qp *pair)
{
    if (twill_qp_current_state(&pair->qp) < TWILL_QP_STATE_RTR) { /* what follows is another connection */
        pair->established_ = false;
        pair->held_until_ns_ = 0;
    }
    twill_nic_settle_(nic, pair);
}

/* -- Sending -- */

TWILL_API bool twill_nic_next_turn(struct twill_nic *nic, uint64_t now_ns, struct twill_nic_turn *turn)
{
    struct twill_nic_sender_ *sender = twill_nic_next_sender_(nic, now_ns);
    if (!sender)
        return false;
    turn->sender_ = sender;
    turn->pair = twill_nic_pair_of_(sender);
    turn->is_control = sender->role == TWILL_NIC_CONTROL_;
    const struct twill_qp *qp = &turn->pair->qp;
    const struct twill_qp_send_ *send = twill_qp_send_at_(&qp->requester_, qp->requester_.next);
    if (qp->service_ == TWILL_PACKET_UD && !turn->is_control && send->opcode != TWILL_QP_DOOMED_) {
        turn->route = send->route;
        turn->dest_qp = send->dest_qp;
    } else {
        turn->route = &qp->route_;
        turn->dest_qp = qp->dest_qp_;
    }
    return true;
}

TWILL_INLINE_ unsigned twill_nic_kinds_(const struct twill_nic *nic, struct twill_nic_sender_ *sender)
{
    if (sender->role != TWILL_NIC_REQUESTER_)
        return sender->role == TWILL_NIC_CONTROL_ ? TWILL_QP_NEXT_CONTROL_ : TWILL_QP_NEXT_RESPONSE_;
    if (sender->line == TWILL_NIC_WINDOW_LINE_ && twill_nic_must_ask_(nic, twill_nic_pair_of_(sender)))
        return TWILL_QP_NEXT_REQUEST_ | TWILL_QP_NEXT_ASKS_;
    return TWILL_QP_NEXT_REQUEST_;
}

TWILL_INLINE_ void twill_nic_on_built_(struct twill_nic *nic, struct twill_nic_sender_ *sender, size_t bytes)
{
    nic->counters.sent += bytes > 0;
    nic->counters.sent_bytes += bytes;
    sender->spent_bytes += (uint32_t)bytes;
    if (sender->role != TWILL_NIC_CONTROL_)
        nic->control_run_ = 0;
    else if (bytes > 0 && nic->control_run_ < TWILL_NIC_LONGEST_CONTROL_RUN_)
        nic->control_run_++;
    twill_nic_settle_(nic, twill_nic_pair_of_(sender));
}

TWILL_PRIVATE size_t twill_nic_build_(struct twill_nic *nic, uint64_t now_ns, struct twill_nic_sender_ *sender,
                                      void *out, size_t out_bytes, bool *lacks_room)
{
    struct twill_qp_dma dma;
    struct twill_qp_output_ output = {out, out_bytes, &dma, false, false};
    size_t bytes =
        twill_qp_next_whole_(&twill_nic_pair_of_(sender)->qp, now_ns, &output, twill_nic_kinds_(nic, sender));
    *lacks_room = output.lacks_room;
    twill_nic_on_built_(nic, sender, bytes);
    return bytes;
}

TWILL_API size_t twill_nic_build(struct twill_nic *nic, uint64_t now_ns, const struct twill_nic_turn *turn, void *out,
                                 size_t out_bytes)
{
    bool lacks_room;
    return twill_nic_build_(nic, now_ns, turn->sender_, out, out_bytes, &lacks_room);
}

TWILL_API size_t twill_nic_build_headers(struct twill_nic *nic, uint64_t now_ns, const struct twill_nic_turn *turn,
                                         void *out, size_t out_bytes, struct twill_qp_dma *dma)
{
    struct twill_qp_output_ output = {out, out_bytes, dma, true, false};
    size_t header_bytes = twill_qp_next_(&turn->pair->qp, now_ns, &output, twill_nic_kinds_(nic, turn->sender_));
    size_t bytes = 0;
    if (header_bytes > 0) /* the payload, padded to 4 bytes, and the CRCs */
        bytes = header_bytes + ((dma->payload_bytes + 3) & ~3u) +
                (dma->route->link == TWILL_PACKET_LINK_INFINIBAND ? 6u : 4u);
    twill_nic_on_built_(nic, turn->sender_, bytes);
    return header_bytes;
}

TWILL_API size_t twill_nic_next_packet(struct twill_nic *nic, uint64_t now_ns, void *out, size_t out_bytes)
{
    for (struct twill_nic_sender_ *sender; (sender = twill_nic_next_sender_(nic, now_ns)) != NULL;) {
        bool lacks_room;
        size_t bytes = twill_nic_build_(nic, now_ns, sender, out, out_bytes, &lacks_room);
        if (bytes > 0 || lacks_room)
            return bytes;
    }
    return 0;
}

TWILL_API void twill_nic_defer(struct twill_nic_gate *gate, const struct twill_nic_turn *turn)
{
    if (!gate->waiting_.next)
        twill_nic_empty_(&gate->waiting_);
    twill_nic_unlink_(&turn->sender_->link);
    twill_nic_link_before_(&gate->waiting_, &turn->sender_->link);
}

TWILL_API bool twill_nic_admit(struct twill_nic *nic, struct twill_nic_gate *gate, size_t count)
{
    struct twill_nic_link_ *fronts[3] = {nic->lines_[0].next, nic->lines_[1].next, nic->lines_[2].next};
    if (!gate->waiting_.next)
        return false;
    for (; !twill_nic_is_empty_(&gate->waiting_); count--) {
        struct twill_nic_sender_ *sender = TWILL_NIC_OWNER_(struct twill_nic_sender_, link, gate->waiting_.next);
        if (count == 0)
            return true;
        twill_nic_unlink_(&sender->link);
        twill_nic_link_before_(fronts[sender->line], &sender->link);
    }
    gate->waiting_.next = gate->waiting_.previous = NULL; /* so that it may move again */
    return false;
}

TWILL_API void twill_nic_hold(struct twill_nic *nic, uint64_t now_ns, struct twill_nic_qp *pair, uint64_t until_ns)
{
    pair->held_until_ns_ = until_ns > now_ns ? until_ns : 0;
    twill_nic_settle_(nic, pair);
}

TWILL_API bool twill_nic_has_work(const struct twill_nic *nic) { return twill_nic_first_sender_(nic) != NULL; }

TWILL_API uint64_t twill_nic_deadline_ns(struct twill_nic *nic)
{
    while (nic->timer_count_ > 0) {
        struct twill_nic_qp *pair = nic->timers_[0].pair;
        uint64_t due_ns = twill_nic_due_ns_(pair);
        if (due_ns == pair->timer_ns_)
            return due_ns;
        twill_nic_set_timer_(nic, pair, due_ns);
    }
    return TWILL_NEVER_NS;
}

TWILL_API struct twill_nic_qp *twill_nic_overdue(struct twill_nic *nic, uint64_t now_ns)
{
    while (twill_nic_is_due_(nic, now_ns)) {
        struct twill_nic_qp *pair = nic->timers_[0].pair;
        if (twill_qp_deadline_ns(&pair->qp) <= now_ns && !pair->qp.requester_.waits_for_rnr)
            return pair;
        twill_nic_expire_first_(nic, now_ns);
    }
    return NULL;
}

TWILL_API uint64_t twill_nic_in_flight_bytes(const struct twill_nic *nic) { return nic->in_flight_bytes_; }

/* -- Receiving -- */

TWILL_INLINE_ struct twill_nic_arrival twill_nic_count_(struct twill_nic *nic, enum twill_nic_verdict verdict)
{
    struct twill_nic_arrival arrival = {verdict, TWILL_QP_PACKET_ACCEPTED, NULL};
    nic->counters.received[verdict]++;
    return arrival;
}

/* QP 0 takes subnet management, which has lane 15 of a native link to itself; QP 1 takes all other classes. */
TWILL_PRIVATE bool twill_nic_is_sound_mad_(const struct twill_packet *packet)
{
    bool on_lane_15 = packet->route.link == TWILL_PACKET_LINK_INFINIBAND && packet->route.virtual_lane == 15;
    if (packet->transport.opcode != (TWILL_PACKET_UD | TWILL_PACKET_SEND_ONLY) || packet->payload_bytes != 256 ||
        !packet->payload)
        return false;
    return packet->transport.dest_qp == 0 ? on_lane_15 : !on_lane_15 && packet->transport.qkey == 0x80010000u;
}

/* Of a packet that is for none of the port's queue pairs. */
TWILL_PRIVATE enum twill_nic_verdict twill_nic_judge_stray_(const struct twill_packet *packet)
{
    if (twill_packet_check_icrc(packet) == TWILL_PACKET_CRC_BAD ||
        twill_packet_check_vcrc(packet) == TWILL_PACKET_CRC_BAD)
        return TWILL_NIC_PACKET_BAD_CRC;
    if (packet->transport.dest_qp <= 1)
        return twill_nic_is_sound_mad_(packet) ? TWILL_NIC_PACKET_MANAGEMENT : TWILL_NIC_PACKET_BAD_MANAGEMENT;
    return packet->transport.dest_qp == TWILL_QP_MULTICAST ? TWILL_NIC_PACKET_UNKNOWN_GROUP
                                                           : TWILL_NIC_PACKET_UNKNOWN_QP;
}

/* Peers serve their queue pairs in turn, so the order of arrivals tends to repeat. One that was not foreseen is fetched
 * while its CRC is checked. */
TWILL_INLINE_ void twill_nic_prefetch_receivers_(struct twill_nic *nic, struct twill_nic_qp *pair, uint32_t number)
{
    struct twill_nic_qp *last = nic->last_receiver_;
    if (pair == last)
        return;
    nic->last_receiver_ = pair;
    if (last && last->successor_ != (uintptr_t)pair) {
        last->successor_ = (uintptr_t)pair;
        last->successor_home_ = twill_qp_table_home_(&nic->table_, number);
        twill_nic_prefetch_((uintptr_t)pair);
    } else if (pair->successor_) {
        __builtin_prefetch(twill_qp_send_at_(&pair->qp.requester_, pair->qp.requester_.head)); /* for an ACK */
        __builtin_prefetch(&nic->table_.slots_[pair->successor_home_]);
        twill_nic_prefetch_(pair->successor_);
    }
}

TWILL_PRIVATE struct twill_nic_arrival twill_nic_dispatch_(struct twill_nic *nic, uint64_t now_ns,
                                                           const struct twill_packet *packet)
{
    struct twill_nic_qp *last = NULL;
    enum twill_qp_verdict reason = TWILL_QP_PACKET_WRONG_QP;
    uint32_t cursor = 0;
    for (struct twill_qp *qp; (qp = twill_qp_table_next_receiver(&nic->table_, packet, &cursor)) != NULL;) {
        struct twill_nic_qp *pair = TWILL_NIC_OWNER_(struct twill_nic_qp, qp, qp);
        twill_nic_prefetch_receivers_(nic, pair, packet->transport.dest_qp);
        enum twill_qp_verdict verdict = twill_qp_on_packet(qp, now_ns, packet);
        if (verdict == TWILL_QP_PACKET_BAD_CRC)
            return twill_nic_count_(nic, TWILL_NIC_PACKET_BAD_CRC);
        twill_nic_settle_(nic, pair);
        if (verdict == TWILL_QP_PACKET_ACCEPTED || reason != TWILL_QP_PACKET_ACCEPTED) {
            last = pair;
            reason = verdict;
        }
    }
    if (!last)
        return twill_nic_count_(nic, twill_nic_judge_stray_(packet));
    struct twill_nic_arrival arrival =
        twill_nic_count_(nic, reason ? TWILL_NIC_PACKET_REFUSED : TWILL_NIC_PACKET_ACCEPTED);
    arrival.reason = reason;
    arrival.pair = last;
    return arrival;
}

TWILL_INLINE_ struct twill_nic_arrival twill_nic_on_parsed_(struct twill_nic *nic, uint64_t now_ns,
                                                            const struct twill_packet *packet, size_t bytes,
                                                            enum twill_packet_error error)
{
    nic->counters.received_bytes += bytes;
    /* RC answers an unknown request with a NAK. */
    if (!error || (error == TWILL_PACKET_ERR_OPCODE && !(packet->transport.opcode & TWILL_PACKET_SERVICE_MASK)))
        return twill_nic_dispatch_(nic, now_ns, packet);
    return twill_nic_count_(nic, error == TWILL_PACKET_ERR_NOT_RDMA ? TWILL_NIC_PACKET_NOT_RDMA
                                                                    : TWILL_NIC_PACKET_MALFORMED);
}

TWILL_API struct twill_nic_arrival twill_nic_on_frame(struct twill_nic *nic, uint64_t now_ns,
                                                      struct twill_packet *packet, const void *frame, size_t bytes,
                                                      enum twill_packet_link link)
{
    return twill_nic_on_parsed_(nic, now_ns, packet, bytes, twill_packet_parse(packet, frame, bytes, link));
}

TWILL_API struct twill_nic_arrival twill_nic_on_udp(struct twill_nic *nic, uint64_t now_ns, struct twill_packet *packet,
                                                    const void *data, size_t bytes,
                                                    const struct twill_packet_route *route)
{
    return twill_nic_on_parsed_(nic, now_ns, packet, bytes, twill_packet_parse_udp(packet, data, bytes, route));
}

TWILL_API struct twill_nic_arrival twill_nic_on_packet(struct twill_nic *nic, uint64_t now_ns,
                                                       const struct twill_packet *packet)
{
    return twill_nic_on_parsed_(nic, now_ns, packet, packet->packet_bytes, TWILL_PACKET_OK);
}

/* -- Events -- */

TWILL_PRIVATE enum twill_nic_event_kind twill_nic_event_kind_(unsigned bit)
{
    switch (bit) {
    case TWILL_NIC_ESTABLISHED_: return TWILL_NIC_EVENT_ESTABLISHED;
    case TWILL_NIC_SRQ_LIMIT_: return TWILL_NIC_EVENT_SRQ_LIMIT;
    case TWILL_NIC_CONGESTION_: return TWILL_NIC_EVENT_CONGESTION;
    case TWILL_NIC_DRAINED_: return TWILL_NIC_EVENT_DRAINED;
    case TWILL_NIC_REQUEST_ERROR_: return TWILL_NIC_EVENT_REQUEST_ERROR;
    case TWILL_NIC_ACCESS_ERROR_: return TWILL_NIC_EVENT_ACCESS_ERROR;
    case TWILL_NIC_WORK_FAILED_: return TWILL_NIC_EVENT_WORK_FAILED;
    default: return TWILL_NIC_EVENT_LAST_RECEIVE;
    }
}

TWILL_API bool twill_nic_next_event(struct twill_nic *nic, struct twill_nic_event *event)
{
    if (twill_nic_is_empty_(&nic->eventful_) && twill_nic_is_empty_(&nic->notified_))
        return false;
    __builtin_memset(event, 0, sizeof *event);
    if (!twill_nic_is_empty_(&nic->notified_)) {
        event->kind = TWILL_NIC_EVENT_COMPLETION;
        event->cq = TWILL_NIC_OWNER_(struct twill_nic_cq, notified_, nic->notified_.next);
        twill_nic_unlink_(&event->cq->notified_);
        return true;
    }
    struct twill_nic_qp *pair = TWILL_NIC_OWNER_(struct twill_nic_qp, eventful_, nic->eventful_.next);
    unsigned pending = pair->pending_, rest = pending & (pending - 1);
    pair->pending_ = (uint8_t)rest;
    if (!rest)
        twill_nic_unlink_(&pair->eventful_);
    event->kind = twill_nic_event_kind_(pending ^ rest);
    event->pair = pair;
    event->srq = pair->qp.srq_;
    if (event->kind == TWILL_NIC_EVENT_CONGESTION) {
        event->congestion = twill_qp_take_report(&pair->qp);
        pair->qp.events_.flags = event->congestion.flags & TWILL_NIC_ASYNCHRONOUS_; /* for a doorbell still to come */
        event->congestion.flags &= ~TWILL_NIC_ASYNCHRONOUS_;
    }
    return true;
}

/* -- Completion queues -- */

TWILL_API enum twill_qp_error twill_nic_cq_init(struct twill_nic_cq *cq, void *memory, size_t memory_bytes,
                                                struct twill_qp_cq_config config)
{
    enum twill_qp_error error = twill_qp_cq_init(&cq->cq, memory, memory_bytes, config);
    if (!error)
        __builtin_memset(&cq->context, 0, sizeof *cq - __builtin_offsetof(struct twill_nic_cq, context));
    return error;
}

TWILL_API void twill_nic_cq_arm(struct twill_nic_cq *cq, enum twill_nic_arm_mode mode)
{
    if (mode == TWILL_NIC_ARM_NONE) {
        cq->armed_ = 0;
        twill_nic_unlink_(&cq->notified_);
        return;
    }
    cq->cq.raised_ &= cq->armed_; /* what an earlier arming caught may still wait for its doorbell */
    cq->armed_ |= mode == TWILL_NIC_ARM_ANY ? TWILL_QP_CQ_ANY_ : TWILL_QP_CQ_SOLICITED_;
}

TWILL_API uint32_t twill_nic_cq_count(const struct twill_nic_cq *cq) { return cq->cq.tail_ - cq->cq.head_; }

TWILL_API uint32_t twill_nic_cq_used(const struct twill_nic_cq *cq) { return cq->cq.mask_ + 1 - cq->cq.unreserved_; }

TWILL_API enum twill_qp_error twill_nic_cq_resize(struct twill_nic_cq *cq, void *memory, size_t memory_bytes,
                                                  struct twill_qp_cq_config config)
{
    struct twill_qp_cq *queue = &cq->cq;
    struct twill_qp_completion *ring = (struct twill_qp_completion *)memory;
    uint32_t used = twill_nic_cq_used(cq);
    enum twill_qp_error error = twill_qp_check_memory_(memory, memory_bytes, twill_qp_cq_size(config));
    if (error)
        return error;
    if (config.capacity < used)
        return TWILL_QP_ERR_CQ_FULL;
    for (uint32_t index = queue->head_; index != queue->tail_; index++)
        ring[index & (config.capacity - 1)] = queue->ring_[index & queue->mask_];
    queue->ring_ = ring;
    queue->mask_ = config.capacity - 1;
    queue->unreserved_ = config.capacity - used;
    return TWILL_QP_OK;
}

/* -- Words -- */

TWILL_API const char *twill_nic_verdict_text(enum twill_nic_verdict verdict)
{
    switch (verdict) {
    case TWILL_NIC_PACKET_ACCEPTED: return "accepted";
    case TWILL_NIC_PACKET_MANAGEMENT: return "a management datagram";
    case TWILL_NIC_PACKET_REFUSED: return "refused by its queue pair";
    case TWILL_NIC_PACKET_NOT_RDMA: return "not RDMA";
    case TWILL_NIC_PACKET_MALFORMED: return "malformed";
    case TWILL_NIC_PACKET_BAD_CRC: return "bad CRC";
    case TWILL_NIC_PACKET_UNKNOWN_QP: return "the port has no such queue pair";
    case TWILL_NIC_PACKET_UNKNOWN_GROUP: return "no queue pair is attached to that group";
    case TWILL_NIC_PACKET_BAD_MANAGEMENT: return "for QP 0 or 1, but no management datagram";
    }
    return "unknown verdict";
}

TWILL_API const char *twill_nic_event_text(enum twill_nic_event_kind kind)
{
    switch (kind) {
    case TWILL_NIC_EVENT_REQUEST_ERROR: return "the peer sent an invalid request";
    case TWILL_NIC_EVENT_ACCESS_ERROR: return "the peer broke a key's rights or bounds";
    case TWILL_NIC_EVENT_ESTABLISHED: return "communication established";
    case TWILL_NIC_EVENT_DRAINED: return "send queue drained";
    case TWILL_NIC_EVENT_SRQ_LIMIT: return "the shared receive queue is below its limit";
    case TWILL_NIC_EVENT_LAST_RECEIVE: return "last receive reached";
    case TWILL_NIC_EVENT_COMPLETION: return "completion";
    case TWILL_NIC_EVENT_CONGESTION: return "news for the congestion controller";
    case TWILL_NIC_EVENT_WORK_FAILED: return "a request failed";
    }
    return "unknown event";
}

#endif
