/* A queue pair without a socket: a source of requests for a responder under test, or a responder for its requests. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/capture_packet.h"
#include "common/cli.h"
#include "common/outfile.h"
#include "framefile.h"
#include "node.h"
#include "options.h"

struct buffer {
    uint8_t *data;
    uint32_t bytes;
};

static enum twill_qp_type service_of(const struct options *options)
{
    if (strcasecmp(options->service, "rc") == 0)
        return TWILL_QP_RC;
    if (strcasecmp(options->service, "uc") == 0)
        return TWILL_QP_UC;
    if (strcasecmp(options->service, "ud") != 0)
        cli_refuse("--service: '%s' is not rc, uc or ud", options->service);
    return TWILL_QP_UD;
}

/* The file of --data, cut or padded with zeros to any --size; without it, the pattern. */
static struct buffer load_data(const struct options *options, uint32_t usual_bytes)
{
    bool sized = options->size_bytes != NOT_GIVEN;
    uint32_t bytes = sized ? (uint32_t)options->size_bytes : options->data ? LARGEST_MESSAGE_BYTES : usual_bytes;
    struct buffer buffer = {cli_alloc((size_t)bytes + 1, 1), bytes};
    if (!options->data) {
        for (uint32_t i = 0; i < bytes; i++)
            buffer.data[i] = (uint8_t)(i % 251);
        return buffer;
    }
    FILE *file = cli_open(options->data);
    size_t read_bytes = fread(buffer.data, 1, (size_t)bytes + 1, file);
    if (ferror(file))
        cli_refuse("%s: %s", options->data, strerror(errno));
    if (!sized && read_bytes > bytes)
        cli_refuse("%s: a message may have 256 MiB at most", options->data);
    buffer.bytes = sized ? bytes : (uint32_t)read_bytes;
    return buffer;
}

static void connect_offline(struct node *node, const struct options *options, const struct twill_packet_route *route,
                            uint64_t dest_qp)
{
    struct twill_qp_attributes attributes = twill_qp_attributes_default(route, (uint32_t)dest_qp);
    attributes.pkey = (uint16_t)options->pkey;
    attributes.qkey = (uint32_t)options->qkey;
    attributes.mtu_bytes = (uint32_t)options->mtu_bytes;
    attributes.send_psn = attributes.receive_psn = (uint32_t)options->psn;
    twill_qp_set_options(&node->qp,
                         (struct twill_qp_options){.clears_migreq = !options->mig_req, .keeps_source_port = true});
    node_connect(node, &attributes);
}

static void write_pending_frames(struct node *node, struct frame_writer writer, uint64_t time_ns)
{
    uint8_t frame[TWILL_PACKET_MAX_BYTES];
    for (size_t bytes; (bytes = twill_qp_next_packet(&node->qp, 0, frame, sizeof frame)) > 0;)
        frame_write(writer, time_ns, frame, bytes);
}

/* -- frames -- */

static enum twill_qp_opcode opcode_of(const char *name)
{
    static const struct {
        const char *name;
        enum twill_qp_opcode opcode;
    } operations[] = {{"send", TWILL_QP_SEND},
                      {"send-imm", TWILL_QP_SEND_IMMEDIATE},
                      {"send-inv", TWILL_QP_SEND_INVALIDATE},
                      {"write", TWILL_QP_WRITE},
                      {"write-imm", TWILL_QP_WRITE_IMMEDIATE},
                      {"read", TWILL_QP_READ},
                      {"fetch-add", TWILL_QP_FETCH_ADD},
                      {"compare-swap", TWILL_QP_COMPARE_SWAP}};
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++)
        if (strcasecmp(name, operations[i].name) == 0)
            return operations[i].opcode;
    cli_refuse(
        "there is no operation '%s': use send, send-imm, send-inv, write, write-imm, read, fetch-add or compare-swap",
        name);
}

static void parse_mac(uint8_t mac[6], const char *option, const char *text)
{
    if (!text)
        return;
    for (int i = 0; i < 6; i++, text += 3) {
        if (strspn(text, "0123456789abcdefABCDEF") != 2 || (i < 5 ? text[2] != ':' && text[2] != '-' : text[2] != '\0'))
            cli_refuse("%s: a MAC address looks like 02:00:00:00:00:0a", option);
        mac[i] = (uint8_t)strtoul(text, NULL, 16);
    }
}

static struct twill_packet_route requester_route(const struct options *options)
{
    struct address local = address_parse("--local", options->local ? options->local : "192.0.2.1", 49152);
    struct address peer = address_parse("--peer", options->peer ? options->peer : "192.0.2.2", TWILL_PACKET_UDP_PORT);
    if (address_is_ipv4(local) != address_is_ipv4(peer))
        cli_refuse("--local and --peer must both be IPv4, or both IPv6");
    struct twill_packet_route route = route_between(local, peer);
    parse_mac(route.source_mac, "--local-mac", options->local_mac);
    parse_mac(route.destination_mac, "--peer-mac", options->peer_mac);
    if (options->vlan != NOT_GIVEN)
        route.vlan_tags[route.vlan_count++] = 0x81000000u | (uint32_t)options->vlan;
    return route;
}

