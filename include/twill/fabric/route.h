/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/fabric/route.h 0.2: routes through a fabric, and the proof that they cannot deadlock.
 *
 * This header brings together four parts, each usable without the others, and lets the check see their routes.
 *
 *  route_regular.h  next hops by arithmetic: D-mod-k, ECMP, spraying, adaptive, dragonfly+ detours and their lanes
 *  route_graph.h    tables for any graph: min-hop, and up/down, which has no credit loop whatever cables have failed
 *  route_tree.h     multicast and reduction trees
 *  route_check.h    credit loops, forwarding loops, unreachable pairs, hop counts and link loads
 *
 * The detours of a dragonfly+ need their second lane:
 *
 *     struct twill_topo topo;
 *     if (twill_topo_init(&topo, twill_topo_config_dragonfly_plus(4)))
 *         return 1;
 *
 *     for (uint32_t lanes = 1; lanes <= 2; lanes++) {
 *         struct twill_route_check check;
 *         struct twill_route_check_config config = {.topo = &topo, .lanes = lanes};
 *         size_t bytes = twill_route_check_size(config);
 *         void *memory = malloc(bytes);
 *         if (twill_route_check_init(&check, memory, bytes, config))
 *             return 1;
 *         for (uint32_t host = 0; host < topo.hosts; host++)
 *             twill_route_check_add_regular(&check, host, TWILL_ROUTE_VIA_LEAF);
 *         bool can_deadlock = twill_route_check_find_cycle(&check, NULL, 0) > 0;
 *         assert(can_deadlock == (lanes == 1));
 *         free(memory);
 *     }
 *
 * Needs: topo.h, route_base.h, route_check.h, route_graph.h, route_regular.h, route_tree.h.
 * Threads: one per struct. Knobs: TWILL_API, TWILL_ASSERT.
 */
#ifndef TWILL_FABRIC_ROUTE_H
#define TWILL_FABRIC_ROUTE_H 200
#define TWILL_ROUTE_RELEASE 200

#include "route_base.h"
#include "route_check.h"
#include "route_graph.h"
#include "route_regular.h"
#include "route_tree.h"
#include "topo.h"
#if TWILL_FABRIC_ROUTE_BASE_H + 0 != 200 || TWILL_FABRIC_ROUTE_CHECK_H + 0 != 200 || \
    TWILL_FABRIC_ROUTE_GRAPH_H + 0 != 200 || TWILL_FABRIC_ROUTE_REGULAR_H + 0 != 200 || \
    TWILL_FABRIC_ROUTE_TREE_H + 0 != 200 || TWILL_FABRIC_TOPO_H + 0 != 200
#error "twill: route.h 0.2 is mixed with a file of another release"
#endif

/* Adds the waits of every route to `destination` that a regular fabric permits, by ports of rank `worst` or better,
 * with and without PXN. That covers all policies of route_regular.h. The counters do not change. One host of each
 * leaf is enough to find any cycle, except in a rail-optimised fabric. O(links). */
TWILL_API void twill_route_check_add_regular(struct twill_route_check *check, uint32_t destination,
                                             enum twill_route_rank worst);

/* The same for enough hosts of one group to find any cycle: the first of each leaf, or all if rail-optimised. But for
 * rails, routes differ only inside the group, so this costs about as much as one destination. */
TWILL_API void twill_route_check_add_regular_group(struct twill_route_check *check, uint32_t group,
                                                   enum twill_route_rank worst);

/* Adds the waits of multicast on `lane`, sent by any member of a tree in the same fabric. A tree has no cycle, but
 * may close one with other routes on its lane. O(links + ports x cables of the tree). */
TWILL_API void twill_route_check_add_tree(struct twill_route_check *check, const struct twill_route_tree *tree,
                                          uint32_t lane);

/* ---- Implementation ---- */

/* For one destination, a packet's choices at a node depend on two bits only, which keeps the search O(links). */
#define TWILL_ROUTE_SECOND_LANE_ 1u
#define TWILL_ROUTE_AWAY_ 2u /* has left its source's group */

struct twill_route_search_ {
    struct twill_route_check *check;
    struct twill_route_packet packet;
    enum twill_route_rank worst;
    uint32_t *link_states; /* a bit for each state in which a packet crosses the link */
    uint32_t *node_states; /* the same for arriving at a node */
    uint32_t found;        /* entries of check->stack_, each node * 4 + state */
};

