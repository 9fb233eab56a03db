/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/qp_requester.h 0.2: the half of a queue pair that sends requests and takes responses. Part of qp.h.
 *
 * Each request gets its range of PSNs when it is posted, so any packet can be rebuilt from its PSN alone, and
 * go-back-N only has to move `next_psn`. Nothing here is public.
 *
 *   acked_psn           asked_psn       next_psn           fresh_psn    posted_psn
 *   | an answer is owed | sent, unasked | to be sent again | never sent |
 *
 * Needs: qp_state.h, qp_work.h, mr.h, packet.h, packet_build.h, packet_parse.h, crc.h.
 * Threads: as qp.h. Knobs: those of packet.h.
 */
#ifndef TWILL_RDMA_QP_REQUESTER_H
#define TWILL_RDMA_QP_REQUESTER_H 200

#include "qp_state.h"
#if TWILL_RDMA_QP_STATE_H + 0 != 200 || (defined(TWILL_RDMA_QP_H) && TWILL_RDMA_QP_H + 0 != 200)
#error "twill: qp_requester.h 0.2 is mixed with a file of another release"
#endif

/* ---- Implementation ---- */

/* Sets of opcodes, one bit each. */
enum {
    TWILL_QP_WRITES_ = 1 << TWILL_QP_WRITE | 1 << TWILL_QP_WRITE_IMMEDIATE,
    TWILL_QP_DATAGRAMS_ = 1 << TWILL_QP_SEND | 1 << TWILL_QP_SEND_IMMEDIATE,
    TWILL_QP_SENDS_ = TWILL_QP_DATAGRAMS_ | 1 << TWILL_QP_SEND_INVALIDATE,
    TWILL_QP_ATOMICS_ = 1 << TWILL_QP_COMPARE_SWAP | 1 << TWILL_QP_FETCH_ADD,
    TWILL_QP_FETCHES_ = TWILL_QP_ATOMICS_ | 1 << TWILL_QP_READ,             /* an ACK cannot complete these */
    TWILL_QP_DELIVERIES_ = TWILL_QP_SENDS_ | 1 << TWILL_QP_WRITE_IMMEDIATE, /* these use up a receive */
    TWILL_QP_LOCALS_ = 1 << TWILL_QP_LOCAL_INVALIDATE | 1 << TWILL_QP_BIND_ | 1 << TWILL_QP_DOOMED_, /* no packet */
    TWILL_QP_UC_OPCODES_ = TWILL_QP_WRITES_ | TWILL_QP_DATAGRAMS_ | 1 << TWILL_QP_LOCAL_INVALIDATE
};

TWILL_INLINE_ bool twill_qp_among_(uint32_t opcode, uint32_t set) { return set >> opcode & 1; }

/* -- Posting -- */

TWILL_INLINE_ uint32_t twill_qp_opcodes_(const struct twill_qp *qp)
{
    if (qp->service_ != TWILL_PACKET_RC)
        return qp->service_ == TWILL_PACKET_UC ? (uint32_t)TWILL_QP_UC_OPCODES_ : (uint32_t)TWILL_QP_DATAGRAMS_;
    bool fetches = qp->requester_.initiator_depth > 0 || qp->state_ == TWILL_QP_STATE_ERROR;
    return TWILL_QP_UC_OPCODES_ | TWILL_QP_SENDS_ | (fetches ? (uint32_t)TWILL_QP_FETCHES_ : 0u);
}

/* Why a request can never work on this queue pair. */
TWILL_INLINE_ enum twill_qp_error twill_qp_check_work_(const struct twill_qp *qp,
                                                       const struct twill_qp_send_request *request, uint64_t bytes)
{
    uint32_t opcode = (uint32_t)request->opcode, opcodes = twill_qp_opcodes_(qp);
    if (request->flags & TWILL_QP_INLINE)
        opcodes &= TWILL_QP_WRITES_ | TWILL_QP_SENDS_;
    if (!twill_qp_among_(opcode, opcodes))
        return TWILL_QP_ERR_OPERATION;
    if (bytes > TWILL_QP_MAX_MESSAGE_BYTES || (twill_qp_among_(opcode, TWILL_QP_ATOMICS_) && bytes != 8))
        return TWILL_QP_ERR_LENGTH;
    if (qp->service_ != TWILL_PACKET_UD)
        return TWILL_QP_OK;
    if (bytes > twill_qp_mtu_(qp))
        return TWILL_QP_ERR_LENGTH;
    if (!request->route || twill_packet_route_check(request->route) || request->dest_qp > TWILL_QP_MULTICAST)
        return TWILL_QP_ERR_ROUTE;
    return TWILL_QP_OK;
}

