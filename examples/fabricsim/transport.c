#include "transport.h"

#include <stdlib.h>
#include <string.h>

#include "flows.h"
#include "memory.h"

enum {
    MAX_BACKOFF = 6,
    MAX_TIMEOUTS = 32,         /* rounds without an answer, after which a flow is abandoned */
    MAX_IDLE_TIMERS = 1 << 24, /* a controller that keeps asking for a timer would keep a stalled run going for ever */
    FIRST_PSN = -100           /* so that every longer flow crosses the wrap */
};

/* What a window counts beside the payload. */
static uint32_t counted_header_bytes(const struct sim *sim)
{
    return sim->model->framing.window_counts_headers ? sim->model->framing.header_bytes : 0;
}

static uint32_t wire_bytes_of(const struct sim *sim, uint32_t counted_bytes)
{
    return counted_bytes - counted_header_bytes(sim) + sim->model->framing.header_bytes;
}

static struct twill_route_packet header_of(const struct sim *sim, const struct connection *connection)
{
    return (struct twill_route_packet){connection->source, connection->destination, connection->entropy, 0,
                                       sim->options->pxn};
}

/* -- The sender -- */

/* The next packet as the window counts it; false if there is none. */
static inline bool next_bytes(const struct sim *sim, const struct connection *connection, uint32_t *bytes)
{
    struct twill_sack_packet lost;
    if (twill_sack_tx_peek_resend(&connection->tx, &lost)) {
        *bytes = lost.bytes;
        return true;
    }
    *bytes = counted_header_bytes(sim) +
             (connection->unsent_packets > 1 ? sim->model->framing.payload_bytes : connection->last_payload_bytes);
    return connection->unsent_packets > 0 && twill_sack_tx_room_packets(&connection->tx) > 0;
}

static inline bool window_allows(const struct connection *connection, uint32_t bytes)
{
    return twill_sender_window_allows(&connection->sender, twill_sack_tx_in_flight_bytes(&connection->tx), bytes);
}

/* A window that has just shrunk can leave too little in flight to draw an ACK. One more packet then asks for it. */
static inline bool must_ask_for_ack(const struct connection *connection)
{
    return !connection->asked_for_ack && twill_sack_tx_in_flight_bytes(&connection->tx) < connection->ack_bytes;
}

/* Among many flows of one host the turns are so rare that a packet would time out before enough follow to draw an ACK.
 */
static inline bool turns_are_rare(const struct sim *sim, const struct connection *connection)
{
    const double waited_ns = (double)(sim_now_ns(sim) - connection->queued_ns);
    return sim->model->timeout_ns &&
           2 * waited_ns * connection->ack_bytes > (double)sim->model->timeout_ns * sim->packet_bytes;
}

static inline void arm(struct sim *sim, const struct connection *connection, uint64_t *armed_ps, uint64_t due_ns,
                       enum event_kind kind)
{
    uint64_t due_ps = ns_to_ps(due_ns);
    if (due_ps < *armed_ps) {
        *armed_ps = due_ps > sim_now_ps(sim) ? due_ps : sim_now_ps(sim);
        events_at(&sim->events, due_ps, (struct event){.kind = (uint8_t)kind, .number = connection->flow});
    }
}

/* The wire size of a packet that may go now, or 0. If only the pacer is in the way, it sets the timer. */
static inline uint32_t ready_bytes(struct sim *sim, struct connection *connection)
{
    uint32_t bytes;
    if (!next_bytes(sim, connection, &bytes) || (!window_allows(connection, bytes) && !must_ask_for_ack(connection)))
        return 0;
    if (!twill_sender_ready(&connection->sender, sim_now_ns(sim))) {
        arm(sim, connection, &connection->pace_ps, twill_sender_ready_ns(&connection->sender), EVENT_FLOW_PACE);
        return 0;
    }
    return wire_bytes_of(sim, bytes);
}

static void join_turns(struct sim *sim, struct connection *connection)
{
    if (!connection->port)
        return;
    if (!connection->next_ready) {
        if (!ready_bytes(sim, connection))
            return;
        struct lane *lane = &connection->port->lanes[connection->lane];
        connection->next_ready = lane->ready ? lane->ready->next_ready : connection;
        if (lane->ready)
            lane->ready->next_ready = connection;
        lane->ready = connection;
        connection->queued_ns = sim_now_ns(sim);
    }
    port_kick(sim, connection->port);
}

