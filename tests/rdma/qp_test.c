/* Queue pairs as verbs objects: set-up, states, queues, scatter lists, congestion signals and DMA. */
#define TWILL_SIMD 0
#include <infiniband/verbs.h>

#include "qp_expect.h"

Test(qp, numbers_are_those_of_verbs)
{
    const int pairs[][2] = {{TWILL_QP_RC, IBV_QPT_RC},
                            {TWILL_QP_UC, IBV_QPT_UC},
                            {TWILL_QP_UD, IBV_QPT_UD},
                            {TWILL_QP_STATE_RESET, IBV_QPS_RESET},
                            {TWILL_QP_STATE_INIT, IBV_QPS_INIT},
                            {TWILL_QP_STATE_RTR, IBV_QPS_RTR},
                            {TWILL_QP_STATE_RTS, IBV_QPS_RTS},
                            {TWILL_QP_STATE_SQD, IBV_QPS_SQD},
                            {TWILL_QP_STATE_SQE, IBV_QPS_SQE},
                            {TWILL_QP_STATE_ERROR, IBV_QPS_ERR},
                            {TWILL_QP_WRITE, IBV_WR_RDMA_WRITE},
                            {TWILL_QP_WRITE_IMMEDIATE, IBV_WR_RDMA_WRITE_WITH_IMM},
                            {TWILL_QP_SEND, IBV_WR_SEND},
                            {TWILL_QP_SEND_IMMEDIATE, IBV_WR_SEND_WITH_IMM},
                            {TWILL_QP_READ, IBV_WR_RDMA_READ},
                            {TWILL_QP_COMPARE_SWAP, IBV_WR_ATOMIC_CMP_AND_SWP},
                            {TWILL_QP_FETCH_ADD, IBV_WR_ATOMIC_FETCH_AND_ADD},
                            {TWILL_QP_LOCAL_INVALIDATE, IBV_WR_LOCAL_INV},
                            {TWILL_QP_SEND_INVALIDATE, IBV_WR_SEND_WITH_INV},
                            {TWILL_QP_FENCE, IBV_SEND_FENCE},
                            {TWILL_QP_SIGNALLED, IBV_SEND_SIGNALED},
                            {TWILL_QP_SOLICITED, IBV_SEND_SOLICITED},
                            {TWILL_QP_LOCAL_LENGTH_ERROR, IBV_WC_LOC_LEN_ERR},
                            {TWILL_QP_LOCAL_PROTECTION_ERROR, IBV_WC_LOC_PROT_ERR},
                            {TWILL_QP_FLUSHED, IBV_WC_WR_FLUSH_ERR},
                            {TWILL_QP_BAD_RESPONSE, IBV_WC_BAD_RESP_ERR},
                            {TWILL_QP_LOCAL_ACCESS_ERROR, IBV_WC_LOC_ACCESS_ERR},
                            {TWILL_QP_REMOTE_INVALID_REQUEST, IBV_WC_REM_INV_REQ_ERR},
                            {TWILL_QP_REMOTE_ACCESS_ERROR, IBV_WC_REM_ACCESS_ERR},
                            {TWILL_QP_REMOTE_OPERATION_ERROR, IBV_WC_REM_OP_ERR},
                            {TWILL_QP_RETRIES_EXCEEDED, IBV_WC_RETRY_EXC_ERR},
                            {TWILL_QP_RNR_RETRIES_EXCEEDED, IBV_WC_RNR_RETRY_EXC_ERR},
                            {TWILL_QP_DONE_SEND, IBV_WC_SEND},
                            {TWILL_QP_DONE_WRITE, IBV_WC_RDMA_WRITE},
                            {TWILL_QP_DONE_READ, IBV_WC_RDMA_READ},
                            {TWILL_QP_DONE_COMPARE_SWAP, IBV_WC_COMP_SWAP},
                            {TWILL_QP_DONE_FETCH_ADD, IBV_WC_FETCH_ADD},
                            {TWILL_QP_DONE_LOCAL_INVALIDATE, IBV_WC_LOCAL_INV},
                            {TWILL_QP_DONE_RECEIVE, IBV_WC_RECV},
                            {TWILL_QP_DONE_RECEIVE_WRITE, IBV_WC_RECV_RDMA_WITH_IMM},
                            {TWILL_QP_WITH_GRH, IBV_WC_GRH},
                            {TWILL_QP_WITH_IMMEDIATE, IBV_WC_WITH_IMM},
                            {TWILL_QP_WITH_INVALIDATE, IBV_WC_WITH_INV}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        CHECKF(pairs[i][0] == pairs[i][1], "pair %zu", i);
}

Test(qp, each_error_and_verdict_has_its_own_text)
{
    for (int i = 0; i <= TWILL_QP_PACKET_BAD_RESPONSE; i++) {
        for (int j = i + 1; j <= TWILL_QP_PACKET_BAD_RESPONSE + 1; j++) {
            CHECK(strcmp(twill_qp_verdict_text(i), twill_qp_verdict_text(j)) != 0);
            CHECK(i > TWILL_QP_ERR_NOT_FOUND || strcmp(twill_qp_strerror(i), twill_qp_strerror(j)) != 0);
        }
    }
}

Test(qp, init_refuses_bad_configs_and_memory)
{
    static uint64_t memory[1024];
    prepare(TWILL_QP_RC);
    struct twill_qp_config bad[12];
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        bad[i] = a.config;
    bad[0].type = 0;
    bad[1].number = TWILL_QP_MULTICAST;
    bad[2].regions = NULL;
    bad[3].send_cq = NULL;
    bad[4].receive_cq = NULL;
    bad[5].srq = &a.srq;
    bad[6].send_capacity = 0;
    bad[7].send_capacity = 12;
    bad[8].receive_capacity = ~0u;
    bad[9].max_sges = TWILL_QP_MAX_SGES + 1;
    bad[10].responder_resources = 3;
    bad[11].responder_resources = 512;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_EQ(twill_qp_init(&a.qp, memory, sizeof memory, bad[i]), TWILL_QP_ERR_CONFIG);
    CHECK_EQ(twill_qp_init(&a.qp, memory, twill_qp_size(a.config) - 1, a.config), TWILL_QP_ERR_SIZE);
    CHECK_EQ(twill_qp_init(&a.qp, (char *)memory + 2, sizeof memory - 2, a.config), TWILL_QP_ERR_ALIGNMENT);
    CHECK_EQ(twill_qp_cq_init(&a.cq, memory, sizeof memory, (struct twill_qp_cq_config){3}), TWILL_QP_ERR_CONFIG);
    CHECK_EQ(twill_qp_srq_init(&a.srq, memory, sizeof memory, (struct twill_qp_srq_config){0}), TWILL_QP_ERR_CONFIG);
}

Test(qp, bad_attributes_change_nothing)
{
    prepare(TWILL_QP_RC);
    create(&a);
    struct twill_qp_attributes bad[12];
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        bad[i] = a.attributes;
    bad[0].route.framing = TWILL_PACKET_IB_LOCAL;
    bad[1].pkey = 0x8000;
    bad[2].dest_qp = TWILL_QP_MULTICAST;
    bad[3].mtu_bytes = 128;
    bad[4].mtu_bytes = 1500;
    bad[5].mtu_bytes = 8192;
    bad[6].receive_psn = 1 << 24;
    bad[7].send_psn = 1 << 24;
    bad[8].rnr_timer = 32;
    bad[9].timeout = 32;
    bad[10].retry_count = 8;
    bad[11].rnr_retry_count = 8;
    uint8_t before[sizeof a.qp];
    memcpy(before, &a.qp, sizeof before);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_EQ(twill_qp_connect(&a.qp, &bad[i]), i ? TWILL_QP_ERR_ATTRIBUTE : TWILL_QP_ERR_ROUTE);
    CHECK_EQ(twill_qp_modify(&a.qp, TWILL_QP_STATE_INIT, NULL), TWILL_QP_ERR_ATTRIBUTE);
    CHECK_EQ(twill_qp_set_options(&a.qp, (struct twill_qp_options){true, .cnp_dscp = 64}), TWILL_QP_ERR_ATTRIBUTE);
    CHECK_EQ(twill_qp_set_options(&a.qp, (struct twill_qp_options){true, .ack_dscp = 64}), TWILL_QP_ERR_ATTRIBUTE);
    CHECK(memcmp(before, (const uint8_t *)&a.qp, sizeof before) == 0);
}

Test(qp, options_are_zero_at_first_and_outlast_a_reset)
{
    prepare(TWILL_QP_RC);
    start();
    CHECK(!twill_qp_init(&a.qp, a.memory[3], twill_qp_size(a.config), a.config));
    for (int round = 0; round < 2; round++) {
        CHECK(!twill_qp_connect(&a.qp, &a.attributes));
        POST(&a, TWILL_QP_WRITE, 1);
        const struct twill_packet *packet = &take(&a)->packet;
        CHECK(packet->transport.migration_request == !round && (packet->route.udp_source_port != 49152) == !round);
        CHECK(
            !twill_qp_set_options(&a.qp, (struct twill_qp_options){.clears_migreq = true, .keeps_source_port = true}));
        CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_RESET, NULL));
    }
}

