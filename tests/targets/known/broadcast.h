#include <twill/queue/broadcast.h>

#include "../known.h"

static int known_broadcast(void *scratch)
{
    struct twill_broadcast_config config = {4, 13};
    struct twill_broadcast_writer writer;
    struct twill_broadcast_reader reader;
    uint32_t *words = (uint32_t *)scratch;
    uint8_t message[13];
    uint64_t lost;
    KNOWN(twill_broadcast_size(config) == 384 && !twill_broadcast_init(scratch, 384, config));
    KNOWN(words[0] == 0x74774243 && words[1] == 1 && words[2] == 4 && words[3] == 13);
    KNOWN(!twill_broadcast_reader_attach(&reader, scratch, 384, 13));
    words[4] = 15; /* as if 2^32 - 3 messages had gone before */
    words[32] = 0xfffffffd;
    KNOWN(!twill_broadcast_writer_attach(&writer, scratch, 384, 13));
    for (uint8_t number = 0; number < 9; number++) {
        __builtin_memset(message, number, sizeof message);
        KNOWN(twill_broadcast_push(&writer, message));
    }
    KNOWN(words[4] == 16 && words[32] == 6 && words[69] == 10 && twill_broadcast_count(&reader) == 0x100000006);
    KNOWN(twill_broadcast_pop(&reader, message, &lost) && lost == 0x100000002 && message[0] == 5 && message[12] == 5);
    KNOWN(twill_broadcast_latest(&reader, message) && message[12] == 8 &&
          !twill_broadcast_pop(&reader, message, &lost));
    return 0;
}
