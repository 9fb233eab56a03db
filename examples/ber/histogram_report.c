#include <inttypes.h>
#include <math.h>
#include <twill/phy/fecstats.h>

#include "common/plot.h"
#include "histogram.h"
#include "panels.h"
#include "study.h"

enum {
    LINE_BINS = BINS + 6,
    MOST_PLOTS = 64
};

static const char trust[] =
    "Read these as orders of magnitude. The line through the bins is usually pessimistic: by little under long "
    "bursts,\n"
    "and 1000 times or more under random errors. The optimistic bound assumes no bursts at all. A rare fault that has\n"
    "not reached the bins yet is in neither.\n";

static double value_of(struct twill_fecstats_ratio ratio) { return pow(10, ratio.log10_e6 / 1e6); }

static double sum_of_bins(const struct port *port, unsigned first, unsigned last)
{
    double sum = 0;
    for (unsigned i = first; i <= last; i++)
        sum += (double)port->bins[i];
    return sum;
}

static void write_ratio(FILE *text, const char *name, struct twill_fecstats_ratio ratio)
{
    fprintf(text, "  %-34s%" PRIu32 ".%03" PRIu32 "e%+03" PRId32 "\n", name, ratio.mantissa_e3 / 1000,
            ratio.mantissa_e3 % 1000, ratio.exponent);
}

static void write_prediction(FILE *text, const struct twill_fecstats_prediction *prediction)
{
    write_ratio(text, "predicted frame loss ratio", prediction->predicted.frames);
    write_ratio(text, "optimistic frame loss ratio", prediction->optimistic.frames);
    write_ratio(text, "predicted codeword error ratio", prediction->predicted.codewords);
    write_ratio(text, "optimistic codeword error ratio", prediction->optimistic.codewords);
    write_ratio(text, "symbol error ratio before FEC", prediction->symbols);
    fprintf(text, "  %-34s%.6f\n", "r squared of the line", prediction->r_squared_ppm / 1e6);
    fprintf(text, "  %-34s%d\n", "bins on the line", __builtin_popcount(prediction->fitted_bins));
    if (__builtin_popcount(prediction->fitted_bins) == 2)
        fputs("  note: any two bins lie on a line; count for longer to test it\n", text);
}

static void write_notes(FILE *text, const struct port *port, struct code_size size)
{
    double beyond = sum_of_bins(port, size.t + 1, 2 * BINS - 1);
    if (beyond > 0)
        fprintf(text, "  note: %.0f codewords lie beyond bin %u: the port is losing frames now, or --code is wrong\n",
                beyond, size.t);
    if (port->last_bin < size.t)
        fprintf(text, "  note: the histogram stops at bin %u of %u: it is cut short, or --code is wrong\n",
                port->last_bin, size.t);
    if (!port->bins[0] && sum_of_bins(port, 1, size.t) > 0)
        fputs("  note: bin 0 is empty: if the port does not count clean codewords, every ratio is too high\n", text);
    if (port->has_ranges)
        fputs("  note: a bin with a range counts as its lowest number of errors\n", text);
}

/* `prediction` may be NULL. */
static void write_plot(FILE *svg, const struct port *port, struct code_size size,
                       const struct twill_fecstats_prediction *prediction)
{
    double x[LINE_BINS], fitted[LINE_BINS], others[LINE_BINS], line[LINE_BINS], binomial[LINE_BINS];
    double total = sum_of_bins(port, 0, size.t), p = prediction ? value_of(prediction->symbols) : 0;
    double lowest = 0.1 / fmax(1, total);
    size_t count = size.t + 7;
    for (unsigned i = 0; i < count; i++) {
        double share = i <= size.t ? (double)port->bins[i] / total : NAN;
        bool on_line = prediction && prediction->fitted_bins >> i & 1;
        x[i] = i;
        fitted[i] = on_line ? share : NAN;
        others[i] = on_line ? NAN : share;
        line[i] = prediction && i
                      ? pow(10, (prediction->intercept_log10_e6 + (double)i * prediction->slope_log10_e6) / 1e6)
                      : NAN;
        binomial[i] = i ? binomial[i - 1] * p / (1 - p) * (size.n + 1 - i) / i : pow(1 - p, size.n);
    }
    if (prediction)
        lowest = fmax(1e-300, fmin(lowest, fmin(line[count - 1], binomial[size.t + 1] / 10)));
    const double limit_x[2] = {size.t + 0.5, size.t + 0.5}, limit_y[2] = {lowest, 1};
    const struct plot_series series[] = {
        {"uncorrectable beyond here", limit_x, limit_y, NULL, NULL, 2, PLOT_DASHED, 9},
        {prediction ? "other bins" : "bins", x, others, NULL, NULL, count, PLOT_POINTS, 6},
        {"predicted: line through the bins", x, line, NULL, NULL, count, PLOT_LINE, 1},
        {"optimistic: random errors", x, binomial, NULL, NULL, count, PLOT_DASHED, 2},
        {"bins on the line", x, fitted, NULL, NULL, count, PLOT_POINTS, 0},
    };
    char title[160];
    if (prediction)
        snprintf(title, sizeof title, "%s: frame loss ratio predicted %.1e, optimistic %.1e", port->name,
                 value_of(prediction->predicted.frames), value_of(prediction->optimistic.frames));
    else
        snprintf(title, sizeof title, "%s: cannot tell", port->name);
    plot_write(svg, &(struct plot){title,
                                   {"wrong symbols in a codeword", false, 0, (double)count - 1},
                                   {"share of codewords", true, lowest, 1},
                                   series,
                                   prediction ? 5 : 2,
                                   PLOT_HEIGHT});
}

bool ports_report(FILE *text, FILE *svg, const struct port *ports, size_t count, unsigned interleave)
{
    size_t told = 0, plots = count < MOST_PLOTS ? count : MOST_PLOTS;
    if (svg)
        panels_begin(svg, plots);
    for (size_t i = 0; i < count; i++) {
        struct code_size size = size_of_code((size_t)ports[i].code);
        struct twill_fecstats_prediction prediction;
        enum twill_fecstats_error error = twill_fecstats_predict(
            &prediction, ports[i].bins, (struct twill_fecstats_config){size.n, size.t, interleave});
        fprintf(text, "%s%s: %.0f codewords of RS(%u,%u), interleave %u\n", i ? "\n" : "", ports[i].name,
                sum_of_bins(&ports[i], 0, size.t), size.n, size.k, interleave);
        if (error)
            fprintf(text, "  %s\n", twill_fecstats_strerror(error));
        else
            write_prediction(text, &prediction);
        write_notes(text, &ports[i], size);
        told += !error;
        if (svg && i < plots) {
            panel_begin(svg, i);
            write_plot(svg, &ports[i], size, error ? NULL : &prediction);
            panel_end(svg);
        }
    }
    if (svg)
        panels_end(svg);
    if (svg && plots < count)
        fprintf(text, "\nOnly the first %zu are plotted.\n", plots);
    if (told)
        fprintf(text, "\n%s", trust);
    return told == count;
}
