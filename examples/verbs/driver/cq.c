/* Completion queues, plain and extended, and their channels. */
#include <endian.h>

#include "device.h"

enum {
    FIRST_CAPACITY = 64,
    POLL_BATCH = 32,
    ROCE_V2_IPV4_SL = 2, /* NVIDIA's adapters put the kind of packet there, and UCX relies on it */
    ROCE_V2_IPV6_SL = 1
};

/* -- Channels -- */

EXPORTED struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    LOCKED;
    struct channel *channel = calloc(1, sizeof *channel);
    if (!channel || events_open(&channel->events)) {
        free(channel);
        return NULL;
    }
    channel->verbs = (struct ibv_comp_channel){.context = context, .fd = channel->events.fd};
    return &channel->verbs;
}

EXPORTED int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    LOCKED;
    if (channel->refcnt > 0)
        return explain(EBUSY, "the channel cannot go while completion queues use it, and %d do", channel->refcnt);
    events_close(&((struct channel *)channel)->events);
    free(channel);
    return 0;
}

int cq_arm(struct ibv_cq *verbs, int solicited_only)
{
    LOCKED;
    if (object_check(KIND_CQ, verbs, verbs->handle))
        return ENOENT;
    twill_nic_cq_arm(&((struct cq *)verbs)->nic, solicited_only ? TWILL_NIC_ARM_SOLICITED : TWILL_NIC_ARM_ANY);
    thread_note_arming();
    return 0;
}

EXPORTED int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    struct event *event = events_wait(&((struct channel *)channel)->events);
    if (!event)
        return -1;
    struct cq *ours = event->subject;
    ours->events_taken++;
    *cq = &ours->verbs;
    *cq_context = ours->verbs.cq_context;
    port_unlock();
    free(event);
    return 0;
}

EXPORTED void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
    __atomic_add_fetch(&cq->comp_events_completed, nevents, __ATOMIC_RELEASE);
}

/* -- Polling -- */

static void translate(struct ibv_wc *wc, const struct twill_qp_completion *done)
{
    *wc =
        (struct ibv_wc){.wr_id = done->work_id,
                        .status = (enum ibv_wc_status)done->status,
                        .opcode = (enum ibv_wc_opcode)done->opcode,
                        .byte_len = done->bytes,
                        .imm_data = done->flags & TWILL_QP_WITH_IMMEDIATE ? htobe32(done->immediate) : done->immediate,
                        .qp_num = done->qp_number,
                        .src_qp = done->source_qp,
                        .wc_flags = done->flags & (IBV_WC_GRH | IBV_WC_WITH_IMM | IBV_WC_WITH_INV)};
    if (done->flags & TWILL_QP_WITH_GRH)
        wc->sl = done->service_level == TWILL_PACKET_ROCE_V2_IPV4 ? ROCE_V2_IPV4_SL : ROCE_V2_IPV6_SL;
}

static int take(struct cq *cq, int count, struct ibv_wc *out)
{
    struct twill_qp_completion done[POLL_BATCH];
    int taken = 0;
    if (twill_nic_cq_count(&cq->nic) > (uint32_t)cq->verbs.cqe && !cq->overran) {
        cq->overran = true;
        explain(
            0,
            "%u completions wait in a queue of %d entries. None is lost here, but on an adapter the queue would fail",
            twill_nic_cq_count(&cq->nic), cq->verbs.cqe);
    }
    for (size_t got = POLL_BATCH; got == POLL_BATCH && taken < count;) {
        got = twill_qp_cq_poll(&cq->nic.cq, done, earlier(POLL_BATCH, (size_t)(count - taken)));
        for (size_t i = 0; i < got; i++)
            translate(&out[taken++], &done[i]);
    }
    return taken;
}

int cq_poll(struct ibv_cq *verbs, int count, struct ibv_wc *out)
{
    struct cq *cq = (struct cq *)verbs;
    port_lock();
    int taken = take(cq, count, out);
    if (taken == 0) {
        thread_help();
        taken = take(cq, count, out);
    }
    bool yields = thread_note_poll(taken > 0);
    port_unlock();
    if (yields)
        sched_yield();
    return taken;
}

static int next_poll(struct ibv_cq_ex *extended)
{
    struct cq *cq = (struct cq *)extended;
    if (cq_poll(&cq->verbs, 1, &cq->current) == 0)
        return ENOENT;
    extended->wr_id = cq->current.wr_id;
    extended->status = cq->current.status;
    return 0;
}

static void end_poll(struct ibv_cq_ex *extended) { pthread_mutex_unlock(&extended->mutex); }

static int start_poll(struct ibv_cq_ex *extended, struct ibv_poll_cq_attr *attributes)
{
    if (attributes && attributes->comp_mask)
        return EINVAL;
    pthread_mutex_lock(&extended->mutex);
    int error = next_poll(extended);
    if (error)
        end_poll(extended);
    return error;
}

#define READER(type, field) \
    static type read_##field(struct ibv_cq_ex *extended) { return ((struct cq *)extended)->current.field; }

READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(uint32_t, byte_len)
READER(__be32, imm_data)
READER(uint32_t, qp_num)
READER(uint32_t, src_qp)
READER(unsigned, wc_flags)
READER(uint32_t, slid)
READER(uint8_t, sl)
READER(uint8_t, dlid_path_bits)

/* -- Making and sizing -- */

static int check_entries(uint32_t entries)
{
    if (entries >= 1 && entries <= MAX_CQ_ENTRIES)
        return 0;
    return explain(EINVAL, "a completion queue has from 1 to %d entries, not %d", MAX_CQ_ENTRIES, (int)entries);
}

struct ibv_cq_ex *cq_create(struct ibv_context *context, struct ibv_cq_init_attr_ex *attributes)
{
    const uint32_t harmless = IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
    if (check_entries(attributes->cqe))
        return NULL;
    if (attributes->comp_vector != 0)
        return fail(explain(EINVAL, "there is no completion vector %d, only 0", (int)attributes->comp_vector));
    if (attributes->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS ||
        attributes->comp_mask > IBV_CQ_INIT_ATTR_MASK_FLAGS || (attributes->comp_mask && attributes->flags & ~harmless))
        return fail(explain(EOPNOTSUPP, "ibv_create_cq_ex: only the standard fields and flags are supported"));

    LOCKED;
    uint32_t handle;
    void *memory = malloc(TWILL_QP_CQ_BYTES(FIRST_CAPACITY));
    struct cq *cq = memory ? object_new(KIND_CQ, sizeof *cq, context, NULL, &handle) : NULL;
    if (!cq) {
        free(memory);
        return NULL;
    }
    cq->memory = memory;
    cq->capacity = FIRST_CAPACITY;
    twill_nic_cq_init(&cq->nic, memory, TWILL_QP_CQ_BYTES(FIRST_CAPACITY), (struct twill_qp_cq_config){FIRST_CAPACITY});
    cq->nic.context = cq;
    cq->extended = (struct ibv_cq_ex){.context = context,
                                      .channel = attributes->channel,
                                      .cq_context = attributes->cq_context,
                                      .handle = handle,
                                      .cqe = (int)attributes->cqe,
                                      .mutex = PTHREAD_MUTEX_INITIALIZER,
                                      .start_poll = start_poll,
                                      .next_poll = next_poll,
                                      .end_poll = end_poll,
                                      .read_opcode = read_opcode,
                                      .read_vendor_err = read_vendor_err,
                                      .read_byte_len = read_byte_len,
                                      .read_imm_data = read_imm_data,
                                      .read_qp_num = read_qp_num,
                                      .read_src_qp = read_src_qp,
                                      .read_wc_flags = read_wc_flags,
                                      .read_slid = read_slid,
                                      .read_sl = read_sl,
                                      .read_dlid_path_bits = read_dlid_path_bits};
    if (attributes->channel)
        attributes->channel->refcnt++;
    return &cq->extended;
}

EXPORTED struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                                      struct ibv_comp_channel *channel, int comp_vector)
{
    struct ibv_cq_init_attr_ex attributes = {
        .cqe = (uint32_t)cqe, .cq_context = cq_context, .channel = channel, .comp_vector = (uint32_t)comp_vector};
    return ibv_cq_ex_to_cq(cq_create(context, &attributes));
}

void cq_make_room(struct ibv_cq *verbs)
{
    struct cq *cq = (struct cq *)verbs;
    if (twill_nic_cq_used(&cq->nic) < cq->capacity)
        return;
    struct twill_qp_cq_config larger = {.capacity = 2 * cq->capacity};
    void *memory = malloc(twill_qp_cq_size(larger));
    if (twill_nic_cq_resize(&cq->nic, memory, twill_qp_cq_size(larger), larger)) {
        free(memory);
        return;
    }
    free(cq->memory);
    cq->memory = memory;
    cq->capacity = larger.capacity;
}

EXPORTED int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    LOCKED;
    if (object_check(KIND_CQ, cq, cq->handle) || check_entries((uint32_t)cqe))
        return errno;
    uint32_t waiting = twill_nic_cq_count(&((struct cq *)cq)->nic);
    if ((uint32_t)cqe < waiting)
        return explain(EINVAL, "ibv_resize_cq: %u completions wait, and do not fit %d entries", waiting, cqe);
    cq->cqe = cqe;
    return 0;
}

void cq_retire(struct cq *cq)
{
    twill_nic_cq_arm(&cq->nic, TWILL_NIC_ARM_NONE);
    if (cq->verbs.channel) {
        withdraw_events(&((struct channel *)cq->verbs.channel)->events, cq);
        cq->verbs.channel->refcnt--;
    }
    object_forget(cq->verbs.handle);
}

EXPORTED int ibv_destroy_cq(struct ibv_cq *cq)
{
    struct cq *ours = (struct cq *)cq;
    {
        LOCKED;
        if (object_check_unused(KIND_CQ, cq, cq->handle))
            return errno;
        cq_retire(ours);
    }
    await_acknowledgement(&cq->comp_events_completed, ours->events_taken);
    free(ours->memory);
    free(ours);
    return 0;
}
