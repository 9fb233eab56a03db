/* UC and UD, and the table that finds queue pairs and multicast groups. */
#define TWILL_SIMD 0
#include "qp_expect.h"

static void start_uc(void)
{
    prepare(TWILL_QP_UC);
    start();
}

static void start_ud(void)
{
    prepare(TWILL_QP_UD);
    start();
}

#define DATAGRAM(bytes, ...) INJECT(&b, bytes, .opcode = TWILL_PACKET_UD | TWILL_PACKET_SEND_ONLY, __VA_ARGS__)

Test(qp_unreliable, each_service_takes_only_its_operations)
{
    const char *allowed[] = {"yyyy---y--", "--yy------"};
    for (int ud = 0; ud < 2; ud++) {
        ud ? start_ud() : start_uc();
        for (int opcode = 0; opcode < 10; opcode++)
            CHECK_EQ(try_post(&a, (struct work){opcode, .bytes = 8}),
                     allowed[ud][opcode] == 'y' ? 0 : TWILL_QP_ERR_OPERATION);
    }
    CHECK_EQ(try_post(&a, (struct work){TWILL_QP_SEND, .bytes = MTU + 1}), TWILL_QP_ERR_LENGTH);
    CHECK_EQ(twill_qp_post_send(&a.qp, &(struct twill_qp_send_request){.opcode = TWILL_QP_SEND}), TWILL_QP_ERR_ROUTE);
    CHECK_EQ(twill_qp_send_cnp(&a.qp), TWILL_QP_ERR_OPERATION);
}

Test(qp_unreliable, uc_loses_just_the_message_with_the_gap)
{
    for (unsigned lost = 0; lost < 3; lost++) {
        start_uc();
        post_receive(&b, 7, 0, 4096);
        POST(&a, TWILL_QP_SEND, 3 * MTU, .work_id = 1);
        POST(&a, TWILL_QP_SEND, MTU + 1, .local_at = 1000, .work_id = 2);
        for (unsigned n = 0; n < 5; n++) {
            struct frame *frame = take(&a);
            CHECK(frame->packet.transport.psn == PSN(n) && !frame->packet.transport.ack_request);
            if (n != lost)
                CHECK_EQ(give(&b, frame), n > lost && n < 3 ? TWILL_QP_PACKET_OUT_OF_SEQUENCE : 0);
        }
        EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
        EXPECT_DONE(&a, 2, TWILL_QP_SUCCESS);
        CHECK(EXPECT_DONE(&b, 7, TWILL_QP_SUCCESS).bytes == MTU + 1 && holds(&b, 0, &a, 1000, MTU + 1));
        EXPECT_SILENCE(&b);
        CHECK(twill_qp_deadline_ns(&a.qp) == TWILL_NEVER_NS);
    }
}

Test(qp_unreliable, uc_outlives_every_fault_of_its_peer, .init = start_uc)
{
    POST(&a, TWILL_QP_WRITE, 2 * MTU, .rkey = 0x999);
    POST(&a, TWILL_QP_WRITE, 2, .remote_at = BUFFER_BYTES - 1);
    POST(&a, TWILL_QP_SEND, 1);
    exchange();
    post_receive(&b, 7, 0, 4);
    POST(&a, TWILL_QP_SEND, 2 * MTU);
    exchange();
    CHECK(!has_completion(&b));
    EXPECT_VERDICT(INJECT(&b, 4, .opcode = TWILL_PACKET_UC | TWILL_PACKET_SEND_FIRST), INVALID_REQUEST);
    const uint64_t *received = b.qp.counters.received;
    CHECK(received[TWILL_QP_PACKET_ACCEPTED] == 0 && received[TWILL_QP_PACKET_OUT_OF_SEQUENCE] == 2);
    CHECK(received[TWILL_QP_PACKET_WRONG_RKEY] == 1 && received[TWILL_QP_PACKET_OUT_OF_BOUNDS] == 1);
    CHECK(received[TWILL_QP_PACKET_NO_RECEIVE] == 1 && received[TWILL_QP_PACKET_TOO_LONG] == 1);
    POST(&a, TWILL_QP_WRITE, 300);
    exchange();
    CHECK(holds(&b, 0, &a, 0, 300) && b.qp.counters.sent == 0);
}

