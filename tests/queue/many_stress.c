/* Real threads, or real processes that each map the memory at their own address, on the many-thread headers.
 * Usage: many_stress threads|processes|kills */
#include <twill/link/creditpool.h>
#include <twill/queue/mpmc.h>
#include <twill/queue/mpmc_seq.h>
#include <twill/queue/records.h>

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))

#ifndef PER_SIDE
#define PER_SIDE 3
#endif

enum {
    PRODUCERS = PER_SIDE,
    CONSUMERS = PER_SIDE,
    EACH = 30000,
    CAPACITY = 64,
    BURST = 5,
    CREDITS = 10
};

struct item {
    uint32_t producer, serial, echoes[7];
};
TWILL_MPMC_DEFINE(lock_free, struct item)
TWILL_MPMC_SEQ_DEFINE(sequenced, struct item)

struct arena {
    uint64_t ring[2048];
    struct twill_creditpool pool;
    uint32_t credits_out, guarded, majorities;
    uint8_t deliveries[PRODUCERS][EACH];
};

static const struct twill_mpmc_config lock_free_config = {CAPACITY, sizeof(struct item), PRODUCERS};

static struct item item_of(uint32_t producer, uint32_t serial)
{
    struct item item = {producer, serial, {0}};
    for (uint32_t i = 0; i < 7; i++)
        item.echoes[i] = (serial + i) * 0x9e3779b9u + producer;
    return item;
}

/* `next` is the least serial that this consumer may yet see from each producer. */
static void deliver(struct arena *arena, uint32_t next[PRODUCERS], const struct item *item, size_t bytes)
{
    struct item wanted = item_of(item->producer, item->serial);
    REQUIRE(item->producer < PRODUCERS && item->serial < EACH && memcmp(item, &wanted, bytes) == 0);
    REQUIRE(item->serial >= next[item->producer]);
    next[item->producer] = item->serial + 1;
    __atomic_fetch_add(&arena->deliveries[item->producer][item->serial], 1, __ATOMIC_RELAXED);
}

/* Consumers sleep with no timeout, so a lost wake-up hangs the run. */
static void sleep_on(const uint32_t *word, uint32_t value)
{
    syscall(SYS_futex, word, FUTEX_WAIT, value, NULL, NULL, 0);
}
static void wake_all_on(const uint32_t *word) { syscall(SYS_futex, word, FUTEX_WAKE, CONSUMERS, NULL, NULL, 0); }

static void use_mpmc(struct arena *arena, uint32_t index)
{
    if (index < PRODUCERS) {
        struct twill_mpmc_producer producer;
        REQUIRE(!lock_free_producer_attach(&producer, arena->ring, sizeof arena->ring));
        for (uint32_t serial = 0; serial < EACH; serial++) {
            for (struct item item = item_of(index, serial); !lock_free_push(&producer, &item); sched_yield())
                REQUIRE(!twill_mpmc_producer_error(&producer) && twill_mpmc_room(&producer) <= CAPACITY);
            const uint32_t *word;
            if (twill_mpmc_should_wake_consumers(&producer, &word))
                wake_all_on(word);
        }
        return;
    }
    struct twill_mpmc_consumer consumer;
    uint32_t next[PRODUCERS] = {0};
    REQUIRE(!lock_free_consumer_attach(&consumer, arena->ring, sizeof arena->ring));
    for (uint32_t count = 0; count < EACH; count++) {
        struct item item;
        for (struct twill_mpmc_wait wait; !lock_free_pop(&consumer, &item);) {
            REQUIRE(!twill_mpmc_consumer_error(&consumer) && twill_mpmc_count(&consumer) <= CAPACITY);
            if (twill_mpmc_consumer_arm(&consumer, &wait))
                sleep_on(wait.word, wait.value);
        }
        deliver(arena, next, &item, sizeof item);
    }
}

static uint32_t burst_after(uint32_t done) { return EACH - done < BURST ? EACH - done : 1 + done % BURST; }

