#include "sweep.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/cli.h"

/* In the values of these a comma has a meaning of its own, or may be part of a file's name. */
static const char *const kept_whole[] = {"--topology", "--link",     "--fail",  "--qos",   "--cc",    "--matrix",
                                         "--traffic",  "--workload", "--flows", "--trace", "--ports", "--report",
                                         "--watch",    "--timeline", "--csv",   "--json",  NULL};

struct points {
    struct sweep_point *items;
    size_t count;
};

/* An option with its value, if it has one. */
struct word {
    char *name, *value;
    int length; /* in arguments */
};

__attribute__((format(printf, 2, 3))) static char *keep(struct sweep *sweep, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        cli_refuse("not enough memory for the sweep");
    sweep->texts = cli_resize(sweep->texts, sweep->text_count + 1, sizeof *sweep->texts);
    return sweep->texts[sweep->text_count++] = text;
}

static int name_length(struct word word) { return (int)strcspn(word.name, "="); }

static bool is_named(struct word word, const char *name)
{
    return strlen(name) == (size_t)name_length(word) && !strncmp(word.name, name, strlen(name));
}

static bool is_kept_whole(struct word word)
{
    const char *const *name = kept_whole;
    while (*name && !is_named(word, *name))
        name++;
    return *name != NULL;
}

static bool is_marker(const char *text)
{
    return !strcmp(text, "--either") || !strcmp(text, "--or") || !strcmp(text, "--end");
}

static struct word word_at(const struct sweep_point *point, int at)
{
    struct word word = {point->argv[at], NULL, 1};
    char *equals = strchr(word.name, '='), *next = at + 1 < point->argc ? point->argv[at + 1] : NULL;
    if (strncmp(word.name, "--", 2) != 0 || is_marker(word.name))
        return word;
    if (equals)
        word.value = equals + 1;
    else if (next && (strncmp(next, "--", 2) != 0 || is_kept_whole(word)))
        word = (struct word){word.name, next, 2};
    return word;
}

static size_t axis_named(struct sweep *sweep, const char *name)
{
    for (size_t axis = 0; axis < sweep->axis_count; axis++)
        if (!strcmp(sweep->axes[axis], name))
            return axis;
    if (sweep->axis_count == SWEEP_MAX_AXES)
        cli_refuse("a sweep varies at most %d things", SWEEP_MAX_AXES);
    sweep->axes[sweep->axis_count] = name;
    return sweep->axis_count++;
}

/* Adds a copy of the point, with `count` other arguments in place of those from `first` up to `end`. */
static struct sweep_point *add_variant(struct points *points, const struct sweep_point *point, int first, int end,
                                       char **others, int count)
{
    if (points->count == SWEEP_MAX_POINTS)
        cli_refuse("a sweep has at most %d points", SWEEP_MAX_POINTS);
    points->items = cli_resize(points->items, points->count + 1, sizeof *points->items);
    struct sweep_point *variant = &points->items[points->count++];
    *variant = *point;
    variant->argc += count - (end - first);
    variant->argv = cli_alloc((size_t)variant->argc + 1, sizeof *variant->argv);
    for (int i = 0; i < variant->argc; i++)
        variant->argv[i] = i < first           ? point->argv[i]
                           : i < first + count ? others[i - first]
                                               : point->argv[i - first - count + end];
    return variant;
}

/* "--topology rail:32 --pxn" reads "topology=rail:32 pxn", which no spreadsheet takes for a formula. */
static const char *describe(struct sweep *sweep, const struct sweep_point *point, int first, int end)
{
    const char *text = "";
    for (int at = first; at < end; at += word_at(point, at).length) {
        struct word word = word_at(point, at);
        if (is_named(word, "--csv") || is_named(word, "--json"))
            cli_refuse("%s is for the whole sweep, so it cannot follow --either", word.name);
        text = keep(sweep, "%s%s%s%s%s", text, *text ? " " : "", word.name + strspn(word.name, "-"),
                    word.length == 2 ? "=" : "", word.length == 2 ? word.value : "");
    }
    return *text ? text : "default";
}

static int next_marker(const struct sweep_point *point, int at)
{
    while (at < point->argc && !is_marker(point->argv[at]))
        at += word_at(point, at).length;
    if (at == point->argc || !strcmp(point->argv[at], "--either"))
        cli_refuse("--either lacks its --end");
    return at;
}

