/* The rules of the RC requester. */
#define TWILL_SIMD 0
#include "qp_expect.h"

#define ACK(n, code) INJECT(&a, 0, .opcode = TWILL_PACKET_ACK, .psn = PSN(n), .syndrome = (uint8_t)(code))

enum {
    NO_COUNT = 31
};

/* Linux once stalled after one opcode that lacked its "first packet" flag (commit 2da36d44a9d5). */
Test(qp_requester, every_operation_at_every_mtu_and_framing_then_another)
{
    const enum twill_qp_opcode opcodes[] = {TWILL_QP_WRITE,          TWILL_QP_WRITE_IMMEDIATE, TWILL_QP_SEND,
                                            TWILL_QP_SEND_IMMEDIATE, TWILL_QP_SEND_INVALIDATE, TWILL_QP_READ};
    const unsigned done_as[] = {1, 1, 0, 0, 0, 2}, flags[] = {0, 2, 0, 2, 8, 0};
    for (unsigned n = 0; n < 5 * COUNT_OF(opcodes) * 8; n++) {
        uint32_t mtu = 256u << n % 5, kind = n / 5 % COUNT_OF(opcodes);
        const uint32_t lengths[] = {0, 1, mtu - 1, mtu, mtu + 1, 2 * mtu, 2 * mtu + 2, 3 * mtu + 3};
        uint32_t bytes = lengths[n / 5 / COUNT_OF(opcodes)], packets = bytes ? (bytes + mtu - 1) / mtu : 1;
        prepare(TWILL_QP_RC);
        use_framing((n + n / 5) % 5);
        a.attributes.mtu_bytes = b.attributes.mtu_bytes = mtu;
        start();
        uint32_t rkey = add_region(&b, 0, 20000, PD, ALL_RIGHTS);
        post_receive(&b, 9, 7, bytes);
        POST(&a, opcodes[kind], bytes, .local_at = 3, .remote_at = 7, .rkey = rkey, .immediate = 77, .work_id = 1);
        POST(&a, TWILL_QP_WRITE, 1, .local_at = 30000, .remote_at = 30000, .work_id = 2);
        exchange();

        struct twill_qp_completion done = EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
        CHECK(done.opcode == done_as[kind] && done.bytes == bytes && done.qp_number == 1);
        EXPECT_DONE(&a, 2, TWILL_QP_SUCCESS);
        if (opcodes[kind] == TWILL_QP_READ) {
            CHECK(holds(&a, 3, &b, 7, bytes) && holds(&a, 3 + bytes, &a, 3 + bytes, 8));
            continue;
        }
        CHECK_EQ(a.qp.counters.sent, packets + 1);
        CHECK(holds(&b, 0, &b, 0, 7) && holds(&b, 7, &a, 3, bytes) && holds(&b, 7 + bytes, &b, 7 + bytes, 8));
        if (opcodes[kind] != TWILL_QP_WRITE) {
            done = EXPECT_DONE(&b, 9, TWILL_QP_SUCCESS);
            CHECK(done.bytes == bytes && done.flags == flags[kind] && done.opcode == 128 + done_as[kind]);
            CHECK_EQ(done.immediate, flags[kind] == 2 ? 77 : flags[kind] == 8 ? rkey : 0);
        }
        CHECK(!has_completion(&b));
    }
}

Test(qp_requester, a_sequence_nak_goes_back_once_to_its_psn, .init = start_rc)
{
    POST(&a, TWILL_QP_WRITE, 1, .work_id = 1);
    POST(&a, TWILL_QP_WRITE, 4 * MTU, .work_id = 2);
    CHECK_EQ(lose(&a), 5);
    EXPECT_VERDICT(ACK(3, TWILL_PACKET_NAK_SEQUENCE), ACCEPTED);
    EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
    CHECK(twill_qp_take_events(&a.qp).flags & TWILL_QP_EVENT_LOSS);
    CHECK_EQ(EXPECT_PACKET(&a, TWILL_PACKET_WRITE_MIDDLE, PSN(3))->packet.payload[0], pattern(&a, (size_t)2 * MTU));
    ACK(3, TWILL_PACKET_NAK_SEQUENCE);
    EXPECT_PACKET(&a, TWILL_PACKET_WRITE_LAST, PSN(4));
    EXPECT_SILENCE(&a);
    CHECK(a.qp.counters.resent == 2 && a.qp.counters.naks_received == 2);
}

