/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/queue/records.h 0.2: a ring of variable-length messages, from one or many producers to one consumer.
 *
 * A multi-producer single-consumer (MPSC) ring buffer of bytes, with the reserve, commit and discard of Linux's BPF
 * ring buffer. Every record is contiguous, as in a bip buffer, so it can be written and read in place. A producer may
 * reserve the most that it could need, and then commit less or discard the record. It works between threads or
 * processes.
 *
 *     static uint64_t memory[TWILL_RECORDS_BYTES(4096) / 8];
 *     struct twill_records_config config = {.capacity_bytes = 4096};
 *     struct twill_records_producer producer;  // each thread attaches its own handle
 *     struct twill_records_consumer consumer;
 *     if (twill_records_init(memory, sizeof memory, config) ||
 *         twill_records_producer_attach(&producer, memory, sizeof memory) ||
 *         twill_records_consumer_attach(&consumer, memory, sizeof memory))
 *         return 1;
 *
 *     char *line = (char *)twill_records_reserve(&producer, 80);  // NULL when full
 *     if (line)
 *         twill_records_commit(&producer, line, (size_t)snprintf(line, 80, "port %d is up", 3));
 *
 *     size_t bytes;
 *     const void *record = twill_records_peek(&consumer, &bytes);  // NULL when empty
 *     assert(record && bytes == 12 && memcmp(record, "port 3 is up", 12) == 0);
 *     if (record)
 *         twill_records_release(&consumer);
 *
 * Progress: no call blocks, and producers never wait for each other. But records arrive in the order in which they were
 * reserved, so a producer that stalls before its commit holds up the consumer; if it is killed there, for ever.
 *
 * Limit: a producer may stall inside reserve while 30 GiB pass through the ring. Between calls it may idle for ever.
 *
 * Needs: nothing. Threads: one per handle, and one consumer. Knobs: TWILL_API, TWILL_ASSERT, TWILL_BACKOFF, TWILL_CAS,
 * TWILL_COPY, TWILL_ZERO, TWILL_FENCE, TWILL_LOAD_* and TWILL_STORE_*.
 */
#ifndef TWILL_QUEUE_RECORDS_H
#define TWILL_QUEUE_RECORDS_H 200
#define TWILL_RECORDS_RELEASE 200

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

#ifndef TWILL_ZERO
#define TWILL_ZERO(to, bytes) ((void)__builtin_memset(to, 0, bytes))
#endif

#define TWILL_RECORDS_MAX_CAPACITY_BYTES 0x40000000u

/* twill_records_size() as a constant expression, for static memory. It checks nothing. */
#define TWILL_RECORDS_BYTES(capacity_bytes) (512 + (size_t)(capacity_bytes))

/* The longest record. An empty ring has room for it, wherever the last one ended. */
#define TWILL_RECORDS_MAX_BYTES(capacity_bytes) ((size_t)(capacity_bytes) / 2 - 8)

enum twill_records_error {
    TWILL_RECORDS_OK = 0,
    TWILL_RECORDS_ERR_CONFIG = 1,
    TWILL_RECORDS_ERR_SIZE = 2,
    TWILL_RECORDS_ERR_ALIGNMENT = 3,
    TWILL_RECORDS_ERR_MAGIC = 4,
    TWILL_RECORDS_ERR_BYTE_ORDER = 5,
    TWILL_RECORDS_ERR_VERSION = 6,
    TWILL_RECORDS_ERR_CORRUPT = 7
};

struct twill_records_config {
    /* A power of two from 32 to 2^30. A record takes its reserved length, rounded up to 8, plus 8. One that would cross
     * the end of the ring starts again at the beginning, and the gap counts as used. */
    uint32_t capacity_bytes;
};

/* The shared bytes begin with this, and the ring follows. Positions count units of 8 bytes, modulo 2^32. */
struct twill_records_shared_ {
    uint32_t magic, version, capacity_bytes, pad0[29];
    uint32_t tail;      /* where the next record is reserved */
    uint32_t head_seen; /* a past value of head, which keeps producers off the consumer's cache line */
    uint32_t pad1[30];
    uint32_t head, pad2[31];  /* the oldest record */
    uint32_t armed, pad3[31]; /* 1: the consumer wants a wake-up */
};

