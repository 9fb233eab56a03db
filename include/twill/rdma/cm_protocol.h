/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/cm_protocol.h 0.2: what a connection manager does on each message and each timeout. Part of cm.h.
 *
 * Needs: cm_state.h, cm_message.h, mad.h, qp_state.h, qp_work.h, mr.h, packet.h, packet_build.h, packet_parse.h, crc.h.
 * Threads: as cm.h. Knobs: those of packet.h.
 */
#ifndef TWILL_RDMA_CM_PROTOCOL_H
#define TWILL_RDMA_CM_PROTOCOL_H 200

#include "cm_state.h"
#if TWILL_RDMA_CM_STATE_H + 0 != 200 || (defined(TWILL_RDMA_CM_H) && TWILL_RDMA_CM_H + 0 != 200)
#error "twill: cm_protocol.h 0.2 is mixed with a file of another release"
#endif

/* A message that has come, and what it leads to. */
struct twill_cm_arrival_ {
    uint64_t now_ns;
    const struct twill_packet_route *route;
    const struct twill_cm_message *message;
    uint32_t digest;
    struct twill_cm_event *event;
};

/* ---- Implementation ---- */

#define TWILL_CM_ANY_LID_ 0xffff
#define TWILL_CM_APR_UNSUPPORTED_ 2
#define TWILL_CM_LONGEST_TIMEOUT_ 24 /* 69 s. A peer that asks for hours must not hold a slot that long. */

/* -- Sending -- */

TWILL_PRIVATE void twill_cm_draft_(struct twill_cm_message *message, const struct twill_cm_slot_ *slot,
                                   enum twill_cm_kind kind, const void *private_data, size_t private_bytes)
{
    __builtin_memset(message, 0, sizeof *message);
    message->kind = kind;
    message->transaction_id = slot->transaction_id;
    message->sender_id = slot->id;
    message->receiver_id = slot->peer_id;
    message->receiver_qp = slot->peer.qp;
    message->service_id = slot->service_id;
    message->private_data = (const uint8_t *)private_data;
    message->private_bytes = private_bytes;
}

TWILL_PRIVATE enum twill_cm_error twill_cm_send_(struct twill_cm *cm, struct twill_cm_slot_ *slot,
                                                 const struct twill_cm_message *message)
{
    enum twill_cm_error error = twill_cm_check_message_(message);
    if (error)
        return error;
    twill_cm_move_unsent_(cm, slot);
    twill_cm_build(slot->last.mad, message);
    slot->last_kind = (uint8_t)message->kind;
    twill_cm_send_last_(cm, slot);
    return TWILL_CM_OK;
}

/* Answers for no ID. What it says is the caller's; to whom follows from the question. */
TWILL_PRIVATE void twill_cm_reply_(struct twill_cm *cm, const struct twill_cm_arrival_ *arrival,
                                   enum twill_cm_kind kind, uint16_t status)
{
    struct twill_cm_letter_ *reply = twill_cm_new_reply_(cm);
    if (!reply)
        return;
    struct twill_cm_message message;
    __builtin_memset(&message, 0, sizeof message);
    message.kind = kind;
    message.status = status;
    message.subject = arrival->message->kind == TWILL_CM_REP ? TWILL_CM_ABOUT_REP : TWILL_CM_ABOUT_REQ;
    message.transaction_id = arrival->message->transaction_id;
    message.sender_id = arrival->message->receiver_id;
    message.receiver_id = arrival->message->sender_id;
    message.service_id = arrival->message->service_id;
    reply->route = twill_packet_route_reply(arrival->route);
    twill_cm_build(reply->mad, &message);
}

/* -- Changes of state -- */

TWILL_PRIVATE uint64_t twill_cm_bounded_ns_(uint8_t code)
{
    return twill_cm_time_ns_(code < TWILL_CM_LONGEST_TIMEOUT_ ? code : TWILL_CM_LONGEST_TIMEOUT_);
}

/* How long a peer whose settings are like ours goes on resending a request. */
TWILL_PRIVATE uint64_t twill_cm_retry_span_ns_(const struct twill_cm_slot_ *slot)
{
    return (slot->wait_ns + twill_cm_bounded_ns_(slot->ack_timeout)) * (slot->retries + 1u);
}

