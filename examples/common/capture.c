#include "capture.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

struct interface {
    uint32_t link_type, snap_bytes;
    uint8_t resolution; /* a tick is 10^-n seconds, or 2^-n if the top bit is set */
    bool has_fcs;
    uint64_t offset_seconds;
};

struct capture {
    FILE *file;
    bool (*read_frame)(struct capture *, struct capture_frame *); /* NULL until the format is known */
    bool big_endian, ended;
    uint64_t frames, bytes_read;
    char error[160];

    uint8_t peeked[16]; /* the first bytes, which are read again once they have told the format */
    size_t peeked_at, peeked_bytes;
    uint32_t block_left; /* pcapng: of the block's body */

    uint32_t interface_count;
    struct interface interfaces[CAPTURE_MAX_INTERFACES];
    uint8_t buffer[CAPTURE_MAX_FRAME_BYTES];
};

/* ---- Bytes ---- */

__attribute__((format(printf, 2, 3))) static bool stop(struct capture *c, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(c->error, sizeof c->error, format, arguments);
    va_end(arguments);
    return false;
}

static bool damaged(struct capture *c, const char *cause)
{
    return stop(c, "the file is damaged at frame %" PRIu64 ", near byte %" PRIu64 ": %s", c->frames + 1, c->bytes_read,
                cause);
}

static size_t take_some(struct capture *c, uint8_t *to, size_t bytes)
{
    size_t got = 0;
    while (got < bytes && c->peeked_at < c->peeked_bytes)
        to[got++] = c->peeked[c->peeked_at++];
    got += fread(to + got, 1, bytes - got, c->file);
    c->bytes_read += got;
    return got;
}

static bool ended_early(struct capture *c)
{
    if (ferror(c->file))
        return stop(c, "cannot read frame %" PRIu64 ": %s", c->frames + 1, strerror(errno));
    return stop(c, "the file is cut short: it ends in the middle of frame %" PRIu64 " or the headers before it",
                c->frames + 1);
}

static bool take(struct capture *c, uint8_t *to, size_t bytes)
{
    return take_some(c, to, bytes) == bytes || ended_early(c);
}

/* Takes the start of a record. The file may end cleanly here. */
static bool take_first(struct capture *c, uint8_t *to, size_t bytes)
{
    size_t got = take_some(c, to, bytes);
    if (got == 0 && !ferror(c->file))
        return false;
    return got == bytes || ended_early(c);
}

static uint64_t load(const uint8_t *from, unsigned bytes, bool big_endian)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < bytes; i++)
        value = value << 8 | from[big_endian ? i : bytes - 1 - i];
    return value;
}

static uint32_t load16(const struct capture *c, const uint8_t *from) { return (uint32_t)load(from, 2, c->big_endian); }
static uint32_t load32(const struct capture *c, const uint8_t *from) { return (uint32_t)load(from, 4, c->big_endian); }

static uint64_t time_ns_of(const struct interface *interface, uint64_t ticks)
{
    unsigned exponent = interface->resolution & 0x7f;
    if (interface->resolution & 0x80) {
        for (; exponent > 32; exponent--)
            ticks >>= 1;
        uint64_t fraction = ticks & ((UINT64_C(1) << exponent) - 1);
        ticks = (ticks >> exponent) * 1000000000 + (fraction * 1000000000 >> exponent);
    } else {
        for (; exponent < 9; exponent++)
            ticks *= 10;
        for (; exponent > 9; exponent--)
            ticks /= 10;
    }
    return ticks + interface->offset_seconds * 1000000000;
}

static bool describe_frame(struct capture *c, struct capture_frame *frame, const struct interface *interface,
                           uint64_t ticks, uint32_t present_bytes, uint32_t wire_bytes)
{
    if (present_bytes > CAPTURE_MAX_FRAME_BYTES)
        return damaged(c, "a frame is longer than the limit of 262144 bytes");
    *frame = (struct capture_frame){
        .time_ns = time_ns_of(interface, ticks),
        .link_type = interface->link_type,
        .data = c->buffer,
        .present_bytes = present_bytes,
        .wire_bytes = wire_bytes > present_bytes ? wire_bytes : present_bytes,
        .has_fcs = interface->has_fcs,
    };
    return true;
}

/* ---- pcap ---- */

