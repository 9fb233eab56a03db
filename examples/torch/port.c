#include "port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    FIRST_QP = 2, /* each end gives a queue pair the number of the rank that it leads to, plus this */
    BATCH_PACKETS = 16,
    SHORTEST_TIMEOUT = 11, /* 8 ms; it doubles while the peer is silent */
    LONGEST_TIMEOUT = 16,
    WANTED_BUFFER_BYTES = 4 << 20,
    MAX_WINDOW_BYTES = 256 << 10
};

struct batch {
    struct mmsghdr messages[BATCH_PACKETS];
    struct iovec data[BATCH_PACKETS];
    struct sockaddr_in names[BATCH_PACKETS];
    uint8_t packets[BATCH_PACKETS][TWILL_PACKET_MAX_BYTES];
};

bool port_fail(struct port *port, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!*port->error)
        vsnprintf(port->error, sizeof port->error, format, arguments);
    va_end(arguments);
    return false;
}

static struct sockaddr_in name_of(struct card card)
{
    return (struct sockaddr_in){AF_INET, htons((uint16_t)card.udp_port), {htonl(card.address)}, {0}};
}

static bool is_named(struct card card, const struct sockaddr_in *name)
{
    return card.address == ntohl(name->sin_addr.s_addr) && card.udp_port == ntohs(name->sin_port);
}

static struct twill_packet_route route_between(struct card source, struct card destination)
{
    struct twill_packet_route route = twill_packet_route_ipv4(source.address, destination.address);
    route.link = TWILL_PACKET_LINK_UDP;
    route.udp_source_port = (uint16_t)source.udp_port;
    route.udp_destination_port = (uint16_t)destination.udp_port;
    return route;
}

/* -- Set-up -- */

