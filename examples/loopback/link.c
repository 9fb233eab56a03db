/* The link layer, in modelled time: credits and a pacer hold back the sender, and a slow receiver steers both.
 * Data crosses the noisy lane, with or without link retry. Credits, totals and CNPs have a clean channel of their own.
 */
#include "link.h"

#include <errno.h>
#include <string.h>
#include <twill/rdma/crc.h>

#include "common/cli.h"

#define LINE_BPS 100000000000u

static const struct twill_ecn_config marking = {
    .min_bytes = 32000, .max_bytes = 200000, .max_probability_q24 = 1 << 20};

static uint32_t blocks_of(uint32_t payload_bytes)
{
    return twill_credit_blocks(twill_credit_config_infiniband(), NUMBER_BYTES + payload_bytes + CRC_BYTES);
}

static void notify_host(struct link *link)
{
    if (twill_cq_should_notify(&link->completions))
        sem_post(&link->interrupt);
}

static void complete(struct link *link, uint64_t number, uint32_t bytes, uint8_t status)
{
    twill_cq_push(&link->completions, &(struct twill_cq_entry){.work_id = number, .bytes = bytes, .status = status});
    if (number % (QUEUE_DEPTH / 2) == 0) /* a wake-up costs more than a packet does */
        notify_host(link);
}

static void give_up_before(struct link *link, uint64_t number)
{
    for (; link->receiver.expected < number; link->receiver.expected++)
        complete(link, link->receiver.expected, 0, COMPLETION_LOST);
}

/* ---- The sender ---- */

/* Modelled time stands still while the link waits for the host, so one seed always gives the same run. */
static const struct packet *next_packet(struct link *link)
{
    uint32_t granted;
    const struct packet *packet;
    while (!(packet = packets_peek(&link->ring, 1, &granted))) {
        notify_host(link);
        if (twill_spsc_consumer_arm(&link->ring, 1, NULL))
            sem_wait(&link->doorbell);
    }
    return packet;
}

/* Hands the next packet to the lane or the replay buffer, if the pacer and the credits allow it. */
static bool start_packet(struct link *link, uint64_t now_ns)
{
    struct sender *sender = &link->sender;
    const struct packet *packet = next_packet(link);
    sender->at_end = !packet->bytes;
    if (sender->at_end)
        return false;
    if (!twill_pacer_ready(&sender->pacer, now_ns)) {
        sender->pacer_wait_steps++;
        return false;
    }
    uint32_t sequence; /* the low bits of the packet's number, which the frame carries anyway */
    uint8_t *frame = link->retry ? twill_replay_tx_reserve(&sender->replay, FRAME_BYTES, &sequence) : sender->frame;
    if (!frame)
        return false;
    if (!twill_credit_tx_take(&sender->credits, blocks_of(packet->bytes))) {
        sender->credit_wait_steps++;
        return false;
    }

    uint32_t bytes = NUMBER_BYTES + packet->bytes;
    memcpy(frame, &sender->started, NUMBER_BYTES);
    uint32_t crc =
        twill_crc32_copy(twill_crc32(0, frame, NUMBER_BYTES), frame + NUMBER_BYTES, packet->payload, packet->bytes);
    for (int i = 0; i < CRC_BYTES; i++)
        frame[bytes++] = (uint8_t)(crc >> 8 * i);
    twill_spsc_release(&link->ring, 1);

    twill_pacer_on_send(&sender->pacer, now_ns, bytes);
    twill_dcqcn_on_send(&sender->flow, &link->dcqcn, now_ns, bytes);
    if (link->retry)
        twill_replay_tx_commit(&sender->replay, bytes);
    else
        lane_start_frame(&link->lane, frame, bytes);
    sender->started++;
    return true;
}

static void send_once(struct link *link, uint64_t now_ns)
{
    struct sender *sender = &link->sender;
    while (lane_wants_frame(&link->lane)) {
        sender->finished = sender->started;
        sender->finished_total = twill_credit_tx_total(&sender->credits);
        if (!start_packet(link, now_ns))
            break;
    }
}

