/* Two RC queue pairs under real use: slow receivers, ends that look at the wire only now and then, long cables, late
 * copies, and connections that are closed, reset and made again. Besides the bytes that arrive, each episode bounds the
 * packets that were spent on them. qp_channel_test.c has the harsher network. */
#define BUFFER_BYTES (1 << 20)
#include "qp_expect.h"

#ifndef SEEDS
#define SEEDS 60 /* episodes of each kind */
#endif

enum {
    TICK_NS = 1000,
    DEPTH = 16,
    LONGEST = 64 * MTU,
    WIRE_SLOTS = 1 << 13,
    /* Each buffer: the counter for atomics, what never changes, and a slot for each request of each kind. */
    CONSTANT_AT = 64,
    FETCHES_AT = 2 * LONGEST,
    WRITES_AT = FETCHES_AT + DEPTH * LONGEST,
    RECEIVES_AT = WRITES_AT + DEPTH * LONGEST
};

struct parcel {
    uint64_t due_ns;
    size_t bytes;
    uint8_t data[MTU + TWILL_PACKET_MAX_HEADER_BYTES + TWILL_PACKET_MAX_TRAILER_BYTES];
};

struct host {
    struct end *end;
    struct host *peer;
    uint32_t turn_ticks, receive_ticks, receive_depth; /* how often it runs, and posts a receive */
    uint32_t opcodes, longest;                         /* of its requests */
    uint64_t next_receive_ns;

    /* Of this connection. Work numbers go on over a reset, so that an old completion would show. */
    struct work works[DEPTH];
    uint64_t first, posted, completed, succeeded, adds;
    uint64_t first_receive, receives_posted, receives_done;
    uint64_t delivered; /* one past the peer's last request that has completed a receive here */

    uint64_t needed_requests, needed_responses; /* packets, had nothing gone wrong */
    uint64_t requests, responses, acks, receives;

    struct parcel wire[WIRE_SLOTS], kept; /* on their way to it, and one for a late copy */
    unsigned wire_head, wire_tail;
};

static struct {
    struct rng rng;
    uint64_t seed, messages;
    uint32_t delay_ticks, packets_per_tick;
    uint32_t loss_per_64k, copies_per_64k;
    uint64_t losses, copies;
    struct host hosts[2];
} run;

#define EACH_HOST(host) for (struct host * (host) = run.hosts; (host) < run.hosts + 2; (host)++)
#define HOLDS(condition) CHECKF(condition, "seed %llu: %s", (unsigned long long)run.seed, #condition)

static uint32_t below(uint32_t limit) { return rng_below(&run.rng, limit); }
static uint32_t of_any_scale(uint32_t bits) { return 1 + below(1u << below(bits + 1)); }
static bool is_up(const struct host *host) { return twill_qp_current_state(&host->end->qp) == TWILL_QP_STATE_RTS; }
static uint32_t slot_of(uint64_t id) { return (uint32_t)(id % DEPTH) * LONGEST; }

/* -- Work -- */

static void post_work(struct host *host)
{
    uint64_t id = host->posted++;
    struct work work = {.work_id = id, .immediate = (uint32_t)id, .swap_add = 1};
    do
        work.opcode = below(7);
    while (!(host->opcodes >> work.opcode & 1));
    work.bytes = work.opcode == TWILL_QP_FETCH_ADD ? 8 : below(host->longest + 1);
    work.local_at = CONSTANT_AT + below(256);
    work.remote_at = WRITES_AT + slot_of(id);
    if (work.opcode >= TWILL_QP_READ) {
        work.remote_at = work.opcode == TWILL_QP_READ ? work.local_at : 0;
        work.local_at = FETCHES_AT + slot_of(id);
    } else if (work.bytes <= 64 && below(2)) {
        work.flags = TWILL_QP_INLINE;
    }
    host->works[id % DEPTH] = work;
    CHECK(!try_post(host->end, work));

    uint32_t packets = work.bytes ? (work.bytes + MTU - 1) / MTU : 1;
    host->needed_requests += work.opcode < TWILL_QP_READ ? packets : 1;
    host->peer->needed_responses += work.opcode < TWILL_QP_READ ? 0 : packets;
}

static void post_receives(struct host *host)
{
    while (host->receives_posted - host->receives_done < host->receive_depth && now_ns >= host->next_receive_ns) {
        post_receive(host->end, host->receives_posted, RECEIVES_AT + slot_of(host->receives_posted), LONGEST);
        host->receives_posted++;
        host->receives++;
        host->next_receive_ns = now_ns + (uint64_t)host->receive_ticks * TICK_NS;
    }
}

