#include "cablelist.h"

#include <stdlib.h>

#include "cli.h"

struct listed_cable {
    struct twill_topo_end ends[2];
    struct topology_link link;
};

void cablelist_start(struct cablelist *list, const struct lines *lines, uint32_t hosts, uint32_t switches)
{
    *list = (struct cablelist){.lines = lines, .hosts = hosts, .switches = switches};
    list->ports = cli_alloc(hosts + switches, sizeof *list->ports);
}

void cablelist_add(struct cablelist *list, uint32_t node, uint32_t peer, struct topology_link link)
{
    if (node == peer)
        lines_refuse(list->lines, "a link joins a node to itself");
    if (list->ports[node] == TWILL_TOPO_NO_PORT - 1 || list->ports[peer] == TWILL_TOPO_NO_PORT - 1)
        lines_refuse(list->lines, "a node is over the limit of %u links", TWILL_TOPO_NO_PORT - 1);
    if (list->count == CABLELIST_MAX_CABLES)
        lines_refuse(list->lines, "over the limit of %d links", CABLELIST_MAX_CABLES);
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 64;
        list->cables = cli_resize(list->cables, list->capacity, sizeof *list->cables);
    }
    list->cables[list->count++] =
        (struct listed_cable){{{node, list->ports[node]++}, {peer, list->ports[peer]++}}, link};
}

void cablelist_finish(struct cablelist *list, struct topology *topology)
{
    for (uint32_t node = 0; node < list->hosts + list->switches; node++)
        topology->nodes[node].port_count = list->ports[node] = list->ports[node] ? list->ports[node] : 1;
    topology_make_graph(topology, list->lines,
                        (struct twill_topo_graph_config){list->hosts, list->switches, list->ports});
    for (size_t i = 0; i < list->count; i++) {
        const struct listed_cable *cable = &list->cables[i];
        const struct twill_topo_end *ends = cable->ends;
        twill_topo_connect(&topology->topo, ends[0].node, ends[0].port, ends[1].node, ends[1].port);
        for (int side = 0; side < 2; side++)
            topology->links[twill_topo_link_index(&topology->topo, ends[side].node, ends[side].port)] = cable->link;
    }
    free(list->cables);
    free(list->ports);
}
