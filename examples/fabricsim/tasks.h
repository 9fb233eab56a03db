/* Runs a workload's graph. A send goes out without waiting for its receive, and ends when its last byte has left. A
 * receive ends when its message has arrived; messages match in the order in which they were sent. */
#ifndef FABRICSIM_TASKS_H
#define FABRICSIM_TASKS_H

#include "sim.h"
#include "timeline.h"

struct workload_result {
    bool done;
    /* Of one step. The last three are means over the ranks, and add up to the first. */
    uint64_t step_ps, compute_ps, exposed_ps, waiting_ps;
    uint64_t hidden_ps; /* communication behind compute_ps */
    uint64_t end_ps;
    struct timeline timeline;
};

/* Runs the graph with no time passing. Refuses one that cannot end, and names the cause. */
void tasks_rehearse(const struct workload *workload);

/* These do nothing in a run without a workload. */
void tasks_init(struct sim *sim);
void tasks_finish(struct sim *sim);

void tasks_on_done(struct sim *sim, uint32_t index);
void tasks_on_sent(struct sim *sim, uint32_t task);
void tasks_on_arrival(struct sim *sim, uint32_t task);
void tasks_on_job_done(struct sim *sim, uint32_t job);

#endif
