/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/packet_parse.h 0.2: the part of packet.h that parses and checks packets.
 *
 * Include packet.h, which has the contracts. Needs: crc.h, packet.h, packet_build.h.
 */
#ifndef TWILL_RDMA_PACKET_PARSE_H
#define TWILL_RDMA_PACKET_PARSE_H 200

#include "packet.h"
#if TWILL_RDMA_PACKET_H + 0 != 200
#error "twill: packet_parse.h 0.2 is mixed with a file of another release"
#endif

/* -- Reading the headers -- */

/* gcc turns one longer memset() into a string instruction, which takes longer than all the rest of parsing. */
TWILL_INLINE_ void twill_packet_clear_(void *object, size_t bytes)
{
    __builtin_memset(object, 0, 64);
    __builtin_memset((uint8_t *)object + 64, 0, bytes - 64);
}

TWILL_INLINE_ uint64_t twill_packet_load64_(const uint8_t *from)
{
    return (uint64_t)twill_load_be32_(from) << 32 | twill_load_be32_(from + 4);
}

struct twill_packet_reader_ {
    const uint8_t *data;
    uint32_t at;            /* the next header */
    uint32_t present_bytes; /* never more than wire_bytes */
    uint32_t wire_bytes;
    uint32_t end; /* of the ICRC, once a length field has told it */
    bool is_rdma, bad_ip_checksum;
};

/* Whether `bytes` more may be read. */
TWILL_INLINE_ bool twill_packet_holds_(const struct twill_packet_reader_ *r, uint32_t bytes)
{
    return r->at + bytes <= r->present_bytes;
}

/* Why they may not. */
TWILL_INLINE_ enum twill_packet_error twill_packet_lacks_(const struct twill_packet_reader_ *r, uint32_t bytes)
{
    return r->at + bytes > r->wire_bytes ? TWILL_PACKET_ERR_SHORT : TWILL_PACKET_ERR_CUT;
}

/* Comes before the other checks of the IP header, so that other traffic is never called malformed. */
TWILL_INLINE_ enum twill_packet_error twill_packet_read_udp_(struct twill_packet_reader_ *r,
                                                             struct twill_packet_route *route)
{
    if (!twill_packet_holds_(r, TWILL_PACKET_UDP_BYTES_))
        return twill_packet_lacks_(r, TWILL_PACKET_UDP_BYTES_);
    uint32_t ports = twill_load_be32_(r->data + r->at), rest = twill_load_be32_(r->data + r->at + 4);
    if ((ports & 0xffff) != TWILL_PACKET_UDP_PORT)
        return TWILL_PACKET_ERR_NOT_RDMA;
    r->is_rdma = true;
    route->udp_source_port = (uint16_t)(ports >> 16);
    route->udp_destination_port = TWILL_PACKET_UDP_PORT;
    route->udp_checksum = (uint16_t)rest;
    r->end = r->at + (rest >> 16);
    r->at += TWILL_PACKET_UDP_BYTES_;
    return TWILL_PACKET_OK;
}

TWILL_INLINE_ enum twill_packet_error twill_packet_read_ipv4_(struct twill_packet_reader_ *r,
                                                              struct twill_packet_route *route)
{
    if (!twill_packet_holds_(r, TWILL_PACKET_IPV4_BYTES_))
        return twill_packet_lacks_(r, TWILL_PACKET_IPV4_BYTES_);
    const uint8_t *from = r->data + r->at;
    uint32_t first = twill_load_be32_(from), second = twill_load_be32_(from + 4), third = twill_load_be32_(from + 8);
    uint32_t source = twill_load_be32_(from + 12), destination = twill_load_be32_(from + 16);
    uint32_t header_bytes = 4 * (first >> 24 & 15), end = r->at + (first & 0xffff), fragment_offset = second & 0x1fff;
    if (first >> 28 != 4 || header_bytes < TWILL_PACKET_IPV4_BYTES_ || fragment_offset != 0 ||
        (third >> 16 & 0xff) != TWILL_PACKET_NEXT_UDP_)
        return TWILL_PACKET_ERR_NOT_RDMA;
    r->at += header_bytes;
    enum twill_packet_error error = twill_packet_read_udp_(r, route);
    if (error)
        return error;
    if (header_bytes != TWILL_PACKET_IPV4_BYTES_ || second & 0x2000) /* more fragments */
        return TWILL_PACKET_ERR_UNSUPPORTED;
    r->bad_ip_checksum = twill_packet_ip_checksum_((uint64_t)first + second + third + source + destination) != 0;
    route->framing = TWILL_PACKET_ROCE_V2_IPV4;
    route->traffic_class = (uint8_t)(first >> 16);
    route->ipv4_id = (uint16_t)(second >> 16);
    route->ipv4_may_fragment = !(second & 0x4000);
    route->hop_limit = (uint8_t)(third >> 24);
    twill_packet_map_ipv4_(route->source_gid, source);
    twill_packet_map_ipv4_(route->destination_gid, destination);
    return end == r->end ? TWILL_PACKET_OK : TWILL_PACKET_ERR_HEADER;
}

