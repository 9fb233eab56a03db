/* Numbered traffic through each one-to-one queue, with every call that they have, sleeping included. It is cut into
 * steps of one end, so that a test can run the other end, or damage the memory, in the middle of any of them. */
#ifndef TESTS_QUEUE_PAIR_TRAFFIC_H
#define TESTS_QUEUE_PAIR_TRAFFIC_H

#include <twill/queue/cq.h>
#include <twill/queue/spsc.h>
#include <twill/queue/stamped.h>
#include <twill/queue/virtq.h>
#include <twill/queue/wq.h>

#include <string.h>

#include "../support/check.h"
#include "numbered.h"

enum side {
    PRODUCER,
    CONSUMER
};

enum {
    TRAFFIC_CAPACITY = 5,
    TRAFFIC_ELEMENT_BYTES = 168, /* more than a cache line, and not a multiple of one */
    TRAFFIC_MAX_BYTES = 2048
};

struct traffic {
    struct rng rng;
    uint32_t total, sent, received;
    bool polls; /* neither end ever arms */
    bool wrong, attached[2], asleep[2];
    unsigned wake_ups[2];
    union {
        struct twill_spsc_producer spsc;
        struct twill_cq_producer cq;
        struct twill_wq_producer wq;
        struct twill_stamped_producer stamped;
        struct twill_virtq_driver virtq;
    } producer;
    union {
        struct twill_spsc_consumer spsc;
        struct twill_cq_consumer cq;
        struct twill_wq_consumer wq;
        struct twill_stamped_consumer stamped;
        struct twill_virtq_device virtq;
    } consumer;
    struct twill_wq_request requests[TRAFFIC_CAPACITY];
    uint32_t wq_head; /* stands in for a completion queue */
    struct twill_virtq_request virtq_requests[TRAFFIC_CAPACITY];
    struct twill_virtq_region regions[2];
    unsigned char *driver_memory;
    uint32_t polled; /* chains that have come back */
};

struct traffic_kind {
    const char *name;
    size_t (*size)(void);
    void (*init)(void *memory, size_t bytes); /* null: the producer lays the memory out when it attaches */
    unsigned (*attach)(struct traffic *traffic, enum side side, void *memory, size_t bytes);
    void (*step[2])(struct traffic *traffic);
    unsigned (*error)(const struct traffic *traffic, enum side side);
    bool is_bare; /* it has no header, so a second handle is not refused */
};

static uint32_t some_count(struct traffic *traffic, uint32_t most)
{
    uint32_t count = 1 + rng_below(&traffic->rng, TRAFFIC_CAPACITY);
    return count < most ? count : most;
}

static bool coin(struct traffic *traffic) { return rng_below(&traffic->rng, 2); }

/* ---- spsc.h ---- */

static const struct twill_spsc_config spsc_config = {TRAFFIC_CAPACITY, TRAFFIC_ELEMENT_BYTES};
static size_t spsc_size(void) { return twill_spsc_size(spsc_config); }
static void spsc_init(void *memory, size_t bytes) { twill_spsc_init(memory, bytes, spsc_config); }

static unsigned spsc_attach(struct traffic *traffic, enum side side, void *memory, size_t bytes)
{
    return side == PRODUCER ? twill_spsc_producer_attach(&traffic->producer.spsc, memory, bytes, TRAFFIC_ELEMENT_BYTES)
                            : twill_spsc_consumer_attach(&traffic->consumer.spsc, memory, bytes, TRAFFIC_ELEMENT_BYTES);
}

static void spsc_produce(struct traffic *traffic)
{
    struct twill_spsc_producer *producer = &traffic->producer.spsc;
    unsigned char elements[TRAFFIC_CAPACITY * TRAFFIC_ELEMENT_BYTES];
    uint32_t count = some_count(traffic, traffic->total - traffic->sent), moved;
    numbered_fill(elements, TRAFFIC_ELEMENT_BYTES, traffic->sent, count);
    if (coin(traffic)) {
        moved = twill_spsc_push_burst(producer, elements, count);
    } else {
        void *span = twill_spsc_reserve(producer, count, &moved);
        if (span)
            TWILL_COPY(span, elements, moved * TRAFFIC_ELEMENT_BYTES);
        twill_spsc_commit(producer, moved);
    }
    traffic->sent += moved;
    traffic->wake_ups[CONSUMER] += twill_spsc_should_wake_consumer(producer, NULL);
    if (count && !moved && !traffic->polls)
        traffic->asleep[PRODUCER] = twill_spsc_producer_arm(producer, 1, NULL);
}

