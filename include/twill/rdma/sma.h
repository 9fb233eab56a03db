/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/sma.h 0.2: the subnet management agent (SMA) of an InfiniBand adapter or switch.
 *
 * A subnet manager (SM), such as OpenSM, finds each node, gives it addresses, fills its tables and brings its ports up,
 * all with subnet management packets (SMPs) on QP 0. This is the side that answers. Give it every SMP that arrives; it
 * rewrites the MAD in place, says where that goes next, and says what the manager changed.
 *
 *     struct twill_sma_config config = twill_sma_config_adapter(0x0200000000000100, 1);
 *     config.pkeys = 16;
 *     config.vlarb_entries = 8;
 *     static uint64_t memory[TWILL_SMA_ADAPTER_BYTES(1, 16, 8) / 8];
 *     struct twill_sma sma;
 *     if (twill_sma_init(&sma, memory, sizeof memory, config) ||
 *         twill_sma_on_link_up(&sma, 1, TWILL_SMA_4X, TWILL_SMA_EDR))
 *         return 1;
 *
 *     uint8_t mad[TWILL_MAD_BYTES];                     // a manager at LID 5 asks who is there
 *     struct twill_mad_header header = twill_mad_request(TWILL_MAD_CLASS_SUBNET, TWILL_SMA_NODE_INFO, 7);
 *     twill_mad_build(mad, &header);
 *     struct twill_sma_address from = {.port = 1, .slid = 5, .dlid = TWILL_SMA_PERMISSIVE_LID};
 *
 *     struct twill_sma_result result = twill_sma_on_mad(&sma, 0, mad, sizeof mad, from);
 *     assert(result.action == TWILL_SMA_SEND && result.address.port == 1 && result.address.dlid == 5);
 *     assert(twill_mad_get_bits(mad + 64, 96, 64) == config.node_guid);
 *
 * It has directed, LID and combined routes; NodeInfo, SwitchInfo and PortInfo; P_Key, SL-to-VL and VL arbitration
 * tables; the linear and multicast forwarding tables (LFT, MFT); M_Key with its lease; and traps 128, 144 and 256.
 * The layouts are those that OpenSM and infiniband-diags use. The rules are from memory of chapter 14 of the InfiniBand
 * specification: those tools work with them, and no hardware was compared.
 *
 * Needs: sma_state.h (the types), sma_attributes.h and mad.h. Threads: one per struct. Knobs: TWILL_API, TWILL_ASSERT.
 */
#ifndef TWILL_RDMA_SMA_H
#define TWILL_RDMA_SMA_H 200
#define TWILL_SMA_RELEASE 200

#include "sma_attributes.h"
#if TWILL_RDMA_SMA_ATTRIBUTES_H + 0 != 200
#error "twill: sma.h 0.2 is mixed with a file of another release"
#endif

/* -- Set-up -- */

/* Ports of 1x and 4x, SDR to EDR, with an MTU of 4096, 8 lanes, 8 arbitration entries and 32 P_Keys. A switch forwards
 * all 49,151 unicast LIDs and 1,024 multicast ones. Set the vendor and device to your own. */
TWILL_API struct twill_sma_config twill_sma_config_adapter(uint64_t node_guid, uint8_t ports);
TWILL_API struct twill_sma_config twill_sma_config_switch(uint64_t node_guid, uint8_t ports);
TWILL_API const char *twill_sma_strerror(enum twill_sma_error error);

/* Bytes of memory for the ports and tables, a multiple of 8. The function gives 0 for a bad config. */
TWILL_API size_t twill_sma_size(struct twill_sma_config config);
#define TWILL_SMA_ADAPTER_BYTES(ports, pkeys, vlarb_entries) \
    (((ports) * (TWILL_SMA_PORT_BYTES_(pkeys, vlarb_entries) + 8) + 7) / 8 * 8)
#define TWILL_SMA_SWITCH_BYTES(ports, pkeys, vlarb_entries, unicast_lids, multicast_lids) \
    ((((ports) + 1ul) * (TWILL_SMA_PORT_BYTES_(pkeys, vlarb_entries) + 8 * ((ports) + 1ul)) + (unicast_lids) + \
      2 * ((ports) / 16 + 1ul) * (multicast_lids) + 7) / \
     8 * 8)
#define TWILL_SMA_PORT_BYTES_(pkeys, vlarb_entries) (128ul + 2ul * (pkeys) + 4ul * (vlarb_entries))

/* A node as at power-on, in memory aligned to 8 bytes: no link, no LID, the default partition, and SL n on lane n with
 * equal weights. A refusal leaves a node without ports, which drops every packet. */
TWILL_API enum twill_sma_error twill_sma_init(struct twill_sma *sma, void *memory, size_t memory_bytes,
                                              struct twill_sma_config config);

/* -- Packets -- */

/* Takes an SMP from the wire, of any content, whether it is for this node or passes through. O(1), except for the
 * first Set of a distant block of a forwarding table, which clears those before it. */
TWILL_API struct twill_sma_result twill_sma_on_mad(struct twill_sma *sma, uint64_t now_ns, uint8_t *mad, size_t bytes,
                                                   struct twill_sma_address from);

/* Takes an SMP that software on an end port sends: a manager's or a tool's request, or an answer to one that was
 * delivered. `dlid` is ignored where the path starts with a directed part. */
TWILL_API struct twill_sma_result twill_sma_submit(struct twill_sma *sma, uint64_t now_ns, uint8_t *mad, size_t bytes,
                                                   uint8_t port, uint16_t dlid);

/* Writes a trap that is due; the action is TWILL_SMA_DROP when none is left that can be sent. A trap is repeated after
 * each SubnetTimeout until the manager represses it, and waits while the port knows no manager. O(end ports). */
TWILL_API struct twill_sma_result twill_sma_next_trap(struct twill_sma *sma, uint64_t now_ns,
                                                      uint8_t mad[TWILL_MAD_BYTES]);
/* When to call that next, which may be in the past; or TWILL_NEVER_NS. Any call that changes the node may move it. */
TWILL_API uint64_t twill_sma_deadline_ns(const struct twill_sma *sma);

/* -- What the node's other parts report -- */

/* Training has ended, at one of the enabled widths and speeds: the port is in Init. Refused on a disabled port. */
TWILL_API enum twill_sma_error twill_sma_on_link_up(struct twill_sma *sma, uint8_t port, enum twill_sma_width width,
                                                    enum twill_sma_speed speed);
/* The link has failed, or was dropped because a Set asked so. The physical state then says whether to train again. True
 * if the link had been up, which is what LinkDowned counts. */
TWILL_API bool twill_sma_on_link_down(struct twill_sma *sma, uint8_t port);

/* A subnet manager has started or stopped on an end port (IsSM). Only while one runs is SMInfo delivered. */
TWILL_API void twill_sma_set_manager(struct twill_sma *sma, uint8_t port, bool running);
/* The NodeDescription, in UTF-8. It is cut between characters to 64 bytes. */
TWILL_API void twill_sma_set_description(struct twill_sma *sma, const char *text, size_t text_bytes);

