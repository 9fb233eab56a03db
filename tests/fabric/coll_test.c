#include <math.h>
#include <string.h>
#include <twill/fabric/coll.h>

#include "../support/check.h"

/* Runs every rank's schedule in lockstep. An element is the sum of a random 64-bit mark for each contribution, so a
 * contribution that is missing, doubled or misplaced shows; memory that was never written holds marks of its own. */

enum {
    MOST_RANKS = 130,
    MOST_TRANSFERS = 2 * TWILL_COLL_MAX_TRANSFERS, /* a ring has two in each of its channels */
    BUFFERS = 3
};

struct rank {
    struct twill_coll schedule;
    struct twill_coll_action next, transfers[MOST_TRANSFERS];
    uint32_t channels[MOST_TRANSFERS];
    bool running;
    int transfer_count;
    uint64_t *staged[MOST_TRANSFERS];
    uint64_t *buffers[BUFFERS], sizes[BUFFERS];
    uint64_t sent, sent_across; /* the latter to other domains */
    bool heard[MOST_RANKS];
};

struct run {
    struct twill_coll_plan plan;
    struct rank ranks[MOST_RANKS];
    uint64_t steps, between_rails;
    double time_ns; /* under `model` */
};

static const struct twill_coll_model model = {4, 2000, 100000000000, 500, 1000000000000, true, 2000000000000};

static uint64_t mark(uint64_t rank, uint64_t index) { return rng_next(&(struct rng){rank << 40 | index}); }

static uint64_t *at(struct rank *rank, struct twill_coll_place place, uint64_t count)
{
    CHECK(place.offset + count <= rank->sizes[place.buffer]);
    return rank->buffers[place.buffer] + place.offset;
}

static bool overlap(struct twill_coll_place a, uint64_t a_count, struct twill_coll_place b, uint64_t b_count)
{
    return a.buffer == b.buffer && a.offset < b.offset + b_count && b.offset < a.offset + a_count;
}

static bool is_staged(const struct twill_coll_action *action)
{
    return action->kind == TWILL_COLL_RECEIVE_REDUCE && overlap(action->source, 1, action->target, 1);
}

static void start_rank(struct run *run, uint32_t r)
{
    struct twill_coll_config config = run->plan.config;
    struct rank *rank = &run->ranks[r];
    enum twill_coll_operation op = config.operation;
    uint64_t all = config.count * config.ranks;
    uint64_t in = op == TWILL_COLL_REDUCE_SCATTER || op == TWILL_COLL_ALL_TO_ALL ? all : config.count;
    uint64_t out = op == TWILL_COLL_ALL_GATHER || op == TWILL_COLL_ALL_TO_ALL ? all : config.count;
    *rank = (struct rank){.sizes = {in, out, twill_coll_scratch_count(config)}};
    if (config.in_place)
        rank->sizes[TWILL_COLL_OUTPUT] = in > out ? in : out;
    else if (op == TWILL_COLL_REDUCE && r != config.root)
        rank->sizes[TWILL_COLL_OUTPUT] = 0;
    if (config.in_place || (op == TWILL_COLL_BROADCAST && r != config.root))
        rank->sizes[TWILL_COLL_INPUT] = 0;
    for (int b = 0; b < BUFFERS; b++) {
        rank->buffers[b] = malloc(8 * rank->sizes[b] + 1);
        for (uint64_t i = 0; i < rank->sizes[b]; i++)
            rank->buffers[b][i] = mark(b == TWILL_COLL_INPUT ? r : 1000 * b + r, i);
    }
    for (uint64_t i = 0; config.in_place && i < in; i++)
        rank->buffers[TWILL_COLL_OUTPUT][i + (op == TWILL_COLL_ALL_GATHER ? r * in : 0)] = mark(r, i);
    rank->heard[r] = true;
    CHECK(!twill_coll_init_plan(&rank->schedule, &run->plan, r, TWILL_COLL_ALL_CHANNELS));
    rank->running = twill_coll_next(&rank->schedule, &rank->next);
}

