/* Verbs programs that try what goes wrong, and what goes on beside the usual. The argument names one. */
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "rig.h"

struct child {
    pid_t pid;
    int socket;
};

static struct child spawn(void (*body)(int socket))
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_t pid = fork();
    CHECK(pid >= 0);
    close(ends[pid != 0]);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        body(ends[1]);
        exit(0);
    }
    return (struct child){pid, ends[0]};
}

static void finish(struct child child)
{
    int status;
    meet(child.socket);
    CHECK(waitpid(child.pid, &status, 0) == child.pid && status == 0);
}

static void signal_and_wait(struct child child, int signal)
{
    CHECK(kill(child.pid, signal) == 0 && waitpid(child.pid, NULL, WUNTRACED) == child.pid);
}

/* Makes no call once it is connected. */
static void be_target(int socket)
{
    struct end end = make_end(open_device(), IBV_QPT_RC);
    connect_over(&end, socket);
    meet(socket);
}

static struct end connected_to(struct child child, uint8_t timeout, uint8_t retries)
{
    struct end end = make_end(open_device(), IBV_QPT_RC);
    end.timeout = timeout;
    end.retries = retries;
    connect_over(&end, child.socket);
    return end;
}

static uint8_t pattern(uint32_t round, uint32_t at) { return (uint8_t)(round * 31 + at * 7 + at / 251); }

static void fill(uint8_t *memory, uint32_t bytes, uint32_t round)
{
    for (uint32_t at = 0; at < bytes; at++)
        memory[at] = pattern(round, at);
}

static bool holds(const uint8_t *memory, uint32_t bytes, uint32_t round)
{
    for (uint32_t at = 0; at < bytes; at++)
        if (memory[at] != pattern(round, at))
            return false;
    return true;
}

/* Writes a pattern, reads it back, and counts at the peer. */
static void exchange(struct end *end, uint32_t round, uint32_t bytes)
{
    uint64_t counter;
    fill(end->memory + 64, bytes, round);
    CHECK(perform(end, IBV_WR_RDMA_WRITE, 64, bytes) == IBV_WC_SUCCESS);
    memset(end->memory + 64, 0, bytes);
    CHECK(perform(end, IBV_WR_RDMA_READ, 64, bytes) == IBV_WC_SUCCESS && holds(end->memory + 64, bytes, round));
    CHECK(perform(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8) == IBV_WC_SUCCESS);
    memcpy(&counter, end->memory, 8);
    CHECK(counter == round);
}

/* -- For the options -- */

static void exchanges(void)
{
    struct child child = spawn(be_target);
    struct end end = connected_to(child, 10, 7);
    for (uint32_t round = 0; round < 40; round++)
        exchange(&end, round, 1 + round * 1237);
    finish(child);
}

/* Prints the least time of a round trip, in microseconds, and then the rate of a stream, in Mb/s. */
static void timing(void)
{
    struct child child = spawn(be_target);
    struct end end = connected_to(child, 17, 7);
    double least = 1e9;
    for (int i = 0; i < 5; i++) {
        double began = seconds_of(CLOCK_MONOTONIC);
        CHECK(perform(&end, IBV_WR_RDMA_WRITE, 0, 8) == IBV_WC_SUCCESS);
        double took = seconds_of(CLOCK_MONOTONIC) - began;
        least = took < least ? took : least;
    }
    double began = seconds_of(CLOCK_MONOTONIC);
    for (int i = 0; i < 4; i++)
        post(&end, IBV_WR_RDMA_WRITE, 0, MEMORY_BYTES);
    for (int i = 0; i < 4; i++)
        CHECK(await(&end).status == IBV_WC_SUCCESS);
    printf("%.0f %.0f\n", least * 1e6, 4 * 8e-6 * MEMORY_BYTES / (seconds_of(CLOCK_MONOTONIC) - began));
    finish(child);
}

static void hopeless(void)
{
    struct child child = spawn(be_target);
    struct end end = connected_to(child, 8, 3);
    CHECK(perform(&end, IBV_WR_RDMA_WRITE, 0, 8) == IBV_WC_RETRY_EXC_ERR);
    finish(child);
}