static void check_and_wipe(uint8_t *got, const uint8_t *wanted, uint32_t bytes)
{
    HOLDS(memcmp(got, wanted, bytes) == 0);
    memset(got, 0, bytes);
}

static void on_send_done(struct host *host, const struct twill_qp_completion *done)
{
    const struct work *work = &host->works[done->work_id % DEPTH];
    uint8_t *ours = host->end->buffer + work->local_at, *theirs = host->peer->end->buffer + work->remote_at;
    HOLDS(done->work_id == host->completed++);
    if (done->status)
        return;
    HOLDS(done->work_id == host->succeeded++);
    if (work->opcode <= TWILL_QP_WRITE_IMMEDIATE)
        check_and_wipe(theirs, ours, work->bytes);
    else if (work->opcode == TWILL_QP_READ)
        check_and_wipe(ours, theirs, work->bytes);
    else if (work->opcode == TWILL_QP_FETCH_ADD)
        HOLDS(word_at(host->end, work->local_at) == host->adds++);
}

/* It is polled in the turn that its last packet came, so the sender still has its request. */
static void on_receive_done(struct host *host, const struct twill_qp_completion *done)
{
    HOLDS(done->work_id == host->receives_done++);
    if (done->status)
        return;
    const struct work *work = &host->peer->works[done->immediate % DEPTH];
    HOLDS(done->immediate >= host->delivered && work->work_id == done->immediate && work->bytes == done->bytes);
    host->delivered = done->immediate + 1;
    if (work->opcode == TWILL_QP_SEND_IMMEDIATE)
        check_and_wipe(host->end->buffer + RECEIVES_AT + slot_of(done->work_id),
                       host->peer->end->buffer + work->local_at, work->bytes);
}

/* -- The wire keeps order, and a turn hands it only what it can carry until the next -- */

static struct parcel *last_parcel(struct host *to) { return &to->wire[to->wire_tail % WIRE_SLOTS]; }

static void put_on_wire(struct host *to, uint64_t leaves_ns)
{
    last_parcel(to)->due_ns = leaves_ns + (uint64_t)run.delay_ticks * TICK_NS;
    CHECK(++to->wire_tail - to->wire_head < WIRE_SLOTS);
}

static void transmit(struct host *host)
{
    struct host *to = host->peer;
    for (uint32_t n = 0; n < host->turn_ticks * run.packets_per_tick; n++) {
        struct parcel *parcel = last_parcel(to);
        parcel->bytes = twill_qp_next_packet(&host->end->qp, now_ns, parcel->data, sizeof parcel->data);
        if (parcel->bytes == 0)
            break;
        uint32_t traits = twill_packet_opcode_traits(parcel->data[42]);
        bool fetches = traits & (TWILL_PACKET_IS_READ | TWILL_PACKET_IS_ATOMIC);
        if (traits & TWILL_PACKET_IS_REQUEST)
            host->requests++;
        else if (traits & TWILL_PACKET_IS_RESPONSE)
            ++*(fetches ? &host->responses : &host->acks);
        if (below(traits & TWILL_PACKET_IS_REQUEST && fetches ? 2 : 32) == 0)
            to->kept = *parcel;
        uint64_t leaves_ns = now_ns + (uint64_t)n * TICK_NS / run.packets_per_tick;
        if (below(65536) < run.loss_per_64k)
            run.losses++;
        else
            put_on_wire(to, leaves_ns);
        if (below(65536) < run.copies_per_64k && to->kept.bytes) {
            *last_parcel(to) = to->kept;
            put_on_wire(to, leaves_ns);
            run.copies++;
        }
    }
}

static void take_frames(struct host *host)
{
    for (; host->wire_head != host->wire_tail; host->wire_head++) {
        const struct parcel *parcel = &host->wire[host->wire_head % WIRE_SLOTS];
        if (parcel->due_ns > now_ns)
            break;
        twill_qp_on_frame(&host->end->qp, now_ns, parcel->data, parcel->bytes);
    }
}

static void poll_completions(struct host *host)
{
    for (struct twill_qp_completion done; twill_qp_cq_poll(&host->end->cq, &done, 1) > 0;)
        (done.opcode >= TWILL_QP_DONE_RECEIVE ? on_receive_done : on_send_done)(host, &done);
}

