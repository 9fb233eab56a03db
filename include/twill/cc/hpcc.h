/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/cc/hpcc.h 0.2: HPCC, window control from in-band network telemetry (INT).
 *
 * Each switch stamps a packet with its port's time, bytes sent, queue and rate, and the ACK brings the stamps back. Two
 * ACKs give the load U of the busiest link, queue included, and the sender scales its window (cwnd) by eta / U at once.
 * The flow is paced at window / base RTT; both are given.
 *
 *     struct twill_hpcc_config config = twill_hpcc_config_paper(100000000000, 4000);
 *     struct twill_hpcc flow;
 *     if (twill_hpcc_init(&flow, &config))
 *         return 1;
 *     for (uint32_t round = 0; round < 2; round++) {    // a full link, with one round trip of queue: U = 2
 *         struct twill_hpcc_telemetry telemetry = {0};
 *         twill_hpcc_stamp(&telemetry, 7, twill_hpcc_hop_of(round * 4000, round * 50000, 50000, 100000000000));
 *         struct twill_hpcc_ack ack = {.telemetry = &telemetry, .in_flight_bytes = 49000, .bytes = 1000};
 *         if (twill_hpcc_on_ack(&flow, &config, round * 4000, &ack))
 *             return 1;
 *     }
 *     assert(twill_hpcc_rate_bps(&flow) / 1000000000 == 47);
 *
 * The paper (Li et al., SIGCOMM 2019) takes five additive steps before it scales a window up, which its authors call a
 * misprint. Their ns-3 scripts take none, and use a quarter of the step. They advise an eta of 0.99, or 1.5 under heavy
 * load. The rules here come from that simulator, whose trace they follow, and the paper's constants from reports that
 * quote it. The byte format is twill's own: the simulator's has no code for links below 25 or above 400 Gb/s. There is
 * no timer.
 *
 * Needs: nothing. Threads: one per flow; any number share a config. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_CC_HPCC_H
#define TWILL_CC_HPCC_H 200
#define TWILL_HPCC_RELEASE 200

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

#define TWILL_HPCC_MAX_HOPS 8u
#define TWILL_HPCC_TELEMETRY_BYTES(hops) (4u + 16u * (hops))

enum twill_hpcc_error {
    TWILL_HPCC_OK = 0,
    TWILL_HPCC_ERR_LINE_RATE = 1,
    TWILL_HPCC_ERR_MIN_RATE = 2,
    TWILL_HPCC_ERR_STEP = 3,
    TWILL_HPCC_ERR_RTT = 4,
    TWILL_HPCC_ERR_ETA = 5,
    TWILL_HPCC_ERR_COUNTER_BITS = 6,
    TWILL_HPCC_ERR_SHORT = 7,
    TWILL_HPCC_ERR_HOP_COUNT = 8,
    TWILL_HPCC_ERR_HOP_RATE = 9,
};

/* One egress port, as a packet leaves it. */
struct twill_hpcc_hop {
    uint32_t time_ns;  /* by the switch's own clock; wraps */
    uint32_t tx_bytes; /* sent so far; wraps */
    uint32_t queue_bytes;
    uint32_t line_mbps;
};

/* A packet starts with hop_count and path_id at 0. */
struct twill_hpcc_telemetry {
    uint16_t hop_count;
    uint16_t path_id; /* a digest of the ports passed */
    struct twill_hpcc_hop hops[TWILL_HPCC_MAX_HOPS];
};

struct twill_hpcc_config {
    uint64_t line_bps; /* the first and highest rate: the data rate, data_bps in rates.h */
    uint64_t min_bps;
    uint64_t additive_bps; /* W_AI / T. Queues stay empty for up to line_bps * (1 - eta) / additive_bps flows. */
    uint64_t base_rtt_ns;  /* T */
    uint32_t eta_q24;      /* the load to aim at, up to 4; above 1 it keeps a queue of (eta - 1) BDP */
    uint32_t max_stage;    /* additive steps before a window is scaled up; at most 255 */
    uint32_t time_bits;    /* where the switches' time_ns and tx_bytes wrap: 16 to 32, and 20 to 32 */
    uint32_t tx_bits;
    bool skip_idle_hops; /* between full updates, skip hops with no queue: the simulator's SAMPLE_FEEDBACK, off there */
};

