/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/mad.h 0.2: InfiniBand management datagrams (MADs): the common header, and port counters.
 *
 * A MAD is the 256-byte payload of a UD SEND. This is a port that answers a request for its counters:
 *
 *     uint8_t mad[TWILL_MAD_BYTES];
 *     struct twill_mad_header header = twill_mad_request(TWILL_MAD_CLASS_PERFORMANCE, TWILL_MAD_PORT_COUNTERS, 7);
 *     struct twill_mad_port_counters counters = {.port_select = 1, .symbol_errors = 100000, .xmit_packets = 12};
 *     header = twill_mad_response(&header, TWILL_MAD_STATUS_OK);
 *     if (twill_mad_port_counters_build(mad, &header, &counters))
 *         return 1;
 *
 *     if (twill_mad_port_counters_parse(&counters, mad, sizeof mad))
 *         return 1;
 *     assert(counters.xmit_packets == 12 && counters.symbol_errors == 0xffff);   // that one has 16 bits
 *
 * perfquery and Wireshark read the counters as they are built here, but no capture of a real port confirms them. The
 * agents that answer MADs are sma.h, pma.h and fwupdate.h.
 *
 * Needs: nothing. Threads: any. Knobs: TWILL_API.
 */
#ifndef TWILL_RDMA_MAD_H
#define TWILL_RDMA_MAD_H 200
#define TWILL_MAD_RELEASE 200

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

#define TWILL_MAD_BYTES 256
#define TWILL_MAD_HEADER_BYTES 24

/* Subnet management goes to QP 0 on virtual lane 15. Every other class goes to QP 1, with this Q_Key. */
#define TWILL_MAD_SUBNET_QP 0
#define TWILL_MAD_GENERAL_QP 1
#define TWILL_MAD_GENERAL_QKEY 0x80010000u

enum twill_mad_error {
    TWILL_MAD_OK = 0,
    TWILL_MAD_ERR_SHORT = 1,     /* under 256 bytes */
    TWILL_MAD_ERR_VERSION = 2,   /* the base version is not 1 */
    TWILL_MAD_ERR_ATTRIBUTE = 3, /* not the port counters of the performance class */
    TWILL_MAD_ERR_STATUS = 4,    /* the response reports a failure, and so has no counters */
};

enum twill_mad_class {
    TWILL_MAD_CLASS_SUBNET = 0x01,
    TWILL_MAD_CLASS_SUBNET_ADMINISTRATION = 0x03,
    TWILL_MAD_CLASS_PERFORMANCE = 0x04,
    TWILL_MAD_CLASS_CONNECTION = 0x07,
    TWILL_MAD_CLASS_CONGESTION = 0x21,
    TWILL_MAD_CLASS_SUBNET_DIRECTED = 0x81,
};

enum twill_mad_method {
    TWILL_MAD_GET = 0x01,
    TWILL_MAD_SET = 0x02,
    TWILL_MAD_SEND = 0x03,
    TWILL_MAD_TRAP = 0x05,
    TWILL_MAD_REPORT = 0x06,
    TWILL_MAD_TRAP_REPRESS = 0x07,
    TWILL_MAD_GET_RESPONSE = 0x81,
    TWILL_MAD_REPORT_RESPONSE = 0x86,
};

enum twill_mad_status {
    TWILL_MAD_STATUS_OK = 0x00,
    TWILL_MAD_STATUS_BUSY = 0x01,
    TWILL_MAD_STATUS_REDIRECT = 0x02,
    TWILL_MAD_STATUS_BAD_VERSION = 0x04,
    TWILL_MAD_STATUS_BAD_METHOD = 0x08,
    TWILL_MAD_STATUS_BAD_ATTRIBUTE = 0x0c,
    TWILL_MAD_STATUS_BAD_VALUE = 0x1c,
};

/* Attributes of the performance class. */
#define TWILL_MAD_PORT_COUNTERS 0x0012
#define TWILL_MAD_PORT_COUNTERS_EXTENDED 0x001d

