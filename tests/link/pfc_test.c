#include <math.h>
#include <twill/link/pfc.h>

#include "../support/data.h"

Test(pfc, pause_frames_of_real_hardware)
{
    enum {
        FILE_HEADER = 24,
        RECORD_HEADER = 16,
        WITH_FCS = 64
    };
    uint8_t capture[FILE_HEADER + 2 * (RECORD_HEADER + WITH_FCS)], built[TWILL_PFC_FRAME_BYTES];
    FILE *file = data_open_outside("wire/ethernet-pause.pcap");
    CHECK(fread(capture, sizeof capture, 1, file) == 1 && !fclose(file));
    for (int i = 0; i < 2; i++) {
        const uint8_t *wire = capture + FILE_HEADER + RECORD_HEADER + i * (RECORD_HEADER + WITH_FCS);
        struct twill_pfc_frame frame;
        CHECK(!twill_pfc_frame_parse(&frame, wire, WITH_FCS));
        CHECK(frame.whole_link && frame.priorities == 0xff && frame.quanta[7] == (i ? 0xffff : 0));
        CHECK(twill_pfc_frame_build(built, sizeof built, &frame) == TWILL_PFC_FRAME_BYTES &&
              !memcmp(built, wire, sizeof built));
    }
}

Test(pfc, frames_and_their_faults)
{
    uint8_t wire[TWILL_PFC_FRAME_BYTES] = "\x01\x80\xc2\0\0\x01"
                                          "\2\3\4\5\6\7"
                                          "\x88\x08\x01\x01\0\x81\x12\x34";
    uint8_t built[TWILL_PFC_FRAME_BYTES];
    wire[33] = 9;
    struct twill_pfc_frame frame;
    CHECK(!twill_pfc_frame_parse(&frame, wire, 34));
    CHECK(!frame.whole_link && frame.priorities == 0x81 && frame.quanta[0] == 0x1234 && frame.quanta[7] == 9);
    CHECK(twill_pfc_frame_build(built, sizeof built, &frame) == TWILL_PFC_FRAME_BYTES &&
          !memcmp(built, wire, sizeof wire));
    CHECK_EQ(twill_pfc_frame_build(built, 59, &frame), 0);
    for (size_t bytes = 0; bytes < 34; bytes++)
        CHECK_EQ(twill_pfc_frame_parse(&frame, wire, bytes), TWILL_PFC_ERR_SHORT);
    wire[0] = 2;
    CHECK_EQ(twill_pfc_frame_parse(&frame, wire, 60), TWILL_PFC_ERR_DESTINATION);
    wire[14] = 0; /* PAUSE, which may be unicast */
    CHECK(!twill_pfc_frame_parse(&frame, wire, 18) && frame.quanta[0] == 0x81);
    wire[15] = 2;
    CHECK_EQ(twill_pfc_frame_parse(&frame, wire, 60), TWILL_PFC_ERR_OPCODE);
    wire[13] = 0;
    CHECK_EQ(twill_pfc_frame_parse(&frame, wire, 60), TWILL_PFC_ERR_ETHERTYPE);
}

/* A link in continuous time. The sender never runs dry, and the port that sends pause frames is busy with frames of the
 * largest size, so that every delay is at its worst. */
struct outcome {
    uint64_t drops, pauses, drained_bytes;
};

struct flight {
    struct item {
        double at_ns;
        uint32_t bytes;
        struct twill_pfc_frame frame;
    } items[1 << 14];
    unsigned in, out;
};

static struct item *append(struct flight *flight)
{
    CHECK(flight->in - flight->out < COUNT_OF(flight->items));
    return &flight->items[flight->in++ % COUNT_OF(flight->items)];
}
static struct item *oldest(struct flight *flight) { return &flight->items[flight->out % COUNT_OF(flight->items)]; }
static double due_ns(struct flight *flight) { return flight->in == flight->out ? INFINITY : oldest(flight)->at_ns; }

