/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/fabric/topo.h 0.2: which port of a cluster's network is cabled to which.
 *
 * A regular fabric (leaf-spine, fat tree, rail-optimised, dragonfly+) is a few numbers, and every question about it is
 * answered by arithmetic. Any other graph lives in the caller's memory and answers the same questions.
 * Leaf-spine and fat tree are folded Clos networks of two and three tiers; the latter is the k-ary fat tree of Al-Fares
 * and others (2008). Dragonfly+ is that of Shpiner and others (2017).
 *
 * Hosts are nodes 0 to hosts - 1, and the switches follow. Ports count from 0: add 1 for InfiniBand's port number.
 *
 *     struct twill_topo topo;
 *     if (twill_topo_init(&topo, twill_topo_config_fat_tree(8, 1)))
 *         return 1;
 *     assert(topo.hosts == 128 && topo.switches == 80);
 *
 *     struct twill_topo_end leaf = twill_topo_peer(&topo, 5, 0);      // where host 5 is plugged in
 *     assert(leaf.node == topo.hosts + 1 && leaf.port == 1);
 *
 * Needs: nothing. Threads: any number may read one struct. Knobs: TWILL_API, TWILL_ASSERT.
 */
#ifndef TWILL_FABRIC_TOPO_H
#define TWILL_FABRIC_TOPO_H 200
#define TWILL_TOPO_RELEASE 200

/* shared: base */
#if defined(__KERNEL__) && defined(__linux__)
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif
#ifndef TWILL_API
#ifdef __CUDACC__
#define TWILL_API static inline __host__ __device__ __attribute__((__unused__))
#else
#define TWILL_API static inline __attribute__((__unused__))
#endif
#endif
#ifndef TWILL_ASSERT
#define TWILL_ASSERT(condition) ((void)0)
#endif
/* end shared */

#define TWILL_TOPO_NONE 0xffffffffu      /* no node, or no path */
#define TWILL_TOPO_NO_PORT 0xffffu       /* also one more than the most ports that a node may have */
#define TWILL_TOPO_MAX_LINKS 0x04000000u /* the most ports, and the most nodes, of a whole fabric */

enum twill_topo_error {
    TWILL_TOPO_OK = 0,
    TWILL_TOPO_ERR_SHAPE = 1,
    TWILL_TOPO_ERR_GROUPS = 2,
    TWILL_TOPO_ERR_TOO_LARGE = 3,
    TWILL_TOPO_ERR_SIZE = 4,
    TWILL_TOPO_ERR_ALIGNMENT = 5,
    TWILL_TOPO_ERR_NOT_GRAPH = 6,
    TWILL_TOPO_ERR_PORT = 7,
    TWILL_TOPO_ERR_PORT_TAKEN = 8
};

enum twill_topo_kind {
    TWILL_TOPO_GRAPH = 0,
    /* Every leaf is cabled to every spine. One group. */
    TWILL_TOPO_LEAF_SPINE = 1,
    /* Each group (pod) is a leaf-spine of edge and aggregation switches. Spine j of every group is cabled to the cores
     * j * spine_uplinks and onwards. */
    TWILL_TOPO_FAT_TREE = 2,
    /* A server is `leaves` consecutive hosts, joined on their port 1 by a scale-up switch. A group is `hosts_per_leaf`
     * servers, whose i-th hosts share the leaf of rail i. All groups share the spines. */
    TWILL_TOPO_RAIL = 3,
    /* Each group is a leaf-spine, and the uplinks of its spines are global links, shared equally by the other groups.
     */
    TWILL_TOPO_DRAGONFLY_PLUS = 4
};

/* The switches of a regular fabric are numbered in this order, and within a role by group. */
enum twill_topo_role {
    TWILL_TOPO_HOST = 0,
    TWILL_TOPO_LEAF = 1,
    TWILL_TOPO_SPINE = 2,
    TWILL_TOPO_CORE = 3,
    TWILL_TOPO_SCALE_UP = 4,
    TWILL_TOPO_SWITCH = 5 /* any switch of a graph */
};

