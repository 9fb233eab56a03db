/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/rdma/sma_attributes.h 0.2: Get and Set of each attribute of a subnet management agent.
 *
 * A part of sma.h, which is the header to include; nothing here is public. Needs: sma_state.h and mad.h.
 *
 * Each handler checks the whole of a Set before it writes anything, and answers with the attribute as it then is.
 */
#ifndef TWILL_RDMA_SMA_ATTRIBUTES_H
#define TWILL_RDMA_SMA_ATTRIBUTES_H 200

#include "sma_state.h"
#if TWILL_RDMA_SMA_STATE_H + 0 != 200
#error "twill: sma_attributes.h 0.2 is mixed with a file of another release"
#endif

/* ---- Implementation ---- */

struct twill_sma_request_ {
    const uint8_t *set; /* the attribute to write; NULL in a Get */
    uint8_t *answer;    /* 64 bytes of zeros */
    uint64_t id;
    uint32_t modifier;
    uint8_t arrival_port;
    struct twill_sma_result *result;
};

/* -- The node -- */

TWILL_PRIVATE void twill_sma_node_info_(const struct twill_sma *sma, const struct twill_sma_request_ *request)
{
    const struct twill_sma_config *config = &sma->config;
    uint8_t *info = request->answer;
    info[0] = info[1] = 1; /* the base and class versions */
    info[2] = config->is_switch ? 2 : 1;
    info[3] = config->ports;
    twill_mad_set_bits(info, 32, 64, config->system_guid);
    twill_mad_set_bits(info, 96, 64, config->node_guid);
    twill_mad_set_bits(info, 160, 64, twill_sma_end_(sma, request->arrival_port)->guid);
    twill_store_be16_(info + 28, config->pkeys);
    twill_store_be16_(info + 30, config->device_id);
    twill_store_be32_(info + 32, config->revision);
    twill_store_be32_(info + 36, config->vendor_id);
    info[36] = request->arrival_port;
}

/* A port has one GUID, which cannot be written. */
TWILL_PRIVATE bool twill_sma_guid_info_(const struct twill_sma *sma, const struct twill_sma_request_ *request)
{
    if (request->modifier == 0)
        twill_mad_set_bits(request->answer, 0, 64, twill_sma_end_(sma, request->arrival_port)->guid);
    return request->modifier == 0;
}

TWILL_PRIVATE void twill_sma_copy_field_(uint8_t *to, const uint8_t *from, unsigned field)
{
    twill_sma_set_(to, field, twill_sma_get_(from, field));
}

TWILL_PRIVATE bool twill_sma_switch_info_(struct twill_sma *sma, const struct twill_sma_request_ *request)
{
    const uint8_t *set = request->set;
    uint8_t *info = sma->switch_info_;
    bool valid = true;
    if (set) {
        uint32_t multicast_top = twill_sma_get_(set, TWILL_SMA_MULTICAST_TOP_); /* 0: no limit; 0xBFFF: no group */
        valid = twill_sma_get_(set, TWILL_SMA_UNICAST_TOP_) < sma->config.unicast_lids &&
                (!multicast_top || multicast_top + 1 - TWILL_SMA_FIRST_MULTICAST_LID <= sma->config.multicast_lids);
    }
    if (set && valid) {
        twill_sma_copy_field_(info, set, TWILL_SMA_UNICAST_TOP_);
        twill_sma_copy_field_(info, set, TWILL_SMA_MULTICAST_TOP_);
        twill_sma_copy_field_(info, set, TWILL_SMA_DEFAULT_PORTS_AND_LIFE_);
        if (twill_sma_get_(set, TWILL_SMA_PORT_STATE_CHANGE_))
            twill_sma_set_(info, TWILL_SMA_PORT_STATE_CHANGE_, 0);
        request->result->change = TWILL_SMA_CHANGED_SWITCH;
    }
    __builtin_memcpy(request->answer, info, sizeof sma->switch_info_);
    return valid;
}

/* -- PortInfo -- */

