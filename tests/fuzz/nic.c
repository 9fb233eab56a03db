/* Drives two ports with any mix of work, traffic, damaged and made-up packets, time, gates, holds and changes to their
 * queue pairs. Beyond the sanitizers it checks that each frame is counted once, that a packet changes no queue pair but
 * its own, that the lists, the timers and the window agree with a walk over all pairs, and that a bystander's
 * connection survives it all. */
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))
#define BUFFER_BYTES 8192
#include "../rdma/nic_rig.h"

enum {
    PAIRS = 4,
    FIRST_NUMBER = 2, /* the bystander comes after the others */
    MOST_STEPS = 96
};

static struct side {
    struct port *port;
    struct twill_nic_qp *pairs[PAIRS]; /* null once removed */
    uint64_t held_ns[PAIRS], given;
    struct twill_nic_gate gate;
} sides[2];

static struct {
    const uint8_t *at, *end;
} input;
static const uint8_t group[16] = {[10] = 0xff, 0xff, 239, 0, 0, 1};
static struct twill_packet_route group_route;
static uint32_t window_bytes;

static uint32_t byte(void) { return input.at < input.end ? *input.at++ : 0; }

static void deliver(struct side *to, const struct frame *frame)
{
    static struct twill_qp before[PAIRS];
    for (size_t i = 0; i < PAIRS; i++)
        if (to->pairs[i])
            memcpy(&before[i], &to->pairs[i]->qp, sizeof before[i]);
    struct twill_nic_arrival arrival = give(to->port, frame);
    to->given++;
    for (size_t i = 0; i < PAIRS; i++)
        if (to->pairs[i] && to->pairs[i] != arrival.pair && before[i].group_count_ == 0)
            CHECK(memcmp((char *)&before[i] + sizeof before[i].counters,
                         (char *)&to->pairs[i]->qp + sizeof before[i].counters,
                         sizeof before[i] - sizeof before[i].counters) == 0);
}

/* Right CRCs and nearly right numbers, so that it gets far. It never names the bystander. */
static void make_up_packet(struct side *to)
{
    const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 99, TWILL_QP_MULTICAST};
    struct twill_packet_transport transport = {.opcode = (uint8_t)byte(), .rkey = to->port->keys.rkey};
    uint32_t traits = twill_packet_opcode_traits(transport.opcode), bits = byte();
    if (traits == 0)
        return;
    transport.dest_qp = numbers[bits % 8];
    transport.qkey = bits & 8 ? QKEY : 0x80010000;
    transport.ack_request = bits & 16;
    transport.psn = 0xfffffe + byte();
    transport.syndrome = (uint8_t)byte();
    transport.dma_bytes = 64 * byte();
    size_t bytes = traits & TWILL_PACKET_HAS_PAYLOAD ? 64 * (byte() % 20) : 0;
    deliver(to, craft(bits & 32 ? &group_route : &other(to->port)->route, bytes, transport));
}

static void pass_on(struct side *from, struct side *to, uint32_t how)
{
    struct frame *frame = take(from->port);
    if (frame && how == 3) {
        size_t at = byte() % frame->bytes;
        frame->data[at] ^= (uint8_t)byte();
        frame->bytes -= byte() % frame->bytes;
    }
    for (uint32_t copies = how == 3 ? 1 : how; frame && copies > 0; copies--)
        deliver(to, frame);
}

static void post(struct twill_nic_qp *pair)
{
    uint32_t bits = byte();
    struct work work = {.opcode = bits % 7, .flags = bits / 8 % 8, .remote_at = bits & 64 ? BUFFER_BYTES - 8 : 0};
    work.bytes = work.opcode >= TWILL_QP_COMPARE_SWAP ? 8 : 32 * byte();
    if (bits & 128) {
        work.route = &group_route;
        work.dest_qp = TWILL_QP_MULTICAST;
    }
    try_post(pair, work);
}

static void take_events(struct side *side)
{
    for (struct twill_nic_event event; twill_nic_next_event(&side->port->nic, &event);)
        CHECK(event.pair ? twill_nic_find(&side->port->nic, number_of(event.pair)) == event.pair
                         : event.cq == side->port->cq);
    for (struct twill_qp_completion done; twill_qp_cq_poll(&side->port->cq->cq, &done, 1) > 0;)
        continue;
}

