/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/queue/mpmc_seq.h 0.2: the fastest ring for many producers and many consumers. It is not lock-free.
 *
 * A thread first claims slots and then copies. One that stalls in between holds up the others: consumers find the
 * ring empty at its slot, producers find it full there, and if it is killed that lasts for ever. No call blocks.
 * Pick this ring when threads have their own cores, or for bursts and work in place. Pick mpmc.h when a thread may be
 * preempted for long, interrupted by another user of the ring, or killed. With one thread a side, pick spsc.h.
 *
 *     struct job { int id; };
 *     TWILL_MPMC_SEQ_DEFINE(jobs, struct job)
 *
 *     int main(void)
 *     {
 *         struct twill_mpmc_seq_config config = {.capacity = 64, .element_bytes = sizeof(struct job)};
 *         size_t bytes = twill_mpmc_seq_size(config);
 *         void *memory = malloc(bytes);
 *         struct twill_mpmc_seq_producer producer;  // each thread attaches its own handle
 *         struct twill_mpmc_seq_consumer consumer;
 *         if (twill_mpmc_seq_init(memory, bytes, config) || jobs_producer_attach(&producer, memory, bytes) ||
 *             jobs_consumer_attach(&consumer, memory, bytes))
 *             return 1;
 *
 *         struct job in[3] = {{1}, {2}, {3}}, out[8];
 *         uint32_t pushed = jobs_push_burst(&producer, in, 3);
 *         uint32_t popped = jobs_pop_burst_sc(&consumer, out, 8);  // cheaper: this is the single consumer
 *         assert(pushed == 3 && popped == 3 && out[2].id == 3);
 *         free(memory);
 *     }
 *
 * This is Dmitry Vyukov's bounded MPMC queue, with bursts, and with MPSC and SPMC forms. Each slot of the ring buffer
 * carries a sequence number that says whose turn it is, so the two sides share nothing but the slots. Elements leave in
 * the order in which their slots were claimed.
 *
 * Limit: a thread may stall inside a call, before its claim, while 2^31 - capacity elements pass (21 seconds at 100
 * million a second). A thread between calls may idle for ever.
 *
 * Needs: nothing. Threads: one per handle. Knobs: TWILL_API, TWILL_ASSERT, TWILL_BACKOFF, TWILL_CAS, TWILL_FENCE,
 * TWILL_COPY, TWILL_LOAD_* and TWILL_STORE_*.
 */
#ifndef TWILL_QUEUE_MPMC_SEQ_H
#define TWILL_QUEUE_MPMC_SEQ_H 200
#define TWILL_MPMC_SEQ_RELEASE 200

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

#define TWILL_MPMC_SEQ_MAX_CAPACITY 0x1000000u

/* twill_mpmc_seq_size() as a constant expression, for static memory. It checks nothing. Always a multiple of 128. */
#define TWILL_MPMC_SEQ_BYTES(capacity, element_bytes) \
    (384 + (((uint64_t)(element_bytes) + 15) / 8 * 8 * (capacity) + 127) / 128 * 128)

enum twill_mpmc_seq_error {
    TWILL_MPMC_SEQ_OK = 0,
    TWILL_MPMC_SEQ_ERR_CONFIG = 1,
    TWILL_MPMC_SEQ_ERR_SIZE = 2,
    TWILL_MPMC_SEQ_ERR_ALIGNMENT = 3,
    TWILL_MPMC_SEQ_ERR_MAGIC = 4,
    TWILL_MPMC_SEQ_ERR_BYTE_ORDER = 5,
    TWILL_MPMC_SEQ_ERR_VERSION = 6,
    TWILL_MPMC_SEQ_ERR_CORRUPT = 7
};

struct twill_mpmc_seq_config {
    uint32_t capacity;      /* elements: a power of two from 2 to TWILL_MPMC_SEQ_MAX_CAPACITY, all usable */
    uint32_t element_bytes; /* 1 or more */
};

/* The shared bytes begin with this. The slots follow: a sequence number in 8 bytes, then the element, padded to 8. */
struct twill_mpmc_seq_shared_ {
    uint32_t magic, version, capacity, element_bytes, pad0[27];
    uint32_t sleepers;       /* an event count */
    uint32_t tail, pad1[31]; /* the next position to fill */
    uint32_t head, pad2[31]; /* the next position to empty */
};

struct twill_mpmc_seq_side_ {
    struct twill_mpmc_seq_shared_ *shared;
    uint32_t *cursor; /* tail or head */
    unsigned char *ring;
    uint32_t capacity, element_bytes;
    uint32_t next;      /* the position after this handle's last claim */
    uint32_t last_full; /* the position at which a push last found the ring full */
    uint8_t short_runs; /* between such positions */
    uint8_t claims;     /* single ones, which pace the probes of look_ahead_ */
    bool has_run_alone; /* no other thread of this side came between the last two claims */
    bool way_is_clear;  /* the last probe found the opposite side far ahead */
    enum twill_mpmc_seq_error error;
};

/* All fields are private. A handle owns nothing, so there is no detach. */
struct twill_mpmc_seq_producer {
    struct twill_mpmc_seq_side_ side_;
};

