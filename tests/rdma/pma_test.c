#include <string.h>
#include <twill/link/portstats.h>
#include <twill/rdma/pma.h>

#include "../support/check.h"

_Static_assert(TWILL_PMA_QP1_DROPPED == TWILL_PORTSTATS_XMIT_WAIT + 1 && TWILL_PMA_COUNTERS <= TWILL_PORTSTATS_SLOTS,
               "");

enum {
    BASIC = 0x12,
    EXTENDED = 0x1d,
    NONE = 99
};

/* From rdma-core's fields.c and perfquery: each counter's first bit, width and clearing bit, in each attribute. */
static const struct {
    unsigned first_bit, bits, select, extended_first_bit, extended_select;
} layout[TWILL_PMA_COUNTERS] = {
    {32, 16, 0, 576, 16},    {48, 8, 1, 640, 17},     {56, 8, 2, 704, 18},    {64, 16, 3, 768, 19},
    {80, 16, 4, 832, 20},    {96, 16, 5, 896, 21},    {112, 16, 6, 960, 22},  {128, 8, 7, 1024, 23},
    {136, 8, 8, 1088, 24},   {152, 4, 9, 1152, 25},   {156, 4, 10, 1216, 26}, {176, 16, 11, 1280, 27},
    {192, 32, 12, 64, 0},    {224, 32, 13, 128, 1},   {256, 32, 14, 192, 2},  {288, 32, 15, 256, 3},
    {320, 32, 16, 1344, 28}, {160, 16, 17, 1408, 29}, {0, 0, NONE, 320, 4},   {0, 0, NONE, 384, 5},
    {0, 0, NONE, 448, 6},    {0, 0, NONE, 512, 7},
};

static struct twill_portstats ports[4];
static struct twill_pma pma;
static uint8_t mad[TWILL_MAD_BYTES];

static void start(bool is_switch)
{
    for (unsigned i = 0; i < 4 * TWILL_PORTSTATS_SLOTS; i++)
        ports[i % 4].values[i / 4] = 1 + (i % 4 + i / 4) % 13;
    CHECK(!twill_pma_init(&pma, (struct twill_pma_config){is_switch, 3, ports[!is_switch].values, sizeof ports[0]}));
}

static void prepare(uint8_t method, uint16_t attribute, uint8_t port, uint64_t select)
{
    twill_mad_build(mad, &(struct twill_mad_header){4, 1, method, 0, 0, 0x0102030405060708, attribute, 0});
    mad[65] = port;
    twill_mad_set_bits(mad + 64, 16, 16, select);
    twill_mad_set_bits(mad + 64, attribute == BASIC ? 144 : 32, attribute == BASIC ? 8 : 32, select >> 16);
}

static int answer(void)
{
    CHECK(twill_pma_on_mad(&pma, mad, sizeof mad, 2) && mad[3] & 0x80 && mad[8] == 1 && mad[15] == 8);
    return mad[4] << 8 | mad[5];
}

static int ask(uint8_t method, uint16_t attribute, uint8_t port, uint64_t select)
{
    prepare(method, attribute, port, select);
    return answer();
}

static uint64_t shown(unsigned counter)
{
    return mad[17] == BASIC ? twill_mad_get_bits(mad + 64, layout[counter].first_bit, layout[counter].bits)
                            : twill_mad_get_bits(mad + 64, layout[counter].extended_first_bit, 64);
}

Test(pma, class_port_info_offers_what_the_agent_has)
{
    start(true);
    CHECK(!ask(1, 1, 0xee, ~0ull) && !memcmp(mad + 64, "\1\1\x93\0\0\0\0\x52\0", 9));
}

Test(pma, each_counter_has_its_place_and_its_own_clearing_bit)
{
    for (unsigned i = 0; i < 2 * 48; i++) {
        unsigned bit = i / 2, attribute = i % 2 ? EXTENDED : BASIC;
        start(true);
        struct twill_portstats before[4];
        memcpy(before, ports, sizeof ports);
        CHECK(!ask(1, attribute, 1, 1ull << bit) && !memcmp((char *)before, (char *)ports, sizeof ports));
        CHECK(!ask(2, attribute, 1, 1ull << bit) && mad[65] == 1);
        for (unsigned counter = 0; counter < TWILL_PMA_COUNTERS; counter++) {
            if (bit == (i % 2 ? layout[counter].extended_select : layout[counter].select))
                before[1].values[counter] = 0;
            CHECK_EQ(shown(counter), i % 2 || layout[counter].bits ? before[1].values[counter] : 0);
        }
        CHECK(!memcmp((char *)before, (char *)ports, sizeof ports));
    }
}

