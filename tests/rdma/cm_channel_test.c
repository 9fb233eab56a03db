/* Managers and queue pairs together, on a channel that loses, repeats and reorders. */
#include "../support/check.h"
#include "cm_rig.h"

#include <twill/rdma/qp_table.h>

enum {
    CONNECTIONS = 48,
    MAX_FLYING = 4096,
    FIRST_QP = 100
};

/* One end of a connection. The client sends its number, and the server hangs up when it has it. */
struct session {
    struct twill_qp qp;
    uint64_t memory[128];
    uint32_t id, word;
    unsigned responses, established, disconnected, rejected, received;
    uint64_t decide_ns; /* of a slow server */
};

static struct host {
    struct end *end;
    struct twill_mr_table regions;
    struct twill_mr_keys keys;
    struct twill_qp_cq cq;
    uint64_t region_memory[64], cq_memory[2048];
    struct session sessions[CONNECTIONS];
} hosts[2];

static struct flying {
    uint64_t at_ns;
    struct host *to;
    size_t bytes;
    uint8_t frame[400];
} flying[MAX_FLYING];

static size_t flying_count;
static struct rng rng;
static double loss;

static bool is_refused(size_t number) { return number % 8 == 7; }

static void open_host(struct host *host, struct end *end)
{
    *host = (struct host){.end = end};
    end->config.response_timeout = 12, end->config.service_timeout = 14, end->config.max_replies = 64;
    restart(end);
    CHECK(!twill_mr_init(&host->regions, host->region_memory, sizeof host->region_memory, (struct twill_mr_config){4}));
    CHECK(!twill_mr_register(&host->regions, &host->keys,
                             twill_mr_region_of(host, sizeof *host, 0, TWILL_MR_LOCAL_WRITE)));
    CHECK(!twill_qp_cq_init(&host->cq, host->cq_memory, sizeof host->cq_memory, (struct twill_qp_cq_config){128}));
    for (uint32_t i = 0; i < CONNECTIONS; i++) {
        struct session *session = &host->sessions[i];
        struct twill_qp_config config = {.type = TWILL_QP_RC,
                                         .number = FIRST_QP + i,
                                         .regions = &host->regions,
                                         .send_cq = &host->cq,
                                         .receive_cq = &host->cq,
                                         .send_capacity = 1,
                                         .receive_capacity = 1};
        CHECK(!twill_qp_init(&session->qp, session->memory, sizeof session->memory, config));
    }
}

static void connect_queue_pair(struct host *host, struct session *session)
{
    struct twill_qp_attributes attributes;
    CHECK(!twill_cm_qp_attributes(&host->end->cm, session->id, &attributes) &&
          !twill_qp_connect(&session->qp, &attributes));
}

static void hang_up(struct host *host, struct session *session)
{
    twill_qp_modify(&session->qp, TWILL_QP_STATE_ERROR, NULL);
    CHECK(!twill_cm_disconnect(&host->end->cm, now_ns, session->id, NULL, 0));
}

static void decide(struct host *host, size_t number)
{
    struct session *session = &host->sessions[number];
    struct twill_cm_endpoint own = {.qp = FIRST_QP + (uint32_t)number, .psn = rng_below(&rng, 1 << 24)};
    struct twill_qp_sge word = {(uintptr_t)&session->word, 4, host->keys.lkey};
    session->decide_ns = 0;
    if (is_refused(number)) {
        CHECK(!twill_cm_reject(&b.cm, now_ns, session->id, TWILL_CM_REJECT_CONSUMER, NULL, 0));
        return;
    }
    CHECK(!twill_cm_accept(&b.cm, now_ns, session->id, &own, NULL, 0));
    connect_queue_pair(host, session);
    CHECK(!twill_qp_post_receive(&session->qp,
                                 &(struct twill_qp_receive_request){.work_id = number, .sges = &word, .sge_count = 1}));
}

static void on_event(struct host *host, const struct twill_cm_event *event)
{
    struct session *session = event->context;
    if (event->kind == TWILL_CM_EVENT_REQUEST) {
        session = &host->sessions[event->message.private_data[0]];
        CHECK(!session->id && !twill_cm_set_context(&b.cm, event->id, session));
        session->id = event->id;
        session->decide_ns = now_ns + 1 + rng_below(&rng, 4 * CODE_NS(12));
    } else if (event->kind == TWILL_CM_EVENT_RESPONSE) {
        struct twill_qp_sge word = {(uintptr_t)&session->word, 4, host->keys.lkey};
        session->responses++;
        connect_queue_pair(host, session);
        CHECK(!twill_cm_establish(&a.cm, session->id, NULL, 0));
        CHECK(!twill_qp_post_send(
            &session->qp, &(struct twill_qp_send_request){.opcode = TWILL_QP_SEND, .sges = &word, .sge_count = 1}));
    } else if (event->kind == TWILL_CM_EVENT_DISCONNECTED) {
        session->disconnected++;
        hang_up(host, session);
    } else if (event->kind == TWILL_CM_EVENT_ESTABLISHED) {
        session->established++;
    } else if (event->kind == TWILL_CM_EVENT_REJECTED) {
        session->rejected++;
    }
    CHECK(event->kind != TWILL_CM_EVENT_UNREACHABLE);
}

