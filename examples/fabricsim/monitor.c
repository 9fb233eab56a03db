#include "monitor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "buffers.h"
#include "memory.h"
#include "transport.h"

/* The histogram has a bin for each byte up to 2 * BINS_PER_OCTAVE, and is then exact to a part in BINS_PER_OCTAVE. */
enum {
    OCTAVE_BITS = 9,
    BINS_PER_OCTAVE = 1 << OCTAVE_BITS,
    BINS = (65 - OCTAVE_BITS) * BINS_PER_OCTAVE,
    FIRST_PLOT_SAMPLES_PER_RTT = 2
};

struct monitor {
    struct port *port;
    uint64_t changed_ps, window_end_ps;
    double byte_ps, window_byte_ps; /* the queue's integral, in all and within the window */
    uint64_t max_bytes;
    uint64_t time_ps[BINS];

    uint64_t plot_period_ps, plot_due_ps;
    FILE *trace;
    uint64_t trace_period_ps, trace_due_ps;
};

static unsigned bin_of(uint64_t bytes)
{
    unsigned shift = bytes < 2 * BINS_PER_OCTAVE ? 0 : 63 - OCTAVE_BITS - (unsigned)__builtin_clzll(bytes);
    return shift * BINS_PER_OCTAVE + (unsigned)(bytes >> shift);
}

static uint64_t bytes_of(unsigned bin)
{
    unsigned shift = bin < 2 * BINS_PER_OCTAVE ? 0 : bin / BINS_PER_OCTAVE - 1;
    return (uint64_t)(bin - shift * BINS_PER_OCTAVE) << shift;
}

/* The port by which a host's packets come to it, or by which they come from `source`, if the host has several. */
static struct port *last_hop(struct sim *sim, uint32_t host, uint32_t source)
{
    struct twill_topo_end end = {host, 0};
    if (twill_topo_ports(sim->topo, host) > 1) {
        /* On a copy that leaves nothing to chance. */
        struct routing routing = sim->routing;
        routing.policy = routing.policy == ROUTING_STATIC ? ROUTING_STATIC : ROUTING_ECMP;
        struct twill_route_packet header = {.source = host, .destination = source};
        uint32_t port = routing_next(&routing, host, &header).port;
        end.port = port == TWILL_TOPO_NO_PORT ? 0 : port;
    }
    struct port *port = port_of(sim, end);
    return port->peer ? port->peer : port;
}

static struct port *busiest_last_hop(struct sim *sim)
{
    const struct traffic *traffic = sim->traffic;
    if (traffic->flow_count == 0 && traffic->job_count == 0) /* a workload of messages alone */
        return last_hop(sim, 0, 1);
    if (traffic->flow_count == 0)
        return last_hop(sim, job_plan_host(traffic->jobs, 0),
                        job_plan_host(traffic->jobs, traffic->jobs->coll.config.ranks - 1));
    double *bytes = memory_alloc(sim->topo->hosts, sizeof *bytes, "its hosts");
    const struct flow_plan *busiest = traffic->flows;
    for (const struct flow_plan *flow = traffic->flows; flow < traffic->flows + traffic->flow_count; flow++) {
        bytes[flow->destination] += (double)flow->bytes;
        busiest = bytes[flow->destination] > bytes[busiest->destination] ? flow : busiest;
    }
    memory_free(bytes);
    return last_hop(sim, busiest->destination, busiest->source);
}

static struct port *watched_port(struct sim *sim)
{
    const struct where where = {NULL, "--watch", sim->options->watch};
    if (!where.value)
        return busiest_last_hop(sim);
    if (!strchr(where.value, ',')) {
        uint32_t host = network_host(sim->network, where, where.value);
        return last_hop(sim, host, (host + sim->topo->hosts / 2) % sim->topo->hosts);
    }
    char *copy = copy_text(where.value), *rest = copy;
    struct port *port = port_of(sim, network_cable(sim->network, where, &rest));
    if (rest)
        refuse_at(where, "the form is HOST or A,B");
    free(copy);
    return port;
}

/* Evenly among the large ones, since a short flow has no rate to see. */
static void choose_plotted_flows(struct results *results, const struct traffic *traffic)
{
    uint64_t least_bytes = 0, large = 0;
    for (uint32_t i = 0; i < traffic->flow_count && traffic->flow_count > PLOT_FLOWS; i++)
        least_bytes = traffic->flows[i].bytes / 16 > least_bytes ? traffic->flows[i].bytes / 16 : least_bytes;
    for (uint32_t i = 0; i < traffic->flow_count; i++)
        large += traffic->flows[i].bytes >= least_bytes;
    for (uint32_t i = 0, seen = 0; i < traffic->flow_count; i++)
        if (traffic->flows[i].bytes >= least_bytes &&
            seen++ >= results->plotted_count * (large - 1) / (PLOT_FLOWS - 1) && results->plotted_count < PLOT_FLOWS)
            results->plotted_flows[results->plotted_count++] = i;
}

