/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/ipoib.h 0.2: IP over InfiniBand (IPoIB) and Ethernet over InfiniBand (EoIB).
 *
 * Both put a 4-byte header at the start of a SEND's payload. IPoIB finds its peers by ARP, with 20-byte link addresses
 * that name a queue pair, and maps each IP multicast group to a multicast GID (RFC 4391).
 *
 *     uint8_t payload[TWILL_IPOIB_HEADER_BYTES + TWILL_IPOIB_ARP_BYTES], group[16];
 *     struct twill_ipoib_arp ask = {.operation = TWILL_IPOIB_ARP_REQUEST, .sender = {.qp = 0x48},
 *                                   .sender_ip = 0xc0000201, .target_ip = 0xc0000202};
 *     twill_ipoib_build(payload, TWILL_IPOIB_TYPE_ARP);
 *     twill_ipoib_arp_build(payload + TWILL_IPOIB_HEADER_BYTES, &ask);
 *     twill_ipoib_broadcast_gid(group, 0xffff, TWILL_IPOIB_SCOPE_LINK);   // send it to ff12:401b:ffff::ffff:ffff
 *
 *     struct twill_ipoib_frame frame;
 *     struct twill_ipoib_arp heard;
 *     if (twill_ipoib_parse(&frame, payload, sizeof payload) ||
 *         twill_ipoib_arp_parse(&heard, frame.payload, frame.payload_bytes))
 *         return 1;
 *     assert(heard.sender.qp == 0x48 && heard.target_ip == 0xc0000202);
 *
 * No capture confirms EoIB, or the GID of an IPv4 group other than broadcast.
 *
 * Needs: nothing. Threads: any. Knobs: TWILL_API.
 */
#ifndef TWILL_RDMA_IPOIB_H
#define TWILL_RDMA_IPOIB_H 200
#define TWILL_IPOIB_RELEASE 200

/* shared: base */
#if defined(__KERNEL__) && defined(__linux__)
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif
#ifndef TWILL_API
#ifdef __CUDACC__
#define TWILL_API static inline __host__ __device__ __attribute__((__unused__))
#else
#define TWILL_API static inline __attribute__((__unused__))
#endif
#endif
#ifndef TWILL_ASSERT
#define TWILL_ASSERT(condition) ((void)0)
#endif
/* end shared */

#define TWILL_IPOIB_HEADER_BYTES 4 /* of IPoIB and of EoIB */
#define TWILL_IPOIB_ADDRESS_BYTES 20
#define TWILL_IPOIB_ARP_BYTES 56

#define TWILL_IPOIB_TYPE_IPV4 0x0800
#define TWILL_IPOIB_TYPE_ARP 0x0806
#define TWILL_IPOIB_TYPE_IPV6 0x86dd

#define TWILL_IPOIB_ARP_REQUEST 1
#define TWILL_IPOIB_ARP_REPLY 2

#define TWILL_IPOIB_FLAG_RC 0x80          /* the interface also accepts reliable connections */
#define TWILL_IPOIB_MULTICAST_QP 0xffffff /* the QP in the link address of a group */
#define TWILL_IPOIB_SCOPE_LINK 2          /* the usual scope of a group: one subnet */

enum twill_ipoib_error {
    TWILL_IPOIB_OK = 0,
    TWILL_IPOIB_ERR_SHORT = 1,
    TWILL_IPOIB_ERR_ARP = 2,       /* ARP for another kind of link or protocol */
    TWILL_IPOIB_ERR_SIGNATURE = 3, /* no known EoIB header */
    TWILL_IPOIB_ERR_GROUP = 4,     /* the IP address is not multicast */
};

/* Parsed frames point into the bytes that they were parsed from. All numbers are in the host's byte order. */
struct twill_ipoib_frame {
    uint16_t ether_type;
    const uint8_t *payload;
    size_t payload_bytes;
};

struct twill_ipoib_address {
    uint8_t flags;
    uint32_t qp; /* 24 bits */
    uint8_t gid[16];
};

struct twill_ipoib_arp {
    uint16_t operation;
    struct twill_ipoib_address sender, target;
    uint32_t sender_ip, target_ip;
};

enum twill_ipoib_eoib_kind {
    TWILL_IPOIB_EOIB_MELLANOX = 0,
    TWILL_IPOIB_EOIB_PLAIN = 1, /* 0x8919 and 16 reserved bits, as iPXE sends; the other fields are unused */
};

