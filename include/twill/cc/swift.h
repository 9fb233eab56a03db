/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/cc/swift.h 0.2: Swift, window control that holds the delay at a target.
 *
 * Below the target the congestion window (cwnd) grows by a packet per round trip; above it the window is cut, at most
 * once per round trip, by how far the delay is over (AIMD: additive increase, multiplicative decrease).
 * The target is higher for longer paths and for smaller windows. A second window
 * answers to the delay inside the far host, and the smaller of the two rules. A window below one packet becomes a gap
 * between packets, which is how thousands of flows share one link.
 *
 *     struct twill_swift_config config = twill_swift_config_paper(100000000000, 12500, 4096);
 *     struct twill_swift flow;
 *     if (twill_swift_init(&flow, &config))
 *         return 1;
 *     struct twill_swift_ack ack = {.bytes = 4096, .rtt_ns = 1000000, .hops = 3};    // far above the target
 *     for (uint64_t round = 1; round <= 7; round++)
 *         twill_swift_on_ack(&flow, &config, round * 1000000, &ack);
 *     assert(twill_swift_window_bytes(&flow) == 156250 / 128);                      // 0.3 packets
 *     assert(twill_swift_gap_ps(&flow, &config) / 1000000 == 3355);                 // one each 3.4 round trips
 *
 * The paper (Kumar et al., SIGCOMM 2020) gives few constants, so both presets take those of the Falcon transport's
 * simulator. The paper's window goes down to 0.001 packets, and each timeout cuts it. Falcon's stops at 0.01, only the
 * first timeout of a run cuts, and its second window follows a buffer level, which this header does not: that preset
 * has none. Neither is checked against a trace. There is no timer. Times are below 2^63.
 *
 * Needs: nothing. Threads: one per flow; any number share a config. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_CC_SWIFT_H
#define TWILL_CC_SWIFT_H 200
#define TWILL_SWIFT_RELEASE 200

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

enum twill_swift_error {
    TWILL_SWIFT_OK = 0,
    TWILL_SWIFT_ERR_LINE_RATE = 1,
    TWILL_SWIFT_ERR_MTU = 2,
    TWILL_SWIFT_ERR_WINDOW = 3,
    TWILL_SWIFT_ERR_TARGET = 4,
    TWILL_SWIFT_ERR_SCALING = 5,
    TWILL_SWIFT_ERR_STEP = 6,
    TWILL_SWIFT_ERR_GAIN = 7,
    TWILL_SWIFT_ERR_TIMEOUTS = 8,
};

struct twill_swift_config {
    uint64_t line_bps; /* the data rate, without FEC: data_bps in rates.h */
    uint64_t min_window_bytes;
    uint64_t initial_window_bytes;
    uint64_t max_window_bytes;
    uint64_t base_target_ns;     /* for the whole round trip, not only its queues */
    uint64_t hop_ns;             /* more for each switch on the way */
    uint64_t scaling_range_ns;   /* more again as the window shrinks, by its inverse square root; 0 for none */
    uint64_t scaling_low_bytes;  /* the window that gets the whole range */
    uint64_t scaling_high_bytes; /* the window that gets none of it; at least twice the low one */
    uint64_t endpoint_target_ns; /* 0: no second window */
    uint32_t mtu_bytes;
    uint32_t additive_bytes; /* ai: growth per round trip */
    uint32_t beta_q24;
    uint32_t max_cut_q24;         /* max_mdf */
    uint32_t endpoint_weight_q24; /* of the newest endpoint delay in its moving average (EWMA) */
    uint32_t timeout_limit;       /* this many timeouts running drop the window to its least */
    bool only_first_timeout_cuts;
};

/* A delay above 4.29 s counts as that, and more than 8 MiB as 8 MiB. */
struct twill_swift_ack {
    uint64_t rtt_ns;      /* 0: no sample, so that the ACK only ends a run of timeouts */
    uint64_t endpoint_ns; /* the part of it that was spent in the hosts; 0 if unknown */
    uint32_t bytes;       /* newly acknowledged */
    uint32_t hops;        /* switches on the way there */
};

