#define TWILL_SIMD 0 /* one number a packet needs no vector kernel */

#include "aggregation.h"

#include <string.h>

#include <twill/fabric/reduce.h>
#include <twill/fabric/route_tree.h>

#include "collectives.h"
#include "common/cli.h"
#include "memory.h"

enum {
    MAX_SLOTS = 1 << 20,
    TIMER_TICKS = 4, /* in each timeout */
    MAX_SILENT_TIMEOUTS = 256
};

/* A host or a switch on a tree. */
struct member {
    struct port *parent; /* NULL at the root */
    uint32_t child_number;
    uint32_t child_count;
    struct port **children;
    void *memory;
    union {
        struct twill_reduce_host host;
        struct twill_reduce_engine engine;
    };

    /* Of a host, and the message that it is at. */
    uint32_t rank;
    uint64_t begun; /* its messages so far */
    uint64_t *vector;
    uint32_t first_sequence, packets, last_payload_bytes;
};

struct tree {
    struct member **members; /* by node; NULL off the tree */
    uint32_t id;
    uint64_t message_bytes[2]; /* by number, modulo 2: no rank is more than one ahead of another */
};

/* What outlives a tree. */
struct rank {
    uint64_t asked, answered; /* messages */
    uint64_t ready_ps;        /* when the host has paid for the last one asked */
};

struct aggregation {
    struct tree *trees;
    struct rank *ranks;
    uint32_t nodes, tree_count;
    uint64_t tick_ps;
    uint32_t silent_ticks;
};

static const char what[] = "its reduction";

static void free_tree(struct tree *tree, uint32_t nodes)
{
    for (uint32_t node = 0; tree->members && node < nodes; node++) {
        struct member *member = tree->members[node];
        if (member) {
            memory_free((void *)member->children);
            memory_free(member->memory);
            memory_free(member->vector);
            memory_free(member);
        }
    }
    memory_free((void *)tree->members);
}

void aggregation_free(struct aggregation *aggregation)
{
    if (!aggregation)
        return;
    for (uint32_t i = 0; i < aggregation->tree_count; i++)
        free_tree(&aggregation->trees[i], aggregation->nodes);
    memory_free(aggregation->trees);
    memory_free(aggregation->ranks);
    memory_free(aggregation);
}

/* A job's tree, as packets name it. */
struct address {
    uint32_t job, id;
};

static struct tree *tree_of(const struct job *job, uint32_t rank)
{
    return &job->aggregation->trees[rank % job->aggregation->tree_count];
}

static struct member *member_of(const struct job *job, uint32_t rank)
{
    return tree_of(job, rank)->members[job_plan_host(job->plan, rank)];
}

static void send(struct sim *sim, struct address address, struct port *port, enum packet_kind kind,
                 const struct twill_reduce_packet *content, uint32_t bytes)
{
    const uint8_t lane = sim->model->lane_of_level[sim->jobs[address.job].plan->service_level];
    struct packet *packet = packet_new(&sim->pool);
    *packet = (struct packet){.flow = address.job,
                              .destination = port->peer->node,
                              .psn = content->sequence,
                              .bytes = bytes,
                              .ingress = NO_LINK,
                              .kind = (uint8_t)kind,
                              .lane = lane,
                              .base_lane = lane};
    packet->reduction.tree = address.id;
    memcpy(&packet->reduction.value, content->payload, sizeof packet->reduction.value);
    port_enqueue(sim, port, packet);
}

/* The i-th host of a tree contributes i times this. */
static uint64_t unit_of(uint32_t sequence) { return (uint64_t)sequence + 1; }

static void begin_message(struct sim *sim, const struct job *job, struct member *member)
{
    const uint32_t payload_bytes = sim->model->framing.payload_bytes;
    const uint64_t bytes = tree_of(job, member->rank)->message_bytes[member->begun++ % 2];
    const uint64_t packets = (bytes - 1) / payload_bytes + 1;
    if (packets > UINT32_MAX)
        cli_refuse("a reduction in the switches may have %u packets", UINT32_MAX);
    member->first_sequence += member->packets;
    member->packets = (uint32_t)packets;
    member->last_payload_bytes = (uint32_t)(bytes - (packets - 1) * payload_bytes);
    member->vector = memory_reserve(member->vector, packets, sizeof *member->vector, what);
    for (uint32_t i = 0; i < packets; i++)
        member->vector[i] = unit_of(member->first_sequence + i) * (member->rank / job->aggregation->tree_count + 1);
    twill_reduce_host_start(&member->host, member->vector, member->vector, packets, TWILL_REDUCE_U64, TWILL_REDUCE_SUM);
    sim->results->totals.data_packets += packets;
}

