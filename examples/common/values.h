/* Numbers and words inside an option or a line of a file. Each function refuses a bad one, after `where`. */
#ifndef EXAMPLES_COMMON_VALUES_H
#define EXAMPLES_COMMON_VALUES_H

#include "lines.h"

/* Either the last line read from a file, or the value of an option. */
struct where {
    const struct lines *lines;
    const char *option, *value;
};

struct unit {
    const char *suffix;
    double scale;
};

__attribute__((format(printf, 2, 3), noreturn)) void refuse_at(struct where where, const char *format, ...);

/* A number and one of the units, which end with a NULL suffix. `text` may be NULL, for a missing value. */
double value_in_units(struct where where, const char *name, const char *text, const struct unit *units);
double value_real(struct where where, const char *name, const char *text, double lowest, double highest);
/* Also takes 4e6, 4M, 4MB, 4Mi and 4MiB. */
uint64_t value_count(struct where where, const char *name, const char *text, double lowest, double highest);

/* The place of a word in a list that ends with NULL, in either letter case. */
unsigned value_choice(struct where where, const char *text, const char *const *choices);

/* Splits a line into at most `room` words, and returns how many it has in all. */
size_t split_words(char *line, char **words, size_t room);
char *copy_text(const char *text);
/* Control characters are replaced, so that a name is safe to print. */
char *copy_name(const char *text, size_t length);

#endif
