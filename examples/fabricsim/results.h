/* What a run leaves for the reports. */
#ifndef FABRICSIM_RESULTS_H
#define FABRICSIM_RESULTS_H

#include <twill/link/portstats.h>

#include "model.h"

enum flow_state {
    FLOW_WAITING,
    FLOW_OPEN,
    FLOW_DONE,
    FLOW_ABANDONED
};

struct flow {
    struct connection *connection; /* while it is open */
    uint64_t bytes;
    uint64_t start_ps, duration_ps, ideal_ps; /* it ends with its last ACK; ideal is alone on its path */
    uint64_t step;                            /* of its collective; or the task of a workload that sends it */
    uint32_t source, destination;
    uint32_t job;    /* from 1; 0 for none */
    uint8_t channel; /* of its collective */
    uint8_t service_level, state;
    bool has_arrived; /* in flow mode */
};

struct job_result {
    struct twill_coll_plan coll;
    bool done;
    uint64_t duration_ps, model_ns;
    uint64_t sent_bytes;     /* of payload, by all ranks */
    const char *purpose;     /* as the plan's */
    uint64_t runs, total_ps; /* a workload starts it again and again */
};

enum {
    PROGRESS_POINTS = 256
};

/* The running total of what a rank has sent. Each point stands for 2^thinned messages. */
struct job_progress {
    struct {
        uint64_t time_ps, bytes;
    } points[PROGRESS_POINTS];
    uint64_t start_ps, messages;
    uint32_t count, thinned;
    bool has_begun;
};

struct totals {
    uint64_t data_packets, resends, acks, hops;
    uint64_t marks, trims, drops, pauses, credit_stalls, waited_ns;
    uint64_t corrupted, lost_to_failure, timeouts;
    uint64_t delivered_bytes; /* of payload */
    uint64_t rtt_sum_ns, rtt_samples;
    struct twill_cc_counters cc;
};

enum {
    PLOT_SAMPLES = 512,
    PLOT_FLOWS = 8,
    LISTED_PORTS = 3
};

/* Running totals, so that every second sample can go when the run outgrows them. */
struct plot_sample {
    uint64_t time_ps;
    double queue_byte_ps;
    uint64_t delivered_bytes, flow_bytes[PLOT_FLOWS];
};

struct queue_result {
    struct twill_topo_end port;
    double mean_bytes, middle_mean_bytes; /* the middle is from 20% to 80% of the run */
    uint64_t median_bytes, p95_bytes, max_bytes;
};

struct port_result {
    struct twill_topo_end end;
    struct twill_portstats stats;
    double load; /* the share of the run that it spent sending */
    uint64_t max_queue_bytes, marks, trims, pauses;
};

/* A lane that waits for room at the next one. */
struct blocked_lane {
    struct twill_topo_end end;
    uint32_t lane;
    uint64_t queue_bytes;
};

struct results {
    const struct model *model;
    struct flow *flows; /* those of the traffic, and then the messages of collectives */
    uint32_t flow_count;
    struct job_result *jobs;
    uint32_t job_count;
    struct job_progress first_job[2]; /* its rank 0: across the network, and inside its server */
    struct workload_result *workload; /* or NULL */
    struct totals totals;
    uint64_t start_ps, end_ps;
    bool reached_until;
    struct blocked_lane *deadlock;
    uint32_t deadlock_length;

    struct queue_result queue;
    struct port_result busiest[LISTED_PORTS], deepest;
    struct plot_sample samples[PLOT_SAMPLES];
    uint32_t sample_count;
    uint32_t plotted_flows[PLOT_FLOWS], plotted_count;
};

#endif
