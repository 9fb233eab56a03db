/* libFuzzer target: packet.h on every link, and ipoib.h and mad.h on the same bytes. Whatever parses must be rebuilt
 * into a packet that parses to the same. */
#include <assert.h>
#include <string.h>
#include <twill/rdma/ipoib.h>
#include <twill/rdma/mad.h>
#include <twill/rdma/packet.h>

static enum twill_packet_error parse(struct twill_packet *packet, const uint8_t *data, size_t bytes, size_t wire_bytes,
                                     enum twill_packet_link link)
{
    if (link != TWILL_PACKET_LINK_UDP)
        return twill_packet_parse_headers(packet, data, bytes, wire_bytes, link);
    return twill_packet_parse_udp(packet, data, bytes,
                                  &(struct twill_packet_route){.framing = TWILL_PACKET_ROCE_V2_IPV6});
}

static size_t rebuild(uint8_t *out, const struct twill_packet *packet)
{
    return twill_packet_build(out, TWILL_PACKET_MAX_BYTES, &packet->route, &packet->transport, packet->payload,
                              packet->payload_bytes);
}

static void try_packet(const uint8_t *data, size_t bytes, size_t wire_bytes, enum twill_packet_link link)
{
    struct twill_packet packet, again;
    uint8_t grh[TWILL_PACKET_GRH_BYTES], first[TWILL_PACKET_MAX_BYTES], second[TWILL_PACKET_MAX_BYTES];
    enum twill_packet_error error = parse(&packet, data, bytes, wire_bytes, link);
    enum twill_packet_verdict icrc = twill_packet_check_icrc(&packet), vcrc = twill_packet_check_vcrc(&packet);
    twill_packet_grh(&packet, grh);
    assert(packet.has_bth ? packet.is_rdma && packet.packet_bytes <= wire_bytes
                          : error && icrc == TWILL_PACKET_CRC_UNCHECKED && vcrc == TWILL_PACKET_CRC_UNCHECKED);
    if (error || !packet.payload)
        return;
    assert(packet.payload >= data && packet.payload + packet.payload_bytes <= data + bytes);

    size_t built = rebuild(first, &packet);
    bool grows = packet.transport.opcode == TWILL_PACKET_CNP_INFINIBAND && built == packet.packet_bytes + 16;
    assert((built == packet.packet_bytes || grows) && parse(&again, first, built, built, link) == TWILL_PACKET_OK);
    assert(twill_packet_check_icrc(&again) == TWILL_PACKET_CRC_OK);
    assert(rebuild(second, &again) == built && !memcmp(first, second, built));
    if (twill_packet_mark_congestion(first, built, link)) {
        assert(parse(&again, first, built, built, link) == TWILL_PACKET_OK);
        assert(twill_packet_check_icrc(&again) == TWILL_PACKET_CRC_OK);
        assert(twill_packet_check_vcrc(&again) != TWILL_PACKET_CRC_BAD);
    }
}

static void try_payload(const uint8_t *data, size_t bytes)
{
    uint8_t out[TWILL_MAD_BYTES];
    struct twill_ipoib_frame frame;
    struct twill_ipoib_arp arp;
    if (!twill_ipoib_parse(&frame, data, bytes) && !twill_ipoib_arp_parse(&arp, frame.payload, frame.payload_bytes)) {
        twill_ipoib_arp_build(out, &arp);
        assert(!memcmp(out, frame.payload, TWILL_IPOIB_ARP_BYTES));
    }
    struct twill_ipoib_eoib eoib;
    if (!twill_ipoib_eoib_parse(&eoib, data, bytes)) {
        twill_ipoib_eoib_build(out, &eoib);
        assert(out[0] == data[0]);
    }
    struct twill_mad_header header;
    struct twill_mad_port_counters counters;
    if (!twill_mad_parse(&header, data, bytes) && !twill_mad_port_counters_parse(&counters, data, bytes)) {
        assert(twill_mad_port_counters_build(out, &header, &counters) == TWILL_MAD_OK);
        assert(!memcmp(out, data, 18) && !memcmp(out + 88, data + 88, 20)); /* neither size has reserved bits there */
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    for (int link = TWILL_PACKET_LINK_ETHERNET; link <= TWILL_PACKET_LINK_UDP; link++) {
        try_packet(data, bytes, bytes, (enum twill_packet_link)link);
        try_packet(data, bytes, SIZE_MAX, (enum twill_packet_link)link);
    }
    try_payload(data, bytes);
    return 0;
}