int run_frames(const struct options *options)
{
    if (options->dump)
        cli_refuse("--dump is for answer");
    struct twill_packet_route route = requester_route(options);
    struct twill_qp_send_request request = {.opcode = opcode_of(options->operands[0]),
                                            .rkey = (uint32_t)options->rkey,
                                            .remote_address = options->address,
                                            .swap_add = options->operand,
                                            .compare = options->compare,
                                            .immediate = (uint32_t)options->immediate,
                                            .dest_qp = (uint32_t)options->qp,
                                            .qkey = (uint32_t)options->qkey,
                                            .route = &route};
    bool is_atomic = request.opcode == TWILL_QP_FETCH_ADD || request.opcode == TWILL_QP_COMPARE_SWAP;
    enum twill_qp_type service = service_of(options);
    struct buffer payload = load_data(options, is_atomic                ? 8
                                               : service == TWILL_QP_UD ? (uint32_t)options->mtu_bytes
                                                                        : 4096);

    struct node node;
    node_open(&node, service, (uint32_t)options->peer_qp);
    connect_offline(&node, options, &route, options->qp);
    uint32_t key = node_add_region(&node, payload.data, payload.bytes, 0, 0, 0);
    node_post_send(&node, (struct twill_qp_sge){0, payload.bytes, key}, request);
    struct frame_writer writer = frame_writer_open(options->pcap);
    write_pending_frames(&node, writer, 0);
    outfile_commit(writer.file);
    node_close(&node);
    free(payload.data);
    return 0;
}

/* -- answer -- */

struct responder {
    const struct options *options;
    struct node node;
    struct frame_writer writer;
    struct buffer region;
    uint8_t *inbox;
    struct twill_qp_sge receive;
    struct twill_packet_route route;
    uint64_t requests, refused, passed_over;
    bool within_message;
};

/* The first request tells the way back. */
static void connect_responder(struct responder *responder, const struct twill_packet *first)
{
    struct twill_packet_route route = twill_packet_route_reply(&first->route);
    route.link = TWILL_PACKET_LINK_ETHERNET;
    responder->route = route;
    connect_offline(&responder->node, responder->options, &route, responder->options->peer_qp);
    for (int i = 0; i < NODE_DEPTH; i++)
        node_post_receive(&responder->node, responder->receive, 0);
}

static void report_completions(struct responder *responder, uint64_t number)
{
    for (struct twill_qp_completion done; twill_qp_cq_poll(&responder->node.cq, &done, 1) > 0;) {
        if (done.status == TWILL_QP_SUCCESS) {
            fprintf(stderr, "frame %" PRIu64 ": received %u bytes", number, done.bytes);
            if (done.opcode == TWILL_QP_DONE_RECEIVE)
                fprintf(stderr, ", CRC-32 %08x", twill_crc32(0, responder->inbox, done.bytes));
            if (done.flags & (TWILL_QP_WITH_IMMEDIATE | TWILL_QP_WITH_INVALIDATE))
                fprintf(stderr, ", %s 0x%x", done.flags & TWILL_QP_WITH_IMMEDIATE ? "immediate" : "invalidated",
                        done.immediate);
            fputc('\n', stderr);
        }
        if (twill_qp_current_state(&responder->node.qp) == TWILL_QP_STATE_RTS)
            node_post_receive(&responder->node, responder->receive, 0);
    }
}

static void refuse_frame(struct responder *responder, uint64_t number, const char *cause)
{
    fprintf(stderr, "frame %" PRIu64 ": refused: %s\n", number, cause);
    responder->refused++;
}

/* Both ends of a connection may have one number, so the direction counts too. */
static bool is_request_to(const struct responder *responder, const struct twill_packet *packet)
{
    const struct twill_packet_route *ours = &responder->route;
    if (responder->requests > 0 && memcmp(packet->route.source_gid, ours->destination_gid, 16) != 0 &&
        memcmp(packet->route.source_gid, ours->source_gid, 16) == 0)
        return false;
    return packet->route.link != TWILL_PACKET_LINK_INFINIBAND &&
           !(packet->traits & (TWILL_PACKET_IS_RESPONSE | TWILL_PACKET_IS_CNP)) &&
           packet->transport.dest_qp == responder->options->qp;
}

