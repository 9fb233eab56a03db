/* The link between two processes: a cable of two spsc.h rings in anonymous shared memory, and a Unix socket. The socket
 * carries the memory's descriptor once, and then only wake-ups; its end tells of a death. Every ring has one writer, so
 * a process that stops or dies in the middle of a packet holds up nobody else, and the memory goes with its users.
 *
 *     ring:  | bytes, frame ... | bytes, frame ............ | 0: nothing up to the end |     in cells of a cache line
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <twill/queue/spsc.h>

#include "link.h"

struct cell {
    _Alignas(64) uint32_t frame_bytes;
    uint32_t frame_at; /* from the start of this cell */
};

#define CELLS_FOR(bytes) (uint32_t)(((bytes) + sizeof(struct cell) - 1) / sizeof(struct cell))

enum {
    CABLE_VERSION = 1,
    RING_CELLS = 8192,
    SHORT_AT = 8, /* an ACK or a short SEND fits one cell */
    LONG_AT = 24, /* within a long message, the payload starts a cell */
    MOST_CELLS = CELLS_FOR(LONG_AT + TWILL_PACKET_MAX_BYTES),
    SHOW_CELLS = 256,            /* written, before the reader is shown them */
    BATCH_CELLS = 512,           /* read from one peer, before the next has its turn */
    OPEN_CELLS = RING_CELLS / 4, /* free, before a closed gate opens */
    PREFETCH_CELLS = 32,
    MAX_BACKLOG = 16384
};

/* End 0 made it. Each end writes the ring of its own number. */
struct cable {
    uint32_t version;
    struct {
        uint32_t slot;
        atomic_bool said_goodbye;
        _Atomic uint64_t capture;
    } ends[2];
    _Alignas(128) uint8_t rings[2][TWILL_SPSC_BYTES(RING_CELLS, sizeof(struct cell))];
};

struct peer {
    struct twill_spsc_consumer in;
    struct twill_spsc_producer out;
    struct cable *cable; /* null until its descriptor has come */
    int socket, end;
    uint32_t slot;

    struct cell *span;       /* reserved */
    uint32_t written, shown; /* cells, since the start */
    const struct cell *next; /* to be read, most likely */
    uint32_t frame_at;
    uint32_t held, untold;         /* read but not released; released since we looked for a waiting writer */
    uint32_t seen_read, nudged_at; /* of our cells, by the peer */
    bool needs_flush, is_blocked;
    struct twill_nic_gate gate;
    struct parcels backlog;
    uint32_t backlog_count;
    struct peer *next_to_flush;
};

static int door = -1;
static struct peer *peers[SHM_MAX_WATCHED - 1], *by_slot[SLOTS], *to_flush;
static size_t peer_count;
static bool blocked_since_arm;

