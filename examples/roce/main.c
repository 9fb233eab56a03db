/* A RoCEv2 endpoint on a UDP socket, and the same queue pair offline. */
#include <string.h>

#include "common/cli.h"
#include "options.h"

static const char help[] =
    "usage: roce [pingpong] [--listen | --connect ADDRESS] [OPTION...]\n"
    "       roce copy FROM TO | copy --listen TO | copy --connect ADDRESS FROM [OPTION...]\n"
    "       roce frames OPERATION [OPTION...]\n"
    "       roce answer FILE [OPTION...]\n"
    "\n"
    "A RoCEv2 endpoint on a UDP socket. Without --listen or --connect it runs both ends, on loopback.\n"
    "  pingpong  trades SENDs; the other end may be Linux's ibv_rc_pingpong\n"
    "  copy      moves a file by RDMA WRITE; - is standard input or output\n"
    "Offline, with whole Ethernet frames less their FCS, in hex, one a line:\n"
    "  frames    writes the frames of one send, send-imm, send-inv, write, write-imm, read, fetch-add or compare-swap\n"
    "  answer    acts as the responder to the frames in FILE (hex, pcap or pcapng; - is standard input)\n"
    "\n"
    "  --local ADDRESS    this end's IPv4 or IPv6 address (loopback, or that of the --connect connection)\n"
    "  --mtu BYTES        256, 512, 1024, 2048 or 4096; the same at both ends (1024)\n"
    "  --size BYTES       of a message, or of answer's region and receives; up to 256 MiB (4096; answer 65536)\n"
    "  --qp N, --psn N    on a socket, this end's number and first PSN; offline, the responder's (17, 0)\n"
    "  --pcap FILE        record the traffic; offline, write pcap in place of hex\n"
    "On a socket:\n"
    "  --count N          round trips (1000)\n"
    "  --rate GBPS        the line rate that DCQCN starts from (10)\n"
    "  --loss P           lose this fraction of the packets that are sent (0)\n"
    "  --mark P           take this fraction of arriving packets as marked by a congested switch (0)\n"
    "  --seed N           for those two (1)\n"
    "  --ack-timeout N    resend after 4.096 us << N, seven times (268 ms; after a loss, from 8 ms up)\n"
    "  --port N, --peer-port N   UDP ports (4791)\n"
    "  --tcp-port N       where the ends meet to trade their numbers (18515)\n"
    "Offline:\n"
    "  --service NAME     rc, uc or ud (rc)\n"
    "  --peer-qp N        the requester's number (18)\n"
    "  --rkey N, --address N     of the responder's region (0x100, 0)\n"
    "  --pkey N, --qkey N        (0xffff, 0x11111111)\n"
    "  --mig-req          set MigReq, as adapters do; without it the frames are those of soft-RoCE\n"
    "  --data FILE        the payload, or the region's content (byte i is i % 251)\n"
    "  --dump FILE        answer: write the region there at the end\n"
    "  --immediate N, --operand N, --compare N   frames: immediate data; what to add or swap in; what to expect\n"
    "  --peer ADDRESS, --local-mac MAC, --peer-mac MAC, --vlan N   frames: the route (192.0.2.1 to 192.0.2.2)\n"
    "\n"
    "Status: 0 good; 1 the transfer failed, or answer met a bad frame or half a message; 2 bad usage or input.\n";

static bool take_common_option(struct options *o)
{
    return cli_text("--local", &o->local) || cli_text("--pcap", &o->pcap) ||
           cli_unsigned("--mtu", &o->mtu_bytes, 256, 4096) ||
           cli_unsigned("--size", &o->size_bytes, 0, LARGEST_MESSAGE_BYTES) ||
           cli_unsigned("--qp", &o->qp, 0, 0xfffffe) || cli_unsigned("--psn", &o->psn, 0, 0xffffff);
}

