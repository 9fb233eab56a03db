/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/cc/pacer.h 0.2: a token bucket that spaces packets at a rate, without drift.
 *
 * The bucket (a rate limiter, or shaper) may go into debt: a packet may leave when the one before it is paid for. The
 * account is kept in billionths of a bit, in which both a packet and a nanosecond at any rate are whole numbers, so
 * nothing is rounded away: a sender that wakes at each deadline is within 1 ns of the ideal schedule for ever, at
 * 1 Mb/s as at 1.6 Tb/s.
 *
 *     struct twill_pacer pacer;
 *     if (twill_pacer_init(&pacer, twill_pacer_config_smooth(800000000000)))
 *         return 1;
 *     uint64_t now_ns = 0;
 *     for (int packet = 0; packet < 1000; packet++) {
 *         twill_pacer_on_send(&pacer, now_ns, 64);      // 0.64 ns each
 *         now_ns = twill_pacer_deadline_ns(&pacer);
 *     }
 *     assert(now_ns == 640);
 *
 * Needs: nothing. Threads: one per struct. Knobs: TWILL_API, TWILL_ASSERT, TWILL_DIV64.
 */
#ifndef TWILL_CC_PACER_H
#define TWILL_CC_PACER_H 200
#define TWILL_PACER_RELEASE 200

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

/* shared: the deadline of something that waits for nothing */
#ifndef TWILL_NEVER_NS
#if defined(__KERNEL__) || defined(__APPLE__) || defined(__OpenBSD__) /* the literal that is a uint64_t there */
#define TWILL_NEVER_NS 0xffffffffffffffffull
#else
#define TWILL_NEVER_NS 0xffffffffffffffffu
#endif
#endif
/* end shared */

#define TWILL_PACER_MAX_BPS 4000000000000u
#define TWILL_PACER_MAX_BYTES 0x10000000u /* 256 MiB: the largest packet, burst or debt */

enum twill_pacer_error {
    TWILL_PACER_OK = 0,
    TWILL_PACER_ERR_RATE = 1,
    TWILL_PACER_ERR_BURST = 2,
};

struct twill_pacer_config {
    uint64_t rate_bps;
    /* Unused time is saved up to this many bytes. A sender that may wake t late keeps its rate with t * rate here. */
    uint32_t burst_bytes;
};

struct twill_pacer { /* all private */
    uint64_t rate_bps_;
    uint64_t sent_ns_; /* the time of the last packet */
    int64_t owed_;     /* at that time, in billionths of a bit; negative when saved */
    int64_t full_;     /* owed_ when all that may be saved is saved */
};

/* No burst: the gap after a packet is always kept. */
TWILL_API struct twill_pacer_config twill_pacer_config_smooth(uint64_t rate_bps);

/* Starts a pacer with its whole burst saved. An error leaves *pacer as it was, and it must not be used. */
TWILL_API enum twill_pacer_error twill_pacer_init(struct twill_pacer *pacer, struct twill_pacer_config config);
TWILL_API const char *twill_pacer_strerror(enum twill_pacer_error error);

/* The new rate counts from the last packet, so it moves the deadline at once. 0 stops the sender; a rate above
 * TWILL_PACER_MAX_BPS counts as that. */
TWILL_API void twill_pacer_set_rate(struct twill_pacer *pacer, uint64_t rate_bps);
TWILL_API uint64_t twill_pacer_rate_bps(const struct twill_pacer *pacer);

/* Whether a packet of any size may leave now. A time before the last packet's counts as that time. No division. */
TWILL_API bool twill_pacer_ready(const struct twill_pacer *pacer, uint64_t now_ns);

/* Charges a packet of up to TWILL_PACER_MAX_BYTES, ready or not: one sent early delays the next. No division. */
TWILL_API void twill_pacer_on_send(struct twill_pacer *pacer, uint64_t now_ns, uint32_t bytes);

/* Charges a packet if it may leave now. False: wait for the deadline. No division. */
TWILL_API bool twill_pacer_take(struct twill_pacer *pacer, uint64_t now_ns, uint32_t bytes);

/* The first time at which the pacer is ready, which may be past. TWILL_NEVER_NS at rate 0. */
TWILL_API uint64_t twill_pacer_deadline_ns(const struct twill_pacer *pacer);

/* The time from the start of a packet to the start of the next, rounded up, for hardware that takes a gap.
 * All ones at rate 0, and when the result does not fit. */
TWILL_API uint64_t twill_pacer_gap_ps(const struct twill_pacer *pacer, uint32_t bytes);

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

/* shared: 64-bit division */
#ifndef TWILL_DIV64
#if defined(__KERNEL__) && defined(__linux__)
#include <linux/math64.h>
#define TWILL_DIV64(dividend, divisor) div64_u64(dividend, divisor)
#else
#define TWILL_DIV64(dividend, divisor) ((uint64_t)(dividend) / (uint64_t)(divisor))
#endif
#endif
/* end shared */

#define TWILL_PACER_BYTE_ ((int64_t)8000000000) /* one byte in billionths of a bit */

TWILL_API struct twill_pacer_config twill_pacer_config_smooth(uint64_t rate_bps)
{
    struct twill_pacer_config config = {rate_bps, 0};
    return config;
}

