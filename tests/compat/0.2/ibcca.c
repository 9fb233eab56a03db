#include <assert.h>
#include <twill/cc/cc.h>

int main(void)
{
    struct twill_ibcca_config config = twill_ibcca_config_scaled(100000000000, 4000);
    assert(!twill_ibcca_table_parse(&config, "0:0,0:2"));
    twill_ibcca_table_from_infiniband(&config);
    struct twill_ibcca flow;
    assert(!twill_ibcca_init(&flow, &config));
    twill_ibcca_on_becn(&flow, &config, 0);
    assert(twill_ibcca_rate_bps(&flow, &config) == 50000000000);

    struct twill_cc_config any;
    struct twill_cc_path path = {.line_bps = 100000000000, .base_rtt_ns = 4000, .mtu_bytes = 4096};
    assert(!twill_cc_config_init(&any, "ibcca", path) && !twill_cc_config_set(&any, "table", "ib:0:0,0:2"));
    assert(any.settings.ibcca.ccti_limit == 1 && any.settings.ibcca.table[1] == config.table[1]);
}
