/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/link/pfc.h 0.2: PAUSE (IEEE 802.3x) and priority flow control (PFC, IEEE 802.1Qbb): lossless Ethernet.
 *
 * When a receiver's buffer for a priority reaches XOFF it asks the sender to pause, and when it has drained to XON, to
 * resume. Headroom above XOFF takes what is on its way meanwhile. `_rx` is the end that receives data and sends pause
 * frames; `_tx` is the end that obeys them, and has a watchdog against a peer that never lets it resume. The ports of a
 * switch may share one buffer, a `_pool`, with dynamic thresholds (Choudhury and Hahne).
 *
 *     struct twill_pfc_config config = twill_pfc_config_ethernet(100000000000, 100, 4200);  // 100G, 100 m, MTU
 *     struct twill_pfc_rx rx;
 *     struct twill_pfc_tx tx;
 *     if (twill_pfc_rx_init(&rx, &config) || twill_pfc_tx_init(&tx, &config))
 *         return 1;
 *
 *     struct twill_pfc_frame frame;
 *     while (!twill_pfc_rx_next_frame(&rx, &config, 0, &frame))
 *         twill_pfc_rx_accept(&rx, &config, 3, 4200);              // priority 3 fills up
 *     uint8_t wire[TWILL_PFC_FRAME_BYTES];
 *     twill_pfc_frame_build(wire, sizeof wire, &frame);
 *
 *     if (twill_pfc_frame_parse(&frame, wire, sizeof wire))        // at the other end
 *         return 1;
 *     twill_pfc_tx_on_frame(&tx, &config, 500, &frame);
 *     assert(twill_pfc_tx_paused(&tx, 600) == 1 << 3);
 *
 * PAUSE frames are checked against a hardware capture, and PFC frames against Wireshark's reading of ours.
 *
 * Needs: nothing. Threads: one per struct, and one for all the ports of a pool; a config may be shared.
 * Knobs: TWILL_API, TWILL_ASSERT, TWILL_DIV64.
 */
#ifndef TWILL_LINK_PFC_H
#define TWILL_LINK_PFC_H 200
#define TWILL_PFC_RELEASE 200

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

/* shared: the deadline of something that waits for nothing */
#ifndef TWILL_NEVER_NS
#if defined(__KERNEL__) || defined(__APPLE__) || defined(__OpenBSD__) /* the literal that is a uint64_t there */
#define TWILL_NEVER_NS 0xffffffffffffffffull
#else
#define TWILL_NEVER_NS 0xffffffffffffffffu
#endif
#endif
/* end shared */

#define TWILL_PFC_PRIORITIES 8
#define TWILL_PFC_FRAME_BYTES 60 /* the caller appends the FCS */

enum twill_pfc_error {
    TWILL_PFC_OK = 0,
    TWILL_PFC_ERR_LINE_RATE = 1,
    TWILL_PFC_ERR_THRESHOLDS = 2,
    TWILL_PFC_ERR_QUANTA = 3,
    TWILL_PFC_ERR_WATCHDOG = 4,
    TWILL_PFC_ERR_SHORT = 5,
    TWILL_PFC_ERR_ETHERTYPE = 6,
    TWILL_PFC_ERR_OPCODE = 7,
    TWILL_PFC_ERR_DESTINATION = 8,
};

/* A time is in quanta of 512 bit times, and 0 resumes. */
struct twill_pfc_frame {
    uint8_t source_mac[6];
    bool whole_link;    /* a PAUSE frame: its one time is quanta[0] */
    uint8_t priorities; /* PFC: bit n says that quanta[n] counts */
    uint16_t quanta[TWILL_PFC_PRIORITIES];
};

/* Thresholds hold for each priority. They may change between calls. If XOFF falls below what a priority holds, its next
 * frame pauses it, and the headroom counts from there. */
