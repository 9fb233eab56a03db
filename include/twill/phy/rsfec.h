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
    TWILL_RSFEC_BATCH_ = 4,          /* codewords that are divided at once */
    TWILL_RSFEC_ROWS_ = 6 * 64 + 16, /* one for each value of each piece of a group: see the division below */
    TWILL_RSFEC_RUN_ = 9 * 32        /* positions that the root search tries at once */
};

/* Where the powers alpha^(e + j i), i = 0, 1, ..., lie in powers_, for one degree j. */
struct twill_rsfec_stride_ {
    uint16_t first, cycles, period, inverse;
    uint16_t advance;                  /* of a run, within the period */
    uint32_t over_cycles, over_period; /* 2^31 / each, rounded up, to divide by multiplying */
};

/* The tables that vectors load. They start on a cache line, wherever the struct that holds them does. */
struct twill_rsfec_rows_ {
    uint64_t rests[4 * TWILL_RSFEC_ROWS_];
    uint64_t heads[TWILL_RSFEC_ROWS_];
    uint64_t folds[15][5][5 * 8];    /* by block, then byte of a group: five vectors of 8 x 8 bit matrices */
    uint8_t syndromes[6][32][2][32]; /* by five bits of a plane: the low bytes of all syndromes, then the high */
    uint8_t products[2][32][6]
                    [16]; /* by five bits of a factor: its product with each nibble of a symbol, as two bytes */
};

/* One code and its tables, about 95 KiB. It holds no pointers and may be copied. Fields that end in _ are private,
 * and so is the size. */
struct twill_rsfec {
    uint32_t codeword_symbols;    /* n */
    uint32_t message_symbols;     /* k */
    uint32_t correctable_symbols; /* t */
    uint32_t codeword_bytes;      /* packed. RS(271,257) has two spare bits: encode clears them, decode ignores them. */

    uint64_t padding_words_; /* before the first cache line of aligned_ */
    uint64_t aligned_[7 + sizeof(struct twill_rsfec_rows_) / 8];
    uint16_t log_[TWILL_RSFEC_ORDER_ + 1];
    uint16_t exp_[2 * TWILL_RSFEC_LOG_ZERO_ + 1];
    struct twill_rsfec_stride_ strides_[TWILL_RSFEC_MAX_CORRECTED];
    uint8_t powers_[TWILL_RSFEC_MAX_CORRECTED * TWILL_RSFEC_ORDER_ + 35 * TWILL_RSFEC_RUN_]; /* 35 cycles in all */
};

/* Builds the tables of `code`. A refusal leaves `rs` untouched, and so unfit for use unless it was set up before. */
TWILL_API enum twill_rsfec_error twill_rsfec_init(struct twill_rsfec *rs, enum twill_rsfec_code code);

TWILL_API const char *twill_rsfec_strerror(enum twill_rsfec_error error);

/* Writes the parity of `count` packed codewords, which lie codeword_bytes apart and have their messages in place.
 * Several in a call are faster than one, here and in decode. */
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

/* Each divide kernel gives the remainders of the whole groups of `count` codewords: 1, 2, or for this one
 * and AVX2 also 4. */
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

/* -- Its vector twins -- */

#if TWILL_SIMD && defined(__x86_64__)

#define TWILL_RSFEC_AVX2_ __attribute__((__target__("avx2,bmi2")))
#define TWILL_RSFEC_GFNI_ __attribute__((__target__("avx2,bmi2,avx512f,avx512bw,avx512vbmi,gfni")))

/* The next step waits only for the head, which therefore stays in a general register. */
struct twill_rsfec_remainder_avx2_ {
    __m256i rest;
    uint64_t head;
};

/* Before a mask this stands for a shift, and unlike one needs no copy of its operand. */
TWILL_INLINE_ uint64_t twill_rsfec_rotate_(uint64_t word, unsigned down)
{
    return word >> down % 64 | word << (0 - down) % 64;
}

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
        size_t offset = twill_rsfec_rotate_(group, 6 * piece - 3) & (piece < 6 ? 63 * 8 : 15 * 8);
        const uint64_t *row = twill_rsfec_at_(rows->rests + 256 * piece, 4 * offset);
        head ^= *twill_rsfec_at_(rows->heads + 64 * piece, offset);
        rest = _mm256_xor_si256(rest, twill_rsfec_load_avx2_(row));
    }
    remainder->head = head;
    remainder->rest = rest;
}

/* Codewords go side by side, since each step waits for the one before. */
TWILL_RSFEC_AVX2_ TWILL_INLINE_ void twill_rsfec_steps_avx2_(const struct twill_rsfec *rs,
                                                             uint64_t (*out)[TWILL_RSFEC_WORDS_], const uint8_t *data,
                                                             size_t stride_bytes, size_t groups, size_t count)
{
    const struct twill_rsfec_rows_ *rows = twill_rsfec_rows_of_(rs);
    struct twill_rsfec_remainder_avx2_ remainders[TWILL_RSFEC_BATCH_];
    TWILL_UNROLL_
    for (size_t c = 0; c < count; c++)
        remainders[c].rest = _mm256_setzero_si256(), remainders[c].head = 0;
    for (size_t i = 0; i < groups; i++) {
        TWILL_UNROLL_
        for (size_t c = 0; c < count; c++)
            twill_rsfec_step_avx2_(rows, &remainders[c], twill_load_le64_(data + c * stride_bytes + 5 * i));
    }
    TWILL_UNROLL_
    for (size_t c = 0; c < count; c++) {
        out[c][0] = remainders[c].head;
        _mm256_storeu_si256((__m256i *)(void *)&out[c][1], remainders[c].rest);
    }
}

