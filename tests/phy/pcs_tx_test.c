/* The PCS transmitter and its stages, against outside vectors and a bit-serial model. */
#include "../support/cpu.h"

#include "pcs_model.h"

#include <twill/phy/pcs.h>

#include "../targets/known.h"

static struct twill_pcs_tx tx;

Test(markers, equal_the_stored_tables)
{
    const char *const names[] = {"40G", "100G", "200G", "400G", "800G", "1600G"};
    const enum twill_pcs_rate rates[] = {TWILL_PCS_40G,  TWILL_PCS_100G, TWILL_PCS_200G,
                                         TWILL_PCS_400G, TWILL_PCS_800G, TWILL_PCS_1600G};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        uint8_t table[32][15], marker[15], block[66];
        unsigned lanes = model_read_markers(table, names[i]);
        CHECK_EQ(lanes, twill_pcs_geometry_of(rates[i])->lanes);
        for (unsigned lane = 0; lane < lanes && i < 2; lane++) {
            model_marker_82(block, table[lane], 0x35);
            CHECK_EQ(twill_pcs_marker_82(rates[i], lane, 0x35), model_get(block + 2, 64));
        }
        for (unsigned lane = 0; lane < lanes && i >= 2; lane++) {
            twill_pcs_marker_119(rates[i], marker, lane);
            CHECK(!memcmp(marker, table[lane], 15));
        }
    }
}

Test(markers, lane_0_at_100g_is_the_standards_example)
{
    const char *printed = "1000001100010110100001001111000001111100111010010111101100001111";
    for (unsigned i = 0; i < 64; i++)
        CHECK_EQ(twill_pcs_marker_82(TWILL_PCS_100G, 0, 0x0f) >> i & 1, printed[i] - '0');
}

/* Packs the symbols of the file's next line. */
static void read_symbols(FILE *file, uint8_t *packed, size_t count)
{
    uint16_t symbols[1028];
    char *line = strchr(data_next_line(file), ' ');
    for (size_t i = 0; i < count; i++)
        symbols[i] = (uint16_t)strtoul(line, &line, 16);
    CHECK(!*line);
    twill_rsfec_pack(packed, symbols, count);
}

Test(stages, match_an_outside_400g_codeword_pair)
{
    FILE *file = data_open_outside("phy/cl119_400g_pair.txt");
    static struct twill_rsfec rs;
    uint8_t pair[1285], codewords[1360], lanes[1360], made[1360];
    read_symbols(file, pair, 1028);
    for (size_t i = 0; i < 2; i++)
        read_symbols(file, codewords + 680 * i, 544);
    for (size_t i = 0; i < 16; i++)
        read_symbols(file, lanes + 85 * i, 68);
    fclose(file);

    uint16_t pad = 0x1ff;
    twill_pcs_marker_group_119(TWILL_PCS_400G, made, 0, &pad, 0);
    CHECK(!memcmp(made, pair, 240));
    twill_rsfec_init(&rs, TWILL_RSFEC_544_514);
    for (cpu_level = 0; cpu_level < CPU_LEVELS; cpu_level++) {
        twill_pcs_split(made, pair);
        twill_rsfec_encode(&rs, made, 2);
        CHECK(!memcmp(made, codewords, 1360));
        twill_pcs_distribute(TWILL_PCS_400G, made, codewords);
        CHECK(!memcmp(made, lanes, 1360));
        twill_pcs_collect(TWILL_PCS_400G, made, lanes);
        CHECK(!memcmp(made, codewords, 1360));
        twill_pcs_merge(made, codewords);
        CHECK(!memcmp(made, pair, 1285));
    }
}

