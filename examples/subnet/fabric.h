/* Nodes made of twill's agents, and the cables between them. */
#ifndef SUBNET_FABRIC_H
#define SUBNET_FABRIC_H

#include <twill/link/portstats.h>
#include <twill/rdma/pma.h>
#include <twill/rdma/sma.h>

#include "common/rng.h"
#include "firmware.h"

enum {
    FABRIC_MAX_LIDS = TWILL_SMA_FIRST_MULTICAST_LID - 1
};

/* One end. */
struct cable {
    struct node *peer; /* NULL: an empty socket */
    uint8_t peer_port;
    uint8_t width, speed; /* the most that it carries */
    bool cut;
};

struct node {
    struct cable *cables; /* these two by port number */
    struct twill_portstats *counters;
    struct twill_sma sma;
    bool has_traps; /* it is on the fabric's list */
    struct node *next_with_traps;
    struct twill_pma pma;
    struct firmware firmware;
    char *name, *description, *id; /* the first is unique */
    void *sma_memory;
};

struct fabric {
    struct node *nodes; /* adapters, and then switches */
    uint32_t count, adapters;
    struct twill_portstats_config counting;
    struct node *with_traps;
    uint64_t now_ns;
    double loss; /* the share of MADs that are lost on their way */
    struct rng rng;
    uint64_t mads, lost_mads;
};

/* Powers on the fabric of a topology's name or file, or refuses it. `home` names the node that a manager is meant to
 * run on, or is NULL for the first adapter; the result is that node. */
struct node *fabric_build(struct fabric *fabric, const char *topology, const char *home);

/* By name, description, id or GUID, in any letter case. NULL if there is none, or more than one: *why says which. */
struct node *fabric_find(const struct fabric *fabric, const char *name, const char **why);

/* Takes the port's link down, if it was up, and trains it again if the cable and both ends allow. */
void fabric_retrain(struct fabric *fabric, struct node *node, uint8_t port);
/* Call after anything that may have given the node a trap to send. */
void fabric_note_traps(struct fabric *fabric, struct node *node);

/* Of the last training. */
unsigned fabric_lanes(const struct node *node, uint8_t port);
const char *fabric_speed_name(const struct node *node, uint8_t port);
double fabric_gbps(const struct node *node, uint8_t port);

static inline bool node_is_switch(const struct node *node) { return node->sma.config.is_switch; }
static inline uint8_t node_ports(const struct node *node) { return node->sma.config.ports; }

#endif
