/* A port's set-up, dispatch, events and completion queues. nic_schedule_test.c has its turns, timers and window. */
#include "../support/check.h"
#include "nic_rig.h"

static const uint8_t group[16] = {[10] = 0xff, 0xff, 239, 1, 2, 3}, other_group[16] = {[10] = 0xff, 0xff, 239, 1, 2, 4};

static struct twill_nic_event expect_event(struct port *port, enum twill_nic_event_kind kind,
                                           const struct twill_nic_qp *pair)
{
    struct twill_nic_event event;
    CHECKF(twill_nic_next_event(&port->nic, &event), "no event, where \"%s\" is due", twill_nic_event_text(kind));
    CHECK_EQ(event.kind, kind);
    CHECK(event.pair == pair && (event.cq != NULL) == (kind == TWILL_NIC_EVENT_COMPLETION));
    return event;
}

static bool is_quiet(struct port *port)
{
    struct twill_nic_event event;
    return !twill_nic_next_event(&port->nic, &event);
}

/* -- Set-up -- */

Test(nic, sizes_and_bad_configs)
{
    const struct twill_nic_config bad[] = {{.capacity = 0},
                                           {.capacity = 3},
                                           {.capacity = 4, .first_number = TWILL_QP_MULTICAST},
                                           {.capacity = 4, .last_number = TWILL_QP_MULTICAST},
                                           {.capacity = 4, .first_number = 9, .last_number = 8},
                                           {.capacity = 4, .last_number = 1},
                                           {.capacity = 4, .turn_bytes = 63},
                                           {.capacity = 4, .turn_bytes = (1u << 30) + 1}};
    static uint64_t memory[TWILL_NIC_BYTES(4, 3) / 8 + 1];
    struct twill_nic nic, before;
    memset(&nic, 0x5a, sizeof nic);
    before = nic;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK(twill_nic_size(bad[i]) == 0 &&
              twill_nic_init(&nic, memory, sizeof memory, bad[i]) == TWILL_QP_ERR_CONFIG);
    struct twill_nic_config config = {.capacity = 4, .max_attachments = 3};
    CHECK_EQ(twill_nic_init(&nic, memory, twill_nic_size(config) - 1, config), TWILL_QP_ERR_SIZE);
    CHECK_EQ(twill_nic_init(&nic, (char *)memory + 1, sizeof memory - 1, config), TWILL_QP_ERR_ALIGNMENT);
    CHECK(memcmp((char *)&nic, (char *)&before, sizeof nic) == 0);
    for (config.capacity = 1; config.capacity <= 1 << 20; config.capacity *= 2, config.max_attachments += 7)
        CHECK_EQ(twill_nic_size(config), TWILL_NIC_BYTES(config.capacity, config.max_attachments));
    CHECK(sizeof(struct twill_nic_qp) < 1024);
}

Test(nic, numbers_come_in_turn_and_skip_those_in_use)
{
    OPEN(.first_number = 100, .last_number = 102);
    struct twill_nic_qp *first = add(&a, TWILL_QP_RC), *second = add(&a, TWILL_QP_UD);
    CHECK(twill_nic_find(&a.nic, 100) == first && twill_nic_find(&a.nic, 101) == second);
    CHECK(!twill_nic_remove(&a.nic, first) && !twill_nic_find(&a.nic, 100));
    CHECK_EQ(number_of(add(&a, TWILL_QP_RC)), 102);
    CHECK_EQ(number_of(add(&a, TWILL_QP_RC)), 100);
    CHECK_EQ(twill_nic_unused_number(&a.nic), 0);
    CHECK(!twill_nic_remove(&a.nic, second));
    CHECK_EQ(twill_nic_unused_number(&a.nic), 101);
    CHECK_EQ(twill_nic_unused_number(&a.nic), 101);
}

