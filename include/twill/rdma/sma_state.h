/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/sma_state.h 0.2: the types of a subnet management agent, and where it keeps a node's attributes.
 *
 * A part of sma.h, which is the header to include. Needs: mad.h.
 */
#ifndef TWILL_RDMA_SMA_STATE_H
#define TWILL_RDMA_SMA_STATE_H 200

#include "mad.h"
#if TWILL_RDMA_MAD_H + 0 != 200
#error "twill: sma_state.h 0.2 is mixed with a file of another release"
#endif

/* shared: the deadline of something that waits for nothing */
#ifndef TWILL_NEVER_NS
#if defined(__KERNEL__) || defined(__APPLE__) || defined(__OpenBSD__) /* the literal that is a uint64_t there */
#define TWILL_NEVER_NS 0xffffffffffffffffull
#else
#define TWILL_NEVER_NS 0xffffffffffffffffu
#endif
#endif
/* end shared */

#define TWILL_SMA_MAX_PORTS 254
#define TWILL_SMA_NO_PORT 255
#define TWILL_SMA_FIRST_MULTICAST_LID 0xc000 /* a local identifier (LID) from 1 to just below this is a port's */
#define TWILL_SMA_PERMISSIVE_LID 0xffff      /* "whoever is at the end of this cable" */

enum twill_sma_error {
    TWILL_SMA_OK = 0,
    TWILL_SMA_ERR_PORTS = 1,
    TWILL_SMA_ERR_GUID = 2,
    TWILL_SMA_ERR_LINK = 3,
    TWILL_SMA_ERR_TABLES = 4,
    TWILL_SMA_ERR_SIZE = 5,
    TWILL_SMA_ERR_ALIGNMENT = 6,
    TWILL_SMA_ERR_DISABLED = 7,
};

/* The attributes of the subnet classes that the agent knows. */
enum twill_sma_attribute {
    TWILL_SMA_NOTICE = 0x02,
    TWILL_SMA_NODE_DESCRIPTION = 0x10,
    TWILL_SMA_NODE_INFO = 0x11,
    TWILL_SMA_SWITCH_INFO = 0x12,
    TWILL_SMA_GUID_INFO = 0x14,
    TWILL_SMA_PORT_INFO = 0x15,
    TWILL_SMA_PKEY_TABLE = 0x16,
    TWILL_SMA_SL2VL_TABLE = 0x17,
    TWILL_SMA_VLARB_TABLE = 0x18,
    TWILL_SMA_LINEAR_FORWARDING_TABLE = 0x19,    /* LFT */
    TWILL_SMA_MULTICAST_FORWARDING_TABLE = 0x1b, /* MFT */
    TWILL_SMA_SM_INFO = 0x20,
};

/*   Down --training--> Init --Set--> Armed --Set--> Active      A Set or a lost link leads back to Down.
 * Subnet management passes from Init on. Other packets are taken from Armed on, and sent when Active. */
enum twill_sma_state {
    TWILL_SMA_DOWN = 1,
    TWILL_SMA_INIT = 2,
    TWILL_SMA_ARMED = 3,
    TWILL_SMA_ACTIVE = 4,
};

enum twill_sma_physical_state {
    TWILL_SMA_SLEEP = 1,
    TWILL_SMA_POLLING = 2,
    TWILL_SMA_DISABLED = 3,
    TWILL_SMA_LINK_UP = 5,
};

enum twill_sma_width {
    TWILL_SMA_1X = 0x01,
    TWILL_SMA_4X = 0x02,
    TWILL_SMA_8X = 0x04,
    TWILL_SMA_12X = 0x08,
    TWILL_SMA_2X = 0x10,
};

enum twill_sma_speed {
    TWILL_SMA_SDR = 0x01,
    TWILL_SMA_DDR = 0x02,
    TWILL_SMA_QDR = 0x04,
    TWILL_SMA_FDR = 0x10, /* from here on, PortInfo's extended speeds */
    TWILL_SMA_EDR = 0x20,
    TWILL_SMA_HDR = 0x40,
    TWILL_SMA_NDR = 0x80,
};

/* Start from a preset of sma.h. An end port is one with an address: each port of an adapter, and port 0 of a switch,
 * which is the switch's own processor. */
