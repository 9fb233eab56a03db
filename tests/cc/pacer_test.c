/* An oversized packet breaks the caller's contract, and must still overflow nothing where asserts are off. */
#undef TWILL_ASSERT
#include <twill/cc/pacer.h>

#include "support.h"

static struct twill_pacer pacer_at(uint64_t rate_bps, uint32_t burst_bytes)
{
    struct twill_pacer pacer;
    CHECK_EQ(twill_pacer_init(&pacer, (struct twill_pacer_config){rate_bps, burst_bytes}), TWILL_PACER_OK);
    return pacer;
}

Test(pacer, stays_within_a_nanosecond_of_the_exact_schedule)
{
    static const uint64_t rates[] = {1000000, 1000003, 999999937, 25781250000, 100 * GBPS, 799999999999, 1600 * GBPS};
    struct rng rng = {1};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        struct twill_pacer pacer = pacer_at(rates[i], 0);
        const uint64_t start_ns = (uint64_t)1 << 62;
        uint64_t now_ns = start_ns, sent_bytes = 0;
        while (sent_bytes < (uint64_t)5 << 30) {
            uint32_t bytes = one_in(&rng, 2) ? 64 : 1 + rng_below(&rng, 65536);
            CHECK(twill_pacer_take(&pacer, now_ns, bytes));
            sent_bytes += bytes;
            uint64_t deadline_ns = twill_pacer_deadline_ns(&pacer);
            CHECK(deadline_ns == now_ns || !twill_pacer_ready(&pacer, deadline_ns - 1));
            now_ns = deadline_ns;
            CHECK_EQ(now_ns - start_ns, (__uint128_t)sent_bytes * 8000000000 / rates[i]);
        }
    }
}

Test(pacer, saves_only_its_burst_in_hours_of_silence)
{
    struct twill_pacer pacer = pacer_at(100 * GBPS, 10000);
    for (uint64_t now_ns = 0; now_ns < 100000 * HOUR_NS; now_ns = 2 * now_ns + 5000) {
        unsigned packets = 0;
        while (twill_pacer_take(&pacer, now_ns, 1000))
            packets++;
        CHECK_EQ(packets, 11);
    }
}

/* Rate times idle time passes 2^62, 2^63 and 2^64 somewhere in each sweep. */
Test(pacer, is_ready_after_any_idle_time_at_any_rate)
{
    for (uint64_t rate_bps = 4000 * GBPS; rate_bps >= 1000000; rate_bps -= rate_bps / 3) {
        struct twill_pacer pacer = pacer_at(rate_bps, 0);
        twill_pacer_on_send(&pacer, 0, 4096);
        for (uint64_t now_ns = twill_pacer_deadline_ns(&pacer); now_ns >> 63 == 0; now_ns += now_ns / 16 + 1) {
            struct twill_pacer copy = pacer;
            CHECK(twill_pacer_take(&copy, now_ns, 4096) && !twill_pacer_ready(&copy, now_ns));
        }
    }
}

Test(pacer, a_burst_makes_up_for_late_wake_ups)
{
    struct twill_pacer pacer = pacer_at(100 * GBPS, 12500);
    uint64_t sent_bytes = 0;
    for (uint64_t now_ns = 0; now_ns <= 1000000; now_ns += 1000)
        while (twill_pacer_take(&pacer, now_ns, 1500))
            sent_bytes += 1500;
    CHECK(sent_bytes > 12512500 && sent_bytes <= 12512500 + 1500);
}

Test(pacer, a_new_rate_moves_the_deadline_and_zero_stops)
{
    struct twill_pacer pacer = pacer_at(8 * GBPS, 0);
    twill_pacer_on_send(&pacer, 0, 1000);
    CHECK_EQ(twill_pacer_deadline_ns(&pacer), 1000);
    twill_pacer_set_rate(&pacer, 2 * GBPS);
    CHECK_EQ(twill_pacer_deadline_ns(&pacer), 4000);
    twill_pacer_set_rate(&pacer, 0);
    CHECK(!twill_pacer_ready(&pacer, HOUR_NS) && !twill_pacer_take(&pacer, HOUR_NS, 1));
    CHECK(twill_pacer_deadline_ns(&pacer) == TWILL_NEVER_NS);
    twill_pacer_set_rate(&pacer, UINT64_MAX);
    CHECK_EQ(twill_pacer_rate_bps(&pacer), TWILL_PACER_MAX_BPS);
    CHECK_EQ(twill_pacer_deadline_ns(&pacer), 2);
}

/* The slack for rounding follows the rate, and the burst beside it does not. */
Test(pacer, a_change_of_rate_keeps_the_burst)
{
    static const uint64_t rates[] = {1600 * GBPS, 0, 1, 1000000, 0, 8 * GBPS};
    struct twill_pacer pacer = pacer_at(100 * GBPS, 10000);
    for (size_t i = 0; i < COUNT_OF(rates); i++)
        twill_pacer_set_rate(&pacer, rates[i]);
    unsigned bytes = 0;
    while (twill_pacer_take(&pacer, HOUR_NS, 1))
        bytes++;
    CHECK_EQ(bytes, 10001);
}

Test(pacer, early_packets_and_backward_time_earn_nothing)
{
    struct twill_pacer pacer = pacer_at(8 * GBPS, 0);
    twill_pacer_on_send(&pacer, 5000, 1000);
    CHECK(!twill_pacer_ready(&pacer, 100));
    twill_pacer_on_send(&pacer, 100, 1000);
    CHECK_EQ(twill_pacer_deadline_ns(&pacer), 7000);
}

Test(pacer, agrees_with_itself_on_any_input)
{
    struct rng rng = {2};
    for (int run = 0; run < 20000; run++) {
        struct twill_pacer pacer = pacer_at(1, (uint32_t)(random_extreme(&rng) % (TWILL_PACER_MAX_BYTES + 1)));
        for (int step = 0; step < 8; step++) {
            uint32_t bytes = (uint32_t)random_extreme(&rng);
            twill_pacer_on_send(&pacer, random_extreme(&rng), bytes);
            twill_pacer_set_rate(&pacer, random_extreme(&rng) | 1);
            uint64_t deadline_ns = twill_pacer_deadline_ns(&pacer), rate_bps = twill_pacer_rate_bps(&pacer);
            CHECK(deadline_ns == TWILL_NEVER_NS || twill_pacer_ready(&pacer, deadline_ns));
            __uint128_t gap_ps = ((__uint128_t)bytes * 8000000000000 + rate_bps - 1) / rate_bps;
            CHECK(twill_pacer_gap_ps(&pacer, bytes) == (gap_ps >> 64 ? UINT64_MAX : (uint64_t)gap_ps));
        }
    }
}

Test(pacer, refuses_a_bad_config)
{
    struct twill_pacer pacer = pacer_at(800 * GBPS, 0);
    CHECK_EQ(twill_pacer_init(&pacer, twill_pacer_config_smooth(TWILL_PACER_MAX_BPS + 1)), TWILL_PACER_ERR_RATE);
    CHECK_EQ(twill_pacer_init(&pacer, (struct twill_pacer_config){1, TWILL_PACER_MAX_BYTES + 1}),
             TWILL_PACER_ERR_BURST);
    CHECK_EQ(twill_pacer_gap_ps(&pacer, 64), 640);
}
