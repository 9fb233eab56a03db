#include <assert.h>
#include <twill/link/portstats.h>
#include <twill/rdma/pma.h>

int main(void)
{
    struct twill_portstats_config wide = twill_portstats_config_wide(100000000000);
    struct twill_portstats port;
    struct twill_pma pma;
    assert(!twill_portstats_init(&port, &wide));
    assert(!twill_pma_init(
        &pma, (struct twill_pma_config){.ports = 1, .counters = port.values, .stride_bytes = sizeof port}));
    port.values[0] = 70000;
    port.values[TWILL_PMA_QP1_DROPPED] = 3;

    uint8_t mad[TWILL_MAD_BYTES];
    struct twill_mad_header header = twill_mad_request(TWILL_MAD_CLASS_PERFORMANCE, TWILL_MAD_PORT_COUNTERS, 7);
    struct twill_mad_port_counters fields = {.port_select = 1};
    uint64_t sample[TWILL_PMA_COUNTERS];
    assert(!twill_mad_port_counters_build(mad, &header, &fields) && twill_pma_on_mad(&pma, mad, sizeof mad, 1));
    assert(!twill_pma_sample(sample, mad, sizeof mad));
    assert(sample[0] == 65535 && sample[TWILL_PMA_QP1_DROPPED] == 3 && pma.counters.answered == 1);
    assert(*twill_pma_strerror(TWILL_PMA_ERR_PORTS));
}