/* -- What the manager has set, for the data path. Ports must exist. All but the searches for a P_Key are O(1). -- */

TWILL_API struct twill_sma_port_info twill_sma_query_port(const struct twill_sma *sma, uint8_t port);
TWILL_API enum twill_sma_state twill_sma_port_state(const struct twill_sma *sma, uint8_t port);
/* Is this LID one of the port's own, or its switch's? */
TWILL_API bool twill_sma_has_lid(const struct twill_sma *sma, uint8_t port, uint16_t lid);

/* The port by which a switch sends a unicast LID, 0 for itself, or TWILL_SMA_NO_PORT. An entry counts only once the
 * manager has raised SwitchInfo's LinearFDBTop to it. */
TWILL_API uint8_t twill_sma_forward(const struct twill_sma *sma, uint16_t dlid);
/* Does a copy of a multicast packet leave by this port? The caller leaves out the one by which it came. */
TWILL_API bool twill_sma_forwards_multicast(const struct twill_sma *sma, uint16_t dlid, uint8_t port);

/* The lane of a service level from 0 to 15, where lane 15 means: drop the packet. And all the tables for packets that
 * leave by `out_port`. An adapter ignores `in_port`. */
TWILL_API uint8_t twill_sma_map_sl(const struct twill_sma *sma, uint8_t in_port, uint8_t out_port, unsigned sl);
TWILL_API void twill_sma_query_arbitration(const struct twill_sma *sma, uint8_t in_port, uint8_t out_port,
                                           struct twill_sma_arbitration *arbitration);

/* An entry of a port's P_Key table; 0 beyond its end. */
TWILL_API uint16_t twill_sma_pkey(const struct twill_sma *sma, uint8_t port, uint16_t index);
/* The entry by which an end port takes a packet with this P_Key: of the same partition, and one of the two a full
 * member. Otherwise -1, and P_KeyViolations counts it. */
TWILL_API int32_t twill_sma_match_pkey(struct twill_sma *sma, uint8_t port, uint16_t pkey);
/* May such a packet enter, or leave, a switch by this port? True where the manager has not asked for enforcement. */
TWILL_API bool twill_sma_pkey_may_enter(const struct twill_sma *sma, uint8_t port, uint16_t pkey);
TWILL_API bool twill_sma_pkey_may_leave(const struct twill_sma *sma, uint8_t port, uint16_t pkey);

/* ---- Implementation ---- */

/* -- Set-up -- */

TWILL_API struct twill_sma_config twill_sma_config_adapter(uint64_t node_guid, uint8_t ports)
{
    struct twill_sma_config config;
    __builtin_memset(&config, 0, sizeof config);
    config.ports = ports;
    config.node_guid = node_guid;
    config.widths = TWILL_SMA_1X | TWILL_SMA_4X;
    config.speeds = TWILL_SMA_SDR | TWILL_SMA_DDR | TWILL_SMA_QDR | TWILL_SMA_FDR | TWILL_SMA_EDR;
    config.mtu_bytes = 4096;
    config.data_vls = config.vlarb_entries = 8;
    config.pkeys = 32;
    return config;
}

TWILL_API struct twill_sma_config twill_sma_config_switch(uint64_t node_guid, uint8_t ports)
{
    struct twill_sma_config config = twill_sma_config_adapter(node_guid, ports);
    config.is_switch = true;
    config.unicast_lids = TWILL_SMA_FIRST_MULTICAST_LID;
    config.multicast_lids = 1024;
    return config;
}

TWILL_API const char *twill_sma_strerror(enum twill_sma_error error)
{
    switch (error) {
    case TWILL_SMA_OK: return "no error";
    case TWILL_SMA_ERR_PORTS: return "no such port: a node has 1 to 254";
    case TWILL_SMA_ERR_GUID: return "a GUID is 0, or vendor_id has over 24 bits";
    case TWILL_SMA_ERR_LINK: return "a width, speed, MTU or number of lanes is not one that the port can have";
    case TWILL_SMA_ERR_TABLES: return "pkeys, vlarb_entries, unicast_lids or multicast_lids is out of range";
    case TWILL_SMA_ERR_SIZE: return "less memory than twill_sma_size";
    case TWILL_SMA_ERR_ALIGNMENT: return "the memory is not aligned to 8 bytes";
    case TWILL_SMA_ERR_DISABLED: return "the manager has disabled the port";
    }
    return "unknown error";
}

/* PortInfo's codes for a config's lanes and MTU; 0 if there is none. */
TWILL_PRIVATE uint32_t twill_sma_lanes_code_(uint8_t lanes)
{
    uint32_t code = 5;
    while (code && twill_sma_lanes_(code) != lanes)
        code--;
    return code;
}

TWILL_PRIVATE uint32_t twill_sma_mtu_code_(uint16_t bytes)
{
    uint32_t code = 5;
    while (code && twill_sma_mtu_bytes_(code) != bytes)
        code--;
    return code;
}

TWILL_PRIVATE enum twill_sma_error twill_sma_check_(const struct twill_sma_config *config)
{
    if (config->ports < 1 || config->ports > TWILL_SMA_MAX_PORTS)
        return TWILL_SMA_ERR_PORTS;
    if (!config->node_guid || config->vendor_id >> 24)
        return TWILL_SMA_ERR_GUID;
    for (unsigned i = 0; config->port_guids && !config->is_switch && i < config->ports; i++)
        if (!config->port_guids[i])
            return TWILL_SMA_ERR_GUID;
    if (!config->widths || config->widths > 0x1f || (config->speeds & 9) != TWILL_SMA_SDR ||
        !twill_sma_mtu_code_(config->mtu_bytes) || !twill_sma_lanes_code_(config->data_vls))
        return TWILL_SMA_ERR_LINK;
    bool forwarding_fits = config->is_switch
                               ? config->unicast_lids && config->unicast_lids <= TWILL_SMA_FIRST_MULTICAST_LID &&
                                     config->unicast_lids % 64 == 0 && config->multicast_lids <= 16384 &&
                                     config->multicast_lids % 32 == 0
                               : !config->unicast_lids && !config->multicast_lids && !config->enhanced_port_0;
    bool arbitration_fits =
        config->vlarb_entries <= 64 && (config->data_vls == 1 || config->vlarb_entries >= config->data_vls);
    return config->pkeys && forwarding_fits && arbitration_fits ? TWILL_SMA_OK : TWILL_SMA_ERR_TABLES;
}

TWILL_API size_t twill_sma_size(struct twill_sma_config config)
{
    unsigned long bytes = config.is_switch ? TWILL_SMA_SWITCH_BYTES(config.ports, config.pkeys, config.vlarb_entries,
                                                                    config.unicast_lids, config.multicast_lids)
                                           : TWILL_SMA_ADAPTER_BYTES(config.ports, config.pkeys, config.vlarb_entries);
    return twill_sma_check_(&config) || (size_t)bytes != bytes ? 0 : (size_t)bytes;
}

