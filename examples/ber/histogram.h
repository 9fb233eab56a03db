/* The FEC histograms of real ports, and what they predict. */
#ifndef EXAMPLES_BER_HISTOGRAM_H
#define EXAMPLES_BER_HISTOGRAM_H

#include <stdbool.h>
#include <stdio.h>

#include "ratios.h"

enum {
    MAX_PORTS = 1024
};

struct port {
    char name[48];
    int code;                /* as the text names it, or -1 */
    uint64_t bins[2 * BINS]; /* by wrong symbols; a range counts under its first */
    unsigned last_bin;       /* that the text covers */
    bool has_ranges;
};

/* Reads the output of SONiC or mlxlink, and returns the number of ports. Refuses bad input itself. */
size_t ports_read(struct port ports[MAX_PORTS], const char *path);

/* `svg` may be NULL. False if some port's histogram cannot tell. */
bool ports_report(FILE *text, FILE *svg, const struct port *ports, size_t count, unsigned interleave);

#endif
