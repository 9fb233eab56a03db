/* The link to other hosts: RoCEv2 on a UDP socket that all processes with this address share. A multicast group needs a
 * socket of its own. */
#include <errno.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include "address.h"
#include "link.h"

enum {
    BATCH = 16,
    WANTED_BUFFER_BYTES = 4 << 20
};

static struct listener {
    int socket;
    uint32_t users;
    uint8_t gid[16];
} listeners[UDP_MAX_WATCHED];
static size_t listener_count; /* the first is the host's own address, and also sends */

static bool is_ipv4(void) { return gid_is_ipv4(port.settings.udp_gid); }

static bool set(int socket, int level, int name, int value)
{
    return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

/* The ICRC covers the IPv4 identification, which Linux leaves at 0 if the socket is unconnected and may not fragment.
 * RoCE peers send no UDP checksum, even on IPv6. A group's members on this host are served through shared memory. */
static bool tune(int socket)
{
    int interface = (int)address_at(0)->ndev_ifindex;
    if (!set(socket, SOL_SOCKET, SO_REUSEPORT, 1) || !set(socket, SOL_SOCKET, SO_RCVBUF, WANTED_BUFFER_BYTES))
        return false;
    if (is_ipv4())
        return set(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO) && set(socket, IPPROTO_IP, IP_RECVTOS, 1) &&
               set(socket, IPPROTO_IP, IP_MULTICAST_LOOP, 0);
    return set(socket, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO) &&
           set(socket, IPPROTO_IPV6, IPV6_RECVTCLASS, 1) && set(socket, IPPROTO_UDP, UDP_NO_CHECK6_RX, 1) &&
           set(socket, IPPROTO_IPV6, IPV6_MULTICAST_LOOP, 0) && set(socket, IPPROTO_IPV6, IPV6_MULTICAST_IF, interface);
}

static socklen_t name_of(union socket_address *name, const uint8_t gid[16])
{
    socklen_t length = gid_to_socket(name, gid, TWILL_PACKET_UDP_PORT);
    if (!gid_is_ipv4(gid))
        name->v6.sin6_scope_id = address_at(0)->ndev_ifindex;
    return length;
}

static int listen_at(const uint8_t gid[16])
{
    struct group_req group = {.gr_interface = address_at(0)->ndev_ifindex};
    union socket_address name;
    socklen_t length = name_of(&name, gid);
    memcpy(&group.gr_group, &name, length);
    int fd = socket(name.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || !tune(fd) || bind(fd, &name.any, length) ||
        (gid_is_multicast(gid) &&
         setsockopt(fd, is_ipv4() ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP, &group, sizeof group))) {
        int error = errno;
        close_once(&fd);
        return complain(error, "cannot use %s, UDP port 4791: %s", gid_show(gid).text, strerror(error));
    }
    struct listener *listener = &listeners[listener_count++];
    *listener = (struct listener){.socket = fd, .users = 1};
    memcpy(listener->gid, gid, 16);
    thread_wake();
    return 0;
}

int udp_open(void) { return port.settings.udp ? listen_at(port.settings.udp_gid) : 0; }

void udp_close(void)
{
    while (listener_count > 0)
        close(listeners[--listener_count].socket);
}

/* The kernel charges a datagram up to twice its size. The peer's buffer is taken to be as large as ours. */
uint32_t udp_window_bytes(void)
{
    int fd = socket(is_ipv4() ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0), bytes = 200000;
    set(fd, SOL_SOCKET, SO_RCVBUF, WANTED_BUFFER_BYTES);
    getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, &(socklen_t){sizeof bytes});
    close_once(&fd);
    return (uint32_t)earlier((uint64_t)bytes * 2 / 5, 1 << 20);
}

static struct listener *listener_of(const uint8_t gid[16])
{
    for (size_t i = 1; i < listener_count; i++)
        if (memcmp(listeners[i].gid, gid, 16) == 0)
            return &listeners[i];
    return NULL;
}

int udp_join(const uint8_t gid[16])
{
    struct listener *listener = listener_of(gid);
    if (listener)
        listener->users++;
    if (listener || listener_count == 0 || gid_is_ipv4(gid) != is_ipv4())
        return 0;
    return listener_count < UDP_MAX_WATCHED
               ? listen_at(gid)
               : explain(ENOMEM, "with --udp a process can join %d groups", UDP_MAX_WATCHED - 1);
}