struct twill_swift_window_ {
    uint64_t bytes_q16;
    uint64_t cut_ns;
};

struct twill_swift { /* all private */
    struct twill_swift_window_ fabric_, endpoint_;
    int64_t endpoint_delay_q16_;
    /* The scaled part of the target is (1 / sqrt(window) - high_root) / root_per_ns. A config has no derived field. */
    uint64_t root_per_ns_q63_;
    uint64_t high_root_q31_;
    uint32_t rtt_ns_;
    uint32_t timeouts_;
};

/* At a round trip of 12.5 us: a target of 25 us, 1 us more per hop and up to 100 us for small windows, all in
 * proportion to the round trip. Beta is 0.8, and a cut at most half. The window starts at the bandwidth-delay product
 * (BDP). */
TWILL_API struct twill_swift_config twill_swift_config_paper(uint64_t line_bps, uint64_t base_rtt_ns,
                                                             uint32_t mtu_bytes);
TWILL_API struct twill_swift_config twill_swift_config_falcon(uint64_t line_bps, uint64_t base_rtt_ns,
                                                              uint32_t mtu_bytes);

TWILL_API enum twill_swift_error twill_swift_config_check(const struct twill_swift_config *config);
TWILL_API const char *twill_swift_strerror(enum twill_swift_error error);

/* Checks the config and starts a flow. Pass the same config to each of its events. An error leaves
 * *flow as it was, and it must not be used. */
TWILL_API enum twill_swift_error twill_swift_init(struct twill_swift *flow, const struct twill_swift_config *config);

TWILL_API void twill_swift_on_ack(struct twill_swift *flow, const struct twill_swift_config *config, uint64_t now_ns,
                                  const struct twill_swift_ack *ack);

/* Later ACKs showed a loss (fast recovery). The last argument is the time, where dctcp.h and nscc.h take bytes. */
TWILL_API void twill_swift_on_loss(struct twill_swift *flow, const struct twill_swift_config *config, uint64_t now_ns);

/* The retransmission timer expired. */
TWILL_API void twill_swift_on_timeout(struct twill_swift *flow, const struct twill_swift_config *config,
                                      uint64_t now_ns);

/* Send while fewer bytes than this are in flight. At least 1. */
TWILL_API uint64_t twill_swift_window_bytes(const struct twill_swift *flow);

/* The time from one full packet to the next: RTT / window, or 0 from one packet up. */
TWILL_API uint64_t twill_swift_gap_ps(const struct twill_swift *flow, const struct twill_swift_config *config);

/* The same as a rate for a pacer: window / RTT, or the line rate from one packet up. At least 1. */
TWILL_API uint64_t twill_swift_rate_bps(const struct twill_swift *flow, const struct twill_swift_config *config);

/* The fabric delay that the flow now aims at. */
TWILL_API uint64_t twill_swift_target_ns(const struct twill_swift *flow, const struct twill_swift_config *config,
                                         uint32_t hops);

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

TWILL_API struct twill_swift_config twill_swift_config_paper(uint64_t line_bps, uint64_t base_rtt_ns,
                                                             uint32_t mtu_bytes)
{
    uint64_t bdp_bytes = twill_most_(twill_bytes_in_(line_bps, base_rtt_ns), mtu_bytes);
    struct twill_swift_config config;
    config.line_bps = line_bps;
    config.min_window_bytes = twill_most_(mtu_bytes / 1000, 1);
    config.initial_window_bytes = bdp_bytes;
    config.max_window_bytes = 2 * bdp_bytes;
    config.base_target_ns = 2 * base_rtt_ns;
    config.hop_ns = TWILL_DIV64(config.base_target_ns, 25);
    config.scaling_range_ns = 4 * config.base_target_ns;
    config.scaling_low_bytes = mtu_bytes / 10;
    config.scaling_high_bytes = twill_most_((uint64_t)256 * mtu_bytes, config.max_window_bytes);
    config.endpoint_target_ns = config.base_target_ns;
    config.mtu_bytes = mtu_bytes;
    config.additive_bytes = (uint32_t)twill_least_(twill_most_(mtu_bytes, bdp_bytes / 256), (uint32_t)1 << 24);
    config.beta_q24 = TWILL_Q24(4, 5);
    config.max_cut_q24 = TWILL_Q24(1, 2);
    config.endpoint_weight_q24 = TWILL_Q24(1, 8);
    config.timeout_limit = 3;
    config.only_first_timeout_cuts = false;
    return config;
}

