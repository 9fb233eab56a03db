/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/rsfec.h 0.2: the Reed-Solomon codes of Ethernet and InfiniBand links.
 *
 * Symbols have ten bits, in GF(2^10) modulo x^10 + x^3 + 1. A codeword is the message followed by 2t parity symbols,
 * and any t wrong symbols are corrected. A packed codeword is its bits in wire order: bit 0 of byte 0 goes first, and
 * symbol i is bits 10i to 10i + 9, least significant first. These are the shortened, systematic codes of IEEE 802.3
 * Clause 91 (RS-FEC), whose generator has the roots alpha^0 to alpha^(2t - 1). Decoding takes the textbook's steps:
 * syndromes, Berlekamp-Massey for the error locator, a Chien search for its roots, and Forney's formula for the values.
 *
 *     static struct twill_rsfec rs;
 *     if (twill_rsfec_init(&rs, TWILL_RSFEC_544_514))
 *         return 1;
 *     uint8_t codeword[TWILL_RSFEC_MAX_BYTES] = "the first 5140 bits are the message";
 *     twill_rsfec_encode(&rs, codeword, 1);
 *
 *     codeword[0] ^= 0x21;
 *     struct twill_rsfec_result result;
 *     twill_rsfec_decode(&rs, &result, codeword, 1);
 *     assert(result.status == TWILL_RSFEC_CORRECTED && codeword[0] == 't');
 *     assert(result.corrected_symbols == 1 && result.corrected_bits == 2);
 *
 * Needs: nothing. Threads: any number may share a struct twill_rsfec after init. Knobs: TWILL_API, TWILL_SIMD,
 * TWILL_CPU_HAS.
 */
#ifndef TWILL_PHY_RSFEC_H
#define TWILL_PHY_RSFEC_H 200
#define TWILL_RSFEC_RELEASE 200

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

#if __SIZEOF_INT__ < 4
#error "twill: rsfec.h needs an int of 32 bits"
#endif

/* The largest of any code, for sizing buffers. */
#define TWILL_RSFEC_MAX_SYMBOLS 544
#define TWILL_RSFEC_MAX_BYTES 680
#define TWILL_RSFEC_MAX_CORRECTED 15

enum twill_rsfec_code {
    TWILL_RSFEC_544_514 = 0, /* "KP4", t = 15: PAM4 lanes of Ethernet and InfiniBand */
    TWILL_RSFEC_528_514 = 1, /* "KR4", t = 7: 25G lanes */
    TWILL_RSFEC_272_258 = 2, /* t = 7: low-latency Ethernet. Its pad symbol is part of the caller's message. */
    TWILL_RSFEC_271_257 = 3  /* t = 7: low-latency InfiniBand. That it shares KR4's generator is not confirmed. */
};

enum twill_rsfec_error {
    TWILL_RSFEC_OK = 0,
    TWILL_RSFEC_ERR_CODE = 1
};

enum twill_rsfec_status {
    TWILL_RSFEC_CLEAN = 0,
    TWILL_RSFEC_CORRECTED = 1,
    TWILL_RSFEC_UNCORRECTABLE = 2
};

/* What decoding did to one codeword. The counts are 0 unless the status is TWILL_RSFEC_CORRECTED. */
struct twill_rsfec_result {
    enum twill_rsfec_status status;
    uint32_t corrected_symbols; /* also the number of entries that are set in each array below */
    uint32_t corrected_bits;
    uint16_t positions[TWILL_RSFEC_MAX_CORRECTED]; /* ascending; symbol 0 is sent first */
    uint16_t flips[TWILL_RSFEC_MAX_CORRECTED];     /* the bits that were wrong in each */
};

enum {
    TWILL_RSFEC_ORDER_ = 1023,       /* of alpha, which generates the field */
    TWILL_RSFEC_LOG_ZERO_ = 2046,    /* stands for log 0: any sum with it lands in the zero half of exp_ */
    TWILL_RSFEC_WORDS_ = 5,          /* hold the 300 bits of the longest parity */
    TWILL_RSFEC_ROWS_ = 6 * 64 + 16, /* one for each value of each piece of a group: see the division below */
    TWILL_RSFEC_RUN_ = 64            /* positions that the root search tries at once */
};

/* Where the powers alpha^(e + j i), i = 0, 1, ..., lie in powers_, for one degree j. */
struct twill_rsfec_stride_ {
    uint16_t first, cycles, period, inverse;
};

/* The tables of the division. They start on a cache line, wherever the struct that holds them does. */
struct twill_rsfec_rows_ {
    uint64_t rests[4 * TWILL_RSFEC_ROWS_];
    uint64_t heads[TWILL_RSFEC_ROWS_];
    uint64_t folds[15][5][5 * 8]; /* by block, then byte of a group: five vectors of 8 x 8 bit matrices */
};

/* One code and its tables, about 75 KiB. It holds no pointers and may be copied. Fields that end in _ are private,
 * and so is the size. */
struct twill_rsfec {
    uint32_t codeword_symbols;    /* n */
    uint32_t message_symbols;     /* k */
    uint32_t correctable_symbols; /* t */
    uint32_t codeword_bytes;      /* packed. RS(271,257) has two spare bits: encode clears them, decode ignores them. */

    uint64_t padding_words_; /* before the first cache line of aligned_ */
    uint64_t aligned_[7 + sizeof(struct twill_rsfec_rows_) / 8];
    uint64_t syndromes_[6][32][TWILL_RSFEC_WORDS_];
    uint16_t log_[TWILL_RSFEC_ORDER_ + 1];
    uint16_t exp_[2 * TWILL_RSFEC_LOG_ZERO_ + 1];
    struct twill_rsfec_stride_ strides_[TWILL_RSFEC_MAX_CORRECTED];
    uint8_t powers_[TWILL_RSFEC_MAX_CORRECTED * TWILL_RSFEC_ORDER_ + 35 * TWILL_RSFEC_RUN_]; /* 35 cycles in all */
};

/* Builds the tables of `code`. A refusal leaves `rs` untouched, and so unfit for use unless it was set up before. */
TWILL_API enum twill_rsfec_error twill_rsfec_init(struct twill_rsfec *rs, enum twill_rsfec_code code);

TWILL_API const char *twill_rsfec_strerror(enum twill_rsfec_error error);

/* Writes the parity of `count` packed codewords, which lie codeword_bytes apart and have their messages in place.
 * Two or more in a call are faster than one. */
TWILL_API void twill_rsfec_encode(const struct twill_rsfec *rs, uint8_t *codewords, size_t count);

/* Corrects `count` packed codewords in place and returns how many were uncorrectable; those are left untouched.
 * `results` has room for `count`, or is NULL. A word with more than t errors is either uncorrectable or, rarely,
 * "corrected" to another true codeword within t symbols of it. */
TWILL_API size_t twill_rsfec_decode(const struct twill_rsfec *rs, struct twill_rsfec_result *results,
                                    uint8_t *codewords, size_t count);

/* Detection alone, of one packed codeword. Any 1 to 2t wrong symbols give false. */
TWILL_API bool twill_rsfec_is_codeword(const struct twill_rsfec *rs, const uint8_t *codeword);

