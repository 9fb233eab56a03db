/* A clock that is quick enough to pace and time single elements, and the percentiles of such times. As C and as C++. */
#ifndef BENCH_PEERS_LATENCY_H
#define BENCH_PEERS_LATENCY_H

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../bench.h"

static inline uint64_t latency_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The cores of a machine share this count. */
static inline uint64_t latency_ticks(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return latency_clock_ns();
#endif
}

static inline uint64_t latency_ticks_after_loads(void)
{
#ifdef __x86_64__
    __asm__ volatile("lfence" ::: "memory");
#endif
    return latency_ticks();
}

static inline double latency_ticks_per_ns(void)
{
    static double rate;
    for (int trial = rate > 0 ? 3 : 0; trial < 3; trial++) { /* preemption can only lower a trial's result */
        uint64_t start_ns = latency_clock_ns(), start = latency_ticks();
        while (latency_clock_ns() - start_ns < 200000)
            continue;
        double ticks = (double)(latency_ticks() - start), found = ticks / (double)(latency_clock_ns() - start_ns);
        rate = found > rate ? found : rate;
    }
    return rate;
}

static inline uint64_t latency_ticks_of(double ns) { return (uint64_t)llround(ns * latency_ticks_per_ns()); }

/* Filled, so that no page fault falls in the run. */
static inline uint32_t *latency_allocate(const struct bench *b, size_t count)
{
    uint32_t *samples = (uint32_t *)malloc(count * sizeof *samples);
    bench_check(b, samples != NULL, "out of memory");
    return (uint32_t *)memset(samples, 0xff, count * sizeof *samples);
}

static inline int latency_compare(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

/* The median becomes the case's result, and p90 and p99 further figures. Frees the samples. */
static inline void latency_report(struct bench *b, uint32_t *ticks, size_t count)
{
    size_t p50 = count / 2, p90 = count * 9 / 10, p99 = count * 99 / 100;
    qsort(ticks, count, sizeof *ticks, latency_compare);
    bench_result(b, ticks[p50] / latency_ticks_per_ns());
    bench_figure(b, "p90", ticks[p90] / latency_ticks_per_ns(), "ns");
    bench_figure(b, "p99", ticks[p99] / latency_ticks_per_ns(), "ns");
    free(ticks);
}

#endif