TWILL_PRIVATE void twill_sma_set_active_(uint8_t *info, uint32_t width, uint32_t speed)
{
    twill_sma_set_(info, TWILL_SMA_WIDTH_ACTIVE_, width);
    twill_sma_set_(info, TWILL_SMA_SPEED_ACTIVE_, speed >> 4 ? (uint32_t)TWILL_SMA_QDR : speed);
    twill_sma_set_(info, TWILL_SMA_EXTENDED_ACTIVE_, speed >> 4);
}

/* The port starts with all that it can do. With less, OpenSM would retrain the link, or fold the tables to one lane. */
TWILL_PRIVATE void twill_sma_init_link_(uint8_t *info, const struct twill_sma_config *config)
{
    twill_sma_set_(info, TWILL_SMA_WIDTH_SUPPORTED_, config->widths);
    twill_sma_set_(info, TWILL_SMA_WIDTH_ENABLED_, config->widths);
    twill_sma_set_(info, TWILL_SMA_SPEED_SUPPORTED_, config->speeds);
    twill_sma_set_(info, TWILL_SMA_SPEED_ENABLED_, config->speeds);
    twill_sma_set_(info, TWILL_SMA_EXTENDED_SUPPORTED_, config->speeds / 16u);
    twill_sma_set_(info, TWILL_SMA_EXTENDED_ENABLED_, config->speeds / 16u);
    twill_sma_set_(info, TWILL_SMA_MTU_CAP_, twill_sma_mtu_code_(config->mtu_bytes));
    twill_sma_set_(info, TWILL_SMA_NEIGHBOR_MTU_, twill_sma_mtu_code_(config->mtu_bytes));
    twill_sma_set_(info, TWILL_SMA_VL_CAP_, twill_sma_lanes_code_(config->data_vls));
    twill_sma_set_(info, TWILL_SMA_OPERATIONAL_VLS_, twill_sma_lanes_code_(config->data_vls));
    twill_sma_set_(info, TWILL_SMA_HIGH_CAP_, config->vlarb_entries);
    twill_sma_set_(info, TWILL_SMA_LOW_CAP_, config->vlarb_entries);
    twill_sma_set_(info, TWILL_SMA_STATE_, TWILL_SMA_DOWN);
    twill_sma_set_(info, TWILL_SMA_PHYSICAL_STATE_, TWILL_SMA_POLLING);
    twill_sma_set_(info, TWILL_SMA_DOWN_DEFAULT_, TWILL_SMA_POLLING);

    /* Port 0 never trains, and a manager takes its rate into the paths to the switch. */
    uint32_t speed = 0x80, widths = config->widths;
    while (!(config->speeds & speed))
        speed /= 2;
    twill_sma_set_active_(info, widths & TWILL_SMA_4X ? (uint32_t)TWILL_SMA_4X : widths & (0 - widths), speed);
}

TWILL_PRIVATE void twill_sma_init_address_(uint8_t *info, const struct twill_sma_config *config)
{
    uint32_t second = (config->widths & TWILL_SMA_2X ? TWILL_SMA_HAS_2X_ : 0) |
                      (config->speeds & TWILL_SMA_HDR ? TWILL_SMA_HAS_HDR_ : 0) |
                      (config->speeds & TWILL_SMA_NDR ? TWILL_SMA_HAS_NDR_ : 0);
    uint32_t first = TWILL_SMA_HAS_TRAPS_ | TWILL_SMA_HAS_SL_MAPPING_ | TWILL_SMA_HAS_SYSTEM_GUID_ |
                     TWILL_SMA_HAS_CAPABILITY_NOTICE_ | TWILL_SMA_HAS_OTHER_NOTICE_ |
                     (config->is_switch ? TWILL_SMA_HAS_MULTICAST_TOP_ : TWILL_SMA_HAS_REREGISTRATION_) |
                     (config->speeds >> 4 ? TWILL_SMA_HAS_EXTENDED_SPEEDS_ : 0) |
                     (second ? TWILL_SMA_HAS_CAPABILITIES_2_ : 0);
    twill_sma_set_(info, TWILL_SMA_CAPABILITIES_, first);
    twill_sma_set_(info, TWILL_SMA_CAPABILITIES_2_, second);
    twill_store_be16_(info + TWILL_SMA_GID_PREFIX_AT_, 0xfe80);
    twill_sma_set_(info, TWILL_SMA_GUID_CAP_, 1);
    twill_sma_set_(info, TWILL_SMA_SUBNET_TIMEOUT_, 18); /* times are 4.096 us << code: about 1 s */
    twill_sma_set_(info, TWILL_SMA_RESPONSE_TIME_, 16);
}

TWILL_PRIVATE void twill_sma_init_port_(struct twill_sma *sma, uint8_t number, const uint64_t *port_guids)
{
    const struct twill_sma_config *config = &sma->config;
    struct twill_sma_port_ *port = twill_sma_port_at_(sma, number);
    port->lease_end_ns = TWILL_NEVER_NS;
    port->guid = config->is_switch ? config->node_guid
                 : port_guids      ? port_guids[number - 1]
                                   : config->node_guid + number;
    twill_sma_init_link_(port->info, config);
    if (number == twill_sma_end_number_(sma, number))
        twill_sma_init_address_(port->info, config);
    if (number == 0) {
        twill_sma_set_(port->info, TWILL_SMA_STATE_, config->enhanced_port_0 ? TWILL_SMA_INIT : TWILL_SMA_ACTIVE);
        twill_sma_set_(port->info, TWILL_SMA_PHYSICAL_STATE_, TWILL_SMA_LINK_UP);
    }

    twill_store_be16_(twill_sma_pkeys_(sma, number), 0xffff);
    for (unsigned vl = 0; vl < config->data_vls && vl < config->vlarb_entries; vl++)
        twill_store_be16_(twill_sma_vlarb_(sma, number, false) + (size_t)2 * vl, (uint32_t)vl << 8 | 64);
    uint8_t *map = twill_sma_sl2vl_(sma, 0, number);
    for (unsigned sl = 0, vl = 0; sl < 16; sl++, vl = vl + 1 == config->data_vls ? 0 : vl + 1)
        twill_mad_set_bits(map, 4 * sl, 4, vl);
    for (unsigned in_port = 1; config->is_switch && in_port <= config->ports; in_port++)
        __builtin_memcpy(twill_sma_sl2vl_(sma, in_port, number), map, 8);
}

TWILL_API enum twill_sma_error twill_sma_init(struct twill_sma *sma, void *memory, size_t memory_bytes,
                                              struct twill_sma_config config)
{
    __builtin_memset(sma, 0, sizeof *sma);
    enum twill_sma_error error = twill_sma_check_(&config);
    size_t bytes = twill_sma_size(config), ports = (size_t)config.ports + config.is_switch;
    if (error)
        return error;
    if (!memory || !bytes || memory_bytes < bytes)
        return TWILL_SMA_ERR_SIZE;
    if ((uintptr_t)memory % 8)
        return TWILL_SMA_ERR_ALIGNMENT;