/* Encode and decode for one codeword held as codeword_symbols integers, first sent first. Bits above the tenth are
 * ignored. `result` may be NULL. */
TWILL_API void twill_rsfec_encode_symbols(const struct twill_rsfec *rs, uint16_t *codeword);
TWILL_API enum twill_rsfec_status twill_rsfec_decode_symbols(const struct twill_rsfec *rs,
                                                             struct twill_rsfec_result *result, uint16_t *codeword);

/* Convert between `count` symbols and (10 * count + 7) / 8 packed bytes. Pack clears the spare bits of the last. */
TWILL_API void twill_rsfec_pack(uint8_t *packed, const uint16_t *symbols, size_t count);
TWILL_API void twill_rsfec_unpack(uint16_t *symbols, const uint8_t *packed, size_t count);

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

/* shared: a count of one bits that needs no library call */
#ifndef TWILL_POPCOUNT_
#define TWILL_POPCOUNT_
TWILL_PRIVATE unsigned twill_popcount_(uint64_t word)
{
    word -= word >> 1 & 0x5555555555555555u;
    word = (word & 0x3333333333333333u) + (word >> 2 & 0x3333333333333333u);
    return (unsigned)(((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0fu) * 0x0101010101010101u >> 56);
}
#endif
/* end shared */

/* shared: loops that must unroll for their arrays to stay in registers */
#ifndef TWILL_UNROLL_
#if defined(__CUDACC__) || defined(__OPTIMIZE_SIZE__) || !defined(__OPTIMIZE__)
#define TWILL_UNROLL_
#elif defined(__clang__)
#define TWILL_UNROLL_ _Pragma("unroll")
#else
#define TWILL_UNROLL_ _Pragma("GCC unroll 16")
#endif
#endif
/* end shared */

/* -- Division by the generator --
 *
 * Parity is the remainder of the message by the generator g, so it is computed like a table-driven ("slicing") CRC of
 * 300 bits over the packed stream. A step takes a group of four symbols, which is five bytes:
 *
 * codeword  | group 0 | group 1 | ... | group 127 | 2 symbols | 30 of parity |      (short codes: 64 groups)
 *                |                                 \_________ ending ________/
 *                v  plus the first 40 bits of the remainder so far, which then moves down by 40
 * pieces    | 6 | 6 | 6 | 6 | 6 | 6 | 4 | bits
 *                |  each piece picks a row, piece * x^2t mod g, from a table of its own
 *                v
 * row       | head: 1 word | rest: 4 words |      the seven rows are added to the remainder
 *
 * Heads are kept apart, as only they decide the next step. The ending, which is the one or two message symbols left
 * over and the parity, starts on a byte. Decoding computes the ending afresh and is done if it matches. */

TWILL_INLINE_ const struct twill_rsfec_rows_ *twill_rsfec_rows_of_(const struct twill_rsfec *rs)
{
    return (const struct twill_rsfec_rows_ *)(const void *)(rs->aligned_ + rs->padding_words_);
}

/* Eight times the value of a piece: as a byte offset, one register serves both parts of the row. */
TWILL_INLINE_ size_t twill_rsfec_offset_(uint64_t group, unsigned piece)
{
    return (size_t)((piece ? group >> (6 * piece - 3) : group << 3) & (piece < 6 ? 63 * 8 : 15 * 8));
}

TWILL_INLINE_ const uint64_t *twill_rsfec_at_(const uint64_t *table, size_t offset_bytes)
{
    return (const uint64_t *)(const void *)((const char *)table + offset_bytes);
}

TWILL_INLINE_ size_t twill_rsfec_groups_(const struct twill_rsfec *rs) { return rs->message_symbols / 4; }

TWILL_INLINE_ bool twill_rsfec_is_wide_(const struct twill_rsfec *rs) { return rs->correctable_symbols > 7; }

/* Adds group * x^2t mod g to `sum`. The short parities need only three `words`. */
TWILL_INLINE_ void twill_rsfec_add_rows_(const struct twill_rsfec_rows_ *rows, uint64_t *sum, uint64_t group,
                                         unsigned words)
{
    TWILL_UNROLL_
    for (unsigned piece = 0; piece < 7; piece++) {
        size_t offset = twill_rsfec_offset_(group, piece);
        const uint64_t *row = twill_rsfec_at_(rows->rests + 256 * piece, 4 * offset);
        sum[0] ^= *twill_rsfec_at_(rows->heads + 64 * piece, offset);
        TWILL_UNROLL_
        for (unsigned w = 1; w < TWILL_RSFEC_WORDS_; w++)
            sum[w] ^= w < words ? row[w - 1] : 0;
    }
}

TWILL_INLINE_ void twill_rsfec_step_(const struct twill_rsfec_rows_ *rows, uint64_t *remainder, uint64_t group,
                                     unsigned words)
{
    group ^= remainder[0];
    TWILL_UNROLL_
    for (unsigned w = 0; w + 1 < TWILL_RSFEC_WORDS_; w++)
        remainder[w] = remainder[w] >> 40 | remainder[w + 1] << 24;
    remainder[TWILL_RSFEC_WORDS_ - 1] >>= 40;
    twill_rsfec_add_rows_(rows, remainder, group, words);
}

TWILL_INLINE_ void twill_rsfec_divide_words_(const struct twill_rsfec *rs, uint64_t *out, const uint8_t *codeword,
                                             unsigned words)
{
    const struct twill_rsfec_rows_ *rows = twill_rsfec_rows_of_(rs);
    uint64_t remainder[TWILL_RSFEC_WORDS_] = {0};
    for (size_t i = 0; i < twill_rsfec_groups_(rs); i++)
        twill_rsfec_step_(rows, remainder, twill_load_le64_(codeword + 5 * i), words);
    TWILL_UNROLL_
    for (unsigned w = 0; w < TWILL_RSFEC_WORDS_; w++)
        out[w] = remainder[w];
}

/* Each divide kernel gives the remainders of the whole groups of `count` codewords, one or two. */
TWILL_PRIVATE void twill_rsfec_divide_portable_(const struct twill_rsfec *rs,
                                                uint64_t (*remainders)[TWILL_RSFEC_WORDS_], const uint8_t *codewords,
                                                size_t count)
{
    for (size_t c = 0; c < count; c++) {
        if (twill_rsfec_is_wide_(rs))
            twill_rsfec_divide_words_(rs, remainders[c], codewords + c * rs->codeword_bytes, TWILL_RSFEC_WORDS_);
        else
            twill_rsfec_divide_words_(rs, remainders[c], codewords + c * rs->codeword_bytes, 3);
    }
}

/* Each zeros kernel adds `count` runs of bytes to `constant`, and sets bit i of its result where byte i comes to 0. */
TWILL_PRIVATE uint64_t twill_rsfec_zeros_portable_(const uint8_t *const *runs, size_t count, uint8_t constant)
{
    const uint64_t ones = 0x0101010101010101u, low_bits = 0x7f * ones;
    uint64_t sums[TWILL_RSFEC_RUN_ / 8] = {0}, zeros = 0;
    for (size_t j = 0; j < count; j++) {
        TWILL_UNROLL_
        for (size_t w = 0; w < TWILL_RSFEC_RUN_ / 8; w++)
            sums[w] ^= twill_load_le64_(runs[j] + 8 * w);
    }
    TWILL_UNROLL_
    for (size_t w = 0; w < TWILL_RSFEC_RUN_ / 8; w++) {
        uint64_t sum = sums[w] ^ constant * ones;
        uint64_t top_bit_if_zero = ~(((sum & low_bits) + low_bits) | sum | low_bits);
        /* The multiplier has bits 0, 7, ... 49. Bit 7 of byte i, moved up by 7 (7 - i), lands on bit 56 + i. */
        zeros |= (top_bit_if_zero * 0x0002040810204081u >> 56) << 8 * w;
    }
    return zeros;
}

/* -- Vector twins of the two kernels above -- */

#if TWILL_SIMD && defined(__x86_64__)

#define TWILL_RSFEC_AVX2_ __attribute__((__target__("avx2,bmi2")))
#define TWILL_RSFEC_GFNI_ __attribute__((__target__("avx2,bmi2,avx512f,avx512bw,avx512vbmi,gfni")))

/* The next step waits only for the head, which therefore stays in a general register. */
struct twill_rsfec_remainder_avx2_ {
    __m256i rest;
    uint64_t head;
};

TWILL_RSFEC_AVX2_ TWILL_INLINE_ __m256i twill_rsfec_load_avx2_(const void *from)
{
    return _mm256_loadu_si256((const __m256i *)from);
}

TWILL_RSFEC_AVX2_ TWILL_INLINE_ void twill_rsfec_step_avx2_(const struct twill_rsfec_rows_ *rows,
                                                            struct twill_rsfec_remainder_avx2_ *remainder,
                                                            uint64_t group)
{
    __m256i rest = remainder->rest;
    group ^= remainder->head;
    uint64_t head = remainder->head >> 40 | (uint64_t)_mm_cvtsi128_si64(_mm256_castsi256_si128(rest)) << 24;
    rest = _mm256_alignr_epi8(_mm256_permute2x128_si256(rest, rest, 0x81), rest, 5);
    TWILL_UNROLL_
    for (unsigned piece = 0; piece < 7; piece++) {
        size_t offset = twill_rsfec_offset_(group, piece);
        const uint64_t *row = twill_rsfec_at_(rows->rests + 256 * piece, 4 * offset);
        head ^= *twill_rsfec_at_(rows->heads + 64 * piece, offset);
        rest = _mm256_xor_si256(rest, twill_rsfec_load_avx2_(row));
    }
    remainder->head = head;
    remainder->rest = rest;
}

/* Two codewords go side by side, since each step waits for the one before. */
TWILL_RSFEC_AVX2_ TWILL_INLINE_ void twill_rsfec_steps_avx2_(const struct twill_rsfec *rs,
                                                             uint64_t (*out)[TWILL_RSFEC_WORDS_], const uint8_t *data,
                                                             size_t stride_bytes, size_t groups, size_t count)
{
    const struct twill_rsfec_rows_ *rows = twill_rsfec_rows_of_(rs);
    struct twill_rsfec_remainder_avx2_ first = {_mm256_setzero_si256(), 0}, second = first;
    for (size_t i = 0; i < groups; i++) {
        twill_rsfec_step_avx2_(rows, &first, twill_load_le64_(data + 5 * i));
        if (count == 2)
            twill_rsfec_step_avx2_(rows, &second, twill_load_le64_(data + stride_bytes + 5 * i));
    }
    out[0][0] = first.head;
    _mm256_storeu_si256((__m256i *)(void *)&out[0][1], first.rest);
    if (count == 2) {
        out[1][0] = second.head;
        _mm256_storeu_si256((__m256i *)(void *)&out[1][1], second.rest);
    }
}

TWILL_RSFEC_AVX2_ TWILL_PRIVATE void twill_rsfec_divide_avx2_(const struct twill_rsfec *rs,
                                                              uint64_t (*remainders)[TWILL_RSFEC_WORDS_],
                                                              const uint8_t *codewords, size_t count)
{
    if (count == 2)
        twill_rsfec_steps_avx2_(rs, remainders, codewords, rs->codeword_bytes, twill_rsfec_groups_(rs), 2);
    else
        twill_rsfec_steps_avx2_(rs, remainders, codewords, 0, twill_rsfec_groups_(rs), 1);
}

TWILL_RSFEC_AVX2_ TWILL_PRIVATE uint64_t twill_rsfec_zeros_avx2_(const uint8_t *const *runs, size_t count,
                                                                 uint8_t constant)
{
    __m256i low = _mm256_setzero_si256(), high = low, wanted = _mm256_set1_epi8((char)constant);
    for (size_t j = 0; j < count; j++) {
        low = _mm256_xor_si256(low, twill_rsfec_load_avx2_(runs[j]));
        high = _mm256_xor_si256(high, twill_rsfec_load_avx2_(runs[j] + 32));
    }
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(low, wanted)) |
           (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(high, wanted)) << 32;
}

