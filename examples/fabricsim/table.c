#include "table.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/outfile.h"
#include "tasks.h"

/* The terminal has room for a few columns, and which ones matter depends on the kind of run. */
enum {
    OF_FLOWS = 1,
    OF_COLLECTIVES = 2,
    OF_WORKLOAD = 4,
    OF_ALL = 7
};

enum {
    MAX_CELLS = 64 + SWEEP_MAX_AXES,
    NUMBER_WIDTH = 8,
    NAME_WIDTH = 13
};

struct cell {
    const char *name;
    const char *text; /* NULL for a figure that the run does not have */
    bool is_number;
    unsigned shown; /* on the terminal, for these kinds */
    int width;
    char digits[CELL_BYTES];
};

struct row {
    struct cell cells[MAX_CELLS];
    size_t count;
};

/* A column that the sweep varies is not given twice. */
static struct cell *add_text(struct row *row, const char *name, const char *text, unsigned shown, int width)
{
    struct cell *cell = row->cells;
    while (cell < row->cells + row->count && strcmp(cell->name, name) != 0)
        cell++;
    if (cell == row->cells + row->count)
        row->cells[row->count++] = (struct cell){.name = name, .shown = shown, .width = width};
    cell->text = text;
    cell->is_number = false;
    return cell;
}

static void add_count(struct row *row, const char *name, uint64_t count, unsigned shown)
{
    struct cell *cell = add_text(row, name, NULL, shown, 0);
    snprintf(cell->digits, sizeof cell->digits, "%" PRIu64, count);
    cell->text = cell->digits;
    cell->is_number = true;
}

static void add_real(struct row *row, const char *name, double value, int decimals, unsigned shown)
{
    struct cell *cell = add_text(row, name, NULL, shown, NUMBER_WIDTH);
    snprintf(cell->digits, sizeof cell->digits, "%.*f", decimals, value);
    cell->text = isfinite(value) ? cell->digits : NULL;
    cell->is_number = true;
}

/* As JSON spells them, without an exponent. */
static bool is_plain_number(const char *text)
{
    size_t whole = strspn(text, "0123456789");
    size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, "0123456789") : 0;
    return whole && (whole == 1 || text[0] != '0') && !text[whole + (fraction ? fraction + 1 : 0)];
}

static void add_point(struct row *row, const struct sweep *sweep, size_t point)
{
    add_count(row, "point", point + 1, OF_ALL);
    for (size_t axis = 0; axis < sweep->axis_count; axis++) {
        size_t width = 0;
        for (const struct sweep_point *other = sweep->points; other < sweep->points + sweep->count; other++)
            if (other->values[axis] && strlen(other->values[axis]) > width)
                width = strlen(other->values[axis]);
        const char *value = sweep->points[point].values[axis];
        add_text(row, sweep->axes[axis], value, OF_ALL, (int)width)->is_number = value && is_plain_number(value);
    }
}

static const char *status_of(const struct results *results, const struct statistics *statistics)
{
    if (results->deadlock)
        return "deadlock";
    if (run_failed(results, statistics))
        return statistics->abandoned ? "abandoned" : "unfinished";
    return results->reached_until ? "until" : "done";
}

static void add_setting(struct row *row, const struct model *model)
{
    add_text(row, "algorithm", model->name, OF_ALL, NAME_WIDTH);
    add_count(row, "seed", model->options->seed, 0);
    add_text(row, "overload", overload_names[model->overload], 0, 0);
    add_text(row, "routing", routing_names[model->routing], 0, 0);
    add_count(row, "payload_bytes", model->framing.payload_bytes, 0);
    add_count(row, "header_bytes", model->framing.header_bytes, 0);
}

