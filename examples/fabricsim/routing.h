/* Next hops: by arithmetic in a regular fabric, and from tables in any other, or once a cable has failed. */
#ifndef FABRICSIM_ROUTING_H
#define FABRICSIM_ROUTING_H

#include <twill/fabric/route_graph.h>
#include <twill/fabric/route_regular.h>

#include "common/rng.h"
#include "network.h"

enum routing_policy {
    ROUTING_STATIC,
    ROUTING_ECMP,
    ROUTING_SPRAY,
    ROUTING_ADAPTIVE,
    /* Switches hash as for ECMP, and the sender varies the entropy. These are in the order of spray.h's methods. */
    ROUTING_OBLIVIOUS,
    ROUTING_REPS,
    ROUTING_BITMAP,
    ROUTING_MIXED
};

/* Whether the packets of one flow take several paths. */
static inline bool routing_is_multipath(enum routing_policy policy) { return policy >= ROUTING_SPRAY; }
static inline bool routing_is_by_sender(enum routing_policy policy) { return policy >= ROUTING_OBLIVIOUS; }

struct routing {
    const struct network *network;
    struct twill_topo topo; /* as the routes know it */
    enum routing_policy policy;
    enum twill_route_engine engine;
    uint32_t adaptive_bytes;
    struct rng rng;
    uint32_t *queue_bytes; /* adaptive: by link, kept up by the ports */
    struct route_tables *tables;
    void *graph_memory;
    uint16_t only_port; /* a list of one, for routing_host_ports */
};

/* One way through the idle fabric, and its ACK's way back. */
struct path {
    bool exists;
    uint32_t cables;
    uint64_t packet_ps, ack_ps; /* until the last bit has arrived */
    uint64_t first_packet_ps;   /* the part of packet_ps that is spent on the slowest link */
    uint64_t slowest_bps;       /* times the ports that the flow can use at both ends */
    uint64_t line_bps;          /* of `nic`, times the ports that the flow can use at its source */
    const struct wire *slowest, *longest;
    const struct wire *nic; /* the slowest by which it leaves a host: under PXN, that of the host that forwards */
};

void routing_init(struct routing *routing, const struct network *network, enum routing_policy policy,
                  enum twill_route_engine engine);
void routing_free(struct routing *routing);

/* Takes a cable out. routing_rebuild must follow before the next question. */
void routing_remove_cable(struct routing *routing, struct twill_topo_end end);
void routing_rebuild(struct routing *routing);

/* The port is TWILL_TOPO_NO_PORT if there is no route. */
struct twill_route_hop routing_next(struct routing *routing, uint32_t node, const struct twill_route_packet *packet);

/* The ports over which a flow's packets spread at a node: one, or under a multipath policy all on shortest paths.
 * Returns their number, 0 if there is no route. `ports` has room for every port of the node. */
uint32_t routing_choices(struct routing *routing, uint32_t node, const struct twill_route_packet *packet,
                         uint16_t *ports);
/* The same at the source, as a list that lasts until the next question. */
uint32_t routing_host_ports(struct routing *routing, const struct twill_route_packet *packet, const uint16_t **ports);

struct path routing_path(struct routing *routing, struct twill_route_packet packet, uint32_t packet_bytes,
                         uint32_t ack_bytes);
/* The one with the longest round trip; in an irregular fabric, the longest that three sweeps find. */
struct path routing_longest_path(struct routing *routing, uint32_t packet_bytes, uint32_t ack_bytes);
/* The one that the fabric would be tuned for, whatever a few odd cables or distant hosts may do. */
struct path routing_usual_path(struct routing *routing, uint32_t packet_bytes, uint32_t ack_bytes);

static inline uint64_t path_rtt_ps(const struct path *path) { return path->packet_ps + path->ack_ps; }

#endif
