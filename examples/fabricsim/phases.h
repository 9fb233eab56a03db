/* A collective in flow mode. Successive steps of its schedule between the same pairs of ranks form a phase, with one
 * stream for each pair: a ring is one phase. A phase takes the latency of each step, and then until all its streams
 * have drained. So the work does not grow with the steps. */
#ifndef FABRICSIM_PHASES_H
#define FABRICSIM_PHASES_H

#include "sim.h"

struct phases;

void phases_start(struct sim *sim, uint32_t index);
void phases_free(struct phases *phases);

void phases_on_timer(struct sim *sim, uint32_t job);
void phases_on_drained(struct sim *sim, uint32_t job);

#endif
