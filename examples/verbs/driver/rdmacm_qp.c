/* librdmacm: an ID's queue pair and the queues around it, and endpoints, which are IDs with all of that in one call. */
#include <rdma/rdma_verbs.h>

#include "rdmacm.h"

/* -- Attributes -- */

static int attributes_for(struct id *id, struct ibv_qp_attr *attributes, int *mask)
{
    enum ibv_qp_state state = attributes->qp_state;
    struct twill_qp_attributes agreed = {.access = TWILL_MR_REMOTE_WRITE};
    bool has_peer = !twill_cm_qp_attributes(&manager, id->number, &agreed),
         is_reliable = id->verbs.qp_type == IBV_QPT_RC;
    if (!id->verbs.verbs || state < IBV_QPS_INIT || state > IBV_QPS_RTS ||
        (state != IBV_QPS_INIT && !has_peer && !is_datagram(id)))
        return explain(EINVAL, "the ID cannot yet say how a queue pair goes to %s", state_name(state));

    *attributes = (struct ibv_qp_attr){.qp_state = state,
                                       .port_num = 1,
                                       .qkey = TWILL_CM_UDP_QKEY,
                                       .qp_access_flags = agreed.access,
                                       .path_mtu = (enum ibv_mtu)id->path.mtu,
                                       .dest_qp_num = agreed.dest_qp,
                                       .rq_psn = id->own.psn,
                                       .max_dest_rd_atomic = id->own.responder_resources,
                                       .min_rnr_timer = agreed.rnr_timer,
                                       .sq_psn = agreed.send_psn,
                                       .timeout = id->ack_timeout,
                                       .retry_cnt = agreed.retry_count,
                                       .rnr_retry = agreed.rnr_retry_count,
                                       .max_rd_atomic = id->own.initiator_depth};
    *mask = IBV_QP_STATE;
    if (state == IBV_QPS_INIT) {
        *mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | (is_datagram(id) ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    } else if (state == IBV_QPS_RTS) {
        *mask |= IBV_QP_SQ_PSN;
        *mask |= is_reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0;
    } else if (!is_datagram(id)) {
        attributes->ah_attr = id_address_of(id, peer_gid(id));
        *mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
        *mask |= is_reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0;
    }
    return 0;
}

EXPORTED int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
    LOCKED;
    return result_of(attributes_for(id_of(id), qp_attr, qp_attr_mask));
}

static int lead(struct id *id, struct ibv_qp *qp, enum ibv_qp_state last)
{
    int error = 0, mask = 0;
    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= last && !error; state++) {
        struct ibv_qp_attr attributes = {.qp_state = state};
        error = attributes_for(id, &attributes, &mask) ? errno : ibv_modify_qp(qp, &attributes, mask);
    }
    return error ? errno = error : 0;
}

int id_start_qp(struct id *id) { return id->verbs.qp ? lead(id, id->verbs.qp, IBV_QPS_RTS) : 0; }

void id_stop_qp(struct id *id)
{
    if (id->verbs.qp && !ibv_modify_qp(id->verbs.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE))
        port_settle(&((struct qp *)id->verbs.qp)->pair);
}

/* -- Queues -- */

static void destroy_cq(struct ibv_cq **cq, struct ibv_comp_channel **channel)
{
    if (*cq && *channel)
        ibv_destroy_cq(*cq);
    if (*channel) {
        ibv_destroy_comp_channel(*channel);
        *cq = NULL;
    }
    *channel = NULL;
}

static void destroy_cqs(struct rdma_cm_id *id)
{
    destroy_cq(&id->send_cq, &id->send_cq_channel);
    destroy_cq(&id->recv_cq, &id->recv_cq_channel);
}

/* Where the program gives no queue, the ID gets one with a channel. */
static bool provide_cq(struct rdma_cm_id *id, struct ibv_cq **given, struct ibv_cq **cq,
                       struct ibv_comp_channel **channel, uint32_t entries)
{
    if (!*given && !*cq && (*channel = ibv_create_comp_channel(id->verbs)))
        *cq = ibv_create_cq(id->verbs, entries ? (int)entries : 1, id, *channel, 0);
    *given = *given ? *given : *cq;
    return *given;
}

static int check_domain(const struct rdma_cm_id *id, const struct ibv_pd *pd)
{
    if (!id->verbs)
        return explain(EINVAL, "the ID has no device until it is bound to an address or has resolved one");
    return pd->context == id->verbs ? 0
                                    : explain(EINVAL, "the protection domain is not of the ID's context, id->verbs");
}

