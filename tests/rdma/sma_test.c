/* The attributes of sma.h. sma_routes_test.c has routes, keys and traps. */
#include <twill/link/vlarb.h>

#include "sma_rig.h"

static struct world before;

Test(sma, sizes_equal_their_macros_and_are_enough)
{
    static const uint8_t port_counts[] = {1, 2, 15, 16, 41, 254};
    for (size_t i = 0; i < 2 * COUNT_OF(port_counts); i++) {
        uint8_t ports = port_counts[i / 2];
        struct twill_sma_config config = i % 2 ? twill_sma_config_switch(1, ports) : twill_sma_config_adapter(1, ports);
        config.pkeys = 3;
        config.vlarb_entries = 9;
        size_t bytes = twill_sma_size(config);
        CHECK_EQ(bytes,
                 i % 2 ? TWILL_SMA_SWITCH_BYTES(ports, 3, 9, 49152, 1024) : TWILL_SMA_ADAPTER_BYTES(ports, 3, 9));
        struct twill_sma sma;
        uint8_t *memory = memset(malloc(bytes + 8), 0xee, bytes + 8);
        CHECK_EQ(twill_sma_init(&sma, memory, bytes - 1, config), TWILL_SMA_ERR_SIZE);
        CHECK_EQ(twill_sma_init(&sma, memory + 4, bytes, config), TWILL_SMA_ERR_ALIGNMENT);
        CHECK(bytes % 8 == 0 && !twill_sma_init(&sma, memory, bytes, config));
        memset(data, 0x11, 64);
        prepare(2, "", i % 2 ? 0x1b : 0x17, i % 2 ? (uint32_t)ports / 16 << 28 | 31 : 0); /* the last bytes */
        CHECK_EQ(twill_sma_submit(&sma, 0, mad, sizeof mad, i % 2 ? 0 : ports, 0).change != TWILL_SMA_UNCHANGED, true);
        CHECK(memory[bytes - 8] == 0x11 && memory[bytes] == 0xee);
        free(memory);
    }
}

