/* htsim's topology files: Nodes, Tiers and Podsize, and then for each Tier its radices, rate and delays. */
#ifndef EXAMPLES_COMMON_TIERFILE_H
#define EXAMPLES_COMMON_TIERFILE_H

#include "topology.h"

bool tierfile_begins(const char *line);
void tierfile_read(struct topology *topology, struct lines *lines, char *first_line);

#endif
