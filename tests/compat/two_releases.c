/* Compiled twice by two_releases.sh, against 0.1 and against today's headers, and linked into one program.
 * Each side drains the queues that the other has filled, and serves the other's queue pair. */
#include <assert.h>
#include <string.h>
#include <twill/link/creditpool.h>
#include <twill/queue/cq.h>
#include <twill/queue/mpmc.h>
#include <twill/queue/mpmc_seq.h>
#include <twill/queue/records.h>
#include <twill/queue/spsc.h>
#include <twill/queue/wq.h>
#include <twill/rdma/qp.h>

enum {
    BYTES = 1024, /* room for any of the queues */
    MESSAGE_BYTES = 3000
};

struct queues {
    _Alignas(128) char spsc[BYTES], mpmc[BYTES], mpmc_seq[BYTES], records[BYTES], cq[BYTES], wq[BYTES];
    struct twill_creditpool pool;
};

/* No handle crosses between the sides. */
struct side {
    int release; /* the value of a header's guard, which 0.1 leaves empty */
    void (*fill)(struct queues *queues, uint32_t value);
    void (*drain)(struct queues *queues, uint32_t value);
    void (*post)(uint32_t number, uint32_t peer);
    size_t (*next_packet)(uint8_t *frame);
    void (*on_frame)(const uint8_t *frame, size_t bytes);
    void (*expect_messages)(uint32_t peer);
};
extern const struct side old, new;

static const struct twill_wq_config wq_config = {.capacity = 4, .element_bytes = 4};

static void fill(struct queues *q, uint32_t value)
{
    struct twill_spsc_producer spsc;
    assert(!twill_spsc_init(q->spsc, BYTES, (struct twill_spsc_config){4, 4}));
    assert(!twill_spsc_producer_attach(&spsc, q->spsc, BYTES, 4) && twill_spsc_push(&spsc, &value));
    struct twill_mpmc_producer mpmc;
    assert(!twill_mpmc_init(q->mpmc, BYTES, (struct twill_mpmc_config){4, 4, 1}));
    assert(!twill_mpmc_producer_attach(&mpmc, q->mpmc, BYTES, 4) && twill_mpmc_push(&mpmc, &value));
    struct twill_mpmc_seq_producer seq;
    assert(!twill_mpmc_seq_init(q->mpmc_seq, BYTES, (struct twill_mpmc_seq_config){4, 4}));
    assert(!twill_mpmc_seq_producer_attach(&seq, q->mpmc_seq, BYTES, 4) && twill_mpmc_seq_push(&seq, &value));
    struct twill_records_producer records;
    assert(!twill_records_init(q->records, BYTES, (struct twill_records_config){128}));
    assert(!twill_records_producer_attach(&records, q->records, BYTES) && twill_records_push(&records, &value, 4));
    struct twill_cq_producer cq;
    assert(!twill_cq_init(q->cq, BYTES, twill_cq_config_verbs(4)));
    assert(!twill_cq_producer_attach(&cq, q->cq, BYTES, twill_cq_config_verbs(4)));
    assert(twill_cq_push(&cq, &(struct twill_cq_entry){.work_id = value}));
    struct twill_wq_producer wq;
    assert(!twill_wq_init(q->wq, BYTES, wq_config) && !twill_wq_producer_attach(&wq, q->wq, BYTES, wq_config, NULL, 0));
    assert(twill_wq_push(&wq, &value, 4, 0, TWILL_WQ_SIGNALLED) && twill_wq_publish(&wq));
    assert(!twill_creditpool_init(&q->pool, (struct twill_creditpool_config){value, value}));
}

static void drain(struct queues *q, uint32_t value)
{
    uint32_t got[5] = {0};
    size_t bytes;
    struct twill_spsc_consumer spsc;
    assert(!twill_spsc_consumer_attach(&spsc, q->spsc, BYTES, 4) && twill_spsc_pop(&spsc, got));
    struct twill_mpmc_consumer mpmc;
    assert(!twill_mpmc_consumer_attach(&mpmc, q->mpmc, BYTES, 4) && twill_mpmc_pop(&mpmc, got + 1));
    struct twill_mpmc_seq_consumer seq;
    assert(!twill_mpmc_seq_consumer_attach(&seq, q->mpmc_seq, BYTES, 4) && twill_mpmc_seq_pop(&seq, got + 2));
    struct twill_records_consumer records;
    assert(!twill_records_consumer_attach(&records, q->records, BYTES) &&
           twill_records_pop(&records, got + 3, 4, &bytes));
    struct twill_cq_consumer cq;
    struct twill_cq_entry entry;
    assert(!twill_cq_consumer_attach(&cq, q->cq, BYTES, twill_cq_config_verbs(4)) && twill_cq_pop(&cq, &entry));
    struct twill_wq_consumer wq;
    struct twill_wq_work work;
    assert(!twill_wq_consumer_attach(&wq, q->wq, BYTES, wq_config) && twill_wq_pop(&wq, got + 4, 4, &work));
    struct twill_creditpool_account account;
    assert(!twill_creditpool_attach(&account, &q->pool, 0) && twill_creditpool_available(&account) == value);
    for (int i = 0; i < 5; i++)
        assert(got[i] == value && entry.work_id == value);
}