Test(pma, mad_h_tells_a_monitor_where_the_fields_are_that_its_struct_lacks)
{
    static const struct {
        uint16_t attribute;
        unsigned select2_at, select2_bits, clears_xmit_wait, qp1_dropped_at, qp1_dropped_bits;
    } told[] = {{BASIC, 656, 8, 0x1, 672, 16}, {EXTENDED, 544, 32, 0x1000, 1920, 64}};
    for (size_t i = 0; i < COUNT_OF(told); i++) {
        start(true);
        ports[1].values[TWILL_PMA_QP1_DROPPED] = 0xabcd;
        struct twill_portstats wanted = ports[1];
        CHECK(wanted.values[TWILL_PORTSTATS_XMIT_WAIT] != 0);
        wanted.values[TWILL_PORTSTATS_XMIT_WAIT] = 0;

        struct twill_mad_header header = twill_mad_request(TWILL_MAD_CLASS_PERFORMANCE, told[i].attribute, 7);
        header.method = TWILL_MAD_SET;
        CHECK(!twill_mad_port_counters_build(mad, &header, &(struct twill_mad_port_counters){.port_select = 1}));
        twill_mad_set_bits(mad, told[i].select2_at, told[i].select2_bits, told[i].clears_xmit_wait);
        CHECK(twill_pma_on_mad(&pma, mad, sizeof mad, 1));
        CHECK(!memcmp(wanted.values, ports[1].values, sizeof wanted.values));
        CHECK_EQ(twill_mad_get_bits(mad, told[i].select2_at, told[i].select2_bits), told[i].clears_xmit_wait);
        CHECK_EQ(twill_mad_get_bits(mad, told[i].qp1_dropped_at, told[i].qp1_dropped_bits), 0xabcd);
    }
}

Test(pma, ports_are_chosen_summed_and_saturated)
{
    start(true);
    CHECK(!ask(1, BASIC, 0, 0) && shown(0) == 1 && !ask(1, BASIC, 3, 0) && shown(0) == 4);
    CHECK(!ask(1, BASIC, 255, 0) && shown(0) == 10 && shown(9) == 15);
    CHECK(!ask(1, EXTENDED, 255, 0) && shown(9) == 46);
    ports[1].values[12] = ports[2].values[12] = 1ull << 63;
    CHECK(!ask(1, EXTENDED, 255, 0) && shown(12) == ~0ull);
    CHECK(!ask(2, BASIC, 255, 1) && !ports[0].values[0] && !ports[3].values[0]);

    start(false);
    CHECK(!ask(1, BASIC, 0, 0) && shown(0) == 3 && !ask(1, BASIC, 1, 0) && shown(0) == 2);
    CHECK(!ask(1, BASIC, 255, 0) && shown(0) == 9 && !ask(2, BASIC, 255, 1) && ports[0].values[0] == 1);
}

Test(pma, bad_requests_get_their_status_or_are_counted)
{
    start(true);
    struct twill_portstats before[4];
    memcpy(before, ports, sizeof ports);
    CHECK(ask(2, BASIC, 4, ~0ull) == 0x1c && ask(2, 0x13, 1, ~0ull) == 0x0c && ask(2, 1, 1, 0) == 0x0c);
    CHECK_EQ(ask(3, BASIC, 1, ~0ull), 0x08);
    prepare(2, BASIC, 1, ~0ull);
    mad[2] = 2;
    CHECK_EQ(answer(), 0x04);
    static const uint8_t spoilt[][2] = {{0, 2}, {1, 3}, {3, 0x81}, {3, 7}};
    for (size_t i = 0; i < COUNT_OF(spoilt); i++) {
        prepare(2, BASIC, 1, ~0ull);
        CHECK(!twill_pma_on_mad(&pma, mad, sizeof mad - 1, 1));
        mad[spoilt[i][0]] = spoilt[i][1];
        CHECK(!twill_pma_on_mad(&pma, mad, sizeof mad, 1));
    }
    CHECK(pma.counters.refused == 5 && pma.counters.malformed == 8 &&
          !memcmp((char *)before, (char *)ports, sizeof ports));

    CHECK_EQ(twill_pma_init(&pma, (struct twill_pma_config){true, 255, ports, 176}), TWILL_PMA_ERR_PORTS);
    CHECK_EQ(twill_pma_init(&pma, (struct twill_pma_config){true, 1, ports, 175}), TWILL_PMA_ERR_COUNTERS);
    CHECK(ask(1, BASIC, 0, 0) == 0x1c && ask(1, BASIC, 255, 0) == 0x1c);
}

Test(pma, what_portstats_counts_reaches_a_monitor_and_its_verdict)
{
    struct twill_portstats_config config = twill_portstats_config_wide(100000000000);
    struct twill_portstats earlier, sample;
    start(false);
    CHECK(!twill_portstats_init(&ports[1], &config) && !twill_portstats_init(&earlier, &config));
    twill_portstats_on_xmit(&ports[1], &config, 4120);
    twill_portstats_add(&ports[1], &config, TWILL_PORTSTATS_SYMBOL_ERRORS, 70000);
    twill_portstats_add(&ports[1], &config, TWILL_PMA_QP1_DROPPED, 1ull << 50);
    twill_portstats_add(&ports[1], &config, TWILL_PMA_MULTICAST_RCV_PACKETS, 1ull << 40);

    struct twill_mad_port_counters fields;
    struct twill_portstats_interval interval;
    CHECK(!ask(1, EXTENDED, 1, 0) && !twill_mad_port_counters_parse(&fields, mad, sizeof mad));
    sample = earlier;
    CHECK(twill_pma_sample(sample.values, mad, 255) == TWILL_MAD_ERR_SHORT && !sample.values[0]);
    CHECK(!twill_pma_sample(sample.values, mad, sizeof mad));
    CHECK(fields.xmit_data_words == 1030 && !memcmp(sample.values, ports[1].values, sizeof sample.values));
    CHECK(!twill_portstats_compare(&interval, &config, &earlier, &sample, 1000000000));
    CHECK(interval.counts[0] == 70000 && twill_portstats_port_health(&interval, &config) == TWILL_PORTSTATS_FAILING);
}
