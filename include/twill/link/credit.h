/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/link/credit.h 0.2: credit counters for lossless links.
 *
 * Credit-based flow control: the receiver advertises how far the sender may go; the sender never passes that limit.
 * Both count running totals of blocks, so a lost update costs time and never credits. Keep one pair of counters for
 * each virtual lane (VL) or pool.
 *
 *     struct twill_credit_config config = twill_credit_config_infiniband();
 *     struct twill_credit_tx tx;
 *     struct twill_credit_rx rx;
 *     if (twill_credit_tx_init(&tx, config) || twill_credit_rx_init(&rx, config, 64))  // a buffer of 64 blocks
 *         return 1;
 *     twill_credit_tx_update(&tx, twill_credit_rx_limit(&rx));     // the limit crosses the link
 *
 *     uint32_t blocks = twill_credit_blocks(config, 2074);         // 33 blocks of 64 bytes
 *     bool first = twill_credit_tx_take(&tx, blocks);              // send
 *     bool second = twill_credit_tx_take(&tx, blocks);             // 31 are left: wait
 *     if (twill_credit_rx_accept(&rx, blocks))                     // the packet arrives
 *         twill_credit_rx_release(&rx, blocks);                    // and leaves the buffer
 *     twill_credit_tx_update(&tx, twill_credit_rx_limit(&rx));
 *     assert(first && !second && twill_credit_tx_available_blocks(&tx) == 64);
 *
 * InfiniBand calls the sender's total FCTBS, the receiver's ABR, and the limit FCCL. Each end sends the other its FCTBS
 * and FCCL now and then. Updates must arrive in the order in which they were made, and totals in order with the data.
 * Its modulus of 4096, the cap of 2048 blocks and the packet's layout come from written descriptions of the link
 * layer: no capture or real port confirms them. On PCIe the total is CREDITS_CONSUMED and the limit CREDIT_LIMIT.
 *
 * Needs: nothing. Threads: one per struct (creditpool.h shares credits between threads).
 * Knobs: TWILL_API, TWILL_ASSERT, TWILL_DIV64.
 */
#ifndef TWILL_LINK_CREDIT_H
#define TWILL_LINK_CREDIT_H 200
#define TWILL_CREDIT_RELEASE 200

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

enum twill_credit_error {
    TWILL_CREDIT_OK = 0,
    TWILL_CREDIT_ERR_COUNTER_BITS = 1,
    TWILL_CREDIT_ERR_WINDOW = 2,
    TWILL_CREDIT_ERR_BUFFER = 3,
    TWILL_CREDIT_ERR_SHORT = 4,
    TWILL_CREDIT_ERR_OPERAND = 5,
    TWILL_CREDIT_ERR_FIELD = 6,
};

struct twill_credit_config {
    uint32_t counter_bits;  /* totals and limits wrap at this width: 2 to 32 */
    uint32_t block_bytes;   /* what one credit pays for; 0: one packet, whatever its size */
    uint32_t window_blocks; /* the most that may be granted at once; 0, and at most, half the counter's range */
    bool zero_is_unlimited; /* a first grant of 0 turns flow control off, as on PCIe */
};

/* As a buffer's size, and as what is available, where flow control is off. */
#define TWILL_CREDIT_UNLIMITED 0xffffffffu

struct twill_credit_tx_counters {
    uint64_t stalls;      /* takes that had to wait */
    uint64_t bad_updates; /* limits that granted more than the window, or less than was sent */
};

struct twill_credit_rx_counters {
    uint64_t overruns;         /* packets that came without credits */
    uint64_t recovered_blocks; /* lost on the wire, and won back by twill_credit_rx_sync */
    uint64_t bad_syncs;        /* totals beyond what the sender could have been granted */
};

/* At both ends only `counters` is public. */
struct twill_credit_tx {
    struct twill_credit_tx_counters counters;
    uint32_t limit_, available_, mask_, window_;
    bool zero_is_unlimited_; /* cleared by the first grant */
};