TWILL_PRIVATE void twill_cm_enter_(struct twill_cm *cm, struct twill_cm_slot_ *slot, uint64_t now_ns,
                                   enum twill_cm_state state)
{
    if (slot->state == TWILL_CM_STATE_REQ_RECEIVED) {
        struct twill_cm_slot_ *listener = twill_cm_find_open_(cm, slot->listener);
        if (listener && listener->room != ~(uint32_t)0)
            listener->room++;
    }
    bool ends_request = slot->state == TWILL_CM_STATE_REQ_RECEIVED && state == TWILL_CM_STATE_ENDED;
    slot->state = (uint8_t)state;

    if (state == TWILL_CM_STATE_REQ_SENT || state == TWILL_CM_STATE_REP_SENT || state == TWILL_CM_STATE_DREQ_SENT) {
        slot->retries_left = slot->retries;
        twill_cm_start_timer_(cm, slot, now_ns + slot->wait_ns);
    } else if (state == TWILL_CM_STATE_TIME_WAIT) {
        twill_cm_start_timer_(cm, slot, now_ns + twill_cm_bounded_ns_(slot->ack_timeout));
    } else if (ends_request) { /* remember it, or a resend would be put to the program again */
        twill_cm_drop_from_index_(cm, slot, TWILL_CM_BY_QP_);
        twill_cm_start_timer_(cm, slot, now_ns + twill_cm_retry_span_ns_(slot));
    } else if (state == TWILL_CM_STATE_ENDED) {
        twill_cm_forget_(cm, slot);
    } else {
        twill_cm_stop_timer_(cm, slot);
    }
    twill_cm_free_if_done_(cm, slot);
}

/* Once a REP has passed, a queue pair may have sent. */
TWILL_PRIVATE void twill_cm_end_(struct twill_cm *cm, struct twill_cm_slot_ *slot, uint64_t now_ns)
{
    twill_cm_enter_(cm, slot, now_ns,
                    slot->state >= TWILL_CM_STATE_REP_SENT ? TWILL_CM_STATE_TIME_WAIT : TWILL_CM_STATE_ENDED);
}

/* From REQ_SENT to REP_RECEIVED. One who gives up names its adapter, since it may not know the peer's ID. */
TWILL_PRIVATE enum twill_cm_error twill_cm_refuse_(struct twill_cm *cm, struct twill_cm_slot_ *slot, uint64_t now_ns,
                                                   uint16_t reason, const void *private_data, size_t private_bytes)
{
    struct twill_cm_message message;
    uint8_t guid[8] = {0};
    twill_cm_draft_(&message, slot, TWILL_CM_REJ, private_data, private_bytes);
    message.status = reason;
    message.subject = slot->state == TWILL_CM_STATE_REQ_RECEIVED   ? TWILL_CM_ABOUT_REQ
                      : slot->state == TWILL_CM_STATE_REP_RECEIVED ? TWILL_CM_ABOUT_REP
                                                                   : TWILL_CM_ABOUT_OTHER;
    if (slot->type == TWILL_QP_UD) {
        message.kind = TWILL_CM_SIDR_REP;
        message.status = reason == TWILL_CM_REJECT_NO_LISTENER ? TWILL_CM_SIDR_NO_LISTENER : TWILL_CM_SIDR_REFUSED;
    } else if (reason == TWILL_CM_REJECT_TIMEOUT) {
        twill_mad_set_bits(guid, 0, 64, cm->config_.guid);
        message.extra = guid;
        message.extra_bytes = sizeof guid;
    }
    bool is_silent = slot->type == TWILL_QP_UD && slot->active;
    enum twill_cm_error error = is_silent ? TWILL_CM_OK : twill_cm_send_(cm, slot, &message);
    if (!error)
        twill_cm_end_(cm, slot, now_ns);
    return error;
}

/* Sends a DREQ, or the DREP that is owed. */
TWILL_PRIVATE enum twill_cm_error twill_cm_hang_up_(struct twill_cm *cm, struct twill_cm_slot_ *slot, uint64_t now_ns,
                                                    const void *private_data, size_t private_bytes)
{
    struct twill_cm_message message;
    bool answers = slot->state == TWILL_CM_STATE_DREQ_RECEIVED;
    twill_cm_draft_(&message, slot, answers ? TWILL_CM_DREP : TWILL_CM_DREQ, private_data, private_bytes);
    if (!answers)
        message.transaction_id = (uint64_t)1 << 32 | slot->id;
    enum twill_cm_error error = twill_cm_send_(cm, slot, &message);
    if (!error)
        twill_cm_enter_(cm, slot, now_ns, answers ? TWILL_CM_STATE_TIME_WAIT : TWILL_CM_STATE_DREQ_SENT);
    return error;
}