/* The shape of a regular fabric. A switch has its ports towards the hosts first, and then its uplinks. */
struct twill_topo_config {
    enum twill_topo_kind kind;
    uint32_t groups;
    uint32_t leaves; /* in each group */
    uint32_t hosts_per_leaf;
    uint32_t spines;        /* that each leaf is cabled to; 0 only where there is one leaf in all */
    uint32_t spine_uplinks; /* fat tree and dragonfly+; otherwise 0 */
};

struct twill_topo_graph_config {
    uint32_t hosts;
    uint32_t switches;
    const uint16_t *ports; /* how many each node has, hosts first; read only during the call */
};

/* One end of a cable. As a link, it means the direction that leaves by this port. */
struct twill_topo_end {
    uint32_t node;
    uint32_t port;
};

struct twill_topo_tier_ {
    uint32_t first_node, first_link, ports;
};

/* Read the fields without a final underscore; write none. */
struct twill_topo {
    struct twill_topo_config config; /* all zero for a graph */
    uint32_t hosts;
    uint32_t switches;
    uint32_t cables;
    uint32_t links; /* ports of all nodes, cabled or not */

    struct twill_topo_tier_ tiers_[4]; /* hosts, leaves, spines, and cores or scale-up switches */
    uint32_t *first_link_;
    struct twill_topo_end *peers_;
};

/* The largest fabric of each kind that switches of `radix` ports can make; change fields for a smaller one.
 * Oversubscription keeps the hosts and divides the uplinks of a leaf; 1 is none. An odd radix, or a number that does
 * not divide (radix / 2 by oversubscription, radix by rails), gives a config that init refuses. */
TWILL_API struct twill_topo_config twill_topo_config_star(uint32_t hosts);
TWILL_API struct twill_topo_config twill_topo_config_leaf_spine(uint32_t radix, uint32_t oversubscription);
TWILL_API struct twill_topo_config twill_topo_config_fat_tree(uint32_t radix, uint32_t oversubscription);
TWILL_API struct twill_topo_config twill_topo_config_rail(uint32_t radix, uint32_t oversubscription, uint32_t rails);
TWILL_API struct twill_topo_config twill_topo_config_dragonfly_plus(uint32_t radix);

/* Sets up a regular fabric. It holds no pointer, and may be copied. O(1). Here and below, a failed set-up leaves the
 * struct as it was, so a fresh one must not be used. */
TWILL_API enum twill_topo_error twill_topo_init(struct twill_topo *topo, struct twill_topo_config config);

/* Sets up a graph with no cables yet, in memory aligned to 4 bytes. The size is 0 if the config is bad. O(links). */
TWILL_API size_t twill_topo_graph_size(struct twill_topo_graph_config config);
TWILL_API enum twill_topo_error twill_topo_graph_init(struct twill_topo *topo, void *memory, size_t memory_bytes,
                                                      struct twill_topo_graph_config config);

/* Makes `topo` a graph with the nodes, ports and cables of another fabric, so that cables can be pulled.
 * `from` may be `topo` itself, but not a graph that lives in `memory`. O(links). */
TWILL_API size_t twill_topo_copy_size(const struct twill_topo *from);
TWILL_API enum twill_topo_error twill_topo_copy(struct twill_topo *topo, void *memory, size_t memory_bytes,
                                                const struct twill_topo *from);

/* Plug a cable into a graph, or pull it by either end. Parallel cables, and cables between two ports of one switch,
 * are fine. Pulling from an empty port does nothing. O(1). */
TWILL_API enum twill_topo_error twill_topo_connect(struct twill_topo *topo, uint32_t node, uint32_t port,
                                                   uint32_t peer_node, uint32_t peer_port);
TWILL_API enum twill_topo_error twill_topo_disconnect(struct twill_topo *topo, uint32_t node, uint32_t port);

/* Questions about a node and a port that exist. The peer's node is TWILL_TOPO_NONE if the port has no cable. The link
 * index is below topo->links, for the caller's per-port arrays; a node's ports have consecutive indices. O(1). */
TWILL_API enum twill_topo_role twill_topo_node_role(const struct twill_topo *topo, uint32_t node);
TWILL_API uint32_t twill_topo_ports(const struct twill_topo *topo, uint32_t node);
TWILL_API struct twill_topo_end twill_topo_peer(const struct twill_topo *topo, uint32_t node, uint32_t port);
TWILL_API uint32_t twill_topo_link_index(const struct twill_topo *topo, uint32_t node, uint32_t port);

