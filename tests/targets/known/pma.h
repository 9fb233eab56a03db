#include <twill/rdma/pma.h>

#include "../known.h"

static int known_pma(void *scratch)
{
    uint64_t *counters = (uint64_t *)scratch;
    uint8_t *mad = (uint8_t *)scratch + 1025;
    struct twill_pma pma;
    struct twill_pma_config config = {false, 2, scratch, TWILL_PMA_COUNTERS * 8};
    struct twill_mad_header header = {4, 1, TWILL_MAD_SET, 0, 0, 9, TWILL_MAD_PORT_COUNTERS_EXTENDED, 0};
    for (unsigned i = 0; i < 2 * TWILL_PMA_COUNTERS; i++)
        counters[i] = 0x0102030405060700 + i;

    KNOWN(!twill_pma_init(&pma, config));
    twill_mad_build(mad, &header);
    mad[65] = TWILL_PMA_ALL_PORTS;
    mad[70] = 0x10; /* clears XmitWait */
    KNOWN(twill_pma_on_mad(&pma, mad, 256, 1) && !__builtin_memcmp(mad + 72, "\2\4\6\x08\x0a\x0c\x0e\x2e", 8));
    KNOWN(!counters[16] && !counters[38] && counters[17] && !mad[239] && mad[247] == 0x38);
    return 0;
}
