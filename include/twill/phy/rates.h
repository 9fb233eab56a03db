/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/rates.h 0.2: the link rates of InfiniBand and Ethernet, their names, and exact times on the wire.
 *
 *     struct twill_rates_link link;
 *     if (twill_rates_parse(&link, "HDR100", strlen("HDR100")))
 *         return 1;
 *     assert(strcmp(link.name, "2xHDR") == 0 && link.lane_bps == 53125000000 && link.fec == TWILL_RATES_FEC_RS544);
 *
 *     if (twill_rates_ethernet(&link, 800, 4))
 *         return 1;
 *     assert(twill_rates_time_ps(&link, 64) == 640);
 *
 * InfiniBand has the widths 1x, 2x, 4x, 8x and 12x at each speed, whether or not a product does. Ethernet has these:
 *
 * Gb/s    10  25  40  50     100           200          400           800    1600
 * lanes   1   1   4   1, 2   4, 1, 2, 10   4, 1, 2, 8   8, 2, 4, 16   8, 4   8, 16     (the first is the default)
 *
 * Needs: nothing. Threads: any. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_PHY_RATES_H
#define TWILL_PHY_RATES_H 200
#define TWILL_RATES_RELEASE 200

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

enum twill_rates_error {
    TWILL_RATES_OK = 0,
    TWILL_RATES_ERR_SPEED = 1,
    TWILL_RATES_ERR_LANES = 2,
    TWILL_RATES_ERR_NAME = 3
};

enum twill_rates_speed {
    TWILL_RATES_ETHERNET = 0, /* not an InfiniBand link */
    TWILL_RATES_SDR = 1,
    TWILL_RATES_DDR = 2,
    TWILL_RATES_QDR = 3,
    TWILL_RATES_FDR10 = 4,
    TWILL_RATES_FDR = 5,
    TWILL_RATES_EDR = 6,
    TWILL_RATES_HDR = 7,
    TWILL_RATES_NDR = 8,
    TWILL_RATES_XDR = 9,
    TWILL_RATES_GDR = 10
};

/* The value is the number of bits in a symbol. */
enum twill_rates_modulation {
    TWILL_RATES_MODULATION_UNKNOWN = 0,
    TWILL_RATES_NRZ = 1,
    TWILL_RATES_PAM4 = 2
};

enum twill_rates_coding {
    TWILL_RATES_CODING_UNKNOWN = 0,
    TWILL_RATES_8B10B = 1,
    TWILL_RATES_64B66B = 2,  /* a FEC that is switched on finds its room within the same lane rate */
    TWILL_RATES_256B257B = 3 /* 64b/66b blocks, always transcoded and under RS(544,514) */
};

enum twill_rates_fec {
    TWILL_RATES_FEC_UNKNOWN = 0,
    TWILL_RATES_FEC_NONE = 1,
    TWILL_RATES_FEC_FIRECODE = 2,
    TWILL_RATES_FEC_RS528 = 3,
    TWILL_RATES_FEC_RS544 = 4
};

/* How far the figures of a link can be trusted. */
enum twill_rates_basis {
    TWILL_RATES_ESTABLISHED = 0,
    TWILL_RATES_UNCONFIRMED = 1, /* FDR10, NDR, XDR; Ethernet's 200G lanes and 1.6T: only the data rate is sure */
    TWILL_RATES_ROADMAP = 2      /* GDR: a planned data rate and nothing else; the lane's rates are 0 */
};

/* Fields that end in _ are private. */
struct twill_rates_link {
    char name[16]; /* "4xEDR" or "400G-8", which parse takes back */
    enum twill_rates_speed speed;
    uint32_t lanes;
    uint64_t lane_bps;  /* on the wire, with coding and FEC */
    uint64_t lane_baud; /* symbols a second */
    uint64_t data_bps;  /* of all lanes, without coding and FEC: `line_bps` elsewhere. FDR's is rounded down. */
    enum twill_rates_modulation modulation;
    enum twill_rates_coding coding;
    enum twill_rates_fec fec; /* the usual one; on a 64b/66b link it may be off, or another */
    enum twill_rates_basis basis;

    uint32_t period_ps_, period_bytes_; /* exactly so many bytes take so long */
};

/* These four fill in `link`, or leave it untouched. `lanes` 0 means the default, which for InfiniBand is 4. */
TWILL_API enum twill_rates_error twill_rates_infiniband(struct twill_rates_link *link, enum twill_rates_speed speed,
                                                        uint32_t lanes);
