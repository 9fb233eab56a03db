/* Feeds sma.h, pma.h and both sides of fwupdate.h a series of MADs. Each is a few changed bytes of a sound one. */
#include <assert.h>
#include <stdlib.h>
#include <twill/rdma/pma.h>
#include <twill/rdma/sma.h>

#include "../rdma/fwupdate_flash.h"

enum {
    PORTS = 3,
    SMA_BYTES = TWILL_SMA_SWITCH_BYTES(PORTS, 33, 33, 128, 32)
};

static const uint8_t *input, *input_end;
static uint8_t *mad;
static uint64_t now_ns;

static uint8_t take(void) { return input < input_end ? *input++ : 0; }

/* Gives the MAD's length. */
static size_t garble(void)
{
    uint8_t choice = take();
    for (int changes = choice % 8; changes; changes--) {
        uint8_t at = take();
        mad[at] = take();
    }
    now_ns += choice & 8 ? (uint64_t)take() << 30 : 1;
    return TWILL_MAD_BYTES - (choice == 255);
}

static void check_result(const struct twill_sma *sma, struct twill_sma_result result)
{
    if (result.action == TWILL_SMA_SEND)
        assert(result.address.port >= 1 && result.address.port <= PORTS);
    if (result.action == TWILL_SMA_DELIVER)
        assert(sma->config.is_switch ? result.address.port == 0 : result.address.port >= 1);
}

/* Whatever was set, the data path gets values that it can use. */
static void check_port(struct twill_sma *sma, uint8_t port, uint16_t number)
{
    struct twill_sma_port_info info = twill_sma_query_port(sma, port);
    assert(info.state >= TWILL_SMA_DOWN && info.state <= TWILL_SMA_ACTIVE && info.lid < 0xc000);
    assert(info.state == TWILL_SMA_DOWN || info.physical_state == TWILL_SMA_LINK_UP);
    assert(info.data_vls >= 1 && info.data_vls <= 8 && info.mtu_bytes >= 256 && info.mtu_bytes <= 4096);
    struct twill_sma_arbitration tables;
    twill_sma_query_arbitration(sma, 1, port, &tables);
    assert(tables.sl2vl[number % 16] < info.data_vls || tables.sl2vl[number % 16] == 15);
    assert(tables.low[number % 64].vl < 15 && twill_sma_match_pkey(sma, port, number) < 33);
    assert(twill_sma_forward(sma, number) <= PORTS || twill_sma_forward(sma, number) == TWILL_SMA_NO_PORT);
    assert(!twill_sma_forwards_multicast(sma, number, port) || number >= 0xc000);
}

static void fuzz_sma(bool is_switch)
{
    struct twill_sma_config config = (is_switch ? twill_sma_config_switch : twill_sma_config_adapter)(1, PORTS);
    config.pkeys = config.vlarb_entries = 33;
    config.unicast_lids = is_switch ? 128 : 0;
    config.multicast_lids = is_switch ? 32 : 0;
    config.enhanced_port_0 = is_switch && take() % 2;
    size_t bytes = twill_sma_size(config);
    uint8_t *memory = calloc(1, bytes), before[SMA_BYTES];
    struct twill_sma sma;
    assert(!twill_sma_init(&sma, memory, bytes, config) && !twill_sma_on_link_up(&sma, 1, TWILL_SMA_4X, TWILL_SMA_SDR));
    while (input < input_end) {
        uint8_t choice = take(), port = take() % (PORTS + 2), attribute = 0x10 + take() % 17;
        bool directed = choice & 1, local = choice & 2;
        twill_mad_build(mad,
                        &(struct twill_mad_header){directed ? 0x81 : 1, 1, choice & 4 ? 2 : 1, 0, local ? 0 : 0x0101,
                                                   choice & 8, attribute, attribute == 0x18 ? 0x10001 : 0});
        memset(mad + 32, 0xff, 4);
        size_t length = garble();
        uint16_t dlid = choice & 16 ? take() : TWILL_SMA_PERMISSIVE_LID;
        memcpy(before, memory, bytes);
        struct twill_sma_counters counted = sma.counters;
        bool has_key = false;
        for (unsigned i = !is_switch; i <= PORTS; i++)
            has_key |= twill_mad_get_bits(twill_sma_port_at_(&sma, i)->info, 0, 64) != 0;
        bool represses = mad[3] == TWILL_MAD_TRAP_REPRESS;
        struct twill_sma_result result =
            local ? twill_sma_submit(&sma, now_ns, mad, length, port, dlid)
                  : twill_sma_on_mad(&sma, now_ns, mad, length, (struct twill_sma_address){port, 7, dlid});
        check_result(&sma, result);
        assert(!result.change || sma.counters.answered == counted.answered + 1);
        if (!result.change && !represses) { /* a key's violations and lease are kept with the ports */
            size_t from = has_key ? (size_t)(sma.pkeys_ - memory) : 0;
            assert(!memcmp(before + from, memory + from, bytes - from));
        }
        if (result.change == TWILL_SMA_CHANGED_LINK || choice & 32)
            twill_sma_on_link_down(&sma, result.change ? result.changed_port : port);
        if (choice & 64)
            twill_sma_on_link_up(&sma, port, TWILL_SMA_4X, TWILL_SMA_EDR);
        twill_sma_set_manager(&sma, port, choice & 128);
        do
            check_result(&sma, result = twill_sma_next_trap(&sma, now_ns, mad));
        while (result.action);
        assert(twill_sma_deadline_ns(&sma) > now_ns);
        check_port(&sma, 1 + port % PORTS, (uint16_t)(choice << 8 | dlid % 256));
    }
    free(memory);
}

