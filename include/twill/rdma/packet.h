/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/packet.h 0.2: parse and build InfiniBand and RoCE packets, and check their CRCs.
 *
 * A packet is a route (all that comes before the base transport header, BTH), the transport headers, and a payload.
 * Parsing copies the fields out and leaves the payload in place. Building works in one call, or in steps for a payload
 * that is gathered from pieces or moved by a DMA engine.
 *
 *     struct twill_packet_route route = twill_packet_route_ipv4(0xc0000201, 0xc0000202);
 *     struct twill_packet_transport send = {.opcode = TWILL_PACKET_RC | TWILL_PACKET_SEND_ONLY,
 *                                           .pkey = 0xffff, .dest_qp = 17, .psn = 1000, .ack_request = true};
 *     uint8_t frame[TWILL_PACKET_MAX_BYTES];
 *     size_t bytes = twill_packet_build(frame, sizeof frame, &route, &send, "hello", 5);
 *
 *     struct twill_packet packet;
 *     if (twill_packet_parse(&packet, frame, bytes, TWILL_PACKET_LINK_ETHERNET))
 *         return 1;
 *     assert(twill_packet_check_icrc(&packet) == TWILL_PACKET_CRC_OK);
 *     assert(packet.transport.psn == 1000 && memcmp(packet.payload, "hello", packet.payload_bytes) == 0);
 *
 * The formats are those of the InfiniBand Architecture Specification, volume 1, with its annexes on RoCE and RoCEv2.
 * No capture confirms the XRC header or the native InfiniBand CNP (opcode 0x80), which is built with RoCE's 16 reserved
 * bytes and parsed with or without them. The RD service, FLUSH and ATOMIC WRITE count as unknown opcodes.
 *
 * Needs: crc.h, packet_build.h, packet_parse.h. Threads: any. Knobs: those of crc.h, and TWILL_ASSERT.
 */
#ifndef TWILL_RDMA_PACKET_H
#define TWILL_RDMA_PACKET_H 200
#define TWILL_PACKET_RELEASE 200

#include "crc.h"
#if TWILL_RDMA_CRC_H + 0 != 200
#error "twill: packet.h 0.2 is mixed with a file of another release"
#endif
#if __SIZEOF_INT__ < 4
#error "twill: packet.h needs an int of 32 bits"
#endif

#define TWILL_PACKET_UDP_PORT 4791
#define TWILL_PACKET_MAX_VLANS 2
#define TWILL_PACKET_MAX_HEADER_BYTES 114 /* Ethernet, two VLANs, IPv6, UDP, BTH, XRCETH, AtomicETH */
#define TWILL_PACKET_MAX_PAYLOAD_BYTES 4096
#define TWILL_PACKET_MAX_TRAILER_BYTES 9 /* pad, ICRC, VCRC */
#define TWILL_PACKET_MAX_BYTES 4206      /* as above, but with RETH and ImmDt, a full payload and the ICRC */
#define TWILL_PACKET_GRH_BYTES 40

enum twill_packet_error {
    TWILL_PACKET_OK = 0,
    TWILL_PACKET_ERR_NOT_RDMA = 1,    /* other traffic */
    TWILL_PACKET_ERR_SHORT = 2,       /* the packet ends before its headers or its length field say */
    TWILL_PACKET_ERR_HEADER = 3,      /* a wrong version before the BTH, or length fields that disagree */
    TWILL_PACKET_ERR_UNSUPPORTED = 4, /* RoCE with IPv4 options, in fragments, or under too many VLANs */
    TWILL_PACKET_ERR_IP_CHECKSUM = 5,
    TWILL_PACKET_ERR_VERSION = 6, /* the transport version is not 0 */
    TWILL_PACKET_ERR_OPCODE = 7,
    TWILL_PACKET_ERR_PAYLOAD = 8, /* a payload or pad count that the opcode or the length does not allow */
    TWILL_PACKET_ERR_CUT = 9,     /* twill_packet_parse_headers() was given too few of the headers */
    TWILL_PACKET_ERR_ROUTE = 10,  /* see twill_packet_route_check() */
};

/* What a buffer starts with. */
enum twill_packet_link {
    TWILL_PACKET_LINK_ETHERNET = 0,   /* the destination MAC; padding to 60 bytes and the FCS are left to the MAC */
    TWILL_PACKET_LINK_INFINIBAND = 1, /* the local route header (LRH); the packet ends with the VCRC */
    TWILL_PACKET_LINK_IP = 2,         /* the IP header, or RoCEv1's global route header (GRH) */
    TWILL_PACKET_LINK_UDP = 3,        /* the BTH, as on a UDP socket */
};

enum twill_packet_framing {
    TWILL_PACKET_ROCE_V2_IPV4 = 0,
    TWILL_PACKET_ROCE_V2_IPV6 = 1,
    TWILL_PACKET_ROCE_V1 = 2,
    TWILL_PACKET_IB_LOCAL = 3,
    TWILL_PACKET_IB_GLOBAL = 4, /* with a GRH */
};