TWILL_INLINE_ enum twill_qp_error twill_qp_check_room_(const struct twill_qp *qp)
{
    if (qp->requester_.tail - qp->requester_.head > qp->requester_.mask)
        return TWILL_QP_ERR_FULL;
    return qp->send_cq_->unreserved_ > 0 ? TWILL_QP_OK : TWILL_QP_ERR_CQ_FULL;
}

/* Takes the next place of the send queue, and the request's PSNs. The operands are left to the caller. */
TWILL_INLINE_ struct twill_qp_send_ *twill_qp_new_send_(struct twill_qp *qp, uint64_t work_id, uint32_t opcode,
                                                        uint32_t flags, uint32_t bytes)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    struct twill_qp_send_ *send = twill_qp_send_at_(requester, requester->tail++);
    bool is_local = twill_qp_among_(opcode, TWILL_QP_LOCALS_);
    qp->send_cq_->unreserved_--;
    requester->receives_posted += twill_qp_among_(opcode, TWILL_QP_DELIVERIES_);
    send->work_id = work_id;
    send->bytes = bytes;
    send->first_psn = requester->posted_psn;
    send->receives = requester->receives_posted;
    send->opcode = (uint8_t)opcode;
    send->flags = (uint8_t)(flags | (qp->signal_all_ ? (uint32_t)TWILL_QP_SIGNALLED : 0u));
    send->sge_count = 0;
    send->waits_for_head = is_local;
    if (!is_local)
        requester->posted_psn += twill_qp_packets_(qp, bytes);
    return send;
}

TWILL_PRIVATE void twill_qp_gather_inline_(uint8_t *to, const struct twill_qp_sge *sge, uint32_t count)
{
    for (; count > 0; count--, to += sge++->bytes)
        if (sge->bytes > 0)
            __builtin_memcpy(to, (const void *)(uintptr_t)sge->address, sge->bytes);
}

TWILL_INLINE_ void twill_qp_queue_send_(struct twill_qp *qp, const struct twill_qp_send_request *request,
                                        uint32_t bytes)
{
    struct twill_qp_send_ *send =
        twill_qp_new_send_(qp, request->work_id, (uint32_t)request->opcode, request->flags, bytes);
    if (qp->service_ == TWILL_PACKET_UD) {
        send->route = request->route;
        send->dest_qp = request->dest_qp;
        send->key = request->qkey >> 31 ? qp->qkey_ : request->qkey;
    } else {
        send->remote_address = request->remote_address;
        send->swap_add = request->swap_add;
        send->compare = request->compare;
        send->key = request->rkey;
    }
    send->immediate = request->immediate;
    if (request->flags & TWILL_QP_INLINE) {
        twill_qp_gather_inline_((uint8_t *)twill_qp_send_list_(send), request->sges, request->sge_count);
    } else {
        send->sge_count = (uint8_t)request->sge_count;
        twill_qp_copy_list_(twill_qp_send_list_(send), request->sges, request->sge_count);
    }
}

TWILL_PRIVATE void twill_qp_queue_doomed_(struct twill_qp *qp, const struct twill_qp_send_request *request,
                                          uint64_t bytes, enum twill_qp_error error)
{
    struct twill_qp_send_ *send = twill_qp_new_send_(qp, request->work_id, TWILL_QP_DOOMED_, 0, 0);
    send->local_bytes = bytes;
    send->doomed_opcode = (uint32_t)request->opcode;
    send->doomed_status =
        error == TWILL_QP_ERR_LENGTH ? (uint32_t)TWILL_QP_LOCAL_LENGTH_ERROR : (uint32_t)TWILL_QP_LOCAL_OPERATION_ERROR;
}

/* -- Ending requests -- */

TWILL_INLINE_ bool twill_qp_has_begun_(const struct twill_qp_requester_ *requester, const struct twill_qp_send_ *send)
{
    return twill_qp_before_(send->first_psn, requester->fresh_psn);
}

TWILL_PRIVATE void twill_qp_watch_drain_(struct twill_qp *qp)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    if (requester->head != requester->tail &&
        twill_qp_has_begun_(requester, twill_qp_send_at_(requester, requester->head)))
        return;
    requester->draining = false;
    qp->events_.flags |= TWILL_QP_EVENT_DRAINED;
}

