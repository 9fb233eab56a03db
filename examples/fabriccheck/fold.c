#include "fold.h"

#include <stdlib.h>

#include "common/cli.h"

/* The host itself if it has none. */
static uint32_t first_leaf(const struct topology *topology, uint32_t host)
{
    const struct twill_topo *topo = &topology->topo;
    for (uint32_t port = 0; port < twill_topo_ports(topo, host); port++) {
        uint32_t peer = twill_topo_peer(topo, host, port).node;
        if (peer - topo->hosts < topo->switches && !topology->nodes[peer].is_scale_up)
            return peer;
    }
    return host;
}

/* A scale-up switch goes with its hosts, unless it has a cable to something else. */
static uint32_t leaf_of_server(const struct fold *fold, const struct twill_topo *topo, uint32_t node)
{
    uint32_t leaf = node;
    for (uint32_t port = 0; port < twill_topo_ports(topo, node); port++) {
        uint32_t peer = twill_topo_peer(topo, node, port).node;
        if (peer == TWILL_TOPO_NONE)
            continue;
        if (peer >= topo->hosts || fold_shows(fold, peer))
            return node;
        leaf = fold->shown_at[peer];
    }
    return leaf;
}

void fold_fabric(struct fold *fold, const struct topology *topology)
{
    const struct twill_topo *topo = &topology->topo;
    const uint32_t nodes = topo->hosts + topo->switches;
    *fold = (struct fold){cli_alloc(nodes, sizeof *fold->shown_at), cli_alloc(nodes, sizeof *fold->hosts), 0, 0};
    for (uint32_t node = 0; node < nodes; node++) {
        if (node < topo->hosts)
            fold->shown_at[node] = topo->hosts > FOLD_ABOVE_HOSTS ? first_leaf(topology, node) : node;
        else
            fold->shown_at[node] = topology->nodes[node].is_scale_up ? leaf_of_server(fold, topo, node) : node;
        fold->shown += fold_shows(fold, node);
        if (node < topo->hosts && !fold_shows(fold, node)) {
            fold->hosts[fold->shown_at[node]]++;
            fold->folded_hosts++;
        }
    }
}

void fold_free(struct fold *fold)
{
    free(fold->shown_at);
    free(fold->hosts);
}
