/* Carries packets between nic.h and the links, and runs the timers. */
#undef TWILL_SIMD /* the build turns it off for the other files, which sum no packets and then compile far faster */

#include <stdlib.h>

#include "address.h"
#include "link.h"
#include "manager.h"

#define UDP_PATIENCE_S 10
#define GRACE_NS (5 * SECOND_NS) /* from a peer's death to the failure of queue pairs that have not noticed it */

enum {
    BATCH_PACKETS = 64 /* and then the lock is let go */
};

static uint64_t give_up_ns = TWILL_NEVER_NS; /* the earliest of all pairs */

static struct pair *pair_of(struct twill_nic_qp *nic_pair) { return (struct pair *)nic_pair; }

static uint32_t slot_of(const struct twill_packet_route *route, uint32_t dest_qp)
{
    if (dest_qp == TWILL_QP_MULTICAST)
        return GROUP;
    if (!address_is_here(route->destination_gid))
        return OTHER_HOST;
    return dest_qp >> SLOT_SHIFT < SLOTS ? dest_qp >> SLOT_SHIFT : 0;
}

static uint32_t slot_of_management(const struct twill_packet *packet)
{
    uint32_t slot = manager_slot_of(packet);
    return slot < SLOTS && shm_peer(slot) ? slot : port.slot;
}

static void pass_on_events(void)
{
    for (struct twill_nic_event event; twill_nic_next_event(&port.nic, &event);) {
        if (event.kind == TWILL_NIC_EVENT_CONGESTION)
            congestion_on_events(pair_of(event.pair), &event.congestion);
        else
            device_on_event(&event);
    }
}

/* -- Time -- */

/* An adapter answers even when its program stands still in a debugger, or gets no CPU. Ours cannot, so a timeout counts
 * only if the peer has read all that we sent. Of another host we cannot know that, and wait for a while. */
static bool deserves_patience(struct pair *pair)
{
    uint64_t accepted = pair->nic.qp.counters.received[TWILL_QP_PACKET_ACCEPTED];
    if (pair->silent_since_ns == 0 || accepted != pair->accepted_then) {
        pair->silent_since_ns = port.now_ns;
        pair->accepted_then = accepted;
    }
    double silent_s = (double)(port.now_ns - pair->silent_since_ns) / 1e9, patience_s = port.settings.patience_s;
    if (pair->peer_slot || !port.settings.udp)
        return shm_is_behind(pair->peer_slot) && (patience_s < 0 || silent_s < patience_s);
    return silent_s < (patience_s < 0 ? UDP_PATIENCE_S : patience_s);
}

static void run_ack_timers(void)
{
    for (struct twill_nic_qp *overdue; (overdue = twill_nic_overdue(&port.nic, port.now_ns));) {
        if (deserves_patience(pair_of(overdue)))
            twill_qp_excuse_timeout(&overdue->qp, port.now_ns);
        else
            twill_qp_on_timer(&overdue->qp, port.now_ns);
        twill_nic_doorbell(&port.nic, overdue);
    }
}

/* On hardware a queue pair that only waits for receives never learns that its peer has died, and a test would hang. */
void port_on_slot_gone(uint32_t slot, bool said_goodbye)
{
    struct pair *pair;
    LIST_FOREACH (pair, &port.pairs, link) {
        if (pair->peer_slot == slot && !said_goodbye) {
            pair->peer_died = true;
            pair->give_up_ns = port.now_ns + GRACE_NS;
            give_up_ns = earlier(give_up_ns, pair->give_up_ns);
        }
    }
    manager_on_slot_gone(slot);
}

static void give_up_on_the_dead(void)
{
    struct pair *pair;
    give_up_ns = TWILL_NEVER_NS;
    LIST_FOREACH (pair, &port.pairs, link) {
        if (pair->give_up_ns <= port.now_ns) {
            pair->give_up_ns = TWILL_NEVER_NS;
            twill_qp_give_up(&pair->nic.qp, TWILL_QP_RETRIES_EXCEEDED);
            twill_nic_doorbell(&port.nic, &pair->nic);
        }
        give_up_ns = earlier(give_up_ns, pair->give_up_ns);
    }
}

uint64_t port_deadline_ns(void)
{
    uint64_t deadline_ns = earlier(earlier(wire_deadline_ns(), manager_deadline_ns()), give_up_ns);
    if (!wire_has_room()) /* then nothing goes before the wire's deadline */
        return deadline_ns;
    return twill_nic_has_work(&port.nic) ? 0 : earlier(deadline_ns, twill_nic_deadline_ns(&port.nic));
}

/* -- Sending -- */

static size_t build(const struct twill_nic_turn *turn, uint8_t *room)
{
    guard.is_up = true;
    size_t bytes = twill_nic_build(&port.nic, port.now_ns, turn, room, TWILL_PACKET_MAX_BYTES);
    guard.is_up = false;
    if (guard.pages)
        guard_blame(pair_of(turn->pair));
    return pair_of(turn->pair)->touched_hole ? 0 : bytes;
}

static size_t send_over_wire(const struct twill_nic_turn *turn, uint32_t slot)
{
    uint8_t frame[TWILL_PACKET_MAX_BYTES];
    size_t bytes = build(turn, frame);
    if (bytes == 0)
        return 0;
    struct pair *pair = pair_of(turn->pair);
    bool arrives = wire_send(slot, frame, bytes);
    if (turn->is_control) {
        free(pair->lost_ack);
        pair->lost_ack = arrives ? NULL : parcel_of(slot, frame, bytes);
    }
    return bytes;
}

