#include "transport.h"

#include <stdlib.h>

#include "flows.h"
#include "memory.h"
#include "pairs.h"
#include "receiver.h"

enum {
    MAX_BACKOFF = 6,
    PATH_TRIES = 8,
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
    return connection->unsent_packets > 0 && !connection->is_behind && twill_sack_tx_room_packets(&connection->tx) > 0;
}

/* Of all the messages under its controller. Call it after each change, which keeps the pair's sum. */
static inline uint64_t in_flight_bytes(struct connection *connection)
{
    const uint64_t own_bytes = twill_sack_tx_in_flight_bytes(&connection->tx);
    if (!connection->pair)
        return own_bytes;
    connection->pair->in_flight_bytes += own_bytes - connection->pair_bytes;
    connection->pair_bytes = own_bytes;
    return connection->pair->in_flight_bytes;
}

/* A message that has only resends left does not wait for those behind it, whose ACKs would not wake it. */
static inline uint64_t bytes_in_its_way(struct connection *connection)
{
    return connection->unsent_packets ? in_flight_bytes(connection) : twill_sack_tx_in_flight_bytes(&connection->tx);
}

static inline bool window_allows(struct connection *connection, uint32_t bytes)
{
    return twill_sender_window_allows(connection->sender, bytes_in_its_way(connection), bytes);
}

/* A window that has just shrunk can leave too little in flight to draw an ACK. One more packet then asks for it. */
static inline bool must_ask_for_ack(struct connection *connection)
{
    return !connection->asked_for_ack && bytes_in_its_way(connection) < connection->ack_bytes;
}

/* Among many flows of one host the turns are so rare that a packet would time out before enough follow to draw an ACK.
 */