static void transmit(struct host *from, const uint8_t *frame, size_t bytes)
{
    for (int copies = 1 + (rng_real(&rng) < loss); copies > 0; copies--) {
        if (rng_real(&rng) < loss)
            continue;
        CHECK(flying_count < MAX_FLYING);
        struct flying *packet = &flying[flying_count++];
        *packet = (struct flying){now_ns + 1 + rng_below(&rng, CODE_NS(9)), &hosts[from == hosts], bytes, {0}};
        memcpy(packet->frame, frame, bytes);
    }
}

static void arrive(const struct flying *arrival)
{
    struct host *host = arrival->to;
    struct twill_packet packet;
    struct twill_cm_event event;
    struct twill_qp_completion done;
    CHECK(!twill_packet_parse(&packet, arrival->frame, arrival->bytes, TWILL_PACKET_LINK_ETHERNET));
    if (twill_cm_on_packet(&host->end->cm, now_ns, &packet, &event) == TWILL_CM_PACKET_NOT_CM)
        twill_qp_on_packet(&host->sessions[packet.transport.dest_qp - FIRST_QP].qp, now_ns, &packet);
    on_event(host, &event);
    while (twill_qp_cq_poll(&host->cq, &done, 1))
        if (host->end == &b && done.status == TWILL_QP_SUCCESS) {
            struct session *session = &host->sessions[done.work_id];
            session->received++;
            session->established += !twill_cm_establish(&b.cm, session->id, NULL, 0);
            hang_up(host, session);
        }
}

static uint64_t sooner(uint64_t x, uint64_t y) { return x < y ? x : y; }

/* Returns its next deadline. */
static uint64_t serve(struct host *host)
{
    uint8_t frame[sizeof flying->frame];
    uint64_t next_ns = TWILL_NEVER_NS;
    for (struct twill_cm_event event; twill_cm_on_timer(&host->end->cm, now_ns, &event);)
        on_event(host, &event);
    for (size_t i = 0; i < CONNECTIONS; i++) {
        struct session *session = &host->sessions[i];
        if (session->decide_ns && session->decide_ns <= now_ns)
            decide(host, i);
        for (size_t n; (n = twill_qp_next_packet(&session->qp, now_ns, frame, sizeof frame)) > 0;)
            transmit(host, frame, n);
        next_ns = sooner(next_ns, session->decide_ns ? session->decide_ns : twill_qp_deadline_ns(&session->qp));
    }
    for (size_t n; (n = twill_cm_next_packet(&host->end->cm, frame, sizeof frame)) > 0;)
        transmit(host, frame, n);
    return sooner(next_ns, twill_cm_deadline_ns(&host->end->cm));
}

static void run_until_quiet(void)
{
    for (;;) {
        uint64_t next_ns = sooner(serve(&hosts[0]), serve(&hosts[1]));
        struct flying *first = NULL;
        for (size_t i = 0; i < flying_count; i++)
            if (flying[i].at_ns < next_ns)
                next_ns = (first = &flying[i])->at_ns;
        if (next_ns == TWILL_NEVER_NS)
            return;
        now_ns = next_ns;
        if (first) {
            arrive(first);
            *first = flying[--flying_count];
        }
    }
}

static void run(uint64_t seed)
{
    rng.state = seed;
    start(64);
    open_host(&hosts[0], &a);
    open_host(&hosts[1], &b);
    uint32_t listener = listen_at(&b);
    for (size_t i = 0; i < CONNECTIONS; i++) {
        struct session *session = &hosts[0].sessions[i];
        struct twill_cm_request request = request_from(A_ADDRESS, FIRST_QP + (uint32_t)i);
        request.private_data = &(uint8_t){(uint8_t)i}, request.private_bytes = 1;
        request.endpoint.psn = rng_below(&rng, 1 << 24), request.ack_timeout = 11, request.context = session;
        session->word = 1000 + (uint32_t)i;
        session->id = connect_with(&a, request);
    }
    run_until_quiet();

    for (size_t i = 0; i < CONNECTIONS; i++) {
        const struct session *client = &hosts[0].sessions[i], *server = &hosts[1].sessions[i];
        unsigned once = !is_refused(i);
        CHECKF(client->responses == once && client->disconnected == once && client->rejected == !once &&
                   server->established == once && server->received == once && server->disconnected == once &&
                   server->word == once * client->word,
               "seed %d, connection %zu", (int)seed, i);
        CHECK(state_of(&a, client->id) == TWILL_CM_STATE_ENDED && state_of(&b, server->id) == TWILL_CM_STATE_ENDED);
        CHECK(!twill_cm_close(&a.cm, now_ns, client->id) && !twill_cm_close(&b.cm, now_ns, server->id));
    }
    /* Five messages, and with a slow server a REQ more and its MRA. */
    uint64_t sent = a.cm.counters.sent + b.cm.counters.sent;
    CHECKF(sent <= (uint64_t)CONNECTIONS * (loss > 0 ? 11 : 7), "%d messages", (int)sent);
    CHECK(a.cm.counters.gave_up + b.cm.counters.gave_up == 0 && (loss > 0) == (b.cm.counters.resent > 0));
    CHECK(!twill_cm_close(&b.cm, now_ns, listener));
    check_all_is_given_back(&a);
    check_all_is_given_back(&b);
}

Test(cm_channel, clean) { run(1); }

Test(cm_channel, lossy)
{
    loss = 0.2;
    for (uint64_t seed = 1; seed <= 20; seed++)
        run(seed);
}
