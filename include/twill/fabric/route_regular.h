/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/fabric/route_regular.h 0.2: the next hop in a regular fabric, by arithmetic and with no memory.
 *
 * D-mod-k (Zahavi), ECMP (equal-cost multipath, by a hash of the flow), packet spraying and adaptive routing. In a
 * dragonfly+, a detour through a third group is Valiant's non-minimal routing.
 *
 * Ask at each node of the way, the source host included. Trees use one virtual lane. A dragonfly+ uses a second
 * for the rest of a detour, once the packet turns towards its destination in a third group.
 *
 *     struct twill_topo topo;
 *     if (twill_topo_init(&topo, twill_topo_config_fat_tree(8, 1)))
 *         return 1;
 *
 *     struct twill_route_packet packet = {.source = 0, .destination = 127};
 *     unsigned cables = 0;
 *     for (uint32_t node = packet.source; node != packet.destination; cables++) {
 *         struct twill_route_hop hop = twill_route_dmodk(&topo, node, &packet);
 *         packet.lane = hop.lane;
 *         node = twill_topo_peer(&topo, node, hop.port).node;
 *     }
 *     assert(cables == 6);
 *
 * The dragonfly+ rules follow summaries and simulators of the design, not its paper or a real switch.
 *
 * Needs: topo.h. Threads: any. Knobs: TWILL_API, TWILL_ASSERT.
 */
#ifndef TWILL_FABRIC_ROUTE_REGULAR_H
#define TWILL_FABRIC_ROUTE_REGULAR_H 200

#include "topo.h"
#if TWILL_FABRIC_TOPO_H + 0 != 200 || (defined(TWILL_FABRIC_ROUTE_H) && TWILL_FABRIC_ROUTE_H + 0 != 200)
#error "twill: route_regular.h 0.2 is mixed with a file of another release"
#endif

struct twill_route_packet {
    uint32_t source;      /* host */
    uint32_t destination; /* host */
    uint32_t entropy;     /* tells flows apart for ECMP: a queue pair, a UDP source port, an entropy value */
    uint8_t lane;         /* 0 at the source, and then that of the last hop */
    bool pxn;             /* rail-optimised: first cross the server to the host on the destination's rail */
};

struct twill_route_hop {
    uint16_t port;
    uint8_t lane;
};

/* What a port offers a packet, best first. Only a dragonfly+ has detours, and only between groups. */
enum twill_route_rank {
    TWILL_ROUTE_MINIMAL = 0,
    TWILL_ROUTE_VIA_SPINE = 1, /* one spine of a third group; at a leaf, any detour, since its spine chooses which */
    TWILL_ROUTE_VIA_LEAF = 2,  /* spine, leaf and spine of a third group */
    TWILL_ROUTE_FORBIDDEN = 3
};

/* In all of these, `topo` is not a graph and `node` is not the destination. The first three take minimal routes, in
 * O(1), and finish a detour that another switch began. */

/* D-mod-k: the digits of the destination choose the uplinks. In a full fat tree no shift permutation shares a link,
 * and the paths are those of OpenSM's ftree. */
TWILL_API struct twill_route_hop twill_route_dmodk(const struct twill_topo *topo, uint32_t node,
                                                   const struct twill_route_packet *packet);

/* ECMP (equal-cost multipath): one path for each source, destination and entropy, chosen by twill_route_hash(). */
TWILL_API struct twill_route_hop twill_route_ecmp(const struct twill_topo *topo, uint32_t node,
                                                  const struct twill_route_packet *packet);

/* Spraying: a new choice for each packet. A counter in place of the random bits gives round robin. */
TWILL_API struct twill_route_hop twill_route_spray(const struct twill_topo *topo, uint32_t node,
                                                   const struct twill_route_packet *packet, uint32_t random_bits);

/* Adaptive: the shortest queue of the best rank that has one within the threshold; if none has, of the best rank.
 * Tied ports get equal shares. `queue_bytes` has an entry for each port of the node. O(ports). */
TWILL_API struct twill_route_hop twill_route_adaptive(const struct twill_topo *topo, uint32_t node,
                                                      const struct twill_route_packet *packet,
                                                      const uint32_t *queue_bytes, uint32_t threshold_bytes,
                                                      uint32_t random_bits);

/* For a policy of your own. Any choice among the ports that are not forbidden arrives and cannot deadlock, if the
 * packet leaves on twill_route_lane(), which is 0 or 1. O(1). */
TWILL_API enum twill_route_rank twill_route_port_rank(const struct twill_topo *topo, uint32_t node,
                                                      const struct twill_route_packet *packet, uint32_t port);
TWILL_API uint8_t twill_route_lane(const struct twill_topo *topo, uint32_t node,
                                   const struct twill_route_packet *packet, uint32_t port);

