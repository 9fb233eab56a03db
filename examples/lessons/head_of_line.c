/* Head-of-line blocking. Two flows share a lossless link into a switch and leave it by different ports, one of them
 * slow. In one lane, the slow flow's packets fill the buffer and the other flow waits behind them. In two lanes, each
 * flow has its own buffer and credits, and the arbiter passes over the lane that has none. */
#include <stdlib.h>
#include <twill/link/credit.h>
#include <twill/link/vlarb.h>

#include "common/cli.h"

enum {
    SLOW,
    FAST,
    FLOWS
};
enum {
    PACKET_BYTES = 2048,
    PACKET_BLOCKS = PACKET_BYTES / 64,
    BUFFER_PACKETS = 8,
    TICKS = 10000
};

/* A tick is one packet's time on the link. */
static const int ticks_to_leave[FLOWS] = {[SLOW] = 10, [FAST] = 1};

struct lane {
    struct twill_credit_tx tx;
    struct twill_credit_rx rx;
    int buffer[BUFFER_PACKETS]; /* the flow of each packet in the switch */
    int in, out;
    int next_flow;
};

/* A flow's service level is its number. */
static void run(const char *title, int fast_vl)
{
    struct twill_vlarb_config config = twill_vlarb_config_opensm();
    config.sl2vl[FAST] = (uint8_t)fast_vl;
    struct twill_vlarb arbiter;
    twill_vlarb_init(&arbiter, config);
    struct lane lanes[FLOWS] = {0};
    for (int vl = 0; vl < FLOWS; vl++) {
        twill_credit_tx_init(&lanes[vl].tx, twill_credit_config_infiniband());
        twill_credit_rx_init(&lanes[vl].rx, twill_credit_config_infiniband(), BUFFER_PACKETS * PACKET_BLOCKS);
    }

    int delivered[FLOWS] = {0}, port_free_at[FLOWS] = {0};
    for (int tick = 0; tick < TICKS; tick++) {
        struct twill_vlarb_lane waiting[TWILL_VLARB_VLS] = {0};
        for (int vl = 0; vl <= fast_vl; vl++) {
            struct lane *lane = &lanes[vl];
            int flow = lane->buffer[lane->out % BUFFER_PACKETS]; /* only the head of a lane can leave */
            if (lane->out < lane->in && port_free_at[flow] <= tick) {
                port_free_at[flow] = tick + ticks_to_leave[flow];
                delivered[flow]++;
                lane->out++;
                twill_credit_rx_release(&lane->rx, PACKET_BLOCKS);
            }
            twill_credit_tx_update(&lane->tx, twill_credit_rx_limit(&lane->rx));
            waiting[vl] = (struct twill_vlarb_lane){PACKET_BYTES, twill_credit_tx_available_blocks(&lane->tx)};
        }

        int vl = twill_vlarb_next(&arbiter, waiting);
        if (vl == TWILL_VLARB_NONE)
            continue;
        struct lane *lane = &lanes[vl];
        do /* the flows of one lane take turns */
            lane->next_flow = (lane->next_flow + 1) % FLOWS;
        while (twill_vlarb_map(&arbiter, (unsigned)lane->next_flow) != vl);
        twill_credit_tx_take(&lane->tx, PACKET_BLOCKS);
        twill_credit_rx_accept(&lane->rx, PACKET_BLOCKS);
        lane->buffer[lane->in++ % BUFFER_PACKETS] = lane->next_flow;
    }
    printf("%-10s %16.0f%% %16.0f%% %10.0f%%\n", title, 100.0 * delivered[SLOW] / TICKS,
           100.0 * delivered[FAST] / TICKS, 100.0 * (TICKS - delivered[SLOW] - delivered[FAST]) / TICKS);
}

int main(int argc, char **argv)
{
    cli_start("head_of_line",
              "usage: examples/run head_of_line\n\nShows a slow flow holding up a fast one, in one virtual lane and in "
              "two.\n",
              argc, argv);
    while (cli_more())
        cli_operand(NULL);

    puts("Two flows share a link. One goes on to a port of a tenth of its speed, the other to an idle port.\n");
    printf("%-10s %17s %17s %11s\n", "", "to the slow port", "to the idle port", "link idle");
    run("one lane", 0);
    run("two lanes", 1);
    puts("\nFigures are shares of the link's time. In one lane the second flow is as slow as the first, since its\n"
         "packets wait behind the first one's. In a lane of its own it gets all that is left.");
    return cli_finish(EXIT_SUCCESS);
}
