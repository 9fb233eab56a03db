/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/link/replay.h 0.2: link-level retry, which resends the frames that FEC could not mend.
 *
 * Go-back-N over one cable, as in PCIe's data link layer (the ACK/NAK protocol) and Ultra Ethernet's link layer retry
 * (LLR). The sender numbers each frame, and keeps it in a replay buffer until it is acknowledged. The receiver takes
 * only the next number. A NAK, or the replay timer, sends all that is kept again. So every frame arrives once and in
 * order, or the sender declares the link down. The wire may lose frames and messages, but not reorder them.
 *
 *     struct twill_replay_config config = twill_replay_config_pcie(128000000000, 500, 4096);
 *     struct twill_replay_tx tx;
 *     struct twill_replay_rx rx;
 *     size_t bytes = twill_replay_tx_size(config);
 *     void *memory = malloc(bytes);
 *     if (twill_replay_tx_init(&tx, memory, bytes, config) || twill_replay_rx_init(&rx, config))
 *         return 1;
 *
 *     uint32_t sequence;
 *     void *place = twill_replay_tx_reserve(&tx, 6, &sequence);    // NULL: wait for an ACK
 *     if (place) {
 *         memcpy(place, "hello", 6);                               // a real frame carries `sequence` and a CRC too
 *         twill_replay_tx_commit(&tx, 6);
 *     }
 *
 *     struct twill_replay_frame frame;
 *     struct twill_replay_message nak;
 *     if (twill_replay_tx_next_frame(&tx, 0, &frame))
 *         twill_replay_rx_on_bad_frame(&rx);                       // it arrives with a wrong CRC
 *     if (twill_replay_rx_next_message(&rx, 250, &nak))
 *         twill_replay_tx_on_message(&tx, 500, &nak);
 *     bool delivered = twill_replay_tx_next_frame(&tx, 500, &frame) &&
 *                      twill_replay_rx_on_frame(&rx, 750, frame.sequence) == TWILL_REPLAY_IN_ORDER;
 *     assert(delivered && strcmp((const char *)frame.data, "hello") == 0);
 *     free(memory);
 *
 * The caller puts the number and a CRC into each frame; on PCIe the LCRC is crc.h's CRC-32. The messages are built and
 * parsed here: PCIe's DLLPs, which match two other implementations, and Ultra Ethernet's control ordered sets (CtlOS),
 * which follow written descriptions and have met no vector. The presets' timers are twill's own.
 *
 * Needs: nothing. Threads: one per struct. Knobs: TWILL_API, TWILL_ASSERT, TWILL_DIV64.
 */
#ifndef TWILL_LINK_REPLAY_H
#define TWILL_LINK_REPLAY_H 200
#define TWILL_REPLAY_RELEASE 200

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

#define TWILL_REPLAY_DLLP_BYTES 6 /* with its CRC */

/* twill_replay_tx_size() as a constant expression, for static memory. It checks nothing. */
#define TWILL_REPLAY_TX_BYTES(buffer_bytes) (((uint64_t)(buffer_bytes) + 15) / 16 * 16)

enum twill_replay_error {
    TWILL_REPLAY_OK = 0,
    TWILL_REPLAY_ERR_CONFIG = 1,
    TWILL_REPLAY_ERR_SIZE = 2,
    TWILL_REPLAY_ERR_ALIGNMENT = 3,
    TWILL_REPLAY_ERR_SHORT = 4,
    TWILL_REPLAY_ERR_CRC = 5,
    TWILL_REPLAY_ERR_TYPE = 6
};

/* Both ends have the same config. Times are below 2^62. */
struct twill_replay_config {
    uint32_t sequence_bits;     /* 2 to 31 */
    uint32_t first_sequence;    /* a handshake tells the receiver the sender's */
    uint32_t max_frames;        /* kept at once: up to half the range of numbers, which 0 means */
    uint32_t buffer_bytes;      /* 32 to 2^30. A frame takes 16 more than its size, rounded up to a multiple of 16. */
    uint32_t max_replays;       /* in a row with nothing acknowledged; one more takes the link down. 0: no limit. */
    bool handshake;             /* start with INIT and its echo */
    uint16_t init_data;         /* goes with INIT, so that an echo of an earlier start does not count */
    uint64_t replay_timeout_ns; /* not 0; longer than a frame, a round trip and ack_delay_ns together */
    uint64_t max_age_ns;        /* a frame unanswered this long after its first sending takes the link down; 0: never */
    uint64_t ack_delay_ns;      /* an ACK waits this long for further frames */
    uint64_t message_gap_ns;    /* the least time between two messages of the receiver */
};

enum twill_replay_kind {
    TWILL_REPLAY_ACK = 0, /* all up to `sequence` have arrived */
    TWILL_REPLAY_NAK = 1, /* the same, and the next has not */
    /* Ultra Ethernet alone */
    TWILL_REPLAY_INIT = 2, /* the next frame will be `sequence` */
    TWILL_REPLAY_INIT_ECHO = 3,
    TWILL_REPLAY_CF_UPDATE = 4, /* see `freed` */
    /* PCIe alone */
    TWILL_REPLAY_NOP = 5,
    TWILL_REPLAY_INIT_FC1 = 6, /* these three: see `flow_control` */
    TWILL_REPLAY_INIT_FC2 = 7,
    TWILL_REPLAY_UPDATE_FC = 8
};

enum twill_replay_traffic {
    TWILL_REPLAY_POSTED = 0,
    TWILL_REPLAY_NON_POSTED = 1,
    TWILL_REPLAY_COMPLETION = 2
};

/* The scales are those of credit.h's PCIe presets (1, 4 or 16), or 0 on a link that does not scale. The limits are
 * those of twill_credit_rx_limit and twill_credit_tx_update: the wire carries them divided by the scale. */
