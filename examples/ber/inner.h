/* The inner code around a channel: interleaver, Hamming encoders, soft samples, decoders and deinterleaver. */
#ifndef EXAMPLES_BER_INNER_H
#define EXAMPLES_BER_INNER_H

#include <twill/phy/hamming.h>

#include "channel.h"

enum {
    INNER_DEPTH = 192,
    INNER_WAYS = 8,       /* inner codewords that take turns of one PAM4 symbol, against bursts */
    INNER_CODEWORDS = 12, /* of RS(544,514), which are a whole number of such sets */
    INNER_BYTES = INNER_CODEWORDS * 680
};

struct inner_line {
    struct twill_hamming_interleaver interleaver;
    uint8_t memory[TWILL_HAMMING_INTERLEAVER_BYTES(INNER_DEPTH)];
};

struct inner_receiver {
    struct inner_line line;
    uint8_t stream[2 * INNER_BYTES];
};

struct inner {
    struct twill_hamming code;
    struct inner_line sender;
    struct inner_receiver sliced, decoded;
};

void inner_init(struct inner *inner, uint32_t chase_symbols);

/* Sends INNER_BYTES, and gives those of the call before as they arrived: without the inner decoder, and with it. */
void inner_carry(struct inner *inner, struct channel *channel, uint8_t *sliced, uint8_t *decoded, const uint8_t *sent);

#endif
