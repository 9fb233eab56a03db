#include "summary.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "collreport.h"
#include "stepreport.h"
#include "workload.h"

enum {
    LISTED_FLOWS = 5
};

const char *const comparison_headings[COMPARISON_COLUMNS] = {
    "end us", "FCT p50 us", "slowdown p99", "Gb/s",  "fairness", "queue p50 kB",
    "p95 kB", "marks",      "pauses",       "trims", "drops",
};

void comparison_row(char cells[COMPARISON_COLUMNS][CELL_BYTES], const struct results *results,
                    const struct statistics *statistics)
{
    const struct totals *totals = &results->totals;
    const struct {
        double value;
        int decimals;
    } columns[COMPARISON_COLUMNS] = {
        {statistics->run_us, 1},
        {percentile(statistics->times_us, statistics->measured, 50), 1},
        {percentile(statistics->slowdowns, statistics->measured, 99), 2},
        {statistics->goodput_gbps, 1},
        {statistics->fairness, 3},
        {(double)results->queue.median_bytes / 1000, 0},
        {(double)results->queue.p95_bytes / 1000, 0},
        {(double)totals->marks, 0},
        {(double)totals->pauses, 0},
        {(double)totals->trims, 0},
        {(double)(totals->drops + totals->corrupted + totals->lost_to_failure), 0},
    };
    for (size_t i = 0; i < COMPARISON_COLUMNS; i++)
        snprintf(cells[i], CELL_BYTES, "%.*f", columns[i].decimals, columns[i].value);
}

static const char *plural(double count) { return count == 1 ? "" : "s"; }

static void write_range(FILE *file, double low, double high, const char *unit)
{
    fprintf(file, low == high ? "%g" : "%g to ", low);
    if (low != high)
        fprintf(file, "%g", high);
    fprintf(file, " %s", unit);
}

void summary_write_setting(FILE *file, const struct study *study)
{
    const struct network *network = study->network;
    const struct twill_topo *topo = &network->topology.topo;
    double gbps[2] = {INFINITY, 0}, ns[2] = {INFINITY, 0};
    for (const struct wire *wire = network->wires; wire < network->wires + network->wire_count; wire++) {
        gbps[0] = fmin(gbps[0], (double)wire->rate_bps / 1e9);
        gbps[1] = fmax(gbps[1], (double)wire->rate_bps / 1e9);
        ns[0] = fmin(ns[0], (double)wire->delay_ps / 1000);
        ns[1] = fmax(ns[1], (double)wire->delay_ps / 1000);
    }
    fprintf(file, "Fabric       %s: %u hosts, %u switch%s, %u cable%s of ", topology_kind_name(&network->topology),
            topo->hosts, topo->switches, topo->switches == 1 ? "" : "es", topo->cables, plural(topo->cables));
    write_range(file, gbps[0], gbps[1], "Gb/s and ");
    write_range(file, ns[0], ns[1], "ns\n");

    const struct traffic *traffic = study->traffic;
    double bytes = 0;
    for (uint32_t i = 0; i < traffic->flow_count; i++)
        bytes += (double)traffic->flows[i].bytes;
    fputs("Traffic      ", file);
    if (traffic->flow_count)
        fprintf(file, "%u flow%s, %.6g MB%s", traffic->flow_count, plural(traffic->flow_count), bytes / 1e6,
                traffic->job_count || traffic->workload ? ", and " : "");
    if (traffic->workload)
        fprintf(file, "a workload on %u ranks: %s", traffic->workload->ranks, traffic->workload->title);
    else if (traffic->job_count)
        fprintf(file, "%u collective%s", traffic->job_count, plural(traffic->job_count));
    fprintf(file, "; seed %" PRIu64 "\n", study->options->seed);
}

