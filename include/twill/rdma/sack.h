/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/sack.h 0.2: a window for packets that arrive out of order, with selective acknowledgement and resend.
 *
 * Go-back-N takes every gap for a loss, so it cannot live with sprayed or trimmed packets. Here the receiver accepts
 * any PSN (packet sequence number) in its window, and an ACK names what has arrived. The sender repeats only what a
 * NACK names, what later packets have overtaken by too long, and what times out. Neither end holds any payload.
 *
 *     enum { WINDOW = 64 };
 *     static uint64_t tx_memory[TWILL_SACK_TX_BYTES(WINDOW) / 8], rx_memory[TWILL_SACK_RX_BYTES(WINDOW) / 8];
 *     struct twill_sack_config config = {.window_packets = WINDOW, .timeout_ns = 100000};
 *     struct twill_sack_tx tx;
 *     struct twill_sack_rx rx;
 *     if (twill_sack_tx_init(&tx, tx_memory, sizeof tx_memory, config) ||
 *         twill_sack_rx_init(&rx, rx_memory, sizeof rx_memory, config))
 *         return 1;
 *
 *     struct twill_sack_packet sent[3], again;
 *     for (int i = 0; i < 3; i++)
 *         if (!twill_sack_tx_send(&tx, 0, 4096, &sent[i]))
 *             return 1;
 *     twill_sack_rx_on_packet(&rx, sent[2].psn, sent[2].attempt);    // the last comes first
 *     twill_sack_rx_on_packet(&rx, sent[0].psn, sent[0].attempt);    // and the middle one never
 *
 *     struct twill_sack_ack ack;
 *     uint64_t acked_bytes = 0;
 *     while (twill_sack_rx_next_ack(&rx, &ack))
 *         acked_bytes += twill_sack_tx_on_ack(&tx, 9000, &ack).bytes;
 *     twill_sack_tx_on_timer(&tx, twill_sack_tx_deadline_ns(&tx));
 *     bool resend = twill_sack_tx_resend(&tx, 100000, &again);
 *     assert(acked_bytes == 8192 && resend && again.psn == 1);
 *
 * This is selective repeat, with a SACK bitmap, time-based loss detection and a retransmission timeout (RTO) with
 * exponential back-off: the mechanisms of Ultra Ethernet's delivery layer and of TCP's RACK (RFC 8985), in the format
 * of neither. The caller frames the fields. A packet or an ACK that is half the PSN range late would pass for a new
 * one. Times are below 2^63 and never run backward.
 *
 * Needs: nothing. Threads: one per struct. Knobs: TWILL_API.
 */
#ifndef TWILL_RDMA_SACK_H
#define TWILL_RDMA_SACK_H 200
#define TWILL_SACK_RELEASE 200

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

#define TWILL_SACK_MAX_WINDOW_PACKETS 0x400000u

/* twill_sack_rx_size() and twill_sack_tx_size() as constant expressions, for static memory. They check nothing. */
#define TWILL_SACK_RX_BYTES(window_packets) ((window_packets) / 4)
#define TWILL_SACK_TX_BYTES(window_packets) \
    ((window_packets) / 8 + (((uint64_t)(window_packets) + 2) * sizeof(struct twill_sack_record_) + 7) / 8 * 8)

enum twill_sack_error {
    TWILL_SACK_OK = 0,
    TWILL_SACK_ERR_WINDOW = 1,
    TWILL_SACK_ERR_PSN_BITS = 2,
    TWILL_SACK_ERR_TIMER = 3,
    TWILL_SACK_ERR_SIZE = 4,
    TWILL_SACK_ERR_ALIGNMENT = 5,
};

enum twill_sack_status {
    TWILL_SACK_IN_ORDER = 0,      /* new: place it. All before it have arrived. */
    TWILL_SACK_OUT_OF_ORDER = 1,  /* new: place it. There is a gap before it. */
    TWILL_SACK_DUPLICATE = 2,     /* drop it, and send an ACK soon: the last one may be lost */
    TWILL_SACK_OUT_OF_WINDOW = 3, /* drop it */
};