Test(qp_requester, a_late_ack_cuts_a_resend_short, .init = start_rc)
{
    POST(&a, TWILL_QP_WRITE, 2 * MTU, .work_id = 1);
    POST(&a, TWILL_QP_WRITE, 3 * MTU, .work_id = 2);
    lose(&a);
    wait_for_deadline(&a);
    EXPECT_PACKET(&a, TWILL_PACKET_WRITE_FIRST, PSN(0));
    ACK(3, NO_COUNT);
    EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
    EXPECT_PACKET(&a, TWILL_PACKET_WRITE_LAST, PSN(4));
    CHECK_EQ(twill_qp_in_flight_bytes(&a.qp), MTU);
}

Test(qp_requester, responses_to_nothing_outstanding_change_nothing, .init = start_rc)
{
    POST(&a, TWILL_QP_WRITE, 1, .work_id = 1);
    POST(&a, TWILL_QP_WRITE, 1, .work_id = 2);
    take(&a);
    EXPECT_VERDICT(ACK(1, NO_COUNT), STALE_RESPONSE); /* posted, but not sent */
    EXPECT_VERDICT(ACK(-2, NO_COUNT), STALE_RESPONSE);
    EXPECT_VERDICT(ACK(0x800000, NO_COUNT), STALE_RESPONSE);
    EXPECT_VERDICT(ACK(-1, TWILL_PACKET_NAK_REMOTE_ACCESS), STALE_RESPONSE);
    EXPECT_VERDICT(ACK(1, TWILL_PACKET_NAK_REMOTE_ACCESS), STALE_RESPONSE);
    for (unsigned syndrome = 0x40; syndrome < 0x100; syndrome++)
        if (syndrome < 0x60 || syndrome > 0x63)
            EXPECT_VERDICT(ACK(0, syndrome), MALFORMED);
    CHECK(!has_completion(&a));
    EXPECT_STATE(&a, RTS);
}

Test(qp_requester, a_retry_count_of_n_is_n_plus_one_transmissions)
{
    for (uint8_t count = 0; count <= 7; count++) {
        prepare(TWILL_QP_RC);
        a.attributes.retry_count = count;
        a.attributes.timeout = (uint8_t)(3 + 4 * count);
        start();
        POST(&a, TWILL_QP_WRITE, 1, .work_id = 1, .unsignaled = true);
        POST(&a, TWILL_QP_WRITE, 1, .work_id = 2, .unsignaled = true);
        for (unsigned round = 0; round <= count; round++) {
            CHECK_EQ(lose(&a), 2);
            now_ns += (4096ull << a.attributes.timeout) - 1;
            EXPECT_SILENCE(&a);
            now_ns++;
        }
        EXPECT_SILENCE(&a);
        EXPECT_DONE(&a, 1, TWILL_QP_RETRIES_EXCEEDED);
        EXPECT_DONE(&a, 2, TWILL_QP_FLUSHED);
        EXPECT_STATE(&a, ERROR);
        CHECK_EQ(a.qp.counters.timeouts, count + 1);
        CHECK_EQ(twill_qp_take_events(&a.qp).flags, TWILL_QP_EVENT_TIMEOUT | TWILL_QP_EVENT_FAILED);
        CHECK(twill_qp_deadline_ns(&a.qp) == TWILL_NEVER_NS);
    }
}

Test(qp_requester, progress_renews_the_retries_and_the_timer)
{
    prepare(TWILL_QP_RC);
    a.attributes.retry_count = 1;
    start();
    POST(&a, TWILL_QP_WRITE, 10 * MTU, .work_id = 1);
    lose(&a);
    for (unsigned n = 0; n < 9; n++) {
        wait_for_deadline(&a);
        CHECK_EQ(lose(&a), 10 - n);
        now_ns += 5;
        ACK(n, NO_COUNT);
        CHECK_EQ(twill_qp_deadline_ns(&a.qp), now_ns + TIMEOUT_NS);
    }
    ACK(9, NO_COUNT);
    EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
    CHECK(twill_qp_deadline_ns(&a.qp) == TWILL_NEVER_NS);
}

