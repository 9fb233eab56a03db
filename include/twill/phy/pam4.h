/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/pam4.h 0.2: PAM4 signalling: Gray map, precoding, levels, slicer and level mismatch (RLM).
 *
 * Each pair of bits is one symbol: with the bit sent first on the left, 00, 01, 11 and 10 are the symbols 0 to 3, from
 * the lowest level up. Bits are packed with bit 0 of byte 0 first, so a byte is four symbols. A sample is one signed
 * byte, as from a converter.
 *
 *     const uint8_t sent[1] = {0x78};                    // 00 01 11 10
 *     struct twill_pam4_levels levels = twill_pam4_levels_even(32);
 *     int8_t samples[4];
 *     twill_pam4_map(samples, sent, 1, levels);
 *     assert(samples[0] == -96 && samples[1] == -32 && samples[2] == 32 && samples[3] == 96);
 *
 *     samples[1] += 31;                                  // noise that stays short of the threshold
 *     uint8_t received[1];
 *     twill_pam4_slice(received, samples, 1, twill_pam4_thresholds_between(levels));
 *     assert(received[0] == sent[0]);
 *
 * Needs: nothing. Threads: one per precoder or meter. Knobs: TWILL_API, TWILL_ASSERT, TWILL_SIMD, TWILL_CPU_HAS,
 * TWILL_DIV64.
 */
#ifndef TWILL_PHY_PAM4_H
#define TWILL_PHY_PAM4_H 200
#define TWILL_PAM4_RELEASE 200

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

/* The sample that is sent for each symbol. */
struct twill_pam4_levels {
    int8_t level[4];
};

/* A sample is sliced to the number of thresholds that it reaches or exceeds. */
struct twill_pam4_thresholds {
    int8_t threshold[3];
};

/* One direction of one lane. Zero it, or set the symbol that stands before the stream. */
struct twill_pam4_precoder {
    uint8_t previous; /* the last symbol on the line, 0 to 3 */
};

/* Totals of the samples that were seen for each symbol sent. Zero it to start. */
struct twill_pam4_meter {
    int64_t sums[4];
    uint64_t counts[4];
};

/* The levels -3, -1, 1 and 3 times `step`, which is 1 to 42. */
TWILL_API struct twill_pam4_levels twill_pam4_levels_even(int step);

/* Thresholds that slice each sample to the nearest of ascending `levels`; a tie goes to the higher. */
TWILL_API struct twill_pam4_thresholds twill_pam4_thresholds_between(struct twill_pam4_levels levels);

/* Convert between `bytes` bytes of bits and four times as many samples. The buffers must not overlap. */
TWILL_API void twill_pam4_map(int8_t *samples, const uint8_t *bits, size_t bytes, struct twill_pam4_levels levels);
TWILL_API void twill_pam4_slice(uint8_t *bits, const int8_t *samples, size_t bytes,
                                struct twill_pam4_thresholds thresholds);

/* The Gray map alone: the same two conversions, with symbols 0 to 3 in place of samples. */
TWILL_API void twill_pam4_encode(uint8_t *symbols, const uint8_t *bits, size_t bytes);
TWILL_API void twill_pam4_decode(uint8_t *bits, const uint8_t *symbols, size_t bytes);

/* 1/(1 + D) precoding sends P[j] = (G[j] - P[j - 1]) mod 4 for the Gray symbols G. It turns the burst of alternating
 * errors that a decision-feedback equalizer (DFE) makes into two errors, one at each end; a lone error also becomes
 * two.
 *
 * These work on packed bits: precode before map, and unprecode after slice. `out` may be `in`. */
TWILL_API void twill_pam4_precode(struct twill_pam4_precoder *precoder, uint8_t *out, const uint8_t *in, size_t bytes);
TWILL_API void twill_pam4_unprecode(struct twill_pam4_precoder *precoder, uint8_t *out, const uint8_t *in,
                                    size_t bytes);

/* The same for `count` symbols of one byte each, taken modulo 4. */
TWILL_API void twill_pam4_precode_symbols(struct twill_pam4_precoder *precoder, uint8_t *out, const uint8_t *in,
                                          size_t count);
TWILL_API void twill_pam4_unprecode_symbols(struct twill_pam4_precoder *precoder, uint8_t *out, const uint8_t *in,
                                            size_t count);

