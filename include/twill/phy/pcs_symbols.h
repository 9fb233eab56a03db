/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/pcs_symbols.h 0.2: how 10-bit FEC symbols move between messages, codewords and lanes.
 *
 * Everything is packed: symbol i is bits 10i to 10i + 9. The codewords of a step lie end to end, and so do its lanes.
 *
 *     static uint8_t pair[TWILL_PCS_PAIR_BYTES], codewords[TWILL_PCS_MAX_STEP_BYTES];
 *     static uint8_t lanes[TWILL_PCS_MAX_STEP_BYTES];
 *     pair[1] = 0x04;                                            // symbol 1 is 1
 *     twill_pcs_split(codewords, pair);
 *     assert(codewords[680] == 1);                               // it opens codeword B
 *     twill_pcs_distribute(TWILL_PCS_400G, lanes, codewords);
 *     assert(lanes[85] == 1 && twill_pcs_lane_of(TWILL_PCS_400G, 1, 0) == 1);
 *
 * Needs: pcs_config.h, 64b66b.h. Threads: any. Knobs: those of 64b66b.h.
 */
#ifndef TWILL_PHY_PCS_SYMBOLS_H
#define TWILL_PHY_PCS_SYMBOLS_H 200

#include "pcs_config.h"
#if TWILL_PHY_PCS_CONFIG_H + 0 != 200 || (defined(TWILL_PHY_PCS_H) && TWILL_PHY_PCS_H + 0 != 200)
#error "twill: pcs_symbols.h 0.2 is mixed with a file of another release"
#endif

/* Clause 119: the even symbols of a pair are the message of codeword A, the odd ones that of B. `codewords` has room
 * for two of 680 bytes; split leaves their parity undefined. No input may overlap an output, here or below. */
TWILL_API void twill_pcs_split(uint8_t *codewords, const uint8_t pair[TWILL_PCS_PAIR_BYTES]);
TWILL_API void twill_pcs_merge(uint8_t pair[TWILL_PCS_PAIR_BYTES], const uint8_t *codewords);

/* Deals the codewords of one step out to the PCS lanes, and back, at a rate with FEC. */
TWILL_API void twill_pcs_distribute(enum twill_pcs_rate rate, uint8_t *lanes, const uint8_t *codewords);
TWILL_API void twill_pcs_collect(enum twill_pcs_rate rate, uint8_t *codewords, const uint8_t *lanes);

/* The PCS lane that carries a symbol. Codewords count within the step: A, B, then flow 1's A and B. */
TWILL_API unsigned twill_pcs_lane_of(enum twill_pcs_rate rate, unsigned codeword, unsigned symbol);

/* ---- Implementation ---- */

TWILL_API unsigned twill_pcs_lane_of(enum twill_pcs_rate rate, unsigned codeword, unsigned symbol)
{
    if (rate < TWILL_PCS_200G)
        return symbol % 4;
    if (rate == TWILL_PCS_1600G)
        return symbol % 16;
    unsigned row = rate == TWILL_PCS_200G ? symbol / 4 : symbol / 8, column = symbol % (rate == TWILL_PCS_200G ? 4 : 8);
    return codeword / 2 * 16 + 2 * column + (row + codeword) % 2;
}

/* A quad is four symbols: five bytes in memory, and the low 40 bits of a word here, whose other bits may be anything.
 * A `wide` access is quicker, and takes in the next three bytes. */
TWILL_INLINE_ uint64_t twill_pcs_load_quad_(bool wide, const uint8_t *from)
{
    uint64_t bytes = 0;
    __builtin_memcpy(&bytes, from, wide ? 8 : 4);
    return wide ? TWILL_LE64_(bytes) : TWILL_LE64_(bytes) | (uint64_t)from[4] << 32;
}

TWILL_INLINE_ void twill_pcs_store_quad_(bool wide, uint8_t *to, uint64_t quad)
{
    uint64_t bytes = TWILL_LE64_(quad);
    __builtin_memcpy(to, &bytes, wide ? 8 : 4);
    if (!wide)
        to[4] = (uint8_t)(quad >> 32);
}

/* Exchanges the odd units of `a` with the even units of `b`. A unit is one symbol or two. */
TWILL_INLINE_ void twill_pcs_trade_(uint64_t *a, uint64_t *b, unsigned unit_bits)
{
    uint64_t change = (*a >> unit_bits ^ *b) & (unit_bits == 10 ? 0x3ff003ffu : 0xfffffu);
    *a ^= change << unit_bits;
    *b ^= change;
}

/* Think of a codeword as rows of `columns` symbols. With one codeword (`ways` 1), a lane is a column. With two, a
 * column makes two lanes, which take their rows from A and B in turn. With four, a lane is a column of A, B, C and D,
 * a symbol of each in turn. */
