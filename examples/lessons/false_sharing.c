/* False sharing. Two threads each add to a counter of their own. Cores trade memory by whole cache lines, so two
 * counters in one line slow each other down as if they were one. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "common/cli.h"

enum {
    BATCH = 1000,
    SAMPLES = 501,
    PATIENCE_NS = 1000000000
};

static _Alignas(4096) uint32_t counters[1024];
static _Alignas(4096) bool stop;

static void add_batch(uint32_t *counter)
{
    for (int i = 0; i < BATCH; i++)
        __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

static void *neighbour(void *counter)
{
    while (!__atomic_load_n(&stop, __ATOMIC_RELAXED))
        add_batch(counter);
    return NULL;
}

static int64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static int by_value(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

/* The median time of an add, among batches during which the neighbour ran too. 0 if there were too few. */
static double time_adds_ns(size_t apart_bytes)
{
    uint32_t *mine = &counters[0], *theirs = &counters[apart_bytes / sizeof *counters];
    pthread_t thread;
    stop = false;
    if (pthread_create(&thread, NULL, neighbour, theirs) != 0)
        cli_fail("cannot start a thread");

    int64_t samples[SAMPLES];
    size_t count = 0;
    for (int64_t end_ns = clock_ns() + PATIENCE_NS; count < SAMPLES && clock_ns() < end_ns;) {
        uint32_t before = __atomic_load_n(theirs, __ATOMIC_RELAXED);
        int64_t start_ns = clock_ns();
        add_batch(mine);
        samples[count] = clock_ns() - start_ns;
        count += __atomic_load_n(theirs, __ATOMIC_RELAXED) != before;
    }
    __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
    pthread_join(thread, NULL);
    qsort(samples, count, sizeof *samples, by_value);
    int64_t median_ns = count == SAMPLES ? samples[SAMPLES / 2] : 0;
    return (double)median_ns / BATCH;
}

int main(int argc, char **argv)
{
    cli_start("false_sharing",
              "usage: examples/run false_sharing\n\nTimes two threads whose counters lie ever further apart.\n", argc,
              argv);
    while (cli_more())
        cli_operand(NULL);

    static const size_t distances[] = {4, 32, 64, 128};
    bool all_known = true;
    puts("bytes apart  ns for one add");
    for (size_t i = 0; i < sizeof distances / sizeof *distances; i++) {
        double ns = time_adds_ns(distances[i]);
        all_known &= ns > 0;
        if (ns > 0)
            printf("%11zu  %14.1f\n", distances[i], ns);
        else
            printf("%11zu  %14s\n", distances[i], "unknown");
    }
    puts("\nNo counter is shared. The time falls at the distance where the two stop sharing a cache line.");
    if (!all_known)
        puts("Where it is unknown, the threads never ran at once: this lesson needs two idle cores.");
    return cli_finish(0);
}
