#include "unheeded.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/cli.h"

static bool is_one_of(const char *name, const char *const *names)
{
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

/* Why this model does not read a parameter that it has, or NULL. */
static const char *why_unread(const struct model *model, const char *name)
{
    static const char *const of_window[] = {"initial_window_bytes", "max_window_bytes", NULL};
    static const char *const of_rate[] = {"min_bps", "additive_bps", "base_rtt_ns", NULL};
    const struct twill_cc_config *config = &model->wires[model->host_wire].cc;
    bool sizes_credits = model->overload == TWILL_CC_OVERLOAD_CREDITS && model->options->credit_bytes == NOT_GIVEN;
    if (!strcasecmp(name, "queue_bytes") && model_is_lossless(model))
        return "it needs --overload trim or drop";
    if (!strncasecmp(name, "ecn_", 4) && model->marking != TWILL_CC_MARKING_ECN)
        return "it needs --marking ecn";
    if (!strncasecmp(name, "fecn_", 5) && model->marking != TWILL_CC_MARKING_FECN &&
        !(sizes_credits && !strcasecmp(name, "fecn_buffer_bytes")))
        return "it needs --marking fecn";
    if (!strcmp(config->algorithm->name, "dctcp") &&
        is_one_of(name, config->settings.dctcp.rate_based ? of_window : of_rate))
        return config->settings.dctcp.rate_based ? "it needs --set rate_based=0" : "it needs --set rate_based=1";
    return NULL;
}

static void warn_of_setting(const struct models *models, const char *setting)
{
    char *copy = copy_text(setting), *rest = copy, *name = strsep(&rest, "="), value[TWILL_CC_VALUE_BYTES];
    const char *algorithm = strchr(name, '.') ? strsep(&name, ".") : NULL, *reason = NULL;
    for (size_t i = 0; i < models->count; i++) {
        const struct model *model = &models->items[i];
        const struct twill_cc_config *config = &model->wires[model->host_wire].cc;
        bool has_it = (!algorithm || !strcasecmp(algorithm, config->algorithm->name)) &&
                      !twill_cc_config_get(config, value, sizeof value, name);
        if (has_it && !(reason = why_unread(model, name)))
            break;
    }
    if (reason)
        cli_warn("--set %s has no effect: %s", setting, reason);
    free(copy);
}

static void warn_of_fabric(const struct network *network)
{
    const struct twill_topo *topo = &network->topology.topo;
    bool has_junction = false;
    for (uint32_t host = 0; host < topo->hosts; host++)
        has_junction |= twill_topo_ports(topo, host) > 1;
    cli_warn_unless(has_junction, "--hosts-forward", "no host has two ports");
    bool joins_switches = false, fails_in_the_run = false;
    for (uint32_t node = topo->hosts; node < topo->hosts + topo->switches; node++)
        for (uint32_t port = 0; port < twill_topo_ports(topo, node); port++)
            joins_switches |= twill_topo_peer(topo, node, port).node - topo->hosts < topo->switches;
    for (uint32_t i = 0; i < network->failure_count; i++)
        fails_in_the_run |= network->failures[i].time_ps > 0;
    cli_warn_unless(joins_switches, "--fabric-gbps", "no cable joins two switches");
    cli_warn_unless(topo->switches > 0, "--switch-ns", "there is no switch");
    cli_warn_unless(network->topology.domain_hosts > 0, "--scale-up-message-us", "there are no scale-up links");
    cli_warn_unless(fails_in_the_run, "--reroute-us", "no cable fails during the run");
    cli_warn_unless(topo->config.kind == TWILL_TOPO_GRAPH || network->failure_count, "--graph-routes",
                    "a regular fabric in which no cable fails is routed by arithmetic");
}

static void warn_of_flow_mode(const struct options *options, const struct network *network)
{
    static const char *const of_packets[] = {"--overload",
                                             "--marking",
                                             "--buffer-bytes",
                                             "--pfc-share",
                                             "--xoff-bytes",
                                             "--credit-bytes",
                                             "--lanes",
                                             "--qos",
                                             "--set",
                                             "--timeout-us",
                                             "--reorder-us",
                                             "--base-rtt-ns",
                                             "--watch",
                                             "--window-packets",
                                             "--sample-us",
                                             "--queue-window-us",
                                             "--adaptive-bytes",
                                             "--entropies",
                                             "--queue-acks",
                                             "--keep-controllers"};
    for (size_t i = 0; i < sizeof of_packets / sizeof *of_packets; i++)
        cli_warn_unless(false, of_packets[i], "--mode flow has no packets");
    bool loses = false;
    for (uint32_t i = 0; i < network->wire_count; i++)
        loses |= network->wires[i].loss > 0;
    if (loses)
        cli_warn("the links' losses have no effect: --mode flow has no packets");
    for (uint32_t i = 0; i < network->failure_count; i++)
        if (network->failures[i].time_ps > 0)
            cli_refuse("a cable that fails during the run needs --mode packet");
    if (options->trace_path || options->ports_path)
        cli_refuse("%s needs --mode packet", options->trace_path ? "--trace" : "--ports");
}

static void warn_of_workload(const struct traffic *traffic)
{
    static const char *const names[] = {"--steps", "--in-network", "--timeline"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        cli_warn_unless(traffic->workload, names[i], "it needs --workload or --traffic train");
}

void unheeded_warn(const struct options *options, const struct network *network, const struct traffic *traffic,
                   const struct models *models)
{
    warn_of_workload(traffic);
    if (options->by_flows) {
        warn_of_flow_mode(options, network);
        warn_of_fabric(network);
        return;
    }
    bool pfc = false, credits = false, adaptive = false, by_sender = false;
    for (size_t i = 0; i < models->count; i++) {
        pfc |= models->items[i].overload == TWILL_CC_OVERLOAD_PFC;
        credits |= models->items[i].overload == TWILL_CC_OVERLOAD_CREDITS;
        adaptive |= models->items[i].routing == ROUTING_ADAPTIVE;
        by_sender |= routing_is_by_sender(models->items[i].routing);
    }
    const char *shared = pfc ? "--xoff-bytes takes its place" : "it needs --overload pfc";
    cli_warn_unless(pfc && !options->xoff_bytes, "--buffer-bytes", shared);
    cli_warn_unless(pfc && !options->xoff_bytes, "--pfc-share", shared);
    cli_warn_unless(pfc, "--xoff-bytes", "it needs --overload pfc");
    cli_warn_unless(credits, "--credit-bytes", "it needs --overload credits");
    cli_warn_unless(adaptive, "--adaptive-bytes", "it needs --routing adaptive");
    cli_warn_unless(by_sender, "--entropies", "it needs --routing oblivious, reps, bitmap or mixed");
    cli_warn_unless(!options->hosts_forward, "--pxn", "--hosts-forward chooses the routes");
    cli_warn_unless(options->trace_path || options->report_path, "--sample-us", "it needs --trace or --report");
    cli_warn_unless(options->matrices.count > 0, "--flow-columns", "it needs --matrix");
    static const char *const of_a_run[] = {"--flows",      "--trace",           "--ports",    "--report",
                                           "--watch",      "--queue-window-us", "--until-us", "--warm-up-us",
                                           "--measure-us", "--by-size"};
    for (size_t i = 0; i < sizeof of_a_run / sizeof *of_a_run; i++)
        cli_warn_unless(!options->list_parameters, of_a_run[i], "--parameters runs nothing");
    cli_warn_unless(!options->sweep_point, "--by-size", "a sweep prints one line for each run; --report has the plot");
    cli_warn_unless(!options->list_parameters, "--csv", "--parameters runs nothing");
    cli_warn_unless(!options->list_parameters, "--json", "--parameters runs nothing");
    warn_of_fabric(network);
    for (size_t i = 0; i < options->settings.count; i++)
        warn_of_setting(models, options->settings.items[i]);
}
