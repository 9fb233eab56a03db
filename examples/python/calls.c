/* The functions that the Python module calls. Each takes its arguments as an array of 64-bit words and returns one, so
 * Python declares no signature, and the compiler checks those here. */
#include <twill/cc/cc.h>
#include <twill/phy/8b10b.h>
#include <twill/phy/fecstats.h>
#include <twill/phy/firecode.h>
#include <twill/phy/hamming.h>
#include <twill/phy/pam4.h>
#include <twill/phy/pcs.h>
#include <twill/phy/prbs.h>
#include <twill/phy/rates.h>

/* NOLINTBEGIN(performance-no-int-to-ptr, bugprone-macro-parentheses) */
#define P(i) ((void *)(uintptr_t)words[i])
#define N(i) ((uint32_t)words[i])
#define Z(i) ((size_t)words[i])
#define S(i, type) (*(struct twill_##type *)P(i))

/* clang-format off */
#define EXPORT(name) __attribute__((visibility("default"))) uint64_t twill_py_##name(const uint64_t *words)
/* For a function that returns a number, a pointer, nothing, or a struct; the first word says where that goes. */
#define NUMBER(name, ...) EXPORT(name) { return (uint64_t)twill_##name(__VA_ARGS__); }
#define POINTER(name, ...) EXPORT(name) { return (uintptr_t)twill_##name(__VA_ARGS__); }
#define VOID(name, ...) EXPORT(name) { return twill_##name(__VA_ARGS__), 0; }
#define STRUCT(name, type, ...) EXPORT(name) { return S(0, type) = twill_##name(__VA_ARGS__), 0; }

VOID(8b10b_init, P(0))
VOID(8b10b_encode_bulk, P(0), P(1), P(2), P(3), P(4), Z(5))
NUMBER(8b10b_decode_bulk, P(0), P(1), P(2), P(3), P(4), Z(5))
VOID(8b10b_pack, P(0), 0, P(1), Z(2))
VOID(8b10b_unpack, P(0), P(1), Z(2), Z(3))
VOID(8b10b_aligner_init, P(0), S(1, 8b10b_aligner_config))
NUMBER(8b10b_align, P(0), P(1), P(2), Z(3))

STRUCT(64b66b_config_10g, 64b66b_config, )
STRUCT(64b66b_config_25g, 64b66b_config, )
STRUCT(64b66b_config_40g, 64b66b_config, )
POINTER(64b66b_strerror, N(0))
NUMBER(64b66b_encoder_init, P(0), S(1, 64b66b_config))
NUMBER(64b66b_decoder_init, P(0), S(1, 64b66b_config))
VOID(64b66b_encoder_pass_ctlos, P(0))
VOID(64b66b_decoder_pass_ctlos, P(0))
VOID(64b66b_encoder_bulk, P(0), P(1), P(2), P(3), P(4), Z(5))
VOID(64b66b_decoder_bulk, P(0), P(1), P(2), P(3), P(4), Z(5))
NUMBER(64b66b_framer_init, P(0), S(1, 64b66b_config))
NUMBER(64b66b_framer_start, P(0), P(1), Z(2))
NUMBER(64b66b_framer_blocks, P(0), P(1), P(2), Z(3))
VOID(64b66b_idle, P(0), P(1), Z(2))
NUMBER(64b66b_deframer_init, P(0), P(1), Z(2), S(3, 64b66b_config))
NUMBER(64b66b_deframe, P(0), P(1), P(2), P(3), Z(4), P(5))
VOID(64b66b_scramble_bulk, P(0), P(1), P(2), Z(3))
VOID(64b66b_descramble_bulk, P(0), P(1), P(2), Z(3))
VOID(64b66b_scramble_bits, P(0), P(1), P(2), Z(3))
VOID(64b66b_descramble_bits, P(0), P(1), P(2), Z(3))
VOID(64b66b_pack, P(0), 0, P(1), P(2), Z(3))
VOID(64b66b_unpack, P(0), P(1), P(2), Z(3), Z(4))
NUMBER(64b66b_tx_init, P(0), S(1, 64b66b_config))
NUMBER(64b66b_tx_blocks, P(0), P(1), P(2), P(3), Z(4))
NUMBER(64b66b_rx_init, P(0), S(1, 64b66b_config))
NUMBER(64b66b_rx_blocks, P(0), P(1), P(2), P(3), Z(4))

VOID(256b257b_encode_119, P(0), 0, P(1), P(2), Z(3))
VOID(256b257b_encode_91, P(0), 0, P(1), P(2), Z(3))
NUMBER(256b257b_decode_119, P(0), P(1), P(2), Z(3), Z(4))
NUMBER(256b257b_decode_91, P(0), P(1), P(2), P(3), Z(4), Z(5))

POINTER(rsfec_strerror, N(0))
NUMBER(rsfec_init, P(0), N(1))
VOID(rsfec_encode, P(0), P(1), Z(2))
NUMBER(rsfec_decode, P(0), P(1), P(2), Z(3))

POINTER(firecode_strerror, N(0))
VOID(firecode_encode, P(0), P(1), Z(2))
NUMBER(firecode_decode, P(0), P(1), P(2), Z(3))
NUMBER(firecode_rx_init, P(0), S(1, firecode_config))
NUMBER(firecode_rx_feed, P(0), P(1), P(2), Z(3))
NUMBER(firecode_rx_locked, P(0))

