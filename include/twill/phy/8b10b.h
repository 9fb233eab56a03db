/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/8b10b.h 0.2: the 8b/10b line code of InfiniBand SDR, DDR and QDR, and of Gigabit Ethernet.
 *
 * A character is a data byte or one of twelve control (K) bytes. It is sent as a group of ten bits, abcdeifghj, which
 * is held with bit a, the first sent, in bit 0. Most characters have two groups, and the running disparity picks the
 * one that keeps ones and zeros in balance. This is Widmer and Franaszek's code (IEEE 802.3 Clause 36), with its 5b/6b
 * and 3b/4b halves; the aligner is what a SerDes calls comma detection or word alignment.
 *
 *     static struct twill_8b10b code;
 *     twill_8b10b_init(&code);
 *     uint8_t data[3] = {TWILL_8B10B_BYTE(28, 5), 'h', 'i'}, flags[3] = {TWILL_8B10B_CONTROL, 0, 0}, line[5] = {0};
 *     uint16_t groups[TWILL_8B10B_LINE_GROUPS(sizeof line)];
 *     struct twill_8b10b_encoder encoder = {0};
 *     twill_8b10b_encode_bulk(&encoder, &code, groups, data, flags, 3);
 *     assert(groups[0] == 0x17c);
 *     twill_8b10b_pack(line, 5, groups, 3);                       // five bits late
 *
 *     struct twill_8b10b_aligner aligner = {0};
 *     struct twill_8b10b_decoder decoder = {0};
 *     size_t found = twill_8b10b_align(&aligner, groups, line, sizeof line);
 *     size_t errors = twill_8b10b_decode_bulk(&decoder, &code, data, flags, groups, 3);
 *     assert(found == 3 && errors == 0 && data[2] == 'i');
 *
 * All 536 groups match an outside table. From memory of the standards: that a link starts at negative disparity, the
 * disparity after a bad group, and InfiniBand's names for the control bytes.
 *
 * Needs: nothing. Threads: any may share a struct twill_8b10b; one for each other struct. Knobs: TWILL_API, TWILL_SIMD,
 * TWILL_CPU_HAS.
 */
#ifndef TWILL_PHY_8B10B_H
#define TWILL_PHY_8B10B_H 200
#define TWILL_8B10B_RELEASE 200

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

/* The byte of D.x.y or K.x.y. The control bytes are K28.0 to K28.7, K23.7, K27.7, K29.7 and K30.7. */
#define TWILL_8B10B_BYTE(x, y) ((y) << 5 | (x))

/* InfiniBand's control bytes. */
#define TWILL_8B10B_COM 0xbc /* K28.5: comma */
#define TWILL_8B10B_SDP 0xfb /* K27.7: start of data packet */
#define TWILL_8B10B_SLP 0x5c /* K28.2: start of link packet */
#define TWILL_8B10B_EGP 0xfd /* K29.7: end of good packet */
#define TWILL_8B10B_EBP 0xfe /* K30.7: end of bad packet */
#define TWILL_8B10B_PAD 0xf7 /* K23.7 */
#define TWILL_8B10B_SKP 0x1c /* K28.0: skip */

/* The flags of a character. An encoder heeds only the first. A decoder never sets both errors. */
#define TWILL_8B10B_CONTROL 1
#define TWILL_8B10B_DISPARITY_ERROR 2 /* this character's group, but for the other disparity */
#define TWILL_8B10B_CODE_ERROR 4      /* no character's group; the byte is 0 */

/* Room for the groups that an aligner finds in so many bytes. Groups overlap where it moves, hence the margin. */
#define TWILL_8B10B_LINE_GROUPS(bytes) ((bytes)*2)

struct twill_8b10b_character {
    uint8_t byte, flags;
};

/* The tables, about 4 KiB, all private. They hold no pointers and may be copied. */
struct twill_8b10b {
    uint32_t groups_[512];      /* by control flag and byte */
    uint16_t characters_[1024]; /* by group */
    uint8_t sixes_[32], x_of_six_[64];
};

struct twill_8b10b_encoder_counters {
    uint64_t invalid_controls;
};

struct twill_8b10b_decoder_counters {
    uint64_t code_errors, disparity_errors;
};

struct twill_8b10b_aligner_counters {
    uint64_t commas;       /* on the boundary, those that set it included */
    uint64_t stray_commas; /* off it */
    uint64_t moves;        /* of a boundary that was already set */
};

/* Zero an encoder, a decoder or an aligner to start. `positive` is the running disparity, and may be set at any time.
 */
struct twill_8b10b_encoder {
    bool positive;
    struct twill_8b10b_encoder_counters counters;
};

struct twill_8b10b_decoder {
    bool positive;
    struct twill_8b10b_decoder_counters counters;
};

