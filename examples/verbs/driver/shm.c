/* Frames through the rings of cable.h. */
#include "cable.h"

#define CELLS_FOR(bytes) (uint32_t)(((bytes) + sizeof(struct cell) - 1) / sizeof(struct cell))

enum {
    SHORT_AT = 8, /* an ACK or a short SEND fits one cell */
    LONG_AT = 24, /* within a long message, the payload starts a cell */
    MOST_CELLS = CELLS_FOR(LONG_AT + TWILL_PACKET_MAX_BYTES),
    SHOW_CELLS = 256,            /* written, before the reader is shown them */
    BATCH_CELLS = 512,           /* read from one peer, before the next has its turn */
    OPEN_CELLS = RING_CELLS / 4, /* free, before a closed gate opens */
    PREFETCH_CELLS = 32,
    MAX_BACKLOG = 16384
};

static struct peer *to_flush;
static bool blocked_since_arm;

/* -- Writing -- */

static void show(struct peer *peer)
{
    twill_spsc_commit(&peer->out, peer->written - peer->shown);
    peer->shown = peer->written;
}

static void flush_later(struct peer *peer)
{
    if (!peer->needs_flush) {
        peer->needs_flush = true;
        peer->next_to_flush = to_flush;
        to_flush = peer;
    }
}

static struct cell *next_cells(struct peer *peer, uint32_t count)
{
    uint32_t unshown = peer->written - peer->shown, granted;
    peer->span = twill_spsc_reserve(&peer->out, unshown + count, &granted);
    return granted == unshown + count ? peer->span + unshown : NULL;
}

static uint32_t frame_at(const struct peer *peer) { return peer->writes_long_frames ? LONG_AT : SHORT_AT; }

static uint8_t *reserve(struct peer *peer)
{
    uint32_t to_end = RING_CELLS - peer->written % RING_CELLS;
    if (to_end < MOST_CELLS) {
        struct cell *filler = next_cells(peer, to_end);
        if (!filler)
            return NULL;
        filler->frame_bytes = 0;
        peer->written += to_end;
        flush_later(peer);
    }
    if (peer->written % RING_CELLS == 0)
        show(peer);
    struct cell *cell = next_cells(peer, MOST_CELLS);
    return cell ? (uint8_t *)cell + frame_at(peer) : NULL;
}

uint8_t *shm_reserve(struct peer *peer) { return peer->is_blocked ? NULL : reserve(peer); }

/* Takes the line from the reader's cache ahead of time. GCC's builtin would fetch it only for reading. */
static void prefetch_to_write(const struct cell *cell)
{
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(cell));
#else
    __builtin_prefetch(cell, 1);
#endif
}

void shm_commit(struct peer *peer, size_t bytes)
{
    if (bytes == 0)
        return;
    struct cell *cell = &peer->span[peer->written - peer->shown];
    cell->frame_bytes = (uint32_t)bytes;
    cell->frame_at = frame_at(peer);
    uint32_t count = CELLS_FOR(frame_at(peer) + bytes);
    peer->written += count;
    peer->writes_long_frames = bytes >= 1024;
    for (uint32_t i = 0; i < count + 2; i++) /* the next frame is likely to be as long */
        prefetch_to_write(cell + count + i);
    if (peer->written - peer->shown >= SHOW_CELLS)
        show(peer);
    flush_later(peer);
}

static void block(struct peer *peer)
{
    blocked_since_arm |= !peer->is_blocked;
    peer->is_blocked = true;
}

void shm_defer(struct peer *peer, const struct twill_nic_turn *turn)
{
    twill_nic_defer(&peer->gate, turn);
    block(peer);
}

static bool copy_in(struct peer *peer, const void *frame, size_t bytes)
{
    uint8_t *room = reserve(peer);
    if (room) {
        memcpy(room, frame, bytes);
        shm_commit(peer, bytes);
    }
    return room;
}

void shm_send(uint32_t slot, const void *frame, size_t bytes)
{
    struct peer *peer = shm_peer(slot);
    if (!peer || (peer->backlog_count == 0 && copy_in(peer, frame, bytes)) || peer->backlog_count == MAX_BACKLOG)
        return;
    struct parcel *parcel = parcel_of(slot, frame, bytes);
    if (parcel) {
        STAILQ_INSERT_TAIL(&peer->backlog, parcel, link);
        peer->backlog_count++;
        block(peer);
    }
}

void shm_send_to_group(const void *frame, size_t bytes)
{
    uint8_t wanted[SLOTS];
    network_multicast_slots(wanted);
    for (uint32_t slot = 1; slot < SLOTS; slot++)
        if (wanted[slot])
            shm_send(slot, frame, bytes);
}

