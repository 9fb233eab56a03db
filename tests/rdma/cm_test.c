/* The connection manager's rules, one at a time. */
#include "../support/check.h"
#include "cm_rig.h"

#define ACTIVE_WAIT_NS (CODE_NS(20) + CODE_NS(14))
#define SAME_MAD(x, y) (memcmp((x).mad, (y).mad, TWILL_MAD_BYTES) == 0)

static void begin(void) { start(8); }
TestSuite(cm, .init = begin);

static void check_ignored(struct end *end, struct letter letter, enum twill_cm_verdict verdict)
{
    uint64_t before = end->cm.counters.received[verdict];
    CHECK_EQ(give(end, letter), verdict);
    CHECK(!end->event.kind && !twill_cm_has_work(&end->cm) && end->cm.counters.received[verdict] == before + 1);
}

static struct letter answer_to(struct end *end, struct letter letter, enum twill_cm_verdict verdict,
                               enum twill_cm_kind kind)
{
    CHECK_EQ(give(end, letter), verdict);
    CHECK(!end->event.kind);
    return take(end, kind);
}

static struct twill_cm_request datagram_request(void)
{
    struct twill_cm_request request = request_from(A_ADDRESS, 0);
    request.type = TWILL_QP_UD;
    return request;
}

Test(cm, set_up)
{
    struct twill_cm_config good = a.config, bad[11];
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        bad[i] = good;
    bad[0].capacity = 0, bad[1].capacity = 6, bad[2].capacity = 2 * TWILL_CM_MAX_CAPACITY, bad[3].max_replies = 0;
    bad[4].prefix_bits = 29, bad[5].prefix_bits = 40, bad[6].pkey = 0x8000, bad[7].max_mtu_bytes = 1500;
    bad[8].retries = 16, bad[9].response_timeout = 32, bad[10].service_timeout = 32;
    struct twill_cm before = a.cm;
    size_t bytes = twill_cm_size(good);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECKF(twill_cm_init(&a.cm, a.memory, ~(size_t)0, bad[i]) == TWILL_CM_ERR_CONFIG, "config %zu", i);
    CHECK_EQ(twill_cm_init(&a.cm, a.memory, bytes - 1, good), TWILL_CM_ERR_SIZE);
    CHECK_EQ(twill_cm_init(&a.cm, (char *)a.memory + 1, bytes, good), TWILL_CM_ERR_ALIGNMENT);
    CHECK(!memcmp((void *)&before, (void *)&a.cm, sizeof before));
    CHECK(bytes == TWILL_CM_BYTES(8, 4) && TWILL_CM_BYTES(1, 1) % 8 == 0);
}

Test(cm, ids_keep_their_prefix_and_are_never_0_or_soon_reused)
{
    for (uint32_t prefix = 0; prefix <= 0xab000000; prefix += 0xab000000) {
        bool seen[256] = {false};
        a.config.first_id = prefix | 0xfd;
        a.config.prefix_bits = 24;
        restart(&a);
        for (int i = 0; i < 248; i++) {
            uint32_t id = listen_at(&a);
            CHECK(id >> 8 == prefix >> 8 && !seen[id & 255] && !twill_cm_close(&a.cm, now_ns, id));
            CHECK_EQ(twill_cm_close(&a.cm, now_ns, id), TWILL_CM_ERR_ID);
            seen[id & 255] = true;
        }
    }
}

Test(cm, each_end_gets_the_others_numbers)
{
    struct twill_cm_request request = request_from(A_ADDRESS, A_QP);
    struct twill_cm_endpoint own = {B_QP, B_PSN, 0, 5, 0, 2, true, true};
    struct twill_qp_attributes active, passive;
    request.endpoint = (struct twill_cm_endpoint){A_QP, A_PSN, 0, 3, 9, 7, false, false};
    request.mtu_bytes = 512, request.ack_timeout = 11, request.retry_count = 4;
    request.route.flow_label = 0x12345, request.route.traffic_class = 0x6a, request.route.hop_limit = 9;
    request.context = &a;
    uint32_t listener = listen_with(&b, (struct twill_cm_listener){.service_id = SERVICE, .context = &b});
    uint32_t id = connect_with(&a, request);
    CHECK_EQ(twill_cm_qp_attributes(&a.cm, id, &active), TWILL_CM_ERR_STATE);
    CHECK_EQ(twill_cm_qp_attributes(&b.cm, listener, &passive), TWILL_CM_ERR_STATE);

    pass(&a, TWILL_CM_REQ, TWILL_CM_EVENT_REQUEST);
    CHECK(b.event.listener == listener && b.event.context == &b && b.event.id != listener);
    CHECK(!twill_cm_qp_attributes(&b.cm, b.event.id, &passive) && passive.initiator_depth == 3);
    CHECK(!twill_cm_set_context(&b.cm, b.event.id, &own) && !twill_cm_accept(&b.cm, now_ns, b.event.id, &own, NULL, 0));
    pass(&b, TWILL_CM_REP, TWILL_CM_EVENT_RESPONSE);
    CHECK(a.event.context == &a && a.event.message.endpoint.has_srq && a.event.message.endpoint.flow_control);
    CHECK(!twill_cm_qp_attributes(&a.cm, id, &active) && !twill_cm_qp_attributes(&b.cm, b.event.id, &passive));

    CHECK(active.dest_qp == B_QP && active.send_psn == B_PSN && active.receive_psn == A_PSN);
    CHECK(passive.dest_qp == A_QP && passive.send_psn == A_PSN && passive.receive_psn == B_PSN);
    CHECK(active.initiator_depth == 5 && active.rnr_retry_count == 2 && active.access == TWILL_MR_REMOTE_WRITE);
    CHECK(passive.initiator_depth == 0 && passive.rnr_retry_count == 7 && passive.access & TWILL_MR_REMOTE_ATOMIC);
    CHECK(active.rnr_timer == 12 && passive.rnr_timer == 0);
    CHECK(active.mtu_bytes == 512 && active.timeout == 11 && active.retry_count == 4);
    CHECK(passive.mtu_bytes == 512 && passive.timeout == 11 && passive.retry_count == 4);
    CHECK(passive.route.flow_label == 0x12345 && passive.route.traffic_class == 0x6a && passive.route.hop_limit == 9);
    CHECK(!twill_cm_establish(&a.cm, id, NULL, 0));
    pass(&a, TWILL_CM_RTU, TWILL_CM_EVENT_ESTABLISHED);
    CHECK(b.event.context == &own);
    CHECK(twill_cm_deadline_ns(&a.cm) == TWILL_NEVER_NS && twill_cm_deadline_ns(&b.cm) == TWILL_NEVER_NS);
}

