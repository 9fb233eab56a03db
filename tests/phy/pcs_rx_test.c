/* The PCS receiver, behind a transmitter that pcs_tx_test.c holds to its model. */
#include "../support/cpu.h"

#include "../support/check.h"
#include "block_model.h"

#include <math.h>
#include <twill/phy/pam4.h>
#include <twill/phy/pcs.h>

enum {
    LONGEST = 600
};

/* Frames are numbered, and the number decides the rest of a frame. */
static struct {
    struct twill_pcs_config config;
    const struct twill_pcs_geometry *geometry;
    struct twill_pcs_tx tx;
    struct twill_pcs_channel channel;
    struct twill_pcs_rx rx;
    struct rng rng;
    size_t step_bytes;
    uint32_t sent, expected;
    unsigned good, missing, altered;
    bool through_pam4;
    struct twill_pam4_precoder precoders[TWILL_PCS_MAX_LANES][2];
    uint8_t frame[LONGEST], buffer[LONGEST], wire[TWILL_PCS_MAX_STEP_BYTES], received[TWILL_PCS_MAX_STEP_BYTES];
} rig;

static size_t make_frame(uint8_t *frame, uint32_t number)
{
    struct rng rng = {number};
    size_t bytes = 60 + rng_below(&rng, LONGEST - 60);
    rng_fill(&rng, frame, bytes);
    memcpy(frame, &number, 4);
    return bytes;
}

static struct twill_pcs_config config_of(enum twill_pcs_rate rate, uint32_t physical_lanes, uint32_t period)
{
    struct twill_pcs_config config = twill_pcs_config_ethernet(rate, physical_lanes);
    config.marker_period_steps = period;
    return config;
}

static void plug_in(struct twill_pcs_config config, struct twill_pcs_channel_config cable)
{
    uint64_t seed = rig.rng.state + 1;
    memset(&rig, 0, sizeof rig);
    rig.rng.state = seed;
    rig.config = config;
    rig.geometry = twill_pcs_geometry_of(config.rate);
    rig.step_bytes = twill_pcs_step_bytes(&config);
    CHECK(!twill_pcs_tx_init(&rig.tx, config) && !twill_pcs_channel_init(&rig.channel, cable));
    CHECK(!twill_pcs_rx_init(&rig.rx, rig.buffer, sizeof rig.buffer, config));
}

static void take_frame(struct twill_64b66b_frame frame)
{
    uint8_t wanted[LONGEST];
    uint32_t number;
    if (frame.status != TWILL_64B66B_FRAME_GOOD)
        return;
    memcpy(&number, frame.data, 4);
    if (frame.bytes != make_frame(wanted, number) || memcmp(wanted, frame.data, frame.bytes) != 0) {
        rig.altered++;
        return;
    }
    CHECK(number >= rig.expected);
    rig.missing += rig.good++ ? number - rig.expected : 0;
    rig.expected = number + 1;
}

static void send_step(void)
{
    while (!twill_pcs_tx_frame_step(&rig.tx, rig.wire, rig.step_bytes))
        CHECK(twill_pcs_tx_start(&rig.tx, rig.frame, make_frame(rig.frame, rig.sent++)));
}

static void pass_pam4(uint8_t *bits, struct twill_pam4_precoder precoders[2])
{
    int8_t samples[4 * TWILL_PCS_MAX_STEP_BYTES];
    struct twill_pam4_levels levels = twill_pam4_levels_even(20);
    twill_pam4_precode(&precoders[0], bits, bits, rig.step_bytes);
    twill_pam4_map(samples, bits, rig.step_bytes, levels);
    int8_t *hit = &samples[rng_below(&rig.rng, 4 * (uint32_t)rig.step_bytes)];
    *hit = (int8_t)(*hit + 25);
    twill_pam4_slice(bits, samples, rig.step_bytes, twill_pam4_thresholds_between(levels));
    twill_pam4_unprecode(&precoders[1], bits, bits, rig.step_bytes);
}

