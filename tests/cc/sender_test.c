#include <twill/cc/sender.h>

#include "support.h"

static const struct twill_cc_path usual = {100 * GBPS, 8000, 4000};

/* A controller that decides what the test has set, and records what it hears. */
static struct twill_cc_decision scripted;
static struct twill_cc_event heard[2000];
static size_t heard_count;

static void scripted_start(void *state, const void *settings, struct twill_cc_decision *decision)
{
    (void)state, (void)settings;
    *decision = scripted;
}

static void scripted_event(void *state, const void *settings, uint64_t now_ns, const struct twill_cc_event *event,
                           struct twill_cc_decision *decision)
{
    (void)now_ns;
    CHECK(heard_count < COUNT_OF(heard));
    heard[heard_count++] = *event;
    scripted_start(state, settings, decision);
}

static struct twill_cc_config cc;

static struct twill_sender scripted_sender(struct twill_cc_decision decision, struct twill_sender_config config)
{
    static const struct twill_cc_algorithm algorithm = {
        .name = "scripted", .start = scripted_start, .on_event = scripted_event};
    struct twill_sender sender;
    scripted = decision;
    heard_count = 0;
    config.cc = &cc;
    CHECK(!twill_cc_config_init_with(&cc, &algorithm, NULL, usual) && !twill_sender_init(&sender, config));
    return sender;
}

static struct twill_sender sender_of(const char *name)
{
    struct twill_sender sender;
    CHECK(!twill_cc_config_init(&cc, name, usual) && !twill_sender_init(&sender, twill_sender_config_smooth(&cc)));
    return sender;
}

static bool was_heard(size_t index, enum twill_cc_event_kind kind, uint32_t bytes, uint64_t in_flight_bytes)
{
    return heard[index].kind == kind && heard[index].bytes == bytes && heard[index].in_flight_bytes == in_flight_bytes;
}

Test(sender, a_bad_config_is_refused_and_changes_nothing)
{
    struct twill_sender sender = sender_of("dcqcn");
    unsigned char before[sizeof sender];
    memcpy(before, &sender, sizeof sender);
    CHECK_EQ(twill_sender_init(&sender, twill_sender_config_smooth(NULL)), TWILL_CC_ERR_CONFIG);
    CHECK_EQ(twill_sender_init(&sender, (struct twill_sender_config){.cc = &cc, .burst_bytes = (1 << 28) + 1}),
             TWILL_CC_ERR_RANGE);
    CHECK_EQ(twill_sender_init(&sender, (struct twill_sender_config){.cc = &cc, .header_bytes = 65537}),
             TWILL_CC_ERR_RANGE);
    cc.settings.dcqcn.min_bps = 0;
    CHECK_EQ(twill_sender_init(&sender, twill_sender_config_smooth(&cc)), TWILL_CC_ERR_CONFIG);
    CHECK(memcmp(before, (const unsigned char *)&sender, sizeof sender) == 0);
}

Test(sender, both_window_rules_follow_their_plain_statement)
{
    static const uint64_t sizes[] = {0, 1, 2, 3999, 4000, 4001, 7999, 8000, 8001, 12000, 1ull << 40};
    for (size_t w = 1; w < COUNT_OF(sizes); w++) {
        struct twill_sender sender = scripted_sender((struct twill_cc_decision){GBPS, sizes[w], TWILL_NEVER_NS},
                                                     twill_sender_config_smooth(NULL));
        for (size_t i = 0; i < 2 * COUNT_OF(sizes) * (COUNT_OF(sizes) - 1); i++) {
            const uint64_t in_flight = sizes[i / 2 % COUNT_OF(sizes)], bytes = sizes[i / 2 / COUNT_OF(sizes)];
            cc.fabric.whole_packets = i % 2;
            bool fits = cc.fabric.whole_packets ? in_flight + bytes <= sizes[w] : in_flight < sizes[w];
            CHECK_EQ(twill_sender_window_allows(&sender, in_flight, (uint32_t)bytes), fits || in_flight == 0);
            if (bytes == usual.mtu_bytes)
                CHECK_EQ(in_flight < twill_sender_window_bytes(&sender), fits || in_flight == 0);
        }
    }
    struct twill_sender unlimited = sender_of("none");
    cc.fabric.whole_packets = true;
    CHECK(twill_sender_window_bytes(&unlimited) == TWILL_CC_NO_WINDOW);
}

