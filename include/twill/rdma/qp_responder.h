/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/qp_responder.h 0.2: the half of a queue pair that takes requests and sends responses. Part of qp.h.
 *
 * Requests take effect as they arrive. Responses wait until the caller asks for a packet, and leave in the order of
 * their PSNs: the answers to READs and atomics, then one ACK or NAK for all the rest. Nothing here is public.
 *
 * Needs: qp_state.h, qp_work.h, mr.h, packet.h, packet_build.h, packet_parse.h, crc.h.
 * Threads: as qp.h. Knobs: those of packet.h.
 */
#ifndef TWILL_RDMA_QP_RESPONDER_H
#define TWILL_RDMA_QP_RESPONDER_H 200

#include "qp_state.h"
#if TWILL_RDMA_QP_STATE_H + 0 != 200 || (defined(TWILL_RDMA_QP_H) && TWILL_RDMA_QP_H + 0 != 200)
#error "twill: qp_responder.h 0.2 is mixed with a file of another release"
#endif

/* ---- Implementation ---- */

/* -- Checks -- */

/* An access of no bytes needs no key. */
TWILL_INLINE_ enum twill_qp_verdict twill_qp_check_remote_(const struct twill_qp *qp, uint64_t *place, uint32_t rkey,
                                                           uint32_t access, uint64_t address, uint32_t bytes)
{
    *place = 0;
    if (!(qp->access_ & access) || bytes > TWILL_QP_MAX_MESSAGE_BYTES)
        return TWILL_QP_PACKET_INVALID_REQUEST;
    if (bytes == 0)
        return TWILL_QP_PACKET_ACCEPTED;
    enum twill_mr_error error =
        twill_mr_check_via(qp->regions_, place, rkey, qp->pd_, qp->number_, access, address, bytes);
    if (!error)
        return TWILL_QP_PACKET_ACCEPTED;
    return error == TWILL_MR_ERR_BOUNDS ? TWILL_QP_PACKET_OUT_OF_BOUNDS : TWILL_QP_PACKET_WRONG_RKEY;
}

/* Whether a packet has the opcode and the length that its place in a message calls for. */
TWILL_INLINE_ bool twill_qp_fits_message_(const struct twill_qp *qp, const struct twill_packet *packet)
{
    bool first = packet->traits & TWILL_PACKET_IS_FIRST;
    if (first ? qp->responder_.message_kind != 0 : !(packet->traits & qp->responder_.message_kind))
        return false;
    if (!(packet->traits & TWILL_PACKET_IS_LAST))
        return packet->payload_bytes == twill_qp_mtu_(qp);
    return packet->payload_bytes <= twill_qp_mtu_(qp) && (first || packet->payload_bytes > 0);
}

/* -- SEND and WRITE -- */

TWILL_INLINE_ bool twill_qp_hold_receive_(struct twill_qp *qp)
{
    struct twill_qp_srq *receives = twill_qp_receives_(qp);
    if (qp->responder_.receive)
        return true;
    if (receives->posted_ == 0)
        return false;
    if (qp->srq_) { /* its requests could not know where to reserve their completions */
        if (qp->receive_cq_->unreserved_ == 0)
            return false;
        qp->receive_cq_->unreserved_--;
        if (receives->posted_ <= receives->limit_) {
            receives->limit_ = 0;
            qp->events_.flags |= TWILL_QP_EVENT_SRQ_LIMIT;
        }
    }
    qp->responder_.receive = twill_qp_srq_take_(receives);
    return true;
}

/* Lists the copies into the receive that is held, from `skip` bytes on. */
TWILL_INLINE_ bool twill_qp_map_receive_(struct twill_qp *qp, struct twill_qp_dma *dma, uint32_t skip, uint32_t bytes,
                                         bool from_extra)
{
    return twill_qp_map_list_(qp, dma, twill_qp_receive_list_(qp->responder_.receive), twill_qp_receives_(qp)->pd_,
                              TWILL_MR_LOCAL_WRITE, skip, bytes, from_extra);
}

