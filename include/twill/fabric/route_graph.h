/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/fabric/route_graph.h 0.2: forwarding tables for any graph, as a subnet manager computes them.
 *
 * These are the linear forwarding tables (LFT) of InfiniBand, by the methods that OpenSM calls minhop and updn: the
 * latter is the up/down routing of Autonet (Schroeder and others, 1991). Routes come one destination at a time, so
 * the whole table of switches x hosts need never be in memory.
 *
 *     struct twill_topo whole, topo;
 *     if (twill_topo_init(&whole, twill_topo_config_leaf_spine(4, 1)))  // 8 hosts, 4 leaves, 2 spines
 *         return 1;
 *     void *cables = malloc(twill_topo_copy_size(&whole));
 *     if (twill_topo_copy(&topo, cables, twill_topo_copy_size(&whole), &whole) ||
 *         twill_topo_disconnect(&topo, topo.hosts, 2))                  // leaf 0 loses its first uplink
 *         return 1;
 *
 *     struct twill_route_graph router;
 *     struct twill_route_graph_config config = {.topo = &topo, .engine = TWILL_ROUTE_UP_DOWN};
 *     void *work = malloc(twill_route_graph_size(config));
 *     uint16_t *ports = (uint16_t *)malloc(topo.switches * sizeof *ports);
 *     if (!ports || twill_route_graph_init(&router, work, twill_route_graph_size(config), config))
 *         return 1;
 *     twill_route_graph_table(&router, ports, 0);                       // each switch's port towards host 0
 *     assert(ports[0] == 0 && ports[1] == 3);                           // leaf 1 avoids the first spine too
 *     free(ports), free(work), free(cables);
 *
 * Needs: topo.h, route_base.h. Threads: one per struct. Knobs: TWILL_API, TWILL_ASSERT.
 */
#ifndef TWILL_FABRIC_ROUTE_GRAPH_H
#define TWILL_FABRIC_ROUTE_GRAPH_H 200

#include "route_base.h"
#include "topo.h"
#if TWILL_FABRIC_ROUTE_BASE_H + 0 != 200 || TWILL_FABRIC_TOPO_H + 0 != 200 || \
    (defined(TWILL_FABRIC_ROUTE_H) && TWILL_FABRIC_ROUTE_H + 0 != 200)
#error "twill: route_graph.h 0.2 is mixed with a file of another release"
#endif

enum twill_route_engine {
    /* Shortest paths. They can form a credit loop, in a ring or in a tree that has lost cables. */
    TWILL_ROUTE_MIN_HOP = 0,
    /* Up/down: switches are ranked by their distance from a root, and no route climbs after it has descended. It joins
     * all hosts that cables join and has no credit loop on one lane, in any graph. Some paths may be longer. */
    TWILL_ROUTE_UP_DOWN = 1
};

struct twill_route_graph_config {
    const struct twill_topo *topo; /* of any kind; must outlive the router */
    enum twill_route_engine engine;
};

struct twill_route_switch_ {
    uint32_t rank;    /* up/down: lower is nearer the root */
    uint32_t cables;  /* to the destination */
    uint16_t choices; /* how many ports lead there */
    uint16_t turn;    /* which of them is next */
    uint16_t hosts;
    bool descends; /* was reached by the search from the destination, which in up/down only climbs */
    bool carries;  /* some host's route to the destination comes through here */
};

/* All fields are private. */
struct twill_route_graph {
    struct twill_route_graph_config config_;
    struct twill_route_switch_ *switches_;
    uint32_t *by_rank_;
    uint32_t *order_; /* the switches that reach the destination; each leads only to earlier ones */
    uint32_t *loads_; /* destinations by link */
    uint16_t *choices_;
    uint32_t reached_;
    uint32_t destination_;
    uint32_t leaf_; /* the destination's only switch: its other hosts reuse the search */
};

/* Sets up a router in memory aligned to 8 bytes, O(links) of it. Do so again when a cable changes. The size is 0 if
 * the config is bad. Choosing the root for up/down takes O(switches x hosts). */
TWILL_API size_t twill_route_graph_size(struct twill_route_graph_config config);
TWILL_API enum twill_route_error twill_route_graph_init(struct twill_route_graph *router, void *memory,
                                                        size_t memory_bytes, struct twill_route_graph_config config);

/* Fills ports[s] with the port of the s-th switch towards a host, or TWILL_TOPO_NO_PORT. Equal ports take turns,
 * counting only entries that traffic uses, which in a full fat tree is D-mod-k. Ask once for each host.
 * O(switches) after another host of the same switch, else O(links): go switch by switch. */
