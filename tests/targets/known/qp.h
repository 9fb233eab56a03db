#include <twill/rdma/qp_table.h>

#include "../known.h"

struct known_qp_scratch {
    struct twill_qp qp;
    struct twill_qp_cq cq;
    struct twill_qp_table table;
    struct twill_mr_table regions;
    struct twill_packet_route route;
    struct twill_qp_attributes attributes;
    uint64_t qp_memory[256], cq_memory[64], mr_memory[16], table_memory[8];
    uint64_t words[2]; /* the counter, and where its old value lands */
    uint8_t data[4096], frame[TWILL_PACKET_MAX_BYTES];
};

/* One queue pair, connected to itself across the PSN wrap. Key 2 is the data and key 3 the words. */
static int known_qp_connect(struct known_qp_scratch *s)
{
    struct twill_mr_config regions = {2};
    struct twill_qp_cq_config cq = {4};
    struct twill_qp_table_config table = {1, 0};
    struct twill_qp_config config = {TWILL_QP_RC, 17, 0, &s->regions, &s->cq, &s->cq, NULL, 2, 2, 1, 2, true};
    struct twill_mr_region data = {0, (uintptr_t)s->data, sizeof s->data, 0, 0xf, 2};
    struct twill_mr_region words = {0, (uintptr_t)s->words, sizeof s->words, 0, 0xf, 3};
    struct twill_mr_keys keys;

    KNOWN(!twill_mr_init(&s->regions, s->mr_memory, sizeof s->mr_memory, regions));
    KNOWN(!twill_mr_register(&s->regions, &keys, data) && !twill_mr_register(&s->regions, &keys, words));
    KNOWN(!twill_qp_cq_init(&s->cq, s->cq_memory, sizeof s->cq_memory, cq));
    KNOWN(!twill_qp_init(&s->qp, s->qp_memory, sizeof s->qp_memory, config));
    KNOWN(!twill_qp_table_init(&s->table, s->table_memory, sizeof s->table_memory, table));
    s->route = twill_packet_route_ipv4(0xc0000201, 0xc0000201);
    s->attributes = twill_qp_attributes_default(&s->route, 17);
    s->attributes.mtu_bytes = 512;
    s->attributes.send_psn = s->attributes.receive_psn = 0xfffff0;
    KNOWN(!twill_qp_table_add(&s->table, &s->qp) && !twill_qp_connect(&s->qp, &s->attributes));
    return 0;
}

/* A digest of every frame of 60 requests, of which each ninth frame is lost. */
static int known_qp(void *scratch)
{
    struct known_qp_scratch *s = (struct known_qp_scratch *)scratch;
    struct twill_qp_send_request request;
    struct twill_qp_completion done;
    uint32_t seed = 1, digest = KNOWN_DIGEST_START, frames = 0, i;
    uint64_t now_ns = 0xfffffff0u;
    int failed = known_qp_connect(s);

    if (failed)
        return failed;
    s->words[0] = 0xfffffffeu;
    for (i = 0; i < sizeof s->data; i++)
        s->data[i] = (uint8_t)known_random(&seed);
    __builtin_memset(&request, 0, sizeof request);
    for (i = 0; i < 60; i++) {
        bool adds = i % 4 == 3;
        struct twill_qp_sge sge = {adds ? 8 : i, adds ? 8 : known_random(&seed) & 1023, adds ? 3u : 2u};
        struct twill_qp_sge landing = {3000, 1024, 2};
        struct twill_qp_receive_request receive = {0, &landing, 1};
        request.opcode = (enum twill_qp_opcode)(i % 4 * 2);
        request.sges = &sge;
        request.sge_count = 1;
        request.rkey = sge.lkey;
        request.remote_address = adds ? 0 : 2000;
        request.swap_add = 0x100000001u;
        KNOWN(request.opcode != TWILL_QP_SEND || !twill_qp_post_receive(&s->qp, &receive));
        KNOWN(!twill_qp_post_send(&s->qp, &request));
        do {
            size_t bytes = twill_qp_next_packet(&s->qp, now_ns, s->frame, sizeof s->frame);
            digest = known_digest_bytes(digest, s->frame, bytes);
            if (bytes == 0) {
                now_ns = twill_qp_deadline_ns(&s->qp);
                KNOWN(now_ns != TWILL_NEVER_NS);
            } else if (++frames % 9) {
                twill_qp_table_on_frame(&s->table, now_ns, s->frame, bytes, TWILL_PACKET_LINK_ETHERNET);
            }
        } while (twill_qp_cq_poll(&s->cq, &done, 1) == 0 || done.opcode == TWILL_QP_DONE_RECEIVE);
        KNOWN(done.status == TWILL_QP_SUCCESS);
    }
    KNOWN(s->words[0] == 0xfffffffeu + 15 * 0x100000001u && s->words[1] == s->words[0] - 0x100000001u);
    KNOWN(known_digest_word(digest, now_ns) == 0x7c59de43u);
    return 0;
}
