/* What a verbs device needs beyond plain transfers: inline data, windows, attributes, events, faults, and memory that
 * other threads watch. */
#define TWILL_SIMD 0
#include <infiniband/verbs.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "qp_expect.h"

Test(qp_verbs, numbers_are_those_of_verbs)
{
    CHECK_EQ(TWILL_QP_INLINE, IBV_SEND_INLINE);
    CHECK_EQ(TWILL_QP_LOCAL_OPERATION_ERROR, IBV_WC_LOC_QP_OP_ERR);
    CHECK_EQ(TWILL_QP_BIND_ERROR, IBV_WC_MW_BIND_ERR);
    CHECK_EQ(TWILL_QP_DONE_BIND, IBV_WC_BIND_MW);
    CHECK_EQ(TWILL_MR_ZERO_BASED, IBV_ACCESS_ZERO_BASED);
    CHECK_EQ(TWILL_MR_WINDOW_1, IBV_MW_TYPE_1);
    CHECK_EQ(TWILL_MR_WINDOW_2, IBV_MW_TYPE_2);
}

/* -- Set-up -- */

Test(qp_verbs, each_size_has_its_constant)
{
    prepare(TWILL_QP_RC);
    for (uint32_t n = 0; n < 21 * 17; n++) {
        uint32_t capacity = 1u << n % 21, sges = n / 21, resources = n % 10 ? 1u << (n % 10 - 1) : 0;
        a.config.send_capacity = capacity;
        a.config.receive_capacity = n;
        a.config.max_sges = sges;
        a.config.responder_resources = resources;
        const size_t sizes[][2] = {
            {twill_qp_size(a.config), TWILL_QP_BYTES(capacity, n, sges, resources)},
            {twill_qp_cq_size((struct twill_qp_cq_config){capacity}), TWILL_QP_CQ_BYTES(capacity)},
            {twill_qp_srq_size((struct twill_qp_srq_config){n + 1, sges, 0}), TWILL_QP_SRQ_BYTES(n + 1, sges)},
            {twill_qp_table_size((struct twill_qp_table_config){capacity, n}), TWILL_QP_TABLE_BYTES(capacity, n)},
            {twill_mr_size((struct twill_mr_config){capacity}), TWILL_MR_BYTES(capacity)}};
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            CHECK(sizes[i][0] > 0 && sizes[i][0] == sizes[i][1] && sizes[i][0] % 8 == 0);
    }
    CHECK(sizeof(struct twill_qp) < 1024);
}

Test(qp_verbs, the_two_presets_serve_a_read)
{
    prepare(TWILL_QP_RC);
    const struct twill_qp_config config = twill_qp_config_default(TWILL_QP_RC, 2, &b.regions, &b.cq, 8);
    b.config = config;
    CHECK_EQ(twill_qp_size(config), TWILL_QP_BYTES(8, 8, 1, 1));
    b.key = add_region(&b, 0, 8, 0, ALL_RIGHTS);
    start();
    POST(&a, TWILL_QP_READ, 8, .work_id = 1);
    exchange();
    EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
}