struct twill_mpmc_seq_consumer {
    struct twill_mpmc_seq_side_ side_;
};

/* A shared word and the value that it held when a consumer was told to sleep: the arguments of a futex. */
struct twill_mpmc_seq_wait {
    const uint32_t *word;
    uint32_t value;
};

TWILL_API const char *twill_mpmc_seq_strerror(enum twill_mpmc_seq_error error);

/* Bytes of memory that the ring needs; 0 if the config is bad. */
TWILL_API size_t twill_mpmc_seq_size(struct twill_mpmc_seq_config config);

/* Lays out an empty ring, once. `memory` must be aligned to 8 bytes, and is fastest at 128. It holds no pointers, so
 * each process may map it anywhere. An attach to zeroed memory may race with this: it gets ERR_MAGIC until then. */
TWILL_API enum twill_mpmc_seq_error twill_mpmc_seq_init(void *memory, size_t memory_bytes,
                                                        struct twill_mpmc_seq_config config);

/* Checks the shared bytes and fills a private handle, at any time. `element_bytes` is the size that the caller will
 * copy. A handle that failed to attach refuses every call. */
TWILL_API enum twill_mpmc_seq_error twill_mpmc_seq_producer_attach(struct twill_mpmc_seq_producer *producer,
                                                                   void *memory, size_t memory_bytes,
                                                                   size_t element_bytes);
TWILL_API enum twill_mpmc_seq_error twill_mpmc_seq_consumer_attach(struct twill_mpmc_seq_consumer *consumer,
                                                                   void *memory, size_t memory_bytes,
                                                                   size_t element_bytes);

/* Copy one element. False: the next slot is not ready, or see the error. A push that finds a ring of 256 or
 * more newly full may back off once, as after a lost race, before it refuses. */
TWILL_API bool twill_mpmc_seq_push(struct twill_mpmc_seq_producer *producer, const void *in);
TWILL_API bool twill_mpmc_seq_pop(struct twill_mpmc_seq_consumer *consumer, void *out);

/* Copy up to `count` elements and return how many. They are consecutive in the ring, for one compare-and-swap. */
TWILL_API uint32_t twill_mpmc_seq_push_burst(struct twill_mpmc_seq_producer *producer, const void *in, uint32_t count);
TWILL_API uint32_t twill_mpmc_seq_pop_burst(struct twill_mpmc_seq_consumer *consumer, void *out, uint32_t count);

/* The same, but all or none. */
TWILL_API bool twill_mpmc_seq_push_all(struct twill_mpmc_seq_producer *producer, const void *in, uint32_t count);
TWILL_API bool twill_mpmc_seq_pop_all(struct twill_mpmc_seq_consumer *consumer, void *out, uint32_t count);

/* Claims one slot to be filled in place, aligned to 8 bytes, or returns NULL. Commit it exactly once: consumers cannot
 * pass it until then. A handle may hold several, and commit them in any order. */
TWILL_API void *twill_mpmc_seq_reserve(struct twill_mpmc_seq_producer *producer);
TWILL_API void twill_mpmc_seq_commit(struct twill_mpmc_seq_producer *producer, void *element);

/* Claims the oldest element to be read in place, or returns NULL. It is now this caller's: a second claim gives the
 * next one. Release each exactly once, in any order: producers cannot pass its slot until then. */
TWILL_API const void *twill_mpmc_seq_claim(struct twill_mpmc_seq_consumer *consumer);
TWILL_API void twill_mpmc_seq_release(struct twill_mpmc_seq_consumer *consumer, const void *element);

/* The same calls for a single producer (_sp) or a single consumer (_sc): wait-free, with no compare-and-swap. No other
 * thread may use that side meanwhile; the opposite side is free to have many. */
TWILL_API bool twill_mpmc_seq_push_sp(struct twill_mpmc_seq_producer *producer, const void *in);
TWILL_API uint32_t twill_mpmc_seq_push_burst_sp(struct twill_mpmc_seq_producer *producer, const void *in,
                                                uint32_t count);
TWILL_API bool twill_mpmc_seq_push_all_sp(struct twill_mpmc_seq_producer *producer, const void *in, uint32_t count);
TWILL_API void *twill_mpmc_seq_reserve_sp(struct twill_mpmc_seq_producer *producer);
TWILL_API bool twill_mpmc_seq_pop_sc(struct twill_mpmc_seq_consumer *consumer, void *out);
TWILL_API uint32_t twill_mpmc_seq_pop_burst_sc(struct twill_mpmc_seq_consumer *consumer, void *out, uint32_t count);
TWILL_API bool twill_mpmc_seq_pop_all_sc(struct twill_mpmc_seq_consumer *consumer, void *out, uint32_t count);
TWILL_API const void *twill_mpmc_seq_claim_sc(struct twill_mpmc_seq_consumer *consumer);

/* Other names for the two claims. Unlike the peek of every other twill queue, these take the element. */
TWILL_API const void *twill_mpmc_seq_peek(struct twill_mpmc_seq_consumer *consumer);
TWILL_API const void *twill_mpmc_seq_peek_sc(struct twill_mpmc_seq_consumer *consumer);

