/* The link between two processes: a cable of two spsc.h rings in anonymous shared memory, and a Unix socket. The socket
 * carries the memory's descriptor once, and then only wake-ups; its end tells of a death. Every ring has one writer, so
 * a process that stops or dies in the middle of a packet holds up nobody else, and the memory goes with its users.
 * cable.c makes and ends links, and shm.c moves frames over them.
 *
 *     ring:  | bytes, frame ... | bytes, frame ............ | 0: nothing up to the end |     in cells of a cache line
 */
#ifndef EXAMPLES_VERBS_CABLE_H
#define EXAMPLES_VERBS_CABLE_H

#include <stdatomic.h>
#include <twill/queue/spsc.h>

#include "link.h"

enum {
    CABLE_VERSION = 1,
    RING_CELLS = 8192
};

/* The first of a frame. */
struct cell {
    _Alignas(64) uint32_t frame_bytes;
    uint32_t frame_at; /* from the start of this cell */
};

/* End 0 made it. Each end writes the ring of its own number. */
struct cable {
    uint32_t version;
    struct {
        uint32_t slot;
        atomic_bool said_goodbye;
        _Atomic uint64_t capture;
    } ends[2];
    _Alignas(128) uint8_t rings[2][TWILL_SPSC_BYTES(RING_CELLS, sizeof(struct cell))];
};

struct peer {
    struct cable *cable; /* null until its descriptor has come */
    int socket, end;
    uint32_t slot;

    struct twill_spsc_consumer in;
    const struct cell *next; /* to be read, most likely */
    uint32_t held;           /* cells that are read but not released */
    uint32_t untold;         /* released since we looked for a waiting writer */

    struct twill_spsc_producer out;
    struct cell *span;             /* reserved */
    uint32_t written, shown;       /* cells, since the start */
    uint32_t seen_read, nudged_at; /* of those, by the peer */
    bool writes_long_frames;

    bool is_blocked; /* the ring was full: turns wait at the gate, and other frames in the backlog */
    struct twill_nic_gate gate;
    struct parcels backlog;
    uint32_t backlog_count;

    bool needs_flush;
    struct peer *next_to_flush;
};

extern struct peer *peers[SHM_MAX_WATCHED - 1], *peer_by_slot[SLOTS];
extern size_t peer_count;

void peer_wake(const struct peer *peer);
/* Passes on a batch of frames, and returns how many. */
size_t peer_read(struct peer *peer);
/* Forgets what is not flushed yet. */
void peers_abandon(void);

#endif
