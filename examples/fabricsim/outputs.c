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

/* OUT.csv becomes OUT.POINT.ALGORITHM.csv, with either part only where it is needed. The caller frees it. */
static char *own_path(const char *path, size_t point, const char *algorithm)
{
    if ((!point && !algorithm) || is_discarded(path))
        return copy_text(path);
    if (is_stream(path))
        cli_refuse("%s, which %s cannot take",
                   point ? "the points of a sweep write a file each" : "several algorithms write a CSV file each",
                   outfile_is_stdout(path) ? "standard output" : path);
    char number[32] = "";
    if (point)
        snprintf(number, sizeof number, ".%zu", point);
    const char *dot = strrchr(path, '.');
    int stem = (int)(dot && !strchr(dot, '/') ? (size_t)(dot - path) : strlen(path));
    char *name = cli_alloc(strlen(path) + strlen(number) + (algorithm ? strlen(algorithm) : 0) + 2, 1);
    sprintf(name, "%.*s%s%s%s%s", stem, path, number, algorithm ? "." : "", algorithm ? algorithm : "", path + stem);
    char *colon = algorithm ? strchr(name + stem, ':') : NULL;
    if (colon)
        *colon = '-';
    return name;
}

static char *csv_path(const char *path, const struct models *models, size_t index)
{
    const struct model *model = &models->items[index];
    return own_path(path, model->options->sweep_point, models->count > 1 ? model->name : NULL);
}

static FILE *open_and_free(char *path)
{
    FILE *file = outfile_open(path);
    free(path);
    return file;
}

static void note_and_free(char *path)
{
    cli_note_output(path);
    free(path);
}

FILE *outputs_open_csv(const char *path, const struct models *models, size_t index)
{
    return path ? open_and_free(csv_path(path, models, index)) : NULL;
}

FILE *outputs_open_page(const struct options *options)
{
    return options->report_path ? open_and_free(own_path(options->report_path, options->sweep_point, NULL)) : NULL;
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

/* The first `for_each_algorithm` paths are the CSV files of one run. */
struct paths {
    const char *items[8];
    size_t for_each_algorithm, count;
};

static struct paths paths_of(const struct options *options)
{
    return (struct paths){{options->flows_path, options->trace_path, options->ports_path, options->timeline_path,
                           options->report_path, options->csv_path, options->json_path},
                          4,
                          7};
}

void outputs_check(const struct options *options, const struct models *models)
{
    const struct paths paths = paths_of(options);
    note_controllers(options);
    for (size_t i = 0; i < paths.count; i++)
        for (size_t j = 0; j < i; j++)
            if (go_to_one_place(paths.items[i], paths.items[j]))
                cli_refuse("two outputs would both go to %s", paths.items[j]);
    for (size_t i = 0; i < paths.for_each_algorithm; i++)
        for (size_t index = 0; paths.items[i] && index < models->count; index++)
            note_and_free(csv_path(paths.items[i], models, index));
    if (options->report_path)
        note_and_free(own_path(options->report_path, options->sweep_point, NULL));
}

FILE *outputs_summary_stream(const struct options *options)
{
    const struct paths paths = paths_of(options);
    for (size_t i = 0; i < paths.count; i++)
        if (paths.items[i] && outfile_is_stdout(paths.items[i]))
            return stderr;
    return stdout;
}