/* Producer 0 and consumer 0 work in place, and the others in bursts. */
static uint32_t produce_some(struct twill_mpmc_seq_producer *producer, uint32_t index, uint32_t serial)
{
    struct item items[BURST], *in_place = index == 0 ? sequenced_reserve(producer) : NULL;
    for (uint32_t i = 0; i < BURST; i++)
        items[i] = item_of(index, serial + i);
    if (!in_place)
        return sequenced_push_burst(producer, items, burst_after(serial));
    *in_place = items[0];
    sequenced_commit(producer, in_place);
    return 1;
}

static uint32_t consume_some(struct twill_mpmc_seq_consumer *consumer, uint32_t index, struct item *items,
                             uint32_t done)
{
    const struct item *in_place = index == 0 ? sequenced_peek(consumer) : NULL;
    if (!in_place)
        return sequenced_pop_burst(consumer, items, burst_after(done));
    items[0] = *in_place;
    sequenced_release(consumer, in_place);
    return 1;
}

static void use_mpmc_seq(struct arena *arena, uint32_t index)
{
    struct twill_mpmc_seq_producer producer;
    struct twill_mpmc_seq_consumer consumer;
    uint32_t next[PRODUCERS] = {0};
    REQUIRE(!sequenced_producer_attach(&producer, arena->ring, sizeof arena->ring));
    REQUIRE(!sequenced_consumer_attach(&consumer, arena->ring, sizeof arena->ring));
    for (uint32_t done = 0, count; done < EACH; done += count) {
        struct item items[BURST];
        count = index < PRODUCERS ? produce_some(&producer, index, done)
                                  : consume_some(&consumer, index - PRODUCERS, items, done);
        for (uint32_t i = 0; index >= PRODUCERS && i < count; i++)
            deliver(arena, next, &items[i], sizeof *items);
        REQUIRE(!twill_mpmc_seq_producer_error(&producer) && !twill_mpmc_seq_consumer_error(&consumer));
        struct twill_mpmc_seq_wait wait;
        if (index < PRODUCERS && count == 0)
            sched_yield();
        else if (index < PRODUCERS && twill_mpmc_seq_should_wake_consumers(&producer, &wait.word))
            wake_all_on(wait.word);
        else if (count == 0 && twill_mpmc_seq_consumer_arm(&consumer, &wait))
            sleep_on(wait.word, wait.value);
    }
}

static size_t record_bytes(uint32_t serial) { return 8 + serial % (sizeof(struct item) - 7); }

static void produce_records(struct arena *arena, uint32_t index)
{
    struct twill_records_producer producer;
    REQUIRE(!twill_records_producer_attach(&producer, arena->ring, sizeof arena->ring));
    for (uint32_t serial = 0, attempt = 0; serial < EACH; attempt++) {
        struct item *record;
        for (; !(record = twill_records_reserve(&producer, sizeof *record + attempt % 24)); sched_yield())
            REQUIRE(!twill_records_producer_error(&producer));
        *record = item_of(index, serial);
        if (attempt % 7 == 0)
            twill_records_discard(&producer, record);
        else
            twill_records_commit(&producer, record, record_bytes(serial++));
        const uint32_t *word;
        if (twill_records_should_wake_consumer(&producer, &word))
            wake_all_on(word);
    }
}

static void consume_records(struct arena *arena)
{
    struct twill_records_consumer consumer;
    uint32_t next[PRODUCERS] = {0};
    REQUIRE(!twill_records_consumer_attach(&consumer, arena->ring, sizeof arena->ring));
    for (uint32_t count = 0; count < PRODUCERS * EACH;) {
        struct item item;
        struct twill_records_wait wait;
        size_t bytes;
        if (twill_records_pop(&consumer, &item, sizeof item, &bytes)) {
            REQUIRE(bytes == record_bytes(item.serial));
            deliver(arena, next, &item, bytes);
            count++;
        } else if (twill_records_consumer_arm(&consumer, &wait)) {
            sleep_on(wait.word, wait.value);
        }
        REQUIRE(!twill_records_consumer_error(&consumer));
    }
}