TWILL_RSFEC_AVX2_ TWILL_PRIVATE void twill_rsfec_divide_avx2_(const struct twill_rsfec *rs,
                                                              uint64_t (*remainders)[TWILL_RSFEC_WORDS_],
                                                              const uint8_t *codewords, size_t count)
{
    if (count == 4)
        twill_rsfec_steps_avx2_(rs, remainders, codewords, rs->codeword_bytes, twill_rsfec_groups_(rs), 4);
    else if (count == 2)
        twill_rsfec_steps_avx2_(rs, remainders, codewords, rs->codeword_bytes, twill_rsfec_groups_(rs), 2);
    else
        twill_rsfec_steps_avx2_(rs, remainders, codewords, 0, twill_rsfec_groups_(rs), 1);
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

#endif

/* Divides as many of `count` codewords as suits the kernel, and returns that number. */
TWILL_PRIVATE size_t twill_rsfec_divide_(const struct twill_rsfec *rs, uint64_t (*remainders)[TWILL_RSFEC_WORDS_],
                                         const uint8_t *codewords, size_t count)
{
    size_t two = count < 2 ? 1 : 2, taken = count < 4 ? two : 4;
#if TWILL_SIMD && defined(__x86_64__)
    if (!TWILL_CPU_HAS("avx2") || !TWILL_CPU_HAS("bmi2"))
        twill_rsfec_divide_portable_(rs, remainders, codewords, taken);
    else if (TWILL_CPU_HAS("gfni") && TWILL_CPU_HAS("avx512vbmi") && TWILL_CPU_HAS("avx512bw"))
        twill_rsfec_divide_gfni_(rs, remainders, codewords, taken = two);
    else
        twill_rsfec_divide_avx2_(rs, remainders, codewords, taken);
#elif TWILL_SIMD && defined(__aarch64__)
    twill_rsfec_divide_neon_(rs, remainders, codewords, taken = two);
#else
    twill_rsfec_divide_portable_(rs, remainders, codewords, taken);
#endif
    return taken;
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

/* Evaluates the remainder at the roots of the generator, and gives the logarithms. All 2t sums advance at once, by
 * Horner's rule over the ten bit planes of the remainder; a look-up covers five bits of a plane. */
TWILL_PRIVATE void twill_rsfec_syndromes_(const struct twill_rsfec *rs, uint16_t *logs, const uint64_t *ending)
{
    const uint64_t each_byte = 0x0101010101010101u;
    const struct twill_rsfec_rows_ *rows = twill_rsfec_rows_of_(rs);
    uint64_t fives[6], sums[2][4] = {{0}, {0}}; /* bytes, as in the table */
    for (unsigned i = 0, bit = rs->message_symbols % 4 * 10; i < 6; i++, bit += 50) {
        fives[i] = ending[bit / 64] >> bit % 64;
        if (bit % 64 > 14)
            fives[i] |= ending[bit / 64 + 1] << (64 - bit % 64);
    }
    for (unsigned plane = 10; plane-- > 0;) {
        TWILL_UNROLL_
        for (unsigned w = 0; w < 4; w++) { /* times x, where x^10 = x^3 + 1 */
            uint64_t low = sums[0][w], high = sums[1][w], overflows = high >> 1 & each_byte;
            sums[0][w] = (low & 0x7f * each_byte) << 1 ^ overflows ^ overflows << 3;
            sums[1][w] = (high & each_byte) << 1 | (low >> 7 & each_byte);
        }
#if __SIZEOF_POINTER__ >= 8 /* 32-bit registers would spill over 1 KiB */
        TWILL_UNROLL_
#endif
        for (unsigned i = 0; i < 6; i++) {
            /* The product moves bits 0, 10, 20, 30 and 40 to the top five. */
            uint64_t gathered = (fives[i] >> plane & 0x10040100401u) * 0x0804020100800000u >> 59;
            TWILL_UNROLL_
            for (size_t w = 0; w < 8; w++)
                sums[w / 4][w % 4] ^= twill_load_le64_(rows->syndromes[i][gathered][w / 4] + w % 4 * 8);
        }
    }
    for (unsigned i = 0; i < 2 * rs->correctable_symbols; i++)
        logs[i] = rs->log_[(sums[0][i / 8] >> i % 8 * 8 & 0xff) | (sums[1][i / 8] >> i % 8 * 8 & 3) << 8];
}

/* A polynomial as the logarithms of its coefficients, lowest power first. */
struct twill_rsfec_polynomial_ {
    uint16_t logs[TWILL_RSFEC_MAX_CORRECTED + 1];
};

/* A codeword whose ending, less the received one, is not 0. */
struct twill_rsfec_damage_ {
    const uint64_t *ending;
    struct twill_rsfec_result *result;
};

/* What Berlekamp-Massey ends with. In the textbook: Lambda, B and L. */
struct twill_rsfec_solution_ {
    struct twill_rsfec_polynomial_ locator, earlier; /* the latter is the locator before it last grew */
    unsigned errors;                                 /* if that is more than t, the rest is unset */
    unsigned growth_step, growth_discrepancy;        /* when it last grew, and the logarithm of why */
};

/* The two steps that have kernels. `solve` finds, by Berlekamp-Massey, the shortest locator that generates the
 * syndromes of each of `count` words, one or two. `ones` adds up `count` runs of bytes, and sets bit i where byte i
 * comes to 1. */
typedef void twill_rsfec_solve_(const struct twill_rsfec *rs, struct twill_rsfec_solution_ *solutions,
                                const struct twill_rsfec_damage_ *damaged, size_t count);
typedef void twill_rsfec_ones_(uint32_t *ones, const uint8_t *const *runs, size_t count);

TWILL_INLINE_ void twill_rsfec_solve_one_(const struct twill_rsfec *rs, struct twill_rsfec_solution_ *solution,
                                          const uint64_t *ending)
{
    uint16_t syndromes[2 * TWILL_RSFEC_MAX_CORRECTED], values[TWILL_RSFEC_MAX_CORRECTED + 1] = {1};
    struct twill_rsfec_polynomial_ locator;
    twill_rsfec_syndromes_(rs, syndromes, ending);
    for (unsigned i = 0; i <= TWILL_RSFEC_MAX_CORRECTED; i++)
        locator.logs[i] = i ? TWILL_RSFEC_LOG_ZERO_ : 0;
    struct twill_rsfec_polynomial_ earlier = locator;
    size_t length = 0, earlier_length = 0, shift = 1, steps = (size_t)2 * rs->correctable_symbols;
    unsigned earlier_discrepancy = 0;

    for (size_t n = 0; n < steps; n++, shift++) {
        unsigned sum = 0;
        for (size_t i = 0; i <= length; i++)
            sum ^= rs->exp_[(size_t)locator.logs[i] + syndromes[n - i]];
        if (sum == 0)
            continue;
        bool grows = 2 * length <= n;
        if (grows && n + 1 - length > rs->correctable_symbols) {
            length = n + 1 - length;
            break;
        }

        struct twill_rsfec_polynomial_ before = locator;
        unsigned discrepancy = rs->log_[sum];
        const uint16_t *scaled = rs->exp_ + twill_rsfec_wrap_(discrepancy + TWILL_RSFEC_ORDER_ - earlier_discrepancy);
        for (size_t i = 0; i <= earlier_length; i++) {
            values[i + shift] ^= scaled[earlier.logs[i]];
            locator.logs[i + shift] = rs->log_[values[i + shift]];
        }
        if (grows) {
            earlier = before;
            earlier_length = length;
            earlier_discrepancy = discrepancy;
            length = n + 1 - length;
            shift = 0;
        }
    }
    struct twill_rsfec_solution_ found = {locator, earlier, (unsigned)length, (unsigned)(steps - shift),
                                          earlier_discrepancy};
    *solution = found;
}

TWILL_PRIVATE void twill_rsfec_solve_portable_(const struct twill_rsfec *rs, struct twill_rsfec_solution_ *solutions,
                                               const struct twill_rsfec_damage_ *damaged, size_t count)
{
    for (size_t c = 0; c < count; c++)
        twill_rsfec_solve_one_(rs, &solutions[c], damaged[c].ending);
}

TWILL_PRIVATE void twill_rsfec_ones_portable_(uint32_t *ones, const uint8_t *const *runs, size_t count)
{
    const uint64_t each_byte = 0x0101010101010101u, low_bits = 0x7f * each_byte;
    for (size_t at = 0; at < TWILL_RSFEC_RUN_; at += 32) {
        uint64_t sums[4] = {each_byte, each_byte, each_byte, each_byte};
        uint32_t zeros = 0;
        for (size_t j = 0; j < count; j++) {
            TWILL_UNROLL_
            for (size_t w = 0; w < 4; w++)
                sums[w] ^= twill_load_le64_(runs[j] + at + 8 * w);
        }
        TWILL_UNROLL_
        for (size_t w = 0; w < 4; w++) {
            uint64_t top_bit_if_zero = ~(((sums[w] & low_bits) + low_bits) | sums[w] | low_bits);
            /* The multiplier has bits 0, 7, ... 49. Bit 7 of byte i, moved up by 7 (7 - i), lands on bit 56 + i. */
            zeros |= (uint32_t)(top_bit_if_zero * 0x0002040810204081u >> 56) << 8 * w;
        }
        *ones++ = zeros;
    }
}

#if TWILL_SIMD && defined(__x86_64__)

/* 32 symbols, as their low bytes and their top two bits. */
struct twill_rsfec_symbols_avx2_ {
    __m256i low, high;
};

/* Unpacks the 32 symbols of an ending. A product moves each to the top of its 16 bits. */
TWILL_RSFEC_AVX2_ TWILL_INLINE_ struct twill_rsfec_symbols_avx2_ twill_rsfec_unpack_avx2_(const uint64_t *ending)
{
    const uint8_t *bytes = (const uint8_t *)ending;
    const __m256i windows =
        _mm256_setr_epi64x(0x0403030202010100, 0x0908080707060605, 0x0a09090808070706, 0x0f0e0e0d0d0c0c0b);
    const __m256i scales = _mm256_set1_epi64x(0x0001000400100040), byte = _mm256_set1_epi16(0xff);
    __m256i halves[2];
    TWILL_UNROLL_
    for (size_t i = 0; i < 2; i++) {
        __m256i two =
            _mm256_loadu2_m128i((const __m128i_u *)(bytes + 14 + 10 * i), (const __m128i_u *)(bytes + 10 * i));
        halves[i] = _mm256_mullo_epi16(_mm256_shuffle_epi8(two, windows), scales);
    }
    struct twill_rsfec_symbols_avx2_ symbols = {
        _mm256_packus_epi16(_mm256_srli_epi16(halves[0], 6) & byte, _mm256_srli_epi16(halves[1], 6) & byte),
        _mm256_packus_epi16(_mm256_srli_epi16(halves[0], 14), _mm256_srli_epi16(halves[1], 14))};
    return symbols;
}

/* As twill_rsfec_syndromes_(), but the top bits of bytes give a plane. */
TWILL_RSFEC_AVX2_ TWILL_PRIVATE struct twill_rsfec_symbols_avx2_
twill_rsfec_syndromes_avx2_(const struct twill_rsfec *rs, const uint64_t *ending)
{
    const struct twill_rsfec_rows_ *rows = twill_rsfec_rows_of_(rs);
    const __m256i zero = _mm256_setzero_si256(), overflows = _mm256_set1_epi32(0x09090000);
    struct twill_rsfec_symbols_avx2_ remainder = twill_rsfec_unpack_avx2_(ending), sums = {zero, zero};
    __m256i bits = _mm256_slli_epi16(remainder.high, 6);
    for (unsigned plane = 10; plane-- > 0; bits = plane == 8 ? remainder.low : _mm256_add_epi8(bits, bits)) {
        __m256i carries = _mm256_cmpgt_epi8(zero, sums.low);
        sums.low = _mm256_add_epi8(sums.low, sums.low) ^ _mm256_shuffle_epi8(overflows, sums.high);
        sums.high = _mm256_sub_epi8(_mm256_add_epi8(sums.high, sums.high) & _mm256_set1_epi8(2), carries);
        uint64_t gathered = (uint64_t)(uint32_t)_mm256_movemask_epi8(bits) << (6 - rs->message_symbols % 4);
        TWILL_UNROLL_
        for (unsigned i = 0; i < 6; i++) {
            const uint8_t *row = (const uint8_t *)rows->syndromes[i] + (twill_rsfec_rotate_(gathered, 5 * i) & 31 * 64);
            sums.low ^= twill_rsfec_load_avx2_(row);
            sums.high ^= twill_rsfec_load_avx2_(row + 32);
        }
    }
    return sums;
}

TWILL_RSFEC_AVX2_ TWILL_INLINE_ __m256i twill_rsfec_drop_lane_avx2_(__m256i lanes)
{
    return _mm256_alignr_epi8(_mm256_permute2x128_si256(lanes, lanes, 0x81), lanes, 1);
}

/* Adds `factor` times the symbols whose three nibbles are given. */
TWILL_RSFEC_AVX2_ TWILL_INLINE_ void twill_rsfec_add_product_avx2_(const struct twill_rsfec_rows_ *rows,
                                                                   struct twill_rsfec_symbols_avx2_ *sum, size_t factor,
                                                                   const __m256i nibbles[3])
{
    TWILL_UNROLL_
    for (size_t i = 0; i < 6; i++) {
        __m256i table =
            _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i_u *)rows->products[0][factor % 32][i])) ^
            _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i_u *)rows->products[1][factor / 32][i]));
        *(i % 2 ? &sum->high : &sum->low) ^= _mm256_shuffle_epi8(table, nibbles[i / 2]);
    }
}

