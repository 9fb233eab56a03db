/* The port's addresses, and routes from them. A GID is an IPv6 address, or ::ffff:a.b.c.d. These need the lock. */
#ifndef EXAMPLES_VERBS_ADDRESS_H
#define EXAMPLES_VERBS_ADDRESS_H

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <twill/rdma/packet.h>

enum {
    MAX_GIDS = 32
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct gid_text {
    char text[INET6_ADDRSTRLEN];
};

bool gid_is_ipv4(const uint8_t gid[16]);
bool gid_is_multicast(const uint8_t gid[16]);
struct gid_text gid_show(const uint8_t gid[16]);
/* Port numbers are in the host's byte order. The first returns the length of `out`, and the second the port number. */
socklen_t gid_to_socket(union socket_address *out, const uint8_t gid[16], uint16_t port_number);
uint16_t gid_from_socket(uint8_t gid[16], const struct sockaddr *in);

/* The table. With --udp it holds that address, twice. Otherwise it holds 127.0.0.1 twice, ::1 and the addresses of the
 * machine's interfaces, and address_index() adds any other of 127.0.0.0/8. */
void address_open(void);
/* Null or -1 if the port has no such address. */
const struct ibv_gid_entry *address_at(uint32_t index);
int address_index(const uint8_t gid[16]);

/* Whether packets for it go through shared memory. Without --udp all do. */
bool address_is_here(const uint8_t gid[16]);
enum ibv_mtu address_mtu(void);

/* A route for qp.h and port_send(). The two addresses are of one family. */
struct twill_packet_route address_route(const uint8_t source[16], const uint8_t destination[16]);
/* The same from the attributes of verbs. Returns 0 or an errno. */
int address_resolve(struct twill_packet_route *route, const struct ibv_ah_attr *attributes);

#endif
