#include "routing.h"

#include <stdlib.h>
#include <string.h>

#include "memory.h"

enum {
    SWEEPS = 3,
    SAMPLED_HOSTS = 32
};

/* A switch has few distinct sets of equally good ports, whatever the destination, so each is stored once. */
struct port_set {
    struct port_set *next; /* of the same switch */
    uint16_t count;
    uint16_t ports[];
};

struct route_tables {
    struct twill_route_graph router;
    void *router_memory;
    uint16_t *scratch;
    struct port_set **sets_of_switch;
    /* By host: its only switch, or else itself. All hosts of one switch share the way there. */
    uint32_t *target_of_host;
    const struct port_set ***sets_to_target; /* by node, then by switch; each made at its first use */
    uint16_t *static_ports;                  /* by host, then by switch */
    uint32_t **cables_to_host; /* where hosts forward: by host, then by node; each made at its first use */
};

static const char what[] = "its routing tables";

static void free_tables(struct routing *routing)
{
    struct route_tables *tables = routing->tables;
    if (!tables)
        return;
    for (uint32_t node = 0; node < routing->topo.hosts + routing->topo.switches; node++)
        memory_free((void *)tables->sets_to_target[node]);
    for (uint32_t host = 0; tables->cables_to_host && host < routing->topo.hosts; host++)
        memory_free(tables->cables_to_host[host]);
    memory_free((void *)tables->cables_to_host);
    for (uint32_t i = 0; i < routing->topo.switches; i++) {
        for (struct port_set *set = tables->sets_of_switch[i], *next; set; set = next) {
            next = set->next;
            memory_free(set);
        }
    }
    memory_free(tables->router_memory);
    memory_free(tables->scratch);
    memory_free((void *)tables->sets_of_switch);
    memory_free(tables->target_of_host);
    memory_free((void *)tables->sets_to_target);
    memory_free(tables->static_ports);
    memory_free(tables);
}

/* Switch by switch, since the router spreads the destinations in the order in which it is asked. */
static void fill_static_ports(struct route_tables *tables, const struct twill_topo *topo)
{
    tables->static_ports = memory_alloc(topo->hosts, topo->switches * sizeof *tables->static_ports, what);
    for (uint32_t node = 0; node < topo->hosts + topo->switches; node++) {
        for (uint32_t port = 0; port < (node < topo->hosts ? 1 : twill_topo_ports(topo, node)); port++) {
            uint32_t host = node < topo->hosts ? node : twill_topo_peer(topo, node, port).node;
            if (host < topo->hosts && tables->target_of_host[host] == node)
                twill_route_graph_table(&tables->router, tables->static_ports + (size_t)host * topo->switches, host);
        }
    }
}

void routing_rebuild(struct routing *routing)
{
    const struct twill_topo *topo = &routing->topo;
    free_tables(routing);
    struct route_tables *tables = routing->tables = memory_alloc(1, sizeof *tables, what);
    struct twill_route_graph_config config = {topo, routing->engine};
    size_t bytes = twill_route_graph_size(config);
    tables->router_memory = memory_alloc_dirty(bytes, what);
    twill_route_graph_init(&tables->router, tables->router_memory, bytes, config);
    tables->scratch = memory_alloc(TWILL_TOPO_NO_PORT, sizeof *tables->scratch, what);
    tables->sets_of_switch = memory_alloc(topo->switches, sizeof(void *), what);
    tables->sets_to_target = memory_alloc(topo->hosts + topo->switches, sizeof(void *), what);
    tables->target_of_host = memory_alloc(topo->hosts, sizeof *tables->target_of_host, what);
    for (uint32_t host = 0; host < topo->hosts; host++) {
        uint32_t peer = twill_topo_ports(topo, host) == 1 ? twill_topo_peer(topo, host, 0).node : TWILL_TOPO_NONE;
        tables->target_of_host[host] = peer - topo->hosts < topo->switches ? peer : host;
    }
    if (routing->network->hosts_forward)
        tables->cables_to_host = memory_alloc(topo->hosts, sizeof(void *), what);
    else if (routing->policy == ROUTING_STATIC)
        fill_static_ports(tables, topo);
}

