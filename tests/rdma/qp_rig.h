/* Two queue pairs, `a` and `b`, whose packets the test carries, drops or makes up. The includer provides CHECK.
 * A test calls prepare(), changes any config or attribute, and calls start(). */
#ifndef TESTS_RDMA_QP_RIG_H
#define TESTS_RDMA_QP_RIG_H

/* With nothing inlined, a suite compiles under the sanitizers in a third of the time. */
#define RIG static __attribute__((noinline, unused))
#define TWILL_API RIG
#define TWILL_INLINE_ RIG

#include <stdlib.h>
#include <string.h>
#include <twill/rdma/qp_table.h>

#ifndef BUFFER_BYTES
#define BUFFER_BYTES 65536
#endif

enum {
    MTU = 256,
    ADDRESS = 0x10000, /* of each end's buffer, as requests name it */
    PD = 5,
    QKEY = 0x11223344,
    ALL_RIGHTS = 0x1f,
    TIMEOUT_NS = 4096 << 14
};
#define PSN(n) ((0xfffffeu + (uint32_t)(n)) & 0xffffff) /* the third packet of each test wraps */

struct end {
    struct twill_qp_config config;
    struct twill_qp_attributes attributes;
    struct twill_qp_options options;
    struct twill_qp qp;
    struct twill_qp_cq cq;
    struct twill_qp_srq srq;
    struct twill_mr_table regions;
    uint32_t key;
    uint8_t *buffer;
    void *memory[4]; /* blocks of the exact size, for the sanitizer's sake */
};

struct frame {
    size_t bytes;
    uint8_t data[TWILL_PACKET_MAX_BYTES];
    struct twill_packet packet;
};

/* A send request with one piece of the buffer. Keys that are 0 stand for the right ones. */
struct work {
    enum twill_qp_opcode opcode;
    uint32_t bytes, local_at, remote_at, flags, lkey, rkey, immediate;
    uint64_t work_id, swap_add, compare;
    bool unsignaled;
};

static struct end a, b;
static uint64_t now_ns;

RIG struct end *peer_of(const struct end *end) { return end == &a ? &b : &a; }

/* What each buffer starts as. */
RIG uint8_t pattern(const struct end *end, size_t at) { return (uint8_t)(end == &a ? at % 251 : 255 - at % 241); }

RIG bool holds(const struct end *end, size_t at, const struct end *origin, size_t origin_at, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        if (end->buffer[at + i] != pattern(origin, origin_at + i))
            return false;
    return true;
}

RIG void *renew(void **block, size_t bytes)
{
    free(*block);
    *block = malloc(bytes);
    CHECK(*block);
    return memset(*block, 0xa5, bytes);
}

RIG uint32_t add_region(struct end *end, uint32_t at, uint32_t bytes, uint32_t pd, uint32_t access)
{
    struct twill_mr_region region = twill_mr_region_of(end->buffer + at, bytes, pd, access);
    struct twill_mr_keys keys;
    region.address = ADDRESS + at;
    CHECK(!twill_mr_register(&end->regions, &keys, region));
    return keys.lkey;
}

RIG void set_cq_capacity(struct end *end, uint32_t capacity)
{
    struct twill_qp_cq_config config = {capacity};
    size_t bytes = twill_qp_cq_size(config);
    CHECK(!twill_qp_cq_init(&end->cq, renew(&end->memory[0], bytes), bytes, config));
}

