/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/cm.h 0.2: the InfiniBand connection manager (IB CM) with RDMA-CM's IP addressing, and no I/O of its own.
 *
 * Two ends agree on queue pair numbers, PSNs and limits in three messages (REQ, REP, RTU), and part in two (DREQ,
 * DREP). It is what rdma_connect() and rdma_accept() speak. You carry the packets and own the queue pairs. This manager
 * connects to itself:
 *
 *     static uint64_t memory[TWILL_CM_BYTES(4, 4) / 8];
 *     struct twill_cm cm;
 *     uint32_t listening, client;
 *     if (twill_cm_init(&cm, memory, sizeof memory, twill_cm_config_default(4, 4, 0x0002c90300001234, 0x5eed)))
 *         return 1;
 *     struct twill_cm_listener listener = {.service_id = twill_cm_service_id(TWILL_CM_SPACE_TCP, 7174)};
 *     struct twill_packet_route route = twill_packet_route_ipv4(0x7f000001, 0x7f000001);
 *     struct twill_cm_request request = twill_cm_request_default(&route, listener.service_id, 17, 1000);
 *     if (twill_cm_listen(&cm, &listening, &listener) || twill_cm_connect(&cm, 0, &client, &request))
 *         return 1;
 *
 *     uint8_t frame[TWILL_PACKET_MAX_BYTES];
 *     struct twill_cm_endpoint server = {.qp = 18, .psn = 2000};
 *     struct twill_qp_attributes attributes = {0};
 *     for (size_t n; (n = twill_cm_next_packet(&cm, frame, sizeof frame)) > 0;) {
 *         struct twill_packet packet;
 *         struct twill_cm_event event;
 *         if (twill_packet_parse(&packet, frame, n, route.link))
 *             continue;
 *         twill_cm_on_packet(&cm, 0, &packet, &event);
 *         if (event.kind == TWILL_CM_EVENT_REQUEST && twill_cm_accept(&cm, 0, event.id, &server, NULL, 0))
 *             return 1;
 *         if (event.kind == TWILL_CM_EVENT_RESPONSE && (twill_cm_qp_attributes(&cm, client, &attributes) ||
 *                                                       twill_cm_establish(&cm, client, NULL, 0)))
 *             return 1;
 *     }
 *     assert(attributes.dest_qp == 18 && attributes.send_psn == 2000);   // ready for twill_qp_connect()
 *
 * Settings, states, events and counters are described in cm_state.h, and messages in cm_message.h. The protocol is that
 * of chapter 12 and annex A11 of the InfiniBand specification, as Linux speaks it; it is checked against Linux on
 * RoCEv2 and no hardware. No outside peer confirms native InfiniBand or UC. An alternate path, RD and XRC are refused.
 *
 * Needs: cm_protocol.h, cm_state.h, cm_message.h, mad.h, qp_state.h, qp_work.h, mr.h, packet.h, packet_build.h,
 * packet_parse.h, crc.h. Threads: one per manager. Knobs: those of packet.h.
 */
#ifndef TWILL_RDMA_CM_H
#define TWILL_RDMA_CM_H 200
#define TWILL_CM_RELEASE 200

#include "cm_protocol.h"
#if TWILL_RDMA_CM_PROTOCOL_H + 0 != 200
#error "twill: cm.h 0.2 is mixed with a file of another release"
#endif

/* -- Set-up -- */

/* Linux's settings: answers within 4.3 s, 15 retries, an MRA for 69 s; the default P_Key and any MTU. Where packets are
 * lost often, use a far shorter `response_timeout`, and set `longest_pause`. */
TWILL_API struct twill_cm_config twill_cm_config_default(uint32_t capacity, uint32_t max_replies, uint64_t guid,
                                                         uint32_t first_id);

/* A multiple of 8. */
#define TWILL_CM_BYTES(capacity, max_replies) \
    (((size_t)(capacity) * (sizeof(struct twill_cm_slot_) + 3 * sizeof(uint32_t)) + \
      (size_t)(max_replies) * sizeof(struct twill_cm_letter_) + 7) / \
     8 * 8)

/* Bytes of memory beyond the struct, or 0 if the config is bad. `prefix_bits` must leave room for 2 * `capacity` IDs.
 */
TWILL_API size_t twill_cm_size(struct twill_cm_config config);

/* `memory` is aligned as a uint64_t and outlives the manager, which touches a slot only once it needs it. A failure
 * leaves `cm` as it was. */
TWILL_API enum twill_cm_error twill_cm_init(struct twill_cm *cm, void *memory, size_t memory_bytes,
                                            struct twill_cm_config config);

