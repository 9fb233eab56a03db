/* Finds histograms in whatever surrounds them: prompts, other tables, colour codes. The forms are
 *
 * BIN3:   1,234                       SONiC, a row a bin
 * IFACE  BIN0  BIN1 ...               SONiC, then a row a port
 * Bin 3 : [3:4]  1234                 mlxlink
 * "Bin 3": {"values": ["[3]", "1234"]}    mlxlink --json, on any number of lines
 */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/cli.h"
#include "common/lines.h"
#include "histogram.h"

enum {
    MAX_BINS = 2 * BINS,
    LIMIT_BYTES = 16 << 20
};

static const char separators[] = " :=|,;\"'{}[]";

struct reader {
    struct lines lines;
    struct port *ports;
    size_t count;
    uint64_t seen; /* the bins of the last port */
    unsigned long first_line;

    char name[sizeof((struct port *)0)->name]; /* these two are for the next port */
    int code;

    bool awaits_count, in_json; /* of this bin: */
    unsigned bin, first, last;

    unsigned columns[MAX_BINS], column_count; /* of a table with a row a port */
    bool commas_part_columns;
};

static void strip_colours(char *line)
{
    char *to = line;
    while (*line) {
        size_t length = line[0] == '\033' && line[1] == '[' ? 2 + strspn(line + 2, "0123456789;") : 0;
        if (length && line[length])
            line += length + 1;
        else
            *to++ = *line++;
    }
    *to = '\0';
}

/* Takes "BIN3" or "Bin 3". */
static bool take_label(struct reader *reader, char **cursor, unsigned *bin)
{
    if (strncasecmp(*cursor, "bin", 3) != 0)
        return false;
    char *digits = *cursor + 3 + strspn(*cursor + 3, " _");
    if (!isdigit((unsigned char)*digits))
        return false;
    unsigned long number = strtoul(digits, cursor, 10);
    if (number >= MAX_BINS)
        lines_refuse(&reader->lines, "there is no bin %.20s: a codeword has at most 15 corrections", digits);
    *bin = (unsigned)number;
    return true;
}

/* Steps over separators, and over a range such as [3] or [3:4], which it gives to the bin that awaits its count. */
static bool more_words(struct reader *reader, char **cursor)
{
    for (; **cursor && strchr(separators, **cursor); ++*cursor) {
        reader->in_json |= **cursor == '{' && reader->awaits_count;
        if (**cursor != '[' || !isdigit((unsigned char)(*cursor)[1]) || !reader->awaits_count)
            continue;
        unsigned long first = strtoul(*cursor + 1, cursor, 10);
        unsigned long last = **cursor == ':' ? strtoul(*cursor + 1, cursor, 10) : first;
        if (**cursor != ']' || last < first || first >= MAX_BINS)
            lines_refuse(&reader->lines, "the range of bin %u is not like [3] or [3:4]", reader->bin);
        reader->first = (unsigned)first;
        reader->last = last < MAX_BINS ? (unsigned)last : MAX_BINS - 1;
    }
    return **cursor != '\0';
}

static bool is_group_of_thousands(const char *text) { return text[0] == ',' && strspn(text + 1, "0123456789") == 3; }

/* Copies the next word, less the commas of 1,234,567. */
static void take_word(char **cursor, char word[64], bool commas_part)
{
    size_t length = 0, digits = strspn(*cursor, "0123456789");
    bool grouped = digits >= 1 && digits <= 3 && !commas_part;
    for (; **cursor && (!strchr(separators, **cursor) || (grouped && is_group_of_thousands(*cursor))); ++*cursor)
        if (**cursor != ',' && length < 63)
            word[length++] = **cursor;
    word[length] = '\0';
}

/* A switch prints N/A for a bin that it lacks, and a spreadsheet 7.89E+10 for a large count. */
static bool parse_count(const char *word, uint64_t *count)
{
    double real;
    *count = 0;
    errno = 0;
    if (!word[strspn(word, "0123456789")]) {
        *count = strtoull(word, NULL, 10);
        return !errno;
    }
    if (strpbrk(word, "eE") && parse_real(word, &real) && real >= 0 && real < 0x1p64 && real == floor(real)) {
        *count = (uint64_t)real;
        return true;
    }
    return !strcasecmp(word, "N/A");
}

static void end_port(struct reader *reader)
{
    if (reader->seen & (reader->seen + 1))
        cli_refuse("%s: line %lu: this histogram lacks bin %d", reader->lines.name, reader->first_line,
                   __builtin_ctzll(~reader->seen));
    reader->seen = 0;
}

/* A bin that comes again starts another port. */
static void add_bin(struct reader *reader, unsigned bin, unsigned first, unsigned last, const char *word)
{
    uint64_t count;
    if (!parse_count(word, &count))
        lines_refuse(&reader->lines, "the count of bin %u is '%s', not a whole number below 2^64", bin, word);
    if (reader->seen >> bin & 1)
        end_port(reader);
    if (!reader->seen) {
        if (reader->count == MAX_PORTS)
            lines_refuse(&reader->lines, "more than %d histograms", MAX_PORTS);
        struct port *port = &reader->ports[reader->count++];
        *port = (struct port){.code = reader->code};
        reader->first_line = reader->lines.number;
        if (*reader->name)
            memcpy(port->name, reader->name, sizeof port->name);
        else
            snprintf(port->name, sizeof port->name, "histogram at line %lu", reader->lines.number);
        reader->name[0] = '\0';
        reader->code = -1;
    }
    struct port *port = &reader->ports[reader->count - 1];
    reader->seen |= (uint64_t)1 << bin;
    port->bins[first] += count;
    port->has_ranges |= last > first && count;
    port->last_bin = last > port->last_bin ? last : port->last_bin;
}

