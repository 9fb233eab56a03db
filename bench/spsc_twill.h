/* spsc.h as a contender, for files that set its knobs differently. */
#ifndef BENCH_SPSC_TWILL_H
#define BENCH_SPSC_TWILL_H

#include <twill/queue/spsc.h>

#include "peers/spsc.h"

struct ring {
    _Alignas(128) struct twill_spsc_producer producer;
    _Alignas(128) struct twill_spsc_consumer consumer;
    _Alignas(128) unsigned char memory[];
};

static void *create(uint32_t element_bytes)
{
    struct twill_spsc_config config = {.capacity = SPSC_CAPACITY, .element_bytes = element_bytes};
    size_t bytes = twill_spsc_size(config);
    struct ring *ring = aligned_alloc(128, sizeof *ring + bytes);
    if (ring) {
        twill_spsc_init(ring->memory, bytes, config);
        twill_spsc_producer_attach(&ring->producer, ring->memory, bytes, element_bytes);
        twill_spsc_consumer_attach(&ring->consumer, ring->memory, bytes, element_bytes);
    }
    return ring;
}

static struct twill_spsc_producer *producer_of(void *ring) { return &((struct ring *)ring)->producer; }
static struct twill_spsc_consumer *consumer_of(void *ring) { return &((struct ring *)ring)->consumer; }

/* Defines the contender `symbol`. */
#define SPSC_TWILL(symbol, name, bytes) \
    TWILL_SPSC_DEFINE(of##bytes, struct element##bytes) \
    static void *create##bytes(void) { return create(bytes); } \
    static bool push##bytes(void *ring, const void *in) { return of##bytes##_push(producer_of(ring), in); } \
    static bool pop##bytes(void *ring, void *out) { return of##bytes##_pop(consumer_of(ring), out); } \
    static size_t push_burst##bytes(void *ring, const void *in, size_t count) \
    { \
        return of##bytes##_push_burst(producer_of(ring), in, (uint32_t)count); \
    } \
    static size_t pop_burst##bytes(void *ring, void *out, size_t count) \
    { \
        return of##bytes##_pop_burst(consumer_of(ring), out, (uint32_t)count); \
    } \
    SPSC_CONTENDER(symbol, name, bytes, create##bytes, free, push##bytes, pop##bytes, push_burst##bytes, \
                   pop_burst##bytes)

#endif
