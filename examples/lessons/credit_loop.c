/* A credit loop. Five switches stand in a ring, each with a host. Shortest paths deliver every packet, yet each link
 * carries packets that wait for the next link round: once all five buffers are full, none can move again. Up/down
 * routing forbids one turn of the ring. A few paths grow longer, and the circle of waits is broken. */
#include <stdlib.h>
#include <twill/fabric/route.h>

#include "common/cli.h"

enum {
    RING = 5
};
enum {
    TO_HOST,
    CLOCKWISE,
    ANTICLOCKWISE,
    PORTS
};

/* Returns the length of a credit loop, or 0. */
static uint32_t route_and_check(const char *title, const struct twill_topo *topo, enum twill_route_engine engine)
{
    struct twill_route_graph router;
    struct twill_route_check check;
    uint64_t router_memory[64];
    uint64_t check_memory[256];
    struct twill_route_graph_config routing = {.topo = topo, .engine = engine};
    struct twill_route_check_config checking = {.topo = topo, .lanes = 1};
    if (twill_route_graph_init(&router, router_memory, sizeof router_memory, routing) ||
        twill_route_check_init(&check, check_memory, sizeof check_memory, checking))
        cli_fail("not enough memory set aside");

    for (uint32_t host = 0; host < RING; host++) {
        uint16_t ports[RING];
        twill_route_graph_table(&router, ports, host);
        twill_route_check_add_table(&check, ports, host);
    }
    struct twill_route_channel cycle[RING];
    uint32_t length = twill_route_check_find_cycle(&check, cycle, RING);

    printf("%s: %d pairs delivered, %d of them the long way round, %s\n", title, (int)check.counters.delivered_pairs,
           (int)check.counters.pairs_by_hops[4], length ? "and a credit loop:" : "and no credit loop");
    for (uint32_t i = 0; i < length; i++)
        printf("  switch %u waits for credits from switch %u\n", cycle[i].node - RING,
               twill_topo_peer(topo, cycle[i].node, cycle[i].port).node - RING);
    return length;
}

int main(int argc, char **argv)
{
    cli_start("credit_loop",
              "usage: examples/run credit_loop\n\nShows how shortest paths on a ring can deadlock, and the cure.\n",
              argc, argv);
    while (cli_more())
        cli_operand(NULL);

    const uint16_t ports[2 * RING] = {1, 1, 1, 1, 1, PORTS, PORTS, PORTS, PORTS, PORTS};
    struct twill_topo_graph_config config = {.hosts = RING, .switches = RING, .ports = ports};
    struct twill_topo topo;
    uint32_t memory[64];
    if (twill_topo_graph_init(&topo, memory, sizeof memory, config))
        cli_fail("not enough memory set aside");
    for (uint32_t i = 0; i < RING; i++) {
        twill_topo_connect(&topo, i, 0, RING + i, TO_HOST);
        twill_topo_connect(&topo, RING + i, CLOCKWISE, RING + (i + 1) % RING, ANTICLOCKWISE);
    }

    puts("Five switches in a ring, each with a host. A pair is one host sending to another.\n");
    uint32_t shortest = route_and_check("min-hop", &topo, TWILL_ROUTE_MIN_HOP);
    uint32_t up_down = route_and_check("up/down", &topo, TWILL_ROUTE_UP_DOWN);
    puts("\nOnce the buffers on a loop are all full, each waits for the next for ever. The longer paths are the price\n"
         "of having no loop.");
    return cli_finish(shortest == RING && up_down == 0 ? EXIT_SUCCESS : EXIT_CHECK_FAILED);
}
