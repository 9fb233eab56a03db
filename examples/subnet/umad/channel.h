/* The two streams of an open port: rings of spsc.h in shared memory, with an eventfd as each end's doorbell. A socket
 * would cost the fabric more than its agents do. Failures are negative errno values. */
#ifndef SUBNET_UMAD_CHANNEL_H
#define SUBNET_UMAD_CHANNEL_H

#include <twill/queue/spsc.h>

enum {
    CHANNEL_BYTES = 64 << 10 /* of each ring */
};

struct channel {
    void *memory; /* NULL: not open */
    struct twill_spsc_producer out;
    struct twill_spsc_consumer in;
    int bell, peer_bell;
};

/* The fabric makes a channel and passes it over the socket; the program takes it from there. */
int channel_offer(struct channel *channel, int socket);
int channel_accept(struct channel *channel, int socket);
void channel_close(struct channel *channel);

/* Each moves what it can at once, and gives the number of bytes. After a short write, the bell rings for room if
 * `wants_room`. */
size_t channel_write(struct channel *channel, const void *data, size_t bytes, bool wants_room);
size_t channel_read(struct channel *channel, void *data, size_t bytes);

/* Wakes the peer, if it sleeps and something was written. */
void channel_notify(struct channel *channel);
/* Has the bell rung when there is something to read, which may be now. */
void channel_arm(struct channel *channel);

#endif