/* Roughly how many elements wait, and how many more would fit: exact only while no other call is under way, and always
 * from 0 to the capacity. Slots that are claimed and not yet handed over count as moved. Each reads both sides' cache
 * lines. */
TWILL_API uint32_t twill_mpmc_seq_count(const struct twill_mpmc_seq_consumer *consumer);
TWILL_API uint32_t twill_mpmc_seq_room(const struct twill_mpmc_seq_producer *producer);

/* Asks to be woken by the next push, and then looks again. True: there is nothing to pop, and the caller may sleep
 * while `*wait->word` holds `wait->value`, on a futex or a condition variable. False: pop, or see the error. A wake-up
 * can be spurious: pop until that fails, and arm again before each sleep. */
TWILL_API bool twill_mpmc_seq_consumer_arm(struct twill_mpmc_seq_consumer *consumer, struct twill_mpmc_seq_wait *wait);

/* Where consumers may sleep, every producer calls this after each batch that it adds. True: wake all that sleep on the
 * word, whose address goes to `word` unless that is null. Costs a full fence. */
TWILL_API bool twill_mpmc_seq_should_wake_consumers(struct twill_mpmc_seq_producer *producer, const uint32_t **word);

/* Why the handle refuses every call, or OK. ERR_CORRUPT: a slot is ahead of the ring. One that is behind looks just
 * like a stalled thread. Whatever the shared bytes hold, no call touches memory outside the ring. */
TWILL_API enum twill_mpmc_seq_error twill_mpmc_seq_producer_error(const struct twill_mpmc_seq_producer *producer);
TWILL_API enum twill_mpmc_seq_error twill_mpmc_seq_consumer_error(const struct twill_mpmc_seq_consumer *consumer);

/* Defines name_producer_attach and name_consumer_attach, without their last argument, and every call from name_push to
 * name_peek_sc, for one type. Its size is then a constant in the copies, which makes them much faster. The calls that
 * work in place need a type aligned to at most 8 bytes. name_peek claims; name_claim is left free for the caller. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */
#define TWILL_MPMC_SEQ_DEFINE(name, type) \
    TWILL_REQUIRE_PLAIN_(type) \
    TWILL_INLINE_ enum twill_mpmc_seq_error name##_producer_attach(struct twill_mpmc_seq_producer *producer, \
                                                                   void *memory, size_t memory_bytes) \
    { \
        return twill_mpmc_seq_producer_attach(producer, memory, memory_bytes, sizeof(type)); \
    } \
    TWILL_INLINE_ enum twill_mpmc_seq_error name##_consumer_attach(struct twill_mpmc_seq_consumer *consumer, \
                                                                   void *memory, size_t memory_bytes) \
    { \
        return twill_mpmc_seq_consumer_attach(consumer, memory, memory_bytes, sizeof(type)); \
    } \
    TWILL_INLINE_ void name##_commit(struct twill_mpmc_seq_producer *producer, type *element) \
    { \
        twill_mpmc_seq_commit(producer, element); \
    } \
    TWILL_INLINE_ void name##_release(struct twill_mpmc_seq_consumer *consumer, type const *element) \
    { \
        twill_mpmc_seq_release(consumer, element); \
    } \
    TWILL_MPMC_SEQ_DEFINE_MOVES_(name, type, , , 0) \
    TWILL_MPMC_SEQ_DEFINE_MOVES_(name, type, _sp, _sc, TWILL_MPMC_SEQ_ALONE_)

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

/* shared: payload copies, replaceable so that a model checker sees them */
#ifndef TWILL_COPY
#define TWILL_COPY(to, from, bytes) ((void)__builtin_memcpy(to, from, bytes))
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

