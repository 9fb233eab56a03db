/* The commands that act on the fabric itself, as hands in the machine room would. They run in its process. */
#ifndef SUBNET_COMMANDS_H
#define SUBNET_COMMANDS_H

#include <stdio.h>

#include "fabric.h"

/* `words` is the asker's node, the command and its arguments, each ending in 0. Gives an exit status; with status 2,
 * the text is a complaint. */
int commands_run(struct fabric *fabric, const char *words, size_t bytes, FILE *out);

#endif
