/* Warns of the options that can have no effect on any algorithm of this run. */
#ifndef FABRICSIM_UNHEEDED_H
#define FABRICSIM_UNHEEDED_H

#include "model.h"

void unheeded_warn(const struct options *options, const struct network *network, const struct traffic *traffic,
                   const struct models *models);

#endif
