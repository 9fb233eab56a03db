#include "plot.h"

#include <math.h>

#include "outfile.h"

enum {
    WIDTH = 800,
    LEFT = 72,
    RIGHT = WIDTH - 24,
    TOP = 40,
    BELOW_AXIS = 48,
    LEGEND_ROW = 18,
    LEGEND_COLUMNS = 3
};

/* An axis in its own terms (powers of ten if it is logarithmic), and the pixels of its ends. */
struct scale {
    bool logarithmic;
    double low, high, step;
    double from, to;
};

static double along(const struct scale *scale, double value) { return scale->logarithmic ? log10(value) : value; }

static double pixel_at(const struct scale *scale, double position)
{
    return scale->from + (position - scale->low) / (scale->high - scale->low) * (scale->to - scale->from);
}

static double pixel_of(const struct scale *scale, double value) { return pixel_at(scale, along(scale, value)); }

static struct scale fit(const struct plot *plot, bool vertical, double from, double to)
{
    const struct plot_axis *axis = vertical ? &plot->y : &plot->x;
    struct scale scale = {axis->logarithmic, INFINITY, -INFINITY, 1, from, to};
    bool given = axis->low < axis->high;
    if (given) {
        scale.low = along(&scale, axis->low);
        scale.high = along(&scale, axis->high);
    } else if (vertical && !scale.logarithmic) {
        scale.low = 0;
    }
    for (size_t s = 0; s < plot->series_count && !given; s++) {
        for (size_t i = 0; i < plot->series[s].count; i++) {
            double position = along(&scale, (vertical ? plot->series[s].y : plot->series[s].x)[i]);
            scale.low = isfinite(position) ? fmin(scale.low, position) : scale.low;
            scale.high = isfinite(position) ? fmax(scale.high, position) : scale.high;
        }
    }
    if (!isfinite(scale.low))
        scale.low = 0;
    if (!(scale.high > scale.low + fabs(scale.low) * 1e-9))
        scale.high = scale.low + fmax(1, fabs(scale.low) / 10);

    double rough = (scale.high - scale.low) / 8, decade = pow(10, floor(log10(rough)));
    scale.step = decade * (rough > 5 * decade ? 10 : rough > 2 * decade ? 5 : rough > decade ? 2 : 1);
    if (scale.logarithmic)
        scale.step = fmax(1, scale.step);
    if (!given) {
        scale.low = floor(scale.low / scale.step) * scale.step;
        scale.high = ceil(scale.high / scale.step) * scale.step;
    }
    return scale;
}

static void write_label(FILE *file, double x, double y, const char *attributes, const char *text)
{
    fprintf(file, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, attributes);
    write_xml_text(file, text ? text : "");
    fputs("</text>\n", file);
}

static void write_tick(FILE *file, const struct scale *scale, const struct scale *across, bool vertical,
                       double position)
{
    if (position < scale->low - 1e-9 * scale->step || position > scale->high + 1e-9 * scale->step)
        return;
    double at = pixel_at(scale, position);
    char text[32];
    if (scale->logarithmic && fabs(position) > 3)
        snprintf(text, sizeof text, "%.0fe%.0f", pow(10, position - floor(position)), floor(position));
    else
        snprintf(text, sizeof text, "%.9g", scale->logarithmic ? pow(10, position) : position);
    if (vertical) {
        fprintf(file, "<path d=\"M%.1f %.1fH%.1f\" stroke=\"#e3e3e3\"/>\n", across->from, at, across->to);
        write_label(file, across->from - 6, at + 4, "text-anchor=\"end\"", text);
    } else {
        fprintf(file, "<path d=\"M%.1f %.1fV%.1f\" stroke=\"#e3e3e3\"/>\n", at, across->from, across->to);
        write_label(file, at, across->from + 16, "text-anchor=\"middle\"", text);
    }
}

static void write_grid(FILE *file, const struct scale *scale, const struct scale *across, bool vertical)
{
    for (long tick = lround(floor(scale->low / scale->step)); (double)tick <= scale->high / scale->step + 1e-9;
         tick++) {
        double position = (double)tick * scale->step;
        write_tick(file, scale, across, vertical, position);
        if (scale->logarithmic && scale->high - scale->low <= 2) { /* too few powers of ten to read a value by */
            write_tick(file, scale, across, vertical, position + log10(2));
            write_tick(file, scale, across, vertical, position + log10(5));
        }
    }
}

