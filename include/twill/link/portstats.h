/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/link/portstats.h 0.2: port counters, the rates between two samples of them, and a port's health.
 *
 * InfiniBand's counters are narrow and stop at their maximum; others wrap; any may be reset between two samples.
 * A comparison says for each counter how far it moved, and whether that is exact or only a lower bound.
 *
 *     struct twill_portstats_config config = twill_portstats_config_extended(100000000000);
 *     struct twill_portstats port;
 *     if (twill_portstats_init(&port, &config))
 *         return 1;
 *     struct twill_portstats before = port;                        // a sample is a copy
 *     for (int i = 0; i < 1000; i++)
 *         twill_portstats_on_xmit(&port, &config, 4096);
 *     twill_portstats_add(&port, &config, TWILL_PORTSTATS_LINK_DOWNED, 1);
 *
 *     struct twill_portstats_interval interval;
 *     if (twill_portstats_compare(&interval, &config, &before, &port, 1000000))   // 1 ms apart
 *         return 1;
 *     assert(twill_portstats_rate_bps(&interval, TWILL_PORTSTATS_XMIT_DATA) == 32768000000);
 *     assert(twill_portstats_port_health(&interval, &config) == TWILL_PORTSTATS_FAILING);
 *
 * Names and widths are those of the PortCounters attribute. rdma/pma.h answers a manager from `values`, and fills
 * them from a port's answer.
 *
 * Needs: nothing. Threads: one per struct; a config may be shared. Knobs: TWILL_API, TWILL_ASSERT, TWILL_DIV64.
 */
#ifndef TWILL_LINK_PORTSTATS_H
#define TWILL_LINK_PORTSTATS_H 200
#define TWILL_PORTSTATS_RELEASE 200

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

enum twill_portstats_error {
    TWILL_PORTSTATS_OK = 0,
    TWILL_PORTSTATS_ERR_BITS = 1,
    TWILL_PORTSTATS_ERR_LINE_RATE = 2,
    TWILL_PORTSTATS_ERR_THRESHOLDS = 3,
    TWILL_PORTSTATS_ERR_ELAPSED = 4,
    TWILL_PORTSTATS_ERR_VALUE = 5,
};

enum twill_portstats_counter {
    TWILL_PORTSTATS_SYMBOL_ERRORS = 0,
    TWILL_PORTSTATS_LINK_ERROR_RECOVERIES = 1,
    TWILL_PORTSTATS_LINK_DOWNED = 2,
    TWILL_PORTSTATS_RCV_ERRORS = 3,
    TWILL_PORTSTATS_RCV_REMOTE_PHYSICAL_ERRORS = 4,
    TWILL_PORTSTATS_RCV_SWITCH_RELAY_ERRORS = 5,
    TWILL_PORTSTATS_XMIT_DISCARDS = 6,
    TWILL_PORTSTATS_XMIT_CONSTRAINT_ERRORS = 7,
    TWILL_PORTSTATS_RCV_CONSTRAINT_ERRORS = 8,
    TWILL_PORTSTATS_LOCAL_LINK_INTEGRITY_ERRORS = 9,
    TWILL_PORTSTATS_EXCESSIVE_BUFFER_OVERRUNS = 10,
    TWILL_PORTSTATS_VL15_DROPPED = 11,
    TWILL_PORTSTATS_XMIT_DATA = 12, /* these two count words of 4 bytes */
    TWILL_PORTSTATS_RCV_DATA = 13,
    TWILL_PORTSTATS_XMIT_PACKETS = 14,
    TWILL_PORTSTATS_RCV_PACKETS = 15,
    TWILL_PORTSTATS_XMIT_WAIT = 16, /* ticks, of the vendor's length, with data to send and none sent */
};

/* The size of the arrays below, which leaves room for further counters: pma.h names five. */
#define TWILL_PORTSTATS_SLOTS 24

/* What a counter's movement is worth. From RESET on it is a lower bound. */
enum twill_portstats_status {
    TWILL_PORTSTATS_EXACT = 0,
    TWILL_PORTSTATS_WRAPPED = 1,   /* once, and still exact */
    TWILL_PORTSTATS_RESET = 2,     /* it went down: the count since then */
    TWILL_PORTSTATS_SATURATED = 3, /* it stands at its maximum */
    TWILL_PORTSTATS_AMBIGUOUS = 4, /* the samples are so far apart that it may have wrapped unseen */
};

