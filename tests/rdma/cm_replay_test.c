/* cm.h in the place of Linux, in each capture: given the same decisions, it must send the same bytes. */
#include "../support/check.h"
#include "cm_rig.h"
#include "pcap_frames.h"

#define GUID(last_byte) (0xfffe000000u | (last_byte))

static const struct pcap_frames *capture;

static void open_capture(const char *name) { capture = pcap_frames_load(data_open(name)); }

/* Linux's IDs are random, and a listener takes one of ours. */
static void become(struct end *end, uint64_t guid, uint32_t id, struct twill_cm_listener *listener)
{
    end->config = twill_cm_config_default(8, 4, guid, id - (listener != NULL));
    restart(end);
    if (listener)
        listen_with(end, *listener);
}

static void hear(struct end *end, size_t frame, enum twill_cm_verdict verdict, enum twill_cm_event_kind event)
{
    struct twill_packet packet = pcap_frames_parse(capture, frame);
    CHECK_EQ(twill_cm_on_packet(&end->cm, now_ns, &packet, &end->event), verdict);
    CHECK_EQ(end->event.kind, event);
}

/* The starter of a transaction chooses its ID freely. An answer repeats it. */
static void say(struct end *end, size_t frame, bool answers)
{
    uint8_t bytes[TWILL_PACKET_MAX_BYTES];
    struct twill_packet ours, theirs = pcap_frames_parse(capture, frame);
    CHECK(!twill_packet_parse(&ours, bytes, twill_cm_next_packet(&end->cm, bytes, sizeof bytes), capture->link));
    CHECK_EQ(twill_packet_check_icrc(&ours), TWILL_PACKET_CRC_OK);
    CHECK(ours.route.framing == theirs.route.framing && ours.payload_bytes == TWILL_MAD_BYTES);
    CHECK(!memcmp(ours.route.source_gid, theirs.route.source_gid, 16));
    CHECK(!memcmp(ours.route.destination_gid, theirs.route.destination_gid, 16));
    CHECK(!memcmp(ours.route.destination_mac, theirs.route.destination_mac, 6));
    CHECK(ours.transport.opcode == theirs.transport.opcode && ours.transport.pkey == theirs.transport.pkey);
    CHECK(ours.transport.dest_qp == 1 && ours.transport.source_qp == 1 && ours.transport.qkey == theirs.transport.qkey);
    for (size_t i = 0; i < TWILL_MAD_BYTES; i++)
        CHECKF(ours.payload[i] == theirs.payload[i] || (!answers && i / 8 == 1),
               "frame %zu, MAD byte %zu: %02x, not %02x", frame, i, ours.payload[i], theirs.payload[i]);
    CHECK(!twill_cm_has_work(&end->cm));
}

/* What rping asks for, along the way that this frame took. */
static struct twill_cm_request like_rping(size_t frame, uint32_t qp, uint32_t psn, uint16_t source_port,
                                          uint32_t flow_label)
{
    struct twill_packet_route route = pcap_frames_parse(capture, frame).route;
    route.flow_label = flow_label;
    struct twill_cm_request request = twill_cm_request_default(&route, SERVICE, qp, psn);
    request.ip.source_port = source_port;
    request.mtu_bytes = 4096;
    request.ack_timeout = 19;
    return request;
}

static void accept_like_rping(uint32_t qp, uint32_t psn)
{
    struct twill_cm_endpoint endpoint = {qp, psn, 0, 1, 1, 7, false, false};
    CHECK(!twill_cm_accept(&b.cm, now_ns, b.event.id, &endpoint, NULL, 0));
}

/* The first request that went along the route must be the first that the attributes would send. */
static void check_attributes(const struct end *end, uint32_t id, size_t from_frame)
{
    struct twill_qp_attributes attributes;
    CHECK(!twill_cm_qp_attributes(&end->cm, id, &attributes));
    CHECK(attributes.mtu_bytes == 4096 && attributes.retry_count == 7 && attributes.rnr_retry_count == 7);
    struct twill_packet packet;
    do
        packet = pcap_frames_parse(capture, from_frame++);
    while (packet.transport.dest_qp == 1 || !(packet.traits & TWILL_PACKET_IS_REQUEST) ||
           memcmp(packet.route.source_gid, attributes.route.source_gid, 16) != 0);
    CHECK_EQ(attributes.dest_qp, packet.transport.dest_qp);
    CHECK_EQ(attributes.send_psn, packet.transport.psn);
}

