/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/queue/spsc.h 0.2: a wait-free ring from one producer to one consumer.
 *
 * A single-producer single-consumer (SPSC) ring buffer: Lamport's queue, in which each end caches the other's index,
 * and the indices lie apart against false sharing. It holds exactly `capacity` elements of any size and any bit
 * pattern. The shared bytes hold no pointer, so the two ends may be threads, an interrupt handler and a main loop,
 * processes that map the ring at different addresses, or cores whose caches are not coherent. Only 32-bit loads and
 * stores are used: a Cortex-M0 will do. Neither end trusts the other: whatever the shared bytes hold, no call reaches
 * outside the ring.
 *
 *     TWILL_SPSC_DEFINE(samples, double)             // samples_push, samples_pop, ...
 *
 *     int main(void)
 *     {
 *         struct twill_spsc_config config = {.capacity = 100, .element_bytes = sizeof(double)};
 *         static uint64_t memory[TWILL_SPSC_BYTES(100, sizeof(double)) / 8];
 *         struct twill_spsc_producer producer;
 *         struct twill_spsc_consumer consumer;
 *         if (twill_spsc_init(memory, sizeof memory, config) ||
 *             samples_producer_attach(&producer, memory, sizeof memory) ||
 *             samples_consumer_attach(&consumer, memory, sizeof memory))
 *             return 1;
 *
 *         double sent = 2.5, received = 0;
 *         bool pushed = samples_push(&producer, &sent);     // in one thread; false when full
 *         bool popped = samples_pop(&consumer, &received);  // in another; false when empty
 *         assert(pushed && popped && received == 2.5);
 *     }
 *
 * No call waits. -DTWILL_SPSC_PAUSE=1 trades latency for throughput: an end that keeps catching up with a streaming
 * peer then spins for up to about a microsecond before it looks again, three times a call at most. That can double the
 * rate of a saturated stream, and delays a merely busy one severalfold. For the lowest latency of all, see stamped.h.
 *
 * Needs: nothing. Threads: one per handle, and one handle per end. Progress: every call is wait-free.
 * Knobs: TWILL_API, TWILL_ASSERT, TWILL_COPY, TWILL_SPSC_PAUSE; TWILL_LOAD_RELAXED, TWILL_LOAD_ACQUIRE,
 * TWILL_STORE_RELAXED, TWILL_STORE_RELEASE, TWILL_FENCE; TWILL_CACHE_CLEAN, TWILL_CACHE_INVALIDATE (for lines of up to
 * 128 bytes).
 */
#ifndef TWILL_QUEUE_SPSC_H
#define TWILL_QUEUE_SPSC_H 200
#define TWILL_SPSC_RELEASE 200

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

#ifndef TWILL_SPSC_PAUSE
#define TWILL_SPSC_PAUSE 0
#endif

#define TWILL_SPSC_MAX_CAPACITY 0x40000000u

/* twill_spsc_size() as a constant expression, for static memory. It checks nothing. Always a multiple of 128. */
#define TWILL_SPSC_BYTES(capacity, element_bytes) (640 + ((size_t)(capacity) * (element_bytes) + 127) / 128 * 128)

enum twill_spsc_error {
    TWILL_SPSC_OK = 0,
    TWILL_SPSC_ERR_CONFIG = 1,     /* the capacity or element size is zero or too large */
    TWILL_SPSC_ERR_SIZE = 2,       /* the memory is too small, or the ring's elements have another size */
    TWILL_SPSC_ERR_ALIGNMENT = 3,  /* the memory is null or not aligned to 8 bytes */
    TWILL_SPSC_ERR_MAGIC = 4,      /* the memory holds no such ring, or not yet */
    TWILL_SPSC_ERR_BYTE_ORDER = 5, /* a machine of the other byte order laid it out */
    TWILL_SPSC_ERR_VERSION = 6,    /* its layout is of another version */
    TWILL_SPSC_ERR_CORRUPT = 7     /* a shared word holds a value that no correct peer writes */
};

struct twill_spsc_config {
    uint32_t capacity;      /* elements, 1 to TWILL_SPSC_MAX_CAPACITY; need not be a power of two */
    uint32_t element_bytes; /* at least 1 */
};

/* Private: what either end keeps to itself. A position counts elements and wraps at 2^32, so only differences mean
 * anything. */
struct twill_spsc_end_ {
    uint32_t position; /* of the next element that this end touches */
    uint32_t stop;     /* the nearer of `limit` and the end of the lap: the only bound that the fast paths test */
    uint32_t lap_start;
    uint32_t element_bytes;
    unsigned char *elements;
    struct twill_spsc_side_ *own, *peer;
    uint32_t limit; /* the peer's position when last read, plus `lead` */
    uint32_t lead;  /* how far this end may run ahead of its peer: the capacity, or 0 for the consumer */
    uint32_t capacity;
    uint32_t wake_checked; /* the position at the last should_wake call */
    enum twill_spsc_error error;
    uint8_t lone_arrivals; /* how many reads of the peer in a row have brought just one element */
    /* For TWILL_SPSC_PAUSE: */
    bool pause_is_due;      /* the next read of the peer comes after a pause */
    bool peer_is_streaming; /* it kept moving through the last pause */
    uint8_t reads_at_heels; /* reads that brought only a few elements; every 256th tests `peer_is_streaming` anew */
};

