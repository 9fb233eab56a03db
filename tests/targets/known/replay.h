#include <twill/link/replay.h>

#include "../known.h"

/* Frames of all sizes pass PCIe's wrap, and every tenth on the wire is bad. */
static int known_replay(void *scratch)
{
    struct twill_replay_config config = twill_replay_config_pcie(128000000000u, 100, 256);
    struct twill_replay_tx tx;
    struct twill_replay_rx rx;
    struct twill_replay_message message = {
        TWILL_REPLAY_NAK, 2387, 0, {TWILL_REPLAY_POSTED, 0, 0, 0, 0, 0}, {{0, 0}, {0, 0}}};
    uint8_t dllp[TWILL_REPLAY_DLLP_BYTES];
    uint32_t posted = 0, sequence;

    KNOWN(twill_replay_dllp_build(dllp, 6, &message) && !__builtin_memcmp(dllp, "\x10\x00\x09\x53\xdb\x79", 6));
    KNOWN(twill_replay_ctlos_build(&message) == 0x369500024bu);
    KNOWN(!twill_replay_dllp_parse(&message, "\x67\xe1\xb0\xfd\xa1\xf5", 6) &&
          message.flow_control.data_limit == 253 * 16);
    KNOWN(config.buffer_bytes == 4384 && config.replay_timeout_ns == 222);

    config.first_sequence = 4000;
    KNOWN(!twill_replay_tx_init(&tx, scratch, KNOWN_SCRATCH_BYTES, config) && !twill_replay_rx_init(&rx, config));
    for (uint32_t step = 1; step <= 300; step++) {
        struct twill_replay_frame frame;
        while (twill_replay_tx_reserve(&tx, posted % 257, &sequence))
            twill_replay_tx_commit(&tx, posted++ % 257);
        KNOWN(twill_replay_tx_next_frame(&tx, step * 16, &frame) && frame.bytes == rx.counters.frames % 257);
        if (step % 10 == 0)
            twill_replay_rx_on_bad_frame(&rx);
        else
            KNOWN(twill_replay_rx_on_frame(&rx, step * 16, frame.sequence) == TWILL_REPLAY_IN_ORDER);
        if (twill_replay_rx_next_message(&rx, step * 16, &message))
            twill_replay_tx_on_message(&tx, step * 16, &message);
    }
    KNOWN(rx.counters.frames == 270 && tx.counters.nak_replays == 30);
    return 0;
}
