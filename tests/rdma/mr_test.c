#include <infiniband/verbs.h>
#include <string.h>
#include <twill/rdma/mr.h>

#include "../support/check.h"

_Static_assert(TWILL_MR_LOCAL_WRITE == (int)IBV_ACCESS_LOCAL_WRITE &&
                   TWILL_MR_REMOTE_WRITE == (int)IBV_ACCESS_REMOTE_WRITE &&
                   TWILL_MR_REMOTE_READ == (int)IBV_ACCESS_REMOTE_READ &&
                   TWILL_MR_REMOTE_ATOMIC == (int)IBV_ACCESS_REMOTE_ATOMIC,
               "the rights of verbs");

enum {
    CAPACITY = 8,
    PD = 3,
    ALL_RIGHTS = 0x1f
};

static struct twill_mr_table table;
static uint64_t memory[TWILL_MR_BYTES(CAPACITY) / 8];

static void start(void) { CHECK(!twill_mr_init(&table, memory, sizeof memory, (struct twill_mr_config){CAPACITY})); }

/* No place here is mapped, so the table would crash if it touched one. */
static struct twill_mr_region region_at(uint64_t address, uint64_t bytes, uint32_t access)
{
    return (struct twill_mr_region){.address = address, .place = 16, .bytes = bytes, .pd = PD, .access = access};
}

static uint32_t add(struct twill_mr_region region)
{
    struct twill_mr_keys keys;
    CHECK_EQ(twill_mr_register(&table, &keys, region), TWILL_MR_OK);
    CHECK(keys.lkey != 0);
    CHECK_EQ(keys.rkey, region.access > TWILL_MR_LOCAL_WRITE ? keys.lkey : 0);
    return keys.lkey;
}

static enum twill_mr_error probe(uint32_t key, uint32_t pd, uint32_t access)
{
    uint64_t place;
    return twill_mr_check(&table, &place, key, pd, access, 0, 1);
}

Test(mr, init_refuses_bad_configs_and_memory)
{
    const uint32_t bad[] = {0, 3, 12, TWILL_MR_MAX_CAPACITY * 2, ~0u};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_EQ(twill_mr_init(&table, memory, sizeof memory, (struct twill_mr_config){bad[i]}), TWILL_MR_ERR_CONFIG);
    struct twill_mr_config config = {2};
    CHECK_EQ(twill_mr_init(&table, memory, twill_mr_size(config) - 1, config), TWILL_MR_ERR_SIZE);
    CHECK_EQ(twill_mr_init(&table, NULL, sizeof memory, config), TWILL_MR_ERR_SIZE);
    CHECK_EQ(twill_mr_init(&table, (char *)memory + 1, sizeof memory - 1, config), TWILL_MR_ERR_ALIGNMENT);
    CHECK_EQ(twill_mr_init(&table, memory, twill_mr_size(config), config), TWILL_MR_OK);
    for (uint32_t key = 0; key < 16; key++)
        CHECK_EQ(probe(key, 0, 0), TWILL_MR_ERR_KEY);
}

Test(mr, every_set_of_rights_against_every_access, .init = start)
{
    for (uint32_t rights = 0; rights <= 2 * ALL_RIGHTS; rights++) {
        struct twill_mr_keys keys;
        bool writable_from_afar = rights & (TWILL_MR_REMOTE_WRITE | TWILL_MR_REMOTE_ATOMIC);
        if (rights > ALL_RIGHTS || (writable_from_afar && !(rights & TWILL_MR_LOCAL_WRITE))) {
            CHECK_EQ(twill_mr_register(&table, &keys, region_at(0, 1, rights)), TWILL_MR_ERR_ACCESS);
            continue;
        }
        uint32_t key = add(region_at(0, 1, rights));
        for (uint32_t access = 0; access <= ALL_RIGHTS; access++) {
            CHECK_EQ(probe(key, PD, access), (access | rights) == rights ? TWILL_MR_OK : TWILL_MR_ERR_ACCESS);
            CHECK_EQ(probe(key, PD + 1, access), TWILL_MR_ERR_DOMAIN);
        }
        CHECK(!twill_mr_deregister(&table, key));
    }
}