struct rping {
    size_t req, dreq; /* frames; the answers follow */
    uint64_t guid;
    uint32_t id, qp, psn;
    uint16_t source_port;
    uint32_t flow_label;
};

static void be_client(struct rping run)
{
    become(&a, run.guid, run.id, NULL);
    uint32_t id = connect_with(&a, like_rping(run.req, run.qp, run.psn, run.source_port, run.flow_label));
    say(&a, run.req, false);
    hear(&a, run.req + 1, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_RESPONSE);
    check_attributes(&a, id, run.req);
    CHECK(!twill_cm_establish(&a.cm, id, NULL, 0));
    say(&a, run.req + 2, false);
    CHECK(!twill_cm_disconnect(&a.cm, now_ns, id, NULL, 0));
    say(&a, run.dreq, false);
    hear(&a, run.dreq + 1, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_DISCONNECTED);
}

static void be_server(struct rping run)
{
    become(&b, run.guid, run.id, &(struct twill_cm_listener){.service_id = SERVICE});
    hear(&b, run.req, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_REQUEST);
    struct twill_packet_route route = pcap_frames_parse(capture, run.req).route;
    CHECK(!memcmp(b.event.message.ip.source, route.source_gid, 16));
    CHECK(!memcmp(b.event.message.ip.destination, route.destination_gid, 16));
    CHECK(b.event.message.ip.source_port == run.source_port && b.event.message.private_bytes == 56);
    accept_like_rping(run.qp, run.psn);
    check_attributes(&b, run.id, run.req);
    say(&b, run.req + 1, true);
    hear(&b, run.req + 2, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_ESTABLISHED);
    hear(&b, run.dreq, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_DISCONNECTED);
    CHECK(!twill_cm_disconnect(&b.cm, now_ns, run.id, NULL, 0));
    say(&b, run.dreq + 1, true);
}

Test(cm_replay, rping_between_two_linux_ends)
{
    open_capture("wire/rxe-cm-rping.pcap");
    be_client((struct rping){1, 16, GUID(0xa), 0xe3a96b33, 0x22, 0xc96089, 0xed27, 0xcd3bf});
    be_server((struct rping){1, 16, GUID(0xb), 0xe0a96b33, 0x22, 0x0b857b, 0xed27, 0});
}

Test(cm_replay, rping_over_ipv6)
{
    open_capture("wire/cm/linux-v6.pcap");
    be_client((struct rping){1, 16, GUID(0xa), 0x7b88db80, 0x13, 0x3c1f78, 0x8b0c, 0x0f27a});
    be_server((struct rping){1, 16, GUID(0xb), 0x7888db80, 0x12, 0x1bfc30, 0x8b0c, 0});
}

Test(cm_replay, rping_against_another_implementation)
{
    open_capture("wire/cm/rping-both-roles.pcap");
    be_server((struct rping){1, 46, GUID(0xc), 0x5b88db80, 0x11, 0x64496d, 0x86f3, 0});
    be_client((struct rping){48, 93, GUID(0xc), 0x5888db80, 0x12, 0xaec29b, 0xc028, 0x760de});
}

Test(cm_replay, no_listener)
{
    open_capture("wire/cm/linux-rej.pcap");
    become(&b, GUID(0xc), 77, &(struct twill_cm_listener){.service_id = SERVICE});
    hear(&b, 1, TWILL_CM_PACKET_REFUSED, TWILL_CM_EVENT_NONE);
    say(&b, 2, true);

    become(&a, 1, 0xda01, NULL);
    connect_with(&a, like_rping(1, 0x10, 0, 0, 0));
    hear(&a, 2, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_REJECTED);
    CHECK_EQ(a.event.message.status, TWILL_CM_REJECT_NO_LISTENER);
}

