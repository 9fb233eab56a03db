/* A fat tree has a path for every host at full rate, if the flows are spread evenly. Here every host sends to one
 * other, and we count the packets on each link under three ways of choosing among the paths. */
#include <stdlib.h>
#include <twill/fabric/route_regular.h>

#include "common/cli.h"
#include "common/rng.h"

static const char help[] = "usage: examples/run many_paths [--radix N] [--flows N]\n\n"
                           "Compares D-mod-k, ECMP and spraying on a fat tree.\n\n"
                           "  --radix N   the ports of a switch: even, from 4 to 16 (8)\n"
                           "  --flows N   into how many flows each host splits its packets (1)\n";

enum {
    PACKETS = 1024 /* from each host */
};

enum policy {
    DMODK,
    ECMP,
    SPRAY,
    POLICIES
};

static uint64_t flows = 1;
static struct rng rng = {1};

static uint32_t next_port(enum policy policy, const struct twill_topo *topo, uint32_t node,
                          const struct twill_route_packet *packet)
{
    switch (policy) {
    case DMODK: return twill_route_dmodk(topo, node, packet).port;
    case ECMP: return twill_route_ecmp(topo, node, packet).port;
    default: return twill_route_spray(topo, node, packet, rng_next32(&rng)).port;
    }
}

/* In units of what one host sends. */
static double busiest_link(enum policy policy, const struct twill_topo *topo, const uint32_t *partners)
{
    uint32_t *loads = cli_alloc(topo->links, sizeof *loads), most = 0;
    for (uint32_t i = 0; i < topo->hosts * PACKETS; i++) {
        uint32_t host = i / PACKETS, flow = i % PACKETS % (uint32_t)flows;
        struct twill_route_packet packet = {.source = host, .destination = partners[host], .entropy = flow};
        for (uint32_t node = host; node != packet.destination;) {
            uint32_t port = next_port(policy, topo, node, &packet);
            uint32_t load = ++loads[twill_topo_link_index(topo, node, port)];
            most = load > most ? load : most;
            node = twill_topo_peer(topo, node, port).node;
        }
    }
    free(loads);
    return (double)most / PACKETS;
}

int main(int argc, char **argv)
{
    uint64_t radix = 8;
    cli_start("many_paths", help, argc, argv);
    while (cli_more())
        if (!cli_unsigned("--radix", &radix, 4, 16) && !cli_unsigned("--flows", &flows, 1, PACKETS))
            cli_operand(NULL);
    struct twill_topo topo;
    if (twill_topo_init(&topo, twill_topo_config_fat_tree((uint32_t)radix, 1)))
        cli_refuse("--radix must be even");

    uint32_t *shifted = cli_alloc(topo.hosts, sizeof *shifted), *shuffled = cli_alloc(topo.hosts, sizeof *shuffled);
    for (uint32_t host = 0; host < topo.hosts; host++) {
        shifted[host] = (host + topo.hosts / 2) % topo.hosts;
        uint32_t other = host ? rng_below(&rng, host) : 0; /* Sattolo's shuffle: none sends to itself */
        shuffled[host] = shuffled[other];
        shuffled[other] = host;
    }

    static const char *const names[POLICIES] = {"by destination (D-mod-k)", "by flow (ECMP)", "by packet (spraying)"};
    printf("%u hosts, %u switches, and %u paths between two pods.\n\n", topo.hosts, topo.switches,
           (unsigned)(radix * radix / 4));
    printf("%-26s %15s %16s\n", "path chosen", "to host + half", "to a random one");
    for (int policy = 0; policy < POLICIES; policy++) {
        printf("%-26s %15.2f", names[policy], busiest_link((enum policy)policy, &topo, shifted));
        printf(" %16.2f\n", busiest_link((enum policy)policy, &topo, shuffled));
    }
    puts("\nEach figure is the load on the busiest link, where 1 is what a link can carry.\n"
         "A job that waits for its last packet is slower by that factor.");
    free(shifted);
    free(shuffled);
    return cli_finish(0);
}
