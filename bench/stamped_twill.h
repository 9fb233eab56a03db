/* stamped.h as a contender. */
#ifndef BENCH_STAMPED_TWILL_H
#define BENCH_STAMPED_TWILL_H

#include <twill/queue/stamped.h>

#include "peers/spsc.h"

struct ring {
    _Alignas(128) struct twill_stamped_producer producer;
    _Alignas(128) struct twill_stamped_consumer consumer;
    _Alignas(128) unsigned char memory[];
};

static void *create(uint32_t element_bytes)
{
    struct twill_stamped_config config = {.capacity = SPSC_CAPACITY, .element_bytes = element_bytes};
    size_t bytes = twill_stamped_size(config);
    struct ring *ring = aligned_alloc(128, sizeof *ring + bytes);
    if (!ring || twill_stamped_init(ring->memory, bytes, config) ||
        twill_stamped_producer_attach(&ring->producer, ring->memory, bytes, element_bytes) ||
        twill_stamped_consumer_attach(&ring->consumer, ring->memory, bytes, element_bytes))
        abort();
    return ring;
}

/* Defines the contender `symbol`. */
#define STAMPED_TWILL(symbol, name, bytes) \
    TWILL_STAMPED_DEFINE(of##bytes, struct element##bytes) \
    static void *create##bytes(void) { return create(bytes); } \
    static bool push##bytes(void *ring, const void *in) \
    { \
        return of##bytes##_push(&((struct ring *)ring)->producer, in); \
    } \
    static bool pop##bytes(void *ring, void *out) { return of##bytes##_pop(&((struct ring *)ring)->consumer, out); } \
    SPSC_CONTENDER(symbol, name, bytes, create##bytes, free, push##bytes, pop##bytes, NULL, NULL)

#endif