TWILL_API enum twill_rates_error twill_rates_ethernet(struct twill_rates_link *link, uint32_t gbps, uint32_t lanes);

/* From an InfiniBand port's active_speed (or active_speed_ex) and active_width, as verbs report them. */
TWILL_API enum twill_rates_error twill_rates_from_verbs(struct twill_rates_link *link, uint32_t speed_code,
                                                        uint32_t width_code);

/* Takes "4xEDR", "4X EDR" and "EDR"; a speed with its data rate, as "HDR100" or "XDR400"; and for Ethernet "400G",
 * "400GbE", "400G-4", "400GBASE-CR4" and "400GBASE-KR4", with "1.6T" as another name for "1600G". Letter case and outer
 * white space do not matter. It also takes a port's rate from sysfs or ibstatus, "100 Gb/sec (4X EDR)", and from
 * ibstat, "Rate: 100". The latter gives no width, so it is taken for four lanes where that fits. Linux describes a RoCE
 * port in the same words: its data rate is then right from 25G up, and the rest is InfiniBand's. */
TWILL_API enum twill_rates_error twill_rates_parse(struct twill_rates_link *link, const char *name, size_t name_bytes);

/* The time that `bytes` take at the exact data rate, rounded up, and the whole bytes that fit into a time. Both stop at
 * 2^64 - 1. Framing is the caller's to add: an Ethernet frame costs 20 bytes of preamble and gap. Rounding adds up, so
 * time a long run by its total bytes. */
TWILL_API uint64_t twill_rates_time_ps(const struct twill_rates_link *link, uint64_t bytes);
TWILL_API uint64_t twill_rates_bytes_within(const struct twill_rates_link *link, uint64_t time_ps);

TWILL_API const char *twill_rates_strerror(enum twill_rates_error error);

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

struct twill_rates_speed_ {
    char name[6];
    uint32_t lane_kbps;
    uint8_t modulation, coding, fec, basis;
};

/* NULL for an unknown speed. Ethernet's lanes are these too, but for one. */
TWILL_PRIVATE const struct twill_rates_speed_ *twill_rates_speed_of_(unsigned speed)
{
    static const struct twill_rates_speed_ speeds[] = {
        {"SDR", 2500000, TWILL_RATES_NRZ, TWILL_RATES_8B10B, TWILL_RATES_FEC_NONE, TWILL_RATES_ESTABLISHED},
        {"DDR", 5000000, TWILL_RATES_NRZ, TWILL_RATES_8B10B, TWILL_RATES_FEC_NONE, TWILL_RATES_ESTABLISHED},
        {"QDR", 10000000, TWILL_RATES_NRZ, TWILL_RATES_8B10B, TWILL_RATES_FEC_NONE, TWILL_RATES_ESTABLISHED},
        {"FDR10", 10312500, TWILL_RATES_NRZ, TWILL_RATES_64B66B, TWILL_RATES_FEC_NONE, TWILL_RATES_UNCONFIRMED},
        {"FDR", 14062500, TWILL_RATES_NRZ, TWILL_RATES_64B66B, TWILL_RATES_FEC_FIRECODE, TWILL_RATES_ESTABLISHED},
        {"EDR", 25781250, TWILL_RATES_NRZ, TWILL_RATES_64B66B, TWILL_RATES_FEC_RS528, TWILL_RATES_ESTABLISHED},
        {"HDR", 53125000, TWILL_RATES_PAM4, TWILL_RATES_256B257B, TWILL_RATES_FEC_RS544, TWILL_RATES_ESTABLISHED},
        {"NDR", 106250000, TWILL_RATES_PAM4, TWILL_RATES_256B257B, TWILL_RATES_FEC_RS544, TWILL_RATES_UNCONFIRMED},
        {"XDR", 212500000, TWILL_RATES_PAM4, TWILL_RATES_256B257B, TWILL_RATES_FEC_RS544, TWILL_RATES_UNCONFIRMED},
        {"GDR", 0, TWILL_RATES_MODULATION_UNKNOWN, TWILL_RATES_CODING_UNKNOWN, TWILL_RATES_FEC_UNKNOWN,
         TWILL_RATES_ROADMAP}};
    return speed >= TWILL_RATES_SDR && speed <= TWILL_RATES_GDR ? &speeds[speed - TWILL_RATES_SDR] : NULL;
}

