/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/prbs.h 0.2: pseudo-random bit sequences (PRBS), a checker that locks to them, and PAM4 test patterns.
 *
 * Each new bit is the XOR of earlier ones: b[n] = b[n - 28] ^ b[n - 31] for PRBS31. A seed is the shift register of the
 * standards: its bit i, cell Si, is b[n - 1 - i], before any inversion. The output starts with the first new bit, not
 * with the seed. Bit 0 of byte 0, or of a word, goes first. That is a Fibonacci linear-feedback shift register (LFSR),
 * here x^31 + x^28 + 1, whose output is a maximal-length sequence; the checker is a bit error ratio tester's (BERT).
 *
 *     struct twill_prbs prbs;
 *     if (twill_prbs_init(&prbs, twill_prbs_config_standard(31), TWILL_PRBS_ALL_ONES))
 *         return 1;
 *     twill_prbs_jump(&prbs, 123456789);
 *     uint8_t line[1000];
 *     twill_prbs_generate(&prbs, line, sizeof line);
 *     line[500] ^= 0x11;
 *
 *     struct twill_prbs_checker checker;
 *     if (twill_prbs_checker_init(&checker, twill_prbs_config_standard(31)))
 *         return 1;
 *     twill_prbs_check(&checker, line, sizeof line);
 *     assert(twill_prbs_checker_locked(&checker) && checker.counters.bit_errors == 2);
 *
 * Needs: nothing. Threads: one per struct. Knobs: TWILL_API, TWILL_ASSERT, TWILL_DIV64.
 */
#ifndef TWILL_PHY_PRBS_H
#define TWILL_PHY_PRBS_H 200
#define TWILL_PRBS_RELEASE 200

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

#define TWILL_PRBS_ALL_ONES 0xffffffffu /* a seed for any order */

enum twill_prbs_error {
    TWILL_PRBS_OK = 0,
    TWILL_PRBS_ERR_TAPS = 1,
    TWILL_PRBS_ERR_SEED = 2,
    TWILL_PRBS_ERR_WINDOW = 3,
    TWILL_PRBS_ERR_PATTERN = 4
};

struct twill_prbs_config {
    uint32_t taps; /* bit t - 1 for each b[n - t]; the highest t is the order. An even count, as in any maximal PRBS. */
    bool inverted; /* on the line */

    /* For the checker alone. */
    uint32_t lock_bytes;   /* in a row that follow from those before them gain lock; 0 means 8 */
    uint32_t window_bytes; /* windows follow each other from the moment of lock; 0 means 128 */
    uint32_t loss_errors;  /* in one window lose lock; 0 means a quarter of its bits */
};

/* In every struct below, fields that end in _ are private, and so is the size. */
struct twill_prbs {
    uint64_t history_; /* the latest bits, the newest in bit 63, not inverted */
    uint64_t inversion_;
    uint8_t order_, tap_count_;
    uint8_t taps_[32]; /* ascending */
};

struct twill_prbs_checker_counters {
    uint64_t bits;       /* compared while in lock */
    uint64_t bit_errors; /* among those */
    uint64_t unlocked_bits;
    uint64_t lock_losses;
};

struct twill_prbs_checker {
    struct twill_prbs_checker_counters counters;
    struct twill_prbs expected_;
    struct twill_prbs_config config_;
    bool locked_;
    uint32_t loading_bytes_, run_bytes_;   /* out of lock */
    uint32_t window_left_, window_errors_; /* in lock */
};

/* Patterns of PAM4 symbols, 0 to 3 from the lowest level up. */
enum twill_prbs_pattern_kind {
    TWILL_PRBS_13Q = 0,   /* Gray-coded pairs of PRBS13: 8191 symbols */
    TWILL_PRBS_31Q = 1,   /* the same of inverted PRBS31: 2^31 - 1 */
    TWILL_PRBS_SSPRQ = 2, /* stressful stretches of PRBS31: 65,535 */
    TWILL_PRBS_JP03A = 3, /* 0, 3 */
    TWILL_PRBS_JP03B = 4  /* 15 times 0, 3 and 16 times 3, 0. Neither JP03 pattern is checked against the standard. */
};

