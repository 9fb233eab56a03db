#include "models/nscc.h"
#include "support.h"

static struct twill_nscc flow_of(const struct twill_nscc_config *config)
{
    struct twill_nscc flow;
    CHECK_EQ(twill_nscc_init(&flow, config), TWILL_NSCC_OK);
    return flow;
}

/* What uet-htsim prints for 100 Gb/s and 14,022.72 ns. Whole nanoseconds account for the tolerance. */
Test(nscc, the_preset_gives_the_reference_simulator_values)
{
    const struct twill_nscc_config config = twill_nscc_config_trimming(100 * GBPS, 14023, 4150);
    const struct twill_nscc flow = flow_of(&config);
    CHECK_NEAR(twill_nscc_window_bytes(&flow), 1.5 * 175284, 3e-5);
    CHECK_NEAR(config.target_ns, 10517.04, 3e-5);
    CHECK_NEAR(from_q24(config.fair_bytes_q24), 23873.7, 3e-5);
    CHECK_NEAR(from_q24(config.round_bytes_q24), 716.21, 3e-5);
    CHECK_NEAR(from_q24(config.fast_q24), 0.29214, 3e-5);
    CHECK_NEAR(from_q24(config.proportional_q24) / 1000, 0.00159158, 3e-5);
    CHECK_EQ(twill_nscc_config_dropping(100 * GBPS, 14023, 4150).target_ns, 14023);
}

/* Phases of an empty path, a moderate queue, a long one, and a collapse. */
static struct twill_nscc_feedback random_feedback(struct rng *rng, uint64_t rtt_ns, int phase, uint32_t packet_bytes)
{
    static const double lowest[] = {1, 1.1, 1.7, 2}, highest[] = {1.00001, 2.2, 4, 7};
    struct twill_nscc_feedback feedback = {
        .rtt_ns = random_multiple(rng, rtt_ns, lowest[phase], highest[phase]) - 1,
        .in_flight_bytes = rng_below(rng, 20) * (uint64_t)packet_bytes,
        .bytes = packet_bytes * (1 + rng_below(rng, phase == 3 ? 1 : 4)),
        .marked = rng_below(rng, 3) < (uint32_t)phase,
    };
    if (one_in(rng, 50))
        feedback.rtt_ns = one_in(rng, 20) ? random_multiple(rng, rtt_ns, 0.9, 0.99) : 0;
    return feedback;
}

Test(nscc, follows_the_model)
{
    struct rng rng = {1};
    unsigned fast = 0, adapted = 0, cuts = 0;
    for (size_t i = 0; i < 2 * COUNT_OF(paths); i++) {
        /* The longest round trips are shortened until the window is below 2 GiB and the samples below 4.29 s. */
        const uint64_t line_bps = paths[i / 2].line_bps, longest_ns = paths[i / 2].rtt_ns;
        const uint64_t rtt_ns = (uint64_t)lesser((double)longest_ns, lesser(5e8, 8e18 / (double)line_bps));
        const struct twill_nscc_config config =
            (i % 2 ? twill_nscc_config_trimming : twill_nscc_config_dropping)(line_bps, rtt_ns, 4150);
        const struct nscc_model_config model_config = nscc_model_config((double)line_bps, (double)rtt_ns, 4150, i % 2);
        struct nscc_model model = nscc_model_start(&model_config);
        struct twill_nscc flow = flow_of(&config);
        uint64_t now_ns = 0;
        for (int step = 0; step < 20000; step++) {
            int phase = step / 250 % 4;
            struct twill_nscc_feedback feedback = random_feedback(&rng, twill_nscc_base_rtt_ns(&flow), phase, 4150);
            now_ns += one_in(&rng, 2000) ? HOUR_NS : random_multiple(&rng, rtt_ns, 0.002, phase == 3 ? 3 : 0.2);
            double before = model.window = (double)twill_nscc_window_bytes(&flow), cut_at = model.cut_at;
            model.average = (double)flow.delay_q16_ / 65536;
            if (phase >= 2 && one_in(&rng, 30)) {
                twill_nscc_on_nack(&flow, &config, now_ns, &feedback);
                nscc_model_nack(&model, &model_config, now_ns, &feedback);
            } else {
                twill_nscc_on_ack(&flow, &config, now_ns, &feedback);
                nscc_model_ack(&model, &model_config, now_ns, &feedback);
            }
            CHECK_NEAR(twill_nscc_window_bytes(&flow), model.window, 1e-3);
            CHECK(fabs((double)twill_nscc_delay_ns(&flow) - model.average) <= 1 + 1e-5 * model.average);
            CHECK_EQ(twill_nscc_base_rtt_ns(&flow), model.base);
            fast += model.fast && model.window > before;
            adapted += model.window < 0.45 * before;
            cuts += model.cut_at != cut_at;
        }
    }
    CHECKF(fast > 1000 && adapted > 200 && cuts > 1000, "too few of a rule: %u, %u, %u", fast, adapted, cuts);
}

