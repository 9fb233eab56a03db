#include "stage.h"

#include <math.h>

#include "common/cli.h"
#include "memory.h"

#define MAX_COMPUTE_PS 1e16

/* The replicas of a group: `count` of them, `stride` apart. A scope has a group for each shard of each such set. */
struct shape {
    uint32_t count, stride, shards;
};

static struct shape shape_of(const struct stage *stage, enum scope scope)
{
    const struct parallelism *sizes = &stage->sizes;
    switch (scope) {
    case SCOPE_TENSOR: return (struct shape){1, 1, 1};
    case SCOPE_DATA: return (struct shape){sizes->data, 1, sizes->tensor};
    case SCOPE_EXPERT: return (struct shape){sizes->expert, 1, sizes->tensor};
    case SCOPE_EXPERT_DATA: return (struct shape){sizes->data / sizes->expert, sizes->expert, sizes->tensor};
    default: return (struct shape){1, 1, sizes->tensor};
    }
}

static uint32_t first_replica(struct shape shape, uint32_t set) { return shape.stride > 1 ? set : set * shape.count; }

static uint32_t set_of(struct shape shape, uint32_t replica)
{
    return shape.stride > 1 ? replica % shape.stride : replica / shape.count;
}

static struct group group_of(const struct stage *stage, uint32_t number, enum scope scope, uint32_t index)
{
    const struct shape shape = shape_of(stage, scope);
    const uint32_t tensor = stage->sizes.tensor, replica = first_replica(shape, index / shape.shards);
    const uint32_t first = (number * stage->sizes.data + replica) * tensor + index % shape.shards;
    return scope == SCOPE_TENSOR ? (struct group){first, 1, tensor}
                                 : (struct group){first, shape.stride * tensor, shape.count};
}

static struct batch next_batch(const struct stage *stage, enum scope scope)
{
    const struct shape shape = shape_of(stage, scope);
    return (struct batch){stage->workload->task_count, stage->sizes.data / shape.count * shape.shards, scope};
}

/* Each task of `later` waits for those of `earlier` with which it shares a rank. */
static void join(const struct stage *stage, struct batch earlier, struct batch later)
{
    const struct shape from = shape_of(stage, earlier.scope), to = shape_of(stage, later.scope);
    for (uint32_t index = 0; index < later.count; index++) {
        const uint32_t first_shard = index % to.shards % from.shards;
        const uint32_t end_shard = to.shards == 1 ? from.shards : first_shard + 1;
        for (uint32_t i = 0, last_set = UINT32_MAX; i < to.count; i++) {
            const uint32_t set = set_of(from, first_replica(to, index / to.shards) + i * to.stride);
            for (uint32_t shard = first_shard; shard < end_shard && set != last_set; shard++)
                workload_add_edge(stage->workload,
                                  (struct edge){earlier.first + set * from.shards + shard, later.first + index, false});
            last_set = set;
        }
    }
}

static void follow_awaited(const struct stage *stage, struct batch batch)
{
    for (uint32_t i = 0; i < stage->awaited_count; i++)
        join(stage, stage->awaited[i], batch);
}

static void add_awaited(struct stage *stage, struct batch batch)
{
    stage->awaited = memory_reserve(stage->awaited, stage->awaited_count + 1, sizeof batch, "its workload");
    stage->awaited[stage->awaited_count++] = batch;
}

static void write_compute(struct stage *stage)
{
    if (!stage->compute_ps)
        return;
    const struct batch batch = next_batch(stage, SCOPE_TENSOR);
    for (uint32_t i = 0; i < batch.count; i++)
        workload_add_compute(stage->workload, group_of(stage, stage->number, SCOPE_TENSOR, i), 0, stage->compute_ps);
    follow_awaited(stage, batch);
    stage->compute_ps = stage->awaited_count = 0;
    add_awaited(stage, batch);
}

void stage_check(struct workload *workload, struct where where, struct parallelism sizes)
{
    if (sizes.data % sizes.expert)
        refuse_at(where, "expert groups of %u cannot be cut from data groups of %u", sizes.expert, sizes.data);
    workload_set_ranks(workload, where, (double)sizes.tensor * sizes.pipeline * sizes.data);
}

void stage_compute(struct stage *stage, double time_ps)
{
    if ((double)stage->compute_ps + time_ps > MAX_COMPUTE_PS)
        cli_refuse("%s: it computes for over %.0f seconds on end", stage->workload->source, MAX_COMPUTE_PS / 1e12);
    stage->compute_ps += (uint64_t)llround(time_ps);
}

static uint64_t whole_bytes(const struct stage *stage, double bytes)
{
    if (bytes > MAX_FLOW_BYTES)
        cli_refuse("%s: a transfer of %.3g bytes is over the limit of %.0e", stage->workload->source, bytes,
                   MAX_FLOW_BYTES);
    return (uint64_t)ceil(bytes);
}

struct batch stage_collective(struct stage *stage, enum scope scope, enum twill_coll_operation operation, double bytes)
{
    static const char *const purposes[] = {"tensor", "data", "expert", "expert-data"};
    if (bytes <= 0 || group_of(stage, 0, scope, 0).ranks == 1)
        return (struct batch){0};
    write_compute(stage);
    const struct batch batch = next_batch(stage, scope);
    for (uint32_t i = 0; i < batch.count; i++)
        workload_add_collective(stage->workload, group_of(stage, stage->number, scope, i), operation,
                                whole_bytes(stage, bytes), purposes[scope]);
    follow_awaited(stage, batch);
    return batch;
}

static struct batch add_messages(struct stage *stage, enum task_kind kind, uint32_t other, uint32_t tag, double bytes)
{
    const struct batch batch = next_batch(stage, SCOPE_RANK);
    for (uint32_t i = 0; i < batch.count; i++)
        workload_add_message(stage->workload, kind, group_of(stage, stage->number, SCOPE_RANK, i).first,
                             group_of(stage, other, SCOPE_RANK, i).first, tag, whole_bytes(stage, bytes));
    return batch;
}

void stage_send(struct stage *stage, uint32_t to_stage, uint32_t tag, double bytes)
{
    write_compute(stage);
    follow_awaited(stage, add_messages(stage, TASK_SEND, to_stage, tag, bytes));
}

struct batch stage_receive(struct stage *stage, uint32_t from_stage, uint32_t tag, double bytes)
{
    return add_messages(stage, TASK_RECEIVE, from_stage, tag, bytes);
}

void stage_await(struct stage *stage, struct batch batch)
{
    if (!batch.count)
        return;
    write_compute(stage);
    /* The newest collective waits for all that was awaited when it was written, and so can stand for it. */
    const struct workload *workload = stage->workload;
    const bool is_newest = batch.first + batch.count == workload->task_count;
    if (is_newest && workload->tasks[batch.first].kind == TASK_COLLECTIVE && stage->awaited_count == 1 &&
        workload->tasks[stage->awaited->first].kind == TASK_COMPUTE)
        stage->awaited_count = 0;
    add_awaited(stage, batch);
}

void stage_finish(struct stage *stage)
{
    write_compute(stage);
    memory_free(stage->awaited);
}
