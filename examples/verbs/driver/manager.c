/* With no connection manager, packets for QP 1 are dropped. */
#include "manager.h"

#include "port.h"

uint32_t manager_slot_of(const struct twill_packet *packet) { return (void)packet, 0; }
void manager_on_packet(const struct twill_packet *packet) { (void)packet; }
uint64_t manager_deadline_ns(void) { return TWILL_NEVER_NS; }
void manager_on_timer(void) {}
void manager_on_established(uint32_t qp_number) { (void)qp_number; }
void manager_on_slot_gone(uint32_t slot) { (void)slot; }
void manager_after_fork(void) {}
void manager_at_exit(void) {}