#define TWILL_MPMC_SEQ_DEFINE_MOVES_(name, type, sp, sc, mode) \
    TWILL_INLINE_ bool name##_push##sp(struct twill_mpmc_seq_producer *producer, type const *in) \
    { \
        return twill_mpmc_seq_push_(producer, in, 1, sizeof(type), mode) != 0; \
    } \
    TWILL_INLINE_ uint32_t name##_push_burst##sp(struct twill_mpmc_seq_producer *producer, type const *in, \
                                                 uint32_t count) \
    { \
        return twill_mpmc_seq_push_(producer, in, count, sizeof(type), mode); \
    } \
    TWILL_INLINE_ bool name##_push_all##sp(struct twill_mpmc_seq_producer *producer, type const *in, uint32_t count) \
    { \
        return twill_mpmc_seq_push_(producer, in, count, sizeof(type), mode | TWILL_MPMC_SEQ_ALL_) == count; \
    } \
    TWILL_INLINE_ type *name##_reserve##sp(struct twill_mpmc_seq_producer *producer) \
    { \
        TWILL_ASSERT(__alignof__(type) <= 8); \
        return (type *)twill_mpmc_seq_claim_one_(&producer->side_, sizeof(type), mode); \
    } \
    TWILL_INLINE_ bool name##_pop##sc(struct twill_mpmc_seq_consumer *consumer, type *out) \
    { \
        return twill_mpmc_seq_pop_(consumer, out, 1, sizeof(type), mode) != 0; \
    } \
    TWILL_INLINE_ uint32_t name##_pop_burst##sc(struct twill_mpmc_seq_consumer *consumer, type *out, uint32_t count) \
    { \
        return twill_mpmc_seq_pop_(consumer, out, count, sizeof(type), mode); \
    } \
    TWILL_INLINE_ bool name##_pop_all##sc(struct twill_mpmc_seq_consumer *consumer, type *out, uint32_t count) \
    { \
        return twill_mpmc_seq_pop_(consumer, out, count, sizeof(type), mode | TWILL_MPMC_SEQ_ALL_) == count; \
    } \
    TWILL_INLINE_ type const *name##_peek##sc(struct twill_mpmc_seq_consumer *consumer) \
    { \
        TWILL_ASSERT(__alignof__(type) <= 8); \
        return (type const *)twill_mpmc_seq_claim_one_(&consumer->side_, sizeof(type), mode | TWILL_MPMC_SEQ_FILLED_); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define TWILL_MPMC_SEQ_MAGIC_ 0x74774d53u /* "twMS" */
#define TWILL_MPMC_SEQ_VERSION_ 1u

/* Ways to claim. A slot's sequence number is its position while it is free, and one more once it is filled. */
#define TWILL_MPMC_SEQ_FILLED_ 1u
#define TWILL_MPMC_SEQ_ALL_ 2u
#define TWILL_MPMC_SEQ_ALONE_ 4u

/* Distances in slots, tuned on Zen 3. A probe reaches past all that is fetched before the next one. */
#define TWILL_MPMC_SEQ_FETCH_FAR_ 16u
#define TWILL_MPMC_SEQ_FETCH_NEAR_ 3u
#define TWILL_MPMC_SEQ_GOOD_RUN_ 32u
#define TWILL_MPMC_SEQ_PROBE_PERIOD_ 32u
#define TWILL_MPMC_SEQ_PROBE_AHEAD_ (TWILL_MPMC_SEQ_PROBE_PERIOD_ + TWILL_MPMC_SEQ_FETCH_FAR_ + 8)

TWILL_API const char *twill_mpmc_seq_strerror(enum twill_mpmc_seq_error error)
{
    switch (error) {
    case TWILL_MPMC_SEQ_OK: return "no error";
    case TWILL_MPMC_SEQ_ERR_CONFIG: return "bad capacity or element size";
    case TWILL_MPMC_SEQ_ERR_SIZE: return "wrong size: the memory is too small, or the elements have another size";
    case TWILL_MPMC_SEQ_ERR_ALIGNMENT: return "the memory is null or not aligned to 8 bytes";
    case TWILL_MPMC_SEQ_ERR_MAGIC: return "wrong magic number: the memory holds no mpmc_seq ring";
    case TWILL_MPMC_SEQ_ERR_BYTE_ORDER: return "the ring has the other byte order";
    case TWILL_MPMC_SEQ_ERR_VERSION: return "the ring has another layout version";
    case TWILL_MPMC_SEQ_ERR_CORRUPT: return "the shared bytes are corrupt";
    }
    return "unknown error";
}

/* The sequence number of the slot for a position. Positions run freely modulo 2^32. */
TWILL_INLINE_ uint32_t *twill_mpmc_seq_slot_(unsigned char *ring, uint32_t capacity, uint32_t position, size_t bytes)
{
    return (uint32_t *)(void *)(ring + (position & (capacity - 1)) * ((bytes + 15) & ~(size_t)7));
}

TWILL_INLINE_ void *twill_mpmc_seq_element_(uint32_t *slot) { return slot + 2; }
TWILL_INLINE_ uint32_t *twill_mpmc_seq_slot_of_(const void *element) { return (uint32_t *)(uintptr_t)element - 2; }

TWILL_API size_t twill_mpmc_seq_size(struct twill_mpmc_seq_config config)
{
    if (config.capacity < 2 || config.capacity > TWILL_MPMC_SEQ_MAX_CAPACITY ||
        (config.capacity & (config.capacity - 1)) || config.element_bytes == 0)
        return 0;
    uint64_t bytes = TWILL_MPMC_SEQ_BYTES(config.capacity, config.element_bytes);
    return bytes == (size_t)bytes ? (size_t)bytes : 0;
}

TWILL_API enum twill_mpmc_seq_error twill_mpmc_seq_init(void *memory, size_t memory_bytes,
                                                        struct twill_mpmc_seq_config config)
{
    size_t needed = twill_mpmc_seq_size(config);
    if (needed == 0)
        return TWILL_MPMC_SEQ_ERR_CONFIG;
    if (!memory || (uintptr_t)memory % 8)
        return TWILL_MPMC_SEQ_ERR_ALIGNMENT;
    if (memory_bytes < needed)
        return TWILL_MPMC_SEQ_ERR_SIZE;

    struct twill_mpmc_seq_shared_ *shared = (struct twill_mpmc_seq_shared_ *)memory;
    unsigned char *ring = (unsigned char *)(shared + 1);
    uint32_t first = 0 - config.capacity; /* one lap below the wrap, so that every use crosses it early */
    for (uint32_t position = first; position != 0; position++)
        TWILL_STORE_RELAXED(twill_mpmc_seq_slot_(ring, config.capacity, position, config.element_bytes), position);
    TWILL_STORE_RELAXED(&shared->tail, first);
    TWILL_STORE_RELAXED(&shared->head, first);
    TWILL_STORE_RELAXED(&shared->sleepers, 0u);
    TWILL_STORE_RELAXED(&shared->version, TWILL_MPMC_SEQ_VERSION_);
    TWILL_STORE_RELAXED(&shared->capacity, config.capacity);
    TWILL_STORE_RELAXED(&shared->element_bytes, config.element_bytes);
    TWILL_STORE_RELEASE(&shared->magic, TWILL_MPMC_SEQ_MAGIC_);
    return TWILL_MPMC_SEQ_OK;
}

TWILL_PRIVATE enum twill_mpmc_seq_error twill_mpmc_seq_open_(struct twill_mpmc_seq_side_ *side, void *memory,
                                                             size_t memory_bytes, size_t element_bytes, bool consumes)
{
    struct twill_mpmc_seq_shared_ *shared = (struct twill_mpmc_seq_shared_ *)memory;
    __builtin_memset(side, 0, sizeof *side);
    if (!memory || (uintptr_t)memory % 8)
        return TWILL_MPMC_SEQ_ERR_ALIGNMENT;
    if (memory_bytes < sizeof *shared)
        return TWILL_MPMC_SEQ_ERR_SIZE;
    uint32_t magic = TWILL_LOAD_ACQUIRE(&shared->magic); /* pairs with the last store of init */
    if (magic == __builtin_bswap32(TWILL_MPMC_SEQ_MAGIC_))
        return TWILL_MPMC_SEQ_ERR_BYTE_ORDER;
    if (magic != TWILL_MPMC_SEQ_MAGIC_)
        return TWILL_MPMC_SEQ_ERR_MAGIC;
    if (TWILL_LOAD_RELAXED(&shared->version) != TWILL_MPMC_SEQ_VERSION_)
        return TWILL_MPMC_SEQ_ERR_VERSION;

    struct twill_mpmc_seq_config config;
    config.capacity = TWILL_LOAD_RELAXED(&shared->capacity);
    config.element_bytes = TWILL_LOAD_RELAXED(&shared->element_bytes);
    size_t needed = twill_mpmc_seq_size(config);
    if (needed == 0)
        return TWILL_MPMC_SEQ_ERR_CORRUPT;
    if (memory_bytes < needed || config.element_bytes != element_bytes)
        return TWILL_MPMC_SEQ_ERR_SIZE;
    side->shared = shared;
    side->cursor = consumes ? &shared->head : &shared->tail;
    side->next = TWILL_LOAD_RELAXED(side->cursor);
    side->ring = (unsigned char *)(shared + 1);
    side->capacity = config.capacity;
    side->element_bytes = config.element_bytes;
    return TWILL_MPMC_SEQ_OK;
}

TWILL_API enum twill_mpmc_seq_error twill_mpmc_seq_producer_attach(struct twill_mpmc_seq_producer *producer,
                                                                   void *memory, size_t memory_bytes,
                                                                   size_t element_bytes)
{
    return producer->side_.error = twill_mpmc_seq_open_(&producer->side_, memory, memory_bytes, element_bytes, false);
}

TWILL_API enum twill_mpmc_seq_error twill_mpmc_seq_consumer_attach(struct twill_mpmc_seq_consumer *consumer,
                                                                   void *memory, size_t memory_bytes,
                                                                   size_t element_bytes)
{
    return consumer->side_.error = twill_mpmc_seq_open_(&consumer->side_, memory, memory_bytes, element_bytes, true);
}

TWILL_INLINE_ void twill_mpmc_seq_fetch_(const struct twill_mpmc_seq_side_ *side, uint32_t position, size_t bytes)
{
    uint32_t *slot = twill_mpmc_seq_slot_(side->ring, side->capacity, position, bytes);
    TWILL_PREFETCH_(slot, 1);
    if (bytes > 56)
        TWILL_PREFETCH_(slot + 16, 1);
}

/* A swap waits for the stores before it, so a miss on a slot is paid in full. This fetches slots early, but only while
 * a probe shows that the opposite side has left them: before that it would take the lines from under it. A producer
 * fetches twice, since the hardware prefetcher of a consumer at its heels takes lines back. */
TWILL_INLINE_ void twill_mpmc_seq_look_ahead_(struct twill_mpmc_seq_side_ *side, uint32_t position, size_t bytes,
                                              uint32_t mode)
{
    if (bytes <= 32) /* small slots share their lines, and gain nothing */
        return;
    uint32_t filled = mode & TWILL_MPMC_SEQ_FILLED_;
    if (__builtin_expect(side->claims++ % TWILL_MPMC_SEQ_PROBE_PERIOD_ == 0, 0)) {
        uint32_t probed = position + TWILL_MPMC_SEQ_PROBE_AHEAD_;
        uint32_t *slot = twill_mpmc_seq_slot_(side->ring, side->capacity, probed, bytes);
        side->way_is_clear = TWILL_LOAD_RELAXED(slot) == probed + filled;
    }
    if (!side->way_is_clear)
        return;
    twill_mpmc_seq_fetch_(side, position + TWILL_MPMC_SEQ_FETCH_FAR_, bytes);
    if (!filled)
        twill_mpmc_seq_fetch_(side, position + TWILL_MPMC_SEQ_FETCH_NEAR_, bytes);
}

/* How far a slot is past being ready for a claim of `position`: 0 if it is ready, and negative if it is not yet. */
TWILL_INLINE_ int32_t twill_mpmc_seq_ahead_(const struct twill_mpmc_seq_side_ *side, uint32_t position, size_t bytes,
                                            uint32_t mode)
{
    /* Pairs with hand_over: the opposite side has finished with the element. */
    uint32_t sequence = TWILL_LOAD_ACQUIRE(twill_mpmc_seq_slot_(side->ring, side->capacity, position, bytes));
    return (int32_t)(sequence - (position + (mode & TWILL_MPMC_SEQ_FILLED_)));
}

/* A load of the cursor has to wait for the last swap of it. A thread that has its side to itself can guess instead: the
 * swap checks the guess. */
TWILL_INLINE_ bool twill_mpmc_seq_claim_by_guess_(struct twill_mpmc_seq_side_ *side, size_t bytes, uint32_t mode)
{
    uint32_t position = side->next;
    if (!side->has_run_alone || twill_mpmc_seq_ahead_(side, position, bytes, mode) != 0)
        return false;
    twill_mpmc_seq_look_ahead_(side, position, bytes, mode);
    if (__builtin_expect(!TWILL_CAS(side->cursor, position, position + 1, RELAXED), 0)) {
        TWILL_BACKOFF(1);
        return false;
    }
    side->next = position + 1;
    return true;
}

/* A push has found the ring full at `position`. Right behind a consumer, it would take every line from under it, and
 * both would crawl; if it backs off once, the consumer gets clear. That pays only with a fast consumer and a ring that
 * is not small. So it is repeated only after a good run of pushes, and otherwise tried once in 256 times. */
TWILL_PRIVATE bool twill_mpmc_seq_should_fall_back_(struct twill_mpmc_seq_side_ *side, uint32_t position)
{
    uint32_t run = position - side->last_full;
    side->last_full = position;
    return side->capacity >= 8 * TWILL_MPMC_SEQ_GOOD_RUN_ && run != 0 &&
           (run >= TWILL_MPMC_SEQ_GOOD_RUN_ || ++side->short_runs == 0);
}

/* Claims up to `wanted` ready slots, from position `*first` on, and returns how many. */
TWILL_INLINE_ uint32_t twill_mpmc_seq_claim_(struct twill_mpmc_seq_side_ *side, uint32_t *first, uint32_t wanted,
                                             size_t bytes, uint32_t mode)
{
    if (side->error || wanted == 0)
        return 0;
    TWILL_ASSERT(bytes == side->element_bytes);
    *first = side->next;
    if (wanted == 1 && !(mode & TWILL_MPMC_SEQ_ALONE_) && twill_mpmc_seq_claim_by_guess_(side, bytes, mode))
        return 1;
    const uint32_t limit = wanted == 1 || wanted < side->capacity ? wanted : side->capacity;

    for (uint32_t losses = 1;; losses++) {
        uint32_t position = TWILL_LOAD_RELAXED(side->cursor), ready = 0;
        int32_t ahead;
        do
            ahead = twill_mpmc_seq_ahead_(side, position + ready, bytes, mode);
        while (ahead == 0 && ++ready < limit);

        *first = position;
        if (wanted == 1 && ready)
            twill_mpmc_seq_look_ahead_(side, position, bytes, mode);
        if (ahead > 0) { /* somebody else has had this slot, and so must have moved the cursor */
            if (TWILL_LOAD_RELAXED(side->cursor) == position) {
                side->error = TWILL_MPMC_SEQ_ERR_CORRUPT;
                return 0;
            }
        } else if (ready == 0 && wanted == 1 && !(mode & (TWILL_MPMC_SEQ_FILLED_ | TWILL_MPMC_SEQ_ALONE_)) &&
                   losses == 1 && twill_mpmc_seq_should_fall_back_(side, position)) {
            losses++;
        } else if (ready == 0 || (mode & TWILL_MPMC_SEQ_ALL_ && ready < wanted)) {
            return 0;
        } else if (mode & TWILL_MPMC_SEQ_ALONE_) {
            TWILL_STORE_RELAXED(side->cursor, position + ready);
            return ready;
        } else if (TWILL_CAS(side->cursor, position, position + ready, RELAXED)) {
            side->has_run_alone = position == side->next;
            side->next = position + ready;
            return ready;
        }
        TWILL_BACKOFF(losses);
    }
}

TWILL_INLINE_ void twill_mpmc_seq_hand_over_(uint32_t *slot, uint32_t sequence) { TWILL_STORE_RELEASE(slot, sequence); }

TWILL_INLINE_ void *twill_mpmc_seq_claim_one_(struct twill_mpmc_seq_side_ *side, size_t bytes, uint32_t mode)
{
    uint32_t position = 0;
    if (!twill_mpmc_seq_claim_(side, &position, 1, bytes, mode))
        return NULL;
    return twill_mpmc_seq_element_(twill_mpmc_seq_slot_(side->ring, side->capacity, position, bytes));
}

TWILL_INLINE_ uint32_t twill_mpmc_seq_push_(struct twill_mpmc_seq_producer *producer, const void *in, uint32_t wanted,
                                            size_t bytes, uint32_t mode)
{
    unsigned char *ring = producer->side_.ring;
    uint32_t capacity = producer->side_.capacity, first = 0;
    uint32_t count = twill_mpmc_seq_claim_(&producer->side_, &first, wanted, bytes, mode);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t *slot = twill_mpmc_seq_slot_(ring, capacity, first + i, bytes);
        TWILL_COPY(twill_mpmc_seq_element_(slot), (const unsigned char *)in + i * bytes, bytes);
        twill_mpmc_seq_hand_over_(slot, first + i + 1);
    }
    return count;
}

