/* The retry machine: its rules one by one, and then whole runs over a lossy cable. */
#include <stdlib.h>
#include <string.h>

#include <twill/link/replay.h>

#include "../support/check.h"

static struct twill_replay_tx tx;
static struct twill_replay_rx rx;
static void *memory;

static const struct twill_replay_config small = {.sequence_bits = 4,
                                                 .first_sequence = 14,
                                                 .buffer_bytes = 1024,
                                                 .max_replays = 3,
                                                 .replay_timeout_ns = 1000,
                                                 .ack_delay_ns = 100};

static void close_link(void) { free(memory); }
TestSuite(replay, .fini = close_link);

/* The memory is exactly as large as asked for, and looks like wrap marks. */
static void open_link(struct twill_replay_config config)
{
    size_t bytes = twill_replay_tx_size(config);
    CHECK_EQ(bytes, TWILL_REPLAY_TX_BYTES(config.buffer_bytes));
    free(memory);
    memory = memset(malloc(bytes), 0xff, bytes);
    CHECK(!twill_replay_tx_init(&tx, memory, bytes, config) && !twill_replay_rx_init(&rx, config));
}

static bool post(uint32_t bytes, int fill)
{
    uint32_t sequence;
    void *place = twill_replay_tx_reserve(&tx, bytes, &sequence);
    if (place) {
        memset(place, fill, bytes);
        twill_replay_tx_commit(&tx, bytes);
    }
    return place;
}

/* The number of the frame that goes out now, or -1. */
static int sends(uint64_t now_ns)
{
    struct twill_replay_frame frame;
    return twill_replay_tx_next_frame(&tx, now_ns, &frame) ? (int)frame.sequence : -1;
}

static void send_new(int count, uint64_t now_ns)
{
    while (count--)
        CHECK(post(8, 0) && sends(now_ns) >= 0);
}

static void hears(uint64_t now_ns, enum twill_replay_kind kind, uint32_t sequence)
{
    twill_replay_tx_on_message(&tx, now_ns, &(struct twill_replay_message){.kind = kind, .sequence = sequence});
}

static bool says(uint64_t now_ns, enum twill_replay_kind kind, uint32_t sequence)
{
    struct twill_replay_message message;
    return twill_replay_rx_next_message(&rx, now_ns, &message) && message.kind == kind && message.sequence == sequence;
}

Test(replay, a_failed_init_refuses_everything)
{
    static uint64_t buffer[TWILL_REPLAY_TX_BYTES(1024) / 8];
    struct twill_replay_config bad[12];
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        bad[i] = small;
    bad[0].sequence_bits = 1, bad[1].sequence_bits = 32, bad[2].first_sequence = 16, bad[3].max_frames = 9;
    bad[4].buffer_bytes = 31, bad[5].buffer_bytes = 0x40000001, bad[6].replay_timeout_ns = 0;
    bad[7].max_age_ns = 1ull << 62;
    bad[8] = twill_replay_config_pcie(0, 500, 4096);
    bad[9] = twill_replay_config_ultra_ethernet(0, 500, 4096);
    bad[10] = twill_replay_config_ultra_ethernet(1600000000000, 100000000, 4096);
    bad[11] = twill_replay_config_pcie(1000000, 1000000000, 4096);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        CHECKF(twill_replay_tx_init(&tx, buffer, sizeof buffer, bad[i]) == TWILL_REPLAY_ERR_CONFIG, "config %zu", i);
        CHECK(twill_replay_rx_init(&rx, bad[i]) == TWILL_REPLAY_ERR_CONFIG && twill_replay_tx_size(bad[i]) == 0);
        twill_replay_tx_resume(&tx, 0);
        hears(0, TWILL_REPLAY_NAK, 0);
        twill_replay_rx_on_message(&rx, &(struct twill_replay_message){.kind = TWILL_REPLAY_INIT});
        CHECK(!post(1, 0) && sends(0) < 0 && twill_replay_tx_state(&tx) == TWILL_REPLAY_DOWN);
        CHECK_EQ(twill_replay_rx_on_frame(&rx, 0, 0), TWILL_REPLAY_OUT_OF_ORDER);
        CHECK(twill_replay_rx_deadline_ns(&rx) == TWILL_NEVER_NS && twill_replay_tx_deadline_ns(&tx) == TWILL_NEVER_NS);
    }
    CHECK_EQ(twill_replay_tx_init(&tx, buffer, sizeof buffer - 1, small), TWILL_REPLAY_ERR_SIZE);
    CHECK_EQ(twill_replay_tx_init(&tx, (char *)buffer + 4, sizeof buffer, small), TWILL_REPLAY_ERR_ALIGNMENT);
}