static void leave_turns_after(struct lane *lane, struct connection *before)
{
    struct connection *leaving = before->next_ready;
    before->next_ready = leaving->next_ready;
    if (lane->ready == leaving)
        lane->ready = leaving == before ? NULL : before;
    leaving->next_ready = NULL;
}

static void leave_turns(struct connection *connection)
{
    if (!connection->next_ready)
        return;
    struct connection *before = connection;
    while (before->next_ready != connection)
        before = before->next_ready;
    leave_turns_after(&connection->port->lanes[connection->lane], before);
}

static inline void arm_timer(struct sim *sim, struct connection *connection)
{
    uint64_t loss_ns = twill_sack_tx_deadline_ns(&connection->tx);
    uint64_t cc_ns = twill_sender_deadline_ns(&connection->sender, false);
    /* A controller's deadline that does not move on must not stop the clock. */
    cc_ns = cc_ns > sim_now_ns(sim) ? cc_ns : sim_now_ns(sim) + 1;
    arm(sim, connection, &connection->timer_ps, loss_ns < cc_ns ? loss_ns : cc_ns, EVENT_FLOW_TIMER);
}

static void tell_controller(struct sim *sim, struct connection *connection, struct twill_cc_event *event)
{
    event->in_flight_bytes = twill_sack_tx_in_flight_bytes(&connection->tx);
    twill_sender_on_event(&connection->sender, sim_now_ns(sim), event);
}

static uint32_t event_bytes(struct twill_sack_outcome outcome)
{
    return outcome.bytes < UINT32_MAX ? (uint32_t)outcome.bytes : UINT32_MAX;
}

uint32_t transport_offer(struct sim *sim, struct lane *lane)
{
    while (lane->ready) {
        uint32_t bytes = ready_bytes(sim, lane->ready->next_ready);
        if (bytes)
            return bytes;
        leave_turns_after(lane, lane->ready);
    }
    return 0;
}

struct packet *transport_take(struct sim *sim, struct lane *lane)
{
    struct connection *before = lane->ready, *connection = lane->ready = before->next_ready;
    const uint64_t now_ns = sim_now_ns(sim);
    struct twill_sack_packet sent = {0};
    uint32_t bytes;
    const bool is_resend = twill_sack_tx_resend(&connection->tx, now_ns, &sent);
    if (!is_resend) {
        next_bytes(sim, connection, &bytes);
        twill_sack_tx_send(&connection->tx, now_ns, bytes, &sent);
        connection->unsent_packets--;
    }
    sim->results->totals.data_packets += !is_resend;
    sim->results->totals.resends += is_resend;
    sim->idle_timers = 0;

    struct packet *packet = packet_new(&sim->pool);
    *packet = (struct packet){.flow = connection->flow,
                              .source = connection->source,
                              .destination = connection->destination,
                              .entropy = connection->entropy,
                              .psn = sent.psn,
                              .bytes = wire_bytes_of(sim, sent.bytes),
                              .ingress = NO_LINK,
                              .kind = PACKET_DATA,
                              .attempt = sent.attempt,
                              .lane = connection->lane,
                              .base_lane = connection->lane,
                              .pxn = sim->options->pxn};
    if (sim->model->telemetry)
        packet->telemetry->hop_count = packet->telemetry->path_id = 0;

    twill_sender_on_send(&connection->sender, now_ns, sent.bytes, twill_sack_tx_in_flight_bytes(&connection->tx));
    packet->wants_ack = is_resend || !next_bytes(sim, connection, &bytes) || !window_allows(connection, bytes) ||
                        turns_are_rare(sim, connection);
    connection->asked_for_ack = packet->wants_ack;
    connection->queued_ns = now_ns;
    arm_timer(sim, connection);
    /* Leaving now saves a walk round the ring when the flow ends. */
    if (!next_bytes(sim, connection, &bytes))
        leave_turns_after(lane, before);
    if (!is_resend && connection->unsent_packets == 0)
        flow_on_sent(sim, connection->flow);
    return packet;
}

