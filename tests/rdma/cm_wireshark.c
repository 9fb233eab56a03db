/* Writes a capture of connection manager messages with random fields, and prints what tshark should read in each. */
#include <inttypes.h>
#include <twill/rdma/cm.h>

#include "common/pcapwrite.h"
#include "common/rng.h"

static struct rng rng = {1};
static int frame_number;

static uint64_t pick(const char *prefix, const char *name, int bits)
{
    uint64_t value = rng_next(&rng) >> (64 - bits);
    printf("%d infiniband.cm.%s%s %" PRIu64 "\n", frame_number, prefix, name, value);
    return value;
}

static void fill_path(struct twill_cm_path *path, const char *prefix)
{
    path->local_lid = pick(prefix, "locallid", 16);
    path->remote_lid = pick(prefix, "remotelid", 16);
    path->flow_label = rng_below(&rng, 1 << 20); /* tshark 4.0 misreads these two */
    path->rate = rng_below(&rng, 64);
    path->traffic_class = pick(prefix, "tfcclass", 8);
    path->hop_limit = pick(prefix, "hoplim", 8);
    path->service_level = pick(prefix, "sl", 4);
    path->subnet_local = pick(prefix, "subnetlocal", 1);
    path->ack_timeout = pick(prefix, "localacktout", 5);
}

static void fill_endpoint(struct twill_cm_message *message, const char *prefix, const char *resources)
{
    message->guid = pick(prefix, "localcaguid", 64);
    message->endpoint.qp = pick(prefix, "localqpn", 24);
    message->endpoint.psn = pick(prefix, "startpsn", 24);
    message->endpoint.qkey = pick(prefix, "localqkey", 32);
    message->endpoint.responder_resources = pick(prefix, resources, 8);
    message->endpoint.initiator_depth = pick(prefix, "initdepth", 8);
    message->endpoint.rnr_retry_count = pick(prefix, "rnrretrcount", 3);
    message->endpoint.flow_control = pick(prefix, "e2eflowctrl", 1);
    message->endpoint.has_srq = pick(prefix, "srq", 1);
}

static void fill(struct twill_cm_message *message)
{
    if (message->kind == TWILL_CM_REQ) {
        fill_endpoint(message, "req.", "responderres");
        fill_path(&message->path, "req.prim_");
        fill_path(&message->alternate, "req.alt_");
        message->service_id = pick("req.", "serviceid", 64);
        message->pkey = pick("req.", "pkey", 16);
        message->transport = pick("req.", "transpsvctype", 2);
        message->extended_transport = pick("req.", "ext_transport", 3);
        message->mtu = pick("req.", "pppmtu", 4);
        message->retry_count = pick("req.", "retrcount", 3);
        message->cm_retries = pick("req.", "maxcmretr", 4);
        message->remote_timeout = pick("req.", "remoteresptout", 5);
        message->local_timeout = pick("req.", "localresptout", 5);
    } else if (message->kind == TWILL_CM_REP) {
        fill_endpoint(message, "rep.", "respres");
        message->ack_delay = pick("rep.", "tgtackdelay", 5);
        message->failover = pick("rep.", "failoveracc", 2);
    } else {
        static const uint8_t extra[TWILL_CM_MAX_EXTRA_BYTES];
        message->extra = extra;
        message->extra_bytes = pick("rej.", "rejinfolen", 6);
        message->subject = pick("rej.", "msgrej", 2);
        message->status = pick("rej.", "reason", 16);
    }
}

int main(int argc, char **argv)
{
    FILE *capture = argc == 2 ? fopen(argv[1], "wb") : NULL;
    if (!capture)
        return 2;
    const enum twill_cm_kind kinds[] = {TWILL_CM_REQ, TWILL_CM_REP, TWILL_CM_REJ};
    struct twill_packet_route route = twill_packet_route_ipv4(0xc0000201, 0xc0000202);
    struct twill_packet_transport transport = {.opcode = TWILL_PACKET_UD | TWILL_PACKET_SEND_ONLY,
                                               .pkey = 0xffff,
                                               .dest_qp = 1,
                                               .source_qp = 1,
                                               .qkey = TWILL_MAD_GENERAL_QKEY};
    pcap_write_header(capture);
    for (frame_number = 1; frame_number <= 60; frame_number++) {
        struct twill_cm_message message = {.kind = kinds[frame_number % 3]}, read;
        uint8_t mad[TWILL_MAD_BYTES], again[TWILL_MAD_BYTES], frame[TWILL_PACKET_MAX_BYTES];
        fill(&message);
        if (twill_cm_build(mad, &message) || twill_cm_parse(&read, mad, sizeof mad) || twill_cm_build(again, &read))
            return 1;
        pcap_write_frame(capture, 0, frame,
                         twill_packet_build(frame, sizeof frame, &route, &transport, again, sizeof again));
    }
    return fclose(capture) != 0;
}