/* Linux once let address + length overflow (commit 647bf3d8a8e5). */
Test(mr, no_address_or_length_wraps_the_check, .init = start)
{
    __extension__ typedef unsigned __int128 wide;
    const uint64_t anchors[] = {0, 4096, 1ull << 31, 1ull << 32, 1ull << 63, 0 - (1ull << 32), 0 - 4096ull};
    uint64_t edges[COUNT_OF(anchors) * 3];
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        edges[i] = anchors[i / 3] + i % 3 - 1;

    size_t count = COUNT_OF(edges), passed = 0;
    for (size_t r = 0; r < count * count; r++) {
        struct twill_mr_region region = region_at(edges[r / count], edges[r % count], 0);
        struct twill_mr_keys keys;
        wide end = (wide)region.address + region.bytes, top = (wide)1 << 64;
        bool fits = end <= top && (wide)region.place + region.bytes <= top;
        CHECK_EQ(twill_mr_register(&table, &keys, region), fits ? TWILL_MR_OK : TWILL_MR_ERR_BOUNDS);
        if (!fits)
            continue;
        for (size_t a = 0; a < count * count; a++) {
            uint64_t address = edges[a / count], bytes = edges[a % count], place = 1;
            bool inside = address >= region.address && (wide)address + bytes <= end;
            CHECK_EQ(twill_mr_check(&table, &place, keys.lkey, PD, 0, address, bytes),
                     inside ? TWILL_MR_OK : TWILL_MR_ERR_BOUNDS);
            CHECK_EQ(place, inside ? region.place + (address - region.address) : 1);
            passed += inside;
        }
        CHECK(!twill_mr_deregister(&table, keys.lkey));
    }
    CHECK(passed > 1000);
}

/* An 8-bit tag, as verbs has, would come round after 256 uses. */
Test(mr, a_stale_key_stays_dead_while_its_slot_is_reused, .init = start)
{
    uint32_t stale = add(region_at(0, 1, 0));
    CHECK(!twill_mr_deregister(&table, stale));
    for (int i = 0; i < 100000; i++) {
        uint32_t key = add(region_at(0, 1, 0));
        CHECK_EQ(probe(stale, PD, 0), TWILL_MR_ERR_KEY);
        CHECK_EQ(twill_mr_deregister(&table, stale), TWILL_MR_ERR_KEY);
        CHECK(!twill_mr_deregister(&table, key));
    }
}

Test(mr, the_count_of_uses_wraps_past_key_zero)
{
    CHECK(!twill_mr_init(&table, memory, sizeof memory, (struct twill_mr_config){1}));
    struct twill_mr_region region = region_at(0, 1, 0);
    region.key = ~0u;
    CHECK_EQ(add(region), ~0u);
    CHECK(!twill_mr_deregister(&table, ~0u));
    CHECK_EQ(add(region_at(0, 1, 0)), 1);
}

Test(mr, invalidation_needs_the_domain_and_the_right, .init = start)
{
    struct twill_mr_region region;
    uint32_t plain = add(region_at(0, 1, TWILL_MR_REMOTE_READ)), open = add(region_at(0, 9, ALL_RIGHTS));
    CHECK_EQ(twill_mr_invalidate(&table, plain, PD, TWILL_MR_REMOTE_INVALIDATE), TWILL_MR_ERR_ACCESS);
    CHECK_EQ(twill_mr_invalidate(&table, open, PD + 1, TWILL_MR_REMOTE_INVALIDATE), TWILL_MR_ERR_DOMAIN);
    CHECK(!twill_mr_query(&table, &region, open) && region.bytes == 9 && region.key == open);
    CHECK(!twill_mr_invalidate(&table, plain, PD, 0));
    CHECK(!twill_mr_invalidate(&table, open, PD, TWILL_MR_REMOTE_INVALIDATE));
    CHECK_EQ(probe(plain, PD, 0), TWILL_MR_ERR_INVALIDATED);
    CHECK_EQ(twill_mr_invalidate(&table, open, PD, 0), TWILL_MR_ERR_INVALIDATED);
    CHECK_EQ(twill_mr_query(&table, &region, open), TWILL_MR_ERR_INVALIDATED);
    CHECK(!twill_mr_deregister(&table, open));
    CHECK_EQ(probe(open, PD, 0), TWILL_MR_ERR_KEY);
}

