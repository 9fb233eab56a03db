#include <twill/rdma/nic.h>

#include "../known.h"

struct known_nic_scratch {
    struct twill_nic nic;
    struct twill_nic_qp pairs[3];
    struct twill_nic_cq cq;
    struct twill_mr_table regions;
    struct twill_packet_route route;
    struct twill_qp_attributes attributes;
    struct twill_packet packet;
    uint64_t nic_memory[32], qp_memory[3][24], cq_memory[32], mr_memory[16];
    uint8_t data[2048], frame[512];
};

/* Three queue pairs of one port, each connected to itself, with timeouts of 8, 16 and 33 us. Key 1 is the data. */
static int known_nic_open(struct known_nic_scratch *s)
{
    struct twill_nic_config port = {4, 0, 0xfffffc, 0, 600, 3000, 100};
    struct twill_mr_config regions = {1};
    struct twill_qp_cq_config cq = {4};
    struct twill_mr_region data = {0, (uintptr_t)s->data, sizeof s->data, 0, 0xf, 1};
    struct twill_mr_keys keys;
    uint32_t i;

    KNOWN(!twill_nic_init(&s->nic, s->nic_memory, sizeof s->nic_memory, port));
    KNOWN(!twill_mr_init(&s->regions, s->mr_memory, sizeof s->mr_memory, regions));
    KNOWN(!twill_mr_register(&s->regions, &keys, data));
    KNOWN(!twill_nic_cq_init(&s->cq, s->cq_memory, sizeof s->cq_memory, cq));
    s->route = twill_packet_route_ipv4(0xc0000201, 0xc0000201);
    for (i = 0; i < 3; i++) {
        uint32_t number = twill_nic_unused_number(&s->nic);
        struct twill_nic_qp_config config = {
            {TWILL_QP_RC, number, 0, &s->regions, NULL, NULL, NULL, 1, 0, 1, 0, true}, &s->cq, &s->cq, NULL, false};
        s->attributes = twill_qp_attributes_default(&s->route, number);
        s->attributes.mtu_bytes = 256;
        s->attributes.timeout = (uint8_t)(1 + i);
        KNOWN(!twill_nic_add(&s->nic, &s->pairs[i], s->qp_memory[i], sizeof s->qp_memory[i], config));
        KNOWN(!twill_qp_connect(&s->pairs[i].qp, &s->attributes));
    }
    return 0;
}

/* A digest of who sends what and when, over 20 rounds of three WRITEs, of which each seventh frame is lost. */
static int known_nic(void *scratch)
{
    struct known_nic_scratch *s = (struct known_nic_scratch *)scratch;
    struct twill_qp_send_request request;
    struct twill_qp_completion done;
    struct twill_nic_event event;
    uint32_t seed = 1, digest = KNOWN_DIGEST_START, frames = 0, round, i;
    uint64_t now_ns = 0xfffffff0u;
    int failed = known_nic_open(s);

    if (failed)
        return failed;
    __builtin_memset(&request, 0, sizeof request);
    __builtin_memset(s->data, 0, sizeof s->data);
    for (round = 0; round < 20; round++) {
        for (i = 0; i < 3; i++) {
            struct twill_qp_sge sge = {0, known_random(&seed) & 2047, 1};
            request.sges = &sge;
            request.sge_count = request.rkey = 1;
            KNOWN(!twill_qp_post_send(&s->pairs[i].qp, &request));
            twill_nic_hold(&s->nic, now_ns, &s->pairs[i], i == round % 4 ? now_ns + 5000 : 0);
        }
        twill_nic_cq_arm(&s->cq, TWILL_NIC_ARM_ANY);
        while (now_ns != TWILL_NEVER_NS && twill_nic_cq_used(&s->cq) > 0) {
            size_t bytes = twill_nic_next_packet(&s->nic, now_ns, s->frame, sizeof s->frame);
            if (bytes == 0) {
                now_ns = twill_nic_deadline_ns(&s->nic);
            } else if (++frames % 7) {
                twill_nic_on_frame(&s->nic, now_ns, &s->packet, s->frame, bytes, TWILL_PACKET_LINK_ETHERNET);
                digest = known_digest_word(digest, (uint64_t)s->packet.transport.dest_qp << 32 | bytes);
                digest = known_digest_word(digest, now_ns + twill_nic_in_flight_bytes(&s->nic));
            }
            while (twill_qp_cq_poll(&s->cq.cq, &done, 1) > 0)
                KNOWN(done.status == TWILL_QP_SUCCESS);
        }
        KNOWN(twill_nic_next_event(&s->nic, &event) && event.cq == &s->cq && !twill_nic_next_event(&s->nic, &event));
    }
    KNOWN(digest == 0xb4574b60u);
    return 0;
}