/* Half of the steps arrive whole, and half in pieces. */
static void receive_step(void)
{
    twill_pcs_channel_pass(&rig.channel, rig.received, rig.wire, rig.step_bytes, rig.step_bytes);
    for (size_t p = 0; rig.through_pam4 && p < rig.config.physical_lanes; p++)
        pass_pam4(rig.received + p * rig.step_bytes, rig.precoders[p]);
    bool whole = rng_below(&rig.rng, 2);
    for (size_t next = 0; next < rig.step_bytes;) {
        size_t end = whole ? rig.step_bytes : next + rng_below(&rig.rng, (uint32_t)(rig.step_bytes - next + 1));
        struct twill_64b66b_frame frame;
        while (twill_pcs_rx_frame(&rig.rx, &frame, rig.received, rig.step_bytes, end, &next))
            take_frame(frame);
    }
}

static void run(unsigned steps)
{
    while (steps--) {
        send_step();
        receive_step();
    }
}

static void bring_up(struct twill_pcs_config config)
{
    plug_in(config, twill_pcs_channel_config_straight(config.physical_lanes));
    run(2 * config.marker_period_steps + 2);
    CHECK(twill_pcs_rx_link_up(&rig.rx) && rig.good);
}

static uint64_t sum(const uint64_t *counts, size_t count)
{
    uint64_t total = 0;
    while (count--)
        total += counts[count];
    return total;
}

static struct twill_pcs_channel_config tangled_cable(const struct twill_pcs_config *config, uint32_t skew_bits)
{
    uint32_t lanes = config->physical_lanes, ways = twill_pcs_geometry_of(config->rate)->lanes / lanes;
    uint32_t offset = rng_below(&rig.rng, 5000);
    struct twill_pcs_channel_config cable = twill_pcs_channel_config_straight(lanes);
    for (uint32_t i = 0; i < lanes; i++) {
        uint32_t other = rng_below(&rig.rng, i + 1);
        cable.source_lane[i] = cable.source_lane[other];
        cable.source_lane[other] = (uint8_t)i;
        cable.delay_bits[i] = offset + (i == 0 ? 0 : i == 1 ? skew_bits * ways : rng_below(&rig.rng, skew_bits * ways));
    }
    return cable;
}

static bool is_200g_a_lane(const struct twill_pcs_config *config)
{
    return config->physical_lanes == twill_pcs_lanes_of_200g(config->rate);
}

static struct twill_pcs_config on_200g_lanes(enum twill_pcs_rate rate, uint32_t period)
{
    return config_of(rate, twill_pcs_lanes_of_200g(rate), period);
}

Test(receiver, undoes_swaps_offsets_and_skew_at_every_rate_and_width)
{
    for (unsigned round = 0; round < 10 * 32 * 4; round++) {
        const uint32_t periods[4] = {2, 3, 16, 28};
        struct twill_pcs_config config = config_of(round / 128, 1 + round / 4 % 32, periods[round % 4]);
        config.max_skew_bits = round % 4 == 3 && config.physical_lanes != 2
                                   ? (config.rate == TWILL_PCS_1600G ? 2 : 1) * TWILL_PCS_MAX_SKEW_BITS
                                   : config.max_skew_bits;
        config.own_last_markers = round & 1;
        config.status_bits = 5;
        if (twill_pcs_config_check(&config))
            continue;
        cpu_level = (int)rng_below(&rig.rng, CPU_LEVELS);
        /* A rotation within a physical lane adds a turn of skew. */
        uint32_t limit = twill_pcs_skew_limit_bits(&config), turn = is_200g_a_lane(&config) ? 40 : 1;
        if (is_200g_a_lane(&config) && limit > 7000 && config.rate != TWILL_PCS_1600G)
            limit = 7000; /* all that the cable can delay */
        if (is_200g_a_lane(&config) && round % 2)
            for (uint32_t i = 0, lanes = twill_pcs_geometry_of(config.rate)->lanes; i < lanes; i++)
                config.lane_order[i] = (uint8_t)(2 * i % lanes + 2 * i / lanes); /* some have only odd lanes */
        plug_in(config, tangled_cable(&config, limit && config.physical_lanes > 1 ? limit - turn : 0));
        run(3 * config.marker_period_steps + 50);
        CHECKF(twill_pcs_rx_link_up(&rig.rx) && rig.good > 30 && !rig.missing && !rig.altered, "round %u", round);
        CHECK(!rig.rx.deframer.counters.bad_frames && !rig.rx.aligner.counters.bad_markers &&
              !rig.rx.aligner.counters.losses);
        CHECK(!sum(rig.rx.counters.bip_errors, 20) && !rig.rx.counters.invalid_groups &&
              !rig.rx.line.ber.counters.bad_headers);
        CHECK_EQ(rig.rx.counters.symbol_error_histogram[0], rig.rx.counters.codewords);
        CHECK(config.rate < TWILL_PCS_200G || rig.rx.status_bits[rig.geometry->flows - 1] == 5);
    }
}

