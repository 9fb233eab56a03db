/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/pcs_rx.h 0.2: the receiver of pcs.h, from physical lanes to blocks or frames.
 *
 *     static struct twill_pcs_rx rx;
 *     static uint8_t buffer[1522], silence[4][1000];
 *     if (twill_pcs_rx_init(&rx, buffer, sizeof buffer, twill_pcs_config_ethernet(TWILL_PCS_100G_RS528, 4)))
 *         return 1;
 *     struct twill_64b66b_frame frame;
 *     size_t next = 0;
 *     bool got = twill_pcs_rx_frame(&rx, &frame, silence[0], sizeof silence[0], sizeof silence[0], &next);
 *     assert(!got && next == sizeof silence[0] && !twill_pcs_rx_link_up(&rx));
 *
 * Alignment is lost by bad markers, by a lane's loss of block lock (Clause 82), or when a codeword is uncorrectable
 * three steps running; that number is from memory of the standard. The receiver then searches again.
 *
 * An uncorrectable codeword gives header 3 to all blocks of its flow in that step, and to the first four of the next,
 * which the descrambler may have spoilt. Every frame that touches them is reported bad or not at all.
 *
 * Needs: pcs_align.h, pcs_markers.h, pcs_mux.h, pcs_symbol_mux.h, pcs_symbols.h, pcs_config.h, 64b66b.h, 256b257b.h,
 * rsfec.h. Threads: one per struct. Knobs: those of 64b66b.h.
 */
#ifndef TWILL_PHY_PCS_RX_H
#define TWILL_PHY_PCS_RX_H 200

#include "256b257b.h"
#include "pcs_align.h"
#include "pcs_symbols.h"
#include "rsfec.h"
#if TWILL_PHY_256B257B_H + 0 != 200 || TWILL_PHY_PCS_ALIGN_H + 0 != 200 || TWILL_PHY_PCS_SYMBOLS_H + 0 != 200 || \
    TWILL_PHY_RSFEC_H + 0 != 200 || (defined(TWILL_PHY_PCS_H) && TWILL_PHY_PCS_H + 0 != 200)
#error "twill: pcs_rx.h 0.2 is mixed with a file of another release"
#endif

struct twill_pcs_rx_counters {
    uint64_t codewords, corrected_codewords, uncorrectable_codewords;
    uint64_t corrected_symbols, corrected_bits;
    uint64_t symbol_error_histogram[TWILL_RSFEC_MAX_CORRECTED + 1]; /* codewords by corrected symbols, from 0 */
    uint64_t lane_symbol_errors[TWILL_PCS_MAX_LANES];               /* corrected symbols by PCS lane */
    uint64_t bip_errors[TWILL_PCS_MAX_BIP_LANES];                   /* markers whose BIP3 differs, by Clause 82 lane */
    uint64_t invalid_groups;                                        /* of 257 bits, in codewords that were good */
};

/* About 200 KiB. Fields that end in _ are private; the others are to be read only. */
struct twill_pcs_rx {
    struct twill_pcs_stages stages;       /* of the last step decoded */
    struct twill_rsfec_result results[4]; /* of its codewords */
    uint8_t status_bits[2];               /* from 200G, by flow: of the last good markers; 1.6T has only flow 1's */
    struct twill_pcs_rx_counters counters;
    struct twill_64b66b_deframer deframer; /* counts frames, errored blocks and faults */
    struct twill_64b66b_rx line;           /* `lock` at 10G and 25G; `ber` at every rate without FEC */
    struct twill_pcs_aligner aligner;      /* from 40G up */

    struct twill_pcs_config config_;
    struct twill_pcs_bip bip_;
    struct twill_64b66b_lock block_locks_[TWILL_PCS_MAX_BIP_LANES];
    uint64_t descramblers_[2], last_payload_;
    size_t step_bytes_, held_bytes_, deframed_;
    uint8_t failures_in_a_row_[4], markers_until_bip_;
    bool running_, spoilt_[2];
    uint8_t held_[TWILL_PCS_MAX_STEP_BYTES];
    uint8_t flow_headers_[TWILL_PCS_MAX_STEP_BLOCKS / 2];
    uint64_t flow_payloads_[TWILL_PCS_MAX_STEP_BLOCKS / 2];
    struct twill_rsfec rs_;
};

