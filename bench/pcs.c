/* The whole PCS between 1500-byte frames and lanes, beside libfec doing only the Reed-Solomon step of the same data.
 * One iteration is one step, and the rate is that of its 64-bit block payloads. Markers have the standard's period. */
#include "bench.h"

#include "../examples/common/rng.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <twill/phy/pcs.h>
#ifdef HAVE_LIBFEC
#include <fec.h>
#endif

enum {
    FRAME_BYTES = 1500,
    SAMPLE_STEPS = 8
};

static const struct link_case {
    const char *name;
    enum twill_pcs_rate rate;
    uint32_t physical_lanes, bit_errors_ppb;
} cases[] = {
    {"400g", TWILL_PCS_400G, 16, 0},
    {"400g-4-lanes", TWILL_PCS_400G, 4, 0},
    {"400g-noisy", TWILL_PCS_400G, 16, 240000},
    {"800g-8-lanes", TWILL_PCS_800G, 8, 0},
    {"1600g", TWILL_PCS_1600G, 8, 0},
    {"400g-2-lanes", TWILL_PCS_400G, 2, 0},
    {"200g", TWILL_PCS_200G, 8, 0},
    {"100g-rs528", TWILL_PCS_100G_RS528, 4, 0},
    {"100g-4-lanes", TWILL_PCS_100G, 4, 0},
    {"40g", TWILL_PCS_40G, 4, 0},
    {"10g", TWILL_PCS_10G, 1, 0},
};

static struct twill_pcs_tx tx;
static struct twill_pcs_rx rx;
static struct twill_pcs_channel channel;
static uint8_t frame[FRAME_BYTES], buffer[FRAME_BYTES], step[TWILL_PCS_MAX_STEP_BYTES];

static const struct link_case *case_of(const struct bench *b) { return bench_entry_of(b)->context; }

static struct twill_pcs_config config_of(const struct bench *b)
{
    return twill_pcs_config_ethernet(case_of(b)->rate, case_of(b)->physical_lanes);
}

static void send_step(size_t step_bytes)
{
    while (!twill_pcs_tx_frame_step(&tx, step, step_bytes))
        twill_pcs_tx_start(&tx, frame, sizeof frame);
}

static void receive_step(const uint8_t *physical, size_t step_bytes)
{
    struct twill_64b66b_frame received;
    size_t next = 0;
    while (twill_pcs_rx_frame(&rx, &received, physical, step_bytes, step_bytes, &next))
        BENCH_CLOBBER(buffer);
}

static size_t period_steps(const struct twill_pcs_config *config)
{
    return config->marker_period_steps ? config->marker_period_steps : 1024;
}

static void twill_tx(struct bench *b)
{
    struct twill_pcs_config config = config_of(b);
    size_t step_bytes = twill_pcs_step_bytes(&config);
    twill_pcs_tx_init(&tx, config);
    BENCH_LOOP (b) {
        send_step(step_bytes);
        BENCH_CLOBBER(step);
    }
    twill_pcs_rx_init(&rx, buffer, sizeof buffer, config);
    while (config.marker_period_steps &&
           twill_pcs_tx_due_blocks(&tx) !=
               twill_pcs_geometry_of(config.rate)->step_blocks - twill_pcs_geometry_of(config.rate)->marker_blocks)
        send_step(step_bytes);
    for (size_t i = 0; i < period_steps(&config) + 16; i++) {
        send_step(step_bytes);
        receive_step(step, step_bytes);
    }
    bench_check(b, rx.deframer.counters.good_frames && !memcmp(buffer, frame, 8), "a receiver finds no frames");
}

/* One marker period as it arrives, in which idles open and close the frames so that it can follow itself. */
static uint8_t *record_period(const struct bench *b, size_t *frames)
{
    struct twill_pcs_config config = config_of(b);
    struct twill_pcs_channel_config cable = twill_pcs_channel_config_straight(config.physical_lanes);
    size_t step_bytes = twill_pcs_step_bytes(&config), all_lanes = step_bytes * config.physical_lanes;
    uint8_t *period = malloc(period_steps(&config) * all_lanes);
    cable.bit_errors_ppb = case_of(b)->bit_errors_ppb;
    twill_pcs_channel_init(&channel, cable);
    twill_pcs_tx_init(&tx, config);
    *frames = 0;
    for (size_t i = 0; i < period_steps(&config); i++) {
        if (i == 0 || i + 5 > period_steps(&config))
            twill_pcs_tx_idle_step(&tx, step, step_bytes);
        else
            while (!twill_pcs_tx_frame_step(&tx, step, step_bytes))
                *frames += twill_pcs_tx_start(&tx, frame, sizeof frame);
        if (cable.bit_errors_ppb)
            twill_pcs_channel_pass(&channel, period + i * all_lanes, step, step_bytes, step_bytes);
        else
            memcpy(period + i * all_lanes, step, all_lanes);
    }
    return period;
}