/* One unit, before each record. Free space is all zero, so that a header anywhere reads as not yet committed. */
struct twill_records_header_ {
    uint32_t units; /* to the next header; 0 until the commit */
    uint32_t bytes; /* of the message, or TWILL_RECORDS_SKIP_; until the commit, the future value of `units` */
};

struct twill_records_view_ {
    struct twill_records_shared_ *shared;
    struct twill_records_header_ *ring;
    uint32_t capacity_units;
    enum twill_records_error error;
};

/* All fields are private. */
struct twill_records_producer {
    struct twill_records_view_ view_;
};

struct twill_records_consumer {
    struct twill_records_view_ view_;
    uint32_t head_;
    uint32_t peeked_units_, peeked_bytes_; /* the checked header at head_; 0 units if none has been read */
};

/* A shared word and the value that it held when the consumer was told to sleep: the arguments of a futex. */
struct twill_records_wait {
    const uint32_t *word;
    uint32_t value;
};

TWILL_API const char *twill_records_strerror(enum twill_records_error error);

/* Bytes of memory that the ring needs; 0 if the config is bad. */
TWILL_API size_t twill_records_size(struct twill_records_config config);

/* Lays out an empty ring, once. `memory` must be aligned to 8 bytes, and is fastest at 128. It holds no pointers, so
 * each process may map it anywhere. An attach to zeroed memory may race with this: it gets ERR_MAGIC until then. */
TWILL_API enum twill_records_error twill_records_init(void *memory, size_t memory_bytes,
                                                      struct twill_records_config config);

/* Checks the shared bytes and fills a private handle, at any time. A handle that failed refuses every call. A consumer
 * goes on where the previous one stopped, unless that one was killed inside a call. */
TWILL_API enum twill_records_error twill_records_producer_attach(struct twill_records_producer *producer, void *memory,
                                                                 size_t memory_bytes);
TWILL_API enum twill_records_error twill_records_consumer_attach(struct twill_records_consumer *consumer, void *memory,
                                                                 size_t memory_bytes);

/* TWILL_RECORDS_MAX_BYTES of this ring: anything longer is refused however empty it is. 0 after a failed attach. */
TWILL_API size_t twill_records_max_bytes(const struct twill_records_producer *producer);

/* Room for `bytes` (0 is allowed), zeroed and aligned to 8. NULL: full, too long, or see the error. Lock-free. End
 * each reservation with exactly one commit or discard. A handle may hold several, and end them in any order. */
TWILL_API void *twill_records_reserve(struct twill_records_producer *producer, size_t bytes);

/* Publishes the first `bytes` of the record, at most what was reserved. */
TWILL_API void twill_records_commit(struct twill_records_producer *producer, void *record, size_t bytes);

/* The consumer never sees the record, and frees its room on the way past. */
TWILL_API void twill_records_discard(struct twill_records_producer *producer, void *record);

/* Reserves, copies and commits. */
TWILL_API bool twill_records_push(struct twill_records_producer *producer, const void *in, size_t bytes);

/* The same for a single producer: wait-free, with no compare-and-swap. No other thread may reserve meanwhile. */
TWILL_API void *twill_records_reserve_sp(struct twill_records_producer *producer, size_t bytes);
TWILL_API bool twill_records_push_sp(struct twill_records_producer *producer, const void *in, size_t bytes);

/* The oldest record and its length, or NULL and 0 if it is not committed yet. It stays the oldest until it is released.
 * Wait-free. A hostile producer can change the bytes while they are read: copy what you check. */
TWILL_API const void *twill_records_peek(struct twill_records_consumer *consumer, size_t *bytes);

/* Frees the record that peek gave, if any. */
TWILL_API void twill_records_release(struct twill_records_consumer *consumer);

/* Peeks, copies and releases. False with `*bytes` above `out_bytes`: the record is that long, and is still queued. */
TWILL_API bool twill_records_pop(struct twill_records_consumer *consumer, void *out, size_t out_bytes, size_t *bytes);

/* Asks for a wake-up, and then looks again. True: there is still nothing to peek, and the caller may sleep, on
 * something that keeps an early wake-up (a semaphore, an eventfd) or on a futex at `wait`, which may be null. A wake-up
 * can be spurious: peek again, and arm again before each sleep. */