Test(sender, the_pacer_follows_the_rate_and_charges_headers)
{
    struct twill_sender sender =
        scripted_sender((struct twill_cc_decision){8 * GBPS, 1, 5000},
                        (struct twill_sender_config){.burst_bytes = 1500, .header_bytes = 100});
    twill_sender_on_send(&sender, 1000, 900, 900);
    CHECK(twill_sender_ready(&sender, 1000));
    twill_sender_on_send(&sender, 1000, 900, 1800);
    CHECK(!twill_sender_ready(&sender, 1499) && twill_sender_ready(&sender, 1500));
    CHECK(twill_sender_deadline_ns(&sender, true) == 1500 && twill_sender_deadline_ns(&sender, false) == 5000);
    CHECK_EQ(heard_count, 0);

    cc.fabric.send_events = true;
    scripted.rate_bps = GBPS;
    twill_sender_on_send(&sender, 1500, 900, 2700);
    CHECK(heard_count == 1 && was_heard(0, TWILL_CC_SEND, 900, 2700));
    CHECK_NEAR(twill_sender_ready_ns(&sender), 9500, 0.001);
    CHECK(twill_sender_deadline_ns(&sender, true) == 5000);
    CHECK_EQ(twill_sender_decision(&sender).rate_bps, GBPS);
}

Test(sender, a_port_that_keeps_the_pace_runs_up_no_debt)
{
    struct twill_sender sender = scripted_sender((struct twill_cc_decision){usual.line_bps, 1, TWILL_NEVER_NS},
                                                 (struct twill_sender_config){.port_keeps_pace = true});
    for (int i = 0; i < 100; i++) {
        twill_sender_on_send(&sender, 700, 1000, 0);
        CHECK(twill_sender_ready(&sender, 700) && twill_sender_ready_ns(&sender) <= 700);
    }
    scripted.rate_bps = 8 * GBPS;
    twill_sender_on_event(&sender, 700, &(struct twill_cc_event){.kind = TWILL_CC_NOTIFY});
    CHECK(!twill_sender_ready(&sender, 1680) && twill_sender_ready(&sender, 1700)); /* 1 ns of the line is saved */
}

Test(sender, a_report_becomes_events_in_the_order_of_their_causes)
{
    const struct twill_hpcc_telemetry telemetry = {0};
    struct twill_sender sender =
        scripted_sender((struct twill_cc_decision){GBPS, 1, 500}, twill_sender_config_smooth(NULL));
    twill_sender_on_report(&sender, 499, &(struct twill_sender_report){.in_flight_bytes = 9000});
    CHECK_EQ(heard_count, 0);

    struct twill_sender_report report = {.acked_bytes = 8000,
                                         .in_flight_bytes = 1000,
                                         .rtt_ns = 77,
                                         .lost_bytes = 20000,
                                         .notifications = 2,
                                         .hops = 3,
                                         .telemetry = &telemetry};
    twill_sender_on_report(&sender, 500, &report);
    CHECK(heard_count == 5 && was_heard(0, TWILL_CC_NOTIFY, 0, 29000) && was_heard(1, TWILL_CC_NOTIFY, 0, 29000));
    CHECK(was_heard(2, TWILL_CC_ACK, 8000, 21000) && !heard[2].marked);
    CHECK(heard[2].rtt_ns == 77 && heard[2].hops == 3 && heard[2].telemetry == &telemetry);
    CHECK(was_heard(3, TWILL_CC_LOSS, 4000, 21000) && was_heard(4, TWILL_CC_TIMER, 0, 1000));

    twill_sender_on_report(&sender, 0, &(struct twill_sender_report){.lost_bytes = 1ull << 33, .timed_out = true});
    CHECK(heard_count == 6 && was_heard(5, TWILL_CC_TIMEOUT, UINT32_MAX, 1ull << 33));
    twill_sender_on_report(&sender, 0, &(struct twill_sender_report){.notifications = UINT32_MAX});
    CHECK_EQ(heard_count, 6 + 1024);
}