/* Reads IPv6 and UDP, or a GRH, as the route's framing says. */
TWILL_INLINE_ enum twill_packet_error twill_packet_read_grh_(struct twill_packet_reader_ *r,
                                                             struct twill_packet_route *route)
{
    if (!twill_packet_holds_(r, TWILL_PACKET_GRH_BYTES))
        return twill_packet_lacks_(r, TWILL_PACKET_GRH_BYTES);
    const uint8_t *from = r->data + r->at;
    uint32_t first = twill_load_be32_(from), second = twill_load_be32_(from + 4), next_header = second >> 8 & 0xff;
    route->traffic_class = (uint8_t)(first >> 20);
    route->flow_label = first & 0xfffff;
    route->hop_limit = (uint8_t)second;
    __builtin_memcpy(route->source_gid, from + 8, 16);
    __builtin_memcpy(route->destination_gid, from + 24, 16);
    r->at += TWILL_PACKET_GRH_BYTES;
    uint32_t end = r->at + (second >> 16);
    if (route->framing != TWILL_PACKET_ROCE_V2_IPV6) {
        r->end = end;
        return first >> 28 == 6 && next_header == TWILL_PACKET_NEXT_BTH_ ? TWILL_PACKET_OK : TWILL_PACKET_ERR_HEADER;
    }
    if (first >> 28 != 6 || next_header != TWILL_PACKET_NEXT_UDP_)
        return TWILL_PACKET_ERR_NOT_RDMA;
    enum twill_packet_error error = twill_packet_read_udp_(r, route);
    return error || end == r->end ? error : TWILL_PACKET_ERR_HEADER;
}

TWILL_INLINE_ enum twill_packet_error twill_packet_read_infiniband_(struct twill_packet_reader_ *r,
                                                                    struct twill_packet_route *route)
{
    if (!twill_packet_holds_(r, TWILL_PACKET_LRH_BYTES_))
        return twill_packet_lacks_(r, TWILL_PACKET_LRH_BYTES_);
    uint32_t first = twill_load_be32_(r->data), second = twill_load_be32_(r->data + 4);
    uint32_t next_header = first >> 16 & 3, end = 4 * (second >> 16 & 0x7ff);
    if (next_header < TWILL_PACKET_LNH_LOCAL_) /* a raw packet */
        return TWILL_PACKET_ERR_NOT_RDMA;
    r->is_rdma = true;
    if (first >> 24 & 15) /* the link version */
        return TWILL_PACKET_ERR_HEADER;
    route->virtual_lane = (uint8_t)(first >> 28);
    route->service_level = first >> 20 & 15;
    route->destination_lid = (uint16_t)first;
    route->source_lid = (uint16_t)second;
    r->at = TWILL_PACKET_LRH_BYTES_;
    r->end = end;
    route->framing = next_header == TWILL_PACKET_LNH_LOCAL_ ? TWILL_PACKET_IB_LOCAL : TWILL_PACKET_IB_GLOBAL;
    if (next_header == TWILL_PACKET_LNH_LOCAL_)
        return TWILL_PACKET_OK;
    enum twill_packet_error error = twill_packet_read_grh_(r, route);
    return error || end == r->end ? error : TWILL_PACKET_ERR_HEADER;
}