enum twill_portstats_health {
    TWILL_PORTSTATS_HEALTHY = 0,
    TWILL_PORTSTATS_UNKNOWN = 1, /* a watched counter is saturated: reset it */
    TWILL_PORTSTATS_DEGRADED = 2,
    TWILL_PORTSTATS_FAILING = 3,
};

struct twill_portstats_config {
    uint64_t line_bps;                   /* the data rate (rates.h's data_bps), which tells a wrap from a reset */
    bool wraps;                          /* instead of stopping at the maximum */
    uint8_t bits[TWILL_PORTSTATS_SLOTS]; /* 1 to 64; 0: the port has no such counter */
    /* The counts an hour from which a counter says so; 0: never; 1: any count, however long the interval. */
    uint32_t degraded_per_hour[TWILL_PORTSTATS_SLOTS];
    uint32_t failing_per_hour[TWILL_PORTSTATS_SLOTS];
};

/* A port's counters, or a sample of them. A monitor fills `values` from its device. The rest is private. */
struct twill_portstats {
    uint64_t values[TWILL_PORTSTATS_SLOTS];
    uint8_t odd_bytes_[2]; /* sent and received, short of a word */
};

struct twill_portstats_interval {
    uint64_t elapsed_ns;
    uint64_t counts[TWILL_PORTSTATS_SLOTS];
    uint8_t status[TWILL_PORTSTATS_SLOTS]; /* enum twill_portstats_status */
};

/* PortCounters, and the same with PortCountersExtended's 64 bits for data and packets. The thresholds are a starting
 * point. Symbol and receive errors fail at a bit error ratio of 10^-12 and degrade at a tenth of it; a link that goes
 * down or overruns fails; XmitWait means congestion and not a fault, and is not watched. */
TWILL_API struct twill_portstats_config twill_portstats_config_infiniband(uint64_t line_bps);
TWILL_API struct twill_portstats_config twill_portstats_config_extended(uint64_t line_bps);
/* 64 bits in every slot: what a device keeps for pma.h, and what a monitor reads from such a device. */
TWILL_API struct twill_portstats_config twill_portstats_config_wide(uint64_t line_bps);
TWILL_API enum twill_portstats_error twill_portstats_config_check(const struct twill_portstats_config *config);
TWILL_API const char *twill_portstats_strerror(enum twill_portstats_error error);

/* As perfquery spells it; NULL past the last counter. */
TWILL_API const char *twill_portstats_counter_name(enum twill_portstats_counter counter);

/* Sets every counter to 0. A refusal leaves *port as it was. */
TWILL_API enum twill_portstats_error twill_portstats_init(struct twill_portstats *port,
                                                          const struct twill_portstats_config *config);
TWILL_API void twill_portstats_add(struct twill_portstats *port, const struct twill_portstats_config *config,
                                   enum twill_portstats_counter counter, uint64_t amount);
/* One packet and its data. InfiniBand counts from the LRH through the ICRC. */
TWILL_API void twill_portstats_on_xmit(struct twill_portstats *port, const struct twill_portstats_config *config,
                                       uint32_t bytes);
TWILL_API void twill_portstats_on_rcv(struct twill_portstats *port, const struct twill_portstats_config *config,
                                      uint32_t bytes);

/* A counter that went down was reset, unless it wraps and could have got there: data and packets at the link's rate,
 * the others within half their range. A reset after which a counter passed its old value cannot be seen. */
TWILL_API enum twill_portstats_error twill_portstats_compare(struct twill_portstats_interval *interval,
                                                             const struct twill_portstats_config *config,
                                                             const struct twill_portstats *before,
                                                             const struct twill_portstats *after, uint64_t elapsed_ns);
/* Rounded down, and saturating. rate_bps is for the two data counters. */
TWILL_API uint64_t twill_portstats_per_second(const struct twill_portstats_interval *interval,
                                              enum twill_portstats_counter counter);
TWILL_API uint64_t twill_portstats_rate_bps(const struct twill_portstats_interval *interval,
                                            enum twill_portstats_counter counter);

/* An interval under ten minutes is judged as if it had lasted ten, so that one stray error does not condemn a link. */
TWILL_API enum twill_portstats_health twill_portstats_counter_health(const struct twill_portstats_interval *interval,
                                                                     const struct twill_portstats_config *config,
                                                                     enum twill_portstats_counter counter);
/* The worst of its counters. */
TWILL_API enum twill_portstats_health twill_portstats_port_health(const struct twill_portstats_interval *interval,
                                                                  const struct twill_portstats_config *config);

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