/* `buffer` holds one frame at a time. It may be NULL, of 0 bytes, for a caller who wants only blocks. */
TWILL_API enum twill_pcs_error twill_pcs_rx_init(struct twill_pcs_rx *rx, void *buffer, size_t buffer_bytes,
                                                 struct twill_pcs_config config);

/* Both read `bytes` bytes of each physical lane, lane p at `physical + p * stride`, from byte `*next` on, and advance
 * it. They return false when all is read. Input may be cut anywhere, but is decoded in whole steps: the end of a frame
 * comes out up to three steps (on 200G lanes five), and the skew, after it went in.
 *
 * `frame` returns true with the next frame. `step` returns true with the next blocks in `stages`. There are none while
 * the lanes are not aligned; Local Fault blocks mark the loss of alignment, its first blocks, and hi-BER. */
TWILL_API bool twill_pcs_rx_frame(struct twill_pcs_rx *rx, struct twill_64b66b_frame *frame, const uint8_t *physical,
                                  size_t stride, size_t bytes, size_t *next);
TWILL_API bool twill_pcs_rx_step(struct twill_pcs_rx *rx, const uint8_t *physical, size_t stride, size_t bytes,
                                 size_t *next);

/* Locked or aligned, and not in hi-BER. From 40G up that takes two markers on every lane: send idles until then. */
TWILL_API bool twill_pcs_rx_link_up(const struct twill_pcs_rx *rx);

/* ---- Implementation ---- */

TWILL_API enum twill_pcs_error twill_pcs_rx_init(struct twill_pcs_rx *rx, void *buffer, size_t buffer_bytes,
                                                 struct twill_pcs_config config)
{
    enum twill_pcs_error error = twill_pcs_config_check(&config);
    if (error)
        return error;
    const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(config.rate);
    __builtin_memset(rx, 0, sizeof *rx);
    rx->config_ = config;
    rx->step_bytes_ = twill_pcs_step_bytes(&config);
    twill_64b66b_deframer_init(&rx->deframer, buffer, buffer_bytes, config.coding);
    twill_64b66b_rx_init(&rx->line, config.coding);
    if (geometry->marker_blocks)
        twill_pcs_aligner_init(&rx->aligner, config);
    if (geometry->codewords)
        twill_rsfec_init(&rx->rs_, config.rate == TWILL_PCS_100G_RS528 ? TWILL_RSFEC_528_514 : TWILL_RSFEC_544_514);
    return TWILL_PCS_OK;
}

TWILL_API bool twill_pcs_rx_link_up(const struct twill_pcs_rx *rx)
{
    return (rx->line.lock.locked || rx->aligner.alignment == TWILL_PCS_ALIGNED) && !rx->line.ber.high;
}

TWILL_PRIVATE void twill_pcs_rx_begin_(struct twill_pcs_rx *rx, const struct twill_pcs_geometry *geometry)
{
    for (unsigned lane = 0; lane < TWILL_PCS_MAX_BIP_LANES; lane++) {
        twill_64b66b_lock_init(&rx->block_locks_[lane], rx->config_.coding);
        rx->block_locks_[lane].locked = true; /* two markers in place prove the block boundary */
    }
    __builtin_memset(rx->failures_in_a_row_, 0, sizeof rx->failures_in_a_row_);
    rx->spoilt_[0] = rx->spoilt_[1] = false;
    rx->markers_until_bip_ = geometry->clause == 91 ? 2 : 1; /* Clause 91 cannot restore its very first block */
    rx->running_ = true;
}

TWILL_PRIVATE void twill_pcs_rx_check_bip_(struct twill_pcs_rx *rx, unsigned lane, uint8_t computed, uint8_t received)
{
    rx->counters.bip_errors[lane] += !rx->markers_until_bip_ && computed != received;
}