/* OpenSM sets higher bits of the modifier too. On an adapter, port 0 is the one by which the request came. */
TWILL_PRIVATE uint8_t twill_sma_port_asked_(const struct twill_sma *sma, uint32_t modifier, uint8_t arrival_port)
{
    return (uint8_t)modifier || sma->config.is_switch ? (uint8_t)modifier : arrival_port;
}

/* In these fields 0 means no change. The functions write to a draft, and are false for a value that cannot be. */
TWILL_PRIVATE bool twill_sma_draft_code_(uint8_t *draft, const uint8_t *set, unsigned field, uint32_t highest)
{
    uint32_t code = twill_sma_get_(set, field);
    if (code)
        twill_sma_set_(draft, field, code);
    return code <= highest;
}

TWILL_PRIVATE bool twill_sma_draft_mask_(uint8_t *draft, const uint8_t *set, unsigned field, unsigned supported_field)
{
    uint32_t mask = twill_sma_get_(set, field), supported = twill_sma_get_(draft, supported_field);
    uint32_t all = ((uint32_t)1 << field % 128) - 1;
    if (field == TWILL_SMA_EXTENDED_ENABLED_ && mask == 30) { /* "none of them" */
        twill_sma_set_(draft, field, 0);
        return true;
    }
    if (mask)
        twill_sma_set_(draft, field, mask & supported);
    return mask == all || !(mask & ~supported);
}

TWILL_PRIVATE bool twill_sma_draft_link_(uint8_t *draft, const uint8_t *set)
{
    twill_sma_copy_field_(draft, set, TWILL_SMA_HIGH_LIMIT_);
    twill_sma_copy_field_(draft, set, TWILL_SMA_ERROR_THRESHOLDS_);
    return twill_sma_draft_mask_(draft, set, TWILL_SMA_WIDTH_ENABLED_, TWILL_SMA_WIDTH_SUPPORTED_) &&
           twill_sma_draft_mask_(draft, set, TWILL_SMA_SPEED_ENABLED_, TWILL_SMA_SPEED_SUPPORTED_) &&
           twill_sma_draft_mask_(draft, set, TWILL_SMA_EXTENDED_ENABLED_, TWILL_SMA_EXTENDED_SUPPORTED_) &&
           twill_sma_draft_code_(draft, set, TWILL_SMA_DOWN_DEFAULT_, TWILL_SMA_POLLING) &&
           twill_sma_draft_code_(draft, set, TWILL_SMA_NEIGHBOR_MTU_, twill_sma_get_(draft, TWILL_SMA_MTU_CAP_)) &&
           twill_sma_draft_code_(draft, set, TWILL_SMA_OPERATIONAL_VLS_, twill_sma_get_(draft, TWILL_SMA_VL_CAP_));
}

TWILL_PRIVATE bool twill_sma_draft_address_(uint8_t *draft, const uint8_t *set)
{
    __builtin_memcpy(draft, set, 20); /* M_Key, GID prefix, LID and the manager's LID */
    twill_sma_copy_field_(draft, set, TWILL_SMA_LEASE_SECONDS_);
    twill_sma_copy_field_(draft, set, TWILL_SMA_PROTECTION_);
    twill_sma_copy_field_(draft, set, TWILL_SMA_LMC_);
    twill_sma_copy_field_(draft, set, TWILL_SMA_SM_SL_);
    twill_sma_copy_field_(draft, set, TWILL_SMA_SUBNET_TIMEOUT_);
    if (!twill_sma_get_(set, TWILL_SMA_KEY_VIOLATIONS_))
        twill_sma_set_(draft, TWILL_SMA_KEY_VIOLATIONS_, 0);
    if (!twill_sma_get_(set, TWILL_SMA_PKEY_VIOLATIONS_))
        twill_sma_set_(draft, TWILL_SMA_PKEY_VIOLATIONS_, 0);
    return twill_sma_get_(set, TWILL_SMA_LID_) < TWILL_SMA_FIRST_MULTICAST_LID &&
           twill_sma_get_(set, TWILL_SMA_SM_LID_) < TWILL_SMA_FIRST_MULTICAST_LID;
}

