/* librdmacm: listening, connecting and parting. Each call is one of cm.h, and each of its events becomes one here. */
#include "rdmacm.h"

enum {
    REJECT_VENDOR_OPTION = 35
};

static uint64_t service_of(const struct id *id, __be16 port_number)
{
    return twill_cm_service_id((enum twill_cm_space)id->verbs.ps, ntohs(port_number));
}

/* -- Calls -- */

/* A request beyond the backlog would only be resent seconds later, so there is none. */
EXPORTED int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    LOCKED;
    struct id *ours = id_of(id);
    (void)backlog;
    if (ours->stage == ID_NEW && id_bind(ours, NULL))
        return -1;
    if (ours->stage != ID_BOUND)
        return result_of(explain(EINVAL, "rdma_listen: the ID listens already, or has a destination"));
    struct twill_cm_listener listener = {.service_id = service_of(ours, rdma_get_src_port(id)),
                                         .type = id->ps == RDMA_PS_IB ? 0 : (enum twill_qp_type)id->qp_type,
                                         .ipv6_only = ours->ipv6_only,
                                         .context = ours};
    memcpy(listener.address, own_gid(ours), 16);
    if (manager_finish("rdma_listen", twill_cm_listen(&manager, &ours->number, &listener)))
        return -1;
    ours->stage = ID_LISTENING;
    return 0;
}

static int take_limit(uint8_t *limit, uint8_t wanted, const char *name)
{
    if (wanted != RDMA_MAX_RESP_RES && wanted > MAX_OPEN_READS)
        return explain(EINVAL, "%s is %u, and can be up to %d", name, wanted, MAX_OPEN_READS);
    *limit = wanted == RDMA_MAX_RESP_RES ? *limit : wanted;
    return 0;
}

static int describe_own_end(struct id *id, const struct rdma_conn_param *wish)
{
    const struct ibv_qp *qp = id->verbs.qp;
    id->own.qp = qp ? qp->qp_num : wish->qp_num;
    id->own.qkey = is_datagram(id) ? TWILL_CM_UDP_QKEY : 0;
    id->own.has_srq = qp ? qp->srq != NULL : wish->srq;
    id->own.flow_control = wish->flow_control;
    id->own.rnr_retry_count = at_most(wish->rnr_retry_count, 7);
    if (is_datagram(id))
        return 0;
    return take_limit(&id->own.responder_resources, wish->responder_resources, "responder_resources") ||
                   take_limit(&id->own.initiator_depth, wish->initiator_depth, "initiator_depth")
               ? errno
               : 0;
}

static const struct rdma_conn_param default_wish = {.responder_resources = RDMA_MAX_RESP_RES,
                                                    .initiator_depth = RDMA_MAX_INIT_DEPTH,
                                                    .retry_count = 7,
                                                    .rnr_retry_count = 7};

static int ask(struct id *id, const struct rdma_conn_param *wish)
{
    LOCKED;
    if (id->stage != ID_ROUTE_RESOLVED)
        return explain(EINVAL, "rdma_connect must follow rdma_resolve_route, once");
    if (describe_own_end(id, wish))
        return errno;
    struct twill_packet_route route = address_route(own_gid(id), peer_gid(id));
    route.traffic_class = id->traffic_class;
    struct twill_cm_request request =
        twill_cm_request_default(&route, service_of(id, rdma_get_dst_port(&id->verbs)), 0, 0);
    request.ip.source_port = ntohs(rdma_get_src_port(&id->verbs));
    request.type = (enum twill_qp_type)id->verbs.qp_type;
    request.endpoint = id->own;
    request.mtu_bytes = 128u << at_most(id->path.mtu, IBV_MTU_4096);
    request.ack_timeout = id->ack_timeout;
    request.retry_count = at_most(wish->retry_count, 7);
    request.private_data = wish->private_data;
    request.private_bytes = wish->private_data ? wish->private_data_len : 0;
    request.context = id;
    if (manager_finish("rdma_connect", twill_cm_connect(&manager, port_clock(), &id->number, &request)))
        return errno;
    id->peer_slot = address_is_here(peer_gid(id)) ? network_owner((uint32_t)request.service_id) : 0;
    id->stage = ID_IN_USE;
    return 0;
}

EXPORTED int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    return id_complete(id_of(id), ask(id_of(id), conn_param ? conn_param : &default_wish));
}

/* The queue pair is ready before the REP leaves. */
static int agree(struct id *id, const struct rdma_conn_param *wish)
{
    LOCKED;
    if (twill_cm_current_state(&manager, id->number) != TWILL_CM_STATE_REQ_RECEIVED)
        return explain(EINVAL, "rdma_accept: the ID has no request, or its sender has given up");
    if (describe_own_end(id, wish))
        return errno;
    enum twill_cm_error error = twill_cm_accept(&manager, port_clock(), id->number, &id->own, wish->private_data,
                                                wish->private_data ? wish->private_data_len : 0);
    int qp_error = error || is_datagram(id) ? 0 : id_start_qp(id);
    if (qp_error)
        id_retire(id);
    if (qp_error || manager_finish("rdma_accept", error))
        return qp_error ? qp_error : errno;
    id->is_unanswered = false;
    id->awaits_rtu = id->is_connected = !is_datagram(id);
    return 0;
}