struct twill_pfc_config {
    uint64_t line_bps;              /* the MAC's data rate, without FEC: data_bps in rates.h */
    uint32_t xoff_bytes, xon_bytes; /* pause at or above; resume at or below */
    uint32_t headroom_bytes;
    uint16_t pause_quanta; /* asked for at a time, and asked for again when half has passed */
    uint8_t priorities;    /* bit n: priority n is lossless. The others never pause, and drop above xoff_bytes. */
    bool whole_link;       /* PAUSE instead of PFC: one buffer and one pause for all, whatever `priorities` says */
    uint8_t source_mac[6]; /* this port's address */
    uint64_t watchdog_ns;  /* an unbroken pause this long is a storm, and is no longer obeyed; 0: no watchdog */
    uint64_t restore_ns;   /* a storm is over when no pause has been asked for in this long */
};

struct twill_pfc_link {
    uint64_t line_bps; /* the data rate */
    uint32_t cable_metres;
    uint32_t mtu_bytes;   /* the largest frame, either way */
    uint32_t response_ns; /* both ends' MAC, PHY and FEC delays, both ways, and the sender's reaction */
    uint32_t cell_bytes;  /* if the buffer rounds each frame up to whole cells; else 0 */
};

/* XOFF = alpha * (shared_bytes - all that the ports hold), from 1 byte to 1 GiB. A lone priority can so take
 * alpha / (1 + alpha) of the buffer, and each of n congested ones alpha / (1 + n * alpha). */
struct twill_pfc_pool_config {
    uint64_t shared_bytes;     /* the buffer less the headroom of every port and lossless priority; below 2^40 */
    uint32_t alpha_q24;        /* times 2^24, and not 0: 1 << 21 is the usual 1/8 */
    uint32_t hysteresis_bytes; /* XON is this far below XOFF */
};

struct twill_pfc_pool { /* all private */
    struct twill_pfc_pool_config config_;
    uint64_t held_bytes_; /* headroom in use included, so it may pass shared_bytes */
};

struct twill_pfc_rx_counters {
    uint64_t pauses, resumes; /* asked for; a repeated request is not counted */
    uint64_t drops;
};

struct twill_pfc_tx_counters {
    uint64_t pauses; /* begun */
    uint64_t storms;
    uint64_t ignored_frames;                  /* PAUSE on a PFC port, or the reverse */
    uint64_t paused_ns[TWILL_PFC_PRIORITIES]; /* of pauses that are over; PAUSE counts as priority 0 */
};

/* At both ends only `counters` is public. */
struct twill_pfc_rx {
    struct twill_pfc_rx_counters counters;
    uint64_t refresh_ns_;
    uint32_t held_bytes_[TWILL_PFC_PRIORITIES];
    uint32_t pause_bytes_[TWILL_PFC_PRIORITIES]; /* the level from which the headroom of a full priority counts */
    uint8_t full_, told_; /* priorities that should be paused, and those that the sender was told to pause */
    bool whole_link_;
};

struct twill_pfc_tx {
    struct twill_pfc_tx_counters counters;
    uint64_t since_ns_[TWILL_PFC_PRIORITIES];
    uint64_t until_ns_[TWILL_PFC_PRIORITIES]; /* the end of a pause, or of a storm */
    uint8_t paused_, storming_;
    bool whole_link_;
};

/* The headroom that loses nothing: a round trip at 5 ns a metre and the response, at the full rate; the pause frame;
 * and three largest frames (the one that crossed XOFF, one ahead of the pause frame, one that the sender had begun).
 * With cells, frames are of the size that wastes most. Saturates. */
TWILL_API uint32_t twill_pfc_headroom_bytes(struct twill_pfc_link link);

/* All priorities lossless, with headroom for a response of 2.4 us; below 25 Gb/s, for as many bytes as that is at 25,
 * since a slow sender may take over 60 quanta to stop. XON is as large as the headroom, so that the buffer does not run
 * dry while the sender resumes, and XOFF is two frames above it. The watchdog trips after 200 ms. */
TWILL_API struct twill_pfc_config twill_pfc_config_ethernet(uint64_t line_bps, uint32_t cable_metres,
                                                            uint32_t mtu_bytes);
TWILL_API enum twill_pfc_error twill_pfc_config_check(const struct twill_pfc_config *config);
TWILL_API const char *twill_pfc_strerror(enum twill_pfc_error error);

/* How long so many quanta last, rounded up. */
TWILL_API uint64_t twill_pfc_quanta_ns(const struct twill_pfc_config *config, uint16_t quanta);

