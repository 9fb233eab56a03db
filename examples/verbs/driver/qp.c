/* Queue pairs: making them, and leading them through their states. */
#include <stdio.h>

#include "address.h"
#include "device.h"

/* -- Making and destroying -- */

static int check_sizes(const struct ibv_qp_cap *cap, bool has_srq)
{
    const struct {
        const char *name;
        uint32_t value, most;
    } sizes[] = {{"max_send_wr", cap->max_send_wr, MAX_WORK_REQUESTS},
                 {"max_send_sge", cap->max_send_sge, TWILL_QP_MAX_SGES},
                 {"max_inline_data", cap->max_inline_data, MAX_INLINE_BYTES},
                 {"max_recv_wr", has_srq ? 0 : cap->max_recv_wr, MAX_WORK_REQUESTS},
                 {"max_recv_sge", has_srq ? 0 : cap->max_recv_sge, TWILL_QP_MAX_SGES}};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        if (sizes[i].value > sizes[i].most)
            return explain(EINVAL, "ibv_create_qp: %s is %u, and can be up to %u", sizes[i].name, sizes[i].value,
                           sizes[i].most);
    return 0;
}

static int check_wish(const struct ibv_context *context, const struct ibv_qp_init_attr_ex *wish)
{
    const uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    if (wish->qp_type != IBV_QPT_RC && wish->qp_type != IBV_QPT_UC && wish->qp_type != IBV_QPT_UD)
        return explain(EOPNOTSUPP, "ibv_create_qp: the type is %d, and " DEVICE_NAME " has RC, UC and UD",
                       wish->qp_type);
    if (wish->comp_mask & ~known || (wish->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && wish->create_flags))
        return explain(EOPNOTSUPP, "ibv_create_qp_ex: only a domain and send operations can be given");
    if (!(wish->comp_mask & IBV_QP_INIT_ATTR_PD) || !wish->pd || !wish->send_cq || !wish->recv_cq)
        return explain(EINVAL, "ibv_create_qp: a protection domain and both completion queues are needed");
    if (object_check(KIND_CQ, wish->send_cq, wish->send_cq->handle) ||
        object_check(KIND_CQ, wish->recv_cq, wish->recv_cq->handle) ||
        (wish->srq && object_check(KIND_SRQ, wish->srq, wish->srq->handle)))
        return errno = EINVAL;
    if (wish->send_cq->context != context || wish->recv_cq->context != context ||
        (wish->srq && wish->srq->context != context))
        return explain(EINVAL, "ibv_create_qp: one of the queues belongs to another context");
    return check_sizes(&wish->cap, wish->srq);
}

static uint32_t larger(uint32_t a, uint32_t b) { return a > b ? a : b; }

/* Inline data takes the place of the scatter list. */
static struct twill_qp_config config_for(const struct ibv_qp_init_attr_ex *wish)
{
    const struct ibv_qp_cap *cap = &wish->cap;
    uint32_t inline_sges = (cap->max_inline_data + 15) / 16;
    return (struct twill_qp_config){
        .type = (enum twill_qp_type)wish->qp_type,
        .pd = wish->pd->handle,
        .srq = wish->srq ? &((struct srq *)wish->srq)->queue : NULL,
        .send_capacity = power_of_two_from(cap->max_send_wr),
        .receive_capacity = wish->srq ? 0 : cap->max_recv_wr,
        .max_sges = larger(larger(cap->max_send_sge, wish->srq ? 0 : cap->max_recv_sge), larger(inline_sges, 1)),
        .responder_resources = wish->qp_type == IBV_QPT_RC ? MAX_OPEN_READS : 0,
        .signal_all = wish->sq_sig_all};
}

static void count_as_user(const struct ibv_qp *qp, int change)
{
    object_count_user(qp->send_cq->handle, change);
    object_count_user(qp->recv_cq->handle, change);
    if (qp->srq)
        object_count_user(qp->srq->handle, change);
}

static void free_qp(struct qp *qp)
{
    free(qp->routes);
    free(qp->batch);
    free(qp);
}

