#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/cli.h"
#include "common/outfile.h"
#include "histogram.h"
#include "study.h"

static const char help[] =
    "usage: examples/run ber [OPTION...]\n"
    "       examples/run ber --histogram FILE [--code CODE] [--interleave N] [-o FILE] [--svg FILE | --no-svg]\n"
    "\n"
    "Sweeps the SNR of a PAM4 lane and measures error ratios before and after FEC, with 95% confidence intervals.\n"
    "Beside them stand the exact ratios, however small, of bits, codewords and frames, and the FEC histogram.\n"
    "Writes a CSV table and an SVG plot.\n"
    "\n"
    "  --code LIST       between commas, or all (rs544,rs528,rs272,rs271). rs544+hamming and rs544+chase add the\n"
    "                    inner (128,120) code of 200G lanes, with hard or Chase decoding; they are only simulated\n"
    "  --channel LIST    of random (Gaussian noise alone), burst (with a decision-feedback equalizer that\n"
    "                    spreads its errors) and precoded (the same, with 1/(1+D) precoding) (all)\n"
    "  --interleave N    codewords that take turns of a symbol: 1, 2 (200G, 400G) or 4 (800G, 1.6T, 200G lanes) (1)\n"
    "  --from DB         the first SNR: mean signal power over noise power at the slicer, 0 to 30 (14)\n"
    "  --to DB           the last (20)\n"
    "  --step DB         between points, of which there are at most 200 (0.5)\n"
    "  --pre-fec-ber LIST  in place of those three: bit error ratios before FEC, 1e-30 to 0.1, such as 2.4e-4,1e-5\n"
    "  --dfe-tap X       the equalizer's tap, 0 to 1; at 1 a burst goes on three times in four (1)\n"
    "  --codewords N     the most to send for one point (100000)\n"
    "  --failures N      end a point early at this many failed codewords (200)\n"
    "  --theory-only     send none\n"
    "  --seed N          (1)\n"
    "  --every-sample    draw noise even where it cannot cause an error: slow, with the same statistics\n"
    "  -o FILE           the table (standard output)\n"
    "  --svg FILE        the plot (ber.svg)\n"
    "  --no-svg          no plot\n"
    "\n"
    "  --histogram FILE  instead, predict the frame loss ratio of real ports. FILE, or - for standard input, has up\n"
    "                    to 16 MiB of what SONiC's 'show interfaces counters fec-histogram' or 'mlxlink\n"
    "                    --rx_fec_histogram --show_histogram' prints. The code is the one that it names, or rs544.\n"
    "\n"
    "Exit status: 0 good; 1 a histogram has too few bins to tell; 2 bad usage or input.\n";

/* An option that was not given is NULL, NAN or 0. */
struct options {
    const char *codes, *channels, *ratios, *histogram, *table_path, *svg_path;
    double from, to, step, dfe_tap;
    uint64_t interleave, codewords, failures, seed;
    bool has_seed, every_sample, theory_only, no_svg;
};

/* Sets chosen[i] for each names[i] in the list. */
static void choose(bool *chosen, const char *const *names, size_t count, const char *option, const char *list)
{
    for (const char *item = list;; item++) {
        size_t length = strcspn(item, ",");
        bool all = length == 3 && !strncasecmp(item, "all", 3), known = false;
        for (size_t i = 0; i < count; i++)
            if (all || (strlen(names[i]) == length && !strncasecmp(item, names[i], length)))
                chosen[i] = known = true;
        if (!known)
            cli_refuse("%s: '%.*s' is not one of the names that --help lists", option, (int)length, item);
        item += length;
        if (!*item)
            return;
    }
}

static double given_or(double value, double otherwise) { return isnan(value) ? otherwise : value; }

