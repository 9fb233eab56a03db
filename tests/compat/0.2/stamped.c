#include <assert.h>
#include <stdio.h>
#include <twill/queue/stamped.h>

#define ESCAPED 0x61c8864700000007u /* its upper half would leave the stamp as it was */

TWILL_STAMPED_DEFINE(numbers, uint64_t)

static uint64_t memory[TWILL_STAMPED_BYTES(4, 8) / 8];
static struct twill_stamped_producer producer;
static struct twill_stamped_consumer consumer;

/* The image: a ring of four, to which only the producer has attached. It holds 0, ESCAPED and all ones. */
static void open_stored_ring(void)
{
    FILE *file = fopen("images/stamped.bin", "rb");
    assert(file && fread(memory, 1, sizeof memory, file) == 896 && fclose(file) == 0);
    assert(numbers_producer_attach(&producer, memory, sizeof memory) == TWILL_STAMPED_ERR_IN_USE);
    assert(numbers_consumer_attach(&consumer, memory, sizeof memory) == TWILL_STAMPED_OK);
    uint64_t value = 1;
    assert(!numbers_push(&producer, &value) && numbers_pop(&consumer, &value) && value == 0);
    assert(numbers_pop(&consumer, &value) && value == ESCAPED && numbers_pop(&consumer, &value) && value == UINT64_MAX);
    assert(!numbers_pop(&consumer, &value));
}

int main(void)
{
    open_stored_ring();

    struct twill_stamped_config config = {.capacity = 4, .element_bytes = 8};
    assert(twill_stamped_size(config) == sizeof memory && !twill_stamped_init(memory, sizeof memory, config));
    assert(!twill_stamped_producer_attach(&producer, memory, sizeof memory, 8));
    assert(!twill_stamped_consumer_attach(&consumer, memory, sizeof memory, 8));
    uint64_t value = 0;
    while (twill_stamped_push(&producer, &value))
        value++;
    assert(value == 4 && twill_stamped_pop(&consumer, &value) && value == 0);
    assert(!twill_stamped_producer_error(&producer) && *twill_stamped_strerror(TWILL_STAMPED_ERR_CORRUPT));
}