Test(cm, private_data_fills_each_message_and_no_more)
{
    uint8_t data[256];
    rng_fill(&(struct rng){1}, data, sizeof data);
    struct twill_cm_request request = request_from(A_ADDRESS, A_QP);
    struct twill_cm_endpoint own = {.qp = B_QP};
    uint32_t id;
#define CARRIES(call, most, from, kind, to, raised) \
    for (size_t bytes = (most) + 1; bytes >= (most); bytes--) { \
        request.private_data = data, request.private_bytes = bytes; \
        CHECK_EQ(call, bytes > (most) ? TWILL_CM_ERR_TOO_LONG : TWILL_CM_OK); \
    } \
    pass(&(from), TWILL_CM_##kind, TWILL_CM_EVENT_##raised); \
    CHECK((to).event.message.private_bytes == (most) && !memcmp((to).event.message.private_data, data, most))

    listen_at(&b);
    CARRIES(twill_cm_connect(&a.cm, 0, &id, &request), 56, a, REQ, b, REQUEST);
    CARRIES(twill_cm_accept(&b.cm, 0, b.event.id, &own, data, bytes), 196, b, REP, a, RESPONSE);
    CARRIES(twill_cm_establish(&a.cm, id, data, bytes), 224, a, RTU, b, ESTABLISHED);
    CARRIES(twill_cm_disconnect(&a.cm, 0, id, data, bytes), 220, a, DREQ, b, DISCONNECTED);
    CARRIES(twill_cm_disconnect(&b.cm, 0, b.event.id, data, bytes), 224, b, DREP, a, DISCONNECTED);

    request.type = TWILL_QP_UD;
    CARRIES(twill_cm_connect(&a.cm, 0, &id, &request), 180, a, SIDR_REQ, b, REQUEST);
    CARRIES(twill_cm_accept(&b.cm, 0, b.event.id, &own, data, bytes), 136, b, SIDR_REP, a, RESOLVED);

    request = twill_cm_request_default(&request.route, 0x1000000000000042, A_QP + 2, 0);
    listen_with(&b, (struct twill_cm_listener){.service_id = request.service_id});
    CARRIES(twill_cm_connect(&a.cm, 0, &id, &request), 92, a, REQ, b, REQUEST);
    CARRIES(twill_cm_reject(&b.cm, 0, b.event.id, TWILL_CM_REJECT_CONSUMER, data, bytes), 148, b, REJ, a, REJECTED);
}

Test(cm, bad_calls_change_nothing)
{
    struct twill_cm_request bad[9];
    uint32_t id = 0, listener = listen_at(&b);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        bad[i] = request_from(A_ADDRESS, A_QP);
    bad[0].endpoint.qp = 1, bad[1].endpoint.psn = 1 << 24, bad[2].mtu_bytes = 1000, bad[3].retry_count = 8;
    bad[4].ack_timeout = 32, bad[5].ip.version = 0, bad[6].ip.version = 5, bad[7].type = 0;
    bad[8].route.link = TWILL_PACKET_LINK_INFINIBAND;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECKF(twill_cm_connect(&a.cm, 0, &id, &bad[i]) == TWILL_CM_ERR_VALUE, "request %zu", i);
    CHECK(id == 0 && !twill_cm_has_work(&a.cm) && twill_cm_deadline_ns(&a.cm) == TWILL_NEVER_NS);

    struct connection made = connect_until(TWILL_CM_REQ, A_QP, B_QP);
    struct twill_cm_endpoint own = {.qp = B_QP, .rnr_retry_count = 8};
    CHECK_EQ(twill_cm_accept(&b.cm, 0, made.passive, &own, NULL, 0), TWILL_CM_ERR_VALUE);
    CHECK_EQ(twill_cm_accept(&b.cm, 0, listener, &own, NULL, 0), TWILL_CM_ERR_STATE);
    CHECK_EQ(twill_cm_accept(&b.cm, 0, made.passive + 8, &own, NULL, 0), TWILL_CM_ERR_ID);
    CHECK_EQ(twill_cm_establish(&b.cm, made.passive, NULL, 0), TWILL_CM_ERR_STATE);
    CHECK_EQ(twill_cm_disconnect(&b.cm, 0, made.passive, NULL, 0), TWILL_CM_ERR_STATE);
    CHECK_EQ(twill_cm_disconnect(&a.cm, 0, made.active, NULL, 0), TWILL_CM_ERR_STATE);
    CHECK_EQ(twill_cm_reject(&a.cm, 0, made.active, 28, NULL, 0), TWILL_CM_ERR_STATE);
    CHECK(!twill_cm_has_work(&a.cm) && !twill_cm_has_work(&b.cm));
    CHECK_EQ(state_of(&b, made.passive), TWILL_CM_STATE_REQ_RECEIVED);
}

static struct twill_cm_listener on(uint32_t ipv4)
{
    struct twill_cm_listener listener = {.service_id = SERVICE};
    memcpy(listener.address, twill_packet_route_ipv4(ipv4, 0).source_gid, 16);
    return listener;
}

Test(cm, listeners_by_address)
{
    enum {
        KINDS = 6
    };
    const struct twill_cm_listener kinds[KINDS] = {{.service_id = SERVICE},
                                                   {.service_id = SERVICE, .ipv6_only = true},
                                                   {.service_id = SERVICE, .address = {0x20, 1, [15] = 2}},
                                                   on(0),
                                                   on(B_ADDRESS),
                                                   on(B_ADDRESS + 1)};
    const char *clashes[KINDS] = {"xxxxxx", "xxx...", "xxx...", "x..xxx", "x..xx.", "x..x.x"};
    const char *takes_ipv4 = "x..xx.", *takes_ipv6 = "xxx...";
    struct twill_packet_route ipv6 = twill_packet_route_ipv6((uint8_t[16]){0x20, 1, [15] = 1}, kinds[2].address);
    for (int i = 0; i < KINDS; i++) {
        start(8);
        listen_with(&b, kinds[i]);
        connect_with(&a, request_from(A_ADDRESS, A_QP));
        CHECK_EQ(give(&b, take(&a, TWILL_CM_REQ)) == TWILL_CM_PACKET_ACCEPTED, takes_ipv4[i] == 'x');
        connect_with(&a, twill_cm_request_default(&ipv6, SERVICE, A_QP + 2, 0));
        CHECK_EQ(give(&b, take(&a, TWILL_CM_REQ)) == TWILL_CM_PACKET_ACCEPTED, takes_ipv6[i] == 'x');
        for (uint32_t j = 0, id; j < KINDS; j++) {
            CHECK_EQ(twill_cm_listen(&b.cm, &id, &kinds[j]), clashes[i][j] == 'x' ? TWILL_CM_ERR_IN_USE : TWILL_CM_OK);
            CHECK(clashes[i][j] == 'x' || !twill_cm_close(&b.cm, 0, id));
        }
    }
}

Test(cm, requests_that_cannot_be_served_are_refused_with_their_reason)
{
    b.config.max_mtu_bytes = 1024;
    restart(&b);
    listen_with(&b, (struct twill_cm_listener){.service_id = SERVICE, .type = TWILL_QP_RC});
    connect_with(&a, request_from(A_ADDRESS, A_QP));
    struct letter good = take(&a, TWILL_CM_REQ), bad[] = {good, good, good, good, good, good, good, good};
    const uint16_t reasons[] = {8, 9, 9, 26, 26, 12, 12, 28};
    bad[0].message.service_id++, bad[1].message.transport = 1, bad[2].message.transport = 3;
    bad[3].message.mtu = 4, bad[4].message.mtu = 0, bad[5].message.path.local_gid[15]++;
    bad[6].message.path.remote_gid[15]++, bad[7].message.ip.version = 0;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct twill_cm_message rej = answer_to(&b, rebuilt(bad[i]), TWILL_CM_PACKET_REFUSED, TWILL_CM_REJ).message;
        CHECK_EQ(rej.status, reasons[i]);
        CHECK(rej.sender_id == 0 && rej.receiver_id == good.message.sender_id && rej.subject == TWILL_CM_ABOUT_REQ);
    }
    connect_with(&a, datagram_request());
    CHECK_EQ(answer_to(&b, take(&a, TWILL_CM_SIDR_REQ), TWILL_CM_PACKET_REFUSED, TWILL_CM_SIDR_REP).message.status, 1);

    for (int i = 0; i < 6; i++)
        give(&b, rebuilt(bad[0]));
    CHECK_EQ(b.cm.counters.replies_dropped, 2);
    CHECK_EQ(give(&b, good), TWILL_CM_PACKET_ACCEPTED);
}

