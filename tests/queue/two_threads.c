/* Each one-to-one queue, and broadcast.h, between two real threads that sleep whenever they can, with the default
 * orderings. ThreadSanitizer finds the races. A lost wake-up is a hang, which the alarm ends. */
#undef NDEBUG
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <twill/queue/broadcast.h>
#include <twill/queue/stamped.h>
#include <twill/queue/virtq.h>

#include "below_wrap.h"
#include "numbered.h"

enum {
    TOTAL = 100000,
    CAPACITY = 61,
    ELEMENT_BYTES = 20,
    BURST = 9
};

static sem_t wake_near, wake_far;
static _Alignas(128) uint64_t ring_memory[2048], cq_memory[512];

static struct twill_spsc_producer producer;
static struct twill_spsc_consumer consumer;

static void *produce(void *unused)
{
    unsigned char burst[BURST * ELEMENT_BYTES];
    for (uint32_t sent = 0, moved; sent < TOTAL; sent += moved) {
        uint32_t count = TOTAL - sent < BURST ? 1 : 1 + sent % BURST;
        if (sent % 2) {
            numbered_fill(burst, ELEMENT_BYTES, sent, count);
            moved = twill_spsc_push_all(&producer, burst, count) ? count : 0;
        } else {
            void *span = twill_spsc_reserve(&producer, count, &moved);
            numbered_fill(span, ELEMENT_BYTES, sent, moved);
            twill_spsc_commit(&producer, moved);
        }
        if (twill_spsc_should_wake_consumer(&producer, NULL))
            sem_post(&wake_near);
        if (!moved && twill_spsc_producer_arm(&producer, count, NULL))
            sem_wait(&wake_far);
    }
    return unused;
}

static void consume(void)
{
    unsigned char burst[BURST * ELEMENT_BYTES];
    for (uint32_t received = 0, moved; received < TOTAL; received += moved) {
        if (received % 2) {
            moved = twill_spsc_pop_burst(&consumer, burst, BURST);
            assert(numbered_are(burst, ELEMENT_BYTES, received, moved));
        } else {
            const void *span = twill_spsc_peek(&consumer, BURST, &moved);
            assert(numbered_are(span, ELEMENT_BYTES, received, moved));
            twill_spsc_release(&consumer, moved);
        }
        if (twill_spsc_should_wake_producer(&consumer, NULL))
            sem_post(&wake_far);
        if (!moved && twill_spsc_consumer_arm(&consumer, 1, NULL))
            sem_wait(&wake_near);
    }
}

static struct twill_wq_producer send_queue;
static struct twill_wq_consumer device_fetch;
static struct twill_cq_producer device_complete;
static struct twill_cq_consumer completions;

static uint32_t bytes_of(uint32_t number) { return 16 + number % 6 * 16; }

static void *serve(void *unused)
{
    unsigned char entry[96];
    struct twill_wq_work work;
    for (uint32_t number = 0; number < TOTAL; number++) {
        while (!twill_wq_pop(&device_fetch, entry, sizeof entry, &work))
            if (twill_wq_arm(&device_fetch))
                sem_wait(&wake_far);
        assert(work.bytes == bytes_of(number) && numbered_are(entry + 4, work.bytes - 4, number, 1));
        if (!work.signalled)
            continue;
        assert(twill_cq_push(&device_complete, &(struct twill_cq_entry){.work_id = number, .immediate = work.index}));
        if (twill_cq_should_notify(&device_complete))
            sem_post(&wake_near);
    }
    return unused;
}

static bool post(uint32_t number)
{
    unsigned char entry[96] = {0};
    numbered_fill(entry + 4, bytes_of(number) - 4, number, 1);
    bool asks = number % 7 == 0 || number == TOTAL - 1;
    return twill_wq_push(&send_queue, entry, bytes_of(number), number,
                         asks ? TWILL_WQ_SIGNALLED : TWILL_WQ_UNSIGNALLED);
}

