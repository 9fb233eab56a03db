/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/cc/nscc.h 0.2: NSCC (network signal congestion control), the window control of Ultra Ethernet.
 *
 * It reads two signals, since sprayed packets take many paths: the queueing delay and the ECN mark.
 *
 *   |          | below the target delay              | at or above it
 *   | unmarked | grow in proportion to the room left | grow by a fixed share
 *   | marked   | stay: one path is busy, not all     | cut, once per round trip
 *
 * After a trimmed packet or a very long delay, "quick adapt" sets the congestion window (cwnd) to what the last period
 * delivered.
 *
 *     struct twill_nscc_config config = twill_nscc_config_trimming(100000000000, 14000, 4150);
 *     struct twill_nscc flow;
 *     if (twill_nscc_init(&flow, &config))
 *         return 1;
 *     assert(twill_nscc_window_bytes(&flow) == 262500);    // 1.5 times the bandwidth-delay product (BDP)
 *     struct twill_nscc_feedback packet = {.rtt_ns = 20000, .in_flight_bytes = 250000, .bytes = 4150};
 *     twill_nscc_on_ack(&flow, &config, 20000, &packet);
 *     twill_nscc_on_nack(&flow, &config, 50000, &packet);  // trimmed, and nothing arrived in a whole period
 *     assert(twill_nscc_window_bytes(&flow) == 4150);
 *
 * The rules and constants are those of the consortium's simulator, uet-htsim, which calls itself not normative; they
 * are not checked against the specification. Windows stop at 2 GiB. There is no timer.
 *
 * Needs: nothing. Threads: one per flow; any number share a config. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_CC_NSCC_H
#define TWILL_CC_NSCC_H 200
#define TWILL_NSCC_RELEASE 200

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

enum twill_nscc_error {
    TWILL_NSCC_OK = 0,
    TWILL_NSCC_ERR_RTT = 1,
    TWILL_NSCC_ERR_MTU = 2,
    TWILL_NSCC_ERR_TARGET = 3,
    TWILL_NSCC_ERR_WINDOW = 4,
    TWILL_NSCC_ERR_STEP = 5,
    TWILL_NSCC_ERR_GAIN = 6,
    TWILL_NSCC_ERR_LINE_RATE = 7,
};

/* Growth is gathered as gain times bytes acknowledged, and then divided by the window. The window is in whole bytes,
 * and a step of less than one counts as one: on a path of a few packets every step is that small. */
struct twill_nscc_config {
    uint64_t line_bps;             /* the data rate, without FEC: data_bps in rates.h */
    uint64_t base_rtt_ns;          /* of the longest unloaded path; each flow lowers its own */
    uint64_t target_ns;            /* of queueing delay, up to 1 s */
    uint64_t fast_delay_ns;        /* a window of ACKs below this delay starts the fast increase */
    uint64_t adapt_delay_ns;       /* a delay above this calls for quick adapt, as a trimmed packet does */
    uint64_t proportional_q24;     /* alpha: the gain, in bytes per ns below the target */
    uint64_t fair_bytes_q24;       /* fi: the gain at or above the target */
    uint64_t round_bytes_q24;      /* eta: added each base_rtt_ns */
    uint64_t fast_q24;             /* fs: bytes added per byte acknowledged in the fast increase */
    uint32_t mtu_bytes;            /* the least window */
    uint32_t initial_window_bytes; /* 0: the largest */
    uint32_t max_window_q24;       /* in bandwidth-delay products of the flow's own base RTT */
    uint32_t adjust_bytes;         /* growth is applied after more than this, or after base_rtt_ns */
    uint32_t gamma_q24;
    uint32_t max_cut_q24;
    uint32_t delay_weight_q24; /* of the newest delay in the moving average (EWMA) */
    uint32_t adapt_gate_q24;   /* quick adapt needs less than this share of the largest window delivered; 0: never */
};

/* An RTT above 4.29 s counts as that, and more than 8 MiB as 8 MiB. */
struct twill_nscc_feedback {
    uint64_t rtt_ns;          /* 0: no sample, as for a packet that was sent twice */
    uint64_t in_flight_bytes; /* without the bytes below */
    uint32_t bytes;           /* newly received (ACK), or of the trimmed packet (NACK); headers count */
    bool marked;              /* ACK only */
};

