#include "layerfile.h"

#include <string.h>

#include "common/cli.h"
#include "memory.h"
#include "stage.h"

enum pass {
    FORWARD,
    INPUT_GRADIENT,
    WEIGHT_GRADIENT,
    PASSES
};

struct part {
    double compute_ps, bytes;
    enum twill_coll_operation operation;
    enum scope scope;
};

struct layer {
    struct part parts[PASSES];
    double update_ps;
    struct batch gradient; /* on its way */
};

bool layerfile_begins(const char *word)
{
    return !strncmp(word, "HYBRID_TRANSFORMER", strlen("HYBRID_TRANSFORMER")) || !strcmp(word, "DATA");
}

static bool take_setting(struct words *words, const char *name, uint32_t *value, double lowest)
{
    if (!words_skip(words, name))
        return false;
    words_skip(words, ":");
    *value = (uint32_t)words_count(words, name, lowest, 1e9);
    return true;
}

/* The header ends with its line. Older ones lack all but the tensor group, and are for the whole fabric. */
static struct parallelism read_header(struct workload *workload, struct words *words)
{
    struct parallelism sizes = {1, 1, 1, 1};
    uint32_t ranks = workload->network->topology.topo.hosts, checkpoints = 0;
    const struct lines header = *words->lines;
    const struct where where = {.lines = &header};
    while (words_peek(words) && words->lines->number == header.number)
        if (!take_setting(words, "model_parallel_NPU_group", &sizes.tensor, 1) &&
            !take_setting(words, "ep", &sizes.expert, 1) && !take_setting(words, "pp", &sizes.pipeline, 1) &&
            !take_setting(words, "all_gpus", &ranks, 1) && !take_setting(words, "checkpoints", &checkpoints, 0))
            words_take(words, "the header");
    if (ranks % ((uint64_t)sizes.tensor * sizes.pipeline))
        refuse_at(where, "%u GPUs do not divide into %u stages of tensor groups of %u", ranks, sizes.pipeline,
                  sizes.tensor);
    sizes.data = ranks / sizes.tensor / sizes.pipeline;
    stage_check(workload, where, sizes);
    if (sizes.pipeline > 1)
        cli_warn("%s: each of the %u stages runs the layers by itself, with no pp_comm and no bubble; "
                 "--traffic train has a pipeline",
                 workload->source, sizes.pipeline);
    if (checkpoints)
        cli_warn("%s: its checkpoints have no effect: no layer is computed again", workload->source);
    return sizes;
}

static bool cut_suffix(char *word, const char *suffix)
{
    const size_t length = strlen(word), cut = strlen(suffix);
    if (length <= cut || strcmp(word + length - cut, suffix) != 0)
        return false;
    word[length - cut] = '\0';
    return true;
}

static double take_real(struct words *words, const char *name, double highest)
{
    const char *word = words_take(words, name);
    return value_real(words_where(words), name, word, 0, highest);
}

static struct part read_part(struct words *words, enum pass pass)
{
    static const char *const names[] = {"NONE", "ALLREDUCE", "ALLGATHER", "REDUCESCATTER", "ALLTOALL", NULL};
    static const enum twill_coll_operation operations[] = {TWILL_COLL_BARRIER, TWILL_COLL_ALL_REDUCE,
                                                           TWILL_COLL_ALL_GATHER, TWILL_COLL_REDUCE_SCATTER,
                                                           TWILL_COLL_ALL_TO_ALL};
    struct part part = {.compute_ps = 1000 * take_real(words, "a compute time", 1e13)};
    char *word = words_take(words, "an operation");
    part.scope = pass == WEIGHT_GRADIENT ? SCOPE_DATA : SCOPE_TENSOR;
    if (cut_suffix(word, "_DP_EP"))
        part.scope = SCOPE_EXPERT_DATA;
    else if (cut_suffix(word, "_EP"))
        part.scope = SCOPE_EXPERT;
    const unsigned choice = value_choice(words_where(words), word, names);
    const double bytes = take_real(words, "a size", MAX_FLOW_BYTES);
    part.operation = operations[choice];
    part.bytes = choice ? bytes : 0;
    return part;
}

static struct batch run_part(struct stage *stage, const struct part *part)
{
    stage_compute(stage, part->compute_ps);
    return stage_collective(stage, part->scope, part->operation, part->bytes);
}

static void update(struct stage *stage, const struct layer *layer)
{
    stage_await(stage, layer->gradient);
    stage_compute(stage, layer->update_ps);
}

/* A weight gradient's exchange runs beside later work, until that layer's next forward pass needs it. */
static void run_stage(struct stage stage, struct layer *layers, uint32_t count)
{
    for (uint32_t step = 0; step < stage.workload->steps; step++) {
        for (struct layer *layer = layers; layer < layers + count; layer++) {
            if (step > 0)
                update(&stage, layer);
            stage_await(&stage, run_part(&stage, &layer->parts[FORWARD]));
        }
        for (uint32_t i = count; i-- > 0;) {
            stage_await(&stage, run_part(&stage, &layers[i].parts[INPUT_GRADIENT]));
            layers[i].gradient = run_part(&stage, &layers[i].parts[WEIGHT_GRADIENT]);
        }
    }
    for (uint32_t i = count; i-- > 0;)
        update(&stage, &layers[i]);
    stage_finish(&stage);
}

void layerfile_read(struct workload *workload, struct words *words)
{
    const struct parallelism sizes = read_header(workload, words);
    const uint32_t count = (uint32_t)words_count(words, "the count of layers", 1, 1e7);
    struct layer *layers = NULL;
    for (uint32_t i = 0; i < count; i++) {
        layers = memory_reserve(layers, i + 1, sizeof *layers, "its layers");
        words_take(words, "a layer that the count promises");
        words_take(words, "a layer's -1");
        for (enum pass pass = FORWARD; pass < PASSES; pass++)
            layers[i].parts[pass] = read_part(words, pass);
        layers[i].update_ps = 1000 * take_real(words, "an update time", 1e13);
    }
    if (words_peek(words))
        cli_warn("%s: ignoring line %lu and the rest, after the %u layers that the file counts", workload->source,
                 words->lines->number, count);
    snprintf(workload->title, sizeof workload->title, "SimAI, %u layer%s; tp %u, pp %u, dp %u, ep %u", count,
             count == 1 ? "" : "s", sizes.tensor, sizes.pipeline, sizes.data, sizes.expert);
    workload->rounds = 1; /* its steps overlap, so all are in the graph */
    for (uint32_t number = 0; number < sizes.pipeline; number++)
        run_stage((struct stage){.workload = workload, .sizes = sizes, .number = number}, layers, count);
    memory_free(layers);
}
