#include "train.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "stage.h"

enum {
    NUMBER_BYTES = 2,
    WIDTH_PER_LAYER = 128 /* GPT-3's proportions, by which a size gives a shape */
};

enum setting {
    TP,
    PP,
    DP,
    EP,
    MICROBATCHES,
    BATCH,
    SEQ,
    LAYERS,
    HIDDEN,
    TOP_K,
    TFLOPS,
    OVERLAP,
    SETTINGS
};

static const char *const setting_names[] = {"tp",     "pp",     "dp",    "ep",     "microbatches", "batch", "seq",
                                            "layers", "hidden", "top_k", "tflops", "overlap",      NULL};

/* Times and bytes are those of one rank, for one layer and one micro-batch. */
struct plan {
    struct parallelism sizes;
    uint32_t layers; /* of a stage */
    uint32_t microbatches;
    bool overlap;
    double attention_ps, mlp_ps; /* forward; backward takes twice as long */
    double activation_bytes, routed_bytes, attention_bytes, mlp_bytes;
};

bool train_is_pattern(const char *text) { return !strncasecmp(text, "train", 5) && strchr(":,", text[5]); }

static void exchange(struct stage *stage, enum scope scope, enum twill_coll_operation operation, double bytes)
{
    stage_await(stage, stage_collective(stage, scope, operation, bytes));
}

static void run_attention(struct stage *stage, const struct plan *plan, double factor)
{
    stage_compute(stage, factor * plan->attention_ps);
    exchange(stage, SCOPE_TENSOR, TWILL_COLL_ALL_REDUCE, plan->activation_bytes);
}

static void run_mlp(struct stage *stage, const struct plan *plan, double factor)
{
    exchange(stage, SCOPE_EXPERT, TWILL_COLL_ALL_TO_ALL, plan->routed_bytes);
    stage_compute(stage, factor * plan->mlp_ps);
    exchange(stage, SCOPE_EXPERT, TWILL_COLL_ALL_TO_ALL, plan->routed_bytes);
    exchange(stage, SCOPE_TENSOR, TWILL_COLL_ALL_REDUCE, plan->activation_bytes);
}

static void reduce_gradients(struct stage *stage, const struct plan *plan, uint32_t layers)
{
    const bool has_experts = plan->sizes.expert > 1;
    stage_collective(stage, SCOPE_DATA, TWILL_COLL_ALL_REDUCE,
                     layers * (plan->attention_bytes + (has_experts ? 0 : plan->mlp_bytes)));
    if (has_experts)
        stage_collective(stage, SCOPE_EXPERT_DATA, TWILL_COLL_ALL_REDUCE, layers * plan->mlp_bytes);
}

static void run_forward(struct stage *stage, const struct plan *plan, uint32_t microbatch)
{
    const double share_bytes = plan->activation_bytes / plan->sizes.tensor;
    if (stage->number > 0)
        stage_await(stage, stage_receive(stage, stage->number - 1, microbatch, share_bytes));
    for (uint32_t layer = 0; layer < plan->layers; layer++) {
        run_attention(stage, plan, 1);
        run_mlp(stage, plan, 1);
    }
    if (stage->number + 1 < plan->sizes.pipeline)
        stage_send(stage, stage->number + 1, microbatch, share_bytes);
}

static void run_backward(struct stage *stage, const struct plan *plan, uint32_t microbatch)
{
    const double share_bytes = plan->activation_bytes / plan->sizes.tensor;
    if (stage->number + 1 < plan->sizes.pipeline)
        stage_await(stage, stage_receive(stage, stage->number + 1, microbatch, share_bytes));
    for (uint32_t layer = 0; layer < plan->layers; layer++) {
        run_mlp(stage, plan, 2);
        run_attention(stage, plan, 2);
        if (plan->overlap && microbatch + 1 == plan->microbatches)
            reduce_gradients(stage, plan, 1);
    }
    if (stage->number > 0)
        stage_send(stage, stage->number - 1, microbatch, share_bytes);
}

/* One forward, one backward (1F1B), after as many forward passes as there are later stages. */
static void run_stage(struct stage stage, const struct plan *plan)
{
    const uint32_t ahead = plan->sizes.pipeline - 1 - stage.number;
    for (uint32_t turn = 0; turn < plan->microbatches + ahead; turn++) {
        if (turn < plan->microbatches)
            run_forward(&stage, plan, turn);
        if (turn >= ahead)
            run_backward(&stage, plan, turn - ahead);
    }
    if (!plan->overlap)
        reduce_gradients(&stage, plan, plan->layers);
    stage_finish(&stage);
}