Test(receiver, aligns_at_the_skew_limit_and_not_one_bit_beyond)
{
    for (enum twill_pcs_rate rate = TWILL_PCS_40G; rate <= TWILL_PCS_1600G; rate++) {
        for (uint32_t beyond = 0; beyond < 2; beyond++) {
            struct twill_pcs_config config = config_of(rate, 0, 24);
            uint32_t limit = twill_pcs_skew_limit_bits(&config);
            CHECK_EQ(limit, config.max_skew_bits);
            struct twill_pcs_channel_config cable = tangled_cable(&config, limit + beyond);
            plug_in(config, cable);
            run(70);
            CHECK_EQ(rig.rx.aligner.alignment, beyond ? TWILL_PCS_DESKEWING : TWILL_PCS_ALIGNED);
            CHECK(beyond == !rig.good);
            for (uint32_t i = 0; i < cable.lanes; i++) {
                const struct twill_pcs_slot *slot = &rig.rx.aligner.slot_states[i];
                CHECK(slot->locked && slot->lane == cable.source_lane[i]);
                CHECK(beyond || slot->skew_bits == cable.delay_bits[i] - cable.delay_bits[0]);
            }
        }
    }
}

Test(receiver, locks_with_the_standards_marker_period)
{
    struct twill_pcs_config config = twill_pcs_config_ethernet(TWILL_PCS_200G, 2);
    plug_in(config, tangled_cable(&config, 4000));
    run(2048);
    CHECK(!twill_pcs_rx_link_up(&rig.rx));
    run(20);
    CHECK(twill_pcs_rx_link_up(&rig.rx) && rig.good && !rig.missing);
}

Test(receiver, names_a_doubled_lane_and_ignores_another_rate)
{
    struct twill_pcs_channel_config cable = twill_pcs_channel_config_straight(16);
    cable.source_lane[3] = 2;
    plug_in(config_of(TWILL_PCS_400G, 16, 2), cable);
    run(10);
    CHECK(rig.rx.aligner.alignment == TWILL_PCS_DUPLICATE_LANE && !rig.good);

    plug_in(config_of(TWILL_PCS_100G_RS544, 4, 2), twill_pcs_channel_config_straight(4));
    twill_pcs_rx_init(&rig.rx, NULL, 0, config_of(TWILL_PCS_40G, 4, 2));
    run(10);
    CHECK(rig.rx.aligner.alignment == TWILL_PCS_SEARCHING);
}

Test(receiver, regains_lock_after_a_slip)
{
    const int32_t slips[] = {1, -1, 66, 10, -40};
    for (unsigned round = 0; round < 9 * 2 * COUNT_OF(slips); round++) {
        enum twill_pcs_rate rate = round % 9;
        const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(rate);
        struct twill_pcs_config config = config_of(rate, round / 9 % 2 ? geometry->fewest_physical_lanes : 0, 6);
        struct twill_pcs_channel_config cable = twill_pcs_channel_config_straight(config.physical_lanes);
        int32_t bits = slips[round / 18];
        if (geometry->lanes == 1 && bits == 66) /* one lane cannot see a whole block repeated */
            continue;
        cable.delay_bits[0] = 50;
        config.coding.ber_window_blocks = 1000;
        plug_in(config, cable);
        run(16);
        CHECK(twill_pcs_rx_link_up(&rig.rx) && !twill_pcs_channel_slip(&rig.channel, 0, bits));
        run(50);
        CHECKF(rig.rx.aligner.counters.losses + rig.rx.line.lock.counters.losses == 1, "round %u", round);
        CHECK(twill_pcs_rx_link_up(&rig.rx) && (!geometry->codewords || !rig.altered));
        rig.good = rig.missing = rig.altered = 0;
        run(20);
        CHECK(rig.good > 10 && !rig.missing && !rig.altered);
    }
}

