/* Benchmarks in C, timed by Google Benchmark. A run crosses into C++ twice, and never inside its loop.
 *
 *     static void twill_sum(struct bench *b)
 *     {
 *         size_t bytes = bench_entry_of(b)->argument;  // set-up is not timed
 *         uint64_t sum = 0;
 *         BENCH_LOOP (b) {
 *             sum += add(data, bytes);
 *             BENCH_USE(sum);
 *         }
 *         bench_check(b, sum == bench_iterations(b) * expected, "wrong sum");
 *     }
 *
 *     BENCH_REGISTER
 *     {
 *         bench_add((struct bench_entry){.name = "sum/64", .run = twill_sum, .argument = 64});
 *         bench_add((struct bench_entry){.name = "sum/64", .peer = "plain loop", .run = plain_sum, .argument = 64});
 *     }
 *
 * The entries of one name take turns for several rounds. The row shows twill's median beside the fastest peer's.
 */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct bench;

enum bench_unit {
    BENCH_NS,   /* nanoseconds for one unit of work */
    BENCH_GBPS, /* Gb/s; work is in bits */
    BENCH_MPS,  /* millions of units of work a second */
};

struct bench_entry {
    const char *name; /* the case, starting with the module; copied */
    const char *peer; /* NULL for twill */
    void (*run)(struct bench *b);
    enum bench_unit unit;
    double work;     /* done by one iteration; 0 means 1 */
    size_t argument; /* these two are the benchmark's own */
    const void *context;
    bool aside;     /* a peer that is shown in a row of its own, NAME/aside, and does not compete */
    double seconds; /* of one round; 0 means 0.02 */
    int rounds;     /* 0 means 11; twill's entry decides */
};

void bench_add(struct bench_entry entry);
const struct bench_entry *bench_entry_of(const struct bench *b);

/* Starts the clock and returns the number of iterations to do. Once a run, on the thread that the run began on. */
uint64_t bench_start(struct bench *b);
void bench_stop(struct bench *b);
/* The same number, for set-up and checks. */
uint64_t bench_iterations(const struct bench *b);

/* Replaces the clock's time for one iteration of this run, where what counts is another process's CPU time. */
void bench_charge(struct bench *b, double seconds);

/* Ends the program with status 1 unless the result was right. */
void bench_check(const struct bench *b, bool right, const char *complaint);

/* For a BENCH_NS case whose result is not the time of its loop, such as a percentile: this run's, in nanoseconds. */
void bench_result(struct bench *b, double ns);

/* A further figure of this run, where less is better: a latency or a size. Its median gets the row NAME/figure. */
void bench_figure(struct bench *b, const char *figure, double value, const char *unit);

/* Pins the calling thread to one of the CPUs that the program may use, counted round. A run begins pinned to CPU 0,
 * and new threads inherit that. */
void bench_pin(unsigned cpu);

#ifdef __cplusplus
}
#endif

#define BENCH_REGISTER __attribute__((constructor)) static void bench_register(void)
#define BENCH_LOOP(b) for (uint64_t left_ = bench_start(b); left_ || (bench_stop(b), 0); left_--)
/* The optimiser must compute this integer or pointer, and forgets its value. */
#define BENCH_USE(value) __asm__ volatile("" : "+r"(value))
/* The optimiser must assume that the memory behind this pointer, and any other that has escaped, is read and changed.
 */
#define BENCH_CLOBBER(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#endif