struct twill_prbs_pattern {
    uint32_t period_symbols;
    uint32_t position_;
    enum twill_prbs_pattern_kind kind_;
    struct twill_prbs prbs_;
};

/* PRBS7, 9, 11, 13, 15, 23 or 31. PRBS15, 23 and 31 are inverted, as they are usually sent. Any other order gives a
 * config that init refuses. */
TWILL_API struct twill_prbs_config twill_prbs_config_standard(unsigned order);

/* Bits of `seed` beyond the order are ignored, and the others must not all be 0. A refusal, by this init or the two
 * below, leaves the struct untouched, and so unfit for use unless it was set up before. */
TWILL_API enum twill_prbs_error twill_prbs_init(struct twill_prbs *prbs, struct twill_prbs_config config,
                                                uint32_t seed);

/* The next `bits` bits, 1 to 64. The higher bits of the result are 0. */
TWILL_API uint64_t twill_prbs_next(struct twill_prbs *prbs, unsigned bits);

/* The next 8 * `bytes` bits. */
TWILL_API void twill_prbs_generate(struct twill_prbs *prbs, uint8_t *out, size_t bytes);

/* Skips `bits` bits, in time that grows with their logarithm. */
TWILL_API void twill_prbs_jump(struct twill_prbs *prbs, uint64_t bits);

/* The shift register now: as a seed, it goes on from here. */
TWILL_API uint32_t twill_prbs_seed(const struct twill_prbs *prbs);

/* A checker loads its register from the line, and locks once the bytes that follow agree with it; a line that is stuck
 * or has the wrong polarity never locks. In lock it runs free, so each wrong bit counts once. The errors that lose
 * lock, as after a slip, stay counted. The counters are the same however the line is cut into calls. */
TWILL_API enum twill_prbs_error twill_prbs_checker_init(struct twill_prbs_checker *checker,
                                                        struct twill_prbs_config config);
TWILL_API void twill_prbs_check(struct twill_prbs_checker *checker, const uint8_t *line, size_t bytes);
TWILL_API bool twill_prbs_checker_locked(const struct twill_prbs_checker *checker);

/* Only PRBS13Q and PRBS31Q use `seed`. There 0 means that of IEEE 802.3's example: 0x1aa0, and all ones. */
TWILL_API enum twill_prbs_error twill_prbs_pattern_init(struct twill_prbs_pattern *pattern,
                                                        enum twill_prbs_pattern_kind kind, uint32_t seed);

/* The next `count` symbols, one a byte. A pattern repeats without end. */
TWILL_API void twill_prbs_pattern_generate(struct twill_prbs_pattern *pattern, uint8_t *symbols, size_t count);

/* Skips `count` symbols, in time that grows with their logarithm. */
TWILL_API void twill_prbs_pattern_jump(struct twill_prbs_pattern *pattern, uint64_t count);

TWILL_API const char *twill_prbs_strerror(enum twill_prbs_error error);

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

/* Everything rests on one fact: squaring a binary polynomial only doubles its exponents. So the sequence also obeys its
 * own rule with every tap 2, 4, 8, ... times as far back. At 64 times, each word is the XOR of earlier whole words.
 *
 * Helpers take the number of taps as an argument, so that the usual two become a constant. */

TWILL_PRIVATE uint64_t twill_prbs_peek_taps_(const struct twill_prbs *prbs, uint64_t history, unsigned tap_count)
{
    uint64_t word = 0;
    for (unsigned i = 0; i < tap_count; i++)
        word ^= history >> (64 - prbs->taps_[i]);
    /* Feedback within the word is a division by the polynomial p, which is a product with p, p^2, p^4, ... */
    for (unsigned level = 0; prbs->taps_[0] << level < 64; level++) {
        uint64_t before = word;
        for (unsigned i = 0; i < tap_count; i++) {
            unsigned distance = (unsigned)prbs->taps_[i] << level;
            word ^= distance < 64 ? before << distance : 0;
        }
    }
    return word;
}

