/* Results as text: for the terminal, and as the CSV of --flows. */
#ifndef FABRICSIM_SUMMARY_H
#define FABRICSIM_SUMMARY_H

#include "statistics.h"

/* The runs of one command. */
struct study {
    const struct options *options;
    const struct network *network;
    const struct traffic *traffic;
    struct results *results;
    struct statistics *statistics;
    size_t count;
};

enum {
    COMPARISON_COLUMNS = 11,
    CELL_BYTES = 32
};

extern const char *const comparison_headings[COMPARISON_COLUMNS];
void comparison_row(char cells[COMPARISON_COLUMNS][CELL_BYTES], const struct results *results,
                    const struct statistics *statistics);

/* The fabric and the traffic. */
void summary_write_setting(FILE *file, const struct study *study);
/* All about one run. */
void summary_write_run(FILE *file, const struct study *study, size_t index);
/* One line for each run, and then their collectives and their troubles. */
void summary_write_comparison(FILE *file, const struct study *study);

bool summary_packets_differ(const struct study *study);

void summary_write_flows(FILE *csv, const struct network *network, const struct results *results);

#endif