/* Both ends have the same first three fields. The others are the sender's. */
struct twill_sack_config {
    uint32_t window_packets; /* from the oldest missing packet to the newest: a power of two, 64 at the least */
    uint32_t psn_bits;       /* 24 on InfiniBand; 0 means 32. The window is at most a quarter of the range. */
    uint32_t first_psn;
    uint32_t max_backoff; /* how often timeout_ns may double while resends time out too; up to 16 */
    uint64_t timeout_ns;  /* a packet that has no answer for this long is lost; 0: never. Below 2^44. */
    /* A packet is also lost once a later one is acknowledged, and it is this much later than that one's round trip.
     * Cover the spread of the paths' delays. 0: never. Below 2^44. */
    uint64_t reorder_ns;
};

/* One transmission. The packet carries `psn` and `attempt`. */
struct twill_sack_packet {
    uint32_t psn;
    uint32_t bytes;
    uint8_t attempt; /* 0 at first, and one more with each resend. It tells which of them an answer is to. */
};

struct twill_sack_ack {
    uint64_t bitmap; /* bit n: bitmap_psn + n has arrived */
    uint32_t bitmap_psn;
    uint32_t next_psn; /* all before it have arrived */
    uint32_t echo_psn; /* the packet that arrived last */
    uint8_t echo_attempt;
};

/* What an event newly acknowledged, or newly gave up for lost: the input of a congestion controller. */
struct twill_sack_outcome {
    uint64_t bytes;
    uint64_t rtt_ns; /* 0: no sample */
    uint32_t packets;
    uint32_t timeouts; /* 0 unless the timeout struck; then how many rounds running, so that the caller can give up */
};

struct twill_sack_rx_counters {
    uint64_t out_of_order, duplicates, out_of_window;
};

struct twill_sack_tx_counters {
    uint64_t resends;
    uint64_t nacked, overtaken, timed_out; /* packets given up, by cause */
    uint64_t malformed;                    /* ACKs and NACKs of packets that were never sent */
};

/* At both ends only the counters are public. Private PSNs run on to 32 bits. */
struct twill_sack_rx {
    uint64_t *arrived_, *unreported_; /* rings of a bit for each packet past the gap */
    uint32_t window_, psn_mask_;
    uint32_t next_, end_;       /* the first packet missing, and the one after the newest */
    uint32_t first_unreported_; /* none is before it */
    uint32_t echo_;
    uint8_t echo_attempt_;
    bool ack_due_;
    struct twill_sack_rx_counters counters;
};

struct twill_sack_record_ {
    uint64_t sent_ns;
    uint32_t before, after; /* in the list of packets in flight, oldest first, or in that of the lost */
    uint32_t bytes;
    uint8_t attempt;
    bool lost;
};

struct twill_sack_tx {
    struct twill_sack_record_ *records_; /* the heads of the two lists, then one for each packet of the window */
    uint64_t *acked_;
    uint64_t in_flight_bytes_;
    uint32_t window_, psn_mask_;
    uint32_t oldest_, next_;
    uint32_t timeouts_, max_backoff_;
    uint64_t timeout_ns_, reorder_ns_;
    uint64_t timed_out_ns_;                   /* when the last round of timeouts began */
    uint64_t newest_sent_ns_, newest_rtt_ns_; /* of the last-sent packet that is known to have arrived */
    struct twill_sack_tx_counters counters;
};

TWILL_API enum twill_sack_error twill_sack_config_check(const struct twill_sack_config *config);
TWILL_API const char *twill_sack_strerror(enum twill_sack_error error);

/* Memory is aligned to 8 bytes: 2 bits for each packet of the window. The size is 0 if the config is bad. At
 * either end a failed init leaves the struct and the memory as they were, so a fresh one must not be used. */
TWILL_API size_t twill_sack_rx_size(struct twill_sack_config config);
TWILL_API enum twill_sack_error twill_sack_rx_init(struct twill_sack_rx *rx, void *memory, size_t memory_bytes,
                                                   struct twill_sack_config config);

/* A whole packet arrived. Do not pass a trimmed one: return its psn and attempt in a NACK. O(1), amortised. */
TWILL_API enum twill_sack_status twill_sack_rx_on_packet(struct twill_sack_rx *rx, uint32_t psn, uint8_t attempt);

/* Call until it is false, whenever you choose to acknowledge: after each packet, or after many. True: send *ack. One is
 * enough unless the packets since the last are over 64 apart. O(window / 64). */
TWILL_API bool twill_sack_rx_next_ack(struct twill_sack_rx *rx, struct twill_sack_ack *ack);

/* The first packet that is missing, and whether any after it has arrived. */
TWILL_API uint32_t twill_sack_rx_next_psn(const struct twill_sack_rx *rx);
TWILL_API bool twill_sack_rx_has_gap(const struct twill_sack_rx *rx);