struct twill_nscc { /* all private */
    uint64_t epoch_ns_;
    uint64_t growth_;
    int64_t delay_q16_;                                  /* the average */
    uint32_t adjusted_ns_, period_end_ns_, cut_ns_ : 31; /* from the epoch */
    uint32_t trimmed_ : 1;                               /* since the last quick adapt */
    uint32_t base_rtt_ns_;
    uint32_t window_bytes_, max_window_bytes_;
    uint32_t delivered_bytes_; /* in this period of quick adapt */
    uint32_t ignore_bytes_;    /* marks on this many more bytes predate the last quick adapt */
    uint32_t calm_bytes_;      /* acknowledged without delay; all ones in the fast increase */
    uint32_t unadjusted_bytes_;
};

/* For switches that trim packets to their headers (a target of 0.75 round trips), and that drop them (one round trip).
 * The gains scale from a reference path of 100 Gb/s and 12 us. mtu_bytes includes 64 bytes of header. */
TWILL_API struct twill_nscc_config twill_nscc_config_trimming(uint64_t line_bps, uint64_t base_rtt_ns,
                                                              uint32_t mtu_bytes);
TWILL_API struct twill_nscc_config twill_nscc_config_dropping(uint64_t line_bps, uint64_t base_rtt_ns,
                                                              uint32_t mtu_bytes);

TWILL_API enum twill_nscc_error twill_nscc_config_check(const struct twill_nscc_config *config);
TWILL_API const char *twill_nscc_strerror(enum twill_nscc_error error);

/* Checks the config and starts a flow. Pass the same config to each of its events. An error leaves
 * *flow as it was, and it must not be used. */
TWILL_API enum twill_nscc_error twill_nscc_init(struct twill_nscc *flow, const struct twill_nscc_config *config);

/* A time that runs backward ends no period and allows no cut. */
TWILL_API void twill_nscc_on_ack(struct twill_nscc *flow, const struct twill_nscc_config *config, uint64_t now_ns,
                                 const struct twill_nscc_feedback *ack);

/* The receiver reported a trimmed packet. */
TWILL_API void twill_nscc_on_nack(struct twill_nscc *flow, const struct twill_nscc_config *config, uint64_t now_ns,
                                  const struct twill_nscc_feedback *nack);

/* A packet was given up for lost, by a timeout or otherwise, and costs its size. Not for one that was trimmed. The last
 * argument is the bytes lost, where swift.h takes the time and dctcp.h the bytes in flight. A receiver's window penalty
 * (rcv_wnd_pen) is this call too, with that share of the bytes that its ACK covers. */
TWILL_API void twill_nscc_on_loss(struct twill_nscc *flow, const struct twill_nscc_config *config, uint32_t bytes);

/* Send a packet if the bytes in flight, with it, are no more than this. At least one MTU. */
TWILL_API uint64_t twill_nscc_window_bytes(const struct twill_nscc *flow);

/* The lowest RTT seen, and the average queueing delay. */
TWILL_API uint64_t twill_nscc_base_rtt_ns(const struct twill_nscc *flow);
TWILL_API uint64_t twill_nscc_delay_ns(const struct twill_nscc *flow);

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

#define TWILL_NSCC_FULL_ 0xffffffffu

TWILL_API struct twill_nscc_config twill_nscc_config_dropping(uint64_t line_bps, uint64_t base_rtt_ns,
                                                              uint32_t mtu_bytes)
{
    uint64_t bdp_bytes = twill_least_(twill_bytes_in_(line_bps, base_rtt_ns), 0x7fffffff);
    uint64_t scale_q24 = TWILL_DIV64(twill_most_(bdp_bytes, 1) << 24, 150000);
    uint64_t payload_q24 = scale_q24 * (mtu_bytes - 64);
    struct twill_nscc_config config;
    config.line_bps = line_bps;
    config.base_rtt_ns = config.target_ns = base_rtt_ns;
    config.fast_delay_ns = 1000;
    config.adapt_delay_ns = 4 * config.target_ns;
    config.proportional_q24 = TWILL_DIV64(4 * payload_q24, 12000);
    config.fair_bytes_q24 = 5 * payload_q24;
    config.round_bytes_q24 = TWILL_DIV64(3 * payload_q24, 20);
    config.fast_q24 = scale_q24 / 4;
    config.mtu_bytes = mtu_bytes;
    config.initial_window_bytes = 0;
    config.max_window_q24 = TWILL_Q24(3, 2);
    config.adjust_bytes = 8 * mtu_bytes;
    config.gamma_q24 = TWILL_Q24(4, 5);
    config.max_cut_q24 = TWILL_Q24(1, 2);
    config.delay_weight_q24 = TWILL_Q24(1, 80);
    config.adapt_gate_q24 = TWILL_Q24(1, 8);
    return config;
}