/* The 64 bits that follow `history`, not inverted. */
TWILL_INLINE_ uint64_t twill_prbs_peek_(const struct twill_prbs *prbs, uint64_t history)
{
    if (prbs->tap_count_ == 2)
        return twill_prbs_peek_taps_(prbs, history, 2);
    return twill_prbs_peek_taps_(prbs, history, prbs->tap_count_);
}

TWILL_INLINE_ void twill_prbs_advance_(struct twill_prbs *prbs, uint64_t word, unsigned bits)
{
    prbs->history_ = prbs->history_ >> (bits - 1) >> 1 | word << (64 - bits);
}

/* The word that the rule puts at `at`, given the line before it with each tap `scale_bytes` apart. Byte order does not
 * matter here, and an even number of inverted words make one that is not. */
TWILL_PRIVATE uint64_t twill_prbs_recur_(const struct twill_prbs *prbs, const uint8_t *at, size_t scale_bytes,
                                         unsigned tap_count)
{
    uint64_t sum = prbs->inversion_;
    for (unsigned i = 0; i < tap_count; i++) {
        uint64_t earlier;
        __builtin_memcpy(&earlier, at - prbs->taps_[i] * scale_bytes, 8);
        sum ^= earlier;
    }
    return sum;
}

/* Continues the sequence from `at` to `end`, `words` words at a time, which compilers make into vectors. */
TWILL_INLINE_ uint8_t *twill_prbs_extend_(const struct twill_prbs *prbs, uint8_t *at, const uint8_t *end,
                                          size_t scale_bytes, unsigned tap_count, size_t words)
{
    for (; (size_t)(end - at) >= 8 * words; at += 8 * words) {
        uint64_t first = twill_prbs_recur_(prbs, at, scale_bytes, tap_count);
        uint64_t second = words == 2 ? twill_prbs_recur_(prbs, at + 8, scale_bytes, tap_count) : 0;
        __builtin_memcpy(at, &first, 8);
        if (words == 2)
            __builtin_memcpy(at + 8, &second, 8);
    }
    return at;
}

/* Fills whole words of `out` after the first `order` of them, and returns where it stopped. The taps spread as soon as
 * there is enough behind, so that loads do not wait for recent stores. */
TWILL_INLINE_ uint8_t *twill_prbs_extend_all_(struct twill_prbs prbs, uint8_t *out, size_t bytes, unsigned tap_count)
{
    uint8_t *at = out + (size_t)8 * prbs.order_;
    for (size_t scale_bytes = 8; (size_t)(out + bytes - at) >= 16; scale_bytes *= 2) {
        size_t reach = 2 * scale_bytes * prbs.order_;
        const uint8_t *end = out + (reach < bytes && scale_bytes < 256 ? reach : bytes);
        if (scale_bytes == 8)
            at = twill_prbs_extend_(&prbs, at, end, scale_bytes, tap_count, 1);
        else
            at = twill_prbs_extend_(&prbs, at, end, scale_bytes, tap_count, 2);
    }
    return at;
}

TWILL_API struct twill_prbs_config twill_prbs_config_standard(unsigned order)
{
    const uint32_t polynomials[] = {0x60, 0x110, 0x500, 0x1803, 0x6000, 0x420000, 0x48000000};
    struct twill_prbs_config config = {0, order >= 15, 0, 0, 0};
    for (size_t i = 0; i < sizeof polynomials / sizeof polynomials[0]; i++)
        if (order >= 1 && order <= 32 && polynomials[i] >> (order - 1) == 1)
            config.taps = polynomials[i];
    return config;
}

TWILL_PRIVATE uint32_t twill_prbs_reverse_(uint32_t word)
{
    uint32_t reversed = 0;
    for (unsigned i = 0; i < 32; i++, word >>= 1)
        reversed = reversed << 1 | (word & 1);
    return reversed;
}