    sma->config = config;
    sma->config.port_guids = NULL;
    sma->config.system_guid = config.system_guid ? config.system_guid : config.node_guid;
    sma->ports_ = (struct twill_sma_port_ *)memory;
    sma->pkeys_ = (uint8_t *)(sma->ports_ + ports);
    sma->vlarb_ = sma->pkeys_ + ports * 2 * config.pkeys;
    sma->sl2vl_ = sma->vlarb_ + ports * 4 * config.vlarb_entries;
    sma->unicast_ = sma->sl2vl_ + ports * 8 * (config.is_switch ? ports : 1);
    sma->multicast_ = sma->unicast_ + config.unicast_lids;
    __builtin_memset(memory, 0, (size_t)(sma->sl2vl_ - (uint8_t *)memory));
    for (unsigned port = !config.is_switch; port <= config.ports; port++)
        twill_sma_init_port_(sma, (uint8_t)port, config.port_guids);

    twill_sma_set_(sma->switch_info_, TWILL_SMA_UNICAST_CAP_, config.unicast_lids);
    twill_sma_set_(sma->switch_info_, TWILL_SMA_MULTICAST_CAP_, config.multicast_lids);
    twill_sma_set_(sma->switch_info_, TWILL_SMA_ENFORCEMENT_CAP_, config.pkeys);
    twill_sma_set_(sma->switch_info_, TWILL_SMA_CAN_ENFORCE_, 3);
    twill_sma_set_(sma->switch_info_, TWILL_SMA_ENHANCED_PORT_0_, config.enhanced_port_0);
    return TWILL_SMA_OK;
}

/* -- What the manager has set -- */

TWILL_PRIVATE uint16_t twill_sma_lid_(const struct twill_sma_port_ *end)
{
    return (uint16_t)twill_sma_get_(end->info, TWILL_SMA_LID_);
}

TWILL_API struct twill_sma_port_info twill_sma_query_port(const struct twill_sma *sma, uint8_t port)
{
    const struct twill_sma_port_ *end = twill_sma_end_(sma, port);
    const uint8_t *own = twill_sma_port_at_(sma, port)->info;
    uint32_t extended = twill_sma_get_(own, TWILL_SMA_EXTENDED_ACTIVE_);
    struct twill_sma_port_info info;
    info.state = twill_sma_port_state(sma, port);
    info.physical_state = (enum twill_sma_physical_state)twill_sma_get_(own, TWILL_SMA_PHYSICAL_STATE_);
    info.enabled_widths = (uint8_t)twill_sma_get_(own, TWILL_SMA_WIDTH_ENABLED_);
    info.enabled_speeds = (uint8_t)(twill_sma_get_(own, TWILL_SMA_EXTENDED_ENABLED_) << 4 |
                                    twill_sma_get_(own, TWILL_SMA_SPEED_ENABLED_));
    info.width = (uint8_t)twill_sma_get_(own, TWILL_SMA_WIDTH_ACTIVE_);
    info.speed = (uint8_t)(extended ? extended << 4 : twill_sma_get_(own, TWILL_SMA_SPEED_ACTIVE_));
    info.data_vls = twill_sma_lanes_(twill_sma_get_(own, TWILL_SMA_OPERATIONAL_VLS_));
    info.mtu_bytes = twill_sma_mtu_bytes_(twill_sma_get_(own, TWILL_SMA_NEIGHBOR_MTU_));
    info.guid = end->guid;
    info.gid_prefix = twill_mad_get_bits(end->info + TWILL_SMA_GID_PREFIX_AT_, 0, 64);
    info.lid = twill_sma_lid_(end);
    info.sm_lid = (uint16_t)twill_sma_get_(end->info, TWILL_SMA_SM_LID_);
    info.lmc = (uint8_t)twill_sma_get_(end->info, TWILL_SMA_LMC_);
    info.sm_sl = (uint8_t)twill_sma_get_(end->info, TWILL_SMA_SM_SL_);
    info.capabilities = twill_sma_get_(end->info, TWILL_SMA_CAPABILITIES_);
    return info;
}

TWILL_API enum twill_sma_state twill_sma_port_state(const struct twill_sma *sma, uint8_t port)
{
    return (enum twill_sma_state)twill_sma_get_(twill_sma_port_at_(sma, port)->info, TWILL_SMA_STATE_);
}

TWILL_API bool twill_sma_has_lid(const struct twill_sma *sma, uint8_t port, uint16_t lid)
{
    const struct twill_sma_port_ *end = twill_sma_end_(sma, port);
    uint16_t base = twill_sma_lid_(end);
    return base && lid && !((uint32_t)(lid ^ base) >> twill_sma_get_(end->info, TWILL_SMA_LMC_));
}

TWILL_API uint8_t twill_sma_forward(const struct twill_sma *sma, uint16_t dlid)
{
    if (!dlid || dlid >= sma->unicast_written_lids_ || dlid > twill_sma_get_(sma->switch_info_, TWILL_SMA_UNICAST_TOP_))
        return TWILL_SMA_NO_PORT;
    return sma->unicast_[dlid] <= sma->config.ports ? sma->unicast_[dlid] : (uint8_t)TWILL_SMA_NO_PORT;
}

TWILL_API bool twill_sma_forwards_multicast(const struct twill_sma *sma, uint16_t dlid, uint8_t port)
{
    uint32_t top = twill_sma_get_(sma->switch_info_, TWILL_SMA_MULTICAST_TOP_);
    size_t group = (uint16_t)(dlid - TWILL_SMA_FIRST_MULTICAST_LID);
    if (group >= sma->multicast_written_lids_ || (top && dlid > top) || dlid == TWILL_SMA_PERMISSIVE_LID ||
        port > sma->config.ports)
        return false;
    size_t block = group / 32 * twill_sma_multicast_masks_(sma) + port / 16u;
    return twill_load_be16_(sma->multicast_ + block * TWILL_SMA_DATA_BYTES_ + group % 32 * 2) >> port % 16 & 1;
}

/* A lane that the port does not run is folded, as vlarb.h does. */
TWILL_API uint8_t twill_sma_map_sl(const struct twill_sma *sma, uint8_t in_port, uint8_t out_port, unsigned sl)
{
    TWILL_ASSERT(sl < 16);
    uint8_t vl = (uint8_t)twill_mad_get_bits(twill_sma_sl2vl_(sma, in_port, out_port), 4 * sl, 4);
    uint8_t lanes =
        twill_sma_lanes_(twill_sma_get_(twill_sma_port_at_(sma, out_port)->info, TWILL_SMA_OPERATIONAL_VLS_));
    return vl == 15 || vl < lanes ? vl : (uint8_t)(vl & (lanes - 1));
}

