#include "capture_packet.h"

#include "capture_tunnel.h"

enum {
    MAX_TUNNELS = 4
};

struct link_header {
    uint32_t link_type;
    uint8_t bytes;
    bool has_ether_type; /* without one, an IP header follows */
    uint8_t ether_type_at;
};

static const struct link_header *link_header_of(uint32_t link_type)
{
    static const struct link_header headers[] = {
        {CAPTURE_ETHERNET, 14, true, 12},
        {CAPTURE_LINUX_COOKED, 16, true, 14},
        {CAPTURE_LINUX_COOKED_V2, 20, true, 0},
        {CAPTURE_BSD_LOOPBACK, 4, false, 0},
        {CAPTURE_RAW_IP, 0, false, 0},
        {CAPTURE_IPV4, 0, false, 0},
        {CAPTURE_IPV6, 0, false, 0},
    };
    for (size_t i = 0; i < sizeof headers / sizeof headers[0]; i++)
        if (headers[i].link_type == link_type)
            return &headers[i];
    return NULL;
}

bool capture_link_is_known(uint32_t link_type)
{
    return link_type == CAPTURE_INFINIBAND || link_type == CAPTURE_ERF || link_header_of(link_type);
}

static unsigned ether_type_at(const uint8_t *from) { return (unsigned)from[0] << 8 | from[1]; }
static bool is_vlan(unsigned type) { return type == 0x8100 || type == 0x88a8 || type == 0x9100; }
static bool may_be_roce(unsigned type) { return type == 0x0800 || type == 0x86dd || type == 0x8915; }

static enum twill_packet_error parse_from(struct twill_packet *packet, const struct capture_frame *frame, size_t at,
                                          enum twill_packet_link link)
{
    return twill_packet_parse_headers(packet, frame->data + at, frame->present_bytes - at, frame->wire_bytes - at,
                                      link);
}

/* Where the IP header or the GRH begins, and how many VLAN tags come before it. */
static enum twill_packet_error skip_link_headers(const struct capture_frame *frame, size_t *at, size_t *vlans)
{
    const struct link_header *header = link_header_of(frame->link_type);
    if (!header)
        return TWILL_PACKET_ERR_NOT_RDMA;
    enum twill_packet_error too_few_bytes =
        frame->present_bytes < frame->wire_bytes ? TWILL_PACKET_ERR_CUT : TWILL_PACKET_ERR_SHORT;
    *at = header->bytes;
    *vlans = 0;
    if (*at > frame->present_bytes)
        return too_few_bytes;
    if (!header->has_ether_type)
        return TWILL_PACKET_OK;
    unsigned type = ether_type_at(frame->data + header->ether_type_at);
    for (; is_vlan(type); *at += 4, ++*vlans) {
        if (*at + 4 > frame->present_bytes)
            return too_few_bytes;
        type = ether_type_at(frame->data + *at + 2);
    }
    return may_be_roce(type) ? TWILL_PACKET_OK : TWILL_PACKET_ERR_NOT_RDMA;
}

enum twill_packet_error capture_parse(struct twill_packet *packet, const struct capture_frame *frame)
{
    if (frame->link_type == CAPTURE_INFINIBAND)
        return parse_from(packet, frame, 0, TWILL_PACKET_LINK_INFINIBAND);
    packet->is_rdma = packet->has_bth = false;
    size_t at, vlans;
    enum twill_packet_error error = skip_link_headers(frame, &at, &vlans);
    if (error)
        return error;
    if (frame->link_type == CAPTURE_ETHERNET && vlans <= TWILL_PACKET_MAX_VLANS)
        return parse_from(packet, frame, 0, TWILL_PACKET_LINK_ETHERNET);
    return parse_from(packet, frame, at, TWILL_PACKET_LINK_IP);
}

enum twill_packet_error capture_parse_mirrored(struct twill_packet *packet, const struct capture_frame *frame)
{
    struct capture_frame inner = *frame;
    enum twill_packet_error error = capture_parse(packet, &inner);
    for (size_t depth = 0, at, vlans; !packet->is_rdma && depth < MAX_TUNNELS; depth++) {
        if (skip_link_headers(&inner, &at, &vlans) || !capture_enter_tunnel(&inner, at))
            break;
        inner.has_fcs = false;
        error = capture_parse(packet, &inner);
    }
    if (error != TWILL_PACKET_ERR_SHORT || !packet->is_rdma || packet->has_bth)
        return error;

    /* A switch that cuts a frame leaves its length fields alone, and may add a new FCS. */
    struct twill_packet whole;
    if (inner.has_fcs && inner.present_bytes == inner.wire_bytes && inner.present_bytes >= 4)
        inner.present_bytes -= 4;
    inner.wire_bytes = CAPTURE_MAX_FRAME_BYTES;
    enum twill_packet_error error_if_cut = capture_parse(&whole, &inner);
    if (!whole.has_bth)
        return error;
    *packet = whole;
    return error_if_cut;
}