static void drive(void)
{
    uint64_t last_retired = 0;
    for (uint32_t posted = 0; last_retired != TOTAL - 1;) {
        while (posted < TOTAL && post(posted))
            posted++;
        if (twill_wq_publish(&send_queue))
            sem_post(&wake_far);
        struct twill_cq_entry polled[4];
        uint32_t count = twill_cq_pop_burst(&completions, polled, 4);
        for (uint32_t i = 0; i < count; i++)
            assert(twill_wq_retire(&send_queue, polled[i].immediate, &last_retired) &&
                   last_retired == polled[i].work_id);
        if (count == 0 && twill_cq_arm(&completions, TWILL_CQ_ARM_ANY)) {
            sem_wait(&wake_near);
            twill_cq_on_event(&completions);
        }
    }
}

/* These two rings have no way to sleep. On a busy machine each yield can cost a time slice, so they carry less. */
enum {
    POLLED_TOTAL = 10000
};
static struct twill_stamped_producer stamper;
static struct twill_stamped_consumer stamp_reader;

static void *push_stamped(void *unused)
{
    unsigned char element[ELEMENT_BYTES];
    for (uint32_t number = 0; number < POLLED_TOTAL; number++)
        for (numbered_fill(element, sizeof element, number, 1); !twill_stamped_push(&stamper, element);)
            sched_yield();
    return unused;
}

static void pop_stamped(void)
{
    unsigned char element[ELEMENT_BYTES];
    for (uint32_t number = 0; number < POLLED_TOTAL; number++) {
        while (!twill_stamped_pop(&stamp_reader, element))
            sched_yield();
        assert(numbered_are(element, sizeof element, number, 1));
    }
}

static struct twill_broadcast_writer writer;
static struct twill_broadcast_reader reader;

static void *write_broadcast(void *unused)
{
    unsigned char message[ELEMENT_BYTES];
    for (uint32_t number = 0; number < TOTAL; number++) {
        numbered_fill(message, sizeof message, number, 1);
        assert(twill_broadcast_push(&writer, message));
    }
    return unused;
}

static void read_broadcast(void)
{
    unsigned char message[ELEMENT_BYTES];
    for (uint64_t number = 0, lost; number < TOTAL; number++) {
        for (; !twill_broadcast_pop(&reader, message, &lost); sched_yield())
            assert(!twill_broadcast_reader_error(&reader));
        number += lost;
        assert(numbered_are(message, sizeof message, (uint32_t)number, 1));
    }
}

/* The device answers each question with its complement. */
static struct twill_virtq_driver driver;
static struct twill_virtq_device device;
static uint32_t exchanges[64][2];

static void *serve_virtq(void *unused)
{
    struct twill_virtq_buffer buffers[2];
    struct twill_virtq_chain chain;
    for (uint32_t number = 0, word; number < TOTAL; number++) {
        while (!twill_virtq_pop(&device, &chain, buffers, 2))
            if (twill_virtq_device_arm(&device))
                sem_wait(&wake_far);
        twill_virtq_device_disarm(&device);
        assert(twill_virtq_read(&chain, 0, &word, 4) == 4 && word == number);
        word = ~word;
        twill_virtq_complete(&device, &chain, twill_virtq_write(&chain, 0, &word, 4));
        if (twill_virtq_device_publish(&device))
            sem_post(&wake_near);
    }
    return unused;
}

static void drive_virtq(void)
{
    for (uint32_t pushed = 0, polled = 0; polled < TOTAL;) {
        for (; pushed < TOTAL && twill_virtq_room(&driver) >= 2; pushed++) {
            struct twill_virtq_buffer pair[2] = {{pushed % 64 * 8, 4, NULL}, {pushed % 64 * 8 + 4, 4, NULL}};
            exchanges[pushed % 64][0] = pushed;
            assert(twill_virtq_push(&driver, pair, 1, 1, pushed));
        }
        if (twill_virtq_driver_publish(&driver))
            sem_post(&wake_far);
        if (twill_virtq_driver_arm(&driver, 8))
            sem_wait(&wake_near);
        twill_virtq_driver_disarm(&driver);
        for (struct twill_virtq_completion done; twill_virtq_poll(&driver, &done); polled++)
            assert(done.work_id == polled && exchanges[polled % 64][1] == ~polled);
    }
}