struct twill_pcs_grid_ {
    size_t ways, columns, lane_bytes;
};

/* Four rows by four columns, which dealing transposes: where its quads are, in codewords and in lanes. A quad of every
 * lane takes `parts` such squares. */
struct twill_pcs_square_ {
    size_t rows[4], lanes[4];
};

TWILL_INLINE_ struct twill_pcs_square_ twill_pcs_square_at_(struct twill_pcs_grid_ grid, size_t quad, size_t part)
{
    if (grid.ways == 4) {
        size_t row = 20 * quad + 5 * part, step = grid.lane_bytes, lane = 4 * part * step + 5 * quad;
        struct twill_pcs_square_ square = {{row, row + 680, row + 1360, row + 2040},
                                           {lane, lane + step, lane + 2 * step, lane + 3 * step}};
        return square;
    }
    size_t way = part % grid.ways, column = part / grid.ways * 4;
    size_t row_bytes = grid.columns / 4 * 5, corner = 4 * quad * row_bytes + column / 4 * 5;
    size_t even = corner + 680 * way, odd = corner + 680 * (grid.ways - 1 - way) + row_bytes;
    size_t lane = (grid.ways * column + way) * grid.lane_bytes + 5 * quad, step = grid.ways * grid.lane_bytes;
    struct twill_pcs_square_ square = {{even, odd, even + 2 * row_bytes, odd + 2 * row_bytes},
                                       {lane, lane + step, lane + 2 * step, lane + 3 * step}};
    return square;
}

TWILL_INLINE_ size_t twill_pcs_parts_(struct twill_pcs_grid_ grid)
{
    return grid.ways == 4 ? 4 : grid.ways * grid.columns / 4;
}

/* From a square to that of the next quad: in codewords, and in lanes. */
TWILL_INLINE_ size_t twill_pcs_apart_(struct twill_pcs_grid_ grid, bool in_lanes)
{
    return in_lanes ? 5 : grid.ways == 4 ? 20 : 5 * grid.columns;
}

/* The quads of a lane that come from the first 512 symbols of the codewords. */
TWILL_INLINE_ size_t twill_pcs_bulk_quads_(struct twill_pcs_grid_ grid) { return grid.columns == 8 ? 16 : 32; }

/* The kernels do the bulk of each job, and return the number of quads that they made of each codeword or lane. */
#if TWILL_SIMD && defined(__x86_64__)
#define TWILL_PCS_AVX512_ __attribute__((__target__("avx512f,avx512bw,avx512vbmi")))
#define TWILL_PCS_FORTY_BYTES_ 0xffffffffffu
#if defined(__cplusplus) && !defined(__clang__) /* g++ 12 takes its own intrinsics' don't-care operands for faults */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

/* A byte shuffle that fills each word with four 16-bit windows, one over each symbol of a quad. A window begins at the
 * byte that its word names in `starts`, plus a, b, c or d. */
TWILL_PCS_AVX512_ TWILL_INLINE_ __m512i twill_pcs_windows_(uint64_t starts, uint64_t a, uint64_t b, uint64_t c,
                                                           uint64_t d)
{
    const __m512i to_all_bytes =
        _mm512_setr_epi64(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303, 0x0404040404040404,
                          0x0505050505050505, 0x0606060606060606, 0x0707070707070707);
    uint64_t offsets = (a | b << 16 | c << 32 | d << 48) * 0x0101 + 0x0100010001000100;
    return _mm512_add_epi8(_mm512_shuffle_epi8(_mm512_set1_epi64((long long)starts), to_all_bytes),
                           _mm512_set1_epi64((long long)offsets));
}

/* Eight quads, of the symbols that lie `shifts` bits into the `windows` over two vectors. */
TWILL_PCS_AVX512_ TWILL_INLINE_ __m512i twill_pcs_pick_(__m512i low, __m512i high, __m512i windows, __m512i shifts)
{
    __m512i symbols =
        _mm512_srlv_epi16(_mm512_permutex2var_epi8(low, windows, high), shifts) & _mm512_set1_epi16(0x3ff);
    __m512i twos = _mm512_madd_epi16(symbols, _mm512_set1_epi32(0x04000001));
    return _mm512_ternarylogic_epi64(_mm512_set1_epi64(0xfffff), twos, _mm512_srli_epi64(twos, 12), 0xca);
}