void monitor_init(struct sim *sim, FILE *trace)
{
    struct results *results = sim->results;
    struct monitor *monitor = sim->monitor = memory_alloc(1, sizeof *monitor, "its statistics");
    monitor->port = watched_port(sim);
    monitor->port->watched = true;
    monitor->changed_ps = monitor->plot_due_ps = results->start_ps;
    double window_us = sim->options->queue_window_us;
    monitor->window_end_ps = window_us < 0 ? NEVER_PS : results->start_ps + us_to_ps(window_us);
    monitor->plot_period_ps = 1000 * sim->model->base_rtt_ns / FIRST_PLOT_SAMPLES_PER_RTT;

    monitor->trace = trace;
    monitor->trace_period_ps = us_to_ps(real_or(sim->options->sample_us, (double)sim->model->base_rtt_ns / 1000));
    monitor->trace_due_ps = trace ? results->start_ps + monitor->trace_period_ps : NEVER_PS;
    if (trace)
        fputs("time_us,flow,src,dst,rate_gbps,goodput_gbps,window_bytes,in_flight_bytes,rtt_us,queue_bytes,pauses\n",
              trace);

    choose_plotted_flows(results, sim->traffic);
}

static void account_until(struct monitor *monitor, uint64_t now_ps)
{
    const uint64_t bytes = monitor->port->queue_bytes;
    if (now_ps <= monitor->changed_ps)
        return;
    if (monitor->changed_ps < monitor->window_end_ps) {
        uint64_t span_ps = (now_ps < monitor->window_end_ps ? now_ps : monitor->window_end_ps) - monitor->changed_ps;
        monitor->time_ps[bin_of(bytes)] += span_ps;
        monitor->window_byte_ps += (double)bytes * (double)span_ps;
        monitor->max_bytes = bytes > monitor->max_bytes ? bytes : monitor->max_bytes;
    }
    monitor->byte_ps += (double)bytes * (double)(now_ps - monitor->changed_ps);
    monitor->changed_ps = now_ps;
}

void monitor_on_queue(struct sim *sim) { account_until(sim->monitor, sim_now_ps(sim)); }

static void add_plot_sample(struct sim *sim, uint64_t time_ps)
{
    struct results *results = sim->results;
    const struct monitor *monitor = sim->monitor;
    if (results->sample_count == PLOT_SAMPLES) {
        results->sample_count /= 2;
        for (size_t i = 0; i < results->sample_count; i++)
            results->samples[i] = results->samples[2 * i];
        sim->monitor->plot_period_ps *= 2;
    }
    struct plot_sample *sample = &results->samples[results->sample_count++];
    double since_ps = time_ps > monitor->changed_ps ? (double)(time_ps - monitor->changed_ps) : 0;
    *sample = (struct plot_sample){.time_ps = time_ps,
                                   .queue_byte_ps = monitor->byte_ps + (double)monitor->port->queue_bytes * since_ps,
                                   .delivered_bytes = results->totals.delivered_bytes};
    for (uint32_t i = 0; i < results->plotted_count; i++) {
        const struct flow *flow = &results->flows[results->plotted_flows[i]];
        sample->flow_bytes[i] = flow->connection           ? flow->connection->delivered_bytes
                                : flow->state == FLOW_DONE ? flow->bytes
                                                           : 0;
    }
}

