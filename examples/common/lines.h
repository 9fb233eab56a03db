/* Reads text as people save it: UTF-8 or UTF-16, with or without a byte-order mark, and with any line end. Tabs and
 * no-break spaces become spaces. */
#ifndef EXAMPLES_COMMON_LINES_H
#define EXAMPLES_COMMON_LINES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum {
    LINES_LONGEST = 1 << 20
};

struct lines {
    const char *name;     /* for messages */
    unsigned long number; /* of the last line read, from 1 */
    FILE *file;
    char *text;
    uint64_t bytes, limit_bytes;
    enum {
        LINES_UTF8,
        LINES_UTF16_LOW_FIRST,
        LINES_UTF16_HIGH_FIRST
    } encoding;
    bool after_return;
};

/* Opens a file or "-". Input over limit_bytes is refused; 0 means no limit. */
void lines_open(struct lines *lines, const char *path, uint64_t limit_bytes);
void lines_close(struct lines *lines);

/* The next line without outer spaces, which the caller may change until the next call. NULL at the end. */
char *lines_next_raw(struct lines *lines);
/* The same, less blank lines and comments (from # or // on). */
char *lines_next(struct lines *lines);

/* Does that to a raw line, which may leave it empty. */
char *lines_cut_comment(char *line);

/* Cuts the next word from *cursor. NULL when none is left. */
char *lines_word(char **cursor);

/* Prints "PROGRAM: FILE: line N: message" and exits with 2. */
__attribute__((format(printf, 2, 3), noreturn)) void lines_refuse(const struct lines *lines, const char *format, ...);

#endif
