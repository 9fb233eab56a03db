/* Runs the threads of a many-to-many case, and enters a twill queue and all its peers for it. */
#ifndef BENCH_MPMC_CASES_H
#define BENCH_MPMC_CASES_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench.h"
#include "peers/mpmc.h"

/* Elements that each thread moves in one iteration: enough that starting the threads is never most of a run. */
enum {
    ELEMENTS_PER_ITERATION = 4 * MPMC_CAPACITY
};

/* A ring whose threads wait for each other can fall to one element a time slice, and would take hours. A peer is
 * stopped after this long and scored as if it had finished, which errs in its favour. */
enum {
    PEER_TIME_LIMIT_NS = 80000000
};

struct runner {
    _Alignas(128) struct mpmc_worker worker;
    void (*work)(struct mpmc_worker *worker);
    unsigned cpu;
    pthread_barrier_t *start;
    pthread_t thread;
};

static void *run_worker(void *argument)
{
    struct runner *runner = argument;
    bench_pin(runner->cpu);
    pthread_barrier_wait(runner->start);
    runner->work(&runner->worker);
    return NULL;
}

static int compare_samples(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

static void report_latency(struct bench *b, uint32_t *samples_ns, size_t count)
{
    qsort(samples_ns, count, sizeof *samples_ns, compare_samples);
    size_t p50 = count / 2, p99 = count * 99 / 100, p999 = count * 999 / 1000, p9999 = count * 9999 / 10000;
    bench_figure(b, "p50", samples_ns[p50], "ns");
    bench_figure(b, "p99", samples_ns[p99], "ns");
    bench_figure(b, "p99.9", samples_ns[p999], "ns");
    bench_figure(b, "p99.99", samples_ns[p9999], "ns");
}

static void join_all(struct runner *runners, unsigned threads, bool is_peer)
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += (limit.tv_nsec + PEER_TIME_LIMIT_NS) / 1000000000;
    limit.tv_nsec = (limit.tv_nsec + PEER_TIME_LIMIT_NS) % 1000000000;
    unsigned joined = 0;
    while (is_peer && joined < threads && pthread_timedjoin_np(runners[joined].thread, NULL, &limit) == 0)
        joined++;
    for (unsigned i = joined; is_peer && i < threads; i++)
        __atomic_store_n(&runners[i].worker.told_to_stop, true, __ATOMIC_RELAXED);
    for (; joined < threads; joined++)
        pthread_join(runners[joined].thread, NULL);
}

static void check_results(const struct bench *b, const struct runner *runners, unsigned per_side)
{
    const bool is_peer = bench_entry_of(b)->peer != NULL;
    uint64_t balance = 0;
    for (unsigned i = 0; i < 2 * per_side; i++) {
        const struct mpmc_worker *worker = &runners[i].worker;
        if (is_peer && !worker->finished)
            return;
        balance += i < per_side ? worker->sum : -worker->sum;
        /* Peers are let off: atomic_queue reorders when a preempted thread is lapped. */
        bench_check(b, !worker->out_of_order || is_peer, "elements out of order");
    }
    bench_check(b, balance == 0, "what came out is not what went in");
}

/* Threads take the CPUs in turn, producers first, so that each side competes with itself even on two cores. */
static void run_threads(struct bench *b)
{
    const struct mpmc_queue *kind = bench_entry_of(b)->context;
    const unsigned per_side = (unsigned)bench_entry_of(b)->argument, threads = 2 * per_side;
    const uint64_t count = bench_iterations(b) * ELEMENTS_PER_ITERATION;
    const size_t samples_each = (count + MPMC_SAMPLE_PERIOD - 1) / MPMC_SAMPLE_PERIOD;
    uint32_t *samples_ns = calloc(threads * samples_each, sizeof *samples_ns);
    void *queue = kind->create();
    bench_check(b, samples_ns && queue, "out of memory");

    struct runner runners[2 * MPMC_MAX_THREADS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, threads + 1);
    for (unsigned i = 0; i < threads; i++) {
        runners[i] = (struct runner){
            .worker = {.queue = queue,
                       .index = i % per_side,
                       .count = count,
                       .samples_ns = samples_ns + i * samples_each},
            .work = i < per_side ? kind->produce : kind->consume,
            .cpu = i,
            .start = &start,
        };
        bench_check(b, pthread_create(&runners[i].thread, NULL, run_worker, &runners[i]) == 0, "no thread");
    }
    bench_start(b);
    pthread_barrier_wait(&start);
    join_all(runners, threads, bench_entry_of(b)->peer != NULL);
    bench_stop(b);

    check_results(b, runners, per_side);
    size_t sample_count = 0;
    for (unsigned i = 0; i < threads; i++)
        for (size_t j = 0; j < runners[i].worker.sample_count; j++)
            samples_ns[sample_count++] = runners[i].worker.samples_ns[j];
    report_latency(b, samples_ns, sample_count);
    pthread_barrier_destroy(&start);
    kind->destroy(queue);
    free(samples_ns);
}

