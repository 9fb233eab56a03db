/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/256b257b.h 0.2: 256b/257b transcoding, of IEEE 802.3 Clauses 91 and 119.
 *
 * Four 66-bit blocks become one group of 257 bits, which makes room for Reed-Solomon parity. Blocks come as parallel
 * arrays of headers (2 for data, 1 for control) and payloads. Groups lie end to end, bit 0 of byte 0 first.
 *
 *     uint8_t headers[4] = {1, 2, 2, 1}, headers_back[4], bits[TWILL_256B257B_BYTES(1)];
 *     uint64_t payloads[4] = {0xd555555555555578, 1, 2, 0x87}, payloads_back[4];
 *     twill_256b257b_encode_119(bits, 0, headers, payloads, 1);
 *     assert(bits[0] == 0x0c);                   // 0: not all data; then a flag for each block; then payloads
 *     size_t invalid_groups = twill_256b257b_decode_119(headers_back, payloads_back, bits, 0, 1);
 *     assert(invalid_groups == 0 && memcmp(payloads_back, payloads, sizeof payloads) == 0);
 *
 * Clause 91 (25G to 100G) transcodes blocks that are already scrambled. Clause 119 (200G and up) transcodes plain
 * blocks, and all 257 bits are scrambled afterwards: twill_64b66b_scramble_bits() does that. No published vector was at
 * hand: Clause 119 matches the output of another implementation, and Clause 91 rests on a reading of two.
 *
 * Needs: nothing. Threads: any; there is no state but the caller's. Knobs: TWILL_API, TWILL_SIMD, TWILL_CPU_HAS.
 */
#ifndef TWILL_PHY_256B257B_H
#define TWILL_PHY_256B257B_H 200
#define TWILL_256B257B_RELEASE 200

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

/* The bytes that hold so many groups from bit 0 on. */
#define TWILL_256B257B_BYTES(groups) ((groups)*32 + ((groups) + 7) / 8)

/* Transcodes 4 x `groups` blocks to the bits of `out` from `first_bit` on. Keeps the earlier bits of the first byte,
 * clears the later bits of the last, and touches no other. One invalid header makes its whole group invalid. */
TWILL_API void twill_256b257b_encode_119(uint8_t *out, size_t first_bit, const uint8_t *headers,
                                         const uint64_t *payloads, size_t groups);
TWILL_API void twill_256b257b_encode_91(uint8_t *out, size_t first_bit, const uint8_t *headers,
                                        const uint64_t *payloads, size_t groups);

/* The reverse. Returns the number of invalid groups. One that was sent as invalid gets the headers 0, 3, 0, 3; an
 * unknown block type gets header 3. Clause 91 needs the scrambled payload before the first, in `*previous`, and leaves
 * the last one there. Start it at any value: only the first block depends on it. */
TWILL_API size_t twill_256b257b_decode_119(uint8_t *headers, uint64_t *payloads, const uint8_t *in, size_t first_bit,
                                           size_t groups);
TWILL_API size_t twill_256b257b_decode_91(uint64_t *previous, uint8_t *headers, uint64_t *payloads, const uint8_t *in,
                                          size_t first_bit, size_t groups);

/* Gives all blocks of so many groups the invalid header 3, for a codeword that FEC could not correct. */
TWILL_API void twill_256b257b_mark_bad(uint8_t *headers, size_t groups);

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

/* A group is a flag, set if all four blocks are data, and a body of four words. With control blocks, the body opens
 * with a data flag for each block; the first control block pays for those with the high nibble of its type. */

TWILL_PRIVATE void twill_256b257b_squeeze_(uint64_t body[4], const uint8_t *headers, const uint64_t *payloads)
{
    unsigned flags = 0, valid = 1, first = 0;
    for (unsigned i = 0; i < 4; i++) {
        flags |= (unsigned)(headers[i] == 2) << i;
        valid &= headers[i] == 1 || headers[i] == 2;
        body[i] = payloads[i];
    }
    uint64_t carry = valid ? flags : 15;
    for (; valid && flags >> first & 1; first++) {
        body[first] = payloads[first] << 4 | carry;
        carry = payloads[first] >> 60;
    }
    body[first] = (payloads[first] & ~(uint64_t)0xff) | (payloads[first] & 15) << 4 | carry;
}

