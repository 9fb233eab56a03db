/* An RDMA WRITE, packet by packet. Two queue pairs live in this process, and the wire between them is a loop that loses
 * one packet. The responder drops all that follows the gap and sends one NAK. The requester goes back to the PSN
 * (packet sequence number) in that NAK and sends everything from there again: go-back-N. */
#include <string.h>

#include "common/cli.h"
#include "host.h"

enum {
    MTU = 256,
    MESSAGE_BYTES = 1200,
    FIRST_PSN = 100,
    LAST_PSN = FIRST_PSN + (MESSAGE_BYTES - 1) / MTU
};

static uint64_t lost_psn = 102, now_ns;

static void connect_to(struct host *host, uint32_t number, uint32_t peer)
{
    struct twill_packet_route route = host_route(number, peer);
    struct twill_qp_attributes attributes = twill_qp_attributes_default(&route, peer);
    attributes.mtu_bytes = MTU;
    attributes.send_psn = attributes.receive_psn = FIRST_PSN;
    if (twill_qp_connect(&host->qp, &attributes))
        cli_fail("cannot connect");
}

static const char *name_of(const struct twill_packet_transport *transport)
{
    switch (transport->opcode) {
    case TWILL_PACKET_WRITE_FIRST: return "WRITE First";
    case TWILL_PACKET_WRITE_MIDDLE: return "WRITE Middle";
    case TWILL_PACKET_WRITE_LAST: return "WRITE Last";
    default: return transport->syndrome == TWILL_PACKET_NAK_SEQUENCE ? "NAK" : "ACK";
    }
}

/* The wire. Returns how many packets `from` had to send. */
static int carry(struct host *from, struct host *to)
{
    uint8_t frame[TWILL_PACKET_MAX_BYTES];
    int count = 0;
    for (size_t bytes; (bytes = twill_qp_next_packet(&from->qp, now_ns, frame, sizeof frame)) > 0; count++) {
        struct twill_packet packet;
        if (twill_packet_parse(&packet, frame, bytes, TWILL_PACKET_LINK_ETHERNET))
            cli_fail("a packet does not parse");
        bool lost = packet.payload_bytes > 0 && packet.transport.psn == lost_psn && from->qp.counters.resent == 0;
        printf("%s  %-12s  PSN %u  %3u bytes  %s\n", from->name, name_of(&packet.transport), packet.transport.psn,
               packet.payload_bytes,
               lost ? "LOST" : twill_qp_verdict_text(twill_qp_on_packet(&to->qp, now_ns, &packet)));
    }
    return count;
}

int main(int argc, char **argv)
{
    cli_start("rdma_write",
              "usage: examples/run rdma_write [--lose PSN]\n\n"
              "Shows the packets of an RDMA WRITE, numbered 100 to 104; the loss of one (102); and the go-back-N.\n",
              argc, argv);
    while (cli_more())
        if (!cli_unsigned("--lose", &lost_psn, FIRST_PSN, LAST_PSN))
            cli_operand(NULL);

    static struct host requester, responder;
    static uint8_t message[MESSAGE_BYTES], copy[MESSAGE_BYTES];
    for (int i = 0; i < MESSAGE_BYTES; i++)
        message[i] = (uint8_t)(i % 251);
    host_open(&requester, "requester", 1, message, sizeof message);
    host_open(&responder, "responder", 2, copy, sizeof copy);
    connect_to(&requester, 1, 2);
    connect_to(&responder, 2, 1);

    puts("Each line is a packet: its sender, kind, sequence number and payload, and what the other end made of it.\n");
    host_write(&requester, 1, MESSAGE_BYTES, responder.keys.rkey);
    struct twill_qp_completion done;
    while (twill_qp_cq_poll(&requester.cq, &done, 1) == 0) {
        if (carry(&requester, &responder) + carry(&responder, &requester) > 0)
            continue;
        now_ns = twill_qp_deadline_ns(&requester.qp);
        printf("(silence, until the requester's timer ends at %.0f ms)\n", (double)now_ns / 1e6);
        twill_qp_on_timer(&requester.qp, now_ns);
    }
    if (done.status != TWILL_QP_SUCCESS || memcmp(message, copy, MESSAGE_BYTES) != 0)
        cli_fail("the WRITE did not arrive");
    printf("\nAll %u bytes are in the responder's memory, though it posted no request and got no completion.\n"
           "One lost packet cost %u resent ones.\n",
           done.bytes, (unsigned)requester.qp.counters.resent);
    return cli_finish(0);
}