/* The level mismatch ratio (RLM) of the mean levels of symbols 0 to 3, in any one unit and of either polarity. It is
 * 1,000,000 for even spacing, is rounded down, and stops at 0. The formula is checked against no published value. */
TWILL_API uint32_t twill_pam4_rlm_ppm(const int32_t levels[4]);

/* Adds 4 * `bytes` samples, given the bits that were sent. A meter holds 2^40 samples. */
TWILL_API void twill_pam4_meter_add(struct twill_pam4_meter *meter, const int8_t *samples, const uint8_t *sent_bits,
                                    size_t bytes);

/* The four mean levels, in units of 1/65536, ready for twill_pam4_rlm_ppm. False, with `levels` untouched, until each
 * symbol has been seen. */
TWILL_API bool twill_pam4_meter_levels(const struct twill_pam4_meter *meter, int32_t levels[4]);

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

/* shared: forced inlining, for private helpers whose arguments must fold to constants */
#ifndef TWILL_INLINE_
#ifdef __CUDACC__
#define TWILL_INLINE_ static __forceinline__ __host__ __device__ __attribute__((__unused__))
#else
#define TWILL_INLINE_ static inline __attribute__((__always_inline__, __unused__))
#endif
#endif
/* end shared */

/* shared: vector kernels */
#ifndef TWILL_SIMD
#if __STDC_HOSTED__ && !defined(__KERNEL__) && !defined(__CUDACC__) && !defined(_MSC_VER) && \
    ((defined(__x86_64__) && defined(__SSE2__)) || (defined(__AARCH64EL__) && defined(__ARM_NEON)))
#define TWILL_SIMD 1
#else
#define TWILL_SIMD 0
#endif
#endif
#if TWILL_SIMD && defined(__x86_64__)
#include <immintrin.h>
#ifndef TWILL_CPU_HAS
#define TWILL_CPU_HAS(feature) __builtin_cpu_supports(feature)
#endif
#elif TWILL_SIMD && defined(__aarch64__)
#include <arm_neon.h>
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

/* shared: little-endian words at any alignment */
#ifndef TWILL_LE64_
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define TWILL_LE64_(word) __builtin_bswap64(word)
#else
#define TWILL_LE64_(word) (word)
#endif
TWILL_PRIVATE uint64_t twill_load_le64_(const void *from)
{
    uint64_t word;
    __builtin_memcpy(&word, from, 8);
    return TWILL_LE64_(word);
}
TWILL_PRIVATE void twill_store_le64_(void *to, uint64_t word)
{
    word = TWILL_LE64_(word);
    __builtin_memcpy(to, &word, 8);
}
#endif
/* end shared */

#define TWILL_PAM4_FIRST_BITS_ 0x5555555555555555u
#define TWILL_PAM4_EACH_BYTE_ 0x0101010101010101u
#define TWILL_PAM4_PAIR_OF_SYMBOL_ 0x01030200 /* byte s is the pair of bits of symbol s */

/* The symbol of the two lowest bits. */
TWILL_INLINE_ unsigned twill_pam4_symbol_(unsigned pair) { return (pair & 1) << 1 | ((pair ^ pair >> 1) & 1); }

/* Byte p of the result is the level of the pair of bits p. */
TWILL_PRIVATE uint32_t twill_pam4_level_of_pair_(struct twill_pam4_levels levels)
{
    uint32_t table = 0;
    for (unsigned pair = 0; pair < 4; pair++)
        table |= (uint32_t)(uint8_t)levels.level[twill_pam4_symbol_(pair)] << 8 * pair;
    return table;
}

TWILL_PRIVATE void twill_pam4_map_portable_(int8_t *samples, const uint8_t *bits, size_t bytes, uint32_t level_of_pair)
{
    uint8_t of_nibble[16][2];
    for (unsigned nibble = 0; nibble < 16; nibble++) {
        of_nibble[nibble][0] = (uint8_t)(level_of_pair >> nibble % 4 * 8);
        of_nibble[nibble][1] = (uint8_t)(level_of_pair >> nibble / 4 * 8);
    }
    for (size_t i = 0; i < bytes; i++) {
        size_t byte = bits[i];
        __builtin_memcpy(samples + 4 * i, of_nibble[byte % 16], 2);
        __builtin_memcpy(samples + 4 * i + 2, of_nibble[byte / 16], 2);
    }
}

