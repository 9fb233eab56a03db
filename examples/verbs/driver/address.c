#include "address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "port.h"

static const uint8_t ipv4_loopback[16] = {[10] = 0xff, [11] = 0xff, [12] = 127, [15] = 1};
static struct ibv_gid_entry table[MAX_GIDS];
static uint32_t gid_count;
static enum ibv_mtu mtu = IBV_MTU_4096;

bool gid_is_ipv4(const uint8_t gid[16]) { return memcmp(gid, ipv4_loopback, 12) == 0; }

bool gid_is_multicast(const uint8_t gid[16]) { return gid_is_ipv4(gid) ? gid[12] >> 4 == 14 : gid[0] == 0xff; }

struct gid_text gid_show(const uint8_t gid[16])
{
    struct gid_text shown;
    bool ipv4 = gid_is_ipv4(gid);
    inet_ntop(ipv4 ? AF_INET : AF_INET6, gid + (ipv4 ? 12 : 0), shown.text, sizeof shown.text);
    return shown;
}

socklen_t gid_to_socket(union socket_address *out, const uint8_t gid[16], uint16_t port_number)
{
    memset(out, 0, sizeof *out);
    if (gid_is_ipv4(gid)) {
        out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port_number)};
        memcpy(&out->v4.sin_addr, gid + 12, 4);
        return sizeof out->v4;
    }
    out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port_number)};
    memcpy(&out->v6.sin6_addr, gid, 16);
    return sizeof out->v6;
}

uint16_t gid_from_socket(uint8_t gid[16], const struct sockaddr *in)
{
    union socket_address copy;
    if (in->sa_family == AF_INET) {
        memcpy(&copy, in, sizeof copy.v4);
        memcpy(gid, ipv4_loopback, 12);
        memcpy(gid + 12, &copy.v4.sin_addr, 4);
        return ntohs(copy.v4.sin_port);
    }
    memcpy(&copy, in, sizeof copy.v6);
    memcpy(gid, &copy.v6.sin6_addr, 16);
    return ntohs(copy.v6.sin6_port);
}

static int add(const uint8_t gid[16], unsigned interface)
{
    if (gid_count == MAX_GIDS)
        return -1;
    table[gid_count] = (struct ibv_gid_entry){
        .gid_index = gid_count, .port_num = 1, .gid_type = IBV_GID_TYPE_ROCE_V2, .ndev_ifindex = interface};
    memcpy(table[gid_count].gid.raw, gid, 16);
    return (int)gid_count++;
}

int address_index(const uint8_t gid[16])
{
    for (uint32_t i = 0; i < gid_count; i++)
        if (memcmp(table[i].gid.raw, gid, 16) == 0)
            return (int)i;
    return !port.settings.udp && memcmp(gid, ipv4_loopback, 13) == 0 ? add(gid, table[0].ndev_ifindex) : -1;
}

/* The largest whose packets the interface carries whole. */
static void fit_mtu(const char *interface)
{
    const int header_bytes = 40 + 8 + 12 + 20 + 4;
    struct ifreq request = {0};
    memcpy(request.ifr_name, interface, strnlen(interface, IFNAMSIZ - 1));
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (ioctl(fd, SIOCGIFMTU, &request) == 0)
        while (mtu > IBV_MTU_256 && (128 << mtu) + header_bytes > request.ifr_mtu)
            mtu--;
    close_once(&fd);
}

/* Programs written for RoCE adapters take index 0 or index 1. */
void address_open(void)
{
    const uint8_t *first = port.settings.udp ? port.settings.udp_gid : ipv4_loopback;
    unsigned loopback = if_nametoindex("lo");
    add(first, loopback);
    add(first, loopback);
    if (!port.settings.udp)
        add(in6addr_loopback.s6_addr, loopback);

    struct ifaddrs *list;
    if (getifaddrs(&list))
        return;
    for (const struct ifaddrs *at = list; at; at = at->ifa_next) {
        uint8_t gid[16];
        if (!at->ifa_addr || (at->ifa_addr->sa_family != AF_INET && at->ifa_addr->sa_family != AF_INET6))
            continue;
        gid_from_socket(gid, at->ifa_addr);
        if (!port.settings.udp && address_index(gid) < 0) {
            add(gid, if_nametoindex(at->ifa_name));
        } else if (port.settings.udp && memcmp(gid, first, 16) == 0) {
            table[0].ndev_ifindex = table[1].ndev_ifindex = if_nametoindex(at->ifa_name);
            fit_mtu(at->ifa_name);
        }
    }
    freeifaddrs(list);
}

const struct ibv_gid_entry *address_at(uint32_t index) { return index < gid_count ? &table[index] : NULL; }

bool address_is_here(const uint8_t gid[16])
{
    return !port.settings.udp || memcmp(gid, port.settings.udp_gid, 16) == 0;
}

enum ibv_mtu address_mtu(void) { return mtu; }

struct twill_packet_route address_route(const uint8_t source[16], const uint8_t destination[16])
{
    struct twill_packet_route route = twill_packet_route_ipv6(source, destination);
    route.link = TWILL_PACKET_LINK_IP;
    if (gid_is_ipv4(destination))
        route.framing = TWILL_PACKET_ROCE_V2_IPV4;
    if (port.settings.udp) /* the socket's, since the ICRC covers it */
        route.udp_source_port = TWILL_PACKET_UDP_PORT;
    return route;
}

int address_resolve(struct twill_packet_route *route, const struct ibv_ah_attr *attributes)
{
    const struct ibv_global_route *grh = &attributes->grh;
    const uint8_t *destination = grh->dgid.raw;
    const struct ibv_gid_entry *source = address_at(grh->sgid_index);
    if (attributes->port_num != 1)
        return explain(EINVAL, "the address names port %d, and twill0 has only port 1", attributes->port_num);
    if (!attributes->is_global)
        return explain(EINVAL, "the address has no GRH, and RoCE needs one: give the program a GID index, such as 0");
    if (!source)
        return explain(EINVAL, "the address names GID index %d, and the port has %u", grh->sgid_index, gid_count);

    /* On this host a group of either family can be reached from any index. */
    for (uint32_t i = 0; gid_is_multicast(destination) && i < gid_count; i++)
        if (gid_is_ipv4(source->gid.raw) != gid_is_ipv4(destination))
            source = &table[i];
    if (gid_is_ipv4(source->gid.raw) != gid_is_ipv4(destination))
        return explain(EINVAL, "%s cannot be reached from %s, which is GID index %d", gid_show(destination).text,
                       gid_show(source->gid.raw).text, grh->sgid_index);

    *route = address_route(source->gid.raw, destination);
    route->flow_label = gid_is_ipv4(destination) ? 0 : grh->flow_label & IB_GRH_FLOWLABEL_MASK;
    route->hop_limit = grh->hop_limit ? grh->hop_limit : route->hop_limit;
    route->traffic_class = grh->traffic_class;
    if (port.settings.cc)
        route->traffic_class = (uint8_t)((grh->traffic_class & ~TWILL_PACKET_ECN_MASK) | TWILL_PACKET_ECN_ECT0);
    return 0;
}
