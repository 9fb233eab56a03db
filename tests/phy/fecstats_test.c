/* The predictor, against SONiC's stored answers and a model in doubles. */
#include <math.h>
#include <twill/phy/fecstats.h>

#include "../support/data.h"

static double value_of(struct twill_fecstats_ratio ratio) { return pow(10, ratio.log10_e6 / 1e6); }

static void check_ratio(struct twill_fecstats_ratio ratio, double wanted_log10)
{
    wanted_log10 = fmin(0, wanted_log10);
    CHECKF(fabs(ratio.log10_e6 / 1e6 - wanted_log10) < 5e-6, "%d is not %f", ratio.log10_e6, wanted_log10);
    CHECK(ratio.mantissa_e3 >= 1000 && ratio.mantissa_e3 <= 9999);
    CHECK(fabs(ratio.mantissa_e3 - pow(10, wanted_log10 - ratio.exponent + 3)) < 0.6);
}

Test(fecstats, gives_sonics_answers_and_they_bracket_the_truth)
{
    FILE *file = data_open("phy/flr_histograms.txt");
    unsigned rows = 0;
    for (char *line; (line = data_next_line(file)); rows++) {
        uint64_t histogram[16];
        line = strchr(strchr(line, ' ') + 1, ' '); /* past the speed and the lanes */
        for (size_t i = 0; i < 16; i++)
            histogram[i] = strtoull(line, &line, 10);
        double frames = strtod(line, &line), r_squared = strtod(line, &line), truth = strtod(line, &line);

        struct twill_fecstats_prediction got;
        CHECK(!twill_fecstats_predict(&got, histogram, twill_fecstats_config_rs544(1)));
        check_ratio(got.predicted.frames, log10(frames));
        CHECK(fabs(got.r_squared_ppm - 1e6 * r_squared) <= 1);
        CHECK(!truth ||
              (value_of(got.optimistic.codewords) < 1.001 * truth && truth < value_of(got.predicted.codewords)));
        CHECK(rows || fabs(value_of(got.optimistic.codewords) / truth - 1) < 0.001); /* its errors are random */
    }
    fclose(file);
    CHECK_EQ(rows, 5);
}

static double log10_of_sum(double a, double b) { return fmax(a, b) + log10(1 + pow(10, -fabs(a - b))); }

/* Returns whether there was a prediction. */
static bool check_against_doubles(const uint64_t *histogram, struct twill_fecstats_config config)
{
    unsigned n = config.codeword_symbols, t = config.correctable_symbols, bins = 0;
    double total = 0, wrong = 0, count = 0, sx = 0, sy = 0, sxx = 0, sxy = 0, syy = 0;
    for (unsigned i = 0; i <= t; i++)
        total += (double)histogram[i], wrong += i * (double)histogram[i];
    for (unsigned i = 1; i <= t; i++) {
        if (histogram[i] <= 10)
            continue;
        double y = log10((double)histogram[i] / total);
        bins |= 1u << i, count++, sx += i, sy += y, sxx += i * i, sxy += i * y, syy += y * y;
    }
    double slope = (count * sxy - sx * sy) / (count * sxx - sx * sx), intercept = (sy - slope * sx) / count;
    struct twill_fecstats_prediction got;
    enum twill_fecstats_error error = twill_fecstats_predict(&got, histogram, config);
    CHECK_EQ(error, count < 2   ? TWILL_FECSTATS_ERR_TOO_FEW_BINS
                    : slope > 0 ? TWILL_FECSTATS_ERR_NOT_FALLING
                                : TWILL_FECSTATS_OK);
    if (error)
        return false;

    double line = -1e9, tail = -1e9, p = wrong / total / n, frames = n > 500 ? 8 : 4;
    for (unsigned i = t + 1; i <= t + 6; i++)
        line = log10_of_sum(line, intercept + slope * i);
    for (unsigned k = t + 1; k <= n; k++)
        tail = log10_of_sum(
            tail, (lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) + k * log(p) + (n - k) * log1p(-p)) / M_LN10);
    check_ratio(got.symbols, log10(p));
    check_ratio(got.predicted.codewords, line);
    check_ratio(got.optimistic.codewords, tail);
    check_ratio(got.predicted.frames, line + log10(config.interleave + 1 / frames));
    check_ratio(got.optimistic.frames, tail + log10(config.interleave + 1 / frames));
    CHECK(got.fitted_bins == bins && fabs(got.slope_log10_e6 - 1e6 * slope) < 1 &&
          fabs(got.intercept_log10_e6 - 1e6 * intercept) < 1);
    CHECK(fabs(got.r_squared_ppm - 1e6 * slope * (count * sxy - sx * sy) / (count * syy - sy * sy)) < 10);
    return true;
}

