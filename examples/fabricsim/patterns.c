#include "patterns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "collectives.h"
#include "memory.h"
#include "sizes.h"

enum setting {
    BYTES,
    START_US,
    SERVICE_LEVEL,
    HOSTS,
    FLOWS,
    TO,
    SHIFT,
    LOAD,
    DURATION_US,
    RANKS,
    PIECE,
    ROOT,
    STRIDE,
    LIST,
    CHANNELS,
    RAILS,
    SETTINGS
};

static const char *const setting_names[] = {"bytes",  "start_us", "sl",          "hosts", "flows", "to",
                                            "shift",  "load",     "duration_us", "ranks", "piece", "root",
                                            "stride", "list",     "channels",    "rails", NULL};

enum kind {
    FLOW,
    INCAST,
    PERMUTATION,
    POISSON,
    FIRST_COLLECTIVE,
    MAX_KINDS = 32
};

struct pattern {
    struct traffic *traffic;
    const struct network *network;
    struct where where;
    struct rng *rng;
    char *argument;         /* after the colon, or NULL */
    char *values[SETTINGS]; /* those not yet taken */
    struct flow_plan flow;  /* its size, start and service level */
    uint32_t first_host, hosts;
};

static char *take(struct pattern *pattern, enum setting setting)
{
    char *value = pattern->values[setting];
    pattern->values[setting] = NULL;
    return value;
}

static uint64_t take_count(struct pattern *pattern, enum setting setting, uint64_t usual, double lowest, double highest)
{
    const char *value = take(pattern, setting);
    return value ? value_count(pattern->where, setting_names[setting], value, lowest, highest) : usual;
}

static double take_real(struct pattern *pattern, enum setting setting, double usual, double lowest, double highest)
{
    const char *value = take(pattern, setting);
    return value ? value_real(pattern->where, setting_names[setting], value, lowest, highest) : usual;
}

static void read_pair(const struct pattern *pattern, char *text, uint32_t *first, uint32_t *second)
{
    if (!text || !strchr(text, '-'))
        refuse_at(pattern->where, "two hosts are needed, as in 0-15");
    *first = network_host(pattern->network, pattern->where, strsep(&text, "-"));
    *second = network_host(pattern->network, pattern->where, text);
}

static void add(struct pattern *pattern, uint32_t source, uint32_t destination)
{
    pattern->flow.source = source;
    pattern->flow.destination = destination;
    traffic_add(pattern->traffic, pattern->network, pattern->where, pattern->flow);
}

static void add_flows(struct pattern *pattern)
{
    uint32_t source, destination;
    read_pair(pattern, pattern->argument, &source, &destination);
    uint64_t flows = take_count(pattern, FLOWS, 1, 1, 1e15);
    traffic_expect(pattern->traffic, pattern->where, (double)flows);
    while (flows--)
        add(pattern, source, destination);
}

/* The senders are the last hosts, which in a tree lie farthest from the first. */
static void add_incast(struct pattern *pattern)
{
    const char *to = take(pattern, TO);
    uint32_t target = to ? network_host(pattern->network, pattern->where, to) : pattern->first_host;
    uint64_t senders = pattern->hosts - (target - pattern->first_host < pattern->hosts);
    if (pattern->argument)
        senders = value_count(pattern->where, "the count of senders", pattern->argument, 1, (double)senders);
    uint64_t flows = take_count(pattern, FLOWS, 1, 1, 1e15);
    traffic_expect(pattern->traffic, pattern->where, (double)senders * (double)flows);
    for (uint32_t host = pattern->first_host + pattern->hosts - 1; senders > 0; host--) {
        if (host == target)
            continue;
        for (uint64_t i = 0; i < flows; i++)
            add(pattern, host, target);
        senders--;
    }
}

static void add_permutation(struct pattern *pattern)
{
    const uint32_t hosts = pattern->hosts, shift = (uint32_t)take_count(pattern, SHIFT, 0, 1, hosts - 1);
    if (pattern->argument)
        refuse_at(pattern->where, "a permutation takes only settings, as in permutation,bytes=1M");
    uint32_t *targets = memory_alloc(hosts, sizeof *targets, "its flows");
    for (uint32_t i = 0; i < hosts; i++)
        targets[i] = (i + shift) % hosts;
    /* Sattolo's shuffle leaves no host in its own place. */
    for (uint32_t i = hosts - 1; i > 0 && !shift; i--) {
        uint32_t other = rng_below(pattern->rng, i), kept = targets[i];
        targets[i] = targets[other];
        targets[other] = kept;
    }
    for (uint32_t i = 0; i < hosts; i++)
        add(pattern, pattern->first_host + i, pattern->first_host + targets[i]);
    memory_free(targets);
}