struct twill_replay_flow_control {
    enum twill_replay_traffic traffic;
    uint8_t vc; /* 0 to 7 */
    uint8_t header_scale, data_scale;
    uint16_t header_limit, data_limit;
};

struct twill_replay_freed {
    uint8_t vc;       /* 0 to 31 */
    uint16_t credits; /* the running total that the receiver has freed, modulo 2^15 */
};

/* The fields that its kind does not use are ignored by a builder, and are 0 from a parser. */
struct twill_replay_message {
    enum twill_replay_kind kind;
    uint32_t sequence;
    uint16_t init_data;
    struct twill_replay_flow_control flow_control;
    struct twill_replay_freed freed[2];
};

struct twill_replay_frame {
    const void *data; /* in the replay buffer, until the next call of twill_replay_tx_next_frame */
    uint32_t bytes;
    uint32_t sequence;
};

enum twill_replay_state {
    TWILL_REPLAY_STARTING = 0,  /* INIT: no echo has come yet */
    TWILL_REPLAY_ADVANCING = 1, /* ADVANCE */
    TWILL_REPLAY_REPLAYING = 2, /* REPLAY */
    TWILL_REPLAY_DOWN = 3       /* Ultra Ethernet's FLUSH; on PCIe, the call to retrain the link */
};

enum twill_replay_status {
    TWILL_REPLAY_IN_ORDER = 0,    /* deliver it */
    TWILL_REPLAY_DUPLICATE = 1,   /* drop it */
    TWILL_REPLAY_OUT_OF_ORDER = 2 /* drop it: one before it is lost, or no INIT has come */
};

struct twill_replay_tx_counters {
    uint64_t frames, resent_frames, resent_bytes;
    uint64_t nak_replays, timer_replays, downs;
    uint64_t too_long;     /* frames refused because not even an empty buffer holds them */
    uint64_t bad_messages; /* ACKs and NAKs of what is not outstanding, and echoes of another INIT */
};

struct twill_replay_rx_counters {
    uint64_t frames, duplicates, out_of_order, bad_frames;
    uint64_t acks, naks;
};

/* Private: a frame's number, which runs on to 32 bits, and where its record lies or the mark that leads to it. */
struct twill_replay_cursor_ {
    uint32_t sequence, offset;
};

/* At both ends only `counters` is public. The sender's frames lie in this order:
 *
 *     kept_        oldest_           next_              unsent_       tail_
 *     | acknowledged | sent since the  | due to be sent   | never sent  |
 *     | but lent out | last replay     | again            |             |                                         */
struct twill_replay_tx {
    struct twill_replay_tx_counters counters;
    struct twill_replay_config config_;
    unsigned char *buffer_;
    struct twill_replay_cursor_ kept_, oldest_, next_, tail_;
    uint32_t unsent_, lent_, replays_;
    uint32_t reserved_offset_, reserved_bytes_;
    uint64_t timer_ns_;
    bool lending_, reserving_, starting_, init_due_, down_;
};

struct twill_replay_rx {
    struct twill_replay_rx_counters counters;
    uint64_t due_ns_, quiet_until_ns_, ack_delay_ns_, gap_ns_;
    uint32_t expected_, mask_;
    enum twill_replay_kind due_;
    uint16_t init_data_;
    bool handshake_, starting_, nak_scheduled_;
};

/* `line_bps` is the data rate, and `round_trip_ns` runs from a frame's last bit leaving to an immediate answer being
 * read. The buffer keeps the link busy with frames of 64 bytes and up. Init refuses the result for a rate of 0, a round
 * trip of a second, or a buffer that would be over 2^30 bytes.
 * PCIe: 12-bit numbers, and the link is down at the fourth replay in a row (REPLAY_NUM rolls over).
 * Ultra Ethernet: 20-bit numbers, a handshake, an ACK for every 2048 bytes, and messages 400 bytes apart. It gives up
 * after 254 replays, the most that its setting can ask for. */
TWILL_API struct twill_replay_config twill_replay_config_pcie(uint64_t line_bps, uint64_t round_trip_ns,
                                                              uint32_t max_frame_bytes);
TWILL_API struct twill_replay_config twill_replay_config_ultra_ethernet(uint64_t line_bps, uint64_t round_trip_ns,
                                                                        uint32_t max_frame_bytes);
TWILL_API const char *twill_replay_strerror(enum twill_replay_error error);

/* ---- The sender. A call is O(1), and O(1) more for each frame that it frees. ---- */

/* The memory is aligned to 8 bytes. The size is 0 if the config is bad. After a failed init the sender is down for
 * good, and refuses every frame. */
TWILL_API size_t twill_replay_tx_size(struct twill_replay_config config);
TWILL_API enum twill_replay_error twill_replay_tx_init(struct twill_replay_tx *tx, void *memory, size_t memory_bytes,
                                                       struct twill_replay_config config);

/* The place for a new frame, aligned to 8 bytes, and its number. NULL: the buffer is full, or the link is down. The
 * commit queues it, and may name fewer bytes. A reservation that is not committed costs nothing. */
TWILL_API void *twill_replay_tx_reserve(struct twill_replay_tx *tx, uint32_t bytes, uint32_t *sequence);
TWILL_API void twill_replay_tx_commit(struct twill_replay_tx *tx, uint32_t bytes);

/* Call whenever the wire is free. True: send this frame, which is a replay or else a new one. */
TWILL_API bool twill_replay_tx_next_frame(struct twill_replay_tx *tx, uint64_t now_ns,
                                          struct twill_replay_frame *frame);

/* True: send this INIT. It is due at the start, and after each timeout until its echo comes. */
TWILL_API bool twill_replay_tx_next_message(struct twill_replay_tx *tx, uint64_t now_ns,
                                            struct twill_replay_message *message);