/* With GFNI, all blocks of eight groups but the last are folded onto the last, and only that one takes steps.
 * Moving a group forward by whole blocks is one bit matrix, the same for the eight groups of a block, which suits
 * an instruction that applies an 8 x 8 matrix to eight bytes. Byte g of word q of sums[j] is byte 5q + j of what group
 * g becomes, and belongs 5(q + g) + j bytes after the start of the last block. */
TWILL_RSFEC_GFNI_ TWILL_INLINE_ void twill_rsfec_fold_block_gfni_(__m512i *sums, const uint64_t (*matrices)[5 * 8],
                                                                  const uint8_t *block)
{
    __m512i bytes = _mm512_loadu_si512(block);
    TWILL_UNROLL_
    for (size_t byte = 0; byte < 5; byte++) {
        __m512i of_each_group = _mm512_set1_epi64(0x231e19140f0a0500 + (long long)byte * 0x0101010101010101);
        __m512i column = _mm512_maskz_permutexvar_epi8(~(__mmask64)0, of_each_group, bytes);
        TWILL_UNROLL_
        for (size_t j = 0; j < 5; j++) {
            __m512i matrix = _mm512_loadu_si512(matrices[byte] + 8 * j);
            sums[j] = _mm512_xor_si512(sums[j], _mm512_gf2p8affine_epi64_epi8(column, matrix, 0));
        }
    }
}

/* Four 16-byte lanes whose sum has, in byte p, the sum of all bytes with q + g = p. Here and elsewhere, a maskz form
 * with every lane on is the plain one, less a false warning in g++ 12. */
TWILL_RSFEC_GFNI_ TWILL_INLINE_ __m512i twill_rsfec_diagonals_gfni_(__m512i sum)
{
    __m512i low = _mm512_maskz_sllv_epi64(0xff, sum, _mm512_set_epi64(56, 48, 40, 32, 24, 16, 8, 0));
    __m512i high = _mm512_maskz_srlv_epi64(0xff, sum, _mm512_set_epi64(8, 16, 24, 32, 40, 48, 56, 64));
    return _mm512_xor_si512(_mm512_maskz_unpacklo_epi64(0xff, low, high), _mm512_maskz_unpackhi_epi64(0xff, low, high));
}

