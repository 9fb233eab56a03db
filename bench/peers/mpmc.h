/* The loops that every many-to-many queue is timed in, twill's and the peers' alike. They are inlined around each
 * queue's own push and pop, so no call goes through a pointer. */
#ifndef BENCH_PEERS_MPMC_H
#define BENCH_PEERS_MPMC_H

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    MPMC_CAPACITY = 1024,
    MPMC_MAX_THREADS = 8,    /* on each side */
    MPMC_SAMPLE_PERIOD = 61, /* one element in so many is timed; a prime, to fall on every part of a cache line */
    MPMC_SPINS = 16          /* on a full or empty queue, before giving up the core */
};

struct mpmc_8 {
    uint64_t words[1];
};
struct mpmc_64 {
    uint64_t words[8];
};

struct mpmc_worker {
    void *queue;
    uint64_t index, count;
    bool told_to_stop; /* atomic */
    bool finished;
    size_t sample_count;
    uint64_t sum;         /* of the words that it moved */
    bool out_of_order;    /* it saw two elements of one producer the wrong way round */
    uint32_t *samples_ns; /* one for each period begun */
};

struct mpmc_queue {
    const char *name;
    size_t element_bytes;
    void *(*create)(void);
    void (*destroy)(void *queue);
    void (*produce)(struct mpmc_worker *worker);
    void (*consume)(struct mpmc_worker *worker);
};

/* Each list ends with a null name. */
extern const struct mpmc_queue mpmc_textbook[], mpmc_dpdk[], mpmc_ck[], mpmc_boost[], mpmc_atomic_queue[],
    mpmc_moodycamel[];

#define MPMC_INLINE static inline __attribute__((always_inline))

typedef bool mpmc_move(void *handle, void *element);

MPMC_INLINE uint64_t mpmc_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

MPMC_INLINE bool mpmc_insist(const struct mpmc_worker *worker, mpmc_move *move, void *handle, void *element)
{
    for (unsigned tries = 1; !move(handle, element); tries++) {
        if (tries % MPMC_SPINS == 0)
            sched_yield();
        if (__atomic_load_n(&worker->told_to_stop, __ATOMIC_RELAXED))
            return false;
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
    }
    return !__atomic_load_n(&worker->told_to_stop, __ATOMIC_RELAXED);
}

/* An element's words are all its serial number, which is never 0, above its producer's index. */
MPMC_INLINE void mpmc_work(struct mpmc_worker *worker, mpmc_move *move, void *handle, void *element, size_t bytes,
                           bool produces)
{
    uint64_t *words = (uint64_t *)element, latest[MPMC_MAX_THREADS] = {0}, sum = 0;
    const uint64_t count = worker->count, index = worker->index;
    uint32_t until_sample = 0;
    bool out_of_order = false;
    for (uint64_t serial = 1; serial <= count; serial++) {
        if (produces)
            for (size_t i = 0; i < bytes / 8; i++)
                words[i] = serial * MPMC_MAX_THREADS + index;
        uint64_t start_ns = until_sample == 0 ? mpmc_now_ns() : 0;
        if (!mpmc_insist(worker, move, handle, element))
            return;
        if (until_sample-- == 0) {
            worker->samples_ns[worker->sample_count++] = (uint32_t)(mpmc_now_ns() - start_ns);
            until_sample = MPMC_SAMPLE_PERIOD - 1;
        }
        for (size_t i = 0; i < bytes / 8; i++)
            sum += words[i];
        if (!produces) {
            out_of_order |= words[0] <= latest[words[0] % MPMC_MAX_THREADS];
            latest[words[0] % MPMC_MAX_THREADS] = words[0];
        }
    }
    worker->finished = true;
    worker->sum = sum;
    worker->out_of_order = out_of_order;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type */
#define MPMC_WORK(worker, move, handle, type, produces) \
    do { \
        type element = {{0}}; \
        mpmc_work(worker, move, handle, &element, sizeof element, produces); \
    } while (0)

/* name_produce and name_consume from name_push and name_pop, for a queue that needs no handle of its own. */
#define MPMC_DEFINE_WORKERS(name, type) \
    static void name##_produce(struct mpmc_worker *worker) \
    { \
        MPMC_WORK(worker, name##_push, worker->queue, type, true); \
    } \
    static void name##_consume(struct mpmc_worker *worker) \
    { \
        MPMC_WORK(worker, name##_pop, worker->queue, type, false); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#ifdef __cplusplus
}
#endif
#endif