static void unreliable(void)
{
    struct end end = make_end(open_device(), IBV_QPT_UC);
    connect_to(&end, end.card);
    for (int i = 0; i < 64; i++)
        CHECK(perform(&end, IBV_WR_RDMA_WRITE, 0, 8) == IBV_WC_SUCCESS);
}

/* Its only ACK may be lost. */
static void receive_and_leave(int socket)
{
    struct end end = make_end(open_device(), IBV_QPT_RC);
    post_receive(&end, 0, 8);
    connect_over(&end, socket);
    CHECK(await(&end).status == IBV_WC_SUCCESS);
}

static void last_acks(void)
{
    int status;
    struct child child = spawn(receive_and_leave);
    struct end end = connected_to(child, 14, 7);
    CHECK(perform(&end, IBV_WR_SEND, 0, 8) == IBV_WC_SUCCESS);
    CHECK(waitpid(child.pid, &status, 0) == child.pid && status == 0);
}

/* -- Mistakes -- */

static struct ibv_context *context;
static struct end a, b;

static void fresh_pair(enum ibv_qp_type type)
{
    if (a.qp) {
        destroy_end(&a);
        destroy_end(&b);
    }
    a = make_end(context, type);
    b = make_end(context, type);
    a.timeout = 8;
    a.rnr_retries = 1;
    connect_both(&a, &b);
    memset(a.memory, 0xa5, MEMORY_BYTES);
}

static bool is_untouched(const struct end *end)
{
    return end->memory[0] == 0 && memcmp(end->memory, end->memory + 1, MEMORY_BYTES - 1) == 0;
}

static enum ibv_wc_status attempt(enum ibv_wr_opcode opcode, struct ibv_sge sge, uint64_t address, uint32_t rkey)
{
    struct ibv_send_wr request = {.wr_id = 0x77,
                                  .sg_list = &sge,
                                  .num_sge = 1,
                                  .opcode = opcode,
                                  .wr.rdma = {address, rkey}},
                       *bad;
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        request.wr.atomic.compare_add = 1;
        request.wr.atomic.rkey = rkey;
    }
    CHECK(ibv_post_send(a.qp, &request, &bad) == 0);
    enum ibv_wc_status status = await(&a).status;
    CHECK(is_untouched(&b));
    return status;
}

static struct ibv_sge own(uint32_t bytes) { return (struct ibv_sge){(uintptr_t)a.memory, bytes, a.mr->lkey}; }

static void expect_event(enum ibv_event_type type, struct ibv_qp *qp)
{
    struct ibv_async_event event;
    CHECK(poll(&(struct pollfd){.fd = context->async_fd, .events = POLLIN}, 1, -1) == 1);
    CHECK(ibv_get_async_event(context, &event) == 0 && event.event_type == type && event.element.qp == qp);
    ibv_ack_async_event(&event);
}