Test(qp_verbs, what_failed_to_be_made_refuses_all_use, .init = start_rc)
{
    struct twill_qp qp;
    struct twill_qp_table table;
    uint8_t out[TWILL_PACKET_MAX_BYTES];
    uint64_t place;
    memset(&qp, 0xa5, sizeof qp);
    CHECK_EQ(twill_qp_init(&qp, &place, 8, a.config), TWILL_QP_ERR_SIZE);
    for (int state = TWILL_QP_STATE_RESET; state <= TWILL_QP_STATE_ERROR; state++)
        CHECK_EQ(twill_qp_modify(&qp, state, &a.attributes), TWILL_QP_ERR_CONFIG);
    CHECK_EQ(twill_qp_connect(&qp, &a.attributes), TWILL_QP_ERR_CONFIG);
    CHECK_EQ(twill_qp_post_send(&qp, &(struct twill_qp_send_request){0}), TWILL_QP_ERR_STATE);
    CHECK_EQ(twill_qp_post_receive(&qp, &(struct twill_qp_receive_request){0}), TWILL_QP_ERR_STATE);
    twill_qp_give_up(&qp, TWILL_QP_RETRIES_EXCEEDED);
    CHECK(twill_qp_next_packet(&qp, 0, out, sizeof out) == 0 && twill_qp_send_room(&qp) == 0);
    CHECK(twill_qp_deadline_ns(&qp) == TWILL_NEVER_NS);
    EXPECT_VERDICT(twill_qp_on_frame(&qp, 0, out, 60), WRONG_STATE);

    CHECK(twill_qp_table_init(memset(&table, 0xa5, sizeof table), &place, 8, (struct twill_qp_table_config){8, 1}));
    CHECK(twill_qp_table_add(&table, &a.qp) == TWILL_QP_ERR_FULL && !twill_qp_table_find(&table, 1));
    CHECK(twill_qp_srq_init(memset(&a.srq, 0xa5, sizeof a.srq), &place, 8, (struct twill_qp_srq_config){8, 1, 0}));
    CHECK_EQ(twill_qp_srq_post(&a.srq, &(struct twill_qp_receive_request){0}), TWILL_QP_ERR_FULL);
    CHECK(twill_qp_cq_init(memset(&a.cq, 0xa5, sizeof a.cq), &place, 8, (struct twill_qp_cq_config){8}));
    CHECK(try_post(&a, (struct work){0}) == TWILL_QP_ERR_CQ_FULL && !has_completion(&a));
    CHECK(twill_mr_init(memset(&a.regions, 0xa5, sizeof a.regions), &place, 8, (struct twill_mr_config){8}));
    CHECK_EQ(twill_mr_register(&a.regions, &(struct twill_mr_keys){0}, (struct twill_mr_region){0}), TWILL_MR_ERR_FULL);
    CHECK_EQ(twill_mr_check(&a.regions, &place, 0, 0, 0, 0, 0), TWILL_MR_ERR_KEY);
    CHECK_EQ(twill_mr_deregister(&a.regions, 0), TWILL_MR_ERR_KEY);
}

Test(qp_verbs, attributes_read_back_with_the_current_psns)
{
    prepare(TWILL_QP_RC);
    struct twill_qp_attributes *set = &a.attributes;
    set->route.udp_source_port = 50000;
    set->pkey = b.attributes.pkey = 0x8003;
    set->access = TWILL_MR_REMOTE_READ;
    set->receive_psn = b.attributes.send_psn = 77;
    set->rnr_timer = 3;
    set->retry_count = 5;
    set->rnr_retry_count = 6;
    set->ack_interval_packets = 9;
    start();
    POST(&a, TWILL_QP_WRITE, 3 * MTU);
    POST(&b, TWILL_QP_READ, 2 * MTU);
    exchange();
    CHECK(!twill_qp_set_timeout(&a.qp, 19) && twill_qp_set_timeout(&a.qp, 32) == TWILL_QP_ERR_ATTRIBUTE);

    struct twill_qp_attributes got = twill_qp_current_attributes(&a.qp);
    CHECK(got.pkey == 0x8003 && got.qkey == QKEY && got.access == TWILL_MR_REMOTE_READ && got.dest_qp == 2);
    CHECK(got.route.udp_source_port == 50000 && got.route.destination_gid[15] == 2 && got.mtu_bytes == MTU);
    CHECK(got.send_psn == PSN(3) && got.receive_psn == 79 && got.rnr_timer == 3 && got.timeout == 19);
    CHECK(got.retry_count == 5 && got.rnr_retry_count == 6 && got.initiator_depth == 4);
    CHECK(got.ack_interval_packets == 9);

    CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_RESET, NULL));
    got = twill_qp_current_attributes(&a.qp);
    CHECK(!got.pkey && !got.dest_qp && !got.mtu_bytes && !got.send_psn && !got.timeout && !got.route.hop_limit);
}

/* -- Inline data -- */

