/* The command line. */
#ifndef FABRICSIM_OPTIONS_H
#define FABRICSIM_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/topology.h"

/* A count that was not given. A real number that was not given is negative, and a text NULL. */
#define NOT_GIVEN UINT64_MAX

#define MAX_GBPS TOPOLOGY_MAX_GBPS
#define MAX_HOP_NS TOPOLOGY_MAX_NS
#define MAX_TIME_US 1e12
#define MAX_FLOW_BYTES 1e15

struct texts {
    const char **items;
    size_t count;
};

struct options {
    const char *topology;
    double link_gbps, hop_ns, loss, switch_ns, fabric_gbps, scale_up_gbps, scale_up_ns, reroute_us;
    struct texts links, failures;

    const char *routing, *graph_routes;
    bool pxn;
    uint64_t adaptive_bytes;

    const char *overload, *marking, *qos;
    uint64_t lanes, buffer_bytes, xoff_bytes, credit_bytes;
    double pfc_share;

    char *algorithms; /* with commas between */
    struct texts settings;
    uint64_t payload_bytes, header_bytes, ack_packet_bytes, window_packets, base_rtt_ns;
    double timeout_us, reorder_us;
    double message_us, scale_up_message_us;
    uint64_t entropies;
    bool hosts_forward, queue_acks, keep_controllers;

    struct texts patterns, matrices;
    const char *flow_columns, *workload, *timeline_path;
    uint64_t steps;
    bool in_network, by_flows;

    const char *flows_path, *trace_path, *ports_path, *report_path, *watch;
    double sample_us, queue_window_us, until_us;
    double warm_up_us, measure_us;
    bool by_size;
    uint64_t seed, memory_mb;
    bool list_parameters, show_speed;

    const char *csv_path, *json_path;
    size_t sweep_point; /* from 1; 0 outside a sweep */
};

void options_read(struct options *options, int argc, char **argv);
void options_free(struct options *options);

static inline bool options_have_traffic(const struct options *options)
{
    return options->patterns.count || options->matrices.count || options->workload;
}

static inline uint64_t count_or(uint64_t given, uint64_t usual) { return given == NOT_GIVEN ? usual : given; }
static inline double real_or(double given, double usual) { return given < 0 ? usual : given; }
static inline uint64_t us_to_ps(double us) { return (uint64_t)(us * 1e6 + 0.5); }

#endif