/* Returns the bytes written, TWILL_PFC_FRAME_BYTES, or 0 if they do not fit. */
TWILL_API size_t twill_pfc_frame_build(void *out, size_t out_bytes, const struct twill_pfc_frame *frame);
/* Padding and FCS may be there or not. A PAUSE frame may also go to a unicast address, which the caller's MAC checks;
 * it is reported for all eight priorities. */
TWILL_API enum twill_pfc_error twill_pfc_frame_parse(struct twill_pfc_frame *frame, const void *in, size_t in_bytes);

/* Each init checks its config. An error leaves the struct as it was, and it must not be used. */
TWILL_API enum twill_pfc_error twill_pfc_rx_init(struct twill_pfc_rx *rx, const struct twill_pfc_config *config);
/* A frame of this priority (0 to 7) enters the buffer. False: there is no room; drop it. */
TWILL_API bool twill_pfc_rx_accept(struct twill_pfc_rx *rx, const struct twill_pfc_config *config, unsigned priority,
                                   uint32_t bytes);
/* An accepted frame leaves the buffer. */
TWILL_API void twill_pfc_rx_release(struct twill_pfc_rx *rx, const struct twill_pfc_config *config, unsigned priority,
                                    uint32_t bytes);
/* With PAUSE, what the one buffer holds, whichever priority is named. */
TWILL_API uint32_t twill_pfc_rx_held_bytes(const struct twill_pfc_rx *rx, unsigned priority);
/* Bit n: priority n has crossed XOFF, and not yet drained to XON. */
TWILL_API unsigned twill_pfc_rx_full(const struct twill_pfc_rx *rx);
/* Call when the port can send, ahead of any data. True: send *frame now. */
TWILL_API bool twill_pfc_rx_next_frame(struct twill_pfc_rx *rx, const struct twill_pfc_config *config, uint64_t now_ns,
                                       struct twill_pfc_frame *frame);
/* When the next frame is due: 0 for at once. Accept and release can change it. */
TWILL_API uint64_t twill_pfc_rx_deadline_ns(const struct twill_pfc_rx *rx);

/* TWILL_PFC_ERR_THRESHOLDS: alpha is 0, or the buffer too large. */
TWILL_API enum twill_pfc_error twill_pfc_pool_init(struct twill_pfc_pool *pool, struct twill_pfc_pool_config config);
/* As twill_pfc_rx_accept and _release, with the pool's XOFF and XON in place of the config's. A paused priority resumes
 * only when a frame of its own leaves, and at the latest when it is empty. */
TWILL_API bool twill_pfc_pool_accept(struct twill_pfc_pool *pool, struct twill_pfc_rx *rx,
                                     const struct twill_pfc_config *config, unsigned priority, uint32_t bytes);
TWILL_API void twill_pfc_pool_release(struct twill_pfc_pool *pool, struct twill_pfc_rx *rx, unsigned priority,
                                      uint32_t bytes);
TWILL_API uint32_t twill_pfc_pool_xoff_bytes(const struct twill_pfc_pool *pool);

TWILL_API enum twill_pfc_error twill_pfc_tx_init(struct twill_pfc_tx *tx, const struct twill_pfc_config *config);
TWILL_API void twill_pfc_tx_on_frame(struct twill_pfc_tx *tx, const struct twill_pfc_config *config, uint64_t now_ns,
                                     const struct twill_pfc_frame *frame);
/* Ends the pauses and storms that are over, and runs the watchdog. */
TWILL_API void twill_pfc_tx_on_timer(struct twill_pfc_tx *tx, const struct twill_pfc_config *config, uint64_t now_ns);
TWILL_API uint64_t twill_pfc_tx_deadline_ns(const struct twill_pfc_tx *tx, const struct twill_pfc_config *config);
/* Bit n: priority n must not begin a frame now. */
TWILL_API unsigned twill_pfc_tx_paused(const struct twill_pfc_tx *tx, uint64_t now_ns);
/* Bit n: priority n is in a storm and no longer lossless. A switch drops its frames, or sends them regardless. */
TWILL_API unsigned twill_pfc_tx_storming(const struct twill_pfc_tx *tx);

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

