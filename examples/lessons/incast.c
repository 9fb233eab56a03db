/* Incast, and PFC (priority flow control). Several hosts send to one at the same moment, so the switch gets more than
 * it can pass on. It drops the rest, or tells the senders to pause. A pause takes time to act, and headroom is the
 * buffer for what arrives meanwhile. */
#include <stdlib.h>
#include <twill/link/pfc.h>

#include "common/cli.h"

static const char help[] = "usage: examples/run incast [--senders N] [--metres N]\n\n"
                           "Sends a burst from each of 8 hosts to one, at 100 Gb/s, with and without PFC.\n"
                           "The cables are 100 m by default. The switch's headroom is always that for 100 m.\n";

enum {
    GBPS = 100,
    PACKET_BYTES = 4000,
    TICK_NS = PACKET_BYTES * 8 / GBPS, /* one packet's time on a link */
    BURST = 1000,
    PRIORITY = 3,
    ELECTRONICS_NS = 1000, /* each way */
    MAX_METRES = 2000,
    MAX_DELAY_TICKS = (5 * MAX_METRES + ELECTRONICS_NS) / TICK_NS + 1
};

/* A sender, its cable and its port of the switch. */
struct link {
    struct twill_pfc_tx host;
    struct twill_pfc_rx port;
    unsigned sent;
    struct on_cable {
        bool packet, pause;
        struct twill_pfc_frame frame;
    } cable[MAX_DELAY_TICKS];
};

static uint64_t senders = 8, metres = 100;

/* What enters the cable now comes out when its place is next visited. Returns whether a packet was dropped. */
static bool step(struct link *link, const struct twill_pfc_config *config, uint64_t tick)
{
    uint64_t now_ns = tick * TICK_NS, delay_ticks = (5 * metres + ELECTRONICS_NS) / TICK_NS;
    struct on_cable *cable = &link->cable[tick % delay_ticks];
    bool dropped = cable->packet && !twill_pfc_rx_accept(&link->port, config, PRIORITY, PACKET_BYTES);
    if (cable->pause)
        twill_pfc_tx_on_frame(&link->host, config, now_ns, &cable->frame);

    cable->pause = twill_pfc_rx_next_frame(&link->port, config, now_ns, &cable->frame);
    cable->packet = link->sent < BURST && !(twill_pfc_tx_paused(&link->host, now_ns) >> PRIORITY & 1);
    link->sent += cable->packet;
    return dropped;
}

static void run(const char *title, struct twill_pfc_config config)
{
    struct link *links = cli_alloc(senders, sizeof *links);
    for (size_t i = 0; i < senders; i++)
        if (twill_pfc_tx_init(&links[i].host, &config) || twill_pfc_rx_init(&links[i].port, &config))
            cli_fail("%s", twill_pfc_strerror(twill_pfc_config_check(&config)));

    unsigned delivered = 0, dropped = 0, pauses = 0, most_held = 0;
    for (uint64_t tick = 0, turn = 0; delivered + dropped < senders * BURST; tick++) {
        unsigned held = 0;
        for (size_t i = 0; i < senders; i++) {
            dropped += step(&links[i], &config, tick);
            held += twill_pfc_rx_held_bytes(&links[i].port, PRIORITY) / PACKET_BYTES;
        }
        most_held = held > most_held ? held : most_held;
        if (held == 0)
            continue;
        do /* one packet leaves, and the ports take turns */
            turn = (turn + 1) % senders;
        while (twill_pfc_rx_held_bytes(&links[turn].port, PRIORITY) == 0);
        twill_pfc_rx_release(&links[turn].port, &config, PRIORITY, PACKET_BYTES);
        delivered++;
    }
    for (size_t i = 0; i < senders; i++)
        pauses += (unsigned)links[i].port.counters.pauses;
    printf("%-18s %9u %8u %7u %15.0f\n", title, delivered, dropped, pauses, most_held * (TICK_NS / 1000.0));
    free(links);
}

int main(int argc, char **argv)
{
    cli_start("incast", help, argc, argv);
    while (cli_more())
        if (!cli_unsigned("--senders", &senders, 1, 64) && !cli_unsigned("--metres", &metres, 1, MAX_METRES))
            cli_operand(NULL);

    const struct twill_pfc_config pfc = twill_pfc_config_ethernet(GBPS * 1000000000ull, 100, PACKET_BYTES);
    struct twill_pfc_config lossy = pfc, late = pfc;
    lossy.priorities = 0;
    lossy.xoff_bytes = pfc.xoff_bytes + pfc.headroom_bytes;
    late.xoff_bytes = lossy.xoff_bytes - PACKET_BYTES;
    late.headroom_bytes = PACKET_BYTES;

    printf("Each sender has %d packets. Its port holds %u kB, of which PFC keeps %u kB as headroom.\n\n", BURST,
           lossy.xoff_bytes / 1000, pfc.headroom_bytes / 1000);
    printf("%-18s %9s %8s %7s %15s\n", "", "delivered", "dropped", "pauses", "peak queue, us");
    run("no flow control", lossy);
    run("pause when full", late);
    run("pause in time", pfc);
    puts("\nNothing is resent here. The queue is the time that the one way out needs for all that the switch holds.");
    return cli_finish(0);
}
