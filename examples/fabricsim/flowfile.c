#include "flowfile.h"

#include <string.h>

#include "common/cli.h"
#include "memory.h"

enum {
    PACKET_BYTES = 1000,
    HIGHEST_PORT = 65535
};

enum columns {
    BYTES,
    PACKETS
};

/* The last three columns of a row of six, whose meaning only the whole file can tell. */
struct tail {
    double values[3];
    unsigned long line;
};

static uint64_t seconds_to_ps(struct where where, double seconds)
{
    if (seconds > MAX_TIME_US / 1e6)
        refuse_at(where, "the start is %.15g, and must be from 0 to %.15g", seconds, MAX_TIME_US / 1e6);
    return us_to_ps(1e6 * seconds);
}

static uint64_t whole(struct where where, const char *name, double value, double highest)
{
    char text[32];
    snprintf(text, sizeof text, "%.17g", value);
    return value_count(where, name, text, 1, highest);
}

/* A size has no decimal point, a port has 16 bits, and a stop is not before its start. */
static enum columns choose_columns(const struct options *options, const struct lines *lines, bool may_be_bytes,
                                   bool may_be_packets)
{
    static const char *const names[] = {"bytes", "packets", NULL};
    const char *chosen = options->flow_columns;
    if (chosen)
        return (enum columns)value_choice((struct where){NULL, "--flow-columns", chosen}, chosen, names);
    if (may_be_bytes && may_be_packets)
        cli_refuse(
            "%s: the last columns may be PORT BYTES START or PACKETS START STOP; say which with --flow-columns bytes "
            "or --flow-columns packets",
            lines->name);
    return may_be_packets ? PACKETS : BYTES;
}

static void settle_sizes(struct flow_plan *flows, const struct tail *tails, size_t count, const struct network *network,
                         struct lines *lines, enum columns columns)
{
    const struct where where = {.lines = lines};
    bool warned = false;
    for (size_t i = 0; i < count; i++) {
        const double *values = tails[i].values;
        lines->number = tails[i].line;
        if (columns == BYTES) {
            flows[i].bytes = whole(where, "the size", values[1], MAX_FLOW_BYTES);
            flows[i].start_ps = seconds_to_ps(where, values[2]);
            continue;
        }
        flows[i].bytes = PACKET_BYTES * whole(where, "the count of packets", values[0], MAX_FLOW_BYTES / PACKET_BYTES);
        flows[i].start_ps = seconds_to_ps(where, values[1]);
        double rate_bps = (double)network_wire(network, (struct twill_topo_end){flows[i].source, 0})->rate_bps;
        if (!warned && (warned = 8 * (double)flows[i].bytes > rate_bps * (values[2] - values[1])))
            cli_warn("%s: line %lu: this flow cannot end by its stop time, which is not kept; --until-us ends a run",
                     lines->name, lines->number);
    }
}

void flowfile_read(struct traffic *traffic, const struct network *network, const struct options *options,
                   struct lines *lines, char *first_line)
{
    const struct where where = {.lines = lines};
    const uint64_t count = value_count(where, "the count of flows", first_line, 0, 1e15);
    const uint32_t first_flow = traffic->flow_count;
    struct tail *tails = NULL;
    size_t width = 0;
    bool may_be_bytes = true, may_be_packets = true;
    traffic_expect(traffic, where, (double)count);
    for (uint64_t i = 0; i < count; i++) {
        char *words[6], *line = lines_next(lines);
        if (!line)
            refuse_at(where, "the file ends after %.0f of its %.0f flows", (double)i, (double)count);
        size_t found = split_words(line, words, 6);
        if (found != 5 && found != 6)
            refuse_at(where, "a flow is SRC DST PRIORITY and then PORT BYTES START_SECONDS, or BYTES START_SECONDS, or "
                             "PACKETS START_SECONDS STOP_SECONDS");
        if (width && found != width)
            refuse_at(where, "a flow of %zu columns after one of %zu", found, width);
        width = found;

        struct flow_plan flow = {.source = network_host(network, where, words[0])};
        flow.destination = network_host(network, where, words[1]);
        flow.service_level = (uint8_t)value_count(where, "the priority", words[2], 0, 15);
        if (width == 5) {
            flow.bytes = value_count(where, "the size", words[3], 1, MAX_FLOW_BYTES);
            flow.start_ps = seconds_to_ps(where, value_real(where, "the start", words[4], 0, 1e15));
        } else {
            tails = memory_reserve(tails, i + 1, sizeof *tails, "its flows");
            double *values = tails[i].values;
            tails[i].line = lines->number;
            values[0] = (double)value_count(where, "the port or count of packets", words[3], 0, 1e15);
            if (!parse_real(words[4], &values[1]) || values[1] < 0)
                values[1] = (double)value_count(where, "the size", words[4], 1, MAX_FLOW_BYTES);
            values[2] = value_real(where, "the time", words[5], 0, 1e15);
            may_be_bytes &= values[0] <= HIGHEST_PORT && values[1] >= 1 && !strchr(words[4], '.');
            may_be_packets &= values[0] >= 1 && values[1] <= values[2];
        }
        traffic_add(traffic, network, where, flow);
    }
    /* Those simulators stop here too, and their samples rely on it. */
    if (lines_next(lines))
        cli_warn("%s: ignoring line %lu and the rest, after the %.0f flows that the first line counts", lines->name,
                 lines->number, (double)count);
    if (tails)
        settle_sizes(traffic->flows + first_flow, tails, count, network, lines,
                     choose_columns(options, lines, may_be_bytes, may_be_packets));
    memory_free(tails);
}