struct twill_sma_config {
    bool is_switch;
    uint8_t ports;        /* those with a socket, 1 to 254 */
    uint64_t node_guid;   /* not 0. It is also that of a switch's port 0 */
    uint64_t system_guid; /* shared by the nodes of one chassis; 0: node_guid */
    /* One for each port of an adapter, read only during init. NULL: node_guid plus the port's number. */
    const uint64_t *port_guids;
    uint32_t vendor_id, revision; /* the former has 24 bits */
    uint16_t device_id;

    uint8_t widths, speeds; /* all that a port supports, as masks; the speeds include SDR */
    uint16_t mtu_bytes;     /* 256, 512, 1024, 2048 or 4096 */
    uint8_t data_vls;       /* 1, 2, 4, 8 or 15 */
    uint8_t vlarb_entries;  /* in each of a port's two tables, up to 64; at least data_vls, if that is over 1 */
    uint16_t pkeys;         /* partition keys of each port, at least 1 */

    /* A switch's. An adapter has 0 for all three. */
    uint16_t unicast_lids;   /* LinearFDBCap: a multiple of 64, up to 49,152 */
    uint16_t multicast_lids; /* MulticastFDBCap: a multiple of 32, up to 16,384 */
    bool enhanced_port_0;    /* port 0 has states and lanes, as an adapter's has; otherwise it is always Active */

    bool deliver_vendor_attributes; /* those from 0xFF00 on go to the caller, instead of being refused */
};

/* A packet's port at this node, and the addresses in its local route header (LRH). */
struct twill_sma_address {
    uint8_t port;
    uint16_t slid, dlid;
};

enum twill_sma_action {
    TWILL_SMA_DROP = 0,
    TWILL_SMA_SEND = 1,    /* transmit the MAD on VL15 of address.port, with those LIDs */
    TWILL_SMA_DELIVER = 2, /* give it to the software on that end port: an answer, or a matter for a subnet manager */
};

/* What a Set wrote, for hardware that keeps a copy. */
enum twill_sma_change {
    TWILL_SMA_UNCHANGED = 0,
    TWILL_SMA_CHANGED_PORT = 1,      /* see twill_sma_query_port, and the high limit of twill_sma_query_arbitration */
    TWILL_SMA_CHANGED_LINK = 2,      /* the same; once the answer has left, drop the link, and report that */
    TWILL_SMA_CHANGED_PKEYS = 3,     /* see twill_sma_pkey */
    TWILL_SMA_CHANGED_LANES = 4,     /* see twill_sma_query_arbitration */
    TWILL_SMA_CHANGED_UNICAST = 5,   /* the 64 LIDs from first_lid; see twill_sma_forward */
    TWILL_SMA_CHANGED_MULTICAST = 6, /* the 32 LIDs from first_lid; see twill_sma_forwards_multicast */
    TWILL_SMA_CHANGED_SWITCH = 7,    /* SwitchInfo, which has the highest LID of each table */
};

struct twill_sma_result {
    enum twill_sma_action action;
    struct twill_sma_address address;
    enum twill_sma_change change;
    uint8_t changed_port;
    uint16_t first_lid;
    bool reregister; /* the manager asks that port's clients to join their groups again (ClientReregister) */
};

/* The part of PortInfo that a port's other hardware and software need. */
struct twill_sma_port_info {
    enum twill_sma_state state;
    enum twill_sma_physical_state physical_state;
    uint8_t enabled_widths, enabled_speeds; /* masks, for training */
    uint8_t width, speed;                   /* of the last training */
    uint8_t data_vls;                       /* OperationalVLs */
    uint16_t mtu_bytes;                     /* NeighborMTU */

    /* Every port of a switch shows those of port 0. */
    uint64_t guid, gid_prefix;
    uint16_t lid, sm_lid; /* 0 until a manager has come */
    uint8_t lmc, sm_sl;   /* the port answers to 2^lmc LIDs */
    uint32_t capabilities;
};

struct twill_sma_vlarb_entry {
    uint8_t vl, weight_blocks;
};

/* Each field can be copied into its namesake in the config of link/vlarb.h; the last is for twill_vlarb_init_capped. */
struct twill_sma_arbitration {
    uint8_t max_vls, high_limit;
    uint8_t sl2vl[16];
    struct twill_sma_vlarb_entry high[64], low[64];
    uint8_t table_entries;
};