EXPORTED int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    int error = agree(id_of(id), conn_param ? conn_param : &default_wish);
    return is_datagram(id_of(id)) ? result_of(error) : id_complete(id_of(id), error);
}

static int refuse(struct id *id, uint16_t reason, const void *private_data, size_t private_bytes)
{
    LOCKED;
    return result_of(manager_finish("rdma_reject", twill_cm_reject(&manager, port_clock(), id->number, reason,
                                                                   private_data, private_data ? private_bytes : 0)));
}

EXPORTED int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
    return refuse(id_of(id), TWILL_CM_REJECT_CONSUMER, private_data, private_data_len);
}

EXPORTED int rdma_reject_ece(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
    return refuse(id_of(id), REJECT_VENDOR_OPTION, private_data, private_data_len);
}

EXPORTED int rdma_establish(struct rdma_cm_id *id)
{
    LOCKED;
    if (id->qp || id_of(id)->awaits_rtu)
        return result_of(explain(EINVAL, "rdma_establish is for the active end, with a queue pair of its own making"));
    return result_of(manager_finish("rdma_establish", twill_cm_establish(&manager, id_of(id)->number, NULL, 0)));
}

static void report_established(struct id *id)
{
    if (id->awaits_rtu)
        id_raise(id, RDMA_CM_EVENT_ESTABLISHED, 0);
    id->awaits_rtu = false;
}

EXPORTED int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
    LOCKED;
    enum twill_cm_state state = twill_cm_current_state(&manager, id_of(id)->number);
    if (event != IBV_EVENT_COMM_EST || state != TWILL_CM_STATE_REP_SENT)
        return result_of(event == IBV_EVENT_COMM_EST && state == TWILL_CM_STATE_ESTABLISHED ? EISCONN : EINVAL);
    report_established(id_of(id));
    return result_of(manager_finish("rdma_notify", twill_cm_establish(&manager, id_of(id)->number, NULL, 0)));
}

/* As with the kernel, it is no error that the connection has not come about, or is over. */
static int part(struct id *id, bool *has_event)
{
    LOCKED;
    if (id->stage != ID_IN_USE)
        return explain(EINVAL, "rdma_disconnect: the ID has had no connection");
    id_stop_qp(id);
    id->awaits_rtu = false;
    *has_event = id->is_connected;
    twill_cm_disconnect(&manager, port_clock(), id->number, NULL, 0);
    return manager_finish("rdma_disconnect", TWILL_CM_OK);
}

EXPORTED int rdma_disconnect(struct rdma_cm_id *id)
{
    bool has_event = false;
    int error = part(id_of(id), &has_event);
    return has_event ? id_complete(id_of(id), error) : result_of(error);
}

/* -- Events -- */

/* The limits are turned round, to be those that the receiver of the event needs. */
static void fill(struct id_event *event, const struct twill_cm_message *message)
{
    if (!event)
        return;
    const struct twill_cm_endpoint *peer = &message->endpoint;
    uint8_t bytes = (uint8_t)message->private_bytes;
    const void *data =
        memcpy(event->private_data, message->private_data ? message->private_data : (const void *)"", bytes);
    struct id *id = id_of(event->verbs.id);
    if (is_datagram(id))
        event->verbs.param.ud =
            (struct rdma_ud_param){data, bytes, id_address_of(id, peer_gid(id)), peer->qp, peer->qkey};
    else
        event->verbs.param.conn = (struct rdma_conn_param){.private_data = data,
                                                           .private_data_len = bytes,
                                                           .responder_resources = peer->initiator_depth,
                                                           .initiator_depth = peer->responder_resources,
                                                           .flow_control = peer->flow_control,
                                                           .retry_count = message->retry_count,
                                                           .rnr_retry_count = peer->rnr_retry_count,
                                                           .srq = peer->has_srq,
                                                           .qp_num = peer->qp};
}

static void take_peer(struct id *id, const struct twill_cm_message *message)
{
    id->peer_number = message->sender_id;
    id->peer_slot = address_is_here(peer_gid(id)) ? manager_slot_in(message->sender_id) : 0;
    id->own.responder_resources = at_most(message->endpoint.initiator_depth, MAX_OPEN_READS);
    id->own.initiator_depth = at_most(message->endpoint.responder_resources, MAX_OPEN_READS);
}

