/* Shared receive queues. */
#include "device.h"

EXPORTED struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    struct ibv_srq_attr *wanted = &srq_init_attr->attr;
    if (wanted->max_wr < 1 || wanted->max_wr > MAX_WORK_REQUESTS || wanted->max_sge > TWILL_QP_MAX_SGES)
        return fail(explain(EINVAL, "ibv_create_srq: max_wr is %u and max_sge %u; they can be 1 to %d, and up to %d",
                            wanted->max_wr, wanted->max_sge, MAX_WORK_REQUESTS, TWILL_QP_MAX_SGES));
    LOCKED;
    uint32_t handle;
    struct twill_qp_srq_config config = {wanted->max_wr, wanted->max_sge ? wanted->max_sge : 1, pd->handle};
    struct srq *srq = object_new(KIND_SRQ, sizeof *srq + twill_qp_srq_size(config), pd->context, pd, &handle);
    if (!srq)
        return NULL;
    twill_qp_srq_init(&srq->queue, srq->memory, twill_qp_srq_size(config), config);
    srq->verbs =
        (struct ibv_srq){.context = pd->context, .srq_context = srq_init_attr->srq_context, .pd = pd, .handle = handle};
    wanted->max_sge = config.max_sges;
    srq->attributes = *wanted;
    return &srq->verbs;
}

EXPORTED int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
    LOCKED;
    struct srq *ours = (struct srq *)srq;
    if (object_check(KIND_SRQ, srq, srq->handle))
        return ENOENT;
    if (srq_attr_mask & ~IBV_SRQ_LIMIT)
        return explain(EOPNOTSUPP, "ibv_modify_srq: only the limit can be changed");
    if (srq_attr_mask && srq_attr->srq_limit > ours->attributes.max_wr)
        return explain(EINVAL, "ibv_modify_srq: the limit %u is above the size, %u", srq_attr->srq_limit,
                       ours->attributes.max_wr);
    if (srq_attr_mask)
        twill_qp_srq_arm(&ours->queue, srq_attr->srq_limit);
    return 0;
}

EXPORTED int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
    LOCKED;
    if (object_check(KIND_SRQ, srq, srq->handle))
        return ENOENT;
    *srq_attr = ((struct srq *)srq)->attributes;
    srq_attr->srq_limit = twill_qp_srq_limit(&((struct srq *)srq)->queue);
    return 0;
}

void srq_retire(struct srq *srq)
{
    withdraw_events(&context_of(srq->verbs.context)->events, srq);
    object_forget(srq->verbs.handle);
}

EXPORTED int ibv_destroy_srq(struct ibv_srq *srq)
{
    {
        LOCKED;
        if (object_check_unused(KIND_SRQ, srq, srq->handle))
            return errno;
        srq_retire((struct srq *)srq);
    }
    await_acknowledgement(&srq->events_completed, ((struct srq *)srq)->events_taken);
    free(srq);
    return 0;
}