static struct outcome run_link(struct twill_pfc_link link, struct twill_pfc_config config, uint32_t frame_bytes,
                               double drain_share, double duration_ns, uint64_t seed)
{
    static struct flight data, control, buffer;
    data.out = data.in, control.out = control.in, buffer.out = buffer.in;
    struct twill_pfc_rx rx;
    struct twill_pfc_tx tx;
    CHECK(!twill_pfc_rx_init(&rx, &config) && !twill_pfc_tx_init(&tx, &config));
    struct rng rng = {seed};
    struct outcome outcome = {0};
    double byte_ns = 8e9 / (double)link.line_bps, one_way_ns = link.cable_metres * 5.0 + link.response_ns / 2.0;
    double sender_free = 0, reverse_free = rng_real(&rng) * link.mtu_bytes * byte_ns, drain_free = 0;
    uint32_t cell = link.cell_bytes ? link.cell_bytes : 1;

    for (double now = 0; now < duration_ns;) {
        if (now == due_ns(&control)) {
            twill_pfc_tx_on_frame(&tx, &config, (uint64_t)now, &oldest(&control)->frame);
            control.out++;
        } else if (now == due_ns(&data)) {
            uint32_t bytes = oldest(&data)->bytes, held = (bytes + cell - 1) / cell * cell;
            data.out++;
            if (twill_pfc_rx_accept(&rx, &config, 3, held)) {
                drain_free = fmax(drain_free, now) + (bytes + 20) * byte_ns / drain_share;
                *append(&buffer) = (struct item){.at_ns = drain_free, .bytes = held};
            }
        } else if (now == due_ns(&buffer)) {
            twill_pfc_rx_release(&rx, &config, 3, oldest(&buffer)->bytes);
            outcome.drained_bytes += oldest(&buffer)->bytes + 20;
            buffer.out++;
        } else if (now == reverse_free) {
            struct twill_pfc_frame frame;
            bool pausing = twill_pfc_rx_next_frame(&rx, &config, (uint64_t)now, &frame);
            reverse_free += (pausing ? 84 : link.mtu_bytes + 20) * byte_ns;
            if (pausing)
                *append(&control) = (struct item){.at_ns = reverse_free + one_way_ns, .frame = frame};
        } else if (twill_pfc_tx_paused(&tx, (uint64_t)now) & 1 << 3) {
            sender_free += 64 * byte_ns;
        } else {
            uint32_t bytes = frame_bytes ? frame_bytes : 64 + rng_below(&rng, link.mtu_bytes - 63);
            sender_free += (bytes + 20) * byte_ns;
            *append(&data) = (struct item){.at_ns = sender_free + one_way_ns, .bytes = bytes};
        }
        now = fmin(fmin(sender_free, reverse_free), fmin(due_ns(&control), fmin(due_ns(&data), due_ns(&buffer))));
    }
    outcome.drops = rx.counters.drops;
    outcome.pauses = rx.counters.pauses;
    return outcome;
}

Test(pfc, the_computed_headroom_drops_nothing_and_less_does)
{
    static const struct twill_pfc_link links[] = {
        {10000000000, 3, 9000, 600, 0},    {25000000000, 300, 1522, 1000, 0},  {100000000000, 100, 4200, 2400, 0},
        {800000000000, 50, 4200, 1000, 0}, {100000000000, 30, 1522, 900, 208}, {100000000000, 30, 1522, 900, 48},
    };
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        struct twill_pfc_link link = links[i];
        struct twill_pfc_config config = twill_pfc_config_ethernet(link.line_bps, 0, link.mtu_bytes);
        config.whole_link = i % 2;
        config.pause_quanta = 2000; /* the stalled receiver has to ask again and again */
        config.xon_bytes = 10000;
        uint32_t sizes[] = {0, 64, 97, 209, link.mtu_bytes}, headroom = twill_pfc_headroom_bytes(link);
        uint64_t drops_with_less = 0;
        for (uint64_t seed = 0; seed < 40; seed++) {
            double duration_ns = 10000 + 8e9 * 300000 / (double)link.line_bps;
            config.xoff_bytes = 20000 + (uint32_t)seed * 977;
            config.headroom_bytes = headroom;
            struct outcome outcome = run_link(link, config, sizes[seed % 5], 1e-9, duration_ns, seed);
            CHECKF(!outcome.drops && outcome.pauses == 1, "link %zu, seed %d", i, (int)seed);
            config.headroom_bytes =
                (uint32_t)(headroom * (i ? 0.8 : 0.5)); /* jumbo frames seldom line up at their worst */
            drops_with_less += run_link(link, config, sizes[seed % 5], 1e-9, duration_ns, seed).drops;
        }
        CHECKF(drops_with_less, "link %zu has more headroom than it needs", i);
    }
}

