#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "common/progress.h"
#include "job.h"

static const char separators[] = " ,;\"";
static uint8_t record_values[LINES_LONGEST];

bool more_fields(struct job *job) { return job->cursor && *(job->cursor += strspn(job->cursor, separators)) != '\0'; }

bool is_last_field(struct job *job)
{
    const char *end = more_fields(job) ? job->cursor + strcspn(job->cursor, separators) : NULL;
    return end && !end[strspn(end, separators)];
}

size_t field_digits(struct job *job)
{
    size_t digits = 0;
    for (const char *at = more_fields(job) ? job->cursor : ""; *at && !strchr(separators, *at); at++) {
        if (!isxdigit((unsigned char)*at) && *at != '_')
            return 0;
        digits += *at != '_';
    }
    return digits;
}

const char *next_field(struct job *job, const char *what)
{
    if (!more_fields(job))
        lines_refuse(&job->input, "the %s is missing", what);
    const char *field = job->cursor;
    job->cursor += strcspn(field, separators);
    if (*job->cursor)
        *job->cursor++ = '\0';
    return field;
}

void end_of_record(struct job *job, const char *form)
{
    if (more_fields(job))
        lines_refuse(&job->input, "'%.40s' is too much: a line is %s", job->cursor, form);
}

/* Steps over 0x, or Verilog's 64'h. What is left is hex digits, at least one, and underscores. */
static const char *hex_digits(struct job *job, const char *field, const char *what)
{
    const char *digits = field, *tick = field + strspn(field, "0123456789");
    if (field[0] == '0' && tolower((unsigned char)field[1]) == 'x')
        digits += 2;
    else if (tick[0] == '\'' && tolower((unsigned char)tick[1]) == 'h')
        digits = tick + 2;
    if (!strcmp(field, "fail") || !field[strspn(field, "xX")])
        lines_refuse(&job->input, "%s '%.70s' stands for one that is unknown or did not decode", what, field);
    if (!isxdigit((unsigned char)*digits) || digits[strspn(digits, "0123456789abcdefABCDEF_")])
        lines_refuse(&job->input, "%s '%.70s' is not hex", what, field);
    return digits;
}

static unsigned digit_value(char digit) { return (unsigned)(digit <= '9' ? digit - '0' : (digit | ' ') - 'a' + 10); }

static void parse_wide_hex(struct job *job, const char *field, const char *what, uint8_t *value, unsigned bits)
{
    const char *digits = hex_digits(job, field, what);
    memset(value, 0, (bits + 7) / 8);
    for (size_t i = strlen(digits), bit = 0; i--;) {
        if (digits[i] == '_')
            continue;
        unsigned digit = digit_value(digits[i]);
        if (digit && (bit >= bits || (bits - bit < 4 && digit >> (bits - bit))))
            lines_refuse(&job->input, "%s '%.70s' has more than %u bits", what, field, bits);
        if (digit)
            value[bit / 8] |= (uint8_t)(digit << bit % 8);
        bit += 4;
    }
}

uint64_t parse_hex(struct job *job, const char *field, const char *what, unsigned bits)
{
    uint8_t bytes[8];
    uint64_t value = 0;
    parse_wide_hex(job, field, what, bytes, bits);
    for (unsigned i = (bits + 7) / 8; i--;)
        value = value << 8 | bytes[i];
    return value;
}

uint64_t read_hex(struct job *job, const char *what, unsigned bits)
{
    return parse_hex(job, next_field(job, what), what, bits);
}

void read_wide_hex(struct job *job, const char *what, uint8_t *value, unsigned bits)
{
    parse_wide_hex(job, next_field(job, what), what, value, bits);
}

