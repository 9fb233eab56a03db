/* cc/sender.h on the queue pairs of a port, joined as docs/nic.md says. A 100 Gb/s port feeds a 25 Gb/s bottleneck. */
#include "../support/check.h"
#include "nic_rig.h"

#include <twill/cc/sender.h>

enum {
    FLOWS = 4,
    STEP_NS = 80, /* about one packet of the port */
    DELAY_NS = 4000,
    WARM_NS = 6000000,
    END_NS = 12000000,
    SLOTS = 8192
};

struct wire {
    struct {
        uint64_t arrives_ns;
        size_t bytes;
        uint8_t data[MTU + 128];
    } slots[SLOTS];
    uint32_t head, tail;
    uint64_t busy_until_ns;
};

static struct twill_cc_config cc;
static struct twill_sender senders[FLOWS];
static struct wire forth, back;

static struct twill_sender *sender_of(const struct twill_nic_qp *pair) { return &senders[number_of(pair) - 2]; }

static void obey(struct twill_nic_qp *pair)
{
    twill_qp_set_window(&pair->qp, twill_sender_window_bytes(sender_of(pair)));
    twill_nic_hold(&a.nic, now_ns, pair, twill_sender_ready_ns(sender_of(pair)));
}

static void take_news(void)
{
    for (struct twill_nic_event event; twill_nic_next_event(&a.nic, &event);) {
        CHECK_EQ(event.kind, TWILL_NIC_EVENT_CONGESTION);
        struct twill_sender_report report = {.acked_bytes = event.congestion.acked_bytes,
                                             .in_flight_bytes = twill_qp_in_flight_bytes(&event.pair->qp),
                                             .rtt_ns = event.congestion.rtt_ns,
                                             .lost_bytes = event.congestion.lost_bytes,
                                             .notifications = event.congestion.cnps,
                                             .timed_out = event.congestion.flags & TWILL_QP_EVENT_TIMEOUT};
        twill_sender_on_report(sender_of(event.pair), now_ns, &report);
        obey(event.pair);
    }
}

static size_t send_paced(uint8_t *out, size_t out_bytes)
{
    struct twill_nic_turn turn;
    if (!twill_nic_next_turn(&a.nic, now_ns, &turn))
        return 0;
    size_t bytes = twill_nic_build(&a.nic, now_ns, &turn, out, out_bytes);
    if (bytes > 0 && !turn.is_control) {
        uint64_t in_flight_bytes = twill_qp_in_flight_bytes(&turn.pair->qp);
        twill_sender_on_timer(sender_of(turn.pair), now_ns, in_flight_bytes);
        twill_sender_on_send(sender_of(turn.pair), now_ns, (uint32_t)bytes, in_flight_bytes);
        obey(turn.pair);
    }
    return bytes;
}

static uint8_t *room(struct wire *wire) { return wire->slots[wire->tail % SLOTS].data; }

static uint64_t queue_bytes(const struct wire *wire)
{
    return wire->busy_until_ns > now_ns ? (wire->busy_until_ns - now_ns) * 25 / 8 : 0;
}

static void enqueue(struct wire *wire, size_t bytes)
{
    if (bytes == 0)
        return;
    wire->busy_until_ns = (wire->busy_until_ns > now_ns ? wire->busy_until_ns : now_ns) + bytes * 8 / 25;
    wire->slots[wire->tail % SLOTS].arrives_ns = wire->busy_until_ns + DELAY_NS;
    wire->slots[wire->tail % SLOTS].bytes = bytes;
    CHECKF(++wire->tail - wire->head < SLOTS, "the queue grows without end");
}

static void deliver(struct wire *wire, struct port *to)
{
    struct twill_packet packet;
    for (; wire->head != wire->tail && wire->slots[wire->head % SLOTS].arrives_ns <= now_ns; wire->head++)
        twill_nic_on_frame(&to->nic, now_ns, &packet, wire->slots[wire->head % SLOTS].data,
                           wire->slots[wire->head % SLOTS].bytes, TWILL_PACKET_LINK_ETHERNET);
}

static void run(const char *controller, uint64_t most_queue_bytes)
{
    struct twill_cc_path path = {.line_bps = 25000000000, .base_rtt_ns = 2 * DELAY_NS + 500, .mtu_bytes = MTU};
    struct connection flows[FLOWS];
    struct rng rng = {5};
    CHECK(!twill_cc_config_init(&cc, controller, path));
    OPEN(.window_bytes = 4 << 20);
    a.config.reports_congestion = b.options.notify_marks = true;
    a.attributes.ack_interval_packets = 1;
    a.attributes.route.framing = b.attributes.route.framing = TWILL_PACKET_ROCE_V2_IPV6; /* no checksum to mend */
    a.attributes.route.traffic_class = TWILL_PACKET_ECN_ECT0;
    for (size_t i = 0; i < FLOWS; i++) {
        flows[i] = join(TWILL_QP_RC);
        CHECK(!twill_sender_init(&senders[i], twill_sender_config_smooth(&cc)));
        obey(flows[i].a);
        for (int k = 0; k < DEPTH; k++)
            POST(flows[i].a, .bytes = BUFFER_BYTES);
    }

    uint64_t sent[FLOWS] = {0}, total = 0, queue_sum = 0;
    for (now_ns = 0; now_ns < END_NS; now_ns += STEP_NS) {
        deliver(&forth, &b);
        deliver(&back, &a);
        take_news();
        enqueue(&back, twill_nic_next_packet(&b.nic, now_ns, room(&back), MTU + 128));
        size_t bytes = send_paced(room(&forth), MTU + 128);
        if (bytes > 0 && twill_ecn_should_mark(&cc.fabric.ecn, queue_bytes(&forth), rng_next32(&rng)))
            room(&forth)[15] |= TWILL_PACKET_ECN_CE << 4;
        if (now_ns >= WARM_NS) {
            queue_sum += queue_bytes(&forth);
            total += bytes;
            if (bytes > 0)
                sent[room(&forth)[14 + 40 + 8 + 7] - 2] += bytes;
        }
        enqueue(&forth, bytes);
    }
    double busy = (double)total * 8 / 25 / (END_NS - WARM_NS);
    uint64_t mean_queue_bytes = queue_sum / ((END_NS - WARM_NS) / STEP_NS);
    CHECKF(busy > 0.85 && mean_queue_bytes < most_queue_bytes, "%s: %.2f busy, with a queue of %llu", controller, busy,
           (unsigned long long)mean_queue_bytes);
    for (size_t i = 0; i < FLOWS; i++)
        CHECKF(sent[i] > total / FLOWS / 2, "%s: flow %zu has %.2f", controller, i, (double)sent[i] / (double)total);
}

/* The port's window alone would leave about 4 MB in the queue. */
Test(nic_congestion, a_rate_keeps_the_link_busy_and_its_queue_short) { run("dcqcn", 200000); }

Test(nic_congestion, a_window_that_follows_marks_does) { run("dctcp", 200000); }

Test(nic_congestion, a_window_that_follows_delay_does) { run("swift", 200000); }