/* As for the receiver, with about 24 bytes for each packet. */
TWILL_API size_t twill_sack_tx_size(struct twill_sack_config config);
TWILL_API enum twill_sack_error twill_sack_tx_init(struct twill_sack_tx *tx, void *memory, size_t memory_bytes,
                                                   struct twill_sack_config config);

/* Numbers a new packet that leaves now. False: the window is full. O(1). */
TWILL_API bool twill_sack_tx_send(struct twill_sack_tx *tx, uint64_t now_ns, uint32_t bytes,
                                  struct twill_sack_packet *packet);

/* Gives the lost packet that has waited longest; false if there is none. After resend it is in flight again, while peek
 * changes nothing. Send these ahead of new packets. O(1). */
TWILL_API bool twill_sack_tx_resend(struct twill_sack_tx *tx, uint64_t now_ns, struct twill_sack_packet *packet);
TWILL_API bool twill_sack_tx_peek_resend(const struct twill_sack_tx *tx, struct twill_sack_packet *packet);

/* ACKs may come late, twice or out of order. One that names a packet never sent is counted and changes nothing else. A
 * lost packet that proves to have arrived is not sent again. O(1) for each packet acknowledged. */
TWILL_API struct twill_sack_outcome twill_sack_tx_on_ack(struct twill_sack_tx *tx, uint64_t now_ns,
                                                         const struct twill_sack_ack *ack);

/* The packet is lost, unless the NACK is about an earlier attempt. O(1). */
TWILL_API struct twill_sack_outcome twill_sack_tx_on_nack(struct twill_sack_tx *tx, uint64_t now_ns, uint32_t psn,
                                                          uint8_t attempt);

/* Gives up the packets that are overdue. It may be called at any time. An ACK can move the deadline into the past. */
TWILL_API struct twill_sack_outcome twill_sack_tx_on_timer(struct twill_sack_tx *tx, uint64_t now_ns);
TWILL_API uint64_t twill_sack_tx_deadline_ns(const struct twill_sack_tx *tx);

/* Sent, and neither acknowledged nor lost. */
TWILL_API uint64_t twill_sack_tx_in_flight_bytes(const struct twill_sack_tx *tx);
/* How many new packets the window has room for; all of it when everything is acknowledged. */
TWILL_API uint32_t twill_sack_tx_room_packets(const struct twill_sack_tx *tx);
/* The buffers of the packets before this one are free. */
TWILL_API uint32_t twill_sack_tx_oldest_psn(const struct twill_sack_tx *tx);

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

