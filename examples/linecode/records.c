/* Where a record's words lie: on one line, over many lines of a memory file ($readmemh), or in a hex dump. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "common/hexdump.h"
#include "common/progress.h"
#include "job.h"

static uint8_t record_bytes[LINES_LONGEST];

/* Blanks the comments of all three kinds. */
static void drop_comments(struct job *job, char *text)
{
    for (; *text; text++) {
        if (!job->comment_line && (*text == '#' || !strncmp(text, "//", 2))) {
            *text = '\0';
            return;
        }
        bool turns = !strncmp(text, job->comment_line ? "*/" : "/*", 2);
        if (turns) {
            job->comment_line = job->comment_line ? 0 : job->input.number;
            *text++ = ' ';
        }
        if (turns || job->comment_line)
            *text = ' ';
    }
}

/* Words are taken in the order of the file, so an address may only confirm that order. */
static void drop_addresses(struct job *job, char *text)
{
    for (size_t length; *(text += strspn(text, " ")); text += length) {
        length = strcspn(text, " ");
        if (*text != '@') {
            job->next_address++;
            continue;
        }
        char field[32];
        snprintf(field, sizeof field, "%.*s", (int)length - 1, text + 1);
        uint64_t address = parse_hex(job, field, "address", 64);
        if (address != job->next_address && (job->has_addresses || job->next_address))
            lines_refuse(&job->input, "@%s leaves a gap or goes back: the next word is @%" PRIx64, field,
                         job->next_address);
        job->next_address = address;
        job->has_addresses = true;
        memset(text, ' ', length);
    }
}

bool next_record(struct job *job)
{
    bool first = !job->input.file;
    if (first)
        lines_open(&job->input, job->path ? job->path : "-", 0);
    if (job->keeps_line && more_fields(job)) {
        job->keeps_line = false;
        return true;
    }
    job->keeps_line = false;
    while ((job->cursor = lines_next_raw(&job->input))) {
        if (!job->comment_line && hexdump_has_offset(job->cursor)) { /* its text may hold any character */
            job->cursor = lines_cut_comment(job->cursor);
            break;
        }
        drop_comments(job, job->cursor);
        drop_addresses(job, job->cursor);
        if (more_fields(job))
            break;
    }
    if (!job->cursor && job->comment_line)
        cli_refuse("%s: line %lu: this /* comment never ends", job->input.name, job->comment_line);
    if (first && !job->cursor)
        cli_warn("%s has no records", job->input.name);
    if (job->input.number % 1024 == 0)
        progress_show("lines", (double)job->input.number, 0);
    return job->cursor != NULL;
}

bool has_word(struct job *job, size_t taken, size_t wanted)
{
    if (taken == 0)
        job->spans_lines = job->has_addresses || is_last_field(job);
    if (!job->spans_lines)
        return more_fields(job);
    job->keeps_line = taken == wanted;
    return taken < wanted && (more_fields(job) || next_record(job));
}

bool is_memory_word(struct job *job, unsigned bits)
{
    bool is_one = field_digits(job) == (bits + 3) / 4;
    job->keeps_line = is_one;
    return is_one;
}

static bool starts_dump(struct job *job, enum hexdump_sign *sign)
{
    const char *offsets = option_text("--offsets");
    *sign = hexdump_starts(job->cursor);
    if (!offsets)
        return *sign != HEXDUMP_NO;
    if (strcasecmp(offsets, "yes") != 0 && strcasecmp(offsets, "no") != 0)
        cli_refuse("--offsets takes yes or no, not '%s'", offsets);
    if (!strcasecmp(offsets, "yes") && *sign == HEXDUMP_NO)
        lines_refuse(&job->input, "a dump begins with the offset 0000, and then a colon or single bytes");
    *sign = HEXDUMP_YES;
    return !strcasecmp(offsets, "yes");
}

static size_t read_dump(struct job *job, enum hexdump_sign sign)
{
    struct hexdump dump = {.bytes = record_bytes, .room = sizeof record_bytes};
    unsigned long first_line = job->input.number;
    hexdump_take(&dump, &job->input, job->cursor);
    for (; next_record(job) && hexdump_goes_on(job->cursor); sign = HEXDUMP_YES)
        hexdump_take(&dump, &job->input, job->cursor);
    if (sign == HEXDUMP_MAYBE)
        cli_refuse("%s: line %lu: the zeros may be an offset or bytes; say which with --offsets yes or --offsets no",
                   job->input.name, first_line);
    job->keeps_line = true;
    return dump.count;
}

uint8_t *read_bytes(struct job *job, size_t *count)
{
    enum hexdump_sign sign;
    if (starts_dump(job, &sign)) {
        *count = read_dump(job, sign);
        return record_bytes;
    }
    if (!option_text("--offsets") && hexdump_has_offset(job->cursor) &&
        strstr(job->cursor, "  ") == strchr(job->cursor, ' '))
        lines_refuse(&job->input,
                     "this looks like a line of a hex dump whose start is missing; --offsets no takes it as bytes");
    *count = read_plain_bytes(job, record_bytes);
    return record_bytes;
}

uint8_t *read_frame(struct job *job, size_t *count)
{
    if (!is_memory_word(job, 9) || !(job->has_addresses || strchr("01", *job->cursor)))
        return read_bytes(job, count);
    for (*count = 0; *count < sizeof record_bytes;) {
        if (!more_fields(job) && !next_record(job))
            lines_refuse(&job->input, "the input ends inside a frame: its last word has bit 8 set");
        uint64_t word = read_hex(job, "{last, byte}", 9);
        record_bytes[(*count)++] = (uint8_t)word;
        if (word >> 8) {
            job->keeps_line = true;
            return record_bytes;
        }
    }
    lines_refuse(&job->input, "a frame is over the limit of %zu bytes", sizeof record_bytes);
}
