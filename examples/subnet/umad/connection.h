/* A program's end of a connection to the fabric. Failures are negative errno values. */
#ifndef SUBNET_UMAD_CONNECTION_H
#define SUBNET_UMAD_CONNECTION_H

#include "../protocol.h"

/* The name of the node on which this program runs. */
const char *connection_node(void);

/* Connects, sends the frame, and replaces it with the reply. The result is the socket. `reply` may be NULL;
 * otherwise it gets the data, with a 0 after its end, for the caller to free. */
int connection_start(struct frame *frame, const void *data, uint8_t **reply);

#endif