static void fuzz_pma(bool is_switch)
{
    size_t stride = TWILL_PMA_COUNTERS * sizeof(uint64_t), bytes = (PORTS + is_switch) * stride;
    uint8_t *counters = memset(malloc(bytes), take(), bytes), before[(PORTS + 1) * TWILL_PMA_COUNTERS * 8];
    struct twill_pma pma;
    assert(!twill_pma_init(&pma, (struct twill_pma_config){is_switch, PORTS, counters, stride}));
    while (input < input_end) {
        twill_mad_build(mad, &(struct twill_mad_header){4, 1, 1 + take() % 2, 0, 0, 1, take() % 32, 0});
        size_t length = garble();
        bool sets = mad[3] == TWILL_MAD_SET;
        memcpy(before, counters, bytes);
        bool answered = twill_pma_on_mad(&pma, mad, length, take());
        assert((answered && sets && !mad[5]) || !memcmp(before, counters, bytes));
    }
    free(counters);
}

/* The input may garble or drop each request and answer, stall the jobs, and cut the power. */
static void fuzz_fwupdate(void)
{
    static struct board board;
    uint8_t image[300];
    struct twill_fwupdate_sender sender = {.finished = true};
    assert(board_from_factory(&board));
    while (input < input_end) {
        uint8_t choice = take();
        if (sender.finished) {
            make_image(image, sizeof image, choice);
            struct twill_fwupdate_sender_config config = twill_fwupdate_sender_config_default(image, sizeof image);
            config.identifier = choice & 64 ? TWILL_FWUPDATE_CABLE_IMAGE : TWILL_FWUPDATE_BOOT_IMAGE;
            assert(!twill_fwupdate_sender_init(&sender, config));
        }
        uint64_t deadline_ns = twill_fwupdate_sender_deadline_ns(&sender);
        now_ns = deadline_ns > now_ns ? deadline_ns : now_ns;
        twill_fwupdate_sender_next_mad(&sender, now_ns, mad);
        if (choice & 1 && choice & 2)
            board.power = 1 + take();
        if (twill_fwupdate_device_on_mad(&board.device, now_ns, mad, choice & 4 ? garble() : TWILL_MAD_BYTES)) {
            while (!(choice & 8) && board_work(&board)) {
            }
            twill_fwupdate_device_answer(&board.device, mad);
            twill_fwupdate_sender_on_mad(&sender, now_ns, mad, choice & 16 ? garble() : TWILL_MAD_BYTES);
        }
        assert(sender.sent_bytes <= sizeof image && board_can_boot(&board, 0) && board_can_boot(&board, 1));
        if (!board.power || (choice & 32 && twill_fwupdate_device_wants_reset(&board.device, now_ns)))
            assert(board_boot(&board));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    input = data;
    input_end = data + bytes;
    now_ns = 0;
    mad = calloc(1, TWILL_MAD_BYTES); /* of the exact size, for AddressSanitizer */
    uint8_t target = take() % 6;
    if (target < 2)
        fuzz_sma(target);
    else if (target < 4)
        fuzz_pma(target % 2);
    else
        fuzz_fwupdate();
    free(mad);
    return 0;
}