static void unblock(struct peer *peer)
{
    if (twill_spsc_room(&peer->out) < OPEN_CELLS)
        return;
    for (struct parcel *parcel; (parcel = STAILQ_FIRST(&peer->backlog));) {
        if (!copy_in(peer, parcel->frame, parcel->bytes))
            return;
        STAILQ_REMOVE_HEAD(&peer->backlog, link);
        peer->backlog_count--;
        parcel_free(parcel);
    }
    peer->is_blocked = false;
    twill_nic_admit(&port.nic, &peer->gate, SIZE_MAX);
}

/* A writer waits only at a full ring, so an occasional look for one is enough. */
static void release(struct peer *peer)
{
    twill_spsc_release(&peer->in, peer->held);
    peer->untold += peer->held;
    peer->held = 0;
    if (peer->untold >= OPEN_CELLS) {
        peer->untold = 0;
        if (twill_spsc_should_wake_producer(&peer->in, NULL))
            peer_wake(peer);
    }
}

void shm_flush(void)
{
    for (struct peer *peer; (peer = to_flush);) {
        to_flush = peer->next_to_flush;
        peer->needs_flush = false;
        show(peer);
        if (twill_spsc_should_wake_consumer(&peer->out, NULL))
            peer_wake(peer);
        release(peer);
    }
}

void peers_abandon(void) { to_flush = NULL; }

bool shm_drain(void)
{
    bool left = false;
    for (size_t i = 0; i < peer_count; i++) {
        if (peers[i]->backlog_count > 0)
            unblock(peers[i]);
        left |= peers[i]->backlog_count > 0;
    }
    shm_flush();
    return left;
}

/* -- Reading -- */

/* The cells are released with the next flush, so the peer sees that we are behind until their ACKs are out. */
size_t peer_read(struct peer *peer)
{
    uint32_t count, at = 0;
    size_t frames = 0;
    release(peer);
    const struct cell *cells = twill_spsc_peek(&peer->in, BATCH_CELLS + MOST_CELLS, &count);
    if (!cells)
        return 0;
    for (uint32_t i = 0; i < count && i < PREFETCH_CELLS; i++)
        __builtin_prefetch(&cells[i]);
    bool captured = !port.settings.pcap || peer->cable->ends[!peer->end].capture == capture_identity();
    for (; at < count && at < BATCH_CELLS; frames++) {
        const volatile struct cell *cell = &cells[at];
        size_t bytes = cell->frame_bytes, offset = cell->frame_at;
        if (bytes == 0 || bytes > TWILL_PACKET_MAX_BYTES || offset > LONG_AT ||
            CELLS_FOR(offset + bytes) > count - at) {
            at = count;
        } else {
            port_on_frame((const uint8_t *)&cells[at] + offset, bytes, captured);
            at += CELLS_FOR(offset + bytes);
        }
    }
    peer->next = &cells[at];
    peer->held = at;
    flush_later(peer);
    return frames;
}

bool shm_is_quiet(void)
{
    for (size_t i = 0; i < peer_count; i++) {
        uint32_t count;
        __builtin_prefetch(peers[i]->next); /* so that its miss overlaps that of the ring's position */
        if (peers[i]->cable && (twill_spsc_peek(&peers[i]->in, 1, &count) || peers[i]->is_blocked))
            return false;
    }
    return true;
}

size_t shm_receive(void)
{
    size_t frames = 0;
    for (size_t i = 0; i < peer_count; i++) {
        if (peers[i]->cable)
            frames += peer_read(peers[i]);
        if (peers[i]->is_blocked)
            unblock(peers[i]);
    }
    return frames;
}

/* -- Waiting -- */

static uint32_t read_by(struct peer *peer) { return peer->shown - (RING_CELLS - twill_spsc_room(&peer->out)); }

void shm_nudge(void)
{
    for (size_t i = 0; i < peer_count; i++) {
        struct peer *peer = peers[i];
        if (peer->seen_read == peer->shown)
            continue;
        uint32_t read = read_by(peer);
        if (read == peer->seen_read && read + 1 != peer->nudged_at) {
            peer->nudged_at = read + 1;
            peer_wake(peer);
        }
        peer->seen_read = read;
    }
}

bool shm_is_behind(uint32_t slot)
{
    struct peer *peer = slot < SLOTS ? peer_by_slot[slot] : NULL;
    return peer && (read_by(peer) != peer->written || twill_spsc_count(&peer->in) > 0);
}

bool shm_arm(void)
{
    blocked_since_arm = false;
    for (size_t i = 0; i < peer_count; i++) {
        struct peer *peer = peers[i];
        if (!peer->cable || twill_spsc_consumer_error(&peer->in) || twill_spsc_producer_error(&peer->out))
            continue;
        if (!twill_spsc_consumer_arm(&peer->in, 1, NULL) ||
            (peer->is_blocked && !twill_spsc_producer_arm(&peer->out, OPEN_CELLS, NULL)))
            return false;
    }
    return true;
}

bool shm_needs_arming(void) { return blocked_since_arm; }
