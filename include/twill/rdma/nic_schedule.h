/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/nic_schedule.h 0.2: a port's lines of senders, its timers, its window and its events. Part of nic.h.
 *
 * Nothing here is public, and nothing walks over queue pairs. After each change to one, twill_nic_settle_() puts it on
 * the lists where it now belongs, and takes it off the others:
 *
 *   control packets ----------------> urgent line --------------------------------+--> the next packet
 *   READ responses, other requests -> open line ----------------+--> the older ---+
 *   RC requests under a window -----> window line --> if room --+
 *
 * Needs: nic_state.h, qp_table.h, qp.h, qp_work.h, qp_state.h, qp_requester.h, qp_responder.h,
 * mr.h, packet.h, packet_build.h, packet_parse.h, crc.h.
 * Threads: as nic.h. Knobs: those of packet.h.
 */
#ifndef TWILL_RDMA_NIC_SCHEDULE_H
#define TWILL_RDMA_NIC_SCHEDULE_H 200

#include "nic_state.h"
#if TWILL_RDMA_NIC_STATE_H + 0 != 200 || (defined(TWILL_RDMA_NIC_H) && TWILL_RDMA_NIC_H + 0 != 200)
#error "twill: nic_schedule.h 0.2 is mixed with a file of another release"
#endif

/* ---- Implementation ---- */

/* The index of a sender in its queue pair. */
enum {
    TWILL_NIC_CONTROL_ = 0,
    TWILL_NIC_RESPONDER_ = 1,
    TWILL_NIC_REQUESTER_ = 2
};

/* The last two lines are served as one, in the order of their tickets; but the last stands still while the port's
 * window is full. A READ's responses must go on then, or two ports could wait for each other. */
enum {
    TWILL_NIC_URGENT_LINE_ = 0,
    TWILL_NIC_OPEN_LINE_ = 1,
    TWILL_NIC_WINDOW_LINE_ = 2
};

/* The bits of `pending_`, in the order in which they are given out. */
enum {
    TWILL_NIC_ESTABLISHED_ = 0x1,
    TWILL_NIC_SRQ_LIMIT_ = 0x2,
    TWILL_NIC_CONGESTION_ = 0x4,
    TWILL_NIC_DRAINED_ = 0x8,
    TWILL_NIC_REQUEST_ERROR_ = 0x10,
    TWILL_NIC_ACCESS_ERROR_ = 0x20,
    TWILL_NIC_WORK_FAILED_ = 0x40,
    TWILL_NIC_LAST_RECEIVE_ = 0x80
};

/* The events of a queue pair that are not for its congestion controller. */
#define TWILL_NIC_ASYNCHRONOUS_ \
    ((uint32_t)(TWILL_QP_EVENT_ESTABLISHED | TWILL_QP_EVENT_DRAINED | TWILL_QP_EVENT_FAILED | \
                TWILL_QP_EVENT_SRQ_LIMIT | TWILL_QP_EVENT_LAST_RECEIVE))

#define TWILL_NIC_OWNER_(type, field, pointer) ((type *)(void *)((char *)(pointer) - __builtin_offsetof(type, field)))

/* Among thousands of busy queue pairs each is cold when its packet comes. This lets its cache misses overlap. Of the
 * counters by verdict, a packet needs the first. */
TWILL_INLINE_ void twill_nic_prefetch_(uintptr_t pair)
{
    __builtin_prefetch((const void *)pair);
#ifndef __CUDACC__
#pragma GCC unroll 16
#endif
    for (size_t at = __builtin_offsetof(struct twill_qp, counters.sent); at < sizeof(struct twill_nic_qp) + 32;
         at += 64)
        __builtin_prefetch((const void *)(pair + at));
}

/* -- Lists: rings through their heads -- */

TWILL_INLINE_ void twill_nic_empty_(struct twill_nic_link_ *head) { head->next = head->previous = head; }

TWILL_INLINE_ bool twill_nic_is_empty_(const struct twill_nic_link_ *head) { return head->next == head; }

/* Before the head is at the end. */
TWILL_INLINE_ void twill_nic_link_before_(struct twill_nic_link_ *place, struct twill_nic_link_ *link)
{
    link->next = place;
    link->previous = place->previous;
    place->previous->next = link;
    place->previous = link;
}

TWILL_INLINE_ void twill_nic_unlink_(struct twill_nic_link_ *link)
{
    if (!link->next)
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link->next = NULL;
}

/* -- Timers. Each ACK moves a deadline later or ends it, so the heap hears only of those that come nearer. An entry
 * that is too early is put right when it reaches the top and its time comes. -- */

