/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/link/vlarb.h 0.2: service levels to virtual lanes, and InfiniBand's two-table arbiter between the lanes.
 *
 * A packet's service level (SL) picks its virtual lane (VL). When the port is free, VL15 goes first. Then the entries
 * of the high table take turns by weight, and the low table gets what is left, and one packet whenever the high table
 * has sent its limit. A lane without a packet, or without the credits for it, is passed over. Each table is a
 * deficit round robin (Shreedhar and Varghese) in its surplus form, or the specification's weighted round robin.
 *
 *     const char *options = "qos_vlarb_high 0:0\n"
 *                           "qos_vlarb_low  0:192,1:64   # 3 to 1\n";
 *     struct twill_vlarb_config config = twill_vlarb_config_opensm();
 *     struct twill_vlarb arbiter;
 *     if (twill_vlarb_parse(&config, options, strlen(options), TWILL_VLARB_SWITCH_PORT, NULL) ||
 *         twill_vlarb_init(&arbiter, config))
 *         return 1;
 *
 *     struct twill_vlarb_lane lanes[TWILL_VLARB_VLS] = {{0, 0}}, busy = {.packet_bytes = 2048, .credit_blocks = 99};
 *     lanes[twill_vlarb_map(&arbiter, 0)] = lanes[twill_vlarb_map(&arbiter, 1)] = busy;
 *     int sent[TWILL_VLARB_VLS] = {0};
 *     for (int i = 0; i < 80; i++)
 *         sent[twill_vlarb_next(&arbiter, lanes)]++;
 *     assert(sent[0] == 60 && sent[1] == 20);
 *
 * The tables, and the folding of lanes beyond max_vls, are those that OpenSM writes to a port; rdma/sma.h keeps them.
 * What the specification does with an overdraft is from memory, and no capture confirms it.
 *
 * Needs: nothing. Threads: one per struct. Knobs: TWILL_API, TWILL_ASSERT.
 */
#ifndef TWILL_LINK_VLARB_H
#define TWILL_LINK_VLARB_H 200
#define TWILL_VLARB_RELEASE 200

/* shared: base */
#if defined(__KERNEL__) && defined(__linux__)
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif
#ifndef TWILL_API
#ifdef __CUDACC__
#define TWILL_API static inline __host__ __device__ __attribute__((__unused__))
#else
#define TWILL_API static inline __attribute__((__unused__))
#endif
#endif
#ifndef TWILL_ASSERT
#define TWILL_ASSERT(condition) ((void)0)
#endif
/* end shared */

#define TWILL_VLARB_VLS 16
#define TWILL_VLARB_SLS 16
#define TWILL_VLARB_MAX_ENTRIES 64
/* From twill_vlarb_next, no lane can send; from twill_vlarb_map, drop the packet. */
#define TWILL_VLARB_NONE (-1)

enum twill_vlarb_error {
    TWILL_VLARB_OK = 0,
    TWILL_VLARB_ERR_MAX_VLS = 1,
    TWILL_VLARB_ERR_HIGH_LIMIT = 2,
    TWILL_VLARB_ERR_ENTRY_VL = 3,
    TWILL_VLARB_ERR_WEIGHT = 4,
    TWILL_VLARB_ERR_MAPPED_VL = 5,
    TWILL_VLARB_ERR_TOO_MANY = 6,
    TWILL_VLARB_ERR_NUMBER = 7,
    TWILL_VLARB_ERR_COLON = 8,
    TWILL_VLARB_ERR_COMMA = 9,
    TWILL_VLARB_ERR_OPTION = 10,
    TWILL_VLARB_ERR_NOT_TEXT = 11,
};

struct twill_vlarb_entry {
    uint8_t vl;            /* 0 to 14 */
    uint8_t weight_blocks; /* of 64 bytes, for each turn; 0 skips the entry */
};