TWILL_INLINE_ uint32_t twill_mpmc_seq_pop_(struct twill_mpmc_seq_consumer *consumer, void *out, uint32_t wanted,
                                           size_t bytes, uint32_t mode)
{
    unsigned char *ring = consumer->side_.ring;
    uint32_t capacity = consumer->side_.capacity, first = 0;
    uint32_t count = twill_mpmc_seq_claim_(&consumer->side_, &first, wanted, bytes, mode | TWILL_MPMC_SEQ_FILLED_);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t *slot = twill_mpmc_seq_slot_(ring, capacity, first + i, bytes);
        TWILL_COPY((unsigned char *)out + i * bytes, twill_mpmc_seq_element_(slot), bytes);
        twill_mpmc_seq_hand_over_(slot, first + i + capacity);
    }
    return count;
}

TWILL_API void twill_mpmc_seq_commit(struct twill_mpmc_seq_producer *producer, void *element)
{
    (void)producer;
    uint32_t *slot = twill_mpmc_seq_slot_of_(element);
    twill_mpmc_seq_hand_over_(slot, TWILL_LOAD_RELAXED(slot) + 1);
}

TWILL_API void twill_mpmc_seq_release(struct twill_mpmc_seq_consumer *consumer, const void *element)
{
    uint32_t *slot = twill_mpmc_seq_slot_of_(element);
    twill_mpmc_seq_hand_over_(slot, TWILL_LOAD_RELAXED(slot) - 1 + consumer->side_.capacity);
}