TWILL_RSFEC_AVX2_ TWILL_INLINE_ void twill_rsfec_take_logs_avx2_(const struct twill_rsfec *rs,
                                                                 struct twill_rsfec_polynomial_ *polynomial,
                                                                 __m256i low, __m256i high, size_t first, size_t count)
{
    uint16_t symbols[32];
    __m256i a = _mm256_unpacklo_epi8(low, high), b = _mm256_unpackhi_epi8(low, high);
    _mm256_storeu_si256((__m256i_u *)symbols, _mm256_permute2x128_si256(a, b, 0x20));
    _mm256_storeu_si256((__m256i_u *)(symbols + 16), _mm256_permute2x128_si256(a, b, 0x31));
    _mm256_storeu_si256((__m256i_u *)polynomial->logs, _mm256_set1_epi16(TWILL_RSFEC_LOG_ZERO_));
    for (size_t i = 0; i < count; i++)
        polynomial->logs[i] = rs->log_[symbols[first + i]];
}

/* Berlekamp-Massey as hardware has it (Sarwate and Shanbhag's RiBM, in 2t + 1 cells). Before step n one vector holds
 *
 * lanes  | 0 ... 2t - n - 1: the discrepancies of this step and of all to come | 2t - n ... 2t: the locator |
 *
 * so a step is a shift and one product with `earlier`, which is that vector as it was before the locator last grew. */