/* Returns false if a lane loses block lock. */
TWILL_PRIVATE bool twill_pcs_rx_lanes_82_(struct twill_pcs_rx *rx, const struct twill_pcs_geometry *geometry)
{
    struct twill_pcs_stages *stages = &rx->stages;
    bool locked = true;
    for (unsigned lane = 0; lane < geometry->lanes; lane++) {
        uint8_t headers[16];
        uint64_t payloads[16];
        twill_64b66b_unpack(headers, payloads, stages->lanes + lane * geometry->lane_bytes, 0, 16);
        size_t row = twill_64b66b_valid_run_(headers, 16);
        twill_64b66b_lock_advance_(&rx->block_locks_[lane], row);
        for (; row < 16; row++)
            locked &= !twill_64b66b_lock_on_header(&rx->block_locks_[lane], headers[row]);

        if (stages->has_markers)
            twill_pcs_rx_check_bip_(rx, lane, twill_pcs_bip_restart_(&rx->bip_, lane, headers[0], payloads[0]),
                                    (uint8_t)(payloads[0] >> 24));
        row = stages->has_markers;
        for (size_t i = lane; row < 16; row++, i += geometry->lanes) {
            stages->headers[i] = headers[row];
            stages->scrambled[i] = payloads[row];
        }
    }
    return locked;
}

/* The end of Clauses 82 and 91, which have scrambled blocks by now. */
TWILL_PRIVATE void twill_pcs_rx_descramble_(struct twill_pcs_rx *rx, unsigned bip_lanes)
{
    struct twill_pcs_stages *stages = &rx->stages;
    if (stages->has_markers && rx->markers_until_bip_)
        rx->markers_until_bip_--;
    twill_pcs_bip_add(&rx->bip_, bip_lanes, stages->headers, stages->scrambled, stages->blocks);
    twill_64b66b_descramble_bulk(&rx->descramblers_[0], stages->payloads, stages->scrambled, stages->blocks);
}

TWILL_PRIVATE void twill_pcs_rx_watch_ber_(struct twill_pcs_rx *rx)
{
    struct twill_pcs_stages *stages = &rx->stages;
    size_t i = rx->line.ber.high ? 0 : twill_64b66b_valid_run_(stages->headers, stages->blocks);
    twill_64b66b_ber_advance_(&rx->line.ber, i);
    for (; i < stages->blocks; i++) {
        twill_64b66b_ber_on_header(&rx->line.ber, stages->headers[i]);
        if (rx->line.ber.high)
            twill_64b66b_local_fault(TWILL_64B66B_CLAUSE_82, stages->headers + i, stages->payloads + i, 1);
    }
}

/* Corrects and counts. Returns false if a codeword has failed three times in a row. */
TWILL_PRIVATE bool twill_pcs_rx_fec_(struct twill_pcs_rx *rx, const struct twill_pcs_geometry *geometry)
{
    struct twill_pcs_rx_counters *counters = &rx->counters;
    bool locked = true;
    twill_pcs_collect(rx->config_.rate, rx->stages.codewords, rx->stages.lanes);
    counters->uncorrectable_codewords +=
        twill_rsfec_decode(&rx->rs_, rx->results, rx->stages.codewords, geometry->codewords);
    counters->codewords += geometry->codewords;
    for (unsigned codeword = 0; codeword < geometry->codewords; codeword++) {
        const struct twill_rsfec_result *result = &rx->results[codeword];
        if (result->status == TWILL_RSFEC_UNCORRECTABLE) {
            locked &= ++rx->failures_in_a_row_[codeword] < 3;
            continue;
        }
        rx->failures_in_a_row_[codeword] = 0;
        counters->symbol_error_histogram[result->corrected_symbols]++;
        counters->corrected_codewords += result->status == TWILL_RSFEC_CORRECTED;
        counters->corrected_symbols += result->corrected_symbols;
        counters->corrected_bits += result->corrected_bits;
        for (uint32_t i = 0; i < result->corrected_symbols; i++)
            counters->lane_symbol_errors[twill_pcs_lane_of(rx->config_.rate, codeword, result->positions[i])]++;
    }
    return locked;
}