struct twill_credit_rx {
    struct twill_credit_rx_counters counters;
    uint32_t received_, free_, buffer_, mask_, window_;
};

/* The InfiniBand flow-control packet, less the LPCRC that follows it: the CRC-16 of crc.h over these bytes. */
#define TWILL_CREDIT_PACKET_BYTES 4

struct twill_credit_packet {
    bool init;      /* sent while the link is being brought up */
    uint8_t vl;     /* 0 to 14 */
    uint16_t fctbs; /* twill_credit_tx_total of the sending port */
    uint16_t fccl;  /* twill_credit_rx_limit of the sending port */
};

/* 12 bits and 64-byte blocks. A packet's size runs from the LRH through the VCRC. */
TWILL_API struct twill_credit_config twill_credit_config_infiniband(void);
/* PCIe has a header pool and a data pool for each kind of traffic, and a packet needs both: see
 * twill_credit_tx_take_both. `scale` is 1, or 4 or 16 with scaled flow control, where an update's field has to be
 * multiplied by the scale to give the limit. Init refuses the config of any other scale. */
TWILL_API struct twill_credit_config twill_credit_config_pcie_header(uint32_t scale);
TWILL_API struct twill_credit_config twill_credit_config_pcie_data(uint32_t scale);

TWILL_API const char *twill_credit_strerror(enum twill_credit_error error);

/* What a packet of this size costs. */
TWILL_API uint32_t twill_credit_blocks(struct twill_credit_config config, uint32_t bytes);

/* The buffer that keeps a link busy with packets of this size. round_trip_ns runs from a packet's last bit leaving the
 * sender to the update that frees it being back: both flights, the time in the buffer and the wait for the next update.
 * Beyond the config's window, no buffer fills the link. Gives 0 for a packet of 0 bytes, and saturates at 2^32 - 2. */
TWILL_API uint32_t twill_credit_buffer_blocks(struct twill_credit_config config, uint64_t rate_bps,
                                              uint64_t round_trip_ns, uint32_t packet_bytes);

/* A sender starts with no credits. Every call on either end is O(1). At either end a failed init leaves the struct as
 * it was, so a fresh one must not be used. */
TWILL_API enum twill_credit_error twill_credit_tx_init(struct twill_credit_tx *tx, struct twill_credit_config config);
/* Takes the peer's limit. False: it makes no sense, and was counted and ignored. */
TWILL_API bool twill_credit_tx_update(struct twill_credit_tx *tx, uint32_t limit);
/* Spends `blocks` credits, all or none. False: wait for the next update. */
TWILL_API bool twill_credit_tx_take(struct twill_credit_tx *tx, uint32_t blocks);
/* Spends from two different pools, or from neither. */
TWILL_API bool twill_credit_tx_take_both(struct twill_credit_tx *first, uint32_t first_blocks,
                                         struct twill_credit_tx *second, uint32_t second_blocks);
TWILL_API uint32_t twill_credit_tx_available_blocks(const struct twill_credit_tx *tx);
/* The blocks sent so far, at the counter's width (FCTBS). */
TWILL_API uint32_t twill_credit_tx_total(const struct twill_credit_tx *tx);

/* buffer_blocks may exceed the window. TWILL_CREDIT_UNLIMITED needs zero_is_unlimited. */
TWILL_API enum twill_credit_error twill_credit_rx_init(struct twill_credit_rx *rx, struct twill_credit_config config,
                                                       uint32_t buffer_blocks);
/* A packet arrived. False: the sender had no credits for it; drop it. */
TWILL_API bool twill_credit_rx_accept(struct twill_credit_rx *rx, uint32_t blocks);
/* An accepted packet left the buffer. */
TWILL_API void twill_credit_rx_release(struct twill_credit_rx *rx, uint32_t blocks);
/* Takes the sender's total, which wins back the credits of packets that never arrived. A total that the sender cannot
 * have reached is taken too, as after its restart, since the two would never agree again otherwise; that gives false.
 */
