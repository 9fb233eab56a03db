#include "models/hpcc.h"
#include "support.h"

static struct twill_hpcc flow_of(const struct twill_hpcc_config *config)
{
    struct twill_hpcc flow;
    CHECK_EQ(twill_hpcc_init(&flow, config), TWILL_HPCC_OK);
    return flow;
}

static struct twill_hpcc_telemetry one_hop(uint32_t port, uint64_t time_ns, uint64_t tx_bytes, uint64_t queue_bytes)
{
    struct twill_hpcc_telemetry telemetry = {0};
    CHECK(twill_hpcc_stamp(&telemetry, port, twill_hpcc_hop_of(time_ns, tx_bytes, queue_bytes, 100 * GBPS)));
    return telemetry;
}

static enum twill_hpcc_error acknowledge(struct twill_hpcc *flow, const struct twill_hpcc_config *config,
                                         uint64_t now_ns, struct twill_hpcc_telemetry telemetry)
{
    return twill_hpcc_on_ack(flow, config, now_ns, &(struct twill_hpcc_ack){&telemetry, 50000, 1000});
}

/* The trace was made with the simulator's own settings, but for these two. */
Test(hpcc, replays_the_simulator_trace)
{
    struct twill_hpcc_config config = twill_hpcc_config_ns3(100 * GBPS, 4160);
    config.additive_bps = 154000000;
    config.max_stage = 5;
    config.time_bits = 24;
    config.tx_bits = 29;
    struct twill_hpcc flow = flow_of(&config);
    FILE *trace = open_trace("cc/steps_hpcc.csv");
    unsigned rows = 0;
    double acked = 0;
    for (const char *line; (line = data_next_line(trace)); rows++) {
        double row[8];
        read_row(line, row, 8);
        /* Both counters are moved so that they wrap during the trace. */
        struct twill_hpcc_telemetry telemetry = one_hop(1, ((uint64_t)row[3] + 900000) % (1 << 24),
                                                        ((uint64_t)row[4] - 100000) % (1 << 29), (uint64_t)row[5]);
        struct twill_hpcc_ack ack = {&telemetry, (uint64_t)(row[2] - row[1]), (uint32_t)(row[1] - acked)};
        acked = row[1];
        CHECK_EQ(twill_hpcc_on_ack(&flow, &config, (uint64_t)row[0], &ack), TWILL_HPCC_OK);
        CHECK_NEAR(from_q24(twill_hpcc_load_q24(&flow)), row[6], 1e-5);
        CHECK_NEAR(twill_hpcc_rate_bps(&flow), row[7], 1e-4);
    }
    fclose(trace);
    CHECK(rows > 500);
    CHECK_EQ(flow.counters.restarts, 1);
}

/* One round trip of a full link with `queue` round trips waiting gives U = 1 + queue. */
Test(hpcc, an_eta_above_1_scales_the_highest_rate_without_overflow)
{
    for (uint32_t halves = 2; halves <= 8; halves++) {
        struct twill_hpcc_config config = twill_hpcc_config_ns3(4000 * GBPS, 4000);
        config.eta_q24 = TWILL_Q24(halves, 2);
        struct twill_hpcc flow = flow_of(&config);
        acknowledge(&flow, &config, 0, one_hop(1, 0, 0, 4 * 50000));
        acknowledge(&flow, &config, 4000, one_hop(1, 4000, 50000, 4 * 50000));
        CHECK_NEAR(twill_hpcc_rate_bps(&flow), 4e12 * halves / 2 / 5 + 4e12 / 2500, 1e-4);
    }
}

static void advance_hops(struct twill_hpcc_telemetry *telemetry, struct rng *rng, uint64_t gap_ns, uint64_t rtt_ns,
                         bool busy)
{
    for (unsigned i = 0; i < telemetry->hop_count; i++) {
        struct twill_hpcc_hop *hop = &telemetry->hops[i];
        uint64_t span_ns = random_multiple(rng, gap_ns, 0.8, 1.2);
        double bytes_per_ns = hop->line_mbps / 8000.0;
        hop->time_ns += (uint32_t)span_ns;
        hop->tx_bytes += (uint32_t)((double)span_ns * bytes_per_ns * (busy ? 1 : 0.9) * sqrt(rng_real(rng)));
        hop->queue_bytes =
            busy && !one_in(rng, 4) ? (uint32_t)lesser((double)rtt_ns * bytes_per_ns * 3 * rng_real(rng), 4e9) : 0;
    }
}

