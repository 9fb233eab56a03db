/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/pcs_tx.h 0.2: the transmitter of pcs.h, from frames or blocks to physical lanes.
 *
 *     static struct twill_pcs_tx tx;
 *     static uint8_t lanes[16][TWILL_PCS_MAX_STEP_BYTES];
 *     if (twill_pcs_tx_init(&tx, twill_pcs_config_ethernet(TWILL_PCS_400G, 16)))
 *         return 1;
 *     twill_pcs_tx_idle_step(&tx, lanes[0], sizeof lanes[0]);
 *     assert(tx.stages.has_markers && tx.stages.blocks == 128);
 *     assert(lanes[5][0] == 0x9a && lanes[5][1] == 0x4a);        // each lane opens with its marker
 *
 * Markers take the place of blocks, so a step with markers simply draws fewer: no idle needs deleting.
 *
 * Needs: pcs_markers.h, pcs_mux.h, pcs_symbol_mux.h, pcs_symbols.h, pcs_config.h, 64b66b.h, 256b257b.h, rsfec.h.
 * Threads: one per struct. Knobs: those of 64b66b.h.
 */
#ifndef TWILL_PHY_PCS_TX_H
#define TWILL_PHY_PCS_TX_H 200

#include "256b257b.h"
#include "pcs_markers.h"
#include "pcs_mux.h"
#include "pcs_symbol_mux.h"
#include "rsfec.h"
#if TWILL_PHY_256B257B_H + 0 != 200 || TWILL_PHY_PCS_MARKERS_H + 0 != 200 || TWILL_PHY_PCS_MUX_H + 0 != 200 || \
    TWILL_PHY_PCS_SYMBOL_MUX_H + 0 != 200 || TWILL_PHY_RSFEC_H + 0 != 200 || \
    (defined(TWILL_PHY_PCS_H) && TWILL_PHY_PCS_H + 0 != 200)
#error "twill: pcs_tx.h 0.2 is mixed with a file of another release"
#endif

/* About 120 KiB. Fields that end in _ are private. */
struct twill_pcs_tx {
    struct twill_pcs_stages stages; /* of the step just written, until the next call */

    struct twill_pcs_config config_;
    struct twill_64b66b_framer framer_;
    struct twill_pcs_bip bip_;
    uint64_t scramblers_[2];
    uint16_t pads_[2];
    uint32_t steps_since_markers_;
    size_t gathered_; /* blocks of the next step that are in `stages` */
    bool odd_markers_, errors_due_;
    uint8_t errors_[TWILL_PCS_MAX_STEP_BYTES];
    uint8_t delayed_lanes_[TWILL_PCS_MAX_STEP_BYTES]; /* the odd ones, as the next step sends them on 200G lanes */
    uint16_t delayed_symbols_[TWILL_PCS_MAX_LANES];   /* and the symbol that follows on each */
    uint8_t flow_headers_[TWILL_PCS_MAX_STEP_BLOCKS / 2];
    uint64_t flow_payloads_[TWILL_PCS_MAX_STEP_BLOCKS / 2];
    struct twill_rsfec rs_;
};

/* The first step has markers. */
TWILL_API enum twill_pcs_error twill_pcs_tx_init(struct twill_pcs_tx *tx, struct twill_pcs_config config);

/* Offers a frame, from its destination address to its check sequence. It must stay in place until frame_step returns
 * false. Returns false while the frame before is still going out. */
TWILL_API bool twill_pcs_tx_start(struct twill_pcs_tx *tx, const void *frame, size_t frame_bytes);

/* The three step calls write twill_pcs_step_bytes() bytes to each physical lane, lane p at `physical + p * stride`.
 *
 * frame_step returns false, and writes nothing, when the frame ran out before the step was full: start the next
 * frame, or call idle_step. idle_step always writes a step, and fills with idles what the frame leaves free. */
TWILL_API bool twill_pcs_tx_frame_step(struct twill_pcs_tx *tx, uint8_t *physical, size_t stride);
TWILL_API void twill_pcs_tx_idle_step(struct twill_pcs_tx *tx, uint8_t *physical, size_t stride);

/* For blocks from elsewhere, such as twill_64b66b_encoder_bulk(): block_step completes the step with the next
 * twill_pcs_tx_due_blocks() of them, unscrambled. Call it between frames only. */
