/* Whose packet goes next on a port: turns, gates, holds, timers and the window. */
#include "../support/check.h"
#include "nic_rig.h"

/* The index of the connection that a packet belongs to, as long as join() made every pair. */
static uint32_t sender_of(const struct frame *frame) { return frame->packet.transport.dest_qp - 2; }

static void fill_queue(struct twill_nic_qp *pair, enum twill_qp_opcode opcode, uint32_t bytes)
{
    while (!try_post(pair, (struct work){.opcode = opcode, .bytes = bytes}))
        continue;
}

/* -- Turns -- */

Test(nic_schedule, control_packets_go_first)
{
    OPEN(0);
    struct connection busy = join(TWILL_QP_RC), acked = join(TWILL_QP_RC), marked = join(TWILL_QP_UC);
    POST(busy.a, .bytes = 8 * MTU);
    CHECK_EQ(sender_of(take(&a)), 0);
    POST(acked.b, .bytes = 8);
    carry(&b);
    CHECK(!twill_qp_send_cnp(&marked.a->qp));
    ring(marked.a);
    struct twill_nic_turn turn;
    CHECK(twill_nic_next_turn(&a.nic, now_ns, &turn) && turn.is_control && turn.pair == acked.a);
    CHECK(turn.dest_qp == number_of(acked.b) && turn.route->destination_gid[15] == 2);
    CHECK_EQ(take(&a)->packet.transport.opcode, TWILL_PACKET_ACK);
    CHECK_EQ(take(&a)->packet.transport.opcode, TWILL_PACKET_CNP_ROCE);
    CHECK(twill_nic_next_turn(&a.nic, now_ns, &turn) && !turn.is_control && turn.pair == busy.a);
}

Test(nic_schedule, a_flood_of_arrivals_does_not_silence_the_port)
{
    OPEN(0);
    struct connection flooded = join(TWILL_QP_RC);
    POST(join(TWILL_QP_RC).a, .bytes = 2 * MTU);
    POST(flooded.b, .bytes = 8);
    struct frame duplicate = *take(&b);
    for (int i = 1; i <= 4 * 65; i++) {
        give(&a, &duplicate);
        CHECK_EQ(take(&a)->packet.transport.opcode != TWILL_PACKET_ACK, i == 65 || i == 130);
    }
}

/* The bound of surplus round robin: no busy sender is ever ahead of another by more than a turn and a packet. */
Test(nic_schedule, senders_get_equal_bytes_whatever_their_packets)
{
    const uint32_t turns[] = {64, 1500, 0}, sizes[] = {1, 300, 64 * MTU, MTU + 1};
    for (size_t i = 0; i < 2 * COUNT_OF(turns); i++) {
        OPEN(.turn_bytes = turns[i / 2], .window_bytes = i % 2 ? 1 << 30 : 0);
        struct connection all[5] = {join(TWILL_QP_RC), join(TWILL_QP_UC), join(TWILL_QP_RC), join(TWILL_QP_UC),
                                    join(TWILL_QP_RC)};
        int64_t sent[5] = {0}, bound = (turns[i / 2] ? turns[i / 2] : 16384) + MTU + 100;
        while (sent[0] < 100000) {
            for (size_t k = 0; k < 4; k++)
                fill_queue(all[k].a, TWILL_QP_WRITE, sizes[k]);
            fill_queue(all[4].b, TWILL_QP_READ, 16 * MTU);
            carry(&b);
            struct frame *frame = take(&a);
            sent[sender_of(frame)] += (int64_t)frame->bytes;
            give(&b, frame);
            reap(a.cq, TWILL_QP_SUCCESS);
            reap(b.cq, TWILL_QP_SUCCESS);
            for (size_t k = 1; k < 5; k++)
                CHECKF(llabs(sent[k] - sent[0]) <= bound, "case %zu: sender %zu is %lld ahead", i, k,
                       (long long)(sent[k] - sent[0]));
        }
    }
}

Test(nic_schedule, a_turn_is_as_long_as_the_config_says)
{
    OPEN(.turn_bytes = 3 * MTU);
    POST(join(TWILL_QP_RC).a, .bytes = 6 * MTU);
    POST(join(TWILL_QP_RC).a, .bytes = 6 * MTU);
    for (uint32_t i = 0; i < 12; i++)
        CHECK_EQ(sender_of(take(&a)), i / 3 % 2);
    CHECK(!twill_nic_has_work(&a.nic));
}