/* Numbers are in the host's byte order. The base version is always 1, and has no field. */
struct twill_mad_header {
    uint8_t management_class, class_version, method;
    uint16_t status, class_specific; /* a directed route keeps its direction, hop pointer and hop count in these */
    uint64_t transaction_id;
    uint16_t attribute;
    uint32_t modifier;
};

/* Both attributes. The comments give a counter's bits in PortCounters, and in PortCountersExtended.
 * The latter has the error counters and XmitWait only if the port's ClassPortInfo offers them.
 *
 * Two fields are not here, and building clears them. Reach them in the whole MAD with twill_mad_get_bits() and, after
 * building, twill_mad_set_bits():
 *                    PortCounters                    PortCountersExtended
 *   CounterSelect2   8 bits from 656                 32 bits from 544
 *                    0x1 clears XmitWait,            0x1000 clears XmitWait, 0x2000 QP1Dropped,
 *                    0x2 QP1Dropped                  and the bits below them the error counters
 *   QP1Dropped       16 bits from 672                64 bits from 1920 */
struct twill_mad_port_counters {
    uint8_t port_select;
    uint16_t counter_select; /* in a Set, the counters to clear: bit 0 for the attribute's first, and so on */

    uint64_t symbol_errors;                                 /* 16, 64 */
    uint64_t link_error_recoveries, link_downed;            /* 8, 64 */
    uint64_t rcv_errors, rcv_remote_physical_errors;        /* 16, 64 */
    uint64_t rcv_switch_relay_errors, xmit_discards;        /* 16, 64 */
    uint64_t xmit_constraint_errors, rcv_constraint_errors; /* 8, 64 */
    uint64_t local_link_integrity_errors;                   /* 4, 64 */
    uint64_t excessive_buffer_overruns;                     /* 4, 64 */
    uint64_t vl15_dropped;                                  /* 16, 64 */
    uint64_t xmit_data_words, rcv_data_words;               /* 32, 64; a word is 4 bytes */
    uint64_t xmit_packets, rcv_packets;                     /* 32, 64 */
    uint64_t xmit_wait_ticks;                               /* 32, 64 */
    uint64_t unicast_xmit_packets, unicast_rcv_packets;     /* absent, 64 */
    uint64_t multicast_xmit_packets, multicast_rcv_packets; /* absent, 64 */
};

TWILL_API const char *twill_mad_strerror(enum twill_mad_error error);

/* The header of a Get; change `method` for another request. The class version is 1: subnet administration,
 * connections and congestion control use 2. */
TWILL_API struct twill_mad_header twill_mad_request(uint8_t management_class, uint16_t attribute,
                                                    uint64_t transaction_id);

/* The header that answers a request: Get and Set draw GetResp, Trap draws TrapRepress, and any other method gets its
 * top bit set. On a directed route the status also gets the direction bit. */
TWILL_API struct twill_mad_header twill_mad_response(const struct twill_mad_header *request, uint16_t status);

/* Turns a request into that answer in place. The rest stays, as the paths of a directed route must. */
TWILL_API void twill_mad_answer(uint8_t mad[TWILL_MAD_BYTES], uint16_t status);
/* False for a response and for a TrapRepress, which draw no answer. */
TWILL_API bool twill_mad_is_request(uint8_t method);

/* A big-endian field of 1 to 64 bits, placed as the specification's tables do: bit 0 is the top bit of data[0]. Setting
 * takes the low bits of the value, and keeps the neighbours. */
TWILL_API uint64_t twill_mad_get_bits(const uint8_t *data, unsigned first_bit, unsigned bits);
TWILL_API void twill_mad_set_bits(uint8_t *data, unsigned first_bit, unsigned bits, uint64_t value);

/* A call that returns an error writes nothing. */

/* Writes the header and clears the rest, which starts at TWILL_MAD_HEADER_BYTES. */
TWILL_API void twill_mad_build(uint8_t out[TWILL_MAD_BYTES], const struct twill_mad_header *header);
TWILL_API enum twill_mad_error twill_mad_parse(struct twill_mad_header *header, const void *data, size_t bytes);

