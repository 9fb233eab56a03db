/* queue/mpmc.h under the C11 model, at a capacity of 2, across the wrap of its counters. */
#include "model.h"

/* A pop copies a buffer by relaxed loads, and its swap of head accepts the copy. */
static const void *last_loaded[MODEL_MAX_THREADS];
static bool is_head(const void *word);
#undef TWILL_LOAD_RELAXED
#undef TWILL_CAS
#define TWILL_LOAD_RELAXED(p) model_load(last_loaded[model_thread()] = (p), MODEL_RELAXED, MODEL_HERE)
#define TWILL_CAS(p, expected, desired, order) \
    model_cas_accepting(p, expected, desired, MODEL_##order, is_head(p) ? last_loaded[model_thread()] : NULL, \
                        MODEL_HERE)
#define TWILL_MPMC_WIDE_COPY 0
#include <twill/queue/mpmc.h>

#define RING_CAPACITY 2
#define RING_IS_LOCK_FREE true
#define RING_SLEEPS
#include "traffic.h"

static const struct twill_mpmc_config config = {RING_CAPACITY, sizeof(struct item), 2};
static uint64_t memory[TWILL_MPMC_BYTES(RING_CAPACITY, sizeof(struct item), 2) / 8];
static struct twill_mpmc_producer producers[MODEL_MAX_THREADS];
static struct twill_mpmc_consumer consumers[MODEL_MAX_THREADS];

TWILL_MPMC_DEFINE(items, struct item)

static bool is_head(const void *word) { return word == &((struct twill_mpmc_shared_ *)memory)->head; }

/* Threads 0 and 1 start with the two places. */
static void ring_setup(void)
{
    __builtin_memset(memory, 0, sizeof memory);
    MODEL_ASSERT(!twill_mpmc_init(memory, sizeof memory, config));
    for (unsigned i = 0; i < MODEL_MAX_THREADS; i++) {
        MODEL_ASSERT(!items_producer_attach(&producers[i], memory, sizeof memory) == (i < 2));
        MODEL_ASSERT(!items_consumer_attach(&consumers[i], memory, sizeof memory));
    }
    model_share(memory, sizeof memory);
}

static unsigned ring_items_of(char call) { return call != 'D' && call != 'A'; }

/* D detaches, and A waits for a place. */
static unsigned ring_push(unsigned thread, char call, const struct item *items)
{
    struct twill_mpmc_producer *producer = &producers[thread];
    if (call == 'D')
        twill_mpmc_producer_detach(producer);
    while (call == 'A' && items_producer_attach(producer, memory, sizeof memory))
        model_yield();
    if (call != 'P')
        return 0;
    bool pushed = items_push(producer, items);
    MODEL_ASSERT(!twill_mpmc_producer_error(producer));
    return pushed;
}

static unsigned ring_pop(unsigned thread, char call, struct item *items)
{
    (void)call;
    bool popped = items_pop(&consumers[thread], items);
    MODEL_ASSERT(!twill_mpmc_consumer_error(&consumers[thread]));
    return popped;
}

static bool ring_arm(unsigned thread, const uint32_t **word, uint32_t *value)
{
    struct twill_mpmc_wait wait = {0};
    bool may_sleep = twill_mpmc_consumer_arm(&consumers[thread], &wait);
    *word = wait.word;
    *value = wait.value;
    return may_sleep;
}

static bool ring_should_wake(unsigned thread) { return twill_mpmc_should_wake_consumers(&producers[thread], NULL); }

PLAN(empty, false, "", "")
PLAN(one_to_one, false, "PP", "PPP", "pppp")
PLAN(two_to_one, false, "PP", "PPP", "PPP", "ppppp")
PLAN(one_to_two, false, "PP", "PPPP", "ppp", "ppp")
PLAN(two_to_two, false, "P", "PPP", "PPP", "ppp", "ppp")
PLAN(two_to_two_briefly, false, "P", "P", "P", "p", "p")
PLAN(both_ways, false, "", "PpPpPp", "PpPp")
PLAN(both_ways_and_a_consumer, false, "", "PpPpPp", "Pp", "pp")
PLAN(telling_two_to_one, true, "", "PP", "PP", "ppp")
PLAN(telling_two_to_two, true, "P", "PP", "PP", "pp", "pp")
PLAN(a_place_changes_hands, false, "P", "pp", "PPD", "AP")

static void zero_memory(void)
{
    __builtin_memset(memory, 0, sizeof memory);
    model_share(memory, sizeof memory);
}

static void attach_during_init(unsigned thread)
{
    if (thread == 0) {
        twill_mpmc_init(memory, sizeof memory, config);
        return;
    }
    enum twill_mpmc_error error = items_producer_attach(&producers[1], memory, sizeof memory);
    struct item item = {1, 2};
    MODEL_ASSERT(error == TWILL_MPMC_ERR_MAGIC || (!error && items_push(&producers[1], &item)));
}

int main(void)
{
    static const struct model_scenario scenarios[] = {
        SCENARIO(one_to_one, 2, 5000, 2),
        SCENARIO(two_to_one, 3, 20000, 1),
        SCENARIO(one_to_two, 3, 20000, 1),
        SCENARIO(two_to_two, 4, 30000, 0),
        SCENARIO(two_to_two_briefly, 4, 0, 2),
        SCENARIO(both_ways, 2, 10000, 1),
        SCENARIO(both_ways_and_a_consumer, 3, 10000, 1),
        SCENARIO(telling_two_to_one, 3, 20000, 1),
        SCENARIO(telling_two_to_two, 4, 20000, 0),
        SCENARIO(a_place_changes_hands, 3, 10000, 1),
        {"two consumers sleep", 4, empty, push_or_sleep, drain, 20000, 0},
        {"one consumer sleeps", 3, empty, push_or_sleep, drain, 5000, 1},
        {"attach_during_init", 2, zero_memory, attach_during_init, NULL, 1000, 2},
    };
    return model_check("include/twill/queue/mpmc.h", NULL, scenarios, sizeof scenarios / sizeof *scenarios);
}
