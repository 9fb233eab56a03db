#include "model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <twill/link/credit.h>
#include <twill/rdma/sack.h>

#include "common/cli.h"
#include "lanes.h"
#include "memory.h"

/* Linked in by this folder's run script when --cc names a C file. */
extern const struct twill_cc_algorithm user_controller __attribute__((weak));

const char *const routing_names[] = {"static", "ecmp",   "spray", "adaptive", "oblivious",
                                     "reps",   "bitmap", "mixed", NULL};
const char *const overload_names[] = {"pfc", "credits", "trim", "drop", NULL};
const char *const marking_names[] = {"none", "ecn", "fecn", NULL};
const char *const engine_names[] = {"minhop", "updown", NULL};

#define MAX_LINE_BPS 4000000000000u

enum {
    MAX_MODELS = 32,
    ENTROPIES = 256,
    TUNING_BUCKETS = 1021,
    WINDOW_BDPS = 32,
    UNLIMITED_WINDOW_PACKETS = 16384,
    TIMEOUT_FLOOR_NS = 15000, /* these two make htsim's timeout */
    TIMEOUT_QUEUES = 6,
    LOSSLESS_TIMEOUT_NS = 1000000
};

struct tuning {
    struct tuning *next;
    struct twill_cc_config cc;
    uint32_t window_packets;
};

struct builder {
    const struct options *options;
    const struct network *network;
    const struct traffic *traffic;
    struct twill_vlarb_config arbitration;
    bool *setting_used;
};