struct twill_hpcc_ack {
    const struct twill_hpcc_telemetry *telemetry; /* of the acknowledged packet; NULL for none */
    uint64_t in_flight_bytes;                     /* once this ACK is counted */
    uint32_t bytes;                               /* newly acknowledged */
};

struct twill_hpcc_counters { /* they wrap */
    uint32_t malformed;
    uint32_t restarts; /* ACKs that could not be compared with the one before, the first included */
};

struct twill_hpcc { /* only the counters are public */
    uint64_t rate_bps_;
    uint64_t reference_bps_; /* Wc / T */
    uint64_t load_q32_;
    uint64_t round_left_bytes_;
    uint64_t acked_ns_;
    uint64_t per_rtt_q64_; /* 1 / T */
    struct twill_hpcc_counters counters;
    uint32_t max_span_ns_; /* in a longer time, a counter on this path may wrap */
    uint16_t path_id_;
    uint8_t hop_count_, stage_;
    struct twill_hpcc_hop last_[TWILL_HPCC_MAX_HOPS];
    uint32_t byte_ns_q19_[TWILL_HPCC_MAX_HOPS]; /* the time of one byte on each link */
};

/* Eta is 0.95. The paper's step is 1/650 of the line (80 bytes at 100 Gb/s and 4.16 us) and its least rate 1/1000;
 * for ns3 they are 1/2500, and 1 Gb/s. */
TWILL_API struct twill_hpcc_config twill_hpcc_config_paper(uint64_t line_bps, uint64_t base_rtt_ns);
TWILL_API struct twill_hpcc_config twill_hpcc_config_ns3(uint64_t line_bps, uint64_t base_rtt_ns);

TWILL_API enum twill_hpcc_error twill_hpcc_config_check(const struct twill_hpcc_config *config);
TWILL_API const char *twill_hpcc_strerror(enum twill_hpcc_error error);

/* Checks the config and starts a flow at line rate. Pass the same config to each of its events. An error leaves
 * *flow as it was, and it must not be used. */
TWILL_API enum twill_hpcc_error twill_hpcc_init(struct twill_hpcc *flow, const struct twill_hpcc_config *config);

/* Telemetry is not trusted. If it is malformed, the call is refused and counted. If it cannot be compared with the last
 * (another path, a clock that ran back, more bytes than the link can carry, or a silence in which a counter may have
 * wrapped), it is kept for the next ACK and the rate stays. Only a flow whose low rate is itself the cause of the
 * silence takes an additive step. */
TWILL_API enum twill_hpcc_error twill_hpcc_on_ack(struct twill_hpcc *flow, const struct twill_hpcc_config *config,
                                                  uint64_t now_ns, const struct twill_hpcc_ack *ack);

TWILL_API uint64_t twill_hpcc_rate_bps(const struct twill_hpcc *flow);

/* Send while fewer bytes than this are in flight: rate times base RTT, and at least 1. */
TWILL_API uint64_t twill_hpcc_window_bytes(const struct twill_hpcc *flow, const struct twill_hpcc_config *config);

/* U, up to 255. */
TWILL_API uint32_t twill_hpcc_load_q24(const struct twill_hpcc *flow);

/* A record from a port's full-width counters. The queue saturates. */
TWILL_API struct twill_hpcc_hop twill_hpcc_hop_of(uint64_t now_ns, uint64_t tx_bytes, uint64_t queue_bytes,
                                                  uint64_t line_bps);

/* Adds a record. port_id is any number that tells this port from those on other paths. False: no room, nothing changed.
 */
TWILL_API bool twill_hpcc_stamp(struct twill_hpcc_telemetry *telemetry, uint32_t port_id, struct twill_hpcc_hop hop);