static void walk_to(struct end *end, int state)
{
    create(end);
    for (int next = TWILL_QP_STATE_INIT; next <= state && next <= TWILL_QP_STATE_RTS; next++)
        CHECK(!twill_qp_modify(&end->qp, next, &end->attributes));
    if (state == TWILL_QP_STATE_SQE) {
        POST(end, TWILL_QP_SEND, 1, .lkey = 0x999);
        take(end);
    } else if (state > TWILL_QP_STATE_RTS) {
        CHECK(!twill_qp_modify(&end->qp, state, NULL));
    }
    CHECK_EQ(twill_qp_current_state(&end->qp), state);
}

Test(qp, every_change_of_state_and_what_each_state_allows)
{
    /* Rows are from and columns to: Reset, Init, RTR, RTS, SQD, SQE, Error. */
    const char *allowed[] = {"yy-----", "yyy---y", "y--y--y", "y--yy-y", "y--yy-y", "y--y--y", "y-----y"};
    for (int from = 0; from < 7; from++) {
        prepare(TWILL_QP_UC);
        for (int to = 0; to < 7; to++) {
            walk_to(&a, from);
            bool may = allowed[from][to] == 'y';
            CHECK_EQ(twill_qp_modify(&a.qp, to, &a.attributes), may ? TWILL_QP_OK : TWILL_QP_ERR_STATE);
            CHECK_EQ(twill_qp_current_state(&a.qp), may ? to : from);
        }
        walk_to(&a, from);
        CHECK_EQ(try_receive(&a, 0, NULL, 0), from >= 1 ? TWILL_QP_OK : TWILL_QP_ERR_STATE);
        CHECK_EQ(INJECT(&a, 0, .opcode = TWILL_PACKET_UC | TWILL_PACKET_SEND_ONLY),
                 from >= 2 && from <= 5 ? TWILL_QP_PACKET_ACCEPTED : TWILL_QP_PACKET_WRONG_STATE);
        CHECK_EQ(!!(twill_qp_take_events(&a.qp).flags & TWILL_QP_EVENT_ESTABLISHED), from == 2);
        CHECK_EQ(try_post(&a, (struct work){0}), from >= 3 ? TWILL_QP_OK : TWILL_QP_ERR_STATE);
        CHECK_EQ(lose(&a), from == 3);
        CHECK_EQ(twill_qp_connect(&a.qp, &a.attributes), from <= 1 ? TWILL_QP_OK : TWILL_QP_ERR_STATE);
    }
}