/* The low two bits of the traffic class on RoCEv2. */
enum twill_packet_ecn {
    TWILL_PACKET_ECN_NONE = 0,
    TWILL_PACKET_ECN_ECT1 = 1,
    TWILL_PACKET_ECN_ECT0 = 2, /* may be marked */
    TWILL_PACKET_ECN_CE = 3,   /* congestion experienced */
};
#define TWILL_PACKET_ECN_MASK 3

/* An opcode is a service ORed with an operation, or one of the two congestion notification packets (CNP). */
enum twill_packet_opcode {
    TWILL_PACKET_RC = 0x00,  /* reliable connection: every operation */
    TWILL_PACKET_UC = 0x20,  /* unreliable connection: SEND and WRITE, without invalidate */
    TWILL_PACKET_UD = 0x60,  /* unreliable datagram: SEND Only, with or without immediate data */
    TWILL_PACKET_XRC = 0xa0, /* extended reliable connection: every operation */
    TWILL_PACKET_CNP_INFINIBAND = 0x80,
    TWILL_PACKET_CNP_ROCE = 0x81,

    TWILL_PACKET_SEND_FIRST = 0x00,
    TWILL_PACKET_SEND_MIDDLE = 0x01,
    TWILL_PACKET_SEND_LAST = 0x02,
    TWILL_PACKET_SEND_LAST_IMMEDIATE = 0x03,
    TWILL_PACKET_SEND_ONLY = 0x04,
    TWILL_PACKET_SEND_ONLY_IMMEDIATE = 0x05,
    TWILL_PACKET_WRITE_FIRST = 0x06,
    TWILL_PACKET_WRITE_MIDDLE = 0x07,
    TWILL_PACKET_WRITE_LAST = 0x08,
    TWILL_PACKET_WRITE_LAST_IMMEDIATE = 0x09,
    TWILL_PACKET_WRITE_ONLY = 0x0a,
    TWILL_PACKET_WRITE_ONLY_IMMEDIATE = 0x0b,
    TWILL_PACKET_READ_REQUEST = 0x0c,
    TWILL_PACKET_READ_RESPONSE_FIRST = 0x0d,
    TWILL_PACKET_READ_RESPONSE_MIDDLE = 0x0e,
    TWILL_PACKET_READ_RESPONSE_LAST = 0x0f,
    TWILL_PACKET_READ_RESPONSE_ONLY = 0x10,
    TWILL_PACKET_ACK = 0x11,
    TWILL_PACKET_ATOMIC_ACK = 0x12,
    TWILL_PACKET_COMPARE_SWAP = 0x13,
    TWILL_PACKET_FETCH_ADD = 0x14,
    TWILL_PACKET_SEND_LAST_INVALIDATE = 0x16,
    TWILL_PACKET_SEND_ONLY_INVALIDATE = 0x17,
};
#define TWILL_PACKET_SERVICE_MASK 0xe0
#define TWILL_PACKET_OPERATION_MASK 0x1f

/* The bits of twill_packet_opcode_traits(). */
enum twill_packet_trait {
    TWILL_PACKET_HAS_XRCETH = 0x1,
    TWILL_PACKET_HAS_DETH = 0x2,
    TWILL_PACKET_HAS_RETH = 0x4,
    TWILL_PACKET_HAS_ATOMIC_ETH = 0x8,
    TWILL_PACKET_HAS_AETH = 0x10,
    TWILL_PACKET_HAS_ATOMIC_ACK_ETH = 0x20,
    TWILL_PACKET_HAS_IMMEDIATE = 0x40,
    TWILL_PACKET_HAS_IETH = 0x80,
    TWILL_PACKET_HAS_PAYLOAD = 0x100, /* may have one */
    TWILL_PACKET_IS_FIRST = 0x200,    /* starts a message; a packet that is a whole message is first and last */
    TWILL_PACKET_IS_LAST = 0x400,
    TWILL_PACKET_IS_REQUEST = 0x800,
    TWILL_PACKET_IS_RESPONSE = 0x1000,
    TWILL_PACKET_IS_SEND = 0x2000,
    TWILL_PACKET_IS_WRITE = 0x4000,
    TWILL_PACKET_IS_READ = 0x8000,    /* the request or a response */
    TWILL_PACKET_IS_ATOMIC = 0x10000, /* likewise */
    TWILL_PACKET_IS_CNP = 0x20000,
};

/* The top three bits of a syndrome give its kind, and the low five a credit count, a timer or a cause. */
enum twill_packet_syndrome {
    TWILL_PACKET_SYNDROME_ACK = 0x00,
    TWILL_PACKET_SYNDROME_RNR_NAK = 0x20, /* receiver not ready */
    TWILL_PACKET_SYNDROME_NAK = 0x60,
    TWILL_PACKET_NAK_SEQUENCE = 0x60,
    TWILL_PACKET_NAK_INVALID_REQUEST = 0x61,
    TWILL_PACKET_NAK_REMOTE_ACCESS = 0x62,
    TWILL_PACKET_NAK_REMOTE_OPERATION = 0x63,
};
#define TWILL_PACKET_SYNDROME_KIND_MASK 0xe0