/* A replay needs no credits: its first sending took them. Once the link is down, all that is left fails. */
static void send_with_retry(struct link *link, uint64_t now_ns, uint64_t ctlos)
{
    struct twill_replay_tx *replay = &link->sender.replay;
    struct twill_replay_message message;
    if (!twill_replay_ctlos_parse(&message, ctlos))
        twill_replay_tx_on_message(replay, now_ns, &message);
    twill_replay_tx_on_timer(replay, now_ns);
    if (twill_replay_tx_state(replay) == TWILL_REPLAY_DOWN) {
        give_up_before(link, link->sender.started);
        while (next_packet(link)->bytes) {
            twill_spsc_release(&link->ring, 1); /* first: the host takes a completion to mean a free slot */
            give_up_before(link, ++link->sender.started);
        }
        link->sender.at_end = true;
    }
    for (struct twill_replay_frame frame; lane_wants_frame(&link->lane);) {
        if (twill_replay_tx_next_frame(replay, now_ns, &frame))
            lane_start_frame(&link->lane, frame.data, frame.bytes);
        else if (!start_packet(link, now_ns))
            break;
    }
}

static void send_step(struct link *link, uint64_t now_ns, struct feedback feedback)
{
    struct sender *sender = &link->sender;
    twill_credit_tx_update(&sender->credits, feedback.credit_limit);
    if (feedback.cnp)
        twill_dcqcn_on_cnp(&sender->flow, &link->dcqcn, now_ns);
    twill_dcqcn_on_timer(&sender->flow, &link->dcqcn, now_ns);
    uint64_t rate_bps = twill_dcqcn_rate_bps(&sender->flow);
    twill_pacer_set_rate(&sender->pacer, rate_bps);
    sender->lowest_bps = rate_bps < sender->lowest_bps ? rate_bps : sender->lowest_bps;

    if (link->retry)
        send_with_retry(link, now_ns, feedback.ctlos);
    else
        send_once(link, now_ns);
}

/* ---- The receiver ---- */

/* Puts a frame into the buffer if it is sound. True: it was marked. */
static bool admit(struct link *link, uint64_t now_ns, const struct twill_64b66b_frame *frame)
{
    struct receiver *receiver = &link->receiver;
    uint64_t number;
    if (frame->status != TWILL_64B66B_FRAME_GOOD || frame->bytes <= NUMBER_BYTES + CRC_BYTES ||
        twill_crc32(0, frame->data, frame->bytes) != TWILL_CRC32_RESIDUE) {
        receiver->bad_crcs += frame->status == TWILL_64B66B_FRAME_GOOD;
        twill_replay_rx_on_bad_frame(&receiver->replay);
        return false;
    }
    memcpy(&number, frame->data, NUMBER_BYTES);
    if (link->retry && (twill_replay_rx_on_frame(&receiver->replay, now_ns, number % (1 << SEQUENCE_BITS)) ||
                        number < receiver->expected)) /* the latter: given up, when the link went down */
        return false;
    uint32_t bytes = (uint32_t)frame->bytes - NUMBER_BYTES - CRC_BYTES;
    uint32_t queue_bytes = (BUFFER_BLOCKS - twill_credit_rx_free_blocks(&receiver->credits)) * 64;
    if (!twill_credit_rx_accept(&receiver->credits, blocks_of(bytes)))
        return false;
    give_up_before(link, number);

    size_t slot = receiver->in++ % BUFFER_PACKETS;
    receiver->buffer[slot].number = receiver->expected++;
    receiver->buffer[slot].packet.bytes = bytes;
    memcpy(receiver->buffer[slot].packet.payload, frame->data + NUMBER_BYTES, bytes);
    return twill_ecn_should_mark(&marking, queue_bytes, rng_next32(&receiver->rng));
}

static void drain(struct link *link, uint64_t now_ns)
{
    struct receiver *receiver = &link->receiver;
    for (; receiver->out < receiver->in; receiver->out++) {
        size_t slot = receiver->out % BUFFER_PACKETS;
        const struct packet *packet = &receiver->buffer[slot].packet;
        if (!twill_pacer_take(&receiver->drain, now_ns, packet->bytes))
            break;
        if (link->out && !fwrite(packet->payload, packet->bytes, 1, link->out))
            cli_refuse("%s: %s", link->out_path, strerror(errno));
        twill_credit_rx_release(&receiver->credits, blocks_of(packet->bytes));
        complete(link, receiver->buffer[slot].number, packet->bytes, COMPLETION_GOOD);
    }
}

