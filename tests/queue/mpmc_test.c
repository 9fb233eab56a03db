/* queue/mpmc.h on one thread, as it is shipped. mpmc_steps_test.c interrupts it. */
#include <twill/queue/mpmc.h>

#define REFUSED(name) TWILL_MPMC_##name
#include "refusals.h"
#include "serials.h"

static const struct twill_mpmc_config small = {.capacity = 4, .element_bytes = 8, .producers = 2};

static int init_ring(void *memory, size_t bytes) { return twill_mpmc_init(memory, bytes, small); }
static const char *describe(int error) { return twill_mpmc_strerror(error); }

static int attach_both(void *memory, size_t bytes)
{
    struct twill_mpmc_producer producer;
    struct twill_mpmc_consumer consumer;
    enum twill_mpmc_error error = twill_mpmc_producer_attach(&producer, memory, bytes, 8);
    uint64_t element = 0;
    CHECK_EQ(twill_mpmc_consumer_attach(&consumer, memory, bytes, 8), error);
    struct twill_mpmc_wait wait;
    CHECK_EQ(twill_mpmc_consumer_arm(&consumer, &wait), !error);
    CHECK_EQ(twill_mpmc_push(&producer, &element), !error);
    CHECK_EQ(twill_mpmc_should_wake_consumers(&producer, NULL), !error);
    CHECK(twill_mpmc_count(&consumer) == !error && twill_mpmc_room(&producer) == (error ? 0 : 3));
    CHECK_EQ(twill_mpmc_pop(&consumer, &element), !error);
    CHECK(twill_mpmc_producer_error(&producer) == error && twill_mpmc_consumer_error(&consumer) == error);
    twill_mpmc_producer_detach(&producer);
    CHECK_EQ(twill_mpmc_recover(memory, bytes), error);
    return error;
}

Test(mpmc, refuses_wrong_memory_by_name)
{
    static uint64_t memory[TWILL_MPMC_BYTES(4, 8, 2) / 8 + 1];
    check_refusals(memory, twill_mpmc_size(small));
}

Test(mpmc, refuses_bad_configs)
{
    const struct twill_mpmc_config bad[] = {{0, 8, 1}, {0, 8, 0}, {3, 8, 1}, {1 << 25, 8, 1},
                                            {4, 0, 1}, {4, 8, 0}, {4, 8, 5}};
    uint64_t memory[256];
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        CHECK_EQ(twill_mpmc_size(bad[i]), 0);
        CHECK_EQ(twill_mpmc_init(memory, sizeof memory, bad[i]), TWILL_MPMC_ERR_CONFIG);
    }
    struct twill_mpmc_config huge = {1 << 24, UINT32_MAX, 1 << 24};
    CHECK(twill_mpmc_size(huge) > (uint64_t)1 << 57);
}

Test(mpmc, places_are_taken_and_given_back)
{
    uint64_t memory[TWILL_MPMC_BYTES(4, 8, 2) / 8], element = 1;
    struct twill_mpmc_producer first, second, third;
    CHECK_EQ(init_ring(memory, sizeof memory), 0);
    CHECK_EQ(twill_mpmc_producer_attach(&first, memory, sizeof memory, 7), TWILL_MPMC_ERR_SIZE);
    CHECK_EQ(twill_mpmc_producer_attach(&first, memory, sizeof memory, 8), 0);
    CHECK_EQ(twill_mpmc_producer_attach(&second, memory, sizeof memory, 8), 0);
    CHECK_EQ(twill_mpmc_producer_attach(&third, memory, sizeof memory, 8), TWILL_MPMC_ERR_NO_PLACE);
    twill_mpmc_producer_detach(&third);
    twill_mpmc_producer_detach(&first);
    CHECK(!twill_mpmc_push(&first, &element));
    CHECK_EQ(twill_mpmc_producer_error(&first), TWILL_MPMC_ERR_DETACHED);
    CHECK_EQ(twill_mpmc_producer_attach(&third, memory, sizeof memory, 8), 0);
    twill_mpmc_producer_detach(&first); /* must not free the place a second time */
    CHECK_EQ(twill_mpmc_producer_attach(&first, memory, sizeof memory, 8), TWILL_MPMC_ERR_NO_PLACE);
}