static uint64_t most(uint64_t a, uint64_t b) { return a > b ? a : b; }
static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* The packets of the simulator or the network that an algorithm is known from. */
static struct framing usual_framing(const char *algorithm, bool telemetry)
{
    static const struct {
        const char *algorithm;
        struct framing framing;
    } known[] = {
        {"nscc", {4086, 64, 64, true, 0}},  {"dcqcn", {1000, 48, 60, false, 0}},  {"dctcp", {1000, 48, 60, false, 0}},
        {"none", {1000, 48, 60, false, 0}}, {"timely", {1000, 56, 60, false, 0}}, {"hpcc", {1000, 90, 88, false, 42}},
        {"ibcca", {4096, 26, 30, true, 0}},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (!strcmp(algorithm, known[i].algorithm))
            return known[i].framing;
    return telemetry ? (struct framing){4096, 106, 106, true, 42} : (struct framing){4096, 64, 64, true, 0};
}

static struct twill_cc_config preset_named(const char *name, struct twill_cc_path path)
{
    struct twill_cc_config config;
    const struct where where = {NULL, "--cc", name};
    const char *file_end = strstr(name, ".c:");
    size_t length = strlen(name);
    enum twill_cc_error error;
    if (file_end || (length > 2 && !strcmp(name + length - 2, ".c"))) {
        if (!&user_controller)
            refuse_at(where, "the file must define user_controller, and be given to examples/run fabricsim");
        error = twill_cc_config_init_with(&config, &user_controller, file_end ? file_end + 3 : NULL, path);
    } else {
        error = twill_cc_config_init(&config, name, path);
    }
    if (error)
        refuse_at(where, "%s", twill_cc_strerror(error));
    return config;
}

/* A setting applies to each algorithm that has such a parameter, unless it names one. `used` may be NULL. */
static void apply_settings(const struct options *options, struct twill_cc_config *config, bool *used)
{
    for (size_t i = 0; i < options->settings.count; i++) {
        const struct where where = {NULL, "--set", options->settings.items[i]};
        char *copy = copy_text(where.value), *value = copy, *name = strsep(&value, "=");
        if (!value)
            refuse_at(where, "the form is NAME=VALUE");
        const char *algorithm = strchr(name, '.') ? strsep(&name, ".") : config->algorithm->name;
        enum twill_cc_error error = strcasecmp(algorithm, config->algorithm->name) != 0
                                        ? TWILL_CC_ERR_PARAMETER
                                        : twill_cc_config_set(config, name, value);
        if (error && error != TWILL_CC_ERR_PARAMETER)
            refuse_at(where, "%s", twill_cc_strerror(error));
        if (used)
            used[i] |= !error;
        free(copy);
    }
}

static unsigned choice_or(const char *option, const char *text, const char *const *names, unsigned usual)
{
    return text ? value_choice((struct where){NULL, option, text}, text, names) : usual;
}

/* What a preset expects of the fabric does not depend on the path, so any will do here. */
static void choose_mechanisms(const struct builder *builder, struct model *model, const char *name)
{
    const struct options *options = builder->options;
    const struct twill_cc_config config = preset_named(name, (struct twill_cc_path){100000000000, 10000, 4096});
    const struct twill_cc_fabric *fabric = &config.fabric;
    model->name = cli_alloc(strlen(config.algorithm->name) + strlen(config.preset) + 2, 1);
    bool names_preset = strchr(name, ':') && *config.preset;
    sprintf(model->name, "%s%s%s", config.algorithm->name, names_preset ? ":" : "", names_preset ? config.preset : "");

    model->choice = copy_text(name);
    model->telemetry = fabric->telemetry;
    model->overload = choice_or("--overload", options->overload, overload_names, fabric->overload);
    model->marking = choice_or("--marking", options->marking, marking_names, fabric->marking);
    model->engine = choice_or("--graph-routes", options->graph_routes, engine_names, TWILL_ROUTE_MIN_HOP);
    model->routing = choice_or("--routing", options->routing, routing_names,
                               fabric->spray                                  ? ROUTING_SPRAY
                               : model->overload == TWILL_CC_OVERLOAD_CREDITS ? ROUTING_STATIC
                                                                              : ROUTING_ECMP);
    if (options->hosts_forward && model->engine != TWILL_ROUTE_MIN_HOP)
        cli_refuse("--hosts-forward takes shortest paths, and not those of --graph-routes updown");
    if (routing_is_by_sender(model->routing)) {
        model->spray = twill_spray_config_default((enum twill_spray_method)(model->routing - ROUTING_OBLIVIOUS),
                                                  (uint32_t)count_or(options->entropies, ENTROPIES));
        if (model->spray.values & (model->spray.values - 1))
            cli_refuse("--entropies must be a power of two");
    }
    struct framing *framing = &model->framing;
    *framing = usual_framing(config.algorithm->name, fabric->telemetry);
    framing->payload_bytes = (uint32_t)count_or(options->payload_bytes, framing->payload_bytes);
    framing->header_bytes = (uint32_t)count_or(options->header_bytes, framing->header_bytes);
    framing->telemetry_bytes = options->header_bytes == NOT_GIVEN ? framing->telemetry_bytes : 0;
    framing->ack_bytes = (uint32_t)count_or(options->ack_packet_bytes, framing->ack_bytes);
}

static void model_pfc(const struct model *model, struct wire_model *wire_model, const struct wire *wire)
{
    const uint32_t packet_bytes = model_packet_bytes(model);
    struct twill_pfc_config *pfc = &wire_model->pfc;
    *pfc = twill_pfc_config_ethernet(wire->rate_bps, 0, packet_bytes);
    uint32_t round_trip_ns = (uint32_t)((double)wire->delay_ps / 500 + model->options->switch_ns) + 2;
    pfc->headroom_bytes =
        twill_pfc_headroom_bytes((struct twill_pfc_link){wire->rate_bps, 0, packet_bytes, round_trip_ns, 0});
    if (model->options->xoff_bytes) {
        pfc->xoff_bytes = (uint32_t)model->options->xoff_bytes;
        pfc->xon_bytes =
            (uint32_t)(most(pfc->xoff_bytes, model_hysteresis_bytes(model)) - model_hysteresis_bytes(model));
    }
    pfc->watchdog_ns = 0; /* it would hide a deadlock */
    if (model->overload == TWILL_CC_OVERLOAD_PFC && pfc->headroom_bytes > 1u << 30)
        cli_refuse("a link is too long and fast for PFC: it needs over 1 GiB of headroom");
}

/* Room to keep the link busy, and for twice the queue at which InfiniBand's preset marks. */
static void model_credits(const struct model *model, struct wire_model *wire_model, const struct wire *wire)
{
    const uint32_t packet_bytes = model_packet_bytes(model);
    const struct twill_credit_config config = twill_credit_config_infiniband();
    uint64_t round_trip_ns = (2 * wire->delay_ps + wire_time_ps(wire, packet_bytes)) / 1000 + 1;
    uint64_t bytes = most((uint64_t)twill_credit_buffer_blocks(config, wire->rate_bps, round_trip_ns, packet_bytes) *
                              CREDIT_BLOCK_BYTES,
                          wire_model->cc.fabric.fecn.buffer_bytes / 2);
    uint64_t blocks = count_or(model->options->credit_bytes, bytes) / CREDIT_BLOCK_BYTES;
    wire_model->credit_blocks = (uint32_t)least(blocks, 1u << 31);
    uint32_t packet_blocks = twill_credit_blocks(config, packet_bytes);
    if (model->overload == TWILL_CC_OVERLOAD_CREDITS && blocks < packet_blocks)
        cli_refuse("--credit-bytes is below the %u of one packet", packet_blocks * CREDIT_BLOCK_BYTES);
}

static struct twill_cc_config config_for(const struct model *model, uint64_t line_bps, uint64_t rtt_ns, bool *used)
{
    const struct framing *framing = &model->framing;
    const struct twill_cc_path path = {least(line_bps, MAX_LINE_BPS), rtt_ns,
                                       framing->window_counts_headers ? model_packet_bytes(model)
                                                                      : framing->payload_bytes};
    struct twill_cc_config config = preset_named(model->choice, path);
    config.fabric.marking = model->marking;
    apply_settings(model->options, &config, used);
    const char *cause = twill_cc_config_cause(&config);
    if (!cause && config.fabric.queue_bytes < model_packet_bytes(model))
        cause = "queue_bytes is below one packet";
    if (cause)
        cli_refuse("%s on a link of %g Gb/s: %s", model->name, (double)line_bps / 1e9, cause);
    return config;
}

/* As a preset takes it. */
static uint64_t rtt_ns_of(const struct model *model, uint64_t rtt_ps)
{
    return count_or(model->options->base_rtt_ns, least(most((rtt_ps + 999) / 1000, 10), 1000000000));
}

/* A port is sized for the fabric's round trip, or for that of its own cable if that is longer. */
static void model_wires(struct builder *builder, struct model *model)
{
    const struct network *network = builder->network;
    model->wires = memory_alloc(network->wire_count, sizeof *model->wires, "its links");
    for (uint32_t i = 0; i < network->wire_count; i++) {
        const struct wire *wire = &network->wires[i];
        const uint64_t rtt_ns = most(model->base_rtt_ns, rtt_ns_of(model, 2 * wire->delay_ps));
        model->wires[i].cc = config_for(model, wire->rate_bps, rtt_ns, builder->setting_used);
        model_pfc(model, &model->wires[i], wire);
        model_credits(model, &model->wires[i], wire);
    }
}

/* What one switch may hold in front of a packet. */
static double held_bytes(const struct model *model, const struct wire_model *wire)
{
    if (model->overload == TWILL_CC_OVERLOAD_CREDITS)
        return (double)wire->credit_blocks * CREDIT_BLOCK_BYTES;
    if (model->overload == TWILL_CC_OVERLOAD_PFC)
        return (double)(model->options->xoff_bytes ? model->options->xoff_bytes : model->options->buffer_bytes);
    return (double)wire->cc.fabric.queue_bytes;
}

/* dcqcn.h and ibcca.h promise to catch up. Only a CNP that the receiver has held back must come on time. */
static void model_timers(struct model *model)
{
    const struct twill_cc_config config = config_for(model, model->usual_path.line_bps, model->longest_rtt_ns, NULL);
    const char *builtin = config.algorithm == &user_controller ? "" : config.algorithm->name;
    model->timers_catch_up = !strcmp(builtin, "dcqcn") || !strcmp(builtin, "ibcca");
    model->punctual_ns = strcmp(builtin, "dcqcn") == 0 ? config.settings.dcqcn.cnp_period_ns : 0;
}

static double drain_ns_of(const struct model *model, const struct wire *wire)
{
    return 8e9 * held_bytes(model, &model->wires[wire - model->network->wires]) / (double)wire->rate_bps;
}

/* A lossless fabric whose cables are sound gets no timers, so that a long pause resends nothing. */
static void model_recovery(const struct network *network, struct model *model)
{
    model->can_lose = !model_is_lossless(model);
    for (uint32_t i = 0; i < network->failure_count; i++)
        model->can_lose |= network->failures[i].time_ps > 0;
    for (uint32_t i = 0; i < network->wire_count; i++) {
        model->drain_ns = fmax(model->drain_ns, drain_ns_of(model, &network->wires[i]));
        model->can_lose |= network->wires[i].loss > 0;
    }
}

/* A lossy fabric delays a packet only by the queues on its path. A pause can come from any port. */
static uint64_t timeout_ns_of(const struct model *model, const struct path *path, uint64_t rtt_ns)
{
    const uint64_t cables = most(path->cables, model->usual_path.cables);
    const double own_drain_ns = fmax(drain_ns_of(model, model->usual_path.slowest),
                                     fmax(drain_ns_of(model, path->slowest), drain_ns_of(model, path->longest)));
    const double timeout_ns =
        model_is_lossless(model)
            ? (double)most(LOSSLESS_TIMEOUT_NS, 16 * rtt_ns) + (double)(cables - 1) * model->drain_ns
            : (double)most(TIMEOUT_FLOOR_NS, rtt_ns) + (double)most(TIMEOUT_QUEUES, cables) * own_drain_ns;
    return (uint64_t)ceil(fmin(real_or(1000 * model->options->timeout_us, model->can_lose * timeout_ns), 1e11));
}

/* Wide enough that the algorithm sets the pace, and not the sequence numbers. */
static uint32_t window_packets_of(const struct model *model, const struct twill_cc_config *config, uint64_t line_bps)
{
    const double bdp_bytes = (double)line_bps * (double)config->path.base_rtt_ns / 8e9;
    double packets = WINDOW_BDPS * bdp_bytes / model->framing.payload_bytes;
    struct twill_cc flow;
    twill_cc_init(&flow, config);
    if (twill_cc_last_decision(&flow, config).window_bytes == TWILL_CC_NO_WINDOW)
        packets = fmax(packets, UNLIMITED_WINDOW_PACKETS);
    const uint64_t wanted = count_or(model->options->window_packets, (uint64_t)packets);
    uint32_t window_packets = 64;
    while (window_packets < least(wanted, TWILL_SACK_MAX_WINDOW_PACKETS))
        window_packets *= 2;
    if (model->options->window_packets != NOT_GIVEN && wanted != window_packets)
        cli_refuse("--window-packets must be a power of two");
    return window_packets;
}

static const struct tuning *tuning_for(const struct model *model, uint64_t line_bps, uint64_t rtt_ns)
{
    struct tuning **bucket = &model->tunings[(line_bps + rtt_ns) % TUNING_BUCKETS], *tuning = *bucket;
    while (tuning &&
           (tuning->cc.path.line_bps != least(line_bps, MAX_LINE_BPS) || tuning->cc.path.base_rtt_ns != rtt_ns))
        tuning = tuning->next;
    if (!tuning) {
        tuning = memory_alloc(1, sizeof *tuning, "the settings of its flows");
        tuning->cc = config_for(model, line_bps, rtt_ns, NULL);
        tuning->window_packets = window_packets_of(model, &tuning->cc, line_bps);
        tuning->next = *bucket;
        *bucket = tuning;
    }
    return tuning;
}

/* Flows that differ only by a few hops share the fabric's round trip, as in the reference simulators: with delay
 * targets of their own, the near ones would lose to the far ones. A path that is longer, or of far quicker cables, has
 * its own. */
struct flow_model model_of_path(const struct model *model, const struct path *path)
{
    const uint64_t own_ps = path_rtt_ps(path), usual_ps = path_rtt_ps(&model->usual_path);
    const bool is_alike = own_ps <= usual_ps && 2 * own_ps * model->usual_path.cables >= usual_ps * path->cables;
    const uint64_t rtt_ns = rtt_ns_of(model, is_alike ? usual_ps : own_ps);
    const struct tuning *tuning = tuning_for(model, path->line_bps, rtt_ns);
    const double reorder_ns = model->can_lose && !routing_is_multipath(model->routing) ? (double)rtt_ns / 4 : 0;
    return (struct flow_model){.cc = &tuning->cc,
                               .timeout_ns = timeout_ns_of(model, path, rtt_ns),
                               .reorder_ns = (uint64_t)ceil(real_or(1000 * model->options->reorder_us, reorder_ns)),
                               .window_packets = tuning->window_packets};
}

static struct model make_model(struct builder *builder, const char *name)
{
    const struct options *options = builder->options;
    const struct network *network = builder->network;
    struct model model = {.options = options, .network = network, .arbitration = builder->arbitration};
    choose_mechanisms(builder, &model, name);
    lanes_arrange(&model, network, builder->traffic);