void udp_leave(const uint8_t gid[16])
{
    struct listener *listener = listener_of(gid);
    if (listener && --listener->users == 0) {
        close(listener->socket);
        *listener = listeners[--listener_count];
        thread_wake();
    }
}

size_t udp_watch(struct pollfd *fds)
{
    for (size_t i = 0; i < listener_count; i++)
        fds[i] = (struct pollfd){.fd = listeners[i].socket, .events = POLLIN};
    return listener_count;
}

/* A traffic class, to send or as received. */
union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

/* The kernel makes the IP and UDP headers again, from what ours say. */
void udp_send(const uint8_t *frame, size_t bytes)
{
    bool ipv4 = frame[0] >> 4 == 4;
    uint8_t gid[16] = {[10] = 0xff, [11] = 0xff};
    memcpy(gid + (ipv4 ? 12 : 0), frame + (ipv4 ? 16 : 24), ipv4 ? 4 : 16);
    int traffic_class = ipv4 ? frame[1] : (frame[0] << 4 | frame[1] >> 4) & 0xff;
    size_t header_bytes = ipv4 ? 28 : 48;

    union socket_address name;
    union control control = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)),
                                        .cmsg_level = ipv4 ? IPPROTO_IP : IPPROTO_IPV6,
                                        .cmsg_type = ipv4 ? IP_TOS : IPV6_TCLASS}};
    memcpy(CMSG_DATA(&control.header), &traffic_class, sizeof traffic_class);
    struct iovec data = {(void *)(frame + header_bytes), bytes - header_bytes};
    struct msghdr message = {.msg_name = &name, .msg_namelen = name_of(&name, gid), .msg_iov = &data, .msg_iovlen = 1};
    message.msg_control = &control;
    message.msg_controllen = sizeof control;

    static int told;
    if (sendmsg(listeners[0].socket, &message, 0) < 0 && errno != told)
        told = complain(errno, "cannot send %zu bytes to %s: %s", bytes, gid_show(gid).text, strerror(errno));
}

static uint8_t traffic_class_of(const struct msghdr *message)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);
    int value = 0;
    if (header && header->cmsg_level == IPPROTO_IP)
        value = *CMSG_DATA(header);
    else if (header)
        memcpy(&value, CMSG_DATA(header), sizeof value);
    return (uint8_t)value;
}

static size_t read_socket(const struct listener *listener)
{
    static struct {
        uint8_t data[TWILL_PACKET_MAX_BYTES];
        struct iovec vector;
        union socket_address source;
        _Alignas(struct cmsghdr) char control[sizeof(union control)];
    } buffers[BATCH];
    struct mmsghdr messages[BATCH];
    for (int i = 0; i < BATCH; i++) {
        buffers[i].vector = (struct iovec){buffers[i].data, sizeof buffers[i].data};
        messages[i].msg_hdr = (struct msghdr){.msg_name = &buffers[i].source,
                                              .msg_namelen = sizeof buffers[i].source,
                                              .msg_iov = &buffers[i].vector,
                                              .msg_iovlen = 1,
                                              .msg_control = buffers[i].control,
                                              .msg_controllen = sizeof buffers[i].control};
    }
    int count = recvmmsg(listener->socket, messages, BATCH, MSG_DONTWAIT, NULL);
    for (int i = 0; i < count; i++) {
        uint8_t source[16];
        uint16_t source_port = gid_from_socket(source, &buffers[i].source.any);
        struct twill_packet_route route = address_route(source, listener->gid);
        route.link = TWILL_PACKET_LINK_UDP;
        route.udp_source_port = source_port;
        route.traffic_class = traffic_class_of(&messages[i].msg_hdr);
        port_on_datagram(buffers[i].data, messages[i].msg_len, &route);
    }
    return count > 0 ? (size_t)count : 0;
}

size_t udp_receive(void)
{
    size_t datagrams = 0;
    for (size_t i = 0; i < listener_count; i++)
        datagrams += read_socket(&listeners[i]);
    return datagrams;
}