Test(replay, presets_have_the_published_numbers)
{
    struct twill_replay_config pcie = twill_replay_config_pcie(128000000000, 500, 4096);
    CHECK(pcie.sequence_bits == 12 && pcie.max_frames == 2047 && pcie.max_replays == 3 && !pcie.handshake);
    struct twill_replay_config ultra = twill_replay_config_ultra_ethernet(800000000000, 500, 9216);
    CHECK(ultra.sequence_bits == 20 && ultra.max_frames == 0 && ultra.max_replays == 254 && ultra.handshake);
    CHECK(ultra.ack_delay_ns == 21 && ultra.message_gap_ns == 4); /* 2048 and 400 bytes, rounded up */
}

Test(replay, a_nak_frees_what_it_names_and_replays_the_rest)
{
    open_link(small);
    send_new(4, 0);
    CHECK(post(8, 0));
    hears(10, TWILL_REPLAY_NAK, 14);
    CHECK(twill_replay_tx_state(&tx) == TWILL_REPLAY_REPLAYING && twill_replay_tx_pending_frames(&tx) == 4);
    CHECK_EQ(sends(20), 15);
    hears(30, TWILL_REPLAY_ACK, 0); /* overtakes the replay */
    CHECK_EQ(sends(40), 1);
    CHECK_EQ(twill_replay_tx_state(&tx), TWILL_REPLAY_ADVANCING);
    CHECK(sends(50) == 2 && sends(60) == -1);
    CHECK(tx.counters.frames == 5 && tx.counters.resent_frames == 2 && tx.counters.resent_bytes == 16);
    hears(70, TWILL_REPLAY_NAK, 2); /* nothing is left to replay */
    CHECK(tx.counters.nak_replays == 1 && twill_replay_tx_deadline_ns(&tx) == TWILL_NEVER_NS);
}

Test(replay, an_answer_about_what_is_not_outstanding_is_only_counted)
{
    open_link(small);
    send_new(3, 0); /* 14, 15 and 0 */
    CHECK(post(8, 0));
    for (uint32_t sequence = 1; sequence < 40; sequence++)
        if (sequence < 13 || sequence > 15)
            hears(5, sequence & 1 ? TWILL_REPLAY_ACK : TWILL_REPLAY_NAK, sequence);
    hears(5, TWILL_REPLAY_UPDATE_FC, 0);
    hears(5, TWILL_REPLAY_INIT_ECHO, 14);
    CHECK(tx.counters.bad_messages == 36 && twill_replay_tx_pending_frames(&tx) == 4 && sends(6) == 1);
    CHECK_EQ(twill_replay_tx_deadline_ns(&tx), 1000);
}

Test(replay, only_progress_restarts_the_timer_and_the_count)
{
    open_link(small);
    send_new(1, 0);
    send_new(2, 400);
    hears(500, TWILL_REPLAY_ACK, 13);
    CHECK_EQ(twill_replay_tx_deadline_ns(&tx), 1000);
    uint64_t now_ns = 0;
    for (int replay = 0; replay < 7; replay++) {
        twill_replay_tx_on_timer(&tx, twill_replay_tx_deadline_ns(&tx) - 1);
        CHECK_EQ(twill_replay_tx_state(&tx), TWILL_REPLAY_ADVANCING);
        twill_replay_tx_on_timer(&tx, now_ns = twill_replay_tx_deadline_ns(&tx));
        CHECK_EQ(twill_replay_tx_deadline_ns(&tx), TWILL_NEVER_NS); /* until the wire is free */
        CHECK_EQ(sends(now_ns + 7), replay < 3 ? 14 : replay < 6 ? 15 : -1);
        while (sends(now_ns + 8) >= 0)
            continue;
        hears(now_ns + 9, TWILL_REPLAY_ACK, replay < 2 ? 13 : 14);
        CHECK(replay == 6 || twill_replay_tx_deadline_ns(&tx) == now_ns + 1000 + (replay == 2 ? 9 : 7));
    }
    CHECK(twill_replay_tx_state(&tx) == TWILL_REPLAY_DOWN && tx.counters.downs == 1 && !post(8, 0));
    twill_replay_tx_resume(&tx, now_ns);
    CHECK(sends(now_ns) == 15 && twill_replay_tx_pending_frames(&tx) == 2);
}

