#include <twill/fabric/spray.h>

#include "../known.h"

static int known_spray(void *scratch)
{
    uint32_t seed = 1, digest = KNOWN_DIGEST_START;
    for (int method = TWILL_SPRAY_OBLIVIOUS; method <= TWILL_SPRAY_MIXED; method++) {
        const uint32_t values = method < TWILL_SPRAY_BITMAP ? 65536 : 64;
        const struct twill_spray_config config = twill_spray_config_default((enum twill_spray_method)method, values);
        struct twill_spray spray;
        KNOWN(twill_spray_init(&spray, scratch, KNOWN_SCRATCH_BYTES, config) == TWILL_SPRAY_OK);
        for (uint32_t i = 0; i < 1000; i++) {
            const uint32_t value = twill_spray_next(&spray, known_random(&seed)), fate = known_random(&seed) % 64;
            twill_spray_on_feedback(&spray, (uint64_t)i * 100000, value,
                                    (enum twill_spray_feedback)((fate >= 32) + (fate >= 56) + (fate == 63)));
            digest = known_digest_word(digest, value);
        }
    }
    KNOWN(digest == 0x7d191ef4u);
    return 0;
}
