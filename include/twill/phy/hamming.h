/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/hamming.h 0.2: the inner FEC of 200G lanes: a (128,120) Hamming code, and its convolutional interleaver.
 *
 * A codeword is 120 message bits and 8 of parity, or 64 Gray-coded PAM4 symbols; bit 0 of byte 0 goes first. The parity
 * is that of an extended Hamming (68,60) code over the XOR of the two bits of each message symbol, which a slip to a
 * neighbouring level always flips. A syndrome thus names the wrong symbol but not the way it slipped, and decoding
 * takes samples. Hard decoding mends one symbol. Chase's algorithm II also tries each set of the least sure symbols,
 * and keeps the codeword nearest to the samples. The code goes inside RS(544,514), which mends what is left.
 *
 *     static struct twill_hamming code;
 *     if (twill_hamming_init(&code, twill_hamming_config_even(32, 6)))   // levels -96, -32, 32 and 96
 *         return 1;
 *     uint8_t message[TWILL_HAMMING_MESSAGE_BYTES] = "fifteen bytes", codeword[TWILL_HAMMING_CODEWORD_BYTES];
 *     twill_hamming_encode(&code, codeword, message, 1);
 *
 *     const int8_t level_of_bits[4] = {-96, 96, -32, 32};                // as twill_pam4_map() has them
 *     int8_t samples[TWILL_HAMMING_SYMBOLS];
 *     for (int i = 0; i < TWILL_HAMMING_SYMBOLS; i++)
 *         samples[i] = level_of_bits[codeword[i / 4] >> i % 4 * 2 & 3];
 *     samples[52] += 34, samples[59] += 40;                              // two cross a threshold
 *     struct twill_hamming_result result;
 *     twill_hamming_decode(&code, &result, message, samples, 1);
 *     assert(result.corrected_symbols == 2 && memcmp(message, "fifteen bytes\0", sizeof message) == 0);
 *
 * The parity equals that of two implementations of a draft of IEEE 802.3dj Clause 177; that it follows the message, bit
 * 0 first, is from memory. The rest of that clause (its eight encoders, their rotations and the pad) is left out.
 *
 * Needs: nothing. Threads: any number may share a struct twill_hamming after init; one per interleaver.
 * Knobs: TWILL_API, TWILL_SIMD, TWILL_CPU_HAS.
 */
#ifndef TWILL_PHY_HAMMING_H
#define TWILL_PHY_HAMMING_H 200
#define TWILL_HAMMING_RELEASE 200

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

#define TWILL_HAMMING_MESSAGE_BYTES 15
#define TWILL_HAMMING_CODEWORD_BYTES 16
#define TWILL_HAMMING_SYMBOLS 64 /* of a codeword; the last four are parity */
#define TWILL_HAMMING_MAX_CHASE_SYMBOLS 8

/* What twill_hamming_locate() gives in place of a symbol. */
#define TWILL_HAMMING_NONE_WRONG 64
#define TWILL_HAMMING_SEVERAL_WRONG 65

#define TWILL_HAMMING_MAX_DEPTH 4096
#define TWILL_HAMMING_INTERLEAVER_BYTES(depth) ((size_t)15 * (depth))

enum twill_hamming_error {
    TWILL_HAMMING_OK = 0,
    TWILL_HAMMING_ERR_THRESHOLDS = 1,
    TWILL_HAMMING_ERR_CHASE = 2,
    TWILL_HAMMING_ERR_DEPTH = 3,
    TWILL_HAMMING_ERR_SIZE = 4
};

enum twill_hamming_status {
    TWILL_HAMMING_CLEAN = 0,
    TWILL_HAMMING_CORRECTED = 1,
    TWILL_HAMMING_UNCORRECTABLE = 2
};

/* Only decoding depends on it. As in pam4.h, a sample is sliced to the number of thresholds that it reaches. */
struct twill_hamming_config {
    int8_t thresholds[3];   /* ascending */
    uint32_t chase_symbols; /* up to 8, of which 6 are usual; 0 means hard decoding */
};

