/* Each input is a script for the manager `b`: messages from a stranger, aimed at its real IDs and then damaged; calls
 * of its program; and time. Its connection with `a` must not notice, and in the end it must have leaked nothing. */
#include <stdlib.h>
#define CHECK(condition) ((condition) ? (void)0 : abort())
#include "../rdma/cm_rig.h"

enum {
    CAPACITY = 8,
    STRANGER = 0xc0000263
};

static const uint8_t *next, *limit;
static uint32_t owned[CAPACITY]; /* by the program, apart from the listener and the bystander */
static struct connection bystander;

static uint8_t byte(void) { return next < limit ? *next++ : 0; }

static uint32_t *place_of(uint32_t id)
{
    for (size_t i = 0; i < CAPACITY; i++)
        if (owned[i] == id)
            return &owned[i];
    abort();
}

static void note_event(void)
{
    if (b.event.kind == TWILL_CM_EVENT_REQUEST)
        *place_of(0) = b.event.id;
    else if (b.event.kind)
        CHECK(b.event.id && place_of(b.event.id));
}

static void hear_stranger(void)
{
    struct letter letter = bystander.req;
    struct twill_cm_message *message = &letter.message;
    letter.route = twill_packet_route_ipv4(STRANGER, B_ADDRESS);
    memcpy(message->path.local_gid, letter.route.source_gid, 16);
    message->kind = (enum twill_cm_kind)(TWILL_CM_REQ + byte() % 11);
    uint8_t choice = byte();
    message->sender_id += choice & 3;
    message->endpoint.qp += choice >> 2 & 3;
    message->receiver_id = choice & 0x10 ? 0 : b.config.first_id + byte() % (2 * CAPACITY);
    message->receiver_qp = B_QP;
    message->subject = choice >> 5 & 1;
    message->status = choice & 0x40 ? TWILL_CM_REJECT_TIMEOUT : 0;
    message->extra = bystander.req.mad + TWILL_MAD_HEADER_BYTES + 16; /* the GUID */
    message->extra_bytes = 8;
    letter = rebuilt(letter);
    for (int flips = choice & 0x80 ? byte() % 8 : 0; flips > 0; flips--) {
        uint8_t at = byte();
        letter.mad[at] ^= byte();
    }
    enum twill_cm_verdict verdict = give(&b, letter);
    CHECK(verdict == TWILL_CM_PACKET_ACCEPTED || verdict == TWILL_CM_PACKET_STALE || !b.event.kind);
    note_event();
}

static void call(void)
{
    uint8_t choice = byte();
    uint32_t *id = &owned[choice % CAPACITY];
    struct twill_packet_route route = twill_packet_route_ipv4(B_ADDRESS, STRANGER);
    struct twill_cm_request request = twill_cm_request_default(&route, SERVICE, B_QP, 0);
    struct twill_qp_attributes attributes;
    switch (choice / CAPACITY % 7) {
    case 0: request.type = TWILL_QP_UD; /* fall through */
    case 1:
        if (!*id)
            twill_cm_connect(&b.cm, now_ns, id, &request);
        break;
    case 2: twill_cm_accept(&b.cm, now_ns, *id, &request.endpoint, NULL, 0); break;
    case 3: twill_cm_establish(&b.cm, *id, NULL, 0); break;
    case 4: twill_cm_reject(&b.cm, now_ns, *id, choice, NULL, 0); break;
    case 5: twill_cm_disconnect(&b.cm, now_ns, *id, NULL, 0); break;
    default: CHECK(!twill_cm_close(&b.cm, now_ns, *id) == (*id != 0)), *id = 0;
    }
    if (!twill_cm_qp_attributes(&b.cm, *id, &attributes))
        CHECK(attributes.mtu_bytes >= 256 && attributes.mtu_bytes <= 4096 && attributes.dest_qp < TWILL_QP_MULTICAST);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    next = data, limit = data + bytes;
    memset(owned, 0, sizeof owned);
    start(CAPACITY);
    b.config.retries = 1;
    restart(&b);
    uint32_t listener = listen_with(&b, (struct twill_cm_listener){.service_id = SERVICE, .backlog = 3});
    bystander = connect_until(TWILL_CM_RTU, A_QP, B_QP);

    while (next < limit) {
        uint8_t step = byte();
        if (step % 4 == 0)
            hear_stranger();
        else if (step % 4 == 1)
            call();
        else if (step % 4 == 2)
            for (now_ns += CODE_NS(step / 8); twill_cm_on_timer(&b.cm, now_ns, &b.event);)
                note_event();
        else
            for (struct letter letter; take_any(&b, &letter);)
                CHECK(letter.route.destination_gid[15] == (STRANGER & 255));
        CHECK(state_of(&b, bystander.passive) == TWILL_CM_STATE_ESTABLISHED);
    }

    for (size_t i = 0; i < CAPACITY; i++)
        CHECK(!owned[i] || !twill_cm_close(&b.cm, now_ns, owned[i]));
    CHECK(!twill_cm_close(&b.cm, now_ns, listener) && !twill_cm_close(&b.cm, now_ns, bystander.passive));
    check_all_is_given_back(&b);
    return 0;
}