/* Rounding may pick either of two hops with all but equal loads, and their spans differ. */
static bool two_hops_tie(const struct hpcc_model *model, const struct hpcc_model_config *config,
                         const struct twill_hpcc_telemetry *telemetry)
{
    for (unsigned i = 0; i < telemetry->hop_count; i++)
        for (unsigned j = 0; j < i; j++)
            if (fabs(hpcc_model_load(config, telemetry->hops[i], model->last[i]) -
                     hpcc_model_load(config, telemetry->hops[j], model->last[j])) < 1e-3)
                return true;
    return false;
}

/* At every line rate, over mixed links, and with the window and the rate both checked. */
Test(hpcc, follows_the_model)
{
    struct rng rng = {1};
    for (size_t i = 0; i < 2 * COUNT_OF(paths); i++) {
        const uint64_t line_bps = paths[i / 2].line_bps, rtt_ns = paths[i / 2].rtt_ns;
        struct twill_hpcc_config config = (i % 2 ? twill_hpcc_config_ns3 : twill_hpcc_config_paper)(line_bps, rtt_ns);
        config.skip_idle_hops = i % 4 == 1;
        config.eta_q24 = i % 3 == 2 ? TWILL_Q24(3, 2) : config.eta_q24;
        const struct hpcc_model_config model_config = hpcc_model_config(&config);
        const double bytes_per_bps = (double)rtt_ns / 8e9;
        struct hpcc_model model = hpcc_model_start(&model_config);
        struct twill_hpcc flow = flow_of(&config);
        struct twill_hpcc_telemetry telemetry = {0};
        for (uint32_t hop = 0; hop <= i % TWILL_HPCC_MAX_HOPS; hop++)
            twill_hpcc_stamp(&telemetry, hop,
                             twill_hpcc_hop_of(UINT32_MAX - 5000, UINT32_MAX - 5000, 0, line_bps << hop % 2));
        uint64_t now_ns = 0, compared = 0;
        for (int step = 0; step < 10000; step++) {
            uint64_t gap_ns = random_multiple(&rng, rtt_ns < 100000 ? rtt_ns : 100000, 0.02, 2);
            now_ns += gap_ns;
            advance_hops(&telemetry, &rng, gap_ns, rtt_ns, step % 300 < 60);
            struct twill_hpcc_ack ack = {&telemetry, rng_below(&rng, 12) * 1000ull, 1000};
            model.u = (double)flow.load_q32_ / 4294967296.0;
            model.window = (double)flow.rate_bps_ * bytes_per_bps;
            model.reference = (double)flow.reference_bps_ * bytes_per_bps;
            model.stage = flow.stage_;
            bool tie = two_hops_tie(&model, &model_config, &telemetry);
            hpcc_model_ack(&model, &model_config, &ack);
            CHECK_EQ(twill_hpcc_on_ack(&flow, &config, now_ns, &ack), TWILL_HPCC_OK);
            if (tie)
                continue;
            compared++;
            CHECK(fabs(from_q24(twill_hpcc_load_q24(&flow)) - model.u) <= 1e-6 + step_tolerance * model.u);
            CHECK_NEAR((double)twill_hpcc_rate_bps(&flow) * bytes_per_bps, model.window, step_tolerance);
            CHECK(fabs((double)twill_hpcc_window_bytes(&flow, &config) -
                       (double)twill_hpcc_rate_bps(&flow) * bytes_per_bps) < 1.001);
            CHECK(flow.stage_ == model.stage || fabs(model.u - model_config.eta) < 1e-3);
        }
        CHECK_EQ(flow.counters.restarts, 1);
        CHECK(compared > 2000);
    }
}