/* The vector's pad is a placeholder, so only its markers and status are compared. */
Test(stages, match_outside_rtl_at_1600g)
{
    FILE *file = data_open("phy/cl175_step.txt");
    static struct twill_rsfec rs;
    uint8_t pairs[2][1285], parities[4][38], lanes[2720], codewords[2720], made[2720];
    for (size_t i = 0; i < 2; i++)
        read_symbols(file, pairs[i], 1028);
    for (size_t i = 0; i < 4; i++)
        read_symbols(file, parities[i], 30);
    for (size_t i = 0; i < 16; i++)
        read_symbols(file, lanes + 170 * i, 136);
    fclose(file);

    for (unsigned flow = 0; flow < 2; flow++) {
        uint16_t pad = 0;
        twill_pcs_marker_group_119(TWILL_PCS_1600G, made, flow, &pad, 7);
        CHECK(!memcmp(made, pairs[flow], 120) && made[128] == (flow ? pairs[1][128] & 0x0e : 0));
    }
    twill_rsfec_init(&rs, TWILL_RSFEC_544_514);
    for (cpu_level = 0; cpu_level < CPU_LEVELS; cpu_level++) {
        twill_pcs_split(codewords, pairs[0]);
        twill_pcs_split(codewords + 1360, pairs[1]);
        twill_rsfec_encode(&rs, codewords, 4);
        for (size_t bit = 0; bit < 1200; bit++)
            CHECK(model_bit(codewords + bit / 300 * 680, 5140 + bit % 300) ==
                  model_bit(parities[bit / 300], bit % 300));
        twill_pcs_distribute(TWILL_PCS_1600G, made, codewords);
        CHECK(!memcmp(made, lanes, sizeof lanes));
        twill_pcs_collect(TWILL_PCS_1600G, made, lanes);
        CHECK(!memcmp(made, codewords, sizeof codewords));
    }
}

/* Buffers are of exact size, for the sanitizers. */
Test(stages, symbols_reach_the_lane_that_is_named_and_come_back)
{
    struct rng rng = {1};
    for (unsigned round = 0; round < 6 * CPU_LEVELS; round++) {
        enum twill_pcs_rate rate = TWILL_PCS_100G_RS528 + round % 6;
        const struct twill_pcs_geometry *g = twill_pcs_geometry_of(rate);
        size_t bytes = (size_t)g->lanes * g->lane_bytes, columns = g->lanes / g->codewords;
        uint8_t *codewords = malloc(bytes), *lanes = malloc(bytes), *back = malloc(bytes), *pair = malloc(1285);
        cpu_level = (int)round / 6;
        rng_fill(&rng, codewords, bytes);
        twill_pcs_distribute(rate, lanes, codewords);
        for (unsigned word = 0; word < g->codewords; word++)
            for (unsigned bit = 0; bit < 8 * g->codeword_bytes; bit++)
                CHECK(model_bit(lanes + twill_pcs_lane_of(rate, word, bit / 10) * g->lane_bytes,
                                (rate == TWILL_PCS_1600G ? bit / 160 * 4 + word : bit / 10 / columns) * 10 +
                                    bit % 10) == model_bit(codewords + 680 * word, bit));
        twill_pcs_collect(rate, back, lanes);
        CHECK(!memcmp(back, codewords, bytes));
        if (g->codewords == 2) {
            twill_pcs_merge(pair, codewords);
            twill_pcs_split(lanes, pair);
            for (unsigned bit = 0; bit < 10280; bit++) {
                size_t place = bit / 10 % 2 * 5440 + bit / 20 * 10 + bit % 10;
                CHECK(model_bit(pair, bit) == model_bit(codewords, place) &&
                      model_bit(pair, bit) == model_bit(lanes, place));
            }
        }
        free(codewords), free(lanes), free(back), free(pair);
    }
}

Test(stages, multiplexing_takes_one_bit_of_each_lane_in_turn)
{
    const unsigned all_ways[] = {1, 2, 3, 4, 5, 10, 20};
    struct rng rng = {2};
    for (unsigned round = 0; round < 70 * CPU_LEVELS; round++) {
        unsigned ways = all_ways[round % 7];
        size_t bytes = 1 + rng_below(&rng, round % 2 ? 70 : 400);
        uint8_t *lanes[20], *back[20], *physical = malloc(ways * bytes);
        cpu_level = (int)round / 70;
        for (unsigned i = 0; i < ways; i++) {
            rng_fill(&rng, lanes[i] = malloc(bytes), bytes);
            back[i] = malloc(bytes);
        }
        twill_pcs_multiplex(physical, (const uint8_t *const *)lanes, ways, bytes);
        for (size_t bit = 0; bit < 8 * bytes * ways; bit++)
            CHECK(model_bit(physical, bit) == model_bit(lanes[bit % ways], bit / ways));
        twill_pcs_demultiplex(back, physical, ways, bytes);
        for (unsigned i = 0; i < ways; i++) {
            CHECK(!memcmp(back[i], lanes[i], bytes));
            free(lanes[i]), free(back[i]);
        }
        free(physical);
    }
}

