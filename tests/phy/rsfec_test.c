#include "../support/cpu.h"

#include <fec.h>
#include <twill/phy/rsfec.h>

#include "../support/data.h"

enum {
    CODES = 4,
    MAX_SYMBOLS = TWILL_RSFEC_MAX_SYMBOLS
};

static const int kernel_levels[] = {CPU_PORTABLE, CPU_AVX2, CPU_ALL};
static struct twill_rsfec rs;

struct word {
    uint16_t symbols[MAX_SYMBOLS];
};

static void for_each_code_and_kernel(void (*test)(void))
{
    for (int code = 0; code < CODES; code++) {
        CHECK_EQ(twill_rsfec_init(&rs, (enum twill_rsfec_code)code), TWILL_RSFEC_OK);
        for (size_t i = 0; i < COUNT_OF(kernel_levels); i++) {
            cpu_level = kernel_levels[i];
            test();
        }
    }
}

static bool same(const struct word *a, const struct word *b)
{
    return !memcmp(a->symbols, b->symbols, rs.codeword_symbols * sizeof a->symbols[0]);
}

static void pack_bit_by_bit(uint8_t *packed, const uint16_t *symbols, size_t count)
{
    memset(packed, 0, (10 * count + 7) / 8);
    for (size_t bit = 0; bit < 10 * count; bit++)
        packed[bit / 8] |= (uint8_t)((symbols[bit / 10] >> bit % 10 & 1) << bit % 8);
}

static struct word random_codeword(struct rng *rng)
{
    struct word word = {{0}};
    for (size_t i = 0; i < rs.message_symbols; i++)
        word.symbols[i] = (uint16_t)rng_below(rng, 1024);
    twill_rsfec_encode_symbols(&rs, word.symbols);
    return word;
}

static struct word with_errors(struct rng *rng, const struct word *sent, unsigned errors)
{
    struct word word = *sent;
    while (errors) {
        uint32_t position = rng_below(rng, rs.codeword_symbols);
        if (word.symbols[position] == sent->symbols[position]) {
            word.symbols[position] ^= (uint16_t)(1 + rng_below(rng, 1023));
            errors--;
        }
    }
    return word;
}

static void check_reports_the_difference(const struct twill_rsfec_result *result, const struct word *received,
                                         const struct word *decoded)
{
    unsigned symbols = 0, bits = 0;
    for (unsigned i = 0; i < rs.codeword_symbols; i++) {
        unsigned flip = received->symbols[i] ^ decoded->symbols[i];
        if (flip) {
            CHECK(symbols < result->corrected_symbols);
            CHECK_EQ(result->positions[symbols], i);
            CHECK_EQ(result->flips[symbols++], flip);
            bits += (unsigned)__builtin_popcount(flip);
        }
    }
    CHECK_EQ(result->corrected_symbols, symbols);
    CHECK_EQ(result->corrected_bits, bits);
    CHECK_EQ(result->status == TWILL_RSFEC_CORRECTED, symbols > 0);
}

static void check_corrects(const struct word *received, const struct word *sent)
{
    struct word decoded = *received;
    struct twill_rsfec_result result;
    CHECK(twill_rsfec_decode_symbols(&rs, &result, decoded.symbols) != TWILL_RSFEC_UNCORRECTABLE);
    CHECK(same(&decoded, sent));
    check_reports_the_difference(&result, received, sent);
}

static void check_refuses(const struct word *received)
{
    struct word decoded = *received;
    struct twill_rsfec_result result;
    CHECK_EQ(twill_rsfec_decode_symbols(&rs, &result, decoded.symbols), TWILL_RSFEC_UNCORRECTABLE);
    check_reports_the_difference(&result, received, received);
    CHECK(same(&decoded, received));
}

static unsigned next_number(char **text, int base) { return (unsigned)strtoul(*text + 1, text, base); }

