/* The rules of the RC responder, and the checks that every arriving packet meets. The rig holds each refused packet to
 * leaving memory untouched. */
#define TWILL_SIMD 0
#include "qp_expect.h"

#define WRITE_ONLY(n, ...) \
    INJECT(&b, 4, .opcode = TWILL_PACKET_WRITE_ONLY, .psn = PSN(n), .dma_bytes = 4, .ack_request = true, __VA_ARGS__)
#define WRITE(n) WRITE_ONLY(n, .version = 0)
#define READ(n, at, bytes) \
    INJECT(&b, 0, .opcode = TWILL_PACKET_READ_REQUEST, .psn = PSN(n), .address = ADDRESS + (at), .dma_bytes = (bytes))
#define ADD(n, addend) INJECT(&b, 0, .opcode = TWILL_PACKET_FETCH_ADD, .psn = PSN(n), .swap_add = (addend))

static void expect_refusal(unsigned syndrome, uint32_t psn, uint32_t msn)
{
    EXPECT_REPLY(&b, syndrome, psn, msn);
    EXPECT_SILENCE(&b);
    EXPECT_STATE(&b, ERROR);
    CHECK(twill_qp_take_events(&b.qp).flags & TWILL_QP_EVENT_FAILED);
    EXPECT_VERDICT(WRITE(0), WRONG_STATE);
}

Test(qp_responder, a_gap_draws_one_nak_and_half_the_psns_are_duplicates, .init = start_rc)
{
    EXPECT_VERDICT(WRITE(0x7fffff), OUT_OF_SEQUENCE);
    EXPECT_REPLY(&b, TWILL_PACKET_NAK_SEQUENCE, PSN(0), 0);
    EXPECT_VERDICT(WRITE(1), OUT_OF_SEQUENCE);
    EXPECT_SILENCE(&b);
    EXPECT_VERDICT(WRITE(0), ACCEPTED);
    EXPECT_REPLY(&b, 0, PSN(0), 1);
    EXPECT_VERDICT(WRITE_ONLY(0x800001, .address = ADDRESS + 100), DUPLICATE);
    EXPECT_REPLY(&b, 0, PSN(0), 1);
    EXPECT_VERDICT(WRITE(2), OUT_OF_SEQUENCE);
    EXPECT_VERDICT(WRITE(1), ACCEPTED); /* before the NAK has left */
    EXPECT_REPLY(&b, 0, PSN(1), 2);
    EXPECT_SILENCE(&b);
}

/* Linux once raised the MSN before a message's last packet (commit 9fcd67d1772c). */
Test(qp_responder, the_msn_counts_whole_messages, .init = start_rc)
{
    for (uint8_t n = 0; n < 3; n++) {
        INJECT(&b, MTU, .opcode = TWILL_PACKET_WRITE_FIRST + n, .psn = PSN(n), .dma_bytes = 3 * MTU,
               .ack_request = true);
        EXPECT_REPLY(&b, 0, PSN(n), n == 2);
    }
    INJECT(&b, 0, .opcode = TWILL_PACKET_WRITE_ONLY, .psn = PSN(3));
    EXPECT_SILENCE(&b);
}

/* The mori library once compared a 24-bit MSN with 32-bit indices. The other counters start at their wraps. */
Test(qp_responder, the_msn_wraps, .init = start_rc)
{
    const uint32_t starts[] = {0xfffffe, 0xfffffffe};
    for (uint32_t n = 0; n < 8; n++) {
        if (n % 4 == 0)
            b.qp.responder_.msn = starts[n / 4];
        post_receive(&b, n, 0, 1);
        POST(&a, TWILL_QP_SEND, 1, .work_id = n);
        carry(&a);
        give(&a, EXPECT_REPLY(&b, 0, PSN(n), (0xffffff + n % 4) & 0xffffff));
        EXPECT_DONE(&a, n, TWILL_QP_SUCCESS);
    }
}