/* The way back is as noisy as the lane, so an answer is lost as often as a codeword has been. */
static uint64_t answer(struct link *link, uint64_t now_ns)
{
    struct twill_replay_message message;
    if (!link->retry || !twill_replay_rx_next_message(&link->receiver.replay, now_ns, &message))
        return 0;
    double loss = (double)link->lane.codewords[TWILL_RSFEC_UNCORRECTABLE] / (double)(link->steps + 1) / STEP_CODEWORDS;
    bool lost = rng_real(&link->receiver.rng) < loss;
    link->receiver.lost_answers += lost;
    return lost ? 0 : twill_replay_ctlos_build(&message);
}

static struct feedback receive_step(struct link *link, uint64_t now_ns)
{
    struct receiver *receiver = &link->receiver;
    bool cnp = twill_dcqcn_rx_on_timer(&receiver->limiter, &link->dcqcn, now_ns);
    for (struct twill_64b66b_frame frame; lane_next_frame(&link->lane, &frame);) {
        if (admit(link, now_ns, &frame)) {
            receiver->marks++;
            cnp |= twill_dcqcn_rx_on_mark(&receiver->limiter, &link->dcqcn, now_ns);
        }
    }

    /* The sender's totals show what never arrived, and win back its credits. */
    if (!link->retry && receiver->expected <= link->sender.finished) {
        give_up_before(link, link->sender.finished);
        twill_credit_rx_sync(&receiver->credits, link->sender.finished_total);
    }
    drain(link, now_ns);
    return (struct feedback){twill_credit_rx_limit(&receiver->credits), cnp, answer(link, now_ns)};
}

/* ---- Both ---- */

static void link_init(struct link *link)
{
    struct sender *sender = &link->sender;
    struct receiver *receiver = &link->receiver;
    const uint32_t step_bytes = STEP_BLOCKS * 8; /* each pacer may be looked at one step late */
    link->dcqcn = twill_dcqcn_config_paper(LINE_BPS, RETURN_STEPS * STEP_PS / 1000);
    lane_init(&link->lane, link->snr_db, link->seed);

    twill_credit_tx_init(&sender->credits, twill_credit_config_infiniband());
    twill_pacer_init(&sender->pacer, (struct twill_pacer_config){LINE_BPS, 2 * step_bytes});
    twill_dcqcn_init(&sender->flow, &link->dcqcn);
    sender->lowest_bps = LINE_BPS;

    twill_credit_rx_init(&receiver->credits, twill_credit_config_infiniband(), BUFFER_BLOCKS);
    twill_pacer_init(&receiver->drain, (struct twill_pacer_config){RECEIVER_GBPS * 1000000000ull, step_bytes});
    twill_dcqcn_rx_init(&receiver->limiter);
    receiver->rng.state = ~link->seed;

    static uint64_t replay_buffer[TWILL_REPLAY_TX_BYTES(REPLAY_BYTES) / 8];
    struct twill_replay_config retry =
        twill_replay_config_ultra_ethernet(LINE_BPS, (RETURN_STEPS + 1) * STEP_PS / 1000, FRAME_BYTES);
    retry.buffer_bytes = REPLAY_BYTES;
    retry.handshake = false; /* both ends start in step */
    twill_replay_tx_init(&sender->replay, replay_buffer, sizeof replay_buffer, retry);
    twill_replay_rx_init(&receiver->replay, retry);
}

void *link_run(void *argument)
{
    struct link *link = argument;
    link_init(link);
    const struct receiver *receiver = &link->receiver;
    for (; !link->sender.at_end || receiver->expected < link->sender.started || receiver->out < receiver->in;
         link->steps++) {
        uint64_t now_ns = link->steps * STEP_PS / 1000;
        struct feedback *feedback = &link->returning[link->steps % RETURN_STEPS];
        send_step(link, now_ns, *feedback);
        lane_step(&link->lane);
        *feedback = receive_step(link, now_ns);
    }
    notify_host(link);
    return NULL;
}