static void replay_stored_vectors(void)
{
    char name[64];
    snprintf(name, sizeof name, "phy/rs_%u_%u.txt", rs.codeword_symbols, rs.message_symbols);
    FILE *file = data_open(name);
    struct word codewords[6] = {0};
    unsigned corrected = 0, refused = 0, outside = 0;
    for (char *line; (line = data_next_line(file));) {
        char *text = strchr(line, ' ');
        unsigned index = next_number(&text, 10);
        CHECK(index < COUNT_OF(codewords));
        bool fails = !strncmp(text, " fail", 5);
        text += 1 + strcspn(text + 1, " ");
        struct word word = codewords[index];
        if (!strncmp(line, "cw", 2)) {
            for (unsigned i = 0; i < rs.codeword_symbols; i++)
                codewords[index].symbols[i] = (uint16_t)next_number(&text, 16);
            memcpy(word.symbols, codewords[index].symbols, rs.message_symbols * sizeof word.symbols[0]);
            twill_rsfec_encode_symbols(&rs, word.symbols);
            CHECK(same(&word, &codewords[index]));
            continue;
        }
        while (*text) {
            unsigned position = next_number(&text, 10);
            word.symbols[position] ^= (uint16_t)next_number(&text, 16);
        }
        if (fails)
            check_refuses(&word);
        else
            check_corrects(&word, &codewords[index]);
        corrected += !fails;
        refused += fails;
        outside += line[0] == 'p';
    }
    fclose(file);
    CHECK(corrected > rs.correctable_symbols && refused > outside && outside > 0);
}

Test(rsfec, stored_vectors) { for_each_code_and_kernel(replay_stored_vectors); }

/* The parity of x^2t is the generator, less its leading 1. */
Test(rsfec, generators_are_the_published_ones)
{
    const uint16_t kr4[] = {432, 290, 945, 265, 592, 391, 614, 900, 925, 656, 32, 701, 6, 904};
    const uint16_t kp4[] = {523, 834, 128, 158, 185, 127, 392, 193, 610, 788, 361, 883, 503, 942, 385,
                            495, 720, 94,  132, 593, 249, 282, 565, 108, 1,   552, 230, 187, 552, 575};
    for (int code = 0; code < CODES; code++) {
        twill_rsfec_init(&rs, (enum twill_rsfec_code)code);
        struct word word = {{0}};
        word.symbols[rs.message_symbols - 1] = 1;
        twill_rsfec_encode_symbols(&rs, word.symbols);
        for (unsigned i = 0; i < 2 * rs.correctable_symbols; i++)
            CHECK_EQ(word.symbols[rs.codeword_symbols - 1 - i], code == TWILL_RSFEC_544_514 ? kp4[i] : kr4[i]);
    }
}

Test(rsfec, codewords_of_an_outside_400g_model)
{
    FILE *file = data_open_outside("phy/cl119_400g_pair.txt");
    twill_rsfec_init(&rs, TWILL_RSFEC_544_514);
    unsigned codewords = 0;
    for (char *line; (line = data_next_line(file));) {
        if (strncmp(line, "cw", 2) != 0)
            continue;
        struct word word;
        char *text = strchr(line, ' ');
        for (unsigned i = 0; i < MAX_SYMBOLS; i++)
            word.symbols[i] = (uint16_t)next_number(&text, 16);
        CHECK_EQ(twill_rsfec_decode_symbols(&rs, NULL, word.symbols), TWILL_RSFEC_CLEAN);
        codewords++;
    }
    fclose(file);
    CHECK_EQ(codewords, 2);
}

static void *open_libfec(unsigned parity_symbols, unsigned codeword_symbols)
{
    void *libfec = init_rs_int(10, 0x409, 0, 1, (int)parity_symbols, 1023 - (int)codeword_symbols);
    CHECK(libfec);
    return libfec;
}

static void compare_with_libfec(void)
{
    unsigned n = rs.codeword_symbols, t = rs.correctable_symbols;
    void *libfec = open_libfec(2 * t, n);
    struct rng rng = {n + 1000u * (unsigned)cpu_level};
    for (unsigned round = 0; round < 400; round++) {
        unsigned theirs[MAX_SYMBOLS], errors = round % (t + 5);
        struct word sent = random_codeword(&rng), received = with_errors(&rng, &sent, errors);
        for (unsigned i = 0; i < rs.message_symbols; i++)
            theirs[i] = sent.symbols[i];
        encode_rs_int(libfec, theirs, theirs + rs.message_symbols);
        for (unsigned i = 0; i < n; i++) {
            CHECK_EQ(sent.symbols[i], theirs[i]);
            theirs[i] = received.symbols[i];
        }
        int their_count = decode_rs_int(libfec, theirs, NULL, 0);
        if (their_count < 0) {
            check_refuses(&received);
        } else {
            CHECK_EQ(their_count, errors);
            check_corrects(&received, &sent);
        }
    }
    free_rs_int(libfec);
}