Test(qp, a_responder_in_rtr_answers, .init = start_rc)
{
    walk_to(&b, TWILL_QP_STATE_RTR);
    POST(&a, TWILL_QP_READ, 300, .work_id = 1);
    exchange();
    EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
    EXPECT_VERDICT(INJECT(&b, 0, .opcode = TWILL_PACKET_ACK, .psn = 0xffffff), WRONG_STATE);
}

Test(qp, sqd_finishes_what_has_begun_and_may_change_the_route)
{
    prepare(TWILL_QP_RC);
    a.options.must_drain = true;
    start();
    POST(&a, TWILL_QP_WRITE, 3 * MTU, .work_id = 1);
    POST(&a, TWILL_QP_WRITE, 1, .work_id = 2);
    take(&a);
    CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_SQD, NULL));
    CHECK_EQ(carry(&a), 2);
    CHECK(!(twill_qp_take_events(&a.qp).flags & TWILL_QP_EVENT_DRAINED));
    CHECK_EQ(twill_qp_modify(&a.qp, TWILL_QP_STATE_RTS, NULL), TWILL_QP_ERR_STATE);
    exchange();
    CHECK(twill_qp_take_events(&a.qp).flags & TWILL_QP_EVENT_DRAINED);
    EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
    CHECK(!has_completion(&a));
    a.attributes.route.udp_source_port = 50000;
    CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_SQD, &a.attributes));
    CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_RTS, NULL));
    CHECK_EQ(EXPECT_PACKET(&a, TWILL_PACKET_WRITE_ONLY, PSN(3))->packet.route.udp_source_port, 50000);
}

Test(qp, by_default_sqd_may_be_left_in_the_middle_of_a_message, .init = start_rc)
{
    POST(&a, TWILL_QP_WRITE, 3 * MTU, .work_id = 1);
    POST(&a, TWILL_QP_WRITE, 1, .work_id = 2);
    take(&a);
    a.attributes.timeout = 9;
    CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_SQD, NULL));
    CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_SQD, &a.attributes));
    CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_RTS, NULL));
    exchange();
    EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
    EXPECT_DONE(&a, 2, TWILL_QP_SUCCESS);
    CHECK_EQ(twill_qp_current_attributes(&a.qp).timeout, 9);
    CHECK(!(twill_qp_take_events(&a.qp).flags & TWILL_QP_EVENT_DRAINED));
}

Test(qp, error_flushes_everything_in_order_and_sends_only_what_was_due, .init = start_rc)
{
    post_receive(&a, 3, 0, 4096);
    post_receive(&a, 4, 0, 8);
    POST(&a, TWILL_QP_WRITE, 1, .work_id = 1, .unsignaled = true);
    POST(&a, TWILL_QP_READ, 1, .work_id = 2);
    take(&a);
    INJECT(&a, 0, .opcode = TWILL_PACKET_READ_REQUEST, .psn = PSN(0));
    INJECT(&a, MTU, .opcode = TWILL_PACKET_SEND_FIRST, .psn = PSN(1), .ack_request = true);
    CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_ERROR, NULL));
    POST(&a, TWILL_QP_SEND, 1, .work_id = 5, .unsignaled = true);
    post_receive(&a, 6, 0, 8);
    for (uint64_t id = 1; id <= 6; id++)
        EXPECT_DONE(&a, id, TWILL_QP_FLUSHED);
    EXPECT_PACKET(&a, TWILL_PACKET_READ_RESPONSE_ONLY, PSN(0));
    EXPECT_REPLY(&a, 31, PSN(1), 1);
    EXPECT_SILENCE(&a);
    CHECK(twill_qp_deadline_ns(&a.qp) == TWILL_NEVER_NS && twill_qp_failure(&a.qp) == TWILL_QP_SUCCESS);
}

