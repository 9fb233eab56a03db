/* What is to be sent: flows, the triggers that chain them, and collective jobs. Every algorithm gets the same. */
#ifndef FABRICSIM_TRAFFIC_H
#define FABRICSIM_TRAFFIC_H

#include <twill/fabric/coll.h>

#include "network.h"

#define ON_TRIGGER UINT64_MAX

enum {
    MAX_TRAFFIC_FILE_BYTES = 1 << 30,
    ELEMENT_BYTES = 4 /* of a collective */
};

struct flow_plan {
    uint64_t bytes;
    uint64_t start_ps; /* or ON_TRIGGER */
    uint32_t source, destination;
    /* Triggers and flows count from 1 here, and 0 is none. */
    uint32_t on_sent, on_received;
    uint32_t next_waiting; /* for the same trigger */
    uint8_t service_level;
};

/* It starts all its flows once it has been fired `count` times, or, as a multishot, the next of them each time. */
struct trigger {
    uint32_t first_waiting, last_waiting;
    uint32_t count;
    bool multishot;
};

struct job_plan {
    struct twill_coll_plan coll; /* the members of its group are hosts; a list of them is the plan's own */
    bool choose;                 /* the algorithm, by the cost model */
    bool may_reduce_in_network;  /* whether that choice may fall on the switches */
    uint64_t start_ps;           /* or ON_TRIGGER: whenever collective_start is called */
    uint8_t service_level;
    const char *purpose; /* "tensor" and so on, if a workload starts it; otherwise NULL */
};

static inline uint32_t job_plan_host(const struct job_plan *plan, uint32_t rank)
{
    return twill_coll_plan_member(&plan->coll, rank);
}

struct traffic {
    struct flow_plan *flows;
    struct trigger *triggers; /* [0] is not used */
    struct job_plan *jobs;
    struct workload *workload; /* or NULL */
    uint32_t flow_count, trigger_count, job_count;
    uint32_t *by_start; /* the flows that have a time */
    uint32_t timed_count;
    uint64_t first_start_ps;
    uint32_t service_levels; /* a bit for each in use */
};

/* A matrix may add failures to the network. */
void traffic_load(struct traffic *traffic, struct network *network, const struct options *options);
void traffic_free(struct traffic *traffic);

/* For the readers of patterns and files. Both refuse what cannot be run. */
void traffic_expect(const struct traffic *traffic, struct where where, double flows);
void traffic_add(struct traffic *traffic, const struct network *network, struct where where, struct flow_plan flow);

#endif