Test(nic, a_refused_add_or_remove_harms_no_pair)
{
    OPEN(.capacity = 2);
    struct connection live = join(TWILL_QP_RC);
    struct twill_nic_qp spare;
    POST(live.a, .bytes = 8);
    CHECK_EQ(try_add(&a, live.a, TWILL_QP_RC, number_of(live.a)), TWILL_QP_ERR_EXISTS);
    CHECK_EQ(twill_nic_remove(&b.nic, live.a), TWILL_QP_ERR_NOT_FOUND);
    CHECK_EQ(try_add(&a, &spare, TWILL_QP_RC, TWILL_QP_MULTICAST), TWILL_QP_ERR_CONFIG);
    add(&a, TWILL_QP_RC);
    CHECK_EQ(try_add(&a, &spare, TWILL_QP_RC, 77), TWILL_QP_ERR_FULL);
    a.config.receive_cq = NULL;
    CHECK_EQ(try_add(&a, &spare, TWILL_QP_RC, 77), TWILL_QP_ERR_CONFIG);
    exchange();
    CHECK_EQ(reap(a.cq, TWILL_QP_SUCCESS), 1);
}

Test(nic, a_removed_pair_leaves_nothing_behind)
{
    OPEN(.window_bytes = 1 << 20);
    a.config.reports_congestion = true;
    struct connection gone = join(TWILL_QP_RC);
    POST(gone.a, .bytes = 8);
    exchange();
    POST(gone.a, .bytes = 8);
    CHECK(take(&a));
    POST(gone.a, .bytes = 8);
    POST(gone.b, .opcode = TWILL_QP_READ, .bytes = 8);
    carry(&b);
    CHECK(!twill_qp_send_cnp(&gone.a->qp));
    ring(gone.a);
    struct twill_nic_gate gate = {0};
    struct twill_nic_turn turn;
    CHECK(twill_nic_next_turn(&a.nic, now_ns, &turn));
    twill_nic_defer(&gate, &turn);
    CHECK(twill_nic_in_flight_bytes(&a.nic) > 0 && twill_nic_has_work(&a.nic));

    CHECK(!twill_nic_remove(&a.nic, gone.a));
    memset(gone.a, 0x11, sizeof *gone.a);
    CHECK(!twill_nic_admit(&a.nic, &gate, 0) && !twill_nic_has_work(&a.nic) && is_quiet(&a));
    CHECK(twill_nic_deadline_ns(&a.nic) == TWILL_NEVER_NS && twill_nic_in_flight_bytes(&a.nic) == 0);
    CHECK_EQ(twill_nic_cq_used(a.cq), 0);
}

/* -- Dispatch -- */

Test(nic, each_packet_reaches_its_own_pair)
{
    OPEN(.capacity = 256);
    struct connection all[256];
    for (uint32_t i = 0; i < COUNT_OF(all); i++) {
        all[i] = join(TWILL_QP_RC + i % 3);
        a.buffer[i] = (uint8_t)i;
        CHECK(!try_receive(all[i].b, i, 64 * i, 64));
        POST(all[i].a, .opcode = TWILL_QP_SEND, .local_at = i, .bytes = 1);
    }
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < COUNT_OF(all); i++) {
        struct frame *frame = take(&a);
        struct twill_nic_arrival arrival = give(&b, frame);
        struct twill_qp_completion done;
        CHECK(arrival.verdict == TWILL_NIC_PACKET_ACCEPTED && arrival.pair == all[i].b);
        CHECK(twill_qp_cq_poll(&b.cq->cq, &done, 1) == 1 && done.work_id == i);
        CHECK_EQ(b.buffer[64 * i + done.bytes - 1], i);
        bytes += frame->bytes;
    }
    CHECK(a.nic.counters.sent == 256 && b.nic.counters.received[TWILL_NIC_PACKET_ACCEPTED] == 256);
    CHECK(a.nic.counters.sent_bytes == bytes && b.nic.counters.received_bytes == bytes);
    exchange();
    CHECK_EQ(reap(a.cq, TWILL_QP_SUCCESS), 256);
}

static void expect_verdict(struct port *port, const struct frame *frame, enum twill_nic_verdict verdict)
{
    struct twill_nic_counters wanted = port->nic.counters;
    wanted.received[verdict]++;
    wanted.received_bytes += frame->bytes;
    struct twill_nic_arrival arrival = give(port, frame);
    CHECKF(arrival.verdict == verdict, "\"%s\", not \"%s\"", twill_nic_verdict_text(arrival.verdict),
           twill_nic_verdict_text(verdict));
    CHECK((arrival.pair != NULL) == (verdict == TWILL_NIC_PACKET_ACCEPTED || verdict == TWILL_NIC_PACKET_REFUSED));
    CHECK(memcmp(&wanted, &port->nic.counters, sizeof wanted) == 0);
}

