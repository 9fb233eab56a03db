#include <twill/rdma/mad.h>

#include "pcap_frames.h"

static struct twill_mad_header header_in(const struct pcap_frames *pcap, size_t number)
{
    struct twill_packet packet = pcap_frames_parse(pcap, number);
    struct twill_mad_header header;
    uint8_t rebuilt[TWILL_MAD_BYTES];
    CHECK_EQ(twill_mad_parse(&header, packet.payload, packet.payload_bytes), TWILL_MAD_OK);
    twill_mad_build(rebuilt, &header);
    CHECK(!memcmp(rebuilt, packet.payload, TWILL_MAD_HEADER_BYTES));
    if (header.management_class == TWILL_MAD_CLASS_SUBNET_DIRECTED)
        CHECK_EQ(packet.transport.dest_qp, TWILL_MAD_SUBNET_QP);
    else
        CHECK(packet.transport.dest_qp == TWILL_MAD_GENERAL_QP && packet.transport.qkey == TWILL_MAD_GENERAL_QKEY);
    return header;
}

Test(mad, a_connection_request_from_linux)
{
    struct twill_mad_header header = header_in(pcap_frames_load(data_open("wire/rxe-cm-rping.pcap")), 1);
    CHECK(header.management_class == TWILL_MAD_CLASS_CONNECTION && header.class_version == 2);
    CHECK(header.method == TWILL_MAD_SEND && header.attribute == 0x0010);
}

Test(mad, responses_are_those_that_real_managers_gave)
{
    static const size_t requests[] = {1, 12, 32, 41};
    const struct pcap_frames *pcap = pcap_frames_load(data_open_outside("wire/ib-native.pcap"));
    struct twill_mad_header first = header_in(pcap, 1);
    CHECK(first.transaction_id == 0x0001509c000125c8 && first.attribute == 0x20 && first.class_specific == 0x0102);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct twill_mad_header request = header_in(pcap, requests[i]);
        struct twill_mad_header response = twill_mad_response(&request, TWILL_MAD_STATUS_OK);
        uint8_t built[TWILL_MAD_BYTES];
        twill_mad_build(built, &response);
        CHECK(request.method == TWILL_MAD_GET && header_in(pcap, requests[i] + 1).method == TWILL_MAD_GET_RESPONSE);
        CHECK(!memcmp(built, pcap_frames_parse(pcap, requests[i] + 1).payload, TWILL_MAD_HEADER_BYTES));
    }
}

Test(mad, each_method_has_its_response)
{
    static const uint8_t pairs[][2] = {{0x01, 0x81}, {0x02, 0x81}, {0x05, 0x07}, {0x06, 0x86}, {0x12, 0x92}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct twill_mad_header response = twill_mad_response(&(struct twill_mad_header){.method = pairs[i][0]}, 0x1c);
        CHECK(response.method == pairs[i][1] && response.status == 0x1c);
    }
}

