#include "lines.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli.h"

static void check_size(const struct lines *lines, uint64_t bytes)
{
    if (lines->limit_bytes && bytes > lines->limit_bytes)
        cli_refuse("%s: larger than the limit of %g MiB", lines->name, (double)lines->limit_bytes / (1 << 20));
}

void lines_open(struct lines *lines, const char *path, uint64_t limit_bytes)
{
    *lines = (struct lines){.name = strcmp(path, "-") != 0 ? path : "standard input",
                            .file = cli_open(path),
                            .text = cli_alloc(LINES_LONGEST + 4, 1),
                            .limit_bytes = limit_bytes};
    struct stat status;
    if (!fstat(fileno(lines->file), &status) && S_ISREG(status.st_mode))
        check_size(lines, (uint64_t)status.st_size);

    cli_refuse_compressed(lines->file, lines->name);
    /* Neither byte of a UTF-16 mark can occur in UTF-8. */
    int first = getc(lines->file);
    if (first != 0xff && first != 0xfe)
        ungetc(first, lines->file);
    else if (getc(lines->file) == (first ^ 1))
        lines->encoding = first == 0xff ? LINES_UTF16_LOW_FIRST : LINES_UTF16_HIGH_FIRST;
    else
        cli_refuse("%s: not a text file", lines->name);
}

void lines_close(struct lines *lines)
{
    if (lines->file != stdin)
        fclose(lines->file);
    free(lines->text);
    lines->text = NULL;
}

/* A byte of UTF-8, a unit of UTF-16, or EOF. */
static int next_unit(struct lines *lines)
{
    int first = getc_unlocked(lines->file);
    if (first == EOF && ferror(lines->file))
        cli_refuse("%s: %s", lines->name, strerror(errno));
    if (first == EOF || lines->encoding == LINES_UTF8)
        return first;
    int second = getc_unlocked(lines->file);
    if (second == EOF)
        cli_refuse("%s: ends in the middle of a UTF-16 character", lines->name);
    return lines->encoding == LINES_UTF16_LOW_FIRST ? second << 8 | first : first << 8 | second;
}

static char *append_utf8(char *to, int unit)
{
    if (unit >= 0xd800 && unit < 0xe000)
        unit = 0xfffd; /* half of a pair: no name in these formats needs one */
    if (unit >= 0x800)
        *to++ = (char)(0xe0 | unit >> 12);
    *to++ = (char)(unit >= 0x800 ? 0x80 | (unit >> 6 & 0x3f) : 0xc0 | unit >> 6);
    *to++ = (char)(0x80 | (unit & 0x3f));
    return to;
}

/* Also drops byte-order marks inside the text, which joining files leaves there, and a terminal's colour codes. */
static void plain_spaces(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (*from == '\xef' && !strncmp(from, "\xef\xbb\xbf", 3)) {
            from += 2;
        } else if (*from == '\033' && from[1] == '[' && from[2 + strspn(from + 2, "0123456789;")]) {
            from += 2 + strspn(from + 2, "0123456789;");
        } else if (*from == '\xc2' && from[1] == '\xa0') {
            *to++ = ' ';
            from++;
        } else {
            *to++ = (char)(strchr("\t\f\v\x1a", *from) ? ' ' : *from);
        }
    }
    *to = '\0';
}

static char *trim(char *text)
{
    text += strspn(text, " ");
    for (char *last = text + strlen(text); last > text && last[-1] == ' ';)
        *--last = '\0';
    return text;
}

char *lines_next_raw(struct lines *lines)
{
    int unit = next_unit(lines);
    if (unit == '\n' && lines->after_return)
        unit = next_unit(lines);
    if (unit == EOF)
        return NULL;
    lines->number++;

    char *to = lines->text;
    for (; unit != EOF && unit != '\n' && unit != '\r'; unit = next_unit(lines)) {
        if (!unit)
            lines_refuse(lines, "a zero byte: this is not text, or is UTF-16 without a byte-order mark");
        if (to - lines->text >= LINES_LONGEST)
            lines_refuse(lines, "longer than the limit of %d bytes", LINES_LONGEST);
        if (unit < 0x80 || lines->encoding == LINES_UTF8)
            *to++ = (char)unit;
        else
            to = append_utf8(to, unit);
    }
    *to = '\0';
    lines->after_return = unit == '\r';
    lines->bytes += (uint64_t)(to - lines->text) + 1;
    check_size(lines, lines->bytes);
    plain_spaces(lines->text);
    return trim(lines->text);
}

char *lines_cut_comment(char *line)
{
    line[strcspn(line, "#")] = '\0';
    char *slashes = strstr(line, "//");
    if (slashes)
        *slashes = '\0';
    return trim(line);
}

char *lines_next(struct lines *lines)
{
    for (char *line; (line = lines_next_raw(lines));)
        if (*lines_cut_comment(line))
            return line;
    return NULL;
}

char *lines_word(char **cursor)
{
    char *word = *cursor + strspn(*cursor, " ");
    *cursor = word + strcspn(word, " ");
    if (**cursor)
        *(*cursor)++ = '\0';
    return *word ? word : NULL;
}

void lines_refuse(const struct lines *lines, const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cli_refuse("%s: line %lu: %s", lines->name, lines->number, message);
}