/* Stores the first four quads end to end, and the other four `apart` bytes later. */
TWILL_PCS_AVX512_ TWILL_INLINE_ void twill_pcs_store_quads_(uint8_t *to, size_t apart, __m512i quads)
{
    const __m512i close_up = _mm512_setr_epi64(0x0a09080403020100, 0x1814131211100c0b, 0x232221201c1b1a19,
                                               0x31302c2b2a292824, 0x3c3b3a3938343332, 0, 0, 0);
    __m512i bytes = _mm512_permutexvar_epi8(close_up, quads);
    _mm512_mask_storeu_epi8(to, apart == 20 ? TWILL_PCS_FORTY_BYTES_ : 0xfffff, bytes);
    if (apart != 20)
        _mm512_mask_storeu_epi8(to + apart - 20, 0xfffff00000, bytes);
}

TWILL_PCS_AVX512_ TWILL_INLINE_ __m512i twill_pcs_load_halves_(const uint8_t *from, size_t apart)
{
    return _mm512_inserti64x4(_mm512_castsi256_si512(_mm256_loadu_si256((const __m256i_u *)from)),
                              _mm256_loadu_si256((const __m256i_u *)(from + apart)), 1);
}

TWILL_PCS_AVX512_ static inline size_t twill_pcs_split_avx512_(uint8_t *codewords, const uint8_t *pair)
{
    const uint64_t starts = 0x766c62581e140a00; /* every tenth byte; the second vector is loaded 16 bytes on */
    const __m512i even = twill_pcs_windows_(starts, 0, 2, 5, 7), odd = twill_pcs_windows_(starts, 1, 3, 6, 8);
    for (size_t i = 0; i < 16; i++) {
        __m512i low = _mm512_loadu_si512(pair + 80 * i), high = _mm512_loadu_si512(pair + 80 * i + 16);
        twill_pcs_store_quads_(codewords + 40 * i, 20, twill_pcs_pick_(low, high, even, _mm512_set1_epi32(0x40000)));
        twill_pcs_store_quads_(codewords + 680 + 40 * i, 20,
                               twill_pcs_pick_(low, high, odd, _mm512_set1_epi32(0x60002)));
    }
    return 128;
}

TWILL_PCS_AVX512_ static inline size_t twill_pcs_merge_avx512_(uint8_t *pair, const uint8_t *codewords)
{
    const __m512i first = twill_pcs_windows_(0x110f0c0a07050200, 0, 64, 1, 65); /* two symbols are 2.5 bytes */
    const __m512i second = _mm512_add_epi8(first, _mm512_set1_epi8(20));
    const __m512i shifts = _mm512_broadcast_i32x4(_mm_setr_epi16(0, 0, 2, 2, 4, 4, 6, 6));
    for (size_t i = 0; i < 16; i++) {
        __m512i a = _mm512_loadu_si512(codewords + 40 * i), b = _mm512_loadu_si512(codewords + 680 + 40 * i);
        twill_pcs_store_quads_(pair + 80 * i, 20, twill_pcs_pick_(a, b, first, shifts));
        twill_pcs_store_quads_(pair + 80 * i + 40, 20, twill_pcs_pick_(a, b, second, shifts));
    }
    return 128;
}

TWILL_PCS_AVX512_ TWILL_INLINE_ void twill_pcs_zip_words_(__m512i out[8], const __m512i in[8])
{
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        out[2 * i] = _mm512_permutex2var_epi64(in[i], _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), in[i + 4]);
        out[2 * i + 1] = _mm512_permutex2var_epi64(in[i], _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15), in[i + 4]);
    }
}

TWILL_PCS_AVX512_ TWILL_INLINE_ void twill_pcs_transpose_words_(__m512i out[8], __m512i in[8])
{
    twill_pcs_zip_words_(out, in);
    twill_pcs_zip_words_(in, out);
    twill_pcs_zip_words_(out, in);
}

/* Dealing takes 320 bytes of each codeword at a time, as eight vectors of two squares. With 8 columns those lie side by
 * side; with 4 the second is 160 bytes further on. This is where the j-th 40 bytes of the result go. */
TWILL_INLINE_ size_t twill_pcs_lane_piece_(struct twill_pcs_grid_ grid, size_t tile, size_t way, size_t j)
{
    size_t piece = grid.columns == 8 ? tile : 2 * tile + j / 4;
    return (grid.ways * (j % grid.columns) + way) * grid.lane_bytes + 40 * piece;
}

