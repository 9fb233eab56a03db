/* PAM4 and the test patterns. */
#include <inttypes.h>
#include <twill/phy/pam4.h>
#include <twill/phy/prbs.h>

#include "common/progress.h"
#include "job.h"

enum {
    SYMBOLS_A_LINE = 32,
    MOST_COUNT = 100000000
};

static struct twill_pam4_precoder start_precoder(void)
{
    return (struct twill_pam4_precoder){(uint8_t)option_number("--seed", 0, 0, 3)};
}

void encode_pam4(struct job *job)
{
    struct twill_pam4_precoder precoder = start_precoder();
    for (; next_record(job); end_line(job)) {
        size_t count;
        uint8_t *bytes = read_bytes(job, &count), symbols[4];
        if (job->variant)
            twill_pam4_precode(&precoder, bytes, bytes, count);
        for (size_t i = 0; i < count; i++) {
            twill_pam4_encode(symbols, bytes + i, 1);
            for (size_t j = 0; j < 4; j++)
                write_hex(job, symbols[j], 2);
        }
    }
}

void decode_pam4(struct job *job)
{
    struct twill_pam4_precoder precoder = start_precoder();
    for (; next_record(job); end_line(job)) {
        size_t count;
        uint8_t *symbols = read_symbols(job, &count, 4), byte;
        if (count % 4)
            lines_refuse(&job->input, "%zu symbols are not whole bytes, which take four each", count);
        if (job->variant)
            twill_pam4_unprecode_symbols(&precoder, symbols, symbols, count);
        for (size_t i = 0; i < count; i += 4) {
            twill_pam4_decode(&byte, symbols + i, 1);
            write_hex(job, byte, 8);
        }
    }
}

static void refuse_input(const struct job *job)
{
    if (job->path)
        cli_refuse("a pattern reads no file, so '%s' would be ignored; --count sets its length", job->path);
}

static void show_progress(uint64_t done, uint64_t count)
{
    if (done % 65536 == 0)
        progress_show("pattern", (double)done, (double)count);
}

static unsigned start_prbs(const struct job *job, struct twill_prbs *prbs)
{
    uint32_t all_ones = TWILL_PRBS_ALL_ONES >> (32 - job->variant);
    twill_prbs_init(prbs, twill_prbs_config_standard((unsigned)job->variant),
                    (uint32_t)option_number("--seed", all_ones, 1, all_ones));
    twill_prbs_jump(prbs, option_number("--skip", 0, 0, UINT64_MAX));
    return (unsigned)option_number("--width", 64, 1, 64);
}

void encode_prbs(struct job *job)
{
    struct twill_prbs prbs;
    unsigned width = start_prbs(job, &prbs);
    refuse_input(job);
    for (uint64_t i = 0, count = option_number("--count", 16, 1, MOST_COUNT); i < count; i++) {
        write_hex(job, twill_prbs_next(&prbs, width), width);
        end_line(job);
        show_progress(i, count);
    }
}

static void check_at_any_phase(struct job *job, unsigned width)
{
    if (job->readmemh || option_text("--seed") || option_text("--skip"))
        cli_refuse("--lock finds the phase itself and prints counts, so it takes no --seed, --skip or --readmemh");
    struct twill_prbs_checker checker = {0};
    twill_prbs_checker_init(&checker, twill_prbs_config_standard((unsigned)job->variant));
    uint8_t byte = 0;
    unsigned held_bits = 0;
    while (next_record(job)) {
        while (more_fields(job)) {
            uint64_t word = read_hex(job, "word", width);
            for (unsigned bit = 0; bit < width; bit++) {
                byte = (uint8_t)(byte >> 1 | (word >> bit & 1) << 7);
                if (++held_bits % 8 == 0)
                    twill_prbs_check(&checker, &byte, 1);
            }
        }
    }

    const struct twill_prbs_checker_counters *counts = &checker.counters;
    fprintf(job->output,
            "checked_bits %" PRIu64 "\nwrong_bits %" PRIu64 "\nunchecked_bits %" PRIu64 "\nlock_losses %" PRIu64 "\n",
            counts->bits, counts->bit_errors, counts->unlocked_bits + held_bits % 8, counts->lock_losses);
    if (!counts->bits)
        note_failure(job, 0, "no lock: too short, or not PRBS%d in this polarity and --width", job->variant);
    else if (counts->bit_errors)
        note_failure(job, 0, "wrong bits: %" PRIu64, counts->bit_errors);
}

void decode_prbs(struct job *job)
{
    struct twill_prbs prbs;
    unsigned width = start_prbs(job, &prbs);
    if (option_text("--lock")) {
        check_at_any_phase(job, width);
        return;
    }
    for (; next_record(job); end_line(job)) {
        int wrong_bits = 0;
        while (more_fields(job)) {
            uint64_t wrong = read_hex(job, "word", width) ^ twill_prbs_next(&prbs, width);
            wrong_bits += __builtin_popcountll(wrong);
            write_hex(job, wrong, width);
        }
        if (wrong_bits)
            note_failure(job, job->input.number, "wrong bits: %d", wrong_bits);
    }
}

static void start_pattern(const struct job *job, struct twill_prbs_pattern *pattern)
{
    uint64_t all_ones = job->variant == TWILL_PRBS_13Q ? 0x1fff : 0x7fffffff;
    twill_prbs_pattern_init(pattern, (enum twill_prbs_pattern_kind)job->variant,
                            (uint32_t)option_number("--seed", 0, 1, all_ones));
    twill_prbs_pattern_jump(pattern, option_number("--skip", 0, 0, UINT64_MAX));
}

static uint8_t next_symbol(struct twill_prbs_pattern *pattern)
{
    uint8_t symbol;
    twill_prbs_pattern_generate(pattern, &symbol, 1);
    return symbol;
}

void encode_pattern(struct job *job)
{
    struct twill_prbs_pattern pattern = {0};
    start_pattern(job, &pattern);
    refuse_input(job);
    uint64_t count =
        option_number("--count", pattern.period_symbols < 65536 ? pattern.period_symbols : 65536, 1, MOST_COUNT);
    for (uint64_t i = 1; i <= count; i++) {
        write_hex(job, next_symbol(&pattern), 2);
        if (i % SYMBOLS_A_LINE == 0)
            end_line(job);
        show_progress(i, count);
    }
}

void decode_pattern(struct job *job)
{
    struct twill_prbs_pattern pattern = {0};
    start_pattern(job, &pattern);
    for (; next_record(job); end_line(job)) {
        size_t count, wrong_symbols = 0;
        const uint8_t *symbols = read_symbols(job, &count, 1);
        for (size_t i = 0; i < count; i++) {
            unsigned difference = (unsigned)(symbols[i] - next_symbol(&pattern)) & 3;
            wrong_symbols += difference != 0;
            write_hex(job, difference, 2);
        }
        if (wrong_symbols)
            note_failure(job, job->input.number, "wrong symbols: %zu", wrong_symbols);
    }
}