EXPORTED int rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *qp_init_attr)
{
    LOCKED;
    struct ibv_qp_init_attr_ex *wish = qp_init_attr;
    if (!(wish->comp_mask & IBV_QP_INIT_ATTR_PD) || !wish->pd)
        wish->pd = id->pd;
    wish->comp_mask |= IBV_QP_INIT_ATTR_PD;
    wish->srq = wish->srq ? wish->srq : id->srq;
    if (id->qp)
        return result_of(explain(EINVAL, "rdma_create_qp: the ID has a queue pair already"));
    if (check_domain(id, wish->pd))
        return -1;

    struct ibv_qp *qp = NULL;
    if (provide_cq(id, &wish->send_cq, &id->send_cq, &id->send_cq_channel, wish->cap.max_send_wr) &&
        provide_cq(id, &wish->recv_cq, &id->recv_cq, &id->recv_cq_channel, wish->cap.max_recv_wr))
        qp = qp_create(id->verbs, wish);
    if (!qp || lead(id_of(id), qp, is_datagram(id_of(id)) ? IBV_QPS_RTS : IBV_QPS_INIT)) {
        int error = errno;
        if (qp)
            ibv_destroy_qp(qp);
        destroy_cqs(id);
        return result_of(error);
    }
    id->pd = wish->pd;
    id->qp = qp;
    return 0;
}

EXPORTED int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    struct ibv_qp_init_attr_ex wish = {.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};
    memcpy(&wish, qp_init_attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
    if (rdma_create_qp_ex(id, &wish))
        return -1;
    memcpy(qp_init_attr, &wish, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
    return 0;
}

EXPORTED void rdma_destroy_qp(struct rdma_cm_id *id)
{
    port_lock();
    struct ibv_qp *qp = id->qp;
    id_detach_groups(id_of(id));
    id->qp = NULL;
    port_unlock();
    if (qp)
        ibv_destroy_qp(qp);
    destroy_cqs(id);
}

EXPORTED int rdma_create_srq(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
    LOCKED;
    pd = pd ? pd : id->pd;
    struct ibv_srq *srq = check_domain(id, pd) ? NULL : ibv_create_srq(pd, attr);
    if (!srq)
        return -1;
    id->srq = srq;
    id->pd = pd;
    return 0;
}

EXPORTED int rdma_create_srq_ex(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
    struct ibv_srq_init_attr plain = {attr->srq_context, attr->attr};
    if (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && attr->srq_type != IBV_SRQT_BASIC)
        return result_of(explain(EOPNOTSUPP, "rdma_create_srq_ex: only the basic type is supported"));
    int result = rdma_create_srq(id, attr->comp_mask & IBV_SRQ_INIT_ATTR_PD ? attr->pd : NULL, &plain);
    attr->attr = plain.attr;
    return result;
}

EXPORTED void rdma_destroy_srq(struct rdma_cm_id *id)
{
    if (id->srq)
        ibv_destroy_srq(id->srq);
    id->srq = NULL;
}

/* -- Endpoints -- */

static int set_up(struct rdma_cm_id *id, const struct rdma_addrinfo *names, struct ibv_pd *pd,
                  struct ibv_qp_init_attr *wish)
{
    if (names->ai_qp_type != IBV_QPT_RC && names->ai_qp_type != IBV_QPT_UC && names->ai_qp_type != IBV_QPT_UD)
        return result_of(explain(EOPNOTSUPP, "rdma_create_ep: the type is %d, and " DEVICE_NAME " has RC, UC and UD",
                                 names->ai_qp_type));
    id->qp_type = (enum ibv_qp_type)names->ai_qp_type;
    if (wish)
        wish->qp_type = id->qp_type;
    if (!(names->ai_flags & RAI_PASSIVE))
        return rdma_resolve_addr(id, names->ai_src_addr, names->ai_dst_addr, 0) || rdma_resolve_route(id, 0) ||
               (wish && rdma_create_qp(id, pd, wish));
    id->pd = pd;
    if ((id_of(id)->gives_qps = wish))
        id_of(id)->qp_wish = *wish;
    return rdma_bind_addr(id, names->ai_src_addr);
}

static int discard(struct rdma_cm_id *id)
{
    int error = errno;
    rdma_destroy_ep(id);
    return result_of(error);
}

EXPORTED int rdma_create_ep(struct rdma_cm_id **id, struct rdma_addrinfo *res, struct ibv_pd *pd,
                            struct ibv_qp_init_attr *qp_init_attr)
{
    struct rdma_cm_id *made;
    if (rdma_create_id(NULL, &made, NULL, (enum rdma_port_space)res->ai_port_space))
        return -1;
    if (set_up(made, res, pd, qp_init_attr))
        return discard(made);
    *id = made;
    return 0;
}

EXPORTED void rdma_destroy_ep(struct rdma_cm_id *id)
{
    rdma_destroy_qp(id);
    rdma_destroy_srq(id);
    rdma_destroy_id(id);
}

EXPORTED int rdma_get_request(struct rdma_cm_id *listen, struct rdma_cm_id **id)
{
    struct id *listener = id_of(listen);
    struct ibv_qp_init_attr wish = listener->qp_wish;
    struct rdma_cm_event *event;
    if (!listener->blocks || listener->stage != ID_LISTENING)
        return result_of(explain(EINVAL, "rdma_get_request needs an ID that listens and has no channel"));
    if (rdma_get_cm_event(listen->channel, &event))
        return -1;
    event->id->event = event;
    if (result_of(-event->status) || (listener->gives_qps && rdma_create_qp(event->id, listen->pd, &wish)))
        return discard(event->id);
    *id = event->id;
    return 0;
}
