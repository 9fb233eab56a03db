/* A sweep over codes and channels, and its results. */
#ifndef EXAMPLES_BER_STUDY_H
#define EXAMPLES_BER_STUDY_H

#include <stdbool.h>
#include <stdio.h>

#include "theory.h"

enum {
    RS_CODES = 4, /* those of enum twill_rsfec_code, in its order */
    RS544_HAMMING = RS_CODES,
    RS544_CHASE,
    CODES,
    MAX_POINTS = 200
};

enum errors {
    RANDOM,
    BURST,
    PRECODED,
    CHANNELS
};

extern const char *const code_names[CODES], *const channel_names[CHANNELS];

struct point {
    uint64_t codewords, failed, miscorrected, bins[BINS];
    struct estimate measured[RATIOS];
};

struct study {
    bool has_code[CODES], has_channel[CHANNELS];
    bool by_ber; /* the sweep is of the bit error ratio before FEC, not of SNR */
    double sweep[MAX_POINTS];
    size_t point_count;
    double dfe_tap;
    unsigned interleave;
    bool every_sample;
    uint64_t most_codewords, enough_failures, seed;

    struct point points[CODES][CHANNELS][MAX_POINTS];
};

struct code_size size_of_code(size_t code);

/* The inner decoder needs samples, which precoding would scramble, so that pair has no curve. */
bool study_has_curve(const struct study *study, size_t code, size_t errors);

/* At any value of the sweep. Behind an inner code, only the ratio before FEC has a formula. */
struct channel_config study_channel(const struct study *study, size_t errors, double value);
struct theory study_theory(const struct study *study, size_t code, size_t errors, double value);

/* Fills `points`. */
void study_run(struct study *study);

void study_write_csv(FILE *file, const struct study *study);
void study_write_svg(FILE *file, const struct study *study);

#endif