/* -- IDs. One names a listener or one end of a connection, is never 0, and is yours until you close it. A call that
 * fails changes nothing. Private data is copied; ERR_TOO_LONG if it exceeds twill_cm_private_capacity(). -- */

/* ERR_IN_USE if another listener takes some of the same requests. ERR_VALUE for an address on a service without IP. */
TWILL_API enum twill_cm_error twill_cm_listen(struct twill_cm *cm, uint32_t *id,
                                              const struct twill_cm_listener *listener);

/* RC with the limits of twill_qp_attributes_default(). For a service of RDMA-CM, the IP addresses are the route's GIDs
 * and the source port is 0. */
TWILL_API struct twill_cm_request twill_cm_request_default(const struct twill_packet_route *route, uint64_t service_id,
                                                           uint32_t qp, uint32_t psn);

/* Sends a REQ, or on UD a SIDR_REQ. Leads to TWILL_CM_EVENT_RESPONSE (on UD, _RESOLVED), _REJECTED or _UNREACHABLE. */
TWILL_API enum twill_cm_error twill_cm_connect(struct twill_cm *cm, uint64_t now_ns, uint32_t *id,
                                               const struct twill_cm_request *request);

/* Answers TWILL_CM_EVENT_REQUEST with a REP, or on UD a SIDR_REP. Connect the queue pair before that packet leaves. The
 * limits on READs given here hold for both ends, so keep them within those that the request offers. */
TWILL_API enum twill_cm_error twill_cm_accept(struct twill_cm *cm, uint64_t now_ns, uint32_t id,
                                              const struct twill_cm_endpoint *endpoint, const void *private_data,
                                              size_t private_bytes);

/* Answers TWILL_CM_EVENT_RESPONSE with an RTU. At the passive end it sends nothing, and says that the queue pair has
 * had a packet, which stands in for a lost RTU. Neither raises an event here. */
TWILL_API enum twill_cm_error twill_cm_establish(struct twill_cm *cm, uint32_t id, const void *private_data,
                                                 size_t private_bytes);

/* Refuses a request or a response. `reason` is usually TWILL_CM_REJECT_CONSUMER. */
TWILL_API enum twill_cm_error twill_cm_reject(struct twill_cm *cm, uint64_t now_ns, uint32_t id, uint16_t reason,
                                              const void *private_data, size_t private_bytes);

/* Move the queue pair to Error first, and send the ACKs that it owes. Sends a DREQ, which leads to
 * TWILL_CM_EVENT_DISCONNECTED even if the peer is silent, or the DREP that the peer waits for. When neither is left to
 * do it does nothing. ERR_STATE before a REP has passed. */
TWILL_API enum twill_cm_error twill_cm_disconnect(struct twill_cm *cm, uint64_t now_ns, uint32_t id,
                                                  const void *private_data, size_t private_bytes);

/* Gives up an ID in any state, and sends the REJ, DREQ or DREP that is owed. Resends go on, but no event follows. */
TWILL_API enum twill_cm_error twill_cm_close(struct twill_cm *cm, uint64_t now_ns, uint32_t id);

/* What twill_qp_connect() needs. Known from the request or the response on, but until you accept, `receive_psn` is 0
 * and the limits on READs are those offered. ERR_STATE before. The queue pair's config needs as many
 * `responder_resources` as the peer has `initiator_depth`. The RNR timer is 640 us if the peer retries for ever, and
 * else 655 ms. On UD, only `route` and, once resolved, the peer's `dest_qp` and `qkey` mean anything. */
TWILL_API enum twill_cm_error twill_cm_qp_attributes(const struct twill_cm *cm, uint32_t id,
                                                     struct twill_qp_attributes *attributes);

TWILL_API enum twill_cm_error twill_cm_set_context(struct twill_cm *cm, uint32_t id, void *context);

/* TWILL_CM_STATE_ENDED for an ID that is unknown. A closed one is known while it still has work. */
TWILL_API enum twill_cm_state twill_cm_current_state(const struct twill_cm *cm, uint32_t id);

/* -- Packets and time. After any call that changes the manager, ask it for packets and read its deadline. Each call is
 * O(log timers), on average. -- */

/* Takes a packet that parsed without error, and checks its CRCs and keys. Whether its address is yours is your check.
 * Always sets `event->kind`: a packet raises one event or none. */
TWILL_API enum twill_cm_verdict twill_cm_on_packet(struct twill_cm *cm, uint64_t now_ns,
                                                   const struct twill_packet *packet, struct twill_cm_event *event);