TWILL_INLINE_ uint64_t twill_nic_due_ns_(const struct twill_nic_qp *pair)
{
    uint64_t deadline_ns = twill_qp_deadline_ns(&pair->qp);
    return pair->held_until_ns_ != 0 && pair->held_until_ns_ < deadline_ns ? pair->held_until_ns_ : deadline_ns;
}

TWILL_INLINE_ void twill_nic_put_timer_(struct twill_nic *nic, uint32_t index, struct twill_nic_timer_ timer)
{
    nic->timers_[index] = timer;
    timer.pair->timer_index_ = index;
}

/* Moves the hole at `index` up or down until `timer` fits it. */
TWILL_PRIVATE void twill_nic_sift_(struct twill_nic *nic, uint32_t index, struct twill_nic_timer_ timer)
{
    const struct twill_nic_timer_ *heap = nic->timers_;
    for (; index > 0 && timer.at_ns < heap[(index - 1) / 2].at_ns; index = (index - 1) / 2)
        twill_nic_put_timer_(nic, index, heap[(index - 1) / 2]);
    for (uint32_t child; (child = 2 * index + 1) < nic->timer_count_; index = child) {
        child += child + 1 < nic->timer_count_ && heap[child + 1].at_ns < heap[child].at_ns;
        if (timer.at_ns <= heap[child].at_ns)
            break;
        twill_nic_put_timer_(nic, index, heap[child]);
    }
    twill_nic_put_timer_(nic, index, timer);
}

TWILL_PRIVATE void twill_nic_set_timer_(struct twill_nic *nic, struct twill_nic_qp *pair, uint64_t at_ns)
{
    struct twill_nic_timer_ timer = {at_ns, pair};
    uint32_t index = pair->timer_ns_ == TWILL_NEVER_NS ? nic->timer_count_++ : pair->timer_index_;
    pair->timer_ns_ = at_ns;
    if (at_ns != TWILL_NEVER_NS)
        twill_nic_sift_(nic, index, timer);
    else if (index != --nic->timer_count_)
        twill_nic_sift_(nic, index, nic->timers_[nic->timer_count_]);
}

/* -- The port's window, shared by the dynamic thresholds of Choudhury and Hahne with alpha = 3 -- */

TWILL_INLINE_ uint32_t twill_nic_three_quarters_(uint32_t bytes) { return bytes - bytes / 4; }

TWILL_INLINE_ uint32_t twill_nic_share_bytes_(const struct twill_nic *nic, const struct twill_nic_qp *pair)
{
    uint64_t others = nic->in_flight_bytes_ - pair->charged_bytes_;
    return others < nic->window_bytes_ ? twill_nic_three_quarters_(nic->window_bytes_ - (uint32_t)others) : 0;
}

/* The charge stops at the largest share, or one long READ would hold up the whole port. */
TWILL_INLINE_ void twill_nic_charge_(struct twill_nic *nic, struct twill_nic_qp *pair)
{
    const struct twill_qp_requester_ *requester = &pair->qp.requester_;
    uint32_t packets = requester->next_psn - requester->acked_psn, most = twill_nic_three_quarters_(nic->window_bytes_);
    uint64_t bytes = twill_qp_in_flight_bytes(&pair->qp) + (uint64_t)packets * nic->packet_overhead_bytes_;
    nic->in_flight_bytes_ -= pair->charged_bytes_;
    pair->charged_bytes_ = bytes < most ? (uint32_t)bytes : most;
    nic->in_flight_bytes_ += pair->charged_bytes_;
}

/* One that has its share leaves the line until its ACK comes; so if it has asked for none, it stays to ask. */
TWILL_INLINE_ bool twill_nic_has_its_share_(const struct twill_nic *nic, const struct twill_nic_qp *pair)
{
    return pair->qp.requester_.asked_psn != pair->qp.requester_.acked_psn &&
           pair->charged_bytes_ >= twill_nic_share_bytes_(nic, pair);
}

/* Whether the next request must ask for an ACK: four times in a share, and at its end. So the packets that no ACK is
 * owed for can never fill the window. */
TWILL_PRIVATE bool twill_nic_must_ask_(const struct twill_nic *nic, const struct twill_nic_qp *pair)
{
    const struct twill_qp_requester_ *requester = &pair->qp.requester_;
    uint64_t packet_bytes = (uint64_t)twill_qp_mtu_(&pair->qp) + nic->packet_overhead_bytes_;
    uint32_t unasked = requester->next_psn + 1 - requester->asked_psn, share = twill_nic_share_bytes_(nic, pair);
    return unasked * packet_bytes >= share / 4 || pair->charged_bytes_ + packet_bytes >= share;
}

/* -- Events -- */