TWILL_API struct twill_swift_config twill_swift_config_falcon(uint64_t line_bps, uint64_t base_rtt_ns,
                                                              uint32_t mtu_bytes)
{
    struct twill_swift_config config = twill_swift_config_paper(line_bps, base_rtt_ns, mtu_bytes);
    config.min_window_bytes = mtu_bytes / 100;
    config.endpoint_target_ns = 0;
    config.only_first_timeout_cuts = true;
    return config;
}

TWILL_API enum twill_swift_error twill_swift_config_check(const struct twill_swift_config *config)
{
    uint64_t longest_ns = twill_most_(twill_most_(config->base_target_ns, config->endpoint_target_ns), config->hop_ns);
    if (!twill_line_is_valid_(config->line_bps))
        return TWILL_SWIFT_ERR_LINE_RATE;
    if (!twill_mtu_is_valid_(config->mtu_bytes))
        return TWILL_SWIFT_ERR_MTU;
    if (config->base_target_ns == 0 || longest_ns > 4000000000u)
        return TWILL_SWIFT_ERR_TARGET;
    if (config->min_window_bytes == 0 || config->min_window_bytes > config->initial_window_bytes ||
        config->initial_window_bytes > config->max_window_bytes || config->max_window_bytes >> 40 != 0)
        return TWILL_SWIFT_ERR_WINDOW;
    if (config->scaling_range_ns != 0 &&
        (config->scaling_range_ns > 8000000000u || config->scaling_low_bytes == 0 ||
         config->scaling_low_bytes >> 30 != 0 || config->scaling_low_bytes > config->scaling_high_bytes / 2 ||
         config->scaling_high_bytes >> 40 != 0))
        return TWILL_SWIFT_ERR_SCALING;
    if (config->additive_bytes == 0 || config->additive_bytes > (uint32_t)1 << 24)
        return TWILL_SWIFT_ERR_STEP;
    if (!twill_is_share_(config->beta_q24) || !twill_is_share_(config->max_cut_q24) ||
        (config->endpoint_target_ns != 0 && !twill_is_share_(config->endpoint_weight_q24)))
        return TWILL_SWIFT_ERR_GAIN;
    return config->timeout_limit == 0 ? TWILL_SWIFT_ERR_TIMEOUTS : TWILL_SWIFT_OK;
}

TWILL_API const char *twill_swift_strerror(enum twill_swift_error error)
{
    switch (error) {
    case TWILL_SWIFT_OK: return "no error";
    case TWILL_SWIFT_ERR_LINE_RATE: return "line_bps is not between 1 Mb/s and 4 Tb/s";
    case TWILL_SWIFT_ERR_MTU: return "mtu_bytes is not between 256 and 65536";
    case TWILL_SWIFT_ERR_WINDOW: return "the windows need 0 < min <= initial <= max < 2^40 bytes";
    case TWILL_SWIFT_ERR_TARGET: return "base_target_ns is 0, or a target or hop_ns is above 4 s";
    case TWILL_SWIFT_ERR_SCALING:
        return "scaling needs a range up to 8 s, 0 < low < 2^30 and 2 low <= high < 2^40 bytes";
    case TWILL_SWIFT_ERR_STEP: return "additive_bytes is 0 or above 16 MiB";
    case TWILL_SWIFT_ERR_GAIN: return "beta, max_cut or endpoint_weight is 0 or above 1";
    case TWILL_SWIFT_ERR_TIMEOUTS: return "timeout_limit is 0";
    }
    return "unknown error";
}

