/* 64-byte completions between two cores, beside the one-to-one rings that would otherwise carry them. */
// Needs: libdpdk-dev libck-dev libboost-dev libreaderwriterqueue-dev libatomic-queue-dev
#include <twill/queue/cq.h>

#include "spsc_cases.h"

TWILL_CQ_DEFINE(entries, struct element64)

struct queue {
    _Alignas(128) struct twill_cq_producer producer;
    _Alignas(128) struct twill_cq_consumer consumer;
    _Alignas(128) unsigned char memory[];
};

static void *create(void)
{
    struct twill_cq_config config = {
        .capacity = SPSC_CAPACITY, .element_bytes = 64, .owner_offset = 60, .owner_mask = 1u << 24, .first_owner = 1};
    size_t bytes = twill_cq_size(config);
    struct queue *queue = aligned_alloc(128, sizeof *queue + bytes);
    if (queue) {
        twill_cq_init(queue->memory, bytes, config);
        twill_cq_producer_attach(&queue->producer, queue->memory, bytes, config);
        twill_cq_consumer_attach(&queue->consumer, queue->memory, bytes, config);
    }
    return queue;
}

static bool push(void *queue, const void *in) { return entries_push(&((struct queue *)queue)->producer, in); }
static bool pop(void *queue, void *out) { return entries_pop(&((struct queue *)queue)->consumer, out); }

static const struct spsc_calls calls = {64, create, free, push, pop, NULL, NULL};
SPSC_CASE(twill_single, calls, spsc_produce_singly, spsc_time_single)
SPSC_CASE(twill_roundtrip, calls, spsc_echo, spsc_time_roundtrip)

BENCH_REGISTER
{
    spsc_add_entry((struct bench_entry){.name = "cq/64/single", .run = twill_single});
    spsc_add_entry((struct bench_entry){.name = "cq/64/roundtrip", .run = twill_roundtrip});
    const struct spsc_contender *peer;
    for (size_t i = 0; (peer = spsc_peer(i, 64)); i++) {
        spsc_add_entry((struct bench_entry){.name = "cq/64/single", .peer = peer->name, .run = peer->single});
        spsc_add_entry((struct bench_entry){.name = "cq/64/roundtrip", .peer = peer->name, .run = peer->roundtrip});
    }
}
