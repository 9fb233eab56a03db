/* The rules of single objects, in one process: what google/rdma-unit-test found, and device memory. */
#include "rig.h"

static struct ibv_context *context;

static void objects_stay_with_their_context(void)
{
    struct end ours = make_end(context, IBV_QPT_RC), foreign = make_end(open_device(), IBV_QPT_RC);
    struct ibv_qp_init_attr wish = {.send_cq = ours.cq, .recv_cq = foreign.cq, .qp_type = IBV_QPT_RC};
    CHECK(!ibv_create_qp(ours.pd, &wish) && errno == EINVAL);
    ours.qp->context = foreign.qp->context;
    CHECK(ibv_destroy_qp(ours.qp) == ENOENT);
    ours.qp->context = context;
    ours.cq->handle++;
    CHECK(ibv_req_notify_cq(ours.cq, 0) == ENOENT);
    ours.cq->handle--;
    destroy_end(&ours);
    CHECK(ibv_close_device(foreign.pd->context) == 0);
}

static void the_stated_limit_holds(void)
{
    struct ibv_device_attr device;
    struct ibv_context *own = open_device();
    struct ibv_pd *last = NULL;
    CHECK(ibv_query_device(own, &device) == 0);
    for (int i = 0; i < device.max_pd; i++)
        CHECK((last = ibv_alloc_pd(own)));
    CHECK(!ibv_alloc_pd(own) && errno == ENOMEM);
    CHECK(ibv_dealloc_pd(last) == 0 && ibv_alloc_pd(own) && ibv_close_device(own) == 0);
}

static void a_bound_window_shows_its_new_key(void)
{
    struct end a = make_end(context, IBV_QPT_RC), b = make_end(context, IBV_QPT_RC);
    connect_both(&a, &b);
    struct ibv_mw *window = ibv_alloc_mw(b.pd, IBV_MW_TYPE_2);
    struct ibv_mr *region = ibv_reg_mr(b.pd, b.memory, 64, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    CHECK(window && region);
    uint32_t index = window->rkey >> 8;
    struct ibv_send_wr *bad, bind = {.opcode = IBV_WR_BIND_MW,
                                     .send_flags = IBV_SEND_SIGNALED,
                                     .bind_mw = {window, 0xba, {region, b.card.address, 64, IBV_ACCESS_REMOTE_READ}}};
    CHECK(ibv_post_send(b.qp, &bind, &bad) == 0 && window->rkey == (index << 8 | 0xba));
    CHECK(await(&b).status == IBV_WC_SUCCESS);
    a.peer.rkey = window->rkey;
    b.memory[63] = 7;
    CHECK(perform(&a, IBV_WR_RDMA_READ, 0, 64) == IBV_WC_SUCCESS && a.memory[63] == 7);
}

static void impossible_datagrams_end_in_completions(void)
{
    struct end reader = make_end(context, IBV_QPT_UD), sender = make_end(context, IBV_QPT_UD);
    connect_both(&reader, &sender);
    CHECK(perform(&reader, IBV_WR_RDMA_READ, 0, 8) == IBV_WC_LOC_QP_OP_ERR);

    struct ibv_ah_attr address = address_of(reader.card.gid);
    struct ibv_sge sge = {(uintptr_t)sender.memory, 4097, sender.mr->lkey};
    struct ibv_send_wr *bad, too_long = {.sg_list = &sge,
                                         .num_sge = 1,
                                         .opcode = IBV_WR_SEND,
                                         .wr.ud = {ibv_create_ah(sender.pd, &address), reader.card.number, QKEY}};
    CHECK(ibv_post_send(sender.qp, &too_long, &bad) == 0 && await(&sender).status == IBV_WC_LOC_LEN_ERR);
}

/* objects.sh looks for the warning. */
static void only_completions_fill_a_queue_and_none_is_lost(void)
{
    struct end end = make_end(context, IBV_QPT_RC);
    for (uint32_t i = 0; i < 9; i++)
        post_receive(&end, i, 1);
    CHECK(ibv_resize_cq(end.cq, 4) == 0);
    CHECK(ibv_modify_qp(end.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE) == 0);
    CHECK(ibv_resize_cq(end.cq, 8) == EINVAL);
    for (uint32_t i = 0; i < 9; i++)
        CHECK(await(&end).wr_id == i);
}

static void device_memory_is_reached_by_copies_and_by_its_region(void)
{
    struct end a = make_end(context, IBV_QPT_RC), b = make_end(context, IBV_QPT_RC);
    struct ibv_device_attr_ex device;
    connect_both(&a, &b);
    CHECK(ibv_query_device_ex(context, NULL, &device) == 0);
    struct ibv_alloc_dm_attr all = {.length = device.max_dm_size};
    struct ibv_dm *memory = ibv_alloc_dm(context, &all);
    CHECK(memory && !ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){.length = 4}) && errno == ENOMEM);
    CHECK(!ibv_reg_dm_mr(b.pd, memory, 64, 32, ALL_RIGHTS));
    struct ibv_mr *region = ibv_reg_dm_mr(b.pd, memory, 64, 32, ALL_RIGHTS | IBV_ACCESS_ZERO_BASED);
    CHECK(region);

    uint64_t counter = 41;
    a.peer.address = 0;
    a.peer.rkey = region->rkey;
    CHECK(ibv_memcpy_to_dm(memory, 64 + 24, &counter, 8) == 0);
    CHECK(perform(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 24, 8) == IBV_WC_SUCCESS);
    CHECK(ibv_memcpy_from_dm(&counter, memory, 64 + 24, 8) == 0 && counter == 42);
    CHECK(ibv_memcpy_from_dm(&counter, memory, UINT64_MAX - 3, 8) == EFAULT);
    CHECK(perform(&a, IBV_WR_RDMA_WRITE, 25, 8) == IBV_WC_REM_ACCESS_ERR);
    CHECK(ibv_free_dm(memory) == EBUSY && ibv_dereg_mr(region) == 0 && ibv_free_dm(memory) == 0);
    CHECK(ibv_alloc_dm(context, &all));
}

int main(void)
{
    context = open_device();
    the_stated_limit_holds();
    objects_stay_with_their_context();
    a_bound_window_shows_its_new_key();
    impossible_datagrams_end_in_completions();
    only_completions_fill_a_queue_and_none_is_lost();
    device_memory_is_reached_by_copies_and_by_its_region();
    return ibv_close_device(context);
}
