/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/pcs_align.h 0.2: the front of a multi-lane receiver: marker lock, deskew and lane order.
 *
 * Physical lanes are split into slots, one for each PCS lane. A slot is searched at every bit offset, and locks on two
 * markers of one lane a period apart. When all slots hold different lanes within the skew limit, steps come out.
 * A lane of 200G is first searched for where its turns begin, and its even PCS lanes wait for the delayed odd ones.
 *
 *     static struct twill_pcs_aligner aligner;
 *     static uint8_t physical[4][TWILL_PCS_MAX_STEP_BYTES], lanes[TWILL_PCS_MAX_STEP_BYTES];
 *     struct twill_pcs_config config = twill_pcs_config_ethernet(TWILL_PCS_40G, 4);
 *     config.marker_period_steps = 2;
 *     if (twill_pcs_aligner_init(&aligner, config))
 *         return 1;
 *     for (unsigned step = 0; step < 3; step++) {
 *         for (unsigned i = 0; i < 4; i++) {                   // the lanes reversed, each 7 bits late
 *             uint8_t header = TWILL_64B66B_HEADER_CONTROL;
 *             uint64_t payload = step % 2 ? 0 : twill_pcs_marker_82(TWILL_PCS_40G, 3 - i, 0);
 *             twill_64b66b_pack(physical[i], 7, &header, &payload, 1);
 *         }
 *         twill_pcs_aligner_step(&aligner, lanes, physical[0], sizeof physical[0]);
 *     }
 *     assert(aligner.alignment == TWILL_PCS_ALIGNED && aligner.slot_states[0].lane == 3);
 *
 * A slot gives up after 4 bad markers in a row, or 5 under FEC; the latter number is from memory of the standard.
 *
 * Needs: pcs_markers.h, pcs_mux.h, pcs_symbol_mux.h, pcs_symbols.h, pcs_config.h, 64b66b.h. Threads: one per struct.
 * Knobs: those of 64b66b.h.
 */
#ifndef TWILL_PHY_PCS_ALIGN_H
#define TWILL_PHY_PCS_ALIGN_H 200

#include "pcs_markers.h"
#include "pcs_mux.h"
#include "pcs_symbol_mux.h"
#if TWILL_PHY_PCS_MARKERS_H + 0 != 200 || TWILL_PHY_PCS_MUX_H + 0 != 200 || TWILL_PHY_PCS_SYMBOL_MUX_H + 0 != 200 || \
    (defined(TWILL_PHY_PCS_H) && TWILL_PHY_PCS_H + 0 != 200)
#error "twill: pcs_align.h 0.2 is mixed with a file of another release"
#endif

enum twill_pcs_alignment {
    TWILL_PCS_SEARCHING = 0,      /* some slot has no marker lock */
    TWILL_PCS_DUPLICATE_LANE = 1, /* two slots show the same marker */
    TWILL_PCS_DESKEWING = 2,      /* lasts longer than a marker period only if the skew is over the limit */
    TWILL_PCS_ALIGNED = 3
};

/* With m PCS lanes on each physical lane, slot p m + i is every m-th bit of physical lane p, from bit i on. On a
 * 200G lane it is every m-th turn. */
struct twill_pcs_slot {
    bool locked;
    uint8_t lane;       /* the PCS lane that it carries, if locked */
    uint32_t skew_bits; /* of a PCS lane, behind the earliest slot, if aligned */

    bool found_;
    uint8_t bad_in_a_row_;
    uint16_t wait_bits_; /* by which the lane that was found is held back */
    uint64_t next_bit_;  /* where to search on, or where the next marker is due after that wait */
};

struct twill_pcs_aligner_counters {
    uint64_t alignments, losses;
    uint64_t bad_markers; /* on locked slots */
};

enum {
    TWILL_PCS_SLOT_BYTES_ = 39 * 64 /* the longest skew and several steps; slots fall in different cache sets */
};

