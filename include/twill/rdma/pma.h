/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/pma.h 0.2: the performance management agent (PMA) of an InfiniBand adapter or switch.
 *
 * It answers perfquery, ibqueryerrors and OpenSM's performance manager: ClassPortInfo, and Get and Set (which clears)
 * of PortCounters and PortCountersExtended. The counters are the caller's: for each port an array of 64-bit values in
 * the order of link/portstats.h, so that the `values` of its struct will do.
 *
 *     uint64_t counters[2][TWILL_PMA_COUNTERS] = {{0}};            // an adapter's ports 1 and 2
 *     struct twill_pma_config config = {.ports = 2, .counters = counters, .stride_bytes = sizeof counters[0]};
 *     struct twill_pma pma;
 *     if (twill_pma_init(&pma, config))
 *         return 1;
 *     counters[1][TWILL_PMA_QP1_DROPPED] = 3;
 *
 *     uint8_t mad[TWILL_MAD_BYTES];
 *     struct twill_mad_header header = twill_mad_request(TWILL_MAD_CLASS_PERFORMANCE, TWILL_MAD_PORT_COUNTERS, 7);
 *     struct twill_mad_port_counters fields = {.port_select = 2};
 *     if (twill_mad_port_counters_build(mad, &header, &fields))
 *         return 1;
 *
 *     uint64_t seen[TWILL_PMA_COUNTERS];
 *     bool answered = twill_pma_on_mad(&pma, mad, sizeof mad, 1);
 *     if (!answered || twill_pma_sample(seen, mad, sizeof mad))
 *         return 1;
 *     assert(seen[TWILL_PMA_QP1_DROPPED] == 3);
 *
 * Both attributes show the same counters, so clearing one in either clears it in both. A value that a field of
 * PortCounters cannot hold shows there as the field's maximum.
 *
 * Needs: mad.h. Threads: one per struct, which is also the one that counts. Knobs: TWILL_API.
 */
#ifndef TWILL_RDMA_PMA_H
#define TWILL_RDMA_PMA_H 200
#define TWILL_PMA_RELEASE 200

#include "mad.h"
#if TWILL_RDMA_MAD_H + 0 != 200
#error "twill: pma.h 0.2 is mixed with a file of another release"
#endif

/* Counters 0 to 16 are those of portstats.h, which is the order of PortCounters: SymbolErrorCounter to PortXmitWait.
 * These follow. */
#define TWILL_PMA_QP1_DROPPED 17
#define TWILL_PMA_UNICAST_XMIT_PACKETS 18
#define TWILL_PMA_UNICAST_RCV_PACKETS 19
#define TWILL_PMA_MULTICAST_XMIT_PACKETS 20
#define TWILL_PMA_MULTICAST_RCV_PACKETS 21
#define TWILL_PMA_COUNTERS 22

#define TWILL_PMA_CLASS_PORT_INFO 0x0001 /* the attribute that says what the agent offers */
#define TWILL_PMA_ALL_PORTS 255          /* as port_select: the sums, or clear all */

enum twill_pma_error {
    TWILL_PMA_OK = 0,
    TWILL_PMA_ERR_PORTS = 1,
    TWILL_PMA_ERR_COUNTERS = 2,
};

struct twill_pma_config {
    bool is_switch;      /* then the counters start with those of port 0, and otherwise with those of port 1 */
    uint8_t ports;       /* 1 to 254, without port 0 */
    void *counters;      /* the first port's array of uint64_t. It must outlive the agent, which clears values in it */
    size_t stride_bytes; /* from one port's array to the next */
};

/* They wrap. */
struct twill_pma_counters {
    uint32_t answered;  /* with status 0 */
    uint32_t refused;   /* with another status */
    uint32_t malformed; /* dropped: short, of another class or base version, or no request */
};

/* Read the fields; write none. */
struct twill_pma {
    struct twill_pma_config config;
    struct twill_pma_counters counters;
};

TWILL_API const char *twill_pma_strerror(enum twill_pma_error error);

/* Leaves the port counters as they are. A refusal leaves an agent without ports, which refuses to show any. */
TWILL_API enum twill_pma_error twill_pma_init(struct twill_pma *pma, struct twill_pma_config config);

/* Takes a MAD, of any content, that came to QP 1 by `port`, which is what an adapter takes port 0 to mean. True: the
 * MAD is now the answer, to be sent back. O(ports) for all ports, and otherwise O(1). */
TWILL_API bool twill_pma_on_mad(struct twill_pma *pma, uint8_t *mad, size_t bytes, uint8_t port);

/* For a monitor: an answer of either attribute as such an array, and so as a sample for portstats.h. It fails as
 * twill_mad_port_counters_parse() does, and then writes nothing. */
TWILL_API enum twill_mad_error twill_pma_sample(uint64_t values[TWILL_PMA_COUNTERS], const uint8_t *mad, size_t bytes);

/* ---- Implementation ---- */

/* Where a counter lies in mad.h's struct, and the bit that clears it in each attribute. The bits of CounterSelect2
 * count from 16. */
