/* Routes a fabric, or takes its tables, and keeps what the check finds. */
#ifndef FABRICCHECK_SURVEY_H
#define FABRICCHECK_SURVEY_H

#include <twill/fabric/route.h>

#include "common/topology.h"
#include "tables.h"

enum routing {
    ROUTING_DMODK,
    ROUTING_ADAPTIVE,
    ROUTING_MIN_HOP,
    ROUTING_UP_DOWN,
    ROUTING_TABLES
};

struct finding {
    struct twill_route_failure failure;
    uint32_t destination, lid;
    uint32_t port;               /* of failure.node, towards the destination */
    struct twill_topo_end *loop; /* of a forwarding loop */
    uint32_t loop_length;
};

struct findings {
    struct finding *first; /* at most survey.limit of them */
    uint32_t kept;
    uint32_t destinations;
};

struct survey {
    const struct topology *topology;
    enum routing routing;
    const struct tables *tables; /* for ROUTING_TABLES */
    uint32_t lanes;
    uint32_t limit; /* of each list */

    struct twill_route_check check;
    void *memory;
    struct findings unreachable, looping;
    struct twill_route_channel *cycle;
    uint32_t cycle_length;
};

/* Fills in the second half of the struct from the first. */
void survey_run(struct survey *survey);
void survey_free(struct survey *survey);

/* The measure of load: the pairs on a host's own link, one for each other host and address. At least 1. */
uint64_t survey_host_pairs(const struct survey *survey);

#endif