static void contribute(struct sim *sim, uint32_t index, struct member *member)
{
    const struct job *job = &sim->jobs[index];
    const struct rank *rank = &job->aggregation->ranks[member->rank];
    const bool repeats = member->begun < rank->answered; /* on a new tree, for a rank that missed the answer */
    if (twill_reduce_host_done(&member->host) &&
        (repeats || (member->begun < rank->asked && rank->ready_ps <= sim_now_ps(sim))))
        begin_message(sim, job, member);

    struct twill_reduce_packet content;
    const struct twill_reduce_host_counters before = member->host.counters;
    while (twill_reduce_host_next_packet(&member->host, sim_now_ns(sim), &content)) {
        bool is_last = content.sequence - member->first_sequence + 1 == member->packets;
        send(sim, (struct address){index, tree_of(job, member->rank)->id}, member->parent, PACKET_CONTRIBUTION,
             &content, is_last ? member->last_payload_bytes + sim->model->framing.header_bytes : sim->packet_bytes);
    }
    uint64_t resends = member->host.counters.resends - before.resends;
    sim->results->totals.resends += resends;
    sim->results->totals.timeouts += resends;
}

/* Joins a host to the root, through switches that may be on the tree already. */
static void climb(struct sim *sim, struct member **members, const struct twill_route_tree *tree, uint32_t node)
{
    members[node] = memory_alloc(1, sizeof(struct member), what);
    for (bool is_new = true; is_new && node != tree->root;) {
        struct member *member = members[node];
        member->parent = port_of(sim, (struct twill_topo_end){node, twill_route_tree_parent_port(tree, node)});
        node = member->parent->peer->node;
        is_new = !members[node];
        if (is_new)
            members[node] = memory_alloc(1, sizeof(struct member), what);
        struct member *above = members[node];
        member->child_number = above->child_count++;
        above->children = memory_reserve((void *)above->children, above->child_count, sizeof(void *), what);
        above->children[member->child_number] = member->parent->peer;
    }
}

static bool grow_tree(struct sim *sim, uint32_t index, uint32_t number)
{
    const struct job *job = &sim->jobs[index];
    const uint32_t trees = job->aggregation->tree_count, count = job->plan->coll.config.ranks / trees;
    uint32_t *hosts = memory_alloc(count, sizeof *hosts, what);
    for (uint32_t i = 0; i < count; i++)
        hosts[i] = job_plan_host(job->plan, number + i * trees);
    struct twill_route_tree_config config = {&sim->routing.topo, hosts, count, index * trees + number};
    size_t bytes = twill_route_tree_size(config);
    void *memory = memory_alloc_dirty(bytes, what);
    struct twill_route_tree tree;
    bool grown = twill_route_tree_init(&tree, memory, bytes, config) == TWILL_ROUTE_OK;
    for (uint32_t i = 0; grown && i < count; i++)
        climb(sim, job->aggregation->trees[number].members, &tree, hosts[i]);
    memory_free(memory);
    memory_free(hosts);
    return grown;
}

static void start_host(struct member *member, struct twill_reduce_config config, uint32_t rank, uint64_t begun)
{
    size_t bytes = twill_reduce_host_size(config);
    member->memory = memory_alloc_dirty(bytes, what);
    member->rank = rank;
    member->begun = begun;
    twill_reduce_host_init(&member->host, member->memory, bytes, config);
}

static void start_engine(const struct sim *sim, struct member *member, struct twill_reduce_config config, uint32_t node)
{
    config.children = member->child_count;
    config.has_parent = member->parent != NULL;
    size_t bytes = twill_reduce_engine_size(config);
    member->memory = memory_alloc_dirty(bytes, what);
    enum twill_reduce_error error = twill_reduce_engine_init(&member->engine, member->memory, bytes, config);
    if (error)
        cli_refuse("%s cannot reduce: %s", network_name(sim->network, node), twill_reduce_strerror(error));
}

