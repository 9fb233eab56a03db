/* The smallest network with a closed loop: senders that always have data, one switch port, and a wire to the receiver
 * and back. The port marks, stamps, trims or drops as the config's fabric says. Every packet is answered.
 *
 *     struct bottleneck *network = bottleneck_new(&config, seed);
 *     bottleneck_add_flow(network);
 *     struct bottleneck_report report = bottleneck_run(network, 1000000);
 *     free(network);
 */
#ifndef EXAMPLES_COMMON_BOTTLENECK_H
#define EXAMPLES_COMMON_BOTTLENECK_H

#include <stdlib.h>
#include <twill/cc/sender.h>

#include "rng.h"

enum {
    BOTTLENECK_MAX_FLOWS = 128,
    BOTTLENECK_MAX_PACKETS = 1 << 15 /* in the whole network; beyond it senders wait, as on a lossless link */
};

struct bottleneck_report {
    double utilization;                 /* of the port, from 0 to 1 */
    double share[BOTTLENECK_MAX_FLOWS]; /* each flow's part of the line rate */
    double mean_queue_ns, max_queue_ns; /* the queue, as the time to send it */
    uint64_t losses;                    /* packets trimmed or dropped */
};

struct bottleneck_packet {
    uint64_t sent_ps, answered_ps;
    struct twill_hpcc_hop hop;
    unsigned flow;
    enum twill_cc_event_kind answer;
    bool marked;
};

struct bottleneck_fifo {
    struct bottleneck_packet packets[BOTTLENECK_MAX_PACKETS];
    size_t head, count;
};

struct bottleneck_flow {
    struct twill_sender sender;
    uint64_t in_flight_bytes, link_free_ps;
    uint64_t send_ps, timer_ps; /* when it next acts */
};

struct bottleneck {
    struct twill_cc_config config;
    struct rng rng;
    uint64_t now_ps, packet_ps, port_free_ps, tx_bytes;
    unsigned flow_count;
    struct bottleneck_flow flows[BOTTLENECK_MAX_FLOWS];
    struct bottleneck_fifo queue, wire;
};

#define BOTTLENECK_NEVER UINT64_MAX

static inline uint64_t bottleneck_later(uint64_t a, uint64_t b) { return a > b ? a : b; }

static inline uint64_t bottleneck_ps(uint64_t ns)
{
    return ns < BOTTLENECK_NEVER / 1000 ? ns * 1000 : BOTTLENECK_NEVER;
}

static inline void bottleneck_push(struct bottleneck_fifo *fifo, struct bottleneck_packet packet)
{
    fifo->packets[(fifo->head + fifo->count++) % BOTTLENECK_MAX_PACKETS] = packet;
}

static inline struct bottleneck_packet bottleneck_pop(struct bottleneck_fifo *fifo)
{
    struct bottleneck_packet packet = fifo->packets[fifo->head];
    fifo->head = (fifo->head + 1) % BOTTLENECK_MAX_PACKETS;
    fifo->count--;
    return packet;
}

/* NULL if the config makes no sense or there is no memory. */
static inline struct bottleneck *bottleneck_new(const struct twill_cc_config *config, uint64_t seed)
{
    struct bottleneck *network = twill_cc_config_check(config) == TWILL_CC_OK ? calloc(1, sizeof *network) : NULL;
    if (network) {
        network->config = *config;
        network->rng.state = seed;
        network->packet_ps = config->path.mtu_bytes * (uint64_t)8000000000000 / config->path.line_bps;
    }
    return network;
}

/* After each event: when the flow next sends, and when its controller's timer runs. */
static inline void bottleneck_plan(const struct bottleneck *network, struct bottleneck_flow *flow)
{
    bool open = twill_sender_window_allows(&flow->sender, flow->in_flight_bytes, network->config.path.mtu_bytes);
    flow->send_ps = open ? bottleneck_later(bottleneck_ps(twill_sender_ready_ns(&flow->sender)), flow->link_free_ps)
                         : BOTTLENECK_NEVER;
    flow->timer_ps = bottleneck_ps(twill_sender_deadline_ns(&flow->sender, false));
}

/* Starts one more sender, now. There is room for BOTTLENECK_MAX_FLOWS. */
static inline void bottleneck_add_flow(struct bottleneck *network)
{
    struct bottleneck_flow *flow = &network->flows[network->flow_count++];
    if (twill_sender_init(&flow->sender, twill_sender_config_smooth(&network->config)))
        abort(); /* bottleneck_new has checked the config */
    flow->link_free_ps = network->now_ps + rng_next(&network->rng) % network->packet_ps;
    bottleneck_plan(network, flow);
}

static inline void bottleneck_answer(struct bottleneck *network, struct bottleneck_packet packet,
                                     enum twill_cc_event_kind answer)
{
    packet.answer = answer;
    packet.answered_ps = network->now_ps + network->config.path.base_rtt_ns * 1000;
    bottleneck_push(&network->wire, packet);
}

