#include <assert.h>
#include <string.h>
#include <twill/link/replay.h>

static uint64_t memory[TWILL_REPLAY_TX_BYTES(256) / 8];
static struct twill_replay_tx tx;
static struct twill_replay_rx rx;
static struct twill_replay_message message;

static void start(struct twill_replay_config config)
{
    config.buffer_bytes = 256;
    assert(twill_replay_tx_size(config) == sizeof memory && !twill_replay_tx_init(&tx, memory, sizeof memory, config));
    assert(!twill_replay_rx_init(&rx, config));
}

static void outlast_a_dead_link(void)
{
    start(twill_replay_config_pcie(128000000000, 500, 64));
    uint32_t sequence;
    memcpy(twill_replay_tx_reserve(&tx, 64, &sequence), "hello", 6);
    twill_replay_tx_commit(&tx, 6);

    struct twill_replay_frame frame;
    uint64_t now_ns = 0;
    while (twill_replay_tx_next_frame(&tx, now_ns, &frame)) {
        now_ns = twill_replay_tx_deadline_ns(&tx);
        twill_replay_tx_on_timer(&tx, now_ns);
    }
    assert(twill_replay_tx_state(&tx) == TWILL_REPLAY_DOWN && tx.counters.resent_frames == 3);
    twill_replay_tx_resume(&tx, now_ns);
    twill_replay_rx_on_bad_frame(&rx);
    assert(twill_replay_rx_next_message(&rx, now_ns, &message) && message.kind == TWILL_REPLAY_NAK);
    assert(twill_replay_tx_next_frame(&tx, now_ns, &frame) && frame.bytes == 6 && !strcmp(frame.data, "hello"));
    assert(twill_replay_rx_on_frame(&rx, now_ns, frame.sequence) == TWILL_REPLAY_IN_ORDER);

    uint8_t dllp[TWILL_REPLAY_DLLP_BYTES];
    now_ns = twill_replay_rx_deadline_ns(&rx);
    assert(twill_replay_rx_next_message(&rx, now_ns, &message) && twill_replay_tx_pending_frames(&tx) == 1);
    assert(twill_replay_dllp_build(dllp, sizeof dllp, &message) == 6 && !memcmp(dllp, "\0\0\0\0\xb3\x62", 6));
    assert(!twill_replay_dllp_parse(&message, dllp, sizeof dllp));
    twill_replay_tx_on_message(&tx, now_ns, &message);
    assert(twill_replay_tx_pending_frames(&tx) == 0 && *twill_replay_strerror(TWILL_REPLAY_ERR_CRC));
}

static void shake_hands(void)
{
    start(twill_replay_config_ultra_ethernet(400000000000, 500, 64));
    assert(twill_replay_tx_state(&tx) == TWILL_REPLAY_STARTING && twill_replay_tx_next_message(&tx, 0, &message));
    assert(!twill_replay_ctlos_parse(&message, twill_replay_ctlos_build(&message)));
    twill_replay_rx_on_message(&rx, &message);
    assert(twill_replay_rx_next_message(&rx, 250, &message) && message.kind == TWILL_REPLAY_INIT_ECHO);
    twill_replay_tx_on_message(&tx, 500, &message);
    assert(twill_replay_tx_state(&tx) == TWILL_REPLAY_ADVANCING);
}

int main(void)
{
    outlast_a_dead_link();
    shake_hands();
}
