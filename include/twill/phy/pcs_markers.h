/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/pcs_markers.h 0.2: alignment markers (AM) and bit-interleaved parity (BIP), from 40G to 1.6T.
 *
 * Every PCS lane carries a marker once a period. It names the lane and fixes a moment that all lanes share.
 *
 *     uint8_t marker[TWILL_PCS_MARKER_119_BYTES];
 *     twill_pcs_marker_119(TWILL_PCS_400G, marker, 1);
 *     assert(marker[0] == 0x9a && marker[8] == 0x5a);
 *     assert(twill_pcs_marker_82(TWILL_PCS_100G, 0, 0x0f) == 0xf0de973e0f2168c1);
 *
 * The values are those of IEEE 802.3 Tables 82-2, 82-3, 119-1, 119-2, 172-2 and 172-3, as other implementations have
 * them; 800G and lane 0 of 200G have one source each. From memory of the standard: Clause 91's five pad bits, and the
 * three wrong nibbles that a marker under FEC may have. Those of 1.6T match RTL that follows a draft of Clause 175, but
 * how its two flows share the PRBS9 of the pad is not known: here each has its own.
 *
 * Needs: pcs_config.h, 64b66b.h. Threads: one per struct. Knobs: those of 64b66b.h.
 */
#ifndef TWILL_PHY_PCS_MARKERS_H
#define TWILL_PHY_PCS_MARKERS_H 200

#include "pcs_config.h"
#if TWILL_PHY_PCS_CONFIG_H + 0 != 200 || (defined(TWILL_PHY_PCS_H) && TWILL_PHY_PCS_H + 0 != 200)
#error "twill: pcs_markers.h 0.2 is mixed with a file of another release"
#endif

#define TWILL_PCS_MARKER_119_BYTES 15
#define TWILL_PCS_MAX_BIP_LANES 20

/* The running parity of the Clause 82 lanes. Zero it to start. The fields are private. */
struct twill_pcs_bip {
    uint64_t payloads_[TWILL_PCS_MAX_BIP_LANES];
    uint8_t headers_[TWILL_PCS_MAX_BIP_LANES];
};

/* Adds scrambled blocks, which go to `lanes` lanes in turn. `count` is a multiple of `lanes`, which is 4 or 20. */
TWILL_API void twill_pcs_bip_add(struct twill_pcs_bip *bip, unsigned lanes, const uint8_t *headers,
                                 const uint64_t *payloads, size_t count);

/* Returns the BIP3 for a marker on `lane`, and starts the next period with that marker counted. */
TWILL_API uint8_t twill_pcs_bip_take(struct twill_pcs_bip *bip, unsigned lane);

/* The payload of a marker at 40G (lanes 0 to 3) or at any 100G rate (0 to 19). Its header is a control header. */
TWILL_API uint64_t twill_pcs_marker_82(enum twill_pcs_rate rate, unsigned lane, uint8_t bip3);

/* The octets of a marker from 200G up, in wire order. */
TWILL_API void twill_pcs_marker_119(enum twill_pcs_rate rate, uint8_t marker[TWILL_PCS_MARKER_119_BYTES],
                                    unsigned lane);

/* The marker groups that open a message. Each clears the rest of its last byte. Clause 91's has 1285 bits, and its pad
 * alternates with `odd`. Clause 119's has 1028 at 200G and 1.6T and else 2056, and advances the PRBS9 in `*pad_state`.
 * At 1.6T only flow 1 has the status bits. */
TWILL_API void twill_pcs_marker_group_91(uint8_t *message, const uint8_t bip3s[TWILL_PCS_MAX_BIP_LANES], bool odd,
                                         bool own_last_markers);
TWILL_API void twill_pcs_marker_group_119(enum twill_pcs_rate rate, uint8_t *pair, unsigned flow, uint16_t *pad_state,
                                          unsigned status_bits);

/* ---- Implementation ---- */