TWILL_API bool twill_records_consumer_arm(struct twill_records_consumer *consumer, struct twill_records_wait *wait);

/* If the consumer may sleep, call this after each batch of commits and discards. True, for one producer per arm: wake
 * it. `word`, which may be null, receives the address of the futex. Costs a full fence. */
TWILL_API bool twill_records_should_wake_consumer(struct twill_records_producer *producer, const uint32_t **word);

/* Roughly how much of the ring is taken, by headers, gaps and open reservations too, and how much is not: exact only
 * while no other call is under way. A record of that size need not fit, since it must be contiguous. */
TWILL_API size_t twill_records_used_bytes(const struct twill_records_consumer *consumer);
TWILL_API size_t twill_records_room_bytes(const struct twill_records_producer *producer);

/* Why the handle refuses every call, or OK. ERR_CORRUPT: the shared bytes held something impossible. Whatever they
 * hold, no call touches or hands out memory outside the ring. */
TWILL_API enum twill_records_error twill_records_producer_error(const struct twill_records_producer *producer);
TWILL_API enum twill_records_error twill_records_consumer_error(const struct twill_records_consumer *consumer);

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

#define TWILL_RECORDS_MAGIC_ 0x74775243u /* "twRC" */
#define TWILL_RECORDS_VERSION_ 1u
#define TWILL_RECORDS_SKIP_ 0xffffffffu /* a discarded record, or the gap at the end of the ring */

TWILL_API const char *twill_records_strerror(enum twill_records_error error)
{
    switch (error) {
    case TWILL_RECORDS_OK: return "no error";
    case TWILL_RECORDS_ERR_CONFIG: return "the capacity is not a power of two from 32 to 2^30";
    case TWILL_RECORDS_ERR_SIZE: return "wrong size: the memory is too small for the ring";
    case TWILL_RECORDS_ERR_ALIGNMENT: return "the memory is null or not aligned to 8 bytes";
    case TWILL_RECORDS_ERR_MAGIC: return "wrong magic number: the memory holds no records ring";
    case TWILL_RECORDS_ERR_BYTE_ORDER: return "the ring has the other byte order";
    case TWILL_RECORDS_ERR_VERSION: return "the ring has another layout version";
    case TWILL_RECORDS_ERR_CORRUPT: return "the shared bytes are corrupt";
    }
    return "unknown error";
}

TWILL_API size_t twill_records_size(struct twill_records_config config)
{
    uint32_t bytes = config.capacity_bytes;
    return bytes < 32 || bytes > TWILL_RECORDS_MAX_CAPACITY_BYTES || (bytes & (bytes - 1)) ? 0
                                                                                           : TWILL_RECORDS_BYTES(bytes);
}

TWILL_API enum twill_records_error twill_records_init(void *memory, size_t memory_bytes,
                                                      struct twill_records_config config)
{
    size_t needed = twill_records_size(config);
    if (needed == 0)
        return TWILL_RECORDS_ERR_CONFIG;
    if (!memory || (uintptr_t)memory % 8)
        return TWILL_RECORDS_ERR_ALIGNMENT;
    if (memory_bytes < needed)
        return TWILL_RECORDS_ERR_SIZE;

    struct twill_records_shared_ *shared = (struct twill_records_shared_ *)memory;
    uint32_t first = 0 - config.capacity_bytes / 8; /* one lap below the wrap, so that every use crosses it early */
    TWILL_ZERO(shared + 1, config.capacity_bytes);
    TWILL_STORE_RELAXED(&shared->tail, first);
    TWILL_STORE_RELAXED(&shared->head_seen, first);
    TWILL_STORE_RELAXED(&shared->head, first);
    TWILL_STORE_RELAXED(&shared->armed, 0);
    TWILL_STORE_RELAXED(&shared->version, TWILL_RECORDS_VERSION_);
    TWILL_STORE_RELAXED(&shared->capacity_bytes, config.capacity_bytes);
    TWILL_STORE_RELEASE(&shared->magic, TWILL_RECORDS_MAGIC_);
    return TWILL_RECORDS_OK;
}