Test(rsfec, agrees_with_libfec) { for_each_code_and_kernel(compare_with_libfec); }

static void damage_every_position(void)
{
    struct rng rng = {1};
    struct word sent = random_codeword(&rng);
    for (unsigned first = 0; first < rs.codeword_symbols; first++) {
        struct word received = sent;
        for (unsigned i = first; i < first + rs.correctable_symbols && i < rs.codeword_symbols; i++) {
            received.symbols[i] ^= (uint16_t)(1 + rng_below(&rng, 1023));
            if (i == first)
                check_corrects(&received, &sent);
        }
        check_corrects(&received, &sent);
    }
}

Test(rsfec, lone_errors_and_bursts_at_every_position) { for_each_code_and_kernel(damage_every_position); }

/* Equal error values make zero syndromes and zero discrepancies, and errors 341 or 93 apart zero coefficients. */
static void damage_in_patterns(void)
{
    struct rng rng = {2};
    struct word sent = random_codeword(&rng);
    for (unsigned spacing = 1; spacing < rs.codeword_symbols; spacing++) {
        struct word received = sent;
        uint16_t flip = (uint16_t)(1 + rng_below(&rng, 1023));
        for (unsigned e = 0, at = 0; e < rs.correctable_symbols && at < rs.codeword_symbols; e++, at += spacing) {
            received.symbols[at] ^= flip;
            check_corrects(&received, &sent);
        }
    }
}

Test(rsfec, evenly_spaced_equal_errors) { for_each_code_and_kernel(damage_in_patterns); }

/* Adds a codeword of the code with only `roots` roots, so that the first `roots` syndromes are zero. */
static void damage_unseen_by_early_syndromes(void)
{
    struct rng rng = {3};
    struct word sent = random_codeword(&rng);
    for (unsigned roots = 1; roots < 2 * rs.correctable_symbols; roots++) {
        unsigned pattern[2 * TWILL_RSFEC_MAX_CORRECTED] = {1 + rng_below(&rng, 1023)};
        void *libfec = open_libfec(roots, roots + 1);
        encode_rs_int(libfec, pattern, pattern + 1);
        free_rs_int(libfec);
        struct word received = sent;
        for (unsigned i = 0; i <= roots; i++)
            received.symbols[100 + i] ^= (uint16_t)pattern[i];
        if (roots < rs.correctable_symbols)
            check_corrects(&received, &sent);
        else
            check_refuses(&received);
    }
}

Test(rsfec, leading_zero_syndromes) { for_each_code_and_kernel(damage_unseen_by_early_syndromes); }

/* The word is within t symbols of a codeword of the unshortened code, but one of them is outside the word. */
static void damage_the_removed_part(void)
{
    unsigned parity = 2 * rs.correctable_symbols, removed = 1023 - rs.codeword_symbols;
    void *libfec = open_libfec(parity, 1023);
    struct rng rng = {4};
    for (unsigned outside = 0; outside < removed; outside += outside < 70 || outside + 70 > removed ? 1 : 13) {
        unsigned whole[1023] = {0};
        whole[outside] = 1 + rng_below(&rng, 1023);
        encode_rs_int(libfec, whole, whole + 1023 - parity);
        struct word word = {{0}};
        for (unsigned i = 0; i < rs.codeword_symbols; i++)
            word.symbols[i] = (uint16_t)whole[removed + i];
        word = with_errors(&rng, &word, outside % rs.correctable_symbols);
        check_refuses(&word);
    }
    free_rs_int(libfec);
}

Test(rsfec, errors_outside_the_shortened_word_fail) { for_each_code_and_kernel(damage_the_removed_part); }

