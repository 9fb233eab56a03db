/* Lossless links. A data packet counts against the port by which it came in until it leaves the node, and that port
 * holds back its peer by credits or by PFC. Lossy ports need only their queues, in ports.c. */
#ifndef FABRICSIM_BUFFERS_H
#define FABRICSIM_BUFFERS_H

#include <twill/link/credit.h>

#include "ports.h"

struct link_credits {
    struct twill_credit_tx tx;
    struct twill_credit_rx rx;
};

struct link_pfc {
    struct twill_pfc_rx rx;
    uint64_t repeat_ps; /* of the timer that is running */
    struct twill_pfc_tx tx;
};

void buffers_init(struct sim *sim);
void buffers_free(struct sim *sim);

bool buffer_may_send(const struct sim *sim, const struct port *port, unsigned lane, uint32_t bytes);
/* Pays for the packet at the port, and frees its room at the one by which it came. */
void buffer_on_send(struct sim *sim, struct port *port, struct packet *packet);

/* False: there is no room, which flow control is there to prevent. */
bool buffer_accept(struct sim *sim, struct port *port, struct packet *packet);
void buffer_release_held(struct sim *sim, struct packet *packet);

static inline void buffer_release(struct sim *sim, struct packet *packet)
{
    if (packet->ingress != NO_LINK)
        buffer_release_held(sim, packet);
}

/* Whether the peer of a lane has no room for such a packet, whatever updates may be on their way. */
bool buffer_is_full(const struct sim *sim, const struct port *port, unsigned lane, uint32_t bytes);

void buffer_on_credit(struct sim *sim, struct port *port, unsigned lane, uint32_t limit);

/* The frame that a port with pause_due is to send, or NULL. */
struct packet *buffer_pause_frame(struct sim *sim, struct port *port);
void buffer_on_pause(struct sim *sim, struct port *port, struct packet *packet);
void buffer_on_pfc_repeat(struct sim *sim, struct port *port);

#endif
