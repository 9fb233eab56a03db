/* virtq.h beside a plain virtqueue that checks nothing. A request is an 8-byte question and room for its answer. It
 * goes to a polling device on another core and back, or in batches through both ends in one thread. */
#include <twill/queue/virtq.h>

#include "peers/virtq_plain.h"
#include "spsc_cases.h"

enum {
    BATCH = 32
};

struct queue {
    _Alignas(128) char ring[TWILL_VIRTQ_BYTES(PLAIN_CAPACITY)];
    _Alignas(128) struct twill_virtq_driver driver;
    struct twill_virtq_request requests[PLAIN_CAPACITY];
    _Alignas(128) struct twill_virtq_device device;
    struct twill_virtq_region ram;
    struct plain_virtq plain;
    _Alignas(128) uint64_t questions[BATCH];
    _Alignas(128) uint64_t answers[BATCH];
};

/* Both are constants wherever they are passed. twill learns the form from its config, at run time. */
struct kind {
    bool is_plain, packed;
};

static void *create(bool packed)
{
    struct queue *queue = aligned_alloc(128, sizeof *queue);
    if (!queue)
        abort();
    struct twill_virtq_config config = {.capacity = PLAIN_CAPACITY, .packed = packed};
    struct twill_virtq_memory memory = twill_virtq_memory_of(queue->ring, sizeof queue->ring, config);
    queue->ram = (struct twill_virtq_region){(uintptr_t)queue, sizeof *queue, queue};
    if (twill_virtq_driver_init(&queue->driver, memory, config, queue->requests, PLAIN_CAPACITY) ||
        twill_virtq_device_adopt(&queue->device, memory, config, &queue->ram, 1))
        abort();
    twill_virtq_driver_disarm(&queue->driver);
    twill_virtq_device_disarm(&queue->device);
    plain_init(&queue->plain);
    return queue;
}

SPSC_INLINE void ask(struct queue *queue, struct kind kind, uint64_t number)
{
    uint64_t *question = &queue->questions[number % BATCH], *answer = &queue->answers[number % BATCH];
    struct twill_virtq_buffer buffers[2] = {{(uintptr_t)question, 8, NULL}, {(uintptr_t)answer, 8, NULL}};
    *question = number;
    if (kind.is_plain)
        plain_push(&queue->plain, kind.packed, question, answer, number);
    else if (!twill_virtq_push(&queue->driver, buffers, 1, 1, number))
        abort();
}

SPSC_INLINE bool answer(struct queue *queue, struct kind kind)
{
    struct twill_virtq_buffer buffers[4];
    struct twill_virtq_chain chain;
    if (kind.is_plain ? !plain_pop(&queue->plain, kind.packed, &buffers[0].memory, &buffers[1].memory, &chain.id)
                      : !twill_virtq_pop(&queue->device, &chain, buffers, 4))
        return false;
    *(uint64_t *)buffers[1].memory = ~*(const uint64_t *)buffers[0].memory;
    if (kind.is_plain)
        plain_complete(&queue->plain, kind.packed, chain.id, 8);
    else
        twill_virtq_complete(&queue->device, &chain, 8);
    return true;
}

/* Both ends poll, so no notification is ever wanted. */
SPSC_INLINE void publish(struct queue *queue, struct kind kind, bool by_device)
{
    if (kind.is_plain ? (by_device ? plain_interrupt : plain_kick)(&queue->plain, kind.packed)
        : by_device   ? twill_virtq_device_publish(&queue->device)
                      : twill_virtq_driver_publish(&queue->driver))
        abort();
}

SPSC_INLINE bool awaited_is_wrong(struct queue *queue, struct kind kind, uint64_t number)
{
    struct twill_virtq_completion done;
    while (kind.is_plain ? !plain_poll(&queue->plain, kind.packed, &done.work_id, &done.bytes)
                         : !twill_virtq_poll(&queue->driver, &done))
        spsc_pause();
    return done.work_id != number || done.bytes != 8 || queue->answers[number % BATCH] != ~number;
}

SPSC_INLINE void *serve(struct spsc_run *run, struct kind kind)
{
    struct queue *queue = run->there;
    for (uint64_t left = run->count; left; left--) {
        while (!answer(queue, kind))
            spsc_pause();
        publish(queue, kind, true);
    }
    return NULL;
}

static void *create_split(void) { return create(false); }
static void *create_packed(void) { return create(true); }

SPSC_INLINE void time_roundtrip(struct bench *b, struct kind kind, void *(*far)(void *))
{
    struct spsc_calls calls = {.create = kind.packed ? create_packed : create_split, .destroy = free};
    struct spsc_run run;
    spsc_begin(b, calls, &run, far);
    struct queue *queue = run.there;
    uint64_t number = 0, wrong = 0;
    BENCH_LOOP (b) {
        ask(queue, kind, ++number);
        publish(queue, kind, false);
        wrong += awaited_is_wrong(queue, kind, number);
    }
    spsc_end(b, calls, &run, wrong);
}

SPSC_INLINE void time_one_thread(struct bench *b, struct kind kind)
{
    struct queue *queue = create(kind.packed);
    uint64_t number = 0, wrong = 0;
    BENCH_LOOP (b) {
        for (int i = 0; i < BATCH; i++)
            ask(queue, kind, number + (uint64_t)i);
        publish(queue, kind, false);
        while (answer(queue, kind))
            continue;
        publish(queue, kind, true);
        for (int i = 0; i < BATCH; i++)
            wrong += awaited_is_wrong(queue, kind, number++);
    }
    bench_check(b, wrong == 0, "a wrong answer");
    free(queue);
}

#define CONTENDER(name, ...) \
    __attribute__((flatten)) static void *name##_far(void *run) \
    { \
        return serve(spsc_far_thread_begins(run), (struct kind){__VA_ARGS__}); \
    } \
    __attribute__((flatten)) static void name##_roundtrip(struct bench *b) \
    { \
        time_roundtrip(b, (struct kind){__VA_ARGS__}, name##_far); \
    } \
    __attribute__((flatten)) static void name##_one_thread(struct bench *b) \
    { \
        time_one_thread(b, (struct kind){__VA_ARGS__}); \
    }

CONTENDER(twill_split, false, false)
CONTENDER(twill_packed, false, true)
CONTENDER(plain_split, true, false)
CONTENDER(plain_packed, true, true)

#define ADD(who, form, title) \
    spsc_add_entry( \
        (struct bench_entry){.name = "virtq/" #form "/roundtrip", .peer = (title), .run = who##_##form##_roundtrip}); \
    spsc_add_entry((struct bench_entry){ \
        .name = "virtq/" #form "/onethread", .peer = (title), .run = who##_##form##_one_thread, .work = BATCH})

BENCH_REGISTER
{
    ADD(twill, split, NULL);
    ADD(plain, split, "unchecked virtqueue");
    ADD(twill, packed, NULL);
    ADD(plain, packed, "unchecked virtqueue");
}