/* Marks what FEC could not mend. The first group is in doubt after a failure, and at the start. */
TWILL_PRIVATE void twill_pcs_rx_judge_(struct twill_pcs_rx *rx, unsigned flow, uint8_t *headers, size_t groups,
                                       bool failed)
{
    if (failed || rx->spoilt_[flow])
        twill_256b257b_mark_bad(headers, failed ? groups : 1);
    rx->spoilt_[flow] = failed;
}

TWILL_PRIVATE void twill_pcs_rx_message_91_(struct twill_pcs_rx *rx, bool first_step)
{
    struct twill_pcs_stages *stages = &rx->stages;
    bool failed = rx->results[0].status == TWILL_RSFEC_UNCORRECTABLE;
    for (unsigned lane = 0; stages->has_markers && lane < TWILL_PCS_MAX_BIP_LANES; lane++)
        twill_pcs_rx_check_bip_(rx, lane, twill_pcs_bip_take(&rx->bip_, lane),
                                twill_pcs_bip3_in_group_91_(stages->codewords, lane));
    size_t invalid = twill_256b257b_decode_91(&rx->last_payload_, stages->headers, stages->scrambled, stages->codewords,
                                              stages->has_markers ? 5 * 257 : 0, stages->blocks / 4);
    rx->counters.invalid_groups += failed || first_step || rx->spoilt_[0] ? 0 : invalid;
    twill_pcs_rx_descramble_(rx, TWILL_PCS_MAX_BIP_LANES);
    twill_pcs_rx_judge_(rx, 0, stages->headers, stages->blocks / 4, failed);
}

TWILL_PRIVATE void twill_pcs_rx_messages_119_(struct twill_pcs_rx *rx, unsigned flow, uint8_t *headers,
                                              uint64_t *payloads, size_t blocks, bool first_step)
{
    uint8_t *pair = rx->stages.pairs[flow], *transcoded = rx->stages.transcoded[flow];
    size_t bits = blocks / 4 * 257, first_bit = 8 * TWILL_PCS_PAIR_BYTES - bits;
    bool failed = rx->results[2 * flow].status == TWILL_RSFEC_UNCORRECTABLE ||
                  rx->results[2 * flow + 1].status == TWILL_RSFEC_UNCORRECTABLE;
    twill_pcs_merge(pair, rx->stages.codewords + 1360 * flow);
    if (first_bit && !failed && twill_pcs_flow_has_status_(rx->config_.rate, flow))
        rx->status_bits[flow] = (uint8_t)twill_pcs_field_(pair, first_bit - 3, 3);
    const uint8_t *scrambled = pair + first_bit / 8;
    if (first_bit % 8) { /* markers of 1028 bits end in the middle of a byte */
        twill_pcs_shift_down_(transcoded, scrambled, 4, bits / 8);
        transcoded[bits / 8] = scrambled[bits / 8] >> 4;
        scrambled = transcoded;
    }
    twill_64b66b_descramble_bits(&rx->descramblers_[flow], transcoded, scrambled, bits);
    size_t invalid = twill_256b257b_decode_119(headers, payloads, transcoded, 0, blocks / 4);
    rx->counters.invalid_groups += failed || first_step || rx->spoilt_[flow] ? 0 : invalid;
    twill_pcs_rx_judge_(rx, flow, headers, blocks / 4, failed);
}

/* The flows take turns of one block under Clause 172, and of four under Clause 175. */
TWILL_INLINE_ void twill_pcs_rx_two_flows_(struct twill_pcs_rx *rx, size_t turn, bool first_step)
{
    size_t blocks = rx->stages.blocks / 2;
    for (unsigned flow = 0; flow < 2; flow++) {
        twill_pcs_rx_messages_119_(rx, flow, rx->flow_headers_, rx->flow_payloads_, blocks, first_step);
        for (size_t i = 0; i < blocks; i += turn) {
            __builtin_memcpy(rx->stages.headers + 2 * i + flow * turn, rx->flow_headers_ + i, turn);
            __builtin_memcpy(rx->stages.payloads + 2 * i + flow * turn, rx->flow_payloads_ + i, 8 * turn);
        }
    }
}