/* shared: count * factor / divisor, rounded down and saturating, by long multiplication that never holds the product */
#ifndef TWILL_MUL_DIV_
#define TWILL_MUL_DIV_
TWILL_PRIVATE uint64_t twill_mul_div_(uint64_t count, uint64_t factor, uint64_t divisor)
{
    uint64_t whole = TWILL_DIV64(count, divisor), part = count - whole * divisor, quotient = 0, remainder = 0;
    for (int bit = 63; bit >= 0; bit--) {
        bool carry = remainder >= divisor - remainder;
        quotient = 2 * quotient + carry;
        remainder = 2 * remainder - (carry ? divisor : 0);
        if (factor >> bit & 1) {
            carry = part >= divisor - remainder;
            quotient += carry;
            remainder += part - (carry ? divisor : 0);
        }
    }
    return whole && factor > TWILL_DIV64(~quotient, whole) ? ~0ull : whole * factor + quotient;
}
#endif
/* end shared */

TWILL_API struct twill_portstats_config twill_portstats_config_infiniband(uint64_t line_bps)
{
    /* In the order of the counters. */
    struct twill_portstats_config config = {
        line_bps,
        false,
        {16, 8, 8, 16, 16, 16, 16, 8, 8, 4, 4, 16, 32, 32, 32, 32, 32},
        {0, 1, 1, 0, 100, 100, 100, 100, 100, 1, 1, 100},
        {0, 10, 1, 0, 0, 0, 10000, 0, 0, 10, 1, 0},
    };
    uint64_t bit_errors_per_hour = TWILL_DIV64(line_bps, 277777777) + 1; /* 10^12 / 3600 */
    uint32_t failing = bit_errors_per_hour >> 31 ? (uint32_t)1 << 31 : (uint32_t)bit_errors_per_hour;
    config.failing_per_hour[TWILL_PORTSTATS_SYMBOL_ERRORS] = failing;
    config.failing_per_hour[TWILL_PORTSTATS_RCV_ERRORS] = failing;
    config.degraded_per_hour[TWILL_PORTSTATS_SYMBOL_ERRORS] = (failing + 9) / 10;
    config.degraded_per_hour[TWILL_PORTSTATS_RCV_ERRORS] = (failing + 9) / 10;
    return config;
}

TWILL_API struct twill_portstats_config twill_portstats_config_extended(uint64_t line_bps)
{
    struct twill_portstats_config config = twill_portstats_config_infiniband(line_bps);
    for (unsigned i = TWILL_PORTSTATS_XMIT_DATA; i <= TWILL_PORTSTATS_RCV_PACKETS; i++)
        config.bits[i] = 64;
    return config;
}

TWILL_API struct twill_portstats_config twill_portstats_config_wide(uint64_t line_bps)
{
    struct twill_portstats_config config = twill_portstats_config_infiniband(line_bps);
    for (unsigned i = 0; i < TWILL_PORTSTATS_SLOTS; i++)
        config.bits[i] = 64;
    return config;
}

TWILL_API enum twill_portstats_error twill_portstats_config_check(const struct twill_portstats_config *config)
{
    for (unsigned i = 0; i < TWILL_PORTSTATS_SLOTS; i++) {
        if (config->bits[i] > 64)
            return TWILL_PORTSTATS_ERR_BITS;
        if (config->failing_per_hour[i] && config->failing_per_hour[i] < config->degraded_per_hour[i])
            return TWILL_PORTSTATS_ERR_THRESHOLDS;
    }
    return config->line_bps ? TWILL_PORTSTATS_OK : TWILL_PORTSTATS_ERR_LINE_RATE;
}

TWILL_API const char *twill_portstats_strerror(enum twill_portstats_error error)
{
    switch (error) {
    case TWILL_PORTSTATS_OK: return "no error";
    case TWILL_PORTSTATS_ERR_BITS: return "a counter is wider than 64 bits";
    case TWILL_PORTSTATS_ERR_LINE_RATE: return "line_bps is 0";
    case TWILL_PORTSTATS_ERR_THRESHOLDS: return "a counter would fail before it degrades";
    case TWILL_PORTSTATS_ERR_ELAPSED: return "no time passed between the samples";
    case TWILL_PORTSTATS_ERR_VALUE: return "a value is too large for its counter's width";
    }
    return "unknown error";
}

