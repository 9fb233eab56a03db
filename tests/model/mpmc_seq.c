/* queue/mpmc_seq.h under the C11 model, at a capacity of 2, across the wrap of its counters. */
#include "model.h"

#include <twill/queue/mpmc_seq.h>

#define RING_CAPACITY 2
#define RING_IS_LOCK_FREE false
#define RING_SLEEPS
#include "traffic.h"

static const struct twill_mpmc_seq_config config = {RING_CAPACITY, sizeof(struct item)};
static uint64_t memory[TWILL_MPMC_SEQ_BYTES(RING_CAPACITY, sizeof(struct item)) / 8];
static struct twill_mpmc_seq_producer producers[MODEL_MAX_THREADS];
static struct twill_mpmc_seq_consumer consumers[MODEL_MAX_THREADS];

TWILL_MPMC_SEQ_DEFINE(items, struct item)

static void ring_setup(void)
{
    __builtin_memset(memory, 0, sizeof memory);
    MODEL_ASSERT(!twill_mpmc_seq_init(memory, sizeof memory, config));
    for (unsigned i = 0; i < MODEL_MAX_THREADS; i++) {
        MODEL_ASSERT(!items_producer_attach(&producers[i], memory, sizeof memory));
        MODEL_ASSERT(!items_consumer_attach(&consumers[i], memory, sizeof memory));
    }
    model_share(memory, sizeof memory);
}

/* P: one. B: a burst. A: all or none. I: in place. S and T: one and a burst, as the single thread of a side. */
static unsigned ring_items_of(char call)
{
    return toupper(call) == 'B' || toupper(call) == 'A' || toupper(call) == 'T' ? 2 : 1;
}

static unsigned push_as(struct twill_mpmc_seq_producer *producer, char call, const struct item *items)
{
    switch (call) {
    case 'P': return items_push(producer, items);
    case 'B': return items_push_burst(producer, items, 2);
    case 'A': return items_push_all(producer, items, 2) ? 2 : 0;
    case 'S': return items_push_sp(producer, items);
    case 'T': return items_push_burst_sp(producer, items, 2);
    }
    struct item *element = items_reserve(producer);
    if (!element)
        return 0;
    TWILL_COPY(element, items, sizeof *items);
    items_commit(producer, element);
    return 1;
}

static unsigned pop_as(struct twill_mpmc_seq_consumer *consumer, char call, struct item *items)
{
    switch (call) {
    case 'p': return items_pop(consumer, items);
    case 'b': return items_pop_burst(consumer, items, 2);
    case 'a': return items_pop_all(consumer, items, 2) ? 2 : 0;
    case 's': return items_pop_sc(consumer, items);
    case 't': return items_pop_burst_sc(consumer, items, 2);
    }
    const struct item *element = items_peek(consumer);
    if (!element)
        return 0;
    TWILL_COPY(items, element, sizeof *items);
    items_release(consumer, element);
    return 1;
}

static unsigned ring_push(unsigned thread, char call, const struct item *items)
{
    unsigned count = push_as(&producers[thread], call, items);
    MODEL_ASSERT(!twill_mpmc_seq_producer_error(&producers[thread]));
    return count;
}

static unsigned ring_pop(unsigned thread, char call, struct item *items)
{
    unsigned count = pop_as(&consumers[thread], call, items);
    MODEL_ASSERT(!twill_mpmc_seq_consumer_error(&consumers[thread]));
    return count;
}

static bool ring_arm(unsigned thread, const uint32_t **word, uint32_t *value)
{
    struct twill_mpmc_seq_wait wait = {0};
    bool may_sleep = twill_mpmc_seq_consumer_arm(&consumers[thread], &wait);
    *word = wait.word;
    *value = wait.value;
    return may_sleep;
}

static bool ring_should_wake(unsigned thread) { return twill_mpmc_seq_should_wake_consumers(&producers[thread], NULL); }

PLAN(empty, false, "", "")
PLAN(two_to_two, false, "P", "PPP", "PPP", "ppp", "ppp")
PLAN(bursts, false, "P", "BAP", "PAB", "bap", "pba")
PLAN(two_to_two_briefly, false, "P", "P", "B", "p", "b")
PLAN(in_place, false, "P", "III", "PI", "iii", "ip")
PLAN(single_producer, false, "P", "STS", "pb", "ip")
PLAN(single_consumer, false, "P", "PB", "IP", "sts")
PLAN(both_ways, false, "", "PpBbIi", "AaPp")
PLAN(telling_two_to_one, true, "", "PP", "IP", "ppp")
PLAN(telling_two_to_two, true, "P", "PP", "PB", "pp", "bp")

static void zero_memory(void)
{
    __builtin_memset(memory, 0, sizeof memory);
    model_share(memory, sizeof memory);
}

static void attach_during_init(unsigned thread)
{
    if (thread == 0) {
        twill_mpmc_seq_init(memory, sizeof memory, config);
        return;
    }
    enum twill_mpmc_seq_error error = items_producer_attach(&producers[1], memory, sizeof memory);
    struct item item = {1, 2};
    MODEL_ASSERT(error == TWILL_MPMC_SEQ_ERR_MAGIC || (!error && items_push(&producers[1], &item)));
}

int main(void)
{
    static const struct model_scenario scenarios[] = {
        SCENARIO(two_to_two, 4, 30000, 0),
        SCENARIO(bursts, 4, 30000, 0),
        SCENARIO(two_to_two_briefly, 4, 0, 2),
        SCENARIO(in_place, 4, 30000, 0),
        SCENARIO(single_producer, 3, 10000, 1),
        SCENARIO(single_consumer, 3, 10000, 1),
        SCENARIO(both_ways, 2, 10000, 1),
        SCENARIO(telling_two_to_one, 3, 10000, 1),
        SCENARIO(telling_two_to_two, 4, 10000, 0),
        {"two consumers sleep", 4, empty, push_or_sleep, drain, 20000, 0},
        {"one consumer sleeps", 3, empty, push_or_sleep, drain, 5000, 1},
        {"attach_during_init", 2, zero_memory, attach_during_init, NULL, 1000, 2},
    };
    return model_check("include/twill/queue/mpmc_seq.h", NULL, scenarios, sizeof scenarios / sizeof *scenarios);
}
