/* Every controller through real queue pairs, joined by the lines that the manual gives. Senders write without end
 * through one port of their own rate, which marks and drops as the preset's fabric says. */
#include "../../examples/common/controlled_qp.h"
#include "support.h"

enum {
    MAX_FLOWS = 8,
    DEPTH = 16,
    MTU_BYTES = 1024,
    MESSAGE_BYTES = 1 << 20,
    RTT_NS = 8000,
    MS = 1000000,
    FRAME_BYTES = MTU_BYTES + TWILL_PACKET_MAX_HEADER_BYTES + 8,
    MAX_FRAMES = 1 << 14,
    XOFF_BYTES = 8 << 20, /* above it all senders are paused, as by PFC */
    PAUSE_NS = 10000
};
#define LINE_BPS (25 * GBPS)

struct end {
    struct twill_qp qp;
    struct twill_qp_cq cq;
    struct twill_sender sender;
    uint64_t wake_ns;
    uint64_t qp_memory[TWILL_QP_BYTES(DEPTH, DEPTH, 1, 1) / 8], cq_memory[TWILL_QP_CQ_BYTES(2 * DEPTH) / 8];
};

struct fifo {
    struct frame {
        uint64_t due_ns;
        unsigned to, bytes;
        uint8_t data[FRAME_BYTES];
    } frames[MAX_FRAMES];
    unsigned head, tail;
};

static struct network {
    struct twill_cc_config cc;
    struct twill_mr_table regions;
    struct twill_mr_keys keys;
    uint64_t region_memory[TWILL_MR_BYTES(2) / 8];
    struct end ends[2 * MAX_FLOWS]; /* each sender, and then its receiver */
    unsigned end_count;
    struct fifo port, back;
    uint64_t now_ns, queue_bytes, port_free_ns;
    enum twill_packet_link link;
    double loss;
    struct rng rng;
} net;
static uint8_t memory[2][MESSAGE_BYTES];

struct outcome {
    double busy, last_share; /* of the port, by packets that were accepted; and of an equal share */
    double max_queue_us;
};

