#include "options.h"

#include <stdlib.h>
#include <string.h>

#include "common/cli.h"
#include "common/values.h"
#include "matrix.h"

/* In two parts, since C promises no longer string. */
static const char help_start[] =
    "Usage: fabricsim [OPTION...]\n"
    "Simulates a fabric packet by packet, with twill's headers. With no options, compares the algorithms on an "
    "incast.\n"
    "Exit status 1: a deadlock, or a flow that could not finish. Sizes may end in k, M, G, Ki, Mi or Gi.\n"
    "\n"
    "Fabric\n"
    "  --topology TOPOLOGY   see below (the fat tree that a matrix is for, or fattree:8; star:17 if no traffic is "
    "given)\n"
    "  --link-gbps X         of every link (the file's, or 100)\n"
    "  --hop-ns X            of every link (the file's, or 1000)\n"
    "  --loss P              the share of packets that every link corrupts (the file's, or 0)\n"
    "  --switch-ns X         in each switch (the file's, or 0)\n"
    "  --fabric-gbps X       of the links between switches\n"
    "  --scale-up-gbps X     of the links inside a server (the file's, or 8 times the others); also --scale-up-ns X\n"
    "  --link A,B,SETTING... gbps=X, ns=X or loss=P, for the cables between two nodes\n"
    "  --fail A,B@US         a cable between two nodes fails at this time\n"
    "  --reroute-us X        until routes avoid it (100)\n"
    "  --routing HOW         static, ecmp, spray or adaptive (*); --adaptive-bytes N is its threshold\n"
    "                        or by the sender, among --entropies N (256): oblivious, reps, bitmap or mixed\n"
    "  --hosts-forward       routes may lead through hosts, as in a mesh of GPUs\n"
    "  --graph-routes HOW    minhop or updown, for a file or after a failure (minhop)\n"
    "  --pxn                 on rail:K, change rails inside the server\n"
    "Switches\n"
    "  --overload HOW        pfc, credits, trim or drop (*)\n"
    "  --marking HOW         none, ecn or fecn (*)\n"
    "  --buffer-bytes N      pfc: shared by a switch (32Mi); a port pauses at --pfc-share X of what is free (0.125)\n"
    "  --xoff-bytes N        pfc: a fixed threshold instead\n"
    "  --credit-bytes N      credits: the buffer of each lane of a port (*)\n"
    "  --lanes N             virtual lanes or priorities, served equally (1)\n"
    "  --qos FILE            their arbitration and service levels, from an opensm.conf\n"
    "  --queue-acks          ACKs wait with the data, and do not go ahead of it\n"
    "Hosts\n"
    "  --cc NAME[:PRESET],.. dcqcn, timely, swift, hpcc, dctcp, nscc, ibcca, none, all, or your own FILE.c (nscc)\n"
    "  --set [CC.]NAME=VALUE a parameter of the algorithm, of its marking or of its queues\n"
    "  --parameters          lists them all with their values, and runs nothing\n"
    "  --payload-bytes N, --header-bytes N, --ack-packet-bytes N, --base-rtt-ns N, --window-packets N (*)\n"
    "  --timeout-us X, --reorder-us X   when a silent or an overtaken packet is lost; 0: never (*)\n"
    "  --message-us X        a host's cost for each flow or message (0); inside a server, --scale-up-message-us X\n"
    "  --keep-controllers    the messages of two hosts go in order under one controller, as on a queue pair\n"
    "  (*) The default comes with the algorithm, and scales with the fabric.\n";

