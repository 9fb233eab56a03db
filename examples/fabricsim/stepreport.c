#include "stepreport.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "tasks.h"

enum {
    LISTED_CALLS = 8,
    TEXT_ROWS = 8,
    TEXT_COLUMNS = 96,
    LEFT = 70,
    TOP = 56,
    WIDTH = 1000,
    COLUMNS = 500,
    ROW_HEIGHT = 26,
    LEVELS_A_PIXEL = 2
};

static const struct {
    const char *name, *colour;
} looks[ACTIVITIES] = {{"computing", "#2a7fc1"},
                       {"computing, communication hidden", "#7cc4a4"},
                       {"communication not hidden", "#e0602a"},
                       {"waiting for another rank", "#e6e8eb"}};

/* The unit that suits a time. */
static double unit_ps(uint64_t time_ps, const char **name)
{
    *name = time_ps >= 1000000000 ? "ms" : "us";
    return time_ps >= 1000000000 ? 1e9 : 1e6;
}

void stepreport_write_time(FILE *file, const struct results *results, const char *label)
{
    const struct workload_result *step = results->workload;
    if (!step)
        return;
    const char *name;
    const double unit = unit_ps(step->step_ps, &name);
    if (!step->done) {
        fprintf(file, "%-12s not finished after %.3f %s\n", label, (double)step->end_ps / unit, name);
        return;
    }
    fprintf(file, "%-12s time %.3f %s  computing %.3f  not-hidden %.3f (%.1f%%)  waiting %.3f  hidden %.3f\n", label,
            (double)step->step_ps / unit, name, (double)step->compute_ps / unit, (double)step->exposed_ps / unit,
            100 * (double)step->exposed_ps / fmax((double)step->step_ps, 1), (double)step->waiting_ps / unit,
            (double)step->hidden_ps / unit);
}

/* The same collective, on all the groups that run it. */
struct call {
    const struct job_result *first;
    double groups, runs, total_ps;
};

static bool is_same_call(const struct call *call, const struct job_result *job)
{
    const struct twill_coll_config *a = &call->first->coll.config, *b = &job->coll.config;
    return call->first->purpose == job->purpose && a->operation == b->operation && a->algorithm == b->algorithm &&
           a->count == b->count;
}

static void write_calls(FILE *file, const struct traffic *traffic, const struct results *results)
{
    struct call calls[LISTED_CALLS];
    size_t count = 0, left_out = 0;
    for (uint32_t job = 0; job < results->job_count; job++) {
        const struct job_result *result = &results->jobs[job];
        if (!result->purpose || !result->runs)
            continue;
        size_t i = 0;
        while (i < count && !is_same_call(&calls[i], result))
            i++;
        left_out += i == LISTED_CALLS;
        if (i == LISTED_CALLS)
            continue;
        if (i == count)
            calls[count++] = (struct call){.first = result};
        calls[i].groups++;
        calls[i].runs += (double)result->runs;
        calls[i].total_ps += (double)result->total_ps;
    }
    for (const struct call *call = calls; call < calls + count; call++) {
        const struct twill_coll_config *config = &call->first->coll.config;
        const bool in_blocks = config->operation != TWILL_COLL_ALL_REDUCE;
        const double mean_ps = call->total_ps / call->runs;
        fprintf(file, "%-12s %s %s of %.4g MB by %s on %u ranks: %.0f a step, mean %.1f us, busbw %.1f GB/s\n",
                call == calls ? "Collectives" : "", call->first->purpose, twill_coll_operation_name(config->operation),
                (double)config->count * ELEMENT_BYTES * (in_blocks ? config->ranks : 1) / 1e6,
                twill_coll_algorithm_name(config->algorithm), config->ranks,
                call->runs / call->groups / traffic->workload->steps, mean_ps / 1e6,
                (double)twill_coll_busbw_bps(*config, ELEMENT_BYTES, (uint64_t)(mean_ps / 1000)) / 8e9);
    }
    if (left_out)
        fprintf(file, "%-12s and others\n", "");
}

/* The shares of the activities in one of `columns` equal parts of the run. */
static void shares_in(double *shares, const struct workload_result *step, uint32_t row, int column, int columns)
{
    const struct timeline *timeline = &step->timeline;
    const double spans = (double)step->end_ps / (double)timeline->span_ps;
    const double from = spans * column / columns, to = spans * (column + 1) / columns;
    double sum = 0;
    for (int activity = 0; activity < ACTIVITIES; activity++) {
        shares[activity] = 0;
        for (int span = (int)from; span < to && span < TIMELINE_SPANS; span++)
            shares[activity] += (fmin(span + 1, to) - fmax(span, from)) * (double)timeline->rows[row][span][activity];
        sum += shares[activity];
    }
    for (int activity = 0; activity < ACTIVITIES; activity++)
        shares[activity] /= fmax(sum, 1e-9);
}