Test(qp_responder, a_duplicate_send_takes_no_receive, .init = start_rc)
{
    post_receive(&b, 1, 0, 8);
    post_receive(&b, 2, 8, 8);
    struct frame *send = CRAFT(&b, 8, .opcode = TWILL_PACKET_SEND_ONLY, .psn = PSN(0), .solicited = true);
    give(&b, send);
    EXPECT_VERDICT(give(&b, send), DUPLICATE);
    EXPECT_REPLY(&b, 1, PSN(0), 1);
    CHECK_EQ(EXPECT_DONE(&b, 1, TWILL_QP_SUCCESS).flags, TWILL_QP_WITH_SOLICITED);
    CHECK(!has_completion(&b));
}

/* Soft-RoCE takes such an ACK for the answer, and completes the request with whatever its buffer held. */
Test(qp_responder, no_plain_ack_has_the_psn_of_a_read_or_an_atomic, .init = start_rc)
{
    WRITE(0);
    lose(&b);
    for (unsigned n = 1; n <= 2; n++) {
        EXPECT_VERDICT(n == 1 ? ADD(1, 1) : READ(2, 0, 4), ACCEPTED);
        lose(&b);
        EXPECT_VERDICT(WRITE(0), DUPLICATE);
        EXPECT_REPLY(&b, 0, PSN(0), n + 1);
    }
    post_receive(&b, 1, 0, 4);
    EXPECT_SILENCE(&b);
}

Test(qp_responder, a_duplicate_read_is_served_afresh_from_where_it_says, .init = start_rc)
{
    READ(0, 0, 3 * MTU);
    READ(3, 0, 1);
    CHECK_EQ(lose(&b), 4);
    b.buffer[MTU] = 42;
    EXPECT_VERDICT(READ(1, MTU, 2 * MTU), DUPLICATE);
    struct frame *first = EXPECT_PACKET(&b, TWILL_PACKET_READ_RESPONSE_FIRST, PSN(1));
    CHECK(first->packet.payload[0] == 42 && first->packet.transport.msn == 1);
    EXPECT_PACKET(&b, TWILL_PACKET_READ_RESPONSE_LAST, PSN(2));
    EXPECT_SILENCE(&b);

    EXPECT_VERDICT(READ(1, 0, 2 * MTU + 1), INVALID_REQUEST);
    EXPECT_VERDICT(READ(2, BUFFER_BYTES - 1, 2), OUT_OF_BOUNDS);
    EXPECT_VERDICT(ADD(3, 1), INVALID_REQUEST);
    EXPECT_VERDICT(READ(-1, 0, 1), DUPLICATE);
    READ(2, 0, 1);
    CHECK(!twill_mr_deregister(&b.regions, b.key));
    EXPECT_VERDICT(READ(3, 0, 1), WRONG_RKEY);
    EXPECT_SILENCE(&b);
    EXPECT_STATE(&b, RTS);
}

Test(qp_responder, a_duplicate_atomic_gets_its_saved_result_while_that_is_kept, .init = start_rc)
{
    memset(b.buffer, 0xff, 8);
    for (unsigned n = 0; n < 5; n++) {
        EXPECT_VERDICT(ADD(n, 10), ACCEPTED);
        lose(&b);
    }
    for (unsigned n = 1; n < 5; n++) {
        EXPECT_VERDICT(ADD(n, 10), DUPLICATE);
        CHECK_EQ(EXPECT_PACKET(&b, TWILL_PACKET_ATOMIC_ACK, PSN(n))->packet.transport.original, 10 * n - 1);
    }
    EXPECT_VERDICT(ADD(0, 10), DUPLICATE);
    EXPECT_SILENCE(&b);
    CHECK_EQ(word_at(&b, 0), 49);
}

Test(qp_responder, compare_and_swap_swaps_only_on_a_match, .init = start_rc)
{
    uint64_t first = word_at(&b, 8);
    POST(&a, TWILL_QP_COMPARE_SWAP, 8, .remote_at = 8, .compare = first ^ 1ull << 63, .swap_add = 1);
    POST(&a, TWILL_QP_COMPARE_SWAP, 8, .local_at = 9, .remote_at = 8, .compare = first, .swap_add = 2);
    exchange();
    CHECK(word_at(&a, 0) == first && word_at(&a, 9) == first && word_at(&b, 8) == 2);
}

