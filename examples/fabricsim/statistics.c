#include "statistics.h"

#include <math.h>
#include <stdlib.h>

#include "memory.h"

enum {
    LEAST_GROUP_FLOWS = 20 /* below which the 95th percentile is the maximum */
};

struct sized_flow {
    uint64_t bytes;
    double slowdown;
};

static int compare_reals(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static int compare_sizes(const void *left, const void *right)
{
    const struct sized_flow *a = left, *b = right;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static bool is_measured(const struct results *results, const struct flow *flow)
{
    const struct options *options = results->model->options;
    const uint64_t from_ps = results->start_ps + us_to_ps(options->warm_up_us);
    return flow->state != FLOW_WAITING && flow->start_ps >= from_ps &&
           (options->measure_us < 0 || flow->start_ps - from_ps < us_to_ps(options->measure_us));
}

/* Flows of one size stay together. Those that did not finish count too, or a run cut short would flatter large ones. */
static void group_by_size(struct statistics *statistics, const struct results *results)
{
    struct sized_flow *flows = memory_alloc(results->flow_count, sizeof *flows, "its summary");
    size_t count = 0;
    for (const struct flow *flow = results->flows; flow < results->flows + results->flow_count; flow++)
        if (is_measured(results, flow))
            flows[count++] =
                (struct sized_flow){flow->bytes, flow->state == FLOW_DONE ? flow_slowdown(flow) : INFINITY};
    qsort(flows, count, sizeof *flows, compare_sizes);
    double *slowdowns = memory_alloc(count, sizeof *slowdowns, "its summary");
    const size_t groups = count < (size_t)SIZE_GROUPS * LEAST_GROUP_FLOWS ? count / LEAST_GROUP_FLOWS + 1 : SIZE_GROUPS;
    for (size_t group = 1, next = 0; group <= groups; group++) {
        uint32_t members = 0;
        while (next < group * count / groups || (members && next < count && flows[next].bytes == flows[next - 1].bytes))
            slowdowns[members++] = flows[next++].slowdown;
        qsort(slowdowns, members, sizeof *slowdowns, compare_reals);
        if (members)
            statistics->groups[statistics->group_count++] =
                (struct size_group){flows[next - 1].bytes, members, percentile(slowdowns, members, 50),
                                    percentile(slowdowns, members, 95), percentile(slowdowns, members, 99)};
    }
    memory_free(slowdowns);
    memory_free(flows);
}

struct statistics statistics_of(const struct results *results)
{
    struct statistics statistics = {.times_us = memory_alloc(results->flow_count, sizeof(double), "its summary")};
    statistics.slowdowns = memory_alloc(results->flow_count, sizeof(double), "its summary");
    double speeds = 0, squares = 0;
    for (const struct flow *flow = results->flows; flow < results->flows + results->flow_count; flow++) {
        statistics.abandoned += flow->state == FLOW_ABANDONED;
        statistics.unfinished += flow->state == FLOW_WAITING || flow->state == FLOW_OPEN;
        statistics.done += flow->state == FLOW_DONE;
        if (flow->state != FLOW_DONE || !is_measured(results, flow))
            continue;
        double slowdown = flow_slowdown(flow);
        statistics.times_us[statistics.measured] = (double)flow->duration_ps / 1e6;
        statistics.slowdowns[statistics.measured++] = slowdown;
        speeds += 1 / slowdown;
        squares += 1 / (slowdown * slowdown);
    }
    qsort(statistics.times_us, statistics.measured, sizeof(double), compare_reals);
    qsort(statistics.slowdowns, statistics.measured, sizeof(double), compare_reals);
    if (results->model->options->by_size || results->model->options->report_path)
        group_by_size(&statistics, results);
    for (uint32_t i = 0; i < results->job_count; i++)
        statistics.unfinished_jobs += !results->jobs[i].done;

    const struct totals *totals = &results->totals;
    statistics.run_us = (double)(results->end_ps - results->start_ps) / 1e6;
    statistics.fairness = statistics.measured ? speeds * speeds / squares / statistics.measured : 0;
    statistics.goodput_gbps = statistics.run_us > 0 ? (double)totals->delivered_bytes / 125 / statistics.run_us : 0;
    statistics.mean_rtt_us = totals->rtt_samples ? (double)totals->rtt_sum_ns / 1000 / (double)totals->rtt_samples : 0;
    return statistics;
}

void statistics_free(struct statistics *statistics)
{
    memory_free(statistics->times_us);
    memory_free(statistics->slowdowns);
}

double percentile(const double *sorted, size_t count, double percent)
{
    return count ? sorted[(size_t)fmax(ceil(percent * (double)count / 100), 1) - 1] : 0;
}

bool run_failed(const struct results *results, const struct statistics *statistics)
{
    return results->deadlock || statistics->abandoned ||
           (!results->reached_until && (statistics->unfinished || statistics->unfinished_jobs));
}
