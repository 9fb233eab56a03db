#include "fluid.h"

#include <math.h>

#include "common/cli.h"
#include "flows.h"
#include "memory.h"
#include "phases.h"
#include "sharing.h"

#define OF_JOB ((uint64_t)1 << 32) /* in the owner of a stream; otherwise that is a flow */

static const char what[] = "its routes";

struct fluid {
    struct sharing *sharing;
    double *parts;     /* by node: how much of a stream has reached it, and not yet gone on */
    uint32_t *reached; /* those nodes, as a ring */
    uint16_t *ports;
};

static uint32_t link_of(const struct sim *sim, struct twill_topo_end end)
{
    return twill_topo_link_index(sim->topo, end.node, end.port);
}

void fluid_init(struct sim *sim)
{
    const struct twill_topo *topo = sim->topo;
    const uint32_t nodes = topo->hosts + topo->switches;
    struct fluid *fluid = sim->fluid = memory_alloc(1, sizeof *fluid, what);
    *fluid = (struct fluid){sharing_make(topo->links), memory_alloc(nodes, sizeof *fluid->parts, what),
                            memory_alloc(nodes, sizeof *fluid->reached, what),
                            memory_alloc(UINT16_MAX, sizeof *fluid->ports, what)};
    for (struct twill_topo_end end = {0, 0}; end.node < nodes; end.node++)
        for (end.port = 0; end.port < twill_topo_ports(topo, end.node); end.port++)
            if (twill_topo_peer(topo, end.node, end.port).node != TWILL_TOPO_NONE)
                sharing_set_rate(fluid->sharing, link_of(sim, end), (double)network_wire(sim->network, end)->rate_bps);
}

void fluid_free(struct sim *sim)
{
    sharing_free(sim->fluid->sharing);
    memory_free(sim->fluid->parts);
    memory_free(sim->fluid->reached);
    memory_free(sim->fluid->ports);
    memory_free(sim->fluid);
}

struct twill_route_packet fluid_header(const struct sim *sim, uint32_t source, uint32_t destination, uint32_t entropy)
{
    struct rng rng = {sim->options->seed << 32 ^ entropy};
    return (struct twill_route_packet){source, destination, rng_next32(&rng), 0, sim->options->pxn};
}

double fluid_wire_bytes(const struct sim *sim, uint64_t bytes)
{
    const struct framing *framing = &sim->model->framing;
    return (double)bytes + fmax(ceil((double)bytes / framing->payload_bytes), 1) * framing->header_bytes;
}

struct path fluid_path(struct sim *sim, struct twill_route_packet header, uint64_t bytes)
{
    const uint32_t first_bytes = (uint32_t)fmin(fluid_wire_bytes(sim, bytes), sim->packet_bytes);
    const struct path path = routing_path(&sim->routing, header, first_bytes, sim->model->framing.ack_bytes);
    if (!path.exists)
        cli_refuse("there is a flow from host %u to host %u, and no path", network_number(sim->network, header.source),
                   network_number(sim->network, header.destination));
    return path;
}

/* Hop by hop, a node divides what reaches it evenly among its choices. */
static void spread(struct sim *sim, uint32_t stream, const struct twill_route_packet *header)
{
    struct fluid *fluid = sim->fluid;
    const uint32_t nodes = sim->topo->hosts + sim->topo->switches;
    fluid->reached[0] = header->source;
    fluid->parts[header->source] = 1;
    for (uint32_t first = 0, end = 1; first != end; first = first + 1 == nodes ? 0 : first + 1) {
        const uint32_t node = fluid->reached[first], count = routing_choices(&sim->routing, node, header, fluid->ports);
        const double whole = fluid->parts[node];
        fluid->parts[node] = 0;
        for (uint32_t i = 0; i < count; i++) {
            const uint32_t peer = twill_topo_peer(sim->topo, node, fluid->ports[i]).node;
            sharing_use(fluid->sharing, stream, link_of(sim, (struct twill_topo_end){node, fluid->ports[i]}),
                        whole / count);
            if (peer == header->destination)
                continue;
            if (fluid->parts[peer] <= 0) {
                fluid->reached[end] = peer;
                end = end + 1 == nodes ? 0 : end + 1;
            }
            fluid->parts[peer] += whole / count;
        }
    }
}

