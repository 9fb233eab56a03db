/* The two ends of a flow: sender.h says how much may go and when, and sack.h what. */
#ifndef FABRICSIM_TRANSPORT_H
#define FABRICSIM_TRANSPORT_H

#include <twill/cc/sender.h>
#include <twill/rdma/sack.h>

#include "ports.h"

/* A flow's place at one of its ports, in the ring of the flows that take turns on its lane. */
struct turn {
    struct turn *next, *previous; /* NULL outside the ring */
    struct connection *connection;
    struct port *port;
};

/* It exists only while its flow is open, with the memory of its two windows behind it. */
struct connection {
    /* The sender */
    struct turn first_turn;      /* first, so that a lane's ring shows what to prefetch */
    struct twill_sender *sender; /* own_sender, or its pair's */
    struct twill_spray *spray;   /* NULL unless it chooses paths */
    struct pair *pair;           /* NULL without --keep-controllers */
    uint64_t unsent_packets, unacked_packets;
    uint64_t pace_ps, timer_ps; /* of the events that it waits for */
    uint64_t last_rtt_ns, timeout_ns;
    uint64_t queued_ns; /* since when it has waited for its turn */
    uint32_t flow, source, destination, entropy;
    uint32_t last_payload_bytes;
    uint32_t port_count; /* 0 while there is no route */
    uint32_t timeouts;   /* rounds of them since the last answer */
    uint32_t ack_bytes;  /* the receiver answers after this many */
    uint8_t lane;
    bool asked_for_ack; /* with its latest packet */
    bool is_behind;     /* an earlier message of its pair is still being sent */
    struct twill_sack_tx tx;
    struct twill_sender own_sender; /* an algorithm uses only its start, so what follows is seldom needed */
    struct turn *more_turns;
    struct connection *next_of_pair;
    uint64_t pair_bytes; /* its share of what the pair has in flight */
    uint32_t open_index;

    /* The receiver */
    _Alignas(CACHE_LINE_BYTES) struct twill_sack_rx rx;
    uint64_t missing_packets, delivered_bytes;
    uint64_t traced_bytes; /* delivered at the last sample */
    uint32_t unreported_bytes;
    uint32_t rx_ack_bytes; /* a copy, in the receiver's cache line */
    bool owes_ack;         /* one was asked for across a gap, and another is due when that closes */
};

static inline struct turn *connection_turn(struct connection *connection, uint32_t index)
{
    return index ? &connection->more_turns[index - 1] : &connection->first_turn;
}

static inline void prefetch_bytes(const void *first, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)first + offset);
}

/* One end, and as much of its window's memory as a small window keeps busy. */
static inline void transport_prefetch(const struct connection *connection, bool as_receiver)
{
    const size_t two_lines = (size_t)2 * CACHE_LINE_BYTES;
    if (as_receiver) {
        prefetch_bytes(&connection->rx, sizeof *connection - offsetof(struct connection, rx) + two_lines);
    } else {
        prefetch_bytes(connection, offsetof(struct connection, own_sender.cc) + two_lines);
        prefetch_bytes((const char *)(connection + 1) + CACHE_LINE_BYTES, two_lines + CACHE_LINE_BYTES);
    }
}

void transport_open(struct sim *sim, uint32_t index);
void transport_close(struct sim *sim, struct connection *connection);

/* The size of the next packet of the flow whose turn it is, or 0. transport_take then makes that packet. */
uint32_t transport_offer(struct sim *sim, struct lane *lane);
struct packet *transport_take(struct sim *sim, struct lane *lane);

void transport_on_packet(struct sim *sim, struct packet *packet);
void transport_on_pace(struct sim *sim, uint32_t flow);
void transport_on_timer(struct sim *sim, uint32_t flow);
void transport_on_reroute(struct sim *sim);

/* The controller's figures at this moment, for a trace. It changes nothing. */
struct twill_cc_decision transport_decision(const struct sim *sim, const struct connection *connection);

#endif
