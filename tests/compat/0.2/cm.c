#include <assert.h>
#include <string.h>
#include <twill/rdma/cm.h>

static struct twill_cm cm;
static struct twill_cm_event event;
static struct twill_cm_request request;
static uint8_t frame[TWILL_PACKET_MAX_BYTES];

/* The manager talks to itself. */
static enum twill_cm_event_kind carry_one(void)
{
    struct twill_packet packet;
    size_t bytes = twill_cm_next_packet(&cm, frame, sizeof frame);
    assert(!twill_packet_parse(&packet, frame, bytes, request.route.link));
    assert(twill_cm_on_packet(&cm, 0, &packet, &event) == TWILL_CM_PACKET_ACCEPTED);
    return event.kind;
}

static void connect_and_part(void)
{
    uint32_t client;
    struct twill_cm_endpoint endpoint = {.qp = 18, .psn = 2000};
    struct twill_qp_attributes attributes;
    assert(!twill_cm_connect(&cm, 0, &client, &request) && !twill_cm_set_context(&cm, client, &endpoint));
    assert(carry_one() == TWILL_CM_EVENT_REQUEST && event.message.endpoint.qp == 17);
    uint32_t server = event.id;
    assert(!twill_cm_accept(&cm, 0, server, &endpoint, "hi", 2) && carry_one() == TWILL_CM_EVENT_RESPONSE);
    assert(event.context == &endpoint && !memcmp(event.message.private_data, "hi", 3));
    assert(!twill_cm_qp_attributes(&cm, client, &attributes) && attributes.dest_qp == 18);
    assert(!twill_cm_establish(&cm, client, NULL, 0) && carry_one() == TWILL_CM_EVENT_ESTABLISHED);

    assert(!twill_cm_disconnect(&cm, 0, client, NULL, 0) && carry_one() == TWILL_CM_EVENT_DISCONNECTED);
    assert(!twill_cm_close(&cm, 0, server) && carry_one() == TWILL_CM_EVENT_DISCONNECTED && !twill_cm_has_work(&cm));
    assert(twill_cm_current_state(&cm, client) == TWILL_CM_STATE_TIME_WAIT);
    while (!twill_cm_on_timer(&cm, twill_cm_deadline_ns(&cm), &event))
        assert(twill_cm_deadline_ns(&cm) != TWILL_NEVER_NS);
    assert(event.kind == TWILL_CM_EVENT_TIME_WAIT_ENDED && !twill_cm_close(&cm, 0, client));
}

static void be_refused(void)
{
    uint32_t client;
    uint8_t mad[TWILL_MAD_BYTES], again[TWILL_MAD_BYTES];
    struct twill_packet_route route;
    struct twill_cm_message message;
    request.endpoint.qp = 19;
    assert(!twill_cm_connect(&cm, 0, &client, &request) && twill_cm_next_mad(&cm, &route, mad));
    assert(!twill_cm_parse(&message, mad, sizeof mad) && message.kind == TWILL_CM_REQ && message.ip.version == 4);
    assert(!twill_cm_build(again, &message) && !memcmp(again, mad, sizeof mad));
    assert(!twill_cm_on_mad(&cm, 0, &route, mad, sizeof mad, &event));
    assert(!twill_cm_reject(&cm, 0, event.id, TWILL_CM_REJECT_CONSUMER, NULL, 0));
    assert(carry_one() == TWILL_CM_EVENT_REJECTED && event.message.status == TWILL_CM_REJECT_CONSUMER);
    assert(*twill_cm_refusal_text(&event.message) && !strcmp(twill_cm_kind_text(event.message.kind), "REJ"));
}

int main(void)
{
    static uint64_t memory[TWILL_CM_BYTES(8, 4) / 8];
    struct twill_cm_config config = twill_cm_config_default(8, 4, 0x0200000000000100, 0x5eed);
    struct twill_cm_listener listener = {.service_id = twill_cm_service_id(TWILL_CM_SPACE_TCP, 7174)};
    struct twill_packet_route route = twill_packet_route_ipv4(0x7f000001, 0x7f000001);
    uint32_t listening;
    assert(twill_cm_size(config) == sizeof memory && !twill_cm_init(&cm, memory, sizeof memory, config));
    assert(listener.service_id == 0x01061c06 && !twill_cm_listen(&cm, &listening, &listener));
    request = twill_cm_request_default(&route, listener.service_id, 17, 1000);
    connect_and_part();
    be_refused();
    assert(twill_cm_private_capacity(TWILL_CM_REQ) == 92 && *twill_cm_strerror(TWILL_CM_ERR_ID));
    assert(*twill_cm_verdict_text(TWILL_CM_PACKET_STALE) && *twill_cm_event_text(TWILL_CM_EVENT_RESOLVED));
}