/* The cables between two halves of a regular fabric at its narrowest tier: hosts / 2 if nothing is oversubscribed.
 * An odd number of leaves or groups is split as evenly as it goes. Scale-up links do not count. 0 for a graph. O(1). */
TWILL_API uint32_t twill_topo_bisection_cables(const struct twill_topo *topo);

/* The most cables on a shortest path between two hosts that have one. Hosts do not forward. A regular fabric takes
 * O(1), and `scratch` may be NULL; a graph takes O(switches x hosts) and two words of scratch for each node. */
TWILL_API uint32_t twill_topo_diameter_cables(const struct twill_topo *topo, uint32_t *scratch);

/* Fills `cables` with each node's distance from the node `from`, or TWILL_TOPO_NONE. Hosts do not forward. Both
 * arrays have a word for each node. O(links). */
TWILL_API void twill_topo_distances(const struct twill_topo *topo, uint32_t *cables, uint32_t *scratch, uint32_t from);

TWILL_API const char *twill_topo_strerror(enum twill_topo_error error);

/* ---- Implementation ---- */

/* shared: linkage of private functions */
#ifndef TWILL_PRIVATE /* as TWILL_API, but static where that is empty: only then does TWILL_IF_EMPTY_ meet its () */
#define TWILL_PRIVATE TWILL_PROBE_(TWILL_API)
#define TWILL_PROBE_(...) TWILL_PICK_(TWILL_IF_EMPTY_ __VA_ARGS__(), __VA_ARGS__, ~)
#define TWILL_IF_EMPTY_() ~, static inline __attribute__((__unused__))
#define TWILL_PICK_(...) TWILL_SECOND_(__VA_ARGS__)
#define TWILL_SECOND_(first, second, ...) second
#endif
/* end shared */

TWILL_API struct twill_topo_config twill_topo_config_star(uint32_t hosts)
{
    struct twill_topo_config config = {TWILL_TOPO_LEAF_SPINE, 1, 1, hosts, 0, 0};
    return config;
}

TWILL_API struct twill_topo_config twill_topo_config_leaf_spine(uint32_t radix, uint32_t oversubscription)
{
    struct twill_topo_config config = {TWILL_TOPO_LEAF_SPINE, 1, radix, 0, 0, 0};
    if (radix % 2 == 0 && oversubscription > 0 && radix / 2 % oversubscription == 0) {
        config.hosts_per_leaf = radix / 2;
        config.spines = radix / 2 / oversubscription;
    }
    return config;
}

TWILL_API struct twill_topo_config twill_topo_config_fat_tree(uint32_t radix, uint32_t oversubscription)
{
    struct twill_topo_config config = twill_topo_config_leaf_spine(radix, oversubscription);
    config.kind = TWILL_TOPO_FAT_TREE;
    config.groups = radix;
    config.leaves = config.spine_uplinks = radix / 2;
    return config;
}

TWILL_API struct twill_topo_config twill_topo_config_rail(uint32_t radix, uint32_t oversubscription, uint32_t rails)
{
    struct twill_topo_config config = twill_topo_config_leaf_spine(radix, oversubscription);
    config.kind = TWILL_TOPO_RAIL;
    config.groups = rails > 0 && radix % rails == 0 ? radix / rails : 0;
    config.leaves = rails;
    return config;
}

TWILL_API struct twill_topo_config twill_topo_config_dragonfly_plus(uint32_t radix)
{
    struct twill_topo_config config = twill_topo_config_fat_tree(radix, 1);
    config.kind = TWILL_TOPO_DRAGONFLY_PLUS;
    config.groups = config.spines * config.spine_uplinks + 1;
    return config;
}

