/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/queue/stamped.h 0.2: the one-to-one ring with the lowest latency.
 *
 * A single-producer single-consumer (SPSC) ring buffer whose consumer polls the slot itself and never an index, as in
 * FastForward (Giacomoni and others, 2008), so a message costs one cache line's trip and not two. The stamp that says
 * "new" takes no room in the slot: 64 bytes of any bit pattern travel in one line. It is for a consumer that spins.
 * For bursts, work in place, sleeping, replacing an end or caches that are not coherent, pick spsc.h.
 *
 *     struct order { uint64_t id, price; };
 *     TWILL_STAMPED_DEFINE(orders, struct order)
 *
 *     int main(void)
 *     {
 *         static _Alignas(128) char memory[TWILL_STAMPED_BYTES(64, sizeof(struct order))];
 *         struct twill_stamped_config config = {.capacity = 64, .element_bytes = sizeof(struct order)};
 *         struct twill_stamped_producer producer;
 *         struct twill_stamped_consumer consumer;
 *         if (twill_stamped_init(memory, sizeof memory, config) ||
 *             orders_producer_attach(&producer, memory, sizeof memory) ||
 *             orders_consumer_attach(&consumer, memory, sizeof memory))
 *             return 1;
 *
 *         struct order sent = {1, 250}, received = {0, 0};
 *         bool pushed = orders_push(&producer, &sent);      // in one thread; false when full
 *         bool popped = orders_pop(&consumer, &received);   // in another; false when empty
 *         assert(pushed && popped && received.price == 250);
 *     }
 *
 * The shared bytes hold no pointer, and whatever they hold, no call reaches outside the ring.
 *
 * Needs: nothing. Threads: one per handle, and one handle per end. Progress: every call is wait-free.
 * Knobs: TWILL_API, TWILL_ASSERT, TWILL_COPY, TWILL_LOAD_* and TWILL_STORE_*.
 */
#ifndef TWILL_QUEUE_STAMPED_H
#define TWILL_QUEUE_STAMPED_H 200
#define TWILL_STAMPED_RELEASE 200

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

#define TWILL_STAMPED_MAX_CAPACITY 0x1000000u

/* twill_stamped_size() as a constant expression, for static memory. It checks nothing. Always a multiple of 128. */
#define TWILL_STAMPED_BYTES(capacity, element_bytes) \
    (384 + 3 * TWILL_STAMPED_LINES_(4 * (uint64_t)(capacity)) + \
     TWILL_STAMPED_LINES_(TWILL_STAMPED_SLOT_BYTES_((uint64_t)(element_bytes)) * (capacity)))
#define TWILL_STAMPED_LINES_(bytes) (((bytes) + 127) / 128 * 128)
#define TWILL_STAMPED_SLOT_BYTES_(n) ((n) > 32 ? ((n) + 63) / 64 * 64 : (n) > 16 ? 32 : (n) > 8 ? 16 : (n) > 4 ? 8 : 4)

enum twill_stamped_error {
    TWILL_STAMPED_OK = 0,
    TWILL_STAMPED_ERR_CONFIG = 1,     /* the capacity or the element size is bad */
    TWILL_STAMPED_ERR_SIZE = 2,       /* the memory is too small, or the ring's elements have another size */
    TWILL_STAMPED_ERR_ALIGNMENT = 3,  /* the memory is null or not aligned to 8 bytes */
    TWILL_STAMPED_ERR_MAGIC = 4,      /* the memory holds no such ring, or not yet */
    TWILL_STAMPED_ERR_BYTE_ORDER = 5, /* a machine of the other byte order laid it out */
    TWILL_STAMPED_ERR_VERSION = 6,    /* its layout is of another version */
    TWILL_STAMPED_ERR_CORRUPT = 7,    /* a shared word holds a value that no correct peer writes */
    TWILL_STAMPED_ERR_IN_USE = 8      /* this end has been attached before */
};

struct twill_stamped_config {
    uint32_t capacity;      /* elements: a power of two up to TWILL_STAMPED_MAX_CAPACITY, all usable */
    uint32_t element_bytes; /* 1 or more. Slots are padded so that none crosses a cache line needlessly */
};