/* Each counter holds the offsets of its own bytes, so the attribute must read 1, 2, 3 and so on. */
static const struct twill_mad_port_counters basic = {
    .port_select = 0x01,
    .counter_select = 0x0203,
    .symbol_errors = 0x0405,
    .link_error_recoveries = 0x06,
    .link_downed = 0x07,
    .rcv_errors = 0x0809,
    .rcv_remote_physical_errors = 0x0a0b,
    .rcv_switch_relay_errors = 0x0c0d,
    .xmit_discards = 0x0e0f,
    .xmit_constraint_errors = 0x10,
    .rcv_constraint_errors = 0x11,
    .local_link_integrity_errors = 0x1,
    .excessive_buffer_overruns = 0x3,
    .vl15_dropped = 0x1617,
    .xmit_data_words = 0x18191a1b,
    .rcv_data_words = 0x1c1d1e1f,
    .xmit_packets = 0x20212223,
    .rcv_packets = 0x24252627,
    .xmit_wait_ticks = 0x28292a2b,
};
static const struct twill_mad_port_counters extended = {
    .port_select = 0x01,
    .counter_select = 0x0203,
    .xmit_data_words = 0x08090a0b0c0d0e0f,
    .rcv_data_words = 0x1011121314151617,
    .xmit_packets = 0x18191a1b1c1d1e1f,
    .rcv_packets = 0x2021222324252627,
    .unicast_xmit_packets = 0x28292a2b2c2d2e2f,
    .unicast_rcv_packets = 0x3031323334353637,
    .multicast_xmit_packets = 0x38393a3b3c3d3e3f,
    .multicast_rcv_packets = 0x4041424344454647,
    .symbol_errors = 0x48494a4b4c4d4e4f,
    .link_error_recoveries = 0x5051525354555657,
    .link_downed = 0x58595a5b5c5d5e5f,
    .rcv_errors = 0x6061626364656667,
    .rcv_remote_physical_errors = 0x68696a6b6c6d6e6f,
    .rcv_switch_relay_errors = 0x7071727374757677,
    .xmit_discards = 0x78797a7b7c7d7e7f,
    .xmit_constraint_errors = 0x8081828384858687,
    .rcv_constraint_errors = 0x88898a8b8c8d8e8f,
    .local_link_integrity_errors = 0x9091929394959697,
    .excessive_buffer_overruns = 0x98999a9b9c9d9e9f,
    .vl15_dropped = 0xa0a1a2a3a4a5a6a7,
    .xmit_wait_ticks = 0xa8a9aaabacadaeaf,
};

static bool is_used(uint16_t attribute, size_t offset)
{
    if (attribute == TWILL_MAD_PORT_COUNTERS) /* CounterSelect2 and QP1Dropped are pma.h's */
        return offset >= 1 && offset < 44 && offset != 18 && offset / 2 != 10;
    return offset >= 1 && offset < 176 && offset / 4 != 1;
}

static void check_layout(uint16_t attribute, const struct twill_mad_port_counters *counters)
{
    const size_t first = offsetof(struct twill_mad_port_counters, symbol_errors);
    struct twill_mad_header header = twill_mad_request(TWILL_MAD_CLASS_PERFORMANCE, attribute, 1);
    struct twill_mad_port_counters other;
    uint8_t mad[TWILL_MAD_BYTES];
    memset(mad, 0xee, sizeof mad);
    CHECK_EQ(twill_mad_port_counters_build(mad, &header, counters), TWILL_MAD_OK);
    for (size_t at = TWILL_MAD_HEADER_BYTES; at < sizeof mad; at++)
        CHECK_EQ(mad[at], at >= 64 && is_used(attribute, at - 64) ? at - 64 : 0);

    for (size_t at = 64; at < sizeof mad; at++)
        mad[at] = (uint8_t)(at - 64); /* the reserved bytes too */
    memset(&other, 0xee, sizeof other);
    CHECK_EQ(twill_mad_port_counters_parse(&other, mad, sizeof mad), TWILL_MAD_OK);
    CHECK(other.port_select == 1 && other.counter_select == 0x0203);
    CHECK(!memcmp((const char *)&other + first, (const char *)counters + first, sizeof other - first));

    memset(&other, 0xff, sizeof other);
    CHECK_EQ(twill_mad_port_counters_build(mad, &header, &other), TWILL_MAD_OK);
    for (size_t at = 64; at < sizeof mad; at++)
        CHECK_EQ(mad[at], is_used(attribute, at - 64) ? 0xff : 0);
}

Test(mad, the_layout_of_port_counters) { check_layout(TWILL_MAD_PORT_COUNTERS, &basic); }
Test(mad, the_layout_of_extended_port_counters) { check_layout(TWILL_MAD_PORT_COUNTERS_EXTENDED, &extended); }

