/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/queue/virtq.h 0.2: virtio's split and packed virtqueues (vrings), both the driver's end and the device's.
 *
 * The driver offers chains of buffers: first those that the device reads, then those that it writes. The device takes
 * them in order and completes them in any order. Indirect tables, event suppression and the legacy layout are here;
 * the transport (PCI, MMIO, vhost-user) is yours. Neither end trusts the other: whatever the shared bytes hold, every
 * call ends, stays inside the memory that it was given, and reports what was wrong.
 *
 *     static struct { _Alignas(128) char ring[TWILL_VIRTQ_BYTES(8)], question[4], answer[4]; } guest;
 *     struct twill_virtq_config config = {.capacity = 8, .packed = true, .event_index = true};
 *     struct twill_virtq_memory memory = twill_virtq_memory_of(guest.ring, sizeof guest.ring, config);
 *     struct twill_virtq_region ram = {(uintptr_t)&guest, sizeof guest, &guest};    // all that the device may touch
 *     struct twill_virtq_request requests[8];
 *     struct twill_virtq_driver driver;
 *     struct twill_virtq_device device;
 *     if (twill_virtq_driver_init(&driver, memory, config, requests, 8) ||
 *         twill_virtq_device_adopt(&device, memory, config, &ram, 1))
 *         return 1;
 *
 *     struct twill_virtq_buffer offer[2] = {{(uintptr_t)guest.question, 4, NULL}, {(uintptr_t)guest.answer, 4, NULL}};
 *     bool kick = twill_virtq_push(&driver, offer, 1, 1, 42) && twill_virtq_driver_publish(&driver);
 *
 *     struct twill_virtq_buffer buffers[8];
 *     struct twill_virtq_chain chain;
 *     while (twill_virtq_pop(&device, &chain, buffers, 8))
 *         twill_virtq_complete(&device, &chain, twill_virtq_write(&chain, 0, "yes", 4));
 *     bool interrupt = twill_virtq_device_publish(&device);
 *
 *     struct twill_virtq_completion done;
 *     bool polled = twill_virtq_poll(&driver, &done);
 *     assert(kick && interrupt && polled && done.work_id == 42 && done.bytes == 4 && guest.answer[0] == 'y');
 *
 * The formats are those of the OASIS virtio specification, 1.1 and later. VIRTIO_F_IN_ORDER is not supported.
 *
 * Needs: nothing. Threads: one per handle, and one handle per end. Progress: every call is wait-free.
 * Knobs: TWILL_API, TWILL_ASSERT, TWILL_COPY; TWILL_LOAD_RELAXED, TWILL_STORE_RELAXED, TWILL_DMA_LOAD_ACQUIRE,
 * TWILL_DMA_STORE_RELEASE, and these four for 16-bit words (TWILL_LOAD16_RELAXED and so on); TWILL_DMA_FENCE;
 * TWILL_CACHE_CLEAN, TWILL_CACHE_INVALIDATE. The cache hooks cover a split ring and indirect tables, but not your
 * buffers. A packed ring must be coherent or uncached, since both ends write its lines.
 */
#ifndef TWILL_QUEUE_VIRTQ_H
#define TWILL_QUEUE_VIRTQ_H 200
#define TWILL_VIRTQ_RELEASE 200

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

#define TWILL_VIRTQ_MAX_CAPACITY 32768u
#define TWILL_VIRTQ_DESCRIPTOR_BYTES 16u

/* twill_virtq_size() as constant expressions, for static memory. They check nothing. The first serves both forms. */
#define TWILL_VIRTQ_BYTES(capacity) \
    (TWILL_VIRTQ_ROUND_(16 * (uint32_t)(capacity), 128) + TWILL_VIRTQ_ROUND_(6 + 2 * (uint32_t)(capacity), 128) + \
     TWILL_VIRTQ_ROUND_(6 + 8 * (uint32_t)(capacity), 128))
#define TWILL_VIRTQ_LEGACY_BYTES(capacity, align_bytes) \
    (TWILL_VIRTQ_ROUND_(6 + 18 * (uint32_t)(capacity), align_bytes) + 6 + 8 * (uint32_t)(capacity))
#define TWILL_VIRTQ_ROUND_(bytes, power_of_two) (((bytes) + (power_of_two)-1) & ~((uint32_t)(power_of_two)-1))

enum twill_virtq_error {
    TWILL_VIRTQ_OK = 0,
    TWILL_VIRTQ_ERR_CONFIG = 1,
    TWILL_VIRTQ_ERR_SIZE = 2,      /* an area is too small, or an array of the caller's too short */
    TWILL_VIRTQ_ERR_ALIGNMENT = 3, /* an area is null, or not aligned as virtio demands */
    /* The peer's faults: */
    TWILL_VIRTQ_ERR_INDEX = 4,   /* a ring's index went backwards or too far, or a descriptor's is outside its table */
    TWILL_VIRTQ_ERR_ID = 5,      /* a completion names a chain that is not in flight */
    TWILL_VIRTQ_ERR_LOOP = 6,    /* a chain does not end */
    TWILL_VIRTQ_ERR_CHAIN = 7,   /* a readable buffer follows a writable one, or an indirect table is out of place */
    TWILL_VIRTQ_ERR_ADDRESS = 8, /* a buffer or an indirect table lies outside the regions */
    TWILL_VIRTQ_ERR_LENGTH = 9   /* a chain of 4 GiB or more, or an indirect table of an impossible size */
};

struct twill_virtq_config {
    uint32_t capacity; /* the queue size in descriptors, to TWILL_VIRTQ_MAX_CAPACITY; a power of two unless packed */
    bool packed;       /* VIRTIO_F_RING_PACKED */
    bool event_index;  /* VIRTIO_F_EVENT_IDX */
    bool indirect;     /* VIRTIO_F_INDIRECT_DESC */
    /* Not 0: the legacy interface, which is split, in the host's byte order, and has its used ring at a multiple of
     * this power of two, from 4 to 2^24. PCI takes 4096; MMIO and rpmsg agree on one. */
    uint32_t legacy_align_bytes;
};

struct twill_virtq_area {
    void *memory;
    size_t bytes; /* that may be touched from there on; more than is needed does no harm */
};

struct twill_virtq_memory {
    struct twill_virtq_area descriptors;
    struct twill_virtq_area driver; /* the available ring, or the driver's event word */
    struct twill_virtq_area device; /* the used ring, or the device's event word */
};

/* A stretch of the driver's address space, and where the device has it mapped. */
struct twill_virtq_region {
    uint64_t address, bytes;
    void *memory;
};

struct twill_virtq_buffer {
    uint64_t address; /* as the device is told it: a DMA or guest-physical address */
    uint32_t bytes;
    void *memory; /* the same place for this CPU. A pop fills it in; a push needs it only for an indirect table */
};

/* What the device learns of a chain. A copy of it completes the chain just as well. */
struct twill_virtq_chain {
    struct twill_virtq_buffer *buffers; /* the array given to the pop: the readable ones, then the writable ones */
    uint32_t readable_count, writable_count;
    uint32_t readable_bytes, writable_bytes;
    uint16_t id; /* the driver's choice: any number if packed, and not always unique, so index nothing by it */
    uint16_t steps_;
};

/* What the driver learns of a chain that has come back. */
struct twill_virtq_completion {
    uint64_t work_id;
    uint32_t bytes;  /* that the device says it wrote; never more than the writable buffers hold */
    bool bad_length; /* it claimed more. Legacy devices often do, and mean nothing by it */
};

/* What the driver remembers for each descriptor, in private memory. All fields are private. */
struct twill_virtq_request {
    uint64_t work_id_;
    uint32_t writable_bytes_;
    uint16_t descriptors_; /* 0 unless a chain in flight has this id */
    uint16_t next_;        /* in the free list, or in a split chain */
};

struct twill_virtq_counters {
    uint64_t notifications, suppressed_notifications; /* publishes that wanted the peer told, and those that did not */
    uint64_t bad_chains, bad_lengths; /* a driver's: pushes that can never succeed, and completions with bad_length */
};

/* Private: what either end keeps. A position is a free-running count of chains if split; if packed it is a slot, with
 * the wrap counter in bit 15. */
