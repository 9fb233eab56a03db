/* Slurm's topology.conf for a tree: lines of SwitchName=, with Nodes= or Switches=. It has no ports or rates, and does
 * not count parallel cables. */
#ifndef EXAMPLES_COMMON_SLURMFILE_H
#define EXAMPLES_COMMON_SLURMFILE_H

#include "topology.h"

bool slurmfile_begins(const char *line);
void slurmfile_read(struct topology *topology, struct lines *lines, char *first_line);

#endif
