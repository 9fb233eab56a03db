/* What data would do in the fabric as the manager has set it up. */
#ifndef SUBNET_TRAFFIC_H
#define SUBNET_TRAFFIC_H

#include <stdio.h>

#include "packets.h"

enum {
    TRAFFIC_MAX_ALL_TO_ALL = 2048 /* adapters; the fabric answers nobody meanwhile */
};

/* Sends `bytes` between each pair, where NULL stands for every adapter, and prints what came of it. */
bool traffic_send(struct fabric *fabric, struct node *from, struct node *to, uint64_t bytes, uint8_t sl, FILE *out);

/* Runs vlarb.h on the port's tables, with a packet always waiting on each of these service levels. */
void traffic_print_shares(const struct node *node, uint8_t port, uint32_t levels, FILE *out);

/* True if the subnet is up, as far as links reach from the asker: each port is Active, and has a LID to which the
 * asker and every adapter have a route. */
bool traffic_print_status(const struct fabric *fabric, struct node *asker, FILE *out);

#endif
