/* A chain of agents for the suites: adapter 0 - [1] switch 1 [2] - [1] switch 2 [17] - [2] adapter 3, with 2 ports. */
#ifndef TESTS_RDMA_SMA_RIG_H
#define TESTS_RDMA_SMA_RIG_H

#include <stdlib.h>
#include <string.h>
#include <twill/rdma/sma.h>

#include "../support/check.h"

enum {
    NODES = 4,
    SWITCH_PORTS = 18,
    NODE_BYTES = TWILL_SMA_SWITCH_BYTES(SWITCH_PORTS, 40, 40, 256, 64),
    NO_ANSWER = -1,
    PERMISSIVE = 0xffff
};

/* Fields as rdma-core places them: first bit, width. */
#define KEY 0, 64
#define LID 128, 16
#define SM_LID 144, 16
#define CAPABILITIES 160, 32
#define LEASE 208, 16
#define LOCAL_PORT 224, 8
#define STATE 260, 4
#define PHYSICAL 264, 4
#define PROTECTION 272, 2
#define LMC 277, 3
#define OPERATIONAL_VLS 344, 4
#define KEY_VIOLATIONS 352, 16
#define PKEY_VIOLATIONS 368, 16

static struct world {
    struct twill_sma nodes[NODES];
    uint64_t memory[NODES][NODE_BYTES / 8];
} world;
static const struct end {
    uint8_t node, port;
} cables[][2] = {{{0, 1}, {1, 1}}, {{1, 2}, {2, 1}}, {{2, 17}, {3, 2}}};

static uint64_t now_ns = 1000, key, last_id;
static uint8_t mad[TWILL_MAD_BYTES], *const data = mad + 64;
static struct twill_sma_result changed; /* by the last SMP */
static int last_node;                   /* where it ended */

static inline uint64_t get(unsigned first_bit, unsigned bits) { return twill_mad_get_bits(data, first_bit, bits); }
static inline void put(unsigned first_bit, unsigned bits, uint64_t value)
{
    twill_mad_set_bits(data, first_bit, bits, value);
}

static inline struct twill_sma_config config_of(int node)
{
    bool is_switch = node == 1 || node == 2;
    struct twill_sma_config config = is_switch ? twill_sma_config_switch(0x100 * (node + 1), SWITCH_PORTS)
                                               : twill_sma_config_adapter(0x100 * (node + 1), node ? 2 : 1);
    config.pkeys = config.vlarb_entries = 40; /* a block and a part */
    config.unicast_lids = is_switch ? 256 : 0;
    config.multicast_lids = is_switch ? 64 : 0;
    config.vendor_id = 0xabcdef;
    config.device_id = 0x1234;
    return config;
}

static inline void power_on(void)
{
    memset(&world, 0xee, sizeof world);
    for (int node = 0; node < NODES; node++) {
        CHECK(!twill_sma_init(&world.nodes[node], world.memory[node], NODE_BYTES, config_of(node)));
        memset(&world.nodes[node].counters, 0xff, sizeof world.nodes[node].counters); /* just below the wrap */
    }
    for (size_t i = 0; i < 2 * COUNT_OF(cables); i++) {
        struct end end = cables[i / 2][i % 2];
        CHECK(!twill_sma_on_link_up(&world.nodes[end.node], end.port, TWILL_SMA_4X, TWILL_SMA_EDR));
    }
}

#define COUNTED(node, counter) ((uint32_t)(world.nodes[node].counters.counter + 1))

/* Carries the SMP on until it is delivered or dropped. */
static inline struct twill_sma_result follow(int node, struct twill_sma_result result)
{
    changed = result;
    for (int hops = 0; result.action == TWILL_SMA_SEND; hops++) {
        const struct end *far = NULL;
        for (size_t i = 0; i < 2 * COUNT_OF(cables); i++)
            if (cables[i / 2][i % 2].node == node && cables[i / 2][i % 2].port == result.address.port)
                far = &cables[i / 2][!(i % 2)];
        CHECKF(far && hops < 200, "node %d sent by port %d", node, result.address.port);
        node = far->node;
        result.address.port = far->port;
        result = twill_sma_on_mad(&world.nodes[node], now_ns, mad, sizeof mad, result.address);
        changed = result.change ? result : changed;
    }
    last_node = node;
    return result;
}