RIG void prepare_end(struct end *end, enum twill_qp_type type, uint32_t number, uint32_t peer_number)
{
    struct twill_mr_config regions = {64};
    size_t bytes = twill_mr_size(regions);
    CHECK(!twill_mr_init(&end->regions, renew(&end->memory[1], bytes), bytes, regions));
    set_cq_capacity(end, 256);
    if (!end->buffer)
        end->buffer = malloc(BUFFER_BYTES);
    const size_t period = end == &a ? 251 : 241;
    for (size_t i = 0; i < period; i++)
        end->buffer[i] = pattern(end, i);
    for (size_t done = period; done < BUFFER_BYTES; done *= 2)
        memcpy(end->buffer + done, end->buffer, done < BUFFER_BYTES - done ? done : BUFFER_BYTES - done);
    end->key = add_region(end, 0, BUFFER_BYTES, PD, ALL_RIGHTS);

    end->config = (struct twill_qp_config){.type = type,
                                           .number = number,
                                           .pd = PD,
                                           .regions = &end->regions,
                                           .send_cq = &end->cq,
                                           .receive_cq = &end->cq,
                                           .send_capacity = 16,
                                           .receive_capacity = 16,
                                           .max_sges = 4,
                                           .responder_resources = 4};
    struct twill_packet_route route = twill_packet_route_ipv4(0xc0000200 + number, 0xc0000200 + peer_number);
    end->attributes = twill_qp_attributes_default(&route, peer_number);
    end->options = (struct twill_qp_options){0};
    end->attributes.mtu_bytes = MTU;
    end->attributes.qkey = QKEY;
    end->attributes.initiator_depth = 4;
    end->attributes.send_psn = end->attributes.receive_psn = PSN(0);
}

RIG void prepare(enum twill_qp_type type)
{
    now_ns = 1000;
    prepare_end(&a, type, 1, 2);
    prepare_end(&b, type, 2, 1);
}

RIG void use_framing(enum twill_packet_framing framing)
{
    for (struct end *end = &a; end; end = end == &a ? &b : NULL) {
        struct twill_packet_route *route = &end->attributes.route;
        route->framing = framing;
        route->link = framing >= TWILL_PACKET_IB_LOCAL ? TWILL_PACKET_LINK_INFINIBAND : TWILL_PACKET_LINK_ETHERNET;
        route->source_lid = (uint16_t)end->config.number;
        route->destination_lid = (uint16_t)peer_of(end)->config.number;
    }
}

/* Which also means that it gives no credit counts. */
RIG void use_srq(struct end *end)
{
    struct twill_qp_srq_config config = {.capacity = 16, .max_sges = 4, .pd = PD};
    size_t bytes = twill_qp_srq_size(config);
    CHECK(!twill_qp_srq_init(&end->srq, renew(&end->memory[2], bytes), bytes, config));
    end->config.srq = &end->srq;
    end->config.receive_capacity = 0;
}

RIG void create(struct end *end)
{
    size_t bytes = twill_qp_size(end->config);
    CHECK(!twill_qp_init(&end->qp, renew(&end->memory[3], bytes), bytes, end->config));
    CHECK(!twill_qp_set_options(&end->qp, end->options));
}

RIG void start(void)
{
    create(&a);
    create(&b);
    CHECK(!twill_qp_connect(&a.qp, &a.attributes) && !twill_qp_connect(&b.qp, &b.attributes));
}

RIG void start_rc(void)
{
    prepare(TWILL_QP_RC);
    start();
}

/* -- Work -- */

RIG enum twill_qp_error try_post(struct end *end, struct work work)
{
    struct twill_qp_sge sge = {ADDRESS + work.local_at, work.bytes, work.lkey ? work.lkey : end->key};
    if (work.flags & TWILL_QP_INLINE)
        sge = (struct twill_qp_sge){(uintptr_t)end->buffer + work.local_at, work.bytes, 0};
    struct twill_qp_send_request request = {.work_id = work.work_id,
                                            .opcode = work.opcode,
                                            .flags = work.flags | (work.unsignaled ? 0 : TWILL_QP_SIGNALLED),
                                            .sges = &sge,
                                            .sge_count = 1,
                                            .rkey = work.rkey ? work.rkey : peer_of(end)->key,
                                            .remote_address = ADDRESS + work.remote_at,
                                            .swap_add = work.swap_add,
                                            .compare = work.compare,
                                            .immediate = work.immediate,
                                            .dest_qp = end->attributes.dest_qp,
                                            .qkey = QKEY,
                                            .route = &end->attributes.route};
    return twill_qp_post_send(&end->qp, &request);
}

#define POST(end, ...) CHECK(!try_post(end, (struct work){__VA_ARGS__}))