/* Two codewords may be 2t + 1 apart, so t + 1 errors can land within t of the wrong one. */
static void go_beyond_t(void)
{
    struct rng rng = {5};
    unsigned t = rs.correctable_symbols;
    struct word zero = {{0}}, neighbour = zero;
    neighbour.symbols[rs.message_symbols - 1] = 77;
    twill_rsfec_encode_symbols(&rs, neighbour.symbols);
    struct word between = neighbour;
    memset(&between.symbols[rs.codeword_symbols - t], 0, t * sizeof between.symbols[0]);
    check_corrects(&between, &neighbour);

    for (unsigned round = 0; round < 1000; round++) {
        struct word received = with_errors(&rng, &zero, t + 1 + round % (round % 2 ? 3 : 200));
        check_refuses(&received);
    }
}

Test(rsfec, beyond_t_fails_or_gives_a_true_codeword) { for_each_code_and_kernel(go_beyond_t); }

/* Buffers are of the exact size and at odd addresses, for the sanitizers to watch. */
static void run_in_bulk(void)
{
    struct rng rng = {6};
    size_t bytes = rs.codeword_bytes;
    unsigned t = rs.correctable_symbols;
    for (size_t count = 0; count <= 5; count++) {
        uint8_t *memory = malloc(1 + count * bytes), *packed = memory + 1, wanted[TWILL_RSFEC_MAX_BYTES];
        struct word sent[5], received[5];
        for (size_t c = 0; c < count; c++) {
            sent[c] = received[c] = random_codeword(&rng);
            rng_fill(&rng, &received[c].symbols[rs.message_symbols], 2 * t * sizeof(uint16_t));
            pack_bit_by_bit(packed + c * bytes, received[c].symbols, rs.codeword_symbols);
        }
        twill_rsfec_encode(&rs, packed, count);

        const unsigned errors[5] = {t, t + 1, 0, 1, 2 * t};
        for (size_t c = 0; c < count; c++) {
            pack_bit_by_bit(wanted, sent[c].symbols, rs.codeword_symbols);
            CHECK(!memcmp(packed + c * bytes, wanted, bytes));
            received[c] = with_errors(&rng, &sent[c], errors[c]);
            pack_bit_by_bit(packed + c * bytes, received[c].symbols, rs.codeword_symbols);
            CHECK_EQ(twill_rsfec_is_codeword(&rs, packed + c * bytes), errors[c] == 0);
        }

        struct twill_rsfec_result results[5];
        size_t hopeless = (size_t)(count > 1) + (count > 4);
        CHECK_EQ(twill_rsfec_decode(&rs, results, packed, count), hopeless);
        CHECK_EQ(twill_rsfec_decode(&rs, NULL, packed, count), hopeless);
        for (size_t c = 0; c < count; c++) {
            const struct word *outcome = errors[c] > t ? &received[c] : &sent[c];
            CHECK_EQ(results[c].status == TWILL_RSFEC_UNCORRECTABLE, errors[c] > t);
            check_reports_the_difference(&results[c], &received[c], outcome);
            pack_bit_by_bit(wanted, outcome->symbols, rs.codeword_symbols);
            CHECK(!memcmp(packed + c * bytes, wanted, bytes));
        }
        free(memory);
    }
}

Test(rsfec, packed_codewords_in_bulk) { for_each_code_and_kernel(run_in_bulk); }

/* Codewords are solved side by side, so each must come out as it does alone, whatever its neighbours hold. Equal
 * errors at even distances bring zero discrepancies. */
