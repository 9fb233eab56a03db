/* The command line, as main.c has read it, and the commands that it chooses among. */
#ifndef EXAMPLES_ROCE_OPTIONS_H
#define EXAMPLES_ROCE_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define NOT_GIVEN UINT64_MAX
#define LARGEST_MESSAGE_BYTES (256u << 20)

struct options {
    const char *command, *operands[2];
    const char *local, *pcap;
    uint64_t mtu_bytes, size_bytes, qp, psn;

    /* On a socket. */
    bool listen;
    const char *connect;
    uint64_t count, port, peer_port, tcp_port, ack_timeout, seed;
    double rate_gbps, loss, mark;

    /* Offline. */
    const char *service, *peer, *local_mac, *peer_mac, *data, *dump;
    uint64_t peer_qp, rkey, qkey, pkey, address, immediate, operand, compare, vlan;
    bool mig_req;
};

/* Each returns the exit status. */
int run_online(const struct options *options);
int run_frames(const struct options *options);
int run_answer(const struct options *options);

#endif