TWILL_API void twill_sma_query_arbitration(const struct twill_sma *sma, uint8_t in_port, uint8_t out_port,
                                           struct twill_sma_arbitration *arbitration)
{
    const uint8_t *info = twill_sma_port_at_(sma, out_port)->info;
    __builtin_memset(arbitration, 0, sizeof *arbitration);
    arbitration->max_vls = twill_sma_lanes_(twill_sma_get_(info, TWILL_SMA_OPERATIONAL_VLS_));
    arbitration->high_limit = (uint8_t)twill_sma_get_(info, TWILL_SMA_HIGH_LIMIT_);
    arbitration->table_entries = sma->config.vlarb_entries;
    for (unsigned sl = 0; sl < 16; sl++)
        arbitration->sl2vl[sl] = twill_sma_map_sl(sma, in_port, out_port, sl);
    for (unsigned i = 0; i < 2u * sma->config.vlarb_entries; i++) {
        const uint8_t *pair = twill_sma_vlarb_(sma, out_port, i % 2) + i / 2 * 2;
        struct twill_sma_vlarb_entry entry = {(uint8_t)(pair[0] & 15), pair[1]};
        if (entry.vl != 15) /* which is never arbitrated */
            (i % 2 ? arbitration->high : arbitration->low)[i / 2] = entry;
    }
    if (sma->config.data_vls == 1) { /* such a port has no use for tables, and a manager writes none */
        arbitration->table_entries = 1;
        arbitration->low[0].weight_blocks = 64;
    }
}

TWILL_API uint16_t twill_sma_pkey(const struct twill_sma *sma, uint8_t port, uint16_t index)
{
    return index < sma->config.pkeys ? twill_load_be16_(twill_sma_pkeys_(sma, port) + (size_t)2 * index) : 0;
}

/* The top bit of a P_Key is set for a full member, and the rest names the partition; partition 0 is none. This finds
 * the port's entry for the partition, and prefers that of a full member. */
TWILL_PRIVATE int32_t twill_sma_find_partition_(const struct twill_sma *sma, uint8_t port, uint16_t pkey)
{
    int32_t limited = -1;
    for (uint16_t index = 0; index < sma->config.pkeys && pkey & 0x7fff; index++) {
        uint16_t entry = twill_sma_pkey(sma, port, index);
        if (entry == (pkey | 0x8000u))
            return index;
        if (entry == (pkey & 0x7fff) && limited < 0)
            limited = index;
    }
    return limited;
}

TWILL_PRIVATE void twill_sma_count_violation_(uint8_t *info, unsigned field)
{
    uint32_t count = twill_sma_get_(info, field);
    twill_sma_set_(info, field, count + (count < 0xffff));
}

TWILL_API int32_t twill_sma_match_pkey(struct twill_sma *sma, uint8_t port, uint16_t pkey)
{
    uint8_t end = twill_sma_end_number_(sma, port);
    int32_t index = twill_sma_find_partition_(sma, end, pkey);
    if (index >= 0 && (pkey | twill_sma_pkey(sma, end, (uint16_t)index)) & 0x8000)
        return index;
    twill_sma_count_violation_(twill_sma_port_at_(sma, end)->info, TWILL_SMA_PKEY_VIOLATIONS_);
    return -1;
}

/* A switch's port has the keys of the adapter at its cable's end. That may not claim more than it was given. */
TWILL_API bool twill_sma_pkey_may_enter(const struct twill_sma *sma, uint8_t port, uint16_t pkey)
{
    if (!twill_sma_get_(twill_sma_port_at_(sma, port)->info, TWILL_SMA_ENFORCE_INBOUND_))
        return true;
    int32_t index = twill_sma_find_partition_(sma, port, pkey);
    return index >= 0 && pkey <= twill_sma_pkey(sma, port, (uint16_t)index);
}

TWILL_API bool twill_sma_pkey_may_leave(const struct twill_sma *sma, uint8_t port, uint16_t pkey)
{
    if (!twill_sma_get_(twill_sma_port_at_(sma, port)->info, TWILL_SMA_ENFORCE_OUTBOUND_))
        return true;
    int32_t index = twill_sma_find_partition_(sma, port, pkey);
    return index >= 0 && (pkey | twill_sma_pkey(sma, port, (uint16_t)index)) & 0x8000;
}

/* -- Events -- */

TWILL_PRIVATE void twill_sma_note_link_(struct twill_sma *sma)
{
    if (!sma->config.is_switch)
        return;
    twill_sma_set_(sma->switch_info_, TWILL_SMA_PORT_STATE_CHANGE_, 1);
    if (twill_sma_get_(sma->ports_->info, TWILL_SMA_SM_LID_)) /* a manager's first sweep sees all links anyway */
        sma->ports_->waiting_traps |= TWILL_SMA_TRAP_LINK_;
}

TWILL_API enum twill_sma_error twill_sma_on_link_up(struct twill_sma *sma, uint8_t port, enum twill_sma_width width,
                                                    enum twill_sma_speed speed)
{
    if (!port || !twill_sma_has_port_(sma, port))
        return TWILL_SMA_ERR_PORTS;
    struct twill_sma_port_info info = twill_sma_query_port(sma, port);
    struct twill_sma_port_ *own = twill_sma_port_at_(sma, port);
    if (info.physical_state == TWILL_SMA_DISABLED || own->falls_to == TWILL_SMA_DISABLED)
        return TWILL_SMA_ERR_DISABLED;
    if (!(width & info.enabled_widths) || !(speed & info.enabled_speeds) || width & (width - 1) || speed & (speed - 1))
        return TWILL_SMA_ERR_LINK;
    own->falls_to = 0;
    twill_sma_set_active_(own->info, (uint32_t)width, (uint32_t)speed);
    twill_sma_set_(own->info, TWILL_SMA_STATE_, TWILL_SMA_INIT);
    twill_sma_set_(own->info, TWILL_SMA_PHYSICAL_STATE_, TWILL_SMA_LINK_UP);
    twill_sma_note_link_(sma);
    return TWILL_SMA_OK;
}

TWILL_API bool twill_sma_on_link_down(struct twill_sma *sma, uint8_t port)
{
    if (!port || !twill_sma_has_port_(sma, port) || !twill_sma_is_linked_(twill_sma_port_at_(sma, port)))
        return false;
    struct twill_sma_port_ *own = twill_sma_port_at_(sma, port);
    uint32_t physical = own->falls_to ? own->falls_to : twill_sma_get_(own->info, TWILL_SMA_DOWN_DEFAULT_);
    own->falls_to = 0;
    twill_sma_set_(own->info, TWILL_SMA_STATE_, TWILL_SMA_DOWN);
    twill_sma_set_(own->info, TWILL_SMA_PHYSICAL_STATE_, physical);
    twill_sma_note_link_(sma);
    return true;
}

TWILL_PRIVATE bool twill_sma_note_capabilities_(struct twill_sma_port_ *end)
{
    bool managed = twill_sma_get_(end->info, TWILL_SMA_SM_LID_) != 0;
    if (managed)
        end->waiting_traps |= TWILL_SMA_TRAP_CAPABILITIES_;
    return managed;
}

TWILL_API void twill_sma_set_manager(struct twill_sma *sma, uint8_t port, bool running)
{
    if (!twill_sma_has_port_(sma, port))
        return;
    struct twill_sma_port_ *end = twill_sma_end_(sma, port);
    uint32_t capabilities = twill_sma_get_(end->info, TWILL_SMA_CAPABILITIES_);
    if (!(capabilities & TWILL_SMA_IS_SM_) == !running)
        return;
    twill_sma_set_(end->info, TWILL_SMA_CAPABILITIES_, capabilities ^ TWILL_SMA_IS_SM_);
    twill_sma_note_capabilities_(end);
}

