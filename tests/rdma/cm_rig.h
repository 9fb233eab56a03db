/* Two connection managers, `a` and `b`, whose messages the test carries, drops or makes up. The includer provides
 * CHECK. */
#ifndef TESTS_RDMA_CM_RIG_H
#define TESTS_RDMA_CM_RIG_H

/* With nothing inlined, a suite compiles under the sanitizers in a fraction of the time. */
#define RIG static __attribute__((noinline, unused))
#define TWILL_API RIG
#define TWILL_INLINE_ RIG

#include <stdlib.h>
#include <string.h>
#include <twill/rdma/cm.h>

enum {
    PORT = 7174,
    SERVICE = TWILL_CM_SPACE_TCP << 16 | PORT,
    A_QP = 17,
    B_QP = 18,
    A_PSN = 0xfffffe,
    B_PSN = 0x123456
};
#define A_ADDRESS 0xc0000201
#define B_ADDRESS 0xc0000202
#define CODE_NS(code) ((uint64_t)4096 << (code))

struct end {
    struct twill_cm_config config;
    struct twill_cm cm;
    struct twill_cm_event event; /* the latest */
    void *memory;                /* of the exact size, for the sanitizer's sake */
};

struct letter {
    struct twill_packet_route route;
    struct twill_cm_message message; /* without its pointers */
    uint8_t mad[TWILL_MAD_BYTES];
};

static struct end a, b;
static uint64_t now_ns;

RIG void restart(struct end *end)
{
    size_t bytes = twill_cm_size(end->config);
    free(end->memory);
    end->memory = malloc(bytes);
    CHECK(bytes && end->memory);
    CHECK(!twill_cm_init(&end->cm, memset(end->memory, 0xa5, bytes), bytes, end->config));
}

/* The IDs of `a` cross the wrap, and pass over 0. */
RIG void start(uint32_t capacity)
{
    a.config = twill_cm_config_default(capacity, 4, 0xaaaa0000aaaa0001, 0xffffffff);
    b.config = twill_cm_config_default(capacity, 4, 0xbbbb0000bbbb0002, 0x0b000000);
    restart(&a);
    restart(&b);
    now_ns = 1000;
}

RIG struct twill_cm_request request_from(uint32_t address, uint32_t qp)
{
    struct twill_packet_route route = twill_packet_route_ipv4(address, B_ADDRESS);
    return twill_cm_request_default(&route, SERVICE, qp, A_PSN);
}

RIG uint32_t listen_with(struct end *end, struct twill_cm_listener listener)
{
    uint32_t id = 0;
    CHECK(!twill_cm_listen(&end->cm, &id, &listener) && id);
    return id;
}

RIG uint32_t listen_at(struct end *end) { return listen_with(end, (struct twill_cm_listener){.service_id = SERVICE}); }

RIG uint32_t connect_with(struct end *end, struct twill_cm_request request)
{
    uint32_t id = 0;
    CHECK(!twill_cm_connect(&end->cm, now_ns, &id, &request) && id);
    return id;
}

RIG void accept_at(struct end *end, uint32_t id, uint32_t qp)
{
    struct twill_cm_endpoint endpoint = {.qp = qp, .psn = B_PSN, .responder_resources = 1, .initiator_depth = 1};
    CHECK(!twill_cm_accept(&end->cm, now_ns, id, &endpoint, NULL, 0));
}

RIG bool take_any(struct end *end, struct letter *letter)
{
    bool had_work = twill_cm_has_work(&end->cm);
    CHECK(twill_cm_next_mad(&end->cm, &letter->route, letter->mad) == had_work);
    CHECK(!had_work || !twill_cm_parse(&letter->message, letter->mad, sizeof letter->mad));
    letter->message.private_data = letter->message.extra = NULL;
    letter->message.private_bytes = letter->message.extra_bytes = 0;
    return had_work;
}

RIG struct letter take(struct end *end, enum twill_cm_kind kind)
{
    struct letter letter;
    CHECK(take_any(end, &letter) && letter.message.kind == kind);
    return letter;
}

/* The event's private data lasts until the next call. */
RIG enum twill_cm_verdict give(struct end *end, struct letter letter)
{
    static struct letter kept;
    kept = letter;
    return twill_cm_on_mad(&end->cm, now_ns, &kept.route, kept.mad, sizeof kept.mad, &end->event);
}

/* After a change to its `message`. */
RIG struct letter rebuilt(struct letter letter)
{
    CHECK(!twill_cm_build(letter.mad, &letter.message));
    return letter;
}

/* Carries the next message, which must be of this kind and raise that event at the other end. */
RIG struct letter pass(struct end *from, enum twill_cm_kind kind, enum twill_cm_event_kind event)
{
    struct end *to = from == &a ? &b : &a;
    struct letter letter = take(from, kind);
    CHECK(give(to, letter) == TWILL_CM_PACKET_ACCEPTED && to->event.kind == event);
    return letter;
}

struct connection {
    uint32_t active, passive;
    struct letter req, rep, rtu;
};

/* From `a` to a listener of `b`, which may be reached with any of the handshake's three messages. */
RIG struct connection connect_until(enum twill_cm_kind last, uint32_t a_qp, uint32_t b_qp)
{
    struct connection made = {.active = connect_with(&a, request_from(A_ADDRESS, a_qp))};
    made.req = pass(&a, TWILL_CM_REQ, TWILL_CM_EVENT_REQUEST);
    made.passive = b.event.id;
    if (last == TWILL_CM_REQ)
        return made;
    accept_at(&b, made.passive, b_qp);
    made.rep = pass(&b, TWILL_CM_REP, TWILL_CM_EVENT_RESPONSE);
    if (last == TWILL_CM_REP)
        return made;
    CHECK(!twill_cm_establish(&a.cm, made.active, NULL, 0));
    made.rtu = pass(&a, TWILL_CM_RTU, TWILL_CM_EVENT_ESTABLISHED);
    return made;
}

RIG enum twill_cm_state state_of(const struct end *end, uint32_t id) { return twill_cm_current_state(&end->cm, id); }

/* Moves the clock to the end's deadline, and returns the time that passed. Nothing may happen a moment sooner. */
RIG uint64_t wait_for(struct end *end, enum twill_cm_event_kind event)
{
    uint64_t then_ns = now_ns;
    bool had_work = twill_cm_has_work(&end->cm);
    now_ns = twill_cm_deadline_ns(&end->cm);
    CHECK(now_ns != TWILL_NEVER_NS && !twill_cm_on_timer(&end->cm, now_ns - 1, &end->event));
    CHECK(twill_cm_has_work(&end->cm) == had_work);
    CHECK(twill_cm_on_timer(&end->cm, now_ns, &end->event) == (event != TWILL_CM_EVENT_NONE));
    CHECK(end->event.kind == event);
    return now_ns - then_ns;
}

/* With every ID closed and nobody answering, the timers end, and then the whole table is free. */
RIG void check_all_is_given_back(struct end *end)
{
    struct letter letter;
    for (uint32_t turns = 0; twill_cm_deadline_ns(&end->cm) != TWILL_NEVER_NS; turns++) {
        CHECK(turns < 20 * end->config.capacity);
        CHECK(!twill_cm_on_timer(&end->cm, now_ns = twill_cm_deadline_ns(&end->cm), &end->event));
    }
    while (take_any(end, &letter))
        continue;
    for (uint32_t i = 0; i < end->config.capacity; i++)
        listen_with(end, (struct twill_cm_listener){.service_id = i});
}

#endif