/* About 85 KiB. Fields that end in _ are private. */
struct twill_pcs_aligner {
    enum twill_pcs_alignment alignment;
    bool has_markers; /* the step that came out last opens with markers */
    struct twill_pcs_slot slot_states[TWILL_PCS_MAX_LANES];
    struct twill_pcs_aligner_counters counters;

    enum twill_pcs_rate rate_;
    uint32_t ways_, period_steps_, skew_limit_bits_, steps_since_markers_;
    uint64_t first_bit_; /* of the buffers. Positions count the bits of a slot since init. */
    uint64_t due_bit_;   /* the earliest next_bit_ */
    uint64_t read_bit_;  /* of the earliest slot, while aligned */
    uint32_t buffered_bytes_, slot_bytes_;
    uint8_t buffers_[TWILL_PCS_MAX_LANES * TWILL_PCS_SLOT_BYTES_];

    /* On 200G lanes, of which there are at most eight. */
    struct twill_pcs_turns_ turns_;
    uint8_t first_turn_bits_[8];
    uint8_t unsplit_[8 * TWILL_PCS_LOOK_AHEAD_BYTES_ + TWILL_PCS_MAX_STEP_BYTES];
};

/* For 40G and up; the rates below have one lane and no markers. */
TWILL_API enum twill_pcs_error twill_pcs_aligner_init(struct twill_pcs_aligner *aligner,
                                                      struct twill_pcs_config config);

/* Takes twill_pcs_step_bytes() bytes of each physical lane, lane p at `physical + p * stride`. Returns true if it
 * wrote one step of all PCS lanes, in order and end to end. The first after alignment opens with markers. */
TWILL_API bool twill_pcs_aligner_step(struct twill_pcs_aligner *aligner, uint8_t *lanes, const uint8_t *physical,
                                      size_t stride);

/* Drops every lock, as when a later stage finds that the lanes make no sense. */
TWILL_API void twill_pcs_aligner_restart(struct twill_pcs_aligner *aligner);

/* ---- Implementation ---- */

#if TWILL_SIMD && defined(__x86_64__)
TWILL_64B66B_AVX2_ void twill_pcs_shift_down_avx2_(uint8_t *to, const uint8_t *from, unsigned shift, size_t bytes)
{
    const __m128i down = _mm_cvtsi32_si128((int)shift), up = _mm_cvtsi32_si128((int)(8 - shift));
    for (size_t next = 0; next < bytes; next += 32) {
        size_t i = next + 32 <= bytes ? next : bytes - 32;
        __m256i low = _mm256_srl_epi64(_mm256_loadu_si256((const __m256i_u *)(from + i)), down);
        __m256i high = _mm256_sll_epi64(_mm256_loadu_si256((const __m256i_u *)(from + i + 1)), up);
        _mm256_storeu_si256((__m256i_u *)(to + i), low | high);
    }
}
#endif

/* Writes `bytes` bytes, 32 or more, of the stream that begins `shift` bits into `from`. Reads one byte more. */
TWILL_PRIVATE void twill_pcs_shift_down_(uint8_t *to, const uint8_t *from, unsigned shift, size_t bytes)
{
#if TWILL_SIMD && defined(__aarch64__)
    const int8x16_t down = vdupq_n_s8((int8_t) - (int)shift), up = vdupq_n_s8((int8_t)(8 - shift));
    for (size_t next = 0; next < bytes; next += 16) {
        size_t i = next + 16 <= bytes ? next : bytes - 16;
        vst1q_u8(to + i, vshlq_u8(vld1q_u8(from + i), down) | vshlq_u8(vld1q_u8(from + i + 1), up));
    }
#else
#if TWILL_SIMD && defined(__x86_64__)
    if (TWILL_CPU_HAS("avx2")) {
        twill_pcs_shift_down_avx2_(to, from, shift, bytes);
        return;
    }
#endif
    for (size_t next = 0; next < bytes; next += 8) {
        size_t i = next + 8 <= bytes ? next : bytes - 8;
        twill_store_le64_(to + i, twill_load_le64_(from + i) >> shift | twill_load_le64_(from + i + 1) << (8 - shift));
    }
#endif
}

