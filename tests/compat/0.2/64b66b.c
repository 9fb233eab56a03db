#include <assert.h>
#include <twill/phy/64b66b.h>

int main(void)
{
    struct twill_64b66b_config config = twill_64b66b_config_40g();
    struct twill_64b66b_encoder encoder;
    struct twill_64b66b_decoder decoder;
    struct twill_64b66b_framer framer;
    assert(!twill_64b66b_encoder_init(&encoder, config) && !twill_64b66b_decoder_init(&decoder, config));
    assert(!twill_64b66b_framer_init(&framer, config) && twill_64b66b_framer_allows_ctlos(&framer));
    twill_64b66b_encoder_pass_ctlos(&encoder);
    twill_64b66b_decoder_pass_ctlos(&decoder);

    uint8_t headers[3], controls[3];
    uint64_t payloads[3], words[3], sets[3];
    const uint64_t set = 0x000000060000014b;
    twill_64b66b_idle(headers, payloads, 3);
    payloads[1] = set;
    twill_64b66b_decoder_bulk(&decoder, controls, words, headers, payloads, 3);
    twill_64b66b_encoder_bulk(&encoder, headers, payloads, controls, words, 3);
    assert(twill_64b66b_remove_ctlos(headers, payloads, 3, sets) == 2 && sets[0] == set);
}
