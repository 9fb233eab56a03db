/* What happens to a packet between its sender and the link, in this order: loss, corruption, reordering, the queue of
 * the bottleneck with its ECN marks, the delay, and the capture. */
#include <stdlib.h>

#include "common/rng.h"
#include "link.h"

#define OVERTAKE_NS 200000u /* that a reordered packet waits for the next one */
#define LEAD_NS 200000u     /* of packets in the bottleneck's queue, so that it stays busy while the sender sleeps */

enum {
    SHORT_BYTES = 2048,
    MAX_SPARES = 1024,
    MAX_FLIGHT_BYTES = 32 << 20,
    ETHERNET_BYTES = 38 /* header, FCS, preamble and gap */
};

static struct parcels flight = STAILQ_HEAD_INITIALIZER(flight);
static struct parcels spares = STAILQ_HEAD_INITIALIZER(spares);
static size_t flight_bytes, flight_limit_bytes, spare_count;
static struct parcel *overtaken;
static struct rng rng;
static struct twill_ecn_config ecn;
static bool is_plain, takes_time, marks;
static double ns_per_byte, queue_limit_ns;
static uint64_t busy_until_ps, epoch_ns; /* of the bottleneck, counted from the epoch */

struct parcel *parcel_of(uint32_t slot, const void *frame, size_t bytes)
{
    struct parcel *parcel = bytes > SHORT_BYTES ? STAILQ_FIRST(&spares) : NULL;
    if (parcel) {
        STAILQ_REMOVE_HEAD(&spares, link);
        spare_count--;
    } else if (!(parcel = malloc(sizeof *parcel + (bytes > SHORT_BYTES ? TWILL_PACKET_MAX_BYTES : bytes)))) {
        return NULL;
    }
    *parcel = (struct parcel){.slot = slot, .bytes = (uint32_t)bytes};
    memcpy(parcel->frame, frame, bytes);
    return parcel;
}

/* Long ones are kept: free() would hand their pages back to the kernel after every burst. */
void parcel_free(struct parcel *parcel)
{
    if (parcel->bytes <= SHORT_BYTES || spare_count == MAX_SPARES) {
        free(parcel);
        return;
    }
    STAILQ_INSERT_HEAD(&spares, parcel, link);
    spare_count++;
}

void parcels_free(struct parcels *parcels)
{
    for (struct parcel *parcel; (parcel = STAILQ_FIRST(parcels));) {
        STAILQ_REMOVE_HEAD(parcels, link);
        free(parcel);
    }
}

void wire_open(const struct twill_ecn_config *marking)
{
    const struct settings *settings = &port.settings;
    rng = (struct rng){settings->seed};
    takes_time = settings->delay_us > 0 || settings->gbps > 0 || settings->reorder > 0;
    is_plain = !takes_time && settings->loss == 0 && settings->corrupt == 0 && !settings->pcap;
    ns_per_byte = settings->gbps > 0 ? 8 / settings->gbps : 0;
    if ((marks = marking && settings->gbps > 0))
        ecn = *marking;
    /* A controller needs a queue deep enough to be felt. When that is full the sender is paused, as by PFC. */
    queue_limit_ns = settings->cc ? 20 * LEAD_NS + 2 * (double)ecn.max_bytes * ns_per_byte : LEAD_NS;
    /* Without a bottleneck: what the delay holds at 32 Gb/s. More would only wait for the ring. */
    double enough_bytes = settings->gbps > 0 ? MAX_FLIGHT_BYTES : 4 * (LEAD_NS / 4.0 + 1000 * settings->delay_us);
    flight_limit_bytes = earlier((uint64_t)enough_bytes, MAX_FLIGHT_BYTES);
    epoch_ns = port_clock();
}

void wire_after_fork(void)
{
    parcels_free(&flight);
    free(overtaken);
    overtaken = NULL;
    flight_bytes = busy_until_ps = 0;
}

bool wire_is_plain(void) { return is_plain; }

static double queue_ns(void)
{
    uint64_t now_ps = (port.now_ns - epoch_ns) * 1000;
    return busy_until_ps > now_ps ? (double)(busy_until_ps - now_ps) / 1000 : 0;
}

bool wire_has_room(void) { return !takes_time || (flight_bytes < flight_limit_bytes && queue_ns() <= queue_limit_ns); }