/* Of several, the one that took longest; none while any is unfinished. */
static void add_collective(struct row *row, const struct results *results, const struct statistics *statistics)
{
    const struct job_result *slowest = NULL;
    for (uint32_t i = 0; i < results->job_count && !statistics->unfinished_jobs; i++)
        if (!slowest || results->jobs[i].duration_ps > slowest->duration_ps)
            slowest = &results->jobs[i];
    double us = NAN, algbw = NAN, busbw = NAN;
    if (slowest) {
        us = (double)slowest->duration_ps / 1e6;
        algbw = (double)twill_coll_algbw_bps(slowest->coll.config, ELEMENT_BYTES, slowest->duration_ps / 1000) / 8e9;
        busbw = (double)twill_coll_busbw_bps(slowest->coll.config, ELEMENT_BYTES, slowest->duration_ps / 1000) / 8e9;
    }
    add_count(row, "collectives", results->job_count, 0);
    add_real(row, "collective_us", us, 2, OF_COLLECTIVES);
    add_real(row, "algbw_GBps", algbw, 2, OF_COLLECTIVES);
    add_real(row, "busbw_GBps", busbw, 2, OF_COLLECTIVES);
}

static void add_step(struct row *row, const struct workload_result *step)
{
    const bool done = step && step->done;
    add_real(row, "step_ms", done ? (double)step->step_ps / 1e9 : NAN, 4, OF_WORKLOAD);
    add_real(row, "computing_ms", done ? (double)step->compute_ps / 1e9 : NAN, 4, OF_WORKLOAD);
    add_real(row, "not_hidden_ms", done ? (double)step->exposed_ps / 1e9 : NAN, 4, OF_WORKLOAD);
    add_real(row, "waiting_ms", done ? (double)step->waiting_ps / 1e9 : NAN, 4, OF_WORKLOAD);
    add_real(row, "hidden_ms", done ? (double)step->hidden_ps / 1e9 : NAN, 4, 0);
}

static double percentile_of(const struct statistics *statistics, const double *sorted, double percent)
{
    return statistics->measured ? percentile(sorted, statistics->measured, percent) : NAN;
}

static void add_flows(struct row *row, const struct results *results, const struct statistics *statistics)
{
    add_count(row, "flows", results->flow_count, 0);
    add_count(row, "finished", statistics->done, 0);
    add_real(row, "fct_p50_us", percentile_of(statistics, statistics->times_us, 50), 2, OF_FLOWS);
    add_real(row, "fct_p95_us", percentile_of(statistics, statistics->times_us, 95), 2, 0);
    add_real(row, "fct_p99_us", percentile_of(statistics, statistics->times_us, 99), 2, 0);
    add_real(row, "fct_max_us", percentile_of(statistics, statistics->times_us, 100), 2, 0);
    add_real(row, "slowdown_p50", percentile_of(statistics, statistics->slowdowns, 50), 2, 0);
    add_real(row, "slowdown_p95", percentile_of(statistics, statistics->slowdowns, 95), 2, 0);
    add_real(row, "slowdown_p99", percentile_of(statistics, statistics->slowdowns, 99), 2, OF_FLOWS);
    add_real(row, "slowdown_max", percentile_of(statistics, statistics->slowdowns, 100), 2, 0);
    add_real(row, "goodput_gbps", statistics->goodput_gbps, 2, OF_FLOWS);
    add_real(row, "fairness", statistics->measured ? statistics->fairness : NAN, 3, OF_FLOWS);
    add_real(row, "mean_rtt_us", results->totals.rtt_samples ? statistics->mean_rtt_us : NAN, 2, 0);
}

static void add_packets(struct row *row, const struct results *results)
{
    const struct totals *totals = &results->totals;
    const struct {
        const char *name;
        uint64_t value;
        unsigned shown;
    } counts[] = {
        {"queue_p50_bytes", results->queue.median_bytes, 0},
        {"queue_p95_bytes", results->queue.p95_bytes, OF_FLOWS},
        {"queue_max_bytes", results->queue.max_bytes, 0},
        {"data_packets", totals->data_packets, 0},
        {"resends", totals->resends, 0},
        {"timeouts", totals->timeouts, 0},
        {"marks", totals->marks, 0},
        {"pauses", totals->pauses, 0},
        {"credit_stalls", totals->credit_stalls, 0},
        {"trims", totals->trims, 0},
        {"drops", totals->drops + totals->corrupted + totals->lost_to_failure, 0},
    };
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        add_real(row, counts[i].name, totals->data_packets ? (double)counts[i].value : NAN, 0, counts[i].shown);
}