TWILL_API bool twill_credit_rx_sync(struct twill_credit_rx *rx, uint32_t sender_total);
/* What to advertise (FCCL). */
TWILL_API uint32_t twill_credit_rx_limit(const struct twill_credit_rx *rx);
TWILL_API uint32_t twill_credit_rx_free_blocks(const struct twill_credit_rx *rx);

/* Both use the first TWILL_CREDIT_PACKET_BYTES bytes, and write nothing when they refuse. Building returns that
 * length, or 0 if it does not fit or a field is out of range. */
TWILL_API size_t twill_credit_packet_build(void *out, size_t out_bytes, const struct twill_credit_packet *packet);
TWILL_API enum twill_credit_error twill_credit_packet_parse(struct twill_credit_packet *packet, const void *in,
                                                            size_t in_bytes);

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

TWILL_API struct twill_credit_config twill_credit_config_infiniband(void)
{
    struct twill_credit_config config = {12, 64, 2048, false};
    return config;
}

/* A PCIe grant stays below half the range of its field. */
TWILL_PRIVATE struct twill_credit_config twill_credit_config_pcie_(uint32_t field_bits, uint32_t block_bytes,
                                                                   uint32_t scale)
{
    uint32_t bits = scale == 1 ? field_bits : scale == 4 ? field_bits + 2 : scale == 16 ? field_bits + 4 : 0;
    struct twill_credit_config config = {bits, block_bytes, (((uint32_t)1 << (field_bits - 1)) - 1) * scale, true};
    return config;
}

TWILL_API struct twill_credit_config twill_credit_config_pcie_header(uint32_t scale)
{
    return twill_credit_config_pcie_(8, 0, scale);
}

TWILL_API struct twill_credit_config twill_credit_config_pcie_data(uint32_t scale)
{
    return twill_credit_config_pcie_(12, 16, scale);
}

TWILL_API const char *twill_credit_strerror(enum twill_credit_error error)
{
    switch (error) {
    case TWILL_CREDIT_OK: return "no error";
    case TWILL_CREDIT_ERR_COUNTER_BITS: return "counter_bits is not 2 to 32 (or a PCIe scale is not 1, 4 or 16)";
    case TWILL_CREDIT_ERR_WINDOW: return "window_blocks is over half the counter's range";
    case TWILL_CREDIT_ERR_BUFFER: return "the buffer is empty, or unlimited without zero_is_unlimited";
    case TWILL_CREDIT_ERR_SHORT: return "too few bytes for a flow-control packet";
    case TWILL_CREDIT_ERR_OPERAND: return "the operand is not that of a flow-control packet";
    case TWILL_CREDIT_ERR_FIELD: return "the VL is over 14";
    }
    return "unknown error";
}

TWILL_API uint32_t twill_credit_blocks(struct twill_credit_config config, uint32_t bytes)
{
    if (!config.block_bytes)
        return 1;
    return bytes ? (bytes - 1) / config.block_bytes + 1 : 0;
}

TWILL_API uint32_t twill_credit_buffer_blocks(struct twill_credit_config config, uint64_t rate_bps,
                                              uint64_t round_trip_ns, uint32_t packet_bytes)
{
    const uint32_t most = TWILL_CREDIT_UNLIMITED - 1;
    const uint64_t bit_ns_per_byte_s = 8000000000u;
    if (!packet_bytes)
        return 0;

    /* Whole bytes a nanosecond and the rest apart, so that 1.6 Tb/s times a second fits. Beyond two seconds the rest
     * would overflow, and is rounded up to a multiple of 8 Mb/s. */
    uint64_t bytes_per_ns = TWILL_DIV64(rate_bps, bit_ns_per_byte_s);
    uint64_t rest_bps = rate_bps - bytes_per_ns * bit_ns_per_byte_s;
    if (round_trip_ns >> 50 || (bytes_per_ns && round_trip_ns > TWILL_DIV64(1ull << 62, bytes_per_ns)))
        return most;
    uint64_t rest_bytes = round_trip_ns >> 31
                              ? TWILL_DIV64(TWILL_DIV64(rest_bps + 7999999, 8000000) * round_trip_ns + 999, 1000)
                              : TWILL_DIV64(rest_bps * round_trip_ns + bit_ns_per_byte_s - 1, bit_ns_per_byte_s);

    /* One packet more, since a packet takes all its credits at its first bit and frees none before its last. */
    uint64_t packets = TWILL_DIV64(bytes_per_ns * round_trip_ns + rest_bytes + packet_bytes - 1, packet_bytes) + 1;
    uint64_t blocks = packets * twill_credit_blocks(config, packet_bytes);
    return blocks > most ? most : (uint32_t)blocks;
}