static bool take_socket_option(struct options *o)
{
    return cli_flag("--listen", &o->listen) || cli_text("--connect", &o->connect) ||
           cli_unsigned("--count", &o->count, 1, UINT32_MAX) || cli_real("--rate", &o->rate_gbps, 0.001, 1600) ||
           cli_real("--loss", &o->loss, 0, 1) || cli_real("--mark", &o->mark, 0, 1) ||
           cli_unsigned("--seed", &o->seed, 0, UINT64_MAX) || cli_unsigned("--ack-timeout", &o->ack_timeout, 1, 31) ||
           cli_unsigned("--port", &o->port, 1, 65535) || cli_unsigned("--peer-port", &o->peer_port, 1, 65535) ||
           cli_unsigned("--tcp-port", &o->tcp_port, 1, 65535);
}

static bool take_offline_option(struct options *o)
{
    return cli_text("--service", &o->service) || cli_unsigned("--peer-qp", &o->peer_qp, 0, 0xfffffe) ||
           cli_unsigned("--rkey", &o->rkey, 0, UINT32_MAX) || cli_unsigned("--address", &o->address, 0, UINT64_MAX) ||
           cli_unsigned("--pkey", &o->pkey, 1, 0xffff) || cli_unsigned("--qkey", &o->qkey, 0, UINT32_MAX) ||
           cli_text("--data", &o->data) || cli_text("--dump", &o->dump) ||
           cli_unsigned("--immediate", &o->immediate, 0, UINT32_MAX) ||
           cli_unsigned("--operand", &o->operand, 0, UINT64_MAX) ||
           cli_unsigned("--compare", &o->compare, 0, UINT64_MAX) || cli_text("--peer", &o->peer) ||
           cli_text("--local-mac", &o->local_mac) || cli_text("--peer-mac", &o->peer_mac) ||
           cli_unsigned("--vlan", &o->vlan, 0, 4095) || cli_flag("--mig-req", &o->mig_req);
}

static int wanted_operands(const struct options *o)
{
    if (strcmp(o->command, "pingpong") == 0)
        return 0;
    if (strcmp(o->command, "copy") == 0)
        return o->listen || o->connect ? 1 : 2;
    if (strcmp(o->command, "frames") != 0 && strcmp(o->command, "answer") != 0)
        cli_refuse("there is no command '%s': use pingpong, copy, frames or answer", o->command);
    return 1;
}

int main(int argc, char **argv)
{
    struct options o = {.mtu_bytes = 1024,
                        .size_bytes = NOT_GIVEN,
                        .qp = 17,
                        .count = 1000,
                        .port = 4791,
                        .peer_port = 4791,
                        .tcp_port = 18515,

                        .seed = 1,
                        .rate_gbps = 10,
                        .service = "rc",
                        .peer_qp = 18,
                        .rkey = 0x100,
                        .qkey = 0x11111111,
                        .pkey = 0xffff,
                        .vlan = NOT_GIVEN};
    bool has_socket_option = false, has_offline_option = false;
    cli_start("roce", help, argc, argv);
    while (cli_more()) {
        if (take_socket_option(&o))
            has_socket_option = true;
        else if (take_offline_option(&o))
            has_offline_option = true;
        else if (!take_common_option(&o))
            cli_operand(o.command ? &o.operands[o.operands[0] != NULL] : &o.command);
    }
    o.command = o.command ? o.command : "pingpong";

    int wanted = wanted_operands(&o), given = (o.operands[0] != NULL) + (o.operands[1] != NULL);
    bool frames = strcmp(o.command, "frames") == 0, offline = frames || strcmp(o.command, "answer") == 0;
    if (given != wanted)
        cli_refuse("%s takes %d operand%s here, not %d; see --help", o.command, wanted, wanted == 1 ? "" : "s", given);
    if (offline ? has_socket_option : has_offline_option)
        cli_refuse("%s does not take the options that --help lists under \"%s\"", o.command,
                   offline ? "On a socket" : "Offline");
    if (o.listen && o.connect)
        cli_refuse("choose one of --listen and --connect");
    if (o.mtu_bytes & (o.mtu_bytes - 1))
        cli_refuse("--mtu must be 256, 512, 1024, 2048 or 4096");
    if (!offline)
        return cli_finish(run_online(&o));
    return cli_finish(frames ? run_frames(&o) : run_answer(&o));
}
