#include "report.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/cli.h"

static const char *plural(uint64_t count, const char *ending) { return count == 1 ? "" : ending; }

static void label(FILE *out, const char *text) { fprintf(out, "%-18s", text); }

static void print_end(FILE *out, const struct topology *topology, uint32_t node, uint32_t port)
{
    fprintf(out, "\"%s\"[%u]", topology->nodes[node].name, port + topology->nodes[node].port_offset);
}

static void print_link(FILE *out, const struct topology *topology, uint32_t node, uint32_t port)
{
    struct twill_topo_end peer = twill_topo_peer(&topology->topo, node, port);
    print_end(out, topology, node, port);
    fputs(" -> ", out);
    print_end(out, topology, peer.node, peer.port);
}

static void print_rest(FILE *out, uint32_t total, uint32_t limit)
{
    if (total > limit)
        fprintf(out, "  and %u more; --all lists them\n", total - limit);
}

void report_fabric(FILE *out, const struct topology *topology, const char *name)
{
    const struct twill_topo *topo = &topology->topo;
    label(out, "Fabric");
    fprintf(out, "%s (%s)\n", name, topology_kind_name(topology));
    label(out, "Size");
    fprintf(out, "%u host%s, %u switch%s, %u cable%s\n", topo->hosts, plural(topo->hosts, "s"), topo->switches,
            plural(topo->switches, "es"), topo->cables, plural(topo->cables, "s"));
    if (topology->aggregation_nodes)
        fprintf(out, "  leaving out %u aggregation node%s (SHARP) inside the switches\n", topology->aggregation_nodes,
                plural(topology->aggregation_nodes, "s"));

    uint32_t *scratch = cli_alloc(2 * ((size_t)topo->hosts + topo->switches), sizeof *scratch);
    uint32_t diameter = twill_topo_diameter_cables(topo, scratch);
    free(scratch);
    label(out, "Diameter");
    fprintf(out, "%u cable%s from host to host\n", diameter, plural(diameter, "s"));

    uint32_t bisection = twill_topo_bisection_cables(topo);
    uint32_t full = topo->hosts / 2;
    if (bisection > 0) {
        label(out, "Bisection");
        fprintf(out, "%u cable%s, %.0f%% of full\n", bisection, plural(bisection, "s"), 100.0 * bisection / full);
    }
}

static void print_rate(FILE *out, struct topology_link rate)
{
    if (rate.width)
        fprintf(out, "%ux%s", rate.width, rate.speed ? rate.speed : "");
    else
        fprintf(out, rate.gbps > 0 ? "%g Gb/s" : "a rate that the file does not give", rate.gbps);
}

static void print_faults(FILE *out, const struct topology *topology, const struct cables *cables,
                         enum cable_fault fault, uint32_t limit)
{
    static const char *const labels[] = {"", "Mismatched links", "Slow links", "Cables to itself"};
    uint32_t total = 0;
    for (uint32_t i = 0; i < cables->count; i++)
        total += cables->all[i].fault == fault;
    if (total == 0 && fault == CABLE_TO_ITSELF)
        return;
    label(out, labels[fault]);
    fprintf(out, total ? "%u\n" : "none\n", total);

    for (uint32_t i = 0, listed = 0; i < cables->count && listed < limit; i++) {
        const struct cable *cable = &cables->all[i];
        if (cable->fault != fault)
            continue;
        listed++;
        fputs("  ", out);
        print_link(out, topology, cable->ends[0].node, cable->ends[0].port);
        if (fault != CABLE_TO_ITSELF) {
            fputs(": ", out);
            print_rate(out, fault == CABLE_SLOW ? cable->rate : cable->rates[0]);
            fputs(fault == CABLE_SLOW ? ", where " : " at the first end, ", out);
            print_rate(out, fault == CABLE_SLOW ? cables->usual[cable->class] : cable->rates[1]);
            fputs(fault == CABLE_SLOW ? " is usual" : " at the second", out);
        }
        fputc('\n', out);
    }
    print_rest(out, total, limit);
}