/* Sets the top bit of each signed byte that reaches `threshold`, and no other bit. */
TWILL_INLINE_ uint64_t twill_pam4_reached_(uint64_t samples, int8_t threshold)
{
    const uint64_t signs = 0x80 * TWILL_PAM4_EACH_BYTE_;
    uint64_t by_low_bits = (samples | signs) - ((uint8_t)threshold & 0x7fu) * TWILL_PAM4_EACH_BYTE_;
    return (threshold < 0 ? by_low_bits | ~samples : by_low_bits & ~samples) & signs;
}

/* Slices eight samples to 16 bits. */
TWILL_INLINE_ uint32_t twill_pam4_slice_word_(uint64_t samples, struct twill_pam4_thresholds thresholds)
{
    uint64_t a = twill_pam4_reached_(samples, thresholds.threshold[0]);
    uint64_t b = twill_pam4_reached_(samples, thresholds.threshold[1]);
    uint64_t c = twill_pam4_reached_(samples, thresholds.threshold[2]);
    uint64_t at_least_two = (a & b) | (c & (a | b)), one_or_two = (a ^ b) | (a ^ c);
    uint64_t pairs = at_least_two >> 7 | one_or_two >> 6;
    uint64_t nibbles = (pairs | pairs >> 6) & 0x000f000f000f000fu;
    return (uint32_t)(nibbles * 0x0001001001001000u >> 48);
}

TWILL_PRIVATE void twill_pam4_slice_portable_(uint8_t *bits, const int8_t *samples, size_t bytes,
                                              struct twill_pam4_thresholds thresholds)
{
    for (; bytes >= 2; bytes -= 2, bits += 2, samples += 8) {
        uint32_t sliced = twill_pam4_slice_word_(twill_load_le64_(samples), thresholds);
        bits[0] = (uint8_t)sliced;
        bits[1] = (uint8_t)(sliced >> 8);
    }
    if (bytes) {
        int8_t last[8] = {samples[0], samples[1], samples[2], samples[3]};
        bits[0] = (uint8_t)twill_pam4_slice_word_(twill_load_le64_(last), thresholds);
    }
}

/* Each vector kernel converts as many whole vectors as there are, and returns that many bytes of bits. */
#if TWILL_SIMD && defined(__x86_64__)

#define TWILL_PAM4_AVX2_ __attribute__((__target__("avx2")))
#define TWILL_PAM4_AVX512_ __attribute__((__target__("avx2,avx512f,avx512bw,avx512vbmi")))

/* Maps 16 nibbles, which both halves of the vector hold; `spread` gives each to two neighbouring bytes. */
TWILL_PAM4_AVX2_ TWILL_INLINE_ void twill_pam4_map_vector_avx2_(int8_t *samples, __m256i nibbles, __m256i spread,
                                                                __m256i table)
{
    __m256i pairs = _mm256_and_si256(_mm256_shuffle_epi8(nibbles, spread), _mm256_set1_epi16(0x0c03));
    _mm256_storeu_si256((__m256i *)(void *)samples, _mm256_shuffle_epi8(table, pairs));
}

TWILL_PAM4_AVX2_ TWILL_PRIVATE size_t twill_pam4_map_avx2_(int8_t *samples, const uint8_t *bits, size_t bytes,
                                                           uint32_t level_of_pair)
{
    /* A pair is left in bits 0 and 1, or in bits 2 and 3, of its byte; the table serves both. */
    const __m256i table = _mm256_shuffle_epi8(_mm256_set1_epi32((int)level_of_pair),
                                              _mm256_setr_epi32(0x03020100, 1, 2, 3, 0x03020100, 1, 2, 3));
    const __m256i spread = _mm256_setr_epi32(0x01010000, 0x03030202, 0x05050404, 0x07070606, 0x09090808, 0x0b0b0a0a,
                                             0x0d0d0c0c, 0x0f0f0e0e);
    size_t done = 0;
    for (; done + 16 <= bytes; done += 16) {
        __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)(const void *)(bits + done)));
        __m256i high = _mm256_srli_epi16(low, 4);
        twill_pam4_map_vector_avx2_(samples + 4 * done, _mm256_unpacklo_epi8(low, high), spread, table);
        twill_pam4_map_vector_avx2_(samples + 4 * done + 32, _mm256_unpackhi_epi8(low, high), spread, table);
    }
    return done;
}

