#include <assert.h>
#include <twill/link/vlarb.h>

int main(void)
{
    struct twill_vlarb arbiter;
    assert(!twill_vlarb_init_capped(&arbiter, twill_vlarb_config_opensm(), 8));
    assert(twill_vlarb_starved_sls(&arbiter) == 0x7f00); /* lanes 8 to 14 have lost their entries */
}