struct twill_vlarb_config {
    uint8_t max_vls;    /* data lanes, 1 to 15; a higher data VL in a table is taken modulo this */
    uint8_t high_limit; /* times 4096 bytes; 0: one packet; 255: no limit, which can starve the low table */
    /* An entry may start a packet while any weight is left. By default it owes the excess (the deficit) at its
     * next turn, so that saturated lanes share bytes exactly by weight. The specification forgives it, which rounds
     * every weight up to whole packets: set this to model such a port. */
    bool forgive_overdraft;
    uint8_t sl2vl[TWILL_VLARB_SLS]; /* 15 drops that SL */
    struct twill_vlarb_entry high[TWILL_VLARB_MAX_ENTRIES], low[TWILL_VLARB_MAX_ENTRIES];
};

/* Which of OpenSM's options apply: qos_ca_*, qos_swe_*, qos_sw0_* or qos_rtr_*, ahead of plain qos_*. */
enum twill_vlarb_port {
    TWILL_VLARB_ANY_PORT = 0, /* plain qos_* alone */
    TWILL_VLARB_ADAPTER_PORT = 1,
    TWILL_VLARB_SWITCH_PORT = 2,
    TWILL_VLARB_SWITCH_PORT_0 = 3,
    TWILL_VLARB_ROUTER_PORT = 4,
};

struct twill_vlarb_position {
    size_t line, column; /* from 1; the column is in bytes */
};

struct twill_vlarb_lane {
    uint32_t packet_bytes;  /* of the packet at the head of the lane; 0: none */
    uint32_t credit_blocks; /* that the lane may spend; VL15 needs none */
};

struct twill_vlarb_table_ {
    struct twill_vlarb_entry entries[TWILL_VLARB_MAX_ENTRIES]; /* those with a weight */
    int32_t balance_bytes[TWILL_VLARB_MAX_ENTRIES];
    uint32_t count, turn;
};

/* All fields are private. */
struct twill_vlarb {
    struct twill_vlarb_table_ high_, low_;
    uint32_t high_sent_bytes_, high_limit_bytes_;
    uint8_t sl2vl_[TWILL_VLARB_SLS];
    bool forgive_overdraft_;
};

/* OpenSM's defaults: VL0 in the high table, the other lanes equal in the low one, and SL n on VL n (15 on 7). */
TWILL_API struct twill_vlarb_config twill_vlarb_config_opensm(void);
TWILL_API const char *twill_vlarb_strerror(enum twill_vlarb_error error);

/* Applies the max_op_vls, qos_*high_limit, vlarb_high, vlarb_low and sl2vl lines of an opensm.conf, whole or in part,
 * to *config. Set max_vls to the port's own lanes first: max_op_vls can only lower it, and its codes 1 to 5 mean 1, 2,
 * 4, 8 and 15 lanes. OpenSM never applies qos_*max_vls, so that only fills a max_vls of 0.
 * Numbers are decimal, hex or octal, and missing entries are 0. "(null)", a lane limit of 0 and a high_limit of -1
 * leave an option unset. Values that OpenSM would silently wrap are refused, whichever port they are for, and so are
 * misspelled qos_ names. A refusal leaves *config as it was, and fills *where unless that is NULL. */
TWILL_API enum twill_vlarb_error twill_vlarb_parse(struct twill_vlarb_config *config, const char *text,
                                                   size_t text_bytes, enum twill_vlarb_port port,
                                                   struct twill_vlarb_position *where);

/* A refusal leaves *arbiter as it was: one that was running goes on with its old tables. */
TWILL_API enum twill_vlarb_error twill_vlarb_init(struct twill_vlarb *arbiter, struct twill_vlarb_config config);
/* The same for a port whose tables hold so many entries each (VLArbHighCap and VLArbLowCap, mostly 8; up to 64), and
 * which ignores later ones. With 0, as in the call above, all count, except that OpenSM's default low table is cut as a
 * real port cuts it, so that its lanes stay equal. */
