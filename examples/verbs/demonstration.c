/* An ordinary verbs program, which knows nothing of twill: two processes connect, and one works on the other's memory.
 * The target does not take part; its device answers for it. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    uint64_t counter;
    char text[56];
} memory = {.counter = 41};

/* What the two tell each other beforehand. */
struct card {
    union ibv_gid gid;
    uint64_t address;
    uint32_t qp_number, rkey;
};

static struct ibv_qp *qp;
static struct ibv_mr *mr;
static struct card theirs;

static void require(int condition, const char *step)
{
    if (!condition) {
        fprintf(stderr, "demonstration: cannot %s\n", step);
        exit(1);
    }
}

static void connect_to_peer(int peer)
{
    const unsigned rights = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
    require(context != NULL, "open a device");
    struct ibv_pd *pd = ibv_alloc_pd(context);
    struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
    struct ibv_qp_init_attr wish = {
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
    require(pd && cq && (qp = ibv_create_qp(pd, &wish)), "make a queue pair");
    require((mr = ibv_reg_mr(pd, &memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE | rights)) != NULL, "register memory");

    struct card ours = {.address = (uintptr_t)&memory, .qp_number = qp->qp_num, .rkey = mr->rkey};
    require(ibv_query_gid(context, 1, 0, &ours.gid) == 0 && write(peer, &ours, sizeof ours) == sizeof ours &&
                read(peer, &theirs, sizeof theirs) == sizeof theirs,
            "trade addresses");

    struct ibv_qp_attr set = {.qp_state = IBV_QPS_INIT,
                              .port_num = 1,
                              .qp_access_flags = rights,
                              .ah_attr = {.grh = {.dgid = theirs.gid, .hop_limit = 64}, .is_global = 1, .port_num = 1},
                              .path_mtu = IBV_MTU_256,
                              .dest_qp_num = theirs.qp_number,
                              .max_dest_rd_atomic = 1,
                              .max_rd_atomic = 1,
                              .timeout = 14,
                              .retry_cnt = 7};
    int failed = ibv_modify_qp(qp, &set, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    set.qp_state = IBV_QPS_RTR;
    failed |= ibv_modify_qp(qp, &set,
                            IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    set.qp_state = IBV_QPS_RTS;
    failed |= ibv_modify_qp(qp, &set,
                            IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                IBV_QP_MAX_QP_RD_ATOMIC);
    char ready = 0;
    require(!failed && write(peer, &ready, 1) == 1 && read(peer, &ready, 1) == 1, "connect");
}

/* Between our memory and the same place in the peer's. An atomic adds 1. */
static enum ibv_wc_status perform(enum ibv_wr_opcode opcode, void *ours, uint32_t bytes, uint64_t shift)
{
    uint64_t there = theirs.address + ((uintptr_t)ours - (uintptr_t)&memory) + shift;
    struct ibv_sge sge = {(uintptr_t)ours, bytes, mr->lkey};
    struct ibv_send_wr request = {.wr_id = 1,
                                  .sg_list = &sge,
                                  .num_sge = 1,
                                  .opcode = opcode,
                                  .wr.rdma = {there, theirs.rkey}},
                       *bad;
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        request.wr.atomic.compare_add = 1;
        request.wr.atomic.rkey = theirs.rkey;
    }
    struct ibv_wc done;
    require(ibv_post_send(qp, &request, &bad) == 0, "post a request");
    while (ibv_poll_cq(qp->send_cq, 1, &done) == 0)
        continue;
    return done.status;
}

static void initiate(pid_t target)
{
    printf("Process %d has queue pair %#x on %s, connected to %#x of process %d.\n", getpid(), qp->qp_num,
           ibv_get_device_name(qp->context->device), theirs.qp_number, target);
    strcpy(memory.text, "woven from headers");
    require(perform(IBV_WR_RDMA_WRITE, memory.text, sizeof memory.text, 0) == IBV_WC_SUCCESS, "write");
    printf("WRITE       \"%s\"\n", memory.text);

    memset(&memory, 0, sizeof memory);
    require(perform(IBV_WR_RDMA_READ, memory.text, sizeof memory.text, 0) == IBV_WC_SUCCESS, "read");
    printf("READ        \"%s\"\n", memory.text);

    require(perform(IBV_WR_ATOMIC_FETCH_AND_ADD, &memory.counter, 8, 0) == IBV_WC_SUCCESS, "add");
    printf("FETCH_ADD   found %llu, and added 1\n", (unsigned long long)memory.counter);

    printf("Now a WRITE that goes 4 bytes too far, with --explain:\n");
    enum ibv_wc_status status = perform(IBV_WR_RDMA_WRITE, memory.text, sizeof memory.text, 4);
    printf("WRITE       %s\n", ibv_wc_status_str(status));
    require(status == IBV_WC_REM_ACCESS_ERR, "provoke an access error");
}

int main(void)
{
    int ends[2], status;
    setvbuf(stdout, NULL, _IOLBF, 0);
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "make a socket pair");
    pid_t target = fork();
    require(target >= 0, "fork");
    int peer = ends[target == 0];
    close(ends[target != 0]);
    connect_to_peer(peer);
    if (target == 0) {
        require(read(peer, &status, 1) == 0, "wait");
        printf("Process %d slept meanwhile, and now holds \"%s\" and %llu.\n", getpid(), memory.text,
               (unsigned long long)memory.counter);
        return 0;
    }
    initiate(target);
    close(peer);
    return waitpid(target, &status, 0) != target || status != 0;
}