TWILL_PRIVATE bool twill_cm_is_connected_(const struct twill_cm_slot_ *slot)
{
    return slot->state >= TWILL_CM_STATE_REP_SENT && slot->state <= TWILL_CM_STATE_ESTABLISHED;
}

TWILL_PRIVATE enum twill_cm_verdict twill_cm_report_(struct twill_cm_event *event, const struct twill_cm_slot_ *slot,
                                                     enum twill_cm_event_kind kind)
{
    if (!slot->closed) {
        event->kind = kind;
        event->id = slot->id;
        event->context = slot->context;
    }
    return TWILL_CM_PACKET_ACCEPTED;
}

TWILL_PRIVATE void twill_cm_on_deadline_(struct twill_cm *cm, struct twill_cm_slot_ *slot, uint64_t now_ns,
                                         struct twill_cm_event *event)
{
    if (slot->state == TWILL_CM_STATE_ENDED || slot->state == TWILL_CM_STATE_TIME_WAIT) {
        if (slot->state == TWILL_CM_STATE_TIME_WAIT)
            twill_cm_report_(event, slot, TWILL_CM_EVENT_TIME_WAIT_ENDED);
        twill_cm_enter_(cm, slot, now_ns, TWILL_CM_STATE_ENDED);
    } else if (slot->retries_left > 0) {
        slot->retries_left--;
        cm->counters.resent++;
        twill_cm_send_last_(cm, slot);
        twill_cm_start_timer_(cm, slot, now_ns + slot->wait_ns);
    } else if (slot->state == TWILL_CM_STATE_DREQ_SENT) {
        cm->counters.gave_up++;
        twill_cm_report_(event, slot, TWILL_CM_EVENT_DISCONNECTED);
        twill_cm_end_(cm, slot, now_ns);
    } else {
        cm->counters.gave_up++;
        twill_cm_report_(event, slot, TWILL_CM_EVENT_UNREACHABLE);
        twill_cm_refuse_(cm, slot, now_ns, TWILL_CM_REJECT_TIMEOUT, NULL, 0);
    }
}

/* -- Who a message is from -- */

TWILL_PRIVATE bool twill_cm_is_native_(const struct twill_packet_route *route)
{
    return route->framing >= TWILL_PACKET_IB_LOCAL;
}

/* Did a packet with the route `from` come over this slot's path? */
TWILL_PRIVATE bool twill_cm_is_from_peer_(const struct twill_cm_slot_ *slot, const struct twill_packet_route *from)
{
    const struct twill_packet_route *to = &slot->last.route;
    if (twill_cm_is_native_(from) != twill_cm_is_native_(to))
        return false;
    if (from->framing == TWILL_PACKET_IB_LOCAL || to->framing == TWILL_PACKET_IB_LOCAL)
        return from->source_lid == to->destination_lid;
    return __builtin_memcmp(from->source_gid, to->destination_gid, 16) == 0 &&
           __builtin_memcmp(from->destination_gid, to->source_gid, 16) == 0;
}

/* The passive ID that the sender's own ID has asked for. */
TWILL_PRIVATE struct twill_cm_slot_ *twill_cm_find_request_(const struct twill_cm *cm,
                                                            const struct twill_cm_arrival_ *arrival, uint64_t guid)
{
    uint32_t peer_id = arrival->message->sender_id;
    struct twill_cm_slot_ *slot = twill_cm_first_with_(cm, TWILL_CM_BY_NAME_, guid, peer_id);
    for (; slot; slot = twill_cm_slot_at_(cm, slot->next_in_bucket[TWILL_CM_BY_NAME_]))
        if (slot->peer_id == peer_id && slot->peer_guid == guid && twill_cm_is_from_peer_(slot, arrival->route))
            break;
    return slot;
}

/* A peer that offers a queue pair which is connected already has lost that connection, as by a restart. */
TWILL_PRIVATE struct twill_cm_slot_ *twill_cm_find_stale_(const struct twill_cm *cm,
                                                          const struct twill_cm_arrival_ *arrival)
{
    const struct twill_cm_message *message = arrival->message;
    struct twill_cm_slot_ *slot = twill_cm_first_with_(cm, TWILL_CM_BY_QP_, message->guid, message->endpoint.qp);
    for (; slot; slot = twill_cm_slot_at_(cm, slot->next_in_bucket[TWILL_CM_BY_QP_]))
        if (slot->peer.qp == message->endpoint.qp && slot->peer_guid == message->guid &&
            twill_cm_is_from_peer_(slot, arrival->route))
            break;
    return slot;
}

