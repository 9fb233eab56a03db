#include "workload.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "collectives.h"
#include "common/cli.h"
#include "goalfile.h"
#include "layerfile.h"
#include "memory.h"
#include "tasks.h"
#include "train.h"

enum {
    MAX_TASKS = 1 << 30
};

static const char what[] = "its workload";

struct known {
    uint64_t key[5];
    uint32_t number;
};

static int compare_keys(const void *left, const void *right)
{
    return memcmp(left, right, sizeof((struct known *)NULL)->key);
}

/* The number that this key was first seen with. */
static uint32_t number_of(struct workload *workload, struct known wanted)
{
    struct known **found = tfind(&wanted, &workload->known, compare_keys);
    if (!found &&
        !(found = tsearch(memcpy(cli_alloc(1, sizeof wanted), &wanted, sizeof wanted), &workload->known, compare_keys)))
        cli_refuse("not enough memory for %s", what);
    return (*found)->number;
}

static uint32_t queue_of(struct workload *workload, uint64_t first, uint64_t stride, uint64_t ranks)
{
    uint32_t queue = number_of(workload, (struct known){{first, stride, ranks}, workload->queue_count});
    workload->queue_count += queue == workload->queue_count;
    return queue;
}

static uint32_t add_task(struct workload *workload, struct task task)
{
    if (workload->task_count == MAX_TASKS)
        cli_refuse("%s: over the limit of %d tasks", workload->source, MAX_TASKS);
    workload->tasks = memory_reserve(workload->tasks, workload->task_count + 2, sizeof task, what);
    workload->tasks[workload->task_count] = task;
    return workload->task_count++;
}

void workload_set_ranks(struct workload *workload, struct where where, double ranks)
{
    const uint32_t hosts = workload->network->topology.topo.hosts;
    if (ranks > hosts)
        refuse_at(where, "%.0f ranks need as many hosts, and the fabric has %u; see --topology", ranks, hosts);
    workload->ranks = (uint32_t)ranks;
}

uint32_t workload_add_compute(struct workload *workload, struct group group, uint32_t processor, uint64_t time_ps)
{
    return add_task(workload, (struct task){.kind = TASK_COMPUTE,
                                            .amount = time_ps,
                                            .group = group,
                                            .queue = queue_of(workload, group.first, processor, 0)});
}

uint32_t workload_add_message(struct workload *workload, enum task_kind kind, uint32_t rank, uint32_t peer,
                              uint32_t tag, uint64_t bytes)
{
    workload->has_wildcards |= peer == ANY || tag == ANY;
    return add_task(
        workload,
        (struct task){.kind = (uint8_t)kind, .amount = bytes, .group = {rank, 1, 1}, .peer = peer, .tag = tag});
}

uint32_t workload_add_collective(struct workload *workload, struct group group, enum twill_coll_operation operation,
                                 uint64_t bytes, const char *purpose)
{
    struct traffic *traffic = workload->traffic;
    const uint32_t job = number_of(
        workload, (struct known){{group.first, group.stride, group.ranks, bytes, operation + 1}, traffic->job_count});
    if (job == traffic->job_count) {
        struct job_plan plan = job_plan_of(workload->network, operation, bytes, group.first, group.stride, group.ranks);
        plan.start_ps = ON_TRIGGER;
        plan.may_reduce_in_network = workload->may_reduce_in_network;
        plan.purpose = purpose;
        traffic->jobs = memory_reserve(traffic->jobs, job + 1, sizeof plan, "its collectives");
        traffic->jobs[traffic->job_count++] = plan;
    }
    return add_task(workload, (struct task){.kind = TASK_COLLECTIVE,
                                            .amount = bytes,
                                            .group = group,
                                            .queue = queue_of(workload, group.first, group.stride, group.ranks),
                                            .job = job});
}

void workload_add_edge(struct workload *workload, struct edge edge)
{
    if (workload->edge_count == UINT32_MAX - 1)
        cli_refuse("%s: over the limit of %u dependencies", workload->source, workload->edge_count);
    workload->edges = memory_reserve(workload->edges, (size_t)workload->edge_count + 1, sizeof edge, what);
    workload->edges[workload->edge_count++] = edge;
}

uint32_t workload_add_name(struct workload *workload, const char *name)
{
    const uint32_t place = workload->name_bytes, bytes = (uint32_t)strlen(name) + 1;
    workload->name_bytes += bytes;
    workload->names = memory_reserve(workload->names, workload->name_bytes, 1, what);
    memcpy(workload->names + place, name, bytes);
    return place;
}

static struct workload *begin(struct traffic *traffic, const struct network *network, const struct options *options,
                              const char *source)
{
    if (traffic->workload)
        cli_refuse("%s: a run has one workload, and %s is one already", source, traffic->workload->source);
    const uint32_t steps = (uint32_t)options->steps;
    traffic->workload = memory_alloc(1, sizeof *traffic->workload, what);
    *traffic->workload = (struct workload){.traffic = traffic,
                                           .network = network,
                                           .source = source,
                                           .steps = steps,
                                           .rounds = steps,
                                           .may_reduce_in_network = options->in_network};
    traffic->service_levels |= 1;
    workload_add_name(traffic->workload, "");
    return traffic->workload;
}

/* Tasks that become ready together then start in the order in which they were written. */
static int compare_edges(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    return a->from != b->from ? (a->from > b->from) - (a->from < b->from) : (a->to > b->to) - (a->to < b->to);
}

static void finish(struct workload *workload)
{
    if (!workload->task_count)
        cli_refuse("%s: the workload has nothing to do", workload->source);
    tdestroy(workload->known, free);
    workload->known = NULL;
    if (workload->edge_count)
        qsort(workload->edges, workload->edge_count, sizeof *workload->edges, compare_edges);
    for (uint32_t task = 0, edge = 0; task <= workload->task_count; task++) {
        while (edge < workload->edge_count && workload->edges[edge].from < task)
            edge++;
        workload->tasks[task].first_edge = edge;
    }
    if (!workload->has_wildcards) /* what those match depends on the times */
        tasks_rehearse(workload);
}

void workload_read(struct traffic *traffic, const struct network *network, const struct options *options)
{
    struct lines lines;
    lines_open(&lines, options->workload, MAX_TRAFFIC_FILE_BYTES);
    struct workload *workload = begin(traffic, network, options, lines.name);
    struct words words = {.lines = &lines};
    const char *first = words_peek(&words);
    if (!first)
        cli_refuse("%s: the file is empty", lines.name);
    if (goalfile_begins(first))
        goalfile_read(workload, &words);
    else if (layerfile_begins(first))
        layerfile_read(workload, &words);
    else
        lines_refuse(&lines, "not a workload: GOAL begins with num_ranks, and SimAI's with HYBRID_TRANSFORMER or DATA");
    lines_close(&lines);
    finish(workload);
}

void workload_train(struct traffic *traffic, const struct network *network, const struct options *options,
                    const char *text)
{
    struct workload *workload = begin(traffic, network, options, text);
    train_build(workload, text);
    finish(workload);
}

void workload_free(struct workload *workload)
{
    if (!workload)
        return;
    memory_free(workload->tasks);
    memory_free(workload->edges);
    memory_free(workload->names);
    memory_free(workload);
}