TWILL_PRIVATE unsigned twill_sma_end_ports_(const struct twill_sma *sma)
{
    return sma->config.is_switch ? 1 : sma->config.ports;
}

TWILL_API void twill_sma_set_description(struct twill_sma *sma, const char *text, size_t text_bytes)
{
    size_t bytes = text_bytes < sizeof sma->description_ ? text_bytes : sizeof sma->description_;
    while (bytes && bytes < text_bytes && ((uint8_t)text[bytes] & 0xc0) == 0x80)
        bytes--;
    __builtin_memset(sma->description_, 0, sizeof sma->description_);
    if (bytes)
        __builtin_memcpy(sma->description_, text, bytes);
    for (unsigned i = 0; i < twill_sma_end_ports_(sma); i++)
        sma->ports_[i].renamed = twill_sma_note_capabilities_(&sma->ports_[i]);
}

/* -- M_Key -- */

enum twill_sma_right_ {
    TWILL_SMA_DENIED_,
    TWILL_SMA_KEY_HIDDEN_,
    TWILL_SMA_GRANTED_
};

/* What a wrong key gets:        protection 0    1                 2 and 3
 *                         Get   all             all but the key   nothing
 *                         Set   nothing         nothing           nothing
 * "Nothing" starts the lease. Unless the right key comes before that ends, the manager is taken for dead, and the
 * protection falls to 0 so that another can read the key. */
TWILL_PRIVATE enum twill_sma_right_ twill_sma_check_key_(struct twill_sma_port_ *end, uint64_t now_ns,
                                                         const uint8_t *mad, uint16_t slid)
{
    if (now_ns >= end->lease_end_ns && end->lease_end_ns != TWILL_NEVER_NS) {
        twill_sma_set_(end->info, TWILL_SMA_PROTECTION_, 0);
        end->lease_end_ns = TWILL_NEVER_NS;
    }
    uint64_t key = twill_mad_get_bits(end->info, 0, 64);
    if (!key || key == twill_mad_get_bits(mad + TWILL_SMA_KEY_AT_, 0, 64)) {
        end->lease_end_ns = TWILL_NEVER_NS;
        return TWILL_SMA_GRANTED_;
    }
    uint32_t protection = twill_sma_get_(end->info, TWILL_SMA_PROTECTION_);
    if (mad[3] == TWILL_MAD_GET && protection < 2)
        return protection ? TWILL_SMA_KEY_HIDDEN_ : TWILL_SMA_GRANTED_;

    twill_sma_count_violation_(end->info, TWILL_SMA_KEY_VIOLATIONS_);
    uint64_t lease_ns = twill_sma_get_(end->info, TWILL_SMA_LEASE_SECONDS_) * (uint64_t)1000000000;
    if (lease_ns && end->lease_end_ns == TWILL_NEVER_NS)
        end->lease_end_ns = now_ns + lease_ns;
    /* While one report is under way, more are only counted: a manager with the wrong key would answer each with a
     * TrapRepress that draws the next. */
    if (!((end->waiting_traps | end->sent_trap) & TWILL_SMA_TRAP_KEY_)) {
        uint8_t *details = end->bad_key;
        twill_store_be16_(details, slid);
        twill_store_be16_(
            details + 2, mad[1] == TWILL_MAD_CLASS_SUBNET_DIRECTED ? twill_load_be16_(mad + TWILL_SMA_DR_SLID_AT_) : 0);
        details[4] = mad[3];
        __builtin_memcpy(details + 6, mad + 16, 2);  /* the attribute */
        __builtin_memcpy(details + 8, mad + 20, 12); /* the modifier and the key */
        end->waiting_traps |= TWILL_SMA_TRAP_KEY_;
    }
    return TWILL_SMA_DENIED_;
}

/* -- Routes -- */

/* An SMP on its way through this node. */
struct twill_sma_smp_ {
    uint8_t *mad;
    struct twill_sma_result result; /* its address is where the SMP is now */
    bool from_software;             /* it came by twill_sma_submit, so an answer to it stays in the node */
};

/* Each of the routing functions sets the action. TWILL_SMA_DELIVER means so far only that the SMP ends at this node. */
TWILL_PRIVATE void twill_sma_drop_(struct twill_sma_smp_ *smp, uint32_t *counter)
{
    ++*counter;
    smp->result.action = TWILL_SMA_DROP;
}

TWILL_PRIVATE void twill_sma_leave_(struct twill_sma *sma, struct twill_sma_smp_ *smp, uint8_t port)
{
    bool may_leave = sma->config.is_switch ? port && port <= sma->config.ports : port == smp->result.address.port;
    if (may_leave && twill_sma_is_linked_(twill_sma_port_at_(sma, port))) {
        smp->result.action = TWILL_SMA_SEND;
        smp->result.address.port = port;
    } else {
        twill_sma_drop_(smp, &sma->counters.unroutable);
    }
}

/* Sends an SMP that starts here, or that starts a part routed by LID here. */
TWILL_PRIVATE void twill_sma_start_by_lid_(struct twill_sma *sma, struct twill_sma_smp_ *smp, uint16_t dlid)
{
    struct twill_sma_address *address = &smp->result.address;
    address->slid = twill_sma_lid_(twill_sma_end_(sma, address->port));
    address->dlid = dlid;
    if (twill_sma_has_lid(sma, address->port, dlid))
        smp->result.action = TWILL_SMA_DELIVER;
    else
        twill_sma_leave_(sma, smp, sma->config.is_switch ? twill_sma_forward(sma, dlid) : address->port);
}

/* A directed route lists the port to leave by at each of `count` hops, from index 1:
 *
 *     pointer:       0          1 .. count                 count + 1
 *     --by LID--> [origin] ---> [switch] ... [last] --by LID--> [target]       outward, by the initial path
 *     <-by LID--- [origin] <--- [switch] ... [last] <-by LID--- [target]       back, by the return path
 *
 * DrSLID and DrDLID are the far ends of the parts by LID, and are permissive where there is no such part. `on_cable`:
 * the SMP has just crossed one of the directed hops. Only a switch passes on what it did not make itself. */
