/* The routes, keys and traps of sma.h. */
#include "pcap_frames.h"
#include "sma_rig.h"

static const uint64_t second_ns = 1000000000;
static struct world before;

Test(sma_routes, a_directed_route_records_its_way_back)
{
    power_on();
    for (int node = 0; node < NODES; node++)
        CHECK(!ask(1, node, 0x11, 0) && get(96, 64) == 0x100u * (node + 1) && mad[7] == node);
    CHECK(!memcmp(mad + 193, "\1\1\2", 3) && !memcmp(mad + 129, "\1\2\21", 3));

    char longest[65] = "\1";
    for (int i = 1; i < 64; i++)
        longest[i] = i % 2 ? 2 : 1; /* to and fro between the switches */
    prepare(1, longest, 0x11, 0);
    mad[7] = 63;
    CHECK(submit(PERMISSIVE) == 0 && get(96, 64) == 0x200);
}

/* Frame 1 is a real manager's SMInfo request as it came to its last hop, and frame 2 the answer as it left. */
Test(sma_routes, the_paths_of_a_captured_exchange)
{
    const struct pcap_frames *pcap = pcap_frames_load(data_open_outside("wire/ib-native.pcap"));
    const uint8_t *answer = pcap_frames_parse(pcap, 2).payload;
    memcpy(mad, pcap_frames_parse(pcap, 1).payload, sizeof mad);
    struct twill_sma *sma = world.nodes;
    uint8_t first_in = answer[193], first_out = mad[130], second_in = answer[194];
    for (int i = 0; i < 2; i++) {
        struct twill_sma_config config = i ? twill_sma_config_adapter(2, 2) : twill_sma_config_switch(1, 36);
        CHECK(!twill_sma_init(&sma[i], malloc(twill_sma_size(config)), twill_sma_size(config), config));
        for (uint8_t port = 1; port <= config.ports; port++)
            CHECK(!twill_sma_on_link_up(&sma[i], port, TWILL_SMA_4X, TWILL_SMA_SDR));
    }
    twill_sma_set_manager(&sma[1], second_in, true);
    struct twill_sma_address at = {first_in, PERMISSIVE, PERMISSIVE};
    CHECK_EQ(twill_sma_on_mad(&sma[0], 0, mad, sizeof mad, at).address.port, first_out);
    at.port = second_in;
    CHECK_EQ(twill_sma_on_mad(&sma[1], 0, mad, sizeof mad, at).action, TWILL_SMA_DELIVER);
    twill_mad_answer(mad, 0);
    CHECK_EQ(twill_sma_submit(&sma[1], 0, mad, sizeof mad, second_in, PERMISSIVE).action, TWILL_SMA_SEND);
    at.port = first_out;
    CHECK_EQ(twill_sma_on_mad(&sma[0], 0, mad, sizeof mad, at).address.port, first_in);
    CHECK(!memcmp(mad, answer, 24) && !memcmp(mad + 128, answer + 128, 3) && !memcmp(mad + 193, answer + 193, 2));
}

Test(sma_routes, by_lid_and_combined)
{
    power_on();
    give_lids();
    CHECK(!set_port(3, 0, LMC, 1));
    for (uint16_t lid = 16; lid <= 64; lid += 16) {
        prepare(1, NULL, 0x11, 0);
        CHECK(submit(lid + (lid == 64)) == 0 && get(96, 64) == 16u * lid);
    }
    static const struct {
        uint16_t first_lid, last_lid;
        const char *path;
        uint64_t guid;
    } routes[] = {{32, PERMISSIVE, "\2\21", 0x400}, {48, PERMISSIVE, "\1", 0x200},   {48, PERMISSIVE, "", 0x300},
                  {PERMISSIVE, 64, "\1", 0x400},    {PERMISSIVE, 48, "\1\2", 0x300}, {32, 64, "\2", 0x400}};
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        prepare(1, routes[i].path, 0x11, 0);
        twill_mad_set_bits(mad + 32, 0, 16, routes[i].first_lid == PERMISSIVE ? PERMISSIVE : 16);
        twill_mad_set_bits(mad + 34, 0, 16, routes[i].last_lid);
        CHECKF(submit(routes[i].first_lid) == 0 && get(96, 64) == routes[i].guid, "route %zu", i);
    }
    prepare(1, NULL, 0x11, 0);
    CHECK(submit(70) == NO_ANSWER && last_node == 3 && COUNTED(3, unroutable) == 1);
    prepare(1, NULL, 0x11, 0);
    CHECK(submit(80) == NO_ANSWER && last_node == 1 && COUNTED(1, unroutable) == 1);
}