Test(nic_schedule, a_packet_that_does_not_fit_stays_next_and_a_failed_request_is_passed)
{
    OPEN(0);
    uint8_t out[MTU];
    POST(join(TWILL_QP_RC).a, .bytes = 8, .local_at = BUFFER_BYTES);
    POST(join(TWILL_QP_RC).a, .bytes = MTU);
    POST(join(TWILL_QP_RC).a, .bytes = 8);
    CHECK(twill_nic_next_packet(&a.nic, now_ns, out, sizeof out) == 0 && a.nic.counters.sent == 0);
    CHECK_EQ(reap(a.cq, TWILL_QP_LOCAL_PROTECTION_ERROR), 1);
    CHECK_EQ(sender_of(take(&a)), 1);
    CHECK_EQ(sender_of(take(&a)), 2);
}

/* -- Gates and holds -- */

Test(nic_schedule, a_gate_lets_others_pass_and_keeps_the_order)
{
    OPEN(0);
    struct connection all[5];
    struct twill_nic_gate gate = {0};
    struct twill_nic_turn turn;
    CHECK(!twill_nic_admit(&a.nic, &gate, 1));
    for (size_t i = 0; i < 5; i++) {
        all[i] = join(TWILL_QP_RC);
        POST(all[i].a, .bytes = 8);
    }
    for (size_t i = 0; i < 4; i++) {
        CHECK(twill_nic_next_turn(&a.nic, now_ns, &turn) && turn.pair == all[i].a);
        twill_nic_defer(&gate, &turn);
        ring(all[i].a);
    }
    modify(all[1].a, TWILL_QP_STATE_RESET);
    CHECK(twill_nic_admit(&a.nic, &gate, 2));
    CHECK_EQ(sender_of(take(&a)), 0);
    CHECK_EQ(sender_of(take(&a)), 2);
    CHECK_EQ(sender_of(take(&a)), 4);
    CHECK(!twill_nic_has_work(&a.nic) && !twill_nic_admit(&a.nic, &gate, 1));
    CHECK_EQ(sender_of(take(&a)), 3);
}

Test(nic_schedule, senders_share_a_destination_that_takes_one_packet_at_a_time)
{
    OPEN(.turn_bytes = 2 * MTU);
    struct twill_nic_gate gate = {0};
    struct twill_nic_turn turn;
    uint32_t sent[3] = {0};
    for (size_t i = 0; i < 3; i++)
        POST(join(TWILL_QP_RC).a, .bytes = 100 * MTU);
    for (size_t round = 0; round < 90; round++) {
        twill_nic_admit(&a.nic, &gate, SIZE_MAX);
        sent[sender_of(take(&a))]++;
        while (twill_nic_next_turn(&a.nic, now_ns, &turn))
            twill_nic_defer(&gate, &turn);
    }
    for (size_t i = 0; i < 3; i++)
        CHECK(sent[i] >= 28 && sent[i] <= 32);
}

Test(nic_schedule, a_hold_stops_data_but_not_acks)
{
    OPEN(0);
    struct connection ends = join(TWILL_QP_RC);
    POST(ends.a, .bytes = 8);
    twill_nic_hold(&a.nic, now_ns, ends.a, 5000);
    POST(ends.b, .bytes = 8);
    CHECK(carry(&b) == 1 && carry(&a) == 1 && reap(b.cq, TWILL_QP_SUCCESS) == 1);
    POST(ends.b, .opcode = TWILL_QP_READ, .bytes = 8);
    CHECK(carry(&b) == 1 && twill_nic_deadline_ns(&a.nic) == 5000);
    now_ns = 4999;
    CHECK(!take(&a) && !twill_nic_has_work(&a.nic));
    now_ns = 5000;
    CHECK_EQ(carry(&a), 2);
    exchange();

    POST(ends.a, .bytes = 8);
    twill_nic_hold(&a.nic, now_ns, ends.a, TWILL_NEVER_NS);
    CHECK(!take(&a) && twill_nic_deadline_ns(&a.nic) == TWILL_NEVER_NS);
    twill_nic_hold(&a.nic, now_ns, ends.a, now_ns);
    CHECK(twill_nic_has_work(&a.nic));

    twill_nic_hold(&a.nic, now_ns, ends.a, TWILL_NEVER_NS);
    modify(ends.a, TWILL_QP_STATE_RESET);
    aim(ends.a, number_of(ends.b));
    POST(ends.a, .bytes = 8);
    CHECK(take(&a));
}

