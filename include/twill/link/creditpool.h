/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/link/creditpool.h 0.2: credits shared by several threads or processes, lock-free.
 *
 * Senders that share a link, a receive buffer or a send queue take credits from one pool, and whoever learns that room
 * is free again gives them back. The pool never goes below zero or above its capacity, even for an instant. Each thread
 * has an account, which can keep a few credits at hand so that most calls touch no shared memory. It is a counting
 * semaphore that never blocks, with a per-thread cache.
 *
 *     static struct twill_creditpool pool;
 *     struct twill_creditpool_config config = {.capacity = 64, .initial = 64};
 *     struct twill_creditpool_account account;              // one for each thread
 *     if (twill_creditpool_init(&pool, config) || twill_creditpool_attach(&account, &pool, 0))
 *         return 1;
 *
 *     bool go = twill_creditpool_take(&account, 40);        // true: 24 are left
 *     uint32_t some = twill_creditpool_take_up_to(&account, 40);
 *     assert(go && some == 24);
 *     if (twill_creditpool_give(&account, 64))              // the receiver has drained its buffer
 *         return 1;
 *
 * What a thread did before it gave credits happens before what their next taker does. The pool is one word with no
 * running total, so a thread may stall for any time. It stops no other, but keeps the credits that it holds.
 * There is no queue of takers: a stream of small takes can starve a large one, which take_up_to avoids.
 *
 * Needs: nothing. Threads: one per account. Knobs: TWILL_API, TWILL_BACKOFF, TWILL_CAS, TWILL_LOAD_* and TWILL_STORE_*.
 */
#ifndef TWILL_LINK_CREDITPOOL_H
#define TWILL_LINK_CREDITPOOL_H 200
#define TWILL_CREDITPOOL_RELEASE 200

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

#define TWILL_CREDITPOOL_MAX_CAPACITY 0x7fffffffu

enum twill_creditpool_error {
    TWILL_CREDITPOOL_OK = 0,
    TWILL_CREDITPOOL_ERR_CONFIG = 1,
    TWILL_CREDITPOOL_ERR_MAGIC = 2,
    TWILL_CREDITPOOL_ERR_BYTE_ORDER = 3,
    TWILL_CREDITPOOL_ERR_VERSION = 4,
    TWILL_CREDITPOOL_ERR_CORRUPT = 5,
    TWILL_CREDITPOOL_ERR_OVERFLOW = 6
};

struct twill_creditpool_config {
    uint32_t capacity; /* all the credits that exist: 1 to TWILL_CREDITPOOL_MAX_CAPACITY */
    uint32_t initial;  /* how many of them start in the pool */
};

/* The shared part: 128 bytes with no pointers. Align it to 128 to give it its own cache line. Fields are private. */
struct twill_creditpool {
    uint32_t magic_, version_, capacity_, available_, pad_[28];
};

/* One thread's private handle. All fields are private. */
struct twill_creditpool_account {
    uint32_t *available_;
    uint32_t capacity_, batch_, at_hand_;
    enum twill_creditpool_error error_;
};

TWILL_API const char *twill_creditpool_strerror(enum twill_creditpool_error error);

/* Once, before use. An attach to a zeroed pool may race with this: it gets ERR_MAGIC until then. */
TWILL_API enum twill_creditpool_error twill_creditpool_init(struct twill_creditpool *pool,
                                                            struct twill_creditpool_config config);

/* Opens an account, at any time. With a `batch` of 0, every call goes to the pool. Otherwise a take draws up to `batch`
 * more than it needs, and gives stay at hand until there are over twice `batch`, which is at most half the capacity.
 * Others cannot have those credits: flush before idling. An account that failed to attach refuses every call. */
TWILL_API enum twill_creditpool_error twill_creditpool_attach(struct twill_creditpool_account *account,
                                                              struct twill_creditpool *pool, uint32_t batch);

/* Takes `credits`, all or none. False: too few, or see the error. Lock-free. */
TWILL_API bool twill_creditpool_take(struct twill_creditpool_account *account, uint32_t credits);

/* Takes as many of `credits` as there are, and returns how many. */
TWILL_API uint32_t twill_creditpool_take_up_to(struct twill_creditpool_account *account, uint32_t credits);