/* Turns a body into its payloads, in place. Returns false for an invalid group. */
TWILL_PRIVATE bool twill_256b257b_expand_(bool scrambled, uint64_t previous, uint8_t *headers, uint64_t *payloads)
{
    const uint64_t high_of_low = 0xf12c4a97865b3de0u; /* nibble n: the high nibble of the type that ends in n */
    unsigned flags = (unsigned)(payloads[0] & 15), first = 0;
    for (unsigned i = 0; i < 4; i++)
        headers[i] = (uint8_t)(flags == 15 ? (i & 1) * 3 : 1 + (flags >> i & 1));
    for (; flags != 15 && flags >> first & 1; first++)
        previous = payloads[first] = payloads[first] >> 4 | payloads[first + 1] << 60;

    uint64_t mask = scrambled ? previous >> 6 ^ previous >> 25 : 0; /* what the scrambler adds to the type */
    uint64_t low = payloads[first] >> 4 & 15, high = high_of_low >> 4 * ((low ^ mask) & 15) & 15;
    payloads[first] = (payloads[first] & ~(uint64_t)0xff) | low;
    if (flags == 15)
        return false;
    payloads[first] |= (high << 4 ^ mask) & 0xf0;
    if (!high)
        headers[first] = 3;
    return high != 0;
}

/* The only steps that differ between CPUs: moving a body by 1 to 8 bits. `put` writes 32 bytes, with `first` added to
 * their first word. `get` reads 33: two loads a byte apart overlap in equal bits, and between them hold a word. */
typedef void twill_256b257b_put_(uint8_t *out, const uint64_t *body, unsigned up, uint64_t first);
typedef void twill_256b257b_get_(uint64_t *body, const uint8_t *in, unsigned down);

#if TWILL_SIMD && defined(__aarch64__)
TWILL_PRIVATE void twill_256b257b_put_baseline_(uint8_t *out, const uint64_t *body, unsigned up, uint64_t first)
{
    int64x2_t left = vdupq_n_s64(up), right = vdupq_n_s64((int64_t)up - 64);
    uint64x2_t low = vld1q_u64(body), high = vld1q_u64(body + 2), zero = vdupq_n_u64(0);
    uint64x2_t front = vshlq_u64(low, left) | vshlq_u64(vextq_u64(zero, low, 1), right);
    vst1q_u8(out, vreinterpretq_u8_u64(front ^ vsetq_lane_u64(first, zero, 0)));
    vst1q_u8(out + 16, vreinterpretq_u8_u64(vshlq_u64(high, left) | vshlq_u64(vextq_u64(low, high, 1), right)));
}

TWILL_PRIVATE void twill_256b257b_get_baseline_(uint64_t *body, const uint8_t *in, unsigned down)
{
    int8x16_t right = vdupq_n_s8((int8_t) - (int)down), left = vdupq_n_s8((int8_t)(8 - down));
    vst1q_u64(body, vreinterpretq_u64_u8(vshlq_u8(vld1q_u8(in), right) | vshlq_u8(vld1q_u8(in + 1), left)));
    vst1q_u64(body + 2, vreinterpretq_u64_u8(vshlq_u8(vld1q_u8(in + 16), right) | vshlq_u8(vld1q_u8(in + 17), left)));
}
#else
TWILL_PRIVATE void twill_256b257b_put_baseline_(uint8_t *out, const uint64_t *body, unsigned up, uint64_t first)
{
    uint64_t w0 = body[0], w1 = body[1], w2 = body[2], w3 = body[3];
    twill_store_le64_(out, w0 << up ^ first);
    twill_store_le64_(out + 8, w1 << up | w0 >> (64 - up));
    twill_store_le64_(out + 16, w2 << up | w1 >> (64 - up));
    twill_store_le64_(out + 24, w3 << up | w2 >> (64 - up));
}