/* Lanes a0 + a1, a2 + a3, b0 + b1, b2 + b3. */
TWILL_RSFEC_GFNI_ TWILL_INLINE_ __m512i twill_rsfec_add_lanes_gfni_(__m512i a, __m512i b)
{
    return _mm512_xor_si512(_mm512_maskz_shuffle_i64x2(0xff, a, b, 0x88), _mm512_maskz_shuffle_i64x2(0xff, a, b, 0xdd));
}

/* Writes the last block with the others folded onto it, and 64 bytes further on the 40 bytes that overhang it. */
TWILL_RSFEC_GFNI_ TWILL_PRIVATE void twill_rsfec_fold_gfni_(const struct twill_rsfec *rs, uint8_t *folded,
                                                            const uint8_t *codeword)
{
    const struct twill_rsfec_rows_ *rows = twill_rsfec_rows_of_(rs);
    size_t last = twill_rsfec_groups_(rs) / 8 - 1;
    __m512i sums[5];
    TWILL_UNROLL_
    for (size_t j = 0; j < 5; j++)
        sums[j] = _mm512_setzero_si512();
    for (size_t block = 0; block < last; block++)
        twill_rsfec_fold_block_gfni_(sums, rows->folds[block], codeword + 40 * block);
    TWILL_UNROLL_
    for (size_t j = 0; j < 5; j++)
        sums[j] = twill_rsfec_diagonals_gfni_(sums[j]);
    __m512i four = twill_rsfec_add_lanes_gfni_(twill_rsfec_add_lanes_gfni_(sums[0], sums[1]),
                                               twill_rsfec_add_lanes_gfni_(sums[2], sums[3]));
    __m512i fifth = twill_rsfec_add_lanes_gfni_(sums[4], sums[4]);
    fifth = twill_rsfec_add_lanes_gfni_(fifth, fifth);

    /* Byte 5p + j comes from byte p of lane j. */
    __m512i order = _mm512_set_epi64(0, 0, 0, 0x4737271707463626, 0x1606453525150544, 0x3424140443332313,
                                     0x0342322212024131, 0x2111014030201000);
    __m512i block = _mm512_maskz_loadu_epi8(0xffffffffffu, codeword + 40 * last);
    _mm512_storeu_si512(folded, _mm512_xor_si512(block, _mm512_permutex2var_epi8(four, order, fifth)));
    _mm512_storeu_si512(folded + 64,
                        _mm512_permutex2var_epi8(four, _mm512_add_epi8(order, _mm512_set1_epi8(8)), fifth));
}

TWILL_RSFEC_GFNI_ TWILL_PRIVATE void twill_rsfec_divide_gfni_(const struct twill_rsfec *rs,
                                                              uint64_t (*remainders)[TWILL_RSFEC_WORDS_],
                                                              const uint8_t *codewords, size_t count)
{
    uint8_t folded[2 * 128] __attribute__((__aligned__(64)));
    for (size_t c = 0; c < count; c++)
        twill_rsfec_fold_gfni_(rs, folded + 128 * c, codewords + c * rs->codeword_bytes);
    if (count == 2)
        twill_rsfec_steps_avx2_(rs, remainders, folded, 128, 8, 2);
    else
        twill_rsfec_steps_avx2_(rs, remainders, folded, 0, 8, 1);
    for (size_t c = 0; c < count; c++)
        for (size_t w = 0; w < TWILL_RSFEC_WORDS_; w++)
            remainders[c][w] ^= twill_load_le64_(folded + 128 * c + 64 + 8 * w);
}

#elif TWILL_SIMD && defined(__aarch64__)

/* The next step waits only for the head, which therefore stays in a general register. */
struct twill_rsfec_remainder_neon_ {
    uint64x2_t low, high;
    uint64_t head;
};

TWILL_INLINE_ uint64x2_t twill_rsfec_drop_group_neon_(uint64x2_t low, uint64x2_t high)
{
    return vreinterpretq_u64_u8(vextq_u8(vreinterpretq_u8_u64(low), vreinterpretq_u8_u64(high), 5));
}

TWILL_INLINE_ void twill_rsfec_step_neon_(const struct twill_rsfec_rows_ *rows,
                                          struct twill_rsfec_remainder_neon_ *remainder, uint64_t group)
{
    group ^= remainder->head;
    remainder->head = remainder->head >> 40 | vgetq_lane_u64(remainder->low, 0) << 24;
    remainder->low = twill_rsfec_drop_group_neon_(remainder->low, remainder->high);
    remainder->high = twill_rsfec_drop_group_neon_(remainder->high, vdupq_n_u64(0));
    TWILL_UNROLL_
    for (unsigned piece = 0; piece < 7; piece++) {
        size_t offset = twill_rsfec_offset_(group, piece);
        const uint64_t *row = twill_rsfec_at_(rows->rests + 256 * piece, 4 * offset);
        remainder->head ^= *twill_rsfec_at_(rows->heads + 64 * piece, offset);
        remainder->low = veorq_u64(remainder->low, vld1q_u64(row));
        remainder->high = veorq_u64(remainder->high, vld1q_u64(row + 2));
    }
}

TWILL_INLINE_ void twill_rsfec_store_neon_(uint64_t *out, const struct twill_rsfec_remainder_neon_ *remainder)
{
    out[0] = remainder->head;
    vst1q_u64(out + 1, remainder->low);
    vst1q_u64(out + 3, remainder->high);
}

TWILL_PRIVATE void twill_rsfec_divide_neon_(const struct twill_rsfec *rs, uint64_t (*remainders)[TWILL_RSFEC_WORDS_],
                                            const uint8_t *codewords, size_t count)
{
    const struct twill_rsfec_rows_ *rows = twill_rsfec_rows_of_(rs);
    struct twill_rsfec_remainder_neon_ first = {vdupq_n_u64(0), vdupq_n_u64(0), 0}, second = first;
    for (size_t i = 0; i < twill_rsfec_groups_(rs); i++) {
        twill_rsfec_step_neon_(rows, &first, twill_load_le64_(codewords + 5 * i));
        if (count == 2)
            twill_rsfec_step_neon_(rows, &second, twill_load_le64_(codewords + rs->codeword_bytes + 5 * i));
    }
    twill_rsfec_store_neon_(remainders[0], &first);
    if (count == 2)
        twill_rsfec_store_neon_(remainders[1], &second);
}