static void run_against_model(struct twill_mpmc_config config, struct rng *rng)
{
    size_t bytes = twill_mpmc_size(config), size = config.element_bytes;
    void *memory = malloc(bytes);
    uint8_t *unaligned = malloc(size + 1), *element = unaligned + 1;
    struct twill_mpmc_producer producers[3];
    struct twill_mpmc_consumer consumers[2];
    memset(memory, 0xa5, bytes);
    CHECK_EQ(twill_mpmc_init(memory, bytes, config), 0);
    for (uint32_t i = 0; i < config.producers; i++)
        CHECK_EQ(twill_mpmc_producer_attach(&producers[i], memory, bytes, size), 0);
    for (uint32_t i = 0; i < 2; i++)
        CHECK_EQ(twill_mpmc_consumer_attach(&consumers[i], memory, bytes, size), 0);

    uint64_t pushed = 0, popped = 0;
    for (int call = 0; call < 6000; call++) {
        struct twill_mpmc_producer *producer = &producers[rng_below(rng, config.producers)];
        uint32_t choice = rng_below(rng, 100), push_share = call / 500 % 2 ? 30 : 70;
        if (choice == 0) { /* a successor, after a clean end or a death */
            for (uint32_t i = 0; i < config.producers; i++)
                if (rng_below(rng, 2))
                    twill_mpmc_producer_detach(&producers[i]);
            CHECK_EQ(twill_mpmc_recover(memory, bytes), 0);
            for (uint32_t i = 0; i < config.producers; i++)
                CHECK_EQ(twill_mpmc_producer_attach(&producers[i], memory, bytes, size), 0);
        } else if (choice < push_share) {
            bool room = pushed - popped < config.capacity;
            fill_serials(element, pushed, 1, size);
            CHECK_EQ(twill_mpmc_push(producer, element), room);
            pushed += room;
        } else {
            CHECK_EQ(twill_mpmc_pop(&consumers[choice % 2], element), popped < pushed);
            if (popped < pushed)
                check_serials(element, popped++, 1, size);
        }
        if (choice % 8 == 0) /* as a stalled producer can */
            ((struct twill_mpmc_shared_ *)memory)->tail_hint -= rng_below(rng, 2 * config.capacity);
        struct twill_mpmc_wait wait;
        CHECK_EQ(twill_mpmc_count(&consumers[0]), pushed - popped);
        CHECK_EQ(twill_mpmc_room(producer), config.capacity - (pushed - popped));
        CHECK_EQ(twill_mpmc_consumer_arm(&consumers[0], &wait), pushed == popped);
    }
    CHECK(popped > 3 * config.capacity);
    free(unaligned);
    free(memory);
}

Test(mpmc, follows_a_plain_model_across_the_wrap)
{
    const uint32_t sizes[] = {1, 3, 4, 7, 8, 9, 20, 64, 100};
    struct rng rng = {1};
    for (uint32_t capacity = 1; capacity <= 128; capacity *= 2)
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            run_against_model((struct twill_mpmc_config){capacity, sizes[i], capacity < 3 ? capacity : 3}, &rng);
}

/* Release 0.1 left the word of the sleepers as it found it. */
Test(mpmc, sleepers_are_woken_once_whatever_their_word_first_held)
{
    static uint64_t memory[256];
    for (uint32_t first = -3u; first != 3; first++) {
        struct twill_mpmc_producer pusher;
        struct twill_mpmc_consumer sleepers[2];
        struct twill_mpmc_wait waits[2];
        const uint32_t *word = NULL;
        uint64_t element = 0;
        CHECK(!init_ring(memory, sizeof memory) && !twill_mpmc_producer_attach(&pusher, memory, sizeof memory, 8));
        CHECK(!twill_mpmc_should_wake_consumers(&pusher, NULL));
        ((struct twill_mpmc_shared_ *)memory)->sleepers = first;
        for (int i = 0; i < 2; i++) {
            CHECK(!twill_mpmc_consumer_attach(&sleepers[i], memory, sizeof memory, 8));
            CHECK(twill_mpmc_consumer_arm(&sleepers[i], &waits[i]));
        }
        CHECK(*waits[0].word == waits[0].value && *waits[1].word == waits[1].value);
        CHECK(twill_mpmc_push(&pusher, &element) && twill_mpmc_should_wake_consumers(&pusher, &word));
        CHECK(word == waits[0].word && !twill_mpmc_should_wake_consumers(&pusher, NULL));
        /* One that is slow to fall asleep must not miss the wake-up because another has armed again. */
        CHECK(twill_mpmc_pop(&sleepers[1], &element) && twill_mpmc_consumer_arm(&sleepers[1], &waits[1]));
        CHECK(*word != waits[0].value);
    }
}