TWILL_PRIVATE void twill_256b257b_get_baseline_(uint64_t *body, const uint8_t *in, unsigned down)
{
    body[0] = twill_load_le64_(in) >> down | twill_load_le64_(in + 1) << (8 - down);
    body[1] = twill_load_le64_(in + 8) >> down | twill_load_le64_(in + 9) << (8 - down);
    body[2] = twill_load_le64_(in + 16) >> down | twill_load_le64_(in + 17) << (8 - down);
    body[3] = twill_load_le64_(in + 24) >> down | twill_load_le64_(in + 25) << (8 - down);
}
#endif

/* What Clause 91 adds to bits 0..4 of a group: its bits 8..12. */
TWILL_INLINE_ uint64_t twill_256b257b_cover_(bool scrambled, uint64_t first_word)
{
    return scrambled ? first_word >> 7 & 31 : 0;
}

TWILL_INLINE_ void twill_256b257b_encode_with_(twill_256b257b_put_ *put, bool scrambled, uint8_t *out, size_t at,
                                               const uint8_t *headers, const uint64_t *payloads, size_t groups)
{
    uint64_t waiting = groups && at % 8 ? out[at / 8] & ((1u << at % 8) - 1) : 0;
    for (; groups; groups--, at += 257, headers += 4, payloads += 4) {
        uint32_t four;
        __builtin_memcpy(&four, headers, 4);
        uint64_t squeezed[4], flag = 1;
        const uint64_t *body = payloads;
        if (__builtin_expect(four != 0x02020202, 0)) {
            twill_256b257b_squeeze_(squeezed, headers, payloads);
            body = squeezed;
            flag = 0;
        }
        unsigned shift = (unsigned)(at % 8);
        uint64_t first = (flag ^ twill_256b257b_cover_(scrambled, body[0])) << shift | waiting;
        waiting = body[3] >> (63 - shift);
        put(out + at / 8, body, shift + 1, first);
        out[at / 8 + 32] = (uint8_t)waiting;
        waiting = shift == 7 ? 0 : waiting;
    }
}

TWILL_INLINE_ size_t twill_256b257b_decode_with_(twill_256b257b_get_ *get, bool scrambled, uint64_t previous,
                                                 uint8_t *headers, uint64_t *payloads, const uint8_t *in, size_t at,
                                                 size_t groups)
{
    size_t invalid = 0;
    for (size_t i = 0; i < 4 * groups; i += 4, at += 257) {
        uint64_t start = twill_load_le64_(in + at / 8) >> at % 8, cover = twill_256b257b_cover_(scrambled, start >> 1);
        get(payloads + i, in + at / 8, (unsigned)(at % 8) + 1);
        if (scrambled)
            payloads[i] ^= cover >> 1;
        if (__builtin_expect(((start ^ cover) & 1) != 0, 1))
            __builtin_memset(headers + i, 2, 4);
        else
            invalid += !twill_256b257b_expand_(scrambled, i ? payloads[i - 1] : previous, headers + i, payloads + i);
    }
    return invalid;
}

#if TWILL_SIMD && defined(__x86_64__)
#define TWILL_256B257B_AVX2_ __attribute__((__target__("avx2,bmi2"), __unused__)) static inline

TWILL_256B257B_AVX2_ void twill_256b257b_put_avx2_(uint8_t *out, const uint64_t *body, unsigned up, uint64_t first)
{
    __m256i words = _mm256_loadu_si256((const __m256i_u *)body);
    __m256i carried = _mm256_srl_epi64(_mm256_permute4x64_epi64(words, 0x90), _mm_cvtsi32_si128((int)(64 - up)));
    carried = _mm256_blend_epi32(carried, _mm256_castsi128_si256(_mm_cvtsi64_si128((long long)first)), 3);
    _mm256_storeu_si256((__m256i_u *)out, _mm256_sll_epi64(words, _mm_cvtsi32_si128((int)up)) ^ carried);
}