Test(pfc, the_preset_keeps_a_slow_receiver_busy)
{
    struct twill_pfc_link link = {100000000000, 100, 4200, 2400, 0};
    for (int percent = 10; percent < 100; percent += 40) {
        struct outcome outcome =
            run_link(link, twill_pfc_config_ethernet(link.line_bps, 100, 4200), 0, percent / 100.0, 2e6, 1);
        CHECK(!outcome.drops && outcome.pauses > 10);
        CHECK((double)outcome.drained_bytes > 0.99 * percent / 100 * 2e6 * 12.5);
    }
    CHECK_EQ(
        twill_pfc_headroom_bytes((struct twill_pfc_link){UINT64_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX}),
        UINT32_MAX);
}

Test(pfc, hysteresis_refresh_and_lossy_priorities)
{
    struct twill_pfc_config config = {.line_bps = 512000000000,
                                      .xoff_bytes = 1000,
                                      .xon_bytes = 400,
                                      .headroom_bytes = 500,
                                      .pause_quanta = 100,
                                      .priorities = 0x0c};
    struct twill_pfc_rx rx;
    struct twill_pfc_frame frame;
    CHECK(!twill_pfc_rx_init(&rx, &config));
    CHECK(twill_pfc_rx_accept(&rx, &config, 0, 1000) && !twill_pfc_rx_accept(&rx, &config, 0, 1));
    CHECK(twill_pfc_rx_accept(&rx, &config, 2, 999) && twill_pfc_rx_deadline_ns(&rx) == TWILL_NEVER_NS);
    CHECK(!twill_pfc_rx_next_frame(&rx, &config, TWILL_NEVER_NS, &frame));
    CHECK(twill_pfc_rx_accept(&rx, &config, 2, 1) && twill_pfc_rx_next_frame(&rx, &config, 7, &frame));
    CHECK(frame.priorities == 4 && frame.quanta[2] == 100 && twill_pfc_rx_deadline_ns(&rx) == 57);
    CHECK(twill_pfc_rx_accept(&rx, &config, 2, 500) && !twill_pfc_rx_accept(&rx, &config, 2, 1));
    twill_pfc_rx_release(&rx, &config, 2, 1099);
    CHECK(!twill_pfc_rx_next_frame(&rx, &config, 56, &frame) && twill_pfc_rx_next_frame(&rx, &config, 57, &frame));
    CHECK(frame.quanta[2] == 100 && twill_pfc_rx_held_bytes(&rx, 2) == 401);
    twill_pfc_rx_release(&rx, &config, 2, 1);
    CHECK(twill_pfc_rx_accept(&rx, &config, 3, 1200) && twill_pfc_rx_next_frame(&rx, &config, 58, &frame));
    CHECK(frame.priorities == 0x0c && frame.quanta[2] == 0 && frame.quanta[3] == 100);
    CHECK(rx.counters.pauses == 2 && rx.counters.resumes == 1 && rx.counters.drops == 2);
}

