/* twill-subnet health: reads each port's counters from its performance agent, and lets portstats.h judge them. */
#include <inttypes.h>
#include <string.h>
#include <twill/link/portstats.h>
#include <twill/rdma/pma.h>

#include "common/cli.h"
#include "common/progress.h"
#include "inside.h"

enum {
    TIMEOUT_MS = 10,
    RETRIES = 7
};

static bool read_counters(struct inside_agent agent, const struct inside_port *port, struct twill_portstats *sample)
{
    uint8_t mad[TWILL_MAD_BYTES];
    struct twill_mad_header header = twill_mad_request(TWILL_MAD_CLASS_PERFORMANCE, TWILL_MAD_PORT_COUNTERS_EXTENDED,
                                                       (uint32_t)port->lid << 8 | port->number);
    struct twill_mad_port_counters fields = {.port_select = port->number};
    if (!port->lid || twill_mad_port_counters_build(mad, &header, &fields))
        return false;
    inside_send(agent, port->lid, mad, TIMEOUT_MS, RETRIES);
    return inside_receive(agent, mad, -1) && !twill_pma_sample(sample->values, mad, sizeof mad);
}

/* The counts since they were last cleared, judged as those of the ten minutes that are portstats.h's least. */
static enum twill_portstats_health judge(struct inside_agent agent, const struct inside_port *port)
{
    static const char *const verdicts[] = {"healthy", "unknown", "degraded", "failing"};
    struct twill_portstats_config config = twill_portstats_config_wide((uint64_t)(port->gbps * 1e9));
    struct twill_portstats cleared = {{0}, {0}}, sample = cleared;
    struct twill_portstats_interval interval;
    bool read =
        read_counters(agent, port, &sample) && !twill_portstats_compare(&interval, &config, &cleared, &sample, 1);
    enum twill_portstats_health health =
        read ? twill_portstats_port_health(&interval, &config) : TWILL_PORTSTATS_UNKNOWN;
    if (health == TWILL_PORTSTATS_HEALTHY)
        return health;
    progress_clear();
    printf("%s[%u]: %s:%s", port->node, port->number, verdicts[health], read ? "" : " no answer");
    for (unsigned counter = 0; read && twill_portstats_counter_name(counter); counter++)
        if (twill_portstats_counter_health(&interval, &config, counter) != TWILL_PORTSTATS_HEALTHY)
            printf(" %s %" PRIu64, twill_portstats_counter_name(counter), interval.counts[counter]);
    putchar('\n');
    return health;
}

int inside_health(const char *const *words)
{
    if (words[0] && words[1])
        cli_refuse("unexpected argument '%s' (--help shows the usage)", words[1]);
    struct inside_port *ports;
    size_t count = inside_list_ports(words[0], &ports), judged = 0, tally[TWILL_PORTSTATS_FAILING + 1] = {0};
    struct inside_agent agent = inside_open(TWILL_MAD_CLASS_PERFORMANCE);
    for (size_t i = 0; i < count; i++) {
        if (ports[i].cabled) {
            tally[judge(agent, &ports[i])]++;
            judged++;
        }
        progress_show("reading counters", (double)i, (double)count);
    }
    progress_clear();
    printf("%zu ports: %zu healthy, %zu degraded, %zu failing, %zu unknown\n", judged, tally[TWILL_PORTSTATS_HEALTHY],
           tally[TWILL_PORTSTATS_DEGRADED], tally[TWILL_PORTSTATS_FAILING], tally[TWILL_PORTSTATS_UNKNOWN]);
    inside_free_ports(ports, count);
    return tally[TWILL_PORTSTATS_HEALTHY] == judged ? EXIT_SUCCESS : EXIT_CHECK_FAILED;
}