TWILL_PCS_AVX512_ TWILL_INLINE_ void twill_pcs_distribute_tile_(struct twill_pcs_grid_ grid, size_t tile, size_t way,
                                                                uint8_t *lanes, const uint8_t *codewords)
{
    const __m512i windows = grid.columns == 8 ? twill_pcs_windows_(0x0807060503020100, 0, 64 + 10, 32, 64 + 42)
                                              : twill_pcs_windows_(0x2322212003020100, 0, 64 + 5, 10, 64 + 15);
    const __m512i shifts =
        _mm512_broadcast_i64x4(_mm256_setr_epi64x(0, 0x0002000200020002, 0x0004000400040004, 0x0006000600060006));
    size_t apart = grid.columns == 8 ? 20 : 160;
    __m512i by_rows[8], by_lanes[8];
#pragma GCC unroll 8
    for (size_t k = 0; k < 8; k++) {
        const uint8_t *rows = codewords + 320 * tile + 5 * grid.columns * k;
        by_rows[k] =
            twill_pcs_pick_(twill_pcs_load_halves_(rows + 680 * way, apart),
                            twill_pcs_load_halves_(rows + 680 * (grid.ways - 1 - way), apart), windows, shifts);
    }
    twill_pcs_transpose_words_(by_lanes, by_rows);
#pragma GCC unroll 8
    for (size_t j = 0; j < 8; j++)
        twill_pcs_store_quads_(lanes + twill_pcs_lane_piece_(grid, tile, way, j), 20, by_lanes[j]);
}

TWILL_PCS_AVX512_ TWILL_INLINE_ void twill_pcs_load_tile_(struct twill_pcs_grid_ grid, size_t tile, size_t way,
                                                          __m512i by_rows[8], const uint8_t *lanes)
{
    const __m512i open_up = twill_pcs_windows_(0x231e19140f0a0500, 0, 2, 4, 6);
    __m512i by_lanes[8];
#pragma GCC unroll 8
    for (size_t j = 0; j < 8; j++) {
        const uint8_t *piece = lanes + twill_pcs_lane_piece_(grid, tile, way, j);
        by_lanes[j] = _mm512_permutexvar_epi8(open_up, _mm512_maskz_loadu_epi8(TWILL_PCS_FORTY_BYTES_, piece));
    }
    twill_pcs_transpose_words_(by_rows, by_lanes);
}

TWILL_PCS_AVX512_ TWILL_INLINE_ void twill_pcs_collect_tile_(struct twill_pcs_grid_ grid, size_t tile,
                                                             uint8_t *codewords, const uint8_t *lanes)
{
    /* Row r of a square is r bytes and 2r bits into its quads, and in the other way's vector if r is odd. */
    const __m512i windows =
        twill_pcs_windows_(grid.columns == 8 ? 0x6343220261412000 : 0x6322612043024100, 0, 8, 16, 24);
    const __m512i shifts = _mm512_slli_epi16(_mm512_set1_epi16(3) & windows, 1);
    size_t apart = grid.columns == 8 ? 20 : 160, last = grid.ways - 1;
    __m512i first_way[8], last_way[8];
    twill_pcs_load_tile_(grid, tile, 0, first_way, lanes);
    twill_pcs_load_tile_(grid, tile, last, last_way, lanes);
#pragma GCC unroll 8
    for (size_t k = 0; k < 8; k++) {
        uint8_t *rows = codewords + 320 * tile + 5 * grid.columns * k;
        twill_pcs_store_quads_(rows, apart, twill_pcs_pick_(first_way[k], last_way[k], windows, shifts));
        if (last)
            twill_pcs_store_quads_(rows + 680, apart, twill_pcs_pick_(last_way[k], first_way[k], windows, shifts));
    }
}

TWILL_PCS_AVX512_ TWILL_INLINE_ size_t twill_pcs_deal_tiles_(bool to_lanes, struct twill_pcs_grid_ grid, uint8_t *out,
                                                             const uint8_t *in)
{
    for (size_t tile = 0; tile < 2; tile++) {
        for (size_t way = 0; to_lanes && way < grid.ways; way++)
            twill_pcs_distribute_tile_(grid, tile, way, out, in);
        if (!to_lanes)
            twill_pcs_collect_tile_(grid, tile, out, in);
    }
    return 128 / grid.columns;
}

TWILL_PCS_AVX512_ static inline size_t twill_pcs_deal_avx512_(bool to_lanes, struct twill_pcs_grid_ grid, uint8_t *out,
                                                              const uint8_t *in)
{
    const struct twill_pcs_grid_ of_100g = {1, 4, grid.lane_bytes}, of_200g = {2, 4, 170}, of_400g = {2, 8, 85};
    if (grid.columns == 8)
        return twill_pcs_deal_tiles_(to_lanes, of_400g, out, in);
    return grid.ways == 2 ? twill_pcs_deal_tiles_(to_lanes, of_200g, out, in)
                          : twill_pcs_deal_tiles_(to_lanes, of_100g, out, in);
}
#if defined(__cplusplus) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

/* With AVX2 the kernels follow the portable code, with four quads in a vector. */
#define TWILL_PCS_AVX2_ __attribute__((__target__("avx2")))