void report_cables(FILE *out, const struct topology *topology, const struct cables *cables, uint32_t limit)
{
    if (!topology->links || cables->count == 0)
        return;
    label(out, "Link rates");
    for (uint32_t i = 0; i < cables->rate_count; i++) {
        const struct cable_rate *rate = &cables->rates[i];
        fprintf(out, "%s%u at ", i ? ", " : "",
                rate->cables[CABLE_TO_HOST] + rate->cables[CABLE_BETWEEN_SWITCHES] + rate->cables[CABLE_IN_SERVER]);
        print_rate(out, rate->rate);
    }
    fputc('\n', out);
    print_faults(out, topology, cables, CABLE_SLOW, limit);
    print_faults(out, topology, cables, CABLE_MISMATCHED, limit);
    print_faults(out, topology, cables, CABLE_TO_ITSELF, limit);
}

static bool has_host_on_two_ports(const struct topology *topology)
{
    for (uint32_t host = 0; host < topology->topo.hosts; host++) {
        uint32_t cables = 0;
        for (uint32_t port = 0; port < twill_topo_ports(&topology->topo, host); port++) {
            uint32_t peer = twill_topo_peer(&topology->topo, host, port).node;
            cables += peer != TWILL_TOPO_NONE && !topology->nodes[peer].is_scale_up;
        }
        if (cables > 1)
            return true;
    }
    return false;
}

static void print_routing(FILE *out, const struct survey *survey)
{
    static const char *const names[] = {"D-mod-k", "every adaptive choice", "min-hop, computed here",
                                        "up/down, computed here", "the given tables"};
    const struct tables *tables = survey->tables;
    label(out, "Routing");
    fputs(names[survey->routing], out);
    if (tables)
        fprintf(out, " (%s)", tables->format);
    fprintf(out, survey->lanes == 1 ? ", on one lane\n" : ", on %u lanes\n", survey->lanes);

    if (survey->routing == ROUTING_ADAPTIVE)
        fputs("  hop counts and loads are those of D-mod-k\n", out);
    if (survey->topology->domain_hosts)
        fputs("  hop counts and loads leave out the scale-up links\n", out);
    if (has_host_on_two_ports(survey->topology))
        fputs("  a host with several cables sends by its first one only\n", out);
    if (!tables && survey->topology->is_from_file)
        fputs("  the loads and loops below are those of twill's routes, not the fabric's own; give those with --lft\n",
              out);
    if (!tables)
        return;
    fputs("  tables do not show virtual lanes: a routing that relies on them may be safe despite a loop here\n", out);
    if (tables->count > survey->topology->topo.hosts)
        fprintf(out, "  the hosts have %u LIDs, and a pair counts once for each\n", tables->count);
    if (tables->missing_switches)
        fprintf(out, "  no table for %u switch%s, such as \"%s\"\n", tables->missing_switches,
                plural(tables->missing_switches, "es"), survey->topology->nodes[tables->first_missing_switch].name);
}

static void print_hops(FILE *out, const struct twill_route_check_counters *counters)
{
    uint64_t total = 0;
    for (uint32_t hops = 0; hops <= TWILL_ROUTE_MAX_HOPS; hops++) {
        uint64_t pairs = counters->pairs_by_hops[hops];
        if (pairs == 0)
            continue;
        label(out, total ? "" : "Hop counts");
        fprintf(out, "%" PRIu64 " pair%s through %u%s switch%s\n", pairs, plural(pairs, "s"), hops,
                hops == TWILL_ROUTE_MAX_HOPS ? " or more" : "", plural(hops, "es"));
        total += pairs;
    }
}

