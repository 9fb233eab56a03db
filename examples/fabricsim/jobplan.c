/* What a collective will be: its group, its algorithm, and what coll.h's cost model expects of it on this fabric. */
#include "collectives.h"
#include "common/cli.h"

/* Whether each host of the first server has a NIC beside its scale-up links. */
static bool has_rails(const struct topology *topology)
{
    const struct twill_topo *topo = &topology->topo;
    for (uint32_t host = 0; host < topology->domain_hosts && host < topo->hosts; host++) {
        bool has_nic = false;
        for (uint32_t port = 0; port < twill_topo_ports(topo, host); port++) {
            uint32_t peer = twill_topo_peer(topo, host, port).node;
            has_nic |= peer != TWILL_TOPO_NONE && peer >= topo->hosts && !topology->nodes[peer].is_scale_up;
        }
        if (!has_nic)
            return false;
    }
    return topology->domain_hosts > 1;
}

struct job_plan job_plan_of(const struct network *network, enum twill_coll_operation operation, uint64_t bytes,
                            uint32_t first_host, uint32_t stride, uint32_t ranks)
{
    const bool in_blocks = operation >= TWILL_COLL_REDUCE_SCATTER && operation <= TWILL_COLL_ALL_TO_ALL;
    const uint64_t unit_bytes = (uint64_t)ELEMENT_BYTES * (in_blocks ? ranks : 1);
    return (struct job_plan){
        .coll = {.config = {.operation = operation,
                            .ranks = ranks,
                            .count = operation == TWILL_COLL_BARRIER ? 0 : (bytes + unit_bytes - 1) / unit_bytes,
                            .domain_ranks = network->topology.domain_hosts},
                 .rails = has_rails(&network->topology),
                 .group = {.first = first_host, .stride = stride}},
        .choose = true};
}

struct leg {
    uint64_t latency_ps, rate_bps;
};

static struct leg leg_between(struct sim *sim, const struct job_plan *plan, uint32_t from, uint32_t to, uint32_t bytes)
{
    struct twill_route_packet header = {.source = job_plan_host(plan, from), .destination = job_plan_host(plan, to)};
    header.pxn = sim->options->pxn;
    struct path path = routing_path(&sim->routing, header, bytes, sim->model->framing.ack_bytes);
    if (!path.exists)
        cli_refuse("a collective has ranks on hosts %u and %u, and no path joins them",
                   network_number(sim->network, header.source), network_number(sim->network, header.destination));
    return (struct leg){path.packet_ps - path.first_packet_ps +
                            network_message_ps(sim->network, header.source, header.destination),
                        path.slowest_bps};
}

/* The rate that is left for payload on a link which also carries the ACKs of the other direction. */
static uint64_t payload_bps(const struct model *model, uint64_t rate_bps, bool with_acks)
{
    const uint32_t packet_bytes = model_packet_bytes(model);
    uint32_t packets_per_ack = (model->wires[model->host_wire].cc.fabric.ack_bytes + packet_bytes - 1) / packet_bytes;
    double ack_bytes = with_acks ? model->framing.ack_bytes / (packets_per_ack ? packets_per_ack : 1.0) : 0;
    return (uint64_t)((double)rate_bps * model->framing.payload_bytes / (packet_bytes + ack_bytes));
}

/* How many ranks apart are those that talk across the network: a server's worth if they keep to their rails. */
static uint32_t rail_stride(struct twill_coll_plan coll)
{
    const enum twill_coll_algorithm algorithm = coll.config.algorithm;
    if (algorithm != TWILL_COLL_RING && algorithm != TWILL_COLL_TWO_TIER)
        return algorithm == TWILL_COLL_IN_NETWORK ? twill_coll_plan_trees(&coll) : 1;
    if (algorithm == TWILL_COLL_RING && coll.channels == 1)
        return 1;
    coll.config.algorithm = TWILL_COLL_RING;
    coll.channels = 0;
    return twill_coll_plan_channels(&coll);
}

/* The latency is that of the farthest peer. A ring passes every pair of neighbours, so it has their mean.
 * `coll` is NULL while the algorithm is open. */
