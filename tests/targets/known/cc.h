#include <twill/cc/cc.h>

#include "../known.h"

static int known_cc(void *scratch)
{
    uint32_t seed = 1, digest = KNOWN_DIGEST_START;
    const struct twill_cc_path path = {800000000000u, 8000, 4096};
    struct twill_cc_config *config = (struct twill_cc_config *)scratch;
    struct twill_cc flow;
    char text[16];

    /* Fields of each width, in either byte order. */
    KNOWN(!twill_cc_config_init(config, "dcqcn", path) && !twill_cc_config_set(config, "min_bps", "5.5G"));
    KNOWN(!twill_cc_config_set(config, "gain", "0.8") && !twill_cc_config_set(config, "limit_window", "true"));
    KNOWN(!twill_cc_config_set(config, "fecn_marking_rate", "258") && config->fabric.fecn.marking_rate == 258);
    KNOWN(config->settings.dcqcn.min_bps == 5500000000u && config->settings.dcqcn.gain_q24 == 13421773 &&
          config->limit_window);
    KNOWN(!twill_cc_config_get(config, text, sizeof text, "gain") && !__builtin_memcmp(text, "0.8", 4));
    for (int i = 0; i < 2000; i++) {
        uint32_t bits = known_random(&seed);
        struct twill_cc_event event = {bits % 4 ? TWILL_CC_ACK : (enum twill_cc_event_kind)(bits % 7),
                                       4096,
                                       40960,
                                       8000 + (bits >> 16),
                                       0,
                                       NULL,
                                       3,
                                       bits % 5 == 0,
                                       false};
        if (i % 250 == 0)
            KNOWN(!twill_cc_config_init(config, twill_cc_algorithm_at((size_t)i / 250)->name, path) &&
                  !twill_cc_init(&flow, config));
        struct twill_cc_decision decision = twill_cc_on_event(&flow, config, (uint64_t)i * 30000, &event);
        digest = known_digest_word(digest, decision.rate_bps + decision.window_bytes + decision.deadline_ns);
    }
    KNOWN(digest == 0x8fe4145bu);
    return 0;
}