/* `repeats`: the Set is one whose answer was lost, so the port may be in its state already. */
TWILL_PRIVATE bool twill_sma_draft_states_(uint8_t *draft, const uint8_t *set, bool repeats)
{
    uint32_t state = twill_sma_get_(set, TWILL_SMA_STATE_), was = twill_sma_get_(draft, TWILL_SMA_STATE_);
    uint32_t physical = twill_sma_get_(set, TWILL_SMA_PHYSICAL_STATE_);
    if (state > TWILL_SMA_DOWN) {
        twill_sma_set_(draft, TWILL_SMA_STATE_, state);
        bool advances = state >= TWILL_SMA_ARMED && state <= TWILL_SMA_ACTIVE && state == was + 1;
        return !physical && (advances || (repeats && state == was));
    }
    if (!state && !physical)
        return true;
    if (physical > TWILL_SMA_DISABLED)
        return false;
    if (!physical && twill_sma_get_(draft, TWILL_SMA_PHYSICAL_STATE_) != TWILL_SMA_DISABLED)
        physical = twill_sma_get_(draft, TWILL_SMA_DOWN_DEFAULT_);
    if (physical)
        twill_sma_set_(draft, TWILL_SMA_PHYSICAL_STATE_, physical);
    twill_sma_set_(draft, TWILL_SMA_STATE_, TWILL_SMA_DOWN);
    return true;
}

TWILL_PRIVATE bool twill_sma_set_port_(struct twill_sma *sma, const struct twill_sma_request_ *request, uint8_t number)
{
    struct twill_sma_port_ *port = twill_sma_port_at_(sma, number);
    const uint8_t *set = request->set;
    uint8_t *draft = request->answer;
    bool is_end = number == twill_sma_end_number_(sma, number), has_states = number || sma->config.enhanced_port_0;
    __builtin_memcpy(draft, port->info, sizeof port->info);
    if ((is_end && !twill_sma_draft_address_(draft, set)) || !twill_sma_draft_link_(draft, set) ||
        (has_states && !twill_sma_draft_states_(draft, set, request->id == port->state_id)))
        return false;
    twill_sma_copy_field_(draft, set, TWILL_SMA_STALL_AND_HEAD_LIFE_);
    if (!is_end) {
        twill_sma_copy_field_(draft, set, TWILL_SMA_ENFORCE_INBOUND_);
        twill_sma_copy_field_(draft, set, TWILL_SMA_ENFORCE_OUTBOUND_);
    }

    uint32_t state = twill_sma_get_(set, TWILL_SMA_STATE_);
    bool falls = has_states && (state == TWILL_SMA_DOWN || twill_sma_get_(set, TWILL_SMA_PHYSICAL_STATE_));
    if (falls && !number) { /* port 0 has no link to train */
        twill_sma_set_(draft, TWILL_SMA_STATE_, TWILL_SMA_INIT);
        twill_sma_set_(draft, TWILL_SMA_PHYSICAL_STATE_, TWILL_SMA_LINK_UP);
    } else if (falls && twill_sma_is_linked_(port)) {
        /* The link stays until the answer has left. Of an answer that says Down, OpenSM would not believe the LID. */
        if (port->falls_to != TWILL_SMA_DISABLED || twill_sma_get_(set, TWILL_SMA_PHYSICAL_STATE_))
            port->falls_to = (uint8_t)twill_sma_get_(draft, TWILL_SMA_PHYSICAL_STATE_);
        twill_sma_copy_field_(draft, port->info, TWILL_SMA_STATE_);
        twill_sma_copy_field_(draft, port->info, TWILL_SMA_PHYSICAL_STATE_);
    }
    __builtin_memcpy(port->info, draft, sizeof port->info);
    if (state > TWILL_SMA_INIT)
        port->state_id = request->id;
    if (!twill_mad_get_bits(draft, 0, 64) || !twill_sma_get_(draft, TWILL_SMA_LEASE_SECONDS_))
        port->lease_end_ns = TWILL_NEVER_NS;
    request->result->change = falls && number ? TWILL_SMA_CHANGED_LINK : TWILL_SMA_CHANGED_PORT;
    request->result->changed_port = number;
    request->result->reregister = is_end && twill_sma_get_(set, TWILL_SMA_REREGISTER_);
    return true;
}

