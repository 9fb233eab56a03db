/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/phy/pcs.h 0.2: the Ethernet physical coding sublayer (PCS) from 10G to 1.6T, frames to lanes and back.
 *
 * A bit-exact model for checking RTL and for error-rate studies. This file only gathers the parts:
 *
 * pcs_config.h   rates, options, the step and its stages; read it first
 * pcs_tx.h       the transmitter
 * pcs_rx.h       the receiver and its counters
 * pcs_channel.h  a cable with crossed lanes, skew, slips, bit errors and bursts
 * pcs_markers.h, pcs_symbols.h, pcs_mux.h, pcs_symbol_mux.h, pcs_align.h   single stages
 *
 *     static struct twill_pcs_tx tx;
 *     static struct twill_pcs_rx rx;
 *     static uint8_t lanes[TWILL_PCS_MAX_STEP_BYTES], buffer[1522];
 *     struct twill_pcs_config config = twill_pcs_config_ethernet(TWILL_PCS_400G, 4);
 *     config.marker_period_steps = 4;                       // lock takes two markers
 *     if (twill_pcs_tx_init(&tx, config) || twill_pcs_rx_init(&rx, buffer, sizeof buffer, config))
 *         return 1;
 *     size_t bytes = twill_pcs_step_bytes(&config);         // of a step, on each lane
 *
 *     struct twill_64b66b_frame frame = {0};
 *     for (int step = 0; step < 8; step++) {
 *         if (step == 6 && (!twill_pcs_tx_start(&tx, "hello", 5) || twill_pcs_tx_inject(&tx, 0, 3, 0x2a5)))
 *             return 1;                                     // the error is in symbol 3 of codeword A
 *         twill_pcs_tx_idle_step(&tx, lanes, bytes);
 *         size_t next = 0;
 *         while (twill_pcs_rx_frame(&rx, &frame, lanes, bytes, bytes, &next))
 *             assert(frame.status == TWILL_64B66B_FRAME_GOOD && memcmp(frame.data, "hello", 5) == 0);
 *     }
 *     assert(frame.bytes == 5 && rx.counters.symbol_error_histogram[1] == 1);
 *
 * Physical lanes are packed bits, of up to 200G each; pam4.h turns them into symbols or samples. 1.6T and lanes of 200G
 * follow drafts, in part by inference; hamming.h has the inner code that some such lanes add. These are Ethernet's
 * formats: InfiniBand shares the scrambler and the Reed-Solomon codes, but its own blocks and markers were not at hand.
 *
 * Needs: pcs_channel.h, pcs_rx.h, pcs_tx.h, pcs_align.h, pcs_markers.h, pcs_mux.h, pcs_symbol_mux.h, pcs_symbols.h,
 * pcs_config.h, 64b66b.h, 256b257b.h, rsfec.h. Threads: one per struct.
 * Knobs: TWILL_API, TWILL_ASSERT, TWILL_SIMD, TWILL_CPU_HAS.
 */
#ifndef TWILL_PHY_PCS_H
#define TWILL_PHY_PCS_H 200
#define TWILL_PCS_RELEASE 200

#include "pcs_channel.h"
#include "pcs_rx.h"
#include "pcs_tx.h"
#if TWILL_PHY_PCS_CHANNEL_H + 0 != 200 || TWILL_PHY_PCS_RX_H + 0 != 200 || TWILL_PHY_PCS_TX_H + 0 != 200
#error "twill: pcs.h 0.2 is mixed with a file of another release"
#endif

#endif
