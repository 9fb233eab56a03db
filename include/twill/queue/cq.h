/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/queue/cq.h 0.2: both ends of a completion queue whose entries carry an owner or phase bit.
 *
 * The producer (a device, its firmware or its model) writes an entry (a CQE) and last of all its owner bit, whose
 * meaning flips on every lap of the ring buffer. The consumer (a driver) polls that bit and never writes an entry; it
 * hands entries back through a doorbell. Presets give the formats of NVMe and mlx5, and a verbs-like entry for queues
 * of your own: there a pop is ibv_poll_cq, an arm is ibv_req_notify_cq, and `work_id` is the wr_id.
 *
 *     static uint64_t memory[TWILL_CQ_BYTES(64, sizeof(struct twill_cq_entry)) / 8];
 *     struct twill_cq_config config = twill_cq_config_verbs(64);
 *     struct twill_cq_producer device;
 *     struct twill_cq_consumer driver;
 *     if (twill_cq_init(memory, sizeof memory, config) ||
 *         twill_cq_producer_attach(&device, memory, sizeof memory, config) ||
 *         twill_cq_consumer_attach(&driver, memory, sizeof memory, config))
 *         return 1;
 *
 *     bool may_sleep = twill_cq_arm(&driver, TWILL_CQ_ARM_ANY);  // true: still empty
 *     struct twill_cq_entry done = {.work_id = 7, .bytes = 4096}, polled[16];
 *     if (twill_cq_push(&device, &done) && twill_cq_should_notify(&device))
 *         twill_cq_on_event(&driver);                            // the interrupt has come
 *     uint32_t count = twill_cq_pop_burst(&driver, polled, 16);
 *     assert(may_sleep && count == 1 && polled[0].work_id == 7);
 *
 * The done bit of classic NICs, which the consumer clears, is here too. The NVMe and e1000 presets have driven QEMU's
 * devices. The mlx5 preset agrees with rdma-core's header and has met no device.
 *
 * Needs: nothing. Threads: one per handle, and one handle per end. Progress: every call is wait-free.
 * Knobs: TWILL_API, TWILL_ASSERT, TWILL_COPY; TWILL_DMA_LOAD_ACQUIRE, TWILL_DMA_STORE_RELEASE, TWILL_DMA_FENCE, which
 * build on TWILL_LOAD_ACQUIRE, TWILL_STORE_RELEASE and TWILL_FENCE; TWILL_LOAD_RELAXED, TWILL_STORE_RELAXED;
 * TWILL_CACHE_CLEAN, TWILL_CACHE_INVALIDATE (for lines of up to 128 bytes).
 */
#ifndef TWILL_QUEUE_CQ_H
#define TWILL_QUEUE_CQ_H 200
#define TWILL_CQ_RELEASE 200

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

#define TWILL_CQ_MAX_CAPACITY 0x800000u /* an arm word has 24 bits for a position */

/* twill_cq_size() and twill_cq_entries_size() as constant expressions, for static memory. They check nothing.
 * `slot_count` is the capacity, or NVMe's depth: the first argument of every preset. */
#define TWILL_CQ_BYTES(slot_count, element_bytes) \
    (384 + (TWILL_CQ_ENTRIES_BYTES(slot_count, element_bytes) + 127) / 128 * 128)
#define TWILL_CQ_ENTRIES_BYTES(slot_count, element_bytes) ((uint64_t)(slot_count) * (element_bytes))

enum twill_cq_error {
    TWILL_CQ_OK = 0,
    TWILL_CQ_ERR_CONFIG = 1,     /* the config is bad, or describes other entries than the queue's */
    TWILL_CQ_ERR_SIZE = 2,       /* the memory is too small, or the queue has another capacity or entry size */
    TWILL_CQ_ERR_ALIGNMENT = 3,  /* the memory is null or not aligned to 8 bytes, or the record not to 4 */
    TWILL_CQ_ERR_MAGIC = 4,      /* the memory holds no such queue, or not yet */
    TWILL_CQ_ERR_BYTE_ORDER = 5, /* a machine of the other byte order laid it out */
    TWILL_CQ_ERR_VERSION = 6,    /* its layout is of another version */
    TWILL_CQ_ERR_CORRUPT = 7,    /* the doorbell went backwards, or past the last entry written */
    TWILL_CQ_ERR_OVERFLOW = 8,   /* an entry was lost under TWILL_CQ_OVERFLOW_FATAL */
    TWILL_CQ_ERR_IN_USE = 9      /* this end has been attached before */
};

/* How entries go back and how events are asked for. The record is two words: the doorbell, then the arm word. */
enum twill_cq_protocol {
    TWILL_CQ_PROTOCOL_NATIVE = 0, /* a 32-bit count in host order; the producer reads the arm word in the record */
    TWILL_CQ_PROTOCOL_NVME = 1,   /* the head's slot, little-endian; one slot stays empty; no arm word: always armed */
    TWILL_CQ_PROTOCOL_MLX5 = 2    /* a 24-bit count, big-endian; the arm word also goes to a register */
};

/* What a push does when the queue is full. */
enum twill_cq_overflow {
    TWILL_CQ_OVERFLOW_REFUSE = 0, /* returns false; the caller keeps the entry and tries again, as NVMe does */
    TWILL_CQ_OVERFLOW_FATAL = 1,  /* latches TWILL_CQ_ERR_OVERFLOW, as verbs do */
    TWILL_CQ_OVERFLOW_DROP = 2,   /* returns false and counts the entry as lost */
    TWILL_CQ_OVERFLOW_BACKLOG = 3 /* keeps it in order, as io_uring does; refuses when the backlog too is full */
};

enum twill_cq_arm_mode {
    TWILL_CQ_ARM_ANY = 0,
    TWILL_CQ_ARM_SOLICITED = 1 /* only for a solicited or failed entry, or when the queue overflows */
};

/* For `first_owner`: the bit is the "done" bit (DD) of classic NICs, and does not flip. The producer sets it, and the
 * consumer clears it in each entry that it takes. Both then write the entries, which must be coherent or uncached. */
#define TWILL_CQ_DONE_BIT 0xddu

/* The three masks apply to the "owner word": the four bytes at `owner_offset`, read as little-endian on any host. */
struct twill_cq_config {
    uint32_t capacity;       /* entries held at once, 1 to TWILL_CQ_MAX_CAPACITY; any number */
    uint32_t element_bytes;  /* a multiple of 4, up to 65536 */
    uint32_t owner_offset;   /* a multiple of 4; the last word is fastest */
    uint32_t owner_mask;     /* exactly one bit */
    uint32_t first_owner;    /* that bit's value, 0 or 1, in the entries of the first lap; or TWILL_CQ_DONE_BIT */
    uint32_t invalid_mask;   /* if not 0: an entry with all of these bits set has never been written */
    uint32_t solicited_mask; /* an entry with any of these bits set fires TWILL_CQ_ARM_SOLICITED */
    enum twill_cq_protocol protocol;
    enum twill_cq_overflow overflow;
};