/* Slices 32 samples to 16-bit lanes, each a nibble of two symbols less 15. */
TWILL_PAM4_AVX2_ TWILL_INLINE_ __m256i twill_pam4_slice_vector_avx2_(const int8_t *samples, const __m256i *thresholds)
{
    __m256i vector = _mm256_loadu_si256((const __m256i *)(const void *)samples);
    __m256i below = _mm256_add_epi8(_mm256_cmpgt_epi8(thresholds[0], vector), _mm256_cmpgt_epi8(thresholds[1], vector));
    below = _mm256_add_epi8(below, _mm256_cmpgt_epi8(thresholds[2], vector));
    return _mm256_maddubs_epi16(_mm256_set1_epi16(0x0401), below);
}

/* Slices 64 samples to 16-bit lanes, each a byte of four symbols. */
TWILL_PAM4_AVX2_ TWILL_INLINE_ __m256i twill_pam4_slice_two_avx2_(const int8_t *samples, const __m256i *thresholds)
{
    __m256i nibbles = _mm256_packs_epi16(twill_pam4_slice_vector_avx2_(samples, thresholds),
                                         twill_pam4_slice_vector_avx2_(samples + 32, thresholds));
    return _mm256_add_epi16(_mm256_maddubs_epi16(_mm256_set1_epi16(0x1001), nibbles), _mm256_set1_epi16(255));
}

TWILL_PAM4_AVX2_ TWILL_PRIVATE size_t twill_pam4_slice_avx2_(uint8_t *bits, const int8_t *samples, size_t bytes,
                                                             struct twill_pam4_thresholds thresholds)
{
    const __m256i limits[3] = {_mm256_set1_epi8(thresholds.threshold[0]), _mm256_set1_epi8(thresholds.threshold[1]),
                               _mm256_set1_epi8(thresholds.threshold[2])};
    const __m256i first_bits = _mm256_set1_epi8(0x55), order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    size_t done = 0;
    for (; done + 32 <= bytes; done += 32) {
        __m256i symbols = _mm256_packus_epi16(twill_pam4_slice_two_avx2_(samples + 4 * done, limits),
                                              twill_pam4_slice_two_avx2_(samples + 4 * done + 64, limits));
        symbols = _mm256_permutevar8x32_epi32(symbols, order);
        __m256i first = _mm256_and_si256(_mm256_srli_epi16(symbols, 1), first_bits);
        __m256i second = _mm256_andnot_si256(first_bits, _mm256_xor_si256(symbols, _mm256_add_epi8(symbols, symbols)));
        _mm256_storeu_si256((__m256i *)(void *)(bits + done), _mm256_or_si256(first, second));
    }
    return done;
}

/* The maskz forms with every lane on are the plain ones, less a false warning in g++ 12. */
TWILL_PAM4_AVX512_ TWILL_PRIVATE size_t twill_pam4_map_avx512_(int8_t *samples, const uint8_t *bits, size_t bytes,
                                                               uint32_t level_of_pair)
{
    const __m512i table = _mm512_set1_epi32((int)level_of_pair), shifts = _mm512_set1_epi64(0x0e0c0a0806040200);
    const __mmask64 all = ~(__mmask64)0;
    size_t done = 0;
    for (; done + 16 <= bytes; done += 16) {
        __m128i packed = _mm_loadu_si128((const __m128i *)(const void *)(bits + done));
        __m512i pairs = _mm512_maskz_multishift_epi64_epi8(all, shifts, _mm512_maskz_cvtepu16_epi64(0xff, packed));
        _mm512_storeu_si512(samples + 4 * done, _mm512_maskz_permutexvar_epi8(all, pairs, table));
    }
    return done;
}

TWILL_PAM4_AVX512_ TWILL_PRIVATE size_t twill_pam4_slice_avx512_(uint8_t *bits, const int8_t *samples, size_t bytes,
                                                                 struct twill_pam4_thresholds thresholds)
{
    const __m512i a = _mm512_set1_epi8(thresholds.threshold[0]), b = _mm512_set1_epi8(thresholds.threshold[1]);
    const __m512i c = _mm512_set1_epi8(thresholds.threshold[2]), one = _mm512_set1_epi8(1);
    size_t done = 0;
    for (; done + 16 <= bytes; done += 16) {
        __m512i vector = _mm512_loadu_si512(samples + 4 * done);
        __m512i symbols = _mm512_maskz_mov_epi8(_mm512_cmpge_epi8_mask(vector, a), one);
        symbols = _mm512_mask_add_epi8(symbols, _mm512_cmpge_epi8_mask(vector, b), symbols, one);
        symbols = _mm512_mask_add_epi8(symbols, _mm512_cmpge_epi8_mask(vector, c), symbols, one);
        __m512i pairs = _mm512_shuffle_epi8(_mm512_set1_epi32(TWILL_PAM4_PAIR_OF_SYMBOL_), symbols);
        __m512i nibbles = _mm512_maddubs_epi16(pairs, _mm512_set1_epi16(0x0401));
        __m512i packed = _mm512_madd_epi16(nibbles, _mm512_set1_epi32(0x00100001));
        _mm_storeu_si128((__m128i *)(void *)(bits + done), _mm512_maskz_cvtepi32_epi8(0xffff, packed));
    }
    return done;
}