/* The ECMP hash. It mixes in the node, or else flows that agree at one tier would agree at the next. */
TWILL_API uint32_t twill_route_hash(uint32_t node, const struct twill_route_packet *packet);

/* ---- Implementation ---- */

/* Equally good ports: port i is base + (first + i * stride) / divisor. */
struct twill_route_set_ {
    uint32_t count, base, first, stride, divisor;
};

TWILL_PRIVATE struct twill_route_set_ twill_route_range_(uint32_t base, uint32_t count)
{
    struct twill_route_set_ set = {count, base, 0, 1, 1};
    return set;
}

TWILL_PRIVATE uint32_t twill_route_nth_(struct twill_route_set_ set, uint32_t index)
{
    uint32_t offset = set.first + index * set.stride;
    return set.base + (set.divisor == 1 ? offset : offset / set.divisor);
}

TWILL_PRIVATE bool twill_route_contains_(struct twill_route_set_ set, uint32_t port)
{
    if (set.stride == 1 && set.divisor == 1)
        return port - set.base - set.first < set.count;
    if (port < set.base)
        return false;
    uint32_t lowest = (port - set.base) * set.divisor;
    uint32_t index = lowest <= set.first ? 0 : (lowest - set.first + set.stride - 1) / set.stride;
    return index < set.count && set.first + index * set.stride < lowest + set.divisor;
}

TWILL_PRIVATE uint32_t twill_route_host_group_(const struct twill_topo *topo, uint32_t host)
{
    return host / (topo->config.hosts_per_leaf * topo->config.leaves);
}

/* Of a leaf or a spine. */
TWILL_PRIVATE uint32_t twill_route_switch_group_(const struct twill_topo *topo, uint32_t node)
{
    uint32_t first_spine = topo->tiers_[2].first_node;
    return node < first_spine ? (node - topo->hosts) / topo->config.leaves : (node - first_spine) / topo->config.spines;
}

/* The lowest of a dragonfly+ group's uplinks that leads to `target`; every (groups - 1)-th after it does too. */
TWILL_PRIVATE uint32_t twill_route_first_uplink_(const struct twill_topo *topo, uint32_t group, uint32_t target)
{
    return (target > group ? target : target + topo->config.groups) - group - 1;
}

/* A dragonfly+ spine's ports to another group. There may be none. */
TWILL_PRIVATE struct twill_route_set_ twill_route_direct_(const struct twill_topo *topo, uint32_t node, uint32_t target)
{
    const struct twill_topo_config *config = &topo->config;
    uint32_t spine = node - topo->tiers_[2].first_node;
    uint32_t stride = config->groups - 1;
    uint32_t wanted = twill_route_first_uplink_(topo, spine / config->spines, target);
    uint32_t own = spine % config->spines * config->spine_uplinks % stride;
    uint32_t first = wanted >= own ? wanted - own : wanted + stride - own;
    uint32_t count = first < config->spine_uplinks ? (config->spine_uplinks - first - 1) / stride + 1 : 0;
    struct twill_route_set_ set = {count, config->leaves, first, stride, 1};
    return set;
}

TWILL_PRIVATE struct twill_route_set_ twill_route_at_host_(const struct twill_topo *topo, uint32_t host,
                                                           const struct twill_route_packet *packet)
{
    uint32_t rails = topo->config.leaves;
    bool scale_up =
        topo->config.kind == TWILL_TOPO_RAIL &&
        (host / rails == packet->destination / rails || (packet->pxn && host % rails != packet->destination % rails));
    return twill_route_range_(scale_up ? 1 : 0, 1);
}

TWILL_PRIVATE struct twill_route_set_ twill_route_at_leaf_(const struct twill_topo *topo, uint32_t leaf, uint32_t seat)
{
    const struct twill_topo_config *config = &topo->config;
    uint32_t port = seat - leaf * config->hosts_per_leaf;
    if (port < config->hosts_per_leaf)
        return twill_route_range_(port, 1);

    /* With few groups, every spine reaches each of them. */
    if (config->kind == TWILL_TOPO_DRAGONFLY_PLUS && config->groups - 1 > config->spine_uplinks) {
        uint32_t group = leaf / config->leaves;
        uint32_t target = twill_route_host_group_(topo, seat);
        if (target != group) {
            struct twill_route_set_ set = {config->spines * config->spine_uplinks / (config->groups - 1),
                                           config->hosts_per_leaf, twill_route_first_uplink_(topo, group, target),
                                           config->groups - 1, config->spine_uplinks};
            return set;
        }
    }
    return twill_route_range_(config->hosts_per_leaf, config->spines);
}