TWILL_PRIVATE uint64_t twill_rsfec_zeros_neon_(const uint8_t *const *runs, size_t count, uint8_t constant)
{
    const uint8x16_t bit_of_byte = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201u));
    uint8x16_t sums[4];
    TWILL_UNROLL_
    for (size_t v = 0; v < 4; v++)
        sums[v] = vdupq_n_u8(constant);
    for (size_t j = 0; j < count; j++) {
        TWILL_UNROLL_
        for (size_t v = 0; v < 4; v++)
            sums[v] = veorq_u8(sums[v], vld1q_u8(runs[j] + 16 * v));
    }
    TWILL_UNROLL_
    for (size_t v = 0; v < 4; v++)
        sums[v] = vandq_u8(vceqzq_u8(sums[v]), bit_of_byte);
    uint8x16_t nibbles = vpaddq_u8(vpaddq_u8(sums[0], sums[1]), vpaddq_u8(sums[2], sums[3]));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(nibbles, nibbles)), 0);
}

#endif

TWILL_PRIVATE void twill_rsfec_divide_(const struct twill_rsfec *rs, uint64_t (*remainders)[TWILL_RSFEC_WORDS_],
                                       const uint8_t *codewords, size_t count)
{
#if TWILL_SIMD && defined(__x86_64__)
    if (!TWILL_CPU_HAS("avx2") || !TWILL_CPU_HAS("bmi2"))
        twill_rsfec_divide_portable_(rs, remainders, codewords, count);
    else if (TWILL_CPU_HAS("gfni") && TWILL_CPU_HAS("avx512vbmi") && TWILL_CPU_HAS("avx512bw"))
        twill_rsfec_divide_gfni_(rs, remainders, codewords, count);
    else
        twill_rsfec_divide_avx2_(rs, remainders, codewords, count);
#elif TWILL_SIMD && defined(__aarch64__)
    twill_rsfec_divide_neon_(rs, remainders, codewords, count);
#else
    twill_rsfec_divide_portable_(rs, remainders, codewords, count);
#endif
}

TWILL_PRIVATE uint64_t twill_rsfec_zeros_(const uint8_t *const *runs, size_t count, uint8_t constant)
{
#if TWILL_SIMD && defined(__x86_64__)
    if (TWILL_CPU_HAS("avx2") && TWILL_CPU_HAS("bmi2"))
        return twill_rsfec_zeros_avx2_(runs, count, constant);
    return twill_rsfec_zeros_portable_(runs, count, constant);
#elif TWILL_SIMD && defined(__aarch64__)
    return twill_rsfec_zeros_neon_(runs, count, constant);
#else
    return twill_rsfec_zeros_portable_(runs, count, constant);
#endif
}

/* -- The ending -- */

/* Turns the remainder of the whole groups into the ending, by a short step over the last message symbols. */
TWILL_PRIVATE void twill_rsfec_finish_(const struct twill_rsfec *rs, uint64_t *ending, const uint8_t *codeword)
{
    unsigned bits = rs->message_symbols % 4 * 10;
    uint64_t group = ending[0] ^ twill_load_le64_(codeword + 5 * twill_rsfec_groups_(rs));
    uint64_t added[TWILL_RSFEC_WORDS_] = {0}, carry = group & (((uint64_t)1 << bits) - 1);
    twill_rsfec_add_rows_(twill_rsfec_rows_of_(rs), added, carry << (40 - bits), TWILL_RSFEC_WORDS_);
    TWILL_UNROLL_
    for (unsigned w = 0; w < TWILL_RSFEC_WORDS_; w++) {
        ending[w] ^= added[w] << bits | carry;
        carry = added[w] >> (64 - bits);
    }
}

TWILL_PRIVATE void twill_rsfec_store_ending_(const struct twill_rsfec *rs, uint8_t *codeword, const uint64_t *ending)
{
    size_t at = 5 * twill_rsfec_groups_(rs);
    for (; at + 8 <= rs->codeword_bytes; at += 8)
        twill_store_le64_(codeword + at, *ending++);
    for (unsigned shift = 0; at < rs->codeword_bytes; at++, shift += 8)
        codeword[at] = (uint8_t)(*ending >> shift);
}

/* Subtracts the received ending from the computed one, which leaves the remainder of the errors. True if it is 0. */
TWILL_PRIVATE bool twill_rsfec_compare_ending_(const struct twill_rsfec *rs, uint64_t *ending, const uint8_t *codeword)
{
    size_t at = 5 * twill_rsfec_groups_(rs);
    uint64_t differences = 0;
    for (; at + 8 <= rs->codeword_bytes; at += 8)
        differences |= *ending++ ^= twill_load_le64_(codeword + at);
    if (at < rs->codeword_bytes) {
        size_t spare_bits = 8 * rs->codeword_bytes - 10 * rs->codeword_symbols;
        uint64_t last = twill_load_le64_(codeword + rs->codeword_bytes - 8) << spare_bits >> spare_bits;
        differences |= *ending ^= last >> 8 * (at + 8 - rs->codeword_bytes);
    }
    return differences == 0;
}

/* -- From a remainder to the errors -- */

/* Reduces an exponent below twice the order. */
TWILL_INLINE_ unsigned twill_rsfec_wrap_(unsigned exponent)
{
    return exponent >= TWILL_RSFEC_ORDER_ ? exponent - TWILL_RSFEC_ORDER_ : exponent;
}

/* Evaluates the remainder at the roots of the generator, and gives the logarithms. All 2t sums advance at once, six
 * to a word, by Horner's rule over the ten bit planes of the remainder; a look-up covers five bits of a plane. */
TWILL_PRIVATE void twill_rsfec_syndromes_(const struct twill_rsfec *rs, uint16_t *logs, const uint64_t *ending)
{
    const uint64_t lowest_bits = 0x0004010040100401u; /* of six symbols in a word */
    uint64_t fives[6], sums[TWILL_RSFEC_WORDS_] = {0};
    for (unsigned i = 0, bit = rs->message_symbols % 4 * 10; i < 6; i++, bit += 50) {
        fives[i] = ending[bit / 64] >> bit % 64;
        if (bit % 64 > 14)
            fives[i] |= ending[bit / 64 + 1] << (64 - bit % 64);
    }
    for (unsigned plane = 10; plane-- > 0;) {
        TWILL_UNROLL_
        for (unsigned w = 0; w < TWILL_RSFEC_WORDS_; w++) {
            uint64_t overflow = sums[w] >> 9 & lowest_bits;
            sums[w] = (sums[w] & 0x1ff * lowest_bits) << 1 ^ overflow * 9; /* times x, where x^10 = x^3 + 1 */
        }
        TWILL_UNROLL_
        for (unsigned i = 0; i < 6; i++) {
            /* The product moves bits 0, 10, 20, 30 and 40 to the top five. */
            uint64_t gathered = (fives[i] >> plane & 0x10040100401u) * 0x0804020100800000u >> 59;
            TWILL_UNROLL_
            for (unsigned w = 0; w < TWILL_RSFEC_WORDS_; w++)
                sums[w] ^= rs->syndromes_[i][gathered][w];
        }
    }
    TWILL_UNROLL_
    for (unsigned w = 0; w < TWILL_RSFEC_WORDS_; w++) {
        TWILL_UNROLL_
        for (unsigned i = 0; i < 6; i++)
            logs[6 * w + i] = rs->log_[sums[w] >> 10 * i & 0x3ff];
    }
}