TWILL_PRIVATE bool twill_pam4_has_avx512_(void)
{
    return TWILL_CPU_HAS("avx2") && TWILL_CPU_HAS("avx512bw") && TWILL_CPU_HAS("avx512vbmi");
}

#elif TWILL_SIMD && defined(__aarch64__)

TWILL_PRIVATE size_t twill_pam4_map_neon_(int8_t *samples, const uint8_t *bits, size_t bytes, uint32_t level_of_pair)
{
    const int8x16_t table = vreinterpretq_s8_u32(vdupq_n_u32(level_of_pair));
    const uint8x16_t pair = vdupq_n_u8(3);
    size_t done = 0;
    for (; done + 16 <= bytes; done += 16) {
        uint8x16_t packed = vld1q_u8(bits + done);
        int8x16x4_t mapped = {
            {vqtbl1q_s8(table, vandq_u8(packed, pair)), vqtbl1q_s8(table, vandq_u8(vshrq_n_u8(packed, 2), pair)),
             vqtbl1q_s8(table, vandq_u8(vshrq_n_u8(packed, 4), pair)), vqtbl1q_s8(table, vshrq_n_u8(packed, 6))}};
        vst4q_s8(samples + 4 * done, mapped);
    }
    return done;
}

TWILL_INLINE_ uint8x16_t twill_pam4_slice_vector_neon_(int8x16_t samples, struct twill_pam4_thresholds thresholds)
{
    uint8x16_t symbols = vdupq_n_u8(0);
    symbols = vsubq_u8(symbols, vcgeq_s8(samples, vdupq_n_s8(thresholds.threshold[0])));
    symbols = vsubq_u8(symbols, vcgeq_s8(samples, vdupq_n_s8(thresholds.threshold[1])));
    symbols = vsubq_u8(symbols, vcgeq_s8(samples, vdupq_n_s8(thresholds.threshold[2])));
    return vqtbl1q_u8(vreinterpretq_u8_u32(vdupq_n_u32(TWILL_PAM4_PAIR_OF_SYMBOL_)), symbols);
}

TWILL_PRIVATE size_t twill_pam4_slice_neon_(uint8_t *bits, const int8_t *samples, size_t bytes,
                                            struct twill_pam4_thresholds thresholds)
{
    size_t done = 0;
    for (; done + 16 <= bytes; done += 16) {
        int8x16x4_t vectors = vld4q_s8(samples + 4 * done);
        uint8x16_t packed = twill_pam4_slice_vector_neon_(vectors.val[0], thresholds);
        packed = vsliq_n_u8(packed, twill_pam4_slice_vector_neon_(vectors.val[1], thresholds), 2);
        packed = vsliq_n_u8(packed, twill_pam4_slice_vector_neon_(vectors.val[2], thresholds), 4);
        packed = vsliq_n_u8(packed, twill_pam4_slice_vector_neon_(vectors.val[3], thresholds), 6);
        vst1q_u8(bits + done, packed);
    }
    return done;
}

#endif

TWILL_API struct twill_pam4_levels twill_pam4_levels_even(int step)
{
    TWILL_ASSERT(step >= 1 && step <= 42);
    struct twill_pam4_levels levels = {{(int8_t)(-3 * step), (int8_t)-step, (int8_t)step, (int8_t)(3 * step)}};
    return levels;
}

TWILL_API struct twill_pam4_thresholds twill_pam4_thresholds_between(struct twill_pam4_levels levels)
{
    struct twill_pam4_thresholds thresholds;
    for (unsigned i = 0; i < 3; i++) /* made positive, so that the division rounds one way */
        thresholds.threshold[i] = (int8_t)((levels.level[i] + levels.level[i + 1] + 257) / 2 - 128);
    return thresholds;
}