/* A full ring holds data back, as a paused link would, and no packet is lost. */
static void take_turn(const struct twill_nic_turn *turn)
{
    uint32_t slot = slot_of(turn->route, turn->dest_qp);
    struct peer *peer = slot < SLOTS ? shm_peer(slot) : NULL;
    uint8_t *room = peer ? shm_reserve(peer) : NULL;
    size_t bytes;
    if (peer && !room && !turn->is_control) {
        shm_defer(peer, turn);
        return;
    }
    if (room && wire_is_plain()) {
        bytes = build(turn, room);
        shm_commit(peer, bytes);
    } else {
        bytes = send_over_wire(turn, slot);
    }
    port.tally.sent += bytes > 0;
    if (pair_of(turn->pair)->sender && bytes > 0 && !turn->is_control)
        congestion_on_send(pair_of(turn->pair), bytes);
}

static bool send_what_is_due(void)
{
    int turns = 0;
    run_ack_timers();
    pass_on_events();
    for (struct twill_nic_turn turn;
         turns < BATCH_PACKETS && wire_has_room() && twill_nic_next_turn(&port.nic, port.now_ns, &turn); turns++)
        take_turn(&turn);
    return turns > 0;
}

void port_transmit(void)
{
    if (twill_nic_has_work(&port.nic)) {
        port_clock();
        send_what_is_due();
    }
    shm_flush();
    pass_on_events();
}

void port_send(const struct twill_packet_route *route, const struct twill_packet_transport *transport,
               const void *payload, size_t payload_bytes)
{
    uint8_t frame[TWILL_PACKET_MAX_BYTES];
    struct twill_packet packet;
    size_t bytes = twill_packet_build(frame, sizeof frame, route, transport, payload, payload_bytes);
    if (twill_packet_parse(&packet, frame, bytes, TWILL_PACKET_LINK_IP))
        return;
    port_clock();
    send_what_is_due();
    wire_send(address_is_here(route->destination_gid) ? slot_of_management(&packet) : OTHER_HOST, frame, bytes);
    port.tally.sent++;
}

/* -- Receiving -- */

static void on_arrival(const struct twill_nic_arrival *arrival, const struct twill_packet *packet)
{
    guard.is_up = false;
    if (guard.pages)
        guard_blame(pair_of(arrival->pair));
    if (arrival->verdict == TWILL_NIC_PACKET_MANAGEMENT)
        manager_on_packet(packet);
    else if (arrival->verdict == TWILL_NIC_PACKET_ACCEPTED)
        device_on_delivery(pair_of(arrival->pair));
    else if (port.settings.explain)
        explain_arrival(arrival, packet);
}

void port_on_frame(const void *frame, size_t bytes, bool captured)
{
    struct twill_packet packet;
    if (!captured)
        capture_frame(frame, bytes);
    guard.is_up = true;
    struct twill_nic_arrival arrival =
        twill_nic_on_frame(&port.nic, port.now_ns, &packet, frame, bytes, TWILL_PACKET_LINK_IP);
    on_arrival(&arrival, &packet);
}

/* The processes of a host share its UDP port, and the kernel hands a datagram to any one of them. For the capture and
 * the rings, the headers that the socket took off are made up again. */
void port_on_datagram(const void *data, size_t bytes, const struct twill_packet_route *route)
{
    struct twill_packet packet;
    uint32_t slot = port.slot;
    if (twill_packet_parse_udp(&packet, data, bytes, route) == TWILL_PACKET_OK) {
        uint32_t dest_qp = packet.transport.dest_qp;
        if (dest_qp != TWILL_QP_MULTICAST) /* a group's members each have a socket */
            slot = dest_qp == 1 ? slot_of_management(&packet) : slot_of(route, dest_qp);
        if ((slot != port.slot || port.settings.pcap) && twill_packet_check_icrc(&packet) != TWILL_PACKET_CRC_BAD) {
            uint8_t frame[TWILL_PACKET_MAX_BYTES];
            struct twill_packet_route whole = *route;
            whole.link = TWILL_PACKET_LINK_IP;
            size_t frame_bytes = twill_packet_build(frame, sizeof frame, &whole, &packet.transport, packet.payload,
                                                    packet.payload_bytes);
            capture_frame(frame, frame_bytes);
            if (slot != port.slot && shm_peer(slot)) {
                shm_send(slot, frame, frame_bytes);
                return;
            }
        }
    }
    guard.is_up = true;
    struct twill_nic_arrival arrival = twill_nic_on_udp(&port.nic, port.now_ns, &packet, data, bytes, route);
    on_arrival(&arrival, &packet);
}

bool port_is_quiet(void)
{
    return shm_is_quiet() && !twill_nic_has_work(&port.nic) && wire_is_plain() && !port.settings.udp;
}

bool port_progress(void)
{
    port_clock();
    wire_progress();
    bool moved = shm_receive() + udp_receive() > 0;
    if (give_up_ns <= port.now_ns)
        give_up_on_the_dead();
    if (manager_deadline_ns() <= port.now_ns)
        manager_on_timer();
    moved |= send_what_is_due();
    shm_flush();
    pass_on_events();
    return moved;
}