Test(qp, reset_gives_back_every_reservation)
{
    for (int shared = 0; shared < 2; shared++) {
        prepare(TWILL_QP_RC);
        set_cq_capacity(&a, 4);
        if (shared)
            use_srq(&a);
        start();
        for (int round = 0; round < 20; round++) {
            if (!shared || round == 0)
                post_receive(&a, 1, 0, 4096);
            EXPECT_VERDICT(INJECT(&a, MTU, .opcode = TWILL_PACKET_SEND_FIRST, .psn = PSN(0)), ACCEPTED);
            for (int i = 0; i < 3; i++)
                POST(&a, TWILL_QP_WRITE, 1);
            CHECK_EQ(twill_qp_send_room(&a.qp), 0);
            CHECK_EQ(try_post(&a, (struct work){0}), TWILL_QP_ERR_CQ_FULL);
            EXPECT_PACKET(&a, TWILL_PACKET_WRITE_ONLY, PSN(0));
            CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_RESET, NULL) && !twill_qp_connect(&a.qp, &a.attributes));
            CHECK(!has_completion(&a));
        }
    }
}

Test(qp, reset_removes_its_own_completions_from_both_queues_and_no_others)
{
    prepare(TWILL_QP_RC);
    a.config.receive_cq = b.config.send_cq = &b.cq;
    b.config.receive_cq = &a.cq;
    start();
    CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_ERROR, NULL) && !twill_qp_modify(&b.qp, TWILL_QP_STATE_ERROR, NULL));
    for (uint64_t id = 0; id < 10; id++) {
        POST(id % 3 ? &a : &b, TWILL_QP_WRITE, .work_id = id);
        post_receive(id % 3 ? &a : &b, id, 0, 0);
    }
    CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_RESET, NULL));
    for (uint64_t id = 0; id < 10; id += 3)
        CHECK(EXPECT_DONE(&a, id, TWILL_QP_FLUSHED).qp_number == 2 &&
              EXPECT_DONE(&b, id, TWILL_QP_FLUSHED).qp_number == 2);
    CHECK(!has_completion(&a) && !has_completion(&b) && a.cq.unreserved_ == 256 && b.cq.unreserved_ == 256);
}

Test(qp, posting_refuses_what_cannot_work, .init = start_rc)
{
    struct twill_qp_sge sges[5] = {{0, 0x80000000, 0}, {0, 0x80000000, 0}};
    CHECK_EQ(try_post(&a, (struct work){.opcode = 8}), TWILL_QP_ERR_OPERATION);
    CHECK_EQ(try_post(&a, (struct work){.opcode = 34}), TWILL_QP_ERR_OPERATION);
    CHECK_EQ(try_post(&a, (struct work){.flags = 16}), TWILL_QP_ERR_OPERATION);
    CHECK_EQ(try_post(&a, (struct work){TWILL_QP_FETCH_ADD, .bytes = 4}), TWILL_QP_ERR_LENGTH);
    CHECK_EQ(try_post(&a, (struct work){.bytes = 0x80000001}), TWILL_QP_ERR_LENGTH);
    CHECK_EQ(twill_qp_post_send(&a.qp, &(struct twill_qp_send_request){.sges = sges, .sge_count = 2}),
             TWILL_QP_ERR_LENGTH);
    CHECK_EQ(twill_qp_post_send(&a.qp, &(struct twill_qp_send_request){.sges = sges, .sge_count = 5}),
             TWILL_QP_ERR_SGES);
    CHECK_EQ(try_receive(&a, 0, sges, 5), TWILL_QP_ERR_SGES);
    for (int i = 0; i <= 16; i++) {
        CHECK_EQ(twill_qp_send_room(&a.qp), 16 - i);
        CHECK_EQ(try_post(&a, (struct work){0}), i < 16 ? TWILL_QP_OK : TWILL_QP_ERR_FULL);
        CHECK_EQ(try_receive(&a, 0, NULL, 0), i < 16 ? TWILL_QP_OK : TWILL_QP_ERR_FULL);
    }
    a.attributes.initiator_depth = 0;
    start();
    CHECK_EQ(try_post(&a, (struct work){.opcode = TWILL_QP_READ}), TWILL_QP_ERR_OPERATION);
}