TWILL_API enum twill_vlarb_error twill_vlarb_init_capped(struct twill_vlarb *arbiter, struct twill_vlarb_config config,
                                                         unsigned table_entries);

/* The VL of a service level (0 to 15), or TWILL_VLARB_NONE. */
TWILL_API int twill_vlarb_map(const struct twill_vlarb *arbiter, unsigned sl);
/* Bit n is set if SL n maps to a lane that has no weight in either table, and so would wait for ever. */
TWILL_API uint32_t twill_vlarb_starved_sls(const struct twill_vlarb *arbiter);

/* Picks the lane that sends now and charges it for its packet, or gives TWILL_VLARB_NONE and changes nothing. The
 * caller spends the credits. At most three passes over a table. */
TWILL_API int twill_vlarb_next(struct twill_vlarb *arbiter, const struct twill_vlarb_lane lanes[TWILL_VLARB_VLS]);

/* ---- Implementation ---- */

/* shared: linkage of private functions */
#ifndef TWILL_PRIVATE /* as TWILL_API, but static where that is empty: only then does TWILL_IF_EMPTY_ meet its () */
#define TWILL_PRIVATE TWILL_PROBE_(TWILL_API)
#define TWILL_PROBE_(...) TWILL_PICK_(TWILL_IF_EMPTY_ __VA_ARGS__(), __VA_ARGS__, ~)
#define TWILL_IF_EMPTY_() ~, static inline __attribute__((__unused__))
#define TWILL_PICK_(...) TWILL_SECOND_(__VA_ARGS__)
#define TWILL_SECOND_(first, second, ...) second
#endif
/* end shared */

TWILL_API struct twill_vlarb_config twill_vlarb_config_opensm(void)
{
    struct twill_vlarb_config config;
    __builtin_memset(&config, 0, sizeof config);
    config.max_vls = 15;
    for (uint8_t vl = 0; vl < 15; vl++) {
        config.sl2vl[vl] = config.high[vl].vl = config.low[vl].vl = vl;
        (vl ? config.low : config.high)[vl].weight_blocks = 4;
    }
    config.sl2vl[15] = 7;
    return config;
}

TWILL_API const char *twill_vlarb_strerror(enum twill_vlarb_error error)
{
    switch (error) {
    case TWILL_VLARB_OK: return "no error";
    case TWILL_VLARB_ERR_MAX_VLS: return "max_vls is not 1 to 15, or max_op_vls is not 0 to 255";
    case TWILL_VLARB_ERR_HIGH_LIMIT: return "high_limit is not 0 to 255";
    case TWILL_VLARB_ERR_ENTRY_VL: return "the VL of an arbitration entry is not 0 to 14";
    case TWILL_VLARB_ERR_WEIGHT: return "a weight is not 0 to 255";
    case TWILL_VLARB_ERR_MAPPED_VL: return "a VL in sl2vl is not 0 to 15";
    case TWILL_VLARB_ERR_TOO_MANY: return "too many values: a table takes 64, sl2vl 16 and the other options one";
    case TWILL_VLARB_ERR_NUMBER: return "expected a number (a leading 0 means octal, 0x hex)";
    case TWILL_VLARB_ERR_COLON: return "expected a colon: an entry is VL:WEIGHT";
    case TWILL_VLARB_ERR_COMMA: return "expected a comma or the end of the line";
    case TWILL_VLARB_ERR_OPTION: return "not one of OpenSM's qos_ options, followed by a space and its value";
    case TWILL_VLARB_ERR_NOT_TEXT: return "a zero byte: this is not text, or is UTF-16";
    }
    return "unknown error";
}

/* -- The arbiter -- */

