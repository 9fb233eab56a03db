/* What the fabric's process and the programs attached to it say to each other. A connection to its Unix socket asks
 * one thing. If that is to open a port, the rest goes through a channel, and the socket only tells when an end has
 * gone.
 */
#ifndef SUBNET_PROTOCOL_H
#define SUBNET_PROTOCOL_H

#include <infiniband/umad.h>
#include <stdbool.h>

#define SUBNET_FOLDER_VARIABLE "TWILL_SUBNET"    /* the folder of the socket */
#define SUBNET_NODE_VARIABLE "TWILL_SUBNET_NODE" /* the node on which a program runs */
#define SUBNET_SOCKET "socket"
#define SUBNET_ISSM "issm"

enum {
    FRAME_LEAST_BYTES = 256, /* shorter data is padded, so that there is always room for a MAD */
    FRAME_MOST_BYTES = 1 << 30,
    SUBNET_PKEYS = 32
};

enum frame_kind {
    FRAME_MAD,        /* either way, through a channel */
    FRAME_UNREGISTER, /* likewise, towards the fabric */
    /* Each of these is the first frame of a connection, and draws a reply whose status is an errno value. */
    FRAME_DESCRIBE, /* the node's name; the reply is a struct adapter */
    FRAME_OPEN,     /* the same, and `agent` is the port's number; the reply's `agent` names the open port */
    FRAME_REGISTER, /* a struct registration; the reply's `agent` is the new one */
    FRAME_COMMAND   /* the node's name and the words, each ending in 0; the reply is text, and an exit status */
};

/* The data follows. */
struct frame {
    uint32_t kind, bytes;
    uint32_t agent, status;
    int32_t timeout_ms, retries;
    ib_mad_addr_t address;
};

struct registration {
    uint64_t methods[2]; /* of the requests that it takes */
    uint32_t open_port, oui;
    uint8_t management_class, class_version;
    bool rmpp; /* it sends and takes tables as single long messages */
};

struct adapter {
    bool is_switch; /* then it has port 0 alone */
    uint32_t ports, firmware_version;
    uint64_t node_guid;
    struct adapter_port {
        uint64_t guid, gid_prefix;
        uint32_t lid, lmc, sm_lid, sm_sl, state, physical_state, gbps, capabilities;
        uint16_t pkeys[SUBNET_PKEYS];
    } port[UMAD_CA_MAX_PORTS];
};

static inline size_t frame_data_bytes(const struct frame *frame)
{
    return frame->bytes < FRAME_LEAST_BYTES ? FRAME_LEAST_BYTES : frame->bytes;
}

#endif