Test(qp_requester, timeout_zero_waits_for_ever)
{
    prepare(TWILL_QP_RC);
    a.attributes.timeout = 0;
    start();
    POST(&a, TWILL_QP_WRITE, 1);
    lose(&a);
    now_ns = TWILL_NEVER_NS;
    EXPECT_SILENCE(&a);
    EXPECT_STATE(&a, RTS);
}

Test(qp_requester, slow_pacing_is_no_timeout_and_long_messages_ask_for_acks, .init = start_rc)
{
    POST(&a, TWILL_QP_WRITE, 130 * MTU, .work_id = 1);
    for (unsigned n = 1; n <= 130; n++, now_ns += 2ull * TIMEOUT_NS) {
        struct frame *frame = take(&a);
        CHECK_EQ(frame->packet.transport.ack_request, n % 64 == 0 || n == 130);
        give(&b, frame);
        carry(&b);
    }
    EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
    CHECK_EQ(a.qp.counters.timeouts, 0);
}

/* Linux once let the ACK timer cut an RNR wait short (commit 445fd4f4fb76). */
Test(qp_requester, an_rnr_wait_lasts_as_its_code_says_whatever_the_timeout)
{
    const uint64_t tens_of_us[32] = {65536, 1,    2,    3,    4,    6,     8,     12,    16,    24,   32,
                                     48,    64,   96,   128,  192,  256,   384,   512,   768,   1024, 1536,
                                     2048,  3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152};
    prepare(TWILL_QP_RC);
    a.attributes.timeout = 1;
    start();
    POST(&a, TWILL_QP_SEND, 1, .work_id = 1);
    for (unsigned code = 0; code < 32; code++) {
        EXPECT_PACKET(&a, TWILL_PACKET_SEND_ONLY, PSN(0));
        ACK(0, TWILL_PACKET_SYNDROME_RNR_NAK + code);
        ACK(0, TWILL_PACKET_NAK_SEQUENCE); /* soft-RoCE sends this for the packets behind */
        now_ns += tens_of_us[code] * 10000 - 1;
        EXPECT_SILENCE(&a);
        now_ns++;
    }
    CHECK_EQ(twill_qp_take_events(&a.qp).flags, TWILL_QP_EVENT_RNR);
}

Test(qp_requester, an_rnr_retry_count_of_n_is_n_plus_one_transmissions)
{
    for (uint8_t count = 0; count < 7; count++) {
        prepare(TWILL_QP_RC);
        a.attributes.rnr_retry_count = count;
        start();
        POST(&a, TWILL_QP_SEND, 1, .work_id = 1);
        for (exchange(); twill_qp_current_state(&a.qp) == TWILL_QP_STATE_RTS; exchange())
            wait_for_deadline(&a);
        EXPECT_DONE(&a, 1, TWILL_QP_RNR_RETRIES_EXCEEDED);
        CHECK_EQ(a.qp.counters.sent, count + 1);
    }
}

Test(qp_requester, an_rnr_nak_renews_the_transport_retries)
{
    prepare(TWILL_QP_RC);
    a.attributes.retry_count = 1;
    start();
    POST(&a, TWILL_QP_SEND, 1);
    for (int round = 0; round < 5; round++) {
        CHECK_EQ(lose(&a), 1);
        wait_for_deadline(&a);
        exchange();
        wait_for_deadline(&a);
    }
    EXPECT_STATE(&a, RTS);
}

