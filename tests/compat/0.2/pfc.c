#include <assert.h>
#include <twill/link/pfc.h>

int main(void)
{
    struct twill_pfc_config config = twill_pfc_config_ethernet(100000000000, 10, 1500);
    struct twill_pfc_pool_config shared = {.shared_bytes = 8000, .alpha_q24 = 1 << 24, .hysteresis_bytes = 1000};
    struct twill_pfc_pool pool;
    struct twill_pfc_rx rx;
    assert(!twill_pfc_pool_init(&pool, shared) && !twill_pfc_rx_init(&rx, &config));
    assert(twill_pfc_pool_accept(&pool, &rx, &config, 3, 1500) && twill_pfc_pool_xoff_bytes(&pool) == 6500);
    assert(!twill_pfc_rx_full(&rx));
    for (int frame = 0; frame < 3; frame++)
        assert(twill_pfc_pool_accept(&pool, &rx, &config, 3, 1500));
    assert(twill_pfc_rx_full(&rx) == 1 << 3);
    twill_pfc_pool_release(&pool, &rx, 3, 6000);
    assert(!twill_pfc_rx_full(&rx));
}