#define TWILL_CQ_WITH_SOLICITED 1u /* in `flags`: the sender asked for an event */
#define TWILL_CQ_WITH_IMMEDIATE 2u /* in `flags`: `immediate` is valid */

/* The entry of twill_cq_config_verbs: 32 bytes in host order. The queue reads only `status` and `flags`. */
struct twill_cq_entry {
    uint64_t work_id; /* what the work request was posted with */
    uint32_t bytes;
    uint32_t immediate;
    uint32_t qp_number;
    uint32_t source_qp;
    uint32_t vendor_error;
    uint8_t opcode;
    uint8_t status; /* 0: success */
    uint8_t flags;
    uint8_t owner_;
};

struct twill_cq_producer_counters {
    uint64_t overflows; /* pushes that found the queue full, whatever became of them */
    uint64_t dropped;   /* entries lost, under DROP or FATAL */
    uint64_t events;    /* times that twill_cq_should_notify said yes */
};

/* Private: what either end keeps. A position counts entries and wraps at 2^32. */
struct twill_cq_end_ {
    unsigned char *entries;
    uint32_t *record;
    uint32_t position, lap_start, slot_count;
    uint32_t owner;                /* the owner bit of this lap, in place */
    struct twill_cq_config config; /* with its masks in host order */
    enum twill_cq_error error;
    uint32_t event_sequence;
    uint32_t arm_word;
    struct twill_cq_shared_ *shared; /* null if adopted */
};

/* The handles live in private memory. Only `counters` is public. */
struct twill_cq_producer {
    struct twill_cq_end_ end_;
    uint32_t limit_;          /* the position at which the queue is full, as last known */
    uint32_t solicited_end_;  /* the position after the last solicited entry */
    uint32_t armed_position_; /* entries from here on fire the event */
    uint32_t backlog_first_, backlog_count_, backlog_capacity_;
    unsigned char *backlog_;
    struct twill_cq_producer_counters counters;
};
struct twill_cq_consumer {
    struct twill_cq_end_ end_;
};

/* ---- Presets: change `overflow` afterwards if need be ---- */

/* Entries are struct twill_cq_entry. A full queue refuses. */
TWILL_API struct twill_cq_config twill_cq_config_verbs(uint32_t capacity);

/* `depth` slots of 16 bytes, 2 to 65536, which hold one entry fewer. A full queue refuses. */
TWILL_API struct twill_cq_config twill_cq_config_nvme(uint32_t depth);

/* A power of two of entries, of 64 or 128 bytes; in the latter the mlx5_cqe64 is the second half. Overflow is fatal.
 * Create the queue with CQE compression off: a compressed run leaves slots unwritten, and polling would stop there. */
TWILL_API struct twill_cq_config twill_cq_config_mlx5(uint32_t entry_count, uint32_t entry_bytes);

/* An e1000's transmit or receive ring, which the device writes back in place: a multiple of 8 descriptors, up to 65528.
 * Adopt the memory that wq.h fills, with no record, and pass twill_cq_doorbell to twill_wq_retire_to. Every transmit
 * descriptor must ask for its status (RS). */
TWILL_API struct twill_cq_config twill_cq_config_e1000(uint32_t descriptor_count);

/* ---- Setting up, with twill at both ends: one block of shared memory, checked on attach ---- */

/* The bytes that the block needs, a multiple of 128; 0 if the config is bad. */
TWILL_API size_t twill_cq_size(struct twill_cq_config config);

/* Lays out an empty queue. `memory` must be aligned to 8 bytes; to 128 for speed, or when the cache hooks are in use.
 */
TWILL_API enum twill_cq_error twill_cq_init(void *memory, size_t memory_bytes, struct twill_cq_config config);

/* Each end attaches once in the queue's life. After a failure the handle is valid, and refuses every call. */
TWILL_API enum twill_cq_error twill_cq_producer_attach(struct twill_cq_producer *producer, void *memory,
                                                       size_t memory_bytes, struct twill_cq_config config);
TWILL_API enum twill_cq_error twill_cq_consumer_attach(struct twill_cq_consumer *consumer, void *memory,
                                                       size_t memory_bytes, struct twill_cq_config config);

/* ---- Setting up, with a foreign device or driver at the other end: bare entries and a record ---- */

/* The bytes that the entries alone need; 0 if the config is bad. */
TWILL_API size_t twill_cq_entries_size(struct twill_cq_config config);

/* Marks every entry as unwritten. The driver does this, and zeroes the record, before it tells the device of them. */
TWILL_API enum twill_cq_error twill_cq_clear(void *entries, size_t entries_bytes, struct twill_cq_config config);

/* Makes a handle on a queue that has had no entry taken. `record` is in ordinary memory: two words, or one for NVMe.
 * It is null where the doorbell is only a register: see twill_cq_doorbell and twill_cq_on_doorbell. */
TWILL_API enum twill_cq_error twill_cq_producer_adopt(struct twill_cq_producer *producer, void *entries,
                                                      size_t entries_bytes, void *record,
                                                      struct twill_cq_config config);
TWILL_API enum twill_cq_error twill_cq_consumer_adopt(struct twill_cq_consumer *consumer, void *entries,
                                                      size_t entries_bytes, void *record,
                                                      struct twill_cq_config config);

/* ---- The producer ---- */

/* Writes one entry, whose owner bit is ignored. True: it will be delivered. False: see enum twill_cq_overflow. */
TWILL_API bool twill_cq_push(struct twill_cq_producer *producer, const void *entry);

/* The entries that can be pushed now without overflow. */
TWILL_API uint32_t twill_cq_room(struct twill_cq_producer *producer);

/* Gives TWILL_CQ_OVERFLOW_BACKLOG private memory for `memory_bytes / element_bytes` entries, while it holds none. */
TWILL_API void twill_cq_set_backlog(struct twill_cq_producer *producer, void *memory, size_t memory_bytes);

/* Moves what fits from the backlog into the queue, as each push does too, and returns how many entries still wait.
 * Call it, and then twill_cq_should_notify, from time to time until that is 0. */
TWILL_API uint32_t twill_cq_flush(struct twill_cq_producer *producer);

/* Call after a batch of pushes, or when moderation lets an interrupt through. True, once per arm: deliver one event,
 * by something that keeps it until it is taken (an interrupt, an eventfd, a semaphore). Costs a full fence. */
TWILL_API bool twill_cq_should_notify(struct twill_cq_producer *producer);

