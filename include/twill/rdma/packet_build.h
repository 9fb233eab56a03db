/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/packet_build.h 0.2: the part of packet.h that builds packets.
 *
 * Include packet.h, which has the contracts. Needs: crc.h, packet.h, packet_parse.h.
 */
#ifndef TWILL_RDMA_PACKET_BUILD_H
#define TWILL_RDMA_PACKET_BUILD_H 200

#include "packet.h"
#if TWILL_RDMA_PACKET_H + 0 != 200
#error "twill: packet_build.h 0.2 is mixed with a file of another release"
#endif

/* ---- Implementation ---- */

/* -- Single headers -- */

TWILL_INLINE_ void twill_packet_store64_(uint8_t *to, uint64_t value)
{
    twill_packet_store32_(to, (uint32_t)(value >> 32));
    twill_packet_store32_(to + 4, (uint32_t)value);
}

TWILL_INLINE_ void twill_packet_store_icrc_(uint8_t *to, uint32_t crc)
{
    twill_packet_store_vcrc_(to, crc);
    twill_packet_store_vcrc_(to + 2, crc >> 16);
}

TWILL_INLINE_ uint8_t *twill_packet_write_ethernet_(uint8_t *to, const struct twill_packet_route *route)
{
    static const uint16_t types[] = {TWILL_PACKET_TYPE_IPV4_, TWILL_PACKET_TYPE_IPV6_, TWILL_PACKET_TYPE_ROCE_V1_};
    __builtin_memcpy(to, route->destination_mac, 6);
    __builtin_memcpy(to + 6, route->source_mac, 6);
    to += 12;
    for (unsigned i = 0; i < route->vlan_count && i < TWILL_PACKET_MAX_VLANS; i++, to += 4)
        twill_packet_store32_(to, route->vlan_tags[i]);
    twill_store_be16_(to, types[route->framing]);
    return to + 2;
}

TWILL_INLINE_ uint8_t *twill_packet_write_lrh_(uint8_t *to, const struct twill_packet_route *route,
                                               uint32_t transport_bytes)
{
    bool global = route->framing == TWILL_PACKET_IB_GLOBAL;
    uint32_t words = (TWILL_PACKET_LRH_BYTES_ + (global ? TWILL_PACKET_GRH_BYTES : 0u) + transport_bytes) / 4;
    uint32_t next_header = global ? TWILL_PACKET_LNH_GLOBAL_ : TWILL_PACKET_LNH_LOCAL_;
    twill_packet_store32_(to, (uint32_t)route->virtual_lane << 28 | (route->service_level & 15u) << 20 |
                                  next_header << 16 | route->destination_lid);
    twill_packet_store32_(to + 4, words << 16 | route->source_lid);
    return to + TWILL_PACKET_LRH_BYTES_;
}

TWILL_INLINE_ void twill_packet_write_bth_(uint8_t *to, const struct twill_packet_transport *t, uint32_t pad_bytes)
{
    twill_packet_store32_(to, (uint32_t)t->opcode << 24 | (uint32_t)t->solicited << 23 |
                                  (uint32_t)t->migration_request << 22 | pad_bytes << 20 | (t->version & 15u) << 16 |
                                  t->pkey);
    twill_packet_store32_(to + 4, (uint32_t)t->fecn << 31 | (uint32_t)t->becn << 30 | (t->dest_qp & 0xffffff));
    twill_packet_store32_(to + 8, (uint32_t)t->ack_request << 31 | (t->psn & 0xffffff));
}

