/* Turns a command line with lists and alternatives into the plain command lines that it stands for. */
#ifndef FABRICSIM_SWEEP_H
#define FABRICSIM_SWEEP_H

#include <stddef.h>

enum {
    SWEEP_MAX_POINTS = 10000,
    SWEEP_MAX_AXES = 16
};

struct sweep_point {
    int argc;
    char **argv;
    const char *values[SWEEP_MAX_AXES]; /* NULL on an axis that lies inside an alternative not taken */
};

/* A command line that varies nothing has one point and no axis. The last axis varies fastest. */
struct sweep {
    struct sweep_point *points;
    size_t count;
    const char *axes[SWEEP_MAX_AXES]; /* "link_gbps", "hpcc.eta", "either", "either_2" */
    size_t axis_count;
    char **texts; /* that the above point into */
    size_t text_count;
};

void sweep_expand(struct sweep *sweep, int argc, char **argv);
void sweep_free(struct sweep *sweep);

#endif