/* The oldest request has succeeded. */
TWILL_INLINE_ void twill_qp_retire_(struct twill_qp *qp)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    uint32_t opcode = twill_qp_send_at_(requester, requester->head)->opcode;
    if (requester->next == requester->head)
        requester->next++;
    else if (twill_qp_among_(opcode, TWILL_QP_FETCHES_))
        requester->open_reads--;
    requester->receives_done += twill_qp_among_(opcode, TWILL_QP_DELIVERIES_);
    twill_qp_complete_send_(qp, TWILL_QP_SUCCESS);
    if (requester->draining)
        twill_qp_watch_drain_(qp);
}

TWILL_PRIVATE bool twill_qp_blame_own_list_(const struct twill_qp *qp, struct twill_qp_fault *fault,
                                            struct twill_qp_send_ *send)
{
    uint32_t access = twill_qp_among_(send->opcode, TWILL_QP_FETCHES_) ? (uint32_t)TWILL_MR_LOCAL_WRITE : 0u;
    return twill_qp_blame_list_(qp, fault, twill_qp_send_list_(send), send->sge_count, qp->pd_, access);
}

TWILL_PRIVATE void twill_qp_describe_send_(const struct twill_qp *qp, struct twill_qp_fault *fault,
                                           struct twill_qp_send_ *send)
{
    fault->work_id = send->work_id;
    fault->opcode = send->opcode;
    fault->psn = qp->requester_.acked_psn & TWILL_QP_PSN_MASK_;
    fault->bytes = send->bytes;
    if (send->opcode == TWILL_QP_DOOMED_) {
        fault->opcode = (uint8_t)send->doomed_opcode;
        fault->bytes = send->local_bytes;
        fault->limit_bytes = qp->service_ == TWILL_PACKET_UD ? twill_qp_mtu_(qp) : TWILL_QP_MAX_MESSAGE_BYTES;
        if (twill_qp_among_(fault->opcode, TWILL_QP_ATOMICS_))
            fault->limit_bytes = 8;
    } else if (send->opcode == TWILL_QP_BIND_) {
        fault->key = send->key;
        fault->access = send->window_access;
        fault->address = send->remote_address;
        fault->bytes = send->local_bytes;
    } else if (twill_qp_among_(send->opcode, TWILL_QP_WRITES_ | TWILL_QP_FETCHES_)) {
        fault->key = send->key;
        fault->access = twill_qp_among_(send->opcode, TWILL_QP_WRITES_) ? TWILL_MR_REMOTE_WRITE : TWILL_MR_REMOTE_READ;
        if (twill_qp_among_(send->opcode, TWILL_QP_ATOMICS_))
            fault->access = TWILL_MR_REMOTE_ATOMIC;
        fault->address = send->remote_address;
    } else if (!twill_qp_among_(send->opcode, TWILL_QP_DATAGRAMS_)) {
        fault->key = send->key;
    }
    if (fault->status == TWILL_QP_LOCAL_PROTECTION_ERROR)
        twill_qp_blame_own_list_(qp, fault, send);
}

/* The oldest request has failed. */
TWILL_PRIVATE void twill_qp_fail_send_(struct twill_qp *qp, enum twill_qp_status status)
{
    struct twill_qp_fault fault;
    __builtin_memset(&fault, 0, sizeof fault);
    fault.status = status;
    twill_qp_describe_send_(qp, &fault, twill_qp_send_at_(&qp->requester_, qp->requester_.head));
    twill_qp_note_fault_(qp, &fault);
    twill_qp_complete_send_(qp, status);
    if (qp->service_ == TWILL_PACKET_RC) {
        twill_qp_enter_error_(qp);
    } else {
        qp->state_ = TWILL_QP_STATE_SQE;
        twill_qp_flush_sends_(qp);
    }
}

/* -- Sending -- */

/* True also of all that stands behind a request without a credit, since an RNR NAK would waste that too. */
TWILL_INLINE_ bool twill_qp_lacks_credit_(const struct twill_qp_requester_ *requester,
                                          const struct twill_qp_send_ *send)
{
    return twill_qp_before_(requester->receive_limit, send->receives);
}

/* A request without a credit still goes, since the ACK with the credit may be lost; but it goes alone, and a SEND
 * waits for its first packet to be accepted. */
TWILL_INLINE_ bool twill_qp_is_probe_(const struct twill_qp_requester_ *requester, const struct twill_qp_send_ *send)
{
    return twill_qp_lacks_credit_(requester, send) && twill_qp_among_(send->opcode, TWILL_QP_SENDS_) &&
           requester->acked_psn == send->first_psn;
}