struct ibv_qp *qp_create(struct ibv_context *context, struct ibv_qp_init_attr_ex *wish)
{
    LOCKED;
    if (check_wish(context, wish))
        return NULL;
    uint32_t handle;
    struct twill_qp_config config = config_for(wish);
    struct qp *qp = object_new(KIND_QP, sizeof *qp + twill_qp_size(config), context, wish->pd, &handle);
    if (!qp)
        return NULL;
    qp->verbs = (struct ibv_qp){.context = context,
                                .qp_context = wish->qp_context,
                                .pd = wish->pd,
                                .send_cq = wish->send_cq,
                                .recv_cq = wish->recv_cq,
                                .srq = wish->srq,
                                .handle = handle,
                                .qp_type = wish->qp_type,
                                .mutex = PTHREAD_MUTEX_INITIALIZER};
    qp->signals_all = wish->sq_sig_all;
    qp->attributes.cap =
        (struct ibv_qp_cap){config.send_capacity, config.receive_capacity, config.max_sges,
                            wish->srq ? 0 : config.max_sges, (uint32_t)TWILL_QP_INLINE_BYTES(config.max_sges)};
    count_as_user(&qp->verbs, 1);

    struct twill_nic_qp_config placing = {.qp = config,
                                          .send_cq = &((struct cq *)wish->send_cq)->nic,
                                          .receive_cq = &((struct cq *)wish->recv_cq)->nic,
                                          .context = qp};
    if ((wish->qp_type == IBV_QPT_UD && !(qp->routes = calloc(config.send_capacity + 1, sizeof *qp->routes))) ||
        (wish->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS && batch_open(qp, wish->send_ops_flags)) ||
        port_add(&qp->pair, qp->memory, placing)) {
        qp_retire(qp);
        free_qp(qp);
        return NULL;
    }
    qp->verbs.qp_num = qp->pair.number;
    wish->cap = qp->attributes.cap;
    return &qp->verbs;
}

EXPORTED struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    struct ibv_qp_init_attr_ex wish = {.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};
    memcpy(&wish, qp_init_attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
    struct ibv_qp *qp = qp_create(pd->context, &wish);
    qp_init_attr->cap = wish.cap;
    return qp;
}

void qp_retire(struct qp *qp)
{
    port_remove(&qp->pair);
    withdraw_events(&context_of(qp->verbs.context)->events, qp);
    count_as_user(&qp->verbs, -1);
    object_forget(qp->verbs.handle);
}

EXPORTED int ibv_destroy_qp(struct ibv_qp *qp)
{
    struct qp *ours = (struct qp *)qp;
    {
        LOCKED;
        if (object_check(KIND_QP, qp, qp->handle))
            return ENOENT;
        if (ours->pair.groups > 0)
            return explain(EBUSY, "queue pair %#x cannot go while it is in a multicast group", qp->qp_num);
        qp_retire(ours);
    }
    await_acknowledgement(&qp->events_completed, ours->events_taken);
    free_qp(ours);
    return 0;
}

/* -- States -- */

/* What each step needs and allows, on a queue pair that has use for it. */
static const struct step {
    enum ibv_qp_state from, to;
    int needed, allowed;
} steps[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS},
    {IBV_QPS_INIT, IBV_QPS_RTR,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
     IBV_QP_PKEY_INDEX | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS},
    {IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
     IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MIG_STATE},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MIG_STATE},
    {IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
    {IBV_QPS_SQD, IBV_QPS_RTS, 0, IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MIG_STATE},
    {IBV_QPS_SQD, IBV_QPS_SQD, 0,
     IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_TIMEOUT |
         IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC |
         IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MIG_STATE},
    {IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS},
};

static int usable_on(enum ibv_qp_type type)
{
    const int all = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_SQ_PSN | IBV_QP_EN_SQD_ASYNC_NOTIFY;
    const int connected =
        IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_PATH_MIG_STATE;
    return type == IBV_QPT_UD ? all | IBV_QP_QKEY : type == IBV_QPT_UC ? all | connected : ~IBV_QP_QKEY;
}

/* A mask bit, its field, and the largest value, or -1 for any. */
#define FIELD(bit, field, most) \
    { \
        bit, #bit, offsetof(struct ibv_qp_attr, field), sizeof((struct ibv_qp_attr *)0)->field, most \
    }

