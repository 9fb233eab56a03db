#include <assert.h>
#include <twill/rdma/mr.h>

int main(void)
{
    static uint64_t memory[TWILL_MR_BYTES(2) / 8], data[8];
    struct twill_mr_table table;
    struct twill_mr_keys keys;
    uint32_t window;
    uint64_t place;
    assert(!twill_mr_init_tagged(&table, memory, sizeof memory, (struct twill_mr_config){.capacity = 2}));
    assert(!twill_mr_register(&table, &keys, twill_mr_region_of(data, sizeof data, 1, TWILL_MR_BIND)));
    assert(!twill_mr_add_window(&table, &window, 1, TWILL_MR_WINDOW_2));
    struct twill_mr_binding binding = {.address = (uintptr_t)(data + 2),
                                       .bytes = 16,
                                       .key = window,
                                       .lkey = keys.lkey,
                                       .access = TWILL_MR_REMOTE_READ | TWILL_MR_ZERO_BASED};
    assert(!twill_mr_bind(&table, &binding, 1, 17));
    assert(!twill_mr_check_via(&table, &place, window, 1, 17, TWILL_MR_REMOTE_READ, 8, 8));
    assert(place == (uintptr_t)(data + 3));
    assert(twill_mr_check_via(&table, &place, window, 1, 18, TWILL_MR_REMOTE_READ, 8, 8) == TWILL_MR_ERR_DOMAIN);
    assert(twill_mr_deregister(&table, keys.lkey) == TWILL_MR_ERR_KEY_TAKEN);
    assert(!twill_mr_invalidate_via(&table, window, 1, 17, 0) && !twill_mr_deregister(&table, keys.lkey));
}