Test(qp_verbs, inline_data_is_copied_when_posted_and_needs_no_key)
{
    for (int type = TWILL_QP_RC; type <= TWILL_QP_UD; type++) {
        prepare(type);
        start();
        uint32_t skip = type == TWILL_QP_UD ? 40 : 0;
        for (uint32_t bytes = 0; bytes <= TWILL_QP_INLINE_BYTES(4); bytes++) {
            uint8_t data[64];
            memcpy(data, a.buffer + bytes, sizeof data);
            struct twill_qp_sge sges[] = {
                {(uintptr_t)data, bytes / 3, 0x999}, {0, 0, 0}, {(uintptr_t)data + bytes / 3, bytes - bytes / 3, 0}};
            struct twill_qp_send_request send = {.opcode = TWILL_QP_SEND,
                                                 .flags = TWILL_QP_INLINE,
                                                 .sges = sges,
                                                 .sge_count = 3,
                                                 .route = &a.attributes.route,
                                                 .dest_qp = 2,
                                                 .qkey = QKEY};
            post_receive(&b, bytes, 0, 200);
            CHECK(!twill_qp_post_send(&a.qp, &send));
            memset(data, 0, sizeof data);
            if (type == TWILL_QP_RC && lose(&a))
                wait_for_deadline(&a);
            exchange();
            CHECK(EXPECT_DONE(&b, bytes, TWILL_QP_SUCCESS).bytes == skip + bytes && holds(&b, skip, &a, bytes, bytes));
        }
        CHECK_EQ(try_post(&a, (struct work){TWILL_QP_SEND, 65, .flags = TWILL_QP_INLINE}), TWILL_QP_ERR_LENGTH);
        CHECK_EQ(try_post(&a, (struct work){TWILL_QP_READ, 8, .flags = TWILL_QP_INLINE}), TWILL_QP_ERR_OPERATION);
    }
}

Test(qp_verbs, dma_says_which_payloads_are_inline, .init = start_rc)
{
    uint8_t headers[TWILL_PACKET_MAX_HEADER_BYTES];
    struct twill_qp_dma dma;
    POST(&a, TWILL_QP_WRITE, 9, .flags = TWILL_QP_INLINE);
    CHECK(twill_qp_next_headers(&a.qp, now_ns, headers, sizeof headers, &dma) && twill_qp_dma_is_inline(&dma) &&
          dma.copy_count == 1);
    CHECK(memcmp((void *)(uintptr_t)dma.copies[0].place, a.buffer, 9) == 0);
    INJECT(&a, 0, .opcode = TWILL_PACKET_READ_REQUEST, .psn = PSN(0), .dma_bytes = 9);
    CHECK(twill_qp_next_headers(&a.qp, now_ns, headers, sizeof headers, &dma) && !twill_qp_dma_is_inline(&dma));
}

/* -- Windows, at `b` -- */

static struct twill_mr_binding open_window(enum twill_mr_window_type type)
{
    static uint64_t memory[TWILL_MR_BYTES(8) / 8];
    struct twill_mr_binding binding = {.address = ADDRESS + 100, .bytes = 50, .access = TWILL_MR_REMOTE_WRITE};
    prepare(TWILL_QP_RC);
    CHECK(!twill_mr_init_tagged(&b.regions, memory, sizeof memory, (struct twill_mr_config){8}));
    b.key = binding.lkey = add_region(&b, 0, BUFFER_BYTES, PD, TWILL_MR_LOCAL_WRITE | TWILL_MR_BIND);
    CHECK(!twill_mr_add_window(&b.regions, &binding.key, PD, type));
    binding.key = ibv_inc_rkey(binding.key);
    start();
    return binding;
}

static void bind_window(uint64_t id, const struct twill_mr_binding *binding)
{
    CHECK(!twill_qp_post_bind(&b.qp, id, TWILL_QP_SIGNALLED, binding));
}

Test(qp_verbs, a_bind_takes_effect_in_the_order_of_its_queue)
{
    for (int type = TWILL_MR_WINDOW_1; type <= TWILL_MR_WINDOW_2; type++) {
        struct twill_mr_binding binding = open_window(type);
        struct twill_mr_region region;
        POST(&b, TWILL_QP_WRITE, 1, .work_id = 1);
        bind_window(2, &binding);
        POST(&b, TWILL_QP_WRITE, 1, .work_id = 3);
        CHECK(carry(&b) == 1 && twill_mr_query(&b.regions, &region, binding.key) == TWILL_MR_ERR_KEY);
        carry(&a);
        give(&a, EXPECT_PACKET(&b, TWILL_PACKET_WRITE_ONLY, PSN(1)));
        POST(&a, TWILL_QP_WRITE, 50, .local_at = 7, .remote_at = 100, .rkey = binding.key, .work_id = 4);
        POST(&a, TWILL_QP_WRITE, 50, .remote_at = 101, .rkey = binding.key, .work_id = 5);
        carry(&a);
        exchange();
        EXPECT_DONE(&b, 1, TWILL_QP_SUCCESS);
        CHECK_EQ(EXPECT_DONE(&b, 2, TWILL_QP_SUCCESS).opcode, TWILL_QP_DONE_BIND);
        EXPECT_DONE(&b, 3, TWILL_QP_SUCCESS);
        EXPECT_DONE(&a, 4, TWILL_QP_SUCCESS);
        EXPECT_DONE(&a, 5, TWILL_QP_REMOTE_ACCESS_ERROR);
        CHECK(holds(&b, 100, &a, 7, 50) && holds(&b, 150, &b, 150, 1));
    }
}