TWILL_PRIVATE enum twill_topo_error twill_topo_check_shape_(const struct twill_topo_config *config)
{
    bool has_uplinks = config->kind == TWILL_TOPO_FAT_TREE || config->kind == TWILL_TOPO_DRAGONFLY_PLUS;
    bool is_star = config->kind == TWILL_TOPO_LEAF_SPINE && config->leaves == 1;
    if (!has_uplinks && config->kind != TWILL_TOPO_LEAF_SPINE && config->kind != TWILL_TOPO_RAIL)
        return TWILL_TOPO_ERR_SHAPE;
    if (config->groups >= TWILL_TOPO_NO_PORT || config->leaves >= TWILL_TOPO_NO_PORT ||
        config->hosts_per_leaf >= TWILL_TOPO_NO_PORT || config->spines >= TWILL_TOPO_NO_PORT ||
        config->spine_uplinks >= TWILL_TOPO_NO_PORT)
        return TWILL_TOPO_ERR_TOO_LARGE;
    if (config->groups == 0 || config->leaves == 0 || config->hosts_per_leaf == 0 ||
        (config->spines == 0 && !is_star) || has_uplinks != (config->spine_uplinks > 0) ||
        (config->kind == TWILL_TOPO_LEAF_SPINE && config->groups != 1))
        return TWILL_TOPO_ERR_SHAPE;
    if (config->kind == TWILL_TOPO_DRAGONFLY_PLUS &&
        (config->groups < 2 || config->spines * config->spine_uplinks % (config->groups - 1) != 0))
        return TWILL_TOPO_ERR_GROUPS;
    return TWILL_TOPO_OK;
}

TWILL_API enum twill_topo_error twill_topo_init(struct twill_topo *topo, struct twill_topo_config config)
{
    enum twill_topo_error error = twill_topo_check_shape_(&config);
    if (error != TWILL_TOPO_OK)
        return error;

    uint64_t leaves = (uint64_t)config.groups * config.leaves;
    uint64_t counts[4] = {leaves * config.hosts_per_leaf, leaves, (uint64_t)config.groups * config.spines, 0};
    uint32_t ports[4] = {1, config.hosts_per_leaf + config.spines, config.leaves + config.spine_uplinks, 0};
    if (config.kind == TWILL_TOPO_FAT_TREE) {
        counts[3] = (uint64_t)config.spines * config.spine_uplinks;
        ports[3] = config.groups;
    } else if (config.kind == TWILL_TOPO_RAIL) {
        ports[0] = 2;
        counts[2] = config.spines;
        ports[2] = (uint32_t)leaves;
        counts[3] = (uint64_t)config.groups * config.hosts_per_leaf;
        ports[3] = config.leaves;
    }

    struct twill_topo made;
    uint64_t nodes = 0;
    uint64_t links = 0;
    __builtin_memset(&made, 0, sizeof made);
    for (int tier = 0; tier < 4; tier++) {
        made.tiers_[tier].first_node = (uint32_t)nodes;
        made.tiers_[tier].first_link = (uint32_t)links;
        made.tiers_[tier].ports = ports[tier];
        nodes += counts[tier];
        links += counts[tier] * ports[tier];
        if (ports[tier] >= TWILL_TOPO_NO_PORT || links > TWILL_TOPO_MAX_LINKS)
            return TWILL_TOPO_ERR_TOO_LARGE;
    }
    made.config = config;
    made.hosts = (uint32_t)counts[0];
    made.switches = (uint32_t)nodes - made.hosts;
    made.links = (uint32_t)links;
    made.cables = made.links / 2;
    *topo = made;
    return TWILL_TOPO_OK;
}

TWILL_PRIVATE size_t twill_topo_bytes_(uint32_t nodes, uint32_t links)
{
    uint64_t bytes = ((uint64_t)nodes + 1) * sizeof(uint32_t) + (uint64_t)links * sizeof(struct twill_topo_end);
    return bytes == (size_t)bytes ? (size_t)bytes : 0;
}

TWILL_PRIVATE enum twill_topo_error twill_topo_count_links_(uint32_t *links, struct twill_topo_graph_config config)
{
    if ((uint64_t)config.hosts + config.switches > TWILL_TOPO_MAX_LINKS)
        return TWILL_TOPO_ERR_TOO_LARGE;
    if (config.hosts + config.switches == 0 || !config.ports)
        return TWILL_TOPO_ERR_SHAPE;
    *links = 0;
    for (uint32_t node = 0; node < config.hosts + config.switches; node++) {
        *links += config.ports[node];
        if (config.ports[node] == TWILL_TOPO_NO_PORT || *links > TWILL_TOPO_MAX_LINKS)
            return TWILL_TOPO_ERR_TOO_LARGE;
    }
    return TWILL_TOPO_OK;
}

