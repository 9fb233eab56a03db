/* The receiving end of a flow: when it answers, and with what. Both calls take the packet over. */
#ifndef FABRICSIM_RECEIVER_H
#define FABRICSIM_RECEIVER_H

#include "transport.h"

void receiver_on_data(struct sim *sim, struct connection *connection, struct packet *packet);
void receiver_on_trimmed(struct sim *sim, struct packet *packet);

#endif
