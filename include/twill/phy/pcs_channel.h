/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/pcs_channel.h 0.2: a digital cable for tests: crossed lanes, skew, slips, bit errors and bursts.
 *
 *     static struct twill_pcs_channel channel;
 *     struct twill_pcs_channel_config config = twill_pcs_channel_config_straight(2);
 *     config.source_lane[0] = 1, config.source_lane[1] = 0;
 *     config.delay_bits[0] = 3;
 *     if (twill_pcs_channel_init(&channel, config))
 *         return 1;
 *     uint8_t sent[2] = {0x11, 0x01}, received[2];
 *     twill_pcs_channel_pass(&channel, received, sent, 1, 1);
 *     assert(received[0] == 0x08 && received[1] == 0x11);
 *
 * Needs: pcs_config.h, 64b66b.h. Threads: one per struct. Knobs: those of 64b66b.h.
 */
#ifndef TWILL_PHY_PCS_CHANNEL_H
#define TWILL_PHY_PCS_CHANNEL_H 200

#include "pcs_config.h"
#if TWILL_PHY_PCS_CONFIG_H + 0 != 200 || (defined(TWILL_PHY_PCS_H) && TWILL_PHY_PCS_H + 0 != 200)
#error "twill: pcs_channel.h 0.2 is mixed with a file of another release"
#endif

#define TWILL_PCS_CHANNEL_MAX_DELAY_BITS 65000

/* Where m PCS lanes share a physical lane, m bits of delay are one bit of skew to the receiver. */
struct twill_pcs_channel_config {
    uint32_t lanes;                           /* physical: 1 to TWILL_PCS_MAX_LANES */
    uint8_t source_lane[TWILL_PCS_MAX_LANES]; /* output lane i carries this input lane */
    uint32_t delay_bits[TWILL_PCS_MAX_LANES]; /* by output lane, which begins with so many zeros */
    uint32_t bit_errors_ppb;                  /* independent errors in each 10^9 bits, up to half of them */
    uint64_t seed;                            /* of those errors */
};

struct twill_pcs_channel_counters {
    uint64_t flipped_bits;
};

enum {
    TWILL_PCS_DELAY_BYTES_ = 8192,
    TWILL_PCS_GAP_BITS_ = 40 /* of the distance between errors */
};

struct twill_pcs_wire_ {
    uint64_t random, until_error;
    uint8_t ring[TWILL_PCS_DELAY_BYTES_];
};

/* About 260 KiB. Fields that end in _ are private. */
struct twill_pcs_channel {
    struct twill_pcs_channel_counters counters;
    struct twill_pcs_channel_config config_;
    uint64_t survival_[TWILL_PCS_GAP_BITS_]; /* the chance that 2^i bits are all right, in units of 2^-64 */
    size_t position_;
    uint32_t burst_ppb_;
    struct twill_pcs_wire_ wires_[TWILL_PCS_MAX_LANES];
};

/* A cable that changes nothing. */
TWILL_API struct twill_pcs_channel_config twill_pcs_channel_config_straight(uint32_t lanes);
TWILL_API enum twill_pcs_error twill_pcs_channel_init(struct twill_pcs_channel *channel,
                                                      struct twill_pcs_channel_config config);

/* The chance, up to 99% and at first 0, that an error spreads to one bit of the next PAM4 symbol, and so on, as it does
 * in a decision-feedback equalizer: 750,000,000 for a tap of 1. bit_errors_ppb then counts the starts of bursts. */
TWILL_API enum twill_pcs_error twill_pcs_channel_set_bursts(struct twill_pcs_channel *channel, uint32_t burst_ppb);

/* Carries `bytes` bytes of each lane; lane p is at `p * stride` in both buffers, which must not overlap. */
TWILL_API void twill_pcs_channel_pass(struct twill_pcs_channel *channel, uint8_t *out, const uint8_t *in, size_t stride,
                                      size_t bytes);

/* A slip: output lane `lane` repeats its last `bits` bits, or skips some if `bits` is negative. Its delay changes by as
 * much, and must stay within 0 and TWILL_PCS_CHANNEL_MAX_DELAY_BITS. */
TWILL_API enum twill_pcs_error twill_pcs_channel_slip(struct twill_pcs_channel *channel, uint32_t lane, int32_t bits);

/* ---- Implementation ---- */

TWILL_API struct twill_pcs_channel_config twill_pcs_channel_config_straight(uint32_t lanes)
{
    struct twill_pcs_channel_config config;
    __builtin_memset(&config, 0, sizeof config);
    config.lanes = lanes;
    for (uint8_t i = 0; i < TWILL_PCS_MAX_LANES; i++)
        config.source_lane[i] = i;
    return config;
}

/* The product of two fractions of 2^64, to within 2^-62. */
TWILL_PRIVATE uint64_t twill_pcs_times_(uint64_t a, uint64_t b)
{
    return (a >> 32) * (b >> 32) + ((a >> 32) * (uint32_t)b >> 32) + ((b >> 32) * (uint32_t)a >> 32);
}

/* SplitMix64. */
TWILL_PRIVATE uint64_t twill_pcs_draw_(struct twill_pcs_wire_ *wire)
{
    uint64_t random = wire->random += 0x9e3779b97f4a7c15u;
    random = (random ^ random >> 30) * 0xbf58476d1ce4e5b9u;
    random = (random ^ random >> 27) * 0x94d049bb133111ebu;
    return random ^ random >> 31;
}