struct twill_8b10b_aligner_config {
    uint32_t lock_commas; /* in a row on one boundary set it; 0 means 1 */
    uint32_t move_commas; /* in a row on one other boundary move it there; 0 means 3 */
};

/* Fields that end in _ are private. */
struct twill_8b10b_aligner {
    bool aligned; /* clear it to search afresh, as after many code errors */
    struct twill_8b10b_aligner_counters counters;

    struct twill_8b10b_aligner_config config_;
    uint32_t votes_;
    uint16_t recent_;    /* the last ten bits, the newest in bit 9 */
    uint8_t phase_;      /* how many of them belong to the next group */
    uint8_t vote_phase_; /* at which the last stray commas ended */
    bool started_;
};

TWILL_API void twill_8b10b_init(struct twill_8b10b *code);

/* Is this one of the twelve control bytes? */
TWILL_API bool twill_8b10b_is_control(uint8_t byte);

/* Any other byte that is flagged as control is counted, and sent as K30.7, which marks an error. */
TWILL_API uint16_t twill_8b10b_encode(struct twill_8b10b_encoder *encoder, const struct twill_8b10b *code,
                                      struct twill_8b10b_character character);

/* Bits above the tenth are ignored. The disparity follows the bits received, right or wrong, so a decoder that starts
 * at the wrong one reports one disparity error. A wrong bit can make another valid group, and then shows only as a
 * disparity error further on. */
TWILL_API struct twill_8b10b_character twill_8b10b_decode(struct twill_8b10b_decoder *decoder,
                                                          const struct twill_8b10b *code, uint16_t group);

/* The same for `count` characters in parallel arrays, none of which may overlap. `flags` may be NULL: all is data to
 * the encoder, and the decoder keeps them to itself. Decoding returns the number of errors of both kinds. */
TWILL_API void twill_8b10b_encode_bulk(struct twill_8b10b_encoder *encoder, const struct twill_8b10b *code,
                                       uint16_t *groups, const uint8_t *bytes, const uint8_t *flags, size_t count);
TWILL_API size_t twill_8b10b_decode_bulk(struct twill_8b10b_decoder *decoder, const struct twill_8b10b *code,
                                         uint8_t *bytes, uint8_t *flags, const uint16_t *groups, size_t count);

/* `count` groups end to end, from bit `first_bit` of `line`, where bit 0 of byte 0 goes first. Both touch only the
 * bytes that hold those bits. `pack` keeps the earlier bits of its first byte and clears the later bits of its last. */
TWILL_API void twill_8b10b_pack(uint8_t *line, size_t first_bit, const uint16_t *groups, size_t count);
TWILL_API void twill_8b10b_unpack(uint16_t *groups, const uint8_t *line, size_t first_bit, size_t count);

/* Starts an aligner with other counts than the defaults. Every config is valid. */
TWILL_API void twill_8b10b_aligner_init(struct twill_8b10b_aligner *aligner, struct twill_8b10b_aligner_config config);

/* Finds the groups of a line that starts at any bit, by the comma: the 0011111 or 1100000 that opens K28.1, K28.5 and
 * K28.7. Takes all the bytes and returns the number of groups, of which the first is the comma that set the boundary.
 * K28.7 can form a false comma with the group after it. That never moves a true boundary unless move_commas is 1, but
 * it can set a false one, so train with K28.5. */
TWILL_API size_t twill_8b10b_align(struct twill_8b10b_aligner *aligner, uint16_t *groups, const uint8_t *line,
                                   size_t line_bytes);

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

/* A group is a "six", abcdei, which stands for x, and then a "four", fghj, which stands for y. */
enum {
    TWILL_8B10B_SIX_K28_ = 0x3c,   /* at negative disparity */
    TWILL_8B10B_SIX_FLIPS_ = 0x40, /* in sixes_, above the form for negative disparity: it is unbalanced */
    TWILL_8B10B_SIX_TWINS_ = 0x80, /* positive disparity takes its complement */
    TWILL_8B10B_X_K28_ = 0x20,     /* in x_of_six_, above x */
    TWILL_8B10B_ALTERNATE_ = 0x9,  /* turns either four of D.x.7 into its alternate */

    /* An entry of groups_ has the group for negative disparity, these two bits, and from bit 16 on the other group. */
    TWILL_8B10B_INVALID_BIT_ = 14,
    TWILL_8B10B_FLIPS_BIT_ = 15,

    /* An entry of characters_ has the byte, the flags that do not depend on disparity, and these bits. */
    TWILL_8B10B_WRONG_BIT_ = 11, /* a disparity error at negative disparity; the next bit is for positive */
    TWILL_8B10B_KEEPS_BIT_ = 14, /* the disparity stays as it is */
    TWILL_8B10B_RAISES_BIT_ = 15 /* it becomes positive */
};

