/* The inner code, against outside vectors and a decoder that tries every pattern on squared distances. */
#include "../support/cpu.h"

#include <math.h>
#include <twill/phy/hamming.h>
#include <twill/phy/pam4.h>

#include "../support/data.h"

enum {
    STEP = 32,
    SYMBOLS = TWILL_HAMMING_SYMBOLS
};

static struct twill_hamming code;

struct word {
    uint8_t message[TWILL_HAMMING_MESSAGE_BYTES], bits[TWILL_HAMMING_CODEWORD_BYTES];
    int8_t samples[SYMBOLS];
};

static void start(uint32_t chase_symbols)
{
    CHECK(!twill_hamming_init(&code, twill_hamming_config_even(STEP, chase_symbols)));
}

static double gaussian(struct rng *rng) { return sqrt(-2 * log(1 - rng_real(rng))) * cos(2 * M_PI * rng_real(rng)); }

static struct word noisy_word(struct rng *rng, double sigma)
{
    struct word word;
    rng_fill(rng, word.message, sizeof word.message);
    twill_hamming_encode(&code, word.bits, word.message, 1);
    twill_pam4_map(word.samples, word.bits, sizeof word.bits, twill_pam4_levels_even(STEP));
    for (size_t i = 0; i < SYMBOLS && sigma; i++)
        word.samples[i] = (int8_t)fmax(-128, fmin(127, floor(word.samples[i] + STEP * sigma * gaussian(rng))));
    return word;
}

Test(hamming, encodes_the_outside_vectors)
{
    FILE *file = data_open("phy/inner_128_120.txt");
    uint8_t *messages = calloc(17, 15), *codewords = malloc((size_t)17 * 16), wanted[17 * 16] = {0};
    size_t count = 0;
    for (char *line; (line = data_next_line(file)); count++) {
        CHECK(count < 17 && strlen(line) == 129);
        for (size_t bit = 0; bit < 128; bit++)
            wanted[16 * count + bit / 8] |= (uint8_t)((line[bit + bit / 120] - '0') << bit % 8);
        memcpy(messages + 15 * count, wanted + 16 * count, 15);
    }
    fclose(file);
    start(0);
    twill_hamming_encode(&code, codewords, messages, count);
    CHECK(count == 17 && !memcmp(codewords, wanted, sizeof wanted));
    free(messages), free(codewords);
}

/* Seventeen vectors cannot pin sixty columns, so each is also held to its formula. */
Test(hamming, each_bit_adds_its_symbols_column)
{
    start(0);
    for (unsigned bit = 0, column = 0x29; bit < 120; bit++) {
        uint8_t message[15] = {0}, codeword[16];
        message[bit / 8] = (uint8_t)(1 << bit % 8);
        twill_hamming_encode(&code, codeword, message, 1);
        CHECK_EQ(codeword[15], column);
        if (bit % 2)
            column = column & 0x80 ? column << 1 ^ 0x19b : column << 1;
    }
}

Test(hamming, locates_one_wrong_bit_and_sees_two)
{
    struct rng rng = {1};
    start(0);
    struct word word = noisy_word(&rng, 0);
    CHECK_EQ(twill_hamming_locate(&code, word.bits), TWILL_HAMMING_NONE_WRONG);
    for (unsigned a = 0; a < 128; a++) {
        struct word one = word;
        one.bits[a / 8] ^= (uint8_t)(1 << a % 8);
        CHECK_EQ(twill_hamming_locate(&code, one.bits), a / 2);
        for (unsigned b = 0; b < a; b++) {
            struct word two = one;
            two.bits[b / 8] ^= (uint8_t)(1 << b % 8);
            CHECK_EQ(twill_hamming_locate(&code, two.bits),
                     a / 2 == b / 2 && a < 120 ? TWILL_HAMMING_NONE_WRONG : TWILL_HAMMING_SEVERAL_WRONG);
        }
    }
}

static void slip(struct rng *rng, struct word *word, unsigned symbol)
{
    int way = abs(word->samples[symbol]) > 2 * STEP ? -word->samples[symbol] / (3 * STEP) : rng_below(rng, 2) ? 1 : -1;
    word->samples[symbol] = (int8_t)(word->samples[symbol] + way * (STEP + 1 + (int)rng_below(rng, 9)));
}