enum twill_packet_verdict {
    TWILL_PACKET_CRC_OK = 0,
    TWILL_PACKET_CRC_BAD = 1,
    TWILL_PACKET_CRC_UNCHECKED = 2, /* the CRC, or bytes that it covers, are not at hand */
};

/* Numbers are in the host's byte order. Fields that the framing lacks are ignored by building, and 0 after parsing. */
struct twill_packet_route {
    enum twill_packet_link link;
    enum twill_packet_framing framing;

    uint8_t source_gid[16], destination_gid[16]; /* or the IP address; IPv4 is ::ffff:a.b.c.d */
    uint32_t flow_label;                         /* 20 bits */
    uint8_t traffic_class;                       /* on RoCEv2, DSCP << 2 | ECN */
    uint8_t hop_limit;
    uint16_t ipv4_id;
    bool ipv4_may_fragment; /* the "don't fragment" flag is clear */

    uint8_t virtual_lane, service_level;
    uint8_t vlan_count;
    uint32_t vlan_tags[TWILL_PACKET_MAX_VLANS]; /* outermost first: TPID << 16 | priority << 13 | VLAN */
    uint8_t destination_mac[6], source_mac[6];
    uint16_t destination_lid, source_lid;

    uint16_t udp_source_port;
    uint16_t udp_destination_port; /* 0 stands for TWILL_PACKET_UDP_PORT */
    uint16_t udp_checksum;         /* carried as it is, and never checked; RoCE sends 0 */
};

/* The BTH and its extensions. Fields that the opcode lacks are ignored by building, and 0 after parsing. Building cuts
 * each field to its width, so a free-running PSN needs no mask. */
struct twill_packet_transport {
    uint8_t opcode;
    bool solicited, migration_request, ack_request;
    bool fecn, becn;  /* forward and backward explicit congestion notification */
    uint16_t pkey;    /* partition key */
    uint32_t dest_qp; /* 24 bits */
    uint32_t psn;     /* packet sequence number, 24 bits */
    uint8_t version;  /* 0 */

    uint8_t syndrome;           /* AETH */
    uint32_t msn;               /* AETH: message sequence number, 24 bits */
    uint64_t address;           /* RETH, AtomicETH */
    uint32_t rkey;              /* RETH, AtomicETH */
    uint32_t dma_bytes;         /* RETH: the length of the whole message */
    uint64_t swap_add, compare; /* AtomicETH */
    uint64_t original;          /* AtomicAckETH: the value before the operation */
    uint32_t immediate;         /* ImmDt */
    uint32_t invalidate_rkey;   /* IETH */
    uint32_t qkey, source_qp;   /* DETH */
    uint32_t xrc_srq;           /* XRCETH, 24 bits */
};

/* A parsed packet. It points into the bytes that it was parsed from. Fields that end in `_` are private. */
struct twill_packet {
    struct twill_packet_route route;
    struct twill_packet_transport transport;
    const uint8_t *data; /* the start of the buffer */
    const uint8_t *payload;
    uint32_t payload_bytes; /* without the pad */
    uint32_t packet_bytes;  /* from `data` through the last CRC */
    uint32_t traits;        /* of the opcode */
    bool is_rdma;           /* even after an error: enough was read to tell the packet from other traffic */
    bool has_bth;           /* even after an error: the route and the BTH were read, and the CRCs can be checked */

    uint32_t present_bytes_, bth_at_, icrc_at_;
};

/* The CRCs of a packet whose payload comes in pieces. All fields are private. */
struct twill_packet_sum {
    uint32_t icrc_;
    uint16_t vcrc_;
    uint8_t pad_bytes_;
    bool has_vcrc_;
};

TWILL_API const char *twill_packet_strerror(enum twill_packet_error error);

/* The twill_packet_trait bits of an opcode, or 0 if it is unknown. */
TWILL_API uint32_t twill_packet_opcode_traits(uint8_t opcode);

/* -- Routes -- */

/* RoCEv2 over Ethernet, with hop limit 64 and source port 49152. The MACs are yours to fill in, and switches mark
 * only if `traffic_class` has TWILL_PACKET_ECN_ECT0. For RoCEv1, change the framing of an IPv6 route. */
TWILL_API struct twill_packet_route twill_packet_route_ipv4(uint32_t source, uint32_t destination);
TWILL_API struct twill_packet_route twill_packet_route_ipv6(const uint8_t source[16], const uint8_t destination[16]);

/* Native InfiniBand within one subnet. To leave it, change the framing and fill in the GIDs. */
TWILL_API struct twill_packet_route twill_packet_route_infiniband(uint16_t source_lid, uint16_t destination_lid);

/* The way back: addresses swapped, hop limit 64, and no ECN, IPv4 identification or UDP checksum. The UDP ports stay,
 * since RoCEv2 answers go to port 4791 too. */
TWILL_API struct twill_packet_route twill_packet_route_reply(const struct twill_packet_route *route);

/* The UDP source port that Linux gives a flow, so that ECMP can spread flows over paths: 49152 to 65535, from the flow
 * label or, if that is 0, from the two queue pair numbers. Both ends get the same. */