/* Takes an ACK, a NAK or an echo, and ignores other kinds: each end may be given every message. */
TWILL_API void twill_replay_tx_on_message(struct twill_replay_tx *tx, uint64_t now_ns,
                                          const struct twill_replay_message *message);

/* on_timer may be called at any time. Afterwards look for a frame, a message and the state. */
TWILL_API void twill_replay_tx_on_timer(struct twill_replay_tx *tx, uint64_t now_ns);
TWILL_API uint64_t twill_replay_tx_deadline_ns(const struct twill_replay_tx *tx);

TWILL_API enum twill_replay_state twill_replay_tx_state(const struct twill_replay_tx *tx);
/* Committed, and not yet acknowledged. When the link is down, these may or may not have arrived. */
TWILL_API uint32_t twill_replay_tx_pending_frames(const struct twill_replay_tx *tx);

/* A link that is down keeps its frames. If it comes back and the receiver has kept its state, as after PCIe's
 * retraining, this replays them: none is lost or doubled. To drop them instead, init both ends afresh, or with a
 * handshake only this one, with other init_data. O(frames). */
TWILL_API void twill_replay_tx_resume(struct twill_replay_tx *tx, uint64_t now_ns);

/* ---- The receiver. Every call is O(1). ---- */

/* After a failed init the receiver drops every frame, and says nothing. */
TWILL_API enum twill_replay_error twill_replay_rx_init(struct twill_replay_rx *rx, struct twill_replay_config config);

/* A frame with a good CRC has come. A frame that its sender poisoned (Ultra Ethernet) is passed here too, and then
 * dropped; a nullified TLP (PCIe) has no number of its own, and is passed to neither call. */
TWILL_API enum twill_replay_status twill_replay_rx_on_frame(struct twill_replay_rx *rx, uint64_t now_ns,
                                                            uint32_t sequence);
/* A frame with a bad CRC, or one cut short. Like a gap it draws one NAK, and no more until the expected frame comes. */
TWILL_API void twill_replay_rx_on_bad_frame(struct twill_replay_rx *rx);

/* Takes an INIT, if the config has a handshake, and ignores other kinds. */
TWILL_API void twill_replay_rx_on_message(struct twill_replay_rx *rx, const struct twill_replay_message *message);

/* True from the deadline on, which may lie in the past: send this ACK, NAK or echo. */
TWILL_API bool twill_replay_rx_next_message(struct twill_replay_rx *rx, uint64_t now_ns,
                                            struct twill_replay_message *message);
TWILL_API uint64_t twill_replay_rx_deadline_ns(const struct twill_replay_rx *rx);

/* ---- Messages. A parser ignores reserved bits, and leaves `message` alone when it fails. ---- */

/* A DLLP and its CRC. Returns TWILL_REPLAY_DLLP_BYTES; or 0 if `out` is too short, PCIe has no such message, or a field
 * does not fit. */
TWILL_API size_t twill_replay_dllp_build(void *out, size_t out_bytes, const struct twill_replay_message *message);
TWILL_API enum twill_replay_error twill_replay_dllp_parse(struct twill_replay_message *message, const void *in,
                                                          size_t in_bytes);

/* A control ordered set, as the payload of a 64b/66b control block with its first byte lowest; 64b66b.h carries it,
 * even inside a frame. 0 if Ultra Ethernet has no such message, or a field does not fit. It has no CRC: FEC guards it.
 */
TWILL_API uint64_t twill_replay_ctlos_build(const struct twill_replay_message *message);
TWILL_API enum twill_replay_error twill_replay_ctlos_parse(struct twill_replay_message *message, uint64_t payload);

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

TWILL_API const char *twill_replay_strerror(enum twill_replay_error error)
{
    switch (error) {
    case TWILL_REPLAY_OK: return "no error";
    case TWILL_REPLAY_ERR_CONFIG: return "bad width of numbers, first number, frame limit, buffer size or timer";
    case TWILL_REPLAY_ERR_SIZE: return "the memory is too small";
    case TWILL_REPLAY_ERR_ALIGNMENT: return "the memory is null or not aligned to 8 bytes";
    case TWILL_REPLAY_ERR_SHORT: return "a DLLP has 6 bytes";
    case TWILL_REPLAY_ERR_CRC: return "the DLLP's CRC is wrong";
    case TWILL_REPLAY_ERR_TYPE: return "not a message of link retry or flow control";
    }
    return "unknown error";
}

/* ---- Set-up ---- */

TWILL_PRIVATE uint64_t twill_replay_wire_ns_(uint64_t line_bps, uint64_t bytes)
{
    return TWILL_DIV64(bytes * 8000000000u + line_bps - 1, line_bps);
}

/* An answer may wait behind a whole frame of the other direction, and the timer runs from a frame's first bit. */
TWILL_PRIVATE struct twill_replay_config twill_replay_preset_(uint64_t line_bps, uint64_t round_trip_ns,
                                                              uint32_t max_frame_bytes, uint32_t ack_every_bytes)
{
    struct twill_replay_config config;
    __builtin_memset(&config, 0, sizeof config);
    if (line_bps == 0 || line_bps >> 50 || round_trip_ns >= 1000000000 || max_frame_bytes >> 28)
        return config;
    uint64_t flying_bytes = TWILL_DIV64((TWILL_DIV64(line_bps, 8000000) + 1) * round_trip_ns, 1000);
    uint64_t buffer_bytes = (flying_bytes + ack_every_bytes + 4 * (uint64_t)max_frame_bytes) * 3 / 2 + 64;
    config.buffer_bytes = buffer_bytes >> 31 ? 0 : (uint32_t)buffer_bytes;
    config.ack_delay_ns = twill_replay_wire_ns_(line_bps, ack_every_bytes);
    config.replay_timeout_ns =
        (round_trip_ns + config.ack_delay_ns + 2 * twill_replay_wire_ns_(line_bps, max_frame_bytes)) * 3 / 2;
    return config;
}