TWILL_API enum twill_prbs_error twill_prbs_init(struct twill_prbs *prbs, struct twill_prbs_config config, uint32_t seed)
{
    struct twill_prbs fresh = {(uint64_t)twill_prbs_reverse_(seed) << 32, 0 - (uint64_t)config.inverted, 0, 0, {0}};
    for (unsigned tap = 1; tap <= 32; tap++)
        if (config.taps >> (tap - 1) & 1)
            fresh.order_ = fresh.taps_[fresh.tap_count_++] = (uint8_t)tap;
    if (fresh.tap_count_ == 0 || fresh.tap_count_ % 2)
        return TWILL_PRBS_ERR_TAPS;
    if (fresh.history_ >> (64 - fresh.order_) == 0)
        return TWILL_PRBS_ERR_SEED;
    *prbs = fresh;
    return TWILL_PRBS_OK;
}

TWILL_API uint32_t twill_prbs_seed(const struct twill_prbs *prbs)
{
    return twill_prbs_reverse_((uint32_t)(prbs->history_ >> 32)) & 0xffffffffu >> (32 - prbs->order_);
}

TWILL_API uint64_t twill_prbs_next(struct twill_prbs *prbs, unsigned bits)
{
    TWILL_ASSERT(bits >= 1 && bits <= 64);
    uint64_t word = twill_prbs_peek_(prbs, prbs->history_);
    twill_prbs_advance_(prbs, word, bits);
    return (word ^ prbs->inversion_) & ~(uint64_t)0 >> (64 - bits);
}

TWILL_API void twill_prbs_generate(struct twill_prbs *prbs, uint8_t *out, size_t bytes)
{
    size_t done = 0;
    uint64_t history = prbs->history_;
    for (; done < (size_t)8 * prbs->order_ && done + 8 <= bytes; done += 8) {
        history = twill_prbs_peek_(prbs, history);
        twill_store_le64_(out + done, history ^ prbs->inversion_);
    }
    if (done + 16 <= bytes) {
        const uint8_t *end = prbs->tap_count_ == 2   ? twill_prbs_extend_all_(*prbs, out, bytes, 2)
                             : prbs->tap_count_ == 4 ? twill_prbs_extend_all_(*prbs, out, bytes, 4)
                                                     : twill_prbs_extend_all_(*prbs, out, bytes, prbs->tap_count_);
        done = (size_t)(end - out);
        history = twill_load_le64_(end - 8) ^ prbs->inversion_;
    }
    prbs->history_ = history;
    while (done < bytes) {
        size_t last = bytes - done < 8 ? bytes : done + 8;
        for (uint64_t word = twill_prbs_next(prbs, 8 * (unsigned)(last - done)); done < last; word >>= 8)
            out[done++] = (uint8_t)word;
    }
}

/* Jump-ahead by square and multiply. If x^bits is the sum of some x^i modulo the sequence's polynomial, the register
 * after that many bits is the sum of the registers after i bits. */
TWILL_API void twill_prbs_jump(struct twill_prbs *prbs, uint64_t bits)
{
    unsigned order = prbs->order_;
    uint64_t modulus = (uint64_t)1 << order, power = 1, digit = (uint64_t)1 << 63;
    for (unsigned i = 0; i < prbs->tap_count_; i++)
        modulus |= (uint64_t)1 << (order - prbs->taps_[i]);
    while (digit > bits)
        digit >>= 1;
    for (; digit; digit >>= 1) {
        uint64_t square = 0;
        for (unsigned i = 0; i < order; i++)
            square |= (power >> i & 1) << 2 * i;
        power = bits & digit ? square << 1 : square;
        for (unsigned i = order; i-- > 0;)
            power ^= modulus << i & (0 - (power >> (order + i) & 1));
    }
    uint64_t window = prbs->history_ >> (64 - order) | twill_prbs_peek_(prbs, prbs->history_) << order, sum = 0;
    for (; power; power >>= 1, window >>= 1)
        sum ^= window & (0 - (power & 1));
    prbs->history_ = sum << (64 - order);
}

TWILL_PRIVATE void twill_prbs_checker_unlock_(struct twill_prbs_checker *checker)
{
    checker->locked_ = false;
    checker->loading_bytes_ = (checker->expected_.order_ + 7u) / 8;
    checker->run_bytes_ = 0;
}

