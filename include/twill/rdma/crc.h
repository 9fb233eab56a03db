/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/crc.h 0.2: the CRC-32 and CRC-16 of InfiniBand, RoCE and Ethernet.
 *
 * CRC-32 is the invariant CRC (ICRC) of an RDMA packet, Ethernet's frame check sequence (FCS), and zlib's crc32().
 * CRC-16 (polynomial 0x100b, reflected) is InfiniBand's variant CRC (VCRC) and its link packet CRC (LPCRC); no capture
 * confirms the LPCRC. Start with 0 and pass each result on to the next call. All of them go on the wire low byte first.
 *
 *     uint32_t crc = twill_crc32(0, "1234", 4);
 *     crc = twill_crc32(crc, "56789", 5);
 *     assert(crc == 0xcbf43926);
 *     assert(twill_crc16(0, "123456789", 9) == 0x0a3d);
 *
 * There is no set-up. Carry-less multiply is used where the CPU has it: 128, 256 or 512 bits at a time on x86-64, and
 * PMULL on aarch64, where Linux is asked through getauxval() unless the build already assumes it. Elsewhere the work is
 * done by shifts and 648 bytes of constants for each CRC. The first is folding with a Barrett reduction (Gopal and
 * others, "Fast CRC Computation for Generic Polynomials Using PCLMULQDQ Instruction", Intel, 2009). The second is Sam
 * Russell's Chorba (arXiv 2412.16398).
 *
 * Needs: nothing. Threads: any. Knobs: TWILL_API, TWILL_SIMD, TWILL_CPU_HAS.
 */
#ifndef TWILL_RDMA_CRC_H
#define TWILL_RDMA_CRC_H 200
#define TWILL_CRC_RELEASE 200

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

/* The CRC-32 of any bytes that are followed by their own CRC-32. A receiver can check a frame against it without
 * first finding where the FCS starts. */
#define TWILL_CRC32_RESIDUE 0x2144df1cu

/* How far into the data the mask of twill_crc32_masked() reaches. */
#define TWILL_CRC_MASK_BYTES 64

/* Returns the CRC-32 of the bytes that gave `crc`, followed by `data`. `data` may be null if `bytes` is 0. */
TWILL_API uint32_t twill_crc32(uint32_t crc, const void *data, size_t bytes);

/* twill_crc32() of `in` and memcpy() to `out`, in one pass. The two must not overlap. */
TWILL_API uint32_t twill_crc32_copy(uint32_t crc, void *out, const void *in, size_t bytes);

/* twill_crc32() with each bit that is set in `ones` read as a one. That is how the ICRC leaves out the header fields
 * that switches rewrite. `ones` has TWILL_CRC_MASK_BYTES bytes; `data` may be shorter or longer. */
TWILL_API uint32_t twill_crc32_masked(uint32_t crc, const void *data, size_t bytes, const uint8_t *ones);

/* Returns the CRC-16 of the bytes that gave `crc`, followed by `data`. `data` may be null if `bytes` is 0. */
TWILL_API uint16_t twill_crc16(uint16_t crc, const void *data, size_t bytes);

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

/* One set of kernels serves both CRCs: the CRC-16 is a 32-bit CRC whose polynomial P has been multiplied by x^16.
 * `state` is the shift register, which is the CRC inverted. All values are reflected: bit 0 is the highest power.
 * W(n) is x^(64n + 31) mod P. Multiplying by it moves a word n words on, where it is added to the data. */
struct twill_crc_constants_ {
    uint64_t near_words[9];  /* W(8) down to W(0); the pair at [8 - n] moves a 128-bit lane by n - 1 words */
    uint64_t by_128[2];      /* W(16), W(15): moves a lane by 128 bytes */
    uint64_t by_192[2];      /* W(24), W(23) */
    uint64_t by_256[2];      /* W(32), W(31) */
    uint64_t barrett[2];     /* x^95 / P, and P */
    uint32_t nibbles[8][16]; /* what each nibble of the register turns into, 32 shifts later */
};

/* clang-format off */
#define TWILL_CRC_PAIR_(base, a, b) (base), (base) ^ (a), (base) ^ (b), (base) ^ (a) ^ (b)
#define TWILL_CRC_NIBBLE_(a, b, c, d) \
    {TWILL_CRC_PAIR_(0, a, b), TWILL_CRC_PAIR_(c, a, b), TWILL_CRC_PAIR_(d, a, b), TWILL_CRC_PAIR_((c) ^ (d), a, b)}
/* clang-format on */