/* 2^31 / sqrt(bytes), to 3 parts in 10,000, for a window of at least one byte. An even shift brings the window into
 * [1, 4), where the table has 2^15 / sqrt(x) at each sixteenth, a little low to centre the error of a straight line. */
TWILL_PRIVATE uint32_t twill_swift_inverse_root_(uint64_t bytes_q16)
{
    static const uint16_t roots[49] = {32762, 31784, 30889, 30066, 29305, 28599, 27942, 27328, 26753, 26212,
                                       25704, 25223, 24769, 24338, 23929, 23540, 23169, 22816, 22478, 22154,
                                       21845, 21547, 21262, 20988, 20724, 20469, 20224, 19988, 19759, 19539,
                                       19325, 19118, 18918, 18724, 18536, 18353, 18176, 18004, 17836, 17673,
                                       17515, 17361, 17210, 17064, 16921, 16782, 16646, 16513, 16384};
    unsigned pairs = (unsigned)__builtin_clzll(bytes_q16) / 2;
    uint64_t x = bytes_q16 << 2 * pairs;
    uint32_t left = roots[(x >> 58) - 16], right = roots[(x >> 58) - 15];
    return ((left << 16) - (left - right) * (uint16_t)(x >> 42)) >> (23 - pairs);
}

TWILL_API enum twill_swift_error twill_swift_init(struct twill_swift *flow, const struct twill_swift_config *config)
{
    enum twill_swift_error error = twill_swift_config_check(config);
    if (error != TWILL_SWIFT_OK)
        return error;
    __builtin_memset(flow, 0, sizeof *flow);
    flow->fabric_.bytes_q16 = config->initial_window_bytes << 16;
    flow->endpoint_.bytes_q16 = config->max_window_bytes << 16;
    flow->rtt_ns_ = (uint32_t)config->base_target_ns;
    if (config->scaling_range_ns != 0) {
        uint32_t low = twill_swift_inverse_root_(config->scaling_low_bytes << 16);
        uint32_t high = twill_swift_inverse_root_(config->scaling_high_bytes << 16);
        flow->root_per_ns_q63_ = TWILL_DIV64((uint64_t)(low - high) << 32, config->scaling_range_ns);
        flow->high_root_q31_ = high;
    }
    return TWILL_SWIFT_OK;
}

TWILL_API uint64_t twill_swift_target_ns(const struct twill_swift *flow, const struct twill_swift_config *config,
                                         uint32_t hops)
{
    uint64_t root_q31 = twill_swift_inverse_root_(flow->fabric_.bytes_q16), scaled_ns = 0;
    if (config->scaling_range_ns != 0 && root_q31 > flow->high_root_q31_)
        scaled_ns = TWILL_DIV64((root_q31 - flow->high_root_q31_) << 32, flow->root_per_ns_q63_);
    return config->base_target_ns + hops * config->hop_ns + twill_least_(scaled_ns, config->scaling_range_ns);
}

/* The paper's rule, with flow-based scaling (fs) between the windows `low` and `high`:
 *
 *   target = base + hops * hop + clamp(a / sqrt(cwnd) - a / sqrt(high), 0, range)
 *   a = range / (1 / sqrt(low) - 1 / sqrt(high))
 *
 * Most ACKs need only the side of it that they are on. Within the range, and with fixed = base + hops * hop,
 *
 *   delay < target  <=>  root < 1 / sqrt(cwnd)  <=>  root^2 * cwnd < 1,  where root = 1 / sqrt(high) + (delay - fixed)
 * / a
 *
 * which needs no square root and no division. The product has 2 * 31 + 16 fractional bits, less the 64 cut off. */
