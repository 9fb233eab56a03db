/* A file as a stream of words, wherever its lines end. Each of : { } is a word, and comments are as in C, or after #.
 */
#ifndef FABRICSIM_WORDS_H
#define FABRICSIM_WORDS_H

#include "common/values.h"

enum {
    WORD_BYTES = 256
};

struct words {
    struct lines *lines;
    char *rest; /* of the line */
    bool in_comment, has_next;
    char next[WORD_BYTES], last[WORD_BYTES];
};

/* The next word, which stays the next; NULL at the end. */
const char *words_peek(struct words *words);
/* Steps over the next word if it is this one. */
bool words_skip(struct words *words, const char *word);

/* These refuse the end of the file, as lacking `name`. A word lasts until another is taken. */
char *words_take(struct words *words, const char *name);
uint64_t words_count(struct words *words, const char *name, double lowest, double highest);
void words_expect(struct words *words, const char *word);

static inline struct where words_where(const struct words *words) { return (struct where){.lines = words->lines}; }

#endif
