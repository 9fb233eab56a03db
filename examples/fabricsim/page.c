#include "page.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "collreport.h"
#include "common/cli.h"
#include "common/outfile.h"
#include "common/plot.h"
#include "parameters.h"
#include "stepreport.h"

enum {
    PLOT_HEIGHT = 340,
    DISTRIBUTION_POINTS = 250,
    POINTS = 2 * PLOT_SAMPLES
};

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<link rel=\"icon\" href=\"data:,\">\n<title>fabricsim</title>\n<style>\n"
    "body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 1500px;\n"
    "  margin: 0 auto; padding: 0 20px 40px; }\n"
    "h2 { margin-top: 1.6em; border-bottom: 1px solid #ddd; }\n"
    "pre { background: #f5f6f8; padding: 10px 14px; overflow-x: auto; font-size: 13px; }\n"
    "pre.command { white-space: pre-wrap; overflow-wrap: anywhere; }\n"
    ".wide { overflow-x: auto; }\n"
    "table { border-collapse: collapse; font-variant-numeric: tabular-nums; }\n"
    "th, td { padding: 3px 12px; border-bottom: 1px solid #e4e4e4; text-align: left; vertical-align: top; }\n"
    ".figures th + th, .figures td + td { text-align: right; }\n"
    ".parameters td:nth-child(2) { max-width: 24em; overflow-wrap: anywhere; }\n"
    ".failed { color: #b00020; font-weight: 600; }\n"
    ".plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 560px), 1fr)); gap: 12px; }\n"
    ".plots > svg { width: 100%; height: auto; }\n"
    "summary { cursor: pointer; font-weight: 600; margin: 6px 0; }\n"
    "</style>\n</head>\n<body>\n<h1>fabricsim</h1>\n";

struct curve {
    double x[POINTS], y[POINTS];
    size_t count;
    char name[48];
};

static void add_point(struct curve *curve, double x, double y)
{
    curve->x[curve->count] = x;
    curve->y[curve->count++] = y;
}

static struct plot_series series_of(const struct curve *curve, enum plot_style style, size_t colour)
{
    return (struct plot_series){.name = curve->name,
                                .x = curve->x,
                                .y = curve->y,
                                .count = curve->count,
                                .style = style,
                                .colour = (unsigned)colour};
}

static void draw(FILE *file, const struct curve *curves, size_t count, const char *title, struct plot_axis x,
                 const char *y_label)
{
    struct plot_series *series = cli_alloc(count, sizeof *series);
    for (size_t i = 0; i < count; i++)
        series[i] = series_of(&curves[i], curves[i].count > 1 ? PLOT_LINE : PLOT_POINTS, i);
    plot_write(file, &(struct plot){title, x, {.label = y_label}, series, count, PLOT_HEIGHT});
    free(series);
}

enum quantity {
    QUEUE = -2,
    GOODPUT = -1
    /* and from 0, the goodput of each plotted flow */
};

static double total_of(const struct plot_sample *sample, int quantity)
{
    if (quantity == QUEUE)
        return sample->queue_byte_ps / 1000;
    return 8000 * (double)(quantity == GOODPUT ? sample->delivered_bytes : sample->flow_bytes[quantity]);
}

/* Means over `stride` samples at a time, in kB or Gb/s. */
static void over_time(struct curve *curve, const struct results *results, int quantity, uint32_t stride)
{
    curve->count = 0;
    for (uint32_t i = 0; i + 1 < results->sample_count; i += stride) {
        /* The last span takes in the stub at the end, which alone would be noise. */
        bool is_last = i + 2 * stride >= results->sample_count;
        const struct plot_sample *from = &results->samples[i];
        const struct plot_sample *to = &results->samples[is_last ? results->sample_count - 1 : i + stride];
        if (to->time_ps > from->time_ps)
            add_point(curve, ((double)from->time_ps + (double)to->time_ps) / 2e6,
                      fmax(total_of(to, quantity) - total_of(from, quantity), 0) /
                          (double)(to->time_ps - from->time_ps));
        if (is_last)
            break;
    }
}

static void distribution(struct curve *curve, const double *sorted, size_t count)
{
    const size_t steps = count < DISTRIBUTION_POINTS ? count : DISTRIBUTION_POINTS;
    curve->count = 0;
    for (size_t step = 1; step <= steps; step++) {
        size_t rank = step * count / steps;
        add_point(curve, sorted[rank - 1], curve->count ? curve->y[curve->count - 1] : 0);
        add_point(curve, sorted[rank - 1], 100 * (double)rank / (double)count);
    }
}