Test(hamming, hard_decoding_mends_any_one_slip_and_chase_any_two)
{
    struct rng rng = {2};
    for (unsigned round = 0; round < 4 * SYMBOLS * SYMBOLS; round++) {
        unsigned a = round % SYMBOLS, b = round / SYMBOLS % SYMBOLS, chase = round / (2 * SYMBOLS * SYMBOLS);
        if (a == 0)
            start(chase);
        cpu_level = round / (SYMBOLS * SYMBOLS) % 2 ? CPU_ALL : CPU_PORTABLE;
        struct word word = noisy_word(&rng, 0);
        slip(&rng, &word, a);
        if (b != a)
            slip(&rng, &word, b);

        uint8_t message[15], sliced[16];
        struct twill_hamming_result result;
        bool fails = a != b && !chase;
        twill_pam4_slice(sliced, word.samples, 16, twill_pam4_thresholds_between(twill_pam4_levels_even(STEP)));
        CHECK_EQ(twill_hamming_decode(&code, &result, message, word.samples, 1), fails);
        CHECK(!memcmp(message, fails ? sliced : word.message, 15));
        CHECK_EQ(result.status, fails ? TWILL_HAMMING_UNCORRECTABLE : TWILL_HAMMING_CORRECTED);
        CHECK_EQ(result.positions, fails ? 0 : 1ull << a | 1ull << b);
        CHECK_EQ(result.corrected_symbols, fails ? 0 : 1 + (a != b));
    }
}

/* The model: levels 0 to 3, and a sample stands for the middle of its unit. */
static double squared_distance(int sample, unsigned level) { return pow(sample + 0.5 - STEP * (2.0 * level - 3), 2); }

static unsigned nearest_level(int sample, unsigned other_than)
{
    unsigned best = other_than == 0;
    for (unsigned level = 1; level < 4; level++)
        if (level != other_than && squared_distance(sample, level) < squared_distance(sample, best))
            best = level;
    return best;
}

static unsigned locate_levels(const uint8_t *levels)
{
    uint8_t bits[16];
    twill_pam4_decode(bits, levels, 16);
    return twill_hamming_locate(&code, bits);
}

static double distance_of(const int8_t *samples, const uint8_t *levels)
{
    double sum = 0;
    for (size_t i = 0; i < SYMBOLS; i++)
        sum += squared_distance(samples[i], levels[i]);
    return sum;
}

/* The least distance of any codeword that a pattern and one more move, to a neighbouring level, reach. */
static double model_chase(const int8_t *samples, unsigned chase_symbols)
{
    uint8_t sliced[SYMBOLS], second[SYMBOLS];
    double doubts[SYMBOLS], best = INFINITY;
    unsigned ranks[SYMBOLS] = {0};
    for (size_t i = 0; i < SYMBOLS; i++) {
        sliced[i] = (uint8_t)nearest_level(samples[i], 4);
        second[i] = (uint8_t)nearest_level(samples[i], sliced[i]);
        doubts[i] = squared_distance(samples[i], second[i]) - squared_distance(samples[i], sliced[i]);
    }
    for (size_t i = 0; i < SYMBOLS; i++)
        for (size_t j = 0; j < SYMBOLS; j++)
            ranks[i] += doubts[j] < doubts[i] || (doubts[j] == doubts[i] && j < i);
    for (unsigned pattern = 0; pattern < 1u << chase_symbols; pattern++) {
        uint8_t levels[SYMBOLS];
        for (size_t i = 0; i < SYMBOLS; i++)
            levels[i] = ranks[i] < chase_symbols && pattern >> ranks[i] & 1 ? second[i] : sliced[i];
        unsigned wrong = locate_levels(levels);
        if (wrong == TWILL_HAMMING_NONE_WRONG)
            best = fmin(best, distance_of(samples, levels));
        for (unsigned level = 0; wrong < SYMBOLS && level < 4; level++) {
            levels[wrong] = (uint8_t)level;
            if (abs((int)level - sliced[wrong]) == 1 && locate_levels(levels) == TWILL_HAMMING_NONE_WRONG)
                best = fmin(best, distance_of(samples, levels));
        }
    }
    return best;
}