TWILL_API struct twill_replay_config twill_replay_config_pcie(uint64_t line_bps, uint64_t round_trip_ns,
                                                              uint32_t max_frame_bytes)
{
    struct twill_replay_config config = twill_replay_preset_(line_bps, round_trip_ns, max_frame_bytes, max_frame_bytes);
    config.sequence_bits = 12;
    config.max_frames = 2047;
    config.max_replays = 3;
    return config;
}

TWILL_API struct twill_replay_config twill_replay_config_ultra_ethernet(uint64_t line_bps, uint64_t round_trip_ns,
                                                                        uint32_t max_frame_bytes)
{
    struct twill_replay_config config = twill_replay_preset_(line_bps, round_trip_ns, max_frame_bytes, 2048);
    config.sequence_bits = 20;
    config.max_replays = 254;
    config.handshake = true;
    config.message_gap_ns = config.buffer_bytes ? twill_replay_wire_ns_(line_bps, 400) : 0;
    return config;
}

TWILL_PRIVATE uint32_t twill_replay_mask_(const struct twill_replay_config *config)
{
    return ((uint32_t)1 << config->sequence_bits) - 1;
}

TWILL_PRIVATE bool twill_replay_config_is_good_(const struct twill_replay_config *config)
{
    if (config->sequence_bits < 2 || config->sequence_bits > 31)
        return false;
    uint32_t mask = twill_replay_mask_(config);
    uint64_t times = config->replay_timeout_ns | config->max_age_ns | config->ack_delay_ns | config->message_gap_ns;
    return config->first_sequence <= mask && config->max_frames <= mask / 2 + 1 && config->buffer_bytes >= 32 &&
           config->buffer_bytes <= 0x40000000u && config->replay_timeout_ns != 0 && times >> 62 == 0;
}

TWILL_API size_t twill_replay_tx_size(struct twill_replay_config config)
{
    uint64_t bytes = TWILL_REPLAY_TX_BYTES(config.buffer_bytes);
    return twill_replay_config_is_good_(&config) && bytes == (size_t)bytes ? (size_t)bytes : 0;
}

TWILL_API enum twill_replay_error twill_replay_tx_init(struct twill_replay_tx *tx, void *memory, size_t memory_bytes,
                                                       struct twill_replay_config config)
{
    size_t needed_bytes = twill_replay_tx_size(config);
    __builtin_memset(tx, 0, sizeof *tx);
    tx->timer_ns_ = TWILL_NEVER_NS;
    tx->down_ = true;
    if (needed_bytes == 0)
        return TWILL_REPLAY_ERR_CONFIG;
    if (!memory || (uintptr_t)memory % 8 != 0)
        return TWILL_REPLAY_ERR_ALIGNMENT;
    if (memory_bytes < needed_bytes)
        return TWILL_REPLAY_ERR_SIZE;

    config.buffer_bytes = (uint32_t)needed_bytes;
    if (config.max_frames == 0)
        config.max_frames = twill_replay_mask_(&config) / 2 + 1;
    tx->config_ = config;
    tx->buffer_ = (unsigned char *)memory;
    /* The bits above a number are all ones, so that every long run crosses the 32-bit wrap too. */
    tx->unsent_ = tx->tail_.sequence = config.first_sequence | ~twill_replay_mask_(&config);
    tx->kept_ = tx->oldest_ = tx->next_ = tx->tail_;
    tx->starting_ = tx->init_due_ = config.handshake;
    tx->down_ = false;
    return TWILL_REPLAY_OK;
}

/* ---- The replay buffer: records end to end, each in one piece ---- */

struct twill_replay_record_ {
    uint64_t first_sent_ns;
    uint32_t bytes, unused;
};
#define TWILL_REPLAY_WRAP_ 0xffffffffu /* as `bytes`: the record did not fit here, and lies at the start */

TWILL_PRIVATE uint32_t twill_replay_record_bytes_(uint32_t frame_bytes) { return (frame_bytes + 31) / 16 * 16; }

TWILL_PRIVATE struct twill_replay_record_ *twill_replay_at_(const struct twill_replay_tx *tx, uint32_t offset)
{
    return (struct twill_replay_record_ *)(void *)(tx->buffer_ + offset);
}

/* The offset of a committed frame. */
TWILL_PRIVATE uint32_t twill_replay_find_(const struct twill_replay_tx *tx, struct twill_replay_cursor_ cursor)
{
    bool wraps =
        cursor.offset == tx->config_.buffer_bytes || twill_replay_at_(tx, cursor.offset)->bytes == TWILL_REPLAY_WRAP_;
    return wraps ? 0 : cursor.offset;
}

TWILL_PRIVATE struct twill_replay_record_ *twill_replay_step_(const struct twill_replay_tx *tx,
                                                              struct twill_replay_cursor_ *cursor)
{
    uint32_t offset = twill_replay_find_(tx, *cursor);
    cursor->offset = offset + twill_replay_record_bytes_(twill_replay_at_(tx, offset)->bytes);
    cursor->sequence++;
    return twill_replay_at_(tx, offset);
}

/* A replayed frame may be acknowledged while it is still going out, so the one that is lent stays. */
TWILL_PRIVATE void twill_replay_reclaim_(struct twill_replay_tx *tx)
{
    while (tx->kept_.sequence != tx->oldest_.sequence && !(tx->lending_ && tx->kept_.sequence == tx->lent_))
        twill_replay_step_(tx, &tx->kept_);
}

