/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/cc/cc.h 0.2: every congestion controller behind one event type and one decision type.
 *
 * Choose dcqcn, timely, swift, hpcc, dctcp, nscc, ibcca or none by name, or bring your own; the code that feeds events
 * and obeys decisions stays the same. Every parameter can be listed, shown and set as text. The event, the decision and
 * the fabric that a preset expects are in cc_controller.h.
 *
 *     struct twill_cc_path path = {.line_bps = 100000000000, .base_rtt_ns = 4000, .mtu_bytes = 1024};
 *     struct twill_cc_config config;
 *     struct twill_cc flow;
 *     if (twill_cc_config_init(&config, "dcqcn:paper", path) ||    // the one line to change
 *         twill_cc_config_set(&config, "min_bps", "60G") || twill_cc_init(&flow, &config))
 *         return 1;
 *     struct twill_cc_event ack = {.kind = TWILL_CC_ACK, .bytes = 1024, .rtt_ns = 9000, .marked = true};
 *     struct twill_cc_decision decision = twill_cc_on_event(&flow, &config, 9000, &ack);
 *     assert(decision.rate_bps == 60000000000);
 *
 * The presets, the default first: dcqcn (nic, paper), timely (ns3, paper, erpc), swift (paper, falcon), hpcc (paper,
 * ns3), dctcp (ns3, linux), nscc (trimming, dropping), ibcca (scaled). Each algorithm's own header describes them.
 * sender.h obeys the decisions: it paces at the rate, keeps to the window (cwnd), and wakes at the deadline.
 *
 * Needs: cc_builtin.h, cc_controller.h, dcqcn.h, dctcp.h, ecn.h, hpcc.h, ibcca.h, nscc.h, swift.h, timely.h.
 * Threads: one per flow; any number share a config. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_CC_CC_H
#define TWILL_CC_CC_H 200
#define TWILL_CC_RELEASE 200

#include "cc_builtin.h"
#if TWILL_CC_CC_BUILTIN_H + 0 != 200
#error "twill: cc.h 0.2 is mixed with a file of another release"
#endif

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

/* Room for the text of any value, with its terminator. */
#define TWILL_CC_VALUE_BYTES 1024u

enum twill_cc_error {
    TWILL_CC_OK = 0,
    TWILL_CC_ERR_ALGORITHM = 1,
    TWILL_CC_ERR_PRESET = 2,
    TWILL_CC_ERR_PATH = 3,
    TWILL_CC_ERR_TOO_LARGE = 4,
    TWILL_CC_ERR_PARAMETER = 5,
    TWILL_CC_ERR_SYNTAX = 6,
    TWILL_CC_ERR_RANGE = 7,
    TWILL_CC_ERR_CONFIG = 8,
};

/* Shared by flows, and not to be changed once one has started. It may be copied. */
struct twill_cc_config {
    const struct twill_cc_algorithm *algorithm;
    const char *preset; /* "" if the algorithm has none */
    struct twill_cc_path path;
    struct twill_cc_fabric fabric;
    bool limit_window; /* also hold the bytes in flight to rate times base RTT */
    union {            /* the member named as the algorithm */
        struct twill_dcqcn_config dcqcn;
        struct twill_timely_config timely;
        struct twill_swift_config swift;
        struct twill_hpcc_config hpcc;
        struct twill_dctcp_config dctcp;
        struct twill_nscc_config nscc;
        struct twill_ibcca_config ibcca;
        unsigned char other[TWILL_CC_SETTINGS_BYTES];
    } settings;
};

struct twill_cc_counters {
    uint64_t events;
    uint64_t congested; /* of them, marks, notifications, trims, losses and timeouts */
    uint64_t cuts;      /* of them, those that lowered the rate or the window */
    uint64_t increases;
};

struct twill_cc { /* one flow; only the counters are public */
    struct twill_cc_decision decision_;
    struct twill_cc_counters counters;
    union {
        uint64_t alignment;
        unsigned char bytes[TWILL_CC_STATE_BYTES];
    } state_;
};

/* Fills a config from "algorithm" or "algorithm:preset", in either letter case. An error leaves it as it was. */
TWILL_API enum twill_cc_error twill_cc_config_init(struct twill_cc_config *config, const char *name,
                                                   struct twill_cc_path path);