/* A request by a path of ports, or with NULL by LID. It keeps the attribute's bytes. */
static inline void prepare(uint8_t method, const char *path, uint16_t attribute, uint32_t modifier)
{
    uint8_t kept[64];
    memcpy(kept, data, sizeof kept);
    twill_mad_build(mad, &(struct twill_mad_header){path ? 0x81 : 0x01, 1, method, 0, path ? strlen(path) : 0,
                                                    ++last_id, attribute, modifier});
    memcpy(data, kept, sizeof kept);
    twill_mad_set_bits(mad + 24, 0, 64, key);
    if (path) {
        memset(mad + 32, 0xff, 4);
        memcpy(mad + 129, path, strlen(path));
    }
}

/* From adapter 0. The answer's status, or NO_ANSWER. */
static inline int submit(uint16_t dlid)
{
    struct twill_sma_result result = follow(0, twill_sma_submit(&world.nodes[0], now_ns, mad, sizeof mad, 1, dlid));
    if (result.action != TWILL_SMA_DELIVER || !(mad[3] & 0x80))
        return NO_ANSWER;
    CHECK(last_node == 0 && result.address.port == 1 && twill_mad_get_bits(mad, 64, 64) == last_id);
    CHECK(mad[1] != 0x01 || result.address.slid == dlid);
    CHECK(mad[1] == 0x01 ? !(mad[4] & 0x80) : mad[4] & 0x80 && mad[6] == 0);
    return (int)twill_mad_get_bits(mad, 33, 15);
}

static const char *const paths[NODES] = {"", "\1", "\1\2", "\1\2\21"};

static inline int ask(uint8_t method, int node, uint16_t attribute, uint32_t modifier)
{
    prepare(method, paths[node], attribute, modifier);
    return submit(PERMISSIVE);
}

/* Reads PortInfo, to be changed and set, with the two states at "no change". */
static inline void draft_port(int node, uint32_t port)
{
    CHECK_EQ(ask(1, node, 0x15, port), 0);
    put(STATE, 0);
    put(PHYSICAL, 0);
}

static inline int set_port(int node, uint32_t port, unsigned first_bit, unsigned bits, uint64_t value)
{
    draft_port(node, port);
    put(first_bit, bits, value);
    return ask(2, node, 0x15, port);
}

/* Node n gets LID 16 * (n + 1), with routes, and adapter 0 is the manager. */
static inline void give_lids(void)
{
    for (int node = 0; node < NODES; node++) {
        CHECK(!set_port(node, 0, LID, 16 * (node + 1)) && !set_port(node, 0, SM_LID, 16));
        if (node == 0 || node == 3)
            continue;
        for (int block = 0; block < 2; block++) {
            for (int lid = 64 * block; lid < 64 * block + 64; lid++)
                data[lid % 64] = lid / 16 <= node ? 1 : lid / 16 == node + 1 ? 0 : node == 1 ? 2 : 17;
            CHECK_EQ(ask(2, node, 0x19, block), 0);
        }
        CHECK_EQ(ask(1, node, 0x12, 0), 0);
        put(48, 16, 79);
        CHECK_EQ(ask(2, node, 0x12, 0), 0);
    }
}

/* Whether the nodes are as they were, but for their counts of packets. */
static inline bool unchanged_since(struct world *before)
{
    for (int node = 0; node < NODES; node++)
        before->nodes[node].counters = world.nodes[node].counters;
    return !memcmp((const char *)before, (const char *)&world, sizeof world);
}

#endif
