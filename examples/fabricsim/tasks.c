#include "tasks.h"

#include <string.h>

#include "collectives.h"
#include "flows.h"
#include "memory.h"
#include "tasks_state.h"

static const char what[] = "its workload";

static void append(struct tasks *tasks, struct task_list *list, uint32_t task)
{
    tasks->states[task].next = NO_TASK;
    *(list->first == NO_TASK ? &list->first : &tasks->states[list->last].next) = task;
    list->last = task;
}

/* The one after `before`, or with NO_TASK the first. */
static uint32_t take_out(struct tasks *tasks, struct task_list *list, uint32_t before)
{
    uint32_t *link = before == NO_TASK ? &list->first : &tasks->states[before].next, task = *link;
    *link = tasks->states[task].next;
    if (list->last == task)
        list->last = before;
    return task;
}

static void release(struct tasks *tasks, uint32_t task, bool on_start)
{
    const struct workload *workload = tasks->workload;
    for (uint32_t i = workload->tasks[task].first_edge; i < workload->tasks[task + 1].first_edge; i++)
        if (workload->edges[i].on_start == on_start && --tasks->states[workload->edges[i].to].waits == 0)
            append(tasks, &tasks->ready, workload->edges[i].to);
}

static void note(struct tasks *tasks, const struct task *task, int change)
{
    if (!tasks->sim)
        return;
    struct timeline *timeline = &tasks->sim->results->workload->timeline;
    const uint64_t now_ps = sim_now_ps(tasks->sim);
    const bool computes = task->kind == TASK_COMPUTE;
    timeline_change(timeline, now_ps, task->group, computes ? change : 0, computes ? 0 : change);
    if (task->kind == TASK_SEND)
        timeline_change(timeline, now_ps, (struct group){task->peer, 1, 1}, 0, change);
}

static void end(struct tasks *tasks, uint32_t task)
{
    tasks->states[task].done = true;
    tasks->unfinished--;
    release(tasks, task, false);
}

/* By an event, so that nothing begins in the middle of a packet's handling. */
static void end_after(struct sim *sim, uint32_t task, uint64_t delay_ps)
{
    events_at(&sim->events, sim_now_ps(sim) + delay_ps, (struct event){.kind = EVENT_TASK_DONE, .number = task});
}

static void begin_served(struct tasks *tasks, uint32_t index)
{
    const struct task *task = &tasks->workload->tasks[index];
    tasks->states[index].started = true;
    release(tasks, index, true);
    note(tasks, task, 1);
    if (!tasks->sim) {
        end(tasks, index);
    } else if (task->kind == TASK_COMPUTE) {
        end_after(tasks->sim, index, task->amount);
    } else {
        tasks->task_of_job[task->job] = index;
        collective_start(tasks->sim, task->job);
    }
}

/* Pairs a send or a receive with the oldest of the other kind that fits, or leaves it in the mailbox. */
static uint32_t find_partner(struct tasks *tasks, uint32_t index)
{
    const struct task *all = tasks->workload->tasks, *task = &all[index];
    const bool sends = task->kind == TASK_SEND;
    struct mailbox *mailbox = &tasks->mailboxes[sends ? task->peer : task->group.first];
    struct task_list *others = sends ? &mailbox->receives : &mailbox->sends;
    for (uint32_t before = NO_TASK, other = others->first; other != NO_TASK;
         before = other, other = tasks->states[other].next) {
        if (sends ? tasks_match(task, &all[other]) : tasks_match(&all[other], task)) {
            tasks->states[take_out(tasks, others, before)].partner = index;
            tasks->unreceived--;
            return tasks->states[index].partner = other;
        }
    }
    append(tasks, sends ? &mailbox->sends : &mailbox->receives, index);
    return NO_TASK;
}

static void begin_message(struct tasks *tasks, uint32_t index)
{
    const struct task *task = &tasks->workload->tasks[index];
    tasks->states[index].started = true;
    tasks->unreceived += task->kind == TASK_SEND;
    release(tasks, index, true);
    const uint32_t partner = find_partner(tasks, index);
    if (task->kind == TASK_RECEIVE) {
        if (partner != NO_TASK && tasks->states[partner].arrived)
            end(tasks, index);
    } else if (tasks->sim && task->peer != task->group.first) {
        note(tasks, task, 1);
        flow_add(tasks->sim,
                 (struct flow){
                     .bytes = task->amount, .step = index, .source = task->group.first, .destination = task->peer});
    } else {
        tasks->states[index].arrived = true;
        end(tasks, index);
        if (partner != NO_TASK)
            end(tasks, partner);
    }
}

static void begin_ready(struct tasks *tasks)
{
    while (tasks->ready.first != NO_TASK) {
        const uint32_t index = take_out(tasks, &tasks->ready, NO_TASK);
        const struct task *task = &tasks->workload->tasks[index];
        if (task->kind == TASK_SEND || task->kind == TASK_RECEIVE) {
            begin_message(tasks, index);
            continue;
        }
        if (tasks->sim)
            append(tasks, &tasks->queues[task->queue], index);
        if (!tasks->sim || tasks->queues[task->queue].first == index)
            begin_served(tasks, index);
    }
}