/* -- Timers -- */

Test(nic_schedule, the_deadline_is_the_least_of_all_and_each_timer_fires_on_time)
{
    enum {
        PAIRS = 100
    };
    struct rng rng = {13};
    struct connection all[PAIRS];
    uint64_t held_ns[PAIRS] = {0}, fired = 0;
    OPEN(.capacity = 128);
    for (size_t i = 0; i < PAIRS; i++) {
        a.attributes.timeout = (uint8_t)(1 + rng_below(&rng, 8));
        all[i] = join(TWILL_QP_RC);
    }
    for (int step = 0; step < 20000; step++) {
        uint32_t k = rng_below(&rng, PAIRS), choice = rng_below(&rng, 16);
        if (choice < 8) {
            try_post(all[k].a, (struct work){.bytes = 8});
        } else if (choice < 11) {
            twill_nic_hold(&a.nic, now_ns, all[k].a, held_ns[k] = now_ns + rng_below(&rng, 300000));
        } else if (choice == 11) {
            CHECK(!twill_nic_remove(&a.nic, all[k].a) && !try_add(&a, all[k].a, TWILL_QP_RC, number_of(all[k].b)));
            modify(all[k].b, TWILL_QP_STATE_RESET);
            aim(all[k].a, number_of(all[k].b));
            aim(all[k].b, number_of(all[k].a));
            held_ns[k] = 0;
        }
        now_ns += rng_below(&rng, 3000);
        for (struct frame *frame; (frame = take(&a)) != NULL;) {
            CHECK(held_ns[sender_of(frame)] <= now_ns);
            if (rng_below(&rng, 3))
                give(&b, frame);
        }

        uint64_t least_ns = TWILL_NEVER_NS;
        for (size_t i = 0; i < PAIRS; i++) {
            uint64_t deadline_ns = twill_qp_deadline_ns(&all[i].a->qp);
            CHECK(deadline_ns > now_ns && (held_ns[i] > now_ns || !twill_qp_has_work(&all[i].a->qp)));
            least_ns = deadline_ns < least_ns ? deadline_ns : least_ns;
            least_ns = held_ns[i] > now_ns && held_ns[i] < least_ns ? held_ns[i] : least_ns;
            fired += all[i].a->qp.counters.timeouts > 0;
        }
        if (step % 8 == 0) /* not always, since asking tidies the heap */
            CHECK_EQ(twill_nic_deadline_ns(&a.nic), least_ns);
        carry(&b);
        for (struct twill_qp_completion done; twill_qp_cq_poll(&a.cq->cq, &done, 1) > 0;)
            continue;
    }
    CHECK(fired > 0);
}

Test(nic_schedule, an_rnr_wait_comes_before_the_timeout_that_it_replaces)
{
    OPEN(0);
    struct connection ends = join(TWILL_QP_RC);
    POST(ends.a, .opcode = TWILL_QP_SEND);
    exchange();
    CHECK_EQ(twill_nic_deadline_ns(&a.nic), now_ns + 640000);
    now_ns += 640000;
    receive(ends.b);
    CHECK(!twill_nic_overdue(&a.nic, now_ns));
    exchange();
    CHECK(reap(a.cq, TWILL_QP_SUCCESS) == 1 && twill_nic_deadline_ns(&a.nic) == TWILL_NEVER_NS);
}

Test(nic_schedule, an_overdue_pair_can_be_excused)
{
    OPEN(0);
    a.attributes.retry_count = 1;
    struct connection paused = join(TWILL_QP_RC), dead = join(TWILL_QP_RC), held = join(TWILL_QP_RC);
    POST(paused.a, .bytes = 8);
    POST(dead.a, .bytes = 8);
    for (int round = 0; round < 5; round++) {
        drop_all(&a);
        twill_nic_hold(&a.nic, now_ns, held.a, now_ns + 1);
        CHECK(!twill_nic_overdue(&a.nic, now_ns + TIMEOUT_NS - 1));
        now_ns += TIMEOUT_NS;
        for (struct twill_nic_qp *pair; (pair = twill_nic_overdue(&a.nic, now_ns)) != NULL; ring(pair))
            if (pair == paused.a)
                twill_qp_excuse_timeout(&pair->qp, now_ns);
            else
                twill_qp_on_timer(&pair->qp, now_ns);
    }
    CHECK_EQ(reap(a.cq, TWILL_QP_RETRIES_EXCEEDED), 1);
    exchange();
    CHECK_EQ(reap(a.cq, TWILL_QP_SUCCESS), 1);
}