Test(qp, only_signalled_sends_complete_and_the_others_free_their_place)
{
    for (int signal_all = 0; signal_all < 2; signal_all++) {
        prepare(TWILL_QP_RC);
        set_cq_capacity(&a, 2);
        a.config.signal_all = signal_all;
        start();
        for (uint64_t id = 0; id < 20; id += 2) {
            POST(&a, TWILL_QP_WRITE, 1, .work_id = id, .unsignaled = true);
            POST(&a, TWILL_QP_WRITE, 1, .work_id = id + 1);
            CHECK_EQ(try_receive(&a, 0, NULL, 0), TWILL_QP_ERR_CQ_FULL);
            exchange();
            if (signal_all)
                EXPECT_DONE(&a, id, TWILL_QP_SUCCESS);
            EXPECT_DONE(&a, id + 1, TWILL_QP_SUCCESS);
        }
    }
}

Test(qp, scatter_lists_cross_packets_and_skip_empty_entries, .init = start_rc)
{
    struct twill_qp_sge from[] = {
        {ADDRESS + 900, 3, a.key}, {0, 0, 0}, {ADDRESS, 600, a.key}, {ADDRESS + 800, 1, a.key}};
    struct twill_qp_sge to[] = {
        {0, 0, 0}, {ADDRESS + 5000, 256, b.key}, {ADDRESS + 3000, 1, b.key}, {ADDRESS, 999, b.key}};
    CHECK(!try_receive(&b, 1, to, 4));
    struct twill_qp_send_request request = {
        .opcode = TWILL_QP_SEND, .flags = TWILL_QP_SOLICITED, .sges = from, .sge_count = 4};
    CHECK(!twill_qp_post_send(&a.qp, &request));
    request = (struct twill_qp_send_request){
        .opcode = TWILL_QP_READ, .sges = from, .sge_count = 4, .remote_address = ADDRESS + 9000, .rkey = b.key};
    CHECK(!twill_qp_post_send(&a.qp, &request));
    exchange();
    struct twill_qp_completion done = EXPECT_DONE(&b, 1, TWILL_QP_SUCCESS);
    CHECK(done.bytes == 604 && done.flags == TWILL_QP_WITH_SOLICITED);
    CHECK(holds(&b, 5000, &a, 900, 3) && holds(&b, 5003, &a, 0, 253) && holds(&b, 3000, &a, 253, 1));
    CHECK(holds(&b, 0, &a, 254, 346) && holds(&b, 346, &a, 800, 1) && holds(&b, 347, &b, 347, 2000));
    CHECK(holds(&a, 900, &b, 9000, 3) && holds(&a, 0, &b, 9003, 600) && holds(&a, 800, &b, 9603, 1));
}

Test(qp, a_shared_receive_queue_serves_interleaved_messages)
{
    static uint64_t memory[1024];
    struct twill_qp other;
    prepare(TWILL_QP_RC);
    use_srq(&b);
    set_cq_capacity(&b, 2);
    start();
    b.config.number = 3;
    CHECK(!twill_qp_init(&other, memory, sizeof memory, b.config) && !twill_qp_connect(&other, &b.attributes));
    CHECK_EQ(twill_qp_post_receive(&other, &(struct twill_qp_receive_request){0}), TWILL_QP_ERR_OPERATION);
    for (uint32_t id = 0; id < 4; id++)
        post_receive(&b, id, 1000 * id, 1000);

    INJECT(&b, MTU, .opcode = TWILL_PACKET_SEND_FIRST, .psn = PSN(0), .dest_qp = 2, .ack_request = true);
    EXPECT_REPLY(&b, 31, PSN(0), 0);
    struct frame *only = CRAFT(&b, 9, .opcode = TWILL_PACKET_SEND_ONLY, .psn = PSN(0));
    EXPECT_VERDICT(twill_qp_on_frame(&other, now_ns, only->data, only->bytes), ACCEPTED);
    INJECT(&b, 1, .opcode = TWILL_PACKET_SEND_LAST, .psn = PSN(1), .dest_qp = 2);
    EXPECT_VERDICT(INJECT(&b, 1, .opcode = TWILL_PACKET_SEND_ONLY, .psn = PSN(2), .dest_qp = 2), NO_RECEIVE);
    CHECK_EQ(EXPECT_DONE(&b, 1, TWILL_QP_SUCCESS).qp_number, 3);
    CHECK_EQ(EXPECT_DONE(&b, 0, TWILL_QP_SUCCESS).bytes, MTU + 1);

    INJECT(&b, MTU, .opcode = TWILL_PACKET_SEND_FIRST, .psn = PSN(2), .dest_qp = 2);
    CHECK(!twill_qp_modify(&b.qp, TWILL_QP_STATE_ERROR, NULL));
    EXPECT_DONE(&b, 2, TWILL_QP_FLUSHED);
    CHECK(!has_completion(&b) && twill_qp_srq_count(&b.srq) == 1);
}