static void spsc_consume(struct traffic *traffic)
{
    struct twill_spsc_consumer *consumer = &traffic->consumer.spsc;
    unsigned char elements[TRAFFIC_CAPACITY * TRAFFIC_ELEMENT_BYTES];
    uint32_t count = some_count(traffic, TRAFFIC_CAPACITY), moved;
    if (coin(traffic)) {
        moved = twill_spsc_pop_burst(consumer, elements, count);
    } else {
        const void *span = twill_spsc_peek(consumer, count, &moved);
        if (span)
            TWILL_COPY(elements, span, moved * TRAFFIC_ELEMENT_BYTES);
        twill_spsc_release(consumer, moved);
    }
    traffic->wrong |= !numbered_are(elements, TRAFFIC_ELEMENT_BYTES, traffic->received, moved);
    traffic->received += moved;
    traffic->wake_ups[PRODUCER] += twill_spsc_should_wake_producer(consumer, NULL);
    if (!moved && !traffic->polls)
        traffic->asleep[CONSUMER] = twill_spsc_consumer_arm(consumer, 1, NULL);
}

static unsigned spsc_error(const struct traffic *traffic, enum side side)
{
    return side == PRODUCER ? twill_spsc_producer_error(&traffic->producer.spsc)
                            : twill_spsc_consumer_error(&traffic->consumer.spsc);
}

/* ---- cq.h: the owner bit is in the first word, so the lines after it can be stale or late ---- */

static const struct twill_cq_config cq_config = {
    .capacity = TRAFFIC_CAPACITY, .element_bytes = TRAFFIC_ELEMENT_BYTES, .owner_mask = 1};
static size_t cq_size(void) { return twill_cq_size(cq_config); }
static void cq_init(void *memory, size_t bytes) { twill_cq_init(memory, bytes, cq_config); }

static unsigned cq_attach(struct traffic *traffic, enum side side, void *memory, size_t bytes)
{
    return side == PRODUCER ? twill_cq_producer_attach(&traffic->producer.cq, memory, bytes, cq_config)
                            : twill_cq_consumer_attach(&traffic->consumer.cq, memory, bytes, cq_config);
}

static void cq_produce(struct traffic *traffic)
{
    unsigned char entry[TRAFFIC_ELEMENT_BYTES];
    uint32_t sent_before = traffic->sent;
    for (uint32_t count = some_count(traffic, traffic->total - traffic->sent); count > 0; count--) {
        numbered_fill(entry, sizeof entry, traffic->sent, 1);
        traffic->sent += twill_cq_push(&traffic->producer.cq, entry);
    }
    if (traffic->sent != sent_before)
        traffic->wake_ups[CONSUMER] += twill_cq_should_notify(&traffic->producer.cq);
}

static void cq_consume(struct traffic *traffic)
{
    struct twill_cq_consumer *consumer = &traffic->consumer.cq;
    unsigned char entries[TRAFFIC_CAPACITY][TRAFFIC_ELEMENT_BYTES];
    uint32_t count = some_count(traffic, TRAFFIC_CAPACITY), moved;
    if (coin(traffic)) {
        moved = twill_cq_pop_burst(consumer, entries, count);
    } else {
        const void *span = twill_cq_peek(consumer, count, &moved);
        if (span)
            TWILL_COPY(entries, span, moved * TRAFFIC_ELEMENT_BYTES);
        twill_cq_release(consumer, moved);
    }
    for (uint32_t i = 0; i < moved; i++) {
        entries[i][0] = (unsigned char)((entries[i][0] & ~1) | (numbered_byte(traffic->received, 0) & 1));
        traffic->wrong |= !numbered_are(entries[i], TRAFFIC_ELEMENT_BYTES, traffic->received++, 1);
    }
    if (!moved && !traffic->polls)
        traffic->asleep[CONSUMER] = twill_cq_arm(consumer, TWILL_CQ_ARM_ANY);
}

static unsigned cq_error(const struct traffic *traffic, enum side side)
{
    return side == PRODUCER ? twill_cq_producer_error(&traffic->producer.cq)
                            : twill_cq_consumer_error(&traffic->consumer.cq);
}