/* By y: the four for positive disparity, whether it is unbalanced, and whether negative takes its complement. */
#define TWILL_8B10B_FOURS_ 0x2, 0x9, 0xa, 0xc, 0x4, 0x5, 0x6, 0x8
#define TWILL_8B10B_FOUR_FLIPS_ 0xff, 0, 0, 0, 0xff, 0, 0, 0xff
#define TWILL_8B10B_FOUR_TWINS_ 0xf, 0, 0, 0xf, 0xf, 0, 0, 0xf

TWILL_API bool twill_8b10b_is_control(uint8_t byte)
{
    unsigned x = byte & 31u;
    return x == 28 || (byte >> 5 == 7 && (x == 23 || x == 27 || x == 29 || x == 30));
}

/* Ones less zeros. */
TWILL_PRIVATE int twill_8b10b_balance_(unsigned bits, unsigned width)
{
    int balance = 0;
    for (unsigned i = 0; i < width; i++)
        balance += bits >> i & 1 ? 1 : -1;
    return balance;
}

/* The disparity after a six or a four. The balanced ones that have two forms, such as 000111, also set it. */
TWILL_PRIVATE bool twill_8b10b_after_half_(bool positive, unsigned bits, unsigned width)
{
    int balance = twill_8b10b_balance_(bits, width);
    unsigned first_half = (1u << width / 2) - 1;
    if (balance)
        return balance > 0;
    return bits == first_half << width / 2 || (positive && bits != first_half);
}

TWILL_PRIVATE bool twill_8b10b_after_group_(bool positive, unsigned group)
{
    return twill_8b10b_after_half_(twill_8b10b_after_half_(positive, group & 63, 6), group >> 6, 4);
}

TWILL_PRIVATE unsigned twill_8b10b_group_of_(const struct twill_8b10b *code, unsigned byte, bool control, bool positive)
{
    static const uint8_t fours[8] = {TWILL_8B10B_FOURS_}, twins[8] = {TWILL_8B10B_FOUR_TWINS_};
    unsigned x = byte & 31, y = byte >> 5, entry = code->sixes_[x];
    if (control && x == 28)
        entry = TWILL_8B10B_SIX_K28_ | TWILL_8B10B_SIX_TWINS_;
    unsigned six = (positive && entry & TWILL_8B10B_SIX_TWINS_ ? ~entry : entry) & 63, four = fours[y];

    positive = twill_8b10b_after_half_(positive, six, 6);
    if (!positive)
        four ^= control ? 0xfu : twins[y];
    /* The usual four of D.x.7 would make five equal bits with e and i, which only a comma may have. */
    if (y == 7 && (control || six >> 4 == (positive ? 0u : 3u)))
        four ^= TWILL_8B10B_ALTERNATE_;
    return six | four << 6;
}

TWILL_PRIVATE void twill_8b10b_init_sixes_(struct twill_8b10b *code)
{
    /* As the standards print them: a on the left, for negative disparity. */
    static const char printed[32][7] = {"100111", "011101", "101101", "110001", "110101", "101001", "011001", "111000",
                                        "111001", "100101", "010101", "110100", "001101", "101100", "011100", "010111",
                                        "011011", "100011", "010011", "110010", "001011", "101010", "011010", "111010",
                                        "110011", "100110", "010110", "110110", "001110", "101110", "011110", "101011"};
    __builtin_memset(code->x_of_six_, 0, sizeof code->x_of_six_);
    for (unsigned x = 0; x < 32; x++) {
        unsigned six = 0;
        for (unsigned i = 0; i < 6; i++)
            six |= (unsigned)(printed[x][i] - '0') << i;
        bool flips = twill_8b10b_balance_(six, 6) != 0, twins = flips || x == 7;
        code->sixes_[x] = (uint8_t)(six | (flips ? TWILL_8B10B_SIX_FLIPS_ : 0) | (twins ? TWILL_8B10B_SIX_TWINS_ : 0));
        code->x_of_six_[six] = code->x_of_six_[twins ? six ^ 63 : six] = (uint8_t)x;
    }
    code->x_of_six_[TWILL_8B10B_SIX_K28_] = code->x_of_six_[TWILL_8B10B_SIX_K28_ ^ 63] = 28 | TWILL_8B10B_X_K28_;
}

