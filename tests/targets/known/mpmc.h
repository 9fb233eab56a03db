#include <twill/queue/mpmc.h>

#include "../known.h"

/* Elements of 11 bytes at an odd address, over many laps and the wrap, against the stream that made them. */
static int known_mpmc(void *scratch)
{
    struct twill_mpmc_config config = {8, 11, 2};
    struct twill_mpmc_producer producers[2];
    struct twill_mpmc_consumer consumer;
    size_t bytes = twill_mpmc_size(config);
    uint8_t *element = (uint8_t *)scratch + bytes + 1;
    uint32_t choices = 1, sent = 2, received = 2, queued = 0;

    KNOWN(bytes == 896 && !twill_mpmc_init(scratch, bytes, config));
    KNOWN(!twill_mpmc_consumer_attach(&consumer, scratch, bytes, 11));
    for (int call = 0; call < 2000; call++) {
        uint32_t choice = known_random(&choices), stream = sent;
        if (call % 100 == 0) {
            KNOWN(!twill_mpmc_recover(scratch, bytes));
            KNOWN(!twill_mpmc_producer_attach(&producers[0], scratch, bytes, 11));
            KNOWN(!twill_mpmc_producer_attach(&producers[1], scratch, bytes, 11));
        }
        if (choice & 2) {
            for (int i = 0; i < 11; i++)
                element[i] = (uint8_t)known_random(&stream);
            KNOWN(twill_mpmc_push(&producers[choice & 1], element) == (queued < 8));
            sent = queued < 8 ? stream : sent;
            queued += queued < 8;
        } else {
            KNOWN(twill_mpmc_pop(&consumer, element) == (queued > 0));
            for (int i = 0; i < 11 && queued > 0; i++)
                KNOWN(element[i] == (uint8_t)known_random(&received));
            queued -= queued > 0;
        }
    }
    config.capacity = 0x1000000;
    config.element_bytes = 256; /* over 4 GiB */
    KNOWN((twill_mpmc_size(config) == 0) == (sizeof(size_t) <= 4));
    return 0;
}
