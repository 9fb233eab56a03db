/* Moves packets through the fabric, hop by hop, as the agents' tables say. A journey takes no time. */
#ifndef SUBNET_PACKETS_H
#define SUBNET_PACKETS_H

#include "fabric.h"

enum {
    PACKETS_MAX_HOPS = 64,
    PACKETS_HEADER_BYTES = 24 /* LRH, BTH and ICRC: what the counters add to a payload */
};

/* Packets with one address, on a data lane. They start on an end port, and `node` and `port` follow them. */
struct burst {
    struct node *node;
    uint8_t port, sl;
    uint16_t dlid, pkey;
    uint64_t packets, words; /* to count at each port; with none, the burst leaves no trace */
    uint16_t pkey_index;     /* by which the destination took them */
    unsigned hops;
    struct hop {
        struct node *node;
        uint8_t port;
    } path[PACKETS_MAX_HOPS]; /* where they left each node */
};

/* NULL if they arrive, and otherwise why not. */
const char *packets_carry(struct fabric *fabric, struct burst *burst);

/* A MAD at an end port. */
struct datagram {
    struct node *node;
    uint8_t port, sl;
    uint16_t slid, dlid, pkey_index;
    uint8_t *mad;
    size_t bytes; /* at least 256 */
};

/* Sends a MAD for the software on a port. True: it, or an agent's answer to it, has come to the software on the port
 * that *datagram now names. */
bool packets_send(struct fabric *fabric, struct datagram *datagram);

/* The same for the next trap that is due and arrives; false when there is none. */
bool packets_next_trap(struct fabric *fabric, struct datagram *datagram);
uint64_t packets_deadline_ns(const struct fabric *fabric);

#endif
