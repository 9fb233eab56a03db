/* Two ports, `a` and `b`, whose packets the test carries, drops or makes up. The includer provides CHECK. */
#ifndef TESTS_RDMA_NIC_RIG_H
#define TESTS_RDMA_NIC_RIG_H

/* With nothing inlined, a suite compiles under the sanitizers in a third of the time. */
#define RIG static __attribute__((noinline, unused))
#define TWILL_API RIG
#define TWILL_INLINE_ RIG

#include <stdlib.h>
#include <string.h>
#include <twill/rdma/nic.h>

#ifndef BUFFER_BYTES
#define BUFFER_BYTES (1 << 20)
#endif

enum {
    MTU = 1024,
    QKEY = 0x11223344,
    DEPTH = 16,
    TIMEOUT_NS = 4096 << 14,
    MOST_BLOCKS = 4096
};

struct port {
    struct twill_nic nic;
    struct twill_nic_cq *cq;
    struct twill_mr_table regions;
    struct twill_mr_keys keys;
    struct twill_packet_route route; /* to the other port */
    uint8_t *buffer;

    /* For the queue pairs that are made next. */
    struct twill_nic_qp_config config;
    struct twill_qp_attributes attributes;
    struct twill_qp_options options;
};

struct connection {
    struct twill_nic_qp *a, *b;
};

struct frame {
    size_t bytes;
    uint8_t data[TWILL_PACKET_MAX_BYTES];
    struct twill_packet packet;
};

static struct port a, b;
static uint64_t now_ns;
static void *blocks[MOST_BLOCKS];
static size_t block_count;

/* Of the exact size, for the sanitizer's sake. It lasts until the next open_ports(). */
RIG void *block(size_t bytes)
{
    CHECK(block_count < MOST_BLOCKS && (blocks[block_count] = malloc(bytes)));
    return memset(blocks[block_count++], 0xa5, bytes);
}

RIG struct port *other(const struct port *port) { return port == &a ? &b : &a; }

RIG struct port *port_of(const struct twill_nic_qp *pair) { return (struct port *)pair->context; }

RIG struct twill_nic_cq *new_cq(uint32_t capacity)
{
    struct twill_nic_cq *cq = block(sizeof *cq);
    struct twill_qp_cq_config config = {capacity};
    CHECK(!twill_nic_cq_init(cq, block(twill_qp_cq_size(config)), twill_qp_cq_size(config), config));
    return cq;
}

RIG void open_port(struct port *port, struct twill_nic_config config, uint32_t cq_capacity)
{
    struct twill_mr_config regions = {4};
    uint32_t rights = TWILL_MR_LOCAL_WRITE | TWILL_MR_REMOTE_WRITE | TWILL_MR_REMOTE_READ | TWILL_MR_REMOTE_ATOMIC;
    CHECK(!twill_nic_init(&port->nic, block(twill_nic_size(config)), twill_nic_size(config), config));
    CHECK(!twill_mr_init(&port->regions, block(twill_mr_size(regions)), twill_mr_size(regions), regions));
    port->buffer = block(BUFFER_BYTES);
    struct twill_mr_region region = twill_mr_region_of(port->buffer, BUFFER_BYTES, 0, rights);
    region.address = 0;
    CHECK(!twill_mr_register(&port->regions, &port->keys, region));
    port->cq = new_cq(cq_capacity);
    port->route = twill_packet_route_ipv4(port == &a ? 0xc0000201 : 0xc0000202, port == &a ? 0xc0000202 : 0xc0000201);
    port->config = (struct twill_nic_qp_config){
        .qp = {.regions = &port->regions, .send_capacity = DEPTH, .receive_capacity = DEPTH, .responder_resources = 4},
        .send_cq = port->cq,
        .receive_cq = port->cq,
        .context = port};
    port->attributes = twill_qp_attributes_default(&port->route, 0);
    port->options = (struct twill_qp_options){0};
    port->attributes.qkey = QKEY;
    port->attributes.initiator_depth = 4;
    port->attributes.send_psn = port->attributes.receive_psn = 0xfffffe;
}

RIG void open_ports(struct twill_nic_config config)
{
    while (block_count > 0)
        free(blocks[--block_count]);
    now_ns = 1000;
    config.capacity = config.capacity ? config.capacity : 64;
    open_port(&a, config, config.capacity * 2 * DEPTH);
    open_port(&b, config, config.capacity * 2 * DEPTH);
}

#define OPEN(...) open_ports((struct twill_nic_config){__VA_ARGS__})

RIG uint32_t number_of(const struct twill_nic_qp *pair) { return pair->qp.number_; }

RIG enum twill_qp_error try_add(struct port *port, struct twill_nic_qp *pair, enum twill_qp_type type, uint32_t number)
{
    port->config.qp.type = type;
    port->config.qp.number = number;
    size_t bytes = twill_qp_size(port->config.qp);
    return twill_nic_add(&port->nic, pair, block(bytes), bytes, port->config);
}