TWILL_PRIVATE struct twill_qp_completion *twill_qp_deliver_(struct twill_qp *qp, const struct twill_packet *packet,
                                                            uint32_t bytes)
{
    struct twill_qp_completion *completion = twill_qp_complete_receive_(qp, TWILL_QP_SUCCESS);
    completion->bytes = bytes;
    if (packet->traits & TWILL_PACKET_IS_WRITE)
        completion->opcode = TWILL_QP_DONE_RECEIVE_WRITE;
    if (packet->traits & TWILL_PACKET_HAS_IMMEDIATE) {
        completion->flags = TWILL_QP_WITH_IMMEDIATE;
        completion->immediate = packet->transport.immediate;
    } else if (packet->traits & TWILL_PACKET_HAS_IETH) {
        completion->flags = TWILL_QP_WITH_INVALIDATE;
        completion->immediate = packet->transport.invalidate_rkey;
    }
    if (packet->transport.solicited) {
        completion->flags |= TWILL_QP_WITH_SOLICITED;
        qp->receive_cq_->raised_ |= TWILL_QP_CQ_SOLICITED_;
    }
    return completion;
}

TWILL_PRIVATE enum twill_mr_error twill_qp_invalidate_for_(struct twill_qp *qp, const struct twill_packet *packet)
{
    return twill_mr_invalidate_via(qp->regions_, packet->transport.invalidate_rkey, qp->pd_, qp->number_,
                                   TWILL_MR_REMOTE_INVALIDATE);
}

TWILL_PRIVATE enum twill_qp_verdict twill_qp_apply_send_(struct twill_qp *qp, const struct twill_packet *packet,
                                                         struct twill_qp_dma *dma)
{
    struct twill_qp_responder_ *responder = &qp->responder_;
    if (!twill_qp_hold_receive_(qp))
        return TWILL_QP_PACKET_NO_RECEIVE;
    if (packet->payload_bytes > responder->receive->bytes - responder->message_bytes)
        return TWILL_QP_PACKET_TOO_LONG;
    if (!twill_qp_map_receive_(qp, dma, responder->message_bytes, packet->payload_bytes, false))
        return TWILL_QP_PACKET_WRONG_LKEY;
    if (packet->traits & TWILL_PACKET_HAS_IETH && twill_qp_invalidate_for_(qp, packet)) {
        dma->copy_count = 0;
        return TWILL_QP_PACKET_WRONG_RKEY;
    }
    if (packet->traits & TWILL_PACKET_IS_LAST)
        twill_qp_deliver_(qp, packet, responder->message_bytes + packet->payload_bytes);
    return TWILL_QP_PACKET_ACCEPTED;
}

TWILL_INLINE_ enum twill_qp_verdict twill_qp_apply_write_(struct twill_qp *qp, const struct twill_packet *packet,
                                                          struct twill_qp_dma *dma)
{
    struct twill_qp_responder_ *responder = &qp->responder_;
    if (packet->traits & TWILL_PACKET_IS_FIRST) {
        responder->write_address = packet->transport.address;
        responder->write_rkey = packet->transport.rkey;
        responder->write_bytes = packet->transport.dma_bytes;
    }
    uint32_t left_bytes = responder->write_bytes - responder->message_bytes;
    if (packet->traits & TWILL_PACKET_IS_LAST ? packet->payload_bytes != left_bytes
                                              : packet->payload_bytes >= left_bytes)
        return TWILL_QP_PACKET_INVALID_REQUEST;

    /* The whole range, for every packet: the key may have gone since the last. */
    uint64_t place;
    enum twill_qp_verdict verdict = twill_qp_check_remote_(qp, &place, responder->write_rkey, TWILL_MR_REMOTE_WRITE,
                                                           responder->write_address, responder->write_bytes);
    if (verdict)
        return verdict;
    if (packet->traits & TWILL_PACKET_HAS_IMMEDIATE) {
        if (!twill_qp_hold_receive_(qp))
            return TWILL_QP_PACKET_NO_RECEIVE;
        twill_qp_deliver_(qp, packet, responder->write_bytes);
    }
    if (packet->payload_bytes > 0)
        twill_qp_add_copy_(dma, place + responder->message_bytes, 0, packet->payload_bytes);
    return TWILL_QP_PACKET_ACCEPTED;
}

TWILL_INLINE_ void twill_qp_end_message_(struct twill_qp_responder_ *responder)
{
    responder->message_kind = responder->message_bytes = 0;
}