TWILL_PRIVATE void twill_sma_route_directed_(struct twill_sma *sma, struct twill_sma_smp_ *smp, bool on_cable,
                                             bool made_here)
{
    uint8_t *mad = smp->mad;
    struct twill_sma_address *address = &smp->result.address;
    unsigned pointer = mad[TWILL_SMA_HOP_POINTER_AT_], count = mad[TWILL_SMA_HOP_COUNT_AT_];
    bool back = mad[4] & 0x80, within = pointer >= 1 && pointer <= count;
    unsigned end = back ? 0 : count + 1;
    uint16_t far_lid = twill_load_be16_(mad + (back ? TWILL_SMA_DR_SLID_AT_ : TWILL_SMA_DR_DLID_AT_));
    if (count > 63 || pointer > count + 1 || on_cable != within) {
        twill_sma_drop_(smp, &sma->counters.malformed);
        return;
    }
    smp->result.action = TWILL_SMA_DELIVER;
    if (pointer == end)
        return;

    if (on_cable && !back)
        mad[TWILL_SMA_RETURN_PATH_AT_ + pointer] = address->port;
    pointer = back ? pointer - 1 : pointer + 1;
    mad[TWILL_SMA_HOP_POINTER_AT_] = (uint8_t)pointer;
    if (pointer == end && far_lid == TWILL_SMA_PERMISSIVE_LID)
        return;
    if (!sma->config.is_switch && !made_here) {
        twill_sma_drop_(smp, &sma->counters.unroutable);
    } else if (pointer == end) {
        twill_sma_start_by_lid_(sma, smp, far_lid);
    } else {
        address->slid = address->dlid = TWILL_SMA_PERMISSIVE_LID;
        twill_sma_leave_(sma, smp, mad[(back ? TWILL_SMA_RETURN_PATH_AT_ : TWILL_SMA_INITIAL_PATH_AT_) + pointer]);
    }
}

/* Routes an SMP that the agent or the node's software made. */
TWILL_PRIVATE void twill_sma_start_(struct twill_sma *sma, struct twill_sma_smp_ *smp, uint16_t dlid)
{
    const uint8_t *mad = smp->mad;
    bool directed = mad[1] == TWILL_MAD_CLASS_SUBNET_DIRECTED;
    uint16_t near_lid = twill_load_be16_(mad + (mad[4] & 0x80 ? TWILL_SMA_DR_DLID_AT_ : TWILL_SMA_DR_SLID_AT_));
    if (directed && near_lid == TWILL_SMA_PERMISSIVE_LID) {
        smp->result.address.slid = smp->result.address.dlid = TWILL_SMA_PERMISSIVE_LID;
        smp->result.action = TWILL_SMA_DELIVER;
    } else {
        twill_sma_start_by_lid_(sma, smp, dlid);
    }
    if (directed && smp->result.action == TWILL_SMA_DELIVER)
        twill_sma_route_directed_(sma, smp, false, true);
}

/* -- Answers -- */

TWILL_PRIVATE void twill_sma_repress_(struct twill_sma_port_ *end, const uint8_t *mad)
{
    if (twill_load_be32_(mad + 12) != end->trap_id) /* a manager's kernel may change the upper half */
        return;
    if (end->sent_trap == TWILL_SMA_TRAP_CAPABILITIES_ && !(end->waiting_traps & TWILL_SMA_TRAP_CAPABILITIES_))
        end->renamed = false;
    end->sent_trap = 0;
}

TWILL_PRIVATE uint16_t twill_sma_serve_(struct twill_sma *sma, struct twill_sma_smp_ *smp, bool hides_key)
{
    uint8_t *mad = smp->mad, *data = mad + TWILL_SMA_DATA_AT_, set[TWILL_SMA_DATA_BYTES_];
    uint16_t attribute = twill_load_be16_(mad + 16);
    if (mad[2] != 1)
        return TWILL_MAD_STATUS_BAD_VERSION;
    if (mad[3] != TWILL_MAD_GET && mad[3] != TWILL_MAD_SET)
        return TWILL_MAD_STATUS_BAD_METHOD;
    __builtin_memcpy(set, data, sizeof set);
    __builtin_memset(data, 0, sizeof set);
    struct twill_sma_request_ request = {mad[3] == TWILL_MAD_SET ? set : NULL,
                                         data,
                                         twill_mad_get_bits(mad, 64, 64),
                                         twill_load_be32_(mad + 20),
                                         smp->result.address.port,
                                         &smp->result};
    uint16_t status = twill_sma_access_(sma, attribute, &request);
    if (hides_key && attribute == TWILL_SMA_PORT_INFO)
        __builtin_memset(data, 0, 8);
    return status;
}

/* An adapter's PortInfo may be asked for through another port, and then the keys of both count. */
TWILL_PRIVATE enum twill_sma_right_ twill_sma_authorise_(struct twill_sma *sma, uint64_t now_ns,
                                                         const struct twill_sma_smp_ *smp)
{
    const uint8_t *mad = smp->mad;
    struct twill_sma_address from = smp->result.address;
    enum twill_sma_right_ access = twill_sma_check_key_(twill_sma_end_(sma, from.port), now_ns, mad, from.slid);
    uint8_t asked = twill_sma_port_asked_(sma, mad[23], from.port);
    if (access == TWILL_SMA_DENIED_ || sma->config.is_switch || twill_load_be16_(mad + 16) != TWILL_SMA_PORT_INFO ||
        asked == from.port || !twill_sma_has_port_(sma, asked))
        return access;
    return twill_sma_check_key_(twill_sma_end_(sma, asked), now_ns, mad, from.slid);
}

/* An SMP has reached its end at this node. */
TWILL_PRIVATE void twill_sma_arrive_(struct twill_sma *sma, uint64_t now_ns, struct twill_sma_smp_ *smp)
{
    uint8_t *mad = smp->mad, method = mad[3];
    struct twill_sma_address *address = &smp->result.address;
    struct twill_sma_port_ *end = twill_sma_end_(sma, address->port);
    uint16_t attribute = twill_load_be16_(mad + 16);
    if (method & 0x80 || method == TWILL_MAD_TRAP)
        return;
    enum twill_sma_right_ access = twill_sma_authorise_(sma, now_ns, smp);
    if (access == TWILL_SMA_DENIED_) {
        twill_sma_drop_(smp, &sma->counters.unauthorised);
        return;
    }
    if (method == TWILL_MAD_TRAP_REPRESS) {
        twill_sma_repress_(end, mad);
        smp->result.action = TWILL_SMA_DROP;
        return;
    }
    if (attribute == TWILL_SMA_SM_INFO ? twill_sma_get_(end->info, TWILL_SMA_CAPABILITIES_) & TWILL_SMA_IS_SM_
                                       : attribute >= 0xff00 && sma->config.deliver_vendor_attributes)
        return;

    uint16_t status = twill_sma_serve_(sma, smp, access == TWILL_SMA_KEY_HIDDEN_), asked_lid = address->dlid;
    ++*(status ? &sma->counters.refused : &sma->counters.answered);
    twill_mad_answer(mad, status);
    if (mad[1] == TWILL_MAD_CLASS_SUBNET_DIRECTED) {
        twill_sma_start_(sma, smp, address->slid);
        return;
    }
    /* The Set may have changed this port's LID, or the switch may have no route back yet. */
    address->dlid = address->slid;
    address->slid = asked_lid;
    uint8_t routed = twill_sma_forward(sma, address->dlid);
    if (!smp->from_software)
        twill_sma_leave_(sma, smp, routed && routed != TWILL_SMA_NO_PORT ? routed : address->port);
}