/* The same for any algorithm, which must outlive the config. A preset of NULL or "" is the default. */
TWILL_API enum twill_cc_error twill_cc_config_init_with(struct twill_cc_config *config,
                                                        const struct twill_cc_algorithm *algorithm, const char *preset,
                                                        struct twill_cc_path path);

/* The algorithm's parameters and then those that all have, counting from 0; NULL after the last. */
TWILL_API const struct twill_cc_parameter *twill_cc_parameter_at(const struct twill_cc_config *config, size_t index);

/* Sets a parameter. A number is decimal, and may have a fraction and then k, M, G or T (powers of 1000); a count must
 * come out whole. A flag is 0, 1, false or true. An error changes nothing. Whether the value makes sense is left to the
 * check. */
TWILL_API enum twill_cc_error twill_cc_config_set(struct twill_cc_config *config, const char *name, const char *value);

/* Writes a parameter as terminated text that sets it to the same bits. TWILL_CC_ERR_RANGE: it does not fit, and is cut.
 */
TWILL_API enum twill_cc_error twill_cc_config_get(const struct twill_cc_config *config, char *out, size_t out_bytes,
                                                  const char *name);

/* TWILL_CC_ERR_CONFIG if the settings or the marking make no sense. The cause is NULL for a config that passes. */
TWILL_API enum twill_cc_error twill_cc_config_check(const struct twill_cc_config *config);
TWILL_API const char *twill_cc_config_cause(const struct twill_cc_config *config);
TWILL_API const char *twill_cc_strerror(enum twill_cc_error error);

/* Checks the config and starts a flow. Pass the same config to each of its events. An error leaves *flow as it was,
 * and it must not be used; twill_cc_config_cause says why. */
TWILL_API enum twill_cc_error twill_cc_init(struct twill_cc *flow, const struct twill_cc_config *config);

/* Whatever the algorithm says, the rate is from 1 b/s to the line's and the window at least 1. Times are below 2^63. */
TWILL_API struct twill_cc_decision twill_cc_on_event(struct twill_cc *flow, const struct twill_cc_config *config,
                                                     uint64_t now_ns, const struct twill_cc_event *event);

/* The decision in force: that of the last event, or the first. */
TWILL_API struct twill_cc_decision twill_cc_last_decision(const struct twill_cc *flow,
                                                          const struct twill_cc_config *config);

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

TWILL_API const char *twill_cc_strerror(enum twill_cc_error error)
{
    switch (error) {
    case TWILL_CC_OK: return "no error";
    case TWILL_CC_ERR_ALGORITHM: return "the algorithm is not dcqcn, timely, swift, hpcc, dctcp, nscc, ibcca or none";
    case TWILL_CC_ERR_PRESET: return "the algorithm has no such preset";
    case TWILL_CC_ERR_PATH:
        return "a path needs 1 Mb/s to 4 Tb/s, a round trip of 10 ns to 1 s and an MTU of 256 to 65536";
    case TWILL_CC_ERR_TOO_LARGE:
        return "the algorithm's settings or state are too large, or a parameter lies outside them";
    case TWILL_CC_ERR_PARAMETER: return "the algorithm has no such parameter";
    case TWILL_CC_ERR_SYNTAX:
        return "the value is not of the parameter's kind: a whole number, a decimal, 0 or 1, or a table";
    case TWILL_CC_ERR_RANGE: return "the value is too large";
    case TWILL_CC_ERR_CONFIG: return "the parameters make no sense together";
    }
    return "unknown error";
}

TWILL_PRIVATE int twill_cc_lower_(char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter; }

/* What follows `word` at the start of `text`, in either letter case; NULL if it is not there. */
TWILL_PRIVATE const char *twill_cc_skip_word_(const char *text, const char *word)
{
    for (; *word != '\0'; text++, word++)
        if (twill_cc_lower_(*text) != twill_cc_lower_(*word))
            return NULL;
    return text;
}

TWILL_PRIVATE bool twill_cc_is_word_(const char *text, const char *word)
{
    const char *rest = twill_cc_skip_word_(text, word);
    return rest && *rest == '\0';
}