/* Makes search->packet one that is in this state at this node. */
TWILL_PRIVATE struct twill_route_view_ twill_route_enter_(struct twill_route_search_ *search, uint32_t node,
                                                          uint32_t state)
{
    const struct twill_topo *topo = search->check->config_.topo;
    search->packet.lane = (uint8_t)(state & TWILL_ROUTE_SECOND_LANE_);
    search->packet.source = search->packet.destination;
    if (topo->config.kind == TWILL_TOPO_DRAGONFLY_PLUS && node >= topo->hosts && !(state & TWILL_ROUTE_AWAY_))
        search->packet.source =
            twill_route_switch_group_(topo, node) * topo->config.leaves * topo->config.hosts_per_leaf;

    struct twill_route_view_ view = twill_route_look_(topo, node, &search->packet);
    if (search->worst == TWILL_ROUTE_VIA_LEAF)
        view.far_spine_target = TWILL_TOPO_NONE; /* both kinds of detour are wanted: no need to tell them apart */
    return view;
}

TWILL_PRIVATE bool twill_route_permits_(const struct twill_route_search_ *search, uint32_t node,
                                        const struct twill_route_view_ *view, uint32_t port)
{
    return twill_route_rank_in_(search->check->config_.topo, node, view, port) <= search->worst;
}

TWILL_PRIVATE void twill_route_arrive_(struct twill_route_search_ *search, uint32_t node, uint32_t state)
{
    if (node == search->packet.destination || search->node_states[node] >> state & 1)
        return;
    search->node_states[node] |= (uint32_t)1 << state;
    search->check->stack_[search->found++] = node * 4 + state;
}

TWILL_PRIVATE void twill_route_explore_(struct twill_route_search_ *search, uint32_t node, uint32_t state)
{
    const struct twill_topo *topo = search->check->config_.topo;
    struct twill_route_view_ view = twill_route_enter_(search, node, state);
    for (uint32_t port = 0, ports = twill_topo_ports(topo, node); port < ports; port++) {
        if (!twill_route_permits_(search, node, &view, port))
            continue;
        uint32_t peer = twill_topo_peer(topo, node, port).node;
        uint32_t next = (state & TWILL_ROUTE_AWAY_) | twill_route_lane(topo, node, &search->packet, port);
        if (twill_topo_tier_of_(topo, node) == twill_topo_tier_of_(topo, peer)) /* a global link */
            next |= TWILL_ROUTE_AWAY_;
        search->link_states[twill_topo_link_index(topo, node, port)] |= (uint32_t)1 << next;
        twill_route_arrive_(search, peer, next);
    }
}

/* Each link that brings packets in this state waits for all that they may ask for next. */
TWILL_PRIVATE void twill_route_record_(struct twill_route_search_ *search, uint32_t node, uint32_t state)
{
    struct twill_route_check *check = search->check;
    const struct twill_topo *topo = check->config_.topo;
    struct twill_route_view_ view = twill_route_enter_(search, node, state);
    uint32_t ports = twill_topo_ports(topo, node);
    uint32_t words = twill_route_row_words_(&check->config_, node);
    __builtin_memset(check->row_, 0, words * sizeof *check->row_);
    for (uint32_t port = 0; port < ports; port++)
        if (twill_route_permits_(search, node, &view, port))
            twill_route_set_wait_(check, check->row_, port, twill_route_lane(topo, node, &search->packet, port));

    for (uint32_t port = 0; port < ports; port++) {
        struct twill_topo_end from = twill_topo_peer(topo, node, port);
        uint32_t link = twill_topo_link_index(topo, from.node, from.port);
        if (!(search->link_states[link] >> state & 1))
            continue;
        uint32_t *row = twill_route_row_(check, link, search->packet.lane, node);
        for (uint32_t i = 0; row && i < words; i++)
            row[i] |= check->row_[i];
    }
}

/* Goes on from the arrivals so far, to the destination. */
TWILL_PRIVATE void twill_route_search_on_(struct twill_route_search_ *search)
{
    const uint32_t *arrivals = search->check->stack_;
    for (uint32_t i = 0; i < search->found; i++)
        twill_route_explore_(search, arrivals[i] / 4, arrivals[i] % 4);
    for (uint32_t i = 0; i < search->found; i++)
        twill_route_record_(search, arrivals[i] / 4, arrivals[i] % 4);
}

