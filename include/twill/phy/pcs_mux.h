/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/pcs_mux.h 0.2: bit multiplexing between PCS lanes and a physical lane (the PMA).
 *
 * A physical lane sends one bit of each of its PCS lanes in turn. On a PAM4 lane each two bits are a symbol, the first
 * the more significant, which is the order that pam4.h takes.
 *
 *     uint8_t first[1] = {0xff}, second[1] = {0x01}, physical[2];
 *     const uint8_t *lanes[2] = {first, second};
 *     twill_pcs_multiplex(physical, lanes, 2, 1);
 *     assert(physical[0] == 0x57 && physical[1] == 0x55);
 *
 * Needs: pcs_config.h, 64b66b.h. Threads: any. Knobs: those of 64b66b.h.
 */
#ifndef TWILL_PHY_PCS_MUX_H
#define TWILL_PHY_PCS_MUX_H 200

#include "pcs_config.h"
#if TWILL_PHY_PCS_CONFIG_H + 0 != 200 || (defined(TWILL_PHY_PCS_H) && TWILL_PHY_PCS_H + 0 != 200)
#error "twill: pcs_mux.h 0.2 is mixed with a file of another release"
#endif

/* Between `lane_bytes` bytes of each of `ways` lanes and `ways` times as many physical bytes. No two may overlap. */
TWILL_API void twill_pcs_multiplex(uint8_t *physical, const uint8_t *const *lanes, unsigned ways, size_t lane_bytes);
TWILL_API void twill_pcs_demultiplex(uint8_t *const *lanes, const uint8_t *physical, unsigned ways, size_t lane_bytes);

/* ---- Implementation ---- */

/* The kernels zip or unzip two lanes of at least one vector each. The last vector overlaps the one before. */
#if TWILL_SIMD && defined(__x86_64__)
TWILL_64B66B_AVX2_ void twill_pcs_zip_avx2_(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t bytes)
{
    const __m256i to_even = _mm256_broadcastsi128_si256(_mm_set_epi64x(0x5554515045444140, 0x1514111005040100));
    const __m256i to_odd = _mm256_slli_epi16(to_even, 1), nibble = _mm256_set1_epi8(15);
    for (size_t next = 0; next < bytes; next += 32) {
        size_t i = next + 32 <= bytes ? next : bytes - 32;
        __m256i x = _mm256_loadu_si256((const __m256i_u *)(a + i)), y = _mm256_loadu_si256((const __m256i_u *)(b + i));
        __m256i low = _mm256_shuffle_epi8(to_even, x & nibble) | _mm256_shuffle_epi8(to_odd, y & nibble);
        __m256i high = _mm256_shuffle_epi8(to_even, _mm256_srli_epi16(x, 4) & nibble) |
                       _mm256_shuffle_epi8(to_odd, _mm256_srli_epi16(y, 4) & nibble);
        __m256i first = _mm256_unpacklo_epi8(low, high), second = _mm256_unpackhi_epi8(low, high);
        _mm256_storeu_si256((__m256i_u *)(out + 2 * i), _mm256_permute2x128_si256(first, second, 0x20));
        _mm256_storeu_si256((__m256i_u *)(out + 2 * i + 32), _mm256_permute2x128_si256(first, second, 0x31));
    }
}

/* Sorts 32 bytes into 16 of their even bits and 16 of their odd bits. */
TWILL_64B66B_AVX2_ __m256i twill_pcs_sort_bits_avx2_(const uint8_t *in)
{
    const __m256i sorted = _mm256_broadcastsi128_si256(_mm_set_epi64x(0x3332232231302120, 0x1312030211100100));
    const __m256i nibble = _mm256_set1_epi8(15), weights = _mm256_set1_epi16(0x1001);
    __m256i x = _mm256_loadu_si256((const __m256i_u *)in);
    x = _mm256_shuffle_epi8(sorted, x & nibble) |
        _mm256_slli_epi16(_mm256_shuffle_epi8(sorted, _mm256_srli_epi16(x, 4) & nibble), 2);
    __m256i even = _mm256_maddubs_epi16(x & nibble, weights);
    __m256i odd = _mm256_maddubs_epi16(_mm256_srli_epi16(x, 4) & nibble, weights);
    return _mm256_permute4x64_epi64(_mm256_packus_epi16(even, odd), 0xd8);
}