size_t read_plain_bytes(struct job *job, uint8_t *bytes)
{
    size_t count = 0;
    while (more_fields(job)) {
        const char *field = next_field(job, "byte");
        size_t digits = 0;
        for (const char *digit = hex_digits(job, field, "byte"); *digit; digit++) {
            if (*digit == '_')
                continue;
            if (digits++ % 2 == 0)
                bytes[count++] = 0;
            bytes[count - 1] = (uint8_t)((unsigned)bytes[count - 1] << 4 | digit_value(*digit));
        }
        if (digits > 1 && digits % 2)
            lines_refuse(&job->input, "'%.70s' has an odd number of digits, so it is not whole bytes", field);
    }
    return count;
}

uint8_t *read_symbols(struct job *job, size_t *count, size_t unit)
{
    bool one_a_word = field_digits(job) == 1;
    for (*count = 0; one_a_word ? has_word(job, *count, unit) : more_fields(job);) {
        const char *field = next_field(job, "symbol");
        if (field[strspn(field, "0123")])
            lines_refuse(&job->input, "'%.70s' is not PAM4 symbols, which are 0 to 3", field);
        if (*count + strlen(field) > sizeof record_values)
            lines_refuse(&job->input, "over the limit of %zu symbols", sizeof record_values);
        while (*field)
            record_values[(*count)++] = (uint8_t)(*field++ - '0');
    }
    return record_values;
}

void read_binary(struct job *job, const char *what, uint8_t *value, unsigned bits)
{
    if (is_memory_word(job, bits) && (job->has_addresses || is_last_field(job))) {
        read_wide_hex(job, what, value, bits);
        return;
    }
    unsigned count = 0;
    memset(value, 0, (bits + 7) / 8);
    while (more_fields(job)) {
        const char *field = next_field(job, what);
        if (field[strspn(field, "01_")])
            lines_refuse(&job->input, "'%.70s' is not binary digits", field + strspn(field, "01_"));
        for (; *field; count += *field++ != '_')
            if (*field == '1' && count < bits)
                value[count / 8] |= (uint8_t)(1u << count % 8);
    }
    if (count != bits)
        lines_refuse(&job->input, "a %s has %u binary digits, not %u", what, bits, count);
}

static void begin_word(struct job *job, unsigned bits)
{
    if (job->line_begun)
        putc(job->readmemh ? '\n' : ' ', job->output);
    job->line_begun = true;
    job->word_bits = bits;
    job->words++;
}

void write_wide_hex(struct job *job, const uint8_t *value, unsigned bits)
{
    begin_word(job, bits);
    for (unsigned digit = (bits + 3) / 4; digit--;)
        putc_unlocked("0123456789abcdef"[value[digit / 2] >> digit % 2 * 4 & 15], job -> output);
}

void write_hex(struct job *job, uint64_t value, unsigned bits)
{
    uint8_t bytes[8];
    for (unsigned i = 0; i < 8; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
    write_wide_hex(job, bytes, bits);
}

void write_binary(struct job *job, const uint8_t *value, unsigned bits)
{
    if (job->readmemh) {
        write_wide_hex(job, value, bits);
        return;
    }
    begin_word(job, bits);
    for (unsigned bit = 0; bit < bits; bit++)
        putc('0' + (value[bit / 8] >> bit % 8 & 1), job->output);
}

void end_line(struct job *job)
{
    if (job->line_begun)
        putc('\n', job->output);
    job->line_begun = false;
}

void write_failed(struct job *job, size_t words, unsigned bits)
{
    if (!job->readmemh) {
        begin_word(job, bits);
        fputs("fail", job->output);
        return;
    }
    while (words--) {
        begin_word(job, bits);
        for (unsigned digit = (bits + 3) / 4; digit--;)
            putc('x', job->output);
    }
}

void note_failure(struct job *job, unsigned long line, const char *format, ...)
{
    const unsigned long most_shown = 20;
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    progress_clear();
    job->failures++;
    if (!line)
        cli_warn("%s: %s", job->input.name, message);
    else if (job->failures <= most_shown)
        cli_warn("%s: line %lu: %s", job->input.name, line, message);
    else if (job->failures == most_shown + 1)
        cli_warn("%s: further failures are not listed", job->input.name);
}