TWILL_PRIVATE bool twill_cm_is_qp_number_(uint32_t qp) { return qp > 1 && qp < TWILL_QP_MULTICAST; }

/* -- Requests -- */

TWILL_PRIVATE bool twill_cm_is_wildcard_(const uint8_t address[16])
{
    static const uint8_t zeros[16] = {0};
    size_t at = twill_cm_is_ipv4_(address) ? 12 : 0;
    return __builtin_memcmp(address + at, zeros, 16 - at) == 0;
}

/* Does a listener on `own` take requests for `address`, or for some of them if that is a wildcard? */
TWILL_PRIVATE bool twill_cm_covers_(const uint8_t own[16], bool ipv6_only, const uint8_t address[16])
{
    if (!twill_cm_is_wildcard_(own))
        return __builtin_memcmp(own, address, 16) == 0;
    return twill_cm_is_ipv4_(own) ? twill_cm_is_ipv4_(address) : !(ipv6_only && twill_cm_is_ipv4_(address));
}

TWILL_PRIVATE struct twill_cm_slot_ *twill_cm_find_listener_(const struct twill_cm *cm,
                                                             const struct twill_cm_message *request)
{
    struct twill_cm_slot_ *slot = twill_cm_first_with_(cm, TWILL_CM_BY_NAME_, request->service_id, 0);
    for (; slot; slot = twill_cm_slot_at_(cm, slot->next_in_bucket[TWILL_CM_BY_NAME_]))
        if (slot->state == TWILL_CM_STATE_LISTENING && slot->service_id == request->service_id &&
            twill_cm_covers_(slot->last.route.source_gid, slot->ipv6_only, request->ip.destination))
            break;
    return slot;
}

TWILL_PRIVATE enum twill_qp_type twill_cm_type_of_(const struct twill_cm_message *request)
{
    return request->kind == TWILL_CM_SIDR_REQ ? TWILL_QP_UD : request->transport ? TWILL_QP_UC : TWILL_QP_RC;
}

/* The reason to refuse a request unasked, or 0. Data goes back the way that the REQ came, so its path must say so. */
TWILL_PRIVATE uint16_t twill_cm_objection_(const struct twill_cm *cm, const struct twill_cm_arrival_ *arrival,
                                           const struct twill_cm_slot_ *listener)
{
    const struct twill_cm_message *request = arrival->message;
    const struct twill_packet_route *route = arrival->route;
    if (twill_cm_is_ip_service_(request->service_id) && !request->ip.version)
        return TWILL_CM_REJECT_CONSUMER;
    if (!listener)
        return TWILL_CM_REJECT_NO_LISTENER;
    if (request->transport > 1 || (listener->type && listener->type != twill_cm_type_of_(request)))
        return TWILL_CM_REJECT_TRANSPORT;
    if (request->kind == TWILL_CM_SIDR_REQ)
        return 0;
    if (request->mtu < 1 || request->mtu > 5 || (uint32_t)128 << request->mtu > cm->config_.max_mtu_bytes)
        return TWILL_CM_REJECT_MTU;
    if (route->framing == TWILL_PACKET_IB_LOCAL)
        return request->path.local_lid == route->source_lid || request->path.local_lid == TWILL_CM_ANY_LID_
                   ? 0
                   : TWILL_CM_REJECT_LID;
    return __builtin_memcmp(request->path.local_gid, route->source_gid, 16) == 0 &&
                   __builtin_memcmp(request->path.remote_gid, route->destination_gid, 16) == 0
               ? 0
               : TWILL_CM_REJECT_GID;
}

TWILL_PRIVATE void twill_cm_send_mra_(struct twill_cm *cm, struct twill_cm_slot_ *slot)
{
    struct twill_cm_message message;
    if (slot->last_kind == TWILL_CM_MRA) {
        twill_cm_send_last_(cm, slot);
        return;
    }
    twill_cm_draft_(&message, slot, TWILL_CM_MRA, NULL, 0);
    message.subject = slot->active ? TWILL_CM_ABOUT_REP : TWILL_CM_ABOUT_REQ;
    message.service_timeout = cm->config_.service_timeout;
    twill_cm_send_(cm, slot, &message);
}