void stepreport_write_text(FILE *file, const struct traffic *traffic, const struct results *results)
{
    const struct workload_result *step = results->workload;
    if (!step)
        return;
    stepreport_write_time(file, results, "Step");
    write_calls(file, traffic, results);
    fputs("Timeline     mostly # computing, ~ communicating only, . waiting\n", file);
    const uint32_t rows = step->timeline.row_count;
    for (uint32_t row = 0; row < rows && step->end_ps; row += (rows + TEXT_ROWS - 1) / TEXT_ROWS) {
        fprintf(file, "  rank %-5u ", step->timeline.row_ranks[row]);
        for (int column = 0; column < TEXT_COLUMNS; column++) {
            double shares[ACTIVITIES];
            shares_in(shares, step, row, column, TEXT_COLUMNS);
            const bool computes = shares[COMPUTING] + shares[OVERLAPPED] >= fmax(shares[EXPOSED], shares[WAITING]);
            fputc(computes ? '#' : shares[EXPOSED] >= shares[WAITING] ? '~' : '.', file);
        }
        fputc('\n', file);
    }
}

/* The activities are stacked, so the topmost is drawn first, at the height of them all. The outlines go by relative
 * steps of whole columns and levels, which keeps the file small. */
static void draw_row(FILE *file, const struct workload_result *step, uint32_t row)
{
    const uint32_t bottom = TOP + (row + 1) * ROW_HEIGHT - 4;
    fprintf(file, "<text x=\"%d\" y=\"%u\" text-anchor=\"end\">rank %u</text>\n", LEFT - 8, bottom - 6,
            step->timeline.row_ranks[row]);
    fprintf(file, "<g transform=\"translate(%d %u) scale(%g %g)\">\n", LEFT, bottom, (double)WIDTH / COLUMNS,
            -1.0 / LEVELS_A_PIXEL);
    for (int activity = ACTIVITIES - 1; activity >= 0; activity--) {
        fprintf(file, "<path fill=\"%s\" d=\"M0 0", looks[activity].colour);
        for (long column = 0, last_column = 0, last_level = 0; column < COLUMNS; column++) {
            double shares[ACTIVITIES], height = 0;
            shares_in(shares, step, row, (int)column, COLUMNS);
            for (int below = 0; below <= activity; below++)
                height += shares[below] * (ROW_HEIGHT - 4);
            const long level = lround(LEVELS_A_PIXEL * height);
            if (level == last_level)
                continue;
            fprintf(file, "h%ldv%ld", column - last_column, level - last_level);
            last_column = column;
            last_level = level;
        }
        fprintf(file, "H%dV0z\"/>\n", COLUMNS);
    }
    fputs("</g>\n", file);
}

void stepreport_write_svg(FILE *file, const struct results *results)
{
    const struct workload_result *step = results->workload;
    if (!step || !step->end_ps)
        return;
    const uint32_t bottom = TOP + step->timeline.row_count * ROW_HEIGHT;
    fprintf(file,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %u\" font-family=\"sans-serif\" "
            "font-size=\"12\">\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
            "<text x=\"%d\" y=\"18\" font-size=\"15\" font-weight=\"bold\">Timeline</text>\n",
            LEFT + WIDTH + 30, bottom + 24, LEFT);
    for (size_t activity = 0, x = LEFT; activity < ACTIVITIES; x += 40 + 7 * strlen(looks[activity++].name))
        fprintf(file,
                "<rect x=\"%zu\" y=\"30\" width=\"12\" height=\"12\" fill=\"%s\"/><text x=\"%zu\" y=\"41\">%s</text>\n",
                x, looks[activity].colour, x + 18, looks[activity].name);
    for (uint32_t row = 0; row < step->timeline.row_count; row++)
        draw_row(file, step, row);
    const char *name;
    const double length = (double)step->end_ps / unit_ps(step->end_ps, &name),
                 power = pow(10, floor(log10(length / 2)));
    const double tick = length > 10 * power ? 2 * power : length > 4 * power ? power : power / 2;
    for (int i = 0; i * tick <= length; i++) {
        const double x = LEFT + WIDTH * i * tick / length;
        fprintf(
            file,
            "<path stroke=\"#555\" d=\"M%.1f %uv5\"/><text x=\"%.1f\" y=\"%u\" text-anchor=\"middle\">%g %s</text>\n",
            x, bottom - 2, x, bottom + 16, i * tick, name);
    }
    fputs("</svg>\n", file);
}

void stepreport_write_csv(FILE *file, const struct results *results)
{
    const struct workload_result *step = results->workload;
    fputs("rank,start_us,computing_us,hidden_us,not_hidden_us,waiting_us\n", file);
    for (uint32_t row = 0; step && row < step->timeline.row_count; row++) {
        for (uint64_t span = 0, span_ps = step->timeline.span_ps; span * span_ps < step->end_ps; span++) {
            const uint64_t *times_ps = step->timeline.rows[row][span];
            fprintf(file, "%u,%.6f,%.6f,%.6f,%.6f,%.6f\n", step->timeline.row_ranks[row],
                    (double)(span * span_ps) / 1e6, (double)(times_ps[COMPUTING] + times_ps[OVERLAPPED]) / 1e6,
                    (double)times_ps[OVERLAPPED] / 1e6, (double)times_ps[EXPOSED] / 1e6,
                    (double)times_ps[WAITING] / 1e6);
        }
    }
}
