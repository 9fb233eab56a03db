#include "steps.h"

#include <twill/queue/mpmc_seq.h>

#define REFUSED(name) TWILL_MPMC_SEQ_##name
#include "refusals.h"
#include "serials.h"

enum {
    MAX_CAPACITY = 32,
    MAX_BYTES = 100
};

static const struct twill_mpmc_seq_config small = {.capacity = 4, .element_bytes = 8};
static struct twill_mpmc_seq_producer producer;
static struct twill_mpmc_seq_consumer consumer;

static int init_ring(void *memory, size_t bytes) { return twill_mpmc_seq_init(memory, bytes, small); }
static const char *describe(int error) { return twill_mpmc_seq_strerror(error); }

static int attach_both(void *memory, size_t bytes)
{
    enum twill_mpmc_seq_error error = twill_mpmc_seq_producer_attach(&producer, memory, bytes, 8);
    uint64_t element = 0;
    CHECK_EQ(twill_mpmc_seq_consumer_attach(&consumer, memory, bytes, 8), error);
    struct twill_mpmc_seq_wait wait;
    CHECK_EQ(twill_mpmc_seq_consumer_arm(&consumer, &wait), !error);
    CHECK_EQ(twill_mpmc_seq_push(&producer, &element), !error);
    CHECK_EQ(twill_mpmc_seq_should_wake_consumers(&producer, NULL), !error);
    CHECK(twill_mpmc_seq_count(&consumer) == !error && twill_mpmc_seq_room(&producer) == (error ? 0 : 3));
    CHECK_EQ(twill_mpmc_seq_peek(&consumer) != NULL, !error);
    CHECK(twill_mpmc_seq_producer_error(&producer) == error && twill_mpmc_seq_consumer_error(&consumer) == error);
    return error;
}

Test(mpmc_seq, refuses_wrong_memory_by_name)
{
    size_t bytes = twill_mpmc_seq_size(small);
    check_refusals(steps_memory(bytes + 8), bytes);
    CHECK_EQ(twill_mpmc_seq_consumer_attach(&consumer, steps.memory, bytes, 7), TWILL_MPMC_SEQ_ERR_SIZE);
}

Test(mpmc_seq, refuses_bad_configs)
{
    const struct twill_mpmc_seq_config bad[] = {{0, 8}, {1, 8}, {3, 8}, {1 << 25, 8}, {4, 0}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        CHECK_EQ(twill_mpmc_seq_size(bad[i]), 0);
        CHECK_EQ(twill_mpmc_seq_init(steps_memory(1024), 1024, bad[i]), TWILL_MPMC_SEQ_ERR_CONFIG);
    }
    CHECK(twill_mpmc_seq_size((struct twill_mpmc_seq_config){1 << 24, UINT32_MAX}) > (uint64_t)1 << 56);
}

static void open_ring(struct twill_mpmc_seq_config config)
{
    void *memory = steps_memory(twill_mpmc_seq_size(config));
    memset(memory, 0xa5, steps.bytes);
    CHECK_EQ(twill_mpmc_seq_init(memory, steps.bytes, config), 0);
    CHECK_EQ(twill_mpmc_seq_producer_attach(&producer, memory, steps.bytes, config.element_bytes), 0);
    CHECK_EQ(twill_mpmc_seq_consumer_attach(&consumer, memory, steps.bytes, config.element_bytes), 0);
}

enum call {
    ONE,
    IN_PLACE,
    BURST,
    ALL,
    CALL_KINDS
};

static uint32_t push_by(enum call call, bool alone, const void *in, uint32_t count, size_t bytes)
{
    if (call == ONE)
        return (alone ? twill_mpmc_seq_push_sp : twill_mpmc_seq_push)(&producer, in);
    if (call == BURST)
        return (alone ? twill_mpmc_seq_push_burst_sp : twill_mpmc_seq_push_burst)(&producer, in, count);
    if (call == ALL)
        return (alone ? twill_mpmc_seq_push_all_sp : twill_mpmc_seq_push_all)(&producer, in, count) ? count : 0;
    void *element = (alone ? twill_mpmc_seq_reserve_sp : twill_mpmc_seq_reserve)(&producer);
    if (!element)
        return 0;
    CHECK((uintptr_t)element % 8 == 0);
    step_copy(element, in, bytes);
    twill_mpmc_seq_commit(&producer, element);
    return 1;
}

