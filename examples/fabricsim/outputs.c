#include "outputs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/cli.h"
#include "common/outfile.h"
#include "common/values.h"

static bool is_discarded(const char *path) { return !strcmp(path, "/dev/null"); }

static bool is_stream(const char *path)
{
    struct stat status;
    return outfile_is_stdout(path) || (!stat(path, &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

/* The caller frees it. */
static char *csv_path(const char *path, const struct models *models, size_t index)
{
    if (models->count == 1 || is_discarded(path))
        return copy_text(path);
    if (is_stream(path))
        cli_refuse("several algorithms write a CSV file each, which %s cannot take",
                   outfile_is_stdout(path) ? "standard output" : path);
    const char *algorithm = models->items[index].name, *dot = strrchr(path, '.');
    int stem = (int)(dot && !strchr(dot, '/') ? (size_t)(dot - path) : strlen(path));
    char *name = cli_alloc(strlen(path) + strlen(algorithm) + 2, 1);
    sprintf(name, "%.*s.%s%s", stem, path, algorithm, path + stem);
    char *colon = strchr(name + stem, ':');
    if (colon)
        *colon = '-';
    return name;
}

FILE *outputs_open_csv(const char *path, const struct models *models, size_t index)
{
    if (!path)
        return NULL;
    char *name = csv_path(path, models, index);
    FILE *file = outfile_open(name);
    free(name);
    return file;
}

/* The other inputs have been read by now, but a controller's file went to the compiler. */
static void note_controllers(const struct options *options)
{
    char *copy = copy_text(options->algorithms);
    for (char *rest = copy; rest;) {
        char *name = strsep(&rest, ","), *file_end = strstr(name, ".c:");
        if (file_end)
            file_end[2] = '\0';
        if (strchr(name, '.'))
            cli_note_input(name);
    }
    free(copy);
}

static bool go_to_one_place(const char *a, const char *b)
{
    return a && b && !is_discarded(a) && (!strcmp(a, b) || (outfile_is_stdout(a) && outfile_is_stdout(b)));
}

void outputs_check(const struct options *options, const struct models *models)
{
    const char *csvs[] = {options->flows_path, options->trace_path, options->ports_path};
    note_controllers(options);
    for (size_t i = 0; i < sizeof csvs / sizeof *csvs; i++) {
        bool is_shared = go_to_one_place(csvs[i], options->report_path);
        for (size_t j = 0; j < i; j++)
            is_shared |= go_to_one_place(csvs[i], csvs[j]);
        if (is_shared)
            cli_refuse("two outputs would both go to %s", csvs[i]);
        for (size_t index = 0; csvs[i] && index < models->count; index++) {
            char *name = csv_path(csvs[i], models, index);
            cli_note_output(name); /* before the first run, and not after it */
            free(name);
        }
    }
}

FILE *outputs_summary_stream(const struct options *options)
{
    const char *paths[] = {options->flows_path, options->trace_path, options->ports_path, options->report_path};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++)
        if (paths[i] && outfile_is_stdout(paths[i]))
            return stderr;
    return stdout;
}