static void write_port_name(FILE *file, const struct network *network, struct twill_topo_end end)
{
    uint32_t peer = twill_topo_peer(&network->topology.topo, end.node, end.port).node;
    fprintf(file, "%s[%u] to %s", network_name(network, end.node),
            end.port + network->topology.nodes[end.node].port_offset,
            peer == TWILL_TOPO_NONE ? "nothing" : network_name(network, peer));
}

static void write_percentiles(FILE *file, const char *label, const double *sorted, size_t count)
{
    fprintf(file, "%-12s min %.2f  p50 %.2f  p95 %.2f  p99 %.2f  max %.2f\n", label, sorted[0],
            percentile(sorted, count, 50), percentile(sorted, count, 95), percentile(sorted, count, 99),
            sorted[count - 1]);
}

static void write_groups(FILE *file, const struct statistics *statistics, const char *label)
{
    for (const struct size_group *group = statistics->groups; group < statistics->groups + statistics->group_count;
         group++)
        fprintf(file, "%-12s up to %10" PRIu64 " B  flows %6u  slowdown p50 %6.2f  p95 %6.2f  p99 %6.2f\n", label,
                group->largest_bytes, group->flows, group->p50, group->p95, group->p99);
}

static void write_queues(FILE *file, const struct study *study, const struct results *results)
{
    const struct queue_result *queue = &results->queue;
    fprintf(file, "Queue kB     mean %.1f  p50 %.1f  p95 %.1f  max %.1f  mid-run %.1f  at ", queue->mean_bytes / 1000,
            (double)queue->median_bytes / 1000, (double)queue->p95_bytes / 1000, (double)queue->max_bytes / 1000,
            queue->middle_mean_bytes / 1000);
    write_port_name(file, study->network, queue->port);
    if (results->deepest.max_queue_bytes) {
        fprintf(file, "\nDeepest      %.1f kB at ", (double)results->deepest.max_queue_bytes / 1000);
        write_port_name(file, study->network, results->deepest.end);
    }
    fputc('\n', file);
}

static void write_counts(FILE *file, const struct totals *totals)
{
    fprintf(file,
            "Packets      data %" PRIu64 "  resent %" PRIu64 "  timed-out %" PRIu64 "  ACKs %" PRIu64 "  hops %" PRIu64
            "\n",
            totals->data_packets, totals->resends, totals->timeouts, totals->acks, totals->hops);
    fprintf(file,
            "Switches     marks %" PRIu64 "  trims %" PRIu64 "  drops %" PRIu64 "  pauses %" PRIu64
            "  credit-stalls %" PRIu64 "  waited %.1f us\n",
            totals->marks, totals->trims, totals->drops, totals->pauses, totals->credit_stalls,
            (double)totals->waited_ns / 1000);
    if (totals->corrupted || totals->lost_to_failure)
        fprintf(file, "Links        corrupted %" PRIu64 "  lost-to-failure %" PRIu64 "\n", totals->corrupted,
                totals->lost_to_failure);
    fprintf(file, "Controller   events %" PRIu64 "  congested %" PRIu64 "  cuts %" PRIu64 "  increases %" PRIu64 "\n",
            totals->cc.events, totals->cc.congested, totals->cc.cuts, totals->cc.increases);
}

static void write_busiest(FILE *file, const struct network *network, const struct results *results)
{
    static const enum twill_portstats_counter shown[] = {TWILL_PORTSTATS_XMIT_PACKETS, TWILL_PORTSTATS_XMIT_DISCARDS,
                                                         TWILL_PORTSTATS_XMIT_WAIT, TWILL_PORTSTATS_RCV_ERRORS};
    for (size_t i = 0; i < LISTED_PORTS && results->busiest[i].load > 0; i++) {
        fprintf(file, "%-12s ", i ? "" : "Busiest");
        write_port_name(file, network, results->busiest[i].end);
        fprintf(file, ": load %.1f%%", 100 * results->busiest[i].load);
        for (size_t j = 0; j < sizeof shown / sizeof *shown; j++)
            fprintf(file, "  %s %" PRIu64, twill_portstats_counter_name(shown[j]),
                    results->busiest[i].stats.values[shown[j]]);
        fputc('\n', file);
    }
}

