/* The flow files of the ns-3 simulators: a count, and then for each flow one of
 *
 *     SRC DST PRIORITY PORT BYTES START_SECONDS                 HPCC, SimAI
 *     SRC DST PRIORITY BYTES START_SECONDS                      ConWeave
 *     SRC DST PRIORITY PACKETS START_SECONDS STOP_SECONDS       DCQCN, with packets of 1000 bytes
 */
#ifndef FABRICSIM_FLOWFILE_H
#define FABRICSIM_FLOWFILE_H

#include "traffic.h"

void flowfile_read(struct traffic *traffic, const struct network *network, const struct options *options,
                   struct lines *lines, char *first_line);

#endif