Test(qp_verbs, either_end_can_invalidate_a_window_of_type_2_only)
{
    for (int n = 0; n < 4; n++) {
        bool is_type_2 = n & 1, by_peer = n & 2;
        struct twill_mr_binding binding = open_window(is_type_2 ? TWILL_MR_WINDOW_2 : TWILL_MR_WINDOW_1);
        bind_window(1, &binding);
        exchange();
        EXPECT_DONE(&b, 1, TWILL_QP_SUCCESS);
        if (by_peer)
            post_receive(&b, 2, 0, 0);
        POST(by_peer ? &a : &b, by_peer ? TWILL_QP_SEND_INVALIDATE : TWILL_QP_LOCAL_INVALIDATE, .rkey = binding.key,
             .work_id = 2);
        exchange();
        EXPECT_DONE(&b, 2, is_type_2 ? TWILL_QP_SUCCESS : by_peer ? TWILL_QP_LOCAL_ACCESS_ERROR : TWILL_QP_BIND_ERROR);
        CHECK_EQ(twill_qp_last_fault(&b.qp).key_error, is_type_2 ? TWILL_MR_OK : TWILL_MR_ERR_ACCESS);
        CHECK_EQ(twill_mr_deregister(&b.regions, b.key), is_type_2 ? TWILL_MR_OK : TWILL_MR_ERR_KEY_TAKEN);
    }
}

Test(qp_verbs, a_window_of_type_2_serves_only_the_pair_that_bound_it)
{
    for (int type = TWILL_MR_WINDOW_1; type <= TWILL_MR_WINDOW_2; type++) {
        struct twill_mr_binding binding = open_window(type);
        CHECK(!twill_mr_bind(&b.regions, &binding, PD, b.config.number + 1));
        POST(&a, TWILL_QP_WRITE, 1, .remote_at = 100, .rkey = binding.key, .work_id = 1);
        exchange();
        EXPECT_DONE(&a, 1, type == TWILL_MR_WINDOW_1 ? TWILL_QP_SUCCESS : TWILL_QP_REMOTE_ACCESS_ERROR);
    }
}

Test(qp_verbs, a_failed_bind_completes_unasked_and_ends_the_pair)
{
    struct twill_mr_binding binding = open_window(TWILL_MR_WINDOW_2);
    binding.bytes = 1ull << 32;
    CHECK_EQ(twill_qp_post_bind(&b.qp, 1, TWILL_QP_INLINE, &binding), TWILL_QP_ERR_OPERATION);
    CHECK(!twill_qp_post_bind(&b.qp, 1, 0, &binding));
    EXPECT_SILENCE(&b);
    bind_window(2, &binding);
    EXPECT_DONE(&b, 1, TWILL_QP_BIND_ERROR);
    EXPECT_DONE(&b, 2, TWILL_QP_FLUSHED);
    struct twill_qp_fault fault = twill_qp_last_fault(&b.qp);
    CHECK(fault.key_error == TWILL_MR_ERR_BOUNDS && fault.key == binding.key && fault.opcode == IBV_WR_BIND_MW);
    CHECK(fault.address == binding.address && fault.bytes == binding.bytes && fault.access == binding.access);
}

/* -- Shared receive queues -- */