#define REFUSES(node, field, value, error) \
    do { \
        struct twill_sma_config config = config_of(node); \
        config.field = value; \
        CHECK_EQ(twill_sma_size(config), 0); \
        CHECK_EQ(twill_sma_init(&world.nodes[0], world.memory[0], NODE_BYTES, config), TWILL_SMA_ERR_##error); \
    } while (0)

Test(sma, a_bad_config_leaves_a_node_that_drops_everything)
{
    REFUSES(0, ports, 0, PORTS);
    REFUSES(1, ports, 255, PORTS);
    REFUSES(0, node_guid, 0, GUID);
    REFUSES(0, port_guids, &(uint64_t){0}, GUID);
    REFUSES(0, vendor_id, 1 << 24, GUID);
    REFUSES(0, widths, 0, LINK);
    REFUSES(0, speeds, TWILL_SMA_EDR, LINK);
    REFUSES(0, mtu_bytes, 1500, LINK);
    REFUSES(0, data_vls, 3, LINK);
    REFUSES(0, pkeys, 0, TABLES);
    REFUSES(0, vlarb_entries, 7, TABLES);
    REFUSES(0, unicast_lids, 64, TABLES);
    REFUSES(1, unicast_lids, 0, TABLES); /* which crashes OpenSM */
    REFUSES(1, unicast_lids, 49216, TABLES);
    REFUSES(1, multicast_lids, 48, TABLES);
    CHECK_EQ(ask(1, 0, 0x11, 0), NO_ANSWER);
    CHECK_EQ(twill_sma_on_link_up(&world.nodes[0], 1, TWILL_SMA_4X, TWILL_SMA_SDR), TWILL_SMA_ERR_PORTS);
    CHECK_EQ(twill_sma_deadline_ns(&world.nodes[0]), TWILL_NEVER_NS);
}

Test(sma, nodes_say_who_they_are_and_by_which_port_they_were_asked)
{
    power_on();
    CHECK_EQ(ask(1, 3, 0x11, 0), 0);
    CHECK(!memcmp(data,
                  "\1\1\1\2"
                  "\0\0\0\0\0\0\4\0"
                  "\0\0\0\0\0\0\4\0"
                  "\0\0\0\0\0\0\4\2"
                  "\0\x28\x12\x34\0\0\0\0\2\xab\xcd\xef\0",
                  41));
    CHECK(!ask(1, 2, 0x11, 0) && data[2] == 2 && data[3] == SWITCH_PORTS && get(160, 64) == 0x300 && data[36] == 1);
    CHECK(!ask(1, 3, 0x14, 0) && get(0, 64) == 0x402 && ask(1, 3, 0x14, 1) == 0x1c);
    CHECK(!ask(1, 2, 0x15, 0x80000011) && get(LOCAL_PORT) == 1 && get(STATE) == 2 && get(CAPABILITIES) == 0);
    CHECK(!ask(1, 2, 0x15, 0) && get(STATE) == 4 && get(CAPABILITIES) & 0x40 && get(64, 64) == 0xfe80ull << 48);
    CHECK(!ask(1, 3, 0x15, 0) && get(LOCAL_PORT) == 2 && get(STATE) == 2 && get(PHYSICAL) == 5);
    CHECK(get(288, 4) == 5 && get(332, 4) == 5 && get(OPERATIONAL_VLS) == 4 && get(296, 4) == 4); /* each at its most */
    CHECK(get(248, 8) == 2 && get(280, 4) == 4 && get(496, 4) == 2 && get(500, 4) == 3);
    CHECK(!ask(1, 3, 0x15, 1) && get(LOCAL_PORT) == 2 && get(STATE) == 1 && get(PHYSICAL) == 2);

    char text[70];
    memset(text, 'a', sizeof text);
    memcpy(text + 62, "\xe2\x82\xac", 3);
    twill_sma_set_description(&world.nodes[1], text, sizeof text);
    CHECK(!ask(1, 1, 0x10, 0) && !memcmp(data, text, 62) && !data[62] && !data[63]);
}

Test(sma, port_states_advance_one_step_at_a_time)
{
    for (unsigned from = 1; from <= 4; from++) {
        for (unsigned to = 0; to < 16; to++) {
            power_on();
            uint8_t port = from == 1 ? 5 : 2;
            for (unsigned state = 3; state <= from; state++)
                CHECK_EQ(set_port(1, port, STATE, state), 0);
            bool legal = to <= 1 || (to == from + 1 && to >= 3 && to <= 4);
            CHECK_EQ(set_port(1, port, STATE, to), legal ? 0 : 0x1c);
            CHECK_EQ(get(STATE), legal && to > 1 ? to : from);
            CHECK_EQ(twill_sma_port_state(&world.nodes[1], port), get(STATE));
            CHECK_EQ(changed.change, !legal ? 0 : to == 1 ? TWILL_SMA_CHANGED_LINK : TWILL_SMA_CHANGED_PORT);
        }
    }
}

Test(sma, a_set_whose_answer_was_lost_succeeds_again)
{
    power_on();
    CHECK_EQ(set_port(3, 0, STATE, 3), 0);
    put(PHYSICAL, 0);
    last_id--;
    CHECK(ask(2, 3, 0x15, 0) == 0 && get(STATE) == 3);
    put(PHYSICAL, 0);
    CHECK_EQ(ask(2, 3, 0x15, 0), 0x1c);
}

Test(sma, the_answer_leaves_by_the_link_that_it_disables)
{
    power_on();
    struct twill_sma *adapter = &world.nodes[3];
    CHECK(!set_port(3, 0, PHYSICAL, 3) && get(STATE) == 2 && get(PHYSICAL) == 5);
    CHECK(!set_port(3, 0, STATE, 1));
    CHECK(changed.change == TWILL_SMA_CHANGED_LINK && changed.changed_port == 2);
    CHECK(twill_sma_on_link_down(adapter, 2) && !twill_sma_on_link_down(adapter, 2));
    CHECK(twill_sma_port_state(adapter, 2) == TWILL_SMA_DOWN && twill_sma_query_port(adapter, 2).physical_state == 3);
    CHECK_EQ(twill_sma_on_link_up(adapter, 2, TWILL_SMA_4X, TWILL_SMA_EDR), TWILL_SMA_ERR_DISABLED);
    CHECK_EQ(ask(1, 3, 0x11, 0), NO_ANSWER);

    CHECK(!set_port(1, 5, PHYSICAL, 3) && !set_port(1, 5, STATE, 1) && get(PHYSICAL) == 3);
    CHECK(!set_port(1, 5, PHYSICAL, 2) && !set_port(1, 5, 232, 8, 1) && !set_port(1, 5, 507, 5, 30));
    struct twill_sma_port_info info = twill_sma_query_port(&world.nodes[1], 5);
    CHECK(info.enabled_widths == TWILL_SMA_1X && info.enabled_speeds == 7);
    CHECK_EQ(twill_sma_on_link_up(&world.nodes[1], 5, TWILL_SMA_4X, TWILL_SMA_QDR), TWILL_SMA_ERR_LINK);
    CHECK_EQ(twill_sma_on_link_up(&world.nodes[1], 5, TWILL_SMA_1X, TWILL_SMA_EDR), TWILL_SMA_ERR_LINK);
    CHECK(!twill_sma_on_link_up(&world.nodes[1], 5, TWILL_SMA_1X, TWILL_SMA_DDR));
    CHECK(!set_port(1, 5, 232, 8, 255) && get(232, 8) == 3 && !set_port(1, 5, 507, 5, 31) && get(507, 5) == 3);
    CHECK(get(248, 8) == 1 && get(280, 4) == 2 && get(496, 4) == 0);
}

Test(sma, one_bad_field_refuses_the_whole_set)
{
    static const unsigned fields[][3] = {
        {LID, 0xc000}, {SM_LID, 0xffff}, {232, 8, 8}, {284, 4, 8}, {507, 5, 4},
        {PHYSICAL, 5}, {268, 4, 3},      {288, 4, 6}, {STATE, 4},  {OPERATIONAL_VLS, 5},
    };
    power_on();
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        draft_port(3, 0);
        put(KEY, 77);
        put(LID, 9);
        put(304, 8, 6);
        put(fields[i][0], fields[i][1], fields[i][2]);
        before = world;
        CHECKF(ask(2, 3, 0x15, 0) == 0x1c && unchanged_since(&before), "bit %u", fields[i][0]);
        CHECK(get(KEY) == 0 && get(LID) == 0 && !changed.change);
    }
    CHECK_EQ(COUNTED(3, refused), COUNT_OF(fields));
}