/* OpenSM's default gives 4 blocks to each of lanes 1 to 14. A port of 1, 2, 4 or 8 lanes takes its first 8 entries. */
TWILL_PRIVATE unsigned twill_vlarb_low_entries_(const struct twill_vlarb_config *config)
{
    for (unsigned i = 0; i < TWILL_VLARB_MAX_ENTRIES; i++)
        if (i >= 1 && i <= 14 ? config->low[i].vl != i || config->low[i].weight_blocks != 4
                              : config->low[i].weight_blocks != 0)
            return TWILL_VLARB_MAX_ENTRIES;
    return 8 % config->max_vls ? config->max_vls : 8;
}

TWILL_PRIVATE void twill_vlarb_table_init_(struct twill_vlarb_table_ *table, const struct twill_vlarb_entry *entries,
                                           unsigned count, unsigned max_vls)
{
    for (unsigned i = 0; i < count; i++) {
        struct twill_vlarb_entry entry = {(uint8_t)(entries[i].vl % max_vls), entries[i].weight_blocks};
        if (entry.weight_blocks)
            table->entries[table->count++] = entry;
    }
    table->balance_bytes[0] = (int32_t)table->entries[0].weight_blocks * 64;
}

TWILL_API enum twill_vlarb_error twill_vlarb_init(struct twill_vlarb *arbiter, struct twill_vlarb_config config)
{
    return twill_vlarb_init_capped(arbiter, config, 0);
}

TWILL_API enum twill_vlarb_error twill_vlarb_init_capped(struct twill_vlarb *arbiter, struct twill_vlarb_config config,
                                                         unsigned table_entries)
{
    if (config.max_vls < 1 || config.max_vls > 15)
        return TWILL_VLARB_ERR_MAX_VLS;
    if (table_entries > TWILL_VLARB_MAX_ENTRIES)
        return TWILL_VLARB_ERR_TOO_MANY;
    for (unsigned i = 0; i < TWILL_VLARB_MAX_ENTRIES; i++)
        if (config.high[i].vl > 14 || config.low[i].vl > 14)
            return TWILL_VLARB_ERR_ENTRY_VL;
    for (unsigned sl = 0; sl < TWILL_VLARB_SLS; sl++)
        if (config.sl2vl[sl] > 15)
            return TWILL_VLARB_ERR_MAPPED_VL;

    __builtin_memset(arbiter, 0, sizeof *arbiter);
    unsigned high_entries = table_entries ? table_entries : TWILL_VLARB_MAX_ENTRIES;
    unsigned low_entries = table_entries ? table_entries : twill_vlarb_low_entries_(&config);
    twill_vlarb_table_init_(&arbiter->high_, config.high, high_entries, config.max_vls);
    twill_vlarb_table_init_(&arbiter->low_, config.low, low_entries, config.max_vls);
    for (unsigned sl = 0; sl < TWILL_VLARB_SLS; sl++)
        arbiter->sl2vl_[sl] = (uint8_t)(config.sl2vl[sl] == 15 ? 15 : config.sl2vl[sl] % config.max_vls);
    uint32_t limit_bytes = config.high_limit ? (uint32_t)config.high_limit * 4096 : 1;
    arbiter->high_limit_bytes_ = config.high_limit == 255 ? 0 : limit_bytes;
    arbiter->forgive_overdraft_ = config.forgive_overdraft;
    return TWILL_VLARB_OK;
}

TWILL_API int twill_vlarb_map(const struct twill_vlarb *arbiter, unsigned sl)
{
    return sl >= TWILL_VLARB_SLS || arbiter->sl2vl_[sl] == 15 ? TWILL_VLARB_NONE : arbiter->sl2vl_[sl];
}

TWILL_API uint32_t twill_vlarb_starved_sls(const struct twill_vlarb *arbiter)
{
    uint32_t served_vls = 1u << 15, starved = 0;
    for (uint32_t i = 0; i < arbiter->high_.count; i++)
        served_vls |= (uint32_t)1 << arbiter->high_.entries[i].vl;
    for (uint32_t i = 0; i < arbiter->low_.count; i++)
        served_vls |= (uint32_t)1 << arbiter->low_.entries[i].vl;
    for (unsigned sl = 0; sl < TWILL_VLARB_SLS; sl++)
        starved |= (~served_vls >> arbiter->sl2vl_[sl] & 1) << sl;
    return starved;
}