/* The first marker shows where the turns begin, and counts as the first of the two that lock. */
Test(lanes_of_200g, lock_on_two_markers_at_any_bit)
{
    for (enum twill_pcs_rate rate = TWILL_PCS_200G; rate <= TWILL_PCS_1600G; rate++) {
        struct twill_pcs_config config = on_200g_lanes(rate, 6);
        uint32_t step_bits = 8 * (uint32_t)twill_pcs_step_bytes(&config);
        for (uint32_t round = 0; round < 41; round++) {
            struct twill_pcs_channel_config cable = twill_pcs_channel_config_straight(config.physical_lanes);
            for (uint32_t i = 0; i < cable.lanes; i++) /* near where the look-ahead meets the end of a step */
                cable.delay_bits[i] = step_bits - 1140 + round + 43 * i;
            plug_in(config, cable);
            run(10);
            CHECKF(twill_pcs_rx_link_up(&rig.rx) && rig.rx.counters.codewords, "rate %d, round %u", rate, round);
            CHECK_EQ(rig.rx.counters.symbol_error_histogram[0], rig.rx.counters.codewords);
        }
    }
}

Test(lanes_of_200g, regain_lock_after_a_slip_at_any_time)
{
    const int32_t slips[] = {1, -1, 2, 10, -20, 40, 160};
    for (unsigned round = 0; round < 4 * 2 * COUNT_OF(slips); round++) {
        struct twill_pcs_config config = on_200g_lanes(TWILL_PCS_200G + round % 4, 6);
        struct twill_pcs_channel_config cable = twill_pcs_channel_config_straight(config.physical_lanes);
        cable.delay_bits[0] = 50;
        plug_in(config, cable);
        run(round / 4 % 2 ? 16 : 4); /* in lock, or between the first two markers */
        CHECK(!twill_pcs_channel_slip(&rig.channel, 0, slips[round / 8]));
        run(40);
        CHECKF(twill_pcs_rx_link_up(&rig.rx) && !rig.altered, "round %u", round);
        uint64_t corrected = rig.rx.counters.corrected_symbols;
        rig.good = rig.missing = 0;
        run(10);
        CHECKF(rig.good > 10 && !rig.missing && rig.rx.counters.corrected_symbols == corrected, "round %u", round);
    }
}

/* This is what the delay and the turns are for: 60 symbols in a row are 15 of each of four codewords. */
Test(lanes_of_200g, share_a_burst_among_four_codewords)
{
    for (enum twill_pcs_rate rate = TWILL_PCS_200G; rate <= TWILL_PCS_1600G; rate++) {
        plug_in(on_200g_lanes(rate, 64), twill_pcs_channel_config_straight(twill_pcs_lanes_of_200g(rate)));
        run(70);
        for (size_t first = 0; first < 200; first += 25) {
            send_step();
            for (size_t i = 0; i < 75; i++)
                rig.wire[20 + first + i] ^= 0xff;
            receive_step();
            run(4);
        }
        CHECK(rig.rx.counters.corrected_symbols == 8 * 60 && !rig.missing && !rig.altered);
        CHECK_EQ(rig.rx.counters.symbol_error_histogram[15], rate == TWILL_PCS_800G ? 0 : 8 * 4); /* 800G has eight */
    }
}

static void inject(unsigned codeword, unsigned symbols, uint64_t *by_lane)
{
    for (unsigned i = 0; i < symbols; i++) {
        unsigned symbol = 200 + 19 * i;
        CHECK(!twill_pcs_tx_inject(&rig.tx, codeword, symbol, 0x201));
        if (by_lane)
            by_lane[twill_pcs_lane_of(rig.config.rate, codeword, symbol)]++;
    }
}

