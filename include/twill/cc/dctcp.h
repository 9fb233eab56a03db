/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/cc/dctcp.h 0.2: DCTCP, which cuts in proportion to the share of packets that are marked.
 *
 * Switches mark above a step (ecn.h) and ACKs echo the marks. Alpha is an exponentially weighted moving average
 * (EWMA) of the marked share of each round trip. A mark takes alpha / 2 of the congestion window (cwnd) and a loss
 * half, at most once per round trip; growth is additive (AIMD). Alizadeh et al., SIGCOMM 2010, and RFC 8257.
 *
 *     struct twill_dctcp_config config = twill_dctcp_config_linux(10000000000, 100000, 1500);
 *     struct twill_dctcp flow;
 *     if (twill_dctcp_init(&flow, &config))
 *         return 1;
 *     struct twill_dctcp_ack ack = {.in_flight_bytes = 13500, .bytes = 1500, .marked = true};
 *     twill_dctcp_on_ack(&flow, &config, &ack);    // alpha starts at 1
 *     twill_dctcp_on_ack(&flow, &config, &ack);    // the same round trip: no second cut
 *     assert(twill_dctcp_window_bytes(&flow, &config) == 7500);
 *
 * The linux preset is the paper's and the kernel's: an unpaced window with slow start and Reno's growth. The ns3 preset
 * is the HPCC authors' form for RDMA: a rate that starts at the line's, gains a fixed step per round trip, and limits
 * the bytes in flight to rate times base RTT. Both count marks in bytes (Linux: packets). Neither is checked against a
 * trace. Rounds are counted in acknowledged bytes, so there is no clock, no timer and no sequence number to wrap.
 *
 * Needs: nothing. Threads: one per flow; any number share a config. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_CC_DCTCP_H
#define TWILL_CC_DCTCP_H 200
#define TWILL_DCTCP_RELEASE 200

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

enum twill_dctcp_error {
    TWILL_DCTCP_OK = 0,
    TWILL_DCTCP_ERR_LINE_RATE = 1,
    TWILL_DCTCP_ERR_MIN_RATE = 2,
    TWILL_DCTCP_ERR_STEP = 3,
    TWILL_DCTCP_ERR_RTT = 4,
    TWILL_DCTCP_ERR_MTU = 5,
    TWILL_DCTCP_ERR_WINDOW = 6,
    TWILL_DCTCP_ERR_GAIN = 7,
};

struct twill_dctcp_config {
    uint64_t line_bps; /* the data rate, without FEC: data_bps in rates.h */
    uint32_t gain_q24; /* g */
    bool rate_based;
    /* For a window, which a cut leaves at two packets or more: */
    uint32_t mtu_bytes;
    uint64_t initial_window_bytes;
    uint64_t max_window_bytes;
    /* For a rate: */
    uint64_t min_bps;
    uint64_t additive_bps; /* per round trip */
    uint64_t base_rtt_ns;
};

struct twill_dctcp_ack {
    uint64_t in_flight_bytes; /* once this ACK is counted */
    uint32_t bytes;           /* newly acknowledged */
    bool marked;
};

struct twill_dctcp {            /* all private */
    uint64_t window_bytes_;     /* cwnd */
    uint64_t slow_start_limit_; /* ssthresh */
    union {
        uint64_t earned_bytes_; /* acknowledged towards the next packet of window */
        uint64_t rate_bps_;     /* if rate_based */
    };
    uint64_t marked_bytes_;    /* in this round */
    int64_t round_bytes_;      /* its length */
    int64_t round_left_bytes_; /* an ACK that takes it below 0 ends the round */
    int64_t hold_left_bytes_;  /* likewise for the quiet after a cut */
    uint32_t alpha_q31_;
    bool started_;
};

/* Gain 1/16 in both. The window starts at 10 packets, and may reach twice what the path and a queue at the usual
 * marking step hold. The rate's step is 615 Mb/s, in proportion above 100 Gb/s, and its floor 1 Gb/s; both at most a
 * tenth of the line. */