TWILL_PRIVATE bool twill_swift_is_below_target_(const struct twill_swift *flow, const struct twill_swift_config *config,
                                                uint64_t delay_ns, uint32_t hops)
{
    const uint64_t fixed_ns = config->base_target_ns + hops * config->hop_ns;
    if (delay_ns < fixed_ns)
        return true;
    if (delay_ns - fixed_ns >= config->scaling_range_ns)
        return false;
    uint64_t root_q31 = flow->high_root_q31_ + ((delay_ns - fixed_ns) * flow->root_per_ns_q63_ >> 32);
    return twill_multiply_high_(root_q31 * root_q31, flow->fabric_.bytes_q16) < (uint64_t)1 << (2 * 31 + 16 - 64);
}

TWILL_PRIVATE bool twill_swift_may_cut_(const struct twill_swift_window_ *window, uint64_t now_ns, uint32_t rtt_ns)
{
    return now_ns >= window->cut_ns + rtt_ns;
}

/* Only a real decrease restarts the guard. Otherwise ACKs that change nothing would put off the next cut for ever. */
TWILL_PRIVATE void twill_swift_cut_(struct twill_swift_window_ *window, const struct twill_swift_config *config,
                                    uint64_t now_ns, uint32_t cut_q24)
{
    uint64_t kept_q16 = window->bytes_q16 - twill_scale_(window->bytes_q16, cut_q24, 24);
    kept_q16 = twill_most_(kept_q16, config->min_window_bytes << 16);
    if (kept_q16 < window->bytes_q16)
        window->cut_ns = twill_most_(now_ns, window->cut_ns);
    window->bytes_q16 = kept_q16;
}

TWILL_PRIVATE void twill_swift_grow_(struct twill_swift_window_ *window, const struct twill_swift_config *config,
                                     uint32_t acked_bytes)
{
    uint64_t divisor_bytes = twill_most_((window->bytes_q16 + 0x8000) >> 16, config->mtu_bytes);
    uint64_t growth_q16 = TWILL_DIV64(acked_bytes * ((uint64_t)config->additive_bytes << 16), divisor_bytes);
    window->bytes_q16 = twill_least_(window->bytes_q16 + growth_q16, config->max_window_bytes << 16);
}

/* The share of the window that a delay at or above the target takes. */
TWILL_PRIVATE uint32_t twill_swift_cut_q24_(const struct twill_swift_config *config, uint64_t delay_ns,
                                            uint64_t target_ns)
{
    return (uint32_t)twill_least_(TWILL_DIV64((delay_ns - target_ns) * config->beta_q24, delay_ns),
                                  config->max_cut_q24);
}

TWILL_PRIVATE void twill_swift_steer_endpoint_(struct twill_swift *flow, const struct twill_swift_config *config,
                                               uint64_t now_ns, uint64_t endpoint_ns, uint32_t acked_bytes)
{
    struct twill_swift_window_ *window = &flow->endpoint_;
    flow->endpoint_delay_q16_ =
        twill_blend_(flow->endpoint_delay_q16_, (int64_t)endpoint_ns << 16, config->endpoint_weight_q24);
    uint64_t delay_ns = (uint64_t)flow->endpoint_delay_q16_ >> 16;
    if (delay_ns < config->endpoint_target_ns) {
        if (window->bytes_q16 != config->max_window_bytes << 16)
            twill_swift_grow_(window, config, acked_bytes);
    } else if (twill_swift_may_cut_(window, now_ns, flow->rtt_ns_)) {
        twill_swift_cut_(window, config, now_ns, twill_swift_cut_q24_(config, delay_ns, config->endpoint_target_ns));
    }
}

