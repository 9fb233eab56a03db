/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/cc/dcqcn.h 0.2: DCQCN, the rate control of RoCEv2.
 *
 * Switches mark packets (ecn.h), the receiver answers marks with CNPs (congestion notification packets), and the sender
 * cuts its rate by alpha/2 (multiplicative decrease), where alpha is an exponentially weighted moving average (EWMA) of
 * how often CNPs come. Timers then raise the rate half way to a target, again and again (fast recovery), and later
 * raise the target too (additive and hyper increase).
 *
 *     struct twill_dcqcn_config config = twill_dcqcn_config_paper(40000000000, 10000);
 *     struct twill_dcqcn flow;
 *     if (twill_dcqcn_init(&flow, &config))
 *         return 1;
 *     twill_dcqcn_on_cnp(&flow, &config, 1000);
 *     assert(twill_dcqcn_rate_bps(&flow) == 20000000000);
 *     twill_dcqcn_on_timer(&flow, &config, twill_dcqcn_deadline_ns(&flow));
 *     assert(twill_dcqcn_rate_bps(&flow) == 30000000000);
 *
 * Two machines go by this name:
 *
 *   | The paper (Zhu et al., SIGCOMM 2015)      | NIC style (as the HPCC authors' ns-3 models it)
 *   | a CNP cuts at once, then raises alpha     | a CNP sets flags; one clock updates alpha, another cuts
 *   | each cut moves the target to the old rate | only a cut that follows an increase does
 *   | a timer and a byte counter raise the rate | a timer alone
 *   | the hyper step grows with each stage      | it is constant
 *
 * The paper gives no hyper step and refers to QCN; the growing step is that reading, and is checked against no trace.
 * Every event first catches up on the timers, in bounded work, so a late or missed twill_dcqcn_on_timer changes no
 * later result. Times are below 2^63; one that runs backward fires no timer.
 *
 * Needs: nothing. Threads: one per flow; any number share a config. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_CC_DCQCN_H
#define TWILL_CC_DCQCN_H 200
#define TWILL_DCQCN_RELEASE 200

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

/* shared: fractions in fixed point */
#ifndef TWILL_Q24
/* A field named _q24 holds a number times 2^24. TWILL_Q24(4, 5) is 0.8; give it constants. TWILL_Q24_ONE is 1. */
#define TWILL_Q24(numerator, denominator) \
    ((uint32_t)((((uint64_t)(numerator) << 24) + (uint64_t)(denominator) / 2) / (uint64_t)(denominator)))
#endif
/* end shared */

enum twill_dcqcn_error {
    TWILL_DCQCN_OK = 0,
    TWILL_DCQCN_ERR_LINE_RATE = 1,
    TWILL_DCQCN_ERR_MIN_RATE = 2,
    TWILL_DCQCN_ERR_STEP = 3,
    TWILL_DCQCN_ERR_PERIOD = 4,
    TWILL_DCQCN_ERR_GAIN = 5,
    TWILL_DCQCN_ERR_STAGES = 6,
    TWILL_DCQCN_ERR_BYTE_COUNTER = 7,
};

struct twill_dcqcn_config {
    uint64_t line_bps;           /* the first and highest rate: the data rate, data_bps in rates.h */
    uint64_t min_bps;            /* Rmin */
    uint64_t additive_bps;       /* R_AI */
    uint64_t hyper_bps;          /* R_HAI */
    uint64_t alpha_period_ns;    /* K */
    uint64_t cut_period_ns;      /* the clock of the NIC-style machine; 0 chooses the paper's machine */
    uint64_t increase_period_ns; /* T */
    uint64_t cnp_period_ns;      /* N: the receiver's least gap between CNPs; 0 answers every mark */
    uint32_t increase_bytes;     /* B: the paper's byte counter; 0 for none, which also rules out its hyper increase */
    uint32_t gain_q24;           /* g */
    uint32_t recovery_stages;    /* F: stages of fast recovery, at most 200 */
    bool clamp_target;           /* NIC style: every cut moves the target, as in the paper */
};

struct twill_dcqcn_counters { /* they wrap */
    uint32_t cnps;
    uint32_t cuts;
    uint32_t increases;
};

/* The sender: the paper's reaction point. Only the counters are public. */
struct twill_dcqcn {
    uint64_t rate_bps_;
    uint64_t target_bps_;
    uint64_t alpha_due_ns_;    /* 0 before the first CNP */
    uint64_t cut_due_ns_;      /* stale unless a cut is pending */
    uint64_t increase_due_ns_; /* never, at line rate */
    uint32_t alpha_q31_;       /* as of the tick before alpha_due_ns_ */
    uint32_t counted_bytes_;
    struct twill_dcqcn_counters counters;
    uint8_t timer_stage_;
    uint8_t byte_stage_;
    bool alpha_pending_;
    bool cut_pending_;
};

/* The receiver's CNP limiter: the paper's notification point. All private. */
struct twill_dcqcn_rx {
    uint64_t allowed_ns_;
    bool pending_;
};

/* Both presets scale their steps to the line, and stretch their periods in proportion to a round trip above 50 us.
 * The paper's, at 40 Gb/s: g 1/256, K and T 55 us, N 50 us, B 10 MB, F 5, steps of 40 and 200 Mb/s.
 * NIC style, at 100 Gb/s: g 1/256, K 1 us, cuts each 4 us, T 300 us, no N, F 1, steps of 20 and 200 Mb/s. */
TWILL_API struct twill_dcqcn_config twill_dcqcn_config_paper(uint64_t line_bps, uint64_t base_rtt_ns);
TWILL_API struct twill_dcqcn_config twill_dcqcn_config_nic(uint64_t line_bps, uint64_t base_rtt_ns);

TWILL_API enum twill_dcqcn_error twill_dcqcn_config_check(const struct twill_dcqcn_config *config);
TWILL_API const char *twill_dcqcn_strerror(enum twill_dcqcn_error error);

/* Checks the config and starts a flow at line rate. Pass the same config to each of its events. An error leaves
 * *flow as it was, and it must not be used. */
TWILL_API enum twill_dcqcn_error twill_dcqcn_init(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config);

/* A CNP arrived. A timer that is due at the same time goes first. */
TWILL_API void twill_dcqcn_on_cnp(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config, uint64_t now_ns);

/* A packet left. Needed only with a byte counter. */
TWILL_API void twill_dcqcn_on_send(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config, uint64_t now_ns,
                                   uint32_t bytes);

/* Runs all that is due by now_ns. It may be called at any time. */
TWILL_API void twill_dcqcn_on_timer(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config, uint64_t now_ns);

/* When the rate next changes by itself. TWILL_NEVER_NS at line rate. Alpha needs no wake-up. */
TWILL_API uint64_t twill_dcqcn_deadline_ns(const struct twill_dcqcn *flow);

TWILL_API uint64_t twill_dcqcn_rate_bps(const struct twill_dcqcn *flow);
TWILL_API uint64_t twill_dcqcn_target_bps(const struct twill_dcqcn *flow);

/* Alpha at now_ns, if no CNP comes before then. */
TWILL_API uint32_t twill_dcqcn_alpha_q24(const struct twill_dcqcn *flow, const struct twill_dcqcn_config *config,
                                         uint64_t now_ns);

TWILL_API void twill_dcqcn_rx_init(struct twill_dcqcn_rx *rx);

/* A marked packet arrived. True: send a CNP now. Otherwise one falls due at the deadline. */
TWILL_API bool twill_dcqcn_rx_on_mark(struct twill_dcqcn_rx *rx, const struct twill_dcqcn_config *config,
                                      uint64_t now_ns);

/* True: send the CNP that was held back. */
TWILL_API bool twill_dcqcn_rx_on_timer(struct twill_dcqcn_rx *rx, const struct twill_dcqcn_config *config,
                                       uint64_t now_ns);
TWILL_API uint64_t twill_dcqcn_rx_deadline_ns(const struct twill_dcqcn_rx *rx);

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

/* Alpha has 31 fractional bits: with 16, its decay stalls early and rates end up 4% off. */
#define TWILL_DCQCN_ALPHA_ONE_ 0x80000000u
#define TWILL_DCQCN_LAST_STAGE_ 255u

TWILL_PRIVATE uint64_t twill_dcqcn_stretch_(uint64_t period_ns, uint64_t base_rtt_ns)
{
    return TWILL_DIV64(period_ns * twill_most_(twill_least_(base_rtt_ns, (uint64_t)1 << 40), 50000), 50000);
}

TWILL_API struct twill_dcqcn_config twill_dcqcn_config_paper(uint64_t line_bps, uint64_t base_rtt_ns)
{
    struct twill_dcqcn_config config;
    config.line_bps = line_bps;
    config.min_bps = TWILL_DIV64(line_bps, 400);
    config.additive_bps = TWILL_DIV64(line_bps, 1000);
    config.hyper_bps = TWILL_DIV64(line_bps, 200);
    config.alpha_period_ns = twill_dcqcn_stretch_(55000, base_rtt_ns);
    config.cut_period_ns = 0;
    config.increase_period_ns = config.alpha_period_ns;
    config.cnp_period_ns = twill_dcqcn_stretch_(50000, base_rtt_ns);
    uint64_t counter_ns = twill_least_(twill_dcqcn_stretch_(2000000, base_rtt_ns), 0xffffffffu);
    config.increase_bytes = (uint32_t)twill_least_(twill_most_(twill_bytes_in_(line_bps, counter_ns), 64), 0xffffffffu);
    config.gain_q24 = TWILL_Q24(1, 256);
    config.recovery_stages = 5;
    config.clamp_target = true;
    return config;
}

TWILL_API struct twill_dcqcn_config twill_dcqcn_config_nic(uint64_t line_bps, uint64_t base_rtt_ns)
{
    struct twill_dcqcn_config config;
    config.line_bps = line_bps;
    config.min_bps = twill_least_(1000000000, TWILL_DIV64(line_bps, 10));
    config.additive_bps = TWILL_DIV64(line_bps, 5000);
    config.hyper_bps = TWILL_DIV64(line_bps, 500);
    config.alpha_period_ns = twill_dcqcn_stretch_(1000, base_rtt_ns);
    config.cut_period_ns = 4 * config.alpha_period_ns;
    config.increase_period_ns = 300 * config.alpha_period_ns;
    config.cnp_period_ns = 0;
    config.increase_bytes = 0;
    config.gain_q24 = TWILL_Q24(1, 256);
    config.recovery_stages = 1;
    config.clamp_target = false;
    return config;
}

TWILL_API enum twill_dcqcn_error twill_dcqcn_config_check(const struct twill_dcqcn_config *config)
{
    uint64_t longest_ns = twill_most_(twill_most_(config->alpha_period_ns, config->cut_period_ns),
                                      twill_most_(config->increase_period_ns, config->cnp_period_ns));
    if (!twill_line_is_valid_(config->line_bps))
        return TWILL_DCQCN_ERR_LINE_RATE;
    if (config->min_bps == 0 || config->min_bps > config->line_bps)
        return TWILL_DCQCN_ERR_MIN_RATE;
    if (config->additive_bps == 0 || config->hyper_bps == 0 ||
        twill_most_(config->additive_bps, config->hyper_bps) > config->line_bps)
        return TWILL_DCQCN_ERR_STEP;
    if (config->alpha_period_ns == 0 || config->increase_period_ns == 0 || longest_ns > 60000000000u)
        return TWILL_DCQCN_ERR_PERIOD;
    if (!twill_is_share_(config->gain_q24))
        return TWILL_DCQCN_ERR_GAIN;
    if (config->recovery_stages > 200)
        return TWILL_DCQCN_ERR_STAGES;
    if (config->cut_period_ns != 0 && config->increase_bytes != 0)
        return TWILL_DCQCN_ERR_BYTE_COUNTER;
    return TWILL_DCQCN_OK;
}

TWILL_API const char *twill_dcqcn_strerror(enum twill_dcqcn_error error)
{
    switch (error) {
    case TWILL_DCQCN_OK: return "no error";
    case TWILL_DCQCN_ERR_LINE_RATE: return "line_bps is not between 1 Mb/s and 4 Tb/s";
    case TWILL_DCQCN_ERR_MIN_RATE: return "min_bps is 0 or above the line rate";
    case TWILL_DCQCN_ERR_STEP: return "additive_bps or hyper_bps is 0 or above the line rate";
    case TWILL_DCQCN_ERR_PERIOD: return "alpha_period_ns or increase_period_ns is 0, or a period is above a minute";
    case TWILL_DCQCN_ERR_GAIN: return "the gain is 0 or above 1";
    case TWILL_DCQCN_ERR_STAGES: return "recovery_stages is above 200";
    case TWILL_DCQCN_ERR_BYTE_COUNTER: return "increase_bytes is set, but the NIC-style machine has no byte counter";
    }
    return "unknown error";
}

TWILL_API enum twill_dcqcn_error twill_dcqcn_init(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config)
{
    enum twill_dcqcn_error error = twill_dcqcn_config_check(config);
    if (error != TWILL_DCQCN_OK)
        return error;
    __builtin_memset(flow, 0, sizeof *flow);
    flow->rate_bps_ = flow->target_bps_ = config->line_bps;
    flow->increase_due_ns_ = TWILL_NEVER_NS;
    flow->alpha_q31_ = TWILL_DCQCN_ALPHA_ONE_;
    return TWILL_DCQCN_OK;
}

/* How many ticks of a clock fall in [due_ns, now_ns]. There is at least one. */
TWILL_PRIVATE uint64_t twill_dcqcn_ticks_(uint64_t due_ns, uint64_t period_ns, uint64_t now_ns)
{
    return now_ns - due_ns < period_ns ? 1 : TWILL_DIV64(now_ns - due_ns, period_ns) + 1;
}

/* One update of alpha: towards 1 after a CNP, otherwise towards 0. */
TWILL_PRIVATE uint32_t twill_dcqcn_blend_(uint32_t alpha_q31, uint32_t gain_q24, bool notified)
{
    return (uint32_t)((uint64_t)alpha_q31 * (TWILL_Q24_ONE - gain_q24) >> 24) + (notified ? gain_q24 << 7 : 0);
}

/* Alpha after some ticks, of which only the first can have seen a CNP. The rest are a power, taken by squaring. */
TWILL_PRIVATE uint32_t twill_dcqcn_alpha_after_(const struct twill_dcqcn *flow, uint32_t gain_q24, uint64_t ticks)
{
    uint64_t alpha_q31 = twill_dcqcn_blend_(flow->alpha_q31_, gain_q24, flow->alpha_pending_);
    uint64_t keep_q32 = (uint64_t)(TWILL_Q24_ONE - gain_q24) << 8;
    for (ticks--; ticks != 0; ticks >>= 1) {
        alpha_q31 = alpha_q31 * (ticks & 1 ? keep_q32 : (uint64_t)1 << 32) >> 32;
        keep_q32 = keep_q32 * keep_q32 >> 32;
    }
    return (uint32_t)alpha_q31;
}

/* Called only for a CNP or a cut, so that rounding does not depend on when the caller wakes. */
TWILL_PRIVATE void twill_dcqcn_update_alpha_(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config,
                                             uint64_t now_ns)
{
    if (now_ns < flow->alpha_due_ns_)
        return;
    uint64_t ticks = twill_dcqcn_ticks_(flow->alpha_due_ns_, config->alpha_period_ns, now_ns);
    flow->alpha_q31_ = twill_dcqcn_alpha_after_(flow, config->gain_q24, ticks);
    flow->alpha_due_ns_ += ticks * config->alpha_period_ns;
    flow->alpha_pending_ = false;
}

TWILL_PRIVATE void twill_dcqcn_cut_(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config, uint64_t now_ns)
{
    if (config->cut_period_ns == 0 || config->clamp_target || flow->timer_stage_ != 0)
        flow->target_bps_ = flow->rate_bps_;
    uint64_t cut_bps = twill_multiply_high_(flow->rate_bps_, (uint64_t)flow->alpha_q31_ << 32);
    flow->rate_bps_ = twill_most_(flow->rate_bps_ - cut_bps, config->min_bps);
    flow->increase_due_ns_ = now_ns + config->increase_period_ns;
    flow->counted_bytes_ = 0;
    flow->timer_stage_ = flow->byte_stage_ = 0;
    flow->counters.cuts++;
}

/* What an increase adds to the target, once its stage is counted. */
TWILL_PRIVATE uint64_t twill_dcqcn_step_bps_(const struct twill_dcqcn *flow, const struct twill_dcqcn_config *config)
{
    uint32_t recovery = config->recovery_stages;
    if (config->cut_period_ns != 0) {
        if (flow->timer_stage_ <= recovery)
            return 0;
        return flow->timer_stage_ == recovery + 1 ? config->additive_bps : config->hyper_bps;
    }
    if (twill_most_(flow->timer_stage_, flow->byte_stage_) < recovery)
        return 0;
    uint64_t both = twill_least_(flow->timer_stage_, flow->byte_stage_);
    return both > recovery ? (both - recovery) * config->hyper_bps : config->additive_bps;
}

/* One increase, by the timer or by the byte counter. Returns what it added to the target. */
TWILL_PRIVATE uint64_t twill_dcqcn_raise_once_(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config,
                                               bool by_timer)
{
    if (by_timer)
        flow->timer_stage_ = (uint8_t)(flow->timer_stage_ + (flow->timer_stage_ != TWILL_DCQCN_LAST_STAGE_));
    else
        flow->byte_stage_ = (uint8_t)(flow->byte_stage_ + (flow->byte_stage_ != TWILL_DCQCN_LAST_STAGE_));
    uint64_t step_bps = twill_least_(twill_dcqcn_step_bps_(flow, config), config->line_bps - flow->target_bps_);
    flow->target_bps_ += step_bps;
    flow->rate_bps_ = (flow->rate_bps_ + flow->target_bps_ + 1) / 2;
    flow->counters.increases++;
    if (flow->rate_bps_ == config->line_bps)
        flow->increase_due_ns_ = TWILL_NEVER_NS;
    return step_bps;
}

/* The step settles within 255 increases, and the gap to the target within 43 more. From there the target and the rate
 * climb side by side, which is one multiplication. */
TWILL_PRIVATE void twill_dcqcn_raise_(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config, bool by_timer,
                                      uint64_t count)
{
    for (; count != 0 && flow->increase_due_ns_ != TWILL_NEVER_NS; count--) {
        bool last_stage = (by_timer ? flow->timer_stage_ : flow->byte_stage_) == TWILL_DCQCN_LAST_STAGE_;
        uint64_t gap_bps = flow->target_bps_ - flow->rate_bps_;
        uint64_t step_bps = twill_dcqcn_raise_once_(flow, config, by_timer);
        if (last_stage && step_bps != 0 && flow->target_bps_ - flow->rate_bps_ == gap_bps &&
            flow->target_bps_ < config->line_bps) {
            uint64_t more = twill_least_(count - 1, TWILL_DIV64(config->line_bps - 1 - flow->target_bps_, step_bps));
            flow->target_bps_ += more * step_bps;
            flow->rate_bps_ += more * step_bps;
            flow->counters.increases += (uint32_t)more;
            count -= more;
        }
    }
}

TWILL_PRIVATE void twill_dcqcn_run_increases_(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config,
                                              uint64_t now_ns)
{
    uint64_t ticks = twill_dcqcn_ticks_(flow->increase_due_ns_, config->increase_period_ns, now_ns);
    flow->increase_due_ns_ += ticks * config->increase_period_ns;
    if (ticks == 1)
        twill_dcqcn_raise_once_(flow, config, true);
    else
        twill_dcqcn_raise_(flow, config, true, ticks);
}

TWILL_PRIVATE void twill_dcqcn_run_cut_(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config)
{
    if (__builtin_expect(flow->increase_due_ns_ <= flow->cut_due_ns_, 0))
        twill_dcqcn_run_increases_(flow, config, flow->cut_due_ns_);
    twill_dcqcn_update_alpha_(flow, config, flow->cut_due_ns_);
    twill_dcqcn_cut_(flow, config, flow->cut_due_ns_);
    flow->cut_due_ns_ += config->cut_period_ns;
    flow->cut_pending_ = false;
}

TWILL_API void twill_dcqcn_on_timer(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config, uint64_t now_ns)
{
    if (flow->cut_pending_ && flow->cut_due_ns_ <= now_ns)
        twill_dcqcn_run_cut_(flow, config);
    if (flow->increase_due_ns_ <= now_ns)
        twill_dcqcn_run_increases_(flow, config, now_ns);
}

TWILL_API void twill_dcqcn_on_cnp(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config, uint64_t now_ns)
{
    bool first = flow->alpha_due_ns_ == 0;
    flow->counters.cnps++;
    if (__builtin_expect(first, 0)) {
        flow->alpha_due_ns_ = now_ns + config->alpha_period_ns;
        flow->cut_due_ns_ = now_ns + config->cut_period_ns + 1; /* just behind a tick of alpha */
    }
    if (flow->cut_pending_ && flow->cut_due_ns_ <= now_ns)
        twill_dcqcn_run_cut_(flow, config);
    if (__builtin_expect(flow->increase_due_ns_ <= now_ns, 0)) /* the caller's timer has usually seen to it */
        twill_dcqcn_run_increases_(flow, config, now_ns);
    twill_dcqcn_update_alpha_(flow, config, now_ns);

    if (config->cut_period_ns == 0) {
        /* Timers restarted from a time before their last tick would be overdue at once, and undo the cut. */
        if (flow->increase_due_ns_ != TWILL_NEVER_NS)
            now_ns = twill_most_(now_ns, flow->increase_due_ns_ - config->increase_period_ns);
        twill_dcqcn_cut_(flow, config, now_ns);
        flow->alpha_q31_ = twill_dcqcn_blend_(flow->alpha_q31_, config->gain_q24, true);
        flow->alpha_due_ns_ = now_ns + config->alpha_period_ns;
        return;
    }
    if (flow->cut_due_ns_ <= now_ns)
        flow->cut_due_ns_ +=
            twill_dcqcn_ticks_(flow->cut_due_ns_, config->cut_period_ns, now_ns) * config->cut_period_ns;
    flow->alpha_pending_ = !first;
    flow->cut_pending_ = true;
}

TWILL_API void twill_dcqcn_on_send(struct twill_dcqcn *flow, const struct twill_dcqcn_config *config, uint64_t now_ns,
                                   uint32_t bytes)
{
    twill_dcqcn_on_timer(flow, config, now_ns);
    if (config->increase_bytes == 0)
        return;
    uint64_t counted_bytes = (uint64_t)flow->counted_bytes_ + bytes;
    if (counted_bytes >= config->increase_bytes) {
        uint64_t expiries = TWILL_DIV64(counted_bytes, config->increase_bytes);
        counted_bytes -= expiries * config->increase_bytes;
        twill_dcqcn_raise_(flow, config, false, expiries);
    }
    flow->counted_bytes_ = (uint32_t)counted_bytes;
}

TWILL_API uint64_t twill_dcqcn_deadline_ns(const struct twill_dcqcn *flow)
{
    return twill_least_(flow->increase_due_ns_, flow->cut_pending_ ? flow->cut_due_ns_ : TWILL_NEVER_NS);
}

TWILL_API uint64_t twill_dcqcn_rate_bps(const struct twill_dcqcn *flow) { return flow->rate_bps_; }

TWILL_API uint64_t twill_dcqcn_target_bps(const struct twill_dcqcn *flow) { return flow->target_bps_; }

TWILL_API uint32_t twill_dcqcn_alpha_q24(const struct twill_dcqcn *flow, const struct twill_dcqcn_config *config,
                                         uint64_t now_ns)
{
    if (flow->alpha_due_ns_ == 0 || now_ns < flow->alpha_due_ns_)
        return flow->alpha_q31_ >> 7;
    uint64_t ticks = twill_dcqcn_ticks_(flow->alpha_due_ns_, config->alpha_period_ns, now_ns);
    return twill_dcqcn_alpha_after_(flow, config->gain_q24, ticks) >> 7;
}

TWILL_API void twill_dcqcn_rx_init(struct twill_dcqcn_rx *rx)
{
    rx->allowed_ns_ = 0;
    rx->pending_ = false;
}

TWILL_API bool twill_dcqcn_rx_on_mark(struct twill_dcqcn_rx *rx, const struct twill_dcqcn_config *config,
                                      uint64_t now_ns)
{
    rx->pending_ = true;
    return twill_dcqcn_rx_on_timer(rx, config, now_ns);
}

TWILL_API bool twill_dcqcn_rx_on_timer(struct twill_dcqcn_rx *rx, const struct twill_dcqcn_config *config,
                                       uint64_t now_ns)
{
    if (!rx->pending_ || now_ns < rx->allowed_ns_)
        return false;
    rx->allowed_ns_ = now_ns + config->cnp_period_ns;
    rx->pending_ = false;
    return true;
}

TWILL_API uint64_t twill_dcqcn_rx_deadline_ns(const struct twill_dcqcn_rx *rx)
{
    return rx->pending_ ? rx->allowed_ns_ : TWILL_NEVER_NS;
}

#endif
