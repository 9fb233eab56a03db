/* An RC queue pair on a UDP socket, paced by DCQCN. */
#ifndef EXAMPLES_ROCE_ENDPOINT_H
#define EXAMPLES_ROCE_ENDPOINT_H

#include <twill/cc/dcqcn.h>
#include <twill/cc/pacer.h>

#include "common/rng.h"
#include "node.h"
#include "options.h"

struct endpoint {
    /* Set by the caller. */
    const struct options *options;
    bool is_client;
    bool peer_says_goodbye; /* so its hanging up without that is a failure; ibv_rc_pingpong does not */
    int connection;         /* the TCP socket on which the ends met */
    FILE *report;           /* for the results; null at the second of two ends in one process */
    FILE *pcap, *file;      /* `file` is the one being copied */

    struct node node;
    int socket;
    struct address local, peer;
    struct twill_dcqcn_config dcqcn_config;
    struct twill_dcqcn dcqcn;
    struct twill_dcqcn_rx notifier;
    struct twill_pacer pacer;
    struct rng loss_rng, mark_rng;
    uint64_t heard_ns, lowest_rate_bps, malformed;
    bool peer_is_done, peer_has_left;
};

/* Opens the UDP socket. False, with errno set, if that address is not to be had. */
bool endpoint_bind(struct endpoint *endpoint, struct address local);

/* Trades numbers with the peer and brings the queue pair to RTS. No packet is read before the first wait. */
void endpoint_connect(struct endpoint *endpoint);

/* Moves packets until there is a completion. False, after saying why, if that is an error or none can come. */
bool endpoint_wait(struct endpoint *endpoint, struct twill_qp_completion *done);

/* An end that is done says so over TCP, and lingers to acknowledge resends until the peer says so too. Lingering
 * returns false if the peer leaves without that. */
void endpoint_say_goodbye(struct endpoint *endpoint);
bool endpoint_linger(struct endpoint *endpoint);
void endpoint_close(struct endpoint *endpoint);

void endpoint_report_counters(const struct endpoint *endpoint);

/* The transfers. Each closes the endpoint, and returns whether it succeeded. */
bool play_pingpong(struct endpoint *endpoint);
bool copy_file(struct endpoint *endpoint); /* the client sends */

#endif
