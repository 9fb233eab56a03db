/* The ibv_wr_* calls. They fill a list of ordinary requests, which ibv_wr_complete() posts whole or not at all. */
#include "device.h"

struct draft {
    struct ibv_send_wr request;
    struct ibv_sge sges[TWILL_QP_MAX_SGES];
    uint8_t inline_data[MAX_INLINE_BYTES];
};

struct batch {
    uint32_t count;
    const char *mistake;
    struct draft drafts[]; /* one more than the queue holds, which takes those that are too many */
};

static struct batch *batch_of(struct ibv_qp_ex *qp) { return ((struct qp *)qp)->batch; }

static const struct ibv_qp_cap *cap_of(struct ibv_qp_ex *qp) { return &((struct qp *)qp)->attributes.cap; }

static struct draft *latest(struct ibv_qp_ex *qp)
{
    struct batch *batch = batch_of(qp);
    return &batch->drafts[batch->count > 0 ? batch->count - 1 : 0];
}

static struct ibv_send_wr *add(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode)
{
    batch_of(qp)->count += batch_of(qp)->count <= cap_of(qp)->max_send_wr;
    struct draft *draft = latest(qp);
    draft->request = (struct ibv_send_wr){.wr_id = qp->wr_id,
                                          .sg_list = draft->sges,
                                          .opcode = opcode,
                                          .send_flags = qp->wr_flags & ~(unsigned)IBV_SEND_INLINE};
    return &draft->request;
}

/* -- Operations -- */

static struct ibv_send_wr *add_remote(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t rkey, uint64_t address)
{
    struct ibv_send_wr *request = add(qp, opcode);
    request->wr.rdma.rkey = rkey;
    request->wr.rdma.remote_addr = address;
    return request;
}

static void add_atomic(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t rkey, uint64_t address,
                       uint64_t compare_add, uint64_t swap)
{
    struct ibv_send_wr *request = add(qp, opcode);
    request->wr.atomic.remote_addr = address;
    request->wr.atomic.compare_add = compare_add;
    request->wr.atomic.swap = swap;
    request->wr.atomic.rkey = rkey;
}

static void add_send(struct ibv_qp_ex *qp) { add(qp, IBV_WR_SEND); }
static void add_send_immediate(struct ibv_qp_ex *qp, __be32 data) { add(qp, IBV_WR_SEND_WITH_IMM)->imm_data = data; }
static void add_send_invalidate(struct ibv_qp_ex *qp, uint32_t rkey)
{
    add(qp, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}
static void add_invalidate(struct ibv_qp_ex *qp, uint32_t rkey) { add(qp, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey; }
static void add_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t at) { add_remote(qp, IBV_WR_RDMA_READ, rkey, at); }
static void add_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t at) { add_remote(qp, IBV_WR_RDMA_WRITE, rkey, at); }

static void add_write_immediate(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t at, __be32 data)
{
    add_remote(qp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, at)->imm_data = data;
}

static void add_compare_swap(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t at, uint64_t compare, uint64_t swap)
{
    add_atomic(qp, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, at, compare, swap);
}

static void add_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t at, uint64_t addend)
{
    add_atomic(qp, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, at, addend, 0);
}

static void add_bind(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey, const struct ibv_mw_bind_info *range)
{
    struct ibv_send_wr *request = add(qp, IBV_WR_BIND_MW);
    request->bind_mw.mw = mw;
    request->bind_mw.rkey = rkey;
    request->bind_mw.bind_info = *range;
}

/* -- What follows an operation -- */

static void set_destination(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t number, uint32_t qkey)
{
    struct ibv_send_wr *request = &latest(qp)->request;
    request->wr.ud.ah = ah;
    request->wr.ud.remote_qpn = number;
    request->wr.ud.remote_qkey = qkey;
}

static void set_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *sges)
{
    if (count > cap_of(qp)->max_send_sge) {
        batch_of(qp)->mistake = "a list has more entries than max_send_sge";
        return;
    }
    for (size_t i = 0; i < count; i++)
        latest(qp)->sges[i] = sges[i];
    latest(qp)->request.num_sge = (int)count;
}