void routing_init(struct routing *routing, const struct network *network, enum routing_policy policy,
                  enum twill_route_engine engine)
{
    *routing = (struct routing){.network = network, .topo = network->topology.topo, .policy = policy, .engine = engine};
    if (policy == ROUTING_ADAPTIVE)
        routing->queue_bytes = memory_alloc(routing->topo.links, sizeof *routing->queue_bytes, what);
    if (routing->topo.config.kind == TWILL_TOPO_GRAPH || network->hosts_forward)
        routing_rebuild(routing);
}

void routing_free(struct routing *routing)
{
    free_tables(routing);
    memory_free(routing->queue_bytes);
    memory_free(routing->graph_memory);
}

void routing_remove_cable(struct routing *routing, struct twill_topo_end end)
{
    if (!routing->graph_memory) {
        size_t bytes = twill_topo_copy_size(&routing->topo);
        routing->graph_memory = memory_alloc_dirty(bytes, what);
        twill_topo_copy(&routing->topo, routing->graph_memory, bytes, &routing->network->topology.topo);
    }
    twill_topo_disconnect(&routing->topo, end.node, end.port);
}

static const struct port_set *stored_set(struct port_set **sets, const uint16_t *ports, uint32_t count)
{
    for (const struct port_set *set = *sets; set; set = set->next)
        if (set->count == count && !memcmp(set->ports, ports, count * sizeof *ports))
            return set;
    struct port_set *set = memory_alloc_dirty(sizeof *set + count * sizeof *ports, what);
    set->next = *sets;
    set->count = (uint16_t)count;
    memcpy(set->ports, ports, count * sizeof *ports);
    return *sets = set;
}

static const struct port_set *const *sets_to(struct routing *routing, uint32_t destination)
{
    const struct twill_topo *topo = &routing->topo;
    struct route_tables *tables = routing->tables;
    const struct port_set ***sets = &tables->sets_to_target[tables->target_of_host[destination]];
    if (!*sets) {
        *sets = memory_alloc(topo->switches, sizeof(void *), what);
        for (uint32_t i = 0; i < topo->switches; i++) {
            uint32_t count = twill_route_graph_choices(&tables->router, tables->scratch, topo->hosts + i, destination);
            (*sets)[i] = stored_set(&tables->sets_of_switch[i], tables->scratch, count);
        }
    }
    return *sets;
}

/* A breadth-first search through hosts and switches alike, which route_graph.h does not offer. */
static const uint32_t *cables_to(struct routing *routing, uint32_t destination)
{
    const struct twill_topo *topo = &routing->topo;
    const uint32_t nodes = topo->hosts + topo->switches;
    uint32_t *cables = routing->tables->cables_to_host[destination];
    if (cables)
        return cables;
    cables = memory_alloc_dirty(nodes * sizeof *cables, what);
    for (uint32_t node = 0; node < nodes; node++)
        cables[node] = node == destination ? 0 : TWILL_TOPO_NONE;
    uint32_t *reached = memory_alloc_dirty(nodes * sizeof *reached, what);
    reached[0] = destination;
    for (uint32_t i = 0, count = 1; i < count; i++) {
        for (uint32_t port = 0; port < twill_topo_ports(topo, reached[i]); port++) {
            const uint32_t peer = twill_topo_peer(topo, reached[i], port).node;
            if (peer != TWILL_TOPO_NONE && cables[peer] == TWILL_TOPO_NONE) {
                cables[peer] = cables[reached[i]] + 1;
                reached[count++] = peer;
            }
        }
    }
    memory_free(reached);
    return routing->tables->cables_to_host[destination] = cables;
}