TWILL_API void twill_route_check_add_regular(struct twill_route_check *check, uint32_t destination,
                                             enum twill_route_rank worst)
{
    const struct twill_topo *topo = check->config_.topo;
    TWILL_ASSERT(topo->config.kind != TWILL_TOPO_GRAPH && worst < TWILL_ROUTE_FORBIDDEN);
    bool has_rails = topo->config.kind == TWILL_TOPO_RAIL;
    for (int pxn = 0; pxn <= (int)has_rails; pxn++) {
        struct twill_route_search_ search = {check,         {0, destination, 0, 0, pxn == 1}, worst,
                                             check->marks_, check->marks_ + topo->links,      0};
        __builtin_memset(check->marks_, 0, ((size_t)topo->links + topo->hosts + topo->switches) * sizeof(uint32_t));

        /* A host with one port adds nothing: begin at its leaf. */
        uint32_t first = has_rails ? 0 : topo->hosts;
        uint32_t end = has_rails ? topo->hosts : topo->tiers_[2].first_node;
        for (uint32_t node = first; node < end; node++)
            twill_route_arrive_(&search, node, 0);
        twill_route_search_on_(&search);
    }
}

/* Forgets where packets went from this switch, and lets them arrive there anew in each of `states`. */
TWILL_PRIVATE void twill_route_revisit_(struct twill_route_search_ *search, uint32_t node, uint32_t states)
{
    const struct twill_topo *topo = search->check->config_.topo;
    __builtin_memset(search->link_states + twill_topo_link_index(topo, node, 0), 0,
                     twill_topo_ports(topo, node) * sizeof *search->link_states);
    search->node_states[node] = 0;
    for (uint32_t state = 0; state < 4; state++)
        if (states >> state & 1)
            twill_route_arrive_(search, node, state);
}

TWILL_API void twill_route_check_add_regular_group(struct twill_route_check *check, uint32_t group,
                                                   enum twill_route_rank worst)
{
    const struct twill_topo *topo = check->config_.topo;
    const struct twill_topo_config *config = &topo->config;
    TWILL_ASSERT(group < config->groups);
    uint32_t hosts = config->leaves * config->hosts_per_leaf;
    twill_route_check_add_regular(check, group * hosts, worst);
    if (config->kind == TWILL_TOPO_RAIL) {
        for (uint32_t host = 1; host < hosts; host++)
            twill_route_check_add_regular(check, group * hosts + host, worst);
        return;
    }

    /* That search has left in marks_ how packets reach the group's spines, and none leaves the group from there. */
    uint32_t first_leaf = topo->hosts + group * config->leaves;
    uint32_t first_spine = topo->tiers_[2].first_node + group * config->spines;
    for (uint32_t host = config->hosts_per_leaf; host < hosts; host += config->hosts_per_leaf) {
        struct twill_route_search_ search = {
            check, {0, group * hosts + host, 0, 0, false}, worst, check->marks_, check->marks_ + topo->links, 0};
        for (uint32_t node = first_leaf; node < first_leaf + config->leaves; node++)
            twill_route_revisit_(&search, node, 1);
        for (uint32_t node = first_spine; node < first_spine + config->spines; node++)
            twill_route_revisit_(&search, node, search.node_states[node]);
        twill_route_search_on_(&search);
    }
}

TWILL_API void twill_route_check_add_tree(struct twill_route_check *check, const struct twill_route_tree *tree,
                                          uint32_t lane)
{
    const struct twill_topo *topo = check->config_.topo;
    for (uint32_t node = topo->hosts; node < topo->hosts + topo->switches; node++) {
        uint32_t ports = twill_topo_ports(topo, node);
        for (uint32_t in = 0; in < ports; in++) {
            if (!twill_route_tree_has_port(tree, node, in))
                continue;
            struct twill_topo_end peer = twill_topo_peer(topo, node, in);
            struct twill_route_channel from = {peer.node, (uint16_t)peer.port,
                                               (uint8_t)twill_route_fold_lane_(check, lane)};
            for (uint32_t out = 0; out < ports; out++)
                if (out != in && twill_route_tree_has_port(tree, node, out))
                    twill_route_check_add_turn(check, from, out, lane);
        }
    }
}

#endif