TWILL_API size_t twill_pcs_tx_due_blocks(const struct twill_pcs_tx *tx);
TWILL_API void twill_pcs_tx_block_step(struct twill_pcs_tx *tx, uint8_t *physical, size_t stride,
                                       const uint8_t *headers, const uint64_t *payloads);

/* Flips bits of one symbol of the next step, after its parity is made. Codewords count as in twill_pcs_lane_of(). */
TWILL_API enum twill_pcs_error twill_pcs_tx_inject(struct twill_pcs_tx *tx, unsigned codeword, unsigned symbol,
                                                   unsigned flips);

/* ---- Implementation ---- */

TWILL_API enum twill_pcs_error twill_pcs_tx_init(struct twill_pcs_tx *tx, struct twill_pcs_config config)
{
    enum twill_pcs_error error = twill_pcs_config_check(&config);
    if (error)
        return error;
    __builtin_memset(tx, 0, sizeof *tx);
    tx->config_ = config;
    tx->scramblers_[0] = config.coding.scrambler_seed;
    tx->scramblers_[1] = config.flow_1_scrambler_seed;
    __builtin_memcpy(tx->pads_, config.pad_seeds, sizeof tx->pads_);
    twill_64b66b_framer_init(&tx->framer_, config.coding);
    if (twill_pcs_geometry_of(config.rate)->codewords)
        twill_rsfec_init(&tx->rs_, config.rate == TWILL_PCS_100G_RS528 ? TWILL_RSFEC_528_514 : TWILL_RSFEC_544_514);
    return TWILL_PCS_OK;
}

TWILL_API enum twill_pcs_error twill_pcs_tx_inject(struct twill_pcs_tx *tx, unsigned codeword, unsigned symbol,
                                                   unsigned flips)
{
    const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(tx->config_.rate);
    if (codeword >= geometry->codewords || symbol >= tx->rs_.codeword_symbols || flips >> 10)
        return TWILL_PCS_ERR_SYMBOL;
    twill_pcs_flip_(tx->errors_ + codeword * geometry->codeword_bytes, 10 * symbol, flips);
    tx->errors_due_ = true;
    return TWILL_PCS_OK;
}

/* Clause 82: blocks go to the lanes in turn. */
TWILL_PRIVATE void twill_pcs_tx_lanes_82_(struct twill_pcs_tx *tx, const struct twill_pcs_geometry *geometry)
{
    struct twill_pcs_stages *stages = &tx->stages;
    for (unsigned lane = 0; lane < geometry->lanes; lane++) {
        uint8_t headers[16];
        uint64_t payloads[16];
        size_t row = 0;
        if (stages->has_markers) {
            headers[row] = TWILL_64B66B_HEADER_CONTROL;
            payloads[row++] = twill_pcs_marker_82(tx->config_.rate, lane, twill_pcs_bip_take(&tx->bip_, lane));
        }
        for (size_t i = lane; row < 16; row++, i += geometry->lanes) {
            headers[row] = stages->headers[i];
            payloads[row] = stages->scrambled[i];
        }
        twill_64b66b_pack(stages->lanes + lane * geometry->lane_bytes, 0, headers, payloads, 16);
    }
    twill_pcs_bip_add(&tx->bip_, geometry->lanes, stages->headers, stages->scrambled, stages->blocks);
}

/* Clause 91: the markers carry the parity of the 20 lanes that Clause 82 would have made. */
TWILL_PRIVATE void twill_pcs_tx_message_91_(struct twill_pcs_tx *tx)
{
    struct twill_pcs_stages *stages = &tx->stages;
    if (stages->has_markers) {
        uint8_t bip3s[TWILL_PCS_MAX_BIP_LANES];
        for (unsigned lane = 0; lane < TWILL_PCS_MAX_BIP_LANES; lane++)
            bip3s[lane] = twill_pcs_bip_take(&tx->bip_, lane);
        twill_pcs_marker_group_91(stages->codewords, bip3s, tx->odd_markers_, tx->config_.own_last_markers);
        tx->odd_markers_ = !tx->odd_markers_;
    }
    twill_pcs_bip_add(&tx->bip_, TWILL_PCS_MAX_BIP_LANES, stages->headers, stages->scrambled, stages->blocks);
    twill_256b257b_encode_91(stages->codewords, stages->has_markers ? 5 * 257 : 0, stages->headers, stages->scrambled,
                             stages->blocks / 4);
}

