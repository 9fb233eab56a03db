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
#include "unheeded.h"

static void commit(FILE *file)
{
    if (file)
        outfile_commit(file);
}

static void show_speed(const struct results *results, double seconds)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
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
    const clock_t began = clock();
    sim_run(results, &models->items[index], study->network, study->traffic, trace, ports);
    if (options->show_speed)
        show_speed(results, (double)(clock() - began + 1) / CLOCKS_PER_SEC);
    study->statistics[index] = statistics_of(results);
    if (flows)
        summary_write_flows(flows, study->network, results);
    commit(flows);
    commit(trace);
    commit(ports);
}

static bool run_study(struct study *study, const struct models *models, int argc, char **argv)
{
    outputs_check(study->options, models);
    FILE *summary = outputs_summary_stream(study->options);
    FILE *page = study->options->report_path ? outfile_open(study->options->report_path) : NULL;
    study->results = memory_alloc(study->count, sizeof *study->results, "its results");
    study->statistics = memory_alloc(study->count, sizeof *study->statistics, "its results");
    for (size_t i = 0; i < study->count; i++)
        run_one(study, models, i);

    summary_write_setting(summary, study);
    if (study->count == 1)
        summary_write_run(summary, study, 0);
    else
        summary_write_comparison(summary, study);
    if (page)
        page_write(page, study, argc, argv);
    commit(page);

    bool failed = false;
    for (size_t i = 0; i < study->count; i++) {
        failed |= run_failed(&study->results[i], &study->statistics[i]);
        statistics_free(&study->statistics[i]);
        memory_free(study->results[i].flows);
        memory_free(study->results[i].jobs);
        memory_free(study->results[i].deadlock);
    }
    memory_free(study->results);
    memory_free(study->statistics);
    return !failed;
}

int main(int argc, char **argv)
{
    struct options options;
    struct network network;
    struct traffic traffic;
    options_read(&options, argc, argv);
    memory_set_limit(options.memory_mb * 1000000);
    network_load(&network, &options);
    traffic_load(&traffic, &network, &options);
    struct models models = models_make(&options, &network, &traffic);
    unheeded_warn(&options, &network, &models);

    struct study study = {.options = &options, .network = &network, .traffic = &traffic, .count = models.count};
    bool passed = options.list_parameters || run_study(&study, &models, argc, argv);
    for (size_t i = 0; options.list_parameters && i < models.count; i++)
        parameters_print(&models.items[i]);

    models_free(&models);
    traffic_free(&traffic);
    network_free(&network);
    options_free(&options);
    return cli_finish(passed ? 0 : EXIT_CHECK_FAILED);
}
