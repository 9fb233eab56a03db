/* Two flows find their shares of one link. Nothing here depends on the algorithm: common/bottleneck.h shows the few
 * lines with which a flow drives sender.h. */
#include <math.h>

#include "common/bottleneck.h"
#include "common/cc_options.h"
#include "common/cli.h"
#include "common/outfile.h"
#include "common/plot.h"

static const char help[] = "usage: examples/run two_flows [OPTION...] [ALGORITHM[:PRESET]]\n\n"
                           "A second flow joins a first on one link. Plots their rates and the queue.\n"
                           "ALGORITHM is dcqcn (the default), timely, swift, hpcc, dctcp, nscc, ibcca or none.\n"
                           "\n"
                           "  -o FILE           the plot, as SVG (two_flows.svg)\n"
                           "  --rtts N          the length of the run, in round trips (1600)\n" CC_OPTIONS_HELP;

enum {
    SAMPLES = 200,
    JOIN_SAMPLE = SAMPLES / 10,
    PANEL_HEIGHT = 300,
    LEGEND_HEIGHT = 24,
    MAX_BDP_PACKETS = 4000, /* leaves the model room for a queue */
    MAX_RUN_PACKETS = 100000000
};

struct history {
    double time_ms[SAMPLES], queue_us[SAMPLES];
    double gbps[3][SAMPLES]; /* of each flow, and of both */
};

static void run(struct history *history, struct bottleneck *network, uint64_t sample_ns)
{
    double line_gbps = (double)network->config.path.line_bps / 1e9;
    for (int i = 0; i < SAMPLES; i++) {
        if (i == 0 || i == JOIN_SAMPLE)
            bottleneck_add_flow(network);
        struct bottleneck_report report = bottleneck_run(network, sample_ns);
        history->time_ms[i] = (i + 0.5) * (double)sample_ns / 1e6;
        history->queue_us[i] = report.mean_queue_ns / 1000;
        history->gbps[0][i] = report.share[0] * line_gbps;
        history->gbps[1][i] = i < JOIN_SAMPLE ? NAN : report.share[1] * line_gbps;
        history->gbps[2][i] = report.utilization * line_gbps;
    }
}

static void draw(FILE *file, const struct history *history, const char *title)
{
    const struct plot_series rates[] = {
        {.name = "first flow", .x = history->time_ms, .y = history->gbps[0], .count = SAMPLES, .colour = 0},
        {.name = "second flow", .x = history->time_ms, .y = history->gbps[1], .count = SAMPLES, .colour = 1},
        {.name = "both",
         .x = history->time_ms,
         .y = history->gbps[2],
         .count = SAMPLES,
         .style = PLOT_DASHED,
         .colour = 7},
    };
    const struct plot_series queue = {.x = history->time_ms, .y = history->queue_us, .count = SAMPLES, .colour = 2};
    const struct plot_axis time = {.label = "time (ms)", .high = history->time_ms[SAMPLES - 1] + history->time_ms[0]};

    fprintf(file, "<svg xmlns='http://www.w3.org/2000/svg' width='800' height='%d'>\n",
            2 * PANEL_HEIGHT + LEGEND_HEIGHT);
    plot_write(file, &(struct plot){title, time, {.label = "delivered (Gb/s)"}, rates, 3, PANEL_HEIGHT});
    fprintf(file, "<g transform='translate(0 %d)'>\n", PANEL_HEIGHT + LEGEND_HEIGHT);
    plot_write(file,
               &(struct plot){"The queue at the bottleneck", time, {.label = "delay (µs)"}, &queue, 1, PANEL_HEIGHT});
    fputs("</g>\n</svg>\n", file);
}

static double last_quarter_mean(const double *samples)
{
    const int count = SAMPLES / 4;
    double sum = 0;
    for (int i = SAMPLES - count; i < SAMPLES; i++)
        sum += samples[i];
    return sum / count;
}

static void summarize(FILE *file, const struct history *history, const struct bottleneck *network, const char *title)
{
    fprintf(file, "%s\nIn the last quarter of the run the queue holds %.1f us.\n\n", title,
            last_quarter_mean(history->queue_us));
    fprintf(file, "flow     Gb/s congested       cuts  increases\n");
    for (int i = 0; i < 2; i++) {
        struct twill_cc_counters counters = network->flows[i].sender.cc.counters;
        fprintf(file, "%-6s %6.1f %9llu %10llu %10llu\n", i == 0 ? "first" : "second",
                last_quarter_mean(history->gbps[i]), (unsigned long long)counters.congested,
                (unsigned long long)counters.cuts, (unsigned long long)counters.increases);
    }
    fputs(
        "\nGb/s is each flow's rate in that quarter: equal rates that add up to the link's are the aim, with a short\n"
        "queue. The rest count, over the whole run, the signals of congestion and the steps down and up.\n",
        file);
}

int main(int argc, char **argv)
{
    struct cc_options options = {0};
    const char *name = NULL, *path = "two_flows.svg";
    uint64_t rtts = 1600;
    cli_start("two_flows", help, argc, argv);
    while (cli_more())
        if (!cc_options_take(&options) && !cli_text("-o", &path) && !cli_unsigned("--rtts", &rtts, SAMPLES, 1000000))
            cli_operand(&name);
    const struct twill_cc_config config = cc_options_config(&options, NULL, name ? name : "dcqcn");
    double bdp_packets = (double)config.path.line_bps * (double)config.path.base_rtt_ns / 8e9 / config.path.mtu_bytes;
    if (bdp_packets > MAX_BDP_PACKETS || bdp_packets * (double)rtts > MAX_RUN_PACKETS)
        cli_refuse("too large: the limits are %d packets in a round trip and %d in the run", MAX_BDP_PACKETS,
                   MAX_RUN_PACKETS);

    FILE *file = outfile_open(path);
    struct bottleneck *network = bottleneck_new(&config, 1);
    if (!network)
        cli_refuse("out of memory");
    static struct history history;
    run(&history, network, rtts * config.path.base_rtt_ns / SAMPLES);

    char title[128];
    snprintf(title, sizeof title, "Two flows under %s%s%s, %g Gb/s, round trip %g us", config.algorithm->name,
             *config.preset ? ":" : "", config.preset, (double)config.path.line_bps / 1e9,
             (double)config.path.base_rtt_ns / 1000);
    draw(file, &history, title);
    outfile_commit(file);
    bool plot_on_stdout = outfile_is_stdout(path);
    summarize(plot_on_stdout ? stderr : stdout, &history, network, title);
    if (!plot_on_stdout)
        printf("\nThe plot is in %s.\n", path);
    free(network);
    return cli_finish(0);
}
