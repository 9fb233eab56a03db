#include <twill/fabric/spray.h>

#include <string.h>

#include "../support/check.h"

enum {
    MOST_VALUES = 65536
};

static struct twill_spray spray;
static uint8_t memory[TWILL_SPRAY_BYTES(TWILL_SPRAY_BITMAP, MOST_VALUES)];

static void start(enum twill_spray_method method, uint32_t values)
{
    memset(memory, 0xff, sizeof memory);
    CHECK_EQ(twill_spray_init(&spray, memory, sizeof memory, twill_spray_config_default(method, values)), 0);
}

static uint32_t next(uint32_t random_bits) { return twill_spray_next(&spray, random_bits); }
static void tell(uint32_t value, enum twill_spray_feedback what) { twill_spray_on_feedback(&spray, 0, value, what); }

Test(spray, set_up_checks_its_config_and_its_memory)
{
    for (enum twill_spray_method method = 0; method <= TWILL_SPRAY_MIXED; method++) {
        for (uint32_t values = 1; values <= MOST_VALUES; values *= 2) {
            const struct twill_spray_config config = twill_spray_config_default(method, values);
            const size_t bytes = twill_spray_size(config);
            CHECK_EQ(bytes, TWILL_SPRAY_BYTES(method, values));
            CHECK_EQ(twill_spray_init(&spray, NULL, bytes, config), bytes ? TWILL_SPRAY_ERR_SIZE : TWILL_SPRAY_OK);
            CHECK(!bytes || twill_spray_init(&spray, memory, bytes - 1, config) == TWILL_SPRAY_ERR_SIZE);
            uint8_t *exact = bytes ? malloc(bytes) : NULL; /* for the sanitizer */
            CHECK_EQ(twill_spray_init(&spray, exact, bytes, config), TWILL_SPRAY_OK);
            tell(UINT32_MAX, TWILL_SPRAY_TRIMMED);
            CHECK(next(UINT32_MAX) < values);
            free(exact);
        }
    }
    start(TWILL_SPRAY_REPS, 16);
    tell(7, TWILL_SPRAY_CLEAR);
    const uint32_t bad[] = {0, 3, 255, 2 * MOST_VALUES};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        const struct twill_spray_config config = twill_spray_config_default(TWILL_SPRAY_BITMAP, bad[i]);
        CHECK_EQ(twill_spray_size(config), 0);
        CHECK_EQ(twill_spray_init(&spray, memory, sizeof memory, config), TWILL_SPRAY_ERR_VALUES);
    }
    CHECK_EQ(twill_spray_init(&spray, memory, sizeof memory, twill_spray_config_default(4, 8)), TWILL_SPRAY_ERR_METHOD);
    CHECK_EQ(next(0), 7);
    CHECK(strstr(twill_spray_strerror(TWILL_SPRAY_ERR_VALUES), "power of two"));
}

Test(spray, oblivious_has_each_value_once_a_pass_whatever_it_hears)
{
    struct rng rng = {1};
    for (uint32_t values = 1; values <= MOST_VALUES; values *= 16) {
        start(TWILL_SPRAY_OBLIVIOUS, values);
        for (int pass = 0; pass < 3; pass++) {
            const uint32_t order = rng_next32(&rng);
            for (uint32_t i = 0; i < values; i++) {
                CHECK_EQ(next(i ? rng_next32(&rng) : order), (i ^ order) % values);
                tell(rng_next32(&rng), (enum twill_spray_feedback)rng_below(&rng, 4));
            }
        }
    }
}

Test(spray, reps_reuses_the_last_eight_clear_values_once_each_and_oldest_first)
{
    start(TWILL_SPRAY_REPS, 256);
    CHECK_EQ(next(0x1234), 0x34);
    for (uint32_t value = 1; value <= 11; value++) {
        tell(0xab00 + value, TWILL_SPRAY_CLEAR);
        tell(100, TWILL_SPRAY_MARKED);
        tell(101, TWILL_SPRAY_TRIMMED);
    }
    for (uint32_t value = 4; value <= 11; value++)
        CHECK_EQ(next(200), value);
    CHECK_EQ(next(200), 200);
}

Test(spray, reps_freezes_after_a_loss_and_then_explores)
{
    const uint64_t lost_ns = UINT64_MAX - 5;
    start(TWILL_SPRAY_REPS, 256);
    for (uint32_t value = 1; value <= 3; value++) {
        tell(value, TWILL_SPRAY_CLEAR);
        CHECK_EQ(next(200), value);
    }
    twill_spray_on_feedback(&spray, lost_ns, TWILL_SPRAY_UNKNOWN, TWILL_SPRAY_LOST);
    for (uint32_t i = 0; i < 9; i++)
        CHECK_EQ(next(200), 1 + i % 3);
    twill_spray_on_feedback(&spray, lost_ns + 5000000, 9, TWILL_SPRAY_LOST); /* does not prolong it */
    twill_spray_on_feedback(&spray, lost_ns + 10000000, 4, TWILL_SPRAY_CLEAR);
    for (uint32_t i = 0; i < 9; i++)
        CHECK_EQ(next(200), 1 + i % 4);

    twill_spray_on_feedback(&spray, lost_ns + 10000001, 5, TWILL_SPRAY_CLEAR);
    twill_spray_on_feedback(&spray, lost_ns + 10000002, 9, TWILL_SPRAY_LOST); /* explorers may well be lost */
    for (uint32_t i = 0; i < 16; i++)
        CHECK_EQ(next(100 + i), 100 + i);
    CHECK_EQ(next(200), 5);
    CHECK_EQ(next(200), 200);
}