static uint32_t pop_by(enum call call, bool alone, void *out, uint32_t count, size_t bytes)
{
    if (call == ONE)
        return (alone ? twill_mpmc_seq_pop_sc : twill_mpmc_seq_pop)(&consumer, out);
    if (call == BURST)
        return (alone ? twill_mpmc_seq_pop_burst_sc : twill_mpmc_seq_pop_burst)(&consumer, out, count);
    if (call == ALL)
        return (alone ? twill_mpmc_seq_pop_all_sc : twill_mpmc_seq_pop_all)(&consumer, out, count) ? count : 0;
    const void *element = (alone ? twill_mpmc_seq_claim_sc : twill_mpmc_seq_claim)(&consumer);
    if (!element)
        return 0;
    step_copy(out, element, bytes);
    twill_mpmc_seq_release(&consumer, element);
    return 1;
}

static void run_against_model(struct twill_mpmc_seq_config config, struct rng *rng)
{
    uint8_t unaligned[1 + (MAX_CAPACITY + 1) * MAX_BYTES], *elements = unaligned + 1;
    const size_t bytes = config.element_bytes;
    uint32_t pushed = 0, popped = 0;
    open_ring(config);
    for (int i = 0; i < 3000; i++) {
        enum call call = rng_below(rng, CALL_KINDS);
        bool pushes = rng_below(rng, 2), alone = rng_below(rng, 2);
        uint32_t count = call < BURST ? 1 : rng_below(rng, config.capacity + 2);
        uint32_t possible = pushes ? config.capacity - (pushed - popped) : pushed - popped;
        uint32_t expected = count <= possible ? count : call == BURST ? possible : 0;
        if (pushes) {
            fill_serials(elements, pushed, count, bytes);
            CHECK_EQ(push_by(call, alone, elements, count, bytes), expected);
            pushed += expected;
        } else {
            CHECK_EQ(pop_by(call, alone, elements, count, bytes), expected);
            check_serials(elements, popped, expected, bytes);
            popped += expected;
        }
        struct twill_mpmc_seq_wait wait;
        CHECK_EQ(twill_mpmc_seq_count(&consumer), pushed - popped);
        CHECK_EQ(twill_mpmc_seq_room(&producer), config.capacity - (pushed - popped));
        CHECK_EQ(twill_mpmc_seq_consumer_arm(&consumer, &wait), pushed == popped);
    }
    CHECK(popped > 3 * config.capacity && steps.backoffs == 0);
}

Test(mpmc_seq, follows_a_plain_model_across_the_wrap)
{
    const uint32_t sizes[] = {1, 3, 8, 9, 20, 64, MAX_BYTES};
    struct rng rng = {2};
    for (uint32_t capacity = 2; capacity <= MAX_CAPACITY; capacity *= 2)
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            run_against_model((struct twill_mpmc_seq_config){capacity, sizes[i]}, &rng);
}

Test(mpmc_seq, all_of_nothing_succeeds_and_a_vast_burst_is_cut)
{
    uint64_t elements[4] = {0};
    open_ring(small);
    CHECK(twill_mpmc_seq_pop_all(&consumer, NULL, 0) && twill_mpmc_seq_push_all(&producer, NULL, 0));
    CHECK(!twill_mpmc_seq_push_all(&producer, elements, UINT32_MAX));
    CHECK_EQ(twill_mpmc_seq_push_burst(&producer, elements, UINT32_MAX), 4);
    CHECK_EQ(twill_mpmc_seq_pop_burst(&consumer, elements, UINT32_MAX), 4);
}