TWILL_API bool twill_mpmc_seq_push(struct twill_mpmc_seq_producer *producer, const void *in)
{
    return twill_mpmc_seq_push_(producer, in, 1, producer->side_.element_bytes, 0) != 0;
}

TWILL_API uint32_t twill_mpmc_seq_push_burst(struct twill_mpmc_seq_producer *producer, const void *in, uint32_t count)
{
    return twill_mpmc_seq_push_(producer, in, count, producer->side_.element_bytes, 0);
}

TWILL_API bool twill_mpmc_seq_push_all(struct twill_mpmc_seq_producer *producer, const void *in, uint32_t count)
{
    return twill_mpmc_seq_push_(producer, in, count, producer->side_.element_bytes, TWILL_MPMC_SEQ_ALL_) == count;
}

TWILL_API void *twill_mpmc_seq_reserve(struct twill_mpmc_seq_producer *producer)
{
    return twill_mpmc_seq_claim_one_(&producer->side_, producer->side_.element_bytes, 0);
}

TWILL_API bool twill_mpmc_seq_pop(struct twill_mpmc_seq_consumer *consumer, void *out)
{
    return twill_mpmc_seq_pop_(consumer, out, 1, consumer->side_.element_bytes, 0) != 0;
}

TWILL_API uint32_t twill_mpmc_seq_pop_burst(struct twill_mpmc_seq_consumer *consumer, void *out, uint32_t count)
{
    return twill_mpmc_seq_pop_(consumer, out, count, consumer->side_.element_bytes, 0);
}