static void open_series(FILE *file, const struct plot_series *series)
{
    static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
                                          "#56b4e9", "#333333", "#7b3294", "#8c6d31", "#999999"};
    const char *colour = colours[series->colour % (sizeof colours / sizeof *colours)];
    fprintf(file, "<g stroke=\"%s\" fill=\"%s\" stroke-width=\"1.5\" stroke-linejoin=\"round\"%s>\n", colour, colour,
            series->style == PLOT_DASHED ? " stroke-dasharray=\"5 4\"" : "");
}

static bool has_points(const struct plot_series *series) { return series->style >= PLOT_POINTS; }

static void write_series(FILE *file, const struct plot_series *series, const struct scale *x, const struct scale *y)
{
    open_series(file, series);
    if (series->style != PLOT_POINTS) {
        fputs("<path fill=\"none\" d=\"", file);
        bool drawing = false;
        for (size_t i = 0; i < series->count; i++) {
            double px = pixel_of(x, series->x[i]), py = pixel_of(y, series->y[i]);
            if (isfinite(px + py))
                fprintf(file, "%c%.1f %.1f", drawing ? 'L' : 'M', px, py);
            drawing = isfinite(px + py);
        }
        fputs("\"/>\n", file);
    }
    for (size_t i = 0; i < series->count; i++) {
        double px = pixel_of(x, series->x[i]), py = pixel_of(y, series->y[i]);
        if (!isfinite(px + py))
            continue;
        if (has_points(series))
            fprintf(file, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2\"/>\n", px, py);
        if (series->y_low && series->y_high)
            fprintf(file, "<path d=\"M%.1f %.1fh6m-3 0V%.1fm-3 0h6\" stroke-width=\"1\"/>\n", px - 3,
                    fmin(pixel_of(y, series->y_low[i]), y->from + 1), fmax(pixel_of(y, series->y_high[i]), y->to - 1));
    }
    fputs("</g>\n", file);
}

static void write_legend(FILE *file, const struct plot *plot, int top)
{
    int shown = 0;
    for (size_t s = 0; s < plot->series_count; s++) {
        const struct plot_series *series = &plot->series[s];
        if (!series->name)
            continue;
        int x = LEFT + shown % LEGEND_COLUMNS * ((RIGHT - LEFT) / LEGEND_COLUMNS);
        int y = top + shown++ / LEGEND_COLUMNS * LEGEND_ROW;
        open_series(file, series);
        if (series->style != PLOT_POINTS)
            fprintf(file, "<path d=\"M%d %dh22\"/>", x, y);
        if (has_points(series))
            fprintf(file, "<circle cx=\"%d\" cy=\"%d\" r=\"2\"/>", x + 11, y);
        fputs("</g>\n", file);
        write_label(file, x + 28, y + 4, "", series->name);
    }
}

void plot_write(FILE *file, const struct plot *plot)
{
    int named = 0;
    for (size_t s = 0; s < plot->series_count; s++)
        named += plot->series[s].name != NULL;
    int legend_top = plot->height ? plot->height : 400, bottom = legend_top - BELOW_AXIS;
    int height = legend_top + (named + LEGEND_COLUMNS - 1) / LEGEND_COLUMNS * LEGEND_ROW + 6;
    struct scale x = fit(plot, false, LEFT, RIGHT), y = fit(plot, true, bottom, TOP);

    fprintf(file,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
            "font-family=\"sans-serif\" font-size=\"12\" fill=\"#222\">\n<rect width=\"%d\" height=\"%d\" "
            "fill=\"#fff\"/>\n",
            WIDTH, height, WIDTH, height, WIDTH, height);
    write_label(file, LEFT, TOP - 16, "font-size=\"15\" font-weight=\"bold\"", plot->title);
    write_grid(file, &x, &y, false);
    write_grid(file, &y, &x, true);
    write_label(file, (LEFT + RIGHT) / 2.0, bottom + 36, "text-anchor=\"middle\"", plot->x.label);
    write_label(file, -(TOP + bottom) / 2.0, 16, "text-anchor=\"middle\" transform=\"rotate(-90)\"", plot->y.label);

    /* A nested viewport clips the curves without an id, which two plots on one page would share. */
    fprintf(file, "<svg x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" viewBox=\"%d %d %d %d\">\n", LEFT - 2, TOP - 2,
            RIGHT - LEFT + 4, bottom - TOP + 4, LEFT - 2, TOP - 2, RIGHT - LEFT + 4, bottom - TOP + 4);
    for (size_t s = 0; s < plot->series_count; s++)
        write_series(file, &plot->series[s], &x, &y);
    fprintf(file, "</svg>\n<path d=\"M%d %dV%dH%d\" fill=\"none\" stroke=\"#777\"/>\n", LEFT, TOP, bottom, RIGHT);
    write_legend(file, plot, legend_top + 6);
    fputs("</svg>\n", file);
}