TWILL_INLINE_ enum twill_qp_verdict twill_qp_apply_data_(struct twill_qp *qp, const struct twill_packet *packet,
                                                         struct twill_qp_dma *dma)
{
    struct twill_qp_responder_ *responder = &qp->responder_;
    enum twill_qp_verdict verdict = packet->traits & TWILL_PACKET_IS_SEND ? twill_qp_apply_send_(qp, packet, dma)
                                                                          : twill_qp_apply_write_(qp, packet, dma);
    if (verdict)
        return verdict;
    responder->expected_psn++;
    if (packet->traits & TWILL_PACKET_IS_LAST) {
        responder->msn++;
        twill_qp_end_message_(responder);
    } else {
        responder->message_kind = packet->traits & (TWILL_PACKET_IS_SEND | TWILL_PACKET_IS_WRITE);
        responder->message_bytes += packet->payload_bytes;
    }
    return TWILL_QP_PACKET_ACCEPTED;
}

/* -- READ and atomics -- */

TWILL_INLINE_ struct twill_qp_answer_ *twill_qp_answer_at_(const struct twill_qp_responder_ *responder, uint32_t index)
{
    return &responder->answers[index & (responder->answer_capacity - 1)];
}

TWILL_PRIVATE void twill_qp_skip_sent_answers_(struct twill_qp_responder_ *responder)
{
    while (responder->answer_next != responder->answer_tail &&
           !twill_qp_answer_at_(responder, responder->answer_next)->due)
        responder->answer_next++;
}

/* Takes the place of the oldest answer. Null if the peer cannot have had that yet, and so has too many open. */
TWILL_PRIVATE struct twill_qp_answer_ *twill_qp_new_answer_(struct twill_qp_responder_ *responder)
{
    if (responder->answer_capacity == 0)
        return NULL;
    struct twill_qp_answer_ *answer = twill_qp_answer_at_(responder, responder->answer_tail);
    if (responder->answer_count < responder->answer_capacity) {
        responder->answer_count++;
    } else if (answer->sent_once) {
        answer->due = false;
        twill_qp_skip_sent_answers_(responder);
    } else {
        return NULL;
    }
    responder->answer_tail++;
    answer->sent_once = false;
    return answer;
}

TWILL_PRIVATE void twill_qp_aim_answer_(struct twill_qp_answer_ *answer, const struct twill_packet_transport *request,
                                        uint32_t psn)
{
    answer->next_psn = psn;
    answer->due = true;
    answer->begun = false;
    answer->rkey = request->rkey;
    answer->left_bytes = answer->is_atomic ? 0 : request->dma_bytes;
    if (!answer->is_atomic)
        answer->address = request->address;
}

TWILL_PRIVATE enum twill_qp_verdict twill_qp_apply_fetch_(struct twill_qp *qp, const struct twill_packet *packet,
                                                          struct twill_qp_dma *dma)
{
    struct twill_qp_responder_ *responder = &qp->responder_;
    const struct twill_packet_transport *request = &packet->transport;
    bool is_atomic = packet->traits & TWILL_PACKET_IS_ATOMIC;
    uint32_t bytes = is_atomic ? 8 : request->dma_bytes;
    if (is_atomic && request->address % 8 != 0)
        return TWILL_QP_PACKET_INVALID_REQUEST;
    enum twill_qp_verdict verdict =
        twill_qp_check_remote_(qp, &dma->atomic_place, request->rkey,
                               is_atomic ? TWILL_MR_REMOTE_ATOMIC : TWILL_MR_REMOTE_READ, request->address, bytes);
    if (verdict)
        return verdict;
    struct twill_qp_answer_ *answer = twill_qp_new_answer_(responder);
    if (!answer)
        return TWILL_QP_PACKET_INVALID_REQUEST;

    answer->is_atomic = answer->awaits_original = dma->has_atomic = is_atomic;
    answer->first_psn = responder->expected_psn;
    answer->packets = twill_qp_packets_(qp, bytes);
    answer->msn = ++responder->msn;
    twill_qp_aim_answer_(answer, request, answer->first_psn);
    responder->expected_psn += answer->packets;
    return TWILL_QP_PACKET_ACCEPTED;
}

/* The peer has gone back to `psn`, so it has all that comes before. If we are sending some of that again, it was for a
 * late copy of a request, and holds up the answer that the peer waits for. */