TWILL_64B66B_AVX2_ void twill_pcs_unzip_avx2_(uint8_t *a, uint8_t *b, const uint8_t *in, size_t bytes)
{
    for (size_t next = 0; next < bytes; next += 32) {
        size_t i = next + 32 <= bytes ? next : bytes - 32;
        __m256i first = twill_pcs_sort_bits_avx2_(in + 2 * i), second = twill_pcs_sort_bits_avx2_(in + 2 * i + 32);
        _mm256_storeu_si256((__m256i_u *)(a + i), _mm256_permute2x128_si256(first, second, 0x20));
        _mm256_storeu_si256((__m256i_u *)(b + i), _mm256_permute2x128_si256(first, second, 0x31));
    }
}
#elif TWILL_SIMD && defined(__aarch64__)
TWILL_PRIVATE void twill_pcs_zip_neon_(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t bytes)
{
    const uint8x16_t to_even = vcombine_u8(vcreate_u8(0x1514111005040100), vcreate_u8(0x5554515045444140));
    const uint8x16_t to_odd = vshlq_n_u8(to_even, 1), nibble = vdupq_n_u8(15);
    for (size_t next = 0; next < bytes; next += 16) {
        size_t i = next + 16 <= bytes ? next : bytes - 16;
        uint8x16_t x = vld1q_u8(a + i), y = vld1q_u8(b + i);
        uint8x16x2_t halves = {{vqtbl1q_u8(to_even, x & nibble) | vqtbl1q_u8(to_odd, y & nibble),
                                vqtbl1q_u8(to_even, vshrq_n_u8(x, 4)) | vqtbl1q_u8(to_odd, vshrq_n_u8(y, 4))}};
        vst2q_u8(out + 2 * i, halves);
    }
}

/* Puts the even bits of each byte in its low nibble and the odd bits in its high one. */
TWILL_INLINE_ uint8x16_t twill_pcs_sort_bits_neon_(uint8x16_t x)
{
    const uint8x16_t sorted = vcombine_u8(vcreate_u8(0x1312030211100100), vcreate_u8(0x3332232231302120));
    return vqtbl1q_u8(sorted, x & vdupq_n_u8(15)) | vqtbl1q_u8(vshlq_n_u8(sorted, 2), vshrq_n_u8(x, 4));
}

TWILL_PRIVATE void twill_pcs_unzip_neon_(uint8_t *a, uint8_t *b, const uint8_t *in, size_t bytes)
{
    for (size_t next = 0; next < bytes; next += 16) {
        size_t i = next + 16 <= bytes ? next : bytes - 16;
        uint8x16x2_t halves = vld2q_u8(in + 2 * i);
        uint8x16_t low = twill_pcs_sort_bits_neon_(halves.val[0]), high = twill_pcs_sort_bits_neon_(halves.val[1]);
        vst1q_u8(a + i, vsliq_n_u8(low, high, 4));
        vst1q_u8(b + i, vsriq_n_u8(high, low, 4));
    }
}
#endif

