/* The smallest ring that is right: one producer, one consumer, four slots. queue/spsc.h is this, made fast and safe. */
#ifndef EXAMPLES_LESSONS_TINY_RING_H
#define EXAMPLES_LESSONS_TINY_RING_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Shared memory is reached through these macros, so that a model checker can put its own in their place. */
#ifndef TWILL_COPY
#define TWILL_LOAD_RELAXED(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define TWILL_LOAD_ACQUIRE(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define TWILL_STORE_RELAXED(p, v) __atomic_store_n(p, v, __ATOMIC_RELAXED) /* for breaking the ring on purpose */
#define TWILL_STORE_RELEASE(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
#define TWILL_COPY memcpy
#endif

enum {
    SLOTS = 4
};

struct ring {
    uint32_t tail; /* pushes so far; only the producer writes it */
    uint32_t head; /* pops so far; only the consumer writes it */
    uint32_t slots[SLOTS];
};

/* ---- Implementation ---- */

static inline bool ring_push(struct ring *ring, uint32_t value)
{
    uint32_t tail = TWILL_LOAD_RELAXED(&ring->tail);
    if (tail - TWILL_LOAD_ACQUIRE(&ring->head) == SLOTS)
        return false; /* full */
    TWILL_COPY(&ring->slots[tail % SLOTS], &value, sizeof value);
    TWILL_STORE_RELEASE(&ring->tail, tail + 1);
    return true;
}

static inline bool ring_pop(struct ring *ring, uint32_t *value)
{
    uint32_t head = TWILL_LOAD_RELAXED(&ring->head);
    if (TWILL_LOAD_ACQUIRE(&ring->tail) == head)
        return false; /* empty */
    TWILL_COPY(value, &ring->slots[head % SLOTS], sizeof *value);
    TWILL_STORE_RELEASE(&ring->head, head + 1);
    return true;
}

#endif
