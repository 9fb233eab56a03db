/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/cc/ibcca.h 0.2: InfiniBand's congestion control architecture (CCA), for switches and adapters.
 *
 * A congested switch port sets FECN (forward explicit congestion notification) on packets, and the destination returns
 * it as BECN (backward). Each BECN moves the sender's index (CCTI) up the congestion control table (CCT), whose entries
 * are delays between packets, and a timer moves it back down. A port whose queue is long only because it has no credits
 * is a victim of congestion further on, and does not mark.
 *
 *     struct twill_ibcca_config config = twill_ibcca_config_scaled(100000000000, 4000);
 *     if (twill_ibcca_table_parse(&config, "0:0,2:1,0:1"))    // delays of 0, 1/4 and 1 packet time
 *         return 1;
 *     struct twill_ibcca flow;
 *     if (twill_ibcca_init(&flow, &config))
 *         return 1;
 *     twill_ibcca_on_becn(&flow, &config, 0);
 *     assert(twill_ibcca_rate_bps(&flow, &config) == 80000000000);
 *     twill_ibcca_on_timer(&flow, &config, twill_ibcca_deadline_ns(&flow));
 *     assert(twill_ibcca_rate_bps(&flow, &config) == 100000000000);
 *
 * Keep one struct twill_ibcca per queue pair or per service level, as the port's control bit says. Fields and units are
 * OpenSM's, and the reaction is that of Linux's hfi1 driver. A real InfiniBand table (cc_cct) needs
 * twill_ibcca_table_from_infiniband(), whose rule is from annex A10 at second hand. Neither rule is checked against a
 * device, and the fill level of a threshold is the vendor's choice. OpenSM ships no values, so the presets are twill's
 * own. Times are below 2^63.
 *
 * Needs: nothing. Threads: one per flow; any number share a config. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_CC_IBCCA_H
#define TWILL_CC_IBCCA_H 200
#define TWILL_IBCCA_RELEASE 200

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

#define TWILL_IBCCA_MAX_ENTRIES 128u

/* A table entry: a delay of multiplier / 2^shift packet times. The shift is 0 to 3, the multiplier below 16384. */
#define TWILL_IBCCA_ENTRY(shift, multiplier) ((uint16_t)((unsigned)(shift) << 14 | (unsigned)(multiplier)))

enum twill_ibcca_error {
    TWILL_IBCCA_OK = 0,
    TWILL_IBCCA_ERR_LINE_RATE = 1,
    TWILL_IBCCA_ERR_ENTRIES = 2,
    TWILL_IBCCA_ERR_ORDER = 3,
    TWILL_IBCCA_ERR_INDEX = 4,
    TWILL_IBCCA_ERR_TIMER = 5,
    TWILL_IBCCA_ERR_INCREASE = 6,
    TWILL_IBCCA_ERR_MIN_RATE = 7,
    TWILL_IBCCA_ERR_SYNTAX = 8,
    TWILL_IBCCA_ERR_THRESHOLD = 9,
    TWILL_IBCCA_ERR_BUFFER = 10,
};

struct twill_ibcca_switch_config {
    uint64_t buffer_bytes; /* what the threshold is a share of; below 2^40 */
    uint32_t
        victim_mask[8];    /* bit p % 32 of word p / 32: port p marks even as a victim. Set it for ports to adapters. */
    uint16_t marking_rate; /* the mean count of packets between two marked ones */
    uint8_t threshold;   /* 0 never marks; otherwise above (16 - threshold) / 16 of the buffer, so 15 is the keenest */
    uint8_t packet_size; /* in credits of 64 bytes; smaller packets are not marked */
};

struct twill_ibcca_config {
    uint64_t line_bps;         /* the data rate, without FEC: data_bps in rates.h */
    uint16_t ccti_timer;       /* the time between steps down, in units of 1.024 us */
    uint8_t ccti_increase;     /* steps up per BECN */
    uint8_t ccti_min;          /* where the index starts and rests */
    uint8_t ccti_limit;        /* the last entry in use */
    uint8_t trigger_threshold; /* the index from which a BECN is to be logged; 0: never */
    uint16_t table[TWILL_IBCCA_MAX_ENTRIES];
};

