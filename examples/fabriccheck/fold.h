/* A picture of many hosts shows each only as a count at its leaf, and leaves out the switches inside their servers. */
#ifndef FABRICCHECK_FOLD_H
#define FABRICCHECK_FOLD_H

#include "common/topology.h"

enum {
    FOLD_ABOVE_HOSTS = 256
};

struct fold {
    uint32_t *shown_at; /* by node: itself, or the leaf that stands for it */
    uint32_t *hosts;    /* by node: how many it stands for */
    uint32_t shown, folded_hosts;
};

void fold_fabric(struct fold *fold, const struct topology *topology);
void fold_free(struct fold *fold);

static inline bool fold_shows(const struct fold *fold, uint32_t node) { return fold->shown_at[node] == node; }

#endif
