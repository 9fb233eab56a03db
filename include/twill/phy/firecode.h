/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/firecode.h 0.2: the (2112,2080) Fire code of InfiniBand FDR and Ethernet's Clause 74 (BASE-R FEC).
 *
 * Thirty-two 66-bit blocks each give up one sync header bit to make room for 32 parity bits, so the line rate stays
 * the same. Any one burst of up to 11 bits in a codeword is corrected. Blocks and codewords are both packed in wire
 * order, bit 0 of byte 0 first: 264 bytes of a 64b/66b stream become 264 bytes for the line. The code is a shortened
 * cyclic one, g(x) = (x^21 + 1)(x^11 + x^2 + 1), decoded by error trapping (Meggitt); the line is scrambled by PN-2112.
 *
 *     uint8_t blocks[TWILL_FIRECODE_BYTES] = {0}, line[TWILL_FIRECODE_BYTES];
 *     for (int bit = 0; bit < 2112; bit += 66)
 *         blocks[bit / 8] |= (uint8_t)(2 << bit % 8);     // data headers
 *     twill_firecode_encode(line, blocks, 1);
 *
 *     line[100] ^= 0xb1;
 *     struct twill_firecode_result result;
 *     twill_firecode_decode(&result, line, line, 1);
 *     assert(result.status == TWILL_FIRECODE_CORRECTED && result.position == 800 && result.corrected_bits == 4);
 *     assert(memcmp(line, blocks, sizeof blocks) == 0);
 *
 * Needs: nothing. Threads: one per receiver. Knobs: TWILL_API.
 */
#ifndef TWILL_PHY_FIRECODE_H
#define TWILL_PHY_FIRECODE_H 200
#define TWILL_FIRECODE_RELEASE 200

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

#define TWILL_FIRECODE_BYTES 264 /* of a codeword, and of its 32 blocks */
#define TWILL_FIRECODE_MAX_BURST_BITS 11

enum twill_firecode_error {
    TWILL_FIRECODE_OK = 0,
    TWILL_FIRECODE_ERR_MARKING = 1
};

enum twill_firecode_status {
    TWILL_FIRECODE_CLEAN = 0,
    TWILL_FIRECODE_CORRECTED = 1,
    TWILL_FIRECODE_UNCORRECTABLE = 2
};

/* What decoding did to one codeword. The numbers are 0 unless the status is TWILL_FIRECODE_CORRECTED. */
struct twill_firecode_result {
    enum twill_firecode_status status;
    uint32_t corrected_bits;
    uint32_t position; /* of the first wrong bit in the codeword; bit 0 is sent first */
    uint32_t burst;    /* bit i: the bit at position + i was wrong */
};

/* Which blocks of an uncorrectable codeword a receiver gives the invalid sync header 11, so that the PCS drops their
 * frames. The choice of five is Clause 74's from memory, and is not confirmed. */
enum twill_firecode_marking {
    TWILL_FIRECODE_MARK_ALL = 0,
    TWILL_FIRECODE_MARK_FIVE = 1, /* blocks 0, 8, 16, 24 and 31: enough to hit every frame on a single lane */
    TWILL_FIRECODE_MARK_NONE = 2
};

/* A zeroed config is valid. The default counts are Clause 74's from memory, and are not confirmed. */
struct twill_firecode_config {
    enum twill_firecode_marking marking;
    uint32_t lock_codewords; /* in a row with good parity gain lock; 0 means 4 */
    uint32_t loss_codewords; /* in a row with bad parity, correctable or not, lose it; 0 means 8 */
};

struct twill_firecode_rx_counters {
    uint64_t codewords; /* delivered */
    uint64_t corrected_codewords;
    uint64_t corrected_bits;
    uint64_t uncorrectable_codewords;
    uint64_t slips;
    uint64_t lock_losses;
};

/* Finds codewords in a stream that starts at any bit. Fields that end in _ are private, and so is the size. */
struct twill_firecode_rx {
    struct twill_firecode_rx_counters counters;
    struct twill_firecode_config config_;
    bool locked_;
    uint32_t run_;        /* codewords in a row that speak for a change of lock */
    uint32_t held_bytes_; /* in held_, where the next codeword starts at first_bit_, 1 to 8 */
    uint32_t first_bit_;
    uint8_t held_[TWILL_FIRECODE_BYTES + 1];
};

