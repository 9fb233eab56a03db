/* Runs a schedule of coll.h as messages, and combines with reduce.h. */
#include <stdlib.h>
#include <string.h>

#include "group.h"

enum {
    COLLECTIVE_TAG = -1
};

struct step {
    struct transfer *transfers[TWILL_COLL_MAX_TRANSFERS];
    struct reduction {
        uint8_t *target;
        const uint8_t *source, *received;
        size_t count;
    } reductions[TWILL_COLL_MAX_TRANSFERS];
    unsigned transfer_count, reduction_count;
    uint8_t *staging; /* for what cannot land in its target */
};

static void start(struct group *group, struct step *step, const struct twill_coll_action *action,
                  uint8_t *const buffers[], size_t element_bytes)
{
    uint8_t *source = buffers[action->source.buffer] + action->source.offset * element_bytes;
    uint8_t *target = buffers[action->target.buffer] + action->target.offset * element_bytes, *landing = target;
    const size_t bytes = (size_t)action->count * element_bytes;
    const bool is_send = action->kind == TWILL_COLL_SEND;
    if (action->kind == TWILL_COLL_COPY) {
        memmove(target, source, bytes);
        return;
    }
    if (action->kind == TWILL_COLL_RECEIVE_REDUCE) {
        if (source == target) {
            landing = step->staging;
            step->staging += bytes;
        }
        step->reductions[step->reduction_count++] = (struct reduction){target, source, landing, (size_t)action->count};
    }
    step->transfers[step->transfer_count++] =
        group_start(group, is_send, action->peer, COLLECTIVE_TAG, is_send ? source : landing, bytes);
}

static bool finish(struct group *group, const struct step *step, const struct collective *collective)
{
    bool done = true;
    for (uint32_t i = 0, rank; i < step->transfer_count; i++)
        done &= step->transfers[i] && group_wait(group, step->transfers[i], collective->timeout_s, &rank);
    for (const struct reduction *r = step->reductions; done && r < step->reductions + step->reduction_count; r++) {
        enum twill_reduce_error error =
            twill_reduce_combine(r->target, r->source, r->received, r->count, (enum twill_reduce_type)collective->type,
                                 (enum twill_reduce_operation)collective->reduction);
        if (error)
            group_abort(group, twill_reduce_strerror(error));
        done = !error;
    }
    return done;
}

bool group_run(struct group *group, const struct collective *collective)
{
    const enum twill_coll_operation operation = (enum twill_coll_operation)collective->operation;
    const size_t element_bytes = twill_reduce_element_bytes((enum twill_reduce_type)collective->type);
    struct twill_coll_config config = {.operation = operation,
                                       .ranks = collective->ranks,
                                       .root = collective->root,
                                       .count = collective->count,
                                       .in_place = !collective->input};
    /* Of a rendezvous and a socket. It only chooses the algorithm. */
    const struct twill_coll_model model = {
        .element_bytes = (uint32_t)element_bytes, .latency_ns = 100000, .rate_bps = 5000000000};
    struct twill_coll schedule;
    enum twill_coll_error error = twill_coll_choose(&config, model);
    if (error || (error = twill_coll_init(&schedule, config, collective->rank)) != TWILL_COLL_OK) {
        group_abort(group, twill_coll_strerror(error));
        return false;
    }

    const bool reduces =
        operation == TWILL_COLL_ALL_REDUCE || operation == TWILL_COLL_REDUCE || operation == TWILL_COLL_REDUCE_SCATTER;
    const size_t scratch_bytes = (size_t)twill_coll_scratch_count(config) * element_bytes;
    uint8_t *scratch = malloc(scratch_bytes + (reduces ? 2 * (size_t)config.count * element_bytes : 0) + 1);
    if (!scratch) {
        group_abort(group, "out of memory");
        return false;
    }
    /* A barrier has no buffers, and its empty messages still need an address. */
    uint8_t *output = collective->output ? collective->output : scratch;
    uint8_t *const buffers[] = {collective->input ? collective->input : output, output, scratch};
    struct twill_coll_action action;
    bool done = !*group_error(group);
    for (bool more = twill_coll_next(&schedule, &action); more && done;) {
        struct step step = {.staging = scratch + scratch_bytes};
        for (const uint64_t number = action.step; more && action.step == number;
             more = twill_coll_next(&schedule, &action))
            start(group, &step, &action, buffers, element_bytes);
        done = finish(group, &step, collective);
    }
    free(scratch);
    return done;
}
