/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/queue/broadcast.h 0.2: a ring buffer from one writer to any number of readers, who each see every message.
 *
 * The writer never waits: it overwrites the oldest message. A reader that was lapped learns exactly how many it lost,
 * and never gets a torn one. Readers write nothing, so they may join at any time, map the ring read-only, and die
 * unnoticed. It serves as a feed, as a trace buffer (rewind, then pop) and as a "latest value". Each slot is a seqlock,
 * with the fences of Boehm's "Can seqlocks get along with programming language memory models?".
 *
 *     TWILL_BROADCAST_DEFINE(prices, double)
 *
 *     int main(void)
 *     {
 *         static uint64_t memory[TWILL_BROADCAST_BYTES(4, sizeof(double)) / 8];
 *         struct twill_broadcast_config config = {.capacity = 4, .element_bytes = sizeof(double)};
 *         struct twill_broadcast_writer writer;
 *         struct twill_broadcast_reader reader;                       // each reader attaches its own handle
 *         if (twill_broadcast_init(memory, sizeof memory, config) ||
 *             prices_writer_attach(&writer, memory, sizeof memory) ||
 *             prices_reader_attach(&reader, memory, sizeof memory))
 *             return 1;
 *
 *         for (double price = 1; price <= 6; price++)
 *             prices_push(&writer, &price);
 *
 *         double oldest = 0, newest = 0;
 *         uint64_t lost = 0;
 *         bool read = prices_pop(&reader, &oldest, &lost) && prices_latest(&reader, &newest);
 *         assert(read && lost == 2 && oldest == 3 && newest == 6);
 *     }
 *
 * Only 32-bit loads and stores are needed. Messages are numbered in 60 bits, so a reader may idle or stall for ever.
 *
 * Needs: nothing. Threads: one per handle, and one writer. Progress: a push is wait-free. A read is lock-free: it
 * starts again only when the writer has overwritten its slot, and a writer that stalls or dies holds up nobody.
 * Knobs: TWILL_API, TWILL_ASSERT, TWILL_FENCE_ACQUIRE, TWILL_FENCE_RELEASE, TWILL_LOAD_* and TWILL_STORE_*;
 * TWILL_BROADCAST_WIDE_COPY=0 sends the payload through those macros too.
 */
#ifndef TWILL_QUEUE_BROADCAST_H
#define TWILL_QUEUE_BROADCAST_H 200
#define TWILL_BROADCAST_RELEASE 200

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

#ifndef TWILL_BROADCAST_WIDE_COPY
#if defined(__LP64__) && !defined(__CUDA_ARCH__)
#define TWILL_BROADCAST_WIDE_COPY 1
#else
#define TWILL_BROADCAST_WIDE_COPY 0
#endif
#endif

#define TWILL_BROADCAST_MAX_CAPACITY 0x1000000u

/* twill_broadcast_size() as a constant expression, for static memory. It checks nothing. Always a multiple of 128. */
#define TWILL_BROADCAST_BYTES(capacity, element_bytes) \
    (256 + (((uint64_t)(element_bytes) + 11) / 8 * 8 * (capacity) + 127) / 128 * 128)

enum twill_broadcast_error {
    TWILL_BROADCAST_OK = 0,
    TWILL_BROADCAST_ERR_CONFIG = 1,     /* the capacity or the message size is bad */
    TWILL_BROADCAST_ERR_SIZE = 2,       /* the memory is too small, or the ring's messages have another size */
    TWILL_BROADCAST_ERR_ALIGNMENT = 3,  /* the memory is null or not aligned to 8 bytes */
    TWILL_BROADCAST_ERR_MAGIC = 4,      /* the memory holds no such ring, or not yet */
    TWILL_BROADCAST_ERR_BYTE_ORDER = 5, /* a machine of the other byte order laid it out */
    TWILL_BROADCAST_ERR_VERSION = 6,    /* its layout is of another version */
    TWILL_BROADCAST_ERR_CORRUPT = 7     /* the shared words hold values that no correct writer leaves */
};

