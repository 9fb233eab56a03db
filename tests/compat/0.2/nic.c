#include <assert.h>
#include <twill/rdma/nic.h>

static uint8_t frame[TWILL_PACKET_MAX_BYTES];
static struct twill_nic nic;
static struct twill_nic_cq cq;
static struct twill_nic_qp rc, ud;
static struct twill_mr_table regions;
static struct twill_packet_route route;
static struct twill_packet packet;
static struct twill_nic_turn turn;

/* Connected to itself. */
static void add(struct twill_nic_qp *pair, enum twill_qp_type type)
{
    static uint64_t memory[2][TWILL_QP_BYTES(4, 4, 1, 1) / 8];
    uint32_t number = twill_nic_unused_number(&nic);
    struct twill_nic_qp_config config = {
        .qp = twill_qp_config_default(type, number, &regions, NULL, 4), .send_cq = &cq, .receive_cq = &cq};
    struct twill_qp_attributes attributes = twill_qp_attributes_default(&route, number);
    assert(!twill_nic_add(&nic, pair, memory[pair == &ud], sizeof memory[0], config));
    assert(!twill_qp_connect(&pair->qp, &attributes) && twill_nic_find(&nic, number) == pair);
}

static void post(void)
{
    assert(!twill_qp_post_receive(&rc.qp, &(struct twill_qp_receive_request){.work_id = 1}));
    assert(!twill_qp_post_send(&rc.qp, &(struct twill_qp_send_request){.opcode = TWILL_QP_SEND}));
    twill_nic_doorbell(&nic, &rc);
}

static void send_after_waiting(void)
{
    struct twill_nic_gate gate = {0};
    struct twill_nic_event event;
    twill_nic_cq_arm(&cq, TWILL_NIC_ARM_ANY);
    post();
    twill_nic_hold(&nic, 0, &rc, 100);
    assert(!twill_nic_has_work(&nic) && twill_nic_deadline_ns(&nic) == 100);
    assert(twill_nic_next_turn(&nic, 100, &turn) && turn.pair == &rc && !turn.is_control);
    twill_nic_defer(&gate, &turn);
    assert(!twill_nic_next_turn(&nic, 100, &turn) && !twill_nic_admit(&nic, &gate, 1));
    assert(twill_nic_next_turn(&nic, 100, &turn));
    size_t bytes = twill_nic_build(&nic, 100, &turn, frame, sizeof frame);
    assert(twill_nic_in_flight_bytes(&nic) == 1000 && twill_nic_cq_used(&cq) == 2);
    assert(twill_nic_on_frame(&nic, 200, &packet, frame, bytes, route.link).pair == &rc);
    assert(twill_nic_next_event(&nic, &event) && event.kind == TWILL_NIC_EVENT_COMPLETION && event.cq == &cq);

    bytes = twill_nic_next_packet(&nic, 200, frame, sizeof frame);
    assert(!twill_packet_parse(&packet, frame, bytes, route.link));
    assert(twill_nic_on_packet(&nic, 300, &packet).verdict == TWILL_NIC_PACKET_ACCEPTED &&
           !twill_nic_in_flight_bytes(&nic));
    assert(twill_nic_on_udp(&nic, 300, &packet, "?", 1, &route).verdict == TWILL_NIC_PACKET_MALFORMED);
}

static void lose_a_packet(void)
{
    struct twill_qp_dma dma;
    post();
    while (twill_nic_next_turn(&nic, 400, &turn))
        assert(twill_nic_build_headers(&nic, 400, &turn, frame, sizeof frame, &dma));
    assert(!twill_nic_overdue(&nic, 500) && twill_nic_overdue(&nic, twill_nic_deadline_ns(&nic)) == &rc);
}

int main(void)
{
    static uint64_t memory[TWILL_NIC_BYTES(2, 1) / 8], mr_memory[TWILL_MR_BYTES(1) / 8];
    static uint64_t small[TWILL_QP_CQ_BYTES(2) / 8], large[TWILL_QP_CQ_BYTES(8) / 8];
    struct twill_nic_config config = {
        .capacity = 2, .max_attachments = 1, .window_bytes = 8000, .packet_overhead_bytes = 1000};
    route = twill_packet_route_ipv4(0x7f000001, 0x7f000001);
    assert(twill_nic_size(config) == sizeof memory && !twill_nic_init(&nic, memory, sizeof memory, config));
    assert(!twill_mr_init(&regions, mr_memory, sizeof mr_memory, (struct twill_mr_config){.capacity = 1}));
    assert(!twill_nic_cq_init(&cq, small, sizeof small, (struct twill_qp_cq_config){.capacity = 2}));
    add(&rc, TWILL_QP_RC);
    add(&ud, TWILL_QP_UD);
    send_after_waiting();
    assert(!twill_nic_cq_resize(&cq, large, sizeof large, (struct twill_qp_cq_config){.capacity = 8}));
    assert(twill_nic_cq_count(&cq) == 1 && nic.counters.received[TWILL_NIC_PACKET_ACCEPTED] == 2);
    lose_a_packet();

    struct twill_packet_route group = twill_packet_route_ipv4(0x7f000001, 0xef000001);
    assert(!twill_nic_attach(&nic, &ud, group.destination_gid) && !twill_nic_detach(&nic, &ud, group.destination_gid));
    assert(!twill_nic_remove(&nic, &rc) && twill_nic_remove(&nic, &rc) == TWILL_QP_ERR_NOT_FOUND);
    assert(*twill_nic_verdict_text(TWILL_NIC_PACKET_BAD_CRC) && *twill_nic_event_text(TWILL_NIC_EVENT_DRAINED));
}
