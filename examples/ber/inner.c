#include "inner.h"

#include <string.h>

enum {
    MESSAGE = TWILL_HAMMING_MESSAGE_BYTES,
    CODEWORD = TWILL_HAMMING_CODEWORD_BYTES,
    SYMBOLS = TWILL_HAMMING_SYMBOLS,
    MESSAGES = INNER_BYTES / MESSAGE
};

static void start_line(struct inner_line *line, bool inverse)
{
    twill_hamming_interleaver_init(&line->interleaver, line->memory, sizeof line->memory,
                                   (struct twill_hamming_interleaver_config){INNER_DEPTH, inverse});
}

void inner_init(struct inner *inner, uint32_t chase_symbols)
{
    twill_hamming_init(&inner->code, twill_hamming_config_even(CHANNEL_STEP, chase_symbols));
    start_line(&inner->sender, false);
    start_line(&inner->sliced.line, true);
    start_line(&inner->decoded.line, true);
}

static void carry_set(const struct twill_hamming *code, struct channel *channel, uint8_t *sliced, uint8_t *decoded,
                      const uint8_t *messages)
{
    const struct twill_pam4_levels levels = twill_pam4_levels_even(CHANNEL_STEP);
    uint8_t codewords[INNER_WAYS * CODEWORD];
    int8_t samples[INNER_WAYS * SYMBOLS];
    twill_hamming_encode(code, codewords, messages, INNER_WAYS);
    twill_pam4_map(samples, codewords, sizeof codewords, levels);
    for (size_t symbol = 0; symbol < SYMBOLS; symbol++)
        channel_blur(channel, samples + symbol, INNER_WAYS, SYMBOLS);

    twill_pam4_slice(codewords, samples, sizeof codewords, twill_pam4_thresholds_between(levels));
    for (size_t i = 0; i < INNER_WAYS; i++)
        memcpy(sliced + i * MESSAGE, codewords + i * CODEWORD, MESSAGE);
    twill_hamming_decode(code, NULL, decoded, samples, INNER_WAYS);
}

static void receive(struct inner_receiver *receiver, uint8_t *messages)
{
    memcpy(receiver->stream, receiver->stream + INNER_BYTES, INNER_BYTES);
    twill_hamming_interleave(&receiver->line.interleaver, receiver->stream + INNER_BYTES, messages, MESSAGES);
    memcpy(messages, receiver->stream + (size_t)2 * INNER_DEPTH * MESSAGE, INNER_BYTES);
}

void inner_carry(struct inner *inner, struct channel *channel, uint8_t *sliced, uint8_t *decoded, const uint8_t *sent)
{
    uint8_t messages[INNER_BYTES];
    twill_hamming_interleave(&inner->sender.interleaver, messages, sent, MESSAGES);
    for (size_t at = 0; at < INNER_BYTES; at += (size_t)INNER_WAYS * MESSAGE)
        carry_set(&inner->code, channel, sliced + at, decoded + at, messages + at);
    receive(&inner->sliced, sliced);
    receive(&inner->decoded, decoded);
}