static void print_load(FILE *out, const struct survey *survey)
{
    const struct twill_topo *topo = &survey->topology->topo;
    struct twill_topo_end worst = {0, 0};
    uint64_t most = 0;
    for (uint32_t node = topo->hosts; node < topo->hosts + topo->switches; node++) {
        for (uint32_t port = 0; port < twill_topo_ports(topo, node); port++) {
            uint64_t pairs = twill_route_check_link_pairs(&survey->check, node, port);
            if (twill_topo_peer(topo, node, port).node >= topo->hosts && pairs > most) {
                most = pairs;
                worst = (struct twill_topo_end){node, port};
            }
        }
    }
    label(out, "Worst link load");
    if (most == 0) {
        fputs("no route runs between switches\n", out);
        return;
    }
    fprintf(out, "%" PRIu64 " pair%s in all-to-all, %.2f times a host's link\n  ", most, plural(most, "s"),
            (double)most / (double)survey_host_pairs(survey));
    print_link(out, survey->topology, worst.node, worst.port);
    fputc('\n', out);
}

static void print_cause(FILE *out, const struct topology *topology, const struct finding *finding)
{
    uint32_t node = finding->failure.node;
    if (finding->loop) {
        for (uint32_t i = 0; i < finding->loop_length; i++) {
            print_end(out, topology, finding->loop[i].node, finding->loop[i].port);
            fputs(" -> ", out);
        }
        fprintf(out, "\"%s\"", topology->nodes[node].name);
    } else if (node < topology->topo.hosts) {
        fprintf(out, "\"%s\" has no cable to a switch", topology->nodes[node].name);
    } else if (finding->port == TWILL_TOPO_NO_PORT) {
        fprintf(out, "\"%s\" has no route", topology->nodes[node].name);
    } else if (twill_topo_peer(&topology->topo, node, finding->port).node == TWILL_TOPO_NONE) {
        print_end(out, topology, node, finding->port);
        fputs(" has no cable", out);
    } else {
        print_link(out, topology, node, finding->port);
        fputs(" is the wrong host", out);
    }
}

static void print_findings(FILE *out, const struct survey *survey, const struct findings *findings, uint64_t pairs)
{
    const struct topology_node *nodes = survey->topology->nodes;
    if (pairs == 0)
        fputs("none\n", out);
    else
        fprintf(out, "%" PRIu64 " pair%s, to %u destination%s\n", pairs, plural(pairs, "s"), findings->destinations,
                plural(findings->destinations, "s"));
    for (uint32_t i = 0; i < findings->kept; i++) {
        const struct finding *finding = &findings->first[i];
        uint32_t others = finding->failure.sources - 1;
        fprintf(out, "  to \"%s\"", nodes[finding->destination].name);
        if (finding->lid)
            fprintf(out, " (LID %u)", finding->lid);
        fprintf(out, " from \"%s\"", nodes[finding->failure.source].name);
        if (others)
            fprintf(out, " and %u other%s", others, plural(others, "s"));
        fputs(": ", out);
        print_cause(out, survey->topology, finding);
        fputc('\n', out);
    }
    print_rest(out, findings->destinations, survey->limit);
}

static void print_cycle(FILE *out, const struct survey *survey)
{
    label(out, "Credit loop");
    if (survey->cycle_length == 0) {
        fputs("none\n", out);
        return;
    }
    fprintf(out, "%u links, each waiting for the next and the last for the first\n", survey->cycle_length);
    for (uint32_t i = 0; i < survey->cycle_length; i++) {
        fputs("  ", out);
        print_link(out, survey->topology, survey->cycle[i].node, survey->cycle[i].port);
        fprintf(out, survey->lanes > 1 ? " on lane %u\n" : "\n", survey->cycle[i].lane);
    }
    if (survey->routing == ROUTING_MIN_HOP)
        fputs("  --routing updown avoids any loop; --lft checks the tables that a fabric really has\n", out);
}

void report_routes(FILE *out, const struct survey *survey)
{
    const struct twill_route_check_counters *counters = &survey->check.counters;
    print_routing(out, survey);
    print_hops(out, counters);
    print_load(out, survey);
    label(out, "Unreachable");
    print_findings(out, survey, &survey->unreachable, counters->unreachable_pairs);
    label(out, "Forwarding loops");
    print_findings(out, survey, &survey->looping, counters->looping_pairs);
    print_cycle(out, survey);
}