static void begin_round(struct tasks *tasks)
{
    const struct workload *workload = tasks->workload;
    for (uint32_t i = 0; i < workload->task_count; i++)
        tasks->states[i] = (struct task_state){.partner = NO_TASK};
    for (uint32_t i = 0; i < workload->edge_count; i++)
        tasks->states[workload->edges[i].to].waits++;
    for (uint32_t i = 0; i < workload->task_count; i++)
        if (tasks->states[i].waits == 0)
            append(tasks, &tasks->ready, i);
    tasks->unfinished = workload->task_count;
    tasks->rounds++;
    begin_ready(tasks);
}

static void *empty_lists(size_t count, size_t size)
{
    return memset(memory_alloc(count, size, what), 0xff, count * size);
}

static struct tasks *tasks_make(const struct workload *workload, struct sim *sim)
{
    struct tasks *tasks = memory_alloc(1, sizeof *tasks, what);
    *tasks = (struct tasks){.workload = workload,
                            .sim = sim,
                            .states = memory_alloc(workload->task_count, sizeof *tasks->states, what),
                            .ready = {NO_TASK, NO_TASK},
                            .queues = empty_lists(workload->queue_count, sizeof *tasks->queues),
                            .mailboxes = empty_lists(workload->ranks, sizeof *tasks->mailboxes),
                            .task_of_job = memory_alloc(workload->traffic->job_count, sizeof(uint32_t), what)};
    return tasks;
}

static void tasks_free(struct tasks *tasks)
{
    memory_free(tasks->states);
    memory_free(tasks->queues);
    memory_free(tasks->mailboxes);
    memory_free(tasks->task_of_job);
    memory_free(tasks);
}

void tasks_rehearse(const struct workload *workload)
{
    struct tasks *tasks = tasks_make(workload, NULL);
    begin_round(tasks);
    if (tasks->unfinished || tasks->unreceived)
        tasks_refuse_stuck(tasks);
    tasks_free(tasks);
}

static void go_on(struct tasks *tasks)
{
    struct sim *sim = tasks->sim;
    begin_ready(tasks);
    while (!tasks->unfinished && !tasks->unreceived && tasks->rounds < tasks->workload->rounds)
        begin_round(tasks);
    if (tasks->unfinished || tasks->unreceived)
        return;
    sim->results->workload->done = true;
    sim->results->workload->end_ps = sim_now_ps(sim);
    sim->planned_starts--;
    sim_note_progress(sim);
}

void tasks_init(struct sim *sim)
{
    const struct workload *workload = sim->traffic->workload;
    if (!workload)
        return;
    sim->results->workload = memory_alloc(1, sizeof *sim->results->workload, "its timeline");
    timeline_init(&sim->results->workload->timeline, workload->ranks);
    sim->tasks = tasks_make(workload, sim);
    sim->planned_starts++; /* until it ends, since at times only a computation is left to start the next flow */
    go_on(sim->tasks);
}

void tasks_on_done(struct sim *sim, uint32_t index)
{
    struct tasks *tasks = sim->tasks;
    const struct task *task = &tasks->workload->tasks[index];
    end(tasks, index);
    if (task->kind == TASK_COMPUTE || task->kind == TASK_COLLECTIVE) {
        struct task_list *queue = &tasks->queues[task->queue];
        note(tasks, task, -1);
        take_out(tasks, queue, NO_TASK);
        if (queue->first != NO_TASK)
            begin_served(tasks, queue->first);
    }
    go_on(tasks);
}

void tasks_on_sent(struct sim *sim, uint32_t task) { end_after(sim, task, 0); }

void tasks_on_arrival(struct sim *sim, uint32_t task)
{
    struct task_state *state = &sim->tasks->states[task];
    note(sim->tasks, &sim->tasks->workload->tasks[task], -1);
    state->arrived = true;
    if (state->partner != NO_TASK)
        end_after(sim, state->partner, 0);
}

void tasks_on_job_done(struct sim *sim, uint32_t job) { end_after(sim, sim->tasks->task_of_job[job], 0); }

/* Whether the fabric still owes the workload something. If not, the graph itself is at fault. */
static bool waits_for_fabric(const struct tasks *tasks)
{
    for (uint32_t i = 0; i < tasks->workload->task_count; i++) {
        const struct task_state *state = &tasks->states[i];
        const enum task_kind kind = (enum task_kind)tasks->workload->tasks[i].kind;
        if (state->started && (kind == TASK_SEND ? !state->arrived : kind != TASK_RECEIVE && !state->done))
            return true;
    }
    return false;
}

void tasks_finish(struct sim *sim)
{
    struct workload_result *result = sim->results->workload;
    if (!result)
        return;
    const struct workload *workload = sim->traffic->workload;
    if (!result->done && !sim->results->reached_until && !sim->results->deadlock && !waits_for_fabric(sim->tasks))
        tasks_refuse_stuck(sim->tasks);
    if (!result->done)
        result->end_ps = sim->results->end_ps = sim_now_ps(sim);
    timeline_finish(&result->timeline, result->end_ps);
    const double *total_ps = result->timeline.total_ps, shares = (double)workload->ranks * workload->steps;
    result->step_ps = result->end_ps / workload->steps;
    result->compute_ps = (uint64_t)((total_ps[COMPUTING] + total_ps[OVERLAPPED]) / shares);
    result->hidden_ps = (uint64_t)(total_ps[OVERLAPPED] / shares);
    result->exposed_ps = (uint64_t)(total_ps[EXPOSED] / shares);
    result->waiting_ps = (uint64_t)(total_ps[WAITING] / shares);
    tasks_free(sim->tasks);
}
