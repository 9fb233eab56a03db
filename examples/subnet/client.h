/* The fabric's end of a connection. It never blocks: what a program has not read yet waits in memory. */
#ifndef SUBNET_CLIENT_H
#define SUBNET_CLIENT_H

#include "protocol.h"
#include "umad/channel.h"

struct buffer {
    uint8_t *data;
    size_t start, end, capacity;
};

struct client {
    struct client *next;
    int socket;
    bool ended, behind;
    struct channel channel; /* once it has opened a port */
    struct buffer input, output;
    struct open_port *port; /* kernel.h's; NULL until it opens one */
};

/* Looks whether the program at the end of a channel has gone. What it wrote before can still be read. */
void client_check_end(struct client *client);

/* Takes what has come; false if that was nothing. Frames from before are no longer valid. */
bool client_read(struct client *client);
/* The data of the next whole frame, which the caller may change; or NULL. */
uint8_t *client_next_frame(struct client *client, struct frame *frame);

/* A program that has stopped reading loses what comes after 64 MiB. */
void client_queue(struct client *client, const struct frame *frame, const void *data);
/* False if some is left that waits for room in the socket. */
bool client_flush(struct client *client);

void client_free(struct client *client);

#endif