TWILL_PRIVATE unsigned twill_nic_failure_bit_(const struct twill_qp *qp)
{
    if (twill_qp_failure(qp) == TWILL_QP_LOCAL_ACCESS_ERROR)
        return TWILL_NIC_ACCESS_ERROR_;
    /* Both ends of an invalid request have that status. The responder is the one that owes the NAK. */
    bool refused = twill_qp_failure(qp) == TWILL_QP_REMOTE_INVALID_REQUEST &&
                   qp->responder_.nak == TWILL_PACKET_NAK_INVALID_REQUEST;
    return refused ? TWILL_NIC_REQUEST_ERROR_ : TWILL_NIC_WORK_FAILED_;
}

TWILL_PRIVATE void twill_nic_collect_events_(struct twill_nic *nic, struct twill_nic_qp *pair)
{
    struct twill_qp_report *events = &pair->qp.events_;
    unsigned pending = pair->pending_;
    if (events->flags & TWILL_QP_EVENT_ESTABLISHED && !pair->established_) {
        pair->established_ = true;
        pending |= TWILL_NIC_ESTABLISHED_;
    }
    if (events->flags & TWILL_QP_EVENT_SRQ_LIMIT)
        pending |= TWILL_NIC_SRQ_LIMIT_;
    if (events->flags & TWILL_QP_EVENT_DRAINED)
        pending |= TWILL_NIC_DRAINED_;
    if (events->flags & TWILL_QP_EVENT_FAILED)
        pending |= twill_nic_failure_bit_(&pair->qp);
    if (events->flags & TWILL_QP_EVENT_LAST_RECEIVE)
        pending |= TWILL_NIC_LAST_RECEIVE_;
    events->flags &= ~TWILL_NIC_ASYNCHRONOUS_;
    if (pair->reports_congestion_ && (events->flags || events->acked_packets))
        pending |= TWILL_NIC_CONGESTION_;
    if (pending && !pair->pending_)
        twill_nic_link_before_(&nic->eventful_, &pair->eventful_);
    pair->pending_ = (uint8_t)pending;
}

TWILL_INLINE_ void twill_nic_watch_cq_(struct twill_nic *nic, struct twill_qp_cq *queue)
{
    struct twill_nic_cq *cq = TWILL_NIC_OWNER_(struct twill_nic_cq, cq, queue);
    if (!(cq->armed_ & queue->raised_))
        return;
    cq->armed_ = 0;
    if (!cq->notified_.next)
        twill_nic_link_before_(&nic->notified_, &cq->notified_);
}

/* -- After any change to a queue pair -- */

TWILL_INLINE_ void twill_nic_join_line_(struct twill_nic *nic, struct twill_nic_sender_ *sender)
{
    sender->ticket = nic->ticket_++;
    twill_nic_link_before_(&nic->lines_[sender->line], &sender->link);
}

TWILL_INLINE_ void twill_nic_set_waiting_(struct twill_nic *nic, struct twill_nic_sender_ *sender, bool has_work)
{
    if (!has_work) {
        twill_nic_unlink_(&sender->link);
    } else if (!sender->link.next) {
        sender->spent_bytes = 0;
        twill_nic_join_line_(nic, sender);
    }
}

TWILL_PRIVATE void twill_nic_settle_(struct twill_nic *nic, struct twill_nic_qp *pair)
{
    struct twill_qp *qp = &pair->qp;
    bool is_free = pair->held_until_ns_ == 0, answers = twill_qp_responds_with_data_(&qp->responder_);
    bool requests = is_free && twill_qp_may_request_(qp);
    if (pair->senders_[TWILL_NIC_REQUESTER_].line == TWILL_NIC_WINDOW_LINE_) {
        twill_nic_charge_(nic, pair);
        requests = requests && !twill_nic_has_its_share_(nic, pair);
    }
    twill_nic_set_waiting_(nic, &pair->senders_[TWILL_NIC_CONTROL_],
                           qp->cnp_due_ || (!answers && twill_qp_may_respond_(&qp->responder_)));
    twill_nic_set_waiting_(nic, &pair->senders_[TWILL_NIC_RESPONDER_], is_free && answers);
    twill_nic_set_waiting_(nic, &pair->senders_[TWILL_NIC_REQUESTER_], requests);

    uint64_t due_ns = twill_nic_due_ns_(pair);
    if (due_ns < pair->timer_ns_)
        twill_nic_set_timer_(nic, pair, due_ns);
    if (qp->events_.flags & TWILL_NIC_ASYNCHRONOUS_ || pair->reports_congestion_)
        twill_nic_collect_events_(nic, pair);
    twill_nic_watch_cq_(nic, qp->send_cq_);
    twill_nic_watch_cq_(nic, qp->receive_cq_);
}

/* -- Whose turn it is -- */