/* Does the step's copies and posts its transfers. What lands while they are in flight must be in nobody's way. */
static void post(struct rank *rank, uint64_t step, const struct twill_coll_plan *plan)
{
    const struct twill_coll_config *config = &plan->config;
    bool is_barrier = config->operation == TWILL_COLL_BARRIER;
    struct twill_coll_action *action = &rank->next;
    for (rank->transfer_count = 0; rank->running && action->step == step;
         rank->running = twill_coll_next(&rank->schedule, action)) {
        CHECK(!action->count == is_barrier &&
              (action->kind == TWILL_COLL_SEND || action->target.buffer != TWILL_COLL_INPUT));
        if (action->kind == TWILL_COLL_COPY) {
            CHECK(!rank->transfer_count && !overlap(action->source, action->count, action->target, action->count));
            memcpy(at(rank, action->target, action->count), at(rank, action->source, action->count), 8 * action->count);
        } else {
            CHECK(rank->transfer_count <
                  (twill_coll_plan_channels(plan) > 1 ? MOST_TRANSFERS : TWILL_COLL_MAX_TRANSFERS));
            rank->staged[rank->transfer_count] = NULL;
            rank->channels[rank->transfer_count] = twill_coll_current_channel(&rank->schedule);
            rank->transfers[rank->transfer_count++] = *action;
        }
    }
    CHECK(!rank->running || action->step > step);
    uint64_t staged = 0;
    for (int i = 0; i < rank->transfer_count; i++) {
        const struct twill_coll_action *landing = &rank->transfers[i];
        staged += is_staged(landing) ? landing->count : 0;
        if (landing->kind == TWILL_COLL_SEND || is_staged(landing) || landing->peer == TWILL_COLL_SWITCH)
            continue;
        for (int j = 0; j < rank->transfer_count; j++) {
            const struct twill_coll_action *other = &rank->transfers[j];
            if (j != i && !(j > i && is_staged(other)))
                CHECK(!overlap(landing->target, landing->count, other->target, other->count) &&
                      !overlap(landing->target, landing->count, other->source, other->count));
        }
    }
    CHECK(staged <= 2 * config->count);
}

/* A send meets the first receive from its rank that is still open in this very step; else the schedule could deadlock.
 */
static void deliver(struct run *run, uint32_t from, const struct twill_coll_action *send, const bool *heard)
{
    CHECK(send->peer < run->plan.config.ranks && send->peer != from);
    struct rank *to = &run->ranks[send->peer];
    int i = 0;
    while (i < to->transfer_count &&
           (to->transfers[i].kind == TWILL_COLL_SEND || to->transfers[i].peer != from || to->staged[i]))
        i++;
    CHECK(i < to->transfer_count && to->transfers[i].count == send->count);
    CHECK_EQ(to->channels[i], run->ranks[from].channels[send - run->ranks[from].transfers]);
    to->staged[i] =
        memcpy(malloc(8 * send->count + 1), at(&run->ranks[from], send->source, send->count), 8 * send->count);
    for (uint32_t r = 0; !send->count && r < run->plan.config.ranks; r++)
        to->heard[r] |= heard[r];
}

static int with_switch(const struct rank *rank, enum twill_coll_kind kind)
{
    int found = -1;
    for (int i = 0; i < rank->transfer_count; i++) {
        if (rank->transfers[i].peer == TWILL_COLL_SWITCH && rank->transfers[i].kind == kind) {
            CHECK(found < 0);
            found = i;
        }
    }
    CHECK(found >= 0);
    return found;
}

static void deliver_through_switch(struct run *run, uint32_t r)
{
    int receive = with_switch(&run->ranks[r], TWILL_COLL_RECEIVE);
    uint64_t count = run->ranks[r].transfers[receive].count, *sum = run->ranks[r].staged[receive] = calloc(count, 8);
    for (uint32_t trees = twill_coll_plan_trees(&run->plan), from = r % trees; from < run->plan.config.ranks;
         from += trees) {
        struct rank *sender = &run->ranks[from];
        const struct twill_coll_action *send = &sender->transfers[with_switch(sender, TWILL_COLL_SEND)];
        CHECK(send->count == count);
        for (uint64_t i = 0; i < count; i++)
            sum[i] += at(sender, send->source, count)[i];
    }
}

static double step_ns(bool crosses, uint64_t count)
{
    return (double)(crosses ? model.latency_ns : model.domain_latency_ns) +
           (double)count * 32e9 / (double)(crosses ? model.rate_bps : model.domain_rate_bps);
}