Test(fec, counts_each_corrected_symbol)
{
    for (enum twill_pcs_rate rate = TWILL_PCS_100G_RS528; rate <= TWILL_PCS_1600G; rate++) {
        const struct twill_pcs_rx_counters *counters = &rig.rx.counters;
        uint64_t by_lane[TWILL_PCS_MAX_LANES] = {0};
        unsigned most = rate == TWILL_PCS_100G_RS528 ? 7 : 15;
        bring_up(config_of(rate, twill_pcs_geometry_of(rate)->fewest_physical_lanes, 5));
        for (unsigned symbols = 1; symbols <= most; symbols++) {
            inject(symbols % rig.geometry->codewords, symbols, by_lane);
            run(1);
        }
        run(3);
        for (unsigned symbols = 1; symbols <= 15; symbols++)
            CHECK_EQ(counters->symbol_error_histogram[symbols], symbols <= most);
        CHECK(counters->corrected_codewords == most && counters->corrected_symbols == most * (most + 1) / 2);
        CHECK(counters->corrected_bits == 2 * counters->corrected_symbols &&
              !memcmp(by_lane, counters->lane_symbol_errors, sizeof by_lane));
        CHECK(!rig.missing && !rig.altered && !counters->uncorrectable_codewords && !sum(counters->bip_errors, 20));
    }
}

Test(fec, marks_what_it_cannot_mend_and_gives_up_at_three_in_a_row)
{
    for (enum twill_pcs_rate rate = TWILL_PCS_100G_RS528; rate <= TWILL_PCS_1600G; rate++) {
        bring_up(config_of(rate, 0, 20));
        unsigned last = rig.geometry->codewords - 1, flows = rig.geometry->flows,
                 turn = rate == TWILL_PCS_1600G ? 4 : 1;
        for (unsigned step = 0; step < 3; step++) {
            inject(last, step < 2 ? 17 : 0, NULL);
            run(1);
            for (size_t i = 0; i < rig.rx.stages.blocks; i++)
                CHECK_EQ(rig.rx.stages.headers[i] == 3, i / turn % flows == flows - 1 && (step < 2 || i < 4 * flows));
        }
        run(3);
        CHECK(rig.rx.counters.uncorrectable_codewords == 2 && rig.missing && !rig.altered &&
              twill_pcs_rx_link_up(&rig.rx));
        for (unsigned step = 0; step < 3; step++) {
            CHECK(twill_pcs_rx_link_up(&rig.rx));
            inject(last, 17, NULL);
            run(1);
        }
        CHECK(!twill_pcs_rx_link_up(&rig.rx) && rig.rx.stages.payloads[0] == 0x0100004b);
        run(45);
        CHECK(twill_pcs_rx_link_up(&rig.rx) && rig.rx.aligner.counters.alignments == 2 && !rig.altered);
    }
}

Test(fec, a_channel_near_its_limit_never_alters_a_frame)
{
    for (enum twill_pcs_rate rate = TWILL_PCS_100G_RS544; rate <= TWILL_PCS_1600G; rate++) {
        struct twill_pcs_config config = config_of(rate, twill_pcs_geometry_of(rate)->fewest_physical_lanes, 8);
        struct twill_pcs_channel_config cable = tangled_cable(&config, 500);
        cable.bit_errors_ppb = 2100000;
        plug_in(config, cable);
        run(400);
        CHECK(rig.good > 300 && rig.missing && rig.rx.counters.uncorrectable_codewords > 10 && !rig.altered);
    }
}

Test(fec, carries_frames_over_precoded_pam4_lanes)
{
    struct twill_pcs_config config = config_of(TWILL_PCS_800G, 8, 8);
    plug_in(config, tangled_cable(&config, 1000));
    rig.through_pam4 = true;
    run(60);
    CHECK(rig.good > 200 && !rig.missing && !rig.altered && rig.rx.counters.corrected_symbols > 200);
}

/* Sends up to the next step with markers, and flips bits of one lane's first byte or two in it. */
static void spoil_marker(unsigned lane, size_t byte, unsigned flips)
{
    for (send_step(); !rig.tx.stages.has_markers; send_step())
        receive_step();
    rig.wire[lane * rig.step_bytes + byte] ^= (uint8_t)flips;
    rig.wire[lane * rig.step_bytes + byte + 1] ^= (uint8_t)(flips >> 8);
    receive_step();
}

