/* Every preset against a real queue. Where an algorithm itself falls short, the table here says so, as the manual does.
 */
#include "../../examples/common/bottleneck.h"
#include "support.h"

enum {
    RTT_NS = 8000,
    MTU_BYTES = 4096,
    MS = 1000000
};

static struct bottleneck *network_of(const char *name, uint64_t gbps, unsigned flows)
{
    struct twill_cc_config config;
    CHECK_EQ(twill_cc_config_init(&config, name, (struct twill_cc_path){gbps * GBPS, RTT_NS, MTU_BYTES}), TWILL_CC_OK);
    struct bottleneck *network = bottleneck_new(&config, 1);
    CHECK(network);
    while (flows--)
        bottleneck_add_flow(network);
    return network;
}

/* The last flow starts 2 ms late. The report covers 20 to 50 ms after that. */
static struct bottleneck_report settle(const char *name, uint64_t gbps, unsigned flows)
{
    struct bottleneck *network = network_of(name, gbps, flows - 1);
    bottleneck_run(network, 2 * MS);
    bottleneck_add_flow(network);
    bottleneck_run(network, 20 * MS);
    struct bottleneck_report report = bottleneck_run(network, 30 * MS);
    free(network);
    return report;
}

/* For 2 and then 8 flows at 25, 100 and 800 Gb/s, what fails: `i` the link is over a tenth idle, `q` the queue passes
 * the limit, `u` the late flow is unfairly served (outside 3/4 to 4/3 of its share), `-` nothing. */
static void check_outcomes(const char *name, double queue_limit_us, const char *wanted)
{
    static const uint64_t rates[] = {25, 100, 800};
    char got[64], *end = got;
    for (unsigned i = 0; i < 6; i++) {
        unsigned flows = i < 3 ? 2 : 8;
        struct bottleneck_report report = settle(name, rates[i % 3], flows);
        double late = report.share[flows - 1] / report.utilization * flows;
        bool idle = report.utilization<0.9, queue = report.max_queue_ns> 1000 * queue_limit_us;
        bool unfair = !(late > 3.0 / 4 && late < 4.0 / 3);
        end += sprintf(end, "%s%s%s%s%s", i ? " " : "", idle ? "i" : "", queue ? "q" : "", unfair ? "u" : "",
                       idle || queue || unfair ? "" : "-");
    }
    CHECKF(strcmp(got, wanted) == 0, "%s gives \"%s\", not \"%s\"", name, got, wanted);
}

static const char all_pass[] = "- - - - - -";

/* Each limit is the queue that the algorithm is built to hold, with a margin for feedback that is a round trip old. */

Test(closed_loop, dcqcn_nic) { check_outcomes("dcqcn:nic", 128 + 16, "- - - u u u"); }
Test(closed_loop, dcqcn_paper) { check_outcomes("dcqcn:paper", 40 + 16, all_pass); }
Test(closed_loop, timely_ns3) { check_outcomes("timely:ns3", 500 + 16, "i i i i i i"); }
Test(closed_loop, timely_paper) { check_outcomes("timely:paper", 500 + 16, "- - - u u q"); }
Test(closed_loop, timely_erpc) { check_outcomes("timely:erpc", 1000 + 16, "iu - - iu iu -"); }
Test(closed_loop, swift_paper) { check_outcomes("swift:paper", 24 + 16, all_pass); }
Test(closed_loop, swift_falcon) { check_outcomes("swift:falcon", 24 + 16, all_pass); }
Test(closed_loop, hpcc_paper) { check_outcomes("hpcc:paper", 0 + 16, "- - - i - -"); }
Test(closed_loop, hpcc_ns3) { check_outcomes("hpcc:ns3", 0 + 16, "- - - u u -"); }
Test(closed_loop, dctcp_ns3) { check_outcomes("dctcp:ns3", 24 + 16, all_pass); }
Test(closed_loop, dctcp_linux) { check_outcomes("dctcp:linux", 24 + 16, all_pass); }
Test(closed_loop, nscc_trimming) { check_outcomes("nscc:trimming", 6 + 16, all_pass); }
Test(closed_loop, nscc_dropping) { check_outcomes("nscc:dropping", 8 + 16, all_pass); }
Test(closed_loop, ibcca) { check_outcomes("ibcca", 21 + 16, all_pass); }