/* Builds the next packet and returns its length, or 0 if there is none. One that is longer than `out_bytes` stays next.
 * An answer takes the route that twill_packet_route_reply() makes of its question's. */
TWILL_API size_t twill_cm_next_packet(struct twill_cm *cm, void *out, size_t out_bytes);

/* The same two for bare MADs, where QP 1 is a driver's or the route needs your touch. `route` is the way that the MAD
 * came, or must go. */
TWILL_API enum twill_cm_verdict twill_cm_on_mad(struct twill_cm *cm, uint64_t now_ns,
                                                const struct twill_packet_route *route, const void *mad, size_t bytes,
                                                struct twill_cm_event *event);
TWILL_API bool twill_cm_next_mad(struct twill_cm *cm, struct twill_packet_route *route, uint8_t mad[TWILL_MAD_BYTES]);

/* Is a message waiting to be sent? */
TWILL_API bool twill_cm_has_work(const struct twill_cm *cm);

/* When the first timer ends, or TWILL_NEVER_NS. */
TWILL_API uint64_t twill_cm_deadline_ns(const struct twill_cm *cm);

/* Runs the timers that have ended, up to the first that raises an event. Call it until it returns false. */
TWILL_API bool twill_cm_on_timer(struct twill_cm *cm, uint64_t now_ns, struct twill_cm_event *event);

TWILL_API const char *twill_cm_verdict_text(enum twill_cm_verdict verdict);
TWILL_API const char *twill_cm_event_text(enum twill_cm_event_kind kind);

/* Why, in words, for the `message` of a TWILL_CM_EVENT_REJECTED. */
TWILL_API const char *twill_cm_refusal_text(const struct twill_cm_message *message);

/* ---- Implementation ---- */

/* -- Set-up -- */

TWILL_API struct twill_cm_config twill_cm_config_default(uint32_t capacity, uint32_t max_replies, uint64_t guid,
                                                         uint32_t first_id)
{
    struct twill_cm_config config;
    __builtin_memset(&config, 0, sizeof config);
    config.capacity = capacity;
    config.max_replies = max_replies;
    config.guid = guid;
    config.first_id = first_id;
    config.pkey = 0xffff;
    config.max_mtu_bytes = 4096;
    config.response_timeout = 20;
    config.retries = 15;
    config.service_timeout = 24;
    config.ack_delay = 15;
    return config;
}

/* 0 if no MTU has that size. */
TWILL_PRIVATE uint8_t twill_cm_mtu_code_(uint32_t mtu_bytes)
{
    uint8_t code = 5;
    while (code > 0 && (uint32_t)128 << code != mtu_bytes)
        code--;
    return code;
}

TWILL_API size_t twill_cm_size(struct twill_cm_config config)
{
    uint32_t capacity = config.capacity;
    if (capacity == 0 || (capacity & (capacity - 1)) != 0 || capacity > TWILL_CM_MAX_CAPACITY ||
        config.max_replies == 0 || config.max_replies > TWILL_CM_MAX_CAPACITY)
        return 0;
    if (config.prefix_bits > 31 || capacity > ~(uint32_t)0 >> config.prefix_bits || (config.pkey & 0x7fff) == 0 ||
        !twill_cm_mtu_code_(config.max_mtu_bytes) || config.retries > 15 ||
        (config.response_timeout | config.service_timeout | config.ack_delay | config.longest_pause) > 31)
        return 0;
    return TWILL_CM_BYTES(capacity, config.max_replies);
}

TWILL_API enum twill_cm_error twill_cm_init(struct twill_cm *cm, void *memory, size_t memory_bytes,
                                            struct twill_cm_config config)
{
    size_t bytes = twill_cm_size(config);
    if (bytes == 0)
        return TWILL_CM_ERR_CONFIG;
    if (!memory || memory_bytes < bytes)
        return TWILL_CM_ERR_SIZE;
    if ((uintptr_t)memory % __alignof__(struct twill_cm_slot_))
        return TWILL_CM_ERR_ALIGNMENT;

    __builtin_memset(cm, 0, sizeof *cm);
    cm->config_ = config;
    cm->slots_ = (struct twill_cm_slot_ *)memory;
    cm->replies_ = (struct twill_cm_letter_ *)(void *)(cm->slots_ + config.capacity);
    cm->timers_ = (uint32_t *)(void *)(cm->replies_ + config.max_replies);
    cm->buckets_ = cm->timers_ + config.capacity;
    __builtin_memset(cm->buckets_, 0, (size_t)config.capacity * 2 * sizeof(uint32_t));
    return TWILL_CM_OK;
}