    struct routing routing;
    routing_init(&routing, network, ROUTING_ECMP, model.engine);
    const struct path longest = routing_longest_path(&routing, model_packet_bytes(&model), model.framing.ack_bytes);
    model.usual_path = routing_usual_path(&routing, model_packet_bytes(&model), model.framing.ack_bytes);
    routing_free(&routing);
    if (!longest.exists)
        cli_refuse("%s: no host can reach another", options->topology);
    model.host_wire = (uint32_t)(model.usual_path.nic - network->wires);
    model.base_rtt_ns = rtt_ns_of(&model, path_rtt_ps(&model.usual_path));
    model.longest_rtt_ns = most(model.base_rtt_ns, rtt_ns_of(&model, path_rtt_ps(&longest)));

    model_wires(builder, &model);
    model_timers(&model);
    model_recovery(network, &model);
    model.timeout_ns = timeout_ns_of(&model, &longest, model.longest_rtt_ns);
    model.tunings = memory_alloc(TUNING_BUCKETS, sizeof(void *), "the settings of its flows");
    model_of_path(&model, &model.usual_path); /* its refusals should come before any run */
    /* Half of what a round trip holds, which is half the queue of a trimming switch. */
    double half_bdp_bytes = (double)model.usual_path.line_bps * (double)model.base_rtt_ns / 16e9;
    model.adaptive_bytes = (uint32_t)count_or(options->adaptive_bytes, (uint64_t)fmin(half_bdp_bytes, 4e9));
    return model;
}

static void add_model(struct models *models, struct builder *builder, const char *name)
{
    if (models->count == MAX_MODELS)
        cli_refuse("--cc takes at most %d algorithms", MAX_MODELS);
    struct model model = make_model(builder, name);
    for (size_t i = 0; i < models->count; i++)
        if (!strcmp(models->items[i].name, model.name))
            cli_refuse("--cc names %s twice", model.name);
    models->items[models->count++] = model;
}

struct models models_make(const struct options *options, const struct network *network, const struct traffic *traffic)
{
    if (options->pxn && network->topology.topo.config.kind != TWILL_TOPO_RAIL)
        cli_refuse("--pxn needs rail:K");
    struct models models = {cli_alloc(MAX_MODELS, sizeof *models.items), 0};
    struct builder builder = {options, network, traffic, lanes_read(options),
                              cli_alloc(options->settings.count, sizeof(bool))};
    char *copy = copy_text(options->algorithms), *rest = copy;
    while (rest) {
        const char *name = strsep(&rest, ",");
        if (strcasecmp(name, "all") != 0)
            add_model(&models, &builder, name);
        else
            for (size_t i = 0; twill_cc_algorithm_at(i); i++)
                add_model(&models, &builder, twill_cc_algorithm_at(i)->name);
    }
    for (size_t i = 0; i < options->settings.count; i++)
        if (!builder.setting_used[i])
            cli_refuse("--set %s: no algorithm of this run has that parameter; --parameters lists them",
                       options->settings.items[i]);
    free(builder.setting_used);
    free(copy);
    return models;
}

void models_free(struct models *models)
{
    for (size_t i = 0; i < models->count; i++) {
        for (size_t bucket = 0; bucket < TUNING_BUCKETS; bucket++) {
            for (struct tuning *tuning = models->items[i].tunings[bucket], *next; tuning; tuning = next) {
                next = tuning->next;
                memory_free(tuning);
            }
        }
        memory_free((void *)models->items[i].tunings);
        free(models->items[i].choice);
        free(models->items[i].name);
        memory_free(models->items[i].wires);
    }
    free(models->items);
}