/* Runs the kernel and is true, if there is one that suits. */
#if TWILL_SIMD && defined(__x86_64__)
#define TWILL_PCS_MUX_KERNEL_(bytes, job, ...) \
    ((bytes) >= 32 && TWILL_CPU_HAS("avx2") && (twill_pcs_##job##_avx2_(__VA_ARGS__), true))
#elif TWILL_SIMD && defined(__aarch64__)
#define TWILL_PCS_MUX_KERNEL_(bytes, job, ...) ((bytes) >= 16 && (twill_pcs_##job##_neon_(__VA_ARGS__), true))
#else
#define TWILL_PCS_MUX_KERNEL_(bytes, job, ...) false
#endif

/* Trades the bits under `mask` with those `distance` above them. */
TWILL_INLINE_ uint64_t twill_pcs_swap_bits_(uint64_t word, uint64_t mask, unsigned distance)
{
    uint64_t change = (word ^ word >> distance) & mask;
    return word ^ change ^ change << distance;
}

/* Bit j of byte i trades places with bit i of byte j. */
TWILL_INLINE_ uint64_t twill_pcs_transpose_bits_(uint64_t word)
{
    word = twill_pcs_swap_bits_(word, 0x00aa00aa00aa00aau, 7);
    word = twill_pcs_swap_bits_(word, 0x0000cccc0000ccccu, 14);
    return twill_pcs_swap_bits_(word, 0x00000000f0f0f0f0u, 28);
}

/* Interleaves the bits of the two halves of a word, or undoes that. */
TWILL_INLINE_ uint64_t twill_pcs_shuffle_bits_(bool undo, uint64_t word)
{
    const uint64_t masks[5] = {0x2222222222222222u, 0x0c0c0c0c0c0c0c0cu, 0x00f000f000f000f0u, 0x0000ff000000ff00u,
                               0xffff0000u};
#ifndef __CUDACC__
#pragma GCC unroll 5
#endif
    for (unsigned i = 0; i < 5; i++)
        word = twill_pcs_swap_bits_(word, masks[undo ? i : 4 - i], 1u << (undo ? i : 4 - i));
    return word;
}

/* The low `ways` bits of each byte, end to end, and back. The other bits of those bytes are zero. */
TWILL_INLINE_ uint64_t twill_pcs_close_up_(uint64_t word, unsigned ways)
{
    word = (word & 0x00ff00ff00ff00ffu) | (word & 0xff00ff00ff00ff00u) >> (8 - ways);
    word = (word & 0x0000ffff0000ffffu) | (word & 0xffff0000ffff0000u) >> 2 * (8 - ways);
    return (word & 0xffffffffu) | word >> 32 << 4 * ways;
}

TWILL_INLINE_ uint64_t twill_pcs_open_up_(uint64_t word, unsigned ways)
{
    uint64_t fours = ((uint64_t)1 << 4 * ways) - 1, twos = (((uint64_t)1 << 2 * ways) - 1) * 0x0000000100000001u;
    uint64_t ones = (((uint64_t)1 << ways) - 1) * 0x0001000100010001u;
    word = (word & fours) | word >> 4 * ways << 32;
    word = (word & twos) | (word & ~twos) << 2 * (8 - ways);
    return (word & ones) | (word & ~ones) << (8 - ways);
}

/* A byte of each lane at a time, for a constant number of ways up to 8. */
TWILL_INLINE_ void twill_pcs_multiplex_bytes_(uint8_t *physical, const uint8_t *const *lanes, unsigned ways,
                                              size_t bytes)
{
    const uint8_t *from[8];
    __builtin_memcpy(from, lanes, ways * sizeof from[0]);
    for (size_t i = 0; i < bytes; i++, physical += ways) {
        uint64_t word = 0;
#ifndef __CUDACC__
#pragma GCC unroll 8
#endif
        for (unsigned way = 0; way < ways; way++)
            word |= (uint64_t)from[way][i] << 8 * way;
        word = TWILL_LE64_(twill_pcs_close_up_(twill_pcs_transpose_bits_(word), ways));
        __builtin_memcpy(physical, &word, ways);
    }
}

TWILL_INLINE_ void twill_pcs_demultiplex_bytes_(uint8_t *const *lanes, const uint8_t *physical, unsigned ways,
                                                size_t bytes)
{
    uint8_t *to[8];
    __builtin_memcpy(to, lanes, ways * sizeof to[0]);
    for (size_t i = 0; i < bytes; i++, physical += ways) {
        uint64_t word = 0;
#ifndef __CUDACC__
#pragma GCC unroll 8
#endif
        for (unsigned way = 0; way < ways; way++)
            word |= (uint64_t)physical[way] << 8 * way;
        word = twill_pcs_transpose_bits_(twill_pcs_open_up_(word, ways));
#ifndef __CUDACC__
#pragma GCC unroll 8
#endif
        for (unsigned way = 0; way < ways; way++)
            to[way][i] = (uint8_t)(word >> 8 * way);
    }
}

TWILL_PRIVATE void twill_pcs_zip_(uint8_t *out, const uint8_t *a, const uint8_t *b, size_t bytes)
{
    if (TWILL_PCS_MUX_KERNEL_(bytes, zip, out, a, b, bytes))
        return;
    for (; bytes >= 8; bytes -= 8, a += 8, b += 8, out += 16) {
        uint64_t x = twill_load_le64_(a), y = twill_load_le64_(b);
        twill_store_le64_(out, twill_pcs_shuffle_bits_(false, (x & 0xffffffffu) | y << 32));
        twill_store_le64_(out + 8, twill_pcs_shuffle_bits_(false, x >> 32 | y >> 32 << 32));
    }
    const uint8_t *rest[2] = {a, b};
    twill_pcs_multiplex_bytes_(out, rest, 2, bytes);
}

TWILL_PRIVATE void twill_pcs_unzip_(uint8_t *a, uint8_t *b, const uint8_t *in, size_t bytes)
{
    if (TWILL_PCS_MUX_KERNEL_(bytes, unzip, a, b, in, bytes))
        return;
    for (; bytes >= 8; bytes -= 8, a += 8, b += 8, in += 16) {
        uint64_t x = twill_pcs_shuffle_bits_(true, twill_load_le64_(in));
        uint64_t y = twill_pcs_shuffle_bits_(true, twill_load_le64_(in + 8));
        twill_store_le64_(a, (x & 0xffffffffu) | y << 32);
        twill_store_le64_(b, x >> 32 | y >> 32 << 32);
    }
    uint8_t *rest[2] = {a, b};
    twill_pcs_demultiplex_bytes_(rest, in, 2, bytes);
}

/* Four ways are two ways twice, a piece of this many bytes at a time. */
#define TWILL_PCS_PIECE_ 136

TWILL_API void twill_pcs_multiplex(uint8_t *physical, const uint8_t *const *lanes, unsigned ways, size_t lane_bytes)
{
    if (ways == 1) {
        __builtin_memcpy(physical, lanes[0], lane_bytes);
    } else if (ways == 2) {
        twill_pcs_zip_(physical, lanes[0], lanes[1], lane_bytes);
    } else if (ways == 4) {
        uint8_t even[2 * TWILL_PCS_PIECE_], odd[2 * TWILL_PCS_PIECE_];
        for (size_t i = 0; i < lane_bytes; i += TWILL_PCS_PIECE_) {
            size_t bytes = lane_bytes - i < TWILL_PCS_PIECE_ ? lane_bytes - i : TWILL_PCS_PIECE_;
            twill_pcs_zip_(even, lanes[0] + i, lanes[2] + i, bytes);
            twill_pcs_zip_(odd, lanes[1] + i, lanes[3] + i, bytes);
            twill_pcs_zip_(physical + 4 * i, even, odd, 2 * bytes);
        }
    } else if (ways == 5) {
        twill_pcs_multiplex_bytes_(physical, lanes, 5, lane_bytes);
    } else {
        __builtin_memset(physical, 0, ways * lane_bytes);
        for (size_t bit = 0, at = 0; bit < 8 * lane_bytes; bit++)
            for (unsigned way = 0; way < ways; way++, at++)
                physical[at / 8] |= (uint8_t)((lanes[way][bit / 8] >> bit % 8 & 1) << at % 8);
    }
}

TWILL_API void twill_pcs_demultiplex(uint8_t *const *lanes, const uint8_t *physical, unsigned ways, size_t lane_bytes)
{
    if (ways == 1) {
        __builtin_memcpy(lanes[0], physical, lane_bytes);
    } else if (ways == 2) {
        twill_pcs_unzip_(lanes[0], lanes[1], physical, lane_bytes);
    } else if (ways == 4) {
        uint8_t even[2 * TWILL_PCS_PIECE_], odd[2 * TWILL_PCS_PIECE_];
        for (size_t i = 0; i < lane_bytes; i += TWILL_PCS_PIECE_) {
            size_t bytes = lane_bytes - i < TWILL_PCS_PIECE_ ? lane_bytes - i : TWILL_PCS_PIECE_;
            twill_pcs_unzip_(even, odd, physical + 4 * i, 2 * bytes);
            twill_pcs_unzip_(lanes[0] + i, lanes[2] + i, even, bytes);
            twill_pcs_unzip_(lanes[1] + i, lanes[3] + i, odd, bytes);
        }
    } else if (ways == 5) {
        twill_pcs_demultiplex_bytes_(lanes, physical, 5, lane_bytes);
    } else {
        for (unsigned way = 0; way < ways; way++) {
            for (size_t i = 0, at = way; i < lane_bytes; i++) {
                unsigned byte = 0;
                for (unsigned bit = 0; bit < 8; bit++, at += ways)
                    byte |= (physical[at / 8] >> at % 8 & 1u) << bit;
                lanes[way][i] = (uint8_t)byte;
            }
        }
    }
}

#endif