/* The PSNs that the next packet takes: a READ takes those of its responses. */
TWILL_INLINE_ uint32_t twill_qp_next_span_(const struct twill_qp *qp, const struct twill_qp_send_ *send)
{
    if (send->opcode != TWILL_QP_READ)
        return 1;
    return send->first_psn + twill_qp_packets_(qp, send->bytes) - qp->requester_.next_psn;
}

TWILL_INLINE_ bool twill_qp_may_request_(const struct twill_qp *qp)
{
    const struct twill_qp_requester_ *requester = &qp->requester_;
    if (requester->next == requester->tail || requester->waits_for_rnr)
        return false;
    const struct twill_qp_send_ *send = twill_qp_send_at_(requester, requester->next);
    if (qp->state_ == TWILL_QP_STATE_SQD && !twill_qp_has_begun_(requester, send))
        return false;
    if (requester->asked_psn == requester->acked_psn)
        return true; /* no answer is on its way, so waiting would be for ever */

    if (requester->next != requester->head && (send->waits_for_head || twill_qp_lacks_credit_(requester, send)))
        return false;
    if (requester->open_reads > 0 && send->flags & TWILL_QP_FENCE)
        return false;
    if (requester->open_reads >= requester->initiator_depth && twill_qp_among_(send->opcode, TWILL_QP_FETCHES_))
        return false;
    return !twill_qp_is_probe_(requester, send) && requester->in_flight_bytes < requester->window_bytes &&
           requester->next_psn + twill_qp_next_span_(qp, send) - requester->acked_psn <= TWILL_QP_PSN_HALF_;
}

TWILL_INLINE_ uint32_t twill_qp_operation_(uint32_t opcode, bool first, bool last)
{
    if (twill_qp_among_(opcode, TWILL_QP_FETCHES_)) {
        if (opcode == TWILL_QP_READ)
            return TWILL_PACKET_READ_REQUEST;
        return opcode == TWILL_QP_FETCH_ADD ? TWILL_PACKET_FETCH_ADD : TWILL_PACKET_COMPARE_SWAP;
    }
    /* WRITEs are numbered as SENDs are, from another start; "with immediate" follows its plain form. */
    uint32_t start = twill_qp_among_(opcode, TWILL_QP_WRITES_) ? TWILL_PACKET_WRITE_FIRST : TWILL_PACKET_SEND_FIRST;
    if (!last)
        return first ? start : start + TWILL_PACKET_SEND_MIDDLE;
    if (opcode == TWILL_QP_SEND_INVALIDATE)
        return first ? TWILL_PACKET_SEND_ONLY_INVALIDATE : TWILL_PACKET_SEND_LAST_INVALIDATE;
    bool immediate = opcode == TWILL_QP_SEND_IMMEDIATE || opcode == TWILL_QP_WRITE_IMMEDIATE;
    return start + (first ? TWILL_PACKET_SEND_ONLY : TWILL_PACKET_SEND_LAST) + immediate;
}

/* Before a request's first packet, so that a list that is wrong from the start has no effect on the peer. */
TWILL_PRIVATE bool twill_qp_list_is_valid_(const struct twill_qp *qp, struct twill_qp_send_ *send)
{
    struct twill_qp_fault unused;
    return (qp->checks_late_ && twill_qp_among_(send->opcode, TWILL_QP_FETCHES_)) ||
           !twill_qp_blame_own_list_(qp, &unused, send);
}

/* Within a message. Asking four times in a window keeps it moving. */
TWILL_INLINE_ bool twill_qp_needs_ack_(const struct twill_qp *qp, const struct twill_qp_send_ *send)
{
    const struct twill_qp_requester_ *requester = &qp->requester_;
    uint32_t unasked = requester->next_psn + 1 - requester->asked_psn;
    return unasked >= requester->ack_interval_packets || unasked << qp->mtu_shift_ >= requester->window_bytes / 4 ||
           requester->in_flight_bytes + twill_qp_mtu_(qp) >= requester->window_bytes ||
           twill_qp_is_probe_(requester, send);
}

TWILL_INLINE_ void twill_qp_start_timer_(struct twill_qp_requester_ *requester, uint64_t now_ns)
{
    requester->deadline_ns = requester->timeout ? now_ns + ((uint64_t)4096 << requester->timeout) : TWILL_NEVER_NS;
    requester->peer_replays = false;
}