TWILL_API enum twill_pcs_error twill_pcs_aligner_init(struct twill_pcs_aligner *aligner, struct twill_pcs_config config)
{
    enum twill_pcs_error error = twill_pcs_config_check(&config);
    if (error)
        return error;
    const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(config.rate);
    if (!geometry->marker_blocks)
        return TWILL_PCS_ERR_RATE;
    __builtin_memset(aligner, 0, sizeof *aligner);
    aligner->rate_ = config.rate;
    aligner->ways_ = geometry->lanes / config.physical_lanes;
    aligner->period_steps_ = config.marker_period_steps;
    aligner->skew_limit_bits_ = twill_pcs_skew_limit_bits(&config);
    aligner->slot_bytes_ = (geometry->clause == 175 ? 2u : 1u) * TWILL_PCS_SLOT_BYTES_;
    aligner->turns_ = twill_pcs_turns_of_(&config);
    return TWILL_PCS_OK;
}

TWILL_INLINE_ uint8_t *twill_pcs_slot_buffer_(struct twill_pcs_aligner *aligner, size_t slot)
{
    return aligner->buffers_ + slot * aligner->slot_bytes_;
}

TWILL_PRIVATE uint64_t twill_pcs_end_bit_(const struct twill_pcs_aligner *aligner)
{
    return aligner->first_bit_ + 8 * aligner->buffered_bytes_;
}

TWILL_API void twill_pcs_aligner_restart(struct twill_pcs_aligner *aligner)
{
    aligner->counters.losses += aligner->alignment == TWILL_PCS_ALIGNED;
    aligner->alignment = TWILL_PCS_SEARCHING;
    aligner->due_bit_ = twill_pcs_end_bit_(aligner);
    __builtin_memset(aligner->slot_states, 0, sizeof aligner->slot_states);
    for (unsigned i = 0; i < TWILL_PCS_MAX_LANES; i++)
        aligner->slot_states[i].next_bit_ = aligner->due_bit_;
}

/* Drops the bytes that can no longer matter: those read, or those too old to hold a marker within the skew limit. */
TWILL_PRIVATE void twill_pcs_make_room_(struct twill_pcs_aligner *aligner, const struct twill_pcs_geometry *geometry)
{
    uint32_t marker_bits = twill_pcs_marker_bits_(geometry->clause),
             keep_bits = aligner->skew_limit_bits_ + marker_bits;
    if (aligner->alignment == TWILL_PCS_ALIGNED)
        keep_bits = (uint32_t)(twill_pcs_end_bit_(aligner) - aligner->read_bit_) + marker_bits;
    uint32_t keep = (keep_bits + aligner->turns_.odd_delay_bits + 7) / 8, drop = aligner->buffered_bytes_ - keep;
    for (uint32_t i = 0; i < geometry->lanes; i++)
        __builtin_memmove(twill_pcs_slot_buffer_(aligner, i), twill_pcs_slot_buffer_(aligner, i) + drop, keep);
    aligner->first_bit_ += 8 * drop;
    aligner->buffered_bytes_ = keep;
}

/* Splits physical lane p, of 200G, into its slots. That lags behind the input, so that the marker which shows where
 * turns begin is itself split rightly. */
TWILL_PRIVATE void twill_pcs_take_in_turns_(struct twill_pcs_aligner *aligner, size_t p, uint8_t *const *streams,
                                            const uint8_t *physical, size_t lane_bytes)
{
    size_t ways = aligner->ways_, bytes = ways * lane_bytes;
    uint8_t *unsplit = aligner->unsplit_ + p * (TWILL_PCS_LOOK_AHEAD_BYTES_ + bytes);
    __builtin_memcpy(unsplit, unsplit + bytes, TWILL_PCS_LOOK_AHEAD_BYTES_);
    __builtin_memcpy(unsplit + TWILL_PCS_LOOK_AHEAD_BYTES_, physical, bytes);

    bool all_found = true;
    for (size_t i = p * ways; i < (p + 1) * ways; i++)
        all_found &= aligner->slot_states[i].found_;
    int first_bit = all_found ? -1 : twill_pcs_find_turns_(aligner->rate_, unsplit, 8 * bytes);
    if (first_bit >= 0)
        aligner->first_turn_bits_[p] = (uint8_t)first_bit;
    unsigned from = aligner->first_turn_bits_[p];
    twill_pcs_demultiplex_shifted_(streams, unsplit + from / 8, from % 8, aligner->ways_,
                                   aligner->turns_.turn_bits / 10, lane_bytes);
}