/* Writes the fields in the order of the structs, big-endian. Returns the bytes written, or 0 if they do not fit or the
 * telemetry is malformed. */
TWILL_API size_t twill_hpcc_telemetry_build(void *out, size_t out_bytes, const struct twill_hpcc_telemetry *telemetry);

/* Reads that format. Bytes may follow it. An error leaves *telemetry as it was. */
TWILL_API enum twill_hpcc_error twill_hpcc_telemetry_parse(struct twill_hpcc_telemetry *telemetry, const void *in,
                                                           size_t in_bytes);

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

/* shared: big-endian fields at any alignment */
#ifndef TWILL_BIG_ENDIAN_FIELDS_
#define TWILL_BIG_ENDIAN_FIELDS_
TWILL_PRIVATE uint16_t twill_load_be16_(const uint8_t *from) { return (uint16_t)(from[0] << 8 | from[1]); }
TWILL_PRIVATE uint32_t twill_load_be32_(const uint8_t *from)
{
    return (uint32_t)from[0] << 24 | (uint32_t)from[1] << 16 | (uint32_t)from[2] << 8 | from[3];
}
TWILL_PRIVATE void twill_store_be16_(uint8_t *to, uint32_t value)
{
    to[0] = (uint8_t)(value >> 8);
    to[1] = (uint8_t)value;
}
TWILL_PRIVATE void twill_store_be32_(uint8_t *to, uint32_t value)
{
    twill_store_be16_(to, value >> 16);
    twill_store_be16_(to + 2, value);
}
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

TWILL_API struct twill_hpcc_config twill_hpcc_config_paper(uint64_t line_bps, uint64_t base_rtt_ns)
{
    struct twill_hpcc_config config;
    config.line_bps = line_bps;
    config.min_bps = TWILL_DIV64(line_bps, 1000);
    config.additive_bps = TWILL_DIV64(line_bps, 650);
    config.base_rtt_ns = base_rtt_ns;
    config.eta_q24 = TWILL_Q24(95, 100);
    config.max_stage = 5;
    config.time_bits = config.tx_bits = 32;
    config.skip_idle_hops = false;
    return config;
}

TWILL_API struct twill_hpcc_config twill_hpcc_config_ns3(uint64_t line_bps, uint64_t base_rtt_ns)
{
    struct twill_hpcc_config config = twill_hpcc_config_paper(line_bps, base_rtt_ns);
    config.min_bps = twill_least_(1000000000, TWILL_DIV64(line_bps, 10));
    config.additive_bps = TWILL_DIV64(line_bps, 2500);
    config.max_stage = 0;
    return config;
}

TWILL_API enum twill_hpcc_error twill_hpcc_config_check(const struct twill_hpcc_config *config)
{
    if (!twill_line_is_valid_(config->line_bps))
        return TWILL_HPCC_ERR_LINE_RATE;
    if (config->min_bps == 0 || config->min_bps > config->line_bps)
        return TWILL_HPCC_ERR_MIN_RATE;
    if (config->additive_bps == 0 || config->additive_bps > config->line_bps || config->max_stage > 255)
        return TWILL_HPCC_ERR_STEP;
    if (!twill_rtt_is_valid_(config->base_rtt_ns))
        return TWILL_HPCC_ERR_RTT;
    if (config->eta_q24 == 0 || config->eta_q24 > 4 * TWILL_Q24_ONE)
        return TWILL_HPCC_ERR_ETA;
    if (config->time_bits < 16 || config->time_bits > 32 || config->tx_bits < 20 || config->tx_bits > 32)
        return TWILL_HPCC_ERR_COUNTER_BITS;
    return TWILL_HPCC_OK;
}