TWILL_API void twill_8b10b_init(struct twill_8b10b *code)
{
    twill_8b10b_init_sixes_(code);
    for (unsigned group = 0; group < 1024; group++)
        code->characters_[group] = TWILL_8B10B_CODE_ERROR << 8;

    for (unsigned character = 0; character < 512; character++) {
        bool control = character > 255, invalid = control && !twill_8b10b_is_control((uint8_t)character);
        unsigned byte = invalid ? TWILL_8B10B_EBP : character & 255;
        uint32_t minus = twill_8b10b_group_of_(code, byte, control, false);
        uint32_t plus = twill_8b10b_group_of_(code, byte, control, true);
        code->groups_[character] = minus | plus << 16 | (uint32_t)invalid << TWILL_8B10B_INVALID_BIT_ |
                                   (uint32_t)twill_8b10b_after_group_(false, minus) << TWILL_8B10B_FLIPS_BIT_;
        if (!invalid) {
            unsigned wrong = (unsigned)(minus != plus) << TWILL_8B10B_WRONG_BIT_;
            code->characters_[minus] = (uint16_t)(character | wrong << 1);
            code->characters_[plus] = (uint16_t)(character | wrong);
        }
    }

    for (unsigned group = 0; group < 1024; group++) {
        if (twill_8b10b_after_group_(false, group))
            code->characters_[group] |= 1u << TWILL_8B10B_RAISES_BIT_;
        else if (twill_8b10b_after_group_(true, group))
            code->characters_[group] |= 1u << TWILL_8B10B_KEEPS_BIT_;
    }
}

/* No look-up depends on the disparity, so that none waits for the one before. */
TWILL_INLINE_ void twill_8b10b_encode_portable_(struct twill_8b10b_encoder *encoder, const struct twill_8b10b *code,
                                                uint16_t *groups, const uint8_t *bytes, const uint8_t *flags,
                                                size_t count)
{
    uint32_t shift = encoder->positive ? 16 : 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t entry = code->groups_[bytes[i] | (flags ? (flags[i] & TWILL_8B10B_CONTROL) << 8 : 0)];
        groups[i] = (uint16_t)(entry >> shift & 0x3ff);
        shift ^= entry >> (TWILL_8B10B_FLIPS_BIT_ - 4) & 16;
        if (flags && __builtin_expect(entry >> TWILL_8B10B_INVALID_BIT_ & 1, 0))
            encoder->counters.invalid_controls++;
    }
    encoder->positive = shift != 0;
}

TWILL_INLINE_ void twill_8b10b_decode_portable_(struct twill_8b10b_decoder *decoder, const struct twill_8b10b *code,
                                                uint8_t *bytes, uint8_t *flags, const uint16_t *groups, size_t count)
{
    unsigned positive = decoder->positive;
    for (size_t i = 0; i < count; i++) {
        unsigned entry = code->characters_[groups[i] & 0x3ff], found = entry >> 8 & TWILL_8B10B_CONTROL;
        unsigned errors = TWILL_8B10B_CODE_ERROR << 8 | (positive + 1) << TWILL_8B10B_WRONG_BIT_;
        if (__builtin_expect((entry & errors) != 0, 0)) {
            bool unknown = entry >> 8 & TWILL_8B10B_CODE_ERROR;
            found |= unknown ? TWILL_8B10B_CODE_ERROR : TWILL_8B10B_DISPARITY_ERROR;
            decoder->counters.code_errors += unknown;
            decoder->counters.disparity_errors += !unknown;
        }
        positive = (positive & entry >> TWILL_8B10B_KEEPS_BIT_) | entry >> TWILL_8B10B_RAISES_BIT_;
        bytes[i] = (uint8_t)entry;
        if (flags)
            flags[i] = (uint8_t)found;
    }
    decoder->positive = positive != 0;
}

/* The vector kernels have a character in each byte, and are written once over these few operations. A mask has 0 or
 * 0xff in each byte. */
#if TWILL_SIMD && defined(__x86_64__)

#define TWILL_8B10B_WIDTH_ 32
#define TWILL_8B10B_KERNEL_ __attribute__((__target__("avx2")))
#define TWILL_8B10B_HAS_KERNEL_ TWILL_CPU_HAS("avx2")
#define TWILL_8B10B_STEP_ TWILL_8B10B_KERNEL_ TWILL_INLINE_
typedef uint8_t twill_8b10b_vector_ __attribute__((__vector_size__(32)));

/* Indices are below `entries`, which is 16, 32 or 64. */
TWILL_8B10B_STEP_ twill_8b10b_vector_ twill_8b10b_look_up_(const uint8_t *table, int entries, twill_8b10b_vector_ index)
{
#define TWILL_8B10B_ROW_(row) \
    _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)(const void *)table + (row))), at)
    __m256i at = (__m256i)index, bit_4 = _mm256_slli_epi16(at, 3), found = TWILL_8B10B_ROW_(0);
    if (entries > 16)
        found = _mm256_blendv_epi8(found, TWILL_8B10B_ROW_(1), bit_4);
    if (entries > 32)
        found = _mm256_blendv_epi8(found, _mm256_blendv_epi8(TWILL_8B10B_ROW_(2), TWILL_8B10B_ROW_(3), bit_4),
                                   _mm256_slli_epi16(at, 2));
    return (twill_8b10b_vector_)found;
