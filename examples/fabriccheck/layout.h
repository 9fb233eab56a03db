/* Where the nodes of a picture go, in pixels. A tree is drawn in rows, and any other fabric round a circle. */
#ifndef FABRICCHECK_LAYOUT_H
#define FABRICCHECK_LAYOUT_H

#include "fold.h"

enum {
    LAYOUT_LONGEST_LABEL = 32, /* bytes; the rest of a name shows on hovering */
    LAYOUT_LETTER_WIDTH = 7,
    LAYOUT_COUNT_WIDTH = 70 /* of the number of hosts, after a leaf's name */
};

struct place {
    double x, y;
    double label_degrees; /* the direction in which the label runs from the node, clockwise from the right */
};

struct layout {
    struct place *places; /* by node, of those that are shown; the caller frees it */
    double width, height;
    bool round;
};

void layout_fabric(struct layout *layout, const struct topology *topology, const struct fold *fold);

#endif