/* A layer has 12 hidden^2 parameters. */
static void shape_by_size(double *values, struct where where, const char *size)
{
    static const struct unit units[] = {{"M", 1e6}, {"B", 1e9}, {"b", 1e9}, {"G", 1e9}, {"T", 1e12}, {NULL, 0}};
    if (!size == !(values[LAYERS] > 0 && values[HIDDEN] > 0))
        refuse_at(where, "give the model's size, as in train:175B, or else both layers and hidden");
    if (!size)
        return;
    const double squares = value_in_units(where, "the size", size, units) / 12;
    if (!(squares >= 1e6 / 12 && squares <= 1e15))
        refuse_at(where, "the size is out of range: it begins at 1M");
    const double width = values[HIDDEN] > 0 ? values[HIDDEN] : cbrt(squares * WIDTH_PER_LAYER);
    if (values[LAYERS] <= 0)
        values[LAYERS] = values[PP] * fmax(round(squares / (width * width) / values[PP]), 1);
    if (values[HIDDEN] <= 0)
        values[HIDDEN] = WIDTH_PER_LAYER * fmax(round(sqrt(squares / values[LAYERS]) / WIDTH_PER_LAYER), 1);
}

static void read_settings(double *values, struct where where, char *rest)
{
    bool given[SETTINGS] = {0};
    while (rest) {
        char *value = strsep(&rest, ",");
        const unsigned setting = value_choice(where, strsep(&value, "="), setting_names);
        const char *name = setting_names[setting];
        if (!value || given[setting])
            refuse_at(where, "%s needs one value", name);
        given[setting] = true;
        values[setting] = setting == TFLOPS    ? value_real(where, name, value, 0.001, 1e9)
                          : setting == OVERLAP ? (double)value_count(where, name, value, 0, 1)
                                               : (double)value_count(where, name, value, 1, 1e6);
    }
    if (given[TOP_K] && values[TOP_K] > values[EP])
        refuse_at(where, "top_k is over ep, the number of experts");
}

static struct plan plan_of(const double *values)
{
    const double hidden = values[HIDDEN], tokens = values[BATCH] * values[SEQ], tensor = values[TP];
    const double copies = fmin(values[TOP_K], values[EP]), flop_per_ps = values[TFLOPS] * tensor;
    return (struct plan){
        .sizes = {(uint32_t)tensor, (uint32_t)values[PP], (uint32_t)values[DP], (uint32_t)values[EP]},
        .layers = (uint32_t)(values[LAYERS] / values[PP]),
        .microbatches = (uint32_t)values[MICROBATCHES],
        .overlap = values[OVERLAP] > 0,
        .attention_ps = tokens * hidden * (8 * hidden + 4 * values[SEQ]) / flop_per_ps,
        .mlp_ps = copies * tokens * 16 * hidden * hidden / flop_per_ps,
        .activation_bytes = NUMBER_BYTES * tokens * hidden,
        .routed_bytes = copies * NUMBER_BYTES * tokens * hidden / tensor,
        .attention_bytes = NUMBER_BYTES * 4 * hidden * hidden / tensor,
        .mlp_bytes = NUMBER_BYTES * 8 * hidden * hidden / tensor,
    };
}

void train_build(struct workload *workload, const char *text)
{
    const struct where where = {NULL, "--traffic", text};
    double values[SETTINGS] = {
        [TP] = 1, [PP] = 1, [EP] = 1, [BATCH] = 1, [SEQ] = 2048, [TOP_K] = 2, [TFLOPS] = 500, [OVERLAP] = 1};
    char *copy = copy_text(text), *rest = copy, *size = strsep(&rest, ",");
    strsep(&size, ":");
    read_settings(values, where, rest);
    shape_by_size(values, where, size);
    free(copy);
    if (values[LAYERS] > 1e6 || fmod(values[LAYERS], values[PP]) > 0)
        refuse_at(where, "%.0f layers cannot be split into %.0f stages", values[LAYERS], values[PP]);
    if (values[DP] <= 0)
        values[DP] = fmax(floor(workload->network->topology.topo.hosts / values[TP] / values[PP]), 1);
    if (values[MICROBATCHES] <= 0)
        values[MICROBATCHES] = values[PP];

    const struct plan plan = plan_of(values);
    stage_check(workload, where, plan.sizes);
    if (values[MICROBATCHES] * values[LAYERS] > 1e8)
        refuse_at(where, "layers times micro-batches is over the limit of 10^8");
    snprintf(workload->title, sizeof workload->title,
             "%.0f layers of width %.0f, %u micro-batch%s; tp %u, pp %u, dp %u, ep %u", values[LAYERS], values[HIDDEN],
             plan.microbatches, plan.microbatches == 1 ? "" : "es", plan.sizes.tensor, plan.sizes.pipeline,
             plan.sizes.data, plan.sizes.expert);
    for (uint32_t number = 0; number < plan.sizes.pipeline; number++)
        run_stage((struct stage){.workload = workload, .sizes = plan.sizes, .number = number}, &plan);
}