Test(pfc, a_threshold_that_falls_leaves_the_whole_headroom)
{
    const struct twill_pfc_config roomy = {.line_bps = 512000000000,
                                           .xoff_bytes = 9000,
                                           .xon_bytes = 400,
                                           .headroom_bytes = 500,
                                           .pause_quanta = 100,
                                           .priorities = 0x04};
    struct twill_pfc_config tight = roomy;
    tight.xoff_bytes = 1000;
    struct twill_pfc_rx rx;
    struct twill_pfc_frame frame;
    CHECK(!twill_pfc_rx_init(&rx, &roomy));

    /* Before the pause, and a lossy priority beside it. */
    CHECK(twill_pfc_rx_accept(&rx, &roomy, 2, 5000) && twill_pfc_rx_accept(&rx, &roomy, 0, 5000));
    CHECK(twill_pfc_rx_accept(&rx, &tight, 2, 100) && !twill_pfc_rx_accept(&rx, &tight, 0, 1));
    CHECK(twill_pfc_rx_next_frame(&rx, &tight, 0, &frame) && frame.quanta[2] == 100);
    CHECK(twill_pfc_rx_accept(&rx, &tight, 2, 400) && !twill_pfc_rx_accept(&rx, &tight, 2, 1));

    /* The next pause counts from the threshold again. */
    twill_pfc_rx_release(&rx, &tight, 2, 5500);
    CHECK(twill_pfc_rx_accept(&rx, &tight, 2, 1500) && !twill_pfc_rx_accept(&rx, &tight, 2, 1));

    /* While the pause frame is on its way. */
    twill_pfc_rx_release(&rx, &tight, 2, 1500);
    CHECK(twill_pfc_rx_accept(&rx, &roomy, 2, 9000));
    CHECK(twill_pfc_rx_accept(&rx, &tight, 2, 500) && !twill_pfc_rx_accept(&rx, &tight, 2, 1));
}

Test(pfc, pause_has_one_buffer_for_all_priorities)
{
    struct twill_pfc_config config = twill_pfc_config_ethernet(100000000000, 3, 1500);
    config.whole_link = true;
    struct twill_pfc_rx rx;
    CHECK(!twill_pfc_rx_init(&rx, &config));
    CHECK(twill_pfc_rx_accept(&rx, &config, 3, 1500) && twill_pfc_rx_accept(&rx, &config, 5, 64));
    for (unsigned priority = 0; priority < TWILL_PFC_PRIORITIES; priority++)
        CHECK_EQ(twill_pfc_rx_held_bytes(&rx, priority), 1564);
}

Test(pfc, a_pause_runs_out_is_replaced_or_is_lifted)
{
    struct twill_pfc_config config = twill_pfc_config_ethernet(100000000000, 5, 1500);
    CHECK_EQ(twill_pfc_quanta_ns(&config, 0xffff), 335540); /* 335,539.2 */
    config.priorities = 0x03;
    struct twill_pfc_tx tx;
    CHECK(!twill_pfc_tx_init(&tx, &config));
    twill_pfc_tx_on_frame(&tx, &config, 1000, &(struct twill_pfc_frame){.priorities = 7, .quanta = {100, 1000, 9}});
    CHECK(twill_pfc_tx_paused(&tx, 1511) == 3 && twill_pfc_tx_paused(&tx, 1512) == 2);
    CHECK_EQ(twill_pfc_tx_deadline_ns(&tx, &config), 1512);
    twill_pfc_tx_on_frame(&tx, &config, 2000, &(struct twill_pfc_frame){.priorities = 2, .quanta = {500, 100}});
    CHECK(twill_pfc_tx_paused(&tx, 2000) == 2 && twill_pfc_tx_deadline_ns(&tx, &config) == 2512);
    twill_pfc_tx_on_frame(&tx, &config, 2100, &(struct twill_pfc_frame){.whole_link = true});
    CHECK(twill_pfc_tx_paused(&tx, 2100) == 2 && tx.counters.ignored_frames == 1);
    twill_pfc_tx_on_frame(&tx, &config, 2200, &(struct twill_pfc_frame){.priorities = 2});
    CHECK(!twill_pfc_tx_paused(&tx, 2200) && twill_pfc_tx_deadline_ns(&tx, &config) == TWILL_NEVER_NS);
    CHECK(tx.counters.pauses == 2 && tx.counters.paused_ns[0] == 512 && tx.counters.paused_ns[1] == 1200);
}