/* -- IDs -- */

TWILL_API enum twill_cm_error twill_cm_listen(struct twill_cm *cm, uint32_t *id,
                                              const struct twill_cm_listener *listener)
{
    bool takes_all = twill_cm_is_wildcard_(listener->address) && !twill_cm_is_ipv4_(listener->address);
    if ((listener->type && (listener->type < TWILL_QP_RC || listener->type > TWILL_QP_UD)) ||
        (!takes_all && !twill_cm_is_ip_service_(listener->service_id)))
        return TWILL_CM_ERR_VALUE;
    const struct twill_cm_slot_ *other = twill_cm_first_with_(cm, TWILL_CM_BY_NAME_, listener->service_id, 0);
    for (; other; other = twill_cm_slot_at_(cm, other->next_in_bucket[TWILL_CM_BY_NAME_]))
        if (other->state == TWILL_CM_STATE_LISTENING && other->service_id == listener->service_id &&
            (twill_cm_covers_(other->last.route.source_gid, other->ipv6_only, listener->address) ||
             twill_cm_covers_(listener->address, listener->ipv6_only, other->last.route.source_gid)))
            return TWILL_CM_ERR_IN_USE;
    if (twill_cm_is_full_(cm))
        return TWILL_CM_ERR_FULL;

    struct twill_cm_slot_ *slot = twill_cm_new_slot_(cm);
    slot->state = TWILL_CM_STATE_LISTENING;
    slot->service_id = listener->service_id;
    slot->type = (uint8_t)listener->type;
    slot->ipv6_only = listener->ipv6_only;
    slot->room = listener->backlog ? listener->backlog : ~(uint32_t)0;
    slot->context = listener->context;
    __builtin_memcpy(slot->last.route.source_gid, listener->address, 16);
    twill_cm_add_to_index_(cm, slot, TWILL_CM_BY_NAME_, slot->service_id, 0);
    *id = slot->id;
    return TWILL_CM_OK;
}

TWILL_API struct twill_cm_request twill_cm_request_default(const struct twill_packet_route *route, uint64_t service_id,
                                                           uint32_t qp, uint32_t psn)
{
    struct twill_cm_request request;
    __builtin_memset(&request, 0, sizeof request);
    request.route = *route;
    request.service_id = service_id;
    if (twill_cm_is_ip_service_(service_id)) {
        request.ip.version = twill_cm_is_ipv4_(route->destination_gid) ? 4 : 6;
        __builtin_memcpy(request.ip.source, route->source_gid, 16);
        __builtin_memcpy(request.ip.destination, route->destination_gid, 16);
    }
    request.type = TWILL_QP_RC;
    request.endpoint.qp = qp;
    request.endpoint.psn = psn;
    request.endpoint.responder_resources = request.endpoint.initiator_depth = 1;
    request.endpoint.rnr_retry_count = TWILL_QP_RNR_RETRY_FOREVER;
    request.mtu_bytes = 1024;
    request.ack_timeout = 14;
    request.retry_count = 7;
    return request;
}

/* All but the IDs. */
TWILL_PRIVATE void twill_cm_draft_request_(const struct twill_cm *cm, struct twill_cm_message *message,
                                           const struct twill_cm_request *request)
{
    const struct twill_packet_route *route = &request->route;
    __builtin_memset(message, 0, sizeof *message);
    message->kind = request->type == TWILL_QP_UD ? TWILL_CM_SIDR_REQ : TWILL_CM_REQ;
    message->service_id = request->service_id;
    message->ip = request->ip;
    message->pkey = cm->config_.pkey;
    message->private_data = (const uint8_t *)request->private_data;
    message->private_bytes = request->private_bytes;
    message->guid = cm->config_.guid;
    message->endpoint = request->endpoint;
    message->transport = request->type == TWILL_QP_UC;
    message->mtu = twill_cm_mtu_code_(request->mtu_bytes);
    message->retry_count = request->retry_count;
    message->cm_retries = cm->config_.retries;
    message->remote_timeout = message->local_timeout = cm->config_.response_timeout;

    struct twill_cm_path *path = &message->path;
    __builtin_memcpy(path->local_gid, route->source_gid, 16);
    __builtin_memcpy(path->remote_gid, route->destination_gid, 16);
    path->local_lid = twill_cm_is_native_(route) ? route->source_lid : TWILL_CM_ANY_LID_;
    path->remote_lid = twill_cm_is_native_(route) ? route->destination_lid : TWILL_CM_ANY_LID_;
    path->flow_label = route->flow_label;
    path->traffic_class = route->traffic_class;
    path->hop_limit = route->hop_limit;
    path->service_level = route->service_level;
    path->subnet_local = route->framing == TWILL_PACKET_IB_LOCAL;
    path->ack_timeout = request->ack_timeout;
}