/* shared: 64-bit division */
#ifndef TWILL_DIV64
#if defined(__KERNEL__) && defined(__linux__)
#include <linux/math64.h>
#define TWILL_DIV64(dividend, divisor) div64_u64(dividend, divisor)
#else
#define TWILL_DIV64(dividend, divisor) ((uint64_t)(dividend) / (uint64_t)(divisor))
#endif
#endif
/* end shared */

/* shared: big-endian fields at any alignment */
#ifndef TWILL_BIG_ENDIAN_FIELDS_
#define TWILL_BIG_ENDIAN_FIELDS_
TWILL_PRIVATE uint16_t twill_load_be16_(const uint8_t *from) { return (uint16_t)(from[0] << 8 | from[1]); }
TWILL_PRIVATE uint32_t twill_load_be32_(const uint8_t *from)
{
    return (uint32_t)from[0] << 24 | (uint32_t)from[1] << 16 | (uint32_t)from[2] << 8 | from[3];
}
TWILL_PRIVATE void twill_store_be16_(uint8_t *to, uint32_t value)
{
    to[0] = (uint8_t)(value >> 8);
    to[1] = (uint8_t)value;
}
TWILL_PRIVATE void twill_store_be32_(uint8_t *to, uint32_t value)
{
    twill_store_be16_(to, value >> 16);
    twill_store_be16_(to + 2, value);
}
#endif
/* end shared */

#define TWILL_PFC_GIB_ 0x40000000u

TWILL_PRIVATE uint32_t twill_pfc_saturate_(uint64_t bytes) { return bytes >> 32 ? 0xffffffffu : (uint32_t)bytes; }

TWILL_PRIVATE uint64_t twill_pfc_later_(uint64_t now_ns, uint64_t wait_ns)
{
    return now_ns + wait_ns < now_ns ? TWILL_NEVER_NS : now_ns + wait_ns;
}

TWILL_API uint32_t twill_pfc_headroom_bytes(struct twill_pfc_link link)
{
    const uint64_t gap_bytes = 20, smallest_bytes = 64; /* the preamble and the gap go with every frame */
    uint64_t delay_ns = (uint64_t)link.cable_metres * 10 + link.response_ns;
    uint64_t rate_mbps = TWILL_DIV64(link.line_bps, 1000000) + 1;
    if (delay_ns > TWILL_DIV64(1ull << 62, rate_mbps))
        return twill_pfc_saturate_(~0ull);
    uint64_t wire_bytes = twill_pfc_saturate_(TWILL_DIV64(rate_mbps * delay_ns + 7999, 8000) + smallest_bytes +
                                              gap_bytes + 3 * (link.mtu_bytes + gap_bytes));
    uint64_t cell = link.cell_bytes < TWILL_PFC_GIB_ ? link.cell_bytes : TWILL_PFC_GIB_;
    if (!cell)
        return (uint32_t)wire_bytes;

    /* The smallest frame, and the smallest that spills one byte into a further cell. */
    uint64_t cells = TWILL_DIV64(smallest_bytes + cell - 1, cell);
    uint64_t small = TWILL_DIV64(wire_bytes * cells * cell, smallest_bytes + gap_bytes);
    uint64_t spilling = TWILL_DIV64(wire_bytes * (cells + 1) * cell, cells * cell + 1 + gap_bytes);
    uint64_t worst = small > spilling ? small : spilling;
    return twill_pfc_saturate_((worst > wire_bytes ? worst : wire_bytes) + cell);
}

TWILL_API struct twill_pfc_config twill_pfc_config_ethernet(uint64_t line_bps, uint32_t cable_metres,
                                                            uint32_t mtu_bytes)
{
    struct twill_pfc_link link = {line_bps, cable_metres, mtu_bytes, 2400, 0};
    if (line_bps != 0 && line_bps < 25000000000u)
        link.response_ns = twill_pfc_saturate_(TWILL_DIV64(2400 * 25000000000u, line_bps));
    struct twill_pfc_config config;
    __builtin_memset(&config, 0, sizeof config);
    config.line_bps = line_bps;
    config.xon_bytes = config.headroom_bytes = twill_pfc_headroom_bytes(link);
    config.xoff_bytes = twill_pfc_saturate_(config.xon_bytes + 2 * (uint64_t)mtu_bytes);
    config.pause_quanta = 0xffff;
    config.priorities = 0xff;
    config.watchdog_ns = config.restore_ns = 200000000;
    return config;
}