TWILL_API void twill_pcs_bip_add(struct twill_pcs_bip *bip, unsigned lanes, const uint8_t *headers,
                                 const uint64_t *payloads, size_t count)
{
    TWILL_ASSERT((lanes == 4 || lanes == 20) && count % lanes == 0);
    for (unsigned lane = 0; lane < lanes; lane += 4) {
        uint64_t sums[4];
        uint32_t header_sums, four;
        __builtin_memcpy(sums, bip->payloads_ + lane, sizeof sums);
        __builtin_memcpy(&header_sums, bip->headers_ + lane, 4);
        for (size_t i = lane; i < count; i += lanes) {
            sums[0] ^= payloads[i], sums[1] ^= payloads[i + 1], sums[2] ^= payloads[i + 2], sums[3] ^= payloads[i + 3];
            __builtin_memcpy(&four, headers + i, 4);
            header_sums ^= four;
        }
        __builtin_memcpy(bip->payloads_ + lane, sums, sizeof sums);
        __builtin_memcpy(bip->headers_ + lane, &header_sums, 4);
    }
}

/* Starts a lane's period with the marker that opens it. */
TWILL_PRIVATE uint8_t twill_pcs_bip_restart_(struct twill_pcs_bip *bip, unsigned lane, uint8_t header, uint64_t payload)
{
    uint64_t sum = bip->payloads_[lane] ^ (uint64_t)(bip->headers_[lane] & 3) << 3;
    sum ^= sum >> 32;
    sum ^= sum >> 16;
    bip->payloads_[lane] = payload;
    bip->headers_[lane] = header;
    return (uint8_t)(sum ^ sum >> 8);
}

TWILL_API uint8_t twill_pcs_bip_take(struct twill_pcs_bip *bip, unsigned lane)
{
    TWILL_ASSERT(lane < TWILL_PCS_MAX_BIP_LANES);
    return twill_pcs_bip_restart_(bip, lane, TWILL_64B66B_HEADER_CONTROL, 0); /* a marker's octets cancel */
}

/* Three octets and a fourth, then the inverses of all four. */
TWILL_PRIVATE uint64_t twill_pcs_with_inverse_(uint32_t three, uint8_t fourth)
{
    uint32_t half = three | (uint32_t)fourth << 24;
    return half | (uint64_t)(uint32_t)~half << 32;
}

TWILL_API uint64_t twill_pcs_marker_82(enum twill_pcs_rate rate, unsigned lane, uint8_t bip3)
{
    /* M2 M1 M0 */
    static const uint32_t at_40g[4] = {0x477690, 0xe6c4f0, 0x9b65c5, 0x3d79a2};
    static const uint32_t at_100g[20] = {0x2168c1, 0x8e719d, 0xe84b59, 0x7b954d, 0x0907f5, 0xc214dd, 0x264a9a,
                                         0x66457b, 0x7624a0, 0xfbc968, 0x996cfd, 0x5591b9, 0xb2b95c, 0xbdf81a,
                                         0xcac783, 0xcd3635, 0x4c31c4, 0xb7d6ad, 0x2a665f, 0xe5f0c0};
    TWILL_ASSERT(lane < (rate == TWILL_PCS_40G ? 4u : 20u));
    return twill_pcs_with_inverse_(rate == TWILL_PCS_40G ? at_40g[lane] : at_100g[lane], bip3);
}

#define TWILL_PCS_COMMON_MARKER_ 0x264a9au /* CM2 CM1 CM0 */

/* The first eight octets of a Clause 119 marker, or the last seven. */
TWILL_PRIVATE uint64_t twill_pcs_marker_119_half_(enum twill_pcs_rate rate, unsigned lane, bool second)
{
    /* UM2 UM1 UM0 UP1 UP0 at 400G, and last of all lane 0 at 200G */
    static const uint64_t rows[17] = {0xf37101d9b6, 0x7ede5a6704, 0x56f33efe46, 0xd08086845a, 0xf2512a19e1,
                                      0xd14f124ef2, 0xa19c42ee3d, 0x5b76d63222, 0x7573e19f60, 0x3cc471a26b,
                                      0xd8eb9504fa, 0x386622716c, 0x95f6a25b18, 0xc39731cc14, 0xa6fbcab1d0,
                                      0x79baa656b4, 0x8cc0b3d605};
    uint64_t row = rows[rate == TWILL_PCS_200G && lane == 0 ? 16 : lane % 16];
    if (!second)
        return twill_pcs_with_inverse_(TWILL_PCS_COMMON_MARKER_, (uint8_t)row) << 8 >> 8 | row >> 8 << 56;
    uint32_t inverted = rate == TWILL_PCS_1600G  ? 0xffffffu
                        : rate != TWILL_PCS_800G ? 0
                        : lane < 16              ? 0x0000ffu
                                                 : 0xffff00u;
    return twill_pcs_with_inverse_((uint32_t)(row >> 16) ^ inverted, (uint8_t) ~(row >> 8));
}

