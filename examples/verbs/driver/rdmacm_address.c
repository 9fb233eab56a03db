/* librdmacm: names, addresses and ports. Every address that the port has is local, and there is no route to look up. */
#include <netdb.h>

#include "rdmacm.h"

enum {
    FIRST_FREE_PORT = 32768,
    FREE_PORTS = 28232
};

static const uint8_t ipv4_any[16] = {[10] = 0xff, [11] = 0xff};

static bool is_wildcard(const uint8_t gid[16]) { return !memcmp(gid, ipv4_any, 16) || !memcmp(gid, &in6addr_any, 16); }

static bool is_loopback(const uint8_t gid[16])
{
    return gid_is_ipv4(gid) ? gid[12] == 127 : !memcmp(gid, &in6addr_loopback, 16);
}

static int check_family(const struct sockaddr *address)
{
    return address->sa_family == AF_INET || address->sa_family == AF_INET6
               ? 0
               : explain(EAFNOSUPPORT, "address family %d is neither IPv4 nor IPv6", address->sa_family);
}

void id_store_address(struct sockaddr_storage *to, const uint8_t gid[16], uint16_t port_number)
{
    union socket_address address;
    memcpy(to, &address, gid_to_socket(&address, gid, port_number));
}

/* The port lies at one place in both families. */
EXPORTED __be16 rdma_get_src_port(struct rdma_cm_id *id) { return id->route.addr.src_sin.sin_port; }
EXPORTED __be16 rdma_get_dst_port(struct rdma_cm_id *id) { return id->route.addr.dst_sin.sin_port; }

/* -- Ports. A port belongs to one process, whose IDs share it as sockets would. -- */

static bool covers(struct id *id, const uint8_t gid[16])
{
    if (!is_wildcard(own_gid(id)))
        return memcmp(own_gid(id), gid, 16) == 0;
    return gid_is_ipv4(own_gid(id)) ? gid_is_ipv4(gid) : !(id->ipv6_only && gid_is_ipv4(gid));
}

static int claim(struct id *id, uint16_t port_number, bool may_share)
{
    uint32_t name = (uint32_t)twill_cm_service_id((enum twill_cm_space)id->verbs.ps, port_number);
    struct id *other;
    LIST_FOREACH (other, &ids, link) {
        if (other->claim != name)
            continue;
        bool both_reuse = id->reuses_address && other->reuses_address && other->stage != ID_LISTENING;
        if (!may_share || (!both_reuse && (covers(other, own_gid(id)) || covers(id, own_gid(other)))))
            return EADDRINUSE;
    }
    int error = network_claim(name);
    id->claim = error ? 0 : name;
    return error;
}

/* Processes start far apart, and so seldom try each other's ports. */
static int claim_any(struct id *id)
{
    static uint32_t serial;
    int error = EADDRINUSE;
    for (int tries = 0; tries < FREE_PORTS && error == EADDRINUSE; tries++)
        error = claim(id, (uint16_t)(FIRST_FREE_PORT + (port.slot * 4999 + serial++) % FREE_PORTS), false);
    return error;
}

int id_bind(struct id *id, const struct sockaddr *address)
{
    struct sockaddr_in any = {.sin_family = AF_INET};
    address = address ? address : (const struct sockaddr *)&any;
    if (id->stage != ID_NEW)
        return explain(EINVAL, "the ID has an address already");
    if (check_family(address) || manager_start())
        return errno;
    uint16_t port_number = gid_from_socket(own_gid(id), address);
    if (!is_wildcard(own_gid(id)) && address_index(own_gid(id)) < 0)
        return explain(EADDRNOTAVAIL, "%s is no address of " DEVICE_NAME, gid_show(own_gid(id)).text);
    if (!is_wildcard(own_gid(id)) && id_take_device(id))
        return errno;
    int error = port_number ? claim(id, port_number, true) : claim_any(id);
    if (error)
        return explain(error, "cannot bind to port %u: %s", port_number, strerror(error));
    id_store_address(&id->verbs.route.addr.src_storage, own_gid(id), (uint16_t)id->claim);
    id->stage = ID_BOUND;
    return 0;
}

void id_unbind(struct id *id)
{
    uint32_t name = id->claim;
    struct id *other;
    id->claim = 0;
    if (!name)
        return;
    LIST_FOREACH (other, &ids, link) {
        if (other->claim == name)
            return;
    }
    network_release(name);
}

EXPORTED int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
    LOCKED;
    return result_of(addr ? id_bind(id_of(id), addr) : EINVAL);
}

/* -- Resolving -- */

/* The destination itself, or else an address of its family, and loopback only as a last resort. */
static const uint8_t *source_for(const uint8_t destination[16])
{
    const uint8_t *source = NULL;
    if (address_index(destination) >= 0)
        return destination;
    for (uint32_t i = 0; address_at(i); i++)
        if (gid_is_ipv4(address_at(i)->gid.raw) == gid_is_ipv4(destination) && (!source || is_loopback(source)))
            source = address_at(i)->gid.raw;
    return source;
}

