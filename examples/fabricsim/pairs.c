#include "pairs.h"

#include "memory.h"

enum {
    MAX_BUCKETS = 1000003
};

static const char what[] = "its pairs of hosts";

static size_t bucket_count(const struct sim *sim)
{
    const uint64_t pairs = (uint64_t)sim->topo->hosts * sim->topo->hosts;
    return pairs < MAX_BUCKETS ? pairs : MAX_BUCKETS;
}

struct pair *pair_of(struct sim *sim, const struct flow *flow, uint8_t lane, uint32_t entropy)
{
    if (!sim->pairs)
        sim->pairs = memory_alloc(bucket_count(sim), sizeof(void *), what);
    struct pair **bucket =
        &sim->pairs[((uint64_t)flow->source * sim->topo->hosts + flow->destination) % bucket_count(sim)];
    for (struct pair *pair = *bucket; pair; pair = pair->next)
        if (pair->source == flow->source && pair->destination == flow->destination && pair->lane == lane)
            return pair;
    struct pair *pair = memory_alloc_dirty(sizeof *pair, what);
    *pair = (struct pair){
        .next = *bucket, .source = flow->source, .destination = flow->destination, .entropy = entropy, .lane = lane};
    return *bucket = pair;
}

void pairs_free(struct sim *sim)
{
    for (size_t i = 0; sim->pairs && i < bucket_count(sim); i++) {
        for (struct pair *pair = sim->pairs[i], *next; pair; pair = next) {
            next = pair->next;
            memory_free(pair->spray);
            memory_free(pair);
        }
    }
    memory_free((void *)sim->pairs);
}

void pair_join_line(struct pair *pair, struct connection *connection)
{
    connection->pair = pair;
    connection->is_behind = pair->sending != NULL;
    *(pair->sending ? &pair->last->next_of_pair : &pair->sending) = connection;
    pair->last = connection;
}

void pair_leave_line(struct connection *connection)
{
    struct pair *pair = connection->pair;
    if (!pair || (pair->sending != connection && !connection->is_behind))
        return;
    struct connection **link = &pair->sending, *before = NULL;
    for (; *link != connection; link = &before->next_of_pair)
        before = *link;
    *link = connection->next_of_pair;
    if (pair->last == connection)
        pair->last = before;
    if (pair->sending)
        pair->sending->is_behind = false;
}