/* Reads the Ethernet header, if the link has one, and finds the EtherType of what follows. */
TWILL_INLINE_ enum twill_packet_error twill_packet_read_type_(struct twill_packet_reader_ *r,
                                                              struct twill_packet_route *route, uint32_t *type,
                                                              uint32_t *vlan_count)
{
    if (!twill_packet_holds_(r, TWILL_PACKET_ETHERNET_BYTES_))
        return twill_packet_lacks_(r, TWILL_PACKET_ETHERNET_BYTES_);
    if (route->link == TWILL_PACKET_LINK_IP) {
        if (r->data[0] >> 4 != 6)
            *type = TWILL_PACKET_TYPE_IPV4_;
        else
            *type = r->data[6] == TWILL_PACKET_NEXT_BTH_ ? TWILL_PACKET_TYPE_ROCE_V1_ : TWILL_PACKET_TYPE_IPV6_;
        return TWILL_PACKET_OK;
    }
    __builtin_memcpy(route->destination_mac, r->data, 6);
    __builtin_memcpy(route->source_mac, r->data + 6, 6);
    *type = twill_load_be16_(r->data + 12);
    r->at = TWILL_PACKET_ETHERNET_BYTES_;
    for (; *type == 0x8100 || *type == 0x88a8 || *type == 0x9100; ++*vlan_count, r->at += 4) {
        if (!twill_packet_holds_(r, 4))
            return twill_packet_lacks_(r, 4);
        uint32_t rest = twill_load_be32_(r->data + r->at);
        if (*vlan_count < TWILL_PACKET_MAX_VLANS)
            route->vlan_tags[route->vlan_count++] = *type << 16 | rest >> 16;
        *type = rest & 0xffff;
    }
    return TWILL_PACKET_OK;
}

TWILL_INLINE_ enum twill_packet_error twill_packet_read_roce_(struct twill_packet_reader_ *r,
                                                              struct twill_packet_route *route)
{
    uint32_t type = 0, vlan_count = 0;
    enum twill_packet_error error = twill_packet_read_type_(r, route, &type, &vlan_count);
    if (error)
        return error;
    if (type == TWILL_PACKET_TYPE_IPV4_) {
        error = twill_packet_read_ipv4_(r, route);
    } else if (type == TWILL_PACKET_TYPE_IPV6_ || type == TWILL_PACKET_TYPE_ROCE_V1_) {
        route->framing = type == TWILL_PACKET_TYPE_IPV6_ ? TWILL_PACKET_ROCE_V2_IPV6 : TWILL_PACKET_ROCE_V1;
        r->is_rdma = type == TWILL_PACKET_TYPE_ROCE_V1_;
        error = twill_packet_read_grh_(r, route);
    } else {
        return TWILL_PACKET_ERR_NOT_RDMA;
    }
    return error || vlan_count <= TWILL_PACKET_MAX_VLANS ? error : TWILL_PACKET_ERR_UNSUPPORTED;
}

/* Returns the pad count. */
TWILL_INLINE_ uint32_t twill_packet_read_bth_(const uint8_t *from, struct twill_packet_transport *t)
{
    uint32_t first = twill_load_be32_(from), second = twill_load_be32_(from + 4), third = twill_load_be32_(from + 8);
    t->opcode = (uint8_t)(first >> 24);
    t->solicited = first >> 23 & 1;
    t->migration_request = first >> 22 & 1;
    t->version = first >> 16 & 15;
    t->pkey = (uint16_t)first;
    t->fecn = second >> 31;
    t->becn = second >> 30 & 1;
    t->dest_qp = second & 0xffffff;
    t->ack_request = third >> 31;
    t->psn = third & 0xffffff;
    return first >> 20 & 3;
}

