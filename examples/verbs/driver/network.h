/* The processes that share one host's addresses. Each holds a slot, and the slot is the top of its queue pair numbers,
 * so a packet's BTH says which process it is for. Slots and claims are locks on one file, and go with their process. */
#ifndef EXAMPLES_VERBS_NETWORK_H
#define EXAMPLES_VERBS_NETWORK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/un.h>

enum {
    SLOTS = 1023, /* 0 is nobody, and 1023 would hold the multicast number */
    SLOT_SHIFT = 14,
    QPS_PER_SLOT = 1 << SLOT_SHIFT
};

/* Takes a free slot. Returns 0 or an errno. */
int network_join(uint32_t *slot);
/* Lets go of the files. In the child of a fork that leaves the parent's locks alone. */
void network_leave(void);

/* Where the process of a slot listens for new links. */
struct sockaddr_un network_door(uint32_t slot);

/* Names that only one process can hold, such as the ports of the connection manager. A claim fails with EADDRINUSE if
 * another process holds it; claims of this process are not counted. */
int network_claim(uint32_t name);
void network_release(uint32_t name);
/* The slot that holds a name, which may be ours, or 0. */
uint32_t network_owner(uint32_t name);

/* Which slots want the host's multicast packets. */
void network_want_multicast(uint32_t slot, bool wanted);
void network_multicast_slots(uint8_t wanted[SLOTS]);

#endif