static const struct field {
    int bit;
    const char *name;
    size_t offset, bytes;
    int64_t most;
} fields[] = {
    FIELD(IBV_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify, -1),
    FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags, -1),
    FIELD(IBV_QP_PKEY_INDEX, pkey_index, 0),
    FIELD(IBV_QP_PORT, port_num, -1),
    FIELD(IBV_QP_QKEY, qkey, -1),
    FIELD(IBV_QP_AV, ah_attr, -1),
    FIELD(IBV_QP_PATH_MTU, path_mtu, IBV_MTU_4096),
    FIELD(IBV_QP_TIMEOUT, timeout, 31),
    FIELD(IBV_QP_RETRY_CNT, retry_cnt, 7),
    FIELD(IBV_QP_RNR_RETRY, rnr_retry, 7),
    FIELD(IBV_QP_RQ_PSN, rq_psn, -1),
    FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, MAX_OPEN_READS),
    FIELD(IBV_QP_ALT_PATH, alt_ah_attr, -1),
    FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, 31),
    FIELD(IBV_QP_SQ_PSN, sq_psn, -1),
    FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, MAX_OPEN_READS),
    FIELD(IBV_QP_PATH_MIG_STATE, path_mig_state, IBV_MIG_MIGRATED),
    FIELD(IBV_QP_CAP, cap, -1),
    FIELD(IBV_QP_DEST_QPN, dest_qp_num, TWILL_QP_MULTICAST - 1),
    FIELD(IBV_QP_RATE_LIMIT, rate_limit, -1),
};
static const struct field *const fields_end = fields + sizeof fields / sizeof *fields;

static const char *first_name_in(int mask)
{
    for (const struct field *field = fields; field < fields_end; field++)
        if (mask & field->bit)
            return field->name;
    return "an unknown attribute";
}

static int check_step(const struct ibv_qp *qp, enum ibv_qp_state from, enum ibv_qp_state to, int mask)
{
    static const struct step stop = {0};
    const struct step *step = to == IBV_QPS_RESET || to == IBV_QPS_ERR ? &stop : NULL;
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        if (steps[i].from == from && steps[i].to == to)
            step = &steps[i];
    if (!step)
        return explain(EINVAL, "ibv_modify_qp: queue pair %#x cannot go from %s to %s", qp->qp_num, state_name(from),
                       state_name(to));
    int missing = step->needed & usable_on(qp->qp_type) & ~mask;
    int surplus =
        mask & ~((step->needed | step->allowed) & usable_on(qp->qp_type)) & ~(IBV_QP_STATE | IBV_QP_CUR_STATE);
    if (!missing && !surplus)
        return 0;
    return explain(surplus & (IBV_QP_ALT_PATH | IBV_QP_RATE_LIMIT) ? EOPNOTSUPP : EINVAL,
                   "ibv_modify_qp: from %s to %s, queue pair %#x %s %s", state_name(from), state_name(to), qp->qp_num,
                   missing ? "needs" : "does not take", first_name_in(missing ? missing : surplus));
}

static int merge(struct ibv_qp_attr *merged, const struct ibv_qp_attr *given, int mask)
{
    for (const struct field *field = fields; field < fields_end; field++) {
        if (!(mask & field->bit))
            continue;
        const void *from = (const char *)given + field->offset;
        memcpy((char *)merged + field->offset, from, field->bytes);
        uint32_t value = field->bytes == 1   ? *(const uint8_t *)from
                         : field->bytes == 2 ? *(const uint16_t *)from
                                             : *(const uint32_t *)from;
        if (field->most >= 0 && value > field->most)
            return explain(EINVAL, "ibv_modify_qp: %s is %u, and can be up to %d", field->name, value,
                           (int)field->most);
    }
    if (mask & IBV_QP_PORT && given->port_num != 1)
        return explain(EINVAL, "ibv_modify_qp: there is no port %d, only port 1", given->port_num);
    if (mask & IBV_QP_PATH_MTU && (given->path_mtu < IBV_MTU_256 || given->path_mtu > address_mtu()))
        return explain(EINVAL, "ibv_modify_qp: the path MTU must be from 256 to the port's %d", 128 << address_mtu());
    return 0;
}

/* A program written for InfiniBand gives only a LID. On one host the peer's number is address enough. */
static int resolve(struct twill_packet_route *route, const struct ibv_qp_attr *set, bool has_peer)
{
    const uint8_t *own = address_at(0)->gid.raw;
    if (has_peer && (set->ah_attr.is_global || port.settings.udp))
        return address_resolve(route, &set->ah_attr);
    struct ibv_ah_attr here = {.is_global = true, .port_num = has_peer ? set->ah_attr.port_num : 1};
    memcpy(here.grh.dgid.raw, own, 16);
    return address_resolve(route, &here);
}