Test(nic, strays_are_counted_and_harm_no_connection)
{
    OPEN(.max_attachments = 1);
    struct connection live = join(TWILL_QP_RC);
    POST(live.a, .bytes = 2 * MTU);
    struct frame first = *take(&a), last = *take(&a), bad = last;
    expect_verdict(&b, &first, TWILL_NIC_PACKET_ACCEPTED);

    for (bad.bytes = 42 + 12; bad.bytes < last.bytes; bad.bytes++)
        expect_verdict(&b, &bad, TWILL_NIC_PACKET_MALFORMED);
    bad.data[100] ^= 1;
    expect_verdict(&b, &bad, TWILL_NIC_PACKET_BAD_CRC);
    bad = last;
    bad.data[42 + 6] ^= 1; /* the number, which is not to be believed now */
    expect_verdict(&b, &bad, TWILL_NIC_PACKET_BAD_CRC);
    bad = last;
    bad.data[42] = 0x1f; /* nor is an unknown opcode */
    expect_verdict(&b, &bad, TWILL_NIC_PACKET_BAD_CRC);
    bad = last;
    bad.data[13] = 0x06; /* ARP */
    expect_verdict(&b, &bad, TWILL_NIC_PACKET_NOT_RDMA);

    struct twill_packet_transport transport = last.packet.transport;
    struct twill_packet_route stranger = twill_packet_route_ipv4(0xc0000209, 0xc0000202);
    expect_verdict(&b, craft(&stranger, 0, transport), TWILL_NIC_PACKET_REFUSED);
    CHECK_EQ(give(&b, craft(&stranger, 0, transport)).reason, TWILL_QP_PACKET_WRONG_ADDRESS);
    transport.dest_qp = 99;
    expect_verdict(&b, craft(&a.route, 0, transport), TWILL_NIC_PACKET_UNKNOWN_QP);
    transport.dest_qp = TWILL_QP_MULTICAST;
    expect_verdict(&b, craft(&a.route, 0, transport), TWILL_NIC_PACKET_UNKNOWN_GROUP);
    CHECK(!twill_nic_has_work(&b.nic) && is_quiet(&b));

    expect_verdict(&b, &last, TWILL_NIC_PACKET_ACCEPTED);
    exchange();
    CHECK_EQ(reap(a.cq, TWILL_QP_SUCCESS), 1);
}

Test(nic, an_unknown_request_of_the_peer_draws_a_nak)
{
    OPEN(0);
    struct connection live = join(TWILL_QP_RC);
    POST(live.a, .bytes = 16);
    struct frame flush = *take(&a);
    flush.data[42] = 0x1c;
    twill_packet_seal(flush.data, &a.route, 42 + 12, 32);
    expect_verdict(&b, &flush, TWILL_NIC_PACKET_REFUSED);
    CHECK_EQ(take(&b)->packet.transport.syndrome, TWILL_PACKET_NAK_INVALID_REQUEST);
}