TWILL_API size_t twill_topo_graph_size(struct twill_topo_graph_config config)
{
    uint32_t links = 0;
    if (twill_topo_count_links_(&links, config) != TWILL_TOPO_OK)
        return 0;
    return twill_topo_bytes_(config.hosts + config.switches, links);
}

TWILL_PRIVATE enum twill_topo_error twill_topo_lay_out_(struct twill_topo *topo, void *memory, size_t memory_bytes,
                                                        uint32_t hosts, uint32_t switches, uint32_t links)
{
    size_t needed_bytes = twill_topo_bytes_(hosts + switches, links);
    if (!memory || needed_bytes == 0 || memory_bytes < needed_bytes)
        return TWILL_TOPO_ERR_SIZE;
    if ((uintptr_t)memory % sizeof(uint32_t) != 0)
        return TWILL_TOPO_ERR_ALIGNMENT;
    __builtin_memset(topo, 0, sizeof *topo);
    topo->hosts = hosts;
    topo->switches = switches;
    topo->links = links;
    topo->peers_ = (struct twill_topo_end *)memory;
    topo->first_link_ = (uint32_t *)(topo->peers_ + links);
    topo->first_link_[0] = 0;
    __builtin_memset(topo->peers_, 0xff, links * sizeof *topo->peers_);
    return TWILL_TOPO_OK;
}

TWILL_API enum twill_topo_error twill_topo_graph_init(struct twill_topo *topo, void *memory, size_t memory_bytes,
                                                      struct twill_topo_graph_config config)
{
    uint32_t links = 0;
    enum twill_topo_error error = twill_topo_count_links_(&links, config);
    if (error == TWILL_TOPO_OK)
        error = twill_topo_lay_out_(topo, memory, memory_bytes, config.hosts, config.switches, links);
    if (error != TWILL_TOPO_OK)
        return error;
    for (uint32_t node = 0; node < config.hosts + config.switches; node++)
        topo->first_link_[node + 1] = topo->first_link_[node] + config.ports[node];
    return TWILL_TOPO_OK;
}

TWILL_API size_t twill_topo_copy_size(const struct twill_topo *from)
{
    return twill_topo_bytes_(from->hosts + from->switches, from->links);
}

TWILL_API enum twill_topo_error twill_topo_copy(struct twill_topo *topo, void *memory, size_t memory_bytes,
                                                const struct twill_topo *from)
{
    const struct twill_topo original = *from;
    enum twill_topo_error error =
        twill_topo_lay_out_(topo, memory, memory_bytes, original.hosts, original.switches, original.links);
    if (error != TWILL_TOPO_OK)
        return error;
    uint32_t link = 0;
    for (uint32_t node = 0; node < original.hosts + original.switches; node++) {
        for (uint32_t port = 0; port < twill_topo_ports(&original, node); port++)
            topo->peers_[link++] = twill_topo_peer(&original, node, port);
        topo->first_link_[node + 1] = link;
    }
    topo->cables = original.cables;
    return TWILL_TOPO_OK;
}

TWILL_PRIVATE struct twill_topo_end twill_topo_end_(uint32_t node, uint32_t port)
{
    struct twill_topo_end end = {node, port};
    return end;
}

TWILL_PRIVATE bool twill_topo_has_port_(const struct twill_topo *topo, uint32_t node, uint32_t port)
{
    return node < topo->hosts + topo->switches && port < twill_topo_ports(topo, node);
}

TWILL_API enum twill_topo_error twill_topo_connect(struct twill_topo *topo, uint32_t node, uint32_t port,
                                                   uint32_t peer_node, uint32_t peer_port)
{
    if (topo->config.kind != TWILL_TOPO_GRAPH)
        return TWILL_TOPO_ERR_NOT_GRAPH;
    if (!twill_topo_has_port_(topo, node, port) || !twill_topo_has_port_(topo, peer_node, peer_port))
        return TWILL_TOPO_ERR_PORT;
    struct twill_topo_end *here = &topo->peers_[topo->first_link_[node] + port];
    struct twill_topo_end *there = &topo->peers_[topo->first_link_[peer_node] + peer_port];
    if (here == there || here->node != TWILL_TOPO_NONE || there->node != TWILL_TOPO_NONE)
        return TWILL_TOPO_ERR_PORT_TAKEN;
    *here = twill_topo_end_(peer_node, peer_port);
    *there = twill_topo_end_(node, port);
    topo->cables++;
    return TWILL_TOPO_OK;
}