TWILL_API enum twill_prbs_error twill_prbs_checker_init(struct twill_prbs_checker *checker,
                                                        struct twill_prbs_config config)
{
    struct twill_prbs expected;
    enum twill_prbs_error error = twill_prbs_init(&expected, config, TWILL_PRBS_ALL_ONES);
    if (error)
        return error;
    config.lock_bytes = config.lock_bytes ? config.lock_bytes : 8;
    config.window_bytes = config.window_bytes ? config.window_bytes : 128;
    config.loss_errors = config.loss_errors ? config.loss_errors : 2 * config.window_bytes;
    if (config.window_bytes > (uint32_t)1 << 28 || config.loss_errors > 8 * config.window_bytes)
        return TWILL_PRBS_ERR_WINDOW;
    __builtin_memset(checker, 0, sizeof *checker);
    checker->expected_ = expected;
    checker->config_ = config;
    twill_prbs_checker_unlock_(checker);
    return TWILL_PRBS_OK;
}

/* Takes one byte out of lock. */
TWILL_PRIVATE void twill_prbs_hunt_(struct twill_prbs_checker *checker, uint8_t byte)
{
    struct twill_prbs *expected = &checker->expected_;
    uint8_t received = (uint8_t)(byte ^ expected->inversion_);
    bool stuck = expected->history_ >> (64 - expected->order_) == 0;
    if (checker->loading_bytes_)
        checker->loading_bytes_--;
    else if (!stuck && received == (uint8_t)twill_prbs_peek_(expected, expected->history_))
        checker->run_bytes_++;
    else
        checker->run_bytes_ = 0;
    twill_prbs_advance_(expected, received, 8);
    checker->counters.unlocked_bits += 8;
    checker->locked_ = checker->run_bytes_ == checker->config_.lock_bytes;
    checker->window_left_ = checker->config_.window_bytes;
    checker->window_errors_ = 0;
}

/* Counts bytes taken in lock. Their errors all lie in the current window. */
TWILL_INLINE_ void twill_prbs_count_(struct twill_prbs_checker *checker, size_t bytes, unsigned errors)
{
    checker->counters.bits += (uint64_t)8 * bytes;
    checker->counters.bit_errors += errors;
    checker->window_errors_ += errors;
    if (checker->window_errors_ >= checker->config_.loss_errors) {
        checker->counters.lock_losses++;
        twill_prbs_checker_unlock_(checker);
    } else if (bytes < checker->window_left_) {
        checker->window_left_ -= (uint32_t)bytes;
    } else {
        size_t into_next = bytes - (size_t)checker->window_left_;
        uint32_t window_bytes = checker->config_.window_bytes;
        checker->window_left_ = (uint32_t)(window_bytes - (into_next ? into_next % window_bytes : 0));
        checker->window_errors_ = 0;
    }
}

/* How many bytes from `at` on obey the rule, in steps of 32. After `order` right words, that makes them right too. */
TWILL_INLINE_ size_t twill_prbs_obeying_(const struct twill_prbs *prbs, const uint8_t *at, size_t bytes,
                                         unsigned tap_count)
{
    size_t done = 0;
    for (; done + 32 <= bytes; done += 32) {
        uint64_t words[4];
        __builtin_memcpy(words, at + done, sizeof words);
        if ((words[0] ^ twill_prbs_recur_(prbs, at + done, 8, tap_count)) |
            (words[1] ^ twill_prbs_recur_(prbs, at + done + 8, 8, tap_count)) |
            (words[2] ^ twill_prbs_recur_(prbs, at + done + 16, 8, tap_count)) |
            (words[3] ^ twill_prbs_recur_(prbs, at + done + 24, 8, tap_count)))
            break;
    }
    return done;
}

/* Takes the right words at the start of `line`, and returns their bytes. */
TWILL_PRIVATE size_t twill_prbs_skip_right_words_(struct twill_prbs *prbs, const uint8_t *line, size_t bytes)
{
    uint64_t history = prbs->history_;
    size_t done = 0;
    while (done + 8 <= bytes) {
        uint64_t word = twill_load_le64_(line + done) ^ prbs->inversion_;
        if (word != twill_prbs_peek_(prbs, history))
            break;
        done += 8;
        if (done == (size_t)8 * prbs->order_)
            done += prbs->tap_count_ == 2   ? twill_prbs_obeying_(prbs, line + done, bytes - done, 2)
                    : prbs->tap_count_ == 4 ? twill_prbs_obeying_(prbs, line + done, bytes - done, 4)
                                            : twill_prbs_obeying_(prbs, line + done, bytes - done, prbs->tap_count_);
        history = twill_load_le64_(line + done - 8) ^ prbs->inversion_;
    }
    prbs->history_ = history;
    return done;
}

