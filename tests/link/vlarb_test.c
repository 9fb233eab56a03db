#include <math.h>
#include <string.h>
#include <twill/link/vlarb.h>

#include "../support/check.h"

/* The arbiter's rules, one entry and one lap at a time. */
struct model {
    struct twill_vlarb_config config;
    struct model_table {
        int turn;
        int64_t balance[TWILL_VLARB_MAX_ENTRIES];
    } high, low;
    uint64_t high_bytes;
};

static bool ready(struct twill_vlarb_lane lane)
{
    return lane.packet_bytes && (lane.packet_bytes + 63ull) / 64 <= lane.credit_blocks;
}

static void model_start(struct model_table *table, const struct twill_vlarb_entry *entries)
{
    while (table->turn < TWILL_VLARB_MAX_ENTRIES - 1 && !entries[table->turn].weight_blocks)
        table->turn++;
    table->balance[table->turn] = entries[table->turn].weight_blocks * 64;
}

static int model_serve(struct model_table *table, const struct twill_vlarb_entry *entries,
                       const struct twill_vlarb_lane *lanes, bool forgive)
{
    bool any = false;
    for (int i = 0; i < TWILL_VLARB_MAX_ENTRIES; i++)
        any |= entries[i].weight_blocks && ready(lanes[entries[i].vl]);
    if (!any)
        return TWILL_VLARB_NONE;
    while (table->balance[table->turn] <= 0 || !ready(lanes[entries[table->turn].vl])) {
        if (table->balance[table->turn] > 0)
            table->balance[table->turn] = 0;
        table->turn = (table->turn + 1) % TWILL_VLARB_MAX_ENTRIES;
        if (ready(lanes[entries[table->turn].vl]))
            table->balance[table->turn] += entries[table->turn].weight_blocks * 64;
    }
    table->balance[table->turn] -= lanes[entries[table->turn].vl].packet_bytes;
    if (forgive && table->balance[table->turn] < 0)
        table->balance[table->turn] = 0;
    return entries[table->turn].vl;
}

static int model_next(struct model *model, const struct twill_vlarb_lane *lanes)
{
    const struct twill_vlarb_config *config = &model->config;
    if (lanes[15].packet_bytes)
        return 15;
    bool low_is_due = config->high_limit != 255 && model->high_bytes && model->high_bytes >= config->high_limit * 4096u;
    int vl = low_is_due ? model_serve(&model->low, config->low, lanes, config->forgive_overdraft) : TWILL_VLARB_NONE;
    if (vl < 0 && (vl = model_serve(&model->high, config->high, lanes, config->forgive_overdraft)) >= 0) {
        model->high_bytes += lanes[vl].packet_bytes;
        return vl;
    }
    vl = vl < 0 ? model_serve(&model->low, config->low, lanes, config->forgive_overdraft) : vl;
    if (vl >= 0)
        model->high_bytes = 0;
    return vl;
}

static struct twill_vlarb_config random_config(struct rng *rng)
{
    static const uint8_t limits[] = {0, 1, 3, 20, 255};
    struct twill_vlarb_config config = {.max_vls = 15, .high_limit = limits[rng_below(rng, 5)]};
    for (unsigned i = rng_below(rng, 30); i > 0; i--)
        (i % 3 ? config.low : config.high)[rng_below(rng, 64)] =
            (struct twill_vlarb_entry){(uint8_t)rng_below(rng, 15), (uint8_t)rng_below(rng, i % 2 ? 8 : 256)};
    return config;
}

Test(vlarb, follows_the_plain_model)
{
    struct rng rng = {1};
    for (int trial = 0; trial < 200; trial++) {
        struct model model = {.config = random_config(&rng)};
        model.config.forgive_overdraft = trial % 2;
        model_start(&model.high, model.config.high);
        model_start(&model.low, model.config.low);
        struct twill_vlarb arbiter;
        CHECK(!twill_vlarb_init(&arbiter, model.config));
        struct twill_vlarb_lane lanes[TWILL_VLARB_VLS] = {0};
        for (int step = 0; step < 500; step++) {
            lanes[rng_below(&rng, 15)] =
                (struct twill_vlarb_lane){rng_below(&rng, 4) ? rng_below(&rng, 4200) : 0, rng_below(&rng, 90)};
            lanes[15].packet_bytes = rng_below(&rng, 20) ? 0 : 290;
            CHECK_EQ(twill_vlarb_next(&arbiter, lanes), model_next(&model, lanes));
        }
    }
}