static void bad_keys(void)
{
    const enum ibv_wr_opcode remote[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD};
    context = open_device();
    for (size_t i = 0; i < 3; i++) {
        const uint64_t shifts[] = {MEMORY_BYTES, (uint64_t)-8, UINT64_C(1) << 63};
        for (size_t j = 0; j < 3; j++) {
            fresh_pair(IBV_QPT_RC);
            CHECK(attempt(remote[i], own(8), b.card.address + shifts[j], b.card.rkey) == IBV_WC_REM_ACCESS_ERR);
            expect_event(IBV_EVENT_QP_ACCESS_ERR, b.qp);
        }
        fresh_pair(IBV_QPT_RC);
        CHECK(attempt(remote[i], own(8), b.card.address, 0xbad) == IBV_WC_REM_ACCESS_ERR);
        fresh_pair(IBV_QPT_RC);
        CHECK(attempt(remote[i], own(8), a.card.address, a.card.rkey) == IBV_WC_REM_ACCESS_ERR); /* another domain's */
    }

    fresh_pair(IBV_QPT_RC);
    CHECK(attempt(IBV_WR_RDMA_WRITE, own(5000), b.card.address + MEMORY_BYTES - 4999, b.card.rkey) ==
          IBV_WC_REM_ACCESS_ERR);
    fresh_pair(IBV_QPT_RC);
    struct ibv_mr *readable = ibv_reg_mr(b.pd, b.memory, 64, IBV_ACCESS_REMOTE_READ);
    CHECK(readable && attempt(IBV_WR_RDMA_WRITE, own(8), b.card.address, readable->rkey) == IBV_WC_REM_ACCESS_ERR);
    CHECK(ibv_dereg_mr(readable) == 0);
    fresh_pair(IBV_QPT_RC);
    CHECK(attempt(IBV_WR_ATOMIC_FETCH_AND_ADD, own(8), b.card.address + 4, b.card.rkey) == IBV_WC_REM_INV_REQ_ERR);

    const struct ibv_sge wrong[] = {{8, 8, 0}, {(uint64_t)-4, 8, 0}, {0, 0x7fffffff, 0}};
    for (size_t i = 0; i < 3; i++) {
        fresh_pair(IBV_QPT_RC);
        struct ibv_sge sge = {wrong[i].addr, wrong[i].length, a.mr->lkey};
        CHECK(attempt(IBV_WR_RDMA_WRITE, sge, b.card.address, b.card.rkey) == IBV_WC_LOC_PROT_ERR);
    }
    fresh_pair(IBV_QPT_RC);
    CHECK(attempt(IBV_WR_SEND, (struct ibv_sge){a.card.address, 8, 0xdead}, 0, 0) == IBV_WC_LOC_PROT_ERR);
    CHECK(perform(&a, IBV_WR_SEND, 0, 8) == IBV_WC_WR_FLUSH_ERR);

    fresh_pair(IBV_QPT_RC);
    post_receive(&b, 0, 10);
    CHECK(attempt(IBV_WR_SEND, own(11), 0, 0) == IBV_WC_REM_INV_REQ_ERR && await(&b).status == IBV_WC_LOC_LEN_ERR);
    fresh_pair(IBV_QPT_RC);
    CHECK(attempt(IBV_WR_SEND, own(8), 0, 0) == IBV_WC_RNR_RETRY_EXC_ERR);
    fresh_pair(IBV_QPT_RC);
    CHECK(ibv_modify_qp(b.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE) == 0);
    CHECK(attempt(IBV_WR_SEND, own(8), 0, 0) == IBV_WC_RETRY_EXC_ERR);
}

static void bad_calls(void)
{
    context = open_device();
    struct end end = make_end(context, IBV_QPT_RC);
    struct ibv_send_wr request = {.opcode = IBV_WR_SEND}, *bad = NULL;
    CHECK(ibv_post_send(end.qp, &request, &bad) == EINVAL && bad == &request);
    CHECK(ibv_modify_qp(end.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE) == EINVAL);
    CHECK(ibv_modify_qp(end.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTR}, IBV_QP_STATE | IBV_QP_AV) == EINVAL);
    CHECK(ibv_destroy_cq(end.cq) == EBUSY && ibv_dealloc_pd(end.pd) == EBUSY);

    char *pages = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!ibv_reg_mr(end.pd, (void *)4096, 8, 0) && errno == EFAULT);
    CHECK(!ibv_reg_mr(end.pd, pages, SIZE_MAX, 0) && !ibv_reg_mr(end.pd, end.memory, 8, IBV_ACCESS_REMOTE_WRITE));
    if (madvise(pages, 0, MADV_POPULATE_WRITE) == 0)
        CHECK(!ibv_reg_mr(end.pd, pages, 8, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);

    CHECK(!ibv_reg_dmabuf_mr(end.pd, 0, 8, 0, 0, 0) && errno == EOPNOTSUPP);
    CHECK(ibv_query_ece(end.qp, &(struct ibv_ece){0}) == EOPNOTSUPP);
    CHECK(!ibv_open_xrcd(context, &(struct ibv_xrcd_init_attr){0}) && errno == EOPNOTSUPP);

    fresh_pair(IBV_QPT_UD);
    struct ibv_ah_attr address = address_of(b.card.gid);
    request.wr.ud.ah = ibv_create_ah(a.pd, &address);
    request.wr.ud.remote_qpn = b.card.number;
    post_receive(&b, 0, 100);
    request.wr.ud.remote_qkey = QKEY + 1;
    CHECK(ibv_post_send(a.qp, &request, &bad) == 0);
    request.wr.ud.remote_qkey = QKEY;
    CHECK(ibv_post_send(a.qp, &request, &bad) == 0 && ibv_destroy_ah(request.wr.ud.ah) == 0);
    CHECK(await(&b).byte_len == 40);
}