TWILL_API struct twill_nscc_config twill_nscc_config_trimming(uint64_t line_bps, uint64_t base_rtt_ns,
                                                              uint32_t mtu_bytes)
{
    struct twill_nscc_config config = twill_nscc_config_dropping(line_bps, base_rtt_ns, mtu_bytes);
    config.target_ns = 3 * base_rtt_ns / 4;
    config.adapt_delay_ns = 4 * config.target_ns;
    return config;
}

TWILL_API enum twill_nscc_error twill_nscc_config_check(const struct twill_nscc_config *config)
{
    if (!twill_line_is_valid_(config->line_bps))
        return TWILL_NSCC_ERR_LINE_RATE;
    if (!twill_rtt_is_valid_(config->base_rtt_ns))
        return TWILL_NSCC_ERR_RTT;
    if (!twill_mtu_is_valid_(config->mtu_bytes))
        return TWILL_NSCC_ERR_MTU;
    if (config->target_ns == 0 || config->target_ns > 1000000000 || config->adapt_delay_ns < config->target_ns)
        return TWILL_NSCC_ERR_TARGET;
    if (config->max_window_q24 == 0 ||
        (config->initial_window_bytes != 0 && config->initial_window_bytes < config->mtu_bytes))
        return TWILL_NSCC_ERR_WINDOW;
    if (config->proportional_q24 == 0 || config->proportional_q24 >> 46 != 0 || config->fast_q24 >> 46 != 0 ||
        config->adjust_bytes >> 30 != 0)
        return TWILL_NSCC_ERR_STEP;
    if (!twill_is_share_(config->gamma_q24) || !twill_is_share_(config->max_cut_q24) ||
        !twill_is_share_(config->delay_weight_q24) || config->adapt_gate_q24 > TWILL_Q24_ONE)
        return TWILL_NSCC_ERR_GAIN;
    return TWILL_NSCC_OK;
}

TWILL_API const char *twill_nscc_strerror(enum twill_nscc_error error)
{
    switch (error) {
    case TWILL_NSCC_OK: return "no error";
    case TWILL_NSCC_ERR_RTT: return "base_rtt_ns is not between 10 ns and 1 s";
    case TWILL_NSCC_ERR_MTU: return "mtu_bytes is not between 256 and 65536";
    case TWILL_NSCC_ERR_TARGET: return "target_ns is 0, above 1 s or above adapt_delay_ns";
    case TWILL_NSCC_ERR_WINDOW: return "max_window is 0, or initial_window_bytes is below one packet";
    case TWILL_NSCC_ERR_STEP: return "proportional is 0, it or fast is 2^22 or more, or adjust_bytes is 2^30 or more";
    case TWILL_NSCC_ERR_GAIN: return "gamma, max_cut or delay_weight is 0, or one of them or adapt_gate is above 1";
    case TWILL_NSCC_ERR_LINE_RATE: return "line_bps is not between 1 Mb/s and 4 Tb/s";
    }
    return "unknown error";
}

TWILL_PRIVATE void twill_nscc_set_window_(struct twill_nscc *flow, const struct twill_nscc_config *config,
                                          uint64_t bytes)
{
    flow->window_bytes_ = (uint32_t)twill_least_(twill_most_(bytes, config->mtu_bytes), flow->max_window_bytes_);
}

TWILL_PRIVATE void twill_nscc_set_base_rtt_(struct twill_nscc *flow, const struct twill_nscc_config *config,
                                            uint64_t rtt_ns)
{
    uint64_t cap_bytes = twill_scale_(twill_bytes_in_(config->line_bps, rtt_ns), config->max_window_q24, 24);
    flow->base_rtt_ns_ = (uint32_t)rtt_ns;
    flow->max_window_bytes_ = (uint32_t)twill_most_(twill_least_(cap_bytes, 0x80000000u), config->mtu_bytes);
    twill_nscc_set_window_(flow, config, flow->window_bytes_);
}