Test(mpmc_seq, an_open_claim_holds_up_the_other_side_until_it_ends)
{
    uint64_t element = 0;
    open_ring((struct twill_mpmc_seq_config){2, 8});
    uint64_t *first = twill_mpmc_seq_reserve(&producer), *second = twill_mpmc_seq_reserve(&producer);
    *first = 1, *second = 2;
    twill_mpmc_seq_commit(&producer, second);
    CHECK(!twill_mpmc_seq_peek(&consumer));
    twill_mpmc_seq_commit(&producer, first);

    CHECK(twill_mpmc_seq_peek(&consumer) == first && twill_mpmc_seq_peek_sc(&consumer) == second);
    twill_mpmc_seq_release(&consumer, second);
    CHECK(!twill_mpmc_seq_push(&producer, &element));
    twill_mpmc_seq_release(&consumer, first);
    CHECK(twill_mpmc_seq_push(&producer, &element) && twill_mpmc_seq_push(&producer, &element));
}

static unsigned steps_left;
static uint32_t skipped;

/* A rival laps the ring, and then every position moves on as if many more elements had passed. */
static void overtake_when_due(void)
{
    if (steps_left-- > 0)
        return;
    steps.hook = NULL;
    uint64_t elements[4] = {0};
    CHECK(twill_mpmc_seq_push_all(&producer, elements, 4) && twill_mpmc_seq_pop_all(&consumer, elements, 4));
    *producer.side_.cursor += skipped;
    *consumer.side_.cursor += skipped;
    for (uint32_t i = 0; i < 4; i++)
        *twill_mpmc_seq_slot_(producer.side_.ring, 4, i, 8) += skipped;
}

Test(mpmc_seq, a_caller_overtaken_before_its_claim_tries_again)
{
    for (unsigned trial = 0; trial < 6; trial++) {
        uint64_t element = 7;
        open_ring(small);
        steps_left = trial % 3;
        skipped = trial < 3 ? 0 : (1u << 31) - 8;
        steps.hook = overtake_when_due;
        CHECK(twill_mpmc_seq_push(&producer, &element));
        element = 0;
        CHECK(twill_mpmc_seq_pop(&consumer, &element) && element == 7 && !twill_mpmc_seq_peek(&consumer));
    }
    CHECK_EQ(steps.backoffs, 4);
}

Test(mpmc_seq, a_slot_ahead_of_the_ring_is_reported)
{
    open_ring(small);
    *twill_mpmc_seq_slot_(producer.side_.ring, 4, 0, 8) += 8;
    CHECK(!twill_mpmc_seq_reserve(&producer) && !twill_mpmc_seq_peek_sc(&consumer));
    *twill_mpmc_seq_slot_(producer.side_.ring, 4, 0, 8) -= 8;
    CHECK(!twill_mpmc_seq_reserve(&producer));
    CHECK_EQ(twill_mpmc_seq_producer_error(&producer), TWILL_MPMC_SEQ_ERR_CORRUPT);
    CHECK_EQ(twill_mpmc_seq_consumer_error(&consumer), TWILL_MPMC_SEQ_ERR_CORRUPT);
}

Test(mpmc_seq, rewritten_shared_bytes_never_lead_outside)
{
    unsigned reported = 0, moved = 0;
    for (int round = 0; round < 4000; round++) {
        open_ring(small);
        steps.hook = scribble;
        for (int i = 0; i < 100; i++) {
            uint64_t elements[5] = {0};
            uint32_t choice = rng_next32(&scribbler), count = rng_below(&scribbler, 6);
            if (choice % 61 == 0)
                twill_mpmc_seq_producer_attach(&producer, steps.memory, steps.bytes, 8);
            else if (choice & 8)
                moved += push_by(choice % CALL_KINDS, choice & 4, elements, count, 8);
            else
                moved += pop_by(choice % CALL_KINDS, choice & 4, elements, count, 8);
        }
        reported += twill_mpmc_seq_consumer_error(&consumer) == TWILL_MPMC_SEQ_ERR_CORRUPT;
    }
    CHECK(reported > 400 && moved > 40000);
}