/* -- The window -- */

/* The peer takes a burst only when the sender has stopped, as a socket's reader might. No timer ever runs. */
Test(nic_schedule, a_burst_fits_the_window_and_all_arrives_with_no_resend)
{
    struct rng rng = {7};
    for (int round = 0; round < 200; round++) {
        uint32_t window = 1 + rng_below(&rng, round % 2 ? 4 * MTU : 100 * MTU), overhead = rng_below(&rng, 2) * 900;
        uint32_t pairs = 1 + rng_below(&rng, round % 4 < 2 ? 3 : 64), posted = 0;
        OPEN(.window_bytes = window, .packet_overhead_bytes = overhead, .turn_bytes = 64 + rng_below(&rng, 20000));
        for (uint32_t i = 0; i < pairs; i++) {
            struct connection ends = join(TWILL_QP_RC);
            for (uint32_t left = rng_below(&rng, 4); left > 0; left--, posted++)
                POST(ends.a, .bytes = rng_below(&rng, rng_below(&rng, 2) ? 100 : 60 * MTU));
        }
        do {
            uint32_t burst = 0;
            for (struct frame *frame; (frame = take(&a)) != NULL;) {
                burst += frame->packet.payload_bytes + overhead;
                CHECK_EQ(give(&b, frame).verdict, TWILL_NIC_PACKET_ACCEPTED);
            }
            CHECKF(burst < window + 2 * (MTU + overhead), "%u in a window of %u", burst, window);
        } while (carry(&b) > 0);
        CHECK_EQ(reap(a.cq, TWILL_QP_SUCCESS), posted);
        CHECK_EQ(twill_nic_in_flight_bytes(&a.nic), 0);
    }
}

Test(nic_schedule, one_pair_takes_three_quarters_and_asks_four_times_in_them)
{
    OPEN(.window_bytes = 64 * (MTU + 100), .packet_overhead_bytes = 100);
    POST(join(TWILL_QP_RC).a, .bytes = 100 * MTU);
    for (uint32_t i = 1; i <= 48; i++)
        CHECK_EQ(take(&a)->packet.transport.ack_request, i % 12 == 0);
    CHECK(!twill_nic_has_work(&a.nic) && twill_nic_in_flight_bytes(&a.nic) == 48 * (MTU + 100));
}

Test(nic_schedule, the_last_packet_of_a_share_asks_for_an_ack)
{
    for (uint32_t packets = 1; packets < 80; packets++) {
        OPEN(.window_bytes = packets * MTU);
        POST(join(TWILL_QP_RC).a, .bytes = 100 * MTU);
        bool asked = false;
        for (struct frame *frame; (frame = take(&a)) != NULL;)
            asked = frame->packet.transport.ack_request;
        CHECKF(asked, "in a window of %u packets", packets);
    }
}

Test(nic_schedule, a_share_shrinks_while_its_pair_waits_in_line)
{
    OPEN(.window_bytes = 64 * MTU, .turn_bytes = 32 * MTU);
    uint32_t sent[2] = {0};
    for (int i = 0; i < 2; i++)
        POST(join(TWILL_QP_RC).a, .bytes = 100 * MTU);
    for (struct frame *frame; (frame = take(&a)) != NULL;)
        sent[sender_of(frame)]++;
    CHECK_EQ(sent[0], 31); /* its turn, with the headers; then it has more than 3/4 of 64 - 25 */
    CHECK_EQ(sent[1], 25); /* 3/4 of 64 - 31 */
}

