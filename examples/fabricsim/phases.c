#include "phases.h"

#include <math.h>
#include <string.h>

#include "collectives.h"
#include "fluid.h"
#include "memory.h"

static const char what[] = "the phases of its collectives";

struct transfer {
    uint32_t source, destination; /* hosts */
    uint32_t rank, messages;
    bool through_switches; /* the destination is then the farthest rank of the tree */
    double wire_bytes;
};

struct phase {
    uint32_t first, end; /* transfers */
    uint64_t steps, latency_ps;
};

struct phases {
    struct transfer *transfers;
    struct phase *items;
    uint32_t transfer_count, count;
    uint64_t payload_bytes;
    uint32_t running, streams;
};

struct walk {
    struct twill_coll schedule;
    struct twill_coll_action next;
    bool has_next;
};

static void to_next_send(struct walk *walk)
{
    do
        walk->has_next = twill_coll_next(&walk->schedule, &walk->next);
    while (walk->has_next && walk->next.kind != TWILL_COLL_SEND);
}

static uint32_t far_end_of_tree(const struct twill_coll_plan *plan, uint32_t rank)
{
    const uint32_t trees = twill_coll_plan_trees(plan), first = rank % trees;
    const uint32_t last = first + (plan->config.ranks - 1 - first) / trees * trees;
    return twill_coll_plan_member(plan, rank - first > last - rank ? first : last);
}

/* Adds what a rank sends in this step, with one transfer for each peer. */
static void add_sends(struct sim *sim, struct phases *phases, const struct twill_coll_plan *plan, uint32_t rank,
                      struct walk *walk)
{
    const uint32_t first = phases->transfer_count;
    for (const uint64_t step = walk->next.step; walk->has_next && walk->next.step == step; to_next_send(walk)) {
        struct transfer wanted = {.source = twill_coll_plan_member(plan, rank),
                                  .rank = rank,
                                  .through_switches = walk->next.peer == TWILL_COLL_SWITCH};
        wanted.destination =
            wanted.through_switches ? far_end_of_tree(plan, rank) : twill_coll_plan_member(plan, walk->next.peer);
        uint32_t i = first;
        while (i < phases->transfer_count && (phases->transfers[i].destination != wanted.destination ||
                                              phases->transfers[i].through_switches != wanted.through_switches))
            i++;
        if (i == phases->transfer_count) {
            phases->transfers = memory_reserve(phases->transfers, ++phases->transfer_count, sizeof wanted, what);
            phases->transfers[i] = wanted;
        }
        const uint64_t bytes = walk->next.count * ELEMENT_BYTES;
        phases->payload_bytes += bytes;
        phases->transfers[i].messages++;
        phases->transfers[i].wire_bytes += fluid_wire_bytes(sim, bytes);
    }
}

/* Folds the transfers from `first` on into the last phase, if they are between the same pairs. */
static bool join_last_phase(struct phases *phases, uint32_t first)
{
    const uint32_t count = phases->transfer_count - first;
    struct phase *last = phases->count ? &phases->items[phases->count - 1] : NULL;
    if (!last || last->end - last->first != count)
        return false;
    struct transfer *old = phases->transfers + last->first, *added = phases->transfers + first;
    for (uint32_t i = 0; i < count; i++)
        if (old[i].source != added[i].source || old[i].destination != added[i].destination ||
            old[i].through_switches != added[i].through_switches)
            return false;
    for (uint32_t i = 0; i < count; i++) {
        old[i].messages += added[i].messages;
        old[i].wire_bytes += added[i].wire_bytes;
    }
    last->steps++;
    phases->transfer_count = first;
    return true;
}

/* A pair keeps to one path, as a queue pair does. */
static struct twill_route_packet header_of(const struct sim *sim, const struct transfer *transfer)
{
    return fluid_header(sim, transfer->source, transfer->destination, 0);
}

/* Whether the phase before has this pair too. *cursor goes through it once, since both are in the order of ranks. */
static bool goes_on(const struct phases *phases, const struct phase *phase, const struct transfer *transfer,
                    uint32_t *cursor)
{
    while (*cursor < phase->first && phases->transfers[*cursor].rank < transfer->rank)
        ++*cursor;
    for (uint32_t i = *cursor; i < phase->first && phases->transfers[i].rank == transfer->rank; i++)
        if (phases->transfers[i].destination == transfer->destination)
            return true;
    return false;
}