/* shared: a count of one bits that needs no library call */
#ifndef TWILL_POPCOUNT_
#define TWILL_POPCOUNT_
TWILL_PRIVATE unsigned twill_popcount_(uint64_t word)
{
    word -= word >> 1 & 0x5555555555555555u;
    word = (word & 0x3333333333333333u) + (word >> 2 & 0x3333333333333333u);
    return (unsigned)(((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0fu) * 0x0101010101010101u >> 56);
}
#endif
/* end shared */

TWILL_PRIVATE uint32_t twill_sack_psn_mask_(struct twill_sack_config config)
{
    return config.psn_bits % 32 == 0 ? 0xffffffffu : ((uint32_t)1 << config.psn_bits) - 1;
}

TWILL_API enum twill_sack_error twill_sack_config_check(const struct twill_sack_config *config)
{
    uint32_t window = config->window_packets;
    if (window < 64 || window > TWILL_SACK_MAX_WINDOW_PACKETS || (window & (window - 1)) != 0)
        return TWILL_SACK_ERR_WINDOW;
    if (config->psn_bits > 32 || window - 1 > twill_sack_psn_mask_(*config) / 4 ||
        config->first_psn > twill_sack_psn_mask_(*config))
        return TWILL_SACK_ERR_PSN_BITS;
    if (config->max_backoff > 16 || (config->timeout_ns | config->reorder_ns) >> 44 != 0)
        return TWILL_SACK_ERR_TIMER;
    return TWILL_SACK_OK;
}

TWILL_API const char *twill_sack_strerror(enum twill_sack_error error)
{
    switch (error) {
    case TWILL_SACK_OK: return "no error";
    case TWILL_SACK_ERR_WINDOW: return "window_packets is not a power of two from 64 to 2^22";
    case TWILL_SACK_ERR_PSN_BITS: return "psn_bits is above 32, or too few for four windows or for first_psn";
    case TWILL_SACK_ERR_TIMER: return "max_backoff is above 16, or a time is 2^44 ns or more";
    case TWILL_SACK_ERR_SIZE: return "the memory is too small";
    case TWILL_SACK_ERR_ALIGNMENT: return "the memory is not aligned to 8 bytes";
    }
    return "unknown error";
}

TWILL_PRIVATE enum twill_sack_error twill_sack_fits_(struct twill_sack_config config, const void *memory,
                                                     size_t memory_bytes, size_t needed_bytes)
{
    enum twill_sack_error error = twill_sack_config_check(&config);
    if (error != TWILL_SACK_OK)
        return error;
    if (!memory || needed_bytes == 0 || memory_bytes < needed_bytes)
        return TWILL_SACK_ERR_SIZE;
    return (uintptr_t)memory % 8 == 0 ? TWILL_SACK_OK : TWILL_SACK_ERR_ALIGNMENT;
}

/* How far a PSN from the wire is ahead of `from`; negative if it is behind. */
TWILL_PRIVATE int64_t twill_sack_ahead_(uint32_t psn, uint32_t from, uint32_t psn_mask)
{
    uint32_t distance = (psn - from) & psn_mask;
    return distance > psn_mask / 2 ? (int64_t)distance - psn_mask - 1 : (int64_t)distance;
}

/* -- Rings of bits -- */

TWILL_PRIVATE uint32_t twill_sack_word_(uint32_t window, uint32_t psn) { return (psn & (window - 1)) / 64; }
TWILL_PRIVATE uint64_t twill_sack_bit_(uint32_t psn) { return (uint64_t)1 << psn % 64; }
TWILL_PRIVATE uint64_t twill_sack_low_bits_(uint64_t count) { return count < 64 ? ((uint64_t)1 << count) - 1 : ~0ull; }

TWILL_PRIVATE uint32_t twill_sack_lowest_(uint64_t bits)
{
#if defined(__x86_64__) || defined(__aarch64__)
    if (bits != 0)
        return (uint32_t)__builtin_ctzll(bits);
#endif
    return twill_popcount_(~bits & (bits - 1));
}

/* The 64 bits from `psn` on. */
TWILL_PRIVATE uint64_t twill_sack_read_(const uint64_t *ring, uint32_t window, uint32_t psn)
{
    return ring[twill_sack_word_(window, psn)] >> psn % 64 | ring[twill_sack_word_(window, psn + 64)]
                                                                 << 1 << (63 - psn % 64);
}

TWILL_PRIVATE void twill_sack_clear_(uint64_t *ring, uint32_t window, uint32_t psn, uint64_t bits)
{
    ring[twill_sack_word_(window, psn)] &= ~(bits << psn % 64);
    ring[twill_sack_word_(window, psn + 64)] &= ~(bits >> 1 >> (63 - psn % 64));
}

/* Clears the run of ones that starts at `psn`, in `also` too unless that is NULL, and gives the PSN after it. */
TWILL_PRIVATE uint32_t twill_sack_slide_(uint64_t *ring, uint64_t *also, uint32_t window, uint32_t psn)
{
    while (ring[twill_sack_word_(window, psn)] & twill_sack_bit_(psn)) {
        uint32_t run = twill_sack_lowest_(~twill_sack_read_(ring, window, psn));
        twill_sack_clear_(ring, window, psn, twill_sack_low_bits_(run));
        if (also)
            twill_sack_clear_(also, window, psn, twill_sack_low_bits_(run));
        psn += run;
    }
    return psn;
}

/* -- The receiver -- */

TWILL_API size_t twill_sack_rx_size(struct twill_sack_config config)
{
    uint64_t bytes = TWILL_SACK_RX_BYTES(config.window_packets);
    return twill_sack_config_check(&config) || bytes != (size_t)bytes ? 0 : (size_t)bytes;
}

TWILL_API enum twill_sack_error twill_sack_rx_init(struct twill_sack_rx *rx, void *memory, size_t memory_bytes,
                                                   struct twill_sack_config config)
{
    size_t bytes = twill_sack_rx_size(config);
    enum twill_sack_error error = twill_sack_fits_(config, memory, memory_bytes, bytes);
    if (error != TWILL_SACK_OK)
        return error;
    __builtin_memset(rx, 0, sizeof *rx);
    __builtin_memset(memory, 0, bytes);
    rx->arrived_ = (uint64_t *)memory;
    rx->unreported_ = rx->arrived_ + config.window_packets / 64;
    rx->window_ = config.window_packets;
    rx->psn_mask_ = twill_sack_psn_mask_(config);
    rx->next_ = rx->end_ = rx->first_unreported_ = config.first_psn;
    return TWILL_SACK_OK;
}

TWILL_API enum twill_sack_status twill_sack_rx_on_packet(struct twill_sack_rx *rx, uint32_t psn, uint8_t attempt)
{
    int64_t ahead = twill_sack_ahead_(psn, rx->next_, rx->psn_mask_);
    if (ahead >= rx->window_) {
        rx->counters.out_of_window++;
        return TWILL_SACK_OUT_OF_WINDOW;
    }
    psn = rx->next_ + (uint32_t)ahead;
    rx->echo_ = psn;
    rx->echo_attempt_ = attempt;
    rx->ack_due_ = true;

    uint32_t word = twill_sack_word_(rx->window_, psn);
    if (ahead < 0 || rx->arrived_[word] & twill_sack_bit_(psn)) {
        rx->counters.duplicates++;
        return TWILL_SACK_DUPLICATE;
    }
    if (ahead >= rx->end_ - rx->next_)
        rx->end_ = psn + 1;
    if (ahead == 0) {
        rx->next_ = twill_sack_slide_(rx->arrived_, rx->unreported_, rx->window_, psn + 1);
        if (rx->first_unreported_ - psn < rx->next_ - psn)
            rx->first_unreported_ = rx->next_;
        return TWILL_SACK_IN_ORDER;
    }
    rx->arrived_[word] |= twill_sack_bit_(psn);
    rx->unreported_[word] |= twill_sack_bit_(psn);
    if (ahead < rx->first_unreported_ - rx->next_)
        rx->first_unreported_ = psn;
    rx->counters.out_of_order++;
    return TWILL_SACK_OUT_OF_ORDER;
}

/* Moves first_unreported_ up to such a packet, or to the end. */
TWILL_PRIVATE void twill_sack_find_unreported_(struct twill_sack_rx *rx)
{
    for (uint32_t skipped = 64; skipped == 64;) {
        uint32_t left = rx->end_ - rx->first_unreported_;
        skipped = twill_sack_lowest_(twill_sack_read_(rx->unreported_, rx->window_, rx->first_unreported_));
        skipped = skipped < left ? skipped : left;
        rx->first_unreported_ += skipped;
    }
}

TWILL_API bool twill_sack_rx_next_ack(struct twill_sack_rx *rx, struct twill_sack_ack *ack)
{
    if (!rx->ack_due_)
        return false;
    uint32_t span = rx->end_ - rx->next_, start = rx->next_;
    if (span > 64) {
        /* The echo reports one packet. Where the rest leave a choice, repeat the most: an ACK may have been lost. */
        if (rx->echo_ - rx->next_ < span)
            twill_sack_clear_(rx->unreported_, rx->window_, rx->echo_, 1);
        twill_sack_find_unreported_(rx);
        start = rx->end_ - rx->first_unreported_ > 64 ? rx->first_unreported_ : rx->end_ - 64;
    }
    ack->bitmap = twill_sack_read_(rx->arrived_, rx->window_, start);
    ack->bitmap_psn = start & rx->psn_mask_;
    ack->next_psn = rx->next_ & rx->psn_mask_;
    ack->echo_psn = rx->echo_ & rx->psn_mask_;
    ack->echo_attempt = rx->echo_attempt_;

    twill_sack_clear_(rx->unreported_, rx->window_, start, ack->bitmap);
    if (rx->end_ - start > 64)
        twill_sack_find_unreported_(rx);
    else
        rx->first_unreported_ = rx->end_;
    rx->ack_due_ = rx->first_unreported_ != rx->end_;
    return true;
}

TWILL_API uint32_t twill_sack_rx_next_psn(const struct twill_sack_rx *rx) { return rx->next_ & rx->psn_mask_; }

TWILL_API bool twill_sack_rx_has_gap(const struct twill_sack_rx *rx) { return rx->end_ != rx->next_; }

/* -- The sender -- */

#define TWILL_SACK_FLYING_ 0u
#define TWILL_SACK_LOST_ 1u
#define TWILL_SACK_LISTS_ 2u

TWILL_PRIVATE uint32_t twill_sack_slot_(const struct twill_sack_tx *tx, uint32_t psn)
{
    return TWILL_SACK_LISTS_ + (psn & (tx->window_ - 1));
}

TWILL_PRIVATE void twill_sack_append_(struct twill_sack_tx *tx, uint32_t list, uint32_t slot)
{
    struct twill_sack_record_ *records = tx->records_;
    records[slot].before = records[list].before;
    records[slot].after = list;
    records[records[list].before].after = slot;
    records[list].before = slot;
}

/* Takes a packet off whichever list it is on. */
TWILL_PRIVATE void twill_sack_unlink_(struct twill_sack_tx *tx, uint32_t slot)
{
    const struct twill_sack_record_ *record = &tx->records_[slot];
    tx->records_[record->before].after = record->after;
    tx->records_[record->after].before = record->before;
    tx->in_flight_bytes_ -= record->lost ? 0 : record->bytes;
}

TWILL_PRIVATE void twill_sack_launch_(struct twill_sack_tx *tx, uint64_t now_ns, const struct twill_sack_packet *packet)
{
    uint32_t slot = twill_sack_slot_(tx, packet->psn);
    struct twill_sack_record_ *record = &tx->records_[slot];
    record->sent_ns = now_ns;
    record->bytes = packet->bytes;
    record->attempt = packet->attempt;
    record->lost = false;
    twill_sack_append_(tx, TWILL_SACK_FLYING_, slot);
    tx->in_flight_bytes_ += packet->bytes;
}

TWILL_PRIVATE void twill_sack_retire_(struct twill_sack_tx *tx, uint32_t slot, struct twill_sack_outcome *outcome)
{
    twill_sack_unlink_(tx, slot);
    outcome->bytes += tx->records_[slot].bytes;
    outcome->packets++;
}

TWILL_PRIVATE void twill_sack_give_up_(struct twill_sack_tx *tx, uint32_t slot, struct twill_sack_outcome *outcome)
{
    twill_sack_retire_(tx, slot, outcome);
    tx->records_[slot].lost = true;
    twill_sack_append_(tx, TWILL_SACK_LOST_, slot);
}

TWILL_API size_t twill_sack_tx_size(struct twill_sack_config config)
{
    uint64_t bytes = TWILL_SACK_TX_BYTES(config.window_packets);
    return twill_sack_config_check(&config) || bytes != (size_t)bytes ? 0 : (size_t)bytes;
}

TWILL_API enum twill_sack_error twill_sack_tx_init(struct twill_sack_tx *tx, void *memory, size_t memory_bytes,
                                                   struct twill_sack_config config)
{
    enum twill_sack_error error = twill_sack_fits_(config, memory, memory_bytes, twill_sack_tx_size(config));
    if (error != TWILL_SACK_OK)
        return error;
    __builtin_memset(tx, 0, sizeof *tx);
    __builtin_memset(memory, 0, config.window_packets / 8);
    tx->acked_ = (uint64_t *)memory;
    tx->records_ = (struct twill_sack_record_ *)(void *)(tx->acked_ + config.window_packets / 64);
    tx->window_ = config.window_packets;
    tx->psn_mask_ = twill_sack_psn_mask_(config);
    tx->oldest_ = tx->next_ = config.first_psn;
    tx->max_backoff_ = config.max_backoff;
    tx->timeout_ns_ = config.timeout_ns;
    tx->reorder_ns_ = config.reorder_ns;
    for (uint32_t list = 0; list < TWILL_SACK_LISTS_; list++)
        tx->records_[list].before = tx->records_[list].after = list;
    return TWILL_SACK_OK;
}

TWILL_API bool twill_sack_tx_send(struct twill_sack_tx *tx, uint64_t now_ns, uint32_t bytes,
                                  struct twill_sack_packet *packet)
{
    if (twill_sack_tx_room_packets(tx) == 0)
        return false;
    packet->psn = tx->next_++ & tx->psn_mask_;
    packet->bytes = bytes;
    packet->attempt = 0;
    twill_sack_launch_(tx, now_ns, packet);
    return true;
}

TWILL_API bool twill_sack_tx_peek_resend(const struct twill_sack_tx *tx, struct twill_sack_packet *packet)
{
    uint32_t slot = tx->records_[TWILL_SACK_LOST_].after;
    if (slot == TWILL_SACK_LOST_)
        return false;
    packet->psn = (tx->oldest_ + ((slot - TWILL_SACK_LISTS_ - tx->oldest_) & (tx->window_ - 1))) & tx->psn_mask_;
    packet->bytes = tx->records_[slot].bytes;
    packet->attempt = (uint8_t)(tx->records_[slot].attempt + 1);
    return true;
}

TWILL_API bool twill_sack_tx_resend(struct twill_sack_tx *tx, uint64_t now_ns, struct twill_sack_packet *packet)
{
    if (!twill_sack_tx_peek_resend(tx, packet))
        return false;
    twill_sack_unlink_(tx, twill_sack_slot_(tx, packet->psn));
    twill_sack_launch_(tx, now_ns, packet);
    tx->counters.resends++;
    return true;
}

TWILL_PRIVATE bool twill_sack_is_acked_(const struct twill_sack_tx *tx, uint32_t psn)
{
    return (tx->acked_[twill_sack_word_(tx->window_, psn)] & twill_sack_bit_(psn)) != 0;
}

/* Bit n stands for psn + n, which was sent and is not before the oldest. */
TWILL_PRIVATE void twill_sack_acknowledge_(struct twill_sack_tx *tx, uint32_t psn, uint64_t bits,
                                           struct twill_sack_outcome *outcome)
{
    for (bits &= ~twill_sack_read_(tx->acked_, tx->window_, psn); bits != 0; bits &= bits - 1) {
        uint32_t acked = psn + twill_sack_lowest_(bits);
        tx->acked_[twill_sack_word_(tx->window_, acked)] |= twill_sack_bit_(acked);
        twill_sack_retire_(tx, twill_sack_slot_(tx, acked), outcome);
    }
}

/* The record of a packet that awaits an answer to this very attempt, or NULL. */
TWILL_PRIVATE const struct twill_sack_record_ *twill_sack_awaited_(const struct twill_sack_tx *tx, int64_t ahead,
                                                                   uint8_t attempt)
{
    uint32_t psn = tx->oldest_ + (uint32_t)ahead;
    const struct twill_sack_record_ *record = &tx->records_[twill_sack_slot_(tx, psn)];
    return ahead >= 0 && !twill_sack_is_acked_(tx, psn) && record->attempt == attempt ? record : NULL;
}

TWILL_API struct twill_sack_outcome twill_sack_tx_on_ack(struct twill_sack_tx *tx, uint64_t now_ns,
                                                         const struct twill_sack_ack *ack)
{
    struct twill_sack_outcome outcome = {0, 0, 0, 0};
    const int64_t sent = tx->next_ - tx->oldest_;
    const int64_t whole = twill_sack_ahead_(ack->next_psn, tx->oldest_, tx->psn_mask_);
    const int64_t echo = twill_sack_ahead_(ack->echo_psn, tx->oldest_, tx->psn_mask_);
    int64_t start = twill_sack_ahead_(ack->bitmap_psn, tx->oldest_, tx->psn_mask_);
    uint64_t bitmap = ack->bitmap;
    if (start < 0) {
        bitmap = start > -64 ? bitmap >> -start : 0;
        start = 0;
    }
    if (whole > sent || echo >= sent || bitmap & ~twill_sack_low_bits_(start < sent ? (uint64_t)(sent - start) : 0)) {
        tx->counters.malformed++;
        return outcome;
    }

    const struct twill_sack_record_ *timed = twill_sack_awaited_(tx, echo, ack->echo_attempt);
    if (timed) {
        outcome.rtt_ns = now_ns - timed->sent_ns;
        if (timed->sent_ns >= tx->newest_sent_ns_) {
            tx->newest_sent_ns_ = timed->sent_ns;
            tx->newest_rtt_ns_ = outcome.rtt_ns;
        }
    }
    for (int64_t done = 0; done < whole; done += 64)
        twill_sack_acknowledge_(tx, tx->oldest_ + (uint32_t)done, twill_sack_low_bits_((uint64_t)(whole - done)),
                                &outcome);
    if (bitmap != 0)
        twill_sack_acknowledge_(tx, tx->oldest_ + (uint32_t)start, bitmap, &outcome);
    if (echo >= 0 && echo >= whole)
        twill_sack_acknowledge_(tx, tx->oldest_ + (uint32_t)echo, 1, &outcome);
    tx->oldest_ = twill_sack_slide_(tx->acked_, NULL, tx->window_, tx->oldest_);
    if (outcome.packets != 0)
        tx->timeouts_ = 0;
    return outcome;
}

TWILL_API struct twill_sack_outcome twill_sack_tx_on_nack(struct twill_sack_tx *tx, uint64_t now_ns, uint32_t psn,
                                                          uint8_t attempt)
{
    struct twill_sack_outcome outcome = {0, 0, 0, 0};
    int64_t ahead = twill_sack_ahead_(psn, tx->oldest_, tx->psn_mask_);
    if (ahead >= tx->next_ - tx->oldest_) {
        tx->counters.malformed++;
        return outcome;
    }
    const struct twill_sack_record_ *record = twill_sack_awaited_(tx, ahead, attempt);
    if (record && !record->lost) {
        outcome.rtt_ns = now_ns - record->sent_ns;
        twill_sack_give_up_(tx, twill_sack_slot_(tx, psn), &outcome);
        tx->counters.nacked++;
        tx->timeouts_ = 0;
    }
    return outcome;
}

/* Packets that were in flight when the timeout struck belong to that round, and keep its timeout. */
TWILL_PRIVATE bool twill_sack_opens_round_(const struct twill_sack_tx *tx, uint64_t sent_ns)
{
    return tx->timeouts_ == 0 || sent_ns >= tx->timed_out_ns_;
}

TWILL_PRIVATE uint64_t twill_sack_timeout_at_ns_(const struct twill_sack_tx *tx, uint64_t sent_ns)
{
    uint32_t backoff = twill_sack_opens_round_(tx, sent_ns) ? tx->timeouts_ : tx->timeouts_ - 1;
    backoff = backoff < tx->max_backoff_ ? backoff : tx->max_backoff_;
    return tx->timeout_ns_ != 0 ? sent_ns + (tx->timeout_ns_ << backoff) : TWILL_NEVER_NS;
}

TWILL_PRIVATE uint64_t twill_sack_overtaken_at_ns_(const struct twill_sack_tx *tx, uint64_t sent_ns)
{
    bool overtaken = tx->reorder_ns_ != 0 && sent_ns < tx->newest_sent_ns_;
    return overtaken ? sent_ns + tx->newest_rtt_ns_ + tx->reorder_ns_ : TWILL_NEVER_NS;
}

TWILL_API uint64_t twill_sack_tx_deadline_ns(const struct twill_sack_tx *tx)
{
    if ((tx->timeout_ns_ | tx->reorder_ns_) == 0)
        return TWILL_NEVER_NS;
    uint32_t slot = tx->records_[TWILL_SACK_FLYING_].after;
    if (slot == TWILL_SACK_FLYING_)
        return TWILL_NEVER_NS;
    uint64_t timeout_ns = twill_sack_timeout_at_ns_(tx, tx->records_[slot].sent_ns);
    uint64_t overtaken_ns = twill_sack_overtaken_at_ns_(tx, tx->records_[slot].sent_ns);
    return timeout_ns < overtaken_ns ? timeout_ns : overtaken_ns;
}

TWILL_API struct twill_sack_outcome twill_sack_tx_on_timer(struct twill_sack_tx *tx, uint64_t now_ns)
{
    struct twill_sack_outcome outcome = {0, 0, 0, 0};
    for (uint64_t due_ns; (due_ns = twill_sack_tx_deadline_ns(tx)) <= now_ns && due_ns != TWILL_NEVER_NS;) {
        uint32_t slot = tx->records_[TWILL_SACK_FLYING_].after;
        uint64_t sent_ns = tx->records_[slot].sent_ns;
        if (twill_sack_overtaken_at_ns_(tx, sent_ns) <= now_ns) {
            tx->counters.overtaken++;
        } else {
            if (twill_sack_opens_round_(tx, sent_ns)) {
                tx->timeouts_ += tx->timeouts_ != 0xffffffffu;
                tx->timed_out_ns_ = now_ns;
            }
            outcome.timeouts = tx->timeouts_;
            tx->counters.timed_out++;
        }
        twill_sack_give_up_(tx, slot, &outcome);
    }
    return outcome;
}

TWILL_API uint64_t twill_sack_tx_in_flight_bytes(const struct twill_sack_tx *tx) { return tx->in_flight_bytes_; }

TWILL_API uint32_t twill_sack_tx_room_packets(const struct twill_sack_tx *tx)
{
    return tx->window_ - (tx->next_ - tx->oldest_);
}

TWILL_API uint32_t twill_sack_tx_oldest_psn(const struct twill_sack_tx *tx) { return tx->oldest_ & tx->psn_mask_; }

#endif
