/* A training step of a transformer, split as Megatron-LM splits it (Narayanan et al., SC 2021), in two-byte numbers. */
#ifndef FABRICSIM_TRAIN_H
#define FABRICSIM_TRAIN_H

#include "workload.h"

/* Whether a --traffic is train:SIZE,SETTING... */
bool train_is_pattern(const char *text);
void train_build(struct workload *workload, const char *text);

#endif