Test(nic, management_datagrams_go_to_the_caller)
{
    OPEN(0);
    const struct twill_packet_transport mad = {
        .opcode = TWILL_PACKET_UD | TWILL_PACKET_SEND_ONLY, .dest_qp = 1, .source_qp = 1, .qkey = 0x80010000};
    struct twill_packet_transport changed = mad, smp = mad;
    smp.dest_qp = smp.source_qp = smp.qkey = 0;
    expect_verdict(&b, craft(&a.route, 256, mad), TWILL_NIC_PACKET_MANAGEMENT);
    expect_verdict(&b, craft(&a.route, 252, mad), TWILL_NIC_PACKET_BAD_MANAGEMENT);
    expect_verdict(&b, craft(&a.route, 256, smp), TWILL_NIC_PACKET_BAD_MANAGEMENT);
    changed.qkey = QKEY;
    expect_verdict(&b, craft(&a.route, 256, changed), TWILL_NIC_PACKET_BAD_MANAGEMENT);
    changed = mad;
    changed.opcode++;
    expect_verdict(&b, craft(&a.route, 256, changed), TWILL_NIC_PACKET_BAD_MANAGEMENT);
    struct frame *damaged = craft(&a.route, 256, mad);
    damaged->data[200] ^= 1;
    expect_verdict(&b, damaged, TWILL_NIC_PACKET_BAD_CRC);

    struct twill_packet_route native = b.route = twill_packet_route_infiniband(1, 2);
    expect_verdict(&b, craft(&native, 256, mad), TWILL_NIC_PACKET_MANAGEMENT);
    expect_verdict(&b, craft(&native, 256, smp), TWILL_NIC_PACKET_BAD_MANAGEMENT);
    native.virtual_lane = 15;
    expect_verdict(&b, craft(&native, 256, mad), TWILL_NIC_PACKET_BAD_MANAGEMENT);
    expect_verdict(&b, craft(&native, 256, smp), TWILL_NIC_PACKET_MANAGEMENT);
    damaged = craft(&native, 256, smp);
    damaged->data[damaged->bytes - 1] ^= 1; /* the VCRC */
    expect_verdict(&b, damaged, TWILL_NIC_PACKET_BAD_CRC);

    struct twill_nic_qp own;
    a.attributes.qkey = mad.qkey;
    CHECK(!try_add(&a, &own, TWILL_QP_UD, 1));
    aim(&own, 0);
    receive(&own);
    expect_verdict(&a, craft(&a.route, 256, mad), TWILL_NIC_PACKET_ACCEPTED);
    CHECK_EQ(reap(a.cq, TWILL_QP_SUCCESS), 1);
}

Test(nic, a_group_packet_reaches_every_member)
{
    OPEN(.max_attachments = 4);
    struct twill_nic_qp *sender = join(TWILL_QP_UD).a, *members[4];
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        b.config.receive_cq = new_cq(4);
        twill_nic_cq_arm(b.config.receive_cq, TWILL_NIC_ARM_ANY);
        b.config.receive_cq->context = members[i] = add(&b, TWILL_QP_UD);
        aim(members[i], 0);
        CHECK(!twill_nic_attach(&b.nic, members[i], i == 1 ? other_group : group));
        if (i < 3)
            receive(members[i]);
    }
    struct twill_packet_route route = a.route;
    memcpy(route.destination_gid, group, 16);
    POST(sender, .opcode = TWILL_QP_SEND, .route = &route, .dest_qp = TWILL_QP_MULTICAST);
    struct twill_nic_turn turn;
    CHECK(twill_nic_next_turn(&a.nic, now_ns, &turn) && turn.route == &route && turn.dest_qp == TWILL_QP_MULTICAST);
    struct frame frame = *take(&a);

    expect_verdict(&b, &frame, TWILL_NIC_PACKET_ACCEPTED);
    void *one = expect_event(&b, TWILL_NIC_EVENT_COMPLETION, NULL).cq->context;
    void *another = expect_event(&b, TWILL_NIC_EVENT_COMPLETION, NULL).cq->context;
    CHECK((one == members[0] && another == members[2]) || (one == members[2] && another == members[0]));
    CHECK(is_quiet(&b) && members[3]->qp.counters.received[TWILL_QP_PACKET_NO_RECEIVE] == 1);
    expect_verdict(&b, &frame, TWILL_NIC_PACKET_REFUSED);
    CHECK(!twill_nic_detach(&b.nic, members[0], group) && !twill_nic_remove(&b.nic, members[2]));
    receive(members[3]);
    CHECK(give(&b, &frame).pair == members[3] && !twill_nic_detach(&b.nic, members[3], group));
    expect_verdict(&b, &frame, TWILL_NIC_PACKET_UNKNOWN_GROUP);
}

Test(nic, a_datagram_that_can_only_fail_still_has_a_route)
{
    OPEN(0);
    a.options.checks_late = true;
    struct twill_nic_qp *sender = join(TWILL_QP_UD).a;
    POST(sender, .opcode = TWILL_QP_SEND, .bytes = MTU + 1);
    struct twill_nic_turn turn;
    struct frame frame;
    CHECK(twill_nic_next_turn(&a.nic, now_ns, &turn) && turn.route->destination_gid[15] == 2);
    CHECK_EQ(twill_nic_build(&a.nic, now_ns, &turn, frame.data, sizeof frame.data), 0);
    CHECK(reap(a.cq, TWILL_QP_LOCAL_LENGTH_ERROR) == 1 && !twill_nic_has_work(&a.nic));
}