/* Release 0.1 left the word of the sleepers as it found it. */
Test(mpmc_seq, sleepers_are_woken_once_whatever_their_word_first_held)
{
    enum {
        BYTES = TWILL_MPMC_SEQ_BYTES(4, 8)
    };
    void *memory = steps_memory(BYTES);
    for (uint32_t first = -3u; first != 3; first++) {
        struct twill_mpmc_seq_producer pusher;
        struct twill_mpmc_seq_consumer sleepers[2];
        struct twill_mpmc_seq_wait waits[2];
        const uint32_t *word = NULL;
        uint64_t element = 0;
        CHECK(!init_ring(memory, BYTES) && !twill_mpmc_seq_producer_attach(&pusher, memory, BYTES, 8));
        CHECK(!twill_mpmc_seq_should_wake_consumers(&pusher, NULL));
        ((struct twill_mpmc_seq_shared_ *)memory)->sleepers = first;
        for (int i = 0; i < 2; i++) {
            CHECK(!twill_mpmc_seq_consumer_attach(&sleepers[i], memory, BYTES, 8));
            CHECK(twill_mpmc_seq_consumer_arm(&sleepers[i], &waits[i]));
        }
        CHECK(*waits[0].word == waits[0].value && *waits[1].word == waits[1].value);
        CHECK(twill_mpmc_seq_push(&pusher, &element) && twill_mpmc_seq_should_wake_consumers(&pusher, &word));
        CHECK(word == waits[0].word && !twill_mpmc_seq_should_wake_consumers(&pusher, NULL));
        /* One that is slow to fall asleep must not miss the wake-up because another has armed again. */
        CHECK(twill_mpmc_seq_pop(&sleepers[1], &element) && twill_mpmc_seq_consumer_arm(&sleepers[1], &waits[1]));
        CHECK(*word != waits[0].value);
    }
}

static void move_until_refused(uint32_t pops, bool alone)
{
    uint64_t element[8] = {0};
    while (pops--)
        CHECK(twill_mpmc_seq_pop(&consumer, element));
    for (int refusals = 0; refusals < 3;)
        refusals += !(alone ? twill_mpmc_seq_push_sp : twill_mpmc_seq_push)(&producer, element);
}

Test(mpmc_seq, a_full_ring_is_backed_off_from_only_where_that_pays)
{
    open_ring((struct twill_mpmc_seq_config){256, 64});
    move_until_refused(0, false);
    steps.backoffs = 0;
    for (int i = 0; i < 10; i++)
        move_until_refused(100, false);
    CHECK_EQ(steps.backoffs, 10);
    for (int i = 0; i < 512; i++) /* a slow consumer */
        move_until_refused(1, false);
    CHECK_EQ(steps.backoffs, 12);
    move_until_refused(100, true);
    CHECK_EQ(steps.backoffs, 12);
}

Test(mpmc_seq, handles_that_take_turns_guess_wrong_and_lose_nothing)
{
    struct twill_mpmc_seq_producer producers[2];
    struct twill_mpmc_seq_consumer consumers[2];
    struct rng rng = {5};
    open_ring((struct twill_mpmc_seq_config){128, 64});
    producers[0] = producers[1] = producer;
    consumers[0] = consumers[1] = consumer;
    uint32_t pushed = 0, popped = 0;
    for (int i = 0; i < 50000; i++) {
        uint8_t element[64];
        bool second = rng_below(&rng, 8) == 0;
        if (rng_below(&rng, 100) < (i / 1000 % 2 ? 30u : 70u)) {
            fill_serials(element, pushed, 1, 64);
            CHECK_EQ(twill_mpmc_seq_push(&producers[second], element), pushed - popped < 128);
            pushed += pushed - popped < 128;
        } else {
            CHECK_EQ(twill_mpmc_seq_pop(&consumers[second], element), popped < pushed);
            if (popped < pushed)
                check_serials(element, popped++, 1, 64);
        }
    }
    CHECK(popped > 10000 && steps.backoffs == 0);
}
