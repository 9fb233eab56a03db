/* The loops that every one-to-one queue is timed in, as C and as C++. They are inlined around each contender's calls,
 * so all get the same code and none pays for a function pointer. */
#ifndef BENCH_PEERS_SPSC_H
#define BENCH_PEERS_SPSC_H

#include <pthread.h>
#include <stdlib.h>

#include "../bench.h"
#include "latency.h"

#define SPSC_INLINE static inline __attribute__((always_inline))

enum {
    SPSC_CAPACITY = 1024,
    SPSC_BURST = 32,
    SPSC_SAMPLE_PERIOD = 7 /* one element in so many is timed; a prime, to fall on every part of a cache line */
};

struct element8 {
    uint64_t words[1];
};
struct element64 {
    uint64_t words[8];
};

/* A queue's non-blocking calls. Those for bursts may be null: the others are then called in a loop. */
struct spsc_calls {
    size_t element_bytes;
    void *(*create)(void);
    void (*destroy)(void *queue);
    bool (*push)(void *queue, const void *element);
    bool (*pop)(void *queue, void *element);
    size_t (*push_burst)(void *queue, const void *elements, size_t count);
    size_t (*pop_burst)(void *queue, void *elements, size_t count);
};

struct spsc_contender {
    const char *name;
    void (*single)(struct bench *b);
    void (*burst)(struct bench *b);
    void (*roundtrip)(struct bench *b);
    void (*paced)(struct bench *b); /* the entry's argument is the gap between elements, in nanoseconds */
};

struct spsc_run {
    void *there, *back, *spacer;
    uint64_t count;
    uint64_t gap_ticks, start_ticks; /* of a paced run; the start is atomic, and 0 until it is known */
    pthread_t thread;
    bool started;
};

