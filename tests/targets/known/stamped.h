#include <twill/queue/stamped.h>

#include "../known.h"

static int known_stamped(void *scratch)
{
    const uint32_t *words = (const uint32_t *)scratch;
    for (uint32_t bytes = 7; bytes <= 8; bytes++) {
        struct twill_stamped_config config = {4, bytes};
        struct twill_stamped_producer producer;
        struct twill_stamped_consumer consumer;
        KNOWN(twill_stamped_size(config) == 896 && !twill_stamped_init(scratch, 896, config));
        KNOWN(words[0] == 0x74775354 && words[1] == 1 && words[2] == 4 && words[3] == bytes);
        KNOWN(!twill_stamped_producer_attach(&producer, scratch, 896, (size_t)bytes));
        KNOWN(!twill_stamped_consumer_attach(&consumer, scratch, 896, (size_t)bytes));
        uint32_t seed = 1;
        for (uint32_t number = 0; number < 50; number++) {
            uint32_t sent[2] = {number, number % 3 ? known_random(&seed) : 0x61c88647 + number % 2}, got[2] = {0, 0};
            KNOWN(!twill_stamped_pop(&consumer, got) && twill_stamped_push(&producer, sent));
            KNOWN(twill_stamped_pop(&consumer, got) && !__builtin_memcmp(sent, got, (size_t)bytes));
        }
        KNOWN(words[64] == 46);
    }
    return 0;
}
