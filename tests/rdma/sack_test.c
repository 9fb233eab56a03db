#include <stdlib.h>
#include <string.h>

#include <twill/rdma/sack.h>

#include "../support/check.h"

struct ends {
    struct twill_sack_tx tx;
    struct twill_sack_rx rx;
    void *tx_memory, *rx_memory;
};

/* The memory is exactly as large as asked for, and dirty. */
static struct ends open_ends(struct twill_sack_config config)
{
    size_t tx_bytes = twill_sack_tx_size(config), rx_bytes = twill_sack_rx_size(config);
    struct ends ends = {.tx_memory = malloc(tx_bytes), .rx_memory = malloc(rx_bytes)};
    CHECK(!twill_sack_tx_init(&ends.tx, memset(ends.tx_memory, 0xa5, tx_bytes), tx_bytes, config));
    CHECK(!twill_sack_rx_init(&ends.rx, memset(ends.rx_memory, 0xa5, rx_bytes), rx_bytes, config));
    return ends;
}

static void close_ends(struct ends *ends)
{
    free(ends->tx_memory);
    free(ends->rx_memory);
}

static void send_at(struct ends *ends, uint64_t now_ns)
{
    struct twill_sack_packet packet;
    CHECK(twill_sack_tx_send(&ends->tx, now_ns, 1000, &packet));
}

static struct twill_sack_outcome deliver(struct ends *ends, uint64_t now_ns, uint32_t psn, uint8_t attempt)
{
    struct twill_sack_ack ack;
    twill_sack_rx_on_packet(&ends->rx, psn, attempt);
    CHECK(twill_sack_rx_next_ack(&ends->rx, &ack));
    CHECK(!twill_sack_rx_next_ack(&ends->rx, &ack));
    return twill_sack_tx_on_ack(&ends->tx, now_ns, &ack);
}

Test(sack, refuses_bad_configs_and_memory)
{
    const struct {
        struct twill_sack_config config;
        enum twill_sack_error error;
    } cases[] = {
        {{.window_packets = 32}, TWILL_SACK_ERR_WINDOW},
        {{.window_packets = 96}, TWILL_SACK_ERR_WINDOW},
        {{.window_packets = 2 * TWILL_SACK_MAX_WINDOW_PACKETS}, TWILL_SACK_ERR_WINDOW},
        {{.window_packets = 64, .psn_bits = 7}, TWILL_SACK_ERR_PSN_BITS},
        {{.window_packets = 64, .psn_bits = 33}, TWILL_SACK_ERR_PSN_BITS},
        {{.window_packets = 64, .psn_bits = 8, .first_psn = 256}, TWILL_SACK_ERR_PSN_BITS},
        {{.window_packets = 64, .max_backoff = 17}, TWILL_SACK_ERR_TIMER},
        {{.window_packets = 64, .reorder_ns = 1ull << 44}, TWILL_SACK_ERR_TIMER},
        {{.window_packets = 1024}, TWILL_SACK_ERR_SIZE},
    };
    uint64_t memory[4];
    struct ends ends;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK_EQ(twill_sack_tx_init(&ends.tx, memory, sizeof memory, cases[i].config), cases[i].error);
        CHECK_EQ(twill_sack_rx_init(&ends.rx, memory, sizeof memory, cases[i].config), cases[i].error);
    }
    struct twill_sack_config good = {.window_packets = 64, .psn_bits = 8};
    CHECK_EQ(twill_sack_rx_init(&ends.rx, (char *)memory + 4, 16, good), TWILL_SACK_ERR_ALIGNMENT);
}

Test(sack, an_ack_names_what_arrived_across_the_wrap)
{
    struct ends ends = open_ends((struct twill_sack_config){64, 24, 0xfffffe, 0, 0, 0});
    CHECK_EQ(twill_sack_rx_on_packet(&ends.rx, 0xfffffe, 0), TWILL_SACK_IN_ORDER);
    CHECK_EQ(twill_sack_rx_on_packet(&ends.rx, 62, 0), TWILL_SACK_OUT_OF_ORDER);
    CHECK_EQ(twill_sack_rx_on_packet(&ends.rx, 1, 7), TWILL_SACK_OUT_OF_ORDER);
    CHECK_EQ(twill_sack_rx_on_packet(&ends.rx, 63, 0), TWILL_SACK_OUT_OF_WINDOW);
    struct twill_sack_ack ack;
    CHECK(twill_sack_rx_next_ack(&ends.rx, &ack));
    CHECK(ack.next_psn == 0xffffff && ack.bitmap_psn == 0xffffff && ack.echo_psn == 1 && ack.echo_attempt == 7);
    CHECK_EQ(ack.bitmap, 0x8000000000000004u);
    close_ends(&ends);
}