/* Books a packet that has been built. `bytes` is its payload, or what its responses will bring. */
TWILL_INLINE_ void twill_qp_on_request_sent_(struct twill_qp *qp, uint64_t now_ns, const struct twill_qp_send_ *send,
                                             uint32_t bytes, bool last, bool asks)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    uint32_t psn = requester->next_psn;
    bool fresh = psn == requester->fresh_psn;
    requester->next_psn += twill_qp_next_span_(qp, send);
    if (fresh)
        requester->fresh_psn = requester->next_psn;
    else
        qp->counters.resent++;

    if (qp->service_ != TWILL_PACKET_RC) {
        requester->acked_psn = requester->asked_psn = requester->next_psn;
        if (last)
            twill_qp_retire_(qp);
        return;
    }
    requester->in_flight_bytes += bytes;
    requester->next += last;
    if (twill_qp_among_(send->opcode, TWILL_QP_FETCHES_))
        requester->open_reads++;
    if (!asks)
        return;
    /* The timer runs only while an answer is owed, so slow pacing cannot set it off. */
    if (requester->asked_psn == requester->acked_psn)
        twill_qp_start_timer_(requester, now_ns);
    requester->asked_psn = requester->next_psn;
    if (fresh && !requester->timing) {
        requester->timing = true;
        requester->timed_psn = psn + 1;
        requester->timed_since_ns = now_ns;
    }
}

TWILL_INLINE_ size_t twill_qp_build_request_(struct twill_qp *qp, uint64_t now_ns, struct twill_qp_send_ *send,
                                             struct twill_qp_output_ *output, bool must_ask)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    uint32_t offset = (requester->next_psn - send->first_psn) << qp->mtu_shift_, left_bytes = send->bytes - offset;
    bool fetches = twill_qp_among_(send->opcode, TWILL_QP_FETCHES_);
    bool first = offset == 0, last = fetches || left_bytes <= twill_qp_mtu_(qp);
    uint32_t bytes = last ? left_bytes : twill_qp_mtu_(qp), payload_bytes = fetches ? 0 : bytes;

    if (send->flags & TWILL_QP_INLINE) { /* it fits the least MTU */
        if (bytes > 0)
            twill_qp_add_copy_(output->dma, (uintptr_t)twill_qp_send_list_(send), 0, bytes)->from_extra = true;
    } else if ((first && payload_bytes != send->bytes && !twill_qp_list_is_valid_(qp, send)) ||
               !twill_qp_map_list_(qp, output->dma, twill_qp_send_list_(send), qp->pd_, 0, offset, payload_bytes,
                                   false)) {
        if (requester->next == requester->head)
            twill_qp_fail_send_(qp, TWILL_QP_LOCAL_PROTECTION_ERROR);
        else
            send->waits_for_head = true;
        return 0;
    }

    /* Building ignores the fields that the opcode lacks. */
    struct twill_packet_transport transport;
    const struct twill_packet_route *route = &qp->route_;
    twill_qp_start_transport_(qp, &transport, qp->service_ | twill_qp_operation_(send->opcode, first, last),
                              requester->next_psn);
    transport.solicited =
        last && send->flags & TWILL_QP_SOLICITED && twill_qp_among_(send->opcode, TWILL_QP_DELIVERIES_);
    transport.ack_request = qp->service_ == TWILL_PACKET_RC && (last || must_ask || twill_qp_needs_ack_(qp, send));
    transport.immediate = send->immediate;
    if (qp->service_ == TWILL_PACKET_UD) {
        route = send->route;
        transport.dest_qp = send->dest_qp;
        transport.qkey = send->key;
        transport.source_qp = qp->number_;
    } else {
        transport.address = send->remote_address + offset;
        transport.rkey = transport.invalidate_rkey = send->key;
        transport.dma_bytes = left_bytes;
        transport.swap_add = send->swap_add;
        transport.compare = send->opcode == TWILL_QP_COMPARE_SWAP ? send->compare : 0;
    }
    size_t header_bytes = twill_qp_emit_(output, route, &transport, payload_bytes);
    if (header_bytes == 0)
        return 0;
    if (qp->service_ == TWILL_PACKET_UD && twill_qp_picks_port_(qp, route)) /* the route is the caller's */
        twill_store_be16_((uint8_t *)output->out + twill_packet_bth_at_(route) - TWILL_PACKET_UDP_BYTES_,
                          twill_packet_flow_port(route->flow_label, qp->number_, send->dest_qp));
    twill_qp_on_request_sent_(qp, now_ns, send, bytes, last, transport.ack_request);
    return header_bytes;
}