/* ---- wq.h: entries of one to three blocks ---- */

static const struct twill_wq_config wq_config = {.capacity = TRAFFIC_CAPACITY,
                                                 .element_bytes = 64,
                                                 .length_unit_bytes = 16,
                                                 .max_entry_bytes = 192,
                                                 .signal_mask = 1,
                                                 .signal_offset = 1};
static size_t wq_size(void) { return twill_wq_size(wq_config); }
static void wq_init(void *memory, size_t bytes) { twill_wq_init(memory, bytes, wq_config); }
static uint32_t wq_bytes_of(uint32_t number) { return 16 + 16 * (numbered_byte(number, 0) % 12u); }

static unsigned wq_attach(struct traffic *traffic, enum side side, void *memory, size_t bytes)
{
    if (side == CONSUMER)
        return twill_wq_consumer_attach(&traffic->consumer.wq, memory, bytes, wq_config);
    return twill_wq_producer_attach(&traffic->producer.wq, memory, bytes, wq_config, traffic->requests,
                                    TRAFFIC_CAPACITY);
}

static void wq_produce(struct traffic *traffic)
{
    unsigned char entry[192];
    twill_wq_retire_to(&traffic->producer.wq, traffic->wq_head);
    for (uint32_t count = some_count(traffic, traffic->total - traffic->sent); count > 0; count--) {
        numbered_fill(entry, sizeof entry, traffic->sent, 1);
        traffic->sent +=
            twill_wq_push(&traffic->producer.wq, entry, wq_bytes_of(traffic->sent), 0, TWILL_WQ_UNSIGNALLED);
    }
    traffic->wake_ups[CONSUMER] += twill_wq_publish(&traffic->producer.wq);
}

static void wq_consume(struct traffic *traffic)
{
    unsigned char entry[192];
    struct twill_wq_work work;
    if (!twill_wq_pop(&traffic->consumer.wq, entry, sizeof entry, &work)) {
        traffic->asleep[CONSUMER] = !traffic->polls && twill_wq_arm(&traffic->consumer.wq);
        return;
    }
    numbered_fill(entry, 2, traffic->received, 1); /* over the length and the signal */
    traffic->wrong |=
        work.bytes != wq_bytes_of(traffic->received) || !numbered_are(entry, work.bytes, traffic->received, 1);
    traffic->received++;
    if (work.signalled)
        traffic->wq_head = twill_wq_head(&traffic->consumer.wq);
}

static unsigned wq_error(const struct traffic *traffic, enum side side)
{
    return side == PRODUCER ? twill_wq_producer_error(&traffic->producer.wq)
                            : twill_wq_consumer_error(&traffic->consumer.wq);
}

/* ---- wq.h, joined: the two counts on lines of their own, and then the blocks ---- */

static const struct twill_wq_config counted_config = {.capacity = 4, .element_bytes = 128};
static size_t counted_size(void) { return 256 + twill_wq_blocks_size(counted_config); }

static bool counted_is_laid_out;

static void counted_init(void *memory, size_t bytes)
{
    counted_is_laid_out = false;
    memset(memory, 0xff, bytes); /* both counts just below the wrap */
    TWILL_CACHE_CLEAN(memory, bytes);
    counted_is_laid_out = true;
}

static unsigned counted_attach(struct traffic *traffic, enum side side, void *memory, size_t bytes)
{
    struct twill_wq_counted_memory ring = {(char *)memory + 256, bytes - 256, memory, (char *)memory + 128, NULL};
    if (!counted_is_laid_out)
        return TWILL_WQ_ERR_MAGIC;
    return side == PRODUCER ? twill_wq_producer_join(&traffic->producer.wq, ring, counted_config)
                            : twill_wq_consumer_join(&traffic->consumer.wq, ring, counted_config);
}

static void counted_produce(struct traffic *traffic)
{
    unsigned char entry[128];
    for (uint32_t count = some_count(traffic, traffic->total - traffic->sent); count > 0; count--) {
        numbered_fill(entry, sizeof entry, traffic->sent, 1);
        traffic->sent += twill_wq_push(&traffic->producer.wq, entry, sizeof entry, 0, TWILL_WQ_SIGNALLED);
    }
    twill_wq_publish(&traffic->producer.wq);
}