Test(sma, a_set_writes_only_what_is_writable_and_zero_keeps_a_code)
{
    power_on();
    uint8_t was[64];
    CHECK(!ask(1, 1, 0x15, 2));
    memcpy(was, data, sizeof was);
    memset(data, 0, 64);
    memset(data, 0xff, 28); /* an end port's fields, which this port lacks */
    put(240, 16, 0xffff);
    put(296, 4, 1);
    CHECK(!ask(2, 1, 0x15, 2) && !memcmp(data, was, sizeof was));

    CHECK(!set_port(3, 0, CAPABILITIES, 0) && get(CAPABILITIES) != 0);
    CHECK(!set_port(3, 0, 408, 1, 1) && changed.reregister && get(408, 1));
    CHECK(!ask(1, 3, 0x15, 0) && !get(408, 1));
    CHECK(!set_port(3, 0, LID, 8) && !set_port(3, 0, LMC, 2) && !set_port(3, 0, 288, 4, 3));
    struct twill_sma_port_info info = twill_sma_query_port(&world.nodes[3], 2);
    CHECK(info.lid == 8 && info.lmc == 2 && info.mtu_bytes == 1024 && info.guid == 0x402 && info.data_vls == 8);
    for (uint16_t lid = 0; lid < 20; lid++)
        CHECK(twill_sma_has_lid(&world.nodes[3], 2, lid) == (lid / 4 == 2) &&
              !twill_sma_has_lid(&world.nodes[3], 1, lid));
}

Test(sma, each_refusal_has_its_status_and_changes_nothing)
{
    static const struct {
        uint8_t method, node;
        uint16_t attribute;
        uint32_t modifier;
        int status;
    } cases[] = {
        {3, 1, 0x11, 0, 0x08},        {2, 1, 0x10, 0, 0x0c},       {2, 1, 0x11, 0, 0x0c},
        {1, 1, 0x13, 0, 0x0c},        {1, 1, 0xff90, 0, 0x0c},     {1, 3, 0x20, 0, 0x0c},
        {1, 3, 0x12, 0, 0x0c},        {2, 3, 0x19, 0, 0x0c},       {2, 3, 0x1b, 0, 0x0c},
        {2, 1, 0x15, 19, 0x1c},       {1, 3, 0x15, 3, 0x1c},       {2, 1, 0x16, 2, 0x1c},
        {2, 1, 0x16, 19 << 16, 0x1c}, {2, 1, 0x17, 19, 0x1c},      {2, 1, 0x17, 19 << 8, 0x1c},
        {2, 1, 0x17, 0x30000, 0x1c},  {2, 1, 0x18, 1, 0x1c},       {2, 1, 0x18, 0x50001, 0x1c},
        {2, 1, 0x18, 0x10013, 0x1c},  {2, 1, 0x19, 4, 0x1c},       {2, 1, 0x19, 1 << 26, 0x1c},
        {2, 1, 0x1b, 2, 0x1c},        {2, 1, 0x1b, 2 << 28, 0x1c}, {2, 1, 0x12, 0, 0x1c},
    };
    power_on();
    before = world;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        memset(data, 1, 64);
        int status = ask(cases[i].method, cases[i].node, cases[i].attribute, cases[i].modifier);
        CHECKF(status == cases[i].status && unchanged_since(&before) && !changed.change, "case %zu: %#x", i, status);
    }
    prepare(1, "\1", 0x11, 0);
    mad[2] = 2;
    CHECK_EQ(submit(PERMISSIVE), 0x04);
    CHECK_EQ(COUNTED(1, refused) + COUNTED(3, refused), COUNT_OF(cases) + 1);
}