TWILL_API void twill_pcs_marker_119(enum twill_pcs_rate rate, uint8_t marker[TWILL_PCS_MARKER_119_BYTES], unsigned lane)
{
    TWILL_ASSERT(rate >= TWILL_PCS_200G && lane < twill_pcs_geometry_of(rate)->lanes);
    twill_store_le64_(marker + 7, twill_pcs_marker_119_half_(rate, lane, true) << 8);
    twill_store_le64_(marker, twill_pcs_marker_119_half_(rate, lane, false));
}

/* Where bit `bit` of FEC lane `lane` lies in a Clause 91 message. */
TWILL_PRIVATE size_t twill_pcs_place_91_(unsigned lane, unsigned bit) { return bit / 10 * 40 + 10 * lane + bit % 10; }

TWILL_API void twill_pcs_marker_group_91(uint8_t *message, const uint8_t bip3s[TWILL_PCS_MAX_BIP_LANES], bool odd,
                                         bool own_last_markers)
{
    __builtin_memset(message, 0, 160);
    message[160] = odd ? 0x1a : 0x05;
    for (unsigned fec_lane = 0; fec_lane < 4; fec_lane++) {
        uint8_t five[40];
        for (unsigned lane = fec_lane; lane < 20; lane += 4) {
            unsigned shown = lane < 4 ? 0 : lane >= 16 && !own_last_markers ? 16 : lane;
            twill_store_le64_(five + lane / 4 * 8, twill_pcs_marker_82(TWILL_PCS_100G, shown, bip3s[lane]));
        }
        for (unsigned bit = 0; bit < 320; bit += 10)
            twill_pcs_flip_(message, twill_pcs_place_91_(fec_lane, bit), twill_pcs_field_(five, bit, 10));
    }
}

TWILL_PRIVATE uint8_t twill_pcs_bip3_in_group_91_(const uint8_t *message, unsigned lane)
{
    unsigned bip3 = 0;
    for (unsigned i = 0; i < 8; i += 2)
        bip3 |= twill_pcs_field_(message, twill_pcs_place_91_(lane % 4, lane / 4 * 64 + 24 + i), 2) << i;
    return (uint8_t)bip3;
}

TWILL_PRIVATE unsigned twill_pcs_group_119_bits_(enum twill_pcs_rate rate)
{
    return rate == TWILL_PCS_200G || rate == TWILL_PCS_1600G ? 1028 : 2056;
}

TWILL_PRIVATE bool twill_pcs_flow_has_status_(enum twill_pcs_rate rate, unsigned flow)
{
    return rate != TWILL_PCS_1600G || flow == 1;
}

/* Puts one lane's marker where distribution will bring it out whole. */
TWILL_PRIVATE void twill_pcs_place_marker_119_(enum twill_pcs_rate rate, uint8_t *pair, unsigned flow, unsigned lane,
                                               unsigned lanes)
{
    uint8_t marker[TWILL_PCS_MARKER_119_BYTES];
    twill_pcs_marker_119(rate, marker, rate == TWILL_PCS_800G ? 16 * flow + lane : lane);
    for (unsigned row = 0; row < 12; row++) {
        unsigned symbol = twill_pcs_field_(marker, 10 * row, 10);
        if (rate != TWILL_PCS_1600G) /* odd rows swap neighbours */
            twill_pcs_flip_(pair, 10 * (lanes * row + (lane ^ row % 2)), symbol);
        else if (row / 2 % 2 == flow) /* the rows are of codewords A, B, C and D in turn */
            twill_pcs_flip_(pair, 10 * (2 * (lanes * (row / 4) + lane) + row % 2), symbol);
    }
}