static void counted_consume(struct traffic *traffic)
{
    unsigned char entries[TRAFFIC_CAPACITY * 128];
    uint32_t count = some_count(traffic, TRAFFIC_CAPACITY), moved;
    if (coin(traffic)) {
        moved = twill_wq_pop_burst(&traffic->consumer.wq, entries, count);
    } else {
        const void *span = twill_wq_peek(&traffic->consumer.wq, count, &moved);
        if (span)
            TWILL_COPY(entries, span, moved * 128);
        twill_wq_release(&traffic->consumer.wq, moved);
    }
    traffic->wrong |= !numbered_are(entries, 128, traffic->received, moved);
    traffic->received += moved;
}

/* ---- stamped.h ---- */

static const struct twill_stamped_config stamped_config = {4, 24};
static size_t stamped_size(void) { return twill_stamped_size(stamped_config); }
static void stamped_init(void *memory, size_t bytes) { twill_stamped_init(memory, bytes, stamped_config); }

static unsigned stamped_attach(struct traffic *traffic, enum side side, void *memory, size_t bytes)
{
    return side == PRODUCER ? twill_stamped_producer_attach(&traffic->producer.stamped, memory, bytes, 24)
                            : twill_stamped_consumer_attach(&traffic->consumer.stamped, memory, bytes, 24);
}

static void stamped_produce(struct traffic *traffic)
{
    unsigned char element[24];
    numbered_fill(element, sizeof element, traffic->sent, 1);
    traffic->sent += twill_stamped_push(&traffic->producer.stamped, element);
}

static void stamped_consume(struct traffic *traffic)
{
    unsigned char element[24];
    if (twill_stamped_pop(&traffic->consumer.stamped, element))
        traffic->wrong |= !numbered_are(element, sizeof element, traffic->received++, 1);
}

static unsigned stamped_error(const struct traffic *traffic, enum side side)
{
    return side == PRODUCER ? twill_stamped_producer_error(&traffic->producer.stamped) : 0;
}

/* ---- virtq.h: the ring, and then a table for each chain in flight. A buffer's size is its chain's number ---- */

enum {
    VIRTQ_CAPACITY = 4,
    VIRTQ_RING_BYTES = TWILL_VIRTQ_BYTES(VIRTQ_CAPACITY),
    VIRTQ_TABLE_BYTES = 64,
    VIRTQ_BUFFERS = 0x10000 /* their address: a second view of the same memory, since nobody touches them */
};
static size_t virtq_size(void) { return VIRTQ_RING_BYTES + VIRTQ_CAPACITY * VIRTQ_TABLE_BYTES; }

static unsigned virtq_attach(struct traffic *traffic, enum side side, void *memory, size_t bytes, bool packed)
{
    struct twill_virtq_config config = {VIRTQ_CAPACITY, packed, traffic->total % 2, true, 0};
    struct twill_virtq_memory areas = twill_virtq_memory_of(memory, bytes, config);
    if (side == PRODUCER) {
        traffic->driver_memory = memory;
        return twill_virtq_driver_init(&traffic->producer.virtq, areas, config, traffic->virtq_requests,
                                       VIRTQ_CAPACITY);
    }
    traffic->regions[0] = (struct twill_virtq_region){0, bytes, memory};
    traffic->regions[1] = (struct twill_virtq_region){VIRTQ_BUFFERS, bytes, memory};
    return !traffic->attached[PRODUCER] ||
           twill_virtq_device_adopt(&traffic->consumer.virtq, areas, config, traffic->regions, 2);
}

static unsigned split_attach(struct traffic *traffic, enum side side, void *memory, size_t bytes)
{
    return virtq_attach(traffic, side, memory, bytes, false);
}

static unsigned packed_attach(struct traffic *traffic, enum side side, void *memory, size_t bytes)
{
    return virtq_attach(traffic, side, memory, bytes, true);
}

static bool virtq_push(struct traffic *traffic)
{
    uint32_t bytes = traffic->sent + 1, at = VIRTQ_RING_BYTES + traffic->sent % VIRTQ_CAPACITY * VIRTQ_TABLE_BYTES;
    struct twill_virtq_buffer pair[2] = {{VIRTQ_BUFFERS, bytes, NULL}, {VIRTQ_BUFFERS, bytes, NULL}};
    struct twill_virtq_buffer table = {at, VIRTQ_TABLE_BYTES, traffic->driver_memory + at};
    return coin(traffic) ? twill_virtq_push(&traffic->producer.virtq, pair, 1, 1, bytes)
                         : twill_virtq_push_indirect(&traffic->producer.virtq, pair, 1, 1, bytes, table);
}