static void twill_rx(struct bench *b)
{
    struct twill_pcs_config config = config_of(b);
    size_t step_bytes = twill_pcs_step_bytes(&config), all_lanes = step_bytes * config.physical_lanes;
    size_t frames, steps = period_steps(&config), at = 0, periods = 0;
    uint8_t *period = record_period(b, &frames);
    twill_pcs_rx_init(&rx, buffer, sizeof buffer, config);
    for (size_t i = 0; i < steps; i++)
        receive_step(period + i * all_lanes, step_bytes);
    uint64_t before = rx.deframer.counters.good_frames;
    BENCH_LOOP (b) {
        receive_step(period + at * all_lanes, step_bytes);
        if (++at == steps)
            at = 0, periods++;
    }
    for (; at < steps; at++)
        receive_step(period + at * all_lanes, step_bytes);
    free(period);
    bench_check(b, rx.deframer.counters.good_frames - before == (periods + 1) * frames, "frames were lost");
    bench_check(b, !memcmp(buffer, frame, sizeof frame), "wrong frame");
}

#ifdef HAVE_LIBFEC
/* The codewords of a few steps, unpacked beforehand as libfec wants them. */
static void libfec_step(struct bench *b)
{
    static unsigned sent[4 * SAMPLE_STEPS][544], damaged[4 * SAMPLE_STEPS][544], word[544];
    int errors[4 * SAMPLE_STEPS] = {0};
    struct twill_pcs_config config = config_of(b);
    const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(config.rate);
    size_t symbols = geometry->codeword_bytes * 8 / 10, words = SAMPLE_STEPS * (size_t)geometry->codewords, at = 0;
    struct rng rng = {2};
    twill_pcs_tx_init(&tx, config);
    for (size_t i = 0; i < words; i++) {
        uint16_t unpacked[544];
        if (i % geometry->codewords == 0)
            send_step(twill_pcs_step_bytes(&config));
        twill_rsfec_unpack(unpacked, tx.stages.codewords + i % geometry->codewords * geometry->codeword_bytes, symbols);
        for (size_t k = 0; k < symbols; k++) {
            sent[i][k] = unpacked[k];
            damaged[i][k] = unpacked[k] ^ (rng_below(&rng, 100000000) < case_of(b)->bit_errors_ppb);
            errors[i] += damaged[i][k] != sent[i][k];
        }
    }

    void *rs = init_rs_int(10, 0x409, 0, 1, (int)symbols - 514, 1023 - (int)symbols);
    bool decoding = bench_entry_of(b)->argument, right = true;
    BENCH_LOOP (b) {
        for (uint32_t i = 0; i < geometry->codewords; i++, at = (at + 1) % words) {
            if (decoding)
                right &= decode_rs_int(rs, memcpy(word, damaged[at], sizeof word), NULL, 0) == errors[at];
            else
                encode_rs_int(rs, sent[at], word + 514);
            right &= word[symbols - 1] == sent[at][symbols - 1];
        }
    }
    free_rs_int(rs);
    bench_check(b, right, "wrong parity, or a wrong number of corrections");
}
#endif

BENCH_REGISTER
{
    struct rng rng = {1};
    rng_fill(&rng, frame, sizeof frame);
    for (const struct link_case *link = cases; link < cases + sizeof cases / sizeof cases[0]; link++) {
        const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(link->rate);
        for (size_t receiving = link->bit_errors_ppb > 0; receiving < 2; receiving++) {
            char name[64];
            snprintf(name, sizeof name, "pcs/%s/%s", link->name, receiving ? "rx" : "tx");
            struct bench_entry entry = {.name = name,
                                        .run = receiving ? twill_rx : twill_tx,
                                        .unit = BENCH_GBPS,
                                        .work = 64.0 * geometry->step_blocks,
                                        .argument = receiving,
                                        .context = link};
            bench_add(entry);
#ifdef HAVE_LIBFEC
            entry.peer = "libfec, RS step only";
            entry.run = libfec_step;
            if (geometry->codewords)
                bench_add(entry);
#endif
        }
    }
}