#define PCAP_MICROSECONDS 0xa1b2c3d4
#define PCAP_NANOSECONDS 0xa1b23c4d

static bool read_pcap_header(struct capture *c)
{
    uint8_t header[24];
    if (!take(c, header, sizeof header))
        return false;
    if (load16(c, header + 4) != 2)
        return stop(c, "pcap version %" PRIu32 " is not known", load16(c, header + 4));
    uint32_t link = load32(c, header + 20);
    c->interfaces[0] = (struct interface){
        .link_type = link & 0xffff,
        .resolution = load32(c, header) == PCAP_NANOSECONDS ? 9 : 6,
        .has_fcs = (link >> 26 & 1) && link >> 28 == 2, /* a flag, and the FCS's length in 16-bit words */
    };
    return true;
}

static bool read_pcap_frame(struct capture *c, struct capture_frame *frame)
{
    uint8_t header[16];
    if (!take_first(c, header, sizeof header))
        return false;
    const struct interface *interface = &c->interfaces[0];
    uint64_t ticks_per_second = interface->resolution == 9 ? 1000000000 : 1000000;
    uint64_t ticks = load32(c, header) * ticks_per_second + load32(c, header + 4);
    return describe_frame(c, frame, interface, ticks, load32(c, header + 8), load32(c, header + 12)) &&
           take(c, c->buffer, frame->present_bytes);
}

/* ---- pcapng ---- */

enum {
    BLOCK_INTERFACE = 1,
    BLOCK_OLD_PACKET = 2,
    BLOCK_SIMPLE_PACKET = 3,
    BLOCK_ENHANCED_PACKET = 6,
    BLOCK_SECTION = 0x0a0d0d0a,
    BYTE_ORDER_MAGIC = 0x1a2b3c4d,
    OPTION_END = 0,
    OPTION_RESOLUTION = 9,
    OPTION_FCS_LENGTH = 13,
    OPTION_TIME_OFFSET = 14,
};

static bool take_from_block(struct capture *c, uint8_t *to, size_t bytes)
{
    if (bytes > c->block_left)
        return damaged(c, "a block is too short for its content");
    c->block_left -= (uint32_t)bytes;
    return take(c, to, bytes);
}

static bool finish_block(struct capture *c, uint32_t block_bytes)
{
    uint8_t ignored[4096];
    while (c->block_left > 0)
        if (!take_from_block(c, ignored, c->block_left < sizeof ignored ? c->block_left : sizeof ignored))
            return false;
    uint8_t trailer[4];
    return take(c, trailer, 4) && (load32(c, trailer) == block_bytes || damaged(c, "a block's two lengths differ"));
}

/* The byte order comes after the block's length, which depends on it. */
static bool read_byte_order(struct capture *c)
{
    uint8_t magic[4];
    if (!take(c, magic, 4))
        return false;
    c->big_endian = load(magic, 4, true) == BYTE_ORDER_MAGIC;
    return load32(c, magic) == BYTE_ORDER_MAGIC || damaged(c, "a section has no byte order mark");
}

static bool read_section(struct capture *c)
{
    uint8_t version[4];
    c->interface_count = 0;
    if (!take_from_block(c, version, 4))
        return false;
    return load16(c, version) == 1 || stop(c, "pcapng version %" PRIu32 " is not known", load16(c, version));
}

static bool read_interface(struct capture *c)
{
    uint8_t header[8], *value = c->buffer;
    if (c->interface_count == CAPTURE_MAX_INTERFACES)
        return stop(c, "more than %d interfaces before frame %" PRIu64, CAPTURE_MAX_INTERFACES, c->frames + 1);
    if (!take_from_block(c, header, 8))
        return false;
    struct interface *interface = &c->interfaces[c->interface_count++];
    *interface =
        (struct interface){.link_type = load16(c, header), .snap_bytes = load32(c, header + 4), .resolution = 6};
    while (c->block_left > 0) {
        if (!take_from_block(c, header, 4))
            return false;
        uint32_t option = load16(c, header), bytes = load16(c, header + 2);
        if (option == OPTION_END)
            break;
        if (!take_from_block(c, value, (bytes + 3) & ~3u))
            return false;
        if (option == OPTION_RESOLUTION && bytes == 1)
            interface->resolution = value[0];
        else if (option == OPTION_FCS_LENGTH && bytes == 1) /* writers differ on whether it is in bytes or bits */
            interface->has_fcs = value[0] == 4 || value[0] == 32;
        else if (option == OPTION_TIME_OFFSET && bytes == 8)
            interface->offset_seconds = load(value, 8, c->big_endian);
    }
    return true;
}