/* They wrap. */
struct twill_sma_counters {
    uint32_t answered;     /* with status 0 */
    uint32_t refused;      /* with another status */
    uint32_t malformed;    /* dropped: short, of another class or version, or with a path that cannot be */
    uint32_t unroutable;   /* dropped: no such port, no link, or no route to the LID */
    uint32_t unauthorised; /* dropped: the wrong M_Key */
};

struct twill_sma_port_ {
    uint8_t info[64]; /* PortInfo, as it is sent */
    uint64_t guid;
    uint64_t state_id; /* the transaction that last changed the state, to know a repeat of it */
    uint64_t lease_end_ns, trap_due_ns;
    uint8_t bad_key[20]; /* the details of trap 256 */
    uint32_t trap_id;
    uint8_t waiting_traps, sent_trap; /* TWILL_SMA_TRAP_x_ */
    uint8_t falls_to;                 /* the physical state that a Set has asked for, once the link is down; or 0 */
    bool renamed;
};

/* Read `config` and `counters`; the rest is private. */
struct twill_sma {
    struct twill_sma_config config;
    struct twill_sma_counters counters;

    struct twill_sma_port_ *ports_;
    uint8_t *pkeys_, *vlarb_, *sl2vl_, *unicast_, *multicast_; /* in the byte order of the wire */
    /* The forwarding tables are large and mostly empty, so their memory is not touched until a Set reaches it. */
    uint16_t unicast_written_lids_, multicast_written_lids_;
    uint8_t switch_info_[20];
    uint8_t description_[64];
};

/* ---- Implementation ---- */

#define TWILL_SMA_TRAP_LINK_ 1         /* 128: a link of this switch went down, or reached Init */
#define TWILL_SMA_TRAP_CAPABILITIES_ 2 /* 144: a capability or the description changed */
#define TWILL_SMA_TRAP_KEY_ 4          /* 256: a wrong M_Key */

/* A subnet management packet (SMP), in bytes. */
#define TWILL_SMA_HOP_POINTER_AT_ 6
#define TWILL_SMA_HOP_COUNT_AT_ 7
#define TWILL_SMA_KEY_AT_ 24
#define TWILL_SMA_DR_SLID_AT_ 32
#define TWILL_SMA_DR_DLID_AT_ 34
#define TWILL_SMA_DATA_AT_ 64
#define TWILL_SMA_INITIAL_PATH_AT_ 128
#define TWILL_SMA_RETURN_PATH_AT_ 192
#define TWILL_SMA_DATA_BYTES_ 64