/* From the far end of a cable; TWILL_TOPO_NONE if that leads nowhere. */
static uint32_t cables_from(struct routing *routing, uint32_t node, uint32_t destination)
{
    const struct twill_topo *topo = &routing->topo;
    if (routing->tables->cables_to_host)
        return node == TWILL_TOPO_NONE ? node : cables_to(routing, destination)[node];
    const struct port_set *const *sets = sets_to(routing, destination);
    uint32_t cables = 0;
    for (; node != destination; cables++) {
        if (node - topo->hosts >= topo->switches || sets[node - topo->hosts]->count == 0)
            return TWILL_TOPO_NONE;
        if (node == routing->tables->target_of_host[destination])
            return cables + 1;
        node = twill_topo_peer(topo, node, sets[node - topo->hosts]->ports[0]).node;
    }
    return cables;
}

/* Lists the nearest ports in the scratch space. Of a host's, only the fastest, which is how a scale-up link wins. */
static uint32_t nearest_ports(struct routing *routing, uint32_t node, uint32_t destination)
{
    const bool is_host = node < routing->topo.hosts;
    if (is_host && routing->tables->target_of_host[node] != node) {
        routing->tables->scratch[0] = 0;
        return 1;
    }
    uint32_t least = TWILL_TOPO_NONE, count = 0;
    uint64_t fastest_bps = 0;
    for (struct twill_topo_end end = {node, 0}; end.port < twill_topo_ports(&routing->topo, node); end.port++) {
        uint32_t cables = cables_from(routing, twill_topo_peer(&routing->topo, node, end.port).node, destination);
        uint64_t rate_bps = is_host ? network_wire(routing->network, end)->rate_bps : 0;
        if (cables == TWILL_TOPO_NONE || cables > least || (cables == least && rate_bps < fastest_bps))
            continue;
        count = cables == least && rate_bps == fastest_bps ? count : 0;
        least = cables;
        fastest_bps = rate_bps;
        routing->tables->scratch[count++] = (uint16_t)end.port;
    }
    return count;
}

static uint16_t shortest_queue(struct routing *routing, uint32_t node, const uint16_t *ports, uint32_t count)
{
    const uint32_t *queue_bytes = routing->queue_bytes + twill_topo_link_index(&routing->topo, node, 0);
    uint16_t best = ports[0];
    for (uint32_t i = 1, ties = 1; i < count; i++) {
        uint16_t port = ports[i];
        ties = queue_bytes[port] < queue_bytes[best] ? 0 : ties;
        if (queue_bytes[port] <= queue_bytes[best] && rng_below(&routing->rng, ++ties) == 0)
            best = port;
    }
    return best;
}

static uint16_t one_of(struct routing *routing, enum routing_policy policy, uint32_t node,
                       const struct twill_route_packet *packet, const uint16_t *ports, uint32_t count)
{
    if (count <= 1)
        return count ? ports[0] : TWILL_TOPO_NO_PORT;
    if (policy == ROUTING_STATIC)
        return ports[packet->destination % count];
    if (policy == ROUTING_ADAPTIVE)
        return shortest_queue(routing, node, ports, count);
    return ports[(policy == ROUTING_SPRAY ? rng_next32(&routing->rng) : twill_route_hash(node, packet)) % count];
}

static uint16_t from_tables(struct routing *routing, enum routing_policy policy, uint32_t node,
                            const struct twill_route_packet *packet)
{
    const struct twill_topo *topo = &routing->topo;
    const struct route_tables *tables = routing->tables;
    if (node < topo->hosts || tables->cables_to_host)
        return one_of(routing, policy, node, packet, tables->scratch,
                      nearest_ports(routing, node, packet->destination));
    if (node == tables->target_of_host[packet->destination])
        return (uint16_t)twill_topo_peer(topo, packet->destination, 0).port;
    if (policy == ROUTING_STATIC)
        return tables->static_ports[(size_t)packet->destination * topo->switches + node - topo->hosts];
    const struct port_set *set = sets_to(routing, packet->destination)[node - topo->hosts];
    return one_of(routing, policy, node, packet, set->ports, set->count);
}