static void use_records(struct arena *arena, uint32_t index)
{
    if (index < PRODUCERS)
        produce_records(arena, index);
    else if (index == PRODUCERS)
        consume_records(arena);
}

/* A majority of the credits is a lock on a plain counter. */
static void use_creditpool(struct arena *arena, uint32_t index)
{
    struct twill_creditpool_account account;
    REQUIRE(!twill_creditpool_attach(&account, &arena->pool, index % 2));
    for (uint32_t round = 0; round < EACH; round++) {
        uint32_t credits = 1 + (round + index) % 7;
        for (; !twill_creditpool_take(&account, credits); sched_yield())
            REQUIRE(!twill_creditpool_flush(&account));
        REQUIRE(__atomic_add_fetch(&arena->credits_out, credits, __ATOMIC_RELAXED) <= CREDITS);
        if (credits > CREDITS / 2) {
            arena->guarded++;
            __atomic_fetch_add(&arena->majorities, 1, __ATOMIC_RELAXED);
        }
        __atomic_fetch_sub(&arena->credits_out, credits, __ATOMIC_RELAXED);
        REQUIRE(!twill_creditpool_give(&account, credits));
    }
    REQUIRE(!twill_creditpool_flush(&account));
}

static int arena_file;

static struct arena *map_arena(void)
{
    void *memory = mmap(NULL, sizeof(struct arena), PROT_READ | PROT_WRITE, MAP_SHARED, arena_file, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

struct worker {
    void (*body)(struct arena *arena, uint32_t index);
    struct arena *arena;
    uint32_t index;
    pthread_t thread;
    pid_t process;
};

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    worker->body(worker->arena, worker->index);
    return NULL;
}

/* The child moves the arena to another address, so a pointer kept in it would fault. */
static void start_process(struct worker *worker)
{
    worker->process = fork();
    REQUIRE(worker->process >= 0);
    if (worker->process > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct arena *moved = map_arena();
    munmap(worker->arena, sizeof *moved);
    worker->body(moved, worker->index);
    _exit(0);
}

static void run_all(struct arena *arena, void (*body)(struct arena *, uint32_t), bool processes)
{
    struct worker workers[PRODUCERS + CONSUMERS];
    for (uint32_t i = 0; i < PRODUCERS + CONSUMERS; i++) {
        workers[i] = (struct worker){.body = body, .arena = arena, .index = i};
        if (processes)
            start_process(&workers[i]);
        else
            REQUIRE(pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]) == 0);
    }
    for (uint32_t i = 0; i < PRODUCERS + CONSUMERS; i++) {
        int status;
        REQUIRE(processes ? wait(&status) > 0 && status == 0 : pthread_join(workers[i].thread, NULL) == 0);
    }
}

static void check_deliveries(struct arena *arena, const char *name)
{
    for (int producer = 0; producer < PRODUCERS; producer++)
        for (int serial = 0; serial < EACH; serial++)
            REQUIRE(arena->deliveries[producer][serial] == 1);
    memset(arena->deliveries, 0, sizeof arena->deliveries);
    printf("%s: every item came once, whole and in order\n", name);
}

static void run_every_header(struct arena *arena, bool processes)
{
    REQUIRE(!twill_mpmc_init(arena->ring, sizeof arena->ring, lock_free_config));
    run_all(arena, use_mpmc, processes);
    check_deliveries(arena, "mpmc");

    struct twill_mpmc_seq_config sequenced_config = {CAPACITY, sizeof(struct item)};
    REQUIRE(!twill_mpmc_seq_init(arena->ring, sizeof arena->ring, sequenced_config));
    run_all(arena, use_mpmc_seq, processes);
    check_deliveries(arena, "mpmc_seq");

    REQUIRE(!twill_records_init(arena->ring, sizeof arena->ring, (struct twill_records_config){4096}));
    run_all(arena, use_records, processes);
    check_deliveries(arena, "records");

    struct twill_creditpool_account account;
    REQUIRE(!twill_creditpool_init(&arena->pool, (struct twill_creditpool_config){CREDITS, CREDITS}));
    run_all(arena, use_creditpool, processes);
    REQUIRE(!twill_creditpool_attach(&account, &arena->pool, 0) && twill_creditpool_available(&account) == CREDITS);
    REQUIRE(arena->guarded == arena->majorities);
    printf("creditpool: no credit was made or lost\n");
}