TWILL_PRIVATE bool twill_vlarb_ready_(const struct twill_vlarb_lane *lane)
{
    return lane->packet_bytes && (lane->packet_bytes - 1) / 64 < lane->credit_blocks;
}

/* Moves the turn to the next entry that is ready and, with its weight added, out of debt. Small weights beside large
 * packets would take many laps, so the laps in which nobody sends are credited at once. */
TWILL_PRIVATE bool twill_vlarb_advance_(struct twill_vlarb_table_ *table, const struct twill_vlarb_lane *lanes)
{
    uint32_t fewest_laps = ~(uint32_t)0, winner = 0;
    for (uint32_t step = 0, i = table->turn; step < table->count && fewest_laps; step++) {
        i = i + 1 == table->count ? 0 : i + 1;
        if (!twill_vlarb_ready_(&lanes[table->entries[i].vl]))
            continue;
        uint32_t debt = table->balance_bytes[i] < 0 ? (uint32_t)-table->balance_bytes[i] : 0;
        uint32_t laps = debt / ((uint32_t)table->entries[i].weight_blocks * 64);
        if (laps < fewest_laps) {
            fewest_laps = laps;
            winner = i;
        }
    }
    if (fewest_laps == ~(uint32_t)0)
        return false;

    if (table->balance_bytes[table->turn] > 0)
        table->balance_bytes[table->turn] = 0; /* weight is not saved up */
    uint32_t turns = fewest_laps + 1;
    for (uint32_t step = 0, i = table->turn; step < table->count && turns; step++) {
        i = i + 1 == table->count ? 0 : i + 1;
        if (twill_vlarb_ready_(&lanes[table->entries[i].vl]))
            table->balance_bytes[i] += (int32_t)(turns * table->entries[i].weight_blocks * 64u);
        turns -= i == winner;
    }
    table->turn = winner;
    return true;
}

/* No link has packets this large, and balances stay far from overflow. */
TWILL_PRIVATE uint32_t twill_vlarb_charge_(const struct twill_vlarb_lane *lane)
{
    const uint32_t most_bytes = (uint32_t)1 << 30;
    return lane->packet_bytes < most_bytes ? lane->packet_bytes : most_bytes;
}

TWILL_PRIVATE int twill_vlarb_serve_(struct twill_vlarb_table_ *table, const struct twill_vlarb_lane *lanes,
                                     bool forgive)
{
    bool keeps_turn =
        table->balance_bytes[table->turn] > 0 && twill_vlarb_ready_(&lanes[table->entries[table->turn].vl]);
    if (!keeps_turn && !twill_vlarb_advance_(table, lanes))
        return TWILL_VLARB_NONE;
    int vl = table->entries[table->turn].vl;
    int32_t balance = table->balance_bytes[table->turn] - (int32_t)twill_vlarb_charge_(&lanes[vl]);
    table->balance_bytes[table->turn] = forgive && balance < 0 ? 0 : balance;
    return vl;
}

TWILL_API int twill_vlarb_next(struct twill_vlarb *arbiter, const struct twill_vlarb_lane lanes[TWILL_VLARB_VLS])
{
    if (lanes[15].packet_bytes)
        return 15;
    bool under_limit = arbiter->high_sent_bytes_ < arbiter->high_limit_bytes_;
    bool high = under_limit || !arbiter->high_limit_bytes_;
    for (int tried = 0; tried < 2; tried++, high = !high) {
        int vl = twill_vlarb_serve_(high ? &arbiter->high_ : &arbiter->low_, lanes, arbiter->forgive_overdraft_);
        if (vl == TWILL_VLARB_NONE)
            continue;
        if (!high)
            arbiter->high_sent_bytes_ = 0;
        else if (under_limit)
            arbiter->high_sent_bytes_ += twill_vlarb_charge_(&lanes[vl]);
        return vl;
    }
    return TWILL_VLARB_NONE;
}

