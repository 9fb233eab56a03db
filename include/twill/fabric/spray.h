/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/fabric/spray.h 0.2: a sender's choice of path for each packet, by entropy values (EV), as in Ultra Ethernet.
 *
 * The sender puts a value into each packet, such as the low bits of the UDP source port. Switches hash it as for ECMP,
 * so each value stands for one path. The ACK brings the value back with the packet's ECN mark, and the sender learns
 * which paths to use. The four load balancers follow the Ultra Ethernet Consortium's simulator, uet-htsim:
 *
 *   oblivious  counts through all values, in a new order on each pass
 *   REPS       (recycled entropy packet spraying; Bonato and others, 2024) reuses the values that came back unmarked
 *   bitmap     counts as oblivious does, and skips values with a penalty; each choice forgives one point of one
 *   mixed      a recycled value if there is one, and else the bitmap's
 *
 *     struct twill_spray spray;
 *     uint8_t penalties[TWILL_SPRAY_BYTES(TWILL_SPRAY_MIXED, 256)];
 *     if (twill_spray_init(&spray, penalties, sizeof penalties, twill_spray_config_default(TWILL_SPRAY_MIXED, 256)))
 *         return 1;
 *     uint32_t first = twill_spray_next(&spray, (uint32_t)rand());
 *     uint32_t second = twill_spray_next(&spray, (uint32_t)rand());
 *     twill_spray_on_feedback(&spray, 9000, first, TWILL_SPRAY_MARKED);    // their ACKs, 9 us later
 *     twill_spray_on_feedback(&spray, 9300, second, TWILL_SPRAY_CLEAR);
 *     uint32_t third = twill_spray_next(&spray, (uint32_t)rand());
 *     assert(first != second && third == second);                          // the clear path again
 *
 * Packets arrive out of order, so the transport needs selective acknowledgement, such as rdma/sack.h.
 *
 * Needs: nothing. Threads: one per struct. Knobs: TWILL_API.
 */
#ifndef TWILL_FABRIC_SPRAY_H
#define TWILL_FABRIC_SPRAY_H 200
#define TWILL_SPRAY_RELEASE 200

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

enum twill_spray_method {
    TWILL_SPRAY_OBLIVIOUS = 0,
    TWILL_SPRAY_REPS = 1,
    TWILL_SPRAY_BITMAP = 2,
    TWILL_SPRAY_MIXED = 3
};

/* What became of a packet. */
enum twill_spray_feedback {
    TWILL_SPRAY_CLEAR = 0,   /* an ACK with no mark: the value is recycled */
    TWILL_SPRAY_MARKED = 1,  /* an ACK that echoes a mark: a penalty of 1 */
    TWILL_SPRAY_TRIMMED = 2, /* a NACK: 4. No path avoids the last hop, so report a trim there as one of the above. */
    TWILL_SPRAY_LOST = 3     /* a timeout: 15, which is the most. REPS takes it for a failed cable, and freezes. */
};

enum twill_spray_error {
    TWILL_SPRAY_OK = 0,
    TWILL_SPRAY_ERR_METHOD = 1,
    TWILL_SPRAY_ERR_VALUES = 2,
    TWILL_SPRAY_ERR_SIZE = 3
};

/* For the feedback of a sender that does not remember the value of a lost packet. */
#define TWILL_SPRAY_UNKNOWN 0xffffffffu

struct twill_spray_config {
    enum twill_spray_method method;
    uint32_t values;          /* a power of two up to 65,536 */
    uint64_t freeze_ns;       /* REPS: after a loss it keeps to the values that it knows for this long; 0: never */
    uint32_t explore_packets; /* REPS: then it sends so many on random values */
};

#define TWILL_SPRAY_RING_ 8u

/* All fields are private. */
struct twill_spray {
    struct twill_spray_config config_;
    uint8_t *penalties_; /* four bits for each value, or NULL */
    uint64_t frozen_since_ns_;
    uint32_t exploring_;               /* packets that are left */
    uint16_t count_, order_;           /* a pass gives count_ ^ order_, for each count_ from 0 */
    uint16_t ring_[TWILL_SPRAY_RING_]; /* the latest clear values; the `unused_` ones before `head_` wait their turn */
    uint8_t head_, unused_, stored_;
    uint8_t replay_; /* frozen: the next place in the ring */
    bool frozen_;
};

/* uet-htsim's: a freeze of 10 ms, and 16 packets to explore. */
TWILL_API struct twill_spray_config twill_spray_config_default(enum twill_spray_method method, uint32_t values);

/* Half a byte for each value with a bitmap, and otherwise 0. The size of a bad config is 0 too. */
TWILL_API size_t twill_spray_size(struct twill_spray_config config);
#define TWILL_SPRAY_BYTES(method, values) \
    ((size_t)((method) == TWILL_SPRAY_BITMAP || (method) == TWILL_SPRAY_MIXED ? ((uint32_t)(values) + 1) / 2 : 0))