/* Fields of PortInfo, as the first bit times 128 plus the width. */
#define TWILL_SMA_FIELD_(first_bit, bits) ((first_bit)*128u + (bits))
#define TWILL_SMA_GID_PREFIX_AT_ 8
#define TWILL_SMA_LID_ TWILL_SMA_FIELD_(128, 16)
#define TWILL_SMA_SM_LID_ TWILL_SMA_FIELD_(144, 16)
#define TWILL_SMA_CAPABILITIES_ TWILL_SMA_FIELD_(160, 32)
#define TWILL_SMA_LEASE_SECONDS_ TWILL_SMA_FIELD_(208, 16)
#define TWILL_SMA_LOCAL_PORT_ TWILL_SMA_FIELD_(224, 8)
#define TWILL_SMA_WIDTH_ENABLED_ TWILL_SMA_FIELD_(232, 8)
#define TWILL_SMA_WIDTH_SUPPORTED_ TWILL_SMA_FIELD_(240, 8)
#define TWILL_SMA_WIDTH_ACTIVE_ TWILL_SMA_FIELD_(248, 8)
#define TWILL_SMA_SPEED_SUPPORTED_ TWILL_SMA_FIELD_(256, 4)
#define TWILL_SMA_STATE_ TWILL_SMA_FIELD_(260, 4)
#define TWILL_SMA_PHYSICAL_STATE_ TWILL_SMA_FIELD_(264, 4)
#define TWILL_SMA_DOWN_DEFAULT_ TWILL_SMA_FIELD_(268, 4)
#define TWILL_SMA_PROTECTION_ TWILL_SMA_FIELD_(272, 2)
#define TWILL_SMA_LMC_ TWILL_SMA_FIELD_(277, 3)
#define TWILL_SMA_SPEED_ACTIVE_ TWILL_SMA_FIELD_(280, 4)
#define TWILL_SMA_SPEED_ENABLED_ TWILL_SMA_FIELD_(284, 4)
#define TWILL_SMA_NEIGHBOR_MTU_ TWILL_SMA_FIELD_(288, 4)
#define TWILL_SMA_SM_SL_ TWILL_SMA_FIELD_(292, 4)
#define TWILL_SMA_VL_CAP_ TWILL_SMA_FIELD_(296, 4)
#define TWILL_SMA_HIGH_LIMIT_ TWILL_SMA_FIELD_(304, 8)
#define TWILL_SMA_HIGH_CAP_ TWILL_SMA_FIELD_(312, 8)
#define TWILL_SMA_LOW_CAP_ TWILL_SMA_FIELD_(320, 8)
#define TWILL_SMA_MTU_CAP_ TWILL_SMA_FIELD_(332, 4)
#define TWILL_SMA_STALL_AND_HEAD_LIFE_ TWILL_SMA_FIELD_(336, 8)
#define TWILL_SMA_OPERATIONAL_VLS_ TWILL_SMA_FIELD_(344, 4)
#define TWILL_SMA_ENFORCE_INBOUND_ TWILL_SMA_FIELD_(348, 1)
#define TWILL_SMA_ENFORCE_OUTBOUND_ TWILL_SMA_FIELD_(349, 1)
#define TWILL_SMA_KEY_VIOLATIONS_ TWILL_SMA_FIELD_(352, 16)
#define TWILL_SMA_PKEY_VIOLATIONS_ TWILL_SMA_FIELD_(368, 16)
#define TWILL_SMA_GUID_CAP_ TWILL_SMA_FIELD_(400, 8)
#define TWILL_SMA_REREGISTER_ TWILL_SMA_FIELD_(408, 1)
#define TWILL_SMA_SUBNET_TIMEOUT_ TWILL_SMA_FIELD_(411, 5)
#define TWILL_SMA_RESPONSE_TIME_ TWILL_SMA_FIELD_(419, 5)
#define TWILL_SMA_ERROR_THRESHOLDS_ TWILL_SMA_FIELD_(424, 8)
#define TWILL_SMA_CAPABILITIES_2_ TWILL_SMA_FIELD_(480, 16)
#define TWILL_SMA_EXTENDED_ACTIVE_ TWILL_SMA_FIELD_(496, 4)
#define TWILL_SMA_EXTENDED_SUPPORTED_ TWILL_SMA_FIELD_(500, 4)
#define TWILL_SMA_EXTENDED_ENABLED_ TWILL_SMA_FIELD_(507, 5)

/* Fields of SwitchInfo. */
#define TWILL_SMA_UNICAST_CAP_ TWILL_SMA_FIELD_(0, 16)
#define TWILL_SMA_MULTICAST_CAP_ TWILL_SMA_FIELD_(32, 16)
#define TWILL_SMA_UNICAST_TOP_ TWILL_SMA_FIELD_(48, 16)
#define TWILL_SMA_DEFAULT_PORTS_AND_LIFE_ TWILL_SMA_FIELD_(64, 29)
#define TWILL_SMA_PORT_STATE_CHANGE_ TWILL_SMA_FIELD_(93, 1)
#define TWILL_SMA_ENFORCEMENT_CAP_ TWILL_SMA_FIELD_(112, 16)
#define TWILL_SMA_CAN_ENFORCE_ TWILL_SMA_FIELD_(128, 2)
#define TWILL_SMA_ENHANCED_PORT_0_ TWILL_SMA_FIELD_(132, 1)
#define TWILL_SMA_MULTICAST_TOP_ TWILL_SMA_FIELD_(144, 16)