TWILL_API void twill_pcs_marker_group_119(enum twill_pcs_rate rate, uint8_t *pair, unsigned flow, uint16_t *pad_state,
                                          unsigned status_bits)
{
    unsigned lanes = rate == TWILL_PCS_200G ? 8 : 16, bits = twill_pcs_group_119_bits_(rate);
    bool has_status = twill_pcs_flow_has_status_(rate, flow);
    __builtin_memset(pair, 0, (bits + 7) / 8);
    for (unsigned lane = 0; lane < lanes; lane++)
        twill_pcs_place_marker_119_(rate, pair, flow, lane, lanes);
    for (unsigned at = bits / 1028 * 960; at < bits - (has_status ? 3 : 0); at++) {
        unsigned bit = (*pad_state ^ *pad_state >> 4) & 1;
        *pad_state = (uint16_t)(*pad_state >> 1 | bit << 8);
        twill_pcs_flip_(pair, at, bit);
    }
    twill_pcs_flip_(pair, bits - 3, has_status ? status_bits & 7 : 0);
}

/* ---- Recognising markers ---- */

/* The 64 bits from bit `at` on. Reads nine bytes. */
TWILL_INLINE_ uint64_t twill_pcs_window_(const uint8_t *bytes, size_t at)
{
    bytes += at / 8;
    return twill_load_le64_(bytes) >> at % 8 | twill_load_le64_(bytes + 1) << (8 - at % 8);
}

/* How many of the twelve nibbles of octets 0 to 2 and 4 to 6 differ. */
TWILL_INLINE_ unsigned twill_pcs_wrong_nibbles_(uint64_t got, uint64_t wanted)
{
    uint64_t wrong = got ^ wanted;
    wrong |= wrong >> 2;
    wrong = (wrong | wrong >> 1) & 0x0011111100111111u;
    return (unsigned)(wrong * 0x1111111111111111u >> 60); /* the top nibble of the product is the sum of all */
}

TWILL_PRIVATE unsigned twill_pcs_marker_bits_(uint32_t clause) { return clause == 82 ? 66 : clause == 91 ? 320 : 120; }

/* A quick test that every marker passes, on the part that all lanes have in common. */
TWILL_INLINE_ bool twill_pcs_may_be_marker_(uint32_t clause, const uint8_t *bytes, size_t at)
{
    if (clause == 82) {
        uint64_t payload = twill_pcs_window_(bytes, at + 2);
        return (~(payload ^ payload >> 32) & 0xffffff) == 0;
    }
    uint64_t common =
        clause == 91 ? twill_pcs_marker_82(TWILL_PCS_100G, 0, 0) : twill_pcs_with_inverse_(TWILL_PCS_COMMON_MARKER_, 0);
    return twill_pcs_wrong_nibbles_(twill_pcs_window_(bytes, at), common) <= 3;
}

TWILL_PRIVATE bool twill_pcs_names_lane_(enum twill_pcs_rate rate, uint32_t clause, const uint8_t *bytes, size_t at,
                                         unsigned lane)
{
    if (clause == 82)
        return twill_pcs_field_(bytes, at, 2) == TWILL_64B66B_HEADER_CONTROL &&
               !twill_pcs_wrong_nibbles_(twill_pcs_window_(bytes, at + 2), twill_pcs_marker_82(rate, lane, 0));
    if (clause != 91)
        return twill_pcs_wrong_nibbles_(twill_pcs_window_(bytes, at + 64),
                                        twill_pcs_marker_119_half_(rate, lane, true)) <= 3;
    unsigned wrong = 0;
    for (unsigned i = 1; i <= 3; i++)
        wrong += twill_pcs_wrong_nibbles_(twill_pcs_window_(bytes, at + 64 * i),
                                          twill_pcs_marker_82(TWILL_PCS_100G, lane + 4 * i, 0));
    return wrong <= 9;
}

/* The lane whose marker begins at bit `at`, or -1. Reads up to two bytes past the marker. */
TWILL_PRIVATE int twill_pcs_marker_lane_(enum twill_pcs_rate rate, const uint8_t *bytes, size_t at)
{
    const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(rate);
    if (twill_pcs_may_be_marker_(geometry->clause, bytes, at))
        for (unsigned lane = 0; lane < geometry->lanes; lane++)
            if (twill_pcs_names_lane_(rate, geometry->clause, bytes, at, lane))
                return (int)lane;
    return -1;
}

#endif
