#include <assert.h>
#include <stdio.h>
#include <twill/queue/mpmc_seq.h>

/* The image: an empty ring of four numbers, with a consumer that is asleep. */
int main(void)
{
    static uint64_t image[TWILL_MPMC_SEQ_BYTES(4, 4) / 8];
    FILE *file = fopen("images/mpmc_seq_asleep.bin", "rb");
    assert(file && fread(image, 1, sizeof image, file) == sizeof image && fclose(file) == 0);

    struct twill_mpmc_seq_producer producer;
    struct twill_mpmc_seq_consumer consumer;
    struct twill_mpmc_seq_wait wait;
    const uint32_t *word, values[2] = {9, 10};
    assert(!twill_mpmc_seq_producer_attach(&producer, image, sizeof image, 4));
    assert(twill_mpmc_seq_push_all(&producer, values, 2) && twill_mpmc_seq_room(&producer) == 2);
    assert(twill_mpmc_seq_should_wake_consumers(&producer, &word) && word == (uint32_t *)image + 31);
    assert(!twill_mpmc_seq_consumer_attach(&consumer, image, sizeof image, 4) && twill_mpmc_seq_count(&consumer) == 2);
    const uint32_t *first = twill_mpmc_seq_claim(&consumer), *second = twill_mpmc_seq_claim_sc(&consumer);
    assert(*first == 9 && *second == 10);
    twill_mpmc_seq_release(&consumer, second);
    twill_mpmc_seq_release(&consumer, first);
    assert(twill_mpmc_seq_consumer_arm(&consumer, &wait) && wait.word == word && *word == wait.value);
}