TWILL_API const char *twill_hpcc_strerror(enum twill_hpcc_error error)
{
    switch (error) {
    case TWILL_HPCC_OK: return "no error";
    case TWILL_HPCC_ERR_LINE_RATE: return "line_bps is not between 1 Mb/s and 4 Tb/s";
    case TWILL_HPCC_ERR_MIN_RATE: return "min_bps is 0 or above the line rate";
    case TWILL_HPCC_ERR_STEP: return "additive_bps is 0 or above the line rate, or max_stage is above 255";
    case TWILL_HPCC_ERR_RTT: return "base_rtt_ns is not between 10 ns and 1 s";
    case TWILL_HPCC_ERR_ETA: return "eta is 0 or above 4";
    case TWILL_HPCC_ERR_COUNTER_BITS: return "time_bits is not 16 to 32, or tx_bits not 20 to 32";
    case TWILL_HPCC_ERR_SHORT: return "the telemetry is cut short";
    case TWILL_HPCC_ERR_HOP_COUNT: return "the telemetry claims more than 8 hops";
    case TWILL_HPCC_ERR_HOP_RATE: return "a hop's rate is not between 1 Mb/s and 4 Tb/s";
    }
    return "unknown error";
}

TWILL_API enum twill_hpcc_error twill_hpcc_init(struct twill_hpcc *flow, const struct twill_hpcc_config *config)
{
    enum twill_hpcc_error error = twill_hpcc_config_check(config);
    if (error != TWILL_HPCC_OK)
        return error;
    __builtin_memset(flow, 0, sizeof *flow);
    flow->rate_bps_ = flow->reference_bps_ = config->line_bps;
    flow->load_q32_ = (uint64_t)1 << 32;
    flow->per_rtt_q64_ = TWILL_DIV64(~(uint64_t)0, config->base_rtt_ns);
    return TWILL_HPCC_OK;
}

TWILL_PRIVATE enum twill_hpcc_error twill_hpcc_telemetry_check_(const struct twill_hpcc_telemetry *telemetry)
{
    if (telemetry->hop_count > TWILL_HPCC_MAX_HOPS)
        return TWILL_HPCC_ERR_HOP_COUNT;
    for (unsigned i = 0; i < telemetry->hop_count; i++)
        if (telemetry->hops[i].line_mbps == 0 || telemetry->hops[i].line_mbps > 4000000)
            return TWILL_HPCC_ERR_HOP_RATE;
    return TWILL_HPCC_OK;
}

/* Takes the telemetry as the base for the next ACK. */
TWILL_PRIVATE enum twill_hpcc_error twill_hpcc_restart_(struct twill_hpcc *flow, const struct twill_hpcc_config *config,
                                                        uint64_t now_ns, const struct twill_hpcc_ack *ack)
{
    struct twill_hpcc_telemetry telemetry = *ack->telemetry;
    enum twill_hpcc_error error = twill_hpcc_telemetry_check_(&telemetry);
    if (error != TWILL_HPCC_OK) {
        flow->counters.malformed++;
        return error;
    }
    /* A flow so slow that its own ACKs lie too far apart would otherwise never be steered again. */
    if (flow->hop_count_ != 0 && now_ns > flow->acked_ns_ + flow->max_span_ns_ &&
        twill_bytes_in_(flow->rate_bps_, flow->max_span_ns_) / 2 < ack->bytes)
        flow->rate_bps_ = flow->reference_bps_ = twill_least_(flow->rate_bps_ + config->additive_bps, config->line_bps);
    flow->max_span_ns_ = 0xffffffffu >> (33 - config->time_bits);
    for (unsigned i = 0; i < telemetry.hop_count; i++) {
        uint32_t line_mbps = telemetry.hops[i].line_mbps;
        flow->last_[i] = telemetry.hops[i];
        flow->byte_ns_q19_[i] = (((uint32_t)8000 << 19) + line_mbps / 2) / line_mbps;
        uint64_t half_wrap_ns = (uint64_t)flow->byte_ns_q19_[i] << (config->tx_bits - 20);
        flow->max_span_ns_ = (uint32_t)twill_least_(flow->max_span_ns_, half_wrap_ns);
    }
    /* A flow that changes path often must still finish its rounds. */
    if (flow->hop_count_ == 0)
        flow->round_left_bytes_ = ack->in_flight_bytes;
    else
        flow->round_left_bytes_ -= twill_least_(ack->bytes, flow->round_left_bytes_);
    flow->hop_count_ = (uint8_t)telemetry.hop_count;
    flow->path_id_ = telemetry.path_id;
    flow->acked_ns_ = now_ns;
    flow->counters.restarts++;
    return TWILL_HPCC_OK;
}

