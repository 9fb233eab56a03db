#include <twill/queue/stamped.h>

#include <string.h>

#include "numbered.h"
#include "stored_image.h"
#include "two_mappings.h"

#define REFUSED(name) TWILL_STAMPED_##name
#include "refusals.h"

TWILL_STAMPED_DEFINE(words, uint32_t)

static struct twill_stamped_producer producer;
static struct twill_stamped_consumer consumer;
static uint64_t memory[TWILL_STAMPED_BYTES(4, 8) / 8 + 1];

static void start(uint32_t element_bytes)
{
    memset(memory, 0xa5, sizeof memory);
    CHECK(!twill_stamped_init(memory, sizeof memory, (struct twill_stamped_config){4, element_bytes}));
    CHECK(!twill_stamped_producer_attach(&producer, memory, sizeof memory, element_bytes));
    CHECK(!twill_stamped_consumer_attach(&consumer, memory, sizeof memory, element_bytes));
}

static int init_ring(void *memory, size_t bytes)
{
    return twill_stamped_init(memory, bytes, (struct twill_stamped_config){4, 4});
}

static int attach_both(void *memory, size_t bytes)
{
    uint32_t word = 0;
    int error = words_producer_attach(&producer, memory, bytes);
    CHECK_EQ(words_consumer_attach(&consumer, memory, bytes), error);
    CHECK(words_push(&producer, &word) == !error && words_pop(&consumer, &word) == !error);
    return error;
}

static const char *describe(int error) { return twill_stamped_strerror(error); }

Test(stamped, bad_set_ups_are_refused)
{
    check_refusals(memory, TWILL_STAMPED_BYTES(4, 4));
    check_refusal(attach_both(memory, sizeof memory), TWILL_STAMPED_ERR_IN_USE, "attached before");
    CHECK(!init_ring(memory, sizeof memory));
    CHECK_EQ(twill_stamped_consumer_attach(&consumer, memory, sizeof memory, 3), TWILL_STAMPED_ERR_SIZE);
    const struct twill_stamped_config bad[] = {{0, 4}, {3, 4}, {1 << 25, 4}, {4, 0}};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_EQ(twill_stamped_init(memory, sizeof memory, bad[i]), TWILL_STAMPED_ERR_CONFIG);
}

Test(stamped, every_size_holds_exactly_its_capacity_at_two_addresses)
{
    struct rng rng = {1};
    for (uint32_t bytes = 1; bytes <= 140; bytes++) {
        struct twill_stamped_config config = {1u << bytes % 5, bytes};
        size_t size = twill_stamped_size(config);
        CHECK_EQ(size, TWILL_STAMPED_BYTES(config.capacity, bytes));
        struct two_mappings mappings = map_twice(size);
        memset(mappings.here, 0xa5, size);
        CHECK(!twill_stamped_init(mappings.here, size, config));
        CHECK(!twill_stamped_producer_attach(&producer, mappings.here, size, bytes));
        CHECK(!twill_stamped_consumer_attach(&consumer, mappings.there, size, bytes));
        for (uint32_t step = 0, sent = 0, received = 0; step < 2000; step++) {
            unsigned char element[142];
            memset(element, 0x5a, sizeof element);
            if (rng_below(&rng, 2)) {
                numbered_fill(element + 1, bytes, sent, 1);
                CHECK_EQ(twill_stamped_push(&producer, element + 1), sent - received < config.capacity);
                sent += sent - received < config.capacity;
            } else {
                CHECK_EQ(twill_stamped_pop(&consumer, element + 1), received < sent);
                CHECK(received == sent ? element[1] == 0x5a : numbered_are(element + 1, bytes, received++, 1));
                CHECK(element[0] == 0x5a && element[1 + bytes] == 0x5a);
            }
        }
        unmap_both(mappings, size);
    }
}

Test(stamped, repeated_words_and_those_that_need_the_escape_arrive)
{
    const uint32_t first_escaped = 0 - TWILL_STAMPED_BIAS_;
    const uint32_t values[] = {0, 1, ~0u, first_escaped - 1, first_escaped, first_escaped + 1, first_escaped + 2};
    struct rng rng = {2};
    start(4);
    for (int round = 0; round < 2000; round++) {
        uint32_t sent[4], word;
        for (int i = 0; i < 4; i++) {
            sent[i] = values[rng_below(&rng, COUNT_OF(values))];
            CHECK(words_push(&producer, &sent[i]));
        }
        for (int i = 0; i < 4; i++)
            CHECK(words_pop(&consumer, &word) && word == sent[i]);
        CHECK(!words_pop(&consumer, &word));
    }
}

Test(stamped, a_head_that_goes_back_or_passes_the_tail_is_latched)
{
    for (int lie = -1; lie <= 5; lie += 6) {
        uint32_t word = 0;
        start(4);
        while (words_push(&producer, &word))
            continue;
        uint32_t *head = &((struct twill_stamped_shared_ *)memory)->head, truth = *head;
        *head += (uint32_t)lie;
        CHECK(!words_push(&producer, &word) && twill_stamped_producer_error(&producer) == TWILL_STAMPED_ERR_CORRUPT);
        *head = truth + 1;
        CHECK(!words_push(&producer, &word));
    }
}

Test(stamped, a_stored_ring_is_still_written_and_read)
{
    const uint64_t escaped = (uint64_t)(0 - TWILL_STAMPED_BIAS_) << 32 | 7, sent[] = {0x1122334455667788, 0, escaped};
    CHECK(!twill_stamped_init(memory, sizeof memory, (struct twill_stamped_config){4, 8}));
    CHECK(!twill_stamped_producer_attach(&producer, memory, sizeof memory, 8));
    for (int i = 0; i < 3; i++)
        CHECK(twill_stamped_push(&producer, &sent[i]));
    check_and_load_image("stamped.bin", memory, TWILL_STAMPED_BYTES(4, 8));
    CHECK(!twill_stamped_consumer_attach(&consumer, memory, sizeof memory, 8));
    uint64_t word;
    for (int i = 0; i < 3; i++)
        CHECK(twill_stamped_pop(&consumer, &word) && word == sent[i]);
    CHECK(!twill_stamped_pop(&consumer, &word));
}