Test(hpcc, telemetry_that_cannot_be_compared_leaves_the_rate_and_becomes_the_base)
{
    const struct twill_hpcc_config config = twill_hpcc_config_paper(100 * GBPS, 4000);
    struct {
        uint64_t now_ns;
        struct twill_hpcc_telemetry telemetry;
    } cases[] = {
        {14000, one_hop(2, 14000, 150000, 99000)},           /* another port */
        {14000, one_hop(1, 14000, 150000, 99000)},           /* another rate, below */
        {14000, one_hop(1, 9000, 150000, 99000)},            /* the switch's clock ran back */
        {9000, one_hop(1, 14000, 150000, 99000)},            /* ours did */
        {14000, one_hop(1, 14000, 9000000, 99000)},          /* more than the link carries */
        {14000, one_hop(1, 14000, 50000, 99000)},            /* the byte count ran back */
        {HOUR_NS, one_hop(1, 14000, 150000, 99000)},         /* the clock wrapped in a silence */
        {1000000000, one_hop(1, 1000000000, 150000, 99000)}, /* the byte count may have */
    };
    cases[1].telemetry.hops[0].line_mbps = 25000;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct twill_hpcc flow = flow_of(&config);
        struct twill_hpcc_telemetry next = cases[i].telemetry;
        acknowledge(&flow, &config, 10000, one_hop(1, 10000, 100000, 99000));
        CHECK_EQ(acknowledge(&flow, &config, cases[i].now_ns, next), TWILL_HPCC_OK);
        CHECK_EQ(twill_hpcc_rate_bps(&flow), 100 * GBPS);
        CHECK_EQ(flow.counters.restarts, 2);
        next.hops[0].time_ns += 4000;
        acknowledge(&flow, &config, cases[i].now_ns + 4000, next);
        CHECK(twill_hpcc_rate_bps(&flow) < 50 * GBPS);
    }
}

/* A hop with no queue is passed over when another is busier, but its clock must still make sense. */
Test(hpcc, a_clock_that_ran_back_is_seen_at_any_hop)
{
    const struct twill_hpcc_config config = twill_hpcc_config_paper(100 * GBPS, 4000);
    for (unsigned faulty = 0; faulty < TWILL_HPCC_MAX_HOPS; faulty++) {
        struct twill_hpcc flow = flow_of(&config);
        for (uint64_t round = 0; round < 2; round++) {
            struct twill_hpcc_telemetry telemetry = {0};
            for (unsigned hop = 0; hop < TWILL_HPCC_MAX_HOPS; hop++) {
                uint64_t time_ns = hop == faulty ? 10000 - round * 4000 : 10000 + round * 4000;
                twill_hpcc_stamp(&telemetry, hop, twill_hpcc_hop_of(time_ns, round * 50000, 0, 100 * GBPS));
            }
            acknowledge(&flow, &config, round * 4000, telemetry);
        }
        CHECK_EQ(flow.counters.restarts, 2);
        CHECK_EQ(twill_hpcc_rate_bps(&flow), 100 * GBPS);
    }
}

/* At 1 Mb/s a packet takes 33 ms, and the byte count of a 1.6 Tb/s link wraps in 21. */
Test(hpcc, a_flow_too_slow_to_compare_its_acks_recovers)
{
    const struct twill_hpcc_config config = twill_hpcc_config_paper(GBPS, 100000);
    struct twill_hpcc flow = flow_of(&config);
    uint64_t now_ns = 0;
    for (int packet = 0; packet < 200; packet++) {
        struct twill_hpcc_telemetry telemetry = {0};
        bool congested = packet < 20;
        now_ns += congested ? 100000 : 4096 * 8 * GBPS / twill_hpcc_rate_bps(&flow);
        twill_hpcc_stamp(&telemetry, 1, twill_hpcc_hop_of(now_ns, now_ns, congested ? 1000000000 : 0, 1600 * GBPS));
        twill_hpcc_on_ack(&flow, &config, now_ns, &(struct twill_hpcc_ack){&telemetry, 0, 4096});
        CHECK(packet != 19 || twill_hpcc_rate_bps(&flow) < 2000000);
    }
    CHECK_EQ(twill_hpcc_rate_bps(&flow), GBPS);
}

Test(hpcc, equal_time_stamps_and_missing_telemetry_change_nothing)
{
    const struct twill_hpcc_config config = twill_hpcc_config_paper(100 * GBPS, 4000);
    struct twill_hpcc flow = flow_of(&config);
    acknowledge(&flow, &config, 0, one_hop(1, 500, 1000, 99000));
    acknowledge(&flow, &config, 0, one_hop(1, 500, 1064, 99000));
    acknowledge(&flow, &config, 0, (struct twill_hpcc_telemetry){0});
    CHECK_EQ(twill_hpcc_on_ack(&flow, &config, 0, &(struct twill_hpcc_ack){NULL, 0, 1000}), TWILL_HPCC_OK);
    CHECK_EQ(twill_hpcc_load_q24(&flow), TWILL_Q24_ONE);
    CHECK_EQ(twill_hpcc_rate_bps(&flow), 100 * GBPS);
}

