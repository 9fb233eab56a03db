/* Where the public fields of each struct lie. The Python module reads this table, so it mirrors no struct. */
#include <twill/cc/cc.h>
#include <twill/phy/8b10b.h>
#include <twill/phy/fecstats.h>
#include <twill/phy/firecode.h>
#include <twill/phy/hamming.h>
#include <twill/phy/pam4.h>
#include <twill/phy/pcs.h>
#include <twill/phy/prbs.h>
#include <twill/phy/rates.h>

/* A row with no field gives the size of a struct. `kind` is numpy's letter for the type of an element. */
struct row {
    const char *type, *field;
    size_t offset, bytes, element_bytes;
    char kind;
};

/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression) */
/* clang-format off */
#define OF(type, field) (((struct twill_##type *)0)->field)
#define KIND(value) _Generic((value), bool: 'b', int8_t: 'i', int32_t: 'i', default: 'u')
#define ROW(type, field, element, kind) \
    {#type, #field, offsetof(struct twill_##type, field), sizeof OF(type, field), sizeof(element), kind},

#define STRUCT(type) {#type, NULL, 0, sizeof(struct twill_##type), 0, 0},
#define FIELD(type, field) ROW(type, field, OF(type, field), KIND(OF(type, field)))
#define ARRAY(type, field) ROW(type, field, OF(type, field)[0], KIND(OF(type, field)[0]))
#define BYTES(type, field) ROW(type, field, uint8_t, 'u')

__attribute__((visibility("default"))) const struct row twill_py_layouts[] = {
    STRUCT(8b10b)
    STRUCT(8b10b_encoder) FIELD(8b10b_encoder, positive) FIELD(8b10b_encoder, counters.invalid_controls)
    STRUCT(8b10b_decoder) FIELD(8b10b_decoder, positive) FIELD(8b10b_decoder, counters.code_errors)
        FIELD(8b10b_decoder, counters.disparity_errors)
    STRUCT(8b10b_aligner_config) FIELD(8b10b_aligner_config, lock_commas) FIELD(8b10b_aligner_config, move_commas)
    STRUCT(8b10b_aligner) FIELD(8b10b_aligner, aligned) FIELD(8b10b_aligner, counters.commas)
        FIELD(8b10b_aligner, counters.stray_commas) FIELD(8b10b_aligner, counters.moves)
    STRUCT(64b66b_config) FIELD(64b66b_config, clause) FIELD(64b66b_config, scrambler_seed)
        FIELD(64b66b_config, ber_window_blocks) FIELD(64b66b_config, ber_bad_headers) FIELD(64b66b_config, gap_bytes)
        FIELD(64b66b_config, deficit_bytes)
    STRUCT(64b66b_encoder) FIELD(64b66b_encoder, counters.errored_blocks)
    STRUCT(64b66b_decoder) FIELD(64b66b_decoder, counters.errored_blocks)
    STRUCT(64b66b_framer)
    STRUCT(64b66b_deframer) FIELD(64b66b_deframer, counters.good_frames) FIELD(64b66b_deframer, counters.bad_frames)
        FIELD(64b66b_deframer, counters.too_long_frames) FIELD(64b66b_deframer, counters.errored_blocks)
        FIELD(64b66b_deframer, counters.local_faults) FIELD(64b66b_deframer, counters.remote_faults)
    STRUCT(64b66b_frame) FIELD(64b66b_frame, bytes) FIELD(64b66b_frame, status)
    STRUCT(64b66b_tx)
    STRUCT(64b66b_rx) FIELD(64b66b_rx, lock.locked) FIELD(64b66b_rx, ber.high) FIELD(64b66b_rx, lock.counters.slips)
        FIELD(64b66b_rx, lock.counters.losses) FIELD(64b66b_rx, ber.counters.bad_headers)
        FIELD(64b66b_rx, ber.counters.alarms)
    STRUCT(rsfec) FIELD(rsfec, codeword_symbols) FIELD(rsfec, message_symbols) FIELD(rsfec, correctable_symbols)
        FIELD(rsfec, codeword_bytes)
    STRUCT(rsfec_result) FIELD(rsfec_result, status) FIELD(rsfec_result, corrected_symbols)
        FIELD(rsfec_result, corrected_bits) ARRAY(rsfec_result, positions) ARRAY(rsfec_result, flips)
    STRUCT(firecode_result) FIELD(firecode_result, status) FIELD(firecode_result, corrected_bits)
        FIELD(firecode_result, position) FIELD(firecode_result, burst)
    STRUCT(firecode_config) FIELD(firecode_config, marking) FIELD(firecode_config, lock_codewords)
        FIELD(firecode_config, loss_codewords)
    STRUCT(firecode_rx) FIELD(firecode_rx, counters.codewords) FIELD(firecode_rx, counters.corrected_codewords)
        FIELD(firecode_rx, counters.corrected_bits) FIELD(firecode_rx, counters.uncorrectable_codewords)
        FIELD(firecode_rx, counters.slips) FIELD(firecode_rx, counters.lock_losses)
    STRUCT(hamming)
    STRUCT(hamming_config) ARRAY(hamming_config, thresholds) FIELD(hamming_config, chase_symbols)
    STRUCT(hamming_result) FIELD(hamming_result, status) FIELD(hamming_result, corrected_symbols)
        FIELD(hamming_result, positions)
    STRUCT(hamming_interleaver)
    STRUCT(hamming_interleaver_config) FIELD(hamming_interleaver_config, depth)
        FIELD(hamming_interleaver_config, inverse)
    STRUCT(fecstats_config) FIELD(fecstats_config, codeword_symbols) FIELD(fecstats_config, correctable_symbols)
        FIELD(fecstats_config, interleave)
    STRUCT(fecstats_prediction) FIELD(fecstats_prediction, predicted.codewords.log10_e6)
        FIELD(fecstats_prediction, predicted.frames.log10_e6) FIELD(fecstats_prediction, optimistic.codewords.log10_e6)
        FIELD(fecstats_prediction, optimistic.frames.log10_e6) FIELD(fecstats_prediction, symbols.log10_e6)
        FIELD(fecstats_prediction, intercept_log10_e6) FIELD(fecstats_prediction, slope_log10_e6)
        FIELD(fecstats_prediction, r_squared_ppm) FIELD(fecstats_prediction, fitted_bins)
    STRUCT(pam4_levels) ARRAY(pam4_levels, level)
    STRUCT(pam4_thresholds) ARRAY(pam4_thresholds, threshold)
    STRUCT(pam4_precoder) FIELD(pam4_precoder, previous)
    STRUCT(pam4_meter)
    STRUCT(prbs)
    STRUCT(prbs_config) FIELD(prbs_config, taps) FIELD(prbs_config, inverted) FIELD(prbs_config, lock_bytes)
        FIELD(prbs_config, window_bytes) FIELD(prbs_config, loss_errors)
    STRUCT(prbs_pattern) FIELD(prbs_pattern, period_symbols)
    STRUCT(prbs_checker) FIELD(prbs_checker, counters.bits) FIELD(prbs_checker, counters.bit_errors)
        FIELD(prbs_checker, counters.unlocked_bits) FIELD(prbs_checker, counters.lock_losses)
    STRUCT(rates_link) ARRAY(rates_link, name) FIELD(rates_link, lanes) FIELD(rates_link, lane_bps)
        FIELD(rates_link, lane_baud) FIELD(rates_link, data_bps) FIELD(rates_link, modulation) FIELD(rates_link, coding)
        FIELD(rates_link, fec) FIELD(rates_link, basis)
    STRUCT(pcs_config) FIELD(pcs_config, physical_lanes) FIELD(pcs_config, marker_period_steps)
        FIELD(pcs_config, max_skew_bits) FIELD(pcs_config, coding.scrambler_seed)
        FIELD(pcs_config, coding.ber_window_blocks) FIELD(pcs_config, coding.ber_bad_headers)
        FIELD(pcs_config, coding.gap_bytes) FIELD(pcs_config, coding.deficit_bytes) ARRAY(pcs_config, lane_order)
        FIELD(pcs_config, flow_1_scrambler_seed) ARRAY(pcs_config, pad_seeds) FIELD(pcs_config, status_bits)
        FIELD(pcs_config, own_last_markers)
    STRUCT(pcs_geometry) FIELD(pcs_geometry, clause) FIELD(pcs_geometry, lanes) FIELD(pcs_geometry, lane_bytes)
        FIELD(pcs_geometry, step_blocks) FIELD(pcs_geometry, flows) FIELD(pcs_geometry, codewords)
        FIELD(pcs_geometry, codeword_bytes)
    STRUCT(pcs_stages) FIELD(pcs_stages, blocks) FIELD(pcs_stages, has_markers) ARRAY(pcs_stages, headers)
        ARRAY(pcs_stages, payloads) ARRAY(pcs_stages, scrambled) BYTES(pcs_stages, transcoded) BYTES(pcs_stages, pairs)
        ARRAY(pcs_stages, codewords) ARRAY(pcs_stages, lanes)
    STRUCT(pcs_tx) BYTES(pcs_tx, stages)
    STRUCT(pcs_rx) BYTES(pcs_rx, stages) FIELD(pcs_rx, counters.codewords) FIELD(pcs_rx, counters.corrected_codewords)
        FIELD(pcs_rx, counters.uncorrectable_codewords) FIELD(pcs_rx, counters.corrected_symbols)
        FIELD(pcs_rx, counters.corrected_bits) ARRAY(pcs_rx, counters.symbol_error_histogram)
        ARRAY(pcs_rx, counters.lane_symbol_errors) ARRAY(pcs_rx, counters.bip_errors)
        FIELD(pcs_rx, counters.invalid_groups) FIELD(pcs_rx, deframer.counters.good_frames)
        FIELD(pcs_rx, deframer.counters.bad_frames) FIELD(pcs_rx, deframer.counters.too_long_frames)
        FIELD(pcs_rx, deframer.counters.errored_blocks) FIELD(pcs_rx, deframer.counters.local_faults)
        FIELD(pcs_rx, deframer.counters.remote_faults) FIELD(pcs_rx, aligner.counters.alignments)
        FIELD(pcs_rx, aligner.counters.losses) FIELD(pcs_rx, aligner.counters.bad_markers)
    STRUCT(pcs_channel_config) ARRAY(pcs_channel_config, source_lane) ARRAY(pcs_channel_config, delay_bits)
        FIELD(pcs_channel_config, bit_errors_ppb) FIELD(pcs_channel_config, seed)
    STRUCT(pcs_channel) FIELD(pcs_channel, counters.flipped_bits)
    STRUCT(cc_path) FIELD(cc_path, line_bps) FIELD(cc_path, base_rtt_ns) FIELD(cc_path, mtu_bytes)
    STRUCT(cc_config)
    STRUCT(cc_parameter) FIELD(cc_parameter, name) FIELD(cc_parameter, help)
    STRUCT(cc) FIELD(cc, counters.events) FIELD(cc, counters.congested) FIELD(cc, counters.cuts)
        FIELD(cc, counters.increases)
    STRUCT(cc_event) FIELD(cc_event, kind) FIELD(cc_event, bytes) FIELD(cc_event, in_flight_bytes)
        FIELD(cc_event, rtt_ns) FIELD(cc_event, endpoint_ns) FIELD(cc_event, telemetry) FIELD(cc_event, hops)
        FIELD(cc_event, marked) FIELD(cc_event, app_limited)
    STRUCT(cc_decision) FIELD(cc_decision, rate_bps) FIELD(cc_decision, window_bytes) FIELD(cc_decision, deadline_ns)
    STRUCT(hpcc_telemetry) FIELD(hpcc_telemetry, hop_count) FIELD(hpcc_telemetry, path_id) BYTES(hpcc_telemetry, hops)
    STRUCT(hpcc_hop) FIELD(hpcc_hop, time_ns) FIELD(hpcc_hop, tx_bytes) FIELD(hpcc_hop, queue_bytes)
        FIELD(hpcc_hop, line_mbps)
    {NULL, NULL, 0, 0, 0, 0},
};
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression) */