Test(sack, an_answer_counts_only_for_its_own_attempt)
{
    struct ends ends = open_ends((struct twill_sack_config){.window_packets = 64});
    struct twill_sack_packet packet;
    send_at(&ends, 100);
    send_at(&ends, 200);
    CHECK_EQ(twill_sack_tx_on_nack(&ends.tx, 900, 0, 0).rtt_ns, 800);
    CHECK_EQ(twill_sack_tx_on_nack(&ends.tx, 900, 0, 0).packets, 0);
    CHECK_EQ(twill_sack_tx_on_nack(&ends.tx, 900, 1, 0).bytes, 1000);
    CHECK(twill_sack_tx_resend(&ends.tx, 1000, &packet) && packet.psn == 0 && packet.attempt == 1);
    CHECK(twill_sack_tx_resend(&ends.tx, 1100, &packet) && packet.psn == 1);
    CHECK_EQ(twill_sack_tx_on_nack(&ends.tx, 1200, 0, 0).packets, 0);
    struct twill_sack_outcome stale = deliver(&ends, 1300, 0, 0);
    CHECK(stale.packets == 1 && stale.rtt_ns == 0);
    CHECK_EQ(deliver(&ends, 1800, 1, 1).rtt_ns, 700);
    close_ends(&ends);
}

Test(sack, overtaking_is_loss_only_after_the_allowance)
{
    struct ends ends = open_ends((struct twill_sack_config){.window_packets = 64, .reorder_ns = 300});
    for (uint64_t now_ns = 100; now_ns <= 400; now_ns += 100)
        send_at(&ends, now_ns);
    CHECK_EQ(twill_sack_tx_deadline_ns(&ends.tx), TWILL_NEVER_NS);
    deliver(&ends, 1300, 2, 0);
    CHECK_EQ(twill_sack_tx_deadline_ns(&ends.tx), 100 + 1000 + 300);
    CHECK_EQ(twill_sack_tx_on_timer(&ends.tx, 1399).packets, 0);
    struct twill_sack_outcome lost = twill_sack_tx_on_timer(&ends.tx, 99999);
    CHECK(lost.packets == 2 && lost.timeouts == 0 && ends.tx.counters.overtaken == 2);

    struct twill_sack_packet packet;
    CHECK_EQ(deliver(&ends, 99999, 0, 0).packets, 1);
    CHECK(twill_sack_tx_peek_resend(&ends.tx, &packet) && packet.psn == 1);
    close_ends(&ends);
}

Test(sack, the_timeout_doubles_once_a_round_until_an_answer)
{
    struct ends ends =
        open_ends((struct twill_sack_config){.window_packets = 64, .timeout_ns = 1000, .max_backoff = 2});
    const uint64_t deadlines_ns[] = {1000, 1010, 3000, 3010, 7000, 7010, 11000, 11010};
    send_at(&ends, 0);
    send_at(&ends, 10);
    for (size_t i = 0; i < COUNT_OF(deadlines_ns); i++) {
        struct twill_sack_packet packet;
        CHECK_EQ(twill_sack_tx_deadline_ns(&ends.tx), deadlines_ns[i]);
        CHECK_EQ(twill_sack_tx_on_timer(&ends.tx, deadlines_ns[i]).timeouts, i / 2 + 1);
        CHECK(twill_sack_tx_resend(&ends.tx, deadlines_ns[i], &packet) && packet.psn == i % 2);
    }
    deliver(&ends, 11500, 0, 4);
    CHECK_EQ(twill_sack_tx_deadline_ns(&ends.tx), 12010);
    close_ends(&ends);
}

