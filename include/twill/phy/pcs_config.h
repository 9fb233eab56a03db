/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/pcs_config.h 0.2: the rates, options and sizes that all parts of pcs.h share.
 *
 * The PCS works in steps. A step is the unit that fills whole codewords and puts whole bytes on every lane:
 *
 * rate         clause  PCS lanes  a step is              blocks  lane bytes  steps between markers
 * 10G, 25G     49      1          128 blocks             128     1056        none
 * 40G          82      4          16 blocks a lane       64      132         1024
 * 100G         82      20         16 blocks a lane       320     132         1024
 * 100G_RS528   91      4          one codeword           80      165         4096
 * 100G_RS544   91      4          one codeword           80      170         4096
 * 200G         119     8          two codewords          160     170         2048
 * 400G         119     16         two codewords          160     85          4096
 * 800G         172     32         two in each of 2 flows 320     85          4096
 * 1600G        175     16         two in each of 2 flows 320     170         8192      (from drafts of IEEE 802.3dj)
 *
 * Under Clause 91 "PCS lane" means here what the standard calls a FEC lane. An init of any part that refuses its config
 * leaves its struct untouched, and so unfit for use unless it was set up before.
 *
 *     struct twill_pcs_config config = twill_pcs_config_ethernet(TWILL_PCS_400G, 4);
 *     config.marker_period_steps = 8;                  // a short simulation
 *     if (twill_pcs_config_check(&config))
 *         return 1;
 *     assert(twill_pcs_step_bytes(&config) == 340);    // four PCS lanes share each physical lane
 *
 * Needs: 64b66b.h. Threads: any. Knobs: those of 64b66b.h.
 */
#ifndef TWILL_PHY_PCS_CONFIG_H
#define TWILL_PHY_PCS_CONFIG_H 200

#include "64b66b.h"
#if TWILL_PHY_64B66B_H + 0 != 200 || (defined(TWILL_PHY_PCS_H) && TWILL_PHY_PCS_H + 0 != 200)
#error "twill: pcs_config.h 0.2 is mixed with a file of another release"
#endif
#if __SIZEOF_INT__ < 4
#error "twill: pcs.h needs an int of 32 bits"
#endif

/* The largest of any rate, for sizing buffers. */
#define TWILL_PCS_MAX_LANES 32
#define TWILL_PCS_MAX_STEP_BLOCKS 320
#define TWILL_PCS_MAX_STEP_BYTES 2720 /* of all lanes together */
#define TWILL_PCS_MAX_SKEW_BITS 8192  /* on a PCS lane; 1600G takes twice as many */

/* The two messages of a Clause 119 step, before they are split: 40 groups of 257 bits. */
#define TWILL_PCS_PAIR_BYTES 1285

enum twill_pcs_rate {
    TWILL_PCS_10G = 0,
    TWILL_PCS_25G = 1,
    TWILL_PCS_40G = 2,
    TWILL_PCS_100G = 3,
    TWILL_PCS_100G_RS528 = 4,
    TWILL_PCS_100G_RS544 = 5,
    TWILL_PCS_200G = 6,
    TWILL_PCS_400G = 7,
    TWILL_PCS_800G = 8
};

/* One more rate, 1.6T. It stands outside the list so that a switch over those above still draws no warning. */
#ifdef __cplusplus
#define TWILL_PCS_1600G static_cast<twill_pcs_rate>(9)
#else
#define TWILL_PCS_1600G 9
#endif

enum twill_pcs_error {
    TWILL_PCS_OK = 0,
    TWILL_PCS_ERR_RATE = 1,
    TWILL_PCS_ERR_LANES = 2,
    TWILL_PCS_ERR_LANE_ORDER = 3,
    TWILL_PCS_ERR_PERIOD = 4,
    TWILL_PCS_ERR_SKEW = 5,
    TWILL_PCS_ERR_SEED = 6,
    TWILL_PCS_ERR_STATUS = 7,
    TWILL_PCS_ERR_CODING = 8,
    TWILL_PCS_ERR_SYMBOL = 9,
    TWILL_PCS_ERR_ERROR_RATE = 10
};

