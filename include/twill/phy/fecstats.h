/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/fecstats.h 0.2: predicts the frame loss ratio (FLR) of a port from its FEC histogram.
 *
 * A healthy link loses a frame once in years, so the ratio cannot be counted. But its Reed-Solomon decoder counts
 * codewords by the symbols that it corrected, and the tail of that histogram says how often there will be too many.
 * Two answers come out, for the codeword error ratio (CER) and for frames. All is in integers, for firmware.
 *
 * predicted   extends a least-squares line through the logarithms of the bins, as SONiC does.
 * optimistic  is the binomial tail at the same mean: what the link would give if its errors never came in bursts.
 *
 *     const uint64_t histogram[16] = {7675490231, 1394284355, 259727517, 39248989, 5450376, 701943, 85424, 9923,
 *                                     1109, 120, 13, 1};
 *     struct twill_fecstats_prediction port;
 *     if (twill_fecstats_predict(&port, histogram, twill_fecstats_config_rs544(1)))
 *         return 1;                                                  // cannot tell: twill_fecstats_strerror() says why
 *     assert(port.predicted.frames.mantissa_e3 == 9502 && port.predicted.frames.exponent == -15);   // 9.502e-15
 *     assert(port.optimistic.frames.exponent == -24);
 *
 * How far to trust them: as orders of magnitude. Against the exact tails of a feedback equalizer, the line was 1.4
 * times too high under long bursts, 650 times under random errors and 1,200 times under precoded, interleaved ones, and
 * the fewer the bins the further it can be off. Neither sees a cause that has not reached the bins yet, such as a rare
 * long burst; with one, the truth is worse than both. A high r squared shows only that the bins seen lie on a line.
 *
 * Needs: nothing. Threads: any. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_PHY_FECSTATS_H
#define TWILL_PHY_FECSTATS_H 200
#define TWILL_FECSTATS_RELEASE 200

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

#define TWILL_FECSTATS_MAX_BINS 16

/* The last two mean "cannot tell". */
enum twill_fecstats_error {
    TWILL_FECSTATS_OK = 0,
    TWILL_FECSTATS_ERR_CONFIG = 1,
    TWILL_FECSTATS_ERR_TOO_FEW_BINS = 2,
    TWILL_FECSTATS_ERR_NOT_FALLING = 3
};

struct twill_fecstats_config {
    uint32_t codeword_symbols;    /* n, of ten bits: 128 to 1023 */
    uint32_t correctable_symbols; /* t: 2 to 15 */
    uint32_t interleave;          /* codewords whose data are lost together: 1, 2 or 4 */
};

/* One number in two forms. A ratio is at most 1. */
struct twill_fecstats_ratio {
    int32_t log10_e6;     /* its logarithm in millionths, to compare: 1e-12 is -12,000,000 */
    uint32_t mantissa_e3; /* 1000 to 9999, to print with the exponent: 9502 and -15 are 9.502e-15 */
    int32_t exponent;
};

/* A lost codeword takes with it the frames of 64 bytes that it and those interleaved with it hold, and one more that
 * lies across the edge: with m frames a codeword (8 for RS(544,514)), FLR = CER (1 + m interleave) / m. */
struct twill_fecstats_losses {
    struct twill_fecstats_ratio codewords, frames;
};

struct twill_fecstats_prediction {
    struct twill_fecstats_losses predicted, optimistic;
    struct twill_fecstats_ratio symbols; /* the symbol error ratio before FEC, over the codewords counted */

    /* The line: the share of codewords in bin i is 10 to the power of (intercept + i slope) / 1,000,000. */
    int32_t intercept_log10_e6, slope_log10_e6;
    uint32_t r_squared_ppm;
    uint32_t fitted_bins; /* bit i for bin i: those from 1 up that hold more than 10 codewords */
};

/* RS(544,514). In Ethernet the interleave is 1 up to 100G, 2 at 200G and 400G, and 4 above. It is also 2 where 100G has
 * the interleaved FEC, which SONiC assumes on two lanes. */
TWILL_API struct twill_fecstats_config twill_fecstats_config_rs544(uint32_t interleave);

/* `histogram` has correctable_symbols + 1 counts, from that of codewords with no error; take the difference of two
 * readings for a recent picture. The line is summed over the six bins after the last. A refusal leaves `prediction`
 * untouched. Some thousands of 64-bit multiplications. */
TWILL_API enum twill_fecstats_error twill_fecstats_predict(struct twill_fecstats_prediction *prediction,
                                                           const uint64_t *histogram,
                                                           struct twill_fecstats_config config);

TWILL_API const char *twill_fecstats_strerror(enum twill_fecstats_error error);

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

/* Every `log` below is a logarithm to base 2, with 28 bits of fraction. */
#define TWILL_FECSTATS_ONE_ ((int64_t)1 << 28)
#define TWILL_FECSTATS_LOG_ZERO_ (-((int64_t)1 << 50))