static inline void bottleneck_send(struct bottleneck *network, unsigned index, struct bottleneck_report *report)
{
    const struct twill_cc_fabric *fabric = &network->config.fabric;
    const uint32_t bytes = network->config.path.mtu_bytes;
    struct bottleneck_flow *flow = &network->flows[index];
    struct bottleneck_packet packet = {.sent_ps = network->now_ps, .flow = index};
    bool trims = fabric->overload == TWILL_CC_OVERLOAD_TRIM, drops = fabric->overload == TWILL_CC_OVERLOAD_DROP;
    if ((trims || drops) && (network->queue.count + 1) * bytes > fabric->queue_bytes) {
        bottleneck_answer(network, packet, trims ? TWILL_CC_TRIM : TWILL_CC_LOSS);
        report->losses++;
    } else {
        bottleneck_push(&network->queue, packet);
    }
    flow->in_flight_bytes += bytes;
    flow->link_free_ps = network->now_ps + network->packet_ps;
    twill_sender_on_send(&flow->sender, network->now_ps / 1000, bytes, flow->in_flight_bytes);
    bottleneck_plan(network, flow);
}

static inline unsigned bottleneck_forward(struct bottleneck *network)
{
    const struct twill_cc_config *config = &network->config;
    struct bottleneck_packet packet = bottleneck_pop(&network->queue);
    uint64_t queue_bytes = network->queue.count * config->path.mtu_bytes;
    uint32_t random_bits = rng_next32(&network->rng);
    if (config->fabric.marking == TWILL_CC_MARKING_ECN)
        packet.marked = twill_ecn_should_mark(&config->fabric.ecn, queue_bytes, random_bits);
    if (config->fabric.marking == TWILL_CC_MARKING_FECN)
        packet.marked =
            twill_ibcca_should_mark(&config->fabric.fecn, 1, queue_bytes, config->path.mtu_bytes, false, random_bits);
    packet.hop = twill_hpcc_hop_of(network->now_ps / 1000, network->tx_bytes, queue_bytes, config->path.line_bps);
    network->tx_bytes += config->path.mtu_bytes;
    network->port_free_ps = network->now_ps + network->packet_ps;
    bottleneck_answer(network, packet, TWILL_CC_ACK);
    return packet.flow;
}

static inline void bottleneck_deliver_answer(struct bottleneck *network)
{
    struct bottleneck_packet packet = bottleneck_pop(&network->wire);
    struct bottleneck_flow *flow = &network->flows[packet.flow];
    struct twill_hpcc_telemetry telemetry;
    telemetry.hop_count = telemetry.path_id = 0;
    twill_hpcc_stamp(&telemetry, 1, packet.hop);
    flow->in_flight_bytes -= network->config.path.mtu_bytes;
    struct twill_cc_event event = {
        .kind = packet.answer,
        .bytes = network->config.path.mtu_bytes,
        .in_flight_bytes = flow->in_flight_bytes,
        .rtt_ns = network->now_ps / 1000 - packet.sent_ps / 1000,
        .telemetry = network->config.fabric.telemetry ? &telemetry : NULL,
        .hops = 1,
        .marked = packet.marked,
    };
    twill_sender_on_event(&flow->sender, network->now_ps / 1000, &event);
    bottleneck_plan(network, flow);
}

static inline void bottleneck_run_timer(struct bottleneck *network, struct bottleneck_flow *flow)
{
    twill_sender_on_timer(&flow->sender, network->now_ps / 1000, flow->in_flight_bytes);
    bottleneck_plan(network, flow);
}

/* Runs on for a time, and reports on that time alone. */
static inline struct bottleneck_report bottleneck_run(struct bottleneck *network, uint64_t duration_ns)
{
    struct bottleneck_report report = {0};
    const uint64_t end_ps = network->now_ps + duration_ns * 1000;
    const double packet_ns = (double)network->packet_ps / 1000, packet_share = packet_ns / (double)duration_ns;
    while (network->now_ps < end_ps) {
        enum {
            END,
            ANSWER,
            FORWARD,
            TIMER,
            SEND
        } next = END;
        uint64_t next_ps = end_ps;
        unsigned index = 0;
        if (network->wire.count != 0 && network->wire.packets[network->wire.head].answered_ps < next_ps) {
            next = ANSWER;
            next_ps = network->wire.packets[network->wire.head].answered_ps;
        }
        if (network->queue.count != 0 && network->port_free_ps < next_ps) {
            next = FORWARD;
            next_ps = network->port_free_ps;
        }
        bool room = network->queue.count + network->wire.count < BOTTLENECK_MAX_PACKETS;
        for (unsigned i = 0; i < network->flow_count; i++) {
            const struct bottleneck_flow *flow = &network->flows[i];
            bool sends = room && flow->send_ps < flow->timer_ps;
            uint64_t due_ps = sends ? flow->send_ps : flow->timer_ps;
            if (due_ps < next_ps) {
                next = sends ? SEND : TIMER;
                next_ps = due_ps;
                index = i;
            }
        }

        next_ps = bottleneck_later(next_ps, network->now_ps);
        double queue_ns = (double)network->queue.count * packet_ns;
        report.mean_queue_ns += queue_ns * (double)(next_ps - network->now_ps);
        report.max_queue_ns = queue_ns > report.max_queue_ns ? queue_ns : report.max_queue_ns;
        network->now_ps = next_ps;
        switch (next) {
        case ANSWER: bottleneck_deliver_answer(network); break;
        case FORWARD: report.share[bottleneck_forward(network)] += packet_share; break;
        case TIMER: bottleneck_run_timer(network, &network->flows[index]); break;
        case SEND: bottleneck_send(network, index, &report); break;
        case END: break;
        }
    }
    report.mean_queue_ns /= (double)duration_ns * 1000;
    for (unsigned i = 0; i < network->flow_count; i++)
        report.utilization += report.share[i];
    return report;
}

#endif