static void write_csv_line(FILE *file, const struct row *row, bool is_heading)
{
    for (const struct cell *cell = row->cells; cell < row->cells + row->count; cell++) {
        write_csv_text(file, is_heading ? cell->name : cell->text ? cell->text : "");
        fputc(cell + 1 < row->cells + row->count ? ',' : '\n', file);
    }
}

static void write_json_object(FILE *file, const struct row *row)
{
    for (const struct cell *cell = row->cells; cell < row->cells + row->count; cell++) {
        fputs(cell == row->cells ? "{" : ", ", file);
        write_json_text(file, cell->name);
        fputs(": ", file);
        if (cell->text && !cell->is_number)
            write_json_text(file, cell->text);
        else
            fputs(cell->text ? cell->text : "null", file);
    }
    fputc('}', file);
}

static void write_terminal_line(FILE *file, const struct row *row, unsigned kind, bool is_heading)
{
    int owed = 0; /* spaces, so that no line ends in any */
    for (const struct cell *cell = row->cells; cell < row->cells + row->count; cell++) {
        if (!(cell->shown & kind))
            continue;
        const char *text = is_heading ? cell->name : cell->text ? cell->text : "-";
        int spare = (int)fmax(fmax(cell->width, (double)strlen(cell->name)) - (double)strlen(text), 0);
        fprintf(file, "%*s%s", owed + (cell->is_number ? spare : 0), "", text);
        owed = 2 + (cell->is_number ? 0 : spare);
    }
    fputc('\n', file);
    fflush(file);
}

void table_open(struct table *table, const struct sweep *sweep, const struct options *options, FILE *terminal)
{
    *table = (struct table){.sweep = sweep, .terminal = terminal};
    table->csv = options->csv_path ? outfile_open(options->csv_path) : NULL;
    table->json = options->json_path ? outfile_open(options->json_path) : NULL;
}

void table_add(struct table *table, size_t point, const struct study *study, size_t index)
{
    const struct results *results = &study->results[index];
    const struct statistics *statistics = &study->statistics[index];
    struct row row = {.count = 0};
    add_point(&row, table->sweep, point);
    add_setting(&row, results->model);
    add_text(&row, "status", status_of(results, statistics), OF_ALL, (int)strlen("unfinished"));
    add_real(&row, "end_us", statistics->run_us, 2, OF_FLOWS | OF_COLLECTIVES);
    add_collective(&row, results, statistics);
    add_step(&row, results->workload);
    add_flows(&row, results, statistics);
    add_packets(&row, results);

    if (table->csv && !table->rows)
        write_csv_line(table->csv, &row, true);
    if (table->csv)
        write_csv_line(table->csv, &row, false);
    if (table->json) {
        fputs(table->rows ? ",\n" : "[\n", table->json);
        write_json_object(table->json, &row);
    }
    unsigned kind = results->workload ? OF_WORKLOAD : results->job_count ? OF_COLLECTIVES : OF_FLOWS;
    if (table->terminal && kind != table->headed_kind)
        write_terminal_line(table->terminal, &row, kind, true);
    if (table->terminal)
        write_terminal_line(table->terminal, &row, kind, false);
    table->headed_kind = kind;
    table->rows++;
}

void table_commit(struct table *table)
{
    if (table->csv)
        outfile_commit(table->csv);
    if (table->json) {
        fputs("\n]\n", table->json);
        outfile_commit(table->json);
    }
}