static void end_flow(struct sim *sim, struct connection *connection, enum flow_state state)
{
    uint32_t flow = connection->flow;
    transport_close(sim, connection);
    flow_on_end(sim, flow, state);
}

static void on_ack(struct sim *sim, struct connection *connection, const struct packet *packet)
{
    const struct twill_sack_ack ack = {packet->ack.bitmap, packet->ack.bitmap_psn, packet->ack.next_psn, packet->psn,
                                       packet->attempt};
    const struct twill_sack_outcome acked = twill_sack_tx_on_ack(&connection->tx, sim_now_ns(sim), &ack);
    if (acked.rtt_ns) {
        connection->last_rtt_ns = acked.rtt_ns;
        sim->results->totals.rtt_sum_ns += acked.rtt_ns;
        sim->results->totals.rtt_samples++;
    }
    struct twill_cc_event event = {.kind = TWILL_CC_ACK,
                                   .bytes = event_bytes(acked),
                                   .rtt_ns = acked.rtt_ns,
                                   .telemetry = sim->model->telemetry ? packet->telemetry : NULL,
                                   .hops = packet->switches,
                                   .marked = packet->marked};
    tell_controller(sim, connection, &event);
    connection->unacked_packets -= acked.packets;
    connection->timeouts = acked.packets ? 0 : connection->timeouts;
}

static void on_nack(struct sim *sim, struct connection *connection, const struct packet *packet)
{
    const struct twill_sack_outcome lost =
        twill_sack_tx_on_nack(&connection->tx, sim_now_ns(sim), packet->psn, packet->attempt);
    struct twill_cc_event event = {.kind = TWILL_CC_TRIM, .bytes = event_bytes(lost), .rtt_ns = lost.rtt_ns};
    if (lost.packets) {
        connection->timeouts = 0;
        tell_controller(sim, connection, &event);
    }
}

/* An event is stale if its flow has ended, or has since asked for an earlier one. */
void transport_on_pace(struct sim *sim, uint32_t flow)
{
    struct connection *connection = sim->results->flows[flow].connection;
    if (connection && connection->pace_ps == sim_now_ps(sim)) {
        connection->pace_ps = NEVER_PS;
        join_turns(sim, connection);
    }
}

void transport_on_timer(struct sim *sim, uint32_t flow)
{
    struct connection *connection = sim->results->flows[flow].connection;
    if (!connection || connection->timer_ps != sim_now_ps(sim))
        return;
    connection->timer_ps = NEVER_PS;
    if (!connection->port || ++sim->idle_timers > MAX_IDLE_TIMERS) {
        end_flow(sim, connection, FLOW_ABANDONED);
        return;
    }
    const struct twill_sack_outcome lost = twill_sack_tx_on_timer(&connection->tx, sim_now_ns(sim));
    if (lost.timeouts > MAX_TIMEOUTS) {
        end_flow(sim, connection, FLOW_ABANDONED);
        return;
    }
    /* The packets of one window time out one by one. To a controller that is one timeout, and then losses. */
    const bool is_new_round = lost.timeouts > connection->timeouts;
    connection->timeouts = is_new_round ? lost.timeouts : connection->timeouts;
    struct twill_cc_event loss = {.kind = is_new_round ? TWILL_CC_TIMEOUT : TWILL_CC_LOSS, .bytes = event_bytes(lost)};
    sim->results->totals.timeouts += lost.timeouts ? lost.packets : 0;
    if (lost.packets)
        tell_controller(sim, connection, &loss);
    twill_sender_on_timer(&connection->sender, sim_now_ns(sim), twill_sack_tx_in_flight_bytes(&connection->tx));
    arm_timer(sim, connection);
    join_turns(sim, connection);
}

/* -- The receiver -- */

/* Turns a packet round, so that its mark, its count of switches and its telemetry go back as they came. */
static void answer(struct sim *sim, struct packet *packet, enum packet_kind kind)
{
    const uint32_t sender = packet->source;
    packet->kind = (uint8_t)kind;
    packet->source = packet->destination;
    packet->destination = sender;
    packet->bytes = sim->model->framing.ack_bytes;
    packet->lane = packet->base_lane;
    port_forward(sim, packet->source, packet);
}