/* Private: what either end keeps to itself. */
struct twill_stamped_end_ {
    uint32_t position; /* of the next element; wraps at 2^32 */
    uint32_t limit;    /* the producer's: the position at which the ring is full, as last known */
    uint32_t capacity, element_bytes;
    unsigned char *ring;
    uint32_t *head, *stamps, *escapes;
    enum twill_stamped_error error;
};

/* The handles live in private memory. Keep the two out of one cache line. All fields are private. */
struct twill_stamped_producer {
    struct twill_stamped_end_ end_;
};
struct twill_stamped_consumer {
    struct twill_stamped_end_ end_;
};

/* The bytes of shared memory that a ring needs, or 0 if the config is bad. */
TWILL_API size_t twill_stamped_size(struct twill_stamped_config config);

/* Lays out an empty ring, once; a failure leaves the memory untouched. `memory` must be aligned to 8 bytes, and to 128
 * for speed. An attach to zeroed memory may race with this: it gets ERR_MAGIC until then. */
TWILL_API enum twill_stamped_error twill_stamped_init(void *memory, size_t memory_bytes,
                                                      struct twill_stamped_config config);

/* Checks the ring and makes a handle on it. `element_bytes` is the size that the caller will copy. Each end attaches
 * once in the ring's life. After a failure the handle is valid, and refuses every call. */
TWILL_API enum twill_stamped_error twill_stamped_producer_attach(struct twill_stamped_producer *producer, void *memory,
                                                                 size_t memory_bytes, size_t element_bytes);
TWILL_API enum twill_stamped_error twill_stamped_consumer_attach(struct twill_stamped_consumer *consumer, void *memory,
                                                                 size_t memory_bytes, size_t element_bytes);

/* Moves one element. False: the ring is full, or empty; or see the error. */
TWILL_API bool twill_stamped_push(struct twill_stamped_producer *producer, const void *element);
TWILL_API bool twill_stamped_pop(struct twill_stamped_consumer *consumer, void *element);

/* Why the producer refuses every call, or OK. A consumer has no such call: whatever a slot holds is a valid element. */
TWILL_API enum twill_stamped_error twill_stamped_producer_error(const struct twill_stamped_producer *producer);
TWILL_API const char *twill_stamped_strerror(enum twill_stamped_error error);

/* Defines name_producer_attach and name_consumer_attach, without their last argument, and name_push and name_pop on
 * pointers to `type`. Prefer them: the size reaches the copy as a constant. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type */