/* Averages a link's load over span_ns into U (an EWMA of weight span / T), and sets the rate from the reference. */
TWILL_PRIVATE void twill_hpcc_steer_(struct twill_hpcc *flow, const struct twill_hpcc_config *config, uint64_t load_q19,
                                     uint32_t span_ns, bool commit)
{
    uint64_t weight_q64 = twill_least_(span_ns, config->base_rtt_ns) * flow->per_rtt_q64_;
    uint64_t load_q32 = load_q19 << 13;
    flow->load_q32_ += twill_multiply_high_(load_q32, weight_q64) - twill_multiply_high_(flow->load_q32_, weight_q64);

    uint64_t rate_bps = flow->reference_bps_;
    bool scale = flow->load_q32_ >= (uint64_t)config->eta_q24 << 8 || flow->stage_ >= config->max_stage;
    /* Rate * eta / U. Rates are below 2^42, so eta may have 22 bits in all: fewer of them fractional when it is
     * above 1. */
    if (scale && __builtin_expect(config->eta_q24 <= TWILL_Q24_ONE, 1))
        rate_bps = TWILL_DIV64(rate_bps * (config->eta_q24 >> 2), flow->load_q32_ >> 10 | 1);
    else if (scale)
        rate_bps = TWILL_DIV64(rate_bps * (config->eta_q24 >> 4), flow->load_q32_ >> 12 | 1);
    flow->rate_bps_ = twill_most_(twill_least_(rate_bps + config->additive_bps, config->line_bps), config->min_bps);
    if (commit) {
        flow->reference_bps_ = flow->rate_bps_;
        flow->stage_ = (uint8_t)(scale ? 0 : flow->stage_ + 1);
    }
}

/* Puts the last record in place of each idle hop's, so that it has no news. */
TWILL_PRIVATE void twill_hpcc_hide_idle_hops_(const struct twill_hpcc *flow, struct twill_hpcc_hop *out,
                                              const struct twill_hpcc_hop *hops)
{
    __builtin_memcpy(out, flow->last_, sizeof flow->last_);
    for (size_t i = 0; i < flow->hop_count_; i++)
        if (hops[i].queue_bytes != 0 || hops[i].line_mbps != out[i].line_mbps)
            out[i] = hops[i];
}

struct twill_hpcc_busiest_ {
    uint64_t load_q19;
    uint32_t span_ns; /* 0: no hop had news */
    bool comparable;
};

/* A hop with no queue needs no division unless it is the busiest so far. */
TWILL_PRIVATE struct twill_hpcc_busiest_ twill_hpcc_find_busiest_(const struct twill_hpcc *flow,
                                                                  const struct twill_hpcc_config *config,
                                                                  const struct twill_hpcc_hop *hops)
{
    const uint32_t time_mask = 0xffffffffu >> (32 - config->time_bits), tx_mask = 0xffffffffu >> (32 - config->tx_bits);
    struct twill_hpcc_busiest_ busiest = {0, 0, false};
#if !defined(__OPTIMIZE_SIZE__) && !defined(__CUDACC__)
#pragma GCC unroll 8
#endif
    for (size_t i = 0; i < TWILL_HPCC_MAX_HOPS; i++) {
        if (i == flow->hop_count_)
            break;
        const struct twill_hpcc_hop *hop = &hops[i], *last = &flow->last_[i];
        if (__builtin_expect(hop->line_mbps != last->line_mbps, 0))
            return busiest;
        const uint32_t span_ns = (hop->time_ns - last->time_ns) & time_mask, byte_ns_q19 = flow->byte_ns_q19_[i];
        if (__builtin_expect(span_ns > flow->max_span_ns_, 0))
            return busiest;
        const uint64_t sending_ns_q19 = (uint64_t)((hop->tx_bytes - last->tx_bytes) & tx_mask) * byte_ns_q19;
        uint64_t load_q19 = 0;
        if (hop->queue_bytes != 0)
            load_q19 = twill_multiply_high_(twill_least_(hop->queue_bytes, last->queue_bytes) * byte_ns_q19,
                                            flow->per_rtt_q64_);
        else if (sending_ns_q19 < busiest.load_q19 * span_ns)
            continue;
        if (__builtin_expect(span_ns == 0, 0))
            continue;
        load_q19 += TWILL_DIV64(sending_ns_q19, span_ns);
        if (__builtin_expect(load_q19 >= (uint32_t)2 << 19, 0)) {
            /* A link may seem to run at twice its rate, give or take two large packets, and no more. */
            if (sending_ns_q19 >> 17 > (uint64_t)span_ns * 8 + byte_ns_q19)
                return busiest;
            load_q19 = twill_least_(load_q19, 0xffffffffu);
        }
        if (load_q19 >= busiest.load_q19) {
            busiest.load_q19 = load_q19;
            busiest.span_ns = span_ns;
        }
    }
    busiest.comparable = true;
    return busiest;
}