/* All but the name and the speed. */
TWILL_PRIVATE void twill_rates_fill_(struct twill_rates_link *link, const struct twill_rates_speed_ *lane,
                                     uint32_t lanes)
{
    /* By coding, so many line bits carry so many data bits: 256/257 times 514/544 is 16/17. */
    static const uint8_t data_bits[4] = {1, 4, 32, 16}, line_bits[4] = {1, 5, 33, 17};
    const uint32_t planned_kbps = 400000000, unit_kbps = 6250; /* every lane rate is a multiple of the unit */
    uint32_t units = (lane->lane_kbps ? lane->lane_kbps : planned_kbps) / unit_kbps;

    __builtin_memset(link, 0, sizeof *link);
    link->lanes = lanes;
    link->lane_bps = (uint64_t)lane->lane_kbps * 1000;
    link->lane_baud = link->lane_bps >> (lane->modulation == TWILL_RATES_PAM4);
    link->modulation = (enum twill_rates_modulation)lane->modulation;
    link->coding = (enum twill_rates_coding)lane->coding;
    link->fec = (enum twill_rates_fec)lane->fec;
    link->basis = (enum twill_rates_basis)lane->basis;
    link->period_bytes_ = units * lanes * data_bits[lane->coding];
    link->period_ps_ = 1280000u * line_bits[lane->coding]; /* a byte takes 1.28 us at the unit rate */
    link->data_bps = TWILL_DIV64((uint64_t)link->period_bytes_ * unit_kbps * 1000, line_bits[lane->coding]);
}

TWILL_PRIVATE char *twill_rates_put_number_(char *to, uint32_t number)
{
    for (uint32_t place = 1000; place; place /= 10)
        if (number >= place)
            *to++ = (char)('0' + number / place % 10);
    return to;
}

TWILL_API enum twill_rates_error twill_rates_infiniband(struct twill_rates_link *link, enum twill_rates_speed speed,
                                                        uint32_t lanes)
{
    const struct twill_rates_speed_ *lane = twill_rates_speed_of_((unsigned)speed);
    lanes = lanes ? lanes : 4;
    if (!lane)
        return TWILL_RATES_ERR_SPEED;
    if (lanes != 1 && lanes != 2 && lanes != 4 && lanes != 8 && lanes != 12)
        return TWILL_RATES_ERR_LANES;

    twill_rates_fill_(link, lane, lanes);
    link->speed = speed;
    char *to = twill_rates_put_number_(link->name, lanes);
    *to++ = 'x';
    __builtin_memcpy(to, lane->name, sizeof lane->name);
    return TWILL_RATES_OK;
}

TWILL_API enum twill_rates_error twill_rates_ethernet(struct twill_rates_link *link, uint32_t gbps, uint32_t lanes)
{
    static const struct {
        uint16_t gbps, lanes;
    } links[] = {{10, 1},  {25, 1},   {40, 4},   {50, 1},  {50, 2},  {100, 4},  {100, 1},
                 {100, 2}, {100, 10}, {200, 4},  {200, 1}, {200, 2}, {200, 8},  {400, 8},
                 {400, 2}, {400, 4},  {400, 16}, {800, 8}, {800, 4}, {1600, 8}, {1600, 16}};
    static const struct twill_rates_speed_ protected_25g = {
        "", 26562500, TWILL_RATES_NRZ, TWILL_RATES_256B257B, TWILL_RATES_FEC_RS544, TWILL_RATES_ESTABLISHED};

    enum twill_rates_error error = TWILL_RATES_ERR_SPEED;
    for (size_t i = 0; error && i < sizeof links / sizeof links[0]; i++) {
        if (links[i].gbps != gbps)
            continue;
        lanes = lanes ? lanes : links[i].lanes;
        error = lanes == links[i].lanes ? TWILL_RATES_OK : TWILL_RATES_ERR_LANES;
    }
    if (error)
        return error;

    uint32_t lane_gbps = gbps / lanes;
    unsigned like = lane_gbps == 10    ? TWILL_RATES_FDR10
                    : lane_gbps == 25  ? TWILL_RATES_EDR
                    : lane_gbps == 50  ? TWILL_RATES_HDR
                    : lane_gbps == 100 ? TWILL_RATES_NDR
                                       : TWILL_RATES_XDR;
    twill_rates_fill_(link, lane_gbps == 25 && gbps >= 200 ? &protected_25g : twill_rates_speed_of_(like), lanes);
    link->basis = lane_gbps == 200 || gbps == 1600 ? TWILL_RATES_UNCONFIRMED : TWILL_RATES_ESTABLISHED;
    char *to = twill_rates_put_number_(link->name, gbps);
    *to++ = 'G';
    *to++ = '-';
    twill_rates_put_number_(to, lanes);
    return TWILL_RATES_OK;
}

