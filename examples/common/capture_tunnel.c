#include "capture_tunnel.h"

enum {
    PROTOCOL_UDP = 17,
    PROTOCOL_GRE = 47,
    PORT_VXLAN = 4789,
    PORT_LINUX_VXLAN = 8472,
    GRE_CHECKSUM = 0x8000,
    GRE_KEY = 0x2000,
    GRE_SEQUENCE = 0x1000,
    GRE_ETHERNET = 0x6558,
    GRE_ERSPAN_1_OR_2 = 0x88be,
    GRE_ERSPAN_3 = 0x22eb,
    ERSPAN_3_OF_IP = 2
};

/* Bytes past the end read as 0, and the caller checks at last that all the headers were there. */
static unsigned byte_at(const struct capture_frame *frame, size_t at)
{
    return at < frame->present_bytes ? frame->data[at] : 0;
}
static unsigned word_at(const struct capture_frame *frame, size_t at)
{
    return byte_at(frame, at) << 8 | byte_at(frame, at + 1);
}

/* Each moves `at` to what is inside, and returns its link type, or 0. */
static uint32_t enter_gre(const struct capture_frame *frame, size_t *at)
{
    unsigned flags = word_at(frame, *at), type = word_at(frame, *at + 2);
    *at += 4 + 4 * (size_t)__builtin_popcount(flags & (GRE_CHECKSUM | GRE_KEY | GRE_SEQUENCE));
    if (flags & 0x4007) /* routing, or another version */
        return 0;
    if (type == GRE_ERSPAN_1_OR_2 && flags & GRE_SEQUENCE) /* type I has neither a sequence number nor a header */
        *at += 8;
    if (type == GRE_ERSPAN_3) {
        unsigned last = word_at(frame, *at + 10);
        *at += last & 1 ? 20 : 12; /* with the platform's own header */
        return (last >> 10 & 31) == ERSPAN_3_OF_IP ? CAPTURE_RAW_IP : CAPTURE_ETHERNET;
    }
    if (type == 0x0800 || type == 0x86dd)
        return CAPTURE_RAW_IP;
    return type == GRE_ETHERNET || type == GRE_ERSPAN_1_OR_2 ? CAPTURE_ETHERNET : 0;
}

static uint32_t enter_vxlan(const struct capture_frame *frame, size_t *at)
{
    unsigned port = word_at(frame, *at + 2), flags = byte_at(frame, *at + 8);
    *at += 16;
    return (port == PORT_VXLAN || port == PORT_LINUX_VXLAN) && flags & 0x08 ? CAPTURE_ETHERNET : 0;
}

bool capture_enter_tunnel(struct capture_frame *frame, size_t at)
{
    unsigned version = byte_at(frame, at) >> 4, protocol = byte_at(frame, at + (version == 4 ? 9 : 6));
    size_t end = at + (version == 4 ? word_at(frame, at + 2) : 40 + word_at(frame, at + 4));
    bool is_later_fragment = version == 4 && word_at(frame, at + 6) & 0x1fff;
    if ((version != 4 && version != 6) || is_later_fragment)
        return false;
    at += version == 4 ? 4 * (byte_at(frame, at) & 15) : 40;
    uint32_t link_type = protocol == PROTOCOL_GRE   ? enter_gre(frame, &at)
                         : protocol == PROTOCOL_UDP ? enter_vxlan(frame, &at)
                                                    : 0;
    end = end < frame->wire_bytes ? end : frame->wire_bytes;
    if (!link_type || at >= end || at > frame->present_bytes)
        return false;
    frame->link_type = link_type;
    frame->data += at;
    frame->present_bytes = (frame->present_bytes < end ? frame->present_bytes : end) - at;
    frame->wire_bytes = end - at;
    return true;
}