/* The two quads of a half lie `apart` bytes apart, and the halves `halves_apart`. */
TWILL_PCS_AVX2_ TWILL_INLINE_ __m256i twill_pcs_load_four_(const uint8_t *from, size_t apart, size_t halves_apart)
{
    if (apart == 5) {
        const __m256i open_up = _mm256_broadcastsi128_si256(_mm_set_epi64x(0x0908070605, 0x0403020100));
        return _mm256_shuffle_epi8(
            _mm256_loadu2_m128i((const __m128i_u *)(from + halves_apart), (const __m128i_u *)from), open_up);
    }
    __m256i quads[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        quads[i] =
            _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i_u *)(from + i % 2 * apart + i / 2 * halves_apart)));
    return _mm256_blend_epi32(_mm256_blend_epi32(quads[0], quads[1], 0x0c),
                              _mm256_blend_epi32(quads[2], quads[3], 0xc0), 0xf0);
}

/* Puts the two quads of each half end to end. Storing a half spoils the six bytes after them. */
TWILL_PCS_AVX2_ TWILL_INLINE_ __m256i twill_pcs_close_up_four_(__m256i quads)
{
    return _mm256_shuffle_epi8(quads, _mm256_broadcastsi128_si256(_mm_set_epi64x(0x0c0b, 0x0a09080403020100)));
}

TWILL_PCS_AVX2_ TWILL_INLINE_ void twill_pcs_store_half_(uint8_t *to, __m256i closed, size_t half)
{
    _mm_storeu_si128((__m128i_u *)to, half ? _mm256_extracti128_si256(closed, 1) : _mm256_castsi256_si128(closed));
}

TWILL_PCS_AVX2_ TWILL_INLINE_ void twill_pcs_store_four_(uint8_t *to, __m256i quads)
{
    twill_pcs_store_half_(to, twill_pcs_close_up_four_(quads), 0);
    twill_pcs_store_half_(to + 10, twill_pcs_close_up_four_(quads), 1);
}

/* A quad of `a` and one of `b` in turn. */
TWILL_PCS_AVX2_ TWILL_INLINE_ void twill_pcs_store_zipped_(uint8_t *to, __m256i a, __m256i b)
{
    __m256i even = twill_pcs_close_up_four_(_mm256_unpacklo_epi64(a, b));
    __m256i odd = twill_pcs_close_up_four_(_mm256_unpackhi_epi64(a, b));
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        twill_pcs_store_half_(to + 10 * i, i % 2 ? odd : even, i / 2);
}

TWILL_PCS_AVX2_ TWILL_INLINE_ void twill_pcs_trade_four_(__m256i *a, __m256i *b, int unit_bits)
{
    __m256i change =
        (_mm256_srli_epi64(*a, unit_bits) ^ *b) & _mm256_set1_epi64x(unit_bits == 10 ? 0x3ff003ff : 0xfffff);
    *a ^= _mm256_slli_epi64(change, unit_bits);
    *b ^= change;
}

TWILL_PCS_AVX2_ static inline size_t twill_pcs_split_avx2_(uint8_t *codewords, const uint8_t *pair)
{
    for (size_t i = 0; i < 128; i += 4) {
        __m256i a = twill_pcs_load_four_(pair + 10 * i, 10, 20), b = twill_pcs_load_four_(pair + 10 * i + 5, 10, 20);
        twill_pcs_trade_four_(&a, &b, 20);
        twill_pcs_trade_four_(&a, &b, 10);
        twill_pcs_store_four_(codewords + 5 * i, a);
        twill_pcs_store_four_(codewords + 680 + 5 * i, b);
    }
    return 128;
}

TWILL_PCS_AVX2_ static inline size_t twill_pcs_merge_avx2_(uint8_t *pair, const uint8_t *codewords)
{
    for (size_t i = 0; i < 124; i += 4) { /* four more would spoil a byte beyond the pair */
        __m256i a = twill_pcs_load_four_(codewords + 5 * i, 5, 10),
                b = twill_pcs_load_four_(codewords + 680 + 5 * i, 5, 10);
        twill_pcs_trade_four_(&a, &b, 10);
        twill_pcs_trade_four_(&a, &b, 20);
        twill_pcs_store_zipped_(pair + 10 * i, a, b);
    }
    return 124;
}

/* Loads and transposes four squares. */
TWILL_PCS_AVX2_ TWILL_INLINE_ void twill_pcs_turn_squares_(__m256i quads[4], const uint8_t *in, const size_t from[4],
                                                           size_t apart, size_t halves_apart)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        quads[i] = twill_pcs_load_four_(in + from[i], apart, halves_apart);
    twill_pcs_trade_four_(&quads[0], &quads[1], 10);
    twill_pcs_trade_four_(&quads[2], &quads[3], 10);
    twill_pcs_trade_four_(&quads[0], &quads[2], 20);
    twill_pcs_trade_four_(&quads[1], &quads[3], 20);
}