Test(qp, a_packet_that_does_not_fit_stays_next, .init = start_rc)
{
    uint8_t out[400];
    POST(&a, TWILL_QP_WRITE, 99);
    INJECT(&a, 0, .opcode = TWILL_PACKET_READ_REQUEST, .psn = PSN(0), .dma_bytes = 1);
    const size_t lengths[] = {54 + 16 + 100 + 4, 54 + 4 + 4 + 4};
    for (size_t i = 0; i < 2; i++) {
        memset(out, 0x55, sizeof out);
        for (size_t room = 0; room < lengths[i]; room++)
            CHECK(twill_qp_next_packet(&a.qp, now_ns, out, room) == 0 && out[0] == 0x55);
        CHECK(twill_qp_next_packet(&a.qp, now_ns, out, lengths[i]) == lengths[i] && out[lengths[i]] == 0x55);
    }
    CHECK(a.qp.counters.sent == 2 && a.qp.counters.resent == 0);
}

Test(qp, requests_and_read_responses_take_turns_and_control_passes_both, .init = start_rc)
{
    uint8_t out[400];
    POST(&a, TWILL_QP_WRITE, 9 * MTU);
    INJECT(&a, 0, .opcode = TWILL_PACKET_WRITE_ONLY, .psn = PSN(0), .ack_request = true);
    CHECK(twill_qp_next_control_packet(&a.qp, now_ns, out, sizeof out) > 0 && out[42] == TWILL_PACKET_ACK);
    INJECT(&a, 0, .opcode = TWILL_PACKET_READ_REQUEST, .psn = PSN(1), .dma_bytes = 9 * MTU);
    CHECK(!twill_qp_send_cnp(&a.qp));
    CHECK(twill_qp_next_control_packet(&a.qp, now_ns, out, sizeof out) > 0 && out[42] == TWILL_PACKET_CNP_ROCE);
    CHECK_EQ(twill_qp_next_control_packet(&a.qp, now_ns, out, sizeof out), 0);
    for (int i = 0; i < 18; i++)
        CHECK(take(&a)->packet.traits & (i % 2 ? TWILL_PACKET_IS_READ : TWILL_PACKET_IS_WRITE));
}

Test(qp, a_mark_is_reported_and_a_cnp_goes_back)
{
    const enum twill_packet_framing framings[] = {TWILL_PACKET_ROCE_V2_IPV4, TWILL_PACKET_ROCE_V2_IPV6,
                                                  TWILL_PACKET_IB_LOCAL};
    for (size_t i = 0; i < COUNT_OF(framings); i++) {
        prepare(TWILL_QP_RC);
        use_framing(framings[i]);
        a.attributes.route.traffic_class = TWILL_PACKET_ECN_ECT0;
        start();
        POST(&a, TWILL_QP_WRITE, 3 * MTU);
        give(&b, take(&a));
        CHECK_EQ(twill_qp_take_events(&b.qp).flags, 0);
        struct frame *frame = take(&a);
        CHECK(twill_packet_mark_congestion(frame->data, frame->bytes, a.attributes.route.link));
        EXPECT_VERDICT(give(&b, frame), ACCEPTED);
        CHECK_EQ(twill_qp_take_events(&b.qp).flags, TWILL_QP_EVENT_MARKED);
        CHECK(!twill_qp_send_cnp(&b.qp));
        frame = EXPECT_PACKET(&b, i < 2 ? 0x81 : 0x80, 0);
        CHECK(frame->packet.transport.becn);
        EXPECT_SILENCE(&b);
        give(&a, frame);
        CHECK_EQ(twill_qp_take_events(&a.qp).flags, TWILL_QP_EVENT_CNP);
        CHECK(a.qp.counters.cnps_received == 1 && b.qp.counters.cnps_sent == 1);
        INJECT(&a, 0, .opcode = TWILL_PACKET_ACK, .psn = PSN(0), .becn = true, .fecn = true);
        CHECK_EQ(twill_qp_take_events(&a.qp).flags, i < 2 ? 0 : TWILL_QP_EVENT_CNP);
    }
}

Test(qp, each_mark_can_draw_its_own_cnp_ahead_of_the_ack)
{
    prepare(TWILL_QP_RC);
    a.attributes.route.traffic_class = b.attributes.route.traffic_class = TWILL_PACKET_ECN_CE;
    a.options.notify_marks = b.options.notify_marks = true;
    start();
    POST(&a, TWILL_QP_WRITE, 5 * MTU);
    carry(&a);
    for (int n = 0; n < 5; n++)
        give(&a, EXPECT_PACKET(&b, TWILL_PACKET_CNP_ROCE, 0));
    give(&a, EXPECT_PACKET(&b, TWILL_PACKET_ACK, PSN(4)));
    CHECK_EQ(twill_qp_take_report(&a.qp).cnps, 5);
    EXPECT_SILENCE(&a);
    POST(&a, TWILL_QP_WRITE, 200 * MTU);
    carry(&a);
    CHECK_EQ(lose(&b), 64 + 1);
}

