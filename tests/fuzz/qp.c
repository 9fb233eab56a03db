/* Drives a pair of queue pairs with any mix of work, traffic, made-up packets, time and changes of state. Made-up
 * packets get right CRCs and nearly right PSNs and keys, so that they reach the transport. Beyond the sanitizers it
 * checks that a refused packet touches no memory, that no key reaches outside its region, that all that is sent is well
 * formed, and that each request completes exactly once. */
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))
#define BUFFER_BYTES 2048
#include "../rdma/qp_rig.h"

enum {
    GUARD_BYTES = 64, /* at each end of a buffer, outside every writable region */
    MOST_STEPS = 128
};

static struct {
    const uint8_t *at, *end;
} input;
static uint64_t posted;
static bool open_requests[MOST_STEPS];
static uint32_t windows[2][2]; /* of each end and type */

static uint32_t byte(void) { return input.at < input.end ? *input.at++ : 0; }

/* Mostly small, often a multiple of the MTU, and sometimes anything. */
static uint32_t number(void)
{
    uint32_t value = byte();
    if (value < 192)
        return value < 128 ? value : (value - 128) * 64;
    for (int i = 0; i < 4; i++)
        value = value << 8 | byte();
    return value;
}

static uint32_t key_of(const struct end *end)
{
    uint32_t choice = byte() % 16;
    if (choice >= 14)
        return windows[end == &b][choice % 2];
    return end->key + (choice == 13 ? byte() : choice == 12 ? byte() << 8 : 0);
}

static uint64_t address(void) { return ADDRESS + GUARD_BYTES + (uint64_t)(int32_t)number(); }

static void post(struct end *end, bool receive)
{
    struct twill_qp_sge sges[4];
    uint32_t count = byte() % 5;
    for (uint32_t i = 0; i < count; i++) {
        sges[i].address = address();
        sges[i].bytes = number();
        sges[i].lkey = key_of(end);
    }
    struct twill_qp_send_request request = {.work_id = posted,
                                            .sges = sges,
                                            .sge_count = count,
                                            .qkey = QKEY,
                                            .route = &end->attributes.route,
                                            .dest_qp = end->attributes.dest_qp};
    if (!receive) {
        request.opcode = byte() % 10;
        request.flags = byte() % 16;
        for (uint32_t i = 0; i < count && request.flags & TWILL_QP_INLINE; i++)
            sges[i].address = (uintptr_t)end->buffer;
        request.rkey = key_of(peer_of(end));
        request.remote_address = address();
    }
    if (!(receive ? try_receive(end, posted, sges, count) : twill_qp_post_send(&end->qp, &request)))
        open_requests[posted++] = true;
}

static void post_bind(struct end *end)
{
    struct twill_mr_binding binding;
    binding.address = address();
    binding.bytes = number();
    binding.key = windows[end == &b][byte() % 2];
    binding.lkey = key_of(end);
    binding.access = byte();
    if (!twill_qp_post_bind(&end->qp, posted, 0, &binding))
        open_requests[posted++] = true;
}

static void make_up_packet(struct end *to)
{
    struct twill_packet_transport transport = {.opcode = (uint8_t)byte(), .swap_add = 1};
    uint32_t traits = twill_packet_opcode_traits(transport.opcode);
    uint8_t opcode = transport.opcode;
    transport.opcode = traits ? opcode : TWILL_PACKET_SEND_ONLY;
    transport.psn = PSN(number());
    transport.ack_request = byte() & 1;
    transport.syndrome = (uint8_t)byte();
    transport.address = address();
    transport.rkey = transport.invalidate_rkey = key_of(to);
    transport.dma_bytes = number();
    struct frame *frame = craft(to, traits & TWILL_PACKET_HAS_PAYLOAD ? number() % (2 * MTU) : 0, transport);
    if (traits == 0) { /* building refuses an unknown opcode */
        const struct twill_packet_route *route = &peer_of(to)->attributes.route;
        size_t header_bytes = frame->bytes - (route->link == TWILL_PACKET_LINK_INFINIBAND ? 6 : 4);
        frame->data[header_bytes - 12] = opcode;
        twill_packet_seal(frame->data, route, header_bytes, 0);
    }
    give(to, frame);
}