/* The driver wrote the doorbell register, or the arm register; the values are in host order. A producer that has a
 * record reads the doorbell there instead. An arm that lags behind the queue is due at once: ask should_notify. */
TWILL_API void twill_cq_on_doorbell(struct twill_cq_producer *producer, uint32_t doorbell);
TWILL_API void twill_cq_on_arm(struct twill_cq_producer *producer, uint32_t arm_word);

/* The latched fault. After one, every push is refused. */
TWILL_API enum twill_cq_error twill_cq_producer_error(const struct twill_cq_producer *producer);

/* ---- The consumer ---- */

/* Copies out one entry, or up to `count`, and writes the record once if any were there. */
TWILL_API bool twill_cq_pop(struct twill_cq_consumer *consumer, void *entry);
TWILL_API uint32_t twill_cq_pop_burst(struct twill_cq_consumer *consumer, void *entries, uint32_t count);

/* Points at up to `wanted` adjacent entries in place and stores their number in `granted`; null if that is 0. A span
 * ends where the memory does. The release hands the first `count` of them back, and writes the record. */
TWILL_API const void *twill_cq_peek(struct twill_cq_consumer *consumer, uint32_t wanted, uint32_t *granted);
TWILL_API void twill_cq_release(struct twill_cq_consumer *consumer, uint32_t count);

/* The doorbell's value in host order, for a device that has a register. Write it after each batch, with a store that
 * waits for earlier loads: writel, or TWILL_DMA_STORE_RELEASE. */
TWILL_API uint32_t twill_cq_doorbell(const struct twill_cq_consumer *consumer);

/* Asks for one event, and then looks again. True: the queue is empty, and the caller may sleep. False: poll and arm
 * again, unless twill_cq_consumer_error reports a fault. The request stands either way, so an event may find the
 * queue empty. */
TWILL_API bool twill_cq_arm(struct twill_cq_consumer *consumer, enum twill_cq_arm_mode mode);

/* The last arm's word in host order. An mlx5 driver writes it and the CQ's number, as two big-endian words in one
 * store, at offset 0x20 of the UAR page after each arm, and polls once more before it sleeps. */
TWILL_API uint32_t twill_cq_arm_word(const struct twill_cq_consumer *consumer);

/* Acknowledges an event: call it exactly once for each, before arming again. */
TWILL_API void twill_cq_on_event(struct twill_cq_consumer *consumer);

/* An attached consumer also learns of a fatal overflow, and of the number of entries lost, modulo 2^32. It can still
 * poll the entries from before. A foreign device reports these in its own way. */
TWILL_API enum twill_cq_error twill_cq_consumer_error(const struct twill_cq_consumer *consumer);
TWILL_API uint32_t twill_cq_dropped(const struct twill_cq_consumer *consumer);

TWILL_API const char *twill_cq_strerror(enum twill_cq_error error);

/* Defines name_push, name_pop and name_pop_burst on pointers to `type`, whose size must be the config's
 * `element_bytes`. Prefer them: the size reaches the copy as a constant. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type */