Test(qp_responder, responses_leave_in_order_and_a_nak_comes_last, .init = start_rc)
{
    READ(0, 0, 2 * MTU);
    WRITE(2);
    ADD(3, 1);
    WRITE_ONLY(4, .rkey = 0x999);
    EXPECT_PACKET(&b, TWILL_PACKET_READ_RESPONSE_FIRST, PSN(0));
    EXPECT_PACKET(&b, TWILL_PACKET_READ_RESPONSE_LAST, PSN(1));
    EXPECT_PACKET(&b, TWILL_PACKET_ATOMIC_ACK, PSN(3));
    expect_refusal(TWILL_PACKET_NAK_REMOTE_ACCESS, PSN(4), 3);
    CHECK_EQ(twill_qp_failure(&b.qp), TWILL_QP_LOCAL_ACCESS_ERROR);
}

Test(qp_responder, one_read_too_many_is_an_invalid_request)
{
    for (uint32_t resources = 0; resources <= 2; resources++) {
        prepare(TWILL_QP_RC);
        b.config.responder_resources = resources;
        start();
        for (uint32_t n = 0; n < resources; n++)
            EXPECT_VERDICT(READ(n, 0, 1), ACCEPTED);
        EXPECT_VERDICT(ADD(resources, 1), INVALID_REQUEST);
        for (uint32_t n = 0; n < resources; n++)
            EXPECT_PACKET(&b, TWILL_PACKET_READ_RESPONSE_ONLY, PSN(n));
        expect_refusal(TWILL_PACKET_NAK_INVALID_REQUEST, PSN(resources), resources);
    }
}

Test(qp_responder, rnr_nak_then_silence_and_a_write_resumes_at_its_last_packet, .init = start_rc)
{
    POST(&a, TWILL_QP_WRITE_IMMEDIATE, 2 * MTU + 1, .work_id = 1);
    POST(&a, TWILL_QP_WRITE, 1, .work_id = 2);
    give(&b, take(&a));
    give(&b, take(&a));
    EXPECT_VERDICT(give(&b, take(&a)), NO_RECEIVE);
    give(&a, EXPECT_REPLY(&b, TWILL_PACKET_SYNDROME_RNR_NAK + 12, PSN(2), 0));
    EXPECT_VERDICT(WRITE(3), OUT_OF_SEQUENCE);
    EXPECT_SILENCE(&b);
    post_receive(&b, 7, 0, 0);
    wait_for_deadline(&a);
    give(&b, EXPECT_PACKET(&a, TWILL_PACKET_WRITE_LAST_IMMEDIATE, PSN(2)));
    CHECK_EQ(EXPECT_DONE(&b, 7, TWILL_QP_SUCCESS).bytes, 2 * MTU + 1);
    CHECK(holds(&b, 0, &a, 0, 2 * MTU + 1));
}

Test(qp_responder, credits_round_down_and_the_first_after_none_is_announced)
{
    const uint32_t counts[] = {0,    1,    2,    3,    4,    6,     8,     12,    16,   24,   32,
                               48,   64,   96,   128,  192,  256,   384,   512,   768,  1024, 1536,
                               2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768};
    prepare(TWILL_QP_RC);
    b.config.receive_capacity = 65536;
    set_cq_capacity(&b, 65536);
    start();
    struct frame write = *CRAFT(&b, 0, .opcode = TWILL_PACKET_WRITE_ONLY, .psn = PSN(0), .ack_request = true);
    for (uint32_t posted = 0, code = 0; posted < 65536; posted++) {
        code += code < 30 && posted == counts[code + 1];
        twill_qp_on_frame(&b.qp, now_ns, write.data, write.bytes);
        EXPECT_REPLY(&b, code, PSN(0), 1);
        post_receive(&b, 0, 0, 1);
        if (posted == 0)
            EXPECT_REPLY(&b, 1, PSN(0), 1);
        EXPECT_SILENCE(&b);
    }
}

Test(qp_responder, a_receive_counts_as_a_credit_until_its_message_ends, .init = start_rc)
{
    post_receive(&b, 1, 0, 4096);
    INJECT(&b, MTU, .opcode = TWILL_PACKET_SEND_FIRST, .psn = PSN(0), .ack_request = true);
    EXPECT_REPLY(&b, 1, PSN(0), 0);
    INJECT(&b, 1, .opcode = TWILL_PACKET_SEND_LAST, .psn = PSN(1), .ack_request = true);
    EXPECT_REPLY(&b, 0, PSN(1), 1);
}