static void transfer(struct run *run)
{
    static bool heard_before[MOST_RANKS][MOST_RANKS];
    uint32_t g = run->plan.config.domain_ranks ? run->plan.config.domain_ranks : 1;
    uint64_t busiest = 0, most_reduced = 0, busiest_of_tier[2] = {0};
    bool crosses = false, any = false;
    for (uint32_t r = 0; r < run->plan.config.ranks && run->plan.config.operation == TWILL_COLL_BARRIER; r++)
        memcpy(heard_before[r], run->ranks[r].heard, MOST_RANKS);
    for (uint32_t r = 0; r < run->plan.config.ranks; r++) {
        struct rank *rank = &run->ranks[r];
        uint64_t load[2] = {0}, load_of_tier[2] = {0}, reduced = 0;
        for (const struct twill_coll_action *t = rank->transfers; t < rank->transfers + rank->transfer_count; t++) {
            load[t->kind == TWILL_COLL_SEND] += t->count;
            reduced += t->kind == TWILL_COLL_RECEIVE_REDUCE ? t->count : 0;
            if (t->kind != TWILL_COLL_SEND)
                continue;
            any = true;
            crosses |= t->peer / g != r / g;
            rank->sent += t->count;
            rank->sent_across += t->peer / g != r / g ? t->count : 0;
            load_of_tier[t->peer / g != r / g] += t->count;
            if (t->peer == TWILL_COLL_SWITCH) {
                deliver_through_switch(run, r);
            } else {
                run->between_rails += t->peer / g != r / g && t->peer % g != r % g;
                deliver(run, r, t, heard_before[r]);
            }
        }
        for (int tier = 0; tier < 2; tier++)
            busiest_of_tier[tier] =
                load_of_tier[tier] > busiest_of_tier[tier] ? load_of_tier[tier] : busiest_of_tier[tier];
        most_reduced = reduced > most_reduced ? reduced : most_reduced;
        busiest = load[0] > busiest ? load[0] : busiest;
        busiest = load[1] > busiest ? load[1] : busiest;
    }
    run->steps += any;
    run->time_ns += (double)most_reduced * 32e9 / (double)model.reduce_bps;
    if (any && run->plan.rails)
        run->time_ns += fmax(step_ns(false, busiest_of_tier[0]), crosses ? step_ns(true, busiest_of_tier[1]) : 0);
    else if (any)
        run->time_ns += step_ns(crosses, busiest);
}

static void land(struct rank *rank)
{
    for (int t = 0; t < rank->transfer_count; t++) {
        const struct twill_coll_action *action = &rank->transfers[t];
        if (action->kind == TWILL_COLL_SEND)
            continue;
        CHECK(rank->staged[t]);
        uint64_t *target = at(rank, action->target, action->count), *source = at(rank, action->source, action->count);
        for (uint64_t i = 0; i < action->count; i++)
            target[i] = rank->staged[t][i] + (action->kind == TWILL_COLL_RECEIVE_REDUCE ? source[i] : 0);
        free(rank->staged[t]);
    }
}

static void check_result(struct run *run, uint32_t r, const uint64_t *sums)
{
    struct twill_coll_config config = run->plan.config;
    const uint64_t *out = run->ranks[r].buffers[TWILL_COLL_OUTPUT], count = config.count;
    for (uint64_t i = 0; i < count; i++) {
        switch (config.operation) {
        case TWILL_COLL_ALL_REDUCE: CHECK(out[i] == sums[i]); break;
        case TWILL_COLL_BROADCAST: CHECK(out[i] == mark(config.root, i)); break;
        case TWILL_COLL_REDUCE:
            CHECK(r == config.root ? out[i] == sums[i] : !config.in_place || out[i] == mark(r, i));
            break;
        case TWILL_COLL_REDUCE_SCATTER: CHECK(out[i + (config.in_place ? r * count : 0)] == sums[r * count + i]); break;
        default:
            for (uint32_t from = 0; from < config.ranks && config.operation != TWILL_COLL_BARRIER; from++)
                CHECK(out[from * count + i] ==
                      mark(from, i + (config.operation == TWILL_COLL_ALL_TO_ALL ? r * count : 0)));
        }
    }
    for (uint32_t from = 0; from < config.ranks && config.operation == TWILL_COLL_BARRIER; from++)
        CHECK(run->ranks[r].heard[from]);
}

static const struct run *execute_plan(struct twill_coll_plan plan)
{
    static struct run run;
    const struct twill_coll_config config = plan.config;
    run.plan = plan, run.steps = run.between_rails = 0, run.time_ns = 0;
    for (uint32_t r = 0; r < config.ranks; r++)
        start_rank(&run, r);
    for (uint64_t step = 0, running = 1; running; step++) {
        running = 0;
        for (uint32_t r = 0; r < config.ranks; r++) {
            post(&run.ranks[r], step, &plan);
            running += run.ranks[r].running;
        }
        transfer(&run);
        for (uint32_t r = 0; r < config.ranks; r++)
            land(&run.ranks[r]);
    }
    uint64_t summed = config.count * (config.operation == TWILL_COLL_REDUCE_SCATTER ? config.ranks : 1);
    uint64_t *sums = calloc(summed + 1, 8);
    for (uint32_t r = 0; r < config.ranks; r++)
        for (uint64_t i = 0; i < summed; i++)
            sums[i] += mark(r, i);
    for (uint32_t r = 0; r < config.ranks; r++) {
        check_result(&run, r, sums);
        for (int b = 0; b < BUFFERS; b++)
            free(run.ranks[r].buffers[b]);
    }
    free(sums);
    return &run;
}

static const struct run *execute(struct twill_coll_config config)
{
    return execute_plan((struct twill_coll_plan){.config = config});
}