TWILL_PRIVATE enum twill_credit_error twill_credit_geometry_(struct twill_credit_config config, uint32_t *mask,
                                                             uint32_t *window)
{
    if (config.counter_bits < 2 || config.counter_bits > 32)
        return TWILL_CREDIT_ERR_COUNTER_BITS;
    uint32_t half = (uint32_t)1 << (config.counter_bits - 1);
    if (config.window_blocks > half)
        return TWILL_CREDIT_ERR_WINDOW;
    *mask = half - 1 + half;
    *window = config.window_blocks ? config.window_blocks : half;
    return TWILL_CREDIT_OK;
}

TWILL_API enum twill_credit_error twill_credit_tx_init(struct twill_credit_tx *tx, struct twill_credit_config config)
{
    struct twill_credit_tx fresh = {{0, 0}, 0, 0, 0, 0, config.zero_is_unlimited};
    enum twill_credit_error error = twill_credit_geometry_(config, &fresh.mask_, &fresh.window_);
    if (!error)
        *tx = fresh;
    return error;
}

TWILL_API uint32_t twill_credit_tx_available_blocks(const struct twill_credit_tx *tx) { return tx->available_; }

TWILL_API uint32_t twill_credit_tx_total(const struct twill_credit_tx *tx)
{
    return tx->available_ == TWILL_CREDIT_UNLIMITED ? 0 : (tx->limit_ - tx->available_) & tx->mask_;
}

TWILL_API bool twill_credit_tx_update(struct twill_credit_tx *tx, uint32_t limit)
{
    if (tx->available_ == TWILL_CREDIT_UNLIMITED)
        return true;
    uint32_t available = (limit - twill_credit_tx_total(tx)) & tx->mask_;
    if (available > tx->window_) {
        tx->counters.bad_updates++;
        return false;
    }
    tx->limit_ = limit;
    tx->available_ = tx->zero_is_unlimited_ && !available ? TWILL_CREDIT_UNLIMITED : available;
    tx->zero_is_unlimited_ = false;
    return true;
}

TWILL_API bool twill_credit_tx_take(struct twill_credit_tx *tx, uint32_t blocks)
{
    if (blocks > tx->available_) {
        tx->counters.stalls++;
        return false;
    }
    if (tx->available_ != TWILL_CREDIT_UNLIMITED)
        tx->available_ -= blocks;
    return true;
}

TWILL_API bool twill_credit_tx_take_both(struct twill_credit_tx *first, uint32_t first_blocks,
                                         struct twill_credit_tx *second, uint32_t second_blocks)
{
    TWILL_ASSERT(first != second);
    if (first_blocks <= first->available_ && second_blocks <= second->available_)
        return twill_credit_tx_take(first, first_blocks) && twill_credit_tx_take(second, second_blocks);
    first->counters.stalls += first_blocks > first->available_;
    second->counters.stalls += second_blocks > second->available_;
    return false;
}

TWILL_API enum twill_credit_error twill_credit_rx_init(struct twill_credit_rx *rx, struct twill_credit_config config,
                                                       uint32_t buffer_blocks)
{
    struct twill_credit_rx fresh = {{0, 0, 0}, 0, buffer_blocks, buffer_blocks, 0, 0};
    enum twill_credit_error error = twill_credit_geometry_(config, &fresh.mask_, &fresh.window_);
    if (error)
        return error;
    if (!buffer_blocks || (buffer_blocks == TWILL_CREDIT_UNLIMITED && !config.zero_is_unlimited))
        return TWILL_CREDIT_ERR_BUFFER;
    *rx = fresh;
    return TWILL_CREDIT_OK;
}

