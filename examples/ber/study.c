#include "study.h"

#include <math.h>
#include <string.h>
#include <twill/phy/rsfec.h>

#include "common/progress.h"
#include "inner.h"

enum {
    CHASE_SYMBOLS = 6
};

const char *const code_names[CODES] = {"rs544", "rs528", "rs272", "rs271", "rs544+hamming", "rs544+chase"};
const char *const channel_names[CHANNELS] = {"random", "burst", "precoded"};

struct code_size size_of_code(size_t code)
{
    const struct code_size sizes[RS_CODES] = {{544, 514, 15}, {528, 514, 7}, {272, 258, 7}, {271, 257, 7}};
    return sizes[code < RS_CODES ? code : TWILL_RSFEC_544_514];
}

bool study_has_curve(const struct study *study, size_t code, size_t errors)
{
    return study->has_code[code] && study->has_channel[errors] && (code < RS_CODES || errors != PRECODED);
}

struct channel_config study_channel(const struct study *study, size_t errors, double value)
{
    struct channel_config config = {.snr_db = value,
                                    .dfe_tap = errors == RANDOM ? 0 : study->dfe_tap,
                                    .precoded = errors == PRECODED,
                                    .every_sample = study->every_sample};
    if (study->by_ber)
        config.snr_db = theory_snr_db(config, value);
    return config;
}

struct theory study_theory(const struct study *study, size_t code, size_t errors, double value)
{
    struct channel_config config = study_channel(study, errors, value);
    if (code < RS_CODES)
        return theory_of(config, size_of_code(code), study->interleave);
    struct theory theory;
    for (size_t ratio = 0; ratio < RATIOS; ratio++)
        theory.ratios[ratio] = ratio == BITS_BEFORE ? theory_bits_before(config) : NAN;
    for (size_t bin = 0; bin < BINS; bin++)
        theory.bins[bin] = NAN;
    return theory;
}

/* Codewords cross a batch at a time: those that are interleaved, or all that the inner code takes. */
static struct link {
    struct twill_rsfec rs;
    struct channel channel;
    bool has_inner;
    struct inner inner;
    size_t interleave, batch;
    uint8_t sent[INNER_BYTES], in_flight[INNER_BYTES], sliced[INNER_BYTES], received[INNER_BYTES];
} link;

static unsigned differing_bits(const uint8_t *a, const uint8_t *b, size_t bits)
{
    unsigned count = 0;
    size_t at = 0;
    for (; at + 64 <= bits; at += 64) {
        uint64_t first, second;
        memcpy(&first, a + at / 8, 8);
        memcpy(&second, b + at / 8, 8);
        for (uint64_t left = first ^ second; left; left &= left - 1)
            count++;
    }
    for (; at < bits; at++)
        count += (unsigned)(a[at / 8] ^ b[at / 8]) >> at % 8 & 1;
    return count;
}

/* Makes `link.interleave` codewords at a time take turns of one symbol. */
static void weave(uint8_t *batch)
{
    uint16_t codeword[TWILL_RSFEC_MAX_SYMBOLS], woven[4 * TWILL_RSFEC_MAX_SYMBOLS];
    size_t n = link.rs.codeword_symbols, bytes = link.rs.codeword_bytes, ways = link.interleave;
    for (size_t first = 0; ways > 1 && first < link.batch; first += ways) {
        for (size_t way = 0; way < ways; way++) {
            twill_rsfec_unpack(codeword, batch + (first + way) * bytes, n);
            for (size_t i = 0; i < n; i++)
                woven[ways * i + way] = codeword[i];
        }
        twill_rsfec_pack(batch + first * bytes, woven, ways * n);
    }
}

static void unweave(uint8_t *batch)
{
    uint16_t codeword[TWILL_RSFEC_MAX_SYMBOLS], woven[4 * TWILL_RSFEC_MAX_SYMBOLS];
    size_t n = link.rs.codeword_symbols, bytes = link.rs.codeword_bytes, ways = link.interleave;
    for (size_t first = 0; ways > 1 && first < link.batch; first += ways) {
        twill_rsfec_unpack(woven, batch + first * bytes, ways * n);
        for (size_t way = 0; way < ways; way++) {
            for (size_t i = 0; i < n; i++)
                codeword[i] = woven[ways * i + way];
            twill_rsfec_pack(batch + (first + way) * bytes, codeword, n);
        }
    }
}

/* Leaves one batch of random codewords in `sent`, and what became of it in `sliced` and `received`. */
static void send_batch(void)
{
    size_t bytes = link.batch * link.rs.codeword_bytes;
    uint8_t wire[INNER_BYTES], *fresh = link.has_inner ? link.in_flight : link.sent;
    if (link.has_inner)
        memcpy(link.sent, link.in_flight, bytes);
    for (size_t at = 0; at < bytes; at += 8)
        memcpy(fresh + at, &(uint64_t){rng_next(&link.channel.rng)}, 8);
    twill_rsfec_encode(&link.rs, fresh, link.batch);
    memcpy(wire, fresh, bytes);
    weave(wire);
    if (link.has_inner) {
        inner_carry(&link.inner, &link.channel, link.sliced, link.received, wire);
        unweave(link.sliced);
    } else {
        channel_carry(&link.channel, link.received, wire, bytes);
    }
    unweave(link.received);
}