TWILL_API bool twill_mpmc_seq_pop_all(struct twill_mpmc_seq_consumer *consumer, void *out, uint32_t count)
{
    return twill_mpmc_seq_pop_(consumer, out, count, consumer->side_.element_bytes, TWILL_MPMC_SEQ_ALL_) == count;
}

TWILL_API const void *twill_mpmc_seq_claim(struct twill_mpmc_seq_consumer *consumer)
{
    return twill_mpmc_seq_claim_one_(&consumer->side_, consumer->side_.element_bytes, TWILL_MPMC_SEQ_FILLED_);
}

TWILL_API bool twill_mpmc_seq_push_sp(struct twill_mpmc_seq_producer *producer, const void *in)
{
    return twill_mpmc_seq_push_(producer, in, 1, producer->side_.element_bytes, TWILL_MPMC_SEQ_ALONE_) != 0;
}

TWILL_API uint32_t twill_mpmc_seq_push_burst_sp(struct twill_mpmc_seq_producer *producer, const void *in,
                                                uint32_t count)
{
    return twill_mpmc_seq_push_(producer, in, count, producer->side_.element_bytes, TWILL_MPMC_SEQ_ALONE_);
}

TWILL_API bool twill_mpmc_seq_push_all_sp(struct twill_mpmc_seq_producer *producer, const void *in, uint32_t count)
{
    return twill_mpmc_seq_push_(producer, in, count, producer->side_.element_bytes,
                                TWILL_MPMC_SEQ_ALONE_ | TWILL_MPMC_SEQ_ALL_) == count;
}