static void on_request(struct id *listener, const struct twill_cm_event *event)
{
    const struct twill_cm_message *message = &event->message;
    struct twill_qp_attributes agreed;
    bool is_ours = !twill_cm_qp_attributes(&manager, event->id, &agreed) && address_index(agreed.route.source_gid) >= 0;
    struct id *id = is_ours ? id_new(listener->verbs.channel, listener->verbs.ps) : NULL;
    struct id_event *raised = id && !id_take_device(id) ? id_raise(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0) : NULL;
    if (!raised) {
        twill_cm_reject(&manager, port.now_ns, event->id,
                        is_ours ? TWILL_CM_REJECT_CONSUMER : TWILL_CM_REJECT_NO_LISTENER, NULL, 0);
        twill_cm_close(&manager, port.now_ns, event->id);
        if (id)
            rdma_destroy_id(&id->verbs);
        return;
    }
    twill_cm_set_context(&manager, id->number = event->id, id);
    id->stage = ID_IN_USE;
    id->is_unanswered = true;
    id->verbs.qp_type = message->kind == TWILL_CM_SIDR_REQ ? IBV_QPT_UD : message->transport ? IBV_QPT_UC : IBV_QPT_RC;
    id->traffic_class = agreed.route.traffic_class;
    id->ack_timeout = agreed.timeout;
    memcpy(own_gid(id), agreed.route.source_gid, 16);
    memcpy(peer_gid(id), agreed.route.destination_gid, 16);
    id_store_address(&id->verbs.route.addr.src_storage, message->ip.destination, (uint16_t)message->service_id);
    id_store_address(&id->verbs.route.addr.dst_storage, message->ip.source, message->ip.source_port);
    id_take_path(id, message->mtu ? (enum ibv_mtu)message->mtu : address_mtu());
    take_peer(id, message);
    raised->verbs.listen_id = &listener->verbs;
    raised->verbs.id = &id->verbs;
    fill(raised, message);
}

static void explain_end(struct id *id, const char *why)
{
    explain(0, "no connection with %s, port %u: %s", gid_show(peer_gid(id)).text, ntohs(rdma_get_dst_port(&id->verbs)),
            why);
}

void id_on_event(const struct twill_cm_event *event)
{
    struct id *id = event->context;
    const struct twill_cm_message *message = &event->message;
    switch (event->kind) {
    case TWILL_CM_EVENT_NONE: break;
    case TWILL_CM_EVENT_REQUEST: on_request(id, event); break;
    case TWILL_CM_EVENT_RESPONSE:
        take_peer(id, message);
        fill(id_raise(id, RDMA_CM_EVENT_CONNECT_RESPONSE, 0), message);
        break;
    case TWILL_CM_EVENT_ESTABLISHED: report_established(id); break;
    case TWILL_CM_EVENT_RESOLVED: fill(id_raise(id, RDMA_CM_EVENT_ESTABLISHED, 0), message); break;
    case TWILL_CM_EVENT_REJECTED:
        explain_end(id, twill_cm_refusal_text(message));
        if (!id->is_unanswered) /* as with Linux, a request that is not yet accepted ends in silence */
            fill(id_raise(id, is_datagram(id) ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_REJECTED, message->status),
                 message);
        id->has_failed = true;
        break;
    case TWILL_CM_EVENT_UNREACHABLE:
        explain_end(id, "it does not answer");
        id_raise(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
        id->has_failed = true;
        break;
    case TWILL_CM_EVENT_DISCONNECTED:
        report_established(id); /* the peer was, and its RTU was lost */
        id_raise(id, RDMA_CM_EVENT_DISCONNECTED, message->kind ? 0 : -ETIMEDOUT);
        break;
    case TWILL_CM_EVENT_TIME_WAIT_ENDED:
        if (!id->has_failed)
            id_raise(id, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
        break;
    }
}

/* A queue pair changes only inside the program's calls, as with the real library. */
static void on_response_taken(struct id *id, struct rdma_cm_event *event)
{
    id->is_connected = true;
    if (!id->verbs.qp)
        return;
    event->status = -id_start_qp(id);
    event->event = event->status ? RDMA_CM_EVENT_CONNECT_ERROR : RDMA_CM_EVENT_ESTABLISHED;
    if (event->status) {
        id->is_connected = false;
        id->has_failed = true;
        id_stop_qp(id);
        twill_cm_reject(&manager, port_clock(), id->number, TWILL_CM_REJECT_CONSUMER, NULL, 0);
    } else {
        twill_cm_establish(&manager, id->number, NULL, 0); /* if the peer has left since, that is the next event */
    }
    manager_finish("rdma_get_cm_event", TWILL_CM_OK);
}

void id_on_delivery(struct id *id, struct rdma_cm_event *event)
{
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
        id->verbs.context = event->listen_id->context;
        if (id_of(event->listen_id)->blocks && rdma_migrate_id(&id->verbs, NULL))
            event->status = -errno;
    } else if (event->event == RDMA_CM_EVENT_CONNECT_RESPONSE) {
        on_response_taken(id, event);
    } else if (event->event == RDMA_CM_EVENT_REJECTED) {
        id->is_connected = false;
        id_stop_qp(id);
    } else if (event->event == RDMA_CM_EVENT_DISCONNECTED || event->event == RDMA_CM_EVENT_UNREACHABLE) {
        id->is_connected = false;
    }
}