/* The handles live in private memory. Keep the two out of one cache line. All fields are private. */
struct twill_spsc_producer {
    struct twill_spsc_end_ end_;
};
struct twill_spsc_consumer {
    struct twill_spsc_end_ end_;
};

/* A shared word and the value that it held when the caller was told to sleep: the arguments of a futex. */
struct twill_spsc_wait {
    const uint32_t *word;
    uint32_t value;
};

/* ---- Setting up ---- */

/* The bytes of shared memory that a ring needs, or 0 if the config is bad. */
TWILL_API size_t twill_spsc_size(struct twill_spsc_config config);

/* Lays out an empty ring, once, before either end attaches. `memory` must be aligned to 8 bytes; align it to 128 for
 * speed, and always when the cache hooks are in use. The first element is aligned as `memory` is, up to 128. */
TWILL_API enum twill_spsc_error twill_spsc_init(void *memory, size_t memory_bytes, struct twill_spsc_config config);

/* Checks the ring and makes a handle on it. `element_bytes` is the size that the caller will copy. A handle goes on
 * where the previous one of its end stopped, even if that one's process was killed within a call. After a failure
 * the handle is valid, and refuses every call. */
TWILL_API enum twill_spsc_error twill_spsc_producer_attach(struct twill_spsc_producer *producer, void *memory,
                                                           size_t memory_bytes, size_t element_bytes);
TWILL_API enum twill_spsc_error twill_spsc_consumer_attach(struct twill_spsc_consumer *consumer, void *memory,
                                                           size_t memory_bytes, size_t element_bytes);

/* The fault that this end has latched. From then on it moves nothing, so ask when a call keeps refusing. */
TWILL_API enum twill_spsc_error twill_spsc_producer_error(const struct twill_spsc_producer *producer);
TWILL_API enum twill_spsc_error twill_spsc_consumer_error(const struct twill_spsc_consumer *consumer);
TWILL_API const char *twill_spsc_strerror(enum twill_spsc_error error);

/* ---- Copying ---- */

/* Moves one element. False: the ring is full, or empty. */
TWILL_API bool twill_spsc_push(struct twill_spsc_producer *producer, const void *element);
TWILL_API bool twill_spsc_pop(struct twill_spsc_consumer *consumer, void *element);

/* Moves as many of `count` elements as it can, and returns how many. The peer sees them all at once. */
TWILL_API uint32_t twill_spsc_push_burst(struct twill_spsc_producer *producer, const void *elements, uint32_t count);
TWILL_API uint32_t twill_spsc_pop_burst(struct twill_spsc_consumer *consumer, void *elements, uint32_t count);

/* Moves all `count` elements, or none and returns false. */
TWILL_API bool twill_spsc_push_all(struct twill_spsc_producer *producer, const void *elements, uint32_t count);
TWILL_API bool twill_spsc_pop_all(struct twill_spsc_consumer *consumer, void *elements, uint32_t count);

/* The elements that can be pushed, or popped, now. The peer can only make the figure grow. */
TWILL_API uint32_t twill_spsc_room(struct twill_spsc_producer *producer);
TWILL_API uint32_t twill_spsc_count(struct twill_spsc_consumer *consumer);

/* ---- In place ---- */

/* Points at up to `wanted` adjacent free elements and stores their number in `granted`; null if that is 0. A span
 * ends where the memory does, so a short one does not mean a full ring. Nothing changes until the commit, which
 * publishes the first `count` elements of the span. What is left of the span may be committed later. */
TWILL_API void *twill_spsc_reserve(struct twill_spsc_producer *producer, uint32_t wanted, uint32_t *granted);
TWILL_API void twill_spsc_commit(struct twill_spsc_producer *producer, uint32_t count);

/* The same for the oldest elements. A hostile producer can change them while they are read: copy what you check. */
TWILL_API const void *twill_spsc_peek(struct twill_spsc_consumer *consumer, uint32_t wanted, uint32_t *granted);
TWILL_API void twill_spsc_release(struct twill_spsc_consumer *consumer, uint32_t count);

/* ---- Sleeping ---- */

/* Asks to be woken once `count` elements (1 to the capacity) can be popped, or pushed, and then looks again. True:
 * they cannot yet, and the caller may sleep. False: go on, or see the latched fault. Sleep on something that keeps a
 * wake-up that comes early (a semaphore, an eventfd, a pending interrupt), or on a futex at `wait`, which may be
 * null. A wake-up can be spurious: try again, and arm again before each sleep. */
