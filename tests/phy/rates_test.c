#include <stdlib.h>
#include <string.h>
#include <twill/phy/rates.h>

#include "../support/check.h"

static struct twill_rates_link named(const char *name)
{
    struct twill_rates_link link;
    CHECKF(twill_rates_parse(&link, name, strlen(name)) == TWILL_RATES_OK, "%s is refused", name);
    return link;
}

Test(rates, published_figures)
{
    static const struct {
        const char *name;
        uint64_t lane_bps, lane_baud, data_bps;
        enum twill_rates_coding coding;
        enum twill_rates_fec fec;
    } links[] = {
        {"1xSDR", 2500000000, 2500000000, 2000000000, TWILL_RATES_8B10B, TWILL_RATES_FEC_NONE},
        {"4xDDR", 5000000000, 5000000000, 16000000000, TWILL_RATES_8B10B, TWILL_RATES_FEC_NONE},
        {"12xQDR", 10000000000, 10000000000, 96000000000, TWILL_RATES_8B10B, TWILL_RATES_FEC_NONE},
        {"4xFDR10", 10312500000, 10312500000, 40000000000, TWILL_RATES_64B66B, TWILL_RATES_FEC_NONE},
        {"4xFDR", 14062500000, 14062500000, 54545454545, TWILL_RATES_64B66B, TWILL_RATES_FEC_FIRECODE},
        {"4xEDR", 25781250000, 25781250000, 100000000000, TWILL_RATES_64B66B, TWILL_RATES_FEC_RS528},
        {"2xHDR", 53125000000, 26562500000, 100000000000, TWILL_RATES_256B257B, TWILL_RATES_FEC_RS544},
        {"8xNDR", 106250000000, 53125000000, 800000000000, TWILL_RATES_256B257B, TWILL_RATES_FEC_RS544},
        {"4xXDR", 212500000000, 106250000000, 800000000000, TWILL_RATES_256B257B, TWILL_RATES_FEC_RS544},
        {"4xGDR", 0, 0, 1600000000000, TWILL_RATES_CODING_UNKNOWN, TWILL_RATES_FEC_UNKNOWN},
        {"10G-1", 10312500000, 10312500000, 10000000000, TWILL_RATES_64B66B, TWILL_RATES_FEC_NONE},
        {"100G-4", 25781250000, 25781250000, 100000000000, TWILL_RATES_64B66B, TWILL_RATES_FEC_RS528},
        {"400G-16", 26562500000, 26562500000, 400000000000, TWILL_RATES_256B257B, TWILL_RATES_FEC_RS544},
        {"400G-8", 53125000000, 26562500000, 400000000000, TWILL_RATES_256B257B, TWILL_RATES_FEC_RS544},
        {"800G-8", 106250000000, 53125000000, 800000000000, TWILL_RATES_256B257B, TWILL_RATES_FEC_RS544},
        {"1600G-8", 212500000000, 106250000000, 1600000000000, TWILL_RATES_256B257B, TWILL_RATES_FEC_RS544},
        {"1600G-16", 106250000000, 53125000000, 1600000000000, TWILL_RATES_256B257B, TWILL_RATES_FEC_RS544},
        {"800G-4", 212500000000, 106250000000, 800000000000, TWILL_RATES_256B257B, TWILL_RATES_FEC_RS544},
    };
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        struct twill_rates_link link = named(links[i].name);
        CHECK(!strcmp(link.name, links[i].name) && link.coding == links[i].coding && link.fec == links[i].fec);
        CHECK_EQ(link.lane_bps, links[i].lane_bps);
        CHECK_EQ(link.lane_baud, links[i].lane_baud);
        CHECK_EQ(link.lane_baud * link.modulation, link.lane_bps);
        CHECK_EQ(link.data_bps, links[i].data_bps);
    }
    CHECK(named("GDR").basis == TWILL_RATES_ROADMAP && named("XDR").basis == TWILL_RATES_UNCONFIRMED);
    CHECK(named("800G-8").basis == TWILL_RATES_ESTABLISHED && named("800G-4").basis == TWILL_RATES_UNCONFIRMED);
}

__extension__ typedef unsigned __int128 wide;

static uint64_t saturated(wide value) { return value >> 64 ? UINT64_MAX : (uint64_t)value; }

static void check_link(const struct twill_rates_link *link)
{
    struct twill_rates_link again = named(link->name);
    CHECK(again.speed == link->speed && again.lanes == link->lanes && again.data_bps == link->data_bps);

    /* Eleven times the data rate is whole even for FDR, whose lane carries 150/11 Gb/s. */
    wide rate = link->speed == TWILL_RATES_FDR ? (wide)150000000000 * link->lanes : (wide)11 * link->data_bps;
    const wide scale = 88000000000000;
    struct rng rng = {link->data_bps};
    for (unsigned i = 0; i < 640; i++) {
        uint64_t count = i < 64 ? UINT64_MAX >> i : rng_next(&rng) >> i % 64;
        CHECK_EQ(twill_rates_time_ps(link, count), saturated((count * scale + rate - 1) / rate));
        CHECK_EQ(twill_rates_bytes_within(link, count), saturated(count * rate / scale));
    }
    CHECK_EQ(twill_rates_time_ps(link, 0), 0);
}

