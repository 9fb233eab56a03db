/* Making and ending the links of cable.h. */
#include "cable.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

struct peer *peers[SHM_MAX_WATCHED - 1], *peer_by_slot[SLOTS];
size_t peer_count;

static int door = -1;

void peer_wake(const struct peer *peer) { send(peer->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL); }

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
    if (!peer_by_slot[peer->slot]) /* if both ends dialled at once, each writes to its first cable and reads both */
        peer_by_slot[peer->slot] = peer;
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
    return peer_by_slot[slot] ? peer_by_slot[slot] : dial(slot);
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
    if (peer_by_slot[peer->slot] == peer)
        peer_by_slot[peer->slot] = NULL;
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
    peers_abandon();
    close_once(&door);
}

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
        while (peer->cable && peer_read(peer) > 0)
            continue;
        uint32_t slot = peer_by_slot[peer->slot] == peer ? peer->slot : 0;
        bool said_goodbye = slot && peer->cable->ends[!peer->end].said_goodbye;
        shm_flush();
        drop_peer(i);
        if (slot)
            port_on_slot_gone(slot, said_goodbye);
    }
    if (fds[0].revents)
        answer_door();
}
