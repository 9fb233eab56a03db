/* The two ends of the link, and the queues between it and the host. */
#ifndef LOOPBACK_LINK_H
#define LOOPBACK_LINK_H

#include <semaphore.h>
#include <stdio.h>
#include <twill/cc/dcqcn.h>
#include <twill/cc/ecn.h>
#include <twill/cc/pacer.h>
#include <twill/link/credit.h>
#include <twill/link/replay.h>
#include <twill/queue/cq.h>
#include <twill/queue/spsc.h>

#include "lane.h"

enum {
    PAYLOAD_BYTES = 4096,
    NUMBER_BYTES = 8, /* a frame is the packet's number, its payload and a CRC */
    CRC_BYTES = 4,
    FRAME_BYTES = NUMBER_BYTES + PAYLOAD_BYTES + CRC_BYTES,
    QUEUE_DEPTH = 256,    /* packets posted and not yet reaped, so neither queue can overflow */
    BUFFER_BLOCKS = 2048, /* the receiver's, of 64 bytes */
    BUFFER_PACKETS = BUFFER_BLOCKS * 64 / PAYLOAD_BYTES + 1,
    RECEIVER_GBPS = 70,
    REPLAY_BYTES = 65536,
    SEQUENCE_BITS = 20, /* Ultra Ethernet's */
    RETURN_STEPS = 5,   /* credits, CNPs and ACKs take about 1 us to come back */
};

enum {
    COMPLETION_GOOD,
    COMPLETION_LOST
};

struct packet {
    uint32_t bytes;
    uint8_t payload[PAYLOAD_BYTES];
};
TWILL_SPSC_DEFINE(packets, struct packet)

struct host {
    struct twill_spsc_producer ring;
    struct twill_cq_consumer completions;
    uint64_t bytes, arrived_bytes, posted, completed, failed, first_failed;
};

struct sender {
    struct twill_credit_tx credits;
    struct twill_pacer pacer;
    struct twill_dcqcn flow;
    struct twill_replay_tx replay;
    uint8_t frame[FRAME_BYTES];
    uint64_t started, finished; /* packets */
    uint32_t finished_total;    /* the credits that the finished ones took */
    bool at_end;
    uint64_t credit_wait_steps, pacer_wait_steps, lowest_bps;
};

struct receiver {
    struct twill_credit_rx credits;
    struct twill_replay_rx replay;
    struct twill_dcqcn_rx limiter;
    struct twill_pacer drain;
    struct rng rng;
    struct {
        uint64_t number;
        struct packet packet;
    } buffer[BUFFER_PACKETS];
    uint64_t in, out;
    uint64_t expected; /* the number of the next packet */
    uint64_t bad_crcs, marks, lost_answers;
};

struct link {
    double snr_db;
    uint64_t seed;
    bool retry;
    FILE *out; /* or NULL */
    const char *out_path;

    struct twill_spsc_consumer ring;
    struct twill_cq_producer completions;
    sem_t doorbell, interrupt; /* wake the link, and the host */

    uint64_t steps;
    struct twill_dcqcn_config dcqcn;
    struct sender sender;
    struct lane lane;
    struct receiver receiver;
    struct feedback {
        uint32_t credit_limit;
        bool cnp;
        uint64_t ctlos; /* a message of link retry, or 0 */
    } returning[RETURN_STEPS];
};

/* The thread of the struct link that is its argument. It ends when every packet is complete. */
void *link_run(void *argument);

#endif
