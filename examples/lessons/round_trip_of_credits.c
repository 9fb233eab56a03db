/* Why a link needs a round trip of credits: a credit is out of use from the moment its packet starts until the update
 * that frees it is back, so a buffer can carry at most its own size in every round trip. */
#include <stdlib.h>
#include <twill/link/credit.h>

#include "common/cli.h"

enum {
    GBPS = 400,
    PACKET_BYTES = 4000,
    PACKET_NS = PACKET_BYTES * 8 / GBPS,
    PACKETS = 20000,
    BAR = 40
};

/* The share of the link that carries data. The receiver frees each packet as it arrives and says so at once. */
static double busy_share(uint32_t buffer_blocks, uint64_t round_trip_ns)
{
    struct twill_credit_config config = twill_credit_config_infiniband();
    struct twill_credit_tx tx;
    struct twill_credit_rx rx;
    twill_credit_tx_init(&tx, config);
    twill_credit_rx_init(&rx, config, buffer_blocks);
    twill_credit_tx_update(&tx, twill_credit_rx_limit(&rx));

    static struct {
        uint64_t arrives_ns;
        uint32_t limit;
    } updates[PACKETS];
    uint32_t blocks = twill_credit_blocks(config, PACKET_BYTES);
    uint64_t now_ns = 0;
    for (int sent = 0, heard = 0; sent < PACKETS; sent++) {
        for (; !twill_credit_tx_take(&tx, blocks); heard++) {
            now_ns = updates[heard].arrives_ns > now_ns ? updates[heard].arrives_ns : now_ns;
            twill_credit_tx_update(&tx, updates[heard].limit);
        }
        now_ns += PACKET_NS;
        twill_credit_rx_accept(&rx, blocks);
        twill_credit_rx_release(&rx, blocks);
        updates[sent].arrives_ns = now_ns + round_trip_ns;
        updates[sent].limit = twill_credit_rx_limit(&rx);
    }
    return (double)PACKETS * PACKET_NS / (double)now_ns;
}

int main(int argc, char **argv)
{
    uint64_t metres = 100;
    cli_start("round_trip_of_credits",
              "usage: examples/run round_trip_of_credits [--metres N]\n\n"
              "Shows a 400 Gb/s link's throughput as its receive buffer grows. The cable is 100 m by default.\n",
              argc, argv);
    while (cli_more())
        if (!cli_unsigned("--metres", &metres, 1, 100000))
            cli_operand(NULL);

    struct twill_credit_config config = twill_credit_config_infiniband();
    uint64_t round_trip_ns = 2 * metres * 5;
    uint32_t needed = twill_credit_buffer_blocks(config, GBPS * 1000000000ull, round_trip_ns, PACKET_BYTES);
    printf("%d Gb/s over %d m: a round trip of %d ns, which needs %u blocks of 64 bytes.\n\n", GBPS, (int)metres,
           (int)round_trip_ns, needed);
    puts("Each row is a size of the receiver's buffer, and the share of the time in which the sender has credits.\n");
    puts("  blocks  link busy");
    for (uint32_t eighths = 1; eighths <= 12; eighths++) {
        uint32_t blocks = needed * eighths / 8;
        if (blocks < twill_credit_blocks(config, PACKET_BYTES))
            continue;
        double share = busy_share(blocks, round_trip_ns);
        printf("%8u  %8.0f%%  %.*s%s\n", blocks, 100 * share, (int)(share * BAR + 0.5),
               "########################################", eighths == 8 ? "  <- one round trip" : "");
    }
    if (needed > config.window_blocks)
        printf("\nNo buffer fills this link: 12-bit counters grant %u blocks at most.\n", config.window_blocks);
    else
        puts("\nBeyond a round trip, more buffer buys nothing. Now try --metres 1000.");
    return cli_finish(EXIT_SUCCESS);
}