Test(sma_routes, what_cannot_travel_is_counted_and_changes_nothing)
{
    static const char *const dead_ends[] = {"\2", "\1\23", "\1\5", "\1\2\21\2", "\1\2\21\1"};
    static const uint8_t spoilt[][2] = {{0, 2}, {1, 4}, {3, 0x81}, {4, 0x80}, {6, 0}, {6, 2}, {6, 3}, {7, 64}};
    power_on();
    CHECK(!twill_sma_on_link_up(&world.nodes[3], 1, TWILL_SMA_4X, TWILL_SMA_EDR));
    before = world;
    for (size_t i = 0; i < COUNT_OF(dead_ends); i++) {
        prepare(2, dead_ends[i], 0x16, 0);
        CHECK_EQ(submit(PERMISSIVE), NO_ANSWER);
    }
    CHECK(COUNTED(0, unroutable) == 1 && COUNTED(1, unroutable) == 2 && COUNTED(3, unroutable) == 2);
    for (size_t i = 0; i <= COUNT_OF(spoilt); i++) {
        prepare(2, "\1", 0x16, 0);
        mad[6] = 1;
        if (i < COUNT_OF(spoilt))
            mad[spoilt[i][0]] = spoilt[i][1];
        struct twill_sma_address from = {1, PERMISSIVE, PERMISSIVE};
        CHECK(!twill_sma_on_mad(&world.nodes[1], 0, mad, sizeof mad - (i == COUNT_OF(spoilt)), from).action);
        CHECK_EQ(COUNTED(1, malformed), i + 1);
    }
    CHECK(unchanged_since(&before));
}

Test(sma_routes, a_manager_and_a_vendor_get_their_own_attributes)
{
    power_on();
    twill_sma_set_manager(&world.nodes[2], 0, true);
    CHECK(!ask(1, 2, 0x15, 0) && get(CAPABILITIES) & 2);
    prepare(1, paths[2], 0x20, 0);
    struct twill_sma_result result = follow(0, twill_sma_submit(&world.nodes[0], 0, mad, sizeof mad, 1, PERMISSIVE));
    CHECK(result.action == TWILL_SMA_DELIVER && last_node == 2 && result.address.port == 0 && mad[3] == 1);
    twill_mad_answer(mad, 0);
    result = follow(2, twill_sma_submit(&world.nodes[2], 0, mad, sizeof mad, 0, result.address.slid));
    CHECK(result.action == TWILL_SMA_DELIVER && last_node == 0);
    twill_sma_set_manager(&world.nodes[2], 0, false);
    CHECK_EQ(ask(1, 2, 0x20, 0), 0x0c);

    struct twill_sma_config config = config_of(0);
    config.deliver_vendor_attributes = true;
    CHECK(!twill_sma_init(&world.nodes[0], world.memory[0], NODE_BYTES, config));
    CHECK(ask(1, 0, 0xff00, 0) == NO_ANSWER && changed.action == TWILL_SMA_DELIVER && ask(1, 0, 0xfeff, 0) == 0x0c);
}

static void protect(int node, unsigned level, unsigned lease_seconds)
{
    draft_port(node, 0);
    put(KEY, 0x1122334455667788);
    put(PROTECTION, level);
    put(LEASE, lease_seconds);
    CHECK_EQ(ask(2, node, 0x15, 0), 0);
}

Test(sma_routes, each_level_of_protection)
{
    for (unsigned level = 0; level < 4; level++) {
        power_on();
        key = 0;
        protect(1, level, 0);
        key = 0x0122334455667788;
        CHECK_EQ(ask(1, 1, 0x15, 0), level < 2 ? 0 : NO_ANSWER);
        CHECK(level >= 2 || get(KEY) == (level ? 0 : 0x1122334455667788));
        CHECK_EQ(ask(2, 1, 0x19, 0), NO_ANSWER);
        CHECK_EQ(ask(1, 3, 0x11, 0), 0); /* what passes through is not checked */
        now_ns += 100000 * second_ns;    /* a lease of 0 never ends */
        CHECK_EQ(ask(1, 1, 0x11, 0), level < 2 ? 0 : NO_ANSWER);
        key = 0x1122334455667788;
        CHECK(!ask(1, 1, 0x19, 0) && data[0] == 255);
        CHECK(!ask(1, 1, 0x15, 0) && get(KEY) == key && get(KEY_VIOLATIONS) == (level < 2 ? 1 : 3));
        CHECK_EQ(COUNTED(1, unauthorised), get(KEY_VIOLATIONS));
    }
}

Test(sma_routes, the_lease_runs_from_the_first_wrong_key_until_a_right_one)
{
    power_on();
    protect(3, 2, 10);
    now_ns += 50 * second_ns;
    CHECK_EQ(ask(1, 3, 0x11, 0), NO_ANSWER);
    now_ns += 9 * second_ns;
    key = 0x1122334455667788;
    CHECK_EQ(ask(1, 3, 0x11, 0), 0);
    key = 0;
    for (int seconds = 0; seconds < 10; seconds++) {
        now_ns += second_ns;
        CHECK_EQ(ask(1, 3, 0x11, 0), NO_ANSWER);
    }
    now_ns += second_ns;
    CHECK(!ask(1, 3, 0x15, 0) && get(PROTECTION) == 0 && get(KEY) == 0x1122334455667788);
    CHECK_EQ(ask(2, 3, 0x16, 0), NO_ANSWER);
}

