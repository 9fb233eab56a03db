#include "transport.h"

#include <string.h>
#include <twill/fabric/reduce.h>

enum {
    MOST_TRANSFERS = TWILL_COLL_MAX_CHANNELS * TWILL_COLL_MAX_TRANSFERS /* the channels take each step together */
};

struct step {
    MPI_Request requests[MOST_TRANSFERS];
    struct reduction {
        float *target;
        const float *source, *received;
        size_t count;
    } reductions[MOST_TRANSFERS];
    int request_count, reduction_count;
    float *staging;
    float *from_switch;
    const float *to_switch;
    int switch_count;
};

static void start(struct step *step, const struct twill_coll_action *action, float *const buffers[], int peer, int tag)
{
    float *source = buffers[action->source.buffer] + action->source.offset;
    float *target = buffers[action->target.buffer] + action->target.offset, *landing = target;
    int count = (int)action->count;
    if (action->kind == TWILL_COLL_COPY) {
        memcpy(target, source, action->count * sizeof *target);
        return;
    }
    if (action->peer == TWILL_COLL_SWITCH) { /* its send and its receive make one call */
        if (action->kind == TWILL_COLL_SEND)
            step->to_switch = source;
        else
            step->from_switch = target;
        step->switch_count = count;
        return;
    }
    if (action->kind == TWILL_COLL_SEND) {
        MPI_Isend(source, count, MPI_FLOAT, peer, tag, MPI_COMM_WORLD, &step->requests[step->request_count++]);
        return;
    }
    if (action->kind == TWILL_COLL_RECEIVE_REDUCE) {
        if (source == target) {
            landing = step->staging;
            step->staging += count;
        }
        step->reductions[step->reduction_count++] = (struct reduction){target, source, landing, action->count};
    }
    MPI_Irecv(landing, count, MPI_FLOAT, peer, tag, MPI_COMM_WORLD, &step->requests[step->request_count++]);
}

uint64_t run_schedule(const struct twill_coll_plan *plan, const struct endpoint *self, float *const buffers[])
{
    struct twill_coll schedule;
    struct twill_coll_action action;
    uint64_t sent = 0;
    if (twill_coll_init_plan(&schedule, plan, self->rank, TWILL_COLL_ALL_CHANNELS))
        return 0;
    for (bool more = twill_coll_next(&schedule, &action); more;) {
        struct step step;
        step.request_count = step.reduction_count = step.switch_count = 0;
        step.staging = self->staging;
        step.to_switch = step.from_switch = NULL;
        for (uint64_t number = action.step; more && action.step == number; more = twill_coll_next(&schedule, &action)) {
            start(&step, &action, buffers, (int)twill_coll_plan_member(plan, action.peer),
                  (int)twill_coll_current_channel(&schedule));
            sent += action.kind == TWILL_COLL_SEND ? action.count : 0;
        }
        if (step.switch_count)
            MPI_Iallreduce(step.to_switch == step.from_switch ? MPI_IN_PLACE : step.to_switch, step.from_switch,
                           step.switch_count, MPI_FLOAT, MPI_SUM, self->tree, &step.requests[step.request_count++]);
        MPI_Waitall(step.request_count, step.requests, MPI_STATUSES_IGNORE);
        for (const struct reduction *r = step.reductions; r < step.reductions + step.reduction_count; r++)
            twill_reduce_combine(r->target, r->source, r->received, r->count, TWILL_REDUCE_F32, TWILL_REDUCE_SUM);
    }
    return sent;
}

uint64_t run_in_slices(struct twill_coll_plan plan, const struct endpoint *self, float *const buffers[],
                       uint64_t slice_count)
{
    uint64_t sent = 0;
    for (uint64_t at = 0, count = plan.config.count; at < count; at += slice_count) {
        float *slices[] = {buffers[TWILL_COLL_INPUT] + at, buffers[TWILL_COLL_OUTPUT] + at};
        plan.config.count = count - at < slice_count ? count - at : slice_count;
        sent += run_schedule(&plan, self, slices);
    }
    return sent;
}
