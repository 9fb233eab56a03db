/* Judges the width and speed of a topology's cables. */
#ifndef FABRICCHECK_CABLES_H
#define FABRICCHECK_CABLES_H

#include "common/topology.h"

enum cable_fault {
    CABLE_FINE,
    CABLE_MISMATCHED, /* its ends report different widths or speeds */
    CABLE_SLOW,       /* slower or narrower than the usual cable of its class */
    CABLE_TO_ITSELF
};

/* Hosts are often meant to be slower than the trunks, so each class has its own usual rate. */
enum cable_class {
    CABLE_TO_HOST,
    CABLE_BETWEEN_SWITCHES,
    CABLE_IN_SERVER,
    CABLE_CLASSES
};

struct cable {
    struct twill_topo_end ends[2];
    struct topology_link rates[2]; /* as each end reports; all zero where it does not */
    struct topology_link rate;     /* the slower */
    enum cable_class class;
    enum cable_fault fault;
};

struct cable_rate {
    struct topology_link rate;
    uint32_t cables[CABLE_CLASSES];
};

struct cables {
    struct cable *all;
    uint32_t count;
    struct cable_rate *rates; /* those that occur, fastest first */
    uint32_t rate_count;
    struct topology_link usual[CABLE_CLASSES]; /* the commonest; of equally common ones, the fastest */
};

void cables_judge(struct cables *cables, const struct topology *topology);
void cables_free(struct cables *cables);

#endif