Test(mr, chosen_and_given_keys_against_a_plain_list, .init = start)
{
    struct rng rng = {5};
    uint32_t live[CAPACITY], count = 0;
    for (int step = 0; step < 50000; step++) {
        if (count > 0 && rng_below(&rng, 5) < 2) {
            uint32_t i = rng_below(&rng, count);
            CHECK(!twill_mr_deregister(&table, live[i]));
            CHECK_EQ(probe(live[i], PD, 0), TWILL_MR_ERR_KEY);
            live[i] = live[--count];
        } else {
            struct twill_mr_region region = region_at(0, 1, 0);
            struct twill_mr_keys keys;
            region.key = rng_below(&rng, 2) ? rng_next32(&rng) : 0;
            enum twill_mr_error wanted = TWILL_MR_OK;
            for (uint32_t i = 0; i < count; i++)
                if (region.key && live[i] % CAPACITY == region.key % CAPACITY)
                    wanted = TWILL_MR_ERR_KEY_TAKEN;
            wanted = count == CAPACITY ? TWILL_MR_ERR_FULL : wanted;
            CHECK_EQ(twill_mr_register(&table, &keys, region), wanted);
            if (!wanted) {
                CHECK(!region.key || keys.lkey == region.key);
                live[count++] = keys.lkey;
            }
        }
        for (uint32_t i = 0; i < count; i++)
            CHECK_EQ(probe(live[i], PD, 0), TWILL_MR_OK);
    }
}

/* -- Tags and windows -- */

static void start_tagged(void)
{
    CHECK(!twill_mr_init_tagged(&table, memory, sizeof memory, (struct twill_mr_config){CAPACITY}));
}

static uint32_t add_window(enum twill_mr_window_type type)
{
    uint32_t key;
    CHECK(!twill_mr_add_window(&table, &key, PD, type));
    return key;
}

static uint32_t add_bindable(uint64_t address, uint64_t bytes, uint32_t access)
{
    struct twill_mr_keys keys;
    CHECK(!twill_mr_register(&table, &keys, region_at(address, bytes, access)) && keys.rkey == 0);
    return keys.lkey;
}

Test(mr, a_stale_tagged_key_stays_dead_under_every_tag, .init = start_tagged)
{
    uint32_t stale = add_window(TWILL_MR_WINDOW_1);
    CHECK(!twill_mr_deregister(&table, stale));
    for (int round = 0; round < 5000; round++) {
        uint32_t key = round % 3 ? add(region_at(0, 1, 0)) : add_window(TWILL_MR_WINDOW_2);
        CHECK(key >> 8 != stale >> 8 && twill_mr_deregister(&table, stale) == TWILL_MR_ERR_KEY);
        CHECK_EQ(twill_mr_deregister(&table, ibv_inc_rkey(key)), round % 3 ? TWILL_MR_ERR_KEY : TWILL_MR_OK);
        CHECK(round % 3 == 0 || !twill_mr_deregister(&table, key));
    }
    start();
    CHECK_EQ(twill_mr_add_window(&table, &stale, PD, TWILL_MR_WINDOW_1), TWILL_MR_ERR_CONFIG);
}

/* The cases are those of MwBindAccessTest and its neighbours in google/rdma-unit-test. */
Test(mr, a_bind_needs_its_rights_its_range_and_its_domain)
{
    for (uint32_t n = 0; n < 2 * 4 * 128; n++) {
        bool is_type_2 = n & 1, may_write = n & 2, may_bind = n & 4;
        uint32_t access = n / 8;
        start_tagged();
        struct twill_mr_binding binding = {100, 50, add_window(1 + is_type_2), 0, access};
        binding.lkey = add_bindable(100, 50, (may_write ? TWILL_MR_LOCAL_WRITE : 0) | (may_bind ? TWILL_MR_BIND : 0));
        uint32_t allowed = TWILL_MR_REMOTE_READ | (may_write ? TWILL_MR_REMOTE_WRITE | TWILL_MR_REMOTE_ATOMIC : 0) |
                           (is_type_2 ? TWILL_MR_ZERO_BASED : 0);
        CHECK_EQ(twill_mr_bind(&table, &binding, PD, 1), may_bind && !(access & ~allowed) ? 0 : TWILL_MR_ERR_ACCESS);
    }
    start_tagged();
    uint32_t region = add_bindable(100, 50, TWILL_MR_BIND), window = add_window(TWILL_MR_WINDOW_2);
    CHECK_EQ(twill_mr_bind(&table, &(struct twill_mr_binding){99, 2, window, region, 0}, PD, 1), TWILL_MR_ERR_BOUNDS);
    CHECK_EQ(twill_mr_bind(&table, &(struct twill_mr_binding){149, 2, window, region, 0}, PD, 1), TWILL_MR_ERR_BOUNDS);
    CHECK_EQ(twill_mr_bind(&table, &(struct twill_mr_binding){100, 2, region, region, 0}, PD, 1), TWILL_MR_ERR_KEY);
    CHECK(!twill_mr_add_window(&table, &window, PD + 1, TWILL_MR_WINDOW_1));
    for (uint32_t pd = PD; pd <= PD + 1; pd++)
        CHECK_EQ(twill_mr_bind(&table, &(struct twill_mr_binding){100, 2, window, region, 0}, pd, 1),
                 TWILL_MR_ERR_DOMAIN);
}