/* Draws the number of right bits before the next error: the most whose chance to survive beats a random fraction. */
TWILL_PRIVATE uint64_t twill_pcs_draw_gap_(const struct twill_pcs_channel *channel, struct twill_pcs_wire_ *wire)
{
    uint64_t random = twill_pcs_draw_(wire), chance = ~(uint64_t)0, gap = 0;
    for (unsigned i = TWILL_PCS_GAP_BITS_; i--;) {
        uint64_t longer = twill_pcs_times_(chance, channel->survival_[i]);
        if (longer > random) {
            chance = longer;
            gap |= (uint64_t)1 << i;
        }
    }
    return gap;
}

/* The place of the error after the one at bit `at`. */
TWILL_PRIVATE uint64_t twill_pcs_next_error_(const struct twill_pcs_channel *channel, struct twill_pcs_wire_ *wire,
                                             uint64_t at)
{
    if (!channel->burst_ppb_)
        return at + 1 + twill_pcs_draw_gap_(channel, wire);
    uint64_t random = twill_pcs_draw_(wire), next_symbol = (at | 1) + 1;
    if ((random >> 32) * 1000000000 >> 32 < channel->burst_ppb_)
        return next_symbol + (random & 1);
    return next_symbol + twill_pcs_draw_gap_(channel, wire);
}

TWILL_API enum twill_pcs_error twill_pcs_channel_init(struct twill_pcs_channel *channel,
                                                      struct twill_pcs_channel_config config)
{
    if (config.lanes - 1 >= TWILL_PCS_MAX_LANES)
        return TWILL_PCS_ERR_LANES;
    for (uint32_t i = 0; i < config.lanes; i++) {
        if (config.source_lane[i] >= config.lanes)
            return TWILL_PCS_ERR_LANE_ORDER;
        if (config.delay_bits[i] > TWILL_PCS_CHANNEL_MAX_DELAY_BITS)
            return TWILL_PCS_ERR_SKEW;
    }
    if (config.bit_errors_ppb > 500000000)
        return TWILL_PCS_ERR_ERROR_RATE;

    __builtin_memset(channel, 0, sizeof *channel);
    channel->config_ = config;
    channel->survival_[0] = ~(config.bit_errors_ppb * (uint64_t)18446744074u); /* 2^64 / 10^9 */
    for (unsigned i = 1; i < TWILL_PCS_GAP_BITS_; i++)
        channel->survival_[i] = twill_pcs_times_(channel->survival_[i - 1], channel->survival_[i - 1]);
    for (uint32_t i = 0; i < config.lanes; i++) {
        channel->wires_[i].random = config.seed * 0xd1342543de82ef95u + ((uint64_t)i << 58);
        channel->wires_[i].until_error = twill_pcs_draw_gap_(channel, &channel->wires_[i]);
    }
    return TWILL_PCS_OK;
}

TWILL_API enum twill_pcs_error twill_pcs_channel_set_bursts(struct twill_pcs_channel *channel, uint32_t burst_ppb)
{
    if (burst_ppb > 990000000)
        return TWILL_PCS_ERR_ERROR_RATE;
    channel->burst_ppb_ = burst_ppb;
    return TWILL_PCS_OK;
}

TWILL_API enum twill_pcs_error twill_pcs_channel_slip(struct twill_pcs_channel *channel, uint32_t lane, int32_t bits)
{
    if (lane >= channel->config_.lanes)
        return TWILL_PCS_ERR_LANES;
    uint32_t delay_bits = channel->config_.delay_bits[lane] + (uint32_t)bits;
    if (delay_bits > TWILL_PCS_CHANNEL_MAX_DELAY_BITS)
        return TWILL_PCS_ERR_SKEW;
    channel->config_.delay_bits[lane] = delay_bits;
    return TWILL_PCS_OK;
}

TWILL_PRIVATE void twill_pcs_delay_(uint8_t *ring, size_t position, uint32_t delay_bits, uint8_t *out,
                                    const uint8_t *in, size_t bytes)
{
    unsigned older = ring[(position - delay_bits / 8 - 1) % TWILL_PCS_DELAY_BYTES_];
    for (size_t i = 0; i < bytes; i++, position++) {
        ring[position % TWILL_PCS_DELAY_BYTES_] = in[i];
        unsigned newer = ring[(position - delay_bits / 8) % TWILL_PCS_DELAY_BYTES_];
        out[i] = (uint8_t)((newer << 8 | older) >> (8 - delay_bits % 8));
        older = newer;
    }
}

TWILL_API void twill_pcs_channel_pass(struct twill_pcs_channel *channel, uint8_t *out, const uint8_t *in, size_t stride,
                                      size_t bytes)
{
    const struct twill_pcs_channel_config *config = &channel->config_;
    for (size_t lane = 0; lane < config->lanes; lane++) {
        struct twill_pcs_wire_ *wire = &channel->wires_[lane];
        uint8_t *received = out + lane * stride;
        twill_pcs_delay_(wire->ring, channel->position_, config->delay_bits[lane], received,
                         in + config->source_lane[lane] * stride, bytes);
        if (!config->bit_errors_ppb)
            continue;
        for (; wire->until_error / 8 < bytes;
             wire->until_error = twill_pcs_next_error_(channel, wire, wire->until_error)) {
            received[wire->until_error / 8] ^= (uint8_t)(1u << wire->until_error % 8);
            channel->counters.flipped_bits++;
        }
        wire->until_error -= 8 * (uint64_t)bytes;
    }
    channel->position_ += bytes;
}

#endif