TWILL_API uint64_t twill_pfc_quanta_ns(const struct twill_pfc_config *config, uint16_t quanta)
{
    TWILL_ASSERT(config->line_bps);
    return quanta ? TWILL_DIV64(quanta * 512000000000ull - 1, config->line_bps) + 1 : 0;
}

TWILL_API enum twill_pfc_error twill_pfc_config_check(const struct twill_pfc_config *config)
{
    if (!config->line_bps)
        return TWILL_PFC_ERR_LINE_RATE;
    if (config->xon_bytes >= config->xoff_bytes || config->headroom_bytes > ~config->xoff_bytes)
        return TWILL_PFC_ERR_THRESHOLDS;
    if (twill_pfc_quanta_ns(config, config->pause_quanta) < 2)
        return TWILL_PFC_ERR_QUANTA;
    return config->watchdog_ns && !config->restore_ns ? TWILL_PFC_ERR_WATCHDOG : TWILL_PFC_OK;
}

TWILL_API const char *twill_pfc_strerror(enum twill_pfc_error error)
{
    switch (error) {
    case TWILL_PFC_OK: return "no error";
    case TWILL_PFC_ERR_LINE_RATE: return "line_bps is 0";
    case TWILL_PFC_ERR_THRESHOLDS:
        return "xon_bytes is not below xoff_bytes, a buffer reaches 4 GiB or a pool 1 TiB, or alpha is 0";
    case TWILL_PFC_ERR_QUANTA: return "pause_quanta lasts less than 2 ns";
    case TWILL_PFC_ERR_WATCHDOG: return "a watchdog needs restore_ns";
    case TWILL_PFC_ERR_SHORT: return "too few bytes for the frame";
    case TWILL_PFC_ERR_ETHERTYPE: return "not a MAC control frame";
    case TWILL_PFC_ERR_OPCODE: return "a MAC control frame, but neither PAUSE nor PFC";
    case TWILL_PFC_ERR_DESTINATION: return "the destination is not 01:80:c2:00:00:01";
    }
    return "unknown error";
}

/* -- Frames: two addresses, the type 0x8808, an opcode, then PAUSE's time, or PFC's priorities and eight times -- */

#define TWILL_PFC_DESTINATION_ "\x01\x80\xc2\x00\x00\x01"

TWILL_API size_t twill_pfc_frame_build(void *out, size_t out_bytes, const struct twill_pfc_frame *frame)
{
    uint8_t *bytes = (uint8_t *)out;
    if (out_bytes < TWILL_PFC_FRAME_BYTES)
        return 0;
    __builtin_memset(bytes, 0, TWILL_PFC_FRAME_BYTES);
    __builtin_memcpy(bytes, TWILL_PFC_DESTINATION_, 6);
    __builtin_memcpy(bytes + 6, frame->source_mac, 6);
    twill_store_be32_(bytes + 12, frame->whole_link ? 0x88080001u : 0x88080101u);
    twill_store_be16_(bytes + 16, frame->whole_link ? frame->quanta[0] : frame->priorities);
    for (unsigned n = 0; n < TWILL_PFC_PRIORITIES && !frame->whole_link; n++)
        twill_store_be16_(bytes + 18 + 2 * n, frame->quanta[n]);
    return TWILL_PFC_FRAME_BYTES;
}