static void wake_at(struct sim *sim, uint32_t job, uint64_t time_ps)
{
    events_at(&sim->events, time_ps, (struct event){.kind = EVENT_JOB_TIMER, .number = job});
}

static void schedule_tick(struct sim *sim, uint32_t job)
{
    struct aggregation *aggregation = sim->jobs[job].aggregation;
    aggregation->tick_ps =
        sim->model->timeout_ns ? sim_now_ps(sim) + 1000 * sim->model->timeout_ns / TIMER_TICKS : NEVER_PS;
    if (aggregation->tick_ps != NEVER_PS)
        wake_at(sim, job, aggregation->tick_ps);
}

/* Its hosts begin with the first message whose answer any of them lacks. */
static bool start_tree(struct sim *sim, uint32_t index, uint32_t number)
{
    struct job *job = &sim->jobs[index];
    const struct aggregation *aggregation = job->aggregation;
    const uint32_t ranks = job->plan->coll.config.ranks, trees = aggregation->tree_count;
    struct tree *tree = &aggregation->trees[number];
    tree->id = job->trees_made++ * trees + number;
    tree->members = memory_alloc(aggregation->nodes, sizeof(void *), what);
    if (!grow_tree(sim, index, number))
        return false;

    struct twill_reduce_config config = {.slot_count = 1,
                                         .payload_bytes = sizeof(uint64_t),
                                         .integers_only = true,
                                         .timeout_ns = sim->model->timeout_ns};
    /* A result takes about half of a flow's round trip, so these slots cover it twice. */
    uint64_t packet_ps = member_of(job, number)->parent->type->full.sending.ps;
    while (config.slot_count < MAX_SLOTS && config.slot_count * packet_ps < 1000 * sim->model->longest_rtt_ns)
        config.slot_count *= 2;
    for (uint32_t node = sim->topo->hosts; node < aggregation->nodes; node++)
        if (tree->members[node])
            start_engine(sim, tree->members[node], config, node);
    uint64_t answered = UINT64_MAX;
    for (uint32_t rank = number; rank < ranks; rank += trees)
        answered = aggregation->ranks[rank].answered < answered ? aggregation->ranks[rank].answered : answered;
    for (uint32_t rank = number; rank < ranks; rank += trees) {
        start_host(member_of(job, rank), config, rank, answered);
        contribute(sim, index, member_of(job, rank));
    }
    return true;
}

bool aggregation_start(struct sim *sim, uint32_t index)
{
    struct job *job = &sim->jobs[index];
    struct aggregation *aggregation = job->aggregation = memory_alloc(1, sizeof *aggregation, what);
    aggregation->nodes = sim->topo->hosts + sim->topo->switches;
    aggregation->tree_count = twill_coll_plan_trees(&job->result->coll);
    aggregation->trees = memory_alloc(aggregation->tree_count, sizeof *aggregation->trees, what);
    aggregation->ranks = memory_alloc(job->plan->coll.config.ranks, sizeof *aggregation->ranks, what);
    for (uint32_t number = 0; number < aggregation->tree_count; number++)
        if (!start_tree(sim, index, number))
            return false;
    schedule_tick(sim, index);
    return true;
}

void aggregation_reduce(struct sim *sim, uint32_t index, uint32_t number, uint64_t bytes)
{
    const struct job *job = &sim->jobs[index];
    struct rank *rank = &job->aggregation->ranks[number];
    const uint64_t cost_ps = network_message_ps(sim->network, job_plan_host(job->plan, 0),
                                                job_plan_host(job->plan, job->plan->coll.config.ranks - 1));
    tree_of(job, number)->message_bytes[rank->asked++ % 2] = bytes;
    rank->ready_ps = sim_now_ps(sim) + cost_ps;
    job->aggregation->silent_ticks = 0;
    if (cost_ps)
        wake_at(sim, index, rank->ready_ps);
    else
        contribute(sim, index, member_of(job, number));
}

static bool is_cut(const struct tree *tree, uint32_t nodes)
{
    for (uint32_t node = 0; node < nodes; node++)
        if (tree->members[node] && tree->members[node]->parent && tree->members[node]->parent->down)
            return true;
    return false;
}

bool aggregation_on_reroute(struct sim *sim, uint32_t index)
{
    struct aggregation *aggregation = sim->jobs[index].aggregation;
    for (uint32_t number = 0; number < aggregation->tree_count; number++) {
        if (is_cut(&aggregation->trees[number], aggregation->nodes)) {
            free_tree(&aggregation->trees[number], aggregation->nodes);
            if (!start_tree(sim, index, number))
                return false;
        }
    }
    return true;
}