Test(sack, either_kind_of_answer_ends_the_back_off)
{
    for (int nack = 0; nack < 2; nack++) {
        struct ends ends =
            open_ends((struct twill_sack_config){.window_packets = 64, .timeout_ns = 500, .max_backoff = 8});
        struct twill_sack_packet packet;
        uint64_t now_ns = 0;
        send_at(&ends, now_ns);
        for (int round = 0; round < 3; round++) {
            now_ns = twill_sack_tx_deadline_ns(&ends.tx);
            CHECK_EQ(twill_sack_tx_on_timer(&ends.tx, now_ns).timeouts, round + 1);
            CHECK(twill_sack_tx_resend(&ends.tx, now_ns, &packet));
        }
        CHECK_EQ(twill_sack_tx_deadline_ns(&ends.tx), now_ns + 4000);
        if (nack)
            twill_sack_tx_on_nack(&ends.tx, now_ns + 1, packet.psn, packet.attempt);
        else
            deliver(&ends, now_ns + 1, packet.psn, packet.attempt);
        send_at(&ends, now_ns + 2);
        CHECK_EQ(twill_sack_tx_deadline_ns(&ends.tx), now_ns + 2 + 500);
        close_ends(&ends);
    }
}

/* In whatever order the answers come, the last-sent packet that has arrived sets the deadline of the one that never
 * does. */
Test(sack, overtaking_follows_the_newest_arrival_in_any_order)
{
    struct rng rng = {7};
    for (int run = 0; run < 200; run++) {
        struct ends ends = open_ends((struct twill_sack_config){.window_packets = 64, .reorder_ns = 100000});
        uint32_t missing = (uint32_t)(run % 8), order[8], newest = 0;
        uint64_t newest_rtt_ns = 0;
        for (uint32_t psn = 0; psn < 8; psn++) {
            uint32_t place = (uint32_t)rng_below(&rng, psn + 1);
            send_at(&ends, 10 * psn + 10);
            order[psn] = psn;
            order[psn] = order[place];
            order[place] = psn;
        }
        for (uint32_t i = 0; i < 8; i++) {
            if (order[i] == missing)
                continue;
            deliver(&ends, 1000 + 33 * i, order[i], 0);
            if (order[i] >= newest)
                newest = order[i], newest_rtt_ns = 1000 + 33 * i - (10 * newest + 10);
        }
        CHECK_EQ(twill_sack_tx_deadline_ns(&ends.tx),
                 newest > missing ? 10 * missing + 10 + newest_rtt_ns + 100000 : TWILL_NEVER_NS);
        close_ends(&ends);
    }
}

Test(sack, constant_sizes_equal_the_functions)
{
    for (uint32_t window = 64; window <= TWILL_SACK_MAX_WINDOW_PACKETS; window *= 2) {
        struct twill_sack_config config = {.window_packets = window};
        CHECK(TWILL_SACK_RX_BYTES(window) == twill_sack_rx_size(config) && TWILL_SACK_RX_BYTES(window) % 8 == 0);
        CHECK(TWILL_SACK_TX_BYTES(window) == twill_sack_tx_size(config) && TWILL_SACK_TX_BYTES(window) % 8 == 0);
    }
}

Test(sack, answers_about_unsent_packets_change_only_a_counter)
{
    struct ends ends = open_ends((struct twill_sack_config){.window_packets = 128});
    for (int i = 0; i < 10; i++)
        send_at(&ends, 0);
    const struct twill_sack_ack forged[] = {
        {.next_psn = 11},
        {.next_psn = 5, .echo_psn = 10},
        {.next_psn = 5, .bitmap_psn = 5, .bitmap = 1 << 5},
        {.next_psn = 5, .bitmap_psn = 128, .bitmap = 1},
        {.next_psn = 5, .bitmap_psn = 0xfffffff0, .bitmap = 1 << 26},
    };
    struct twill_sack_tx before = ends.tx;
    for (size_t i = 0; i < COUNT_OF(forged); i++)
        CHECK_EQ(twill_sack_tx_on_ack(&ends.tx, 1, &forged[i]).packets, 0);
    CHECK_EQ(twill_sack_tx_on_nack(&ends.tx, 1, 10, 0).packets, 0);
    CHECK_EQ(ends.tx.counters.malformed, before.counters.malformed + COUNT_OF(forged) + 1);
    CHECK(twill_sack_tx_in_flight_bytes(&ends.tx) == 10000 && twill_sack_tx_room_packets(&ends.tx) == 118);
    close_ends(&ends);
}

