/* The codes that read or write 66-bit blocks: 64b/66b, 256b/257b and the Fire code. */
#include "blocks.h"

#include <string.h>
#include <twill/phy/256b257b.h>
#include <twill/phy/64b66b.h>
#include <twill/phy/firecode.h>

enum {
    FIRECODE_BLOCKS = 32,
    FIRECODE_WORDS = TWILL_FIRECODE_BYTES / 4
};

static const uint64_t every_lane = 0x0101010101010101;

uint64_t scrambler_seed(void)
{
    const uint64_t all_ones = ((uint64_t)1 << 58) - 1;
    return option_number("--seed", all_ones, 0, all_ones);
}

void write_block(struct job *job, uint8_t header, uint64_t payload)
{
    if (job->readmemh) {
        uint8_t bits[9];
        twill_64b66b_pack(bits, 0, &header, &payload, 1);
        write_wide_hex(job, bits, 66);
    } else {
        write_hex(job, (header & 1u) << 4 | header >> 1, 8); /* two digits that read as the bits in wire order */
        write_hex(job, payload, 64);
    }
    end_line(job);
}

static struct twill_64b66b_block read_block(struct job *job)
{
    if (is_memory_word(job, 66)) {
        uint8_t bits[9];
        struct twill_64b66b_block block;
        read_wide_hex(job, "{payload, sync}", bits, 66);
        twill_64b66b_unpack(&block.header, &block.payload, bits, 0, 1);
        return block;
    }
    const char *sync = next_field(job, "sync header");
    if (strlen(sync) != 2 || strspn(sync, "01") != 2)
        lines_refuse(&job->input, "sync header '%.70s' is not two bits, such as 01 for data or 10 for control", sync);
    struct twill_64b66b_block block = {.header = (uint8_t)((sync[0] - '0') | (sync[1] - '0') << 1),
                                       .payload = read_hex(job, "payload", 64)};
    end_of_record(job, "sync payload");
    return block;
}

/* False at the end of the input. */
static bool read_blocks(struct job *job, uint8_t *headers, uint64_t *payloads, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!next_record(job)) {
            if (i)
                lines_refuse(&job->input, "the input ends with %zu of the %zu blocks that go together", i, count);
            return false;
        }
        struct twill_64b66b_block block = read_block(job);
        headers[i] = block.header;
        payloads[i] = block.payload;
    }
    return true;
}

static struct twill_64b66b_config config_of(const struct job *job)
{
    return job->variant == TWILL_64B66B_CLAUSE_49 ? twill_64b66b_config_10g() : twill_64b66b_config_40g();
}

/* Eight error characters and the error block stand for each other, which is no fault of the input. */
static bool is_error_word(struct twill_64b66b_word word)
{
    return word.control == 0xff && word.data == TWILL_64B66B_ERROR * every_lane;
}

static bool is_error_block(struct twill_64b66b_block block)
{
    return block.header == TWILL_64B66B_HEADER_CONTROL && block.payload == 0x3c78f1e3c78f1e1e;
}

static struct twill_64b66b_word read_word(struct job *job)
{
    struct twill_64b66b_word word = {0};
    if (is_memory_word(job, 72)) {
        uint8_t bits[9];
        read_wide_hex(job, "{txc, txd}", bits, 72);
        word.control = bits[8];
        for (unsigned i = 0; i < 8; i++)
            word.data |= (uint64_t)bits[i] << 8 * i;
        return word;
    }
    word.control = (uint8_t)read_hex(job, "txc", 8);
    word.data = read_hex(job, "txd", 64);
    end_of_record(job, "txc txd");
    return word;
}

void encode_64b66b(struct job *job)
{
    struct twill_64b66b_config config = config_of(job);
    struct twill_64b66b_encoder encoder;
    twill_64b66b_encoder_init(&encoder, config);
    uint64_t scrambler = scrambler_seed();
    bool scrambled = !option_text("--no-scramble"), in_sequence = !option_text("--no-sequence");

    while (next_record(job)) {
        struct twill_64b66b_word word = read_word(job);

        struct twill_64b66b_block block;
        bool valid = twill_64b66b_encode(config.clause, &block, word) != TWILL_64B66B_CLASS_ERROR;
        if (in_sequence)
            block = twill_64b66b_encoder_step(&encoder, word);
        if (is_error_block(block) && !is_error_word(word))
            note_failure(job, job->input.number, "%s, so the error block stands for it",
                         valid ? "this word is out of sequence" : "no block type fits this word");
        write_block(job, block.header, scrambled ? twill_64b66b_scramble(&scrambler, block.payload) : block.payload);
    }
}

/* Writes the word that came of `block`, from that line. */
static void write_word(struct job *job, struct twill_64b66b_word word, struct twill_64b66b_block block,
                       unsigned long line)
{
    if (is_error_word(word) && !is_error_block(block)) {
        struct twill_64b66b_word alone;
        bool valid = twill_64b66b_decode(config_of(job).clause, &alone, block) != TWILL_64B66B_CLASS_ERROR;
        note_failure(job, line, "%s, so error characters stand for it",
                     valid                   ? "this block is out of sequence"
                     : block.header % 3 == 0 ? "this block's sync header is invalid"
                                             : "this control block is invalid");
    }
    if (job->readmemh) {
        uint8_t bits[9] = {[8] = word.control};
        for (unsigned i = 0; i < 8; i++)
            bits[i] = (uint8_t)(word.data >> 8 * i);
        write_wide_hex(job, bits, 72);
    } else {
        write_hex(job, word.control, 8);
        write_hex(job, word.data, 64);
    }
    end_line(job);
}