TWILL_API enum twill_pacer_error twill_pacer_init(struct twill_pacer *pacer, struct twill_pacer_config config)
{
    if (config.rate_bps > TWILL_PACER_MAX_BPS)
        return TWILL_PACER_ERR_RATE;
    if (config.burst_bytes > TWILL_PACER_MAX_BYTES)
        return TWILL_PACER_ERR_BURST;
    pacer->rate_bps_ = pacer->sent_ns_ = 0;
    pacer->owed_ = pacer->full_ = -(config.burst_bytes * TWILL_PACER_BYTE_);
    twill_pacer_set_rate(pacer, config.rate_bps);
    return TWILL_PACER_OK;
}

TWILL_API const char *twill_pacer_strerror(enum twill_pacer_error error)
{
    switch (error) {
    case TWILL_PACER_OK: return "no error";
    case TWILL_PACER_ERR_RATE: return "rate_bps is above 4 Tb/s";
    case TWILL_PACER_ERR_BURST: return "burst_bytes is above 256 MiB";
    }
    return "unknown error";
}

/* Beside the burst, just under 1 ns is saved: that is what rounding a deadline up costs. */
TWILL_PRIVATE int64_t twill_pacer_slack_(uint64_t rate_bps) { return (int64_t)(rate_bps - (rate_bps != 0)); }

TWILL_API void twill_pacer_set_rate(struct twill_pacer *pacer, uint64_t rate_bps)
{
    rate_bps = rate_bps < TWILL_PACER_MAX_BPS ? rate_bps : TWILL_PACER_MAX_BPS;
    pacer->full_ += twill_pacer_slack_(pacer->rate_bps_) - twill_pacer_slack_(rate_bps);
    pacer->rate_bps_ = rate_bps;
}

TWILL_API uint64_t twill_pacer_rate_bps(const struct twill_pacer *pacer) { return pacer->rate_bps_; }

/* What is owed at *now_ns, which is moved up to the last packet's time if it is before that. */
TWILL_PRIVATE int64_t twill_pacer_owed_(const struct twill_pacer *pacer, uint64_t *now_ns)
{
    uint64_t elapsed_ns = *now_ns - pacer->sent_ns_, paid = elapsed_ns * pacer->rate_bps_;
    if (__builtin_expect(*now_ns < pacer->sent_ns_, 0)) {
        *now_ns = pacer->sent_ns_;
        paid = 0;
    } else if (__builtin_expect(elapsed_ns >= (uint32_t)1 << 20,
                                0)) { /* a shorter time pays less than 2^62 at any rate */
        if (__builtin_mul_overflow(elapsed_ns, pacer->rate_bps_, &paid) || paid >> 62 != 0)
            return pacer->full_;
    }
    int64_t owed = pacer->owed_ - (int64_t)paid;
    return owed > pacer->full_ ? owed : pacer->full_;
}

TWILL_PRIVATE int64_t twill_pacer_cost_(uint32_t bytes)
{
    TWILL_ASSERT(bytes <= TWILL_PACER_MAX_BYTES);
    return (bytes < TWILL_PACER_MAX_BYTES ? bytes : TWILL_PACER_MAX_BYTES) * TWILL_PACER_BYTE_;
}

TWILL_API bool twill_pacer_ready(const struct twill_pacer *pacer, uint64_t now_ns)
{
    return pacer->rate_bps_ != 0 && twill_pacer_owed_(pacer, &now_ns) <= 0;
}

TWILL_API void twill_pacer_on_send(struct twill_pacer *pacer, uint64_t now_ns, uint32_t bytes)
{
    const int64_t limit = twill_pacer_cost_(TWILL_PACER_MAX_BYTES);
    int64_t owed = twill_pacer_owed_(pacer, &now_ns) + twill_pacer_cost_(bytes);
    pacer->owed_ = owed < limit ? owed : limit;
    pacer->sent_ns_ = now_ns;
}

TWILL_API bool twill_pacer_take(struct twill_pacer *pacer, uint64_t now_ns, uint32_t bytes)
{
    int64_t owed = twill_pacer_owed_(pacer, &now_ns);
    if (owed > 0 || __builtin_expect(pacer->rate_bps_ == 0, 0))
        return false;
    pacer->owed_ = owed + twill_pacer_cost_(bytes);
    pacer->sent_ns_ = now_ns;
    return true;
}

TWILL_API uint64_t twill_pacer_deadline_ns(const struct twill_pacer *pacer)
{
    if (pacer->rate_bps_ == 0)
        return TWILL_NEVER_NS;
    if (pacer->owed_ <= 0)
        return pacer->sent_ns_;
    uint64_t wait_ns = TWILL_DIV64((uint64_t)pacer->owed_ - 1, pacer->rate_bps_) + 1, deadline_ns;
    return __builtin_add_overflow(pacer->sent_ns_, wait_ns, &deadline_ns) ? TWILL_NEVER_NS : deadline_ns;
}

TWILL_API uint64_t twill_pacer_gap_ps(const struct twill_pacer *pacer, uint32_t bytes)
{
    const uint64_t rate_bps = pacer->rate_bps_, too_long = ~(uint64_t)0;
    if (rate_bps == 0)
        return too_long;
    /* Long division, a million at a time, since bytes * 8e12 can pass 64 bits. */
    uint64_t microbits = (uint64_t)bytes * 8000000;
    uint64_t whole_us = TWILL_DIV64(microbits, rate_bps);
    uint64_t rest_ps = TWILL_DIV64((microbits - whole_us * rate_bps) * 1000000 + rate_bps - 1, rate_bps);
    return whole_us < ~(uint64_t)0 / 1000000 ? whole_us * 1000000 + rest_ps : too_long;
}

#endif