TWILL_PRIVATE bool twill_cm_is_sound_(const struct twill_cm *cm, const struct twill_cm_request *request)
{
    if (twill_packet_route_check(&request->route) || request->type < TWILL_QP_RC || request->type > TWILL_QP_UD ||
        twill_cm_is_ip_service_(request->service_id) != (request->ip.version != 0))
        return false;
    return request->type == TWILL_QP_UD ||
           (twill_cm_is_qp_number_(request->endpoint.qp) && twill_cm_mtu_code_(request->mtu_bytes) &&
            request->mtu_bytes <= cm->config_.max_mtu_bytes);
}

TWILL_API enum twill_cm_error twill_cm_connect(struct twill_cm *cm, uint64_t now_ns, uint32_t *id,
                                               const struct twill_cm_request *request)
{
    struct twill_cm_message message;
    if (!twill_cm_is_sound_(cm, request))
        return TWILL_CM_ERR_VALUE;
    twill_cm_draft_request_(cm, &message, request);
    enum twill_cm_error error = twill_cm_check_message_(&message);
    if (error)
        return error;
    if (twill_cm_is_full_(cm))
        return TWILL_CM_ERR_FULL;

    struct twill_cm_slot_ *slot = twill_cm_new_slot_(cm);
    slot->active = true;
    slot->type = (uint8_t)request->type;
    slot->service_id = request->service_id;
    slot->context = request->context;
    slot->last.route = request->route;
    slot->retries = cm->config_.retries;
    slot->wait_ns = twill_cm_time_ns_(cm->config_.response_timeout);
    if (request->type != TWILL_QP_UD) {
        slot->own = request->endpoint;
        slot->mtu = message.mtu;
        slot->ack_timeout = request->ack_timeout;
        slot->retry_count = request->retry_count;
        slot->wait_ns += twill_cm_bounded_ns_(request->ack_timeout); /* the way there and back */
    }
    message.transaction_id = slot->transaction_id = message.sender_id = *id = slot->id;
    twill_cm_enter_(cm, slot, now_ns, TWILL_CM_STATE_REQ_SENT);
    return twill_cm_send_(cm, slot, &message);
}

TWILL_API enum twill_cm_error twill_cm_accept(struct twill_cm *cm, uint64_t now_ns, uint32_t id,
                                              const struct twill_cm_endpoint *endpoint, const void *private_data,
                                              size_t private_bytes)
{
    struct twill_cm_message message;
    struct twill_cm_slot_ *slot = twill_cm_find_open_(cm, id);
    if (!slot || slot->state != TWILL_CM_STATE_REQ_RECEIVED)
        return slot ? TWILL_CM_ERR_STATE : TWILL_CM_ERR_ID;
    if (!twill_cm_is_qp_number_(endpoint->qp))
        return TWILL_CM_ERR_VALUE;
    bool is_sidr = slot->type == TWILL_QP_UD;
    twill_cm_draft_(&message, slot, is_sidr ? TWILL_CM_SIDR_REP : TWILL_CM_REP, private_data, private_bytes);
    message.endpoint = *endpoint;
    message.guid = cm->config_.guid;
    message.ack_delay = cm->config_.ack_delay;
    message.failover = slot->has_alternate;
    enum twill_cm_error error = twill_cm_send_(cm, slot, &message);
    if (error)
        return error;
    slot->own = *endpoint;
    twill_cm_enter_(cm, slot, now_ns, is_sidr ? TWILL_CM_STATE_ENDED : TWILL_CM_STATE_REP_SENT);
    return TWILL_CM_OK;
}

TWILL_API enum twill_cm_error twill_cm_establish(struct twill_cm *cm, uint32_t id, const void *private_data,
                                                 size_t private_bytes)
{
    struct twill_cm_message message;
    struct twill_cm_slot_ *slot = twill_cm_find_open_(cm, id);
    if (!slot || (slot->state != TWILL_CM_STATE_REP_RECEIVED && slot->state != TWILL_CM_STATE_REP_SENT))
        return slot ? TWILL_CM_ERR_STATE : TWILL_CM_ERR_ID;
    if (!slot->active && private_bytes)
        return TWILL_CM_ERR_TOO_LONG;
    twill_cm_draft_(&message, slot, TWILL_CM_RTU, private_data, private_bytes);
    enum twill_cm_error error = slot->active ? twill_cm_send_(cm, slot, &message) : TWILL_CM_OK;
    if (!error)
        twill_cm_enter_(cm, slot, 0, TWILL_CM_STATE_ESTABLISHED);
    return error;
}