TWILL_API uint32_t twill_replay_tx_pending_frames(const struct twill_replay_tx *tx)
{
    return tx->tail_.sequence - tx->oldest_.sequence;
}

TWILL_API void *twill_replay_tx_reserve(struct twill_replay_tx *tx, uint32_t bytes, uint32_t *sequence)
{
    const uint32_t size = tx->config_.buffer_bytes;
    tx->reserving_ = false;
    if (tx->down_)
        return NULL;
    if (bytes > size - 16) {
        tx->counters.too_long++;
        return NULL;
    }
    if (twill_replay_tx_pending_frames(tx) == tx->config_.max_frames)
        return NULL;

    uint32_t needed = twill_replay_record_bytes_(bytes), offset = tx->tail_.offset;
    if (tx->kept_.sequence == tx->tail_.sequence) {
        offset = tx->tail_.offset = 0;
        tx->kept_ = tx->oldest_ = tx->next_ = tx->tail_;
    } else {
        /* Following the wrap mark here, for every cursor on it, lets the mark be overwritten. */
        uint32_t first = tx->kept_.offset = twill_replay_find_(tx, tx->kept_);
        if (tx->oldest_.sequence == tx->kept_.sequence)
            tx->oldest_ = tx->kept_;
        if (tx->next_.sequence == tx->kept_.sequence)
            tx->next_ = tx->kept_;
        if (offset > first && needed > size - offset)
            offset = 0;
        if (offset <= first && needed > first - offset)
            return NULL;
    }
    tx->reserving_ = true;
    tx->reserved_offset_ = offset;
    tx->reserved_bytes_ = bytes;
    *sequence = tx->tail_.sequence & twill_replay_mask_(&tx->config_);
    return twill_replay_at_(tx, offset) + 1;
}

TWILL_API void twill_replay_tx_commit(struct twill_replay_tx *tx, uint32_t bytes)
{
    TWILL_ASSERT(tx->reserving_ && bytes <= tx->reserved_bytes_);
    if (!tx->reserving_ || bytes > tx->reserved_bytes_)
        return;
    if (tx->reserved_offset_ != tx->tail_.offset && tx->tail_.offset != tx->config_.buffer_bytes)
        twill_replay_at_(tx, tx->tail_.offset)->bytes = TWILL_REPLAY_WRAP_;
    twill_replay_at_(tx, tx->reserved_offset_)->bytes = bytes;
    tx->tail_.offset = tx->reserved_offset_ + twill_replay_record_bytes_(bytes);
    tx->tail_.sequence++;
    tx->reserving_ = false;
}

/* ---- The sender ---- */

TWILL_API bool twill_replay_tx_next_frame(struct twill_replay_tx *tx, uint64_t now_ns, struct twill_replay_frame *frame)
{
    tx->lending_ = false;
    twill_replay_reclaim_(tx);
    if (tx->down_ || tx->starting_ || tx->next_.sequence == tx->tail_.sequence)
        return false;

    tx->lending_ = true;
    tx->lent_ = tx->next_.sequence;
    struct twill_replay_record_ *record = twill_replay_step_(tx, &tx->next_);
    if (tx->lent_ == tx->unsent_) {
        tx->unsent_++;
        tx->counters.frames++;
        record->first_sent_ns = now_ns;
    } else {
        tx->counters.resent_frames++;
        tx->counters.resent_bytes += record->bytes;
    }
    if (tx->timer_ns_ == TWILL_NEVER_NS)
        tx->timer_ns_ = now_ns + tx->config_.replay_timeout_ns;
    frame->data = record + 1;
    frame->bytes = record->bytes;
    frame->sequence = tx->lent_ & twill_replay_mask_(&tx->config_);
    return true;
}

TWILL_PRIVATE void twill_replay_message_(struct twill_replay_message *message, enum twill_replay_kind kind,
                                         uint32_t sequence, uint16_t init_data)
{
    __builtin_memset(message, 0, sizeof *message);
    message->kind = kind;
    message->sequence = sequence;
    message->init_data = init_data;
}

TWILL_API bool twill_replay_tx_next_message(struct twill_replay_tx *tx, uint64_t now_ns,
                                            struct twill_replay_message *message)
{
    if (!tx->init_due_)
        return false;
    tx->init_due_ = false;
    tx->timer_ns_ = now_ns + tx->config_.replay_timeout_ns;
    twill_replay_message_(message, TWILL_REPLAY_INIT, tx->config_.first_sequence, tx->config_.init_data);
    return true;
}

TWILL_PRIVATE void twill_replay_go_down_(struct twill_replay_tx *tx)
{
    tx->down_ = true;
    tx->timer_ns_ = TWILL_NEVER_NS;
    tx->counters.downs++;
}

/* The timer rests until the first frame has gone out again, so a busy wire cannot use up the replays. */
TWILL_PRIVATE void twill_replay_go_back_(struct twill_replay_tx *tx, uint64_t *counter)
{
    if (tx->config_.max_replays && tx->replays_ == tx->config_.max_replays) {
        twill_replay_go_down_(tx);
        return;
    }
    tx->replays_++;
    tx->next_ = tx->oldest_;
    tx->timer_ns_ = TWILL_NEVER_NS;
    ++*counter;
}

TWILL_PRIVATE void twill_replay_acknowledge_(struct twill_replay_tx *tx, uint64_t now_ns, uint32_t frames)
{
    uint32_t since_replay = tx->next_.sequence - tx->oldest_.sequence;
    for (uint32_t i = 0; i < frames; i++)
        twill_replay_step_(tx, &tx->oldest_);
    if (frames >= since_replay)
        tx->next_ = tx->oldest_;
    twill_replay_reclaim_(tx);
    tx->replays_ = 0;
    tx->timer_ns_ = frames < since_replay && !tx->down_ ? now_ns + tx->config_.replay_timeout_ns : TWILL_NEVER_NS;
}

