/* Options, errors and exit statuses, the same in every program.
 *
 *     cli_start("name", help, argc, argv);
 *     while (cli_more())
 *         if (!cli_unsigned("--seed", &seed, 0, UINT64_MAX) && !cli_text("-o", &out))
 *             cli_operand(&file);
 */
#ifndef EXAMPLES_COMMON_CLI_H
#define EXAMPLES_COMMON_CLI_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum {
    EXIT_CHECK_FAILED = 1,
    EXIT_BAD_INPUT = 2
};

void cli_start(const char *program, const char *help, int argc, char **argv);

/* For a program that calls cli_start and reads its inputs many times. From now on each warning is given once, and an
 * input that cannot be read again is refused. */
void cli_expect_passes(void);

/* Is an argument left? Answers -h and --help, and steps over "--". */
bool cli_more(void);

/* Each takes the next argument if it is this option, as "NAME VALUE" or "NAME=VALUE", and refuses a bad value. */
bool cli_flag(const char *name, bool *value);
bool cli_text(const char *name, const char **value);
bool cli_unsigned(const char *name, uint64_t *value, uint64_t lowest, uint64_t highest);
bool cli_real(const char *name, double *value, double lowest, double highest);

/* Of the options above, only the last of a name counts, and a repeated one draws a warning. This one may come often. */
bool cli_repeatable(const char *name, const char **value);

/* Whether the option was given. If it was, and `has_effect` is false, the second warns and says why not. */
bool cli_given(const char *name);
void cli_warn_unless(bool has_effect, const char *name, const char *reason);

/* Takes the next argument into *value. Refuses an unknown option, and a surplus one: value is NULL or *value is set. */
void cli_operand(const char **value);

/* Whole strings only. Unsigned numbers are decimal, or hex after 0x; real ones are finite. */
bool parse_unsigned(const char *text, uint64_t *value);
bool parse_real(const char *text, double *value);

/* Print "PROGRAM: message" on standard error. cli_refuse then exits with 2, and cli_fail with 1. */
__attribute__((format(printf, 1, 2))) void cli_warn(const char *format, ...);
__attribute__((format(printf, 1, 2), noreturn)) void cli_refuse(const char *format, ...);
__attribute__((format(printf, 1, 2), noreturn)) void cli_fail(const char *format, ...);

/* Opens a file, or standard input for "-", or refuses with the cause. */
FILE *cli_open(const char *path);

/* No file is both read and written, by any name or link. cli_open and outfile_open note theirs; the later one refuses.
 */
void cli_note_input(const char *path);
void cli_note_output(const char *path);

/* Refuses a file that begins as a compressed one does, with the command that undoes that. Nothing is taken from it. */
void cli_refuse_compressed(FILE *file, const char *name);

/* Zeroed memory, and realloc; both refuse when there is not enough. */
void *cli_alloc(size_t count, size_t size);
void *cli_resize(void *memory, size_t count, size_t size);

/* For `return cli_finish(status)`: refuses if standard output could not be written. */
int cli_finish(int status);

#endif