/* Any account may give, whoever took. ERR_OVERFLOW, and nothing changes: there would be more than the capacity, so some
 * were given twice. Credits at hand in other accounts, or still out, can hide that until they return. */
TWILL_API enum twill_creditpool_error twill_creditpool_give(struct twill_creditpool_account *account, uint32_t credits);

/* Returns the credits at hand to the pool. Call it before dropping an account. Errors are those of give. */
TWILL_API enum twill_creditpool_error twill_creditpool_flush(struct twill_creditpool_account *account);

/* What this account could have taken a moment ago. */
TWILL_API uint32_t twill_creditpool_available(const struct twill_creditpool_account *account);

/* Why the account refuses every call, or OK. ERR_CORRUPT: the pool held more than its capacity. */
TWILL_API enum twill_creditpool_error twill_creditpool_account_error(const struct twill_creditpool_account *account);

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

#define TWILL_CREDITPOOL_MAGIC_ 0x74774350u /* "twCP" */
#define TWILL_CREDITPOOL_VERSION_ 1u

TWILL_API const char *twill_creditpool_strerror(enum twill_creditpool_error error)
{
    switch (error) {
    case TWILL_CREDITPOOL_OK: return "no error";
    case TWILL_CREDITPOOL_ERR_CONFIG: return "bad capacity, initial credits or batch";
    case TWILL_CREDITPOOL_ERR_MAGIC: return "wrong magic number: the memory holds no credit pool";
    case TWILL_CREDITPOOL_ERR_BYTE_ORDER: return "the pool has the other byte order";
    case TWILL_CREDITPOOL_ERR_VERSION: return "the pool has another layout version";
    case TWILL_CREDITPOOL_ERR_CORRUPT: return "the shared bytes are corrupt";
    case TWILL_CREDITPOOL_ERR_OVERFLOW: return "more credits were given than exist";
    }
    return "unknown error";
}

TWILL_PRIVATE bool twill_creditpool_capacity_ok_(uint32_t capacity)
{
    return capacity != 0 && capacity <= TWILL_CREDITPOOL_MAX_CAPACITY;
}

TWILL_API enum twill_creditpool_error twill_creditpool_init(struct twill_creditpool *pool,
                                                            struct twill_creditpool_config config)
{
    if (!twill_creditpool_capacity_ok_(config.capacity) || config.initial > config.capacity)
        return TWILL_CREDITPOOL_ERR_CONFIG;
    TWILL_STORE_RELAXED(&pool->version_, TWILL_CREDITPOOL_VERSION_);
    TWILL_STORE_RELAXED(&pool->capacity_, config.capacity);
    TWILL_STORE_RELAXED(&pool->available_, config.initial);
    TWILL_STORE_RELEASE(&pool->magic_, TWILL_CREDITPOOL_MAGIC_);
    return TWILL_CREDITPOOL_OK;
}

TWILL_API enum twill_creditpool_error twill_creditpool_attach(struct twill_creditpool_account *account,
                                                              struct twill_creditpool *pool, uint32_t batch)
{
    account->available_ = &pool->available_;
    account->batch_ = batch;
    account->capacity_ = account->at_hand_ = 0;
    uint32_t magic = TWILL_LOAD_ACQUIRE(&pool->magic_); /* pairs with the last store of init */
    if (magic == __builtin_bswap32(TWILL_CREDITPOOL_MAGIC_))
        return account->error_ = TWILL_CREDITPOOL_ERR_BYTE_ORDER;
    if (magic != TWILL_CREDITPOOL_MAGIC_)
        return account->error_ = TWILL_CREDITPOOL_ERR_MAGIC;
    if (TWILL_LOAD_RELAXED(&pool->version_) != TWILL_CREDITPOOL_VERSION_)
        return account->error_ = TWILL_CREDITPOOL_ERR_VERSION;
    account->capacity_ = TWILL_LOAD_RELAXED(&pool->capacity_);
    if (!twill_creditpool_capacity_ok_(account->capacity_))
        return account->error_ = TWILL_CREDITPOOL_ERR_CORRUPT;
    return account->error_ = batch > account->capacity_ / 2 ? TWILL_CREDITPOOL_ERR_CONFIG : TWILL_CREDITPOOL_OK;
}