TWILL_API enum twill_cm_error twill_cm_reject(struct twill_cm *cm, uint64_t now_ns, uint32_t id, uint16_t reason,
                                              const void *private_data, size_t private_bytes)
{
    struct twill_cm_slot_ *slot = twill_cm_find_open_(cm, id);
    if (!slot || (slot->state != TWILL_CM_STATE_REQ_RECEIVED && slot->state != TWILL_CM_STATE_REP_RECEIVED))
        return slot ? TWILL_CM_ERR_STATE : TWILL_CM_ERR_ID;
    return twill_cm_refuse_(cm, slot, now_ns, reason, private_data, private_bytes);
}

TWILL_API enum twill_cm_error twill_cm_disconnect(struct twill_cm *cm, uint64_t now_ns, uint32_t id,
                                                  const void *private_data, size_t private_bytes)
{
    struct twill_cm_slot_ *slot = twill_cm_find_open_(cm, id);
    if (!slot)
        return TWILL_CM_ERR_ID;
    if (twill_cm_is_connected_(slot) || slot->state == TWILL_CM_STATE_DREQ_RECEIVED)
        return twill_cm_hang_up_(cm, slot, now_ns, private_data, private_bytes);
    bool was_connected = slot->type != TWILL_QP_UD && slot->own.qp && slot->peer.qp;
    return was_connected ? TWILL_CM_OK : TWILL_CM_ERR_STATE;
}

TWILL_API enum twill_cm_error twill_cm_close(struct twill_cm *cm, uint64_t now_ns, uint32_t id)
{
    struct twill_cm_slot_ *slot = twill_cm_find_open_(cm, id);
    if (!slot)
        return TWILL_CM_ERR_ID;
    if (slot->state == TWILL_CM_STATE_LISTENING)
        twill_cm_enter_(cm, slot, now_ns, TWILL_CM_STATE_ENDED);
    else if (slot->state == TWILL_CM_STATE_REQ_SENT)
        twill_cm_refuse_(cm, slot, now_ns, TWILL_CM_REJECT_TIMEOUT, NULL, 0);
    else if (slot->state >= TWILL_CM_STATE_REQ_RECEIVED && slot->state <= TWILL_CM_STATE_REP_RECEIVED)
        twill_cm_refuse_(cm, slot, now_ns, TWILL_CM_REJECT_CONSUMER, NULL, 0);
    else if (slot->state == TWILL_CM_STATE_ESTABLISHED || slot->state == TWILL_CM_STATE_DREQ_RECEIVED)
        twill_cm_hang_up_(cm, slot, now_ns, NULL, 0);
    slot->closed = true;
    twill_cm_free_if_done_(cm, slot);
    return TWILL_CM_OK;
}

TWILL_API enum twill_cm_error twill_cm_qp_attributes(const struct twill_cm *cm, uint32_t id,
                                                     struct twill_qp_attributes *attributes)
{
    const struct twill_cm_slot_ *slot = twill_cm_find_open_(cm, id);
    if (!slot || (!slot->peer_id && !slot->peer.qp))
        return slot ? TWILL_CM_ERR_STATE : TWILL_CM_ERR_ID;
    __builtin_memset(attributes, 0, sizeof *attributes);
    attributes->pkey = cm->config_.pkey;
    attributes->qkey = slot->peer.qkey;
    attributes->access = TWILL_MR_REMOTE_WRITE;
    if (slot->own.responder_resources && slot->type == TWILL_QP_RC)
        attributes->access |= TWILL_MR_REMOTE_READ | TWILL_MR_REMOTE_ATOMIC;
    attributes->route = slot->last.route;
    attributes->dest_qp = slot->peer.qp;
    attributes->mtu_bytes = slot->mtu ? (uint32_t)128 << slot->mtu : cm->config_.max_mtu_bytes;
    attributes->receive_psn = slot->own.psn;
    attributes->rnr_timer = slot->own.rnr_retry_count == TWILL_QP_RNR_RETRY_FOREVER ? 12 : 0;
    attributes->send_psn = slot->peer.psn;
    attributes->timeout = slot->ack_timeout;
    attributes->retry_count = slot->retry_count;
    attributes->rnr_retry_count = slot->peer.rnr_retry_count;
    attributes->initiator_depth = slot->own.initiator_depth;
    return TWILL_CM_OK;
}

