/* One run: the state that its parts share, and the event loop. */
#ifndef FABRICSIM_SIM_H
#define FABRICSIM_SIM_H

#include "events.h"
#include "model.h"
#include "packets.h"
#include "results.h"

struct sim {
    struct events events;
    struct packet_pool pool;
    struct rng rng;
    struct routing routing;

    const struct options *options;
    const struct network *network;
    const struct twill_topo *topo; /* with every cable, failed or not */
    const struct traffic *traffic;
    const struct model *model;
    uint32_t packet_bytes; /* of a full one */

    /* ports.c and buffers.c */
    char *ports; /* by link, each with its lanes behind it */
    size_t port_stride;
    uint32_t *first_link; /* by node */
    struct link_type *link_types;
    struct twill_vlarb *arbiters; /* by link, if there is more than one lane */
    struct link_credits *credits; /* by link and lane */
    struct link_pfc *pfc;         /* by link */
    struct twill_pfc_pool *pools; /* pfc, unless the threshold is fixed: by node */

    /* flows.c */
    struct trigger *triggers;
    uint32_t started_count; /* of the traffic's timed flows */
    struct connection **open;
    uint32_t open_count;
    struct pair **pairs;  /* a hash table, with --keep-controllers */
    uint32_t idle_timers; /* of flows, since any of them sent or received a packet */

    /* collectives.c */
    struct job *jobs;
    uint32_t running_jobs;

    struct tasks *tasks; /* of a workload */
    struct fluid *fluid; /* in flow mode, which has no ports, buffers or monitor */
    struct monitor *monitor;
    uint32_t planned_starts; /* flows and jobs that will start whatever happens */
    uint64_t sample_ps;      /* not an event, or a trace would change the order of simultaneous ones */
    bool checking_deadlock, stopped;
    uint64_t deadlock_period_ps;
    struct results *results;
};

/* `trace` and `ports` are CSV files to write, or NULL. */
void sim_run(struct results *results, const struct model *model, const struct network *network,
             const struct traffic *traffic, FILE *trace, FILE *ports);

/* Call when there is work again: it restarts the sampling and the watch for deadlock, which rest between flows. */
void sim_wake(struct sim *sim);

/* Call when a flow or a job has ended. It stops the run after the last. */
void sim_note_progress(struct sim *sim);

static inline bool sim_is_busy(const struct sim *sim) { return sim->open_count > 0 || sim->running_jobs > 0; }
static inline uint64_t sim_now_ps(const struct sim *sim) { return sim->events.now_ps; }
static inline uint64_t sim_now_ns(const struct sim *sim) { return sim->events.now_ps / 1000; }
static inline uint64_t ns_to_ps(uint64_t ns) { return ns < NEVER_PS / 1000 ? ns * 1000 : NEVER_PS; }

#endif