TWILL_API uint16_t twill_packet_flow_port(uint32_t flow_label, uint32_t qp, uint32_t dest_qp);

/* TWILL_PACKET_ERR_ROUTE if the link cannot carry the framing, or there are too many VLANs. */
TWILL_API enum twill_packet_error twill_packet_route_check(const struct twill_packet_route *route);

/* -- Parsing. No call reads outside the bytes that it is given, whatever they hold. -- */

/* Checks the form of a packet, but not its CRCs. Bytes after the packet, such as Ethernet's padding, are ignored.
 * After an error `packet` is good only for what `is_rdma` and `has_bth` promise. For a UDP socket, see below. */
TWILL_API enum twill_packet_error twill_packet_parse(struct twill_packet *packet, const void *data, size_t bytes,
                                                     enum twill_packet_link link);

/* The same when only the first `present_bytes` of `wire_bytes` are at hand, as after a header split or in a capture
 * with a snap length. `payload` is null unless all of it is present. */
TWILL_API enum twill_packet_error twill_packet_parse_headers(struct twill_packet *packet, const void *data,
                                                             size_t present_bytes, size_t wire_bytes,
                                                             enum twill_packet_link link);

/* Parses a datagram from a UDP socket. `route` says what the socket knows of it: the IP version, and the addresses and
 * ports as the sender would put them. On IPv6 that is enough to check the ICRC. On IPv4 the ICRC also covers the
 * identification, which a socket hides, so the verdict is always TWILL_PACKET_CRC_UNCHECKED. */
TWILL_API enum twill_packet_error twill_packet_parse_udp(struct twill_packet *packet, const void *data, size_t bytes,
                                                         const struct twill_packet_route *route);

/* Only native InfiniBand has a VCRC: on RoCE that verdict is TWILL_PACKET_CRC_UNCHECKED. */
TWILL_API enum twill_packet_verdict twill_packet_check_icrc(const struct twill_packet *packet);
TWILL_API enum twill_packet_verdict twill_packet_check_vcrc(const struct twill_packet *packet);

/* The CRC that the packet should carry, low byte first; 0 if it cannot be checked. */
TWILL_API uint32_t twill_packet_icrc(const struct twill_packet *packet);
TWILL_API uint16_t twill_packet_vcrc(const struct twill_packet *packet);

/* Writes the 40 bytes that start a UD receive buffer: the GRH or IPv6 header, or zeros and then the IPv4 header.
 * Returns false, and writes zeros, for a packet that has none. */
TWILL_API bool twill_packet_grh(const struct twill_packet *packet, uint8_t out[TWILL_PACKET_GRH_BYTES]);

/* -- Building. With TWILL_PACKET_LINK_UDP the IP and UDP headers are left out but the ICRC covers them, so the route
 * must say what the kernel will send. Linux sends IPv4 identification 0 and "don't fragment" from an unconnected
 * socket with IP_PMTUDISC_DO. -- */

/* The length of a packet. 0 if the route is bad, the opcode unknown, or the payload not allowed or over 4096 bytes. */
TWILL_API size_t twill_packet_size(const struct twill_packet_route *route, uint8_t opcode, size_t payload_bytes);

/* Builds a whole packet and returns its length. Returns 0, and writes nothing, if twill_packet_size() is 0 or more than
 * `out_bytes`. The payload must not overlap `out`. */
TWILL_API size_t twill_packet_build(void *out, size_t out_bytes, const struct twill_packet_route *route,
                                    const struct twill_packet_transport *transport, const void *payload,
                                    size_t payload_bytes);

/* Writes the headers alone and returns their length, which is the payload's offset. Returns 0, and writes nothing, if
 * twill_packet_size() is 0 or the headers exceed `out_bytes`. Room for the rest is the caller's concern. */
TWILL_API size_t twill_packet_build_headers(void *out, size_t out_bytes, const struct twill_packet_route *route,
                                            const struct twill_packet_transport *transport, size_t payload_bytes);

/* Once the payload lies after those headers, appends the pad and the CRCs. Returns the packet's length. */
TWILL_API size_t twill_packet_seal(void *packet, const struct twill_packet_route *route, size_t header_bytes,
                                   size_t payload_bytes);

/* In place of sealing: start a sum on the headers, give it each piece of the payload in order, and finish. `add` only
 * reads a piece; `copy` also copies it to `out`, at little extra cost. `finish` writes the pad and the CRCs to
 * `trailer` and returns their length. Headers, pieces and trailer may lie anywhere. */
TWILL_API void twill_packet_sum_init(struct twill_packet_sum *sum, const struct twill_packet_route *route,
                                     const void *headers, size_t header_bytes, size_t payload_bytes);
TWILL_API void twill_packet_sum_add(struct twill_packet_sum *sum, const void *piece, size_t bytes);
TWILL_API void twill_packet_sum_copy(struct twill_packet_sum *sum, void *out, const void *piece, size_t bytes);
TWILL_API size_t twill_packet_sum_finish(const struct twill_packet_sum *sum, void *trailer);