/* -- OpenSM's options -- */

/* The rest of one line, less its comment. After a refusal, `at` is where the fault lies. */
struct twill_vlarb_cursor_ {
    const char *at, *end;
};

/* Steps over `word`, which is in lower case, if it comes next in either case. */
TWILL_PRIVATE bool twill_vlarb_take_(struct twill_vlarb_cursor_ *cursor, const char *word)
{
    const char *at = cursor->at;
    for (; *word; word++, at++)
        if (at == cursor->end || (*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at) != *word)
            return false;
    cursor->at = at;
    return true;
}

/* Steps over spaces, no-break spaces and the quotes that OpenSM allows around a value. False if there were none. */
TWILL_PRIVATE bool twill_vlarb_skip_blanks_(struct twill_vlarb_cursor_ *cursor)
{
    const char *start = cursor->at;
    while (twill_vlarb_take_(cursor, " ") || twill_vlarb_take_(cursor, "\t") || twill_vlarb_take_(cursor, "\xc2\xa0") ||
           twill_vlarb_take_(cursor, "\"") || twill_vlarb_take_(cursor, "'")) {
    }
    return cursor->at != start;
}

TWILL_PRIVATE enum twill_vlarb_error twill_vlarb_number_(struct twill_vlarb_cursor_ *cursor, uint8_t *value,
                                                         unsigned highest, enum twill_vlarb_error out_of_range)
{
    twill_vlarb_skip_blanks_(cursor);
    struct twill_vlarb_cursor_ digits = *cursor;
    bool negative = twill_vlarb_take_(&digits, "-");
    unsigned base = twill_vlarb_take_(&digits, "0x") ? 16 : digits.at < digits.end && *digits.at == '0' ? 8 : 10;
    unsigned number = 0;
    const char *first = digits.at;
    for (; digits.at < digits.end; digits.at++) {
        unsigned c = (unsigned char)*digits.at;
        unsigned digit = c - '0' < 10 ? c - '0' : (c | 0x20) - 'a' < 26 ? (c | 0x20) - 'a' + 10 : ~0u;
        if (digit == ~0u)
            break;
        if (digit >= base)
            return TWILL_VLARB_ERR_NUMBER;
        number = number > highest ? number : number * base + digit;
    }
    if (digits.at == first)
        return TWILL_VLARB_ERR_NUMBER;
    if (negative || number > highest)
        return out_of_range;
    *value = (uint8_t)number;
    cursor->at = digits.at;
    twill_vlarb_skip_blanks_(cursor);
    return TWILL_VLARB_OK;
}

/* What follows an item of a list: a comma, the end, or both. */
TWILL_PRIVATE enum twill_vlarb_error twill_vlarb_comma_(struct twill_vlarb_cursor_ *cursor)
{
    if (cursor->at < cursor->end && !twill_vlarb_take_(cursor, ","))
        return TWILL_VLARB_ERR_COMMA;
    twill_vlarb_skip_blanks_(cursor);
    return TWILL_VLARB_OK;
}

TWILL_PRIVATE enum twill_vlarb_error twill_vlarb_numbers_(struct twill_vlarb_cursor_ *cursor, uint8_t *numbers,
                                                          unsigned room, unsigned highest,
                                                          enum twill_vlarb_error out_of_range)
{
    __builtin_memset(numbers, 0, room);
    for (unsigned i = 0; i < room; i++) {
        enum twill_vlarb_error error = twill_vlarb_number_(cursor, &numbers[i], highest, out_of_range);
        if (!error)
            error = twill_vlarb_comma_(cursor);
        if (error || cursor->at == cursor->end)
            return error;
    }
    return TWILL_VLARB_ERR_TOO_MANY;
}