struct twill_pma_field_ {
    uint8_t member_at, basic_bit, extended_bit;
};

#define TWILL_PMA_NO_BIT_ 63
#define TWILL_PMA_FIELD_(member, basic_bit, extended_bit) \
    { \
        offsetof(struct twill_mad_port_counters, member), basic_bit, extended_bit \
    }

TWILL_PRIVATE struct twill_pma_field_ twill_pma_field_of_(unsigned counter)
{
    static const struct twill_pma_field_ fields[TWILL_PMA_COUNTERS] = {
        TWILL_PMA_FIELD_(symbol_errors, 0, 16),
        TWILL_PMA_FIELD_(link_error_recoveries, 1, 17),
        TWILL_PMA_FIELD_(link_downed, 2, 18),
        TWILL_PMA_FIELD_(rcv_errors, 3, 19),
        TWILL_PMA_FIELD_(rcv_remote_physical_errors, 4, 20),
        TWILL_PMA_FIELD_(rcv_switch_relay_errors, 5, 21),
        TWILL_PMA_FIELD_(xmit_discards, 6, 22),
        TWILL_PMA_FIELD_(xmit_constraint_errors, 7, 23),
        TWILL_PMA_FIELD_(rcv_constraint_errors, 8, 24),
        TWILL_PMA_FIELD_(local_link_integrity_errors, 9, 25),
        TWILL_PMA_FIELD_(excessive_buffer_overruns, 10, 26),
        TWILL_PMA_FIELD_(vl15_dropped, 11, 27),
        TWILL_PMA_FIELD_(xmit_data_words, 12, 0),
        TWILL_PMA_FIELD_(rcv_data_words, 13, 1),
        TWILL_PMA_FIELD_(xmit_packets, 14, 2),
        TWILL_PMA_FIELD_(rcv_packets, 15, 3),
        TWILL_PMA_FIELD_(xmit_wait_ticks, 16, 28),
        {0, 17, 29}, /* QP1Dropped, which that struct lacks */
        TWILL_PMA_FIELD_(unicast_xmit_packets, TWILL_PMA_NO_BIT_, 4),
        TWILL_PMA_FIELD_(unicast_rcv_packets, TWILL_PMA_NO_BIT_, 5),
        TWILL_PMA_FIELD_(multicast_xmit_packets, TWILL_PMA_NO_BIT_, 6),
        TWILL_PMA_FIELD_(multicast_rcv_packets, TWILL_PMA_NO_BIT_, 7),
    };
    return fields[counter];
}

TWILL_API const char *twill_pma_strerror(enum twill_pma_error error)
{
    switch (error) {
    case TWILL_PMA_OK: return "no error";
    case TWILL_PMA_ERR_PORTS: return "ports is not 1 to 254";
    case TWILL_PMA_ERR_COUNTERS: return "counters is null, or stride_bytes is less than 22 counters";
    }
    return "unknown error";
}

TWILL_API enum twill_pma_error twill_pma_init(struct twill_pma *pma, struct twill_pma_config config)
{
    __builtin_memset(pma, 0, sizeof *pma);
    if (config.ports < 1 || config.ports == TWILL_PMA_ALL_PORTS)
        return TWILL_PMA_ERR_PORTS;
    if (!config.counters || config.stride_bytes < TWILL_PMA_COUNTERS * sizeof(uint64_t))
        return TWILL_PMA_ERR_COUNTERS;
    pma->config = config;
    return TWILL_PMA_OK;
}

/* The fields that mad.h's struct lacks, in bits from the start of the attribute. */
struct twill_pma_extras_ {
    uint16_t select2_at, select2_bits, qp1_dropped_at, qp1_dropped_bits;
};

TWILL_PRIVATE struct twill_pma_extras_ twill_pma_extras_of_(const struct twill_mad_header *header)
{
    const struct twill_pma_extras_ basic = {144, 8, 160, 16}, extended = {32, 32, 1408, 64};
    return header->attribute == TWILL_MAD_PORT_COUNTERS ? basic : extended;
}

TWILL_API enum twill_mad_error twill_pma_sample(uint64_t values[TWILL_PMA_COUNTERS], const uint8_t *mad, size_t bytes)
{
    struct twill_mad_header header;
    struct twill_mad_port_counters fields;
    enum twill_mad_error error = twill_mad_parse(&header, mad, bytes);
    if (!error)
        error = twill_mad_port_counters_parse(&fields, mad, bytes);
    if (error)
        return error;
    struct twill_pma_extras_ extras = twill_pma_extras_of_(&header);
    values[TWILL_PMA_QP1_DROPPED] =
        twill_mad_get_bits(mad + TWILL_MAD_PERFORMANCE_DATA_AT_, extras.qp1_dropped_at, extras.qp1_dropped_bits);
    for (unsigned i = 0; i < TWILL_PMA_COUNTERS; i++)
        if (i != TWILL_PMA_QP1_DROPPED)
            __builtin_memcpy(&values[i], (const uint8_t *)&fields + twill_pma_field_of_(i).member_at, sizeof values[i]);
    return TWILL_MAD_OK;
}

