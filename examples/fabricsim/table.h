/* One row for each run: as CSV, as JSON, and for a sweep on the terminal. A row is written as soon as its run ends. */
#ifndef FABRICSIM_TABLE_H
#define FABRICSIM_TABLE_H

#include "summary.h"
#include "sweep.h"

struct table {
    const struct sweep *sweep;
    FILE *csv, *json, *terminal; /* each may be NULL */
    size_t rows;
    unsigned headed_kind; /* of run, whose columns the terminal has above it */
};

void table_open(struct table *table, const struct sweep *sweep, const struct options *options, FILE *terminal);
/* The run `index` of the study at a point of the sweep. */
void table_add(struct table *table, size_t point, const struct study *study, size_t index);
void table_commit(struct table *table);

#endif