Test(cm, a_full_backlog_or_table_leaves_the_peer_to_try_again)
{
    listen_with(&b, (struct twill_cm_listener){.service_id = SERVICE, .backlog = 1});
    struct letter waiting;
    for (uint32_t i = 0; i < 7; i++) {
        struct connection made = connect_until(TWILL_CM_REQ, 100 + i, 0);
        uint32_t extra = connect_with(&a, request_from(A_ADDRESS, 200 + i));
        check_ignored(&b, waiting = take(&a, TWILL_CM_REQ), TWILL_CM_PACKET_BUSY);
        CHECK(!twill_cm_close(&a.cm, now_ns, extra));
        take(&a, TWILL_CM_REJ);
        accept_at(&b, made.passive, 300 + i);
        take(&b, TWILL_CM_REP);
    }
    check_ignored(&b, waiting, TWILL_CM_PACKET_BUSY);
    uint32_t id;
    CHECK_EQ(twill_cm_listen(&b.cm, &id, &(struct twill_cm_listener){.service_id = 1}), TWILL_CM_ERR_FULL);

    /* A closed ID gives way even in time-wait, and the REJ that it owes still goes out. */
    CHECK(!twill_cm_close(&b.cm, now_ns, b.config.first_id + 1));
    CHECK_EQ(give(&b, waiting), TWILL_CM_PACKET_ACCEPTED);
    CHECK_EQ(take(&b, TWILL_CM_REJ).message.sender_id, b.config.first_id + 1);
    CHECK_EQ(twill_cm_deadline_ns(&b.cm), now_ns + CODE_NS(20));
}

