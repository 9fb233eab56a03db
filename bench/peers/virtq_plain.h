/* A split and a packed virtqueue as a tutorial would write them: the size is known at compile time, an address is a
 * pointer, every chain is one readable and one writable buffer, and nothing is checked. */
#ifndef BENCH_PEERS_VIRTQ_PLAIN_H
#define BENCH_PEERS_VIRTQ_PLAIN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    PLAIN_CAPACITY = 256,
    PLAIN_NEXT = 1,
    PLAIN_WRITE = 2,
    PLAIN_AVAIL = 1 << 7,
    PLAIN_USED = 1 << 15,
    PLAIN_NO_EVENTS = 1
};

struct plain_virtq {
    _Alignas(128) struct plain_descriptor {
        uint64_t address;
        uint32_t bytes;
        uint16_t third, fourth; /* split: flags and next; packed: id and flags */
    } descriptors[PLAIN_CAPACITY];
    _Alignas(128) struct {
        uint16_t flags, index, ring[PLAIN_CAPACITY];
    } avail;
    _Alignas(128) struct {
        uint16_t flags, index;
        struct {
            uint32_t id, bytes;
        } ring[PLAIN_CAPACITY];
    } used;
    _Alignas(128) struct {
        uint16_t in, out, first_free, next[PLAIN_CAPACITY];
        uint64_t work_ids[PLAIN_CAPACITY];
    } driver;
    _Alignas(128) struct {
        uint16_t in, out;
    } device;
};

static inline void plain_init(struct plain_virtq *queue)
{
    memset(queue, 0, sizeof *queue);
    queue->avail.flags = queue->used.flags = PLAIN_NO_EVENTS;
    for (int i = 0; i < PLAIN_CAPACITY; i++)
        queue->driver.next[i] = (uint16_t)(i + 1);
}

/* A position counts descriptors, and the wrap counter is 1 on its even laps. */
static inline uint16_t plain_turn(uint16_t position, bool used)
{
    return (uint16_t)((position & PLAIN_CAPACITY ? PLAIN_USED : PLAIN_AVAIL) ^ (used ? PLAIN_USED : 0));
}

static inline bool plain_wants_event(const uint16_t *flags)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return !(__atomic_load_n(flags, __ATOMIC_RELAXED) & PLAIN_NO_EVENTS);
}

static inline void plain_push(struct plain_virtq *queue, bool packed, void *question, void *answer, uint64_t work_id)
{
    uint16_t id = queue->driver.first_free, second = queue->driver.next[id], out = queue->driver.out;
    queue->driver.work_ids[id] = work_id;
    queue->driver.first_free = packed ? second : queue->driver.next[second];
    queue->driver.out = (uint16_t)(out + (packed ? 2 : 1));
    if (packed) {
        struct plain_descriptor *first = &queue->descriptors[out % PLAIN_CAPACITY];
        first[1] = (struct plain_descriptor){(uintptr_t)answer, 8, id, PLAIN_WRITE | plain_turn(out, false)};
        first->address = (uintptr_t)question;
        first->bytes = 8;
        __atomic_store_n(&first->fourth, PLAIN_NEXT | plain_turn(out, false), __ATOMIC_RELEASE);
    } else {
        queue->descriptors[id] = (struct plain_descriptor){(uintptr_t)question, 8, PLAIN_NEXT, second};
        queue->descriptors[second] = (struct plain_descriptor){(uintptr_t)answer, 8, PLAIN_WRITE, 0};
        queue->avail.ring[out % PLAIN_CAPACITY] = id;
    }
}

static inline bool plain_kick(struct plain_virtq *queue, bool packed)
{
    if (!packed)
        __atomic_store_n(&queue->avail.index, queue->driver.out, __ATOMIC_RELEASE);
    return plain_wants_event(&queue->used.flags);
}

static inline bool plain_pop(struct plain_virtq *queue, bool packed, void **question, void **answer, uint16_t *id)
{
    uint16_t in = queue->device.in;
    const struct plain_descriptor *first = &queue->descriptors[in % PLAIN_CAPACITY];
    if (packed
            ? (__atomic_load_n(&first->fourth, __ATOMIC_ACQUIRE) & (PLAIN_AVAIL | PLAIN_USED)) != plain_turn(in, false)
            : __atomic_load_n(&queue->avail.index, __ATOMIC_ACQUIRE) == in)
        return false;
    *id = packed ? first[1].third : queue->avail.ring[in % PLAIN_CAPACITY];
    first = packed ? first : &queue->descriptors[*id];
    *question = (void *)(uintptr_t)first->address;
    *answer = (void *)(uintptr_t)(packed ? first[1] : queue->descriptors[first->fourth]).address;
    queue->device.in = (uint16_t)(in + (packed ? 2 : 1));
    return true;
}

static inline void plain_complete(struct plain_virtq *queue, bool packed, uint16_t id, uint32_t bytes)
{
    uint16_t out = queue->device.out;
    queue->device.out = (uint16_t)(out + (packed ? 2 : 1));
    if (packed) {
        struct plain_descriptor *used = &queue->descriptors[out % PLAIN_CAPACITY];
        used->bytes = bytes;
        used->third = id;
        __atomic_store_n(&used->fourth, PLAIN_WRITE | plain_turn(out, true), __ATOMIC_RELEASE);
    } else {
        queue->used.ring[out % PLAIN_CAPACITY].id = id;
        queue->used.ring[out % PLAIN_CAPACITY].bytes = bytes;
    }
}

static inline bool plain_interrupt(struct plain_virtq *queue, bool packed)
{
    if (!packed)
        __atomic_store_n(&queue->used.index, queue->device.out, __ATOMIC_RELEASE);
    return plain_wants_event(&queue->avail.flags);
}

static inline bool plain_poll(struct plain_virtq *queue, bool packed, uint64_t *work_id, uint32_t *bytes)
{
    uint16_t in = queue->driver.in;
    const struct plain_descriptor *used = &queue->descriptors[in % PLAIN_CAPACITY];
    if (packed ? (__atomic_load_n(&used->fourth, __ATOMIC_ACQUIRE) & (PLAIN_AVAIL | PLAIN_USED)) != plain_turn(in, true)
               : __atomic_load_n(&queue->used.index, __ATOMIC_ACQUIRE) == in)
        return false;
    uint16_t id = packed ? used->third : (uint16_t)queue->used.ring[in % PLAIN_CAPACITY].id;
    *bytes = packed ? used->bytes : queue->used.ring[in % PLAIN_CAPACITY].bytes;
    *work_id = queue->driver.work_ids[id];
    queue->driver.next[packed ? id : queue->driver.next[id]] = queue->driver.first_free;
    queue->driver.first_free = id;
    queue->driver.in = (uint16_t)(in + (packed ? 2 : 1));
    return true;
}

#endif
