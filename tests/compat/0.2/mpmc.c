#include <assert.h>
#include <stdio.h>
#include <twill/queue/mpmc.h>

/* The image: an empty ring of four numbers and one producer, with a consumer that is asleep. */
int main(void)
{
    static uint64_t image[TWILL_MPMC_BYTES(4, 4, 1) / 8];
    FILE *file = fopen("images/mpmc_asleep.bin", "rb");
    assert(file && fread(image, 1, sizeof image, file) == sizeof image && fclose(file) == 0);

    struct twill_mpmc_producer producer;
    struct twill_mpmc_consumer consumer;
    struct twill_mpmc_wait wait;
    const uint32_t *word;
    uint32_t value = 9;
    assert(!twill_mpmc_producer_attach(&producer, image, sizeof image, 4) && twill_mpmc_push(&producer, &value));
    assert(twill_mpmc_should_wake_consumers(&producer, &word) && word == (uint32_t *)image + 31);
    assert(!twill_mpmc_should_wake_consumers(&producer, NULL) && twill_mpmc_room(&producer) == 3);
    assert(!twill_mpmc_consumer_attach(&consumer, image, sizeof image, 4) && twill_mpmc_count(&consumer) == 1);
    assert(!twill_mpmc_consumer_arm(&consumer, &wait) && twill_mpmc_pop(&consumer, &value) && value == 9);
    assert(twill_mpmc_consumer_arm(&consumer, &wait) && wait.word == word && *word == wait.value);
}