TWILL_PRIVATE enum twill_records_error twill_records_open_(struct twill_records_view_ *view, void *memory,
                                                           size_t memory_bytes)
{
    struct twill_records_shared_ *shared = (struct twill_records_shared_ *)memory;
    __builtin_memset(view, 0, sizeof *view);
    if (!memory || (uintptr_t)memory % 8)
        return TWILL_RECORDS_ERR_ALIGNMENT;
    if (memory_bytes < sizeof *shared)
        return TWILL_RECORDS_ERR_SIZE;
    uint32_t magic = TWILL_LOAD_ACQUIRE(&shared->magic); /* pairs with the last store of init */
    if (magic == __builtin_bswap32(TWILL_RECORDS_MAGIC_))
        return TWILL_RECORDS_ERR_BYTE_ORDER;
    if (magic != TWILL_RECORDS_MAGIC_)
        return TWILL_RECORDS_ERR_MAGIC;
    if (TWILL_LOAD_RELAXED(&shared->version) != TWILL_RECORDS_VERSION_)
        return TWILL_RECORDS_ERR_VERSION;

    struct twill_records_config config = {TWILL_LOAD_RELAXED(&shared->capacity_bytes)};
    size_t needed = twill_records_size(config);
    if (needed == 0)
        return TWILL_RECORDS_ERR_CORRUPT;
    if (memory_bytes < needed)
        return TWILL_RECORDS_ERR_SIZE;
    view->shared = shared;
    view->ring = (struct twill_records_header_ *)(shared + 1);
    view->capacity_units = config.capacity_bytes / 8;
    return TWILL_RECORDS_OK;
}

TWILL_API enum twill_records_error twill_records_producer_attach(struct twill_records_producer *producer, void *memory,
                                                                 size_t memory_bytes)
{
    return producer->view_.error = twill_records_open_(&producer->view_, memory, memory_bytes);
}

TWILL_API enum twill_records_error twill_records_consumer_attach(struct twill_records_consumer *consumer, void *memory,
                                                                 size_t memory_bytes)
{
    struct twill_records_view_ *view = &consumer->view_;
    view->error = twill_records_open_(view, memory, memory_bytes);
    consumer->head_ = view->error ? 0 : TWILL_LOAD_RELAXED(&view->shared->head);
    consumer->peeked_units_ = consumer->peeked_bytes_ = 0;
    return view->error;
}

TWILL_API size_t twill_records_max_bytes(const struct twill_records_producer *producer)
{
    return producer->view_.capacity_units ? TWILL_RECORDS_MAX_BYTES(producer->view_.capacity_units * 8) : 0;
}

TWILL_INLINE_ struct twill_records_header_ *twill_records_at_(const struct twill_records_view_ *view, uint32_t position)
{
    return &view->ring[position & (view->capacity_units - 1)];
}

TWILL_INLINE_ uint32_t twill_records_units_to_end_(const struct twill_records_view_ *view, uint32_t position)
{
    return view->capacity_units - (position & (view->capacity_units - 1));
}

TWILL_INLINE_ void twill_records_publish_(struct twill_records_header_ *header, uint32_t units, uint32_t bytes)
{
    TWILL_STORE_RELAXED(&header->bytes, bytes);
    TWILL_STORE_RELEASE(&header->units, units);
}

/* Units in use below `tail`. More than the capacity: `tail` is out of date. `needed` is at most the capacity. */
TWILL_INLINE_ uint32_t twill_records_used_(const struct twill_records_view_ *view, uint32_t tail, uint32_t needed)
{
    /* Pairs with the store below, and so stands for a load of head. */
    uint32_t used = tail - TWILL_LOAD_ACQUIRE(&view->shared->head_seen);
    if (used <= view->capacity_units - needed)
        return used;
    /* Pairs with the store in release: the room before head has been read and zeroed. */
    uint32_t head = TWILL_LOAD_ACQUIRE(&view->shared->head);
    if (tail - head <= view->capacity_units - needed)
        TWILL_STORE_RELEASE(&view->shared->head_seen, head);
    return tail - head;
}

