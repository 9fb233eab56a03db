#include <assert.h>
#include <string.h>
#include <twill/rdma/sma.h>

static struct twill_sma sma;
static uint8_t mad[TWILL_MAD_BYTES];

static void ask(uint8_t method, uint16_t attribute)
{
    struct twill_mad_header header = twill_mad_request(TWILL_MAD_CLASS_SUBNET, attribute, 7);
    header.method = method;
    twill_mad_build(mad, &header);
}

static void be_an_adapter(void)
{
    static uint64_t memory[TWILL_SMA_ADAPTER_BYTES(1, 32, 8) / 8];
    struct twill_sma_config config = twill_sma_config_adapter(0x0200000000000100, 1);
    assert(twill_sma_size(config) == sizeof memory && !twill_sma_init(&sma, memory, sizeof memory, config));
    twill_sma_set_description(&sma, "host", 4);
    assert(!twill_sma_on_link_up(&sma, 1, TWILL_SMA_4X, TWILL_SMA_EDR) &&
           twill_sma_port_state(&sma, 1) == TWILL_SMA_INIT);

    struct twill_sma_address from = {.port = 1, .slid = 5, .dlid = TWILL_SMA_PERMISSIVE_LID};
    ask(TWILL_MAD_GET, TWILL_SMA_NODE_DESCRIPTION);
    assert(twill_sma_on_mad(&sma, 0, mad, sizeof mad, from).action == TWILL_SMA_SEND && !memcmp(mad + 64, "host", 5));

    ask(TWILL_MAD_GET, TWILL_SMA_PORT_INFO);
    twill_sma_on_mad(&sma, 0, mad, sizeof mad, from);
    mad[3] = TWILL_MAD_SET;
    twill_mad_set_bits(mad + 64, 128, 32, 9 << 16 | 5); /* LID and MasterSMLID */
    twill_mad_set_bits(mad + 64, 260, 8, 0);            /* no change of state */
    struct twill_sma_result result = twill_sma_on_mad(&sma, 0, mad, sizeof mad, from);
    assert(result.change == TWILL_SMA_CHANGED_PORT && result.changed_port == 1 && twill_sma_has_lid(&sma, 1, 9));
    assert(twill_sma_query_port(&sma, 1).sm_lid == 5 && sma.counters.answered == 3);

    ask(TWILL_MAD_GET, TWILL_SMA_NODE_INFO);
    result = twill_sma_submit(&sma, 0, mad, sizeof mad, 1, 5);
    assert(result.action == TWILL_SMA_SEND && result.address.slid == 9 && result.address.dlid == 5);
    twill_sma_set_manager(&sma, 1, true);
    assert(twill_sma_deadline_ns(&sma) != TWILL_NEVER_NS && twill_sma_next_trap(&sma, 1, mad).address.dlid == 5);
    assert(twill_sma_pkey(&sma, 1, 0) == 0xffff && twill_sma_match_pkey(&sma, 1, 0x7fff) == 0);
    assert(twill_sma_match_pkey(&sma, 1, 0x8001) == -1 && twill_sma_on_link_down(&sma, 1));
}

static void be_a_switch(void)
{
    static uint64_t memory[TWILL_SMA_SWITCH_BYTES(4, 32, 8, 49152, 1024) / 8];
    struct twill_sma_arbitration lanes;
    assert(!twill_sma_init(&sma, memory, sizeof memory, twill_sma_config_switch(0x0200000000000200, 4)));
    assert(twill_sma_forward(&sma, 9) == TWILL_SMA_NO_PORT);
    assert(!twill_sma_forwards_multicast(&sma, TWILL_SMA_FIRST_MULTICAST_LID, 2));
    assert(twill_sma_pkey_may_enter(&sma, 1, 0x8001) && twill_sma_pkey_may_leave(&sma, 2, 0x8001));
    twill_sma_query_arbitration(&sma, 1, 2, &lanes);
    assert(twill_sma_map_sl(&sma, 1, 2, 3) == 3 && lanes.sl2vl[3] == 3 && lanes.table_entries == 8);
}

int main(void)
{
    be_an_adapter();
    be_a_switch();
    assert(*twill_sma_strerror(TWILL_SMA_ERR_GUID));
}