#define TWILL_CQ_DEFINE(name, type) \
    TWILL_REQUIRE_PLAIN_(type) \
    TWILL_INLINE_ bool name##_push(struct twill_cq_producer *p_, type const *in_) \
    { \
        return twill_cq_push_(p_, in_, sizeof(type)); \
    } \
    TWILL_INLINE_ bool name##_pop(struct twill_cq_consumer *c_, type *out_) \
    { \
        return twill_cq_pop_(&c_->end_, out_, 1, sizeof(type)) != 0; \
    } \
    TWILL_INLINE_ uint32_t name##_pop_burst(struct twill_cq_consumer *c_, type *out_, uint32_t count_) \
    { \
        return twill_cq_pop_(&c_->end_, out_, count_, sizeof(type)); \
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

/* shared: ordering towards a device, on aligned 32-bit words */
#ifndef TWILL_DMA_LOAD_
#if defined(__KERNEL__) && defined(__linux__)
#define TWILL_DMA_AFTER_LOAD_() dma_rmb()
#define TWILL_DMA_BEFORE_STORE_() \
    ({ \
        dma_rmb(); \
        dma_wmb(); \
        if (IS_ENABLED(CONFIG_PPC)) \
            mb(); \
    })
#define TWILL_DMA_FENCE_() mb()
#elif defined(__aarch64__) && !defined(__CUDA_ARCH__) /* C11's barriers stop at the inner-shareable domain */
#define TWILL_DMA_AFTER_LOAD_() TWILL_DMA_BARRIER_("dmb oshld")
#define TWILL_DMA_BEFORE_STORE_() TWILL_DMA_BARRIER_("dmb osh")
#define TWILL_DMA_FENCE_() TWILL_DMA_BARRIER_("dmb osh")
#elif defined(__arm__) && defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE != 'M'
#define TWILL_DMA_AFTER_LOAD_() TWILL_DMA_BARRIER_("dmb osh")
#define TWILL_DMA_BEFORE_STORE_() TWILL_DMA_BARRIER_("dmb osh")
#define TWILL_DMA_FENCE_() TWILL_DMA_BARRIER_("dmb osh")
#elif defined(__riscv) /* C11's fences leave out I/O */
#define TWILL_DMA_AFTER_LOAD_() TWILL_DMA_BARRIER_("fence ir, iorw")
#define TWILL_DMA_BEFORE_STORE_() TWILL_DMA_BARRIER_("fence iorw, ow")
#define TWILL_DMA_FENCE_() TWILL_DMA_BARRIER_("fence iorw, iorw")
#elif defined(__powerpc__) && !defined(__CUDA_ARCH__) /* lwsync does not hold back a store to a register */
#define TWILL_DMA_AFTER_LOAD_() ((void)0)
#define TWILL_DMA_BEFORE_STORE_() TWILL_DMA_BARRIER_("sync")
#define TWILL_DMA_FENCE_() TWILL_DMA_BARRIER_("sync")
#else /* x86, Cortex-M, CUDA: what orders ordinary memory for CPUs orders it for DMA */
#define TWILL_DMA_AFTER_LOAD_() ((void)0)
#define TWILL_DMA_BEFORE_STORE_() ((void)0)
#define TWILL_DMA_FENCE_() TWILL_FENCE()
#endif
/* NOLINTNEXTLINE(bugprone-macro-parentheses): asm takes a bare string */
#define TWILL_DMA_BARRIER_(instruction) __extension__({ __asm__ volatile(instruction ::: "memory"); })
#define TWILL_DMA_LOAD_(p) \
    __extension__({ \
        uint32_t loaded_ = TWILL_LOAD_ACQUIRE(p); \
        TWILL_DMA_AFTER_LOAD_(); \
        loaded_; \
    })
#endif
#ifndef TWILL_DMA_LOAD_ACQUIRE
#define TWILL_DMA_LOAD_ACQUIRE(p) TWILL_DMA_LOAD_(p)
#endif
#ifndef TWILL_DMA_STORE_RELEASE
#define TWILL_DMA_STORE_RELEASE(p, v) (TWILL_DMA_BEFORE_STORE_(), TWILL_STORE_RELEASE(p, v))
#endif
#ifndef TWILL_DMA_FENCE
#define TWILL_DMA_FENCE() TWILL_DMA_FENCE_()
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

/* shared: 32-bit words in the byte order of a device */
#ifndef TWILL_LE32_
TWILL_PRIVATE uint32_t twill_swap32_(uint32_t word)
{
    return word << 24 | (word & 0xff00u) << 8 | (word >> 8 & 0xff00u) | word >> 24;
}
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define TWILL_LE32_(word) twill_swap32_(word)
#define TWILL_BE32_(word) (word)
#else
#define TWILL_LE32_(word) (word)
#define TWILL_BE32_(word) twill_swap32_(word)
#endif
#endif
/* end shared */

#define TWILL_CQ_MAGIC_ 0x74774351u
#define TWILL_CQ_VERSION_ 1u

/* The arm word is mlx5's, with a top bit that tells a request from zeroed memory. */
#define TWILL_CQ_ARMED_ 0x80000000u
#define TWILL_CQ_SEQUENCE_SHIFT_ 28
#define TWILL_CQ_SOLICITED_ONLY_ 0x01000000u
#define TWILL_CQ_POSITION_MASK_ 0x00ffffffu

/* One line for init, one for the consumer to write and one for the producer. The entries follow. */
struct twill_cq_shared_ {
    uint32_t magic, version, capacity, element_bytes, owner_offset, owner_mask, first_owner, invalid_mask, protocol;
    uint32_t unused_by_init[23];
    uint32_t record[2], consumer_attached;
    uint32_t unused_by_consumer[29];
    uint32_t dropped, overflowed, producer_attached;
    uint32_t unused_by_producer[29];
};

TWILL_PRIVATE struct twill_cq_config twill_cq_config_last_word_(uint32_t capacity, uint32_t element_bytes)
{
    struct twill_cq_config config;
    __builtin_memset(&config, 0, sizeof config);
    config.capacity = capacity;
    config.element_bytes = element_bytes;
    config.owner_offset = element_bytes - 4;
    return config;
}

TWILL_API struct twill_cq_config twill_cq_config_verbs(uint32_t capacity)
{
    struct twill_cq_config config = twill_cq_config_last_word_(capacity, sizeof(struct twill_cq_entry));
    config.owner_mask = 0x01000000u;
    config.first_owner = 1;
    config.solicited_mask = (uint32_t)TWILL_CQ_WITH_SOLICITED << 16 | 0xff00u; /* the flag, or any bad status */
    return config;
}

TWILL_API struct twill_cq_config twill_cq_config_nvme(uint32_t depth)
{
    struct twill_cq_config config = twill_cq_config_last_word_(depth >= 2 && depth <= 65536 ? depth - 1 : 0, 16);
    config.owner_mask = 0x00010000u;
    config.first_owner = 1;
    config.protocol = TWILL_CQ_PROTOCOL_NVME;
    return config;
}

TWILL_API struct twill_cq_config twill_cq_config_mlx5(uint32_t entry_count, uint32_t entry_bytes)
{
    bool valid = (entry_count & (entry_count - 1)) == 0 && (entry_bytes == 64 || entry_bytes == 128);
    struct twill_cq_config config = twill_cq_config_last_word_(valid ? entry_count : 0, entry_bytes);
    config.owner_mask = 0x01000000u;
    config.invalid_mask = 0xf0000000u;   /* opcode 15 */
    config.solicited_mask = 0x82000000u; /* the solicited bit; and the error opcodes are those from 8 up */
    config.protocol = TWILL_CQ_PROTOCOL_MLX5;
    config.overflow = TWILL_CQ_OVERFLOW_FATAL;
    return config;
}

TWILL_API struct twill_cq_config twill_cq_config_e1000(uint32_t descriptor_count)
{
    bool valid = descriptor_count != 0 && descriptor_count % 8 == 0 && descriptor_count < 65536;
    struct twill_cq_config config = twill_cq_config_last_word_(valid ? descriptor_count - 1 : 0, 16);
    config.owner_mask = 1;
    config.first_owner = TWILL_CQ_DONE_BIT;
    config.protocol = TWILL_CQ_PROTOCOL_NVME;
    return config;
}

TWILL_PRIVATE uint32_t twill_cq_slot_count_(struct twill_cq_config config)
{
    return config.capacity + (config.protocol == TWILL_CQ_PROTOCOL_NVME);
}

TWILL_API size_t twill_cq_entries_size(struct twill_cq_config config)
{
    bool shape_is_good = config.capacity >= 1 && config.capacity <= TWILL_CQ_MAX_CAPACITY &&
                         config.element_bytes % 4 == 0 && config.element_bytes <= 65536;
    bool owner_is_good = config.owner_offset % 4 == 0 && config.owner_offset < config.element_bytes &&
                         config.owner_mask != 0 && (config.owner_mask & (config.owner_mask - 1)) == 0 &&
                         (config.first_owner <= 1 || config.first_owner == TWILL_CQ_DONE_BIT) &&
                         !(config.owner_mask & (config.invalid_mask | config.solicited_mask));
    bool enums_are_good =
        (uint32_t)config.protocol <= TWILL_CQ_PROTOCOL_MLX5 && (uint32_t)config.overflow <= TWILL_CQ_OVERFLOW_BACKLOG;
    uint64_t bytes = (uint64_t)twill_cq_slot_count_(config) * config.element_bytes;
    return shape_is_good && owner_is_good && enums_are_good && bytes <= ~(size_t)0 / 2 ? (size_t)bytes : 0;
}

TWILL_API size_t twill_cq_size(struct twill_cq_config config)
{
    size_t entries_bytes = twill_cq_entries_size(config);
    return entries_bytes ? sizeof(struct twill_cq_shared_) + (entries_bytes + 127) / 128 * 128 : 0;
}

TWILL_PRIVATE enum twill_cq_error twill_cq_check_memory_(const void *memory, size_t memory_bytes, size_t needed_bytes)
{
    if (needed_bytes == 0)
        return TWILL_CQ_ERR_CONFIG;
    if (!memory || (uintptr_t)memory % 8 != 0)
        return TWILL_CQ_ERR_ALIGNMENT;
    return memory_bytes < needed_bytes ? TWILL_CQ_ERR_SIZE : TWILL_CQ_OK;
}

TWILL_INLINE_ uint32_t *twill_cq_word_at_(unsigned char *entry, size_t offset)
{
    return (uint32_t *)(void *)(entry + offset);
}

TWILL_API enum twill_cq_error twill_cq_clear(void *entries, size_t entries_bytes, struct twill_cq_config config)
{
    size_t bytes = twill_cq_entries_size(config);
    enum twill_cq_error error = twill_cq_check_memory_(entries, entries_bytes, bytes);
    if (error)
        return error;
    uint32_t unwritten = config.invalid_mask;
    if (!unwritten && config.first_owner == 0)
        unwritten = config.owner_mask;
    __builtin_memset(entries, 0, bytes);
    for (size_t offset = config.owner_offset; offset < bytes; offset += config.element_bytes)
        TWILL_STORE_RELAXED(twill_cq_word_at_((unsigned char *)entries, offset), TWILL_LE32_(unwritten));
    TWILL_CACHE_CLEAN(entries, bytes);
    return TWILL_CQ_OK;
}

TWILL_API enum twill_cq_error twill_cq_init(void *memory, size_t memory_bytes, struct twill_cq_config config)
{
    enum twill_cq_error error = twill_cq_check_memory_(memory, memory_bytes, twill_cq_size(config));
    if (error)
        return error;
    struct twill_cq_shared_ *shared = (struct twill_cq_shared_ *)memory;
    __builtin_memset(shared, 0, sizeof *shared);
    TWILL_STORE_RELAXED(&shared->version, TWILL_CQ_VERSION_);
    TWILL_STORE_RELAXED(&shared->capacity, config.capacity);
    TWILL_STORE_RELAXED(&shared->element_bytes, config.element_bytes);
    TWILL_STORE_RELAXED(&shared->owner_offset, config.owner_offset);
    TWILL_STORE_RELAXED(&shared->owner_mask, config.owner_mask);
    TWILL_STORE_RELAXED(&shared->first_owner, config.first_owner);
    TWILL_STORE_RELAXED(&shared->invalid_mask, config.invalid_mask);
    TWILL_STORE_RELAXED(&shared->protocol, (uint32_t)config.protocol);
    TWILL_CACHE_CLEAN(shared, sizeof *shared);
    twill_cq_clear(shared + 1, memory_bytes - sizeof *shared, config);
    TWILL_DMA_STORE_RELEASE(&shared->magic, TWILL_CQ_MAGIC_);
    TWILL_CACHE_CLEAN(&shared->magic, 4);
    return TWILL_CQ_OK;
}

TWILL_PRIVATE enum twill_cq_error twill_cq_check_shared_(struct twill_cq_shared_ *shared, size_t memory_bytes,
                                                         struct twill_cq_config config)
{
    enum twill_cq_error error =
        twill_cq_check_memory_(shared, memory_bytes, twill_cq_size(config) ? sizeof *shared : 0);
    if (error)
        return error;
    TWILL_CACHE_INVALIDATE(&shared->magic, 4);
    uint32_t magic = TWILL_DMA_LOAD_ACQUIRE(&shared->magic); /* pairs with the release in twill_cq_init */
    if (magic != TWILL_CQ_MAGIC_)
        return twill_swap32_(magic) == TWILL_CQ_MAGIC_ ? TWILL_CQ_ERR_BYTE_ORDER : TWILL_CQ_ERR_MAGIC;
    TWILL_CACHE_INVALIDATE(shared, sizeof *shared);
    if (TWILL_LOAD_RELAXED(&shared->version) != TWILL_CQ_VERSION_)
        return TWILL_CQ_ERR_VERSION;
    if (memory_bytes < twill_cq_size(config) || TWILL_LOAD_RELAXED(&shared->capacity) != config.capacity ||
        TWILL_LOAD_RELAXED(&shared->element_bytes) != config.element_bytes)
        return TWILL_CQ_ERR_SIZE;
    bool same_entries = TWILL_LOAD_RELAXED(&shared->owner_offset) == config.owner_offset &&
                        TWILL_LOAD_RELAXED(&shared->owner_mask) == config.owner_mask &&
                        TWILL_LOAD_RELAXED(&shared->first_owner) == config.first_owner &&
                        TWILL_LOAD_RELAXED(&shared->invalid_mask) == config.invalid_mask &&
                        TWILL_LOAD_RELAXED(&shared->protocol) == (uint32_t)config.protocol;
    return same_entries ? TWILL_CQ_OK : TWILL_CQ_ERR_CONFIG;
}

TWILL_PRIVATE void twill_cq_adopt_(struct twill_cq_end_ *end, void *entries, size_t entries_bytes, void *record,
                                   struct twill_cq_config config)
{
    size_t needed_bytes = twill_cq_entries_size(config);
    end->error = twill_cq_check_memory_(entries, entries_bytes, needed_bytes);
    if (!end->error && (uintptr_t)record % 4 != 0)
        end->error = TWILL_CQ_ERR_ALIGNMENT;
    if (end->error)
        return;
    end->entries = (unsigned char *)entries;
    end->record = (uint32_t *)record;
    end->slot_count = twill_cq_slot_count_(config);
    end->config = config;
    end->config.owner_mask = TWILL_LE32_(config.owner_mask);
    end->config.invalid_mask = TWILL_LE32_(config.invalid_mask);
    end->config.solicited_mask = TWILL_LE32_(config.solicited_mask);
    end->owner = config.first_owner ? end->config.owner_mask : 0;
    TWILL_CACHE_INVALIDATE(entries, needed_bytes); /* a producer writes whole lines back, neighbours included */
}

/* A second handle would start on the first lap, and take old entries for new. */
TWILL_PRIVATE void twill_cq_attach_(struct twill_cq_end_ *end, void *memory, size_t memory_bytes,
                                    struct twill_cq_config config, bool produces)
{
    struct twill_cq_shared_ *shared = (struct twill_cq_shared_ *)memory;
    end->error = twill_cq_check_shared_(shared, memory_bytes, config);
    if (end->error)
        return;
    uint32_t *attached = produces ? &shared->producer_attached : &shared->consumer_attached;
    if (TWILL_LOAD_RELAXED(attached)) {
        end->error = TWILL_CQ_ERR_IN_USE;
        return;
    }
    TWILL_STORE_RELAXED(attached, 1u);
    TWILL_CACHE_CLEAN(attached, 4);
    end->shared = shared;
    twill_cq_adopt_(end, shared + 1, memory_bytes - sizeof *shared, shared->record, config);
}

TWILL_API enum twill_cq_error twill_cq_producer_attach(struct twill_cq_producer *producer, void *memory,
                                                       size_t memory_bytes, struct twill_cq_config config)
{
    __builtin_memset(producer, 0, sizeof *producer);
    twill_cq_attach_(&producer->end_, memory, memory_bytes, config, true);
    producer->limit_ = producer->end_.config.capacity;
    return producer->end_.error;
}

TWILL_API enum twill_cq_error twill_cq_consumer_attach(struct twill_cq_consumer *consumer, void *memory,
                                                       size_t memory_bytes, struct twill_cq_config config)
{
    __builtin_memset(consumer, 0, sizeof *consumer);
    twill_cq_attach_(&consumer->end_, memory, memory_bytes, config, false);
    return consumer->end_.error;
}

TWILL_API enum twill_cq_error twill_cq_producer_adopt(struct twill_cq_producer *producer, void *entries,
                                                      size_t entries_bytes, void *record, struct twill_cq_config config)
{
    __builtin_memset(producer, 0, sizeof *producer);
    twill_cq_adopt_(&producer->end_, entries, entries_bytes, record, config);
    producer->limit_ = producer->end_.config.capacity;
    return producer->end_.error;
}

TWILL_API enum twill_cq_error twill_cq_consumer_adopt(struct twill_cq_consumer *consumer, void *entries,
                                                      size_t entries_bytes, void *record, struct twill_cq_config config)
{
    __builtin_memset(consumer, 0, sizeof *consumer);
    twill_cq_adopt_(&consumer->end_, entries, entries_bytes, record, config);
    return consumer->end_.error;
}

TWILL_INLINE_ uint32_t twill_cq_slot_(const struct twill_cq_end_ *end) { return end->position - end->lap_start; }

/* `count` must not pass the end of the lap. */
TWILL_INLINE_ void twill_cq_step_(struct twill_cq_end_ *end, uint32_t count)
{
    end->position += count;
    if (__builtin_expect(twill_cq_slot_(end) == end->slot_count, 0)) {
        end->lap_start = end->position;
        if (end->config.first_owner != TWILL_CQ_DONE_BIT)
            end->owner ^= end->config.owner_mask;
    }
}

/* Between host order and the record's, either way. */
TWILL_INLINE_ uint32_t twill_cq_record_order_(const struct twill_cq_end_ *end, uint32_t word)
{
    if (end->config.protocol == TWILL_CQ_PROTOCOL_NATIVE)
        return word;
    return end->config.protocol == TWILL_CQ_PROTOCOL_NVME ? TWILL_LE32_(word) : TWILL_BE32_(word);
}

/* A device keeps its own lap, and never works it out from the driver's memory. */
TWILL_INLINE_ void twill_cq_write_(struct twill_cq_producer *producer, const void *entry, size_t element_bytes)
{
    struct twill_cq_end_ *end = &producer->end_;
    const unsigned char *from = (const unsigned char *)entry;
    unsigned char *to = end->entries + twill_cq_slot_(end) * element_bytes;
    size_t offset = end->config.owner_offset;
    uint32_t word;
    __builtin_memcpy(&word, from + offset, 4);
    TWILL_ASSERT(!end->config.invalid_mask || (~word & end->config.invalid_mask));
    word = (word & ~end->config.owner_mask) | end->owner;
    twill_cq_step_(end, 1);
    if (word & end->config.solicited_mask)
        producer->solicited_end_ = end->position;

    if (__builtin_expect(offset == element_bytes - 4, 1)) {
        TWILL_COPY(to, from, element_bytes - 4);
    } else {
        TWILL_COPY(to, from, offset);
        TWILL_COPY(to + offset + 4, from + offset + 4, element_bytes - offset - 4);
    }
    TWILL_CACHE_CLEAN(to, element_bytes);
    TWILL_DMA_STORE_RELEASE(twill_cq_word_at_(to, offset), word);
    TWILL_CACHE_CLEAN(to + offset, 4);
}

TWILL_INLINE_ void twill_cq_accept_doorbell_(struct twill_cq_producer *producer, uint32_t doorbell)
{
    struct twill_cq_end_ *end = &producer->end_;
    uint32_t held = end->position - doorbell;
    if (end->config.protocol == TWILL_CQ_PROTOCOL_MLX5) {
        held &= TWILL_CQ_POSITION_MASK_;
    } else if (end->config.protocol == TWILL_CQ_PROTOCOL_NVME) {
        uint32_t slot = twill_cq_slot_(end);
        held = doorbell >= end->slot_count ? 0xffffffffu : slot - doorbell + (doorbell > slot ? end->slot_count : 0);
    }
    uint32_t held_before = end->config.capacity - (producer->limit_ - end->position);
    if (held > held_before) {
        end->error = TWILL_CQ_ERR_CORRUPT;
        held = end->config.capacity;
    }
    producer->limit_ = end->position + end->config.capacity - held;
}

/* Leaves no room unless the backlog is empty, so that the fast path of a push cannot overtake it. */
TWILL_PRIVATE void twill_cq_drain_backlog_(struct twill_cq_producer *producer)
{
    size_t element_bytes = producer->end_.config.element_bytes;
    while (producer->backlog_count_ != 0 && producer->end_.position != producer->limit_) {
        twill_cq_write_(producer, producer->backlog_ + producer->backlog_first_ * element_bytes, element_bytes);
        producer->backlog_count_--;
        if (++producer->backlog_first_ == producer->backlog_capacity_)
            producer->backlog_first_ = 0;
    }
}

TWILL_API uint32_t twill_cq_room(struct twill_cq_producer *producer)
{
    struct twill_cq_end_ *end = &producer->end_;
    if (!end->error && end->record) {
        TWILL_CACHE_INVALIDATE(end->record, 4);
        /* Pairs with the release in twill_cq_write_record_: the consumer is done with those entries. */
        uint32_t doorbell = TWILL_DMA_LOAD_ACQUIRE(end->record);
        twill_cq_accept_doorbell_(producer, twill_cq_record_order_(end, doorbell));
    }
    if (producer->backlog_count_ != 0)
        twill_cq_drain_backlog_(producer);
    return producer->limit_ - end->position;
}

TWILL_PRIVATE bool twill_cq_add_to_backlog_(struct twill_cq_producer *producer, const void *entry)
{
    size_t element_bytes = producer->end_.config.element_bytes;
    if (producer->backlog_count_ == producer->backlog_capacity_)
        return false;
    uint32_t index = producer->backlog_first_ + producer->backlog_count_++;
    if (index >= producer->backlog_capacity_)
        index -= producer->backlog_capacity_;
    __builtin_memcpy(producer->backlog_ + index * element_bytes, entry, element_bytes);
    return true;
}

TWILL_PRIVATE bool twill_cq_overflow_(struct twill_cq_producer *producer, const void *entry)
{
    struct twill_cq_end_ *end = &producer->end_;
    if (end->error)
        return false;
    producer->counters.overflows++;
    producer->solicited_end_ = end->position; /* or a consumer that waits for a solicited entry would wait for ever */
    if (end->config.overflow == TWILL_CQ_OVERFLOW_REFUSE)
        return false;
    if (end->config.overflow == TWILL_CQ_OVERFLOW_BACKLOG)
        return twill_cq_add_to_backlog_(producer, entry);

    producer->counters.dropped++;
    if (end->config.overflow == TWILL_CQ_OVERFLOW_FATAL)
        end->error = TWILL_CQ_ERR_OVERFLOW;
    if (end->shared) {
        TWILL_STORE_RELAXED(&end->shared->dropped, (uint32_t)producer->counters.dropped);
        TWILL_DMA_STORE_RELEASE(&end->shared->overflowed, (uint32_t)(end->error == TWILL_CQ_ERR_OVERFLOW));
        TWILL_CACHE_CLEAN(&end->shared->dropped, 8);
    }
    return false;
}

TWILL_INLINE_ bool twill_cq_push_(struct twill_cq_producer *producer, const void *entry, size_t element_bytes)
{
    TWILL_ASSERT(producer->end_.error || element_bytes == producer->end_.config.element_bytes);
    if (__builtin_expect(producer->end_.position == producer->limit_, 0) && twill_cq_room(producer) == 0)
        return twill_cq_overflow_(producer, entry);
    twill_cq_write_(producer, entry, element_bytes);
    return true;
}

TWILL_API bool twill_cq_push(struct twill_cq_producer *producer, const void *entry)
{
    TWILL_HIDE_SMALL_(entry);
    return twill_cq_push_(producer, entry, producer->end_.config.element_bytes);
}

TWILL_API void twill_cq_set_backlog(struct twill_cq_producer *producer, void *memory, size_t memory_bytes)
{
    TWILL_ASSERT(producer->backlog_count_ == 0);
    if (producer->end_.error)
        return;
    uint64_t capacity = (size_t)(memory_bytes / producer->end_.config.element_bytes);
    producer->backlog_ = (unsigned char *)memory;
    producer->backlog_first_ = 0;
    producer->backlog_capacity_ = capacity < 0x7fffffffu ? (uint32_t)capacity : 0x7fffffffu;
}

TWILL_API uint32_t twill_cq_flush(struct twill_cq_producer *producer)
{
    if (producer->backlog_count_ != 0 && twill_cq_room(producer) == 0)
        producer->solicited_end_ = producer->end_.position; /* it has overflowed again */
    return producer->backlog_count_;
}

TWILL_API void twill_cq_on_doorbell(struct twill_cq_producer *producer, uint32_t doorbell)
{
    if (!producer->end_.error && !producer->end_.record)
        twill_cq_accept_doorbell_(producer, doorbell);
    twill_cq_room(producer);
}

TWILL_API void twill_cq_on_arm(struct twill_cq_producer *producer, uint32_t arm_word)
{
    struct twill_cq_end_ *end = &producer->end_;
    if (end->config.protocol == TWILL_CQ_PROTOCOL_NVME)
        return;
    end->arm_word = arm_word | TWILL_CQ_ARMED_;
    producer->armed_position_ = end->position - ((end->position - arm_word) & TWILL_CQ_POSITION_MASK_);
}

/* Nobody clears an arm word. It lapses when the producer's count of events moves past the one that it carries. */
TWILL_PRIVATE bool twill_cq_event_is_due_(const struct twill_cq_producer *producer)
{
    const struct twill_cq_end_ *end = &producer->end_;
    uint32_t new_entries = end->position - producer->armed_position_;
    if (end->config.protocol == TWILL_CQ_PROTOCOL_NVME)
        return new_entries != 0;
    if (!(end->arm_word & TWILL_CQ_ARMED_) || ((end->arm_word >> TWILL_CQ_SEQUENCE_SHIFT_) - end->event_sequence) & 3)
        return false;
    if (end->error == TWILL_CQ_ERR_OVERFLOW)
        return true;
    if (end->arm_word & TWILL_CQ_SOLICITED_ONLY_)
        return end->position - producer->solicited_end_ < new_entries;
    return new_entries != 0;
}

TWILL_API bool twill_cq_should_notify(struct twill_cq_producer *producer)
{
    struct twill_cq_end_ *end = &producer->end_;
    TWILL_DMA_FENCE(); /* pairs with the fence in twill_cq_arm: one end at least sees the other's store */
    if (end->config.protocol == TWILL_CQ_PROTOCOL_NATIVE && end->record) {
        TWILL_CACHE_INVALIDATE(&end->record[1], 4);
        uint32_t arm_word = TWILL_LOAD_RELAXED(&end->record[1]);
        if (arm_word != end->arm_word && (arm_word & TWILL_CQ_ARMED_))
            twill_cq_on_arm(producer, arm_word);
    }
    if (!twill_cq_event_is_due_(producer))
        return false;
    end->event_sequence++;
    producer->armed_position_ = end->position;
    producer->counters.events++;
    return true;
}

TWILL_API enum twill_cq_error twill_cq_producer_error(const struct twill_cq_producer *producer)
{
    return producer->end_.error;
}

TWILL_INLINE_ bool twill_cq_is_ready_(const struct twill_cq_end_ *end, unsigned char *entry)
{
    uint32_t *owner_word = twill_cq_word_at_(entry, end->config.owner_offset);
    TWILL_CACHE_INVALIDATE(owner_word, 4);
    uint32_t word = TWILL_DMA_LOAD_ACQUIRE(owner_word); /* pairs with the release in twill_cq_write_ */
    if ((word & end->config.owner_mask) != end->owner)
        return false;
    if (end->config.invalid_mask && !(~word & end->config.invalid_mask))
        return false;
    TWILL_CACHE_INVALIDATE(entry, end->config.element_bytes); /* its other lines may have been fetched too early */
    return true;
}

/* A done bit left standing would look new on the next lap. */
TWILL_INLINE_ void twill_cq_clear_done_bit_(const struct twill_cq_end_ *end, unsigned char *entry)
{
    uint32_t *owner_word = twill_cq_word_at_(entry, end->config.owner_offset);
    TWILL_STORE_RELAXED(owner_word, TWILL_LOAD_RELAXED(owner_word) & ~end->config.owner_mask);
}

TWILL_INLINE_ uint32_t twill_cq_doorbell_(const struct twill_cq_end_ *end)
{
    if (end->config.protocol == TWILL_CQ_PROTOCOL_NATIVE)
        return end->position;
    if (end->config.protocol == TWILL_CQ_PROTOCOL_NVME)
        return twill_cq_slot_(end);
    return end->position & TWILL_CQ_POSITION_MASK_;
}

TWILL_INLINE_ void twill_cq_write_record_(const struct twill_cq_end_ *end)
{
    uint32_t *record = end->record;
    if (!record)
        return;
    uint32_t doorbell = twill_cq_record_order_(end, twill_cq_doorbell_(end));
    TWILL_DMA_STORE_RELEASE(record, doorbell);
    TWILL_CACHE_CLEAN(record, 4);
}

TWILL_INLINE_ uint32_t twill_cq_pop_(struct twill_cq_end_ *end, void *entries, uint32_t most, size_t element_bytes)
{
    if (end->error)
        return 0;
    TWILL_ASSERT(element_bytes == end->config.element_bytes);
    uint32_t count = 0;
    for (; count < most; count++) {
        unsigned char *entry = end->entries + twill_cq_slot_(end) * element_bytes;
        if (!twill_cq_is_ready_(end, entry))
            break;
        twill_cq_step_(end, 1);
        TWILL_COPY((unsigned char *)entries + count * element_bytes, entry, element_bytes);
        if (end->config.first_owner == TWILL_CQ_DONE_BIT)
            twill_cq_clear_done_bit_(end, entry);
    }
    if (count != 0)
        twill_cq_write_record_(end);
    return count;
}

TWILL_API bool twill_cq_pop(struct twill_cq_consumer *consumer, void *entry)
{
    return twill_cq_pop_(&consumer->end_, entry, 1, consumer->end_.config.element_bytes) != 0;
}

TWILL_API uint32_t twill_cq_pop_burst(struct twill_cq_consumer *consumer, void *entries, uint32_t count)
{
    return twill_cq_pop_(&consumer->end_, entries, count, consumer->end_.config.element_bytes);
}

TWILL_API const void *twill_cq_peek(struct twill_cq_consumer *consumer, uint32_t wanted, uint32_t *granted)
{
    const struct twill_cq_end_ *end = &consumer->end_;
    *granted = 0;
    if (end->error)
        return NULL;
    size_t element_bytes = end->config.element_bytes;
    unsigned char *first = end->entries + twill_cq_slot_(end) * element_bytes;
    uint32_t left_in_lap = end->slot_count - twill_cq_slot_(end), count = 0;
    while (count < wanted && count < left_in_lap && twill_cq_is_ready_(end, first + count * element_bytes))
        count++;
    *granted = count;
    return count ? first : NULL;
}

TWILL_API void twill_cq_release(struct twill_cq_consumer *consumer, uint32_t count)
{
    struct twill_cq_end_ *end = &consumer->end_;
    uint32_t left_in_lap = end->slot_count - twill_cq_slot_(end);
    TWILL_ASSERT(count <= left_in_lap);
    if (count == 0 || count > left_in_lap)
        return;
    for (uint32_t i = 0; end->config.first_owner == TWILL_CQ_DONE_BIT && i < count; i++)
        twill_cq_clear_done_bit_(end, end->entries + (size_t)(twill_cq_slot_(end) + i) * end->config.element_bytes);
    twill_cq_step_(end, count);
    twill_cq_write_record_(end);
}

TWILL_API uint32_t twill_cq_doorbell(const struct twill_cq_consumer *consumer)
{
    return twill_cq_doorbell_(&consumer->end_);
}

TWILL_API bool twill_cq_arm(struct twill_cq_consumer *consumer, enum twill_cq_arm_mode mode)
{
    struct twill_cq_end_ *end = &consumer->end_;
    end->arm_word = (end->event_sequence & 3) << TWILL_CQ_SEQUENCE_SHIFT_ | (end->position & TWILL_CQ_POSITION_MASK_);
    if (mode == TWILL_CQ_ARM_SOLICITED)
        end->arm_word |= TWILL_CQ_SOLICITED_ONLY_;
    if (end->config.protocol == TWILL_CQ_PROTOCOL_NATIVE)
        end->arm_word |= TWILL_CQ_ARMED_;
    if (end->record && end->config.protocol != TWILL_CQ_PROTOCOL_NVME) {
        TWILL_STORE_RELAXED(&end->record[1], twill_cq_record_order_(end, end->arm_word));
        TWILL_CACHE_CLEAN(&end->record[1], 4);
    }
    TWILL_DMA_FENCE(); /* pairs with the fence in twill_cq_should_notify */
    uint32_t waiting;
    return !twill_cq_peek(consumer, 1, &waiting) && !twill_cq_consumer_error(consumer);
}

TWILL_API uint32_t twill_cq_arm_word(const struct twill_cq_consumer *consumer) { return consumer->end_.arm_word; }

TWILL_API void twill_cq_on_event(struct twill_cq_consumer *consumer) { consumer->end_.event_sequence++; }

TWILL_API enum twill_cq_error twill_cq_consumer_error(const struct twill_cq_consumer *consumer)
{
    struct twill_cq_shared_ *shared = consumer->end_.shared;
    if (!shared)
        return consumer->end_.error;
    TWILL_CACHE_INVALIDATE(&shared->overflowed, 4);
    /* Pairs with the release in twill_cq_overflow_: a poll after the fault finds every entry from before it. */
    return TWILL_DMA_LOAD_ACQUIRE(&shared->overflowed) ? TWILL_CQ_ERR_OVERFLOW : TWILL_CQ_OK;
}

TWILL_API uint32_t twill_cq_dropped(const struct twill_cq_consumer *consumer)
{
    struct twill_cq_shared_ *shared = consumer->end_.shared;
    if (!shared)
        return 0;
    TWILL_CACHE_INVALIDATE(&shared->dropped, 4);
    return TWILL_LOAD_RELAXED(&shared->dropped);
}

TWILL_API const char *twill_cq_strerror(enum twill_cq_error error)
{
    switch (error) {
    case TWILL_CQ_OK: return "no error";
    case TWILL_CQ_ERR_CONFIG: return "the config is bad, or describes other entries than the queue's";
    case TWILL_CQ_ERR_SIZE: return "wrong size: the memory is too small, or the capacity or entry size differs";
    case TWILL_CQ_ERR_ALIGNMENT: return "the memory is null or not aligned to 8 bytes, or the record not to 4";
    case TWILL_CQ_ERR_MAGIC: return "wrong magic number: the memory holds no completion queue";
    case TWILL_CQ_ERR_BYTE_ORDER: return "the queue was laid out in the other byte order";
    case TWILL_CQ_ERR_VERSION: return "the queue has another layout version";
    case TWILL_CQ_ERR_CORRUPT: return "the doorbell is corrupt: it went backwards, or past the last entry";
    case TWILL_CQ_ERR_OVERFLOW: return "the queue overflowed, and a completion was lost";
    case TWILL_CQ_ERR_IN_USE: return "this end of the queue has been attached before";
    }
    return "unknown error";
}

#endif