TWILL_API void twill_pam4_map(int8_t *samples, const uint8_t *bits, size_t bytes, struct twill_pam4_levels levels)
{
    uint32_t level_of_pair = twill_pam4_level_of_pair_(levels);
    size_t done = 0;
#if TWILL_SIMD && defined(__x86_64__)
    if (twill_pam4_has_avx512_())
        done = twill_pam4_map_avx512_(samples, bits, bytes, level_of_pair);
    else if (TWILL_CPU_HAS("avx2"))
        done = twill_pam4_map_avx2_(samples, bits, bytes, level_of_pair);
#elif TWILL_SIMD && defined(__aarch64__)
    done = twill_pam4_map_neon_(samples, bits, bytes, level_of_pair);
#endif
    if (done < bytes)
        twill_pam4_map_portable_(samples + 4 * done, bits + done, bytes - done, level_of_pair);
}

TWILL_API void twill_pam4_slice(uint8_t *bits, const int8_t *samples, size_t bytes,
                                struct twill_pam4_thresholds thresholds)
{
    size_t done = 0;
#if TWILL_SIMD && defined(__x86_64__)
    if (twill_pam4_has_avx512_())
        done = twill_pam4_slice_avx512_(bits, samples, bytes, thresholds);
    else if (TWILL_CPU_HAS("avx2"))
        done = twill_pam4_slice_avx2_(bits, samples, bytes, thresholds);
#elif TWILL_SIMD && defined(__aarch64__)
    done = twill_pam4_slice_neon_(bits, samples, bytes, thresholds);
#endif
    if (done < bytes)
        twill_pam4_slice_portable_(bits + done, samples + 4 * done, bytes - done, thresholds);
}

TWILL_API void twill_pam4_encode(uint8_t *symbols, const uint8_t *bits, size_t bytes)
{
    const struct twill_pam4_levels identity = {{0, 1, 2, 3}};
    twill_pam4_map((int8_t *)symbols, bits, bytes, identity);
}

TWILL_API void twill_pam4_decode(uint8_t *bits, const uint8_t *symbols, size_t bytes)
{
    const struct twill_pam4_thresholds identity = {{1, 2, 3}};
    twill_pam4_slice(bits, (const int8_t *)symbols, bytes, identity);
}

/* Precoding takes 32 symbols at a time, as two planes: their high bits and their low bits, both in the even bits of a
 * word. Modulo 4, each plane of the running difference is then a running XOR. */
TWILL_INLINE_ uint64_t twill_pam4_running_xor_(uint64_t plane)
{
    plane ^= plane << 2;
    plane ^= plane << 4;
    plane ^= plane << 8;
    plane ^= plane << 16;
    return plane ^ plane << 32;
}

TWILL_INLINE_ uint64_t twill_pam4_precode_word_(uint64_t bits, unsigned previous)
{
    uint64_t high = bits & TWILL_PAM4_FIRST_BITS_, low = (bits ^ bits >> 1) & TWILL_PAM4_FIRST_BITS_;
    uint64_t line_low = twill_pam4_running_xor_(low);
    uint64_t line_high = twill_pam4_running_xor_(high ^ (line_low & ~low)); /* with the borrows */

    /* So far as if after a 0, which need not wait for the word before. Now add -previous, previous, -previous, ... */
    uint64_t add_low = (0 - (uint64_t)(previous & 1)) & TWILL_PAM4_FIRST_BITS_;
    uint64_t add_high =
        ((0 - (uint64_t)(previous >> 1 & 1)) & TWILL_PAM4_FIRST_BITS_) ^ (add_low & 0x1111111111111111u);
    line_high ^= add_high ^ (line_low & add_low);
    line_low ^= add_low;
    return line_high | (line_high ^ line_low) << 1;
}

TWILL_INLINE_ uint64_t twill_pam4_unprecode_word_(uint64_t bits, unsigned previous)
{
    uint64_t line_high = bits & TWILL_PAM4_FIRST_BITS_, line_low = (bits ^ bits >> 1) & TWILL_PAM4_FIRST_BITS_;
    uint64_t high_before = line_high << 2 | (previous >> 1 & 1), low_before = line_low << 2 | (previous & 1);
    uint64_t high = line_high ^ high_before ^ (line_low & low_before);
    return high | (high ^ line_low ^ low_before) << 1;
}

