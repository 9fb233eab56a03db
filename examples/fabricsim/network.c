#include "network.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/cli.h"
#include "memory.h"

enum {
    MAX_WIRES = 4096,
    SCALE_UP_TIMES = 8,
    PORT_BYTES = 192 /* the least that a run takes for each */
};

/* A cable's end before the options apply. What the input does not say is negative. */
struct link_facts {
    double gbps, ns, loss;
    bool scale_up;
};

static uint32_t node_count(const struct network *network)
{
    return network->topology.topo.hosts + network->topology.topo.switches;
}

/* E3 is the switch named E03. */
static bool is_named(const struct topology_node *node, const char *text)
{
    uint64_t wanted, own;
    if (!strcasecmp(node->name, text) || !strcasecmp(node->id, text))
        return true;
    return *text && !strncasecmp(node->name, text, 1) && parse_unsigned(text + 1, &wanted) &&
           parse_unsigned(node->name + 1, &own) && own == wanted;
}

static uint32_t find_node(const struct network *network, const char *text)
{
    uint64_t number;
    if (parse_unsigned(text, &number)) {
        if (number >= node_count(network))
            return TWILL_TOPO_NONE;
        return network->topology.node_of_number ? network->topology.node_of_number[number] : (uint32_t)number;
    }
    for (uint32_t node = 0; node < node_count(network); node++)
        if (is_named(&network->topology.nodes[node], text))
            return node;
    return TWILL_TOPO_NONE;
}

uint32_t network_host(const struct network *network, struct where where, const char *text)
{
    uint32_t node = find_node(network, text ? text : ""), hosts = network->topology.topo.hosts;
    if (node >= hosts)
        refuse_at(where, "there is no host '%.40s'%s: the fabric has %u, from %u to %u", text ? text : "",
                  node == TWILL_TOPO_NONE ? "" : ", which is a switch", hosts, network_number(network, 0),
                  network_number(network, hosts - 1));
    return node;
}

struct twill_topo_end network_cable(const struct network *network, struct where where, char **cursor)
{
    const struct twill_topo *topo = &network->topology.topo;
    uint32_t nodes[2];
    for (int i = 0; i < 2; i++) {
        const char *name = strsep(cursor, ",");
        if (!name)
            refuse_at(where, "a cable is two nodes with a comma between them");
        nodes[i] = find_node(network, name);
        if (nodes[i] == TWILL_TOPO_NONE)
            refuse_at(where, "there is no node '%.40s'; names run from %s to %s", name, network_name(network, 0),
                      network_name(network, node_count(network) - 1));
    }
    for (uint32_t port = 0; port < twill_topo_ports(topo, nodes[0]); port++)
        if (twill_topo_peer(topo, nodes[0], port).node == nodes[1])
            return (struct twill_topo_end){nodes[0], port};
    refuse_at(where, "no cable joins %s and %s", network_name(network, nodes[0]), network_name(network, nodes[1]));
}

static struct link_facts *facts_of_topology(const struct topology *topology)
{
    const struct twill_topo *topo = &topology->topo;
    memory_expect((double)topo->links * PORT_BYTES, "its ports");
    struct link_facts *facts = memory_alloc(topo->links, sizeof *facts, "its links");
    for (uint32_t node = 0, link = 0; node < topo->hosts + topo->switches; node++) {
        for (uint32_t port = 0; port < twill_topo_ports(topo, node); port++, link++) {
            struct topology_link said = topology->links ? topology->links[link] : (struct topology_link){0};
            facts[link] = (struct link_facts){said.gbps > 0 ? said.gbps : -1, said.has_ns ? said.ns : -1, said.loss,
                                              topology->nodes[node].is_scale_up};
        }
    }
    return facts;
}

static struct link_facts *facts_at(const struct network *network, struct link_facts *facts, struct twill_topo_end end)
{
    return &facts[twill_topo_link_index(&network->topology.topo, end.node, end.port)];
}