static bool read_packet(struct capture *c, struct capture_frame *frame, uint32_t type)
{
    uint8_t header[20];
    if (!take_from_block(c, header, type == BLOCK_SIMPLE_PACKET ? 4 : 20))
        return false;
    uint32_t index = type == BLOCK_SIMPLE_PACKET ? 0 : type == BLOCK_OLD_PACKET ? load16(c, header) : load32(c, header);
    if (index >= c->interface_count)
        return damaged(c, "a packet names an interface that was not described");
    const struct interface *interface = &c->interfaces[index];
    uint32_t present_bytes, wire_bytes;
    uint64_t ticks = 0;
    if (type == BLOCK_SIMPLE_PACKET) {
        present_bytes = wire_bytes = load32(c, header);
        if (interface->snap_bytes > 0 && interface->snap_bytes < wire_bytes)
            present_bytes = interface->snap_bytes;
    } else {
        ticks = (uint64_t)load32(c, header + 4) << 32 | load32(c, header + 8);
        present_bytes = load32(c, header + 12);
        wire_bytes = load32(c, header + 16);
    }
    return describe_frame(c, frame, interface, ticks, present_bytes, wire_bytes) &&
           take_from_block(c, c->buffer, present_bytes);
}

static bool read_pcapng_frame(struct capture *c, struct capture_frame *frame)
{
    for (;;) {
        uint8_t header[8];
        if (!take_first(c, header, sizeof header))
            return false;
        uint32_t type = load32(c, header), framing_bytes = type == BLOCK_SECTION ? 16 : 12;
        if (type == BLOCK_SECTION && !read_byte_order(c))
            return false;
        uint32_t block_bytes = load32(c, header + 4);
        if (block_bytes < framing_bytes || block_bytes % 4 != 0)
            return damaged(c, "a block has an impossible length");
        c->block_left = block_bytes - framing_bytes;

        if (type == BLOCK_ENHANCED_PACKET || type == BLOCK_SIMPLE_PACKET || type == BLOCK_OLD_PACKET)
            return read_packet(c, frame, type) && finish_block(c, block_bytes);
        bool good = type == BLOCK_SECTION ? read_section(c) : type != BLOCK_INTERFACE || read_interface(c);
        if (!good || !finish_block(c, block_bytes))
            return false;
    }
}

/* ---- ERF: a file of its own, or the link type of another ---- */

enum {
    ERF_HEADER_BYTES = 16,
    ERF_MORE_HEADERS = 0x80,
    ERF_VARYING_LENGTH = 0x04,
    ERF_ETHERNET = 2,
    ERF_COLOR_ETHERNET = 11,
    ERF_DSM_COLOR_ETHERNET = 16,
    ERF_COLOR_HASH_ETHERNET = 20,
    ERF_INFINIBAND = 21,
    ERF_IPV4 = 22,
    ERF_IPV6 = 23,
    ERF_INFINIBAND_LINK = 25,
    ERF_METADATA = 27,
    ERF_PADDING = 48,
};

static unsigned erf_type(const uint8_t *header) { return header[8] & 0x7fu; }
static uint32_t erf_record_bytes(const uint8_t *header) { return (uint32_t)load(header + 10, 2, true); }
static uint32_t erf_wire_bytes(const uint8_t *header) { return (uint32_t)load(header + 14, 2, true); }

static uint32_t erf_link_type(const uint8_t *header)
{
    switch (erf_type(header)) {
    case ERF_ETHERNET:
    case ERF_COLOR_ETHERNET:
    case ERF_DSM_COLOR_ETHERNET:
    case ERF_COLOR_HASH_ETHERNET: return CAPTURE_ETHERNET;
    case ERF_INFINIBAND: return CAPTURE_INFINIBAND;
    case ERF_IPV4: return CAPTURE_IPV4;
    case ERF_IPV6: return CAPTURE_IPV6;
    default: return CAPTURE_ERF;
    }
}

/* An ERF file has no magic number, so its first record must be of a likely type, and not much longer than its packet
 * unless the card pads all records to one length. */
