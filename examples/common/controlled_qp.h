/* All that joins a queue pair to any congestion controller. Give both ends the option `notify_marks`, and an
 * `ack_interval_packets` of 1. */
#ifndef EXAMPLES_COMMON_CONTROLLED_QP_H
#define EXAMPLES_COMMON_CONTROLLED_QP_H

#include <twill/cc/sender.h>
#include <twill/rdma/qp.h>

/* Call it until it returns 0, after packets have come and at the deadline. */
static inline size_t controlled_next_packet(struct twill_qp *qp, struct twill_sender *sender, uint64_t now_ns,
                                            void *out, size_t out_bytes)
{
    twill_qp_on_timer(qp, now_ns);
    struct twill_qp_report events = twill_qp_take_report(qp);
    struct twill_sender_report report = {.acked_bytes = events.acked_bytes,
                                         .in_flight_bytes = twill_qp_in_flight_bytes(qp),
                                         .rtt_ns = events.rtt_ns,
                                         .lost_bytes = events.lost_bytes,
                                         .notifications = events.cnps,
                                         .timed_out = events.flags & TWILL_QP_EVENT_TIMEOUT};
    twill_sender_on_report(sender, now_ns, &report);
    twill_qp_set_window(qp, twill_sender_window_bytes(sender));

    size_t bytes = twill_qp_next_control_packet(qp, now_ns, out, out_bytes); /* ACKs and CNPs pass the pacer */
    if (bytes == 0 && twill_sender_ready(sender, now_ns) && (bytes = twill_qp_next_packet(qp, now_ns, out, out_bytes)))
        twill_sender_on_send(sender, now_ns, (uint32_t)bytes, twill_qp_in_flight_bytes(qp));
    return bytes;
}

static inline uint64_t controlled_deadline_ns(const struct twill_qp *qp, const struct twill_sender *sender)
{
    uint64_t sender_ns = twill_sender_deadline_ns(sender, twill_qp_has_work(qp));
    return sender_ns < twill_qp_deadline_ns(qp) ? sender_ns : twill_qp_deadline_ns(qp);
}

#endif
