#include <twill/phy/hamming.h>

#include "../known.h"

static int known_hamming(void *scratch)
{
    /* The example of a draft of Clause 177. */
    const uint8_t example[16] = {0x1a, 0x33, 0x6b, 0xd5, 0xb6, 0x75, 0xdd, 0xec,
                                 0x55, 0xdf, 0x96, 0xae, 0x41, 0x2b, 0x0d, 0x8a};
    struct known_hamming_memory {
        struct twill_hamming code;
        uint8_t lines[TWILL_HAMMING_INTERLEAVER_BYTES(3)];
    } *memory = (struct known_hamming_memory *)scratch;
    struct twill_hamming_interleaver interleaver;
    struct twill_hamming_interleaver_config depth = {3, false};
    uint8_t codeword[TWILL_HAMMING_CODEWORD_BYTES], message[TWILL_HAMMING_MESSAGE_BYTES];
    KNOWN(!twill_hamming_init(&memory->code, twill_hamming_config_even(32, 6)));
    KNOWN(!twill_hamming_interleaver_init(&interleaver, memory->lines, sizeof memory->lines, depth));
    twill_hamming_encode(&memory->code, codeword, example, 1);
    KNOWN(!__builtin_memcmp(codeword, example, sizeof example));
    codeword[9] ^= 0x08;
    KNOWN(twill_hamming_locate(&memory->code, codeword) == 37);

    uint32_t random = 1, digest = KNOWN_DIGEST_START;
    for (unsigned round = 0; round < 50; round++) {
        int8_t samples[TWILL_HAMMING_SYMBOLS];
        struct twill_hamming_result result;
        for (size_t i = 0; i < sizeof samples; i++)
            samples[i] = (int8_t)((int)(known_random(&random) >> 24) - 128);
        twill_hamming_decode(&memory->code, &result, message, samples, 1);
        twill_hamming_interleave(&interleaver, message, message, 1);
        digest = known_digest_word(known_digest_bytes(digest, message, sizeof message), result.positions);
    }
    KNOWN(digest == 0x28b826deu);
    return 0;
}