Test(stages, symbol_multiplexing_takes_a_turn_of_each_lane)
{
    struct rng rng = {5};
    for (unsigned round = 0; round < 160; round++) {
        unsigned ways = 2 + round % 4 * 2, turn = round / 4 % 2 ? 40 : 20;
        size_t bytes = 5 * (size_t)(1 + round / 16 * 3);
        cpu_level = round / 8 % 2 ? CPU_ALL : CPU_PORTABLE;
        uint8_t *lanes[8], *back[8], *physical = malloc(ways * bytes);
        for (unsigned i = 0; i < ways; i++) {
            rng_fill(&rng, lanes[i] = malloc(bytes), bytes);
            back[i] = malloc(bytes);
        }
        twill_pcs_multiplex_symbols(physical, (const uint8_t *const *)lanes, ways, turn / 10, bytes);
        for (size_t bit = 0; bit < 8 * bytes * ways; bit++)
            CHECK(model_bit(physical, bit) ==
                  model_bit(lanes[bit / turn % ways], bit / turn / ways * turn + bit % turn));
        twill_pcs_demultiplex_symbols(back, physical, ways, turn / 10, bytes);
        for (unsigned i = 0; i < ways; i++) {
            CHECK(!memcmp(back[i], lanes[i], bytes));
            free(lanes[i]), free(back[i]);
        }
        free(physical);
    }
}

enum {
    STEPS = 10,
    BLOCKS = (STEPS + 2) * TWILL_PCS_MAX_STEP_BLOCKS
};
static uint8_t headers[BLOCKS];
static uint64_t payloads[BLOCKS];

static struct twill_pcs_config random_config(struct rng *rng, enum twill_pcs_rate rate, uint32_t physical_lanes)
{
    struct twill_pcs_config config = twill_pcs_config_ethernet(rate, physical_lanes);
    config.marker_period_steps = twill_pcs_geometry_of(rate)->clause == 91 ? 4 : 2 + rng_below(rng, 3);
    config.coding.scrambler_seed = rng_next(rng) >> 6;
    config.flow_1_scrambler_seed = rng_next(rng) >> 6;
    config.pad_seeds[0] = (uint16_t)rng_below(rng, 512);
    config.pad_seeds[1] = (uint16_t)rng_below(rng, 512);
    config.status_bits = (uint8_t)rng_below(rng, 8);
    config.own_last_markers = rng_below(rng, 2);
    for (uint32_t i = 1; i < twill_pcs_geometry_of(rate)->lanes; i++) {
        uint8_t other = (uint8_t)rng_below(rng, i + 1), lane = config.lane_order[other];
        config.lane_order[other] = config.lane_order[i];
        config.lane_order[i] = lane;
    }
    return config;
}

static void check_against_model(const struct pcs_model *model)
{
    size_t step_bytes = twill_pcs_step_bytes(&model->config), next = 0;
    uint8_t physical[TWILL_PCS_MAX_STEP_BYTES];
    CHECK_EQ(twill_pcs_tx_init(&tx, model->config), TWILL_PCS_OK);
    for (size_t step = 0; step < STEPS; step++) {
        size_t due = twill_pcs_tx_due_blocks(&tx);
        twill_pcs_tx_block_step(&tx, physical, step_bytes, headers + next, payloads + next);
        next += due;
        for (unsigned p = 0; p < model->config.physical_lanes; p++)
            for (size_t bit = 0; bit < 8 * step_bytes; bit++)
                CHECKF(model_bit(physical + p * step_bytes, bit) ==
                           pcs_model_physical_bit(model, p, 8 * step * step_bytes + bit),
                       "rate %d, step %zu, lane %u, bit %zu", model->config.rate, step, p, bit);
    }
}

Test(transmitter, matches_the_bit_serial_model_at_every_rate_and_width)
{
    static struct pcs_model model = {.headers = headers, .payloads = payloads};
    struct rng rng = {3};
    unsigned widths = 0;
    for (enum twill_pcs_rate rate = 0; rate <= TWILL_PCS_1600G; rate++) {
        for (uint32_t lanes = 1; lanes <= 32; lanes++) {
            model.config = random_config(&rng, rate, lanes);
            if (twill_pcs_config_check(&model.config))
                continue;
            model.blocks = (STEPS + 2) * (size_t)twill_pcs_geometry_of(rate)->step_blocks;
            rng_fill(&rng, payloads, sizeof payloads);
            for (size_t i = 0; i < BLOCKS; i++)
                headers[i] = (uint8_t)(rng_below(&rng, 8) ? 2 : rng_below(&rng, 8) ? 1 : rng_below(&rng, 4));
            pcs_model_run(&model);
            for (cpu_level = 0; cpu_level < CPU_LEVELS; cpu_level += cpu_level ? 3 : 2)
                check_against_model(&model);
            widths++;
        }
    }
    CHECK_EQ(widths, 1 + 1 + 3 + 6 + 2 * 3 + 3 * 4 + 2);
}