static void virtq_drive(struct traffic *traffic)
{
    struct twill_virtq_driver *driver = &traffic->producer.virtq;
    struct twill_virtq_completion done;
    while (twill_virtq_poll(driver, &done))
        traffic->wrong |= done.work_id != ++traffic->polled || done.bytes != traffic->polled;
    uint32_t sent_before = traffic->sent, count = some_count(traffic, traffic->total - traffic->sent);
    for (uint32_t i = 0; i < count; i++)
        traffic->sent += virtq_push(traffic);
    traffic->wake_ups[CONSUMER] += twill_virtq_driver_publish(driver);
    if (count && traffic->sent == sent_before && !traffic->polls)
        traffic->asleep[PRODUCER] = twill_virtq_driver_arm(driver, 1);
    else
        twill_virtq_driver_disarm(driver);
}

static void virtq_serve(struct traffic *traffic)
{
    struct twill_virtq_device *device = &traffic->consumer.virtq;
    struct twill_virtq_buffer buffers[3];
    struct twill_virtq_chain chain;
    if (!twill_virtq_pop(device, &chain, buffers, 3)) {
        traffic->asleep[CONSUMER] = !traffic->polls && twill_virtq_device_arm(device);
        return;
    }
    for (uint32_t i = 0; i < chain.readable_count + chain.writable_count; i++) {
        const struct twill_virtq_region *region = &traffic->regions[buffers[i].address >= VIRTQ_BUFFERS];
        uint64_t offset = buffers[i].address - region->address;
        CHECK(offset + buffers[i].bytes <= region->bytes && buffers[i].memory == (char *)region->memory + offset);
    }
    traffic->received++;
    traffic->wrong |= chain.readable_bytes != traffic->received || chain.writable_bytes != traffic->received;
    if (coin(traffic))
        twill_virtq_device_disarm(device);
    twill_virtq_complete(device, &chain, chain.writable_bytes);
    traffic->wake_ups[PRODUCER] += twill_virtq_device_publish(device);
}

static unsigned virtq_error(const struct traffic *traffic, enum side side)
{
    return side == PRODUCER ? twill_virtq_driver_error(&traffic->producer.virtq)
                            : twill_virtq_device_error(&traffic->consumer.virtq);
}

enum {
    TRAFFIC_SPSC,
    TRAFFIC_CQ,
    TRAFFIC_WQ,
    TRAFFIC_COUNTED,
    TRAFFIC_SPLIT
};
static const struct traffic_kind traffic_kinds[] = {
    {"spsc.h", spsc_size, spsc_init, spsc_attach, {spsc_produce, spsc_consume}, spsc_error, false},
    {"cq.h", cq_size, cq_init, cq_attach, {cq_produce, cq_consume}, cq_error, false},
    {"wq.h", wq_size, wq_init, wq_attach, {wq_produce, wq_consume}, wq_error, false},
    {"wq.h", counted_size, counted_init, counted_attach, {counted_produce, counted_consume}, wq_error, true},
    {"virtq.h", virtq_size, NULL, split_attach, {virtq_drive, virtq_serve}, virtq_error, true},
    {"virtq.h", virtq_size, NULL, packed_attach, {virtq_drive, virtq_serve}, virtq_error, true},
    {"stamped.h", stamped_size, stamped_init, stamped_attach, {stamped_produce, stamped_consume}, stamped_error, false},
};

/* One step of one end: it attaches if it has not, and stays asleep unless it has been woken. */
static void traffic_step(struct traffic *traffic, const struct traffic_kind *kind, enum side side, void *memory,
                         size_t bytes)
{
    if (!traffic->attached[side]) {
        traffic->attached[side] = kind->attach(traffic, side, memory, bytes) == 0;
        return;
    }
    for (; traffic->wake_ups[side] > 0; traffic->wake_ups[side]--) {
        traffic->asleep[side] = false;
        if (kind->init == cq_init)
            twill_cq_on_event(&traffic->consumer.cq);
    }
    if (!traffic->asleep[side])
        kind->step[side](traffic);
}

#endif