TWILL_API struct twill_dctcp_config twill_dctcp_config_linux(uint64_t line_bps, uint64_t base_rtt_ns,
                                                             uint32_t mtu_bytes);
TWILL_API struct twill_dctcp_config twill_dctcp_config_ns3(uint64_t line_bps, uint64_t base_rtt_ns, uint32_t mtu_bytes);

TWILL_API enum twill_dctcp_error twill_dctcp_config_check(const struct twill_dctcp_config *config);
TWILL_API const char *twill_dctcp_strerror(enum twill_dctcp_error error);

/* Checks the config and starts a flow. Pass the same config to each of its events. An error leaves
 * *flow as it was, and it must not be used. */
TWILL_API enum twill_dctcp_error twill_dctcp_init(struct twill_dctcp *flow, const struct twill_dctcp_config *config);

TWILL_API void twill_dctcp_on_ack(struct twill_dctcp *flow, const struct twill_dctcp_config *config,
                                  const struct twill_dctcp_ack *ack);

/* Later ACKs showed a loss: halves, unless there was a cut in this round trip. The last argument is the bytes still in
 * flight, where swift.h takes the time and nscc.h the bytes lost. */
TWILL_API void twill_dctcp_on_loss(struct twill_dctcp *flow, const struct twill_dctcp_config *config,
                                   uint64_t in_flight_bytes);

/* The retransmission timer expired. A window starts slowly again from one packet; a rate halves. */
TWILL_API void twill_dctcp_on_timeout(struct twill_dctcp *flow, const struct twill_dctcp_config *config);

/* Send while fewer bytes than this are in flight. At least 1. */
TWILL_API uint64_t twill_dctcp_window_bytes(const struct twill_dctcp *flow, const struct twill_dctcp_config *config);

/* The line rate, unless rate_based. */
TWILL_API uint64_t twill_dctcp_rate_bps(const struct twill_dctcp *flow, const struct twill_dctcp_config *config);

TWILL_API uint32_t twill_dctcp_alpha_q24(const struct twill_dctcp *flow);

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

TWILL_API struct twill_dctcp_config twill_dctcp_config_linux(uint64_t line_bps, uint64_t base_rtt_ns,
                                                             uint32_t mtu_bytes)
{
    uint64_t tenth_bps = TWILL_DIV64(line_bps, 10);
    struct twill_dctcp_config config;
    config.line_bps = line_bps;
    config.gain_q24 = TWILL_Q24(1, 16);
    config.rate_based = false;
    config.mtu_bytes = mtu_bytes;
    config.initial_window_bytes = (uint64_t)10 * mtu_bytes;
    config.max_window_bytes =
        twill_most_(2 * twill_bytes_in_(line_bps, base_rtt_ns + 24000), config.initial_window_bytes);
    config.min_bps = twill_least_(1000000000, tenth_bps);
    config.additive_bps = twill_least_(twill_most_(615000000, TWILL_DIV64(line_bps, 100000) * 615), tenth_bps);
    config.base_rtt_ns = base_rtt_ns;
    return config;
}

TWILL_API struct twill_dctcp_config twill_dctcp_config_ns3(uint64_t line_bps, uint64_t base_rtt_ns, uint32_t mtu_bytes)
{
    struct twill_dctcp_config config = twill_dctcp_config_linux(line_bps, base_rtt_ns, mtu_bytes);
    config.rate_based = true;
    return config;
}

TWILL_API enum twill_dctcp_error twill_dctcp_config_check(const struct twill_dctcp_config *config)
{
    if (!twill_line_is_valid_(config->line_bps))
        return TWILL_DCTCP_ERR_LINE_RATE;
    if (!twill_is_share_(config->gain_q24))
        return TWILL_DCTCP_ERR_GAIN;
    if (config->rate_based) {
        if (config->min_bps == 0 || config->min_bps > config->line_bps)
            return TWILL_DCTCP_ERR_MIN_RATE;
        if (config->additive_bps == 0 || config->additive_bps > config->line_bps)
            return TWILL_DCTCP_ERR_STEP;
        return twill_rtt_is_valid_(config->base_rtt_ns) ? TWILL_DCTCP_OK : TWILL_DCTCP_ERR_RTT;
    }
    if (!twill_mtu_is_valid_(config->mtu_bytes))
        return TWILL_DCTCP_ERR_MTU;
    if (config->initial_window_bytes / 2 < config->mtu_bytes ||
        config->initial_window_bytes > config->max_window_bytes || config->max_window_bytes >> 40 != 0)
        return TWILL_DCTCP_ERR_WINDOW;
    return TWILL_DCTCP_OK;
}

