/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/fabric/route_tree.h 0.2: multicast trees, which also serve for reduction in the switches.
 *
 * A switch copies a multicast packet to each of its ports on the tree but the one that it came by. A reduction flows
 * up the parent ports to the root, and its result comes back down. It is a shortest-path spanning tree of the
 * members, from which a subnet manager fills the multicast forwarding tables (MFT).
 *
 *     struct twill_topo topo;
 *     if (twill_topo_init(&topo, twill_topo_config_fat_tree(4, 1)))
 *         return 1;
 *     const uint32_t members[] = {0, 1, 3};                           // all in the first pod
 *
 *     struct twill_route_tree tree;
 *     struct twill_route_tree_config config = {.topo = &topo, .members = members, .member_count = 3};
 *     size_t bytes = twill_route_tree_size(config);
 *     void *memory = malloc(bytes);
 *     if (twill_route_tree_init(&tree, memory, bytes, config))
 *         return 1;
 *     assert(twill_topo_node_role(&topo, tree.root) == TWILL_TOPO_SPINE && tree.cables == 5);
 *     free(memory);
 *
 * Needs: topo.h, route_base.h. Threads: any number may read one struct. Knobs: TWILL_API, TWILL_ASSERT.
 */
#ifndef TWILL_FABRIC_ROUTE_TREE_H
#define TWILL_FABRIC_ROUTE_TREE_H 200

#include "route_base.h"
#include "topo.h"
#if TWILL_FABRIC_ROUTE_BASE_H + 0 != 200 || TWILL_FABRIC_TOPO_H + 0 != 200 || \
    (defined(TWILL_FABRIC_ROUTE_H) && TWILL_FABRIC_ROUTE_H + 0 != 200)
#error "twill: route_tree.h 0.2 is mixed with a file of another release"
#endif

struct twill_route_tree_config {
    const struct twill_topo *topo; /* of any kind; must outlive the tree */
    const uint32_t *members;       /* hosts, in any order; read only during the call */
    uint32_t member_count;
    uint32_t group; /* consecutive numbers take the equally good roots in turn */
};

/* Read the fields without a final underscore; write none. */
struct twill_route_tree {
    uint32_t root;         /* the switch whose farthest member is nearest */
    uint32_t depth_cables; /* from the root to that member */
    uint32_t cables;       /* of the whole tree */

    const struct twill_topo *topo_;
    uint16_t *parent_ports_;
    uint32_t *distances_, *queue_, *farthest_;
};

/* Builds the tree in memory aligned to 8 bytes, O(nodes) of it. Each member is as near the root as it can be, and
 * branches merge as early as that allows. O(links) for each switch that has members. */
TWILL_API size_t twill_route_tree_size(struct twill_route_tree_config config);
TWILL_API enum twill_route_error twill_route_tree_init(struct twill_route_tree *tree, void *memory, size_t memory_bytes,
                                                       struct twill_route_tree_config config);

/* The port towards the root; TWILL_TOPO_NO_PORT at the root and off the tree. O(1). */
TWILL_API uint32_t twill_route_tree_parent_port(const struct twill_route_tree *tree, uint32_t node);

/* Whether the cable on this port is part of the tree: one bit of a multicast forwarding table. O(1). */
TWILL_API bool twill_route_tree_has_port(const struct twill_route_tree *tree, uint32_t node, uint32_t port);

/* ---- Implementation ---- */

TWILL_PRIVATE size_t twill_route_tree_lay_out_(struct twill_route_tree *tree, void *memory,
                                               const struct twill_topo *topo)
{
    struct twill_route_arena_ arena = {(unsigned char *)memory, 0};
    uint32_t nodes = topo->hosts + topo->switches;
    tree->parent_ports_ = (uint16_t *)twill_route_take_(&arena, nodes, sizeof(uint16_t));
    tree->distances_ = (uint32_t *)twill_route_take_(&arena, nodes, sizeof(uint32_t));
    tree->queue_ = (uint32_t *)twill_route_take_(&arena, nodes, sizeof(uint32_t));
    tree->farthest_ = (uint32_t *)twill_route_take_(&arena, nodes, sizeof(uint32_t));
    return twill_route_measured_(&arena);
}

TWILL_API size_t twill_route_tree_size(struct twill_route_tree_config config)
{
    struct twill_route_tree measured;
    return config.topo ? twill_route_tree_lay_out_(&measured, NULL, config.topo) : 0;
}

