/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/cc/sender.h 0.2: a sender that obeys any controller of cc.h: its window (cwnd), its pacer and its timer.
 *
 * You say what was sent and what came back. It says whether the next packet may go, and when to wake.
 *
 *     struct twill_cc_path path = {.line_bps = 100000000000, .base_rtt_ns = 8000, .mtu_bytes = 4000};
 *     struct twill_cc_config cc;
 *     struct twill_sender sender;
 *     if (twill_cc_config_init(&cc, "nscc", path) || twill_sender_init(&sender, twill_sender_config_smooth(&cc)))
 *         return 1;
 *     uint64_t now_ns = 0, in_flight_bytes = 0;
 *     while (twill_sender_window_allows(&sender, in_flight_bytes, 4000)) {
 *         now_ns = twill_sender_ready_ns(&sender);             // wait for the pacer
 *         in_flight_bytes += 4000;
 *         twill_sender_on_send(&sender, now_ns, 4000, in_flight_bytes);
 *     }
 *     assert(in_flight_bytes == 148000 && now_ns == 36 * 320);  // 37 whole packets fit 1.5 BDP
 *
 * A transport that sees each ACK passes it to twill_sender_on_event. One that sums up what has happened, as a queue
 * pair of rdma/qp.h does, passes the sums to twill_sender_on_report. With ack_interval_packets = 1 and a CNP for each
 * mark:
 *
 *   report = twill_qp_take_report(qp)  ->  twill_sender_on_report  ->  twill_qp_set_window(twill_sender_window_bytes)
 *   twill_qp_next_control_packet: at any time
 *   twill_qp_next_packet: if twill_sender_ready, and then twill_sender_on_send
 *   sleep until twill_qp_deadline_ns or twill_sender_deadline_ns(sender, twill_qp_has_work(qp))
 *
 * Needs: cc.h, pacer.h, cc_builtin.h, cc_controller.h, dcqcn.h, dctcp.h, ecn.h, hpcc.h, ibcca.h, nscc.h, swift.h,
 * timely.h. Threads: one per sender; any number share a twill_cc_config. Knobs: TWILL_API, TWILL_ASSERT, TWILL_DIV64.
 */
#ifndef TWILL_CC_SENDER_H
#define TWILL_CC_SENDER_H 200
#define TWILL_SENDER_RELEASE 200

#include "cc.h"
#include "pacer.h"
#if TWILL_CC_CC_H + 0 != 200 || TWILL_CC_PACER_H + 0 != 200
#error "twill: sender.h 0.2 is mixed with a file of another release"
#endif

struct twill_sender_config {
    const struct twill_cc_config *cc; /* must outlive the sender */
    uint32_t burst_bytes;  /* of the pacer. A sender that may wake t late keeps its rate with t * line rate here. */
    uint32_t header_bytes; /* on the wire with each packet, beside the bytes that the window counts; up to 65,536 */
    bool port_keeps_pace;  /* the port spaces packets at the line rate by itself, so the pacer acts only below it */
};

/* What a transport has seen since its last report. Leave 0 what did not happen, or is not known. */
struct twill_sender_report {
    uint64_t acked_bytes;
    uint64_t in_flight_bytes;                     /* now */
    uint64_t rtt_ns;                              /* the latest sample among those ACKs */
    uint64_t lost_bytes;                          /* in flight when it went back (go-back-N), and no longer */
    uint32_t notifications;                       /* CNPs and BECNs. DCTCP and NSCC take each for one marked packet. */
    uint32_t hops;                                /* switches on the way there */
    const struct twill_hpcc_telemetry *telemetry; /* of the latest ACK. Without it HPCC never slows down. */
    bool timed_out;                               /* the loss was found by the retransmission timer */
};

struct twill_sender { /* only cc.counters is public */
    struct twill_sender_config config_;
    struct twill_cc_decision decision_;
    struct twill_pacer pacer_;
    struct twill_cc cc; /* last, since an algorithm uses only its start */
};

/* No burst, no headers, and the pacer at every rate. */
TWILL_API struct twill_sender_config twill_sender_config_smooth(const struct twill_cc_config *cc);

/* TWILL_CC_ERR_CONFIG: `cc` is NULL or fails its check. TWILL_CC_ERR_RANGE: the burst is above 256 MiB, or the header
 * too long. An error leaves *sender as it was, and it must not be used. */
TWILL_API enum twill_cc_error twill_sender_init(struct twill_sender *sender, struct twill_sender_config config);

/* -- What happened. After each of these, ask again what may go and when to wake. -- */

