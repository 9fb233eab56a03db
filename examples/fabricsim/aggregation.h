/* All-reduce in the switches: an engine of reduce.h in each switch of a tree, and its host side in each rank.
 * On rails, a job has a tree for each.
 *
 * A packet has its full size on the wire and carries one 64-bit number, so the engines do real sums, which are checked,
 * in little memory. The slots are the only window; no congestion controller takes part. */
#ifndef FABRICSIM_AGGREGATION_H
#define FABRICSIM_AGGREGATION_H

#include "ports.h"

struct aggregation;

/* False if no tree joins the ranks. */
bool aggregation_start(struct sim *sim, uint32_t index);
void aggregation_free(struct aggregation *aggregation);

/* Sends the next message of rank `number` up its tree. collective_on_reduced follows when the whole sum is back. */
void aggregation_reduce(struct sim *sim, uint32_t index, uint32_t number, uint64_t bytes);

void aggregation_on_packet(struct sim *sim, struct port *port, struct packet *packet);
void aggregation_on_timer(struct sim *sim, uint32_t index);
/* A tree that has lost a cable is replaced, and its unfinished message begins again. False if there is no other. */
bool aggregation_on_reroute(struct sim *sim, uint32_t index);

#endif
