/* A study as a table, and as two plots for each code: of bits, and of frames. */
#include <inttypes.h>
#include <math.h>

#include "common/plot.h"
#include "panels.h"
#include "study.h"

enum {
    CURVE_POINTS = 48
};

static void write_field(FILE *file, double value)
{
    fputc(',', file);
    if (!isnan(value))
        fprintf(file, "%.4e", value);
}

static void write_row(FILE *file, const struct study *study, size_t code, size_t errors, size_t index)
{
    const struct point *point = &study->points[code][errors][index];
    struct theory theory = study_theory(study, code, errors, study->sweep[index]);
    fprintf(file, "%s,%s,%.8g,%" PRIu64 ",%" PRIu64 ",%" PRIu64, code_names[code], channel_names[errors],
            study_channel(study, errors, study->sweep[index]).snr_db, point->codewords, point->failed,
            point->miscorrected);
    for (size_t ratio = 0; ratio < RATIOS; ratio++) {
        write_field(file, point->measured[ratio].value);
        write_field(file, point->measured[ratio].low);
        write_field(file, point->measured[ratio].high);
        if (ratio != BITS_BETWEEN)
            write_field(file, theory.ratios[ratio]);
    }
    fprintf(file, ",%u", study->interleave);
    for (unsigned bin = 0; bin < BINS; bin++) {
        fputc(',', file);
        if (bin <= size_of_code(code).t && point->codewords)
            fprintf(file, "%" PRIu64, point->bins[bin]);
    }
    for (unsigned bin = 0; bin < BINS; bin++)
        write_field(file, theory.bins[bin]);
    fputc('\n', file);
}

void study_write_csv(FILE *file, const struct study *study)
{
    const char *const columns[RATIOS] = {"ber_before", "cer", "ber_after", "flr", "ber_between"};
    fputs("code,channel,snr_db,codewords,failed,miscorrected", file);
    for (size_t i = 0; i < RATIOS; i++) {
        fprintf(file, ",%s,%s_low,%s_high", columns[i], columns[i], columns[i]);
        if (i != BITS_BETWEEN)
            fprintf(file, ",%s_theory", columns[i]);
    }
    fputs(",interleave", file);
    for (unsigned i = 0; i < 2 * BINS; i++)
        fprintf(file, ",bin%u%s", i % BINS, i < BINS ? "" : "_theory");
    fputc('\n', file);
    for (size_t code = 0; code < CODES; code++)
        for (size_t errors = 0; errors < CHANNELS; errors++)
            for (size_t i = 0; i < study->point_count && study_has_curve(study, code, errors); i++)
                write_row(file, study, code, errors, i);
}

/* The plots of one code. */
struct figure {
    const struct study *study;
    size_t code;
    struct plot_axis axis;
    double x[CURVE_POINTS], exact[CHANNELS][RATIOS][CURVE_POINTS];

    struct plot_series series[2 * CHANNELS * RATIOS];
    struct curve {
        char name[48];
        double y[MAX_POINTS], low[MAX_POINTS], high[MAX_POINTS];
    } curves[2 * CHANNELS * RATIOS];
    size_t count;
};

static struct plot_axis axis_of(const struct study *study)
{
    double first = study->sweep[0], last = study->sweep[study->point_count - 1];
    if (study->by_ber)
        return (struct plot_axis){"bit error ratio before FEC", true, pow(10, ceil(log10(first) - 1.01)),
                                  fmin(0.2, pow(10, floor(log10(last) + 1.01)))};
    return (struct plot_axis){"SNR at the slicer (dB)", false, first - 0.1, last + 0.1};
}

static void work_out_exact_curves(struct figure *figure)
{
    struct plot_axis axis = figure->axis;
    for (size_t i = 0; i < CURVE_POINTS; i++) {
        double along = (double)i / (CURVE_POINTS - 1);
        figure->x[i] =
            axis.logarithmic ? axis.low * pow(axis.high / axis.low, along) : axis.low + (axis.high - axis.low) * along;
        for (size_t errors = 0; errors < CHANNELS; errors++) {
            if (!study_has_curve(figure->study, figure->code, errors))
                continue;
            struct theory theory = study_theory(figure->study, figure->code, errors, figure->x[i]);
            for (size_t ratio = 0; ratio < RATIOS; ratio++)
                figure->exact[errors][ratio][i] = theory.ratios[ratio];
        }
    }
}