#undef TWILL_8B10B_ROW_
}

/* Each byte becomes the XOR of itself and all before it; `total` gets the last of them in every byte. */
TWILL_8B10B_STEP_ twill_8b10b_vector_ twill_8b10b_running_xor_(twill_8b10b_vector_ *total, twill_8b10b_vector_ mask)
{
    __m256i sums = (__m256i)mask;
    sums ^= _mm256_slli_si256(sums, 1);
    sums ^= _mm256_slli_si256(sums, 2);
    sums ^= _mm256_slli_si256(sums, 4);
    sums ^= _mm256_slli_si256(sums, 8);
    __m256i halves = _mm256_shuffle_epi8(sums, _mm256_set1_epi8(15));
    *total = (twill_8b10b_vector_)(halves ^ _mm256_permute2x128_si256(halves, halves, 0x01));
    return (twill_8b10b_vector_)(sums ^ _mm256_permute2x128_si256(halves, halves, 0x08));
}

TWILL_8B10B_STEP_ bool twill_8b10b_any_(twill_8b10b_vector_ bits)
{
    return !_mm256_testz_si256((__m256i)bits, (__m256i)bits);
}

TWILL_8B10B_STEP_ void twill_8b10b_join_(uint16_t *groups, twill_8b10b_vector_ six, twill_8b10b_vector_ four)
{
    __m256i sixes = _mm256_permute4x64_epi64((__m256i)six, 0xd8), fours = _mm256_permute4x64_epi64((__m256i)four, 0xd8);
    __m256i weights = _mm256_set1_epi16(64 << 8 | 1), *to = (__m256i *)(void *)groups;
    _mm256_storeu_si256(to, _mm256_maddubs_epi16(_mm256_unpacklo_epi8(sixes, fours), weights));
    _mm256_storeu_si256(to + 1, _mm256_maddubs_epi16(_mm256_unpackhi_epi8(sixes, fours), weights));
}

/* Bits `shift` to `shift` + `width` - 1 of each group. */
TWILL_8B10B_STEP_ twill_8b10b_vector_ twill_8b10b_field_(const uint16_t *groups, int shift, int width)
{
    const __m256i *from = (const __m256i *)(const void *)groups, mask = _mm256_set1_epi16((short)((1 << width) - 1));
    __m256i packed = _mm256_packus_epi16(_mm256_srli_epi16(_mm256_loadu_si256(from), shift) & mask,
                                         _mm256_srli_epi16(_mm256_loadu_si256(from + 1), shift) & mask);
    return (twill_8b10b_vector_)_mm256_permute4x64_epi64(packed, 0xd8);
}

#elif TWILL_SIMD && defined(__aarch64__)

#define TWILL_8B10B_WIDTH_ 16
#define TWILL_8B10B_KERNEL_
#define TWILL_8B10B_HAS_KERNEL_ true
#define TWILL_8B10B_STEP_ TWILL_INLINE_
typedef uint8x16_t twill_8b10b_vector_;

TWILL_8B10B_STEP_ uint8x16_t twill_8b10b_look_up_(const uint8_t *table, int entries, uint8x16_t index)
{
    if (entries == 16)
        return vqtbl1q_u8(vld1q_u8(table), index);
    return entries == 32 ? vqtbl2q_u8(vld1q_u8_x2(table), index) : vqtbl4q_u8(vld1q_u8_x4(table), index);
}

TWILL_8B10B_STEP_ uint8x16_t twill_8b10b_running_xor_(uint8x16_t *total, uint8x16_t sums)
{
    const uint8x16_t zero = vdupq_n_u8(0);
    sums ^= vextq_u8(zero, sums, 15);
    sums ^= vextq_u8(zero, sums, 14);
    sums ^= vextq_u8(zero, sums, 12);
    sums ^= vextq_u8(zero, sums, 8);
    *total = vdupq_laneq_u8(sums, 15);
    return sums;
}

TWILL_8B10B_STEP_ bool twill_8b10b_any_(uint8x16_t bits) { return vmaxvq_u32(vreinterpretq_u32_u8(bits)) != 0; }

TWILL_8B10B_STEP_ void twill_8b10b_join_(uint16_t *groups, uint8x16_t six, uint8x16_t four)
{
    vst1q_u16(groups, vaddw_u8(vshll_n_u8(vget_low_u8(four), 6), vget_low_u8(six)));
    vst1q_u16(groups + 8, vaddw_high_u8(vshll_high_n_u8(four, 6), six));
}

