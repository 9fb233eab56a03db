/* Posting work. Opcodes, flags and scatter entries are the same in qp.h and in verbs. */
#include <endian.h>

#include "device.h"

_Static_assert(sizeof(struct ibv_sge) == sizeof(struct twill_qp_sge), "a list is passed on as it is");

static int refuse(const char *call, const struct qp *qp, uint64_t work_id, enum twill_qp_error error)
{
    const struct ibv_qp_cap *cap = &qp->attributes.cap;
    return explain(
        error == TWILL_QP_ERR_FULL || error == TWILL_QP_ERR_CQ_FULL ? ENOMEM : EINVAL,
        "%s: request %#llx: %s. Queue pair %#x is in %s%s, and takes %u sends, %u receives, %u entries in a list "
        "and %u inline bytes",
        call, (unsigned long long)work_id, twill_qp_strerror(error), qp->verbs.qp_num,
        state_name((enum ibv_qp_state)twill_qp_current_state(&qp->pair.nic.qp)),
        qp->pair.on_port ? "" : " since the fork", cap->max_send_wr, cap->max_recv_wr, cap->max_send_sge,
        cap->max_inline_data);
}

/* The window shows its new key at once, so that a SEND behind the bind can carry it. */
static enum twill_qp_error post_bind(struct qp *qp, const struct ibv_send_wr *given, uint32_t flags)
{
    const struct ibv_mw_bind_info *range = &given->bind_mw.bind_info;
    if (!given->bind_mw.mw)
        return TWILL_QP_ERR_OPERATION;
    struct twill_mr_binding binding = {.address = range->addr,
                                       .bytes = range->length,
                                       .key = (given->bind_mw.mw->rkey & ~0xffu) | (given->bind_mw.rkey & 0xff),
                                       .lkey = range->mr ? range->mr->lkey : 0,
                                       .access = range->mw_access_flags & ~(unsigned)IBV_ACCESS_LOCAL_WRITE};
    enum twill_qp_error error =
        twill_qp_post_bind(&qp->pair.nic.qp, given->wr_id, flags & ~(uint32_t)TWILL_QP_INLINE, &binding);
    if (!error)
        given->bind_mw.mw->rkey = binding.key;
    return error;
}

static enum twill_qp_error post_send(struct qp *qp, const struct ibv_send_wr *given)
{
    struct twill_qp_send_request request = {
        .work_id = given->wr_id,
        .opcode = (enum twill_qp_opcode)given->opcode,
        .flags = given->send_flags & (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE),
        .sges = (const struct twill_qp_sge *)given->sg_list,
        .sge_count = (uint32_t)given->num_sge,
        .rkey = given->wr.rdma.rkey,
        .remote_address = given->wr.rdma.remote_addr,
        .immediate = be32toh(given->imm_data)};
    cq_make_room(qp->verbs.send_cq);
    switch (given->opcode) {
    case IBV_WR_BIND_MW: return post_bind(qp, given, request.flags);
    case IBV_WR_LOCAL_INV:
        request.sge_count = 0;
        request.flags &= ~(uint32_t)TWILL_QP_INLINE;
        /* fall through */
    case IBV_WR_SEND_WITH_INV: request.rkey = given->invalidate_rkey; break;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        request.rkey = given->wr.atomic.rkey;
        request.compare = given->wr.atomic.compare_add;
        request.swap_add = given->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? given->wr.atomic.swap : request.compare;
        /* fall through */
    case IBV_WR_RDMA_READ: request.flags &= ~(uint32_t)TWILL_QP_INLINE; break;
    default: break;
    }
    if (!qp->routes)
        return twill_qp_post_send(&qp->pair.nic.qp, &request);