/* A polynomial as the logarithms of its coefficients, lowest power first. */
struct twill_rsfec_polynomial_ {
    uint16_t logs[TWILL_RSFEC_MAX_CORRECTED + 1];
};

/* Berlekamp-Massey: finds the shortest locator that generates the syndromes, and returns the number of errors that it
 * stands for. It gives up as soon as that is more than t. */
TWILL_PRIVATE unsigned twill_rsfec_locator_(const struct twill_rsfec *rs, struct twill_rsfec_polynomial_ *locator,
                                            const uint16_t *syndromes)
{
    uint16_t values[TWILL_RSFEC_MAX_CORRECTED + 1] = {1};
    for (unsigned i = 0; i <= TWILL_RSFEC_MAX_CORRECTED; i++)
        locator->logs[i] = i ? TWILL_RSFEC_LOG_ZERO_ : 0;
    struct twill_rsfec_polynomial_ earlier = *locator; /* the locator before it last grew */
    unsigned length = 0, earlier_length = 0, earlier_discrepancy = 0, shift = 1;

    for (unsigned n = 0; n < 2 * rs->correctable_symbols; n++, shift++) {
        unsigned sum = 0;
        for (unsigned i = 0; i <= length; i++)
            sum ^= rs->exp_[locator->logs[i] + syndromes[n - i]];
        if (sum == 0)
            continue;
        bool grows = 2 * length <= n;
        if (grows && n + 1 - length > rs->correctable_symbols)
            return n + 1 - length;

        struct twill_rsfec_polynomial_ before = *locator;
        unsigned discrepancy = rs->log_[sum];
        const uint16_t *scaled = rs->exp_ + twill_rsfec_wrap_(discrepancy + TWILL_RSFEC_ORDER_ - earlier_discrepancy);
        for (unsigned i = 0; i <= earlier_length; i++) {
            values[i + shift] ^= scaled[earlier.logs[i]];
            locator->logs[i + shift] = rs->log_[values[i + shift]];
        }
        if (grows) {
            earlier = before;
            earlier_length = length;
            earlier_discrepancy = discrepancy;
            length = n + 1 - length;
            shift = 0;
        }
    }
    return length;
}

/* The logarithm of the locator's root for an error in the symbol at `position`. */
TWILL_INLINE_ unsigned twill_rsfec_root_(const struct twill_rsfec *rs, unsigned position)
{
    return twill_rsfec_wrap_(position + TWILL_RSFEC_ORDER_ + 1 - rs->codeword_symbols);
}

/* Chien search on the low eight bits of the locator's value. Over successive positions, term j runs through every j-th
 * power of alpha, and powers_ holds those in order: so the search only adds runs of bytes. It marks each root within
 * the word, and about one other position in 340. */
TWILL_PRIVATE void twill_rsfec_candidates_(const struct twill_rsfec *rs, uint64_t *candidates,
                                           const struct twill_rsfec_polynomial_ *locator, unsigned degree)
{
    const uint8_t *runs[TWILL_RSFEC_MAX_CORRECTED], *ends[TWILL_RSFEC_MAX_CORRECTED];
    uint16_t periods[TWILL_RSFEC_MAX_CORRECTED];
    size_t count = 0;
    for (unsigned j = 1; j <= degree; j++) {
        if (locator->logs[j] == TWILL_RSFEC_LOG_ZERO_)
            continue;
        struct twill_rsfec_stride_ stride = rs->strides_[j - 1];
        unsigned exponent = locator->logs[j] + j * twill_rsfec_root_(rs, 0);
        const uint8_t *cycle = rs->powers_ + stride.first;
        if (stride.cycles == 1) {
            runs[count] = cycle + exponent * stride.inverse % TWILL_RSFEC_ORDER_;
        } else {
            cycle += (size_t)(exponent % stride.cycles) * (stride.period + (size_t)TWILL_RSFEC_RUN_);
            runs[count] = cycle + exponent * stride.inverse % stride.period;
        }
        ends[count] = cycle + stride.period;
        periods[count++] = stride.period;
    }
    for (unsigned position = 0; position < rs->codeword_symbols; position += TWILL_RSFEC_RUN_) {
        *candidates++ = twill_rsfec_zeros_(runs, count, 1);
        for (size_t j = 0; j < count; j++)
            runs[j] += TWILL_RSFEC_RUN_ - (ends[j] - runs[j] <= TWILL_RSFEC_RUN_ ? periods[j] : 0);
    }
    candidates[-1] &= ((uint64_t)1 << rs->codeword_symbols % TWILL_RSFEC_RUN_) - 1;
}

/* Forney's formula: the error in the symbol whose root would be alpha^root, or 0 if that is no simple root. */
TWILL_PRIVATE unsigned twill_rsfec_flip_(const struct twill_rsfec *rs, const struct twill_rsfec_polynomial_ *locator,
                                         const struct twill_rsfec_polynomial_ *evaluator, unsigned degree,
                                         unsigned root)
{
    unsigned even = 0, odd = 0, numerator = 0, square = twill_rsfec_wrap_(2 * root);
    for (unsigned j = 0, power = 0; j <= degree; j += 2, power = twill_rsfec_wrap_(power + square)) {
        const uint16_t *times_even = rs->exp_ + power, *times_odd = rs->exp_ + twill_rsfec_wrap_(power + root);
        even ^= times_even[locator->logs[j]];
        odd ^= times_odd[locator->logs[j + 1]];
        numerator ^= times_even[evaluator->logs[j]];
        numerator ^= times_odd[evaluator->logs[j + 1]];
    }
    if (even != odd || odd == 0)
        return 0;
    return rs->exp_[rs->log_[numerator] + TWILL_RSFEC_ORDER_ - rs->log_[odd]];
}

TWILL_INLINE_ void twill_rsfec_report_(struct twill_rsfec_result *result, enum twill_rsfec_status status,
                                       unsigned symbols, unsigned bits)
{
    result->status = status;
    result->corrected_symbols = symbols;
    result->corrected_bits = bits;
}

/* Finds the errors that leave the nonzero remainder in `ending`. */
TWILL_PRIVATE void twill_rsfec_find_errors_(const struct twill_rsfec *rs, struct twill_rsfec_result *result,
                                            const uint64_t *ending)
{
    uint16_t syndromes[2 * TWILL_RSFEC_MAX_CORRECTED];
    struct twill_rsfec_polynomial_ locator, evaluator;
    twill_rsfec_report_(result, TWILL_RSFEC_UNCORRECTABLE, 0, 0);
    twill_rsfec_syndromes_(rs, syndromes, ending);
    unsigned errors = twill_rsfec_locator_(rs, &locator, syndromes);
    if (errors > rs->correctable_symbols)
        return;

    uint64_t candidates[TWILL_RSFEC_MAX_SYMBOLS / TWILL_RSFEC_RUN_ + 1];
    twill_rsfec_candidates_(rs, candidates, &locator, errors);
    for (unsigned j = 0; j <= TWILL_RSFEC_MAX_CORRECTED; j++) {
        unsigned sum = 0;
        for (unsigned i = 0; j < errors && i <= j; i++)
            sum ^= rs->exp_[locator.logs[i] + syndromes[j - i]];
        evaluator.logs[j] = rs->log_[sum];
    }

    unsigned found = 0, bits = 0;
    for (unsigned first = 0; first < rs->codeword_symbols; first += TWILL_RSFEC_RUN_) {
        for (uint64_t left = candidates[first / TWILL_RSFEC_RUN_]; left && found < errors; left &= left - 1) {
            unsigned position = first + twill_popcount_(~left & (left - 1));
            unsigned flip = twill_rsfec_flip_(rs, &locator, &evaluator, errors, twill_rsfec_root_(rs, position));
            result->positions[found] = (uint16_t)position;
            result->flips[found] = (uint16_t)flip;
            found += flip != 0;
            bits += twill_popcount_(flip);
        }
    }
    /* Missing roots are repeated, or outside the field, or in the part that shortening removed. */
    if (found == errors)
        twill_rsfec_report_(result, TWILL_RSFEC_CORRECTED, errors, bits);
}