TWILL_INLINE_ void twill_packet_read_extensions_(const uint8_t *from, struct twill_packet_transport *t, uint32_t traits)
{
    if (traits & TWILL_PACKET_HAS_XRCETH) {
        t->xrc_srq = twill_load_be32_(from) & 0xffffff;
        from += 4;
    }
    if (traits & TWILL_PACKET_HAS_RETH) {
        t->address = twill_packet_load64_(from);
        t->rkey = twill_load_be32_(from + 8);
        t->dma_bytes = twill_load_be32_(from + 12);
        from += 16;
    } else if (traits & TWILL_PACKET_HAS_AETH) {
        uint32_t aeth = twill_load_be32_(from);
        t->syndrome = (uint8_t)(aeth >> 24);
        t->msn = aeth & 0xffffff;
        if (traits & TWILL_PACKET_HAS_ATOMIC_ACK_ETH)
            t->original = twill_packet_load64_(from + 4);
    } else if (traits & TWILL_PACKET_HAS_DETH) {
        t->qkey = twill_load_be32_(from);
        t->source_qp = twill_load_be32_(from + 4) & 0xffffff;
        from += 8;
    } else if (traits & TWILL_PACKET_HAS_ATOMIC_ETH) {
        t->address = twill_packet_load64_(from);
        t->rkey = twill_load_be32_(from + 8);
        t->swap_add = twill_packet_load64_(from + 12);
        t->compare = twill_packet_load64_(from + 20);
    }
    if (traits & TWILL_PACKET_HAS_IMMEDIATE)
        t->immediate = twill_load_be32_(from);
    else if (traits & TWILL_PACKET_HAS_IETH)
        t->invalidate_rkey = twill_load_be32_(from);
}

TWILL_INLINE_ enum twill_packet_error twill_packet_read_transport_(struct twill_packet_reader_ *r,
                                                                   struct twill_packet *packet)
{
    uint32_t packet_bytes = packet->route.link == TWILL_PACKET_LINK_INFINIBAND ? r->end + 2 : r->end;
    if (packet_bytes > r->wire_bytes || r->at + TWILL_PACKET_BTH_BYTES_ + TWILL_PACKET_ICRC_BYTES_ > r->end)
        return TWILL_PACKET_ERR_SHORT;
    if (!twill_packet_holds_(r, TWILL_PACKET_BTH_BYTES_))
        return TWILL_PACKET_ERR_CUT;
    twill_packet_clear_(&packet->transport, sizeof packet->transport);
    uint32_t pad_bytes = twill_packet_read_bth_(r->data + r->at, &packet->transport);
    uint32_t layout = twill_packet_layout_(packet->transport.opcode), extension_bytes = layout >> 24;
    uint32_t icrc_at = r->end - TWILL_PACKET_ICRC_BYTES_;
    packet->payload = NULL;
    packet->payload_bytes = 0;
    packet->packet_bytes = packet_bytes;
    packet->traits = layout & 0xffffff;
    packet->has_bth = true;
    packet->data = r->data;
    packet->present_bytes_ = r->present_bytes;
    packet->bth_at_ = r->at;
    packet->icrc_at_ = icrc_at;

    r->at += TWILL_PACKET_BTH_BYTES_;
    uint32_t payload_at = r->at + extension_bytes;
    if (payload_at > icrc_at) {
        if (packet->transport.opcode != TWILL_PACKET_CNP_INFINIBAND || r->at != icrc_at ||
            packet->route.link != TWILL_PACKET_LINK_INFINIBAND)
            return TWILL_PACKET_ERR_SHORT;
        payload_at = icrc_at; /* a native CNP may end with its BTH */
        extension_bytes = 0;
    }
    if (!twill_packet_holds_(r, extension_bytes))
        return TWILL_PACKET_ERR_CUT;
    twill_packet_read_extensions_(r->data + r->at, &packet->transport, layout);

    uint32_t padded_bytes = icrc_at - payload_at;
    bool payload_fits =
        padded_bytes % 4 == 0 && pad_bytes <= padded_bytes && twill_packet_allows_payload_(layout, padded_bytes);
    if (payload_fits) {
        packet->payload_bytes = padded_bytes - pad_bytes;
        packet->payload = icrc_at - pad_bytes <= r->present_bytes ? r->data + payload_at : NULL;
    }
    if (r->bad_ip_checksum)
        return TWILL_PACKET_ERR_IP_CHECKSUM;
    if (packet->transport.version != 0)
        return TWILL_PACKET_ERR_VERSION;
    if (layout == 0)
        return TWILL_PACKET_ERR_OPCODE;
    return payload_fits ? TWILL_PACKET_OK : TWILL_PACKET_ERR_PAYLOAD;
}

