/* Two dumps of ports' counters, as perfquery prints them, turned into rates and a verdict. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <twill/link/portstats.h>

#include "common/cli.h"
#include "common/lines.h"

static const char help[] =
    "usage: examples/run port_health [--seconds X] [--link-gbps X] [BEFORE AFTER]\n\n"
    "BEFORE and AFTER hold what `perfquery` or `perfquery -x`, or both, printed for one port or\n"
    "several, --seconds apart; each is 16 MiB and 4096 ports at most. Without them,\n"
    "a built-in pair is shown.\n"
    "--link-gbps is a port's data rate, by default 100.\n"
    "Exit status: 0 all healthy, 1 not, 2 bad input.\n";

enum {
    MAX_PORTS = 4096
};

struct dump {
    struct twill_portstats sample;
    uint8_t bits[TWILL_PORTSTATS_SLOTS]; /* 0: not in the dump */
    char port[64];
};

struct dumps {
    struct dump *ports;
    size_t count;
};

static struct dump *find_port(const struct dumps *dumps, const char *port)
{
    for (size_t i = 0; i < dumps->count; i++)
        if (!strncasecmp(dumps->ports[i].port, port, sizeof dumps->ports->port - 1))
            return &dumps->ports[i];
    return NULL;
}

static int counter_named(const char *name)
{
    for (int i = 0; twill_portstats_counter_name((enum twill_portstats_counter)i); i++)
        if (!strcasecmp(name, twill_portstats_counter_name((enum twill_portstats_counter)i)))
            return i;
    return -1;
}

/* "# Port extended counters: Lid 1 port 1 (CapMask: 0x200)" names the port, and says whether 64-bit counters follow. */
static struct dump *read_heading(struct dumps *dumps, const struct lines *lines, char *line, bool *extended)
{
    char *port = strcasestr(line, "counters: ");
    if (!port)
        return NULL;
    *extended = strcasestr(line, "extended");
    port += strlen("counters: ");
    port[strcspn(port, "(")] = '\0';
    for (char *end = port + strlen(port); end > port && end[-1] == ' ';)
        *--end = '\0';
    struct dump *dump = find_port(dumps, port);
    dump = dump ? dump : find_port(dumps, ""); /* the first heading also names the lines before it */
    if (!dump && dumps->count == MAX_PORTS)
        lines_refuse(lines, "over the limit of %d ports", MAX_PORTS);
    dump = dump ? dump : &dumps->ports[dumps->count++];
    snprintf(dump->port, sizeof dump->port, "%s", port);
    return dump;
}

static struct dumps read_dumps(const char *path)
{
    const struct twill_portstats_config narrow = twill_portstats_config_infiniband(1);
    struct dumps dumps = {cli_alloc(MAX_PORTS, sizeof *dumps.ports), 1};
    struct dump *dump = dumps.ports;
    struct lines lines;
    bool extended = false, any = false;
    lines_open(&lines, path, 16 << 20);
    for (char *line; (line = lines_next_raw(&lines));) {
        struct dump *named_port = line[0] == '#' ? read_heading(&dumps, &lines, line, &extended) : NULL;
        dump = named_port ? named_port : dump;
        line[strcspn(line, "#")] = '\0';
        char *text = line + strcspn(line, ": ");
        bool named = *text;
        *text = '\0';
        int counter = counter_named(line);
        if (counter < 0)
            continue;
        text += named ? 1 + strspn(text + 1, ":. ") : 0;
        const char *number = lines_word(&text);
        uint64_t value;
        uint8_t bits = extended ? 64 : narrow.bits[counter];
        if (!number || lines_word(&text) || !parse_unsigned(number, &value))
            lines_refuse(&lines, "the value of %s is not a whole number", line);
        if (bits < 64 && value >> bits)
            lines_refuse(&lines, "%s has %d bits; is the heading of perfquery -x missing?", line, bits);
        if (dump->bits[counter] == bits)
            lines_refuse(&lines, "%s a second time: give one sample a file", line);
        if (dump->bits[counter] < bits) {
            dump->bits[counter] = bits;
            dump->sample.values[counter] = value;
        }
        any = true;
    }
    if (!any)
        cli_refuse("%s: no line of perfquery's, such as PortXmitData:.....123", lines.name);
    lines_close(&lines);
    return dumps;
}

/* A busy minute on a bad cable. */
static void make_pair(struct twill_portstats *samples, const struct twill_portstats_config *config)
{
    samples[0] = samples[1] = (struct twill_portstats){0};
    samples[0].values[TWILL_PORTSTATS_XMIT_DISCARDS] = 500; /* and then somebody reset it */
    twill_portstats_add(&samples[1], config, TWILL_PORTSTATS_XMIT_DISCARDS, 2);
    twill_portstats_add(&samples[1], config, TWILL_PORTSTATS_SYMBOL_ERRORS, 25);
    twill_portstats_add(&samples[1], config, TWILL_PORTSTATS_XMIT_DATA, 150000000000);
    twill_portstats_add(&samples[1], config, TWILL_PORTSTATS_XMIT_PACKETS, 145000000);
    twill_portstats_add(&samples[1], config, TWILL_PORTSTATS_XMIT_WAIT, 9000000000);
}