Test(spray, reps_draws_values_when_it_knows_none_or_may_not_freeze)
{
    start(TWILL_SPRAY_REPS, 256);
    tell(TWILL_SPRAY_UNKNOWN, TWILL_SPRAY_LOST);
    CHECK_EQ(next(200), 200);
    CHECK_EQ(twill_spray_init(&spray, NULL, 0, (struct twill_spray_config){.method = TWILL_SPRAY_REPS, .values = 256}),
             0);
    tell(1, TWILL_SPRAY_CLEAR);
    tell(TWILL_SPRAY_UNKNOWN, TWILL_SPRAY_LOST);
    CHECK_EQ(next(200), 1);
    CHECK_EQ(next(200), 200);
}

/* With random bits of 0 every pass counts up from 0. */
static unsigned passes_without(uint32_t value)
{
    for (unsigned passes = 0;;) {
        const uint32_t chosen = next(0);
        if (chosen == value)
            return passes;
        passes += chosen == value + 1;
    }
}

Test(spray, bitmap_skips_a_value_for_as_many_passes_as_its_penalty)
{
    const unsigned penalties[] = {0, 1, 4, 15};
    for (enum twill_spray_feedback what = 0; what <= TWILL_SPRAY_LOST; what++) {
        for (unsigned times = 1; times <= 17; times++) {
            start(TWILL_SPRAY_BITMAP, 8);
            for (unsigned i = 0; i < times; i++)
                tell(0x500 + 2 + times % 2, what);
            CHECK_EQ(passes_without(2 + times % 2), times * penalties[what] < 15 ? times * penalties[what] : 15);
        }
    }
}

Test(spray, bitmap_forgives_only_the_first_value_that_a_choice_skips)
{
    start(TWILL_SPRAY_BITMAP, 4);
    tell(1, TWILL_SPRAY_MARKED);
    tell(2, TWILL_SPRAY_MARKED);
    tell(TWILL_SPRAY_UNKNOWN, TWILL_SPRAY_LOST); /* blames nobody */
    const uint32_t wanted[] = {0, 3, 0, 1, 3, 0, 1, 2, 3};
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        CHECK_EQ(next(0), wanted[i]);
}

Test(spray, bitmap_still_spreads_when_all_values_are_bad)
{
    start(TWILL_SPRAY_BITMAP, 8);
    for (uint32_t value = 0; value < 8; value++)
        tell(value, TWILL_SPRAY_LOST);
    for (uint32_t i = 0; i < 24; i++)
        CHECK_EQ(next(0), i % 8);
}

Test(spray, mixed_recycles_first_and_never_freezes)
{
    start(TWILL_SPRAY_MIXED, 8);
    tell(6, TWILL_SPRAY_CLEAR);
    tell(0, TWILL_SPRAY_LOST);
    tell(2, TWILL_SPRAY_MARKED);
    tell(5, TWILL_SPRAY_CLEAR);
    const uint32_t wanted[] = {6, 5, 1, 3, 4};
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        CHECK_EQ(next(0), wanted[i]);
}

/* Of the packets, in a fabric where one value in four leads over a path that marks all. 32 are in flight. */
static double share_on_the_bad_path(enum twill_spray_method method)
{
    struct rng rng = {7};
    uint32_t flying[32], bad = 0;
    start(method, 64);
    for (uint32_t i = 0; i < 6400; i++) {
        uint32_t *value = &flying[i % 32];
        if (i >= 32)
            tell(*value, *value % 4 == 1 ? TWILL_SPRAY_MARKED : TWILL_SPRAY_CLEAR);
        *value = next(rng_next32(&rng));
        bad += *value % 4 == 1;
    }
    return bad / 6400.0;
}

Test(spray, feedback_moves_packets_off_a_marking_path)
{
    CHECK(share_on_the_bad_path(TWILL_SPRAY_OBLIVIOUS) == 0.25);
    /* A bad value sits out every second pass: 8 of 56. */
    CHECK(share_on_the_bad_path(TWILL_SPRAY_BITMAP) > 0.13 && share_on_the_bad_path(TWILL_SPRAY_BITMAP) < 0.17);
    CHECK(share_on_the_bad_path(TWILL_SPRAY_REPS) < 0.01 && share_on_the_bad_path(TWILL_SPRAY_MIXED) < 0.01);
}