static int for_each_schedule(void (*visit)(struct twill_coll_config))
{
    int schedules = 0;
    for (unsigned operation = 0; twill_coll_operation_name(operation); operation++) {
        for (unsigned algorithm = 0; twill_coll_algorithm_name(algorithm); algorithm++) {
            struct twill_coll_config config = {operation, algorithm, .ranks = 1, .domain_ranks = 1};
            if (!twill_coll_config_check(&config)) {
                visit(config);
                schedules++;
            }
        }
    }
    return schedules;
}

static void run_awkward_sizes(struct twill_coll_config config)
{
    struct rng rng = {config.algorithm};
    bool in_blocks = config.operation >= TWILL_COLL_REDUCE_SCATTER;
    for (uint32_t n = config.ranks = 1; n <= MOST_RANKS; config.ranks = ++n) {
        uint64_t counts[] = {1, in_blocks ? 3 : n + 1 + rng_below(&rng, n), in_blocks ? 2 : n - 1, 0};
        for (uint32_t i = 0; i < (n <= 20 ? 16 : 2); i++) {
            config.count = counts[n <= 20 ? i / 4 : i ? 1 : n % 3];
            config.in_place = (i + n) % 2;
            config.root = rng_below(&rng, n);
            config.piece_count = rng_below(&rng, 3) ? 1 + rng_below(&rng, n / 2) + n / 8 : 0;
            config.domain_ranks = 1 + rng_below(&rng, rng_below(&rng, 4) ? 9 : n + 2);
            execute(config);
        }
    }
}

Test(coll, each_contribution_arrives_exactly_once_without_deadlock)
{
    CHECK_EQ(for_each_schedule(run_awkward_sizes), 15);
}

static void run_on_rails(struct twill_coll_config config)
{
    struct rng rng = {config.algorithm << 8 | config.operation};
    bool has_rails = config.algorithm == TWILL_COLL_RING || config.algorithm == TWILL_COLL_TWO_TIER ||
                     config.algorithm == TWILL_COLL_IN_NETWORK;
    for (uint32_t i = 0; i < (has_rails ? 200 : 8); i++) {
        uint32_t g = config.domain_ranks = 1 + rng_below(&rng, 8);
        config.ranks = g * (1 + rng_below(&rng, 7)) + (i % 3 ? 0 : rng_below(&rng, g));
        config.count = rng_below(&rng, config.operation >= TWILL_COLL_REDUCE_SCATTER ? 20 : i % 2 ? 40 : 1500);
        config.piece_count = rng_below(&rng, 5) ? 1 + config.count / (1 + rng_below(&rng, 6)) : 0;
        config.in_place = rng_below(&rng, 2);
        config.root = rng_below(&rng, config.ranks);
        struct twill_coll_plan plan = {config, .rails = i % 8 != 0};
        plan.channels = i % 4 ? 0 : rng_below(&rng, 13);
        plan.group = (struct twill_coll_group){i % 5 ? 0 : rng_below(&rng, 9), i % 5 ? 0 : rng_below(&rng, 5), NULL};
        execute_plan(plan);
    }
}

Test(coll, so_it_does_on_rails_and_in_groups) { for_each_schedule(run_on_rails); }

static void check_traffic(struct twill_coll_config config, uint64_t steps, uint64_t sent)
{
    const struct run *run = execute(config);
    CHECK_EQ(run->steps, steps);
    for (uint32_t r = 0; r < config.ranks; r++)
        CHECK_EQ(run->ranks[r].sent, sent);
}