Test(markers, lock_survives_one_bad_marker_fewer_than_ends_it)
{
    for (enum twill_pcs_rate rate = TWILL_PCS_40G; rate <= TWILL_PCS_1600G; rate++) {
        bring_up(config_of(rate, 0, 3));
        unsigned fatal = rig.geometry->codewords ? 5 : 4;
        for (unsigned i = 0; i < 9; i++) /* three nibbles under FEC, else the BIP octet */
            spoil_marker(2, rig.geometry->codewords ? 1 : 3, rig.geometry->codewords ? 0x0fff : 0xfc);
        CHECK_EQ(rig.rx.aligner.counters.bad_markers, 0);
        for (unsigned i = 0; i < 2 * fatal; i++) {
            CHECK(twill_pcs_rx_link_up(&rig.rx));
            spoil_marker(2, 1, i == fatal - 1 ? 0 : rig.geometry->codewords ? 0xffff : 1);
        }
        CHECK(!twill_pcs_rx_link_up(&rig.rx) && rig.rx.aligner.counters.bad_markers == 2 * fatal - 1);
        run(10);
        CHECK(twill_pcs_rx_link_up(&rig.rx) && !rig.altered);
    }
}

Test(markers, bip_finds_the_lane_of_any_one_wrong_bit)
{
    for (unsigned round = 0; round < 2 * 66; round++) {
        if (round % 66 == 0)
            bring_up(config_of(round ? TWILL_PCS_100G : TWILL_PCS_40G, 0, 2));
        unsigned lane = round % rig.geometry->lanes;
        uint64_t before = rig.rx.counters.bip_errors[lane];
        send_step();
        rig.wire[lane * rig.step_bytes + (66 + round % 66) / 8] ^= (uint8_t)(1 << (66 + round % 66) % 8);
        receive_step();
        run(3);
        CHECK(rig.rx.counters.bip_errors[lane] == before + 1 && sum(rig.rx.counters.bip_errors, 20) == round % 66 + 1);
    }
}

Test(markers, bip_under_fec_sees_an_uncorrectable_codeword)
{
    bring_up(config_of(TWILL_PCS_100G_RS544, 0, 4));
    inject(0, 16, NULL);
    run(9);
    CHECK(sum(rig.rx.counters.bip_errors, 20) > 0);
}

Test(receiver, hi_ber_takes_the_link_down_until_a_quiet_window)
{
    struct twill_pcs_config config = config_of(TWILL_PCS_40G, 0, 4);
    config.coding.ber_window_blocks = 64 * 60;
    bring_up(config);
    for (unsigned step = 0; step < 25; step++) {
        CHECK(twill_pcs_rx_link_up(&rig.rx));
        send_step();
        for (size_t lane = 0; lane < 4; lane++)
            rig.wire[lane * rig.step_bytes + 33] ^= 1;
        receive_step();
    }
    CHECK(!twill_pcs_rx_link_up(&rig.rx) && rig.rx.aligner.alignment == TWILL_PCS_ALIGNED);
    rig.good = 0;
    run(60);
    CHECK(!rig.good && rig.rx.deframer.counters.local_faults > 3000);
    run(60);
    CHECK(twill_pcs_rx_link_up(&rig.rx) && rig.good && rig.rx.line.ber.counters.bad_headers == 100);
}

static void run_until_link_is(bool up)
{
    for (unsigned step = 0; twill_pcs_rx_link_up(&rig.rx) != up; step++) {
        CHECK(step < 200);
        run(1);
    }
}

static void spoil_headers(unsigned steps)
{
    while (steps--) {
        send_step();
        for (size_t lane = 0; lane < 4; lane++)
            rig.wire[lane * rig.step_bytes + 33] ^= 1;
        receive_step();
    }
}