TWILL_API enum twill_hpcc_error twill_hpcc_on_ack(struct twill_hpcc *flow, const struct twill_hpcc_config *config,
                                                  uint64_t now_ns, const struct twill_hpcc_ack *ack)
{
    const struct twill_hpcc_telemetry *telemetry = ack->telemetry;
    const unsigned hop_count = telemetry ? telemetry->hop_count : 0;
    if (__builtin_expect(hop_count == 0, 0)) {
        flow->round_left_bytes_ -= twill_least_(ack->bytes, flow->round_left_bytes_);
        return TWILL_HPCC_OK;
    }
    if (__builtin_expect(hop_count != flow->hop_count_ || telemetry->path_id != flow->path_id_ ||
                             now_ns - flow->acked_ns_ > flow->max_span_ns_,
                         0))
        return twill_hpcc_restart_(flow, config, now_ns, ack);

    const bool commit = ack->bytes > flow->round_left_bytes_;
    const struct twill_hpcc_hop *hops = telemetry->hops;
    struct twill_hpcc_hop busy_hops[TWILL_HPCC_MAX_HOPS];
    if (config->skip_idle_hops && !commit) {
        twill_hpcc_hide_idle_hops_(flow, busy_hops, hops);
        hops = busy_hops;
    }
    const struct twill_hpcc_busiest_ busiest = twill_hpcc_find_busiest_(flow, config, hops);
    if (__builtin_expect(!busiest.comparable, 0))
        return twill_hpcc_restart_(flow, config, now_ns, ack);

    /* Copies of a fixed size are quicker than a loop. */
    const size_t half = TWILL_HPCC_MAX_HOPS / 2;
    __builtin_memcpy(flow->last_, hops, half * sizeof *hops);
    if (hop_count > half)
        __builtin_memcpy(flow->last_ + half, hops + half, half * sizeof *hops);
    flow->acked_ns_ = now_ns;
    flow->round_left_bytes_ = commit ? ack->in_flight_bytes : flow->round_left_bytes_ - ack->bytes;
    if (busiest.span_ns != 0 || commit)
        twill_hpcc_steer_(flow, config, busiest.load_q19, busiest.span_ns, commit);
    return TWILL_HPCC_OK;
}

TWILL_API uint64_t twill_hpcc_rate_bps(const struct twill_hpcc *flow) { return flow->rate_bps_; }

TWILL_API uint64_t twill_hpcc_window_bytes(const struct twill_hpcc *flow, const struct twill_hpcc_config *config)
{
    return twill_most_(twill_bytes_in_(flow->rate_bps_, config->base_rtt_ns), 1);
}

TWILL_API uint32_t twill_hpcc_load_q24(const struct twill_hpcc *flow)
{
    return (uint32_t)twill_least_(flow->load_q32_ >> 8, 0xff000000u);
}