TWILL_PCS_AVX2_ TWILL_INLINE_ size_t twill_pcs_distribute_avx2_(struct twill_pcs_grid_ grid, uint8_t *lanes,
                                                                const uint8_t *codewords)
{
    size_t apart = twill_pcs_apart_(grid, false);
    size_t bulk = grid.lane_bytes == 170 ? 32 : grid.lane_bytes == 165 ? 28 : 12; /* keeps six bytes to spoil */
    for (size_t part = 0; part < twill_pcs_parts_(grid); part++) {
        for (size_t quad = 0; quad < bulk; quad += 4) {
            struct twill_pcs_square_ square = twill_pcs_square_at_(grid, quad, part);
            __m256i quads[4];
            twill_pcs_turn_squares_(quads, codewords, square.rows, apart, 2 * apart);
#pragma GCC unroll 4
            for (size_t i = 0; i < 4; i++)
                twill_pcs_store_four_(lanes + square.lanes[i], quads[i]);
        }
    }
    return bulk;
}

/* With four ways, the four squares of one quad make a row of each codeword. With two ways of eight columns, they
 * make four rows of each, which lie in halves of vectors. Other grids are left to the portable code. */
TWILL_PCS_AVX2_ TWILL_INLINE_ size_t twill_pcs_collect_avx2_(struct twill_pcs_grid_ grid, uint8_t *codewords,
                                                             const uint8_t *lanes)
{
    size_t bulk = grid.columns == 4 ? 0 : twill_pcs_bulk_quads_(grid);
    for (size_t quad = 0; quad < bulk; quad++) {
        struct twill_pcs_square_ square = twill_pcs_square_at_(grid, quad, 0);
        __m256i quads[4];
        if (grid.ways == 4) {
            twill_pcs_turn_squares_(quads, lanes, square.lanes, 4 * grid.lane_bytes, 8 * grid.lane_bytes);
#pragma GCC unroll 4
            for (size_t i = 0; i < 4; i++)
                twill_pcs_store_four_(codewords + square.rows[i], quads[i]);
            continue;
        }
        twill_pcs_turn_squares_(quads, lanes, square.lanes, 8 * grid.lane_bytes, grid.lane_bytes);
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++) {
            __m256i closed = twill_pcs_close_up_four_(quads[i]);
            twill_pcs_store_half_(codewords + 40 * quad + 10 * i, closed, i % 2);
            twill_pcs_store_half_(codewords + 680 + 40 * quad + 10 * i, closed, 1 - i % 2);
        }
    }
    return bulk;
}

TWILL_PCS_AVX2_ static inline size_t twill_pcs_deal_avx2_(bool to_lanes, struct twill_pcs_grid_ grid, uint8_t *out,
                                                          const uint8_t *in)
{
    const struct twill_pcs_grid_ of_100g = {1, 4, grid.lane_bytes}, of_200g = {2, 4, 170}, of_400g = {2, 8, 85};
    const struct twill_pcs_grid_ of_1600g = {4, 16, 170};
    if (grid.columns == 16)
        return to_lanes ? twill_pcs_distribute_avx2_(of_1600g, out, in) : twill_pcs_collect_avx2_(of_1600g, out, in);
    if (grid.columns == 8)
        return to_lanes ? twill_pcs_distribute_avx2_(of_400g, out, in) : twill_pcs_collect_avx2_(of_400g, out, in);
    if (!to_lanes)
        return 0;
    return grid.ways == 2 ? twill_pcs_distribute_avx2_(of_200g, out, in) : twill_pcs_distribute_avx2_(of_100g, out, in);
}
#elif TWILL_SIMD && defined(__aarch64__)
/* These follow the portable code, with two quads in a vector. */
TWILL_INLINE_ uint64x2_t twill_pcs_load_two_(const uint8_t *from, size_t apart)
{
    return vreinterpretq_u64_u8(vcombine_u8(vld1_u8(from), vld1_u8(from + apart)));
}

TWILL_INLINE_ void twill_pcs_store_two_(bool wide, uint8_t *to, size_t apart, uint64x2_t quads)
{
    twill_pcs_store_quad_(wide, to, vgetq_lane_u64(quads, 0));
    twill_pcs_store_quad_(wide, to + apart, vgetq_lane_u64(quads, 1));
}

TWILL_INLINE_ void twill_pcs_trade_two_(uint64x2_t *a, uint64x2_t *b, unsigned unit_bits)
{
    uint64x2_t even = vdupq_n_u64(unit_bits == 10 ? 0x3ff003ffu : 0xfffffu), old_a = *a;
    *a = vbslq_u64(even, old_a, *b << unit_bits);
    *b = vbslq_u64(even, old_a >> unit_bits, *b);
}