TWILL_API enum twill_pfc_error twill_pfc_frame_parse(struct twill_pfc_frame *frame, const void *in, size_t in_bytes)
{
    uint8_t bytes[34] = {0};
    if (in_bytes < 18)
        return TWILL_PFC_ERR_SHORT;
    __builtin_memcpy(bytes, in, in_bytes < sizeof bytes ? in_bytes : sizeof bytes);
    if (twill_load_be16_(bytes + 12) != 0x8808)
        return TWILL_PFC_ERR_ETHERTYPE;
    bool whole_link = twill_load_be16_(bytes + 14) == 0x0001;
    if (!whole_link && twill_load_be16_(bytes + 14) != 0x0101)
        return TWILL_PFC_ERR_OPCODE;
    if (!whole_link && in_bytes < sizeof bytes)
        return TWILL_PFC_ERR_SHORT;
    if (__builtin_memcmp(bytes, TWILL_PFC_DESTINATION_, 6) != 0 && (!whole_link || bytes[0] & 1))
        return TWILL_PFC_ERR_DESTINATION;

    __builtin_memcpy(frame->source_mac, bytes + 6, 6);
    frame->whole_link = whole_link;
    frame->priorities = whole_link ? 0xff : bytes[17];
    for (unsigned n = 0; n < TWILL_PFC_PRIORITIES; n++)
        frame->quanta[n] = twill_load_be16_(whole_link ? bytes + 16 : bytes + 18 + 2 * n);
    return TWILL_PFC_OK;
}

/* -- The end with the buffer. With PAUSE, both ends keep their state as that of priority 0. -- */

TWILL_API enum twill_pfc_error twill_pfc_rx_init(struct twill_pfc_rx *rx, const struct twill_pfc_config *config)
{
    enum twill_pfc_error error = twill_pfc_config_check(config);
    if (!error) {
        __builtin_memset(rx, 0, sizeof *rx);
        rx->whole_link_ = config->whole_link;
    }
    return error;
}

TWILL_PRIVATE unsigned twill_pfc_lossless_(const struct twill_pfc_config *config)
{
    return config->whole_link ? 1 : config->priorities;
}

TWILL_PRIVATE bool twill_pfc_accept_(struct twill_pfc_rx *rx, const struct twill_pfc_config *config,
                                     uint32_t xoff_bytes, unsigned priority, uint32_t bytes)
{
    unsigned n = config->whole_link ? 0 : priority % TWILL_PFC_PRIORITIES;
    unsigned lossless = twill_pfc_lossless_(config) & 1u << n;
    uint64_t held = (uint64_t)rx->held_bytes_[n] + bytes;
    uint32_t pause_bytes = rx->full_ & lossless ? rx->pause_bytes_[n] : rx->held_bytes_[n];
    pause_bytes = pause_bytes > xoff_bytes ? pause_bytes : xoff_bytes;
    if (held > (lossless ? twill_pfc_saturate_((uint64_t)pause_bytes + config->headroom_bytes) : xoff_bytes)) {
        rx->counters.drops++;
        return false;
    }
    rx->held_bytes_[n] = (uint32_t)held;
    rx->pause_bytes_[n] = pause_bytes;
    if (held >= xoff_bytes)
        rx->full_ = (uint8_t)(rx->full_ | lossless);
    return true;
}

TWILL_PRIVATE void twill_pfc_release_(struct twill_pfc_rx *rx, uint32_t xon_bytes, unsigned priority, uint32_t bytes)
{
    unsigned n = rx->whole_link_ ? 0 : priority % TWILL_PFC_PRIORITIES;
    TWILL_ASSERT(bytes <= rx->held_bytes_[n]);
    rx->held_bytes_[n] -= bytes;
    if (rx->held_bytes_[n] <= xon_bytes)
        rx->full_ = (uint8_t)(rx->full_ & ~(1u << n));
}

TWILL_API bool twill_pfc_rx_accept(struct twill_pfc_rx *rx, const struct twill_pfc_config *config, unsigned priority,
                                   uint32_t bytes)
{
    return twill_pfc_accept_(rx, config, config->xoff_bytes, priority, bytes);
}

TWILL_API void twill_pfc_rx_release(struct twill_pfc_rx *rx, const struct twill_pfc_config *config, unsigned priority,
                                    uint32_t bytes)
{
    twill_pfc_release_(rx, config->xon_bytes, priority, bytes);
}

TWILL_API unsigned twill_pfc_rx_full(const struct twill_pfc_rx *rx)
{
    return rx->whole_link_ && rx->full_ ? 0xff : rx->full_;
}

TWILL_API uint32_t twill_pfc_rx_held_bytes(const struct twill_pfc_rx *rx, unsigned priority)
{
    return rx->held_bytes_[rx->whole_link_ ? 0 : priority % TWILL_PFC_PRIORITIES];
}