static const char *const health_names[] = {"healthy", "unknown", "degraded", "failing"};

static void print_counter(const struct twill_portstats_interval *interval, const struct twill_portstats_config *config,
                          enum twill_portstats_counter counter, const char *name)
{
    static const char *const caveats[] = {"", "", "  (reset, so at least)", "  (saturated, so at least)", ""};
    enum twill_portstats_health health = twill_portstats_counter_health(interval, config, counter);
    printf("%-29s %20" PRIu64, name, interval->counts[counter]);
    if (counter == TWILL_PORTSTATS_XMIT_DATA || counter == TWILL_PORTSTATS_RCV_DATA)
        printf(" %12.3f Gb/s", (double)twill_portstats_rate_bps(interval, counter) / 1e9);
    else
        printf(" %12.3f /s", (double)interval->counts[counter] * 1e9 / (double)interval->elapsed_ns);
    printf("%s%s%s\n", health ? "  " : "", health ? health_names[health] : "", caveats[interval->status[counter]]);
}

/* True: the port is healthy. */
static bool judge(const struct twill_portstats *before, const struct twill_portstats *after,
                  const struct twill_portstats_config *config, double seconds)
{
    struct twill_portstats_interval interval;
    enum twill_portstats_error error =
        twill_portstats_compare(&interval, config, before, after, (uint64_t)(seconds * 1e9));
    if (error)
        cli_refuse("%s", twill_portstats_strerror(error));

    int watched = 0;
    const char *name;
    for (int i = 0; (name = twill_portstats_counter_name((enum twill_portstats_counter)i)); i++) {
        watched += config->bits[i] && config->degraded_per_hour[i];
        if (interval.counts[i] || interval.status[i] != TWILL_PORTSTATS_EXACT)
            print_counter(&interval, config, (enum twill_portstats_counter)i, name);
    }
    enum twill_portstats_health health = twill_portstats_port_health(&interval, config);
    if (watched)
        printf("The port's health: %s\n", health_names[health]);
    else
        puts("The port's health: unknown, since these dumps have no error counters; add those of plain perfquery");
    return watched && !health;
}

/* A dump of one port without a heading matches any other of one port. */
static const struct dump *partner_of(const struct dump *dump, size_t own_count, const struct dumps *others)
{
    bool is_nameless = own_count == 1 && others->count == 1 && (!*dump->port || !*others->ports->port);
    const struct dump *partner = is_nameless ? others->ports : find_port(others, dump->port);
    if (!partner)
        cli_refuse("the dumps are of different ports: only one has %s",
                   *dump->port ? dump->port : "a port with no heading");
    for (int i = 0; i < TWILL_PORTSTATS_SLOTS; i++)
        if (dump->bits[i] != partner->bits[i])
            cli_refuse("%s%s%s is missing from one dump, or only one is from perfquery -x",
                       own_count > 1 ? dump->port : "", own_count > 1 ? ": " : "",
                       twill_portstats_counter_name((enum twill_portstats_counter)i));
    return partner;
}

static bool judge_dumps(const char *const *paths, struct twill_portstats_config config, double seconds)
{
    struct dumps before = read_dumps(paths[0]), after = read_dumps(paths[1]);
    size_t healthy = 0, count = before.count;
    for (size_t i = 0; i < after.count; i++) /* a mismatch is refused before anything is printed */
        partner_of(&after.ports[i], after.count, &before);
    for (size_t i = 0; i < count; i++)
        partner_of(&before.ports[i], count, &after);
    for (const struct dump *port = before.ports; port < before.ports + count; port++) {
        if (count > 1)
            printf("%s%s\n", port == before.ports ? "" : "\n", port->port);
        memcpy(config.bits, port->bits, sizeof config.bits);
        healthy += judge(&port->sample, &partner_of(port, count, &after)->sample, &config, seconds);
    }
    if (count > 1)
        printf("\n%zu of %zu ports are healthy\n", healthy, count);
    free(before.ports);
    free(after.ports);
    return healthy == count;
}

int main(int argc, char **argv)
{
    double seconds = 0, gbps = 100;
    const char *paths[2] = {0};
    cli_start("port_health", help, argc, argv);
    while (cli_more())
        if (!cli_real("--seconds", &seconds, 1e-6, 1e9) && !cli_real("--link-gbps", &gbps, 0.001, 1e6))
            cli_operand(&paths[paths[0] != NULL]);
    if (paths[0] && (!paths[1] || seconds == 0))
        cli_refuse("give two dumps, and the time between them with --seconds");

    struct twill_portstats_config config = twill_portstats_config_extended((uint64_t)(gbps * 1e9));
    if (paths[0])
        return cli_finish(judge_dumps(paths, config, seconds) ? EXIT_SUCCESS : EXIT_CHECK_FAILED);
    struct twill_portstats samples[2];
    make_pair(samples, &config);
    puts("A busy port on a bad cable. Each counter that moved between two readings: by how much, and how fast.\n");
    judge(&samples[0], &samples[1], &config, seconds > 0 ? seconds : 60);
    puts("\nSymbol errors are damage on the cable. Discards, and waits for credits, come from congestion further on.\n"
         "Data is counted in words of four bytes. A counter stops at its highest value until it is reset.");
    return cli_finish(EXIT_SUCCESS);
}