    if (given->opcode != IBV_WR_SEND && given->opcode != IBV_WR_SEND_WITH_IMM) /* no handle; it will fail in its turn */
        return twill_qp_post_send(&qp->pair.nic.qp, &request);
    if (!given->wr.ud.ah)
        return TWILL_QP_ERR_ROUTE;
    qp->routes[qp->next_route] = ((const struct ah *)given->wr.ud.ah)->route;
    request.route = &qp->routes[qp->next_route];
    request.dest_qp = given->wr.ud.remote_qpn & TWILL_QP_MULTICAST;
    request.qkey = given->wr.ud.remote_qkey;
    enum twill_qp_error error = twill_qp_post_send(&qp->pair.nic.qp, &request);
    if (!error && qp->next_route++ == qp->attributes.cap.max_send_wr)
        qp->next_route = 0;
    return error;
}

static void ring_doorbell(struct qp *qp, bool sends)
{
    if (qp->pair.on_port)
        twill_nic_doorbell(&port.nic, &qp->pair.nic);
    thread_note_post(sends);
}

int post_sends(struct ibv_qp *verbs, struct ibv_send_wr *request, struct ibv_send_wr **bad)
{
    LOCKED;
    struct qp *qp = (struct qp *)verbs;
    enum twill_qp_error error = TWILL_QP_OK;
    while (request && !(error = post_send(qp, request)))
        request = request->next;
    ring_doorbell(qp, true);
    if (error && bad)
        *bad = request;
    return error ? refuse("ibv_post_send", qp, request->wr_id, error) : 0;
}

/* A window of type 1 gets its next key from the library. */
int mw_bind(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
    if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED)
        return explain(EINVAL, "ibv_bind_mw: a window of type 1 cannot be zero-based");
    struct ibv_send_wr request = {.wr_id = bind->wr_id,
                                  .opcode = IBV_WR_BIND_MW,
                                  .send_flags = bind->send_flags,
                                  .bind_mw = {mw, ibv_inc_rkey(mw->rkey), bind->bind_info}};
    return post_sends(qp, &request, NULL);
}

static struct twill_qp_receive_request translate(const struct ibv_recv_wr *given)
{
    return (struct twill_qp_receive_request){given->wr_id, (const struct twill_qp_sge *)given->sg_list,
                                             (uint32_t)given->num_sge};
}

int post_receives(struct ibv_qp *verbs, struct ibv_recv_wr *request, struct ibv_recv_wr **bad)
{
    LOCKED;
    struct qp *qp = (struct qp *)verbs;
    enum twill_qp_error error = TWILL_QP_OK;
    for (; request; request = request->next) {
        struct twill_qp_receive_request receive = translate(request);
        cq_make_room(verbs->recv_cq);
        if ((error = twill_qp_post_receive(&qp->pair.nic.qp, &receive)))
            break;
    }
    ring_doorbell(qp, false);
    if (error && bad)
        *bad = request;
    return error ? refuse("ibv_post_recv", qp, request->wr_id, error) : 0;
}

int post_shared_receives(struct ibv_srq *verbs, struct ibv_recv_wr *request, struct ibv_recv_wr **bad)
{
    LOCKED;
    struct srq *srq = (struct srq *)verbs;
    thread_note_post(false);
    for (; request; request = request->next) {
        struct twill_qp_receive_request receive = translate(request);
        enum twill_qp_error error = twill_qp_srq_post(&srq->queue, &receive);
        if (!error)
            continue;
        if (bad)
            *bad = request;
        return explain(error == TWILL_QP_ERR_FULL ? ENOMEM : EINVAL,
                       "ibv_post_srq_recv: request %#llx: %s. The queue takes %u receives, and %u entries in a list",
                       (unsigned long long)request->wr_id, twill_qp_strerror(error), srq->attributes.max_wr,
                       srq->attributes.max_sge);
    }
    return 0;
}

void device_on_delivery(struct pair *pair)
{
    struct qp *qp = pair->nic.context;
    if (qp->verbs.srq)
        cq_make_room(qp->verbs.recv_cq);
}
