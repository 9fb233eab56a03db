#include <twill/queue/virtq.h>

#include "../known.h"

/* Sends a chain of two there and back, directly and then by a table, and leaves the ring's bytes for the caller. */
static int known_virtq_round(uint8_t *ring, struct twill_virtq_config config)
{
    struct twill_virtq_region ram = {0x100000000, 1024, ring};
    struct twill_virtq_memory memory = twill_virtq_memory_of(ring, 384, config);
    struct twill_virtq_buffer pair[2] = {{0x100000201, 3, NULL}, {0x100000210, 0x102, NULL}}, buffers[2];
    struct twill_virtq_buffer table = {0x100000181, 32, ring + 0x181};
    struct twill_virtq_request requests[4];
    struct twill_virtq_driver driver;
    struct twill_virtq_device device;
    struct twill_virtq_chain chain;
    struct twill_virtq_completion done;
    KNOWN(!twill_virtq_driver_init(&driver, memory, config, requests, 4));
    KNOWN(!twill_virtq_device_adopt(&device, memory, config, &ram, 1));
    KNOWN(twill_virtq_push(&driver, pair, 1, 1, 7) && twill_virtq_push_indirect(&driver, pair, 1, 1, 8, table));
    KNOWN(twill_virtq_driver_publish(&driver));
    for (uint64_t work_id = 7; work_id <= 8; work_id++) {
        KNOWN(twill_virtq_driver_arm(&driver, 1) && twill_virtq_pop(&device, &chain, buffers, 2));
        KNOWN(chain.readable_bytes == 3 && chain.writable_bytes == 0x102 && buffers[1].memory == ring + 0x210);
        twill_virtq_complete(&device, &chain, 0x101);
        KNOWN(twill_virtq_device_publish(&device) && twill_virtq_poll(&driver, &done));
        KNOWN(done.work_id == work_id && done.bytes == 0x101 && !done.bad_length);
    }
    return 0;
}

static int known_virtq(void *scratch)
{
    uint8_t *ring = (uint8_t *)scratch + (0 - (uintptr_t)scratch) % 16;
    struct twill_virtq_config config = twill_virtq_config_negotiated(4, 0x130000000);
    KNOWN(!known_virtq_round(ring, config));
    KNOWN(!__builtin_memcmp(ring, "\1\2\0\0\1\0\0\0\3\0\0\0\1\0\1\0", 16));
    KNOWN(!__builtin_memcmp(ring + 128, "\0\0\2\0\0\0\2\0\0\0\0\0\1\0", 14));
    KNOWN(!__builtin_memcmp(ring + 256, "\0\0\2\0\0\0\0\0\1\1\0\0\2\0\0\0", 16));

    KNOWN(!known_virtq_round(ring, twill_virtq_config_negotiated(4, 0x530000000)));
    KNOWN(!__builtin_memcmp(ring + 32, "\x81\1\0\0\1\0\0\0\1\1\0\0\1\0\x82\x80", 16));
    KNOWN(!__builtin_memcmp(ring + 0x191, "\x10\2\0\0\1\0\0\0\2\1\0\0\0\0\2\0", 16));
    KNOWN(!__builtin_memcmp(ring + 128, "\2\x80\2\0", 4));

    config.legacy_align_bytes = 16; /* in the host's byte order */
    KNOWN(twill_virtq_size(config) == 118 && !known_virtq_round(ring, config));
    uint16_t index;
    uint32_t bytes;
    __builtin_memcpy(&index, ring + 66, 2);
    __builtin_memcpy(&bytes, ring + 88, 4);
    KNOWN(index == 2 && bytes == 0x101);
    return 0;
}