TWILL_API enum twill_cm_error twill_cm_set_context(struct twill_cm *cm, uint32_t id, void *context)
{
    struct twill_cm_slot_ *slot = twill_cm_find_open_(cm, id);
    if (!slot)
        return TWILL_CM_ERR_ID;
    slot->context = context;
    return TWILL_CM_OK;
}

TWILL_API enum twill_cm_state twill_cm_current_state(const struct twill_cm *cm, uint32_t id)
{
    const struct twill_cm_slot_ *slot = twill_cm_find_(cm, id);
    return slot ? (enum twill_cm_state)slot->state : TWILL_CM_STATE_ENDED;
}

/* -- Packets and time -- */

TWILL_PRIVATE enum twill_cm_verdict twill_cm_count_(struct twill_cm *cm, enum twill_cm_verdict verdict)
{
    cm->counters.received[verdict]++;
    return verdict;
}

TWILL_API enum twill_cm_verdict twill_cm_on_mad(struct twill_cm *cm, uint64_t now_ns,
                                                const struct twill_packet_route *route, const void *mad, size_t bytes,
                                                struct twill_cm_event *event)
{
    __builtin_memset(event, 0, sizeof *event);
    if (bytes != TWILL_MAD_BYTES || twill_packet_route_check(route))
        return twill_cm_count_(cm, TWILL_CM_PACKET_MALFORMED);
    enum twill_cm_error error = twill_cm_parse(&event->message, mad, bytes);
    if (error)
        return twill_cm_count_(cm, error == TWILL_CM_ERR_NOT_CM ? TWILL_CM_PACKET_NOT_CM : TWILL_CM_PACKET_MALFORMED);
    struct twill_cm_arrival_ arrival = {now_ns, route, &event->message, 0, event};
    if (twill_cm_is_request_(event->message.kind))
        arrival.digest =
            twill_crc32(0, (const uint8_t *)mad + TWILL_MAD_HEADER_BYTES, TWILL_MAD_BYTES - TWILL_MAD_HEADER_BYTES);
    return twill_cm_count_(cm, twill_cm_on_message_(cm, &arrival));
}

TWILL_API enum twill_cm_verdict twill_cm_on_packet(struct twill_cm *cm, uint64_t now_ns,
                                                   const struct twill_packet *packet, struct twill_cm_event *event)
{
    const struct twill_packet_transport *transport = &packet->transport;
    __builtin_memset(event, 0, sizeof *event);
    if (twill_packet_check_icrc(packet) == TWILL_PACKET_CRC_BAD ||
        twill_packet_check_vcrc(packet) == TWILL_PACKET_CRC_BAD)
        return twill_cm_count_(cm, TWILL_CM_PACKET_BAD_CRC);
    if (transport->dest_qp != TWILL_MAD_GENERAL_QP)
        return twill_cm_count_(cm, TWILL_CM_PACKET_NOT_CM);
    if (transport->opcode != (TWILL_PACKET_UD | TWILL_PACKET_SEND_ONLY) || !packet->payload)
        return twill_cm_count_(cm, TWILL_CM_PACKET_MALFORMED);
    if (transport->qkey != TWILL_MAD_GENERAL_QKEY || (transport->pkey ^ cm->config_.pkey) & 0x7fff ||
        !((transport->pkey | cm->config_.pkey) & 0x8000))
        return twill_cm_count_(cm, TWILL_CM_PACKET_WRONG_KEY);
    return twill_cm_on_mad(cm, now_ns, &packet->route, packet->payload, packet->payload_bytes, event);
}

TWILL_API size_t twill_cm_next_packet(struct twill_cm *cm, void *out, size_t out_bytes)
{
    const struct twill_cm_letter_ *letter = twill_cm_first_letter_(cm);
    if (!letter)
        return 0;
    struct twill_packet_transport transport;
    __builtin_memset(&transport, 0, sizeof transport);
    transport.opcode = TWILL_PACKET_UD | TWILL_PACKET_SEND_ONLY;
    transport.pkey = cm->config_.pkey;
    transport.dest_qp = transport.source_qp = TWILL_MAD_GENERAL_QP;
    transport.qkey = TWILL_MAD_GENERAL_QKEY;
    transport.psn = (uint32_t)cm->counters.sent;
    size_t bytes = twill_packet_build(out, out_bytes, &letter->route, &transport, letter->mad, TWILL_MAD_BYTES);
    if (bytes)
        twill_cm_letter_sent_(cm);
    return bytes;
}