static void judge_codeword(struct point *point, struct tally tallies[RATIOS], size_t index)
{
    const struct twill_rsfec *rs = &link.rs;
    size_t at = index * rs->codeword_bytes, bits = 10 * rs->codeword_symbols;
    const uint8_t *sent = link.sent + at;
    uint8_t *received = link.received + at;
    unsigned arrived_wrong = differing_bits(sent, received, bits);
    tally_add(&tallies[BITS_BEFORE], link.has_inner ? differing_bits(sent, link.sliced + at, bits) : arrived_wrong);
    tally_add(&tallies[BITS_BETWEEN], arrived_wrong);

    struct twill_rsfec_result result;
    bool refused = twill_rsfec_decode(rs, &result, received, 1) > 0;
    unsigned left = differing_bits(sent, received, 10 * rs->message_symbols);
    tally_add(&tallies[CODEWORDS], refused || left);
    tally_add(&tallies[BITS_AFTER], left);
    point->bins[result.corrected_symbols] += !refused;
    point->miscorrected += left && !refused;
    point->failed += refused || left;
    point->codewords++;
}

/* Each point has a seed of its own, so that it comes out the same in any sweep that has it. Both decoders of the inner
 * code meet the same noise. */
static uint64_t seed_of_point(uint64_t seed, size_t code, size_t errors, double snr_db)
{
    struct rng mixer = {seed};
    size_t outer = code < RS_CODES ? code : TWILL_RSFEC_544_514;
    mixer.state = rng_next(&mixer) + ((uint64_t)llround(snr_db * 1e6) * RS_CODES + outer) * CHANNELS + errors;
    return rng_next(&mixer);
}

static void estimate_ratios(struct point *point, const struct tally tallies[RATIOS], struct code_size size)
{
    const unsigned chances[RATIOS] = {[BITS_BEFORE] = 10 * size.n,
                                      [CODEWORDS] = 1,
                                      [BITS_AFTER] = 10 * size.k,
                                      [BITS_BETWEEN] = link.has_inner ? 10 * size.n : 0};
    for (size_t ratio = 0; ratio < RATIOS; ratio++)
        point->measured[ratio] = point->codewords && chances[ratio]
                                     ? tally_estimate(tallies[ratio], point->codewords, chances[ratio])
                                     : (struct estimate){NAN, NAN, NAN};
    struct estimate codewords = point->measured[CODEWORDS];
    unsigned ways = (unsigned)link.interleave;
    point->measured[FRAMES] =
        (struct estimate){frame_loss_ratio(codewords.value, size, ways), frame_loss_ratio(codewords.low, size, ways),
                          frame_loss_ratio(codewords.high, size, ways)};
}

static struct point measure(const struct study *study, size_t code, size_t errors, size_t index)
{
    struct channel_config config = study_channel(study, errors, study->sweep[index]);
    channel_init(&link.channel, config, seed_of_point(study->seed, code, errors, config.snr_db));
    if (link.has_inner) {
        inner_init(&link.inner, code == RS544_CHASE ? CHASE_SYMBOLS : 0);
        send_batch(); /* fills the interleavers */
    }
    char label[64];
    snprintf(label, sizeof label, "%s, %s, %g dB", code_names[code], channel_names[errors], config.snr_db);

    struct point point = {0};
    struct tally tallies[RATIOS] = {{0}};
    while (point.codewords < study->most_codewords && point.failed < study->enough_failures) {
        if (point.codewords % link.batch == 0)
            send_batch();
        if (point.codewords % 4096 == 0)
            progress_show(label, (double)point.codewords, (double)study->most_codewords);
        judge_codeword(&point, tallies, point.codewords % link.batch);
    }
    estimate_ratios(&point, tallies, size_of_code(code));
    return point;
}

void study_run(struct study *study)
{
    for (size_t code = 0; code < CODES; code++) {
        link.has_inner = code >= RS_CODES;
        link.interleave = study->interleave;
        link.batch = link.has_inner ? INNER_CODEWORDS : link.interleave;
        twill_rsfec_init(&link.rs, link.has_inner ? TWILL_RSFEC_544_514 : (enum twill_rsfec_code)code);
        for (size_t errors = 0; errors < CHANNELS; errors++)
            for (size_t i = 0; i < study->point_count && study_has_curve(study, code, errors); i++)
                study->points[code][errors][i] = measure(study, code, errors, i);
    }
    progress_clear();
}