/* Bits of CapabilityMask, and of CapabilityMask2. */
#define TWILL_SMA_IS_SM_ 0x2u
#define TWILL_SMA_HAS_TRAPS_ 0x8u
#define TWILL_SMA_HAS_SL_MAPPING_ 0x40u
#define TWILL_SMA_HAS_SYSTEM_GUID_ 0x800u
#define TWILL_SMA_HAS_EXTENDED_SPEEDS_ 0x4000u
#define TWILL_SMA_HAS_CAPABILITIES_2_ 0x8000u
#define TWILL_SMA_HAS_CAPABILITY_NOTICE_ 0x400000u
#define TWILL_SMA_HAS_REREGISTRATION_ 0x2000000u
#define TWILL_SMA_HAS_OTHER_NOTICE_ 0x4000000u
#define TWILL_SMA_HAS_MULTICAST_TOP_ 0x40000000u
#define TWILL_SMA_HAS_2X_ 0x10u
#define TWILL_SMA_HAS_HDR_ 0x20u
#define TWILL_SMA_HAS_NDR_ 0x400u

/* No field has over 32 bits. */
TWILL_PRIVATE uint32_t twill_sma_get_(const uint8_t *attribute, unsigned field)
{
    return (uint32_t)twill_mad_get_bits(attribute, field / 128, field % 128);
}

TWILL_PRIVATE void twill_sma_set_(uint8_t *attribute, unsigned field, uint32_t value)
{
    twill_mad_set_bits(attribute, field / 128, field % 128, value);
}

TWILL_PRIVATE bool twill_sma_has_port_(const struct twill_sma *sma, uint32_t port)
{
    return port <= sma->config.ports && (port || sma->config.is_switch);
}

TWILL_PRIVATE size_t twill_sma_slot_(const struct twill_sma *sma, unsigned port)
{
    TWILL_ASSERT(twill_sma_has_port_(sma, port));
    return port - !sma->config.is_switch;
}

TWILL_PRIVATE struct twill_sma_port_ *twill_sma_port_at_(const struct twill_sma *sma, unsigned port)
{
    return &sma->ports_[twill_sma_slot_(sma, port)];
}

/* The end port that has the address and the M_Key of a port. */
TWILL_PRIVATE uint8_t twill_sma_end_number_(const struct twill_sma *sma, unsigned port)
{
    return (uint8_t)(sma->config.is_switch ? 0 : port);
}

TWILL_PRIVATE struct twill_sma_port_ *twill_sma_end_(const struct twill_sma *sma, unsigned port)
{
    return twill_sma_port_at_(sma, twill_sma_end_number_(sma, port));
}

TWILL_PRIVATE bool twill_sma_is_linked_(const struct twill_sma_port_ *port)
{
    return twill_sma_get_(port->info, TWILL_SMA_STATE_) != TWILL_SMA_DOWN;
}

TWILL_PRIVATE uint8_t *twill_sma_pkeys_(const struct twill_sma *sma, unsigned port)
{
    return sma->pkeys_ + twill_sma_slot_(sma, port) * 2 * sma->config.pkeys;
}

TWILL_PRIVATE uint8_t *twill_sma_vlarb_(const struct twill_sma *sma, unsigned port, bool high)
{
    return sma->vlarb_ + (twill_sma_slot_(sma, port) * 2 + high) * 2 * sma->config.vlarb_entries;
}

/* A switch has a map for each pair of ports, and an adapter one for each port. */
TWILL_PRIVATE uint8_t *twill_sma_sl2vl_(const struct twill_sma *sma, unsigned in_port, unsigned out_port)
{
    size_t row = sma->config.is_switch ? twill_sma_slot_(sma, in_port) * (sma->config.ports + 1u) : 0;
    return sma->sl2vl_ + (row + twill_sma_slot_(sma, out_port)) * 8;
}

/* The 16-bit masks that a multicast LID has: one for ports 0 to 15, and so on. */
TWILL_PRIVATE size_t twill_sma_multicast_masks_(const struct twill_sma *sma) { return sma->config.ports / 16u + 1; }

/* PortInfo codes 1, 2, 4, 8 and 15 lanes, and MTUs of 256 to 4096 bytes, as 1 to 5. */
TWILL_PRIVATE uint8_t twill_sma_lanes_(uint32_t code) { return (uint8_t)(code == 5 ? 15 : 1u << code >> 1); }
TWILL_PRIVATE uint16_t twill_sma_mtu_bytes_(uint32_t code) { return (uint16_t)(128u << code); }

#endif
