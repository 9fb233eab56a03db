/* A picture of a fabric, with the load of its cables, its faulty cables and its credit loop. */
#ifndef FABRICCHECK_DRAW_H
#define FABRICCHECK_DRAW_H

#include "cables.h"
#include "fold.h"
#include "survey.h"

enum {
    DRAW_MAX_NODES = 2000 /* after folding */
};

void draw_svg(FILE *out, const char *title, const struct survey *survey, const struct cables *cables,
              const struct fold *fold);

#endif