static const char help_end[] =
    "Traffic, in any number and mix\n"
    "  --matrix FILE         a connection matrix of htsim, or a flow file of the HPCC, SimAI, ConWeave or DCQCN "
    "simulator\n"
    "  --flow-columns HOW    bytes or packets: what a flow file of six columns counts, where its numbers do not tell\n"
    "  --traffic PATTERN     with settings after commas; all take bytes=N (2M), start_us=X, sl=N and hosts=FIRST-LAST\n"
    "      flow:SRC-DST      flows=N\n"
    "      incast:SENDERS    to=HOST, flows=N from each sender\n"
    "      permutation       shift=N in place of a random one\n"
    "      poisson[:FILE]    sizes from a distribution; load=X (0.5), duration_us=X (1000)\n"
    "      all-reduce[:HOW]  ring, double-tree, halving-doubling, recursive-doubling, two-tier or in-network; also\n"
    "                        broadcast, reduce, reduce-scatter, all-gather, all-to-all, barrier; ranks=N, piece=N,\n"
    "                        stride=N or list=A/B/C for its hosts, channels=N rings, rails=0 to ignore rails,\n"
    "                        root=RANK for broadcast and reduce\n"
    "Training steps and other workloads, one in a run\n"
    "  --workload FILE       a schedule in GOAL, or a workload file of SimAI or AICB\n"
    "  --traffic train:SIZE  a transformer, such as 175B; tp=N, pp=N, dp=N, ep=N, microbatches=N, batch=N (1),\n"
    "                        seq=N (2048), tflops=X (500), overlap=0|1 (1), top_k=N (2), layers=N, hidden=N\n"
    "  --steps N             how often it runs (1)\n"
    "  --in-network          its collectives may be reduced in the switches\n"
    "  --mode HOW            packet, or flow: no packets, and links shared max-min fairly (packet)\n"
    "Output\n"
    "  --timeline OUT.csv    what 16 ranks of a workload do, over time\n"
    "  --flows OUT.csv       src,dst,bytes,start_us,fct_us,slowdown\n"
    "  --trace OUT.csv       rate, window, queue and pauses of each flow, every --sample-us X (a round trip)\n"
    "  --ports OUT.csv       the counters of every port\n"
    "  --report OUT.html     plots and parameters, with the algorithms side by side\n"
    "  --csv OUT, --json OUT the summary, with a row for each run\n"
    "  --watch HOST|A,B      the port whose queue is reported (that to the host that receives most)\n"
    "  --queue-window-us X   report that queue for the first X us only\n"
    "  --warm-up-us X        times and slowdowns count only flows that start after this, and within --measure-us X\n"
    "  --by-size             print percentiles of slowdown by flow size\n"
    "  --until-us X          stop so long after the first start\n"
    "  --seed N              (1)\n"
    "  --memory-mb N         refuse a run that needs more (three quarters of what there is)\n"
    "  --speed               print the simulator's own speed and memory on standard error\n"
    "Sweeps run every combination, and OUT.csv becomes OUT.1.csv and so on\n"
    "  A,B,C or FIRST..LAST  in place of a number or a HOW: --seed 1..5 --link-gbps 400,800 --set eta=0.9,0.95\n"
    "  --either OPTION... --or OPTION... --end   any options, or none: --either --pxn --or --end\n"
    "\n" TOPOLOGY_HELP;

static bool take_text(const char *name, struct texts *texts)
{
    const char *text;
    if (!cli_repeatable(name, &text))
        return false;
    texts->items = cli_resize(texts->items, texts->count + 1, sizeof *texts->items);
    texts->items[texts->count++] = text;
    return true;
}

static bool take_algorithms(struct options *options)
{
    const char *text;
    if (!cli_repeatable("--cc", &text))
        return false;
    size_t length = options->algorithms ? strlen(options->algorithms) : 0;
    options->algorithms = cli_resize(options->algorithms, length + strlen(text) + 2, 1);
    sprintf(options->algorithms + length, "%s%s", length ? "," : "", text);
    return true;
}

static bool take_count(const char *name, uint64_t *value, double lowest, double highest)
{
    const char *text;
    if (!cli_text(name, &text))
        return false;
    *value = value_count((struct where){NULL, name, text}, "the value", text, lowest, highest);
    return true;
}

static bool take_fabric(struct options *options)
{
    return cli_text("--topology", &options->topology) ||
           cli_real("--link-gbps", &options->link_gbps, 0.001, MAX_GBPS) ||
           cli_real("--hop-ns", &options->hop_ns, 0, MAX_HOP_NS) || cli_real("--loss", &options->loss, 0, 1) ||
           cli_real("--switch-ns", &options->switch_ns, 0, MAX_HOP_NS) ||
           cli_real("--fabric-gbps", &options->fabric_gbps, 0.001, MAX_GBPS) ||
           cli_real("--scale-up-gbps", &options->scale_up_gbps, 0.001, MAX_GBPS) ||
           cli_real("--scale-up-ns", &options->scale_up_ns, 0, MAX_HOP_NS) || take_text("--link", &options->links) ||
           take_text("--fail", &options->failures) || cli_real("--reroute-us", &options->reroute_us, 0, MAX_TIME_US) ||
           cli_text("--routing", &options->routing) || cli_text("--graph-routes", &options->graph_routes) ||
           take_count("--adaptive-bytes", &options->adaptive_bytes, 0, 4e9) || cli_flag("--pxn", &options->pxn);
}

static bool take_switches(struct options *options)
{
    return cli_text("--overload", &options->overload) || cli_text("--marking", &options->marking) ||
           take_count("--buffer-bytes", &options->buffer_bytes, 1, 1e12) ||
           cli_real("--pfc-share", &options->pfc_share, 0.001, 64) ||
           take_count("--xoff-bytes", &options->xoff_bytes, 1, 1e9) ||
           take_count("--credit-bytes", &options->credit_bytes, 64, 1e11) ||
           take_count("--lanes", &options->lanes, 1, 15) || cli_text("--qos", &options->qos);
}

