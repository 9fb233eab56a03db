#include <twill/fabric/route.h>

#include "../known.h"

/* The hop counts of OpenSM's tables for this tree. */
static int known_route_tables(void *scratch)
{
    const bool small = KNOWN_SCRATCH_BYTES < 0x10000;
    struct twill_topo topo;
    twill_topo_init(&topo, twill_topo_config_fat_tree(small ? 4 : 8, 1));
    const size_t half = KNOWN_SCRATCH_BYTES / 2;
    struct twill_route_graph router;
    struct twill_route_graph_config routing = {&topo, TWILL_ROUTE_UP_DOWN};
    struct twill_route_check check;
    struct twill_route_check_config checking = {&topo, 1};
    KNOWN(twill_route_graph_init(&router, scratch, half, routing) == TWILL_ROUTE_OK);
    KNOWN(twill_route_check_init(&check, (uint8_t *)scratch + half, half, checking) == TWILL_ROUTE_OK);
    for (uint32_t host = 0; host < topo.hosts; host++) {
        uint16_t ports[80];
        struct twill_route_packet packet = {0, host, 0, 0, false};
        twill_route_graph_table(&router, ports, host);
        KNOWN(ports[0] == twill_route_dmodk(&topo, topo.hosts, &packet).port);
        twill_route_check_add_table(&check, ports, host);
    }
    const uint64_t *hops = check.counters.pairs_by_hops;
    KNOWN(small ? hops[1] == 16 && hops[3] == 32 && hops[5] == 192
                : hops[1] == 384 && hops[3] == 1536 && hops[5] == 14336);
    KNOWN(twill_route_check_find_cycle(&check, NULL, 0) == 0);
    return 0;
}

static int known_route_lanes(void *scratch)
{
    struct twill_topo topo;
    twill_topo_init(&topo, twill_topo_config_dragonfly_plus(4));
    for (uint32_t lanes = 1; lanes <= 2; lanes++) {
        struct twill_route_check check;
        struct twill_route_check_config config = {&topo, lanes};
        KNOWN(twill_route_check_init(&check, scratch, KNOWN_SCRATCH_BYTES, config) == TWILL_ROUTE_OK);
        for (uint32_t host = 0; host < topo.hosts; host++)
            twill_route_check_add_regular(&check, host, TWILL_ROUTE_VIA_LEAF);
        KNOWN((twill_route_check_find_cycle(&check, NULL, 0) > 0) == (lanes == 1));
    }
    return 0;
}

static int known_route_choices(void)
{
    struct twill_topo topo;
    twill_topo_init(&topo, twill_topo_config_dragonfly_plus(8));
    uint32_t state = 1;
    uint32_t digest = KNOWN_DIGEST_START;
    for (uint32_t source = 0; source < topo.hosts; source++) {
        struct twill_route_packet packet = {source, known_random(&state) % topo.hosts, source, 0, false};
        for (uint32_t node = source; node != packet.destination;) {
            uint32_t queues[8];
            for (int port = 0; port < 8; port++)
                queues[port] = known_random(&state) % 4;
            struct twill_route_hop hop = twill_route_adaptive(&topo, node, &packet, queues, 1, known_random(&state));
            digest = known_digest_word(digest, (uint64_t)twill_route_hash(node, &packet) << 16 | hop.port);
            packet.lane = hop.lane;
            node = twill_topo_peer(&topo, node, hop.port).node;
        }
    }
    KNOWN(digest == 0x472ab0ecu);
    return 0;
}

static int known_route(void *scratch)
{
    int failed = known_route_tables(scratch);
    failed = failed ? failed : known_route_lanes(scratch);
    return failed ? failed : known_route_choices();
}