/* Marks a packet in place as a congested switch does: FECN on native InfiniBand, and ECN "congestion experienced" on
 * RoCEv2. The VCRC or the IPv4 checksum follows, and a bad VCRC stays bad. Returns false, and changes nothing, if the
 * packet does not parse, is RoCEv1, or is RoCEv2 with TWILL_PACKET_ECN_NONE. */
TWILL_API bool twill_packet_mark_congestion(void *data, size_t bytes, enum twill_packet_link link);

/* ---- Implementation ---- */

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

enum twill_packet_wire_ {
    TWILL_PACKET_ETHERNET_BYTES_ = 14,
    TWILL_PACKET_LRH_BYTES_ = 8,
    TWILL_PACKET_IPV4_BYTES_ = 20,
    TWILL_PACKET_UDP_BYTES_ = 8,
    TWILL_PACKET_BTH_BYTES_ = 12,
    TWILL_PACKET_ICRC_BYTES_ = 4,
    TWILL_PACKET_VCRC_BYTES_ = 2,
    TWILL_PACKET_CNP_BYTES_ = 16, /* reserved, after the BTH */
    TWILL_PACKET_TYPE_IPV4_ = 0x0800,
    TWILL_PACKET_TYPE_IPV6_ = 0x86dd,
    TWILL_PACKET_TYPE_ROCE_V1_ = 0x8915,
    TWILL_PACKET_NEXT_UDP_ = 17,
    TWILL_PACKET_NEXT_BTH_ = 0x1b,
    TWILL_PACKET_LNH_LOCAL_ = 2,
    TWILL_PACKET_LNH_GLOBAL_ = 3,
    TWILL_PACKET_FIRST_PORT_ = 49152,
};

TWILL_API const char *twill_packet_strerror(enum twill_packet_error error)
{
    switch (error) {
    case TWILL_PACKET_OK: return "no error";
    case TWILL_PACKET_ERR_NOT_RDMA: return "not an RDMA packet";
    case TWILL_PACKET_ERR_SHORT: return "the packet is shorter than its headers say";
    case TWILL_PACKET_ERR_HEADER: return "a routing header has a wrong version or length";
    case TWILL_PACKET_ERR_UNSUPPORTED: return "IPv4 options, fragments and more than two VLANs are not supported";
    case TWILL_PACKET_ERR_IP_CHECKSUM: return "wrong IPv4 header checksum";
    case TWILL_PACKET_ERR_VERSION: return "unknown transport version";
    case TWILL_PACKET_ERR_OPCODE: return "unknown opcode";
    case TWILL_PACKET_ERR_PAYLOAD: return "wrong payload length or pad count";
    case TWILL_PACKET_ERR_CUT: return "the headers are cut off";
    case TWILL_PACKET_ERR_ROUTE: return "the link cannot carry this route";
    }
    return "unknown error";
}

/* -- Opcodes -- */

/* An opcode's traits, with the length of its extension headers in the top byte. */
TWILL_INLINE_ uint32_t twill_packet_layout_(uint8_t opcode)
{
    enum {
        first = TWILL_PACKET_IS_FIRST,
        last = TWILL_PACKET_IS_LAST,
        only = first | last,
        request = TWILL_PACKET_IS_REQUEST,
        response = TWILL_PACKET_IS_RESPONSE,
        send_data = request | TWILL_PACKET_IS_SEND | TWILL_PACKET_HAS_PAYLOAD,
        write_data = request | TWILL_PACKET_IS_WRITE | TWILL_PACKET_HAS_PAYLOAD,
        read_response = response | TWILL_PACKET_IS_READ | TWILL_PACKET_HAS_PAYLOAD,
        xrceth = TWILL_PACKET_HAS_XRCETH | 4 << 24,
        deth = TWILL_PACKET_HAS_DETH | 8 << 24,
        reth = TWILL_PACKET_HAS_RETH | 16 << 24,
        atomic_eth = TWILL_PACKET_HAS_ATOMIC_ETH | TWILL_PACKET_IS_ATOMIC | 28 << 24,
        aeth = TWILL_PACKET_HAS_AETH | 4 << 24,
        atomic_ack_eth = TWILL_PACKET_HAS_ATOMIC_ACK_ETH | TWILL_PACKET_IS_ATOMIC | 8 << 24,
        immediate = TWILL_PACKET_HAS_IMMEDIATE | 4 << 24,
        ieth = TWILL_PACKET_HAS_IETH | 4 << 24,
        cnp = TWILL_PACKET_IS_CNP | TWILL_PACKET_CNP_BYTES_ << 24,
    };
    static const uint32_t operations[32] = {
        /* 0x00 */ send_data + first,
        /* 0x01 */ send_data,
        /* 0x02 */ send_data + last,
        /* 0x03 */ send_data + last + immediate,
        /* 0x04 */ send_data + only,
        /* 0x05 */ send_data + only + immediate,
        /* 0x06 */ write_data + first + reth,
        /* 0x07 */ write_data,
        /* 0x08 */ write_data + last,
        /* 0x09 */ write_data + last + immediate,
        /* 0x0a */ write_data + only + reth,
        /* 0x0b */ write_data + only + reth + immediate,
        /* 0x0c */ request + only + reth + TWILL_PACKET_IS_READ,
        /* 0x0d */ read_response + first + aeth,
        /* 0x0e */ read_response,
        /* 0x0f */ read_response + last + aeth,
        /* 0x10 */ read_response + only + aeth,
        /* 0x11 */ response + only + aeth,
        /* 0x12 */ response + only + aeth + atomic_ack_eth,
        /* 0x13 */ request + only + atomic_eth,
        /* 0x14 */ request + only + atomic_eth,
        /* 0x15 */ 0,
        /* 0x16 */ send_data + last + ieth,
        /* 0x17 */ send_data + only + ieth,
    };
    unsigned operation = opcode & TWILL_PACKET_OPERATION_MASK, service = opcode & TWILL_PACKET_SERVICE_MASK;
    uint32_t layout = operations[operation];
    if (service == TWILL_PACKET_RC)
        return layout;
    if (service == TWILL_PACKET_UC)
        return operation <= TWILL_PACKET_WRITE_ONLY_IMMEDIATE ? layout : 0;
    if (service == TWILL_PACKET_XRC)
        return layout & request ? layout + xrceth : layout;
    if (service == TWILL_PACKET_UD)
        return operation == TWILL_PACKET_SEND_ONLY || operation == TWILL_PACKET_SEND_ONLY_IMMEDIATE ? layout + deth : 0;
    return opcode == TWILL_PACKET_CNP_INFINIBAND || opcode == TWILL_PACKET_CNP_ROCE ? (uint32_t)cnp : 0;
}