TWILL_API void *twill_mpmc_seq_reserve_sp(struct twill_mpmc_seq_producer *producer)
{
    return twill_mpmc_seq_claim_one_(&producer->side_, producer->side_.element_bytes, TWILL_MPMC_SEQ_ALONE_);
}

TWILL_API bool twill_mpmc_seq_pop_sc(struct twill_mpmc_seq_consumer *consumer, void *out)
{
    return twill_mpmc_seq_pop_(consumer, out, 1, consumer->side_.element_bytes, TWILL_MPMC_SEQ_ALONE_) != 0;
}

TWILL_API uint32_t twill_mpmc_seq_pop_burst_sc(struct twill_mpmc_seq_consumer *consumer, void *out, uint32_t count)
{
    return twill_mpmc_seq_pop_(consumer, out, count, consumer->side_.element_bytes, TWILL_MPMC_SEQ_ALONE_);
}

TWILL_API bool twill_mpmc_seq_pop_all_sc(struct twill_mpmc_seq_consumer *consumer, void *out, uint32_t count)
{
    return twill_mpmc_seq_pop_(consumer, out, count, consumer->side_.element_bytes,
                               TWILL_MPMC_SEQ_ALONE_ | TWILL_MPMC_SEQ_ALL_) == count;
}

TWILL_API const void *twill_mpmc_seq_claim_sc(struct twill_mpmc_seq_consumer *consumer)
{
    return twill_mpmc_seq_claim_one_(&consumer->side_, consumer->side_.element_bytes,
                                     TWILL_MPMC_SEQ_ALONE_ | TWILL_MPMC_SEQ_FILLED_);
}

TWILL_API const void *twill_mpmc_seq_peek(struct twill_mpmc_seq_consumer *consumer)
{
    return twill_mpmc_seq_claim(consumer);
}

TWILL_API const void *twill_mpmc_seq_peek_sc(struct twill_mpmc_seq_consumer *consumer)
{
    return twill_mpmc_seq_claim_sc(consumer);
}

TWILL_PRIVATE uint32_t twill_mpmc_seq_count_(const struct twill_mpmc_seq_side_ *side)
{
    uint32_t head = TWILL_LOAD_RELAXED(&side->shared->head), count = TWILL_LOAD_RELAXED(&side->shared->tail) - head;
    return (int32_t)count < 0 ? 0 : count < side->capacity ? count : side->capacity;
}

TWILL_API uint32_t twill_mpmc_seq_count(const struct twill_mpmc_seq_consumer *consumer)
{
    return consumer->side_.error ? 0 : twill_mpmc_seq_count_(&consumer->side_);
}

TWILL_API uint32_t twill_mpmc_seq_room(const struct twill_mpmc_seq_producer *producer)
{
    return producer->side_.error ? 0 : producer->side_.capacity - twill_mpmc_seq_count_(&producer->side_);
}

TWILL_API bool twill_mpmc_seq_consumer_arm(struct twill_mpmc_seq_consumer *consumer, struct twill_mpmc_seq_wait *wait)
{
    const struct twill_mpmc_seq_side_ *side = &consumer->side_;
    if (side->error)
        return false;
    wait->word = &side->shared->sleepers;
    if (!twill_event_arm_(&side->shared->sleepers, &wait->value))
        return false;
    uint32_t head = TWILL_LOAD_RELAXED(side->cursor);
    uint32_t sequence = TWILL_LOAD_RELAXED(twill_mpmc_seq_slot_(side->ring, side->capacity, head, side->element_bytes));
    return (int32_t)(sequence - (head + TWILL_MPMC_SEQ_FILLED_)) < 0;
}

TWILL_API bool twill_mpmc_seq_should_wake_consumers(struct twill_mpmc_seq_producer *producer, const uint32_t **word)
{
    if (producer->side_.error)
        return false;
    if (word)
        *word = &producer->side_.shared->sleepers;
    return twill_event_fire_(&producer->side_.shared->sleepers);
}

TWILL_API enum twill_mpmc_seq_error twill_mpmc_seq_producer_error(const struct twill_mpmc_seq_producer *producer)
{
    return producer->side_.error;
}

TWILL_API enum twill_mpmc_seq_error twill_mpmc_seq_consumer_error(const struct twill_mpmc_seq_consumer *consumer)
{
    return consumer->side_.error;
}

#endif
