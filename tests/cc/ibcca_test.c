#include "models/ibcca.h"
#include "support.h"

static struct twill_ibcca flow_of(const struct twill_ibcca_config *config)
{
    struct twill_ibcca flow;
    CHECK_EQ(twill_ibcca_init(&flow, config), TWILL_IBCCA_OK);
    return flow;
}

Test(ibcca, follows_the_model)
{
    struct rng rng = {1};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct twill_ibcca_config config = twill_ibcca_config_scaled(paths[i].line_bps, paths[i].rtt_ns);
        CHECK_EQ(twill_ibcca_table_fill(&config, 128 - 9 * (uint32_t)i, (config.line_bps >> (14 - i)) + 1),
                 TWILL_IBCCA_OK);
        config.ccti_min = (uint8_t)(i % 3);
        config.ccti_increase = (uint8_t)(1 + i % 4);
        config.trigger_threshold = i % 2 ? 20 : 0;
        struct ibcca_model model = {.ccti = config.ccti_min};
        struct twill_ibcca flow = flow_of(&config);
        uint64_t now_ns = 0;
        for (int step = 0; step < 20000; step++) {
            now_ns += one_in(&rng, 1000)
                          ? HOUR_NS
                          : random_multiple(&rng, config.ccti_timer * 1024ull, 0.01, step % 600 < 300 ? 1 : 30);
            if (one_in(&rng, 2)) {
                ibcca_model_becn(&model, &config, now_ns);
                CHECK_EQ(twill_ibcca_on_becn(&flow, &config, now_ns), i % 2 && model.ccti >= 20);
            } else {
                ibcca_model_run(&model, &config, now_ns);
                twill_ibcca_on_timer(&flow, &config, now_ns);
            }
            double rate_bps = ibcca_model_rate(&model, &config),
                   delay_ps = 4096 * 8e12 * (1 / rate_bps - 1 / (double)config.line_bps);
            CHECK_EQ(twill_ibcca_index(&flow), model.ccti);
            CHECK(twill_ibcca_deadline_ns(&flow) == (model.running ? model.timer_at : TWILL_NEVER_NS));
            CHECK_NEAR(twill_ibcca_rate_bps(&flow, &config), rate_bps, 1e-4);
            CHECK_NEAR(twill_ibcca_delay_ps(&flow, &config, 4096), delay_ps, 1e-4);
        }
    }
}

Test(ibcca, a_filled_table_runs_from_the_line_to_the_least_rate)
{
    for (uint32_t entries = 2; entries <= TWILL_IBCCA_MAX_ENTRIES; entries++) {
        for (uint64_t divisor = 2; divisor <= 16384; divisor *= 2) {
            struct twill_ibcca_config config = twill_ibcca_config_scaled(1600 * GBPS, 4000);
            CHECK_EQ(twill_ibcca_table_fill(&config, entries, config.line_bps / divisor), TWILL_IBCCA_OK);
            config.ccti_increase = 255;
            struct twill_ibcca flow = flow_of(&config);
            CHECK_EQ(twill_ibcca_rate_bps(&flow, &config), config.line_bps);
            twill_ibcca_on_becn(&flow, &config, 0);
            CHECK_EQ(twill_ibcca_index(&flow), entries - 1);
            CHECK_EQ(twill_ibcca_rate_bps(&flow, &config), config.line_bps / divisor);
        }
    }
}

/* The last four are the examples of annex A10, as study notes on it give them. */
Test(ibcca, in_infiniband_an_entry_includes_the_packets_own_time)
{
    static const double gbps[] = {100, 100, 100, 800.0 / 9, 200.0 / 3, 50};
    struct twill_ibcca_config config = twill_ibcca_config_scaled(100 * GBPS, 4000);
    CHECK_EQ(twill_ibcca_table_parse(&config, "0:0,1:1,0:1,3:9,1:3,0:2"), TWILL_IBCCA_OK);
    twill_ibcca_table_from_infiniband(&config);
    struct twill_ibcca flow = flow_of(&config);
    for (size_t i = 0; i < COUNT_OF(gbps); i++, twill_ibcca_on_becn(&flow, &config, 0)) {
        CHECK_NEAR(twill_ibcca_rate_bps(&flow, &config), gbps[i] * 1e9, 1e-9);
        CHECK_NEAR(twill_ibcca_delay_ps(&flow, &config, 1000) + 80000, 8e6 / gbps[i], 1e-9);
    }
}

