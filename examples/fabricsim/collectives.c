#include "collectives.h"

#include "aggregation.h"
#include "flows.h"
#include "memory.h"
#include "phases.h"
#include "tasks.h"

enum {
    MESSAGE_BYTES = sizeof(struct flow) + 2 * sizeof(double) /* its record, and its share of the summary */
};

/* One channel of one rank. */
struct walker {
    struct twill_coll schedule;
    struct twill_coll_action next; /* read, and not yet begun */
    bool has_next;
    uint64_t step;
    uint32_t awaited;      /* sends and receives of this step */
    uint64_t *early_steps; /* of messages that came before their step */
    uint32_t early_count;
};

/* Every message leaves a record. Counting them first saves an hour's run that would end in this refusal. */
static void expect_messages(const struct twill_coll_plan *coll, double *messages)
{
    for (uint32_t rank = 0; rank < coll->config.ranks; rank++) {
        struct twill_coll schedule;
        struct twill_coll_action action;
        twill_coll_init_plan(&schedule, coll, rank, TWILL_COLL_ALL_CHANNELS);
        while (twill_coll_next(&schedule, &action))
            if (action.kind == TWILL_COLL_SEND && action.peer != TWILL_COLL_SWITCH)
                memory_expect(++*messages * MESSAGE_BYTES, "the messages of its collectives");
    }
}

void collectives_init(struct sim *sim)
{
    struct results *results = sim->results;
    results->job_count = sim->traffic->job_count;
    results->jobs = memory_alloc(results->job_count, sizeof *results->jobs, "its collectives");
    sim->jobs = memory_alloc(results->job_count, sizeof *sim->jobs, "its collectives");
    double messages = 0;
    for (uint32_t i = 0; i < results->job_count; i++) {
        sim->jobs[i] = (struct job){.plan = &sim->traffic->jobs[i], .result = &results->jobs[i]};
        collective_settle(sim, sim->jobs[i].plan, &results->jobs[i]);
        results->jobs[i].purpose = sim->jobs[i].plan->purpose;
        if (sim->jobs[i].plan->start_ps == ON_TRIGGER)
            continue;
        if (sim->options->until_us < 0 && !sim->fluid)
            expect_messages(&results->jobs[i].coll, &messages);
        sim->planned_starts++;
        events_at(&sim->events, sim->jobs[i].plan->start_ps, (struct event){.kind = EVENT_JOB_START, .number = i});
    }
}

static void release(struct job *job)
{
    for (size_t i = 0; job->walkers && i < (size_t)job->plan->coll.config.ranks * job->channels; i++)
        memory_free(job->walkers[i].early_steps);
    memory_free(job->walkers);
    aggregation_free(job->aggregation);
    job->walkers = NULL;
    job->aggregation = NULL;
}

void collectives_free(struct sim *sim)
{
    for (struct job *job = sim->jobs; job < sim->jobs + sim->traffic->job_count; job++) {
        release(job);
        phases_free(job->phases);
    }
    memory_free(sim->jobs);
}

/* It frees the walkers and the trees, so its callers touch neither afterwards. */
static void end_job(struct sim *sim, struct job *job, bool done)
{
    job->running = false;
    job->result->done = done;
    job->result->duration_ps = sim_now_ps(sim) - job->start_ps;
    job->result->runs += done;
    job->result->total_ps += done ? job->result->duration_ps : 0;
    release(job);
    if (done && job->plan->purpose)
        tasks_on_job_done(sim, (uint32_t)(job - sim->jobs));
    sim->running_jobs--;
    sim_note_progress(sim);
}

void collective_finish(struct sim *sim, uint32_t index) { end_job(sim, &sim->jobs[index], true); }

void collective_abandon(struct sim *sim, uint32_t index)
{
    if (sim->jobs[index].running)
        end_job(sim, &sim->jobs[index], false);
}

/* Where a message counts, or NULL. */
static struct job_progress *progress_of(struct sim *sim, uint32_t index, uint32_t source, uint32_t destination)
{
    const struct job_plan *plan = sim->jobs->plan;
    if (index || source != job_plan_host(plan, 0))
        return NULL;
    if (destination == TWILL_COLL_SWITCH)
        destination = job_plan_host(plan, plan->coll.config.ranks - 1);
    return &sim->results->first_job[network_share_a_server(sim->network, source, destination)];
}

static void send(struct sim *sim, uint32_t index, uint32_t rank, const struct walker *walker)
{
    const struct job *job = &sim->jobs[index];
    const struct twill_coll_action *action = &walker->next;
    const uint32_t destination = job_plan_host(job->plan, action->peer);
    const uint64_t bytes = action->count * ELEMENT_BYTES;
    struct job_progress *progress = progress_of(sim, index, job_plan_host(job->plan, rank), destination);
    if (progress && !progress->has_begun) {
        progress->has_begun = true;
        progress->start_ps = sim_now_ps(sim);
    }
    job->result->sent_bytes += bytes;
    if (action->peer == TWILL_COLL_SWITCH)
        aggregation_reduce(sim, index, rank, bytes);
    else
        flow_add(sim, (struct flow){.bytes = bytes,
                                    .step = action->step,
                                    .source = job_plan_host(job->plan, rank),
                                    .destination = destination,
                                    .job = index + 1,
                                    .channel = (uint8_t)twill_coll_current_channel(&walker->schedule),
                                    .service_level = job->plan->service_level});
}