TWILL_API uint32_t twill_packet_opcode_traits(uint8_t opcode) { return twill_packet_layout_(opcode) & 0xffffff; }

TWILL_INLINE_ bool twill_packet_allows_payload_(uint32_t traits, size_t payload_bytes)
{
    return payload_bytes <= (traits & TWILL_PACKET_HAS_PAYLOAD ? TWILL_PACKET_MAX_PAYLOAD_BYTES : 0u);
}

/* -- Routes -- */

/* One store, where gcc would assemble neighbouring byte stores into a vector, a byte at a time. */
TWILL_INLINE_ void twill_packet_store32_(uint8_t *to, uint32_t value)
{
#if (defined(__x86_64__) || defined(__AARCH64EL__)) && !defined(__CUDACC__)
    value = __builtin_bswap32(value);
    __builtin_memcpy(to, &value, 4);
#else
    twill_store_be32_(to, value);
#endif
}

TWILL_INLINE_ void twill_packet_map_ipv4_(uint8_t *zeroed_gid, uint32_t address)
{
    twill_packet_store32_(zeroed_gid + 8, 0xffff);
    twill_packet_store32_(zeroed_gid + 12, address);
}

TWILL_PRIVATE struct twill_packet_route twill_packet_route_(enum twill_packet_link link,
                                                            enum twill_packet_framing framing)
{
    struct twill_packet_route route;
    __builtin_memset(&route, 0, sizeof route);
    route.link = link;
    route.framing = framing;
    route.hop_limit = 64;
    route.udp_source_port = TWILL_PACKET_FIRST_PORT_;
    route.udp_destination_port = TWILL_PACKET_UDP_PORT;
    return route;
}

TWILL_API struct twill_packet_route twill_packet_route_ipv4(uint32_t source, uint32_t destination)
{
    struct twill_packet_route route = twill_packet_route_(TWILL_PACKET_LINK_ETHERNET, TWILL_PACKET_ROCE_V2_IPV4);
    twill_packet_map_ipv4_(route.source_gid, source);
    twill_packet_map_ipv4_(route.destination_gid, destination);
    return route;
}

TWILL_API struct twill_packet_route twill_packet_route_ipv6(const uint8_t source[16], const uint8_t destination[16])
{
    struct twill_packet_route route = twill_packet_route_(TWILL_PACKET_LINK_ETHERNET, TWILL_PACKET_ROCE_V2_IPV6);
    __builtin_memcpy(route.source_gid, source, 16);
    __builtin_memcpy(route.destination_gid, destination, 16);
    return route;
}

TWILL_API struct twill_packet_route twill_packet_route_infiniband(uint16_t source_lid, uint16_t destination_lid)
{
    struct twill_packet_route route = twill_packet_route_(TWILL_PACKET_LINK_INFINIBAND, TWILL_PACKET_IB_LOCAL);
    route.source_lid = source_lid;
    route.destination_lid = destination_lid;
    return route;
}

TWILL_API struct twill_packet_route twill_packet_route_reply(const struct twill_packet_route *route)
{
    struct twill_packet_route reply = *route;
    __builtin_memcpy(reply.source_gid, route->destination_gid, 16);
    __builtin_memcpy(reply.destination_gid, route->source_gid, 16);
    __builtin_memcpy(reply.source_mac, route->destination_mac, 6);
    __builtin_memcpy(reply.destination_mac, route->source_mac, 6);
    reply.source_lid = route->destination_lid;
    reply.destination_lid = route->source_lid;
    if (route->framing <= TWILL_PACKET_ROCE_V2_IPV6)
        reply.traffic_class &= (uint8_t)~TWILL_PACKET_ECN_MASK;
    reply.hop_limit = 64;
    reply.ipv4_id = reply.udp_checksum = 0;
    return reply;
}