Test(qp_responder, a_new_read_displaces_the_repeat_of_the_oldest, .init = start_rc)
{
    for (unsigned n = 0; n < 4; n++)
        READ(n, 0, 1);
    CHECK_EQ(lose(&b), 4);
    READ(0, 0, 1);
    READ(2, 0, 1);
    EXPECT_VERDICT(READ(4, 0, 1), ACCEPTED);
    EXPECT_PACKET(&b, TWILL_PACKET_READ_RESPONSE_ONLY, PSN(2));
    EXPECT_PACKET(&b, TWILL_PACKET_READ_RESPONSE_ONLY, PSN(4));
    EXPECT_SILENCE(&b);
}

Test(qp_responder, opcodes_and_lengths_that_do_not_fit_the_message)
{
    enum {
        NONE = 0xff
    };
    const struct {
        uint8_t before, opcode;
        uint32_t payload_bytes, dma_bytes;
    } cases[] = {
        {NONE, TWILL_PACKET_SEND_MIDDLE, MTU, 0},
        {NONE, TWILL_PACKET_WRITE_LAST, 4, 0},
        {NONE, TWILL_PACKET_SEND_FIRST, MTU - 4, 0},
        {NONE, TWILL_PACKET_SEND_FIRST, MTU + 4, 0},
        {NONE, TWILL_PACKET_SEND_ONLY, MTU + 1, 0},
        {NONE, TWILL_PACKET_WRITE_ONLY, 4, 8},
        {NONE, TWILL_PACKET_WRITE_ONLY, 8, 4},
        {NONE, TWILL_PACKET_WRITE_ONLY, 4, 0},
        {NONE, TWILL_PACKET_WRITE_FIRST, MTU, MTU},
        {NONE, TWILL_PACKET_WRITE_FIRST, MTU, 0x80000001},
        {NONE, TWILL_PACKET_READ_REQUEST, 0, 0x80000001},
        {TWILL_PACKET_SEND_FIRST, TWILL_PACKET_SEND_FIRST, MTU, 0},
        {TWILL_PACKET_SEND_FIRST, TWILL_PACKET_WRITE_LAST, MTU, 2 * MTU},
        {TWILL_PACKET_SEND_FIRST, TWILL_PACKET_SEND_LAST, 0, 0},
        {TWILL_PACKET_SEND_FIRST, TWILL_PACKET_READ_REQUEST, 0, 4},
        {TWILL_PACKET_WRITE_FIRST, TWILL_PACKET_FETCH_ADD, 0, 2 * MTU},
        {TWILL_PACKET_WRITE_FIRST, TWILL_PACKET_SEND_LAST, MTU, 2 * MTU},
        {TWILL_PACKET_WRITE_FIRST, TWILL_PACKET_WRITE_MIDDLE, MTU, 2 * MTU},
        {TWILL_PACKET_WRITE_FIRST, TWILL_PACKET_WRITE_LAST, 5, MTU + 4},
        {TWILL_PACKET_WRITE_FIRST, TWILL_PACKET_WRITE_LAST, 3, MTU + 4},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_rc();
        post_receive(&b, 1, 0, 4096);
        uint32_t n = cases[i].before != NONE, dma_bytes = cases[i].dma_bytes;
        if (n)
            EXPECT_VERDICT(INJECT(&b, MTU, .opcode = cases[i].before, .psn = PSN(0), .dma_bytes = dma_bytes), ACCEPTED);
        EXPECT_VERDICT(
            INJECT(&b, cases[i].payload_bytes, .opcode = cases[i].opcode, .psn = PSN(n), .dma_bytes = dma_bytes),
            INVALID_REQUEST);
        expect_refusal(TWILL_PACKET_NAK_INVALID_REQUEST, PSN(n), 0);
        bool held = cases[i].before == TWILL_PACKET_SEND_FIRST;
        EXPECT_DONE(&b, 1, held ? TWILL_QP_REMOTE_INVALID_REQUEST : TWILL_QP_FLUSHED);
    }
}