/* A line of two labels or more, with no counts. */
static bool take_header(struct reader *reader, char *cursor)
{
    unsigned columns[MAX_BINS], count = 0;
    bool has_commas = strchr(cursor, ',');
    char word[64];
    while (!reader->awaits_count && more_words(reader, &cursor) && count < MAX_BINS) {
        if (take_label(reader, &cursor, &columns[count])) {
            count++;
            continue;
        }
        take_word(&cursor, word, true);
        if (count && isdigit((unsigned char)*word))
            return false;
    }
    if (count < 2)
        return false;
    memcpy(reader->columns, columns, count * sizeof columns[0]);
    reader->column_count = count;
    reader->commas_part_columns = has_commas;
    return true;
}

/* Under such a header: a name, and a count for each column. */
static bool take_row(struct reader *reader, char *line)
{
    char words[MAX_BINS + 2][64], *cursor = line;
    unsigned count = 0, numbers = 0;
    for (; count < MAX_BINS + 2 && more_words(reader, &cursor); count++) {
        bool quoted = cursor > line && cursor[-1] == '"';
        take_word(&cursor, words[count], reader->commas_part_columns && !quoted);
        numbers += isdigit((unsigned char)*words[count]) || !strcasecmp(words[count], "N/A");
    }
    if (numbers < 2 || 2 * numbers <= count)
        return false;
    if (count != reader->column_count && count != reader->column_count + 1)
        lines_refuse(&reader->lines, "%u counts under %u bins", numbers, reader->column_count);
    unsigned named = count - reader->column_count;
    end_port(reader);
    snprintf(reader->name, sizeof reader->name, "%.47s", named ? words[0] : "");
    for (unsigned i = 0; i < reader->column_count; i++)
        add_bin(reader, reader->columns[i], reader->columns[i], reader->columns[i], words[named + i]);
    return true;
}

static void take_bins(struct reader *reader, char *cursor)
{
    char word[64], before[64] = "";
    for (bool after_count = false; more_words(reader, &cursor); memcpy(before, word, sizeof word)) {
        if (!reader->awaits_count && take_label(reader, &cursor, &reader->bin)) {
            reader->first = reader->last = reader->bin;
            reader->awaits_count = true;
            reader->in_json = after_count = false;
            reader->column_count = 0;
            word[0] = '\0';
            continue;
        }
        take_word(&cursor, word, false);
        if (after_count && isdigit((unsigned char)*word))
            lines_refuse(&reader->lines, "bin %u has more than one count", reader->bin);
        after_count = reader->awaits_count && strcmp(word, "values") != 0;
        if (after_count) {
            add_bin(reader, reader->bin, reader->first, reader->last, word);
            reader->awaits_count = false;
        } else if ((!strncasecmp(word, "Ethernet", 8) && isdigit((unsigned char)word[8])) || !strcmp(before, "-d")) {
            snprintf(reader->name, sizeof reader->name, "%.47s", word);
        }
    }
    if (reader->awaits_count && !reader->in_json)
        lines_refuse(&reader->lines, "bin %u has no count", reader->bin);
}

/* mlxlink names the code in its row "FEC", which JSON puts after the histogram. */
static void take_code(struct reader *reader, const char *line)
{
    const char *const sizes[] = {"(544,514)", "(528,514)", "(272,25", "(271,257)"};
    struct port *last = reader->count ? &reader->ports[reader->count - 1] : NULL;
    bool is_for_last = reader->in_json && last && last->code < 0 && !strstr(line, "\"result\"");
    for (int code = 0; code < 4; code++)
        if (strstr(line, sizes[code]))
            *(is_for_last ? &last->code : &reader->code) = code;
}

size_t ports_read(struct port ports[MAX_PORTS], const char *path)
{
    struct reader reader = {.ports = ports, .code = -1};
    lines_open(&reader.lines, path, LIMIT_BYTES);
    for (char *line; (line = lines_next_raw(&reader.lines));) {
        strip_colours(line);
        if (line[0] == '#' || !strncmp(line, "//", 2))
            continue;
        take_code(&reader, line);
        if (!take_header(&reader, line) &&
            !(reader.column_count && !strcasestr(line, "bin") && take_row(&reader, line)))
            take_bins(&reader, line);
    }
    if (reader.awaits_count)
        lines_refuse(&reader.lines, "bin %u has no count", reader.bin);
    end_port(&reader);
    if (!reader.count)
        cli_refuse("%s has no FEC histogram: rows such as 'BIN0 1234' or 'Bin 0 : [0] 1234'", reader.lines.name);
    lines_close(&reader.lines);
    return reader.count;
}