/* Each lane's share of the bytes, with every lane in `busy` saturated. A size of 0 draws sizes at random. */
static void saturate(double *shares, struct twill_vlarb_config config, unsigned busy, uint32_t packet_bytes)
{
    struct twill_vlarb arbiter;
    struct twill_vlarb_lane lanes[TWILL_VLARB_VLS] = {0};
    struct rng rng = {busy};
    double total = 0;
    CHECK(!twill_vlarb_init(&arbiter, config));
    for (int vl = 0; vl < 15; vl++) {
        shares[vl] = 0;
        lanes[vl] = (struct twill_vlarb_lane){packet_bytes ? packet_bytes : 64, busy >> vl & 1 ? 66 : 0};
    }
    for (int i = 0, vl; i < 200000 && (vl = twill_vlarb_next(&arbiter, lanes)) >= 0; i++) {
        shares[vl] += lanes[vl].packet_bytes;
        total += lanes[vl].packet_bytes;
        lanes[vl].packet_bytes = packet_bytes ? packet_bytes : 30 + rng_below(&rng, 270 * (uint32_t)(vl + 1));
    }
    for (int vl = 0; vl < 15; vl++)
        shares[vl] /= total;
}

static struct twill_vlarb_config parsed(const char *text, enum twill_vlarb_port port)
{
    struct twill_vlarb_config config = twill_vlarb_config_opensm();
    CHECKF(!twill_vlarb_parse(&config, text, strlen(text), port, NULL), "refused: %s", text);
    return config;
}

Test(vlarb, saturated_lanes_share_by_weight_whatever_their_packets)
{
    struct rng rng = {2};
    for (int trial = 0; trial < 12; trial++) {
        struct twill_vlarb_config config = {.max_vls = 15};
        double weights[15] = {0}, total = 0, shares[15];
        unsigned busy = rng_next32(&rng) | 1;
        for (int i = 0; i < 20; i++) {
            struct twill_vlarb_entry entry = {(uint8_t)(i % 15), (uint8_t)(1 + rng_below(&rng, trial % 2 ? 255 : 9))};
            (trial % 4 < 2 ? config.low : config.high)[i * 3] = entry;
            weights[entry.vl] += busy >> entry.vl & 1 ? entry.weight_blocks : 0;
            total += busy >> entry.vl & 1 ? entry.weight_blocks : 0;
        }
        saturate(shares, config, busy, trial % 3 ? 0 : 4122);
        for (int vl = 0; vl < 15; vl++)
            CHECKF(fabs(shares[vl] - weights[vl] / total) <= weights[vl] / total / 100, "VL%d has %g, not %g", vl,
                   shares[vl], weights[vl] / total);
    }
}

Test(vlarb, the_high_limit_and_the_overdraft)
{
    struct twill_vlarb_config config = parsed("qos_vlarb_high 0:64\nqos_vlarb_low 1:1,2:3", TWILL_VLARB_ANY_PORT);
    double shares[15];
    saturate(shares, config, 7, 2048); /* limit 0: one packet each */
    CHECK(fabs(shares[0] - 0.5) < 1e-3 && fabs(shares[2] - 0.375) < 1e-3);
    config.forgive_overdraft = true; /* both weights are now one packet */
    config.high_limit = 2;
    saturate(shares, config, 7, 2048);
    CHECK(fabs(shares[0] - 0.8) < 1e-3 && fabs(shares[2] - 0.1) < 1e-3);
    config.high_limit = 255;
    saturate(shares, config, 7, 2048);
    CHECK(shares[0] == 1);

    saturate(shares, twill_vlarb_config_opensm(), 0x7fff, 4096);
    for (int vl = 1; vl < 15; vl++)
        CHECK(fabs(shares[vl] - 0.5 / 14) < 1e-4);
}