/* The oldest request is one that needs no packet. */
TWILL_PRIVATE void twill_qp_do_local_(struct twill_qp *qp, const struct twill_qp_send_ *send)
{
    if (send->opcode == TWILL_QP_DOOMED_) {
        twill_qp_fail_send_(qp, (enum twill_qp_status)send->doomed_status);
        return;
    }
    enum twill_mr_error error;
    bool binds = send->opcode == TWILL_QP_BIND_;
    if (binds) {
        struct twill_mr_binding binding = {send->remote_address, send->local_bytes, send->key, send->region_key,
                                           send->window_access};
        error = twill_mr_bind(qp->regions_, &binding, qp->pd_, qp->number_);
    } else {
        error = twill_mr_invalidate_via(qp->regions_, send->key, qp->pd_, qp->number_, 0);
    }
    if (!error) {
        twill_qp_retire_(qp);
        return;
    }
    bool of_window = binds || twill_mr_is_window_(twill_mr_slot_of_(qp->regions_, send->key), send->key);
    twill_qp_fail_send_(qp, of_window ? (enum twill_qp_status)TWILL_QP_BIND_ERROR : TWILL_QP_LOCAL_PROTECTION_ERROR);
    qp->fault_.key_error = error;
}

TWILL_INLINE_ size_t twill_qp_next_request_(struct twill_qp *qp, uint64_t now_ns, struct twill_qp_output_ *output,
                                            bool must_ask)
{
    struct twill_qp_send_ *send = twill_qp_send_at_(&qp->requester_, qp->requester_.next);
    if (!twill_qp_among_(send->opcode, TWILL_QP_LOCALS_))
        return twill_qp_build_request_(qp, now_ns, send, output, must_ask);
    twill_qp_do_local_(qp, send);
    return 0;
}

/* -- Going back -- */

TWILL_PRIVATE void twill_qp_rewind_(struct twill_qp_requester_ *requester)
{
    requester->next = requester->head;
    requester->next_psn = requester->asked_psn = requester->acked_psn;
    requester->in_flight_bytes = 0;
    requester->open_reads = 0;
    requester->timing = false;
    requester->deadline_ns = TWILL_NEVER_NS;
}

TWILL_PRIVATE void twill_qp_retry_(struct twill_qp *qp, enum twill_qp_event cause, bool counts)
{
    qp->events_.flags |= (uint32_t)cause;
    qp->events_.lost_bytes += qp->requester_.in_flight_bytes;
    if (counts && qp->requester_.retries++ >= qp->requester_.retry_count)
        twill_qp_fail_send_(qp, TWILL_QP_RETRIES_EXCEEDED);
    else
        twill_qp_rewind_(&qp->requester_);
}

/* The packet at acked_psn, or its response, was lost. */
TWILL_PRIVATE void twill_qp_on_gap_(struct twill_qp *qp)
{
    if (qp->requester_.went_back || qp->requester_.waits_for_rnr)
        return;
    qp->requester_.went_back = true;
    twill_qp_retry_(qp, TWILL_QP_EVENT_LOSS, true);
}

TWILL_PRIVATE void twill_qp_on_rnr_nak_(struct twill_qp *qp, uint64_t now_ns, uint32_t code)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    qp->counters.rnr_naks_received++;
    if (requester->waits_for_rnr)
        return;
    qp->events_.flags |= TWILL_QP_EVENT_RNR;
    if (requester->rnr_retry_count != TWILL_QP_RNR_RETRY_FOREVER &&
        requester->rnr_retries++ >= requester->rnr_retry_count) {
        twill_qp_fail_send_(qp, TWILL_QP_RNR_RETRIES_EXCEEDED);
        return;
    }
    twill_qp_rewind_(requester);
    requester->retries = 0; /* the peer is alive */
    requester->waits_for_rnr = true;
    requester->receive_limit = requester->receives_at_rnr = requester->receives_done;
    requester->limit_is_promised = false;
    uint32_t wait_ns = twill_qp_scale_(code ? code : 32) * 10000;
    requester->deadline_ns = now_ns + wait_ns;
}

/* A peer that is busy with a duplicate READ is alive, though our answer waits behind that. Going back tells it to stop,
 * and costs no retry. */
TWILL_PRIVATE void twill_qp_on_deadline_(struct twill_qp *qp, bool excused)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    if (requester->deadline_ns == TWILL_NEVER_NS)
        return;
    requester->deadline_ns = TWILL_NEVER_NS;
    requester->went_back = false;
    if (requester->waits_for_rnr) {
        requester->waits_for_rnr = false;
        return;
    }
    qp->counters.timeouts++;
    twill_qp_retry_(qp, TWILL_QP_EVENT_TIMEOUT, !excused && !requester->peer_replays);
}