static int resolve_address(struct id *id, const struct sockaddr *source, const struct sockaddr *destination)
{
    LOCKED;
    if (!destination || id->stage > ID_BOUND)
        return explain(EINVAL, "rdma_resolve_addr: there is no destination, or the ID has one already");
    if (check_family(destination) || (id->stage == ID_NEW && id_bind(id, source && source->sa_family ? source : NULL)))
        return errno;

    uint8_t *own = own_gid(id), *peer = peer_gid(id);
    uint16_t port_number = gid_from_socket(peer, destination);
    if (is_wildcard(peer) || (port.settings.udp && is_loopback(peer)))
        memcpy(peer, port.settings.udp || gid_is_ipv4(peer) ? address_at(0)->gid.raw : in6addr_loopback.s6_addr, 16);
    const uint8_t *from = is_wildcard(own) ? source_for(peer) : own;
    if (!from || gid_is_ipv4(from) != gid_is_ipv4(peer)) {
        explain(0, "%s cannot be reached from an address of the other family", gid_show(peer).text);
        return id_raise(id, RDMA_CM_EVENT_ADDR_ERROR, -ENETUNREACH) ? 0 : errno;
    }
    if (id_take_device(id) || !id_raise(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0))
        return errno;
    memmove(own, from, 16);
    id_store_address(&id->verbs.route.addr.src_storage, own, (uint16_t)id->claim);
    id_store_address(&id->verbs.route.addr.dst_storage, peer, port_number);
    id->stage = ID_ADDRESS_RESOLVED;
    return 0;
}

EXPORTED int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
                               int timeout_ms)
{
    (void)timeout_ms;
    return id_complete(id_of(id), resolve_address(id_of(id), src_addr, dst_addr));
}

void id_take_path(struct id *id, enum ibv_mtu mtu)
{
    const struct rdma_ib_addr *ends = &id->verbs.route.addr.addr.ibaddr;
    id->path = (struct ibv_sa_path_rec){.dgid = ends->dgid,
                                        .sgid = ends->sgid,
                                        .hop_limit = 64,
                                        .traffic_class = id->traffic_class,
                                        .reversible = 1,
                                        .numb_path = 1,
                                        .pkey = ends->pkey,
                                        .mtu = (uint8_t)mtu,
                                        .packet_life_time = id->ack_timeout ? id->ack_timeout - 1 : 0};
    id->verbs.route.path_rec = &id->path;
    id->verbs.route.num_paths = 1;
}

static int resolve_route(struct id *id)
{
    LOCKED;
    if (id->stage != ID_ADDRESS_RESOLVED)
        return explain(EINVAL, "rdma_resolve_route must follow rdma_resolve_addr");
    if (!id_raise(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0))
        return errno;
    id_take_path(id, address_mtu());
    id->stage = ID_ROUTE_RESOLVED;
    return 0;
}

EXPORTED int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
    (void)timeout_ms;
    return id_complete(id_of(id), resolve_route(id_of(id)));
}

struct ibv_ah_attr id_address_of(struct id *id, const uint8_t destination[16])
{
    struct ibv_ah_attr address = {
        .grh = {.sgid_index = (uint8_t)address_index(own_gid(id)), .hop_limit = 64, .traffic_class = id->traffic_class},
        .is_global = true,
        .port_num = 1};
    memcpy(address.grh.dgid.raw, destination, 16);
    return address;
}

/* -- Names. Programs free and replace the addresses of a result, so each is a block of its own. -- */

static bool copy_address(struct sockaddr **to, socklen_t *to_length, const struct sockaddr *from, socklen_t length)
{
    if (*to || !from || length == 0)
        return true;
    if (!(*to = calloc(1, length + sizeof(struct sockaddr_storage))))
        return false;
    memcpy(*to, from, *to_length = length);
    return true;
}

EXPORTED int rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
                              struct rdma_addrinfo **res)
{
    if (!node && !service && !hints)
        return result_of(EINVAL);
    const struct rdma_addrinfo wish = hints ? *hints : (struct rdma_addrinfo){0};
    bool is_passive = wish.ai_flags & RAI_PASSIVE;
    bool is_reliable = wish.ai_qp_type ? wish.ai_qp_type != IBV_QPT_UD
                                       : wish.ai_port_space != RDMA_PS_UDP && wish.ai_port_space != RDMA_PS_IPOIB;
    struct addrinfo *found = NULL;
    struct addrinfo question = {.ai_flags = (is_passive ? AI_PASSIVE : 0) |
                                            (wish.ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
                                .ai_family = wish.ai_family,
                                .ai_socktype = is_reliable ? SOCK_STREAM : SOCK_DGRAM};
    int error = node || service ? getaddrinfo(node, service, &question, &found) : 0;
    if (error)
        return error;

    struct rdma_addrinfo *answer = calloc(1, sizeof *answer);
    bool is_whole =
        answer &&
        (!found ||
         copy_address(is_passive ? &answer->ai_src_addr : &answer->ai_dst_addr,
                      is_passive ? &answer->ai_src_len : &answer->ai_dst_len, found->ai_addr, found->ai_addrlen)) &&
        (found || copy_address(&answer->ai_dst_addr, &answer->ai_dst_len, wish.ai_dst_addr, wish.ai_dst_len)) &&
        copy_address(&answer->ai_src_addr, &answer->ai_src_len, wish.ai_src_addr, wish.ai_src_len);
    int family = found ? found->ai_family : wish.ai_family;
    if (found)
        freeaddrinfo(found);
    if (!is_whole) {
        rdma_freeaddrinfo(answer);
        return result_of(ENOMEM);
    }
    answer->ai_flags = wish.ai_flags;
    answer->ai_family = family;
    answer->ai_qp_type = wish.ai_qp_type ? wish.ai_qp_type : is_reliable ? IBV_QPT_RC : IBV_QPT_UD;
    answer->ai_port_space = wish.ai_port_space ? wish.ai_port_space : is_reliable ? RDMA_PS_TCP : RDMA_PS_UDP;
    *res = answer;
    return 0;
}

EXPORTED void rdma_freeaddrinfo(struct rdma_addrinfo *res)
{
    for (struct rdma_addrinfo *next; res; res = next) {
        next = res->ai_next;
        free(res->ai_src_addr);
        free(res->ai_dst_addr);
        free(res);
    }
}