/* The loop of the manual. `closer` disconnects once it has seen `close_after` of the peer's requests. */
static void tick(struct host *closer, uint64_t close_after)
{
    now_ns += TICK_NS;
    HOLDS(now_ns < 2000000000);
    EACH_HOST(host)
    {
        if (now_ns / TICK_NS % host->turn_ticks)
            continue;
        take_frames(host);
        poll_completions(host);
        if (host == closer && host->delivered > close_after)
            CHECK(!twill_qp_modify(&host->end->qp, TWILL_QP_STATE_ERROR, NULL));
        while (is_up(host) && host->posted - host->first < run.messages && host->posted - host->completed < DEPTH)
            post_work(host);
        if (is_up(host))
            post_receives(host);
        transmit(host);
    }
}

/* -- Episodes -- */

static uint64_t round_trip_ticks(void)
{
    return 2 * (run.delay_ticks + run.hosts[0].turn_ticks + run.hosts[1].turn_ticks) + 10; /* CNPs may pass an ACK */
}

static uint8_t timeout_of_at_least(uint64_t ticks)
{
    uint8_t code = 1;
    while (4096ull << code < ticks * TICK_NS)
        code++;
    return code;
}

static void draw(uint64_t seed)
{
    const uint32_t send = 1 << TWILL_QP_SEND_IMMEDIATE, write = 1 << TWILL_QP_WRITE, read = 1 << TWILL_QP_READ;
    const uint32_t any = send | write | read | 1 << TWILL_QP_WRITE_IMMEDIATE | 1 << TWILL_QP_FETCH_ADD;
    const uint32_t mixes[] = {send, send | write, send | read, read, any, any};
    run.rng = (struct rng){seed};
    run.seed = seed;
    run.messages = 100;
    run.delay_ticks = of_any_scale(8);
    run.packets_per_tick = of_any_scale(3);
    run.loss_per_64k = run.copies_per_64k = 0;
    run.losses = run.copies = 0;
    prepare(TWILL_QP_RC);
    EACH_HOST(host)
    {
        memset(host, 0, offsetof(struct host, wire));
        host->wire_head = host->wire_tail = 0;
        host->kept.bytes = 0;
        host->end = host == run.hosts ? &a : &b;
        host->peer = &run.hosts[host == run.hosts];
        host->turn_ticks = of_any_scale(5);
        host->receive_ticks = below(2) ? 0 : of_any_scale(9);
        host->receive_depth = of_any_scale(4);
        host->opcodes = mixes[below(COUNT_OF(mixes))];
        host->longest = LONGEST >> below(9);
        if (below(2))
            use_srq(host->end);
        host->end->attributes.rnr_timer = (uint8_t)of_any_scale(3);
        host->end->options.notify_marks = below(4) == 0;
        host->end->attributes.route.traffic_class = below(2) ? TWILL_PACKET_ECN_CE : 0;
        host->end->attributes.ack_interval_packets = (uint16_t)(below(2) ? 0 : of_any_scale(4));
    }
    EACH_HOST(host)
    host->end->attributes.timeout = timeout_of_at_least(2 * round_trip_ticks());
}

static void open_connection(void)
{
    EACH_HOST(host)
    {
        host->end->attributes.send_psn = host->peer->end->attributes.receive_psn =
            (host->end->attributes.send_psn + 0x100000 + below(0x100000)) & 0xffffff;
        host->first = host->completed = host->succeeded = host->posted;
        host->peer->delivered = host->posted;
        host->adds = 0;
        memset(host->end->buffer, 0, 8);
    }
    EACH_HOST(host)
    {
        CHECK(!twill_qp_connect(&host->end->qp, &host->end->attributes));
        if (below(3) == 0)
            twill_qp_set_window(&host->end->qp, of_any_scale(16));
    }
}

static void begin(void)
{
    create(&a);
    create(&b);
    open_connection();
}

static void play_to_the_end(void)
{
    EACH_HOST(host)
    {
        while (host->succeeded - host->first < run.messages) {
            tick(NULL, 0);
            CHECKF(is_up(host) && is_up(host->peer), "seed %llu: %s, %s", (unsigned long long)run.seed,
                   twill_qp_status_text(twill_qp_failure(&a.qp)), twill_qp_status_text(twill_qp_failure(&b.qp)));
        }
    }
}

/* Beyond the probes: a lone packet for each RNR NAK is what waiting for a receive costs. */
static uint64_t spent_on(const struct host *host)
{
    return host->requests - host->end->qp.counters.rnr_naks_received + host->peer->responses;
}

