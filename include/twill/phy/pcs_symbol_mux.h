/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/pcs_symbol_mux.h 0.2: symbol multiplexing between PCS lanes and a physical lane of 200G (the SM-PMA).
 *
 * The PCS lanes take turns of whole FEC symbols, so that a burst of errors is shared among four codewords or more:
 *
 * 1.6T           2 lanes, turns of 4 symbols    | A B C D of lane 0 | A B C D of lane 1 | ...
 * 200G to 800G   8 lanes, turns of 2 symbols    | A B of lane 0 | A' B' of lane 1 | A B of lane 2 | ...
 *
 * Below 1.6T the odd PCS lanes are first delayed by a step and a symbol. The symbol makes them start their turns with
 * codeword A as the even lanes do, and the step brings in the codewords before, A' and B'.
 *
 *     uint8_t first[5] = {0x01, 0, 0x20, 0, 0}, second[5] = {0x03, 0, 0x40, 0, 0}, physical[10];
 *     const uint8_t *lanes[2] = {first, second};                 // the symbols 1 0 2 0 and 3 0 4 0
 *     twill_pcs_multiplex_symbols(physical, lanes, 2, 2, sizeof first);
 *     assert(physical[0] == 0x01 && physical[2] == 0x30 && physical[5] == 0x02 && physical[7] == 0x40);
 *
 * This follows others' accounts of drafts of IEEE 802.3dj Clause 176, and no vector was at hand. The transmitter's
 * delay is inferred from a receiver's, 800G from 400G, and the order of lanes is twill's own.
 *
 * Needs: pcs_markers.h, pcs_symbols.h, pcs_config.h, 64b66b.h. Threads: any. Knobs: those of 64b66b.h.
 */
#ifndef TWILL_PHY_PCS_SYMBOL_MUX_H
#define TWILL_PHY_PCS_SYMBOL_MUX_H 200

#include "pcs_markers.h"
#include "pcs_symbols.h"
#if TWILL_PHY_PCS_MARKERS_H + 0 != 200 || TWILL_PHY_PCS_SYMBOLS_H + 0 != 200 || \
    (defined(TWILL_PHY_PCS_H) && TWILL_PHY_PCS_H + 0 != 200)
#error "twill: pcs_symbol_mux.h 0.2 is mixed with a file of another release"
#endif

/* Between `ways` lanes, an even number, of `lane_bytes` each, a multiple of 5, and `ways * lane_bytes` physical bytes.
 * `turn_symbols` is 2 or 4. No two buffers may overlap, and no lane is delayed here. */
TWILL_API void twill_pcs_multiplex_symbols(uint8_t *physical, const uint8_t *const *lanes, unsigned ways,
                                           unsigned turn_symbols, size_t lane_bytes);
TWILL_API void twill_pcs_demultiplex_symbols(uint8_t *const *lanes, const uint8_t *physical, unsigned ways,
                                             unsigned turn_symbols, size_t lane_bytes);

/* ---- Implementation ---- */

/* Where the two quads that come of a quad of each of lanes `way` and `way + 1` lie, in a stretch of `ways` quads. */
TWILL_INLINE_ size_t twill_pcs_turn_at_(size_t ways, unsigned turn_symbols, size_t way, size_t second)
{
    return 5 * (turn_symbols == 4 ? way + second : way / 2 + second * (ways / 2));
}

TWILL_INLINE_ void twill_pcs_take_turns_(bool wide, uint8_t *physical, const uint8_t *const *lanes, size_t ways,
                                         unsigned turn_symbols, size_t at)
{
    for (size_t way = 0; way < ways; way += 2) {
        uint64_t a = twill_pcs_load_quad_(wide, lanes[way] + at), b = twill_pcs_load_quad_(wide, lanes[way + 1] + at);
        if (turn_symbols == 2)
            twill_pcs_trade_(&a, &b, 20);
        twill_pcs_store_quad_(wide && turn_symbols == 4, physical + twill_pcs_turn_at_(ways, turn_symbols, way, 0), a);
        twill_pcs_store_quad_(wide, physical + twill_pcs_turn_at_(ways, turn_symbols, way, 1), b);
    }
}