TWILL_API bool twill_spsc_consumer_arm(struct twill_spsc_consumer *consumer, uint32_t count,
                                       struct twill_spsc_wait *wait);
TWILL_API bool twill_spsc_producer_arm(struct twill_spsc_producer *producer, uint32_t count,
                                       struct twill_spsc_wait *wait);

/* An end whose peer may sleep calls this after moving elements: once per batch, and before it sleeps itself. True,
 * once per arm: wake the peer. `word`, which may be null, receives the address of the futex. Costs a full fence. */
TWILL_API bool twill_spsc_should_wake_consumer(struct twill_spsc_producer *producer, const uint32_t **word);
TWILL_API bool twill_spsc_should_wake_producer(struct twill_spsc_consumer *consumer, const uint32_t **word);

/* ---- Typed calls ---- */

/* Defines name_producer_attach and name_consumer_attach, without their last argument, and name_push, _pop,
 * _push_burst, _pop_burst, _push_all, _pop_all, _reserve and _peek on pointers to `type`. Prefer them: the size
 * reaches the copy as a constant, and a call to memcpy costs more than the ring does. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type */
#define TWILL_SPSC_DEFINE(name, type) \
    TWILL_REQUIRE_PLAIN_(type) \
    TWILL_INLINE_ enum twill_spsc_error name##_producer_attach(struct twill_spsc_producer *p_, void *memory_, \
                                                               size_t bytes_) \
    { \
        return twill_spsc_producer_attach(p_, memory_, bytes_, sizeof(type)); \
    } \
    TWILL_INLINE_ enum twill_spsc_error name##_consumer_attach(struct twill_spsc_consumer *c_, void *memory_, \
                                                               size_t bytes_) \
    { \
        return twill_spsc_consumer_attach(c_, memory_, bytes_, sizeof(type)); \
    } \
    TWILL_INLINE_ bool name##_push(struct twill_spsc_producer *p_, type const *in_) \
    { \
        return twill_spsc_push_(&p_->end_, in_, 1, 1, sizeof(type)) != 0; \
    } \
    TWILL_INLINE_ bool name##_pop(struct twill_spsc_consumer *c_, type *out_) \
    { \
        return twill_spsc_pop_(&c_->end_, out_, 1, 1, sizeof(type)) != 0; \
    } \
    TWILL_INLINE_ uint32_t name##_push_burst(struct twill_spsc_producer *p_, type const *in_, uint32_t count_) \
    { \
        return twill_spsc_push_(&p_->end_, in_, 1, count_, sizeof(type)); \
    } \
    TWILL_INLINE_ uint32_t name##_pop_burst(struct twill_spsc_consumer *c_, type *out_, uint32_t count_) \
    { \
        return twill_spsc_pop_(&c_->end_, out_, 1, count_, sizeof(type)); \
    } \
    TWILL_INLINE_ bool name##_push_all(struct twill_spsc_producer *p_, type const *in_, uint32_t count_) \
    { \
        return twill_spsc_push_(&p_->end_, in_, count_, count_, sizeof(type)) == count_; \
    } \
    TWILL_INLINE_ bool name##_pop_all(struct twill_spsc_consumer *c_, type *out_, uint32_t count_) \
    { \
        return twill_spsc_pop_(&c_->end_, out_, count_, count_, sizeof(type)) == count_; \
    } \
    TWILL_INLINE_ type *name##_reserve(struct twill_spsc_producer *p_, uint32_t wanted_, uint32_t *granted_) \
    { \
        return (type *)twill_spsc_reserve(p_, wanted_, granted_); \
    } \
    TWILL_INLINE_ type const *name##_peek(struct twill_spsc_consumer *c_, uint32_t wanted_, uint32_t *granted_) \
    { \
        return (type const *)twill_spsc_peek(c_, wanted_, granted_); \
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

/* shared: cache maintenance, for memory that is not coherent */
#ifndef TWILL_CACHE_CLEAN /* writes back every line that the range touches, and returns when that is done */
#define TWILL_CACHE_CLEAN(address, bytes) ((void)(address), (void)(bytes))
#endif
#ifndef TWILL_CACHE_INVALIDATE /* forgets every line that the range touches, and returns when that is done */
#define TWILL_CACHE_INVALIDATE(address, bytes) ((void)(address), (void)(bytes))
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

#define TWILL_SPSC_MAGIC_ 0x74775331u
#define TWILL_SPSC_MAGIC_SWAPPED_ 0x31537774u
#define TWILL_SPSC_VERSION_ 1u

/* Tuned on Zen 3 and Zen 5. */
#define TWILL_SPSC_SPARSE_AFTER_ 16         /* lone arrivals in a row that mean sparse traffic */
#define TWILL_SPSC_ELEMENT_AHEAD_BYTES_ 256 /* how far ahead a push of one small element fetches lines */
#define TWILL_SPSC_BURST_AHEAD_BYTES_ 512   /* and any other call, at least */
#define TWILL_SPSC_LONGEST_FETCH_BYTES_ 4096
#define TWILL_SPSC_PAUSE_SPINS_ 24
#define TWILL_SPSC_FEWEST_AT_HEELS_ 4 /* a read that brings fewer elements met sparse traffic, which must not wait */
#define TWILL_SPSC_MOST_AT_HEELS_ \
    127 /* one that brings more, or an eighth of the ring, has already paid for itself \
         */

/* The words that one end writes. `wake_at` has its own line, since the peer reads it often and it seldom changes. */
struct twill_spsc_side_ {
    uint32_t position;
    uint32_t lap_start; /* some recent position that fell on element 0; read only by attach */
    uint32_t unused[30];
    uint32_t wake_at; /* wake this end when the peer's position passes this one */
    uint32_t unused_too[31];
};

/* The elements follow. */
struct twill_spsc_shared_ {
    uint32_t magic, version, capacity, element_bytes;
    uint32_t unused[28];
    struct twill_spsc_side_ producer, consumer;
};

TWILL_API size_t twill_spsc_size(struct twill_spsc_config config)
{
    uint64_t bytes = (uint64_t)config.capacity * config.element_bytes;
    if (bytes == 0 || config.capacity > TWILL_SPSC_MAX_CAPACITY || bytes > ~(size_t)0 / 2)
        return 0;
    return TWILL_SPSC_BYTES(config.capacity, config.element_bytes);
}

TWILL_API enum twill_spsc_error twill_spsc_init(void *memory, size_t memory_bytes, struct twill_spsc_config config)
{
    size_t needed_bytes = twill_spsc_size(config);
    if (needed_bytes == 0)
        return TWILL_SPSC_ERR_CONFIG;
    if (!memory || (uintptr_t)memory % 8 != 0)
        return TWILL_SPSC_ERR_ALIGNMENT;
    if (memory_bytes < needed_bytes)
        return TWILL_SPSC_ERR_SIZE;

    struct twill_spsc_shared_ *shared = (struct twill_spsc_shared_ *)memory;
    __builtin_memset(shared, 0, sizeof *shared);
    TWILL_STORE_RELAXED(&shared->version, TWILL_SPSC_VERSION_);
    TWILL_STORE_RELAXED(&shared->capacity, config.capacity);
    TWILL_STORE_RELAXED(&shared->element_bytes, config.element_bytes);
    TWILL_STORE_RELAXED(&shared->producer.wake_at, ~config.capacity); /* long passed: nobody is asleep */
    TWILL_STORE_RELAXED(&shared->consumer.wake_at, ~config.capacity);
    TWILL_CACHE_CLEAN(shared, needed_bytes); /* the elements too: a line left dirty would later land on them */
    TWILL_STORE_RELEASE(&shared->magic, TWILL_SPSC_MAGIC_);
    TWILL_CACHE_CLEAN(&shared->magic, 4);
    return TWILL_SPSC_OK;
}

/* Reads the peer's position into `limit`. It can only advance, and only until the ring is full or empty. */
TWILL_INLINE_ void twill_spsc_read_peer_(struct twill_spsc_end_ *end)
{
    TWILL_CACHE_INVALIDATE(&end->peer->position, 4);
    /* Pairs with the peer's release in twill_spsc_advance_: its copies, in or out, are over. */
    uint32_t limit = TWILL_LOAD_ACQUIRE(&end->peer->position) + end->lead;
    uint32_t available = limit - end->position;
    if (available > end->capacity || available < end->limit - end->position) {
        end->error = TWILL_SPSC_ERR_CORRUPT;
        limit = end->position;
    }
    end->limit = limit;
}

TWILL_INLINE_ void twill_spsc_pause_(void)
{
    for (int left = TWILL_SPSC_PAUSE_SPINS_; left > 0; left--) {
#if (defined(__x86_64__) || defined(__i386__)) && !defined(__CUDA_ARCH__)
        __asm__ __volatile__("pause");
#elif defined(__aarch64__) && !defined(__CUDA_ARCH__)
        __asm__ __volatile__("isb");
#else
        __asm__ __volatile__("");
#endif
    }
}

/* A peer that works in batches, or waits for an answer, stops within the first pause. */
TWILL_PRIVATE bool twill_spsc_peer_keeps_moving_(struct twill_spsc_end_ *end)
{
    for (int trial = 0; trial < 2; trial++) {
        uint32_t limit = end->limit;
        twill_spsc_pause_();
        twill_spsc_read_peer_(end);
        if (end->error || end->limit == limit)
            return false;
    }
    return true;
}

/* TWILL_SPSC_PAUSE. Each read takes the position's line from the peer, whose stores stall until it is back. With a
 * reader at its heels, a peer gets one store buffer's worth done for each trip of that line. So an end that finds only
 * a few elements lets a streaming peer run before it reads again, and stops doing so once the peer stands still. */
TWILL_INLINE_ void twill_spsc_read_peer_at_a_distance_(struct twill_spsc_end_ *end)
{
    uint32_t limit = end->limit;
    bool paused = end->pause_is_due;
    if (paused)
        twill_spsc_pause_();
    twill_spsc_read_peer_(end);
    uint32_t gained = end->limit - limit;
    if (gained >= TWILL_SPSC_FEWEST_AT_HEELS_ && gained <= TWILL_SPSC_MOST_AT_HEELS_ && gained < end->capacity / 8) {
        if (++end->reads_at_heels == 0)
            end->peer_is_streaming = twill_spsc_peer_keeps_moving_(end);
        end->pause_is_due = end->peer_is_streaming;
    } else if (paused) {
        end->pause_is_due = false;
        end->peer_is_streaming = gained != 0;
    }
}

/* An element costs a waiting consumer two misses: the position, and then the element. In sparse traffic it polls both
 * lines, so that the misses overlap. In a stream that would take the line from a producer that is still filling it. */
TWILL_INLINE_ void twill_spsc_follow_peer_(struct twill_spsc_end_ *end)
{
    uint32_t limit = end->limit;
    if (end->lone_arrivals == TWILL_SPSC_SPARSE_AFTER_)
        TWILL_PREFETCH_(end->elements + (size_t)(end->position - end->lap_start) * end->element_bytes, 0);
    if (TWILL_SPSC_PAUSE)
        twill_spsc_read_peer_at_a_distance_(end);
    else
        twill_spsc_read_peer_(end);
    if (end->limit - limit > 1)
        end->lone_arrivals = 0;
    else if (end->limit != limit && end->lead == 0 && end->lone_arrivals < TWILL_SPSC_SPARSE_AFTER_)
        end->lone_arrivals++;
}

/* The slow path of every call: turns the lap, reads the peer unless `wanted` elements are known to be available,
 * and returns how many are. `to_move`: the caller will move them, and is not only counting. */
TWILL_INLINE_ uint32_t twill_spsc_refresh_(struct twill_spsc_end_ *end, uint32_t wanted, bool to_move)
{
    if (end->error)
        return 0;
    if (end->position - end->lap_start >= end->capacity) {
        end->lap_start += end->capacity;
        /* A release so that a kill cannot leave it ahead of the position. The model checker cannot see that: only a
         * later attach reads the word. */
        TWILL_STORE_RELEASE(&end->own->lap_start, end->lap_start);
        TWILL_CACHE_CLEAN(&end->own->lap_start, 4);
    }
    if (end->limit - end->position < wanted) {
        if (to_move)
            twill_spsc_follow_peer_(end);
        else
            twill_spsc_read_peer_(end);
    }
    uint32_t available = end->limit - end->position;
    uint32_t left_in_lap = end->lap_start + end->capacity - end->position;
    end->stop = end->position + (available < left_in_lap ? available : left_in_lap);
    return available;
}

TWILL_INLINE_ void twill_spsc_advance_(struct twill_spsc_end_ *end, uint32_t position)
{
    uint32_t *published = &end->own->position;
    end->position = position;
    TWILL_STORE_RELEASE(published, position);
    TWILL_CACHE_CLEAN(published, 4);
}

TWILL_INLINE_ unsigned char *twill_spsc_next_element_(const struct twill_spsc_end_ *end, size_t element_bytes)
{
    return end->elements + (end->position - end->lap_start) * element_bytes;
}

TWILL_PRIVATE enum twill_spsc_error twill_spsc_read_geometry_(struct twill_spsc_end_ *end, void *memory,
                                                              size_t memory_bytes, size_t element_bytes)
{
    struct twill_spsc_shared_ *shared = (struct twill_spsc_shared_ *)memory;
    if (!memory || (uintptr_t)memory % 8 != 0)
        return TWILL_SPSC_ERR_ALIGNMENT;
    if (memory_bytes < sizeof *shared)
        return TWILL_SPSC_ERR_SIZE;
    TWILL_CACHE_INVALIDATE(&shared->magic, 4);
    uint32_t magic = TWILL_LOAD_ACQUIRE(&shared->magic); /* pairs with the release in twill_spsc_init */
    if (magic != TWILL_SPSC_MAGIC_)
        return magic == TWILL_SPSC_MAGIC_SWAPPED_ ? TWILL_SPSC_ERR_BYTE_ORDER : TWILL_SPSC_ERR_MAGIC;
    TWILL_CACHE_INVALIDATE(shared, sizeof *shared);
    if (TWILL_LOAD_RELAXED(&shared->version) != TWILL_SPSC_VERSION_)
        return TWILL_SPSC_ERR_VERSION;

    struct twill_spsc_config config;
    config.capacity = TWILL_LOAD_RELAXED(&shared->capacity);
    config.element_bytes = TWILL_LOAD_RELAXED(&shared->element_bytes);
    size_t needed_bytes = twill_spsc_size(config);
    if (needed_bytes == 0)
        return TWILL_SPSC_ERR_CORRUPT;
    if (memory_bytes < needed_bytes || config.element_bytes != element_bytes)
        return TWILL_SPSC_ERR_SIZE;
    end->capacity = config.capacity;
    end->elements = (unsigned char *)(shared + 1);
    return TWILL_SPSC_OK;
}

TWILL_PRIVATE enum twill_spsc_error twill_spsc_attach_(struct twill_spsc_end_ *end, void *memory, size_t memory_bytes,
                                                       size_t element_bytes, bool produces)
{
    __builtin_memset(end, 0, sizeof *end);
    end->element_bytes = (uint32_t)element_bytes;
    end->error = twill_spsc_read_geometry_(end, memory, memory_bytes, element_bytes);
    if (end->error)
        return end->error;

    struct twill_spsc_shared_ *shared = (struct twill_spsc_shared_ *)memory;
    end->own = produces ? &shared->producer : &shared->consumer;
    end->peer = produces ? &shared->consumer : &shared->producer;
    end->lead = produces ? end->capacity : 0;
    end->position = end->stop = end->limit = TWILL_LOAD_RELAXED(&end->own->position);
    end->lap_start = TWILL_LOAD_RELAXED(&end->own->lap_start);
    /* A predecessor may have died owing a wake-up; an armed peer waits on one of the last `capacity` positions. */
    end->wake_checked = end->position - end->capacity;
    if (end->position - end->lap_start >= 2 * end->capacity)
        end->error = TWILL_SPSC_ERR_CORRUPT;
    if (produces) /* a line cached long ago would be written back whole, over the elements that share it */
        TWILL_CACHE_INVALIDATE(end->elements, end->capacity * element_bytes);
    twill_spsc_refresh_(end, 1, false);
    return end->error;
}

TWILL_API enum twill_spsc_error twill_spsc_producer_attach(struct twill_spsc_producer *producer, void *memory,
                                                           size_t memory_bytes, size_t element_bytes)
{
    return twill_spsc_attach_(&producer->end_, memory, memory_bytes, element_bytes, true);
}

TWILL_API enum twill_spsc_error twill_spsc_consumer_attach(struct twill_spsc_consumer *consumer, void *memory,
                                                           size_t memory_bytes, size_t element_bytes)
{
    return twill_spsc_attach_(&consumer->end_, memory, memory_bytes, element_bytes, false);
}

TWILL_API enum twill_spsc_error twill_spsc_producer_error(const struct twill_spsc_producer *producer)
{
    return producer->end_.error;
}

TWILL_API enum twill_spsc_error twill_spsc_consumer_error(const struct twill_spsc_consumer *consumer)
{
    return consumer->end_.error;
}

TWILL_API const char *twill_spsc_strerror(enum twill_spsc_error error)
{
    switch (error) {
    case TWILL_SPSC_OK: return "no error";
    case TWILL_SPSC_ERR_CONFIG: return "the capacity or element size is zero or too large";
    case TWILL_SPSC_ERR_SIZE: return "wrong size: the memory is too small, or the elements have another size";
    case TWILL_SPSC_ERR_ALIGNMENT: return "the memory is null or not aligned to 8 bytes";
    case TWILL_SPSC_ERR_MAGIC: return "wrong magic number: the memory holds no spsc ring";
    case TWILL_SPSC_ERR_BYTE_ORDER: return "the ring was laid out in the other byte order";
    case TWILL_SPSC_ERR_VERSION: return "the ring has another layout version";
    case TWILL_SPSC_ERR_CORRUPT: return "the ring's shared words are corrupt";
    }
    return "unknown error";
}

TWILL_INLINE_ void twill_spsc_write_(unsigned char *ring, const void *from, size_t bytes)
{
    TWILL_COPY(ring, from, bytes);
    TWILL_CACHE_CLEAN(ring, bytes);
}

TWILL_INLINE_ void twill_spsc_read_(void *to, const unsigned char *ring, size_t bytes)
{
    TWILL_CACHE_INVALIDATE(ring, bytes);
    TWILL_COPY(to, ring, bytes);
}

/* A stream is limited by its misses. Fetching lines that are already this end's lets them overlap with this copy. */
TWILL_INLINE_ void twill_spsc_look_ahead_(const unsigned char *next, uint32_t count, uint32_t adjacent,
                                          size_t element_bytes, bool writes)
{
    size_t bytes = count * element_bytes;
    size_t ahead = count == 1 && writes ? TWILL_SPSC_ELEMENT_AHEAD_BYTES_ : TWILL_SPSC_BURST_AHEAD_BYTES_;
    ahead = bytes > ahead ? bytes : ahead;
    if (bytes > TWILL_SPSC_LONGEST_FETCH_BYTES_ || adjacent * element_bytes < ahead + bytes)
        return;
    for (size_t at = 0; at < bytes; at += 64)
        if (writes)
            TWILL_PREFETCH_(next + ahead + at, 1);
        else
            TWILL_PREFETCH_(next + ahead + at, 0);
}

/* How many of `most` elements to move now: none unless at least `least` can be. */
TWILL_INLINE_ uint32_t twill_spsc_grant_(struct twill_spsc_end_ *end, uint32_t least, uint32_t most)
{
    if (__builtin_expect(end->stop - end->position >= most, 1))
        return most;
    uint32_t available = twill_spsc_refresh_(end, most, true);
    if (available < least)
        return 0;
    return available < most ? available : most;
}

/* After a move that crossed the end of the memory, `stop` is behind; this sends the next call down the slow path. */
TWILL_INLINE_ void twill_spsc_advance_past_lap_(struct twill_spsc_end_ *end, uint32_t position)
{
    end->stop = position;
    twill_spsc_advance_(end, position);
}

TWILL_INLINE_ uint32_t twill_spsc_push_(struct twill_spsc_end_ *end, const void *from, uint32_t least, uint32_t most,
                                        size_t element_bytes)
{
    TWILL_ASSERT(element_bytes == end->element_bytes);
    uint32_t count = twill_spsc_grant_(end, least, most);
    if (count == 0)
        return 0;
    uint32_t position = end->position, adjacent = end->stop - position;
    unsigned char *next = twill_spsc_next_element_(end, element_bytes);
    if (most == 1 || count <= adjacent) {
        if (count > 1 || element_bytes < 64) /* a fetch for each lone line costs more than it hides */
            twill_spsc_look_ahead_(next, count, adjacent, element_bytes, true);
        twill_spsc_write_(next, from, count * element_bytes);
        twill_spsc_advance_(end, position + count);
    } else {
        size_t first_bytes = adjacent * element_bytes;
        twill_spsc_write_(next, from, first_bytes);
        twill_spsc_write_(end->elements, (const unsigned char *)from + first_bytes, (count - adjacent) * element_bytes);
        twill_spsc_advance_past_lap_(end, position + count);
    }
    return count;
}

TWILL_INLINE_ uint32_t twill_spsc_pop_(struct twill_spsc_end_ *end, void *to, uint32_t least, uint32_t most,
                                       size_t element_bytes)
{
    TWILL_ASSERT(element_bytes == end->element_bytes);
    uint32_t count = twill_spsc_grant_(end, least, most);
    if (count == 0)
        return 0;
    uint32_t position = end->position, adjacent = end->stop - position;
    const unsigned char *next = twill_spsc_next_element_(end, element_bytes);
    if (most == 1 || count <= adjacent) {
        if (element_bytes < 64)
            twill_spsc_look_ahead_(next, count, adjacent, element_bytes, false);
        twill_spsc_read_(to, next, count * element_bytes);
        twill_spsc_advance_(end, position + count);
    } else {
        size_t first_bytes = adjacent * element_bytes;
        twill_spsc_read_(to, next, first_bytes);
        twill_spsc_read_((unsigned char *)to + first_bytes, end->elements, (count - adjacent) * element_bytes);
        twill_spsc_advance_past_lap_(end, position + count);
    }
    return count;
}

TWILL_API bool twill_spsc_push(struct twill_spsc_producer *producer, const void *element)
{
    return twill_spsc_push_(&producer->end_, element, 1, 1, producer->end_.element_bytes) != 0;
}

TWILL_API bool twill_spsc_pop(struct twill_spsc_consumer *consumer, void *element)
{
    return twill_spsc_pop_(&consumer->end_, element, 1, 1, consumer->end_.element_bytes) != 0;
}

TWILL_API uint32_t twill_spsc_push_burst(struct twill_spsc_producer *producer, const void *elements, uint32_t count)
{
    return twill_spsc_push_(&producer->end_, elements, 1, count, producer->end_.element_bytes);
}

TWILL_API uint32_t twill_spsc_pop_burst(struct twill_spsc_consumer *consumer, void *elements, uint32_t count)
{
    return twill_spsc_pop_(&consumer->end_, elements, 1, count, consumer->end_.element_bytes);
}

TWILL_API bool twill_spsc_push_all(struct twill_spsc_producer *producer, const void *elements, uint32_t count)
{
    return twill_spsc_push_(&producer->end_, elements, count, count, producer->end_.element_bytes) == count;
}

TWILL_API bool twill_spsc_pop_all(struct twill_spsc_consumer *consumer, void *elements, uint32_t count)
{
    return twill_spsc_pop_(&consumer->end_, elements, count, count, consumer->end_.element_bytes) == count;
}

TWILL_API uint32_t twill_spsc_room(struct twill_spsc_producer *producer)
{
    return twill_spsc_refresh_(&producer->end_, producer->end_.capacity, false);
}

TWILL_API uint32_t twill_spsc_count(struct twill_spsc_consumer *consumer)
{
    return twill_spsc_refresh_(&consumer->end_, consumer->end_.capacity, false);
}

TWILL_INLINE_ unsigned char *twill_spsc_span_(struct twill_spsc_end_ *end, uint32_t wanted, uint32_t *granted)
{
    if (end->stop - end->position < wanted)
        twill_spsc_refresh_(end, wanted, true);
    uint32_t adjacent = end->stop - end->position;
    *granted = adjacent < wanted ? adjacent : wanted;
    return *granted ? twill_spsc_next_element_(end, end->element_bytes) : NULL;
}

/* A fault may have been latched since the span was granted; the span is then void. */
TWILL_INLINE_ bool twill_spsc_span_holds_(const struct twill_spsc_end_ *end, uint32_t count)
{
    TWILL_ASSERT(end->error || count <= end->stop - end->position);
    return count != 0 && count <= end->stop - end->position;
}

TWILL_API void *twill_spsc_reserve(struct twill_spsc_producer *producer, uint32_t wanted, uint32_t *granted)
{
    return twill_spsc_span_(&producer->end_, wanted, granted);
}

TWILL_API void twill_spsc_commit(struct twill_spsc_producer *producer, uint32_t count)
{
    struct twill_spsc_end_ *end = &producer->end_;
    if (!twill_spsc_span_holds_(end, count))
        return;
    TWILL_CACHE_CLEAN(twill_spsc_next_element_(end, end->element_bytes), (size_t)count * end->element_bytes);
    twill_spsc_advance_(end, end->position + count);
}

TWILL_API const void *twill_spsc_peek(struct twill_spsc_consumer *consumer, uint32_t wanted, uint32_t *granted)
{
    const unsigned char *span = twill_spsc_span_(&consumer->end_, wanted, granted);
    if (span)
        TWILL_CACHE_INVALIDATE(span, (size_t)*granted * consumer->end_.element_bytes);
    return span;
}

TWILL_API void twill_spsc_release(struct twill_spsc_consumer *consumer, uint32_t count)
{
    if (twill_spsc_span_holds_(&consumer->end_, count))
        twill_spsc_advance_(&consumer->end_, consumer->end_.position + count);
}

/* The request names a position and is not a flag. Nobody has to clear it, so each word keeps one writer, and a late
 * should_wake for elements that were already taken cannot use it up. */
TWILL_PRIVATE bool twill_spsc_arm_(struct twill_spsc_end_ *end, uint32_t count, struct twill_spsc_wait *wait)
{
    if (end->error)
        return false;
    TWILL_ASSERT(count >= 1 && count <= end->capacity);
    TWILL_STORE_RELAXED(&end->own->wake_at, end->position - end->lead + count - 1);
    TWILL_CACHE_CLEAN(&end->own->wake_at, 4);
    TWILL_FENCE(); /* pairs with the fence in twill_spsc_should_wake_: one end at least sees the other's store */
    if (twill_spsc_refresh_(end, count, false) >= count || end->error)
        return false;
    if (wait) {
        wait->word = &end->peer->position;
        wait->value = end->limit - end->lead;
    }
    return true;
}

TWILL_PRIVATE bool twill_spsc_should_wake_(struct twill_spsc_end_ *end, const uint32_t **word)
{
    uint32_t checked = end->wake_checked;
    if (end->error || checked == end->position)
        return false;
    end->wake_checked = end->position;
    if (word)
        *word = &end->own->position;
    TWILL_FENCE(); /* pairs with the fence in twill_spsc_arm_ */
    TWILL_CACHE_INVALIDATE(&end->peer->wake_at, 4);
    return TWILL_LOAD_RELAXED(&end->peer->wake_at) - checked < end->position - checked;
}

TWILL_API bool twill_spsc_consumer_arm(struct twill_spsc_consumer *consumer, uint32_t count,
                                       struct twill_spsc_wait *wait)
{
    return twill_spsc_arm_(&consumer->end_, count, wait);
}

TWILL_API bool twill_spsc_producer_arm(struct twill_spsc_producer *producer, uint32_t count,
                                       struct twill_spsc_wait *wait)
{
    return twill_spsc_arm_(&producer->end_, count, wait);
}

TWILL_API bool twill_spsc_should_wake_consumer(struct twill_spsc_producer *producer, const uint32_t **word)
{
    return twill_spsc_should_wake_(&producer->end_, word);
}

TWILL_API bool twill_spsc_should_wake_producer(struct twill_spsc_consumer *consumer, const uint32_t **word)
{
    return twill_spsc_should_wake_(&consumer->end_, word);
}

#endif
