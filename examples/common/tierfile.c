#include "tierfile.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cablelist.h"
#include "cli.h"
#include "values.h"

enum key {
    NODES,
    TIERS,
    POD_HOSTS,
    TIER,
    RADIX_DOWN,
    RADIX_UP,
    BUNDLE,
    GBPS,
    LINK_NS,
    SWITCH_NS,
    OVERSUBSCRIBED, /* follows from the radices and rates */
    QUEUE_UP,
    QUEUE_DOWN,
    KEYS
};

static const char *const keys[] = {"Nodes",
                                   "Tiers",
                                   "Podsize",
                                   "Tier",
                                   "Radix_Down",
                                   "Radix_Up",
                                   "Bundle",
                                   "Downlink_speed_Gbps",
                                   "Downlink_Latency_ns",
                                   "Switch_Latency_ns",
                                   "Oversubscribed",
                                   "Queue_Up",
                                   "Queue_Down",
                                   NULL};

/* The first three keys stand with tier 0. What the file does not say is negative. */
struct tierfile {
    struct lines *lines;
    double values[3][KEYS];
};

bool tierfile_begins(const char *line)
{
    for (int key = NODES; key < TIER; key++)
        if (!strncasecmp(line, keys[key], strlen(keys[key])) && line[strlen(keys[key])] == ' ')
            return true;
    return false;
}

static void read_values(struct tierfile *file, char *line)
{
    const struct where where = {.lines = file->lines};
    int tier = -1;
    for (line = lines_cut_comment(line); line; line = lines_next(file->lines)) {
        char *words[2];
        if (strstr(line, "->") || !strncasecmp(line, "Connections", 11))
            refuse_at(where, "this is a connection matrix of htsim, and no topology: fabricsim takes it as --matrix");
        if (split_words(line, words, 2) != 2)
            refuse_at(where, "a line of htsim's topology is a word and a number");
        enum key key = (enum key)value_choice(where, words[0], keys);
        if (key == TIER) {
            tier = (int)value_count(where, "the tier", words[1], 0, 2);
            continue;
        }
        if (key > TIER && tier < 0)
            refuse_at(where, "%s comes before the first Tier", keys[key]);
        double *value = &file->values[key < TIER ? 0 : tier][key];
        if (*value >= 0)
            refuse_at(where, "%s is given twice", keys[key]);
        if (key == GBPS)
            *value = value_real(where, keys[key], words[1], TOPOLOGY_MIN_GBPS, TOPOLOGY_MAX_GBPS);
        else if (key > GBPS)
            *value = value_real(where, keys[key], words[1], 0, key <= SWITCH_NS ? TOPOLOGY_MAX_NS : 1e15);
        else
            *value = (double)value_count(where, keys[key], words[1], key == TIERS ? 2 : 1,
                                         key == TIERS ? 3 : TOPOLOGY_MAX_NODES);
        if (key >= QUEUE_UP)
            cli_warn("%s: line %lu: %s is not used; fabricsim has --set queue_bytes=N", file->lines->name,
                     file->lines->number, keys[key]);
    }
}

static uint32_t count_of(const struct tierfile *file, int tier, enum key key)
{
    double value = file->values[tier][key];
    if (value < 0 && key < TIER)
        cli_refuse("%s: %s is missing", file->lines->name, keys[key]);
    if (value < 0 && key != BUNDLE)
        cli_refuse("%s: Tier %d has no %s", file->lines->name, tier, keys[key]);
    return value < 0 ? 1 : (uint32_t)value;
}

static uint32_t share_of(const struct tierfile *file, int tier, enum key key, int part_tier, enum key part_key)
{
    uint32_t whole = count_of(file, tier, key), part = count_of(file, part_tier, part_key);
    if (whole % part)
        cli_refuse("%s: %s %u is no multiple of %s %u", file->lines->name, keys[key], whole, keys[part_key], part);
    return whole / part;
}

