#include "ports.h"

#include "aggregation.h"
#include "buffers.h"
#include "memory.h"
#include "monitor.h"
#include "transport.h"

enum {
    PREFETCH_STAGE = 6, /* events */
    /* Control packets yield to one of data after this many packets' worth, or trimmed headers could starve it. */
    CONTROL_RUN_PACKETS = 16,
    CONTROL_QUEUES = 2 /* a lossy port drops control packets above this many times its queue */
};

static struct timing timing_of(struct sim *sim, const struct wire *wire, uint32_t bytes)
{
    uint64_t sending_ps = wire_time_ps(wire, bytes);
    struct timing timing = {.sending = events_delay(&sim->events, sending_ps)};
    timing.arrival = events_delay(&sim->events, sending_ps + wire->delay_ps);
    return timing;
}

static void init_link_types(struct sim *sim)
{
    sim->link_types = memory_alloc(sim->network->wire_count, sizeof *sim->link_types, "its links");
    for (uint32_t i = 0; i < sim->network->wire_count; i++) {
        const struct wire *wire = &sim->network->wires[i];
        struct link_type *type = &sim->link_types[i];
        *type = (struct link_type){.wire = wire, .model = &sim->model->wires[i]};
        type->loss_q32 = (uint64_t)(wire->loss * 0x1p32 + 0.5);
        type->full = timing_of(sim, wire, sim->packet_bytes);
        type->ack = timing_of(sim, wire, sim->model->framing.ack_bytes);
        if (sim->model->overload == TWILL_CC_OVERLOAD_CREDITS)
            type->flight = events_delay(&sim->events, wire->delay_ps);
    }
}

