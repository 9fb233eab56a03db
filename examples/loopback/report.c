#include "report.h"

#include <inttypes.h>

#define N "%" PRIu64

static void report_retry(FILE *to, const struct link *link)
{
    const struct twill_replay_tx_counters *sent = &link->sender.replay.counters;
    const struct twill_replay_rx_counters *answers = &link->receiver.replay.counters;
    fprintf(to, "retry        " N " replays after a NAK, " N " after a timeout; " N " of " N " answers lost%s\n",
            sent->nak_replays, sent->timer_replays, link->receiver.lost_answers, answers->acks + answers->naks,
            sent->downs ? "; THE LINK WENT DOWN" : "");
    fprintf(to, "             " N " frames sent again, which took %.0f%% of the lane's time\n", sent->resent_frames,
            100 * (double)sent->resent_bytes / (double)(link->steps * STEP_BLOCKS * 8));
}

void report(FILE *to, const char *name, const struct host *host, const struct link *link, double wall_seconds)
{
    const struct sender *sender = &link->sender;
    const struct receiver *receiver = &link->receiver;
    const struct lane *lane = &link->lane;
    uint64_t blocks = link->steps * STEP_BLOCKS, line_bits = link->steps * STEP_BYTES * 8;
    double steps = (double)link->steps, model_seconds = steps * STEP_PS / 1e12,
           gigabits = (double)host->arrived_bytes * 8 / 1e9;

    fprintf(to, "%s: " N " bytes over one 106.25 Gb/s lane, SNR %g dB, seed " N "\n\n", name, host->bytes, link->snr_db,
            link->seed);
    fprintf(to, "ring         " N " packets posted, of up to %d bytes\n", host->posted, PAYLOAD_BYTES);
    fprintf(to, "pacer        held the sender back in %.0f%% of the steps\n",
            100 * (double)sender->pacer_wait_steps / steps);
    fprintf(to, "credits      held it back in %.0f%%; " N " blocks of lost packets won back\n",
            100 * (double)sender->credit_wait_steps / steps, receiver->credits.counters.recovered_blocks);
    fprintf(to, "64b/66b      " N " blocks, %.0f%% idle; " N " arrived as errors\n", blocks,
            100 * (double)lane->idle_blocks / (double)blocks, lane->deframer.counters.errored_blocks);
    fprintf(to, "256b/257b    " N " groups\n", blocks / 4);
    fprintf(to, "PAM4         " N " symbols; " N " bits sliced wrong: BER %.2e, in theory %.2e\n", line_bits / 2,
            lane->wrong_bits, (double)lane->wrong_bits / (double)line_bits, noise_bit_error_ratio(link->snr_db));
    fprintf(to, "RS(544,514)  codewords: " N " clean, " N " corrected, " N " uncorrectable\n",
            lane->codewords[TWILL_RSFEC_CLEAN], lane->codewords[TWILL_RSFEC_CORRECTED],
            lane->codewords[TWILL_RSFEC_UNCORRECTABLE]);
    fprintf(to, "             " N " symbols corrected, at most " N " in a codeword (15 can be)\n",
            lane->corrected_symbols, lane->most_corrected);
    fprintf(to, "CRC-32       " N " frames good, " N " bad\n", receiver->in, receiver->bad_crcs);
    if (link->retry)
        report_retry(to, link);
    fprintf(to, "receiver     drains %d Gb/s; " N " packets marked\n", RECEIVER_GBPS, receiver->marks);
    fprintf(to, "DCQCN        %" PRIu32 " CNPs; the rate went as low as %.1f Gb/s and ended at %.1f\n",
            sender->flow.counters.cnps, (double)sender->lowest_bps / 1e9,
            (double)twill_dcqcn_rate_bps(&sender->flow) / 1e9);
    fprintf(to, "completions  " N " good, " N " with an error\n\n", host->completed - host->failed, host->failed);
    fprintf(to, "modelled     %.1f us, %.1f Gb/s of payload\n", model_seconds * 1e6, gigabits / model_seconds);
    fprintf(to, "speed        %.3f s, %.2f Gb/s of payload, %.2f Gb/s on the lane\n", wall_seconds,
            gigabits / wall_seconds, (double)line_bits / 1e9 / wall_seconds);
}