TWILL_INLINE_ bool twill_nic_is_due_(const struct twill_nic *nic, uint64_t now_ns)
{
    return nic->timer_count_ > 0 && nic->timers_[0].at_ns <= now_ns;
}

TWILL_PRIVATE void twill_nic_expire_first_(struct twill_nic *nic, uint64_t now_ns)
{
    struct twill_nic_qp *pair = nic->timers_[0].pair;
    if (pair->held_until_ns_ <= now_ns)
        pair->held_until_ns_ = 0;
    twill_qp_on_timer(&pair->qp, now_ns);
    twill_nic_set_timer_(nic, pair, twill_nic_due_ns_(pair));
    twill_nic_settle_(nic, pair);
}

/* Null if there is none. */
TWILL_INLINE_ struct twill_nic_sender_ *twill_nic_first_in_(const struct twill_nic *nic, unsigned line)
{
    const struct twill_nic_link_ *head = &nic->lines_[line];
    return twill_nic_is_empty_(head) ? NULL : TWILL_NIC_OWNER_(struct twill_nic_sender_, link, head->next);
}

TWILL_INLINE_ struct twill_nic_sender_ *twill_nic_first_with_data_(const struct twill_nic *nic)
{
    struct twill_nic_sender_ *open = twill_nic_first_in_(nic, TWILL_NIC_OPEN_LINE_);
    if (nic->in_flight_bytes_ >= nic->window_bytes_)
        return open;
    struct twill_nic_sender_ *windowed = twill_nic_first_in_(nic, TWILL_NIC_WINDOW_LINE_);
    return windowed && (!open || windowed->ticket < open->ticket) ? windowed : open;
}

/* After so many control packets in a row one other passes, or a flood of arrivals could silence the port's own work. */
#define TWILL_NIC_LONGEST_CONTROL_RUN_ 64u

TWILL_INLINE_ struct twill_nic_sender_ *twill_nic_first_sender_(const struct twill_nic *nic)
{
    struct twill_nic_sender_ *urgent = twill_nic_first_in_(nic, TWILL_NIC_URGENT_LINE_);
    if (urgent && nic->control_run_ < TWILL_NIC_LONGEST_CONTROL_RUN_)
        return urgent;
    struct twill_nic_sender_ *other = twill_nic_first_with_data_(nic);
    return other ? other : urgent;
}

TWILL_INLINE_ struct twill_nic_qp *twill_nic_pair_of_(struct twill_nic_sender_ *sender)
{
    return TWILL_NIC_OWNER_(struct twill_nic_qp, senders_, sender - sender->role);
}

/* As a turn begins: the next request of the second in line, and the queue pair of the third. To read the third's role
 * would be a cache miss, and taking it for the second's is a line off at most. */
TWILL_INLINE_ void twill_nic_prefetch_senders_(const struct twill_nic *nic, const struct twill_nic_sender_ *first)
{
    const struct twill_nic_link_ *end = &nic->lines_[first->line];
    if (first->spent_bytes > 0 || first->link.next == end)
        return;
    struct twill_nic_sender_ *second = TWILL_NIC_OWNER_(struct twill_nic_sender_, link, first->link.next);
    const struct twill_nic_qp *pair = twill_nic_pair_of_(second);
    if (second->role == TWILL_NIC_REQUESTER_) {
        uintptr_t send = (uintptr_t)twill_qp_send_at_(&pair->qp.requester_, pair->qp.requester_.next);
        __builtin_prefetch((const void *)send);
        __builtin_prefetch((const void *)(send + 64));
    }
    if (second->link.next != end)
        twill_nic_prefetch_((uintptr_t)second->link.next - ((uintptr_t)&second->link - (uintptr_t)pair));
}

TWILL_INLINE_ struct twill_nic_sender_ *twill_nic_next_sender_(struct twill_nic *nic, uint64_t now_ns)
{
    while (twill_nic_is_due_(nic, now_ns))
        twill_nic_expire_first_(nic, now_ns);
    for (struct twill_nic_sender_ *sender; (sender = twill_nic_first_sender_(nic)) != NULL;) {
        if (sender->line == TWILL_NIC_WINDOW_LINE_ && twill_nic_has_its_share_(nic, twill_nic_pair_of_(sender))) {
            twill_nic_unlink_(&sender->link); /* the others have taken more since it joined */
        } else if (sender->spent_bytes >= nic->turn_bytes_) {
            sender->spent_bytes -= nic->turn_bytes_;
            twill_nic_unlink_(&sender->link);
            twill_nic_join_line_(nic, sender);
        } else {
            twill_nic_prefetch_senders_(nic, sender);
            return sender;
        }
    }
    return NULL;
}

#endif