/* A whole MAD, of whichever size of counters its header names. A value too large for its field is sent as the field's
 * maximum. Parsing gives 0 for the counters that the attribute lacks. */
TWILL_API enum twill_mad_error twill_mad_port_counters_build(uint8_t out[TWILL_MAD_BYTES],
                                                             const struct twill_mad_header *header,
                                                             const struct twill_mad_port_counters *counters);
TWILL_API enum twill_mad_error twill_mad_port_counters_parse(struct twill_mad_port_counters *counters, const void *data,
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

#define TWILL_MAD_BASE_VERSION_ 1
#define TWILL_MAD_PERFORMANCE_DATA_AT_ 64

TWILL_API const char *twill_mad_strerror(enum twill_mad_error error)
{
    switch (error) {
    case TWILL_MAD_OK: return "no error";
    case TWILL_MAD_ERR_SHORT: return "shorter than 256 bytes";
    case TWILL_MAD_ERR_VERSION: return "unknown base version";
    case TWILL_MAD_ERR_ATTRIBUTE: return "not a port counters attribute";
    case TWILL_MAD_ERR_STATUS: return "the response reports a failure";
    }
    return "unknown error";
}

TWILL_API struct twill_mad_header twill_mad_request(uint8_t management_class, uint16_t attribute,
                                                    uint64_t transaction_id)
{
    struct twill_mad_header header = {management_class, 1, TWILL_MAD_GET, 0, 0, transaction_id, attribute, 0};
    return header;
}

TWILL_API struct twill_mad_header twill_mad_response(const struct twill_mad_header *request, uint16_t status)
{
    struct twill_mad_header response = *request;
    if (request->method == TWILL_MAD_SET)
        response.method = TWILL_MAD_GET_RESPONSE;
    else if (request->method == TWILL_MAD_TRAP)
        response.method = TWILL_MAD_TRAP_REPRESS;
    else
        response.method |= 0x80;
    response.status = status;
    if (request->management_class == TWILL_MAD_CLASS_SUBNET_DIRECTED)
        response.status |= 0x8000;
    return response;
}

TWILL_API void twill_mad_answer(uint8_t mad[TWILL_MAD_BYTES], uint16_t status)
{
    struct twill_mad_header header = {mad[1], mad[2], mad[3], 0, 0, 0, 0, 0};
    header = twill_mad_response(&header, status);
    mad[3] = header.method;
    twill_store_be16_(mad + 4, header.status);
}

TWILL_API bool twill_mad_is_request(uint8_t method) { return method < 0x80 && method != TWILL_MAD_TRAP_REPRESS; }

/* How many bits of a field that ends before bit `end` lie in the byte of bit `at`. */
TWILL_PRIVATE unsigned twill_mad_bits_in_byte_(unsigned at, unsigned end)
{
    return end - at < 8 - at % 8 ? end - at : 8 - at % 8;
}

TWILL_API uint64_t twill_mad_get_bits(const uint8_t *data, unsigned first_bit, unsigned bits)
{
    uint64_t value = 0;
    for (unsigned at = first_bit, end = first_bit + bits, count; at < end; at += count) {
        count = twill_mad_bits_in_byte_(at, end);
        value = value << count | ((unsigned)data[at / 8] >> (8 - at % 8 - count) & ((1u << count) - 1));
    }
    return value;
}

TWILL_API void twill_mad_set_bits(uint8_t *data, unsigned first_bit, unsigned bits, uint64_t value)
{
    for (unsigned at = first_bit, end = first_bit + bits, count; at < end; at += count) {
        count = twill_mad_bits_in_byte_(at, end);
        unsigned shift = 8 - at % 8 - count, mask = ((1u << count) - 1) << shift;
        data[at / 8] = (uint8_t)((data[at / 8] & ~mask) | ((unsigned)(value >> (end - at - count)) << shift & mask));
    }
}

TWILL_API void twill_mad_build(uint8_t out[TWILL_MAD_BYTES], const struct twill_mad_header *header)
{
    __builtin_memset(out, 0, TWILL_MAD_BYTES);
    out[0] = TWILL_MAD_BASE_VERSION_;
    out[1] = header->management_class;
    out[2] = header->class_version;
    out[3] = header->method;
    twill_store_be16_(out + 4, header->status);
    twill_store_be16_(out + 6, header->class_specific);
    twill_store_be32_(out + 8, (uint32_t)(header->transaction_id >> 32));
    twill_store_be32_(out + 12, (uint32_t)header->transaction_id);
    twill_store_be16_(out + 16, header->attribute);
    twill_store_be32_(out + 20, header->modifier);
}

TWILL_API enum twill_mad_error twill_mad_parse(struct twill_mad_header *header, const void *data, size_t bytes)
{
    const uint8_t *from = (const uint8_t *)data;
    if (bytes < TWILL_MAD_BYTES)
        return TWILL_MAD_ERR_SHORT;
    if (from[0] != TWILL_MAD_BASE_VERSION_)
        return TWILL_MAD_ERR_VERSION;
    header->management_class = from[1];
    header->class_version = from[2];
    header->method = from[3];
    header->status = twill_load_be16_(from + 4);
    header->class_specific = twill_load_be16_(from + 6);
    header->transaction_id = (uint64_t)twill_load_be32_(from + 8) << 32 | twill_load_be32_(from + 12);
    header->attribute = twill_load_be16_(from + 16);
    header->modifier = twill_load_be32_(from + 20);
    return TWILL_MAD_OK;
}

/* Where a counter lies in the struct, and in the attribute. */
struct twill_mad_field_ {
    uint8_t member_at, bits;
    uint16_t first_bit;
};

#define TWILL_MAD_FIELD_(member, first_bit, bits) \
    { \
        offsetof(struct twill_mad_port_counters, member), bits, first_bit \
    }

/* The list ends with a field of no width. NULL if the header names another attribute. */
TWILL_PRIVATE const struct twill_mad_field_ *twill_mad_fields_(const struct twill_mad_header *header)
{
    static const struct twill_mad_field_ basic[] = {
        TWILL_MAD_FIELD_(symbol_errors, 32, 16),
        TWILL_MAD_FIELD_(link_error_recoveries, 48, 8),
        TWILL_MAD_FIELD_(link_downed, 56, 8),
        TWILL_MAD_FIELD_(rcv_errors, 64, 16),
        TWILL_MAD_FIELD_(rcv_remote_physical_errors, 80, 16),
        TWILL_MAD_FIELD_(rcv_switch_relay_errors, 96, 16),
        TWILL_MAD_FIELD_(xmit_discards, 112, 16),
        TWILL_MAD_FIELD_(xmit_constraint_errors, 128, 8),
        TWILL_MAD_FIELD_(rcv_constraint_errors, 136, 8),
        TWILL_MAD_FIELD_(local_link_integrity_errors, 152, 4),
        TWILL_MAD_FIELD_(excessive_buffer_overruns, 156, 4),
        TWILL_MAD_FIELD_(vl15_dropped, 176, 16),
        TWILL_MAD_FIELD_(xmit_data_words, 192, 32),
        TWILL_MAD_FIELD_(rcv_data_words, 224, 32),
        TWILL_MAD_FIELD_(xmit_packets, 256, 32),
        TWILL_MAD_FIELD_(rcv_packets, 288, 32),
        TWILL_MAD_FIELD_(xmit_wait_ticks, 320, 32),
        {0, 0, 0},
    };
    static const struct twill_mad_field_ extended[] = {
        TWILL_MAD_FIELD_(xmit_data_words, 64, 64),
        TWILL_MAD_FIELD_(rcv_data_words, 128, 64),
        TWILL_MAD_FIELD_(xmit_packets, 192, 64),
        TWILL_MAD_FIELD_(rcv_packets, 256, 64),
        TWILL_MAD_FIELD_(unicast_xmit_packets, 320, 64),
        TWILL_MAD_FIELD_(unicast_rcv_packets, 384, 64),
        TWILL_MAD_FIELD_(multicast_xmit_packets, 448, 64),
        TWILL_MAD_FIELD_(multicast_rcv_packets, 512, 64),
        TWILL_MAD_FIELD_(symbol_errors, 576, 64),
        TWILL_MAD_FIELD_(link_error_recoveries, 640, 64),
        TWILL_MAD_FIELD_(link_downed, 704, 64),
        TWILL_MAD_FIELD_(rcv_errors, 768, 64),
        TWILL_MAD_FIELD_(rcv_remote_physical_errors, 832, 64),
        TWILL_MAD_FIELD_(rcv_switch_relay_errors, 896, 64),
        TWILL_MAD_FIELD_(xmit_discards, 960, 64),
        TWILL_MAD_FIELD_(xmit_constraint_errors, 1024, 64),
        TWILL_MAD_FIELD_(rcv_constraint_errors, 1088, 64),
        TWILL_MAD_FIELD_(local_link_integrity_errors, 1152, 64),
        TWILL_MAD_FIELD_(excessive_buffer_overruns, 1216, 64),
        TWILL_MAD_FIELD_(vl15_dropped, 1280, 64),
        TWILL_MAD_FIELD_(xmit_wait_ticks, 1344, 64),
        {0, 0, 0},
    };
    if (header->management_class != TWILL_MAD_CLASS_PERFORMANCE)
        return NULL;
    if (header->attribute == TWILL_MAD_PORT_COUNTERS)
        return basic;
    return header->attribute == TWILL_MAD_PORT_COUNTERS_EXTENDED ? extended : NULL;
}

TWILL_API enum twill_mad_error twill_mad_port_counters_build(uint8_t out[TWILL_MAD_BYTES],
                                                             const struct twill_mad_header *header,
                                                             const struct twill_mad_port_counters *counters)
{
    const struct twill_mad_field_ *field = twill_mad_fields_(header);
    if (!field)
        return TWILL_MAD_ERR_ATTRIBUTE;
    twill_mad_build(out, header);
    uint8_t *to = out + TWILL_MAD_PERFORMANCE_DATA_AT_;
    to[1] = counters->port_select;
    twill_store_be16_(to + 2, counters->counter_select);
    for (; field->bits > 0; field++) {
        uint64_t value, most = ~(uint64_t)0 >> (64 - field->bits);
        __builtin_memcpy(&value, (const uint8_t *)counters + field->member_at, sizeof value);
        twill_mad_set_bits(to, field->first_bit, field->bits, value < most ? value : most);
    }
    return TWILL_MAD_OK;
}

TWILL_API enum twill_mad_error twill_mad_port_counters_parse(struct twill_mad_port_counters *counters, const void *data,
                                                             size_t bytes)
{
    struct twill_mad_header header;
    enum twill_mad_error error = twill_mad_parse(&header, data, bytes);
    if (error)
        return error;
    const struct twill_mad_field_ *field = twill_mad_fields_(&header);
    if (!field)
        return TWILL_MAD_ERR_ATTRIBUTE;
    if (header.method == TWILL_MAD_GET_RESPONSE && header.status != TWILL_MAD_STATUS_OK)
        return TWILL_MAD_ERR_STATUS;
    const uint8_t *from = (const uint8_t *)data + TWILL_MAD_PERFORMANCE_DATA_AT_;
    __builtin_memset(counters, 0, sizeof *counters);
    counters->port_select = from[1];
    counters->counter_select = twill_load_be16_(from + 2);
    for (; field->bits > 0; field++) {
        uint64_t value = twill_mad_get_bits(from, field->first_bit, field->bits);
        __builtin_memcpy((uint8_t *)counters + field->member_at, &value, sizeof value);
    }
    return TWILL_MAD_OK;
}

#endif