TWILL_PRIVATE const struct twill_crc_constants_ *twill_crc32_constants_(void)
{
    static const struct twill_crc_constants_ constants = {
        {0x8f352d95, 0x1d9513d7, 0x3db1ecdc, 0xaf449247, 0xf1da05aa, 0x81256527, 0xae689191, 0xccaa009e, 0x00000001},
        {0x33fff533, 0x910eeec1},
        {0x596c8d81, 0xf5e48c85},
        {0xce3371cb, 0xe95c1271},
        {0xb4e5b025f7011641, 0x1db710641},
        {
            TWILL_CRC_NIBBLE_(0xb8bc6765, 0xaa09c88b, 0x8f629757, 0xc5b428ef),
            TWILL_CRC_NIBBLE_(0x5019579f, 0xa032af3e, 0x9b14583d, 0xed59b63b),
            TWILL_CRC_NIBBLE_(0x01c26a37, 0x0384d46e, 0x0709a8dc, 0x0e1351b8),
            TWILL_CRC_NIBBLE_(0x1c26a370, 0x384d46e0, 0x709a8dc0, 0xe1351b80),
            TWILL_CRC_NIBBLE_(0x191b3141, 0x32366282, 0x646cc504, 0xc8d98a08),
            TWILL_CRC_NIBBLE_(0x4ac21251, 0x958424a2, 0xf0794f05, 0x3b83984b),
            TWILL_CRC_NIBBLE_(0x77073096, 0xee0e612c, 0x076dc419, 0x0edb8832),
            TWILL_CRC_NIBBLE_(0x1db71064, 0x3b6e20c8, 0x76dc4190, 0xedb88320),
        },
    };
    return &constants;
}

TWILL_PRIVATE const struct twill_crc_constants_ *twill_crc16_constants_(void)
{
    static const struct twill_crc_constants_ constants = {
        {0x09c2, 0x64b0, 0x4d19, 0x5377, 0xa008, 0x17cd, 0x59fb, 0x49cf, 0x0001},
        {0x7721, 0xcc27},
        {0x908f, 0x5c92},
        {0x846c, 0x811b},
        {0x7b347a25b4b0b111, 0x1a011},
        {
            TWILL_CRC_NIBBLE_(0xf875, 0x50fb, 0xa1f6, 0xe3fd),
            TWILL_CRC_NIBBLE_(0x67eb, 0xcfd6, 0x3fbd, 0x7f7a),
            TWILL_CRC_NIBBLE_(0xfef4, 0x5df9, 0xbbf2, 0xd7f5),
            TWILL_CRC_NIBBLE_(0x0ffb, 0x1ff6, 0x3fec, 0x7fd8),
            TWILL_CRC_NIBBLE_(0xffb0, 0x5f71, 0xbee2, 0xddd5),
            TWILL_CRC_NIBBLE_(0x1bbb, 0x3776, 0x6eec, 0xddd8),
            TWILL_CRC_NIBBLE_(0x1ba1, 0x3742, 0x6e84, 0xdd08),
            TWILL_CRC_NIBBLE_(0x1a01, 0x3402, 0x6804, 0xd008),
        },
    };
    return &constants;
}

/* -- Portable kernels -- */

TWILL_INLINE_ uint32_t twill_crc_shift32_(const struct twill_crc_constants_ *k, uint32_t state)
{
    return k->nibbles[0][state & 15] ^ k->nibbles[1][state >> 4 & 15] ^ k->nibbles[2][state >> 8 & 15] ^
           k->nibbles[3][state >> 12 & 15] ^ k->nibbles[4][state >> 16 & 15] ^ k->nibbles[5][state >> 20 & 15] ^
           k->nibbles[6][state >> 24 & 15] ^ k->nibbles[7][state >> 28];
}

TWILL_PRIVATE uint32_t twill_crc_add_word_(const struct twill_crc_constants_ *k, uint32_t state, uint64_t word)
{
    state = twill_crc_shift32_(k, state ^ (uint32_t)word);
    return twill_crc_shift32_(k, state ^ (uint32_t)(word >> 32));
}

TWILL_PRIVATE uint32_t twill_crc_by_table_(const struct twill_crc_constants_ *k, uint32_t state, const uint8_t *in,
                                           size_t bytes)
{
    for (; bytes >= 8; in += 8, bytes -= 8)
        state = twill_crc_add_word_(k, state, twill_load_le64_(in));
    for (; bytes > 0; in++, bytes--) {
        state ^= *in;
        state = state >> 8 ^ k->nibbles[6][state & 15] ^ k->nibbles[7][state >> 4 & 15];
    }
    return state;
}

/* Adds `word`, moved on by 64 to 319 bits, to the five words that follow it. */
TWILL_INLINE_ void twill_crc_spread_(uint64_t *ahead, uint64_t word, unsigned distance_bits)
{
    ahead[distance_bits / 64 - 1] ^= word << distance_bits % 64;
    ahead[distance_bits / 64] ^= word >> 1 >> (63 - distance_bits % 64);
}

/* Chorba: adding a multiple of P to the data leaves the CRC as it is. With a multiple of only five terms,
 *
 *     x^d + x^(d-a) + x^(d-b) + x^(d-c) + 1 = 0 (mod P),
 *
 * a word can be cancelled by XORing it in again a, b, c and d bits further on. Only the last 40 bytes need the table.
 */
