#include "words.h"

#include <string.h>

static bool starts_comment(const char *text)
{
    return *text == '#' || (text[0] == '/' && (text[1] == '/' || text[1] == '*'));
}

static bool find_word(struct words *words)
{
    for (;;) {
        if ((!words->rest || !*words->rest) && !(words->rest = lines_next_raw(words->lines))) {
            if (words->in_comment)
                lines_refuse(words->lines, "the file ends inside a comment");
            return false;
        }
        char *rest = words->rest + strspn(words->rest, " ");
        if (words->in_comment) {
            char *end = strstr(rest, "*/");
            words->in_comment = !end;
            words->rest = end ? end + 2 : NULL;
        } else if (starts_comment(rest)) {
            words->in_comment = *rest == '/' && rest[1] == '*';
            words->rest = words->in_comment ? rest + 2 : NULL;
        } else {
            words->rest = rest;
            if (*rest)
                return true;
        }
    }
}

const char *words_peek(struct words *words)
{
    if (words->has_next)
        return words->next;
    if (!find_word(words))
        return NULL;
    const char *word = words->rest;
    size_t length = 1;
    while (!strchr(":{}", *word) && !strchr(" :{}", word[length]) && !starts_comment(word + length))
        length++;
    if (length >= WORD_BYTES)
        lines_refuse(words->lines, "a word is over the limit of %d bytes", WORD_BYTES - 1);
    memcpy(words->next, word, length);
    words->next[length] = '\0';
    words->rest += length;
    words->has_next = true;
    return words->next;
}

bool words_skip(struct words *words, const char *word)
{
    if (!words_peek(words) || strcmp(words->next, word) != 0)
        return false;
    words->has_next = false;
    return true;
}

char *words_take(struct words *words, const char *name)
{
    if (!words_peek(words))
        lines_refuse(words->lines, "the file ends where %s should be", name);
    words->has_next = false;
    return memcpy(words->last, words->next, strlen(words->next) + 1);
}

uint64_t words_count(struct words *words, const char *name, double lowest, double highest)
{
    const char *word = words_take(words, name);
    return value_count(words_where(words), name, word, lowest, highest);
}

void words_expect(struct words *words, const char *word)
{
    if (strcmp(words_take(words, word), word) != 0)
        lines_refuse(words->lines, "expected '%s', not '%.40s'", word, words->last);
}