TWILL_API struct twill_hpcc_hop twill_hpcc_hop_of(uint64_t now_ns, uint64_t tx_bytes, uint64_t queue_bytes,
                                                  uint64_t line_bps)
{
    struct twill_hpcc_hop hop = {(uint32_t)now_ns, (uint32_t)tx_bytes, (uint32_t)twill_least_(queue_bytes, 0xffffffffu),
                                 (uint32_t)twill_least_(TWILL_DIV64(line_bps, 1000000), 0xffffffffu)};
    return hop;
}

TWILL_API bool twill_hpcc_stamp(struct twill_hpcc_telemetry *telemetry, uint32_t port_id, struct twill_hpcc_hop hop)
{
    uint16_t hop_count = telemetry->hop_count;
    if (hop_count >= TWILL_HPCC_MAX_HOPS)
        return false;
    telemetry->hops[hop_count] = hop;
    telemetry->hop_count = (uint16_t)(hop_count + 1);
    /* A plain XOR would give the paths 2, 4 and 3, 5 one digest, and a fat tree is full of such pairs. */
    uint32_t mixed = (((uint32_t)telemetry->path_id << 16) ^ port_id) * 0x9e3779b1u;
    telemetry->path_id = (uint16_t)(mixed >> 16);
    return true;
}

TWILL_API size_t twill_hpcc_telemetry_build(void *out, size_t out_bytes, const struct twill_hpcc_telemetry *telemetry)
{
    size_t bytes = TWILL_HPCC_TELEMETRY_BYTES((size_t)telemetry->hop_count);
    if (twill_hpcc_telemetry_check_(telemetry) != TWILL_HPCC_OK || out_bytes < bytes)
        return 0;
    twill_store_be32_((uint8_t *)out, (uint32_t)telemetry->hop_count << 16 | telemetry->path_id);
    for (size_t i = 0; i < telemetry->hop_count; i++) {
        uint8_t *record = (uint8_t *)out + TWILL_HPCC_TELEMETRY_BYTES(i);
        twill_store_be32_(record, telemetry->hops[i].time_ns);
        twill_store_be32_(record + 4, telemetry->hops[i].tx_bytes);
        twill_store_be32_(record + 8, telemetry->hops[i].queue_bytes);
        twill_store_be32_(record + 12, telemetry->hops[i].line_mbps);
    }
    return bytes;
}

TWILL_API enum twill_hpcc_error twill_hpcc_telemetry_parse(struct twill_hpcc_telemetry *telemetry, const void *in,
                                                           size_t in_bytes)
{
    if (in_bytes < TWILL_HPCC_TELEMETRY_BYTES(0))
        return TWILL_HPCC_ERR_SHORT;
    struct twill_hpcc_telemetry parsed;
    __builtin_memset(&parsed, 0, sizeof parsed);
    parsed.hop_count = twill_load_be16_((const uint8_t *)in);
    parsed.path_id = twill_load_be16_((const uint8_t *)in + 2);
    if (parsed.hop_count > TWILL_HPCC_MAX_HOPS)
        return TWILL_HPCC_ERR_HOP_COUNT;
    if (in_bytes < TWILL_HPCC_TELEMETRY_BYTES((size_t)parsed.hop_count))
        return TWILL_HPCC_ERR_SHORT;
    for (size_t i = 0; i < parsed.hop_count; i++) {
        const uint8_t *record = (const uint8_t *)in + TWILL_HPCC_TELEMETRY_BYTES(i);
        parsed.hops[i].time_ns = twill_load_be32_(record);
        parsed.hops[i].tx_bytes = twill_load_be32_(record + 4);
        parsed.hops[i].queue_bytes = twill_load_be32_(record + 8);
        parsed.hops[i].line_mbps = twill_load_be32_(record + 12);
    }
    enum twill_hpcc_error error = twill_hpcc_telemetry_check_(&parsed);
    if (error == TWILL_HPCC_OK)
        *telemetry = parsed;
    return error;
}

#endif