TWILL_PRIVATE bool twill_cc_fits_(const struct twill_cc_algorithm *algorithm)
{
    for (size_t i = 0; i < algorithm->parameter_count; i++) {
        const struct twill_cc_parameter *parameter = &algorithm->parameters[i];
        if (parameter->offset + parameter->bytes > algorithm->settings_bytes)
            return false;
        bool is_word = parameter->bytes == 1 || parameter->bytes == 2 || parameter->bytes == 4 || parameter->bytes == 8;
        if (parameter->kind == TWILL_CC_TABLE ? parameter->bytes != sizeof(struct twill_ibcca_config) : !is_word)
            return false;
    }
    return algorithm->settings_bytes <= TWILL_CC_SETTINGS_BYTES && algorithm->state_bytes <= TWILL_CC_STATE_BYTES;
}

TWILL_API enum twill_cc_error twill_cc_config_init_with(struct twill_cc_config *config,
                                                        const struct twill_cc_algorithm *algorithm, const char *preset,
                                                        struct twill_cc_path path)
{
    if (!algorithm)
        return TWILL_CC_ERR_ALGORITHM;
    if (!twill_cc_fits_(algorithm))
        return TWILL_CC_ERR_TOO_LARGE;
    size_t index = 0;
    if (preset && *preset != '\0') {
        while (index < algorithm->preset_count && !twill_cc_is_word_(preset, algorithm->presets[index]))
            index++;
        if (index == algorithm->preset_count)
            return TWILL_CC_ERR_PRESET;
    }
    if (!twill_line_is_valid_(path.line_bps) || !twill_rtt_is_valid_(path.base_rtt_ns) ||
        !twill_mtu_is_valid_(path.mtu_bytes))
        return TWILL_CC_ERR_PATH;

    __builtin_memset(config, 0, sizeof *config);
    config->algorithm = algorithm;
    config->preset = algorithm->preset_count != 0 ? algorithm->presets[index] : "";
    config->path = path;
    /* Usable values even where the preset has no use for them, so that a caller can switch the fabric. */
    config->fabric.ecn = twill_ecn_config_dcqcn_nic(path.line_bps);
    config->fabric.fecn = twill_ibcca_switch_config_scaled(path.line_bps, path.base_rtt_ns, path.mtu_bytes);
    config->fabric.queue_bytes =
        twill_most_(twill_bytes_in_(path.line_bps, 2 * path.base_rtt_ns + 256000), (uint64_t)64 * path.mtu_bytes);
    if (algorithm->configure)
        algorithm->configure(&config->settings, &config->fabric, index, &config->path);
    return TWILL_CC_OK;
}

TWILL_API enum twill_cc_error twill_cc_config_init(struct twill_cc_config *config, const char *name,
                                                   struct twill_cc_path path)
{
    const struct twill_cc_algorithm *algorithm;
    for (size_t i = 0; (algorithm = twill_cc_algorithm_at(i)) != NULL; i++) {
        const char *rest = twill_cc_skip_word_(name, algorithm->name);
        if (rest && (*rest == '\0' || *rest == ':'))
            return twill_cc_config_init_with(config, algorithm, *rest == ':' ? rest + 1 : NULL, path);
    }
    return TWILL_CC_ERR_ALGORITHM;
}