/* Encodes `count` runs of 32 blocks. The first bit of each sync header is not sent, so an invalid header comes back as
 * a valid one. `codewords` may be `blocks`. */
TWILL_API void twill_firecode_encode(uint8_t *codewords, const uint8_t *blocks, size_t count);

/* Decodes `count` codewords and returns how many were uncorrectable; their blocks are given as received, unmarked.
 * Errors that are not one short burst are taken for one about once in 2000 times. `results` has room for `count`, or is
 * NULL. `blocks` may be `codewords`. */
TWILL_API size_t twill_firecode_decode(struct twill_firecode_result *results, uint8_t *blocks, const uint8_t *codewords,
                                       size_t count);

/* A refusal leaves `rx` untouched, and so unfit for use unless it was set up before. */
TWILL_API enum twill_firecode_error twill_firecode_rx_init(struct twill_firecode_rx *rx,
                                                           struct twill_firecode_config config);

/* Takes the next `bytes` of the line, and returns how many bytes of blocks it wrote: TWILL_FIRECODE_BYTES for each
 * codeword that ended while in lock, the one that gains lock included and the one that loses it not. `blocks` has room
 * for `bytes` rounded up to whole codewords, and does not overlap `line`. Out of lock, each bad codeword slips one
 * bit, so lock takes up to 2112 codewords and then lock_codewords more. */
TWILL_API size_t twill_firecode_rx_feed(struct twill_firecode_rx *rx, uint8_t *blocks, const uint8_t *line,
                                        size_t bytes);

TWILL_API bool twill_firecode_rx_locked(const struct twill_firecode_rx *rx);

TWILL_API const char *twill_firecode_strerror(enum twill_firecode_error error);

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
    TWILL_FIRECODE_BITS_ = 2112,
    TWILL_FIRECODE_WORDS_ = 33
};

/* Adds the PN-2112 sequence, s[n] = s[n - 39] ^ s[n - 58], which starts afresh in each codeword. */
TWILL_PRIVATE void twill_firecode_scramble_(uint64_t *words)
{
    uint64_t sequence = 0x5555555555555555u;
    for (size_t i = 0; i < TWILL_FIRECODE_WORDS_; i++) {
        sequence = sequence >> 25 ^ sequence >> 6;
        sequence ^= sequence << 39 ^ sequence << 58;
        words[i] ^= sequence;
    }
}

/* The remainder of word * x^32 by g = x^32 + x^23 + x^21 + x^11 + x^2 + 1, with the highest power in bit 0. In that
 * bit order, 1 / g is g * g^2 * g^4 to 64 bits, since g^8 is 1; so the quotient needs neither a table nor a loop. */
TWILL_INLINE_ uint32_t twill_firecode_reduce_(uint64_t word)
{
    word ^= word << 9 ^ word << 11 ^ word << 21 ^ word << 30 ^ word << 32;
    word ^= word << 18 ^ word << 22 ^ word << 42 ^ word << 60;
    word ^= word << 36 ^ word << 44;
    return (uint32_t)(word >> 55 ^ word >> 53 ^ word >> 43 ^ word >> 34 ^ word >> 32);
}

TWILL_PRIVATE uint32_t twill_firecode_parity_(const uint64_t *words)
{
    uint32_t remainder = 0;
    for (size_t i = 0; i < 32; i++)
        remainder = twill_firecode_reduce_(words[i] ^ remainder);
    return twill_firecode_reduce_((words[32] ^ remainder) << 32);
}

/* Reads a codeword that starts `first_bit` bits, 0 to 8, into `line`; descrambles it, and returns its syndrome. */
TWILL_PRIVATE uint32_t twill_firecode_read_(uint64_t *words, const uint8_t *line, unsigned first_bit)
{
    for (size_t i = 0; i < TWILL_FIRECODE_WORDS_; i++, line += 8)
        words[i] = twill_load_le64_(line) >> first_bit | (first_bit ? (uint64_t)line[8] << (64 - first_bit) : 0);
    twill_firecode_scramble_(words);
    return twill_firecode_parity_(words) ^ (uint32_t)(words[32] >> 32);
}

