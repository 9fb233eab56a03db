/* --cc: a sender of sender.h for each RC queue pair. It hears what the pair reports, and sets its window and its pace.
 */
#include <errno.h>
#include <stdlib.h>
#include <twill/cc/sender.h>

#include "../controller.h"
#include "link.h"

enum {
    BURST_BYTES = 32768 /* a process wakes late */
};

static struct twill_cc_config config;

int congestion_open(struct twill_ecn_config *marking)
{
    if (!port.settings.cc)
        return 0;
    const char *complaint = controller_config(&config, &port.settings);
    if (complaint)
        return complain(EINVAL, "--cc %s: %s", port.settings.cc, complaint);
    *marking = config.fabric.ecn;
    return 0;
}

int congestion_add(struct pair *pair)
{
    struct twill_sender_config sender = {.cc = &config, .burst_bytes = BURST_BYTES};
    pair->sender = malloc(sizeof *pair->sender);
    return !pair->sender || twill_sender_init(pair->sender, sender) ? ENOMEM : 0;
}

static void obey(struct pair *pair)
{
    twill_qp_set_window(&pair->nic.qp, twill_sender_window_bytes(pair->sender));
    twill_nic_doorbell(&port.nic, &pair->nic);
    twill_nic_hold(&port.nic, port.now_ns, &pair->nic, twill_sender_ready_ns(pair->sender));
}

void congestion_on_send(struct pair *pair, size_t bytes)
{
    uint64_t in_flight_bytes = twill_qp_in_flight_bytes(&pair->nic.qp);
    twill_sender_on_timer(pair->sender, port.now_ns, in_flight_bytes);
    twill_sender_on_send(pair->sender, port.now_ns, (uint32_t)bytes, in_flight_bytes);
    obey(pair);
}

void congestion_on_events(struct pair *pair, const struct twill_qp_report *events)
{
    struct twill_sender_report report = {.acked_bytes = events->acked_bytes,
                                         .in_flight_bytes = twill_qp_in_flight_bytes(&pair->nic.qp),
                                         .rtt_ns = events->rtt_ns,
                                         .lost_bytes = events->lost_bytes,
                                         .notifications = events->cnps,
                                         .timed_out = events->flags & TWILL_QP_EVENT_TIMEOUT};
    twill_sender_on_report(pair->sender, port.now_ns, &report);
    obey(pair);
}