TWILL_PRIVATE void twill_pma_class_port_info_(uint8_t *mad)
{
    const uint32_t all_ports = 0x100, extended_width = 0x200, xmit_wait = 0x1000, qp1_dropped = 0x8000;
    const uint32_t extended_errors = 0x2, response_time = 18; /* 4.096 us << 18, about 1 s */
    uint8_t *info = mad + TWILL_MAD_PERFORMANCE_DATA_AT_;
    __builtin_memset(mad + TWILL_MAD_HEADER_BYTES, 0, TWILL_MAD_BYTES - TWILL_MAD_HEADER_BYTES);
    info[0] = info[1] = 1; /* the base and class versions */
    twill_store_be16_(info + 2, all_ports | extended_width | xmit_wait | qp1_dropped);
    twill_store_be32_(info + 4, extended_errors << 5 | response_time);
}

/* One counter's sum over some ports, which saturates; or 0, once it is cleared in all of them. */
TWILL_PRIVATE uint64_t twill_pma_visit_(const struct twill_pma_config *config, unsigned counter, unsigned first_port,
                                        unsigned last_port, bool clear)
{
    uint64_t sum = 0, value;
    for (unsigned port = first_port; port <= last_port; port++) {
        uint8_t *at = (uint8_t *)config->counters + (port - !config->is_switch) * config->stride_bytes;
        at += counter * sizeof value;
        if (clear)
            __builtin_memset(at, 0, sizeof value);
        __builtin_memcpy(&value, at, sizeof value);
        sum = value > ~sum ? ~(uint64_t)0 : sum + value;
    }
    return sum;
}

TWILL_PRIVATE uint16_t twill_pma_port_counters_(const struct twill_pma_config *config, uint8_t *mad,
                                                const struct twill_mad_header *header, uint8_t arrival_port)
{
    struct twill_mad_port_counters fields;
    if (twill_mad_port_counters_parse(&fields, mad, TWILL_MAD_BYTES))
        return TWILL_MAD_STATUS_BAD_ATTRIBUTE;
    unsigned first = fields.port_select || config->is_switch ? fields.port_select : arrival_port, last = first;
    if (fields.port_select == TWILL_PMA_ALL_PORTS) {
        first = !config->is_switch;
        last = config->ports;
    }
    if (first > last || last > config->ports || (!first && !config->is_switch))
        return TWILL_MAD_STATUS_BAD_VALUE;

    uint8_t *data = mad + TWILL_MAD_PERFORMANCE_DATA_AT_;
    struct twill_pma_extras_ extras = twill_pma_extras_of_(header);
    uint64_t select2 = twill_mad_get_bits(data, extras.select2_at, extras.select2_bits);
    uint64_t to_clear = header->method == TWILL_MAD_SET ? select2 << 16 | fields.counter_select : 0;
    uint64_t qp1_dropped = ~(uint64_t)0 >> (64 - extras.qp1_dropped_bits); /* at the most */
    for (unsigned i = 0; i < TWILL_PMA_COUNTERS; i++) {
        struct twill_pma_field_ field = twill_pma_field_of_(i);
        unsigned bit = header->attribute == TWILL_MAD_PORT_COUNTERS ? field.basic_bit : field.extended_bit;
        uint64_t value = twill_pma_visit_(config, i, first, last, to_clear >> bit & 1);
        if (i != TWILL_PMA_QP1_DROPPED)
            __builtin_memcpy((uint8_t *)&fields + field.member_at, &value, sizeof value);
        else if (value < qp1_dropped)
            qp1_dropped = value;
    }
    twill_mad_port_counters_build(mad, header, &fields);
    twill_mad_set_bits(data, extras.select2_at, extras.select2_bits, select2);
    twill_mad_set_bits(data, extras.qp1_dropped_at, extras.qp1_dropped_bits, qp1_dropped);
    return TWILL_MAD_STATUS_OK;
}

TWILL_API bool twill_pma_on_mad(struct twill_pma *pma, uint8_t *mad, size_t bytes, uint8_t port)
{
    struct twill_mad_header header;
    if (twill_mad_parse(&header, mad, bytes) || header.management_class != TWILL_MAD_CLASS_PERFORMANCE ||
        !twill_mad_is_request(header.method)) {
        pma->counters.malformed++;
        return false;
    }
    uint16_t status = TWILL_MAD_STATUS_OK;
    if (header.class_version != 1)
        status = TWILL_MAD_STATUS_BAD_VERSION;
    else if (header.method != TWILL_MAD_GET && header.method != TWILL_MAD_SET)
        status = TWILL_MAD_STATUS_BAD_METHOD;
    else if (header.attribute == TWILL_PMA_CLASS_PORT_INFO && header.method == TWILL_MAD_GET)
        twill_pma_class_port_info_(mad);
    else
        status = twill_pma_port_counters_(&pma->config, mad, &header, port);
    ++*(status ? &pma->counters.refused : &pma->counters.answered);
    twill_mad_answer(mad, status);
    return true;
}

#endif
