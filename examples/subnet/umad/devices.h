#ifndef SUBNET_UMAD_DEVICES_H
#define SUBNET_UMAD_DEVICES_H

#include "../protocol.h"

/* Describes this program's node, and gives the port that libibumad's arguments mean, or a negative errno value. */
int devices_find_port(struct adapter *adapter, const char *name, int port);

#endif
