#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *program_name = "twill";
static const char *help_text;
static char **next, **end;
static bool options_ended, installed, in_passes;
static const char *given[128];
static size_t given_count;

void cli_start(const char *program, const char *help, int argc, char **argv)
{
    const char *slash = argc > 0 ? strrchr(argv[0], '/') : NULL;
    installed = argc > 0 && strncmp(slash ? slash + 1 : argv[0], "twill-", 6) == 0;
    program_name = program;
    help_text = help;
    next = argv + 1;
    end = argv + argc;
    options_ended = false;
    given_count = 0;
}

void cli_expect_passes(void) { in_passes = true; }

static bool next_is(const char *name) { return next < end && !options_ended && !strcmp(*next, name); }

/* An installed tool is called twill-NAME, where its help says "examples/run NAME". */
static void print_help(void)
{
    static const char runner[] = "examples/run ";
    const char *rest = help_text;
    for (const char *found; installed && (found = strstr(rest, runner)); rest = found + strlen(runner))
        printf("%.*stwill-", (int)(found - rest), rest);
    fputs(rest, stdout);
}

bool cli_more(void)
{
    if (next_is("-h") || next_is("--help")) {
        print_help();
        exit(cli_finish(EXIT_SUCCESS));
    }
    cli_flag("--", &options_ended);
    return next < end;
}

bool cli_given(const char *name)
{
    for (size_t i = 0; i < given_count; i++)
        if (!strcmp(given[i], name))
            return true;
    return false;
}

static bool note_given(const char *name)
{
    if (!cli_given(name) && given_count < sizeof given / sizeof *given)
        given[given_count++] = name;
    return true;
}

void cli_warn_unless(bool has_effect, const char *name, const char *reason)
{
    if (!has_effect && cli_given(name))
        cli_warn("%s has no effect: %s", name, reason);
}

bool cli_flag(const char *name, bool *value)
{
    if (!next_is(name))
        return false;
    next++;
    return *value = note_given(name);
}

bool cli_repeatable(const char *name, const char **value)
{
    size_t length = strlen(name);
    if (next_is(name)) {
        if (++next == end)
            cli_refuse("%s needs a value", name);
        *value = *next++;
        return note_given(name);
    }
    if (next == end || options_ended || strncmp(*next, name, length) != 0 || (*next)[length] != '=')
        return false;
    *value = *next++ + length + 1;
    return note_given(name);
}

bool cli_text(const char *name, const char **value)
{
    bool is_repeated = cli_given(name);
    if (!cli_repeatable(name, value))
        return false;
    if (is_repeated)
        cli_warn("%s is given again, and only the last counts: %s", name, *value);
    return true;
}

bool cli_unsigned(const char *name, uint64_t *value, uint64_t lowest, uint64_t highest)
{
    const char *text;
    if (!cli_text(name, &text))
        return false;
    if (!parse_unsigned(text, value) || *value < lowest || *value > highest)
        cli_refuse("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", name, lowest, highest, text);
    return true;
}

bool cli_real(const char *name, double *value, double lowest, double highest)
{
    const char *text;
    if (!cli_text(name, &text))
        return false;
    if (!parse_real(text, value) || *value < lowest || *value > highest)
        cli_refuse("%s takes a number from %g to %g, not '%s'", name, lowest, highest, text);
    return true;
}

void cli_operand(const char **value)
{
    if (!options_ended && (*next)[0] == '-' && (*next)[1])
        cli_refuse("unknown option %s (--help lists the options)", *next);
    if (!value || *value)
        cli_refuse("unexpected argument '%s' (--help shows the usage)", *next);
    *value = *next++;
}

bool parse_unsigned(const char *text, uint64_t *value)
{
    char *rest;
    if (!isdigit((unsigned char)text[0]))
        return false;
    errno = 0;
    *value = strtoull(text, &rest, text[0] == '0' && tolower((unsigned char)text[1]) == 'x' ? 16 : 10);
    return !errno && !*rest;
}

bool parse_real(const char *text, double *value)
{
    char *rest;
    *value = strtod(text, &rest);
    return rest != text && !*rest && isfinite(*value);
}

#define COMPLAIN(format) \
    do { \
        va_list arguments; \
        va_start(arguments, format); \
        fflush(stdout); \
        fprintf(stderr, "%s: ", program_name); \
        vfprintf(stderr, format, arguments); \
        fputc('\n', stderr); \
        va_end(arguments); \
    } while (0)

