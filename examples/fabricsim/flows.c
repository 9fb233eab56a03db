#include "flows.h"

#include <string.h>

#include "collectives.h"
#include "common/cli.h"
#include "fluid.h"
#include "memory.h"
#include "pairs.h"
#include "tasks.h"
#include "transport.h"

static void schedule_next_start(struct sim *sim)
{
    const struct traffic *traffic = sim->traffic;
    if (sim->started_count < traffic->timed_count)
        events_at(&sim->events, traffic->flows[traffic->by_start[sim->started_count]].start_ps,
                  (struct event){.kind = EVENT_NEXT_START});
}

void flows_init(struct sim *sim)
{
    const struct traffic *traffic = sim->traffic;
    struct results *results = sim->results;
    results->flows = memory_alloc(traffic->flow_count, sizeof *results->flows, "its flows");
    results->flow_count = traffic->flow_count;
    for (uint32_t i = 0; i < traffic->flow_count; i++) {
        const struct flow_plan *plan = &traffic->flows[i];
        struct twill_route_packet header = {.source = plan->source, .destination = plan->destination};
        if (sim->routing.tables && !routing_path(&sim->routing, header, 1, 1).exists)
            cli_refuse("there is a flow from host %u to host %u, and no path%s",
                       network_number(sim->network, plan->source), network_number(sim->network, plan->destination),
                       sim->network->hosts_forward ? "" : " through switches alone; see --hosts-forward");
        results->flows[i] = (struct flow){.bytes = plan->bytes,
                                          .start_ps = plan->start_ps,
                                          .source = plan->source,
                                          .destination = plan->destination,
                                          .service_level = plan->service_level};
    }
    sim->triggers = memory_alloc(traffic->trigger_count, sizeof *sim->triggers, "its triggers");
    if (traffic->trigger_count)
        memcpy(sim->triggers, traffic->triggers, traffic->trigger_count * sizeof *sim->triggers);
    sim->planned_starts += traffic->timed_count;
    schedule_next_start(sim);
}

void flows_free(struct sim *sim)
{
    while (!sim->fluid && sim->open_count)
        transport_close(sim, sim->open[0]);
    pairs_free(sim);
    memory_free((void *)sim->open);
    memory_free(sim->triggers);
}

void flow_start(struct sim *sim, uint32_t index)
{
    struct flow *flow = &sim->results->flows[index];
    if (flow->state == FLOW_WAITING) {
        const uint64_t cost_ps = network_message_ps(sim->network, flow->source, flow->destination);
        flow->start_ps = sim_now_ps(sim);
        flow->state = FLOW_OPEN;
        if (cost_ps) { /* it comes here again when its host is ready */
            events_at(&sim->events, flow->start_ps + cost_ps,
                      (struct event){.kind = EVENT_FLOW_START, .number = index});
            return;
        }
    }
    sim->planned_starts--;
    (sim->fluid ? fluid_open_flow : transport_open)(sim, index);
    sim_wake(sim);
}

void flows_start_due(struct sim *sim)
{
    const struct traffic *traffic = sim->traffic;
    while (sim->started_count < traffic->timed_count &&
           traffic->flows[traffic->by_start[sim->started_count]].start_ps <= sim_now_ps(sim))
        flow_start(sim, traffic->by_start[sim->started_count++]);
    schedule_next_start(sim);
}

/* By an event, so that no flow starts in the middle of another's packet. */
static void start_soon(struct sim *sim, uint32_t index)
{
    sim->planned_starts++;
    events_at(&sim->events, sim_now_ps(sim), (struct event){.kind = EVENT_FLOW_START, .number = index});
}

void flow_add(struct sim *sim, struct flow flow)
{
    struct results *results = sim->results;
    if (results->flow_count == UINT32_MAX)
        cli_refuse("the collectives make more than %u messages", UINT32_MAX);
    results->flows = memory_reserve(results->flows, (size_t)results->flow_count + 1, sizeof flow, "its messages");
    results->flows[results->flow_count] = flow;
    start_soon(sim, results->flow_count++);
}

static void fire(struct sim *sim, uint32_t index)
{
    struct trigger *trigger = &sim->triggers[index];
    if (!index || (!trigger->multishot && (trigger->count == 0 || --trigger->count > 0)))
        return;
    while (trigger->first_waiting) {
        uint32_t flow = trigger->first_waiting - 1;
        trigger->first_waiting = sim->traffic->flows[flow].next_waiting;
        start_soon(sim, flow);
        if (trigger->multishot)
            break;
    }
}

void flow_on_sent(struct sim *sim, uint32_t index)
{
    if (sim->results->flows[index].job)
        collective_on_sent(sim, sim->results->flows[index]);
    else if (index >= sim->traffic->flow_count)
        tasks_on_sent(sim, (uint32_t)sim->results->flows[index].step);
}

void flow_on_received(struct sim *sim, uint32_t index)
{
    if (sim->results->flows[index].job)
        collective_on_received(sim, sim->results->flows[index]);
    else if (index >= sim->traffic->flow_count)
        tasks_on_arrival(sim, (uint32_t)sim->results->flows[index].step);
    else
        fire(sim, sim->traffic->flows[index].on_received);
}

void flow_on_end(struct sim *sim, uint32_t index, enum flow_state state)
{
    struct flow *flow = &sim->results->flows[index];
    flow->state = (uint8_t)state;
    flow->duration_ps = sim_now_ps(sim) - flow->start_ps;
    if (flow->job && state == FLOW_ABANDONED)
        collective_abandon(sim, flow->job - 1);
    else if (index < sim->traffic->flow_count && state == FLOW_DONE)
        fire(sim, sim->traffic->flows[index].on_sent);
    sim_note_progress(sim);
}
