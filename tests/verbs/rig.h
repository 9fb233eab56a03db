/* What the test programs share. They use nothing but verbs.h, and end at their first failed check. */
#ifndef TESTS_VERBS_RIG_H
#define TESTS_VERBS_RIG_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))

__attribute__((noreturn)) static inline void check_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: not true: %s (errno %d)\n", file, line, condition, errno);
    _exit(1);
}

enum {
    REMOTE_RIGHTS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
    ALL_RIGHTS = IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS,
    MEMORY_BYTES = 1 << 20,
    DEPTH = 64,
    QKEY = 0x1111
};

/* What a peer must know. */
struct card {
    union ibv_gid gid;
    uint64_t address;
    uint32_t number, rkey;
};

struct end {
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    uint8_t *memory;
    struct card card, peer;
    uint8_t timeout, retries, rnr_retries; /* for the next connection */
};

static inline struct ibv_context *open_device(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    CHECK(devices && devices[0] && strcmp(ibv_get_device_name(devices[0]), "twill0") == 0);
    struct ibv_context *context = ibv_open_device(devices[0]);
    CHECK(context);
    ibv_free_device_list(devices);
    return context;
}

/* With its queue pair in Init. */
static inline struct end make_end(struct ibv_context *context, enum ibv_qp_type type)
{
    struct end end = {.timeout = 14, .retries = 7, .rnr_retries = 7};
    CHECK((end.pd = ibv_alloc_pd(context)) && (end.channel = ibv_create_comp_channel(context)));
    CHECK((end.cq = ibv_create_cq(context, 2 * DEPTH, NULL, end.channel, 0)) && (end.memory = calloc(1, MEMORY_BYTES)));
    CHECK((end.mr = ibv_reg_mr(end.pd, end.memory, MEMORY_BYTES, ALL_RIGHTS)));
    struct ibv_qp_init_attr wish = {
        .send_cq = end.cq, .recv_cq = end.cq, .cap = {DEPTH, DEPTH, 2, 2, 32}, .qp_type = type};
    CHECK((end.qp = ibv_create_qp(end.pd, &wish)));
    struct ibv_qp_attr set = {.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = REMOTE_RIGHTS, .qkey = QKEY};
    CHECK(ibv_modify_qp(end.qp, &set,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                            (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)) == 0);
    end.card = (struct card){.address = (uintptr_t)end.memory, .number = end.qp->qp_num, .rkey = end.mr->rkey};
    CHECK(ibv_query_gid(context, 1, 0, &end.card.gid) == 0);
    return end;
}

static inline void destroy_end(struct end *end)
{
    CHECK(ibv_destroy_qp(end->qp) == 0 && ibv_dereg_mr(end->mr) == 0 && ibv_destroy_cq(end->cq) == 0);
    CHECK(ibv_destroy_comp_channel(end->channel) == 0 && ibv_dealloc_pd(end->pd) == 0);
    free(end->memory);
}

static inline struct ibv_ah_attr address_of(union ibv_gid gid)
{
    return (struct ibv_ah_attr){.grh = {.dgid = gid, .hop_limit = 64}, .is_global = 1, .port_num = 1};
}

static inline void connect_to(struct end *end, struct card peer)
{
    bool reliable = end->qp->qp_type == IBV_QPT_RC, connected = end->qp->qp_type != IBV_QPT_UD;
    struct ibv_qp_attr set = {.qp_state = IBV_QPS_RTR,
                              .ah_attr = address_of(peer.gid),
                              .path_mtu = IBV_MTU_1024,
                              .dest_qp_num = peer.number,
                              .rq_psn = 0xfffff0,
                              .sq_psn = 0xfffff0,
                              .max_dest_rd_atomic = 4,
                              .max_rd_atomic = 4,
                              .min_rnr_timer = 12,
                              .timeout = end->timeout,
                              .retry_cnt = end->retries,
                              .rnr_retry = end->rnr_retries};
    CHECK(ibv_modify_qp(end->qp, &set,
                        IBV_QP_STATE | (connected ? IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN : 0) |
                            (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0)) == 0);
    set.qp_state = IBV_QPS_RTS;
    CHECK(ibv_modify_qp(end->qp, &set,
                        IBV_QP_STATE | IBV_QP_SQ_PSN |
                            (reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC
                                      : 0)) == 0);
    end->peer = peer;
}

static inline void connect_both(struct end *a, struct end *b)
{
    connect_to(a, b->card);
    connect_to(b, a->card);
}

/* Returns when the process at the other end of the socket has called it too. */
static inline void meet(int socket)
{
    char byte = 0;
    CHECK(write(socket, &byte, 1) == 1 && read(socket, &byte, 1) == 1);
}

static inline void connect_over(struct end *end, int socket)
{
    struct card peer;
    CHECK(write(socket, &end->card, sizeof peer) == sizeof peer && read(socket, &peer, sizeof peer) == sizeof peer);
    connect_to(end, peer);
    meet(socket);
}

/* Between the same offsets of the two memories. An atomic adds 1. */
static inline void post(struct end *end, enum ibv_wr_opcode opcode, uint32_t offset, uint32_t bytes)
{
    struct ibv_sge sge = {(uintptr_t)end->memory + offset, bytes, end->mr->lkey};
    struct ibv_send_wr request = {.wr_id = offset,
                                  .sg_list = &sge,
                                  .num_sge = 1,
                                  .opcode = opcode,
                                  .send_flags = IBV_SEND_SIGNALED,
                                  .wr.rdma = {end->peer.address + offset, end->peer.rkey}},
                       *bad;
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        request.wr.atomic.compare_add = 1;
        request.wr.atomic.rkey = end->peer.rkey;
    }
    CHECK(ibv_post_send(end->qp, &request, &bad) == 0);
}

static inline void post_receive(struct end *end, uint32_t offset, uint32_t bytes)
{
    struct ibv_sge sge = {(uintptr_t)end->memory + offset, bytes, end->mr->lkey};
    struct ibv_recv_wr request = {.wr_id = offset, .sg_list = &sge, .num_sge = 1}, *bad;
    CHECK(ibv_post_recv(end->qp, &request, &bad) == 0);
}

/* The suite's own time limit ends a wait in vain. */
static inline struct ibv_wc await(struct end *end)
{
    struct ibv_wc done;
    int count;
    while ((count = ibv_poll_cq(end->cq, 1, &done)) == 0)
        continue;
    CHECK(count == 1);
    return done;
}

static inline enum ibv_wc_status perform(struct end *end, enum ibv_wr_opcode opcode, uint32_t offset, uint32_t bytes)
{
    post(end, opcode, offset, bytes);
    return await(end).status;
}

static inline double seconds_of(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#endif