#define TWILL_CC_COMMON_(name, kind, field, help) \
    TWILL_CC_PARAMETER(name, TWILL_CC_##kind, struct twill_cc_config, field, help)

TWILL_API const struct twill_cc_parameter *twill_cc_parameter_at(const struct twill_cc_config *config, size_t index)
{
    static const struct twill_cc_parameter common[] = {
        TWILL_CC_COMMON_("limit_window", FLAG, limit_window, "hold the bytes in flight to rate times base RTT"),
        TWILL_CC_COMMON_("ack_bytes", COUNT, fabric.ack_bytes, "bytes per ACK; 0 for each packet"),
        TWILL_CC_COMMON_("queue_bytes", COUNT, fabric.queue_bytes, "a lossy port trims or drops above this"),
        TWILL_CC_COMMON_("ecn_min_bytes", COUNT, fabric.ecn.min_bytes, "Kmin: no marks up to this queue"),
        TWILL_CC_COMMON_("ecn_max_bytes", COUNT, fabric.ecn.max_bytes, "Kmax: all are marked above it"),
        TWILL_CC_COMMON_("ecn_max_probability", FRACTION, fabric.ecn.max_probability_q24, "Pmax: the share at Kmax"),
        TWILL_CC_COMMON_("fecn_buffer_bytes", COUNT, fabric.fecn.buffer_bytes, "what the threshold is a share of"),
        TWILL_CC_COMMON_("fecn_threshold", COUNT, fabric.fecn.threshold, "0 never marks, 15 marks soonest"),
        TWILL_CC_COMMON_("fecn_marking_rate", COUNT, fabric.fecn.marking_rate, "mean packets between marks"),
        TWILL_CC_COMMON_("fecn_packet_size", COUNT, fabric.fecn.packet_size, "the least to mark, in 64 bytes"),
    };
    if (index < config->algorithm->parameter_count)
        return &config->algorithm->parameters[index];
    index -= config->algorithm->parameter_count;
    return index < TWILL_CC_LENGTH_(common) ? &common[index] : NULL;
}

/* Also gives the place of the value in the config. */
TWILL_PRIVATE const struct twill_cc_parameter *twill_cc_find_parameter_(const struct twill_cc_config *config,
                                                                        const char *name, size_t *offset)
{
    const struct twill_cc_parameter *parameter;
    for (size_t i = 0; (parameter = twill_cc_parameter_at(config, i)) != NULL; i++) {
        *offset = parameter->offset +
                  (i < config->algorithm->parameter_count ? offsetof(struct twill_cc_config, settings) : 0);
        if (twill_cc_is_word_(name, parameter->name))
            break;
    }
    return parameter;
}

/* Where the low `bytes` of a uint64_t lie in it. */
TWILL_PRIVATE size_t twill_cc_low_bytes_at_(size_t bytes)
{
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 8 - bytes : 0;
}

/* The power of ten that the end of a number stands for, or -1. Lower-case m could be read as milli, and is refused. */
TWILL_PRIVATE int twill_cc_suffix_digits_(const char *text)
{
    if (*text == '\0')
        return 0;
    if (text[1] != '\0')
        return -1;
    switch (twill_cc_lower_(*text)) {
    case 'k': return 3;
    case 'm': return *text == 'M' ? 6 : -1;
    case 'g': return 9;
    case 't': return 12;
    default: return -1;
    }
}

TWILL_PRIVATE const char *twill_cc_skip_digits_(const char *text)
{
    while (*text >= '0' && *text <= '9')
        text++;
    return text;
}

TWILL_PRIVATE enum twill_cc_error twill_cc_read_number_(const char *text, bool is_fraction, uint64_t *value)
{
    const char *point = twill_cc_skip_digits_(text);
    const char *decimals = *point == '.' ? point + 1 : point, *end = twill_cc_skip_digits_(decimals);
    int shift = twill_cc_suffix_digits_(end);
    if (shift < 0 || (point == text && end == decimals))
        return TWILL_CC_ERR_SYNTAX;

    uint64_t whole = 0;
    while (text < point || shift-- > 0) {
        int digit = (unsigned char)(text < point ? *text++ : decimals < end ? *decimals++ : '0');
        if (whole > 1844674407370955161u || __builtin_add_overflow(whole * 10, (uint64_t)digit - '0', &whole))
            return TWILL_CC_ERR_RANGE;
    }
    uint64_t part_q56 = 0;
    for (; end > decimals; end--) {
        if (!is_fraction && end[-1] != '0')
            return TWILL_CC_ERR_SYNTAX;
        part_q56 = TWILL_DIV64(part_q56 + ((uint64_t)(end[-1] - '0') << 56), 10);
    }
    *value = whole;
    if (is_fraction && (whole >> 40 != 0 || __builtin_add_overflow(whole << 24, (part_q56 + 0x80000000u) >> 32, value)))
        return TWILL_CC_ERR_RANGE;
    return TWILL_CC_OK;
}

TWILL_PRIVATE enum twill_cc_error twill_cc_set_table_(struct twill_ibcca_config *ibcca, const char *text)
{
    const char *infiniband = twill_cc_skip_word_(text, "ib:");
    if (twill_ibcca_table_parse(ibcca, infiniband ? infiniband : text))
        return TWILL_CC_ERR_SYNTAX;
    if (infiniband)
        twill_ibcca_table_from_infiniband(ibcca);
    return TWILL_CC_OK;
}

TWILL_API enum twill_cc_error twill_cc_config_set(struct twill_cc_config *config, const char *name, const char *value)
{
    size_t offset;
    const struct twill_cc_parameter *parameter = twill_cc_find_parameter_(config, name, &offset);
    if (!parameter)
        return TWILL_CC_ERR_PARAMETER;
    void *field = (unsigned char *)config + offset;
    if (parameter->kind == TWILL_CC_TABLE)
        return twill_cc_set_table_((struct twill_ibcca_config *)field, value);

    uint64_t number = twill_cc_is_word_(value, "1") || twill_cc_is_word_(value, "true");
    if (parameter->kind != TWILL_CC_FLAG) {
        enum twill_cc_error error = twill_cc_read_number_(value, parameter->kind == TWILL_CC_FRACTION, &number);
        if (error != TWILL_CC_OK)
            return error;
    } else if (number == 0 && !twill_cc_is_word_(value, "0") && !twill_cc_is_word_(value, "false")) {
        return TWILL_CC_ERR_SYNTAX;
    }
    if (parameter->bytes < 8 && number >> 8 * parameter->bytes != 0)
        return TWILL_CC_ERR_RANGE;
    __builtin_memcpy(field, (unsigned char *)&number + twill_cc_low_bytes_at_(parameter->bytes), parameter->bytes);
    return TWILL_CC_OK;
}

struct twill_cc_text_ {
    char *out;
    size_t room, length; /* the length counts on past the room */
};

TWILL_PRIVATE void twill_cc_put_(struct twill_cc_text_ *text, char letter)
{
    if (text->length + 1 < text->room)
        text->out[text->length] = letter;
    text->length++;
}

TWILL_PRIVATE void twill_cc_put_count_(struct twill_cc_text_ *text, uint64_t value)
{
    char digits[20];
    size_t count = 0;
    do {
        uint64_t rest = TWILL_DIV64(value, 10);
        digits[count++] = (char)('0' + (value - rest * 10));
        value = rest;
    } while (value != 0);
    while (count != 0)
        twill_cc_put_(text, digits[--count]);
}

/* The fewest decimals that read back as the same bits: 0.8 and not 0.80000001. Eight always do. */
TWILL_PRIVATE void twill_cc_put_fraction_(struct twill_cc_text_ *text, uint64_t value_q24)
{
    uint64_t part_q24 = value_q24 & (TWILL_Q24_ONE - 1), decimals = 0;
    uint32_t power = 1;
    while (TWILL_DIV64((decimals << 24) + power / 2, power) != part_q24) {
        power *= 10;
        decimals = (part_q24 * power + TWILL_Q24_ONE / 2) >> 24;
    }
    twill_cc_put_count_(text, value_q24 >> 24);
    if (power > 1)
        twill_cc_put_(text, '.');
    for (power /= 10; power != 0; power /= 10)
        twill_cc_put_(text, (char)('0' + (uint32_t)decimals / power % 10));
}

TWILL_PRIVATE void twill_cc_put_table_(struct twill_cc_text_ *text, const struct twill_ibcca_config *ibcca)
{
    for (unsigned i = 0; i <= ibcca->ccti_limit && i < TWILL_IBCCA_MAX_ENTRIES; i++) {
        if (i != 0)
            twill_cc_put_(text, ',');
        twill_cc_put_count_(text, ibcca->table[i] >> 14);
        twill_cc_put_(text, ':');
        twill_cc_put_count_(text, ibcca->table[i] & 0x3fff);
    }
}

TWILL_API enum twill_cc_error twill_cc_config_get(const struct twill_cc_config *config, char *out, size_t out_bytes,
                                                  const char *name)
{
    size_t offset;
    const struct twill_cc_parameter *parameter = twill_cc_find_parameter_(config, name, &offset);
    if (!parameter)
        return TWILL_CC_ERR_PARAMETER;
    const void *field = (const unsigned char *)config + offset;
    struct twill_cc_text_ text = {out, out_bytes, 0};
    if (parameter->kind == TWILL_CC_TABLE) {
        twill_cc_put_table_(&text, (const struct twill_ibcca_config *)field);
    } else {
        uint64_t number = 0;
        __builtin_memcpy((unsigned char *)&number + twill_cc_low_bytes_at_(parameter->bytes), field, parameter->bytes);
        if (parameter->kind == TWILL_CC_FRACTION)
            twill_cc_put_fraction_(&text, number);
        else
            twill_cc_put_count_(&text, number);
    }
    if (out_bytes != 0)
        out[twill_least_(text.length, out_bytes - 1)] = '\0';
    return text.length < out_bytes ? TWILL_CC_OK : TWILL_CC_ERR_RANGE;
}

TWILL_API const char *twill_cc_config_cause(const struct twill_cc_config *config)
{
    enum twill_ecn_error ecn = twill_ecn_config_check(&config->fabric.ecn);
    enum twill_ibcca_error fecn = twill_ibcca_switch_config_check(&config->fabric.fecn);
    if (!config->algorithm)
        return twill_cc_strerror(TWILL_CC_ERR_ALGORITHM);
    if (config->fabric.marking == TWILL_CC_MARKING_ECN && ecn != TWILL_ECN_OK)
        return twill_ecn_strerror(ecn);
    if (config->fabric.marking == TWILL_CC_MARKING_FECN && fecn != TWILL_IBCCA_OK)
        return twill_ibcca_strerror(fecn);
    if (config->fabric.queue_bytes < config->path.mtu_bytes)
        return "queue_bytes is below one packet";
    return config->algorithm->check ? config->algorithm->check(&config->settings) : NULL;
}

TWILL_API enum twill_cc_error twill_cc_config_check(const struct twill_cc_config *config)
{
    return twill_cc_config_cause(config) ? TWILL_CC_ERR_CONFIG : TWILL_CC_OK;
}

TWILL_API enum twill_cc_error twill_cc_init(struct twill_cc *flow, const struct twill_cc_config *config)
{
    enum twill_cc_error error = twill_cc_config_check(config);
    if (error != TWILL_CC_OK)
        return error;
    __builtin_memset(flow, 0, sizeof *flow);
    flow->decision_.rate_bps = config->path.line_bps;
    flow->decision_.window_bytes = TWILL_CC_NO_WINDOW;
    flow->decision_.deadline_ns = TWILL_NEVER_NS;
    if (config->algorithm->start)
        config->algorithm->start(&flow->state_, &config->settings, &flow->decision_);
    return TWILL_CC_OK;
}

TWILL_API struct twill_cc_decision twill_cc_last_decision(const struct twill_cc *flow,
                                                          const struct twill_cc_config *config)
{
    struct twill_cc_decision decision;
    decision.rate_bps = twill_least_(twill_most_(flow->decision_.rate_bps, 1), config->path.line_bps);
    uint64_t limit_bytes =
        config->limit_window ? twill_bytes_in_(decision.rate_bps, config->path.base_rtt_ns) : TWILL_CC_NO_WINDOW;
    decision.window_bytes = twill_most_(twill_least_(flow->decision_.window_bytes, limit_bytes), 1);
    decision.deadline_ns = flow->decision_.deadline_ns;
    return decision;
}

TWILL_API struct twill_cc_decision twill_cc_on_event(struct twill_cc *flow, const struct twill_cc_config *config,
                                                     uint64_t now_ns, const struct twill_cc_event *event)
{
    const uint64_t rate_bps = flow->decision_.rate_bps, window_bytes = flow->decision_.window_bytes;
    if (config->algorithm->on_event)
        config->algorithm->on_event(&flow->state_, &config->settings, now_ns, event, &flow->decision_);
    bool lower = flow->decision_.rate_bps < rate_bps || flow->decision_.window_bytes < window_bytes;
    bool higher = flow->decision_.rate_bps > rate_bps || flow->decision_.window_bytes > window_bytes;
    flow->counters.events++;
    flow->counters.congested +=
        twill_cc_is_marked_ack_(event) || (event->kind >= TWILL_CC_NOTIFY && event->kind <= TWILL_CC_TIMEOUT);
    flow->counters.cuts += lower;
    flow->counters.increases += higher && !lower;
    return twill_cc_last_decision(flow, config);
}

#endif