static bool take_hosts(struct options *options)
{
    return take_algorithms(options) || take_text("--set", &options->settings) ||
           cli_flag("--parameters", &options->list_parameters) ||
           take_count("--payload-bytes", &options->payload_bytes, 256, 64000) ||
           take_count("--header-bytes", &options->header_bytes, 1, 1024) ||
           take_count("--ack-packet-bytes", &options->ack_packet_bytes, 1, 256) ||
           take_count("--base-rtt-ns", &options->base_rtt_ns, 10, 1e9) ||
           take_count("--window-packets", &options->window_packets, 64, 1 << 22) ||
           cli_real("--timeout-us", &options->timeout_us, 0, 1e8) ||
           cli_real("--reorder-us", &options->reorder_us, 0, 1e8) || take_text("--matrix", &options->matrices) ||
           take_text("--traffic", &options->patterns) || cli_text("--flow-columns", &options->flow_columns);
}

static bool take_transport(struct options *options)
{
    return cli_real("--message-us", &options->message_us, 0, 1e8) ||
           cli_real("--scale-up-message-us", &options->scale_up_message_us, 0, 1e8) ||
           take_count("--entropies", &options->entropies, 1, 65536) ||
           cli_flag("--hosts-forward", &options->hosts_forward) || cli_flag("--queue-acks", &options->queue_acks) ||
           cli_flag("--keep-controllers", &options->keep_controllers);
}

static bool take_workload(struct options *options)
{
    static const char *const modes[] = {"packet", "flow", NULL};
    const char *mode;
    if (cli_text("--mode", &mode)) {
        options->by_flows = value_choice((struct where){NULL, "--mode", mode}, mode, modes);
        return true;
    }
    return cli_text("--workload", &options->workload) || take_count("--steps", &options->steps, 1, 1e4) ||
           cli_flag("--in-network", &options->in_network) || cli_text("--timeline", &options->timeline_path);
}

static bool take_output(struct options *options)
{
    return cli_text("--flows", &options->flows_path) || cli_text("--trace", &options->trace_path) ||
           cli_text("--ports", &options->ports_path) || cli_text("--report", &options->report_path) ||
           cli_text("--csv", &options->csv_path) || cli_text("--json", &options->json_path) ||
           cli_text("--watch", &options->watch) || cli_real("--sample-us", &options->sample_us, 0.001, MAX_TIME_US) ||
           cli_real("--queue-window-us", &options->queue_window_us, 0.001, MAX_TIME_US) ||
           cli_real("--warm-up-us", &options->warm_up_us, 0, MAX_TIME_US) ||
           cli_real("--measure-us", &options->measure_us, 0.001, MAX_TIME_US) ||
           cli_flag("--by-size", &options->by_size) || cli_real("--until-us", &options->until_us, 0.001, MAX_TIME_US) ||
           cli_unsigned("--seed", &options->seed, 0, UINT64_MAX) ||
           take_count("--memory-mb", &options->memory_mb, 1, 1e9) || cli_flag("--speed", &options->show_speed);
}

void options_read(struct options *options, int argc, char **argv)
{
    *options = (struct options){.reroute_us = 100, .buffer_bytes = 32 << 20, .pfc_share = 0.125, .steps = 1, .seed = 1};
    options->link_gbps = options->hop_ns = options->loss = options->fabric_gbps = -1;
    options->scale_up_gbps = options->scale_up_ns = options->timeout_us = options->reorder_us = -1;
    options->sample_us = options->queue_window_us = options->until_us = options->scale_up_message_us = -1;
    options->adaptive_bytes = options->lanes = options->credit_bytes = options->base_rtt_ns = NOT_GIVEN;
    options->entropies = NOT_GIVEN;
    options->measure_us = -1;
    options->payload_bytes = options->header_bytes = options->ack_packet_bytes = options->window_packets = NOT_GIVEN;

    static char help[sizeof help_start + sizeof help_end];
    strcpy(stpcpy(help, help_start), help_end);
    cli_start("fabricsim", help, argc, argv);
    while (cli_more())
        if (!take_fabric(options) && !take_switches(options) && !take_hosts(options) && !take_workload(options) &&
            !take_transport(options) && !take_output(options))
            cli_operand(NULL);

    bool has_traffic = options_have_traffic(options);
    bool has_csv = options->flows_path || options->trace_path || options->ports_path;
    if (!options->topology && options->matrices.count == 1 && !options->patterns.count) /* more may need more hosts */
        options->topology = matrix_topology(options->matrices.items[0]);
    if (!options->topology)
        options->topology = has_traffic ? "fattree:8" : "star:17";
    if (!options->algorithms)
        options->algorithms = copy_text(has_traffic || has_csv || options->by_flows ? "nscc" : "all");
}

void options_free(struct options *options)
{
    free(options->algorithms);
    free(options->links.items);
    free(options->failures.items);
    free(options->settings.items);
    free(options->patterns.items);
    free(options->matrices.items);
}