TWILL_PRIVATE void twill_qp_drop_replays_before_(struct twill_qp_responder_ *responder, uint32_t psn)
{
    for (uint32_t index = responder->answer_next; index != responder->answer_tail; index++) {
        struct twill_qp_answer_ *answer = twill_qp_answer_at_(responder, index);
        if (answer->sent_once && twill_qp_before_(answer->first_psn + answer->packets - 1, psn))
            answer->due = false;
    }
    twill_qp_skip_sent_answers_(responder);
}

/* A READ is done again, from where the peer says; an atomic's saved result is sent again. A duplicate that matches no
 * kept answer, or whose key has gone, may be an old packet that the network held up, so it only gets silence. */
TWILL_PRIVATE enum twill_qp_verdict twill_qp_repeat_answer_(struct twill_qp *qp, const struct twill_packet *packet,
                                                            uint32_t psn)
{
    struct twill_qp_responder_ *responder = &qp->responder_;
    const struct twill_packet_transport *request = &packet->transport;
    bool is_atomic = packet->traits & TWILL_PACKET_IS_ATOMIC;
    for (uint32_t age = 1; age <= responder->answer_count; age++) {
        uint32_t index = responder->answer_tail - age;
        struct twill_qp_answer_ *answer = twill_qp_answer_at_(responder, index);
        uint32_t skipped = psn - answer->first_psn;
        if (skipped >= answer->packets)
            continue;
        if (is_atomic != answer->is_atomic || twill_qp_packets_(qp, request->dma_bytes) > answer->packets - skipped)
            return TWILL_QP_PACKET_INVALID_REQUEST;
        if (!is_atomic) {
            uint64_t place;
            enum twill_qp_verdict verdict = twill_qp_check_remote_(qp, &place, request->rkey, TWILL_MR_REMOTE_READ,
                                                                   request->address, request->dma_bytes);
            if (verdict)
                return verdict;
        }
        if (skipped > 0) /* only the oldest request is ever resumed */
            twill_qp_drop_replays_before_(responder, psn);
        twill_qp_aim_answer_(answer, request, psn);
        if (twill_qp_before_(index, responder->answer_next))
            responder->answer_next = index;
        break;
    }
    return TWILL_QP_PACKET_DUPLICATE;
}

/* -- Refusing -- */

TWILL_PRIVATE void twill_qp_queue_nak_(struct twill_qp_responder_ *responder, uint32_t syndrome, uint32_t psn)
{
    responder->nak = (uint8_t)syndrome;
    responder->nak_psn = psn;
    responder->refused_gap = true;
}

TWILL_PRIVATE void twill_qp_start_fault_(struct twill_qp_fault *fault, enum twill_qp_verdict verdict, uint32_t opcode,
                                         uint32_t psn)
{
    __builtin_memset(fault, 0, sizeof *fault);
    fault->verdict = verdict;
    fault->opcode = (uint8_t)opcode;
    fault->psn = psn & TWILL_QP_PSN_MASK_;
}

TWILL_PRIVATE void twill_qp_blame_rkey_(const struct twill_qp *qp, struct twill_qp_fault *fault, uint32_t key,
                                        uint32_t access, uint64_t address, uint32_t bytes)
{
    uint64_t place;
    fault->key = key;
    fault->access = access;
    fault->address = address;
    fault->bytes = bytes;
    if (fault->verdict == TWILL_QP_PACKET_WRONG_RKEY || fault->verdict == TWILL_QP_PACKET_OUT_OF_BOUNDS)
        fault->key_error = twill_mr_check_via(qp->regions_, &place, key, qp->pd_, qp->number_, access, address, bytes);
}

