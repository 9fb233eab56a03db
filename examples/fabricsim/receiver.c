#include "receiver.h"

#include <string.h>

#include "flows.h"

/* Turns a packet round, so that its mark, its count of switches and its telemetry go back as they came. */
static void answer(struct sim *sim, struct packet *packet, enum packet_kind kind)
{
    const uint32_t sender = packet->source;
    packet->kind = (uint8_t)kind;
    packet->source = packet->destination;
    packet->destination = sender;
    packet->bytes = sim->model->framing.ack_bytes;
    packet->lane = packet->base_lane;
    packet->queues_as_data = kind == PACKET_ACK && sim->options->queue_acks;
    port_forward(sim, packet->source, packet);
}

static void send_ack(struct sim *sim, struct packet *packet, const struct twill_sack_ack *ack)
{
    packet->ack.bitmap = ack->bitmap;
    packet->ack.bitmap_psn = ack->bitmap_psn;
    packet->ack.next_psn = ack->next_psn;
    sim->results->totals.acks++;
    answer(sim, packet, PACKET_ACK);
}

/* Now and then it takes several ACKs. The mark goes with the first. */
static void acknowledge(struct sim *sim, struct connection *connection, struct packet *packet)
{
    struct twill_sack_ack acks[2];
    connection->unreported_bytes = 0;
    if (!twill_sack_rx_next_ack(&connection->rx, &acks[0])) {
        packet_free(&sim->pool, packet);
        return;
    }
    while (twill_sack_rx_next_ack(&connection->rx, &acks[1])) {
        send_ack(sim, memcpy(packet_new(&sim->pool), packet, sim->pool.packet_bytes), &acks[0]);
        packet->marked = false;
        acks[0] = acks[1];
    }
    send_ack(sim, packet, &acks[0]);
}

void receiver_on_data(struct sim *sim, struct connection *connection, struct packet *packet)
{
    const bool is_first = connection->delivered_bytes == 0;
    const bool is_new = twill_sack_rx_on_packet(&connection->rx, packet->psn, packet->attempt) < TWILL_SACK_DUPLICATE;
    if (is_new) {
        uint32_t payload_bytes = packet->bytes - sim->model->framing.header_bytes;
        connection->delivered_bytes += payload_bytes;
        sim->results->totals.delivered_bytes += payload_bytes;
        if (--connection->missing_packets == 0)
            flow_on_received(sim, connection->flow);
    }
    const bool has_gap = twill_sack_rx_has_gap(&connection->rx);
    const bool is_asked = packet->wants_ack || (connection->owes_ack && !has_gap);
    connection->owes_ack = (connection->owes_ack || packet->wants_ack) && has_gap;
    connection->unreported_bytes += packet->bytes;
    if (is_first || !is_new || is_asked || packet->marked || connection->unreported_bytes >= connection->rx_ack_bytes)
        acknowledge(sim, connection, packet);
    else
        packet_free(&sim->pool, packet);
}

void receiver_on_trimmed(struct sim *sim, struct packet *packet) { answer(sim, packet, PACKET_NACK); }
