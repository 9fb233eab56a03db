/* fabriccheck: the routes, link loads and credit loops of a fabric. */
#include <string.h>
#include <strings.h>

#include "common/cli.h"
#include "common/outfile.h"
#include "draw.h"
#include "report.h"

enum {
    LIST_LIMIT = 10,
    MAX_HOSTS = 300000,
    MAX_CHECK_BYTES = 1 << 30
};

static const uint64_t max_switches_times_hosts = (uint64_t)1 << 33;

static const char help[] =
    "usage: fabriccheck [--lft FILE | --routing NAME] [--lanes N] [--svg OUT] [--all] [TOPOLOGY]\n"
    "\n"
    "Reports a fabric's size, slow or mismatched links, hop counts, worst link load, unreachable pairs and\n"
    "credit loops. The default is fattree:8; the limits are 300,000 hosts, 2^33 for switches times hosts,\n"
    "and 1 GiB for the check.\n"
    "\n"
    "  --lft FILE      check these forwarding tables, on one lane: OpenSM's opensm-lfts.dump or opensm.fdbs,\n"
    "                  the output of dump_fts or ibroute, or lines of a switch's name and its port for each host\n"
    "                  (2^30 entries at most)\n"
    "  --routing NAME  otherwise, the routes to compute and check:\n"
    "                    minhop    shortest paths; the default for a file\n"
    "                    updown    up/down, which has no credit loop in any fabric\n"
    "                    dmodk     D-mod-k; the default for a named tree\n"
    "                    adaptive  all that ECMP, spraying and detours may choose; the default for dragonfly+\n"
    "  --lanes N       virtual lanes that adaptive routes may use: 1, or 2, the default for dragonfly+\n"
    "  --svg OUT       draw the fabric and its loads: at most 2,000 nodes, not counting hosts if there are over 256\n"
    "  --all           list every finding, not just ten of each kind\n"
    "\n" TOPOLOGY_HELP "\n"
    "Exit status: 0 sound; 1 a credit loop, a forwarding loop or an unreachable pair; 2 bad usage or input.\n";

struct options {
    const char *topology, *lft, *routing, *svg;
    uint64_t lanes;
    bool all;
};

static struct options parse_options(int argc, char **argv)
{
    struct options options = {0};
    cli_start("fabriccheck", help, argc, argv);
    while (cli_more())
        if (!cli_text("--lft", &options.lft) && !cli_text("--routing", &options.routing) &&
            !cli_text("--svg", &options.svg) && !cli_unsigned("--lanes", &options.lanes, 1, 2) &&
            !cli_flag("--all", &options.all))
            cli_operand(&options.topology);

    if (options.lft && !options.topology)
        cli_refuse("--lft needs the TOPOLOGY that the tables belong to");
    if (options.lft && options.routing)
        cli_refuse("--lft gives the routes, so --routing does not apply");
    if (options.lft && !strcmp(options.lft, "-") && !strcmp(options.topology, "-"))
        cli_refuse("only one of the tables and the topology can come from standard input");
    /* Or else "--svg fabric.topo" would replace that file with a picture of the default. */
    if (options.svg && !options.topology)
        cli_refuse("--svg needs both the file to write and the TOPOLOGY to draw");
    if (!options.topology)
        options.topology = "fattree:8";
    return options;
}

static enum routing choose_routing(const struct options *options, enum twill_topo_kind kind)
{
    static const char *const names[] = {"dmodk", "adaptive", "minhop", "updown"};
    if (options->lft)
        return ROUTING_TABLES;
    if (!options->routing && kind == TWILL_TOPO_GRAPH)
        return ROUTING_MIN_HOP;
    if (!options->routing)
        return kind == TWILL_TOPO_DRAGONFLY_PLUS ? ROUTING_ADAPTIVE : ROUTING_DMODK;

    enum routing routing = ROUTING_DMODK;
    while (routing < ROUTING_TABLES && strcasecmp(options->routing, names[routing]) != 0)
        routing++;
    if (routing == ROUTING_TABLES)
        cli_refuse("--routing: '%s' is not minhop, updown, dmodk or adaptive", options->routing);
    if (kind == TWILL_TOPO_GRAPH && (routing == ROUTING_DMODK || routing == ROUTING_ADAPTIVE))
        cli_refuse("--routing %s needs a named fabric; a graph takes minhop or updown", options->routing);
    return routing;
}