TWILL_INLINE_ uint32_t twill_crc_by_shifts_(const struct twill_crc_constants_ *k, uint32_t state, const uint8_t *in,
                                            size_t bytes, unsigned a, unsigned b, unsigned c, unsigned d)
{
    if (bytes < 48)
        return twill_crc_by_table_(k, state, in, bytes);
    uint64_t ahead[5] = {state, 0, 0, 0, 0};
    for (; bytes >= 48; in += 8, bytes -= 8) {
        uint64_t word = twill_load_le64_(in) ^ ahead[0];
        ahead[0] = ahead[1];
        ahead[1] = ahead[2];
        ahead[2] = ahead[3];
        ahead[3] = ahead[4];
        ahead[4] = 0;
        twill_crc_spread_(ahead, word, a);
        twill_crc_spread_(ahead, word, b);
        twill_crc_spread_(ahead, word, c);
        twill_crc_spread_(ahead, word, d);
    }
    state = twill_crc_add_word_(k, 0, twill_load_le64_(in) ^ ahead[0]);
    state = twill_crc_add_word_(k, state, twill_load_le64_(in + 8) ^ ahead[1]);
    state = twill_crc_add_word_(k, state, twill_load_le64_(in + 16) ^ ahead[2]);
    state = twill_crc_add_word_(k, state, twill_load_le64_(in + 24) ^ ahead[3]);
    state = twill_crc_add_word_(k, state, twill_load_le64_(in + 32) ^ ahead[4]);
    return twill_crc_by_table_(k, state, in + 40, bytes - 40);
}

/* P divides x^300 + x^155 + x^117 + x^89 + 1. */
TWILL_PRIVATE uint32_t twill_crc32_portable_(uint32_t state, const uint8_t *in, size_t bytes)
{
    return twill_crc_by_shifts_(twill_crc32_constants_(), state, in, bytes, 145, 183, 211, 300);
}

/* P has five terms itself, and so has its 16th power: x^256 + x^192 + x^48 + x^16 + 1. */
TWILL_PRIVATE uint32_t twill_crc16_portable_(uint32_t state, const uint8_t *in, size_t bytes)
{
    return twill_crc_by_shifts_(twill_crc16_constants_(), state, in, bytes, 64, 208, 240, 256);
}

/* -- 128-bit kernel, for PCLMULQDQ and PMULL. Every vector kernel also copies, unless `out` is null, and takes the
 * mask of twill_crc32_masked(), unless `ones` is. -- */

#if TWILL_SIMD && defined(__x86_64__)
#define TWILL_CRC_HAS_128_ (TWILL_CPU_HAS("pclmul") && TWILL_CPU_HAS("sse4.1"))
#define TWILL_CRC_TARGET_128_ __attribute__((__target__("pclmul,sse4.1")))
#define TWILL_CRC_MULTIPLY_(a, b, half) ((twill_crc_lane_)_mm_clmulepi64_si128((__m128i)(a), (__m128i)(b), (half)*0x11))
#define TWILL_CRC_SHUFFLE_(lane, order) ((twill_crc_lane_)_mm_shuffle_epi8((__m128i)(lane), (__m128i)(order)))
#elif TWILL_SIMD && defined(__aarch64__)
#if defined(__ARM_FEATURE_AES) || defined(__ARM_FEATURE_CRYPTO)
#define TWILL_CRC_HAS_128_ 1
#define TWILL_CRC_TARGET_128_
#elif defined(__linux__)
#include <sys/auxv.h>
#define TWILL_CRC_HAS_128_ (getauxval(AT_HWCAP) >> 4 & 1) /* HWCAP_PMULL */
#ifdef __clang__
#define TWILL_CRC_TARGET_128_ __attribute__((__target__("crypto")))
#else
#define TWILL_CRC_TARGET_128_ __attribute__((__target__("+crypto")))
#endif
#endif
#define TWILL_CRC_MULTIPLY_(a, b, half) \
    ((twill_crc_lane_)((half) ? vmull_high_p64((poly64x2_t)(a), (poly64x2_t)(b)) : vmull_p64((a)[0], (b)[0])))
#define TWILL_CRC_SHUFFLE_(lane, order) ((twill_crc_lane_)vqtbl1q_u8((uint8x16_t)(lane), (uint8x16_t)(order)))
#endif

#ifdef TWILL_CRC_HAS_128_
typedef uint64_t twill_crc_lane_ __attribute__((__vector_size__(16)));
typedef int8_t twill_crc_lane_bytes_ __attribute__((__vector_size__(16)));

TWILL_INLINE_ twill_crc_lane_ twill_crc_load128_(const void *from)
{
    twill_crc_lane_ lane;
    __builtin_memcpy(&lane, from, 16);
    return lane;
}

TWILL_INLINE_ twill_crc_lane_ twill_crc_take128_(uint8_t *out, const uint8_t *in, size_t at)
{
    twill_crc_lane_ lane = twill_crc_load128_(in + at);
    if (out)
        __builtin_memcpy(out + at, &lane, 16);
    return lane;
}

TWILL_INLINE_ twill_crc_lane_ twill_crc_masked128_(uint8_t *out, const uint8_t *in, size_t at, const uint8_t *ones)
{
    twill_crc_lane_ lane = twill_crc_take128_(out, in, at);
    return ones ? lane | twill_crc_load128_(ones + at) : lane;
}