Test(qp_unreliable, a_bad_send_stops_only_the_send_queue)
{
    for (int ud = 0; ud < 2; ud++) {
        ud ? start_ud() : start_uc();
        post_receive(&a, 5, 0, 100);
        POST(&a, TWILL_QP_SEND, 1, .work_id = 1);
        POST(&a, TWILL_QP_SEND, 1, .lkey = 0x999, .work_id = 2);
        POST(&a, TWILL_QP_SEND, 1, .work_id = 3);
        CHECK_EQ(lose(&a), 1);
        EXPECT_STATE(&a, SQE);
        POST(&a, TWILL_QP_SEND, 1, .work_id = 4);
        POST(&b, TWILL_QP_SEND, 1);
        exchange();
        const enum twill_qp_status statuses[] = {0, TWILL_QP_LOCAL_PROTECTION_ERROR, TWILL_QP_FLUSHED, TWILL_QP_FLUSHED,
                                                 0};
        for (uint64_t id = 1; id <= 5; id++)
            EXPECT_DONE(&a, id, statuses[id - 1]);
        CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_RTS, NULL));
        POST(&a, TWILL_QP_SEND, 1);
        CHECK_EQ(take(&a)->packet.transport.psn, PSN(1));
    }
}

Test(qp_unreliable, a_datagram_follows_its_network_header)
{
    for (unsigned framing = 0; framing < 5; framing++) {
        prepare(TWILL_QP_UD);
        use_framing(framing);
        a.attributes.route.service_level = 6;
        b.options.reports_framing = true;
        start();
        struct twill_qp_sge sges[] = {{ADDRESS, 30, b.key}, {ADDRESS + 30, 15, b.key}, {ADDRESS + 45, 95, b.key}};
        CHECK(!try_receive(&b, 7, sges, 3));
        POST(&a, TWILL_QP_SEND_IMMEDIATE, 100, .immediate = 42);
        struct frame *frame = take(&a);
        give(&b, frame);
        struct twill_qp_completion done = EXPECT_DONE(&b, 7, TWILL_QP_SUCCESS);
        CHECK(done.bytes == 140 && done.source_qp == 1 && done.immediate == 42 && holds(&b, 40, &a, 0, 100));
        CHECK(framing >= TWILL_PACKET_IB_LOCAL || done.service_level == framing);
        CHECK_EQ(done.flags, TWILL_QP_WITH_IMMEDIATE | (framing == TWILL_PACKET_IB_LOCAL ? 0 : TWILL_QP_WITH_GRH));
        CHECK(framing < TWILL_PACKET_IB_LOCAL || (done.source_lid == 1 && done.service_level == 6));
        if (framing == TWILL_PACKET_IB_LOCAL)
            CHECK(holds(&b, 0, &b, 0, 40));
        else if (framing == TWILL_PACKET_ROCE_V2_IPV4)
            CHECK(memcmp(b.buffer + 20, frame->data + 14, 20) == 0);
        else
            CHECK(memcmp(b.buffer, frame->data + (framing == TWILL_PACKET_IB_GLOBAL ? 8 : 14), 40) == 0);
    }
}

Test(qp_unreliable, datagrams_that_are_dropped, .init = start_ud)
{
    EXPECT_VERDICT(DATAGRAM(1, .psn = 5), NO_RECEIVE);
    post_receive(&b, 1, 0, 49);
    EXPECT_VERDICT(DATAGRAM(1, .qkey = QKEY + 1), WRONG_QKEY);
    EXPECT_VERDICT(DATAGRAM(1, .dest_qp = TWILL_QP_MULTICAST), WRONG_QP);
    EXPECT_VERDICT(DATAGRAM(MTU + 1, .psn = 5), INVALID_REQUEST);
    EXPECT_VERDICT(DATAGRAM(10, .psn = 5), TOO_LONG);
    EXPECT_VERDICT(DATAGRAM(9, .psn = 5), ACCEPTED);
    EXPECT_DONE(&b, 1, TWILL_QP_SUCCESS);

    struct twill_qp_sge half_bad[] = {{ADDRESS + 500, 40, b.key}, {ADDRESS, 40, 0x999}};
    CHECK(!try_receive(&b, 3, half_bad, 2));
    EXPECT_VERDICT(DATAGRAM(10, .psn = 5), WRONG_LKEY);
    EXPECT_DONE(&b, 3, TWILL_QP_LOCAL_PROTECTION_ERROR);
    EXPECT_STATE(&b, ERROR);
    EXPECT_SILENCE(&b);
}