TWILL_API enum twill_topo_error twill_topo_disconnect(struct twill_topo *topo, uint32_t node, uint32_t port)
{
    if (topo->config.kind != TWILL_TOPO_GRAPH)
        return TWILL_TOPO_ERR_NOT_GRAPH;
    if (!twill_topo_has_port_(topo, node, port))
        return TWILL_TOPO_ERR_PORT;
    struct twill_topo_end *here = &topo->peers_[topo->first_link_[node] + port];
    if (here->node != TWILL_TOPO_NONE) {
        struct twill_topo_end *there = &topo->peers_[topo->first_link_[here->node] + here->port];
        *here = *there = twill_topo_end_(TWILL_TOPO_NONE, TWILL_TOPO_NONE);
        topo->cables--;
    }
    return TWILL_TOPO_OK;
}

TWILL_PRIVATE unsigned twill_topo_tier_of_(const struct twill_topo *topo, uint32_t node)
{
    return (unsigned)(node >= topo->tiers_[1].first_node) + (unsigned)(node >= topo->tiers_[2].first_node) +
           (unsigned)(node >= topo->tiers_[3].first_node);
}

TWILL_API enum twill_topo_role twill_topo_node_role(const struct twill_topo *topo, uint32_t node)
{
    if (topo->config.kind == TWILL_TOPO_GRAPH)
        return node < topo->hosts ? TWILL_TOPO_HOST : TWILL_TOPO_SWITCH;
    unsigned tier = twill_topo_tier_of_(topo, node);
    return tier == 3 && topo->config.kind == TWILL_TOPO_RAIL ? TWILL_TOPO_SCALE_UP : (enum twill_topo_role)tier;
}

TWILL_API uint32_t twill_topo_ports(const struct twill_topo *topo, uint32_t node)
{
    TWILL_ASSERT(node < topo->hosts + topo->switches);
    if (topo->config.kind == TWILL_TOPO_GRAPH)
        return topo->first_link_[node + 1] - topo->first_link_[node];
    return topo->tiers_[twill_topo_tier_of_(topo, node)].ports;
}

TWILL_API uint32_t twill_topo_link_index(const struct twill_topo *topo, uint32_t node, uint32_t port)
{
    if (topo->config.kind == TWILL_TOPO_GRAPH)
        return topo->first_link_[node] + port;
    const struct twill_topo_tier_ *tier = &topo->tiers_[twill_topo_tier_of_(topo, node)];
    return tier->first_link + (node - tier->first_node) * tier->ports + port;
}

/* A host's place along the leaves: leaf * hosts_per_leaf + port. Only rails make it differ from the host's number. */
TWILL_PRIVATE uint32_t twill_topo_seat_(const struct twill_topo_config *config, uint32_t host)
{
    if (config->kind != TWILL_TOPO_RAIL)
        return host;
    uint32_t server = host / config->leaves;
    uint32_t leaf = server / config->hosts_per_leaf * config->leaves + host % config->leaves;
    return leaf * config->hosts_per_leaf + server % config->hosts_per_leaf;
}

TWILL_PRIVATE struct twill_topo_end twill_topo_host_peer_(const struct twill_topo *topo, uint32_t host, uint32_t port)
{
    const struct twill_topo_config *config = &topo->config;
    if (port == 1)
        return twill_topo_end_(topo->tiers_[3].first_node + host / config->leaves, host % config->leaves);
    uint32_t seat = twill_topo_seat_(config, host);
    return twill_topo_end_(topo->hosts + seat / config->hosts_per_leaf, seat % config->hosts_per_leaf);
}

TWILL_PRIVATE struct twill_topo_end twill_topo_leaf_peer_(const struct twill_topo *topo, uint32_t leaf, uint32_t port)
{
    const struct twill_topo_config *config = &topo->config;
    uint32_t group = leaf / config->leaves;
    uint32_t place = leaf % config->leaves;
    if (port < config->hosts_per_leaf) {
        if (config->kind == TWILL_TOPO_RAIL)
            return twill_topo_end_((group * config->hosts_per_leaf + port) * config->leaves + place, 0);
        return twill_topo_end_(leaf * config->hosts_per_leaf + port, 0);
    }
    uint32_t spine = topo->tiers_[2].first_node + port - config->hosts_per_leaf;
    if (config->kind == TWILL_TOPO_RAIL)
        return twill_topo_end_(spine, leaf);
    return twill_topo_end_(spine + group * config->spines, place);
}