struct twill_rsfec_cells_avx2_ {
    struct twill_rsfec_symbols_avx2_ now;
    __m256i earlier[3]; /* in nibbles */
    size_t length, growth_step, growth_discrepancy;
};

TWILL_RSFEC_AVX2_ TWILL_INLINE_ void twill_rsfec_remember_avx2_(struct twill_rsfec_cells_avx2_ *cells,
                                                                struct twill_rsfec_symbols_avx2_ symbols)
{
    cells->earlier[0] = symbols.low & _mm256_set1_epi8(15);
    cells->earlier[1] = _mm256_srli_epi16(symbols.low, 4) & _mm256_set1_epi8(15);
    cells->earlier[2] = symbols.high;
}

/* `border` marks the lane that passes to the locator. Returns this step's discrepancy. */
TWILL_RSFEC_AVX2_ TWILL_INLINE_ size_t twill_rsfec_advance_avx2_(const struct twill_rsfec *rs,
                                                                 const struct twill_rsfec_rows_ *rows,
                                                                 struct twill_rsfec_cells_avx2_ *cells, size_t n,
                                                                 __m256i border)
{
    size_t sum =
        (uint16_t)_mm_cvtsi128_si32(_mm256_castsi256_si128(_mm256_unpacklo_epi8(cells->now.low, cells->now.high)));
    struct twill_rsfec_symbols_avx2_ before = {twill_rsfec_drop_lane_avx2_(cells->now.low),
                                               twill_rsfec_drop_lane_avx2_(cells->now.high)};
    TWILL_UNROLL_
    for (size_t i = 0; i < 3; i++)
        cells->earlier[i] = _mm256_andnot_si256(border, cells->earlier[i]);
    cells->now = before;
    if (sum == 0)
        return 0;
    size_t discrepancy = rs->log_[sum];
    twill_rsfec_add_product_avx2_(
        rows, &cells->now, rs->exp_[discrepancy + TWILL_RSFEC_ORDER_ - cells->growth_discrepancy], cells->earlier);
    if (2 * cells->length <= n) {
        twill_rsfec_remember_avx2_(cells, before);
        cells->growth_discrepancy = discrepancy;
        cells->growth_step = n;
        cells->length = n + 1 - cells->length;
    }
    return sum;
}