static void expect_below(const struct tierfile *file, int tier, uint32_t below)
{
    if (share_of(file, tier, RADIX_DOWN, tier, BUNDLE) != below)
        cli_refuse("%s: Tier %d needs a Radix_Down of %u times its Bundle, to reach all below it", file->lines->name,
                   tier, below);
}

/* With one cable for each bundle. */
static struct twill_topo_config shape_of(const struct tierfile *file)
{
    bool has_cores = count_of(file, 0, TIERS) == 3;
    struct twill_topo_config config = {.kind = has_cores ? TWILL_TOPO_FAT_TREE : TWILL_TOPO_LEAF_SPINE};
    config.groups = share_of(file, 0, NODES, 0, POD_HOSTS);
    config.leaves = share_of(file, 0, POD_HOSTS, 0, RADIX_DOWN);
    config.hosts_per_leaf = count_of(file, 0, RADIX_DOWN);
    config.spines = share_of(file, 0, RADIX_UP, 1, BUNDLE);
    if (count_of(file, 0, BUNDLE) != 1 || (!has_cores && config.groups != 1))
        cli_refuse("%s: a host has one cable, and two tiers are one pod", file->lines->name);
    expect_below(file, 1, config.leaves);
    if (has_cores) {
        config.spine_uplinks = share_of(file, 1, RADIX_UP, 2, BUNDLE);
        expect_below(file, 2, config.groups);
    }
    return config;
}

/* Hosts are below tier 0. */
static int tier_of(const struct twill_topo *topo, uint32_t node) { return (int)twill_topo_node_role(topo, node) - 1; }

static struct topology_link link_below(const struct tierfile *file, int tier)
{
    const double *values = file->values[tier];
    return (struct topology_link){
        .gbps = values[GBPS] > 0 ? values[GBPS] : 0, .has_ns = values[LINK_NS] >= 0, .ns = values[LINK_NS]};
}

/* Parallel cables make a graph of it. */
static void add_bundles(struct topology *topology, const struct tierfile *file)
{
    const struct twill_topo tree = topology->topo;
    struct cablelist list;
    cablelist_start(&list, file->lines, tree.hosts, tree.switches);
    for (uint32_t node = 0; node < tree.hosts + tree.switches; node++) {
        for (uint32_t port = 0; port < twill_topo_ports(&tree, node); port++) {
            uint32_t peer = twill_topo_peer(&tree, node, port).node;
            int tier = tier_of(&tree, peer);
            for (uint32_t i = 0; peer > node && i < count_of(file, tier, BUNDLE); i++)
                cablelist_add(&list, node, peer, link_below(file, tier));
        }
    }
    cablelist_finish(&list, topology);
}

void tierfile_read(struct topology *topology, struct lines *lines, char *first_line)
{
    struct tierfile file = {.lines = lines};
    for (int i = 0; i < 3 * KEYS; i++)
        file.values[i / KEYS][i % KEYS] = -1;
    read_values(&file, first_line);
    topology_from_config(topology, lines->name, shape_of(&file));

    const struct twill_topo *topo = &topology->topo;
    if (topo->cables > CABLELIST_MAX_CABLES)
        cli_refuse("%s: %u links are over the limit of %d", lines->name, topo->cables, CABLELIST_MAX_CABLES);
    for (uint32_t node = topo->hosts; node < topo->hosts + topo->switches; node++) {
        double ns = file.values[tier_of(topo, node)][SWITCH_NS];
        topology->nodes[node].latency_ns = ns > 0 ? ns : 0;
    }
    if (file.values[1][BUNDLE] > 1 || file.values[2][BUNDLE] > 1) {
        add_bundles(topology, &file);
        return;
    }
    topology->links = cli_alloc(topo->links, sizeof *topology->links);
    for (uint32_t node = 0, link = 0; node < topo->hosts + topo->switches; node++) {
        for (uint32_t port = 0; port < twill_topo_ports(topo, node); port++) {
            uint32_t peer = twill_topo_peer(topo, node, port).node;
            topology->links[link++] = link_below(&file, tier_of(topo, peer > node ? peer : node));
        }
    }
}