Test(replay, age_counts_from_the_first_sending)
{
    struct twill_replay_config config = small;
    config.max_age_ns = 1500;
    open_link(config);
    CHECK(post(8, 0) && twill_replay_tx_deadline_ns(&tx) == TWILL_NEVER_NS && sends(9000) == 14);
    twill_replay_tx_on_timer(&tx, 10000);
    CHECK(sends(10000) == 14 && twill_replay_tx_deadline_ns(&tx) == 10500);
    twill_replay_tx_on_timer(&tx, 10500);
    CHECK(twill_replay_tx_state(&tx) == TWILL_REPLAY_DOWN && twill_replay_tx_deadline_ns(&tx) == TWILL_NEVER_NS);
    twill_replay_tx_resume(&tx, 50000);
    CHECK_EQ(twill_replay_tx_deadline_ns(&tx), 51500);
}

Test(replay, the_window_and_the_buffer_both_limit)
{
    open_link(small);
    send_new(8, 0);
    CHECK(!post(8, 0));
    hears(0, TWILL_REPLAY_ACK, 5);
    CHECK(sends(0) < 0 && !post(1009, 0) && tx.counters.too_long == 1);
    CHECK(post(1008, 0) && !post(0, 0) && tx.counters.too_long == 1);
}

Test(replay, a_frame_on_the_wire_outlasts_its_ack)
{
    struct twill_replay_frame frame;
    open_link(small);
    CHECK(post(600, 'a') && twill_replay_tx_next_frame(&tx, 0, &frame));
    hears(1, TWILL_REPLAY_ACK, 14);
    CHECK(!post(600, 'b') && post(300, 'c') && ((const char *)frame.data)[0] == 'a');
    CHECK(sends(2) == 15 && post(600, 'b'));
}

Test(replay, the_receiver_naks_once_and_acks_a_duplicate_at_once)
{
    open_link(small);
    CHECK(!twill_replay_rx_on_frame(&rx, 10, 14) && !twill_replay_rx_on_frame(&rx, 90, 15));
    CHECK(!says(109, TWILL_REPLAY_ACK, 15) && says(110, TWILL_REPLAY_ACK, 15));
    for (uint32_t sequence = 1; sequence < 8; sequence++) {
        CHECK_EQ(twill_replay_rx_on_frame(&rx, 200, sequence), TWILL_REPLAY_OUT_OF_ORDER);
        twill_replay_rx_on_bad_frame(&rx);
        if (sequence == 1) /* a duplicate does not displace the NAK */
            CHECK(twill_replay_rx_on_frame(&rx, 200, 15) == TWILL_REPLAY_DUPLICATE && says(200, TWILL_REPLAY_NAK, 15));
        CHECK_EQ(twill_replay_rx_deadline_ns(&rx), TWILL_NEVER_NS);
    }
    for (uint32_t sequence = 8; sequence < 16; sequence++)
        CHECK(twill_replay_rx_on_frame(&rx, 300, sequence) == TWILL_REPLAY_DUPLICATE &&
              says(300, TWILL_REPLAY_ACK, 15));
    CHECK_EQ(twill_replay_rx_on_frame(&rx, 400, 16), TWILL_REPLAY_OUT_OF_ORDER);
    CHECK_EQ(twill_replay_rx_on_frame(&rx, 400, 0), TWILL_REPLAY_IN_ORDER);
    twill_replay_rx_on_bad_frame(&rx);
    CHECK(says(400, TWILL_REPLAY_NAK, 0) && rx.counters.naks == 2 && rx.counters.acks == 9);
}

Test(replay, a_handshake_needs_its_own_echo)
{
    struct twill_replay_config config = small;
    struct twill_replay_message init, echo;
    config.handshake = true, config.init_data = 77, config.message_gap_ns = 30;
    open_link(config);
    config.first_sequence = 3;
    CHECK(!twill_replay_rx_init(&rx, config));
    CHECK(twill_replay_rx_on_frame(&rx, 0, 3) == TWILL_REPLAY_OUT_OF_ORDER &&
          !twill_replay_rx_next_message(&rx, 0, &echo));

    CHECK(post(8, 0) && twill_replay_tx_next_message(&tx, 0, &init) && !twill_replay_tx_next_message(&tx, 999, &init));
    hears(1, TWILL_REPLAY_INIT_ECHO, 14); /* with other data */
    hears(1, TWILL_REPLAY_ACK, 13);
    CHECK(sends(2) < 0 && twill_replay_tx_state(&tx) == TWILL_REPLAY_STARTING && tx.counters.bad_messages == 1);
    twill_replay_tx_on_timer(&tx, 1000);
    CHECK(twill_replay_tx_next_message(&tx, 1000, &init));
    twill_replay_rx_on_message(&rx, &init);
    twill_replay_rx_on_bad_frame(&rx);
    CHECK(twill_replay_rx_next_message(&rx, 1100, &echo));
    twill_replay_tx_on_message(&tx, 1200, &echo);
    CHECK(sends(1200) == 14 && !twill_replay_rx_on_frame(&rx, 1101, 14));
    twill_replay_rx_on_bad_frame(&rx);
    CHECK(!says(1129, TWILL_REPLAY_NAK, 14) && says(1130, TWILL_REPLAY_NAK, 14));
}