TWILL_API void twill_replay_tx_on_message(struct twill_replay_tx *tx, uint64_t now_ns,
                                          const struct twill_replay_message *message)
{
    if (tx->starting_ && message->kind == TWILL_REPLAY_INIT_ECHO) {
        if (message->sequence != tx->config_.first_sequence || message->init_data != tx->config_.init_data) {
            tx->counters.bad_messages++;
            return;
        }
        tx->starting_ = tx->init_due_ = false;
        tx->timer_ns_ = TWILL_NEVER_NS;
    }
    if (tx->starting_ || (message->kind != TWILL_REPLAY_ACK && message->kind != TWILL_REPLAY_NAK))
        return;

    uint32_t mask = twill_replay_mask_(&tx->config_), frames = (message->sequence + 1 - tx->oldest_.sequence) & mask;
    if (message->sequence > mask || frames > tx->unsent_ - tx->oldest_.sequence) {
        tx->counters.bad_messages++;
        return;
    }
    if (frames)
        twill_replay_acknowledge_(tx, now_ns, frames);
    if (message->kind == TWILL_REPLAY_NAK && !tx->down_ && tx->next_.sequence != tx->oldest_.sequence)
        twill_replay_go_back_(tx, &tx->counters.nak_replays);
}

TWILL_PRIVATE uint64_t twill_replay_too_old_ns_(const struct twill_replay_tx *tx)
{
    if (!tx->config_.max_age_ns || tx->down_ || tx->oldest_.sequence == tx->unsent_)
        return TWILL_NEVER_NS;
    return twill_replay_at_(tx, twill_replay_find_(tx, tx->oldest_))->first_sent_ns + tx->config_.max_age_ns;
}

TWILL_API uint64_t twill_replay_tx_deadline_ns(const struct twill_replay_tx *tx)
{
    uint64_t too_old_ns = twill_replay_too_old_ns_(tx);
    return too_old_ns < tx->timer_ns_ ? too_old_ns : tx->timer_ns_;
}

TWILL_API void twill_replay_tx_on_timer(struct twill_replay_tx *tx, uint64_t now_ns)
{
    uint64_t deadline_ns = twill_replay_tx_deadline_ns(tx);
    if (now_ns < deadline_ns || deadline_ns == TWILL_NEVER_NS)
        return;
    if (tx->starting_) {
        tx->init_due_ = true;
        tx->timer_ns_ = TWILL_NEVER_NS;
    } else if (now_ns >= twill_replay_too_old_ns_(tx)) {
        twill_replay_go_down_(tx);
    } else {
        twill_replay_go_back_(tx, &tx->counters.timer_replays);
    }
}

TWILL_API enum twill_replay_state twill_replay_tx_state(const struct twill_replay_tx *tx)
{
    if (tx->down_ || tx->starting_)
        return tx->down_ ? TWILL_REPLAY_DOWN : TWILL_REPLAY_STARTING;
    return tx->next_.sequence == tx->unsent_ ? TWILL_REPLAY_ADVANCING : TWILL_REPLAY_REPLAYING;
}

TWILL_API void twill_replay_tx_resume(struct twill_replay_tx *tx, uint64_t now_ns)
{
    if (!tx->down_ || !tx->buffer_)
        return;
    for (struct twill_replay_cursor_ cursor = tx->oldest_; cursor.sequence != tx->unsent_;)
        twill_replay_step_(tx, &cursor)->first_sent_ns = now_ns;
    tx->next_ = tx->oldest_;
    tx->replays_ = 0;
    tx->down_ = false;
}

/* ---- The receiver ---- */

TWILL_API enum twill_replay_error twill_replay_rx_init(struct twill_replay_rx *rx, struct twill_replay_config config)
{
    __builtin_memset(rx, 0, sizeof *rx);
    rx->due_ns_ = TWILL_NEVER_NS;
    rx->starting_ = true;
    if (!twill_replay_config_is_good_(&config))
        return TWILL_REPLAY_ERR_CONFIG;
    rx->ack_delay_ns_ = config.ack_delay_ns;
    rx->gap_ns_ = config.message_gap_ns;
    rx->expected_ = config.first_sequence;
    rx->mask_ = twill_replay_mask_(&config);
    rx->starting_ = rx->handshake_ = config.handshake;
    return TWILL_REPLAY_OK;
}

TWILL_PRIVATE void twill_replay_schedule_(struct twill_replay_rx *rx, enum twill_replay_kind kind, uint64_t due_ns)
{
    rx->due_ = kind;
    rx->due_ns_ = due_ns < rx->due_ns_ ? due_ns : rx->due_ns_;
}

TWILL_PRIVATE void twill_replay_on_gap_(struct twill_replay_rx *rx)
{
    /* An echo that is due goes first: the sender heeds nothing else until it has one. */
    bool echo_due = rx->due_ == TWILL_REPLAY_INIT_ECHO && rx->due_ns_ != TWILL_NEVER_NS;
    if (rx->nak_scheduled_ || rx->starting_ || echo_due)
        return;
    rx->nak_scheduled_ = true;
    twill_replay_schedule_(rx, TWILL_REPLAY_NAK, 0);
}

