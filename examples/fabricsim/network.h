/* The fabric as the user describes it: its cables, their rates, delays and losses, and those that will fail. */
#ifndef FABRICSIM_NETWORK_H
#define FABRICSIM_NETWORK_H

#include "common/topology.h"
#include "common/values.h"
#include "options.h"

/* Links that are alike share one of these. */
struct wire {
    uint64_t rate_bps;
    uint64_t delay_ps; /* with that of a switch at the far end */
    double loss;
};

struct failure {
    struct twill_topo_end end;
    uint64_t time_ps;
};

struct network {
    struct topology topology;
    struct wire *wires;
    uint32_t wire_count;
    uint16_t *wire_of_link;
    struct failure *failures;
    uint32_t failure_count;
    uint64_t message_ps, scale_up_message_ps;
    bool hosts_forward;
};

void network_load(struct network *network, const struct options *options);
void network_free(struct network *network);
void network_add_failure(struct network *network, struct twill_topo_end end, uint64_t time_ps);

/* Each takes a name or a number, and refuses one that the fabric lacks. */
uint32_t network_host(const struct network *network, struct where where, const char *text);
/* The first port of A that leads to B, from "A,B" at *cursor, which moves on. */
struct twill_topo_end network_cable(const struct network *network, struct where where, char **cursor);

static inline uint32_t network_number(const struct network *network, uint32_t node)
{
    return network->topology.node_of_number ? network->topology.nodes[node].number : node;
}

static inline const char *network_name(const struct network *network, uint32_t node)
{
    return network->topology.nodes[node].name;
}

static inline const struct wire *network_wire(const struct network *network, struct twill_topo_end end)
{
    return &network->wires[network->wire_of_link[twill_topo_link_index(&network->topology.topo, end.node, end.port)]];
}

static inline bool network_share_a_server(const struct network *network, uint32_t host, uint32_t other)
{
    const uint32_t server_hosts = network->topology.domain_hosts;
    return server_hosts && host / server_hosts == other / server_hosts;
}

/* The host's cost: from the start of a message until its first packet may leave. */
static inline uint64_t network_message_ps(const struct network *network, uint32_t source, uint32_t destination)
{
    return network_share_a_server(network, source, destination) ? network->scale_up_message_ps : network->message_ps;
}

/* Rounded up. */
static inline uint64_t wire_time_ps(const struct wire *wire, uint32_t bytes)
{
    return (bytes * 8000000000000u + wire->rate_bps - 1) / wire->rate_bps;
}

#endif