Test(cm, a_req_is_resent_and_then_given_up)
{
    listen_at(&b);
    struct connection made = connect_until(TWILL_CM_REQ, A_QP, B_QP);
    for (int i = 0; i < 15; i++) {
        CHECK_EQ(wait_for(&a, TWILL_CM_EVENT_NONE), ACTIVE_WAIT_NS);
        CHECK(SAME_MAD(take(&a, TWILL_CM_REQ), made.req));
    }
    CHECK_EQ(wait_for(&a, TWILL_CM_EVENT_UNREACHABLE), ACTIVE_WAIT_NS);
    CHECK(a.event.id == made.active && a.cm.counters.resent == 15 && a.cm.counters.gave_up == 1);
    CHECK(state_of(&a, made.active) == TWILL_CM_STATE_ENDED && twill_cm_deadline_ns(&a.cm) == TWILL_NEVER_NS);

    struct letter rej = take(&a, TWILL_CM_REJ), of_another_adapter = rej;
    of_another_adapter.mad[TWILL_MAD_HEADER_BYTES + 19]++;
    check_ignored(&b, of_another_adapter, TWILL_CM_PACKET_UNKNOWN_ID);
    CHECK(!give(&b, rej) && b.event.kind == TWILL_CM_EVENT_REJECTED && b.event.id == made.passive);
    check_ignored(&b, made.req, TWILL_CM_PACKET_DUPLICATE);
}

Test(cm, a_rep_that_nobody_waits_for_is_refused)
{
    listen_at(&b);
    struct connection made = connect_until(TWILL_CM_REQ, A_QP, B_QP);
    CHECK(!twill_cm_close(&a.cm, now_ns, made.active));
    take(&a, TWILL_CM_REJ);
    accept_at(&b, made.passive, B_QP);
    struct letter rej = answer_to(&a, take(&b, TWILL_CM_REP), TWILL_CM_PACKET_WRONG_STATE, TWILL_CM_REJ);
    CHECK(rej.message.subject == TWILL_CM_ABOUT_REP && rej.message.status == 6);
    CHECK(!give(&b, rej) && b.event.kind == TWILL_CM_EVENT_REJECTED);
}

Test(cm, the_passive_end_resends_by_the_requests_settings)
{
    a.config.response_timeout = 12, a.config.retries = 2;
    restart(&a);
    listen_at(&b);
    struct connection made = connect_until(TWILL_CM_REP, A_QP, B_QP);
    check_ignored(&b, made.req, TWILL_CM_PACKET_DUPLICATE);
    for (int i = 0; i < 2; i++) {
        CHECK_EQ(wait_for(&b, TWILL_CM_EVENT_NONE), CODE_NS(12));
        CHECK(SAME_MAD(take(&b, TWILL_CM_REP), made.rep));
    }
    wait_for(&b, TWILL_CM_EVENT_UNREACHABLE);
    pass(&b, TWILL_CM_REJ, TWILL_CM_EVENT_REJECTED);
    CHECK(state_of(&a, made.active) == TWILL_CM_STATE_TIME_WAIT &&
          state_of(&b, made.passive) == TWILL_CM_STATE_TIME_WAIT);
}

Test(cm, a_peer_cannot_ask_for_waits_of_hours)
{
    a.config.response_timeout = 31;
    restart(&a);
    listen_at(&b);
    connect_until(TWILL_CM_REP, A_QP, B_QP);
    CHECK_EQ(wait_for(&b, TWILL_CM_EVENT_NONE), CODE_NS(24));
}

Test(cm, a_slow_program_sends_an_mra_in_either_role)
{
    listen_at(&b);
    struct connection made = connect_until(TWILL_CM_REQ, A_QP, B_QP);
    struct letter mra = answer_to(&b, made.req, TWILL_CM_PACKET_DUPLICATE, TWILL_CM_MRA);
    CHECK(!give(&a, mra) && twill_cm_deadline_ns(&a.cm) == now_ns + CODE_NS(24) + CODE_NS(14));
    accept_at(&b, made.passive, B_QP);
    made.rep = pass(&b, TWILL_CM_REP, TWILL_CM_EVENT_RESPONSE);
    check_ignored(&a, mra, TWILL_CM_PACKET_WRONG_STATE);

    mra = answer_to(&a, made.rep, TWILL_CM_PACKET_DUPLICATE, TWILL_CM_MRA);
    CHECK(mra.message.subject == TWILL_CM_ABOUT_REP && !give(&b, mra));
    CHECK_EQ(wait_for(&b, TWILL_CM_EVENT_NONE), CODE_NS(24) + CODE_NS(14));
}

Test(cm, a_pause_can_be_cut_short_and_then_costs_no_retry)
{
    a.config.response_timeout = 10, a.config.longest_pause = 16, a.config.retries = 1;
    restart(&a);
    listen_at(&b);
    struct letter req = connect_until(TWILL_CM_REQ, A_QP, B_QP).req;
    for (int i = 0; i < 40; i++) {
        CHECK(!give(&a, answer_to(&b, req, TWILL_CM_PACKET_DUPLICATE, TWILL_CM_MRA)));
        CHECK_EQ(wait_for(&a, TWILL_CM_EVENT_NONE), CODE_NS(16) + CODE_NS(14));
        req = take(&a, TWILL_CM_REQ);
    }
    wait_for(&a, TWILL_CM_EVENT_NONE);
    wait_for(&a, TWILL_CM_EVENT_UNREACHABLE);
}