Test(nic, many_groups_agree_with_a_plain_matrix)
{
    struct twill_nic_qp *pairs[8];
    bool member[8][16] = {{false}};
    struct rng rng = {3};
    OPEN(.max_attachments = 8 * 16);
    for (size_t i = 0; i < 8; i++)
        aim(pairs[i] = add(&b, TWILL_QP_UD), 0);
    struct twill_packet_transport datagram = {
        .opcode = TWILL_PACKET_UD | TWILL_PACKET_SEND_ONLY, .dest_qp = TWILL_QP_MULTICAST, .qkey = QKEY};
    for (int step = 0; step < 3000; step++) {
        uint32_t k = rng_below(&rng, 8), g = rng_below(&rng, 16);
        struct twill_packet_route route = twill_packet_route_ipv4(1, 0xef000000 + g * 0x4f1bbc % 0x1000000);
        bool attaches = rng_below(&rng, 3) == 0;
        CHECK_EQ(!(attaches ? twill_nic_attach : twill_nic_detach)(&b.nic, pairs[k], route.destination_gid),
                 member[k][g] != attaches);
        member[k][g] = attaches;
        give(&b, craft(&route, 0, datagram));
        for (size_t i = 0; i < 8; i++) {
            CHECK_EQ(pairs[i]->qp.counters.received[TWILL_QP_PACKET_NO_RECEIVE], member[i][g]);
            pairs[i]->qp.counters.received[TWILL_QP_PACKET_NO_RECEIVE] = 0;
        }
    }
}

Test(nic, datagrams_of_a_udp_socket_and_parsed_packets)
{
    OPEN(0);
    a.route.link = b.route.link = a.attributes.route.link = b.attributes.route.link = TWILL_PACKET_LINK_UDP;
    struct connection live = join(TWILL_QP_RC);
    uint8_t data[TWILL_PACKET_MAX_BYTES];
    struct twill_packet packet;
    POST(live.a, .bytes = 8);
    size_t bytes = twill_nic_next_packet(&a.nic, now_ns, data, sizeof data);
    CHECK_EQ(twill_nic_on_udp(&b.nic, now_ns, &packet, data, 11, &a.route).verdict, TWILL_NIC_PACKET_MALFORMED);
    CHECK(twill_nic_on_udp(&b.nic, now_ns, &packet, data, bytes, &a.route).pair == live.b);
    bytes = twill_nic_next_packet(&b.nic, now_ns, data, sizeof data);
    CHECK(!twill_packet_parse_udp(&packet, data, bytes, &b.route));
    CHECK_EQ(twill_nic_on_packet(&a.nic, now_ns, &packet).verdict, TWILL_NIC_PACKET_ACCEPTED);
    CHECK(reap(a.cq, TWILL_QP_SUCCESS) == 1 && a.nic.counters.received_bytes == bytes);
}

Test(nic, dma_gives_the_same_packets_and_counts)
{
    for (uint32_t native = 0; native < 2; native++) {
        struct frame whole[2], pieced;
        struct twill_nic_counters counters[2];
        for (uint32_t by_dma = 0; by_dma < 2; by_dma++) {
            OPEN(0);
            if (native)
                a.route = a.attributes.route = twill_packet_route_infiniband(1, 2);
            POST(join(TWILL_QP_RC).a, .bytes = MTU + 5);
            for (size_t i = 0; i < 2; i++) {
                struct twill_nic_turn turn;
                struct twill_qp_dma dma;
                CHECK(twill_nic_next_turn(&a.nic, now_ns, &turn));
                if (!by_dma) {
                    whole[i].bytes = twill_nic_build(&a.nic, now_ns, &turn, whole[i].data, sizeof whole[i].data);
                    continue;
                }
                size_t at =
                    twill_nic_build_headers(&a.nic, now_ns, &turn, pieced.data, TWILL_PACKET_MAX_HEADER_BYTES, &dma);
                CHECK(dma.copy_count == 1 && dma.copies[0].place == (uintptr_t)(a.buffer + i * MTU));
                memcpy(pieced.data + at, a.buffer + i * MTU, dma.copies[0].bytes);
                CHECK_EQ(twill_packet_seal(pieced.data, dma.route, at, dma.payload_bytes), whole[i].bytes);
                CHECK(memcmp(pieced.data, whole[i].data, whole[i].bytes) == 0);
            }
            CHECK(!twill_nic_has_work(&a.nic) && twill_nic_deadline_ns(&a.nic) == now_ns + TIMEOUT_NS);
            counters[by_dma] = a.nic.counters;
        }
        CHECK(memcmp(&counters[0], &counters[1], sizeof counters[0]) == 0);
    }
}