static void deliver(uint32_t slot, const uint8_t *frame, size_t bytes)
{
    capture_frame(frame, bytes);
    if (slot < SLOTS)
        shm_send(slot, frame, bytes);
    if (slot == GROUP)
        shm_send_to_group(frame, bytes);
    if (slot >= OTHER_HOST && port.settings.udp)
        udp_send(frame, bytes);
}

void wire_send_safely(struct parcel *parcel)
{
    double wait_ns = queue_ns();
    if (marks && twill_ecn_should_mark(&ecn, (uint64_t)(wait_ns / ns_per_byte), rng_next32(&rng)))
        port.tally.marked += twill_packet_mark_congestion(parcel->frame, parcel->bytes, TWILL_PACKET_LINK_IP);
    wait_ns += (parcel->bytes + ETHERNET_BYTES) * ns_per_byte;
    busy_until_ps = (port.now_ns - epoch_ns) * 1000 + (uint64_t)(wait_ns * 1000);
    parcel->due_ns = port.now_ns + (uint64_t)(wait_ns + port.settings.delay_us * 1000);
    STAILQ_INSERT_TAIL(&flight, parcel, link);
    flight_bytes += parcel->bytes;
}

static void let_overtaken_go(void)
{
    wire_send_safely(overtaken);
    overtaken = NULL;
}

static bool happens(double probability) { return probability > 0 && rng_real(&rng) < probability; }

static void pass(uint32_t slot, const uint8_t *frame, size_t bytes)
{
    struct parcel *parcel = takes_time ? parcel_of(slot, frame, bytes) : NULL;
    if (!parcel) {
        deliver(slot, frame, bytes);
    } else if (!overtaken && happens(port.settings.reorder)) {
        overtaken = parcel;
        overtaken->due_ns = port.now_ns + OVERTAKE_NS;
    } else {
        wire_send_safely(parcel);
        port.tally.reordered += overtaken != NULL;
        if (overtaken)
            let_overtaken_go();
    }
}

/* Flips a bit that the ICRC covers: one from the BTH's destination on. A socket hides the IPv4 identification, which
 * the ICRC covers too, so twill on another host could not tell; such a packet is dropped here, as an adapter would drop
 * it. */
static void pass_corrupted(uint32_t slot, uint8_t *frame, size_t bytes)
{
    bool ipv4 = frame[0] >> 4 == 4;
    size_t first = (ipv4 ? 20 : 40) + 8 + 5;
    uint32_t bit = rng_below(&rng, (uint32_t)(8 * (bytes - first)));
    if (ipv4 && slot >= OTHER_HOST && port.settings.udp)
        return;
    frame[first + bit / 8] ^= (uint8_t)(1u << bit % 8);
    pass(slot, frame, bytes);
    frame[first + bit / 8] ^= (uint8_t)(1u << bit % 8);
}

bool wire_send(uint32_t slot, uint8_t *frame, size_t bytes)
{
    if (happens(port.settings.loss)) {
        port.tally.lost++;
        return false;
    }
    if (happens(port.settings.corrupt)) {
        port.tally.corrupted++;
        pass_corrupted(slot, frame, bytes);
        return false;
    }
    pass(slot, frame, bytes);
    return true;
}

void wire_progress(void)
{
    if (overtaken && overtaken->due_ns <= port.now_ns)
        let_overtaken_go();
    for (struct parcel *parcel; (parcel = STAILQ_FIRST(&flight)) && parcel->due_ns <= port.now_ns;) {
        STAILQ_REMOVE_HEAD(&flight, link);
        flight_bytes -= parcel->bytes;
        deliver(parcel->slot, parcel->frame, parcel->bytes);
        parcel_free(parcel);
    }
}

uint64_t wire_deadline_ns(void)
{
    uint64_t deadline_ns = overtaken ? overtaken->due_ns : TWILL_NEVER_NS;
    if (queue_ns() > queue_limit_ns)
        deadline_ns = earlier(deadline_ns, port.now_ns + (uint64_t)(queue_ns() - queue_limit_ns / 2));
    return STAILQ_EMPTY(&flight) ? deadline_ns : earlier(deadline_ns, STAILQ_FIRST(&flight)->due_ns);
}