/* Counts of every size up to 64 bits, with gaps, humps and cliffs. Arrays are of exact size, for the sanitizers. */
Test(fecstats, equals_a_model_in_doubles)
{
    const struct twill_fecstats_config configs[] = {{544, 15, 1}, {544, 15, 4}, {528, 7, 1}, {272, 7, 2}, {271, 7, 1}};
    struct rng rng = {1};
    unsigned predictions = 0;
    for (unsigned round = 0; round < 3000; round++) {
        struct twill_fecstats_config config = configs[round % COUNT_OF(configs)];
        uint64_t *histogram = malloc(8 * ((size_t)config.correctable_symbols + 1));
        unsigned shift = rng_below(&rng, 30), fall = 2 + rng_below(&rng, 20);
        for (unsigned i = 0; i <= config.correctable_symbols; i++, shift += rng_below(&rng, fall)) {
            shift = round % 3 ? shift : rng_below(&rng, 100);
            histogram[i] = shift < 64 ? rng_next(&rng) >> shift : 0;
        }
        predictions += check_against_doubles(histogram, config);
        free(histogram);
    }
    CHECK(predictions > 2000 && predictions < 2900);
}

Test(fecstats, takes_the_extremes)
{
    const struct twill_fecstats_config config = twill_fecstats_config_rs544(4);
    const uint64_t most = UINT64_MAX;
    CHECK(check_against_doubles((uint64_t[16]){most, most, 11}, config));
    CHECK(check_against_doubles((uint64_t[16]){most, 12, 11}, config));
    CHECK(check_against_doubles((uint64_t[16]){[14] = most, [15] = 11}, config));
    CHECK(check_against_doubles((uint64_t[16]){[14] = 1000, [15] = 900}, config)); /* the line sums to over 1 */
    CHECK(check_against_doubles(
        (uint64_t[16]){most, most, most, most, most, most, most, most, 11, 11, 11, 11, 11, 11, 11, 11}, config));
}

static void check_refused(const uint64_t *histogram, struct twill_fecstats_config config,
                          enum twill_fecstats_error error)
{
    struct twill_fecstats_prediction got, before;
    memset(&got, 0x5a, sizeof got);
    before = got;
    CHECK_EQ(twill_fecstats_predict(&got, histogram, config), error);
    CHECK(!memcmp(&got, &before, sizeof got));
    CHECK(!strstr(twill_fecstats_strerror(error), "cannot tell") == (error == TWILL_FECSTATS_ERR_CONFIG));
}

Test(fecstats, says_when_it_cannot_tell)
{
    const struct twill_fecstats_config config = twill_fecstats_config_rs544(1);
    check_refused((uint64_t[16]){0}, config, TWILL_FECSTATS_ERR_TOO_FEW_BINS);
    check_refused((uint64_t[16]){1000000, 1000, 10, 10}, config, TWILL_FECSTATS_ERR_TOO_FEW_BINS);
    CHECK(check_against_doubles((uint64_t[16]){1000000, 1000, 11, 10}, config));
    check_refused((uint64_t[16]){1000000, 500, 500}, config, TWILL_FECSTATS_ERR_NOT_FALLING);
    check_refused((uint64_t[16]){1, 20, 300, 4000}, config, TWILL_FECSTATS_ERR_NOT_FALLING);

    const struct twill_fecstats_config bad[] = {{127, 7, 1}, {1024, 15, 1}, {544, 16, 1},
                                                {544, 1, 1}, {544, 15, 0},  {544, 15, 3}};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        check_refused((uint64_t[17]){1000000, 1000, 100}, bad[i], TWILL_FECSTATS_ERR_CONFIG);
}