TWILL_API void twill_route_graph_table(struct twill_route_graph *router, uint16_t *ports, uint32_t destination);

/* Writes all the equally good ports of a switch or a host, for ECMP, spraying or adaptive routing, and returns their
 * number: 0 if there is no route. `ports` has room for every port of the node. With up/down, any mix of choices is
 * free of credit loops. O(ports), and O(links) more when the destination's switch changes. */
TWILL_API uint32_t twill_route_graph_choices(struct twill_route_graph *router, uint16_t *ports, uint32_t node,
                                             uint32_t destination);

/* ---- Implementation ---- */

TWILL_PRIVATE size_t twill_route_graph_lay_out_(struct twill_route_graph *router, void *memory,
                                                const struct twill_topo *topo)
{
    struct twill_route_arena_ arena = {(unsigned char *)memory, 0};
    router->switches_ =
        (struct twill_route_switch_ *)twill_route_take_(&arena, topo->switches + 1, sizeof(struct twill_route_switch_));
    router->by_rank_ = (uint32_t *)twill_route_take_(&arena, topo->switches, sizeof(uint32_t));
    router->order_ = (uint32_t *)twill_route_take_(&arena, topo->switches, sizeof(uint32_t));
    router->loads_ = (uint32_t *)twill_route_take_(&arena, topo->links, sizeof(uint32_t));
    router->choices_ = (uint16_t *)twill_route_take_(&arena, topo->links, sizeof(uint16_t));
    return twill_route_measured_(&arena);
}

TWILL_API size_t twill_route_graph_size(struct twill_route_graph_config config)
{
    struct twill_route_graph measured;
    if (!config.topo || (config.engine != TWILL_ROUTE_MIN_HOP && config.engine != TWILL_ROUTE_UP_DOWN))
        return 0;
    return twill_route_graph_lay_out_(&measured, NULL, config.topo);
}

/* The switch behind a port, counted from 0; topo->switches or more if it is a host or nothing. */
TWILL_PRIVATE uint32_t twill_route_neighbour_(const struct twill_topo *topo, uint32_t node, uint32_t port)
{
    return twill_topo_peer(topo, node, port).node - topo->hosts;
}

TWILL_PRIVATE void twill_route_forget_(struct twill_route_graph *router)
{
    for (uint32_t i = 0; i < router->reached_; i++) {
        router->switches_[router->order_[i]].cables = TWILL_TOPO_NONE;
        router->switches_[router->order_[i]].descends = false;
    }
    router->reached_ = 0;
}

TWILL_PRIVATE void twill_route_reach_(struct twill_route_graph *router, uint32_t index, uint32_t cables, bool descends)
{
    router->switches_[index].cables = cables;
    router->switches_[index].descends = descends;
    router->order_[router->reached_++] = index;
}

/* Breadth first from the switches reached so far. Returns the sum of the distances. */
TWILL_PRIVATE uint64_t twill_route_spread_(struct twill_route_graph *router, bool upwards_only)
{
    const struct twill_topo *topo = router->config_.topo;
    uint64_t total = 0;
    for (uint32_t i = 0; i < router->reached_; i++) {
        const struct twill_route_switch_ here = router->switches_[router->order_[i]];
        uint32_t node = topo->hosts + router->order_[i];
        total += here.cables;
        for (uint32_t port = 0, ports = twill_topo_ports(topo, node); port < ports; port++) {
            uint32_t next = twill_route_neighbour_(topo, node, port);
            if (next < topo->switches && router->switches_[next].cables == TWILL_TOPO_NONE &&
                (!upwards_only || router->switches_[next].rank < here.rank))
                twill_route_reach_(router, next, here.cables + 1, true);
        }
    }
    return total;
}

TWILL_PRIVATE uint64_t twill_route_spread_from_(struct twill_route_graph *router, uint32_t index)
{
    twill_route_forget_(router);
    twill_route_reach_(router, index, 0, true);
    return twill_route_spread_(router, false);
}

/* The root is a leaf, since from there a fat tree keeps all its shortest paths; from a core it would keep only those
 * through that core's plane. The most central leaf is the one that failed cables have harmed least. A spine with a
 * few hosts of its own must not pass for a leaf. */