TWILL_API bool twill_cm_next_mad(struct twill_cm *cm, struct twill_packet_route *route, uint8_t mad[TWILL_MAD_BYTES])
{
    const struct twill_cm_letter_ *letter = twill_cm_first_letter_(cm);
    if (!letter)
        return false;
    *route = letter->route;
    __builtin_memcpy(mad, letter->mad, TWILL_MAD_BYTES);
    twill_cm_letter_sent_(cm);
    return true;
}

TWILL_API bool twill_cm_has_work(const struct twill_cm *cm) { return cm->reply_count_ || cm->due_count_; }

TWILL_API uint64_t twill_cm_deadline_ns(const struct twill_cm *cm)
{
    return cm->timer_count_ ? twill_cm_timer_at_(cm, 1)->deadline_ns : TWILL_NEVER_NS;
}

TWILL_API bool twill_cm_on_timer(struct twill_cm *cm, uint64_t now_ns, struct twill_cm_event *event)
{
    __builtin_memset(event, 0, sizeof *event);
    while (!event->kind && cm->timer_count_ && twill_cm_deadline_ns(cm) <= now_ns)
        twill_cm_on_deadline_(cm, twill_cm_timer_at_(cm, 1), now_ns, event);
    return event->kind != TWILL_CM_EVENT_NONE;
}

/* -- Words -- */

TWILL_API const char *twill_cm_verdict_text(enum twill_cm_verdict verdict)
{
    switch (verdict) {
    case TWILL_CM_PACKET_ACCEPTED: return "accepted";
    case TWILL_CM_PACKET_NOT_CM: return "not for the connection manager";
    case TWILL_CM_PACKET_MALFORMED: return "malformed";
    case TWILL_CM_PACKET_BAD_CRC: return "bad CRC";
    case TWILL_CM_PACKET_WRONG_KEY: return "wrong P_Key or Q_Key";
    case TWILL_CM_PACKET_UNKNOWN_ID: return "unknown communication ID";
    case TWILL_CM_PACKET_WRONG_PEER: return "not from the connection's peer";
    case TWILL_CM_PACKET_WRONG_STATE: return "not expected in this state";
    case TWILL_CM_PACKET_DUPLICATE: return "duplicate";
    case TWILL_CM_PACKET_REFUSED: return "refused";
    case TWILL_CM_PACKET_STALE: return "its queue pair is still in another connection";
    case TWILL_CM_PACKET_BUSY: return "no room for another request";
    }
    return "unknown verdict";
}

TWILL_API const char *twill_cm_event_text(enum twill_cm_event_kind kind)
{
    switch (kind) {
    case TWILL_CM_EVENT_NONE: return "no event";
    case TWILL_CM_EVENT_REQUEST: return "request";
    case TWILL_CM_EVENT_RESPONSE: return "response";
    case TWILL_CM_EVENT_ESTABLISHED: return "established";
    case TWILL_CM_EVENT_RESOLVED: return "resolved";
    case TWILL_CM_EVENT_REJECTED: return "rejected";
    case TWILL_CM_EVENT_UNREACHABLE: return "unreachable";
    case TWILL_CM_EVENT_DISCONNECTED: return "disconnected";
    case TWILL_CM_EVENT_TIME_WAIT_ENDED: return "time-wait ended";
    }
    return "unknown event";
}

TWILL_API const char *twill_cm_refusal_text(const struct twill_cm_message *message)
{
    unsigned reason = message->status;
    if (message->kind == TWILL_CM_SIDR_REP)
        reason = reason == TWILL_CM_SIDR_NO_LISTENER ? TWILL_CM_REJECT_NO_LISTENER
                 : reason == TWILL_CM_SIDR_REFUSED   ? TWILL_CM_REJECT_CONSUMER
                                                     : 0;
    switch (reason) {
    case TWILL_CM_REJECT_TIMEOUT: return "the peer gave up waiting";
    case TWILL_CM_REJECT_UNKNOWN_ID: return "the peer no longer waits for this answer";
    case TWILL_CM_REJECT_NO_LISTENER: return "nothing listens there";
    case TWILL_CM_REJECT_TRANSPORT: return "the listener takes another type of queue pair";
    case TWILL_CM_REJECT_STALE: return "a queue pair is still in an earlier connection";
    case TWILL_CM_REJECT_GID: return "the path has the wrong GIDs";
    case TWILL_CM_REJECT_LID: return "the path has the wrong LIDs";
    case TWILL_CM_REJECT_MTU: return "the MTU is too large for the peer";
    case TWILL_CM_REJECT_CONSUMER: return "the peer's program refused";
    default: return "another reason";
    }
}

#endif
