/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/cc/cc_builtin.h 0.2: twill's own algorithms in the shape of cc_controller.h; a part of cc.h.
 *
 * Each section says which events reach an algorithm, which fabric its presets expect, and the names of its parameters.
 *
 *     assert(strcmp(twill_cc_algorithm_at(0)->name, "dcqcn") == 0);
 *
 * Needs: cc_controller.h, dcqcn.h, dctcp.h, ecn.h, hpcc.h, ibcca.h, nscc.h, swift.h, timely.h. Threads: any.
 * Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_CC_CC_BUILTIN_H
#define TWILL_CC_CC_BUILTIN_H 200

#include "cc_controller.h"
#include "dcqcn.h"
#include "dctcp.h"
#include "nscc.h"
#include "swift.h"
#include "timely.h"
#if TWILL_CC_CC_CONTROLLER_H + 0 != 200 || TWILL_CC_DCQCN_H + 0 != 200 || TWILL_CC_DCTCP_H + 0 != 200 || \
    TWILL_CC_NSCC_H + 0 != 200 || TWILL_CC_SWIFT_H + 0 != 200 || TWILL_CC_TIMELY_H + 0 != 200 || \
    (defined(TWILL_CC_CC_H) && TWILL_CC_CC_H + 0 != 200)
#error "twill: cc_builtin.h 0.2 is mixed with a file of another release"
#endif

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

/* The seven algorithms and then "none", counting from 0; NULL after the last. Each C file has its own copy, so compare
 * names and not pointers. */
TWILL_API const struct twill_cc_algorithm *twill_cc_algorithm_at(size_t index);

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