/* Two go side by side, since each step waits for the one before. They stop when no discrepancy is left. */
TWILL_RSFEC_AVX2_ TWILL_INLINE_ void
twill_rsfec_solve_side_by_side_avx2_(const struct twill_rsfec *rs, struct twill_rsfec_solution_ *solutions,
                                     const struct twill_rsfec_symbols_avx2_ *syndromes, size_t count)
{
    const struct twill_rsfec_rows_ *rows = twill_rsfec_rows_of_(rs);
    const __m256i zero = _mm256_setzero_si256();
    const __m256i numbers =
        _mm256_setr_epi64x(0x0706050403020100, 0x0f0e0d0c0b0a0908, 0x1716151413121110, 0x1f1e1d1c1b1a1918);
    size_t steps = (size_t)2 * rs->correctable_symbols, n = 0;
    __m256i past_border = _mm256_sub_epi8(numbers, _mm256_set1_epi8((char)steps));
    struct twill_rsfec_cells_avx2_ cells[2];
    TWILL_UNROLL_
    for (size_t c = 0; c < count; c++) {
        cells[c].now.low =
            _mm256_sub_epi8(syndromes[c].low, _mm256_cmpeq_epi8(past_border, zero)); /* the locator is 1 */
        cells[c].now.high = syndromes[c].high;
        twill_rsfec_remember_avx2_(&cells[c], cells[c].now);
        cells[c].length = cells[c].growth_step = cells[c].growth_discrepancy = 0;
    }
    while (n < steps) {
        past_border = _mm256_add_epi8(past_border, _mm256_set1_epi8(1));
        size_t any = 0;
        __m256i left = zero;
        TWILL_UNROLL_
        for (size_t c = 0; c < count; c++)
            any |= twill_rsfec_advance_avx2_(rs, rows, &cells[c], n, _mm256_cmpeq_epi8(past_border, zero));
        n++;
        if (any)
            continue;
        TWILL_UNROLL_
        for (size_t c = 0; c < count; c++)
            left |= cells[c].now.low | cells[c].now.high;
        if (_mm256_testz_si256(left, _mm256_cmpgt_epi8(zero, past_border)))
            break;
    }
    TWILL_UNROLL_
    for (size_t c = 0; c < count; c++) {
        solutions[c].errors = (unsigned)cells[c].length;
        solutions[c].growth_step = (unsigned)cells[c].growth_step;
        solutions[c].growth_discrepancy = (unsigned)cells[c].growth_discrepancy;
        if (cells[c].length > rs->correctable_symbols)
            continue;
        twill_rsfec_take_logs_avx2_(rs, &solutions[c].locator, cells[c].now.low, cells[c].now.high, steps - n,
                                    cells[c].length + 1);
        twill_rsfec_take_logs_avx2_(rs, &solutions[c].earlier,
                                    cells[c].earlier[0] | _mm256_slli_epi16(cells[c].earlier[1], 4),
                                    cells[c].earlier[2], steps - cells[c].growth_step - 1, cells[c].length);
    }
}

TWILL_RSFEC_AVX2_ TWILL_PRIVATE void twill_rsfec_solve_avx2_(const struct twill_rsfec *rs,
                                                             struct twill_rsfec_solution_ *solutions,
                                                             const struct twill_rsfec_damage_ *damaged, size_t count)
{
    struct twill_rsfec_symbols_avx2_ syndromes[2];
    syndromes[0] = twill_rsfec_syndromes_avx2_(rs, damaged[0].ending);
    if (count == 2) {
        syndromes[1] = twill_rsfec_syndromes_avx2_(rs, damaged[1].ending);
        twill_rsfec_solve_side_by_side_avx2_(rs, solutions, syndromes, 2);
    } else {
        twill_rsfec_solve_side_by_side_avx2_(rs, solutions, syndromes, 1);
    }
}

TWILL_RSFEC_AVX2_ TWILL_PRIVATE void twill_rsfec_ones_avx2_(uint32_t *ones, const uint8_t *const *runs, size_t count)
{
    __m256i sums[TWILL_RSFEC_RUN_ / 32];
    TWILL_UNROLL_
    for (size_t v = 0; v < TWILL_RSFEC_RUN_ / 32; v++)
        sums[v] = _mm256_setzero_si256();
    for (size_t j = 0; j < count; j++) {
        TWILL_UNROLL_
        for (size_t v = 0; v < TWILL_RSFEC_RUN_ / 32; v++)
            sums[v] ^= twill_rsfec_load_avx2_(runs[j] + 32 * v);
    }
    TWILL_UNROLL_
    for (size_t v = 0; v < TWILL_RSFEC_RUN_ / 32; v++)
        ones[v] = (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(sums[v], _mm256_set1_epi8(1)));
}