static void run(void (*near)(void), void *(*far)(void *))
{
    pthread_t thread;
    assert(sem_init(&wake_near, 0, 0) == 0 && sem_init(&wake_far, 0, 0) == 0);
    assert(pthread_create(&thread, NULL, far, NULL) == 0);
    near();
    pthread_join(thread, NULL);
    sem_destroy(&wake_near);
    sem_destroy(&wake_far);
}

static void run_spsc(void)
{
    assert(!twill_spsc_init(ring_memory, sizeof ring_memory, (struct twill_spsc_config){CAPACITY, ELEMENT_BYTES}));
    spsc_start_at(ring_memory, -1000u);
    assert(!twill_spsc_producer_attach(&producer, ring_memory, sizeof ring_memory, ELEMENT_BYTES));
    assert(!twill_spsc_consumer_attach(&consumer, ring_memory, sizeof ring_memory, ELEMENT_BYTES));
    run(consume, produce);
}

static void run_queue_pair(void)
{
    static struct twill_wq_request requests[CAPACITY];
    struct twill_wq_config config = {.capacity = CAPACITY,
                                     .element_bytes = 32,
                                     .length_unit_bytes = 16,
                                     .max_entry_bytes = 96,
                                     .signal_mask = 1,
                                     .signal_offset = 1};
    struct twill_cq_config cq_config = twill_cq_config_verbs(CAPACITY);
    assert(!twill_wq_init(ring_memory, sizeof ring_memory, config) &&
           !twill_cq_init(cq_memory, sizeof cq_memory, cq_config));
    assert(!twill_wq_producer_attach(&send_queue, ring_memory, sizeof ring_memory, config, requests, CAPACITY));
    assert(!twill_wq_consumer_attach(&device_fetch, ring_memory, sizeof ring_memory, config));
    assert(!twill_cq_producer_attach(&device_complete, cq_memory, sizeof cq_memory, cq_config));
    assert(!twill_cq_consumer_attach(&completions, cq_memory, sizeof cq_memory, cq_config));
    wq_start_at(&send_queue, &device_fetch, -1000u);
    cq_start_at(&device_complete, &completions, -1000u);
    run(drive, serve);
}

static void run_stamped(void)
{
    assert(!twill_stamped_init(ring_memory, sizeof ring_memory, (struct twill_stamped_config){256, ELEMENT_BYTES}));
    assert(!twill_stamped_producer_attach(&stamper, ring_memory, sizeof ring_memory, ELEMENT_BYTES));
    assert(!twill_stamped_consumer_attach(&stamp_reader, ring_memory, sizeof ring_memory, ELEMENT_BYTES));
    run(pop_stamped, push_stamped);
}

static void run_broadcast(void)
{
    assert(!twill_broadcast_init(ring_memory, sizeof ring_memory, (struct twill_broadcast_config){4, ELEMENT_BYTES}));
    assert(!twill_broadcast_writer_attach(&writer, ring_memory, sizeof ring_memory, ELEMENT_BYTES));
    assert(!twill_broadcast_reader_attach(&reader, ring_memory, sizeof ring_memory, ELEMENT_BYTES));
    run(read_broadcast, write_broadcast);
}

static void run_virtq(struct twill_virtq_config config)
{
    static struct twill_virtq_request requests[128];
    static const struct twill_virtq_region ram = {0, sizeof exchanges, exchanges};
    struct twill_virtq_memory memory = twill_virtq_memory_of(ring_memory, sizeof ring_memory, config);
    assert(!twill_virtq_driver_init(&driver, memory, config, requests, 128));
    assert(!twill_virtq_device_adopt(&device, memory, config, &ram, 1));
    run(drive_virtq, serve_virtq);
}

static void run_split(void) { run_virtq((struct twill_virtq_config){.capacity = 128, .event_index = true}); }
static void run_packed(void) { run_virtq((struct twill_virtq_config){127, .packed = true, .event_index = true}); }

/* An argument names the one queue to run. */
int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } queues[] = {{"spsc", run_spsc},           {"wq", run_queue_pair}, {"stamped", run_stamped},
                  {"broadcast", run_broadcast}, {"split", run_split},   {"packed", run_packed}};
    alarm(200);
    for (size_t i = 0; i < sizeof queues / sizeof *queues; i++)
        if (argc < 2 || strcmp(argv[1], queues[i].name) == 0)
            queues[i].run();
    puts("all delivered");
}