TWILL_API enum twill_rates_error twill_rates_from_verbs(struct twill_rates_link *link, uint32_t speed_code,
                                                        uint32_t width_code)
{
    static const uint8_t lanes_by_bit[5] = {1, 4, 8, 12, 2};
    for (unsigned speed = TWILL_RATES_SDR; speed <= TWILL_RATES_XDR; speed++) {
        if (speed_code != (uint32_t)1 << (speed - TWILL_RATES_SDR))
            continue;
        for (unsigned bit = 0; bit < sizeof lanes_by_bit; bit++)
            if (width_code == (uint32_t)1 << bit)
                return twill_rates_infiniband(link, (enum twill_rates_speed)speed, lanes_by_bit[bit]);
        return TWILL_RATES_ERR_LANES;
    }
    return TWILL_RATES_ERR_SPEED;
}

struct twill_rates_text_ {
    const char *next;
    size_t left;
};

/* Steps over `word`, which is in capitals, if it comes next. */
TWILL_PRIVATE bool twill_rates_take_(struct twill_rates_text_ *text, const char *word)
{
    size_t length = 0;
    for (; word[length]; length++) {
        int letter = length < text->left ? text->next[length] : 0;
        if ((letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter) != word[length])
            return false;
    }
    text->next += length;
    text->left -= length;
    return true;
}

/* Up to five digits that do not start with 0. Returns 0 if there are none. */
TWILL_PRIVATE uint32_t twill_rates_take_number_(struct twill_rates_text_ *text)
{
    uint32_t number = 0;
    for (; text->left && number < 10000 && *text->next >= (number ? '0' : '1') && *text->next <= '9'; text->left--)
        number = number * 10 + (uint32_t)(*text->next++ - '0');
    return number;
}

/* What follows "400G". */
TWILL_PRIVATE enum twill_rates_error twill_rates_parse_ethernet_(struct twill_rates_link *link,
                                                                 struct twill_rates_text_ text, uint32_t gbps)
{
    uint32_t lanes = 0;
    if (twill_rates_take_(&text, "BASE-CR") || twill_rates_take_(&text, "BASE-KR")) {
        lanes = text.left ? twill_rates_take_number_(&text) : 1;
    } else {
        twill_rates_take_(&text, "BE");
        if (twill_rates_take_(&text, "-")) {
            lanes = twill_rates_take_number_(&text);
            if (!lanes)
                return TWILL_RATES_ERR_NAME;
        }
    }
    return text.left ? TWILL_RATES_ERR_NAME : twill_rates_ethernet(link, gbps, lanes);
}

/* What follows "4x", or the whole name with `lanes` 0. */
TWILL_PRIVATE enum twill_rates_error twill_rates_parse_infiniband_(struct twill_rates_link *link,
                                                                   struct twill_rates_text_ text, uint32_t lanes)
{
    unsigned speed = TWILL_RATES_SDR;
    while (speed <= TWILL_RATES_GDR && !twill_rates_take_(&text, twill_rates_speed_of_(speed)->name))
        speed++;
    uint32_t gbps = speed >= TWILL_RATES_EDR ? twill_rates_take_number_(&text) : 0;
    if (speed > TWILL_RATES_GDR || text.left)
        return TWILL_RATES_ERR_NAME;
    if (gbps) {
        uint32_t lane_gbps = (uint32_t)25 << (speed - TWILL_RATES_EDR);
        if (gbps % lane_gbps || (lanes && lanes != gbps / lane_gbps))
            return TWILL_RATES_ERR_LANES;
        lanes = gbps / lane_gbps;
    }
    return twill_rates_infiniband(link, (enum twill_rates_speed)speed, lanes);
}