Test(cm, a_lost_rtu_is_sent_again_or_replaced_by_data)
{
    listen_at(&b);
    struct connection made = connect_until(TWILL_CM_REP, A_QP, B_QP);
    CHECK(!twill_cm_establish(&a.cm, made.active, "x", 1));
    struct letter rtu = take(&a, TWILL_CM_RTU);
    CHECK(SAME_MAD(answer_to(&a, made.rep, TWILL_CM_PACKET_DUPLICATE, TWILL_CM_RTU), rtu));
    CHECK(!twill_cm_establish(&b.cm, made.passive, NULL, 0) && twill_cm_deadline_ns(&b.cm) == TWILL_NEVER_NS);
    check_ignored(&b, rtu, TWILL_CM_PACKET_DUPLICATE);
    check_ignored(&b, made.req, TWILL_CM_PACKET_DUPLICATE);
    CHECK_EQ(state_of(&b, made.passive), TWILL_CM_STATE_ESTABLISHED);
}

Test(cm, a_refusal_is_repeated_and_frees_the_queue_pair)
{
    listen_at(&b);
    struct connection made = connect_until(TWILL_CM_REQ, A_QP, B_QP);
    CHECK(!twill_cm_reject(&b.cm, now_ns, made.passive, 28, "no", 2) && !twill_cm_close(&b.cm, now_ns, made.passive));
    struct letter rej = pass(&b, TWILL_CM_REJ, TWILL_CM_EVENT_REJECTED);
    check_ignored(&a, rej, TWILL_CM_PACKET_WRONG_STATE);
    CHECK(SAME_MAD(answer_to(&b, made.req, TWILL_CM_PACKET_DUPLICATE, TWILL_CM_REJ), rej));
    CHECK(twill_cm_deadline_ns(&b.cm) >= now_ns + 15 * ACTIVE_WAIT_NS);

    made = connect_until(TWILL_CM_REP, A_QP, B_QP);
    CHECK(!twill_cm_reject(&a.cm, now_ns, made.active, 28, NULL, 0));
    rej = pass(&a, TWILL_CM_REJ, TWILL_CM_EVENT_REJECTED);
    CHECK_EQ(rej.message.subject, TWILL_CM_ABOUT_REP);
    CHECK(SAME_MAD(answer_to(&a, made.rep, TWILL_CM_PACKET_DUPLICATE, TWILL_CM_REJ), rej));
}

Test(cm, disconnection_and_time_wait)
{
    listen_at(&b);
    struct connection made = connect_until(TWILL_CM_RTU, A_QP, B_QP);
    CHECK(!twill_cm_disconnect(&b.cm, now_ns, made.passive, NULL, 0));
    struct letter dreq = pass(&b, TWILL_CM_DREQ, TWILL_CM_EVENT_DISCONNECTED);
    check_ignored(&a, dreq, TWILL_CM_PACKET_DUPLICATE); /* the DREP waits until the queue pair has been stopped */
    CHECK(!twill_cm_disconnect(&a.cm, now_ns, made.active, "bye", 3));
    struct letter drep = pass(&a, TWILL_CM_DREP, TWILL_CM_EVENT_DISCONNECTED);
    CHECK(drep.message.transaction_id == dreq.message.transaction_id);
    CHECK(dreq.message.transaction_id != made.req.message.transaction_id);
    CHECK(!twill_cm_disconnect(&b.cm, now_ns, made.passive, NULL, 0) && !twill_cm_has_work(&b.cm));
    CHECK(SAME_MAD(answer_to(&a, dreq, TWILL_CM_PACKET_DUPLICATE, TWILL_CM_DREP), drep));
    check_ignored(&b, drep, TWILL_CM_PACKET_DUPLICATE);

    CHECK_EQ(answer_to(&b, made.req, TWILL_CM_PACKET_DUPLICATE, TWILL_CM_REJ).message.status, TWILL_CM_REJECT_STALE);
    connect_with(&a, request_from(A_ADDRESS, A_QP));
    struct letter too_soon = take(&a, TWILL_CM_REQ);
    CHECK_EQ(answer_to(&b, too_soon, TWILL_CM_PACKET_STALE, TWILL_CM_REJ).message.status, TWILL_CM_REJECT_STALE);
    CHECK(!twill_cm_has_work(&b.cm));
    CHECK_EQ(wait_for(&b, TWILL_CM_EVENT_TIME_WAIT_ENDED), CODE_NS(14));
    CHECK_EQ(give(&b, too_soon), TWILL_CM_PACKET_ACCEPTED);

    a.config.first_id += 100;
    restart(&a);
    drep = answer_to(&a, dreq, TWILL_CM_PACKET_UNKNOWN_ID, TWILL_CM_DREP);
    CHECK(drep.message.sender_id == made.active && drep.message.receiver_id == made.passive);
}

Test(cm, disconnections_that_cross_or_go_unanswered)
{
    listen_at(&b);
    struct connection made = connect_until(TWILL_CM_RTU, A_QP, B_QP);
    CHECK(!twill_cm_disconnect(&a.cm, now_ns, made.active, NULL, 0));
    CHECK(!twill_cm_disconnect(&b.cm, now_ns, made.passive, NULL, 0));
    take(&b, TWILL_CM_DREQ);
    pass(&a, TWILL_CM_DREQ, TWILL_CM_EVENT_DISCONNECTED);
    take(&b, TWILL_CM_DREP);
    CHECK_EQ(state_of(&b, made.passive), TWILL_CM_STATE_TIME_WAIT);
    for (int i = 0; i < 15; i++) {
        wait_for(&a, TWILL_CM_EVENT_NONE);
        take(&a, TWILL_CM_DREQ);
    }
    wait_for(&a, TWILL_CM_EVENT_DISCONNECTED);
    wait_for(&a, TWILL_CM_EVENT_TIME_WAIT_ENDED);
}