struct twill_broadcast_config {
    uint32_t capacity;      /* messages kept: a power of two from 2 to TWILL_BROADCAST_MAX_CAPACITY */
    uint32_t element_bytes; /* 1 or more. A slot takes 4 more, rounded up to 8: 60 fill a cache line */
};

/* Private: what the writer, or a reader, keeps to itself. */
struct twill_broadcast_end_ {
    struct twill_broadcast_shared_ *shared;
    uint64_t number; /* of the next message to write, or to read */
    uint32_t capacity, element_bytes;
    enum twill_broadcast_error error;
};

/* All fields are private. A copy of a reader is another reader, at the same message. */
struct twill_broadcast_writer {
    struct twill_broadcast_end_ end_;
};
struct twill_broadcast_reader {
    struct twill_broadcast_end_ end_;
};

/* ---- Setting up ---- */

/* The bytes of shared memory that a ring needs, or 0 if the config is bad. */
TWILL_API size_t twill_broadcast_size(struct twill_broadcast_config config);

/* Lays out an empty ring, once; a failure leaves the memory untouched. `memory` must be aligned to 8 bytes, and is
 * fastest at 128. It holds no pointers. An attach to zeroed memory may race with this: it gets ERR_MAGIC until then. */
TWILL_API enum twill_broadcast_error twill_broadcast_init(void *memory, size_t memory_bytes,
                                                          struct twill_broadcast_config config);

/* Checks the ring and makes a handle on it. `element_bytes` is the size that the caller will copy. A writer goes on
 * where the previous one stopped, even if that was killed within a push. A reader starts at the next message to be
 * written. After a failure the handle is valid, and refuses every call. */
TWILL_API enum twill_broadcast_error twill_broadcast_writer_attach(struct twill_broadcast_writer *writer, void *memory,
                                                                   size_t memory_bytes, size_t element_bytes);
TWILL_API enum twill_broadcast_error twill_broadcast_reader_attach(struct twill_broadcast_reader *reader,
                                                                   const void *memory, size_t memory_bytes,
                                                                   size_t element_bytes);

/* Why the reader refuses every call, or OK. Whatever the shared bytes hold, no call reaches outside the ring. */
TWILL_API enum twill_broadcast_error twill_broadcast_reader_error(const struct twill_broadcast_reader *reader);
TWILL_API const char *twill_broadcast_strerror(enum twill_broadcast_error error);

/* ---- Writing and reading ---- */

/* Adds a message, over the oldest. False only if the attach failed: the writer reads nothing of the ring after that. */
TWILL_API bool twill_broadcast_push(struct twill_broadcast_writer *writer, const void *message);

/* Copies out this reader's next message. If that was overwritten it takes the oldest one left, and a newer one if the
 * writer overtakes it again. `lost`, which may be null, receives how many it passed over. False: there is none yet,
 * and `message` is untouched; or see the error. */
TWILL_API bool twill_broadcast_pop(struct twill_broadcast_reader *reader, void *message, uint64_t *lost);

/* Copies out the newest message, even if this reader has had it, and goes on after it. False: none was ever written,
 * and `message` is untouched; or see the error. */
TWILL_API bool twill_broadcast_latest(struct twill_broadcast_reader *reader, void *message);

/* Moves the reader to `history` messages before the next to be written, or as many as the ring keeps, and returns how
 * many that is. 0 skips all that waits. */
TWILL_API uint32_t twill_broadcast_rewind(struct twill_broadcast_reader *reader, uint32_t history);

/* How many messages this reader is behind the writer. Those beyond the capacity are lost. */
TWILL_API uint64_t twill_broadcast_count(struct twill_broadcast_reader *reader);

/* The number of this reader's next message. The first that the ring ever held was 0. */
TWILL_API uint64_t twill_broadcast_position(const struct twill_broadcast_reader *reader);

/* Defines name_writer_attach and name_reader_attach, without their last argument, and name_push, name_pop and
 * name_latest on pointers to `type`. Prefer them: the size reaches the copy as a constant. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type */