TWILL_PRIVATE enum twill_cm_verdict twill_cm_on_request_again_(struct twill_cm *cm, struct twill_cm_slot_ *slot,
                                                               const struct twill_cm_arrival_ *arrival)
{
    if (slot->state == TWILL_CM_STATE_REQ_RECEIVED && slot->type != TWILL_QP_UD)
        twill_cm_send_mra_(cm, slot);
    else if (slot->state == TWILL_CM_STATE_TIME_WAIT)
        twill_cm_reply_(cm, arrival, TWILL_CM_REJ, TWILL_CM_REJECT_STALE);
    else if (slot->last_kind == TWILL_CM_REJ || slot->last_kind == TWILL_CM_SIDR_REP)
        twill_cm_send_last_(cm, slot);
    return TWILL_CM_PACKET_DUPLICATE;
}

TWILL_PRIVATE void twill_cm_take_request_(struct twill_cm *cm, struct twill_cm_slot_ *slot,
                                          const struct twill_cm_arrival_ *arrival)
{
    const struct twill_cm_message *request = arrival->message;
    struct twill_packet_route *route = &slot->last.route;
    *route = twill_packet_route_reply(arrival->route);
    slot->state = TWILL_CM_STATE_REQ_RECEIVED;
    slot->type = (uint8_t)twill_cm_type_of_(request);
    slot->transaction_id = request->transaction_id;
    slot->service_id = request->service_id;
    slot->peer_id = request->sender_id;
    slot->peer_guid = request->guid;
    slot->request_digest = arrival->digest;
    twill_cm_add_to_index_(cm, slot, TWILL_CM_BY_NAME_, slot->peer_guid, slot->peer_id);
    if (slot->type == TWILL_QP_UD) {
        slot->wait_ns = twill_cm_time_ns_(cm->config_.response_timeout);
        slot->retries = cm->config_.retries;
        return;
    }

    slot->peer = request->endpoint;
    slot->own.responder_resources = request->endpoint.initiator_depth;
    slot->own.initiator_depth = request->endpoint.responder_resources;
    slot->mtu = request->mtu;
    slot->ack_timeout = request->path.ack_timeout;
    slot->retry_count = request->retry_count;
    slot->wait_ns = twill_cm_bounded_ns_(request->local_timeout);
    slot->retries = request->cm_retries;
    slot->has_alternate = request->alternate.local_lid || !twill_cm_is_wildcard_(request->alternate.local_gid);
    twill_cm_add_to_index_(cm, slot, TWILL_CM_BY_QP_, slot->peer_guid, slot->peer.qp);

    __builtin_memcpy(route->source_gid, request->path.remote_gid, 16);
    __builtin_memcpy(route->destination_gid, request->path.local_gid, 16);
    route->flow_label = request->path.flow_label;
    route->traffic_class = request->path.traffic_class;
    route->service_level = request->path.service_level;
    if (request->path.hop_limit)
        route->hop_limit = request->path.hop_limit;
}

TWILL_PRIVATE enum twill_cm_verdict twill_cm_on_request_(struct twill_cm *cm, const struct twill_cm_arrival_ *arrival)
{
    const struct twill_cm_message *request = arrival->message;
    bool is_sidr = request->kind == TWILL_CM_SIDR_REQ;
    if (request->sender_id == 0 || (!is_sidr && !twill_cm_is_qp_number_(request->endpoint.qp)))
        return TWILL_CM_PACKET_MALFORMED;
    if ((request->pkey ^ cm->config_.pkey) & 0x7fff)
        return TWILL_CM_PACKET_WRONG_KEY;

    struct twill_cm_slot_ *earlier = twill_cm_find_request_(cm, arrival, request->guid);
    if (earlier && earlier->request_digest == arrival->digest)
        return twill_cm_on_request_again_(cm, earlier, arrival);
    struct twill_cm_slot_ *listener = twill_cm_find_listener_(cm, request);
    uint16_t reason = twill_cm_objection_(cm, arrival, listener);
    if (reason && is_sidr)
        twill_cm_reply_(cm, arrival, TWILL_CM_SIDR_REP,
                        reason == TWILL_CM_REJECT_CONSUMER ? TWILL_CM_SIDR_REFUSED : TWILL_CM_SIDR_NO_LISTENER);
    else if (reason)
        twill_cm_reply_(cm, arrival, TWILL_CM_REJ, reason);
    if (reason)
        return TWILL_CM_PACKET_REFUSED;

    struct twill_cm_slot_ *stale = is_sidr ? NULL : twill_cm_find_stale_(cm, arrival);
    if (stale) {
        twill_cm_reply_(cm, arrival, TWILL_CM_REJ, TWILL_CM_REJECT_STALE);
        if (twill_cm_is_connected_(stale))
            twill_cm_hang_up_(cm, stale, arrival->now_ns, NULL, 0);
        return TWILL_CM_PACKET_STALE;
    }
    if (listener->room == 0 || twill_cm_is_full_(cm))
        return TWILL_CM_PACKET_BUSY;

    if (earlier) /* the peer has given that ID a new use */
        twill_cm_drop_from_index_(cm, earlier, TWILL_CM_BY_NAME_);
    struct twill_cm_slot_ *slot = twill_cm_new_slot_(cm);
    twill_cm_take_request_(cm, slot, arrival);
    slot->context = listener->context;
    slot->listener = arrival->event->listener = listener->id;
    listener->room -= listener->room != ~(uint32_t)0;
    return twill_cm_report_(arrival->event, slot, TWILL_CM_EVENT_REQUEST);
}

