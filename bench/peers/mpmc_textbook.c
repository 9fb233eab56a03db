/* Vyukov's bounded queue, with sizes known at compile time, and the same back-off as twill's after a lost race. Slots
 * are dense, or each starts a cache line. */
#include "mpmc.h"

#include <stdlib.h>
#include <string.h>

static void back_off(unsigned losses)
{
    for (unsigned spins = 16u << (losses < 6 ? losses : 6); spins > 0; spins--) {
#ifdef __x86_64__
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
    }
}

/* A slot starts with its sequence number: its position while it is free, and one more once it is filled. */
MPMC_INLINE uint64_t *claim(uint64_t *cursor, void *slots, size_t slot_bytes, uint64_t filled, uint64_t *position)
{
    for (unsigned losses = 1;; losses++) {
        uint64_t expected = *position = __atomic_load_n(cursor, __ATOMIC_RELAXED);
        uint64_t *slot = (uint64_t *)slots + expected % MPMC_CAPACITY * (slot_bytes / 8);
        int64_t ahead = (int64_t)(__atomic_load_n(slot, __ATOMIC_ACQUIRE) - (expected + filled));
        if (ahead < 0)
            return NULL;
        if (ahead == 0 &&
            __atomic_compare_exchange_n(cursor, &expected, expected + 1, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return slot;
        back_off(losses);
    }
}

#define DEFINE(name, bytes, alignment) \
    struct name { \
        _Alignas(128) uint64_t tail; \
        _Alignas(128) uint64_t head; \
        _Alignas(128) struct { \
            _Alignas(alignment) uint64_t sequence; \
            struct mpmc_##bytes element; \
        } slots[MPMC_CAPACITY]; \
    }; \
    static void *name##_create(void) \
    { \
        struct name *queue = aligned_alloc(128, sizeof *queue); \
        if (!queue) \
            abort(); \
        queue->tail = queue->head = 0; \
        for (size_t i = 0; i < MPMC_CAPACITY; i++) \
            queue->slots[i].sequence = i; \
        return queue; \
    } \
    MPMC_INLINE bool name##_push(void *handle, void *in) \
    { \
        struct name *queue = handle; \
        uint64_t position, *slot = claim(&queue->tail, queue->slots, sizeof *queue->slots, 0, &position); \
        if (!slot) \
            return false; \
        memcpy(slot + 1, in, bytes); \
        __atomic_store_n(slot, position + 1, __ATOMIC_RELEASE); \
        return true; \
    } \
    MPMC_INLINE bool name##_pop(void *handle, void *out) \
    { \
        struct name *queue = handle; \
        uint64_t position, *slot = claim(&queue->head, queue->slots, sizeof *queue->slots, 1, &position); \
        if (!slot) \
            return false; \
        memcpy(out, slot + 1, bytes); \
        __atomic_store_n(slot, position + MPMC_CAPACITY, __ATOMIC_RELEASE); \
        return true; \
    } \
    MPMC_DEFINE_WORKERS(name, struct mpmc_##bytes)

DEFINE(dense8, 8, 8)
DEFINE(dense64, 64, 8)
DEFINE(padded8, 8, 64)
DEFINE(padded64, 64, 64)

const struct mpmc_queue mpmc_textbook[] = {
    {"Vyukov's ring", 8, dense8_create, free, dense8_produce, dense8_consume},
    {"Vyukov's ring", 64, dense64_create, free, dense64_produce, dense64_consume},
    {"Vyukov's ring, padded", 8, padded8_create, free, padded8_produce, padded8_consume},
    {"Vyukov's ring, padded", 64, padded64_create, free, padded64_produce, padded64_consume},
    {0},
};