/* That of its slowest port, so that a scale-up link does not count; 0 without a cable. */
static double host_bps(const struct network *network, uint32_t host)
{
    const struct twill_topo *topo = &network->topology.topo;
    double least = INFINITY;
    for (struct twill_topo_end end = {host, 0}; end.port < twill_topo_ports(topo, host); end.port++)
        if (twill_topo_peer(topo, host, end.port).node != TWILL_TOPO_NONE)
            least = fmin(least, (double)network_wire(network, end)->rate_bps);
    return isfinite(least) ? least : 0;
}

static void add_poisson(struct pattern *pattern)
{
    struct sizes sizes = {.mean_bytes = (double)pattern->flow.bytes};
    if (pattern->argument)
        sizes = sizes_read(pattern->argument);
    const double load = take_real(pattern, LOAD, 0.5, 1e-6, 100);
    const double duration_us = take_real(pattern, DURATION_US, 1000, 0.001, MAX_TIME_US);
    const double flows_per_bit = load / (8 * sizes.mean_bytes);
    const uint64_t start_ps = pattern->flow.start_ps;

    double total_bps = 0;
    for (uint32_t i = 0; i < pattern->hosts; i++)
        total_bps += host_bps(pattern->network, pattern->first_host + i);
    traffic_expect(pattern->traffic, pattern->where, total_bps * flows_per_bit * duration_us / 1e6);

    for (uint32_t i = 0; i < pattern->hosts; i++) {
        double flows_per_us = host_bps(pattern->network, pattern->first_host + i) * flows_per_bit / 1e6;
        double time_us = 0;
        while (flows_per_us > 0 && (time_us -= log(1 - rng_real(pattern->rng)) / flows_per_us) < duration_us) {
            pattern->flow.start_ps = start_ps + us_to_ps(time_us) / 1000 * 1000;
            if (sizes.count)
                pattern->flow.bytes = sizes_at(&sizes, rng_real(pattern->rng));
            uint32_t other = (i + 1 + rng_below(pattern->rng, pattern->hosts - 1)) % pattern->hosts;
            add(pattern, pattern->first_host + i, pattern->first_host + other);
        }
    }
    memory_free(sizes.points);
}

/* Hosts parted by slashes, in the order of their ranks. */
static uint32_t *read_host_list(struct pattern *pattern, uint32_t *count)
{
    uint32_t *hosts = NULL;
    bool *listed = memory_alloc(pattern->network->topology.topo.hosts, sizeof *listed, "its collectives");
    if (pattern->values[RANKS] || pattern->values[STRIDE] || pattern->hosts < pattern->network->topology.topo.hosts)
        refuse_at(pattern->where, "a list takes the place of hosts, ranks and stride");
    *count = 0;
    for (char *rest = take(pattern, LIST); rest;) {
        uint32_t host = network_host(pattern->network, pattern->where, strsep(&rest, "/"));
        if (listed[host])
            refuse_at(pattern->where, "host %u is in the list twice", network_number(pattern->network, host));
        listed[host] = true;
        hosts = memory_reserve(hosts, *count + 1, sizeof *hosts, "its collectives");
        hosts[(*count)++] = host;
    }
    if (*count < 2)
        refuse_at(pattern->where, "a list needs two hosts or more, as in list=0/8/16");
    memory_free(listed);
    return hosts;
}

static struct job_plan read_group(struct pattern *pattern, enum twill_coll_operation operation)
{
    uint32_t ranks, stride = 1, *list = NULL;
    if (pattern->values[LIST]) {
        list = read_host_list(pattern, &ranks);
    } else {
        stride = (uint32_t)take_count(pattern, STRIDE, 1, 1, pattern->hosts - 1);
        const uint32_t most = (pattern->hosts - 1) / stride + 1;
        ranks = (uint32_t)take_count(pattern, RANKS, most, 2, most);
    }
    struct job_plan job =
        job_plan_of(pattern->network, operation, pattern->flow.bytes, pattern->first_host, stride, ranks);
    job.coll.group.list = list;
    return job;
}