/* Moves `lane` on by the distance that the pair of constants `by` stands for. */
TWILL_CRC_TARGET_128_ TWILL_INLINE_ twill_crc_lane_ twill_crc_move128_(twill_crc_lane_ lane, const uint64_t *by)
{
    twill_crc_lane_ factors = twill_crc_load128_(by);
    return TWILL_CRC_MULTIPLY_(lane, factors, 0) ^ TWILL_CRC_MULTIPLY_(lane, factors, 1);
}

/* Barrett reduction of 96 bits to the register. */
TWILL_CRC_TARGET_128_ TWILL_INLINE_ uint32_t twill_crc_reduce_(const struct twill_crc_constants_ *k,
                                                               twill_crc_lane_ lane)
{
    twill_crc_lane_ reciprocal = twill_crc_load128_(k->barrett), polynomial = {k->barrett[1], 0};
    twill_crc_lane_ quotient = TWILL_CRC_MULTIPLY_(lane, reciprocal, 0);
    return (uint32_t)(lane ^ TWILL_CRC_MULTIPLY_(quotient, polynomial, 0))[1];
}

/* `sum` stands for all the data before offset `at`. Takes in the rest. With `ones`, all lies within the mask. */
TWILL_CRC_TARGET_128_ TWILL_INLINE_ uint32_t twill_crc_finish128_(const struct twill_crc_constants_ *k,
                                                                  twill_crc_lane_ sum, uint8_t *out, const uint8_t *in,
                                                                  size_t at, size_t bytes, const uint8_t *ones)
{
    for (; bytes - at >= 16; at += 16)
        sum = twill_crc_move128_(sum, &k->near_words[6]) ^ twill_crc_masked128_(out, in, at, ones);
    if (at < bytes) {
        /* Rotate the sum so that it ends where the data does. The bytes that wrap belong one lane earlier. */
        twill_crc_lane_bytes_ order = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
        order += (int8_t)(bytes - at);
        twill_crc_lane_ wrapped = (twill_crc_lane_)(order > 15), rotated = TWILL_CRC_SHUFFLE_(sum, order & 15);
        twill_crc_lane_ last = (rotated & ~wrapped) | (twill_crc_masked128_(out, in, bytes - 16, ones) & wrapped);
        sum = twill_crc_move128_(rotated & wrapped, &k->near_words[6]) ^ last;
    }
    return twill_crc_reduce_(k, twill_crc_move128_(sum, &k->near_words[7]));
}

/* For 16 bytes or more. */
TWILL_CRC_TARGET_128_ TWILL_INLINE_ uint32_t twill_crc_kernel128_(const struct twill_crc_constants_ *k, uint32_t state,
                                                                  uint8_t *out, const uint8_t *in, size_t bytes,
                                                                  const uint8_t *ones)
{
    twill_crc_lane_ a = {state, 0};
    a ^= twill_crc_masked128_(out, in, 0, ones);
    if (bytes < 64)
        return twill_crc_finish128_(k, a, out, in, 16, bytes, ones);
    twill_crc_lane_ b = twill_crc_masked128_(out, in, 16, ones);
    twill_crc_lane_ c = twill_crc_masked128_(out, in, 32, ones);
    twill_crc_lane_ d = twill_crc_masked128_(out, in, 48, ones);
    size_t at = 64;
    for (; bytes - at >= 64; at += 64) {
        a = twill_crc_move128_(a, k->near_words) ^ twill_crc_take128_(out, in, at);
        b = twill_crc_move128_(b, k->near_words) ^ twill_crc_take128_(out, in, at + 16);
        c = twill_crc_move128_(c, k->near_words) ^ twill_crc_take128_(out, in, at + 32);
        d = twill_crc_move128_(d, k->near_words) ^ twill_crc_take128_(out, in, at + 48);
    }
    a = twill_crc_move128_(a, &k->near_words[2]) ^ twill_crc_move128_(b, &k->near_words[4]) ^
        twill_crc_move128_(c, &k->near_words[6]) ^ d;
    return twill_crc_finish128_(k, a, out, in, at, bytes, NULL);
}

TWILL_CRC_TARGET_128_ TWILL_PRIVATE uint32_t twill_crc_plain128_(const struct twill_crc_constants_ *k, uint32_t state,
                                                                 uint8_t *out, const uint8_t *in, size_t bytes)
{
    return twill_crc_kernel128_(k, state, out, in, bytes, NULL);
}

TWILL_CRC_TARGET_128_ TWILL_PRIVATE __attribute__((__nonnull__)) uint32_t
twill_crc32_masked128_(uint32_t state, const uint8_t *in, size_t bytes, const uint8_t *ones)
{
    return twill_crc_kernel128_(twill_crc32_constants_(), state, NULL, in, bytes, ones);
}
#endif

#if TWILL_SIMD && defined(__x86_64__)

/* -- 256-bit kernel -- */

#define TWILL_CRC_HAS_256_ (TWILL_CPU_HAS("vpclmulqdq") && TWILL_CPU_HAS("avx2"))
#define TWILL_CRC_TARGET_256_ __attribute__((__target__("pclmul,vpclmulqdq,avx2")))

TWILL_CRC_TARGET_256_ TWILL_INLINE_ __m256i twill_crc_take256_(uint8_t *out, const uint8_t *in, size_t at)
{
    __m256i lanes = _mm256_loadu_si256((const __m256i_u *)(in + at));
    if (out)
        _mm256_storeu_si256((__m256i_u *)(out + at), lanes);
    return lanes;
}