/* A group's uplinks are numbered across its spines. In a dragonfly+, uplink u leads u mod (groups - 1) + 1 groups
 * ahead, so each run of groups - 1 uplinks reaches every other group once. Its far end is in the same run. */
TWILL_PRIVATE struct twill_topo_end twill_topo_spine_peer_(const struct twill_topo *topo, uint32_t spine, uint32_t port)
{
    const struct twill_topo_config *config = &topo->config;
    if (config->kind == TWILL_TOPO_RAIL)
        return twill_topo_end_(topo->hosts + port, config->hosts_per_leaf + spine);
    uint32_t group = spine / config->spines;
    uint32_t place = spine % config->spines;
    if (port < config->leaves)
        return twill_topo_end_(topo->hosts + group * config->leaves + port, config->hosts_per_leaf + place);

    uint32_t uplink = place * config->spine_uplinks + port - config->leaves;
    if (config->kind == TWILL_TOPO_FAT_TREE)
        return twill_topo_end_(topo->tiers_[3].first_node + uplink, group);
    uint32_t skipped = uplink % (config->groups - 1);
    uint32_t far_group = (group + skipped + 1) % config->groups;
    uint32_t far_uplink = uplink - skipped + (config->groups - 2 - skipped);
    return twill_topo_end_(topo->tiers_[2].first_node + far_group * config->spines + far_uplink / config->spine_uplinks,
                           config->leaves + far_uplink % config->spine_uplinks);
}

TWILL_PRIVATE struct twill_topo_end twill_topo_top_peer_(const struct twill_topo *topo, uint32_t top, uint32_t port)
{
    const struct twill_topo_config *config = &topo->config;
    if (config->kind == TWILL_TOPO_RAIL)
        return twill_topo_end_(top * config->leaves + port, 1);
    return twill_topo_end_(topo->tiers_[2].first_node + port * config->spines + top / config->spine_uplinks,
                           config->leaves + top % config->spine_uplinks);
}

TWILL_PRIVATE struct twill_topo_end twill_topo_regular_peer_(const struct twill_topo *topo, uint32_t node,
                                                             uint32_t port)
{
    if (node < topo->hosts)
        return twill_topo_host_peer_(topo, node, port);
    if (node < topo->tiers_[2].first_node)
        return twill_topo_leaf_peer_(topo, node - topo->hosts, port);
    if (node < topo->tiers_[3].first_node)
        return twill_topo_spine_peer_(topo, node - topo->tiers_[2].first_node, port);
    return twill_topo_top_peer_(topo, node - topo->tiers_[3].first_node, port);
}

TWILL_API struct twill_topo_end twill_topo_peer(const struct twill_topo *topo, uint32_t node, uint32_t port)
{
    TWILL_ASSERT(twill_topo_has_port_(topo, node, port));
    if (topo->config.kind == TWILL_TOPO_GRAPH)
        return topo->peers_[topo->first_link_[node] + port];
    return twill_topo_regular_peer_(topo, node, port);
}

TWILL_API uint32_t twill_topo_bisection_cables(const struct twill_topo *topo)
{
    const struct twill_topo_config *config = &topo->config;
    if (config->kind == TWILL_TOPO_GRAPH)
        return 0;
    uint32_t leaves = config->groups * config->leaves;
    uint32_t half = config->groups / 2;
    uint32_t uplinks = config->spines * config->spine_uplinks;

    uint32_t above_leaves = leaves / 2 * config->spines;
    uint32_t above_spines = half * uplinks;
    if (config->kind == TWILL_TOPO_DRAGONFLY_PLUS)
        above_spines = half * (config->groups - half) * (uplinks / (config->groups - 1));

    uint32_t cables = topo->hosts / 2;
    if (above_leaves > 0 && above_leaves < cables)
        cables = above_leaves;
    if (above_spines > 0 && above_spines < cables)
        cables = above_spines;
    return cables;
}