Test(qp_requester, a_fatal_nak_completes_what_came_before_and_flushes_the_rest)
{
    for (unsigned cause = 1; cause <= 3; cause++) {
        start_rc();
        post_receive(&a, 4, 0, 8);
        for (uint64_t id = 1; id <= 3; id++)
            POST(&a, TWILL_QP_WRITE, 2 * MTU, .work_id = id);
        lose(&a);
        ACK(3, 0x60 + cause);
        EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
        EXPECT_DONE(&a, 2, 8 + cause);
        EXPECT_DONE(&a, 3, TWILL_QP_FLUSHED);
        EXPECT_DONE(&a, 4, TWILL_QP_FLUSHED);
        CHECK_EQ(twill_qp_failure(&a.qp), 8 + cause);
    }
}

/* Linux once gave such a request an empty range of PSNs, and did not wrap the range (commit d4fb59256ac0). */
Test(qp_requester, an_empty_read_at_the_last_psn_is_retried, .init = start_rc)
{
    POST(&a, TWILL_QP_WRITE, 0, .unsignaled = true);
    exchange();
    POST(&a, TWILL_QP_READ, 0, .work_id = 1);
    give(&b, EXPECT_PACKET(&a, TWILL_PACKET_READ_REQUEST, 0xffffff));
    lose(&b);
    wait_for_deadline(&a);
    give(&b, EXPECT_PACKET(&a, TWILL_PACKET_READ_REQUEST, 0xffffff));
    exchange();
    EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
    POST(&a, TWILL_QP_WRITE, 0);
    EXPECT_PACKET(&a, TWILL_PACKET_WRITE_ONLY, 0);
}

Test(qp_requester, a_gap_in_read_responses_asks_for_the_rest, .init = start_rc)
{
    POST(&a, TWILL_QP_READ, 4 * MTU - 5, .work_id = 1);
    carry(&a);
    give(&a, take(&b));
    take(&b);
    EXPECT_VERDICT(give(&a, take(&b)), OUT_OF_SEQUENCE);
    struct frame *again = EXPECT_PACKET(&a, TWILL_PACKET_READ_REQUEST, PSN(1));
    CHECK(again->packet.transport.address == ADDRESS + MTU && again->packet.transport.dma_bytes == 3 * MTU - 5);
    EXPECT_VERDICT(give(&a, take(&b)), OUT_OF_SEQUENCE);
    EXPECT_SILENCE(&a);
    give(&b, again);
    exchange();
    EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
    CHECK(holds(&a, 0, &b, 0, 4 * MTU - 5));
}

Test(qp_requester, an_ack_cannot_complete_a_read_or_an_atomic)
{
    for (int opcode = TWILL_QP_READ; opcode <= TWILL_QP_FETCH_ADD; opcode++) {
        start_rc();
        POST(&a, TWILL_QP_WRITE, 1, .work_id = 1);
        POST(&a, opcode, 8, .work_id = 2);
        POST(&a, TWILL_QP_WRITE, 1, .work_id = 3);
        lose(&a);
        EXPECT_VERDICT(ACK(2, NO_COUNT), OUT_OF_SEQUENCE);
        EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
        CHECK(!has_completion(&a));
        CHECK_EQ(take(&a)->packet.transport.psn, PSN(1));
    }
}