void ports_init(struct sim *sim)
{
    const struct twill_topo *topo = sim->topo;
    const uint32_t nodes = topo->hosts + topo->switches;
    init_link_types(sim);
    size_t bytes = sizeof(struct port) + sim->model->lanes * sizeof(struct lane);
    sim->port_stride = (bytes + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
    sim->ports = memory_alloc(topo->links, sim->port_stride, "its ports");
    sim->first_link = memory_alloc(nodes, sizeof *sim->first_link, "its ports");
    for (uint32_t node = 0; node < nodes; node++)
        sim->first_link[node] = twill_topo_link_index(topo, node, 0);

    for (struct twill_topo_end end = {0, 0}; end.node < nodes; end.node++) {
        for (end.port = 0; end.port < twill_topo_ports(topo, end.node); end.port++) {
            struct twill_topo_end peer = twill_topo_peer(topo, end.node, end.port);
            struct port *port = port_of(sim, end);
            port->node = end.node;
            port->link = sim->first_link[end.node] + end.port;
            port->type = &sim->link_types[sim->network->wire_of_link[port->link]];
            port->peer = peer.node == TWILL_TOPO_NONE ? NULL : port_of(sim, peer);
            port->on_host = end.node < topo->hosts;
            port->peer_node = peer.node;
        }
    }
    if (sim->model->lanes > 1) {
        sim->arbiters = memory_alloc(topo->links, sizeof *sim->arbiters, "its lanes");
        twill_vlarb_init(sim->arbiters, sim->model->arbitration);
        for (uint32_t link = 1; link < topo->links; link++)
            sim->arbiters[link] = sim->arbiters[0];
    }
}

void ports_free(struct sim *sim)
{
    memory_free(sim->ports);
    memory_free(sim->first_link);
    memory_free(sim->link_types);
    memory_free(sim->arbiters);
}

static inline void set_queue_bytes(struct sim *sim, struct port *port, uint64_t bytes)
{
    if (port->watched)
        monitor_on_queue(sim);
    port->queue_bytes = bytes;
    if (sim->routing.queue_bytes)
        sim->routing.queue_bytes[port->link] = bytes < UINT32_MAX ? (uint32_t)bytes : UINT32_MAX;
}

static inline struct twill_route_hop route(struct sim *sim, uint32_t node, const struct packet *packet)
{
    struct twill_route_packet header = {packet->source, packet->destination, packet->entropy,
                                        packet->lane != packet->base_lane, packet->pxn};
    return routing_next(&sim->routing, node, &header);
}

/* A route that does not depend on queues is looked up one hop ahead, so that its port can be prefetched. */
static inline void transmit(struct sim *sim, struct port *port, struct packet *packet)
{
    const bool routes_ahead = port->peer_node != packet->destination && packet->kind != PACKET_PAUSE &&
                              sim->routing.policy != ROUTING_ADAPTIVE;
    packet->next_port = routes_ahead ? route(sim, port->peer_node, packet).port : TWILL_TOPO_NO_PORT;

    const struct link_type *type = port->type;
    struct timing timing = packet->bytes == sim->packet_bytes ? type->full : type->ack;
    if (packet->bytes != sim->packet_bytes && packet->bytes != sim->model->framing.ack_bytes) {
        uint64_t sending_ps = wire_time_ps(type->wire, packet->bytes);
        timing = (struct timing){{sending_ps, NO_TRACK}, {sending_ps + type->wire->delay_ps, NO_TRACK}};
    }
    port->busy = true;
    port->sent_bytes += packet->bytes;
    port->sent_packets++;
    events_after(&sim->events, timing.sending, (struct event){.kind = EVENT_PORT_FREE, .port = port});
    events_after(&sim->events, timing.arrival,
                 (struct event){.kind = EVENT_ARRIVAL, .port = port->peer, .packet = packet});
}

/* A switch reads its queue as the packet leaves. */
static inline void mark(struct sim *sim, struct port *port, struct packet *packet)
{
    const struct twill_cc_fabric *fabric = &port->type->model->cc.fabric;
    const uint64_t queue_bytes = port->queue_bytes ? port->lanes[packet->lane].queue.bytes : 0;
    bool marked = false;
    if (sim->model->marking == TWILL_CC_MARKING_ECN)
        marked = queue_bytes > fabric->ecn.min_bytes &&
                 twill_ecn_should_mark(&fabric->ecn, queue_bytes, rng_next32(&sim->rng));
    else if (sim->model->marking == TWILL_CC_MARKING_FECN)
        marked = twill_ibcca_should_mark(&fabric->fecn, 0, queue_bytes, packet->bytes,
                                         port->held_up >> packet->lane & 1, rng_next32(&sim->rng));
    if (marked) {
        packet->marked = true;
        port->marks++;
    }
    if (sim->model->telemetry)
        twill_hpcc_stamp(packet->telemetry, port->link,
                         twill_hpcc_hop_of(sim_now_ns(sim), port->sent_bytes, queue_bytes, port->type->wire->rate_bps));
    packet->switches++;
}

/* A host treats what it forwards as a switch would. */
static inline bool is_switched(const struct port *port, const struct packet *packet)
{
    return !port->on_host || (packet_is_of_flow(packet) && packet->source != port->node);
}

static inline void send_data(struct sim *sim, struct port *port, struct packet *packet)
{
    if (packet->kind == PACKET_DATA && is_switched(port, packet))
        mark(sim, port, packet);
    port->control_run = 0;
    transmit(sim, port, packet);
    if (model_is_lossless(sim->model)) {
        if (port->waiting)
            port->waited_ps += sim_now_ps(sim);
        port->waiting = false;
        port->held_up &= (uint16_t) ~(1u << packet->lane);
        port->sent_lately |= (uint16_t)(1u << packet->lane);
        buffer_on_send(sim, port, packet);
    }
}

static inline struct packet *dequeue(struct sim *sim, struct port *port, struct queue *queue)
{
    struct packet *packet = queue_pop(queue);
    set_queue_bytes(sim, port, port->queue_bytes - packet->bytes);
    return packet;
}

/* The size of the packet that a lane would send, or 0. */
static inline uint32_t offer(struct sim *sim, struct port *port, unsigned index, bool *from_flow)
{
    struct lane *lane = &port->lanes[index];
    uint32_t bytes =
        port->on_host && lane->ready && (port->flows_turn || !lane->queue.first) ? transport_offer(sim, lane) : 0;
    *from_flow = bytes != 0;
    if (!bytes && lane->queue.first)
        bytes = lane->queue.first->bytes;
    if (bytes && model_is_lossless(sim->model) && !buffer_may_send(sim, port, index, bytes)) {
        sim->results->totals.credit_stalls += sim->credits && !(port->held_up >> index & 1);
        port->held_up |= (uint16_t)(1u << index);
        return 0;
    }
    return bytes;
}

static bool send_from_lanes(struct sim *sim, struct port *port)
{
    bool from_flow[TWILL_VLARB_VLS];
    int chosen;
    if (sim->arbiters) {
        struct twill_vlarb_lane offers[TWILL_VLARB_VLS] = {{0, 0}};
        for (unsigned i = 0; i < sim->model->lanes; i++)
            offers[i] = (struct twill_vlarb_lane){offer(sim, port, i, &from_flow[i]), UINT32_MAX};
        chosen = twill_vlarb_next(&sim->arbiters[port->link], offers);
    } else {
        chosen = offer(sim, port, 0, from_flow) ? 0 : TWILL_VLARB_NONE;
    }
    if (chosen == TWILL_VLARB_NONE) {
        if (port->held_up && !port->waiting) {
            port->waited_ps -= sim_now_ps(sim);
            port->waiting = true;
        }
        return false;
    }
    struct lane *lane = &port->lanes[chosen];
    port->busy = true; /* making a flow's packet can start other flows */
    port->flows_turn = !from_flow[chosen];
    send_data(sim, port, from_flow[chosen] ? transport_take(sim, lane) : dequeue(sim, port, &lane->queue));
    return true;
}

void port_kick(struct sim *sim, struct port *port)
{
    if (port->busy)
        return;
    struct packet *pause = port->pause_due ? buffer_pause_frame(sim, port) : NULL;
    if (pause) {
        transmit(sim, port, pause);
        return;
    }
    if (!port->queue_bytes && !port->on_host)
        return;
    if ((!port->control_waits || port->control_run > CONTROL_RUN_PACKETS * sim->packet_bytes) &&
        send_from_lanes(sim, port))
        return;
    if (port->control_waits) {
        bool data_waits = port->queue_bytes > port->control.bytes || port->on_host;
        struct packet *packet = dequeue(sim, port, &port->control);
        port->control_waits = port->control.first != NULL;
        port->control_run = data_waits ? port->control_run + packet->bytes : 0;
        transmit(sim, port, packet);
    }
}

void port_on_free(struct sim *sim, struct port *port)
{
    port->busy = false;
    port_kick(sim, port);
}

static void discard(struct sim *sim, struct port *port, struct packet *packet)
{
    port->discards++;
    sim->results->totals.drops++;
    packet_free(&sim->pool, packet);
}

static inline void push(struct sim *sim, struct port *port, struct queue *queue, struct packet *packet)
{
    queue_push(queue, packet);
    set_queue_bytes(sim, port, port->queue_bytes + packet->bytes);
    if (port->queue_bytes > port->max_queue_bytes)
        port->max_queue_bytes = port->queue_bytes;
}

static inline bool is_over(const struct sim *sim, const struct port *port, const struct queue *queue,
                           const struct packet *packet, unsigned queues)
{
    return !model_is_lossless(sim->model) && is_switched(port, packet) &&
           queue->bytes + packet->bytes > queues * port->type->model->cc.fabric.queue_bytes;
}

static void push_control(struct sim *sim, struct port *port, struct packet *packet)
{
    if (is_over(sim, port, &port->control, packet, CONTROL_QUEUES)) {
        discard(sim, port, packet);
        return;
    }
    push(sim, port, &port->control, packet);
    port->control_waits = true;
}

/* The victim is the newcomer or the last in the queue, by lot, so that no sender wins by its phase. */
static void overflow(struct sim *sim, struct port *port, struct queue *queue, struct packet *victim)
{
    if (queue->first && queue->last->bytes >= victim->bytes && rng_next(&sim->rng) & 1) {
        uint64_t bytes = port->queue_bytes + victim->bytes;
        victim = queue_replace_last(queue, victim);
        set_queue_bytes(sim, port, bytes - victim->bytes);
    }
    if (sim->model->overload == TWILL_CC_OVERLOAD_DROP || victim->kind != PACKET_DATA) {
        discard(sim, port, victim);
        return;
    }
    victim->kind = PACKET_TRIMMED;
    victim->trimmed_at_last_hop = port->peer_node == victim->destination;
    victim->bytes = sim->model->framing.header_bytes;
    port->trims++;
    push_control(sim, port, victim);
}

void port_enqueue(struct sim *sim, struct port *port, struct packet *packet)
{
    if (packet_is_control(packet)) {
        if (!port->busy && !port->queue_bytes) {
            transmit(sim, port, packet);
            return;
        }
        push_control(sim, port, packet);
    } else {
        /* An idle port with nothing to choose between sends at once. */
        if (!port->busy && !port->queue_bytes && !port->on_host &&
            (!model_is_lossless(sim->model) || buffer_may_send(sim, port, packet->lane, packet->bytes))) {
            send_data(sim, port, packet);
            return;
        }
        struct queue *queue = &port->lanes[packet->lane].queue;
        if (is_over(sim, port, queue, packet, 1))
            overflow(sim, port, queue, packet);
        else
            push(sim, port, queue, packet);
    }
    port_kick(sim, port);
}

void port_forward(struct sim *sim, uint32_t node, struct packet *packet)
{
    struct twill_route_hop hop = route(sim, node, packet);
    if (hop.port == TWILL_TOPO_NO_PORT) {
        sim->results->totals.lost_to_failure++;
        buffer_release(sim, packet);
        packet_free(&sim->pool, packet);
        return;
    }
    packet->lane = (uint8_t)(packet->base_lane + hop.lane * sim->model->service_lanes);
    port_enqueue(sim, port_at(sim, sim->first_link[node] + hop.port), packet);
}

/* A corrupted packet has used its credits, and gives them back like any other. */
static bool is_lost(struct sim *sim, struct port *port, struct packet *packet)
{
    if (port->down) {
        sim->results->totals.lost_to_failure++;
    } else if (packet->kind != PACKET_PAUSE && rng_next32(&sim->rng) < port->type->loss_q32) {
        sim->results->totals.corrupted++;
        if (sim->credits && !packet_is_control(packet) && buffer_accept(sim, port, packet))
            buffer_release(sim, packet);
    } else {
        return false;
    }
    port->lost_packets++;
    port->lost_bytes += packet->bytes;
    packet_free(&sim->pool, packet);
    return true;
}

void port_on_arrival(struct sim *sim, struct port *port, struct packet *packet)
{
    if ((port->down || port->type->loss_q32) && is_lost(sim, port, packet))
        return;
    if (packet->kind == PACKET_PAUSE) {
        buffer_on_pause(sim, port, packet);
    } else if (model_is_lossless(sim->model) && !packet_is_control(packet) && !buffer_accept(sim, port, packet)) {
        discard(sim, port, packet);
    } else if (packet->kind == PACKET_CONTRIBUTION || packet->kind == PACKET_RESULT) {
        buffer_release(sim, packet);
        aggregation_on_packet(sim, port, packet);
    } else if (port->node == packet->destination) {
        buffer_release(sim, packet);
        transport_on_packet(sim, packet);
    } else if (packet->next_port != TWILL_TOPO_NO_PORT) {
        port_enqueue(sim, port_at(sim, sim->first_link[port->node] + packet->next_port), packet);
    } else {
        port_forward(sim, port->node, packet);
    }
}

static inline void prefetch_queues(const struct port *port, bool control)
{
    __builtin_prefetch(port);
    __builtin_prefetch(port->lanes);
    __builtin_prefetch(control ? (const void *)&port->control : port);
}

/* Each stage reads only what the one before has asked for. */
void ports_prefetch(const struct sim *sim, const struct track *track)
{
    if (track_length(track) <= 4 * PREFETCH_STAGE)
        return;
    __builtin_prefetch(track_peek(track, 4 * PREFETCH_STAGE));
    const struct event *first = track_peek(track, 3 * PREFETCH_STAGE);
    __builtin_prefetch(first->port);
    __builtin_prefetch(first->packet ? (const void *)first->packet : first->port->lanes);

    const struct event *second = track_peek(track, 2 * PREFETCH_STAGE);
    const struct port *port = second->port;
    const struct packet *packet = second->packet;
    if (!packet) {
        __builtin_prefetch(port->control_waits ? (const void *)&port->control : port);
        __builtin_prefetch(port->lanes->queue.first ? (const void *)port->lanes->queue.first : port);
        if (port->on_host && port->lanes->ready)
            transport_prefetch((const void *)port->lanes->ready, false);
    } else if (packet->next_port != TWILL_TOPO_NO_PORT) {
        prefetch_queues(port_at(sim, sim->first_link[port->node] + packet->next_port), packet_is_control(packet));
    } else if (port->on_host && packet_is_of_flow(packet)) {
        prefetch_queues(port, true);
        __builtin_prefetch(&sim->results->flows[packet->flow]);
    }

    const struct event *third = track_peek(track, PREFETCH_STAGE);
    if (!third->packet) {
        if (third->port->control_waits)
            __builtin_prefetch(third->port->control.first);
    } else if (third->port->on_host && packet_is_of_flow(third->packet)) {
        const struct connection *connection = sim->results->flows[third->packet->flow].connection;
        if (connection)
            transport_prefetch(connection, third->packet->kind == PACKET_DATA);
    }
}

void port_fail(struct sim *sim, struct port *port)
{
    port->down = port->peer->down = true;
    port_kick(sim, port);
    port_kick(sim, port->peer);
}