POINTER(hamming_strerror, N(0))
NUMBER(hamming_init, P(0), S(1, hamming_config))
VOID(hamming_encode, P(0), P(1), P(2), Z(3))
NUMBER(hamming_decode, P(0), P(1), P(2), P(3), Z(4))
NUMBER(hamming_interleaver_size, S(0, hamming_interleaver_config))
NUMBER(hamming_interleaver_init, P(0), P(1), Z(2), S(3, hamming_interleaver_config))
VOID(hamming_interleave, P(0), P(1), P(2), Z(3))

POINTER(fecstats_strerror, N(0))
NUMBER(fecstats_predict, P(0), P(1), S(2, fecstats_config))

STRUCT(pam4_thresholds_between, pam4_thresholds, S(1, pam4_levels))
VOID(pam4_map, P(0), P(1), Z(2), S(3, pam4_levels))
VOID(pam4_slice, P(0), P(1), Z(2), S(3, pam4_thresholds))
VOID(pam4_precode_symbols, P(0), P(1), P(2), Z(3))
VOID(pam4_unprecode_symbols, P(0), P(1), P(2), Z(3))
NUMBER(pam4_rlm_ppm, P(0))
VOID(pam4_meter_add, P(0), P(1), P(2), Z(3))
NUMBER(pam4_meter_levels, P(0), P(1))

POINTER(prbs_strerror, N(0))
STRUCT(prbs_config_standard, prbs_config, N(1))
NUMBER(prbs_init, P(0), S(1, prbs_config), N(2))
VOID(prbs_generate, P(0), P(1), Z(2))
VOID(prbs_jump, P(0), words[1])
NUMBER(prbs_seed, P(0))
NUMBER(prbs_checker_init, P(0), S(1, prbs_config))
VOID(prbs_check, P(0), P(1), Z(2))
NUMBER(prbs_checker_locked, P(0))
NUMBER(prbs_pattern_init, P(0), N(1), N(2))
VOID(prbs_pattern_generate, P(0), P(1), Z(2))
VOID(prbs_pattern_jump, P(0), words[1])

POINTER(rates_strerror, N(0))
NUMBER(rates_parse, P(0), P(1), Z(2))
NUMBER(rates_from_verbs, P(0), N(1), N(2))
NUMBER(rates_time_ps, P(0), words[1])
NUMBER(rates_bytes_within, P(0), words[1])

POINTER(pcs_strerror, N(0))
STRUCT(pcs_config_ethernet, pcs_config, N(1), N(2))
POINTER(pcs_geometry_of, N(0))
NUMBER(pcs_step_bytes, P(0))
NUMBER(pcs_marker_82, N(0), N(1), (uint8_t)N(2))
VOID(pcs_marker_119, N(0), P(1), N(2))
NUMBER(pcs_tx_init, P(0), S(1, pcs_config))
NUMBER(pcs_tx_start, P(0), P(1), Z(2))
NUMBER(pcs_tx_frame_step, P(0), P(1), Z(2))
VOID(pcs_tx_idle_step, P(0), P(1), Z(2))
NUMBER(pcs_tx_due_blocks, P(0))
VOID(pcs_tx_block_step, P(0), P(1), Z(2), P(3), P(4))
NUMBER(pcs_tx_inject, P(0), N(1), N(2), N(3))
NUMBER(pcs_rx_init, P(0), P(1), Z(2), S(3, pcs_config))
NUMBER(pcs_rx_frame, P(0), P(1), P(2), Z(3), Z(3), P(4))
NUMBER(pcs_rx_step, P(0), P(1), Z(2), Z(2), P(3))
NUMBER(pcs_rx_link_up, P(0))
STRUCT(pcs_channel_config_straight, pcs_channel_config, N(1))
NUMBER(pcs_channel_init, P(0), S(1, pcs_channel_config))
VOID(pcs_channel_pass, P(0), P(1), P(2), Z(3), Z(3))
NUMBER(pcs_channel_set_bursts, P(0), N(1))
NUMBER(pcs_channel_slip, P(0), N(1), (int32_t)N(2))

POINTER(cc_strerror, N(0))
NUMBER(cc_config_init, P(0), P(1), S(2, cc_path))
NUMBER(cc_config_set, P(0), P(1), P(2))
NUMBER(cc_config_get, P(0), P(1), Z(2), P(3))
POINTER(cc_parameter_at, P(0), Z(1))
POINTER(cc_config_cause, P(0))
NUMBER(cc_init, P(0), P(1))
STRUCT(cc_on_event, cc_decision, P(1), P(2), words[3], P(4))
STRUCT(cc_last_decision, cc_decision, P(1), P(2))
/* clang-format on */

/* Between rows of Z(3) symbols and rows of as many bytes as hold them. */
EXPORT(rsfec_pack_rows)
{
    for (size_t row = 0, bytes = (10 * Z(3) + 7) / 8; row < Z(2); row++)
        twill_rsfec_pack((uint8_t *)P(0) + row * bytes, (uint16_t *)P(1) + row * Z(3), Z(3));
    return 0;
}

EXPORT(rsfec_unpack_rows)
{
    for (size_t row = 0, bytes = (10 * Z(3) + 7) / 8; row < Z(2); row++)
        twill_rsfec_unpack((uint16_t *)P(0) + row * Z(3), (uint8_t *)P(1) + row * bytes, Z(3));
    return 0;
}

EXPORT(cc_on_events)
{
    struct twill_cc_decision *decisions = P(0);
    const uint64_t *times_ns = P(3);
    const struct twill_cc_event *events = P(4);
    for (size_t i = 0; i < Z(5); i++)
        decisions[i] = twill_cc_on_event(P(1), P(2), times_ns[i], &events[i]);
    return 0;
}
/* NOLINTEND(performance-no-int-to-ptr, bugprone-macro-parentheses) */