Test(vlarb, a_packet_needs_all_its_credits_but_vl15_none)
{
    struct twill_vlarb arbiter;
    struct twill_vlarb_lane lanes[TWILL_VLARB_VLS] = {[3] = {129, 2}};
    CHECK(!twill_vlarb_init(&arbiter, twill_vlarb_config_opensm()));
    CHECK_EQ(twill_vlarb_next(&arbiter, lanes), TWILL_VLARB_NONE);
    lanes[3].credit_blocks = 3;
    lanes[15].packet_bytes = 290;
    CHECK_EQ(twill_vlarb_next(&arbiter, lanes), 15);
    lanes[15].packet_bytes = 0;
    CHECK_EQ(twill_vlarb_next(&arbiter, lanes), 3);
    lanes[3] = (struct twill_vlarb_lane){UINT32_MAX, UINT32_MAX};
    for (int i = 0; i < 9; i++)
        CHECK_EQ(twill_vlarb_next(&arbiter, lanes), 3);
}

Test(vlarb, maps_drops_folds_and_finds_starved_levels)
{
    struct twill_vlarb arbiter;
    CHECK(!twill_vlarb_init(&arbiter, twill_vlarb_config_opensm()));
    CHECK(twill_vlarb_map(&arbiter, 14) == 14 && twill_vlarb_map(&arbiter, 15) == 7);
    CHECK(twill_vlarb_map(&arbiter, 16) == TWILL_VLARB_NONE && !twill_vlarb_starved_sls(&arbiter));
    CHECK(!twill_vlarb_init(&arbiter, parsed("max_op_vls 3\nqos_sl2vl 15,1,6,3\nqos_vlarb_low 5:1,3:0", 0)));
    CHECK(twill_vlarb_map(&arbiter, 0) == TWILL_VLARB_NONE && twill_vlarb_map(&arbiter, 2) == 2);
    CHECK_EQ(twill_vlarb_starved_sls(&arbiter), 1 << 2 | 1 << 3);

    CHECK_EQ(twill_vlarb_init(&arbiter, (struct twill_vlarb_config){0}), TWILL_VLARB_ERR_MAX_VLS);
    CHECK_EQ(twill_vlarb_init(&arbiter, (struct twill_vlarb_config){.max_vls = 1, .low[63].vl = 15}),
             TWILL_VLARB_ERR_ENTRY_VL);
    CHECK_EQ(twill_vlarb_init(&arbiter, (struct twill_vlarb_config){.max_vls = 1, .sl2vl[15] = 16}),
             TWILL_VLARB_ERR_MAPPED_VL);
}

Test(vlarb, lanes_follow_max_op_vls_and_not_qos_max_vls)
{
    static const struct {
        const char *text;
        uint8_t own_vls, vls;
    } cases[] = {
        {"qos_max_vls 2", 8, 8}, {"qos_swe_max_vls 15", 8, 8}, {"max_op_vls 1", 8, 1},
        {"max_op_vls 2", 8, 2},  {"MAX_OP_VLS\t3 # x", 15, 4}, {"max_op_vls 4", 15, 8},
        {"max_op_vls 5", 8, 8},  {"max_op_vls 5", 15, 15},     {"max_op_vls 8", 15, 15},
        {"max_op_vls 0", 4, 4},  {"max_op_vls_x 1", 8, 8},     {"max_op_vls 1\nmax_op_vls 3", 8, 4},
        {"qos_max_vls 6", 0, 6}, {"max_op_vls 3", 0, 4},       {"max_op_vls 2\nqos_max_vls 6", 0, 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct twill_vlarb_config config = {.max_vls = cases[i].own_vls};
        CHECK(!twill_vlarb_parse(&config, cases[i].text, strlen(cases[i].text), TWILL_VLARB_SWITCH_PORT, NULL));
        CHECKF(config.max_vls == cases[i].vls, "%s: %u lanes", cases[i].text, config.max_vls);
    }
}

/* How many of 840 small packets lane 1 and the last lane send, while all but lane 0 are busy. */
static void check_first_and_last(struct twill_vlarb_config config, unsigned table_entries, int first, int last)
{
    struct twill_vlarb arbiter;
    struct twill_vlarb_lane lanes[TWILL_VLARB_VLS] = {{0}};
    int sent[TWILL_VLARB_VLS] = {0};
    CHECK(!twill_vlarb_init_capped(&arbiter, config, table_entries));
    for (unsigned vl = 1; vl < config.max_vls; vl++)
        lanes[vl] = (struct twill_vlarb_lane){256, 4};
    for (int i = 0; i < 840; i++)
        sent[twill_vlarb_next(&arbiter, lanes)]++;
    CHECK_EQ(sent[1], first);
    CHECK_EQ(sent[config.max_vls - 1], last);
}

Test(vlarb, the_default_tables_give_equal_shares_and_a_port_cuts_a_long_table)
{
    static const uint8_t counts[] = {2, 3, 4, 6, 8, 15};
    struct twill_vlarb_config config = twill_vlarb_config_opensm();
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        config.max_vls = counts[i];
        check_first_and_last(config, 0, 840 / (counts[i] - 1), 840 / (counts[i] - 1));
    }
    config.max_vls = 8;
    /* Entries 9 to 14 fold onto lanes 1 to 6: two shares in 13, and one for lane 7 */
    check_first_and_last(config, 16, 130, 65);
    config.high[4] = (struct twill_vlarb_entry){7, 255};
    check_first_and_last(config, 4, 280, 0);
    CHECK_EQ(twill_vlarb_init_capped(&(struct twill_vlarb){0}, config, 65), TWILL_VLARB_ERR_TOO_MANY);
}