Test(qp_requester, a_response_of_the_wrong_kind_or_length_fails_its_request)
{
    const struct {
        enum twill_qp_opcode request;
        uint32_t bytes;
        uint8_t response;
        uint32_t payload_bytes;
    } cases[] = {{TWILL_QP_WRITE, 8, TWILL_PACKET_READ_RESPONSE_ONLY, 8},
                 {TWILL_QP_SEND, 8, TWILL_PACKET_ATOMIC_ACK, 0},
                 {TWILL_QP_READ, 8, TWILL_PACKET_ATOMIC_ACK, 0},
                 {TWILL_QP_FETCH_ADD, 8, TWILL_PACKET_READ_RESPONSE_ONLY, 8},
                 {TWILL_QP_READ, 8, TWILL_PACKET_READ_RESPONSE_ONLY, 7},
                 {TWILL_QP_READ, 8, TWILL_PACKET_READ_RESPONSE_ONLY, 9},
                 {TWILL_QP_READ, MTU, TWILL_PACKET_READ_RESPONSE_FIRST, MTU},
                 {TWILL_QP_READ, MTU + 1, TWILL_PACKET_READ_RESPONSE_ONLY, MTU},
                 {TWILL_QP_READ, MTU + 1, TWILL_PACKET_READ_RESPONSE_ONLY, MTU + 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_rc();
        POST(&a, cases[i].request, cases[i].bytes, .work_id = 1);
        lose(&a);
        EXPECT_VERDICT(INJECT(&a, cases[i].payload_bytes, .opcode = cases[i].response, .psn = PSN(0)), BAD_RESPONSE);
        EXPECT_DONE(&a, 1, i < 4 ? TWILL_QP_BAD_RESPONSE : TWILL_QP_LOCAL_LENGTH_ERROR);
    }
}

Test(qp_requester, the_initiator_depth_and_a_fence_hold_requests_back, .init = start_rc)
{
    for (int i = 0; i < 5; i++)
        POST(&a, i % 2 ? TWILL_QP_FETCH_ADD : TWILL_QP_READ, 8);
    POST(&a, TWILL_QP_WRITE, 1);
    POST(&a, TWILL_QP_WRITE, 1, .flags = TWILL_QP_FENCE);
    CHECK_EQ(lose(&a), 4);
    wait_for_deadline(&a);
    CHECK_EQ(carry(&a), 4);
    give(&a, take(&b));
    CHECK_EQ(carry(&a), 2);
    for (int i = 0; i < 4; i++) {
        EXPECT_SILENCE(&a);
        give(&a, take(&b));
    }
    EXPECT_PACKET(&a, TWILL_PACKET_WRITE_ONLY, PSN(6)); /* the WRITE before it is not complete, and need not be */
}

Test(qp_requester, a_bad_list_fails_in_its_turn_and_sends_nothing)
{
    for (int i = 0; i < 5; i++) {
        start_rc();
        const struct work bad[] = {
            {TWILL_QP_SEND, 1, .lkey = 0x999, .work_id = 2},
            {TWILL_QP_WRITE, 3 * MTU, .local_at = BUFFER_BYTES - 2 * MTU, .work_id = 2},
            {TWILL_QP_WRITE, 1, .lkey = add_region(&a, 0, 8, PD + 1, 0), .work_id = 2},
            {TWILL_QP_READ, 8, .lkey = add_region(&a, 0, 8, PD, 0), .work_id = 2},
            {TWILL_QP_LOCAL_INVALIDATE, .rkey = 0x999, .work_id = 2},
        };
        POST(&a, TWILL_QP_WRITE, 1, .work_id = 1);
        CHECK(!try_post(&a, bad[i]));
        POST(&a, TWILL_QP_WRITE, 1, .work_id = 3);
        exchange();
        CHECK_EQ(a.qp.counters.sent, 1);
        EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
        EXPECT_DONE(&a, 2, TWILL_QP_LOCAL_PROTECTION_ERROR);
        EXPECT_DONE(&a, 3, TWILL_QP_FLUSHED);
    }
}

Test(qp_requester, a_bad_last_entry_stops_the_first_packet, .init = start_rc)
{
    struct twill_qp_sge sges[] = {{ADDRESS, 2 * MTU, a.key}, {ADDRESS, 1, 0x999}};
    CHECK(!twill_qp_post_send(&a.qp, &(struct twill_qp_send_request){.sges = sges, .sge_count = 2}));
    EXPECT_SILENCE(&a);
    EXPECT_DONE(&a, 0, TWILL_QP_LOCAL_PROTECTION_ERROR);
}

Test(qp_requester, a_key_that_goes_during_a_read_stops_its_responses, .init = start_rc)
{
    POST(&a, TWILL_QP_READ, 2 * MTU, .work_id = 1);
    carry(&a);
    give(&a, take(&b));
    CHECK(!twill_mr_deregister(&a.regions, a.key));
    EXPECT_VERDICT(give(&a, take(&b)), WRONG_LKEY);
    EXPECT_DONE(&a, 1, TWILL_QP_LOCAL_PROTECTION_ERROR);
}

Test(qp_requester, a_local_invalidate_lets_earlier_resends_use_the_key, .init = start_rc)
{
    uint32_t key = add_region(&a, 0, 8, PD, 0);
    POST(&a, TWILL_QP_WRITE, 8, .lkey = key, .work_id = 1);
    POST(&a, TWILL_QP_LOCAL_INVALIDATE, .rkey = key, .work_id = 2);
    POST(&a, TWILL_QP_WRITE, 8, .work_id = 3);
    POST(&a, TWILL_QP_WRITE, 8, .lkey = key, .work_id = 4);
    CHECK_EQ(lose(&a), 1);
    wait_for_deadline(&a);
    exchange();
    EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
    CHECK_EQ(EXPECT_DONE(&a, 2, TWILL_QP_SUCCESS).opcode, TWILL_QP_DONE_LOCAL_INVALIDATE);
    EXPECT_DONE(&a, 3, TWILL_QP_SUCCESS);
    EXPECT_DONE(&a, 4, TWILL_QP_LOCAL_PROTECTION_ERROR);
}

Test(qp_requester, credits_limit_only_what_needs_a_receive, .init = start_rc)
{
    POST(&a, TWILL_QP_WRITE, 1);
    lose(&a);
    ACK(0, 2);
    POST(&a, TWILL_QP_SEND, 1);
    POST(&a, TWILL_QP_WRITE, 1);
    POST(&a, TWILL_QP_WRITE_IMMEDIATE, 1);
    POST(&a, TWILL_QP_WRITE, 1);
    for (int i = 0; i < 8; i++)
        POST(&a, TWILL_QP_SEND, 1);
    CHECK_EQ(lose(&a), 4);
    ACK(0, 3); /* nothing new is acknowledged */
    CHECK_EQ(lose(&a), 1);
    ACK(1, 5); /* code 5 is six receives, after the first SEND */
    ACK(1, 1); /* an older count, reordered */
    CHECK_EQ(lose(&a), 4);
    ACK(1, NO_COUNT);
    CHECK_EQ(lose(&a), 3);
}

Test(qp_requester, without_credit_one_packet_probes, .init = start_rc)
{
    POST(&a, TWILL_QP_WRITE, 1);
    lose(&a);
    ACK(0, 0);
    POST(&a, TWILL_QP_SEND, 3 * MTU);
    POST(&a, TWILL_QP_SEND, 1);
    CHECK(EXPECT_PACKET(&a, TWILL_PACKET_SEND_FIRST, PSN(1))->packet.transport.ack_request);
    EXPECT_SILENCE(&a);
    ACK(1, 0);
    CHECK_EQ(lose(&a), 2);
    ACK(3, 0);
    EXPECT_PACKET(&a, TWILL_PACKET_SEND_ONLY, PSN(4));
}

Test(qp_requester, a_window_bounds_the_flight_and_never_stalls)
{
    const uint32_t windows[] = {0, 1, MTU, 1000, 16 * MTU};
    for (size_t i = 0; i < COUNT_OF(windows); i++) {
        start_rc();
        POST(&a, TWILL_QP_WRITE, 100 * MTU, .work_id = 1);
        give(&b, take(&a)); /* without AckReq, before the window shrinks */
        twill_qp_set_window(&a.qp, windows[i]);
        for (carry(&a); carry(&b); carry(&a))
            CHECK(twill_qp_in_flight_bytes(&a.qp) <= windows[i] + MTU);
        EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
        CHECK_EQ(twill_qp_in_flight_bytes(&a.qp), 0);
    }
}

Test(qp_requester, events_give_acknowledged_bytes_and_clean_round_trips, .init = start_rc)
{
    POST(&a, TWILL_QP_WRITE, MTU + 10);
    POST(&a, TWILL_QP_READ, MTU + 20);
    carry(&a);
    CHECK_EQ(twill_qp_in_flight_bytes(&a.qp), 2 * MTU + 30);
    now_ns += 700;
    carry(&b);
    struct twill_qp_events events = twill_qp_take_events(&a.qp);
    CHECK(events.flags == TWILL_QP_EVENT_RTT && events.rtt_ns == 700);
    CHECK(events.acked_packets == 4 && events.acked_bytes == 2 * MTU + 30);

    POST(&a, TWILL_QP_WRITE, 5);
    lose(&a);
    wait_for_deadline(&a);
    exchange();
    events = twill_qp_take_events(&a.qp);
    CHECK(events.flags == TWILL_QP_EVENT_TIMEOUT && events.acked_bytes == 5);
}

/* -- A receiver that may not be ready -- */

Test(qp_requester, before_any_credit_count_one_message_goes, .init = start_rc)
{
    POST(&a, TWILL_QP_SEND, 3 * MTU);
    POST(&a, TWILL_QP_WRITE, 1);
    POST(&a, TWILL_QP_WRITE_IMMEDIATE, 1);
    POST(&a, TWILL_QP_SEND, 1);
    CHECK_EQ(lose(&a), 4);
    ACK(2, 2);
    CHECK_EQ(lose(&a), 2);
}

Test(qp_requester, after_an_rnr_nak_one_packet_goes_and_nothing_behind_it)
{
    for (unsigned n = 0; n < 4; n++) {
        start_rc();
        POST(&a, TWILL_QP_WRITE, 1);
        lose(&a);
        ACK(0, n % 2 ? NO_COUNT : 9);
        POST(&a, TWILL_QP_SEND, n / 2 * 3 * MTU);
        POST(&a, TWILL_QP_WRITE, 9 * MTU);
        lose(&a);
        ACK(1, TWILL_PACKET_SYNDROME_RNR_NAK + 1);
        wait_for_deadline(&a);
        CHECK_EQ(lose(&a), 1);
    }
}

Test(qp_requester, a_peer_without_counts_gets_a_slow_start_after_an_rnr_nak)
{
    prepare(TWILL_QP_RC);
    a.config.send_capacity = 64;
    start();
    for (int n = 0; n < 64; n++)
        POST(&a, TWILL_QP_SEND, 1);
    lose(&a);
    ACK(0, TWILL_PACKET_SYNDROME_RNR_NAK + 1);
    wait_for_deadline(&a);
    const unsigned flights[] = {1, 1, 1, 1, 2, 3, 4, 6, 9, 14, 21};
    for (unsigned i = 0, sent = 0; i < COUNT_OF(flights); i++) {
        CHECK_EQ(lose(&a), flights[i]);
        sent += flights[i];
        ACK(sent - 1, NO_COUNT);
    }
}

Test(qp_requester, a_peer_that_replays_a_read_costs_no_retry_until_it_stops)
{
    prepare(TWILL_QP_RC);
    a.attributes.retry_count = 0;
    start();
    POST(&a, TWILL_QP_WRITE, 1, .work_id = 1);
    for (int round = 0; round < 20; round++) {
        CHECK_EQ(lose(&a), 1);
        if (round < 19)
            EXPECT_VERDICT(INJECT(&a, MTU, .opcode = TWILL_PACKET_READ_RESPONSE_MIDDLE, .psn = PSN(-9)),
                           STALE_RESPONSE);
        else
            ACK(-9, NO_COUNT);
        wait_for_deadline(&a);
    }
    EXPECT_SILENCE(&a);
    EXPECT_DONE(&a, 1, TWILL_QP_RETRIES_EXCEEDED);
}

Test(qp_requester, going_back_reports_the_bytes_that_it_gives_up, .init = start_rc)
{
    POST(&a, TWILL_QP_WRITE, 4 * MTU + 5);
    lose(&a);
    ACK(1, TWILL_PACKET_NAK_SEQUENCE);
    CHECK_EQ(twill_qp_take_report(&a.qp).lost_bytes, 3 * MTU + 5);
    lose(&a);
    ACK(2, NO_COUNT);
    wait_for_deadline(&a);
    lose(&a);
    CHECK_EQ(twill_qp_take_report(&a.qp).lost_bytes, MTU + 5);
    ACK(3, TWILL_PACKET_SYNDROME_RNR_NAK);
    CHECK_EQ(twill_qp_take_report(&a.qp).lost_bytes, 0);
}