TWILL_API enum twill_nscc_error twill_nscc_init(struct twill_nscc *flow, const struct twill_nscc_config *config)
{
    enum twill_nscc_error error = twill_nscc_config_check(config);
    if (error != TWILL_NSCC_OK)
        return error;
    __builtin_memset(flow, 0, sizeof *flow);
    flow->window_bytes_ = config->initial_window_bytes != 0 ? config->initial_window_bytes : TWILL_NSCC_FULL_;
    twill_nscc_set_base_rtt_(flow, config, config->base_rtt_ns);
    /* The first feedback ends a period that cannot call for quick adapt, and so starts a real one. */
    flow->delivered_bytes_ = TWILL_NSCC_FULL_;
    return TWILL_NSCC_OK;
}

TWILL_PRIVATE uint32_t twill_nscc_add_(uint32_t count, uint32_t more)
{
    return __builtin_expect(__builtin_add_overflow(count, more, &count), 0) ? TWILL_NSCC_FULL_ : count;
}

/* Times are kept in 32 bits, so that a flow fits a cache line. After the move now_ns is 2^30, and a stamp that would be
 * negative is 0: over a second ago, which is as good as never. */
TWILL_PRIVATE void twill_nscc_move_epoch_(struct twill_nscc *flow, uint64_t now_ns)
{
    uint64_t move_ns = now_ns - flow->epoch_ns_ - ((uint32_t)1 << 30);
    flow->epoch_ns_ += move_ns;
    flow->cut_ns_ = (flow->cut_ns_ - twill_least_(move_ns, flow->cut_ns_)) & 0x7fffffff;
    flow->adjusted_ns_ -= (uint32_t)twill_least_(move_ns, flow->adjusted_ns_);
    flow->period_end_ns_ -= (uint32_t)twill_least_(move_ns, flow->period_end_ns_);
}

/* Feedback in the ranges that the rules work in. */
struct twill_nscc_sample_ {
    uint32_t time_ns; /* from the epoch */
    uint32_t delay_ns;
    uint32_t bytes;
    bool measured; /* otherwise the delay is the average */
};

/* What an ACK and a NACK both bring: perhaps a lower base RTT, and bytes that are no longer in flight. */
TWILL_PRIVATE struct twill_nscc_sample_ twill_nscc_observe_(struct twill_nscc *flow,
                                                            const struct twill_nscc_config *config, uint64_t now_ns,
                                                            const struct twill_nscc_feedback *feedback)
{
    uint64_t time_ns = now_ns - flow->epoch_ns_, delay_ns = feedback->rtt_ns - flow->base_rtt_ns_;
    uint32_t bytes = feedback->bytes;
    bool measured = true;
    /* One test for the usual case: 0 <= time < 2^31, 0 <= rtt - base < 2^31, and bytes < 2^23. A difference below 0 has
     * wrapped, and has its high bits set too; so has the delay when there is no sample. */
    if (__builtin_expect((time_ns | delay_ns | (uint64_t)bytes << 8) >> 31 != 0, 0)) {
        if (now_ns >= flow->epoch_ns_ && time_ns >> 31 != 0)
            twill_nscc_move_epoch_(flow, now_ns);
        time_ns = now_ns - twill_least_(flow->epoch_ns_, now_ns);
        measured = feedback->rtt_ns != 0;
        if (measured && feedback->rtt_ns < flow->base_rtt_ns_)
            twill_nscc_set_base_rtt_(flow, config, feedback->rtt_ns);
        delay_ns = measured ? twill_least_(feedback->rtt_ns, TWILL_NSCC_FULL_) - flow->base_rtt_ns_
                            : twill_nscc_delay_ns(flow);
        bytes = (uint32_t)twill_least_(bytes, (uint32_t)1 << 23);
    }
    if (__builtin_expect(flow->ignore_bytes_ != 0, 0))
        flow->ignore_bytes_ -= (uint32_t)twill_least_(bytes, flow->ignore_bytes_);
    struct twill_nscc_sample_ sample = {(uint32_t)time_ns, (uint32_t)delay_ns, bytes, measured};
    return sample;
}