static bool looks_like_erf(const uint8_t *header)
{
    unsigned type = erf_type(header);
    uint32_t bytes = erf_record_bytes(header);
    bool fixed_length = !(header[9] & ERF_VARYING_LENGTH) && bytes % 8 == 0 && erf_wire_bytes(header) > 0;
    return (erf_link_type(header) != CAPTURE_ERF || type == ERF_INFINIBAND_LINK || type == ERF_METADATA) &&
           bytes >= ERF_HEADER_BYTES && (fixed_length || bytes <= erf_wire_bytes(header) + 256);
}

static bool read_erf_frame(struct capture *c, struct capture_frame *frame)
{
    static const struct interface erf = {.link_type = CAPTURE_ERF, .resolution = 0x80 | 32};
    uint8_t *record = c->buffer;
    do {
        if (!take_first(c, record, ERF_HEADER_BYTES))
            return false;
        if (erf_record_bytes(record) < ERF_HEADER_BYTES || erf_type(record) == 0 || erf_type(record) > ERF_PADDING)
            return damaged(c, "an ERF record has an impossible type or length");
        if (!take(c, record + ERF_HEADER_BYTES, erf_record_bytes(record) - ERF_HEADER_BYTES))
            return false;
    } while (erf_type(record) == ERF_PADDING);
    return describe_frame(c, frame, &erf, load(record, 8, false), erf_record_bytes(record), 0);
}

/* Leaves the frame as it is if it holds something else, or is cut before its packet. */
static void remove_erf_headers(struct capture_frame *frame)
{
    const uint8_t *record = frame->data;
    size_t at = ERF_HEADER_BYTES;
    if (frame->present_bytes < at || erf_link_type(record) == CAPTURE_ERF)
        return;
    for (bool more = record[8] & ERF_MORE_HEADERS; more; at += 8) {
        if (at >= frame->present_bytes)
            return;
        more = record[at] & ERF_MORE_HEADERS;
    }
    at += erf_link_type(record) == CAPTURE_ETHERNET ? 2 : 0;
    if (at > frame->present_bytes)
        return;
    frame->link_type = erf_link_type(record);
    frame->data += at;
    frame->wire_bytes = erf_wire_bytes(record);
    frame->present_bytes -= at;
    if (frame->present_bytes > frame->wire_bytes) /* the record is padded */
        frame->present_bytes = frame->wire_bytes;
    frame->has_fcs = false; /* the card may have removed it, and the record does not say */
}

/* ---- Any format ---- */

static bool is_pcap_magic(uint64_t magic) { return magic == PCAP_MICROSECONDS || magic == PCAP_NANOSECONDS; }

static bool find_format(struct capture *c)
{
    const uint8_t *start = c->peeked;
    c->peeked_bytes = fread(c->peeked, 1, sizeof c->peeked, c->file);
    if (ferror(c->file))
        return stop(c, "%s", strerror(errno));
    if (c->peeked_bytes == 0)
        return stop(c, "the file is empty");
    c->big_endian = is_pcap_magic(load(start, 4, true));
    if (is_pcap_magic(load32(c, start))) {
        c->read_frame = read_pcap_frame;
        return read_pcap_header(c);
    }
    if (load32(c, start) == BLOCK_SECTION)
        c->read_frame = read_pcapng_frame;
    else if (c->peeked_bytes == ERF_HEADER_BYTES && looks_like_erf(start))
        c->read_frame = read_erf_frame;
    return c->read_frame || stop(c, "not a pcap, pcapng or ERF file");
}

struct capture *capture_open(FILE *file)
{
    struct capture *capture = cli_alloc(1, sizeof *capture);
    capture->file = file;
    return capture;
}

bool capture_next(struct capture *capture, struct capture_frame *frame)
{
    if (capture->ended || !(capture->read_frame || find_format(capture)) || !capture->read_frame(capture, frame)) {
        capture->ended = true;
        return false;
    }
    frame->number = ++capture->frames;
    if (frame->link_type == CAPTURE_ERF)
        remove_erf_headers(frame);
    return true;
}

const char *capture_error(const struct capture *capture) { return capture->error[0] ? capture->error : NULL; }
uint64_t capture_bytes_read(const struct capture *capture) { return capture->bytes_read; }
void capture_close(struct capture *capture) { free(capture); }
