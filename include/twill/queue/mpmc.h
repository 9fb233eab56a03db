/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/queue/mpmc.h 0.2: a lock-free bounded queue for many producers and many consumers.
 *
 * A multi-producer multi-consumer (MPMC) ring buffer: a linearizable FIFO for elements of any size, between threads or
 * processes, with only a 32-bit compare-and-swap (CAS). A thread that is frozen or killed at any step stops no other.
 * Where that cannot happen, mpmc_seq.h is faster.
 *
 *     struct job { int id; };
 *     TWILL_MPMC_DEFINE(jobs, struct job)
 *
 *     int main(void)
 *     {
 *         struct twill_mpmc_config config = {.capacity = 64, .element_bytes = sizeof(struct job), .producers = 4};
 *         size_t bytes = twill_mpmc_size(config);
 *         void *memory = malloc(bytes);
 *         struct twill_mpmc_producer producer;  // each thread attaches its own handle
 *         struct twill_mpmc_consumer consumer;
 *         if (twill_mpmc_init(memory, bytes, config) || jobs_producer_attach(&producer, memory, bytes) ||
 *             jobs_consumer_attach(&consumer, memory, bytes))
 *             return 1;
 *
 *         struct job in = {7}, out = {0};
 *         bool moved = jobs_push(&producer, &in) && jobs_pop(&consumer, &out);
 *         assert(moved && out.id == 7);
 *         twill_mpmc_producer_detach(&producer);
 *         free(memory);
 *     }
 *
 * A slot holds only the number of a buffer, and each producer owns one spare buffer. A push fills the spare in private
 * and swaps it into the slot; a pop copies the buffer out and then claims it. Either takes effect in one atomic step,
 * so nobody ever holds anything that another needs. For the same reason nothing can be read in place. The ring of
 * lap-marked indices is that of Nikolaev's NCQ ("A Scalable, Portable, and Memory-Efficient Lock-Free FIFO Queue",
 * 2019), and the lap marks guard against ABA; the spare buffers stand in for its second ring, of free indices.
 *
 * Limit: a thread may stall inside a call while the others make up to 2^30 - 2 * capacity pushes (10 seconds at 100
 * million a second, 18 minutes at one million). Lap numbers repeat after 2^31, and a stalled thread can hand an old
 * position to one that stalls next. A thread between calls may idle for ever, and one that never resumes does no harm.
 *
 * Needs: nothing. Threads: one per handle. Knobs: TWILL_API, TWILL_ASSERT, TWILL_BACKOFF, TWILL_CAS, TWILL_FENCE,
 * TWILL_LOAD_* and TWILL_STORE_*; TWILL_MPMC_WIDE_COPY=0 sends the payload through those macros too.
 */
#ifndef TWILL_QUEUE_MPMC_H
#define TWILL_QUEUE_MPMC_H 200
#define TWILL_MPMC_RELEASE 200

/* shared: base */
#if defined(__KERNEL__) && defined(__linux__)
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif
#ifndef TWILL_API
#ifdef __CUDACC__
#define TWILL_API static inline __host__ __device__ __attribute__((__unused__))
#else
#define TWILL_API static inline __attribute__((__unused__))
#endif
#endif
#ifndef TWILL_ASSERT
#define TWILL_ASSERT(condition) ((void)0)
#endif
/* end shared */

#ifndef TWILL_MPMC_WIDE_COPY
#if defined(__LP64__) && !defined(__CUDA_ARCH__)
#define TWILL_MPMC_WIDE_COPY 1
#else
#define TWILL_MPMC_WIDE_COPY 0
#endif
#endif

#define TWILL_MPMC_MAX_CAPACITY 0x1000000u

/* twill_mpmc_size() as a constant expression, for static memory. It checks nothing. Always a multiple of 128. */
#define TWILL_MPMC_BYTES(capacity, element_bytes, producers) \
    (384 + TWILL_MPMC_LINES_(4 * (uint64_t)(producers)) + TWILL_MPMC_LINES_(4 * (uint64_t)(capacity)) + \
     TWILL_MPMC_LINES_(((uint64_t)(element_bytes) + 7) / 8 * 8 * ((capacity) + (producers))))
#define TWILL_MPMC_LINES_(bytes) (((bytes) + 127) / 128 * 128)

enum twill_mpmc_error {
    TWILL_MPMC_OK = 0,
    TWILL_MPMC_ERR_CONFIG = 1,
    TWILL_MPMC_ERR_SIZE = 2,
    TWILL_MPMC_ERR_ALIGNMENT = 3,
    TWILL_MPMC_ERR_MAGIC = 4,
    TWILL_MPMC_ERR_BYTE_ORDER = 5,
    TWILL_MPMC_ERR_VERSION = 6,
    TWILL_MPMC_ERR_CORRUPT = 7,
    TWILL_MPMC_ERR_NO_PLACE = 8,
    TWILL_MPMC_ERR_DETACHED = 9
};

struct twill_mpmc_config {
    uint32_t capacity;      /* elements: a power of two up to TWILL_MPMC_MAX_CAPACITY, all usable */
    uint32_t element_bytes; /* 1 or more */
    uint32_t producers;     /* how many may be attached at once: 1 to `capacity`. Consumers are not limited. */
};

/* The shared bytes begin with this. Then come one word for each producer's place, the slots, and the buffers. */
struct twill_mpmc_shared_ {
    uint32_t magic, version, capacity, element_bytes, producers, pad0[26];
    uint32_t sleepers;  /* an event count */
    uint32_t tail_hint; /* every position before this is filled; it may lag, or move back */
    uint32_t head_seen; /* a past value of head, which keeps producers off the consumers' cache line */
    uint32_t pad1[30];
    uint32_t head; /* the next position to pop */
    uint32_t pad2[31];
};