static bool was_said(const char *message)
{
    static char **said;
    static size_t count;
    for (size_t i = 0; i < count; i++)
        if (!strcmp(said[i], message))
            return true;
    said = cli_resize(said, count + 1, sizeof *said);
    said[count++] = memcpy(cli_alloc(strlen(message) + 1, 1), message, strlen(message));
    return false;
}

void cli_warn(const char *format, ...)
{
    if (in_passes) {
        char message[512];
        va_list values;
        va_start(values, format);
        vsnprintf(message, sizeof message, format, values);
        va_end(values);
        if (was_said(message))
            return;
    }
    COMPLAIN(format);
}

void cli_refuse(const char *format, ...)
{
    COMPLAIN(format);
    exit(EXIT_BAD_INPUT);
}

void cli_fail(const char *format, ...)
{
    COMPLAIN(format);
    exit(EXIT_CHECK_FAILED);
}

/* Devices and pipes are left out: they keep nothing that could be lost. */
static void note_file(const char *path, bool is_output)
{
    static struct noted {
        dev_t device;
        ino_t inode;
        bool is_output;
    } * noted;
    static size_t count;
    struct stat status;
    bool is_standard = !strcmp(path, "-");
    if ((is_standard ? fstat(is_output ? STDOUT_FILENO : STDIN_FILENO, &status) : stat(path, &status)) ||
        !S_ISREG(status.st_mode))
        return;
    for (size_t i = 0; i < count; i++) {
        if (noted[i].device != status.st_dev || noted[i].inode != status.st_ino)
            continue;
        if (noted[i].is_output == is_output)
            return;
        cli_refuse("%s: the output would replace an input", !is_standard ? path
                                                            : is_output  ? "standard output"
                                                                         : "standard input");
    }
    noted = cli_resize(noted, count + 1, sizeof *noted);
    noted[count++] = (struct noted){status.st_dev, status.st_ino, is_output};
}

void cli_note_input(const char *path) { note_file(path, false); }
void cli_note_output(const char *path) { note_file(path, true); }

void cli_refuse_compressed(FILE *file, const char *name)
{
    static const struct {
        const char *magic, *format, *command;
    } known[] = {{"\x1f\x8b", "gzip", "gzip -dc"},
                 {"\xfd"
                  "7zXZ",
                  "xz", "xz -dc"},
                 {"\x28\xb5\x2f\xfd", "zstd", "zstd -dc"},
                 {"BZh91AY", "bzip2", "bzip2 -dc"},
                 {"\x04\x22\x4d\x18", "lz4", "lz4 -dc"},
                 {"PK\x03\x04", "zip", "unzip -p"}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        const char *magic = known[i].magic;
        int bytes[8], count = 0;
        bool matches = true;
        while (matches && magic[count] && (bytes[count] = getc(file)) != EOF) {
            /* After BZh comes any block size. */
            matches = bytes[count] == (unsigned char)magic[count] || (magic[count] == '9' && isdigit(bytes[count]));
            count++;
        }
        if (matches && !magic[count])
            cli_refuse("%s: compressed with %s; undo that with `%s FILE`, whose output can be read as -", name,
                       known[i].format, known[i].command);
        while (count)
            ungetc(bytes[--count], file);
    }
}

FILE *cli_open(const char *path)
{
    cli_note_input(path);
    FILE *file = strcmp(path, "-") != 0 ? fopen(path, "rb") : stdin;
    struct stat status;
    if (!file || fstat(fileno(file), &status))
        cli_refuse("%s: %s", path, strerror(errno));
    if (S_ISDIR(status.st_mode))
        cli_refuse("%s: %s", path, strerror(EISDIR));
    if (in_passes && (file == stdin || S_ISFIFO(status.st_mode)))
        cli_refuse("%s can be read only once, and each run needs it: save it in a file",
                   file == stdin ? "standard input" : path);
    return file;
}

static void *granted(void *memory, size_t count, size_t size)
{
    if (!memory)
        cli_refuse("not enough memory for %.0f MB more", (double)count * (double)size / 1e6);
    return memory;
}

void *cli_alloc(size_t count, size_t size) { return granted(calloc(count ? count : 1, size ? size : 1), count, size); }

void *cli_resize(void *memory, size_t count, size_t size)
{
    size_t bytes;
    return granted(__builtin_mul_overflow(count, size, &bytes) ? NULL : realloc(memory, bytes ? bytes : 1), count,
                   size);
}

int cli_finish(int status)
{
    if (fflush(stdout) || ferror(stdout))
        cli_refuse("standard output: %s", strerror(errno));
    return status;
}
