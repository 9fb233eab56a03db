/* Each preset against the constants that its source publishes, on the source's own path. The models take their configs
 * from the headers, so they cannot see a wrong one. */
#include <twill/cc/cc.h>

#include "support.h"

/* `wanted` is "NAME=VALUE ..." */
static void check_preset(const char *name, struct twill_cc_path path, const char *wanted)
{
    struct twill_cc_config config;
    char parameter[64], value[64], got[TWILL_CC_VALUE_BYTES];
    CHECK_EQ(twill_cc_config_init(&config, name, path), TWILL_CC_OK);
    for (int length; *wanted; wanted += length) {
        CHECK_EQ(sscanf(wanted, " %63[^=]=%63s%n", parameter, value, &length), 2);
        CHECK_EQ(twill_cc_config_get(&config, got, sizeof got, parameter), TWILL_CC_OK);
        const double number = strtod(value, NULL);
        CHECKF(fabs(strtod(got, NULL) - number) <= 1e-6 * number + 1e-7, "%s has %s=%s, not %s", name, parameter, got,
               value);
    }
}

/* Zhu et al., SIGCOMM 2015; and run.py of the HPCC authors' simulator. */
Test(presets, dcqcn)
{
    check_preset("dcqcn:paper", (struct twill_cc_path){40 * GBPS, 10000, 1000},
                 "gain=0.00390625 alpha_period_ns=55e3 increase_period_ns=55e3 cnp_period_ns=50e3 cut_period_ns=0 "
                 "increase_bytes=10e6 recovery_stages=5 additive_bps=40e6 clamp_target=1 "
                 "ecn_min_bytes=5e3 ecn_max_bytes=200e3 ecn_max_probability=0.01");
    check_preset("dcqcn:nic", (struct twill_cc_path){100 * GBPS, 4160, 1000},
                 "gain=0.00390625 alpha_period_ns=1e3 cut_period_ns=4e3 increase_period_ns=300e3 cnp_period_ns=0 "
                 "increase_bytes=0 recovery_stages=1 additive_bps=20e6 hyper_bps=200e6 min_bps=1e9 clamp_target=0 "
                 "ecn_min_bytes=400e3 ecn_max_bytes=1600e3 ecn_max_probability=0.2");
}

/* Mittal et al., SIGCOMM 2015; that simulator; and eRPC's timely.h. */
Test(presets, timely)
{
    check_preset("timely:paper", (struct twill_cc_path){10 * GBPS, 20000, 1500},
                 "low_ns=50e3 high_ns=500e3 min_rtt_ns=20e3 beta=0.8 additive_bps=10e6 hyper_bps=50e6 hyper_after=5 "
                 "max_cut=1 streak=0 once_per_rtt=0");
    check_preset("timely:ns3", (struct twill_cc_path){100 * GBPS, 4160, 1000},
                 "low_ns=50e3 high_ns=500e3 min_rtt_ns=20e3 weight=0.875 beta=0.8 additive_bps=100e6 hyper_bps=500e6 "
                 "min_bps=1e9 hyper_after=5 max_cut=1 streak=1 once_per_rtt=1");
    check_preset("timely:erpc", (struct twill_cc_path){25 * GBPS, 6000, 1024},
                 "low_ns=50e3 high_ns=1000e3 min_rtt_ns=2e3 weight=0.46 beta=0.26 additive_bps=40e6 hyper_bps=200e6 "
                 "min_bps=120e6 hyper_after=5 max_cut=0.5 streak=2 once_per_rtt=0");
}

/* The defaults of Falcon's simulator, whose windows are in packets: here of 1000 bytes. */
Test(presets, swift)
{
    static const char both[] =
        "additive_bytes=1000 beta=0.8 max_cut=0.5 base_target_ns=25e3 hop_ns=1e3 timeout_limit=3 "
        "scaling_range_ns=100e3 scaling_low_bytes=100 scaling_high_bytes=256e3";
    const struct twill_cc_path path = {50 * GBPS, 12500, 1000};
    check_preset("swift:paper", path, both);
    check_preset("swift:falcon", path, both);
    check_preset("swift:paper", path, "min_window_bytes=1 only_first_timeout_cuts=0");
    check_preset("swift:falcon", path, "min_window_bytes=10 only_first_timeout_cuts=1");
}

/* Li et al., SIGCOMM 2019, where the step is 80 bytes in each round trip; and run.py. */
Test(presets, hpcc)
{
    const struct twill_cc_path path = {100 * GBPS, 4160, 1000};
    check_preset("hpcc:paper", path, "eta=0.95 max_stage=5 additive_bps=153.84615e6 skip_idle_hops=0");
    check_preset("hpcc:ns3", path, "eta=0.95 max_stage=0 additive_bps=40e6 min_bps=1e9 skip_idle_hops=0");
}

/* Linux's tcp_dctcp.c and first window; and run.py. */
Test(presets, dctcp)
{
    const struct twill_cc_path path = {100 * GBPS, 4160, 1000};
    check_preset("dctcp:linux", path, "gain=0.0625 rate_based=0 initial_window_bytes=10e3");
    check_preset("dctcp:ns3", path,
                 "gain=0.0625 rate_based=1 additive_bps=615e6 min_bps=1e9 ecn_min_bytes=300e3 ecn_max_bytes=300e3");
}

/* uet-htsim, on its reference path, where both of its scaling factors are 1 without trimming. */
Test(presets, nscc)
{
    static const char both[] = "gamma=0.8 max_cut=0.5 delay_weight=0.0125 max_window=1.5 adapt_gate=0.125 fast=0.25 "
                               "fast_delay_ns=1e3 adjust_bytes=33200 fair_bytes=20430 round_bytes=612.9 "
                               "proportional=1.362 ack_bytes=16384";
    const struct twill_cc_path path = {100 * GBPS, 12000, 4150};
    check_preset("nscc:trimming", path, both);
    check_preset("nscc:dropping", path, both);
    check_preset("nscc:trimming", path, "target_ns=9e3 adapt_delay_ns=36e3");
    check_preset("nscc:dropping", path, "target_ns=12e3 adapt_delay_ns=48e3");
}