static void add_collective(struct pattern *pattern, enum twill_coll_operation operation)
{
    struct job_plan job = read_group(pattern, operation);
    struct twill_coll_config *config = &job.coll.config;
    job.choose = !pattern->argument;
    job.start_ps = pattern->flow.start_ps;
    job.service_level = pattern->flow.service_level;
    config->root = (uint32_t)take_count(pattern, ROOT, 0, 0, config->ranks - 1);
    config->piece_count = take_count(pattern, PIECE, 0, ELEMENT_BYTES, MAX_FLOW_BYTES) / ELEMENT_BYTES;
    job.coll.channels = (uint32_t)take_count(pattern, CHANNELS, 0, 1, TWILL_COLL_MAX_CHANNELS);
    if (pattern->values[RAILS] && !job.coll.rails)
        refuse_at(pattern->where, "rails does not apply: the fabric has no servers with a NIC for each host");
    job.coll.rails = take_count(pattern, RAILS, job.coll.rails, 0, 1);

    if (!job.choose) {
        const char *names[MAX_KINDS] = {0};
        for (unsigned i = 0; i + 1 < MAX_KINDS; i++)
            names[i] = twill_coll_algorithm_name((enum twill_coll_algorithm)i);
        config->algorithm = (enum twill_coll_algorithm)value_choice(pattern->where, pattern->argument, names);
        enum twill_coll_error error = twill_coll_config_check(config);
        if (error)
            refuse_at(pattern->where, "%s", twill_coll_strerror(error));
    }
    bool has_ring = job.choose ? operation < TWILL_COLL_ALL_TO_ALL : config->algorithm == TWILL_COLL_RING;
    if (job.coll.channels && !has_ring)
        refuse_at(pattern->where, "channels applies only to a ring");
    struct traffic *traffic = pattern->traffic;
    traffic->jobs = memory_reserve(traffic->jobs, traffic->job_count + 1, sizeof job, "its collectives");
    traffic->jobs[traffic->job_count++] = job;
    traffic->service_levels |= 1u << job.service_level;
}

static void read_settings(struct pattern *pattern, char *rest)
{
    while (rest) {
        char *value = strsep(&rest, ",");
        unsigned setting = value_choice(pattern->where, strsep(&value, "="), setting_names);
        if (!value || pattern->values[setting])
            refuse_at(pattern->where, "%s needs one value", setting_names[setting]);
        pattern->values[setting] = value;
    }
}

static void take_common_settings(struct pattern *pattern)
{
    pattern->flow.bytes = take_count(pattern, BYTES, 2000000, 1, MAX_FLOW_BYTES);
    pattern->flow.start_ps = us_to_ps(take_real(pattern, START_US, 0, 0, MAX_TIME_US));
    pattern->flow.service_level = (uint8_t)take_count(pattern, SERVICE_LEVEL, 0, 0, 15);
    uint32_t last_host = pattern->network->topology.topo.hosts - 1;
    if (pattern->values[HOSTS])
        read_pair(pattern, take(pattern, HOSTS), &pattern->first_host, &last_host);
    if (last_host <= pattern->first_host)
        refuse_at(pattern->where, "hosts must be two or more, the lowest first");
    pattern->hosts = last_host - pattern->first_host + 1;
}

void pattern_add(struct traffic *traffic, const struct network *network, const char *text, struct rng *rng)
{
    struct pattern pattern = {.traffic = traffic, .network = network, .where = {NULL, "--traffic", text}, .rng = rng};
    const char *kinds[MAX_KINDS] = {"flow", "incast", "permutation", "poisson"};
    for (unsigned i = FIRST_COLLECTIVE; i + 1 < MAX_KINDS; i++)
        kinds[i] = twill_coll_operation_name((enum twill_coll_operation)(i - FIRST_COLLECTIVE));

    char *copy = copy_text(text), *rest = copy;
    pattern.argument = strsep(&rest, ",");
    unsigned kind = value_choice(pattern.where, strsep(&pattern.argument, ":"), kinds);
    read_settings(&pattern, rest);
    if (kind == POISSON && pattern.argument && pattern.values[BYTES])
        refuse_at(pattern.where, "sizes come from the file or from bytes, not from both");
    take_common_settings(&pattern);
    switch (kind) {
    case FLOW: add_flows(&pattern); break;
    case INCAST: add_incast(&pattern); break;
    case PERMUTATION: add_permutation(&pattern); break;
    case POISSON: add_poisson(&pattern); break;
    default: add_collective(&pattern, (enum twill_coll_operation)(kind - FIRST_COLLECTIVE));
    }
    for (unsigned setting = 0; setting < SETTINGS; setting++)
        if (pattern.values[setting])
            refuse_at(pattern.where, "%s does not apply to %s", setting_names[setting], kinds[kind]);
    free(copy);
}