TWILL_CRC_TARGET_256_ TWILL_INLINE_ __m256i twill_crc_move256_(__m256i lanes, const uint64_t *by)
{
    __m256i factors = _mm256_broadcastsi128_si256((__m128i)twill_crc_load128_(by));
    return _mm256_clmulepi64_epi128(lanes, factors, 0x00) ^ _mm256_clmulepi64_epi128(lanes, factors, 0x11);
}

/* As twill_crc_finish128_(), for a sum of two lanes. */
TWILL_CRC_TARGET_256_ TWILL_INLINE_ uint32_t twill_crc_finish256_(const struct twill_crc_constants_ *k, __m256i sum,
                                                                  uint8_t *out, const uint8_t *in, size_t at,
                                                                  size_t bytes)
{
    for (; bytes - at >= 32; at += 32)
        sum = twill_crc_move256_(sum, &k->near_words[4]) ^ twill_crc_take256_(out, in, at);
    if (at == bytes) { /* each lane moves straight to the end */
        __m256i factors = _mm256_loadu_si256((const __m256i_u *)&k->near_words[5]);
        sum = _mm256_clmulepi64_epi128(sum, factors, 0x00) ^ _mm256_clmulepi64_epi128(sum, factors, 0x11);
        return twill_crc_reduce_(k, (twill_crc_lane_)(_mm256_castsi256_si128(sum) ^ _mm256_extracti128_si256(sum, 1)));
    }
    twill_crc_lane_ lane = twill_crc_move128_((twill_crc_lane_)_mm256_castsi256_si128(sum), &k->near_words[6]) ^
                           (twill_crc_lane_)_mm256_extracti128_si256(sum, 1);
    return twill_crc_finish128_(k, lane, out, in, at, bytes, NULL);
}

/* For 64 bytes or more. */
TWILL_CRC_TARGET_256_ TWILL_INLINE_ uint32_t twill_crc_kernel256_(const struct twill_crc_constants_ *k, uint32_t state,
                                                                  uint8_t *out, const uint8_t *in, size_t bytes,
                                                                  const uint8_t *ones)
{
    __m256i a = twill_crc_take256_(out, in, 0), b = twill_crc_take256_(out, in, 32);
    if (ones) {
        a |= twill_crc_take256_(NULL, ones, 0);
        b |= twill_crc_take256_(NULL, ones, 32);
    }
    a ^= _mm256_set_epi64x(0, 0, 0, state);
    if (bytes < 128)
        return twill_crc_finish256_(k, twill_crc_move256_(a, &k->near_words[4]) ^ b, out, in, 64, bytes);
    __m256i c = twill_crc_take256_(out, in, 64);
    __m256i d = twill_crc_take256_(out, in, 96);
    size_t at = 128;
    for (; bytes - at >= 128; at += 128) {
        a = twill_crc_move256_(a, k->by_128) ^ twill_crc_take256_(out, in, at);
        b = twill_crc_move256_(b, k->by_128) ^ twill_crc_take256_(out, in, at + 32);
        c = twill_crc_move256_(c, k->by_128) ^ twill_crc_take256_(out, in, at + 64);
        d = twill_crc_take256_(out, in, at + 96) ^ twill_crc_move256_(d, k->by_128);
    }
    c ^= twill_crc_move256_(a, k->near_words);
    d ^= twill_crc_move256_(b, k->near_words) ^ twill_crc_move256_(c, &k->near_words[4]);
    return twill_crc_finish256_(k, d, out, in, at, bytes);
}

TWILL_CRC_TARGET_256_ TWILL_PRIVATE uint32_t twill_crc_plain256_(const struct twill_crc_constants_ *k, uint32_t state,
                                                                 uint8_t *out, const uint8_t *in, size_t bytes)
{
    return twill_crc_kernel256_(k, state, out, in, bytes, NULL);
}

TWILL_CRC_TARGET_256_ TWILL_PRIVATE __attribute__((__nonnull__)) uint32_t
twill_crc32_masked256_(uint32_t state, const uint8_t *in, size_t bytes, const uint8_t *ones)
{
    return twill_crc_kernel256_(twill_crc32_constants_(), state, NULL, in, bytes, ones);
}

/* -- 512-bit kernel. Masked loads let it take short data and odd ends without a loop. -- */

#define TWILL_CRC_HAS_512_ (TWILL_CPU_HAS("vpclmulqdq") && TWILL_CPU_HAS("avx512bw") && TWILL_CPU_HAS("avx512vbmi"))
#define TWILL_CRC_TARGET_512_ __attribute__((__target__("pclmul,vpclmulqdq,avx512f,avx512bw,avx512vbmi")))

TWILL_CRC_TARGET_512_ TWILL_INLINE_ __m512i twill_crc_take512_(uint8_t *out, const uint8_t *in, size_t at)
{
    __m512i lanes = _mm512_loadu_si512(in + at);
    if (out)
        _mm512_storeu_si512(out + at, lanes);
    return lanes;
}