/* -- Events -- */

Test(nic, each_end_hears_why_it_failed)
{
    const struct {
        struct work work;
        enum twill_nic_event_kind at_responder;
        enum twill_qp_status at_requester;
    } cases[] = {
        {{.bytes = 8, .remote_at = BUFFER_BYTES}, TWILL_NIC_EVENT_ACCESS_ERROR, TWILL_QP_REMOTE_ACCESS_ERROR},
        {{TWILL_QP_FETCH_ADD, 8, .remote_at = 1}, TWILL_NIC_EVENT_REQUEST_ERROR, TWILL_QP_REMOTE_INVALID_REQUEST},
        {{.opcode = TWILL_QP_SEND, .bytes = 3 * MTU}, TWILL_NIC_EVENT_WORK_FAILED, TWILL_QP_REMOTE_INVALID_REQUEST},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OPEN(0);
        struct connection doomed = join(TWILL_QP_RC);
        receive(doomed.b);
        CHECK(!try_post(doomed.a, cases[i].work));
        exchange();
        expect_event(&b, cases[i].at_responder, doomed.b);
        expect_event(&a, TWILL_NIC_EVENT_WORK_FAILED, doomed.a);
        CHECK(is_quiet(&a) && is_quiet(&b) && reap(a.cq, cases[i].at_requester) == 1);
    }
}

Test(nic, a_key_that_goes_during_a_read_is_an_access_error)
{
    OPEN(0);
    struct connection doomed = join(TWILL_QP_RC);
    POST(doomed.a, .opcode = TWILL_QP_READ, .bytes = 4 * MTU);
    carry(&a);
    give(&a, take(&b));
    CHECK(!twill_mr_deregister(&b.regions, b.keys.lkey));
    exchange();
    expect_event(&b, TWILL_NIC_EVENT_ACCESS_ERROR, doomed.b);
    CHECK_EQ(reap(a.cq, TWILL_QP_REMOTE_ACCESS_ERROR), 1);
}

Test(nic, established_comes_once_for_each_connection)
{
    OPEN(0);
    struct connection ends = join(TWILL_QP_RC);
    for (int round = 0; round < 2; round++) {
        modify(ends.a, TWILL_QP_STATE_RESET);
        aim(ends.a, number_of(ends.b));
        for (enum twill_qp_state state = TWILL_QP_STATE_RESET; state <= TWILL_QP_STATE_RTR; state++)
            modify(ends.b, state);
        for (int message = 0; message < 2; message++) {
            POST(ends.a, .bytes = 8);
            exchange();
            ring(ends.b);
            if (message == 0)
                expect_event(&b, TWILL_NIC_EVENT_ESTABLISHED, ends.b);
            CHECK(is_quiet(&b));
        }
    }
}

Test(nic, drained_waits_for_the_message_under_way)
{
    OPEN(0);
    struct connection ends = join(TWILL_QP_RC);
    POST(ends.a, .bytes = 2 * MTU);
    POST(ends.a, .bytes = 8);
    give(&b, take(&a));
    modify(ends.a, TWILL_QP_STATE_SQD);
    CHECK(carry(&a) == 1 && is_quiet(&a));
    exchange();
    expect_event(&a, TWILL_NIC_EVENT_DRAINED, ends.a);
    modify(ends.a, TWILL_QP_STATE_RTS);
    CHECK(carry(&a) == 1 && is_quiet(&a));
}

