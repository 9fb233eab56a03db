/* What twill-subnet does as a program on a node: it asks the fabric's process, or sends MADs as any tool does. */
#ifndef SUBNET_INSIDE_H
#define SUBNET_INSIDE_H

#include <twill/rdma/mad.h>

#include "protocol.h"

/* Has the fabric's process run a command; the words end with NULL. Gives its exit status and its text, to be freed.
 * A complaint ends this program. */
int inside_ask(const char *const *words, char **text);
/* The same, and prints the text. */
int inside_print(const char *const *words);

/* Until the subnet is up. False after so long. */
bool inside_wait(double seconds, bool prints_status);

/* The rows of `ports` for one node, or with NULL for all. */
struct inside_port {
    char *node;
    uint8_t number;
    uint16_t lid;
    bool of_switch, active, cabled;
    double gbps;
};
size_t inside_list_ports(const char *node, struct inside_port **ports);
void inside_free_ports(struct inside_port *ports, size_t count);

/* An agent on this node's QP 1. Opening fails the program if no manager has brought the port up. */
struct inside_agent {
    int port, agent;
};
struct inside_agent inside_open(uint8_t management_class);
void inside_send(struct inside_agent agent, uint16_t lid, const uint8_t *mad, int timeout_ms, int retries);
/* The sender's LID; 0 if nothing came in time, or a request came back unanswered. */
uint16_t inside_receive(struct inside_agent agent, uint8_t mad[TWILL_MAD_BYTES], int timeout_ms);

/* These give an exit status. */
int inside_health(const char *const *words);
int inside_update(const char *const *words);
int inside_demo(void);

#endif