static void set_entry(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t bytes)
{
    set_list(qp, 1, &(struct ibv_sge){address, bytes, lkey});
}

static void set_inline_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *pieces)
{
    struct draft *draft = latest(qp);
    size_t bytes = 0;
    for (size_t i = 0; i < count; bytes += pieces[i++].length) {
        if (pieces[i].length > cap_of(qp)->max_inline_data - bytes) {
            batch_of(qp)->mistake = "inline data is longer than max_inline_data";
            return;
        }
        if (pieces[i].length > 0)
            memcpy(draft->inline_data + bytes, pieces[i].addr, pieces[i].length);
    }
    draft->request.send_flags |= IBV_SEND_INLINE;
    set_entry(qp, 0, (uintptr_t)draft->inline_data, (uint32_t)bytes);
}

static void set_inline(struct ibv_qp_ex *qp, void *data, size_t bytes)
{
    set_inline_list(qp, 1, &(struct ibv_data_buf){data, bytes});
}

/* -- The batch -- */

static void start(struct ibv_qp_ex *qp)
{
    pthread_mutex_lock(&qp->qp_base.mutex);
    batch_of(qp)->count = 0;
    batch_of(qp)->mistake = NULL;
}

static void finish(struct ibv_qp_ex *qp) { pthread_mutex_unlock(&qp->qp_base.mutex); }

static int post(struct qp *qp)
{
    LOCKED;
    struct batch *batch = qp->batch;
    uint32_t room = twill_qp_send_room(&qp->pair.nic.qp);
    if (batch->mistake)
        return explain(EINVAL, "ibv_wr_complete: %s", batch->mistake);
    if (batch->count > room)
        return explain(ENOMEM, "ibv_wr_complete: queue pair %#x has room for only %u more sends", qp->verbs.qp_num,
                       room);
    for (uint32_t i = 1; i < batch->count; i++)
        batch->drafts[i - 1].request.next = &batch->drafts[i].request;
    return batch->count > 0 ? post_sends(&qp->verbs, &batch->drafts[0].request, NULL) : 0;
}

static int complete(struct ibv_qp_ex *qp)
{
    int error = post((struct qp *)qp);
    finish(qp);
    return error;
}

int batch_open(struct qp *qp, uint64_t operations)
{
    const uint64_t ud = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
    const uint64_t uc = ud | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_LOCAL_INV |
                        IBV_QP_EX_WITH_BIND_MW;
    const uint64_t rc = uc | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
                        IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_SEND_WITH_INV;
    uint64_t lacking = operations & ~(qp->verbs.qp_type == IBV_QPT_RC ? rc : qp->verbs.qp_type == IBV_QPT_UC ? uc : ud);
    if (lacking)
        return explain(EOPNOTSUPP, "ibv_create_qp_ex: this type lacks the send operations %#llx",
                       (unsigned long long)lacking);
    qp->batch = calloc(1, sizeof *qp->batch + (qp->attributes.cap.max_send_wr + 1) * sizeof(struct draft));
    qp->extended = (struct ibv_qp_ex){.qp_base = qp->verbs,
                                      .wr_atomic_cmp_swp = add_compare_swap,
                                      .wr_atomic_fetch_add = add_fetch_add,
                                      .wr_bind_mw = add_bind,
                                      .wr_local_inv = add_invalidate,
                                      .wr_rdma_read = add_read,
                                      .wr_rdma_write = add_write,
                                      .wr_rdma_write_imm = add_write_immediate,
                                      .wr_send = add_send,
                                      .wr_send_imm = add_send_immediate,
                                      .wr_send_inv = add_send_invalidate,
                                      .wr_set_ud_addr = set_destination,
                                      .wr_set_inline_data = set_inline,
                                      .wr_set_inline_data_list = set_inline_list,
                                      .wr_set_sge = set_entry,
                                      .wr_set_sge_list = set_list,
                                      .wr_start = start,
                                      .wr_complete = complete,
                                      .wr_abort = finish};
    return qp->batch ? 0 : ENOMEM;
}

EXPORTED struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    return ((struct qp *)qp)->batch ? &((struct qp *)qp)->extended : fail(EOPNOTSUPP);
}