TWILL_API const char *twill_portstats_counter_name(enum twill_portstats_counter counter)
{
    switch (counter) {
    case TWILL_PORTSTATS_SYMBOL_ERRORS: return "SymbolErrorCounter";
    case TWILL_PORTSTATS_LINK_ERROR_RECOVERIES: return "LinkErrorRecoveryCounter";
    case TWILL_PORTSTATS_LINK_DOWNED: return "LinkDownedCounter";
    case TWILL_PORTSTATS_RCV_ERRORS: return "PortRcvErrors";
    case TWILL_PORTSTATS_RCV_REMOTE_PHYSICAL_ERRORS: return "PortRcvRemotePhysicalErrors";
    case TWILL_PORTSTATS_RCV_SWITCH_RELAY_ERRORS: return "PortRcvSwitchRelayErrors";
    case TWILL_PORTSTATS_XMIT_DISCARDS: return "PortXmitDiscards";
    case TWILL_PORTSTATS_XMIT_CONSTRAINT_ERRORS: return "PortXmitConstraintErrors";
    case TWILL_PORTSTATS_RCV_CONSTRAINT_ERRORS: return "PortRcvConstraintErrors";
    case TWILL_PORTSTATS_LOCAL_LINK_INTEGRITY_ERRORS: return "LocalLinkIntegrityErrors";
    case TWILL_PORTSTATS_EXCESSIVE_BUFFER_OVERRUNS: return "ExcessiveBufferOverrunErrors";
    case TWILL_PORTSTATS_VL15_DROPPED: return "VL15Dropped";
    case TWILL_PORTSTATS_XMIT_DATA: return "PortXmitData";
    case TWILL_PORTSTATS_RCV_DATA: return "PortRcvData";
    case TWILL_PORTSTATS_XMIT_PACKETS: return "PortXmitPkts";
    case TWILL_PORTSTATS_RCV_PACKETS: return "PortRcvPkts";
    case TWILL_PORTSTATS_XMIT_WAIT: return "PortXmitWait";
    }
    return NULL;
}

/* -- Counting -- */

TWILL_PRIVATE uint64_t twill_portstats_highest_(unsigned bits) { return bits ? ~0ull >> (64 - bits) : 0; }

TWILL_API enum twill_portstats_error twill_portstats_init(struct twill_portstats *port,
                                                          const struct twill_portstats_config *config)
{
    enum twill_portstats_error error = twill_portstats_config_check(config);
    if (!error)
        __builtin_memset(port, 0, sizeof *port);
    return error;
}

TWILL_API void twill_portstats_add(struct twill_portstats *port, const struct twill_portstats_config *config,
                                   enum twill_portstats_counter counter, uint64_t amount)
{
    TWILL_ASSERT((unsigned)counter < TWILL_PORTSTATS_SLOTS);
    uint64_t highest = twill_portstats_highest_(config->bits[counter]), value = port->values[counter];
    port->values[counter] = config->wraps || amount <= highest - value ? (value + amount) & highest : highest;
}

TWILL_PRIVATE uint64_t twill_portstats_words_(uint8_t *odd_bytes, uint32_t bytes)
{
    uint64_t all_bytes = (uint64_t)*odd_bytes + bytes;
    *odd_bytes = (uint8_t)(all_bytes & 3);
    return all_bytes >> 2;
}

TWILL_API void twill_portstats_on_xmit(struct twill_portstats *port, const struct twill_portstats_config *config,
                                       uint32_t bytes)
{
    twill_portstats_add(port, config, TWILL_PORTSTATS_XMIT_DATA, twill_portstats_words_(&port->odd_bytes_[0], bytes));
    twill_portstats_add(port, config, TWILL_PORTSTATS_XMIT_PACKETS, 1);
}

TWILL_API void twill_portstats_on_rcv(struct twill_portstats *port, const struct twill_portstats_config *config,
                                      uint32_t bytes)
{
    twill_portstats_add(port, config, TWILL_PORTSTATS_RCV_DATA, twill_portstats_words_(&port->odd_bytes_[1], bytes));
    twill_portstats_add(port, config, TWILL_PORTSTATS_RCV_PACKETS, 1);
}

/* -- Comparing -- */

/* The most that a wrapping counter can have moved. */
TWILL_PRIVATE uint64_t twill_portstats_reach_(const struct twill_portstats_config *config, unsigned counter,
                                              uint64_t elapsed_ns)
{
    if (counter < TWILL_PORTSTATS_XMIT_DATA || counter > TWILL_PORTSTATS_RCV_PACKETS)
        return twill_portstats_highest_(config->bits[counter]) / 2;
    /* No packet is under 24 bytes. An eighth more allows for a sample's time being off. */
    uint64_t unit_bits = counter <= TWILL_PORTSTATS_RCV_DATA ? 32 : 24 * 8;
    return twill_mul_div_(config->line_bps, elapsed_ns, unit_bits * 888888888);
}