/* Both ends of a cable come out alike, at the lower rate if a file gives two. */
static struct link_facts settle(const struct options *options, struct link_facts near, struct link_facts far,
                                bool joins_switches)
{
    double file_gbps = near.gbps < 0 || (far.gbps > 0 && far.gbps < near.gbps) ? far.gbps : near.gbps;
    struct link_facts cable = {
        .gbps = real_or(options->link_gbps, real_or(file_gbps, 100)),
        .ns = real_or(options->hop_ns, real_or(near.ns, 1000)),
        .loss = real_or(options->loss, real_or(near.loss, 0)),
        .scale_up = near.scale_up || far.scale_up,
    };
    if (cable.scale_up) {
        cable.gbps = real_or(options->scale_up_gbps, real_or(file_gbps, SCALE_UP_TIMES * cable.gbps));
        cable.ns = real_or(options->scale_up_ns, real_or(near.ns, cable.ns));
    } else if (joins_switches) {
        cable.gbps = real_or(options->fabric_gbps, cable.gbps);
    }
    return cable;
}

static void apply_options(const struct network *network, struct link_facts *facts, const struct options *options)
{
    const struct twill_topo *topo = &network->topology.topo;
    if (!network->topology.domain_hosts && (options->scale_up_gbps >= 0 || options->scale_up_ns >= 0))
        cli_refuse("%s has no scale-up links; rail:K and SimAI's files do", options->topology);
    for (struct twill_topo_end end = {0, 0}; end.node < node_count(network); end.node++) {
        for (end.port = 0; end.port < twill_topo_ports(topo, end.node); end.port++) {
            struct twill_topo_end peer = twill_topo_peer(topo, end.node, end.port);
            if (peer.node == TWILL_TOPO_NONE || facts_at(network, facts, peer) < facts_at(network, facts, end))
                continue;
            struct link_facts *near = facts_at(network, facts, end), *far = facts_at(network, facts, peer);
            *near = *far = settle(options, *near, *far, end.node >= topo->hosts);
        }
    }
}

static void apply_link_option(const struct network *network, struct link_facts *facts, const char *text)
{
    static const char *const names[] = {"gbps", "ns", "loss", NULL};
    const struct twill_topo *topo = &network->topology.topo;
    const struct where where = {NULL, "--link", text};
    char *copy = copy_text(text), *rest = copy;
    struct twill_topo_end end = network_cable(network, where, &rest);
    struct link_facts cable = *facts_at(network, facts, end);
    if (!rest)
        refuse_at(where, "add gbps=X, ns=X or loss=P");
    while (rest) {
        char *value = strsep(&rest, ",");
        switch (value_choice(where, strsep(&value, "="), names)) {
        case 0: cable.gbps = value_real(where, "gbps", value, 0.001, MAX_GBPS); break;
        case 1: cable.ns = value_real(where, "ns", value, 0, MAX_HOP_NS); break;
        default: cable.loss = value_real(where, "loss", value, 0, 1);
        }
    }
    for (uint32_t other = twill_topo_peer(topo, end.node, end.port).node; end.port < twill_topo_ports(topo, end.node);
         end.port++) {
        struct twill_topo_end peer = twill_topo_peer(topo, end.node, end.port);
        if (peer.node == other)
            *facts_at(network, facts, end) = *facts_at(network, facts, peer) = cable;
    }
    free(copy);
}

static uint16_t wire_index(struct network *network, struct wire wire)
{
    for (uint32_t i = 0; i < network->wire_count; i++) {
        const struct wire *known = &network->wires[i];
        if (known->rate_bps == wire.rate_bps && known->delay_ps == wire.delay_ps && known->loss == wire.loss)
            return (uint16_t)i;
    }
    if (network->wire_count == MAX_WIRES)
        cli_refuse("the links are of more than %d kinds; round their rates, delays and losses", MAX_WIRES);
    network->wires = memory_reserve(network->wires, network->wire_count + 1, sizeof wire, "its links");
    network->wires[network->wire_count] = wire;
    return (uint16_t)network->wire_count++;
}

