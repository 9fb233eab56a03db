/* The messages of vhost-user, on a Unix socket. */
#ifndef VIRTIO_DEVICE_MESSAGE_H
#define VIRTIO_DEVICE_MESSAGE_H

#include <stdbool.h>
#include <stdint.h>

enum {
    MESSAGE_MAX_REGIONS = 8
};

enum message_request {
    GET_FEATURES = 1,
    SET_FEATURES = 2,
    SET_OWNER = 3,
    RESET_OWNER = 4,
    SET_MEM_TABLE = 5,
    SET_VRING_NUM = 8,
    SET_VRING_ADDR = 9,
    SET_VRING_BASE = 10,
    GET_VRING_BASE = 11,
    SET_VRING_KICK = 12,
    SET_VRING_CALL = 13,
    SET_VRING_ERR = 14,
    GET_PROTOCOL_FEATURES = 15,
    SET_PROTOCOL_FEATURES = 16,
    SET_VRING_ENABLE = 18,
    GET_CONFIG = 24
};

struct message_region {
    uint64_t guest_address, bytes, user_address, file_offset;
};

struct message {
    uint32_t request, payload_bytes;
    union { /* zero beyond `payload_bytes` */
        uint64_t word;
        struct {
            uint32_t queue, value;
        } state;
        struct {
            uint32_t queue, flags;
            uint64_t descriptors, device_area, driver_area; /* in the front end's own address space */
        } ring;
        struct {
            uint32_t count, padding;
            struct message_region regions[MESSAGE_MAX_REGIONS];
        } table;
        struct {
            uint32_t offset, bytes, flags;
            uint8_t data[256];
        } config;
    };
    int files[MESSAGE_MAX_REGIONS]; /* -1 where none came */
};

/* Makes the socket, waits for one front end, and removes the name again. */
int message_accept(const char *path);

/* False: the front end has gone. A malformed message ends the program. */
bool message_receive(int connection, struct message *message);

/* Sends the message back, with its payload as it now stands. */
void message_reply(int connection, const struct message *message, uint32_t payload_bytes);

/* Closes the files that are still in the message. */
void message_close(struct message *message);

#endif