/* ---- A cable of 8 Gb/s, a byte a nanosecond, that keeps order and loses things. A frame's bytes follow from its place
 * in the stream, and are read as its last one leaves. ---- */

enum {
    ONE_WAY_NS = 300,
    LONGEST = 200
};

struct cable {
    struct flight {
        uint64_t arrival_ns, number;
        bool is_frame, bad;
        struct twill_replay_message message;
    } flights[1024];
    uint32_t in, out;
};

struct run {
    double frame_loss, message_loss;
    uint32_t shortest, longest;
    uint64_t frames;
    bool resumes;
    uint64_t delivered, end_ns, wire_bytes;
};

static uint32_t bytes_of(const struct run *run, uint64_t number)
{
    return run->shortest + rng_below(&(struct rng){number}, run->longest - run->shortest + 1);
}

static void fill(uint8_t *frame, uint32_t bytes, uint64_t number)
{
    rng_fill(&(struct rng){~number}, frame, bytes);
    memcpy(frame, &number, 8);
}

static void launch(struct cable *cable, struct rng *rng, double loss, struct flight flight)
{
    flight.bad = rng_real(rng) < loss;
    if (flight.bad && (!flight.is_frame || rng_below(rng, 2)))
        return;
    CHECK(cable->in - cable->out < COUNT_OF(cable->flights));
    cable->flights[cable->in++ % COUNT_OF(cable->flights)] = flight;
}

static const struct flight *land(struct cable *cable, uint64_t now_ns)
{
    const struct flight *flight = &cable->flights[cable->out % COUNT_OF(cable->flights)];
    return cable->out != cable->in && flight->arrival_ns <= now_ns ? cable->out++, flight : NULL;
}

static void receive(struct run *run, const struct flight *flight, uint64_t now_ns)
{
    if (!flight->is_frame)
        twill_replay_rx_on_message(&rx, &flight->message);
    else if (flight->bad)
        twill_replay_rx_on_bad_frame(&rx);
    else if (twill_replay_rx_on_frame(&rx, now_ns, flight->message.sequence) == TWILL_REPLAY_IN_ORDER)
        CHECK_EQ(flight->number, run->delivered++);
}

static struct run transfer(struct twill_replay_config config, struct run run, uint64_t seed)
{
    static struct cable forward, back;
    struct rng rng = {seed};
    struct twill_replay_frame frame = {0};
    uint64_t posted = 0, free_ns = 0, now_ns = 0;
    forward.in = forward.out = back.in = back.out = 0;
    open_link(config);