static void write_troubles(FILE *file, const struct study *study, size_t index)
{
    const struct results *results = &study->results[index];
    const struct statistics *statistics = &study->statistics[index];
    if (results->deadlock) {
        fprintf(file, "Deadlock     under %s, found at %.1f us. Each lane of this cycle waits for room in the next:\n",
                results->model->name, (double)results->end_ps / 1e6);
        for (uint32_t i = 0; i < results->deadlock_length; i++) {
            fputs("             ", file);
            write_port_name(file, study->network, results->deadlock[i].end);
            fprintf(file, ", lane %u, holds %.1f kB\n", results->deadlock[i].lane,
                    (double)results->deadlock[i].queue_bytes / 1000);
        }
    } else if (statistics->unfinished) {
        fprintf(file, "Unfinished   under %s, %u flow%s %s\n", results->model->name, statistics->unfinished,
                plural(statistics->unfinished),
                results->reached_until ? "at --until-us"
                                       : "waited for a trigger, or for a lost packet with no timeout");
    }
    if (statistics->unfinished_jobs && !statistics->unfinished && !statistics->abandoned && !results->deadlock)
        fprintf(file, "Unfinished   under %s, %u collective%s %s\n", results->model->name, statistics->unfinished_jobs,
                plural(statistics->unfinished_jobs),
                results->reached_until ? "at --until-us" : "with no tree of switches or no answer");
    if (!statistics->abandoned)
        return;
    fprintf(file, "Abandoned    under %s, %u flow%s with no path or no answer:", results->model->name,
            statistics->abandoned, plural(statistics->abandoned));
    for (uint32_t i = 0, listed = 0; i < results->flow_count && listed < LISTED_FLOWS; i++) {
        if (results->flows[i].state == FLOW_ABANDONED) {
            fprintf(file, " %u->%u", network_number(study->network, results->flows[i].source),
                    network_number(study->network, results->flows[i].destination));
            listed++;
        }
    }
    fputs(statistics->abandoned > LISTED_FLOWS ? " ...\n" : "\n", file);
}

void summary_write_run(FILE *file, const struct study *study, size_t index)
{
    const struct results *results = &study->results[index];
    const struct statistics *statistics = &study->statistics[index];
    const struct model *model = results->model;
    stepreport_write_text(file, study->traffic, results);
    collreport_write_text(file, study, index, index + 1);
    if (study->options->by_flows)
        fprintf(file, "Model        flows that share links max-min fairly, with %s routing; packets of %u+%u B\n",
                routing_names[model->routing], model->framing.payload_bytes, model->framing.header_bytes);
    else
        fprintf(file, "Algorithm    %s with %s, %s routing and %u lane%s; packets of %u+%u B; base RTT %.3f us\n",
                model->name, overload_names[model->overload], routing_names[model->routing], model->lanes,
                plural(model->lanes), model->framing.payload_bytes, model->framing.header_bytes,
                (double)model->base_rtt_ns / 1000);
    fprintf(file, "Finished     %u of %u flows  end %.2f us\n", statistics->done, results->flow_count,
            statistics->run_us);
    if (statistics->measured != statistics->done)
        fprintf(file, "Measured     %u of those, by when they started\n", statistics->measured);
    if (statistics->measured) {
        write_percentiles(file, "FCT us", statistics->times_us, statistics->measured);
        write_percentiles(file, "Slowdown", statistics->slowdowns, statistics->measured);
    }
    if (study->options->by_size)
        write_groups(file, statistics, "Size");
    fprintf(file, "Goodput      total %.2f Gb/s", statistics->goodput_gbps);
    if (statistics->measured)
        fprintf(file, "  fairness %.3f", statistics->fairness);
    if (results->totals.rtt_samples)
        fprintf(file, "  mean-RTT %.2f us", statistics->mean_rtt_us);
    fputc('\n', file);
    if (!study->options->by_flows) {
        write_queues(file, study, results);
        write_counts(file, &results->totals);
        write_busiest(file, study->network, results);
    }
    write_troubles(file, study, index);
}