TWILL_PRIVATE uint32_t twill_route_choose_root_(struct twill_route_graph *router, const uint32_t *island,
                                                uint32_t count)
{
    uint32_t root = island[0];
    uint64_t least = ~(uint64_t)0;
    uint32_t most_hosts = 0;
    for (uint32_t i = 0; i < count; i++)
        if (router->switches_[island[i]].hosts > most_hosts)
            most_hosts = router->switches_[island[i]].hosts;
    for (uint32_t i = 0; i < count; i++) {
        if (router->switches_[island[i]].hosts <= most_hosts / 2)
            continue;
        uint64_t total = twill_route_spread_from_(router, island[i]);
        if (total < least) {
            least = total;
            root = island[i];
        }
    }
    return root;
}

TWILL_PRIVATE void twill_route_rank_switches_(struct twill_route_graph *router)
{
    uint32_t ranked = 0;
    for (uint32_t index = 0; index < router->config_.topo->switches; index++) {
        if (router->switches_[index].rank != TWILL_TOPO_NONE)
            continue;
        uint32_t *island = router->by_rank_ + ranked;
        twill_route_spread_from_(router, index);
        __builtin_memcpy(island, router->order_, router->reached_ * sizeof *island);
        twill_route_spread_from_(router, twill_route_choose_root_(router, island, router->reached_));
        for (uint32_t i = 0; i < router->reached_; i++) {
            island[i] = router->order_[i];
            router->switches_[island[i]].rank = ranked++;
        }
    }
}

TWILL_API enum twill_route_error twill_route_graph_init(struct twill_route_graph *router, void *memory,
                                                        size_t memory_bytes, struct twill_route_graph_config config)
{
    size_t bytes = twill_route_graph_size(config);
    enum twill_route_error error = twill_route_fits_(memory, memory_bytes, bytes);
    if (error != TWILL_ROUTE_OK)
        return error;
    const struct twill_topo *topo = config.topo;
    __builtin_memset(memory, 0, bytes);
    twill_route_graph_lay_out_(router, memory, topo);
    router->config_ = config;
    router->reached_ = 0;
    router->destination_ = router->leaf_ = TWILL_TOPO_NONE;

    for (uint32_t index = 0; index < topo->switches; index++) {
        struct twill_route_switch_ *here = &router->switches_[index];
        here->rank = here->cables = TWILL_TOPO_NONE;
        for (uint32_t port = 0; port < twill_topo_ports(topo, topo->hosts + index); port++)
            if (twill_topo_peer(topo, topo->hosts + index, port).node < topo->hosts)
                here->hosts++;
    }
    if (config.engine == TWILL_ROUTE_UP_DOWN)
        twill_route_rank_switches_(router);
    return TWILL_ROUTE_OK;
}

/* A table cannot tell whether a packet has begun to descend, so a switch that can descend all the way must. The
 * others climb, by the shortest way: in rank order, each finds the switches above it done. */
TWILL_PRIVATE void twill_route_climb_(struct twill_route_graph *router)
{
    const struct twill_topo *topo = router->config_.topo;
    for (uint32_t rank = 0; rank < topo->switches; rank++) {
        uint32_t index = router->by_rank_[rank];
        uint32_t least = TWILL_TOPO_NONE;
        if (router->switches_[index].descends)
            continue;
        for (uint32_t port = 0, ports = twill_topo_ports(topo, topo->hosts + index); port < ports; port++) {
            uint32_t next = twill_route_neighbour_(topo, topo->hosts + index, port);
            if (next < topo->switches && router->switches_[next].rank < rank && router->switches_[next].cables < least)
                least = router->switches_[next].cables;
        }
        if (least != TWILL_TOPO_NONE)
            twill_route_reach_(router, index, least + 1, false);
    }
}

TWILL_PRIVATE bool twill_route_leads_(const struct twill_route_graph *router, const struct twill_route_switch_ *here,
                                      uint32_t peer)
{
    const struct twill_topo *topo = router->config_.topo;
    if (!twill_route_is_switch_(topo, peer))
        return peer == router->destination_;
    const struct twill_route_switch_ *next = &router->switches_[peer - topo->hosts];
    if (next->cables != here->cables - 1)
        return false;
    if (router->config_.engine == TWILL_ROUTE_MIN_HOP)
        return true;
    return here->descends ? next->descends && next->rank > here->rank : next->rank < here->rank;
}