struct twill_pcs_config {
    enum twill_pcs_rate rate;
    uint32_t physical_lanes;      /* divides the PCS lanes; at most 200G on each */
    uint32_t marker_period_steps; /* 2 to 65536 */
    uint32_t max_skew_bits;       /* between PCS lanes; see twill_pcs_skew_limit_bits() */

    /* Gaps, hi-BER and the scrambler's seed. */
    struct twill_64b66b_config coding;

    /* The rest concerns the transmitter alone. With m PCS lanes on each physical lane, physical lane p sends a bit, or
     * at 200G some symbols, of each of lane_order[p m] to lane_order[p m + m - 1] in turn. */
    uint8_t lane_order[TWILL_PCS_MAX_LANES];
    uint64_t flow_1_scrambler_seed; /* 800G and 1600G */
    uint16_t pad_seeds[2];          /* by flow: the last 9 bits of the marker pad's PRBS9, the newest in bit 8 */
    uint8_t status_bits;            /* the 3 bits that end a Clause 119 marker group, the first sent in bit 0 */
    bool own_last_markers;          /* Clause 91: lanes 17 to 19 keep their own markers, and do not copy lane 16's */
};

/* The table above, and a little more. */
struct twill_pcs_geometry {
    uint32_t clause;
    uint32_t lanes;
    uint32_t fewest_physical_lanes; /* with bit multiplexing, which goes up to 100G a lane */
    uint32_t lane_bytes;            /* of one step on one PCS lane */
    uint32_t step_blocks;           /* 66-bit blocks in a step without markers */
    uint32_t marker_blocks;         /* how many of those the markers displace */
    uint32_t flows;
    uint32_t codewords, codeword_bytes; /* in a step; 0 without FEC */
    uint32_t marker_period_steps;       /* the standard's */
    uint32_t max_skew_bits;             /* 180 ns; 152 ns at 1600G */
};

/* One step at every stage, in the order of sending. A transmitter and a receiver fill in the same fields, those that
 * the rate has; the receiver's `lanes` are as received, and the rest is after correction. At 10G and 25G a receiver
 * gives only blocks, and their number varies while it looks for lock. */
struct twill_pcs_stages {
    size_t blocks;
    bool has_markers;
    uint8_t headers[TWILL_PCS_MAX_STEP_BLOCKS];
    uint64_t payloads[TWILL_PCS_MAX_STEP_BLOCKS];
    uint64_t scrambled[TWILL_PCS_MAX_STEP_BLOCKS]; /* Clauses 49, 82 and 91 */
    uint8_t transcoded[2][TWILL_PCS_PAIR_BYTES];   /* from 200G, by flow: groups before scrambling, without markers */
    uint8_t pairs[2][TWILL_PCS_PAIR_BYTES];        /* from 200G, by flow: markers, then the scrambled groups */
    uint8_t codewords[TWILL_PCS_MAX_STEP_BYTES];   /* end to end, codeword_bytes each */
    uint8_t lanes[TWILL_PCS_MAX_STEP_BYTES];       /* the PCS lanes in order, lane_bytes each */
};

/* The standard's values, with seeds of all ones but for flow 1's scrambler, which has 0101... `physical_lanes` 0 means
 * one for each PCS lane. The lane order is ascending, except that at 800G each physical lane has both flows in equal
 * shares. own_last_markers is set for RS(544,514) on two lanes or one: the standard's four_lane_pmd is its opposite. */
TWILL_API struct twill_pcs_config twill_pcs_config_ethernet(enum twill_pcs_rate rate, uint32_t physical_lanes);
TWILL_API enum twill_pcs_error twill_pcs_config_check(const struct twill_pcs_config *config);
TWILL_API const char *twill_pcs_strerror(enum twill_pcs_error error);

/* A constant. NULL for an unknown rate. */
TWILL_API const struct twill_pcs_geometry *twill_pcs_geometry_of(enum twill_pcs_rate rate);

/* How many physical lanes of 200G carry a rate, by symbol multiplexing. 0 below 200G, and for an unknown rate. */
TWILL_API uint32_t twill_pcs_lanes_of_200g(enum twill_pcs_rate rate);