/* As where a link, or a scheduler, takes one packet for each that comes. */
Test(qp, control_packets_cannot_starve_the_rest)
{
    prepare(TWILL_QP_RC);
    b.attributes.route.traffic_class = TWILL_PACKET_ECN_CE;
    for (int marks = 0; marks < 2; marks++) {
        unsigned requests = 0, acks = 0;
        a.options.notify_marks = marks;
        start();
        POST(&a, TWILL_QP_WRITE, 200 * MTU);
        for (unsigned n = 0; n < 90; n++) {
            INJECT(&a, 0, .opcode = TWILL_PACKET_WRITE_ONLY, .psn = PSN(n), .ack_request = true);
            uint32_t traits = take(&a)->packet.traits;
            requests += (traits & TWILL_PACKET_IS_REQUEST) != 0;
            acks += (traits & TWILL_PACKET_IS_RESPONSE) != 0;
        }
        CHECK(requests == 10 && acks >= 8);
    }
}

Test(qp, cnps_and_acks_can_have_classes_of_their_own)
{
    for (unsigned framing = 0; framing < 3; framing++) {
        prepare(TWILL_QP_RC);
        use_framing(framing);
        a.attributes.route.traffic_class = 26 << 2 | TWILL_PACKET_ECN_ECT0;
        a.options.cnp_dscp = 48;
        a.options.ack_dscp = 46;
        start();
        CHECK(!twill_qp_send_cnp(&a.qp));
        INJECT(&a, 0, .opcode = TWILL_PACKET_WRITE_ONLY, .psn = PSN(0), .ack_request = true);
        POST(&a, TWILL_QP_WRITE, 1);
        const uint8_t classes[] = {0xc2 /* as a ConnectX sends */, 0xba, 0x6a};
        for (int n = 0; n < 3; n++) {
            struct frame *frame = take(&a);
            CHECK_EQ(frame->packet.route.traffic_class, classes[framing == TWILL_PACKET_ROCE_V1 ? 2 : n]);
            CHECK_EQ(twill_packet_check_icrc(&frame->packet), TWILL_PACKET_CRC_OK);
            CHECK_EQ(frame->packet.transport.migration_request, n > 0);
        }
    }
}

Test(qp, a_native_cnp_may_end_with_its_bth)
{
    prepare(TWILL_QP_RC);
    use_framing(TWILL_PACKET_IB_LOCAL);
    start();
    struct frame frame = {.data = {0, 2, 0, 1, 0, 6, 0, 2, 0x80, 0, 0xff, 0xff, 0x40, 0, 0, 1}};
    frame.bytes = twill_packet_seal(frame.data, &b.attributes.route, 20, 0);
    EXPECT_VERDICT(give(&a, &frame), ACCEPTED);
    CHECK_EQ(twill_qp_take_report(&a.qp).cnps, 1);
    frame.data[5]++;
    frame.bytes = twill_packet_seal(frame.data, &b.attributes.route, 24, 0);
    EXPECT_VERDICT(give(&a, &frame), MALFORMED);
}

Test(qp, flows_get_source_ports_of_their_own)
{
    for (uint32_t label = 1; label < 1 << 20; label += 997)
        CHECK_EQ(twill_packet_flow_port(label, 1, 2), ibv_flow_label_to_udp_sport(label));
    /* 0xabcdef * 0x123456 = 0xc379a59ba4a, which folds to the label 0xac3e3. */
    CHECK_EQ(twill_packet_flow_port(0, 0xabcdef, 0x123456), ibv_flow_label_to_udp_sport(0xac3e3));

    for (unsigned n = 0; n < 3 * 3; n++) {
        prepare(TWILL_QP_RC + n % 3);
        a.attributes.route.udp_source_port += n / 3 == 1;
        a.options.keeps_source_port = n / 3 == 2;
        start();
        POST(&a, TWILL_QP_SEND, 1);
        struct twill_packet *packet = &take(&a)->packet;
        CHECK_EQ(packet->route.udp_source_port, 49152 + 2 - n / 3);
        CHECK_EQ(twill_packet_check_icrc(packet), TWILL_PACKET_CRC_OK);
        CHECK_EQ(packet->transport.migration_request, n % 3 < 2);
    }
    prepare(TWILL_QP_RC);
    a.attributes.route.link = TWILL_PACKET_LINK_UDP;
    start();
    CHECK_EQ(twill_qp_current_attributes(&a.qp).route.udp_source_port, 49152);
}

/* -- DMA, on a device's memory that this process has not mapped -- */

#define DEVICE 0xd00000000000ull

static uint32_t add_device_region(struct end *end)
{
    struct twill_mr_keys keys;
    struct twill_mr_region region = {
        .address = ADDRESS, .place = DEVICE, .bytes = 1ull << 32, .pd = PD, .access = ALL_RIGHTS};
    CHECK(!twill_mr_register(&end->regions, &keys, region));
    return keys.lkey;
}

/* Moves one packet's headers and checks that both ends list the next `bytes` of the message. Returns its length. */
static uint32_t carry_headers(struct end *from, uint32_t offset)
{
    uint8_t headers[TWILL_PACKET_MAX_HEADER_BYTES];
    struct twill_qp_dma out, in;
    struct twill_packet packet;
    size_t bytes = twill_qp_next_headers(&from->qp, now_ns, headers, sizeof headers, &out);
    CHECK(bytes > 0 && !twill_packet_parse_headers(&packet, headers, bytes, 9999, out.route->link));
    EXPECT_VERDICT(twill_qp_on_headers(&peer_of(from)->qp, now_ns, &packet, &in), ACCEPTED);
    CHECK(out.copy_count == (out.payload_bytes > 0) && in.copy_count == out.copy_count);
    if (out.payload_bytes > 0) {
        CHECK(out.copies[0].place == DEVICE + offset && in.copies[0].place == DEVICE + offset);
        CHECK(out.copies[0].bytes == out.payload_bytes && in.copies[0].bytes == out.payload_bytes);
    }
    return out.payload_bytes;
}