/* Sends the next step of seeded blocks, of which one in eight is a control block. */
static void send_seeded_step(struct rng *rng, uint8_t *physical, size_t stride)
{
    for (size_t i = 0; i < twill_pcs_tx_due_blocks(&tx); i++) {
        payloads[i] = rng_next(rng);
        headers[i] = payloads[i] >> 61 ? 2 : 1;
    }
    twill_pcs_tx_block_step(&tx, physical, stride, headers, payloads);
}

/* The digest is of what the functions of scripts/ethpcs/pcs_ref.py, in tonythetiger168/open-ip-portfolio at
 * 0d3ff70dbbcc, make of the same blocks: markers, pad, status and scrambled groups. */
Test(transmitter, matches_another_implementation_at_400g)
{
    struct twill_pcs_config config = twill_pcs_config_ethernet(TWILL_PCS_400G, 16);
    struct rng rng = {119};
    uint8_t physical[1360];
    uint32_t digest = KNOWN_DIGEST_START;
    config.marker_period_steps = 2;
    config.status_bits = 3;
    twill_pcs_tx_init(&tx, config);
    for (unsigned step = 0; step < 8; step++) {
        send_seeded_step(&rng, physical, 85);
        digest = known_digest_bytes(digest, tx.stages.pairs[0], TWILL_PCS_PAIR_BYTES);
    }
    CHECK_EQ(digest, 0xc4ffee66);
}

/* Likewise test/model/pcs_100g.py, in enjoy-digital/liteeth at 013a6ad38c26, down to four physical lanes. That model
 * sends no marker before the first block, so the two agree from the third marker on. */
Test(transmitter, matches_another_implementation_at_100g)
{
    struct twill_pcs_config config = twill_pcs_config_ethernet(TWILL_PCS_100G, 4);
    struct rng rng = {119};
    uint8_t physical[4 * 660];
    uint32_t digest = KNOWN_DIGEST_START;
    config.marker_period_steps = 2;
    for (unsigned i = 0; i < 20; i++)
        config.lane_order[i] = (uint8_t)(i / 5 + 4 * (i % 5));
    twill_pcs_tx_init(&tx, config);
    for (unsigned step = 0; step < 8; step++) {
        send_seeded_step(&rng, physical, 660);
        digest = step < 4 ? digest : known_digest_bytes(digest, physical, sizeof physical);
    }
    CHECK_EQ(digest, 0xc29bf003);
}

Test(transmitter, frames_give_the_lanes_of_their_blocks)
{
    static struct twill_pcs_tx by_blocks;
    static uint8_t frames[12][700], physical[1360], wanted[1360];
    struct twill_pcs_config config = twill_pcs_config_ethernet(TWILL_PCS_400G, 16);
    struct twill_64b66b_framer framer;
    struct rng rng = {4};
    size_t count = 0, next = 0;
    config.marker_period_steps = 2;
    rng_fill(&rng, frames, sizeof frames);
    twill_64b66b_idle(headers, payloads, BLOCKS);
    twill_64b66b_framer_init(&framer, config.coding);
    twill_pcs_tx_init(&tx, config);
    twill_pcs_tx_init(&by_blocks, config);
    for (size_t i = 0; i <= 12; i++) {
        if (i < 12) {
            CHECK(twill_pcs_tx_start(&tx, frames[i], 700 - 9 * i) && !twill_pcs_tx_start(&tx, frames[0], 1));
            twill_64b66b_framer_start(&framer, frames[i], 700 - 9 * i);
            count += twill_64b66b_framer_blocks(&framer, headers + count, payloads + count, BLOCKS - count);
        } else {
            twill_pcs_tx_idle_step(&tx, physical, 85);
        }
        while (i < 12 ? twill_pcs_tx_frame_step(&tx, physical, 85) : next < count) {
            twill_pcs_tx_block_step(&by_blocks, wanted, 85, headers + next, payloads + next);
            next += by_blocks.stages.blocks;
            CHECK(!memcmp(physical, wanted, sizeof wanted));
        }
    }
}

