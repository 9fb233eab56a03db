/* What the port tells the connection manager, and asks of it. Each call comes with the lock held. */
#ifndef EXAMPLES_VERBS_MANAGER_H
#define EXAMPLES_VERBS_MANAGER_H

#include <twill/rdma/packet.h>

/* The process of this host that a packet for QP 1 is meant for; 0 leaves it with this one. */
uint32_t manager_slot_of(const struct twill_packet *packet);
void manager_on_packet(const struct twill_packet *packet);

/* Asked at every unlock, so it is only a load. TWILL_NEVER_NS if nothing waits. */
uint64_t manager_deadline_ns(void);
void manager_on_timer(void);

/* A process that we had a link with has ended. */
void manager_on_slot_gone(uint32_t slot);

/* In the child, which has no slot and no claims any more. */
void manager_after_fork(void);
/* The last chance to send. */
void manager_at_exit(void);

#endif
