#include <twill/rdma/mad.h>

#include "../known.h"

static int known_mad(void *scratch)
{
    uint8_t *mad = (uint8_t *)scratch + 1;
    struct twill_mad_header header =
        twill_mad_request(TWILL_MAD_CLASS_PERFORMANCE, TWILL_MAD_PORT_COUNTERS, 0x0102030405060708);
    struct twill_mad_port_counters counters = {.local_link_integrity_errors = 5, .xmit_data_words = 0x1112131415161718};

    KNOWN(!twill_mad_port_counters_build(mad, &header, &counters));
    KNOWN(!__builtin_memcmp(mad, "\1\4\1\1\0\0\0\0\1\2\3\4\5\6\7\x08\0\x12", 18));
    KNOWN(!__builtin_memcmp(mad + 83, "\x50\0\0\0\0\xff\xff\xff\xff\0", 10));
    header.attribute = TWILL_MAD_PORT_COUNTERS_EXTENDED;
    KNOWN(!twill_mad_port_counters_build(mad, &header, &counters) && mad[72] == 0x11 && mad[79] == 0x18);
    KNOWN(!twill_mad_port_counters_parse(&counters, mad, 256) && counters.xmit_data_words == 0x1112131415161718);
    KNOWN(counters.local_link_integrity_errors == 5 && mad[64 + 151] == 5);
    return 0;
}