/* A packet left, allowed or not. `bytes` is as the window counts it, and in_flight_bytes includes it. */
TWILL_API void twill_sender_on_send(struct twill_sender *sender, uint64_t now_ns, uint32_t bytes,
                                    uint64_t in_flight_bytes);

/* An ACK, a notification, a trim, a loss or a timeout. */
TWILL_API void twill_sender_on_event(struct twill_sender *sender, uint64_t now_ns, const struct twill_cc_event *event);

/* Turns a report into events, and then runs the timer. An empty report costs a few comparisons. */
TWILL_API void twill_sender_on_report(struct twill_sender *sender, uint64_t now_ns,
                                      const struct twill_sender_report *report);

/* Runs the controller's timer if it is due. */
TWILL_API void twill_sender_on_timer(struct twill_sender *sender, uint64_t now_ns, uint64_t in_flight_bytes);

/* -- What may go. A packet needs both the window and the pacer. -- */

/* The window rule. A packet goes if less than the window is in flight; or, where fabric.whole_packets is set, if all of
 * it fits. With nothing in flight it always goes. */
TWILL_API bool twill_sender_window_allows(const struct twill_sender *sender, uint64_t in_flight_bytes, uint32_t bytes);

/* That rule as a number, for a transport that holds packets back by itself: a full packet goes while fewer bytes than
 * this are in flight. At least 1; TWILL_CC_NO_WINDOW for no limit. */
TWILL_API uint64_t twill_sender_window_bytes(const struct twill_sender *sender);

/* Whether the pacer lets a packet go now (no division), and the first time at which it does, which may be past. */
TWILL_API bool twill_sender_ready(const struct twill_sender *sender, uint64_t now_ns);
TWILL_API uint64_t twill_sender_ready_ns(const struct twill_sender *sender);

/* When to wake, or TWILL_NEVER_NS: for the controller's timer, and for the pacer if `has_packet`. Pass true only if a
 * packet waits that the window allows, or the time is past and the caller spins. */
TWILL_API uint64_t twill_sender_deadline_ns(const struct twill_sender *sender, bool has_packet);

/* The controller's own figures, for a trace. */
TWILL_API struct twill_cc_decision twill_sender_decision(const struct twill_sender *sender);

/* ---- Implementation ---- */

/* Bounds the work of one report. It is more than any window's worth of marks needs. */
#define TWILL_SENDER_MAX_NOTIFICATIONS_ 1024u

TWILL_API struct twill_sender_config twill_sender_config_smooth(const struct twill_cc_config *cc)
{
    struct twill_sender_config config = {cc, 0, 0, false};
    return config;
}

TWILL_PRIVATE void twill_sender_reset_pacer_(struct twill_sender *sender)
{
    struct twill_pacer_config pacing = {sender->decision_.rate_bps, sender->config_.burst_bytes};
    (void)twill_pacer_init(&sender->pacer_, pacing);
}

TWILL_API enum twill_cc_error twill_sender_init(struct twill_sender *sender, struct twill_sender_config config)
{
    if (config.burst_bytes > TWILL_PACER_MAX_BYTES || config.header_bytes > 65536)
        return TWILL_CC_ERR_RANGE;
    if (!config.cc || twill_cc_init(&sender->cc, config.cc) != TWILL_CC_OK)
        return TWILL_CC_ERR_CONFIG;
    sender->config_ = config;
    sender->decision_ = twill_cc_last_decision(&sender->cc, config.cc);
    twill_sender_reset_pacer_(sender);
    return TWILL_CC_OK;
}

TWILL_API void twill_sender_on_event(struct twill_sender *sender, uint64_t now_ns, const struct twill_cc_event *event)
{
    sender->decision_ = twill_cc_on_event(&sender->cc, sender->config_.cc, now_ns, event);
    twill_pacer_set_rate(&sender->pacer_, sender->decision_.rate_bps);
}

TWILL_PRIVATE struct twill_cc_event twill_sender_event_(enum twill_cc_event_kind kind, uint64_t bytes,
                                                        uint64_t in_flight_bytes)
{
    struct twill_cc_event event = {
        kind, (uint32_t)twill_least_(bytes, 0xffffffffu), in_flight_bytes, 0, 0, NULL, 0, false, false};
    return event;
}

TWILL_PRIVATE bool twill_sender_port_paces_(const struct twill_sender *sender)
{
    return sender->config_.port_keeps_pace && sender->decision_.rate_bps >= sender->config_.cc->path.line_bps;
}

