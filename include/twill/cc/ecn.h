/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/cc/ecn.h 0.2: a switch port's decision to set ECN (explicit congestion notification) on a packet.
 *
 * This is RED (random early detection: Floyd and Jacobson, 1993; WRED with a config for each class) on the queue as it
 * is now, with no average. No packet is marked while the queue is at most min_bytes, and each one is above max_bytes.
 * Between them the probability rises in a line from 0 to max_probability_q24. Equal thresholds give a step. There is no
 * state: pass the queue when the packet arrives (the DCQCN paper) or leaves (the common simulators; a fresher signal).
 *
 *     struct twill_ecn_config config = twill_ecn_config_dcqcn_nic(100000000000);    // 400 kB to 1600 kB, 20%
 *     if (twill_ecn_config_check(&config))
 *         return 1;
 *     uint32_t random_bits = 0x10000000;                                            // 1/16 of the range
 *     assert(!twill_ecn_should_mark(&config, 500000, random_bits));                 // 1.7%
 *     assert(twill_ecn_should_mark(&config, 1000000, random_bits));                 // 10%
 *
 * Needs: nothing. Threads: any. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_CC_ECN_H
#define TWILL_CC_ECN_H 200
#define TWILL_ECN_RELEASE 200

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

/* shared: fractions in fixed point */
#ifndef TWILL_Q24
/* A field named _q24 holds a number times 2^24. TWILL_Q24(4, 5) is 0.8; give it constants. TWILL_Q24_ONE is 1. */
#define TWILL_Q24(numerator, denominator) \
    ((uint32_t)((((uint64_t)(numerator) << 24) + (uint64_t)(denominator) / 2) / (uint64_t)(denominator)))
#endif
/* end shared */

enum twill_ecn_error {
    TWILL_ECN_OK = 0,
    TWILL_ECN_ERR_THRESHOLDS = 1,
    TWILL_ECN_ERR_PROBABILITY = 2,
};

struct twill_ecn_config {
    uint64_t min_bytes;           /* Kmin */
    uint64_t max_bytes;           /* Kmax, below 2^40 */
    uint32_t max_probability_q24; /* Pmax, reached at max_bytes */
};

/* The DCQCN paper's 5 kB, 200 kB and 1% at 40 Gb/s, with the thresholds scaled to the line. */
TWILL_API struct twill_ecn_config twill_ecn_config_dcqcn_paper(uint64_t line_bps);

/* The usual partner of NIC-style DCQCN: 4 kB and 16 kB per Gb/s, 20%. */
TWILL_API struct twill_ecn_config twill_ecn_config_dcqcn_nic(uint64_t line_bps);

/* DCTCP's step, at 3 kB per Gb/s. */
TWILL_API struct twill_ecn_config twill_ecn_config_dctcp(uint64_t line_bps);

/* Ultra Ethernet's ramp, from none at 0.2 of the bandwidth-delay product (BDP) to all at 0.8. */
TWILL_API struct twill_ecn_config twill_ecn_config_nscc(uint64_t line_bps, uint64_t base_rtt_ns);

/* The calls below need a config that passes. */
TWILL_API enum twill_ecn_error twill_ecn_config_check(const struct twill_ecn_config *config);
TWILL_API const char *twill_ecn_strerror(enum twill_ecn_error error);

/* Whether to mark a packet, given 32 uniform bits. Low values mark first. No division. */
TWILL_API bool twill_ecn_should_mark(const struct twill_ecn_config *config, uint64_t queue_bytes, uint32_t random_bits);

/* The share of packets that is marked at this depth. */
TWILL_API uint32_t twill_ecn_probability_q24(const struct twill_ecn_config *config, uint64_t queue_bytes);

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

/* shared: arithmetic in fixed point */
#ifndef TWILL_Q24_ONE
#define TWILL_Q24_ONE 0x1000000u
/* value * factor >> shift, for a shift up to 32. The product may pass 64 bits; the result may not. */
TWILL_PRIVATE uint64_t twill_scale_(uint64_t value, uint32_t factor, unsigned shift)
{
#ifdef __SIZEOF_INT128__
    return (uint64_t)((__uint128_t)value * factor >> shift);
#else
    return ((value >> 32) * factor << (32 - shift)) + ((value & 0xffffffffu) * factor >> shift);
#endif
}
/* The high half of a * b. */
TWILL_PRIVATE uint64_t twill_multiply_high_(uint64_t a, uint64_t b)
{
#ifdef __SIZEOF_INT128__
    return (uint64_t)((__uint128_t)a * b >> 64);
#else
    uint64_t middle = (a >> 32) * (b & 0xffffffffu) + ((a & 0xffffffffu) * (b & 0xffffffffu) >> 32);
    return (a >> 32) * (b >> 32) + (middle >> 32) + (((middle & 0xffffffffu) + (a & 0xffffffffu) * (b >> 32)) >> 32);
#endif
}
/* One step of an exponentially weighted moving average (EWMA), rounded down. Both values are within 2^54 of 0. */
TWILL_PRIVATE int64_t twill_blend_(int64_t average, int64_t sample, uint32_t weight_q24)
{
#ifdef __SIZEOF_INT128__
    return average + (int64_t)((__int128_t)((sample - average) * 4) * ((int64_t)weight_q24 << 38) >> 64);
#else
    return average + ((sample - average) >> 24) * weight_q24 + (((sample - average) & 0xffffff) * weight_q24 >> 24);
#endif
}
TWILL_PRIVATE bool twill_is_share_(uint32_t value_q24) { return value_q24 != 0 && value_q24 <= TWILL_Q24_ONE; }
#endif
/* end shared */

