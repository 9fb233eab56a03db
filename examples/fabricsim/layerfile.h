/* The workload files of SimAI and AICB: a header, a count of layers, and for each layer
 *
 *     NAME -1  NS OPERATION BYTES  NS OPERATION BYTES  NS OPERATION BYTES  UPDATE_NS
 *              forward             input gradient      weight gradient
 */
#ifndef FABRICSIM_LAYERFILE_H
#define FABRICSIM_LAYERFILE_H

#include "words.h"
#include "workload.h"

bool layerfile_begins(const char *word);
void layerfile_read(struct workload *workload, struct words *words);

#endif