Test(nic_schedule, dead_peers_and_long_reads_do_not_stop_the_port)
{
    OPEN(.window_bytes = 128 * MTU);
    a.attributes.timeout = 0;
    POST(join(TWILL_QP_RC).a, .opcode = TWILL_QP_READ, .bytes = BUFFER_BYTES);
    for (int i = 0; i < 2; i++)
        POST(join(TWILL_QP_RC).a, .bytes = BUFFER_BYTES);
    drop_all(&a);
    POST(join(TWILL_QP_RC).a, .bytes = BUFFER_BYTES);
    exchange();
    CHECK_EQ(reap(a.cq, TWILL_QP_SUCCESS), 1);
}

Test(nic_schedule, a_full_window_stops_only_rc_requests)
{
    OPEN(.window_bytes = 2);
    struct connection first = join(TWILL_QP_RC), waiting = join(TWILL_QP_RC), unreliable = join(TWILL_QP_UC);
    POST(first.a, .bytes = 8);
    POST(waiting.a, .bytes = 8);
    CHECK(drop_all(&a) == 1 && !twill_nic_has_work(&a.nic));
    POST(unreliable.a, .bytes = 3 * MTU);
    POST(waiting.b, .opcode = TWILL_QP_READ, .bytes = 2 * MTU);
    CHECK(carry(&b) == 1 && carry(&a) == 5 && reap(b.cq, TWILL_QP_SUCCESS) == 1);
    modify(first.a, TWILL_QP_STATE_ERROR);
    CHECK_EQ(sender_of(take(&a)), 1);
}

/* -- All together -- */

Test(nic_schedule, many_pairs_deliver_every_byte_over_a_lossy_link_and_idle_ones_are_never_touched)
{
    enum {
        PAIRS = 24,
        SLOT = 10 * MTU
    };
    struct rng rng = {99};
    for (int round = 0; round < 12; round++) {
        OPEN(.window_bytes = round % 3 * 20 * MTU);
        struct connection idle = join(TWILL_QP_RC);
        POST(idle.a, .bytes = 8);
        exchange();
        CHECK(twill_nic_deadline_ns(&a.nic) == TWILL_NEVER_NS && reap(a.cq, TWILL_QP_SUCCESS) == 1);
        memset(idle.a, 0xff, sizeof *idle.a);
        memset(idle.b, 0xff, sizeof *idle.b);

        rng_fill(&rng, a.buffer, PAIRS * 4 * SLOT);
        rng_fill(&rng, b.buffer, PAIRS * 4 * SLOT);
        for (uint32_t slot = 0; slot < PAIRS * 4; slot += 4) {
            struct connection ends = join(TWILL_QP_RC);
            for (uint32_t at = slot * SLOT; at < (slot + 4) * SLOT; at += SLOT) {
                const enum twill_qp_opcode opcodes[] = {TWILL_QP_WRITE, TWILL_QP_READ, TWILL_QP_SEND};
                enum twill_qp_opcode opcode = opcodes[rng_below(&rng, 3)];
                bool back = rng_below(&rng, 2);
                CHECK(opcode != TWILL_QP_SEND || !try_receive(back ? ends.a : ends.b, 0, at, SLOT));
                POST(back ? ends.b : ends.a, .opcode = opcode, .bytes = SLOT, .local_at = at, .remote_at = at);
            }
        }
        for (;;) {
            for (int i = 0; i < 2; i++)
                for (struct frame *frame; (frame = take(i ? &b : &a)) != NULL;)
                    if (rng_below(&rng, 100) > 0)
                        give(i ? &a : &b, frame);
            if (twill_nic_has_work(&a.nic))
                continue;
            uint64_t a_ns = twill_nic_deadline_ns(&a.nic), b_ns = twill_nic_deadline_ns(&b.nic);
            if (a_ns == TWILL_NEVER_NS && b_ns == TWILL_NEVER_NS)
                break;
            now_ns = a_ns < b_ns ? a_ns : b_ns;
        }
        CHECK(memcmp(a.buffer, b.buffer, PAIRS * 4 * SLOT) == 0);
        CHECK(reap(a.cq, TWILL_QP_SUCCESS) + reap(b.cq, TWILL_QP_SUCCESS) >= PAIRS * 4);
        CHECK(twill_nic_cq_used(a.cq) == 0 && twill_nic_cq_used(b.cq) == 0);
        CHECK(a.nic.counters.sent + b.nic.counters.sent < 2 * PAIRS * 4 * SLOT / MTU);
    }
}