/* Every block of every table gets bytes of its own; all are then read back, so that none can overlap another. */
Test(sma, every_block_of_a_switch_keeps_its_own_bytes)
{
    power_on();
    for (uint8_t method = 2; method >= 1; method--) {
        struct rng rng = {7};
        for (uint32_t i = 0; i < 19 * 25 + 8; i++) {
            uint32_t port = i / 25, k = i % 25, j = 7 - k; /* the forwarding tables from their last block down */
            uint16_t attribute = port == 19 ? (j < 4 ? 0x19 : 0x1b) : k < 19 ? 0x17 : k < 21 ? 0x16 : 0x18;
            uint32_t modifier = attribute == 0x17   ? k << 8 | port
                                : attribute == 0x16 ? port << 16 | (k - 19)
                                : attribute == 0x18 ? (k - 20) << 16 | port
                                : attribute == 0x19 ? j
                                                    : j % 2 << 28 | (j - 4) / 2;
            size_t bytes = attribute == 0x17 ? 8 : port < 19 && k % 2 == 0 ? 16 : 64;
            uint8_t wanted[64] = {0};
            rng_fill(&rng, wanted, bytes);
            memset(data, 0x55, 64);
            memcpy(data, wanted, method == 2 ? bytes : 0);
            CHECKF(!ask(method, 2, attribute, modifier) && !memcmp(data, wanted, 64), "%#x %#x", attribute, modifier);
            CHECK(method == 1 ? !changed.change : changed.change && changed.changed_port == port % 19);
        }
    }
}

Test(sma, forwarding_follows_the_tables_up_to_their_tops)
{
    power_on();
    const struct twill_sma *sma = &world.nodes[1];
    memset(data, 18, 64);
    data[1] = 19;
    CHECK(!ask(2, 1, 0x19, 2) && changed.change == TWILL_SMA_CHANGED_UNICAST && changed.first_lid == 128);
    for (uint32_t block = 1; block < 4; block += 2)
        CHECK(!ask(1, 1, 0x19, block) && data[0] == 255 && data[63] == 255);
    CHECK_EQ(twill_sma_forward(sma, 128), TWILL_SMA_NO_PORT);
    CHECK(!ask(1, 1, 0x12, 0) && get(0, 16) == 256 && get(32, 16) == 64 && get(93, 1));
    put(48, 16, 256);
    CHECK(ask(2, 1, 0x12, 0) == 0x1c && get(93, 1));
    put(48, 16, 130);
    CHECK(!ask(2, 1, 0x12, 0) && !get(93, 1));
    for (uint32_t lid = 0; lid <= 0xffff; lid++)
        CHECK_EQ(twill_sma_forward(sma, lid), lid == 128 || lid == 130 ? 18 : TWILL_SMA_NO_PORT);

    memset(data, 0, 64);
    put(3 * 16, 16, 0x8006); /* ports 17 and 18, and one that is not there */
    CHECK(!ask(2, 1, 0x1b, 1 << 28 | 1) && changed.first_lid == 0xc020);
    for (uint32_t lid = 0xbff0; lid < 0xc050; lid++)
        for (uint8_t port = 0; port < 32; port++)
            CHECK_EQ(twill_sma_forwards_multicast(sma, lid, port), lid == 0xc023 && (port == 17 || port == 18));
    CHECK(!ask(1, 1, 0x12, 0));
    put(144, 16, 0xc022);
    CHECK(!ask(2, 1, 0x12, 0) && !twill_sma_forwards_multicast(sma, 0xc023, 17));
    put(144, 16, 0xc040);
    CHECK_EQ(ask(2, 1, 0x12, 0), 0x1c);
}