/* The failures that ended one alignment must not count against the next, even in its very first step. */
Test(realignment, forgets_failed_codewords)
{
    for (enum twill_pcs_rate rate = TWILL_PCS_100G_RS528; rate <= TWILL_PCS_1600G; rate++) {
        bring_up(config_of(rate, 0, 4));
        for (unsigned lives = 0; lives < 3; lives++) {
            uint64_t failed = rig.rx.counters.uncorrectable_codewords;
            for (unsigned step = 0; rig.rx.aligner.counters.losses == lives; step++) {
                CHECK(step < 20);
                inject(rig.geometry->codewords - 1, 17, NULL);
                run(1);
            }
            CHECK_EQ(rig.rx.counters.uncorrectable_codewords - failed, 3);
        }
        run_until_link_is(true); /* nor may they spoil more than the blocks that open every alignment */
        for (size_t i = 0; i < rig.rx.stages.blocks; i++)
            CHECK(rig.rx.stages.headers[i] == 1 || rig.rx.stages.headers[i] == 2);
        run(20);
        CHECK(!sum(rig.rx.counters.bip_errors, 20) && !rig.rx.counters.invalid_groups && !rig.altered);
    }
}

Test(realignment, forgets_bad_headers_and_parity)
{
    for (unsigned spoilt_steps = 15; spoilt_steps <= 30; spoilt_steps += 15) { /* short of hi-BER, and in it */
        struct twill_pcs_config config = config_of(TWILL_PCS_40G, 0, 4);
        bring_up(config);
        spoil_headers(spoilt_steps);
        CHECK_EQ(rig.rx.line.ber.high, spoilt_steps == 30);
        twill_pcs_aligner_restart(&rig.rx.aligner);
        uint64_t bip_errors = sum(rig.rx.counters.bip_errors, 20);
        run(10);
        CHECK(twill_pcs_rx_link_up(&rig.rx) && sum(rig.rx.counters.bip_errors, 20) == bip_errors);
        spoil_headers(24); /* 96 bad headers are one short of hi-BER */
        CHECK(twill_pcs_rx_link_up(&rig.rx) && rig.rx.aligner.counters.alignments == 2);
    }
}

/* One lane loses block lock by 65 bad headers, while its neighbour is one step short of that. */
Test(realignment, forgets_the_block_locks)
{
    struct twill_pcs_config config = config_of(TWILL_PCS_40G, 0, 16);
    config.coding.ber_window_blocks = 0;
    bring_up(config);
    for (unsigned round = 0; round < 2; round++) {
        for (unsigned step = 0; step < 5; step++) {
            CHECK(twill_pcs_rx_link_up(&rig.rx));
            send_step();
            for (size_t lane = 0; lane < 2; lane++)
                for (size_t bit = 0; bit < 16 * 66 && (lane == round || step < 4); bit += 66)
                    rig.wire[lane * rig.step_bytes + bit / 8] ^= (uint8_t)(1 << bit % 8);
            receive_step();
        }
        CHECK(!twill_pcs_rx_link_up(&rig.rx));
        run_until_link_is(true);
    }
}

Test(realignment, forgets_bad_markers)
{
    bring_up(config_of(TWILL_PCS_400G, 0, 3));
    for (unsigned round = 0; round < 2; round++) {
        for (unsigned i = 0; i < 5; i++) {
            CHECK(twill_pcs_rx_link_up(&rig.rx));
            spoil_marker(2, 1, 0xffff);
        }
        CHECK(!twill_pcs_rx_link_up(&rig.rx));
        run_until_link_is(true);
    }
}

Test(receiver, shows_the_same_stages_as_the_transmitter)
{
    for (enum twill_pcs_rate rate = TWILL_PCS_40G; rate <= TWILL_PCS_1600G; rate++) {
        const struct twill_pcs_stages *sent = &rig.tx.stages, *got = &rig.rx.stages;
        bring_up(config_of(rate, 0, 2));
        for (unsigned step = 0; step < 2; step++) {
            run(1);
            CHECK(got->blocks == sent->blocks && got->has_markers == (step == 0) && sent->has_markers == (step == 0));
            CHECK(!memcmp(got->headers, sent->headers, got->blocks) &&
                  !memcmp(got->payloads, sent->payloads, 8 * got->blocks));
            CHECK(!memcmp(got->scrambled, sent->scrambled, 8 * got->blocks) &&
                  !memcmp(got->pairs, sent->pairs, sizeof got->pairs));
            CHECK(!memcmp(got->transcoded, sent->transcoded, 1028) &&
                  !memcmp(got->lanes, sent->lanes, sizeof got->lanes));
            CHECK(!memcmp(got->codewords, sent->codewords, sizeof got->codewords));
        }
    }
}

