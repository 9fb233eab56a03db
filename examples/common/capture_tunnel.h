/* The tunnels in which a switch sends mirrored frames: ERSPAN I, II and III, other GRE, and VXLAN. */
#ifndef EXAMPLES_COMMON_CAPTURE_TUNNEL_H
#define EXAMPLES_COMMON_CAPTURE_TUNNEL_H

#include "capture.h"

/* If the IP packet that starts `at` bytes into the frame is such a tunnel's, makes the frame the one inside it. */
bool capture_enter_tunnel(struct capture_frame *frame, size_t at);

#endif
