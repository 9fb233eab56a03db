#include <twill/phy/pcs.h>

#include "../known.h"

struct known_pcs_memory {
    struct twill_pcs_tx tx;
    struct twill_pcs_rx rx;
    struct twill_pcs_channel channel;
    uint8_t frame[333], buffer[333], sent[TWILL_PCS_MAX_STEP_BYTES], received[TWILL_PCS_MAX_STEP_BYTES];
};

/* Sends frames over a skewed cable, noisy where there is FEC, and adds what arrives on the lanes to the digest. */
static int known_pcs_link(struct known_pcs_memory *m, enum twill_pcs_rate rate, uint32_t lanes, uint32_t *digest)
{
    struct twill_pcs_config config = twill_pcs_config_ethernet(rate, lanes);
    struct twill_pcs_channel_config cable = twill_pcs_channel_config_straight(lanes);
    config.marker_period_steps = 2;
    for (uint32_t i = 0; i < lanes; i++) {
        cable.source_lane[i] = (uint8_t)(lanes - 1 - i);
        cable.delay_bits[i] = 3 + 37 * i;
    }
    cable.bit_errors_ppb = rate >= TWILL_PCS_100G_RS528 ? 200000 : 0;
    KNOWN(!twill_pcs_tx_init(&m->tx, config) && !twill_pcs_channel_init(&m->channel, cable));
    KNOWN(!twill_pcs_rx_init(&m->rx, m->buffer, sizeof m->buffer, config));
    size_t bytes = twill_pcs_step_bytes(&config);
    for (unsigned step = 0; step < 10; step++) {
        while (!twill_pcs_tx_frame_step(&m->tx, m->sent, bytes))
            twill_pcs_tx_start(&m->tx, m->frame, sizeof m->frame);
        twill_pcs_channel_pass(&m->channel, m->received, m->sent, bytes, bytes);
        *digest = known_digest_bytes(*digest, m->received, lanes * bytes);
        struct twill_64b66b_frame frame;
        size_t next = 0;
        while (twill_pcs_rx_frame(&m->rx, &frame, m->received, bytes, bytes, &next))
            KNOWN(frame.bytes == sizeof m->frame && !__builtin_memcmp(frame.data, m->frame, frame.bytes));
    }
    KNOWN(m->rx.deframer.counters.good_frames >= 5 && !m->rx.counters.bip_errors[1]);
    KNOWN(!cable.bit_errors_ppb == !m->rx.counters.corrected_symbols);
    return 0;
}

static int known_pcs(void *scratch)
{
    struct known_pcs_memory *m = (struct known_pcs_memory *)scratch;
    const uint8_t physical_lanes[] = {1, 1, 1, 4, 4, 2, 8, 16, 8};
    uint32_t random = 1, digest = KNOWN_DIGEST_START;
    KNOWN(twill_pcs_marker_82(TWILL_PCS_100G, 0, 0x0f) == 0xf0de973e0f2168c1u); /* the standard's example */
    for (size_t i = 0; i < sizeof m->frame; i++)
        m->frame[i] = (uint8_t)known_random(&random);
    for (unsigned rate = TWILL_PCS_25G; rate <= TWILL_PCS_800G; rate++) {
        int line = known_pcs_link(m, (enum twill_pcs_rate)rate, physical_lanes[rate], &digest);
        if (line)
            return line;
    }
    for (unsigned rate = TWILL_PCS_200G; rate <= TWILL_PCS_1600G; rate++) {
        int line = known_pcs_link(m, (enum twill_pcs_rate)rate, 1u << (rate - TWILL_PCS_200G), &digest);
        if (line)
            return line;
    }
    KNOWN(digest == 0x7ed3db96u);
    return 0;
}