void decode_64b66b(struct job *job)
{
    struct twill_64b66b_config config = config_of(job);
    struct twill_64b66b_decoder decoder;
    twill_64b66b_decoder_init(&decoder, config);
    uint64_t scrambler = scrambler_seed();
    bool scrambled = !option_text("--no-scramble"), in_sequence = !option_text("--no-sequence");

    /* The sequence machine runs a block behind, so an idle block follows the last to push it out. */
    struct twill_64b66b_block block, before = {0};
    unsigned long line_before = 0;
    for (bool more = true; more; before = block, line_before = job->input.number) {
        more = next_record(job);
        if (more) {
            block = read_block(job);
            block.payload = scrambled ? twill_64b66b_descramble(&scrambler, block.payload) : block.payload;
        } else {
            twill_64b66b_idle(&block.header, &block.payload, 1);
        }
        struct twill_64b66b_word word = twill_64b66b_decoder_step(&decoder, block);
        if (!in_sequence)
            twill_64b66b_decode(config.clause, &word, before);
        if (line_before)
            write_word(job, word, before, line_before);
    }
}

void encode_256b257b(struct job *job)
{
    uint8_t headers[4], group[TWILL_256B257B_BYTES(1)];
    uint64_t payloads[4], scrambler = scrambler_seed();
    for (; read_blocks(job, headers, payloads, 4); end_line(job)) {
        (job->variant == 91 ? twill_256b257b_encode_91 : twill_256b257b_encode_119)(group, 0, headers, payloads, 1);
        if (option_text("--scramble"))
            twill_64b66b_scramble_bits(&scrambler, group, group, 257);
        write_wide_hex(job, group, 257);
    }
}

void decode_256b257b(struct job *job)
{
    uint8_t headers[4], group[TWILL_256B257B_BYTES(1)];
    uint64_t payloads[4], scrambler = scrambler_seed(), previous_payload = scrambler << 6;
    while (next_record(job)) {
        read_wide_hex(job, "group", group, 257);
        if (!(job->keeps_line = job->has_addresses))
            end_of_record(job, "one word of 257 bits");
        if (option_text("--scramble"))
            twill_64b66b_descramble_bits(&scrambler, group, group, 257);
        if (job->variant == 91 ? twill_256b257b_decode_91(&previous_payload, headers, payloads, group, 0, 1)
                               : twill_256b257b_decode_119(headers, payloads, group, 0, 1))
            note_failure(job, job->input.number, "this group is invalid, which its sync headers now show");
        for (size_t i = 0; i < 4; i++)
            write_block(job, headers[i], payloads[i]);
    }
}

void encode_firecode(struct job *job)
{
    uint8_t headers[FIRECODE_BLOCKS], bits[TWILL_FIRECODE_BYTES];
    uint64_t payloads[FIRECODE_BLOCKS];
    for (; read_blocks(job, headers, payloads, FIRECODE_BLOCKS); end_line(job)) {
        for (size_t i = 0; i < FIRECODE_BLOCKS; i++)
            if (headers[i] % 3 == 0)
                note_failure(job, job->input.number, "block %zu of these 32 has an invalid sync header, which is lost",
                             i + 1);
        twill_64b66b_pack(bits, 0, headers, payloads, FIRECODE_BLOCKS);
        twill_firecode_encode(bits, bits, 1);
        for (size_t i = 0; i < FIRECODE_WORDS; i++)
            write_wide_hex(job, bits + 4 * i, 32);
    }
}

void decode_firecode(struct job *job)
{
    uint8_t headers[FIRECODE_BLOCKS], bits[TWILL_FIRECODE_BYTES];
    uint64_t payloads[FIRECODE_BLOCKS];
    for (; next_record(job); end_line(job)) {
        for (size_t i = 0; i < FIRECODE_WORDS; i++) {
            if (!has_word(job, i, FIRECODE_WORDS))
                lines_refuse(&job->input, "a codeword has %d words of 32 bits, not %zu", FIRECODE_WORDS, i);
            read_wide_hex(job, "word", bits + 4 * i, 32);
        }
        if (has_word(job, FIRECODE_WORDS, FIRECODE_WORDS))
            end_of_record(job, "66 words of 32 bits");
        if (twill_firecode_decode(NULL, bits, bits, 1)) {
            note_failure(job, job->input.number, "uncorrectable: the errors are not one burst of up to 11 bits");
            write_failed(job, FIRECODE_BLOCKS, 66);
            continue;
        }
        twill_64b66b_unpack(headers, payloads, bits, 0, FIRECODE_BLOCKS);
        for (size_t i = 0; i < FIRECODE_BLOCKS; i++)
            write_block(job, headers[i], payloads[i]);
    }
}