Test(qp_responder, each_operation_against_each_wrong_key_right_and_range)
{
    const uint8_t opcodes[] = {TWILL_PACKET_WRITE_ONLY, TWILL_PACKET_READ_REQUEST, TWILL_PACKET_FETCH_ADD};
    for (unsigned n = 0; n < 3 * 9; n++) {
        uint32_t right = (uint32_t)TWILL_MR_REMOTE_WRITE << n % 3, fault = n / 3;
        prepare(TWILL_QP_RC);
        b.attributes.access &= fault == 8 ? ~right : ~0u;
        start();
        uint32_t key = add_region(&b, 64, 68, fault == 0 ? PD + 1 : PD, fault == 1 ? ALL_RIGHTS - right : ALL_RIGHTS);
        CHECK(fault != 2 || !twill_mr_invalidate(&b.regions, key, PD, 0));
        CHECK(fault != 3 || !twill_mr_deregister(&b.regions, key));
        const uint64_t outside[] = {ADDRESS + 56, ADDRESS + 128, 0 - 8ull, ADDRESS + 64 + (1ull << 32)};
        enum twill_qp_verdict verdict =
            INJECT(&b, n % 3 ? 0 : 8, .opcode = opcodes[n % 3], .psn = PSN(0), .rkey = key,
                   .address = fault / 4 == 1 ? outside[fault % 4] : ADDRESS + 64, .dma_bytes = 8);
        const enum twill_qp_verdict wanted[] = {TWILL_QP_PACKET_WRONG_RKEY, TWILL_QP_PACKET_OUT_OF_BOUNDS,
                                                TWILL_QP_PACKET_INVALID_REQUEST};
        CHECK_EQ(verdict, wanted[fault / 4]);
        expect_refusal(fault == 8 ? TWILL_PACKET_NAK_INVALID_REQUEST : TWILL_PACKET_NAK_REMOTE_ACCESS, PSN(0), 0);
    }
}

Test(qp_responder, a_write_that_would_end_outside_is_refused_at_its_start, .init = start_rc)
{
    EXPECT_VERDICT(INJECT(&b, MTU, .opcode = TWILL_PACKET_WRITE_FIRST, .psn = PSN(0), .dma_bytes = BUFFER_BYTES + 1),
                   OUT_OF_BOUNDS);
}

Test(qp_responder, a_misaligned_atomic_is_an_invalid_request, .init = start_rc)
{
    EXPECT_VERDICT(
        INJECT(&b, 0, .opcode = TWILL_PACKET_FETCH_ADD, .psn = PSN(0), .address = ADDRESS + 4, .swap_add = 1),
        INVALID_REQUEST);
    expect_refusal(TWILL_PACKET_NAK_INVALID_REQUEST, PSN(0), 0);
}

Test(qp_responder, a_key_that_goes_within_a_message_ends_it)
{
    for (int opcode = TWILL_QP_WRITE; opcode <= TWILL_QP_READ; opcode += 2) {
        start_rc();
        post_receive(&b, 2, 0, 3 * MTU);
        POST(&a, opcode, 3 * MTU, .work_id = 1);
        give(&b, take(&a));
        if (opcode == TWILL_QP_READ)
            give(&a, take(&b));
        CHECK(!twill_mr_deregister(&b.regions, b.key));
        exchange();
        bool sends = opcode == TWILL_QP_SEND;
        EXPECT_DONE(&a, 1, sends ? TWILL_QP_REMOTE_OPERATION_ERROR : TWILL_QP_REMOTE_ACCESS_ERROR);
        EXPECT_DONE(&b, 2, sends ? TWILL_QP_LOCAL_PROTECTION_ERROR : TWILL_QP_FLUSHED);
        CHECK(holds(&a, MTU, &a, MTU, MTU) && holds(&b, MTU, &b, MTU, MTU));
    }
}

