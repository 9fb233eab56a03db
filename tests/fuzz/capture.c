/* libFuzzer target: the capture reader, and all that pcapcheck does with its frames. */
#include <assert.h>

#include "common/capture_packet.h"
#include "pcapcheck/decode.h"
#include "pcapcheck/flows.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static FILE *nowhere;
    static struct flows *flows; /* kept from one input to the next, since clearing it would take most of the time */
    if (!nowhere) {
        nowhere = fopen("/dev/null", "w");
        flows = flows_create();
    }
    FILE *file = bytes > 0 ? fmemopen((void *)data, bytes, "rb") : NULL;
    if (!file)
        return 0;
    struct capture *capture = capture_open(file);
    struct capture_frame frame;
    while (capture_next(capture, &frame)) {
        assert(frame.present_bytes <= frame.wire_bytes && frame.present_bytes <= capture_bytes_read(capture));
        struct twill_packet packet;
        enum twill_packet_error error = capture_parse_mirrored(&packet, &frame);
        if (!packet.has_bth)
            continue;
        /* Only a frame that a switch cut is shorter than its packet, whose CRC is then out of reach. */
        assert(packet.data >= frame.data);
        assert(packet.data + packet.packet_bytes <= frame.data + frame.wire_bytes ||
               twill_packet_check_icrc(&packet) == TWILL_PACKET_CRC_UNCHECKED);
        flows_add(flows, &packet, !error);
        print_packet(nowhere, &packet, error);
    }
    assert(capture_error(capture) || capture_bytes_read(capture) == bytes);
    capture_close(capture);
    fclose(file);
    return 0;
}