static void run_with_any_neighbours(void)
{
    struct rng rng = {9};
    unsigned t = rs.correctable_symbols;
    size_t bytes = rs.codeword_bytes;
    const struct word zero = {{0}};
    for (unsigned round = 0; round < 150; round++) {
        uint8_t packed[7 * TWILL_RSFEC_MAX_BYTES];
        struct word received[7];
        struct twill_rsfec_result results[7];
        size_t count = 2 + round % 6;
        unsigned errors[7];
        for (size_t c = 0; c < count; c++) {
            errors[c] = rng_below(&rng, 3) ? rng_below(&rng, t + 3) : 0;
            received[c] = with_errors(&rng, &zero, errors[c]);
            for (unsigned i = 0; i < rs.codeword_symbols && errors[c] <= t && (round + c) % 3 == 0; i++)
                received[c].symbols[i] = i % 11 == 0 && i / 11 < errors[c] ? 0x155 : 0;
            twill_rsfec_pack(packed + c * bytes, received[c].symbols, rs.codeword_symbols);
        }
        twill_rsfec_decode(&rs, results, packed, count);
        for (size_t c = 0; c < count; c++) {
            struct word decoded;
            twill_rsfec_unpack(decoded.symbols, packed + c * bytes, rs.codeword_symbols);
            CHECK(same(&decoded, errors[c] > t ? &received[c] : &zero));
            CHECK_EQ(results[c].status == TWILL_RSFEC_UNCORRECTABLE, errors[c] > t);
            check_reports_the_difference(&results[c], &received[c], &decoded);
        }
    }
}

Test(rsfec, neighbours_do_not_matter) { for_each_code_and_kernel(run_with_any_neighbours); }

static void flip_every_bit(void)
{
    uint8_t packed[TWILL_RSFEC_MAX_BYTES] = {0};
    for (unsigned bit = 0; bit < 8 * rs.codeword_bytes; bit++) {
        bool spare = bit >= 10 * rs.codeword_symbols;
        packed[bit / 8] = (uint8_t)(1u << bit % 8);
        CHECK_EQ(twill_rsfec_is_codeword(&rs, packed), spare);
        CHECK_EQ(twill_rsfec_decode(&rs, NULL, packed, 1), 0);
        CHECK_EQ(packed[bit / 8] != 0, spare);
        if (spare)
            twill_rsfec_encode(&rs, packed, 1);
        CHECK_EQ(packed[bit / 8], 0);
    }
}

Test(rsfec, every_bit_counts_but_the_spare_ones) { for_each_code_and_kernel(flip_every_bit); }

Test(rsfec, packs_every_count)
{
    struct rng rng = {7};
    for (size_t count = 1; count < 200; count++) {
        size_t bytes = (10 * count + 7) / 8;
        uint16_t *symbols = malloc(2 * count), *unpacked = malloc(2 * count);
        uint8_t *packed = malloc(bytes), wanted[250];
        rng_fill(&rng, symbols, 2 * count);
        pack_bit_by_bit(wanted, symbols, count);
        rng_fill(&rng, packed, bytes);
        rng_fill(&rng, unpacked, 2 * count);
        twill_rsfec_pack(packed, symbols, count);
        CHECK(!memcmp(packed, wanted, bytes));
        twill_rsfec_unpack(unpacked, packed, count);
        for (size_t i = 0; i < count; i++)
            CHECK_EQ(unpacked[i], symbols[i] & 0x3ff);
        free(symbols);
        free(unpacked);
        free(packed);
    }
}

Test(rsfec, a_copy_works_at_another_alignment)
{
    twill_rsfec_init(&rs, TWILL_RSFEC_544_514);
    struct rng rng = {8};
    struct word sent = random_codeword(&rng), received = with_errors(&rng, &sent, 15);
    uint64_t *memory = malloc(sizeof rs + 64);
    for (size_t offset = 0; offset < 8; offset++) {
        struct twill_rsfec *other = (struct twill_rsfec *)(memory + offset);
        struct word by_copy = received, by_init = received;
        *other = rs;
        twill_rsfec_decode_symbols(other, NULL, by_copy.symbols);
        twill_rsfec_init(other, TWILL_RSFEC_544_514);
        twill_rsfec_decode_symbols(other, NULL, by_init.symbols);
        CHECK(same(&by_copy, &sent) && same(&by_init, &sent));
    }
    free(memory);
}

Test(rsfec, refuses_an_unknown_code)
{
    twill_rsfec_init(&rs, TWILL_RSFEC_528_514);
    CHECK_EQ(twill_rsfec_init(&rs, (enum twill_rsfec_code)CODES), TWILL_RSFEC_ERR_CODE);
    CHECK_EQ(rs.codeword_symbols, 528);
    CHECK(strstr(twill_rsfec_strerror(TWILL_RSFEC_ERR_CODE), "codes"));
}