/* The zero-masking forms of intrinsics stand here because g++ 12 warns about the plain ones. */
TWILL_CRC_TARGET_512_ TWILL_INLINE_ __m512i twill_crc_factors512_(const uint64_t *by)
{
    return _mm512_maskz_broadcast_i32x4(0xffff, (__m128i)twill_crc_load128_(by));
}

/* Moves `lanes` on by `factors` and adds `next`. */
TWILL_CRC_TARGET_512_ TWILL_INLINE_ __m512i twill_crc_fold512_(__m512i lanes, __m512i factors, __m512i next)
{
    return _mm512_ternarylogic_epi64(_mm512_clmulepi64_epi128(lanes, factors, 0x00),
                                     _mm512_clmulepi64_epi128(lanes, factors, 0x11), next, 0x96);
}

/* The multiplier sets the pace, so the CRC-32 spares it the first 1024 bytes of every 3584. They are cancelled by
 * Chorba, as above but with words in place of bits, which leaves four copies (echoes) of them further on in the block.
 * The nearest echo starts after they end, so all four can be loaded straight from the input. */
#define TWILL_CRC_BLOCK_BYTES_ 3584
#define TWILL_CRC_CANCELLED_BYTES_ 1024

/* Adds to `lanes`, which lie at `at` in the block, whatever one echo has there. */
TWILL_CRC_TARGET_512_ TWILL_INLINE_ __m512i twill_crc_echo512_(__m512i lanes, const uint8_t *block, int at,
                                                               int distance_words)
{
    int from = at - 8 * distance_words, left = TWILL_CRC_CANCELLED_BYTES_ - from;
    if (from <= -64 || left <= 0)
        return lanes;
    unsigned words = from < 0 ? 0xffu << -from / 8 : left < 64 ? (1u << left / 8) - 1 : 0xffu;
    return _mm512_mask_xor_epi64(lanes, (__mmask8)words, lanes, _mm512_loadu_si512(block + from));
}

TWILL_CRC_TARGET_512_ TWILL_INLINE_ __m512i twill_crc_echoes512_(uint8_t *out, const uint8_t *block, int at)
{
    __m512i lanes = twill_crc_take512_(out, block, (size_t)at);
    lanes = twill_crc_echo512_(lanes, block, at, 145);
    lanes = twill_crc_echo512_(lanes, block, at, 183);
    lanes = twill_crc_echo512_(lanes, block, at, 211);
    return twill_crc_echo512_(lanes, block, at, 300);
}

/* Takes a block into the four sums that stand for the 256 bytes before it. Unrolled, every test above is a constant. */
TWILL_CRC_TARGET_512_ TWILL_INLINE_ void twill_crc_block512_(const struct twill_crc_constants_ *k, __m512i *a,
                                                             __m512i *b, __m512i *c, __m512i *d, uint8_t *out,
                                                             const uint8_t *block)
{
    static const uint64_t by_1280[2] = {0xb8b4266a, 0xb8e0e4a8}; /* W(160), W(159) */
    for (size_t at = 0; out && at < TWILL_CRC_CANCELLED_BYTES_; at += 64)
        twill_crc_take512_(out, block, at);
#pragma GCC unroll 10
    for (int at = TWILL_CRC_CANCELLED_BYTES_; at < TWILL_CRC_BLOCK_BYTES_; at += 256) {
        __m512i factors = twill_crc_factors512_(at == TWILL_CRC_CANCELLED_BYTES_ ? by_1280 : k->by_256);
        *a = twill_crc_fold512_(*a, factors, twill_crc_echoes512_(out, block, at));
        *b = twill_crc_fold512_(*b, factors, twill_crc_echoes512_(out, block, at + 64));
        *c = twill_crc_fold512_(*c, factors, twill_crc_echoes512_(out, block, at + 128));
        *d = twill_crc_fold512_(*d, factors, twill_crc_echoes512_(out, block, at + 192));
    }
}

/* Byte `first` of `lanes` becomes byte 0. */
TWILL_CRC_TARGET_512_ TWILL_INLINE_ __m512i twill_crc_rotate512_(__m512i lanes, size_t first, __mmask64 keep)
{
    __m512i order = _mm512_set_epi64(0x3f3e3d3c3b3a3938, 0x3736353433323130, 0x2f2e2d2c2b2a2928, 0x2726252423222120,
                                     0x1f1e1d1c1b1a1918, 0x1716151413121110, 0x0f0e0d0c0b0a0908, 0x0706050403020100);
    return _mm512_maskz_permutexvar_epi8(keep, _mm512_add_epi8(order, _mm512_set1_epi8((char)first)), lanes);
}

TWILL_CRC_TARGET_512_ TWILL_INLINE_ uint32_t twill_crc_reduce512_(const struct twill_crc_constants_ *k, __m512i sum)
{
    __m512i factors = _mm512_loadu_si512(&k->near_words[1]);
    sum = _mm512_clmulepi64_epi128(sum, factors, 0x00) ^ _mm512_clmulepi64_epi128(sum, factors, 0x11);
    __m256i half = _mm512_maskz_extracti64x4_epi64(0xff, sum, 0) ^ _mm512_maskz_extracti64x4_epi64(0xff, sum, 1);
    return twill_crc_reduce_(k, (twill_crc_lane_)(_mm256_castsi256_si128(half) ^ _mm256_extracti128_si256(half, 1)));
}