static void split_alternatives(struct sweep *sweep, struct points *points, const struct sweep_point *point, int first)
{
    if (strcmp(point->argv[first], "--either") != 0)
        cli_refuse("%s has no --either before it", point->argv[first]);
    int last = next_marker(point, first + 1);
    if (!strcmp(point->argv[last], "--end"))
        cli_refuse("--either needs an --or before its --end");
    while (strcmp(point->argv[last], "--end") != 0)
        last = next_marker(point, last + 1);

    size_t axis = axis_named(sweep, "either");
    for (int number = 2; point->values[axis]; number++)
        axis = axis_named(sweep, keep(sweep, "either_%d", number));
    for (int start = first + 1, end; start <= last; start = end + 1) {
        end = next_marker(point, start);
        add_variant(points, point, first, last + 1, point->argv + start, end - start)->values[axis] =
            describe(sweep, point, start, end);
    }
}

/* The part of the value that is a list, or NULL. */
static const char *list_of(struct word word)
{
    if (!word.value || is_kept_whole(word))
        return NULL;
    const char *equals = is_named(word, "--set") ? strchr(word.value, '=') : NULL;
    const char *list = equals ? equals + 1 : word.value;
    return strchr(list, ',') || strstr(list, "..") ? list : NULL;
}

/* How many values an item stands for. Those of FIRST..LAST begin at *first. */
static uint64_t count_values(struct sweep *sweep, struct word word, const char *item, uint64_t *first)
{
    const char *dots = strstr(item, "..");
    uint64_t last;
    if (!*item)
        cli_refuse("%.*s %s: the list has an empty value", name_length(word), word.name, word.value);
    if (item[0] == '0' && isdigit((unsigned char)item[1]))
        cli_refuse("%.*s %s: a comma parts the values of a sweep, and not thousands", name_length(word), word.name,
                   word.value);
    if (!dots)
        return 1;
    if (!parse_unsigned(keep(sweep, "%.*s", (int)(dots - item), item), first) || !parse_unsigned(dots + 2, &last) ||
        last < *first || last - *first >= SWEEP_MAX_POINTS)
        cli_refuse("%.*s %s: FIRST..LAST takes whole numbers that rise, and at most %d of them", name_length(word),
                   word.name, word.value, SWEEP_MAX_POINTS);
    return last - *first + 1;
}

static void split_list(struct sweep *sweep, struct points *points, const struct sweep_point *point, int at)
{
    const struct word word = word_at(point, at);
    const int prefix = (int)(list_of(word) - word.value); /* the NAME= of --set */
    char *option = keep(sweep, "%.*s", name_length(word), word.name);
    char *name = prefix ? keep(sweep, "%.*s", prefix - 1, word.value) : keep(sweep, "%s", option + 2);
    for (char *dash; (dash = strchr(name, '-'));)
        *dash = '_';
    size_t axis = axis_named(sweep, name);

    for (char *rest = keep(sweep, "%s", list_of(word)); rest;) {
        const char *item = strsep(&rest, ",");
        uint64_t first = 0, count = count_values(sweep, word, item, &first);
        for (uint64_t i = 0; i < count; i++) {
            const char *value = strstr(item, "..") ? keep(sweep, "%" PRIu64, first + i) : item;
            char *plain[] = {option, keep(sweep, "%.*s%s", prefix, word.value, value)};
            add_variant(points, point, at, at + word.length, plain, 2)->values[axis] = value;
        }
    }
}

/* Adds the variants of the first thing that varies, and returns true; or else adds the point as it is. */
static bool split(struct sweep *sweep, struct points *points, const struct sweep_point *point)
{
    for (int at = 1; at < point->argc; at += word_at(point, at).length) {
        if (is_marker(point->argv[at]) || list_of(word_at(point, at))) {
            (is_marker(point->argv[at]) ? split_alternatives : split_list)(sweep, points, point, at);
            return true;
        }
    }
    add_variant(points, point, 0, 0, point->argv, 0);
    return false;
}

static void free_points(struct sweep *sweep)
{
    for (size_t i = 0; i < sweep->count; i++)
        free(sweep->points[i].argv);
    free(sweep->points);
}

void sweep_expand(struct sweep *sweep, int argc, char **argv)
{
    *sweep = (struct sweep){0};
    struct points points = {0};
    bool varies = split(sweep, &points, &(struct sweep_point){.argc = argc, .argv = argv});
    for (;;) {
        free_points(sweep);
        sweep->points = points.items;
        sweep->count = points.count;
        if (!varies)
            return;
        points = (struct points){0};
        varies = false;
        for (size_t i = 0; i < sweep->count; i++)
            varies |= split(sweep, &points, &sweep->points[i]);
    }
}

void sweep_free(struct sweep *sweep)
{
    free_points(sweep);
    for (size_t i = 0; i < sweep->text_count; i++)
        free(sweep->texts[i]);
    free(sweep->texts);
}