Test(pfc, the_watchdog_ends_a_storm_and_restores_afterwards)
{
    for (int whole_link = 0; whole_link < 2; whole_link++) {
        struct twill_pfc_config config = twill_pfc_config_ethernet(100000000000, 5, 1500);
        config.whole_link = whole_link;
        struct twill_pfc_frame frame = {.whole_link = whole_link, .priorities = 1, .quanta = {0xffff}};
        unsigned affected = whole_link ? 0xff : 1;
        struct twill_pfc_tx tx;
        CHECK(!twill_pfc_tx_init(&tx, &config));
        uint64_t now = 0;
        for (; now < 900000000; now += now < 500000000 ? 400000 : 150000) { /* pauses with gaps, then without */
            twill_pfc_tx_on_frame(&tx, &config, now, &frame);
            CHECK_EQ(twill_pfc_tx_storming(&tx), now >= 700000000 ? affected : 0);
            CHECK_EQ(twill_pfc_tx_paused(&tx, now), now >= 700000000 ? 0 : affected);
        }
        CHECK_EQ(tx.counters.storms, 1);
        now += 200000000 - 150000;
        CHECK_EQ(twill_pfc_tx_deadline_ns(&tx, &config), now);
        twill_pfc_tx_on_timer(&tx, &config, now);
        CHECK(!twill_pfc_tx_storming(&tx));
        twill_pfc_tx_on_frame(&tx, &config, now, &frame);
        CHECK_EQ(twill_pfc_tx_paused(&tx, now), affected);
    }
}

Test(pfc, bad_configs_are_refused_with_their_cause)
{
    struct twill_pfc_config good = twill_pfc_config_ethernet(1600000000000, 2000, 9216),
                            bad[] = {good, good, good, good};
    bad[0].line_bps = 0;
    bad[1].xon_bytes = good.xoff_bytes;
    bad[2].pause_quanta = 0;
    bad[3].restore_ns = 0;
    CHECK(!twill_pfc_config_check(&good));
    for (int i = 0; i < 4; i++)
        CHECK_EQ(twill_pfc_config_check(&bad[i]), TWILL_PFC_ERR_LINE_RATE + i);
}

/* The quanta that IEEE 802.3, 31B.3.7 gives a sender to stop in; from 10 Gb/s up, as SONiC's buffer scripts list them.
 */
Test(pfc, the_preset_loses_nothing_to_the_slowest_sender_allowed)
{
    static const uint32_t mbps_and_quanta[][2] = {{100, 1},      {1000, 2},     {10000, 67},
                                                  {25000, 80},   {40000, 118},  {50000, 147},
                                                  {100000, 394}, {200000, 453}, {400000, 905}};
    for (size_t i = 0; i < COUNT_OF(mbps_and_quanta); i++) {
        const uint32_t mbps = mbps_and_quanta[i][0], stop_ns = mbps_and_quanta[i][1] * 512000 / mbps + 1;
        const struct twill_pfc_link link = {mbps * 1000000ull, 3, 1522, stop_ns, 0};
        const struct twill_pfc_config config = twill_pfc_config_ethernet(link.line_bps, 3, 1522);
        CHECKF(config.headroom_bytes >= twill_pfc_headroom_bytes(link), "%u Mb/s", mbps);
        for (uint64_t seed = 0; seed < 20; seed++) {
            struct outcome outcome = run_link(link, config, seed % 2 ? 1522 : 0, 1e-9, 4e9 / mbps, seed);
            CHECKF(outcome.drops == 0 && outcome.pauses == 1, "%u Mb/s, seed %d", mbps, (int)seed);
        }
    }
}

static const struct twill_pfc_config pooled_port = {
    .line_bps = 100000000000, .xoff_bytes = 1, .headroom_bytes = 5000, .pause_quanta = 100, .priorities = 0x7f};

