/* The inner code beside the loops that a user would write, in Gb/s of message. Both decoders meet the same Gaussian
 * noise, which spoils 4.9e-3 of the bits, in more codewords than a branch predictor can learn. */
#include "bench.h"

#include "../examples/common/rng.h"

#include <math.h>
#include <string.h>
#include <twill/phy/hamming.h>
#include <twill/phy/pam4.h>

enum {
    WORDS = 16384,
    BATCH = 64, /* codewords in one iteration */
    STEP = 32,
    CHASE_SYMBOLS = 6
};

static struct twill_hamming code;
static uint8_t messages[WORDS][15], codewords[WORDS][16], out[WORDS * 16], columns[68], column_named[256];
static int8_t samples[WORDS][64];

static void plain_encode(uint8_t *codeword, const uint8_t *message)
{
    unsigned parity = 0;
    for (unsigned byte = 0; byte < 15; byte++) {
        unsigned folded = message[byte] ^ message[byte] >> 1;
        for (unsigned i = 0; i < 4; i++)
            parity ^= columns[4 * byte + i] & (0 - (folded >> 2 * i & 1));
    }
    memcpy(codeword, message, 15);
    codeword[15] = (uint8_t)parity;
}

/* By sample: its two bits, the one of them that is less sure, and what flipping each costs. */
static struct decision {
    uint8_t bits, weaker, costs[2];
} decisions[256];

/* Chase II with tables, no work on a clean word, and patterns in Gray order so that each differs by one symbol. */
static void plain_chase(uint8_t *message, const int8_t *word)
{
    uint8_t bits[16] = {0}, check[16];
    for (unsigned i = 0; i < 64; i++)
        bits[i / 4] |= (uint8_t)(decisions[(uint8_t)word[i]].bits << i % 4 * 2);
    plain_encode(check, bits);
    memcpy(message, bits, 15);
    unsigned syndrome = check[15] ^ bits[15];
    if (!syndrome)
        return;

    unsigned costs[68], tried[CHASE_SYMBOLS + 1], count = 0;
    for (unsigned i = 0; i < 64; i++) {
        const struct decision *decision = &decisions[(uint8_t)word[i]];
        unsigned column = i < 60 ? i : 2 * i - 60 + decision->weaker, at = count;
        if (i >= 60)
            costs[2 * i - 60] = decision->costs[0], costs[2 * i - 59] = decision->costs[1];
        costs[column] = decision->costs[decision->weaker];
        for (; at > 0 && costs[tried[at - 1]] > costs[column]; at--)
            tried[at] = tried[at - 1];
        tried[at] = column;
        count += count < CHASE_SYMBOLS;
    }
    unsigned best = ~0u, best_pattern = 0, best_last = 0;
    for (unsigned n = 1, pattern = 0, cost = 0;; n++) {
        unsigned last = column_named[syndrome], flip = (unsigned)__builtin_ctz(n);
        if (last < 68 && cost + costs[last] < best)
            best = cost + costs[last], best_pattern = pattern, best_last = last;
        if (flip == CHASE_SYMBOLS)
            break;
        pattern ^= 1u << flip;
        syndrome ^= columns[tried[flip]];
        cost = pattern >> flip & 1 ? cost + costs[tried[flip]] : cost - costs[tried[flip]];
    }
    tried[CHASE_SYMBOLS] = best_last;
    for (unsigned i = 0; i <= CHASE_SYMBOLS; i++)
        if ((i == CHASE_SYMBOLS || best_pattern >> i & 1) && tried[i] < 60)
            message[tried[i] / 4] ^= (uint8_t)(1 << (tried[i] % 4 * 2 + decisions[(uint8_t)word[tried[i]]].weaker));
}

static void run_encode(struct bench *b)
{
    bool plain = bench_entry_of(b)->peer;
    memset(out, 0, sizeof out);
    BENCH_LOOP (b) {
        for (size_t i = 0; plain && i < BATCH; i++)
            plain_encode(out + 16 * i, messages[i]);
        if (!plain)
            twill_hamming_encode(&code, out, (const uint8_t *)messages, BATCH);
        BENCH_CLOBBER(out);
    }
    bench_check(b, !memcmp(out, codewords, BATCH * sizeof codewords[0]), "wrong codewords");
}

static void decode_batch(bool plain, size_t first)
{
    for (size_t i = first; plain && i < first + BATCH; i++)
        plain_chase(out + 15 * i, samples[i]);
    if (!plain)
        twill_hamming_decode(&code, NULL, out + 15 * first, (const int8_t *)samples + 64 * first, BATCH);
}

static void run_chase(struct bench *b)
{
    bool plain = bench_entry_of(b)->peer;
    size_t first = 0, wrong = 0;
    memset(out, 0, sizeof out);
    BENCH_LOOP (b) {
        decode_batch(plain, first);
        first = (first + BATCH) % WORDS;
        BENCH_CLOBBER(out);
    }
    for (; first < WORDS; first += BATCH)
        decode_batch(plain, first);
    for (size_t i = 0; i < WORDS; i++)
        wrong += memcmp(out + 15 * i, messages[i], 15) != 0;
    bench_check(b, wrong < WORDS / 100, "too many wrong messages: 46 in 100 arrive so, and under 1 should stay");
}

static void make_plain_tables(void)
{
    memset(column_named, 68, sizeof column_named);
    for (unsigned k = 0, column = 0x29; k < 68; k++, column = column << 1 ^ (column >> 7) * 0x19b) {
        columns[k] = (uint8_t)(k < 60 ? column : 1u << (k - 60));
        column_named[columns[k]] = (uint8_t)k;
    }
    for (int sample = -128; sample < 128; sample++) {
        double middle = fabs(sample + 0.5), outer = fabs(middle - 2 * STEP);
        decisions[(uint8_t)sample] = (struct decision){(uint8_t)((sample >= 0) | (middle < 2 * STEP) << 1),
                                                       outer < middle,
                                                       {(uint8_t)(2 * middle), (uint8_t)(2 * outer)}};
    }
}

BENCH_REGISTER
{
    struct rng rng = {1};
    make_plain_tables();
    twill_hamming_init(&code, twill_hamming_config_even(STEP, CHASE_SYMBOLS));
    rng_fill(&rng, messages, sizeof messages);
    for (size_t i = 0; i < WORDS; i++) {
        plain_encode(codewords[i], messages[i]);
        twill_pam4_map(samples[i], codewords[i], 16, twill_pam4_levels_even(STEP));
        for (size_t j = 0; j < 64; j++) {
            double noise = 0.403 * sqrt(-2 * log(1 - rng_real(&rng))) * cos(2 * M_PI * rng_real(&rng));
            samples[i][j] = (int8_t)fmax(-128, fmin(127, floor(samples[i][j] + STEP * noise)));
        }
    }
    for (size_t i = 0; i < 4; i++)
        bench_add((struct bench_entry){.name = i < 2 ? "hamming/encode" : "hamming/chase",
                                       .peer = i % 2 ? "plain loops" : NULL,
                                       .run = i < 2 ? run_encode : run_chase,
                                       .unit = BENCH_GBPS,
                                       .work = 120.0 * BATCH});
}