/* Moves a stream up by half a byte, to let a nibble in before it. Its own last nibble is empty. */
TWILL_PRIVATE void twill_pcs_shift_up_nibble_(uint8_t *stream, size_t bytes, unsigned first_nibble)
{
    for (size_t i = 0; i < bytes; i++) {
        unsigned byte = stream[i];
        stream[i] = (uint8_t)(byte << 4 | first_nibble);
        first_nibble = byte >> 4;
    }
}

/* Clause 119: one flow's blocks become its two messages. */
TWILL_PRIVATE void twill_pcs_tx_messages_119_(struct twill_pcs_tx *tx, unsigned flow, const uint8_t *headers,
                                              const uint64_t *payloads, size_t blocks)
{
    struct twill_pcs_stages *stages = &tx->stages;
    uint8_t *pair = stages->pairs[flow];
    size_t bits = blocks / 4 * 257, first_bit = 8 * TWILL_PCS_PAIR_BYTES - bits;
    twill_256b257b_encode_119(stages->transcoded[flow], 0, headers, payloads, blocks / 4);
    if (stages->has_markers)
        twill_pcs_marker_group_119(tx->config_.rate, pair, flow, &tx->pads_[flow], tx->config_.status_bits);
    unsigned last_of_markers = pair[first_bit / 8];
    twill_64b66b_scramble_bits(&tx->scramblers_[flow], pair + first_bit / 8, stages->transcoded[flow], bits);
    if (first_bit % 8) /* markers of 1028 bits end in the middle of a byte */
        twill_pcs_shift_up_nibble_(pair + first_bit / 8, (bits + 7) / 8, last_of_markers);
    twill_pcs_split(stages->codewords + 1360 * flow, pair);
}

/* Blocks go to the two flows in turns: of one under Clause 172, and of a group of four under Clause 175. */
TWILL_INLINE_ void twill_pcs_tx_two_flows_(struct twill_pcs_tx *tx, size_t turn)
{
    size_t blocks = tx->stages.blocks / 2;
    for (unsigned flow = 0; flow < 2; flow++) {
        for (size_t i = 0; i < blocks; i += turn) {
            __builtin_memcpy(tx->flow_headers_ + i, tx->stages.headers + 2 * i + flow * turn, turn);
            __builtin_memcpy(tx->flow_payloads_ + i, tx->stages.payloads + 2 * i + flow * turn, 8 * turn);
        }
        twill_pcs_tx_messages_119_(tx, flow, tx->flow_headers_, tx->flow_payloads_, blocks);
    }
}

TWILL_PRIVATE void twill_pcs_tx_fec_(struct twill_pcs_tx *tx, const struct twill_pcs_geometry *geometry)
{
    twill_rsfec_encode(&tx->rs_, tx->stages.codewords, geometry->codewords);
    if (tx->errors_due_) {
        for (size_t i = 0; i < sizeof tx->errors_; i++)
            tx->stages.codewords[i] ^= tx->errors_[i];
        __builtin_memset(tx->errors_, 0, sizeof tx->errors_);
        tx->errors_due_ = false;
    }
    twill_pcs_distribute(tx->config_.rate, tx->stages.lanes, tx->stages.codewords);
}

/* Keeps a lane of this step for the next, one symbol late. */
TWILL_PRIVATE void twill_pcs_tx_delay_(struct twill_pcs_tx *tx, size_t lane, size_t lane_bytes)
{
    const uint8_t *from = tx->stages.lanes + lane * lane_bytes;
    uint8_t *to = tx->delayed_lanes_ + lane * lane_bytes;
    uint64_t carry = tx->delayed_symbols_[lane];
    for (size_t at = 0; at < lane_bytes; at += 5) {
        uint64_t quad = twill_pcs_load_quad_(false, from + at);
        twill_pcs_store_quad_(false, to + at, quad << 10 | carry);
        carry = quad >> 30;
    }
    tx->delayed_symbols_[lane] = (uint16_t)carry;
}

