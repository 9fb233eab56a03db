/* Error ratios, and their estimates from counts. */
#ifndef EXAMPLES_BER_RATIOS_H
#define EXAMPLES_BER_RATIOS_H

#include <stdint.h>

enum ratio {
    BITS_BEFORE,  /* wrong bits from the slicer */
    CODEWORDS,    /* codewords that the Reed-Solomon decoder refused or miscorrected */
    BITS_AFTER,   /* wrong message bits at its output */
    FRAMES,       /* lost frames of 64 bytes */
    BITS_BETWEEN, /* wrong bits at its input, where an inner decoder comes first */
    RATIOS
};

enum {
    BINS = 16 /* of a histogram of codewords, by their wrong symbols */
};

struct code_size {
    unsigned n, k, t;
};

/* The errors of one kind in each codeword. */
struct tally {
    uint64_t sum, sum_of_squares;
};

/* With its 95% confidence interval. */
struct estimate {
    double value, low, high;
};

void tally_add(struct tally *tally, uint64_t errors);

/* `chances` is the number of errors that one codeword can have. If that is over 1, and no error or just one codeword
 * was seen, nothing shows how errors clump: `low` is 0 and `high` is NAN. */
struct estimate tally_estimate(struct tally tally, uint64_t codewords, unsigned chances);

/* As fecstats.h has it. */
double frame_loss_ratio(double codeword_error_ratio, struct code_size size, unsigned interleave);

#endif