Test(cm_replay, mra)
{
    open_capture("wire/cm/linux-mra.pcap");
    become(&b, GUID(0xc), 0x4288db80, &(struct twill_cm_listener){.service_id = SERVICE});
    hear(&b, 1, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_REQUEST);
    struct twill_cm_event request = b.event;
    hear(&b, 2, TWILL_CM_PACKET_DUPLICATE, TWILL_CM_EVENT_NONE);
    say(&b, 3, true);
    b.event = request;
    accept_like_rping(0x1d, 0x3bcbc9);
    say(&b, 4, true);
    hear(&b, 5, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_ESTABLISHED);
    hear(&b, 20, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_DISCONNECTED);
    CHECK(!twill_cm_close(&b.cm, now_ns, request.id));
    say(&b, 21, true);

    become(&a, 1, 0xe701, NULL);
    connect_with(&a, like_rping(1, 0x10, 0, 0, 0));
    hear(&a, 3, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_NONE);
    CHECK_EQ(twill_cm_deadline_ns(&a.cm) - now_ns, CODE_NS(24) + CODE_NS(19));
    hear(&a, 4, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_RESPONSE);
}

Test(cm_replay, silence)
{
    open_capture("wire/cm/linux-silence.pcap");
    become(&a, GUID(0xc), 0x4088db80, NULL);
    uint32_t id = connect_with(&a, like_rping(1, 0x1e, 0x2d80c2, 0x991b, 0x2a64b));
    say(&a, 1, false);
    for (size_t frame = 2; frame <= 3; frame++) {
        CHECK_EQ(wait_for(&a, TWILL_CM_EVENT_NONE) / 100000000, 64); /* the capture has 6.32 and 6.40 s */
        say(&a, frame, false);
    }
    CHECK(!twill_cm_close(&a.cm, now_ns, id));
    say(&a, 4, false);

    become(&b, 1, 77, &(struct twill_cm_listener){.service_id = SERVICE});
    hear(&b, 1, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_REQUEST);
    hear(&b, 4, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_REJECTED);
    CHECK(b.event.id == 77 && b.event.message.status == TWILL_CM_REJECT_TIMEOUT);
}

static void ask_like_udaddy(size_t frame, uint32_t id, uint16_t source_port)
{
    struct twill_packet_route route = pcap_frames_parse(capture, frame).route;
    struct twill_cm_request request =
        twill_cm_request_default(&route, twill_cm_service_id(TWILL_CM_SPACE_UDP, PORT), 0, 0);
    request.type = TWILL_QP_UD;
    request.ip.source_port = source_port;
    become(&a, GUID(0xa), id, NULL);
    connect_with(&a, request);
    say(&a, frame, false);
}

Test(cm_replay, sidr)
{
    open_capture("wire/cm/linux-sidr.pcap");
    ask_like_udaddy(1, 0x4688db80, 0xcaa5);
    hear(&a, 2, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_RESOLVED);
    struct twill_qp_attributes attributes;
    struct twill_packet datagram = pcap_frames_parse(capture, 3);
    CHECK(!twill_cm_qp_attributes(&a.cm, a.event.id, &attributes));
    CHECK(attributes.dest_qp == datagram.transport.dest_qp && attributes.qkey == datagram.transport.qkey);
    ask_like_udaddy(5, 0x4488db80, 0xc7c3);
    hear(&a, 6, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_REJECTED);
    CHECK(!strcmp(twill_cm_refusal_text(&a.event.message), "nothing listens there"));

    become(&b, GUID(0xb), 77, &(struct twill_cm_listener){.service_id = twill_cm_service_id(TWILL_CM_SPACE_UDP, PORT)});
    hear(&b, 1, TWILL_CM_PACKET_ACCEPTED, TWILL_CM_EVENT_REQUEST);
    CHECK_EQ(b.event.message.private_bytes, 180);
    CHECK(!twill_cm_accept(&b.cm, now_ns, 77, &(struct twill_cm_endpoint){.qp = 0x11, .qkey = TWILL_CM_UDP_QKEY}, NULL,
                           0));
    say(&b, 2, true);
    CHECK(!twill_cm_close(&b.cm, now_ns, b.event.listener));
    hear(&b, 5, TWILL_CM_PACKET_REFUSED, TWILL_CM_EVENT_NONE);
    say(&b, 6, true);
}