Test(coll, steps_and_bytes_are_those_of_the_literature)
{
#define CONFIG(op, how, size) \
    (struct twill_coll_config) { TWILL_COLL_##op, TWILL_COLL_##how, n, .count = (size) }
    for (uint32_t n = 2, levels = 1; n <= MOST_RANKS; n++, levels += n > 1u << levels) {
        uint64_t s = 2 * n;
        if (n < 40 || n > 126) {
            check_traffic(CONFIG(ALL_REDUCE, RING, s), 2 * (n - 1), 2 * s * (n - 1) / n);
            check_traffic(CONFIG(REDUCE_SCATTER, RING, 2), n - 1, s * (n - 1) / n);
            check_traffic(CONFIG(ALL_GATHER, RING, 2), n - 1, s * (n - 1) / n);
            check_traffic(CONFIG(ALL_TO_ALL, PAIRWISE, 2), n - 1, s * (n - 1) / n);
            check_traffic(CONFIG(ALL_REDUCE, IN_NETWORK, s), 1, s);
        }
        check_traffic(CONFIG(BARRIER, BRUCK, 0), levels, 0);
        if (n == 1u << levels) {
            check_traffic(CONFIG(ALL_REDUCE, RECURSIVE_DOUBLING, s), levels, s * levels);
            check_traffic(CONFIG(ALL_REDUCE, HALVING_DOUBLING, s), 2 * levels, 2 * s * (n - 1) / n);
            check_traffic(CONFIG(ALL_TO_ALL, BRUCK, 2), levels, s / 2 * levels);
        }
        const struct run *run = execute(CONFIG(ALL_REDUCE, DOUBLE_TREE, s));
        CHECK(run->steps <= 2 * levels);
        for (uint32_t r = 0; r < n; r++)
            CHECK(run->ranks[r].sent <= 2 * s);
    }
    for (uint32_t g = 1; g <= 8; g++) {
        for (uint32_t m = 1, n = g; m <= 16; m++, n += g) {
            struct twill_coll_config config = CONFIG(ALL_REDUCE, TWO_TIER, n);
            config.domain_ranks = g;
            check_traffic(config, 2 * (g - 1) + 2 * (m - 1), 2 * (n - 1));
            CHECK_EQ(execute(config)->ranks[n - 1].sent_across, 2 * (n / g) * (m - 1) / m);
        }
    }
}

Test(coll, the_first_tree_has_nccls_parents)
{
    static const int parents[14] = {-1, 2, 4, 2, 8, 6, 4, 6, 0, 10, 12, 10, 8, 12};
    for (uint32_t r = 0; r < 14; r++) {
        struct twill_coll schedule;
        struct twill_coll_action action;
        int parent = -1;
        CHECK(!twill_coll_init(&schedule, (struct twill_coll_config){0, TWILL_COLL_DOUBLE_TREE, 14, .count = 1}, r));
        while (twill_coll_next(&schedule, &action))
            parent = action.kind == TWILL_COLL_RECEIVE ? (int)action.peer : parent;
        CHECK_EQ(parent, parents[r]);
    }
}

static void compare_cost(struct twill_coll_config config)
{
    static const uint32_t sizes[] = {2, 3, 8, 13, 24, 32};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        config.ranks = sizes[i / 2];
        config.count = config.operation >= TWILL_COLL_REDUCE_SCATTER ? 500 : 40001;
        config.piece_count = i % 2 ? 1500 : 0;
        config.domain_ranks = config.algorithm == TWILL_COLL_TWO_TIER ? 4 : 0;
        double ratio = (double)twill_coll_cost_ns(config, model) / execute(config)->time_ns;
        CHECKF(fabs(ratio - 1) < (config.algorithm == TWILL_COLL_DOUBLE_TREE ? 0.25 : 0.001), "%s by %s on %u: %g",
               twill_coll_operation_name(config.operation), twill_coll_algorithm_name(config.algorithm), config.ranks,
               ratio);
    }
}

Test(coll, the_cost_is_that_of_the_schedule) { for_each_schedule(compare_cost); }

static struct twill_coll_plan on_rails(unsigned operation, unsigned algorithm, uint32_t ranks, uint32_t g,
                                       uint64_t count)
{
    return (struct twill_coll_plan){{operation, algorithm, ranks, .count = count, .domain_ranks = g}, .rails = true};
}

Test(coll, each_nic_carries_one_ring_along_its_own_rail)
{
    for (uint32_t g = 2; g <= 8; g++) {
        for (uint32_t m = 2, n = 2 * g; m <= 7; m++, n += g) {
            const struct run *run = execute_plan(on_rails(TWILL_COLL_ALL_REDUCE, TWILL_COLL_RING, n, g, n * g));
            CHECK_EQ(twill_coll_plan_channels(&run->plan), g);
            CHECK(!run->between_rails || (g == 2 && m % 2)); /* there is no third rail to close the ring on */
            for (uint32_t r = 0; r < n; r++)
                CHECK(run->ranks[r].sent_across == 2 * (n - 1) && run->ranks[r].sent == 2 * (n - 1) * g);
        }
    }
}

Test(coll, each_rail_reduces_one_slice)
{
    struct twill_coll_plan plan = on_rails(TWILL_COLL_ALL_REDUCE, TWILL_COLL_IN_NETWORK, 32, 8, 5600);
    for (plan.config.piece_count = 0; plan.config.piece_count <= 1120; plan.config.piece_count += 560) {
        const struct run *run = execute_plan(plan);
        for (uint32_t r = 0; r < 32; r++)
            CHECK(run->ranks[r].sent_across == 700 && run->ranks[r].sent == 700 + 2 * 4900);
    }
    CHECK_EQ(twill_coll_plan_trees(&plan), 8);
    plan.config.ranks = 30;
    CHECK_EQ(twill_coll_plan_trees(&plan), 1);
    plan.config.algorithm = TWILL_COLL_RING;
    CHECK_EQ(twill_coll_plan_trees(&plan), 0);
}

