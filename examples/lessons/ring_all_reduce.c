/* A ring all-reduce, watched step by step. Each rank's vector has one element for each rank, and an element is shown as
 * the set of ranks whose contribution is in it. Then the cost model compares the algorithms on a larger cluster. */
#include <stdlib.h>
#include <string.h>
#include <twill/fabric/coll.h>

#include "common/cli.h"

enum {
    RANKS = 4
};

static void print_ranks(const char *title, unsigned sets[RANKS][RANKS])
{
    printf("%-8s", title);
    for (int rank = 0; rank < RANKS; rank++) {
        printf(" |");
        for (int i = 0; i < RANKS * RANKS; i++)
            printf("%s%c", i % RANKS ? "" : " ", sets[rank][i / RANKS] >> i % RANKS & 1 ? 'A' + i % RANKS : '.');
    }
    puts("");
}

static void watch_ring(void)
{
    struct twill_coll_config config = {.algorithm = TWILL_COLL_RING, .ranks = RANKS, .count = RANKS, .in_place = true};
    struct twill_coll schedules[RANKS];
    unsigned sets[RANKS][RANKS], before[RANKS][RANKS];
    for (unsigned rank = 0; rank < RANKS; rank++) {
        twill_coll_init(&schedules[rank], config, rank);
        for (int i = 0; i < RANKS; i++)
            sets[rank][i] = 1u << rank;
    }
    puts("Four ranks sum a vector of four elements. Each element shows whose values have been added into it.\n");
    printf("%8s | %-19s | %-19s | %-19s | %s\n", "", "rank A", "rank B", "rank C", "rank D");
    print_ranks("start", sets);

    /* In a ring, every step is one receive and one send. Here a receive reads the peer's memory itself. */
    for (int step = 0; step < 2 * (RANKS - 1); step++) {
        struct twill_coll_action action;
        memcpy(before, sets, sizeof sets);
        for (int i = 0; i < 2 * RANKS && twill_coll_next(&schedules[i / 2], &action); i++) {
            unsigned *element = &sets[i / 2][action.target.offset],
                     incoming = before[action.peer][action.target.offset];
            if (action.kind != TWILL_COLL_SEND)
                *element = action.kind == TWILL_COLL_RECEIVE_REDUCE ? *element | incoming : incoming;
        }
        print_ranks(step < RANKS - 1 ? "reduce" : "gather", sets);
    }
    puts("\nEach rank sent 6 quarters of its vector: under two vectors, however many ranks there are.\n"
         "But each further rank adds two steps.");
}

static void compare_costs(void)
{
    struct twill_coll_model model = {.element_bytes = 4,
                                     .latency_ns = 3000,
                                     .rate_bps = 400000000000,
                                     .domain_latency_ns = 1000,
                                     .domain_rate_bps = 3600000000000,
                                     .in_network = true};
    printf("\nMicroseconds for 1024 ranks at 400 Gb/s, in scale-up domains of 8:\n\n%-20s %10s %10s %10s\n", "",
           "1 KiB", "1 MiB", "1 GiB");
    for (int algorithm = 0; algorithm <= TWILL_COLL_IN_NETWORK; algorithm++) {
        struct twill_coll_config config = {.algorithm = (enum twill_coll_algorithm)algorithm,
                                           .ranks = 1024,
                                           .domain_ranks = 8,
                                           .piece_count = 1 << 17};
        printf("%-20s", twill_coll_algorithm_name(config.algorithm));
        for (config.count = 1 << 8; config.count <= 1 << 28; config.count <<= 10)
            printf(" %10.0f", (double)twill_coll_cost_ns(config, model) / 1e3);
        puts("");
    }
    puts("\nThese times come from a cost model. A small vector pays for each step, and a large one for each byte.");
}

int main(int argc, char **argv)
{
    cli_start("ring_all_reduce",
              "usage: examples/run ring_all_reduce\n\nShows a ring all-reduce, and what other ways cost.\n", argc,
              argv);
    while (cli_more())
        cli_operand(NULL);
    watch_ring();
    compare_costs();
    return cli_finish(EXIT_SUCCESS);
}