/* `shift` must be 0 unless the loads are wide. */
TWILL_INLINE_ void twill_pcs_undo_turns_(bool wide_loads, bool wide_stores, uint8_t *const *lanes,
                                         const uint8_t *physical, unsigned shift, size_t ways, unsigned turn_symbols,
                                         size_t at)
{
    for (size_t way = 0; way < ways; way += 2) {
        uint64_t a =
            twill_pcs_load_quad_(wide_loads, physical + twill_pcs_turn_at_(ways, turn_symbols, way, 0)) >> shift;
        uint64_t b =
            twill_pcs_load_quad_(wide_loads, physical + twill_pcs_turn_at_(ways, turn_symbols, way, 1)) >> shift;
        if (turn_symbols == 2)
            twill_pcs_trade_(&a, &b, 20);
        twill_pcs_store_quad_(wide_stores, lanes[way] + at, a);
        twill_pcs_store_quad_(wide_stores, lanes[way + 1] + at, b);
    }
}

/* The kernels are for 1.6T. They leave ten bytes or more of each lane, and return how many they did. */
#if TWILL_SIMD && defined(__x86_64__)
TWILL_PCS_AVX2_ static inline size_t twill_pcs_zip_quads_avx2_(uint8_t *physical, const uint8_t *a, const uint8_t *b,
                                                               size_t lane_bytes)
{
    size_t at = 0;
    for (; at + 30 <= lane_bytes; at += 20)
        twill_pcs_store_zipped_(physical + 2 * at, twill_pcs_load_four_(a + at, 5, 10),
                                twill_pcs_load_four_(b + at, 5, 10));
    return at;
}