/* Moves the tail past a record of `units`, and past the gap that it needs before it. False: full, or corrupt. */
TWILL_INLINE_ bool twill_records_claim_(struct twill_records_view_ *view, uint32_t *start, uint32_t *gap,
                                        uint32_t units, bool alone)
{
    for (uint32_t losses = 1;; losses++) {
        /* Pairs with the swap below: head cannot then look more than a lap behind, which would underflow the room. */
        uint32_t tail = *start = TWILL_LOAD_ACQUIRE(&view->shared->tail);
        uint32_t to_end = twill_records_units_to_end_(view, tail);
        *gap = to_end < units ? to_end : 0;
        uint32_t needed = *gap + units, used = twill_records_used_(view, tail, needed);
        if (used > view->capacity_units - needed) {
            if (TWILL_LOAD_RELAXED(&view->shared->tail) == tail) { /* a newer tail may need no gap */
                if (used > view->capacity_units)
                    view->error = TWILL_RECORDS_ERR_CORRUPT;
                return false;
            }
        } else if (alone) {
            TWILL_STORE_RELAXED(&view->shared->tail, tail + needed);
            return true;
        } else if (TWILL_CAS(&view->shared->tail, tail, tail + needed, RELEASE)) {
            return true;
        }
        TWILL_BACKOFF(losses);
    }
}

TWILL_INLINE_ void *twill_records_reserve_(struct twill_records_producer *producer, size_t bytes, bool alone)
{
    struct twill_records_view_ *view = &producer->view_;
    if (view->error || bytes > TWILL_RECORDS_MAX_BYTES(view->capacity_units * 8))
        return NULL;
    uint32_t units = 1 + ((uint32_t)bytes + 7) / 8, start, gap;
    if (!twill_records_claim_(view, &start, &gap, units, alone))
        return NULL;
    if (gap)
        twill_records_publish_(twill_records_at_(view, start), gap, TWILL_RECORDS_SKIP_);
    struct twill_records_header_ *header = twill_records_at_(view, start + gap);
    TWILL_STORE_RELAXED(&header->bytes, units);
    return header + 1;
}

TWILL_INLINE_ void twill_records_end_(void *record, uint32_t bytes)
{
    struct twill_records_header_ *header = (struct twill_records_header_ *)record - 1;
    twill_records_publish_(header, TWILL_LOAD_RELAXED(&header->bytes), bytes);
}

TWILL_INLINE_ bool twill_records_push_(struct twill_records_producer *producer, const void *in, size_t bytes,
                                       bool alone)
{
    void *record = twill_records_reserve_(producer, bytes, alone);
    if (!record)
        return false;
    if (bytes)
        TWILL_COPY(record, in, bytes);
    twill_records_end_(record, (uint32_t)bytes);
    return true;
}

TWILL_API void *twill_records_reserve(struct twill_records_producer *producer, size_t bytes)
{
    return twill_records_reserve_(producer, bytes, false);
}

TWILL_API void *twill_records_reserve_sp(struct twill_records_producer *producer, size_t bytes)
{
    return twill_records_reserve_(producer, bytes, true);
}

TWILL_API void twill_records_commit(struct twill_records_producer *producer, void *record, size_t bytes)
{
    (void)producer;
    TWILL_ASSERT(record && bytes <= twill_records_max_bytes(producer));
    twill_records_end_(record, (uint32_t)bytes);
}

TWILL_API void twill_records_discard(struct twill_records_producer *producer, void *record)
{
    (void)producer;
    twill_records_end_(record, TWILL_RECORDS_SKIP_);
}

TWILL_API bool twill_records_push(struct twill_records_producer *producer, const void *in, size_t bytes)
{
    return twill_records_push_(producer, in, bytes, false);
}

TWILL_API bool twill_records_push_sp(struct twill_records_producer *producer, const void *in, size_t bytes)
{
    return twill_records_push_(producer, in, bytes, true);
}

/* Reads the header at head into the handle, once, and checks it. False: not committed, or corrupt. */
TWILL_INLINE_ bool twill_records_read_header_(struct twill_records_consumer *consumer)
{
    struct twill_records_view_ *view = &consumer->view_;
    if (consumer->peeked_units_)
        return true;
    if (view->error)
        return false;
    struct twill_records_header_ *header = twill_records_at_(view, consumer->head_);
    uint32_t units = TWILL_LOAD_ACQUIRE(&header->units); /* pairs with publish: the record is written */
    if (units == 0)
        return false;
    uint32_t bytes = TWILL_LOAD_RELAXED(&header->bytes);
    if (units > view->capacity_units / 2 || units > twill_records_units_to_end_(view, consumer->head_) ||
        (bytes != TWILL_RECORDS_SKIP_ && bytes > (units - 1) * 8)) {
        view->error = TWILL_RECORDS_ERR_CORRUPT;
        return false;
    }
    consumer->peeked_units_ = units;
    consumer->peeked_bytes_ = bytes;
    return true;
}

