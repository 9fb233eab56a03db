/* --mode flow: no packets and no queues. Each flow is a stream that has its max-min fair share of its links at once. */
#ifndef FABRICSIM_FLUID_H
#define FABRICSIM_FLUID_H

#include "sim.h"

void fluid_init(struct sim *sim);
void fluid_free(struct sim *sim);

/* In place of events_next: it first lets the streams run, and those that end make events. */
bool fluid_next(struct sim *sim, uint64_t until_ps, struct event *event);

void fluid_open_flow(struct sim *sim, uint32_t index);
void fluid_on_arrival(struct sim *sim, uint32_t index);

/* For phases.c. With the switches as its peer, a stream goes up the sender's own cable and comes down it again. */
struct twill_route_packet fluid_header(const struct sim *sim, uint32_t source, uint32_t destination, uint32_t entropy);
double fluid_wire_bytes(const struct sim *sim, uint64_t bytes);
struct path fluid_path(struct sim *sim, struct twill_route_packet header, uint64_t bytes);
void fluid_open_transfer(struct sim *sim, uint32_t job, struct twill_route_packet header, double wire_bytes,
                         bool through_switches);

#endif
