/* How each rank of a workload spends its time, and for a few of them when. */
#ifndef FABRICSIM_TIMELINE_H
#define FABRICSIM_TIMELINE_H

#include "workload.h"

enum activity {
    COMPUTING,
    OVERLAPPED, /* computing, with communication hidden behind it */
    EXPOSED,    /* communicating only */
    WAITING,    /* for another rank */
    ACTIVITIES
};

enum {
    TIMELINE_RANKS = 16,
    TIMELINE_SPANS = 1024
};

struct timeline {
    struct rank_time *ranks;
    uint32_t rank_count, row_count;
    double total_ps[ACTIVITIES]; /* over all ranks */
    uint64_t span_ps;            /* doubles whenever the run outgrows the rows */
    uint32_t row_ranks[TIMELINE_RANKS];
    uint64_t rows[TIMELINE_RANKS][TIMELINE_SPANS][ACTIVITIES];
};

void timeline_init(struct timeline *timeline, uint32_t ranks);
/* Each is +1 as such a task begins on the group's ranks, -1 as it ends, or 0. */
void timeline_change(struct timeline *timeline, uint64_t now_ps, struct group group, int computing, int communicating);
void timeline_finish(struct timeline *timeline, uint64_t end_ps);

#endif
