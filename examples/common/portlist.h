/* The listings of an InfiniBand fabric that have a line for each port: those of `ibnetdiscover -p` and `iblinkinfo`
 * (also with -l), and OpenSM's opensm-subnet.lst. Programs use topology.h. */
#ifndef EXAMPLES_COMMON_PORTLIST_H
#define EXAMPLES_COMMON_PORTLIST_H

#include "netfile.h"

bool portlist_begins(const char *line);
/* As netfile_read does. */
void portlist_read(struct netfile *file, struct lines *lines, char *first_line);

#endif