Test(nscc, after_quick_adapt_marks_on_older_packets_are_ignored)
{
    const struct twill_nscc_config config = twill_nscc_config_trimming(100 * GBPS, 12000, 4000);
    struct twill_nscc flow = flow_of(&config);
    struct twill_nscc_feedback packet = {.rtt_ns = 20000, .in_flight_bytes = 8000, .bytes = 4000, .marked = true};
    for (uint64_t i = 0; i < 6; i++)
        twill_nscc_on_ack(&flow, &config, 1000 + i, &packet);
    twill_nscc_on_nack(&flow, &config, 2000, &packet);
    CHECK_EQ(twill_nscc_window_bytes(&flow), 221000);
    static const uint64_t windows[] = {20000, 20000, 20000, 16000, 12000};
    for (uint64_t i = 0; i < COUNT_OF(windows); i++) {
        twill_nscc_on_nack(&flow, &config, 23000 + i, &packet);
        CHECK_EQ(twill_nscc_window_bytes(&flow), windows[i]);
    }
    twill_nscc_on_loss(&flow, &config, 4000);
    CHECK_EQ(twill_nscc_window_bytes(&flow), 8000);
    twill_nscc_on_loss(&flow, &config, UINT32_MAX);
    CHECK_EQ(twill_nscc_window_bytes(&flow), 4000);
}

/* Where the path holds a few packets, each step is a fraction of a byte. Each rule of growth must work alone. */
Test(nscc, the_window_recovers_on_the_smallest_paths)
{
    for (uint64_t path_bytes = 200; path_bytes <= 8000; path_bytes += path_bytes / 4) {
        for (int rule = 0; rule < 4; rule++) {
            struct twill_nscc_config config = twill_nscc_config_trimming(path_bytes * 4000000, 2000, 256);
            /* The fast increase, the proportional one, the fair one, and eta with every ACK marked but early. */
            const uint64_t delays_ns[] = {0, 1499, 1500, 0};
            config.round_bytes_q24 *= rule == 3;
            struct twill_nscc flow = flow_of(&config);
            const uint64_t largest_bytes = twill_nscc_window_bytes(&flow);
            twill_nscc_on_loss(&flow, &config, 1 << 20);
            CHECK(twill_nscc_window_bytes(&flow) == 256 && largest_bytes > 256);
            struct twill_nscc_feedback ack = {.rtt_ns = 2000 + delays_ns[rule], .bytes = 256, .marked = rule == 3};
            for (uint64_t round = 1; round <= largest_bytes; round++)
                twill_nscc_on_ack(&flow, &config, round * 2001, &ack);
            CHECKF(twill_nscc_window_bytes(&flow) == largest_bytes, "%" PRIu64 " bytes, rule %d", path_bytes, rule);
        }
    }
}

Test(nscc, the_window_stops_at_2_gib)
{
    const struct twill_nscc_config config = twill_nscc_config_trimming(1600 * GBPS, 1000000000, 4150);
    const struct twill_nscc flow = flow_of(&config);
    CHECK_EQ(twill_nscc_window_bytes(&flow), 0x80000000);
}

Test(nscc, refuses_a_bad_config)
{
    const struct twill_nscc_config good = twill_nscc_config_trimming(100 * GBPS, 12000, 4150);
    CHECK_REFUSED(nscc, line_bps, 0, TWILL_NSCC_ERR_LINE_RATE, "line_bps");
    CHECK_REFUSED(nscc, base_rtt_ns, 0, TWILL_NSCC_ERR_RTT, "base_rtt_ns");
    CHECK_REFUSED(nscc, mtu_bytes, 64, TWILL_NSCC_ERR_MTU, "mtu_bytes");
    CHECK_REFUSED(nscc, target_ns, 0, TWILL_NSCC_ERR_TARGET, "target_ns");
    CHECK_REFUSED(nscc, initial_window_bytes, 100, TWILL_NSCC_ERR_WINDOW, "initial_window_bytes");
    CHECK_REFUSED(nscc, proportional_q24, 0, TWILL_NSCC_ERR_STEP, "proportional");
    CHECK_REFUSED(nscc, gamma_q24, 0, TWILL_NSCC_ERR_GAIN, "gamma");
}
