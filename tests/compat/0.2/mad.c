#include <assert.h>
#include <twill/rdma/mad.h>

int main(void)
{
    uint8_t mad[TWILL_MAD_BYTES];
    struct twill_mad_header header = twill_mad_request(TWILL_MAD_CLASS_PERFORMANCE, TWILL_MAD_PORT_COUNTERS, 7);
    twill_mad_build(mad, &header);
    assert(twill_mad_is_request(header.method) && twill_mad_get_bits(mad, 64, 64) == 7);
    twill_mad_set_bits(mad + 64, 4, 8, 0xab);
    twill_mad_answer(mad, 0xc);
    assert(!twill_mad_parse(&header, mad, sizeof mad) && !twill_mad_is_request(header.method) && header.status == 0xc);
    assert(mad[64] == 0x0a && mad[65] == 0xb0);
}