TWILL_PRIVATE bool twill_sma_port_attribute_(struct twill_sma *sma, const struct twill_sma_request_ *request)
{
    uint8_t number = twill_sma_port_asked_(sma, request->modifier, request->arrival_port);
    if (!twill_sma_has_port_(sma, number))
        return false;
    bool valid = !request->set || twill_sma_set_port_(sma, request, number);
    __builtin_memcpy(request->answer, twill_sma_port_at_(sma, number)->info, TWILL_SMA_DATA_BYTES_);
    twill_sma_set_(request->answer, TWILL_SMA_LOCAL_PORT_, request->arrival_port);
    twill_sma_set_(request->answer, TWILL_SMA_REREGISTER_, request->result->reregister);
    return valid;
}

/* -- The tables of a port -- */

/* Block `block`, of 64 bytes, of a table that may end within it. */
TWILL_PRIVATE bool twill_sma_block_(const struct twill_sma_request_ *request, uint8_t *table, uint32_t table_bytes,
                                    uint32_t block, enum twill_sma_change change, uint8_t port)
{
    uint32_t at = block * TWILL_SMA_DATA_BYTES_;
    if (at >= table_bytes)
        return false;
    size_t bytes = (size_t)(table_bytes - at < TWILL_SMA_DATA_BYTES_ ? table_bytes - at : TWILL_SMA_DATA_BYTES_);
    if (request->set) {
        __builtin_memcpy(table + at, request->set, bytes);
        request->result->change = change;
        request->result->changed_port = port;
    }
    __builtin_memcpy(request->answer, table + at, bytes);
    return true;
}

/* A switch's port is named in the modifier. An adapter's is the one by which the request came. */
TWILL_PRIVATE uint8_t twill_sma_table_port_(const struct twill_sma *sma, const struct twill_sma_request_ *request,
                                            unsigned lowest_bit)
{
    return sma->config.is_switch ? (uint8_t)(request->modifier >> lowest_bit) : request->arrival_port;
}

TWILL_PRIVATE bool twill_sma_pkey_table_(struct twill_sma *sma, const struct twill_sma_request_ *request)
{
    uint8_t port = twill_sma_table_port_(sma, request, 16);
    return twill_sma_has_port_(sma, port) &&
           twill_sma_block_(request, twill_sma_pkeys_(sma, port), (uint32_t)2 * sma->config.pkeys,
                            request->modifier & 0xffff, TWILL_SMA_CHANGED_PKEYS, port);
}

TWILL_PRIVATE bool twill_sma_sl2vl_table_(struct twill_sma *sma, const struct twill_sma_request_ *request)
{
    uint8_t in_port = twill_sma_table_port_(sma, request, 8), out_port = twill_sma_table_port_(sma, request, 0);
    bool names_all_ports = sma->config.is_switch && request->modifier >> 16 & 3; /* which SwitchInfo does not offer */
    return twill_sma_has_port_(sma, in_port) && twill_sma_has_port_(sma, out_port) && !names_all_ports &&
           twill_sma_block_(request, twill_sma_sl2vl_(sma, in_port, out_port), 8, 0, TWILL_SMA_CHANGED_LANES, out_port);
}

/* Blocks 1 and 2 are the low table, and 3 and 4 the high one. */
TWILL_PRIVATE bool twill_sma_vlarb_table_(struct twill_sma *sma, const struct twill_sma_request_ *request)
{
    uint8_t port = twill_sma_table_port_(sma, request, 0);
    uint32_t block = (request->modifier >> 16) - 1;
    return twill_sma_has_port_(sma, port) && block < 4 &&
           twill_sma_block_(request, twill_sma_vlarb_(sma, port, block >= 2), (uint32_t)2 * sma->config.vlarb_entries,
                            block % 2, TWILL_SMA_CHANGED_LANES, port);
}

/* -- Forwarding tables -- */

/* Fills a table with `empty` from where Sets had reached, up to `lids`. */
TWILL_PRIVATE void twill_sma_extend_(uint8_t *table, uint16_t *written_lids, uint32_t lids, size_t lid_bytes, int empty)
{
    if (lids <= *written_lids)
        return;
    __builtin_memset(table + *written_lids * lid_bytes, empty, (size_t)(lids - *written_lids) * lid_bytes);
    *written_lids = (uint16_t)lids;
}