Test(qp_responder, a_send_one_byte_too_long, .init = start_rc)
{
    post_receive(&b, 2, 0, MTU + 9);
    POST(&a, TWILL_QP_SEND, MTU + 10, .work_id = 1);
    exchange();
    CHECK_EQ(b.qp.counters.received[TWILL_QP_PACKET_TOO_LONG], 1);
    EXPECT_DONE(&a, 1, TWILL_QP_REMOTE_INVALID_REQUEST);
    EXPECT_DONE(&b, 2, TWILL_QP_LOCAL_LENGTH_ERROR);
}

Test(qp_responder, send_with_invalidate_ends_a_key_that_allows_it)
{
    for (int allowed = 0; allowed < 2; allowed++) {
        start_rc();
        uint32_t key = add_region(&b, 0, 8, PD, ALL_RIGHTS - (allowed ? 0 : TWILL_MR_REMOTE_INVALIDATE));
        post_receive(&b, 3, 0, 8);
        POST(&a, TWILL_QP_SEND_INVALIDATE, 8, .rkey = key, .work_id = 1);
        POST(&a, TWILL_QP_WRITE, 8, .rkey = key, .work_id = 2);
        exchange();
        for (; twill_qp_deadline_ns(&a.qp) != TWILL_NEVER_NS; exchange())
            wait_for_deadline(&a);
        EXPECT_DONE(&a, 1, allowed ? TWILL_QP_SUCCESS : TWILL_QP_RETRIES_EXCEEDED); /* there is no NAK */
        EXPECT_DONE(&a, 2, allowed ? TWILL_QP_REMOTE_ACCESS_ERROR : TWILL_QP_FLUSHED);
        EXPECT_DONE(&b, 3, allowed ? TWILL_QP_SUCCESS : TWILL_QP_LOCAL_ACCESS_ERROR);
    }
}

Test(qp_responder, partition_keys_match_if_one_is_a_full_member)
{
    const uint16_t pkeys[] = {0x8001, 0x0001, 0x8002, 0x8000};
    for (unsigned n = 0; n < 8; n++) {
        prepare(TWILL_QP_RC);
        b.attributes.pkey = pkeys[n / 4];
        start();
        CHECK_EQ(WRITE_ONLY(0, .pkey = pkeys[n % 4]), n < 2 || n == 4 ? 0 : TWILL_QP_PACKET_WRONG_PKEY);
    }
}

Test(qp_responder, strangers_are_dropped_in_silence)
{
    for (unsigned framing = 0; framing < 5; framing++) {
        prepare(TWILL_QP_RC);
        use_framing(framing);
        start();
        EXPECT_VERDICT(WRITE_ONLY(0, .dest_qp = 3), WRONG_QP);
        EXPECT_VERDICT(WRITE_ONLY(0, .dest_qp = TWILL_QP_MULTICAST), WRONG_QP);
        EXPECT_VERDICT(WRITE_ONLY(0, .version = 1), MALFORMED);
        const uint8_t services[] = {TWILL_PACKET_UC, TWILL_PACKET_UD, TWILL_PACKET_XRC};
        for (size_t i = 0; i < COUNT_OF(services); i++)
            EXPECT_VERDICT(INJECT(&b, 4, .opcode = services[i] | TWILL_PACKET_SEND_ONLY, .psn = PSN(0)), WRONG_QP);
        struct twill_packet_route *route = &a.attributes.route, right = *route;
        route->source_lid = route->source_gid[15] = 9;
        EXPECT_VERDICT(WRITE(0), WRONG_ADDRESS);
        *route = right;
        route->destination_lid = route->destination_gid[15] = 9;
        EXPECT_VERDICT(WRITE(0), WRONG_ADDRESS);
        *route = right;
        EXPECT_SILENCE(&b);
        EXPECT_VERDICT(WRITE(0), ACCEPTED);
    }
}

Test(qp_responder, no_cut_or_flipped_packet_gets_in)
{
    prepare(TWILL_QP_RC);
    use_framing(TWILL_PACKET_IB_GLOBAL); /* where one CRC or the other covers every bit */
    start();
    struct frame *write = CRAFT(&b, 5, .opcode = TWILL_PACKET_WRITE_ONLY, .psn = PSN(0), .dma_bytes = 5), hurt;
    for (size_t bit = 0; bit < 8 * write->bytes; bit++) {
        hurt = *write;
        hurt.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
        enum twill_qp_verdict verdict = give(&b, &hurt);
        CHECK(verdict == TWILL_QP_PACKET_BAD_CRC || verdict == TWILL_QP_PACKET_MALFORMED);
    }
    for (hurt = *write; hurt.bytes-- > 0;)
        EXPECT_VERDICT(give(&b, &hurt), MALFORMED);
    EXPECT_SILENCE(&b);
    EXPECT_VERDICT(give(&b, write), ACCEPTED);
}