Test(nic, events_of_a_shared_receive_queue)
{
    OPEN(0);
    struct twill_qp_srq srq;
    struct twill_qp_srq_config config = {.capacity = 4};
    CHECK(!twill_qp_srq_init(&srq, block(twill_qp_srq_size(config)), twill_qp_srq_size(config), config));
    for (int i = 0; i < 3; i++)
        CHECK(!twill_qp_srq_post(&srq, &(struct twill_qp_receive_request){0}));
    twill_qp_srq_arm(&srq, 2);
    b.config.qp.srq = &srq;
    b.config.qp.receive_capacity = 0;
    struct connection first = join(TWILL_QP_RC), second = join(TWILL_QP_RC);
    POST(first.a, .opcode = TWILL_QP_SEND);
    exchange();
    CHECK(is_quiet(&b));
    POST(second.a, .opcode = TWILL_QP_SEND);
    POST(second.a, .bytes = 8, .remote_at = BUFFER_BYTES);
    exchange();
    modify(first.b, TWILL_QP_STATE_ERROR);
    CHECK(expect_event(&b, TWILL_NIC_EVENT_SRQ_LIMIT, second.b).srq == &srq);
    expect_event(&b, TWILL_NIC_EVENT_ACCESS_ERROR, second.b);
    expect_event(&b, TWILL_NIC_EVENT_LAST_RECEIVE, second.b);
    expect_event(&b, TWILL_NIC_EVENT_LAST_RECEIVE, first.b);
    CHECK(is_quiet(&b));
}

Test(nic, congestion_is_reported_to_those_who_ask_and_adds_up)
{
    OPEN(0);
    struct connection silent = join(TWILL_QP_RC);
    a.config.reports_congestion = true;
    struct connection watched = join(TWILL_QP_RC);
    for (uint32_t bytes = 10; bytes <= 20; bytes += 10) {
        POST(silent.a, .bytes = bytes);
        POST(watched.a, .bytes = bytes);
        carry(&a);
        now_ns += 700;
        carry(&b);
    }
    CHECK(!twill_qp_modify(&watched.a->qp, TWILL_QP_STATE_SQD, NULL)); /* its doorbell comes late */
    struct twill_qp_report news = expect_event(&a, TWILL_NIC_EVENT_CONGESTION, watched.a).congestion;
    CHECK(news.flags == TWILL_QP_EVENT_RTT && news.acked_bytes == 30 && news.rtt_ns == 700 && is_quiet(&a));
    ring(watched.a);
    expect_event(&a, TWILL_NIC_EVENT_DRAINED, watched.a);

    CHECK(!twill_qp_send_cnp(&watched.b->qp));
    ring(watched.b);
    exchange();
    news = expect_event(&a, TWILL_NIC_EVENT_CONGESTION, watched.a).congestion;
    CHECK(news.flags == TWILL_QP_EVENT_CNP && news.acked_bytes == 0 && is_quiet(&a));
}

/* -- Completion queues -- */

static bool wakes(struct connection ends, uint32_t flags)
{
    receive(ends.b);
    POST(ends.a, .opcode = TWILL_QP_SEND, .flags = flags);
    exchange();
    struct twill_nic_event event;
    bool woken = twill_nic_next_event(&b.nic, &event);
    CHECK(is_quiet(&b) && (!woken || event.cq == b.cq));
    return woken;
}

Test(nic, an_armed_queue_wakes_once_and_only_for_what_is_new)
{
    OPEN(0);
    struct connection ends = join(TWILL_QP_RC);
    CHECK(!wakes(ends, TWILL_QP_SOLICITED));
    twill_nic_cq_arm(b.cq, TWILL_NIC_ARM_ANY);
    ring(ends.b);
    CHECK(is_quiet(&b) && wakes(ends, 0) && !wakes(ends, 0));

    twill_nic_cq_arm(b.cq, TWILL_NIC_ARM_SOLICITED);
    CHECK(!wakes(ends, 0) && wakes(ends, TWILL_QP_SOLICITED) && !wakes(ends, TWILL_QP_SOLICITED));
    twill_nic_cq_arm(b.cq, TWILL_NIC_ARM_SOLICITED);
    CHECK(!wakes(ends, 0));
    twill_nic_cq_arm(b.cq, TWILL_NIC_ARM_ANY);
    twill_nic_cq_arm(b.cq, TWILL_NIC_ARM_SOLICITED);
    ring(ends.b);
    CHECK(is_quiet(&b) && wakes(ends, 0));

    twill_nic_cq_arm(b.cq, TWILL_NIC_ARM_ANY);
    twill_nic_cq_arm(b.cq, TWILL_NIC_ARM_NONE);
    CHECK(!wakes(ends, TWILL_QP_SOLICITED));
}