TWILL_API uint32_t twill_credit_rx_free_blocks(const struct twill_credit_rx *rx) { return rx->free_; }

TWILL_PRIVATE uint32_t twill_credit_rx_grant_(const struct twill_credit_rx *rx)
{
    return rx->free_ < rx->window_ ? rx->free_ : rx->window_;
}

TWILL_API uint32_t twill_credit_rx_limit(const struct twill_credit_rx *rx)
{
    return rx->buffer_ == TWILL_CREDIT_UNLIMITED ? 0 : (rx->received_ + twill_credit_rx_grant_(rx)) & rx->mask_;
}

TWILL_API bool twill_credit_rx_accept(struct twill_credit_rx *rx, uint32_t blocks)
{
    if (rx->buffer_ == TWILL_CREDIT_UNLIMITED)
        return true;
    if (blocks > twill_credit_rx_grant_(rx)) {
        rx->counters.overruns++;
        return false;
    }
    rx->received_ += blocks;
    rx->free_ -= blocks;
    return true;
}

TWILL_API void twill_credit_rx_release(struct twill_credit_rx *rx, uint32_t blocks)
{
    if (rx->buffer_ == TWILL_CREDIT_UNLIMITED)
        return;
    TWILL_ASSERT(blocks <= rx->buffer_ - rx->free_);
    rx->free_ += blocks;
}

TWILL_API bool twill_credit_rx_sync(struct twill_credit_rx *rx, uint32_t sender_total)
{
    if (rx->buffer_ == TWILL_CREDIT_UNLIMITED)
        return true;
    uint32_t lost = (sender_total - rx->received_) & rx->mask_;
    bool plausible = lost <= twill_credit_rx_grant_(rx);
    rx->received_ = sender_total;
    rx->counters.recovered_blocks += plausible ? lost : 0;
    rx->counters.bad_syncs += !plausible;
    return plausible;
}

/* Two big-endian words of 4 + 12 bits: the operand and FCTBS, then the VL and FCCL. */
TWILL_API size_t twill_credit_packet_build(void *out, size_t out_bytes, const struct twill_credit_packet *packet)
{
    uint8_t *bytes = (uint8_t *)out;
    if (out_bytes < TWILL_CREDIT_PACKET_BYTES || packet->vl > 14 || packet->fctbs > 4095 || packet->fccl > 4095)
        return 0;
    bytes[0] = (uint8_t)((packet->init ? 0x10 : 0) | packet->fctbs >> 8);
    bytes[1] = (uint8_t)packet->fctbs;
    bytes[2] = (uint8_t)(packet->vl << 4 | packet->fccl >> 8);
    bytes[3] = (uint8_t)packet->fccl;
    return TWILL_CREDIT_PACKET_BYTES;
}

TWILL_API enum twill_credit_error twill_credit_packet_parse(struct twill_credit_packet *packet, const void *in,
                                                            size_t in_bytes)
{
    uint8_t bytes[TWILL_CREDIT_PACKET_BYTES];
    if (in_bytes < sizeof bytes)
        return TWILL_CREDIT_ERR_SHORT;
    __builtin_memcpy(bytes, in, sizeof bytes);
    if (bytes[0] >> 4 > 1)
        return TWILL_CREDIT_ERR_OPERAND;
    if (bytes[2] >> 4 == 15)
        return TWILL_CREDIT_ERR_FIELD;
    packet->init = bytes[0] >> 4 == 1;
    packet->fctbs = (uint16_t)((bytes[0] & 15) << 8 | bytes[1]);
    packet->vl = (uint8_t)(bytes[2] >> 4);
    packet->fccl = (uint16_t)((bytes[2] & 15) << 8 | bytes[3]);
    return TWILL_CREDIT_OK;
}

#endif