TWILL_API void twill_pam4_precode(struct twill_pam4_precoder *precoder, uint8_t *out, const uint8_t *in, size_t bytes)
{
    unsigned previous = precoder->previous;
    size_t i = 0;
    for (; i + 8 <= bytes; i += 8) {
        uint64_t line = twill_pam4_precode_word_(twill_load_le64_(in + i), previous);
        twill_store_le64_(out + i, line);
        previous = twill_pam4_symbol_((unsigned)(line >> 62));
    }
    for (; i < bytes; i++) {
        out[i] = (uint8_t)twill_pam4_precode_word_(in[i], previous);
        previous = twill_pam4_symbol_(out[i] >> 6);
    }
    precoder->previous = (uint8_t)previous;
}

TWILL_API void twill_pam4_unprecode(struct twill_pam4_precoder *precoder, uint8_t *out, const uint8_t *in, size_t bytes)
{
    unsigned previous = precoder->previous;
    size_t i = 0;
    for (; i + 8 <= bytes; i += 8) {
        uint64_t line = twill_load_le64_(in + i);
        twill_store_le64_(out + i, twill_pam4_unprecode_word_(line, previous));
        previous = twill_pam4_symbol_((unsigned)(line >> 62));
    }
    for (; i < bytes; i++) {
        unsigned line = in[i];
        out[i] = (uint8_t)twill_pam4_unprecode_word_(line, previous);
        previous = twill_pam4_symbol_(line >> 6);
    }
    precoder->previous = (uint8_t)previous;
}

TWILL_API void twill_pam4_precode_symbols(struct twill_pam4_precoder *precoder, uint8_t *out, const uint8_t *in,
                                          size_t count)
{
    unsigned previous = precoder->previous;
    for (size_t i = 0; i < count; i++) {
        previous = in[i] - previous;
        out[i] = previous & 3;
    }
    precoder->previous = previous & 3;
}

TWILL_API void twill_pam4_unprecode_symbols(struct twill_pam4_precoder *precoder, uint8_t *out, const uint8_t *in,
                                            size_t count)
{
    unsigned previous = precoder->previous;
    for (size_t i = 0; i < count; i++) {
        unsigned line = in[i];
        out[i] = (line + previous) & 3;
        previous = line;
    }
    precoder->previous = previous & 3;
}

/* With the middle halfway between the outer levels, ES1 and ES2 are the distances of the inner levels from it, as
 * fractions of the outer ones'. RLM is the least of 3 ES and 2 - 3 ES over both, which is 1 - |3 ES - 1|. */
TWILL_API uint32_t twill_pam4_rlm_ppm(const int32_t levels[4])
{
    int64_t sign = levels[3] < levels[0] ? -1 : 1;
    int64_t span = sign * ((int64_t)levels[3] - levels[0]), twice_middle = (int64_t)levels[0] + levels[3];
    int64_t inner[2] = {sign * (twice_middle - 2 * (int64_t)levels[1]), sign * (2 * (int64_t)levels[2] - twice_middle)};
    int64_t worst = 0;
    for (unsigned i = 0; i < 2; i++) {
        int64_t deviation = 3 * inner[i] > span ? 3 * inner[i] - span : span - 3 * inner[i];
        worst = deviation > worst ? deviation : worst;
    }
    return worst >= span ? 0 : (uint32_t)TWILL_DIV64((uint64_t)(span - worst) * 1000000, (uint64_t)span);
}

TWILL_API void twill_pam4_meter_add(struct twill_pam4_meter *meter, const int8_t *samples, const uint8_t *sent_bits,
                                    size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        for (unsigned pair = 0; pair < 4; pair++) {
            unsigned symbol = twill_pam4_symbol_((unsigned)sent_bits[i] >> 2 * pair);
            meter->sums[symbol] += samples[4 * i + pair];
            meter->counts[symbol]++;
        }
    }
}

TWILL_API bool twill_pam4_meter_levels(const struct twill_pam4_meter *meter, int32_t levels[4])
{
    if (!meter->counts[0] || !meter->counts[1] || !meter->counts[2] || !meter->counts[3])
        return false;
    for (unsigned symbol = 0; symbol < 4; symbol++) {
        uint64_t count = meter->counts[symbol], above_lowest = (uint64_t)meter->sums[symbol] + 128 * count;
        levels[symbol] = (int32_t)TWILL_DIV64(above_lowest * 65536 + count / 2, count) - 128 * 65536;
    }
    return true;
}

#endif