/* With the gate open and the timers run, the port must know what a walk over its pairs finds. */
static void audit(struct side *side)
{
    struct twill_nic *nic = &side->port->nic;
    struct twill_nic_turn turn;
    twill_nic_admit(nic, &side->gate, SIZE_MAX);
    bool sends = twill_nic_next_turn(nic, now_ns, &turn), has_work = false;
    uint64_t least_ns = TWILL_NEVER_NS, in_flight = 0, counted = 0;
    for (size_t i = 0; i < PAIRS; i++) {
        if (!side->pairs[i])
            continue;
        const struct twill_qp *qp = &side->pairs[i]->qp;
        bool held = side->held_ns[i] > now_ns;
        has_work |= !held && twill_qp_has_work(qp);
        in_flight += twill_qp_in_flight_bytes(qp);
        least_ns = twill_qp_deadline_ns(qp) < least_ns ? twill_qp_deadline_ns(qp) : least_ns;
        least_ns = held && side->held_ns[i] < least_ns ? side->held_ns[i] : least_ns;
        CHECK(!sends || turn.pair != side->pairs[i] || (twill_qp_has_work(qp) && (turn.is_control || !held)));
    }
    CHECK(sends == twill_nic_has_work(nic) && twill_nic_deadline_ns(nic) == least_ns && least_ns > now_ns);
    CHECK(twill_nic_in_flight_bytes(nic) <= in_flight && (!sends || !twill_packet_route_check(turn.route)));
    CHECK(sends || !has_work || (window_bytes > 0 && least_ns != TWILL_NEVER_NS)); /* an ACK is owed */
    for (size_t verdict = 0; verdict < TWILL_NIC_VERDICT_SLOTS; verdict++)
        counted += nic->counters.received[verdict];
    CHECK(counted == side->given);
}

static void change_pair(struct side *side, uint32_t choice, uint32_t index)
{
    struct twill_nic *nic = &side->port->nic;
    struct twill_nic_qp *pair = side->pairs[index];
    side->port->attributes.dest_qp = FIRST_NUMBER + index;
    switch (choice) {
    case 0: post(pair); return;
    case 1: try_receive(pair, 0, 0, 64 * byte()); return;
    case 2: twill_nic_hold(nic, now_ns, pair, side->held_ns[index] = now_ns + 500000 * (uint64_t)byte()); return;
    case 3: twill_qp_modify(&pair->qp, byte() % 7, &side->port->attributes); break;
    case 4: twill_qp_send_cnp(&pair->qp); break;
    case 5: twill_qp_set_window(&pair->qp, 32 * (uint64_t)byte()); break;
    case 6: (byte() & 1 ? twill_nic_attach : twill_nic_detach)(nic, pair, group); return;
    default:
        CHECK(!twill_nic_remove(nic, pair));
        memset(pair, 0xff, sizeof *pair);
        side->pairs[index] = NULL;
        return;
    }
    ring(pair);
}

static void step(void)
{
    uint32_t choice = byte();
    struct side *side = &sides[choice & 1], *peer = &sides[~choice & 1];
    struct twill_nic_turn turn;
    switch (choice / 2 % 16) {
    case 8: make_up_packet(side); break;
    case 9: pass_on(side, peer, byte() % 4); break;
    case 10:
        for (struct frame *frame; (frame = take(side->port)) != NULL;)
            deliver(peer, frame);
        break;
    case 11: now_ns += (uint64_t)TIMEOUT_NS * byte() / 64; break;
    case 12:
        if (twill_nic_next_turn(&side->port->nic, now_ns, &turn))
            twill_nic_defer(&side->gate, &turn);
        twill_nic_admit(&side->port->nic, &side->gate, choice / 128);
        break;
    case 13: twill_nic_cq_arm(side->port->cq, choice / 32 % 3); break;
    case 14: take_events(side); break;
    case 15: audit(side); break;
    default:
        if (side->pairs[choice / 64])
            change_pair(side, choice / 2 % 16, choice / 64);
    }
    for (size_t i = 0; i < PAIRS; i++) /* a doorbell before RTR ends a hold */
        if (side->pairs[i] && side->pairs[i]->held_until_ns_ == 0 &&
            twill_qp_current_state(&side->pairs[i]->qp) < TWILL_QP_STATE_RTR)
            side->held_ns[i] = 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const enum twill_qp_type types[] = {TWILL_QP_RC, TWILL_QP_RC, TWILL_QP_UC, TWILL_QP_UD};
    input.at = data;
    input.end = data + bytes;
    window_bytes = 64 * byte();
    uint32_t turn_bytes = 64 * byte(), kinds = byte();
    OPEN(.capacity = 8, .max_attachments = 3, .turn_bytes = turn_bytes, .window_bytes = window_bytes);
    a.config.reports_congestion = a.options.checks_late = b.options.notify_marks = true;
    group_route = a.route;
    memcpy(group_route.destination_gid, group, 16);
    sides[0] = (struct side){.port = &a};
    sides[1] = (struct side){.port = &b};
    for (size_t i = 0; i < PAIRS; i++) {
        struct connection ends = join(types[kinds >> 2 * i & 3]);
        sides[0].pairs[i] = ends.a;
        sides[1].pairs[i] = ends.b;
    }
    struct twill_nic_cq *own = a.config.send_cq = new_cq(1);
    struct connection bystander = join(TWILL_QP_RC);

    for (int steps = 0; steps < MOST_STEPS && input.at < input.end; steps++)
        step();
    for (struct side *side = sides; side < sides + 2; side++) {
        audit(side);
        take_events(side);
        for (uint32_t i = 0; i < PAIRS; i++)
            if (side->pairs[i])
                change_pair(side, 7, i);
        CHECK(twill_nic_in_flight_bytes(&side->port->nic) == 0 && twill_nic_cq_used(side->port->cq) == 0);
    }
    POST(bystander.a, .bytes = 3 * MTU);
    exchange();
    CHECK(reap(own, TWILL_QP_SUCCESS) == 1);
    return 0;
}