/* -- Messages to an ID, from its peer -- */

TWILL_PRIVATE enum twill_cm_verdict twill_cm_on_rep_(struct twill_cm *cm, struct twill_cm_slot_ *slot,
                                                     const struct twill_cm_arrival_ *arrival)
{
    const struct twill_cm_message *reply = arrival->message;
    if (reply->sender_id == 0 || !twill_cm_is_qp_number_(reply->endpoint.qp))
        return TWILL_CM_PACKET_MALFORMED;
    if (!slot->active)
        return TWILL_CM_PACKET_WRONG_STATE;
    if (slot->state != TWILL_CM_STATE_REQ_SENT && !slot->peer_id) { /* we gave up, and the peer has not heard */
        twill_cm_reply_(cm, arrival, TWILL_CM_REJ, TWILL_CM_REJECT_UNKNOWN_ID);
        return TWILL_CM_PACKET_WRONG_STATE;
    }
    if (slot->state != TWILL_CM_STATE_REQ_SENT) {
        if (slot->state == TWILL_CM_STATE_REP_RECEIVED)
            twill_cm_send_mra_(cm, slot);
        else if (slot->last_kind == TWILL_CM_RTU || slot->last_kind == TWILL_CM_REJ)
            twill_cm_send_last_(cm, slot);
        return TWILL_CM_PACKET_DUPLICATE;
    }

    struct twill_cm_slot_ *stale = twill_cm_find_stale_(cm, arrival);
    slot->peer_id = reply->sender_id;
    slot->peer_guid = reply->guid;
    slot->peer = reply->endpoint;
    slot->own.responder_resources = reply->endpoint.initiator_depth;
    slot->own.initiator_depth = reply->endpoint.responder_resources;
    twill_cm_enter_(cm, slot, arrival->now_ns, TWILL_CM_STATE_REP_RECEIVED);
    if (!stale) {
        twill_cm_add_to_index_(cm, slot, TWILL_CM_BY_QP_, slot->peer_guid, slot->peer.qp);
        return twill_cm_report_(arrival->event, slot, TWILL_CM_EVENT_RESPONSE);
    }
    twill_cm_refuse_(cm, slot, arrival->now_ns, TWILL_CM_REJECT_STALE, NULL, 0);
    if (twill_cm_is_connected_(stale))
        twill_cm_hang_up_(cm, stale, arrival->now_ns, NULL, 0);
    twill_cm_draft_(&arrival->event->message, slot, TWILL_CM_REJ, NULL, 0);
    arrival->event->message.status = TWILL_CM_REJECT_STALE;
    twill_cm_report_(arrival->event, slot, TWILL_CM_EVENT_REJECTED);
    return TWILL_CM_PACKET_STALE;
}

TWILL_PRIVATE enum twill_cm_verdict twill_cm_on_rtu_(struct twill_cm *cm, struct twill_cm_slot_ *slot,
                                                     const struct twill_cm_arrival_ *arrival)
{
    if (slot->state != TWILL_CM_STATE_REP_SENT)
        return !slot->active && slot->state > TWILL_CM_STATE_REP_SENT ? TWILL_CM_PACKET_DUPLICATE
                                                                      : TWILL_CM_PACKET_WRONG_STATE;
    twill_cm_enter_(cm, slot, arrival->now_ns, TWILL_CM_STATE_ESTABLISHED);
    return twill_cm_report_(arrival->event, slot, TWILL_CM_EVENT_ESTABLISHED);
}