TWILL_PRIVATE bool twill_sma_unicast_table_(struct twill_sma *sma, const struct twill_sma_request_ *request)
{
    uint32_t block = request->modifier;
    if (block >= sma->config.unicast_lids / 64u)
        return false;
    if (request->set) {
        twill_sma_extend_(sma->unicast_, &sma->unicast_written_lids_, block * 64 + 64, 1, TWILL_SMA_NO_PORT);
        request->result->first_lid = (uint16_t)(block * 64);
    }
    if (!twill_sma_block_(request, sma->unicast_, sma->unicast_written_lids_, block, TWILL_SMA_CHANGED_UNICAST, 0))
        __builtin_memset(request->answer, TWILL_SMA_NO_PORT, TWILL_SMA_DATA_BYTES_);
    return true;
}

/* A block has one mask of 16 ports for each of 32 LIDs. The blocks of the same LIDs lie together. */
TWILL_PRIVATE bool twill_sma_multicast_table_(struct twill_sma *sma, const struct twill_sma_request_ *request)
{
    uint32_t block = request->modifier & 0x1ff, position = request->modifier >> 28;
    uint32_t masks = (uint32_t)twill_sma_multicast_masks_(sma);
    if (block >= sma->config.multicast_lids / 32u || position >= masks)
        return false;
    if (request->set) {
        twill_sma_extend_(sma->multicast_, &sma->multicast_written_lids_, block * 32 + 32, (size_t)2 * masks, 0);
        request->result->first_lid = (uint16_t)(TWILL_SMA_FIRST_MULTICAST_LID + block * 32);
    }
    twill_sma_block_(request, sma->multicast_, 2 * masks * sma->multicast_written_lids_, block * masks + position,
                     TWILL_SMA_CHANGED_MULTICAST, 0);
    return true;
}

/* The status of the answer. */
TWILL_PRIVATE uint16_t twill_sma_access_(struct twill_sma *sma, uint16_t attribute,
                                         const struct twill_sma_request_ *request)
{
    bool read_only = attribute == TWILL_SMA_NODE_DESCRIPTION || attribute == TWILL_SMA_NODE_INFO;
    bool of_switch = attribute == TWILL_SMA_SWITCH_INFO || attribute == TWILL_SMA_LINEAR_FORWARDING_TABLE ||
                     attribute == TWILL_SMA_MULTICAST_FORWARDING_TABLE;
    if ((read_only && request->set) || (of_switch && !sma->config.is_switch))
        return TWILL_MAD_STATUS_BAD_ATTRIBUTE;

    bool valid = true;
    switch (attribute) {
    case TWILL_SMA_NODE_DESCRIPTION: __builtin_memcpy(request->answer, sma->description_, TWILL_SMA_DATA_BYTES_); break;
    case TWILL_SMA_NODE_INFO: twill_sma_node_info_(sma, request); break;
    case TWILL_SMA_SWITCH_INFO: valid = twill_sma_switch_info_(sma, request); break;
    case TWILL_SMA_GUID_INFO: valid = twill_sma_guid_info_(sma, request); break;
    case TWILL_SMA_PORT_INFO: valid = twill_sma_port_attribute_(sma, request); break;
    case TWILL_SMA_PKEY_TABLE: valid = twill_sma_pkey_table_(sma, request); break;
    case TWILL_SMA_SL2VL_TABLE: valid = twill_sma_sl2vl_table_(sma, request); break;
    case TWILL_SMA_VLARB_TABLE: valid = twill_sma_vlarb_table_(sma, request); break;
    case TWILL_SMA_LINEAR_FORWARDING_TABLE: valid = twill_sma_unicast_table_(sma, request); break;
    case TWILL_SMA_MULTICAST_FORWARDING_TABLE: valid = twill_sma_multicast_table_(sma, request); break;
    default: return TWILL_MAD_STATUS_BAD_ATTRIBUTE;
    }
    return valid ? TWILL_MAD_STATUS_OK : TWILL_MAD_STATUS_BAD_VALUE;
}

#endif