TWILL_8B10B_STEP_ uint8x16_t twill_8b10b_field_(const uint16_t *groups, int shift, int width)
{
    const int16x8_t right = vdupq_n_s16((int16_t)-shift);
    uint8x16_t low_bytes = vuzp1q_u8(vreinterpretq_u8_u16(vshlq_u16(vld1q_u16(groups), right)),
                                     vreinterpretq_u8_u16(vshlq_u16(vld1q_u16(groups + 8), right)));
    return low_bytes & vdupq_n_u8((uint8_t)((1 << width) - 1));
}

#endif
#ifdef TWILL_8B10B_WIDTH_

#define TWILL_8B10B_MASK_(comparison) ((twill_8b10b_vector_)(comparison))

struct twill_8b10b_halves_ {
    twill_8b10b_vector_ six, four;
    twill_8b10b_vector_ invalid; /* not 0 where a control byte is none of the twelve */
    twill_8b10b_vector_ flips;   /* a mask, the same in each byte: the vector as a whole changes the disparity */
};

/* twill_8b10b_group_of_() on a vector. Whether a character flips the disparity does not depend on the disparity, so a
 * running XOR gives that of every character at once. `control` and `start` are masks. */
TWILL_8B10B_STEP_ struct twill_8b10b_halves_ twill_8b10b_halves_of_(const struct twill_8b10b *code,
                                                                    twill_8b10b_vector_ x, twill_8b10b_vector_ y,
                                                                    twill_8b10b_vector_ control,
                                                                    twill_8b10b_vector_ start)
{
    static const uint8_t fours[16] = {TWILL_8B10B_FOURS_}, flips[16] = {TWILL_8B10B_FOUR_FLIPS_};
    static const uint8_t twins[16] = {TWILL_8B10B_FOUR_TWINS_};
    /* By the two high bits of an entry of sixes_. */
    static const uint8_t six_flips_of[16] = {0, 0xff, 0, 0xff}, six_twins_of[16] = {0, 0, 63, 63};
    /* By e, i and the disparity after them. */
    static const uint8_t alternates[16] = {0, 0, 0, 0xff, 0xff, 0, 0, 0};
    struct twill_8b10b_halves_ halves;

    twill_8b10b_vector_ k28 = control & TWILL_8B10B_MASK_(x == 28), seven = TWILL_8B10B_MASK_(y == 7);
    twill_8b10b_vector_ entry = twill_8b10b_look_up_(code->sixes_, 32, x);
    entry = (entry & ~k28) | (k28 & (TWILL_8B10B_SIX_K28_ | TWILL_8B10B_SIX_FLIPS_ | TWILL_8B10B_SIX_TWINS_));
    twill_8b10b_vector_ six_flips = twill_8b10b_look_up_(six_flips_of, 16, entry >> 6);
    twill_8b10b_vector_ four_flips = twill_8b10b_look_up_(flips, 16, y);
    twill_8b10b_vector_ middle = twill_8b10b_running_xor_(&halves.flips, six_flips ^ four_flips) ^ four_flips ^ start;

    halves.six = (entry & 63) ^ ((middle ^ six_flips) & twill_8b10b_look_up_(six_twins_of, 16, entry >> 6));
    twill_8b10b_vector_ alternate = control | twill_8b10b_look_up_(alternates, 16, halves.six >> 4 | (middle & 4));
    halves.four = twill_8b10b_look_up_(fours, 16, y) ^
                  (~middle & (twill_8b10b_look_up_(twins, 16, y) | (control & 0xf))) ^
                  (seven & alternate & (uint8_t)TWILL_8B10B_ALTERNATE_);
    halves.invalid = control & ~(k28 | (seven & TWILL_8B10B_MASK_((x == 23) | (x == 27) | (x == 29) | (x == 30))));
    return halves;
}

/* Both kernels return how many characters they did. They stop before a vector that has an error in it. */
TWILL_8B10B_STEP_ size_t twill_8b10b_encode_vectors_(bool *positive, const struct twill_8b10b *code, uint16_t *groups,
                                                     const uint8_t *bytes, const uint8_t *flags, size_t count)
{
    const twill_8b10b_vector_ zero = {0};
    twill_8b10b_vector_ start = *positive ? ~zero : zero, byte, flag = zero;
    size_t done = 0;
    for (; count - done >= TWILL_8B10B_WIDTH_; done += TWILL_8B10B_WIDTH_) {
        __builtin_memcpy(&byte, bytes + done, sizeof byte);
        if (flags)
            __builtin_memcpy(&flag, flags + done, sizeof flag);
        twill_8b10b_vector_ control = zero - (flag & TWILL_8B10B_CONTROL);
        struct twill_8b10b_halves_ halves = twill_8b10b_halves_of_(code, byte & 31, byte >> 5, control, start);
        if (flags && twill_8b10b_any_(halves.invalid))
            break;
        twill_8b10b_join_(groups + done, halves.six, halves.four);
        start ^= halves.flips;
    }
    *positive = twill_8b10b_any_(start);
    return done;
}

