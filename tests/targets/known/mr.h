#include <twill/rdma/mr.h>

#include "../known.h"

static int known_mr(void *scratch)
{
    struct twill_mr_table table;
    struct twill_mr_config config = {4};
    struct twill_mr_region region = {0xffffffff00000000u, 0x123456789u, 0x100000000u, 7, TWILL_MR_REMOTE_READ, 0};
    struct twill_mr_binding binding = {0xffffffff00010000u, 0x20000, 0, 0x401,
                                       TWILL_MR_REMOTE_READ | TWILL_MR_ZERO_BASED};
    struct twill_mr_keys keys;
    uint64_t place = 0;

    KNOWN(!twill_mr_init(&table, scratch, KNOWN_SCRATCH_BYTES, config));
    KNOWN(!twill_mr_register(&table, &keys, region) && keys.lkey == 4 && keys.rkey == 4);
    KNOWN(!twill_mr_check(&table, &place, 4, 7, TWILL_MR_REMOTE_READ, ~(uint64_t)0, 1) && place == 0x223456788u);
    KNOWN(twill_mr_check(&table, &place, 4, 7, 0, ~(uint64_t)0, 2) == TWILL_MR_ERR_BOUNDS);
    KNOWN(twill_mr_check(&table, &place, 4, 7, 0, 0, 0) == TWILL_MR_ERR_BOUNDS);
    KNOWN(twill_mr_check(&table, &place, 4, 7, 0, region.address, 0x100000001u) == TWILL_MR_ERR_BOUNDS);
    KNOWN(!twill_mr_deregister(&table, 4) && twill_mr_check(&table, &place, 4, 7, 0, 0, 0) == TWILL_MR_ERR_KEY);

    region.access = TWILL_MR_BIND;
    KNOWN(!twill_mr_init_tagged(&table, scratch, KNOWN_SCRATCH_BYTES, config));
    KNOWN(!twill_mr_register(&table, &keys, region) && keys.lkey == 0x401);
    KNOWN(!twill_mr_add_window(&table, &binding.key, 7, TWILL_MR_WINDOW_2) && binding.key == 0x501);
    binding.key = 0x5ff;
    KNOWN(!twill_mr_bind(&table, &binding, 7, 0x10011));
    KNOWN(!twill_mr_check_via(&table, &place, 0x5ff, 7, 0x10011, TWILL_MR_REMOTE_READ, 0x1ffff, 1));
    KNOWN(place == 0x123486788u);
    KNOWN(twill_mr_check_via(&table, &place, 0x5ff, 7, 0x11, TWILL_MR_REMOTE_READ, 0, 1) == TWILL_MR_ERR_DOMAIN);
    return 0;
}