TWILL_PRIVATE void twill_pcs_take_in_(struct twill_pcs_aligner *aligner, const struct twill_pcs_geometry *geometry,
                                      const uint8_t *physical, size_t stride)
{
    if (aligner->buffered_bytes_ + geometry->lane_bytes + 8 > aligner->slot_bytes_) /* 8: windows read past the end */
        twill_pcs_make_room_(aligner, geometry);
    uint8_t *ends[TWILL_PCS_MAX_LANES];
    for (uint32_t i = 0; i < geometry->lanes; i++)
        ends[i] = twill_pcs_slot_buffer_(aligner, i) + aligner->buffered_bytes_;
    for (size_t i = 0, p = 0; i < geometry->lanes; i += aligner->ways_, p++) {
        if (aligner->turns_.turn_bits)
            twill_pcs_take_in_turns_(aligner, p, ends + i, physical + p * stride, geometry->lane_bytes);
        else
            twill_pcs_demultiplex(ends + i, physical + p * stride, aligner->ways_, geometry->lane_bytes);
    }
    aligner->buffered_bytes_ += geometry->lane_bytes;
}

/* Moves `*at` up to the first marker that begins at or before bit `last`, and returns its lane; else past it, and -1.
 */
TWILL_PRIVATE int twill_pcs_search_(enum twill_pcs_rate rate, const uint8_t *bytes, size_t *at, size_t last)
{
    uint32_t clause = twill_pcs_geometry_of(rate)->clause;
    int lane = -1;
    size_t bit = *at;
    while (bit <= last &&
           !(twill_pcs_may_be_marker_(clause, bytes, bit) && (lane = twill_pcs_marker_lane_(rate, bytes, bit)) >= 0))
        bit++;
    *at = bit;
    return lane;
}

/* The marker lock machine of one slot, over all that is buffered. Returns true if it passed a marker's place. */
TWILL_PRIVATE bool twill_pcs_follow_slot_(struct twill_pcs_aligner *aligner, const struct twill_pcs_geometry *geometry,
                                          uint32_t index)
{
    struct twill_pcs_slot *slot = &aligner->slot_states[index];
    const uint8_t *bytes = twill_pcs_slot_buffer_(aligner, index);
    size_t at = (size_t)(slot->next_bit_ - aligner->first_bit_);
    size_t last = 8 * aligner->buffered_bytes_ - twill_pcs_marker_bits_(geometry->clause);
    if (at > last)
        return false;

    at -= slot->wait_bits_;
    if (slot->found_ && twill_pcs_marker_lane_(aligner->rate_, bytes, at) == slot->lane) {
        slot->locked = true;
        slot->bad_in_a_row_ = 0;
    } else if (slot->locked) {
        aligner->counters.bad_markers++;
        slot->locked = ++slot->bad_in_a_row_ < (geometry->codewords ? 5 : 4);
    }
    if (!slot->locked) {
        int lane = twill_pcs_search_(aligner->rate_, bytes, &at, last);
        slot->found_ = lane >= 0;
        slot->lane = (uint8_t)(slot->found_ ? lane : 0);
        slot->wait_bits_ = (uint16_t)(slot->found_ && lane % 2 == 0 ? aligner->turns_.odd_delay_bits : 0);
    }
    slot->next_bit_ = aligner->first_bit_ + at + slot->wait_bits_ +
                      (slot->found_ ? aligner->period_steps_ * 8 * geometry->lane_bytes : 0);
    return slot->found_;
}