Test(sack, random_answers_never_break_the_accounts)
{
    struct ends ends = open_ends((struct twill_sack_config){64, 8, 250, 3, 50, 5});
    struct rng rng = {1};
    uint64_t sent = 0, acked = 0;
    for (uint64_t now_ns = 0; now_ns < 200000; now_ns++) {
        struct twill_sack_packet packet;
        struct twill_sack_ack ack = {rng_next(&rng) >> rng_below(&rng, 64), rng_next32(&rng), rng_next32(&rng),
                                     rng_next32(&rng), 0};
        sent += twill_sack_tx_send(&ends.tx, now_ns, 1, &packet);
        acked += twill_sack_tx_on_ack(&ends.tx, now_ns, &ack).bytes;
        twill_sack_tx_on_nack(&ends.tx, now_ns, rng_next32(&rng), 0);
        twill_sack_tx_on_timer(&ends.tx, now_ns);
        while (twill_sack_tx_resend(&ends.tx, now_ns, &packet))
            continue;
        CHECK_EQ(twill_sack_tx_in_flight_bytes(&ends.tx), sent - acked);
    }
    CHECK(acked > 10000);
    close_ends(&ends);
}

/* A channel that delays, repeats, trims and loses, beside a model that has a plain flag for every packet. */
enum {
    PACKETS = 20000,
    IN_TRANSIT = 8192
};

struct message {
    uint64_t due_ns;
    enum {
        DATA,
        ACK,
        NACK
    } kind;
    struct twill_sack_packet packet;
    struct twill_sack_ack ack;
};

struct channel {
    struct ends ends;
    struct rng rng;
    uint32_t first_psn, mask, spread_ns, fault_percent;
    uint64_t now_ns;
    struct message transit[IN_TRANSIT];
    uint32_t count;
    bool arrived[PACKETS + 1], reported[PACKETS], acked[PACKETS + 1];
    uint32_t sent, first_missing, oldest;
};

static bool fault(struct channel *channel) { return rng_below(&channel->rng, 100) < channel->fault_percent; }
static uint32_t size_of(uint32_t index) { return 1 + index * 37 % 4096; }

/* Where a PSN lies in the whole transfer. */
static uint32_t index_of(const struct channel *channel, uint32_t psn)
{
    return channel->sent - ((channel->first_psn + channel->sent - psn) & channel->mask);
}

static void post(struct channel *channel, struct message message)
{
    for (int copies = fault(channel) ? 0 : 1 + fault(channel); copies > 0; copies--) {
        CHECK(channel->count < IN_TRANSIT);
        message.due_ns = channel->now_ns + 1 + rng_below(&channel->rng, channel->spread_ns);
        channel->transit[channel->count++] = message;
    }
}

/* Sets the flags of the packets that an ACK names, all of which must have arrived, and sums those that are new. */
static uint64_t read_ack(const struct channel *channel, const struct twill_sack_ack *ack, bool *flags)
{
    uint64_t bytes = 0;
    uint32_t whole = index_of(channel, ack->next_psn), start = index_of(channel, ack->bitmap_psn);
    uint32_t echo = index_of(channel, ack->echo_psn);
    for (uint32_t i = channel->oldest; i < channel->sent; i++) {
        if (i < whole || i == echo || (i - start < 64 && ack->bitmap >> (i - start) & 1)) {
            CHECK(channel->arrived[i]);
            bytes += flags[i] ? 0 : size_of(i);
            flags[i] = true;
        }
    }
    return bytes;
}

static void acknowledge(struct channel *channel)
{
    struct message message = {.kind = ACK};
    while (twill_sack_rx_next_ack(&channel->ends.rx, &message.ack)) {
        read_ack(channel, &message.ack, channel->reported);
        post(channel, message);
    }
    for (uint32_t i = channel->oldest; i < channel->sent; i++)
        CHECK(channel->reported[i] == channel->arrived[i]);
}