struct twill_ipoib_eoib {
    enum twill_ipoib_eoib_kind kind;
    uint8_t version;                               /* 2 bits */
    uint8_t tcp_checksum_state, ip_checksum_state; /* 2 bits each */
    bool has_fcs, more_segments;
    uint8_t segment_offset; /* 5 bits */
    uint16_t segment_id;
};

TWILL_API const char *twill_ipoib_strerror(enum twill_ipoib_error error);

/* A call that returns an error writes nothing. Building cuts each field to its width. */

/* The header is the same on datagram and connected queue pairs. Its reserved half is sent as zeros and not checked. */
TWILL_API void twill_ipoib_build(uint8_t out[TWILL_IPOIB_HEADER_BYTES], uint16_t ether_type);
TWILL_API enum twill_ipoib_error twill_ipoib_parse(struct twill_ipoib_frame *frame, const void *data, size_t bytes);

/* The largest IP packet that a datagram carries over a path of this MTU. */
TWILL_API uint32_t twill_ipoib_mtu_bytes(uint32_t path_mtu_bytes);

/* The form that ARP, IPv6 neighbour discovery and `ip link` use. */
TWILL_API void twill_ipoib_address_build(uint8_t out[TWILL_IPOIB_ADDRESS_BYTES],
                                         const struct twill_ipoib_address *address);
TWILL_API void twill_ipoib_address_parse(struct twill_ipoib_address *address,
                                         const uint8_t data[TWILL_IPOIB_ADDRESS_BYTES]);

/* ARP for IPv4, without the IPoIB header. */
TWILL_API void twill_ipoib_arp_build(uint8_t out[TWILL_IPOIB_ARP_BYTES], const struct twill_ipoib_arp *arp);
TWILL_API enum twill_ipoib_error twill_ipoib_arp_parse(struct twill_ipoib_arp *arp, const void *data, size_t bytes);

/* The multicast GID of a group in a partition. The partition key's top bit, full membership, is set for you. The low 28
 * bits of an IPv4 group go into the GID, or the low 80 of an IPv6 group; 255.255.255.255 gives the broadcast GID. */
TWILL_API void twill_ipoib_broadcast_gid(uint8_t gid[16], uint16_t pkey, uint8_t scope);
TWILL_API enum twill_ipoib_error twill_ipoib_ipv4_group_gid(uint8_t gid[16], uint32_t group, uint16_t pkey,
                                                            uint8_t scope);
TWILL_API enum twill_ipoib_error twill_ipoib_ipv6_group_gid(uint8_t gid[16], const uint8_t group[16], uint16_t pkey,
                                                            uint8_t scope);

/* The Ethernet frame, or a segment of it, follows at TWILL_IPOIB_HEADER_BYTES. Parsing tells the kinds apart. */
TWILL_API void twill_ipoib_eoib_build(uint8_t out[TWILL_IPOIB_HEADER_BYTES], const struct twill_ipoib_eoib *header);
TWILL_API enum twill_ipoib_error twill_ipoib_eoib_parse(struct twill_ipoib_eoib *header, const void *data,
                                                        size_t bytes);

/* ---- Implementation ---- */

/* shared: linkage of private functions */
#ifndef TWILL_PRIVATE /* as TWILL_API, but static where that is empty: only then does TWILL_IF_EMPTY_ meet its () */
#define TWILL_PRIVATE TWILL_PROBE_(TWILL_API)
#define TWILL_PROBE_(...) TWILL_PICK_(TWILL_IF_EMPTY_ __VA_ARGS__(), __VA_ARGS__, ~)
#define TWILL_IF_EMPTY_() ~, static inline __attribute__((__unused__))
#define TWILL_PICK_(...) TWILL_SECOND_(__VA_ARGS__)
#define TWILL_SECOND_(first, second, ...) second
#endif
/* end shared */

/* shared: big-endian fields at any alignment */
#ifndef TWILL_BIG_ENDIAN_FIELDS_
#define TWILL_BIG_ENDIAN_FIELDS_
TWILL_PRIVATE uint16_t twill_load_be16_(const uint8_t *from) { return (uint16_t)(from[0] << 8 | from[1]); }
TWILL_PRIVATE uint32_t twill_load_be32_(const uint8_t *from)
{
    return (uint32_t)from[0] << 24 | (uint32_t)from[1] << 16 | (uint32_t)from[2] << 8 | from[3];
}
TWILL_PRIVATE void twill_store_be16_(uint8_t *to, uint32_t value)
{
    to[0] = (uint8_t)(value >> 8);
    to[1] = (uint8_t)value;
}
TWILL_PRIVATE void twill_store_be32_(uint8_t *to, uint32_t value)
{
    twill_store_be16_(to, value >> 16);
    twill_store_be16_(to + 2, value);
}
#endif
/* end shared */