TWILL_API uint64_t twill_pfc_rx_deadline_ns(const struct twill_pfc_rx *rx)
{
    return rx->full_ != rx->told_ ? 0 : rx->full_ ? rx->refresh_ns_ : TWILL_NEVER_NS;
}

TWILL_API bool twill_pfc_rx_next_frame(struct twill_pfc_rx *rx, const struct twill_pfc_config *config, uint64_t now_ns,
                                       struct twill_pfc_frame *frame)
{
    if (!(rx->full_ | rx->told_) || now_ns < twill_pfc_rx_deadline_ns(rx))
        return false;
    __builtin_memcpy(frame->source_mac, config->source_mac, 6);
    frame->whole_link = config->whole_link;
    frame->priorities = rx->full_ | rx->told_;
    for (unsigned n = 0; n < TWILL_PFC_PRIORITIES; n++) {
        bool full = rx->full_ >> n & 1, told = rx->told_ >> n & 1;
        frame->quanta[n] = full ? config->pause_quanta : 0;
        rx->counters.pauses += full && !told;
        rx->counters.resumes += told && !full;
    }
    rx->told_ = rx->full_;
    rx->refresh_ns_ = twill_pfc_later_(now_ns, twill_pfc_quanta_ns(config, config->pause_quanta) / 2);
    return true;
}

/* -- A shared buffer -- */

TWILL_API enum twill_pfc_error twill_pfc_pool_init(struct twill_pfc_pool *pool, struct twill_pfc_pool_config config)
{
    if (config.alpha_q24 == 0 || config.shared_bytes >> 40 != 0)
        return TWILL_PFC_ERR_THRESHOLDS;
    pool->config_ = config;
    pool->held_bytes_ = 0;
    return TWILL_PFC_OK;
}

TWILL_API uint32_t twill_pfc_pool_xoff_bytes(const struct twill_pfc_pool *pool)
{
    const uint64_t shared_bytes = pool->config_.shared_bytes, alpha_q24 = pool->config_.alpha_q24;
    uint64_t free_bytes = shared_bytes > pool->held_bytes_ ? shared_bytes - pool->held_bytes_ : 0;
    uint64_t bytes = (free_bytes >> 24) * alpha_q24 + ((free_bytes & 0xffffff) * alpha_q24 >> 24); /* in two, to fit */
    return bytes < 1 ? 1 : bytes < TWILL_PFC_GIB_ ? (uint32_t)bytes : TWILL_PFC_GIB_;
}

TWILL_API bool twill_pfc_pool_accept(struct twill_pfc_pool *pool, struct twill_pfc_rx *rx,
                                     const struct twill_pfc_config *config, unsigned priority, uint32_t bytes)
{
    bool accepted = twill_pfc_accept_(rx, config, twill_pfc_pool_xoff_bytes(pool), priority, bytes);
    pool->held_bytes_ += accepted ? bytes : 0;
    return accepted;
}

TWILL_API void twill_pfc_pool_release(struct twill_pfc_pool *pool, struct twill_pfc_rx *rx, unsigned priority,
                                      uint32_t bytes)
{
    TWILL_ASSERT(bytes <= pool->held_bytes_);
    pool->held_bytes_ -= bytes;
    uint32_t xoff_bytes = rx->full_ ? twill_pfc_pool_xoff_bytes(pool) : 0, gap_bytes = pool->config_.hysteresis_bytes;
    twill_pfc_release_(rx, xoff_bytes > gap_bytes ? xoff_bytes - gap_bytes : 0, priority, bytes);
}

/* -- The end that pauses -- */

TWILL_API enum twill_pfc_error twill_pfc_tx_init(struct twill_pfc_tx *tx, const struct twill_pfc_config *config)
{
    enum twill_pfc_error error = twill_pfc_config_check(config);
    if (!error) {
        __builtin_memset(tx, 0, sizeof *tx);
        tx->whole_link_ = config->whole_link;
    }
    return error;
}