/* shared: the paths that congestion control accepts */
#ifndef TWILL_PATH_LIMITS_
#define TWILL_PATH_LIMITS_
TWILL_PRIVATE bool twill_line_is_valid_(uint64_t line_bps) { return line_bps >= 1000000 && line_bps <= 4000000000000u; }
TWILL_PRIVATE bool twill_rtt_is_valid_(uint64_t rtt_ns) { return rtt_ns >= 10 && rtt_ns <= 1000000000; }
TWILL_PRIVATE bool twill_mtu_is_valid_(uint32_t mtu_bytes) { return mtu_bytes >= 256 && mtu_bytes <= 65536; }
TWILL_PRIVATE uint64_t twill_least_(uint64_t a, uint64_t b) { return a < b ? a : b; }
TWILL_PRIVATE uint64_t twill_most_(uint64_t a, uint64_t b) { return a > b ? a : b; }
/* The bytes that a rate moves in up to 2^32 ns. 8e9 is 2^12 * 1953125. */
TWILL_PRIVATE uint64_t twill_bytes_in_(uint64_t rate_bps, uint64_t span_ns)
{
    return TWILL_DIV64(twill_scale_(rate_bps, (uint32_t)span_ns, 12), 1953125);
}
#endif
/* end shared */

TWILL_API struct twill_ecn_config twill_ecn_config_dcqcn_paper(uint64_t line_bps)
{
    struct twill_ecn_config config = {twill_bytes_in_(line_bps, 1000), twill_bytes_in_(line_bps, 40000),
                                      TWILL_Q24(1, 100)};
    return config;
}

TWILL_API struct twill_ecn_config twill_ecn_config_dcqcn_nic(uint64_t line_bps)
{
    struct twill_ecn_config config = {twill_bytes_in_(line_bps, 32000), twill_bytes_in_(line_bps, 128000),
                                      TWILL_Q24(1, 5)};
    return config;
}

TWILL_API struct twill_ecn_config twill_ecn_config_dctcp(uint64_t line_bps)
{
    uint64_t step_bytes = twill_bytes_in_(line_bps, 24000);
    struct twill_ecn_config config = {step_bytes, step_bytes, TWILL_Q24_ONE};
    return config;
}

TWILL_API struct twill_ecn_config twill_ecn_config_nscc(uint64_t line_bps, uint64_t base_rtt_ns)
{
    uint64_t fifth_bytes = TWILL_DIV64(twill_bytes_in_(line_bps, base_rtt_ns), 5);
    struct twill_ecn_config config = {fifth_bytes, 4 * fifth_bytes, TWILL_Q24_ONE};
    return config;
}

TWILL_API enum twill_ecn_error twill_ecn_config_check(const struct twill_ecn_config *config)
{
    if (config->min_bytes > config->max_bytes || config->max_bytes >> 40 != 0)
        return TWILL_ECN_ERR_THRESHOLDS;
    return config->max_probability_q24 > TWILL_Q24_ONE ? TWILL_ECN_ERR_PROBABILITY : TWILL_ECN_OK;
}

TWILL_API const char *twill_ecn_strerror(enum twill_ecn_error error)
{
    switch (error) {
    case TWILL_ECN_OK: return "no error";
    case TWILL_ECN_ERR_THRESHOLDS: return "marking needs min_bytes <= max_bytes < 2^40";
    case TWILL_ECN_ERR_PROBABILITY: return "the marking probability is above 1";
    }
    return "unknown error";
}

/* The probability times the ramp's width, times 2^24. */
TWILL_PRIVATE uint64_t twill_ecn_height_(const struct twill_ecn_config *config, uint64_t queue_bytes)
{
    return (queue_bytes - config->min_bytes) * config->max_probability_q24;
}

TWILL_API bool twill_ecn_should_mark(const struct twill_ecn_config *config, uint64_t queue_bytes, uint32_t random_bits)
{
    if (queue_bytes <= config->min_bytes)
        return false;
    if (queue_bytes > config->max_bytes)
        return true;
    return twill_scale_(config->max_bytes - config->min_bytes, random_bits, 8) < twill_ecn_height_(config, queue_bytes);
}

TWILL_API uint32_t twill_ecn_probability_q24(const struct twill_ecn_config *config, uint64_t queue_bytes)
{
    if (queue_bytes <= config->min_bytes)
        return 0;
    if (queue_bytes > config->max_bytes)
        return TWILL_Q24_ONE;
    return (uint32_t)TWILL_DIV64(twill_ecn_height_(config, queue_bytes), config->max_bytes - config->min_bytes);
}

#endif