TWILL_INLINE_ struct twill_packet_reader_ twill_packet_start_(const void *data, size_t present_bytes, size_t wire_bytes)
{
    const uint32_t limit = 1 << 20; /* beyond the reach of every length field, and far from overflow */
    struct twill_packet_reader_ r = {(const uint8_t *)data, 0, 0, 0, 0, false, false};
    r.wire_bytes = wire_bytes < limit ? (uint32_t)wire_bytes : limit;
    r.present_bytes = present_bytes < r.wire_bytes ? (uint32_t)present_bytes : r.wire_bytes;
    return r;
}

TWILL_API enum twill_packet_error twill_packet_parse_headers(struct twill_packet *packet, const void *data,
                                                             size_t present_bytes, size_t wire_bytes,
                                                             enum twill_packet_link link)
{
    struct twill_packet_reader_ r = twill_packet_start_(data, present_bytes, wire_bytes);
    enum twill_packet_error error = TWILL_PACKET_ERR_ROUTE;
    packet->has_bth = false;
    twill_packet_clear_(&packet->route, sizeof packet->route);
    packet->route.link = link;
    if (link == TWILL_PACKET_LINK_ETHERNET || link == TWILL_PACKET_LINK_IP)
        error = twill_packet_read_roce_(&r, &packet->route);
    else if (link == TWILL_PACKET_LINK_INFINIBAND)
        error = twill_packet_read_infiniband_(&r, &packet->route);
    packet->is_rdma = r.is_rdma;
    return error ? error : twill_packet_read_transport_(&r, packet);
}

TWILL_API enum twill_packet_error twill_packet_parse(struct twill_packet *packet, const void *data, size_t bytes,
                                                     enum twill_packet_link link)
{
    return twill_packet_parse_headers(packet, data, bytes, bytes, link);
}

TWILL_API enum twill_packet_error twill_packet_parse_udp(struct twill_packet *packet, const void *data, size_t bytes,
                                                         const struct twill_packet_route *route)
{
    struct twill_packet_reader_ r = twill_packet_start_(data, bytes, bytes);
    r.end = r.wire_bytes;
    packet->is_rdma = true;
    packet->has_bth = false;
    packet->route = *route;
    packet->route.link = TWILL_PACKET_LINK_UDP;
    if (twill_packet_route_check(&packet->route))
        return TWILL_PACKET_ERR_ROUTE;
    return bytes > 0xffff ? TWILL_PACKET_ERR_HEADER : twill_packet_read_transport_(&r, packet);
}

/* -- Parsed packets -- */

TWILL_INLINE_ uint32_t twill_packet_load_icrc_(const uint8_t *from)
{
    return (uint32_t)from[3] << 24 | (uint32_t)from[2] << 16 | (uint32_t)from[1] << 8 | from[0];
}

TWILL_INLINE_ uint16_t twill_packet_load_vcrc_(const uint8_t *from) { return (uint16_t)(from[1] << 8 | from[0]); }

TWILL_INLINE_ bool twill_packet_sees_icrc_(const struct twill_packet *packet)
{
    return packet->has_bth && packet->icrc_at_ + TWILL_PACKET_ICRC_BYTES_ <= packet->present_bytes_ &&
           !(packet->route.link == TWILL_PACKET_LINK_UDP && packet->route.framing == TWILL_PACKET_ROCE_V2_IPV4);
}

TWILL_INLINE_ bool twill_packet_sees_vcrc_(const struct twill_packet *packet)
{
    return packet->has_bth && packet->route.link == TWILL_PACKET_LINK_INFINIBAND &&
           packet->packet_bytes <= packet->present_bytes_;
}

TWILL_INLINE_ uint32_t twill_packet_right_icrc_(const struct twill_packet *packet)
{
    size_t bytes = packet->icrc_at_ - packet->bth_at_;
    return twill_packet_icrc_(&packet->route, packet->data + packet->bth_at_, bytes, bytes + TWILL_PACKET_ICRC_BYTES_);
}

