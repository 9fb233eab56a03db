/* Writes the tasks of one pipeline stage of a training job, in which every replica runs the same program.
 *
 * Tensor ranks are neighbours, then come the replicas, then the stages. Expert groups are cut from the data groups:
 *
 *     rank = (stage * data + replica) * tensor + shard
 */
#ifndef FABRICSIM_STAGE_H
#define FABRICSIM_STAGE_H

#include "workload.h"

struct parallelism {
    uint32_t tensor, pipeline, data, expert;
};

enum scope {
    SCOPE_TENSOR,
    SCOPE_DATA,
    SCOPE_EXPERT,
    SCOPE_EXPERT_DATA, /* the ranks that hold the same expert */
    SCOPE_RANK
};

/* One instruction of the program: a task for each group of its scope. */
struct batch {
    uint32_t first, count; /* no tasks, where a group of one has nothing to exchange */
    enum scope scope;
};

struct stage {
    struct workload *workload;
    struct parallelism sizes;
    uint32_t number;
    uint64_t compute_ps;   /* not yet written, so that neighbours become one task */
    struct batch *awaited; /* by the next instruction */
    uint32_t awaited_count;
};

/* Refuses sizes that do not divide or do not fit, and sets the workload's ranks. */
void stage_check(struct workload *workload, struct where where, struct parallelism sizes);

void stage_compute(struct stage *stage, double time_ps);
/* The program goes on beside these three until it awaits them. A receive is posted from the start. */
struct batch stage_collective(struct stage *stage, enum scope scope, enum twill_coll_operation operation, double bytes);
void stage_send(struct stage *stage, uint32_t to_stage, uint32_t tag, double bytes);
struct batch stage_receive(struct stage *stage, uint32_t from_stage, uint32_t tag, double bytes);
void stage_await(struct stage *stage, struct batch batch);
void stage_finish(struct stage *stage);

#endif