Test(sma, the_tables_that_a_manager_writes_give_their_shares_in_vlarb)
{
    power_on();
    memcpy(memset(data, 0, 64), "\0\xc0\1\x40\x0f\xff", 6); /* lane 15 has no place in a table */
    CHECK(!ask(2, 1, 0x18, 1 << 16 | 2));
    memcpy(memset(data, 0, 64), "\2\x80", 2);
    CHECK(!ask(2, 1, 0x18, 2 << 16 | 2));
    memcpy(data, "\x21\x0f\x60\0\0\0\0\0", 8);
    CHECK(!ask(2, 1, 0x17, 1 << 8 | 2) && !set_port(1, 2, OPERATIONAL_VLS, 3) && !set_port(1, 2, 304, 8, 9));

    struct twill_sma_arbitration tables;
    twill_sma_query_arbitration(&world.nodes[1], 1, 2, &tables);
    struct twill_vlarb_config config = {.max_vls = tables.max_vls, .high_limit = tables.high_limit};
    memcpy(config.sl2vl, tables.sl2vl, sizeof config.sl2vl);
    memcpy(config.high, tables.high, sizeof config.high);
    memcpy(config.low, tables.low, sizeof config.low);
    struct twill_vlarb arbiter;
    CHECK(config.max_vls == 4 && config.high_limit == 9 &&
          !twill_vlarb_init_capped(&arbiter, config, tables.table_entries));
    CHECK(twill_vlarb_map(&arbiter, 0) == 2 && twill_vlarb_map(&arbiter, 3) == TWILL_VLARB_NONE);
    CHECK(twill_sma_map_sl(&world.nodes[1], 1, 2, 4) == 2 && twill_sma_map_sl(&world.nodes[1], 2, 1, 9) == 1);
    struct twill_vlarb_lane lanes[TWILL_VLARB_VLS] = {{4096, 64}, {4096, 64}, {4096, 64}, {4096, 64}};
    int sent[4] = {0};
    for (int i = 0; i < 600; i++)
        sent[twill_vlarb_next(&arbiter, lanes)]++;
    CHECK(sent[0] == 300 && sent[1] == 100 && sent[2] == 200);
}

Test(sma, partitions_need_a_full_member_and_a_switch_enforces_them_when_told)
{
    power_on();
    struct twill_sma *adapter = &world.nodes[3], *edge = &world.nodes[2];
    CHECK(twill_sma_match_pkey(adapter, 2, 0x7fff) == 0 && twill_sma_match_pkey(adapter, 2, 0x8000) == -1);
    memcpy(memset(data, 0, 64), "\0\5\0\6\x80\6", 6);
    CHECK(!ask(2, 3, 0x16, 1) && !ask(2, 2, 0x16, 17 << 16 | 1));
    CHECK(twill_sma_pkey(adapter, 2, 34) == 0x8006 && !twill_sma_pkey(adapter, 1, 34) &&
          !twill_sma_pkey(adapter, 1, 40));
    CHECK(twill_sma_match_pkey(adapter, 2, 0x8005) == 32 && twill_sma_match_pkey(adapter, 2, 0x0005) == -1);
    CHECK(twill_sma_match_pkey(adapter, 2, 0x0006) == 34 && twill_sma_match_pkey(adapter, 2, 0x8007) == -1);
    CHECK(!set_port(3, 0, PKEY_VIOLATIONS, 9) && get(PKEY_VIOLATIONS) == 3);
    for (int i = 0; i < 0x10000; i++)
        twill_sma_match_pkey(adapter, 2, 0);
    CHECK(!ask(1, 3, 0x15, 0) && get(PKEY_VIOLATIONS) == 0xffff);
    CHECK(!set_port(3, 0, PKEY_VIOLATIONS, 0) && get(PKEY_VIOLATIONS) == 0);

    CHECK(twill_sma_pkey_may_enter(edge, 17, 0x8007) && twill_sma_pkey_may_leave(edge, 17, 0x8007));
    CHECK(!set_port(2, 17, 348, 1, 1) && !twill_sma_pkey_may_enter(edge, 17, 0x8007));
    CHECK(twill_sma_pkey_may_enter(edge, 17, 0x0005) && !twill_sma_pkey_may_enter(edge, 17, 0x8005));
    CHECK(twill_sma_pkey_may_leave(edge, 17, 0x8007) && !set_port(2, 17, 349, 1, 1));
    CHECK(twill_sma_pkey_may_leave(edge, 17, 0x8005) && !twill_sma_pkey_may_leave(edge, 17, 0x0005));
}
