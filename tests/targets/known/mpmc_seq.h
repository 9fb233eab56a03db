#include <twill/queue/mpmc_seq.h>

#include "../known.h"

/* Bursts of 3-byte elements at an odd address, over many laps and the wrap. */
static int known_mpmc_seq(void *scratch)
{
    struct twill_mpmc_seq_config config = {8, 3};
    struct twill_mpmc_seq_producer producer;
    struct twill_mpmc_seq_consumer consumer;
    size_t bytes = twill_mpmc_seq_size(config);
    uint8_t *elements = (uint8_t *)scratch + bytes + 1;
    uint32_t choices = 1, pushed = 0, popped = 0;

    KNOWN(bytes == 512 && !twill_mpmc_seq_init(scratch, bytes, config));
    KNOWN(!twill_mpmc_seq_producer_attach(&producer, scratch, bytes, 3));
    KNOWN(!twill_mpmc_seq_consumer_attach(&consumer, scratch, bytes, 3));
    for (int round = 0; round < 500; round++) {
        uint32_t wanted = known_random(&choices) & 7, possible = 8 - (pushed - popped);
        for (uint32_t i = 0; i < 3 * wanted; i++)
            elements[i] = (uint8_t)(3 * pushed + i);
        uint32_t count = twill_mpmc_seq_push_burst(&producer, elements, wanted);
        KNOWN(count == (wanted < possible ? wanted : possible));
        pushed += count;

        wanted = known_random(&choices) & 7;
        count = twill_mpmc_seq_pop_burst(&consumer, elements, wanted);
        KNOWN(count == (wanted < pushed - popped ? wanted : pushed - popped));
        for (uint32_t i = 0; i < 3 * count; i++)
            KNOWN(elements[i] == (uint8_t)(3 * popped + i));
        popped += count;
    }
    config.capacity = 0x1000000;
    config.element_bytes = 256; /* over 4 GiB */
    KNOWN((twill_mpmc_seq_size(config) == 0) == (sizeof(size_t) <= 4));
    return 0;
}