struct twill_virtq_end_ {
    unsigned char *descriptors, *own_area, *peer_area;
    uint16_t *own_event, *peer_event; /* split: the last field of each ring */
    uint32_t capacity;
    uint32_t first_mark; /* packed: the id and flags that the next publish stores */
    uint16_t in;         /* the position of the next entry to take from the peer */
    uint16_t out;        /* and of the next to give to it */
    uint16_t published;  /* `out` at the last publish */
    uint16_t ready;      /* split: entries known to wait at `in` */
    bool packed, event_index, indirect, legacy;
    enum twill_virtq_error error;
};

/* The handles live in private memory. Only `counters` is public. */
struct twill_virtq_driver {
    struct twill_virtq_end_ end_;
    struct twill_virtq_request *requests_;
    uint32_t free_descriptors_;
    uint16_t first_free_, reclaimed_;
    struct twill_virtq_counters counters;
};
struct twill_virtq_device {
    struct twill_virtq_end_ end_;
    const struct twill_virtq_region *regions_;
    size_t region_count_;
    struct twill_virtq_counters counters;
};

/* ---- Setting up ---- */

/* The config for the feature bits that were negotiated. Without VIRTIO_F_VERSION_1 it is legacy, aligned to 4096. With
 * VIRTIO_F_IN_ORDER it is a bad one. */
TWILL_API struct twill_virtq_config twill_virtq_config_negotiated(uint32_t capacity, uint64_t features);

/* The bytes of one block that holds all three areas; 0 if the config is bad. */
TWILL_API size_t twill_virtq_size(struct twill_virtq_config config);

/* Cuts such a block up, and touches nothing. Align it to 16 bytes; to 128 for speed, or when the cache hooks are in
 * use; if legacy, to `legacy_align_bytes`. If the block or the config is bad, the next call says so. */
TWILL_API struct twill_virtq_memory twill_virtq_memory_of(void *block, size_t block_bytes,
                                                          struct twill_virtq_config config);

/* Clears the areas and makes the driver's handle; tell the device their addresses afterwards. `requests` has an element
 * for each descriptor. After a failure the memory is untouched, and the handle is valid and refuses every call. */
TWILL_API enum twill_virtq_error twill_virtq_driver_init(struct twill_virtq_driver *driver,
                                                         struct twill_virtq_memory memory,
                                                         struct twill_virtq_config config,
                                                         struct twill_virtq_request *requests, size_t request_count);

/* Makes the device's handle on a queue from which nothing has been taken; a failure is as above. Buffers must lie in
 * `regions`, which the handle goes on reading: change them only between calls. A device that reaches buffers by DMA
 * passes null, checks addresses itself, and cannot offer indirect tables. */
TWILL_API enum twill_virtq_error twill_virtq_device_adopt(struct twill_virtq_device *device,
                                                          struct twill_virtq_memory memory,
                                                          struct twill_virtq_config config,
                                                          const struct twill_virtq_region *regions,
                                                          size_t region_count);

/* To stop and go on, as vhost's GET_VRING_BASE and SET_VRING_BASE do: complete and publish all that was popped, take
 * the position, and resume a freshly adopted handle there. A packed position outside the ring latches ERR_INDEX. */
TWILL_API uint16_t twill_virtq_device_position(const struct twill_virtq_device *device);
TWILL_API enum twill_virtq_error twill_virtq_device_resume(struct twill_virtq_device *device, uint16_t position);

/* The fault that this end has latched. From then on it moves nothing, and the device needs a reset. */
TWILL_API enum twill_virtq_error twill_virtq_driver_error(const struct twill_virtq_driver *driver);
TWILL_API enum twill_virtq_error twill_virtq_device_error(const struct twill_virtq_device *device);
TWILL_API const char *twill_virtq_strerror(enum twill_virtq_error error);

/* ---- The driver ---- */

/* Adds a chain, which takes a descriptor for each buffer. The device sees it after the next publish. False: there is no
 * room now; or, counted in `bad_chains`, it is empty, longer than the queue, or of 4 GiB or more. */
TWILL_API bool twill_virtq_push(struct twill_virtq_driver *driver, const struct twill_virtq_buffer *buffers,
                                uint32_t readable_count, uint32_t writable_count, uint64_t work_id);

/* The same in one descriptor, by an indirect table that it writes into `table`. That needs the feature and
 * TWILL_VIRTQ_DESCRIPTOR_BYTES for each buffer, and is the device's until the chain comes back. */
TWILL_API bool twill_virtq_push_indirect(struct twill_virtq_driver *driver, const struct twill_virtq_buffer *buffers,
                                         uint32_t readable_count, uint32_t writable_count, uint64_t work_id,
                                         struct twill_virtq_buffer table);

/* The descriptors that are free. */
TWILL_API uint32_t twill_virtq_room(const struct twill_virtq_driver *driver);

/* Hands over all chains added since the last publish. True: notify (kick) the device. Costs a full fence. */
TWILL_API bool twill_virtq_driver_publish(struct twill_virtq_driver *driver);

/* The upper half of a notification under VIRTIO_F_NOTIFICATION_DATA: the position after the last chain published. */
TWILL_API uint16_t twill_virtq_driver_position(const struct twill_virtq_driver *driver);

/* Takes the next chain that has come back, and frees its descriptors. False: there is none, or see the fault. */
TWILL_API bool twill_virtq_poll(struct twill_virtq_driver *driver, struct twill_virtq_completion *completion);

/* Asks for an interrupt, and then looks again. True: nothing has come back, and the caller may sleep. False: poll, or
 * see the fault. With the event index it comes once, after `count` more chains or all that are in flight, or sooner.
 * Without, every publish of the device's brings one until the disarm. A queue starts armed, for one chain. */
TWILL_API bool twill_virtq_driver_arm(struct twill_virtq_driver *driver, uint32_t count);
TWILL_API void twill_virtq_driver_disarm(struct twill_virtq_driver *driver); /* a hint: one may still come */

/* Once the device has been reset, after a fault too: gives the work id of each chain that never came back, and then
 * false. Initialize the queue again before any other call. */
TWILL_API bool twill_virtq_reclaim(struct twill_virtq_driver *driver, uint64_t *work_id);

/* ---- The device ---- */

/* Takes the next chain, reading each descriptor once. A buffer that spans regions becomes several, and an empty one is
 * left out. False: there is none, or see the fault; that is ERR_SIZE if there are more than `buffer_count`. */
TWILL_API bool twill_virtq_pop(struct twill_virtq_device *device, struct twill_virtq_chain *chain,
                               struct twill_virtq_buffer *buffers, uint32_t buffer_count);

/* Copy out of a chain's readable bytes, or into its writable ones, from `offset` on, however the driver cut them up.
 * They return the bytes copied: fewer at the end of the chain, and 0 for a device that has no regions. */
TWILL_API uint32_t twill_virtq_read(const struct twill_virtq_chain *chain, uint32_t offset, void *to, uint32_t bytes);
TWILL_API uint32_t twill_virtq_write(const struct twill_virtq_chain *chain, uint32_t offset, const void *from,
                                     uint32_t bytes);

/* Gives a chain back, exactly once and in any order. The driver sees it after the next publish. */
TWILL_API void twill_virtq_complete(struct twill_virtq_device *device, const struct twill_virtq_chain *chain,
                                    uint32_t written_bytes);

/* As the driver's. True from the publish: interrupt the driver. True from the arm: sleep until the next kick. */
TWILL_API bool twill_virtq_device_publish(struct twill_virtq_device *device);
TWILL_API bool twill_virtq_device_arm(struct twill_virtq_device *device);
TWILL_API void twill_virtq_device_disarm(struct twill_virtq_device *device);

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