static uint64_t needed_by(const struct host *host) { return host->needed_requests + host->peer->needed_responses; }
static uint64_t longest_packets(const struct host *host) { return host->longest / MTU + 1; }
static uint64_t flight_packets(const struct host *host) { return DEPTH * (longest_packets(host) + 1); }

/* The first flight goes before anything is known. After it a peer that gives no credit counts costs half as much again.
 */
static uint64_t allowed_to(const struct host *host)
{
    return needed_by(host) + flight_packets(host) + (host->peer->end->config.srq ? host->needed_requests / 2 : 0);
}

Test(qp_churn, a_slow_receiver_costs_probes_and_little_else)
{
    uint64_t rnr_naks = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        draw(seed);
        begin();
        play_to_the_end();
        EACH_HOST(host)
        {
            const struct twill_qp_counters *counters = &host->end->qp.counters;
            HOLDS(counters->timeouts == 0 && counters->naks_received == 0);
            HOLDS(host->responses == host->needed_responses && spent_on(host) <= allowed_to(host));
            HOLDS(host->acks <= host->peer->requests + host->receives);
            HOLDS(counters->rnr_naks_received <= now_ns / 10000);
            rnr_naks += counters->rnr_naks_received;
        }
    }
    CHECK(rnr_naks > 10 * SEEDS);
}

Test(qp_churn, a_loss_costs_one_flight)
{
    uint64_t losses = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        draw(seed);
        run.loss_per_64k = 100;
        begin();
        play_to_the_end();
        EACH_HOST(host)
        {
            HOLDS(spent_on(host) <= allowed_to(host) + run.losses * flight_packets(host));
            HOLDS(host->end->qp.counters.timeouts + host->end->qp.counters.naks_received <= run.losses);
        }
        losses += run.losses;
    }
    CHECK(losses > SEEDS);
}

/* A copy can pass for a packet that came early, which costs one retry. */
Test(qp_churn, a_late_copy_costs_one_flight_and_never_the_connection)
{
    uint64_t copies = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        draw(seed);
        run.copies_per_64k = 300;
        a.attributes.retry_count = b.attributes.retry_count = 1;
        begin();
        play_to_the_end();
        EACH_HOST(host)
        HOLDS(spent_on(host) <= allowed_to(host) + run.copies * flight_packets(host));
        copies += run.copies;
    }
    CHECK(copies > SEEDS);
}

Test(qp_churn, a_round_trip_of_four_timeouts_costs_five_sendings_at_most)
{
    uint64_t timeouts = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        draw(seed);
        a.attributes.timeout = b.attributes.timeout = timeout_of_at_least(round_trip_ticks() / 4);
        begin();
        play_to_the_end();
        EACH_HOST(host)
        {
            HOLDS(spent_on(host) <= 5 * allowed_to(host));
            timeouts += host->end->qp.counters.timeouts;
        }
    }
    CHECK(timeouts > 10 * SEEDS);
}

Test(qp_churn, what_was_delivered_before_a_disconnect_succeeds_at_its_sender)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        draw(seed);
        struct host *closer = &run.hosts[0], *sender = &run.hosts[1];
        sender->opcodes |= 1 << TWILL_QP_SEND_IMMEDIATE;
        run.messages = 1000;
        begin();
        for (uint64_t close_after = below(30); is_up(sender);)
            tick(closer, close_after);
        EACH_HOST(host)
        {
            poll_completions(host);
            HOLDS(host->completed == host->posted);
        }
        HOLDS(sender->succeeded >= closer->delivered && twill_qp_failure(&b.qp) == TWILL_QP_RETRIES_EXCEEDED);
    }
}

/* Old packets are still on the wire, and old completions in the queues. */
Test(qp_churn, nothing_outlives_a_reset)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        draw(seed);
        run.messages = 30;
        begin();
        for (int resets = 0; resets < 3; resets++) {
            for (uint32_t ticks = of_any_scale(10); ticks > 0; ticks--)
                tick(NULL, 0);
            EACH_HOST(host)
            {
                take_frames(host);
                CHECK(below(2) || !twill_qp_modify(&host->end->qp, TWILL_QP_STATE_ERROR, NULL));
                CHECK(!twill_qp_modify(&host->end->qp, TWILL_QP_STATE_RESET, NULL));
                host->receives_done = host->receives_posted;
                if (host->end->config.srq)
                    host->receives_done -= twill_qp_srq_count(&host->end->srq);
                HOLDS(host->end->cq.unreserved_ == 256);
            }
            open_connection();
        }
        play_to_the_end();
    }
}