/* Fills `result` for one codeword from the remainder of its whole groups. */
TWILL_PRIVATE void twill_rsfec_examine_(const struct twill_rsfec *rs, struct twill_rsfec_result *result,
                                        uint64_t *remainder, const uint8_t *codeword)
{
    twill_rsfec_finish_(rs, remainder, codeword);
    if (twill_rsfec_compare_ending_(rs, remainder, codeword))
        twill_rsfec_report_(result, TWILL_RSFEC_CLEAN, 0, 0);
    else
        twill_rsfec_find_errors_(rs, result, remainder);
}

/* -- The public calls -- */

TWILL_API void twill_rsfec_encode(const struct twill_rsfec *rs, uint8_t *codewords, size_t count)
{
    uint64_t endings[2][TWILL_RSFEC_WORDS_];
    for (size_t i = 0; i < count; i++, codewords += rs->codeword_bytes) {
        if (i % 2 == 0)
            twill_rsfec_divide_(rs, endings, codewords, i + 1 < count ? 2 : 1);
        twill_rsfec_finish_(rs, endings[i % 2], codewords);
        twill_rsfec_store_ending_(rs, codewords, endings[i % 2]);
    }
}

TWILL_API size_t twill_rsfec_decode(const struct twill_rsfec *rs, struct twill_rsfec_result *results,
                                    uint8_t *codewords, size_t count)
{
    uint64_t remainders[2][TWILL_RSFEC_WORDS_];
    size_t uncorrectable = 0;
    for (size_t i = 0; i < count; i++, codewords += rs->codeword_bytes) {
        struct twill_rsfec_result unwanted, *result = results ? &results[i] : &unwanted;
        if (i % 2 == 0)
            twill_rsfec_divide_(rs, remainders, codewords, i + 1 < count ? 2 : 1);
        twill_rsfec_examine_(rs, result, remainders[i % 2], codewords);
        uncorrectable += result->status == TWILL_RSFEC_UNCORRECTABLE;
        for (unsigned e = 0; e < result->corrected_symbols; e++) {
            unsigned bit = 10u * result->positions[e], flip = (unsigned)result->flips[e] << bit % 8;
            codewords[bit / 8] ^= (uint8_t)flip;
            codewords[bit / 8 + 1] ^= (uint8_t)(flip >> 8);
        }
    }
    return uncorrectable;
}

TWILL_API bool twill_rsfec_is_codeword(const struct twill_rsfec *rs, const uint8_t *codeword)
{
    uint64_t endings[2][TWILL_RSFEC_WORDS_];
    twill_rsfec_divide_(rs, endings, codeword, 1);
    twill_rsfec_finish_(rs, endings[0], codeword);
    return twill_rsfec_compare_ending_(rs, endings[0], codeword);
}

/* Converts between four symbols as they lie in memory and a word with the first in its lowest bits. */
TWILL_INLINE_ uint64_t twill_rsfec_first_lowest_(uint64_t four)
{
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    four = four << 48 | (four & 0xffff0000u) << 16 | (four >> 16 & 0xffff0000u) | four >> 48;
#endif
    return four;
}

TWILL_API void twill_rsfec_pack(uint8_t *packed, const uint16_t *symbols, size_t count)
{
    for (; count >= 7; count -= 4, symbols += 4, packed += 5) { /* seven symbols cover the eight bytes stored */
        uint64_t four;
        __builtin_memcpy(&four, symbols, 8);
        four = twill_rsfec_first_lowest_(four);
        uint64_t pairs = (four & 0x000003ff000003ffu) | (four & 0x03ff000003ff0000u) >> 6;
        twill_store_le64_(packed, (uint32_t)pairs | pairs >> 32 << 20);
    }
    uint64_t rest = 0;
    for (size_t i = 0; i < count; i++)
        rest |= (uint64_t)(symbols[i] & 0x3ff) << 10 * i;
    for (size_t i = 0; 8 * i < 10 * count; i++)
        packed[i] = (uint8_t)(rest >> 8 * i);
}

TWILL_API void twill_rsfec_unpack(uint16_t *symbols, const uint8_t *packed, size_t count)
{
    for (; count >= 7; count -= 4, symbols += 4, packed += 5) {
        uint64_t group = twill_load_le64_(packed), pairs = (uint32_t)group | group >> 20 << 32;
        uint64_t four = (pairs & 0x000003ff000003ffu) | (pairs << 6 & 0x03ff000003ff0000u);
        four = twill_rsfec_first_lowest_(four);
        __builtin_memcpy(symbols, &four, 8);
    }
    for (size_t i = 0, bit = 0; i < count; i++, bit += 10)
        symbols[i] = (uint16_t)((packed[bit / 8] | packed[bit / 8 + 1] << 8) >> bit % 8 & 0x3ff);
}

TWILL_API void twill_rsfec_encode_symbols(const struct twill_rsfec *rs, uint16_t *codeword)
{
    uint8_t packed[TWILL_RSFEC_MAX_BYTES] = {0};
    size_t groups = twill_rsfec_groups_(rs);
    twill_rsfec_pack(packed, codeword, rs->message_symbols);
    twill_rsfec_encode(rs, packed, 1);
    uint16_t ending[32];
    twill_rsfec_unpack(ending, packed + 5 * groups, rs->codeword_symbols - 4 * groups);
    for (size_t i = rs->message_symbols; i < rs->codeword_symbols; i++)
        codeword[i] = ending[i - 4 * groups];
}

TWILL_API enum twill_rsfec_status twill_rsfec_decode_symbols(const struct twill_rsfec *rs,
                                                             struct twill_rsfec_result *result, uint16_t *codeword)
{
    uint8_t packed[TWILL_RSFEC_MAX_BYTES];
    struct twill_rsfec_result unwanted;
    if (!result)
        result = &unwanted;
    twill_rsfec_pack(packed, codeword, rs->codeword_symbols);
    twill_rsfec_decode(rs, result, packed, 1);
    for (unsigned e = 0; e < result->corrected_symbols; e++)
        codeword[result->positions[e]] ^= result->flips[e];
    return result->status;
}

/* -- Tables -- */