/* One sender hears of each mark on its packet's ACK, and the other by a CNP ahead of an ACK without marks. */
Test(sender, cnps_steer_as_echoed_marks_do)
{
    static const char *const names[] = {"dcqcn:nic", "dcqcn:paper", "dctcp:ns3", "dctcp:linux", "nscc", "ibcca"};
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        struct twill_sender echoed = sender_of(names[n]), notified = echoed;
        struct rng rng = {n};
        for (uint64_t now_ns = 0; now_ns < 3000000; now_ns += 320) {
            const bool marked = one_in(&rng, now_ns % 500000 < 100000 ? 2 : 50);
            const uint64_t rtt_ns = 8000 + rng_below(&rng, marked ? 40000 : 8000);
            struct twill_cc_event ack = {
                .kind = TWILL_CC_ACK, .bytes = 4000, .in_flight_bytes = 80000, .rtt_ns = rtt_ns, .marked = marked};
            struct twill_sender_report report = {
                .acked_bytes = 4000, .in_flight_bytes = 80000, .rtt_ns = rtt_ns, .notifications = marked};
            twill_sender_on_event(&echoed, now_ns, &ack);
            twill_sender_on_report(&notified, now_ns, &report);
            struct twill_cc_decision a = twill_sender_decision(&echoed), b = twill_sender_decision(&notified);
            CHECKF(a.rate_bps == b.rate_bps && a.window_bytes == b.window_bytes, "%s at %" PRIu64, names[n], now_ns);
        }
        CHECKF(notified.cc.counters.cuts > 0, "%s", names[n]);
    }
}

/* With a quarter of the packets marked, alpha is 1/4 and a cut takes 1/8, however few ACKs cover them. */
Test(sender, dctcp_counts_the_marked_share_of_a_cumulative_ack)
{
    struct twill_sender sender = sender_of("dctcp:ns3");
    struct twill_sender_report report = {.acked_bytes = 32000, .in_flight_bytes = 96000, .notifications = 2};
    for (int i = 0; i < 2000; i++)
        twill_sender_on_report(&sender, 0, &report);
    struct twill_dctcp flow;
    memcpy(&flow, &sender.cc.state_, sizeof flow);
    CHECK_NEAR(twill_dctcp_alpha_q24(&flow), TWILL_Q24(1, 4), 0.05);
}

Test(sender, swift_grows_on_every_ack_with_one_sample_in_a_round_trip)
{
    struct twill_sender timed = sender_of("swift"), sparse = timed;
    for (uint64_t i = 0; i < 200; i++) {
        twill_sender_on_report(&timed, i * 320, &(struct twill_sender_report){.acked_bytes = 4000, .rtt_ns = 8000});
        twill_sender_on_report(&sparse, i * 320,
                               &(struct twill_sender_report){.acked_bytes = 4000, .rtt_ns = i % 25 ? 0 : 8000});
    }
    CHECK(twill_sender_window_bytes(&sparse) == twill_sender_window_bytes(&timed) &&
          sparse.cc.counters.increases == 200);

    /* One late sample cuts once, and stops growth. After a timeout it no longer counts. */
    for (uint64_t i = 0; i < 10; i++)
        twill_sender_on_report(&sparse, (i + 1) * HOUR_NS,
                               &(struct twill_sender_report){.acked_bytes = 4000, .rtt_ns = i ? 0 : 900000});
    CHECK(sparse.cc.counters.cuts == 1 && sparse.cc.counters.increases == 200);
    twill_sender_on_report(&sparse, 11 * HOUR_NS, &(struct twill_sender_report){.timed_out = true});
    twill_sender_on_report(&sparse, 12 * HOUR_NS, &(struct twill_sender_report){.acked_bytes = 4000});
    CHECK(sparse.cc.counters.cuts == 2 && sparse.cc.counters.increases == 201);
}

/* CNPs for READ responses, say, which no ACK follows. */
Test(sender, old_cnps_mark_no_more_than_was_in_flight)
{
    struct twill_sender sender = sender_of("dctcp:ns3");
    twill_sender_on_report(&sender, 0, &(struct twill_sender_report){.notifications = 1000});
    for (int i = 0; i < 100; i++)
        twill_sender_on_report(&sender, 0, &(struct twill_sender_report){.acked_bytes = 4000});
    CHECK_EQ(sender.cc.counters.cuts, 1);
}