Test(qp_unreliable, a_message_that_is_too_long_uses_up_only_a_shared_receive)
{
    for (int n = 0; n < 4; n++) {
        prepare(n % 2 ? TWILL_QP_UD : TWILL_QP_UC);
        if (n / 2)
            use_srq(&b);
        start();
        post_receive(&b, 1, 0, 50);
        POST(&a, TWILL_QP_SEND, 51);
        POST(&a, TWILL_QP_SEND, 10);
        exchange();
        EXPECT_DONE(&b, 1, n / 2 ? TWILL_QP_LOCAL_LENGTH_ERROR : TWILL_QP_SUCCESS);
        EXPECT_STATE(&b, RTS);
    }
}

Test(qp_unreliable, a_marked_datagram_can_be_answered_with_a_cnp)
{
    for (unsigned n = 0; n < 2; n++) {
        prepare(TWILL_QP_UD);
        use_framing(n ? TWILL_PACKET_IB_LOCAL : TWILL_PACKET_ROCE_V2_IPV6);
        a.attributes.route.traffic_class = TWILL_PACKET_ECN_ECT0;
        start();
        POST(&a, TWILL_QP_SEND, 1);
        struct frame *datagram = take(&a), *cnp = new_frame();
        struct twill_packet *packet = &datagram->packet;
        CHECK_EQ(twill_qp_cnp_for(&b.qp, packet, cnp->data, sizeof cnp->data), 0);
        CHECK(twill_packet_mark_congestion(datagram->data, datagram->bytes, packet->route.link));
        CHECK(!twill_packet_parse(packet, datagram->data, datagram->bytes, packet->route.link));
        CHECK_EQ(twill_qp_cnp_for(&a.qp, packet, cnp->data, sizeof cnp->data), 0);
        cnp->bytes = twill_qp_cnp_for(&b.qp, packet, cnp->data, sizeof cnp->data);
        EXPECT_VERDICT(give(&a, cnp), ACCEPTED);
        CHECK(twill_qp_take_report(&a.qp).cnps == 1 && b.qp.counters.cnps_sent == 1);
    }
}

Test(qp_unreliable, a_qkey_with_its_top_bit_set_means_our_own, .init = start_ud)
{
    struct twill_qp_send_request send = {
        .opcode = TWILL_QP_SEND, .route = &a.attributes.route, .dest_qp = 9, .qkey = 7};
    CHECK(!twill_qp_post_send(&a.qp, &send));
    send.qkey = 0x80000007;
    CHECK(!twill_qp_post_send(&a.qp, &send));
    CHECK_EQ(take(&a)->packet.transport.qkey, 7);
    CHECK_EQ(take(&a)->packet.transport.qkey, QKEY);
}

/* -- The table -- */

enum {
    MEMBERS = 32
};

static struct twill_qp_table table;
static struct twill_qp members[MEMBERS];

static void make_members(uint32_t capacity, uint32_t stride)
{
    static uint64_t table_memory[256], memory[MEMBERS][32];
    start_ud();
    use_srq(&b);
    struct twill_qp_table_config config = {.capacity = capacity, .max_attachments = 4};
    CHECK(!twill_qp_table_init(&table, table_memory, sizeof table_memory, config));
    b.config.send_capacity = 1;
    b.config.responder_resources = 0;
    for (uint32_t i = 0; i < MEMBERS; i++) {
        b.config.number = i * stride;
        CHECK(!twill_qp_init(&members[i], memory[i], sizeof memory[i], b.config));
        CHECK(!twill_qp_connect(&members[i], &b.attributes));
    }
}

