#include <assert.h>
#include <string.h>
#include <twill/rdma/qp.h>

static char data[8];
static uint8_t frame[TWILL_PACKET_MAX_BYTES];
static struct twill_mr_table regions;
static struct twill_mr_keys keys;
static struct twill_qp_cq cq;
static struct twill_qp qp;
static struct twill_packet_route route;
static struct twill_qp_completion done[4];

/* Connected to itself. */
static void make_qp(enum twill_qp_type type, bool must_drain)
{
    static uint64_t cq_memory[TWILL_QP_CQ_BYTES(8) / 8], memory[TWILL_QP_BYTES(4, 4, 1, 1) / 8];
    struct twill_qp_attributes attributes = twill_qp_attributes_default(&route, 17);
    assert(!twill_qp_cq_init(&cq, cq_memory, sizeof cq_memory, (struct twill_qp_cq_config){.capacity = 8}));
    assert(!twill_qp_init(&qp, memory, sizeof memory, twill_qp_config_default(type, 17, &regions, &cq, 4)));
    assert(!twill_qp_set_options(&qp, (struct twill_qp_options){.must_drain = must_drain}));
    assert(!twill_qp_connect(&qp, &attributes) && twill_qp_send_room(&qp) == 4);
}

static void write_inline(uint32_t rkey)
{
    struct twill_qp_sge from = {.address = (uintptr_t) "inline", .bytes = 7};
    assert(!twill_qp_post_send(&qp, &(struct twill_qp_send_request){.opcode = TWILL_QP_WRITE,
                                                                    .flags = TWILL_QP_INLINE,
                                                                    .sges = &from,
                                                                    .sge_count = 1,
                                                                    .rkey = rkey,
                                                                    .remote_address = (uintptr_t)data}));
}

static void write_through_a_window(void)
{
    struct twill_mr_binding binding = {
        .address = (uintptr_t)data, .bytes = sizeof data, .lkey = keys.lkey, .access = TWILL_MR_REMOTE_WRITE};
    make_qp(TWILL_QP_RC, false);
    assert(!twill_mr_add_window(&regions, &binding.key, 0, TWILL_MR_WINDOW_1));
    assert(!twill_qp_post_bind(&qp, 1, TWILL_QP_SIGNALLED, &binding));
    write_inline(binding.key);
    for (size_t bytes; (bytes = twill_qp_next_packet(&qp, 0, frame, sizeof frame)) > 0;)
        assert(twill_qp_on_frame(&qp, 0, frame, bytes) == TWILL_QP_PACKET_ACCEPTED);
    assert(twill_qp_cq_poll(&cq, done, 4) == 1 && done[0].opcode == TWILL_QP_DONE_BIND && !strcmp(data, "inline"));
    assert(twill_qp_current_attributes(&qp).route.udp_source_port == twill_packet_flow_port(0, 17, 17));
}

static void wait_for_a_silent_peer(bool must_drain)
{
    make_qp(TWILL_QP_RC, must_drain);
    write_inline(keys.rkey);
    assert(!twill_qp_set_timeout(&qp, 1) && twill_qp_next_packet(&qp, 0, frame, sizeof frame));
    assert(!twill_qp_modify(&qp, TWILL_QP_STATE_SQD, NULL));
    assert(twill_qp_modify(&qp, TWILL_QP_STATE_RTS, NULL) == (must_drain ? TWILL_QP_ERR_STATE : TWILL_QP_OK));
    for (int i = 0; i < 10; i++) {
        uint64_t now_ns = twill_qp_deadline_ns(&qp);
        twill_qp_excuse_timeout(&qp, now_ns);
        assert(twill_qp_next_packet(&qp, now_ns, frame, sizeof frame));
    }
    struct twill_qp_dma dma;
    assert(twill_qp_next_headers(&qp, twill_qp_deadline_ns(&qp), frame, sizeof frame, &dma));
    assert(twill_qp_dma_is_inline(&dma) && twill_qp_take_report(&qp).lost_bytes > 0);
    twill_qp_give_up(&qp, TWILL_QP_RETRIES_EXCEEDED);
    assert(twill_qp_last_fault(&qp).status == TWILL_QP_RETRIES_EXCEEDED && twill_qp_cq_poll(&cq, done, 4) == 1);
}

static void answer_a_marked_datagram(void)
{
    struct twill_packet packet;
    uint8_t cnp[TWILL_PACKET_MAX_HEADER_BYTES + 64];
    make_qp(TWILL_QP_UD, false);
    route.traffic_class = 3; /* congestion experienced */
    assert(!twill_qp_post_send(
        &qp, &(struct twill_qp_send_request){.opcode = TWILL_QP_SEND, .route = &route, .dest_qp = 17}));
    assert(!twill_packet_parse(&packet, frame, twill_qp_next_packet(&qp, 0, frame, sizeof frame), route.link));
    assert(twill_qp_cnp_for(&qp, &packet, cnp, sizeof cnp) > 0);
}

int main(void)
{
    static uint64_t mr_memory[TWILL_MR_BYTES(2) / 8], srq_memory[TWILL_QP_SRQ_BYTES(4, 1) / 8];
    route = twill_packet_route_ipv4(0x7f000001, 0x7f000001);
    assert(!twill_mr_init_tagged(&regions, mr_memory, sizeof mr_memory, (struct twill_mr_config){.capacity = 2}));
    assert(!twill_mr_register(&regions, &keys,
                              twill_mr_region_of(data, sizeof data, 0, TWILL_MR_LOCAL_WRITE | TWILL_MR_BIND)));
    write_through_a_window();
    wait_for_a_silent_peer(false);
    wait_for_a_silent_peer(true);
    answer_a_marked_datagram();

    struct twill_qp_srq srq;
    assert(!twill_qp_srq_init(&srq, srq_memory, sizeof srq_memory, (struct twill_qp_srq_config){.capacity = 4}));
    twill_qp_srq_arm(&srq, 2);
    assert(twill_qp_srq_limit(&srq) == 2);
}