/* The measured points of each channel, and the exact curve through them where there is one. */
static void add_curves(struct figure *figure, enum ratio ratio, const char *stage, unsigned first_colour)
{
    const char *const names[CHANNELS] = {"random errors", "bursts", "bursts, precoded"};
    const struct study *study = figure->study;
    for (unsigned errors = 0; errors < CHANNELS; errors++) {
        if (!study_has_curve(study, figure->code, errors))
            continue;
        struct curve *curve = &figure->curves[figure->count];
        bool has_exact = !isnan(figure->exact[errors][ratio][0]);
        snprintf(curve->name, sizeof curve->name, "%s%s", stage, names[errors]);
        for (size_t i = 0; i < study->point_count; i++) {
            struct estimate estimate = study->points[figure->code][errors][i].measured[ratio];
            curve->y[i] = estimate.value;
            curve->low[i] = isnan(estimate.high) ? estimate.value : estimate.low;
            curve->high[i] = isnan(estimate.high) ? estimate.value : estimate.high;
        }
        figure->series[figure->count++] = (struct plot_series){study->most_codewords ? curve->name : NULL,
                                                               study->sweep,
                                                               curve->y,
                                                               curve->low,
                                                               curve->high,
                                                               study->point_count,
                                                               has_exact ? PLOT_POINTS : PLOT_LINE_AND_POINTS,
                                                               first_colour + errors};
        if (has_exact)
            figure->series[figure->count++] = (struct plot_series){study->most_codewords ? NULL : curve->name,
                                                                   figure->x,
                                                                   figure->exact[errors][ratio],
                                                                   NULL,
                                                                   NULL,
                                                                   CURVE_POINTS,
                                                                   PLOT_DASHED,
                                                                   first_colour + errors};
    }
}

static void write_panel(FILE *file, struct figure *figure, size_t index, struct plot_axis ratio)
{
    const struct study *study = figure->study;
    struct code_size size = size_of_code(figure->code);
    char title[160], interleave[32] = "", bursts[32] = "";
    if (study->interleave > 1)
        snprintf(interleave, sizeof interleave, ", interleave %u", study->interleave);
    if (study->has_channel[BURST] || study->has_channel[PRECODED])
        snprintf(bursts, sizeof bursts, ", DFE tap %g", study->dfe_tap);
    snprintf(title, sizeof title, "RS(%u,%u)%s%s%s", size.n, size.k,
             figure->code == RS544_HAMMING ? " + Hamming, hard"
             : figure->code == RS544_CHASE ? " + Hamming, Chase"
                                           : "",
             interleave, bursts);
    if (study->most_codewords)
        figure->series[figure->count++] =
            (struct plot_series){"exact; bars are 95% intervals", NULL, NULL, NULL, NULL, 0, PLOT_DASHED, 9};
    panel_begin(file, index);
    plot_write(file, &(struct plot){title, figure->axis, ratio, figure->series, figure->count, PLOT_HEIGHT});
    panel_end(file);
    figure->count = 0;
}

void study_write_svg(FILE *file, const struct study *study)
{
    static struct figure figure;
    size_t panels = 0, index = 0;
    for (size_t code = 0; code < CODES; code++)
        panels += !study->has_code[code] ? 0 : code < RS_CODES ? 2 : 1;
    panels_begin(file, panels);
    figure.study = study;
    figure.axis = axis_of(study);
    for (figure.code = 0; figure.code < CODES; figure.code++) {
        if (!study->has_code[figure.code])
            continue;
        work_out_exact_curves(&figure);
        add_curves(&figure, BITS_BEFORE, "before FEC: ", CHANNELS);
        if (figure.code >= RS_CODES)
            add_curves(&figure, BITS_BETWEEN, "after Hamming: ", 2 * CHANNELS);
        add_curves(&figure, BITS_AFTER, "after FEC: ", 0);
        write_panel(file, &figure, index++,
                    (struct plot_axis){"bit error ratio", true, figure.code < RS_CODES ? 1e-12 : 1e-9,
                                       study->by_ber || study->sweep[0] < 13 ? 1 : 0.1});
        if (figure.code >= RS_CODES)
            continue;
        add_curves(&figure, FRAMES, "", 0);
        write_panel(file, &figure, index++, (struct plot_axis){"frame loss ratio", true, 1e-25, 1});
    }
    panels_end(file);
}