TWILL_API const char *twill_dctcp_strerror(enum twill_dctcp_error error)
{
    switch (error) {
    case TWILL_DCTCP_OK: return "no error";
    case TWILL_DCTCP_ERR_LINE_RATE: return "line_bps is not between 1 Mb/s and 4 Tb/s";
    case TWILL_DCTCP_ERR_MIN_RATE: return "min_bps is 0 or above the line rate";
    case TWILL_DCTCP_ERR_STEP: return "additive_bps is 0 or above the line rate";
    case TWILL_DCTCP_ERR_RTT: return "base_rtt_ns is not between 10 ns and 1 s";
    case TWILL_DCTCP_ERR_MTU: return "mtu_bytes is not between 256 and 65536";
    case TWILL_DCTCP_ERR_WINDOW: return "the windows need two packets <= initial <= max < 2^40 bytes";
    case TWILL_DCTCP_ERR_GAIN: return "the gain is 0 or above 1";
    }
    return "unknown error";
}

TWILL_PRIVATE void twill_dctcp_set_rate_(struct twill_dctcp *flow, const struct twill_dctcp_config *config,
                                         uint64_t rate_bps)
{
    flow->rate_bps_ = twill_least_(twill_most_(rate_bps, config->min_bps), config->line_bps);
    flow->window_bytes_ = twill_most_(twill_bytes_in_(flow->rate_bps_, config->base_rtt_ns), 1);
}

TWILL_API enum twill_dctcp_error twill_dctcp_init(struct twill_dctcp *flow, const struct twill_dctcp_config *config)
{
    enum twill_dctcp_error error = twill_dctcp_config_check(config);
    if (error != TWILL_DCTCP_OK)
        return error;
    __builtin_memset(flow, 0, sizeof *flow);
    if (config->rate_based)
        twill_dctcp_set_rate_(flow, config, config->line_bps);
    else
        flow->window_bytes_ = config->initial_window_bytes;
    flow->slow_start_limit_ = config->max_window_bytes;
    flow->hold_left_bytes_ = -1;
    flow->alpha_q31_ = 0x80000000u;
    return TWILL_DCTCP_OK;
}

/* Bounded so that the marked bytes of a round still fit after a shift of 20. */
TWILL_PRIVATE int64_t twill_dctcp_round_of_(uint64_t in_flight_bytes)
{
    return (int64_t)twill_least_(in_flight_bytes, (uint64_t)1 << 43);
}

/* The first ACK ends no round: it opens one, and counts in it. */
TWILL_PRIVATE void twill_dctcp_end_round_(struct twill_dctcp *flow, const struct twill_dctcp_config *config,
                                          uint64_t in_flight_bytes)
{
    int64_t acked_bytes = flow->round_bytes_ - flow->round_left_bytes_;
    if (flow->started_) {
        int64_t share_q31 = (int64_t)TWILL_DIV64(flow->marked_bytes_ << 20, (uint64_t)acked_bytes) << 11;
        flow->alpha_q31_ = (uint32_t)twill_blend_(flow->alpha_q31_, share_q31, config->gain_q24);
        flow->marked_bytes_ = 0;
        acked_bytes = 0;
    }
    flow->round_left_bytes_ = twill_dctcp_round_of_(in_flight_bytes);
    flow->round_bytes_ = flow->round_left_bytes_ + acked_bytes;
    flow->started_ = true;
    if (flow->hold_left_bytes_ < 0) /* each ACK counts it down, and it must not wrap */
        flow->hold_left_bytes_ = -1;
}