Test(hamming, chase_finds_a_codeword_as_near_as_the_models)
{
    struct rng rng = {3};
    unsigned compared = 0;
    for (unsigned round = 0; round < 2400; round++) {
        start(1 + round % 8);
        struct word word = noisy_word(&rng, round % 3 ? 0.45 : 0.6), got[2];
        struct twill_hamming_result results[2];
        for (size_t kernel = 0; kernel < 2; kernel++) {
            cpu_level = kernel ? CPU_ALL : CPU_PORTABLE;
            twill_hamming_decode(&code, &results[kernel], got[kernel].message, word.samples, 1);
        }
        CHECK(!memcmp(got[0].message, got[1].message, 15) && results[0].positions == results[1].positions);
        if (results[0].status == TWILL_HAMMING_UNCORRECTABLE) {
            CHECK(isinf(model_chase(word.samples, 1 + round % 8)));
            continue;
        }

        uint8_t levels[SYMBOLS];
        bool to_neighbours = true; /* a parity bit may also ask for a longer move, which the model does not make */
        twill_hamming_encode(&code, got[0].bits, got[0].message, 1);
        twill_pam4_encode(levels, got[0].bits, 16);
        for (size_t i = 0; i < SYMBOLS; i++) {
            int moved = abs(levels[i] - (int)nearest_level(word.samples[i], 4));
            CHECK((moved != 0) == (results[0].positions >> i & 1) && (moved < 2 || i >= 60));
            to_neighbours &= moved < 2;
        }
        CHECK(!to_neighbours || distance_of(word.samples, levels) == model_chase(word.samples, 1 + round % 8));
        compared += to_neighbours;
    }
    CHECK(compared > 2000);
}

/* A separately written model turns 4.9e-3 wrong bits into 2.3e-3 by hard decoding, and into 2.5e-4 by Chase's. */
Test(hamming, leaves_the_known_error_ratios)
{
    const double wanted[2] = {2.3e-3, 2.5e-4};
    for (uint32_t chase = 0; chase < 2; chase++) {
        struct rng rng = {4};
        double wrong = 0, words = 40000;
        start(6 * chase);
        for (unsigned i = 0; i < words; i++) {
            struct word word = noisy_word(&rng, 0.4030);
            uint8_t message[15];
            twill_hamming_decode(&code, NULL, message, word.samples, 1);
            for (size_t byte = 0; byte < 15; byte++)
                wrong += __builtin_popcount(message[byte] ^ word.message[byte]);
        }
        CHECKF(fabs(wrong / words / 120 / wanted[chase] - 1) < 0.15, "%g", wrong / words / 120);
    }
}

/* Buffers are of exact size, for the sanitizers. */
Test(hamming, kernels_agree_on_any_samples_and_thresholds)
{
    struct rng rng = {5};
    for (unsigned round = 0; round < 600; round++) {
        struct twill_hamming_config config = {{(int8_t)(-128 + (int)rng_below(&rng, 100))}, round % 9};
        config.thresholds[1] = (int8_t)(config.thresholds[0] + 1 + (int)rng_below(&rng, 100));
        config.thresholds[2] = (int8_t)(config.thresholds[1] + 1 + (int)rng_below(&rng, 56));
        CHECK(!twill_hamming_init(&code, config));
        int8_t *samples = malloc((size_t)3 * SYMBOLS);
        uint8_t *bulk = malloc((size_t)3 * 15), single[15], sliced[16];
        struct twill_hamming_result results[3], result;
        rng_fill(&rng, samples, (size_t)3 * SYMBOLS);
        cpu_level = CPU_ALL;
        size_t failed = twill_hamming_decode(&code, results, bulk, samples, 3);
        cpu_level = CPU_PORTABLE;
        for (size_t i = 0; i < 3; i++) {
            failed -= twill_hamming_decode(&code, &result, single, samples + SYMBOLS * i, 1);
            CHECK(!memcmp(single, bulk + 15 * i, 15) && result.status == results[i].status &&
                  result.positions == results[i].positions);
            struct twill_pam4_thresholds thresholds = {
                {config.thresholds[0], config.thresholds[1], config.thresholds[2]}};
            twill_pam4_slice(sliced, samples + SYMBOLS * i, 16, thresholds);
            CHECK((result.status == TWILL_HAMMING_CLEAN) ==
                  (twill_hamming_locate(&code, sliced) == TWILL_HAMMING_NONE_WRONG));
            for (unsigned symbol = 0; symbol < 60; symbol++)
                CHECK_EQ(__builtin_popcount((sliced[symbol / 4] ^ single[symbol / 4]) >> symbol % 4 * 2 & 3),
                         result.positions >> symbol & 1);
        }
        CHECK_EQ(failed, 0);
        free(samples), free(bulk);
    }
}