struct plain_window {
    struct twill_mr_binding binding; /* 0 bytes if it is not bound */
    uint32_t qp;
};

static void check_window(const struct plain_window *window, bool is_type_2, struct rng *rng)
{
    const struct twill_mr_binding *binding = &window->binding;
    uint64_t offset = rng_below(rng, 12), place = 0;
    uint64_t address = binding->access & TWILL_MR_ZERO_BASED ? offset : binding->address + offset;
    uint32_t qp = rng_below(rng, 2), key = binding->key ^ (rng_below(rng, 8) == 0);
    bool passes = key == binding->key && offset < binding->bytes && (!is_type_2 || qp == window->qp);
    CHECK_EQ(!twill_mr_check_via(&table, &place, key, PD, qp, TWILL_MR_REMOTE_READ, address, 1), passes);
    CHECK(!passes || place == 16 + binding->address - 100 + offset);
    CHECK(twill_mr_check_via(&table, &place, key, PD, qp, TWILL_MR_REMOTE_WRITE, address, 1));
    CHECK(twill_mr_check(&table, &place, key, PD, 0, address, 1) && twill_mr_invalidate(&table, key, PD, 0));
}

Test(mr, windows_against_a_plain_list, .init = start_tagged)
{
    struct rng rng = {4};
    struct plain_window windows[4] = {0};
    uint32_t regions[2] = {add_bindable(100, 50, TWILL_MR_BIND), add_bindable(100, 50, TWILL_MR_BIND)};
    for (unsigned i = 0; i < 4; i++)
        windows[i].binding.key = add_window(1 + i % 2);
    for (int step = 0; step < 100000; step++) {
        uint32_t i = rng_below(&rng, 4), qp = rng_below(&rng, 2), *region = &regions[rng_below(&rng, 2)];
        struct plain_window *window = &windows[i];
        bool is_type_2 = i % 2, is_bound = window->binding.bytes > 0, works;
        struct twill_mr_binding binding = {100 + rng_below(&rng, 40), rng_below(&rng, 10),
                                           ibv_inc_rkey(window->binding.key), *region,
                                           TWILL_MR_REMOTE_READ | (is_type_2 && qp ? TWILL_MR_ZERO_BASED : 0)};
        switch (rng_below(&rng, 5)) {
        case 0:
            works = is_type_2 && is_bound && qp == window->qp;
            CHECK_EQ(!twill_mr_invalidate_via(&table, window->binding.key, PD, qp, 0), works);
            window->binding.bytes *= !works;
            break;
        case 1:
            CHECK(!twill_mr_deregister(&table, binding.key));
            *window = (struct plain_window){.binding.key = add_window(1 + is_type_2)};
            break;
        case 2:
            works = true;
            for (unsigned j = 0; j < 4; j++)
                works &= windows[j].binding.bytes == 0 || windows[j].binding.lkey != *region;
            CHECK_EQ(twill_mr_invalidate(&table, *region, PD, 0), works ? TWILL_MR_OK : TWILL_MR_ERR_KEY_TAKEN);
            CHECK_EQ(twill_mr_deregister(&table, *region), works ? TWILL_MR_OK : TWILL_MR_ERR_KEY_TAKEN);
            *region = works ? add_bindable(100, 50, TWILL_MR_BIND) : *region;
            break;
        default:
            works = !is_type_2 || (!is_bound && binding.bytes > 0);
            CHECK_EQ(!twill_mr_bind(&table, &binding, PD, qp), works);
            *window = works ? (struct plain_window){binding, qp} : *window;
        }
        check_window(window, is_type_2, &rng);
    }
}

Test(mr, each_error_has_its_own_text)
{
    for (int i = 0; i <= TWILL_MR_ERR_BOUNDS; i++)
        for (int j = i + 1; j <= TWILL_MR_ERR_BOUNDS + 1; j++)
            CHECK(strcmp(twill_mr_strerror(i), twill_mr_strerror(j)) != 0);
}