/* The counts are 0 unless the status is TWILL_HAMMING_CORRECTED. */
struct twill_hamming_result {
    enum twill_hamming_status status;
    uint32_t corrected_symbols;
    uint64_t positions; /* bit i: symbol i was moved; symbol 0 is sent first */
};

/* The tables, about 2.5 KiB, all private. They hold no pointers and may be copied. */
struct twill_hamming {
    struct twill_hamming_config config_;
    uint8_t columns_[68];       /* of the parity-check matrix: 60 message symbols, then 8 parity bits */
    uint8_t column_named_[256]; /* by syndrome */
    uint8_t parities_[8][256];  /* by byte of a folded message */
};

struct twill_hamming_interleaver_config {
    uint32_t depth; /* Q, 1 to 4096. One source has 192; from memory that is for 200G, and it halves with each rate. */
    bool inverse;   /* the receiver's deinterleaver */
};

/* The fields are private. */
struct twill_hamming_interleaver {
    uint8_t *lines_;
    struct twill_hamming_interleaver_config config_;
    uint32_t position_;
};

/* For the levels -3, -1, 1 and 3 times `step`, which is 1 to 42. Another gives a config that init refuses. */
TWILL_API struct twill_hamming_config twill_hamming_config_even(int step, uint32_t chase_symbols);

/* A refusal, by this init or the interleaver's, leaves the struct untouched, and so unfit for use unless it was set up
 * before. */
TWILL_API enum twill_hamming_error twill_hamming_init(struct twill_hamming *code, struct twill_hamming_config config);

/* Turns `count` messages, end to end, into codewords. No input may overlap an output, here or in decode. */
TWILL_API void twill_hamming_encode(const struct twill_hamming *code, uint8_t *codewords, const uint8_t *messages,
                                    size_t count);

/* From the bits of one codeword alone: the symbol, 0 to 63, that slipped, or one of the two constants above. Two slips
 * are always seen, and three may pass for one. A message symbol with both bits wrong is never seen. */
TWILL_API unsigned twill_hamming_locate(const struct twill_hamming *code, const uint8_t *codeword);

/* Turns `count` times 64 samples into messages, and returns how many were uncorrectable; those are given as sliced.
 * `results` has room for `count`, or is NULL. Chase decoding seldom gives up: it rather finds a wrong codeword.
 * A move costs the sample's distance from the threshold that it crosses: for even levels, that is the growth of the
 * squared distance. Samples count as rounded down, so one on a threshold is half a unit above it. */
TWILL_API size_t twill_hamming_decode(const struct twill_hamming *code, struct twill_hamming_result *results,
                                      uint8_t *messages, const int8_t *samples, size_t count);

/* Forney's convolutional interleaver. The three units of 40 bits in a message go through lines that delay them by 2Q,
 * Q and 0 messages, and in the inverse by 0, Q and 2Q. So a failed inner codeword is shared among distant outer ones,
 * and the two together give the input 2Q messages late, after zeros. `memory` needs no alignment. */
TWILL_API size_t twill_hamming_interleaver_size(struct twill_hamming_interleaver_config config); /* 0 if invalid */
TWILL_API enum twill_hamming_error twill_hamming_interleaver_init(struct twill_hamming_interleaver *interleaver,
                                                                  void *memory, size_t memory_bytes,
                                                                  struct twill_hamming_interleaver_config config);

/* Passes `count` messages. `out` may be `in`. */
TWILL_API void twill_hamming_interleave(struct twill_hamming_interleaver *interleaver, uint8_t *out, const uint8_t *in,
                                        size_t count);

TWILL_API const char *twill_hamming_strerror(enum twill_hamming_error error);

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

enum {
    TWILL_HAMMING_NO_COLUMN_ = 68, /* for a syndrome of no error, or of an even number */
    TWILL_HAMMING_NEVER_ = 0x3fff  /* a cost above that of any set of moves */
};

/* The parity of a message in two words. Folding leaves the XOR of each symbol's bits: that of symbol k in bit 2k, and
 * that of symbol 32 + k in bit 2k + 1. The tables ignore the top byte of `high`. */