TWILL_PRIVATE struct twill_route_set_ twill_route_at_spine_(const struct twill_topo *topo, uint32_t node, uint32_t seat,
                                                            uint32_t source)
{
    const struct twill_topo_config *config = &topo->config;
    uint32_t leaf = seat / config->hosts_per_leaf;
    if (config->spine_uplinks == 0)
        return twill_route_range_(leaf, 1);
    uint32_t group = (node - topo->tiers_[2].first_node) / config->spines;
    uint32_t port = leaf - group * config->leaves;
    if (port < config->leaves)
        return twill_route_range_(port, 1);

    if (config->kind == TWILL_TOPO_DRAGONFLY_PLUS) {
        struct twill_route_set_ direct = twill_route_direct_(topo, node, leaf / config->leaves);
        if (direct.count > 0)
            return direct;
        if (group != twill_route_host_group_(topo, source))
            return twill_route_range_(0, config->leaves);
    }
    return twill_route_range_(config->leaves, config->spine_uplinks);
}

/* The ports of the shortest routes that the rules leave from here. Never empty. */
TWILL_PRIVATE struct twill_route_set_ twill_route_shortest_(const struct twill_topo *topo, uint32_t node,
                                                            const struct twill_route_packet *packet)
{
    TWILL_ASSERT(topo->config.kind != TWILL_TOPO_GRAPH && packet->destination < topo->hosts);
    if (node < topo->hosts)
        return twill_route_at_host_(topo, node, packet);
    uint32_t seat = twill_topo_seat_(&topo->config, packet->destination);
    if (node < topo->tiers_[2].first_node)
        return twill_route_at_leaf_(topo, node - topo->hosts, seat);
    if (node < topo->tiers_[3].first_node)
        return twill_route_at_spine_(topo, node, seat, packet->source);
    if (topo->config.kind == TWILL_TOPO_RAIL)
        return twill_route_range_(packet->destination % topo->config.leaves, 1);
    return twill_route_range_(twill_route_host_group_(topo, seat), 1);
}

TWILL_API uint8_t twill_route_lane(const struct twill_topo *topo, uint32_t node,
                                   const struct twill_route_packet *packet, uint32_t port)
{
    if (topo->config.kind != TWILL_TOPO_DRAGONFLY_PLUS || node < topo->hosts)
        return 0;
    if (packet->lane != 0)
        return 1;
    bool upwards = port >= (node < topo->tiers_[2].first_node ? topo->config.hosts_per_leaf : topo->config.leaves);
    return upwards && twill_route_switch_group_(topo, node) != twill_route_host_group_(topo, packet->source);
}

TWILL_PRIVATE struct twill_route_hop twill_route_hop_(const struct twill_topo *topo, uint32_t node,
                                                      const struct twill_route_packet *packet, uint32_t port)
{
    struct twill_route_hop hop = {(uint16_t)port, twill_route_lane(topo, node, packet, port)};
    return hop;
}

TWILL_API struct twill_route_hop twill_route_dmodk(const struct twill_topo *topo, uint32_t node,
                                                   const struct twill_route_packet *packet)
{
    struct twill_route_set_ set = twill_route_shortest_(topo, node, packet);
    uint32_t index = 0;
    if (set.count > 1) {
        uint32_t seat = twill_topo_seat_(&topo->config, packet->destination);
        index = (node < topo->tiers_[2].first_node ? seat : seat / topo->config.spines) % set.count;
    }
    return twill_route_hop_(topo, node, packet, twill_route_nth_(set, index));
}

TWILL_API uint32_t twill_route_hash(uint32_t node, const struct twill_route_packet *packet)
{
    uint64_t mixed = ((uint64_t)packet->source << 32 | packet->destination) * 0x9e3779b97f4a7c15u;
    mixed ^= (mixed >> 32) + ((uint64_t)node << 32 | packet->entropy);
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9u;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebu;
    return (uint32_t)(mixed >> 32);
}

TWILL_API struct twill_route_hop twill_route_spray(const struct twill_topo *topo, uint32_t node,
                                                   const struct twill_route_packet *packet, uint32_t random_bits)
{
    struct twill_route_set_ set = twill_route_shortest_(topo, node, packet);
    return twill_route_hop_(topo, node, packet, twill_route_nth_(set, set.count > 1 ? random_bits % set.count : 0));
}

TWILL_API struct twill_route_hop twill_route_ecmp(const struct twill_topo *topo, uint32_t node,
                                                  const struct twill_route_packet *packet)
{
    return twill_route_spray(topo, node, packet, twill_route_hash(node, packet));
}

/* What ranking needs that is the same for all ports of a node. */
struct twill_route_view_ {
    struct twill_route_set_ minimal;
    struct twill_route_set_ detours;
    enum twill_route_rank detour_rank;
    uint32_t far_spine_target; /* at the source's spine: the group that the far spine may reach; else NONE */
};