/* The same orderings on aligned 16-bit words: a split ring's neighbours need not be ours to touch. */
#if defined(__CUDA_ARCH__) || defined(__ARM_ARCH_6M__) || (defined(__riscv) && !defined(__riscv_atomic))
#define TWILL_VIRTQ_LOAD16_(p, order) \
    __extension__({ \
        uint16_t half_ = *(const volatile uint16_t *)(p); \
        if (__ATOMIC_##order != __ATOMIC_RELAXED) \
            TWILL_FENCE_(); \
        half_; \
    })
#define TWILL_VIRTQ_STORE16_(p, v, order) \
    (__ATOMIC_##order != __ATOMIC_RELAXED ? TWILL_FENCE_() : (void)0, (void)(*(volatile uint16_t *)(p) = (v)))
#else
#define TWILL_VIRTQ_LOAD16_ TWILL_LOAD_
#define TWILL_VIRTQ_STORE16_ TWILL_STORE_
#endif
#ifndef TWILL_LOAD16_RELAXED
#define TWILL_LOAD16_RELAXED(p) TWILL_VIRTQ_LOAD16_(p, RELAXED)
#endif
#ifndef TWILL_STORE16_RELAXED
#define TWILL_STORE16_RELAXED(p, v) TWILL_VIRTQ_STORE16_(p, v, RELAXED)
#endif
#ifndef TWILL_DMA_LOAD16_ACQUIRE
#define TWILL_DMA_LOAD16_ACQUIRE(p) \
    __extension__({ \
        uint16_t loaded_ = TWILL_VIRTQ_LOAD16_(p, ACQUIRE); \
        TWILL_DMA_AFTER_LOAD_(); \
        loaded_; \
    })
#endif
#ifndef TWILL_DMA_STORE16_RELEASE
#define TWILL_DMA_STORE16_RELEASE(p, v) (TWILL_DMA_BEFORE_STORE_(), TWILL_VIRTQ_STORE16_(p, v, RELEASE))
#endif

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

/* shared: cache maintenance, for memory that is not coherent */
#ifndef TWILL_CACHE_CLEAN /* writes back every line that the range touches, and returns when that is done */
#define TWILL_CACHE_CLEAN(address, bytes) ((void)(address), (void)(bytes))
#endif
#ifndef TWILL_CACHE_INVALIDATE /* forgets every line that the range touches, and returns when that is done */
#define TWILL_CACHE_INVALIDATE(address, bytes) ((void)(address), (void)(bytes))
#endif
/* end shared */

/*              descriptor                                   driver area            device area
 *   split      address 64, length 32, flags 16, next 16     flags 16, index 16,    flags 16, index 16,
 *                                                           N heads of 16,         N of (id 32, length 32),
 *                                                           used_event 16          avail_event 16
 *   packed     address 64, length 32, id 16, flags 16       position 16, mode 16   position 16, mode 16
 *
 * A packed descriptor's id and flags, its "mark", go in one store and say whose turn it is. AVAIL equals the writer's
 * wrap counter; USED is the opposite from the driver, and the same from the device. */
#define TWILL_VIRTQ_NEXT_ 1u
#define TWILL_VIRTQ_WRITE_ 2u
#define TWILL_VIRTQ_INDIRECT_ 4u
#define TWILL_VIRTQ_AVAIL_ 0x80u
#define TWILL_VIRTQ_USED_ 0x8000u
#define TWILL_VIRTQ_WRAP_ 0x8000u
#define TWILL_VIRTQ_SLOT_ 0x7fffu
#define TWILL_VIRTQ_MARK_OFFSET_ 12u

/* The modes of a packed event word. The first two are also the values of a split ring's flags. */
#define TWILL_VIRTQ_EVENTS_ON_ 0u
#define TWILL_VIRTQ_EVENTS_OFF_ 1u
#define TWILL_VIRTQ_EVENT_AT_ 2u

struct twill_virtq_descriptor_ {
    uint64_t address;
    uint32_t bytes;
    uint16_t flags, link; /* link: the next descriptor if split, the id if packed */
};

/* Between the host's byte order and the ring's, either way. */
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define TWILL_VIRTQ_ORDER_(bits, end, value) ((end)->legacy ? (value) : __builtin_bswap##bits(value))
#else
#define TWILL_VIRTQ_ORDER_(bits, end, value) ((void)(end), (value))
#endif

TWILL_API const char *twill_virtq_strerror(enum twill_virtq_error error)
{
    switch (error) {
    case TWILL_VIRTQ_OK: return "no error";
    case TWILL_VIRTQ_ERR_CONFIG: return "bad queue size or legacy alignment, or features that cannot be served";
    case TWILL_VIRTQ_ERR_SIZE: return "wrong size: an area is too small, or an array too short";
    case TWILL_VIRTQ_ERR_ALIGNMENT: return "an area is null or not aligned as virtio demands";
    case TWILL_VIRTQ_ERR_INDEX: return "an index went backwards, or points outside its ring or table";
    case TWILL_VIRTQ_ERR_ID: return "a completion names a chain that is not in flight";
    case TWILL_VIRTQ_ERR_LOOP: return "a chain loops, or is longer than the queue";
    case TWILL_VIRTQ_ERR_CHAIN: return "a readable buffer follows a writable one, or an indirect table is out of place";
    case TWILL_VIRTQ_ERR_ADDRESS: return "an address lies outside the driver's memory";
    case TWILL_VIRTQ_ERR_LENGTH: return "a chain or an indirect table has an impossible length";
    }
    return "unknown error";
}

TWILL_API struct twill_virtq_config twill_virtq_config_negotiated(uint32_t capacity, uint64_t features)
{
    struct twill_virtq_config config;
    config.capacity = features >> 35 & 1 ? 0 : capacity;
    config.packed = features >> 34 & 1;
    config.event_index = features >> 29 & 1;
    config.indirect = features >> 28 & 1;
    config.legacy_align_bytes = features >> 32 & 1 ? 0 : 4096;
    return config;
}

TWILL_API size_t twill_virtq_size(struct twill_virtq_config config)
{
    uint32_t capacity = config.capacity, align = config.legacy_align_bytes;
    if (capacity == 0 || capacity > TWILL_VIRTQ_MAX_CAPACITY || (!config.packed && (capacity & (capacity - 1))))
        return 0;
    if (align && (config.packed || align < 4 || align > (uint32_t)1 << 24 || (align & (align - 1))))
        return 0;
    uint32_t bytes = align ? TWILL_VIRTQ_LEGACY_BYTES(capacity, align) : TWILL_VIRTQ_BYTES(capacity);
    return bytes == (size_t)bytes ? (size_t)bytes : 0;
}

/* The bytes that each area needs. */
TWILL_PRIVATE struct twill_virtq_memory twill_virtq_needs_(struct twill_virtq_config config)
{
    size_t capacity = (size_t)config.capacity;
    struct twill_virtq_memory needs = {{NULL, TWILL_VIRTQ_DESCRIPTOR_BYTES * capacity},
                                       {NULL, config.packed ? 4 : 6 + 2 * capacity},
                                       {NULL, config.packed ? 4 : 6 + 8 * capacity}};
    return needs;
}

TWILL_API struct twill_virtq_memory twill_virtq_memory_of(void *block, size_t block_bytes,
                                                          struct twill_virtq_config config)
{
    struct twill_virtq_memory memory = {{block, 0}, {block, 0}, {block, 0}};
    size_t needed_bytes = twill_virtq_size(config);
    if (!block || needed_bytes == 0 || block_bytes < needed_bytes)
        return memory;
    memory = twill_virtq_needs_(config);
    uint32_t align = config.legacy_align_bytes;
    uint32_t driver_offset = TWILL_VIRTQ_ROUND_((uint32_t)memory.descriptors.bytes, align ? 1 : 128);
    uint32_t device_offset = TWILL_VIRTQ_ROUND_(driver_offset + (uint32_t)memory.driver.bytes, align ? align : 128);
    memory.descriptors.memory = block;
    memory.driver.memory = (unsigned char *)block + driver_offset;
    memory.device.memory = (unsigned char *)block + device_offset;
    return memory;
}

TWILL_PRIVATE bool twill_virtq_is_aligned_(struct twill_virtq_area area, uintptr_t bytes)
{
    return area.memory && ((uintptr_t)area.memory & (bytes - 1)) == 0;
}

TWILL_INLINE_ uint16_t *twill_virtq_half_(unsigned char *area, size_t offset)
{
    return (uint16_t *)(void *)(area + offset);
}

TWILL_INLINE_ uint32_t *twill_virtq_word_(unsigned char *area, size_t offset)
{
    return (uint32_t *)(void *)(area + offset);
}

TWILL_PRIVATE enum twill_virtq_error twill_virtq_open_(struct twill_virtq_end_ *end, struct twill_virtq_memory memory,
                                                       struct twill_virtq_config config, bool is_device)
{
    if (twill_virtq_size(config) == 0)
        return TWILL_VIRTQ_ERR_CONFIG;
    if (!twill_virtq_is_aligned_(memory.descriptors, 16) || !twill_virtq_is_aligned_(memory.device, 4) ||
        !twill_virtq_is_aligned_(memory.driver, config.packed ? 4 : 2))
        return TWILL_VIRTQ_ERR_ALIGNMENT;
    struct twill_virtq_memory needs = twill_virtq_needs_(config);
    if (memory.descriptors.bytes < needs.descriptors.bytes || memory.driver.bytes < needs.driver.bytes ||
        memory.device.bytes < needs.device.bytes)
        return TWILL_VIRTQ_ERR_SIZE;
    end->descriptors = (unsigned char *)memory.descriptors.memory;
    end->own_area = (unsigned char *)(is_device ? memory.device : memory.driver).memory;
    end->peer_area = (unsigned char *)(is_device ? memory.driver : memory.device).memory;
    end->own_event = twill_virtq_half_(end->own_area, (is_device ? needs.device : needs.driver).bytes - 2);
    end->peer_event = twill_virtq_half_(end->peer_area, (is_device ? needs.driver : needs.device).bytes - 2);
    end->capacity = config.capacity;
    end->in = end->out = end->published = config.packed ? TWILL_VIRTQ_WRAP_ : 0;
    end->packed = config.packed;
    end->event_index = config.event_index;
    end->indirect = config.indirect;
    end->legacy = config.legacy_align_bytes != 0;
    return TWILL_VIRTQ_OK;
}

TWILL_PRIVATE void twill_virtq_clear_(void *area, size_t bytes)
{
    __builtin_memset(area, 0, bytes);
    TWILL_CACHE_CLEAN(area, bytes);
}

TWILL_API enum twill_virtq_error twill_virtq_driver_init(struct twill_virtq_driver *driver,
                                                         struct twill_virtq_memory memory,
                                                         struct twill_virtq_config config,
                                                         struct twill_virtq_request *requests, size_t request_count)
{
    struct twill_virtq_end_ *end = &driver->end_;
    __builtin_memset(driver, 0, sizeof *driver);
    end->error = twill_virtq_open_(end, memory, config, false);
    if (!end->error && (!requests || request_count < config.capacity))
        end->error = TWILL_VIRTQ_ERR_SIZE;
    if (end->error)
        return end->error;
    struct twill_virtq_memory needs = twill_virtq_needs_(config);
    twill_virtq_clear_(memory.descriptors.memory, needs.descriptors.bytes);
    twill_virtq_clear_(memory.driver.memory, needs.driver.bytes);
    twill_virtq_clear_(memory.device.memory, needs.device.bytes);
    for (uint32_t id = 0; id < config.capacity; id++) {
        requests[id].descriptors_ = 0;
        requests[id].next_ = (uint16_t)(id + 1);
    }
    driver->requests_ = requests;
    driver->free_descriptors_ = config.capacity;
    return TWILL_VIRTQ_OK;
}

TWILL_API enum twill_virtq_error twill_virtq_device_adopt(struct twill_virtq_device *device,
                                                          struct twill_virtq_memory memory,
                                                          struct twill_virtq_config config,
                                                          const struct twill_virtq_region *regions, size_t region_count)
{
    struct twill_virtq_end_ *end = &device->end_;
    __builtin_memset(device, 0, sizeof *device);
    device->regions_ = regions;
    device->region_count_ = regions ? region_count : 0;
    end->error = config.indirect && !regions ? TWILL_VIRTQ_ERR_CONFIG : twill_virtq_open_(end, memory, config, true);
    if (!end->error) /* a line cached long ago would be written back whole */
        TWILL_CACHE_INVALIDATE(end->own_area, twill_virtq_needs_(config).device.bytes);
    return end->error;
}

TWILL_API uint16_t twill_virtq_driver_position(const struct twill_virtq_driver *driver)
{
    return driver->end_.published;
}

TWILL_API uint16_t twill_virtq_device_position(const struct twill_virtq_device *device) { return device->end_.in; }

TWILL_API enum twill_virtq_error twill_virtq_device_resume(struct twill_virtq_device *device, uint16_t position)
{
    struct twill_virtq_end_ *end = &device->end_;
    if (!end->error && end->packed && (position & TWILL_VIRTQ_SLOT_) >= end->capacity)
        end->error = TWILL_VIRTQ_ERR_INDEX;
    if (!end->error)
        end->in = end->out = end->published = position;
    return end->error;
}

TWILL_API enum twill_virtq_error twill_virtq_driver_error(const struct twill_virtq_driver *driver)
{
    return driver->end_.error;
}

TWILL_API enum twill_virtq_error twill_virtq_device_error(const struct twill_virtq_device *device)
{
    return device->end_.error;
}

/* ---- What both ends do ---- */

TWILL_INLINE_ bool twill_virtq_latch_(struct twill_virtq_end_ *end, enum twill_virtq_error error)
{
    end->error = error;
    return false;
}

/* A step is a chain if split, and a descriptor if packed. `steps` is at most a lap. The fast paths pass `packed` as a
 * constant, so that each form gets code of its own. */
TWILL_INLINE_ uint16_t twill_virtq_after_(const struct twill_virtq_end_ *end, bool packed, uint16_t position,
                                          uint32_t steps)
{
    if (packed && __builtin_expect((position & TWILL_VIRTQ_SLOT_) + steps >= end->capacity, 0))
        steps += TWILL_VIRTQ_WRAP_ - end->capacity;
    return (uint16_t)(position + steps);
}

TWILL_INLINE_ uint32_t twill_virtq_steps_between_(const struct twill_virtq_end_ *end, bool packed, uint16_t from,
                                                  uint16_t to)
{
    uint32_t steps = (uint16_t)(to - from);
    if (!packed)
        return steps;
    uint32_t unused_slots = TWILL_VIRTQ_WRAP_ - end->capacity; /* that a position leaps at the end of each lap */
    if ((from ^ to) & TWILL_VIRTQ_WRAP_)
        return steps - unused_slots;
    return to < from ? steps - 2 * unused_slots : steps;
}

/* How far past `in` a correct peer can be: a device answers only what was published, and a driver may be a lap ahead.
 */
TWILL_INLINE_ uint32_t twill_virtq_peer_limit_(const struct twill_virtq_end_ *end, bool packed, bool is_device)
{
    if (is_device)
        return end->capacity - twill_virtq_steps_between_(end, packed, end->published, end->in);
    return twill_virtq_steps_between_(end, packed, end->in, end->published);
}

TWILL_INLINE_ unsigned char *twill_virtq_slot_(const struct twill_virtq_end_ *end, uint16_t position)
{
    return end->descriptors + (size_t)(position & TWILL_VIRTQ_SLOT_) * TWILL_VIRTQ_DESCRIPTOR_BYTES;
}

TWILL_INLINE_ uint32_t *twill_virtq_mark_(const struct twill_virtq_end_ *end, uint16_t position)
{
    return twill_virtq_word_(twill_virtq_slot_(end, position), TWILL_VIRTQ_MARK_OFFSET_);
}

/* The AVAIL and USED bits that an end writes at a position. */
TWILL_INLINE_ uint32_t twill_virtq_turn_(uint16_t position, bool by_device)
{
    return (position & TWILL_VIRTQ_WRAP_ ? TWILL_VIRTQ_AVAIL_ : TWILL_VIRTQ_USED_) ^
           (by_device ? TWILL_VIRTQ_USED_ : 0);
}

/* The offset in a split ring of the entry for a position. */
TWILL_INLINE_ size_t twill_virtq_entry_(const struct twill_virtq_end_ *end, uint16_t position, size_t entry_bytes)
{
    return 4 + (size_t)(position & (end->capacity - 1)) * entry_bytes;
}

/* The barrier keeps the compiler from reading the shared bytes again, after the copy has been checked. */
TWILL_INLINE_ void twill_virtq_fetch_(void *to, const unsigned char *shared, size_t bytes)
{
    TWILL_CACHE_INVALIDATE(shared, bytes);
    TWILL_COPY(to, shared, bytes);
    __asm__ __volatile__("" ::: "memory");
}

TWILL_INLINE_ void twill_virtq_put_(unsigned char *shared, const void *from, size_t bytes)
{
    TWILL_COPY(shared, from, bytes);
    TWILL_CACHE_CLEAN(shared, bytes);
}

TWILL_INLINE_ void twill_virtq_put_half_(const struct twill_virtq_end_ *end, uint16_t *shared, uint16_t value)
{
    TWILL_STORE16_RELAXED(shared, TWILL_VIRTQ_ORDER_(16, end, value));
    TWILL_CACHE_CLEAN(shared, 2);
}

TWILL_INLINE_ uint16_t twill_virtq_fetch_half_(const struct twill_virtq_end_ *end, uint16_t *shared)
{
    TWILL_CACHE_INVALIDATE(shared, 2);
    uint16_t value = TWILL_LOAD16_RELAXED(shared);
    return TWILL_VIRTQ_ORDER_(16, end, value);
}

/* Stores a mark, unless it is the first of a batch: the publish stores that one, and so reveals them all. */
TWILL_INLINE_ void twill_virtq_put_mark_(struct twill_virtq_end_ *end, bool is_device, uint16_t position, uint16_t id,
                                         uint32_t flags)
{
    uint32_t mark = id | (flags | twill_virtq_turn_(position, is_device)) << 16;
    if (position == end->published)
        end->first_mark = TWILL_VIRTQ_ORDER_(32, end, mark);
    else
        TWILL_STORE_RELAXED(twill_virtq_mark_(end, position), TWILL_VIRTQ_ORDER_(32, end, mark));
}

/* Has the peer written the packed descriptor at `in`? */
TWILL_INLINE_ bool twill_virtq_packed_has_entry_(const struct twill_virtq_end_ *end, bool is_device, uint32_t *mark)
{
    uint16_t position = end->in;
    *mark = TWILL_DMA_LOAD_ACQUIRE(twill_virtq_mark_(end, position)); /* pairs with the release in reveal_ */
    *mark = TWILL_VIRTQ_ORDER_(32, end, *mark);
    return (*mark >> 16 & (TWILL_VIRTQ_AVAIL_ | TWILL_VIRTQ_USED_)) == twill_virtq_turn_(position, !is_device);
}

/* The entry is fetched beside the index, so that the two misses overlap. */
TWILL_INLINE_ bool twill_virtq_split_has_entry_(struct twill_virtq_end_ *end, bool is_device)
{
    if (end->ready)
        return true;
    uint16_t *shared = twill_virtq_half_(end->peer_area, 2);
    TWILL_PREFETCH_(end->peer_area + twill_virtq_entry_(end, end->in, is_device ? 2 : 8), 0);
    TWILL_CACHE_INVALIDATE(shared, 2);
    uint16_t index = TWILL_DMA_LOAD16_ACQUIRE(shared); /* pairs with the release in reveal_ */
    end->ready = (uint16_t)(TWILL_VIRTQ_ORDER_(16, end, index) - end->in);
    if (end->ready > twill_virtq_peer_limit_(end, false, is_device))
        return twill_virtq_latch_(end, TWILL_VIRTQ_ERR_INDEX);
    return end->ready != 0;
}

TWILL_INLINE_ void twill_virtq_reveal_(struct twill_virtq_end_ *end)
{
    if (end->packed) {
        TWILL_DMA_STORE_RELEASE(twill_virtq_mark_(end, end->published), end->first_mark);
    } else {
        uint16_t *shared = twill_virtq_half_(end->own_area, 2);
        TWILL_DMA_STORE16_RELEASE(shared, TWILL_VIRTQ_ORDER_(16, end, end->out));
        TWILL_CACHE_CLEAN(shared, 2);
    }
    end->published = end->out;
}

/* Does the peer want to hear of the steps from `first` to `out`? A request that makes no sense gets its notification.
 * With an event index this is vring_need_event: first <= event < out. */
TWILL_INLINE_ bool twill_virtq_peer_wants_(const struct twill_virtq_end_ *end, uint16_t first)
{
    uint16_t event;
    if (end->packed) {
        uint32_t word = TWILL_LOAD_RELAXED(twill_virtq_word_(end->peer_area, 0));
        word = TWILL_VIRTQ_ORDER_(32, end, word);
        uint32_t mode = word >> 16 & 3;
        if (mode != TWILL_VIRTQ_EVENT_AT_ || !end->event_index || (word & TWILL_VIRTQ_SLOT_) >= end->capacity)
            return mode != TWILL_VIRTQ_EVENTS_OFF_;
        event = (uint16_t)word;
    } else if (end->event_index) {
        event = twill_virtq_fetch_half_(end, end->peer_event);
    } else {
        return !(twill_virtq_fetch_half_(end, twill_virtq_half_(end->peer_area, 0)) & TWILL_VIRTQ_EVENTS_OFF_);
    }
    return twill_virtq_steps_between_(end, end->packed, first, event) <
           twill_virtq_steps_between_(end, end->packed, first, end->out);
}

TWILL_INLINE_ bool twill_virtq_publish_(struct twill_virtq_end_ *end, struct twill_virtq_counters *counters)
{
    uint16_t first = end->published;
    if (end->error || first == end->out)
        return false;
    twill_virtq_reveal_(end);
    TWILL_DMA_FENCE(); /* pairs with the fence in twill_virtq_arm_: one end at least sees the other's store */
    bool wanted = twill_virtq_peer_wants_(end, first);
    ++*(wanted ? &counters->notifications : &counters->suppressed_notifications);
    return wanted;
}

TWILL_PRIVATE void twill_virtq_ask_(const struct twill_virtq_end_ *end, uint16_t mode, uint16_t event)
{
    if (end->packed) {
        uint32_t word = event | (uint32_t)(!mode && end->event_index ? TWILL_VIRTQ_EVENT_AT_ : mode) << 16;
        TWILL_STORE_RELAXED(twill_virtq_word_(end->own_area, 0), TWILL_VIRTQ_ORDER_(32, end, word));
    } else if (end->event_index) {
        twill_virtq_put_half_(end, end->own_event, event);
    } else {
        twill_virtq_put_half_(end, twill_virtq_half_(end->own_area, 0), mode);
    }
}

TWILL_PRIVATE bool twill_virtq_arm_(struct twill_virtq_end_ *end, bool is_device, uint32_t steps_to_skip)
{
    if (end->error)
        return false;
    twill_virtq_ask_(end, TWILL_VIRTQ_EVENTS_ON_, twill_virtq_after_(end, end->packed, end->in, steps_to_skip));
    TWILL_DMA_FENCE(); /* pairs with the fence in twill_virtq_publish_ */
    uint32_t mark;
    bool waiting = end->packed ? twill_virtq_packed_has_entry_(end, is_device, &mark)
                               : twill_virtq_split_has_entry_(end, is_device);
    return !waiting && !end->error;
}

/* A split ring's event index cannot say "never", so it names the position that the peer has just left behind. */
TWILL_PRIVATE void twill_virtq_disarm_(const struct twill_virtq_end_ *end)
{
    if (!end->error)
        twill_virtq_ask_(end, TWILL_VIRTQ_EVENTS_OFF_, end->packed ? 0 : (uint16_t)(end->in - 1));
}

/* ---- The driver's end ---- */

TWILL_API uint32_t twill_virtq_room(const struct twill_virtq_driver *driver)
{
    return driver->end_.error ? 0 : driver->free_descriptors_;
}

/* Writes a whole descriptor, or with `bytes` of TWILL_VIRTQ_MARK_OFFSET_ all but its last two fields. */
TWILL_INLINE_ void twill_virtq_put_descriptor_(const struct twill_virtq_end_ *end, unsigned char *shared, size_t bytes,
                                               const struct twill_virtq_buffer *buffer, uint16_t third, uint16_t fourth)
{
    uint64_t address = TWILL_VIRTQ_ORDER_(64, end, buffer->address);
    uint32_t length = TWILL_VIRTQ_ORDER_(32, end, buffer->bytes);
    uint16_t halves[2] = {TWILL_VIRTQ_ORDER_(16, end, third), TWILL_VIRTQ_ORDER_(16, end, fourth)};
    TWILL_COPY(shared, &address, 8);
    TWILL_COPY(shared + 8, &length, 4);
    if (bytes > TWILL_VIRTQ_MARK_OFFSET_)
        TWILL_COPY(shared + TWILL_VIRTQ_MARK_OFFSET_, halves, 4);
    TWILL_CACHE_CLEAN(shared, bytes);
}

TWILL_INLINE_ uint16_t twill_virtq_flags_of_(uint32_t i, uint32_t readable_count, uint32_t count)
{
    return (uint16_t)((i + 1 < count ? TWILL_VIRTQ_NEXT_ : 0) | (i < readable_count ? 0 : TWILL_VIRTQ_WRITE_));
}

/* Is this a chain that can ever be pushed? If so, it gives the bytes that the device may write. */
TWILL_INLINE_ bool twill_virtq_measure_(const struct twill_virtq_end_ *end, const struct twill_virtq_buffer *buffers,
                                        uint32_t readable_count, uint32_t writable_count, uint32_t *writable_bytes)
{
    uint64_t count = (uint64_t)readable_count + writable_count, total_bytes = 0;
    if (count == 0 || count > end->capacity)
        return false;
    uint32_t i = 0;
    for (; i < readable_count; i++)
        total_bytes += buffers[i].bytes;
    uint32_t readable_bytes = (uint32_t)total_bytes;
    for (; i < count; i++)
        total_bytes += buffers[i].bytes;
    *writable_bytes = (uint32_t)total_bytes - readable_bytes;
    return total_bytes >> 32 == 0;
}

/* A split chain takes its descriptors from the free list, whose links it keeps. Returns the list's new head. */
TWILL_INLINE_ uint16_t twill_virtq_offer_split_(struct twill_virtq_driver *driver,
                                                const struct twill_virtq_buffer *buffers, uint32_t readable_count,
                                                uint32_t count, uint16_t more_flags)
{
    struct twill_virtq_end_ *end = &driver->end_;
    uint16_t at = driver->first_free_;
    twill_virtq_put_half_(end, twill_virtq_half_(end->own_area, twill_virtq_entry_(end, end->out++, 2)), at);
    for (uint32_t i = 0; i < count; i++) {
        uint16_t next = driver->requests_[at].next_;
        twill_virtq_put_descriptor_(end, twill_virtq_slot_(end, at), TWILL_VIRTQ_DESCRIPTOR_BYTES, &buffers[i],
                                    twill_virtq_flags_of_(i, readable_count, count) | more_flags,
                                    i + 1 < count ? next : 0);
        at = next;
    }
    return at;
}

/* A packed chain takes only its id from there. */
TWILL_INLINE_ uint16_t twill_virtq_offer_packed_(struct twill_virtq_driver *driver,
                                                 const struct twill_virtq_buffer *buffers, uint32_t readable_count,
                                                 uint32_t count, uint16_t more_flags)
{
    struct twill_virtq_end_ *end = &driver->end_;
    uint16_t id = driver->first_free_, at = end->out;
    TWILL_PREFETCH_(twill_virtq_slot_(end, at), 1); /* so that this miss overlaps those of the caller's last stores */
    for (uint32_t i = 0; i < count; i++, at = twill_virtq_after_(end, true, at, 1)) {
        twill_virtq_put_descriptor_(end, twill_virtq_slot_(end, at), TWILL_VIRTQ_MARK_OFFSET_, &buffers[i], 0, 0);
        twill_virtq_put_mark_(end, false, at, id, twill_virtq_flags_of_(i, readable_count, count) | more_flags);
    }
    end->out = at;
    return driver->requests_[id].next_;
}

TWILL_INLINE_ void twill_virtq_offer_(struct twill_virtq_driver *driver, const struct twill_virtq_buffer *buffers,
                                      uint32_t readable_count, uint32_t count, uint16_t more_flags,
                                      uint32_t writable_bytes, uint64_t work_id)
{
    struct twill_virtq_request *request = &driver->requests_[driver->first_free_];
    request->work_id_ = work_id;
    request->writable_bytes_ = writable_bytes;
    request->descriptors_ = (uint16_t)count;
    driver->free_descriptors_ -= count;
    driver->first_free_ = driver->end_.packed
                              ? twill_virtq_offer_packed_(driver, buffers, readable_count, count, more_flags)
                              : twill_virtq_offer_split_(driver, buffers, readable_count, count, more_flags);
}

TWILL_API bool twill_virtq_push(struct twill_virtq_driver *driver, const struct twill_virtq_buffer *buffers,
                                uint32_t readable_count, uint32_t writable_count, uint64_t work_id)
{
    uint32_t count = readable_count + writable_count, writable_bytes;
    if (driver->end_.error)
        return false;
    if (!twill_virtq_measure_(&driver->end_, buffers, readable_count, writable_count, &writable_bytes)) {
        driver->counters.bad_chains++;
        return false;
    }
    if (count > driver->free_descriptors_)
        return false;
    twill_virtq_offer_(driver, buffers, readable_count, count, 0, writable_bytes, work_id);
    return true;
}

TWILL_API bool twill_virtq_push_indirect(struct twill_virtq_driver *driver, const struct twill_virtq_buffer *buffers,
                                         uint32_t readable_count, uint32_t writable_count, uint64_t work_id,
                                         struct twill_virtq_buffer table)
{
    const struct twill_virtq_end_ *end = &driver->end_;
    uint32_t count = readable_count + writable_count, writable_bytes;
    if (end->error)
        return false;
    if (!end->indirect || !table.memory || table.bytes / TWILL_VIRTQ_DESCRIPTOR_BYTES < count ||
        !twill_virtq_measure_(end, buffers, readable_count, writable_count, &writable_bytes)) {
        driver->counters.bad_chains++;
        return false;
    }
    if (driver->free_descriptors_ == 0)
        return false;
    for (uint32_t i = 0; i < count; i++) { /* a packed table is a plain array, with no links */
        uint16_t flags = twill_virtq_flags_of_(i, readable_count, count);
        uint16_t next = (uint16_t)(flags & TWILL_VIRTQ_NEXT_ ? i + 1 : 0);
        twill_virtq_put_descriptor_(end, (unsigned char *)table.memory + i * TWILL_VIRTQ_DESCRIPTOR_BYTES,
                                    TWILL_VIRTQ_DESCRIPTOR_BYTES, &buffers[i], end->packed ? 0 : flags,
                                    end->packed ? flags & TWILL_VIRTQ_WRITE_ : next);
    }
    table.bytes = count * TWILL_VIRTQ_DESCRIPTOR_BYTES;
    twill_virtq_offer_(driver, &table, 1, 1, TWILL_VIRTQ_INDIRECT_, writable_bytes, work_id);
    return true;
}

TWILL_API bool twill_virtq_driver_publish(struct twill_virtq_driver *driver)
{
    return twill_virtq_publish_(&driver->end_, &driver->counters);
}

/* Reads the id and length at `in`, unchecked. A packed length should count only beside the WRITE flag, but QEMU never
 * sets that; so it is only trusted less without the flag. */
TWILL_INLINE_ bool twill_virtq_read_used_(struct twill_virtq_end_ *end, bool packed, uint32_t *id, uint32_t *bytes,
                                          bool *is_claim)
{
    uint32_t words[2];
    if (packed) {
        if (!twill_virtq_packed_has_entry_(end, false, &words[0]))
            return false;
        twill_virtq_fetch_(&words[1], twill_virtq_slot_(end, end->in) + 8, 4);
        *id = words[0] & 0xffffu;
        *is_claim = words[0] >> 16 & TWILL_VIRTQ_WRITE_;
    } else {
        if (!twill_virtq_split_has_entry_(end, false))
            return false;
        twill_virtq_fetch_(words, end->peer_area + twill_virtq_entry_(end, end->in, 8), 8);
        end->ready--;
        *id = TWILL_VIRTQ_ORDER_(32, end, words[0]);
        *is_claim = true;
    }
    *bytes = TWILL_VIRTQ_ORDER_(32, end, words[1]);
    return true;
}

TWILL_INLINE_ bool twill_virtq_poll_(struct twill_virtq_driver *driver, bool packed,
                                     struct twill_virtq_completion *completion)
{
    struct twill_virtq_end_ *end = &driver->end_;
    uint32_t id, bytes;
    bool is_claim;
    if (end->error || !twill_virtq_read_used_(end, packed, &id, &bytes, &is_claim))
        return false;
    if (id >= end->capacity || driver->requests_[id].descriptors_ == 0)
        return twill_virtq_latch_(end, TWILL_VIRTQ_ERR_ID);
    struct twill_virtq_request *request = &driver->requests_[id], *last = request;
    uint32_t steps = packed ? request->descriptors_ : 1;
    if (packed && steps > twill_virtq_peer_limit_(end, true, false))
        return twill_virtq_latch_(end, TWILL_VIRTQ_ERR_ID);

    completion->work_id = request->work_id_;
    completion->bytes = bytes < request->writable_bytes_ ? bytes : request->writable_bytes_;
    completion->bad_length = bytes > request->writable_bytes_ && (is_claim || request->writable_bytes_ != 0);
    if (__builtin_expect(completion->bad_length, 0))
        driver->counters.bad_lengths++;

    for (uint32_t links = packed ? 1 : request->descriptors_; links > 1; links--)
        last = &driver->requests_[last->next_];
    last->next_ = driver->first_free_;
    driver->first_free_ = (uint16_t)id;
    driver->free_descriptors_ += request->descriptors_;
    request->descriptors_ = 0;
    end->in = twill_virtq_after_(end, packed, end->in, steps);
    return true;
}

TWILL_API bool twill_virtq_poll(struct twill_virtq_driver *driver, struct twill_virtq_completion *completion)
{
    return driver->end_.packed ? twill_virtq_poll_(driver, true, completion)
                               : twill_virtq_poll_(driver, false, completion);
}

/* A packed chain is a step or more, so counting chains as steps errs towards an early interrupt. */
TWILL_API bool twill_virtq_driver_arm(struct twill_virtq_driver *driver, uint32_t count)
{
    uint32_t published_steps = twill_virtq_peer_limit_(&driver->end_, driver->end_.packed, false);
    count = count < published_steps ? count : published_steps;
    return twill_virtq_arm_(&driver->end_, false, count ? count - 1 : 0);
}

TWILL_API void twill_virtq_driver_disarm(struct twill_virtq_driver *driver) { twill_virtq_disarm_(&driver->end_); }

TWILL_API bool twill_virtq_reclaim(struct twill_virtq_driver *driver, uint64_t *work_id)
{
    while (driver->requests_ && driver->reclaimed_ < driver->end_.capacity) {
        const struct twill_virtq_request *request = &driver->requests_[driver->reclaimed_++];
        if (request->descriptors_ != 0) {
            *work_id = request->work_id_;
            return true;
        }
    }
    return false;
}

/* ---- The device's end ---- */

/* A chain while it is being read. */
struct twill_virtq_walk_ {
    struct twill_virtq_buffer *buffers;
    uint32_t room, count, bytes;
    uint32_t readable_count, readable_bytes;
    uint32_t steps;
    uint16_t id;
    uint16_t direction;                   /* WRITE, once a writable descriptor has been met */
    struct twill_virtq_descriptor_ table; /* the indirect descriptor that ended it in the ring, or zero */
};

/* Fills in where `buffer` is mapped, and shortens it to what its first region holds. */
TWILL_INLINE_ bool twill_virtq_map_(const struct twill_virtq_device *device, struct twill_virtq_buffer *buffer)
{
    for (size_t i = 0; i < device->region_count_; i++) {
        const struct twill_virtq_region *region = &device->regions_[i];
        uint64_t offset = buffer->address - region->address;
        if (offset < region->bytes) {
            buffer->memory = (unsigned char *)region->memory + (size_t)offset;
            if (buffer->bytes > region->bytes - offset)
                buffer->bytes = (uint32_t)(region->bytes - offset);
            return true;
        }
    }
    return false;
}

/* Buffers that do not fit the caller's array are only counted, so that a loop is still reported as a loop. */
TWILL_INLINE_ enum twill_virtq_error twill_virtq_append_(const struct twill_virtq_device *device,
                                                         struct twill_virtq_walk_ *walk,
                                                         struct twill_virtq_descriptor_ descriptor)
{
    if (walk->direction & ~descriptor.flags)
        return TWILL_VIRTQ_ERR_CHAIN;
    if (descriptor.bytes > ~walk->bytes)
        return TWILL_VIRTQ_ERR_LENGTH;
    if (descriptor.bytes != 0 && descriptor.bytes - 1 > ~descriptor.address)
        return TWILL_VIRTQ_ERR_ADDRESS;
    walk->direction = descriptor.flags & TWILL_VIRTQ_WRITE_;
    walk->bytes += descriptor.bytes;
    while (descriptor.bytes != 0) {
        struct twill_virtq_buffer buffer = {descriptor.address, descriptor.bytes, NULL};
        if (!twill_virtq_map_(device, &buffer) && device->regions_)
            return TWILL_VIRTQ_ERR_ADDRESS;
        if (walk->count < walk->room)
            walk->buffers[walk->count] = buffer;
        walk->count++;
        descriptor.address += buffer.bytes;
        descriptor.bytes -= buffer.bytes;
    }
    if (!walk->direction) {
        walk->readable_count = walk->count;
        walk->readable_bytes = walk->bytes;
    }
    return TWILL_VIRTQ_OK;
}

/* Reads a whole descriptor, or with `bytes` of TWILL_VIRTQ_MARK_OFFSET_ all but its last two fields. */
TWILL_INLINE_ struct twill_virtq_descriptor_ twill_virtq_fetch_descriptor_(const struct twill_virtq_end_ *end,
                                                                           bool packed, const unsigned char *shared,
                                                                           size_t bytes)
{
    uint64_t address;
    uint32_t length;
    uint16_t halves[2] = {0, 0};
    twill_virtq_fetch_(&address, shared, 8);
    twill_virtq_fetch_(&length, shared + 8, 4);
    if (bytes > TWILL_VIRTQ_MARK_OFFSET_)
        twill_virtq_fetch_(halves, shared + TWILL_VIRTQ_MARK_OFFSET_, 4);
    uint16_t third = TWILL_VIRTQ_ORDER_(16, end, halves[0]), fourth = TWILL_VIRTQ_ORDER_(16, end, halves[1]);
    struct twill_virtq_descriptor_ descriptor = {TWILL_VIRTQ_ORDER_(64, end, address),
                                                 TWILL_VIRTQ_ORDER_(32, end, length), packed ? fourth : third,
                                                 packed ? third : fourth};
    return descriptor;
}

TWILL_INLINE_ enum twill_virtq_error twill_virtq_walk_table_(const struct twill_virtq_device *device,
                                                             struct twill_virtq_walk_ *walk,
                                                             struct twill_virtq_descriptor_ table)
{
    const struct twill_virtq_end_ *end = &device->end_;
    uint32_t count = table.bytes / TWILL_VIRTQ_DESCRIPTOR_BYTES, index = 0;
    if (!end->indirect || table.flags & TWILL_VIRTQ_NEXT_)
        return TWILL_VIRTQ_ERR_CHAIN;
    if (count == 0 || count > TWILL_VIRTQ_MAX_CAPACITY || table.bytes % TWILL_VIRTQ_DESCRIPTOR_BYTES)
        return TWILL_VIRTQ_ERR_LENGTH;
    for (uint32_t left = count; left > 0; left--) {
        struct twill_virtq_buffer place = {table.address + index * TWILL_VIRTQ_DESCRIPTOR_BYTES,
                                           TWILL_VIRTQ_DESCRIPTOR_BYTES, NULL};
        if (!twill_virtq_map_(device, &place) || place.bytes != TWILL_VIRTQ_DESCRIPTOR_BYTES)
            return TWILL_VIRTQ_ERR_ADDRESS;
        struct twill_virtq_descriptor_ descriptor = twill_virtq_fetch_descriptor_(
            end, end->packed, (const unsigned char *)place.memory, TWILL_VIRTQ_DESCRIPTOR_BYTES);
        if (!end->packed && descriptor.flags & TWILL_VIRTQ_INDIRECT_) /* in a packed table only WRITE has a meaning */
            return TWILL_VIRTQ_ERR_CHAIN;
        enum twill_virtq_error error = twill_virtq_append_(device, walk, descriptor);
        if (error || (end->packed ? left == 1 : !(descriptor.flags & TWILL_VIRTQ_NEXT_)))
            return error;
        index = end->packed ? index + 1 : descriptor.link;
        if (index >= count)
            return TWILL_VIRTQ_ERR_INDEX;
    }
    return TWILL_VIRTQ_ERR_LOOP;
}

TWILL_INLINE_ enum twill_virtq_error twill_virtq_walk_split_(struct twill_virtq_device *device,
                                                             struct twill_virtq_walk_ *walk)
{
    struct twill_virtq_end_ *end = &device->end_;
    uint16_t at = twill_virtq_fetch_half_(end, twill_virtq_half_(end->peer_area, twill_virtq_entry_(end, end->in, 2)));
    end->ready--;
    walk->id = at;
    walk->steps = 1;
    for (uint32_t left = end->capacity; left > 0; left--) {
        if (at >= end->capacity)
            return TWILL_VIRTQ_ERR_INDEX;
        struct twill_virtq_descriptor_ descriptor =
            twill_virtq_fetch_descriptor_(end, false, twill_virtq_slot_(end, at), TWILL_VIRTQ_DESCRIPTOR_BYTES);
        if (descriptor.flags & TWILL_VIRTQ_INDIRECT_) {
            walk->table = descriptor;
            return TWILL_VIRTQ_OK;
        }
        enum twill_virtq_error error = twill_virtq_append_(device, walk, descriptor);
        if (error || !(descriptor.flags & TWILL_VIRTQ_NEXT_))
            return error;
        at = descriptor.link;
    }
    return TWILL_VIRTQ_ERR_LOOP;
}

/* `mark` is the first descriptor's. The id that counts is the last one's. */
TWILL_INLINE_ enum twill_virtq_error twill_virtq_walk_packed_(const struct twill_virtq_device *device,
                                                              struct twill_virtq_walk_ *walk, uint32_t mark)
{
    const struct twill_virtq_end_ *end = &device->end_;
    uint16_t at = end->in;
    for (uint32_t left = twill_virtq_peer_limit_(end, true, true); left > 0; left--) {
        struct twill_virtq_descriptor_ descriptor =
            twill_virtq_fetch_descriptor_(end, true, twill_virtq_slot_(end, at), TWILL_VIRTQ_MARK_OFFSET_);
        descriptor.flags = (uint16_t)(mark >> 16);
        walk->id = (uint16_t)mark;
        walk->steps++;
        if (descriptor.flags & TWILL_VIRTQ_INDIRECT_) {
            walk->table = descriptor;
            return at == end->in ? TWILL_VIRTQ_OK : TWILL_VIRTQ_ERR_CHAIN;
        }
        enum twill_virtq_error error = twill_virtq_append_(device, walk, descriptor);
        if (error || !(descriptor.flags & TWILL_VIRTQ_NEXT_))
            return error;
        at = twill_virtq_after_(end, true, at, 1);
        mark = TWILL_LOAD_RELAXED(twill_virtq_mark_(end, at));
        mark = TWILL_VIRTQ_ORDER_(32, end, mark);
    }
    return TWILL_VIRTQ_ERR_LOOP;
}

TWILL_API bool twill_virtq_pop(struct twill_virtq_device *device, struct twill_virtq_chain *chain,
                               struct twill_virtq_buffer *buffers, uint32_t buffer_count)
{
    struct twill_virtq_end_ *end = &device->end_;
    uint32_t mark = 0;
    bool packed = end->packed;
    if (end->error ||
        !(packed ? twill_virtq_packed_has_entry_(end, true, &mark) : twill_virtq_split_has_entry_(end, true)))
        return false;
    struct twill_virtq_walk_ walk = {buffers, buffer_count, 0, 0, 0, 0, 0, 0, 0, {0, 0, 0, 0}};
    enum twill_virtq_error error =
        packed ? twill_virtq_walk_packed_(device, &walk, mark) : twill_virtq_walk_split_(device, &walk);
    if (!error && walk.table.flags)
        error = twill_virtq_walk_table_(device, &walk, walk.table);
    if (error || walk.count > buffer_count)
        return twill_virtq_latch_(end, error ? error : TWILL_VIRTQ_ERR_SIZE);
    end->in = twill_virtq_after_(end, packed, end->in, walk.steps);
    chain->buffers = buffers;
    chain->readable_count = walk.readable_count;
    chain->writable_count = walk.count - walk.readable_count;
    chain->readable_bytes = walk.readable_bytes;
    chain->writable_bytes = walk.bytes - walk.readable_bytes;
    chain->id = walk.id;
    chain->steps_ = (uint16_t)walk.steps;
    return true;
}

/* Gathers into `to`, or if that is null scatters from `from`. */
TWILL_INLINE_ uint32_t twill_virtq_copy_(const struct twill_virtq_buffer *buffers, uint32_t count, uint32_t offset,
                                         unsigned char *to, const unsigned char *from, uint32_t bytes)
{
    uint32_t done = 0;
    for (uint32_t i = 0; i < count && done < bytes && buffers[i].memory; i++) {
        if (offset >= buffers[i].bytes) {
            offset -= buffers[i].bytes;
            continue;
        }
        unsigned char *place = (unsigned char *)buffers[i].memory + offset;
        uint32_t piece = buffers[i].bytes - offset < bytes - done ? buffers[i].bytes - offset : bytes - done;
        if (to)
            TWILL_COPY(to + done, place, (size_t)piece);
        else
            TWILL_COPY(place, from + done, (size_t)piece);
        done += piece;
        offset = 0;
    }
    __asm__ __volatile__("" ::: "memory"); /* as in twill_virtq_fetch_ */
    return done;
}

TWILL_API uint32_t twill_virtq_read(const struct twill_virtq_chain *chain, uint32_t offset, void *to, uint32_t bytes)
{
    return twill_virtq_copy_(chain->buffers, chain->readable_count, offset, (unsigned char *)to, NULL, bytes);
}

TWILL_API uint32_t twill_virtq_write(const struct twill_virtq_chain *chain, uint32_t offset, const void *from,
                                     uint32_t bytes)
{
    return twill_virtq_copy_(chain->buffers + chain->readable_count, chain->writable_count, offset, NULL,
                             (const unsigned char *)from, bytes);
}

TWILL_API void twill_virtq_complete(struct twill_virtq_device *device, const struct twill_virtq_chain *chain,
                                    uint32_t written_bytes)
{
    struct twill_virtq_end_ *end = &device->end_;
    if (end->error)
        return;
    TWILL_ASSERT(written_bytes <= chain->writable_bytes);
    TWILL_ASSERT(chain->steps_ != 0 &&
                 chain->steps_ <= twill_virtq_steps_between_(end, end->packed, end->out, end->in));
    uint32_t id = chain->id, words[2] = {TWILL_VIRTQ_ORDER_(32, end, id), TWILL_VIRTQ_ORDER_(32, end, written_bytes)};
    if (end->packed) {
        TWILL_PREFETCH_(twill_virtq_slot_(end, end->out), 1); /* as in offer_packed_ */
        twill_virtq_put_(twill_virtq_slot_(end, end->out) + 8, &words[1], 4);
        twill_virtq_put_mark_(end, true, end->out, chain->id, written_bytes ? TWILL_VIRTQ_WRITE_ : 0);
    } else {
        twill_virtq_put_(end->own_area + twill_virtq_entry_(end, end->out, 8), words, 8);
    }
    end->out = twill_virtq_after_(end, end->packed, end->out, chain->steps_);
}

TWILL_API bool twill_virtq_device_publish(struct twill_virtq_device *device)
{
    return twill_virtq_publish_(&device->end_, &device->counters);
}

TWILL_API bool twill_virtq_device_arm(struct twill_virtq_device *device)
{
    return twill_virtq_arm_(&device->end_, true, 0);
}

TWILL_API void twill_virtq_device_disarm(struct twill_virtq_device *device) { twill_virtq_disarm_(&device->end_); }

#endif