/* Tries to line the slots up on their latest markers, the last of which has just come. */
TWILL_PRIVATE void twill_pcs_deskew_(struct twill_pcs_aligner *aligner, const struct twill_pcs_geometry *geometry)
{
    uint8_t lanes[TWILL_PCS_MAX_LANES] = {0};
    bool in_reach = true;
    for (uint32_t i = 0; i < geometry->lanes; i++) {
        lanes[i] = aligner->slot_states[i].lane;
        in_reach = in_reach && aligner->slot_states[i].next_bit_ - aligner->due_bit_ <= aligner->skew_limit_bits_;
    }
    aligner->alignment = !twill_pcs_is_permutation_(lanes, geometry->lanes) ? TWILL_PCS_DUPLICATE_LANE
                         : in_reach                                         ? TWILL_PCS_ALIGNED
                                                                            : TWILL_PCS_DESKEWING;
    if (aligner->alignment != TWILL_PCS_ALIGNED)
        return;
    for (uint32_t i = 0; i < geometry->lanes; i++)
        aligner->slot_states[i].skew_bits = (uint32_t)(aligner->slot_states[i].next_bit_ - aligner->due_bit_);
    aligner->read_bit_ = aligner->due_bit_ - aligner->period_steps_ * 8 * geometry->lane_bytes;
    aligner->steps_since_markers_ = 0;
    aligner->counters.alignments++;
}

TWILL_PRIVATE void twill_pcs_follow_markers_(struct twill_pcs_aligner *aligner,
                                             const struct twill_pcs_geometry *geometry)
{
    bool all_locked = true, any_marker = false;
    aligner->due_bit_ = ~(uint64_t)0;
    for (uint32_t i = 0; i < geometry->lanes; i++) {
        any_marker |= twill_pcs_follow_slot_(aligner, geometry, i);
        all_locked &= aligner->slot_states[i].locked;
        if (aligner->slot_states[i].next_bit_ < aligner->due_bit_)
            aligner->due_bit_ = aligner->slot_states[i].next_bit_;
    }
    if (!all_locked) {
        aligner->counters.losses += aligner->alignment == TWILL_PCS_ALIGNED;
        aligner->alignment = TWILL_PCS_SEARCHING;
    } else if (any_marker && aligner->alignment != TWILL_PCS_ALIGNED) {
        twill_pcs_deskew_(aligner, geometry);
    }
}

TWILL_API bool twill_pcs_aligner_step(struct twill_pcs_aligner *aligner, uint8_t *lanes, const uint8_t *physical,
                                      size_t stride)
{
    const struct twill_pcs_geometry *geometry = twill_pcs_geometry_of(aligner->rate_);
    twill_pcs_take_in_(aligner, geometry, physical, stride);
    if (aligner->due_bit_ < twill_pcs_end_bit_(aligner))
        twill_pcs_follow_markers_(aligner, geometry);
    if (aligner->alignment != TWILL_PCS_ALIGNED)
        return false;

    size_t earliest = (size_t)(aligner->read_bit_ - aligner->first_bit_), bytes = geometry->lane_bytes;
    for (uint32_t i = 0; i < geometry->lanes; i++)
        if (earliest + aligner->slot_states[i].skew_bits + 8 * bytes > 8 * aligner->buffered_bytes_)
            return false;
    for (uint32_t i = 0; i < geometry->lanes; i++) {
        size_t at = earliest + aligner->slot_states[i].skew_bits - aligner->slot_states[i].wait_bits_;
        twill_pcs_shift_down_(lanes + aligner->slot_states[i].lane * bytes, twill_pcs_slot_buffer_(aligner, i) + at / 8,
                              (unsigned)(at % 8), bytes);
    }
    aligner->read_bit_ += 8 * bytes;
    aligner->has_markers = aligner->steps_since_markers_ == 0;
    if (++aligner->steps_since_markers_ == aligner->period_steps_)
        aligner->steps_since_markers_ = 0;
    return true;
}

#endif