Test(channel, bursts_have_one_wrong_bit_in_each_symbol_and_a_geometric_length)
{
    enum {
        BYTES = 1000000
    };
    static uint8_t zeros[BYTES], out[BYTES], again[BYTES];
    struct twill_pcs_channel_config cable = twill_pcs_channel_config_straight(1);
    cable.bit_errors_ppb = 1000000;
    CHECK(!twill_pcs_channel_init(&rig.channel, cable) && !twill_pcs_channel_set_bursts(&rig.channel, 750000000));
    twill_pcs_channel_pass(&rig.channel, out, zeros, BYTES, BYTES);
    double bursts = 0, lone = 0, by_bit[4] = {0};
    for (size_t symbol = 0, length = 0; symbol < 4 * (size_t)BYTES; symbol++) {
        unsigned bits = out[symbol / 4] >> symbol % 4 * 2 & 3;
        by_bit[bits]++;
        bursts += !bits && length;
        lone += !bits && length == 1;
        length = bits ? length + 1 : 0;
    }
    double wrong = by_bit[1] + by_bit[2];
    CHECK(!by_bit[3] && wrong == rig.channel.counters.flipped_bits && fabs(by_bit[1] / wrong - 0.5) < 0.02);
    CHECK(fabs(bursts - 7940) < 350 && fabs(wrong / bursts - 4) < 0.15 && fabs(lone / bursts - 0.25) < 0.02);

    CHECK(!twill_pcs_channel_init(&rig.channel, cable) && !twill_pcs_channel_set_bursts(&rig.channel, 750000000));
    for (size_t at = 0; at < BYTES; at += 5)
        twill_pcs_channel_pass(&rig.channel, again + at, zeros, BYTES, 5);
    CHECK(!memcmp(out, again, sizeof out));
    CHECK_EQ(twill_pcs_channel_set_bursts(&rig.channel, 990000001), TWILL_PCS_ERR_ERROR_RATE);
}

Test(channel, delays_exactly_and_errs_at_its_rate_however_it_is_cut)
{
    enum {
        BYTES = 100000
    };
    static uint8_t in[2][BYTES], out[2][BYTES], again[2][BYTES];
    const uint32_t rates_ppb[] = {0, 100000, 10000000, 500000000};
    struct twill_pcs_channel_config cable = twill_pcs_channel_config_straight(2);
    cable.delay_bits[0] = 13;
    cable.delay_bits[1] = TWILL_PCS_CHANNEL_MAX_DELAY_BITS;
    rng_fill(&rig.rng, in, sizeof in);
    for (size_t i = 0; i < COUNT_OF(rates_ppb); i++) {
        cable.bit_errors_ppb = rates_ppb[i];
        twill_pcs_channel_init(&rig.channel, cable);
        twill_pcs_channel_pass(&rig.channel, out[0], in[0], BYTES, BYTES);
        uint64_t wrong = 0;
        for (size_t lane = 0; lane < 2; lane++)
            for (size_t bit = 0, delay = cable.delay_bits[lane]; bit < 8 * (size_t)BYTES; bit++)
                wrong += model_bit(out[lane], bit) != (bit >= delay && model_bit(in[lane], bit - delay));
        double mean = 16e-9 * BYTES * rates_ppb[i];
        CHECK(wrong == rig.channel.counters.flipped_bits && fabs((double)wrong - mean) <= 4 * sqrt(mean));

        twill_pcs_channel_init(&rig.channel, cable);
        for (size_t at = 0; at < BYTES; at += 25)
            twill_pcs_channel_pass(&rig.channel, again[0] + at, in[0] + at, BYTES, 25);
        CHECK(!memcmp(out, again, sizeof out));
    }
    CHECK(twill_pcs_channel_slip(&rig.channel, 0, -14) && twill_pcs_channel_slip(&rig.channel, 1, 1));
    CHECK(twill_pcs_channel_slip(&rig.channel, 2, 0) &&
          twill_pcs_channel_init(&rig.channel, twill_pcs_channel_config_straight(33)));
}
