/* FEC at work. One frame becomes 66-bit blocks, the blocks one Reed-Solomon codeword, and the codeword PAM4 levels.
 * Noise then pushes some samples over a threshold. With 15 wrong symbols the frame comes back whole; with 16 the
 * decoder refuses the codeword, and does not guess. */
#include <string.h>
#include <twill/phy/256b257b.h>
#include <twill/phy/64b66b.h>
#include <twill/phy/pam4.h>
#include <twill/phy/rsfec.h>

#include "common/cli.h"

enum {
    GROUPS = 20,
    BLOCKS = 4 * GROUPS,
    SYMBOLS = 544,
    BYTES = SYMBOLS * 10 / 8,
    SAMPLES = 4 * BYTES,
    SAMPLES_A_SYMBOL = 5,
    LEVEL_STEP = 32,
    COLUMNS = 68
};

static const char text[] = "Every bit of this frame crosses a noisy lane.";
static struct twill_rsfec rs;

static void make_codeword(uint8_t *codeword)
{
    struct twill_64b66b_config config = twill_64b66b_config_25g();
    struct twill_64b66b_framer framer;
    uint8_t headers[BLOCKS];
    uint64_t payloads[BLOCKS];
    twill_64b66b_idle(headers, payloads, BLOCKS);
    twill_64b66b_framer_init(&framer, config);
    twill_64b66b_framer_start(&framer, text, strlen(text));
    size_t used = twill_64b66b_framer_blocks(&framer, headers, payloads, BLOCKS);

    printf("1. The frame \"%s\" becomes blocks.\n\n   sync  payload           scrambled\n", text);
    for (size_t i = 0; i < BLOCKS; i++) {
        uint64_t plain = payloads[i];
        payloads[i] = twill_64b66b_scramble(&config.scrambler_seed, plain);
        const char *kind = headers[i] == TWILL_64B66B_HEADER_DATA ? "data"
                           : i == 0                               ? "start"
                           : (plain & 0xff) == 0x1e               ? "idle"
                                                                  : "terminate";
        if (i < used)
            printf("   %d%d    %016llx  %016llx  %s\n", headers[i] & 1, headers[i] >> 1, (unsigned long long)plain,
                   (unsigned long long)payloads[i], kind);
    }

    uint16_t symbols[SYMBOLS];
    twill_256b257b_encode_91(codeword, 0, headers, payloads, GROUPS);
    twill_rsfec_encode(&rs, codeword, 1);
    twill_rsfec_unpack(symbols, codeword, SYMBOLS);
    printf("\n   Sync 01 is data, and 10 control. A payload's first byte is on the right. Idle blocks follow.\n");
    printf("\n2. Eighty blocks shrink to 514 symbols of ten bits, and gain 30 of parity:\n");
    for (size_t i = 0; i < 30; i++)
        printf("%s %03x", i % 15 ? "" : "\n  ", symbols[514 + i]);
}

static void draw_levels(const int8_t *samples)
{
    printf("\n\n3. Each two bits are one of four levels. The first %d of %d:\n\n", COLUMNS, SAMPLES);
    for (int level = 3; level >= -3; level -= 2) {
        printf("   %+d ", level);
        for (size_t i = 0; i < COLUMNS; i++)
            putchar(samples[i] == level * LEVEL_STEP ? '#' : '.');
        putchar('\n');
    }
}

static void show_frame(const char *title, const uint8_t *codeword)
{
    struct twill_64b66b_config config = twill_64b66b_config_25g();
    uint8_t headers[BLOCKS];
    uint64_t payloads[BLOCKS], previous = config.scrambler_seed << 6;
    twill_256b257b_decode_91(&previous, headers, payloads, codeword, 0, GROUPS);
    twill_64b66b_descramble_bulk(&config.scrambler_seed, payloads, payloads, BLOCKS);

    struct twill_64b66b_deframer deframer;
    struct twill_64b66b_frame frame = {0};
    uint8_t buffer[sizeof text];
    size_t next = 0;
    twill_64b66b_deframer_init(&deframer, buffer, sizeof buffer, config);
    twill_64b66b_deframe(&deframer, &frame, headers, payloads, BLOCKS, &next);
    printf("   %-12s \"", title);
    for (size_t i = 0; i < frame.bytes; i++)
        putchar(frame.data[i] >= ' ' && frame.data[i] <= '~' ? frame.data[i] : '?');
    printf("\"\n");
}

/* Returns whether the decoder mended the codeword. */
static bool cross_noisy_lane(const int8_t *sent, unsigned errors)
{
    int8_t samples[SAMPLES];
    char map[SYMBOLS];
    memcpy(samples, sent, sizeof samples);
    memset(map, '.', sizeof map);
    for (unsigned i = 0; i < errors; i++) {
        unsigned symbol = 10 + 2 * i * i + 5 * i; /* the first few fall in the frame */
        int8_t *sample = &samples[symbol * SAMPLES_A_SYMBOL];
        *sample = (int8_t)(*sample + (*sample > 0 ? -3 : 3) * LEVEL_STEP / 2);
        map[symbol] = 'X';
    }
    for (size_t i = 0; i < SYMBOLS; i += COLUMNS)
        printf("   %.*s\n", COLUMNS, map + i);

    uint8_t codeword[BYTES];
    struct twill_rsfec_result result;
    twill_pam4_slice(codeword, samples, BYTES, twill_pam4_thresholds_between(twill_pam4_levels_even(LEVEL_STEP)));
    putchar('\n');
    show_frame("without FEC:", codeword);
    if (twill_rsfec_decode(&rs, &result, codeword, 1)) {
        printf("   with FEC:    refused. The receiver marks all 80 blocks bad, and the frame is dropped.\n");
        return false;
    }
    show_frame("with FEC:", codeword);
    printf("   mended %u symbols, at", result.corrected_symbols);
    for (uint32_t i = 0; i < result.corrected_symbols; i++)
        printf(" %u", result.positions[i]);
    putchar('\n');
    return true;
}

int main(int argc, char **argv)
{
    cli_start("fec_at_work",
              "usage: examples/run fec_at_work\n\n"
              "Follows one frame through blocks, a codeword and PAM4 levels: 15 errors are mended, and 16 refused.\n",
              argc, argv);
    while (cli_more())
        cli_operand(NULL);

    uint8_t codeword[BYTES] = {0};
    int8_t samples[SAMPLES];
    twill_rsfec_init(&rs, TWILL_RSFEC_544_514);
    make_codeword(codeword);
    twill_pam4_map(samples, codeword, BYTES, twill_pam4_levels_even(LEVEL_STEP));
    draw_levels(samples);

    printf("\n4. Noise spoils 15 of the 544 symbols, each marked X.\n\n");
    bool mended_15 = cross_noisy_lane(samples, 15);
    printf("\n5. Noise spoils 16, one more than half the parity.\n\n");
    bool mended_16 = cross_noisy_lane(samples, 16);
    puts("\nEach wrong symbol takes two of parity: one to find it, and one to mend it.");
    return cli_finish(mended_15 && !mended_16 ? 0 : EXIT_CHECK_FAILED);
}
