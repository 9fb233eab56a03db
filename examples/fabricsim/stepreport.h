/* A workload's results: its step's time and where that went, as text, as a picture and as CSV. */
#ifndef FABRICSIM_STEPREPORT_H
#define FABRICSIM_STEPREPORT_H

#include <stdio.h>

#include "results.h"

/* Each does nothing for a run without a workload. The first is one line. */
void stepreport_write_time(FILE *file, const struct results *results, const char *label);
void stepreport_write_text(FILE *file, const struct traffic *traffic, const struct results *results);
void stepreport_write_svg(FILE *file, const struct results *results);
void stepreport_write_csv(FILE *file, const struct results *results);

#endif