static void compare_cost_on_rails(struct twill_coll_config config)
{
    static const uint32_t shapes[][2] = {{16, 8}, {12, 4}, {20, 2}, {14, 4}};
    bool rooted = config.operation == TWILL_COLL_BROADCAST || config.operation == TWILL_COLL_REDUCE;
    bool doubles = config.algorithm == TWILL_COLL_HALVING_DOUBLING || config.algorithm == TWILL_COLL_RECURSIVE_DOUBLING;
    if (config.algorithm == TWILL_COLL_DOUBLE_TREE || config.algorithm > TWILL_COLL_IN_NETWORK)
        return;
    for (size_t i = 0; i < (doubles ? 3 : 3 * COUNT_OF(shapes)); i++) {
        struct twill_coll_plan plan = on_rails(config.operation, config.algorithm, shapes[i / 3][0], shapes[i / 3][1],
                                               config.operation >= TWILL_COLL_REDUCE_SCATTER ? 2400 : 40001);
        plan.config.piece_count = rooted ? 50 : i % 3 == 2 ? 6000 : i % 3 * 25000;
        double ratio = (double)twill_coll_plan_cost_ns(&plan, model) / execute_plan(plan)->time_ns;
        CHECKF(fabs(ratio - 1) < (rooted ? 0.05 : 0.005), "%s by %s on %u: %g",
               twill_coll_operation_name(plan.config.operation), twill_coll_algorithm_name(plan.config.algorithm),
               plan.config.ranks, ratio);
    }
}

Test(coll, so_it_is_on_rails) { for_each_schedule(compare_cost_on_rails); }

/* Eight NICs of 50 GB/s, and 370 GB/s inside. A ring is held by the NICs, and two tiers by the links inside. */
Test(coll, the_choice_uses_every_rail)
{
    struct twill_coll_model fabric = {4, 2000, 400000000000, 500, 2960000000000, true, 0};
    const double limits[] = {[TWILL_COLL_RING] = 400, [TWILL_COLL_TWO_TIER] = 409.6, [TWILL_COLL_IN_NETWORK] = 409.6};
    for (unsigned algorithm = 0; algorithm < COUNT_OF(limits); algorithm++) {
        struct twill_coll_plan plan = on_rails(TWILL_COLL_ALL_REDUCE, algorithm, 32, 8, 1ull << 31);
        CHECK(!twill_coll_plan_choose_pieces(&plan, fabric) && plan.config.algorithm == algorithm);
        double share = (double)twill_coll_busbw_bps(plan.config, 4, twill_coll_plan_cost_ns(&plan, fabric)) / 8e9;
        CHECKF(!limits[algorithm] || (share < limits[algorithm] && share > 0.97 * limits[algorithm]), "%g", share);
    }
    struct twill_coll_plan plan = on_rails(TWILL_COLL_ALL_REDUCE, 0, 1024, 8, 1 << 28);
    CHECK(!twill_coll_plan_choose(&plan, fabric) && plan.config.algorithm == TWILL_COLL_IN_NETWORK &&
          plan.config.piece_count);
    fabric.in_network = false;
    plan.config.count /= 16;
    CHECK(!twill_coll_plan_choose(&plan, fabric) && plan.config.algorithm == TWILL_COLL_HALVING_DOUBLING);
    plan.config.count *= 16;
    CHECK(!twill_coll_plan_choose(&plan, fabric) && plan.config.algorithm == TWILL_COLL_TWO_TIER);
    plan.channels = TWILL_COLL_MAX_CHANNELS + 1;
    CHECK(twill_coll_plan_choose(&plan, fabric) == TWILL_COLL_ERR_DOMAIN && !twill_coll_plan_channels(&plan));
    plan.channels = 0;
    CHECK_EQ(twill_coll_plan_choose_pieces(&plan, (struct twill_coll_model){0}), TWILL_COLL_ERR_MODEL);
}

/* Notes the channel that touches each element: there must be only one. */
static void claim(uint8_t owners[BUFFERS][200], struct twill_coll_place place, uint64_t count, uint32_t channel)
{
    for (uint8_t *owner = &owners[place.buffer][place.offset]; count--; *owner++ = (uint8_t)(channel + 1))
        CHECK(!*owner || *owner == channel + 1);
}