/* Finds each node's distance to its farthest member. Meanwhile parent_ports_ marks the leaves that are done. */
TWILL_PRIVATE void twill_route_tree_measure_(struct twill_route_tree *tree,
                                             const struct twill_route_tree_config *config)
{
    const struct twill_topo *topo = tree->topo_;
    uint32_t nodes = topo->hosts + topo->switches;
    __builtin_memset(tree->farthest_, 0, nodes * sizeof *tree->farthest_);
    __builtin_memset(tree->parent_ports_, 0, nodes * sizeof *tree->parent_ports_);
    for (uint32_t i = 0; i < config->member_count; i++) {
        uint32_t leaf = twill_topo_only_switch_(topo, config->members[i]);
        if (leaf != TWILL_TOPO_NONE) {
            if (tree->parent_ports_[leaf] != 0)
                continue;
            tree->parent_ports_[leaf] = 1;
        }
        twill_topo_distances(topo, tree->distances_, tree->queue_, config->members[i]);
        for (uint32_t node = topo->hosts; node < nodes; node++)
            if (tree->distances_[node] > tree->farthest_[node])
                tree->farthest_[node] = tree->distances_[node];
    }
}

TWILL_PRIVATE bool twill_route_tree_choose_root_(struct twill_route_tree *tree, uint32_t group)
{
    uint32_t ties = 0;
    tree->depth_cables = TWILL_TOPO_NONE;
    for (uint32_t node = tree->topo_->hosts; node < tree->topo_->hosts + tree->topo_->switches; node++) {
        if (tree->farthest_[node] < tree->depth_cables) {
            tree->depth_cables = tree->farthest_[node];
            ties = 0;
        }
        if (tree->farthest_[node] == tree->depth_cables)
            tree->queue_[ties++] = node;
    }
    if (ties == 0 || tree->depth_cables == TWILL_TOPO_NONE)
        return false;
    tree->root = tree->queue_[group % ties];
    return true;
}

TWILL_PRIVATE bool twill_route_tree_holds_(const struct twill_route_tree *tree, uint32_t node)
{
    return node == tree->root || tree->parent_ports_[node] != TWILL_TOPO_NO_PORT;
}

/* A port to a switch that is one cable nearer the root, and if possible on the tree already. */
TWILL_PRIVATE uint32_t twill_route_tree_step_(const struct twill_route_tree *tree, uint32_t node, uint32_t group)
{
    uint32_t ports = twill_topo_ports(tree->topo_, node);
    uint32_t chosen = 0;
    for (uint32_t i = 0; i < ports; i++) {
        uint32_t port = (i + group % ports) % ports;
        uint32_t peer = twill_topo_peer(tree->topo_, node, port).node;
        if (!twill_route_is_switch_(tree->topo_, peer) || tree->distances_[peer] != tree->distances_[node] - 1)
            continue;
        chosen = port;
        if (twill_route_tree_holds_(tree, peer))
            break;
    }
    return chosen;
}

TWILL_API enum twill_route_error twill_route_tree_init(struct twill_route_tree *tree, void *memory, size_t memory_bytes,
                                                       struct twill_route_tree_config config)
{
    enum twill_route_error error = twill_route_fits_(memory, memory_bytes, twill_route_tree_size(config));
    if (error != TWILL_ROUTE_OK)
        return error;
    const struct twill_topo *topo = config.topo;
    if (config.member_count == 0 || !config.members)
        return TWILL_ROUTE_ERR_MEMBER;
    for (uint32_t i = 0; i < config.member_count; i++)
        if (config.members[i] >= topo->hosts)
            return TWILL_ROUTE_ERR_MEMBER;

    struct twill_route_tree made;
    made.topo_ = topo;
    made.cables = 0;
    twill_route_tree_lay_out_(&made, memory, topo);
    twill_route_tree_measure_(&made, &config);
    if (!twill_route_tree_choose_root_(&made, config.group))
        return TWILL_ROUTE_ERR_UNREACHABLE;

    twill_topo_distances(topo, made.distances_, made.queue_, made.root);
    __builtin_memset(made.parent_ports_, 0xff, (topo->hosts + topo->switches) * sizeof *made.parent_ports_);
    for (uint32_t i = 0; i < config.member_count; i++) {
        for (uint32_t node = config.members[i]; !twill_route_tree_holds_(&made, node); made.cables++) {
            uint32_t port = twill_route_tree_step_(&made, node, config.group);
            made.parent_ports_[node] = (uint16_t)port;
            node = twill_topo_peer(topo, node, port).node;
        }
    }
    *tree = made;
    return TWILL_ROUTE_OK;
}

TWILL_API uint32_t twill_route_tree_parent_port(const struct twill_route_tree *tree, uint32_t node)
{
    return tree->parent_ports_[node];
}

TWILL_API bool twill_route_tree_has_port(const struct twill_route_tree *tree, uint32_t node, uint32_t port)
{
    struct twill_topo_end peer = twill_topo_peer(tree->topo_, node, port);
    return peer.node != TWILL_TOPO_NONE &&
           (tree->parent_ports_[node] == port || tree->parent_ports_[peer.node] == peer.port);
}

#endif