TWILL_INLINE_ void twill_packet_write_extensions_(uint8_t *to, const struct twill_packet_transport *t, uint32_t traits)
{
    if (traits & TWILL_PACKET_HAS_XRCETH) {
        twill_packet_store32_(to, t->xrc_srq & 0xffffff);
        to += 4;
    }
    if (traits & TWILL_PACKET_HAS_RETH) {
        twill_packet_store64_(to, t->address);
        twill_packet_store32_(to + 8, t->rkey);
        twill_packet_store32_(to + 12, t->dma_bytes);
        to += 16;
    } else if (traits & TWILL_PACKET_HAS_AETH) {
        twill_packet_store32_(to, (uint32_t)t->syndrome << 24 | (t->msn & 0xffffff));
        if (traits & TWILL_PACKET_HAS_ATOMIC_ACK_ETH)
            twill_packet_store64_(to + 4, t->original);
    } else if (traits & TWILL_PACKET_HAS_DETH) {
        twill_packet_store32_(to, t->qkey);
        twill_packet_store32_(to + 4, t->source_qp & 0xffffff);
        to += 8;
    } else if (traits & TWILL_PACKET_HAS_ATOMIC_ETH) {
        twill_packet_store64_(to, t->address);
        twill_packet_store32_(to + 8, t->rkey);
        twill_packet_store64_(to + 12, t->swap_add);
        twill_packet_store64_(to + 20, t->compare);
    } else if (traits & TWILL_PACKET_IS_CNP) {
        __builtin_memset(to, 0, TWILL_PACKET_CNP_BYTES_);
    }
    if (traits & (TWILL_PACKET_HAS_IMMEDIATE | TWILL_PACKET_HAS_IETH))
        twill_packet_store32_(to, traits & TWILL_PACKET_HAS_IMMEDIATE ? t->immediate : t->invalidate_rkey);
}

/* -- Whole packets -- */

/* From this size on a payload is copied as it is summed. Below, a separate copy costs less than a separate CRC of the
 * headers. */
#define TWILL_PACKET_FUSED_BYTES_ 1024

TWILL_INLINE_ uint32_t twill_packet_pad_bytes_(size_t payload_bytes) { return (uint32_t)(0 - payload_bytes) & 3; }

/* 0 if no such packet can be built. */
TWILL_INLINE_ size_t twill_packet_header_bytes_(const struct twill_packet_route *route, uint32_t layout,
                                                size_t payload_bytes)
{
    if (layout == 0 || !twill_packet_allows_payload_(layout, payload_bytes) || twill_packet_route_check(route))
        return 0;
    return twill_packet_bth_at_(route) + TWILL_PACKET_BTH_BYTES_ + (layout >> 24);
}

TWILL_INLINE_ size_t twill_packet_trailer_bytes_(const struct twill_packet_route *route, size_t payload_bytes)
{
    size_t bytes = twill_packet_pad_bytes_(payload_bytes) + TWILL_PACKET_ICRC_BYTES_;
    return route->link == TWILL_PACKET_LINK_INFINIBAND ? bytes + TWILL_PACKET_VCRC_BYTES_ : bytes;
}

TWILL_API size_t twill_packet_size(const struct twill_packet_route *route, uint8_t opcode, size_t payload_bytes)
{
    size_t header_bytes = twill_packet_header_bytes_(route, twill_packet_layout_(opcode), payload_bytes);
    return header_bytes ? header_bytes + payload_bytes + twill_packet_trailer_bytes_(route, payload_bytes) : 0;
}

TWILL_API size_t twill_packet_build_headers(void *out, size_t out_bytes, const struct twill_packet_route *route,
                                            const struct twill_packet_transport *transport, size_t payload_bytes)
{
    uint32_t layout = twill_packet_layout_(transport->opcode), pad_bytes = twill_packet_pad_bytes_(payload_bytes);
    size_t header_bytes = twill_packet_header_bytes_(route, layout, payload_bytes);
    if (header_bytes == 0 || header_bytes > out_bytes)
        return 0;
    uint32_t transport_header_bytes = TWILL_PACKET_BTH_BYTES_ + (layout >> 24);
    uint32_t transport_bytes = transport_header_bytes + (uint32_t)payload_bytes + pad_bytes + TWILL_PACKET_ICRC_BYTES_;
    uint8_t *to = (uint8_t *)out, *bth = to + header_bytes - transport_header_bytes;
    if (route->link == TWILL_PACKET_LINK_ETHERNET)
        to = twill_packet_write_ethernet_(to, route);
    else if (route->link == TWILL_PACKET_LINK_INFINIBAND)
        to = twill_packet_write_lrh_(to, route, transport_bytes);
    if (to != bth)
        twill_packet_write_network_(to, route, transport_bytes);
    twill_packet_write_bth_(bth, transport, pad_bytes);
    twill_packet_write_extensions_(bth + TWILL_PACKET_BTH_BYTES_, transport, layout);
    return header_bytes;
}

