/* The topology files of the HPCC simulator and its descendants. The first line is one of
 *
 *     NODES SWITCHES LINKS                                        HPCC, DCQCN, ConWeave
 *     NODES SWITCHES LEAF_SWITCHES LINKS [HOST_BPS FABRIC_BPS]    ns3-datacenter
 *     NODES GPUS_PER_SERVER NVSWITCHES SWITCHES LINKS GPU_TYPE    SimAI
 *
 * Then come the numbers of the switches, NVSwitches first, and for each link: A B 100Gbps 0.001ms LOSS.
 */
#ifndef EXAMPLES_COMMON_LINKFILE_H
#define EXAMPLES_COMMON_LINKFILE_H

#include "topology.h"

bool linkfile_begins(const char *line);
void linkfile_read(struct topology *topology, struct lines *lines, char *first_line);

#endif