RIG enum twill_qp_error try_receive(struct end *end, uint64_t id, const struct twill_qp_sge *sges, uint32_t count)
{
    struct twill_qp_receive_request request = {id, sges, count};
    return end->config.srq ? twill_qp_srq_post(end->config.srq, &request) : twill_qp_post_receive(&end->qp, &request);
}

RIG void post_receive(struct end *end, uint64_t id, uint32_t at, uint32_t bytes)
{
    CHECK(!try_receive(end, id, &(struct twill_qp_sge){ADDRESS + at, bytes, end->key}, 1));
}

/* -- Packets -- */

/* Good for the next 63 frames. */
RIG struct frame *new_frame(void)
{
    static struct frame pool[64];
    static unsigned next;
    return &pool[next++ % 64];
}

/* Null if the end has nothing to send. */
RIG struct frame *take(struct end *end)
{
    static struct frame *spare;
    struct frame *frame = spare ? spare : new_frame();
    twill_qp_on_timer(&end->qp, now_ns);
    bool had_work = twill_qp_has_work(&end->qp);
    frame->bytes = twill_qp_next_packet(&end->qp, now_ns, frame->data, sizeof frame->data);
    spare = frame->bytes ? NULL : frame;
    CHECK(frame->bytes ? had_work : !twill_qp_has_work(&end->qp));
    if (!frame->bytes)
        return NULL;
    CHECK(!twill_packet_parse(&frame->packet, frame->data, frame->bytes, end->attributes.route.link));
    return frame;
}

/* Holds every packet to the promise that it is counted, and that it touches no memory unless it is accepted. */
RIG enum twill_qp_verdict give(struct end *end, const struct frame *frame)
{
    static uint8_t before[BUFFER_BYTES];
    memcpy(before, end->buffer, BUFFER_BYTES);
    struct twill_qp_counters counters = end->qp.counters;
    enum twill_qp_verdict verdict = twill_qp_on_frame(&end->qp, now_ns, frame->data, frame->bytes);
    counters.received[verdict]++;
    CHECK(memcmp(counters.received, end->qp.counters.received, sizeof counters.received) == 0);
    CHECK(verdict == TWILL_QP_PACKET_ACCEPTED || memcmp(before, end->buffer, BUFFER_BYTES) == 0);
    return verdict;
}

/* A packet as the end's peer would send it, with the start of the peer's buffer as payload. Zero keys and numbers
 * stand for the right ones. */
RIG struct frame *craft(struct end *to, uint32_t payload_bytes, struct twill_packet_transport transport)
{
    struct frame *frame = new_frame();
    transport.pkey = transport.pkey ? transport.pkey : 0xffff;
    transport.dest_qp = transport.dest_qp ? transport.dest_qp : to->config.number;
    transport.rkey = transport.rkey ? transport.rkey : to->key;
    transport.qkey = transport.qkey ? transport.qkey : QKEY;
    transport.address = transport.address ? transport.address : ADDRESS;
    frame->bytes = twill_packet_build(frame->data, sizeof frame->data, &peer_of(to)->attributes.route, &transport,
                                      peer_of(to)->buffer, payload_bytes);
    CHECK(frame->bytes > 0);
    return frame;
}

#define CRAFT(to, payload_bytes, ...) craft(to, payload_bytes, (struct twill_packet_transport){__VA_ARGS__})
#define INJECT(to, payload_bytes, ...) give(to, CRAFT(to, payload_bytes, __VA_ARGS__))

/* Passes on all that an end has to send, and returns how many packets that was. */
RIG unsigned carry(struct end *from)
{
    unsigned count = 0;
    for (struct frame *frame; (frame = take(from)) != NULL; count++)
        give(peer_of(from), frame);
    return count;
}

RIG unsigned lose(struct end *from)
{
    unsigned count = 0;
    while (take(from))
        count++;
    return count;
}

RIG void exchange(void)
{
    while (carry(&a) + carry(&b) > 0)
        continue;
}

RIG void wait_for_deadline(struct end *end)
{
    CHECK(twill_qp_deadline_ns(&end->qp) != TWILL_NEVER_NS);
    now_ns = twill_qp_deadline_ns(&end->qp);
}

#endif