static void check_settles(struct bottleneck *network, uint64_t settling_ns)
{
    for (int flow = 0; flow < 7; flow++)
        bottleneck_add_flow(network);
    bottleneck_run(network, 2 * MS);
    bottleneck_add_flow(network);
    bottleneck_run(network, settling_ns);
    struct bottleneck_report report = bottleneck_run(network, 30 * MS);
    CHECK(report.utilization > 0.9);
    CHECK_NEAR(report.share[7] / report.utilization, 1.0 / 8, 0.25);
    free(network);
}

/* The causes that the manual gives for three of the shortfalls above: take the cause away, and the case passes. */

Test(closed_loop, dcqcn_nic_is_fair_given_time) { check_settles(network_of("dcqcn:nic", 25, 0), 100 * MS); }

Test(closed_loop, timely_paper_is_fair_with_one_sample_per_round_trip)
{
    struct bottleneck *network = network_of("timely:paper", 25, 0);
    network->config.settings.timely.once_per_rtt = true;
    check_settles(network, 20 * MS);
}

Test(closed_loop, hpcc_paper_fills_the_link_with_windows_above_a_packet)
{
    struct twill_cc_config config;
    CHECK_EQ(twill_cc_config_init(&config, "hpcc:paper", (struct twill_cc_path){25 * GBPS, RTT_NS, 1024}), TWILL_CC_OK);
    struct bottleneck *network = bottleneck_new(&config, 1);
    CHECK(network);
    check_settles(network, 20 * MS);
}

Test(closed_loop, without_control_the_queue_runs_away) { CHECK(settle("none", 100, 2).max_queue_ns > 10 * MS); }

/* In another simulator three algorithms gave identical output, since none of them was getting its events. */
Test(closed_loop, on_an_incast_each_algorithm_acts_and_no_two_agree)
{
    double queues[8];
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        struct bottleneck *network = network_of(twill_cc_algorithm_at(i)->name, 100, 16);
        queues[i] = bottleneck_run(network, 10 * MS).mean_queue_ns;
        struct twill_cc_counters counters = network->flows[0].sender.cc.counters;
        bool controls = strcmp(network->config.algorithm->name, "none") != 0;
        CHECK(counters.events > 1000 && (counters.cuts > 0) == controls && (counters.increases > 0) == controls);
        CHECK_EQ(counters.congested > 0, network->config.fabric.marking != TWILL_CC_MARKING_NONE);
        for (size_t j = 0; j < i; j++)
            CHECK(fabs(queues[i] / queues[j] - 1) > 0.01);
        free(network);
    }
}

/* Its reference simulator has no code for links outside 25 to 400 Gb/s. */
Test(closed_loop, hpcc_holds_eta_at_any_line_rate)
{
    static const uint64_t rates[] = {1, 10, 40, 56, 1600};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        const uint64_t rtt_ns = 3200000 / rates[i];
        struct twill_cc_config config;
        CHECK_EQ(twill_cc_config_init(&config, "hpcc", (struct twill_cc_path){rates[i] * GBPS, rtt_ns, MTU_BYTES}),
                 TWILL_CC_OK);
        struct bottleneck *network = bottleneck_new(&config, 1);
        for (int flow = 0; flow < 4; flow++) {
            bottleneck_add_flow(network);
            bottleneck_run(network, 100 * rtt_ns);
        }
        struct bottleneck_report report = bottleneck_run(network, 100 * rtt_ns);
        CHECK_NEAR(report.utilization, 0.95, 0.02);
        CHECK(report.max_queue_ns < 0.1 * (double)rtt_ns);
        free(network);
    }
}

/* The paper's experiment: with scaling off, 100 flows at 50 Gb/s keep the delay at the target. Most windows are below
 * one packet, so the step is made small: a packet for each flow would alone add 65 us. */
Test(closed_loop, swift_follows_its_target_with_a_hundred_flows)
{
    for (uint64_t target_ns = 30000; target_ns <= 70000; target_ns += 20000) {
        struct bottleneck *network = network_of("swift", 50, 0);
        network->config.settings.swift.base_target_ns = target_ns;
        network->config.settings.swift.scaling_range_ns = network->config.settings.swift.hop_ns = 0;
        network->config.settings.swift.additive_bytes = MTU_BYTES / 16;
        for (int flow = 0; flow < 100; flow++)
            bottleneck_add_flow(network);
        bottleneck_run(network, 10 * MS);
        struct bottleneck_report report = bottleneck_run(network, 10 * MS);
        CHECK_NEAR(report.mean_queue_ns + RTT_NS, target_ns, 0.2);
        CHECK(report.utilization > 0.98 && report.losses == 0);
        free(network);
    }
}