TWILL_INLINE_ unsigned twill_hamming_parity_(const struct twill_hamming *code, uint64_t low, uint64_t high)
{
    uint64_t folded = ((low ^ low >> 1) & 0x5555555555555555u) | ((high ^ high << 1) & 0xaaaaaaaaaaaaaaaau);
    const uint8_t(*parities)[256] = code->parities_;
    uint32_t first = (uint32_t)folded, second = (uint32_t)(folded >> 32);
    return (unsigned)(parities[0][first & 0xff] ^ parities[1][first >> 8 & 0xff] ^ parities[2][first >> 16 & 0xff] ^
                      parities[3][first >> 24] ^ parities[4][second & 0xff] ^ parities[5][second >> 8 & 0xff] ^
                      parities[6][second >> 16 & 0xff] ^ parities[7][second >> 24]);
}

TWILL_INLINE_ unsigned twill_hamming_syndrome_(const struct twill_hamming *code, uint64_t low, uint64_t high)
{
    return twill_hamming_parity_(code, low, high) ^ (unsigned)(high >> 56);
}

TWILL_INLINE_ unsigned twill_hamming_symbol_of_(unsigned column) { return column < 60 ? column : 30 + column / 2; }

TWILL_API void twill_hamming_encode(const struct twill_hamming *code, uint8_t *codewords, const uint8_t *messages,
                                    size_t count)
{
    for (; count; count--, messages += TWILL_HAMMING_MESSAGE_BYTES, codewords += TWILL_HAMMING_CODEWORD_BYTES) {
        uint64_t low = twill_load_le64_(messages), high = twill_load_le64_(messages + 7) >> 8;
        twill_store_le64_(codewords, low);
        twill_store_le64_(codewords + 8, high | (uint64_t)twill_hamming_parity_(code, low, high) << 56);
    }
}

TWILL_API unsigned twill_hamming_locate(const struct twill_hamming *code, const uint8_t *codeword)
{
    unsigned syndrome = twill_hamming_syndrome_(code, twill_load_le64_(codeword), twill_load_le64_(codeword + 8));
    if (syndrome == 0)
        return TWILL_HAMMING_NONE_WRONG;
    unsigned column = code->column_named_[syndrome];
    return column == TWILL_HAMMING_NO_COLUMN_ ? TWILL_HAMMING_SEVERAL_WRONG : twill_hamming_symbol_of_(column);
}

/* -- What the samples say --
 *
 * level         0      1      2      3
 * first bit     0      0  |   1      1       The middle threshold decides the first bit,
 * second bit    0  |   1      1  |   0       and the outer two the second.
 *
 * A margin is the number of whole units between a sample and a threshold, and the cost of crossing is 2 margin + 1. */

TWILL_INLINE_ unsigned twill_hamming_margin_(int sample, int threshold)
{
    return (unsigned)(sample >= threshold ? sample - threshold : threshold - 1 - sample);
}

/* Each slice kernel gives the 128 bits of 64 samples. */
TWILL_PRIVATE void twill_hamming_slice_portable_(uint64_t words[2], const int8_t *samples, const int8_t thresholds[3])
{
    uint8_t pairs[TWILL_HAMMING_SYMBOLS], bytes[TWILL_HAMMING_CODEWORD_BYTES];
    int8_t low = thresholds[0], middle = thresholds[1], high = thresholds[2];
    for (size_t i = 0; i < TWILL_HAMMING_SYMBOLS; i++)
        pairs[i] = (uint8_t)((samples[i] >= middle) | ((samples[i] >= low) ^ (samples[i] >= high)) << 1);
    for (size_t i = 0; i < 8; i++) { /* the product closes up four pairs of bits in the top byte of each half */
        uint64_t closed = twill_load_le64_(pairs + 8 * i) * 0x01041040u;
        bytes[2 * i] = (uint8_t)(closed >> 24);
        bytes[2 * i + 1] = (uint8_t)(closed >> 56);
    }
    words[0] = twill_load_le64_(bytes);
    words[1] = twill_load_le64_(bytes + 8);
}

/* Each rank kernel gives every symbol's least margin, and the `count` least sure symbols, the earlier first among
 * equals. A key is a margin above a symbol's number, so the next is the least that exceeds the last. */