Test(qp_verbs, a_shared_queue_reports_its_limit_once_and_its_last_receive)
{
    const uint32_t events = TWILL_QP_EVENT_SRQ_LIMIT | TWILL_QP_EVENT_LAST_RECEIVE;
    prepare(TWILL_QP_RC);
    use_srq(&b);
    start();
    for (int n = 0; n < 5; n++)
        post_receive(&b, 0, 0, 0);
    twill_qp_srq_arm(&b.srq, 3);
    for (uint32_t left = 5; left-- > 0;) {
        POST(&a, TWILL_QP_SEND, 0);
        exchange();
        CHECK_EQ(twill_qp_take_events(&b.qp).flags & events, left == 2 ? TWILL_QP_EVENT_SRQ_LIMIT : 0);
        CHECK_EQ(twill_qp_srq_limit(&b.srq), left > 2 ? 3 : 0);
    }
    for (int n = 0; n < 2; n++) {
        CHECK(!twill_qp_modify(&a.qp, TWILL_QP_STATE_ERROR, NULL) &&
              !twill_qp_modify(&b.qp, TWILL_QP_STATE_ERROR, NULL));
        CHECK_EQ(twill_qp_take_events(&a.qp).flags & events, 0);
        CHECK_EQ(twill_qp_take_events(&b.qp).flags & events, n == 0 ? TWILL_QP_EVENT_LAST_RECEIVE : 0);
    }
}

/* -- Faults -- */

Test(qp_verbs, both_ends_can_say_which_remote_access_failed_and_why)
{
    const enum twill_qp_opcode opcodes[] = {TWILL_QP_WRITE, TWILL_QP_READ, TWILL_QP_FETCH_ADD};
    const uint8_t wire[] = {TWILL_PACKET_WRITE_ONLY, TWILL_PACKET_READ_REQUEST, TWILL_PACKET_FETCH_ADD};
    const enum twill_mr_error causes[] = {TWILL_MR_ERR_KEY, TWILL_MR_ERR_DOMAIN, TWILL_MR_ERR_ACCESS,
                                          TWILL_MR_ERR_BOUNDS};
    for (unsigned n = 0; n < 3 * 4; n++) {
        start_rc();
        const uint32_t keys[] = {0x999, add_region(&b, 0, 99, PD + 1, ALL_RIGHTS), add_region(&b, 0, 99, PD, 0),
                                 add_region(&b, 0, 23, PD, ALL_RIGHTS)};
        POST(&a, TWILL_QP_WRITE, 1);
        POST(&a, opcodes[n % 3], 8, .remote_at = 16, .rkey = keys[n / 3], .work_id = 7);
        exchange();
        const struct twill_qp_fault ours = twill_qp_last_fault(&a.qp), theirs = twill_qp_last_fault(&b.qp);
        CHECK(ours.status == TWILL_QP_REMOTE_ACCESS_ERROR && !ours.verdict && !ours.key_error);
        CHECK(ours.work_id == 7 && ours.opcode == opcodes[n % 3]);
        CHECK(theirs.status == TWILL_QP_LOCAL_ACCESS_ERROR && theirs.verdict && theirs.key_error == causes[n / 3]);
        CHECK_EQ(theirs.opcode, wire[n % 3]);
        for (const struct twill_qp_fault *fault = &ours; fault; fault = fault == &ours ? &theirs : NULL) {
            CHECK(fault->key == keys[n / 3] && fault->access == (uint32_t)TWILL_MR_REMOTE_WRITE << n % 3);
            CHECK(fault->address == ADDRESS + 16 && fault->bytes == 8 && fault->psn == PSN(1));
        }
    }
}

Test(qp_verbs, a_fault_names_the_bad_entry_of_a_list)
{
    for (int receives = 0; receives < 2; receives++) {
        start_rc();
        struct end *end = receives ? &b : &a;
        struct twill_qp_sge sges[] = {{0, 0, 0}, {ADDRESS, 4, end->key}, {ADDRESS - 1, 9, end->key}};
        if (receives) {
            CHECK(!try_receive(&b, 7, sges, 3));
            POST(&a, TWILL_QP_SEND, 5);
        } else {
            CHECK(!twill_qp_post_send(&a.qp, &(struct twill_qp_send_request){7, .sges = sges, .sge_count = 3}));
        }
        exchange();
        struct twill_qp_fault fault = twill_qp_last_fault(&end->qp);
        CHECK(fault.status == TWILL_QP_LOCAL_PROTECTION_ERROR && fault.key_error == TWILL_MR_ERR_BOUNDS);
        CHECK(fault.work_id == 7 && fault.key == end->key && fault.address == ADDRESS - 1 && fault.bytes == 9);
    }
}