TWILL_PRIVATE enum twill_vlarb_error twill_vlarb_entries_(struct twill_vlarb_cursor_ *cursor,
                                                          struct twill_vlarb_entry *entries)
{
    __builtin_memset(entries, 0, TWILL_VLARB_MAX_ENTRIES * sizeof *entries);
    for (unsigned i = 0; i < TWILL_VLARB_MAX_ENTRIES; i++) {
        enum twill_vlarb_error error = twill_vlarb_number_(cursor, &entries[i].vl, 14, TWILL_VLARB_ERR_ENTRY_VL);
        if (!error && !twill_vlarb_take_(cursor, ":"))
            error = TWILL_VLARB_ERR_COLON;
        if (!error)
            error = twill_vlarb_number_(cursor, &entries[i].weight_blocks, 255, TWILL_VLARB_ERR_WEIGHT);
        if (!error)
            error = twill_vlarb_comma_(cursor);
        if (error || cursor->at == cursor->end)
            return error;
    }
    return TWILL_VLARB_ERR_TOO_MANY;
}

/* Steps over an option's name, if it comes next as a whole word. */
TWILL_PRIVATE bool twill_vlarb_take_name_(struct twill_vlarb_cursor_ *cursor, const char *name)
{
    struct twill_vlarb_cursor_ rest = *cursor;
    if (!twill_vlarb_take_(&rest, name) || !(twill_vlarb_skip_blanks_(&rest) || rest.at == rest.end))
        return false;
    *cursor = rest;
    return true;
}

TWILL_PRIVATE bool twill_vlarb_is_all_(struct twill_vlarb_cursor_ cursor, const char *word)
{
    bool found = twill_vlarb_take_(&cursor, word);
    twill_vlarb_skip_blanks_(&cursor);
    return found && cursor.at == cursor.end;
}

/* One option from its name on, after the prefix that names a kind of port. */
TWILL_PRIVATE enum twill_vlarb_error twill_vlarb_option_(struct twill_vlarb_cursor_ *cursor,
                                                         struct twill_vlarb_config *config)
{
    if (twill_vlarb_take_name_(cursor, "vlarb_high"))
        return twill_vlarb_is_all_(*cursor, "(null)") ? TWILL_VLARB_OK : twill_vlarb_entries_(cursor, config->high);
    if (twill_vlarb_take_name_(cursor, "vlarb_low"))
        return twill_vlarb_is_all_(*cursor, "(null)") ? TWILL_VLARB_OK : twill_vlarb_entries_(cursor, config->low);
    if (twill_vlarb_take_name_(cursor, "sl2vl"))
        return twill_vlarb_is_all_(*cursor, "(null)")
                   ? TWILL_VLARB_OK
                   : twill_vlarb_numbers_(cursor, config->sl2vl, TWILL_VLARB_SLS, 15, TWILL_VLARB_ERR_MAPPED_VL);
    if (twill_vlarb_take_name_(cursor, "high_limit"))
        return twill_vlarb_is_all_(*cursor, "-1")
                   ? TWILL_VLARB_OK
                   : twill_vlarb_numbers_(cursor, &config->high_limit, 1, 255, TWILL_VLARB_ERR_HIGH_LIMIT);
    if (!twill_vlarb_take_name_(cursor, "max_vls"))
        return TWILL_VLARB_ERR_OPTION;
    uint8_t count;
    enum twill_vlarb_error error = twill_vlarb_numbers_(cursor, &count, 1, 15, TWILL_VLARB_ERR_MAX_VLS);
    config->max_vls = count ? count : config->max_vls;
    return error;
}