TWILL_PRIVATE void twill_qp_describe_request_(struct twill_qp *qp, struct twill_qp_fault *fault,
                                              const struct twill_packet *packet, enum twill_qp_verdict verdict)
{
    const struct twill_qp_responder_ *responder = &qp->responder_;
    const struct twill_packet_transport *request = &packet->transport;
    twill_qp_start_fault_(fault, verdict, request->opcode, request->psn);
    fault->bytes = packet->payload_bytes;
    fault->limit_bytes = twill_qp_mtu_(qp);
    fault->work_id = responder->receive ? responder->receive->work_id : 0;
    if (verdict == TWILL_QP_PACKET_TOO_LONG) {
        fault->bytes += qp->service_ == TWILL_PACKET_UD ? TWILL_PACKET_GRH_BYTES : responder->message_bytes;
        fault->limit_bytes = responder->receive->bytes;
    } else if (verdict == TWILL_QP_PACKET_WRONG_LKEY) {
        twill_qp_blame_list_(qp, fault, twill_qp_receive_list_(responder->receive), responder->receive->sge_count,
                             twill_qp_receives_(qp)->pd_, TWILL_MR_LOCAL_WRITE);
    } else if (verdict == TWILL_QP_PACKET_WRONG_RKEY && packet->traits & TWILL_PACKET_HAS_IETH) {
        fault->key = request->invalidate_rkey;
        fault->access = TWILL_MR_REMOTE_INVALIDATE;
        fault->key_error = twill_qp_invalidate_for_(qp, packet); /* fails as it did before */
    } else if (packet->traits & TWILL_PACKET_IS_ATOMIC) {
        twill_qp_blame_rkey_(qp, fault, request->rkey, TWILL_MR_REMOTE_ATOMIC, request->address, 8);
    } else if (packet->traits & TWILL_PACKET_HAS_RETH) {
        uint32_t access = packet->traits & TWILL_PACKET_IS_READ ? TWILL_MR_REMOTE_READ : TWILL_MR_REMOTE_WRITE;
        twill_qp_blame_rkey_(qp, fault, request->rkey, access, request->address, request->dma_bytes);
    } else if (packet->traits & responder->message_kind & TWILL_PACKET_IS_WRITE) {
        twill_qp_blame_rkey_(qp, fault, responder->write_rkey, TWILL_MR_REMOTE_WRITE, responder->write_address,
                             responder->write_bytes);
    }
}

/* Ends the queue pair over a request that can never succeed. The specification gives a bad key to invalidate no NAK
 * (its class J), so that sender runs out of retries. */
TWILL_PRIVATE void twill_qp_refuse_(struct twill_qp *qp, struct twill_qp_fault *fault)
{
    uint32_t syndrome = TWILL_PACKET_NAK_INVALID_REQUEST;
    fault->status = TWILL_QP_REMOTE_INVALID_REQUEST;
    if (fault->verdict == TWILL_QP_PACKET_TOO_LONG) {
        fault->status = TWILL_QP_LOCAL_LENGTH_ERROR;
    } else if (fault->verdict == TWILL_QP_PACKET_WRONG_LKEY) {
        syndrome = TWILL_PACKET_NAK_REMOTE_OPERATION;
        fault->status = TWILL_QP_LOCAL_PROTECTION_ERROR;
    } else if (fault->verdict != TWILL_QP_PACKET_INVALID_REQUEST) {
        syndrome = fault->access == TWILL_MR_REMOTE_INVALIDATE ? 0 : TWILL_PACKET_NAK_REMOTE_ACCESS;
        fault->status = TWILL_QP_LOCAL_ACCESS_ERROR;
    }
    if (qp->service_ == TWILL_PACKET_RC)
        twill_qp_queue_nak_(&qp->responder_, syndrome, fault->psn);
    if (qp->responder_.receive)
        twill_qp_complete_receive_(qp, fault->status);
    twill_qp_note_fault_(qp, fault);
    twill_qp_enter_error_(qp);
}

/* A WRITE with immediate data reports through the receive that it would have used. */
TWILL_PRIVATE void twill_qp_refuse_request_(struct twill_qp *qp, const struct twill_packet *packet,
                                            enum twill_qp_verdict verdict)
{
    struct twill_qp_fault fault;
    if (packet->traits & TWILL_PACKET_HAS_IMMEDIATE && verdict != TWILL_QP_PACKET_INVALID_REQUEST)
        twill_qp_hold_receive_(qp);
    twill_qp_describe_request_(qp, &fault, packet, verdict);
    twill_qp_refuse_(qp, &fault);
}

/* -- The three services -- */