SPSC_INLINE void spsc_pause(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Numbers start at 1, since atomic_queue keeps 0 for itself. */
SPSC_INLINE void spsc_fill(uint64_t *element, size_t bytes, uint64_t number)
{
    for (size_t i = 0; i < bytes / 8; i++)
        element[i] = number;
}

/* The compiler has to deliver the whole element, though only its ends are compared. */
SPSC_INLINE bool spsc_is_wrong(const uint64_t *element, size_t bytes, uint64_t number)
{
    if (bytes == sizeof(struct element8))
        return element[0] != number;
    __asm__ volatile("" : : "m"(*(const struct element64 *)element));
    return (element[0] != number) | (element[6] != number);
}

SPSC_INLINE void spsc_send(struct spsc_calls calls, void *queue, uint64_t number)
{
    struct element64 element;
    spsc_fill(element.words, calls.element_bytes, number);
    while (!calls.push(queue, &element))
        spsc_pause();
}

SPSC_INLINE bool spsc_receive_is_wrong(struct spsc_calls calls, void *queue, uint64_t number)
{
    struct element64 element;
    while (!calls.pop(queue, &element))
        spsc_pause();
    return spsc_is_wrong(element.words, calls.element_bytes, number);
}

SPSC_INLINE size_t spsc_push_some(struct spsc_calls calls, void *queue, const uint64_t *elements, size_t count)
{
    if (calls.push_burst)
        return calls.push_burst(queue, elements, count);
    size_t done = 0;
    while (done < count && calls.push(queue, elements + done * (calls.element_bytes / 8)))
        done++;
    return done;
}

SPSC_INLINE size_t spsc_pop_some(struct spsc_calls calls, void *queue, uint64_t *elements, size_t count)
{
    if (calls.pop_burst)
        return calls.pop_burst(queue, elements, count);
    size_t done = 0;
    while (done < count && calls.pop(queue, elements + done * (calls.element_bytes / 8)))
        done++;
    return done;
}

/* ---- The far thread ---- */

SPSC_INLINE struct spsc_run *spsc_far_thread_begins(void *argument)
{
    struct spsc_run *run = (struct spsc_run *)argument;
    bench_pin(1);
    __atomic_store_n(&run->started, true, __ATOMIC_RELEASE);
    return run;
}

SPSC_INLINE void *spsc_produce_singly(struct spsc_calls calls, struct spsc_run *run)
{
    void *queue = run->there;
    for (uint64_t number = 1, count = run->count; number <= count; number++)
        spsc_send(calls, queue, number);
    return NULL;
}

/* Only the first and the last element of a burst are numbered, so that the case times the queue and not the filling. */
SPSC_INLINE void *spsc_produce_bursts(struct spsc_calls calls, struct spsc_run *run)
{
    __attribute__((aligned(64))) uint64_t burst[SPSC_BURST * 8];
    size_t words = calls.element_bytes / 8;
    void *queue = run->there;
    spsc_fill(burst, sizeof burst, 1);
    for (uint64_t number = 1, count = run->count; number <= count; number++) {
        spsc_fill(burst, calls.element_bytes, number);
        spsc_fill(burst + (SPSC_BURST - 1) * words, calls.element_bytes, number);
        for (size_t done = 0;
             (done += spsc_push_some(calls, queue, burst + done * words, SPSC_BURST - done)) < SPSC_BURST;)
            spsc_pause();
    }
    return NULL;
}

/* Some CPUs' clocks move in steps of 10 ns. Up to 32 ticks of jitter keep the medians from doing so too. */
SPSC_INLINE uint64_t spsc_due(uint64_t start, uint64_t gap, uint64_t number)
{
    return start + number * gap + (number * 0x9e3779b97f4a7c15u >> 59);
}

SPSC_INLINE void *spsc_produce_paced(struct spsc_calls calls, struct spsc_run *run)
{
    void *queue = run->there;
    uint64_t start, gap = run->gap_ticks;
    while (!(start = __atomic_load_n(&run->start_ticks, __ATOMIC_RELAXED)))
        spsc_pause();
    for (uint64_t number = 1, count = run->count; number <= count; number++) {
        while (latency_ticks() < spsc_due(start, gap, number))
            continue;
        spsc_send(calls, queue, number);
    }
    return NULL;
}

SPSC_INLINE void *spsc_echo(struct spsc_calls calls, struct spsc_run *run)
{
    void *there = run->there, *back = run->back;
    for (uint64_t left = run->count; left; left--) {
        struct element64 element;
        while (!calls.pop(there, &element))
            spsc_pause();
        while (!calls.push(back, &element))
            spsc_pause();
    }
    return NULL;
}

/* ---- The timed thread ---- */

SPSC_INLINE void spsc_begin(struct bench *b, struct spsc_calls calls, struct spsc_run *run, void *(*far)(void *))
{
    /* What a line costs depends on the cache slice that its address falls in, so each run gets other addresses. */
    run->spacer = malloc(latency_ticks() * 0x9e3779b97f4a7c15u >> 48);
    run->there = calls.create();
    run->back = calls.create();
    run->count = bench_iterations(b);
    run->started = false;
    bench_check(b, run->there && run->back, "no queue");
    bench_pin(1); /* the new thread inherits this, and so need not wait for the CPU that this one spins on */
    bench_check(b, pthread_create(&run->thread, NULL, far, run) == 0, "no thread");
    bench_pin(0);
    while (!__atomic_load_n(&run->started, __ATOMIC_ACQUIRE))
        spsc_pause();
}

SPSC_INLINE void spsc_end(struct bench *b, struct spsc_calls calls, struct spsc_run *run, uint64_t wrong)
{
    pthread_join(run->thread, NULL);
    bench_check(b, wrong == 0, "elements were lost, changed or reordered");
    calls.destroy(run->there);
    calls.destroy(run->back);
    free(run->spacer);
}

SPSC_INLINE void spsc_time_single(struct bench *b, struct spsc_calls calls, void *(*far)(void *))
{
    struct spsc_run run;
    spsc_begin(b, calls, &run, far);
    void *queue = run.there;
    uint64_t number = 0, wrong = 0;
    BENCH_LOOP (b)
        wrong += spsc_receive_is_wrong(calls, queue, ++number);
    spsc_end(b, calls, &run, wrong);
}

SPSC_INLINE void spsc_time_bursts(struct bench *b, struct spsc_calls calls, void *(*far)(void *))
{
    struct spsc_run run;
    spsc_begin(b, calls, &run, far);
    __attribute__((aligned(64))) uint64_t burst[SPSC_BURST * 8];
    size_t words = calls.element_bytes / 8;
    void *queue = run.there;
    uint64_t number = 0, wrong = 0;
    BENCH_LOOP (b) {
        for (size_t done = 0;
             (done += spsc_pop_some(calls, queue, burst + done * words, SPSC_BURST - done)) < SPSC_BURST;)
            spsc_pause();
        BENCH_CLOBBER(burst);
        wrong += spsc_is_wrong(burst, calls.element_bytes, ++number);
        wrong += spsc_is_wrong(burst + (SPSC_BURST - 1) * words, calls.element_bytes, number);
    }
    spsc_end(b, calls, &run, wrong);
}

SPSC_INLINE void spsc_time_roundtrip(struct bench *b, struct spsc_calls calls, void *(*far)(void *))
{
    struct spsc_run run;
    spsc_begin(b, calls, &run, far);
    void *there = run.there, *back = run.back;
    uint64_t number = 0, wrong = 0;
    BENCH_LOOP (b) {
        spsc_send(calls, there, ++number);
        wrong += spsc_receive_is_wrong(calls, back, number);
    }
    spsc_end(b, calls, &run, wrong);
}

/* An element's latency runs from when it was due, so a producer that falls behind cannot hide it. */
SPSC_INLINE void spsc_time_paced(struct bench *b, struct spsc_calls calls, void *(*far)(void *))
{
    struct spsc_run run;
    const uint64_t gap = run.gap_ticks = latency_ticks_of((double)bench_entry_of(b)->argument);
    uint32_t *samples = latency_allocate(b, bench_iterations(b) / SPSC_SAMPLE_PERIOD + 1);
    run.start_ticks = 0;
    spsc_begin(b, calls, &run, far);
    void *queue = run.there;
    uint64_t number = 0, wrong = 0, count = bench_start(b), start = latency_ticks() + latency_ticks_of(2000);
    size_t sample_count = 0;
    __atomic_store_n(&run.start_ticks, start, __ATOMIC_RELAXED);
    for (uint64_t next_sample = 1; number < count;) {
        wrong += spsc_receive_is_wrong(calls, queue, ++number);
        if (number == next_sample) {
            samples[sample_count++] = (uint32_t)(latency_ticks_after_loads() - spsc_due(start, gap, number));
            next_sample += SPSC_SAMPLE_PERIOD;
        }
    }
    bench_stop(b);
    spsc_end(b, calls, &run, wrong);
    latency_report(b, samples, sample_count);
}

#define SPSC_CASE(name, calls, far, timed) \
    __attribute__((flatten)) static void *name##_far(void *run) { return far(calls, spsc_far_thread_begins(run)); } \
    __attribute__((flatten)) static void name(struct bench *b) { timed(b, calls, name##_far); }

/* Defines `const struct spsc_contender symbol`. The arguments after the name are the fields of struct spsc_calls. */
#define SPSC_CONTENDER(symbol, name, ...) \
    static const struct spsc_calls symbol##_calls = {__VA_ARGS__}; \
    SPSC_CASE(symbol##_single, symbol##_calls, spsc_produce_singly, spsc_time_single) \
    SPSC_CASE(symbol##_burst, symbol##_calls, spsc_produce_bursts, spsc_time_bursts) \
    SPSC_CASE(symbol##_roundtrip, symbol##_calls, spsc_echo, spsc_time_roundtrip) \
    SPSC_CASE(symbol##_paced, symbol##_calls, spsc_produce_paced, spsc_time_paced) \
    const struct spsc_contender symbol = {name, symbol##_single, symbol##_burst, symbol##_roundtrip, symbol##_paced};

#ifdef __cplusplus
extern "C" {
#endif
extern const struct spsc_contender spsc_dpdk8, spsc_dpdk64, spsc_ck8, spsc_ck64, spsc_boost8, spsc_boost64,
    spsc_readerwriterqueue8, spsc_readerwriterqueue64, spsc_atomic_queue8, spsc_atomic_queue64;
/* The textbook designs, which need no package. */
extern const struct spsc_contender spsc_cached8, spsc_cached64, spsc_stamped8, spsc_stamped64, spsc_stamped_padded8,
    spsc_stamped_padded64;
#ifdef __cplusplus
}
#endif

/* The ring with cached indices and the peers that are installed, for elements of 8 or 64 bytes; null after the last. */
static inline const struct spsc_contender *spsc_peer(size_t index, size_t element_bytes)
{
    const struct spsc_contender *const peers[][2] = {{&spsc_cached8, &spsc_cached64},
#ifdef HAVE_DPDK
                                                     {&spsc_dpdk8, &spsc_dpdk64},
#endif
#ifdef HAVE_CK
                                                     {&spsc_ck8, &spsc_ck64},
#endif
#ifdef HAVE_BOOST
                                                     {&spsc_boost8, &spsc_boost64},
#endif
#ifdef HAVE_READERWRITERQUEUE
                                                     {&spsc_readerwriterqueue8, &spsc_readerwriterqueue64},
#endif
#ifdef HAVE_ATOMIC_QUEUE
                                                     {&spsc_atomic_queue8, &spsc_atomic_queue64},
#endif
                                                     {NULL, NULL}};
    return peers[index][element_bytes == sizeof(struct element64)];
}

#endif
