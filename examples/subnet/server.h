/* The fabric's process: it serves the programs that attach, until its one child ends. */
#ifndef SUBNET_SERVER_H
#define SUBNET_SERVER_H

#include <sys/types.h>

#include "fabric.h"

/* `signals` is a signalfd that includes SIGCHLD; the others are passed on to the child. Gives the child's status as a
 * shell would. */
int server_run(struct fabric *fabric, int listener, int signals, pid_t child);

uint64_t server_clock_ns(void);

#endif
