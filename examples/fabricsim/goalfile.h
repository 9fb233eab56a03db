/* GOAL, the text format of LogGOPSim's schedules:
 *
 *     num_ranks 2
 *     rank 0 {
 *     work: calc 50000                         nanoseconds; also cpu N
 *     out: send 1000000b to 1 tag 3            or recv ... from RANK, where -1 is any rank or tag
 *     out requires work                        or irequires, which waits only for the start
 *     }
 */
#ifndef FABRICSIM_GOALFILE_H
#define FABRICSIM_GOALFILE_H

#include "words.h"
#include "workload.h"

bool goalfile_begins(const char *word);
void goalfile_read(struct workload *workload, struct words *words);

#endif
