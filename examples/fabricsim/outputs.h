/* Where the output files go. */
#ifndef FABRICSIM_OUTPUTS_H
#define FABRICSIM_OUTPUTS_H

#include <stdio.h>

#include "model.h"

/* Refuses, before any run, an output that would replace an input or another output. */
void outputs_check(const struct options *options, const struct models *models);

/* The summary makes way for a file on standard output. */
FILE *outputs_summary_stream(const struct options *options);

/* NULL without a path. With several algorithms, OUT.csv becomes OUT.NAME.csv for each, and in a sweep the
 * point's number comes first. */
FILE *outputs_open_csv(const char *path, const struct models *models, size_t index);
FILE *outputs_open_page(const struct options *options);

#endif
