/* What outlasts a message with --keep-controllers. The messages from one host to another on one lane share a controller
 * and a path, as on a queue pair. They stand in line: each sends its last packet before the next sends its first. */
#ifndef FABRICSIM_PAIRS_H
#define FABRICSIM_PAIRS_H

#include "transport.h"

struct pair {
    struct pair *next; /* in its bucket */
    uint32_t source, destination, entropy;
    uint8_t lane;
    bool has_started;
    struct connection *sending, *last; /* the two ends of the line */
    uint64_t in_flight_bytes;
    struct twill_spray *spray;
    struct twill_sender sender;
};

/* A new one takes this entropy. */
struct pair *pair_of(struct sim *sim, const struct flow *flow, uint8_t lane, uint32_t entropy);
void pairs_free(struct sim *sim);

void pair_join_line(struct pair *pair, struct connection *connection);
/* Does nothing to one that is in no line. */
void pair_leave_line(struct connection *connection);

#endif
