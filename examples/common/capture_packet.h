/* Finds the RDMA packet in a captured frame, under whichever link headers the capture has. */
#ifndef EXAMPLES_COMMON_CAPTURE_PACKET_H
#define EXAMPLES_COMMON_CAPTURE_PACKET_H

#include <twill/rdma/packet.h>

#include "capture.h"

bool capture_link_is_known(uint32_t link_type);

/* As twill_packet_parse_headers(), for any number of VLANs. The route has MACs and VLANs only if the frame is Ethernet
 * with two tags at most. An unknown link type gives TWILL_PACKET_ERR_NOT_RDMA. */
enum twill_packet_error capture_parse(struct twill_packet *packet, const struct capture_frame *frame);

/* The same for a frame as a switch mirrors it: inside tunnels, or cut short though the capture does not say so. */
enum twill_packet_error capture_parse_mirrored(struct twill_packet *packet, const struct capture_frame *frame);

#endif
