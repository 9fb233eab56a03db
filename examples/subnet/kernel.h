/* What Linux's MAD layer does on each node: agents, transaction ids, retries and timeouts. */
#ifndef SUBNET_KERNEL_H
#define SUBNET_KERNEL_H

#include "client.h"
#include "fabric.h"

struct open_port {
    struct open_port *next;
    struct client *client;
    struct node *node;
    uint8_t number;
    uint32_t name;
    struct agent {
        uint32_t tag; /* the upper half of its transaction ids; 0: not registered */
        struct registration registration;
    } agents[UMAD_CA_MAX_AGENTS];
    struct request *requests; /* that await an answer */
};

struct kernel {
    struct fabric *fabric;
    struct open_port *ports;
    uint32_t names; /* given out so far, to ports and agents */
};

void kernel_describe(struct adapter *adapter, const struct node *node);

/* NULL if the node has no such end port. */
struct open_port *kernel_open(struct kernel *kernel, struct client *client, struct node *node, uint32_t number);
void kernel_close(struct kernel *kernel, struct open_port *port);
struct open_port *kernel_find(const struct kernel *kernel, uint32_t name);

/* The agent's number, or a negative errno value. */
int kernel_register(struct kernel *kernel, struct open_port *port, const struct registration *registration);
void kernel_unregister(struct kernel *kernel, struct open_port *port, uint32_t agent);

/* `mad` has room for 256 bytes at least, and is overwritten. */
void kernel_send(struct kernel *kernel, struct open_port *port, const struct frame *frame, uint8_t *mad);

/* Sends the retries and traps that are due, and gives the time of the next. */
uint64_t kernel_tick(struct kernel *kernel);

#endif