/* One for each destination. The memory needs no alignment, and may be NULL if the size is 0. An error leaves *spray as
 * it was, and it must not be used. */
TWILL_API enum twill_spray_error twill_spray_init(struct twill_spray *spray, void *memory, size_t memory_bytes,
                                                  struct twill_spray_config config);
TWILL_API const char *twill_spray_strerror(enum twill_spray_error error);

/* The value for the next packet, also for a resend, given 32 uniform bits. It is below config.values: fill the higher
 * bits of the field with a constant of the flow. O(1), and one step for each value that the bitmap skips: up to
 * config.values when all paths are marked, so keep that small with a bitmap. */
TWILL_API uint32_t twill_spray_next(struct twill_spray *spray, uint32_t random_bits);

/* Once for each ACK, NACK or timeout. Bits of `value` from config.values up are ignored, so it may come straight from
 * the wire. An ACK of several packets speaks only for the last: REPS learns most with an ACK for each. O(1). */
TWILL_API void twill_spray_on_feedback(struct twill_spray *spray, uint64_t now_ns, uint32_t value,
                                       enum twill_spray_feedback feedback);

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

#define TWILL_SPRAY_MAX_PENALTY_ 15u

TWILL_API struct twill_spray_config twill_spray_config_default(enum twill_spray_method method, uint32_t values)
{
    struct twill_spray_config config = {method, values, 10000000, 16};
    return config;
}

TWILL_PRIVATE enum twill_spray_error twill_spray_check_(struct twill_spray_config config)
{
    if ((unsigned)config.method > TWILL_SPRAY_MIXED)
        return TWILL_SPRAY_ERR_METHOD;
    if (config.values == 0 || config.values > 65536 || (config.values & (config.values - 1)) != 0)
        return TWILL_SPRAY_ERR_VALUES;
    return TWILL_SPRAY_OK;
}

TWILL_API size_t twill_spray_size(struct twill_spray_config config)
{
    return twill_spray_check_(config) == TWILL_SPRAY_OK ? TWILL_SPRAY_BYTES(config.method, config.values) : 0;
}

TWILL_API enum twill_spray_error twill_spray_init(struct twill_spray *spray, void *memory, size_t memory_bytes,
                                                  struct twill_spray_config config)
{
    const enum twill_spray_error error = twill_spray_check_(config);
    const size_t bytes = twill_spray_size(config);
    if (error != TWILL_SPRAY_OK)
        return error;
    if (bytes != 0 && (!memory || memory_bytes < bytes))
        return TWILL_SPRAY_ERR_SIZE;
    __builtin_memset(spray, 0, sizeof *spray);
    spray->config_ = config;
    if (memory && bytes != 0) {
        spray->penalties_ = (uint8_t *)memory;
        __builtin_memset(memory, 0, bytes);
    }
    return TWILL_SPRAY_OK;
}

TWILL_API const char *twill_spray_strerror(enum twill_spray_error error)
{
    switch (error) {
    case TWILL_SPRAY_OK: return "no error";
    case TWILL_SPRAY_ERR_METHOD: return "the method is not oblivious, REPS, bitmap or mixed";
    case TWILL_SPRAY_ERR_VALUES: return "the number of entropy values is not a power of two up to 65,536";
    case TWILL_SPRAY_ERR_SIZE: return "the memory is too small";
    }
    return "unknown error";
}

TWILL_PRIVATE uint16_t twill_spray_low_bits_(const struct twill_spray *spray, uint32_t bits)
{
    return (uint16_t)(bits & (spray->config_.values - 1));
}

/* XOR with a constant permutes the values, so a pass has each once. A new constant keeps flows from staying in step. */
TWILL_PRIVATE uint16_t twill_spray_count_(struct twill_spray *spray, uint32_t random_bits)
{
    if (spray->count_ == 0)
        spray->order_ = twill_spray_low_bits_(spray, random_bits);
    const uint16_t value = (uint16_t)(spray->count_ ^ spray->order_);
    spray->count_ = twill_spray_low_bits_(spray, (uint32_t)spray->count_ + 1);
    return value;
}

TWILL_PRIVATE unsigned twill_spray_penalty_(const struct twill_spray *spray, uint16_t value)
{
    return (unsigned)spray->penalties_[value / 2] >> (value % 2 * 4) & 15u;
}

TWILL_PRIVATE void twill_spray_set_penalty_(struct twill_spray *spray, uint16_t value, unsigned penalty)
{
    const unsigned change = twill_spray_penalty_(spray, value) ^ penalty;
    spray->penalties_[value / 2] ^= (uint8_t)(change << (value % 2 * 4));
}