TWILL_8B10B_KERNEL_ TWILL_PRIVATE size_t twill_8b10b_encode_kernel_(bool *positive, const struct twill_8b10b *code,
                                                                    uint16_t *groups, const uint8_t *bytes,
                                                                    const uint8_t *flags, size_t count)
{
    return flags ? twill_8b10b_encode_vectors_(positive, code, groups, bytes, flags, count)
                 : twill_8b10b_encode_vectors_(positive, code, groups, bytes, NULL, count);
}

/* Decodes each half alone, and then encodes again: the groups are free of errors exactly if they come back. */
TWILL_8B10B_KERNEL_ TWILL_PRIVATE size_t twill_8b10b_decode_kernel_(bool *positive, const struct twill_8b10b *code,
                                                                    uint8_t *bytes, uint8_t *flags,
                                                                    const uint16_t *groups, size_t count)
{
    static const uint8_t y_of_four[16] = {0, 7, 0, 3, 4, 5, 6, 7, 7, 1, 2, 4, 3, 0, 7, 0};
    /* By four: the x above which it means control. Data takes the alternate four of y = 7 only up to x = 20. */
    static const uint8_t last_data_x[16] = {31, 20, 31, 31, 31, 31, 31, 31, 31, 31, 31, 31, 31, 31, 20, 31};
    const twill_8b10b_vector_ zero = {0};
    twill_8b10b_vector_ start = *positive ? ~zero : zero;
    size_t done = 0;
    for (; count - done >= TWILL_8B10B_WIDTH_; done += TWILL_8B10B_WIDTH_) {
        twill_8b10b_vector_ six = twill_8b10b_field_(groups + done, 0, 6);
        twill_8b10b_vector_ four = twill_8b10b_field_(groups + done, 6, 4);
        twill_8b10b_vector_ x = twill_8b10b_look_up_(code->x_of_six_, 64, six);
        twill_8b10b_vector_ control = TWILL_8B10B_MASK_(x > twill_8b10b_look_up_(last_data_x, 16, four));
        twill_8b10b_vector_ complement = TWILL_8B10B_MASK_(six == (TWILL_8B10B_SIX_K28_ ^ 63)) & 0xf;
        twill_8b10b_vector_ y = twill_8b10b_look_up_(y_of_four, 16, four ^ complement);
        x &= 31;

        struct twill_8b10b_halves_ again = twill_8b10b_halves_of_(code, x, y, control, start);
        if (twill_8b10b_any_((again.six ^ six) | (again.four ^ four) | again.invalid))
            break;
        twill_8b10b_vector_ byte = x | y << 5, flag = control & TWILL_8B10B_CONTROL;
        __builtin_memcpy(bytes + done, &byte, sizeof byte);
        if (flags)
            __builtin_memcpy(flags + done, &flag, sizeof flag);
        start ^= again.flips;
    }
    *positive = twill_8b10b_any_(start);
    return done;
}

#endif

TWILL_API uint16_t twill_8b10b_encode(struct twill_8b10b_encoder *encoder, const struct twill_8b10b *code,
                                      struct twill_8b10b_character character)
{
    uint16_t group;
    twill_8b10b_encode_portable_(encoder, code, &group, &character.byte, &character.flags, 1);
    return group;
}

TWILL_API struct twill_8b10b_character twill_8b10b_decode(struct twill_8b10b_decoder *decoder,
                                                          const struct twill_8b10b *code, uint16_t group)
{
    struct twill_8b10b_character character;
    twill_8b10b_decode_portable_(decoder, code, &character.byte, &character.flags, &group, 1);
    return character;
}

TWILL_API void twill_8b10b_encode_bulk(struct twill_8b10b_encoder *encoder, const struct twill_8b10b *code,
                                       uint16_t *groups, const uint8_t *bytes, const uint8_t *flags, size_t count)
{
    for (size_t done = 0, part; done < count; done += part) {
        part = count - done;
#ifdef TWILL_8B10B_WIDTH_
        if (part >= TWILL_8B10B_WIDTH_ && TWILL_8B10B_HAS_KERNEL_) {
            done += twill_8b10b_encode_kernel_(&encoder->positive, code, groups + done, bytes + done,
                                               flags ? flags + done : NULL, part);
            part = count - done < TWILL_8B10B_WIDTH_ ? count - done : TWILL_8B10B_WIDTH_;
        }
#endif
        if (flags)
            twill_8b10b_encode_portable_(encoder, code, groups + done, bytes + done, flags + done, part);
        else
            twill_8b10b_encode_portable_(encoder, code, groups + done, bytes + done, NULL, part);
    }
}