/* Pops when full, so that it is nearly always in the middle of a call that changes something. */
static void churn_until_killed(struct arena *arena, uint32_t index)
{
    struct twill_mpmc_producer producer;
    struct twill_mpmc_consumer consumer;
    REQUIRE(!lock_free_producer_attach(&producer, arena->ring, sizeof arena->ring));
    REQUIRE(!lock_free_consumer_attach(&consumer, arena->ring, sizeof arena->ring));
    for (uint32_t serial = 0;; serial++) {
        for (struct item item = item_of(index, serial), out; !lock_free_push(&producer, &item);)
            lock_free_pop(&consumer, &out);
        if (serial == 2 * CAPACITY)
            __atomic_store_n(&arena->deliveries[index][0], 1, __ATOMIC_RELAXED);
    }
}

static void check_queue_is_whole(struct arena *arena)
{
    struct twill_mpmc_producer producer;
    struct twill_mpmc_consumer consumer;
    struct item item;
    uint32_t next[PRODUCERS] = {0};
    REQUIRE(!lock_free_producer_attach(&producer, arena->ring, sizeof arena->ring));
    REQUIRE(!lock_free_consumer_attach(&consumer, arena->ring, sizeof arena->ring));
    for (int lap = 0; lap < 3; lap++) {
        for (uint32_t count = 0; lock_free_pop(&consumer, &item); count++) {
            struct item wanted = item_of(item.producer, item.serial);
            REQUIRE(item.producer < PRODUCERS && memcmp(&item, &wanted, sizeof item) == 0);
            REQUIRE(lap == 0 ? item.serial >= next[item.producer] : item.serial == count);
            next[item.producer] = item.serial + 1;
        }
        for (uint32_t serial = 0; serial <= CAPACITY && lap < 2; serial++) {
            item = item_of(PRODUCERS - 1, serial);
            REQUIRE(lock_free_push(&producer, &item) == (serial < CAPACITY));
        }
    }
    twill_mpmc_producer_detach(&producer);
}

static void kill_producers(struct arena *arena)
{
    enum {
        ROUNDS = 60
    };
    REQUIRE(!twill_mpmc_init(arena->ring, sizeof arena->ring, lock_free_config));
    for (int round = 0; round < ROUNDS; round++) {
        struct worker victims[PRODUCERS - 1];
        for (uint32_t i = 0; i < PRODUCERS - 1; i++) {
            arena->deliveries[i][0] = 0;
            victims[i] = (struct worker){.body = churn_until_killed, .arena = arena, .index = i};
            start_process(&victims[i]);
        }
        for (uint32_t i = 0; i < PRODUCERS - 1; i++) {
            while (!__atomic_load_n(&arena->deliveries[i][0], __ATOMIC_RELAXED))
                usleep(100);
            int status;
            kill(victims[i].process, SIGKILL);
            REQUIRE(waitpid(victims[i].process, &status, 0) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        }
        check_queue_is_whole(arena);
        REQUIRE(!twill_mpmc_recover(arena->ring, sizeof arena->ring));
    }
    printf("mpmc: whole after %d kills\n", ROUNDS * (PRODUCERS - 1));
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    arena_file = memfd_create("arena", 0);
    REQUIRE(arena_file >= 0 && ftruncate(arena_file, sizeof(struct arena)) == 0);
    if (strcmp(argv[1], "kills") == 0)
        kill_producers(map_arena());
    else
        run_every_header(map_arena(), strcmp(argv[1], "processes") == 0);
}