TWILL_PRIVATE size_t twill_pcs_split_neon_(uint8_t *codewords, const uint8_t *pair)
{
    for (size_t i = 0; i < 128; i += 2) {
        uint64x2_t a = twill_pcs_load_two_(pair + 10 * i, 10), b = twill_pcs_load_two_(pair + 10 * i + 5, 10);
        twill_pcs_trade_two_(&a, &b, 20);
        twill_pcs_trade_two_(&a, &b, 10);
        twill_pcs_store_two_(true, codewords + 5 * i, 5, a);
        twill_pcs_store_two_(true, codewords + 680 + 5 * i, 5, b);
    }
    return 128;
}

TWILL_PRIVATE size_t twill_pcs_merge_neon_(uint8_t *pair, const uint8_t *codewords)
{
    for (size_t i = 0; i < 128; i += 2) {
        uint64x2_t a = twill_pcs_load_two_(codewords + 5 * i, 5), b = twill_pcs_load_two_(codewords + 680 + 5 * i, 5);
        twill_pcs_trade_two_(&a, &b, 10);
        twill_pcs_trade_two_(&a, &b, 20);
        twill_pcs_store_two_(true, pair + 10 * i, 5, vzip1q_u64(a, b));
        twill_pcs_store_two_(true, pair + 10 * i + 10, 5, vzip2q_u64(a, b));
    }
    return 128;
}

TWILL_INLINE_ size_t twill_pcs_deal_neon_(bool to_lanes, struct twill_pcs_grid_ grid, uint8_t *out, const uint8_t *in)
{
    size_t from_apart = twill_pcs_apart_(grid, !to_lanes), to_apart = twill_pcs_apart_(grid, to_lanes);
    for (size_t quad = 0; quad < twill_pcs_bulk_quads_(grid); quad += 2) {
        for (size_t part = 0; part < twill_pcs_parts_(grid); part++) {
            struct twill_pcs_square_ square = twill_pcs_square_at_(grid, quad, part);
            const size_t *from = to_lanes ? square.rows : square.lanes, *to = to_lanes ? square.lanes : square.rows;
            uint64x2_t a = twill_pcs_load_two_(in + from[0], from_apart),
                       b = twill_pcs_load_two_(in + from[1], from_apart);
            uint64x2_t c = twill_pcs_load_two_(in + from[2], from_apart),
                       d = twill_pcs_load_two_(in + from[3], from_apart);
            twill_pcs_trade_two_(&a, &b, 10);
            twill_pcs_trade_two_(&c, &d, 10);
            twill_pcs_trade_two_(&a, &c, 20);
            twill_pcs_trade_two_(&b, &d, 20);
            twill_pcs_store_two_(to_lanes, out + to[0], to_apart, a);
            twill_pcs_store_two_(to_lanes, out + to[1], to_apart, b);
            twill_pcs_store_two_(to_lanes, out + to[2], to_apart, c);
            twill_pcs_store_two_(to_lanes, out + to[3], to_apart, d);
        }
    }
    return twill_pcs_bulk_quads_(grid);
}
#endif

#if TWILL_SIMD && defined(__x86_64__)
#define TWILL_PCS_KERNEL_(suits_avx512, job, ...) \
    ((suits_avx512) && TWILL_CPU_HAS("avx512vbmi") ? twill_pcs_##job##_avx512_(__VA_ARGS__) \
     : TWILL_CPU_HAS("avx2")                       ? twill_pcs_##job##_avx2_(__VA_ARGS__) \
                                                   : 0)
#elif TWILL_SIMD && defined(__aarch64__)
#define TWILL_PCS_KERNEL_(suits_avx512, job, ...) twill_pcs_##job##_neon_(__VA_ARGS__)
#else
#define TWILL_PCS_KERNEL_(suits_avx512, job, ...) 0
#endif

TWILL_INLINE_ void twill_pcs_split_quads_(uint8_t *message_a, uint64_t a, uint64_t b)
{
    twill_pcs_trade_(&a, &b, 20);
    twill_pcs_trade_(&a, &b, 10);
    twill_pcs_store_quad_(true, message_a, a);
    twill_pcs_store_quad_(true, message_a + 680, b);
}

TWILL_API void twill_pcs_split(uint8_t *codewords, const uint8_t pair[TWILL_PCS_PAIR_BYTES])
{
    for (size_t i = TWILL_PCS_KERNEL_(true, split, codewords, pair); i < 128; i++)
        twill_pcs_split_quads_(codewords + 5 * i, twill_pcs_load_quad_(true, pair + 10 * i),
                               twill_pcs_load_quad_(true, pair + 10 * i + 5));
    twill_pcs_split_quads_(codewords + 640, twill_pcs_load_quad_(false, pair + 1280), 0);
}