TWILL_API void twill_topo_distances(const struct twill_topo *topo, uint32_t *cables, uint32_t *scratch, uint32_t from)
{
    __builtin_memset(cables, 0xff, ((size_t)topo->hosts + topo->switches) * sizeof *cables);
    cables[from] = 0;
    scratch[0] = from;
    for (uint32_t head = 0, tail = 1; head < tail; head++) {
        uint32_t node = scratch[head];
        for (uint32_t port = 0, ports = twill_topo_ports(topo, node); port < ports; port++) {
            uint32_t peer = twill_topo_peer(topo, node, port).node;
            if (peer == TWILL_TOPO_NONE || cables[peer] != TWILL_TOPO_NONE)
                continue;
            cables[peer] = cables[node] + 1;
            if (peer >= topo->hosts)
                scratch[tail++] = peer;
        }
    }
}

/* The switch of a host that has one port; else TWILL_TOPO_NONE. Such hosts of one switch see the fabric alike. */
TWILL_PRIVATE uint32_t twill_topo_only_switch_(const struct twill_topo *topo, uint32_t host)
{
    if (host >= topo->hosts || twill_topo_ports(topo, host) != 1)
        return TWILL_TOPO_NONE;
    uint32_t peer = twill_topo_peer(topo, host, 0).node;
    return peer >= topo->hosts ? peer : TWILL_TOPO_NONE;
}

TWILL_PRIVATE bool twill_topo_has_earlier_twin_(const struct twill_topo *topo, uint32_t host)
{
    uint32_t leaf = twill_topo_only_switch_(topo, host);
    if (leaf == TWILL_TOPO_NONE)
        return false;
    for (uint32_t port = twill_topo_peer(topo, host, 0).port; port-- > 0;)
        if (twill_topo_only_switch_(topo, twill_topo_peer(topo, leaf, port).node) == leaf)
            return true;
    return false;
}

TWILL_PRIVATE uint32_t twill_topo_regular_diameter_(const struct twill_topo *topo)
{
    const struct twill_topo_config *config = &topo->config;
    if (config->kind == TWILL_TOPO_DRAGONFLY_PLUS)
        return 5;
    if (config->kind == TWILL_TOPO_FAT_TREE && config->groups > 1)
        return 6;
    bool one_server = config->kind == TWILL_TOPO_RAIL && topo->hosts == config->leaves;
    if (config->groups * config->leaves > 1 && !one_server)
        return 4;
    return topo->hosts > 1 ? 2 : 0;
}

TWILL_API uint32_t twill_topo_diameter_cables(const struct twill_topo *topo, uint32_t *scratch)
{
    if (topo->config.kind != TWILL_TOPO_GRAPH)
        return twill_topo_regular_diameter_(topo);
    uint32_t diameter = 0;
    for (uint32_t host = 0; host < topo->hosts; host++) {
        if (twill_topo_has_earlier_twin_(topo, host))
            continue;
        twill_topo_distances(topo, scratch, scratch + topo->hosts + topo->switches, host);
        for (uint32_t other = 0; other < topo->hosts; other++)
            if (scratch[other] != TWILL_TOPO_NONE && scratch[other] > diameter)
                diameter = scratch[other];
    }
    return diameter;
}

TWILL_API const char *twill_topo_strerror(enum twill_topo_error error)
{
    switch (error) {
    case TWILL_TOPO_OK: return "no error";
    case TWILL_TOPO_ERR_SHAPE:
        return "a count is zero, does not divide evenly, or does not apply to this kind of fabric";
    case TWILL_TOPO_ERR_GROUPS: return "the global links of a group cannot be shared equally by the other groups";
    case TWILL_TOPO_ERR_TOO_LARGE:
        return "more than 65,534 ports on a node or groups in a fabric, or more than 2^26 ports in all";
    case TWILL_TOPO_ERR_SIZE: return "the memory is too small";
    case TWILL_TOPO_ERR_ALIGNMENT: return "the memory is not aligned to 4 bytes";
    case TWILL_TOPO_ERR_NOT_GRAPH: return "the cables of a regular fabric are fixed: change a copy";
    case TWILL_TOPO_ERR_PORT: return "no such node or port";
    case TWILL_TOPO_ERR_PORT_TAKEN: return "the port already has a cable";
    }
    return "unknown error";
}

#endif