static bool set_option(int socket, int level, int name, int value)
{
    return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

bool port_open(struct port *port, const char *address)
{
    struct sockaddr_in name = {.sin_family = AF_INET};
    socklen_t length = sizeof name;
    port->socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (port->ranks > PORT_MAX_RANKS)
        return port_fail(port, "a group has %d ranks at most", PORT_MAX_RANKS);
    if (inet_pton(AF_INET, address, &name.sin_addr) != 1 || name.sin_addr.s_addr == INADDR_ANY)
        return port_fail(port, "'%s' is not the IPv4 address of an interface", address);
    /* The ICRC covers the IPv4 identification, which Linux leaves at 0 if the socket may not fragment. */
    if (port->socket < 0 || !set_option(port->socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO) ||
        !set_option(port->socket, IPPROTO_IP, IP_RECVERR, 1) ||
        !set_option(port->socket, SOL_SOCKET, SO_RCVBUF, WANTED_BUFFER_BYTES) ||
        bind(port->socket, (struct sockaddr *)&name, length) != 0 ||
        getsockname(port->socket, (struct sockaddr *)&name, &length) != 0 ||
        getrandom(&port->rng, sizeof port->rng, 0) < 0)
        return port_fail(port, "cannot open a socket on %s: %s", address, strerror(errno));
    port->card = (struct card){ntohl(name.sin_addr.s_addr), ntohs(name.sin_port), rng_below(&port->rng, 1 << 24)};
    port->rng = (struct rng){port->rank};

    struct twill_mr_keys keys;
    port->peers = calloc(port->ranks, sizeof *port->peers);
    if (!port->peers ||
        twill_mr_init(&port->regions, port->region_memory, sizeof port->region_memory,
                      (struct twill_mr_config){PORT_MAX_REGIONS}) ||
        twill_mr_register(&port->regions, &keys, twill_mr_region_of(NULL, SIZE_MAX, 0, TWILL_MR_LOCAL_WRITE)))
        return port_fail(port, "out of memory");
    port->lkey = keys.lkey;
    return true;
}

/* All peers together must fit the socket's buffer, where a packet costs over twice its size. Theirs is taken to be as
 * large as ours. */
static uint64_t window_bytes(const struct port *port)
{
    int buffer_bytes = 0;
    socklen_t length = sizeof buffer_bytes;
    getsockopt(port->socket, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, &length);
    const uint64_t share_bytes = (uint64_t)buffer_bytes / 3 / (port->ranks - 1);
    return share_bytes < MAX_WINDOW_BYTES ? share_bytes : MAX_WINDOW_BYTES;
}

static bool is_loopback(struct card card) { return card.address >> 24 == 127; }

static bool connect_peer(struct port *port, uint32_t rank, struct card card)
{
    struct peer *peer = &port->peers[rank];
    if (is_loopback(card) != is_loopback(port->card))
        return port_fail(port, "rank %u cannot be reached: set TWILL_TORCH_ADDRESS on every rank, or on none", rank);
    struct twill_qp_config config =
        twill_qp_config_default(TWILL_QP_RC, FIRST_QP + rank, &port->regions, &peer->cq, PORT_DEPTH);
    config.max_sges = PORT_MAX_SGES;
    config.responder_resources = 0;
    config.signal_all = true;
    const struct twill_packet_route route = route_between(port->card, card);
    struct twill_qp_attributes attributes = twill_qp_attributes_default(&route, FIRST_QP + port->rank);
    attributes.access = TWILL_MR_REMOTE_WRITE;
    attributes.mtu_bytes = is_loopback(card) ? 4096 : 1024;
    attributes.send_psn = port->card.first_psn;
    attributes.receive_psn = card.first_psn;
    attributes.timeout = peer->timeout = SHORTEST_TIMEOUT;
    peer->card = card;
    if (twill_qp_cq_init(&peer->cq, peer->cq_memory, sizeof peer->cq_memory,
                         (struct twill_qp_cq_config){2 * PORT_DEPTH}) ||
        twill_qp_init(&peer->qp, peer->qp_memory, sizeof peer->qp_memory, config) ||
        twill_qp_connect(&peer->qp, &attributes))
        return port_fail(port, "rank %u gave a bad address", rank);
    twill_qp_set_window(&peer->qp, window_bytes(port));
    return true;
}

bool port_connect(struct port *port, const struct card *cards)
{
    for (uint32_t rank = 0; rank < port->ranks; rank++)
        if (rank != port->rank && !connect_peer(port, rank, cards[rank]))
            return false;
    return true;
}

void port_close(struct port *port)
{
    if (port->socket >= 0)
        close(port->socket);
    port->socket = -1;
    free(port->peers);
    port->peers = NULL;
}

/* -- Packets -- */

static void prepare(struct batch *batch, unsigned index, size_t bytes)
{
    batch->data[index] = (struct iovec){batch->packets[index], bytes};
    batch->messages[index].msg_hdr = (struct msghdr){.msg_name = &batch->names[index],
                                                     .msg_namelen = sizeof batch->names[index],
                                                     .msg_iov = &batch->data[index],
                                                     .msg_iovlen = 1};
}

/* The address is checked by the queue pair, and the UDP port here. */
static void take_packet(struct port *port, uint64_t now_ns, const struct sockaddr_in *name, const uint8_t *data,
                        size_t bytes)
{
    const struct card source = {ntohl(name->sin_addr.s_addr), ntohs(name->sin_port), 0};
    const struct twill_packet_route route = route_between(source, port->card);
    struct twill_packet packet;
    if (twill_packet_parse_udp(&packet, data, bytes, &route))
        return;
    const uint32_t rank = packet.transport.dest_qp - FIRST_QP;
    if (rank < port->ranks && rank != port->rank && is_named(port->peers[rank].card, name))
        port->counters.received +=
            twill_qp_on_packet(&port->peers[rank].qp, now_ns, &packet) == TWILL_QP_PACKET_ACCEPTED;
}

/* ICMP's "port unreachable" is how we learn that a process has died. */
static void take_errors(struct port *port)
{
    struct sockaddr_in name;
    union {
        struct cmsghdr header;
        char bytes[256];
    } control;
    for (;;) {
        struct msghdr message = {
            .msg_name = &name, .msg_namelen = sizeof name, .msg_control = &control, .msg_controllen = sizeof control};
        if (recvmsg(port->socket, &message, MSG_ERRQUEUE | MSG_DONTWAIT) < 0)
            return;
        uint32_t cause = 0; /* the first field of a sock_extended_err */
        if (CMSG_FIRSTHDR(&message))
            memcpy(&cause, CMSG_DATA(&control.header), sizeof cause);
        for (uint32_t rank = 0; rank < port->ranks && cause == ECONNREFUSED; rank++)
            port->peers[rank].is_unreachable |= is_named(port->peers[rank].card, &name);
    }
}

void port_receive(struct port *port, uint64_t now_ns)
{
    struct batch batch;
    for (unsigned i = 0; i < BATCH_PACKETS; i++)
        prepare(&batch, i, sizeof batch.packets[i]);
    const int count = recvmmsg(port->socket, batch.messages, BATCH_PACKETS, MSG_DONTWAIT, NULL);
    for (int i = 0; i < count; i++)
        take_packet(port, now_ns, &batch.names[i], batch.packets[i], batch.messages[i].msg_len);
    if (count < 0 && errno == EAGAIN) /* only now, so that a peer's last words come first */
        take_errors(port);
}

/* A peer may be stopped, as in a debugger, so a timeout uses up no retry. The group's own timeout is the limit. */
static void run_timer(struct peer *peer, uint64_t now_ns)
{
    twill_qp_excuse_timeout(&peer->qp, now_ns);
    const struct twill_qp_events events = twill_qp_take_events(&peer->qp);
    if (events.flags & TWILL_QP_EVENT_TIMEOUT && peer->timeout < LONGEST_TIMEOUT)
        peer->timeout++;
    else if (events.acked_packets != 0)
        peer->timeout = SHORTEST_TIMEOUT;
    twill_qp_set_timeout(&peer->qp, peer->timeout);
}

/* An error may be left over from an earlier packet, so each packet gets a second try. After that it counts as lost. */
static void transmit(struct port *port, struct mmsghdr *messages, unsigned count)
{
    for (unsigned done = 0, failures = 0; done < count && failures < 2;) {
        const int sent = sendmmsg(port->socket, messages + done, count - done, 0);
        failures = sent < 0 ? failures + 1 : 0;
        done += sent < 0 ? 0 : (unsigned)sent;
        if (failures == 2 && errno != ENOBUFS && errno != ECONNREFUSED)
            port_fail(port, "cannot send: %s", strerror(errno));
    }
}

void port_send(struct port *port, uint64_t now_ns)
{
    struct batch batch;
    for (uint32_t rank = 0; rank < port->ranks; rank++) {
        struct peer *peer = &port->peers[rank];
        if (rank == port->rank)
            continue;
        run_timer(peer, now_ns);
        const uint64_t resent = peer->qp.counters.resent;
        unsigned count = 0;
        for (unsigned i = 0; i < BATCH_PACKETS; i++) {
            const size_t bytes =
                twill_qp_next_packet(&peer->qp, now_ns, batch.packets[count], sizeof batch.packets[count]);
            if (bytes == 0)
                break;
            port->counters.sent++;
            if (port->loss > 0 && rng_real(&port->rng) < port->loss) {
                port->counters.dropped++;
                continue;
            }
            batch.names[count] = name_of(peer->card);
            prepare(&batch, count++, bytes);
        }
        port->counters.resent += peer->qp.counters.resent - resent;
        transmit(port, batch.messages, count);
    }
}

uint64_t port_deadline_ns(const struct port *port)
{
    uint64_t deadline_ns = TWILL_NEVER_NS;
    for (uint32_t rank = 0; rank < port->ranks; rank++) {
        const struct twill_qp *qp = &port->peers[rank].qp;
        const uint64_t own_ns = rank == port->rank      ? TWILL_NEVER_NS
                                : twill_qp_has_work(qp) ? 0
                                                        : twill_qp_deadline_ns(qp);
        deadline_ns = own_ns < deadline_ns ? own_ns : deadline_ns;
    }
    return deadline_ns;
}