TWILL_API size_t twill_8b10b_decode_bulk(struct twill_8b10b_decoder *decoder, const struct twill_8b10b *code,
                                         uint8_t *bytes, uint8_t *flags, const uint16_t *groups, size_t count)
{
    uint64_t errors_before = decoder->counters.code_errors + decoder->counters.disparity_errors;
    for (size_t done = 0, part; done < count; done += part) {
        part = count - done;
#ifdef TWILL_8B10B_WIDTH_
        if (part >= TWILL_8B10B_WIDTH_ && TWILL_8B10B_HAS_KERNEL_) {
            done += twill_8b10b_decode_kernel_(&decoder->positive, code, bytes + done, flags ? flags + done : NULL,
                                               groups + done, part);
            part = count - done < TWILL_8B10B_WIDTH_ ? count - done : TWILL_8B10B_WIDTH_;
        }
#endif
        if (flags)
            twill_8b10b_decode_portable_(decoder, code, bytes + done, flags + done, groups + done, part);
        else
            twill_8b10b_decode_portable_(decoder, code, bytes + done, NULL, groups + done, part);
    }
    return (size_t)(decoder->counters.code_errors + decoder->counters.disparity_errors - errors_before);
}

TWILL_API void twill_8b10b_pack(uint8_t *line, size_t first_bit, const uint16_t *groups, size_t count)
{
    if (!count)
        return;
    line += first_bit / 8;
    uint32_t held_bits = first_bit % 8, held = held_bits ? *line & ((1u << held_bits) - 1) : 0;
    for (size_t i = 0; i < count; i++) {
        held |= (uint32_t)(groups[i] & 0x3ffu) << held_bits;
        for (held_bits += 10; held_bits >= 8; held_bits -= 8, held >>= 8)
            *line++ = (uint8_t)held;
    }
    if (held_bits)
        *line = (uint8_t)held;
}

TWILL_API void twill_8b10b_unpack(uint16_t *groups, const uint8_t *line, size_t first_bit, size_t count)
{
    for (size_t i = 0; i < count; i++, first_bit += 10) {
        const uint8_t *from = line + first_bit / 8;
        uint32_t shift = first_bit % 8, bits = from[0] | (uint32_t)from[1] << 8;
        if (shift == 7)
            bits |= (uint32_t)from[2] << 16;
        groups[i] = (uint16_t)(bits >> shift & 0x3ff);
    }
}

/* The last bit of a comma has just come in. */
TWILL_PRIVATE void twill_8b10b_on_comma_(struct twill_8b10b_aligner *aligner)
{
    const uint8_t comma_bits = 7;
    if (!aligner->aligned || aligner->phase_ != comma_bits) {
        uint32_t needed = aligner->aligned ? (aligner->config_.move_commas ? aligner->config_.move_commas : 3)
                                           : aligner->config_.lock_commas;
        aligner->votes_ = aligner->vote_phase_ == aligner->phase_ ? aligner->votes_ + 1 : 1;
        aligner->vote_phase_ = aligner->phase_;
        if (aligner->votes_ < needed) {
            aligner->counters.stray_commas += aligner->aligned;
            return;
        }
        aligner->counters.moves += aligner->aligned;
        aligner->aligned = true;
        aligner->phase_ = comma_bits;
    }
    aligner->counters.commas++;
    aligner->votes_ = 0;
}

TWILL_API void twill_8b10b_aligner_init(struct twill_8b10b_aligner *aligner, struct twill_8b10b_aligner_config config)
{
    __builtin_memset(aligner, 0, sizeof *aligner);
    aligner->config_ = config;
}

TWILL_API size_t twill_8b10b_align(struct twill_8b10b_aligner *aligner, uint16_t *groups, const uint8_t *line,
                                   size_t line_bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < line_bytes; i++) {
        uint32_t window = aligner->recent_ | (uint32_t)line[i] << 10, edges = (window ^ window >> 1) >> 4;
        /* Bit j: a comma ends with bit j of this byte. Its only edge is between its second and third bit. */
        uint32_t commas = edges >> 1 & ~(edges | edges >> 2 | edges >> 3 | edges >> 4 | edges >> 5);
        commas &= aligner->started_ ? 0xffu : 0xc0u;

        for (unsigned taken = 0, step = commas ? 1 : 8; taken < 8; taken += step) {
            aligner->phase_ = (uint8_t)(aligner->phase_ + step);
            if (commas >> taken & 1)
                twill_8b10b_on_comma_(aligner);
            if (aligner->phase_ >= 10) {
                aligner->phase_ = (uint8_t)(aligner->phase_ - 10);
                if (aligner->aligned)
                    groups[count++] = (uint16_t)(window >> (taken + step - aligner->phase_) & 0x3ff);
            }
        }
        aligner->recent_ = (uint16_t)(window >> 8);
        aligner->started_ = true;
    }
    return count;
}

#endif
