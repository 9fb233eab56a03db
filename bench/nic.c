/* Two ports in one thread. In a round each busy RC queue pair posts one WRITE of 64 bytes, which is scheduled, built,
 * dispatched, stored, acknowledged and polled. The clock runs, so that timers cost what they do in use. */
#include <stdlib.h>
#include <string.h>
#include <twill/rdma/nic.h>

#include "bench.h"

enum {
    MESSAGE_BYTES = 64,
    DEPTH = 4,
    CAPACITY = 16384,
    PACKET_NS = 100
};

struct load {
    uint32_t pairs, busy;
};

struct pair {
    struct twill_nic_qp pair;
    uint64_t memory[TWILL_QP_BYTES(DEPTH, 0, 1, 0) / 8];
};

static struct port {
    struct twill_nic nic;
    struct twill_nic_cq cq;
    struct twill_mr_table regions;
    struct twill_mr_keys keys;
    uint8_t data[MESSAGE_BYTES];
    uint64_t nic_memory[TWILL_NIC_BYTES(CAPACITY, 0) / 8], cq_memory[TWILL_QP_CQ_BYTES(CAPACITY) / 8];
    uint64_t mr_memory[TWILL_MR_BYTES(1) / 8];
    struct pair pairs[CAPACITY];
} requester, responder;

static uint64_t now_ns;

static bool open_port(struct port *port, uint32_t address, uint32_t peer_address, uint32_t pairs)
{
    uint32_t rights = TWILL_MR_LOCAL_WRITE | TWILL_MR_REMOTE_WRITE;
    struct twill_nic_config config = {.capacity = CAPACITY};
    if (twill_nic_init(&port->nic, port->nic_memory, sizeof port->nic_memory, config) ||
        twill_mr_init(&port->regions, port->mr_memory, sizeof port->mr_memory, (struct twill_mr_config){1}) ||
        twill_mr_register(&port->regions, &port->keys, twill_mr_region_of(port->data, MESSAGE_BYTES, 0, rights)) ||
        twill_nic_cq_init(&port->cq, port->cq_memory, sizeof port->cq_memory, (struct twill_qp_cq_config){CAPACITY}))
        return false;
    struct twill_packet_route route = twill_packet_route_ipv4(address, peer_address);
    for (struct pair *each = port->pairs; each < port->pairs + pairs; each++) {
        uint32_t number = twill_nic_unused_number(&port->nic);
        struct twill_qp_attributes attributes = twill_qp_attributes_default(&route, number);
        struct twill_nic_qp_config pair = {
            .qp = {.type = TWILL_QP_RC, .number = number, .regions = &port->regions, .send_capacity = DEPTH},
            .send_cq = &port->cq,
            .receive_cq = &port->cq};
        if (twill_nic_add(&port->nic, &each->pair, each->memory, sizeof each->memory, pair) ||
            twill_qp_connect(&each->pair.qp, &attributes))
            return false;
    }
    return true;
}

static void carry(struct port *to, struct port *from)
{
    static uint8_t frame[TWILL_PACKET_MAX_BYTES];
    struct twill_packet packet;
    for (size_t bytes; (bytes = twill_nic_next_packet(&from->nic, now_ns, frame, sizeof frame)) > 0;)
        twill_nic_on_frame(&to->nic, now_ns += PACKET_NS, &packet, frame, bytes, TWILL_PACKET_LINK_ETHERNET);
}

/* Returns how many WRITEs succeeded. */
static uint64_t run_round(uint32_t pairs, uint32_t stride)
{
    struct twill_qp_sge sge = {(uintptr_t)requester.data, MESSAGE_BYTES, requester.keys.lkey};
    struct twill_qp_send_request write = {.opcode = TWILL_QP_WRITE,
                                          .flags = TWILL_QP_SIGNALLED,
                                          .sges = &sge,
                                          .sge_count = 1,
                                          .remote_address = (uintptr_t)responder.data,
                                          .rkey = responder.keys.rkey};
    for (uint32_t i = 0; i < pairs; i += stride) {
        twill_qp_post_send(&requester.pairs[i].pair.qp, &write);
        twill_nic_doorbell(&requester.nic, &requester.pairs[i].pair);
    }
    carry(&responder, &requester);
    carry(&requester, &responder);
    uint64_t succeeded = 0;
    struct twill_qp_completion done[16];
    for (size_t count; (count = twill_qp_cq_poll(&requester.cq.cq, done, 16)) > 0;)
        while (count-- > 0)
            succeeded += done[count].status == TWILL_QP_SUCCESS;
    return succeeded;
}

static void write_rounds(struct bench *b)
{
    const struct load *load = bench_entry_of(b)->context;
    bench_check(b, open_port(&requester, 1, 2, load->pairs) && open_port(&responder, 2, 1, load->pairs),
                "set-up failed");
    bench_check(b, run_round(load->pairs, 1) == load->pairs, "a queue pair does not work"); /* the idle ones too */
    for (size_t i = 0; i < MESSAGE_BYTES; i++)
        requester.data[i] = (uint8_t)(responder.data[i] + 1);
    uint64_t succeeded = 0;
    BENCH_LOOP (b)
        succeeded += run_round(load->pairs, load->pairs / load->busy);
    bench_check(b, succeeded == bench_iterations(b) * load->busy, "a WRITE did not complete");
    bench_check(b, requester.nic.counters.sent == succeeded + load->pairs, "a packet was sent again");
    bench_check(b, memcmp(responder.data, requester.data, MESSAGE_BYTES) == 0, "wrong data");
    if (load->busy > 2)
        bench_figure(b, "state", sizeof(struct twill_nic_qp), "bytes");
}

static void add_case(const char *name, const struct load *load)
{
    static const struct load two = {2, 2};
    struct bench_entry entry = {
        .name = name, .run = write_rounds, .unit = BENCH_MPS, .work = load->busy, .context = load, .seconds = 0.1};
    bench_add(entry);
    entry.peer = "two pairs alone";
    entry.work = two.busy;
    entry.context = &two;
    bench_add(entry);
}

BENCH_REGISTER
{
    static const struct load idle = {10000, 2}, busy = {10000, 10000};
    add_case("nic/write/64/idle10000", &idle);
    add_case("nic/write/64/busy10000", &busy);
}