TWILL_API void twill_swift_on_ack(struct twill_swift *flow, const struct twill_swift_config *config, uint64_t now_ns,
                                  const struct twill_swift_ack *ack)
{
    uint64_t rtt_ns = ack->rtt_ns, endpoint_ns = ack->endpoint_ns;
    uint32_t bytes = ack->bytes;
    flow->timeouts_ = 0;
    if (__builtin_expect(endpoint_ns >= rtt_ns || rtt_ns > 0xffffffffu || bytes > (uint32_t)1 << 23, 0)) {
        if (rtt_ns == 0)
            return;
        rtt_ns = twill_least_(rtt_ns, 0xffffffffu);
        endpoint_ns = twill_least_(endpoint_ns, rtt_ns);
        bytes = (uint32_t)twill_least_(bytes, (uint32_t)1 << 23);
    }
    flow->rtt_ns_ = (uint32_t)rtt_ns;
    const uint64_t delay_ns = rtt_ns - endpoint_ns;
    if (twill_swift_is_below_target_(flow, config, delay_ns, ack->hops)) {
        twill_swift_grow_(&flow->fabric_, config, bytes);
    } else if (twill_swift_may_cut_(&flow->fabric_, now_ns, flow->rtt_ns_)) {
        /* The table's root is not exact, so its target can be just above the delay. */
        uint64_t target_ns = twill_least_(twill_swift_target_ns(flow, config, ack->hops), delay_ns);
        twill_swift_cut_(&flow->fabric_, config, now_ns, twill_swift_cut_q24_(config, delay_ns, target_ns));
    }
    if (config->endpoint_target_ns != 0)
        twill_swift_steer_endpoint_(flow, config, now_ns, endpoint_ns, bytes);
}

/* A loss is the fabric's doing, so it leaves the endpoint's window alone. */
TWILL_API void twill_swift_on_loss(struct twill_swift *flow, const struct twill_swift_config *config, uint64_t now_ns)
{
    flow->timeouts_ = 0;
    if (twill_swift_may_cut_(&flow->fabric_, now_ns, flow->rtt_ns_))
        twill_swift_cut_(&flow->fabric_, config, now_ns, config->max_cut_q24);
}

TWILL_API void twill_swift_on_timeout(struct twill_swift *flow, const struct twill_swift_config *config,
                                      uint64_t now_ns)
{
    flow->timeouts_ += flow->timeouts_ < config->timeout_limit;
    if (flow->timeouts_ >= config->timeout_limit)
        twill_swift_cut_(&flow->fabric_, config, now_ns, TWILL_Q24_ONE);
    else if ((flow->timeouts_ == 1 || !config->only_first_timeout_cuts) &&
             twill_swift_may_cut_(&flow->fabric_, now_ns, flow->rtt_ns_))
        twill_swift_cut_(&flow->fabric_, config, now_ns, config->max_cut_q24);
}

TWILL_PRIVATE uint64_t twill_swift_window_q16_(const struct twill_swift *flow)
{
    return twill_least_(flow->fabric_.bytes_q16, flow->endpoint_.bytes_q16);
}

TWILL_API uint64_t twill_swift_window_bytes(const struct twill_swift *flow)
{
    return twill_swift_window_q16_(flow) >> 16;
}

TWILL_API uint64_t twill_swift_gap_ps(const struct twill_swift *flow, const struct twill_swift_config *config)
{
    if (twill_swift_window_bytes(flow) >= config->mtu_bytes)
        return 0;
    uint64_t round_trips_q24 = TWILL_DIV64((uint64_t)config->mtu_bytes << 40, twill_swift_window_q16_(flow));
    return twill_scale_(round_trips_q24 * 1000, flow->rtt_ns_, 24);
}

TWILL_API uint64_t twill_swift_rate_bps(const struct twill_swift *flow, const struct twill_swift_config *config)
{
    if (twill_swift_window_bytes(flow) >= config->mtu_bytes)
        return config->line_bps;
    uint64_t rate_bps = TWILL_DIV64(twill_swift_window_q16_(flow) * 1953125 >> 4, flow->rtt_ns_); /* 8e9 / 2^16 */
    return twill_least_(rate_bps, config->line_bps);
}

#endif
