/* One UDP socket, and on it a reliable queue pair to each other rank. The packets are RoCEv2's. */
#ifndef EXAMPLES_TORCH_PORT_H
#define EXAMPLES_TORCH_PORT_H

#include <twill/rdma/qp.h>

#include "common/rng.h"

enum {
    PORT_MAX_RANKS = 1024,
    PORT_DEPTH = 32, /* of each send and receive queue */
    PORT_MAX_SGES = 3,
    PORT_MAX_REGIONS = 4096
};

/* What a rank tells the others, in the host's byte order. */
struct card {
    uint32_t address, udp_port, first_psn;
};

struct peer {
    struct twill_qp qp;
    struct twill_qp_cq cq;
    struct card card;
    uint8_t timeout;
    bool is_unreachable; /* its host has said that nothing listens there any more */
    uint64_t qp_memory[TWILL_QP_BYTES(PORT_DEPTH, PORT_DEPTH, PORT_MAX_SGES, 0) / 8];
    uint64_t cq_memory[TWILL_QP_CQ_BYTES(2 * PORT_DEPTH) / 8];
};

struct port_counters {
    uint64_t sent, resent, received, dropped; /* packets; the last on purpose */
};

struct port {
    int socket;
    uint32_t rank, ranks;
    struct card card;
    struct peer *peers; /* by rank; our own is not used */
    struct twill_mr_table regions;
    uint32_t lkey; /* of all memory, for local use only */
    double loss;
    struct rng rng;
    struct port_counters counters;
    char error[256]; /* the first cause of failure, or "" */
    uint64_t region_memory[TWILL_MR_BYTES(PORT_MAX_REGIONS) / 8];
};

/* Keeps the first cause only, and returns false. */
bool port_fail(struct port *port, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The port comes zeroed but for its rank, its ranks and its loss. Close it even if this fails. */
bool port_open(struct port *port, const char *address);
bool port_connect(struct port *port, const struct card *cards);
void port_close(struct port *port);

/* Each moves one batch at most. */
void port_receive(struct port *port, uint64_t now_ns);
void port_send(struct port *port, uint64_t now_ns);

/* When port_send next has something to do. */
uint64_t port_deadline_ns(const struct port *port);

#endif