/* Each squaring of the mantissa gives one more bit. */
TWILL_PRIVATE int64_t twill_fecstats_log_(uint64_t number)
{
    if (number == 0)
        return TWILL_FECSTATS_LOG_ZERO_;
    int64_t log = 63;
    for (; !(number >> 63); number <<= 1)
        log--;
    number >>= 32;
    for (unsigned bit = 0; bit < 28; bit++) {
        number = number * number >> 31;
        log = 2 * log + (int64_t)(number >> 32);
        number >>= number >> 32;
    }
    return log;
}

/* 2^log in units of 2^-32, for a log of at most 0: the series of e^-x over its fraction, and a shift. */
TWILL_PRIVATE uint64_t twill_fecstats_exp_(int64_t log)
{
    const uint64_t one = (uint64_t)1 << 32, ln_2 = 0xb17217f8u;
    uint64_t down = log < 0 ? (uint64_t)-log : 0, x = (down & 0xfffffffu) * ln_2 >> 28, sum = one;
    for (uint32_t n = 12; n; n--)
        sum = one - (uint32_t)(sum * x >> 32) / n;
    return down >> 28 > 32 ? 0 : sum >> (down >> 28);
}

/* The log of a sum. */
TWILL_PRIVATE int64_t twill_fecstats_add_(int64_t a, int64_t b)
{
    int64_t larger = a > b ? a : b, smaller = a > b ? b : a;
    uint64_t sum = ((uint64_t)1 << 32) + twill_fecstats_exp_(smaller - larger);
    return larger + twill_fecstats_log_(sum) - 32 * TWILL_FECSTATS_ONE_;
}

/* Rounds to the nearest. */
TWILL_PRIVATE int64_t twill_fecstats_divide_(int64_t dividend, int64_t divisor)
{
    int64_t size =
        (int64_t)TWILL_DIV64((uint64_t)((dividend < 0 ? -dividend : dividend) + divisor / 2), (uint64_t)divisor);
    return dividend < 0 ? -size : size;
}

#define TWILL_FECSTATS_LOG_TEN_ 891723283

TWILL_PRIVATE int32_t twill_fecstats_log10_e6_(int64_t log)
{
    return (int32_t)twill_fecstats_divide_(log * 1000000, TWILL_FECSTATS_LOG_TEN_);
}

TWILL_PRIVATE struct twill_fecstats_ratio twill_fecstats_ratio_(int64_t log)
{
    log = log < 0 ? log : 0;
    int64_t decades = (int64_t)TWILL_DIV64((uint64_t)-log, TWILL_FECSTATS_LOG_TEN_);
    uint32_t digits =
        (uint32_t)((twill_fecstats_exp_(log + decades * TWILL_FECSTATS_LOG_TEN_) * 10000 + 0x80000000u) >> 32);
    struct twill_fecstats_ratio ratio = {twill_fecstats_log10_e6_(log), digits < 10000 ? digits : 1000,
                                         (int32_t)-decades - (digits < 10000)};
    return ratio;
}

TWILL_PRIVATE struct twill_fecstats_losses twill_fecstats_losses_(int64_t log, struct twill_fecstats_config config)
{
    uint32_t frames = (config.codeword_symbols - 2 * config.correctable_symbols) / 64; /* 640 bits with their gap */
    struct twill_fecstats_losses losses = {
        twill_fecstats_ratio_(log),
        twill_fecstats_ratio_(log + twill_fecstats_log_(1 + frames * config.interleave) - twill_fecstats_log_(frames))};
    return losses;
}

/* The chance of more than t wrong symbols in n, each wrong by itself: the sum of C(n, k) p^k (1 - p)^(n - k). */
TWILL_PRIVATE int64_t twill_fecstats_binomial_tail_(int64_t log_p, struct twill_fecstats_config config)
{
    uint32_t n = config.codeword_symbols;
    int64_t log_right =
        twill_fecstats_log_(((uint64_t)1 << 32) - twill_fecstats_exp_(log_p)) - 32 * TWILL_FECSTATS_ONE_;
    int64_t term = n * log_right, tail = TWILL_FECSTATS_LOG_ZERO_;
    for (uint32_t k = 1; k <= n && term > tail - 28 * TWILL_FECSTATS_ONE_; k++) {
        term += log_p - log_right + twill_fecstats_log_(n + 1 - k) - twill_fecstats_log_(k);
        if (k > config.correctable_symbols)
            tail = twill_fecstats_add_(tail, term);
    }
    return tail;
}

struct twill_fecstats_line_ {
    int64_t intercept, slope;
    uint32_t r_squared_ppm;
};

/* Least squares through the logs of two bins or more. Sums are about the means; that of x is kept `count` times over.
 */