/* Error trapping. The syndrome is the burst times x^i, where i bits follow the burst; so it is divided by x until only
 * eleven bits are left. */
TWILL_PRIVATE struct twill_firecode_result twill_firecode_correct_(uint64_t *words, uint32_t syndrome)
{
    const uint32_t inverse_of_x = 0x40200a01; /* x^31 + x^22 + x^20 + x^10 + x */
    struct twill_firecode_result result = {syndrome ? TWILL_FIRECODE_UNCORRECTABLE : TWILL_FIRECODE_CLEAN, 0, 0, 0};
    for (int start = TWILL_FIRECODE_BITS_ - TWILL_FIRECODE_MAX_BURST_BITS; syndrome && start >= 0; start--) {
        if (syndrome << TWILL_FIRECODE_MAX_BURST_BITS == 0) {
            unsigned zeros = twill_popcount_(~syndrome & (syndrome - 1));
            result.status = TWILL_FIRECODE_CORRECTED;
            result.corrected_bits = twill_popcount_(syndrome);
            result.position = (uint32_t)start + zeros - (32 - TWILL_FIRECODE_MAX_BURST_BITS);
            result.burst = syndrome >> zeros;
            for (uint32_t bit = result.position, left = result.burst; left; bit++, left >>= 1)
                words[bit / 64] ^= (uint64_t)(left & 1) << bit % 64;
            break;
        }
        syndrome = syndrome << 1 ^ (inverse_of_x & (0 - (syndrome >> 31)));
    }
    return result;
}

/* Block i starts at bit i of word i in a codeword, and at bit 2i of word i in a stream of blocks. Its one header bit in
 * a codeword is the second of the two, plus payload bit 8. */
TWILL_PRIVATE void twill_firecode_write_blocks_(uint8_t *blocks, const uint64_t *words, uint32_t marked)
{
    uint64_t carry = 0;
    for (unsigned i = 0; i < 32; i++) {
        uint64_t payload = words[i] >> (i + 1) | words[i + 1] << (63 - i);
        uint64_t header = marked >> i & 1 ? 3 : 1 + ((words[i] >> i ^ payload >> 8) & 1);
        twill_store_le64_(blocks + (size_t)8 * i, carry | (header | payload << 2) << 2 * i);
        carry = payload >> (62 - 2 * i);
    }
    twill_store_le64_(blocks + 256, carry);
}

TWILL_API void twill_firecode_encode(uint8_t *codewords, const uint8_t *blocks, size_t count)
{
    for (; count; count--, codewords += TWILL_FIRECODE_BYTES, blocks += TWILL_FIRECODE_BYTES) {
        uint64_t words[TWILL_FIRECODE_WORDS_], carry = 0;
        for (size_t i = 0; i < 32; i++) {
            uint64_t from_second_bit = twill_load_le64_(blocks + 8 * i) >> (2 * i + 1);
            uint64_t payload = from_second_bit >> 1 | twill_load_le64_(blocks + 8 * i + 8) << (62 - 2 * i);
            words[i] = carry | (((from_second_bit ^ payload >> 8) & 1) | payload << 1) << i;
            carry = payload >> (63 - i);
        }
        words[32] = carry;
        words[32] |= (uint64_t)twill_firecode_parity_(words) << 32;
        twill_firecode_scramble_(words);
        for (size_t i = 0; i < TWILL_FIRECODE_WORDS_; i++)
            twill_store_le64_(codewords + 8 * i, words[i]);
    }
}

TWILL_API size_t twill_firecode_decode(struct twill_firecode_result *results, uint8_t *blocks, const uint8_t *codewords,
                                       size_t count)
{
    size_t uncorrectable = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t words[TWILL_FIRECODE_WORDS_];
        uint32_t syndrome = twill_firecode_read_(words, codewords + i * TWILL_FIRECODE_BYTES, 0);
        struct twill_firecode_result result = twill_firecode_correct_(words, syndrome);
        twill_firecode_write_blocks_(blocks + i * TWILL_FIRECODE_BYTES, words, 0);
        uncorrectable += result.status == TWILL_FIRECODE_UNCORRECTABLE;
        if (results)
            results[i] = result;
    }
    return uncorrectable;
}

