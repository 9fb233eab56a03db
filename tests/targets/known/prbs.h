#include <twill/phy/prbs.h>

#include "../known.h"

static int known_prbs(void *scratch)
{
    /* Of the first 512 bits from all ones, not inverted, as verilog-ethernet's LFSR gives them. */
    const uint32_t digests[][2] = {{7, 0x6f4c0352u},  {9, 0xddfeabdau},  {11, 0x195caf6du}, {13, 0xe9142ad9u},
                                   {15, 0xcac6f0bcu}, {23, 0x6e2e51a7u}, {31, 0x299108d5u}};
    uint8_t *line = (uint8_t *)scratch + 1;
    struct twill_prbs prbs, jumper;
    struct twill_prbs_checker checker;
    struct twill_prbs_pattern pattern;

    for (size_t i = 0; i < sizeof digests / sizeof digests[0]; i++) {
        struct twill_prbs_config config = twill_prbs_config_standard((unsigned)digests[i][0]);
        config.inverted = false;
        KNOWN(!twill_prbs_init(&prbs, config, TWILL_PRBS_ALL_ONES) && !twill_prbs_checker_init(&checker, config));
        jumper = prbs;
        twill_prbs_generate(&prbs, line, 3003);
        KNOWN(known_digest_bytes(KNOWN_DIGEST_START, line, 64) == digests[i][1]);
        twill_prbs_jump(&jumper, ((((uint64_t)1 << digests[i][0]) - 1) << 32) + 8 * 3003);
        KNOWN(twill_prbs_next(&jumper, 61) == twill_prbs_next(&prbs, 61));
        line[2000] ^= 0x83;
        twill_prbs_check(&checker, line, 3003);
        KNOWN(twill_prbs_checker_locked(&checker) && checker.counters.bit_errors == 3);
    }

    KNOWN(!twill_prbs_pattern_init(&pattern, TWILL_PRBS_SSPRQ, 0));
    uint32_t digest = KNOWN_DIGEST_START;
    for (unsigned part = 0; part < 65535 / 1285; part++) { /* little enough for a small board */
        twill_prbs_pattern_generate(&pattern, line, 1285);
        digest = known_digest_bytes(digest, line, 1285);
    }
    KNOWN(digest == 0xa6060e79u);
    KNOWN(!twill_prbs_pattern_init(&pattern, TWILL_PRBS_13Q, 0));
    twill_prbs_pattern_jump(&pattern, (uint64_t)8191 << 40);
    twill_prbs_pattern_generate(&pattern, line, 10);
    KNOWN(!__builtin_memcmp(line, "\1\0\3\1\3\2\0\2\2\0", 10));
    return 0;
}