/* Linux once took an unknown opcode's header length as 0, and once read 8 bytes from an empty payload (commits
 * f8ee926431a7 and 105bf79a23b8). Frames lie at the end of their blocks, for the sanitizer. */
Test(qp_responder, every_opcode_with_every_pad_and_short_length, .init = start_rc)
{
    unsigned accepted = 0;
    for (unsigned n = 0; n < 256 * 4 * 10; n++) {
        uint32_t body_bytes = n / 1024 * 4;
        struct frame *frame = CRAFT(&b, body_bytes, .opcode = TWILL_PACKET_SEND_ONLY, .psn = PSN(0));
        frame->data[42] = (uint8_t)n;
        frame->data[43] = (uint8_t)(n / 256 % 4 << 4);
        twill_packet_seal(frame->data, &a.attributes.route, 54, body_bytes);
        uint8_t *exact = memcpy(malloc(frame->bytes), frame->data, frame->bytes);
        CHECK(!twill_qp_modify(&b.qp, TWILL_QP_STATE_RESET, NULL) && !twill_qp_connect(&b.qp, &b.attributes));
        post_receive(&b, 1, 0, 64);
        if (twill_qp_on_frame(&b.qp, now_ns, exact, frame->bytes) == TWILL_QP_PACKET_ACCEPTED) {
            accepted++;
            CHECK(b.qp.counters.cnps_received > 0 || (uint8_t)n <= TWILL_PACKET_SEND_ONLY_IMMEDIATE);
            b.qp.counters.cnps_received = 0;
        }
        has_completion(&b);
        free(exact);
    }
    /* SEND Only has 37 forms, 33 with immediate data, and each CNP one. The rest lack their keys or their First. */
    CHECK_EQ(accepted, 37 + 33 + 2);
    CHECK(holds(&b, 36, &b, 36, BUFFER_BYTES - 36));
}

static enum twill_qp_verdict give_opcode(struct end *end, unsigned opcode, uint32_t psn)
{
    struct frame *frame = CRAFT(end, 8, .opcode = TWILL_PACKET_WRITE_ONLY, .psn = psn, .dma_bytes = 8);
    frame->data[42] = (uint8_t)opcode;
    twill_packet_seal(frame->data, &a.attributes.route, 54 + 16, 8);
    return give(end, frame);
}

Test(qp_responder, an_unknown_rc_opcode_is_an_invalid_request_only_in_its_turn)
{
    for (unsigned opcode = 0; opcode < 256; opcode++) {
        if (twill_packet_opcode_traits((uint8_t)opcode))
            continue;
        start_rc();
        EXPECT_VERDICT(give_opcode(&b, opcode, PSN(-1)), MALFORMED);
        EXPECT_SILENCE(&b);
        if (opcode & TWILL_PACKET_SERVICE_MASK) {
            EXPECT_VERDICT(give_opcode(&b, opcode, PSN(0)), MALFORMED);
            EXPECT_SILENCE(&b);
            continue;
        }
        EXPECT_VERDICT(give_opcode(&b, opcode, PSN(1)), OUT_OF_SEQUENCE);
        EXPECT_REPLY(&b, TWILL_PACKET_NAK_SEQUENCE, PSN(0), 0);
        EXPECT_VERDICT(give_opcode(&b, opcode, PSN(0)), INVALID_REQUEST);
        expect_refusal(TWILL_PACKET_NAK_INVALID_REQUEST, PSN(0), 0);
    }
}