TWILL_PRIVATE void twill_pcs_tx_multiplex_(struct twill_pcs_tx *tx, const struct twill_pcs_geometry *geometry,
                                           uint8_t *physical, size_t stride)
{
    const uint8_t *lanes[TWILL_PCS_MAX_LANES];
    struct twill_pcs_turns_ turns = twill_pcs_turns_of_(&tx->config_);
    unsigned ways = geometry->lanes / tx->config_.physical_lanes;
    for (uint32_t i = 0; i < geometry->lanes; i++) {
        size_t lane = tx->config_.lane_order[i];
        lanes[i] =
            (turns.odd_delay_bits && lane % 2 ? tx->delayed_lanes_ : tx->stages.lanes) + lane * geometry->lane_bytes;
    }
    for (size_t p = 0; p < tx->config_.physical_lanes; p++) {
        if (turns.turn_bits)
            twill_pcs_multiplex_symbols(physical + p * stride, lanes + p * ways, ways, turns.turn_bits / 10,
                                        geometry->lane_bytes);
        else
            twill_pcs_multiplex(physical + p * stride, lanes + p * ways, ways, geometry->lane_bytes);
    }
    for (size_t lane = 1; turns.odd_delay_bits && lane < geometry->lanes; lane += 2)
        twill_pcs_tx_delay_(tx, lane, geometry->lane_bytes);
}

/* Sends the gathered blocks, which fill the step. */
TWILL_PRIVATE void twill_pcs_tx_send_(struct twill_pcs_tx *tx, uint8_t *physical, size_t stride)
{
    const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(tx->config_.rate);
    struct twill_pcs_stages *stages = &tx->stages;
    stages->blocks = tx->gathered_;
    stages->has_markers = stages->blocks < geometry->step_blocks;
    tx->gathered_ = 0;
    if (++tx->steps_since_markers_ >= tx->config_.marker_period_steps)
        tx->steps_since_markers_ = 0;

    if (geometry->clause <= 91)
        twill_64b66b_scramble_bulk(&tx->scramblers_[0], stages->scrambled, stages->payloads, stages->blocks);
    switch (geometry->clause) {
    case 49: twill_64b66b_pack(stages->lanes, 0, stages->headers, stages->scrambled, stages->blocks); break;
    case 82: twill_pcs_tx_lanes_82_(tx, geometry); break;
    case 91: twill_pcs_tx_message_91_(tx); break;
    case 119: twill_pcs_tx_messages_119_(tx, 0, stages->headers, stages->payloads, stages->blocks); break;
    case 172: twill_pcs_tx_two_flows_(tx, 1); break;
    default: twill_pcs_tx_two_flows_(tx, 4); break;
    }
    if (geometry->codewords)
        twill_pcs_tx_fec_(tx, geometry);
    twill_pcs_tx_multiplex_(tx, geometry, physical, stride);
}

TWILL_API size_t twill_pcs_tx_due_blocks(const struct twill_pcs_tx *tx)
{
    const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(tx->config_.rate);
    return geometry->step_blocks - (tx->steps_since_markers_ ? 0 : geometry->marker_blocks) - tx->gathered_;
}

TWILL_API bool twill_pcs_tx_start(struct twill_pcs_tx *tx, const void *frame, size_t frame_bytes)
{
    return twill_64b66b_framer_start(&tx->framer_, frame, frame_bytes);
}

TWILL_API bool twill_pcs_tx_frame_step(struct twill_pcs_tx *tx, uint8_t *physical, size_t stride)
{
    size_t due = twill_pcs_tx_due_blocks(tx), at = tx->gathered_;
    size_t made = twill_64b66b_framer_blocks(&tx->framer_, tx->stages.headers + at, tx->stages.payloads + at, due);
    tx->gathered_ += made;
    if (made == due)
        twill_pcs_tx_send_(tx, physical, stride);
    return made == due;
}

TWILL_API void twill_pcs_tx_idle_step(struct twill_pcs_tx *tx, uint8_t *physical, size_t stride)
{
    if (twill_pcs_tx_frame_step(tx, physical, stride))
        return;
    size_t due = twill_pcs_tx_due_blocks(tx);
    twill_64b66b_idle(tx->stages.headers + tx->gathered_, tx->stages.payloads + tx->gathered_, due);
    tx->gathered_ += due;
    twill_pcs_tx_send_(tx, physical, stride);
}

TWILL_API void twill_pcs_tx_block_step(struct twill_pcs_tx *tx, uint8_t *physical, size_t stride,
                                       const uint8_t *headers, const uint64_t *payloads)
{
    TWILL_ASSERT(!twill_64b66b_framer_busy(&tx->framer_));
    size_t due = twill_pcs_tx_due_blocks(tx);
    __builtin_memmove(tx->stages.headers + tx->gathered_, headers, due);
    __builtin_memmove(tx->stages.payloads + tx->gathered_, payloads, 8 * due);
    tx->gathered_ += due;
    twill_pcs_tx_send_(tx, physical, stride);
}

#endif