static void send_ack(struct sim *sim, struct packet *packet, const struct twill_sack_ack *ack)
{
    packet->ack.bitmap = ack->bitmap;
    packet->ack.bitmap_psn = ack->bitmap_psn;
    packet->ack.next_psn = ack->next_psn;
    sim->results->totals.acks++;
    answer(sim, packet, PACKET_ACK);
}

/* Now and then it takes several ACKs. The mark goes with the first. */
static void acknowledge(struct sim *sim, struct connection *connection, struct packet *packet)
{
    struct twill_sack_ack acks[2];
    connection->unreported_bytes = 0;
    if (!twill_sack_rx_next_ack(&connection->rx, &acks[0])) {
        packet_free(&sim->pool, packet);
        return;
    }
    while (twill_sack_rx_next_ack(&connection->rx, &acks[1])) {
        send_ack(sim, memcpy(packet_new(&sim->pool), packet, sim->pool.packet_bytes), &acks[0]);
        packet->marked = false;
        acks[0] = acks[1];
    }
    send_ack(sim, packet, &acks[0]);
}

static void on_data(struct sim *sim, struct connection *connection, struct packet *packet)
{
    const bool is_first = connection->delivered_bytes == 0;
    const bool is_new = twill_sack_rx_on_packet(&connection->rx, packet->psn, packet->attempt) < TWILL_SACK_DUPLICATE;
    if (is_new) {
        uint32_t payload_bytes = packet->bytes - sim->model->framing.header_bytes;
        connection->delivered_bytes += payload_bytes;
        sim->results->totals.delivered_bytes += payload_bytes;
        if (--connection->missing_packets == 0)
            flow_on_received(sim, connection->flow);
    }
    const bool has_gap = twill_sack_rx_has_gap(&connection->rx);
    const bool is_asked = packet->wants_ack || (connection->owes_ack && !has_gap);
    connection->owes_ack = (connection->owes_ack || packet->wants_ack) && has_gap;
    connection->unreported_bytes += packet->bytes;
    if (is_first || !is_new || is_asked || packet->marked || connection->unreported_bytes >= connection->rx_ack_bytes)
        acknowledge(sim, connection, packet);
    else
        packet_free(&sim->pool, packet);
}

void transport_on_packet(struct sim *sim, struct packet *packet)
{
    struct connection *connection = sim->results->flows[packet->flow].connection;
    sim->idle_timers = 0;
    if (!connection) {
        packet_free(&sim->pool, packet);
    } else if (packet->kind == PACKET_DATA) {
        on_data(sim, connection, packet);
    } else if (packet->kind == PACKET_TRIMMED) {
        answer(sim, packet, PACKET_NACK);
    } else {
        if (packet->kind == PACKET_ACK)
            on_ack(sim, connection, packet);
        else
            on_nack(sim, connection, packet);
        packet_free(&sim->pool, packet);
        if (connection->unacked_packets == 0) {
            end_flow(sim, connection, FLOW_DONE);
        } else {
            arm_timer(sim, connection);
            join_turns(sim, connection);
        }
    }
}

/* -- Opening and closing -- */

/* A flow without a path is abandoned, by its timer. */
static void choose_port(struct sim *sim, struct connection *connection, bool has_path)
{
    const struct twill_route_packet header = header_of(sim, connection);
    connection->port = NULL;
    if (has_path) {
        struct twill_topo_end end = {connection->source, routing_next(&sim->routing, connection->source, &header).port};
        connection->port = port_of(sim, end);
    } else {
        arm(sim, connection, &connection->timer_ps, 0, EVENT_FLOW_TIMER);
    }
}

void transport_on_reroute(struct sim *sim)
{
    for (uint32_t i = 0; i < sim->open_count; i++) {
        struct connection *connection = sim->open[i];
        leave_turns(connection);
        choose_port(sim, connection, routing_path(&sim->routing, header_of(sim, connection), 1, 1).exists);
    }
    for (uint32_t i = 0; i < sim->open_count; i++)
        join_turns(sim, sim->open[i]);
}

