/* The two one-to-one rings that people write for themselves, with sizes known at compile time and nothing checked. */
#include <string.h>

#include "spsc.h"

/* Each end keeps its own index and its copy of the other's on a private line, and publishes on another. */
struct ends {
    _Alignas(128) uint64_t tail;
    _Alignas(128) uint64_t head;
    _Alignas(128) uint64_t own_tail;
    uint64_t cached_head;
    _Alignas(128) uint64_t own_head;
    uint64_t cached_tail;
};

static void *create(size_t bytes)
{
    void *ring = aligned_alloc(128, bytes);
    return ring ? memset(ring, 0, bytes) : NULL;
}

SPSC_INLINE size_t writable(struct ends *ends, size_t wanted)
{
    if (SPSC_CAPACITY - (ends->own_tail - ends->cached_head) >= wanted)
        return wanted;
    ends->cached_head = __atomic_load_n(&ends->head, __ATOMIC_ACQUIRE);
    size_t room = SPSC_CAPACITY - (ends->own_tail - ends->cached_head);
    return room < wanted ? room : wanted;
}

SPSC_INLINE size_t readable(struct ends *ends, size_t wanted)
{
    if (ends->cached_tail - ends->own_head >= wanted)
        return wanted;
    ends->cached_tail = __atomic_load_n(&ends->tail, __ATOMIC_ACQUIRE);
    size_t count = ends->cached_tail - ends->own_head;
    return count < wanted ? count : wanted;
}

SPSC_INLINE void advance(uint64_t *own, uint64_t *published, uint64_t position)
{
    *own = position;
    __atomic_store_n(published, position, __ATOMIC_RELEASE);
}

/* Lamport's ring with cached indices, as in rigtorp's SPSCQueue. A burst is one copy, or two at the end of the ring. */
#define CACHED(bytes) \
    struct cached##bytes { \
        struct ends ends; \
        struct element##bytes slots[SPSC_CAPACITY]; \
    }; \
    static void *create_cached##bytes(void) { return create(sizeof(struct cached##bytes)); } \
    SPSC_INLINE size_t push_burst##bytes(void *opaque, const void *in, size_t wanted) \
    { \
        struct cached##bytes *ring = opaque; \
        size_t count = writable(&ring->ends, wanted); \
        uint64_t tail = ring->ends.own_tail, slot = tail % SPSC_CAPACITY; \
        if (count == 0) \
            return 0; \
        size_t first = wanted == 1 || count <= SPSC_CAPACITY - slot ? count : SPSC_CAPACITY - slot; \
        memcpy(&ring->slots[slot], in, first *(bytes)); \
        if (first < count) \
            memcpy(ring->slots, (const struct element##bytes *)in + first, (count - first) * (bytes)); \
        advance(&ring->ends.own_tail, &ring->ends.tail, tail + count); \
        return count; \
    } \
    SPSC_INLINE size_t pop_burst##bytes(void *opaque, void *out, size_t wanted) \
    { \
        struct cached##bytes *ring = opaque; \
        size_t count = readable(&ring->ends, wanted); \
        uint64_t head = ring->ends.own_head, slot = head % SPSC_CAPACITY; \
        if (count == 0) \
            return 0; \
        size_t first = wanted == 1 || count <= SPSC_CAPACITY - slot ? count : SPSC_CAPACITY - slot; \
        memcpy(out, &ring->slots[slot], first *(bytes)); \
        if (first < count) \
            memcpy((struct element##bytes *)out + first, ring->slots, (count - first) * (bytes)); \
        advance(&ring->ends.own_head, &ring->ends.head, head + count); \
        return count; \
    } \
    static bool push##bytes(void *ring, const void *in) { return push_burst##bytes(ring, in, 1); } \
    static bool pop##bytes(void *ring, void *out) { return pop_burst##bytes(ring, out, 1); } \
    SPSC_CONTENDER(spsc_cached##bytes, "cached-index ring", bytes, create_cached##bytes, free, push##bytes, \
                   pop##bytes, push_burst##bytes, pop_burst##bytes)

CACHED(8)
CACHED(64)

/* The consumer polls a stamp behind the element, and never reads the tail. Slots are dense, or each starts a line. */
#define STAMPED(name, title, bytes, alignment) \
    struct name { \
        struct ends ends; \
        struct { \
            _Alignas(alignment) struct element##bytes element; \
            uint64_t stamp; \
        } slots[SPSC_CAPACITY]; \
    }; \
    static void *create_##name(void) { return create(sizeof(struct name)); } \
    static bool push_##name(void *opaque, const void *in) \
    { \
        struct name *ring = opaque; \
        if (!writable(&ring->ends, 1)) \
            return false; \
        uint64_t tail = ring->ends.own_tail; \
        memcpy(&ring->slots[tail % SPSC_CAPACITY].element, in, bytes); \
        advance(&ring->ends.own_tail, &ring->slots[tail % SPSC_CAPACITY].stamp, tail + 1); \
        return true; \
    } \
    static bool pop_##name(void *opaque, void *out) \
    { \
        struct name *ring = opaque; \
        uint64_t head = ring->ends.own_head; \
        if (__atomic_load_n(&ring->slots[head % SPSC_CAPACITY].stamp, __ATOMIC_ACQUIRE) != head + 1) \
            return false; \
        memcpy(out, &ring->slots[head % SPSC_CAPACITY].element, bytes); \
        advance(&ring->ends.own_head, &ring->ends.head, head + 1); \
        return true; \
    } \
    SPSC_CONTENDER(spsc_##name, title, bytes, create_##name, free, push_##name, pop_##name, NULL, NULL)

STAMPED(stamped8, "stamped ring", 8, 8)
STAMPED(stamped64, "stamped ring", 64, 8)
STAMPED(stamped_padded8, "stamped ring, padded", 8, 64)
STAMPED(stamped_padded64, "stamped ring, padded", 64, 64)