static void trace_flow(struct sim *sim, struct connection *connection)
{
    FILE *trace = sim->monitor->trace;
    double bits = 8 * (double)(connection->delivered_bytes - connection->traced_bytes);
    const struct twill_cc_decision decision = transport_decision(sim, connection);
    connection->traced_bytes = connection->delivered_bytes;
    fprintf(trace, "%.3f,%u,%u,%u,%.3f,%.3f,", (double)sim_now_ps(sim) / 1e6, connection->flow,
            network_number(sim->network, connection->source), network_number(sim->network, connection->destination),
            (double)decision.rate_bps / 1e9, 1000 * bits / (double)sim->monitor->trace_period_ps);
    if (decision.window_bytes != TWILL_CC_NO_WINDOW)
        fprintf(trace, "%" PRIu64, decision.window_bytes);
    const struct port *port =
        sim->options->watch ? sim->monitor->port : last_hop(sim, connection->destination, connection->source);
    uint64_t pauses = 0;
    for (uint32_t i = 0; sim->pfc && i < connection->port_count; i++)
        pauses += sim->pfc[connection_turn(connection, i)->port->link].tx.counters.pauses;
    fprintf(trace, ",%" PRIu64 ",", twill_sack_tx_in_flight_bytes(&connection->tx));
    if (connection->last_rtt_ns)
        fprintf(trace, "%.3f", (double)connection->last_rtt_ns / 1000);
    fprintf(trace, ",%" PRIu64 ",%" PRIu64 "\n", port->queue_bytes, pauses);
}

/* The first time of a period's grid that is not before `from_ps`. */
static uint64_t next_on_grid(uint64_t due_ps, uint64_t period_ps, uint64_t from_ps)
{
    return due_ps >= from_ps ? due_ps : due_ps + (from_ps - due_ps + period_ps - 1) / period_ps * period_ps;
}

void monitor_wake(struct sim *sim)
{
    struct monitor *monitor = sim->monitor;
    if (sim->sample_ps != NEVER_PS)
        return;
    monitor->trace_due_ps = next_on_grid(monitor->trace_due_ps, monitor->trace_period_ps, sim_now_ps(sim));
    if (monitor->plot_due_ps < sim_now_ps(sim))
        monitor->plot_due_ps = sim_now_ps(sim);
    sim->sample_ps = monitor->plot_due_ps < monitor->trace_due_ps ? monitor->plot_due_ps : monitor->trace_due_ps;
}

void monitor_sample(struct sim *sim)
{
    struct monitor *monitor = sim->monitor;
    const uint64_t now_ps = sim_now_ps(sim);
    sim->sample_ps = NEVER_PS;
    if (monitor->plot_due_ps <= now_ps) {
        add_plot_sample(sim, now_ps);
        monitor->plot_due_ps = now_ps + monitor->plot_period_ps;
    }
    if (monitor->trace_due_ps <= now_ps) {
        for (uint32_t i = 0; i < sim->open_count; i++)
            trace_flow(sim, sim->open[i]);
        monitor->trace_due_ps += monitor->trace_period_ps;
    }
    if (sim_is_busy(sim))
        monitor_wake(sim);
}

static uint64_t queue_percentile(const struct monitor *monitor, double span_ps, double share)
{
    double below_ps = 0;
    for (unsigned bin = 0; bin < BINS; bin++) {
        below_ps += (double)monitor->time_ps[bin];
        if (below_ps >= share * span_ps)
            return bytes_of(bin);
    }
    return monitor->max_bytes;
}

/* The queue's integral up to a share of the run, between the two nearest samples. */
static double integral_at(const struct results *results, double share)
{
    const double time_ps = (double)results->start_ps + share * (double)(results->end_ps - results->start_ps);
    for (uint32_t i = 1; i < results->sample_count; i++) {
        const struct plot_sample *before = &results->samples[i - 1], *after = &results->samples[i];
        if ((double)after->time_ps >= time_ps && after->time_ps > before->time_ps)
            return before->queue_byte_ps + (after->queue_byte_ps - before->queue_byte_ps) *
                                               (time_ps - (double)before->time_ps) /
                                               (double)(after->time_ps - before->time_ps);
    }
    return 0;
}

void monitor_finish(struct sim *sim)
{
    struct results *results = sim->results;
    struct monitor *monitor = sim->monitor;
    account_until(monitor, results->end_ps);
    add_plot_sample(sim, results->end_ps);

    struct queue_result *queue = &results->queue;
    *queue = (struct queue_result){.port = port_end(sim, monitor->port), .max_bytes = monitor->max_bytes};
    if (results->end_ps > results->start_ps) {
        uint64_t end_ps = results->end_ps < monitor->window_end_ps ? results->end_ps : monitor->window_end_ps;
        double span_ps = (double)(end_ps - results->start_ps), run_ps = (double)(results->end_ps - results->start_ps);
        queue->mean_bytes = monitor->window_byte_ps / span_ps;
        queue->median_bytes = queue_percentile(monitor, span_ps, 0.5);
        queue->p95_bytes = queue_percentile(monitor, span_ps, 0.95);
        queue->middle_mean_bytes = (integral_at(results, 0.8) - integral_at(results, 0.2)) / (0.6 * run_ps);
    }
    memory_free(monitor);
}