Test(rates, every_link_has_a_name_and_exact_times)
{
    struct twill_rates_link link;
    unsigned infiniband = 0, ethernet = 0;
    for (uint32_t lanes = 1; lanes < 40; lanes++) {
        for (int speed = 0; speed < 15; speed++) {
            if (twill_rates_infiniband(&link, (enum twill_rates_speed)speed, lanes))
                continue;
            check_link(&link);
            infiniband++;
        }
        for (uint32_t gbps = 0; gbps <= 1600; gbps++) {
            if (twill_rates_ethernet(&link, gbps, lanes))
                continue;
            CHECK(link.data_bps == gbps * 1000000000ull && link.speed == TWILL_RATES_ETHERNET);
            check_link(&link);
            ethernet++;
        }
    }
    CHECK(infiniband == 50 && ethernet == 21);
}

Test(rates, other_spellings)
{
    static const char *const names[][2] = {
        {"EDR", "4xEDR"},     {" 4X edr\r\n", "4xEDR"},   {"HDR100", "2xHDR"},         {"2xHDR100", "2xHDR"},
        {"NDR200", "2xNDR"},  {"XDR400", "2xXDR"},        {"xdr800", "4xXDR"},         {"NDR800", "8xNDR"},
        {"FDR10", "4xFDR10"}, {"1xxdr", "1xXDR"},         {"100GbE", "100G-4"},        {"400g", "400G-8"},
        {"1.6T", "1600G-8"},  {"1.6tbe", "1600G-8"},      {"1.6TBASE-CR8", "1600G-8"}, {"1.6T-16", "1600G-16"},
        {"800G", "800G-8"},   {"100GBASE-CR2", "100G-2"}, {"100GBASE-KR1", "100G-1"},  {"25GBASE-KR", "25G-1"}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        CHECKF(!strcmp(named(names[i][0]).name, names[i][1]), "%s", names[i][0]);
}

static void check_refused(enum twill_rates_error wanted, const char *const *names)
{
    for (; *names; names++) {
        size_t length = strlen(*names);
        char *unterminated = memcpy(malloc(length ? length : 1), *names, length);
        struct twill_rates_link link = {.lanes = 77};
        CHECKF(twill_rates_parse(&link, unterminated, length) == wanted && link.lanes == 77, "'%s'", *names);
        free(unterminated);
    }
}

Test(rates, bad_names_have_their_cause)
{
    check_refused(TWILL_RATES_ERR_NAME,
                  (const char *const[]){"", " ", "4", "4x", "4xED", "0xEDR", "xEDR", "4EDR", "4xEDRs", "FDR100", "HDR0",
                                        "100G-", "100G-0", "100GBASE-CR0", "100G-4x", "4294967300xEDR", NULL});
    check_refused(TWILL_RATES_ERR_LANES, (const char *const[]){"3xEDR", "HDR150", "HDR10", "4xHDR100", "800G-2",
                                                               "1.6T-4", "400GBASE-CR", NULL});
    check_refused(TWILL_RATES_ERR_SPEED, (const char *const[]){"1G", "300G-4", NULL});
}

Test(rates, strings_of_sysfs_ibstatus_and_ibstat)
{
    static const char *const names[][2] = {{"100 Gb/sec (4X EDR)\n", "4xEDR"},
                                           {"100 Gb/sec (2X HDR)", "2xHDR"},
                                           {"40 Gb/sec (4X QDR)", "4xQDR"},
                                           {"40 Gb/sec (4X FDR10)", "4xFDR10"},
                                           {"56 Gb/sec (4X FDR)", "4xFDR"},
                                           {"2.5 Gb/sec (1X SDR)", "1xSDR"},
                                           {"10 Gb/sec (4X)", "4xSDR"},
                                           {"\trate:\t\t 800 Gb/sec (4X XDR)", "4xXDR"},
                                           {"120 Gb/sec (12X QDR)", "12xQDR"},
                                           {"\t\tRate: 200\n", "4xHDR"},
                                           {"Rate: 40", "4xQDR"},
                                           {"Rate: 40 (FDR10)", "4xFDR10"},
                                           {"Rate: 56", "4xFDR"},
                                           {"Rate: 2.5", "1xSDR"},
                                           {"Rate: 25", "1xEDR"}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        CHECKF(!strcmp(named(names[i][0]).name, names[i][1]), "%s", names[i][0]);
    check_refused(TWILL_RATES_ERR_NAME, (const char *const[]){"100 Gb/sec (", "100 Gb/sec ()", "100 Gb/sec (4X EDR",
                                                              "Rate: 100x", "100 Gb/sec (4 EDR)", "2.5G", NULL});
    check_refused(TWILL_RATES_ERR_LANES, (const char *const[]){"100 Gb/sec (4X HDR)", "Rate: 7", "Rate:", NULL});
}

Test(rates, codes_of_verbs)
{
    static const struct {
        uint32_t speed, width;
        const char *name;
    } ports[] = {{1, 1, "1xSDR"},  {2, 2, "4xDDR"},   {4, 8, "12xQDR"},  {8, 2, "4xFDR10"}, {16, 4, "8xFDR"},
                 {32, 2, "4xEDR"}, {64, 16, "2xHDR"}, {128, 2, "4xNDR"}, {256, 2, "4xXDR"}};
    struct twill_rates_link link;
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        CHECK(!twill_rates_from_verbs(&link, ports[i].speed, ports[i].width) && !strcmp(link.name, ports[i].name));
    CHECK_EQ(twill_rates_from_verbs(&link, 3, 2), TWILL_RATES_ERR_SPEED);
    CHECK_EQ(twill_rates_from_verbs(&link, 512, 2), TWILL_RATES_ERR_SPEED);
    CHECK_EQ(twill_rates_from_verbs(&link, 1, 0), TWILL_RATES_ERR_LANES);
}
