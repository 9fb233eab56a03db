/* What a frozen thread does to each ring.
 *
 * A thread can stop between any two instructions: it is preempted, takes a page fault, hits a breakpoint or is killed.
 * Here a victim is frozen after each atomic step of one call in turn, and another thread then tries to use the ring.
 * The headers reach shared memory through macros, so a few definitions are enough to stop it wherever we like. */
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>

#include "common/cli.h"

static _Thread_local unsigned steps_until_frozen; /* 0 in a thread that runs freely */
static sem_t victim_stopped, victim_may_go;
static bool victim_froze;

static uint32_t after_step(uint32_t result)
{
    if (steps_until_frozen > 0 && --steps_until_frozen == 0) {
        victim_froze = true;
        sem_post(&victim_stopped);
        sem_wait(&victim_may_go);
    }
    return result;
}

#define TWILL_LOAD_RELAXED(p) after_step(__atomic_load_n(p, __ATOMIC_RELAXED))
#define TWILL_LOAD_ACQUIRE(p) after_step(__atomic_load_n(p, __ATOMIC_ACQUIRE))
#define TWILL_STORE_RELAXED(p, v) (__atomic_store_n(p, v, __ATOMIC_RELAXED), (void)after_step(0))
#define TWILL_STORE_RELEASE(p, v) (__atomic_store_n(p, v, __ATOMIC_RELEASE), (void)after_step(0))
#define TWILL_CAS(p, expected, desired, order) after_step(__sync_bool_compare_and_swap(p, expected, desired))
#define TWILL_MPMC_WIDE_COPY 0
#include <twill/queue/mpmc.h>
#include <twill/queue/mpmc_seq.h>
#include <twill/queue/records.h>

enum {
    CAPACITY = 8,
    VICTIM = 0,
    OTHER = 1
};

static uint64_t memory[256];
static uint32_t elements[2];

static struct twill_mpmc_producer mpmc_producers[2];
static struct twill_mpmc_consumer mpmc_consumers[2];
static bool mpmc_push(int who) { return twill_mpmc_push(&mpmc_producers[who], &elements[who]); }
static bool mpmc_pop(int who) { return twill_mpmc_pop(&mpmc_consumers[who], &elements[who]); }
static void mpmc_open(void)
{
    twill_mpmc_init(memory, sizeof memory, (struct twill_mpmc_config){CAPACITY, sizeof *elements, 2});
    for (int who = 0; who < 2; who++) {
        twill_mpmc_producer_attach(&mpmc_producers[who], memory, sizeof memory, sizeof *elements);
        twill_mpmc_consumer_attach(&mpmc_consumers[who], memory, sizeof memory, sizeof *elements);
    }
}

static struct twill_mpmc_seq_producer seq_producers[2];
static struct twill_mpmc_seq_consumer seq_consumers[2];
static bool seq_push(int who) { return twill_mpmc_seq_push(&seq_producers[who], &elements[who]); }
static bool seq_pop(int who) { return twill_mpmc_seq_pop(&seq_consumers[who], &elements[who]); }
static void seq_open(void)
{
    twill_mpmc_seq_init(memory, sizeof memory, (struct twill_mpmc_seq_config){CAPACITY, sizeof *elements});
    for (int who = 0; who < 2; who++) {
        twill_mpmc_seq_producer_attach(&seq_producers[who], memory, sizeof memory, sizeof *elements);
        twill_mpmc_seq_consumer_attach(&seq_consumers[who], memory, sizeof memory, sizeof *elements);
    }
}

static struct twill_records_producer records_producers[2];
static struct twill_records_consumer records_consumer;
static bool records_push(int who)
{
    return twill_records_push(&records_producers[who], &elements[who], sizeof *elements);
}
static bool records_pop(int who)
{
    size_t bytes;
    return twill_records_pop(&records_consumer, &elements[who], sizeof *elements, &bytes);
}
static void records_open(void)
{
    twill_records_init(memory, sizeof memory, (struct twill_records_config){16 * CAPACITY});
    twill_records_consumer_attach(&records_consumer, memory, sizeof memory);
    for (int who = 0; who < 2; who++)
        twill_records_producer_attach(&records_producers[who], memory, sizeof memory);
}

struct experiment {
    const char *header;
    void (*open)(void);
    bool (*push)(int who), (*pop)(int who);
    bool victim_pushes;
    unsigned step;
};

static void *victim(void *argument)
{
    const struct experiment *experiment = argument;
    steps_until_frozen = experiment->step;
    (experiment->victim_pushes ? experiment->push : experiment->pop)(VICTIM);
    if (!victim_froze)
        sem_post(&victim_stopped);
    return NULL;
}

/* 'X' if the frozen victim holds up the other thread, '.' if not, and 0 if its call has fewer steps than this. */
static char try_step(struct experiment *experiment)
{
    experiment->open();
    experiment->push(OTHER);
    victim_froze = false;
    pthread_t thread;
    if (pthread_create(&thread, NULL, victim, experiment) != 0)
        cli_fail("cannot start a thread");
    sem_wait(&victim_stopped);

    bool flows = true;
    for (int i = 0; i < 4 * CAPACITY && flows; i++)
        flows = experiment->push(OTHER) && experiment->pop(OTHER);

    if (victim_froze)
        sem_post(&victim_may_go);
    pthread_join(thread, NULL);
    return (char)(!victim_froze ? 0 : flows ? '.' : 'X');
}

static void show(struct experiment experiment)
{
    char verdicts[32] = "";
    unsigned steps = 0, stuck = 0;
    for (experiment.step = 1; steps + 1 < sizeof verdicts && (verdicts[steps] = try_step(&experiment));
         experiment.step++)
        stuck += verdicts[steps++] == 'X';
    printf("%-11s %-9s %-12s %u of %u\n", experiment.header, experiment.victim_pushes ? "producer" : "consumer",
           verdicts, stuck, steps);
}

int main(int argc, char **argv)
{
    cli_start("frozen_thread",
              "usage: examples/run frozen_thread\n\n"
              "Freezes a thread at each step of a push or a pop, and shows which rings go on.\n",
              argc, argv);
    while (cli_more())
        cli_operand(NULL);
    sem_init(&victim_stopped, 0, 0);
    sem_init(&victim_may_go, 0, 0);

    puts("One thread is frozen after each atomic step of its call; another then tries four laps of the ring.\n"
         "'.': it gets through. 'X': it is held up until the frozen thread runs again.\n");
    printf("%-11s %-9s %-12s %s\n", "ring", "frozen", "steps", "held up");
    show((struct experiment){"mpmc.h", mpmc_open, mpmc_push, mpmc_pop, true, 0});
    show((struct experiment){"mpmc.h", mpmc_open, mpmc_push, mpmc_pop, false, 0});
    show((struct experiment){"mpmc_seq.h", seq_open, seq_push, seq_pop, true, 0});
    show((struct experiment){"mpmc_seq.h", seq_open, seq_push, seq_pop, false, 0});
    show((struct experiment){"records.h", records_open, records_push, records_pop, true, 0});
    puts("\nmpmc_seq.h and records.h claim room first and hand it over later: in between, the ring waits for that "
         "thread.\n"
         "In mpmc.h one compare-and-swap does both, so there is no such moment. That is what lock-free means.\n"
         "spsc.h, cq.h and wq.h have one thread a side, so a frozen one holds up only its own traffic.");
    return cli_finish(0);
}