static void plan_snrs(struct study *study, double from, double to, double step)
{
    if (to < from)
        cli_refuse("--to %g is below --from %g", to, from);
    double count = floor((to - from) / step + 1e-9) + 1;
    if (count > MAX_POINTS)
        cli_refuse("%g points are more than %d: take a larger --step", count, MAX_POINTS);
    study->point_count = (size_t)count;
    for (size_t i = 0; i < study->point_count; i++)
        study->sweep[i] = round((from + step * (double)i) * 1e6) / 1e6;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void plan_ratios(struct study *study, const char *list)
{
    study->by_ber = true;
    for (const char *item = list;; item++) {
        char *end;
        double ratio = strtod(item, &end);
        if ((*end && *end != ',') || !(ratio >= 1e-30 && ratio <= 0.1))
            cli_refuse("--pre-fec-ber: '%.*s' is not a ratio from 1e-30 to 0.1", (int)strcspn(item, ","), item);
        if (study->point_count == MAX_POINTS)
            cli_refuse("--pre-fec-ber has more than %d points", MAX_POINTS);
        study->sweep[study->point_count++] = ratio;
        item = end;
        if (!*item)
            break;
    }
    qsort(study->sweep, study->point_count, sizeof study->sweep[0], ascending);
}

static void warn_if(bool given, const char *options, const char *reason)
{
    if (given)
        cli_warn("%s can have no effect %s", options, reason);
}

static bool has_snrs(const struct options *options)
{
    return !isnan(options->from) || !isnan(options->to) || !isnan(options->step);
}

static bool steers_simulation(const struct options *options)
{
    return options->codewords || options->failures || options->has_seed || options->every_sample;
}

static void plan_study(struct study *study, const struct options *options)
{
    choose(study->has_code, code_names, CODES, "--code", options->codes ? options->codes : "rs544,rs528,rs272,rs271");
    choose(study->has_channel, channel_names, CHANNELS, "--channel", options->channels ? options->channels : "all");
    if (options->ratios && has_snrs(options))
        cli_refuse("--pre-fec-ber takes the place of --from, --to and --step");
    if (options->ratios)
        plan_ratios(study, options->ratios);
    else
        plan_snrs(study, given_or(options->from, 14), given_or(options->to, 20), given_or(options->step, 0.5));
    study->dfe_tap = given_or(options->dfe_tap, 1);
    study->interleave = (unsigned)options->interleave;
    study->most_codewords = options->theory_only ? 0 : options->codewords ? options->codewords : 100000;
    study->enough_failures = options->failures ? options->failures : 200;
    study->seed = options->has_seed ? options->seed : 1;
    study->every_sample = options->every_sample;

    bool has_inner = study->has_code[RS544_HAMMING] || study->has_code[RS544_CHASE];
    if (has_inner && (options->theory_only || (!study->has_channel[RANDOM] && !study->has_channel[BURST])))
        cli_refuse("the inner code is only simulated, and only without precoding");
    if (has_inner && options->channels && study->has_channel[PRECODED])
        cli_warn("the inner code is simulated only without precoding");
    warn_if(!isnan(options->dfe_tap) && !study->has_channel[BURST] && !study->has_channel[PRECODED], "--dfe-tap",
            "on the random channel");
    warn_if(options->theory_only && steers_simulation(options), "--codewords, --failures, --seed and --every-sample",
            "with --theory-only");
}

static size_t read_ports(struct port *ports, const struct options *options)
{
    int chosen = -1;
    for (int code = 0; options->codes && code < RS_CODES; code++)
        chosen = strcasecmp(options->codes, code_names[code]) ? chosen : code;
    if (options->codes && chosen < 0)
        cli_refuse("--code: a histogram is of one of rs544, rs528, rs272 and rs271, not of '%s'", options->codes);
    warn_if(has_snrs(options) || steers_simulation(options) || options->channels || options->ratios ||
                !isnan(options->dfe_tap) || options->theory_only,
            "the options of a sweep", "with --histogram");

    size_t count = ports_read(ports, options->histogram);
    for (size_t i = 0; i < count; i++)
        ports[i].code = chosen >= 0 ? chosen : ports[i].code >= 0 ? ports[i].code : 0;
    return count;
}

static bool take_option(struct options *o)
{
    const uint64_t most = 100000000000; /* keeps sums of squares within 64 bits */
    if (cli_unsigned("--seed", &o->seed, 0, UINT64_MAX))
        return o->has_seed = true;
    return cli_text("--code", &o->codes) || cli_text("--channel", &o->channels) ||
           cli_real("--from", &o->from, 0, 30) || cli_real("--to", &o->to, 0, 30) ||
           cli_real("--step", &o->step, 0.001, 30) || cli_text("--pre-fec-ber", &o->ratios) ||
           cli_unsigned("--interleave", &o->interleave, 1, 4) || cli_real("--dfe-tap", &o->dfe_tap, 0, 1) ||
           cli_unsigned("--codewords", &o->codewords, 1, most) || cli_unsigned("--failures", &o->failures, 1, most) ||
           cli_flag("--theory-only", &o->theory_only) || cli_flag("--every-sample", &o->every_sample) ||
           cli_text("--histogram", &o->histogram) || cli_text("-o", &o->table_path) ||
           cli_text("--svg", &o->svg_path) || cli_flag("--no-svg", &o->no_svg);
}

int main(int argc, char **argv)
{
    static struct study study;
    static struct port ports[MAX_PORTS];
    struct options options = {
        .table_path = "-", .svg_path = "ber.svg", .from = NAN, .to = NAN, .step = NAN, .dfe_tap = NAN, .interleave = 1};
    cli_start("ber", help, argc, argv);
    while (cli_more())
        if (!take_option(&options))
            cli_operand(NULL);
    if (options.interleave == 3)
        cli_refuse("--interleave takes 1, 2 or 4");
    if (!options.no_svg && !strcmp(options.table_path, options.svg_path))
        cli_refuse("the table and the plot cannot both go to '%s'", options.table_path);
    size_t port_count = options.histogram ? read_ports(ports, &options) : 0;
    if (!options.histogram)
        plan_study(&study, &options);

    /* Opened first, so that a bad path does not cost a long run. */
    FILE *table = outfile_open(options.table_path), *svg = options.no_svg ? NULL : outfile_open(options.svg_path);
    bool told = true;
    if (options.histogram) {
        told = ports_report(table, svg, ports, port_count, (unsigned)options.interleave);
    } else {
        study_run(&study);
        study_write_csv(table, &study);
        if (svg)
            study_write_svg(svg, &study);
    }
    outfile_commit(table);
    if (svg) {
        outfile_commit(svg);
        if (!outfile_is_stdout(options.svg_path))
            cli_warn("the plot is in %s", options.svg_path);
    }
    return cli_finish(told ? 0 : EXIT_CHECK_FAILED);
}