static void draw_distributions(FILE *file, const struct study *study, struct curve *curves, bool of_slowdown)
{
    double low = INFINITY, high = 0;
    for (size_t i = 0; i < study->count; i++) {
        const struct statistics *statistics = &study->statistics[i];
        const double *sorted = of_slowdown ? statistics->slowdowns : statistics->times_us;
        distribution(&curves[i], sorted, statistics->measured);
        low = statistics->measured ? fmin(low, sorted[0]) : low;
        high = statistics->measured ? fmax(high, sorted[statistics->measured - 1]) : high;
    }
    struct plot_axis x = {.label = of_slowdown ? "times the flow's time alone" : "microseconds",
                          .logarithmic = high > 30 * low};
    if (high > 0)
        draw(file, curves, study->count, of_slowdown ? "Slowdown" : "Flow completion time", x, "% of flows");
}

/* As the papers on congestion control have it. A group whose percentile is unknown leaves a gap. */
static void draw_by_size(FILE *file, const struct study *study, struct curve *curves, bool of_tail)
{
    struct plot_series *series = cli_alloc(study->count, sizeof *series);
    size_t most_points = 0;
    double high = 0;
    for (size_t i = 0; i < study->count; i++) {
        const struct statistics *statistics = &study->statistics[i];
        curves[i].count = 0;
        for (const struct size_group *group = statistics->groups; group < statistics->groups + statistics->group_count;
             group++) {
            const double slowdown = of_tail ? group->p95 : group->p50;
            add_point(&curves[i], (double)group->largest_bytes, slowdown);
            high = isfinite(slowdown) ? fmax(high, slowdown) : high;
        }
        series[i] = series_of(&curves[i], PLOT_LINE_AND_POINTS, i);
        most_points = curves[i].count > most_points ? curves[i].count : most_points;
    }
    if (most_points > 1 && high > 0)
        plot_write(file,
                   &(struct plot){of_tail ? "Slowdown by flow size: 95th percentile" : "Slowdown by flow size: median",
                                  {.label = "bytes of the largest flow in each group", .logarithmic = true},
                                  {.label = "times the flow's time alone", .logarithmic = high > 30},
                                  series,
                                  study->count,
                                  PLOT_HEIGHT});
    free(series);
}

static void draw_overview(FILE *file, const struct study *study, struct curve *curves)
{
    const struct plot_axis time = {.label = "microseconds"};
    for (size_t i = 0; i < study->count; i++) {
        snprintf(curves[i].name, sizeof curves[i].name, "%s", study->results[i].model->name);
        over_time(&curves[i], &study->results[i], GOODPUT, study->results[i].sample_count / 128 + 1);
    }
    if (!study->options->by_flows)
        draw(file, curves, study->count, "Rate of all flows (goodput)", time, "Gb/s");
    for (size_t i = 0; i < study->count; i++)
        over_time(&curves[i], &study->results[i], QUEUE, 1);
    if (!study->options->by_flows)
        draw(file, curves, study->count, "Queue at the watched port", time, "kB");
    draw_distributions(file, study, curves, false);
    draw_distributions(file, study, curves, true);
    draw_by_size(file, study, curves, false);
    draw_by_size(file, study, curves, true);
}

/* Each algorithm on its own scale, since queues differ a thousandfold. */
static void draw_run(FILE *file, const struct study *study, const struct results *results, struct curve *curves)
{
    const struct plot_axis time = {.label = "microseconds"};
    char title[96];
    for (uint32_t i = 0; i < results->plotted_count; i++) {
        const struct flow *flow = &results->flows[results->plotted_flows[i]];
        snprintf(curves[i].name, sizeof curves[i].name, "%u to %u", network_number(study->network, flow->source),
                 network_number(study->network, flow->destination));
        over_time(&curves[i], results, (int)i, results->sample_count / 128 + 1);
    }
    snprintf(title, sizeof title, "%s: rate of %u of the %u flows", results->model->name, results->plotted_count,
             study->traffic->flow_count);
    if (results->plotted_count)
        draw(file, curves, results->plotted_count, title, time, "Gb/s");
    if (study->count > 1 && !study->options->by_flows) {
        snprintf(title, sizeof title, "%s: queue", results->model->name);
        strcpy(curves->name, "queue");
        over_time(curves, results, QUEUE, 1);
        draw(file, curves, 1, title, time, "kB");
    }
}

