/* Scripted traffic for the many-thread rings, with a ledger that catches loss, duplication, tearing, wrong order and a
 * false "full" or "empty". A script has one letter a call: capitals push, and the check gives each letter its meaning.
 *
 * The check defines RING_CAPACITY, RING_IS_LOCK_FREE and the four functions declared below. */
#ifndef TESTS_MODEL_TRAFFIC_H
#define TESTS_MODEL_TRAFFIC_H

#include "model.h"

#include <ctype.h>

#ifndef RING_FULL_IS_EXACT /* is the ring full at RING_CAPACITY items, and never before? */
#define RING_FULL_IS_EXACT true
#endif

struct item {
    uint32_t id, complement;
};

static void ring_setup(void);
static unsigned ring_items_of(char call); /* how many the call tries to move: 0 to 2 */
static unsigned ring_push(unsigned thread, char call, const struct item *items);
static unsigned ring_pop(unsigned thread, char call, struct item *items);

struct plan {
    /* Threads tell each other which calls have finished, which must then be seen to have happened. Telling is itself an
     * ordering, and would hide a missing one, so other plans go without. */
    bool telling;
    const char *before; /* run alone, by thread 0 */
    const char *scripts[MODEL_MAX_THREADS];
};

/* Sets of items are bit masks. */
static struct {
    const struct plan *plan;
    uint32_t next_id, pushed, popped;
    unsigned pushing, popping;              /* items in calls that are under way */
    uint32_t earlier[32];                   /* the pushes that happen before each item's */
    uint32_t own_pushes[MODEL_MAX_THREADS]; /* what each thread knows without being told */
    uint32_t own_pops[MODEL_MAX_THREADS];
} ledger;
static struct {
    uint32_t pushed, popped;
} told;

static unsigned count_of(uint32_t set) { return (unsigned)__builtin_popcount(set); }

static uint32_t hear(const uint32_t *news) { return ledger.plan->telling ? TWILL_LOAD_ACQUIRE(news) : 0; }

static void tell(uint32_t *news, uint32_t set)
{
    for (bool done = !ledger.plan->telling || !set; !done;) {
        uint32_t old = *news;
        done = TWILL_CAS(news, old, old | set, RELEASE);
    }
}

static void push(unsigned thread, char call)
{
    uint32_t earlier = ledger.own_pushes[thread] | hear(&told.pushed), known_pops = ledger.own_pops[thread];
    known_pops |= hear(&told.popped);
    unsigned wanted = ring_items_of(call);
    struct item items[2];
    for (unsigned i = 0; i < wanted; i++) {
        uint32_t id = ledger.next_id++;
        items[i] = (struct item){id, ~id};
        ledger.earlier[id] = earlier | (i ? 1u << (id - 1) : 0);
    }
    ledger.pushing += wanted;
    unsigned count = ring_push(thread, call, items);
    ledger.pushing -= wanted;
    uint32_t set = count ? ((1u << count) - 1) << items[0].id : 0;
    ledger.pushed |= set;
    ledger.own_pushes[thread] |= set;

    bool all_pops_known = ledger.popping == 0 && known_pops == ledger.popped;
    if (wanted == 1 && count == 0 && RING_FULL_IS_EXACT && (RING_IS_LOCK_FREE || all_pops_known))
        MODEL_ASSERT(count_of(ledger.pushed & ~known_pops) + ledger.pushing >= RING_CAPACITY);
    MODEL_ASSERT(count_of(ledger.pushed & ~ledger.popped) <= RING_CAPACITY + ledger.popping);
    tell(&told.pushed, set);
}

static unsigned pop(unsigned thread, char call)
{
    uint32_t known_pushes = ledger.own_pushes[thread] | hear(&told.pushed), set = 0;
    unsigned wanted = ring_items_of(call);
    struct item items[2];
    ledger.popping += wanted;
    unsigned count = ring_pop(thread, call, items);
    ledger.popping -= wanted;
    for (unsigned i = 0; i < count; i++) {
        uint32_t id = items[i].id;
        MODEL_ASSERT(id < ledger.next_id && items[i].complement == ~id);
        MODEL_ASSERT(!(ledger.popped >> id & 1));
        MODEL_ASSERT(count_of(ledger.earlier[id] & ~ledger.popped) <= ledger.popping);
        for (uint32_t other = 0; other < ledger.next_id; other++)
            MODEL_ASSERT(!(ledger.own_pops[thread] >> other & 1) || !(ledger.earlier[other] >> id & 1));
        set |= 1u << id;
        ledger.popped |= set;
        ledger.own_pops[thread] |= set;
    }
    bool all_pushes_known = ledger.pushing == 0 && known_pushes == ledger.pushed;
    if (wanted == 1 && count == 0 && (RING_IS_LOCK_FREE || all_pushes_known))
        MODEL_ASSERT(count_of(known_pushes & ~ledger.popped) <= ledger.popping);
    tell(&told.popped, set);
    return count;
}

static void run_script(unsigned thread, const char *script)
{
    for (; *script; script++) {
        if (isupper((unsigned char)*script))
            push(thread, *script);
        else
            pop(thread, *script);
    }
}

static void everybody_knows_everything(void)
{
    for (unsigned i = 0; i < MODEL_MAX_THREADS; i++) {
        ledger.own_pushes[i] = ledger.pushed;
        ledger.own_pops[i] = ledger.popped;
    }
}

static void start(const struct plan *plan)
{
    __builtin_memset(&ledger, 0, sizeof ledger);
    ledger.plan = plan;
    told.pushed = told.popped = 0;
    ring_setup();
    model_share(&told, sizeof told);
    run_script(0, plan->before);
    everybody_knows_everything();
}

static void follow_script(unsigned thread) { run_script(thread, ledger.plan->scripts[thread]); }

/* Whatever is left comes out, and the ring then still holds exactly its capacity. */
static void drain(void)
{
    everybody_knows_everything();
    while (pop(0, 'p'))
        ;
    MODEL_ASSERT(ledger.popped == ledger.pushed);
    for (unsigned i = 0; i <= RING_CAPACITY; i++)
        push(0, 'P');
    MODEL_ASSERT(!RING_FULL_IS_EXACT || count_of(ledger.pushed & ~ledger.popped) == RING_CAPACITY);
}

#ifdef RING_SLEEPS
static bool ring_arm(unsigned thread, const uint32_t **word, uint32_t *value);
static bool ring_should_wake(unsigned thread);

/* Threads 0 and 1 push one item each, and the others pop one each. A sleeper spins on its word as a futex would watch
 * it, so a lost wake-up shows as a livelock. */
static void push_or_sleep(unsigned thread)
{
    if (thread < 2) {
        push(thread, 'P');
        ring_should_wake(thread);
        return;
    }
    const uint32_t *word;
    for (uint32_t value; !pop(thread, 'p'); model_yield())
        if (ring_arm(thread, &word, &value))
            while (TWILL_LOAD_RELAXED(word) == value)
                model_yield();
}
#endif

#define PLAN(name, telling, before, ...) \
    static void name(void) \
    { \
        static const struct plan plan = {telling, before, {__VA_ARGS__}}; \
        start(&plan); \
    }
#define SCENARIO(name, threads, random_runs, preemptions) \
    { \
#name, threads, name, follow_script, drain, random_runs, preemptions \
    }

#endif
