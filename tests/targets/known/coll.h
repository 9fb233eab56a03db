#include <twill/fabric/coll.h>

#include "../known.h"

static int known_coll(void *scratch)
{
    struct twill_coll *schedule = (struct twill_coll *)scratch;
    struct twill_coll_config config = {.ranks = 14, .count = 14ull << 33, .domain_ranks = 4, .piece_count = 1ull << 35};
    struct twill_coll_model model = {.element_bytes = 4, .latency_ns = 1000, .rate_bps = 32000000000u};
    struct twill_coll_plan plan = {.rails = true, .group = {.first = 65536}};
    struct twill_coll_action action;
    uint32_t digest = KNOWN_DIGEST_START, algorithm;

    KNOWN(twill_coll_cost_ns(config, model) == 26 * (1000 + (1ull << 33))); /* a ring, at an element a nanosecond */
    for (algorithm = 0; algorithm <= TWILL_COLL_TWO_TIER; algorithm++) {
        uint64_t sent = 0;
        config.algorithm = (enum twill_coll_algorithm)algorithm;
        KNOWN(!twill_coll_init(schedule, config, 9));
        while (twill_coll_next(schedule, &action)) {
            sent += action.kind == TWILL_COLL_SEND ? action.count : 0;
            digest =
                known_digest_word(digest, action.step ^ action.peer << 8 ^ action.target.offset << 16 ^ action.count);
        }
        KNOWN(algorithm != TWILL_COLL_RING || sent == 26ull << 33);
    }
    KNOWN(digest == 0x91b17985u);

    plan.config = config;
    plan.config.ranks = 12;
    for (algorithm = 0; algorithm <= TWILL_COLL_IN_NETWORK; algorithm++) {
        plan.config.algorithm = (enum twill_coll_algorithm)algorithm;
        KNOWN(!twill_coll_init_plan(schedule, &plan, 9, TWILL_COLL_ALL_CHANNELS));
        while (twill_coll_next(schedule, &action))
            digest = known_digest_word(digest, twill_coll_plan_member(&plan, action.peer) ^ action.target.offset << 20 ^
                                                   action.count);
        digest = known_digest_word(digest, twill_coll_plan_cost_ns(&plan, model));
    }
    KNOWN(digest == 0xd080e6fcu);
    return 0;
}