void fluid_open_transfer(struct sim *sim, uint32_t job, struct twill_route_packet header, double wire_bytes,
                         bool through_switches)
{
    struct sharing *sharing = sim->fluid->sharing;
    const uint32_t stream = sharing_open(sharing, 8 * wire_bytes, OF_JOB | job);
    if (!through_switches) {
        spread(sim, stream, &header);
        return;
    }
    routing_choices(&sim->routing, header.source, &header, sim->fluid->ports);
    const struct twill_topo_end up = {header.source, sim->fluid->ports[0]};
    /* A slower cable further up holds the stream back as if it needed more of this one. */
    const double part =
        (double)network_wire(sim->network, up)->rate_bps / (double)fluid_path(sim, header, 0).slowest_bps;
    sharing_use(sharing, stream, link_of(sim, up), fmax(part, 1));
    sharing_use(sharing, stream, link_of(sim, twill_topo_peer(sim->topo, up.node, up.port)), 1);
}

static struct twill_route_packet header_of(const struct sim *sim, uint32_t index)
{
    const struct flow *flow = &sim->results->flows[index];
    return fluid_header(sim, flow->source, flow->destination, index);
}

void fluid_open_flow(struct sim *sim, uint32_t index)
{
    struct flow *flow = &sim->results->flows[index];
    const struct twill_route_packet header = header_of(sim, index);
    const struct path path = fluid_path(sim, header, flow->bytes);
    const double bits = 8 * fluid_wire_bytes(sim, flow->bytes);
    flow->ideal_ps = network_message_ps(sim->network, flow->source, flow->destination) + path.packet_ps -
                     path.first_packet_ps + path.ack_ps + (uint64_t)(1e12 * bits / (double)path.slowest_bps);
    sim->open_count++;
    spread(sim, sharing_open(sim->fluid->sharing, bits, index), &header);
}

/* Its last byte has left. It has yet to arrive, and its last ACK to come back. */
static void on_drained(struct sim *sim, uint32_t index)
{
    const struct path path = fluid_path(sim, header_of(sim, index), sim->results->flows[index].bytes);
    const uint64_t arrival_ps = sim_now_ps(sim) + path.packet_ps - path.first_packet_ps;
    events_at(&sim->events, arrival_ps, (struct event){.kind = EVENT_STREAM_ARRIVAL, .number = index});
    events_at(&sim->events, arrival_ps + path.ack_ps, (struct event){.kind = EVENT_STREAM_ARRIVAL, .number = index});
    flow_on_sent(sim, index);
}

void fluid_on_arrival(struct sim *sim, uint32_t index)
{
    struct flow *flow = &sim->results->flows[index];
    if (!flow->has_arrived) {
        flow->has_arrived = true;
        sim->results->totals.delivered_bytes += flow->bytes;
        flow_on_received(sim, index);
    } else {
        sim->open_count--;
        flow_on_end(sim, index, FLOW_DONE);
    }
}

bool fluid_next(struct sim *sim, uint64_t until_ps, struct event *event)
{
    struct sharing *sharing = sim->fluid->sharing;
    for (;;) {
        for (uint64_t owner; sharing_take_drained(sharing, sim_now_ps(sim), &owner);)
            (owner & OF_JOB ? phases_on_drained : on_drained)(sim, (uint32_t)owner);
        /* All that happens at one instant comes first, so that the links are shared out once for it. */
        const uint64_t event_ps = events_soonest_ps(&sim->events);
        const uint64_t drained_ps = event_ps > sim_now_ps(sim) ? sharing_settle(sharing, sim_now_ps(sim)) : NEVER_PS;
        if (event_ps <= drained_ps)
            return events_next(&sim->events, until_ps, event);
        if (drained_ps > until_ps) { /* leave an event, which shows that the run was cut short */
            events_at(&sim->events, drained_ps, (struct event){.kind = EVENT_STREAM_ARRIVAL});
            return false;
        }
        sim->events.now_ps = drained_ps;
    }
}