Test(mad, fields_of_any_width_at_any_bit_keep_their_neighbours)
{
    struct rng rng = {5};
    for (unsigned first = 0; first < 24; first++) {
        for (unsigned bits = 1; bits <= 64; bits++) {
            uint8_t data[12], wanted[12];
            uint64_t value = rng_next(&rng);
            rng_fill(&rng, data, sizeof data);
            memcpy(wanted, data, sizeof data);
            for (unsigned i = 0, at = first; i < bits; i++, at++)
                wanted[at / 8] = (wanted[at / 8] & ~(0x80 >> at % 8)) | (value >> (bits - 1 - i) & 1) << (7 - at % 8);
            twill_mad_set_bits(data, first, bits, value);
            CHECK(!memcmp(data, wanted, sizeof data));
            CHECK_EQ(twill_mad_get_bits(data, first, bits), value & ~0ull >> (64 - bits));
        }
    }
}

Test(mad, an_answer_in_place_keeps_the_rest)
{
    uint8_t mad[TWILL_MAD_BYTES], wanted[TWILL_MAD_BYTES];
    rng_fill(&(struct rng){6}, mad, sizeof mad);
    memcpy(mad, "\x01\x81\x01\x02", 4);
    memcpy(wanted, mad, sizeof mad);
    memcpy(wanted + 3, "\x81\x80\x1c", 3);
    CHECK(twill_mad_is_request(mad[3]));
    twill_mad_answer(mad, TWILL_MAD_STATUS_BAD_VALUE);
    CHECK(!memcmp(mad, wanted, sizeof mad));
    CHECK(!twill_mad_is_request(mad[3]) && !twill_mad_is_request(TWILL_MAD_TRAP_REPRESS));
}

Test(mad, a_counter_stops_at_its_maximum_and_does_not_wrap)
{
    struct twill_mad_header header = twill_mad_request(TWILL_MAD_CLASS_PERFORMANCE, TWILL_MAD_PORT_COUNTERS, 1);
    struct twill_mad_port_counters c = {.excessive_buffer_overruns = 16, .link_downed = 254, .rcv_packets = 1ull << 32};
    uint8_t mad[TWILL_MAD_BYTES];
    CHECK(!twill_mad_port_counters_build(mad, &header, &c) && !twill_mad_port_counters_parse(&c, mad, sizeof mad));
    CHECK(c.excessive_buffer_overruns == 15 && c.local_link_integrity_errors == 0);
    CHECK(c.link_downed == 254 && c.rcv_packets == 0xffffffff);
}

Test(mad, a_refusal_names_its_cause_and_writes_nothing)
{
    struct twill_mad_header get = twill_mad_request(TWILL_MAD_CLASS_PERFORMANCE, TWILL_MAD_PORT_COUNTERS, 1),
                            header = {0};
    struct twill_mad_header busy = twill_mad_response(&get, TWILL_MAD_STATUS_BUSY);
    struct twill_mad_port_counters counters = basic;
    uint8_t mad[TWILL_MAD_BYTES];
    twill_mad_build(mad, &busy);
    CHECK_EQ(twill_mad_port_counters_parse(&counters, mad, sizeof mad), TWILL_MAD_ERR_STATUS);
    CHECK_EQ(twill_mad_port_counters_parse(&counters, mad, sizeof mad - 1), TWILL_MAD_ERR_SHORT);
    mad[0] = 0x80;
    CHECK_EQ(twill_mad_parse(&header, mad, sizeof mad), TWILL_MAD_ERR_VERSION);

    struct twill_mad_header others[] = {twill_mad_request(TWILL_MAD_CLASS_SUBNET, TWILL_MAD_PORT_COUNTERS, 1),
                                        twill_mad_request(TWILL_MAD_CLASS_PERFORMANCE, 0x0001, 1)};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        twill_mad_build(mad, &others[i]);
        CHECK_EQ(twill_mad_port_counters_parse(&counters, mad, sizeof mad), TWILL_MAD_ERR_ATTRIBUTE);
        CHECK_EQ(twill_mad_port_counters_build(mad, &others[i], &counters), TWILL_MAD_ERR_ATTRIBUTE);
        CHECK_EQ(mad[65], 0);
    }
    CHECK(counters.symbol_errors == basic.symbol_errors && header.method == 0);
}