/* The bytes of one step on each physical lane, or 0 for a bad config. */
TWILL_API size_t twill_pcs_step_bytes(const struct twill_pcs_config *config);

/* The skew that a receiver undoes, in bits of a PCS lane: max_skew_bits, but less than half a marker period. Beyond
 * that no receiver can tell which markers belong together. 0 for a bad config. */
TWILL_API uint32_t twill_pcs_skew_limit_bits(const struct twill_pcs_config *config);

/* ---- Implementation ---- */

TWILL_API const struct twill_pcs_geometry *twill_pcs_geometry_of(enum twill_pcs_rate rate)
{
    static const struct twill_pcs_geometry geometries[] = {
        {49, 1, 1, 1056, 128, 0, 1, 0, 0, 0, 0},              /* 10G */
        {49, 1, 1, 1056, 128, 0, 1, 0, 0, 0, 0},              /* 25G */
        {82, 4, 1, 132, 64, 4, 1, 0, 0, 1024, 1857},          /* 40G */
        {82, 20, 1, 132, 320, 20, 1, 0, 0, 1024, 929},        /* 100G */
        {91, 4, 1, 165, 80, 20, 1, 1, 660, 4096, 4641},       /* 100G_RS528 */
        {91, 4, 1, 170, 80, 20, 1, 1, 680, 4096, 4782},       /* 100G_RS544 */
        {119, 8, 2, 170, 160, 16, 1, 2, 680, 2048, 4782},     /* 200G */
        {119, 16, 4, 85, 160, 32, 1, 2, 680, 4096, 4782},     /* 400G */
        {172, 32, 8, 85, 320, 64, 2, 4, 680, 4096, 4782},     /* 800G */
        {175, 16, 16, 170, 320, 32, 2, 4, 680, 8192, 16150}}; /* 1600G */
    return (unsigned)rate < sizeof geometries / sizeof geometries[0] ? &geometries[rate] : NULL;
}

TWILL_API uint32_t twill_pcs_lanes_of_200g(enum twill_pcs_rate rate)
{
    unsigned doublings = (unsigned)rate - TWILL_PCS_200G;
    return doublings <= TWILL_PCS_1600G - TWILL_PCS_200G ? 1u << doublings : 0;
}

TWILL_API struct twill_pcs_config twill_pcs_config_ethernet(enum twill_pcs_rate rate, uint32_t physical_lanes)
{
    const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(rate);
    struct twill_pcs_config config;
    __builtin_memset(&config, 0, sizeof config);
    config.rate = rate;
    if (!geometry)
        return config;
    config.physical_lanes = physical_lanes ? physical_lanes : geometry->lanes;
    config.marker_period_steps = geometry->marker_period_steps;
    config.max_skew_bits = geometry->max_skew_bits;
    config.coding = rate == TWILL_PCS_10G   ? twill_64b66b_config_10g()
                    : rate == TWILL_PCS_25G ? twill_64b66b_config_25g()
                                            : twill_64b66b_config_40g();
    config.flow_1_scrambler_seed = 0x155555555555555u; /* equal seeds would make the two flows of idles equal */
    config.pad_seeds[0] = config.pad_seeds[1] = 0x1ff;
    config.own_last_markers = rate == TWILL_PCS_100G_RS544 && config.physical_lanes < 4;

    uint32_t share = rate != TWILL_PCS_800G || config.physical_lanes > 16 ? 0 : config.physical_lanes == 16 ? 1 : 2;
    for (uint32_t i = 0; i < geometry->lanes; i++)
        config.lane_order[i] = (uint8_t)(share ? i / share % 2 * 16 + i / (2 * share) * share + i % share : i);
    return config;
}

TWILL_PRIVATE bool twill_pcs_is_permutation_(const uint8_t *order, uint32_t count)
{
    uint32_t seen = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (order[i] >= count || seen >> order[i] & 1)
            return false;
        seen |= (uint32_t)1 << order[i];
    }
    return true;
}

