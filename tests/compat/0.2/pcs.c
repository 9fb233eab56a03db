#include <assert.h>
#include <string.h>
#include <twill/phy/pcs.h>

int main(void)
{
    struct twill_pcs_config config = twill_pcs_config_ethernet(TWILL_PCS_1600G, 8);
    assert(!twill_pcs_config_check(&config) && twill_pcs_lanes_of_200g(config.rate) == 8);

    static struct twill_pcs_channel channel;
    struct twill_pcs_channel_config cable = twill_pcs_channel_config_straight(8);
    assert(!twill_pcs_channel_init(&channel, cable) && !twill_pcs_channel_set_bursts(&channel, 750000000));

    const uint8_t first[5] = {1, 2, 3, 4, 5}, second[5] = {6, 7, 8, 9, 10}, *from[2] = {first, second};
    uint8_t physical[10], back[2][5], *to[2] = {back[0], back[1]};
    twill_pcs_multiplex_symbols(physical, from, 2, 4, 5);
    assert(!memcmp(physical, "\1\2\3\4\5\6\7\10\11\12", 10));
    twill_pcs_demultiplex_symbols(to, physical, 2, 4, 5);
    assert(!memcmp(back, physical, 10));
}