TWILL_PRIVATE void twill_dctcp_cut_(struct twill_dctcp *flow, const struct twill_dctcp_config *config, uint32_t cut_q32,
                                    int64_t hold_bytes)
{
    flow->hold_left_bytes_ = hold_bytes;
    if (config->rate_based) {
        twill_dctcp_set_rate_(flow, config, flow->rate_bps_ - twill_scale_(flow->rate_bps_, cut_q32, 32));
        return;
    }
    uint64_t kept_bytes = flow->window_bytes_ - twill_scale_(flow->window_bytes_, cut_q32, 32);
    flow->slow_start_limit_ = twill_most_(kept_bytes, (uint64_t)2 * config->mtu_bytes);
    flow->window_bytes_ = twill_least_(flow->slow_start_limit_, flow->window_bytes_);
    flow->earned_bytes_ = 0;
}

/* Reno as Linux counts it: a whole packet for each whole window that is acknowledged. */
TWILL_PRIVATE void twill_dctcp_grow_window_(struct twill_dctcp *flow, const struct twill_dctcp_config *config,
                                            uint32_t acked_bytes)
{
    if (flow->window_bytes_ < flow->slow_start_limit_) {
        flow->window_bytes_ = twill_least_(flow->window_bytes_ + acked_bytes, flow->slow_start_limit_);
        return;
    }
    flow->earned_bytes_ += acked_bytes;
    if (flow->earned_bytes_ < flow->window_bytes_)
        return;
    uint64_t packets =
        flow->earned_bytes_ < 2 * flow->window_bytes_ ? 1 : TWILL_DIV64(flow->earned_bytes_, flow->window_bytes_);
    flow->earned_bytes_ -= packets * flow->window_bytes_;
    flow->window_bytes_ = twill_least_(flow->window_bytes_ + packets * config->mtu_bytes, config->max_window_bytes);
}

TWILL_API void twill_dctcp_on_ack(struct twill_dctcp *flow, const struct twill_dctcp_config *config,
                                  const struct twill_dctcp_ack *ack)
{
    flow->marked_bytes_ += (uint64_t)ack->marked * ack->bytes;
    flow->round_left_bytes_ -= ack->bytes;
    bool round_ended = flow->round_left_bytes_ < 0;
    if (__builtin_expect(round_ended, 0))
        twill_dctcp_end_round_(flow, config, ack->in_flight_bytes);

    flow->hold_left_bytes_ -= ack->bytes;
    if (flow->hold_left_bytes_ >= 0)
        return;
    if (ack->marked)
        twill_dctcp_cut_(flow, config, flow->alpha_q31_, twill_dctcp_round_of_(ack->in_flight_bytes));
    else if (!config->rate_based)
        twill_dctcp_grow_window_(flow, config, ack->bytes);
    else if (round_ended)
        twill_dctcp_set_rate_(flow, config, flow->rate_bps_ + config->additive_bps);
}

TWILL_API void twill_dctcp_on_loss(struct twill_dctcp *flow, const struct twill_dctcp_config *config,
                                   uint64_t in_flight_bytes)
{
    if (flow->hold_left_bytes_ < 0)
        twill_dctcp_cut_(flow, config, 0x80000000u, twill_dctcp_round_of_(in_flight_bytes));
}

TWILL_API void twill_dctcp_on_timeout(struct twill_dctcp *flow, const struct twill_dctcp_config *config)
{
    twill_dctcp_cut_(flow, config, 0x80000000u, -1);
    if (!config->rate_based)
        flow->window_bytes_ = config->mtu_bytes;
}

TWILL_API uint64_t twill_dctcp_window_bytes(const struct twill_dctcp *flow, const struct twill_dctcp_config *config)
{
    (void)config;
    return flow->window_bytes_;
}

TWILL_API uint64_t twill_dctcp_rate_bps(const struct twill_dctcp *flow, const struct twill_dctcp_config *config)
{
    return config->rate_based ? flow->rate_bps_ : config->line_bps;
}

TWILL_API uint32_t twill_dctcp_alpha_q24(const struct twill_dctcp *flow) { return flow->alpha_q31_ >> 7; }

#endif