/* True: quick adapt fired, or the feedback predates the last one, and nothing else is to be done with it. */
TWILL_PRIVATE bool twill_nscc_quick_adapt_(struct twill_nscc *flow, const struct twill_nscc_config *config,
                                           uint32_t time_ns, bool congested, uint64_t delay_ns,
                                           uint64_t in_flight_bytes)
{
    bool done = flow->ignore_bytes_ != 0 && congested;
    if (!done && time_ns > flow->period_end_ns_) {
        done = (flow->trimmed_ || delay_ns > config->adapt_delay_ns) &&
               flow->delivered_bytes_ < (uint64_t)flow->max_window_bytes_ * config->adapt_gate_q24 >> 24;
        if (done) {
            twill_nscc_set_window_(flow, config, flow->delivered_bytes_);
            flow->ignore_bytes_ = (uint32_t)twill_least_(in_flight_bytes, TWILL_NSCC_FULL_);
            flow->trimmed_ = 0;
        }
        flow->delivered_bytes_ = 0;
        flow->period_end_ns_ = time_ns + flow->base_rtt_ns_ + (uint32_t)config->target_ns;
    }
    if (done)
        flow->growth_ = flow->unadjusted_bytes_ = 0;
    return done;
}

/* A step that was rounded down to nothing would leave the window where it is for ever. */
TWILL_PRIVATE uint64_t twill_nscc_step_(uint64_t rounded, bool is_positive)
{
    return __builtin_expect(rounded != 0, 1) ? rounded : is_positive;
}

/* Saturation loses nothing: 2^64 over any window is the largest window or more. */
TWILL_PRIVATE void twill_nscc_gather_(struct twill_nscc *flow, uint64_t gain_bytes, uint32_t bytes)
{
    uint64_t growth;
    if (__builtin_mul_overflow(gain_bytes, (uint64_t)bytes, &growth) ||
        __builtin_add_overflow(growth, flow->growth_, &growth))
        growth = ~(uint64_t)0;
    flow->growth_ = growth;
}

TWILL_PRIVATE void twill_nscc_grow_below_target_(struct twill_nscc *flow, const struct twill_nscc_config *config,
                                                 uint64_t delay_ns, uint32_t bytes)
{
    flow->calm_bytes_ = delay_ns < config->fast_delay_ns ? twill_nscc_add_(flow->calm_bytes_, bytes) : 0;
    if (flow->calm_bytes_ > flow->window_bytes_) {
        flow->calm_bytes_ = TWILL_NSCC_FULL_;
        uint64_t step_bytes = twill_nscc_step_(twill_scale_(config->fast_q24, bytes, 24), config->fast_q24 && bytes);
        twill_nscc_set_window_(flow, config, flow->window_bytes_ + step_bytes);
    } else {
        uint32_t room_ns = (uint32_t)(config->target_ns - delay_ns);
        uint64_t gain_bytes = twill_multiply_high_(config->proportional_q24 << 8, (uint64_t)room_ns << 32);
        twill_nscc_gather_(flow, twill_nscc_step_(gain_bytes, true), bytes); /* alpha * (target - delay) */
    }
}

/* Multiplicative decrease, once per round trip: cwnd *= max(1 - gamma * (average - target) / average, 1 - max_cut). */
TWILL_PRIVATE void twill_nscc_cut_(struct twill_nscc *flow, const struct twill_nscc_config *config, uint32_t time_ns)
{
    uint64_t delay_q8 = (uint64_t)flow->delay_q16_ >> 8, target_q8 = config->target_ns << 8;
    flow->calm_bytes_ = 0;
    if (time_ns <= flow->cut_ns_ + flow->base_rtt_ns_ || delay_q8 <= target_q8)
        return;
    uint64_t cut_q24 = TWILL_DIV64((delay_q8 - target_q8) * config->gamma_q24, delay_q8);
    uint64_t keep_q24 = TWILL_Q24_ONE - twill_least_(cut_q24, config->max_cut_q24);
    twill_nscc_set_window_(flow, config, flow->window_bytes_ * keep_q24 >> 24);
    flow->cut_ns_ = time_ns & 0x7fffffff;
}