#define TWILL_BROADCAST_DEFINE(name, type) \
    TWILL_REQUIRE_PLAIN_(type) \
    TWILL_INLINE_ enum twill_broadcast_error name##_writer_attach(struct twill_broadcast_writer *w_, void *memory_, \
                                                                  size_t bytes_) \
    { \
        return twill_broadcast_writer_attach(w_, memory_, bytes_, sizeof(type)); \
    } \
    TWILL_INLINE_ enum twill_broadcast_error name##_reader_attach(struct twill_broadcast_reader *r_, \
                                                                  const void *memory_, size_t bytes_) \
    { \
        return twill_broadcast_reader_attach(r_, memory_, bytes_, sizeof(type)); \
    } \
    TWILL_INLINE_ bool name##_push(struct twill_broadcast_writer *w_, type const *in_) \
    { \
        return twill_broadcast_push_(&w_->end_, in_, sizeof(type)); \
    } \
    TWILL_INLINE_ bool name##_pop(struct twill_broadcast_reader *r_, type *out_, uint64_t *lost_) \
    { \
        return twill_broadcast_pop_(&r_->end_, out_, lost_, sizeof(type)); \
    } \
    TWILL_INLINE_ bool name##_latest(struct twill_broadcast_reader *r_, type *out_) \
    { \
        return twill_broadcast_latest_(&r_->end_, out_, sizeof(type)); \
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

/* The half fences of a seqlock: earlier loads before later loads, and earlier stores before later stores. */
#if defined(__KERNEL__) && defined(__linux__)
#define TWILL_BROADCAST_FENCE_(order, in_kernel) in_kernel()
#elif defined(__CUDA_ARCH__)
#define TWILL_BROADCAST_FENCE_(order, in_kernel) __threadfence_system()
#else
#define TWILL_BROADCAST_FENCE_(order, in_kernel) __atomic_thread_fence(__ATOMIC_##order)
#endif
#ifndef TWILL_FENCE_ACQUIRE
#define TWILL_FENCE_ACQUIRE() TWILL_BROADCAST_FENCE_(ACQUIRE, smp_rmb)
#endif
#ifndef TWILL_FENCE_RELEASE
#define TWILL_FENCE_RELEASE() TWILL_BROADCAST_FENCE_(RELEASE, smp_wmb)
#endif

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

#define TWILL_BROADCAST_MAGIC_ 0x74774243u /* "twBC" */
#define TWILL_BROADCAST_VERSION_ 1u
#define TWILL_BROADCAST_EPOCH_SHIFT_ 28
#define TWILL_BROADCAST_AHEAD_BYTES_ 512u /* how far ahead a push fetches slots */

/* The slots follow. Message n goes in slot n mod capacity, whose last word is its stamp:
 *
 *     2n + 1 while it is being written, and 2n + 2 once it is whole (mod 2^32).
 *
 * Stamps repeat after 2^31 messages. `epoch` tells a reader that is so far behind, and costs it next to nothing: its
 * line is written once in 2^28 messages. */
struct twill_broadcast_shared_ {
    uint32_t magic, version, capacity, element_bytes;
    uint32_t epoch; /* messages written, shifted right; stored after `head` */
    uint32_t unused[27];
    uint32_t head; /* messages written, mod 2^32. A reader that keeps up never looks here */
    uint32_t unused_too[31];
};

TWILL_API const char *twill_broadcast_strerror(enum twill_broadcast_error error)
{
    switch (error) {
    case TWILL_BROADCAST_OK: return "no error";
    case TWILL_BROADCAST_ERR_CONFIG:
        return "the capacity is no power of two from 2 to 2^24, or the message size is bad";
    case TWILL_BROADCAST_ERR_SIZE: return "wrong size: the memory is too small, or the messages have another size";
    case TWILL_BROADCAST_ERR_ALIGNMENT: return "the memory is null or not aligned to 8 bytes";
    case TWILL_BROADCAST_ERR_MAGIC: return "wrong magic number: the memory holds no broadcast ring";
    case TWILL_BROADCAST_ERR_BYTE_ORDER: return "the ring was laid out in the other byte order";
    case TWILL_BROADCAST_ERR_VERSION: return "the ring has another layout version";
    case TWILL_BROADCAST_ERR_CORRUPT: return "the ring's shared words are corrupt";
    }
    return "unknown error";
}

TWILL_API size_t twill_broadcast_size(struct twill_broadcast_config config)
{
    if (config.capacity < 2 || config.capacity > TWILL_BROADCAST_MAX_CAPACITY ||
        (config.capacity & (config.capacity - 1)) || config.element_bytes == 0)
        return 0;
    uint64_t bytes = TWILL_BROADCAST_BYTES(config.capacity, config.element_bytes);
    return bytes == (size_t)bytes ? (size_t)bytes : 0;
}

TWILL_API enum twill_broadcast_error twill_broadcast_init(void *memory, size_t memory_bytes,
                                                          struct twill_broadcast_config config)
{
    size_t needed_bytes = twill_broadcast_size(config);
    if (needed_bytes == 0)
        return TWILL_BROADCAST_ERR_CONFIG;
    if (!memory || (uintptr_t)memory % 8 != 0)
        return TWILL_BROADCAST_ERR_ALIGNMENT;
    if (memory_bytes < needed_bytes)
        return TWILL_BROADCAST_ERR_SIZE;
    struct twill_broadcast_shared_ *shared = (struct twill_broadcast_shared_ *)memory;
    __builtin_memset(&shared->version, 0, needed_bytes - sizeof shared->magic);
    TWILL_STORE_RELAXED(&shared->version, TWILL_BROADCAST_VERSION_);
    TWILL_STORE_RELAXED(&shared->capacity, config.capacity);
    TWILL_STORE_RELAXED(&shared->element_bytes, config.element_bytes);
    TWILL_STORE_RELEASE(&shared->magic, TWILL_BROADCAST_MAGIC_);
    return TWILL_BROADCAST_OK;
}

TWILL_INLINE_ size_t twill_broadcast_slot_bytes_(size_t element_bytes) { return (element_bytes + 11) & ~(size_t)7; }

TWILL_INLINE_ unsigned char *twill_broadcast_slot_(const struct twill_broadcast_end_ *end, uint64_t number,
                                                   size_t element_bytes)
{
    return (unsigned char *)(end->shared + 1) +
           (size_t)(number & (end->capacity - 1)) * twill_broadcast_slot_bytes_(element_bytes);
}

TWILL_INLINE_ uint32_t *twill_broadcast_stamp_(unsigned char *slot, size_t element_bytes)
{
    return (uint32_t *)(void *)(slot + twill_broadcast_slot_bytes_(element_bytes) - 4);
}

TWILL_INLINE_ uint32_t twill_broadcast_whole_(uint64_t number) { return (uint32_t)(2 * number + 2); }
TWILL_INLINE_ uint32_t twill_broadcast_epoch_(uint64_t number)
{
    return (uint32_t)(number >> TWILL_BROADCAST_EPOCH_SHIFT_);
}

/* The count of messages written. `head` is at or past the start of an epoch that was read before it, and less than 2^32
 * past it if that epoch still stands afterwards. */
TWILL_PRIVATE uint64_t twill_broadcast_written_(const struct twill_broadcast_end_ *end)
{
    for (;;) {
        uint32_t epoch = TWILL_LOAD_ACQUIRE(&end->shared->epoch); /* pairs with its release in advance_ */
        uint32_t head = TWILL_LOAD_ACQUIRE(&end->shared->head);   /* the same: those messages are whole */
        uint64_t start = (uint64_t)epoch << TWILL_BROADCAST_EPOCH_SHIFT_;
        if (TWILL_LOAD_RELAXED(&end->shared->epoch) == epoch)
            return start + (uint32_t)(head - (uint32_t)start);
    }
}

TWILL_INLINE_ void twill_broadcast_advance_(struct twill_broadcast_end_ *end, uint64_t written, bool with_epoch)
{
    struct twill_broadcast_shared_ *shared = end->shared;
    end->number = written;
    TWILL_STORE_RELEASE(&shared->head, (uint32_t)written);
    if (__builtin_expect(with_epoch, 0))
        TWILL_STORE_RELEASE(&shared->epoch, twill_broadcast_epoch_(written));
}

TWILL_PRIVATE enum twill_broadcast_error twill_broadcast_open_(struct twill_broadcast_end_ *end, const void *memory,
                                                               size_t memory_bytes, size_t element_bytes)
{
    struct twill_broadcast_shared_ *shared = (struct twill_broadcast_shared_ *)(uintptr_t)memory;
    __builtin_memset(end, 0, sizeof *end);
    if (!memory || (uintptr_t)memory % 8 != 0)
        return TWILL_BROADCAST_ERR_ALIGNMENT;
    if (memory_bytes < sizeof *shared)
        return TWILL_BROADCAST_ERR_SIZE;
    uint32_t magic = TWILL_LOAD_ACQUIRE(&shared->magic); /* pairs with the release in twill_broadcast_init */
    if (magic == __builtin_bswap32(TWILL_BROADCAST_MAGIC_))
        return TWILL_BROADCAST_ERR_BYTE_ORDER;
    if (magic != TWILL_BROADCAST_MAGIC_)
        return TWILL_BROADCAST_ERR_MAGIC;
    if (TWILL_LOAD_RELAXED(&shared->version) != TWILL_BROADCAST_VERSION_)
        return TWILL_BROADCAST_ERR_VERSION;

    struct twill_broadcast_config config;
    config.capacity = TWILL_LOAD_RELAXED(&shared->capacity);
    config.element_bytes = TWILL_LOAD_RELAXED(&shared->element_bytes);
    size_t needed_bytes = twill_broadcast_size(config);
    if (needed_bytes == 0)
        return TWILL_BROADCAST_ERR_CORRUPT;
    if (memory_bytes < needed_bytes || config.element_bytes != element_bytes)
        return TWILL_BROADCAST_ERR_SIZE;
    end->shared = shared;
    end->capacity = config.capacity;
    end->element_bytes = config.element_bytes;
    end->number = twill_broadcast_written_(end);
    return TWILL_BROADCAST_OK;
}

TWILL_API enum twill_broadcast_error twill_broadcast_writer_attach(struct twill_broadcast_writer *writer, void *memory,
                                                                   size_t memory_bytes, size_t element_bytes)
{
    struct twill_broadcast_end_ *end = &writer->end_;
    end->error = twill_broadcast_open_(end, memory, memory_bytes, element_bytes);
    if (end->error)
        return end->error;
    /* A predecessor may have died between a stamp and the head. Readers have had that message, so it must stand. */
    uint32_t *stamp = twill_broadcast_stamp_(twill_broadcast_slot_(end, end->number, element_bytes), element_bytes);
    bool uncounted = TWILL_LOAD_RELAXED(stamp) == twill_broadcast_whole_(end->number);
    twill_broadcast_advance_(end, end->number + uncounted, true);
    return TWILL_BROADCAST_OK;
}

TWILL_API enum twill_broadcast_error twill_broadcast_reader_attach(struct twill_broadcast_reader *reader,
                                                                   const void *memory, size_t memory_bytes,
                                                                   size_t element_bytes)
{
    return reader->end_.error = twill_broadcast_open_(&reader->end_, memory, memory_bytes, element_bytes);
}

TWILL_API enum twill_broadcast_error twill_broadcast_reader_error(const struct twill_broadcast_reader *reader)
{
    return reader->end_.error;
}

/* A slot may be read while it is overwritten, so the payload moves in atomic words. The wide move returns
 * the bytes that it took. */
#if TWILL_BROADCAST_WIDE_COPY
TWILL_INLINE_ size_t twill_broadcast_move_wide_(unsigned char *slot, unsigned char *message, size_t bytes, bool writes)
{
#ifndef __CUDACC__
#pragma GCC unroll 8
#endif
    for (size_t at = 0; at + 8 <= bytes; at += 8) {
        uint64_t word, *shared = (uint64_t *)(void *)(slot + at);
        if (writes) {
            __builtin_memcpy(&word, message + at, 8);
            __atomic_store_n(shared, word, __ATOMIC_RELAXED);
        } else {
            word = __atomic_load_n(shared, __ATOMIC_RELAXED);
            __builtin_memcpy(message + at, &word, 8);
        }
    }
    return bytes & ~(size_t)7;
}
#endif

TWILL_INLINE_ void twill_broadcast_move_word_(unsigned char *slot, unsigned char *message, size_t bytes, bool writes)
{
    uint32_t word = 0, *shared = (uint32_t *)(void *)slot;
    if (writes) {
        __builtin_memcpy(&word, message, bytes);
        TWILL_STORE_RELAXED(shared, word);
    } else {
        word = TWILL_LOAD_RELAXED(shared);
        __builtin_memcpy(message, &word, bytes);
    }
}

TWILL_INLINE_ void twill_broadcast_move_(unsigned char *slot, unsigned char *message, size_t bytes, bool writes)
{
    size_t at = 0;
#if TWILL_BROADCAST_WIDE_COPY
    at = twill_broadcast_move_wide_(slot, message, bytes, writes);
#endif
    for (; at + 4 <= bytes; at += 4)
        twill_broadcast_move_word_(slot + at, message + at, 4, writes);
    if (bytes % 4)
        twill_broadcast_move_word_(slot + at, message + at, bytes % 4, writes);
}

TWILL_INLINE_ bool twill_broadcast_push_(struct twill_broadcast_end_ *end, const void *message, size_t bytes)
{
    if (end->error)
        return false;
    TWILL_ASSERT(bytes == end->element_bytes);
    uint64_t number = end->number;
    unsigned char *slot = twill_broadcast_slot_(end, number, bytes);
    uint32_t *stamp = twill_broadcast_stamp_(slot, bytes);
    TWILL_STORE_RELEASE(stamp, twill_broadcast_whole_(number) - 1); /* a reader that is lapped finds the head moved */
    TWILL_FENCE_RELEASE(); /* pairs with the fence in try_: whoever sees a new word of the payload sees that stamp */
    twill_broadcast_move_(slot, (unsigned char *)(uintptr_t)message, bytes, true);
    TWILL_STORE_RELEASE(stamp, twill_broadcast_whole_(number));
    twill_broadcast_advance_(end, number + 1, (number + 1) % ((uint32_t)1 << TWILL_BROADCAST_EPOCH_SHIFT_) == 0);

    /* Readers hold every line from the last lap, and each push would otherwise wait for its own in turn. */
    size_t slot_bytes = twill_broadcast_slot_bytes_(bytes), ahead = TWILL_BROADCAST_AHEAD_BYTES_ / slot_bytes;
    if (slot_bytes >= 32 && ahead != 0) {
        const unsigned char *later = twill_broadcast_slot_(end, number + ahead, bytes);
        for (size_t at = 0; at < slot_bytes; at += 64)
            TWILL_PREFETCH_(later + at, 1);
    }
    return true;
}

/* Reads message `number`. 0: it is in `message`. Negative: it is not written yet. Positive: it was overwritten. */
TWILL_INLINE_ int32_t twill_broadcast_try_(const struct twill_broadcast_end_ *end, uint64_t number, void *message,
                                           size_t bytes)
{
    unsigned char *slot = twill_broadcast_slot_(end, number, bytes);
    uint32_t *stamp = twill_broadcast_stamp_(slot, bytes), whole = twill_broadcast_whole_(number);
    if (bytes > 60) /* so that the misses on its first and last lines overlap */
        TWILL_PREFETCH_(slot, 0);
    uint32_t seen = TWILL_LOAD_ACQUIRE(stamp); /* pairs with the releases in push_ */
    int32_t ahead = (int32_t)(seen - whole);
    if (ahead == 0) {
        twill_broadcast_move_(slot, (unsigned char *)message, bytes, false);
        TWILL_FENCE_ACQUIRE();                      /* pairs with the fence in push_ */
        ahead = TWILL_LOAD_ACQUIRE(stamp) != whole; /* pairs as the first load does */
    }
    uint32_t epoch = TWILL_LOAD_RELAXED(&end->shared->epoch);
    return (int32_t)(epoch - twill_broadcast_epoch_(number)) > 1 ? 1 : ahead;
}

/* After message `overwritten` was lost, reads the one `history` before the head, and halves that after each further
 * loss. Each loss proves that the head is a lap further on, and so a correct writer cannot keep it here for nothing. */
TWILL_PRIVATE bool twill_broadcast_catch_up_(struct twill_broadcast_end_ *end, uint64_t overwritten, uint32_t history,
                                             void *message)
{
    for (;; history -= history / 2) {
        uint64_t written = twill_broadcast_written_(end);
        if (written < overwritten + end->capacity)
            break;
        uint64_t number = written - history > overwritten ? written - history : overwritten + 1;
        int32_t ahead = twill_broadcast_try_(end, number, message, end->element_bytes);
        if (ahead < 0)
            break;
        if (ahead == 0) {
            end->number = number + 1;
            return true;
        }
        overwritten = number;
    }
    end->error = TWILL_BROADCAST_ERR_CORRUPT;
    return false;
}

TWILL_INLINE_ bool twill_broadcast_pop_(struct twill_broadcast_end_ *end, void *message, uint64_t *lost, size_t bytes)
{
    if (lost)
        *lost = 0;
    if (end->error)
        return false;
    TWILL_ASSERT(bytes == end->element_bytes);
    uint64_t number = end->number;
    int32_t ahead = twill_broadcast_try_(end, number, message, bytes);
    if (__builtin_expect(ahead == 0, 1)) {
        end->number = number + 1;
        return true;
    }
    if (ahead < 0 || !twill_broadcast_catch_up_(end, number, end->capacity, message))
        return false;
    if (lost)
        *lost = end->number - 1 - number;
    return true;
}

/* A reader can see a message before the head counts it, and must not then be sent back behind it. */
TWILL_PRIVATE uint64_t twill_broadcast_known_written_(const struct twill_broadcast_end_ *end)
{
    uint64_t written = twill_broadcast_written_(end);
    return written > end->number ? written : end->number;
}

TWILL_INLINE_ bool twill_broadcast_latest_(struct twill_broadcast_end_ *end, void *message, size_t bytes)
{
    uint64_t written = end->error ? 0 : twill_broadcast_known_written_(end);
    if (written == 0)
        return false;
    TWILL_ASSERT(bytes == end->element_bytes);
    if (twill_broadcast_try_(end, written - 1, message, bytes) != 0)
        return twill_broadcast_catch_up_(end, written - 1, 1, message);
    end->number = written;
    return true;
}

TWILL_API bool twill_broadcast_push(struct twill_broadcast_writer *writer, const void *message)
{
    TWILL_HIDE_SMALL_(message);
    return twill_broadcast_push_(&writer->end_, message, writer->end_.element_bytes);
}

TWILL_API bool twill_broadcast_pop(struct twill_broadcast_reader *reader, void *message, uint64_t *lost)
{
    TWILL_HIDE_SMALL_(message);
    return twill_broadcast_pop_(&reader->end_, message, lost, reader->end_.element_bytes);
}

TWILL_API bool twill_broadcast_latest(struct twill_broadcast_reader *reader, void *message)
{
    TWILL_HIDE_SMALL_(message);
    return twill_broadcast_latest_(&reader->end_, message, reader->end_.element_bytes);
}

TWILL_API uint32_t twill_broadcast_rewind(struct twill_broadcast_reader *reader, uint32_t history)
{
    struct twill_broadcast_end_ *end = &reader->end_;
    if (end->error)
        return 0;
    uint64_t written = twill_broadcast_known_written_(end);
    uint32_t kept = written < end->capacity ? (uint32_t)written : end->capacity;
    history = history < kept ? history : kept;
    end->number = written - history;
    return history;
}

TWILL_API uint64_t twill_broadcast_count(struct twill_broadcast_reader *reader)
{
    return reader->end_.error ? 0 : twill_broadcast_known_written_(&reader->end_) - reader->end_.number;
}

TWILL_API uint64_t twill_broadcast_position(const struct twill_broadcast_reader *reader) { return reader->end_.number; }

#endif