/* What the phase takes beyond the time of its streams. As a rule each step waits for its slowest message. */
static uint64_t latency_of(struct sim *sim, const struct phases *phases, const struct phase *phase,
                           const struct twill_coll_config *config)
{
    double longest_ps = 0, newest_ps = 0, host_ps = 0, busiest_ps = 0, sum_ps = 0, messages = 0;
    uint32_t cursor = phase > phases->items ? phase[-1].first : 0;
    for (const struct transfer *t = phases->transfers + phase->first; t < phases->transfers + phase->end; t++) {
        const double bytes = fmax(t->wire_bytes / t->messages - sim->model->framing.header_bytes, 0);
        const struct path path = fluid_path(sim, header_of(sim, t), (uint64_t)bytes);
        const double cost_ps = (double)network_message_ps(sim->network, t->source, t->destination);
        const double latency_ps = cost_ps + (double)(path.packet_ps - path.first_packet_ps);
        const double sending_ps = 8e12 * t->wire_bytes / (double)path.slowest_bps;
        longest_ps = fmax(longest_ps, latency_ps);
        newest_ps = fmax(newest_ps, goes_on(phases, phase, t, &cursor) ? cost_ps : latency_ps);
        host_ps = fmax(host_ps, cost_ps);
        busiest_ps = fmax(busiest_ps, sending_ps);
        sum_ps += latency_ps * t->messages + sending_ps;
        messages += t->messages;
    }
    const double steps = (double)phase->steps;
    /* Data that flows one way fills a pipeline, in which each pair's latency counts once. */
    if (config->operation == TWILL_COLL_BROADCAST || config->operation == TWILL_COLL_REDUCE)
        return (uint64_t)(newest_ps + (steps - 1) * host_ps);
    /* A ring's piece passes each pair in turn, while other pieces keep the busiest link at work. */
    if (config->algorithm == TWILL_COLL_RING)
        return (uint64_t)fmax(steps * sum_ps / messages - busiest_ps, longest_ps);
    return (uint64_t)(steps * longest_ps);
}

static struct phases *phases_of(struct sim *sim, const struct twill_coll_plan *plan)
{
    const struct twill_coll_config *config = &plan->config;
    struct phases *phases = memory_alloc(1, sizeof *phases, what);
    struct walk *walks = memory_alloc(config->ranks, sizeof *walks, what);
    for (uint32_t rank = 0; rank < config->ranks; rank++) {
        twill_coll_init_plan(&walks[rank].schedule, plan, rank, TWILL_COLL_ALL_CHANNELS);
        to_next_send(&walks[rank]);
    }
    for (uint64_t step = 0, next_step; step != UINT64_MAX; step = next_step) {
        const uint32_t first = phases->transfer_count;
        next_step = UINT64_MAX;
        for (struct walk *walk = walks; walk < walks + config->ranks; walk++) {
            if (walk->has_next && walk->next.step == step)
                add_sends(sim, phases, plan, (uint32_t)(walk - walks), walk);
            if (walk->has_next && walk->next.step < next_step)
                next_step = walk->next.step;
        }
        if (phases->transfer_count == first || join_last_phase(phases, first))
            continue;
        phases->items = memory_reserve(phases->items, phases->count + 1, sizeof *phases->items, what);
        phases->items[phases->count++] = (struct phase){first, phases->transfer_count, 1, 0};
    }
    memory_free(walks);
    for (uint32_t i = 0; i < phases->count; i++)
        phases->items[i].latency_ps = latency_of(sim, phases, &phases->items[i], config);
    return phases;
}

void phases_free(struct phases *phases)
{
    if (!phases)
        return;
    memory_free(phases->transfers);
    memory_free(phases->items);
    memory_free(phases);
}

static void wait_for_latency(struct sim *sim, uint32_t job)
{
    const struct phases *phases = sim->jobs[job].phases;
    const uint64_t delay_ps = phases->running < phases->count ? phases->items[phases->running].latency_ps : 0;
    events_at(&sim->events, sim_now_ps(sim) + delay_ps, (struct event){.kind = EVENT_JOB_TIMER, .number = job});
}

void phases_start(struct sim *sim, uint32_t index)
{
    struct job *job = &sim->jobs[index];
    if (!job->phases)
        job->phases = phases_of(sim, &job->result->coll);
    job->phases->running = 0;
    wait_for_latency(sim, index);
}

void phases_on_timer(struct sim *sim, uint32_t job)
{
    struct phases *phases = sim->jobs[job].phases;
    if (phases->running == phases->count) {
        sim->jobs[job].result->sent_bytes = phases->payload_bytes;
        sim->results->totals.delivered_bytes += phases->payload_bytes;
        collective_finish(sim, job);
        return;
    }
    const struct phase *phase = &phases->items[phases->running];
    phases->streams = phase->end - phase->first;
    for (const struct transfer *t = phases->transfers + phase->first; t < phases->transfers + phase->end; t++)
        fluid_open_transfer(sim, job, header_of(sim, t), t->wire_bytes, t->through_switches);
}

void phases_on_drained(struct sim *sim, uint32_t job)
{
    struct phases *phases = sim->jobs[job].phases;
    if (--phases->streams > 0)
        return;
    phases->running++;
    wait_for_latency(sim, job);
}