TWILL_PRIVATE void twill_hamming_rank_portable_(uint8_t *least_sure, size_t count, uint8_t *margins,
                                                const int8_t *samples, const int8_t thresholds[3])
{
    uint16_t keys[TWILL_HAMMING_SYMBOLS], floor = 0;
    for (unsigned i = 0; i < TWILL_HAMMING_SYMBOLS; i++) {
        unsigned outer = twill_hamming_margin_(samples[i], samples[i] >= thresholds[1] ? thresholds[2] : thresholds[0]);
        unsigned middle = twill_hamming_margin_(samples[i], thresholds[1]);
        keys[i] = (uint16_t)((outer < middle ? outer : middle) << 6 | i);
    }
    for (size_t i = 0; i < TWILL_HAMMING_SYMBOLS; i++)
        margins[i] = (uint8_t)(keys[i] >> 6);
    for (size_t rank = 0; rank < count; rank++) {
        uint16_t least = 0xffff;
        for (size_t i = 0; i < TWILL_HAMMING_SYMBOLS; i++)
            least = (uint16_t)(keys[i] - floor) < least ? (uint16_t)(keys[i] - floor) : least;
        least_sure[rank] = (uint8_t)((floor + least) % 64);
        floor = (uint16_t)(floor + least + 1);
    }
}

#if TWILL_SIMD && defined(__x86_64__)
#define TWILL_HAMMING_AVX2_ __attribute__((__target__("avx2"), __unused__)) static inline

TWILL_HAMMING_AVX2_ void twill_hamming_slice_avx2_(uint64_t words[2], const int8_t *samples, const int8_t thresholds[3])
{
    __m256i bytes[2];
    for (size_t half = 0; half < 2; half++) {
        __m256i x = _mm256_loadu_si256((const __m256i_u *)(samples + 32 * half));
        __m256i first = _mm256_andnot_si256(_mm256_cmpgt_epi8(_mm256_set1_epi8(thresholds[1]), x), _mm256_set1_epi8(1));
        __m256i second = _mm256_cmpgt_epi8(_mm256_set1_epi8(thresholds[0]), x) ^
                         _mm256_cmpgt_epi8(_mm256_set1_epi8(thresholds[2]), x);
        __m256i nibbles = _mm256_maddubs_epi16(first | (second & _mm256_set1_epi8(2)), _mm256_set1_epi16(0x0401));
        bytes[half] = _mm256_madd_epi16(nibbles, _mm256_set1_epi32(0x00100001));
    }
    __m256i shorts = _mm256_packus_epi32(bytes[0], bytes[1]);
    __m128i packed = _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1));
    _mm_storeu_si128((__m128i_u *)words, _mm_shuffle_epi32(packed, 0xd8));
}

TWILL_HAMMING_AVX2_ __m256i twill_hamming_margins_avx2_(__m256i samples, int8_t threshold)
{
    __m256i wide = _mm256_set1_epi8(threshold); /* below it, the margin is the complement of the difference */
    return _mm256_sub_epi8(samples, wide) ^ _mm256_cmpgt_epi8(wide, samples);
}

TWILL_HAMMING_AVX2_ void twill_hamming_rank_avx2_(uint8_t *least_sure, size_t count, uint8_t *margins,
                                                  const int8_t *samples, const int8_t thresholds[3])
{
    __m256i keys[4]; /* here a margin has the high byte */
    __m256i numbers =
        _mm256_setr_epi64x(0x0706050403020100, 0x0f0e0d0c0b0a0908, 0x1716151413121110, 0x1f1e1d1c1b1a1918);
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++, numbers |= _mm256_set1_epi8(32)) {
        __m256i x = _mm256_loadu_si256((const __m256i_u *)(samples + 32 * half));
        __m256i least = _mm256_min_epu8(twill_hamming_margins_avx2_(x, thresholds[0]),
                                        twill_hamming_margins_avx2_(x, thresholds[1]));
        least = _mm256_min_epu8(least, twill_hamming_margins_avx2_(x, thresholds[2]));
        _mm256_storeu_si256((__m256i_u *)(margins + 32 * half), least);
        keys[2 * half] = _mm256_unpacklo_epi8(numbers, least);
        keys[2 * half + 1] = _mm256_unpackhi_epi8(numbers, least);
    }
    for (size_t rank = 0; rank < count; rank++) {
        __m256i least = _mm256_min_epu16(_mm256_min_epu16(keys[0], keys[1]), _mm256_min_epu16(keys[2], keys[3]));
        __m128i key =
            _mm_minpos_epu16(_mm_min_epu16(_mm256_castsi256_si128(least), _mm256_extracti128_si256(least, 1)));
        least_sure[rank] = (uint8_t)_mm_cvtsi128_si32(key);
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            keys[i] |= _mm256_cmpeq_epi16(keys[i], _mm256_broadcastw_epi16(key));
    }
}

