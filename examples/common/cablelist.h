/* Builds a topology from a file that only says which nodes a cable joins. Ports are given out in the order of cables.
 */
#ifndef EXAMPLES_COMMON_CABLELIST_H
#define EXAMPLES_COMMON_CABLELIST_H

#include "topology.h"

enum {
    CABLELIST_MAX_CABLES = 1 << 22
};

struct cablelist {
    const struct lines *lines;
    uint32_t hosts, switches; /* nodes are numbered as in a topology */
    struct listed_cable *cables;
    size_t count, capacity;
    uint16_t *ports; /* by node */
};

void cablelist_start(struct cablelist *list, const struct lines *lines, uint32_t hosts, uint32_t switches);
void cablelist_add(struct cablelist *list, uint32_t node, uint32_t peer, struct topology_link link);
/* Fills all of the topology but its nodes, which the caller has named. */
void cablelist_finish(struct cablelist *list, struct topology *topology);

#endif