TWILL_API void twill_sender_on_send(struct twill_sender *sender, uint64_t now_ns, uint32_t bytes,
                                    uint64_t in_flight_bytes)
{
    if (twill_sender_port_paces_(sender))
        twill_sender_reset_pacer_(sender); /* should the rate fall, only this packet is owed */
    twill_pacer_on_send(&sender->pacer_, now_ns, bytes + sender->config_.header_bytes);
    if (sender->config_.cc->fabric.send_events) {
        struct twill_cc_event event = twill_sender_event_(TWILL_CC_SEND, bytes, in_flight_bytes);
        twill_sender_on_event(sender, now_ns, &event);
    }
}

TWILL_API void twill_sender_on_timer(struct twill_sender *sender, uint64_t now_ns, uint64_t in_flight_bytes)
{
    if (now_ns >= sender->decision_.deadline_ns) {
        struct twill_cc_event event = twill_sender_event_(TWILL_CC_TIMER, 0, in_flight_bytes);
        twill_sender_on_event(sender, now_ns, &event);
    }
}

TWILL_API void twill_sender_on_report(struct twill_sender *sender, uint64_t now_ns,
                                      const struct twill_sender_report *report)
{
    /* In the order of their causes: a mark comes ahead of its packet's ACK, and a NAK acknowledges before it rewinds.
     */
    const uint64_t unacked_bytes = report->in_flight_bytes + report->lost_bytes;
    for (uint32_t i = 0; i < report->notifications && i < TWILL_SENDER_MAX_NOTIFICATIONS_; i++) {
        struct twill_cc_event event = twill_sender_event_(TWILL_CC_NOTIFY, 0, unacked_bytes + report->acked_bytes);
        event.marked = true;
        twill_sender_on_event(sender, now_ns, &event);
    }
    if (report->acked_bytes != 0 || report->rtt_ns != 0) {
        struct twill_cc_event event = twill_sender_event_(TWILL_CC_ACK, report->acked_bytes, unacked_bytes);
        event.rtt_ns = report->rtt_ns;
        event.hops = report->hops;
        event.telemetry = report->telemetry;
        twill_sender_on_event(sender, now_ns, &event);
    }
    if (report->lost_bytes != 0 || report->timed_out) {
        /* A NAK shows one packet to be lost; the rest arrived, and were thrown away. NSCC's window pays for each byte.
         */
        const uint64_t packet_bytes = twill_least_(report->lost_bytes, sender->config_.cc->path.mtu_bytes);
        struct twill_cc_event event = report->timed_out
                                          ? twill_sender_event_(TWILL_CC_TIMEOUT, report->lost_bytes, unacked_bytes)
                                          : twill_sender_event_(TWILL_CC_LOSS, packet_bytes, unacked_bytes);
        twill_sender_on_event(sender, now_ns, &event);
    }
    twill_sender_on_timer(sender, now_ns, report->in_flight_bytes);
}

/* A packet of `bytes` goes while fewer than this are in flight. */
TWILL_PRIVATE uint64_t twill_sender_limit_(const struct twill_sender *sender, uint32_t bytes)
{
    const uint64_t window_bytes = sender->decision_.window_bytes;
    if (!sender->config_.cc->fabric.whole_packets || window_bytes == TWILL_CC_NO_WINDOW)
        return window_bytes;
    return window_bytes - twill_least_(bytes, window_bytes) + 1;
}

TWILL_API bool twill_sender_window_allows(const struct twill_sender *sender, uint64_t in_flight_bytes, uint32_t bytes)
{
    return in_flight_bytes < twill_sender_limit_(sender, bytes);
}

TWILL_API uint64_t twill_sender_window_bytes(const struct twill_sender *sender)
{
    return twill_sender_limit_(sender, sender->config_.cc->path.mtu_bytes);
}

TWILL_API bool twill_sender_ready(const struct twill_sender *sender, uint64_t now_ns)
{
    return twill_sender_port_paces_(sender) || twill_pacer_ready(&sender->pacer_, now_ns);
}

TWILL_API uint64_t twill_sender_ready_ns(const struct twill_sender *sender)
{
    return twill_sender_port_paces_(sender) ? 0 : twill_pacer_deadline_ns(&sender->pacer_);
}

TWILL_API uint64_t twill_sender_deadline_ns(const struct twill_sender *sender, bool has_packet)
{
    return twill_least_(sender->decision_.deadline_ns, has_packet ? twill_sender_ready_ns(sender) : TWILL_NEVER_NS);
}

TWILL_API struct twill_cc_decision twill_sender_decision(const struct twill_sender *sender)
{
    return sender->decision_;
}

#endif