/* Decodes the aligned lanes in `stages`. Returns false if they show that alignment is lost. */
TWILL_PRIVATE bool twill_pcs_rx_decode_(struct twill_pcs_rx *rx, const struct twill_pcs_geometry *geometry)
{
    struct twill_pcs_stages *stages = &rx->stages;
    bool first_step = !rx->running_;
    if (first_step)
        twill_pcs_rx_begin_(rx, geometry);
    stages->has_markers = rx->aligner.has_markers;
    stages->blocks = geometry->step_blocks - (stages->has_markers ? geometry->marker_blocks : 0);
    if (!(geometry->codewords ? twill_pcs_rx_fec_(rx, geometry) : twill_pcs_rx_lanes_82_(rx, geometry)))
        return false;

    switch (geometry->clause) {
    case 82:
        twill_pcs_rx_descramble_(rx, geometry->lanes);
        twill_pcs_rx_watch_ber_(rx);
        break;
    case 91: twill_pcs_rx_message_91_(rx, first_step); break;
    case 119: twill_pcs_rx_messages_119_(rx, 0, stages->headers, stages->payloads, stages->blocks, first_step); break;
    case 172: twill_pcs_rx_two_flows_(rx, 1, first_step); break;
    default: twill_pcs_rx_two_flows_(rx, 4, first_step); break;
    }
    if (first_step) /* the descramblers have only now caught up */
        twill_64b66b_local_fault(TWILL_64B66B_CLAUSE_82, stages->headers, stages->payloads, 4 * geometry->flows);
    return true;
}

/* Takes one step of input, and returns true if `stages` has new blocks. */
TWILL_PRIVATE bool twill_pcs_rx_take_(struct twill_pcs_rx *rx, const uint8_t *physical, size_t stride)
{
    const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(rx->config_.rate);
    struct twill_pcs_stages *stages = &rx->stages;
    if (geometry->clause == 49) {
        stages->blocks =
            twill_64b66b_rx_blocks(&rx->line, stages->headers, stages->payloads, physical, rx->step_bytes_);
        return true;
    }
    if (twill_pcs_aligner_step(&rx->aligner, stages->lanes, physical, stride)) {
        if (twill_pcs_rx_decode_(rx, geometry))
            return true;
        twill_pcs_aligner_restart(&rx->aligner);
    }
    if (!rx->running_)
        return false;
    rx->running_ = stages->has_markers = false;
    twill_64b66b_ber_restart_(&rx->line.ber);
    stages->blocks = 4;
    twill_64b66b_local_fault(TWILL_64B66B_CLAUSE_82, stages->headers, stages->payloads, stages->blocks);
    return true;
}

TWILL_API bool twill_pcs_rx_step(struct twill_pcs_rx *rx, const uint8_t *physical, size_t stride, size_t bytes,
                                 size_t *next)
{
    size_t step = rx->step_bytes_;
    bool has_blocks = false;
    while (*next < bytes && !has_blocks) {
        const uint8_t *from = physical + *next;
        size_t taken = bytes - *next < step - rx->held_bytes_ ? bytes - *next : step - rx->held_bytes_;
        *next += taken;
        if (taken == step) {
            has_blocks = twill_pcs_rx_take_(rx, from, stride);
            continue;
        }
        for (size_t p = 0; p < rx->config_.physical_lanes; p++)
            __builtin_memcpy(rx->held_ + p * step + rx->held_bytes_, from + p * stride, taken);
        rx->held_bytes_ += taken;
        if (rx->held_bytes_ == step) {
            rx->held_bytes_ = 0;
            has_blocks = twill_pcs_rx_take_(rx, rx->held_, step);
        }
    }
    if (has_blocks)
        rx->deframed_ = 0;
    return has_blocks;
}

TWILL_API bool twill_pcs_rx_frame(struct twill_pcs_rx *rx, struct twill_64b66b_frame *frame, const uint8_t *physical,
                                  size_t stride, size_t bytes, size_t *next)
{
    const struct twill_pcs_stages *stages = &rx->stages;
    while (
        !twill_64b66b_deframe(&rx->deframer, frame, stages->headers, stages->payloads, stages->blocks, &rx->deframed_))
        if (!twill_pcs_rx_step(rx, physical, stride, bytes, next))
            return false;
    return true;
}

#endif