TWILL_PRIVATE enum twill_qp_verdict twill_qp_on_duplicate_(struct twill_qp *qp, const struct twill_packet *packet,
                                                           uint32_t previous_psn)
{
    struct twill_qp_responder_ *responder = &qp->responder_;
    uint32_t psn = responder->expected_psn - ((responder->expected_psn - packet->transport.psn) & TWILL_QP_PSN_MASK_);
    if (packet->traits == 0)
        return TWILL_QP_PACKET_MALFORMED;
    if (((previous_psn - psn) & TWILL_QP_PSN_MASK_) < TWILL_QP_PSN_HALF_)
        twill_qp_drop_replays_before_(responder, psn);
    if (packet->traits & (TWILL_PACKET_IS_READ | TWILL_PACKET_IS_ATOMIC))
        return twill_qp_repeat_answer_(qp, packet, psn);
    /* The ACK covers all that has come, but never names a READ or an atomic: soft-RoCE would complete that without its
     * data. */
    responder->ack_psn = responder->ends_with_fetch ? psn : responder->expected_psn - 1;
    responder->ack_due = true;
    return TWILL_QP_PACKET_DUPLICATE;
}

/* An unknown opcode has no traits, so it fits no message. */
TWILL_INLINE_ enum twill_qp_verdict twill_qp_on_rc_request_(struct twill_qp *qp, const struct twill_packet *packet,
                                                            struct twill_qp_dma *dma)
{
    struct twill_qp_responder_ *responder = &qp->responder_;
    uint32_t ahead = (packet->transport.psn - responder->expected_psn) & TWILL_QP_PSN_MASK_;
    uint32_t previous_psn = responder->seen_psn;
    bool fetches = packet->traits & (TWILL_PACKET_IS_READ | TWILL_PACKET_IS_ATOMIC);
    responder->seen_psn = packet->transport.psn;
    if (ahead >= TWILL_QP_PSN_HALF_)
        return twill_qp_on_duplicate_(qp, packet, previous_psn);
    if (ahead > 0) {
        if (!responder->refused_gap)
            twill_qp_queue_nak_(responder, TWILL_PACKET_NAK_SEQUENCE, responder->expected_psn);
        return TWILL_QP_PACKET_OUT_OF_SEQUENCE;
    }
    if (qp->state_ == TWILL_QP_STATE_RTR)
        qp->events_.flags |= TWILL_QP_EVENT_ESTABLISHED;

    enum twill_qp_verdict verdict = TWILL_QP_PACKET_INVALID_REQUEST;
    if (twill_qp_fits_message_(qp, packet))
        verdict = fetches ? twill_qp_apply_fetch_(qp, packet, dma) : twill_qp_apply_data_(qp, packet, dma);
    if (verdict == TWILL_QP_PACKET_ACCEPTED) {
        responder->nak = 0;
        responder->refused_gap = responder->gave_no_credit = false;
        responder->ack_psn = packet->transport.psn;
        responder->ends_with_fetch = fetches;
        responder->ack_due = !fetches && (responder->ack_due || packet->transport.ack_request);
    } else if (verdict == TWILL_QP_PACKET_NO_RECEIVE) {
        twill_qp_queue_nak_(responder, TWILL_PACKET_SYNDROME_RNR_NAK | responder->rnr_timer, responder->expected_psn);
    } else {
        twill_qp_refuse_request_(qp, packet, verdict);
    }
    return verdict;
}

/* On UC and UD, nothing that a sender does ends the queue pair or uses up its receives. A fault in our own scatter list
 * does. A shared receive that is too short completes, since it cannot be kept for the next message of one pair. */
TWILL_PRIVATE enum twill_qp_verdict twill_qp_drop_message_(struct twill_qp *qp, const struct twill_packet *packet,
                                                           enum twill_qp_verdict verdict)
{
    struct twill_qp_fault fault;
    twill_qp_describe_request_(qp, &fault, packet, verdict);
    twill_qp_end_message_(&qp->responder_);
    if (verdict == TWILL_QP_PACKET_WRONG_LKEY)
        twill_qp_refuse_(qp, &fault);
    else
        twill_qp_note_fault_(qp, &fault);
    if (verdict == TWILL_QP_PACKET_TOO_LONG && qp->srq_)
        twill_qp_complete_receive_(qp, TWILL_QP_LOCAL_LENGTH_ERROR);
    return verdict;
}

