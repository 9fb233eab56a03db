/* The congestion controller that --cc names. */
#ifndef EXAMPLES_VERBS_CONTROLLER_H
#define EXAMPLES_VERBS_CONTROLLER_H

#include <twill/cc/cc.h>

#include "settings.h"

/* The adapter is twice as fast as the bottleneck of --gbps, so that even one queue pair can congest it. Returns null or
 * a complaint. */
static inline const char *controller_config(struct twill_cc_config *config, const struct settings *settings)
{
    const double software_rtt_ns = 100e3;
    double gbps = settings->gbps > 0 ? settings->gbps : 100;
    struct twill_cc_path path = {.line_bps = (uint64_t)(2e9 * gbps),
                                 .base_rtt_ns =
                                     (uint64_t)(software_rtt_ns + 2e3 * settings->delay_us + 8 * 4096 / gbps),
                                 .mtu_bytes = 4096};
    enum twill_cc_error error = twill_cc_config_init(config, settings->cc, path);
    if (error)
        return twill_cc_strerror(error);
    return config->fabric.telemetry ? "it needs in-band telemetry, which RoCE does not carry" : NULL;
}

#endif