struct twill_ibcca { /* all private */
    uint64_t due_ns_;
    uint32_t ccti_;
};

/* Marks about two packets per round trip while the queue is above two bandwidth-delay products, or 16 packets if that
 * is more. No port is in the victim mask. */
TWILL_API struct twill_ibcca_switch_config twill_ibcca_switch_config_scaled(uint64_t line_bps, uint64_t base_rtt_ns,
                                                                            uint32_t mtu_bytes);
TWILL_API enum twill_ibcca_error twill_ibcca_switch_config_check(const struct twill_ibcca_switch_config *config);

/* Whether to set FECN on a packet that leaves `port`, with queue_bytes waiting on its virtual lane. lacks_credits: the
 * lane has been held up by the next hop's buffer. The config must pass its check. No division. */
TWILL_API bool twill_ibcca_should_mark(const struct twill_ibcca_switch_config *config, uint8_t port,
                                       uint64_t queue_bytes, uint32_t packet_bytes, bool lacks_credits,
                                       uint32_t random_bits);

/* A full table down to 1/128 of the line, one step up per BECN, and one down each 24 round trips. A port can hold back
 * only as many flows as it gives steps up in one period of the timer: at most 48 with both presets. For more, or for a
 * round trip above 2.8 ms, where ccti_timer is at its largest, raise ccti_increase. */
TWILL_API struct twill_ibcca_config twill_ibcca_config_scaled(uint64_t line_bps, uint64_t base_rtt_ns);

/* Fills 2 to 128 entries, from no delay down to about min_bps (1/16384 of the line at the least), and sets ccti_limit.
 * The delay grows with the cube of the index, so that steps near the line rate are as fine as the format allows. */
TWILL_API enum twill_ibcca_error twill_ibcca_table_fill(struct twill_ibcca_config *config, uint32_t entries,
                                                        uint64_t min_bps);

/* Reads a table as OpenSM's cc_cct option gives it, "shift:multiplier,...", and sets ccti_limit. A number is as in C:
 * decimal, 0x hex or 0 octal. Blanks around it are skipped. Like the call above, it changes nothing on an error. */
TWILL_API enum twill_ibcca_error twill_ibcca_table_parse(struct twill_ibcca_config *config, const char *text);

/* Here, as in Omni-Path, an entry e is the gap after a packet, so the rate is line / (1 + e). In InfiniBand it is the
 * time from one packet's start to the next one's: line / max(e, 1). Call this once on such a table to convert it. */
TWILL_API void twill_ibcca_table_from_infiniband(struct twill_ibcca_config *config);

TWILL_API enum twill_ibcca_error twill_ibcca_config_check(const struct twill_ibcca_config *config);
TWILL_API const char *twill_ibcca_strerror(enum twill_ibcca_error error);

/* Checks the config and starts a flow at ccti_min. Pass the same config to each of its events. An error leaves
 * *flow as it was, and it must not be used. */
TWILL_API enum twill_ibcca_error twill_ibcca_init(struct twill_ibcca *flow, const struct twill_ibcca_config *config);

/* A BECN arrived. It starts the timer, but leaves a running one alone. True: the trigger threshold is reached. */
TWILL_API bool twill_ibcca_on_becn(struct twill_ibcca *flow, const struct twill_ibcca_config *config, uint64_t now_ns);

/* Takes all the steps that are due by now_ns, in constant time. It may be called at any time. */
TWILL_API void twill_ibcca_on_timer(struct twill_ibcca *flow, const struct twill_ibcca_config *config, uint64_t now_ns);

/* The next step down. TWILL_NEVER_NS at ccti_min. */
TWILL_API uint64_t twill_ibcca_deadline_ns(const struct twill_ibcca *flow);

TWILL_API uint32_t twill_ibcca_index(const struct twill_ibcca *flow);

/* The idle time to leave after a packet of up to 64 KiB. */
TWILL_API uint64_t twill_ibcca_delay_ps(const struct twill_ibcca *flow, const struct twill_ibcca_config *config,
                                        uint32_t packet_bytes);