TWILL_256B257B_AVX2_ void twill_256b257b_get_avx2_(uint64_t *body, const uint8_t *in, unsigned down)
{
    __m256i low = _mm256_srl_epi64(_mm256_loadu_si256((const __m256i_u *)in), _mm_cvtsi32_si128((int)down));
    __m256i high =
        _mm256_sll_epi64(_mm256_loadu_si256((const __m256i_u *)(in + 1)), _mm_cvtsi32_si128((int)(8 - down)));
    _mm256_storeu_si256((__m256i_u *)body, low | high);
}

TWILL_256B257B_AVX2_ void twill_256b257b_encode_avx2_(bool scrambled, uint8_t *out, size_t at, const uint8_t *headers,
                                                      const uint64_t *payloads, size_t groups)
{
    if (scrambled)
        twill_256b257b_encode_with_(twill_256b257b_put_avx2_, true, out, at, headers, payloads, groups);
    else
        twill_256b257b_encode_with_(twill_256b257b_put_avx2_, false, out, at, headers, payloads, groups);
}

TWILL_256B257B_AVX2_ size_t twill_256b257b_decode_avx2_(bool scrambled, uint64_t previous, uint8_t *headers,
                                                        uint64_t *payloads, const uint8_t *in, size_t at, size_t groups)
{
    return scrambled
               ? twill_256b257b_decode_with_(twill_256b257b_get_avx2_, true, previous, headers, payloads, in, at,
                                             groups)
               : twill_256b257b_decode_with_(twill_256b257b_get_avx2_, false, 0, headers, payloads, in, at, groups);
}
#endif

TWILL_INLINE_ void twill_256b257b_encode_(bool scrambled, uint8_t *out, size_t at, const uint8_t *headers,
                                          const uint64_t *payloads, size_t groups)
{
#if TWILL_SIMD && defined(__x86_64__)
    if (TWILL_CPU_HAS("avx2") && TWILL_CPU_HAS("bmi2")) {
        twill_256b257b_encode_avx2_(scrambled, out, at, headers, payloads, groups);
        return;
    }
#endif
    twill_256b257b_encode_with_(twill_256b257b_put_baseline_, scrambled, out, at, headers, payloads, groups);
}

TWILL_INLINE_ size_t twill_256b257b_decode_(bool scrambled, uint64_t previous, uint8_t *headers, uint64_t *payloads,
                                            const uint8_t *in, size_t at, size_t groups)
{
#if TWILL_SIMD && defined(__x86_64__)
    if (TWILL_CPU_HAS("avx2") && TWILL_CPU_HAS("bmi2"))
        return twill_256b257b_decode_avx2_(scrambled, previous, headers, payloads, in, at, groups);
#endif
    return twill_256b257b_decode_with_(twill_256b257b_get_baseline_, scrambled, previous, headers, payloads, in, at,
                                       groups);
}

TWILL_API void twill_256b257b_encode_119(uint8_t *out, size_t first_bit, const uint8_t *headers,
                                         const uint64_t *payloads, size_t groups)
{
    twill_256b257b_encode_(false, out, first_bit, headers, payloads, groups);
}

TWILL_API void twill_256b257b_encode_91(uint8_t *out, size_t first_bit, const uint8_t *headers,
                                        const uint64_t *payloads, size_t groups)
{
    twill_256b257b_encode_(true, out, first_bit, headers, payloads, groups);
}

TWILL_API size_t twill_256b257b_decode_119(uint8_t *headers, uint64_t *payloads, const uint8_t *in, size_t first_bit,
                                           size_t groups)
{
    return twill_256b257b_decode_(false, 0, headers, payloads, in, first_bit, groups);
}

TWILL_API size_t twill_256b257b_decode_91(uint64_t *previous, uint8_t *headers, uint64_t *payloads, const uint8_t *in,
                                          size_t first_bit, size_t groups)
{
    size_t invalid = twill_256b257b_decode_(true, *previous, headers, payloads, in, first_bit, groups);
    if (groups)
        *previous = payloads[4 * groups - 1];
    return invalid;
}

TWILL_API void twill_256b257b_mark_bad(uint8_t *headers, size_t groups) { __builtin_memset(headers, 3, 4 * groups); }

#endif