TWILL_API uint32_t twill_packet_icrc(const struct twill_packet *packet)
{
    return twill_packet_sees_icrc_(packet) ? twill_packet_right_icrc_(packet) : 0;
}

TWILL_API uint16_t twill_packet_vcrc(const struct twill_packet *packet)
{
    if (!twill_packet_sees_vcrc_(packet))
        return 0;
    return twill_crc16(0, packet->data, packet->packet_bytes - TWILL_PACKET_VCRC_BYTES_);
}

TWILL_API enum twill_packet_verdict twill_packet_check_icrc(const struct twill_packet *packet)
{
    if (!twill_packet_sees_icrc_(packet))
        return TWILL_PACKET_CRC_UNCHECKED;
    uint32_t carried = twill_packet_load_icrc_(packet->data + packet->icrc_at_);
    return carried == twill_packet_right_icrc_(packet) ? TWILL_PACKET_CRC_OK : TWILL_PACKET_CRC_BAD;
}

TWILL_API enum twill_packet_verdict twill_packet_check_vcrc(const struct twill_packet *packet)
{
    if (!twill_packet_sees_vcrc_(packet))
        return TWILL_PACKET_CRC_UNCHECKED;
    uint16_t carried = twill_packet_load_vcrc_(packet->data + packet->packet_bytes - TWILL_PACKET_VCRC_BYTES_);
    return carried == twill_packet_vcrc(packet) ? TWILL_PACKET_CRC_OK : TWILL_PACKET_CRC_BAD;
}

TWILL_API bool twill_packet_grh(const struct twill_packet *packet, uint8_t out[TWILL_PACKET_GRH_BYTES])
{
    const struct twill_packet_route *route = &packet->route;
    __builtin_memset(out, 0, TWILL_PACKET_GRH_BYTES);
    if (!packet->has_bth || route->framing == TWILL_PACKET_IB_LOCAL)
        return false;
    uint8_t headers[TWILL_PACKET_GRH_BYTES + TWILL_PACKET_UDP_BYTES_];
    twill_packet_write_network_(headers, route, packet->icrc_at_ + TWILL_PACKET_ICRC_BYTES_ - packet->bth_at_);
    if (route->framing == TWILL_PACKET_ROCE_V2_IPV4)
        __builtin_memcpy(out + TWILL_PACKET_GRH_BYTES - TWILL_PACKET_IPV4_BYTES_, headers, TWILL_PACKET_IPV4_BYTES_);
    else
        __builtin_memcpy(out, headers, TWILL_PACKET_GRH_BYTES);
    return true;
}

TWILL_API bool twill_packet_mark_congestion(void *data, size_t bytes, enum twill_packet_link link)
{
    struct twill_packet packet;
    if (twill_packet_parse(&packet, data, bytes, link) || packet.route.framing == TWILL_PACKET_ROCE_V1)
        return false;
    uint8_t *bth = (uint8_t *)data + packet.bth_at_;
    if (link == TWILL_PACKET_LINK_INFINIBAND) {
        uint8_t *vcrc = (uint8_t *)data + packet.packet_bytes - TWILL_PACKET_VCRC_BYTES_;
        uint32_t damage = twill_packet_load_vcrc_(vcrc) ^ twill_packet_vcrc(&packet);
        bth[4] |= 0x80;
        twill_packet_store_vcrc_(vcrc, twill_packet_vcrc(&packet) ^ damage);
        return true;
    }
    if ((packet.route.traffic_class & TWILL_PACKET_ECN_MASK) == TWILL_PACKET_ECN_NONE)
        return false;
    uint8_t *ip = bth - twill_packet_network_bytes_(&packet.route);
    if (packet.route.framing == TWILL_PACKET_ROCE_V2_IPV6) {
        ip[1] |= TWILL_PACKET_ECN_CE << 4;
        return true;
    }
    ip[1] |= TWILL_PACKET_ECN_CE;
    twill_store_be16_(ip + 10, 0);
    uint64_t sum = 0;
    for (unsigned at = 0; at < TWILL_PACKET_IPV4_BYTES_; at += 4)
        sum += twill_load_be32_(ip + at);
    twill_store_be16_(ip + 10, twill_packet_ip_checksum_(sum));
    return true;
}

#endif