/* Choudhury and Hahne: n congested queues settle at alpha * B / (1 + n * alpha) each. */
Test(pfc, congested_ports_take_the_papers_share_of_a_pool)
{
    enum {
        FRAME = 100,
        SHARED = 9000000
    };
    for (unsigned ports = 1; ports <= 9; ports += 4) {
        for (uint32_t eighths = 1; eighths <= 64; eighths *= 8) {
            struct twill_pfc_pool pool;
            struct twill_pfc_rx rx[9];
            CHECK(!twill_pfc_pool_init(&pool, (struct twill_pfc_pool_config){SHARED, eighths << 21, 2 * FRAME}));
            for (unsigned i = 0; i < ports; i++)
                CHECK(!twill_pfc_rx_init(&rx[i], &pooled_port));
            for (unsigned turn = 0; turn < 2 * SHARED / FRAME; turn++)
                if (!twill_pfc_rx_full(&rx[turn % ports]))
                    CHECK(twill_pfc_pool_accept(&pool, &rx[turn % ports], &pooled_port, 3, FRAME));
            const double alpha = eighths / 8.0, share = alpha * SHARED / (1 + ports * alpha);
            for (unsigned i = 0; i < ports; i++)
                CHECK(twill_pfc_rx_full(&rx[i]) == 1 << 3 &&
                      fabs(twill_pfc_rx_held_bytes(&rx[i], 3) - share) < 9 * FRAME);
        }
    }
}

Test(pfc, a_pool_keeps_the_headroom_and_the_hysteresis)
{
    struct twill_pfc_pool pool;
    struct twill_pfc_rx first, second;
    CHECK(!twill_pfc_pool_init(&pool, (struct twill_pfc_pool_config){20000, 1 << 24, 1000}));
    CHECK(!twill_pfc_rx_init(&first, &pooled_port) && !twill_pfc_rx_init(&second, &pooled_port));
    CHECK(twill_pfc_pool_accept(&pool, &first, &pooled_port, 2, 9000) && !twill_pfc_rx_full(&first));
    CHECK(twill_pfc_pool_accept(&pool, &second, &pooled_port, 2, 10999) && twill_pfc_pool_xoff_bytes(&pool) == 1);

    /* The threshold has fallen far below what the first port holds, and then the pool is overdrawn. */
    CHECK(twill_pfc_pool_accept(&pool, &first, &pooled_port, 2, 100) && twill_pfc_rx_full(&first) == 4);
    CHECK(twill_pfc_pool_accept(&pool, &first, &pooled_port, 2, 4900) && twill_pfc_pool_xoff_bytes(&pool) == 1);
    CHECK(!twill_pfc_pool_accept(&pool, &first, &pooled_port, 2, 1));
    CHECK(!twill_pfc_pool_accept(&pool, &second, &pooled_port, 7, 64)); /* lossy */

    twill_pfc_pool_release(&pool, &second, 2, 10999);
    twill_pfc_pool_release(&pool, &first, 2, 4499); /* it holds 9501, and XON is 9499 */
    CHECK(twill_pfc_rx_full(&first) == 4 && twill_pfc_pool_xoff_bytes(&pool) == 10499);
    twill_pfc_pool_release(&pool, &first, 2, 1);
    CHECK(twill_pfc_rx_full(&first) == 0);
}

Test(pfc, the_limits_of_a_pool)
{
    struct twill_pfc_pool pool;
    CHECK_EQ(twill_pfc_pool_init(&pool, (struct twill_pfc_pool_config){1000, 0, 0}), TWILL_PFC_ERR_THRESHOLDS);
    CHECK_EQ(twill_pfc_pool_init(&pool, (struct twill_pfc_pool_config){1ull << 40, 1, 0}), TWILL_PFC_ERR_THRESHOLDS);
    CHECK(!twill_pfc_pool_init(&pool, (struct twill_pfc_pool_config){(1ull << 40) - 1, UINT32_MAX, 0}));
    CHECK_EQ(twill_pfc_pool_xoff_bytes(&pool), 1u << 30);
    CHECK(!twill_pfc_pool_init(&pool, (struct twill_pfc_pool_config){(1ull << 40) - 1, 3, 0}));
    CHECK_EQ(twill_pfc_pool_xoff_bytes(&pool), 3 * 65536 - 1);
}