Test(ibcca, reads_a_table_as_opensm_takes_it)
{
    struct twill_ibcca_config config = twill_ibcca_config_scaled(100 * GBPS, 4000);
    CHECK_EQ(twill_ibcca_table_parse(&config, " 0:0, 0x3:1,\t1:03 ,0:16383\r\n"), TWILL_IBCCA_OK);
    const struct twill_ibcca_config before = config;
    CHECK(config.ccti_limit == 3 && config.table[1] == 0xc001 && config.table[2] == 0x4003 &&
          config.table[3] == 0x3fff);
    static const char *const bad[] = {"",
                                      "0",
                                      "0:",
                                      "0:0,",
                                      "0:0,4:1",
                                      "0:0,0:16384",
                                      "0:0 0:1",
                                      "0:0,0:-1",
                                      "0:0,0:99999999999",
                                      "0:0,0:0x",
                                      "0:0,0:08",
                                      "0:0,0:1a",
                                      "0:0,0:0x4000"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_EQ(twill_ibcca_table_parse(&config, bad[i]), TWILL_IBCCA_ERR_SYNTAX);
    char too_long[129 * 4];
    for (size_t i = 0; i < sizeof too_long; i++)
        too_long[i] = "0:1,"[i % 4];
    too_long[sizeof too_long - 1] = '\0';
    CHECK_EQ(twill_ibcca_table_parse(&config, too_long), TWILL_IBCCA_ERR_ENTRIES);
    CHECK_EQ(twill_ibcca_table_parse(&config, "0:0"), TWILL_IBCCA_ERR_ENTRIES);
    CHECK_EQ(twill_ibcca_table_fill(&config, 129, GBPS), TWILL_IBCCA_ERR_ENTRIES);
    CHECK_EQ(twill_ibcca_table_fill(&config, 128, 0), TWILL_IBCCA_ERR_MIN_RATE);
    CHECK(config.ccti_limit == 3 && memcmp(config.table, before.table, sizeof config.table) == 0);
    CHECK_EQ(twill_ibcca_table_parse(&config, too_long + 4), TWILL_IBCCA_OK);
    CHECK(!twill_ibcca_table_parse(&config, "0:010,0:0X3aF") && config.table[0] == 8 && config.table[1] == 0x3af);
}

Test(ibcca, a_switch_marks_roots_and_spares_victims)
{
    struct twill_ibcca_switch_config config = {.buffer_bytes = 16000, .threshold = 15, .packet_size = 8};
    CHECK_EQ(twill_ibcca_switch_config_check(&config), TWILL_IBCCA_OK);
    CHECK(!twill_ibcca_should_mark(&config, 200, 1000, 512, false, 0));
    CHECK(twill_ibcca_should_mark(&config, 200, 1001, 449, false, UINT32_MAX));
    CHECK(!twill_ibcca_should_mark(&config, 200, 1001, 448, false, 0));
    CHECK(!twill_ibcca_should_mark(&config, 200, 16000, 512, true, 0));
    config.victim_mask[6] = 1 << 8;
    for (unsigned port = 0; port < 256; port++)
        CHECK_EQ(twill_ibcca_should_mark(&config, (uint8_t)port, 16000, 512, true, 0), port == 200);
    config.threshold = 1;
    CHECK(!twill_ibcca_should_mark(&config, 1, 15000, 512, false, 0) &&
          twill_ibcca_should_mark(&config, 1, 15001, 512, false, 0));
    config.marking_rate = 3;
    CHECK(twill_ibcca_should_mark(&config, 1, 16000, 512, false, 0x3fffffff) &&
          !twill_ibcca_should_mark(&config, 1, 16000, 512, false, 0x40000000));
    config.threshold = 0;
    CHECK(!twill_ibcca_should_mark(&config, 1, UINT64_MAX, 512, false, 0));
}

Test(ibcca, refuses_a_bad_config)
{
    const struct twill_ibcca_config good = twill_ibcca_config_scaled(100 * GBPS, 4000);
    CHECK_REFUSED(ibcca, line_bps, 0, TWILL_IBCCA_ERR_LINE_RATE, "line_bps");
    CHECK_REFUSED(ibcca, ccti_limit, 128, TWILL_IBCCA_ERR_ENTRIES, "ccti_limit");
    CHECK_REFUSED(ibcca, table[127], 0, TWILL_IBCCA_ERR_ORDER, "delays less");
    CHECK_REFUSED(ibcca, ccti_min, 128, TWILL_IBCCA_ERR_INDEX, "ccti_min");
    CHECK_REFUSED(ibcca, ccti_timer, 0, TWILL_IBCCA_ERR_TIMER, "ccti_timer");
    CHECK_REFUSED(ibcca, ccti_increase, 0, TWILL_IBCCA_ERR_INCREASE, "ccti_increase");
    struct twill_ibcca_switch_config port = {.threshold = 16};
    CHECK_EQ(twill_ibcca_switch_config_check(&port), TWILL_IBCCA_ERR_THRESHOLD);
    port.threshold = 15;
    CHECK_EQ(twill_ibcca_switch_config_check(&port), TWILL_IBCCA_ERR_BUFFER);
}