Test(qp_responder, a_peer_that_goes_back_past_a_replay_ends_it)
{
    for (int resumes_read = 0; resumes_read < 2; resumes_read++) {
        start_rc();
        READ(0, 0, 50 * MTU);
        lose(&b);
        READ(0, 0, 50 * MTU);
        EXPECT_VERDICT(resumes_read ? READ(50, 0, 2 * MTU) : WRITE(50), ACCEPTED);
        READ(0, 0, 50 * MTU);
        if (!resumes_read)
            WRITE(50); /* as in a true go-back, which needs the READ again */
        EXPECT_PACKET(&b, TWILL_PACKET_READ_RESPONSE_FIRST, PSN(0));
        EXPECT_VERDICT(resumes_read ? READ(51, MTU, MTU) : WRITE(50), DUPLICATE);
        EXPECT_PACKET(&b, resumes_read ? TWILL_PACKET_READ_RESPONSE_ONLY : TWILL_PACKET_ACK, PSN(50 + resumes_read));
        EXPECT_SILENCE(&b);
    }
}

Test(qp_responder, no_duplicate_ends_an_answer_that_the_peer_has_not_had, .init = start_rc)
{
    READ(0, 0, 2 * MTU);
    for (int n = 0; n < 3; n++)
        WRITE(2);
    CHECK_EQ(lose(&b), 3);
}

Test(qp_responder, a_refused_write_with_immediate_data_ends_its_receive, .init = start_rc)
{
    post_receive(&b, 1, 0, 0);
    post_receive(&b, 2, 0, 0);
    POST(&a, TWILL_QP_WRITE_IMMEDIATE, 8, .rkey = 0x999);
    exchange();
    EXPECT_DONE(&b, 1, TWILL_QP_LOCAL_ACCESS_ERROR);
    EXPECT_DONE(&b, 2, TWILL_QP_FLUSHED);
}

Test(qp_responder, a_bad_key_to_invalidate_leaves_the_ack_for_what_came_before, .init = start_rc)
{
    post_receive(&b, 1, 0, 8);
    WRITE(0);
    EXPECT_VERDICT(INJECT(&b, 0, .opcode = TWILL_PACKET_SEND_ONLY_INVALIDATE, .psn = PSN(1), .invalidate_rkey = 0x999),
                   WRONG_RKEY);
    expect_refusal(31, PSN(0), 1);
}

Test(qp_responder, only_the_right_psn_establishes_a_connection)
{
    prepare(TWILL_QP_RC);
    create(&b);
    CHECK(!twill_qp_modify(&b.qp, TWILL_QP_STATE_INIT, &b.attributes));
    CHECK(!twill_qp_modify(&b.qp, TWILL_QP_STATE_RTR, &b.attributes));
    WRITE(-1);
    WRITE(1);
    CHECK_EQ(twill_qp_take_events(&b.qp).flags, 0);
    EXPECT_VERDICT(INJECT(&b, 0, .opcode = TWILL_PACKET_SEND_ONLY, .psn = PSN(0)), NO_RECEIVE);
    CHECK_EQ(twill_qp_take_events(&b.qp).flags, TWILL_QP_EVENT_ESTABLISHED);
}

Test(qp_responder, each_change_of_state_from_rtr_on_reads_the_rnr_timer)
{
    const enum twill_qp_state states[] = {TWILL_QP_STATE_RTR, TWILL_QP_STATE_RTS, TWILL_QP_STATE_RTS,
                                          TWILL_QP_STATE_SQD, TWILL_QP_STATE_SQD, TWILL_QP_STATE_RTS};
    prepare(TWILL_QP_RC);
    create(&b);
    CHECK(!twill_qp_modify(&b.qp, TWILL_QP_STATE_INIT, &b.attributes));
    for (unsigned i = 0; i < COUNT_OF(states); i++) {
        b.attributes.rnr_timer = 32;
        CHECK_EQ(twill_qp_modify(&b.qp, states[i], &b.attributes), TWILL_QP_ERR_ATTRIBUTE);
        b.attributes.rnr_timer = (uint8_t)(20 + i);
        CHECK(!twill_qp_modify(&b.qp, states[i], &b.attributes));
        INJECT(&b, 0, .opcode = TWILL_PACKET_SEND_ONLY, .psn = PSN(0));
        EXPECT_REPLY(&b, TWILL_PACKET_SYNDROME_RNR_NAK + 20 + i, PSN(0), 0);
    }
}
