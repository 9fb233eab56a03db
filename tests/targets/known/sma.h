#include <twill/rdma/sma.h>

#include "../known.h"

/* A switch takes a block of routes by directed route, and then forwards by them. */
static int known_sma(void *scratch)
{
    struct twill_sma sma;
    struct twill_sma_config config = twill_sma_config_switch(0x0102030405060708, 4);
    struct twill_sma_address from = {3, TWILL_SMA_PERMISSIVE_LID, TWILL_SMA_PERMISSIVE_LID};
    struct twill_mad_header header = {0x81, 1, TWILL_MAD_SET, 0, 0x0101, 9, TWILL_SMA_LINEAR_FORWARDING_TABLE, 2};
    uint8_t *mad = (uint8_t *)scratch + 4097;
    config.unicast_lids = 256;
    config.multicast_lids = 32;

    KNOWN(twill_sma_size(config) == 1640 && !twill_sma_init(&sma, scratch, 4096, config));
    KNOWN(!twill_sma_on_link_up(&sma, 3, TWILL_SMA_4X, TWILL_SMA_EDR));
    twill_mad_build(mad, &header);
    __builtin_memset(mad + 32, 0xff, 4);
    mad[65] = 4;
    KNOWN(twill_sma_on_mad(&sma, 0, mad, 256, from).first_lid == 128 && mad[4] == 0x80 && mad[193] == 3);
    __builtin_memcpy(mad + 3, "\2\0\0\1", 4);
    mad[17] = TWILL_SMA_SWITCH_INFO;
    mad[71] = 200;
    KNOWN(twill_sma_on_mad(&sma, 0, mad, 256, from).address.port == 3 && !mad[5] && twill_sma_forward(&sma, 129) == 4);
    __builtin_memcpy(mad + 3, "\1\0\0\1", 4);
    mad[17] = TWILL_SMA_PORT_INFO;
    mad[23] = 0;
    KNOWN(twill_sma_on_mad(&sma, 0, mad, 256, from).action == TWILL_SMA_SEND);
    KNOWN(!__builtin_memcmp(mad + 84, "\x44\x40\x48\x48\0\0\0\0\3\3\3\2\x74\x52\0\x47\x50\x40\0\x08\x08\x05", 22));
    return 0;
}