static void begin_step(struct sim *sim, uint32_t index, uint32_t rank, struct walker *walker)
{
    const struct twill_coll_action *action = &walker->next;
    for (walker->step = action->step; walker->has_next && action->step == walker->step;
         walker->has_next = twill_coll_next(&walker->schedule, &walker->next)) {
        if (action->kind == TWILL_COLL_SEND)
            send(sim, index, rank, walker);
        /* The switches' answer ends the send as well. */
        if (action->kind != TWILL_COLL_COPY && (action->kind != TWILL_COLL_SEND || action->peer != TWILL_COLL_SWITCH))
            walker->awaited++;
    }
    for (uint32_t i = walker->early_count; i-- > 0;) {
        if (walker->early_steps[i] == walker->step) {
            walker->early_steps[i] = walker->early_steps[--walker->early_count];
            walker->awaited--;
        }
    }
}

static struct walker *walker_of(const struct job *job, uint32_t rank, uint32_t channel)
{
    return &job->walkers[(size_t)rank * job->channels + channel];
}

static void advance(struct sim *sim, uint32_t index, uint32_t rank, struct walker *walker)
{
    while (walker->awaited == 0 && walker->has_next)
        begin_step(sim, index, rank, walker);
    if (walker->awaited == 0 && --sim->jobs[index].unfinished_walkers == 0)
        end_job(sim, &sim->jobs[index], true);
}

void collective_start(struct sim *sim, uint32_t index)
{
    struct job *job = &sim->jobs[index];
    const struct twill_coll_plan *coll = &job->result->coll;
    job->running = true;
    job->start_ps = sim_now_ps(sim);
    job->result->done = false;
    job->result->sent_bytes = 0;
    sim->running_jobs++;
    sim->planned_starts -= job->plan->start_ps != ON_TRIGGER;
    if (sim->fluid) {
        phases_start(sim, index);
        return;
    }
    job->channels = twill_coll_plan_channels(coll);
    job->unfinished_walkers = coll->config.ranks * job->channels;
    sim_wake(sim);
    if (coll->config.algorithm == TWILL_COLL_IN_NETWORK && !aggregation_start(sim, index)) {
        collective_abandon(sim, index);
        return;
    }
    job->walkers = memory_alloc(job->unfinished_walkers, sizeof *job->walkers, "its collectives");
    for (uint32_t rank = 0; rank < coll->config.ranks; rank++) {
        for (uint32_t channel = 0; channel < job->channels; channel++) {
            struct walker *walker = walker_of(job, rank, channel);
            twill_coll_init_plan(&walker->schedule, coll, rank, channel);
            walker->has_next = twill_coll_next(&walker->schedule, &walker->next);
            advance(sim, index, rank, walker);
        }
    }
}

static void note_sent(struct sim *sim, struct job_progress *progress, uint64_t bytes)
{
    if (!progress)
        return;
    bytes += progress->count ? progress->points[progress->count - 1].bytes : 0;
    if (progress->messages >> progress->thinned == PROGRESS_POINTS) {
        for (size_t i = 0; i < PROGRESS_POINTS / 2; i++)
            progress->points[i] = progress->points[2 * i + 1];
        progress->thinned++;
    }
    progress->count = (uint32_t)(progress->messages++ >> progress->thinned) + 1;
    progress->points[progress->count - 1].time_ps = sim_now_ps(sim);
    progress->points[progress->count - 1].bytes = bytes;
}

static void on_transfer(struct sim *sim, struct flow message, uint32_t host)
{
    const struct job *job = &sim->jobs[message.job - 1];
    if (!job->running)
        return;
    const uint32_t rank = twill_coll_plan_rank(&job->plan->coll, host);
    struct walker *walker = walker_of(job, rank, message.channel);
    if (message.step == walker->step) {
        walker->awaited--;
        advance(sim, message.job - 1, rank, walker);
    } else {
        walker->early_steps =
            memory_reserve(walker->early_steps, walker->early_count + 1, sizeof(uint64_t), "its collectives");
        walker->early_steps[walker->early_count++] = message.step;
    }
}

void collective_on_reduced(struct sim *sim, uint32_t index, uint32_t rank, uint64_t bytes)
{
    const struct job_plan *plan = sim->jobs[index].plan;
    struct walker *walker = walker_of(&sim->jobs[index], rank, 0);
    note_sent(sim, progress_of(sim, index, job_plan_host(plan, rank), TWILL_COLL_SWITCH), bytes);
    walker->awaited--;
    advance(sim, index, rank, walker);
}

void collective_on_sent(struct sim *sim, struct flow message)
{
    note_sent(sim, progress_of(sim, message.job - 1, message.source, message.destination), message.bytes);
    on_transfer(sim, message, message.source);
}

void collective_on_received(struct sim *sim, struct flow message) { on_transfer(sim, message, message.destination); }

void collective_on_timer(struct sim *sim, uint32_t index)
{
    if (sim->fluid)
        phases_on_timer(sim, index);
    else if (sim->jobs[index].aggregation)
        aggregation_on_timer(sim, index);
}

void collectives_on_reroute(struct sim *sim)
{
    for (uint32_t i = 0; i < sim->traffic->job_count; i++)
        if (sim->jobs[i].aggregation && !aggregation_on_reroute(sim, i))
            collective_abandon(sim, i);
}
