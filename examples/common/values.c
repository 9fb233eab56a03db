#include "values.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli.h"

void refuse_at(struct where where, const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (where.lines)
        lines_refuse(where.lines, "%s", message);
    cli_refuse("%s %s: %s", where.option, where.value, message);
}

double value_in_units(struct where where, const char *name, const char *text, const struct unit *units)
{
    if (!text || !*text)
        refuse_at(where, "%s is missing", name);
    char *suffix;
    double number = strtod(text, &suffix);
    if (suffix == text || !isfinite(number))
        refuse_at(where, "%s is '%.40s', which is not a number", name, text);
    for (const struct unit *unit = units; unit->suffix; unit++)
        if (!strcasecmp(suffix, unit->suffix))
            return number * unit->scale;
    if (*units->suffix)
        refuse_at(where, "%s is '%.40s', and needs a unit such as %s", name, text, units->suffix);
    refuse_at(where, "%s is '%.40s', which is not a number", name, text);
}

static double in_range(struct where where, const char *name, double value, double lowest, double highest)
{
    if (value < lowest || value > highest)
        refuse_at(where, "%s is %.15g, and must be from %.15g to %.15g", name, value, lowest, highest);
    return value;
}

double value_real(struct where where, const char *name, const char *text, double lowest, double highest)
{
    static const struct unit none[] = {{"", 1}, {NULL, 0}};
    return in_range(where, name, value_in_units(where, name, text, none), lowest, highest);
}

uint64_t value_count(struct where where, const char *name, const char *text, double lowest, double highest)
{
    static const struct unit units[] = {
        {"", 1},        {"B", 1},        {"k", 1e3},     {"kB", 1e3},     {"M", 1e6},     {"MB", 1e6},
        {"G", 1e9},     {"GB", 1e9},     {"T", 1e12},    {"TB", 1e12},    {"Ki", 0x1p10}, {"KiB", 0x1p10},
        {"Mi", 0x1p20}, {"MiB", 0x1p20}, {"Gi", 0x1p30}, {"GiB", 0x1p30}, {NULL, 0},
    };
    double value = in_range(where, name, value_in_units(where, name, text, units), lowest, highest);
    if (fabs(value - round(value)) > 1e-15 * value)
        refuse_at(where, "%s is '%.40s', which is not a whole number", name, text);
    return (uint64_t)round(value);
}

unsigned value_choice(struct where where, const char *text, const char *const *choices)
{
    char list[400] = "";
    for (unsigned i = 0; choices[i]; i++) {
        if (!strcasecmp(text, choices[i]))
            return i;
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", i ? ", " : "", choices[i]);
    }
    refuse_at(where, "'%.40s' is not one of %s", text, list);
}

size_t split_words(char *line, char **words, size_t room)
{
    size_t count = 0;
    for (char *word; (word = lines_word(&line)) != NULL; count++)
        if (count < room)
            words[count] = word;
    return count;
}

char *copy_text(const char *text) { return memcpy(cli_alloc(strlen(text) + 1, 1), text, strlen(text)); }

char *copy_name(const char *text, size_t length)
{
    char *name = cli_alloc(length + 1, 1);
    for (size_t i = 0; i < length; i++)
        name[i] = (char)(iscntrl((unsigned char)text[i]) ? '?' : text[i]);
    return name;
}