TWILL_API uint16_t twill_packet_flow_port(uint32_t flow_label, uint32_t qp, uint32_t dest_qp)
{
    uint64_t label = flow_label & 0xfffff;
    if (label == 0) {
        label = (uint64_t)qp * dest_qp;
        label ^= label >> 20;
        label = (label ^ label >> 40) & 0xfffff;
    }
    return (uint16_t)(TWILL_PACKET_FIRST_PORT_ | ((label ^ label >> 14) & 0x3fff));
}

TWILL_API enum twill_packet_error twill_packet_route_check(const struct twill_packet_route *route)
{
    unsigned framing = (unsigned)route->framing;
    bool fits = false;
    if (route->link == TWILL_PACKET_LINK_ETHERNET || route->link == TWILL_PACKET_LINK_IP)
        fits = framing <= TWILL_PACKET_ROCE_V1;
    else if (route->link == TWILL_PACKET_LINK_UDP)
        fits = framing <= TWILL_PACKET_ROCE_V2_IPV6;
    else if (route->link == TWILL_PACKET_LINK_INFINIBAND)
        fits = framing == TWILL_PACKET_IB_LOCAL || framing == TWILL_PACKET_IB_GLOBAL;
    return fits && route->vlan_count <= TWILL_PACKET_MAX_VLANS ? TWILL_PACKET_OK : TWILL_PACKET_ERR_ROUTE;
}

/* The headers before the BTH that the ICRC covers: IP and UDP, or the GRH, or the LRH where there is no GRH. */
TWILL_INLINE_ size_t twill_packet_network_bytes_(const struct twill_packet_route *route)
{
    static const uint8_t bytes[] = {28, 48, 40, 8, 40};
    return bytes[route->framing];
}

TWILL_INLINE_ size_t twill_packet_bth_at_(const struct twill_packet_route *route)
{
    size_t network_bytes = twill_packet_network_bytes_(route);
    if (route->link == TWILL_PACKET_LINK_ETHERNET)
        return TWILL_PACKET_ETHERNET_BYTES_ + 4u * route->vlan_count + network_bytes;
    if (route->link == TWILL_PACKET_LINK_UDP)
        return 0;
    return route->framing == TWILL_PACKET_IB_GLOBAL ? TWILL_PACKET_LRH_BYTES_ + network_bytes : network_bytes;
}

/* -- The network headers, which parsing needs too. `transport_bytes` runs from the BTH through the ICRC. -- */

/* The Internet checksum, from the sum of a header's 32-bit words. */
TWILL_INLINE_ uint32_t twill_packet_ip_checksum_(uint64_t sum)
{
    /* Adding a number to itself with its halves swapped leaves their one's complement sum in the upper half. */
    uint32_t folded = (uint32_t)((sum + (sum << 32 | sum >> 32)) >> 32);
    return ~(folded + (folded << 16 | folded >> 16)) >> 16;
}

TWILL_INLINE_ void twill_packet_write_ipv4_(uint8_t *to, const struct twill_packet_route *route, uint32_t udp_bytes)
{
    uint32_t first = 0x45000000u | (uint32_t)route->traffic_class << 16 | (TWILL_PACKET_IPV4_BYTES_ + udp_bytes);
    uint32_t second = (uint32_t)route->ipv4_id << 16 | (route->ipv4_may_fragment ? 0 : 0x4000u);
    uint32_t third = (uint32_t)route->hop_limit << 24 | TWILL_PACKET_NEXT_UDP_ << 16;
    uint32_t source = twill_load_be32_(route->source_gid + 12);
    uint32_t destination = twill_load_be32_(route->destination_gid + 12);
    third |= twill_packet_ip_checksum_((uint64_t)first + second + third + source + destination);
    twill_packet_store32_(to, first);
    twill_packet_store32_(to + 4, second);
    twill_packet_store32_(to + 8, third);
    twill_packet_store32_(to + 12, source);
    twill_packet_store32_(to + 16, destination);
}

/* The GRH has the form of an IPv6 header. */
TWILL_INLINE_ void twill_packet_write_grh_(uint8_t *to, const struct twill_packet_route *route, uint32_t next_header,
                                           uint32_t following_bytes)
{
    twill_packet_store32_(to, 6u << 28 | (uint32_t)route->traffic_class << 20 | (route->flow_label & 0xfffff));
    twill_packet_store32_(to + 4, following_bytes << 16 | next_header << 8 | route->hop_limit);
    __builtin_memcpy(to + 8, route->source_gid, 16);
    __builtin_memcpy(to + 24, route->destination_gid, 16);
}

