/* When an end of spsc.h pauses, under TWILL_SPSC_PAUSE. The producer runs inside the consumer's reads of its position,
 * so a peer that streams, or one that stops, is the same in every run. */
#include <stdint.h>

static uint32_t hooked_load(const uint32_t *word);
#define TWILL_LOAD_ACQUIRE(p) hooked_load(p)
#define TWILL_SPSC_PAUSE 1
#include <twill/queue/spsc.h>

#include "../support/check.h"
#include "below_wrap.h"

enum {
    CAPACITY = 1024,
    LONG_RUN = 20000
};

TWILL_SPSC_DEFINE(numbers, uint32_t)

static uint64_t memory[TWILL_SPSC_BYTES(CAPACITY, sizeof(uint32_t)) / 8];
static struct twill_spsc_producer producer;
static struct twill_spsc_consumer consumer;
static uint32_t sent, received;
static uint32_t pushes_per_read;
static uint32_t reads_in_call, corrupting_read;

static void push(uint32_t count)
{
    for (; count && numbers_push(&producer, &sent); count--)
        sent++;
}

static uint32_t hooked_load(const uint32_t *word)
{
    if (word != &((const struct twill_spsc_shared_ *)(void *)memory)->producer.position)
        return *word;
    push(pushes_per_read);
    return ++reads_in_call == corrupting_read ? *word + CAPACITY : *word;
}

static void start(uint32_t pace)
{
    CHECK(!twill_spsc_init(memory, sizeof memory, (struct twill_spsc_config){CAPACITY, sizeof(uint32_t)}));
    spsc_start_at(memory, -1000u);
    pushes_per_read = sent = received = 0;
    CHECK(!numbers_producer_attach(&producer, memory, sizeof memory));
    CHECK(!numbers_consumer_attach(&consumer, memory, sizeof memory));
    pushes_per_read = pace;
}

static bool pop(void)
{
    uint32_t number;
    reads_in_call = 0;
    bool popped = numbers_pop(&consumer, &number);
    CHECK(reads_in_call <= 3);
    CHECK(!popped || (number == received++ && !twill_spsc_consumer_error(&consumer)));
    return popped;
}

static bool pauses_within(uint32_t pops)
{
    for (; pops && !consumer.end_.pause_is_due; pops--)
        CHECK(pop());
    return consumer.end_.pause_is_due;
}

Test(spsc_pause, a_stream_is_given_room_until_it_stops)
{
    start(8);
    CHECK(pauses_within(LONG_RUN));
    pushes_per_read = 0;
    while (pop())
        continue;
    CHECK(received == sent && !consumer.end_.pause_is_due);
    push(8);
    CHECK(pop() && !consumer.end_.pause_is_due);
}

Test(spsc_pause, sparse_traffic_and_a_deep_backlog_never_wait)
{
    start(3);
    CHECK(!pauses_within(LONG_RUN));
    start(128);
    CHECK(!pauses_within(LONG_RUN));
}

Test(spsc_pause, batches_are_not_taken_for_a_stream)
{
    start(0);
    while (received < LONG_RUN) {
        push(8);
        CHECK(!pauses_within(8));
    }
}

Test(spsc_pause, a_bad_position_during_a_trial_is_latched)
{
    for (uint32_t read = 2; read <= 3; read++) {
        start(8);
        corrupting_read = read;
        while (pop())
            CHECK(received < LONG_RUN);
        CHECK(twill_spsc_consumer_error(&consumer) == TWILL_SPSC_ERR_CORRUPT && !pop());
        corrupting_read = 0;
    }
}
