/* Collective jobs. Each rank follows its schedule from coll.h, each channel at its own pace, and each send to a peer
 * is a flow. It takes its next step when its messages have left and those for it have arrived. */
#ifndef FABRICSIM_COLLECTIVES_H
#define FABRICSIM_COLLECTIVES_H

#include "sim.h"

struct job {
    const struct job_plan *plan;
    struct job_result *result;
    bool running;
    uint64_t start_ps;
    uint32_t channels, unfinished_walkers;
    struct walker *walkers;          /* by rank and channel, while it runs */
    struct aggregation *aggregation; /* where the switches reduce */
    struct phases *phases;           /* in flow mode, in place of both */
    uint32_t trees_made;             /* in all its runs */
};

/* In jobplan.c. By the cheapest algorithm, on every rail. As in nccl-tests, `bytes` is the larger of a rank's two
 * buffers. */
struct job_plan job_plan_of(const struct network *network, enum twill_coll_operation operation, uint64_t bytes,
                            uint32_t first_host, uint32_t stride, uint32_t ranks);

/* Fills in the result's config and model_ns. Of `sim` it needs the routing, model, options and network. */
void collective_settle(struct sim *sim, const struct job_plan *plan, struct job_result *result);

void collectives_init(struct sim *sim);
void collectives_free(struct sim *sim);
void collectives_on_reroute(struct sim *sim);

/* A job that has ended may be started again. */
void collective_start(struct sim *sim, uint32_t index);
void collective_on_timer(struct sim *sim, uint32_t index);
void collective_on_sent(struct sim *sim, struct flow message);
void collective_on_received(struct sim *sim, struct flow message);
void collective_on_reduced(struct sim *sim, uint32_t index, uint32_t rank, uint64_t bytes);
void collective_finish(struct sim *sim, uint32_t index);
void collective_abandon(struct sim *sim, uint32_t index);

#endif