/* The same as a rate for a pacer. */
TWILL_API uint64_t twill_ibcca_rate_bps(const struct twill_ibcca *flow, const struct twill_ibcca_config *config);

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

TWILL_API struct twill_ibcca_switch_config twill_ibcca_switch_config_scaled(uint64_t line_bps, uint64_t base_rtt_ns,
                                                                            uint32_t mtu_bytes)
{
    uint64_t bdp_bytes = twill_bytes_in_(line_bps, base_rtt_ns);
    struct twill_ibcca_switch_config config;
    __builtin_memset(&config, 0, sizeof config);
    config.buffer_bytes = twill_least_(4 * twill_most_(2 * bdp_bytes, (uint64_t)16 * mtu_bytes), 0xffffffffffu);
    uint64_t half_packets = TWILL_DIV64(bdp_bytes, twill_most_(mtu_bytes, 1)) / 2;
    config.marking_rate = (uint16_t)(twill_least_(twill_most_(half_packets, 1), 0x10000) - 1);
    config.threshold = 12;
    config.packet_size = 2; /* not ACKs */
    return config;
}

TWILL_API enum twill_ibcca_error twill_ibcca_switch_config_check(const struct twill_ibcca_switch_config *config)
{
    if (config->threshold > 15)
        return TWILL_IBCCA_ERR_THRESHOLD;
    return config->buffer_bytes == 0 || config->buffer_bytes >> 40 != 0 ? TWILL_IBCCA_ERR_BUFFER : TWILL_IBCCA_OK;
}

TWILL_API bool twill_ibcca_should_mark(const struct twill_ibcca_switch_config *config, uint8_t port,
                                       uint64_t queue_bytes, uint32_t packet_bytes, bool lacks_credits,
                                       uint32_t random_bits)
{
    if (config->threshold == 0 || queue_bytes <= config->buffer_bytes * (16u - config->threshold) / 16)
        return false;
    if (lacks_credits && (config->victim_mask[port / 32] >> port % 32 & 1) == 0)
        return false;
    if (((uint64_t)packet_bytes + 63) / 64 < config->packet_size)
        return false;
    return (uint64_t)random_bits * ((uint32_t)config->marking_rate + 1) >> 32 == 0;
}

/* An entry's delay in eighths of a packet time. */
TWILL_PRIVATE uint32_t twill_ibcca_eighths_(uint16_t entry) { return (uint32_t)(entry & 0x3fff) << 3 >> (entry >> 14); }

TWILL_API struct twill_ibcca_config twill_ibcca_config_scaled(uint64_t line_bps, uint64_t base_rtt_ns)
{
    struct twill_ibcca_config config;
    __builtin_memset(&config, 0, sizeof config);
    config.line_bps = line_bps;
    config.ccti_timer = (uint16_t)twill_least_(3 * (base_rtt_ns / 2) / 64 + 1, 0xffff);
    config.ccti_increase = 1;
    (void)twill_ibcca_table_fill(&config, TWILL_IBCCA_MAX_ENTRIES, line_bps / 128); /* a bad line fails the check */
    return config;
}

TWILL_API enum twill_ibcca_error twill_ibcca_table_fill(struct twill_ibcca_config *config, uint32_t entries,
                                                        uint64_t min_bps)
{
    if (!twill_line_is_valid_(config->line_bps))
        return TWILL_IBCCA_ERR_LINE_RATE;
    if (entries < 2 || entries > TWILL_IBCCA_MAX_ENTRIES)
        return TWILL_IBCCA_ERR_ENTRIES;
    if (min_bps >= config->line_bps || min_bps * 16384 < config->line_bps)
        return TWILL_IBCCA_ERR_MIN_RATE;
    uint32_t limit = entries - 1, longest = (uint32_t)TWILL_DIV64(config->line_bps * 8, min_bps) - 8;
    uint32_t linear = (uint32_t)twill_least_(limit, longest);
    for (uint32_t i = 0; i <= limit; i++) {
        uint32_t cubic = (uint32_t)TWILL_DIV64((uint64_t)(longest - linear) * i * i * i, limit * limit * limit);
        uint32_t eighths = linear * i / limit + cubic, shift = 3;
        for (; eighths > 0x3fff; eighths >>= 1)
            shift--;
        config->table[i] = TWILL_IBCCA_ENTRY(shift, eighths);
    }
    config->ccti_limit = (uint8_t)limit;
    return TWILL_IBCCA_OK;
}