static inline bool turns_are_rare(const struct sim *sim, const struct connection *connection)
{
    const double waited_ns = (double)(sim_now_ns(sim) - connection->queued_ns);
    return connection->timeout_ns &&
           2 * waited_ns * connection->ack_bytes > (double)connection->timeout_ns * sim->packet_bytes;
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

static inline void arm_controller(struct sim *sim, struct connection *connection)
{
    /* A deadline that does not move on must not stop the clock. */
    const uint64_t due_ns = twill_sender_deadline_ns(connection->sender, false);
    arm(sim, connection, &connection->timer_ps, due_ns > sim_now_ns(sim) ? due_ns : sim_now_ns(sim) + 1,
        EVENT_FLOW_TIMER);
}

/* A controller that can catch up gets a timer only while it holds a packet back. Otherwise n flows that wait behind
 * one port would each tick for a time in proportion to n. */
static inline void arm_timer(struct sim *sim, struct connection *connection)
{
    arm(sim, connection, &connection->timer_ps, twill_sack_tx_deadline_ns(&connection->tx), EVENT_FLOW_TIMER);
    if (!sim->model->timers_catch_up && !connection->is_behind)
        arm_controller(sim, connection);
}

static void run_missed_timers(const struct sim *sim, struct twill_sender *sender, uint64_t flying_bytes)
{
    const uint64_t now_ns = sim_now_ns(sim), first_ns = twill_sender_deadline_ns(sender, false);
    for (uint64_t due_ns = first_ns; due_ns < now_ns && due_ns - first_ns < sim->model->punctual_ns;
         due_ns = twill_sender_deadline_ns(sender, false))
        twill_sender_on_timer(sender, due_ns, flying_bytes);
    twill_sender_on_timer(sender, now_ns, flying_bytes);
}

static inline void catch_up(const struct sim *sim, struct connection *connection)
{
    if (sim->model->timers_catch_up && twill_sender_deadline_ns(connection->sender, false) <= sim_now_ns(sim))
        run_missed_timers(sim, connection->sender, in_flight_bytes(connection));
}

struct twill_cc_decision transport_decision(const struct sim *sim, const struct connection *connection)
{
    struct twill_sender copy = *connection->sender;
    if (sim->model->timers_catch_up)
        run_missed_timers(sim, &copy, twill_sack_tx_in_flight_bytes(&connection->tx));
    return twill_sender_decision(&copy);
}

/* The wire size of a packet that may go now, or 0. If the controller is in the way, it sets the timers. */
static inline uint32_t ready_bytes(struct sim *sim, struct connection *connection)
{
    uint32_t bytes;
    if (!next_bytes(sim, connection, &bytes))
        return 0;
    catch_up(sim, connection);
    if (window_allows(connection, bytes) || must_ask_for_ack(connection)) {
        if (twill_sender_ready(connection->sender, sim_now_ns(sim)))
            return wire_bytes_of(sim, bytes);
        arm(sim, connection, &connection->pace_ps, twill_sender_ready_ns(connection->sender), EVENT_FLOW_PACE);
    }
    if (sim->model->timers_catch_up)
        arm_controller(sim, connection);
    return 0;
}

static inline void join_ring(struct sim *sim, struct connection *connection, struct turn *turn)
{
    if (!turn->next) {
        if (!ready_bytes(sim, connection))
            return;
        struct lane *lane = &turn->port->lanes[connection->lane];
        turn->previous = lane->ready ? lane->ready : turn;
        turn->next = lane->ready ? lane->ready->next : turn;
        turn->previous->next = turn->next->previous = lane->ready = turn;
        connection->queued_ns = sim_now_ns(sim);
    }
    port_kick(sim, turn->port);
}

/* With several ports, whichever is free takes the next packet. If all are, they go in rotation. */
static void join_turns(struct sim *sim, struct connection *connection)
{
    const uint32_t count = connection->port_count;
    if (count == 1) {
        join_ring(sim, connection, &connection->first_turn);
        return;
    }
    for (uint64_t i = 0, first = connection->flow - connection->unsent_packets; i < count; i++)
        join_ring(sim, connection, connection_turn(connection, (uint32_t)((first % count + i) % count)));
}

static void leave_ring(struct lane *lane, struct turn *turn)
{
    turn->previous->next = turn->next;
    turn->next->previous = turn->previous;
    if (lane->ready == turn)
        lane->ready = turn->previous == turn ? NULL : turn->previous;
    turn->next = turn->previous = NULL;
}

static void leave_ports(struct connection *connection)
{
    for (uint32_t i = 0; i < connection->port_count; i++) {
        struct turn *turn = connection_turn(connection, i);
        if (turn->next)
            leave_ring(&turn->port->lanes[connection->lane], turn);
    }
    if (connection->port_count > 1)
        memory_free(connection->more_turns);
    connection->port_count = 0;
}

/* `connection` may be NULL. */
static inline void wake(struct sim *sim, struct connection *connection)
{
    if (connection) {
        arm_timer(sim, connection);
        join_turns(sim, connection);
    }
}

/* What one message has heard can let the next one of its pair go on. */
static inline void wake_pair(struct sim *sim, const struct pair *pair)
{
    if (pair)
        wake(sim, pair->sending);
}

static void tell_controller(struct sim *sim, struct connection *connection, struct twill_cc_event *event)
{
    catch_up(sim, connection);
    event->in_flight_bytes = in_flight_bytes(connection);
    twill_sender_on_event(connection->sender, sim_now_ns(sim), event);
}

static inline void tell_spray(const struct sim *sim, struct connection *connection, uint32_t entropy,
                              enum twill_spray_feedback feedback)
{
    if (connection->spray)
        twill_spray_on_feedback(connection->spray, sim_now_ns(sim), entropy, feedback);
}

static uint32_t event_bytes(struct twill_sack_outcome outcome)
{
    return outcome.bytes < UINT32_MAX ? (uint32_t)outcome.bytes : UINT32_MAX;
}

uint32_t transport_offer(struct sim *sim, struct lane *lane)
{
    while (lane->ready) {
        uint32_t bytes = ready_bytes(sim, lane->ready->next->connection);
        if (bytes)
            return bytes;
        leave_ring(lane, lane->ready->next);
    }
    return 0;
}

struct packet *transport_take(struct sim *sim, struct lane *lane)
{
    struct turn *turn = lane->ready = lane->ready->next;
    struct connection *connection = turn->connection;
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
    if (connection->spray)
        packet->entropy = connection->entropy << 16 | twill_spray_next(connection->spray, rng_next32(&sim->rng));
    if (sim->model->telemetry)
        packet->telemetry->hop_count = packet->telemetry->path_id = 0;

    twill_sender_on_send(connection->sender, now_ns, sent.bytes, in_flight_bytes(connection));
    packet->wants_ack = is_resend || !next_bytes(sim, connection, &bytes) || !window_allows(connection, bytes) ||
                        turns_are_rare(sim, connection);
    connection->asked_for_ack = packet->wants_ack;
    connection->queued_ns = now_ns;
    arm_timer(sim, connection);
    if (!next_bytes(sim, connection, &bytes))
        leave_ring(lane, turn);
    if (!is_resend && connection->unsent_packets == 0) {
        pair_leave_line(connection);
        wake_pair(sim, connection->pair);
        flow_on_sent(sim, connection->flow);
    }
    return packet;
}

static void end_flow(struct sim *sim, struct connection *connection, enum flow_state state)
{
    const uint32_t flow = connection->flow;
    const struct pair *pair = connection->pair;
    transport_close(sim, connection);
    wake_pair(sim, pair);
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
    tell_spray(sim, connection, packet->entropy, packet->marked ? TWILL_SPRAY_MARKED : TWILL_SPRAY_CLEAR);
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
        tell_spray(sim, connection, packet->entropy,
                   !packet->trimmed_at_last_hop ? TWILL_SPRAY_TRIMMED
                   : packet->marked             ? TWILL_SPRAY_MARKED
                                                : TWILL_SPRAY_CLEAR);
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
    if (!connection->port_count || ++sim->idle_timers > MAX_IDLE_TIMERS) {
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
    if (lost.timeouts)
        tell_spray(sim, connection, TWILL_SPRAY_UNKNOWN, TWILL_SPRAY_LOST);
    catch_up(sim, connection);
    twill_sender_on_timer(connection->sender, sim_now_ns(sim), in_flight_bytes(connection));
    wake(sim, connection);
    wake_pair(sim, connection->pair);
}

void transport_on_packet(struct sim *sim, struct packet *packet)
{
    struct connection *connection = sim->results->flows[packet->flow].connection;
    sim->idle_timers = 0;
    if (!connection) {
        packet_free(&sim->pool, packet);
    } else if (packet->kind == PACKET_DATA) {
        receiver_on_data(sim, connection, packet);
    } else if (packet->kind == PACKET_TRIMMED) {
        receiver_on_trimmed(sim, packet);
    } else {
        if (packet->kind == PACKET_ACK)
            on_ack(sim, connection, packet);
        else
            on_nack(sim, connection, packet);
        packet_free(&sim->pool, packet);
        if (connection->unacked_packets == 0) {
            end_flow(sim, connection, FLOW_DONE);
        } else {
            wake(sim, connection);
            wake_pair(sim, connection->pair);
        }
    }
}

/* -- Opening and closing -- */

/* A flow without a path is abandoned, by its timer. */
static void choose_ports(struct sim *sim, struct connection *connection, bool has_path)
{
    const struct twill_route_packet header = header_of(sim, connection);
    const uint16_t *ports = NULL;
    const uint32_t count = connection->port_count = has_path ? routing_host_ports(&sim->routing, &header, &ports) : 0;
    if (count == 0)
        arm(sim, connection, &connection->timer_ps, 0, EVENT_FLOW_TIMER);
    if (count > 1)
        connection->more_turns = memory_alloc(count - 1, sizeof(struct turn), "its open flows");
    for (uint32_t i = 0; i < count; i++)
        *connection_turn(connection, i) = (struct turn){
            .connection = connection, .port = port_of(sim, (struct twill_topo_end){connection->source, ports[i]})};
}

void transport_on_reroute(struct sim *sim)
{
    for (uint32_t i = 0; i < sim->open_count; i++) {
        struct connection *connection = sim->open[i];
        leave_ports(connection);
        choose_ports(sim, connection, routing_path(&sim->routing, header_of(sim, connection), 1, 1).exists);
    }
    for (uint32_t i = 0; i < sim->open_count; i++)
        join_turns(sim, sim->open[i]);
}

static struct connection *new_connection(const struct flow_model *settings, uint64_t packets)
{
    struct twill_sack_config config = {.window_packets = 64,
                                       .first_psn = (uint32_t)FIRST_PSN,
                                       .max_backoff = MAX_BACKOFF,
                                       .timeout_ns = settings->timeout_ns,
                                       .reorder_ns = settings->reorder_ns};
    while (config.window_packets < packets && config.window_packets < settings->window_packets)
        config.window_packets *= 2;
    const size_t rx_bytes = twill_sack_rx_size(config), tx_bytes = twill_sack_tx_size(config);
    struct connection *connection = memory_alloc_dirty(sizeof *connection + rx_bytes + tx_bytes, "its open flows");
    *connection = (struct connection){.sender = &connection->own_sender,
                                      .unsent_packets = packets,
                                      .unacked_packets = packets,
                                      .missing_packets = packets,
                                      .timeout_ns = settings->timeout_ns,
                                      .pace_ps = NEVER_PS,
                                      .timer_ps = NEVER_PS};
    connection->ack_bytes = connection->rx_ack_bytes = settings->cc->fabric.ack_bytes;
    twill_sack_rx_init(&connection->rx, connection + 1, rx_bytes, config);
    twill_sack_tx_init(&connection->tx, (char *)(connection + 1) + rx_bytes, tx_bytes, config);
    return connection;
}

static struct twill_spray *new_spray(const struct model *model)
{
    if (!routing_is_by_sender(model->routing))
        return NULL;
    const size_t bytes = twill_spray_size(model->spray);
    struct twill_spray *spray = memory_alloc_dirty(sizeof *spray + bytes, "its open flows");
    if (twill_spray_init(spray, spray + 1, bytes, model->spray))
        abort(); /* the model has checked it */
    return spray;
}

static void start_sender(const struct sim *sim, struct connection *connection, const struct twill_cc_config *cc)
{
    /* With PXN the first port is a faster one, inside the server. */
    const uint32_t ports = connection->port_count;
    const bool is_own_rate =
        ports && ports * connection->first_turn.port->type->model->cc.path.line_bps <= cc->path.line_bps;
    struct twill_sender_config config = {
        .cc = cc, .header_bytes = wire_bytes_of(sim, 0), .port_keeps_pace = is_own_rate};
    if (twill_sender_init(connection->sender, config))
        abort(); /* the model has checked all of it */
    connection->spray = new_spray(sim->model);
}

/* The first message of a pair sets up what the others inherit. */
static void start_in_pair(struct sim *sim, struct connection *connection, struct pair *pair,
                          const struct twill_cc_config *cc)
{
    connection->sender = &pair->sender;
    if (!pair->has_started) {
        start_sender(sim, connection, cc);
        pair->spray = connection->spray;
        pair->has_started = true;
    }
    connection->spray = pair->spray;
    pair_join_line(pair, connection);
    run_missed_timers(sim, connection->sender, pair->in_flight_bytes);
}

/* A flow that takes many paths is judged by the best, so that it is no matter of luck whether a slow one counts. */
static struct path choose_path(struct sim *sim, struct twill_route_packet *header)
{
    const uint32_t ack_bytes = sim->model->framing.ack_bytes;
    const uint64_t usual_ps = path_rtt_ps(&sim->model->usual_path);
    struct path best = routing_path(&sim->routing, *header, sim->packet_bytes, ack_bytes);
    struct twill_route_packet other = *header;
    for (int i = 0; i < PATH_TRIES && routing_is_multipath(sim->routing.policy) && path_rtt_ps(&best) > usual_ps; i++) {
        other.entropy++;
        const struct path path = routing_path(&sim->routing, other, sim->packet_bytes, ack_bytes);
        if (path.exists && path_rtt_ps(&path) < path_rtt_ps(&best)) {
            best = path;
            *header = other;
        }
    }
    return best;
}

/* Alone on its path, and without the bytes of telemetry, which are a cost of the algorithm. */
static uint64_t ideal_ps(struct sim *sim, struct twill_route_packet header, uint64_t bytes, uint64_t packets)
{
    const struct framing *framing = &sim->model->framing;
    const uint32_t header_bytes = framing->header_bytes - framing->telemetry_bytes;
    const uint64_t wire_bytes = bytes + packets * header_bytes;
    const uint32_t first_bytes = packets > 1 ? framing->payload_bytes + header_bytes : (uint32_t)wire_bytes;
    const struct path path = routing_path(&sim->routing, header, first_bytes, framing->ack_bytes);
    return network_message_ps(sim->network, header.source, header.destination) + path_rtt_ps(&path) +
           (uint64_t)(8e12 * (double)(wire_bytes - first_bytes) / (double)path.slowest_bps);
}

void transport_open(struct sim *sim, uint32_t index)
{
    struct flow *flow = &sim->results->flows[index];
    const struct model *model = sim->model;
    const uint64_t packets = flow->bytes ? (flow->bytes - 1) / model->framing.payload_bytes + 1 : 1;
    const uint8_t lane = model->lane_of_level[flow->service_level];
    /* The messages between two ranks keep to one path, as on one queue pair. */
    const uint32_t entropy = flow->job ? flow->job + (uint32_t)sim->options->seed * 0x10000 : rng_next32(&sim->rng);
    struct pair *pair = sim->options->keep_controllers ? pair_of(sim, flow, lane, entropy) : NULL;
    struct twill_route_packet header = {flow->source, flow->destination, pair ? pair->entropy : entropy, 0,
                                        sim->options->pxn};
    const struct path path = choose_path(sim, &header);
    const struct flow_model settings = model_of_path(model, path.exists ? &path : &model->usual_path);
    flow->ideal_ps = ideal_ps(sim, header, flow->bytes, packets);

    struct connection *connection = flow->connection = new_connection(&settings, packets);
    connection->flow = index;
    connection->source = flow->source;
    connection->destination = flow->destination;
    connection->entropy = header.entropy;
    connection->last_payload_bytes = (uint32_t)(flow->bytes - (packets - 1) * model->framing.payload_bytes);
    connection->lane = lane;
    connection->open_index = sim->open_count++;
    sim->open = memory_reserve((void *)sim->open, sim->open_count, sizeof(void *), "its open flows");
    sim->open[connection->open_index] = connection;

    choose_ports(sim, connection, path.exists);
    if (pair)
        start_in_pair(sim, connection, pair, settings.cc);
    else
        start_sender(sim, connection, settings.cc);
    wake(sim, connection);
}

void transport_close(struct sim *sim, struct connection *connection)
{
    struct twill_cc_counters *total = &sim->results->totals.cc, *own = &connection->sender->cc.counters;
    total->events += own->events;
    total->congested += own->congested;
    total->cuts += own->cuts;
    total->increases += own->increases;
    *own = (struct twill_cc_counters){0};
    leave_ports(connection);
    pair_leave_line(connection);
    if (connection->pair)
        connection->pair->in_flight_bytes -= connection->pair_bytes;
    else
        memory_free(connection->spray);
    struct connection *last = sim->open[--sim->open_count];
    last->open_index = connection->open_index;
    sim->open[last->open_index] = last;
    sim->results->flows[connection->flow].connection = NULL;
    memory_free(connection);
}
