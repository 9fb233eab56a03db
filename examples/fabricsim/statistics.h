/* Figures drawn from the flows of a run, for the summary and the page alike. */
#ifndef FABRICSIM_STATISTICS_H
#define FABRICSIM_STATISTICS_H

#include "results.h"

enum {
    SIZE_GROUPS = 20
};

/* Measured flows of about one size. A percentile that falls on a flow which did not finish is infinite. */
struct size_group {
    uint64_t largest_bytes;
    uint32_t flows;
    double p50, p95, p99; /* of slowdown */
};

struct statistics {
    uint32_t done, abandoned, unfinished; /* flows */
    uint32_t unfinished_jobs;
    uint32_t measured;            /* flows that are done, and started after the warm-up and within --measure-us */
    double *times_us, *slowdowns; /* of those, each sorted */
    struct size_group groups[SIZE_GROUPS]; /* of about equal numbers of flows, the smallest first */
    uint32_t group_count;
    double run_us, goodput_gbps, mean_rtt_us;
    double fairness; /* Jain's index of the flows' speeds, each as a share of its ideal */
};

struct statistics statistics_of(const struct results *results);
void statistics_free(struct statistics *statistics);

/* By nearest rank; 0 of no values. */
double percentile(const double *sorted, size_t count, double percent);

static inline double flow_slowdown(const struct flow *flow)
{
    return (double)flow->duration_ps / (double)flow->ideal_ps;
}

/* A deadlock, or work that could not finish and was not just cut short by --until-us. */
bool run_failed(const struct results *results, const struct statistics *statistics);

#endif