static void take_request(struct responder *responder, const struct twill_packet *packet, uint64_t number)
{
    struct twill_qp *qp = &responder->node.qp;
    enum twill_qp_verdict verdict = twill_qp_on_packet(qp, 0, packet);
    bool is_misplaced = verdict == TWILL_QP_PACKET_DUPLICATE || verdict == TWILL_QP_PACKET_OUT_OF_SEQUENCE;
    if (verdict == TWILL_QP_PACKET_ACCEPTED) {
        responder->within_message = !(packet->traits & TWILL_PACKET_IS_LAST);
    } else if (is_misplaced && qp->counters.received[TWILL_QP_PACKET_ACCEPTED] == 0) {
        char cause[96];
        snprintf(cause, sizeof cause, "%s: its PSN is %u; see --psn", twill_qp_verdict_text(verdict),
                 packet->transport.psn);
        refuse_frame(responder, number, cause);
    } else if (verdict != TWILL_QP_PACKET_DUPLICATE) {
        refuse_frame(responder, number, twill_qp_verdict_text(verdict));
    }
}

static void answer_frame(struct responder *responder, const struct capture_frame *frame)
{
    struct twill_packet packet;
    enum twill_packet_error error = capture_parse(&packet, frame);
    if (error == TWILL_PACKET_ERR_OPCODE && (packet.transport.opcode & TWILL_PACKET_SERVICE_MASK) == TWILL_PACKET_RC)
        error = TWILL_PACKET_OK; /* it draws a NAK */
    if (error && error != TWILL_PACKET_ERR_NOT_RDMA) {
        refuse_frame(responder, frame->number, twill_packet_strerror(error));
        return;
    }
    if (error || !is_request_to(responder, &packet)) {
        responder->passed_over++;
        return;
    }
    enum twill_packet_verdict icrc = twill_packet_check_icrc(&packet);
    if (icrc != TWILL_PACKET_CRC_OK) { /* before a damaged address can become the way back */
        refuse_frame(responder, frame->number, icrc == TWILL_PACKET_CRC_BAD ? "bad ICRC" : "cut short by the capture");
        return;
    }
    if (responder->requests++ == 0)
        connect_responder(responder, &packet);
    take_request(responder, &packet, frame->number);
    report_completions(responder, frame->number);
    write_pending_frames(&responder->node, responder->writer, frame->time_ns);
}

static void open_responder(struct responder *responder)
{
    const struct options *options = responder->options;
    const uint32_t rights =
        TWILL_MR_REMOTE_WRITE | TWILL_MR_REMOTE_READ | TWILL_MR_REMOTE_ATOMIC | TWILL_MR_REMOTE_INVALIDATE;
    if (options->local || options->peer || options->local_mac || options->peer_mac || options->vlan != NOT_GIVEN)
        cli_refuse("answer takes its addresses from the first request, not from options");
    if (options->dump && outfile_is_stdout(options->dump) && (!options->pcap || outfile_is_stdout(options->pcap)))
        cli_refuse("--dump and the frames cannot both go to standard output");
    if (options->rkey == 0)
        cli_refuse("--rkey: no region can have the key 0");
    node_open(&responder->node, service_of(options), (uint32_t)options->qp);
    responder->region = load_data(options, 65536);
    uint32_t bytes = responder->region.bytes;
    node_add_region(&responder->node, responder->region.data, bytes, options->address, rights, (uint32_t)options->rkey);
    responder->inbox = cli_alloc((size_t)bytes + 1, 1);
    responder->receive =
        (struct twill_qp_sge){0, bytes, node_add_region(&responder->node, responder->inbox, bytes, 0, 0, 0)};
}

int run_answer(const struct options *options)
{
    static struct frame_reader reader;
    static struct responder responder;
    responder.options = options;
    open_responder(&responder);
    frame_reader_open(&reader, options->operands[0]);
    responder.writer = frame_writer_open(options->pcap);
    FILE *dump = options->dump ? outfile_open(options->dump) : NULL;
    for (struct capture_frame frame; frame_reader_next(&reader, &frame);)
        answer_frame(&responder, &frame);
    if (responder.requests + responder.refused + responder.passed_over == 0)
        cli_refuse("%s: it has no frames", reader.name);
    if (responder.requests + responder.refused == 0)
        cli_refuse("%s: none of its %" PRIu64 " frames is a RoCE request to queue pair %" PRIu64 "; see --qp",
                   reader.name, responder.passed_over, options->qp);
    if (responder.passed_over > 0)
        fprintf(stderr, "passed over %" PRIu64 " frames that are not requests to queue pair %" PRIu64 "\n",
                responder.passed_over, options->qp);
    if (responder.within_message)
        fprintf(stderr, "the last message has no last packet\n");
    frame_reader_close(&reader);

    outfile_commit(responder.writer.file);
    if (dump) {
        fwrite(responder.region.data, 1, responder.region.bytes, dump);
        outfile_commit(dump);
    }
    return responder.refused || responder.within_message ? EXIT_CHECK_FAILED : 0;
}
