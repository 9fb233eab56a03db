/* Runs a program, whose main is compiled as program_main, on seeded mutations of a text file. Each run is a child
 * process, since a reader refuses by exiting. Any status but 0, 1 and 2 fails, and leaves its input in "mutant".
 *
 *     mutate SEED RUNS FILE ARGUMENT...     one of which is "mutant"
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../examples/common/rng.h"

#undef main
int program_main(int argc, char **argv);

static char original[1 << 15], text[1 << 17];
static size_t length;

static void splice_in(size_t at, size_t removed, const char *added, size_t added_bytes)
{
    removed = removed < length - at ? removed : length - at;
    memmove(text + at + added_bytes, text + at + removed, length - at - removed);
    memcpy(text + at, added, added_bytes);
    length += added_bytes - removed;
    text[length] = '\0';
}

static void mutate(struct rng *rng, size_t original_bytes)
{
    static const char *const tokens[] = {"0",  "1", "2",  "255", "256", "65535", "4294967296", "-1", "1e308", "nan",
                                         "0x", "",  "\"", "'",   "[",   "]",     "{",          "}",  ",",     "-",
                                         "\n", " ", "\\", "=",   ":",   "@",     "*",          "/*"};
    const char *token = tokens[rng_below(rng, sizeof tokens / sizeof *tokens)];
    size_t at = rng_below(rng, (uint32_t)length + 1), from = rng_below(rng, (uint32_t)original_bytes);
    switch (rng_below(rng, 6)) {
    case 0: splice_in(at, rng_below(rng, 3), token, strlen(token)); break;
    case 1: splice_in(at, strcspn(text + at, "\n"), "", 0); break;
    case 2: splice_in(at, rng_below(rng, 8) ? rng_below(rng, 200) : length, "", 0); break;
    case 3:
        from += strcspn(original + from, "\n");
        splice_in(at + strcspn(text + at, "\n"), 0, original + from,
                  original[from] ? 1 + strcspn(original + from + 1, "\n") : 0);
        break;
    default:
        at += strcspn(text + at, "0123456789");
        token = tokens[rng_below(rng, 12)];
        splice_in(at, strspn(text + at, "0123456789"), token, strlen(token));
    }
}

int main(int argc, char **argv)
{
    FILE *file = argc > 4 ? fopen(argv[3], "r") : NULL;
    size_t original_bytes = file ? fread(original, 1, sizeof original - 1, file) : 0;
    if (!original_bytes || fclose(file))
        return 2;
    struct rng rng = {strtoull(argv[1], NULL, 10)};
    unsigned long accepted = 0, runs = strtoul(argv[2], NULL, 10);
    for (unsigned long run = 0; run < runs; run++) {
        memcpy(text, original, (length = original_bytes) + 1);
        for (uint32_t edits = run ? 1 + rng_below(&rng, 3) : 0; edits; edits--)
            mutate(&rng, original_bytes);
        file = fopen("mutant", "w");
        if (!file || fwrite(text, 1, length, file) != length || fclose(file))
            return 2;
        if (fork() == 0) {
            alarm(120);
            _exit(freopen("/dev/null", "w", stdout) && freopen("said", "w", stderr) ? program_main(argc - 3, argv + 3)
                                                                                    : 3);
        }
        int status;
        if (wait(&status) < 0 || !WIFEXITED(status) ||
            WEXITSTATUS(status) > (run ? 2 : 1)) /* the file itself is good */
            return 1;
        accepted += WEXITSTATUS(status) < 2;
    }
    printf("%s: %lu of %lu accepted\n", strrchr(argv[3], '/') + 1, accepted, runs);
    return 0;
}