/* At MTU 256 such a message takes half of all PSNs, which is as many as may be outstanding. */
Test(qp, messages_of_2_gib)
{
    for (int opcode = TWILL_QP_WRITE; opcode <= TWILL_QP_READ; opcode += 2) {
        prepare(TWILL_QP_RC);
        a.attributes.mtu_bytes = b.attributes.mtu_bytes = opcode == TWILL_QP_READ ? 256 : 4096;
        start();
        a.key = add_device_region(&a);
        b.key = add_device_region(&b);
        post_receive(&b, 2, 0, ~0u);
        POST(&a, opcode, TWILL_QP_MAX_MESSAGE_BYTES, .work_id = 1);
        POST(&a, TWILL_QP_WRITE, 0, .work_id = 3);
        if (opcode == TWILL_QP_READ) {
            struct frame *request = take(&a);
            EXPECT_SILENCE(&a);
            EXPECT_VERDICT(give(&b, request), ACCEPTED);
            EXPECT_VERDICT(give(&b, request), DUPLICATE);
        }
        for (uint32_t offset = 0; offset != TWILL_QP_MAX_MESSAGE_BYTES;)
            offset += carry_headers(opcode == TWILL_QP_READ ? &b : &a, offset);
        exchange();
        CHECK_EQ(EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS).bytes, TWILL_QP_MAX_MESSAGE_BYTES);
        EXPECT_DONE(&a, 3, TWILL_QP_SUCCESS);
        if (opcode == TWILL_QP_SEND)
            CHECK_EQ(EXPECT_DONE(&b, 2, TWILL_QP_SUCCESS).bytes, TWILL_QP_MAX_MESSAGE_BYTES);
    }
}

Test(qp, gathering_by_descriptors_makes_the_same_frame, .init = start_rc)
{
    struct twill_qp_sge sges[] = {{ADDRESS + 50, 7, a.key}, {ADDRESS, 30, a.key}};
    struct twill_qp_send_request send = {.opcode = TWILL_QP_SEND, .sges = sges, .sge_count = 2};
    CHECK(!twill_qp_post_send(&a.qp, &send));
    struct frame *whole = take(&a);
    wait_for_deadline(&a);

    uint8_t out[200];
    struct twill_qp_dma dma;
    size_t header_bytes = twill_qp_next_headers(&a.qp, now_ns, out, sizeof out, &dma);
    CHECK_EQ(dma.copy_count, 2);
    for (struct twill_qp_copy *copy = dma.copies; copy < dma.copies + 2; copy++)
        memcpy(out + header_bytes + copy->offset, (void *)(uintptr_t)copy->place, copy->bytes);
    CHECK_EQ(twill_packet_seal(out, dma.route, header_bytes, dma.payload_bytes), whole->bytes);
    CHECK(memcmp(out, whole->data, whole->bytes) == 0);

    CHECK(!twill_packet_parse_headers(&whole->packet, out, header_bytes, whole->bytes, TWILL_PACKET_LINK_ETHERNET));
    EXPECT_VERDICT(twill_qp_on_packet(&b.qp, now_ns, &whole->packet), MALFORMED);
}

Test(qp, responses_wait_for_the_atomics_of_a_device, .init = start_rc)
{
    struct twill_qp_dma dma;
    a.key = add_device_region(&a);
    b.key = add_device_region(&b);
    for (uint32_t at = 0; at <= 8; at += 8) {
        POST(&a, TWILL_QP_FETCH_ADD, 8, .local_at = at, .remote_at = at);
        struct frame *request = take(&a);
        CHECK(!twill_qp_on_headers(&b.qp, now_ns, &request->packet, &dma));
        CHECK(dma.has_atomic && dma.atomic_place == DEVICE + at && dma.copy_count == 0);
        CHECK(twill_qp_on_headers(&b.qp, now_ns, &request->packet, &dma) && !dma.has_atomic);
    }
    for (uint64_t at = 0; at <= 8; at += 8) {
        uint64_t original = 0x0102030405060708 + at;
        EXPECT_SILENCE(&b);
        twill_qp_on_atomic_done(&b.qp, original);
        CHECK(!twill_qp_on_headers(&a.qp, now_ns, &take(&b)->packet, &dma));
        CHECK(dma.copy_count == 1 && dma.copies[0].from_extra && dma.copies[0].place == DEVICE + at);
        CHECK(dma.copies[0].bytes == 8 && memcmp(dma.extra + dma.copies[0].offset, &original, 8) == 0);
    }
}