/* Silence counts only once a whole tree has sent: until then its ranks are busy inside their servers. */
static bool is_awaited(const struct job *job)
{
    const struct aggregation *aggregation = job->aggregation;
    for (uint32_t number = 0; number < aggregation->tree_count; number++) {
        uint64_t begun = UINT64_MAX, answered = UINT64_MAX;
        for (uint32_t rank = number; rank < job->plan->coll.config.ranks; rank += aggregation->tree_count) {
            begun = member_of(job, rank)->begun < begun ? member_of(job, rank)->begun : begun;
            answered = aggregation->ranks[rank].answered < answered ? aggregation->ranks[rank].answered : answered;
        }
        if (answered < begun)
            return true;
    }
    return false;
}

void aggregation_on_timer(struct sim *sim, uint32_t index)
{
    const struct job *job = &sim->jobs[index];
    if (sim_now_ps(sim) >= job->aggregation->tick_ps) {
        if (is_awaited(job) && ++job->aggregation->silent_ticks > MAX_SILENT_TIMEOUTS * TIMER_TICKS) {
            collective_abandon(sim, index);
            return;
        }
        schedule_tick(sim, index);
    }
    for (uint32_t rank = 0; rank < job->plan->coll.config.ranks; rank++)
        contribute(sim, index, member_of(job, rank));
}

static void at_host(struct sim *sim, struct member *member, const struct packet *packet,
                    const struct twill_reduce_packet *content)
{
    const struct job *job = &sim->jobs[packet->flow];
    const uint64_t hosts = job->plan->coll.config.ranks / job->aggregation->tree_count;
    struct rank *rank = &job->aggregation->ranks[member->rank];
    if (!twill_reduce_host_on_result(&member->host, content))
        return;
    if (member->vector[packet->psn - member->first_sequence] != unit_of(packet->psn) * (hosts * (hosts + 1) / 2))
        cli_fail("packet %u of a reduction came back with a wrong sum", packet->psn);
    job->aggregation->silent_ticks = 0;
    sim->results->totals.delivered_bytes += packet->bytes - sim->model->framing.header_bytes;
    if (twill_reduce_host_done(&member->host) && member->begun > rank->answered) {
        const uint64_t bytes = tree_of(job, member->rank)->message_bytes[rank->answered++ % 2];
        collective_on_reduced(sim, packet->flow, member->rank, bytes);
    } else {
        contribute(sim, packet->flow, member);
    }
}

static void at_switch(struct sim *sim, struct member **members, struct port *port, const struct packet *packet,
                      struct twill_reduce_packet *content)
{
    struct member *member = members[port->node];
    const struct address address = {packet->flow, packet->reduction.tree};
    enum twill_reduce_status status =
        port == member->parent
            ? twill_reduce_engine_on_parent(&member->engine, content)
            : twill_reduce_engine_on_child(&member->engine, members[port->peer->node]->child_number, content);
    if (status == TWILL_REDUCE_SEND_UP)
        send(sim, address, member->parent, PACKET_CONTRIBUTION, content, packet->bytes);
    else if (status == TWILL_REDUCE_REPLY)
        send(sim, address, port, PACKET_RESULT, content, packet->bytes);
    for (uint32_t i = 0; status == TWILL_REDUCE_BROADCAST && i < member->child_count; i++)
        send(sim, address, member->children[i], PACKET_RESULT, content, packet->bytes);
}

void aggregation_on_packet(struct sim *sim, struct port *port, struct packet *packet)
{
    const struct aggregation *aggregation = sim->jobs[packet->flow].aggregation;
    const struct tree *tree =
        aggregation ? &aggregation->trees[packet->reduction.tree % aggregation->tree_count] : NULL;
    struct twill_reduce_packet content = {packet->psn, TWILL_REDUCE_U64, TWILL_REDUCE_SUM, sizeof(uint64_t),
                                          &packet->reduction.value};
    if (tree && tree->id == packet->reduction.tree) {
        if (port->on_host)
            at_host(sim, tree->members[port->node], packet, &content);
        else
            at_switch(sim, tree->members, port, packet, &content);
    }
    packet_free(&sim->pool, packet);
}