static void write_element(FILE *file, const char *tag, const char *text)
{
    fprintf(file, "<%s>", tag);
    write_xml_text(file, text);
    fprintf(file, "</%s>", tag);
}

static void write_table(FILE *file, const struct study *study)
{
    fputs("<div class=\"wide\"><table class=\"figures\">\n<tr><th>algorithm</th><th>fabric</th><th>packet B</th>",
          file);
    for (size_t column = 0; column < COMPARISON_COLUMNS; column++)
        write_element(file, "th", comparison_headings[column]);
    fputs("<th>outcome</th></tr>\n", file);
    for (size_t i = 0; i < study->count; i++) {
        const struct results *results = &study->results[i];
        const bool failed = run_failed(results, &study->statistics[i]);
        char cells[COMPARISON_COLUMNS][CELL_BYTES];
        comparison_row(cells, results, &study->statistics[i]);
        fputs(failed ? "<tr class=\"failed\">" : "<tr>", file);
        write_element(file, "td", results->model->name);
        write_element(file, "td", overload_names[results->model->overload]);
        fprintf(file, "<td>%u+%u</td>", results->model->framing.payload_bytes, results->model->framing.header_bytes);
        for (size_t column = 0; column < COMPARISON_COLUMNS; column++)
            write_element(file, "td", cells[column]);
        write_element(file, "td",
                      results->deadlock        ? "deadlock"
                      : failed                 ? "unfinished"
                      : results->reached_until ? "cut short"
                                               : "finished");
        fputs("</tr>\n", file);
    }
    fputs("</table></div>\n", file);
    if (summary_packets_differ(study))
        fputs("<p>The rows use different packets, which alone moves their times. <code>--payload-bytes</code> and "
              "<code>--header-bytes</code> give all the same.</p>\n",
              file);
}

/* The terminal's text for one run, or with index == count for the setting. */
static void write_summary(FILE *file, const struct study *study, size_t index)
{
    char *text = NULL;
    size_t bytes;
    FILE *memory = open_memstream(&text, &bytes);
    if (!memory)
        cli_refuse("out of memory");
    if (index == study->count)
        summary_write_setting(memory, study);
    else
        summary_write_run(memory, study, index);
    fclose(memory);
    fputs("<pre>", file);
    for (char *rest = text; rest && *rest; fputc('\n', file))
        write_xml_text(file, strsep(&rest, "\n"));
    fputs("</pre>\n", file);
    free(text);
}

static void write_parameter(FILE *file, const char *name, const char *value, const char *help)
{
    fputs("<tr>", file);
    write_element(file, "td", name);
    write_element(file, "td", value);
    write_element(file, "td", help);
    fputs("</tr>\n", file);
}

void page_write(FILE *file, const struct study *study, int argc, char **argv)
{
    fputs(head, file);
    fputs("<pre class=\"command\">examples/run fabricsim", file);
    for (int i = 1; i < argc; i++) {
        /* The page's own name is no parameter of the run. */
        if (!strncmp(argv[i], "--report", strlen("--report"))) {
            i += !strchr(argv[i], '=');
            continue;
        }
        fputc(' ', file);
        write_xml_text(file, argv[i]);
    }
    fputs("</pre>\n", file);
    collreport_write_html(file, study);
    write_summary(file, study, study->count);
    for (size_t i = 0; i < study->count && study->traffic->workload; i++) {
        fputs("<pre>", file);
        stepreport_write_time(file, &study->results[i], study->count > 1 ? study->results[i].model->name : "Step");
        fputs("</pre>\n", file);
        stepreport_write_svg(file, &study->results[i]);
    }
    write_table(file, study);

    struct curve *curves = cli_alloc(study->count + PLOT_FLOWS, sizeof *curves);
    fputs("<h2>Overview</h2>\n<div class=\"plots\">\n", file);
    draw_overview(file, study, curves);
    fputs("</div>\n", file);
    for (size_t i = 0; i < study->count; i++) {
        write_element(file, "h2", study->results[i].model->name);
        fputs("\n<div class=\"plots\">\n", file);
        draw_run(file, study, &study->results[i], curves);
        fputs("</div>\n", file);
        write_summary(file, study, i);
        fprintf(file, "<details%s><summary>Parameters</summary>\n<div class=\"wide\"><table class=\"parameters\">\n",
                study->count == 1 ? " open" : "");
        parameters_list(file, study->results[i].model, write_parameter);
        fputs("</table></div></details>\n", file);
    }
    fputs("</body>\n</html>\n", file);
    free(curves);
}