TWILL_PRIVATE enum twill_cm_verdict twill_cm_on_mra_(struct twill_cm *cm, struct twill_cm_slot_ *slot,
                                                     const struct twill_cm_arrival_ *arrival)
{
    uint8_t subject = arrival->message->subject;
    if (!(slot->state == TWILL_CM_STATE_REQ_SENT && subject == TWILL_CM_ABOUT_REQ) &&
        !(slot->state == TWILL_CM_STATE_REP_SENT && subject == TWILL_CM_ABOUT_REP))
        return TWILL_CM_PACKET_WRONG_STATE;
    uint8_t pause = arrival->message->service_timeout;
    if (cm->config_.longest_pause && pause > cm->config_.longest_pause) {
        pause = cm->config_.longest_pause;
        slot->retries_left = (uint8_t)(slot->retries + 1);
    }
    uint64_t deadline_ns = arrival->now_ns + twill_cm_time_ns_(pause) + twill_cm_bounded_ns_(slot->ack_timeout);
    if (deadline_ns > slot->deadline_ns)
        twill_cm_start_timer_(cm, slot, deadline_ns);
    return TWILL_CM_PACKET_ACCEPTED;
}

TWILL_PRIVATE enum twill_cm_verdict twill_cm_on_rej_(struct twill_cm *cm, struct twill_cm_slot_ *slot,
                                                     const struct twill_cm_arrival_ *arrival)
{
    if (slot->state == TWILL_CM_STATE_ENDED || slot->state > TWILL_CM_STATE_DREQ_SENT)
        return TWILL_CM_PACKET_WRONG_STATE;
    twill_cm_report_(arrival->event, slot,
                     slot->state == TWILL_CM_STATE_DREQ_SENT ? TWILL_CM_EVENT_DISCONNECTED : TWILL_CM_EVENT_REJECTED);
    twill_cm_end_(cm, slot, arrival->now_ns);
    return TWILL_CM_PACKET_ACCEPTED;
}

TWILL_PRIVATE enum twill_cm_verdict twill_cm_on_dreq_(struct twill_cm *cm, struct twill_cm_slot_ *slot,
                                                      const struct twill_cm_arrival_ *arrival)
{
    if (slot->state == TWILL_CM_STATE_REQ_SENT || slot->state == TWILL_CM_STATE_REQ_RECEIVED)
        return TWILL_CM_PACKET_WRONG_STATE;
    if (arrival->message->receiver_qp != slot->own.qp)
        return TWILL_CM_PACKET_WRONG_PEER;
    if (slot->state == TWILL_CM_STATE_DREQ_RECEIVED)
        return TWILL_CM_PACKET_DUPLICATE;
    if (slot->state == TWILL_CM_STATE_TIME_WAIT || slot->state == TWILL_CM_STATE_ENDED) {
        if (slot->last_kind == TWILL_CM_DREP)
            twill_cm_send_last_(cm, slot);
        else
            twill_cm_reply_(cm, arrival, TWILL_CM_DREP, 0);
        return TWILL_CM_PACKET_DUPLICATE;
    }
    bool crossed = slot->state == TWILL_CM_STATE_DREQ_SENT;
    slot->transaction_id = arrival->message->transaction_id;
    twill_cm_enter_(cm, slot, arrival->now_ns, TWILL_CM_STATE_DREQ_RECEIVED);
    if (crossed)
        twill_cm_hang_up_(cm, slot, arrival->now_ns, NULL, 0);
    return twill_cm_report_(arrival->event, slot, TWILL_CM_EVENT_DISCONNECTED);
}

TWILL_PRIVATE enum twill_cm_verdict twill_cm_on_drep_(struct twill_cm *cm, struct twill_cm_slot_ *slot,
                                                      const struct twill_cm_arrival_ *arrival)
{
    if (slot->state != TWILL_CM_STATE_DREQ_SENT)
        return slot->state == TWILL_CM_STATE_TIME_WAIT ? TWILL_CM_PACKET_DUPLICATE : TWILL_CM_PACKET_WRONG_STATE;
    twill_cm_end_(cm, slot, arrival->now_ns);
    return twill_cm_report_(arrival->event, slot, TWILL_CM_EVENT_DISCONNECTED);
}