Test(interleaver, delays_each_unit_by_its_line_however_the_input_is_cut)
{
    enum {
        MESSAGES = 1000
    };
    static uint8_t in[MESSAGES * 15], out[sizeof in], back[sizeof in];
    const uint32_t depths[] = {1, 2, 24, 192};
    struct rng rng = {6};
    rng_fill(&rng, in, sizeof in);
    for (size_t d = 0; d < COUNT_OF(depths); d++) {
        size_t depth = depths[d], bytes = TWILL_HAMMING_INTERLEAVER_BYTES(depth);
        struct twill_hamming_interleaver ends[2];
        void *memories[2];
        for (size_t i = 0; i < 2; i++) {
            struct twill_hamming_interleaver_config config = {depths[d], i};
            memset(memories[i] = malloc(bytes), 0xff, bytes);
            CHECK_EQ(twill_hamming_interleaver_size(config), bytes);
            CHECK(!twill_hamming_interleaver_init(&ends[i], memories[i], bytes, config));
        }
        for (size_t at = 0, count; at < MESSAGES; at += count) {
            count = rng_below(&rng, MESSAGES - at < 40 ? (uint32_t)(MESSAGES - at + 1) : 40);
            twill_hamming_interleave(&ends[0], out + 15 * at, in + 15 * at, count);
        }
        memcpy(back, out, sizeof back);
        twill_hamming_interleave(&ends[1], back, back, MESSAGES);
        for (size_t i = 0; i < sizeof in; i++) {
            size_t late = (2 - i / 5 % 3) * depth * 15;
            CHECK(out[i] == (i < late ? 0 : in[i - late]) && back[i] == (i < 30 * depth ? 0 : in[i - 30 * depth]));
        }
        free(memories[0]), free(memories[1]);
    }
}

Test(hamming, a_bad_config_is_named_and_changes_nothing)
{
    start(6);
    struct twill_hamming before = code;
    CHECK_EQ(twill_hamming_init(&code, twill_hamming_config_even(0, 0)), TWILL_HAMMING_ERR_THRESHOLDS);
    CHECK_EQ(twill_hamming_init(&code, twill_hamming_config_even(43, 0)), TWILL_HAMMING_ERR_THRESHOLDS);
    CHECK_EQ(twill_hamming_init(&code, (struct twill_hamming_config){{-1, 5, 5}, 0}), TWILL_HAMMING_ERR_THRESHOLDS);
    CHECK_EQ(twill_hamming_init(&code, twill_hamming_config_even(42, 9)), TWILL_HAMMING_ERR_CHASE);
    CHECK(!memcmp(code.parities_, before.parities_, sizeof code.parities_) && code.config_.chase_symbols == 6);

    struct twill_hamming_interleaver interleaver = {0};
    struct twill_hamming_interleaver_config config = {2, false};
    uint8_t memory[TWILL_HAMMING_INTERLEAVER_BYTES(2)] = {7};
    CHECK_EQ(twill_hamming_interleaver_init(&interleaver, memory, sizeof memory - 1, config), TWILL_HAMMING_ERR_SIZE);
    CHECK_EQ(twill_hamming_interleaver_init(&interleaver, NULL, sizeof memory, config), TWILL_HAMMING_ERR_SIZE);
    for (config.depth = 0; config.depth < 5000; config.depth += TWILL_HAMMING_MAX_DEPTH + 1)
        CHECK_EQ(twill_hamming_interleaver_init(&interleaver, memory, SIZE_MAX, config), TWILL_HAMMING_ERR_DEPTH);
    CHECK(memory[0] == 7 && !interleaver.lines_);
    for (int error = 1; error <= TWILL_HAMMING_ERR_SIZE; error++)
        CHECK(strcmp(twill_hamming_strerror((enum twill_hamming_error)error), "unknown error") != 0);
}