Test(qp_verbs, a_fault_gives_both_lengths_of_a_send_that_is_too_long)
{
    for (int type = TWILL_QP_RC; type <= TWILL_QP_UD; type++) {
        prepare(type);
        start();
        uint32_t bytes = type == TWILL_QP_UD ? MTU : MTU + 40;
        post_receive(&b, 7, 0, MTU + 39);
        POST(&a, TWILL_QP_SEND, bytes);
        exchange();
        struct twill_qp_fault fault = twill_qp_last_fault(&b.qp);
        CHECK_EQ(fault.status, type == TWILL_QP_RC ? TWILL_QP_LOCAL_LENGTH_ERROR : TWILL_QP_SUCCESS);
        CHECK(fault.verdict == TWILL_QP_PACKET_TOO_LONG && fault.work_id == 7);
        CHECK(fault.bytes == MTU + 40 && fault.limit_bytes == MTU + 39);
    }
}

Test(qp_verbs, with_late_checks_what_cannot_work_fails_in_its_turn)
{
    const struct {
        enum twill_qp_type type;
        struct work work;
        unsigned status, limit_bytes;
    } cases[] = {{TWILL_QP_RC, {TWILL_QP_FETCH_ADD, 9}, TWILL_QP_LOCAL_LENGTH_ERROR, 8},
                 {TWILL_QP_RC, {TWILL_QP_WRITE, 0x80000001}, TWILL_QP_LOCAL_LENGTH_ERROR, 0x80000000},
                 {TWILL_QP_RC, {TWILL_QP_READ, 8, .flags = TWILL_QP_INLINE}, TWILL_QP_LOCAL_OPERATION_ERROR, 0},
                 {TWILL_QP_UC, {TWILL_QP_READ, 8}, TWILL_QP_LOCAL_OPERATION_ERROR, 0},
                 {TWILL_QP_UD, {TWILL_QP_WRITE, 8}, TWILL_QP_LOCAL_OPERATION_ERROR, 0},
                 {TWILL_QP_UD, {TWILL_QP_SEND, MTU + 1}, TWILL_QP_LOCAL_LENGTH_ERROR, MTU}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        prepare(cases[i].type);
        a.options.checks_late = true;
        start();
        post_receive(&b, 0, 0, 100);
        POST(&a, TWILL_QP_SEND, 1, .work_id = 1);
        CHECK(!try_post(&a, cases[i].work));
        POST(&a, TWILL_QP_SEND, 1, .work_id = 2);
        exchange();
        EXPECT_DONE(&a, 1, TWILL_QP_SUCCESS);
        EXPECT_DONE(&a, 0, cases[i].status);
        EXPECT_DONE(&a, 2, TWILL_QP_FLUSHED);
        struct twill_qp_fault fault = twill_qp_last_fault(&a.qp);
        CHECK(a.qp.counters.sent == 1 && fault.opcode == cases[i].work.opcode && fault.bytes == cases[i].work.bytes);
        CHECK(!cases[i].limit_bytes || fault.limit_bytes == cases[i].limit_bytes);
    }
}

Test(qp_verbs, with_late_checks_the_peer_judges_a_read_first)
{
    for (int bad_rkey = 0; bad_rkey < 2; bad_rkey++) {
        prepare(TWILL_QP_RC);
        a.options.checks_late = true;
        start();
        POST(&a, TWILL_QP_READ, 8, .lkey = 0x999, .rkey = bad_rkey ? 0x999 : 0);
        exchange();
        EXPECT_DONE(&a, 0, bad_rkey ? TWILL_QP_REMOTE_ACCESS_ERROR : TWILL_QP_LOCAL_PROTECTION_ERROR);
    }
}

