/* Files of flows: htsim's connection matrices, and the flow files of the HPCC and SimAI simulators.
 *
 *     Nodes 128                                  2
 *     Connections 1                              SRC DST PRIORITY PORT BYTES START_SECONDS
 *     0->13 start MICROSECONDS size BYTES        2 1 3 100 200000000 2
 */
#ifndef FABRICSIM_MATRIX_H
#define FABRICSIM_MATRIX_H

#include "traffic.h"

void matrix_read(struct traffic *traffic, struct network *network, const struct options *options, const char *path);

/* The name of the fat tree that has the matrix's count of Nodes, as htsim would build it; or NULL. */
const char *matrix_topology(const char *path);

#endif