static void pass_on(struct end *from, uint32_t how)
{
    struct frame *frame = take(from);
    if (!frame)
        return;
    CHECK(twill_packet_check_icrc(&frame->packet) == TWILL_PACKET_CRC_OK && frame->packet.payload_bytes <= MTU);
    if (how == 3) {
        size_t at = byte() % frame->bytes;
        frame->data[at] ^= (uint8_t)byte();
        frame->bytes -= byte() % frame->bytes;
    }
    for (uint32_t copies = how == 3 ? 1 : how; copies > 0; copies--)
        give(peer_of(from), frame);
}

static void reap(struct end *end)
{
    for (struct twill_qp_completion done; twill_qp_cq_poll(&end->cq, &done, 1) > 0;) {
        CHECK(done.work_id < posted && open_requests[done.work_id]);
        open_requests[done.work_id] = false;
    }
}

static void step(void)
{
    uint32_t choice = byte();
    struct end *end = choice & 1 ? &a : &b;
    switch (choice / 2 % 15) {
    case 0: post(end, false); break;
    case 1: post(end, true); break;
    case 2: make_up_packet(end); break;
    case 3: pass_on(end, byte() % 4); break;
    case 4: exchange(); break;
    case 5: now_ns += (uint64_t)TIMEOUT_NS * byte() / 16; break;
    case 6: twill_qp_modify(&end->qp, TWILL_QP_STATE_INIT + byte() % 6, &end->attributes); break;
    case 7: twill_qp_set_window(&end->qp, number()); break;
    case 8: twill_qp_send_cnp(&end->qp); break;
    case 9: twill_mr_deregister(&end->regions, key_of(end)); break;
    case 10: carry(end); break;
    case 11: post_bind(end); break;
    case 12: twill_qp_excuse_timeout(&end->qp, now_ns); break;
    case 13: twill_qp_give_up(&end->qp, TWILL_QP_RETRIES_EXCEEDED); break;
    default: reap(end); break;
    }
}

static void set_up(struct end *end)
{
    CHECK(!twill_mr_init_tagged(&end->regions, end->memory[1], TWILL_MR_BYTES(8), (struct twill_mr_config){8}));
    end->key = add_region(end, GUARD_BYTES, BUFFER_BYTES - 2 * GUARD_BYTES, PD, ALL_RIGHTS | TWILL_MR_BIND);
    add_region(end, 0, BUFFER_BYTES, PD, TWILL_MR_REMOTE_READ | TWILL_MR_BIND);
    add_region(end, 0, BUFFER_BYTES, PD + 1, ALL_RIGHTS);
    for (int type = TWILL_MR_WINDOW_1; type <= TWILL_MR_WINDOW_2; type++)
        CHECK(!twill_mr_add_window(&end->regions, &windows[end == &b][type - 1], PD, type));
    uint32_t bits = byte();
    end->options.checks_late = bits & 64;
    end->options.notify_marks = bits & 128;
    end->attributes.route.traffic_class = bits & 128 ? TWILL_PACKET_ECN_CE : 0;
    end->config.signal_all = true;
    end->config.responder_resources = 4 >> bits % 4;
    end->attributes.retry_count = end->attributes.rnr_retry_count = (uint8_t)(7 - bits / 4 % 8);
    if (bits & 32)
        use_srq(end);
}

static void finish(struct end *end)
{
    CHECK(!twill_qp_modify(&end->qp, TWILL_QP_STATE_ERROR, NULL));
    for (struct frame *frame; (frame = take(end)) != NULL;)
        CHECK(frame->packet.traits & TWILL_PACKET_IS_RESPONSE);
    reap(end);
    CHECK(holds(end, 0, end, 0, GUARD_BYTES));
    CHECK(holds(end, BUFFER_BYTES - GUARD_BYTES, end, BUFFER_BYTES - GUARD_BYTES, GUARD_BYTES));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const enum twill_qp_type types[] = {TWILL_QP_RC, TWILL_QP_RC, TWILL_QP_UC, TWILL_QP_UD};
    input.at = data;
    input.end = data + bytes;
    posted = 0;
    prepare(types[byte() % 4]);
    use_framing(byte() % 5);
    set_up(&a);
    set_up(&b);
    start();
    for (int steps = 0; steps < MOST_STEPS && input.at < input.end; steps++)
        step();
    finish(&a);
    finish(&b);

    uint32_t still_open = 0;
    for (uint64_t id = 0; id < posted; id++)
        still_open += open_requests[id];
    CHECK(still_open ==
          (a.config.srq ? twill_qp_srq_count(&a.srq) : 0) + (b.config.srq ? twill_qp_srq_count(&b.srq) : 0));
    return 0;
}