/* 31245 is the hop count that a garbled header gave another simulator. */
Test(hpcc, malformed_telemetry_is_refused_and_only_counted)
{
    const struct twill_hpcc_config config = twill_hpcc_config_paper(100 * GBPS, 4000);
    struct twill_hpcc flow = flow_of(&config);
    struct twill_hpcc_telemetry many = one_hop(1, 900, 2000, 0), stopped = many;
    many.hop_count = 31245;
    stopped.hops[0].line_mbps = 0;
    acknowledge(&flow, &config, 0, one_hop(1, 500, 1000, 0));
    struct twill_hpcc before = flow;
    CHECK_EQ(acknowledge(&flow, &config, 400, many), TWILL_HPCC_ERR_HOP_COUNT);
    CHECK_EQ(acknowledge(&flow, &config, 400, stopped), TWILL_HPCC_ERR_HOP_RATE);
    before.counters.malformed = 2;
    CHECK(memcmp(&flow, &before, sizeof flow) == 0);
    uint8_t out[256];
    CHECK_EQ(twill_hpcc_telemetry_build(out, sizeof out, &many), 0);
    CHECK(!twill_hpcc_stamp(&many, 1, stopped.hops[0]));
}

Test(hpcc, the_byte_format_is_as_documented)
{
    static const uint8_t wire[] = {0, 1, 0xab, 0xcd, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 0, 0x18, 0x6a, 0};
    const struct twill_hpcc_telemetry telemetry = {1, 0xabcd, {{0x01020304, 0x05060708, 0x090a0b0c, 1600000}}};
    struct twill_hpcc_telemetry parsed;
    uint8_t out[sizeof wire];
    CHECK_EQ(twill_hpcc_telemetry_build(out, sizeof out - 1, &telemetry), 0);
    CHECK_EQ(twill_hpcc_telemetry_build(out, sizeof out, &telemetry), sizeof wire);
    CHECK(memcmp(out, wire, sizeof wire) == 0);
    CHECK_EQ(twill_hpcc_telemetry_parse(&parsed, wire, sizeof wire), TWILL_HPCC_OK);
    for (size_t bytes = 0; bytes < sizeof wire; bytes++)
        CHECK_EQ(twill_hpcc_telemetry_parse(&parsed, wire, bytes), TWILL_HPCC_ERR_SHORT);
    out[16] = 1;
    CHECK_EQ(twill_hpcc_telemetry_parse(&parsed, out, sizeof out), TWILL_HPCC_ERR_HOP_RATE);
    out[1] = 9;
    CHECK_EQ(twill_hpcc_telemetry_parse(&parsed, out, sizeof out), TWILL_HPCC_ERR_HOP_COUNT);
    CHECK(memcmp(&parsed, &telemetry, sizeof parsed) == 0);
}

Test(hpcc, neighbouring_paths_get_different_digests)
{
    static bool seen[1 << 16];
    unsigned clashes = 0;
    for (uint32_t path = 0; path < 256; path++) {
        struct twill_hpcc_telemetry telemetry = one_hop(path / 16, 0, 0, 0);
        twill_hpcc_stamp(&telemetry, path % 16, telemetry.hops[0]);
        clashes += seen[telemetry.path_id];
        seen[telemetry.path_id] = true;
    }
    CHECK(clashes <= 2);
}

Test(hpcc, refuses_a_bad_config)
{
    const struct twill_hpcc_config good = twill_hpcc_config_paper(100 * GBPS, 4160);
    CHECK_NEAR((double)good.additive_bps * 4160 / 8e9, 80, 1e-6);
    CHECK_REFUSED(hpcc, line_bps, 0, TWILL_HPCC_ERR_LINE_RATE, "line_bps");
    CHECK_REFUSED(hpcc, min_bps, 0, TWILL_HPCC_ERR_MIN_RATE, "min_bps");
    CHECK_REFUSED(hpcc, additive_bps, 0, TWILL_HPCC_ERR_STEP, "additive_bps");
    CHECK_REFUSED(hpcc, base_rtt_ns, 0, TWILL_HPCC_ERR_RTT, "base_rtt_ns");
    CHECK_REFUSED(hpcc, eta_q24, 4 * TWILL_Q24_ONE + 1, TWILL_HPCC_ERR_ETA, "eta");
    CHECK_REFUSED(hpcc, tx_bits, 33, TWILL_HPCC_ERR_COUNTER_BITS, "tx_bits");
}
