/* The one-to-one queues beside a peer that misbehaves between any two of their accesses to shared memory: it rewrites
 * the shared bytes, or it is killed. Every access is checked here, and the sanitizer run checks the private side. */
#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>

static uint32_t *checked_word(const uint32_t *word);
static uint16_t *checked_half(const uint16_t *half);
static void checked_copy(void *to, const void *from, size_t bytes);
#define TWILL_LOAD_RELAXED(p) (*checked_word(p))
#define TWILL_LOAD_ACQUIRE(p) (*checked_word(p))
#define TWILL_STORE_RELAXED(p, v) ((void)(*checked_word(p) = (v)))
#define TWILL_STORE_RELEASE(p, v) ((void)(*checked_word(p) = (v)))
#define TWILL_LOAD16_RELAXED(p) (*checked_half(p))
#define TWILL_DMA_LOAD16_ACQUIRE(p) (*checked_half(p))
#define TWILL_STORE16_RELAXED(p, v) ((void)(*checked_half(p) = (v)))
#define TWILL_DMA_STORE16_RELEASE(p, v) ((void)(*checked_half(p) = (v)))
#define TWILL_COPY(to, from, bytes) checked_copy(to, from, bytes)
#undef TWILL_ASSERT
#define TWILL_ASSERT(condition) CHECK(condition)

#include "../support/check.h"
#include "below_wrap.h"
#include "pair_traffic.h"

static unsigned char *memory;
static size_t memory_bytes;
static struct traffic traffic;
static void (*before_access)(void);
static uint32_t scribble_odds; /* one access in so many */

static bool is_shared(const void *address, size_t bytes)
{
    size_t offset = (uintptr_t)address - (uintptr_t)memory;
    return offset <= memory_bytes && bytes <= memory_bytes - offset;
}

static uint32_t *checked_word(const uint32_t *word)
{
    CHECK(is_shared(word, 4));
    if (before_access)
        before_access();
    return (uint32_t *)word;
}

static uint16_t *checked_half(const uint16_t *half)
{
    CHECK((uintptr_t)half % 2 == 0);
    checked_word((const uint32_t *)((uintptr_t)half & ~(uintptr_t)3));
    return (uint16_t *)half;
}

static void checked_copy(void *to, const void *from, size_t bytes)
{
    CHECK(is_shared(to, bytes) != is_shared(from, bytes) && bytes <= TRAFFIC_CAPACITY * TRAFFIC_ELEMENT_BYTES);
    if (before_access)
        before_access();
    memcpy(to, from, bytes);
}

static void create(const struct traffic_kind *kind, uint64_t seed)
{
    free(memory);
    before_access = NULL;
    memory_bytes = kind->size();
    memory = calloc(1, memory_bytes);
    traffic = (struct traffic){.rng = {seed}, .total = ~0u - seed % 2};
    if (kind->init)
        kind->init(memory, memory_bytes);
}

/* Mostly the words at the starts of lines, where the counters are, and mostly by a little: wild values are caught at
 * once, and only plausible ones get deep. */
static void scribble(void)
{
    struct rng *rng = &traffic.rng;
    if (rng_below(rng, scribble_odds) != 0)
        return;
    uint32_t index = rng_below(rng, (uint32_t)memory_bytes / 4);
    if (rng_below(rng, 4) != 0)
        index = index / 16 * 16 + rng_below(rng, 4);
    uint32_t *word = (uint32_t *)(void *)memory + index;
    uint32_t little = (rng_below(rng, 13) - 6) << (rng_below(rng, 4) ? 0 : 16);
    *word = rng_below(rng, 4) ? *word + little : rng_next32(rng);
}

Test(bad_peer, rewritten_bytes_never_lead_outside_the_ring)
{
    for (size_t i = 0; i < COUNT_OF(traffic_kinds); i++) {
        const struct traffic_kind *kind = &traffic_kinds[i];
        unsigned faults = 0, received = 0;
        for (uint64_t seed = 0; seed < 1000; seed++) {
            create(kind, seed);
            scribble_odds = seed % 3 ? 16 : 128;
            before_access = scribble;
            for (int turn = 0; turn < 100; turn++) {
                enum side side = coin(&traffic) ? PRODUCER : CONSUMER;
                unsigned error_before = traffic.attached[side] ? kind->error(&traffic, side) : 0;
                uint32_t moved_before = traffic.sent + traffic.received;
                traffic.asleep[side] = false;
                traffic_step(&traffic, kind, side, memory, memory_bytes);
                if (error_before && error_before != TWILL_CQ_ERR_OVERFLOW) /* that one is the peer's word */
                    CHECK(kind->error(&traffic, side) == error_before &&
                          traffic.sent + traffic.received == moved_before);
            }
            faults += traffic.attached[PRODUCER] && traffic.attached[CONSUMER] &&
                      (kind->error(&traffic, PRODUCER) || kind->error(&traffic, CONSUMER));
            received += traffic.received;
        }
        CHECKF(faults > 50 && received > 5000, "%s: %u faults, %u elements", kind->name, faults, received);
    }
    free(memory);
}

static jmp_buf killed;

static void kill_sometimes(void)
{
    if (rng_below(&traffic.rng, 8) == 0)
        longjmp(killed, 1);
}

/* A successor learns from the shared position how far the dead process got. */
static void step_or_be_replaced(enum side side, uint32_t start)
{
    const struct twill_spsc_shared_ *shared = (const void *)memory;
    if (setjmp(killed)) {
        traffic.attached[side] = false;
        traffic.sent = shared->producer.position - start;
        traffic.received = shared->consumer.position - start;
        return;
    }
    traffic_step(&traffic, &traffic_kinds[TRAFFIC_SPSC], side, memory, memory_bytes);
    CHECK(!spsc_error(&traffic, side));
}

Test(bad_peer, spsc_survives_either_end_being_killed_at_any_access)
{
    const uint32_t start = -50u;
    create(&traffic_kinds[TRAFFIC_SPSC], 1);
    spsc_start_at(memory, start);
    before_access = kill_sometimes;
    for (int turn = 0; turn < 50000; turn++)
        step_or_be_replaced(coin(&traffic) ? PRODUCER : CONSUMER, start);
    CHECK(!traffic.wrong && traffic.received > 10000);
    free(memory);
}