TWILL_PRIVATE struct twill_route_view_ twill_route_look_(const struct twill_topo *topo, uint32_t node,
                                                         const struct twill_route_packet *packet)
{
    const struct twill_topo_config *config = &topo->config;
    struct twill_route_view_ view = {twill_route_shortest_(topo, node, packet), twill_route_range_(0, 0),
                                     TWILL_ROUTE_VIA_LEAF, TWILL_TOPO_NONE};
    if (config->kind != TWILL_TOPO_DRAGONFLY_PLUS || node < topo->hosts || packet->lane != 0)
        return view;
    uint32_t group = twill_route_switch_group_(topo, node);
    uint32_t target = twill_route_host_group_(topo, packet->destination);
    bool at_home = group == twill_route_host_group_(topo, packet->source);
    if (group == target)
        return view;

    if (node < topo->tiers_[2].first_node) {
        view.detours = twill_route_range_(config->hosts_per_leaf, at_home ? config->spines : 0);
        view.detour_rank = TWILL_ROUTE_VIA_SPINE;
        return view;
    }
    view.minimal = twill_route_direct_(topo, node, target);
    if (at_home) {
        view.detours = twill_route_range_(config->leaves, config->spine_uplinks);
        view.far_spine_target = target;
    } else if (view.minimal.count * (config->groups - 1) < config->spines * config->spine_uplinks) {
        view.detours = twill_route_range_(0, config->leaves); /* some other spine has a link to the target */
    }
    return view;
}

TWILL_PRIVATE enum twill_route_rank twill_route_rank_in_(const struct twill_topo *topo, uint32_t node,
                                                         const struct twill_route_view_ *view, uint32_t port)
{
    if (twill_route_contains_(view->minimal, port))
        return TWILL_ROUTE_MINIMAL;
    if (port - view->detours.base >= view->detours.count)
        return TWILL_ROUTE_FORBIDDEN;
    if (view->far_spine_target != TWILL_TOPO_NONE &&
        twill_route_direct_(topo, twill_topo_peer(topo, node, port).node, view->far_spine_target).count > 0)
        return TWILL_ROUTE_VIA_SPINE;
    return view->detour_rank;
}

TWILL_API enum twill_route_rank twill_route_port_rank(const struct twill_topo *topo, uint32_t node,
                                                      const struct twill_route_packet *packet, uint32_t port)
{
    struct twill_route_view_ view = twill_route_look_(topo, node, packet);
    return twill_route_rank_in_(topo, node, &view, port);
}

/* The lowest cost wins. From its top bit down: over the threshold, rank, queue, and a lot that settles ties. */
#define TWILL_ROUTE_OVER_THRESHOLD_ ((uint64_t)1 << 63)

struct twill_route_best_ {
    uint64_t cost;
    uint32_t port, random_bits;
};

TWILL_PRIVATE void twill_route_consider_(struct twill_route_best_ *best, uint32_t port, enum twill_route_rank rank,
                                         uint32_t queue_bytes, uint32_t threshold_bytes)
{
    uint32_t lot = best->random_bits + port * 0x9e3779b9u;
    lot = (lot ^ lot >> 15) * 0x85ebca6bu;
    lot = (lot ^ lot >> 13) * 0xc2b2ae35u;
    uint64_t cost = (queue_bytes > threshold_bytes) * TWILL_ROUTE_OVER_THRESHOLD_ | (uint64_t)rank << 61 |
                    (uint64_t)queue_bytes << 29 | lot >> 3;
    best->port = cost < best->cost ? port : best->port;
    best->cost = cost < best->cost ? cost : best->cost;
}

TWILL_API struct twill_route_hop twill_route_adaptive(const struct twill_topo *topo, uint32_t node,
                                                      const struct twill_route_packet *packet,
                                                      const uint32_t *queue_bytes, uint32_t threshold_bytes,
                                                      uint32_t random_bits)
{
    struct twill_route_view_ view = twill_route_look_(topo, node, packet);
    struct twill_route_best_ best = {~(uint64_t)0, 0, random_bits};
    for (uint32_t i = 0; i < view.minimal.count; i++) {
        uint32_t port = twill_route_nth_(view.minimal, i);
        twill_route_consider_(&best, port, TWILL_ROUTE_MINIMAL, queue_bytes[port], threshold_bytes);
    }
    if (best.cost >= TWILL_ROUTE_OVER_THRESHOLD_) {
        for (uint32_t port = view.detours.base; port < view.detours.base + view.detours.count; port++) {
            enum twill_route_rank rank = twill_route_rank_in_(topo, node, &view, port);
            if (rank != TWILL_ROUTE_MINIMAL)
                twill_route_consider_(&best, port, rank, queue_bytes[port], threshold_bytes);
        }
    }
    return twill_route_hop_(topo, node, packet, best.port);
}

#endif
