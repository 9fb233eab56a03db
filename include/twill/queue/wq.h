/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/queue/wq.h 0.2: both ends of a work queue, as a NIC or an SSD sees it.
 *
 * The producer (a driver) writes entries (WQEs, or NVMe's SQEs) of one or more blocks into a ring buffer, and publishes
 * a batch with one doorbell, as ibv_post_send does; `work_id` is its wr_id. The consumer (a device, its firmware or its
 * model) reads them and never writes the ring. Blocks come back only by completion, on a queue such as cq.h's. An entry
 * need not ask for a completion, since a later one retires it too (selective signalling); the queue asks for one by
 * itself before unsignalled entries could fill it. Presets give the shapes of NVMe, mlx5 and e1000, and of the rings
 * of io_uring and AF_XDP, whose blocks come back by a shared count.
 *
 *     enum { BLOCKS = 16, LARGEST = 256 };
 *     static uint64_t memory[TWILL_WQ_BYTES(BLOCKS, 64) / 8];
 *     struct twill_wq_config config = twill_wq_config_mlx5_send(BLOCKS, LARGEST);
 *     struct twill_wq_request requests[BLOCKS];
 *     struct twill_wq_producer driver;
 *     struct twill_wq_consumer device;
 *     if (twill_wq_init(memory, sizeof memory, config) ||
 *         twill_wq_producer_attach(&driver, memory, sizeof memory, config, requests, BLOCKS) ||
 *         twill_wq_consumer_attach(&device, memory, sizeof memory, config))
 *         return 1;
 *
 *     uint8_t entry[LARGEST] = {0};
 *     bool posted = twill_wq_push(&driver, entry, 96, 41, TWILL_WQ_UNSIGNALLED) &&  // two blocks
 *                   twill_wq_push(&driver, entry, 32, 42, TWILL_WQ_SIGNALLED);
 *     bool ring_doorbell = twill_wq_publish(&driver);                               // once for both
 *
 *     struct twill_wq_work work;
 *     uint64_t work_id = 0;
 *     while (twill_wq_pop(&device, entry, sizeof entry, &work))
 *         if (work.signalled && !twill_wq_retire(&driver, work.index, &work_id))    // a completion carries the index
 *             return 1;
 *     assert(posted && ring_doorbell && work_id == 42);
 *
 * The NVMe and e1000 presets have driven QEMU's devices, and the others Linux itself, except mlx5's: those agree with
 * rdma-core's header and have met no device.
 *
 * Needs: nothing. Threads: one per handle, and one handle per end. Progress: every call is wait-free.
 * Knobs: TWILL_API, TWILL_ASSERT, TWILL_COPY; TWILL_DMA_LOAD_ACQUIRE, TWILL_DMA_STORE_RELEASE, TWILL_DMA_FENCE, which
 * build on TWILL_LOAD_ACQUIRE, TWILL_STORE_RELEASE and TWILL_FENCE; TWILL_LOAD_RELAXED, TWILL_STORE_RELAXED;
 * TWILL_CACHE_CLEAN, TWILL_CACHE_INVALIDATE (for lines of up to 128 bytes).
 */
#ifndef TWILL_QUEUE_WQ_H
#define TWILL_QUEUE_WQ_H 200
#define TWILL_WQ_RELEASE 200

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

#define TWILL_WQ_MAX_CAPACITY 0x40000000u

/* twill_wq_size() and twill_wq_blocks_size() as constant expressions, for static memory. They check nothing.
 * `slot_count` is the capacity, or NVMe's depth: the first argument of every preset. */
#define TWILL_WQ_BYTES(slot_count, element_bytes) \
    (384 + (TWILL_WQ_BLOCKS_BYTES(slot_count, element_bytes) + 127) / 128 * 128)
#define TWILL_WQ_BLOCKS_BYTES(slot_count, element_bytes) ((uint64_t)(slot_count) * (element_bytes))

enum twill_wq_error {
    TWILL_WQ_OK = 0,
    TWILL_WQ_ERR_CONFIG = 1,     /* the config is bad, or describes other entries than the queue's */
    TWILL_WQ_ERR_SIZE = 2,       /* some memory is too small, or the queue has another capacity or block size */
    TWILL_WQ_ERR_ALIGNMENT = 3,  /* the memory is null or not aligned to 8 bytes, or a word not to 4 */
    TWILL_WQ_ERR_MAGIC = 4,      /* the memory holds no such queue, or not yet */
    TWILL_WQ_ERR_BYTE_ORDER = 5, /* a machine of the other byte order laid it out */
    TWILL_WQ_ERR_VERSION = 6,    /* its layout is of another version */
    TWILL_WQ_ERR_CORRUPT = 7,    /* a doorbell, a length or a completion names blocks that it cannot */
    TWILL_WQ_ERR_IN_USE = 8      /* this end has been attached before */
};

/* What an "index" is: how doorbells, event indices and completions name a block. */
enum twill_wq_protocol {
    TWILL_WQ_PROTOCOL_NATIVE = 0, /* a 32-bit count of blocks; in memory, in host order */
    TWILL_WQ_PROTOCOL_NVME = 1,   /* a slot; little-endian; one slot stays empty */
    TWILL_WQ_PROTOCOL_MLX5 = 2    /* a 16-bit count of blocks; big-endian */
};

enum twill_wq_signal {
    TWILL_WQ_UNSIGNALLED = 0, /* no completion is wanted, though the queue may ask for one */
    TWILL_WQ_SIGNALLED = 1
};

struct twill_wq_config {
    uint32_t capacity;      /* blocks held at once, 1 to TWILL_WQ_MAX_CAPACITY; to 2^15 for mlx5 */
    uint32_t element_bytes; /* of a block: a power of two, 4 to 65536 */
    enum twill_wq_protocol protocol;

    /* Entries of varying size. If `length_unit_bytes` is 0, each entry is one whole block and these are unused. */
    uint32_t length_unit_bytes; /* a power of two, up to a block; an entry is a whole number of units */
    uint32_t length_offset;     /* of the byte, in the first unit, that counts them */
    uint32_t max_entry_bytes;   /* up to 255 units, and no more than the queue holds */

    /* Selective signalling. If `signal_mask` is 0, each entry gets a completion and these are unused. */
    uint32_t signal_mask;            /* the bits of a byte that ask for a completion */
    uint32_t signal_offset;          /* of that byte, in the first unit */
    uint32_t signal_interval_blocks; /* ask at least this often; 0: twice a lap */
};

/* A queue that a foreign device or driver laid out. Both words are in ordinary memory and start as 0. */
struct twill_wq_memory {
    void *blocks;
    size_t blocks_bytes;
    void *record;      /* the doorbell record, or NVMe's shadow doorbell; null if there is only a register */
    void *event_index; /* where the device says when it wants the register written; null: always */
};

/* A ring that shares both ends' counts, free-running in 32 bits, as those of io_uring and AF_XDP do. */
struct twill_wq_counted_memory {
    void *blocks;
    size_t blocks_bytes;
    void *tail, *head; /* the producer's count, and the consumer's */
    /* For a producer whose peer polls (IORING_SETUP_SQPOLL, XDP_USE_NEED_WAKEUP): the ring's flags, in which bit 0 says
     * that it has stopped. Otherwise null; a consumer's join refuses them. */
    void *wakeup_flags;
};

/* What the producer remembers of an entry, in private memory. All fields are private. */
struct twill_wq_request {
    uint64_t work_id_;
    uint32_t blocks_; /* 0 where no entry starts */
};

/* What the consumer learns of an entry. */
struct twill_wq_work {
    uint32_t bytes;
    uint32_t index; /* for the completion: mlx5's WQE counter */
    bool signalled;
};

struct twill_wq_producer_counters {
    uint64_t entries;
    uint64_t forced_signals;       /* completions that the queue asked for by itself */
    uint64_t doorbells;            /* publishes that wanted the register written */
    uint64_t suppressed_doorbells; /* and those that the event index spared */
    uint64_t bad_lengths;          /* entries refused because the config allows no such size */
};

/* Private: a count of blocks, which wraps at 2^32, and the slot on which it falls. */
struct twill_wq_cursor_ {
    uint32_t position, slot;
};

struct twill_wq_end_ {
    unsigned char *blocks;
    uint32_t *record, *event_index;
    uint32_t *head, *wakeup_flags; /* null unless joined */
    struct twill_wq_config config; /* with its defaults filled in */
    uint32_t slot_count;
    uint8_t block_shift, unit_shift;
    bool has_length;
    enum twill_wq_error error;
};

/* The handles live in private memory. Only `counters` is public. */
struct twill_wq_producer {
    struct twill_wq_end_ end_;
    struct twill_wq_cursor_ retired_, published_, tail_;
    uint32_t unsignalled_blocks_;
    struct twill_wq_request *requests_;
    const void *last_entry_;
    struct twill_wq_producer_counters counters;
};
struct twill_wq_consumer {
    struct twill_wq_end_ end_;
    struct twill_wq_cursor_ head_;
    uint32_t published_blocks_; /* known to lie ahead of the head */
};

/* ---- Presets ---- */

/* A submission queue of `depth` slots of 64 bytes, 2 to 65536, which hold one command fewer. */
TWILL_API struct twill_wq_config twill_wq_config_nvme(uint32_t depth);

/* A send queue of a power of two of 64-byte blocks, for WQEs of up to 1008 bytes in segments of 16. The queue fills
 * in the control segment's size and its request for a CQE. Its record is word 1 of the queue pair's. */
TWILL_API struct twill_wq_config twill_wq_config_mlx5_send(uint32_t block_count, uint32_t max_entry_bytes);

/* A receive queue of a power of two of WQEs. Its record is word 0 of the queue pair's, and it has no register. */
TWILL_API struct twill_wq_config twill_wq_config_mlx5_receive(uint32_t entry_count, uint32_t entry_bytes);

/* An e1000's transmit or receive ring: a multiple of 8 descriptors, up to 65528, which hold one fewer. The tail goes to
 * TDT or RDT. See twill_cq_config_e1000 for the way back. */
TWILL_API struct twill_wq_config twill_wq_config_e1000(uint32_t descriptor_count);

/* Linux's rings, each a power of two of entries, for the two join calls. io_uring's entries have 64 or 128 bytes going
 * in and 16 or 32 coming out; fill its index array once with 0, 1, 2 and so on, or set IORING_SETUP_NO_SQARRAY.
 * AF_XDP's RX and TX rings hold a struct xdp_desc, and its fill and completion rings a 64-bit address. */
TWILL_API struct twill_wq_config twill_wq_config_io_uring(uint32_t entry_count, uint32_t entry_bytes);
TWILL_API struct twill_wq_config twill_wq_config_xdp_descriptors(uint32_t entry_count);
TWILL_API struct twill_wq_config twill_wq_config_xdp_addresses(uint32_t entry_count);

/* ---- Setting up ---- */

/* With twill at both ends: one piece of shared memory with a record and an event index, checked on attach. The size
 * is a multiple of 128, or 0 if the config is bad. `memory` must be aligned to 8 bytes; to 128 for speed, or when the
 * cache hooks are in use. */
TWILL_API size_t twill_wq_size(struct twill_wq_config config);
TWILL_API enum twill_wq_error twill_wq_init(void *memory, size_t memory_bytes, struct twill_wq_config config);

/* Each end attaches once in the queue's life. `requests` has an element for each slot: the capacity, or NVMe's depth.
 * It may be null if each entry is one block and work ids are not wanted. After a failure the handle is valid, and
 * refuses every call. */
TWILL_API enum twill_wq_error twill_wq_producer_attach(struct twill_wq_producer *producer, void *memory,
                                                       size_t memory_bytes, struct twill_wq_config config,
                                                       struct twill_wq_request *requests, size_t request_count);
TWILL_API enum twill_wq_error twill_wq_consumer_attach(struct twill_wq_consumer *consumer, void *memory,
                                                       size_t memory_bytes, struct twill_wq_config config);

/* With a foreign device or driver at the other end: the bytes that the blocks alone need, or 0, and handles on a
 * queue from which nothing has been taken yet. */
TWILL_API size_t twill_wq_blocks_size(struct twill_wq_config config);
TWILL_API enum twill_wq_error twill_wq_producer_adopt(struct twill_wq_producer *producer, struct twill_wq_memory memory,
                                                      struct twill_wq_config config, struct twill_wq_request *requests,
                                                      size_t request_count);
TWILL_API enum twill_wq_error twill_wq_consumer_adopt(struct twill_wq_consumer *consumer, struct twill_wq_memory memory,
                                                      struct twill_wq_config config);

/* Handles on a ring of two counts, new or used: each goes on where its count stands. The config must be native, with a
 * power of two of one-block entries. No completion is needed: a pop stores the head, and a push that finds no room
 * reads it. After a failure the handle is valid, and refuses every call. */
TWILL_API enum twill_wq_error twill_wq_producer_join(struct twill_wq_producer *producer,
                                                     struct twill_wq_counted_memory memory,
                                                     struct twill_wq_config config);
TWILL_API enum twill_wq_error twill_wq_consumer_join(struct twill_wq_consumer *consumer,
                                                     struct twill_wq_counted_memory memory,
                                                     struct twill_wq_config config);

/* The fault that this end has latched. From then on it refuses every call. */
TWILL_API enum twill_wq_error twill_wq_producer_error(const struct twill_wq_producer *producer);
TWILL_API enum twill_wq_error twill_wq_consumer_error(const struct twill_wq_consumer *consumer);
TWILL_API const char *twill_wq_strerror(enum twill_wq_error error);

/* ---- The producer ---- */

/* Adds an entry, and sets its length and its signal bits. The device sees it after the next publish. False: the queue
 * is full, so publish and wait for a completion, which is sure to come; or `entry_bytes` is no size of this queue. */
TWILL_API bool twill_wq_push(struct twill_wq_producer *producer, const void *entry, size_t entry_bytes,
                             uint64_t work_id, enum twill_wq_signal signal);

/* The same in place. The reserve checks that such an entry fits, and changes nothing. An entry may cross the end of
 * the ring, so twill_wq_at gives the address of each of its bytes, good to the end of that block. The blocks hold what
 * the last lap left: write every field. The commit may name a smaller size than was reserved. */
TWILL_API bool twill_wq_reserve(struct twill_wq_producer *producer, size_t entry_bytes);
TWILL_API void *twill_wq_at(const struct twill_wq_producer *producer, size_t offset_bytes);
TWILL_API bool twill_wq_commit(struct twill_wq_producer *producer, size_t entry_bytes, uint64_t work_id,
                               enum twill_wq_signal signal);

/* Hands over all entries added since the last publish, and writes the record. True: write the doorbell register too,
 * or wake the consumer. False: there was nothing new, or the event index says that the device will look by itself. */
TWILL_API bool twill_wq_publish(struct twill_wq_producer *producer);

/* The index that the next entry will have. An mlx5 control segment carries it; after a publish, it is the value for
 * NVMe's doorbell register. Write a register with a store that waits for earlier ones: writel, or
 * TWILL_DMA_STORE_RELEASE. */
TWILL_API uint32_t twill_wq_tail(const struct twill_wq_producer *producer);

/* The newest entry, or null before the first. mlx5's doorbell register takes its first 8 bytes as they stand. */
TWILL_API const void *twill_wq_last_entry(const struct twill_wq_producer *producer);

/* A completion names an entry: frees it and every earlier one, and gives its work id, if `work_id` is not null. False:
 * no published entry that is still outstanding starts there, and TWILL_WQ_ERR_CORRUPT is latched. */
TWILL_API bool twill_wq_retire(struct twill_wq_producer *producer, uint32_t index, uint64_t *work_id);

/* A completion reports the consumer's head, as NVMe's does: frees all that lies before it. False as above. */
TWILL_API bool twill_wq_retire_to(struct twill_wq_producer *producer, uint32_t head);

/* On a joined ring this is as of the last look at its head: call the next one first. */
TWILL_API uint32_t twill_wq_room_blocks(const struct twill_wq_producer *producer);

/* Reads a joined ring's head, frees what lies before it, and returns the published blocks that are still there:
 * io_uring_enter's `to_submit`. On any other ring it only counts. */
TWILL_API uint32_t twill_wq_pending_blocks(struct twill_wq_producer *producer);

/* Has the peer of a joined ring stopped polling? A publish asks this itself; AF_XDP can also stop with entries pending.
 * Always true where there are no `wakeup_flags`. */
TWILL_API bool twill_wq_needs_wakeup(const struct twill_wq_producer *producer);

/* ---- The consumer ---- */

/* Copies out the next entry, whole even if it crosses the end of the ring. Each byte is read once, so the length that
 * was checked is the one in the copy. False: there is none, or see the latched fault; that is TWILL_WQ_ERR_SIZE if
 * the entry is larger than `entry_bytes`. */
TWILL_API bool twill_wq_pop(struct twill_wq_consumer *consumer, void *entry, size_t entry_bytes,
                            struct twill_wq_work *work);

/* For queues whose entries are one block each; any other yields none. The burst copies out up to `count` entries and
 * returns how many. The peek points at up to `wanted` adjacent ones in place and stores their number in `granted`; null
 * if that is 0. A span ends where the memory does, and the release takes its first `count` entries. */
TWILL_API uint32_t twill_wq_pop_burst(struct twill_wq_consumer *consumer, void *entries, uint32_t count);
TWILL_API const void *twill_wq_peek(struct twill_wq_consumer *consumer, uint32_t wanted, uint32_t *granted);
TWILL_API void twill_wq_release(struct twill_wq_consumer *consumer, uint32_t count);

/* The index of the next entry to be popped: the SQ head of an NVMe completion. */
TWILL_API uint32_t twill_wq_head(const struct twill_wq_consumer *consumer);

/* The driver wrote `tail` to the doorbell register. A consumer that has a record reads the tail there instead. */
TWILL_API void twill_wq_on_doorbell(struct twill_wq_consumer *consumer, uint32_t tail);

/* Asks, by the event index, for a doorbell at the next entry, and then looks again. True: there is none, and the
 * caller may sleep until the doorbell. False: pop, or see the latched fault. A queue starts armed. A consumer that
 * then only polls spares the producer all doorbells but one each time that the index comes round. */
TWILL_API bool twill_wq_arm(struct twill_wq_consumer *consumer);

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

#define TWILL_WQ_MAGIC_ 0x74775751u
#define TWILL_WQ_VERSION_ 1u
#define TWILL_WQ_NO_DISTANCE_ 0xffffffffu
#define TWILL_WQ_NVME_POLLING_ 0xffffffffu /* SPDK's event index while it wants no doorbells */
#define TWILL_WQ_NEED_WAKEUP_ 1u           /* IORING_SQ_NEED_WAKEUP, and XDP_RING_NEED_WAKEUP */

/* One line for init, one for the producer to write and one for the consumer. The blocks follow. */
struct twill_wq_shared_ {
    uint32_t magic, version, capacity, element_bytes;
    uint32_t format[6]; /* the config from `protocol` to `signal_offset` */
    uint32_t unused_by_init[22];
    uint32_t record, producer_attached;
    uint32_t unused_by_producer[30];
    uint32_t event_index, consumer_attached;
    uint32_t unused_by_consumer[30];
};

TWILL_PRIVATE bool twill_wq_is_power_of_two_(uint32_t value) { return value != 0 && (value & (value - 1)) == 0; }

TWILL_PRIVATE uint8_t twill_wq_log2_(uint32_t power_of_two)
{
    uint8_t shift = 0;
    while (power_of_two >>= 1)
        shift++;
    return shift;
}

TWILL_PRIVATE struct twill_wq_config twill_wq_config_of_(uint32_t capacity, uint32_t element_bytes,
                                                         enum twill_wq_protocol protocol)
{
    struct twill_wq_config config;
    __builtin_memset(&config, 0, sizeof config);
    config.capacity = capacity;
    config.element_bytes = element_bytes;
    config.protocol = protocol;
    return config;
}

TWILL_API struct twill_wq_config twill_wq_config_nvme(uint32_t depth)
{
    return twill_wq_config_of_(depth >= 2 && depth <= 65536 ? depth - 1 : 0, 64, TWILL_WQ_PROTOCOL_NVME);
}

TWILL_API struct twill_wq_config twill_wq_config_mlx5_send(uint32_t block_count, uint32_t max_entry_bytes)
{
    bool valid = twill_wq_is_power_of_two_(block_count) && max_entry_bytes <= 63 * 16; /* the size has six bits */
    struct twill_wq_config config = twill_wq_config_of_(valid ? block_count : 0, 64, TWILL_WQ_PROTOCOL_MLX5);
    config.length_unit_bytes = 16;
    config.length_offset = 7;
    config.max_entry_bytes = max_entry_bytes;
    config.signal_mask = 0x08;
    config.signal_offset = 11;
    return config;
}

TWILL_API struct twill_wq_config twill_wq_config_mlx5_receive(uint32_t entry_count, uint32_t entry_bytes)
{
    bool valid = twill_wq_is_power_of_two_(entry_count) && entry_bytes >= 16;
    return twill_wq_config_of_(valid ? entry_count : 0, entry_bytes, TWILL_WQ_PROTOCOL_MLX5);
}

TWILL_API struct twill_wq_config twill_wq_config_e1000(uint32_t descriptor_count)
{
    bool valid = descriptor_count != 0 && descriptor_count % 8 == 0 && descriptor_count < 65536;
    return twill_wq_config_of_(valid ? descriptor_count - 1 : 0, 16, TWILL_WQ_PROTOCOL_NVME);
}

TWILL_PRIVATE struct twill_wq_config twill_wq_config_counted_(uint32_t entry_count, uint32_t entry_bytes)
{
    return twill_wq_config_of_(twill_wq_is_power_of_two_(entry_count) ? entry_count : 0, entry_bytes,
                               TWILL_WQ_PROTOCOL_NATIVE);
}

TWILL_API struct twill_wq_config twill_wq_config_io_uring(uint32_t entry_count, uint32_t entry_bytes)
{
    return twill_wq_config_counted_(entry_bytes >= 16 && entry_bytes <= 128 ? entry_count : 0, entry_bytes);
}

TWILL_API struct twill_wq_config twill_wq_config_xdp_descriptors(uint32_t entry_count)
{
    return twill_wq_config_counted_(entry_count, 16);
}

TWILL_API struct twill_wq_config twill_wq_config_xdp_addresses(uint32_t entry_count)
{
    return twill_wq_config_counted_(entry_count, 8);
}

TWILL_PRIVATE uint32_t twill_wq_slot_count_(struct twill_wq_config config)
{
    return config.capacity + (config.protocol == TWILL_WQ_PROTOCOL_NVME);
}

TWILL_PRIVATE bool twill_wq_entries_are_good_(struct twill_wq_config config)
{
    uint32_t unit = config.length_unit_bytes, largest = config.max_entry_bytes;
    if (config.signal_mask > 0xff ||
        (config.signal_mask && config.signal_offset >= (unit ? unit : config.element_bytes)))
        return false;
    if (unit == 0)
        return true;
    if (!twill_wq_is_power_of_two_(unit) || unit > config.element_bytes || config.length_offset >= unit ||
        (config.signal_mask && config.signal_offset == config.length_offset))
        return false;
    return largest != 0 && (largest & (unit - 1)) == 0 && largest <= 255 * unit &&
           largest <= (uint64_t)config.capacity * config.element_bytes;
}

TWILL_API size_t twill_wq_blocks_size(struct twill_wq_config config)
{
    uint32_t max_capacity = config.protocol == TWILL_WQ_PROTOCOL_MLX5 ? 1u << 15 : TWILL_WQ_MAX_CAPACITY;
    bool shape_is_good = config.capacity >= 1 && config.capacity <= max_capacity &&
                         twill_wq_is_power_of_two_(config.element_bytes) && config.element_bytes >= 4 &&
                         config.element_bytes <= 65536 && (uint32_t)config.protocol <= TWILL_WQ_PROTOCOL_MLX5;
    uint64_t bytes = (uint64_t)twill_wq_slot_count_(config) * config.element_bytes;
    return shape_is_good && twill_wq_entries_are_good_(config) && bytes <= ~(size_t)0 / 2 ? (size_t)bytes : 0;
}

TWILL_API size_t twill_wq_size(struct twill_wq_config config)
{
    size_t blocks_bytes = twill_wq_blocks_size(config);
    return blocks_bytes ? sizeof(struct twill_wq_shared_) + (blocks_bytes + 127) / 128 * 128 : 0;
}

TWILL_PRIVATE enum twill_wq_error twill_wq_check_memory_(const void *memory, size_t memory_bytes, size_t needed_bytes)
{
    if (needed_bytes == 0)
        return TWILL_WQ_ERR_CONFIG;
    if (!memory || (uintptr_t)memory % 8 != 0)
        return TWILL_WQ_ERR_ALIGNMENT;
    return memory_bytes < needed_bytes ? TWILL_WQ_ERR_SIZE : TWILL_WQ_OK;
}

TWILL_PRIVATE uint32_t twill_wq_format_word_(struct twill_wq_config config, unsigned index)
{
    const uint32_t words[6] = {(uint32_t)config.protocol, config.length_unit_bytes, config.length_offset,
                               config.max_entry_bytes,    config.signal_mask,       config.signal_offset};
    return words[index];
}

TWILL_API enum twill_wq_error twill_wq_init(void *memory, size_t memory_bytes, struct twill_wq_config config)
{
    enum twill_wq_error error = twill_wq_check_memory_(memory, memory_bytes, twill_wq_size(config));
    if (error)
        return error;
    struct twill_wq_shared_ *shared = (struct twill_wq_shared_ *)memory;
    __builtin_memset(shared, 0, sizeof *shared);
    TWILL_STORE_RELAXED(&shared->version, TWILL_WQ_VERSION_);
    TWILL_STORE_RELAXED(&shared->capacity, config.capacity);
    TWILL_STORE_RELAXED(&shared->element_bytes, config.element_bytes);
    for (unsigned i = 0; i < 6; i++)
        TWILL_STORE_RELAXED(&shared->format[i], twill_wq_format_word_(config, i));
    TWILL_CACHE_CLEAN(shared, twill_wq_size(config)); /* the blocks too: a line left dirty would later land on them */
    TWILL_DMA_STORE_RELEASE(&shared->magic, TWILL_WQ_MAGIC_);
    TWILL_CACHE_CLEAN(&shared->magic, 4);
    return TWILL_WQ_OK;
}

TWILL_PRIVATE enum twill_wq_error twill_wq_check_shared_(struct twill_wq_shared_ *shared, size_t memory_bytes,
                                                         struct twill_wq_config config)
{
    enum twill_wq_error error =
        twill_wq_check_memory_(shared, memory_bytes, twill_wq_size(config) ? sizeof *shared : 0);
    if (error)
        return error;
    TWILL_CACHE_INVALIDATE(&shared->magic, 4);
    uint32_t magic = TWILL_DMA_LOAD_ACQUIRE(&shared->magic); /* pairs with the release in twill_wq_init */
    if (magic != TWILL_WQ_MAGIC_)
        return twill_swap32_(magic) == TWILL_WQ_MAGIC_ ? TWILL_WQ_ERR_BYTE_ORDER : TWILL_WQ_ERR_MAGIC;
    TWILL_CACHE_INVALIDATE(shared, sizeof *shared);
    if (TWILL_LOAD_RELAXED(&shared->version) != TWILL_WQ_VERSION_)
        return TWILL_WQ_ERR_VERSION;
    if (memory_bytes < twill_wq_size(config) || TWILL_LOAD_RELAXED(&shared->capacity) != config.capacity ||
        TWILL_LOAD_RELAXED(&shared->element_bytes) != config.element_bytes)
        return TWILL_WQ_ERR_SIZE;
    for (unsigned i = 0; i < 6; i++)
        if (TWILL_LOAD_RELAXED(&shared->format[i]) != twill_wq_format_word_(config, i))
            return TWILL_WQ_ERR_CONFIG;
    return TWILL_WQ_OK;
}

/* Finds the parts of a queue that twill_wq_init laid out. A second handle would start again at the first block. */
TWILL_PRIVATE enum twill_wq_error twill_wq_claim_(struct twill_wq_memory *parts, void *memory, size_t memory_bytes,
                                                  struct twill_wq_config config, bool produces)
{
    struct twill_wq_shared_ *shared = (struct twill_wq_shared_ *)memory;
    enum twill_wq_error error = twill_wq_check_shared_(shared, memory_bytes, config);
    if (error)
        return error;
    uint32_t *attached = produces ? &shared->producer_attached : &shared->consumer_attached;
    if (TWILL_LOAD_RELAXED(attached))
        return TWILL_WQ_ERR_IN_USE;
    TWILL_STORE_RELAXED(attached, 1u);
    TWILL_CACHE_CLEAN(attached, 4);
    parts->blocks = shared + 1;
    parts->blocks_bytes = memory_bytes - sizeof *shared;
    parts->record = &shared->record;
    parts->event_index = &shared->event_index;
    return TWILL_WQ_OK;
}

TWILL_PRIVATE uint32_t twill_wq_blocks_of_(const struct twill_wq_end_ *end, size_t entry_bytes)
{
    return (uint32_t)((entry_bytes + end->config.element_bytes - 1) >> end->block_shift);
}

TWILL_PRIVATE enum twill_wq_error twill_wq_adopt_(struct twill_wq_end_ *end, struct twill_wq_memory memory,
                                                  struct twill_wq_config config)
{
    end->error = twill_wq_check_memory_(memory.blocks, memory.blocks_bytes, twill_wq_blocks_size(config));
    if (!end->error && ((uintptr_t)memory.record | (uintptr_t)memory.event_index) % 4 != 0)
        end->error = TWILL_WQ_ERR_ALIGNMENT;
    if (!end->error && memory.event_index && !memory.record) /* a doorbell that is spared would then be lost */
        end->error = TWILL_WQ_ERR_CONFIG;
    if (end->error)
        return end->error;
    end->blocks = (unsigned char *)memory.blocks;
    end->record = (uint32_t *)memory.record;
    end->event_index = (uint32_t *)memory.event_index;
    end->slot_count = twill_wq_slot_count_(config);
    end->has_length = config.length_unit_bytes != 0;
    if (!end->has_length)
        config.length_unit_bytes = config.max_entry_bytes = config.element_bytes;
    end->block_shift = twill_wq_log2_(config.element_bytes);
    end->unit_shift = twill_wq_log2_(config.length_unit_bytes);
    end->config = config;

    /* With this many unsignalled blocks in the queue the largest entry would not fit, and nothing would free them. */
    uint32_t wedged = config.capacity - twill_wq_blocks_of_(end, config.max_entry_bytes) + 1;
    uint32_t interval = config.signal_interval_blocks ? config.signal_interval_blocks : config.capacity / 2;
    end->config.signal_interval_blocks = interval < wedged ? interval : wedged;
    return TWILL_WQ_OK;
}

TWILL_PRIVATE bool twill_wq_requests_suffice_(struct twill_wq_config config, const struct twill_wq_request *requests,
                                              size_t request_count)
{
    if (requests)
        return request_count >= twill_wq_slot_count_(config);
    return config.length_unit_bytes == 0 || config.max_entry_bytes <= config.element_bytes;
}

TWILL_API enum twill_wq_error twill_wq_producer_adopt(struct twill_wq_producer *producer, struct twill_wq_memory memory,
                                                      struct twill_wq_config config, struct twill_wq_request *requests,
                                                      size_t request_count)
{
    __builtin_memset(producer, 0, sizeof *producer);
    producer->requests_ = requests;
    if (!twill_wq_adopt_(&producer->end_, memory, config) &&
        !twill_wq_requests_suffice_(config, requests, request_count))
        producer->end_.error = TWILL_WQ_ERR_SIZE;
    return producer->end_.error;
}

TWILL_API enum twill_wq_error twill_wq_consumer_adopt(struct twill_wq_consumer *consumer, struct twill_wq_memory memory,
                                                      struct twill_wq_config config)
{
    __builtin_memset(consumer, 0, sizeof *consumer);
    return twill_wq_adopt_(&consumer->end_, memory, config);
}

TWILL_API enum twill_wq_error twill_wq_producer_attach(struct twill_wq_producer *producer, void *memory,
                                                       size_t memory_bytes, struct twill_wq_config config,
                                                       struct twill_wq_request *requests, size_t request_count)
{
    struct twill_wq_memory parts;
    __builtin_memset(producer, 0, sizeof *producer);
    if (twill_wq_size(config) && !twill_wq_requests_suffice_(config, requests, request_count))
        return producer->end_.error = TWILL_WQ_ERR_SIZE; /* before the claim, which cannot be undone */
    producer->end_.error = twill_wq_claim_(&parts, memory, memory_bytes, config, true);
    if (producer->end_.error)
        return producer->end_.error;
    return twill_wq_producer_adopt(producer, parts, config, requests, request_count);
}

TWILL_API enum twill_wq_error twill_wq_consumer_attach(struct twill_wq_consumer *consumer, void *memory,
                                                       size_t memory_bytes, struct twill_wq_config config)
{
    struct twill_wq_memory parts;
    __builtin_memset(consumer, 0, sizeof *consumer);
    consumer->end_.error = twill_wq_claim_(&parts, memory, memory_bytes, config, false);
    return consumer->end_.error ? consumer->end_.error : twill_wq_consumer_adopt(consumer, parts, config);
}

TWILL_PRIVATE enum twill_wq_error twill_wq_join_(struct twill_wq_end_ *end, struct twill_wq_counted_memory memory,
                                                 struct twill_wq_config config)
{
    struct twill_wq_memory parts = {memory.blocks, memory.blocks_bytes, memory.tail, NULL};
    if (config.protocol != TWILL_WQ_PROTOCOL_NATIVE || !twill_wq_is_power_of_two_(config.capacity) ||
        config.length_unit_bytes != 0)
        return end->error = TWILL_WQ_ERR_CONFIG;
    if (!memory.tail || !memory.head || ((uintptr_t)memory.head | (uintptr_t)memory.wakeup_flags) % 4 != 0)
        return end->error = TWILL_WQ_ERR_ALIGNMENT;
    if (twill_wq_adopt_(end, parts, config))
        return end->error;
    end->head = (uint32_t *)memory.head;
    end->wakeup_flags = (uint32_t *)memory.wakeup_flags;
    return TWILL_WQ_OK;
}

/* Where one of a joined ring's counts stands. */
TWILL_PRIVATE struct twill_wq_cursor_ twill_wq_read_count_(const struct twill_wq_end_ *end, uint32_t *count)
{
    TWILL_CACHE_INVALIDATE(count, 4);
    /* Pairs with the release in twill_wq_take_: the consumer is done with the blocks before its count. */
    uint32_t position = TWILL_DMA_LOAD_ACQUIRE(count);
    struct twill_wq_cursor_ cursor = {position, position & (end->slot_count - 1)};
    return cursor;
}

TWILL_API enum twill_wq_error twill_wq_producer_join(struct twill_wq_producer *producer,
                                                     struct twill_wq_counted_memory memory,
                                                     struct twill_wq_config config)
{
    struct twill_wq_end_ *end = &producer->end_;
    __builtin_memset(producer, 0, sizeof *producer);
    if (twill_wq_join_(end, memory, config))
        return end->error;
    producer->tail_ = producer->published_ = twill_wq_read_count_(end, end->record);
    producer->retired_ = twill_wq_read_count_(end, end->head);
    if (producer->tail_.position - producer->retired_.position > config.capacity)
        end->error = TWILL_WQ_ERR_CORRUPT;
    return end->error;
}

TWILL_API enum twill_wq_error twill_wq_consumer_join(struct twill_wq_consumer *consumer,
                                                     struct twill_wq_counted_memory memory,
                                                     struct twill_wq_config config)
{
    struct twill_wq_end_ *end = &consumer->end_;
    __builtin_memset(consumer, 0, sizeof *consumer);
    if (memory.wakeup_flags) /* a producer would wait for this end to set them */
        return end->error = TWILL_WQ_ERR_CONFIG;
    if (!twill_wq_join_(end, memory, config))
        consumer->head_ = twill_wq_read_count_(end, end->head);
    return end->error;
}

TWILL_API enum twill_wq_error twill_wq_producer_error(const struct twill_wq_producer *producer)
{
    return producer->end_.error;
}

TWILL_API enum twill_wq_error twill_wq_consumer_error(const struct twill_wq_consumer *consumer)
{
    return consumer->end_.error;
}

TWILL_API const char *twill_wq_strerror(enum twill_wq_error error)
{
    switch (error) {
    case TWILL_WQ_OK: return "no error";
    case TWILL_WQ_ERR_CONFIG: return "the config is bad, or describes other entries than the queue's";
    case TWILL_WQ_ERR_SIZE: return "wrong size: some memory is too small, or the capacity or block size differs";
    case TWILL_WQ_ERR_ALIGNMENT: return "the memory is null or not aligned to 8 bytes, or a word not to 4";
    case TWILL_WQ_ERR_MAGIC: return "wrong magic number: the memory holds no work queue";
    case TWILL_WQ_ERR_BYTE_ORDER: return "the queue was laid out in the other byte order";
    case TWILL_WQ_ERR_VERSION: return "the queue has another layout version";
    case TWILL_WQ_ERR_CORRUPT: return "a doorbell, an entry's length or a completion is corrupt";
    case TWILL_WQ_ERR_IN_USE: return "this end of the queue has been attached before";
    }
    return "unknown error";
}

/* `blocks` is at most a lap. */
TWILL_PRIVATE struct twill_wq_cursor_ twill_wq_after_(const struct twill_wq_end_ *end, struct twill_wq_cursor_ cursor,
                                                      uint32_t blocks)
{
    cursor.position += blocks;
    cursor.slot += blocks;
    if (cursor.slot >= end->slot_count)
        cursor.slot -= end->slot_count;
    return cursor;
}

TWILL_PRIVATE uint32_t twill_wq_index_(const struct twill_wq_end_ *end, struct twill_wq_cursor_ cursor)
{
    if (end->config.protocol == TWILL_WQ_PROTOCOL_NVME)
        return cursor.slot;
    return end->config.protocol == TWILL_WQ_PROTOCOL_MLX5 ? cursor.position & 0xffffu : cursor.position;
}

/* The blocks from a cursor forward to an index that the peer gave. */
TWILL_PRIVATE uint32_t twill_wq_distance_(const struct twill_wq_end_ *end, struct twill_wq_cursor_ from, uint32_t index)
{
    if (end->config.protocol == TWILL_WQ_PROTOCOL_NATIVE)
        return index - from.position;
    if (end->config.protocol == TWILL_WQ_PROTOCOL_MLX5)
        return (index - from.position) & 0xffffu;
    if (index >= end->slot_count)
        return TWILL_WQ_NO_DISTANCE_;
    return index - from.slot + (index < from.slot ? end->slot_count : 0);
}

/* Between host order and that of the record and the event index, either way. */
TWILL_PRIVATE uint32_t twill_wq_memory_order_(const struct twill_wq_end_ *end, uint32_t word)
{
    if (end->config.protocol == TWILL_WQ_PROTOCOL_NATIVE)
        return word;
    return end->config.protocol == TWILL_WQ_PROTOCOL_NVME ? TWILL_LE32_(word) : TWILL_BE32_(word);
}

TWILL_PRIVATE unsigned char *twill_wq_block_(const struct twill_wq_end_ *end, uint32_t slot)
{
    return end->blocks + ((size_t)slot << end->block_shift);
}

/* The part of an entry that lies before the end of the ring. */
TWILL_PRIVATE size_t twill_wq_adjacent_bytes_(const struct twill_wq_end_ *end, uint32_t slot, size_t entry_bytes)
{
    size_t left_bytes = (size_t)(end->slot_count - slot) << end->block_shift;
    return entry_bytes < left_bytes ? entry_bytes : left_bytes;
}

TWILL_API uint32_t twill_wq_room_blocks(const struct twill_wq_producer *producer)
{
    if (producer->end_.error)
        return 0;
    return producer->end_.config.capacity - (producer->tail_.position - producer->retired_.position);
}

TWILL_API bool twill_wq_reserve(struct twill_wq_producer *producer, size_t entry_bytes)
{
    const struct twill_wq_config *config = &producer->end_.config;
    if (producer->end_.error)
        return false;
    if (entry_bytes == 0 || entry_bytes > config->max_entry_bytes || (entry_bytes & (config->length_unit_bytes - 1))) {
        producer->counters.bad_lengths++;
        return false;
    }
    if (producer->end_.head && twill_wq_room_blocks(producer) == 0)
        twill_wq_pending_blocks(producer);
    return twill_wq_blocks_of_(&producer->end_, entry_bytes) <= twill_wq_room_blocks(producer);
}

TWILL_API void *twill_wq_at(const struct twill_wq_producer *producer, size_t offset_bytes)
{
    const struct twill_wq_end_ *end = &producer->end_;
    TWILL_ASSERT(offset_bytes < end->config.max_entry_bytes);
    uint32_t slot = twill_wq_after_(end, producer->tail_, (uint32_t)(offset_bytes >> end->block_shift)).slot;
    return twill_wq_block_(end, slot) + (offset_bytes & (end->config.element_bytes - 1));
}

TWILL_PRIVATE void twill_wq_mark_signal_(struct twill_wq_producer *producer, unsigned char *entry, uint32_t blocks,
                                         enum twill_wq_signal signal)
{
    const struct twill_wq_config *config = &producer->end_.config;
    bool signalled = signal == TWILL_WQ_SIGNALLED;
    producer->unsignalled_blocks_ += blocks;
    if (!signalled && producer->unsignalled_blocks_ >= config->signal_interval_blocks) {
        signalled = true;
        producer->counters.forced_signals++;
    }
    if (signalled)
        producer->unsignalled_blocks_ = 0;
    unsigned char flags;
    TWILL_COPY(&flags, entry + config->signal_offset, 1);
    flags = (unsigned char)(signalled ? flags | config->signal_mask : flags & ~config->signal_mask);
    TWILL_COPY(entry + config->signal_offset, &flags, 1);
}

/* Lengths are kept here as well, since the ring's own can be changed by the device. */
TWILL_PRIVATE void twill_wq_remember_(struct twill_wq_producer *producer, uint32_t blocks, uint64_t work_id)
{
    producer->requests_[producer->tail_.slot].work_id_ = work_id;
    producer->requests_[producer->tail_.slot].blocks_ = blocks;
    for (uint32_t i = 1; i < blocks; i++)
        producer->requests_[twill_wq_after_(&producer->end_, producer->tail_, i).slot].blocks_ = 0;
}

TWILL_PRIVATE void twill_wq_finish_entry_(struct twill_wq_producer *producer, size_t entry_bytes, uint64_t work_id,
                                          enum twill_wq_signal signal)
{
    const struct twill_wq_end_ *end = &producer->end_;
    unsigned char *entry = twill_wq_block_(end, producer->tail_.slot);
    uint32_t blocks = twill_wq_blocks_of_(end, entry_bytes);
    if (end->has_length) {
        unsigned char units = (unsigned char)(entry_bytes >> end->unit_shift);
        TWILL_COPY(entry + end->config.length_offset, &units, 1);
    }
    if (end->config.signal_mask)
        twill_wq_mark_signal_(producer, entry, blocks, signal);
    if (producer->requests_)
        twill_wq_remember_(producer, blocks, work_id);

    size_t adjacent_bytes = twill_wq_adjacent_bytes_(end, producer->tail_.slot, entry_bytes);
    TWILL_CACHE_CLEAN(entry, adjacent_bytes);
    if (adjacent_bytes < entry_bytes)
        TWILL_CACHE_CLEAN(end->blocks, entry_bytes - adjacent_bytes);
    producer->last_entry_ = entry;
    producer->tail_ = twill_wq_after_(end, producer->tail_, blocks);
    producer->counters.entries++;
}

TWILL_API bool twill_wq_commit(struct twill_wq_producer *producer, size_t entry_bytes, uint64_t work_id,
                               enum twill_wq_signal signal)
{
    if (!twill_wq_reserve(producer, entry_bytes))
        return false;
    twill_wq_finish_entry_(producer, entry_bytes, work_id, signal);
    return true;
}

TWILL_API bool twill_wq_push(struct twill_wq_producer *producer, const void *entry, size_t entry_bytes,
                             uint64_t work_id, enum twill_wq_signal signal)
{
    const struct twill_wq_end_ *end = &producer->end_;
    if (!twill_wq_reserve(producer, entry_bytes))
        return false;
    unsigned char *to = twill_wq_block_(end, producer->tail_.slot);
    size_t adjacent_bytes = twill_wq_adjacent_bytes_(end, producer->tail_.slot, entry_bytes);
    if (adjacent_bytes == entry_bytes) {
        TWILL_COPY(to, entry, entry_bytes); /* on its own, so that a constant size reaches the copy */
    } else {
        TWILL_COPY(to, entry, adjacent_bytes);
        TWILL_COPY(end->blocks, (const unsigned char *)entry + adjacent_bytes, entry_bytes - adjacent_bytes);
    }
    twill_wq_finish_entry_(producer, entry_bytes, work_id, signal);
    return true;
}

/* Reads a word in which the consumer asks for a doorbell. */
TWILL_PRIVATE uint32_t twill_wq_read_request_(const struct twill_wq_end_ *end, uint32_t *request)
{
    TWILL_DMA_FENCE(); /* pairs with the fence in twill_wq_arm: one end at least sees the other's store */
    TWILL_CACHE_INVALIDATE(request, 4);
    return twill_wq_memory_order_(end, TWILL_LOAD_RELAXED(request));
}

TWILL_API bool twill_wq_needs_wakeup(const struct twill_wq_producer *producer)
{
    const struct twill_wq_end_ *end = &producer->end_;
    return !end->wakeup_flags || twill_wq_read_request_(end, end->wakeup_flags) & TWILL_WQ_NEED_WAKEUP_;
}

/* Does the event index lie among the blocks just published? One that makes no sense gets its doorbell. A polling NVMe
 * controller gets one when the tail wraps, as it does from Linux. */
TWILL_PRIVATE bool twill_wq_event_is_among_(const struct twill_wq_end_ *end, struct twill_wq_cursor_ first,
                                            uint32_t blocks)
{
    uint32_t index = twill_wq_read_request_(end, end->event_index);
    if (end->config.protocol == TWILL_WQ_PROTOCOL_NVME && index >= end->slot_count)
        return index != TWILL_WQ_NVME_POLLING_ || first.slot + blocks >= end->slot_count;
    return twill_wq_distance_(end, first, index) < blocks;
}

TWILL_API bool twill_wq_publish(struct twill_wq_producer *producer)
{
    const struct twill_wq_end_ *end = &producer->end_;
    struct twill_wq_cursor_ first = producer->published_;
    uint32_t blocks = producer->tail_.position - first.position;
    if (end->error || blocks == 0)
        return false;
    producer->published_ = producer->tail_;
    if (end->record) {
        uint32_t tail = twill_wq_memory_order_(end, twill_wq_tail(producer));
        TWILL_DMA_STORE_RELEASE(end->record, tail);
        TWILL_CACHE_CLEAN(end->record, 4);
    }
    bool wanted = end->event_index ? twill_wq_event_is_among_(end, first, blocks) : twill_wq_needs_wakeup(producer);
    producer->counters.doorbells += wanted;
    producer->counters.suppressed_doorbells += !wanted;
    return wanted;
}

TWILL_API uint32_t twill_wq_tail(const struct twill_wq_producer *producer)
{
    return twill_wq_index_(&producer->end_, producer->tail_);
}

TWILL_API const void *twill_wq_last_entry(const struct twill_wq_producer *producer) { return producer->last_entry_; }

/* Moves `retired_` to an index, which must be the start of a published entry, or else (`or_end`) the end of the last.
 */
TWILL_PRIVATE bool twill_wq_retire_before_(struct twill_wq_producer *producer, uint32_t index, bool or_end)
{
    struct twill_wq_end_ *end = &producer->end_;
    if (end->error)
        return false;
    uint32_t outstanding = producer->published_.position - producer->retired_.position;
    uint32_t blocks = twill_wq_distance_(end, producer->retired_, index);
    if (blocks <= outstanding) {
        struct twill_wq_cursor_ named = twill_wq_after_(end, producer->retired_, blocks);
        if (blocks == outstanding ? or_end : !producer->requests_ || producer->requests_[named.slot].blocks_ != 0) {
            producer->retired_ = named;
            return true;
        }
    }
    end->error = TWILL_WQ_ERR_CORRUPT;
    return false;
}

TWILL_API bool twill_wq_retire(struct twill_wq_producer *producer, uint32_t index, uint64_t *work_id)
{
    if (!twill_wq_retire_before_(producer, index, false))
        return false;
    const struct twill_wq_request *request = producer->requests_ ? &producer->requests_[producer->retired_.slot] : NULL;
    if (work_id)
        *work_id = request ? request->work_id_ : 0;
    producer->retired_ = twill_wq_after_(&producer->end_, producer->retired_, request ? request->blocks_ : 1);
    return true;
}

TWILL_API bool twill_wq_retire_to(struct twill_wq_producer *producer, uint32_t head)
{
    return twill_wq_retire_before_(producer, head, true);
}

TWILL_API uint32_t twill_wq_pending_blocks(struct twill_wq_producer *producer)
{
    const struct twill_wq_end_ *end = &producer->end_;
    if (!end->error && end->head)
        twill_wq_retire_to(producer, twill_wq_read_count_(end, end->head).position);
    return end->error ? 0 : producer->published_.position - producer->retired_.position;
}

TWILL_PRIVATE void twill_wq_accept_tail_(struct twill_wq_consumer *consumer, uint32_t tail)
{
    uint32_t blocks = twill_wq_distance_(&consumer->end_, consumer->head_, tail);
    if (blocks > consumer->end_.config.capacity || blocks < consumer->published_blocks_)
        consumer->end_.error = TWILL_WQ_ERR_CORRUPT;
    else
        consumer->published_blocks_ = blocks;
}

TWILL_PRIVATE void twill_wq_read_record_(struct twill_wq_consumer *consumer)
{
    const struct twill_wq_end_ *end = &consumer->end_;
    if (end->error || !end->record)
        return;
    TWILL_CACHE_INVALIDATE(end->record, 4);
    uint32_t tail = TWILL_DMA_LOAD_ACQUIRE(end->record); /* pairs with the release in twill_wq_publish */
    twill_wq_accept_tail_(consumer, twill_wq_memory_order_(end, tail));
}

TWILL_API void twill_wq_on_doorbell(struct twill_wq_consumer *consumer, uint32_t tail)
{
    if (!consumer->end_.error && !consumer->end_.record)
        twill_wq_accept_tail_(consumer, tail);
    twill_wq_read_record_(consumer);
}

TWILL_PRIVATE void twill_wq_fetch_(unsigned char *to, const unsigned char *ring, size_t bytes)
{
    if (bytes == 0)
        return;
    TWILL_CACHE_INVALIDATE(ring, bytes);
    TWILL_COPY(to, ring, bytes);
}

TWILL_PRIVATE bool twill_wq_latch_(struct twill_wq_end_ *end, enum twill_wq_error error)
{
    end->error = error;
    return false;
}

TWILL_PRIVATE void twill_wq_take_(struct twill_wq_consumer *consumer, uint32_t blocks)
{
    const struct twill_wq_end_ *end = &consumer->end_;
    consumer->head_ = twill_wq_after_(end, consumer->head_, blocks);
    consumer->published_blocks_ -= blocks;
    if (end->head) {
        TWILL_DMA_STORE_RELEASE(end->head, consumer->head_.position);
        TWILL_CACHE_CLEAN(end->head, 4);
    }
}

TWILL_API bool twill_wq_pop(struct twill_wq_consumer *consumer, void *entry, size_t entry_bytes,
                            struct twill_wq_work *work)
{
    struct twill_wq_end_ *end = &consumer->end_;
    if (consumer->published_blocks_ == 0)
        twill_wq_read_record_(consumer);
    if (end->error || consumer->published_blocks_ == 0)
        return false;

    unsigned char *to = (unsigned char *)entry;
    const unsigned char *from = twill_wq_block_(end, consumer->head_.slot);
    uint32_t unit_bytes = end->config.length_unit_bytes;
    if (entry_bytes < unit_bytes)
        return twill_wq_latch_(end, TWILL_WQ_ERR_SIZE);
    twill_wq_fetch_(to, from, unit_bytes);
    uint32_t bytes = end->has_length ? to[end->config.length_offset] * unit_bytes : unit_bytes;
    uint32_t blocks = twill_wq_blocks_of_(end, bytes);
    if (bytes == 0 || bytes > end->config.max_entry_bytes || blocks > consumer->published_blocks_)
        return twill_wq_latch_(end, TWILL_WQ_ERR_CORRUPT);
    if (bytes > entry_bytes)
        return twill_wq_latch_(end, TWILL_WQ_ERR_SIZE);
    size_t adjacent_bytes = twill_wq_adjacent_bytes_(end, consumer->head_.slot, bytes);
    twill_wq_fetch_(to + unit_bytes, from + unit_bytes, adjacent_bytes - unit_bytes);
    twill_wq_fetch_(to + adjacent_bytes, end->blocks, bytes - adjacent_bytes);

    work->bytes = bytes;
    work->index = twill_wq_head(consumer);
    work->signalled = !end->config.signal_mask || (to[end->config.signal_offset] & end->config.signal_mask);
    twill_wq_take_(consumer, blocks);
    return true;
}

/* How many of `wanted` one-block entries wait. */
TWILL_PRIVATE uint32_t twill_wq_waiting_(struct twill_wq_consumer *consumer, uint32_t wanted)
{
    if (consumer->published_blocks_ < wanted)
        twill_wq_read_record_(consumer);
    if (consumer->end_.error || consumer->end_.has_length)
        return 0;
    return consumer->published_blocks_ < wanted ? consumer->published_blocks_ : wanted;
}

TWILL_API uint32_t twill_wq_pop_burst(struct twill_wq_consumer *consumer, void *entries, uint32_t count)
{
    const struct twill_wq_end_ *end = &consumer->end_;
    count = twill_wq_waiting_(consumer, count);
    if (count == 0)
        return 0;
    size_t bytes = (size_t)count << end->block_shift;
    size_t adjacent_bytes = twill_wq_adjacent_bytes_(end, consumer->head_.slot, bytes);
    twill_wq_fetch_((unsigned char *)entries, twill_wq_block_(end, consumer->head_.slot), adjacent_bytes);
    twill_wq_fetch_((unsigned char *)entries + adjacent_bytes, end->blocks, bytes - adjacent_bytes);
    twill_wq_take_(consumer, count);
    return count;
}

TWILL_API const void *twill_wq_peek(struct twill_wq_consumer *consumer, uint32_t wanted, uint32_t *granted)
{
    const struct twill_wq_end_ *end = &consumer->end_;
    uint32_t left_in_lap = end->slot_count - consumer->head_.slot;
    *granted = twill_wq_waiting_(consumer, wanted < left_in_lap ? wanted : left_in_lap);
    if (*granted == 0)
        return NULL;
    const unsigned char *span = twill_wq_block_(end, consumer->head_.slot);
    TWILL_CACHE_INVALIDATE(span, (size_t)*granted << end->block_shift);
    return span;
}

TWILL_API void twill_wq_release(struct twill_wq_consumer *consumer, uint32_t count)
{
    TWILL_ASSERT(count <= consumer->published_blocks_);
    if (count != 0 && count <= consumer->published_blocks_ && !consumer->end_.error && !consumer->end_.has_length)
        twill_wq_take_(consumer, count);
}

TWILL_API uint32_t twill_wq_head(const struct twill_wq_consumer *consumer)
{
    return twill_wq_index_(&consumer->end_, consumer->head_);
}

TWILL_API bool twill_wq_arm(struct twill_wq_consumer *consumer)
{
    const struct twill_wq_end_ *end = &consumer->end_;
    if (end->error || consumer->published_blocks_ != 0)
        return false;
    if (end->event_index) {
        TWILL_STORE_RELAXED(end->event_index, twill_wq_memory_order_(end, twill_wq_head(consumer)));
        TWILL_CACHE_CLEAN(end->event_index, 4);
        TWILL_DMA_FENCE(); /* pairs with the fence in twill_wq_read_request_ */
    }
    twill_wq_read_record_(consumer);
    return !end->error && consumer->published_blocks_ == 0;
}

#endif