static void walk_channels_apart(struct twill_coll_config config)
{
    struct twill_coll_plan plan = on_rails(config.operation, config.algorithm, 12, 4, 15);
    plan.config.root = 5;
    for (uint32_t i = 0, channels = twill_coll_plan_channels(&plan); i < 2 * plan.config.ranks; i++) {
        uint8_t owners[BUFFERS][200] = {0};
        struct twill_coll together, alone;
        struct twill_coll_action a, b;
        uint64_t copied = 0;
        plan.config.in_place = i % 2;
        for (uint32_t channel = 0; channel < channels && channels > 1; channel++) {
            CHECK(!twill_coll_init_plan(&together, &plan, i / 2, TWILL_COLL_ALL_CHANNELS) &&
                  !twill_coll_init_plan(&alone, &plan, i / 2, channel));
            while (twill_coll_next(&alone, &a)) {
                claim(owners, a.source, a.count, channel);
                claim(owners, a.target, a.count, channel);
                copied += a.kind == TWILL_COLL_COPY ? a.count : 0;
                if (a.kind == TWILL_COLL_COPY)
                    continue;
                do
                    CHECK(twill_coll_next(&together, &b));
                while (twill_coll_current_channel(&together) != channel || b.kind == TWILL_COLL_COPY);
                CHECK(a.step == b.step && a.kind == b.kind && a.peer == b.peer && a.count == b.count &&
                      twill_coll_current_channel(&alone) == channel && a.source.offset == b.source.offset &&
                      a.target.offset == b.target.offset);
            }
            while (twill_coll_next(&together, &b))
                CHECK(twill_coll_current_channel(&together) != channel);
        }
        CHECK(!twill_coll_init_plan(&together, &plan, i / 2, TWILL_COLL_ALL_CHANNELS) &&
              twill_coll_next(&together, &b));
        CHECK(channels == 1 || copied == (b.kind == TWILL_COLL_COPY ? b.count : 0));
        CHECK_EQ(twill_coll_init_plan(&alone, &plan, 0, channels), TWILL_COLL_ERR_RANK);
    }
}

Test(coll, channels_are_independent) { for_each_schedule(walk_channels_apart); }

static uint32_t rails_of(uint32_t ranks, struct twill_coll_group group)
{
    struct twill_coll_plan plan = on_rails(TWILL_COLL_ALL_REDUCE, TWILL_COLL_RING, ranks, 8, 100);
    plan.group = group;
    for (uint32_t rank = 0; rank < ranks; rank++)
        CHECK_EQ(twill_coll_plan_rank(&plan, twill_coll_plan_member(&plan, rank)), rank);
    CHECK_EQ(twill_coll_plan_rank(&plan, 1000), ranks);
    return twill_coll_plan_channels(&plan);
}

Test(coll, a_group_has_the_domains_of_its_members)
{
#define GROUP(...) (struct twill_coll_group){__VA_ARGS__}
    CHECK_EQ(rails_of(16, GROUP(.first = 8)), 8);
    CHECK_EQ(rails_of(8, GROUP(.first = 8)), 1); /* one server */
    CHECK_EQ(rails_of(8, GROUP(.first = 4)), 4);
    CHECK_EQ(rails_of(16, GROUP(.first = 4)), 1); /* 4, 8 and 4 */
    CHECK_EQ(rails_of(12, GROUP(.first = 1, .stride = 2)), 4);
    CHECK_EQ(rails_of(16, GROUP(.first = 3, .stride = 8)), 1);
    CHECK_EQ(rails_of(8, GROUP(.stride = 3)), 3); /* 3, 3 and 2 */
    CHECK_EQ(rails_of(9, GROUP(.stride = 3)), 1);
    CHECK_EQ(rails_of(6, GROUP(.list = (const uint32_t[]){41, 46, 1, 6, 17, 22})), 2);
    CHECK_EQ(rails_of(4, GROUP(.list = (const uint32_t[]){0, 8, 1, 9})), 1);

    struct twill_coll_plan plan = {{.ranks = 4, .count = 1000, .domain_ranks = 8}, .group = {11, 2, NULL}};
    CHECK(twill_coll_plan_member(&plan, 2) == 15 && twill_coll_plan_rank(&plan, 12) == 4 &&
          twill_coll_plan_rank(&plan, 9) == 4);
    uint64_t across_ns = twill_coll_plan_cost_ns(&plan, model);
    plan.group.first = 9;
    CHECK(across_ns == 6 * (2000 + 80) + 12 && twill_coll_plan_cost_ns(&plan, model) == 6 * (500 + 8) + 12);
    plan.group.first = TWILL_COLL_SWITCH - 6;
    CHECK_EQ(twill_coll_plan_choose(&plan, model), TWILL_COLL_ERR_RANKS);
    CHECK_EQ(twill_coll_plan_member(&plan, TWILL_COLL_SWITCH), TWILL_COLL_SWITCH);
}

static struct twill_coll_config chosen(unsigned operation, uint32_t ranks, uint64_t count, uint32_t domain,
                                       bool in_network)
{
    struct twill_coll_config config = {operation, .ranks = ranks, .count = count, .domain_ranks = domain};
    struct twill_coll_model fabric = model;
    fabric.in_network = in_network;
    CHECK(!twill_coll_choose(&config, fabric));
    return config;
}