static inline struct twill_route_hop next_hop(struct routing *routing, enum routing_policy policy, uint32_t node,
                                              const struct twill_route_packet *packet)
{
    const struct twill_topo *topo = &routing->topo;
    if (routing->tables)
        return (struct twill_route_hop){from_tables(routing, policy, node, packet), 0};
    if (policy == ROUTING_STATIC)
        return twill_route_dmodk(topo, node, packet);
    if (policy == ROUTING_ADAPTIVE)
        return twill_route_adaptive(topo, node, packet, routing->queue_bytes + twill_topo_link_index(topo, node, 0),
                                    routing->adaptive_bytes, rng_next32(&routing->rng));
    return twill_route_spray(topo, node, packet,
                             policy == ROUTING_SPRAY ? rng_next32(&routing->rng) : twill_route_hash(node, packet));
}

struct twill_route_hop routing_next(struct routing *routing, uint32_t node, const struct twill_route_packet *packet)
{
    return next_hop(routing, routing->policy, node, packet);
}

uint32_t routing_choices(struct routing *routing, uint32_t node, const struct twill_route_packet *packet,
                         uint16_t *ports)
{
    const struct route_tables *tables = routing->tables;
    uint32_t count = 0;
    if (!routing_is_multipath(routing->policy) || (tables && node == tables->target_of_host[packet->destination])) {
        *ports = routing_next(routing, node, packet).port;
        count = *ports != TWILL_TOPO_NO_PORT;
    } else if (!tables) {
        for (uint32_t port = 0; port < twill_topo_ports(&routing->topo, node); port++)
            if (twill_route_port_rank(&routing->topo, node, packet, port) == TWILL_ROUTE_MINIMAL)
                ports[count++] = (uint16_t)port;
    } else if (node < routing->topo.hosts || tables->cables_to_host) {
        count = nearest_ports(routing, node, packet->destination);
        memcpy(ports, tables->scratch, count * sizeof *ports);
    } else {
        const struct port_set *set = sets_to(routing, packet->destination)[node - routing->topo.hosts];
        count = set->count;
        memcpy(ports, set->ports, count * sizeof *ports);
    }
    return count;
}

uint32_t routing_host_ports(struct routing *routing, const struct twill_route_packet *packet, const uint16_t **ports)
{
    if (routing->tables && routing_is_multipath(routing->policy)) {
        *ports = routing->tables->scratch;
        return nearest_ports(routing, packet->source, packet->destination);
    }
    routing->only_port = routing_next(routing, packet->source, packet).port;
    *ports = &routing->only_port;
    return routing->only_port != TWILL_TOPO_NO_PORT;
}

/* All of a host's equal ports count as one link. The other links are taken to be as many. */
static void widen(struct routing *routing, struct path *path, const struct twill_route_packet *packet)
{
    const uint32_t out = nearest_ports(routing, packet->source, packet->destination);
    const uint32_t in = nearest_ports(routing, packet->destination, packet->source);
    path->line_bps *= out;
    path->slowest_bps *= in && in < out ? in : out;
}

struct path routing_path(struct routing *routing, struct twill_route_packet packet, uint32_t packet_bytes,
                         uint32_t ack_bytes)
{
    const enum routing_policy policy = routing->policy == ROUTING_STATIC ? ROUTING_STATIC : ROUTING_ECMP;
    struct path path = {.slowest_bps = UINT64_MAX};
    for (struct twill_topo_end end = {packet.source, 0}; end.node != packet.destination; path.cables++) {
        end.port = next_hop(routing, policy, end.node, &packet).port;
        if (end.port == TWILL_TOPO_NO_PORT)
            return path;
        struct twill_topo_end peer = twill_topo_peer(&routing->topo, end.node, end.port);
        const struct wire *out = network_wire(routing->network, end), *back = network_wire(routing->network, peer);
        path.packet_ps += out->delay_ps + wire_time_ps(out, packet_bytes);
        path.ack_ps += back->delay_ps + wire_time_ps(back, ack_bytes);
        if (out->rate_bps < path.slowest_bps) {
            path.slowest = out;
            path.slowest_bps = out->rate_bps;
            path.first_packet_ps = wire_time_ps(out, packet_bytes);
        }
        if (end.node < routing->topo.hosts && (!path.nic || out->rate_bps < path.nic->rate_bps))
            path.nic = out;
        if (!path.longest || out->delay_ps > path.longest->delay_ps)
            path.longest = out;
        end.node = peer.node;
    }
    path.exists = true;
    path.line_bps = path.nic ? path.nic->rate_bps : 0;
    if (path.nic && routing->tables && routing_is_multipath(routing->policy))
        widen(routing, &path, &packet);
    return path;
}