static struct twill_qp qp;
static struct twill_qp_cq completions;
static uint8_t data[4][MESSAGE_BYTES];

/* Two SENDs, filled with the queue pair's number, and two receives. */
static void post(uint32_t number, uint32_t peer)
{
    static uint64_t memory[3][BYTES / 8];
    static struct twill_mr_table regions;
    struct twill_mr_keys keys;
    struct twill_qp_config config = {.type = TWILL_QP_RC,
                                     .number = number,
                                     .regions = &regions,
                                     .send_cq = &completions,
                                     .receive_cq = &completions,
                                     .send_capacity = 2,
                                     .receive_capacity = 2,
                                     .signal_all = true};
    struct twill_packet_route route = twill_packet_route_ipv4(0x7f000000 + number, 0x7f000000 + peer);
    struct twill_qp_attributes attributes = twill_qp_attributes_default(&route, peer);
    assert(!twill_mr_init(&regions, memory[0], BYTES, (struct twill_mr_config){1}));
    assert(!twill_mr_register(&regions, &keys, twill_mr_region_of(data, sizeof data, 0, TWILL_MR_LOCAL_WRITE)));
    assert(!twill_qp_cq_init(&completions, memory[1], BYTES, (struct twill_qp_cq_config){4}));
    assert(!twill_qp_init(&qp, memory[2], BYTES, config) && !twill_qp_connect(&qp, &attributes));
    memset(data, (int)number, sizeof data);
    for (int i = 0; i < 2; i++) {
        struct twill_qp_sge from = {(uintptr_t)data[i], MESSAGE_BYTES, keys.lkey};
        struct twill_qp_sge to = {(uintptr_t)data[2 + i], MESSAGE_BYTES, keys.lkey};
        struct twill_qp_send_request send = {.opcode = TWILL_QP_SEND, .sges = &from, .sge_count = 1};
        assert(!twill_qp_post_receive(&qp, &(struct twill_qp_receive_request){.sges = &to, .sge_count = 1}));
        assert(!twill_qp_post_send(&qp, &send));
    }
}

static size_t next_packet(uint8_t *frame) { return twill_qp_next_packet(&qp, 0, frame, TWILL_PACKET_MAX_BYTES); }

static void on_frame(const uint8_t *frame, size_t bytes) { twill_qp_on_frame(&qp, 0, frame, bytes); }

static void expect_messages(uint32_t peer)
{
    struct twill_qp_completion done[4];
    assert(twill_qp_cq_poll(&completions, done, 4) == 4);
    for (int i = 0; i < 4; i++)
        assert(done[i].status == TWILL_QP_SUCCESS);
    for (int i = 0; i < MESSAGE_BYTES; i++)
        assert(data[2][i] == peer && data[3][i] == peer);
}

#ifdef IS_OLD
const struct side old = {TWILL_QUEUE_SPSC_H + 0, fill, drain, post, next_packet, on_frame, expect_messages};
#else
const struct side new = {TWILL_QUEUE_SPSC_H + 0, fill, drain, post, next_packet, on_frame, expect_messages};

static bool carry(const struct side *from, const struct side *to)
{
    static uint8_t frame[TWILL_PACKET_MAX_BYTES];
    size_t bytes = from->next_packet(frame);
    if (bytes)
        to->on_frame(frame, bytes);
    return bytes > 0;
}

int main(void)
{
    static struct queues forth, back;
    assert(old.release < new.release);
    old.fill(&forth, 4791);
    new.drain(&forth, 4791);
    new.fill(&back, 7174);
    old.drain(&back, 7174);

    old.post(17, 18);
    new.post(18, 17);
    while (carry(&old, &new) || carry(&new, &old))
        continue;
    old.expect_messages(18);
    new.expect_messages(17);
}
#endif