/* Only the first value that a choice skips is forgiven a point, or heavy marking would wipe out the whole map at once.
 * After a pass's worth of skips it takes what comes. */
TWILL_PRIVATE uint16_t twill_spray_skip_(struct twill_spray *spray, uint32_t random_bits)
{
    uint16_t value = twill_spray_count_(spray, random_bits);
    for (uint32_t skipped = 0; skipped < spray->config_.values && twill_spray_penalty_(spray, value) != 0; skipped++) {
        if (skipped == 0)
            twill_spray_set_penalty_(spray, value, twill_spray_penalty_(spray, value) - 1);
        value = twill_spray_count_(spray, random_bits);
    }
    return value;
}

TWILL_PRIVATE uint16_t twill_spray_oldest_unused_(struct twill_spray *spray)
{
    return spray->ring_[(spray->head_ + TWILL_SPRAY_RING_ - spray->unused_--) % TWILL_SPRAY_RING_];
}

TWILL_PRIVATE uint16_t twill_spray_reps_(struct twill_spray *spray, uint32_t random_bits)
{
    if (spray->exploring_ != 0) {
        spray->exploring_--;
    } else if (spray->frozen_ && spray->stored_ != 0) {
        const uint16_t value = spray->ring_[spray->replay_++];
        if (spray->replay_ == spray->stored_)
            spray->replay_ = 0;
        return value;
    } else if (spray->unused_ != 0) {
        return twill_spray_oldest_unused_(spray);
    }
    return twill_spray_low_bits_(spray, random_bits);
}

TWILL_API uint32_t twill_spray_next(struct twill_spray *spray, uint32_t random_bits)
{
    if (spray->config_.method == TWILL_SPRAY_OBLIVIOUS)
        return twill_spray_count_(spray, random_bits);
    if (spray->config_.method == TWILL_SPRAY_REPS)
        return twill_spray_reps_(spray, random_bits);
    return spray->unused_ != 0 ? twill_spray_oldest_unused_(spray) : twill_spray_skip_(spray, random_bits);
}

/* A full ring loses its oldest. */
TWILL_PRIVATE void twill_spray_recycle_(struct twill_spray *spray, uint16_t value)
{
    spray->ring_[spray->head_] = value;
    spray->head_ = (uint8_t)((spray->head_ + 1u) % TWILL_SPRAY_RING_);
    spray->unused_ = (uint8_t)(spray->unused_ + (spray->unused_ < TWILL_SPRAY_RING_));
    spray->stored_ = (uint8_t)(spray->stored_ + (spray->stored_ < TWILL_SPRAY_RING_));
}

/* While a cable is dead and still in the routes, each new value is a gamble, and those in the ring are known to work.
 */
TWILL_PRIVATE void twill_spray_freeze_or_thaw_(struct twill_spray *spray, uint64_t now_ns, bool lost)
{
    if (spray->frozen_ && now_ns - spray->frozen_since_ns_ > spray->config_.freeze_ns) {
        spray->frozen_ = false;
        spray->head_ = spray->unused_ = spray->stored_ = spray->replay_ = 0;
        spray->exploring_ = spray->config_.explore_packets;
    } else if (lost && !spray->frozen_ && spray->exploring_ == 0 && spray->config_.freeze_ns != 0) {
        spray->frozen_ = true;
        spray->frozen_since_ns_ = now_ns;
    }
}

TWILL_API void twill_spray_on_feedback(struct twill_spray *spray, uint64_t now_ns, uint32_t value,
                                       enum twill_spray_feedback feedback)
{
    const enum twill_spray_method method = spray->config_.method;
    const uint16_t own = twill_spray_low_bits_(spray, value);
    if (method == TWILL_SPRAY_REPS)
        twill_spray_freeze_or_thaw_(spray, now_ns, feedback == TWILL_SPRAY_LOST);
    if (feedback == TWILL_SPRAY_LOST && value == TWILL_SPRAY_UNKNOWN)
        return;
    if (feedback == TWILL_SPRAY_CLEAR) {
        if (method == TWILL_SPRAY_REPS || method == TWILL_SPRAY_MIXED)
            twill_spray_recycle_(spray, own);
    } else if (spray->penalties_) {
        const unsigned penalty =
            twill_spray_penalty_(spray, own) + (feedback == TWILL_SPRAY_MARKED    ? 1
                                                : feedback == TWILL_SPRAY_TRIMMED ? 4
                                                                                  : TWILL_SPRAY_MAX_PENALTY_);
        twill_spray_set_penalty_(spray, own, penalty < TWILL_SPRAY_MAX_PENALTY_ ? penalty : TWILL_SPRAY_MAX_PENALTY_);
    }
}

#endif