TWILL_PRIVATE void twill_nscc_adjust_(struct twill_nscc *flow, const struct twill_nscc_config *config, uint32_t time_ns)
{
    uint64_t window_bytes =
        flow->window_bytes_ + twill_nscc_step_(TWILL_DIV64(flow->growth_, flow->window_bytes_), flow->growth_ != 0);
    if (time_ns >= flow->adjusted_ns_ + config->base_rtt_ns) {
        window_bytes += twill_nscc_step_(config->round_bytes_q24 >> 24, config->round_bytes_q24 != 0);
        flow->adjusted_ns_ = time_ns;
    }
    twill_nscc_set_window_(flow, config, window_bytes);
    flow->growth_ = flow->unadjusted_bytes_ = 0;
}

TWILL_API void twill_nscc_on_ack(struct twill_nscc *flow, const struct twill_nscc_config *config, uint64_t now_ns,
                                 const struct twill_nscc_feedback *ack)
{
    const struct twill_nscc_sample_ sample = twill_nscc_observe_(flow, config, now_ns, ack);
    const uint32_t time_ns = sample.time_ns, bytes = sample.bytes;
    const uint64_t delay_ns = sample.delay_ns;
    flow->delivered_bytes_ = twill_nscc_add_(flow->delivered_bytes_, bytes);
    flow->unadjusted_bytes_ += bytes;

    if (sample.measured) {
        /* A late packet without a mark met a queue that has since drained, so it counts for little. */
        bool stale = !ack->marked && delay_ns > config->target_ns;
        uint64_t sample_q16 = stale ? (uint64_t)flow->base_rtt_ns_ << 14 : delay_ns << 16;
        flow->delay_q16_ = twill_blend_(flow->delay_q16_, (int64_t)sample_q16, config->delay_weight_q24);
    }
    if (twill_nscc_quick_adapt_(flow, config, time_ns, ack->marked, delay_ns, ack->in_flight_bytes))
        return;

    bool late = delay_ns >= config->target_ns;
    if (!ack->marked && !late)
        twill_nscc_grow_below_target_(flow, config, delay_ns, bytes);
    else if (!ack->marked)
        twill_nscc_gather_(flow, twill_nscc_step_(config->fair_bytes_q24 >> 24, config->fair_bytes_q24 != 0), bytes);
    else if (late)
        twill_nscc_cut_(flow, config, time_ns);
    if (flow->unadjusted_bytes_ > config->adjust_bytes || time_ns > flow->adjusted_ns_ + config->base_rtt_ns)
        twill_nscc_adjust_(flow, config, time_ns);
}

TWILL_API void twill_nscc_on_nack(struct twill_nscc *flow, const struct twill_nscc_config *config, uint64_t now_ns,
                                  const struct twill_nscc_feedback *nack)
{
    const struct twill_nscc_sample_ sample = twill_nscc_observe_(flow, config, now_ns, nack);
    const uint32_t time_ns = sample.time_ns, bytes = sample.bytes;
    /* A queue trims when it holds about one round trip. */
    flow->delay_q16_ = twill_blend_(flow->delay_q16_, (int64_t)config->base_rtt_ns << 16, config->delay_weight_q24);
    flow->trimmed_ = 1;
    if (!twill_nscc_quick_adapt_(flow, config, time_ns, true, 0,
                                 twill_least_(nack->in_flight_bytes, TWILL_NSCC_FULL_) + bytes))
        twill_nscc_on_loss(flow, config, bytes);
}

TWILL_API void twill_nscc_on_loss(struct twill_nscc *flow, const struct twill_nscc_config *config, uint32_t bytes)
{
    twill_nscc_set_window_(flow, config, flow->window_bytes_ - twill_least_(bytes, flow->window_bytes_));
}

TWILL_API uint64_t twill_nscc_window_bytes(const struct twill_nscc *flow) { return flow->window_bytes_; }

TWILL_API uint64_t twill_nscc_base_rtt_ns(const struct twill_nscc *flow) { return flow->base_rtt_ns_; }

TWILL_API uint64_t twill_nscc_delay_ns(const struct twill_nscc *flow) { return (uint64_t)flow->delay_q16_ >> 16; }

#endif