static struct twill_coll_model cost_model(struct sim *sim, const struct job_plan *plan,
                                          const struct twill_coll_plan *coll)
{
    const struct twill_coll_config *config = coll ? &coll->config : NULL;
    const struct framing *framing = &sim->model->framing;
    const uint32_t ranks = plan->coll.config.ranks, stride = config ? rail_stride(*coll) : 1;
    const bool is_ring = config && config->algorithm == TWILL_COLL_RING, in_one_ring = is_ring && stride == 1;
    const bool in_network = config && config->algorithm == TWILL_COLL_IN_NETWORK;
    const uint64_t message_bytes = plan->coll.config.count * ELEMENT_BYTES /
                                   (is_ring ? twill_coll_plan_channels(coll) : 1) /
                                   (is_ring && config->operation == TWILL_COLL_ALL_REDUCE ? ranks : 1);
    const uint32_t first_bytes =
        framing->header_bytes +
        (message_bytes < framing->payload_bytes ? (uint32_t)message_bytes : framing->payload_bytes);

    uint64_t longest_ps = 0, sum_ps = 0, rate_bps = UINT64_MAX;
    for (uint32_t rank = stride; rank < ranks + in_one_ring; rank += stride) {
        struct leg leg = leg_between(sim, plan, in_one_ring ? rank - 1 : 0, rank % ranks, first_bytes);
        longest_ps = leg.latency_ps > longest_ps ? leg.latency_ps : longest_ps;
        sum_ps += leg.latency_ps;
        rate_bps = leg.rate_bps < rate_bps ? leg.rate_bps : rate_bps;
    }
    struct twill_coll_model model = {.element_bytes = ELEMENT_BYTES,
                                     .latency_ns = (in_one_ring ? sum_ps / ranks : longest_ps) / 1000,
                                     .rate_bps = payload_bps(sim->model, rate_bps, !in_network),
                                     .in_network = in_network || plan->may_reduce_in_network};
    if (network_share_a_server(sim->network, job_plan_host(plan, 0), job_plan_host(plan, 1))) {
        struct leg leg = leg_between(sim, plan, 0, 1, first_bytes);
        model.domain_latency_ns = leg.latency_ps / 1000;
        model.domain_rate_bps = payload_bps(sim->model, leg.rate_bps, true);
        if (is_ring && !in_one_ring)
            model.latency_ns = (model.latency_ns + (stride - 1) * model.domain_latency_ns) / stride;
    }
    return model;
}

static uint64_t estimate_ns(struct sim *sim, const struct job_plan *plan, struct twill_coll_plan *coll)
{
    struct twill_coll_config *config = &coll->config;
    const struct twill_coll_model model = cost_model(sim, plan, coll);
    if (plan->coll.config.piece_count)
        config->piece_count = plan->coll.config.piece_count;
    else if (plan->choose || config->algorithm == TWILL_COLL_TWO_TIER || config->algorithm == TWILL_COLL_IN_NETWORK)
        twill_coll_plan_choose_pieces(coll, model);
    return twill_coll_plan_cost_ns(coll, model);
}

void collective_settle(struct sim *sim, const struct job_plan *plan, struct job_result *result)
{
    struct twill_coll_plan *coll = &result->coll, rings = plan->coll;
    const struct twill_coll_config *config = &coll->config;
    *coll = plan->coll;
    if (config->ranks == 1) { /* nothing is sent */
        twill_coll_plan_choose(coll, (struct twill_coll_model){.element_bytes = ELEMENT_BYTES, .rate_bps = 1});
        result->model_ns = 0;
        return;
    }
    enum twill_coll_error error =
        plan->choose ? twill_coll_plan_choose(coll, cost_model(sim, plan, NULL)) : TWILL_COLL_OK;
    if (error)
        cli_refuse("%s: %s", twill_coll_operation_name(config->operation), twill_coll_strerror(error));
    result->model_ns = estimate_ns(sim, plan, coll);

    /* The choice charged rings the longest latency in every step, which channels at their own pace do not pay. */
    rings.config.algorithm = TWILL_COLL_RING;
    if (plan->choose && config->algorithm != TWILL_COLL_RING && twill_coll_plan_channels(&rings) > 1) {
        const uint64_t rings_ns = estimate_ns(sim, plan, &rings);
        if (rings_ns < result->model_ns) {
            *coll = rings;
            result->model_ns = rings_ns;
        }
    }
}
