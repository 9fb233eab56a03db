/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/cc/cc_controller.h 0.2: what a congestion controller sees and says; the types of cc.h.
 *
 * An algorithm is a struct twill_cc_algorithm: a name, its parameters and four functions. The seven of twill are made
 * this way, and so is a user's own (examples/controller/ is a template).
 *
 *     struct my_settings {
 *         uint32_t gain_q24;
 *     };
 *     struct twill_cc_parameter gain =
 *         TWILL_CC_PARAMETER("gain", TWILL_CC_FRACTION, struct my_settings, gain_q24, "the share cut by a mark");
 *     assert(gain.bytes == 4);
 *
 * Needs: ecn.h, hpcc.h, ibcca.h. Threads: see cc.h. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_CC_CC_CONTROLLER_H
#define TWILL_CC_CC_CONTROLLER_H 200

#include "ecn.h"
#include "hpcc.h"
#include "ibcca.h"
#if TWILL_CC_ECN_H + 0 != 200 || TWILL_CC_HPCC_H + 0 != 200 || TWILL_CC_IBCCA_H + 0 != 200 || \
    (defined(TWILL_CC_CC_H) && TWILL_CC_CC_H + 0 != 200)
#error "twill: cc_controller.h 0.2 is mixed with a file of another release"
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

/* The room for an algorithm's shared settings and for its state in each flow. Both are aligned as a uint64_t. */
#define TWILL_CC_SETTINGS_BYTES 320u
#define TWILL_CC_STATE_BYTES 256u

/* The window of an algorithm that has none. */
#if defined(__KERNEL__) || defined(__APPLE__) || defined(__OpenBSD__) /* the literal that is a uint64_t there */
#define TWILL_CC_NO_WINDOW 0xffffffffffffffffull
#else
#define TWILL_CC_NO_WINDOW 0xffffffffffffffffu
#endif

/* What presets scale to. */
struct twill_cc_path {
    uint64_t line_bps;    /* the data rate of the sender's link, without FEC: data_bps in rates.h */
    uint64_t base_rtt_ns; /* of the longest path with empty queues, packet times included */
    uint32_t mtu_bytes;   /* a full packet, counted as the events count it */
};

enum twill_cc_event_kind {
    TWILL_CC_SEND = 0,    /* a packet of `bytes` left; needed only if fabric.send_events */
    TWILL_CC_ACK = 1,     /* all fields */
    TWILL_CC_NOTIFY = 2,  /* a CNP or a BECN came in a packet of its own; not for a mark that an ACK also reports */
    TWILL_CC_TRIM = 3,    /* the receiver reported a trimmed packet: bytes, in_flight_bytes, rtt_ns */
    TWILL_CC_LOSS = 4,    /* later packets showed a loss: bytes, in_flight_bytes */
    TWILL_CC_TIMEOUT = 5, /* the retransmission timer expired: bytes, in_flight_bytes */
    TWILL_CC_TIMER = 6,   /* the last decision's deadline came; harmless at any other time */
};

/* Fill in all that you know and leave the rest 0; each algorithm takes what it needs. */
struct twill_cc_event {
    enum twill_cc_event_kind kind;
    uint32_t bytes;                               /* newly acknowledged, or of the packet sent, trimmed or lost */
    uint64_t in_flight_bytes;                     /* once this event is counted */
    uint64_t rtt_ns;                              /* 0: no sample */
    uint64_t endpoint_ns;                         /* the part of rtt_ns that was spent in the hosts */
    const struct twill_hpcc_telemetry *telemetry; /* NULL for none */
    uint32_t hops;                                /* switches on the way there */
    /* ACK: the packet arrived with ECN or FECN set. NOTIFY: the receiver may send one for every mark, so DCQCN's least
     * gap between CNPs is yet to be applied. */
    bool marked;
    bool app_limited; /* the sender uses under 80% of its rate */
};

/* Send when a pacer at rate_bps allows it and fewer than window_bytes (cwnd) are in flight; but see whole_packets
 * below. Neither is ever 0. sender.h obeys a decision for you. */
struct twill_cc_decision {
    uint64_t rate_bps;
    uint64_t window_bytes;
    uint64_t deadline_ns; /* when to pass TWILL_CC_TIMER, or TWILL_NEVER_NS */
};

/* What a switch does with more than it can send on. */
enum twill_cc_overload {
    TWILL_CC_OVERLOAD_PFC = 0,
    TWILL_CC_OVERLOAD_CREDITS = 1,
    TWILL_CC_OVERLOAD_TRIM = 2,
    TWILL_CC_OVERLOAD_DROP = 3,
};

enum twill_cc_marking {
    TWILL_CC_MARKING_NONE = 0,
    TWILL_CC_MARKING_ECN = 1,  /* by twill_ecn_should_mark */
    TWILL_CC_MARKING_FECN = 2, /* by twill_ibcca_should_mark */
};

/* The network that a preset expects, for ports at the path's line rate. twill_cc_on_event does not read it. */
struct twill_cc_fabric {
    enum twill_cc_overload overload;
    enum twill_cc_marking marking;
    struct twill_ecn_config ecn;
    struct twill_ibcca_switch_config fecn;
    uint64_t queue_bytes; /* a port trims or drops above this, where it does either */
    uint32_t ack_bytes;   /* the receiver answers after this many, and at once for a mark; 0: each packet */
    bool telemetry;       /* switches call twill_hpcc_stamp, and ACKs echo the result */
    bool spray;           /* the packets of one flow take many paths */
    bool send_events;     /* the algorithm may read TWILL_CC_SEND */
    bool whole_packets;   /* a packet goes only if all of it fits the window (or nothing is in flight) */
};

enum twill_cc_value_kind {
    TWILL_CC_COUNT = 0,    /* an unsigned integer of 1, 2, 4 or 8 bytes */
    TWILL_CC_FRACTION = 1, /* the same times 2^24, written as a decimal */
    TWILL_CC_FLAG = 2,     /* a bool */
    TWILL_CC_TABLE = 3,    /* the table of a whole struct twill_ibcca_config */
};

/* A field of the settings that can be set and shown by name. */
struct twill_cc_parameter {
    const char *name;
    const char *help;
    enum twill_cc_value_kind kind;
    size_t offset, bytes;
};

#define TWILL_CC_PARAMETER(name, kind, type, field, help) \
    { \
        name, help, kind, offsetof(type, field), sizeof(((type *)0)->field) \
    }

struct twill_cc_algorithm {
    const char *name;
    const char *summary;
    const char *const *presets; /* names, the default first; may be NULL if the count is 0 */
    size_t preset_count;
    const struct twill_cc_parameter *parameters;
    size_t parameter_count;
    size_t settings_bytes, state_bytes;

    /* A function that would do nothing may be NULL. */

    /* Fills the zeroed settings for a valid path. *fabric comes as PFC without marking; change what differs. */
    void (*configure)(void *settings, struct twill_cc_fabric *fabric, size_t preset, const struct twill_cc_path *path);

    /* NULL if the settings make sense, otherwise the cause. */
    const char *(*check)(const void *settings);

    /* Starts a flow from zeroed state. *decision comes as line rate, no window and no deadline. */
    void (*start)(void *state, const void *settings, struct twill_cc_decision *decision);

    /* *decision comes as this algorithm last left it. Ignore a kind of event that you do not know. */
    void (*on_event)(void *state, const void *settings, uint64_t now_ns, const struct twill_cc_event *event,
                     struct twill_cc_decision *decision);
};

#endif