static void receive_data(struct channel *channel, struct twill_sack_packet packet)
{
    uint32_t index = index_of(channel, packet.psn);
    enum twill_sack_status wanted = channel->arrived[index]           ? TWILL_SACK_DUPLICATE
                                    : index == channel->first_missing ? TWILL_SACK_IN_ORDER
                                                                      : TWILL_SACK_OUT_OF_ORDER;
    CHECK_EQ(twill_sack_rx_on_packet(&channel->ends.rx, packet.psn, packet.attempt), wanted);
    channel->arrived[index] = true;
    while (channel->arrived[channel->first_missing])
        channel->first_missing++;
    CHECK_EQ(index_of(channel, twill_sack_rx_next_psn(&channel->ends.rx)), channel->first_missing);
    bool gap = memchr(channel->arrived + channel->first_missing, true, channel->sent - channel->first_missing);
    CHECK_EQ(twill_sack_rx_has_gap(&channel->ends.rx), gap);
}

static void receive(struct channel *channel, struct message message)
{
    struct twill_sack_tx *tx = &channel->ends.tx;
    if (message.kind == NACK) {
        twill_sack_tx_on_nack(tx, channel->now_ns, message.packet.psn, message.packet.attempt);
    } else if (message.kind == ACK) {
        uint64_t bytes = twill_sack_tx_on_ack(tx, channel->now_ns, &message.ack).bytes;
        CHECK_EQ(bytes, read_ack(channel, &message.ack, channel->acked));
        while (channel->acked[channel->oldest])
            channel->oldest++;
        CHECK_EQ(index_of(channel, twill_sack_tx_oldest_psn(tx)), channel->oldest);
    } else if (fault(channel)) {
        message.kind = NACK;
        post(channel, message);
    } else {
        receive_data(channel, message.packet);
    }
}

static void transmit(struct channel *channel)
{
    struct message message = {.kind = DATA};
    twill_sack_tx_on_timer(&channel->ends.tx, channel->now_ns);
    if (twill_sack_tx_resend(&channel->ends.tx, channel->now_ns, &message.packet)) {
        uint32_t index = index_of(channel, message.packet.psn);
        CHECK(!channel->acked[index] && message.packet.bytes == size_of(index));
        post(channel, message);
    } else if (channel->sent < PACKETS &&
               twill_sack_tx_send(&channel->ends.tx, channel->now_ns, size_of(channel->sent), &message.packet)) {
        channel->sent++;
        post(channel, message);
    }
}

static uint64_t resends_in_transfer(uint32_t window, uint32_t psn_bits, uint32_t spread_ns, uint32_t fault_percent)
{
    struct channel *channel = calloc(1, sizeof *channel);
    channel->mask = psn_bits ? (1u << psn_bits) - 1 : ~0u;
    channel->first_psn = channel->mask - 100;
    channel->spread_ns = spread_ns;
    channel->fault_percent = fault_percent;
    channel->ends = open_ends(
        (struct twill_sack_config){window, psn_bits, channel->first_psn, 1, 2 * spread_ns + 20, 2 * spread_ns + 8});
    for (; channel->oldest < PACKETS; channel->now_ns++) {
        CHECK(channel->now_ns < 100 * PACKETS);
        for (uint32_t i = channel->count; i-- > 0;) {
            struct message message = channel->transit[i];
            if (message.due_ns <= channel->now_ns) {
                channel->transit[i] = channel->transit[--channel->count];
                receive(channel, message);
            }
        }
        if (channel->now_ns % 8 == 0)
            acknowledge(channel);
        transmit(channel);
    }
    const struct twill_sack_tx *tx = &channel->ends.tx;
    CHECK(twill_sack_tx_in_flight_bytes(tx) == 0 && twill_sack_tx_room_packets(tx) == window);
    CHECK(tx->counters.malformed == 0 && twill_sack_tx_deadline_ns(tx) == TWILL_NEVER_NS);
    uint64_t resends = tx->counters.resends;
    close_ends(&channel->ends);
    free(channel);
    return resends;
}

Test(sack, reordering_alone_costs_no_resend)
{
    CHECK_EQ(resends_in_transfer(64, 10, 30, 0), 0);
    CHECK_EQ(resends_in_transfer(1024, 0, 300, 0), 0);
}

Test(sack, a_faulty_channel_delivers_each_packet_once_and_resends_little)
{
    /* One transmission in ten is lost or trimmed. Go-back-N would resend a window for each. */
    CHECK(resends_in_transfer(64, 10, 10, 5) < PACKETS / 6);
    CHECK(resends_in_transfer(512, 24, 100, 5) < PACKETS / 6);
    CHECK(resends_in_transfer(256, 0, 40, 30) < 2 * PACKETS);
}
