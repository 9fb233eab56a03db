/* broadcast.h beside a plain ring with a sequence stamp in each slot: the writer alone, and with one reader. */
#include <twill/queue/broadcast.h>

#include "spsc_cases.h"

TWILL_BROADCAST_DEFINE(messages, struct element64)

enum {
    REPORT_PERIOD = 64
};

/* A writer that laps its reader would make the case one of luck. So the reader reports its progress now and then, and
 * the benchmark holds the writer back: every contender delivers every message. */
struct ring {
    _Alignas(128) struct twill_broadcast_writer writer;
    uint64_t written, write_limit;
    _Alignas(128) struct twill_broadcast_reader reader;
    uint64_t read;
    _Alignas(128) uint64_t reported;
    _Alignas(128) uint64_t head; /* the plain ring's, for late joiners */
    _Alignas(128) unsigned char memory[256 + SPSC_CAPACITY * 128];
};

static void *create_plain(void)
{
    struct ring *ring = aligned_alloc(128, sizeof *ring);
    return ring ? memset(ring, 0, sizeof *ring) : NULL;
}

static void *create_twill(void)
{
    struct ring *ring = create_plain();
    struct twill_broadcast_config config = {SPSC_CAPACITY, sizeof(struct element64)};
    if (!ring || twill_broadcast_init(ring->memory, sizeof ring->memory, config) ||
        messages_writer_attach(&ring->writer, ring->memory, sizeof ring->memory) ||
        messages_reader_attach(&ring->reader, ring->memory, sizeof ring->memory))
        abort();
    return ring;
}

SPSC_INLINE void twill_write(struct ring *ring, const void *in) { messages_push(&ring->writer, in); }
SPSC_INLINE bool twill_read(struct ring *ring, void *out) { return messages_pop(&ring->reader, out, NULL); }

/* The usual seqlock, with memcpy between fences. It counts no losses. */
SPSC_INLINE void plain_write(struct ring *ring, const void *in, size_t slot_bytes)
{
    uint64_t number = ring->written, *slot = (uint64_t *)(void *)(ring->memory + number % SPSC_CAPACITY * slot_bytes);
    __atomic_store_n(slot, 2 * number + 1, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    memcpy(slot + 1, in, sizeof(struct element64));
    __atomic_store_n(slot, 2 * number + 2, __ATOMIC_RELEASE);
    __atomic_store_n(&ring->head, number + 1, __ATOMIC_RELEASE);
}

SPSC_INLINE bool plain_read(struct ring *ring, void *out, size_t slot_bytes)
{
    uint64_t number = ring->read, *slot = (uint64_t *)(void *)(ring->memory + number % SPSC_CAPACITY * slot_bytes);
    if (__atomic_load_n(slot, __ATOMIC_ACQUIRE) != 2 * number + 2)
        return false;
    memcpy(out, slot + 1, sizeof(struct element64));
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(slot, __ATOMIC_RELAXED) == 2 * number + 2;
}

SPSC_INLINE void dense_write(struct ring *ring, const void *in) { plain_write(ring, in, 72); }
SPSC_INLINE bool dense_read(struct ring *ring, void *out) { return plain_read(ring, out, 72); }
SPSC_INLINE void padded_write(struct ring *ring, const void *in) { plain_write(ring, in, 128); }
SPSC_INLINE bool padded_read(struct ring *ring, void *out) { return plain_read(ring, out, 128); }

SPSC_INLINE bool may_write(struct ring *ring)
{
    if (ring->written == ring->write_limit)
        ring->write_limit = __atomic_load_n(&ring->reported, __ATOMIC_ACQUIRE) + SPSC_CAPACITY;
    return ring->written != ring->write_limit;
}

#define CONTENDER(name, title, create) \
    static bool name##_push(void *opaque, const void *in) \
    { \
        struct ring *ring = opaque; \
        if (!may_write(ring)) \
            return false; \
        name##_write(ring, in); \
        ring->written++; \
        return true; \
    } \
    static bool name##_pop(void *opaque, void *out) \
    { \
        struct ring *ring = opaque; \
        if (!name##_read(ring, out)) \
            return false; \
        if (++ring->read % REPORT_PERIOD == 0) \
            __atomic_store_n(&ring->reported, ring->read, __ATOMIC_RELEASE); \
        return true; \
    } \
    SPSC_CONTENDER(name, title, 64, create, free, name##_push, name##_pop, NULL, NULL) \
    static void name##_alone(struct bench *b) \
    { \
        struct ring *ring = create(); \
        struct element64 message; \
        BENCH_LOOP (b) { \
            spsc_fill(message.words, sizeof message, ring->written); \
            name##_write(ring, &message); \
            ring->written++; \
        } \
        ring->read = ring->written - 1; \
        if (!bench_entry_of(b)->peer) \
            twill_broadcast_rewind(&ring->reader, 1); \
        bench_check(b, name##_read(ring, &message) && !spsc_is_wrong(message.words, 64, ring->read), "wrong message"); \
        free(ring); \
    }

CONTENDER(twill, NULL, create_twill)
CONTENDER(dense, "sequence-stamped ring", create_plain)
CONTENDER(padded, "sequence-stamped ring, padded", create_plain)

static void add(const struct spsc_contender *queue, void (*alone)(struct bench *b))
{
    spsc_add_entry((struct bench_entry){.name = "broadcast/64/readers0", .peer = queue->name, .run = alone});
    spsc_add_entry((struct bench_entry){.name = "broadcast/64/readers1", .peer = queue->name, .run = queue->single});
    spsc_add_entry((struct bench_entry){
        .name = "broadcast/64/every1000ns", .peer = queue->name, .run = queue->paced, .argument = 1000});
}

BENCH_REGISTER
{
    add(&twill, twill_alone);
    add(&dense, dense_alone);
    add(&padded, padded_alone);
}