Test(nic, sends_flushes_and_timeouts_wake_their_own_queue)
{
    OPEN(0);
    struct twill_nic_cq *sends = a.config.send_cq = new_cq(4);
    a.attributes.retry_count = 0;
    struct connection ends = join(TWILL_QP_RC);
    twill_nic_cq_arm(a.cq, TWILL_NIC_ARM_SOLICITED);
    twill_nic_cq_arm(sends, TWILL_NIC_ARM_ANY);
    POST(ends.a, .bytes = 8);
    exchange();
    CHECK(expect_event(&a, TWILL_NIC_EVENT_COMPLETION, NULL).cq == sends && is_quiet(&a));

    twill_nic_cq_arm(sends, TWILL_NIC_ARM_SOLICITED);
    POST(ends.a, .bytes = 8);
    drop_all(&a);
    now_ns += TIMEOUT_NS;
    CHECK(!take(&a) && expect_event(&a, TWILL_NIC_EVENT_COMPLETION, NULL).cq == sends);
    expect_event(&a, TWILL_NIC_EVENT_WORK_FAILED, ends.a);

    CHECK(!twill_qp_post_receive(&ends.a->qp, &(struct twill_qp_receive_request){0}));
    twill_nic_cq_arm(a.cq, TWILL_NIC_ARM_SOLICITED); /* again, between the flush and its doorbell */
    ring(ends.a);
    CHECK(expect_event(&a, TWILL_NIC_EVENT_COMPLETION, NULL).cq == a.cq);

    for (int i = 0; i < 2; i++) {
        twill_nic_cq_arm(a.cq, TWILL_NIC_ARM_ANY);
        receive(ends.a);
    }
    twill_nic_cq_arm(a.cq, TWILL_NIC_ARM_NONE);
    CHECK(is_quiet(&a));
}

static enum twill_qp_error resize(struct twill_nic_cq *cq, uint32_t capacity)
{
    size_t bytes = TWILL_QP_CQ_BYTES(capacity);
    return twill_nic_cq_resize(cq, block(bytes), bytes, (struct twill_qp_cq_config){capacity});
}

Test(nic, a_resized_queue_keeps_its_completions_and_reservations)
{
    OPEN(0);
    struct twill_nic_cq *cq = a.config.send_cq = new_cq(4);
    struct connection ends = join(TWILL_QP_RC);
    for (uint64_t id = 0; id < 4; id++) {
        exchange();
        POST(ends.a, .work_id = id);
    }
    CHECK(try_post(ends.a, (struct work){0}) == TWILL_QP_ERR_CQ_FULL && twill_nic_cq_used(cq) == 4);
    CHECK_EQ(twill_nic_cq_count(cq), 3);
    CHECK(resize(cq, 2) == TWILL_QP_ERR_CQ_FULL && resize(cq, 5) == TWILL_QP_ERR_CONFIG);
    twill_nic_cq_arm(cq, TWILL_NIC_ARM_ANY);
    CHECK(!resize(cq, 4) && !resize(cq, 8));
    for (uint64_t id = 4; id < 8; id++)
        POST(ends.a, .work_id = id);
    CHECK_EQ(try_post(ends.a, (struct work){0}), TWILL_QP_ERR_CQ_FULL);
    exchange();
    expect_event(&a, TWILL_NIC_EVENT_COMPLETION, NULL);
    for (uint64_t id = 0; id < 8; id++) {
        struct twill_qp_completion done;
        CHECK(id != 6 || !resize(cq, 2));
        CHECK(twill_qp_cq_poll(&cq->cq, &done, 1) == 1 && done.work_id == id);
    }
    CHECK_EQ(twill_nic_cq_used(cq), 0);
}