struct twill_mpmc_view_ {
    struct twill_mpmc_shared_ *shared;
    uint32_t *places, *ring;
    unsigned char *buffers;
    uint32_t capacity, element_bytes, buffer_count;
    enum twill_mpmc_error error;
};

/* All fields are private. Never use two copies of one producer handle: it owns a buffer. */
struct twill_mpmc_producer {
    struct twill_mpmc_view_ view_;
    uint32_t place_, spare_;
};

struct twill_mpmc_consumer {
    struct twill_mpmc_view_ view_;
    uint8_t pops_;      /* they pace the probes for the next field */
    bool way_is_clear_; /* the producers were far ahead */
};

/* A shared word and the value that it held when a consumer was told to sleep: the arguments of a futex. */
struct twill_mpmc_wait {
    const uint32_t *word;
    uint32_t value;
};

TWILL_API const char *twill_mpmc_strerror(enum twill_mpmc_error error);

/* Bytes of memory that the queue needs; 0 if the config is bad. */
TWILL_API size_t twill_mpmc_size(struct twill_mpmc_config config);

/* Lays out an empty queue, once. `memory` must be aligned to 8 bytes, and is fastest at 128. It holds no pointers, so
 * each process may map it anywhere. An attach to zeroed memory may race with this: it gets ERR_MAGIC until then. */
TWILL_API enum twill_mpmc_error twill_mpmc_init(void *memory, size_t memory_bytes, struct twill_mpmc_config config);

/* Checks the shared bytes and fills a private handle, at any time. `element_bytes` is the size that the caller will
 * copy. A producer takes one of the places, or gets ERR_NO_PLACE. A handle that failed to attach refuses every call. */
TWILL_API enum twill_mpmc_error twill_mpmc_producer_attach(struct twill_mpmc_producer *producer, void *memory,
                                                           size_t memory_bytes, size_t element_bytes);
TWILL_API enum twill_mpmc_error twill_mpmc_consumer_attach(struct twill_mpmc_consumer *consumer, void *memory,
                                                           size_t memory_bytes, size_t element_bytes);

/* Gives the producer's place back. A consumer holds nothing, and just stops. */
TWILL_API void twill_mpmc_producer_detach(struct twill_mpmc_producer *producer);

/* Copies one element in. False: full, or see the error. Lock-free. */
TWILL_API bool twill_mpmc_push(struct twill_mpmc_producer *producer, const void *in);

/* Copies the oldest element out. False: empty, or see the error; `out` may then hold rubbish from a lost race.
 * Lock-free. "Full" and "empty" may be out of date, but never contradict a call that happens before this one. */
TWILL_API bool twill_mpmc_pop(struct twill_mpmc_consumer *consumer, void *out);

/* Roughly how many elements wait, and how many more would fit: exact only while no other call is under way, and always
 * from 0 to the capacity. Each reads both sides' cache lines. */
TWILL_API uint32_t twill_mpmc_count(const struct twill_mpmc_consumer *consumer);
TWILL_API uint32_t twill_mpmc_room(const struct twill_mpmc_producer *producer);

/* Asks to be woken by the next push, and then looks again. True: there is nothing to pop, and the caller may sleep
 * while `*wait->word` holds `wait->value`, on a futex or a condition variable. False: pop, or see the error. A wake-up
 * can be spurious: pop until that fails, and arm again before each sleep. */
TWILL_API bool twill_mpmc_consumer_arm(struct twill_mpmc_consumer *consumer, struct twill_mpmc_wait *wait);

/* Where consumers may sleep, every producer calls this after each batch that it adds. True: wake all that sleep on the
 * word, whose address goes to `word` unless that is null. Costs a full fence. */
TWILL_API bool twill_mpmc_should_wake_consumers(struct twill_mpmc_producer *producer, const uint32_t **word);

/* Why the handle refuses every call, or OK. ERR_CORRUPT: the shared bytes held something impossible. Whatever they
 * hold, no call touches memory outside the queue. */
TWILL_API enum twill_mpmc_error twill_mpmc_producer_error(const struct twill_mpmc_producer *producer);
TWILL_API enum twill_mpmc_error twill_mpmc_consumer_error(const struct twill_mpmc_consumer *consumer);

/* Frees the places of producers that died attached, finding their buffers by elimination. Every living producer must
 * detach first, and none may attach or recover until this returns; consumers carry on, and nothing queued is lost.
 * If the caller dies too, call it again. O(capacity * log capacity) for each dead producer. */
TWILL_API enum twill_mpmc_error twill_mpmc_recover(void *memory, size_t memory_bytes);

/* Defines name_producer_attach and name_consumer_attach, without their last argument, and name_push and name_pop, for
 * one type. Its size is then a constant in the copies, which makes them faster. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */
#define TWILL_MPMC_DEFINE(name, type) \
    TWILL_REQUIRE_PLAIN_(type) \
    TWILL_INLINE_ enum twill_mpmc_error name##_producer_attach(struct twill_mpmc_producer *producer, void *memory, \
                                                               size_t memory_bytes) \
    { \
        return twill_mpmc_producer_attach(producer, memory, memory_bytes, sizeof(type)); \
    } \
    TWILL_INLINE_ enum twill_mpmc_error name##_consumer_attach(struct twill_mpmc_consumer *consumer, void *memory, \
                                                               size_t memory_bytes) \
    { \
        return twill_mpmc_consumer_attach(consumer, memory, memory_bytes, sizeof(type)); \
    } \
    TWILL_INLINE_ bool name##_push(struct twill_mpmc_producer *producer, type const *in) \
    { \
        return twill_mpmc_push_(producer, in, sizeof(type)); \
    } \
    TWILL_INLINE_ bool name##_pop(struct twill_mpmc_consumer *consumer, type *out) \
    { \
        return twill_mpmc_pop_(consumer, out, sizeof(type)); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- Implementation ---- */

/* shared: linkage of private functions */
#ifndef TWILL_PRIVATE /* as TWILL_API, but static where that is empty: only then does TWILL_IF_EMPTY_ meet its () */
#define TWILL_PRIVATE TWILL_PROBE_(TWILL_API)
#define TWILL_PROBE_(...) TWILL_PICK_(TWILL_IF_EMPTY_ __VA_ARGS__(), __VA_ARGS__, ~)
#define TWILL_IF_EMPTY_() ~, static inline __attribute__((__unused__))
#define TWILL_PICK_(...) TWILL_SECOND_(__VA_ARGS__)
#define TWILL_SECOND_(first, second, ...) second
#endif
/* end shared */

/* shared: forced inlining, for private helpers whose arguments must fold to constants */
#ifndef TWILL_INLINE_
#ifdef __CUDACC__
#define TWILL_INLINE_ static __forceinline__ __host__ __device__ __attribute__((__unused__))
#else
#define TWILL_INLINE_ static inline __attribute__((__always_inline__, __unused__))
#endif
#endif
/* end shared */

/* shared: elements move as bytes, which in C++ needs a trivial copy; std::pair<int, int> has one */
#ifndef TWILL_REQUIRE_PLAIN_
#ifdef __cplusplus
#define TWILL_REQUIRE_PLAIN_(type) \
    static_assert(__is_trivially_copyable(type) || __is_trivially_constructible(type, type const &), \
                  "twill: the element type must be trivially copyable");
#else
#define TWILL_REQUIRE_PLAIN_(type)
#endif
#endif
/* end shared */

/* shared: hides a small object from gcc, which would warn of wide copies that the run-time size rules out */
#ifndef TWILL_HIDE_SMALL_
#if defined(__clang__) || defined(__CUDACC__)
#define TWILL_HIDE_SMALL_(p) ((void)0)
#else
#define TWILL_HIDE_SMALL_(p) \
    do { \
        if (__builtin_object_size(p, 0) < 8) \
            __asm__("" : "+r"(p)); \
    } while (0)
#endif
#endif
/* end shared */

/* shared: ordering between CPUs, on aligned 32-bit words */
#ifndef TWILL_LOAD_
#if defined(__KERNEL__) && defined(__linux__)
#include <asm/barrier.h>
#define TWILL_LOAD_(p, order) (__ATOMIC_##order == __ATOMIC_RELAXED ? READ_ONCE(*(p)) : smp_load_acquire(p))
#define TWILL_STORE_(p, v, order) \
    ({ \
        if (__ATOMIC_##order == __ATOMIC_RELAXED) \
            WRITE_ONCE(*(p), v); \
        else \
            smp_store_release(p, v); \
    })
#define TWILL_FENCE_() smp_mb()
#elif defined(__CUDA_ARCH__)
#define TWILL_LOAD_(p, order) __nv_atomic_load_n((uint32_t *)(p), __NV_ATOMIC_##order, __NV_THREAD_SCOPE_SYSTEM)
#define TWILL_STORE_(p, v, order) __nv_atomic_store_n(p, v, __NV_ATOMIC_##order, __NV_THREAD_SCOPE_SYSTEM)
#define TWILL_FENCE_() __threadfence_system()
#elif defined(__ARM_ARCH_6M__) || (defined(__riscv) && !defined(__riscv_atomic)) /* atomics would be library calls */
#define TWILL_LOAD_(p, order) \
    __extension__({ \
        uint32_t v_ = *(const volatile uint32_t *)(p); \
        __atomic_thread_fence(__ATOMIC_##order); \
        v_; \
    })
#define TWILL_STORE_(p, v, order) (__atomic_thread_fence(__ATOMIC_##order), (void)(*(volatile uint32_t *)(p) = (v)))
#define TWILL_FENCE_() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#else
#define TWILL_LOAD_(p, order) __atomic_load_n(p, __ATOMIC_##order)
#define TWILL_STORE_(p, v, order) __atomic_store_n(p, v, __ATOMIC_##order)
#define TWILL_FENCE_() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#endif
#endif
#ifndef TWILL_LOAD_RELAXED
#define TWILL_LOAD_RELAXED(p) TWILL_LOAD_(p, RELAXED)
#endif
#ifndef TWILL_LOAD_ACQUIRE
#define TWILL_LOAD_ACQUIRE(p) TWILL_LOAD_(p, ACQUIRE)
#endif
#ifndef TWILL_STORE_RELAXED
#define TWILL_STORE_RELAXED(p, v) TWILL_STORE_(p, v, RELAXED)
#endif
#ifndef TWILL_STORE_RELEASE
#define TWILL_STORE_RELEASE(p, v) TWILL_STORE_(p, v, RELEASE)
#endif
#ifndef TWILL_FENCE
#define TWILL_FENCE() TWILL_FENCE_()
#endif
/* end shared */

/* shared: compare-and-swap of an aligned 32-bit word. True if it swapped; if not, it orders nothing. */
#ifndef TWILL_CAS
#if defined(__KERNEL__) && defined(__linux__)
#include <linux/atomic.h>
#define TWILL_CAS(p, expected, desired, order) (cmpxchg(p, expected, desired) == (expected))
#elif defined(__CUDA_ARCH__)
#define TWILL_CAS(p, expected, desired, order) \
    (__threadfence_system(), atomicCAS_system(p, expected, desired) == (expected) && (__threadfence_system(), true))
#elif defined(__ARM_ARCH_6M__) || (defined(__riscv) && !defined(__riscv_atomic))
#error "This CPU has no compare-and-swap: define TWILL_CAS(p, expected, desired, order), say with interrupts masked."
#else
#define TWILL_CAS(p, expected, desired, order) \
    __extension__({ \
        uint32_t seen_ = (expected); \
        __atomic_compare_exchange_n(p, &seen_, desired, false, __ATOMIC_##order, __ATOMIC_RELAXED); \
    })
#endif
#endif
/* end shared */

/* shared: an event count, on which any number of consumers sleep. Bit 0: someone has armed. Any first value will do. */
#ifndef TWILL_EVENT_COUNT_
#define TWILL_EVENT_COUNT_
/* False: the word changed, so look at the queue again. Otherwise `value` is what it holds until the next wake-up. */
TWILL_PRIVATE bool twill_event_arm_(uint32_t *word, uint32_t *value)
{
    uint32_t seen = TWILL_LOAD_RELAXED(word);
    *value = seen | 1;
    bool armed = TWILL_CAS(word, seen, seen | 1, RELAXED);
    TWILL_FENCE(); /* pairs with the fence below: one side at least sees the other's store */
    return armed;
}

/* A producer that loses the swap leaves the waking to the one that won. */
TWILL_PRIVATE bool twill_event_fire_(uint32_t *word)
{
    TWILL_FENCE(); /* pairs with the fence above */
    uint32_t seen = TWILL_LOAD_RELAXED(word);
    return seen & 1 && TWILL_CAS(word, seen, seen + 1, RELAXED);
}
#endif
/* end shared */

/* shared: back-off, after the `losses`-th race that one call has lost */
#ifndef TWILL_BACKOFF
#define TWILL_BACKOFF(losses) twill_backoff_(losses)
TWILL_PRIVATE void twill_backoff_(uint32_t losses)
{
    for (uint32_t spins = (uint32_t)16 << (losses < 6 ? losses : 6); spins > 0; spins--) {
#if (defined(__x86_64__) || defined(__i386__)) && !defined(__CUDA_ARCH__)
        __asm__ __volatile__("pause");
#elif defined(__aarch64__) && !defined(__CUDA_ARCH__)
        __asm__ __volatile__("isb");
#else
        __asm__ __volatile__("");
#endif
    }
}
#endif
/* end shared */

/* shared: fetching a cache line ahead of its use */
#ifndef TWILL_PREFETCH_
#if defined(__CUDA_ARCH__)
#define TWILL_PREFETCH_(p, to_write) ((void)(uintptr_t)(p))
#elif defined(__x86_64__) /* compilers emit prefetchw only with -mprfchw, but it is safe without */
#define TWILL_PREFETCH_(p, to_write) \
    __extension__({ \
        if (to_write) \
            __asm__ __volatile__("prefetchw %0" : : "m"(*(const char *)(p))); \
        else \
            __builtin_prefetch(p); \
    })
#else
#define TWILL_PREFETCH_(p, to_write) __builtin_prefetch(p, to_write)
#endif
#endif
/* end shared */

#define TWILL_MPMC_MAGIC_ 0x74774d50u /* "twMP" */
#define TWILL_MPMC_VERSION_ 1u

/* Distances in positions, tuned on Zen 3. A probe reaches past all that is fetched before the next one. */
#define TWILL_MPMC_FETCH_BUFFER_(bytes) ((bytes) > 32 ? 4u : 8u)
#define TWILL_MPMC_FETCH_SLOT_ 32u
#define TWILL_MPMC_PROBE_PERIOD_ 64u
#define TWILL_MPMC_PROBE_AHEAD_ (TWILL_MPMC_PROBE_PERIOD_ + TWILL_MPMC_FETCH_SLOT_ + 16)
#define TWILL_MPMC_TAKEN_ 0xffffffffu /* in a place; a free place holds the number of its spare buffer */

TWILL_API const char *twill_mpmc_strerror(enum twill_mpmc_error error)
{
    switch (error) {
    case TWILL_MPMC_OK: return "no error";
    case TWILL_MPMC_ERR_CONFIG: return "bad capacity, element size or number of producers";
    case TWILL_MPMC_ERR_SIZE: return "wrong size: the memory is too small, or the elements have another size";
    case TWILL_MPMC_ERR_ALIGNMENT: return "the memory is null or not aligned to 8 bytes";
    case TWILL_MPMC_ERR_MAGIC: return "wrong magic number: the memory holds no mpmc queue";
    case TWILL_MPMC_ERR_BYTE_ORDER: return "the queue has the other byte order";
    case TWILL_MPMC_ERR_VERSION: return "the queue has another layout version";
    case TWILL_MPMC_ERR_CORRUPT: return "the shared bytes are corrupt";
    case TWILL_MPMC_ERR_NO_PLACE: return "every producer's place is taken";
    case TWILL_MPMC_ERR_DETACHED: return "the producer has detached";
    }
    return "unknown error";
}

TWILL_INLINE_ unsigned char *twill_mpmc_buffer_(const struct twill_mpmc_view_ *view, uint32_t number, size_t bytes)
{
    return view->buffers + number * ((bytes + 7) & ~(size_t)7);
}

/* Positions run freely modulo 2^32. With a capacity of 2^k, position p falls on slot p % 2^k, whose word is
 *
 *     31                  k+1 k             0
 *     | lap: p / 2^k         | buffer number |      one bit more than a slot's index, for the spares
 *
 * So `word - lap mark` is below the number of buffers only if the word is of that lap. What always holds:
 *  - Each buffer's number stands in exactly one place: a slot, a producer's spare, or a free place.
 *  - The filled positions are head to tail - 1, without a gap. The tail is stored nowhere: it is the first position
 *    whose slot has last lap's mark. `tail_hint` is never ahead of it, and `head_seen` never ahead of head.
 *  - A push swaps a slot only when head has passed last lap's element, so the buffer that it displaces is free. */
TWILL_INLINE_ uint32_t twill_mpmc_lap_(uint32_t position, uint32_t capacity)
{
    return (position & ~(capacity - 1)) << 1;
}

/* The buffer that was pushed at a position; `buffer_count` or more if its slot is in another lap. It orders nothing. */
TWILL_INLINE_ uint32_t twill_mpmc_number_at_(const struct twill_mpmc_view_ *view, uint32_t position)
{
    return TWILL_LOAD_RELAXED(&view->ring[position & (view->capacity - 1)]) - twill_mpmc_lap_(position, view->capacity);
}

TWILL_INLINE_ bool twill_mpmc_corrupt_(struct twill_mpmc_view_ *view)
{
    view->error = TWILL_MPMC_ERR_CORRUPT;
    return false;
}

TWILL_API size_t twill_mpmc_size(struct twill_mpmc_config config)
{
    if (config.capacity > TWILL_MPMC_MAX_CAPACITY || (config.capacity & (config.capacity - 1)) ||
        config.element_bytes == 0 || config.producers == 0 || config.producers > config.capacity)
        return 0;
    uint64_t bytes = TWILL_MPMC_BYTES(config.capacity, config.element_bytes, config.producers);
    return bytes == (size_t)bytes ? (size_t)bytes : 0;
}

TWILL_PRIVATE struct twill_mpmc_view_ twill_mpmc_view_of_(void *memory, struct twill_mpmc_config config)
{
    struct twill_mpmc_view_ view;
    view.shared = (struct twill_mpmc_shared_ *)memory;
    view.places = (uint32_t *)(view.shared + 1);
    view.ring = view.places + TWILL_MPMC_LINES_(4 * config.producers) / 4;
    view.buffers = (unsigned char *)view.ring + TWILL_MPMC_LINES_(4 * config.capacity);
    view.capacity = config.capacity;
    view.element_bytes = config.element_bytes;
    view.buffer_count = config.capacity + config.producers;
    view.error = TWILL_MPMC_OK;
    return view;
}

TWILL_API enum twill_mpmc_error twill_mpmc_init(void *memory, size_t memory_bytes, struct twill_mpmc_config config)
{
    size_t needed = twill_mpmc_size(config);
    if (needed == 0)
        return TWILL_MPMC_ERR_CONFIG;
    if (!memory || (uintptr_t)memory % 8)
        return TWILL_MPMC_ERR_ALIGNMENT;
    if (memory_bytes < needed)
        return TWILL_MPMC_ERR_SIZE;

    struct twill_mpmc_view_ view = twill_mpmc_view_of_(memory, config);
    uint32_t first = 0 - config.capacity; /* one lap below the wrap, so that every use crosses it early */
    for (uint32_t i = 0; i < config.capacity; i++)
        TWILL_STORE_RELAXED(&view.ring[i], twill_mpmc_lap_(first - config.capacity, config.capacity) | i);
    for (uint32_t i = 0; i < config.producers; i++)
        TWILL_STORE_RELAXED(&view.places[i], config.capacity + i);
    TWILL_STORE_RELAXED(&view.shared->tail_hint, first);
    TWILL_STORE_RELAXED(&view.shared->head_seen, first);
    TWILL_STORE_RELAXED(&view.shared->head, first);
    TWILL_STORE_RELAXED(&view.shared->sleepers, 0u);
    TWILL_STORE_RELAXED(&view.shared->version, TWILL_MPMC_VERSION_);
    TWILL_STORE_RELAXED(&view.shared->capacity, config.capacity);
    TWILL_STORE_RELAXED(&view.shared->element_bytes, config.element_bytes);
    TWILL_STORE_RELAXED(&view.shared->producers, config.producers);
    TWILL_STORE_RELEASE(&view.shared->magic, TWILL_MPMC_MAGIC_);
    return TWILL_MPMC_OK;
}

TWILL_PRIVATE enum twill_mpmc_error twill_mpmc_open_(struct twill_mpmc_view_ *view, void *memory, size_t memory_bytes)
{
    struct twill_mpmc_shared_ *shared = (struct twill_mpmc_shared_ *)memory;
    __builtin_memset(view, 0, sizeof *view);
    if (!memory || (uintptr_t)memory % 8)
        return TWILL_MPMC_ERR_ALIGNMENT;
    if (memory_bytes < sizeof *shared)
        return TWILL_MPMC_ERR_SIZE;
    uint32_t magic = TWILL_LOAD_ACQUIRE(&shared->magic); /* pairs with the last store of init */
    if (magic != TWILL_MPMC_MAGIC_)
        return magic == __builtin_bswap32(TWILL_MPMC_MAGIC_) ? TWILL_MPMC_ERR_BYTE_ORDER : TWILL_MPMC_ERR_MAGIC;
    if (TWILL_LOAD_RELAXED(&shared->version) != TWILL_MPMC_VERSION_)
        return TWILL_MPMC_ERR_VERSION;

    struct twill_mpmc_config config;
    config.capacity = TWILL_LOAD_RELAXED(&shared->capacity);
    config.element_bytes = TWILL_LOAD_RELAXED(&shared->element_bytes);
    config.producers = TWILL_LOAD_RELAXED(&shared->producers);
    size_t needed = twill_mpmc_size(config);
    if (needed == 0)
        return TWILL_MPMC_ERR_CORRUPT;
    if (memory_bytes < needed)
        return TWILL_MPMC_ERR_SIZE;
    *view = twill_mpmc_view_of_(memory, config);
    return TWILL_MPMC_OK;
}

TWILL_PRIVATE enum twill_mpmc_error twill_mpmc_attach_(struct twill_mpmc_view_ *view, void *memory, size_t memory_bytes,
                                                       size_t element_bytes)
{
    view->error = twill_mpmc_open_(view, memory, memory_bytes);
    if (!view->error && view->element_bytes != element_bytes)
        view->error = TWILL_MPMC_ERR_SIZE;
    return view->error;
}

TWILL_API enum twill_mpmc_error twill_mpmc_consumer_attach(struct twill_mpmc_consumer *consumer, void *memory,
                                                           size_t memory_bytes, size_t element_bytes)
{
    consumer->pops_ = 0;
    consumer->way_is_clear_ = false;
    return twill_mpmc_attach_(&consumer->view_, memory, memory_bytes, element_bytes);
}

TWILL_API enum twill_mpmc_error twill_mpmc_producer_attach(struct twill_mpmc_producer *producer, void *memory,
                                                           size_t memory_bytes, size_t element_bytes)
{
    struct twill_mpmc_view_ *view = &producer->view_;
    producer->place_ = producer->spare_ = 0;
    if (twill_mpmc_attach_(view, memory, memory_bytes, element_bytes))
        return view->error;
    for (uint32_t place = 0; place < view->buffer_count - view->capacity; place++) {
        uint32_t spare;
        while ((spare = TWILL_LOAD_RELAXED(&view->places[place])) != TWILL_MPMC_TAKEN_) {
            if (spare >= view->buffer_count)
                return view->error = TWILL_MPMC_ERR_CORRUPT;
            /* Pairs with the release in detach: the last reader of this buffer has finished. */
            if (TWILL_CAS(&view->places[place], spare, TWILL_MPMC_TAKEN_, ACQUIRE)) {
                producer->place_ = place;
                producer->spare_ = spare;
                return TWILL_MPMC_OK;
            }
        }
    }
    return view->error = TWILL_MPMC_ERR_NO_PLACE;
}

TWILL_API void twill_mpmc_producer_detach(struct twill_mpmc_producer *producer)
{
    if (producer->view_.error)
        return;
    TWILL_STORE_RELEASE(&producer->view_.places[producer->place_], producer->spare_);
    producer->view_.error = TWILL_MPMC_ERR_DETACHED;
}

/* A consumer that is about to lose its race may read a buffer while it is refilled, so payload moves in atomic words.
 */
#if TWILL_MPMC_WIDE_COPY
typedef uint64_t twill_mpmc_word_;
#define TWILL_MPMC_LOAD_WORD_(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define TWILL_MPMC_STORE_WORD_(p, v) __atomic_store_n(p, v, __ATOMIC_RELAXED)
#else
typedef uint32_t twill_mpmc_word_;
#define TWILL_MPMC_LOAD_WORD_(p) TWILL_LOAD_RELAXED(p)
#define TWILL_MPMC_STORE_WORD_(p, v) TWILL_STORE_RELAXED(p, v)
#endif

TWILL_INLINE_ void twill_mpmc_copy_in_(void *buffer, const void *in, size_t bytes)
{
    twill_mpmc_word_ *to = (twill_mpmc_word_ *)buffer, word;
    size_t whole = bytes / sizeof word, rest = bytes % sizeof word;
#ifndef __CUDACC__
#pragma GCC unroll 8
#endif
    for (size_t i = 0; i < whole; i++) {
        __builtin_memcpy(&word, (const unsigned char *)in + i * sizeof word, sizeof word);
        TWILL_MPMC_STORE_WORD_(&to[i], word);
    }
    if (rest) {
        word = 0;
        __builtin_memcpy(&word, (const unsigned char *)in + whole * sizeof word, rest);
        TWILL_MPMC_STORE_WORD_(&to[whole], word);
    }
}

TWILL_INLINE_ void twill_mpmc_copy_out_(void *out, void *buffer, size_t bytes)
{
    twill_mpmc_word_ *from = (twill_mpmc_word_ *)buffer, word;
    size_t whole = bytes / sizeof word, rest = bytes % sizeof word;
#ifndef __CUDACC__
#pragma GCC unroll 8
#endif
    for (size_t i = 0; i < whole; i++) {
        word = TWILL_MPMC_LOAD_WORD_(&from[i]);
        __builtin_memcpy((unsigned char *)out + i * sizeof word, &word, sizeof word);
    }
    if (rest) {
        word = TWILL_MPMC_LOAD_WORD_(&from[whole]);
        __builtin_memcpy((unsigned char *)out + whole * sizeof word, &word, rest);
    }
}

/* Reads the real head, and moves `position` up to it if it has fallen behind. False: the queue is full. */
TWILL_INLINE_ bool twill_mpmc_find_room_(const struct twill_mpmc_view_ *view, uint32_t *position)
{
    /* Pairs with the swap of head in pop: buffers before head have been read, and may be refilled. */
    uint32_t head = TWILL_LOAD_ACQUIRE(&view->shared->head);
    if (*position - head == view->capacity)
        return false;
    if (*position - head > view->capacity)
        *position = head;
    TWILL_STORE_RELEASE(&view->shared->head_seen, head);
    return true;
}

/* A swap waits for the accesses before it, so a miss is paid in full. This fetches a later slot, and the buffer that
 * was pushed at a nearer one. Call it only where the opposite side has left both, or it takes the lines from under it.
 */
TWILL_INLINE_ void twill_mpmc_look_ahead_(const struct twill_mpmc_view_ *view, uint32_t position, size_t bytes,
                                          bool writes)
{
    uint32_t number = twill_mpmc_number_at_(view, position + TWILL_MPMC_FETCH_BUFFER_(bytes));
    const uint32_t *slot = &view->ring[(position + TWILL_MPMC_FETCH_SLOT_) & (view->capacity - 1)];
    const unsigned char *buffer = twill_mpmc_buffer_(view, number < view->buffer_count ? number : 0, bytes);
    if (writes) {
        TWILL_PREFETCH_(slot, 1);
        TWILL_PREFETCH_(buffer, 1);
    } else {
        TWILL_PREFETCH_(slot, 0);
        TWILL_PREFETCH_(buffer, 0);
    }
}

/* A slot's word, for a capacity of 2^k:   | position >> k, in 31 - k bits | buffer number, in k + 1 bits |
 *
 * Positions are filled in order and with no gap, each by one swap from the last lap's word to this lap's. Every buffer
 * is in exactly one slot or is one producer's spare. A position is filled only while it is less than a lap past head,
 * so the buffer that it displaces has been popped. */
TWILL_INLINE_ bool twill_mpmc_push_(struct twill_mpmc_producer *producer, const void *in, size_t bytes)
{
    struct twill_mpmc_view_ *view = &producer->view_;
    if (view->error)
        return false;
    TWILL_ASSERT(bytes == view->element_bytes);
    struct twill_mpmc_shared_ *shared = view->shared;
    const uint32_t capacity = view->capacity, spare = producer->spare_;
    bool filled = false;
    uint32_t losses = 0;

    /* Pairs with the store of the hint below: whoever sees this push also sees every earlier one. */
    uint32_t position = TWILL_LOAD_ACQUIRE(&shared->tail_hint);
    for (;;) {
        /* Pairs with the store in find_room, and so stands for a load of head. */
        uint32_t used = position - TWILL_LOAD_ACQUIRE(&shared->head_seen);
        if (used >= capacity && !twill_mpmc_find_room_(view, &position))
            return false;
        if (!filled)
            twill_mpmc_copy_in_(twill_mpmc_buffer_(view, spare, bytes), in, bytes);
        filled = true;

        /* Pairs with the swap below: a later lap comes with the head that allowed it. */
        uint32_t *slot = &view->ring[position & (capacity - 1)], seen = TWILL_LOAD_ACQUIRE(slot);
        uint32_t lap = twill_mpmc_lap_(position, capacity), displaced = seen - (lap - 2 * capacity);
        if (displaced < view->buffer_count) { /* last lap's, and so already popped */
            if (TWILL_CAS(slot, seen, lap | spare, RELEASE)) {
                producer->spare_ = displaced;
                if (used < capacity && capacity - used > TWILL_MPMC_FETCH_SLOT_ + 16)
                    twill_mpmc_look_ahead_(view, position - capacity, bytes, true);
                TWILL_STORE_RELEASE(&shared->tail_hint, position + 1);
                return true;
            }
            TWILL_BACKOFF(++losses);
            uint32_t hint = TWILL_LOAD_ACQUIRE(&shared->tail_hint); /* pairs as the first load of it does */
            position = (int32_t)(hint - position) > 0 ? hint : position + 1;
        } else if (seen - lap < view->buffer_count) { /* filled, by a producer that may never live to move the hint */
            position++;
        } else { /* a later lap, so head must have passed this position */
            uint32_t passed = position;
            if (!twill_mpmc_find_room_(view, &position) || position == passed)
                return twill_mpmc_corrupt_(view);
        }
    }
}

TWILL_INLINE_ bool twill_mpmc_pop_(struct twill_mpmc_consumer *consumer, void *out, size_t bytes)
{
    struct twill_mpmc_view_ *view = &consumer->view_;
    if (view->error)
        return false;
    TWILL_ASSERT(bytes == view->element_bytes);
    const uint32_t capacity = view->capacity;

    for (uint32_t losses = 1;; losses++) {
        /* Pairs with the swap below: the slot cannot then look older than last lap's. */
        uint32_t head = TWILL_LOAD_ACQUIRE(&view->shared->head);
        /* Pairs with the swap of the slot in push: the buffer is filled. */
        uint32_t seen = TWILL_LOAD_ACQUIRE(&view->ring[head & (capacity - 1)]);
        uint32_t number = seen - twill_mpmc_lap_(head, capacity);
        if (number < view->buffer_count) {
            if (__builtin_expect(++consumer->pops_ % TWILL_MPMC_PROBE_PERIOD_ == 0, 0))
                consumer->way_is_clear_ =
                    twill_mpmc_number_at_(view, head + TWILL_MPMC_PROBE_AHEAD_) < view->buffer_count;
            if (consumer->way_is_clear_)
                twill_mpmc_look_ahead_(view, head, bytes, false);
            twill_mpmc_copy_out_(out, twill_mpmc_buffer_(view, number, bytes), bytes);
            if (TWILL_CAS(&view->shared->head, head, head + 1, RELEASE))
                return true;
        } else if (number + 2 * capacity < view->buffer_count) { /* last lap's */
            return false;
        } else if (TWILL_LOAD_RELAXED(&view->shared->head) == head) { /* a later lap needs a later head */
            return twill_mpmc_corrupt_(view);
        }
        TWILL_BACKOFF(losses);
    }
}

TWILL_API bool twill_mpmc_push(struct twill_mpmc_producer *producer, const void *in)
{
    TWILL_HIDE_SMALL_(in);
    return twill_mpmc_push_(producer, in, producer->view_.element_bytes);
}

TWILL_API bool twill_mpmc_pop(struct twill_mpmc_consumer *consumer, void *out)
{
    TWILL_HIDE_SMALL_(out);
    return twill_mpmc_pop_(consumer, out, consumer->view_.element_bytes);
}

TWILL_PRIVATE uint32_t twill_mpmc_filled_from_(const struct twill_mpmc_view_ *view, uint32_t position, uint32_t most)
{
    uint32_t count = 0;
    while (count < most && twill_mpmc_number_at_(view, position + count) < view->buffer_count)
        count++;
    return count;
}

/* The hint can lag, so this steps on over the slots that are filled. */
TWILL_PRIVATE uint32_t twill_mpmc_count_(const struct twill_mpmc_view_ *view)
{
    uint32_t head = TWILL_LOAD_RELAXED(&view->shared->head);
    uint32_t count = TWILL_LOAD_RELAXED(&view->shared->tail_hint) - head;
    if (count > view->capacity)
        return (int32_t)count > 0 ? view->capacity : twill_mpmc_filled_from_(view, head, view->capacity);
    return count + twill_mpmc_filled_from_(view, head + count, view->capacity - count);
}

TWILL_API uint32_t twill_mpmc_count(const struct twill_mpmc_consumer *consumer)
{
    return consumer->view_.error ? 0 : twill_mpmc_count_(&consumer->view_);
}

TWILL_API uint32_t twill_mpmc_room(const struct twill_mpmc_producer *producer)
{
    return producer->view_.error ? 0 : producer->view_.capacity - twill_mpmc_count_(&producer->view_);
}

TWILL_API bool twill_mpmc_consumer_arm(struct twill_mpmc_consumer *consumer, struct twill_mpmc_wait *wait)
{
    const struct twill_mpmc_view_ *view = &consumer->view_;
    if (view->error)
        return false;
    wait->word = &view->shared->sleepers;
    if (!twill_event_arm_(&view->shared->sleepers, &wait->value))
        return false;
    uint32_t last_lap = TWILL_LOAD_RELAXED(&view->shared->head) - view->capacity;
    return twill_mpmc_number_at_(view, last_lap) < view->buffer_count;
}

TWILL_API bool twill_mpmc_should_wake_consumers(struct twill_mpmc_producer *producer, const uint32_t **word)
{
    if (producer->view_.error)
        return false;
    if (word)
        *word = &producer->view_.shared->sleepers;
    return twill_event_fire_(&producer->view_.shared->sleepers);
}

TWILL_API enum twill_mpmc_error twill_mpmc_producer_error(const struct twill_mpmc_producer *producer)
{
    return producer->view_.error;
}

TWILL_API enum twill_mpmc_error twill_mpmc_consumer_error(const struct twill_mpmc_consumer *consumer)
{
    return consumer->view_.error;
}

/* How many slots and free places hold a buffer numbered from `low` to `low + count - 1`. */
TWILL_PRIVATE uint32_t twill_mpmc_count_held_(const struct twill_mpmc_view_ *view, uint32_t low, uint32_t count)
{
    uint32_t held = 0;
    for (uint32_t i = 0; i < view->capacity; i++)
        held += (TWILL_LOAD_RELAXED(&view->ring[i]) & (2 * view->capacity - 1)) - low < count;
    for (uint32_t i = 0; i < view->buffer_count - view->capacity; i++)
        held += TWILL_LOAD_RELAXED(&view->places[i]) - low < count;
    return held;
}

/* Bisects towards a range with fewer holders than numbers, which takes no scratch memory. */
TWILL_PRIVATE uint32_t twill_mpmc_find_lost_(const struct twill_mpmc_view_ *view)
{
    uint32_t low = 0, count = view->buffer_count;
    while (count > 1) {
        uint32_t half = count / 2;
        bool in_lower_half = twill_mpmc_count_held_(view, low, half) < half;
        low += in_lower_half ? 0 : half;
        count = in_lower_half ? half : count - half;
    }
    return low;
}

/* A dead producer could not have left a trustworthy note of its spare: it may die between the swap and the note. */
TWILL_API enum twill_mpmc_error twill_mpmc_recover(void *memory, size_t memory_bytes)
{
    struct twill_mpmc_view_ view;
    enum twill_mpmc_error error = twill_mpmc_open_(&view, memory, memory_bytes);
    if (error)
        return error;
    for (uint32_t place = 0; place < view.buffer_count - view.capacity; place++) {
        if (TWILL_LOAD_RELAXED(&view.places[place]) != TWILL_MPMC_TAKEN_)
            continue;
        uint32_t lost = twill_mpmc_find_lost_(&view);
        if (twill_mpmc_count_held_(&view, lost, 1) != 0)
            return TWILL_MPMC_ERR_CORRUPT;
        TWILL_STORE_RELAXED(&view.places[place], lost);
    }
    return TWILL_MPMC_OK;
}

#endif