static void make_wires(struct network *network, const struct link_facts *facts, double switch_ns)
{
    const struct twill_topo *topo = &network->topology.topo;
    network->wire_of_link = memory_alloc(topo->links, sizeof *network->wire_of_link, "its links");
    for (uint32_t node = 0, link = 0; node < node_count(network); node++) {
        for (uint32_t port = 0; port < twill_topo_ports(topo, node); port++, link++) {
            uint32_t peer = twill_topo_peer(topo, node, port).node;
            if (peer == TWILL_TOPO_NONE)
                continue;
            double ns = facts[link].ns +
                        (peer >= topo->hosts ? real_or(switch_ns, network->topology.nodes[peer].latency_ns) : 0);
            struct wire wire = {(uint64_t)(facts[link].gbps * 1e9 + 0.5), us_to_ps(ns / 1000), facts[link].loss};
            network->wire_of_link[link] = wire_index(network, wire);
        }
    }
}

void network_add_failure(struct network *network, struct twill_topo_end end, uint64_t time_ps)
{
    network->failures =
        memory_reserve(network->failures, network->failure_count + 1, sizeof *network->failures, "its failures");
    network->failures[network->failure_count++] = (struct failure){end, time_ps};
}

static bool will_fail(const struct network *network, struct twill_topo_end end)
{
    struct twill_topo_end peer = twill_topo_peer(&network->topology.topo, end.node, end.port);
    for (uint32_t i = 0; i < network->failure_count; i++)
        if (!memcmp(&network->failures[i].end, &end, sizeof end) ||
            !memcmp(&network->failures[i].end, &peer, sizeof peer))
            return true;
    return false;
}

/* Naming two nodes again takes their next cable. */
static void apply_fail_option(struct network *network, const char *text)
{
    const struct twill_topo *topo = &network->topology.topo;
    const struct where where = {NULL, "--fail", text};
    char *copy = copy_text(text), *time = copy, *cable = strsep(&time, "@");
    struct twill_topo_end end = network_cable(network, where, &cable);
    if (cable)
        refuse_at(where, "the form is A,B@US");
    uint32_t other = twill_topo_peer(topo, end.node, end.port).node;
    while (twill_topo_peer(topo, end.node, end.port).node != other || will_fail(network, end))
        if (++end.port == twill_topo_ports(topo, end.node))
            refuse_at(where, "every cable between these nodes fails already");
    network_add_failure(network, end, us_to_ps(value_real(where, "the time after @", time, 0, MAX_TIME_US)));
    free(copy);
}

void network_load(struct network *network, const struct options *options)
{
    *network = (struct network){.message_ps = us_to_ps(options->message_us), .hosts_forward = options->hosts_forward};
    network->scale_up_message_ps = us_to_ps(real_or(options->scale_up_message_us, options->message_us));
    topology_load(&network->topology, options->topology);
    struct link_facts *facts = facts_of_topology(&network->topology);
    if (network->topology.topo.hosts < 2 || network->topology.topo.cables == 0)
        cli_refuse("%s: a fabric needs two hosts and a cable", options->topology);
    apply_options(network, facts, options);
    for (size_t i = 0; i < options->links.count; i++)
        apply_link_option(network, facts, options->links.items[i]);
    make_wires(network, facts, cli_given("--switch-ns") ? options->switch_ns : -1);
    memory_free(facts);
    for (size_t i = 0; i < options->failures.count; i++)
        apply_fail_option(network, options->failures.items[i]);
}

void network_free(struct network *network)
{
    topology_free(&network->topology);
    memory_free(network->wires);
    memory_free(network->wire_of_link);
    memory_free(network->failures);
}