/* A gap loses the message under way, and its receive serves the next. Any first packet starts afresh. */
TWILL_PRIVATE enum twill_qp_verdict twill_qp_on_uc_request_(struct twill_qp *qp, const struct twill_packet *packet,
                                                            struct twill_qp_dma *dma)
{
    struct twill_qp_responder_ *responder = &qp->responder_;
    if (packet->traits & TWILL_PACKET_IS_FIRST) {
        responder->expected_psn = packet->transport.psn;
        twill_qp_end_message_(responder);
    } else if ((packet->transport.psn ^ responder->expected_psn) & TWILL_QP_PSN_MASK_ || !responder->message_kind) {
        twill_qp_end_message_(responder);
        return TWILL_QP_PACKET_OUT_OF_SEQUENCE;
    }
    if (qp->state_ == TWILL_QP_STATE_RTR)
        qp->events_.flags |= TWILL_QP_EVENT_ESTABLISHED;
    enum twill_qp_verdict verdict =
        twill_qp_fits_message_(qp, packet) ? twill_qp_apply_data_(qp, packet, dma) : TWILL_QP_PACKET_INVALID_REQUEST;
    return verdict ? twill_qp_drop_message_(qp, packet, verdict) : verdict;
}

TWILL_PRIVATE enum twill_qp_verdict twill_qp_on_datagram_(struct twill_qp *qp, const struct twill_packet *packet,
                                                          struct twill_qp_dma *dma)
{
    uint32_t bytes = TWILL_PACKET_GRH_BYTES + packet->payload_bytes;
    if (packet->transport.qkey != qp->qkey_)
        return TWILL_QP_PACKET_WRONG_QKEY;
    if (packet->payload_bytes > twill_qp_mtu_(qp))
        return twill_qp_drop_message_(qp, packet, TWILL_QP_PACKET_INVALID_REQUEST);
    if (!twill_qp_hold_receive_(qp))
        return twill_qp_drop_message_(qp, packet, TWILL_QP_PACKET_NO_RECEIVE);
    if (bytes > qp->responder_.receive->bytes)
        return twill_qp_drop_message_(qp, packet, TWILL_QP_PACKET_TOO_LONG);
    bool has_grh = twill_packet_grh(packet, dma->extra);
    if ((has_grh && !twill_qp_map_receive_(qp, dma, 0, TWILL_PACKET_GRH_BYTES, true)) ||
        !twill_qp_map_receive_(qp, dma, TWILL_PACKET_GRH_BYTES, packet->payload_bytes, false))
        return twill_qp_drop_message_(qp, packet, TWILL_QP_PACKET_WRONG_LKEY);

    struct twill_qp_completion *completion = twill_qp_deliver_(qp, packet, bytes);
    completion->flags |= has_grh ? (uint32_t)TWILL_QP_WITH_GRH : 0u;
    completion->source_qp = packet->transport.source_qp;
    completion->source_lid = packet->route.source_lid;
    completion->service_level = packet->route.service_level;
    if (qp->reports_framing_ && packet->route.framing < TWILL_PACKET_IB_LOCAL)
        completion->service_level = (uint8_t)packet->route.framing;
    return TWILL_QP_PACKET_ACCEPTED;
}

/* -- Responding -- */

/* The code of the largest count on the scale that the receives reach. One that is held is for a message that the peer
 * has not seen complete, so it counts. A shared queue can promise nothing. */
TWILL_INLINE_ uint32_t twill_qp_credit_code_(const struct twill_qp *qp)
{
    if (qp->srq_ || qp->state_ == TWILL_QP_STATE_ERROR)
        return TWILL_QP_NO_CREDIT_COUNT_;
    uint32_t receives = qp->own_receives_.posted_ + (qp->responder_.receive != NULL), code = 0;
    for (; receives > 3; receives /= 2)
        code += 2;
    return code + receives < TWILL_QP_NO_CREDIT_COUNT_ ? code + receives : TWILL_QP_NO_CREDIT_COUNT_ - 1;
}

TWILL_INLINE_ bool twill_qp_may_respond_(const struct twill_qp_responder_ *responder)
{
    if (responder->answer_next != responder->answer_tail)
        return !twill_qp_answer_at_(responder, responder->answer_next)->awaits_original;
    return responder->ack_due || responder->nak;
}

/* Whether the next response is a READ's. */
TWILL_INLINE_ bool twill_qp_responds_with_data_(const struct twill_qp_responder_ *responder)
{
    return responder->answer_next != responder->answer_tail &&
           !twill_qp_answer_at_(responder, responder->answer_next)->is_atomic;
}

