#include <twill/queue/spsc.h>

#include "../known.h"

static int known_spsc(void *scratch)
{
    struct twill_spsc_config config = {7, 3};
    struct twill_spsc_producer producer;
    struct twill_spsc_consumer consumer;
    const uint32_t *words = (const uint32_t *)scratch;
    KNOWN(twill_spsc_size(config) == 768 && !twill_spsc_init(scratch, 768, config));
    KNOWN(words[0] == 0x74775331 && words[1] == 1 && words[2] == 7 && words[3] == 3);
    KNOWN(!twill_spsc_producer_attach(&producer, scratch, 768, 3));
    KNOWN(!twill_spsc_consumer_attach(&consumer, scratch, 768, 3));

    struct twill_spsc_config too_large_for_32_bits = {0x100000, 0x1000};
    KNOWN((twill_spsc_size(too_large_for_32_bits) == 0) == (sizeof(size_t) <= 4));

    uint32_t seed = 1, pushed = 0, popped = 0;
    uint8_t bytes[1 + 8 * 3];
    for (int round = 0; round < 200; round++) {
        uint32_t count = known_random(&seed) & 7, room = 7 - (pushed - popped);
        for (uint32_t i = 0; i < 3 * count; i++)
            bytes[1 + i] = (uint8_t)(3 * pushed + i);
        KNOWN(twill_spsc_push_burst(&producer, bytes + 1, count) == (count < room ? count : room));
        pushed += count < room ? count : room;
        count = twill_spsc_pop_burst(&consumer, bytes + 1, known_random(&seed) & 7);
        for (uint32_t i = 0; i < 3 * count; i++)
            KNOWN(bytes[1 + i] == (uint8_t)(3 * popped + i));
        popped += count;
    }
    KNOWN(popped > 300 && words[32] == pushed && words[96] == popped);
    return 0;
}
