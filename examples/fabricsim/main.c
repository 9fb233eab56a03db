/* A packet-level simulator made of twill's headers. docs/fabricsim.md has the model, and what each file does. */
#include <sys/resource.h>
#include <time.h>

#include "common/cli.h"
#include "common/outfile.h"
#include "memory.h"
#include "outputs.h"
#include "page.h"
#include "parameters.h"
#include "sim.h"
#include "stepreport.h"
#include "table.h"
#include "unheeded.h"

/* All that one plain command line describes. */
struct scene {
    struct options options;
    struct network network;
    struct traffic traffic;
    struct models models;
};

static void commit(FILE *file)
{
    if (file)
        outfile_commit(file);
}

static void show_speed(const struct results *results, double seconds)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    if (results->model->options->by_flows) {
        cli_warn("%.3f CPU seconds, %.1f MB at the peak", seconds, (double)usage.ru_maxrss * 1024 / 1e6);
        return;
    }
    cli_warn("%s: %.3f CPU seconds, %.0f data packets a second, %.1f ns a hop, %.1f MB at the peak",
             results->model->name, seconds, (double)results->totals.data_packets / seconds,
             1e9 * seconds / (double)results->totals.hops, (double)usage.ru_maxrss * 1024 / 1e6);
}

static void run_one(struct study *study, const struct models *models, size_t index)
{
    const struct options *options = study->options;
    struct results *results = &study->results[index];
    FILE *flows = outputs_open_csv(options->flows_path, models, index);
    FILE *trace = outputs_open_csv(options->trace_path, models, index);
    FILE *ports = outputs_open_csv(options->ports_path, models, index);
    FILE *timeline = outputs_open_csv(options->timeline_path, models, index);
    const clock_t began = clock();
    sim_run(results, &models->items[index], study->network, study->traffic, trace, ports);
    if (options->show_speed)
        show_speed(results, (double)(clock() - began + 1) / CLOCKS_PER_SEC);
    study->statistics[index] = statistics_of(results);
    if (flows)
        summary_write_flows(flows, study->network, results);
    if (timeline)
        stepreport_write_csv(timeline, results);
    commit(flows);
    commit(timeline);
    commit(trace);
    commit(ports);
}

static void write_summary(FILE *file, const struct study *study)
{
    summary_write_setting(file, study);
    if (study->count == 1)
        summary_write_run(file, study, 0);
    else
        summary_write_comparison(file, study);
}

static bool run_study(struct study *study, const struct models *models, struct table *table, size_t point)
{
    FILE *page = outputs_open_page(study->options);
    study->results = memory_alloc(study->count, sizeof *study->results, "its results");
    study->statistics = memory_alloc(study->count, sizeof *study->statistics, "its results");
    for (size_t i = 0; i < study->count; i++) {
        run_one(study, models, i);
        table_add(table, point, study, i);
    }

    if (!study->options->sweep_point)
        write_summary(outputs_summary_stream(study->options), study);
    if (page)
        page_write(page, study, table->sweep->points[point].argc, table->sweep->points[point].argv);
    commit(page);

    bool failed = false;
    for (size_t i = 0; i < study->count; i++) {
        failed |= run_failed(&study->results[i], &study->statistics[i]);
        statistics_free(&study->statistics[i]);
        memory_free(study->results[i].flows);
        memory_free(study->results[i].jobs);
        memory_free(study->results[i].workload);
        memory_free(study->results[i].deadlock);
    }
    memory_free(study->results);
    memory_free(study->statistics);
    return !failed;
}

static void scene_load(struct scene *scene, const struct sweep *sweep, size_t point)
{
    struct options *options = &scene->options;
    options_read(options, sweep->points[point].argc, sweep->points[point].argv);
    options->sweep_point = sweep->count > 1 ? point + 1 : 0;
    memory_set_limit(options->memory_mb * 1000000);
    network_load(&scene->network, options);
    traffic_load(&scene->traffic, &scene->network, options);
    scene->models = models_make(options, &scene->network, &scene->traffic);
    unheeded_warn(options, &scene->network, &scene->traffic, &scene->models);
    if (!options->list_parameters)
        outputs_check(options, &scene->models);
}

static void scene_free(struct scene *scene)
{
    models_free(&scene->models);
    traffic_free(&scene->traffic);
    network_free(&scene->network);
    options_free(&scene->options);
}

/* A bad value at the last point is refused now, and not hours into the sweep. */
static void check_points(const struct sweep *sweep)
{
    cli_expect_passes();
    for (size_t point = 0; point < sweep->count; point++) {
        struct scene scene;
        scene_load(&scene, sweep, point);
        scene_free(&scene);
    }
}

static void list_parameters(const struct scene *scene, const struct sweep *sweep, size_t point)
{
    for (size_t axis = 0; axis < sweep->axis_count; axis++)
        if (sweep->points[point].values[axis])
            printf("point %zu: %s %s\n", point + 1, sweep->axes[axis], sweep->points[point].values[axis]);
    for (size_t i = 0; i < scene->models.count; i++)
        parameters_print(&scene->models.items[i]);
}

int main(int argc, char **argv)
{
    struct sweep sweep;
    struct table table = {0};
    cli_start("fabricsim", "", argc, argv); /* for the name in a refusal */
    sweep_expand(&sweep, argc, argv);
    if (sweep.count > 1)
        check_points(&sweep);

    bool passed = true;
    for (size_t point = 0; point < sweep.count; point++) {
        struct scene scene;
        scene_load(&scene, &sweep, point);
        const struct options *options = &scene.options;
        struct study study = {
            .options = options, .network = &scene.network, .traffic = &scene.traffic, .count = scene.models.count};
        if (!options->list_parameters && !table.sweep)
            table_open(&table, &sweep, options, sweep.count > 1 ? outputs_summary_stream(options) : NULL);
        if (options->list_parameters)
            list_parameters(&scene, &sweep, point);
        else
            passed &= run_study(&study, &scene.models, &table, point);
        scene_free(&scene);
    }
    table_commit(&table);
    sweep_free(&sweep);
    return cli_finish(passed ? 0 : EXIT_CHECK_FAILED);
}