TWILL_INLINE_ size_t twill_qp_build_ack_(struct twill_qp *qp, struct twill_qp_output_ *output)
{
    struct twill_qp_responder_ *responder = &qp->responder_;
    struct twill_packet_transport transport;
    twill_qp_start_transport_(qp, &transport, TWILL_PACKET_ACK,
                              responder->nak ? responder->nak_psn : responder->ack_psn);
    transport.syndrome = responder->nak ? responder->nak : (uint8_t)twill_qp_credit_code_(qp);
    transport.msn = responder->msn;
    size_t header_bytes = qp->ack_dscp_ ? twill_qp_emit_with_dscp_(qp, output, &transport, qp->ack_dscp_)
                                        : twill_qp_emit_(output, &qp->route_, &transport, 0);
    if (header_bytes > 0) {
        responder->gave_no_credit = transport.syndrome == 0 && !responder->ends_with_fetch;
        responder->ack_due = false;
        responder->nak = 0;
    }
    return header_bytes;
}

TWILL_INLINE_ uint32_t twill_qp_answer_opcode_(const struct twill_qp_answer_ *answer, bool last)
{
    if (answer->is_atomic)
        return TWILL_PACKET_ATOMIC_ACK;
    if (answer->begun)
        return last ? TWILL_PACKET_READ_RESPONSE_LAST : TWILL_PACKET_READ_RESPONSE_MIDDLE;
    return last ? TWILL_PACKET_READ_RESPONSE_ONLY : TWILL_PACKET_READ_RESPONSE_FIRST;
}

/* The key has gone in the middle of a READ. If the peer may have had it all already, that is no fault. */
TWILL_PRIVATE void twill_qp_abandon_answer_(struct twill_qp *qp, struct twill_qp_answer_ *answer,
                                            enum twill_qp_verdict verdict)
{
    answer->due = false;
    if (answer->sent_once) {
        twill_qp_skip_sent_answers_(&qp->responder_);
        return;
    }
    qp->responder_.answer_next = qp->responder_.answer_tail;
    struct twill_qp_fault fault;
    twill_qp_start_fault_(&fault, verdict, TWILL_PACKET_READ_REQUEST, answer->next_psn);
    twill_qp_blame_rkey_(qp, &fault, answer->rkey, TWILL_MR_REMOTE_READ, answer->address, answer->left_bytes);
    twill_qp_refuse_(qp, &fault);
}

/* 0 if the packet does not fit, or the answer is abandoned. */
TWILL_PRIVATE size_t twill_qp_build_answer_(struct twill_qp *qp, struct twill_qp_answer_ *answer,
                                            struct twill_qp_output_ *output)
{
    bool last = answer->left_bytes <= twill_qp_mtu_(qp);
    uint32_t bytes = last ? answer->left_bytes : twill_qp_mtu_(qp);
    if (bytes > 0) {
        uint64_t place;
        enum twill_qp_verdict verdict =
            twill_qp_check_remote_(qp, &place, answer->rkey, TWILL_MR_REMOTE_READ, answer->address, bytes);
        if (verdict) {
            twill_qp_abandon_answer_(qp, answer, verdict);
            return 0;
        }
        twill_qp_add_copy_(output->dma, place, 0, bytes);
    }

    struct twill_packet_transport transport;
    twill_qp_start_transport_(qp, &transport, twill_qp_answer_opcode_(answer, last), answer->next_psn);
    transport.syndrome = (uint8_t)twill_qp_credit_code_(qp);
    transport.msn = answer->msn;
    transport.original = answer->original;
    size_t header_bytes = twill_qp_emit_(output, &qp->route_, &transport, bytes);
    if (header_bytes == 0)
        return 0;
    if (last) {
        answer->due = false;
        answer->sent_once = true;
        twill_qp_skip_sent_answers_(&qp->responder_);
    } else {
        answer->begun = true;
        answer->address += bytes;
        answer->left_bytes -= bytes;
        answer->next_psn++;
    }
    return header_bytes;
}

TWILL_INLINE_ size_t twill_qp_next_response_(struct twill_qp *qp, struct twill_qp_output_ *output)
{
    struct twill_qp_responder_ *responder = &qp->responder_;
    if (responder->answer_next == responder->answer_tail)
        return twill_qp_build_ack_(qp, output);
    return twill_qp_build_answer_(qp, twill_qp_answer_at_(responder, responder->answer_next), output);
}

#endif