#elif TWILL_SIMD && defined(__aarch64__)

TWILL_PRIVATE void twill_rsfec_ones_neon_(uint32_t *ones, const uint8_t *const *runs, size_t count)
{
    const uint8x16_t bit_of_byte = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201u));
    for (size_t at = 0; at < TWILL_RSFEC_RUN_; at += 96) {
        uint8x16_t sums[6];
        TWILL_UNROLL_
        for (size_t v = 0; v < 6; v++)
            sums[v] = vdupq_n_u8(1);
        for (size_t j = 0; j < count; j++) {
            TWILL_UNROLL_
            for (size_t v = 0; v < 6; v++)
                sums[v] = veorq_u8(sums[v], vld1q_u8(runs[j] + at + 16 * v));
        }
        TWILL_UNROLL_
        for (size_t v = 0; v < 6; v += 2) {
            uint8x16_t bits = vpaddq_u8(vceqzq_u8(sums[v]) & bit_of_byte, vceqzq_u8(sums[v + 1]) & bit_of_byte);
            bits = vpaddq_u8(bits, bits);
            *ones++ = vgetq_lane_u32(vreinterpretq_u32_u8(vpaddq_u8(bits, bits)), 0);
        }
    }
}

#endif

/* The logarithm of the locator's root for an error in the symbol at `position`. */
TWILL_INLINE_ unsigned twill_rsfec_root_(const struct twill_rsfec *rs, unsigned position)
{
    return twill_rsfec_wrap_(position + TWILL_RSFEC_ORDER_ + 1 - rs->codeword_symbols);
}

/* Makes an exponent smaller without changing its power: 1024 is 1 modulo the order. */
#define TWILL_RSFEC_FOLD_(exponent) (((exponent)&1023) + ((exponent) >> 10))

/* Exact for the numbers here, which are below 2^21. */
TWILL_INLINE_ uint32_t twill_rsfec_modulo_(uint32_t number, uint32_t divisor, uint32_t over_divisor)
{
    return number - (uint32_t)((uint64_t)number * over_divisor >> 31) * divisor;
}

/* Chien search on the low eight bits of the locator's value. Over successive positions, term j runs through every j-th
 * power of alpha, and powers_ holds those in order: so the search only adds runs of bytes. It marks each root within
 * the word, and about one other position in 340, in words of 32 bits. Returns a bit for each word that has a mark. */
TWILL_INLINE_ uint32_t twill_rsfec_candidates_(twill_rsfec_ones_ *ones, const struct twill_rsfec *rs,
                                               uint32_t *candidates, const struct twill_rsfec_polynomial_ *locator,
                                               size_t degree)
{
    const uint8_t *runs[2][TWILL_RSFEC_MAX_CORRECTED];
    size_t count = 0, last_word = rs->codeword_symbols / 32;
    uint32_t root = twill_rsfec_root_(rs, 0), power = root, marked = 0;
    for (size_t j = 1; j <= degree; j++, power += root) {
        if (locator->logs[j] == TWILL_RSFEC_LOG_ZERO_)
            continue;
        const struct twill_rsfec_stride_ *stride = &rs->strides_[j - 1];
        uint32_t exponent = TWILL_RSFEC_FOLD_(locator->logs[j] + power), period = stride->period;
        uint32_t place = twill_rsfec_modulo_(exponent * stride->inverse, period, stride->over_period);
        uint32_t cycle = twill_rsfec_modulo_(exponent, stride->cycles, stride->over_cycles);
        const uint8_t *run = rs->powers_ + (stride->first + cycle * (period + TWILL_RSFEC_RUN_) + place);
        runs[0][count] = run;
        runs[1][count++] = run + stride->advance - (place + stride->advance < period ? 0 : period);
    }
    for (size_t run = 0; run * TWILL_RSFEC_RUN_ < rs->codeword_symbols; run++) {
        uint32_t *words = candidates + run * (TWILL_RSFEC_RUN_ / 32), nonzero = 0;
        ones(words, runs[run], count);
        TWILL_UNROLL_
        for (size_t word = TWILL_RSFEC_RUN_ / 32; word--;)
            nonzero = 2 * nonzero + (words[word] != 0);
        marked |= nonzero << run * (TWILL_RSFEC_RUN_ / 32);
    }
    candidates[last_word] &= ((uint32_t)1 << rs->codeword_symbols % 32) - 1;
    return marked & (((uint32_t)1 << (last_word + (candidates[last_word] != 0))) - 1);
}

/* The error in the symbol whose root would be z = alpha^root, or 0 if that is no simple root. This is Forney's formula
 * in Horiguchi and Koetter's form, which needs no evaluator polynomial:
 *
 * error = growth_discrepancy z^growth_step / (earlier(z) times the odd part of locator(z)) */