/* Takes one word in lock, or else one byte where the line or the window ends, or lock is lost, within that word.
 * Returns the bytes taken. */
TWILL_INLINE_ size_t twill_prbs_compare_(struct twill_prbs_checker *checker, const uint8_t *line, size_t bytes)
{
    struct twill_prbs *expected = &checker->expected_;
    uint64_t word = twill_prbs_peek_(expected, expected->history_), sent = word ^ expected->inversion_;
    if (bytes >= 8 && checker->window_left_ >= 8) {
        unsigned errors = twill_popcount_(twill_load_le64_(line) ^ sent);
        if (checker->window_errors_ + errors < checker->config_.loss_errors) {
            expected->history_ = word;
            twill_prbs_count_(checker, 8, errors);
            return 8;
        }
    }
    twill_prbs_advance_(expected, word, 8);
    twill_prbs_count_(checker, 1, twill_popcount_((uint8_t)(*line ^ sent)));
    return 1;
}

TWILL_API void twill_prbs_check(struct twill_prbs_checker *checker, const uint8_t *line, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        if (!checker->locked_) {
            twill_prbs_hunt_(checker, line[done++]);
            continue;
        }
        size_t right = twill_prbs_skip_right_words_(&checker->expected_, line + done, bytes - done);
        twill_prbs_count_(checker, right, 0);
        done += right;
        if (done < bytes)
            done += twill_prbs_compare_(checker, line + done, bytes - done);
    }
}

TWILL_API bool twill_prbs_checker_locked(const struct twill_prbs_checker *checker) { return checker->locked_; }

/* SSPRQ reads 32,768 bits, three stretches of PRBS31, four times over; the last two readings start one bit late. These
 * give the bit at which a symbol starts, and the first bit of each stretch. */
TWILL_INLINE_ uint32_t twill_prbs_ssprq_bit_(uint32_t symbol) { return (2 * symbol + symbol / 32768) % 32768; }
TWILL_INLINE_ uint32_t twill_prbs_ssprq_start_(unsigned stretch) { return stretch ? 2 + 10922 * (uint32_t)stretch : 0; }
TWILL_INLINE_ unsigned twill_prbs_ssprq_stretch_(uint32_t bit) { return (unsigned)(bit >= 10924) + (bit >= 21846); }

TWILL_PRIVATE void twill_prbs_ssprq_seek_(struct twill_prbs *prbs, uint32_t bit)
{
    const uint32_t seeds[] = {0x00000002, 0x34013ff7, 0x0ccccccc};
    unsigned stretch = twill_prbs_ssprq_stretch_(bit);
    prbs->history_ = (uint64_t)twill_prbs_reverse_(seeds[stretch]) << 32;
    twill_prbs_jump(prbs, bit - twill_prbs_ssprq_start_(stretch));
}

/* The pairs of bits of the next symbols of SSPRQ. Lowers `count` where a stretch ends. */
TWILL_PRIVATE uint64_t twill_prbs_ssprq_pairs_(struct twill_prbs_pattern *pattern, unsigned *count)
{
    uint32_t position = pattern->position_, bit = twill_prbs_ssprq_bit_(position);
    uint32_t end = twill_prbs_ssprq_start_(twill_prbs_ssprq_stretch_(bit) + 1);
    uint64_t pairs;
    if (end - bit == 1) { /* this pair lies across two stretches */
        *count = 1;
        pairs = twill_prbs_next(&pattern->prbs_, 1);
        twill_prbs_ssprq_seek_(&pattern->prbs_, end % 32768);
        pairs |= twill_prbs_next(&pattern->prbs_, 1) << 1;
    } else {
        *count = *count < (end - bit) / 2 ? *count : (unsigned)(end - bit) / 2;
        pairs = twill_prbs_next(&pattern->prbs_, 2 * *count);
        uint32_t next = position + *count;
        if (bit + (uint32_t)2 * *count == end || next == pattern->period_symbols)
            twill_prbs_ssprq_seek_(&pattern->prbs_, twill_prbs_ssprq_bit_(next % 65535));
    }
    /* Inverting the first bit of a pair turns the symbol s into 3 - s. */
    bool upside_down = (position >= 16384 && position < 32768) || position >= 49151;
    return upside_down ? pairs ^ 0x5555555555555555u : pairs;
}