struct path routing_longest_path(struct routing *routing, uint32_t packet_bytes, uint32_t ack_bytes)
{
    struct path longest = {0};
    for (uint32_t target = 0, sweep = 0; sweep < SWEEPS && target < routing->topo.hosts; sweep += longest.exists) {
        struct twill_route_packet packet = {.destination = target++};
        uint64_t farthest_ps = 0;
        if (twill_topo_peer(&routing->topo, packet.destination, 0).node == TWILL_TOPO_NONE)
            continue;
        for (; packet.source < routing->topo.hosts; packet.source++) {
            struct path path = routing_path(routing, packet, packet_bytes, ack_bytes);
            if (!path.exists || path_rtt_ps(&path) <= farthest_ps)
                continue;
            farthest_ps = path_rtt_ps(&path);
            target = packet.source;
            if (farthest_ps > path_rtt_ps(&longest))
                longest = path;
        }
    }
    return longest;
}

static int by_cables_and_time(const void *left, const void *right)
{
    const struct path *a = left, *b = right;
    if (a->cables != b->cables)
        return a->cables < b->cables ? -1 : 1;
    return (path_rtt_ps(a) > path_rtt_ps(b)) - (path_rtt_ps(a) < path_rtt_ps(b));
}

/* Between all hosts of a small fabric, or some of a large one, but not inside a server. Returns how many. */
static size_t sample_paths(struct routing *routing, struct path *paths, uint32_t packet_bytes, uint32_t ack_bytes)
{
    const uint32_t hosts = routing->topo.hosts, sampled = hosts < SAMPLED_HOSTS ? hosts : SAMPLED_HOSTS;
    struct rng rng = {0};
    size_t count = 0;
    for (uint32_t i = 0; i < sampled; i++) {
        struct twill_route_packet packet = {.destination = sampled == hosts ? i : (uint32_t)rng_below(&rng, hosts)};
        for (uint32_t j = 0; j < sampled; j++) {
            packet.source = sampled == hosts ? j : (uint32_t)rng_below(&rng, hosts);
            if (packet.source == packet.destination ||
                network_share_a_server(routing->network, packet.source, packet.destination))
                continue;
            paths[count] = routing_path(routing, packet, packet_bytes, ack_bytes);
            count += paths[count].exists;
        }
    }
    return count;
}

/* It has as many cables as the longest routes of a regular fabric, or as the median route of any other. Among those
 * it is at the lower quartile of time, since one slow cable lies on many routes of a small fabric. */
struct path routing_usual_path(struct routing *routing, uint32_t packet_bytes, uint32_t ack_bytes)
{
    struct path *paths = memory_alloc((size_t)SAMPLED_HOSTS * SAMPLED_HOSTS, sizeof *paths, what);
    const size_t count = sample_paths(routing, paths, packet_bytes, ack_bytes);
    qsort(paths, count, sizeof *paths, by_cables_and_time);
    size_t first = routing->topo.config.kind == TWILL_TOPO_GRAPH || !count ? count / 2 : count - 1, last = first;
    while (first > 0 && paths[first - 1].cables == paths[last].cables)
        first--;
    while (last + 1 < count && paths[last + 1].cables == paths[first].cables)
        last++;
    const struct path usual =
        count ? paths[first + (last - first) / 4] : routing_longest_path(routing, packet_bytes, ack_bytes);
    memory_free(paths);
    return usual;
}