TWILL_INLINE_ unsigned twill_rsfec_flip_(const struct twill_rsfec *rs, const struct twill_rsfec_solution_ *solution,
                                         unsigned root)
{
    static const uint16_t degrees[TWILL_RSFEC_MAX_CORRECTED + 1] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                                    8, 9, 10, 11, 12, 13, 14, 15};
    struct twill_rsfec_polynomial_ locator, earlier; /* their terms at z */
    for (size_t j = 0; j <= TWILL_RSFEC_MAX_CORRECTED;
         j++) { /* 16 bits and a fixed count, for compilers to vectorize */
        uint16_t power = (uint16_t)(degrees[j] * (uint16_t)root);
        power = (uint16_t)TWILL_RSFEC_FOLD_(power);
        power = (uint16_t)TWILL_RSFEC_FOLD_(power);
        locator.logs[j] = (uint16_t)(solution->locator.logs[j] + power);
        earlier.logs[j] = (uint16_t)(solution->earlier.logs[j] + power);
    }
    uint16_t even = 0, odd = 0, other = 0;
    const volatile uint16_t *terms = locator.logs, *others = earlier.logs; /* loads are quicker than lanes */
    TWILL_UNROLL_
    for (size_t j = 0; j <= TWILL_RSFEC_MAX_CORRECTED; j += 2) {
        if (j > solution->errors)
            break;
        even ^= rs->exp_[terms[j]];
        odd ^= rs->exp_[terms[j + 1]];
        other ^= rs->exp_[others[j]];
        other ^= rs->exp_[others[j + 1]];
    }
    unsigned log = solution->growth_discrepancy + solution->growth_step * root + 4 * TWILL_RSFEC_ORDER_ -
                   rs->log_[odd] - rs->log_[other];
    return rs->exp_[TWILL_RSFEC_FOLD_(log)] & (0u - (unsigned)((even == odd) & (odd != 0)));
}

TWILL_INLINE_ unsigned twill_rsfec_lowest_bit_(uint32_t word)
{
#if TWILL_SIMD /* elsewhere this might call a library */
    return (unsigned)__builtin_ctz(word);
#else
    return twill_popcount_(~word & (word - 1));
#endif
}

TWILL_INLINE_ void twill_rsfec_report_(struct twill_rsfec_result *result, enum twill_rsfec_status status,
                                       unsigned symbols, unsigned bits)
{
    result->status = status;
    result->corrected_symbols = symbols;
    result->corrected_bits = bits;
}

TWILL_INLINE_ void twill_rsfec_locate_(twill_rsfec_ones_ *ones, const struct twill_rsfec *rs,
                                       struct twill_rsfec_result *result, const struct twill_rsfec_solution_ *solution)
{
    unsigned errors = solution->errors, found = 0, bits = 0;
    twill_rsfec_report_(result, TWILL_RSFEC_UNCORRECTABLE, 0, 0);
    if (errors > rs->correctable_symbols)
        return;
    if (errors == 1) { /* the commonest case needs no search: the locator is 1 + alpha^(symbols that follow) z */
        unsigned following = solution->locator.logs[1], flip = rs->exp_[solution->growth_discrepancy];
        result->positions[0] = (uint16_t)(rs->codeword_symbols - 1 - following);
        result->flips[0] = (uint16_t)flip;
        if (following < rs->codeword_symbols)
            twill_rsfec_report_(result, TWILL_RSFEC_CORRECTED, 1, twill_popcount_(flip));
        return;
    }

    uint32_t candidates[2 * TWILL_RSFEC_RUN_ / 32];
    uint32_t marked = twill_rsfec_candidates_(ones, rs, candidates, &solution->locator, errors);
    while (marked && found < errors) {
        unsigned word = twill_rsfec_lowest_bit_(marked),
                 position = 32 * word + twill_rsfec_lowest_bit_(candidates[word]);
        candidates[word] &= candidates[word] - 1;
        marked &= marked - (candidates[word] == 0);
        unsigned flip = twill_rsfec_flip_(rs, solution, twill_rsfec_root_(rs, position));
        result->positions[found] = (uint16_t)position;
        result->flips[found] = (uint16_t)flip;
        found += flip != 0;
        bits += twill_popcount_(flip);
    }
    /* Missing roots are repeated, or outside the field, or in the part that shortening removed. */
    if (found == errors)
        twill_rsfec_report_(result, TWILL_RSFEC_CORRECTED, errors, bits);
}

TWILL_INLINE_ void twill_rsfec_find_errors_with_(twill_rsfec_solve_ *solve, twill_rsfec_ones_ *ones,
                                                 const struct twill_rsfec *rs,
                                                 const struct twill_rsfec_damage_ *damaged, size_t count)
{
    struct twill_rsfec_solution_ solutions[2];
    solve(rs, solutions, damaged, count);
    for (size_t c = 0; c < count; c++)
        twill_rsfec_locate_(ones, rs, damaged[c].result, &solutions[c]);
}

#if TWILL_SIMD && defined(__x86_64__)
TWILL_RSFEC_AVX2_ TWILL_PRIVATE void
twill_rsfec_find_errors_avx2_(const struct twill_rsfec *rs, const struct twill_rsfec_damage_ *damaged, size_t count)
{
    twill_rsfec_find_errors_with_(twill_rsfec_solve_avx2_, twill_rsfec_ones_avx2_, rs, damaged, count);
}
#endif

#if defined(__OPTIMIZE__) && !defined(__CUDACC__) /* its frame and its caller's together would pass 1 KiB */
#define TWILL_RSFEC_OUT_OF_LINE_ static __attribute__((__noinline__, __unused__))
#else
#define TWILL_RSFEC_OUT_OF_LINE_ TWILL_PRIVATE
#endif

/* Fills the results of `count` damaged codewords, one or two. */
TWILL_RSFEC_OUT_OF_LINE_ void twill_rsfec_find_errors_(const struct twill_rsfec *rs,
                                                       const struct twill_rsfec_damage_ *damaged, size_t count)
{
#if TWILL_SIMD && defined(__aarch64__)
    twill_rsfec_find_errors_with_(twill_rsfec_solve_portable_, twill_rsfec_ones_neon_, rs, damaged, count);
#else
#if TWILL_SIMD && defined(__x86_64__)
    if (TWILL_CPU_HAS("avx2") && TWILL_CPU_HAS("bmi2")) {
        twill_rsfec_find_errors_avx2_(rs, damaged, count);
        return;
    }
#endif
    twill_rsfec_find_errors_with_(twill_rsfec_solve_portable_, twill_rsfec_ones_portable_, rs, damaged, count);
#endif
}