TWILL_API size_t twill_packet_seal(void *packet, const struct twill_packet_route *route, size_t header_bytes,
                                   size_t payload_bytes)
{
    TWILL_ASSERT(header_bytes > 0);
    uint8_t *start = (uint8_t *)packet, *bth = start + twill_packet_bth_at_(route);
    uint8_t *icrc = start + header_bytes + payload_bytes;
    twill_packet_store_icrc_(icrc, 0); /* the pad, whatever its length */
    icrc += twill_packet_pad_bytes_(payload_bytes);
    size_t bytes = (size_t)(icrc - bth), packet_bytes = (size_t)(icrc - start) + TWILL_PACKET_ICRC_BYTES_;
    twill_packet_store_icrc_(icrc, twill_packet_icrc_(route, bth, bytes, bytes + TWILL_PACKET_ICRC_BYTES_));
    if (route->link != TWILL_PACKET_LINK_INFINIBAND)
        return packet_bytes;
    twill_packet_store_vcrc_(start + packet_bytes, twill_crc16(0, start, packet_bytes));
    return packet_bytes + TWILL_PACKET_VCRC_BYTES_;
}

TWILL_API void twill_packet_sum_init(struct twill_packet_sum *sum, const struct twill_packet_route *route,
                                     const void *headers, size_t header_bytes, size_t payload_bytes)
{
    TWILL_ASSERT(header_bytes > 0);
    size_t bth_at = twill_packet_bth_at_(route), bytes = header_bytes - bth_at;
    sum->pad_bytes_ = (uint8_t)twill_packet_pad_bytes_(payload_bytes);
    sum->icrc_ = twill_packet_icrc_(route, (const uint8_t *)headers + bth_at, bytes,
                                    bytes + payload_bytes + sum->pad_bytes_ + TWILL_PACKET_ICRC_BYTES_);
    sum->has_vcrc_ = route->link == TWILL_PACKET_LINK_INFINIBAND;
    sum->vcrc_ = sum->has_vcrc_ ? twill_crc16(0, headers, header_bytes) : 0;
}

TWILL_API void twill_packet_sum_add(struct twill_packet_sum *sum, const void *piece, size_t bytes)
{
    sum->icrc_ = twill_crc32(sum->icrc_, piece, bytes);
    if (sum->has_vcrc_)
        sum->vcrc_ = twill_crc16(sum->vcrc_, piece, bytes);
}

TWILL_API void twill_packet_sum_copy(struct twill_packet_sum *sum, void *out, const void *piece, size_t bytes)
{
    sum->icrc_ = twill_crc32_copy(sum->icrc_, out, piece, bytes);
    if (sum->has_vcrc_)
        sum->vcrc_ = twill_crc16(sum->vcrc_, out, bytes);
}

TWILL_API size_t twill_packet_sum_finish(const struct twill_packet_sum *sum, void *trailer)
{
    uint8_t *to = (uint8_t *)trailer;
    uint32_t icrc = sum->icrc_;
    size_t bytes = sum->pad_bytes_;
    if (bytes > 0) {
        twill_packet_store_icrc_(to, 0);
        icrc = twill_crc32(icrc, to, bytes);
    }
    twill_packet_store_icrc_(to + bytes, icrc);
    bytes += TWILL_PACKET_ICRC_BYTES_;
    if (!sum->has_vcrc_)
        return bytes;
    twill_packet_store_vcrc_(to + bytes, twill_crc16(sum->vcrc_, to, bytes));
    return bytes + TWILL_PACKET_VCRC_BYTES_;
}

TWILL_API size_t twill_packet_build(void *out, size_t out_bytes, const struct twill_packet_route *route,
                                    const struct twill_packet_transport *transport, const void *payload,
                                    size_t payload_bytes)
{
    size_t other_bytes = payload_bytes + twill_packet_trailer_bytes_(route, payload_bytes);
    if (other_bytes > out_bytes)
        return 0;
    size_t header_bytes = twill_packet_build_headers(out, out_bytes - other_bytes, route, transport, payload_bytes);
    if (header_bytes == 0)
        return 0;
    uint8_t *to = (uint8_t *)out + header_bytes;
    if (payload_bytes < TWILL_PACKET_FUSED_BYTES_) {
        if (payload_bytes > 0)
            __builtin_memcpy(to, payload, payload_bytes);
        return twill_packet_seal(out, route, header_bytes, payload_bytes);
    }
    struct twill_packet_sum sum;
    twill_packet_sum_init(&sum, route, out, header_bytes, payload_bytes);
    twill_packet_sum_copy(&sum, to, payload, payload_bytes);
    return header_bytes + payload_bytes + twill_packet_sum_finish(&sum, to + payload_bytes);
}

#endif