Test(qp_verbs, a_paused_peer_costs_no_retry_and_a_dead_one_no_wait)
{
    prepare(TWILL_QP_RC);
    a.attributes.retry_count = 0;
    start();
    POST(&a, TWILL_QP_WRITE, 1, .work_id = 1);
    POST(&a, TWILL_QP_WRITE, 1, .work_id = 2);
    for (uint8_t timeout = 1; timeout < 20; timeout++) {
        CHECK(!twill_qp_set_timeout(&a.qp, timeout));
        CHECK_EQ(lose(&a), 2);
        twill_qp_excuse_timeout(&a.qp, now_ns + (4096ull << timeout) - 1);
        EXPECT_SILENCE(&a);
        twill_qp_excuse_timeout(&a.qp, now_ns += 4096ull << timeout);
    }
    twill_qp_give_up(&a.qp, TWILL_QP_RETRIES_EXCEEDED);
    EXPECT_DONE(&a, 1, TWILL_QP_RETRIES_EXCEEDED);
    EXPECT_DONE(&a, 2, TWILL_QP_FLUSHED);
    post_receive(&b, 3, 0, 0);
    twill_qp_give_up(&b.qp, TWILL_QP_RETRIES_EXCEEDED);
    twill_qp_give_up(&b.qp, TWILL_QP_BAD_RESPONSE);
    EXPECT_DONE(&b, 3, TWILL_QP_FLUSHED);
    CHECK(twill_qp_failure(&b.qp) == TWILL_QP_RETRIES_EXCEEDED &&
          twill_qp_take_events(&b.qp).flags & TWILL_QP_EVENT_FAILED);
}

/* -- Other threads. The second of two pages may not be written, and a signal handler plays the thread that runs just
 * before the first store to it. -- */

static struct {
    uint8_t *page;
    size_t page_bytes, head_bytes;
    volatile sig_atomic_t head_was_there;
} watch;

static void look_at_the_head(int number)
{
    (void)number;
    watch.head_was_there = memcmp(watch.page - watch.head_bytes, a.buffer, watch.head_bytes) == 0;
    mprotect(watch.page, watch.page_bytes, PROT_READ | PROT_WRITE);
}

static void add_100(int number)
{
    (void)number;
    mprotect(watch.page, watch.page_bytes, PROT_READ | PROT_WRITE);
    *(uint64_t *)(void *)watch.page += 100;
}

/* Returns the key of both pages. */
static uint32_t start_watch(void (*handler)(int))
{
    watch.page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *pages = mmap(NULL, 2 * watch.page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && !sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler}, NULL));
    watch.page = pages + watch.page_bytes;
    prepare(TWILL_QP_RC);
    a.attributes.mtu_bytes = b.attributes.mtu_bytes = 4096;
    start();
    struct twill_mr_keys keys;
    struct twill_mr_region region = {ADDRESS, (uintptr_t)pages, 2 * watch.page_bytes, PD, ALL_RIGHTS, 0};
    CHECK(!twill_mr_register(&b.regions, &keys, region));
    return keys.rkey;
}

Test(qp_verbs, atomics_lose_nothing_to_another_thread)
{
    uint32_t rkey = start_watch(add_100);
    for (int adds = 0; adds < 2; adds++) {
        uint64_t *word = (uint64_t *)(void *)watch.page;
        *word = 5;
        CHECK(!mprotect(watch.page, watch.page_bytes, PROT_READ));
        POST(&a, TWILL_QP_COMPARE_SWAP + adds, 8, .remote_at = (uint32_t)watch.page_bytes, .rkey = rkey, .compare = 5,
             .swap_add = 1);
        exchange();
        CHECK(word_at(&a, 0) == 105 && *word == 105u + adds);
    }
}

Test(qp_verbs, the_end_of_a_write_lands_last)
{
    uint32_t rkey = start_watch(look_at_the_head);
    for (uint32_t n = 0; n < 2 * 300; n++) {
        uint32_t end_bytes = n % 2 ? 8 : 1;
        watch.head_bytes = n < 400 ? n / 2 : 13 * (n / 2);
        watch.head_was_there = false;
        memset(watch.page - watch.page_bytes, 0xff, 2 * watch.page_bytes);
        CHECK(!mprotect(watch.page, watch.page_bytes, PROT_READ));
        POST(&a, TWILL_QP_WRITE, (uint32_t)watch.head_bytes + end_bytes, .unsignaled = true, .rkey = rkey,
             .remote_at = (uint32_t)(watch.page_bytes - watch.head_bytes));
        exchange();
        CHECK(watch.head_was_there && memcmp(watch.page, a.buffer + watch.head_bytes, end_bytes) == 0);
        CHECK_EQ(watch.page[end_bytes], 0xff);
    }
}