Test(cm, closing_sends_what_is_owed)
{
    const struct {
        enum twill_cm_kind until, owed;
        bool active;
        uint16_t reason;
    } cases[] = {{TWILL_CM_REQ, TWILL_CM_REJ, true, 4},  {TWILL_CM_REQ, TWILL_CM_REJ, false, 28},
                 {TWILL_CM_REP, TWILL_CM_REJ, true, 28}, {TWILL_CM_REP, TWILL_CM_REJ, false, 28},
                 {TWILL_CM_RTU, TWILL_CM_DREQ, true, 0}, {TWILL_CM_RTU, TWILL_CM_DREQ, false, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start(8);
        uint32_t listener = listen_at(&b);
        struct connection made = connect_until(cases[i].until, A_QP, B_QP);
        struct end *end = cases[i].active ? &a : &b;
        CHECK(!twill_cm_close(&b.cm, now_ns, listener));
        CHECK(!twill_cm_close(&end->cm, now_ns, cases[i].active ? made.active : made.passive));
        struct letter owed =
            pass(end, cases[i].owed, cases[i].reason ? TWILL_CM_EVENT_REJECTED : TWILL_CM_EVENT_DISCONNECTED);
        CHECK_EQ(owed.message.status, cases[i].reason);
        check_all_is_given_back(end);
    }
}

Test(cm, a_quick_disconnection_does_not_swallow_the_rtu)
{
    listen_at(&b);
    struct connection made = connect_until(TWILL_CM_REP, A_QP, B_QP);
    CHECK(!twill_cm_establish(&a.cm, made.active, NULL, 0) && !twill_cm_close(&a.cm, now_ns, made.active));
    uint8_t frame[TWILL_PACKET_MAX_BYTES];
    CHECK_EQ(twill_cm_next_packet(&a.cm, frame, 300), 0);
    pass(&a, TWILL_CM_RTU, TWILL_CM_EVENT_ESTABLISHED);
    pass(&a, TWILL_CM_DREQ, TWILL_CM_EVENT_DISCONNECTED);
}

Test(cm, a_restarted_client_ends_its_stale_connection)
{
    for (uint32_t same_id = 0; same_id < 2; same_id++) {
        start(8);
        listen_at(&b);
        struct connection old = connect_until(TWILL_CM_RTU, A_QP, B_QP);
        a.config.first_id += same_id ? 0 : 100;
        restart(&a);
        struct twill_cm_request request = request_from(A_ADDRESS, A_QP);
        request.endpoint.psn = 5;
        connect_with(&a, request);
        CHECK_EQ(give(&b, take(&a, TWILL_CM_REQ)), TWILL_CM_PACKET_STALE);
        CHECK_EQ(pass(&b, TWILL_CM_REJ, TWILL_CM_EVENT_REJECTED).message.status, TWILL_CM_REJECT_STALE);
        give(&a, take(&b, TWILL_CM_DREQ));
        pass(&a, TWILL_CM_DREP, TWILL_CM_EVENT_DISCONNECTED);
        CHECK_EQ(b.event.id, old.passive);
        wait_for(&b, TWILL_CM_EVENT_TIME_WAIT_ENDED);
        connect_until(TWILL_CM_RTU, A_QP, B_QP);
    }
}

Test(cm, a_peer_may_give_an_id_a_new_use)
{
    listen_at(&b);
    struct connection old = connect_until(TWILL_CM_RTU, A_QP, B_QP);
    restart(&a);
    struct connection made = connect_until(TWILL_CM_REQ, A_QP + 2, 0);
    CHECK(made.active == old.active && made.passive != old.passive);
    CHECK(!twill_cm_close(&a.cm, now_ns, made.active));
    struct letter gave_up = pass(&a, TWILL_CM_REJ, TWILL_CM_EVENT_REJECTED);
    CHECK_EQ(b.event.id, made.passive);
    wait_for(&b, TWILL_CM_EVENT_NONE);
    check_ignored(&b, gave_up, TWILL_CM_PACKET_UNKNOWN_ID);
    CHECK_EQ(state_of(&b, old.passive), TWILL_CM_STATE_ESTABLISHED);
}

Test(cm, a_restarted_server_does_too)
{
    listen_at(&b);
    struct connection old = connect_until(TWILL_CM_RTU, A_QP, B_QP);
    b.config.first_id += 100;
    restart(&b);
    listen_at(&b);
    struct connection made = connect_until(TWILL_CM_REQ, A_QP + 2, B_QP);
    accept_at(&b, made.passive, B_QP);
    CHECK_EQ(give(&a, take(&b, TWILL_CM_REP)), TWILL_CM_PACKET_STALE);
    CHECK(a.event.kind == TWILL_CM_EVENT_REJECTED && a.event.id == made.active);
    CHECK_EQ(a.event.message.status, TWILL_CM_REJECT_STALE);
    pass(&a, TWILL_CM_REJ, TWILL_CM_EVENT_REJECTED);
    CHECK_EQ(take(&a, TWILL_CM_DREQ).message.sender_id, old.active);
}

Test(cm, sidr_survives_loss_and_is_put_to_the_program_once)
{
    listen_at(&b);
    uint32_t id = connect_with(&a, datagram_request());
    struct letter question = pass(&a, TWILL_CM_SIDR_REQ, TWILL_CM_EVENT_REQUEST);
    uint32_t passive = b.event.id;
    check_ignored(&b, question, TWILL_CM_PACKET_DUPLICATE);
    accept_at(&b, passive, B_QP);
    CHECK(!twill_cm_close(&b.cm, now_ns, passive));
    struct letter lost = take(&b, TWILL_CM_SIDR_REP), other_service = lost;
    other_service.message.service_id++;
    check_ignored(&a, rebuilt(other_service), TWILL_CM_PACKET_WRONG_PEER);
    CHECK_EQ(wait_for(&a, TWILL_CM_EVENT_NONE), CODE_NS(20));
    CHECK(SAME_MAD(answer_to(&b, take(&a, TWILL_CM_SIDR_REQ), TWILL_CM_PACKET_DUPLICATE, TWILL_CM_SIDR_REP), lost));
    CHECK(!give(&a, lost) && a.event.kind == TWILL_CM_EVENT_RESOLVED && a.event.message.endpoint.qp == B_QP);
    check_ignored(&a, lost, TWILL_CM_PACKET_DUPLICATE);
    CHECK_EQ(twill_cm_disconnect(&a.cm, now_ns, id, NULL, 0), TWILL_CM_ERR_STATE);

    connect_with(&a, datagram_request());
    pass(&a, TWILL_CM_SIDR_REQ, TWILL_CM_EVENT_REQUEST);
    CHECK(!twill_cm_close(&b.cm, now_ns, b.event.id));
    CHECK_EQ(pass(&b, TWILL_CM_SIDR_REP, TWILL_CM_EVENT_REJECTED).message.status, TWILL_CM_SIDR_REFUSED);

    connect_with(&a, datagram_request());
    for (int i = 0; i <= 15; i++) {
        take(&a, TWILL_CM_SIDR_REQ);
        wait_for(&a, i < 15 ? TWILL_CM_EVENT_NONE : TWILL_CM_EVENT_UNREACHABLE);
    }
    CHECK(!twill_cm_has_work(&a.cm));
}

Test(cm, an_alternate_path_is_declined)
{
    listen_at(&b);
    struct connection made = connect_until(TWILL_CM_RTU, A_QP, B_QP);
    CHECK_EQ(made.rep.message.failover, 0);
    struct letter lap = made.rtu;
    lap.message.kind = TWILL_CM_LAP;
    struct letter apr = answer_to(&b, rebuilt(lap), TWILL_CM_PACKET_REFUSED, TWILL_CM_APR);
    CHECK(apr.message.status == 2 && apr.message.sender_id == made.passive && apr.message.receiver_id == made.active);
    check_ignored(&a, apr, TWILL_CM_PACKET_WRONG_STATE);

    made.req.message.sender_id += 50, made.req.message.endpoint.qp += 50;
    made.req.message.alternate = made.req.message.path;
    CHECK(!give(&b, rebuilt(made.req)));
    accept_at(&b, b.event.id, B_QP + 50);
    CHECK_EQ(take(&b, TWILL_CM_REP).message.failover, 1);
}

Test(cm, strays_harm_no_connection)
{
    uint32_t listener = listen_at(&b);
    struct connection made = connect_until(TWILL_CM_RTU, A_QP, B_QP);
    for (enum twill_cm_kind kind = TWILL_CM_MRA; kind <= TWILL_CM_APR; kind++) {
        if (kind == TWILL_CM_SIDR_REQ)
            continue;
        struct letter right = made.rtu;
        right.message.kind = kind;
        right.message.receiver_qp = B_QP;
        struct letter wrong[] = {right, right, right, right, right, right};
        wrong[0].route.source_gid[15] += 7, wrong[1].route.destination_gid[15] += 7, wrong[2].message.sender_id++;
        wrong[3].message.receiver_id += 8, wrong[4].message.receiver_id = listener, wrong[5].message.receiver_id = 0;
        for (size_t i = 0; i < COUNT_OF(wrong); i++)
            if (i >= 3 && (kind == TWILL_CM_DREQ || kind == TWILL_CM_REP))
                answer_to(&b, rebuilt(wrong[i]), TWILL_CM_PACKET_UNKNOWN_ID,
                          kind == TWILL_CM_REP ? TWILL_CM_REJ : TWILL_CM_DREP);
            else
                check_ignored(&b, rebuilt(wrong[i]), i < 3 ? TWILL_CM_PACKET_WRONG_PEER : TWILL_CM_PACKET_UNKNOWN_ID);
    }
    struct letter dreq = made.rtu;
    dreq.message.kind = TWILL_CM_DREQ;
    dreq.message.receiver_qp = A_QP;
    check_ignored(&b, rebuilt(dreq), TWILL_CM_PACKET_WRONG_PEER);

    /* Another host with the same GUID, ID and queue pair number is another peer. */
    struct letter twin = made.req;
    twin.route.source_gid[15] = twin.message.path.local_gid[15] = 99;
    CHECK(!give(&b, rebuilt(twin)) && b.event.kind == TWILL_CM_EVENT_REQUEST && !twill_cm_has_work(&b.cm));
    CHECK(state_of(&b, made.passive) == TWILL_CM_STATE_ESTABLISHED &&
          state_of(&b, listener) == TWILL_CM_STATE_LISTENING);
}

Test(cm, bad_packets_are_counted)
{
    listen_at(&b);
    connect_with(&a, request_from(A_ADDRESS, A_QP));
    struct letter req = take(&a, TWILL_CM_REQ);
    const struct {
        size_t at; /* in the MAD */
        uint8_t value, opcode;
        uint16_t pkey, bytes;
        uint32_t qkey, dest_qp;
        bool damaged;
        enum twill_cm_verdict verdict;
    } cases[] = {{.damaged = true, .verdict = TWILL_CM_PACKET_BAD_CRC},
                 {.dest_qp = 2, .verdict = TWILL_CM_PACKET_NOT_CM},
                 {.at = 1, .value = 4, .verdict = TWILL_CM_PACKET_NOT_CM},
                 {.opcode = TWILL_PACKET_SEND_ONLY, .verdict = TWILL_CM_PACKET_MALFORMED},
                 {.bytes = 252, .verdict = TWILL_CM_PACKET_MALFORMED},
                 {.at = 2, .value = 1, .verdict = TWILL_CM_PACKET_MALFORMED},
                 {.at = 3, .value = TWILL_MAD_GET, .verdict = TWILL_CM_PACKET_MALFORMED},
                 {.at = 17, .value = 0x1b, .verdict = TWILL_CM_PACKET_MALFORMED},
                 {.at = 24 + 34, .value = 1, .verdict = TWILL_CM_PACKET_MALFORMED}, /* QP 1 */
                 {.qkey = 1, .verdict = TWILL_CM_PACKET_WRONG_KEY},
                 {.pkey = 0x8001, .verdict = TWILL_CM_PACKET_WRONG_KEY},
                 {.at = 24 + 49, .value = 1, .verdict = TWILL_CM_PACKET_WRONG_KEY},
                 {.pkey = 0x7fff, .verdict = TWILL_CM_PACKET_ACCEPTED}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct letter letter = req;
        struct twill_packet packet;
        uint8_t frame[TWILL_PACKET_MAX_BYTES];
        struct twill_packet_transport transport = {.opcode = cases[i].opcode ? cases[i].opcode : 0x64,
                                                   .pkey = cases[i].pkey ? cases[i].pkey : 0xffff,
                                                   .qkey = 0x80010000 + cases[i].qkey,
                                                   .dest_qp = 1 + cases[i].dest_qp};
        if (cases[i].at)
            letter.mad[cases[i].at] = cases[i].value;
        size_t bytes = twill_packet_build(frame, sizeof frame, &req.route, &transport, letter.mad,
                                          cases[i].bytes ? cases[i].bytes : TWILL_MAD_BYTES);
        frame[bytes - 9] ^= cases[i].damaged;
        CHECK(!twill_packet_parse(&packet, frame, bytes, req.route.link));
        uint64_t before = b.cm.counters.received[cases[i].verdict];
        CHECKF(twill_cm_on_packet(&b.cm, 0, &packet, &b.event) == cases[i].verdict, "case %zu", i);
        CHECK(b.cm.counters.received[cases[i].verdict] == before + 1 && !twill_cm_has_work(&b.cm));
        CHECK_EQ(b.event.kind, cases[i].verdict ? TWILL_CM_EVENT_NONE : TWILL_CM_EVENT_REQUEST);
    }
}

Test(cm, native_infiniband_goes_by_lid)
{
    struct twill_packet_route route = twill_packet_route_infiniband(3, 4);
    route.service_level = 5, route.source_gid[0] = route.destination_gid[0] = 0xfe;
    listen_with(&b, (struct twill_cm_listener){.service_id = 42});
    struct twill_cm_request request = twill_cm_request_default(&route, 42, A_QP, 0);
    request.type = TWILL_QP_UC;
    connect_with(&a, request);
    struct letter req = take(&a, TWILL_CM_REQ), wrong = req;
    CHECK(req.message.path.local_lid == 3 && req.message.path.remote_lid == 4 && req.message.path.subnet_local);
    wrong.route.source_lid = 9;
    CHECK_EQ(answer_to(&b, wrong, TWILL_CM_PACKET_REFUSED, TWILL_CM_REJ).message.status, TWILL_CM_REJECT_LID);
    req.route = twill_packet_route_infiniband(3, 4);
    CHECK(!give(&b, req) && b.event.message.transport == 1 && b.event.message.ip.version == 0);
    accept_at(&b, b.event.id, B_QP);
    struct letter rep = wrong = take(&b, TWILL_CM_REP);
    CHECK(rep.route.destination_lid == 3 && rep.route.service_level == 5);
    wrong.route.source_lid = 9;
    check_ignored(&a, wrong, TWILL_CM_PACKET_WRONG_PEER);
    CHECK(!give(&a, rep) && a.event.kind == TWILL_CM_EVENT_RESPONSE);
}

Test(cm, timers_end_in_order)
{
    enum {
        COUNT = 512
    };
    uint64_t due_ns[COUNT];
    uint32_t ids[COUNT], ended = 0, closed = 0;
    struct rng rng = {7};
    a.config.capacity = COUNT, a.config.retries = 0;
    restart(&a);
    for (int i = 0; i < COUNT; i++) {
        struct twill_cm_request request = request_from(A_ADDRESS, A_QP);
        request.context = &due_ns[i];
        now_ns = rng_next32(&rng);
        due_ns[i] = now_ns + ACTIVE_WAIT_NS;
        ids[i] = connect_with(&a, request);
        closed += rng_below(&rng, 3) == 0 && !twill_cm_close(&a.cm, now_ns, ids[rng_below(&rng, (uint32_t)i + 1)]);
    }
    for (now_ns = 0; twill_cm_deadline_ns(&a.cm) != TWILL_NEVER_NS; ended++) {
        CHECK(twill_cm_deadline_ns(&a.cm) > now_ns);
        wait_for(&a, TWILL_CM_EVENT_UNREACHABLE);
        CHECK_EQ(*(uint64_t *)a.event.context, now_ns);
    }
    CHECK(ended + closed == COUNT && closed > 100);
}
