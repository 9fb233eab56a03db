/* The exact error ratios of channel.h under a Reed-Solomon code, however small. */
#ifndef EXAMPLES_BER_THEORY_H
#define EXAMPLES_BER_THEORY_H

#include "channel.h"
#include "ratios.h"

struct theory {
    double ratios[RATIOS]; /* NAN where there is no formula; miscorrection is left out */
    double bins[BINS];     /* the share of codewords with so many wrong symbols */
};

/* For `interleave` codewords that take turns of one symbol. */
struct theory theory_of(struct channel_config channel, struct code_size size, unsigned interleave);

/* The bit error ratio before FEC, and the SNR from 0 to 30 dB that gives one. */
double theory_bits_before(struct channel_config channel);
double theory_snr_db(struct channel_config channel, double bits_before);

#endif