static struct twill_qp_attributes translate(const struct qp *qp, const struct ibv_qp_attr *set,
                                            const struct twill_packet_route *route)
{
    struct twill_qp_attributes attributes = twill_qp_attributes_default(route, set->dest_qp_num);
    attributes.qkey = set->qkey;
    attributes.access = set->qp_access_flags & (TWILL_MR_REMOTE_WRITE | TWILL_MR_REMOTE_READ | TWILL_MR_REMOTE_ATOMIC);
    attributes.mtu_bytes = 128u << (set->path_mtu ? set->path_mtu : address_mtu());
    attributes.receive_psn = set->rq_psn & 0xffffff;
    attributes.rnr_timer = set->min_rnr_timer;
    attributes.send_psn = set->sq_psn & 0xffffff;
    attributes.timeout = set->timeout;
    attributes.retry_count = set->retry_cnt;
    attributes.rnr_retry_count = set->rnr_retry;
    attributes.initiator_depth = set->max_rd_atomic ? set->max_rd_atomic : 1;
    attributes.ack_interval_packets = qp->pair.sender ? 1 : 0;
    return attributes;
}

EXPORTED int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    LOCKED;
    struct qp *ours = (struct qp *)qp;
    if (object_check(KIND_QP, qp, qp->handle))
        return ENOENT;
    if (!ours->pair.on_port)
        return explain(EINVAL, "ibv_modify_qp: queue pair %#x stayed with the parent of this process", qp->qp_num);
    struct twill_qp *engine = &ours->pair.nic.qp;
    enum ibv_qp_state from = (enum ibv_qp_state)twill_qp_current_state(engine);
    enum ibv_qp_state to = attr_mask & IBV_QP_STATE ? attr->qp_state : from;
    bool stops = to == IBV_QPS_RESET || to == IBV_QPS_ERR, connects = attr_mask & IBV_QP_AV;
    struct ibv_qp_attr set = to == IBV_QPS_RESET ? (struct ibv_qp_attr){.cap = ours->attributes.cap} : ours->attributes;
    struct twill_packet_route route;
    if (check_step(qp, from, to, attr_mask) || merge(&set, attr, attr_mask) ||
        resolve(&route, &set, qp->qp_type != IBV_QPT_UD && to >= IBV_QPS_RTR && !stops))
        return errno;

    if (to == IBV_QPS_RESET)
        port_settle(&ours->pair);
    struct twill_qp_attributes attributes = translate(ours, &set, &route);
    if (from == IBV_QPS_RESET && to == IBV_QPS_ERR) /* adapters take this short cut, which the standard lacks */
        twill_qp_modify(engine, TWILL_QP_STATE_INIT, &attributes);
    enum twill_qp_error error = twill_qp_modify(engine, (enum twill_qp_state)to, stops ? NULL : &attributes);
    if (error)
        return explain(EINVAL, "ibv_modify_qp: from %s to %s: %s", state_name(from), state_name(to),
                       twill_qp_strerror(error));
    if (connects)
        port_connect(&ours->pair, &route, set.dest_qp_num);
    twill_nic_doorbell(&port.nic, &ours->pair.nic);
    ours->attributes = set;
    qp->state = to;
    return 0;
}

EXPORTED int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                          struct ibv_qp_init_attr *init_attr)
{
    LOCKED;
    const struct qp *ours = (struct qp *)qp;
    (void)attr_mask; /* a hint: all are given */
    if (object_check(KIND_QP, qp, qp->handle))
        return ENOENT;
    struct twill_qp_attributes current = twill_qp_current_attributes(&ours->pair.nic.qp);
    *attr = ours->attributes;
    attr->qp_state = attr->cur_qp_state = qp->state = (enum ibv_qp_state)twill_qp_current_state(&ours->pair.nic.qp);
    attr->sq_psn = current.send_psn;
    attr->rq_psn = current.receive_psn;
    attr->sq_draining = qp->state == IBV_QPS_SQD && twill_qp_in_flight_bytes(&ours->pair.nic.qp) > 0;
    *init_attr = (struct ibv_qp_init_attr){qp->qp_context, qp->send_cq, qp->recv_cq,      qp->srq,
                                           attr->cap,      qp->qp_type, ours->signals_all};
    return 0;
}

/* Only the last byte of a packet is sure to be written last. */
EXPORTED int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
    (void)qp, (void)op, (void)flags;
    return 0;
}
