#include "sim.h"

#include "buffers.h"
#include "collectives.h"
#include "common/progress.h"
#include "counters.h"
#include "deadlock.h"
#include "flows.h"
#include "fluid.h"
#include "memory.h"
#include "monitor.h"
#include "ports.h"
#include "tasks.h"
#include "transport.h"

enum {
    EVENTS_PER_PROGRESS = 1 << 20
};

/* About 46 days, which leaves every sum of times room in 64 bits. */
#define END_OF_TIME_PS 4000000000000000000u

static void schedule(struct sim *sim, uint64_t time_ps, enum event_kind kind, uint32_t number)
{
    events_at(&sim->events, time_ps, (struct event){.kind = (uint8_t)kind, .number = number});
}

static void watch_for_deadlock(struct sim *sim, uint64_t from_ps)
{
    if (model_is_lossless(sim->model) && !sim->checking_deadlock) {
        sim->checking_deadlock = true;
        schedule(sim, from_ps + sim->deadlock_period_ps, EVENT_DEADLOCK_CHECK, 0);
    }
}

void sim_wake(struct sim *sim)
{
    if (sim->fluid)
        return;
    monitor_wake(sim);
    watch_for_deadlock(sim, sim_now_ps(sim));
}

static void check_deadlock(struct sim *sim)
{
    sim->checking_deadlock = false;
    sim->stopped = deadlock_find(sim);
    if (sim->stopped || !sim_is_busy(sim))
        return;
    /* While nothing is held up, nothing can lock before the next event, and a slow flow may leave hours until then. */
    const uint64_t soonest_ps = events_soonest_ps(&sim->events);
    if (soonest_ps <= sim_now_ps(sim) + sim->deadlock_period_ps || deadlock_is_possible(sim))
        watch_for_deadlock(sim, sim_now_ps(sim));
    else if (soonest_ps <= END_OF_TIME_PS)
        watch_for_deadlock(sim, soonest_ps);
}

static void reroute(struct sim *sim, const struct failure *failure)
{
    routing_remove_cable(&sim->routing, failure->end);
    routing_rebuild(&sim->routing);
    transport_on_reroute(sim);
    collectives_on_reroute(sim);
}

/* A cable that fails at time 0 was never in the routes. */
static void plan_failures(struct sim *sim)
{
    bool removed = false;
    for (uint32_t i = 0; i < sim->network->failure_count; i++) {
        const struct failure *failure = &sim->network->failures[i];
        if (failure->time_ps == 0) {
            if (!sim->fluid)
                port_fail(sim, port_of(sim, failure->end));
            routing_remove_cable(&sim->routing, failure->end);
            removed = true;
        } else {
            schedule(sim, failure->time_ps, EVENT_LINK_FAILS, i);
        }
    }
    if (removed)
        routing_rebuild(&sim->routing);
}

static void on_rare_event(struct sim *sim, struct event event)
{
    switch (event.kind) {
    case EVENT_CREDIT: buffer_on_credit(sim, event.port, event.lane, event.number); break;
    case EVENT_PFC_REPEAT: buffer_on_pfc_repeat(sim, event.port); break;
    case EVENT_FLOW_START: flow_start(sim, event.number); break;
    case EVENT_FLOW_PACE: transport_on_pace(sim, event.number); break;
    case EVENT_FLOW_TIMER: transport_on_timer(sim, event.number); break;
    case EVENT_NEXT_START: flows_start_due(sim); break;
    case EVENT_JOB_START: collective_start(sim, event.number); break;
    case EVENT_JOB_TIMER: collective_on_timer(sim, event.number); break;
    case EVENT_TASK_DONE: tasks_on_done(sim, event.number); break;
    case EVENT_STREAM_ARRIVAL: fluid_on_arrival(sim, event.number); break;
    case EVENT_LINK_FAILS:
        port_fail(sim, port_of(sim, sim->network->failures[event.number].end));
        schedule(sim, sim_now_ps(sim) + us_to_ps(sim->options->reroute_us), EVENT_REROUTE, event.number);
        break;
    case EVENT_REROUTE: reroute(sim, &sim->network->failures[event.number]); break;
    default: check_deadlock(sim);
    }
}