RIG struct twill_nic_qp *add(struct port *port, enum twill_qp_type type)
{
    struct twill_nic_qp *pair = block(sizeof *pair);
    CHECK(!try_add(port, pair, type, twill_nic_unused_number(&port->nic)));
    CHECK(!twill_qp_set_options(&pair->qp, port->options));
    return pair;
}

RIG void ring(struct twill_nic_qp *pair) { twill_nic_doorbell(&port_of(pair)->nic, pair); }

RIG void modify(struct twill_nic_qp *pair, enum twill_qp_state state)
{
    CHECK(!twill_qp_modify(&pair->qp, state, &port_of(pair)->attributes));
    ring(pair);
}

RIG void aim(struct twill_nic_qp *pair, uint32_t dest_qp)
{
    port_of(pair)->attributes.dest_qp = dest_qp;
    CHECK(!twill_qp_connect(&pair->qp, &port_of(pair)->attributes));
    ring(pair);
}

RIG struct connection join(enum twill_qp_type type)
{
    struct connection made;
    made.a = add(&a, type);
    made.b = add(&b, type);
    aim(made.a, number_of(made.b));
    aim(made.b, number_of(made.a));
    return made;
}

/* -- Work. Addresses are offsets in a port's buffer. -- */

struct work {
    enum twill_qp_opcode opcode;
    uint32_t bytes, local_at, remote_at, flags, dest_qp;
    uint64_t work_id;
    const struct twill_packet_route *route;
};

RIG enum twill_qp_error try_post(struct twill_nic_qp *pair, struct work work)
{
    struct port *port = port_of(pair);
    struct twill_qp_sge sge = {work.local_at, work.bytes, port->keys.lkey};
    struct twill_qp_send_request request = {.work_id = work.work_id,
                                            .opcode = work.opcode,
                                            .flags = work.flags | TWILL_QP_SIGNALLED,
                                            .sges = &sge,
                                            .sge_count = 1,
                                            .rkey = other(port)->keys.rkey,
                                            .remote_address = work.remote_at,
                                            .swap_add = 1,
                                            .dest_qp = work.dest_qp ? work.dest_qp : pair->qp.dest_qp_,
                                            .qkey = QKEY,
                                            .route = work.route ? work.route : &port->route};
    enum twill_qp_error error = twill_qp_post_send(&pair->qp, &request);
    ring(pair);
    return error;
}

#define POST(pair, ...) CHECK(!try_post(pair, (struct work){__VA_ARGS__}))

RIG enum twill_qp_error try_receive(struct twill_nic_qp *pair, uint64_t work_id, uint32_t at, uint32_t bytes)
{
    struct twill_qp_sge sge = {at, bytes, port_of(pair)->keys.lkey};
    struct twill_qp_receive_request request = {work_id, &sge, 1};
    enum twill_qp_error error = twill_qp_post_receive(&pair->qp, &request);
    ring(pair);
    return error;
}

RIG void receive(struct twill_nic_qp *pair) { CHECK(!try_receive(pair, 0, 0, 2 * MTU)); }

/* Polls all completions, which must have that status, and returns how many. */
RIG size_t reap(struct twill_nic_cq *cq, enum twill_qp_status status)
{
    size_t count = 0;
    for (struct twill_qp_completion done; twill_qp_cq_poll(&cq->cq, &done, 1) > 0; count++)
        CHECK(done.status == status);
    return count;
}

/* -- Packets -- */

/* Good until the next call. Null if the port has none. */
RIG struct frame *take(struct port *port)
{
    static struct frame frame;
    frame.bytes = twill_nic_next_packet(&port->nic, now_ns, frame.data, sizeof frame.data);
    if (frame.bytes == 0)
        return NULL;
    CHECK(!twill_packet_parse(&frame.packet, frame.data, frame.bytes, port->route.link));
    return &frame;
}

RIG struct twill_nic_arrival give(struct port *port, const struct frame *frame)
{
    struct twill_packet packet;
    uint8_t *exact = memcpy(malloc(frame->bytes + !frame->bytes), frame->data, frame->bytes);
    struct twill_nic_arrival arrival =
        twill_nic_on_frame(&port->nic, now_ns, &packet, exact, frame->bytes, port->route.link);
    free(exact);
    return arrival;
}

/* A packet of zeros over `route`. */
RIG struct frame *craft(const struct twill_packet_route *route, size_t payload_bytes,
                        struct twill_packet_transport transport)
{
    static const uint8_t zeros[TWILL_PACKET_MAX_PAYLOAD_BYTES];
    static struct frame frame;
    transport.pkey = 0xffff;
    frame.bytes = twill_packet_build(frame.data, sizeof frame.data, route, &transport, zeros, payload_bytes);
    CHECK(frame.bytes > 0);
    return &frame;
}

/* All that a port has, to the other. Returns how many. */
RIG size_t carry(struct port *from)
{
    size_t count = 0;
    for (struct frame *frame; (frame = take(from)) != NULL; count++)
        give(other(from), frame);
    return count;
}

RIG size_t drop_all(struct port *from)
{
    size_t count = 0;
    while (take(from))
        count++;
    return count;
}

RIG void exchange(void)
{
    while (carry(&a) + carry(&b) > 0)
        continue;
}

#endif
