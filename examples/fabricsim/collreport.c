#include "collreport.h"

#include <stdlib.h>

#include "common/cli.h"
#include "common/outfile.h"
#include "common/plot.h"

enum {
    PLOT_HEIGHT = 340,
    PLOTTED_RUNS = 5
};

static const char caveat[] = "a model of the wires, not a run of nccl-tests: no launches, protocols or copies "
                             "(see --message-us)";

static bool is_shown(const struct study *study, uint32_t job)
{
    return job < study->traffic->job_count && study->traffic->jobs[job].start_ps != ON_TRIGGER;
}

static double algbw(const struct job_result *job)
{
    return (double)twill_coll_algbw_bps(job->coll.config, ELEMENT_BYTES, job->duration_ps / 1000) / 8e9;
}

static double busbw(const struct job_result *job)
{
    return (double)twill_coll_busbw_bps(job->coll.config, ELEMENT_BYTES, job->duration_ps / 1000) / 8e9;
}

static void write_name(FILE *file, const struct twill_coll_plan *plan)
{
    fprintf(file, "%s by %s on %u ranks", twill_coll_operation_name(plan->config.operation),
            twill_coll_algorithm_name(plan->config.algorithm), plan->config.ranks);
    if (twill_coll_plan_channels(plan) > 1)
        fprintf(file, " in %u channels", twill_coll_plan_channels(plan));
    if (twill_coll_plan_trees(plan) > 1)
        fprintf(file, " and %u trees", twill_coll_plan_trees(plan));
}

void collreport_write_text(FILE *file, const struct study *study, size_t first, size_t end)
{
    for (const struct results *results = study->results + first; results < study->results + end; results++) {
        for (uint32_t i = 0; is_shown(study, i); i++) {
            const struct job_result *job = &results->jobs[i];
            fprintf(file, "%-12s ", end - first > 1 ? results->model->name : "Collective");
            write_name(file, &job->coll);
            if (job->done)
                fprintf(file, ": time %.2f us  busbw %.2f GB/s  algbw %.2f GB/s  model %.2f us  sent %.6g MB a rank\n",
                        (double)job->duration_ps / 1e6, busbw(job), algbw(job), (double)job->model_ns / 1000,
                        (double)job->sent_bytes / 1e6 / job->coll.config.ranks);
            else
                fputs(": not finished\n", file);
        }
    }
    if (is_shown(study, 0))
        fprintf(file, "Note         %s\n", caveat);
}

static void write_row(FILE *file, const struct results *results, const struct job_result *job)
{
    fputs(job->done ? "<tr><td>" : "<tr class=\"failed\"><td>", file);
    write_name(file, &job->coll);
    fputs("</td><td>", file);
    write_xml_text(file, results->model->name);
    if (job->done)
        fprintf(file, "</td><td><b>%.2f</b></td><td><b>%.2f</b></td><td>%.2f</td><td>%.2f</td></tr>\n",
                (double)job->duration_ps / 1e6, busbw(job), algbw(job), (double)job->model_ns / 1000);
    else
        fputs("</td><td colspan=\"4\">not finished</td></tr>\n", file);
}

struct curve {
    double us[PROGRESS_POINTS + 1], percent[PROGRESS_POINTS + 1];
    char name[64];
};

/* Where both curves rise at once, the tiers overlap. */
static void draw_progress(FILE *file, const struct study *study)
{
    static const char *const tiers[] = {"across the network", "inside its server"};
    struct curve *curves = cli_alloc(2 * (size_t)PLOTTED_RUNS, sizeof *curves);
    struct plot_series series[2 * PLOTTED_RUNS];
    size_t count = 0;
    for (size_t run = 0; run < study->count && run < PLOTTED_RUNS; run++) {
        for (size_t inside = 0; inside < 2; inside++) {
            const struct job_progress *progress = &study->results[run].first_job[inside];
            struct curve *curve = &curves[count];
            if (!progress->messages)
                continue;
            const double total_bytes = (double)progress->points[progress->count - 1].bytes;
            curve->us[0] = (double)progress->start_ps / 1e6;
            for (uint32_t i = 0; i < progress->count; i++) {
                curve->us[i + 1] = (double)progress->points[i].time_ps / 1e6;
                curve->percent[i + 1] = 100 * (double)progress->points[i].bytes / total_bytes;
            }
            snprintf(curve->name, sizeof curve->name, "%s%s%.3g MB %s",
                     study->count > 1 ? study->results[run].model->name : "", study->count > 1 ? ", " : "",
                     total_bytes / 1e6, tiers[inside]);
            series[count++] = (struct plot_series){.name = curve->name,
                                                   .x = curve->us,
                                                   .y = curve->percent,
                                                   .count = progress->count + 1,
                                                   .style = inside ? PLOT_DASHED : PLOT_LINE,
                                                   .colour = (unsigned)run};
        }
    }
    if (count)
        plot_write(file,
                   &(struct plot){is_shown(study, 1) ? "Sent by rank 0 of the first collective" : "Sent by rank 0",
                                  {.label = "microseconds"},
                                  {.label = "%"},
                                  series,
                                  count,
                                  PLOT_HEIGHT});
    free(curves);
}

void collreport_write_html(FILE *file, const struct study *study)
{
    if (!is_shown(study, 0))
        return;
    fputs("<div class=\"wide\"><table class=\"figures\">\n<tr><th>collective</th><th>algorithm</th><th>time us</th>"
          "<th>busbw GB/s</th><th>algbw GB/s</th><th>cost model us</th></tr>\n",
          file);
    for (uint32_t i = 0; is_shown(study, i); i++)
        for (size_t run = 0; run < study->count; run++)
            write_row(file, &study->results[run], &study->results[run].jobs[i]);
    fprintf(file, "</table></div>\n<p>This is %s.</p>\n<div class=\"plots\">\n", caveat);
    draw_progress(file, study);
    fputs("</div>\n", file);
}