static void run_packets(struct sim *sim, uint64_t until_ps)
{
    const struct results *results = sim->results;
    double planned_bytes = 0;
    for (uint32_t i = 0; i < sim->traffic->flow_count && !sim->traffic->job_count; i++)
        planned_bytes += (double)sim->traffic->flows[i].bytes;

    struct event event;
    for (uint64_t count = 1; !sim->stopped; count++) {
        if (!events_next(&sim->events, sim->sample_ps < until_ps ? sim->sample_ps : until_ps, &event)) {
            if (sim->sample_ps > until_ps || events_count(&sim->events) == 0)
                break;
            sim->events.now_ps = sim->sample_ps;
            monitor_sample(sim);
            continue;
        }
        ports_prefetch(sim, &sim->events.tracks[sim->events.last_track]);
        if (event.kind == EVENT_ARRIVAL)
            port_on_arrival(sim, event.port, event.packet);
        else if (event.kind == EVENT_PORT_FREE)
            port_on_free(sim, event.port);
        else
            on_rare_event(sim, event);
        if (count % EVENTS_PER_PROGRESS == 0)
            progress_show(sim->model->name, (double)results->totals.delivered_bytes, planned_bytes);
    }
}

static void run_streams(struct sim *sim, uint64_t until_ps)
{
    struct event event;
    for (uint64_t count = 1; !sim->stopped && fluid_next(sim, until_ps, &event); count++) {
        on_rare_event(sim, event);
        if (count % EVENTS_PER_PROGRESS == 0)
            progress_show("flows", (double)sim->results->totals.delivered_bytes, 0);
    }
}

static void run_events(struct sim *sim)
{
    struct results *results = sim->results;
    const double until_us = sim->options->until_us;
    const uint64_t until_ps = until_us < 0 ? END_OF_TIME_PS : results->start_ps + us_to_ps(until_us);
    (sim->fluid ? run_streams : run_packets)(sim, until_ps);
    progress_clear();

    results->reached_until = !sim->stopped && until_us >= 0 && events_count(&sim->events) > 0;
    if (results->reached_until)
        sim->events.now_ps = until_ps;
    if (sim_is_busy(sim) || results->reached_until)
        results->end_ps = sim_now_ps(sim);
}

void sim_note_progress(struct sim *sim)
{
    sim->results->end_ps = sim_now_ps(sim);
    sim->stopped = !sim_is_busy(sim) && sim->planned_starts == 0;
}

void sim_run(struct results *results, const struct model *model, const struct network *network,
             const struct traffic *traffic, FILE *trace, FILE *ports)
{
    *results = (struct results){.model = model, .start_ps = traffic->first_start_ps, .end_ps = traffic->first_start_ps};
    struct rng seeds = {~model->options->seed};
    struct sim *sim = memory_alloc(1, sizeof *sim, "its state");
    *sim = (struct sim){.rng = {rng_next(&seeds)},
                        .options = model->options,
                        .network = network,
                        .topo = &network->topology.topo,
                        .traffic = traffic,
                        .model = model,
                        .packet_bytes = model_packet_bytes(model),
                        .sample_ps = NEVER_PS,
                        .results = results};
    events_init(&sim->events);
    packet_pool_init(&sim->pool, model->telemetry);
    routing_init(&sim->routing, network, model->routing, model->engine);
    sim->routing.adaptive_bytes = model->adaptive_bytes;
    sim->routing.rng.state = rng_next(&seeds);
    if (sim->options->by_flows) {
        fluid_init(sim);
    } else {
        ports_init(sim);
        buffers_init(sim);
        sim->deadlock_period_ps = deadlock_period_ps(sim);
    }
    plan_failures(sim);
    flows_init(sim);
    collectives_init(sim);
    if (!sim->fluid)
        monitor_init(sim, trace);
    tasks_init(sim);

    run_events(sim);

    tasks_finish(sim);
    if (!sim->fluid) {
        monitor_finish(sim);
        counters_finish(sim, ports);
    }
    collectives_free(sim);
    flows_free(sim);
    if (sim->fluid) {
        fluid_free(sim);
    } else {
        buffers_free(sim);
        ports_free(sim);
    }
    routing_free(&sim->routing);
    packet_pool_free(&sim->pool);
    events_free(&sim->events);
    memory_free(sim);
}