static void add_peers(struct bench_entry entry, size_t element_bytes, const struct mpmc_queue *peers, bool aside)
{
    for (; peers->name; peers++) {
        entry.peer = peers->name;
        entry.context = peers;
        entry.aside = aside;
        if (peers->element_bytes == element_bytes)
            bench_add(entry);
    }
}

static void add_case(const struct mpmc_queue *twill, unsigned per_side)
{
    char name[64];
    snprintf(name, sizeof name, "%s/%zu/%up%uc", twill->name, twill->element_bytes, per_side, per_side);
    struct bench_entry entry = {.name = name,
                                .run = run_threads,
                                .unit = BENCH_MPS,
                                .work = per_side * ELEMENTS_PER_ITERATION,
                                .argument = per_side,
                                .context = twill,
                                .seconds = 0.006,
                                .rounds = 21};
    bench_add(entry);
    add_peers(entry, twill->element_bytes, mpmc_textbook, false);
#ifdef HAVE_DPDK
    add_peers(entry, twill->element_bytes, mpmc_dpdk, false);
#endif
#ifdef HAVE_CK
    add_peers(entry, twill->element_bytes, mpmc_ck, false);
#endif
#ifdef HAVE_BOOST
    add_peers(entry, twill->element_bytes, mpmc_boost, false);
#endif
#ifdef HAVE_ATOMIC_QUEUE
    add_peers(entry, twill->element_bytes, mpmc_atomic_queue, false);
#endif
#ifdef HAVE_MOODYCAMEL
    add_peers(entry, twill->element_bytes, mpmc_moodycamel, true);
#endif
}

/* Eight threads a side run only where each has a CPU. */
static void add_cases(const struct mpmc_queue *twill)
{
    cpu_set_t cpus;
    bool is_wide = sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) >= 2 * MPMC_MAX_THREADS;
    for (unsigned per_side = 1; per_side <= MPMC_MAX_THREADS / (is_wide ? 1 : 2); per_side *= 2)
        add_case(twill, per_side);
}

/* createN, produceN and consumeN for elements of N bytes, from the typed calls ringN_*, create() and MEMORY_BYTES(). */
#define DEFINE_WORKERS(module, bytes) \
    MPMC_INLINE bool push##bytes(void *producer, void *in) { return ring##bytes##_push(producer, in); } \
    MPMC_INLINE bool pop##bytes(void *consumer, void *out) { return ring##bytes##_pop(consumer, out); } \
    static void *create##bytes(void) { return create(bytes); } \
    static void produce##bytes(struct mpmc_worker *worker) \
    { \
        struct twill_##module##_producer producer; \
        if (ring##bytes##_producer_attach(&producer, worker->queue, MEMORY_BYTES(bytes))) \
            abort(); \
        MPMC_WORK(worker, push##bytes, &producer, struct mpmc_##bytes, true); \
    } \
    static void consume##bytes(struct mpmc_worker *worker) \
    { \
        struct twill_##module##_consumer consumer; \
        if (ring##bytes##_consumer_attach(&consumer, worker->queue, MEMORY_BYTES(bytes))) \
            abort(); \
        MPMC_WORK(worker, pop##bytes, &consumer, struct mpmc_##bytes, false); \
    }

#endif