#define TWILL_IPOIB_ARP_KINDS_ ((uint32_t)32 << 16 | TWILL_IPOIB_TYPE_IPV4) /* of hardware, and of protocol */
#define TWILL_IPOIB_ARP_SIZES_ (TWILL_IPOIB_ADDRESS_BYTES << 8 | 4)         /* of their addresses */
#define TWILL_IPOIB_GROUPS_IPV4_ 0x401bu
#define TWILL_IPOIB_GROUPS_IPV6_ 0x601bu
#define TWILL_IPOIB_EOIB_PLAIN_ 0x8919u
#define TWILL_IPOIB_EOIB_SIGNATURE_ 3u

TWILL_API const char *twill_ipoib_strerror(enum twill_ipoib_error error)
{
    switch (error) {
    case TWILL_IPOIB_OK: return "no error";
    case TWILL_IPOIB_ERR_SHORT: return "too short for its header";
    case TWILL_IPOIB_ERR_ARP: return "not ARP for IPv4 over InfiniBand";
    case TWILL_IPOIB_ERR_SIGNATURE: return "not a known EoIB header";
    case TWILL_IPOIB_ERR_GROUP: return "not a multicast address";
    }
    return "unknown error";
}

TWILL_API void twill_ipoib_build(uint8_t out[TWILL_IPOIB_HEADER_BYTES], uint16_t ether_type)
{
    twill_store_be32_(out, (uint32_t)ether_type << 16);
}

TWILL_API enum twill_ipoib_error twill_ipoib_parse(struct twill_ipoib_frame *frame, const void *data, size_t bytes)
{
    if (bytes < TWILL_IPOIB_HEADER_BYTES)
        return TWILL_IPOIB_ERR_SHORT;
    frame->ether_type = twill_load_be16_((const uint8_t *)data);
    frame->payload = (const uint8_t *)data + TWILL_IPOIB_HEADER_BYTES;
    frame->payload_bytes = bytes - TWILL_IPOIB_HEADER_BYTES;
    return TWILL_IPOIB_OK;
}

TWILL_API uint32_t twill_ipoib_mtu_bytes(uint32_t path_mtu_bytes)
{
    return path_mtu_bytes > TWILL_IPOIB_HEADER_BYTES ? path_mtu_bytes - TWILL_IPOIB_HEADER_BYTES : 0;
}

TWILL_API void twill_ipoib_address_build(uint8_t out[TWILL_IPOIB_ADDRESS_BYTES],
                                         const struct twill_ipoib_address *address)
{
    twill_store_be32_(out, (uint32_t)address->flags << 24 | (address->qp & 0xffffff));
    __builtin_memcpy(out + 4, address->gid, 16);
}

TWILL_API void twill_ipoib_address_parse(struct twill_ipoib_address *address,
                                         const uint8_t data[TWILL_IPOIB_ADDRESS_BYTES])
{
    uint32_t first = twill_load_be32_(data);
    address->flags = (uint8_t)(first >> 24);
    address->qp = first & 0xffffff;
    __builtin_memcpy(address->gid, data + 4, 16);
}

TWILL_API void twill_ipoib_arp_build(uint8_t out[TWILL_IPOIB_ARP_BYTES], const struct twill_ipoib_arp *arp)
{
    twill_store_be32_(out, TWILL_IPOIB_ARP_KINDS_);
    twill_store_be16_(out + 4, TWILL_IPOIB_ARP_SIZES_);
    twill_store_be16_(out + 6, arp->operation);
    twill_ipoib_address_build(out + 8, &arp->sender);
    twill_store_be32_(out + 28, arp->sender_ip);
    twill_ipoib_address_build(out + 32, &arp->target);
    twill_store_be32_(out + 52, arp->target_ip);
}