static int column_width(size_t column)
{
    size_t width = strlen(comparison_headings[column]);
    return width < 7 ? 7 : (int)width;
}

static bool have_like_packets(const struct study *study, size_t a, size_t b)
{
    const struct framing *first = &study->results[a].model->framing, *second = &study->results[b].model->framing;
    return first->payload_bytes == second->payload_bytes && first->header_bytes == second->header_bytes;
}

bool summary_packets_differ(const struct study *study)
{
    for (size_t i = 1; i < study->count; i++)
        if (!have_like_packets(study, 0, i))
            return true;
    return false;
}

static void write_packets(FILE *file, const struct study *study)
{
    fputs("\nThe rows use different packets, which alone moves their times. "
          "--payload-bytes and --header-bytes give all the same.\n",
          file);
    for (size_t i = 0; i < study->count; i++) {
        size_t first = 0;
        while (!have_like_packets(study, first, i))
            first++;
        if (first < i)
            continue;
        const struct model *model = study->results[i].model;
        fprintf(file, "  %5u+%-4u B, %.1f%% payload: %s", model->framing.payload_bytes, model->framing.header_bytes,
                100.0 * model->framing.payload_bytes / model_packet_bytes(model), model->name);
        for (size_t j = i + 1; j < study->count; j++)
            if (have_like_packets(study, i, j))
                fprintf(file, ", %s", study->results[j].model->name);
        fputc('\n', file);
    }
}

void summary_write_comparison(FILE *file, const struct study *study)
{
    for (size_t i = 0; i < study->count; i++)
        stepreport_write_time(file, &study->results[i], study->results[i].model->name);
    collreport_write_text(file, study, 0, study->count);
    if (!study->options->by_flows) {
        fputs("Queue        at ", file);
        write_port_name(file, study->network, study->results->queue.port);
        fputc('\n', file);
    }
    fprintf(file, "\n%-13s %-7s", "algorithm", "fabric");
    for (size_t column = 0; column < COMPARISON_COLUMNS; column++)
        fprintf(file, "  %*s", column_width(column), comparison_headings[column]);
    fputc('\n', file);
    for (size_t i = 0; i < study->count; i++) {
        char cells[COMPARISON_COLUMNS][CELL_BYTES];
        comparison_row(cells, &study->results[i], &study->statistics[i]);
        fprintf(file, "%-13s %-7s", study->results[i].model->name, overload_names[study->results[i].model->overload]);
        for (size_t column = 0; column < COMPARISON_COLUMNS; column++)
            fprintf(file, "  %*s", column_width(column), cells[column]);
        fputc('\n', file);
    }
    if (summary_packets_differ(study))
        write_packets(file, study);
    for (size_t i = 0; i < study->count; i++) {
        if (study->options->by_size)
            write_groups(file, &study->statistics[i], study->results[i].model->name);
        write_troubles(file, study, i);
    }
}

void summary_write_flows(FILE *csv, const struct network *network, const struct results *results)
{
    fputs("src,dst,bytes,start_us,fct_us,slowdown\n", csv);
    for (const struct flow *flow = results->flows; flow < results->flows + results->flow_count; flow++) {
        fprintf(csv, "%u,%u,%" PRIu64 ",", network_number(network, flow->source),
                network_number(network, flow->destination), flow->bytes);
        if (flow->state != FLOW_WAITING)
            fprintf(csv, "%.3f", (double)flow->start_ps / 1e6);
        if (flow->state == FLOW_DONE)
            fprintf(csv, ",%.3f,%.4f\n", (double)flow->duration_ps / 1e6, flow_slowdown(flow));
        else
            fputs(",,\n", csv);
    }
}