/* -- Taking responses -- */

/* Moves acked_psn to `psn`, or to the end of the oldest request if that comes first. */
TWILL_INLINE_ void twill_qp_advance_(struct twill_qp *qp, uint64_t now_ns, uint32_t psn)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    const struct twill_qp_send_ *send = twill_qp_send_at_(requester, requester->head);
    uint32_t done = requester->acked_psn - send->first_psn, packets = psn - requester->acked_psn;
    uint32_t left = twill_qp_packets_(qp, send->bytes) - done, bytes;
    if (packets >= left) {
        packets = left;
        bytes = send->bytes - (done << qp->mtu_shift_);
        twill_qp_retire_(qp);
    } else {
        bytes = packets << qp->mtu_shift_;
    }
    requester->acked_psn += packets;
    qp->events_.acked_packets += packets;
    qp->events_.acked_bytes += bytes;
    requester->retries = requester->rnr_retries = 0;
    requester->went_back = requester->waits_for_rnr = false;

    if (requester->timing && !twill_qp_before_(requester->acked_psn, requester->timed_psn)) {
        requester->timing = false;
        qp->events_.flags |= TWILL_QP_EVENT_RTT;
        qp->events_.rtt_ns = now_ns - requester->timed_since_ns;
    }
    if (twill_qp_before_(requester->next_psn, requester->acked_psn)) {
        twill_qp_rewind_(requester); /* forwards: what was about to be resent has arrived after all */
        return;
    }
    requester->in_flight_bytes -= bytes;
    if (twill_qp_before_(requester->acked_psn, requester->asked_psn)) {
        twill_qp_start_timer_(requester, now_ns);
    } else {
        requester->asked_psn = requester->acked_psn;
        requester->deadline_ns = TWILL_NEVER_NS;
    }
}

/* The peer has done everything before `psn`. False if a READ or an atomic among that still lacks its response. */
TWILL_INLINE_ bool twill_qp_acknowledge_(struct twill_qp *qp, uint64_t now_ns, uint32_t psn)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    while (requester->acked_psn != psn) {
        if (twill_qp_among_(twill_qp_send_at_(requester, requester->head)->opcode, TWILL_QP_FETCHES_))
            return false;
        twill_qp_advance_(qp, now_ns, psn);
    }
    return true;
}

/* Credits count from the acknowledged PSN. The MSN would say no more, and not every peer keeps it right. A peer that
 * gives no count gets half as many messages at once as it has taken since its last RNR NAK: a slow start, so that what
 * the next such NAK wastes stays below what was delivered. */
TWILL_INLINE_ void twill_qp_take_credits_(struct twill_qp_requester_ *requester, uint32_t code)
{
    bool counted = code != TWILL_QP_NO_CREDIT_COUNT_;
    if (requester->receives_done - requester->receives_at_rnr > TWILL_QP_MAX_CAPACITY)
        requester->receives_at_rnr = requester->receives_done - TWILL_QP_MAX_CAPACITY;
    uint32_t credits = counted ? twill_qp_scale_(code) : (requester->receives_done - requester->receives_at_rnr) / 2;
    uint32_t limit = requester->receives_done + credits;
    if (!counted || !requester->limit_is_promised || twill_qp_before_(requester->receive_limit, limit))
        requester->receive_limit = limit;
    requester->limit_is_promised = counted;
}

TWILL_PRIVATE enum twill_qp_verdict twill_qp_on_bad_response_(struct twill_qp *qp, enum twill_qp_status status)
{
    twill_qp_fail_send_(qp, status);
    return TWILL_QP_PACKET_BAD_RESPONSE;
}

/* A NAK of the packet at acked_psn. */
TWILL_PRIVATE enum twill_qp_verdict twill_qp_on_nak_(struct twill_qp *qp, uint64_t now_ns, uint32_t syndrome)
{
    if ((syndrome & TWILL_PACKET_SYNDROME_KIND_MASK) == TWILL_PACKET_SYNDROME_RNR_NAK) {
        twill_qp_on_rnr_nak_(qp, now_ns, syndrome & TWILL_QP_CODE_MASK_);
        return TWILL_QP_PACKET_ACCEPTED;
    }
    qp->counters.naks_received++;
    switch (syndrome) {
    case TWILL_PACKET_NAK_SEQUENCE: twill_qp_on_gap_(qp); break;
    case TWILL_PACKET_NAK_INVALID_REQUEST: twill_qp_fail_send_(qp, TWILL_QP_REMOTE_INVALID_REQUEST); break;
    case TWILL_PACKET_NAK_REMOTE_ACCESS: twill_qp_fail_send_(qp, TWILL_QP_REMOTE_ACCESS_ERROR); break;
    default: twill_qp_fail_send_(qp, TWILL_QP_REMOTE_OPERATION_ERROR); break;
    }
    return TWILL_QP_PACKET_ACCEPTED;
}

