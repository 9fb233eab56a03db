/* The Reed-Solomon codes, and the inner Hamming code. */
#include <twill/phy/hamming.h>
#include <twill/phy/rsfec.h>

#include "job.h"

static struct twill_rsfec rs;
static struct twill_hamming hamming;

static void read_exactly(struct job *job, uint16_t *symbols, uint32_t wanted, const char *what)
{
    uint32_t count = 0;
    for (; has_word(job, count, wanted); count++) {
        uint16_t symbol = (uint16_t)read_hex(job, "symbol", 10);
        if (count < wanted)
            symbols[count] = symbol;
    }
    if (count != wanted)
        lines_refuse(&job->input, "a %s has %u symbols, not %u", what, wanted, count);
}

static void write_symbols(struct job *job, const uint16_t *symbols, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        write_hex(job, symbols[i], 10);
}

void encode_rs(struct job *job)
{
    uint16_t symbols[TWILL_RSFEC_MAX_SYMBOLS] = {0};
    twill_rsfec_init(&rs, (enum twill_rsfec_code)job->variant);
    for (; next_record(job); end_line(job)) {
        read_exactly(job, symbols, rs.message_symbols, "message");
        twill_rsfec_encode_symbols(&rs, symbols);
        write_symbols(job, symbols, rs.codeword_symbols);
    }
}

void decode_rs(struct job *job)
{
    uint16_t symbols[TWILL_RSFEC_MAX_SYMBOLS] = {0};
    twill_rsfec_init(&rs, (enum twill_rsfec_code)job->variant);
    for (; next_record(job); end_line(job)) {
        read_exactly(job, symbols, rs.codeword_symbols, "codeword");
        if (twill_rsfec_decode_symbols(&rs, NULL, symbols) == TWILL_RSFEC_UNCORRECTABLE) {
            note_failure(job, job->input.number, "uncorrectable: more than %u symbols are wrong",
                         rs.correctable_symbols);
            write_failed(job, rs.message_symbols, 10);
        } else {
            write_symbols(job, symbols, rs.message_symbols);
        }
    }
}

void encode_hamming(struct job *job)
{
    uint8_t message[TWILL_HAMMING_MESSAGE_BYTES], codeword[TWILL_HAMMING_CODEWORD_BYTES];
    twill_hamming_init(&hamming, twill_hamming_config_even(1, 0));
    for (; next_record(job); end_line(job)) {
        read_binary(job, "message", message, 8 * sizeof message);
        twill_hamming_encode(&hamming, codeword, message, 1);
        write_binary(job, codeword, 8 * sizeof codeword);
    }
}

void decode_hamming(struct job *job)
{
    const unsigned message_bits = 8 * TWILL_HAMMING_MESSAGE_BYTES;
    uint8_t codeword[TWILL_HAMMING_CODEWORD_BYTES];
    twill_hamming_init(&hamming, twill_hamming_config_even(1, 0));
    for (; next_record(job); end_line(job)) {
        read_binary(job, "codeword", codeword, 8 * sizeof codeword);
        unsigned wrong = twill_hamming_locate(&hamming, codeword);
        if (wrong >= message_bits / 2 && wrong != TWILL_HAMMING_SEVERAL_WRONG) {
            write_binary(job, codeword, message_bits);
            continue;
        }
        if (wrong == TWILL_HAMMING_SEVERAL_WRONG)
            note_failure(job, job->input.number, "uncorrectable: more than one PAM4 symbol is wrong");
        else
            note_failure(job, job->input.number, "bit %u or %u is wrong, and only the sample could tell which",
                         2 * wrong, 2 * wrong + 1);
        write_failed(job, 1, message_bits);
    }
}
