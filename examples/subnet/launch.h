/* Gives a fabric a folder and a socket, and starts a program whose libibumad leads there. */
#ifndef SUBNET_LAUNCH_H
#define SUBNET_LAUNCH_H

#include "fabric.h"

/* Serves the fabric while the command runs on the node, or the demonstration if there is no command. Gives its status.
 */
int launch_fabric(struct fabric *fabric, const struct node *node, char **command);

/* Becomes the command. As a shell does, it exits with 127 if there is none such, and 126 if it cannot be run. */
__attribute__((noreturn)) void launch_command(char **command);

#endif