    for (; posted < run.frames || twill_replay_tx_pending_frames(&tx); now_ns += 4) {
        struct flight flight = {.arrival_ns = now_ns + ONE_WAY_NS};
        CHECKF(now_ns < 100000 * run.frames, "stuck at frame %d, seed %d", (int)run.delivered, (int)seed);
        for (const struct flight *landed; (landed = land(&forward, now_ns));)
            receive(&run, landed, now_ns);
        if (twill_replay_rx_next_message(&rx, now_ns, &flight.message))
            launch(&back, &rng, run.message_loss, flight);
        for (const struct flight *landed; (landed = land(&back, now_ns));)
            twill_replay_tx_on_message(&tx, now_ns, &landed->message);
        CHECK(posted - twill_replay_tx_pending_frames(&tx) <= run.delivered);
        twill_replay_tx_on_timer(&tx, now_ns);
        if (twill_replay_tx_state(&tx) == TWILL_REPLAY_DOWN && !run.resumes)
            break;
        twill_replay_tx_resume(&tx, now_ns);

        uint32_t sequence, bytes = bytes_of(&run, posted);
        uint8_t *place = posted < run.frames ? twill_replay_tx_reserve(&tx, run.longest, &sequence) : NULL;
        if (place) {
            CHECK_EQ(sequence, (config.first_sequence + posted) % (1u << config.sequence_bits));
            memset(place, 0xff, run.longest);
            fill(place, bytes, posted);
            if (rng_below(&rng, 4))
                twill_replay_tx_commit(&tx, bytes), posted++;
        }

        if (now_ns < free_ns)
            continue;
        if (frame.data) {
            uint8_t wanted[LONGEST];
            memcpy(&flight.number, frame.data, 8);
            fill(wanted, bytes_of(&run, flight.number), flight.number);
            CHECK(frame.bytes == bytes_of(&run, flight.number) && !memcmp(wanted, frame.data, frame.bytes));
            flight.is_frame = true, flight.message.sequence = frame.sequence;
            launch(&forward, &rng, run.frame_loss, flight);
            flight.is_frame = false, frame.data = NULL;
        }
        if (twill_replay_tx_next_message(&tx, now_ns, &flight.message))
            launch(&forward, &rng, run.message_loss, flight);
        if (twill_replay_tx_next_frame(&tx, now_ns, &frame))
            free_ns = now_ns + frame.bytes, run.wire_bytes += frame.bytes;
    }
    run.end_ns = now_ns;
    return run;
}

Test(replay, every_frame_arrives_once_and_in_order_through_any_loss)
{
    for (uint64_t seed = 0; seed < 120; seed++) {
        struct rng rng = {seed};
        struct twill_replay_config config = (seed & 1 ? twill_replay_config_pcie : twill_replay_config_ultra_ethernet)(
            8000000000, 2 * ONE_WAY_NS, LONGEST);
        if (seed & 2)
            config.sequence_bits = 2 + rng_below(&rng, 4), config.max_frames = 0;
        if (seed & 4)
            config.buffer_bytes = LONGEST + 16 + rng_below(&rng, 1500);
        if (seed & 8) /* too short a timer costs replays, and nothing else */
            config.replay_timeout_ns = 100 + rng_below(&rng, 800), config.max_age_ns = 5000;
        config.first_sequence = (0xffffffffu - rng_below(&rng, 100)) & ((1u << config.sequence_bits) - 1);
        struct run run = {.frame_loss = 0.4 * rng_real(&rng),
                          .message_loss = 0.6 * rng_real(&rng),
                          .shortest = 8,
                          .longest = LONGEST,
                          .frames = 250,
                          .resumes = true};
        CHECK_EQ(transfer(config, run, seed).delivered, run.frames);
    }
}

Test(replay, a_cable_that_fails_in_either_direction_takes_the_link_down)
{
    for (int direction = 0; direction < 2; direction++) {
        struct run run = {
            .frame_loss = direction, .message_loss = !direction, .shortest = 64, .longest = 64, .frames = 500};
        transfer(twill_replay_config_pcie(8000000000, 2 * ONE_WAY_NS, LONGEST), run, 1);
        CHECK(twill_replay_tx_state(&tx) == TWILL_REPLAY_DOWN &&
              tx.counters.nak_replays + tx.counters.timer_replays == 3);
    }
}

Test(replay, the_presets_keep_a_clean_cable_busy_and_a_loss_costs_a_round_trip)
{
    for (int i = 0; i < 4; i++) {
        struct twill_replay_config config = (i & 1 ? twill_replay_config_pcie : twill_replay_config_ultra_ethernet)(
            8000000000, 2 * ONE_WAY_NS, LONGEST);
        uint32_t bytes = i & 2 ? 68 : LONGEST;
        struct run run = {.shortest = bytes, .longest = bytes, .frames = 5000}; /* past PCIe's wrap */
        struct run clean = transfer(config, run, 1);
        CHECK(tx.counters.resent_frames == 0 && clean.end_ns < run.frames * bytes + 4000);
        CHECK(rx.counters.acks <= run.frames * bytes / config.ack_delay_ns + 1);

        run.frame_loss = 0.005;
        struct run lossy = transfer(config, run, 1);
        CHECK_EQ(lossy.delivered, run.frames);
        CHECKF(tx.counters.nak_replays >= 5 && tx.counters.timer_replays <= 1, "%d NAKs, %d timeouts",
               (int)tx.counters.nak_replays, (int)tx.counters.timer_replays);
        CHECK(lossy.wire_bytes - clean.wire_bytes <= (tx.counters.nak_replays + 1) * (2 * ONE_WAY_NS + 4 * bytes));
    }
}
