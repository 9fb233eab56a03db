/* Why a workload cannot end. */
#include <inttypes.h>
#include <string.h>

#include "common/cli.h"
#include "memory.h"
#include "tasks_state.h"

enum {
    LISTED_TASKS = 12,
    TEXT_BYTES = 200
};

static const char *describe(char *text, const struct workload *workload, uint32_t index)
{
    static const char *const kinds[] = {"calc", "send", "recv", "collective"};
    const struct task *task = &workload->tasks[index];
    char *end = text + sprintf(text, "rank %u's %.60s%s%s", task->group.first, workload->names + task->name,
                               task->name ? ": " : "", kinds[task->kind]);
    if (task->kind == TASK_SEND || task->kind == TASK_RECEIVE)
        sprintf(end, " %" PRIu64 "b %s %lld tag %lld", task->amount, task->kind == TASK_SEND ? "to" : "from",
                task->peer == ANY ? -1 : (long long)task->peer, task->tag == ANY ? -1 : (long long)task->tag);
    return text;
}

/* For each task that has not ended, one that it waits for; NO_TASK for a receive that no send is left for. */
static uint32_t *find_blockers(const struct tasks *tasks)
{
    const struct workload *workload = tasks->workload;
    uint32_t *blockers = memory_alloc(workload->task_count, sizeof *blockers, "its workload");
    memset(blockers, 0xff, workload->task_count * sizeof *blockers);
    for (uint32_t i = 0; i < workload->edge_count; i++) {
        const struct edge *edge = &workload->edges[i];
        if (!(edge->on_start ? tasks->states[edge->from].started : tasks->states[edge->from].done))
            blockers[edge->to] = edge->from;
    }
    for (uint32_t send = 0; send < workload->task_count; send++) {
        const struct task *task = &workload->tasks[send];
        if (task->kind != TASK_SEND || tasks->states[send].started)
            continue;
        for (uint32_t i = tasks->mailboxes[task->peer].receives.first; i != NO_TASK; i = tasks->states[i].next)
            if (tasks_match(task, &workload->tasks[i]))
                blockers[i] = send;
    }
    return blockers;
}

void tasks_refuse_stuck(const struct tasks *tasks)
{
    const struct workload *workload = tasks->workload;
    char text[TEXT_BYTES];
    for (uint32_t rank = 0; !tasks->unfinished; rank++)
        if (tasks->mailboxes[rank].sends.first != NO_TASK)
            cli_refuse("%s: no receive matches %s", workload->source,
                       describe(text, workload, tasks->mailboxes[rank].sends.first));

    uint32_t *blockers = find_blockers(tasks), task = 0;
    while (tasks->states[task].done)
        task++;
    for (uint32_t i = 0; i < workload->task_count; i++) { /* so many steps must end inside any cycle */
        if (blockers[task] == NO_TASK)
            cli_refuse("%s: no send matches %s", workload->source, describe(text, workload, task));
        task = blockers[task];
    }
    char cycle[LISTED_TASKS * (TEXT_BYTES + 4)], *end = cycle;
    uint32_t length = 0;
    for (uint32_t member = task; length == 0 || member != task; member = blockers[member])
        if (length++ < LISTED_TASKS)
            end += sprintf(end, "\n  %s", describe(text, workload, member));
    cli_refuse("%s: a cycle of %u, in which each waits for the next:%s%s", workload->source, length, cycle,
               length > LISTED_TASKS ? "\n  ..." : "");
}