TWILL_PRIVATE bool twill_rates_is_space_(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

/* A lane's rate as Linux counts it, in tenths of a Gb/s: with the coding up to QDR, and without from FDR10 on. */
TWILL_PRIVATE uint32_t twill_rates_linux_tenths_(unsigned speed)
{
    if (speed >= TWILL_RATES_EDR)
        return (uint32_t)250 << (speed - TWILL_RATES_EDR);
    return speed == TWILL_RATES_FDR     ? 140
           : speed == TWILL_RATES_FDR10 ? 100
                                        : (uint32_t)25 << (speed - TWILL_RATES_SDR);
}

/* What follows the whole Gb/s of "2.5 Gb/sec (1X SDR)", "10 Gb/sec (4X)", "Rate: 56" or "Rate: 40 (FDR10)". */
TWILL_PRIVATE enum twill_rates_error twill_rates_parse_port_(struct twill_rates_link *link,
                                                             struct twill_rates_text_ text, uint32_t gbps)
{
    static const uint8_t widths[] = {4, 1, 2, 8, 12};
    uint32_t tenths = 10 * gbps + (twill_rates_take_(&text, ".5") ? 5 : 0), lanes = 0;
    unsigned named = 0;
    twill_rates_take_(&text, " GB/SEC");
    if (twill_rates_take_(&text, " (")) {
        lanes = twill_rates_take_number_(&text);
        if (lanes && !twill_rates_take_(&text, "X ") && !twill_rates_take_(&text, "X"))
            return TWILL_RATES_ERR_NAME;
        for (unsigned speed = TWILL_RATES_SDR; speed <= TWILL_RATES_GDR && !named; speed++)
            named = twill_rates_take_(&text, twill_rates_speed_of_(speed)->name) ? speed : 0;
        if ((!lanes && !named) || !twill_rates_take_(&text, ")"))
            return TWILL_RATES_ERR_NAME;
    }
    if (text.left)
        return TWILL_RATES_ERR_NAME;
    for (unsigned i = 0; i < sizeof widths; i++)
        for (unsigned speed = TWILL_RATES_SDR; speed <= TWILL_RATES_GDR; speed++)
            if (widths[i] * twill_rates_linux_tenths_(speed) == tenths && (!lanes || lanes == widths[i]) &&
                (!named || named == speed))
                return twill_rates_infiniband(link, (enum twill_rates_speed)speed, widths[i]);
    return TWILL_RATES_ERR_LANES;
}

TWILL_API enum twill_rates_error twill_rates_parse(struct twill_rates_link *link, const char *name, size_t name_bytes)
{
    struct twill_rates_text_ text = {name, name_bytes};
    for (; text.left && twill_rates_is_space_(*text.next); text.left--)
        text.next++;
    while (text.left && twill_rates_is_space_(text.next[text.left - 1]))
        text.left--;

    if (twill_rates_take_(&text, "1.6T"))
        return twill_rates_parse_ethernet_(link, text, 1600);
    bool has_label = twill_rates_take_(&text, "RATE:");
    for (; has_label && text.left && twill_rates_is_space_(*text.next); text.left--)
        text.next++;
    uint32_t number = twill_rates_take_number_(&text);
    struct twill_rates_text_ ahead = text;
    twill_rates_take_(&ahead, ".5");
    if (has_label || (number && (twill_rates_take_(&ahead, " GB/SEC") || twill_rates_take_(&ahead, " ("))))
        return twill_rates_parse_port_(link, text, number);
    if (number && twill_rates_take_(&text, "G"))
        return twill_rates_parse_ethernet_(link, text, number);
    if (number && !twill_rates_take_(&text, "X ") && !twill_rates_take_(&text, "X"))
        return TWILL_RATES_ERR_NAME;
    return twill_rates_parse_infiniband_(link, text, number);
}

/* (count * factor + rounding) / divisor, saturating. */
TWILL_PRIVATE uint64_t twill_rates_scale_(uint64_t count, uint32_t factor, uint32_t divisor, uint32_t rounding)
{
    if (!(count >> 32))
        return TWILL_DIV64(count * factor + rounding, divisor);
    uint64_t whole = TWILL_DIV64(count, divisor);
    uint64_t part = TWILL_DIV64((count - whole * divisor) * factor + rounding, divisor);
    return whole > TWILL_DIV64(~part, factor) ? ~(uint64_t)0 : whole * factor + part;
}

TWILL_API uint64_t twill_rates_time_ps(const struct twill_rates_link *link, uint64_t bytes)
{
    return twill_rates_scale_(bytes, link->period_ps_, link->period_bytes_, link->period_bytes_ - 1);
}

TWILL_API uint64_t twill_rates_bytes_within(const struct twill_rates_link *link, uint64_t time_ps)
{
    return twill_rates_scale_(time_ps, link->period_bytes_, link->period_ps_, 0);
}

TWILL_API const char *twill_rates_strerror(enum twill_rates_error error)
{
    switch (error) {
    case TWILL_RATES_OK: return "no error";
    case TWILL_RATES_ERR_SPEED: return "there is no such speed";
    case TWILL_RATES_ERR_LANES: return "that speed does not come with that number of lanes";
    case TWILL_RATES_ERR_NAME: return "not the name of a link, such as 4xEDR, HDR100 or 400G-8";
    }
    return "unknown error";
}

#endif
