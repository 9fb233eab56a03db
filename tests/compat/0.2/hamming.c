#include <assert.h>
#include <string.h>
#include <twill/phy/hamming.h>

static const uint8_t message[TWILL_HAMMING_MESSAGE_BYTES] = "fourteen bytes";

static void mend_a_slip(void)
{
    static struct twill_hamming code;
    uint8_t codeword[TWILL_HAMMING_CODEWORD_BYTES], back[TWILL_HAMMING_MESSAGE_BYTES];
    assert(!twill_hamming_init(&code, twill_hamming_config_even(32, 0)));
    twill_hamming_encode(&code, codeword, message, 1);
    assert(twill_hamming_locate(&code, codeword) == TWILL_HAMMING_NONE_WRONG);
    codeword[2] ^= 2;
    assert(twill_hamming_locate(&code, codeword) == 8);
    codeword[2] ^= 2;

    const int8_t level_of_bits[4] = {-96, 96, -32, 32};
    int8_t samples[TWILL_HAMMING_SYMBOLS];
    for (int i = 0; i < TWILL_HAMMING_SYMBOLS; i++)
        samples[i] = level_of_bits[codeword[i / 4] >> i % 4 * 2 & 3];
    samples[8] = (int8_t)(samples[8] > 0 ? samples[8] - 40 : samples[8] + 40);
    struct twill_hamming_result result;
    assert(twill_hamming_decode(&code, &result, back, samples, 1) == 0 && !memcmp(back, message, sizeof back));
    assert(result.status == TWILL_HAMMING_CORRECTED && result.corrected_symbols == 1 && result.positions == 1 << 8);
}

static void interleave(void)
{
    uint8_t lines[TWILL_HAMMING_INTERLEAVER_BYTES(1)], stream[3][TWILL_HAMMING_MESSAGE_BYTES] = {{0}};
    memcpy(stream[0], message, sizeof message);
    for (int inverse = 0; inverse < 2; inverse++) {
        struct twill_hamming_interleaver_config config = {.depth = 1, .inverse = inverse};
        struct twill_hamming_interleaver interleaver;
        assert(twill_hamming_interleaver_size(config) == sizeof lines);
        assert(!twill_hamming_interleaver_init(&interleaver, lines, sizeof lines, config));
        twill_hamming_interleave(&interleaver, (uint8_t *)stream, (uint8_t *)stream, 3);
    }
    assert(!memcmp(stream[2], message, sizeof message));
}

int main(void)
{
    mend_a_slip();
    interleave();
    assert(*twill_hamming_strerror(TWILL_HAMMING_ERR_DEPTH));
}