TWILL_API void twill_records_release(struct twill_records_consumer *consumer)
{
    uint32_t units = consumer->peeked_units_;
    if (units == 0)
        return;
    TWILL_ZERO(twill_records_at_(&consumer->view_, consumer->head_), (size_t)units * 8);
    consumer->peeked_units_ = 0;
    consumer->head_ += units;
    TWILL_STORE_RELEASE(&consumer->view_.shared->head, consumer->head_);
}

TWILL_API const void *twill_records_peek(struct twill_records_consumer *consumer, size_t *bytes)
{
    /* One lap at most, so that producers who discard without end cannot keep the consumer here. */
    uint32_t start = consumer->head_;
    while (consumer->head_ - start < consumer->view_.capacity_units && twill_records_read_header_(consumer)) {
        if (consumer->peeked_bytes_ != TWILL_RECORDS_SKIP_) {
            *bytes = consumer->peeked_bytes_;
            return twill_records_at_(&consumer->view_, consumer->head_) + 1;
        }
        twill_records_release(consumer);
    }
    *bytes = 0;
    return NULL;
}

TWILL_API bool twill_records_pop(struct twill_records_consumer *consumer, void *out, size_t out_bytes, size_t *bytes)
{
    const void *record = twill_records_peek(consumer, bytes);
    if (!record || *bytes > out_bytes)
        return false;
    if (*bytes)
        TWILL_COPY(out, record, *bytes);
    twill_records_release(consumer);
    return true;
}

TWILL_API bool twill_records_consumer_arm(struct twill_records_consumer *consumer, struct twill_records_wait *wait)
{
    struct twill_records_view_ *view = &consumer->view_;
    if (view->error || consumer->peeked_units_)
        return false;
    TWILL_STORE_RELAXED(&view->shared->armed, 1);
    TWILL_FENCE(); /* pairs with the fence in should_wake_consumer: one side at least sees the other's store */
    if (TWILL_LOAD_RELAXED(&twill_records_at_(view, consumer->head_)->units) != 0) {
        TWILL_STORE_RELAXED(&view->shared->armed, 0);
        return false;
    }
    if (wait) {
        wait->word = &view->shared->armed;
        wait->value = 1;
    }
    return true;
}

TWILL_API bool twill_records_should_wake_consumer(struct twill_records_producer *producer, const uint32_t **word)
{
    if (producer->view_.error)
        return false;
    uint32_t *armed = &producer->view_.shared->armed;
    if (word)
        *word = armed;
    TWILL_FENCE(); /* pairs with the fence in consumer_arm */
    return TWILL_LOAD_RELAXED(armed) == 1 && TWILL_CAS(armed, 1, 0, RELAXED);
}

TWILL_PRIVATE size_t twill_records_used_bytes_(const struct twill_records_view_ *view)
{
    uint32_t head = TWILL_LOAD_RELAXED(&view->shared->head), units = TWILL_LOAD_RELAXED(&view->shared->tail) - head;
    return (size_t)((int32_t)units < 0 ? 0 : units < view->capacity_units ? units : view->capacity_units) * 8;
}

TWILL_API size_t twill_records_used_bytes(const struct twill_records_consumer *consumer)
{
    return consumer->view_.error ? 0 : twill_records_used_bytes_(&consumer->view_);
}

TWILL_API size_t twill_records_room_bytes(const struct twill_records_producer *producer)
{
    const struct twill_records_view_ *view = &producer->view_;
    return view->error ? 0 : (size_t)view->capacity_units * 8 - twill_records_used_bytes_(view);
}

TWILL_API enum twill_records_error twill_records_producer_error(const struct twill_records_producer *producer)
{
    return producer->view_.error;
}

TWILL_API enum twill_records_error twill_records_consumer_error(const struct twill_records_consumer *consumer)
{
    return consumer->view_.error;
}

#endif