static struct connection *new_connection(const struct model *model, uint64_t packets)
{
    struct twill_sack_config config = {.window_packets = 64,
                                       .first_psn = (uint32_t)FIRST_PSN,
                                       .max_backoff = MAX_BACKOFF,
                                       .timeout_ns = model->timeout_ns,
                                       .reorder_ns = model->reorder_ns};
    while (config.window_packets < packets && config.window_packets < model->window_packets)
        config.window_packets *= 2;
    const size_t rx_bytes = twill_sack_rx_size(config), tx_bytes = twill_sack_tx_size(config);
    struct connection *connection = memory_alloc_dirty(sizeof *connection + rx_bytes + tx_bytes, "its open flows");
    *connection = (struct connection){.unsent_packets = packets,
                                      .unacked_packets = packets,
                                      .missing_packets = packets,
                                      .pace_ps = NEVER_PS,
                                      .timer_ps = NEVER_PS};
    twill_sack_rx_init(&connection->rx, connection + 1, rx_bytes, config);
    twill_sack_tx_init(&connection->tx, (char *)(connection + 1) + rx_bytes, tx_bytes, config);
    return connection;
}

static void start_sender(const struct sim *sim, struct connection *connection, const struct twill_cc_config *cc)
{
    /* With PXN the first port is a faster one, inside the server. */
    const bool is_own_rate = connection->port && connection->port->type->model->cc.path.line_bps <= cc->path.line_bps;
    struct twill_sender_config config = {
        .cc = cc, .header_bytes = wire_bytes_of(sim, 0), .port_keeps_pace = is_own_rate};
    if (twill_sender_init(&connection->sender, config))
        abort(); /* the model has checked all of it */
    connection->ack_bytes = connection->rx_ack_bytes = cc->fabric.ack_bytes;
}

void transport_open(struct sim *sim, uint32_t index)
{
    struct flow *flow = &sim->results->flows[index];
    const struct framing *framing = &sim->model->framing;
    const uint64_t packets = flow->bytes ? (flow->bytes - 1) / framing->payload_bytes + 1 : 1;
    struct connection *connection = flow->connection = new_connection(sim->model, packets);
    connection->flow = index;
    connection->source = flow->source;
    connection->destination = flow->destination;
    /* The messages between two ranks keep to one path, as on one queue pair. */
    connection->entropy = flow->job ? flow->job + (uint32_t)sim->options->seed * 0x10000 : rng_next32(&sim->rng);
    connection->last_payload_bytes = (uint32_t)(flow->bytes - (packets - 1) * framing->payload_bytes);
    connection->lane = sim->model->lane_of_level[flow->service_level];
    connection->open_index = sim->open_count++;
    sim->open = memory_reserve((void *)sim->open, sim->open_count, sizeof(void *), "its open flows");
    sim->open[connection->open_index] = connection;

    const uint64_t wire_bytes = flow->bytes + packets * framing->header_bytes;
    const uint32_t first_bytes = packets > 1 ? sim->packet_bytes : (uint32_t)wire_bytes;
    const struct path path = routing_path(&sim->routing, header_of(sim, connection), first_bytes, framing->ack_bytes);
    flow->ideal_ps =
        path.packet_ps + path.ack_ps + (uint64_t)(8e12 * (double)(wire_bytes - first_bytes) / (double)path.slowest_bps);
    flow->ideal_ps += network_message_ps(sim->network, flow->source, flow->destination);
    choose_port(sim, connection, path.exists);
    start_sender(sim, connection, &sim->model->wires[path.exists ? path.nic - sim->network->wires : 0].cc);
    arm_timer(sim, connection);
    join_turns(sim, connection);
}

void transport_close(struct sim *sim, struct connection *connection)
{
    struct twill_cc_counters *total = &sim->results->totals.cc;
    total->events += connection->sender.cc.counters.events;
    total->congested += connection->sender.cc.counters.congested;
    total->cuts += connection->sender.cc.counters.cuts;
    total->increases += connection->sender.cc.counters.increases;
    leave_turns(connection);
    struct connection *last = sim->open[--sim->open_count];
    last->open_index = connection->open_index;
    sim->open[last->open_index] = last;
    sim->results->flows[connection->flow].connection = NULL;
    memory_free(connection);
}
