#include <assert.h>
#include <twill/fabric/coll.h>

int main(void)
{
    struct twill_coll_config config = {.operation = TWILL_COLL_ALL_REDUCE,
                                       .algorithm = TWILL_COLL_RING,
                                       .ranks = 8,
                                       .count = 3200,
                                       .in_place = true,
                                       .domain_ranks = 4};
    struct twill_coll_plan plan = {.config = config, .rails = true, .group = {.first = 16}};
    assert(twill_coll_plan_member(&plan, 3) == 19 && twill_coll_plan_rank(&plan, 19) == 3);
    assert(twill_coll_plan_rank(&plan, 2) == 8 && twill_coll_plan_channels(&plan) == 4 &&
           twill_coll_plan_trees(&plan) == 0);

    struct twill_coll schedule;
    struct twill_coll_action action;
    uint64_t sent = 0;
    assert(!twill_coll_init_plan(&schedule, &plan, 3, 1));
    while (twill_coll_next(&schedule, &action)) {
        assert(twill_coll_current_channel(&schedule) == 1 &&
               twill_coll_plan_member(&plan, action.peer) == 16 + action.peer);
        sent += action.kind == TWILL_COLL_SEND ? action.count : 0;
    }
    assert(sent == 2 * 7 * 100);

    struct twill_coll_model model = {.element_bytes = 4, .latency_ns = 1000, .rate_bps = 32000000000};
    plan.config.algorithm = TWILL_COLL_IN_NETWORK;
    model.in_network = true;
    assert(!twill_coll_plan_choose_pieces(&plan, model) && plan.config.algorithm == TWILL_COLL_IN_NETWORK);
    assert(twill_coll_plan_trees(&plan) == 4);
    uint64_t cost_ns = twill_coll_plan_cost_ns(&plan, model);
    assert(!twill_coll_plan_choose(&plan, model) && twill_coll_plan_cost_ns(&plan, model) <= cost_ns);
}