static void wake(const struct peer *peer) { send(peer->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

/* -- Making and ending links -- */

static int new_socket(void) { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); }

int shm_open_door(void)
{
    struct sockaddr_un name = network_door(port.slot);
    unlink(name.sun_path); /* of a process that was killed */
    door = new_socket();
    if (door < 0 || bind(door, (struct sockaddr *)&name, sizeof name) || listen(door, SOMAXCONN))
        return complain(errno, "%s: %s", name.sun_path, strerror(errno));
    return 0;
}

static struct peer *add_peer(int socket)
{
    struct peer *peer = peer_count < SHM_MAX_WATCHED - 1 ? calloc(1, sizeof *peer) : NULL;
    if (!peer) {
        close(socket);
        return NULL;
    }
    peer->socket = socket;
    peer->frame_at = SHORT_AT;
    STAILQ_INIT(&peer->backlog);
    thread_wake();
    return peers[peer_count++] = peer;
}

static struct cable *map_cable(int memory)
{
    struct stat status;
    if (fstat(memory, &status) || status.st_size != sizeof(struct cable))
        return NULL;
    void *cable = mmap(NULL, sizeof(struct cable), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    return cable == MAP_FAILED ? NULL : cable;
}

/* A handle that fails to attach refuses every call, so a bad ring is only a dead link. */
static void plug_in(struct peer *peer, struct cable *cable, int end)
{
    twill_spsc_producer_attach(&peer->out, cable->rings[end], sizeof cable->rings[0], sizeof(struct cell));
    twill_spsc_consumer_attach(&peer->in, cable->rings[!end], sizeof cable->rings[0], sizeof(struct cell));
    cable->ends[end].capture = capture_identity();
    peer->cable = cable;
    peer->end = end;
    peer->slot = cable->ends[!end].slot % SLOTS;
    if (!by_slot[peer->slot]) /* if both ends dialled at once, each writes to its first cable and reads both */
        by_slot[peer->slot] = peer;
}

struct descriptor_message {
    struct msghdr header;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    char byte;
};

static void start_message(struct descriptor_message *message)
{
    *message = (struct descriptor_message){
        .header = {.msg_iov = &message->data, .msg_iovlen = 1, .msg_control = message->control},
        .data = {&message->byte, 1}};
    message->header.msg_controllen = sizeof message->control;
}

static bool send_descriptor(int socket, int memory)
{
    struct descriptor_message message;
    start_message(&message);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
    *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof memory), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &memory, sizeof memory);
    return sendmsg(socket, &message.header, MSG_NOSIGNAL) == 1;
}

static struct cable *offer_cable(int socket, uint32_t slot)
{
    int memory = memfd_create("twill-verbs", MFD_CLOEXEC);
    struct cable *cable = memory < 0 || ftruncate(memory, sizeof *cable) ? NULL : map_cable(memory);
    if (cable) {
        struct twill_spsc_config config = {.capacity = RING_CELLS, .element_bytes = sizeof(struct cell)};
        cable->version = CABLE_VERSION;
        cable->ends[0].slot = port.slot;
        cable->ends[1].slot = slot;
        if (twill_spsc_init(cable->rings[0], sizeof cable->rings[0], config) ||
            twill_spsc_init(cable->rings[1], sizeof cable->rings[1], config) || !send_descriptor(socket, memory)) {
            munmap(cable, sizeof *cable);
            cable = NULL;
        }
    }
    if (!cable && errno != EPIPE)
        complain(errno, "cannot share memory with another process: %s", strerror(errno));
    close_once(&memory);
    return cable;
}

static struct peer *dial(uint32_t slot)
{
    struct sockaddr_un name = network_door(slot);
    int socket = new_socket();
    if (socket < 0)
        complain(errno, "cannot reach another process: %s", strerror(errno));
    struct cable *cable = connect(socket, (struct sockaddr *)&name, sizeof name) ? NULL : offer_cable(socket, slot);
    if (!cable) {
        close_once(&socket);
        return NULL;
    }
    struct peer *peer = add_peer(socket);
    if (peer)
        plug_in(peer, cable, 0);
    else
        munmap(cable, sizeof *cable);
    return peer;
}

struct peer *shm_peer(uint32_t slot)
{
    if (slot == 0 || slot >= SLOTS)
        return NULL;
    return by_slot[slot] ? by_slot[slot] : dial(slot);
}

static void answer_door(void)
{
    for (int socket; (socket = accept4(door, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;) {
        struct ucred caller;
        socklen_t length = sizeof caller;
        if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &caller, &length) == 0 && caller.uid == geteuid())
            add_peer(socket);
        else
            close(socket);
    }
    if (errno == EMFILE || errno == ENFILE) { /* the caller stays at the door, and we would spin */
        complain(errno, "cannot take a link from another process: %s", strerror(errno));
        port_unlock();
        sleep(1);
        port_lock();
    }
}