static bool same(struct twill_vlarb_config a, struct twill_vlarb_config b) { return !memcmp(&a, &b, sizeof a); }

Test(vlarb, reads_options_as_administrators_write_them)
{
    struct twill_vlarb_config config = {0};
    const char *documented = "qos_max_vls 15\nqos_high_limit 0\n"
                             "qos_vlarb_high 0:4,1:0,2:0,3:0,4:0,5:0,6:0,7:0,8:0,9:0,10:0,11:0,12:0,13:0,14:0\n"
                             "qos_vlarb_low 0:0,1:4,2:4,3:4,4:4,5:4,6:4,7:4,8:4,9:4,10:4,11:4,12:4,13:4,14:4\n"
                             "qos_sl2vl 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,7\n";
    CHECK(!twill_vlarb_parse(&config, documented, strlen(documented) + 1, TWILL_VLARB_ADAPTER_PORT, NULL));
    CHECK(same(config, twill_vlarb_config_opensm()));
    CHECK(same(config, parsed("# as opensm -c writes\nqos FALSE\nqos_policy_file /etc/opensm/qos-policy.conf\n"
                              "qos_max_vls 0\nqos_high_limit -1\nqos_vlarb_high (null)\nqos_ca_sl2vl (null)\nsm_sl 0\n",
                              TWILL_VLARB_ADAPTER_PORT)));

    config = parsed("qos_vlarb_low 1:16,2:255", TWILL_VLARB_ANY_PORT);
    CHECK(config.low[1].vl == 2 && config.low[1].weight_blocks == 255 && !config.low[2].weight_blocks);
    static const char *const spellings[] = {
        "\xef\xbb\xbfqos_vlarb_low 1:16,2:255\r\n",
        "\r\r  QOS_VLARB_LOW\t0x1:0X10 , 02 : 0xFF, # why\r",
        "qos_vlarb_low 9:9\nqos_vlarb_low \"1:020,2:255\"\n#qos_vlarb_low 3:3",
        "qos_swe_vlarb_low\xc2\xa0"
        "1:16,2:255\nqos_vlarb_low 4:4\nqos_ca_vlarb_low 5:5\nqos_sw0_high_limit 9",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        CHECKF(same(config, parsed(spellings[i], TWILL_VLARB_SWITCH_PORT)), "%s", spellings[i]);
    const char *limits = "qos_ca_high_limit 1\nqos_swe_high_limit 2\nqos_sw0_high_limit 3\nqos_rtr_high_limit 4";
    for (unsigned port = 0; port <= TWILL_VLARB_ROUTER_PORT; port++)
        CHECK_EQ(parsed(limits, port).high_limit, port);
}

Test(vlarb, names_what_is_wrong_and_where)
{
    static const struct {
        const char *text;
        enum twill_vlarb_error error;
        size_t line, column;
    } cases[] = {
        {"qos_max_vls 16", TWILL_VLARB_ERR_MAX_VLS, 1, 13},
        {"qos_max_vls 2\r\n\r\nqos_high_limit 256", TWILL_VLARB_ERR_HIGH_LIMIT, 3, 16},
        {"max_op_vls 256", TWILL_VLARB_ERR_MAX_VLS, 1, 12},
        {"max_op_vls two", TWILL_VLARB_ERR_NUMBER, 1, 12},
        {"qos_high_limit -2", TWILL_VLARB_ERR_HIGH_LIMIT, 1, 16},
        {"qos_high_limit 4294967296", TWILL_VLARB_ERR_HIGH_LIMIT, 1, 16},
        {"qos_high_limit", TWILL_VLARB_ERR_NUMBER, 1, 15},
        {"qos_high_limit 1,2", TWILL_VLARB_ERR_TOO_MANY, 1, 18},
        {"qos_rtr_vlarb_low 0:1,15:1", TWILL_VLARB_ERR_ENTRY_VL, 1, 23},
        {"qos_vlarb_low 0:256", TWILL_VLARB_ERR_WEIGHT, 1, 17},
        {"qos_vlarb_low 0:08", TWILL_VLARB_ERR_NUMBER, 1, 17},
        {"qos_vlarb_low 0,1", TWILL_VLARB_ERR_COLON, 1, 16},
        {"qos_vlarb_low 0:1;1:1", TWILL_VLARB_ERR_COMMA, 1, 18},
        {"qos_sl2vl 0,,1", TWILL_VLARB_ERR_NUMBER, 1, 13},
        {"qos_sl2vl 0,16", TWILL_VLARB_ERR_MAPPED_VL, 1, 13},
        {"qos_sl2vl 0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0", TWILL_VLARB_ERR_TOO_MANY, 1, 43},
        {"qos_vlarb_hi 0:1", TWILL_VLARB_ERR_OPTION, 1, 5},
        {"qos_max_vls=4", TWILL_VLARB_ERR_OPTION, 1, 5},
    };
    struct twill_vlarb_config config = twill_vlarb_config_opensm();
    struct twill_vlarb_position where;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        enum twill_vlarb_error error = twill_vlarb_parse(&config, cases[i].text, strlen(cases[i].text), 0, &where);
        CHECKF(error == cases[i].error && where.line == cases[i].line && where.column == cases[i].column,
               "%s: %zu:%zu: %s", cases[i].text, where.line, where.column, twill_vlarb_strerror(error));
    }
    CHECK_EQ(twill_vlarb_parse(&config, "q\0o\0s\0", 6, 0, NULL), TWILL_VLARB_ERR_NOT_TEXT);
    CHECK(same(config, twill_vlarb_config_opensm()));
}

Test(vlarb, garbled_text_gives_an_error_or_a_usable_config)
{
    static const char sound[] =
        "qos_max_vls 8\nqos_ca_vlarb_high 0:4,0x1:010\r\nqos_sl2vl 0,1,15 # x\nqos_high_limit -1";
    struct rng rng = {3};
    int refused = 0;
    for (int trial = 0; trial < 20000; trial++) {
        size_t bytes = 1 + rng_below(&rng, sizeof sound - 1);
        char *text = memcpy(malloc(bytes), sound, bytes); /* of the exact size, for AddressSanitizer */
        text[rng_below(&rng, (uint32_t)bytes)] =
            (char)(trial % 2 ? rng_next(&rng) : sound[rng_below(&rng, sizeof sound)]);
        struct twill_vlarb_config config = twill_vlarb_config_opensm();
        struct twill_vlarb arbiter;
        refused += twill_vlarb_parse(&config, text, bytes, TWILL_VLARB_ADAPTER_PORT, NULL) != TWILL_VLARB_OK;
        CHECK(!twill_vlarb_init(&arbiter, config));
        free(text);
    }
    CHECK(refused > 2000 && refused < 18000);
}