/* Lists a switch's good ports, and gives the first turn to the one that serves the fewest destinations. */
TWILL_PRIVATE void twill_route_list_choices_(struct twill_route_graph *router, uint32_t index)
{
    const struct twill_topo *topo = router->config_.topo;
    struct twill_route_switch_ *here = &router->switches_[index];
    uint32_t node = topo->hosts + index;
    uint32_t link = twill_topo_link_index(topo, node, 0);
    uint32_t least = TWILL_TOPO_NONE;
    uint16_t count = 0;
    for (uint32_t port = 0, ports = twill_topo_ports(topo, node); port < ports; port++) {
        if (!twill_route_leads_(router, here, twill_topo_peer(topo, node, port).node))
            continue;
        if (router->loads_[link + port] < least) {
            least = router->loads_[link + port];
            here->turn = count;
        }
        router->choices_[link + count++] = (uint16_t)port;
    }
    here->choices = count;
}

TWILL_PRIVATE void twill_route_aim_(struct twill_route_graph *router, uint32_t destination)
{
    const struct twill_topo *topo = router->config_.topo;
    TWILL_ASSERT(destination < topo->hosts);
    if (destination == router->destination_)
        return;
    router->destination_ = destination;
    uint32_t leaf = twill_topo_only_switch_(topo, destination);
    if (leaf != TWILL_TOPO_NONE && leaf == router->leaf_) {
        router->choices_[twill_topo_link_index(topo, leaf, 0)] = (uint16_t)twill_topo_peer(topo, destination, 0).port;
        return;
    }
    router->leaf_ = leaf;

    twill_route_forget_(router);
    for (uint32_t port = 0; port < twill_topo_ports(topo, destination); port++) {
        uint32_t index = twill_route_neighbour_(topo, destination, port);
        if (index < topo->switches && router->switches_[index].cables == TWILL_TOPO_NONE)
            twill_route_reach_(router, index, 1, true);
    }
    twill_route_spread_(router, router->config_.engine == TWILL_ROUTE_UP_DOWN);
    if (router->config_.engine == TWILL_ROUTE_UP_DOWN)
        twill_route_climb_(router);
    for (uint32_t i = 0; i < router->reached_; i++)
        twill_route_list_choices_(router, router->order_[i]);
}

TWILL_API void twill_route_graph_table(struct twill_route_graph *router, uint16_t *ports, uint32_t destination)
{
    const struct twill_topo *topo = router->config_.topo;
    twill_route_aim_(router, destination);
    __builtin_memset(ports, 0xff, topo->switches * sizeof *ports);

    /* Farthest first, so that a switch knows whether anything is sent through it. */
    for (uint32_t i = router->reached_; i-- > 0;) {
        uint32_t index = router->order_[i];
        struct twill_route_switch_ *here = &router->switches_[index];
        uint32_t link = twill_topo_link_index(topo, topo->hosts + index, 0);
        uint16_t port = router->choices_[link + here->turn];
        ports[index] = port;
        if (here->hosts == 0 && !here->carries)
            continue;
        here->carries = false;
        here->turn = (uint16_t)(here->turn + 1 == here->choices ? 0 : here->turn + 1);
        router->loads_[link + port]++;
        uint32_t next = twill_route_neighbour_(topo, topo->hosts + index, port);
        if (next < topo->switches)
            router->switches_[next].carries = true;
    }
}

TWILL_PRIVATE uint32_t twill_route_host_choices_(const struct twill_route_graph *router, uint16_t *ports, uint32_t host)
{
    const struct twill_topo *topo = router->config_.topo;
    uint32_t least = TWILL_TOPO_NONE;
    uint32_t count = 0;
    for (uint32_t port = 0; port < twill_topo_ports(topo, host); port++) {
        uint32_t peer = twill_topo_peer(topo, host, port).node;
        uint32_t cables = peer == router->destination_ ? 0 : TWILL_TOPO_NONE;
        if (twill_route_is_switch_(topo, peer))
            cables = router->switches_[peer - topo->hosts].cables;
        if (cables == TWILL_TOPO_NONE || cables > least)
            continue;
        if (cables < least)
            count = 0;
        least = cables;
        ports[count++] = (uint16_t)port;
    }
    return count;
}

TWILL_API uint32_t twill_route_graph_choices(struct twill_route_graph *router, uint16_t *ports, uint32_t node,
                                             uint32_t destination)
{
    const struct twill_topo *topo = router->config_.topo;
    twill_route_aim_(router, destination);
    if (node < topo->hosts)
        return node == destination ? 0 : twill_route_host_choices_(router, ports, node);
    const struct twill_route_switch_ *here = &router->switches_[node - topo->hosts];
    if (here->cables == TWILL_TOPO_NONE)
        return 0;
    __builtin_memcpy(ports, router->choices_ + twill_topo_link_index(topo, node, 0), here->choices * sizeof *ports);
    return here->choices;
}

#endif