/* Writes IP and UDP, or the GRH. */
TWILL_INLINE_ void twill_packet_write_network_(uint8_t *to, const struct twill_packet_route *route,
                                               uint32_t transport_bytes)
{
    uint32_t udp_bytes = TWILL_PACKET_UDP_BYTES_ + transport_bytes;
    if (route->framing == TWILL_PACKET_ROCE_V2_IPV4) {
        twill_packet_write_ipv4_(to, route, udp_bytes);
        to += TWILL_PACKET_IPV4_BYTES_;
    } else if (route->framing == TWILL_PACKET_ROCE_V2_IPV6) {
        twill_packet_write_grh_(to, route, TWILL_PACKET_NEXT_UDP_, udp_bytes);
        to += TWILL_PACKET_GRH_BYTES;
    } else {
        twill_packet_write_grh_(to, route, TWILL_PACKET_NEXT_BTH_, transport_bytes);
        return;
    }
    uint32_t port = route->udp_destination_port ? route->udp_destination_port : TWILL_PACKET_UDP_PORT;
    twill_packet_store32_(to, (uint32_t)route->udp_source_port << 16 | port);
    twill_packet_store32_(to + 4, udp_bytes << 16 | route->udp_checksum);
}

/* -- The CRCs -- */

/* The ICRC begins with 8 bytes of ones, unless it covers the LRH. This is their CRC-32. */
#define TWILL_PACKET_ICRC_START_ 0x2144df1cu

/* The bits that may change on the way, from the first header that the ICRC covers through the BTH's fifth byte. */
TWILL_INLINE_ const uint8_t *twill_packet_variant_bits_(enum twill_packet_framing framing)
{
    /* clang-format off */
    static const uint8_t ones[][TWILL_CRC_MASK_BYTES] = {
        /* IPv4: class, hop limit and checksum; the UDP checksum */
        {0, 0xff, 0, 0,  0, 0, 0, 0,  0xff, 0, 0xff, 0xff,  0, 0, 0, 0,  0, 0, 0, 0,
         0, 0, 0, 0,  0, 0, 0xff, 0xff,
         0, 0, 0, 0,  0xff},
        /* IPv6: class, flow label and hop limit; the UDP checksum */
        {0x0f, 0xff, 0xff, 0xff,  0, 0, 0, 0xff,
         0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
         0, 0, 0, 0,  0, 0, 0xff, 0xff,
         0, 0, 0, 0,  0xff},
        /* GRH: class, flow label and hop limit */
        {0x0f, 0xff, 0xff, 0xff,  0, 0, 0, 0xff,
         0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
         0, 0, 0, 0,  0xff},
        /* LRH: the virtual lane */
        {0xf0, 0, 0, 0,  0, 0, 0, 0,
         0, 0, 0, 0,  0xff},
    };
    /* clang-format on */
    return ones[framing == TWILL_PACKET_IB_GLOBAL ? TWILL_PACKET_ROCE_V1 : framing];
}

/* The socket's kernel has the IP and UDP headers, so they are made up again in front of a copy of the BTH. */
TWILL_PRIVATE uint32_t twill_packet_socket_icrc_(const struct twill_packet_route *route, const uint8_t *bth,
                                                 size_t bytes, size_t transport_bytes)
{
    uint8_t headers[TWILL_CRC_MASK_BYTES];
    size_t network_bytes = twill_packet_network_bytes_(route);
    twill_packet_write_network_(headers, route, (uint32_t)transport_bytes);
    __builtin_memcpy(headers + network_bytes, bth, TWILL_PACKET_BTH_BYTES_);
    uint32_t crc = twill_crc32_masked(TWILL_PACKET_ICRC_START_, headers, network_bytes + TWILL_PACKET_BTH_BYTES_,
                                      twill_packet_variant_bits_(route->framing));
    return twill_crc32(crc, bth + TWILL_PACKET_BTH_BYTES_, bytes - TWILL_PACKET_BTH_BYTES_);
}

/* The ICRC of the headers before `bth`, and of `bytes` from there on. */
TWILL_INLINE_ uint32_t twill_packet_icrc_(const struct twill_packet_route *route, const uint8_t *bth, size_t bytes,
                                          size_t transport_bytes)
{
    if (route->link == TWILL_PACKET_LINK_UDP)
        return twill_packet_socket_icrc_(route, bth, bytes, transport_bytes);
    size_t network_bytes = twill_packet_network_bytes_(route);
    return twill_crc32_masked(route->framing == TWILL_PACKET_IB_LOCAL ? 0 : TWILL_PACKET_ICRC_START_,
                              bth - network_bytes, network_bytes + bytes, twill_packet_variant_bits_(route->framing));
}

TWILL_INLINE_ void twill_packet_store_vcrc_(uint8_t *to, uint32_t crc)
{
    to[0] = (uint8_t)crc;
    to[1] = (uint8_t)(crc >> 8);
}

#include "packet_build.h"
#include "packet_parse.h"
#if TWILL_RDMA_PACKET_BUILD_H + 0 != 200 || TWILL_RDMA_PACKET_PARSE_H + 0 != 200
#error "twill: packet.h 0.2 is mixed with a file of another release"
#endif

#endif