/* A quad of each message makes two of the pair. Returns the first. */
TWILL_INLINE_ uint64_t twill_pcs_merge_quads_(uint64_t *second, const uint8_t *message_a)
{
    uint64_t first = twill_pcs_load_quad_(true, message_a);
    *second = twill_pcs_load_quad_(true, message_a + 680);
    twill_pcs_trade_(&first, second, 10);
    twill_pcs_trade_(&first, second, 20);
    return first;
}

TWILL_API void twill_pcs_merge(uint8_t pair[TWILL_PCS_PAIR_BYTES], const uint8_t *codewords)
{
    uint64_t second;
    for (size_t i = TWILL_PCS_KERNEL_(true, merge, pair, codewords); i < 128; i++) {
        twill_pcs_store_quad_(true, pair + 10 * i, twill_pcs_merge_quads_(&second, codewords + 5 * i));
        twill_pcs_store_quad_(true, pair + 10 * i + 5, second);
    }
    twill_pcs_store_quad_(false, pair + 1280, twill_pcs_merge_quads_(&second, codewords + 640));
}

/* Moves one quad of every lane. Only lanes are written in ascending order, so only they can take wide stores. */
TWILL_INLINE_ void twill_pcs_deal_quad_(bool to_lanes, bool wide, struct twill_pcs_grid_ grid, size_t quad,
                                        uint8_t *out, const uint8_t *in)
{
    for (size_t part = 0; part < twill_pcs_parts_(grid); part++) {
        struct twill_pcs_square_ square = twill_pcs_square_at_(grid, quad, part);
        const size_t *from = to_lanes ? square.rows : square.lanes, *to = to_lanes ? square.lanes : square.rows;
        uint64_t a = twill_pcs_load_quad_(wide, in + from[0]), b = twill_pcs_load_quad_(wide, in + from[1]);
        uint64_t c = twill_pcs_load_quad_(wide, in + from[2]), d = twill_pcs_load_quad_(wide, in + from[3]);
        twill_pcs_trade_(&a, &b, 10);
        twill_pcs_trade_(&c, &d, 10);
        twill_pcs_trade_(&a, &c, 20);
        twill_pcs_trade_(&b, &d, 20);
        twill_pcs_store_quad_(wide && to_lanes, out + to[0], a);
        twill_pcs_store_quad_(wide && to_lanes, out + to[1], b);
        twill_pcs_store_quad_(wide && to_lanes, out + to[2], c);
        twill_pcs_store_quad_(wide && to_lanes, out + to[3], d);
    }
}

TWILL_INLINE_ void twill_pcs_deal_(bool to_lanes, struct twill_pcs_grid_ grid, uint8_t *out, const uint8_t *in)
{
    size_t last = grid.lane_bytes / 5 - 1;
    for (size_t quad = TWILL_PCS_KERNEL_(grid.ways < 4, deal, to_lanes, grid, out, in); quad < last; quad++)
        twill_pcs_deal_quad_(to_lanes, true, grid, quad, out, in);
    twill_pcs_deal_quad_(to_lanes, false, grid, last, out, in);
}

TWILL_INLINE_ void twill_pcs_deal_step_(bool to_lanes, enum twill_pcs_rate rate, uint8_t *out, const uint8_t *in)
{
    const struct twill_pcs_grid_ of_100g = {1, 4, rate == TWILL_PCS_100G_RS528 ? 165u : 170u};
    const struct twill_pcs_grid_ of_200g = {2, 4, 170}, of_400g = {2, 8, 85}, of_1600g = {4, 16, 170};
    TWILL_ASSERT(rate >= TWILL_PCS_100G_RS528 && rate <= TWILL_PCS_1600G);
    if (rate < TWILL_PCS_200G)
        twill_pcs_deal_(to_lanes, of_100g, out, in);
    else if (rate == TWILL_PCS_200G)
        twill_pcs_deal_(to_lanes, of_200g, out, in);
    else if (rate == TWILL_PCS_1600G)
        twill_pcs_deal_(to_lanes, of_1600g, out, in);
    else
        for (size_t flow = 0; flow < (rate == TWILL_PCS_800G ? 2u : 1u); flow++)
            twill_pcs_deal_(to_lanes, of_400g, out + 1360 * flow, in + 1360 * flow);
}

TWILL_API void twill_pcs_distribute(enum twill_pcs_rate rate, uint8_t *lanes, const uint8_t *codewords)
{
    twill_pcs_deal_step_(true, rate, lanes, codewords);
}

TWILL_API void twill_pcs_collect(enum twill_pcs_rate rate, uint8_t *codewords, const uint8_t *lanes)
{
    twill_pcs_deal_step_(false, rate, codewords, lanes);
}

#endif
