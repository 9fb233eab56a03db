/* What the reports say of the collectives of --traffic. It comes first, in the terminal and on the page. */
#ifndef FABRICSIM_COLLREPORT_H
#define FABRICSIM_COLLREPORT_H

#include "summary.h"

/* Those of runs `first` to `end` - 1, and what their times leave out. Several runs are told apart by their names. */
void collreport_write_text(FILE *file, const struct study *study, size_t first, size_t end);
void collreport_write_html(FILE *file, const struct study *study);

#endif