/* The READ response or atomic ACK for acked_psn. Peers differ on whether a resumed READ starts with First or Middle,
 * so only the end and the length are held to. */
TWILL_PRIVATE enum twill_qp_verdict twill_qp_on_fetched_(struct twill_qp *qp, uint64_t now_ns,
                                                         const struct twill_packet *packet, struct twill_qp_dma *dma)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    struct twill_qp_send_ *send = twill_qp_send_at_(requester, requester->head);
    uint32_t offset = (requester->acked_psn - send->first_psn) << qp->mtu_shift_, left_bytes = send->bytes - offset;
    bool is_atomic = packet->traits & TWILL_PACKET_IS_ATOMIC, last = left_bytes <= twill_qp_mtu_(qp);
    uint32_t bytes = last ? left_bytes : twill_qp_mtu_(qp);
    if (is_atomic ? !twill_qp_among_(send->opcode, TWILL_QP_ATOMICS_) : send->opcode != TWILL_QP_READ)
        return twill_qp_on_bad_response_(qp, TWILL_QP_BAD_RESPONSE);
    if (is_atomic)
        __builtin_memcpy(dma->extra, &packet->transport.original, 8);
    else if (packet->payload_bytes != bytes || last != ((packet->traits & TWILL_PACKET_IS_LAST) != 0))
        return twill_qp_on_bad_response_(qp, TWILL_QP_LOCAL_LENGTH_ERROR);
    if (!twill_qp_map_list_(qp, dma, twill_qp_send_list_(send), qp->pd_, TWILL_MR_LOCAL_WRITE, offset, bytes,
                            is_atomic)) {
        twill_qp_fail_send_(qp, TWILL_QP_LOCAL_PROTECTION_ERROR);
        return TWILL_QP_PACKET_WRONG_LKEY;
    }
    twill_qp_advance_(qp, now_ns, requester->acked_psn + 1);
    if (packet->traits & TWILL_PACKET_HAS_AETH)
        twill_qp_take_credits_(requester, packet->transport.syndrome);
    return TWILL_QP_PACKET_ACCEPTED;
}

TWILL_INLINE_ bool twill_qp_is_nak_(uint32_t syndrome)
{
    return (syndrome & TWILL_PACKET_SYNDROME_KIND_MASK) == TWILL_PACKET_SYNDROME_RNR_NAK ||
           (syndrome >= TWILL_PACKET_NAK_SEQUENCE && syndrome <= TWILL_PACKET_NAK_REMOTE_OPERATION);
}

TWILL_INLINE_ enum twill_qp_verdict twill_qp_on_response_(struct twill_qp *qp, uint64_t now_ns,
                                                          const struct twill_packet *packet, struct twill_qp_dma *dma)
{
    struct twill_qp_requester_ *requester = &qp->requester_;
    uint32_t syndrome = packet->transport.syndrome;
    bool has_data = packet->transport.opcode != TWILL_PACKET_ACK, positive = syndrome <= TWILL_QP_CODE_MASK_;
    if (!positive && (has_data || !twill_qp_is_nak_(syndrome)))
        return TWILL_QP_PACKET_MALFORMED;

    /* An ACK covers its own PSN, and one that covers nothing new may still bring credits. */
    bool is_ack = positive && !has_data;
    uint32_t covered = (packet->transport.psn + is_ack - requester->acked_psn) & TWILL_QP_PSN_MASK_;
    if (covered >= requester->fresh_psn - requester->acked_psn + is_ack) {
        requester->peer_replays |= (packet->traits & TWILL_PACKET_IS_READ) != 0;
        return TWILL_QP_PACKET_STALE_RESPONSE;
    }
    if (!twill_qp_acknowledge_(qp, now_ns, requester->acked_psn + covered)) {
        twill_qp_on_gap_(qp);
        return TWILL_QP_PACKET_OUT_OF_SEQUENCE;
    }
    if (has_data)
        return twill_qp_on_fetched_(qp, now_ns, packet, dma);
    if (!positive)
        return twill_qp_on_nak_(qp, now_ns, syndrome);
    twill_qp_take_credits_(requester, syndrome);
    return TWILL_QP_PACKET_ACCEPTED;
}

#endif