TWILL_PRIVATE void twill_rsfec_init_field_(struct twill_rsfec *rs)
{
    rs->log_[0] = TWILL_RSFEC_LOG_ZERO_;
    for (unsigned e = 0, power = 1; e < TWILL_RSFEC_ORDER_; e++) {
        rs->exp_[e] = rs->exp_[e + TWILL_RSFEC_ORDER_] = (uint16_t)power;
        rs->log_[power] = (uint16_t)e;
        power = power << 1 ^ (power >> 9) * 0x409;
    }
}

/* The rows of a step: first each single bit of a group, by the textbook shift register, then their sums. */
TWILL_PRIVATE void twill_rsfec_init_rows_(const struct twill_rsfec *rs, struct twill_rsfec_rows_ *rows)
{
    unsigned parity = 2 * rs->correctable_symbols;
    uint16_t generator[2 * TWILL_RSFEC_MAX_CORRECTED + 1] = {1}; /* highest power first */
    for (unsigned root = 0; root < parity; root++)
        for (unsigned i = root + 1; i > 0; i--)
            generator[i] ^= rs->exp_[rs->log_[generator[i - 1]] + root];

    for (unsigned bit = 0; bit < 40; bit++) {
        uint16_t cells[32] = {0};
        cells[bit / 10] = (uint16_t)(1u << bit % 10);
        for (unsigned step = 0; step < 4; step++) {
            unsigned feedback = rs->log_[cells[0]];
            for (unsigned i = 0; i < parity; i++)
                cells[i] = cells[i + 1] ^ rs->exp_[feedback + rs->log_[generator[i + 1]]];
        }
        uint8_t packed[8 * TWILL_RSFEC_WORDS_];
        twill_rsfec_pack(packed, cells, 32);
        size_t first = (size_t)bit / 6 * 64, known = (size_t)1 << bit % 6;
        for (size_t row = first; row < first + known; row++) {
            rows->heads[row + known] = rows->heads[row] ^ twill_load_le64_(packed);
            for (size_t w = 0; w < 4; w++)
                rows->rests[4 * (row + known) + w] = rows->rests[4 * row + w] ^ twill_load_le64_(packed + 8 + 8 * w);
        }
    }
}

/* The GFNI matrices. Every build makes them, so that files with different TWILL_SIMD can share a struct. */
TWILL_PRIVATE void twill_rsfec_init_folds_(const struct twill_rsfec *rs, struct twill_rsfec_rows_ *rows)
{
    for (size_t bit = 0; bit < 40; bit++) {
        uint64_t moved[TWILL_RSFEC_WORDS_] = {0}, group = (uint64_t)1 << bit;
        for (size_t block = twill_rsfec_groups_(rs) / 8 - 1; block-- > 0;) {
            for (unsigned step = 0; step < 8; step++, group = 0)
                twill_rsfec_step_(rows, moved, group, TWILL_RSFEC_WORDS_);
            for (size_t byte = 0; byte < 40; byte++) {
                /* Byte 7 - i of a matrix selects the inputs of output bit i. The product moves bit i there. */
                uint64_t column =
                    (moved[byte / 8] >> byte % 8 * 8 & 0xff) * 0x8040201008040201u >> 7 & 0x0101010101010101u;
                rows->folds[block][bit / 8][byte % 5 * 8 + byte / 5] |= column << bit % 8;
            }
        }
    }
}

TWILL_PRIVATE void twill_rsfec_init_syndromes_(struct twill_rsfec *rs)
{
    size_t parity = (size_t)2 * rs->correctable_symbols;
    for (size_t symbol = 0; symbol < parity; symbol++) {
        uint64_t powers[TWILL_RSFEC_WORDS_] = {0};
        for (size_t root = 0; root < parity; root++)
            powers[root / 6] |= (uint64_t)rs->exp_[root * (parity - 1 - symbol)] << root % 6 * 10;
        for (size_t bits = 0; bits < 32; bits++)
            for (size_t w = 0; w < TWILL_RSFEC_WORDS_ && (bits >> symbol % 5 & 1); w++)
                rs->syndromes_[symbol / 5][bits][w] ^= powers[w];
    }
}

/* Where j shares a factor with 1023 = 3 * 11 * 31, steps of j fall into that many cycles. The power alpha^e is then
 * in cycle e mod cycles, at place e / j mod period. Each cycle is stored with one run to spare. */
TWILL_PRIVATE void twill_rsfec_init_powers_(struct twill_rsfec *rs)
{
    unsigned first = 0;
    for (unsigned j = 1; j <= rs->correctable_symbols; j++) {
        unsigned cycles = (j % 3 ? 1u : 3u) * (j % 11 ? 1u : 11u), period = TWILL_RSFEC_ORDER_ / cycles, inverse = 1;
        while (inverse * j % period != 1)
            inverse++;
        struct twill_rsfec_stride_ stride = {(uint16_t)first, (uint16_t)cycles, (uint16_t)period, (uint16_t)inverse};
        rs->strides_[j - 1] = stride;
        for (unsigned start = 0; start < TWILL_RSFEC_ORDER_; start += period) {
            uint8_t *cycle = rs->powers_ + first + (size_t)(start % cycles) * (period + TWILL_RSFEC_RUN_);
            for (unsigned i = 0, e = start; i < period + TWILL_RSFEC_RUN_; i++, e = twill_rsfec_wrap_(e + j))
                cycle[i] = (uint8_t)rs->exp_[e];
        }
        first += cycles * (period + TWILL_RSFEC_RUN_);
    }
}

TWILL_API enum twill_rsfec_error twill_rsfec_init(struct twill_rsfec *rs, enum twill_rsfec_code code)
{
    const uint16_t sizes[][2] = {{544, 514}, {528, 514}, {272, 258}, {271, 257}};
    if ((unsigned)code >= sizeof sizes / sizeof sizes[0])
        return TWILL_RSFEC_ERR_CODE;
    __builtin_memset(rs, 0, sizeof *rs);
    rs->codeword_symbols = sizes[code][0];
    rs->message_symbols = sizes[code][1];
    rs->correctable_symbols = (rs->codeword_symbols - rs->message_symbols) / 2;
    rs->codeword_bytes = (10 * rs->codeword_symbols + 7) / 8;
    rs->padding_words_ = (0 - (uintptr_t)rs->aligned_) % 64 / 8;
    twill_rsfec_init_field_(rs);
    struct twill_rsfec_rows_ *rows = (struct twill_rsfec_rows_ *)(void *)(rs->aligned_ + rs->padding_words_);
    twill_rsfec_init_rows_(rs, rows);
    twill_rsfec_init_folds_(rs, rows);
    twill_rsfec_init_syndromes_(rs);
    twill_rsfec_init_powers_(rs);
    return TWILL_RSFEC_OK;
}

TWILL_API const char *twill_rsfec_strerror(enum twill_rsfec_error error)
{
    if (error == TWILL_RSFEC_OK)
        return "no error";
    return error == TWILL_RSFEC_ERR_CODE ? "not one of the Reed-Solomon codes" : "unknown error";
}

#endif
