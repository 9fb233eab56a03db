/* The ring of tiny_ring.h, one call at a time. */
#include <ctype.h>

#include "common/cli.h"
#include "tiny_ring.h"

static void print_ring(const char *call, uint32_t letter, const char *result, const struct ring *ring)
{
    printf("%-4s %c %-6s", call, (char)letter, result);
    for (uint32_t slot = 0; slot < SLOTS; slot++) {
        bool waiting = false;
        for (uint32_t count = ring->head; count != ring->tail; count++)
            waiting |= count % SLOTS == slot;
        printf(" %c", waiting ? (char)ring->slots[slot] : '.');
    }
    printf(" %11u %11u %12u\n", ring->tail, ring->head, ring->tail - ring->head);
}

int main(int argc, char **argv)
{
    uint64_t start = 0;
    const char *calls = NULL;
    cli_start("ring_from_nothing",
              "usage: examples/run ring_from_nothing [--start N] [CALLS]\n\n"
              "Shows a ring of four slots after each call. In CALLS a letter is pushed, and a dot is a pop;\n"
              "the default is ab.cdef..... Both counters begin at --start, by default 0.\n",
              argc, argv);
    while (cli_more())
        if (!cli_unsigned("--start", &start, 0, UINT32_MAX))
            cli_operand(&calls);
    calls = calls ? calls : "ab.cdef.....";
    for (const char *call = calls; *call; call++)
        if (*call != '.' && !isalpha((unsigned char)*call))
            cli_refuse("CALLS holds only letters and dots, as in ab.c");

    struct ring ring = {.tail = (uint32_t)start, .head = (uint32_t)start};
    printf("%-13s %-*s %11s %11s %12s\n", "call", 2 * SLOTS - 1, "slots", "tail", "head", "tail - head");
    for (; *calls; calls++) {
        uint32_t letter = *calls == '.' ? ' ' : (uint32_t)*calls;
        if (*calls == '.') {
            bool popped = ring_pop(&ring, &letter);
            print_ring("pop", letter, popped ? "" : "empty", &ring);
        } else {
            print_ring("push", letter, ring_push(&ring, letter) ? "" : "full", &ring);
        }
    }
    puts("\ntail counts pushes, head counts pops, and their difference is what waits. A dot is a free slot.");
    return cli_finish(0);
}
