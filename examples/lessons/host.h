/* What the lessons on RDMA give each host: a registered buffer, and a queue pair that is not yet connected. */
#ifndef EXAMPLES_LESSONS_HOST_H
#define EXAMPLES_LESSONS_HOST_H

#include <twill/rdma/qp.h>

#include "common/cli.h"

enum {
    HOST_DEPTH = 16
};

struct host {
    const char *name;
    struct twill_mr_table regions;
    struct twill_mr_keys keys;
    struct twill_qp_cq cq;
    struct twill_qp qp;
    uint64_t region_memory[TWILL_MR_BYTES(2) / 8], cq_memory[TWILL_QP_CQ_BYTES(2 * HOST_DEPTH) / 8];
    uint64_t qp_memory[TWILL_QP_BYTES(HOST_DEPTH, HOST_DEPTH, 1, 1) / 8];
};

/* The host of queue pair N has the address 192.0.2.N. */
static inline struct twill_packet_route host_route(uint32_t from, uint32_t to)
{
    return twill_packet_route_ipv4(0xc0000200 + from, 0xc0000200 + to);
}

/* Addresses in the buffer count from 0. Its rkey is all that a peer needs in order to write to it. */
static inline void host_open(struct host *host, const char *name, uint32_t qp_number, void *buffer, size_t bytes)
{
    struct twill_mr_region region = twill_mr_region_of(buffer, bytes, 0, TWILL_MR_LOCAL_WRITE | TWILL_MR_REMOTE_WRITE);
    region.address = 0;
    host->name = name;
    if (twill_mr_init(&host->regions, host->region_memory, sizeof host->region_memory, (struct twill_mr_config){2}) ||
        twill_mr_register(&host->regions, &host->keys, region) ||
        twill_qp_cq_init(&host->cq, host->cq_memory, sizeof host->cq_memory,
                         (struct twill_qp_cq_config){2 * HOST_DEPTH}) ||
        twill_qp_init(&host->qp, host->qp_memory, sizeof host->qp_memory,
                      twill_qp_config_default(TWILL_QP_RC, qp_number, &host->regions, &host->cq, HOST_DEPTH)))
        cli_fail("cannot set the %s up", name);
}

/* Asks for the first `bytes` of the buffer to be copied to the start of the peer's. */
static inline void host_write(struct host *host, uint64_t work_id, uint32_t bytes, uint32_t rkey)
{
    struct twill_qp_sge from = {.address = 0, .bytes = bytes, .lkey = host->keys.lkey};
    struct twill_qp_send_request write = {.work_id = work_id,
                                          .opcode = TWILL_QP_WRITE,
                                          .flags = TWILL_QP_SIGNALLED,
                                          .sges = &from,
                                          .sge_count = 1,
                                          .remote_address = 0,
                                          .rkey = rkey};
    if (twill_qp_post_send(&host->qp, &write))
        cli_fail("the %s cannot post a WRITE", host->name);
}

#endif