/* Registers a page for `end`, and unmaps it. Its neighbours stay, so that nothing larger moves in. */
static struct ibv_mr *hole_of(const struct end *end)
{
    size_t bytes = (size_t)getpagesize();
    char *page = (char *)mmap(NULL, 3 * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + bytes;
    struct ibv_mr *mr = ibv_reg_mr(end->pd, page, bytes, ALL_RIGHTS);
    CHECK(mr && munmap(page, bytes) == 0);
    return mr;
}

static void on_own_fault(int number) { _exit(number); }

/* It ends in a fault of its own, which must reach its handler. */
static void holes(void)
{
    const enum ibv_wr_opcode remote[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD};
    signal(SIGSEGV, on_own_fault);
    context = open_device();
    for (size_t i = 0; i < 3; i++) {
        fresh_pair(IBV_QPT_RC);
        struct ibv_mr *hole = hole_of(&b);
        CHECK(attempt(remote[i], own(8), (uintptr_t)hole->addr, hole->rkey) != IBV_WC_SUCCESS);
        CHECK(ibv_dereg_mr(hole) == 0);
    }
    fresh_pair(IBV_QPT_RC);
    struct ibv_mr *hole = hole_of(&a);
    struct ibv_sge sge = {(uintptr_t)hole->addr, 8, hole->lkey};
    CHECK(attempt(IBV_WR_RDMA_WRITE, sge, b.card.address, b.card.rkey) == IBV_WC_LOC_PROT_ERR);
    *(volatile char *)hole->addr = 1;
}

/* -- Threads and fork -- */

enum {
    THREADS = 4,
    ADDITIONS = 2000
};

static void *exchange_alone(void *unused)
{
    for (int life = 0; life < 5; life++) {
        struct end ours = make_end(context, IBV_QPT_RC), other = make_end(context, IBV_QPT_RC);
        connect_both(&ours, &other);
        for (uint32_t round = 0; round < 20; round++)
            exchange(&ours, round, 3000);
        destroy_end(&ours);
        destroy_end(&other);
    }
    return unused;
}

static void *add_together(void *unused)
{
    for (int i = 0; i < ADDITIONS; i++)
        CHECK(perform(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8) == IBV_WC_SUCCESS); /* perhaps another's completion */
    return unused;
}

static void *send_for_ever(void *end)
{
    for (;; pthread_testcancel())
        CHECK(perform(end, IBV_WR_RDMA_WRITE, 0, 8) == IBV_WC_SUCCESS);
    return NULL;
}

static void threads(void)
{
    pthread_t all[2 * THREADS];
    uint64_t counter;
    context = open_device();
    fresh_pair(IBV_QPT_RC);
    for (int i = 0; i < 2 * THREADS; i++)
        CHECK(pthread_create(&all[i], NULL, i < THREADS ? exchange_alone : add_together, NULL) == 0);
    for (int i = 0; i < 2 * THREADS; i++)
        CHECK(pthread_join(all[i], NULL) == 0);
    memcpy(&counter, b.memory, 8);
    CHECK(counter == THREADS * ADDITIONS);

    /* The target sleeps, so a post wakes it with a system call, at which a thread could be cancelled. */
    struct child child = spawn(be_target);
    struct end end = connected_to(child, 14, 7);
    for (int i = 0; i < 20; i++) {
        usleep(3000);
        CHECK(pthread_create(all, NULL, send_for_ever, &end) == 0 && pthread_cancel(*all) == 0 &&
              pthread_join(*all, NULL) == 0);
    }
    finish(child);
}

static void use_what_was_inherited(int socket)
{
    struct ibv_send_wr request = {.opcode = IBV_WR_SEND}, *bad;
    CHECK(ibv_post_send(a.qp, &request, &bad) == EINVAL);
    CHECK(poll(&(struct pollfd){.fd = a.channel->fd, .events = POLLIN}, 1, 0) == 0);
    destroy_end(&a);
    struct end end = make_end(context, IBV_QPT_RC);
    connect_over(&end, socket);
    meet(socket);
}

static void forks(void)
{
    struct ibv_cq *cq;
    void *cq_context;
    pthread_t busy;
    context = open_device();
    fresh_pair(IBV_QPT_RC);
    CHECK(ibv_req_notify_cq(a.cq, 0) == 0);
    exchange(&a, 0, 100);

    struct child target = spawn(be_target);
    struct end stream = connected_to(target, 14, 7);
    CHECK(pthread_create(&busy, NULL, send_for_ever, &stream) == 0);
    for (uint32_t round = 1; round < 10; round++) {
        struct child child = spawn(use_what_was_inherited);
        struct end end = connected_to(child, 14, 7);
        exchange(&end, 0, 5000);
        finish(child);
        exchange(&a, round, 100);
    }
    CHECK(ibv_get_cq_event(a.channel, &cq, &cq_context) == 0 && cq == a.cq); /* no child took it */
    CHECK(pthread_cancel(busy) == 0 && pthread_join(busy, NULL) == 0);
    finish(target);
}

/* -- Peers that die or stand still -- */

static void killed(void)
{
    struct ibv_cq *cq;
    void *cq_context;
    struct child victims[] = {spawn(be_target), spawn(be_target), spawn(be_target)};
    struct end sender = connected_to(victims[0], 12, 7), waiter = connected_to(victims[1], 14, 7);
    struct end without_timeout = connected_to(victims[2], 0, 7);

    signal_and_wait(victims[0], SIGSTOP); /* so that it dies with a full ring */
    struct end unreliable_sender = make_end(open_device(), IBV_QPT_UC);
    connect_to(&unreliable_sender, sender.peer);
    post(&sender, IBV_WR_RDMA_WRITE, 0, MEMORY_BYTES);
    post(&unreliable_sender, IBV_WR_RDMA_WRITE, 0, MEMORY_BYTES);
    usleep(200000);
    post_receive(&waiter, 0, 8);
    CHECK(ibv_req_notify_cq(waiter.cq, 0) == 0);
    for (int i = 0; i < 3; i++)
        signal_and_wait(victims[i], SIGKILL);
    post(&without_timeout, IBV_WR_RDMA_WRITE, 0, 8);

    CHECK(await(&unreliable_sender).status == IBV_WC_SUCCESS);
    CHECK(await(&sender).status == IBV_WC_RETRY_EXC_ERR);
    CHECK(ibv_get_cq_event(waiter.channel, &cq, &cq_context) == 0 && await(&waiter).status == IBV_WC_WR_FLUSH_ERR);
    CHECK(await(&without_timeout).status == IBV_WC_RETRY_EXC_ERR);
    exchanges();
}

static void stopped(void)
{
    struct child sleeper = spawn(be_target), other = spawn(be_target);
    struct end waiting = connected_to(sleeper, 8, 0), going = connected_to(other, 14, 7);
    signal_and_wait(sleeper, SIGSTOP);
    post(&waiting, IBV_WR_RDMA_READ, 0, 8);
    sleep(1);
    post(&waiting, IBV_WR_RDMA_WRITE, 0, MEMORY_BYTES);
    for (uint32_t round = 0; round < 10; round++)
        exchange(&going, round, 100000);
    sleep(2);
    CHECK(kill(sleeper.pid, SIGCONT) == 0);
    puts(ibv_wc_status_str(await(&waiting).status));
    puts(ibv_wc_status_str(await(&waiting).status));
    finish(sleeper);
    finish(other);
}

/* -- What the device costs -- */

static long switches_of_others(void)
{
    struct rusage all, ours;
    CHECK(getrusage(RUSAGE_THREAD, &ours) == 0 && getrusage(RUSAGE_SELF, &all) == 0);
    return all.ru_nvcsw + all.ru_nivcsw - ours.ru_nvcsw - ours.ru_nivcsw;
}

/* The device's thread must come to a stand, and neither spin nor wake. */
static void come_to_rest(void)
{
    for (bool rests = false; !rests;) {
        long switches = switches_of_others();
        double used = seconds_of(CLOCK_PROCESS_CPUTIME_ID) - seconds_of(CLOCK_THREAD_CPUTIME_ID);
        usleep(500000);
        used = seconds_of(CLOCK_PROCESS_CPUTIME_ID) - seconds_of(CLOCK_THREAD_CPUTIME_ID) - used;
        rests = switches_of_others() == switches && used < 1e-3;
    }
}

static void be_thrifty_target(int socket)
{
    be_target(socket);
    come_to_rest();
    meet(socket);
}

static void thrift(void)
{
    struct child child = spawn(be_thrifty_target);
    struct end end = connected_to(child, 14, 7);
    for (uint32_t round = 0; round < 10; round++)
        exchange(&end, round, MEMORY_BYTES - 64);
    meet(child.socket);
    come_to_rest();
    finish(child);
    come_to_rest();

    long peak_kb = 0;
    char line[200];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        sscanf(line, "VmHWM: %ld", &peak_kb);
    printf("%ld\n", peak_kb);
}

/* A program that polled, posts a long run and then only watches its memory. */
static void posts_alone(void)
{
    context = open_device();
    fresh_pair(IBV_QPT_RC);
    for (uint32_t round = 0; round < 20; round++) {
        for (int i = 0; i < 200; i++)
            CHECK(perform(&a, IBV_WR_RDMA_WRITE, 0, 1) == IBV_WC_SUCCESS);
        for (uint32_t i = 1; i <= 9; i++)
            post(&a, IBV_WR_RDMA_WRITE, 9 * round + i, 1);
        while (((volatile uint8_t *)b.memory)[9 * round + 9] == 0)
            continue;
        for (int i = 0; i < 9; i++)
            CHECK(await(&a).status == IBV_WC_SUCCESS);
    }
}

/* -- Others -- */

static const union ibv_gid group = {.raw = {[10] = 0xff, [11] = 0xff, [12] = 239, [15] = 7}};

static void be_member(int socket)
{
    struct end end = make_end(open_device(), IBV_QPT_UD);
    connect_to(&end, end.card);
    CHECK(ibv_attach_mcast(end.qp, &group, 0) == 0);
    post_receive(&end, 0, 100);
    meet(socket);
    CHECK(await(&end).byte_len == 60 && holds(end.memory + 40, 20, 3));
    meet(socket);
}

static void multicast(void)
{
    struct child members[] = {spawn(be_member), spawn(be_member)};
    struct end end = make_end(open_device(), IBV_QPT_UD);
    connect_to(&end, end.card);
    meet(members[0].socket);
    meet(members[1].socket);
    fill(end.memory, 20, 3);
    struct ibv_ah_attr address = address_of(group);
    struct ibv_sge sge = {(uintptr_t)end.memory, 20, end.mr->lkey};
    struct ibv_send_wr request = {.sg_list = &sge,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_SEND,
                                  .wr.ud = {ibv_create_ah(end.pd, &address), 0xffffff, QKEY}},
                       *bad;
    CHECK(ibv_post_send(end.qp, &request, &bad) == 0);
    finish(members[0]);
    finish(members[1]);
}

/* Prints a queue pair's number, and waits for the end of its input. */
static void hold(void)
{
    struct end end = make_end(open_device(), IBV_QPT_RC);
    printf("%u\n", end.qp->qp_num);
    fflush(stdout);
    CHECK(getchar() == EOF);
}

int main(int argc, char **argv)
{
#define CASE(name) \
    { \
#name, name \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(exchanges), CASE(timing),      CASE(hopeless),  CASE(unreliable), CASE(last_acks), CASE(bad_keys),
                 CASE(bad_calls), CASE(holes),       CASE(threads),   CASE(forks),      CASE(killed),    CASE(stopped),
                 CASE(thrift),    CASE(posts_alone), CASE(multicast), CASE(hold)};
    for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    return 2;
}