/* For 4 bytes or more. `ones` is the mask of twill_crc32_masked(), or null. Only CRC-32 may go `in_blocks`. */
TWILL_CRC_TARGET_512_ TWILL_INLINE_ uint32_t twill_crc_kernel512_(const struct twill_crc_constants_ *k, uint32_t state,
                                                                  uint8_t *out, const uint8_t *in, size_t bytes,
                                                                  const uint8_t *ones, bool in_blocks)
{
    const __mmask64 all = ~(__mmask64)0;
    __m512i start = _mm512_zextsi128_si512(_mm_cvtsi32_si128((int)state));
    __m512i mask = ones ? _mm512_loadu_si512(ones) : _mm512_setzero_si512();
    if (bytes < 64) {
        __m512i lanes = _mm512_maskz_loadu_epi8(~(all << bytes), in);
        if (out)
            _mm512_mask_storeu_epi8(out, ~(all << bytes), lanes);
        return twill_crc_reduce512_(k, twill_crc_rotate512_((lanes | mask) ^ start, bytes, ~(all >> bytes)));
    }
    __m512i a = (twill_crc_take512_(out, in, 0) | mask) ^ start;
    __m512i by_64 = twill_crc_factors512_(k->near_words);
    size_t at = 64;
    if (bytes >= 256) {
        __m512i b = twill_crc_take512_(out, in, 64);
        __m512i c = twill_crc_take512_(out, in, 128);
        __m512i d = twill_crc_take512_(out, in, 192);
        __m512i by_256 = twill_crc_factors512_(k->by_256);
        for (at = 256; in_blocks && bytes - at >= TWILL_CRC_BLOCK_BYTES_; at += TWILL_CRC_BLOCK_BYTES_)
            twill_crc_block512_(k, &a, &b, &c, &d, out ? out + at : NULL, in + at);
        for (; bytes - at >= 256; at += 256) {
            a = twill_crc_fold512_(a, by_256, twill_crc_take512_(out, in, at));
            b = twill_crc_fold512_(b, by_256, twill_crc_take512_(out, in, at + 64));
            c = twill_crc_fold512_(c, by_256, twill_crc_take512_(out, in, at + 128));
            d = twill_crc_fold512_(d, by_256, twill_crc_take512_(out, in, at + 192));
        }
        d = twill_crc_fold512_(a, twill_crc_factors512_(k->by_192), d);
        d = twill_crc_fold512_(b, twill_crc_factors512_(k->by_128), d);
        a = twill_crc_fold512_(c, by_64, d);
    }
    for (; bytes - at >= 64; at += 64)
        a = twill_crc_fold512_(a, by_64, twill_crc_take512_(out, in, at));
    if (at < bytes) {
        /* The same rotation as in twill_crc_finish128_(). */
        __mmask64 wrapped = ~(all >> (bytes - at));
        __m512i rotated = twill_crc_rotate512_(a, bytes - at, all);
        __m512i last = _mm512_mask_mov_epi8(rotated, wrapped, twill_crc_take512_(out, in, bytes - 64));
        a = twill_crc_fold512_(_mm512_maskz_mov_epi8(wrapped, rotated), by_64, last);
    }
    return twill_crc_reduce512_(k, a);
}

/* One copy of the kernel for each use, so that a packet of 64 bytes pays for no test that it does not need. */
TWILL_CRC_TARGET_512_ TWILL_PRIVATE uint32_t twill_crc_plain512_(const struct twill_crc_constants_ *k, uint32_t state,
                                                                 const uint8_t *in, size_t bytes)
{
    return twill_crc_kernel512_(k, state, NULL, in, bytes, NULL, false);
}

TWILL_CRC_TARGET_512_ TWILL_PRIVATE __attribute__((__nonnull__)) uint32_t
twill_crc32_copy512_(uint32_t state, uint8_t *out, const uint8_t *in, size_t bytes)
{
    return twill_crc_kernel512_(twill_crc32_constants_(), state, out, in, bytes, NULL, false);
}

TWILL_CRC_TARGET_512_ TWILL_PRIVATE __attribute__((__nonnull__)) uint32_t
twill_crc32_masked512_(uint32_t state, const uint8_t *in, size_t bytes, const uint8_t *ones)
{
    return twill_crc_kernel512_(twill_crc32_constants_(), state, NULL, in, bytes, ones, false);
}

#define TWILL_CRC_LONG_BYTES_ (256 + TWILL_CRC_BLOCK_BYTES_)

TWILL_CRC_TARGET_512_ TWILL_PRIVATE uint32_t twill_crc32_long512_(uint32_t state, uint8_t *out, const uint8_t *in,
                                                                  size_t bytes, const uint8_t *ones)
{
    if (out)
        return twill_crc_kernel512_(twill_crc32_constants_(), state, out, in, bytes, NULL, true);
    return twill_crc_kernel512_(twill_crc32_constants_(), state, NULL, in, bytes, ones, true);
}
#endif