Test(config, presets_have_the_standards_periods_and_800g_shares_each_lane_between_flows)
{
    const uint32_t blocks_a_period[] = {4 * 16384, 20 * 16384, 20 * 16384, 20 * 16384,
                                        4 * 81920, 4 * 163840, 8 * 163840, 8 * 327680};
    for (enum twill_pcs_rate rate = TWILL_PCS_40G; rate <= TWILL_PCS_1600G; rate++)
        CHECK_EQ(twill_pcs_config_ethernet(rate, 0).marker_period_steps * twill_pcs_geometry_of(rate)->step_blocks,
                 blocks_a_period[rate - TWILL_PCS_40G]);
    CHECK(!memcmp(twill_pcs_config_ethernet(TWILL_PCS_800G, 8).lane_order, (uint8_t[]){0, 1, 16, 17, 2, 3, 18, 19}, 8));
    CHECK(!memcmp(twill_pcs_config_ethernet(TWILL_PCS_800G, 16).lane_order, (uint8_t[]){0, 16, 1, 17}, 4));
}

Test(config, only_four_lanes_of_100g_copy_the_marker_of_lane_16)
{
    uint8_t table[32][15], physical[680];
    model_read_markers(table, "100G");
    for (uint32_t lanes = 1; lanes <= 4; lanes *= 2) {
        CHECK(!twill_pcs_tx_init(&tx, twill_pcs_config_ethernet(TWILL_PCS_100G_RS544, lanes)));
        twill_pcs_tx_idle_step(&tx, physical, sizeof physical / lanes);
        for (size_t i = 0; i < 4; i++)
            CHECK(!memcmp(tx.stages.lanes + 170 * i + 32, table[lanes == 4 ? 16 : 16 + i], 3));
    }
    CHECK(!twill_pcs_config_ethernet(TWILL_PCS_100G_RS544, 0).own_last_markers);
}

static void check_refused(struct twill_pcs_config config, enum twill_pcs_error error)
{
    tx.stages.blocks = 7;
    CHECK_EQ(twill_pcs_tx_init(&tx, config), error);
    CHECK(tx.stages.blocks == 7 && twill_pcs_step_bytes(&config) == 0 && twill_pcs_skew_limit_bits(&config) == 0);
    CHECK(strcmp(twill_pcs_strerror(error), "unknown error") != 0);
}

#define CHECK_REFUSED(field, value, error) \
    do { \
        struct twill_pcs_config config = twill_pcs_config_ethernet(TWILL_PCS_400G, 0); \
        config.field = (value); \
        check_refused(config, error); \
    } while (0)

Test(config, a_bad_one_is_named_and_changes_nothing)
{
    check_refused(twill_pcs_config_ethernet((enum twill_pcs_rate)10, 1), TWILL_PCS_ERR_RATE);
    check_refused(twill_pcs_config_ethernet(TWILL_PCS_800G, 2), TWILL_PCS_ERR_LANES);
    check_refused(twill_pcs_config_ethernet(TWILL_PCS_1600G, 4), TWILL_PCS_ERR_LANES);
    CHECK_REFUSED(physical_lanes, 0, TWILL_PCS_ERR_LANES);
    CHECK_REFUSED(physical_lanes, 5, TWILL_PCS_ERR_LANES);
    CHECK_REFUSED(physical_lanes, 32, TWILL_PCS_ERR_LANES);
    CHECK_REFUSED(lane_order[3], 4, TWILL_PCS_ERR_LANE_ORDER);
    CHECK_REFUSED(lane_order[3], 16, TWILL_PCS_ERR_LANE_ORDER);
    CHECK_REFUSED(marker_period_steps, 1, TWILL_PCS_ERR_PERIOD);
    CHECK_REFUSED(max_skew_bits, TWILL_PCS_MAX_SKEW_BITS + 1, TWILL_PCS_ERR_SKEW);
    CHECK_REFUSED(flow_1_scrambler_seed, 1ull << 58, TWILL_PCS_ERR_SEED);
    CHECK_REFUSED(pad_seeds[1], 512, TWILL_PCS_ERR_SEED);
    CHECK_REFUSED(status_bits, 8, TWILL_PCS_ERR_STATUS);
    CHECK_REFUSED(coding, twill_64b66b_config_10g(), TWILL_PCS_ERR_CODING);

    twill_pcs_tx_init(&tx, twill_pcs_config_ethernet(TWILL_PCS_100G_RS528, 0));
    CHECK(twill_pcs_tx_inject(&tx, 1, 0, 1) && twill_pcs_tx_inject(&tx, 0, 528, 1) &&
          twill_pcs_tx_inject(&tx, 0, 0, 1024));
}