/* Fills the results of some of `count` codewords, and returns how many. */
TWILL_RSFEC_OUT_OF_LINE_ size_t twill_rsfec_examine_(const struct twill_rsfec *rs, struct twill_rsfec_result *results,
                                                     const uint8_t *codewords, size_t count)
{
    uint64_t endings[TWILL_RSFEC_BATCH_][TWILL_RSFEC_WORDS_];
    struct twill_rsfec_damage_ damaged[TWILL_RSFEC_BATCH_];
    size_t found = 0;
    count = twill_rsfec_divide_(rs, endings, codewords, count);
    for (size_t c = 0; c < count; c++, codewords += rs->codeword_bytes) {
        twill_rsfec_finish_(rs, endings[c], codewords);
        twill_rsfec_report_(&results[c], TWILL_RSFEC_CLEAN, 0, 0);
        damaged[found].ending = endings[c], damaged[found].result = &results[c];
        found += !twill_rsfec_compare_ending_(rs, endings[c], codewords);
    }
    for (size_t i = 0; i < found; i += 2)
        twill_rsfec_find_errors_(rs, damaged + i, i + 1 < found ? 2 : 1);
    return count;
}

/* -- The public calls -- */

TWILL_API void twill_rsfec_encode(const struct twill_rsfec *rs, uint8_t *codewords, size_t count)
{
    while (count) {
        uint64_t endings[TWILL_RSFEC_BATCH_][TWILL_RSFEC_WORDS_];
        size_t taken = twill_rsfec_divide_(rs, endings, codewords, count);
        for (size_t c = 0; c < taken; c++, count--, codewords += rs->codeword_bytes) {
            twill_rsfec_finish_(rs, endings[c], codewords);
            twill_rsfec_store_ending_(rs, codewords, endings[c]);
        }
    }
}

TWILL_API size_t twill_rsfec_decode(const struct twill_rsfec *rs, struct twill_rsfec_result *results,
                                    uint8_t *codewords, size_t count)
{
    size_t uncorrectable = 0;
    for (size_t done = 0; done < count;) {
        struct twill_rsfec_result unwanted[TWILL_RSFEC_BATCH_], *result = results ? results + done : unwanted;
        size_t end = done + twill_rsfec_examine_(rs, result, codewords, count - done);
        for (; done < end; done++, result++, codewords += rs->codeword_bytes) {
            uncorrectable += result->status == TWILL_RSFEC_UNCORRECTABLE;
            for (unsigned e = 0, errors = result->corrected_symbols; e < errors; e++) {
                unsigned bit = 10u * result->positions[e], flip = (unsigned)result->flips[e] << bit % 8;
                codewords[bit / 8] ^= (uint8_t)flip;
                codewords[bit / 8 + 1] ^= (uint8_t)(flip >> 8);
            }
        }
    }
    return uncorrectable;
}

TWILL_API bool twill_rsfec_is_codeword(const struct twill_rsfec *rs, const uint8_t *codeword)
{
    uint64_t endings[TWILL_RSFEC_BATCH_][TWILL_RSFEC_WORDS_];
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
    twill_rsfec_examine_(rs, result, packed, 1);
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

TWILL_PRIVATE void twill_rsfec_init_products_(const struct twill_rsfec *rs, struct twill_rsfec_rows_ *rows)
{
    for (unsigned piece = 0; piece < 64; piece++) {
        uint8_t(*tables)[16] = rows->products[piece / 32][piece % 32];
        const uint16_t *times = rs->exp_ + rs->log_[piece % 32 << piece / 32 * 5];
        for (size_t i = 0; i < 16 + 16 + 4; i++) {
            unsigned product = times[rs->log_[i % 16 << i / 16 * 4]];
            tables[i / 16 * 2][i % 16] = (uint8_t)product;
            tables[i / 16 * 2 + 1][i % 16] = (uint8_t)(product >> 8);
        }
    }
}

TWILL_PRIVATE void twill_rsfec_init_syndromes_(const struct twill_rsfec *rs, struct twill_rsfec_rows_ *rows)
{
    size_t parity = (size_t)2 * rs->correctable_symbols;
    for (size_t symbol = 0; symbol < parity; symbol++) {
        uint8_t(*table)[2][32] = rows->syndromes[symbol / 5];
        for (size_t known = (size_t)1 << symbol % 5, row = 0; row < known; row++) {
            for (size_t root = 0; root < parity; root++) {
                unsigned power = rs->exp_[root * (parity - 1 - symbol)];
                table[row + known][0][root] = (uint8_t)(table[row][0][root] ^ power);
                table[row + known][1][root] = (uint8_t)(table[row][1][root] ^ power >> 8);
            }
        }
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
        struct twill_rsfec_stride_ stride = {(uint16_t)first,
                                             (uint16_t)cycles,
                                             (uint16_t)period,
                                             (uint16_t)inverse,
                                             (uint16_t)(TWILL_RSFEC_RUN_ % period),
                                             0x7fffffffu / cycles + 1,
                                             0x7fffffffu / period + 1};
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
    twill_rsfec_init_products_(rs, rows);
    twill_rsfec_init_syndromes_(rs, rows);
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