#define TWILL_STAMPED_DEFINE(name, type) \
    TWILL_REQUIRE_PLAIN_(type) \
    TWILL_INLINE_ enum twill_stamped_error name##_producer_attach(struct twill_stamped_producer *p_, void *memory_, \
                                                                  size_t bytes_) \
    { \
        return twill_stamped_producer_attach(p_, memory_, bytes_, sizeof(type)); \
    } \
    TWILL_INLINE_ enum twill_stamped_error name##_consumer_attach(struct twill_stamped_consumer *c_, void *memory_, \
                                                                  size_t bytes_) \
    { \
        return twill_stamped_consumer_attach(c_, memory_, bytes_, sizeof(type)); \
    } \
    TWILL_INLINE_ bool name##_push(struct twill_stamped_producer *p_, type const *in_) \
    { \
        return twill_stamped_push_(&p_->end_, in_, sizeof(type)); \
    } \
    TWILL_INLINE_ bool name##_pop(struct twill_stamped_consumer *c_, type *out_) \
    { \
        return twill_stamped_pop_(&c_->end_, out_, sizeof(type)); \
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

/* shared: payload copies, replaceable so that a model checker sees them */
#ifndef TWILL_COPY
#define TWILL_COPY(to, from, bytes) ((void)__builtin_memcpy(to, from, bytes))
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

#define TWILL_STAMPED_MAGIC_ 0x74775354u /* "twST" */
#define TWILL_STAMPED_VERSION_ 1u
#define TWILL_STAMPED_AHEAD_BYTES_ 256u /* how far ahead a push fetches free slots */

/* An element's last word is its stamp. It travels as a difference from what the slot held a lap ago:
 *
 *     step = last word + BIAS          stamp = the slot's previous stamp + step          (mod 2^32)
 *
 * Each end keeps its own list of previous stamps, so the consumer waits for the word to change, and subtracts. A step
 * of 0 would not show. So steps 0 and 1 both go as 1, and the slot's escape word, on another line, says which it was.
 * The bias makes those two rare in real data. */
#define TWILL_STAMPED_BIAS_ 0x9e3779b9u
#define TWILL_STAMPED_ESCAPE_ 1u

/* Three lists of a word for each slot follow: the producer's stamps, its escapes, and the consumer's stamps. Then come
 * the slots. Each part is padded to 128 bytes. */
struct twill_stamped_shared_ {
    uint32_t magic, version, capacity, element_bytes, unused_by_init[28];
    uint32_t producer_attached, unused_by_producer[31];
    uint32_t head, consumer_attached, unused_by_consumer[30];
};

TWILL_API const char *twill_stamped_strerror(enum twill_stamped_error error)
{
    switch (error) {
    case TWILL_STAMPED_OK: return "no error";
    case TWILL_STAMPED_ERR_CONFIG: return "the capacity is no power of two up to 2^24, or the element size is bad";
    case TWILL_STAMPED_ERR_SIZE: return "wrong size: the memory is too small, or the elements have another size";
    case TWILL_STAMPED_ERR_ALIGNMENT: return "the memory is null or not aligned to 8 bytes";
    case TWILL_STAMPED_ERR_MAGIC: return "wrong magic number: the memory holds no stamped ring";
    case TWILL_STAMPED_ERR_BYTE_ORDER: return "the ring was laid out in the other byte order";
    case TWILL_STAMPED_ERR_VERSION: return "the ring has another layout version";
    case TWILL_STAMPED_ERR_CORRUPT: return "the ring's shared words are corrupt";
    case TWILL_STAMPED_ERR_IN_USE: return "this end of the ring has been attached before";
    }
    return "unknown error";
}

TWILL_API size_t twill_stamped_size(struct twill_stamped_config config)
{
    if (config.capacity == 0 || config.capacity > TWILL_STAMPED_MAX_CAPACITY ||
        (config.capacity & (config.capacity - 1)) || config.element_bytes == 0)
        return 0;
    uint64_t bytes = TWILL_STAMPED_BYTES(config.capacity, config.element_bytes);
    return bytes == (size_t)bytes ? (size_t)bytes : 0;
}

/* One lap below the wrap, so that every use crosses it early. */
TWILL_INLINE_ uint32_t twill_stamped_first_(uint32_t capacity) { return 0 - capacity; }

TWILL_API enum twill_stamped_error twill_stamped_init(void *memory, size_t memory_bytes,
                                                      struct twill_stamped_config config)
{
    size_t needed_bytes = twill_stamped_size(config);
    if (needed_bytes == 0)
        return TWILL_STAMPED_ERR_CONFIG;
    if (!memory || (uintptr_t)memory % 8 != 0)
        return TWILL_STAMPED_ERR_ALIGNMENT;
    if (memory_bytes < needed_bytes)
        return TWILL_STAMPED_ERR_SIZE;
    struct twill_stamped_shared_ *shared = (struct twill_stamped_shared_ *)memory;
    __builtin_memset((unsigned char *)memory + sizeof shared->magic, 0, needed_bytes - sizeof shared->magic);
    TWILL_STORE_RELAXED(&shared->head, twill_stamped_first_(config.capacity));
    TWILL_STORE_RELAXED(&shared->version, TWILL_STAMPED_VERSION_);
    TWILL_STORE_RELAXED(&shared->capacity, config.capacity);
    TWILL_STORE_RELAXED(&shared->element_bytes, config.element_bytes);
    TWILL_STORE_RELEASE(&shared->magic, TWILL_STAMPED_MAGIC_);
    return TWILL_STAMPED_OK;
}

TWILL_PRIVATE enum twill_stamped_error twill_stamped_open_(struct twill_stamped_end_ *end, void *memory,
                                                           size_t memory_bytes, size_t element_bytes, bool produces)
{
    struct twill_stamped_shared_ *shared = (struct twill_stamped_shared_ *)memory;
    __builtin_memset(end, 0, sizeof *end);
    if (!memory || (uintptr_t)memory % 8 != 0)
        return TWILL_STAMPED_ERR_ALIGNMENT;
    if (memory_bytes < sizeof *shared)
        return TWILL_STAMPED_ERR_SIZE;
    uint32_t magic = TWILL_LOAD_ACQUIRE(&shared->magic); /* pairs with the release in twill_stamped_init */
    if (magic == __builtin_bswap32(TWILL_STAMPED_MAGIC_))
        return TWILL_STAMPED_ERR_BYTE_ORDER;
    if (magic != TWILL_STAMPED_MAGIC_)
        return TWILL_STAMPED_ERR_MAGIC;
    if (TWILL_LOAD_RELAXED(&shared->version) != TWILL_STAMPED_VERSION_)
        return TWILL_STAMPED_ERR_VERSION;

    struct twill_stamped_config config;
    config.capacity = TWILL_LOAD_RELAXED(&shared->capacity);
    config.element_bytes = TWILL_LOAD_RELAXED(&shared->element_bytes);
    size_t needed_bytes = twill_stamped_size(config);
    if (needed_bytes == 0)
        return TWILL_STAMPED_ERR_CORRUPT;
    if (memory_bytes < needed_bytes || config.element_bytes != element_bytes)
        return TWILL_STAMPED_ERR_SIZE;
    uint32_t *attached = produces ? &shared->producer_attached : &shared->consumer_attached;
    if (TWILL_LOAD_RELAXED(attached))
        return TWILL_STAMPED_ERR_IN_USE;
    TWILL_STORE_RELAXED(attached, 1u);

    uint32_t *lists = (uint32_t *)(shared + 1);
    size_t list_words = TWILL_STAMPED_LINES_(4 * (size_t)config.capacity) / 4;
    end->position = twill_stamped_first_(config.capacity);
    end->limit = end->position + config.capacity;
    end->capacity = config.capacity;
    end->element_bytes = config.element_bytes;
    end->head = &shared->head;
    end->stamps = produces ? lists : lists + 2 * list_words;
    end->escapes = lists + list_words;
    end->ring = (unsigned char *)(lists + 3 * list_words);
    return TWILL_STAMPED_OK;
}

TWILL_API enum twill_stamped_error twill_stamped_producer_attach(struct twill_stamped_producer *producer, void *memory,
                                                                 size_t memory_bytes, size_t element_bytes)
{
    return producer->end_.error = twill_stamped_open_(&producer->end_, memory, memory_bytes, element_bytes, true);
}

TWILL_API enum twill_stamped_error twill_stamped_consumer_attach(struct twill_stamped_consumer *consumer, void *memory,
                                                                 size_t memory_bytes, size_t element_bytes)
{
    return consumer->end_.error = twill_stamped_open_(&consumer->end_, memory, memory_bytes, element_bytes, false);
}

TWILL_API enum twill_stamped_error twill_stamped_producer_error(const struct twill_stamped_producer *producer)
{
    return producer->end_.error;
}

/* Moves `limit` by what the consumer has taken, which is at most all that was pushed. False: still full. */
TWILL_INLINE_ bool twill_stamped_find_room_(struct twill_stamped_end_ *end)
{
    if (end->error)
        return false;
    /* Pairs with the release in twill_stamped_pop_: the slots before the head have been read. */
    uint32_t room = TWILL_LOAD_ACQUIRE(end->head) + end->capacity - end->position;
    if (room > end->capacity)
        end->error = TWILL_STAMPED_ERR_CORRUPT;
    else
        end->limit += room;
    return end->limit != end->position;
}

/* The bytes of an element that come before its last word, which may be a short one. */
TWILL_INLINE_ size_t twill_stamped_body_bytes_(size_t element_bytes) { return (element_bytes - 1) & ~(size_t)3; }

TWILL_INLINE_ bool twill_stamped_push_(struct twill_stamped_end_ *end, const void *element, size_t bytes)
{
    if (__builtin_expect(end->position == end->limit, 0) && !twill_stamped_find_room_(end))
        return false;
    TWILL_ASSERT(bytes == end->element_bytes);
    size_t slot_bytes = TWILL_STAMPED_SLOT_BYTES_(bytes), body_bytes = twill_stamped_body_bytes_(bytes);
    uint32_t index = end->position & (end->capacity - 1), room = end->limit - end->position, step = 0;
    unsigned char *slot = end->ring + index * slot_bytes;
    end->position++;

    __builtin_memcpy(&step, (const unsigned char *)element + body_bytes, bytes - body_bytes);
    step += TWILL_STAMPED_BIAS_;
    if (__builtin_expect(step <= TWILL_STAMPED_ESCAPE_, 0)) {
        TWILL_STORE_RELAXED(&end->escapes[index], step);
        step = TWILL_STAMPED_ESCAPE_;
    }
    uint32_t stamp = TWILL_LOAD_RELAXED(&end->stamps[index]) + step;
    TWILL_STORE_RELAXED(&end->stamps[index], stamp);
    TWILL_COPY(slot, element, body_bytes);
    TWILL_STORE_RELEASE((uint32_t *)(void *)(slot + body_bytes), stamp);

    /* Otherwise each push of a whole line would wait for that line in turn. Small slots share their misses. */
    uint32_t ahead = (uint32_t)(TWILL_STAMPED_AHEAD_BYTES_ / slot_bytes);
    if (slot_bytes >= 32 && ahead != 0 && room > ahead)
        for (size_t at = 0; at < slot_bytes; at += 64)
            TWILL_PREFETCH_(end->ring + ((index + ahead) & (end->capacity - 1)) * slot_bytes + at, 1);
    return true;
}

/* Where it can, the last word goes out in one store with its neighbour: the caller's 8-byte load of two 4-byte stores
 * would have to wait for them. */
TWILL_INLINE_ void twill_stamped_copy_out_(unsigned char *element, const unsigned char *slot, size_t bytes,
                                           uint32_t last)
{
    size_t body_bytes = twill_stamped_body_bytes_(bytes);
    if (bytes % 8 != 0 || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__) {
        TWILL_COPY(element, slot, body_bytes);
        __builtin_memcpy(element + body_bytes, &last, bytes - body_bytes);
        return;
    }
    uint32_t neighbour;
    TWILL_COPY(element, slot, bytes - 8);
    TWILL_COPY(&neighbour, slot + bytes - 8, 4);
    uint64_t both = neighbour | (uint64_t)last << 32;
    __builtin_memcpy(element + bytes - 8, &both, 8);
}

TWILL_INLINE_ bool twill_stamped_pop_(struct twill_stamped_end_ *end, void *element, size_t bytes)
{
    if (end->error)
        return false;
    TWILL_ASSERT(bytes == end->element_bytes);
    uint32_t position = end->position, index = position & (end->capacity - 1), *head = end->head;
    uint32_t *own_stamp = &end->stamps[index], previous = TWILL_LOAD_RELAXED(own_stamp);
    unsigned char *slot = end->ring + index * TWILL_STAMPED_SLOT_BYTES_(bytes);
    if (bytes > 64) /* so that the misses on an element's first and last lines overlap */
        TWILL_PREFETCH_(slot, 0);
    /* Pairs with the release in twill_stamped_push_. */
    uint32_t stamp = TWILL_LOAD_ACQUIRE((uint32_t *)(void *)(slot + twill_stamped_body_bytes_(bytes)));
    uint32_t step = stamp - previous;
    if (step == 0)
        return false;
    if (__builtin_expect(step == TWILL_STAMPED_ESCAPE_, 0))
        step = TWILL_LOAD_RELAXED(&end->escapes[index]);
    twill_stamped_copy_out_((unsigned char *)element, slot, bytes, step - TWILL_STAMPED_BIAS_);
    TWILL_STORE_RELAXED(own_stamp, stamp);
    end->position = position + 1;
    TWILL_STORE_RELEASE(head, position + 1);
    return true;
}

TWILL_API bool twill_stamped_push(struct twill_stamped_producer *producer, const void *element)
{
    return twill_stamped_push_(&producer->end_, element, producer->end_.element_bytes);
}

TWILL_API bool twill_stamped_pop(struct twill_stamped_consumer *consumer, void *element)
{
    TWILL_HIDE_SMALL_(element);
    return twill_stamped_pop_(&consumer->end_, element, consumer->end_.element_bytes);
}

#endif