TWILL_API enum twill_firecode_error twill_firecode_rx_init(struct twill_firecode_rx *rx,
                                                           struct twill_firecode_config config)
{
    if ((unsigned)config.marking > TWILL_FIRECODE_MARK_NONE)
        return TWILL_FIRECODE_ERR_MARKING;
    __builtin_memset(rx, 0, sizeof *rx);
    rx->config_.marking = config.marking;
    rx->config_.lock_codewords = config.lock_codewords ? config.lock_codewords : 4;
    rx->config_.loss_codewords = config.loss_codewords ? config.loss_codewords : 8;
    rx->held_bytes_ = 1;
    rx->first_bit_ = 8;
    return TWILL_FIRECODE_OK;
}

/* Moves the lock machine on by one codeword. */
TWILL_PRIVATE void twill_firecode_rx_judge_(struct twill_firecode_rx *rx, bool good_parity)
{
    rx->run_ = good_parity == rx->locked_ ? 0 : rx->run_ + 1;
    if (rx->run_ == (rx->locked_ ? rx->config_.loss_codewords : rx->config_.lock_codewords)) {
        rx->counters.lock_losses += rx->locked_;
        rx->locked_ = !rx->locked_;
        rx->run_ = 0;
    }
    if (!rx->locked_ && !good_parity) {
        rx->counters.slips++;
        if (++rx->first_bit_ > 8) {
            rx->first_bit_ = 1;
            rx->held_bytes_ = 0;
        }
    }
}

TWILL_PRIVATE void twill_firecode_rx_deliver_(struct twill_firecode_rx *rx, uint8_t *blocks, uint64_t *words,
                                              uint32_t syndrome)
{
    const uint32_t marked_by_marking[] = {0xffffffffu, 0x81010101u, 0};
    struct twill_firecode_result result = twill_firecode_correct_(words, syndrome);
    bool failed = result.status == TWILL_FIRECODE_UNCORRECTABLE;
    twill_firecode_write_blocks_(blocks, words, failed ? marked_by_marking[rx->config_.marking] : 0);
    rx->counters.codewords++;
    rx->counters.corrected_codewords += result.status == TWILL_FIRECODE_CORRECTED;
    rx->counters.corrected_bits += result.corrected_bits;
    rx->counters.uncorrectable_codewords += failed;
}

TWILL_API size_t twill_firecode_rx_feed(struct twill_firecode_rx *rx, uint8_t *blocks, const uint8_t *line,
                                        size_t bytes)
{
    size_t written = 0;
    while (bytes) {
        size_t missing = TWILL_FIRECODE_BYTES + 1 - rx->held_bytes_, taken = bytes < missing ? bytes : missing;
        __builtin_memcpy(rx->held_ + rx->held_bytes_, line, taken);
        rx->held_bytes_ += (uint32_t)taken;
        line += taken;
        bytes -= taken;
        if (taken < missing)
            break;

        uint64_t words[TWILL_FIRECODE_WORDS_];
        uint32_t syndrome = twill_firecode_read_(words, rx->held_, rx->first_bit_);
        rx->held_[0] = rx->held_[TWILL_FIRECODE_BYTES];
        rx->held_bytes_ = 1;
        twill_firecode_rx_judge_(rx, syndrome == 0);
        if (rx->locked_) {
            twill_firecode_rx_deliver_(rx, blocks + written, words, syndrome);
            written += TWILL_FIRECODE_BYTES;
        }
    }
    return written;
}

TWILL_API bool twill_firecode_rx_locked(const struct twill_firecode_rx *rx) { return rx->locked_; }

TWILL_API const char *twill_firecode_strerror(enum twill_firecode_error error)
{
    if (error == TWILL_FIRECODE_OK)
        return "no error";
    return error == TWILL_FIRECODE_ERR_MARKING ? "not one of the ways of marking blocks" : "unknown error";
}

#endif