TWILL_API void twill_ibcca_table_from_infiniband(struct twill_ibcca_config *config)
{
    for (unsigned i = 0; i < TWILL_IBCCA_MAX_ENTRIES; i++) {
        uint16_t entry = config->table[i], packet_time = (uint16_t)(1u << (entry >> 14));
        config->table[i] = (entry & 0x3fff) > packet_time ? (uint16_t)(entry - packet_time) : (uint16_t)0;
    }
}

/* 16 for what is no digit. */
TWILL_PRIVATE uint32_t twill_ibcca_digit_(char letter)
{
    if (letter >= '0' && letter <= '9')
        return (uint32_t)(letter - '0');
    return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'f' ? (uint32_t)((letter | 0x20) - 'a' + 10) : 16;
}

/* Reads a number up to `most`, and the blanks around it. Returns what follows, or NULL. */
TWILL_PRIVATE const char *twill_ibcca_read_number_(const char *text, uint32_t most, uint32_t *value)
{
    while (*text == ' ' || *text == '\t')
        text++;
    const uint32_t base = *text != '0' ? 10 : (text[1] | 0x20) == 'x' ? 16 : 8;
    text += base == 16 ? 2 : 0;
    if (twill_ibcca_digit_(*text) >= base)
        return NULL;
    for (*value = 0; twill_ibcca_digit_(*text) < base; text++) {
        *value = *value * base + twill_ibcca_digit_(*text);
        if (*value > most)
            return NULL;
    }
    while (*text == ' ' || *text == '\t' || *text == '\r' || *text == '\n')
        text++;
    return text;
}

TWILL_API enum twill_ibcca_error twill_ibcca_table_parse(struct twill_ibcca_config *config, const char *text)
{
    uint16_t table[TWILL_IBCCA_MAX_ENTRIES];
    uint32_t entries = 0, shift, multiplier;
    do {
        text = twill_ibcca_read_number_(text, 3, &shift);
        text = text && *text == ':' ? twill_ibcca_read_number_(text + 1, 0x3fff, &multiplier) : NULL;
        if (!text || (*text != ',' && *text != '\0'))
            return TWILL_IBCCA_ERR_SYNTAX;
        if (entries == TWILL_IBCCA_MAX_ENTRIES)
            return TWILL_IBCCA_ERR_ENTRIES;
        table[entries++] = TWILL_IBCCA_ENTRY(shift, multiplier);
    } while (*text++ == ',');
    if (entries < 2)
        return TWILL_IBCCA_ERR_ENTRIES;
    __builtin_memcpy(config->table, table, entries * sizeof table[0]);
    config->ccti_limit = (uint8_t)(entries - 1);
    return TWILL_IBCCA_OK;
}

TWILL_API enum twill_ibcca_error twill_ibcca_config_check(const struct twill_ibcca_config *config)
{
    if (!twill_line_is_valid_(config->line_bps))
        return TWILL_IBCCA_ERR_LINE_RATE;
    if (config->ccti_limit == 0 || config->ccti_limit >= TWILL_IBCCA_MAX_ENTRIES)
        return TWILL_IBCCA_ERR_ENTRIES;
    for (unsigned i = 0; i < config->ccti_limit; i++)
        if (twill_ibcca_eighths_(config->table[i]) > twill_ibcca_eighths_(config->table[i + 1]))
            return TWILL_IBCCA_ERR_ORDER;
    if (config->ccti_min > config->ccti_limit || config->trigger_threshold > config->ccti_limit)
        return TWILL_IBCCA_ERR_INDEX;
    if (config->ccti_timer == 0)
        return TWILL_IBCCA_ERR_TIMER;
    return config->ccti_increase == 0 ? TWILL_IBCCA_ERR_INCREASE : TWILL_IBCCA_OK;
}