TWILL_API enum twill_pcs_error twill_pcs_config_check(const struct twill_pcs_config *config)
{
    const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(config->rate);
    if (!geometry)
        return TWILL_PCS_ERR_RATE;
    uint32_t of_200g = twill_pcs_lanes_of_200g(config->rate),
             fewest = of_200g ? of_200g : geometry->fewest_physical_lanes;
    if (config->physical_lanes < fewest || geometry->lanes % config->physical_lanes)
        return TWILL_PCS_ERR_LANES;
    if (!twill_pcs_is_permutation_(config->lane_order, geometry->lanes))
        return TWILL_PCS_ERR_LANE_ORDER;
    if (geometry->marker_blocks && (config->marker_period_steps < 2 || config->marker_period_steps > 65536))
        return TWILL_PCS_ERR_PERIOD;
    if (config->max_skew_bits > (geometry->clause == 175 ? 2u : 1u) * TWILL_PCS_MAX_SKEW_BITS)
        return TWILL_PCS_ERR_SKEW;
    if ((config->coding.scrambler_seed | config->flow_1_scrambler_seed) >> 58 ||
        (config->pad_seeds[0] | config->pad_seeds[1]) >> 9)
        return TWILL_PCS_ERR_SEED;
    if (config->status_bits > 7)
        return TWILL_PCS_ERR_STATUS;
    if (twill_64b66b_check_(config->coding) ||
        (config->coding.clause == TWILL_64B66B_CLAUSE_49) != (geometry->clause == 49))
        return TWILL_PCS_ERR_CODING;
    return TWILL_PCS_OK;
}

TWILL_API const char *twill_pcs_strerror(enum twill_pcs_error error)
{
    switch (error) {
    case TWILL_PCS_OK: return "no error";
    case TWILL_PCS_ERR_RATE: return "the rate is unknown, or has no such stage";
    case TWILL_PCS_ERR_LANES: return "the physical lanes do not divide the PCS lanes, or would carry over 200G each";
    case TWILL_PCS_ERR_LANE_ORDER: return "the lane order does not name each lane once";
    case TWILL_PCS_ERR_PERIOD: return "the marker period is not 2 to 65536 steps";
    case TWILL_PCS_ERR_SKEW: return "the skew is more than can be buffered";
    case TWILL_PCS_ERR_SEED: return "a seed is wider than its register";
    case TWILL_PCS_ERR_STATUS: return "the status is wider than 3 bits";
    case TWILL_PCS_ERR_CODING: return "the 64b/66b config is invalid, or of the wrong clause for the rate";
    case TWILL_PCS_ERR_SYMBOL: return "a step has no such codeword, symbol or bit";
    case TWILL_PCS_ERR_ERROR_RATE:
        return "the error rate is over one in two, or a burst goes on more than 99 times in 100";
    }
    return "unknown error";
}

TWILL_API size_t twill_pcs_step_bytes(const struct twill_pcs_config *config)
{
    if (twill_pcs_config_check(config))
        return 0;
    const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(config->rate);
    return geometry->lanes / config->physical_lanes * geometry->lane_bytes;
}

TWILL_API uint32_t twill_pcs_skew_limit_bits(const struct twill_pcs_config *config)
{
    if (twill_pcs_config_check(config) || twill_pcs_geometry_of(config->rate)->lanes == 1)
        return 0;
    uint32_t half_period = config->marker_period_steps * twill_pcs_geometry_of(config->rate)->lane_bytes * 4;
    return config->max_skew_bits < half_period ? config->max_skew_bits : half_period - 1;
}

/* A field of up to 16 bits in a packed stream. These touch only the bytes that hold it. */
TWILL_PRIVATE unsigned twill_pcs_field_(const uint8_t *bytes, size_t at, unsigned width)
{
    uint32_t window = 0;
    for (unsigned bit = 0; bit < at % 8 + width; bit += 8)
        window |= (uint32_t)bytes[(at + bit) / 8] << bit;
    return (unsigned)(window >> at % 8) & ((1u << width) - 1);
}

TWILL_PRIVATE void twill_pcs_flip_(uint8_t *bytes, size_t at, unsigned flips)
{
    uint32_t window = (uint32_t)flips << at % 8;
    for (bytes += at / 8; window; window >>= 8)
        *bytes++ ^= (uint8_t)window;
}

#endif