static struct frame *oldest(struct fifo *fifo) { return &fifo->frames[fifo->head % MAX_FRAMES]; }
static uint64_t due_ns(struct fifo *fifo) { return fifo->head == fifo->tail ? TWILL_NEVER_NS : oldest(fifo)->due_ns; }
static uint64_t earlier(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* A trimmed packet is no use to a queue pair, so those are dropped too. */
static bool is_lossy(void) { return net.cc.fabric.overload >= TWILL_CC_OVERLOAD_TRIM; }

static void start(const char *name)
{
    memset(&net, 0, offsetof(struct network, port));
    net.port.head = net.port.tail = net.back.head = net.back.tail = 0;
    net.now_ns = net.queue_bytes = net.port_free_ns = 0;
    net.loss = 0;
    net.rng = (struct rng){1};
    const struct twill_cc_path path = {LINE_BPS, RTT_NS + 400, MTU_BYTES}; /* with one packet's time */
    CHECK(!twill_cc_config_init(&net.cc, name, path));
    net.link =
        net.cc.fabric.marking == TWILL_CC_MARKING_FECN ? TWILL_PACKET_LINK_INFINIBAND : TWILL_PACKET_LINK_ETHERNET;
    CHECK(!twill_mr_init(&net.regions, net.region_memory, sizeof net.region_memory, (struct twill_mr_config){2}));
    CHECK(
        !twill_mr_register(&net.regions, &net.keys,
                           twill_mr_region_of(memory, sizeof memory, 0, TWILL_MR_LOCAL_WRITE | TWILL_MR_REMOTE_WRITE)));
}

static void post_write(struct end *end)
{
    struct twill_qp_sge from = {(uintptr_t)memory[0], MESSAGE_BYTES, net.keys.lkey};
    struct twill_qp_send_request write = {.opcode = TWILL_QP_WRITE,
                                          .flags = TWILL_QP_SIGNALLED,
                                          .sges = &from,
                                          .sge_count = 1,
                                          .remote_address = (uintptr_t)memory[1],
                                          .rkey = net.keys.rkey};
    CHECK(!twill_qp_post_send(&end->qp, &write));
}

static void add_flow(void)
{
    for (int i = 0; i < 2; i++) {
        const uint16_t number = (uint16_t)(2 + net.end_count), peer = number ^ 1;
        struct end *end = &net.ends[net.end_count++];
        struct twill_packet_route route = net.link == TWILL_PACKET_LINK_INFINIBAND
                                              ? twill_packet_route_infiniband(number, peer)
                                              : twill_packet_route_ipv4(0xc0000200 + number, 0xc0000200 + peer);
        route.traffic_class = TWILL_PACKET_ECN_ECT0;
        struct twill_qp_attributes attributes = twill_qp_attributes_default(&route, peer);
        attributes.mtu_bytes = MTU_BYTES;
        attributes.timeout = is_lossy() ? 8 : 14; /* 1 ms, or longer than any queue */
        attributes.ack_interval_packets = 1;
        CHECK(
            !twill_qp_cq_init(&end->cq, end->cq_memory, sizeof end->cq_memory, (struct twill_qp_cq_config){2 * DEPTH}));
        CHECK(!twill_qp_init(&end->qp, end->qp_memory, sizeof end->qp_memory,
                             twill_qp_config_default(TWILL_QP_RC, number, &net.regions, &end->cq, DEPTH)));
        CHECK(!twill_qp_set_options(&end->qp, (struct twill_qp_options){.notify_marks = true}));
        CHECK(!twill_qp_connect(&end->qp, &attributes));
        CHECK(!twill_sender_init(&end->sender, twill_sender_config_smooth(&net.cc)));
        end->wake_ns = net.now_ns + rng_below(&net.rng, 300);
        for (int message = 0; i == 0 && message < DEPTH; message++)
            post_write(end);
    }
}

static void enter_port(struct frame *frame)
{
    if ((is_lossy() && net.queue_bytes > net.cc.fabric.queue_bytes) || rng_real(&net.rng) < net.loss)
        return;
    net.port_free_ns =
        (net.port_free_ns > net.now_ns ? net.port_free_ns : net.now_ns) + frame->bytes * 8 * GBPS / LINE_BPS;
    frame->due_ns = net.port_free_ns;
    net.queue_bytes += frame->bytes;
    net.port.tail++;
}

static void run_end(unsigned index)
{
    struct end *end = &net.ends[index];
    if (index % 2 == 0 && net.queue_bytes > XOFF_BYTES) {
        end->wake_ns = net.now_ns + PAUSE_NS;
        return;
    }
    for (struct twill_qp_completion done; twill_qp_cq_poll(&end->cq, &done, 1); post_write(end))
        CHECK_EQ(done.status, TWILL_QP_SUCCESS);
    for (struct fifo *fifo = index % 2 ? &net.back : &net.port;;) {
        struct frame *frame = &fifo->frames[fifo->tail % MAX_FRAMES];
        frame->to = index ^ 1;
        frame->due_ns = net.now_ns + RTT_NS;
        frame->bytes = (unsigned)controlled_next_packet(&end->qp, &end->sender, net.now_ns, frame->data, FRAME_BYTES);
        if (frame->bytes == 0)
            break;
        if (index % 2)
            fifo->tail++;
        else
            enter_port(frame);
    }
    end->wake_ns = controlled_deadline_ns(&end->qp, &end->sender);
    CHECK(end->wake_ns > net.now_ns); /* or a user's loop would spin */
}

/* Returns the frame's bytes if the queue pair accepts it. */
static unsigned deliver(struct fifo *fifo)
{
    const struct frame *frame = oldest(fifo);
    enum twill_qp_verdict verdict = twill_qp_on_frame(&net.ends[frame->to].qp, net.now_ns, frame->data, frame->bytes);
    net.ends[frame->to].wake_ns = net.now_ns;
    fifo->head++;
    return verdict == TWILL_QP_PACKET_ACCEPTED ? frame->bytes : 0;
}

static unsigned leave_port(void)
{
    const struct twill_cc_fabric *fabric = &net.cc.fabric;
    struct frame *frame = oldest(&net.port);
    const uint32_t bits = rng_next32(&net.rng);
    net.queue_bytes -= frame->bytes;
    if (fabric->marking == TWILL_CC_MARKING_ECN
            ? twill_ecn_should_mark(&fabric->ecn, net.queue_bytes, bits)
            : fabric->marking == TWILL_CC_MARKING_FECN &&
                  twill_ibcca_should_mark(&fabric->fecn, 1, net.queue_bytes, frame->bytes, false, bits))
        CHECK(twill_packet_mark_congestion(frame->data, frame->bytes, net.link));
    return deliver(&net.port);
}

static struct outcome run(uint64_t duration_ns)
{
    const uint64_t end_ns = net.now_ns + duration_ns;
    double bytes = 0, last_bytes = 0, max_queue_bytes = 0;
    while (net.now_ns < end_ns) {
        while (due_ns(&net.port) <= net.now_ns) {
            const bool is_last = oldest(&net.port)->to == net.end_count - 1;
            const unsigned accepted_bytes = leave_port();
            bytes += accepted_bytes;
            last_bytes += is_last * accepted_bytes;
        }
        while (due_ns(&net.back) <= net.now_ns)
            deliver(&net.back);
        uint64_t next_ns = end_ns;
        for (unsigned i = 0; i < net.end_count; i++) {
            if (net.ends[i].wake_ns <= net.now_ns)
                run_end(i);
            next_ns = earlier(next_ns, net.ends[i].wake_ns);
        }
        max_queue_bytes = fmax(max_queue_bytes, (double)net.queue_bytes);
        net.now_ns = earlier(next_ns, earlier(due_ns(&net.port), due_ns(&net.back)));
    }
    return (struct outcome){bytes * 8e9 / LINE_BPS / (double)duration_ns, last_bytes / bytes * net.end_count / 2,
                            max_queue_bytes * 8e6 / LINE_BPS};
}

/* The last flow starts 2 ms late. */
static struct outcome settle(unsigned flows, uint64_t settling_ns)
{
    while (net.end_count < 2 * (flows - 1))
        add_flow();
    run(2 * MS);
    add_flow();
    run(settling_ns);
    return run(30 * MS);
}

/* The limits are those of closed_loop_test.c. */
static void check_controller(const char *name, double least_busy, double queue_limit_us, uint64_t settling_ns)
{
    for (unsigned flows = 2; flows <= MAX_FLOWS; flows *= 4) {
        start(name);
        struct outcome got = settle(flows, settling_ns);
        CHECKF(got.busy > least_busy && got.max_queue_us < queue_limit_us && got.last_share > 3.0 / 4 &&
                   got.last_share < 4.0 / 3,
               "%s, %u flows: %.3f busy, a queue of %.1f us, a share of %.2f", name, flows, got.busy, got.max_queue_us,
               got.last_share);
    }
}

Test(queue_pair, dcqcn_nic) { check_controller("dcqcn:nic", 0.9, 128 + 16, 100 * MS); }
Test(queue_pair, dcqcn_paper) { check_controller("dcqcn:paper", 0.9, 40 + 16, 20 * MS); }
Test(queue_pair, timely_ns3) { check_controller("timely:ns3", 0.75, 500 + 16, 20 * MS); }
Test(queue_pair, timely_paper) { check_controller("timely:paper", 0.85, 500 + 16, 20 * MS); }
Test(queue_pair, swift_paper) { check_controller("swift:paper", 0.9, 24 + 16, 20 * MS); }
Test(queue_pair, swift_falcon) { check_controller("swift:falcon", 0.9, 24 + 16, 20 * MS); }
Test(queue_pair, dctcp_ns3) { check_controller("dctcp:ns3", 0.9, 24 + 16, 20 * MS); }
Test(queue_pair, dctcp_linux) { check_controller("dctcp:linux", 0.9, 24 + 16, 20 * MS); }
Test(queue_pair, nscc_trimming) { check_controller("nscc:trimming", 0.9, 6 + 16, 20 * MS); }
Test(queue_pair, nscc_dropping) { check_controller("nscc:dropping", 0.9, 8 + 16, 20 * MS); }
Test(queue_pair, ibcca) { check_controller("ibcca", 0.9, 21 + 16, 20 * MS); }

/* It wants a sample each 2 us. With one in a round trip it holds two flows, but eight only with the help of PFC. */
Test(queue_pair, timely_erpc_falls_short)
{
    start("timely:erpc");
    struct outcome two = settle(2, 20 * MS);
    CHECK(two.busy > 0.75 && two.max_queue_us < 1000 && fabs(two.last_share - 1) < 0.25);
    start("timely:erpc");
    CHECK(settle(MAX_FLOWS, 20 * MS).max_queue_us > 1000);
}

/* No packet carries telemetry, so HPCC is left with its first window for each flow. */
Test(queue_pair, hpcc_never_slows_down)
{
    start("hpcc");
    CHECK(settle(MAX_FLOWS, 0).max_queue_us > (MAX_FLOWS - 1) * RTT_NS / 1000.0);
    CHECK_EQ(net.ends[0].sender.cc.counters.cuts, 0);
}

/* A lone flow meets no queue, so only its losses can make it cut. */
Test(queue_pair, losses_and_timeouts_reach_the_window_controllers)
{
    static const char *const names[] = {"swift", "dctcp:linux", "dctcp:ns3", "nscc:dropping"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        start(names[i]);
        net.cc.fabric.overload = TWILL_CC_OVERLOAD_DROP;
        add_flow();
        const struct twill_qp_counters *seen = &net.ends[0].qp.counters;
        const struct twill_cc_counters *told = &net.ends[0].sender.cc.counters;
        CHECK(run(2 * MS).busy > 0.9 && told->congested == 0);
        net.loss = 0.002;
        run(10 * MS);
        CHECK(seen->naks_received > 5 && told->congested == seen->naks_received + seen->timeouts);
        CHECK(told->cuts > seen->naks_received / 2);

        net.loss = 1;
        run(5 * MS);
        CHECK(seen->timeouts >= 3 && twill_sender_window_bytes(&net.ends[0].sender) < 3 * MTU_BYTES);
        net.loss = 0;
        run(10 * MS);
        CHECKF(run(2 * MS).busy > 0.9, "%s does not recover", names[i]);
    }
}