TWILL_API const char *twill_ibcca_strerror(enum twill_ibcca_error error)
{
    switch (error) {
    case TWILL_IBCCA_OK: return "no error";
    case TWILL_IBCCA_ERR_LINE_RATE: return "line_bps is not between 1 Mb/s and 4 Tb/s";
    case TWILL_IBCCA_ERR_ENTRIES: return "the table needs 2 to 128 entries (ccti_limit 1 to 127)";
    case TWILL_IBCCA_ERR_ORDER: return "a table entry delays less than the one before it";
    case TWILL_IBCCA_ERR_INDEX: return "ccti_min or trigger_threshold is above ccti_limit";
    case TWILL_IBCCA_ERR_TIMER: return "ccti_timer is 0, so a slowed flow would never recover";
    case TWILL_IBCCA_ERR_INCREASE: return "ccti_increase is 0, so a BECN would do nothing";
    case TWILL_IBCCA_ERR_MIN_RATE: return "min_bps is not below the line rate, or is below 1/16384 of it";
    case TWILL_IBCCA_ERR_SYNTAX: return "a table entry is not shift:multiplier, at most 3:16383";
    case TWILL_IBCCA_ERR_THRESHOLD: return "the marking threshold is above 15";
    case TWILL_IBCCA_ERR_BUFFER: return "buffer_bytes is 0, or 2^40 or more";
    }
    return "unknown error";
}

TWILL_API enum twill_ibcca_error twill_ibcca_init(struct twill_ibcca *flow, const struct twill_ibcca_config *config)
{
    enum twill_ibcca_error error = twill_ibcca_config_check(config);
    if (error != TWILL_IBCCA_OK)
        return error;
    flow->due_ns_ = TWILL_NEVER_NS;
    flow->ccti_ = config->ccti_min;
    return TWILL_IBCCA_OK;
}

TWILL_API void twill_ibcca_on_timer(struct twill_ibcca *flow, const struct twill_ibcca_config *config, uint64_t now_ns)
{
    if (now_ns < flow->due_ns_)
        return;
    uint64_t period_ns = (uint64_t)config->ccti_timer << 10, late_ns = now_ns - flow->due_ns_;
    uint64_t steps = late_ns < period_ns ? 1 : TWILL_DIV64(late_ns, period_ns) + 1;
    bool rests = config->ccti_min + steps >= flow->ccti_;
    flow->ccti_ = rests ? config->ccti_min : flow->ccti_ - (uint32_t)steps;
    flow->due_ns_ = rests ? TWILL_NEVER_NS : flow->due_ns_ + steps * period_ns;
}

TWILL_API bool twill_ibcca_on_becn(struct twill_ibcca *flow, const struct twill_ibcca_config *config, uint64_t now_ns)
{
    twill_ibcca_on_timer(flow, config, now_ns);
    flow->ccti_ = (uint32_t)twill_least_(flow->ccti_ + config->ccti_increase, config->ccti_limit);
    if (flow->due_ns_ == TWILL_NEVER_NS && flow->ccti_ > config->ccti_min)
        flow->due_ns_ = now_ns + ((uint64_t)config->ccti_timer << 10);
    return config->trigger_threshold != 0 && flow->ccti_ >= config->trigger_threshold;
}

TWILL_API uint64_t twill_ibcca_deadline_ns(const struct twill_ibcca *flow) { return flow->due_ns_; }

TWILL_API uint32_t twill_ibcca_index(const struct twill_ibcca *flow) { return flow->ccti_; }

TWILL_API uint64_t twill_ibcca_delay_ps(const struct twill_ibcca *flow, const struct twill_ibcca_config *config,
                                        uint32_t packet_bytes)
{
    uint64_t eighth_ps_q8 = TWILL_DIV64(twill_least_(packet_bytes, 65536) * 256000000000000u, config->line_bps);
    return twill_scale_(eighth_ps_q8, twill_ibcca_eighths_(config->table[flow->ccti_]), 8);
}

TWILL_API uint64_t twill_ibcca_rate_bps(const struct twill_ibcca *flow, const struct twill_ibcca_config *config)
{
    return TWILL_DIV64(config->line_bps * 8, 8 + twill_ibcca_eighths_(config->table[flow->ccti_]));
}

#endif
