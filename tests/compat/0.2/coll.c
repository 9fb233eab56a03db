#include <assert.h>
#include <twill/fabric/coll.h>

int main(void)
{
    struct twill_coll_config config = {.operation = TWILL_COLL_ALL_REDUCE,
                                       .algorithm = TWILL_COLL_RING,
                                       .ranks = 8,
                                       .count = 3200,
                                       .in_place = true,
                                       .domain_ranks = 4,
                                       .rails = true,
                                       .group = {.first = 16}};
    assert(twill_coll_member(&config, 3) == 19 && twill_coll_rank_of(&config, 19) == 3);
    assert(twill_coll_rank_of(&config, 2) == 8 && twill_coll_channels(config) == 4 && twill_coll_trees(config) == 0);

    struct twill_coll schedule;
    struct twill_coll_action action;
    uint64_t sent = 0;
    assert(!twill_coll_init_channel(&schedule, config, 3, 1));
    while (twill_coll_next(&schedule, &action)) {
        assert(action.channel == 1 && action.peer_member == 16 + action.peer);
        sent += action.kind == TWILL_COLL_SEND ? action.count : 0;
    }
    assert(sent == 2 * 7 * 100);

    struct twill_coll_model model = {.element_bytes = 4, .latency_ns = 1000, .rate_bps = 32000000000};
    config.algorithm = TWILL_COLL_IN_NETWORK;
    model.in_network = true;
    assert(!twill_coll_choose_pieces(&config, model) && config.algorithm == TWILL_COLL_IN_NETWORK);
    assert(twill_coll_trees(config) == 4);
}