static uint32_t choose_lanes(const struct options *options, enum routing routing, enum twill_topo_kind kind)
{
    if (options->lanes > 1 && routing != ROUTING_ADAPTIVE)
        cli_refuse("--lanes 2 applies only to --routing adaptive; tables are checked on one lane");
    if (options->lanes)
        return (uint32_t)options->lanes;
    return routing == ROUTING_ADAPTIVE && kind == TWILL_TOPO_DRAGONFLY_PLUS ? 2 : 1;
}

static void check_size(const struct options *options, const struct twill_topo *topo, uint32_t lanes)
{
    if (topo->hosts == 0)
        cli_refuse("%s: no hosts, so there are no routes to check", options->topology);
    if (topo->hosts > MAX_HOSTS)
        cli_refuse("%s: %u hosts are over the limit of %d", options->topology, topo->hosts, MAX_HOSTS);
    if ((uint64_t)topo->switches * topo->hosts > max_switches_times_hosts)
        cli_refuse("%s: %u switches times %u hosts are over the limit of 2^33", options->topology, topo->switches,
                   topo->hosts);
    size_t check_bytes = twill_route_check_size((struct twill_route_check_config){topo, lanes});
    if (check_bytes == 0 || check_bytes > MAX_CHECK_BYTES)
        cli_refuse("%s: with so many ports on a switch, the check is over the limit of 1 GiB", options->topology);
}

/* A graph's routes are those of the network alone, as a named fabric's are. */
static void plug_scale_up(struct twill_topo *topo, const struct cables *cables, bool plugged)
{
    bool has_network = false;
    for (uint32_t i = 0; i < cables->count; i++)
        has_network |= cables->all[i].class != CABLE_IN_SERVER;
    for (uint32_t i = 0; i < cables->count && has_network && topo->config.kind == TWILL_TOPO_GRAPH; i++) {
        const struct twill_topo_end *ends = cables->all[i].ends;
        if (cables->all[i].class == CABLE_IN_SERVER && plugged)
            twill_topo_connect(topo, ends[0].node, ends[0].port, ends[1].node, ends[1].port);
        else if (cables->all[i].class == CABLE_IN_SERVER)
            twill_topo_disconnect(topo, ends[0].node, ends[0].port);
    }
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    struct topology topology;
    topology_load(&topology, options.topology);

    struct tables tables = {0};
    struct survey survey = {.topology = &topology, .limit = options.all ? UINT32_MAX : LIST_LIMIT};
    survey.routing = choose_routing(&options, topology.topo.config.kind);
    survey.lanes = choose_lanes(&options, survey.routing, topology.topo.config.kind);
    check_size(&options, &topology.topo, survey.lanes);
    struct fold fold = {0};
    if (options.svg)
        fold_fabric(&fold, &topology);
    if (fold.shown > DRAW_MAX_NODES)
        cli_refuse("--svg draws at most %d nodes, and %s has %u besides the hosts that fold into their leaves",
                   DRAW_MAX_NODES, options.topology, fold.shown);
    if (options.lft) {
        tables_read(&tables, &topology, options.lft);
        survey.tables = &tables;
    }
    FILE *picture = options.svg ? outfile_open(options.svg) : NULL;
    FILE *out = options.svg && outfile_is_stdout(options.svg) ? stderr : stdout;
    const char *name = strcmp(options.topology, "-") != 0 ? options.topology : "standard input";

    struct cables cables;
    cables_judge(&cables, &topology);
    report_fabric(out, &topology, name);
    report_cables(out, &topology, &cables, survey.limit);
    fflush(out);
    plug_scale_up(&topology.topo, &cables, false);
    survey_run(&survey);
    report_routes(out, &survey);
    plug_scale_up(&topology.topo, &cables, true);
    if (picture) {
        draw_svg(picture, name, &survey, &cables, &fold);
        outfile_commit(picture);
    }

    bool sound = survey.cycle_length == 0 && survey.unreachable.destinations == 0 && survey.looping.destinations == 0;
    survey_free(&survey);
    fold_free(&fold);
    cables_free(&cables);
    tables_free(&tables);
    topology_free(&topology);
    return cli_finish(sound ? 0 : EXIT_CHECK_FAILED);
}