Test(qp_table, look_ups_agree_with_a_plain_list)
{
    struct rng rng = {9};
    for (unsigned round = 0; round < 50; round++) {
        uint32_t capacity = 1u << round % 5, stride = 1 + rng_below(&rng, 500000), count = 0;
        bool present[MEMBERS] = {0};
        make_members(capacity, stride);
        for (int step = 0; step < 1000; step++) {
            uint32_t i = rng_below(&rng, MEMBERS);
            if (present[i]) {
                CHECK_EQ(twill_qp_table_add(&table, &members[i]), TWILL_QP_ERR_EXISTS);
                CHECK(!twill_qp_table_remove(&table, &members[i]));
                present[i] = false;
                count--;
            } else {
                CHECK_EQ(twill_qp_table_remove(&table, &members[i]), TWILL_QP_ERR_NOT_FOUND);
                CHECK_EQ(twill_qp_table_add(&table, &members[i]), count < capacity ? TWILL_QP_OK : TWILL_QP_ERR_FULL);
                present[i] = count < capacity;
                count += present[i];
            }
            for (i = 0; i < MEMBERS; i++)
                CHECK(twill_qp_table_find(&table, i * stride) == (present[i] ? &members[i] : NULL));
        }
    }
}

/* Returns the set of members that got it. */
static unsigned send_to(uint32_t dest_qp, const uint8_t *gid)
{
    struct twill_packet_route route = a.attributes.route;
    route.framing = gid[0] ? TWILL_PACKET_ROCE_V2_IPV6 : TWILL_PACKET_ROCE_V2_IPV4;
    memcpy(route.destination_gid, gid, 16);
    struct twill_qp_send_request send = {.opcode = TWILL_QP_SEND, .route = &route, .dest_qp = dest_qp, .qkey = QKEY};
    CHECK(!twill_qp_post_send(&a.qp, &send));
    while (twill_qp_srq_count(&b.srq) < 4)
        post_receive(&b, 0, 0, 40);
    struct frame *frame = take(&a);
    size_t receivers = twill_qp_table_on_frame(&table, now_ns, frame->data, frame->bytes, route.link);
    unsigned set = 0;
    while (receivers-- > 0)
        set |= 1u << EXPECT_DONE(&b, 0, TWILL_QP_SUCCESS).qp_number;
    CHECK(!has_completion(&b));
    return set;
}

Test(qp_table, multicast_reaches_each_member_of_its_group_once)
{
    const uint8_t six[16] = {0xff, 0x12, [15] = 1}, four[16] = {[10] = 0xff, 0xff, 239, 1, 2, 3},
                  other[16] = {0xff, 0x12};
    make_members(8, 1);
    for (int i = 0; i < 4; i++)
        CHECK(!twill_qp_table_add(&table, &members[i]));
    CHECK_EQ(twill_qp_table_attach(&table, &members[0], b.attributes.route.source_gid), TWILL_QP_ERR_ROUTE);
    CHECK_EQ(twill_qp_table_attach(&table, &members[4], six), TWILL_QP_ERR_NOT_FOUND);
    for (int i = 0; i < 3; i++)
        CHECK(!twill_qp_table_attach(&table, &members[i], six));
    CHECK_EQ(twill_qp_table_attach(&table, &members[1], six), TWILL_QP_ERR_EXISTS);
    CHECK(!twill_qp_table_attach(&table, &members[1], four));
    CHECK_EQ(twill_qp_table_attach(&table, &members[3], four), TWILL_QP_ERR_FULL);

    CHECK_EQ(send_to(TWILL_QP_MULTICAST, six), 7);
    CHECK_EQ(send_to(TWILL_QP_MULTICAST, four), 2);
    CHECK_EQ(send_to(TWILL_QP_MULTICAST, other), 0);
    CHECK_EQ(send_to(3, b.attributes.route.source_gid), 8);
    CHECK_EQ(send_to(4, b.attributes.route.source_gid), 0);
    CHECK(!twill_qp_table_detach(&table, &members[0], six));
    CHECK_EQ(twill_qp_table_detach(&table, &members[0], six), TWILL_QP_ERR_NOT_FOUND);
    CHECK(!twill_qp_table_remove(&table, &members[1]));
    CHECK_EQ(send_to(TWILL_QP_MULTICAST, six), 4);
    CHECK_EQ(send_to(TWILL_QP_MULTICAST, four), 0);

    struct frame *frame = CRAFT(&b, 0, .opcode = TWILL_PACKET_ACK);
    CHECK_EQ(twill_qp_table_on_frame(&table, now_ns, frame->data, frame->bytes - 1, TWILL_PACKET_LINK_ETHERNET), 0);
    CHECK(table.counters.unknown_group == 2 && table.counters.unknown_qp == 1 && table.counters.malformed == 1);
    start_uc();
    CHECK_EQ(twill_qp_table_attach(&table, &a.qp, six), TWILL_QP_ERR_OPERATION);
}