TWILL_PRIVATE struct twill_fecstats_line_ twill_fecstats_fit_(const int64_t *logs, uint32_t bins)
{
    int64_t count = 0, sum_x = 0, sum_y = 0, xx = 0, xy = 0, yy = 0;
    for (unsigned x = 0; bins >> x; x++)
        if (bins >> x & 1)
            count++, sum_x += x, sum_y += logs[x];
    int64_t mean_y = twill_fecstats_divide_(sum_y, count);
    for (unsigned x = 0; bins >> x; x++) {
        int64_t dx = count * x - sum_x, dy = logs[x] - mean_y;
        if (bins >> x & 1)
            xx += dx * dx, xy += dx * dy, yy += (dy / 32) * (dy / 32); /* less ten bits, or it could overflow */
    }
    struct twill_fecstats_line_ line;
    line.slope = twill_fecstats_divide_(xy * count, xx);
    line.intercept = mean_y - twill_fecstats_divide_(line.slope * sum_x, count);
    int64_t log_r_squared = 2 * twill_fecstats_log_((uint64_t)(xy < 0 ? -xy : xy)) - twill_fecstats_log_((uint64_t)xx) -
                            twill_fecstats_log_((uint64_t)yy) - 10 * TWILL_FECSTATS_ONE_;
    line.r_squared_ppm = (uint32_t)((twill_fecstats_exp_(log_r_squared) * 1000000 + 0x80000000u) >> 32);
    return line;
}

TWILL_API struct twill_fecstats_config twill_fecstats_config_rs544(uint32_t interleave)
{
    struct twill_fecstats_config config = {544, 15, interleave};
    return config;
}

TWILL_API enum twill_fecstats_error twill_fecstats_predict(struct twill_fecstats_prediction *prediction,
                                                           const uint64_t *histogram,
                                                           struct twill_fecstats_config config)
{
    uint32_t t = config.correctable_symbols, bins = 0;
    if (config.codeword_symbols < 128 || config.codeword_symbols > 1023 || t < 2 || t >= TWILL_FECSTATS_MAX_BINS ||
        (config.interleave != 1 && config.interleave != 2 && config.interleave != 4))
        return TWILL_FECSTATS_ERR_CONFIG;

    /* Totals are logs too, since counts may have all 64 bits. */
    int64_t logs[TWILL_FECSTATS_MAX_BINS] = {0};
    int64_t codewords = TWILL_FECSTATS_LOG_ZERO_, wrong_symbols = TWILL_FECSTATS_LOG_ZERO_;
    for (uint32_t i = 0; i <= t; i++) {
        uint64_t count = histogram[i];
        logs[i] = twill_fecstats_log_(count);
        codewords = twill_fecstats_add_(codewords, logs[i]);
        wrong_symbols = twill_fecstats_add_(wrong_symbols, logs[i] + twill_fecstats_log_(i));
        bins |= (uint32_t)(i > 0 && count > 10) << i;
    }
    if ((bins & (bins - 1)) == 0)
        return TWILL_FECSTATS_ERR_TOO_FEW_BINS;
    struct twill_fecstats_line_ line = twill_fecstats_fit_(logs, bins);
    if (line.slope >= 0)
        return TWILL_FECSTATS_ERR_NOT_FALLING;

    int64_t intercept = line.intercept - codewords, tail = TWILL_FECSTATS_LOG_ZERO_;
    for (uint32_t i = t + 1; i <= t + 6; i++)
        tail = twill_fecstats_add_(tail, intercept + i * line.slope);
    int64_t log_p = wrong_symbols - codewords - twill_fecstats_log_(config.codeword_symbols);
    prediction->predicted = twill_fecstats_losses_(tail, config);
    prediction->optimistic = twill_fecstats_losses_(twill_fecstats_binomial_tail_(log_p, config), config);
    prediction->symbols = twill_fecstats_ratio_(log_p);
    prediction->intercept_log10_e6 = twill_fecstats_log10_e6_(intercept);
    prediction->slope_log10_e6 = twill_fecstats_log10_e6_(line.slope);
    prediction->r_squared_ppm = line.r_squared_ppm;
    prediction->fitted_bins = bins;
    return TWILL_FECSTATS_OK;
}

TWILL_API const char *twill_fecstats_strerror(enum twill_fecstats_error error)
{
    switch (error) {
    case TWILL_FECSTATS_OK: return "no error";
    case TWILL_FECSTATS_ERR_CONFIG:
        return "codeword_symbols is not 128 to 1023, correctable_symbols not 2 to 15, or interleave not 1, 2 or 4";
    case TWILL_FECSTATS_ERR_TOO_FEW_BINS:
        return "cannot tell: fewer than two bins from 1 up hold more than 10 codewords";
    case TWILL_FECSTATS_ERR_NOT_FALLING:
        return "cannot tell: the bins do not fall, so the link is probably losing frames now";
    }
    return "unknown error";
}

#endif
