#include <twill/fabric/coll.h>

#include "../support/check.h"

static void absorb(uint64_t *digest, uint64_t value) { *digest = rng_next(&(struct rng){*digest ^ value}); }

static void absorb_schedule(uint64_t *digest, struct twill_coll_config config, uint32_t rank)
{
    struct twill_coll schedule;
    enum twill_coll_error error = twill_coll_init(&schedule, config, rank);
    absorb(digest, error);
    for (struct twill_coll_action a; !error && twill_coll_next(&schedule, &a);) {
        const uint64_t fields[] = {a.step,          a.kind,          a.peer,          a.count,
                                   a.source.buffer, a.source.offset, a.target.buffer, a.target.offset};
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            absorb(digest, fields[i]);
    }
}

/* Ranks of two releases may meet in one job. The digest is what this file gives with the header of release 0.1. */
Test(coll, the_configs_of_release_0_1_give_its_schedules_costs_and_choices)
{
    struct rng rng = {1};
    uint64_t digest = 0;
    for (uint32_t i = 0; i < 40000; i++) {
        struct twill_coll_config config = {.operation = i % 2 ? 0 : i / 2 % 7, .algorithm = i / 14 % 9};
        config.ranks = 1 + rng_below(&rng, 40);
        config.root = rng_below(&rng, config.ranks);
        config.count = rng_below(&rng, 1000);
        config.count <<= rng_below(&rng, 20);
        config.in_place = rng_below(&rng, 2);
        config.domain_ranks = rng_below(&rng, 12);
        config.piece_count = rng_below(&rng, 2) ? config.count / (1 + rng_below(&rng, 9)) : 0;
        struct twill_coll_model model = {
            4, 2000, 100000000000, 500, i % 3 * 700000000000, i % 5 == 0, i % 11 * 90000000000};
        absorb_schedule(&digest, config, rng_below(&rng, config.ranks));
        absorb(&digest, twill_coll_scratch_count(config));
        absorb(&digest, twill_coll_cost_ns(config, model));
        if (i % 13 == 0) {
            absorb(&digest, twill_coll_choose(&config, model));
            absorb(&digest, config.piece_count << 8 | config.algorithm);
        }
    }
    CHECKF(digest == 0xa225225cf00aaf6b, "%llx", (unsigned long long)digest);
}