/* The kind of port that a line's option is for, or -1 if the line is about something else. */
TWILL_PRIVATE int twill_vlarb_port_of_(struct twill_vlarb_cursor_ *cursor)
{
    if (!twill_vlarb_take_(cursor, "qos_") || twill_vlarb_take_(cursor, "policy_") ||
        twill_vlarb_take_(cursor, "config_"))
        return -1;
    return twill_vlarb_take_(cursor, "ca_")    ? TWILL_VLARB_ADAPTER_PORT
           : twill_vlarb_take_(cursor, "swe_") ? TWILL_VLARB_SWITCH_PORT
           : twill_vlarb_take_(cursor, "sw0_") ? TWILL_VLARB_SWITCH_PORT_0
           : twill_vlarb_take_(cursor, "rtr_") ? TWILL_VLARB_ROUTER_PORT
                                               : TWILL_VLARB_ANY_PORT;
}

/* Applies the options of one kind of port, or of all kinds when `port` is negative. */
TWILL_PRIVATE enum twill_vlarb_error twill_vlarb_pass_(struct twill_vlarb_config *config, uint8_t *max_op_vls,
                                                       const char *text, size_t bytes, int port,
                                                       struct twill_vlarb_position *where)
{
    for (size_t start = 0, stop, line = 1; start < bytes; start = stop + 1, line++) {
        struct twill_vlarb_cursor_ cursor = {text + start, NULL};
        for (stop = start; stop < bytes && text[stop] && text[stop] != '\n' && text[stop] != '\r'; stop++)
            if (text[stop] == '#' && !cursor.end)
                cursor.end = text + stop;
        cursor.end = cursor.end ? cursor.end : text + stop;

        enum twill_vlarb_error error = TWILL_VLARB_OK;
        twill_vlarb_take_(&cursor, "\xef\xbb\xbf");
        twill_vlarb_skip_blanks_(&cursor);
        bool limits_lanes = twill_vlarb_take_name_(&cursor, "max_op_vls");
        int named = limits_lanes ? -1 : twill_vlarb_port_of_(&cursor);
        if (stop + 1 < bytes && !text[stop]) { /* a last one is a C string's end */
            cursor.at = text + stop;
            error = TWILL_VLARB_ERR_NOT_TEXT;
        } else if (limits_lanes) {
            error = twill_vlarb_numbers_(&cursor, max_op_vls, 1, 255, TWILL_VLARB_ERR_MAX_VLS);
        } else if (named >= 0 && (port < 0 || named == port)) {
            error = twill_vlarb_option_(&cursor, config);
        }
        if (error && where) {
            where->line = line;
            where->column = (size_t)(cursor.at - text) - start + 1;
        }
        if (error)
            return error;
        stop += stop + 1 < bytes && text[stop] == '\r' && text[stop + 1] == '\n';
    }
    return TWILL_VLARB_OK;
}

TWILL_API enum twill_vlarb_error twill_vlarb_parse(struct twill_vlarb_config *config, const char *text,
                                                   size_t text_bytes, enum twill_vlarb_port port,
                                                   struct twill_vlarb_position *where)
{
    struct twill_vlarb_config trial = *config;
    uint8_t own_vls = config->max_vls, max_op_vls = 0;
    enum twill_vlarb_error error = twill_vlarb_pass_(&trial, &max_op_vls, text, text_bytes, -1, where);
    if (error)
        return error;
    twill_vlarb_pass_(config, &max_op_vls, text, text_bytes, TWILL_VLARB_ANY_PORT, NULL);
    twill_vlarb_pass_(config, &max_op_vls, text, text_bytes, (int)port, NULL);

    if (own_vls)
        config->max_vls = own_vls;
    uint8_t allowed_vls = (uint8_t)(max_op_vls >= 1 && max_op_vls <= 4 ? 1u << (max_op_vls - 1) : 15);
    if (max_op_vls && (!config->max_vls || allowed_vls < config->max_vls))
        config->max_vls = allowed_vls;
    return TWILL_VLARB_OK;
}

#endif
