/* Ports: their queues, the choice of the next packet, marking, and forwarding.
 *
 * A switch stores a whole packet and queues it at the port by which it will leave. The packet stops counting against
 * any buffer when its first bit goes out. */
#ifndef FABRICSIM_PORTS_H
#define FABRICSIM_PORTS_H

#include "sim.h"

/* A packet's time on a port, and until its last bit has arrived. */
struct timing {
    struct delay sending, arrival;
};

/* What the ports on one kind of wire share. */
struct link_type {
    struct timing full, ack;
    struct delay flight;
    uint64_t loss_q32;
    const struct wire *wire;
    const struct wire_model *model;
};

struct lane {
    struct queue queue;
    struct turn *ready; /* on a host: the last of the ring of flows that take turns */
};

/* Three cache lines: for every packet, for control packets that have to wait, and for data that has to. */
struct port {
    const struct link_type *type;
    struct port *peer; /* NULL without a cable */
    uint32_t node, peer_node, link;
    uint32_t control_run; /* bytes of control packets that have gone ahead of waiting data */
    uint64_t queue_bytes; /* of all its lanes, and of control packets */
    uint64_t sent_bytes, sent_packets;
    uint16_t held_up;     /* a bit for each lane that had to wait for the peer since it last sent */
    uint16_t sent_lately; /* a bit for each lane, cleared by the search for deadlock */
    bool busy, on_host, control_waits;
    bool down : 1, watched : 1, ever_paused : 1;
    bool waiting : 1;
    bool pause_due : 1;  /* a PFC frame is to go first */
    bool flows_turn : 1; /* on a host: flows and queued packets alternate */

    struct queue control;
    uint64_t trims, discards;
    uint64_t lost_packets, lost_bytes; /* on their way here */

    uint64_t max_queue_bytes, marks;
    uint64_t waited_ps; /* idle with data held up; while it waits, less the present time */
    struct lane lanes[];
};

void ports_init(struct sim *sim);
void ports_free(struct sim *sim);

static inline struct port *port_at(const struct sim *sim, uint32_t link)
{
    return (void *)(sim->ports + link * sim->port_stride);
}

static inline struct port *port_of(const struct sim *sim, struct twill_topo_end end)
{
    return port_at(sim, sim->first_link[end.node] + end.port);
}

static inline struct twill_topo_end port_end(const struct sim *sim, const struct port *port)
{
    return (struct twill_topo_end){port->node, port->link - sim->first_link[port->node]};
}

/* Queues a packet on its lane, or trims or drops it. */
void port_enqueue(struct sim *sim, struct port *port, struct packet *packet);
/* Routes it from a node first. */
void port_forward(struct sim *sim, uint32_t node, struct packet *packet);

/* Starts the next packet, if the port is idle and has one that may go. */
void port_kick(struct sim *sim, struct port *port);

void port_on_free(struct sim *sim, struct port *port);
void port_on_arrival(struct sim *sim, struct port *port, struct packet *packet);

/* Asks the cache for what the next events of a track will need. A large fabric spends most of its time waiting for it.
 */
void ports_prefetch(const struct sim *sim, const struct track *track);

/* From now on both ends send into the void. */
void port_fail(struct sim *sim, struct port *port);

#endif