TWILL_API enum twill_portstats_error twill_portstats_compare(struct twill_portstats_interval *interval,
                                                             const struct twill_portstats_config *config,
                                                             const struct twill_portstats *before,
                                                             const struct twill_portstats *after, uint64_t elapsed_ns)
{
    enum twill_portstats_error error = elapsed_ns ? twill_portstats_config_check(config) : TWILL_PORTSTATS_ERR_ELAPSED;
    for (unsigned i = 0; i < TWILL_PORTSTATS_SLOTS && !error; i++)
        if (config->bits[i] && (before->values[i] | after->values[i]) > twill_portstats_highest_(config->bits[i]))
            error = TWILL_PORTSTATS_ERR_VALUE;
    if (error)
        return error;

    interval->elapsed_ns = elapsed_ns;
    for (unsigned i = 0; i < TWILL_PORTSTATS_SLOTS; i++) {
        uint64_t highest = twill_portstats_highest_(config->bits[i]), now = after->values[i] & highest;
        uint64_t moved = (now - before->values[i]) & highest;
        uint64_t reach = config->wraps ? twill_portstats_reach_(config, i, elapsed_ns) : 0;
        bool went_down = highest && now < before->values[i], reset = went_down && moved > reach;

        enum twill_portstats_status status = reset       ? TWILL_PORTSTATS_RESET
                                             : went_down ? TWILL_PORTSTATS_WRAPPED
                                                         : TWILL_PORTSTATS_EXACT;
        if (highest && !config->wraps && now == highest)
            status = TWILL_PORTSTATS_SATURATED;
        else if (highest && reach > moved && reach - moved > highest)
            status = TWILL_PORTSTATS_AMBIGUOUS;
        interval->counts[i] = reset ? now : moved;
        interval->status[i] = (uint8_t)status;
    }
    return TWILL_PORTSTATS_OK;
}

TWILL_API uint64_t twill_portstats_per_second(const struct twill_portstats_interval *interval,
                                              enum twill_portstats_counter counter)
{
    TWILL_ASSERT((unsigned)counter < TWILL_PORTSTATS_SLOTS);
    return twill_mul_div_(interval->counts[counter], 1000000000, interval->elapsed_ns);
}

TWILL_API uint64_t twill_portstats_rate_bps(const struct twill_portstats_interval *interval,
                                            enum twill_portstats_counter counter)
{
    TWILL_ASSERT(counter == TWILL_PORTSTATS_XMIT_DATA || counter == TWILL_PORTSTATS_RCV_DATA);
    return twill_mul_div_(interval->counts[counter], 32000000000ull, interval->elapsed_ns);
}

TWILL_API enum twill_portstats_health twill_portstats_counter_health(const struct twill_portstats_interval *interval,
                                                                     const struct twill_portstats_config *config,
                                                                     enum twill_portstats_counter counter)
{
    TWILL_ASSERT((unsigned)counter < TWILL_PORTSTATS_SLOTS);
    const uint64_t hour_ns = 3600000000000ull, shortest_ns = 600000000000ull;
    uint32_t degraded = config->degraded_per_hour[counter], failing = config->failing_per_hour[counter];
    uint64_t count = interval->counts[counter];
    uint64_t per_hour =
        twill_mul_div_(count, hour_ns, interval->elapsed_ns > shortest_ns ? interval->elapsed_ns : shortest_ns);
    if (count && !per_hour)
        per_hour = 1;
    if (failing && per_hour >= failing)
        return TWILL_PORTSTATS_FAILING;
    if (degraded && per_hour >= degraded)
        return TWILL_PORTSTATS_DEGRADED;
    bool blind = (degraded || failing) && interval->status[counter] == TWILL_PORTSTATS_SATURATED;
    return blind ? TWILL_PORTSTATS_UNKNOWN : TWILL_PORTSTATS_HEALTHY;
}

TWILL_API enum twill_portstats_health twill_portstats_port_health(const struct twill_portstats_interval *interval,
                                                                  const struct twill_portstats_config *config)
{
    enum twill_portstats_health worst = TWILL_PORTSTATS_HEALTHY;
    for (unsigned i = 0; i < TWILL_PORTSTATS_SLOTS; i++) {
        enum twill_portstats_health health =
            twill_portstats_counter_health(interval, config, (enum twill_portstats_counter)i);
        worst = health > worst ? health : worst;
    }
    return worst;
}

#endif