TWILL_API enum twill_replay_status twill_replay_rx_on_frame(struct twill_replay_rx *rx, uint64_t now_ns,
                                                            uint32_t sequence)
{
    uint32_t behind = (rx->expected_ - sequence) & rx->mask_;
    if (rx->starting_ || sequence > rx->mask_ || behind > rx->mask_ / 2 + 1) {
        rx->counters.out_of_order++;
        twill_replay_on_gap_(rx);
        return TWILL_REPLAY_OUT_OF_ORDER;
    }
    if (behind) {
        rx->counters.duplicates++;
        if (rx->due_ == TWILL_REPLAY_ACK || rx->due_ns_ == TWILL_NEVER_NS) /* a NAK that is due says as much */
            twill_replay_schedule_(rx, TWILL_REPLAY_ACK, 0);
        return TWILL_REPLAY_DUPLICATE;
    }
    rx->counters.frames++;
    rx->expected_ = (rx->expected_ + 1) & rx->mask_;
    rx->nak_scheduled_ = false;
    twill_replay_schedule_(rx, TWILL_REPLAY_ACK, now_ns + rx->ack_delay_ns_);
    return TWILL_REPLAY_IN_ORDER;
}

TWILL_API void twill_replay_rx_on_bad_frame(struct twill_replay_rx *rx)
{
    rx->counters.bad_frames++;
    twill_replay_on_gap_(rx);
}

TWILL_API void twill_replay_rx_on_message(struct twill_replay_rx *rx, const struct twill_replay_message *message)
{
    if (!rx->handshake_ || message->kind != TWILL_REPLAY_INIT || message->sequence > rx->mask_)
        return;
    rx->expected_ = message->sequence;
    rx->init_data_ = message->init_data;
    rx->starting_ = rx->nak_scheduled_ = false;
    twill_replay_schedule_(rx, TWILL_REPLAY_INIT_ECHO, 0);
}

TWILL_API uint64_t twill_replay_rx_deadline_ns(const struct twill_replay_rx *rx)
{
    return rx->due_ns_ > rx->quiet_until_ns_ ? rx->due_ns_ : rx->quiet_until_ns_;
}

TWILL_API bool twill_replay_rx_next_message(struct twill_replay_rx *rx, uint64_t now_ns,
                                            struct twill_replay_message *message)
{
    if (rx->due_ns_ == TWILL_NEVER_NS || now_ns < twill_replay_rx_deadline_ns(rx))
        return false;
    if (rx->due_ == TWILL_REPLAY_INIT_ECHO)
        twill_replay_message_(message, rx->due_, rx->expected_, rx->init_data_);
    else
        twill_replay_message_(message, rx->due_, (rx->expected_ - 1) & rx->mask_, 0);
    rx->counters.acks += rx->due_ == TWILL_REPLAY_ACK;
    rx->counters.naks += rx->due_ == TWILL_REPLAY_NAK;
    rx->due_ns_ = TWILL_NEVER_NS;
    rx->quiet_until_ns_ = now_ns + rx->gap_ns_;
    return true;
}

/* ---- PCIe's DLLPs: a big-endian word, and its CRC with the low byte first ----
 *
 *     bits          31..24       23..22   21..14           13..12   11..0
 *     ACK, NAK      0x00, 0x10   reserved                           sequence
 *     flow control  pp tt 0 vc   scale    header credits   scale    data credits
 *
 * pp is 01 for InitFC1, 11 for InitFC2 and 10 for UpdateFC; tt is the traffic. */

#define TWILL_REPLAY_DLLP_NOP_ 0x31u

/* crc.h's CRC-16, bit by bit: four bytes do not repay a table. */
TWILL_PRIVATE uint32_t twill_replay_dllp_crc_(uint32_t word)
{
    uint32_t crc = 0xffff;
    for (int shift = 24; shift >= 0; shift -= 8) {
        crc ^= word >> shift & 0xff;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xd008u : 0);
    }
    return crc ^ 0xffff;
}

/* A scale's 2-bit code, and under it the limit in its units. All ones if either does not fit. */
TWILL_PRIVATE uint32_t twill_replay_pack_limit_(uint32_t scale, uint32_t limit, unsigned bits)
{
    uint32_t code = scale == 16 ? 3 : scale == 4 ? 2 : scale, field = limit >> (code < 2 ? 0 : 2 * code - 2);
    return (scale > 1 && scale != 4 && scale != 16) || field >> bits ? 0xffffffffu : code << bits | field;
}

TWILL_PRIVATE uint16_t twill_replay_unpack_limit_(uint8_t *scale, uint32_t packed, unsigned bits)
{
    uint32_t code = packed >> bits & 3, shift = code < 2 ? 0 : 2 * code - 2;
    *scale = (uint8_t)(code ? 1 << shift : 0);
    return (uint16_t)((packed & (((uint32_t)1 << bits) - 1)) << shift);
}

TWILL_PRIVATE bool twill_replay_dllp_word_(uint32_t *word, const struct twill_replay_message *message)
{
    const struct twill_replay_flow_control *flow = &message->flow_control;
    uint32_t type;
    switch (message->kind) {
    case TWILL_REPLAY_ACK: *word = message->sequence; return message->sequence <= 0xfff;
    case TWILL_REPLAY_NAK: *word = 0x10000000u | message->sequence; return message->sequence <= 0xfff;
    case TWILL_REPLAY_NOP: *word = (uint32_t)TWILL_REPLAY_DLLP_NOP_ << 24; return true;
    case TWILL_REPLAY_INIT_FC1: type = 0x40; break;
    case TWILL_REPLAY_INIT_FC2: type = 0xc0; break;
    case TWILL_REPLAY_UPDATE_FC: type = 0x80; break;
    default: return false;
    }
    uint32_t header = twill_replay_pack_limit_(flow->header_scale, flow->header_limit, 8);
    uint32_t data = twill_replay_pack_limit_(flow->data_scale, flow->data_limit, 12);
    *word = (type | (uint32_t)flow->traffic << 4 | flow->vc) << 24 | header << 14 | data;
    return (uint32_t)flow->traffic <= TWILL_REPLAY_COMPLETION && flow->vc <= 7 && (header | data) != 0xffffffffu;
}