#define TWILL_CC_LENGTH_(array) (sizeof(array) / sizeof((array)[0]))
#define TWILL_CC_COUNT_(module, field, help) \
    TWILL_CC_PARAMETER(#field, TWILL_CC_COUNT, struct twill_##module##_config, field, help)
#define TWILL_CC_FLAG_(module, field, help) \
    TWILL_CC_PARAMETER(#field, TWILL_CC_FLAG, struct twill_##module##_config, field, help)
#define TWILL_CC_FRACTION_(module, field, help) \
    TWILL_CC_PARAMETER(#field, TWILL_CC_FRACTION, struct twill_##module##_config, field##_q24, help)
#define TWILL_CC_BUILTIN_(module, state, summary) \
    { \
#module, summary, presets, TWILL_CC_LENGTH_(presets), parameters, TWILL_CC_LENGTH_(parameters), \
            sizeof(struct twill_##module##_config), sizeof(state), twill_cc_##module##_configure_, \
            twill_cc_##module##_check_, twill_cc_##module##_start_, twill_cc_##module##_on_event_ \
    }

typedef void twill_cc_handler_(void *, const void *, uint64_t, const struct twill_cc_event *,
                               struct twill_cc_decision *);

/* A timer with nothing due changes no state, and fills in the decision. */
TWILL_PRIVATE void twill_cc_first_decision_(twill_cc_handler_ *on_event, void *state, const void *settings,
                                            struct twill_cc_decision *decision)
{
    const struct twill_cc_event timer = {TWILL_CC_TIMER, 0, 0, 0, 0, NULL, 0, false, false};
    on_event(state, settings, 0, &timer, decision);
}

TWILL_PRIVATE bool twill_cc_is_marked_ack_(const struct twill_cc_event *event)
{
    return event->kind == TWILL_CC_ACK && event->marked;
}

/* DCTCP and NSCC read marks from ACKs, but a queue pair's come as CNPs. Each CNP marks one packet's worth of the bytes
 * that are acknowledged next. Returns how many of this event's bytes that makes marked. */
TWILL_PRIVATE uint32_t twill_cc_notified_bytes_(uint64_t *pending_bytes, const struct twill_cc_event *event,
                                                uint32_t mtu_bytes)
{
    if (event->kind == TWILL_CC_NOTIFY)
        *pending_bytes += mtu_bytes;
    if (event->kind != TWILL_CC_ACK || *pending_bytes == 0)
        return 0;
    uint32_t bytes = (uint32_t)twill_least_(*pending_bytes, event->bytes);
    *pending_bytes = twill_least_(*pending_bytes - bytes, event->in_flight_bytes); /* no more can have been marked */
    return bytes;
}

/* ---- dcqcn ---- */

TWILL_PRIVATE void twill_cc_dcqcn_configure_(void *settings, struct twill_cc_fabric *fabric, size_t preset,
                                             const struct twill_cc_path *path)
{
    struct twill_dcqcn_config *config = (struct twill_dcqcn_config *)settings;
    bool paper = preset == 1;
    *config = paper ? twill_dcqcn_config_paper(path->line_bps, path->base_rtt_ns)
                    : twill_dcqcn_config_nic(path->line_bps, path->base_rtt_ns);
    fabric->marking = TWILL_CC_MARKING_ECN;
    fabric->ecn = paper ? twill_ecn_config_dcqcn_paper(path->line_bps) : twill_ecn_config_dcqcn_nic(path->line_bps);
    fabric->send_events = true;
}

TWILL_PRIVATE const char *twill_cc_dcqcn_check_(const void *settings)
{
    enum twill_dcqcn_error error = twill_dcqcn_config_check((const struct twill_dcqcn_config *)settings);
    return error == TWILL_DCQCN_OK ? NULL : twill_dcqcn_strerror(error);
}

/* Marks that come on ACKs have passed no CNP limiter, so it runs here. One way of feedback then serves all seven. */
struct twill_cc_dcqcn_state_ {
    struct twill_dcqcn sender;
    struct twill_dcqcn_rx limiter;
};

TWILL_PRIVATE void twill_cc_dcqcn_on_event_(void *state, const void *settings, uint64_t now_ns,
                                            const struct twill_cc_event *event, struct twill_cc_decision *decision)
{
    struct twill_cc_dcqcn_state_ *flow = (struct twill_cc_dcqcn_state_ *)state;
    const struct twill_dcqcn_config *config = (const struct twill_dcqcn_config *)settings;
    bool is_mark = event->marked && (event->kind == TWILL_CC_ACK || event->kind == TWILL_CC_NOTIFY);
    bool cnp = is_mark ? twill_dcqcn_rx_on_mark(&flow->limiter, config, now_ns)
                       : twill_dcqcn_rx_on_timer(&flow->limiter, config, now_ns);
    if (cnp || (event->kind == TWILL_CC_NOTIFY && !is_mark))
        twill_dcqcn_on_cnp(&flow->sender, config, now_ns);
    if (event->kind == TWILL_CC_SEND)
        twill_dcqcn_on_send(&flow->sender, config, now_ns, event->bytes);
    else
        twill_dcqcn_on_timer(&flow->sender, config, now_ns);
    decision->rate_bps = twill_dcqcn_rate_bps(&flow->sender);
    decision->deadline_ns =
        twill_least_(twill_dcqcn_deadline_ns(&flow->sender), twill_dcqcn_rx_deadline_ns(&flow->limiter));
}

TWILL_PRIVATE void twill_cc_dcqcn_start_(void *state, const void *settings, struct twill_cc_decision *decision)
{
    struct twill_cc_dcqcn_state_ *flow = (struct twill_cc_dcqcn_state_ *)state;
    (void)twill_dcqcn_init(&flow->sender, (const struct twill_dcqcn_config *)settings);
    twill_dcqcn_rx_init(&flow->limiter);
    twill_cc_first_decision_(twill_cc_dcqcn_on_event_, state, settings, decision);
}

TWILL_PRIVATE const struct twill_cc_algorithm *twill_cc_dcqcn_(void)
{
    static const char *const presets[] = {"nic", "paper"};
    static const struct twill_cc_parameter parameters[] = {
        TWILL_CC_COUNT_(dcqcn, min_bps, "the least rate"),
        TWILL_CC_COUNT_(dcqcn, additive_bps, "R_AI: the additive step"),
        TWILL_CC_COUNT_(dcqcn, hyper_bps, "R_HAI: the hyper step"),
        TWILL_CC_COUNT_(dcqcn, alpha_period_ns, "the time between updates of alpha"),
        TWILL_CC_COUNT_(dcqcn, cut_period_ns, "the time between cuts; 0 for the paper's machine"),
        TWILL_CC_COUNT_(dcqcn, increase_period_ns, "the time between increases"),
        TWILL_CC_COUNT_(dcqcn, cnp_period_ns, "the least gap between CNPs"),
        TWILL_CC_COUNT_(dcqcn, increase_bytes, "the paper's byte counter; 0 for none"),
        TWILL_CC_FRACTION_(dcqcn, gain, "g: the weight of a period in alpha"),
        TWILL_CC_COUNT_(dcqcn, recovery_stages, "F: stages of fast recovery"),
        TWILL_CC_FLAG_(dcqcn, clamp_target, "every cut moves the target rate"),
    };
    static const struct twill_cc_algorithm algorithm =
        TWILL_CC_BUILTIN_(dcqcn, struct twill_cc_dcqcn_state_, "a rate, from ECN marks (RoCEv2)");
    return &algorithm;
}

/* ---- timely ---- */

TWILL_PRIVATE void twill_cc_timely_configure_(void *settings, struct twill_cc_fabric *fabric, size_t preset,
                                              const struct twill_cc_path *path)
{
    struct twill_timely_config *config = (struct twill_timely_config *)settings;
    (void)fabric;
    if (preset == 0)
        *config = twill_timely_config_ns3(path->line_bps, path->base_rtt_ns);
    else if (preset == 1)
        *config = twill_timely_config_paper(path->line_bps, path->base_rtt_ns);
    else
        *config = twill_timely_config_erpc(path->line_bps, path->base_rtt_ns);
}

TWILL_PRIVATE const char *twill_cc_timely_check_(const void *settings)
{
    enum twill_timely_error error = twill_timely_config_check((const struct twill_timely_config *)settings);
    return error == TWILL_TIMELY_OK ? NULL : twill_timely_strerror(error);
}

TWILL_PRIVATE void twill_cc_timely_on_event_(void *state, const void *settings, uint64_t now_ns,
                                             const struct twill_cc_event *event, struct twill_cc_decision *decision)
{
    struct twill_timely *flow = (struct twill_timely *)state;
    const struct twill_timely_config *config = (const struct twill_timely_config *)settings;
    if (event->kind == TWILL_CC_ACK)
        twill_timely_on_rtt(flow, config, now_ns, event->rtt_ns, event->app_limited);
    decision->rate_bps = twill_timely_rate_bps(flow);
}

TWILL_PRIVATE void twill_cc_timely_start_(void *state, const void *settings, struct twill_cc_decision *decision)
{
    (void)twill_timely_init((struct twill_timely *)state, (const struct twill_timely_config *)settings);
    twill_cc_first_decision_(twill_cc_timely_on_event_, state, settings, decision);
}

TWILL_PRIVATE const struct twill_cc_algorithm *twill_cc_timely_(void)
{
    static const char *const presets[] = {"ns3", "paper", "erpc"};
    static const struct twill_cc_parameter parameters[] = {
        TWILL_CC_COUNT_(timely, min_bps, "the least rate"),
        TWILL_CC_COUNT_(timely, additive_bps, "delta: the additive step"),
        TWILL_CC_COUNT_(timely, hyper_bps, "the step after a streak"),
        TWILL_CC_COUNT_(timely, low_ns, "Tlow: below this RTT the rate rises"),
        TWILL_CC_COUNT_(timely, high_ns, "Thigh: above this RTT the rate falls"),
        TWILL_CC_COUNT_(timely, min_rtt_ns, "the gradient is the change of RTT over this"),
        TWILL_CC_FRACTION_(timely, weight, "of the newest change in the smoothed one"),
        TWILL_CC_FRACTION_(timely, beta, "the cut per unit of gradient"),
        TWILL_CC_FRACTION_(timely, max_cut, "the largest share that one sample takes"),
        TWILL_CC_COUNT_(timely, hyper_after, "the length of a streak"),
        TWILL_CC_COUNT_(timely, streak, "of 0: falling gradients, 1: increases, 2: falling samples"),
        TWILL_CC_FLAG_(timely, once_per_rtt, "take one sample per round trip"),
    };
    static const struct twill_cc_algorithm algorithm =
        TWILL_CC_BUILTIN_(timely, struct twill_timely, "a rate, from the slope of the round-trip time");
    return &algorithm;
}

/* ---- swift ---- */

TWILL_PRIVATE void twill_cc_swift_configure_(void *settings, struct twill_cc_fabric *fabric, size_t preset,
                                             const struct twill_cc_path *path)
{
    struct twill_swift_config *config = (struct twill_swift_config *)settings;
    *config = preset == 0 ? twill_swift_config_paper(path->line_bps, path->base_rtt_ns, path->mtu_bytes)
                          : twill_swift_config_falcon(path->line_bps, path->base_rtt_ns, path->mtu_bytes);
    fabric->overload = TWILL_CC_OVERLOAD_DROP;
    fabric->queue_bytes = 16 * config->max_window_bytes; /* about three times the highest target */
}

TWILL_PRIVATE const char *twill_cc_swift_check_(const void *settings)
{
    enum twill_swift_error error = twill_swift_config_check((const struct twill_swift_config *)settings);
    return error == TWILL_SWIFT_OK ? NULL : twill_swift_strerror(error);
}

/* Swift expects every packet to be timed, but a queue pair times one in each round trip and none that it resends. So
 * the latest sample stands in for a missing one, for growth only: a stale sample must not cut again. */
struct twill_cc_swift_state_ {
    struct twill_swift sender;
    uint64_t rtt_ns, endpoint_ns;
};

TWILL_PRIVATE void twill_cc_swift_on_ack_(struct twill_cc_swift_state_ *both, const struct twill_swift_config *config,
                                          uint64_t now_ns, const struct twill_cc_event *event)
{
    struct twill_swift_ack ack = {event->rtt_ns, event->endpoint_ns, event->bytes, event->hops};
    if (ack.rtt_ns != 0) {
        both->rtt_ns = ack.rtt_ns;
        both->endpoint_ns = twill_least_(ack.endpoint_ns, ack.rtt_ns);
    } else if (twill_swift_is_below_target_(&both->sender, config, both->rtt_ns - both->endpoint_ns, ack.hops) &&
               (config->endpoint_target_ns == 0 || both->endpoint_ns < config->endpoint_target_ns)) {
        ack.rtt_ns = both->rtt_ns;
        ack.endpoint_ns = both->endpoint_ns;
    }
    twill_swift_on_ack(&both->sender, config, now_ns, &ack);
}

TWILL_PRIVATE void twill_cc_swift_on_event_(void *state, const void *settings, uint64_t now_ns,
                                            const struct twill_cc_event *event, struct twill_cc_decision *decision)
{
    struct twill_cc_swift_state_ *both = (struct twill_cc_swift_state_ *)state;
    struct twill_swift *flow = &both->sender;
    const struct twill_swift_config *config = (const struct twill_swift_config *)settings;
    if (event->kind == TWILL_CC_ACK) {
        twill_cc_swift_on_ack_(both, config, now_ns, event);
    } else if (event->kind == TWILL_CC_LOSS || event->kind == TWILL_CC_TRIM) {
        twill_swift_on_loss(flow, config, now_ns);
    } else if (event->kind == TWILL_CC_TIMEOUT) {
        twill_swift_on_timeout(flow, config, now_ns);
        both->rtt_ns = config->base_target_ns / 2; /* the queue that the sample saw has had time to drain */
        both->endpoint_ns = 0;
    }
    decision->rate_bps = twill_swift_rate_bps(flow, config);
    decision->window_bytes = twill_swift_window_bytes(flow);
}

TWILL_PRIVATE void twill_cc_swift_start_(void *state, const void *settings, struct twill_cc_decision *decision)
{
    (void)twill_swift_init((struct twill_swift *)state, (const struct twill_swift_config *)settings);
    twill_cc_first_decision_(twill_cc_swift_on_event_, state, settings, decision);
}

TWILL_PRIVATE const struct twill_cc_algorithm *twill_cc_swift_(void)
{
    static const char *const presets[] = {"paper", "falcon"};
    static const struct twill_cc_parameter parameters[] = {
        TWILL_CC_COUNT_(swift, min_window_bytes, "the least window"),
        TWILL_CC_COUNT_(swift, initial_window_bytes, "the first window"),
        TWILL_CC_COUNT_(swift, max_window_bytes, "the largest window"),
        TWILL_CC_COUNT_(swift, base_target_ns, "the target for the whole round trip"),
        TWILL_CC_COUNT_(swift, hop_ns, "more for each switch"),
        TWILL_CC_COUNT_(swift, scaling_range_ns, "more for small windows; 0 for none"),
        TWILL_CC_COUNT_(swift, scaling_low_bytes, "the window that gets the whole range"),
        TWILL_CC_COUNT_(swift, scaling_high_bytes, "the window that gets none of it"),
        TWILL_CC_COUNT_(swift, endpoint_target_ns, "for the delay in hosts; 0 for none"),
        TWILL_CC_COUNT_(swift, additive_bytes, "growth per round trip"),
        TWILL_CC_FRACTION_(swift, beta, "the cut per share of delay above the target"),
        TWILL_CC_FRACTION_(swift, max_cut, "the largest share that one cut takes"),
        TWILL_CC_FRACTION_(swift, endpoint_weight, "of the newest delay in hosts in the average"),
        TWILL_CC_COUNT_(swift, timeout_limit, "timeouts running that give the least window"),
        TWILL_CC_FLAG_(swift, only_first_timeout_cuts, "later ones only count to the limit"),
    };
    static const struct twill_cc_algorithm algorithm = TWILL_CC_BUILTIN_(
        swift, struct twill_cc_swift_state_, "a window, down to a fraction of a packet, from a delay target");
    return &algorithm;
}

/* ---- hpcc ---- */

TWILL_PRIVATE void twill_cc_hpcc_configure_(void *settings, struct twill_cc_fabric *fabric, size_t preset,
                                            const struct twill_cc_path *path)
{
    struct twill_hpcc_config *config = (struct twill_hpcc_config *)settings;
    *config = preset == 0 ? twill_hpcc_config_paper(path->line_bps, path->base_rtt_ns)
                          : twill_hpcc_config_ns3(path->line_bps, path->base_rtt_ns);
    fabric->telemetry = true;
}

TWILL_PRIVATE const char *twill_cc_hpcc_check_(const void *settings)
{
    enum twill_hpcc_error error = twill_hpcc_config_check((const struct twill_hpcc_config *)settings);
    return error == TWILL_HPCC_OK ? NULL : twill_hpcc_strerror(error);
}

TWILL_PRIVATE void twill_cc_hpcc_on_event_(void *state, const void *settings, uint64_t now_ns,
                                           const struct twill_cc_event *event, struct twill_cc_decision *decision)
{
    struct twill_hpcc *flow = (struct twill_hpcc *)state;
    const struct twill_hpcc_config *config = (const struct twill_hpcc_config *)settings;
    if (event->kind == TWILL_CC_ACK) {
        struct twill_hpcc_ack ack = {event->telemetry, event->in_flight_bytes, event->bytes};
        (void)twill_hpcc_on_ack(flow, config, now_ns, &ack);
    }
    decision->rate_bps = twill_hpcc_rate_bps(flow);
    decision->window_bytes = twill_hpcc_window_bytes(flow, config);
}

TWILL_PRIVATE void twill_cc_hpcc_start_(void *state, const void *settings, struct twill_cc_decision *decision)
{
    (void)twill_hpcc_init((struct twill_hpcc *)state, (const struct twill_hpcc_config *)settings);
    twill_cc_first_decision_(twill_cc_hpcc_on_event_, state, settings, decision);
}

TWILL_PRIVATE const struct twill_cc_algorithm *twill_cc_hpcc_(void)
{
    static const char *const presets[] = {"paper", "ns3"};
    static const struct twill_cc_parameter parameters[] = {
        TWILL_CC_COUNT_(hpcc, min_bps, "the least rate"),
        TWILL_CC_COUNT_(hpcc, additive_bps, "W_AI / T: the additive step"),
        TWILL_CC_COUNT_(hpcc, base_rtt_ns, "T: the window is the rate times this"),
        TWILL_CC_FRACTION_(hpcc, eta, "the load to aim at"),
        TWILL_CC_COUNT_(hpcc, max_stage, "additive steps before the window is scaled up"),
        TWILL_CC_COUNT_(hpcc, time_bits, "where the switches' clocks wrap"),
        TWILL_CC_COUNT_(hpcc, tx_bits, "where their byte counts wrap"),
        TWILL_CC_FLAG_(hpcc, skip_idle_hops, "between full updates, skip hops with no queue"),
    };
    static const struct twill_cc_algorithm algorithm =
        TWILL_CC_BUILTIN_(hpcc, struct twill_hpcc, "a paced window, from the switches' telemetry");
    return &algorithm;
}

/* ---- dctcp ---- */

TWILL_PRIVATE void twill_cc_dctcp_configure_(void *settings, struct twill_cc_fabric *fabric, size_t preset,
                                             const struct twill_cc_path *path)
{
    struct twill_dctcp_config *config = (struct twill_dctcp_config *)settings;
    *config = preset == 0 ? twill_dctcp_config_ns3(path->line_bps, path->base_rtt_ns, path->mtu_bytes)
                          : twill_dctcp_config_linux(path->line_bps, path->base_rtt_ns, path->mtu_bytes);
    fabric->marking = TWILL_CC_MARKING_ECN;
    fabric->ecn = twill_ecn_config_dctcp(path->line_bps);
    /* The link stays full only if the step is above a seventh of what the path holds. */
    fabric->ecn.min_bytes = twill_most_(fabric->ecn.min_bytes, twill_bytes_in_(path->line_bps, path->base_rtt_ns) / 4);
    fabric->ecn.max_bytes = fabric->ecn.min_bytes;
    fabric->queue_bytes = twill_most_(fabric->queue_bytes, 4 * fabric->ecn.max_bytes);
    fabric->overload = config->rate_based ? TWILL_CC_OVERLOAD_PFC : TWILL_CC_OVERLOAD_DROP;
}

TWILL_PRIVATE const char *twill_cc_dctcp_check_(const void *settings)
{
    enum twill_dctcp_error error = twill_dctcp_config_check((const struct twill_dctcp_config *)settings);
    return error == TWILL_DCTCP_OK ? NULL : twill_dctcp_strerror(error);
}

struct twill_cc_dctcp_state_ {
    struct twill_dctcp sender;
    uint64_t notified_bytes;
};

TWILL_PRIVATE void twill_cc_dctcp_on_event_(void *state, const void *settings, uint64_t now_ns,
                                            const struct twill_cc_event *event, struct twill_cc_decision *decision)
{
    struct twill_cc_dctcp_state_ *both = (struct twill_cc_dctcp_state_ *)state;
    struct twill_dctcp *flow = &both->sender;
    const struct twill_dctcp_config *config = (const struct twill_dctcp_config *)settings;
    const uint32_t notified_bytes = twill_cc_notified_bytes_(&both->notified_bytes, event, config->mtu_bytes);
    (void)now_ns;
    if (event->kind == TWILL_CC_ACK) {
        /* Alpha is a share of bytes, so an ACK that CNPs mark only in part counts as two. */
        struct twill_dctcp_ack ack = {event->in_flight_bytes, event->bytes - notified_bytes, event->marked};
        struct twill_dctcp_ack notified = {event->in_flight_bytes + ack.bytes, notified_bytes, true};
        if (notified_bytes != 0)
            twill_dctcp_on_ack(flow, config, &notified);
        if (notified_bytes == 0 || ack.bytes != 0)
            twill_dctcp_on_ack(flow, config, &ack);
    } else if (event->kind == TWILL_CC_LOSS || event->kind == TWILL_CC_TRIM) {
        twill_dctcp_on_loss(flow, config, event->in_flight_bytes);
    } else if (event->kind == TWILL_CC_TIMEOUT) {
        twill_dctcp_on_timeout(flow, config);
    }
    decision->rate_bps = twill_dctcp_rate_bps(flow, config);
    decision->window_bytes = twill_dctcp_window_bytes(flow, config);
}

TWILL_PRIVATE void twill_cc_dctcp_start_(void *state, const void *settings, struct twill_cc_decision *decision)
{
    (void)twill_dctcp_init((struct twill_dctcp *)state, (const struct twill_dctcp_config *)settings);
    twill_cc_first_decision_(twill_cc_dctcp_on_event_, state, settings, decision);
}

TWILL_PRIVATE const struct twill_cc_algorithm *twill_cc_dctcp_(void)
{
    static const char *const presets[] = {"ns3", "linux"};
    static const struct twill_cc_parameter parameters[] = {
        TWILL_CC_FRACTION_(dctcp, gain, "g: the weight of a round trip in alpha"),
        TWILL_CC_FLAG_(dctcp, rate_based, "steer a rate and not a window"),
        TWILL_CC_COUNT_(dctcp, initial_window_bytes, "window: the first"),
        TWILL_CC_COUNT_(dctcp, max_window_bytes, "window: the largest"),
        TWILL_CC_COUNT_(dctcp, min_bps, "rate: the least"),
        TWILL_CC_COUNT_(dctcp, additive_bps, "rate: the step per round trip"),
        TWILL_CC_COUNT_(dctcp, base_rtt_ns, "rate: bytes in flight are the rate times this"),
    };
    static const struct twill_cc_algorithm algorithm =
        TWILL_CC_BUILTIN_(dctcp, struct twill_cc_dctcp_state_, "a window or a rate, from the share of marked packets");
    return &algorithm;
}

/* ---- nscc ---- */

TWILL_PRIVATE void twill_cc_nscc_configure_(void *settings, struct twill_cc_fabric *fabric, size_t preset,
                                            const struct twill_cc_path *path)
{
    struct twill_nscc_config *config = (struct twill_nscc_config *)settings;
    bool trimming = preset == 0;
    *config = trimming ? twill_nscc_config_trimming(path->line_bps, path->base_rtt_ns, path->mtu_bytes)
                       : twill_nscc_config_dropping(path->line_bps, path->base_rtt_ns, path->mtu_bytes);
    /* Switches count whole packets: the queue and both ends of the ramp round up. */
    uint64_t mtu_bytes = path->mtu_bytes;
    uint64_t packets = TWILL_DIV64(twill_bytes_in_(path->line_bps, path->base_rtt_ns), mtu_bytes) + 1;
    fabric->overload = trimming ? TWILL_CC_OVERLOAD_TRIM : TWILL_CC_OVERLOAD_DROP;
    fabric->marking = TWILL_CC_MARKING_ECN;
    fabric->ecn.min_bytes = TWILL_DIV64(packets + 4, 5) * mtu_bytes;
    fabric->ecn.max_bytes = TWILL_DIV64(4 * packets + 4, 5) * mtu_bytes;
    fabric->ecn.max_probability_q24 = TWILL_Q24_ONE;
    fabric->queue_bytes = (trimming ? 1 : 5) * packets * mtu_bytes;
    fabric->ack_bytes = 16384;
    fabric->spray = fabric->whole_packets = true;
}

TWILL_PRIVATE const char *twill_cc_nscc_check_(const void *settings)
{
    enum twill_nscc_error error = twill_nscc_config_check((const struct twill_nscc_config *)settings);
    return error == TWILL_NSCC_OK ? NULL : twill_nscc_strerror(error);
}

struct twill_cc_nscc_state_ {
    struct twill_nscc sender;
    uint64_t notified_bytes;
};

TWILL_PRIVATE void twill_cc_nscc_on_event_(void *state, const void *settings, uint64_t now_ns,
                                           const struct twill_cc_event *event, struct twill_cc_decision *decision)
{
    struct twill_cc_nscc_state_ *both = (struct twill_cc_nscc_state_ *)state;
    struct twill_nscc *flow = &both->sender;
    const struct twill_nscc_config *config = (const struct twill_nscc_config *)settings;
    const bool marked = twill_cc_notified_bytes_(&both->notified_bytes, event, config->mtu_bytes) != 0 || event->marked;
    struct twill_nscc_feedback feedback = {event->rtt_ns, event->in_flight_bytes, event->bytes, marked};
    if (event->kind == TWILL_CC_ACK)
        twill_nscc_on_ack(flow, config, now_ns, &feedback);
    else if (event->kind == TWILL_CC_TRIM)
        twill_nscc_on_nack(flow, config, now_ns, &feedback);
    else if (event->kind == TWILL_CC_LOSS || event->kind == TWILL_CC_TIMEOUT)
        twill_nscc_on_loss(flow, config, event->bytes);
    decision->window_bytes = twill_nscc_window_bytes(flow);
}

TWILL_PRIVATE void twill_cc_nscc_start_(void *state, const void *settings, struct twill_cc_decision *decision)
{
    (void)twill_nscc_init((struct twill_nscc *)state, (const struct twill_nscc_config *)settings);
    twill_cc_first_decision_(twill_cc_nscc_on_event_, state, settings, decision);
}

TWILL_PRIVATE const struct twill_cc_algorithm *twill_cc_nscc_(void)
{
    static const char *const presets[] = {"trimming", "dropping"};
    static const struct twill_cc_parameter parameters[] = {
        TWILL_CC_COUNT_(nscc, base_rtt_ns, "of the longest unloaded path"),
        TWILL_CC_COUNT_(nscc, target_ns, "of queueing delay"),
        TWILL_CC_COUNT_(nscc, fast_delay_ns, "below this delay the fast increase starts"),
        TWILL_CC_COUNT_(nscc, adapt_delay_ns, "above this delay quick adapt is called for"),
        TWILL_CC_FRACTION_(nscc, proportional, "alpha: gain in bytes per ns below the target"),
        TWILL_CC_FRACTION_(nscc, fair_bytes, "fi: gain at or above the target"),
        TWILL_CC_FRACTION_(nscc, round_bytes, "eta: growth per round trip"),
        TWILL_CC_FRACTION_(nscc, fast, "fs: growth per byte in the fast increase"),
        TWILL_CC_COUNT_(nscc, initial_window_bytes, "the first window; 0 for the largest"),
        TWILL_CC_FRACTION_(nscc, max_window, "in bandwidth-delay products"),
        TWILL_CC_COUNT_(nscc, adjust_bytes, "growth is applied after this many"),
        TWILL_CC_FRACTION_(nscc, gamma, "the cut per share of delay above the target"),
        TWILL_CC_FRACTION_(nscc, max_cut, "the largest share that one cut takes"),
        TWILL_CC_FRACTION_(nscc, delay_weight, "of the newest delay in the average"),
        TWILL_CC_FRACTION_(nscc, adapt_gate, "quick adapt needs less of the largest window delivered"),
    };
    static const struct twill_cc_algorithm algorithm = TWILL_CC_BUILTIN_(
        nscc, struct twill_cc_nscc_state_, "a window, from delay and marks on sprayed paths (Ultra Ethernet)");
    return &algorithm;
}

/* ---- ibcca ---- */

TWILL_PRIVATE void twill_cc_ibcca_configure_(void *settings, struct twill_cc_fabric *fabric, size_t preset,
                                             const struct twill_cc_path *path)
{
    struct twill_ibcca_config *config = (struct twill_ibcca_config *)settings;
    (void)preset;
    *config = twill_ibcca_config_scaled(path->line_bps, path->base_rtt_ns);
    fabric->overload = TWILL_CC_OVERLOAD_CREDITS;
    fabric->marking = TWILL_CC_MARKING_FECN;
}

TWILL_PRIVATE const char *twill_cc_ibcca_check_(const void *settings)
{
    enum twill_ibcca_error error = twill_ibcca_config_check((const struct twill_ibcca_config *)settings);
    return error == TWILL_IBCCA_OK ? NULL : twill_ibcca_strerror(error);
}

TWILL_PRIVATE void twill_cc_ibcca_on_event_(void *state, const void *settings, uint64_t now_ns,
                                            const struct twill_cc_event *event, struct twill_cc_decision *decision)
{
    struct twill_ibcca *flow = (struct twill_ibcca *)state;
    const struct twill_ibcca_config *config = (const struct twill_ibcca_config *)settings;
    if (event->kind == TWILL_CC_NOTIFY || twill_cc_is_marked_ack_(event))
        (void)twill_ibcca_on_becn(flow, config, now_ns);
    else
        twill_ibcca_on_timer(flow, config, now_ns);
    decision->rate_bps = twill_ibcca_rate_bps(flow, config);
    decision->deadline_ns = twill_ibcca_deadline_ns(flow);
}

TWILL_PRIVATE void twill_cc_ibcca_start_(void *state, const void *settings, struct twill_cc_decision *decision)
{
    (void)twill_ibcca_init((struct twill_ibcca *)state, (const struct twill_ibcca_config *)settings);
    twill_cc_first_decision_(twill_cc_ibcca_on_event_, state, settings, decision);
}

TWILL_PRIVATE const struct twill_cc_algorithm *twill_cc_ibcca_(void)
{
    static const char *const presets[] = {"scaled"};
    static const struct twill_cc_parameter parameters[] = {
        TWILL_CC_COUNT_(ibcca, ccti_timer, "the time between steps down, in 1.024 us"),
        TWILL_CC_COUNT_(ibcca, ccti_increase, "steps up per BECN"),
        TWILL_CC_COUNT_(ibcca, ccti_min, "where the index rests"),
        TWILL_CC_COUNT_(ibcca, ccti_limit, "the last entry in use"),
        TWILL_CC_COUNT_(ibcca, trigger_threshold, "the index from which a BECN is logged"),
        {"table", "shift:multiplier,... as in OpenSM, after ib: if for InfiniBand; sets ccti_limit", TWILL_CC_TABLE, 0,
         sizeof(struct twill_ibcca_config)},
    };
    static const struct twill_cc_algorithm algorithm =
        TWILL_CC_BUILTIN_(ibcca, struct twill_ibcca, "a delay between packets, from a table (InfiniBand)");
    return &algorithm;
}

/* ---- none ---- */

TWILL_PRIVATE const struct twill_cc_algorithm *twill_cc_none_(void)
{
    static const struct twill_cc_algorithm algorithm = {
        "none", "the line rate, whatever happens", NULL, 0, NULL, 0, 0, 0, NULL, NULL, NULL, NULL};
    return &algorithm;
}

TWILL_API const struct twill_cc_algorithm *twill_cc_algorithm_at(size_t index)
{
    switch (index) {
    case 0: return twill_cc_dcqcn_();
    case 1: return twill_cc_timely_();
    case 2: return twill_cc_swift_();
    case 3: return twill_cc_hpcc_();
    case 4: return twill_cc_dctcp_();
    case 5: return twill_cc_nscc_();
    case 6: return twill_cc_ibcca_();
    case 7: return twill_cc_none_();
    default: return NULL;
    }
}

#endif
