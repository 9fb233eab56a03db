/* Turns the rows of `bench/run --tsv spsc/load`, on standard input, into an SVG plot of latency against load. */
#include <stdlib.h>
#include <string.h>

#include "common/cli.h"
#include "common/plot.h"

enum {
    MAX_QUEUES = 8,
    MAX_LOADS = 32
};

static struct curve {
    char name[64];
    double loads[MAX_LOADS], p50[MAX_LOADS], p99[MAX_LOADS];
    size_t count;
} curves[MAX_QUEUES];
static size_t curve_count;

static void add_point(const char *name, double load, bool is_p99, double ns)
{
    struct curve *curve = curves;
    while (curve < curves + curve_count && strcmp(curve->name, name) != 0)
        curve++;
    if (curve == curves + MAX_QUEUES || curve->count == MAX_LOADS)
        cli_refuse("too many queues or loads");
    if (curve == curves + curve_count)
        snprintf(curves[curve_count++].name, sizeof curve->name, "%s", name);
    if (curve->count == 0 || curve->loads[curve->count - 1] != load)
        curve->loads[curve->count++] = load;
    (is_p99 ? curve->p99 : curve->p50)[curve->count - 1] = ns;
}

int main(int argc, char **argv)
{
    cli_start("latency", "usage: bench/run --tsv spsc/load | bench/plot/run >latency.svg\n", argc, argv);
    while (cli_more())
        cli_operand(NULL);
    char line[256], rest[64], peer[64];
    double gap_ns, ours, theirs;
    while (fgets(line, sizeof line, stdin)) {
        if (sscanf(line, "spsc/load/64/every%lf%63[^\t]\t%lf\t%63[^\t]\t%lf", &gap_ns, rest, &ours, peer, &theirs) !=
                5 ||
            strstr(rest, "p90"))
            continue;
        add_point("twill, spsc.h", 1000 / gap_ns, strstr(rest, "p99"), ours);
        add_point(peer, 1000 / gap_ns, strstr(rest, "p99"), theirs);
    }
    if (curve_count == 0)
        cli_refuse("standard input has no rows of spsc/load");

    struct plot_series series[2 * MAX_QUEUES];
    for (size_t i = 0; i < curve_count; i++) {
        const struct curve *c = &curves[i];
        series[2 * i] =
            (struct plot_series){c->name, c->loads, c->p50, NULL, NULL, c->count, PLOT_LINE_AND_POINTS, (unsigned)i};
        series[2 * i + 1] =
            (struct plot_series){NULL, c->loads, c->p99, NULL, NULL, c->count, PLOT_DASHED, (unsigned)i};
    }
    plot_write(stdout, &(struct plot){.title = "One-way latency of 64-byte elements: p50, and p99 dashed",
                                      .x = {"load, million elements a second", true, 1, 50},
                                      .y = {"ns", true, 0, 0},
                                      .series = series,
                                      .series_count = 2 * curve_count,
                                      .height = 520});
    return cli_finish(0);
}