TWILL_API enum twill_prbs_error twill_prbs_pattern_init(struct twill_prbs_pattern *pattern,
                                                        enum twill_prbs_pattern_kind kind, uint32_t seed)
{
    const uint32_t periods[] = {8191, 0x7fffffff, 65535, 2, 62};
    if ((unsigned)kind >= sizeof periods / sizeof periods[0])
        return TWILL_PRBS_ERR_PATTERN;
    if (seed == 0 || kind > TWILL_PRBS_31Q)
        seed = kind == TWILL_PRBS_13Q ? 0x1aa0 : TWILL_PRBS_ALL_ONES;
    enum twill_prbs_error error =
        twill_prbs_init(&pattern->prbs_, twill_prbs_config_standard(kind == TWILL_PRBS_13Q ? 13 : 31), seed);
    if (error)
        return error;
    pattern->period_symbols = periods[kind];
    pattern->position_ = 0;
    pattern->kind_ = kind;
    if (kind == TWILL_PRBS_SSPRQ)
        twill_prbs_ssprq_seek_(&pattern->prbs_, 0);
    return TWILL_PRBS_OK;
}

TWILL_API void twill_prbs_pattern_generate(struct twill_prbs_pattern *pattern, uint8_t *symbols, size_t count)
{
    while (count) {
        unsigned run = count < 32 ? (unsigned)count : 32;
        uint64_t pairs;
        if (pattern->kind_ <= TWILL_PRBS_31Q) {
            pairs = twill_prbs_next(&pattern->prbs_, 2 * run);
        } else if (pattern->kind_ == TWILL_PRBS_SSPRQ) {
            pairs = twill_prbs_ssprq_pairs_(pattern, &run);
        } else {
            run = 1;
            pairs = pattern->position_ % 2 != (pattern->position_ >= 30);
        }
        /* Gray decoding: the first bit of a pair is the high bit of its symbol, and their XOR the low bit. */
        uint64_t values = (pairs & 0x5555555555555555u) << 1 | ((pairs ^ pairs >> 1) & 0x5555555555555555u);
        for (unsigned i = 0; i < run; i++, values >>= 2)
            *symbols++ = values & 3;
        count -= run;
        pattern->position_ += run;
        if (pattern->position_ >= pattern->period_symbols)
            pattern->position_ -= pattern->period_symbols;
    }
}

TWILL_API void twill_prbs_pattern_jump(struct twill_prbs_pattern *pattern, uint64_t count)
{
    uint32_t period = pattern->period_symbols, ahead = (uint32_t)(count - TWILL_DIV64(count, period) * period);
    pattern->position_ = (pattern->position_ + ahead) % period;
    if (pattern->kind_ == TWILL_PRBS_SSPRQ)
        twill_prbs_ssprq_seek_(&pattern->prbs_, twill_prbs_ssprq_bit_(pattern->position_));
    else
        twill_prbs_jump(&pattern->prbs_, (uint64_t)2 * ahead);
}

TWILL_API const char *twill_prbs_strerror(enum twill_prbs_error error)
{
    switch (error) {
    case TWILL_PRBS_OK: return "no error";
    case TWILL_PRBS_ERR_TAPS: return "no taps, as from an unknown order, or an odd number of them";
    case TWILL_PRBS_ERR_SEED: return "the seed leaves the register all zero";
    case TWILL_PRBS_ERR_WINDOW: return "the window is over 2^28 bytes, or has fewer bits than loss_errors";
    case TWILL_PRBS_ERR_PATTERN: return "not one of the test patterns";
    }
    return "unknown error";
}

#endif
