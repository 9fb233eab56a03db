/* What lies below the port: the wire with its faults, the two links, and the capture. A frame is a whole IP packet.
 * Functions that return an int return 0 or an errno. */
#ifndef EXAMPLES_VERBS_LINK_H
#define EXAMPLES_VERBS_LINK_H

#include <poll.h>
#include <twill/cc/ecn.h>

#include "port.h"

enum {
    OTHER_HOST = SLOTS,
    GROUP = SLOTS + 1
};

/* A frame on its way, outside a ring. */
struct parcel {
    STAILQ_ENTRY(parcel) link;
    uint64_t due_ns;
    uint32_t slot; /* or OTHER_HOST or GROUP; 0 is nobody */
    uint32_t bytes;
    uint8_t frame[];
};
STAILQ_HEAD(parcels, parcel);

/* Null if there is no memory. Plain free() will do too. */
struct parcel *parcel_of(uint32_t slot, const void *frame, size_t bytes);
void parcel_free(struct parcel *parcel);
void parcels_free(struct parcels *parcels);

/* -- packets.c, called by the links -- */

/* `captured`: the sender writes to our capture, and so has recorded it. */
void port_on_frame(const void *frame, size_t bytes, bool captured);
/* It may be for any process of this host. */
void port_on_datagram(const void *data, size_t bytes, const struct twill_packet_route *route);
void port_on_slot_gone(uint32_t slot, bool said_goodbye);

/* -- wire.c: loss, corruption, reordering, delay and the bottleneck -- */

void wire_open(const struct twill_ecn_config *marking);
/* It does nothing to packets, so they may be built in place in a ring. */
bool wire_is_plain(void);
bool wire_has_room(void);
/* False if a fault hit it, so that it will not arrive. */
bool wire_send(uint32_t slot, uint8_t *frame, size_t bytes);
/* Past the faults, but behind what is on its way. Takes the parcel. */
void wire_send_safely(struct parcel *parcel);
/* Passes on what is due. */
void wire_progress(void);
uint64_t wire_deadline_ns(void);
void wire_after_fork(void);

/* -- cable.c and shm.c: two rings to each process of this host that we talk to -- */

enum {
    SHM_MAX_WATCHED = 2 * SLOTS + 1
};

int shm_open_door(void);
/* Makes the link if need be. Null if no process has that slot. */
struct peer *shm_peer(uint32_t slot);
/* Room for the longest frame, or null. Then the turn waits at the gate, which opens by itself. */
uint8_t *shm_reserve(struct peer *peer);
void shm_defer(struct peer *peer, const struct twill_nic_turn *turn);
void shm_commit(struct peer *peer, size_t bytes);
/* Copies a frame in, or keeps it until there is room. */
void shm_send(uint32_t slot, const void *frame, size_t bytes);
void shm_send_to_group(const void *frame, size_t bytes);
/* Ends a run of commits and sends: shows them to their readers, and wakes those. */
void shm_flush(void);

bool shm_is_quiet(void);
/* Returns the number of frames. */
size_t shm_receive(void);
/* Wakes the thread of each peer that has read nothing since the last call. */
void shm_nudge(void);
/* The process lives, and one of us has not read all that the other sent. */
bool shm_is_behind(uint32_t slot);
/* At exit: true while frames still wait for room. */
bool shm_drain(void);

/* Before the thread sleeps: asks the peers to wake it. False if there is work already. */
bool shm_arm(void);
/* A ring has filled up since. */
bool shm_needs_arming(void);
size_t shm_watch(struct pollfd *fds);
void shm_on_ready(const struct pollfd *fds, size_t count);

void shm_say_goodbye(void);
void shm_close(void);

/* -- udp.c: RoCEv2 to other hosts -- */

enum {
    UDP_MAX_WATCHED = 65
};

int udp_open(void);
/* A window for the port that a socket's buffer will hold. */
uint32_t udp_window_bytes(void);
void udp_send(const uint8_t *frame, size_t bytes);
size_t udp_receive(void);
int udp_join(const uint8_t gid[16]);
void udp_leave(const uint8_t gid[16]);
size_t udp_watch(struct pollfd *fds);
void udp_close(void);

/* -- guard.c: registered memory that is no longer mapped -- */

extern _Thread_local __attribute__((tls_model("initial-exec"))) struct guard {
    volatile bool is_up;     /* while this thread builds or takes a packet */
    volatile unsigned pages; /* that were missing */
} guard;

void guard_open(void);
/* After pages were missing. The pair may be null. */
void guard_blame(struct pair *pair);

/* -- capture.c -- */

/* Equal in all processes that write to one file; 0 without --pcap. */
uint64_t capture_identity(void);
int capture_open(void);
void capture_frame(const uint8_t *frame, size_t bytes);

/* -- congestion.c -- */

/* Returns how the bottleneck is to mark, in `marking`. */
int congestion_open(struct twill_ecn_config *marking);
int congestion_add(struct pair *pair);
void congestion_on_send(struct pair *pair, size_t bytes);
void congestion_on_events(struct pair *pair, const struct twill_qp_report *events);

#endif