TWILL_API size_t twill_replay_dllp_build(void *out, size_t out_bytes, const struct twill_replay_message *message)
{
    uint8_t *bytes = (uint8_t *)out;
    uint32_t word = 0;
    if (out_bytes < TWILL_REPLAY_DLLP_BYTES || !twill_replay_dllp_word_(&word, message))
        return 0;
    uint32_t crc = twill_replay_dllp_crc_(word);
    for (int i = 0; i < 4; i++)
        bytes[i] = (uint8_t)(word >> (24 - 8 * i));
    bytes[4] = (uint8_t)crc;
    bytes[5] = (uint8_t)(crc >> 8);
    return TWILL_REPLAY_DLLP_BYTES;
}

TWILL_API enum twill_replay_error twill_replay_dllp_parse(struct twill_replay_message *message, const void *in,
                                                          size_t in_bytes)
{
    const uint8_t *bytes = (const uint8_t *)in;
    if (in_bytes < TWILL_REPLAY_DLLP_BYTES)
        return TWILL_REPLAY_ERR_SHORT;
    uint32_t word = 0;
    for (int i = 0; i < 4; i++)
        word = word << 8 | bytes[i];
    if (twill_replay_dllp_crc_(word) != ((uint32_t)bytes[5] << 8 | bytes[4]))
        return TWILL_REPLAY_ERR_CRC;

    uint32_t type = word >> 24, phase = type >> 6, traffic = type >> 4 & 3;
    if (type == 0x00 || type == 0x10) {
        twill_replay_message_(message, type ? TWILL_REPLAY_NAK : TWILL_REPLAY_ACK, word & 0xfff, 0);
    } else if (type == TWILL_REPLAY_DLLP_NOP_) {
        twill_replay_message_(message, TWILL_REPLAY_NOP, 0, 0);
    } else if (phase && traffic <= TWILL_REPLAY_COMPLETION && !(type & 8)) {
        struct twill_replay_flow_control *flow = &message->flow_control;
        enum twill_replay_kind init = phase == 1 ? TWILL_REPLAY_INIT_FC1 : TWILL_REPLAY_INIT_FC2;
        twill_replay_message_(message, phase == 2 ? TWILL_REPLAY_UPDATE_FC : init, 0, 0);
        flow->traffic = (enum twill_replay_traffic)traffic;
        flow->vc = (uint8_t)(type & 7);
        flow->header_limit = twill_replay_unpack_limit_(&flow->header_scale, word >> 14, 8);
        flow->data_limit = twill_replay_unpack_limit_(&flow->data_scale, word, 12);
    } else {
        return TWILL_REPLAY_ERR_TYPE;
    }
    return TWILL_REPLAY_OK;
}

/* ---- Ultra Ethernet's control ordered sets, with the first byte on the left and high bits first ----
 *
 *     | 4b | type | first field: 20 bits | O code: 6 | second field: 20 bits | 0 |
 *
 * Types 1 to 4 are ACK, NAK, INIT and its echo: a sequence number, and for the last two 16 bits of data and four zeros.
 * Type 0x10 is CF_Update: each field is a VC in 5 bits, and its freed credits in 15. */

#define TWILL_REPLAY_CTLOS_CF_UPDATE_ 0x10u

TWILL_API uint64_t twill_replay_ctlos_build(const struct twill_replay_message *message)
{
    uint32_t type = (uint32_t)message->kind + 1, fields[2] = {message->sequence, 0};
    if (message->kind == TWILL_REPLAY_CF_UPDATE) {
        type = TWILL_REPLAY_CTLOS_CF_UPDATE_;
        for (int i = 0; i < 2; i++) {
            if (message->freed[i].credits >> 15)
                return 0;
            fields[i] = (uint32_t)message->freed[i].vc << 15 | message->freed[i].credits;
        }
    } else if (message->kind == TWILL_REPLAY_INIT || message->kind == TWILL_REPLAY_INIT_ECHO) {
        fields[1] = (uint32_t)message->init_data << 4;
    } else if (message->kind != TWILL_REPLAY_ACK && message->kind != TWILL_REPLAY_NAK) {
        return 0;
    }
    if ((fields[0] | fields[1]) >> 20)
        return 0;
    return __builtin_bswap64((uint64_t)0x4b << 56 | (uint64_t)type << 48 | (uint64_t)fields[0] << 28 | 0x6000000u |
                             fields[1] << 4);
}

TWILL_API enum twill_replay_error twill_replay_ctlos_parse(struct twill_replay_message *message, uint64_t payload)
{
    const uint64_t set = __builtin_bswap64(payload);
    const uint32_t type = (uint32_t)(set >> 48 & 0xff);
    const uint32_t fields[2] = {(uint32_t)(set >> 28 & 0xfffff), (uint32_t)(set >> 4 & 0xfffff)};
    if (set >> 56 != 0x4b || (set >> 24 & 15) != 6)
        return TWILL_REPLAY_ERR_TYPE;
    if (type >= 1 && type <= 4) {
        twill_replay_message_(message, (enum twill_replay_kind)(type - 1), fields[0],
                              (uint16_t)(type >= 3 ? fields[1] >> 4 : 0));
    } else if (type == TWILL_REPLAY_CTLOS_CF_UPDATE_) {
        twill_replay_message_(message, TWILL_REPLAY_CF_UPDATE, 0, 0);
        for (int i = 0; i < 2; i++) {
            message->freed[i].vc = (uint8_t)(fields[i] >> 15);
            message->freed[i].credits = (uint16_t)(fields[i] & 0x7fff);
        }
    } else {
        return TWILL_REPLAY_ERR_TYPE;
    }
    return TWILL_REPLAY_OK;
}

#endif