/* When a priority's pause or storm ends, or its pause becomes a storm. */
TWILL_PRIVATE uint64_t twill_pfc_tx_change_ns_(const struct twill_pfc_tx *tx, const struct twill_pfc_config *config,
                                               unsigned n)
{
    uint64_t trips_ns = twill_pfc_later_(tx->since_ns_[n], config->watchdog_ns);
    return config->watchdog_ns && tx->paused_ >> n & 1 && trips_ns < tx->until_ns_[n] ? trips_ns : tx->until_ns_[n];
}

TWILL_PRIVATE void twill_pfc_tx_resume_(struct twill_pfc_tx *tx, unsigned n, uint64_t at_ns)
{
    tx->counters.paused_ns[n] += at_ns > tx->since_ns_[n] ? at_ns - tx->since_ns_[n] : 0;
    tx->paused_ = (uint8_t)(tx->paused_ & ~(1u << n));
}

TWILL_API void twill_pfc_tx_on_timer(struct twill_pfc_tx *tx, const struct twill_pfc_config *config, uint64_t now_ns)
{
    for (unsigned n = 0; (tx->paused_ | tx->storming_) >> n; n++) {
        uint64_t change_ns = twill_pfc_tx_change_ns_(tx, config, n);
        if (tx->paused_ >> n & 1 && change_ns <= now_ns) {
            twill_pfc_tx_resume_(tx, n, change_ns);
            if (change_ns < tx->until_ns_[n]) {
                tx->counters.storms++;
                tx->storming_ = (uint8_t)(tx->storming_ | 1u << n);
                tx->until_ns_[n] = twill_pfc_later_(change_ns, config->restore_ns);
            }
        }
        if (tx->until_ns_[n] <= now_ns)
            tx->storming_ = (uint8_t)(tx->storming_ & ~(1u << n));
    }
}

TWILL_API void twill_pfc_tx_on_frame(struct twill_pfc_tx *tx, const struct twill_pfc_config *config, uint64_t now_ns,
                                     const struct twill_pfc_frame *frame)
{
    if (frame->whole_link != tx->whole_link_) {
        tx->counters.ignored_frames++;
        return;
    }
    twill_pfc_tx_on_timer(tx, config, now_ns);
    unsigned named = twill_pfc_lossless_(config) & (frame->whole_link ? 1u : frame->priorities);
    for (unsigned n = 0; named >> n; n++) {
        bool paused = tx->paused_ >> n & 1;
        if (!(named >> n & 1))
            continue;
        if (!frame->quanta[n]) {
            if (paused)
                twill_pfc_tx_resume_(tx, n, now_ns);
        } else if (tx->storming_ >> n & 1) {
            tx->until_ns_[n] = twill_pfc_later_(now_ns, config->restore_ns);
        } else {
            tx->counters.pauses += !paused;
            tx->since_ns_[n] = paused ? tx->since_ns_[n] : now_ns;
            tx->until_ns_[n] = twill_pfc_later_(now_ns, twill_pfc_quanta_ns(config, frame->quanta[n]));
            tx->paused_ = (uint8_t)(tx->paused_ | 1u << n);
        }
    }
}

TWILL_API uint64_t twill_pfc_tx_deadline_ns(const struct twill_pfc_tx *tx, const struct twill_pfc_config *config)
{
    uint64_t deadline_ns = TWILL_NEVER_NS;
    for (unsigned n = 0, waiting = tx->paused_ | tx->storming_; waiting >> n; n++) {
        uint64_t change_ns = twill_pfc_tx_change_ns_(tx, config, n);
        if (waiting >> n & 1 && change_ns < deadline_ns)
            deadline_ns = change_ns;
    }
    return deadline_ns;
}

TWILL_API unsigned twill_pfc_tx_paused(const struct twill_pfc_tx *tx, uint64_t now_ns)
{
    unsigned paused = tx->paused_;
    for (unsigned n = 0; paused >> n; n++)
        if (tx->until_ns_[n] <= now_ns)
            paused &= ~(1u << n);
    return tx->whole_link_ && paused ? 0xff : paused;
}

TWILL_API unsigned twill_pfc_tx_storming(const struct twill_pfc_tx *tx)
{
    return tx->whole_link_ && tx->storming_ ? 0xff : tx->storming_;
}

#endif