/* Starts on an SMP, or drops it. On a directed route a request must go outward, and an answer back. */
TWILL_PRIVATE bool twill_sma_admit_(struct twill_sma *sma, struct twill_sma_smp_ *smp, uint8_t *mad, size_t bytes,
                                    struct twill_sma_address address)
{
    __builtin_memset(smp, 0, sizeof *smp);
    smp->mad = mad;
    smp->result.address = address;
    if (bytes < TWILL_MAD_BYTES || mad[0] != 1 ||
        (mad[1] == TWILL_MAD_CLASS_SUBNET_DIRECTED ? (mad[3] ^ mad[4]) & 0x80 : mad[1] != TWILL_MAD_CLASS_SUBNET))
        sma->counters.malformed++;
    else if (!twill_sma_has_port_(sma, address.port))
        sma->counters.unroutable++;
    else
        return true;
    return false;
}

TWILL_PRIVATE struct twill_sma_result twill_sma_finish_(struct twill_sma *sma, uint64_t now_ns,
                                                        struct twill_sma_smp_ *smp)
{
    if (smp->result.action == TWILL_SMA_DELIVER)
        twill_sma_arrive_(sma, now_ns, smp);
    if (smp->result.action == TWILL_SMA_DELIVER)
        smp->result.address.port = twill_sma_end_number_(sma, smp->result.address.port);
    return smp->result;
}

TWILL_API struct twill_sma_result twill_sma_on_mad(struct twill_sma *sma, uint64_t now_ns, uint8_t *mad, size_t bytes,
                                                   struct twill_sma_address from)
{
    struct twill_sma_smp_ smp;
    if (!twill_sma_admit_(sma, &smp, mad, bytes, from))
        return smp.result;
    bool permissive = from.dlid == TWILL_SMA_PERMISSIVE_LID;
    if (!from.port || !twill_sma_is_linked_(twill_sma_port_at_(sma, from.port))) {
        twill_sma_drop_(&smp, &sma->counters.unroutable);
    } else if (!permissive && !twill_sma_has_lid(sma, from.port, from.dlid)) {
        twill_sma_leave_(sma, &smp, twill_sma_forward(sma, from.dlid));
    } else if (mad[1] == TWILL_MAD_CLASS_SUBNET_DIRECTED) {
        twill_sma_route_directed_(sma, &smp, permissive, false);
    } else {
        smp.result.action = TWILL_SMA_DELIVER;
    }
    return twill_sma_finish_(sma, now_ns, &smp);
}

TWILL_API struct twill_sma_result twill_sma_submit(struct twill_sma *sma, uint64_t now_ns, uint8_t *mad, size_t bytes,
                                                   uint8_t port, uint16_t dlid)
{
    struct twill_sma_smp_ smp;
    struct twill_sma_address address = {port, 0, dlid};
    if (!twill_sma_admit_(sma, &smp, mad, bytes, address))
        return smp.result;
    smp.from_software = true;
    twill_sma_start_(sma, &smp, dlid);
    return twill_sma_finish_(sma, now_ns, &smp);
}

/* -- Traps -- */

TWILL_PRIVATE uint64_t twill_sma_trap_due_ns_(const struct twill_sma_port_ *end)
{
    if (!(end->sent_trap | end->waiting_traps) || !twill_sma_get_(end->info, TWILL_SMA_SM_LID_))
        return TWILL_NEVER_NS;
    return end->sent_trap ? end->trap_due_ns : 0;
}

TWILL_API uint64_t twill_sma_deadline_ns(const struct twill_sma *sma)
{
    uint64_t deadline_ns = TWILL_NEVER_NS;
    for (unsigned i = 0; i < twill_sma_end_ports_(sma); i++) {
        uint64_t due_ns = twill_sma_trap_due_ns_(&sma->ports_[i]);
        deadline_ns = due_ns < deadline_ns ? due_ns : deadline_ns;
    }
    return deadline_ns;
}

TWILL_PRIVATE void twill_sma_write_trap_(const struct twill_sma *sma, const struct twill_sma_port_ *end, uint8_t *mad)
{
    enum {
        URGENT = 1,
        SECURITY = 2,
        INFORMATION = 4,
        GENERIC = 0x80
    };
    struct twill_mad_header header = twill_mad_request(TWILL_MAD_CLASS_SUBNET, TWILL_SMA_NOTICE, end->trap_id);
    header.method = TWILL_MAD_TRAP;
    twill_mad_build(mad, &header);
    uint8_t *notice = mad + TWILL_SMA_DATA_AT_, *details = notice + 10;
    notice[3] = sma->config.is_switch ? 2 : 1; /* the producer's type */
    twill_store_be16_(notice + 6, twill_sma_lid_(end));
    if (end->sent_trap == TWILL_SMA_TRAP_LINK_) {
        notice[0] = GENERIC | URGENT;
        twill_store_be16_(notice + 4, 128);
        twill_store_be16_(details, twill_sma_lid_(end));
    } else if (end->sent_trap == TWILL_SMA_TRAP_CAPABILITIES_) {
        notice[0] = GENERIC | INFORMATION;
        twill_store_be16_(notice + 4, 144);
        twill_store_be16_(details + 2, twill_sma_lid_(end));
        twill_store_be32_(details + 6, twill_sma_get_(end->info, TWILL_SMA_CAPABILITIES_));
        details[5] = details[11] = end->renamed; /* "other local changes", and "the description" among them */
        twill_store_be16_(details + 12, twill_sma_get_(end->info, TWILL_SMA_CAPABILITIES_2_));
    } else {
        notice[0] = GENERIC | SECURITY;
        twill_store_be16_(notice + 4, 256);
        __builtin_memcpy(details + 2, end->bad_key, sizeof end->bad_key);
    }
}

/* An end port has one trap under way at a time, and the others wait as bits. */
TWILL_API struct twill_sma_result twill_sma_next_trap(struct twill_sma *sma, uint64_t now_ns,
                                                      uint8_t mad[TWILL_MAD_BYTES])
{
    struct twill_sma_smp_ smp;
    __builtin_memset(&smp, 0, sizeof smp);
    smp.mad = mad;
    for (unsigned i = 0; i < twill_sma_end_ports_(sma) && smp.result.action == TWILL_SMA_DROP; i++) {
        struct twill_sma_port_ *end = &sma->ports_[i];
        uint64_t due_ns = twill_sma_trap_due_ns_(end);
        if (due_ns == TWILL_NEVER_NS || now_ns < due_ns)
            continue;
        if (!end->sent_trap) {
            end->sent_trap = (uint8_t)(end->waiting_traps & -end->waiting_traps);
            end->waiting_traps ^= end->sent_trap;
            end->trap_id++;
        }
        uint32_t timeout = twill_sma_get_(end->info, TWILL_SMA_SUBNET_TIMEOUT_);
        end->trap_due_ns = now_ns + ((uint64_t)4096 << (timeout < 14 ? 14 : timeout)); /* at least 67 ms */
        twill_sma_write_trap_(sma, end, mad);
        smp.result.address.port = twill_sma_end_number_(sma, i + 1);
        twill_sma_start_by_lid_(sma, &smp, (uint16_t)twill_sma_get_(end->info, TWILL_SMA_SM_LID_));
    }
    return smp.result;
}

#endif