TWILL_PRIVATE enum twill_cm_verdict twill_cm_on_sidr_rep_(struct twill_cm *cm, struct twill_cm_slot_ *slot,
                                                          const struct twill_cm_arrival_ *arrival)
{
    const struct twill_cm_message *reply = arrival->message;
    if (slot->state != TWILL_CM_STATE_REQ_SENT)
        return slot->active ? TWILL_CM_PACKET_DUPLICATE : TWILL_CM_PACKET_WRONG_STATE;
    if (reply->status == TWILL_CM_SIDR_OK && reply->service_id != slot->service_id)
        return TWILL_CM_PACKET_WRONG_PEER;
    if (reply->status == TWILL_CM_SIDR_OK && !twill_cm_is_qp_number_(reply->endpoint.qp))
        return TWILL_CM_PACKET_MALFORMED;
    slot->peer = reply->endpoint;
    twill_cm_end_(cm, slot, arrival->now_ns);
    return twill_cm_report_(arrival->event, slot, reply->status ? TWILL_CM_EVENT_REJECTED : TWILL_CM_EVENT_RESOLVED);
}

TWILL_PRIVATE enum twill_cm_verdict twill_cm_on_lap_(struct twill_cm *cm, const struct twill_cm_slot_ *slot,
                                                     const struct twill_cm_arrival_ *arrival)
{
    if (slot->state != TWILL_CM_STATE_ESTABLISHED)
        return TWILL_CM_PACKET_WRONG_STATE;
    twill_cm_reply_(cm, arrival, TWILL_CM_APR, TWILL_CM_APR_UNSUPPORTED_);
    return TWILL_CM_PACKET_REFUSED;
}

TWILL_PRIVATE struct twill_cm_slot_ *twill_cm_find_receiver_(const struct twill_cm *cm,
                                                             const struct twill_cm_arrival_ *arrival)
{
    const struct twill_cm_message *message = arrival->message;
    if (message->kind == TWILL_CM_REJ && message->receiver_id == 0 && message->status == TWILL_CM_REJECT_TIMEOUT)
        return twill_cm_find_request_(cm, arrival, twill_mad_get_bits(message->extra, 0, 64));
    struct twill_cm_slot_ *slot = twill_cm_find_(cm, message->receiver_id);
    return slot && (slot->active || slot->peer_id) ? slot : NULL;
}

TWILL_PRIVATE enum twill_cm_verdict twill_cm_on_message_(struct twill_cm *cm, const struct twill_cm_arrival_ *arrival)
{
    const struct twill_cm_message *message = arrival->message;
    if (twill_cm_is_request_(message->kind))
        return twill_cm_on_request_(cm, arrival);

    struct twill_cm_slot_ *slot = twill_cm_find_receiver_(cm, arrival);
    if (!slot) {
        if (message->kind == TWILL_CM_DREQ) /* perhaps we have forgotten it, and our DREP was lost */
            twill_cm_reply_(cm, arrival, TWILL_CM_DREP, 0);
        else if (message->kind == TWILL_CM_REP)
            twill_cm_reply_(cm, arrival, TWILL_CM_REJ, TWILL_CM_REJECT_UNKNOWN_ID);
        return TWILL_CM_PACKET_UNKNOWN_ID;
    }
    if (!twill_cm_is_from_peer_(slot, arrival->route) || (slot->peer_id && slot->peer_id != message->sender_id) ||
        (slot->type == TWILL_QP_UD) != (message->kind == TWILL_CM_SIDR_REP))
        return TWILL_CM_PACKET_WRONG_PEER;
    switch (message->kind) {
    case TWILL_CM_REP: return twill_cm_on_rep_(cm, slot, arrival);
    case TWILL_CM_RTU: return twill_cm_on_rtu_(cm, slot, arrival);
    case TWILL_CM_MRA: return twill_cm_on_mra_(cm, slot, arrival);
    case TWILL_CM_REJ: return twill_cm_on_rej_(cm, slot, arrival);
    case TWILL_CM_DREQ: return twill_cm_on_dreq_(cm, slot, arrival);
    case TWILL_CM_DREP: return twill_cm_on_drep_(cm, slot, arrival);
    case TWILL_CM_SIDR_REP: return twill_cm_on_sidr_rep_(cm, slot, arrival);
    case TWILL_CM_LAP: return twill_cm_on_lap_(cm, slot, arrival);
    case TWILL_CM_REQ:
    case TWILL_CM_SIDR_REQ:
    case TWILL_CM_APR: break;
    }
    return TWILL_CM_PACKET_WRONG_STATE;
}

#endif