/* False if the peer has gone, or is of another kind. */
static bool read_socket(struct peer *peer)
{
    struct descriptor_message message;
    start_message(&message);
    ssize_t bytes = recvmsg(peer->socket, &message.header, MSG_CMSG_CLOEXEC);
    if (bytes <= 0) /* a reset says only that the peer left a wake-up unread */
        return bytes < 0 && (errno == EAGAIN || errno == ECONNRESET);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
    if (rights && rights->cmsg_type == SCM_RIGHTS) {
        int memory;
        memcpy(&memory, CMSG_DATA(rights), sizeof memory);
        struct cable *cable = peer->cable ? NULL : map_cable(memory);
        close(memory);
        if (cable && cable->version == CABLE_VERSION)
            plug_in(peer, cable, 1);
        else if (cable)
            munmap(cable, sizeof *cable);
    }
    return peer->cable;
}

static void drop_peer(size_t index)
{
    struct peer *peer = peers[index];
    peers[index] = peers[--peer_count];
    if (by_slot[peer->slot] == peer)
        by_slot[peer->slot] = NULL;
    twill_nic_admit(&port.nic, &peer->gate, SIZE_MAX);
    parcels_free(&peer->backlog);
    if (peer->cable)
        munmap(peer->cable, sizeof *peer->cable);
    close(peer->socket);
    free(peer);
}

void shm_say_goodbye(void)
{
    for (size_t i = 0; i < peer_count; i++)
        if (peers[i]->cable)
            peers[i]->cable->ends[peers[i]->end].said_goodbye = true;
    unlink(network_door(port.slot).sun_path);
}

void shm_close(void)
{
    while (peer_count > 0)
        drop_peer(0);
    to_flush = NULL;
    close_once(&door);
}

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
    return cell ? (uint8_t *)cell + peer->frame_at : NULL;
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
    cell->frame_at = peer->frame_at;
    uint32_t count = CELLS_FOR(peer->frame_at + bytes);
    peer->written += count;
    peer->frame_at = bytes >= 1024 ? LONG_AT : SHORT_AT;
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
        free(parcel);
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
            wake(peer);
    }
}

void shm_flush(void)
{
    for (struct peer *peer; (peer = to_flush);) {
        to_flush = peer->next_to_flush;
        peer->needs_flush = false;
        show(peer);
        if (twill_spsc_should_wake_consumer(&peer->out, NULL))
            wake(peer);
        release(peer);
    }
}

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
static size_t read_ring(struct peer *peer)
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
        size_t bytes = cell->frame_bytes, frame_at = cell->frame_at;
        if (bytes == 0 || bytes > TWILL_PACKET_MAX_BYTES || frame_at > LONG_AT ||
            CELLS_FOR(frame_at + bytes) > count - at) {
            at = count;
        } else {
            port_on_frame((const uint8_t *)&cells[at] + frame_at, bytes, captured);
            at += CELLS_FOR(frame_at + bytes);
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
            frames += read_ring(peers[i]);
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
            wake(peer);
        }
        peer->seen_read = read;
    }
}

bool shm_is_behind(uint32_t slot)
{
    struct peer *peer = slot < SLOTS ? by_slot[slot] : NULL;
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

size_t shm_watch(struct pollfd *fds)
{
    fds[0] = (struct pollfd){.fd = door, .events = POLLIN};
    for (size_t i = 0; i < peer_count; i++)
        fds[1 + i] = (struct pollfd){.fd = peers[i]->socket, .events = POLLIN};
    return 1 + peer_count;
}

/* Only this drops peers, so those that were watched still stand where they stood. */
void shm_on_ready(const struct pollfd *fds, size_t count)
{
    for (size_t i = count - 1; i-- > 0;) {
        struct peer *peer = peers[i];
        if (!fds[1 + i].revents || read_socket(peer))
            continue;
        while (peer->cable && read_ring(peer) > 0)
            continue;
        uint32_t slot = by_slot[peer->slot] == peer ? peer->slot : 0;
        bool said_goodbye = slot && peer->cable->ends[!peer->end].said_goodbye;
        shm_flush();
        drop_peer(i);
        if (slot)
            port_on_slot_gone(slot, said_goodbye);
    }
    if (fds[0].revents)
        answer_door();
}
