/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/cc/timely.h 0.2: TIMELY, rate control from the slope of the round-trip time (RTT).
 *
 * It needs accurate time stamps and nothing from the switches. Below low_ns the rate rises, and above high_ns it falls.
 * Between them the gradient decides, an exponentially weighted moving average (EWMA) of the RTT's change: a growing
 * queue cuts the rate in proportion (multiplicative decrease), and a shrinking one adds a step (AIMD).
 *
 *     struct twill_timely_config config = twill_timely_config_ns3(100000000000, 4160);
 *     struct twill_timely flow;
 *     if (twill_timely_init(&flow, &config))
 *         return 1;
 *     twill_timely_on_rtt(&flow, &config, 100000, 60000, false);
 *     twill_timely_on_rtt(&flow, &config, 200000, 70000, false);    // 10 us more
 *     assert((twill_timely_rate_bps(&flow) + 500000) / 1000000 == 65000);
 *
 * The presets differ in more than their numbers:
 *
 *   |              | paper (Mittal et al., 2015) | ns3 (the HPCC authors') | erpc (eRPC)
 *   | samples      | all; close ones count less  | one per round trip      | as the paper
 *   | hyper step   | after 5 falling gradients   | after any 5 increases   | after 5 falling samples
 *   | deepest cut  | to min_bps                  | to min_bps              | to half
 *
 * Only ns3 is checked against a trace. The other two expect about one sample per min_rtt_ns, as from large segments:
 * with many more they react too weakly. erpc is eRPC with kCcOptTimelyBypass off. eRPC ships with it on, and then skips
 * the samples of a flow at line rate below low_ns, so that its first cut is deeper; to get that, skip them yourself
 * after a first sample of min_rtt_ns. There is no timer. Times are below 2^63.
 *
 * Needs: nothing. Threads: one per flow; any number share a config. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_CC_TIMELY_H
#define TWILL_CC_TIMELY_H 200
#define TWILL_TIMELY_RELEASE 200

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

enum twill_timely_error {
    TWILL_TIMELY_OK = 0,
    TWILL_TIMELY_ERR_LINE_RATE = 1,
    TWILL_TIMELY_ERR_MIN_RATE = 2,
    TWILL_TIMELY_ERR_STEP = 3,
    TWILL_TIMELY_ERR_RTT = 4,
    TWILL_TIMELY_ERR_THRESHOLDS = 5,
    TWILL_TIMELY_ERR_GAIN = 6,
    TWILL_TIMELY_ERR_STREAK = 7,
};

/* What must happen hyper_after times running before the step is hyper_bps. */
enum twill_timely_streak {
    TWILL_TIMELY_STREAK_GRADIENTS = 0, /* the smoothed gradient is not positive; no hyper step below low_ns */
    TWILL_TIMELY_STREAK_INCREASES = 1, /* an earlier sample raised the rate; hyper steps below low_ns too */
    TWILL_TIMELY_STREAK_FALLS = 2,     /* a sample is below the one before; no hyper step below low_ns */
};

struct twill_timely_config {
    uint64_t line_bps; /* the first and highest rate: the data rate, data_bps in rates.h */
    uint64_t min_bps;
    uint64_t additive_bps; /* delta */
    uint64_t hyper_bps;    /* N times delta */
    uint64_t low_ns;       /* Tlow */
    uint64_t high_ns;      /* Thigh, up to a minute */
    uint64_t min_rtt_ns;   /* the gradient is the change of the RTT over this */
    uint32_t weight_q24;   /* of the newest change in the smoothed one */
    uint32_t beta_q24;
    uint32_t max_cut_q24; /* the largest share of the rate that one sample takes */
    uint32_t hyper_after;
    uint32_t streak;   /* enum twill_timely_streak */
    bool once_per_rtt; /* ignore packets sent before the last update; otherwise scale by time since it / min_rtt_ns */
};

struct twill_timely { /* all private */
    uint64_t rate_bps_;
    uint64_t updated_ns_; /* all ones before the first sample */
    uint64_t rtt_ns_;     /* 0 before it */
    int64_t change_q16_;  /* smoothed, in ns */
    uint64_t per_min_rtt_q64_;
    uint64_t streak_;
};

/* Steps scale with the line. Thresholds of 50 and 500 us (erpc: 1000) stretch with a round trip above 25 us.
 * The paper gives no weight; its preset takes 0.875 from ns3. */
TWILL_API struct twill_timely_config twill_timely_config_paper(uint64_t line_bps, uint64_t base_rtt_ns);
TWILL_API struct twill_timely_config twill_timely_config_ns3(uint64_t line_bps, uint64_t base_rtt_ns);
TWILL_API struct twill_timely_config twill_timely_config_erpc(uint64_t line_bps, uint64_t base_rtt_ns);

TWILL_API enum twill_timely_error twill_timely_config_check(const struct twill_timely_config *config);
TWILL_API const char *twill_timely_strerror(enum twill_timely_error error);

/* Checks the config and starts a flow at line rate. Pass the same config to each of its events. An error leaves
 * *flow as it was, and it must not be used. */
TWILL_API enum twill_timely_error twill_timely_init(struct twill_timely *flow,
                                                    const struct twill_timely_config *config);

/* A packet was acknowledged rtt_ns after it left. The first sample only sets the level; 0 is ignored, and more than
 * 68 s counts as that. Set app_limited while the sender uses under 80% of its rate, which then does not rise. */
TWILL_API void twill_timely_on_rtt(struct twill_timely *flow, const struct twill_timely_config *config, uint64_t now_ns,
                                   uint64_t rtt_ns, bool app_limited);

TWILL_API uint64_t twill_timely_rate_bps(const struct twill_timely *flow);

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

TWILL_PRIVATE uint64_t twill_timely_stretch_(uint64_t span_ns, uint64_t base_rtt_ns)
{
    return TWILL_DIV64(span_ns * twill_most_(twill_least_(base_rtt_ns, (uint64_t)1 << 40), 25000), 25000);
}

TWILL_API struct twill_timely_config twill_timely_config_paper(uint64_t line_bps, uint64_t base_rtt_ns)
{
    struct twill_timely_config config;
    config.line_bps = line_bps;
    config.min_bps = config.additive_bps = TWILL_DIV64(line_bps, 1000);
    config.hyper_bps = 5 * config.additive_bps;
    config.low_ns = twill_timely_stretch_(50000, base_rtt_ns);
    config.high_ns = 10 * config.low_ns;
    config.min_rtt_ns = twill_timely_stretch_(20000, base_rtt_ns);
    config.weight_q24 = TWILL_Q24(7, 8);
    config.beta_q24 = TWILL_Q24(4, 5);
    config.max_cut_q24 = TWILL_Q24_ONE;
    config.hyper_after = 5;
    config.streak = TWILL_TIMELY_STREAK_GRADIENTS;
    config.once_per_rtt = false;
    return config;
}

TWILL_API struct twill_timely_config twill_timely_config_ns3(uint64_t line_bps, uint64_t base_rtt_ns)
{
    struct twill_timely_config config = twill_timely_config_paper(line_bps, base_rtt_ns);
    config.min_bps = twill_least_(1000000000, TWILL_DIV64(line_bps, 10));
    config.streak = TWILL_TIMELY_STREAK_INCREASES;
    config.once_per_rtt = true;
    return config;
}

TWILL_API struct twill_timely_config twill_timely_config_erpc(uint64_t line_bps, uint64_t base_rtt_ns)
{
    struct twill_timely_config config = twill_timely_config_paper(line_bps, base_rtt_ns);
    config.additive_bps = TWILL_DIV64(line_bps, 625); /* 5 MB/s at 25 Gb/s */
    config.hyper_bps = 5 * config.additive_bps;
    config.min_bps = 3 * config.additive_bps;
    config.high_ns = 20 * config.low_ns;
    config.min_rtt_ns = twill_timely_stretch_(2000, base_rtt_ns);
    config.weight_q24 = TWILL_Q24(46, 100);
    config.beta_q24 = TWILL_Q24(26, 100);
    config.max_cut_q24 = TWILL_Q24(1, 2);
    config.streak = TWILL_TIMELY_STREAK_FALLS;
    return config;
}

TWILL_API enum twill_timely_error twill_timely_config_check(const struct twill_timely_config *config)
{
    if (!twill_line_is_valid_(config->line_bps))
        return TWILL_TIMELY_ERR_LINE_RATE;
    if (config->min_bps == 0 || config->min_bps > config->line_bps)
        return TWILL_TIMELY_ERR_MIN_RATE;
    if (config->additive_bps == 0 || config->additive_bps > config->hyper_bps || config->hyper_bps > config->line_bps)
        return TWILL_TIMELY_ERR_STEP;
    if (!twill_rtt_is_valid_(config->min_rtt_ns))
        return TWILL_TIMELY_ERR_RTT;
    if (config->high_ns == 0 || config->low_ns > config->high_ns || config->high_ns > 60000000000u)
        return TWILL_TIMELY_ERR_THRESHOLDS;
    if (!twill_is_share_(config->weight_q24) || !twill_is_share_(config->beta_q24) ||
        !twill_is_share_(config->max_cut_q24))
        return TWILL_TIMELY_ERR_GAIN;
    if (config->streak > TWILL_TIMELY_STREAK_FALLS)
        return TWILL_TIMELY_ERR_STREAK;
    return TWILL_TIMELY_OK;
}

TWILL_API const char *twill_timely_strerror(enum twill_timely_error error)
{
    switch (error) {
    case TWILL_TIMELY_OK: return "no error";
    case TWILL_TIMELY_ERR_LINE_RATE: return "line_bps is not between 1 Mb/s and 4 Tb/s";
    case TWILL_TIMELY_ERR_MIN_RATE: return "min_bps is 0 or above the line rate";
    case TWILL_TIMELY_ERR_STEP: return "the steps need 0 < additive_bps <= hyper_bps <= line_bps";
    case TWILL_TIMELY_ERR_RTT: return "min_rtt_ns is not between 10 ns and 1 s";
    case TWILL_TIMELY_ERR_THRESHOLDS: return "high_ns is 0, below low_ns or above a minute";
    case TWILL_TIMELY_ERR_GAIN: return "weight, beta or max_cut is 0 or above 1";
    case TWILL_TIMELY_ERR_STREAK: return "streak is not 0 (gradients), 1 (increases) or 2 (falls)";
    }
    return "unknown error";
}

TWILL_API enum twill_timely_error twill_timely_init(struct twill_timely *flow, const struct twill_timely_config *config)
{
    enum twill_timely_error error = twill_timely_config_check(config);
    if (error != TWILL_TIMELY_OK)
        return error;
    __builtin_memset(flow, 0, sizeof *flow);
    flow->rate_bps_ = config->line_bps;
    flow->updated_ns_ = ~(uint64_t)0;
    flow->per_min_rtt_q64_ = TWILL_DIV64(~(uint64_t)0, config->min_rtt_ns);
    return TWILL_TIMELY_OK;
}

/* Counts a sample in the streak. */
TWILL_PRIVATE void twill_timely_count_streak_(struct twill_timely *flow, const struct twill_timely_config *config,
                                              int64_t change_ns, bool increase)
{
    bool goes_on = flow->change_q16_ <= 0;
    if (__builtin_expect(config->streak != TWILL_TIMELY_STREAK_GRADIENTS, 0))
        goes_on = config->streak == TWILL_TIMELY_STREAK_FALLS ? change_ns < 0 : increase;
    flow->streak_ = goes_on ? flow->streak_ + 1 : 0;
}

/* How much of a step a sample is worth, this long after the last. */
TWILL_PRIVATE uint64_t twill_timely_worth_q22_(const struct twill_timely *flow,
                                               const struct twill_timely_config *config, uint64_t elapsed_ns)
{
    return config->once_per_rtt || elapsed_ns >= config->min_rtt_ns ? (uint32_t)1 << 22
                                                                    : elapsed_ns * flow->per_min_rtt_q64_ >> 42;
}

/* Call it once the sample is counted. A streak of increases counts only the earlier ones. */
TWILL_PRIVATE void twill_timely_raise_(struct twill_timely *flow, const struct twill_timely_config *config,
                                       uint64_t worth_q22)
{
    bool hyper = config->streak == TWILL_TIMELY_STREAK_INCREASES
                     ? flow->streak_ > config->hyper_after
                     : flow->streak_ >= config->hyper_after && flow->rtt_ns_ >= config->low_ns;
    uint64_t step_bps = (hyper ? config->hyper_bps : config->additive_bps) * worth_q22 >> 22;
    flow->rate_bps_ = twill_least_(flow->rate_bps_ + step_bps, config->line_bps);
}

/* Rates are below 2^42, so that 22 fractional bits keep the product in one word. */
TWILL_PRIVATE void twill_timely_cut_(struct twill_timely *flow, const struct twill_timely_config *config,
                                     uint64_t worth_q22)
{
    uint64_t beta_q46 = config->beta_q24 * worth_q22, cut_q24;
    if (flow->rtt_ns_ > config->high_ns) {
        cut_q24 = TWILL_DIV64((flow->rtt_ns_ - config->high_ns) * (beta_q46 >> 22), flow->rtt_ns_);
    } else {
        uint64_t gain_q63 = twill_multiply_high_(flow->per_min_rtt_q64_, beta_q46 << 17);
        cut_q24 = twill_multiply_high_((uint64_t)flow->change_q16_ << 9, gain_q63);
    }
    uint64_t cut_bps = flow->rate_bps_ * (twill_least_(cut_q24, config->max_cut_q24) >> 2) >> 22;
    flow->rate_bps_ = twill_most_(flow->rate_bps_ - cut_bps, config->min_bps);
}

TWILL_API void twill_timely_on_rtt(struct twill_timely *flow, const struct twill_timely_config *config, uint64_t now_ns,
                                   uint64_t rtt_ns, bool app_limited)
{
    if (__builtin_expect((rtt_ns - 1) >> 36 != 0 || now_ns < flow->updated_ns_, 0)) {
        if (rtt_ns == 0)
            return;
        rtt_ns = twill_least_(rtt_ns, (uint64_t)1 << 36);
        if (flow->rtt_ns_ == 0) {
            flow->updated_ns_ = now_ns;
            flow->rtt_ns_ = rtt_ns;
            return;
        }
        now_ns = twill_most_(now_ns, flow->updated_ns_);
    }
    const uint64_t elapsed_ns = now_ns - flow->updated_ns_;
    if (config->once_per_rtt && elapsed_ns < rtt_ns)
        return;
    const int64_t change_ns = (int64_t)(rtt_ns - flow->rtt_ns_);
    flow->updated_ns_ = now_ns;
    flow->rtt_ns_ = rtt_ns;
    flow->change_q16_ = twill_blend_(flow->change_q16_, change_ns * 65536, config->weight_q24);

    /* A flow spends long at its floor in an incast, and at the line rate on a quiet path. Neither needs arithmetic. */
    if (rtt_ns > config->high_ns || (flow->change_q16_ > 0 && rtt_ns >= config->low_ns)) {
        twill_timely_count_streak_(flow, config, change_ns, false);
        if (flow->rate_bps_ != config->min_bps)
            twill_timely_cut_(flow, config, twill_timely_worth_q22_(flow, config, elapsed_ns));
    } else {
        twill_timely_count_streak_(flow, config, change_ns, true);
        if (flow->rate_bps_ != config->line_bps && !app_limited)
            twill_timely_raise_(flow, config, twill_timely_worth_q22_(flow, config, elapsed_ns));
    }
}

TWILL_API uint64_t twill_timely_rate_bps(const struct twill_timely *flow) { return flow->rate_bps_; }

#endif
