#include "outfile.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

enum {
    MOST_OPEN = 16
};

static struct outfile {
    FILE *file;
    char *path;
    char *temporary; /* beside path; NULL when the bytes are spooled for a stream */
} outfiles[MOST_OPEN];

static void remove_temporaries(void)
{
    for (int i = 0; i < MOST_OPEN; i++)
        if (outfiles[i].temporary)
            unlink(outfiles[i].temporary);
}

static void on_fatal_signal(int number)
{
    remove_temporaries();
    signal(number, SIG_DFL);
    raise(number);
}

static void clean_up_at_the_end(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ};
    static bool arranged;
    if (arranged)
        return;
    arranged = true;
    atexit(remove_temporaries);
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        struct sigaction action;
        if (!sigaction(fatal[i], NULL, &action) && action.sa_handler == SIG_DFL) {
            action.sa_handler = on_fatal_signal;
            sigaction(fatal[i], &action, NULL);
        }
    }
}

static struct outfile *find(const FILE *file)
{
    for (int i = 0; i < MOST_OPEN; i++)
        if (outfiles[i].file == file)
            return &outfiles[i];
    cli_refuse("more than %d output files", MOST_OPEN);
}

/* Devices are left out, so that with /dev/null for both, the report does not move to standard error. */
bool outfile_is_stdout(const char *path)
{
    struct stat named, standard;
    if (!strcmp(path, "-") || !strcmp(path, "/dev/stdout"))
        return true;
    return !stat(path, &named) && !fstat(STDOUT_FILENO, &standard) && !S_ISCHR(named.st_mode) &&
           named.st_dev == standard.st_dev && named.st_ino == standard.st_ino;
}

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static FILE *open_beside(struct outfile *out, mode_t mode)
{
    size_t bytes = strlen(out->path) + sizeof "twill-XXXXXX";
    char *name = cli_alloc(bytes, 1);
    snprintf(name, bytes, "%.*stwill-XXXXXX", (int)(last_part(out->path) - out->path), out->path);
    out->temporary = name;
    int descriptor = mkstemp(name);
    return descriptor < 0 || fchmod(descriptor, mode) ? NULL : fdopen(descriptor, "wb");
}

/* Two names of one file differ at most in the way to their folder, where a temporary of the first now lies. */
static bool is_open_already(const struct outfile *out)
{
    int folder_bytes = (int)(last_part(out->path) - out->path);
    for (const struct outfile *other = outfiles; other < outfiles + MOST_OPEN; other++) {
        if (other == out || !other->temporary || strcmp(last_part(other->path), last_part(out->path)) != 0)
            continue;
        char beside[PATH_MAX];
        snprintf(beside, sizeof beside, "%.*s%s", folder_bytes, out->path, last_part(other->temporary));
        if (!access(beside, F_OK))
            return true;
    }
    return false;
}

FILE *outfile_open(const char *path)
{
    struct outfile *out = find(NULL);
    struct stat status;
    bool exists = !outfile_is_stdout(path) && !stat(path, &status);
    if (!*path)
        cli_refuse("the name of an output file is empty");
    if (!exists && !outfile_is_stdout(path) && !lstat(path, &status))
        cli_refuse("%s: a symbolic link that leads nowhere", path);
    if (exists && (S_ISDIR(status.st_mode) || access(path, W_OK)))
        cli_refuse("%s: %s", path, strerror(S_ISDIR(status.st_mode) ? EISDIR : errno));
    cli_note_output(path);
    clean_up_at_the_end();

    bool stream = outfile_is_stdout(path) || (exists && !S_ISREG(status.st_mode));
    mode_t mask = umask(0);
    umask(mask);
    out->path = exists && !stream ? realpath(path, NULL) : strdup(path); /* a link keeps pointing at the new bytes */
    if (out->path && !stream && is_open_already(out))
        cli_refuse("%s: named for two outputs", path);
    if (out->path)
        out->file = stream ? tmpfile() : open_beside(out, exists ? status.st_mode & 0777 : 0666 & ~mask);
    if (!out->file)
        cli_refuse("%s: %s", path, strerror(errno));
    return out->file;
}

static bool pour(FILE *spool, const char *path)
{
    FILE *stream = outfile_is_stdout(path) ? stdout : fopen(path, "wb");
    if (!stream)
        return false;
    char buffer[1 << 16];
    rewind(spool);
    for (size_t bytes; (bytes = fread(buffer, 1, sizeof buffer, spool)) > 0;)
        if (fwrite(buffer, 1, bytes, stream) != bytes)
            return false;
    return !ferror(spool) && !(stream == stdout ? fflush(stream) : fclose(stream));
}

void outfile_commit(FILE *file)
{
    struct outfile *out = find(file);
    if (fflush(file) || ferror(file) ||
        (out->temporary ? fsync(fileno(file)) || rename(out->temporary, out->path) : !pour(file, out->path)))
        cli_refuse("%s: %s", out->path, strerror(errno));
    outfile_discard(file);
}

void outfile_discard(FILE *file)
{
    struct outfile *out = find(file), was = *out;
    if (was.temporary)
        unlink(was.temporary);
    *out = (struct outfile){0};
    fclose(file);
    free(was.path);
    free(was.temporary);
}

/* The length of the UTF-8 sequence that starts here, or 0 if there is none that XML allows. */
static int sequence_bytes(const unsigned char *text)
{
    static const uint32_t lowest[] = {0, 0x20, 0x80, 0x800, 0x10000};
    int bytes = *text < 0x80 ? 1 : *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : *text < 0xf8 ? 4 : 0;
    uint32_t code = bytes == 1 ? *text : *text & 0x7fu >> bytes;
    for (int i = 1; i < bytes; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fu);
    }
    bool forbidden = code < lowest[bytes] || code > 0x10ffff || code >> 11 == 0x1b || code >> 1 == 0x7fff;
    return forbidden ? 0 : bytes;
}

void write_xml_text(FILE *file, const char *text)
{
    while (*text) {
        int bytes = *text == '\n' ? 1 : sequence_bytes((const unsigned char *)text);
        if (strchr("<>&\"'", *text))
            fprintf(file, "&#%d;", *text);
        else if (bytes)
            fwrite(text, 1, (size_t)bytes, file);
        else
            fputc('?', file);
        text += bytes ? bytes : 1;
    }
}

void write_json_text(FILE *file, const char *text)
{
    fputc('"', file);
    while (*text) {
        int bytes = sequence_bytes((const unsigned char *)text);
        if (*text == '"' || *text == '\\')
            fputc('\\', file);
        if (bytes)
            fwrite(text, 1, (size_t)bytes, file);
        else
            fprintf(file, "\\u%04x", (unsigned char)*text < ' ' ? (unsigned)*text : 0xfffdu);
        text += bytes ? bytes : 1;
    }
    fputc('"', file);
}

static bool opens_formula(const char *cell)
{
    cell += strspn(cell, " \"");
    return *cell && strchr("=+-@\t\r", *cell);
}

/* A spreadsheet may trim spaces, and may split at semicolons whatever the quotes say. */
void write_csv_text(FILE *file, const char *text)
{
    if (!opens_formula(text) && !strpbrk(text, ",;\"\r\n")) {
        fputs(text, file);
        return;
    }
    fputc('"', file);
    for (const char *at = text; *at; at++) {
        if ((at == text || at[-1] == ';') && opens_formula(at))
            fputc('\'', file);
        if (*at == '"')
            fputc('"', file);
        fputc(*at, file);
    }
    fputc('"', file);
}