TWILL_PCS_AVX2_ static inline size_t twill_pcs_unzip_quads_avx2_(uint8_t *a, uint8_t *b, const uint8_t *physical,
                                                                 unsigned shift, size_t lane_bytes)
{
    const __m128i down = _mm_cvtsi32_si128((int)shift);
    size_t at = 0;
    for (; at + 30 <= lane_bytes; at += 20) {
        twill_pcs_store_four_(a + at, _mm256_srl_epi64(twill_pcs_load_four_(physical + 2 * at, 10, 20), down));
        twill_pcs_store_four_(b + at, _mm256_srl_epi64(twill_pcs_load_four_(physical + 2 * at + 5, 10, 20), down));
    }
    return at;
}
#define TWILL_PCS_QUADS_KERNEL_(job, ...) \
    (ways == 2 && turn_symbols == 4 && TWILL_CPU_HAS("avx2") ? twill_pcs_##job##_quads_avx2_(__VA_ARGS__) : 0)
#else
#define TWILL_PCS_QUADS_KERNEL_(job, ...) 0
#endif

TWILL_API void twill_pcs_multiplex_symbols(uint8_t *physical, const uint8_t *const *lanes, unsigned ways,
                                           unsigned turn_symbols, size_t lane_bytes)
{
    TWILL_ASSERT(ways && ways % 2 == 0 && (turn_symbols == 2 || turn_symbols == 4) && lane_bytes % 5 == 0);
    size_t at = TWILL_PCS_QUADS_KERNEL_(zip, physical, lanes[0], lanes[1], lane_bytes);
    for (; at + 5 < lane_bytes; at += 5)
        twill_pcs_take_turns_(true, physical + ways * at, lanes, ways, turn_symbols, at);
    if (lane_bytes)
        twill_pcs_take_turns_(false, physical + ways * at, lanes, ways, turn_symbols, at);
}

/* From `shift` bits, under 8, into `physical`. Unless that is 0, it reads three bytes more. */
TWILL_PRIVATE void twill_pcs_demultiplex_shifted_(uint8_t *const *lanes, const uint8_t *physical, unsigned shift,
                                                  unsigned ways, unsigned turn_symbols, size_t lane_bytes)
{
    size_t at = TWILL_PCS_QUADS_KERNEL_(unzip, lanes[0], lanes[1], physical, shift, lane_bytes);
    for (; at + 5 < lane_bytes; at += 5)
        twill_pcs_undo_turns_(true, true, lanes, physical + ways * at, shift, ways, turn_symbols, at);
    if (lane_bytes)
        twill_pcs_undo_turns_(shift != 0, false, lanes, physical + ways * at, shift, ways, turn_symbols, at);
}

TWILL_API void twill_pcs_demultiplex_symbols(uint8_t *const *lanes, const uint8_t *physical, unsigned ways,
                                             unsigned turn_symbols, size_t lane_bytes)
{
    TWILL_ASSERT(ways && ways % 2 == 0 && (turn_symbols == 2 || turn_symbols == 4) && lane_bytes % 5 == 0);
    twill_pcs_demultiplex_shifted_(lanes, physical, 0, ways, turn_symbols, lane_bytes);
}

/* ---- Finding the turns in a lane that starts at any bit ---- */

/* The bytes that a search looks ahead. They hold a marker that is spread over seven rounds of turns, and are a whole
 * number of rounds themselves. */
#define TWILL_PCS_LOOK_AHEAD_BYTES_ 140

struct twill_pcs_turns_ {
    uint32_t turn_bits, round_bits; /* of one PCS lane, and of all that share the physical lane */
    uint32_t odd_delay_bits;
};

/* All zero unless the physical lanes have 200G each. */
TWILL_PRIVATE struct twill_pcs_turns_ twill_pcs_turns_of_(const struct twill_pcs_config *config)
{
    const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(config->rate);
    struct twill_pcs_turns_ none = {0, 0, 0}, quads = {40, 80, 0}, pairs = {20, 160, 8 * geometry->lane_bytes + 10};
    if (config->physical_lanes != twill_pcs_lanes_of_200g(config->rate))
        return none;
    return geometry->clause == 175 ? quads : pairs;
}

/* Bits `from` to `from + 59` of the PCS lane that has a turn at bit `at`. */
TWILL_INLINE_ uint64_t twill_pcs_gather_(struct twill_pcs_turns_ turns, const uint8_t *physical, size_t at,
                                         uint32_t from)
{
    uint64_t bits = 0;
    at += from / turns.turn_bits * turns.round_bits;
    from %= turns.turn_bits;
    for (uint32_t got = 0; got < 60; got += turns.turn_bits - from, from = 0, at += turns.round_bits)
        bits |= (twill_pcs_window_(physical, at) & (((uint64_t)1 << turns.turn_bits) - 1)) >> from << got;
    return bits << 4 >> 4;
}

TWILL_INLINE_ bool twill_pcs_turn_has_marker_(enum twill_pcs_rate rate, struct twill_pcs_turns_ turns,
                                              const uint8_t *physical, size_t at, uint32_t from)
{
    uint64_t first = twill_pcs_gather_(turns, physical, at, from);
    if (twill_pcs_wrong_nibbles_(first, twill_pcs_with_inverse_(TWILL_PCS_COMMON_MARKER_, 0)) > 3)
        return false;
    uint64_t second = twill_pcs_gather_(turns, physical, at, from + 60);
    uint8_t marker[24] = {0};
    twill_store_le64_(marker, first | second << 60);
    twill_store_le64_(marker + 8, second >> 4);
    return twill_pcs_marker_lane_(rate, marker, 0) >= 0;
}

/* Looks for a marker in the turns that might begin at `count` bits from bit 40 on: it opens its turn, or on a delayed
 * lane starts one symbol into it. Returns the first bit at which a turn then begins, or -1. */
TWILL_PRIVATE int twill_pcs_find_turns_(enum twill_pcs_rate rate, const uint8_t *physical, size_t count)
{
    const struct twill_pcs_turns_ quads = {40, 80, 0}, pairs = {20, 160, 0};
    for (size_t at = 40; at < 40 + count; at++) {
        if (rate == TWILL_PCS_1600G ? twill_pcs_turn_has_marker_(rate, quads, physical, at, 0)
                                    : twill_pcs_turn_has_marker_(rate, pairs, physical, at, 0) ||
                                          twill_pcs_turn_has_marker_(rate, pairs, physical, at, 10))
            return (int)(at % (rate == TWILL_PCS_1600G ? 40 : 20));
    }
    return -1;
}

#endif