TWILL_API enum twill_ipoib_error twill_ipoib_arp_parse(struct twill_ipoib_arp *arp, const void *data, size_t bytes)
{
    const uint8_t *from = (const uint8_t *)data;
    if (bytes < TWILL_IPOIB_ARP_BYTES)
        return TWILL_IPOIB_ERR_SHORT;
    if (twill_load_be32_(from) != TWILL_IPOIB_ARP_KINDS_ || twill_load_be16_(from + 4) != TWILL_IPOIB_ARP_SIZES_)
        return TWILL_IPOIB_ERR_ARP;
    arp->operation = twill_load_be16_(from + 6);
    twill_ipoib_address_parse(&arp->sender, from + 8);
    arp->sender_ip = twill_load_be32_(from + 28);
    twill_ipoib_address_parse(&arp->target, from + 32);
    arp->target_ip = twill_load_be32_(from + 52);
    return TWILL_IPOIB_OK;
}

/* The first 6 bytes: multicast, the flag "transient", the scope, the IP version's signature, and the partition. */
TWILL_PRIVATE void twill_ipoib_gid_prefix_(uint8_t *gid, uint32_t signature, uint16_t pkey, uint8_t scope)
{
    twill_store_be32_(gid, 0xff100000u | (uint32_t)(scope & 15) << 16 | signature);
    twill_store_be16_(gid + 4, pkey | 0x8000u);
}

TWILL_API void twill_ipoib_broadcast_gid(uint8_t gid[16], uint16_t pkey, uint8_t scope)
{
    (void)twill_ipoib_ipv4_group_gid(gid, 0xffffffff, pkey, scope);
}

TWILL_API enum twill_ipoib_error twill_ipoib_ipv4_group_gid(uint8_t gid[16], uint32_t group, uint16_t pkey,
                                                            uint8_t scope)
{
    bool broadcast = group == 0xffffffff;
    if (!broadcast && group >> 28 != 0xe)
        return TWILL_IPOIB_ERR_GROUP;
    twill_ipoib_gid_prefix_(gid, TWILL_IPOIB_GROUPS_IPV4_, pkey, scope);
    __builtin_memset(gid + 6, 0, 6);
    twill_store_be32_(gid + 12, broadcast ? group : group & 0x0fffffff);
    return TWILL_IPOIB_OK;
}

TWILL_API enum twill_ipoib_error twill_ipoib_ipv6_group_gid(uint8_t gid[16], const uint8_t group[16], uint16_t pkey,
                                                            uint8_t scope)
{
    if (group[0] != 0xff)
        return TWILL_IPOIB_ERR_GROUP;
    __builtin_memmove(gid + 6, group + 6, 10);
    twill_ipoib_gid_prefix_(gid, TWILL_IPOIB_GROUPS_IPV6_, pkey, scope);
    return TWILL_IPOIB_OK;
}

TWILL_API void twill_ipoib_eoib_build(uint8_t out[TWILL_IPOIB_HEADER_BYTES], const struct twill_ipoib_eoib *header)
{
    if (header->kind == TWILL_IPOIB_EOIB_PLAIN) {
        twill_store_be32_(out, (uint32_t)TWILL_IPOIB_EOIB_PLAIN_ << 16);
        return;
    }
    out[0] = (uint8_t)(TWILL_IPOIB_EOIB_SIGNATURE_ << 6 | (header->version & 3u) << 4 |
                       (header->tcp_checksum_state & 3u) << 2 | (header->ip_checksum_state & 3u));
    out[1] = (uint8_t)(header->has_fcs << 6 | header->more_segments << 5 | (header->segment_offset & 31));
    twill_store_be16_(out + 2, header->segment_id);
}

TWILL_API enum twill_ipoib_error twill_ipoib_eoib_parse(struct twill_ipoib_eoib *header, const void *data, size_t bytes)
{
    if (bytes < TWILL_IPOIB_HEADER_BYTES)
        return TWILL_IPOIB_ERR_SHORT;
    uint32_t word = twill_load_be32_((const uint8_t *)data);
    bool plain = word >> 16 == TWILL_IPOIB_EOIB_PLAIN_;
    if (plain)
        word = 0;
    else if (word >> 30 != TWILL_IPOIB_EOIB_SIGNATURE_)
        return TWILL_IPOIB_ERR_SIGNATURE;
    header->kind = plain ? TWILL_IPOIB_EOIB_PLAIN : TWILL_IPOIB_EOIB_MELLANOX;
    header->version = word >> 28 & 3;
    header->tcp_checksum_state = word >> 26 & 3;
    header->ip_checksum_state = word >> 24 & 3;
    header->has_fcs = word >> 22 & 1;
    header->more_segments = word >> 21 & 1;
    header->segment_offset = word >> 16 & 31;
    header->segment_id = (uint16_t)word;
    return TWILL_IPOIB_OK;
}

#endif