Test(sma_routes, an_open_port_is_no_way_to_its_neighbours_key)
{
    power_on();
    draft_port(3, 1);
    put(KEY, 5);
    put(PROTECTION, 1);
    CHECK(!ask(2, 3, 0x15, 1) && !ask(1, 3, 0x15, 1) && get(KEY) == 0);
    CHECK_EQ(set_port(3, 1, LID, 9), NO_ANSWER);
    CHECK_EQ(set_port(3, 2, LID, 9), 0);
}

/* The number of the trap that reaches the manager, or 0. */
static unsigned next_trap(int node)
{
    struct twill_sma_result result = follow(node, twill_sma_next_trap(&world.nodes[node], now_ns, mad));
    if (result.action != TWILL_SMA_DELIVER)
        return 0;
    CHECK(last_node == 0 && result.address.slid == 16 * (node + 1) && get(48, 16) == result.address.slid);
    CHECK(!memcmp(mad, "\1\1\1\5", 4) && mad[17] == 2 && get(0, 1) && get(8, 24) == (node == 3 ? 1 : 2));
    return (unsigned)get(32, 16);
}

static void repress(int node)
{
    twill_mad_answer(mad, 0);
    twill_mad_set_bits(mad + 24, 0, 64, key);
    CHECK(submit(16 * (node + 1)) == NO_ANSWER && last_node == node);
}

Test(sma_routes, a_trap_repeats_until_its_own_repress_comes)
{
    power_on();
    struct twill_sma *sma = &world.nodes[2];
    CHECK(twill_sma_deadline_ns(sma) == TWILL_NEVER_NS && !next_trap(2));
    give_lids();
    CHECK(twill_sma_deadline_ns(sma) == TWILL_NEVER_NS && !ask(1, 2, 0x12, 0) && !get(93, 1));
    CHECK(twill_sma_on_link_down(sma, 17) && twill_sma_deadline_ns(sma) <= now_ns);
    CHECK(!ask(1, 2, 0x12, 0) && get(93, 1));
    CHECK(next_trap(2) == 128 && get(1, 7) == 1 && get(80, 16) == 48);
    uint64_t id = twill_mad_get_bits(mad, 64, 64);
    mad[15] ^= 1;
    repress(2);
    CHECK_EQ(twill_sma_deadline_ns(sma), now_ns + (4096ull << 18));
    now_ns = twill_sma_deadline_ns(sma) - 1;
    CHECK(!twill_sma_on_link_up(sma, 17, TWILL_SMA_4X, TWILL_SMA_EDR) && !next_trap(2));
    now_ns++;
    CHECK(next_trap(2) == 128 && twill_mad_get_bits(mad, 64, 64) == id);
    repress(2);
    CHECK(next_trap(2) == 128 && twill_mad_get_bits(mad, 64, 64) != id); /* for the link that came up meanwhile */
    repress(2);
    CHECK_EQ(twill_sma_deadline_ns(sma), TWILL_NEVER_NS);
}

Test(sma_routes, traps_for_capabilities_descriptions_and_keys)
{
    power_on();
    give_lids();
    struct twill_sma *sma = &world.nodes[3];
    CHECK(!set_port(3, 0, 411, 5, 0)); /* a SubnetTimeout of 4 us must not make a flood */
    twill_sma_set_manager(sma, 2, true);
    CHECK(next_trap(3) == 144 && get(1, 7) == 4 && get(96, 16) == 64 && get(128, 32) & 2 && !get(127, 1));
    CHECK_EQ(twill_sma_deadline_ns(sma), now_ns + (4096 << 14));
    repress(3);
    twill_sma_set_description(sma, "new", 3);
    CHECK(next_trap(3) == 144 && get(127, 1) && get(160, 16) == 1);
    repress(3);

    protect(3, 2, 0);
    key = 0x99;
    prepare(2, NULL, 0x16, 0x01020304);
    CHECK(submit(64) == NO_ANSWER && next_trap(3) == 256 && get(1, 7) == 2 && get(96, 16) == 16);
    CHECK(get(128, 8) == 2 && get(144, 16) == 0x16 && get(160, 32) == 0x01020304 && get(192, 64) == 0x99);
    repress(3);
    CHECK(twill_sma_deadline_ns(sma) > now_ns && twill_sma_deadline_ns(sma) != TWILL_NEVER_NS);
    now_ns = twill_sma_deadline_ns(sma);
    key = 0x1122334455667788;
    CHECK_EQ(next_trap(3), 256);
    repress(3);
    CHECK_EQ(twill_sma_deadline_ns(sma), TWILL_NEVER_NS);
}