#define TWILL_HAMMING_KERNEL_(job, ...) \
    (TWILL_CPU_HAS("avx2") ? twill_hamming_##job##_avx2_(__VA_ARGS__) : twill_hamming_##job##_portable_(__VA_ARGS__))
#else
#define TWILL_HAMMING_KERNEL_(job, ...) twill_hamming_##job##_portable_(__VA_ARGS__)
#endif

/* -- Decoding -- */

/* The margin of one of the 128 bits. */
TWILL_INLINE_ unsigned twill_hamming_bit_margin_(const struct twill_hamming *code, const int8_t *samples, unsigned bit)
{
    const int8_t *thresholds = code->config_.thresholds;
    if (bit % 2 == 0)
        return twill_hamming_margin_(samples[bit / 2], thresholds[1]);
    unsigned low = twill_hamming_margin_(samples[bit / 2], thresholds[0]);
    unsigned high = twill_hamming_margin_(samples[bit / 2], thresholds[2]);
    return low < high ? low : high;
}

/* The bit that flips when a symbol moves across its nearest threshold. */
TWILL_INLINE_ unsigned twill_hamming_weaker_bit_(const struct twill_hamming *code, const int8_t *samples,
                                                 unsigned symbol)
{
    return 2 * symbol + (twill_hamming_bit_margin_(code, samples, 2 * symbol + 1) <
                         twill_hamming_bit_margin_(code, samples, 2 * symbol));
}

/* A set of columns, whose moves cancel the syndrome. */
struct twill_hamming_moves_ {
    uint8_t columns[TWILL_HAMMING_MAX_CHASE_SYMBOLS + 1];
    unsigned count;
};

TWILL_INLINE_ unsigned twill_hamming_cost_(const struct twill_hamming *code, const int8_t *samples,
                                           const uint8_t *margins, unsigned column)
{
    if (column == TWILL_HAMMING_NO_COLUMN_)
        return TWILL_HAMMING_NEVER_;
    return 2 * (column < 60 ? margins[column] : twill_hamming_bit_margin_(code, samples, 60 + column)) + 1;
}

/* Tries each set of the least sure symbols, followed by hard decoding. Sets grow a symbol at a time, and one that
 * already costs as much as the best so far is dropped, with all that would have grown from it. */
TWILL_PRIVATE void twill_hamming_chase_(const struct twill_hamming *code, struct twill_hamming_moves_ *moves,
                                        const int8_t *samples, unsigned syndrome)
{
    struct twill_hamming_set_ {
        uint8_t members, syndrome;
        uint16_t cost;
    } sets[1 << (TWILL_HAMMING_MAX_CHASE_SYMBOLS - 1)];
    uint8_t margins[TWILL_HAMMING_SYMBOLS], tried[TWILL_HAMMING_MAX_CHASE_SYMBOLS];
    unsigned symbols = (unsigned)code->config_.chase_symbols, count = 1, best_members = 0;
    TWILL_HAMMING_KERNEL_(rank, tried, symbols, margins, samples, code->config_.thresholds);
    unsigned best_last = code->column_named_[syndrome], best = twill_hamming_cost_(code, samples, margins, best_last);
    sets[0].members = 0, sets[0].syndrome = (uint8_t)syndrome, sets[0].cost = 0;

    for (unsigned i = 0; i < symbols; i++) {
        unsigned added = 2u * margins[tried[i]] + 1, known = count;
        if (added >= best)
            break;
        if (tried[i] >= 60)
            tried[i] = (uint8_t)(twill_hamming_weaker_bit_(code, samples, tried[i]) - 60);
        for (unsigned j = 0; j < known; j++) {
            struct twill_hamming_set_ set = {(uint8_t)(sets[j].members | 1u << i),
                                             (uint8_t)(sets[j].syndrome ^ code->columns_[tried[i]]),
                                             (uint16_t)(sets[j].cost + added)};
            if (set.cost >= best)
                continue;
            unsigned last = code->column_named_[set.syndrome];
            unsigned cost = set.cost + twill_hamming_cost_(code, samples, margins, last);
            if (cost < best)
                best = cost, best_last = last, best_members = set.members;
            if (i + 1 < symbols)
                sets[count++] = set;
        }
    }
    moves->count = 0;
    if (best == TWILL_HAMMING_NEVER_)
        return;
    moves->columns[moves->count++] = (uint8_t)best_last;
    for (unsigned i = 0; best_members >> i; i++)
        if (best_members >> i & 1)
            moves->columns[moves->count++] = tried[i];
}

/* Mends the bits of a word whose syndrome is not 0. Returns the symbols that it moved, or 0 if it cannot. */
TWILL_PRIVATE uint64_t twill_hamming_mend_(const struct twill_hamming *code, uint64_t words[2], const int8_t *samples,
                                           unsigned syndrome)
{
    struct twill_hamming_moves_ moves;
    moves.columns[0] = code->column_named_[syndrome];
    moves.count = moves.columns[0] != TWILL_HAMMING_NO_COLUMN_;
    if (code->config_.chase_symbols)
        twill_hamming_chase_(code, &moves, samples, syndrome);
    uint64_t positions = 0;
    for (unsigned i = 0; i < moves.count; i++) {
        unsigned symbol = twill_hamming_symbol_of_(moves.columns[i]),
                 bit = twill_hamming_weaker_bit_(code, samples, symbol);
        words[bit / 64] ^= (uint64_t)1 << bit % 64; /* in the parity, which is dropped, either bit will do */
        positions |= (uint64_t)1 << symbol;
    }
    return positions;
}

TWILL_API size_t twill_hamming_decode(const struct twill_hamming *code, struct twill_hamming_result *results,
                                      uint8_t *messages, const int8_t *samples, size_t count)
{
    size_t uncorrectable = 0;
    for (size_t i = 0; i < count; i++, messages += TWILL_HAMMING_MESSAGE_BYTES, samples += TWILL_HAMMING_SYMBOLS) {
        uint64_t words[2];
        TWILL_HAMMING_KERNEL_(slice, words, samples, code->config_.thresholds);
        unsigned syndrome = twill_hamming_syndrome_(code, words[0], words[1]);
        uint64_t positions = syndrome ? twill_hamming_mend_(code, words, samples, syndrome) : 0;
        twill_store_le64_(messages + 7, words[1] << 8);
        twill_store_le64_(messages, words[0]);
        uncorrectable += syndrome && !positions;
        if (results) {
            results[i].status = positions  ? TWILL_HAMMING_CORRECTED
                                : syndrome ? TWILL_HAMMING_UNCORRECTABLE
                                           : TWILL_HAMMING_CLEAN;
            results[i].corrected_symbols = twill_popcount_(positions);
            results[i].positions = positions;
        }
    }
    return uncorrectable;
}

/* -- Tables -- */

TWILL_API struct twill_hamming_config twill_hamming_config_even(int step, uint32_t chase_symbols)
{
    int outer = step >= 1 && step <= 42 ? 2 * step : 0;
    struct twill_hamming_config config = {{(int8_t)-outer, 0, (int8_t)outer}, chase_symbols};
    return config;
}

TWILL_API enum twill_hamming_error twill_hamming_init(struct twill_hamming *code, struct twill_hamming_config config)
{
    if (config.thresholds[0] >= config.thresholds[1] || config.thresholds[1] >= config.thresholds[2])
        return TWILL_HAMMING_ERR_THRESHOLDS;
    if (config.chase_symbols > TWILL_HAMMING_MAX_CHASE_SYMBOLS)
        return TWILL_HAMMING_ERR_CHASE;
    __builtin_memset(code, 0, sizeof *code);
    __builtin_memset(code->column_named_, TWILL_HAMMING_NO_COLUMN_, sizeof code->column_named_);
    code->config_ = config;

    /* Column k is 0x29 times x^k, modulo x^8 + x^7 + x^4 + x^3 + x + 1. */
    for (unsigned k = 0, column = 0x29; k < sizeof code->columns_; k++, column = column << 1 ^ (column >> 7) * 0x19b) {
        code->columns_[k] = (uint8_t)(k < 60 ? column : 1u << (k - 60));
        code->column_named_[code->columns_[k]] = (uint8_t)k;
    }
    for (unsigned k = 0; k < 60; k++) {
        unsigned bit = k % 32 * 2 + k / 32;
        for (unsigned byte = 0; byte < 256; byte++)
            code->parities_[bit / 8][byte] ^= (uint8_t)((byte >> bit % 8 & 1) * code->columns_[k]);
    }
    return TWILL_HAMMING_OK;
}

/* -- The interleaver -- */

TWILL_API size_t twill_hamming_interleaver_size(struct twill_hamming_interleaver_config config)
{
    return config.depth <= TWILL_HAMMING_MAX_DEPTH ? TWILL_HAMMING_INTERLEAVER_BYTES((size_t)config.depth) : 0;
}

TWILL_API enum twill_hamming_error twill_hamming_interleaver_init(struct twill_hamming_interleaver *interleaver,
                                                                  void *memory, size_t memory_bytes,
                                                                  struct twill_hamming_interleaver_config config)
{
    size_t bytes = twill_hamming_interleaver_size(config);
    if (bytes == 0)
        return TWILL_HAMMING_ERR_DEPTH;
    if (!memory || memory_bytes < bytes)
        return TWILL_HAMMING_ERR_SIZE;
    __builtin_memset(memory, 0, bytes);
    interleaver->lines_ = (uint8_t *)memory;
    interleaver->config_ = config;
    interleaver->position_ = 0;
    return TWILL_HAMMING_OK;
}

TWILL_INLINE_ void twill_hamming_swap_units_(uint8_t *a, uint8_t *b)
{
    uint8_t unit[5];
    __builtin_memcpy(unit, a, 5);
    __builtin_memcpy(a, b, 5);
    __builtin_memcpy(b, unit, 5);
}

/* The memory is a ring of 2Q units, and then one of Q. */
TWILL_API void twill_hamming_interleave(struct twill_hamming_interleaver *interleaver, uint8_t *out, const uint8_t *in,
                                        size_t count)
{
    size_t depth = (size_t)interleaver->config_.depth, at = (size_t)interleaver->position_;
    for (; count; count--, in += TWILL_HAMMING_MESSAGE_BYTES, out += TWILL_HAMMING_MESSAGE_BYTES) {
        __builtin_memmove(out, in, TWILL_HAMMING_MESSAGE_BYTES);
        twill_hamming_swap_units_(out + (interleaver->config_.inverse ? 10 : 0), interleaver->lines_ + 5 * at);
        twill_hamming_swap_units_(out + 5, interleaver->lines_ + 5 * (at < depth ? at + 2 * depth : at + depth));
        at = at + 1 < 2 * depth ? at + 1 : 0;
    }
    interleaver->position_ = (uint32_t)at;
}

TWILL_API const char *twill_hamming_strerror(enum twill_hamming_error error)
{
    switch (error) {
    case TWILL_HAMMING_OK: return "no error";
    case TWILL_HAMMING_ERR_THRESHOLDS: return "the thresholds do not ascend, as from a step that is not 1 to 42";
    case TWILL_HAMMING_ERR_CHASE: return "chase_symbols is over 8";
    case TWILL_HAMMING_ERR_DEPTH: return "the interleaver's depth is not 1 to 4096";
    case TWILL_HAMMING_ERR_SIZE: return "the memory is missing, or less than twill_hamming_interleaver_size()";
    }
    return "unknown error";
}

#endif