Test(coll, the_choice_follows_size_and_fabric)
{
    CHECK_EQ(chosen(TWILL_COLL_ALL_REDUCE, 64, 8, 0, false).algorithm, TWILL_COLL_RECURSIVE_DOUBLING);
    CHECK_EQ(chosen(TWILL_COLL_ALL_REDUCE, 64, 1 << 24, 0, false).algorithm, TWILL_COLL_HALVING_DOUBLING);
    CHECK(chosen(TWILL_COLL_ALL_REDUCE, 2, 1 << 24, 0, false).algorithm != TWILL_COLL_RECURSIVE_DOUBLING);
    CHECK_EQ(chosen(TWILL_COLL_ALL_REDUCE, 24, 1 << 28, 0, false).algorithm, TWILL_COLL_RING);
    CHECK_EQ(chosen(TWILL_COLL_ALL_REDUCE, 64, 1 << 24, 8, false).algorithm, TWILL_COLL_TWO_TIER);
    CHECK_EQ(chosen(TWILL_COLL_ALL_REDUCE, 64, 1 << 24, 0, true).algorithm, TWILL_COLL_IN_NETWORK);
    struct twill_coll_config large = chosen(TWILL_COLL_ALL_REDUCE, 100000, 1 << 26, 0, false);
    CHECK(large.algorithm == TWILL_COLL_DOUBLE_TREE && large.piece_count > 1000 && large.piece_count < 1 << 22);
    CHECK_EQ(chosen(TWILL_COLL_BROADCAST, 64, 8, 0, false).algorithm, TWILL_COLL_BINOMIAL);
    CHECK_EQ(chosen(TWILL_COLL_REDUCE, 64, 1 << 26, 0, false).algorithm, TWILL_COLL_RING);
    CHECK_EQ(chosen(TWILL_COLL_ALL_TO_ALL, 64, 1, 0, false).algorithm, TWILL_COLL_BRUCK);
    CHECK_EQ(chosen(TWILL_COLL_ALL_TO_ALL, 64, 1 << 20, 0, false).algorithm, TWILL_COLL_PAIRWISE);
    CHECK_EQ(chosen(TWILL_COLL_BARRIER, 5, 0, 0, false).algorithm, TWILL_COLL_BRUCK);
}

Test(coll, bandwidths_as_nccl_tests_has_them)
{
    struct twill_coll_config config = {TWILL_COLL_ALL_REDUCE, TWILL_COLL_IN_NETWORK, 8, .count = 1ull << 33};
    uint64_t elapsed_ns = 1ull << 35; /* 32 GiB at a byte a nanosecond */
    CHECK(twill_coll_algbw_bps(config, 4, elapsed_ns) == 8000000000 &&
          twill_coll_busbw_bps(config, 4, elapsed_ns) == 14000000000);
    CHECK(twill_coll_busbw_bps(config, 4, twill_coll_cost_ns(config, model)) > model.rate_bps);
    config = (struct twill_coll_config){TWILL_COLL_ALL_GATHER, TWILL_COLL_RING, 8, .count = 1ull << 30};
    CHECK(twill_coll_algbw_bps(config, 4, elapsed_ns) == 8000000000 &&
          twill_coll_busbw_bps(config, 4, elapsed_ns) == 7000000000);
    config.operation = TWILL_COLL_REDUCE;
    CHECK(twill_coll_busbw_bps(config, 4, elapsed_ns) == 1000000000 && !twill_coll_busbw_bps(config, 4, 0));
}

Test(coll, large_schedules_and_bad_configs)
{
    struct twill_coll_config config = {.ranks = 100000, .count = 5000000 * 100000ull};
    struct twill_coll schedule;
    uint64_t sent = 0;
    CHECK(!twill_coll_init(&schedule, config, 99999));
    for (struct twill_coll_action action; twill_coll_next(&schedule, &action);)
        sent += action.kind == TWILL_COLL_SEND ? action.count : 0;
    CHECK_EQ(sent, 2 * 99999 * 5000000ull);

    CHECK_EQ(twill_coll_init(&schedule, config, 100000), TWILL_COLL_ERR_RANK);
    CHECK_EQ(twill_coll_choose(&config, (struct twill_coll_model){0}), TWILL_COLL_ERR_MODEL);
    config.algorithm = TWILL_COLL_TWO_TIER;
    CHECK_EQ(twill_coll_config_check(&config), TWILL_COLL_ERR_DOMAIN);
    config.algorithm = TWILL_COLL_BRUCK;
    CHECK(twill_coll_config_check(&config) == TWILL_COLL_ERR_ALGORITHM &&
          twill_coll_cost_ns(config, model) == TWILL_NEVER_NS);
    config.count *= 2;
    CHECK_EQ(twill_coll_choose(&config, model), TWILL_COLL_ERR_COUNT);
    config.root = config.ranks;
    CHECK_EQ(twill_coll_config_check(&config), TWILL_COLL_ERR_ROOT);
    config.ranks = 0;
    CHECK_EQ(twill_coll_config_check(&config), TWILL_COLL_ERR_RANKS);
}
