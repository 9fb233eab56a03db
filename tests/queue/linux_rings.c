/* wq.h with the running kernel at the other end. Usage: linux_rings io_uring|sqpoll|big_entries|xdp
 * "xdp" wants a veth pair named va and vb. Exit status 77: this kernel, or this user, may not. */
#include <twill/queue/wq.h>

#include <errno.h>
#include <linux/bpf.h>
#include <linux/if_link.h>
#include <linux/if_xdp.h>
#include <linux/io_uring.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, strerror(errno)), exit(1)))

enum {
    ENTRIES = 8
};

static int allowed(long result, const char *what)
{
    if (result >= 0)
        return (int)result;
    printf("%s: %s\n", what, strerror(errno));
    exit(77);
}

static char *map(int file, size_t bytes, off_t offset)
{
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

/* ---- io_uring ---- */

static struct {
    int file;
    bool polls;
    uint32_t sqe_bytes, cqe_bytes;
    struct twill_wq_counted_memory sq_memory, cq_memory;
    struct twill_wq_config sq_config, cq_config;
    struct twill_wq_producer sq;
    struct twill_wq_consumer cq;
    uint64_t sent, received;
} uring;

static void open_uring(uint32_t flags)
{
    struct io_uring_params params = {.flags = flags, .sq_thread_idle = 1};
    uring.file = allowed(syscall(SYS_io_uring_setup, ENTRIES, &params), "io_uring_setup");
    uring.polls = flags & IORING_SETUP_SQPOLL;
    uring.sqe_bytes = flags & IORING_SETUP_SQE128 ? 128 : 64;
    uring.cqe_bytes = flags & IORING_SETUP_CQE32 ? 32 : 16;
    uring.sq_config = twill_wq_config_io_uring(params.sq_entries, uring.sqe_bytes);
    uring.cq_config = twill_wq_config_io_uring(params.cq_entries, uring.cqe_bytes);
    size_t sqes_bytes = twill_wq_blocks_size(uring.sq_config), cqes_bytes = twill_wq_blocks_size(uring.cq_config);
    char *sq = map(uring.file, params.sq_off.array + 4 * params.sq_entries, IORING_OFF_SQ_RING);
    char *cq = map(uring.file, params.cq_off.cqes + cqes_bytes, IORING_OFF_CQ_RING);
    for (uint32_t i = 0; i < params.sq_entries; i++)
        memcpy(sq + params.sq_off.array + 4 * i, &i, 4);
    uring.sq_memory = (struct twill_wq_counted_memory){map(uring.file, sqes_bytes, IORING_OFF_SQES), sqes_bytes,
                                                       sq + params.sq_off.tail, sq + params.sq_off.head,
                                                       uring.polls ? sq + params.sq_off.flags : NULL};
    uring.cq_memory = (struct twill_wq_counted_memory){cq + params.cq_off.cqes, cqes_bytes, cq + params.cq_off.tail,
                                                       cq + params.cq_off.head, NULL};
}

static void enter(uint32_t to_submit, uint32_t to_await, uint32_t flags)
{
    REQUIRE(syscall(SYS_io_uring_enter, uring.file, to_submit, to_await, flags, NULL, 0) >= 0);
}

/* Submits some no-ops, and waits for them with no timeout: a missing wake-up hangs. */
static void exchange_nops(uint32_t count)
{
    struct io_uring_sqe entry[2] = {{.opcode = IORING_OP_NOP}};
    for (; count > 0 && twill_wq_reserve(&uring.sq, uring.sqe_bytes); count--) {
        entry->user_data = uring.sent++;
        REQUIRE(twill_wq_push(&uring.sq, entry, uring.sqe_bytes, 0, TWILL_WQ_SIGNALLED));
    }
    if (twill_wq_publish(&uring.sq))
        enter(twill_wq_pending_blocks(&uring.sq), 0, uring.polls ? IORING_ENTER_SQ_WAKEUP : 0);
    while (uring.received < uring.sent) {
        uint64_t completions[3 * 4];
        uint32_t popped = twill_wq_pop_burst(&uring.cq, completions, 3);
        for (uint32_t i = 0; i < popped; i++)
            REQUIRE(completions[i * uring.cqe_bytes / 8] == uring.received++);
        REQUIRE(!twill_wq_consumer_error(&uring.cq));
        if (popped == 0)
            enter(0, 1, IORING_ENTER_GETEVENTS);
    }
}

static void run_uring(uint32_t flags, uint32_t rounds)
{
    uint64_t spared = 0, wakeups = 0;
    open_uring(flags);
    for (int life = 0; life < 5; life++) { /* new handles on the used rings */
        REQUIRE(!twill_wq_producer_join(&uring.sq, uring.sq_memory, uring.sq_config));
        REQUIRE(!twill_wq_consumer_join(&uring.cq, uring.cq_memory, uring.cq_config));
        while (!twill_wq_needs_wakeup(&uring.sq))
            usleep(1000);
        for (uint32_t round = 0; round < rounds; round++)
            exchange_nops(1 + round % (ENTRIES + 1));
        spared += uring.sq.counters.suppressed_doorbells;
        wakeups += uring.sq.counters.doorbells;
    }
    printf("%llu completions in order; %llu system calls to submit, %llu spared\n", (unsigned long long)uring.received,
           (unsigned long long)wakeups, (unsigned long long)spared);
}

/* ---- AF_XDP ---- */

enum {
    CHUNK_BYTES = 2048,
    FRAME_BYTES = 64,
    FRAMES = 5000,
    MARK = 2, /* every byte of our frames but the number; the kernel may send its own too */
    NUMBER_OFFSET = 20
};

struct xdp_socket {
    int file;
    unsigned char *frames;
    struct twill_wq_producer fill, tx;
    struct twill_wq_consumer completions, rx;
};

static struct twill_wq_counted_memory map_xdp_ring(int file, struct xdp_ring_offset at, off_t which,
                                                   struct twill_wq_config config, bool produces)
{
    char *ring = map(file, at.desc + twill_wq_blocks_size(config), which);
    return (struct twill_wq_counted_memory){ring + at.desc, twill_wq_blocks_size(config), ring + at.producer,
                                            ring + at.consumer, produces ? ring + at.flags : NULL};
}

static void open_xdp(struct xdp_socket *xdp, const char *interface)
{
    int file = xdp->file = allowed(socket(AF_XDP, SOCK_RAW, 0), "an AF_XDP socket");
    xdp->frames = aligned_alloc(65536, 65536);
    struct xdp_umem_reg area;
    memset(&area, 0, sizeof area); /* its padding too, which later kernels read */
    area.addr = (uintptr_t)xdp->frames;
    area.len = 65536;
    area.chunk_size = CHUNK_BYTES;
    allowed(setsockopt(file, SOL_XDP, XDP_UMEM_REG, &area, sizeof area), "XDP_UMEM_REG");
    const int rings[] = {XDP_UMEM_FILL_RING, XDP_UMEM_COMPLETION_RING, XDP_RX_RING, XDP_TX_RING}, entries = ENTRIES;
    for (int i = 0; i < 4; i++)
        REQUIRE(!setsockopt(file, SOL_XDP, rings[i], &entries, sizeof entries));

    struct xdp_mmap_offsets at;
    REQUIRE(!getsockopt(file, SOL_XDP, XDP_MMAP_OFFSETS, &at, &(socklen_t){sizeof at}));
    struct twill_wq_config config = twill_wq_config_xdp_addresses(ENTRIES);
    REQUIRE(
        !twill_wq_producer_join(&xdp->fill, map_xdp_ring(file, at.fr, XDP_UMEM_PGOFF_FILL_RING, config, true), config));
    REQUIRE(!twill_wq_consumer_join(&xdp->completions,
                                    map_xdp_ring(file, at.cr, XDP_UMEM_PGOFF_COMPLETION_RING, config, false), config));
    config = twill_wq_config_xdp_descriptors(ENTRIES);
    REQUIRE(!twill_wq_producer_join(&xdp->tx, map_xdp_ring(file, at.tx, XDP_PGOFF_TX_RING, config, true), config));
    REQUIRE(!twill_wq_consumer_join(&xdp->rx, map_xdp_ring(file, at.rx, XDP_PGOFF_RX_RING, config, false), config));
    struct sockaddr_xdp address = {AF_XDP, XDP_COPY | XDP_USE_NEED_WAKEUP, if_nametoindex(interface), 0, 0};
    REQUIRE(!bind(file, (struct sockaddr *)&address, sizeof address));
}

static int bpf(int command, union bpf_attr *attributes)
{
    int result = allowed(syscall(SYS_bpf, command, attributes, sizeof *attributes), "bpf");
    memset(attributes, 0, sizeof *attributes);
    return result;
}

/* Loads the program "return bpf_redirect_map(sockets, 0, XDP_DROP)". */
static void redirect_to(int socket_file, const char *interface)
{
    static union bpf_attr call;
    call.map_type = BPF_MAP_TYPE_XSKMAP;
    call.key_size = call.value_size = 4;
    call.max_entries = 1;
    int sockets = bpf(BPF_MAP_CREATE, &call), key = 0;
    call.map_fd = (uint32_t)sockets;
    call.key = (uintptr_t)&key;
    call.value = (uintptr_t)&socket_file;
    bpf(BPF_MAP_UPDATE_ELEM, &call);
    const struct bpf_insn code[] = {{BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, sockets},
                                    {0},
                                    {BPF_ALU64 | BPF_MOV, BPF_REG_2, 0, 0, key},
                                    {BPF_ALU64 | BPF_MOV, BPF_REG_3, 0, 0, XDP_DROP},
                                    {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_redirect_map},
                                    {BPF_JMP | BPF_EXIT, 0, 0, 0, 0}};
    call.prog_type = BPF_PROG_TYPE_XDP;
    call.insns = (uintptr_t)code;
    call.insn_cnt = sizeof code / sizeof *code;
    call.license = (uintptr_t) "MIT";
    int program = bpf(BPF_PROG_LOAD, &call);
    call.link_create.prog_fd = (uint32_t)program;
    call.link_create.target_ifindex = if_nametoindex(interface);
    call.link_create.attach_type = BPF_XDP;
    call.link_create.flags = XDP_FLAGS_SKB_MODE;
    bpf(BPF_LINK_CREATE, &call);
}

static void send_frame(struct xdp_socket *xdp, uint32_t number)
{
    struct xdp_desc descriptor = {number % ENTRIES * CHUNK_BYTES, FRAME_BYTES, 0};
    memset(xdp->frames + descriptor.addr, MARK, FRAME_BYTES);
    memcpy(xdp->frames + descriptor.addr + NUMBER_OFFSET, &number, sizeof number);
    REQUIRE(twill_wq_push(&xdp->tx, &descriptor, sizeof descriptor, 0, TWILL_WQ_SIGNALLED));
}

static void give_chunk(struct xdp_socket *xdp, uint64_t address)
{
    REQUIRE(twill_wq_push(&xdp->fill, &address, sizeof address, 0, TWILL_WQ_SIGNALLED));
    if (twill_wq_publish(&xdp->fill))
        recv(xdp->file, NULL, 0, MSG_DONTWAIT);
}

static uint32_t receive_frames(struct xdp_socket *xdp, uint32_t received)
{
    uint32_t count;
    for (const struct xdp_desc *descriptor; (descriptor = twill_wq_peek(&xdp->rx, 1, &count));) {
        const unsigned char *frame = xdp->frames + descriptor->addr;
        if (frame[0] == MARK) {
            REQUIRE(descriptor->len == FRAME_BYTES && !memcmp(frame + NUMBER_OFFSET, &received, sizeof received));
            received++;
        }
        give_chunk(xdp, descriptor->addr / CHUNK_BYTES * CHUNK_BYTES);
        twill_wq_release(&xdp->rx, count);
    }
    return received;
}

static void run_xdp(void)
{
    static struct xdp_socket sender, receiver;
    open_xdp(&sender, "va");
    open_xdp(&receiver, "vb");
    redirect_to(receiver.file, "vb");
    for (uint64_t chunk = 0; chunk < ENTRIES; chunk++)
        give_chunk(&receiver, chunk * CHUNK_BYTES);
    uint32_t sent = 0, completed = 0, received = 0;
    while (received < FRAMES || completed < FRAMES) {
        while (sent < FRAMES && sent - received < 3 && sent - completed < 3)
            send_frame(&sender, sent++);
        twill_wq_publish(&sender.tx);
        if (twill_wq_pending_blocks(&sender.tx) && twill_wq_needs_wakeup(&sender.tx))
            send(sender.file, NULL, 0, MSG_DONTWAIT);
        for (uint64_t address; twill_wq_pop_burst(&sender.completions, &address, 1); completed++)
            REQUIRE(address == completed % ENTRIES * CHUNK_BYTES);
        received = receive_frames(&receiver, received);
    }
    printf("%u frames completed, and %u received in order\n", completed, received);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    alarm(100);
    if (strcmp(argv[1], "xdp") == 0)
        run_xdp();
    else if (strcmp(argv[1], "sqpoll") == 0)
        run_uring(IORING_SETUP_SQPOLL, 50);
    else
        run_uring(strcmp(argv[1], "big_entries") == 0 ? IORING_SETUP_SQE128 | IORING_SETUP_CQE32 : 0, 4000);
}
