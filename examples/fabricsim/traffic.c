#include "traffic.h"

#include <stdlib.h>

#include "common/cli.h"
#include "matrix.h"
#include "memory.h"
#include "patterns.h"
#include "train.h"

enum {
    MAX_FLOWS = 1 << 30,
    BYTES_PER_FLOW = 160, /* its plan, its record and its share of the summary */
    DEFAULT_SENDERS = 16
};

void traffic_expect(const struct traffic *traffic, struct where where, double flows)
{
    char what[64];
    snprintf(what, sizeof what, "%.0f flows", traffic->flow_count + flows);
    memory_expect(flows * BYTES_PER_FLOW, what);
    if (traffic->flow_count + flows > MAX_FLOWS)
        refuse_at(where, "%s are over the limit of %d", what, MAX_FLOWS);
}

void traffic_add(struct traffic *traffic, const struct network *network, struct where where, struct flow_plan flow)
{
    if (flow.source == flow.destination)
        refuse_at(where, "host %u sends to itself", network_number(network, flow.source));
    traffic->flows = memory_reserve(traffic->flows, (size_t)traffic->flow_count + 1, sizeof flow, "its flows");
    traffic->flows[traffic->flow_count++] = flow;
    traffic->service_levels |= 1u << flow.service_level;
}

static int compare_starts(const void *left, const void *right, void *flows)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    uint64_t a_ps = ((struct flow_plan *)flows)[a].start_ps, b_ps = ((struct flow_plan *)flows)[b].start_ps;
    return a_ps != b_ps ? (a_ps > b_ps) - (a_ps < b_ps) : (a > b) - (a < b);
}

static void order_starts(struct traffic *traffic)
{
    traffic->by_start = memory_alloc(traffic->flow_count, sizeof *traffic->by_start, "its flows");
    for (uint32_t i = 0; i < traffic->flow_count; i++)
        if (traffic->flows[i].start_ps != ON_TRIGGER)
            traffic->by_start[traffic->timed_count++] = i;
    qsort_r(traffic->by_start, traffic->timed_count, sizeof *traffic->by_start, compare_starts, traffic->flows);

    traffic->first_start_ps = traffic->timed_count ? traffic->flows[traffic->by_start[0]].start_ps : ON_TRIGGER;
    for (uint32_t i = 0; i < traffic->job_count; i++)
        if (traffic->jobs[i].start_ps < traffic->first_start_ps)
            traffic->first_start_ps = traffic->jobs[i].start_ps;
    if (traffic->workload)
        traffic->first_start_ps = 0;
}

void traffic_load(struct traffic *traffic, struct network *network, const struct options *options)
{
    *traffic = (struct traffic){0};
    struct rng rng = {options->seed};
    for (size_t i = 0; i < options->matrices.count; i++)
        matrix_read(traffic, network, options, options->matrices.items[i]);
    for (size_t i = 0; i < options->patterns.count; i++)
        if (!train_is_pattern(options->patterns.items[i]))
            pattern_add(traffic, network, options->patterns.items[i], &rng);
    /* A workload's jobs come after those that the summary lists one by one. */
    for (size_t i = 0; i < options->patterns.count; i++)
        if (train_is_pattern(options->patterns.items[i]))
            workload_train(traffic, network, options, options->patterns.items[i]);
    if (options->workload)
        workload_read(traffic, network, options);
    if (!options_have_traffic(options)) {
        uint32_t others = network->topology.topo.hosts - 1;
        char incast[32];
        snprintf(incast, sizeof incast, "incast:%u,bytes=4M", others < DEFAULT_SENDERS ? others : DEFAULT_SENDERS);
        pattern_add(traffic, network, incast, &rng);
    }
    order_starts(traffic);
    if (traffic->first_start_ps == ON_TRIGGER)
        cli_refuse("the traffic has no flow%s", traffic->flow_count ? " that starts without a trigger" : "s");
}

void traffic_free(struct traffic *traffic)
{
    memory_free(traffic->flows);
    memory_free(traffic->triggers);
    for (uint32_t i = 0; i < traffic->job_count; i++)
        memory_free((void *)traffic->jobs[i].coll.group.list);
    memory_free(traffic->jobs);
    memory_free(traffic->by_start);
    workload_free(traffic->workload);
}