/* -- The choice of kernel -- */

/* Runs the best kernel below 512 bits. */
TWILL_PRIVATE uint32_t twill_crc_narrow_(unsigned width_bits, uint32_t state, uint8_t *out, const uint8_t *in,
                                         size_t bytes)
{
#ifdef TWILL_CRC_HAS_128_
    const struct twill_crc_constants_ *k = width_bits == 32 ? twill_crc32_constants_() : twill_crc16_constants_();
#ifdef TWILL_CRC_HAS_256_
    if (bytes >= 64 && TWILL_CRC_HAS_256_)
        return twill_crc_plain256_(k, state, out, in, bytes);
#endif
    if (bytes >= 16 && TWILL_CRC_HAS_128_)
        return twill_crc_plain128_(k, state, out, in, bytes);
#endif
    if (out && bytes > 0)
        __builtin_memcpy(out, in, bytes);
    return width_bits == 32 ? twill_crc32_portable_(state, in, bytes) : twill_crc16_portable_(state, in, bytes);
}

TWILL_PRIVATE uint32_t twill_crc32_masked_portable_(uint32_t state, const uint8_t *in, size_t bytes,
                                                    const uint8_t *ones)
{
    uint8_t head[TWILL_CRC_MASK_BYTES];
    size_t head_bytes = bytes < sizeof head ? bytes : sizeof head, at = 0;
    if (bytes == 0)
        return state;
    for (; at + 8 <= head_bytes; at += 8)
        twill_store_le64_(head + at, twill_load_le64_(in + at) | twill_load_le64_(ones + at));
    for (; at < head_bytes; at++)
        head[at] = in[at] | ones[at];
    return twill_crc32_portable_(twill_crc32_portable_(state, head, head_bytes), in + head_bytes, bytes - head_bytes);
}

TWILL_API uint32_t twill_crc32(uint32_t crc, const void *data, size_t bytes)
{
#ifdef TWILL_CRC_HAS_512_
    if (bytes >= 4 && bytes < TWILL_CRC_LONG_BYTES_ && TWILL_CRC_HAS_512_)
        return ~twill_crc_plain512_(twill_crc32_constants_(), ~crc, (const uint8_t *)data, bytes);
    if (bytes >= TWILL_CRC_LONG_BYTES_ && TWILL_CRC_HAS_512_)
        return ~twill_crc32_long512_(~crc, NULL, (const uint8_t *)data, bytes, NULL);
#endif
    return ~twill_crc_narrow_(32, ~crc, NULL, (const uint8_t *)data, bytes);
}

TWILL_API uint32_t twill_crc32_copy(uint32_t crc, void *out, const void *in, size_t bytes)
{
#ifdef TWILL_CRC_HAS_512_
    if (bytes >= 4 && bytes < TWILL_CRC_LONG_BYTES_ && TWILL_CRC_HAS_512_)
        return ~twill_crc32_copy512_(~crc, (uint8_t *)out, (const uint8_t *)in, bytes);
    if (bytes >= TWILL_CRC_LONG_BYTES_ && TWILL_CRC_HAS_512_)
        return ~twill_crc32_long512_(~crc, (uint8_t *)out, (const uint8_t *)in, bytes, NULL);
#endif
    return ~twill_crc_narrow_(32, ~crc, (uint8_t *)out, (const uint8_t *)in, bytes);
}

TWILL_API uint32_t twill_crc32_masked(uint32_t crc, const void *data, size_t bytes, const uint8_t *ones)
{
#ifdef TWILL_CRC_HAS_512_
    if (bytes >= 4 && bytes < TWILL_CRC_LONG_BYTES_ && TWILL_CRC_HAS_512_)
        return ~twill_crc32_masked512_(~crc, (const uint8_t *)data, bytes, ones);
    if (bytes >= TWILL_CRC_LONG_BYTES_ && TWILL_CRC_HAS_512_)
        return ~twill_crc32_long512_(~crc, NULL, (const uint8_t *)data, bytes, ones);
#endif
#ifdef TWILL_CRC_HAS_256_
    if (bytes >= 64 && TWILL_CRC_HAS_256_)
        return ~twill_crc32_masked256_(~crc, (const uint8_t *)data, bytes, ones);
#endif
#ifdef TWILL_CRC_HAS_128_
    if (bytes >= 16 && TWILL_CRC_HAS_128_)
        return ~twill_crc32_masked128_(~crc, (const uint8_t *)data, bytes, ones);
#endif
    return ~twill_crc32_masked_portable_(~crc, (const uint8_t *)data, bytes, ones);
}

TWILL_API uint16_t twill_crc16(uint16_t crc, const void *data, size_t bytes)
{
#ifdef TWILL_CRC_HAS_512_
    if (bytes >= 4 && TWILL_CRC_HAS_512_)
        return (uint16_t)~twill_crc_plain512_(twill_crc16_constants_(), crc ^ 0xffffu, (const uint8_t *)data, bytes);
#endif
    return (uint16_t)~twill_crc_narrow_(16, crc ^ 0xffffu, NULL, (const uint8_t *)data, bytes);
}

#endif