/* False: the pool is corrupt. */
TWILL_PRIVATE bool twill_creditpool_read_(struct twill_creditpool_account *account, uint32_t *available)
{
    *available = TWILL_LOAD_RELAXED(account->available_);
    if (*available > account->capacity_)
        account->error_ = TWILL_CREDITPOOL_ERR_CORRUPT;
    return !account->error_;
}

/* Moves `wanted` credits and a batch, or as many as there are, from the pool to hand; none if fewer than `least`. */
TWILL_PRIVATE void twill_creditpool_draw_(struct twill_creditpool_account *account, uint32_t least, uint32_t wanted)
{
    uint32_t available;
    for (uint32_t losses = 1; twill_creditpool_read_(account, &available) && available >= least; losses++) {
        uint32_t drawn =
            available > wanted && available - wanted > account->batch_ ? wanted + account->batch_ : available;
        /* Pairs with the swap in deposit, through any swaps between them. */
        if (TWILL_CAS(account->available_, available, available - drawn, ACQUIRE)) {
            account->at_hand_ += drawn;
            return;
        }
        TWILL_BACKOFF(losses);
    }
}

/* The account has `owned` credits, at most the capacity: all but `kept` go to the pool. */
TWILL_PRIVATE enum twill_creditpool_error twill_creditpool_deposit_(struct twill_creditpool_account *account,
                                                                    uint32_t owned, uint32_t kept)
{
    uint32_t available;
    for (uint32_t losses = 1; twill_creditpool_read_(account, &available); losses++) {
        /* An overflow is swapped in unchanged, since only a swap proves that the value is not an old one. */
        bool fits = available + owned <= account->capacity_;
        if (TWILL_CAS(account->available_, available, fits ? available + owned - kept : available, RELEASE)) {
            if (!fits)
                return TWILL_CREDITPOOL_ERR_OVERFLOW;
            account->at_hand_ = kept;
            return TWILL_CREDITPOOL_OK;
        }
        TWILL_BACKOFF(losses);
    }
    return account->error_;
}

TWILL_API bool twill_creditpool_take(struct twill_creditpool_account *account, uint32_t credits)
{
    if (!account->error_ && account->at_hand_ < credits)
        twill_creditpool_draw_(account, credits - account->at_hand_, credits - account->at_hand_);
    if (account->error_ || account->at_hand_ < credits)
        return false;
    account->at_hand_ -= credits;
    return true;
}

TWILL_API uint32_t twill_creditpool_take_up_to(struct twill_creditpool_account *account, uint32_t credits)
{
    if (!account->error_ && account->at_hand_ < credits)
        twill_creditpool_draw_(account, 1, credits - account->at_hand_);
    if (account->error_)
        return 0;
    uint32_t taken = account->at_hand_ < credits ? account->at_hand_ : credits;
    account->at_hand_ -= taken;
    return taken;
}

TWILL_API enum twill_creditpool_error twill_creditpool_give(struct twill_creditpool_account *account, uint32_t credits)
{
    if (account->error_)
        return account->error_;
    if (credits > account->capacity_ - account->at_hand_)
        return TWILL_CREDITPOOL_ERR_OVERFLOW;
    if (account->at_hand_ + credits > 2 * account->batch_)
        return twill_creditpool_deposit_(account, account->at_hand_ + credits, account->batch_);
    account->at_hand_ += credits;
    return TWILL_CREDITPOOL_OK;
}

TWILL_API enum twill_creditpool_error twill_creditpool_flush(struct twill_creditpool_account *account)
{
    if (account->error_ || account->at_hand_ == 0)
        return account->error_;
    return twill_creditpool_deposit_(account, account->at_hand_, 0);
}

TWILL_API uint32_t twill_creditpool_available(const struct twill_creditpool_account *account)
{
    if (account->error_)
        return 0;
    uint32_t available = TWILL_LOAD_RELAXED(account->available_);
    return available > account->capacity_ ? 0 : available + account->at_hand_;
}

TWILL_API enum twill_creditpool_error twill_creditpool_account_error(const struct twill_creditpool_account *account)
{
    return account->error_;
}

#endif
