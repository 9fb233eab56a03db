/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/fabric/coll.h 0.2: the schedules of collective operations, for any transport, and what they cost.
 *
 * A schedule tells one rank what to send, receive and reduce, step by step. It touches no data and knows no element
 * type: ranges are in elements. Every rank makes its schedule from the same config. The algorithms are those of MPI
 * and NCCL: ring, Rabenseifner's halving and doubling, recursive doubling, the double binary tree of Sanders, Speck and
 * Traeff, binomial trees and Bruck's; for rail-optimised clusters, a ring on each rail (channels) and pipelined
 * hierarchical all-reduce: see struct twill_coll_plan. The cost model is Hockney's alpha-beta: a latency and a rate for
 * each step.
 *
 *     struct twill_coll_config config = {.operation = TWILL_COLL_ALL_REDUCE, .ranks = 4, .count = 1 << 20};
 *     struct twill_coll_model model = {.element_bytes = 4, .latency_ns = 2000, .rate_bps = 400000000000};
 *     struct twill_coll schedule;
 *     if (twill_coll_choose(&config, model) || twill_coll_init(&schedule, config, 2))  // the cheapest, as rank 2
 *         return 1;
 *
 *     struct twill_coll_action action;
 *     uint64_t sent = 0;
 *     while (twill_coll_next(&schedule, &action))
 *         sent += action.kind == TWILL_COLL_SEND ? action.count : 0;
 *     assert(sent == 2 * config.count * 3 / 4);
 *
 * To run a step: do its copies, which come first, in order. Start all its sends and receives, and wait for them all.
 * Then apply its reductions in order. Each send has its receive in the peer's step of the same number, and transfers
 * between two ranks match in order, so nothing can deadlock even if a send waits for its receiver. No barrier is needed
 * between steps. The reduction must be commutative; all ranks then end with the same bits.
 *
 * Needs: nothing. Threads: one per struct. Knobs: TWILL_API, TWILL_DIV64.
 */
#ifndef TWILL_FABRIC_COLL_H
#define TWILL_FABRIC_COLL_H 200
#define TWILL_COLL_RELEASE 200

/* shared: base */
#if defined(__KERNEL__) && defined(__linux__)
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif
#ifndef TWILL_API
#ifdef __CUDACC__
#define TWILL_API static inline __host__ __device__ __attribute__((__unused__))
#else
#define TWILL_API static inline __attribute__((__unused__))
#endif
#endif
#ifndef TWILL_ASSERT
#define TWILL_ASSERT(condition) ((void)0)
#endif
/* end shared */

/* shared: the deadline of something that waits for nothing */
#ifndef TWILL_NEVER_NS
#if defined(__KERNEL__) || defined(__APPLE__) || defined(__OpenBSD__) /* the literal that is a uint64_t there */
#define TWILL_NEVER_NS 0xffffffffffffffffull
#else
#define TWILL_NEVER_NS 0xffffffffffffffffu
#endif
#endif
/* end shared */

#define TWILL_COLL_MAX_RANKS 0x1000000u
/* The sends and receives of one rank in one step of a channel: three neighbours in each of two trees, both ways. */
#define TWILL_COLL_MAX_TRANSFERS 12
#define TWILL_COLL_MAX_CHANNELS 128
#define TWILL_COLL_ALL_CHANNELS 0xffffffffu
/* The peer of TWILL_COLL_IN_NETWORK: the aggregation engine above this rank. */
#define TWILL_COLL_SWITCH 0xffffffffu

enum twill_coll_error {
    TWILL_COLL_OK = 0,
    TWILL_COLL_ERR_RANKS = 1,
    TWILL_COLL_ERR_RANK = 2,
    TWILL_COLL_ERR_ROOT = 3,
    TWILL_COLL_ERR_COUNT = 4,
    TWILL_COLL_ERR_ALGORITHM = 5,
    TWILL_COLL_ERR_DOMAIN = 6,
    TWILL_COLL_ERR_MODEL = 7,
};

/* With the sizes of input and output, for n ranks. */
enum twill_coll_operation {
    TWILL_COLL_ALL_REDUCE = 0,     /* count, count */
    TWILL_COLL_BROADCAST = 1,      /* count at the root, count */
    TWILL_COLL_REDUCE = 2,         /* count, count at the root */
    TWILL_COLL_REDUCE_SCATTER = 3, /* n * count, count */
    TWILL_COLL_ALL_GATHER = 4,     /* count, n * count */
    TWILL_COLL_ALL_TO_ALL = 5,     /* n * count, n * count */
    TWILL_COLL_BARRIER = 6,        /* no data: its transfers are empty */
};

enum twill_coll_algorithm {
    TWILL_COLL_RING = 0,               /* all but all-to-all and barrier; a pipelined chain for broadcast and reduce */
    TWILL_COLL_DOUBLE_TREE = 1,        /* all-reduce: two pipelined binary trees, with half the data each */
    TWILL_COLL_HALVING_DOUBLING = 2,   /* all-reduce: Rabenseifner's reduce-scatter and all-gather */
    TWILL_COLL_RECURSIVE_DOUBLING = 3, /* all-reduce: fewest steps, most bytes */
    TWILL_COLL_TWO_TIER = 4,   /* all-reduce: rings inside each domain, and rings along the rails between them */
    TWILL_COLL_IN_NETWORK = 5, /* all-reduce: to and from TWILL_COLL_SWITCH (see reduce.h) */
    TWILL_COLL_BINOMIAL = 6,   /* broadcast, reduce */
    TWILL_COLL_PAIRWISE = 7,   /* all-to-all */
    TWILL_COLL_BRUCK = 8,      /* all-to-all in log2(n) steps; barrier */
};

struct twill_coll_config {
    enum twill_coll_operation operation;
    enum twill_coll_algorithm algorithm;
    uint32_t ranks;
    uint32_t root;
    uint64_t count; /* times `ranks`, below 2^56 */
    /* One buffer, called the output, of the larger of the two sizes. A rank's own block is at rank * count in it.
     * Reduce-scatter leaves partial results in the other blocks. Separate buffers are faster: they save a copy. */
    bool in_place;
    /* So many consecutive ranks (in a group, members) share a scale-up domain; 0: there are none. Under
     * TWILL_COLL_TWO_TIER the ranks of a last, incomplete domain hand their data to the domain before. */
    uint32_t domain_ranks;
    uint64_t piece_count; /* the elements that a pipeline moves in a step; 0: all at once */
};

/* Which members of a larger job (its hosts, or the ranks of MPI_COMM_WORLD) take part. Zero: rank i is member i. */
struct twill_coll_group {
    uint32_t first, stride; /* rank i is member first + i * stride; a stride of 0 counts as 1 */
    const uint32_t *list;   /* if not NULL, it is list[i] instead. All must differ. */
};

/* A config, and how it lies on a cluster. With the rest zero, a plan does what its config alone does. */
struct twill_coll_plan {
    struct twill_coll_config config;
    /* Each rank has a NIC of its own, and the i-th ranks of all domains share rail i. A ring then has a channel for
     * each rail. The tiers of TWILL_COLL_TWO_TIER work at once, on successive pieces. TWILL_COLL_IN_NETWORK does the
     * same if the domains are complete, with each rail's switches in place of its ring. */
    bool rails;
    /* Rings that share the data, each entering the domains at another rank. 0: one, or one for each rail. */
    uint32_t channels;
    struct twill_coll_group group;
};

enum twill_coll_buffer {
    TWILL_COLL_INPUT = 0, /* never written */
    TWILL_COLL_OUTPUT = 1,
    TWILL_COLL_SCRATCH = 2, /* of twill_coll_scratch_count() elements */
};

struct twill_coll_place {
    enum twill_coll_buffer buffer;
    uint64_t offset;
};

enum twill_coll_kind {
    TWILL_COLL_COPY = 0,    /* target = source, within this rank */
    TWILL_COLL_SEND = 1,    /* source, to the peer */
    TWILL_COLL_RECEIVE = 2, /* target = what the peer sends */
    /* target = source combined with what the peer sends. Where the two places differ, receive straight into the target.
     * Where they are the same, receive into memory of your own: no step needs more than twice `count`. */
    TWILL_COLL_RECEIVE_REDUCE = 3,
};

struct twill_coll_action {
    uint64_t step; /* never falls; a rank skips the steps in which it is idle */
    enum twill_coll_kind kind;
    uint32_t peer;
    uint64_t count; /* 0 only in a barrier */
    struct twill_coll_place source, target;
};

/* A step takes the latency, and the time of the most bytes that one rank sends or receives in it, and reduces. */
struct twill_coll_model {
    uint32_t element_bytes;
    uint64_t latency_ns, rate_bps;               /* from rank to rank across the network */
    uint64_t domain_latency_ns, domain_rate_bps; /* inside a domain; a rate of 0: the same as across */
    bool in_network;                             /* the switches can reduce */
    uint64_t reduce_bps;                         /* how fast a rank combines what it receives; 0: in no time */
};

/* A plan, checked and worked out. */
struct twill_coll_shape_ {
    enum twill_coll_operation operation;
    enum twill_coll_algorithm algorithm;
    uint32_t ranks, root;
    uint64_t count, piece_count;
    uint32_t domain_ranks; /* counts ranks, not members: 0 to `ranks` */
    uint32_t channels;     /* in use */
    bool in_place;
    bool rails; /* it works inside the domains, and then along the rails */
};

struct twill_coll { /* all private */
    struct twill_coll_shape_ config_;
    uint32_t rank_;
    uint32_t channel_, first_channel_, last_channel_;
    uint32_t batch_count_, batch_next_, batch_channel_;
    uint64_t step_, steps_;
    uint64_t part_; /* of a step that has more actions than a batch */
    struct twill_coll_action batch_[TWILL_COLL_MAX_TRANSFERS];
};

TWILL_API enum twill_coll_error twill_coll_config_check(const struct twill_coll_config *config);
TWILL_API const char *twill_coll_strerror(enum twill_coll_error error);
/* Such as "all-reduce" and "double-tree". NULL past the last. */
TWILL_API const char *twill_coll_operation_name(enum twill_coll_operation operation);
TWILL_API const char *twill_coll_algorithm_name(enum twill_coll_algorithm algorithm);

/* The scratch elements that each rank needs. No all-reduce needs any. 0 if the config is bad. */
TWILL_API uint64_t twill_coll_scratch_count(struct twill_coll_config config);

/* A failed init leaves the struct as it was, so a fresh one must not be used. O(1). */
TWILL_API enum twill_coll_error twill_coll_init(struct twill_coll *schedule, struct twill_coll_config config,
                                                uint32_t rank);
/* False when the rank is done. A whole schedule takes time in proportion to its steps and actions. */
TWILL_API bool twill_coll_next(struct twill_coll *schedule, struct twill_coll_action *action);

/* The time on an idle network; copying is free. TWILL_NEVER_NS if the config or the model is bad. */
TWILL_API uint64_t twill_coll_cost_ns(struct twill_coll_config config, struct twill_coll_model model);
/* Sets `algorithm` and `piece_count` to the cheapest. */
TWILL_API enum twill_coll_error twill_coll_choose(struct twill_coll_config *config, struct twill_coll_model model);

/* As nccl-tests defines them, which prints them in units of 8 * 10^9 of these. algbw is the larger buffer over the
 * time. busbw scales it to what a ring would put on each link, whatever the algorithm: with reduction in the network it
 * can exceed the link's rate. Both are 0 for a time of 0 or a bad config. */
TWILL_API uint64_t twill_coll_algbw_bps(struct twill_coll_config config, uint32_t element_bytes, uint64_t elapsed_ns);
TWILL_API uint64_t twill_coll_busbw_bps(struct twill_coll_config config, uint32_t element_bytes, uint64_t elapsed_ns);

/* -- Plans. Each call takes O(ranks) more for a group that is a list, or that lies askew in its domains. -- */

/* As twill_coll_init(), for TWILL_COLL_ALL_CHANNELS, which then take each step together, or for one. Channels touch
 * different elements of each buffer, so each may go at its own pace, if its transfers match only its own: give it a tag
 * or a connection. The plan is not kept. */
TWILL_API enum twill_coll_error twill_coll_init_plan(struct twill_coll *schedule, const struct twill_coll_plan *plan,
                                                     uint32_t rank, uint32_t channel);
/* The channel of the action that twill_coll_next() gave last. */
TWILL_API uint32_t twill_coll_current_channel(const struct twill_coll *schedule);

/* Ranks, the root and an action's peer count within the group. This is such a rank's number in the larger job;
 * TWILL_COLL_SWITCH stays as it is. The reverse gives `ranks` for a stranger. */
TWILL_API uint32_t twill_coll_plan_member(const struct twill_coll_plan *plan, uint32_t rank);
TWILL_API uint32_t twill_coll_plan_rank(const struct twill_coll_plan *plan, uint32_t member);

/* How many channels the algorithm uses. 0 if the plan is bad. */
TWILL_API uint32_t twill_coll_plan_channels(const struct twill_coll_plan *plan);
/* How many reduction trees the switches need; 0 if none. Rank r is on tree r % trees. In a step, either each rank of a
 * tree has one send to TWILL_COLL_SWITCH and one receive from it, all of one count, or none has. */
TWILL_API uint32_t twill_coll_plan_trees(const struct twill_coll_plan *plan);

/* As for a config. The last keeps the algorithm, and sets `piece_count` alone. For scratch and bandwidths, pass
 * `plan.config` to the calls above. */
TWILL_API uint64_t twill_coll_plan_cost_ns(const struct twill_coll_plan *plan, struct twill_coll_model model);
TWILL_API enum twill_coll_error twill_coll_plan_choose(struct twill_coll_plan *plan, struct twill_coll_model model);
TWILL_API enum twill_coll_error twill_coll_plan_choose_pieces(struct twill_coll_plan *plan,
                                                              struct twill_coll_model model);

/* ---- Implementation ---- */

/* shared: linkage of private functions */
#ifndef TWILL_PRIVATE /* as TWILL_API, but static where that is empty: only then does TWILL_IF_EMPTY_ meet its () */
#define TWILL_PRIVATE TWILL_PROBE_(TWILL_API)
#define TWILL_PROBE_(...) TWILL_PICK_(TWILL_IF_EMPTY_ __VA_ARGS__(), __VA_ARGS__, ~)
#define TWILL_IF_EMPTY_() ~, static inline __attribute__((__unused__))
#define TWILL_PICK_(...) TWILL_SECOND_(__VA_ARGS__)
#define TWILL_SECOND_(first, second, ...) second
#endif
/* end shared */

/* shared: 64-bit division */
#ifndef TWILL_DIV64
#if defined(__KERNEL__) && defined(__linux__)
#include <linux/math64.h>
#define TWILL_DIV64(dividend, divisor) div64_u64(dividend, divisor)
#else
#define TWILL_DIV64(dividend, divisor) ((uint64_t)(dividend) / (uint64_t)(divisor))
#endif
#endif
/* end shared */

/* shared: count * factor / divisor, rounded down and saturating, by long multiplication that never holds the product */
#ifndef TWILL_MUL_DIV_
#define TWILL_MUL_DIV_
TWILL_PRIVATE uint64_t twill_mul_div_(uint64_t count, uint64_t factor, uint64_t divisor)
{
    uint64_t whole = TWILL_DIV64(count, divisor), part = count - whole * divisor, quotient = 0, remainder = 0;
    for (int bit = 63; bit >= 0; bit--) {
        bool carry = remainder >= divisor - remainder;
        quotient = 2 * quotient + carry;
        remainder = 2 * remainder - (carry ? divisor : 0);
        if (factor >> bit & 1) {
            carry = part >= divisor - remainder;
            quotient += carry;
            remainder += part - (carry ? divisor : 0);
        }
    }
    return whole && factor > TWILL_DIV64(~quotient, whole) ? ~0ull : whole * factor + quotient;
}
#endif
/* end shared */

TWILL_API const char *twill_coll_strerror(enum twill_coll_error error)
{
    switch (error) {
    case TWILL_COLL_OK: return "no error";
    case TWILL_COLL_ERR_RANKS: return "ranks is not 1 to 2^24, or the group passes member 2^32 - 2";
    case TWILL_COLL_ERR_RANK: return "the rank is not below ranks, or the channel not below their number";
    case TWILL_COLL_ERR_ROOT: return "the root is not below ranks";
    case TWILL_COLL_ERR_COUNT: return "count times ranks is not below 2^56";
    case TWILL_COLL_ERR_ALGORITHM: return "the algorithm does not do this operation";
    case TWILL_COLL_ERR_DOMAIN: return "two tiers need domain_ranks, and channels may be 128 at most";
    case TWILL_COLL_ERR_MODEL: return "the model's rate or element size is 0";
    }
    return "unknown error";
}

TWILL_API const char *twill_coll_operation_name(enum twill_coll_operation operation)
{
    switch (operation) {
    case TWILL_COLL_ALL_REDUCE: return "all-reduce";
    case TWILL_COLL_BROADCAST: return "broadcast";
    case TWILL_COLL_REDUCE: return "reduce";
    case TWILL_COLL_REDUCE_SCATTER: return "reduce-scatter";
    case TWILL_COLL_ALL_GATHER: return "all-gather";
    case TWILL_COLL_ALL_TO_ALL: return "all-to-all";
    case TWILL_COLL_BARRIER: return "barrier";
    }
    return NULL;
}

TWILL_API const char *twill_coll_algorithm_name(enum twill_coll_algorithm algorithm)
{
    switch (algorithm) {
    case TWILL_COLL_RING: return "ring";
    case TWILL_COLL_DOUBLE_TREE: return "double-tree";
    case TWILL_COLL_HALVING_DOUBLING: return "halving-doubling";
    case TWILL_COLL_RECURSIVE_DOUBLING: return "recursive-doubling";
    case TWILL_COLL_TWO_TIER: return "two-tier";
    case TWILL_COLL_IN_NETWORK: return "in-network";
    case TWILL_COLL_BINOMIAL: return "binomial";
    case TWILL_COLL_PAIRWISE: return "pairwise";
    case TWILL_COLL_BRUCK: return "bruck";
    }
    return NULL;
}

TWILL_PRIVATE bool twill_coll_does_(enum twill_coll_algorithm algorithm, enum twill_coll_operation operation)
{
    switch (operation) {
    case TWILL_COLL_ALL_REDUCE: return (unsigned)algorithm <= TWILL_COLL_IN_NETWORK;
    case TWILL_COLL_BROADCAST:
    case TWILL_COLL_REDUCE: return algorithm == TWILL_COLL_RING || algorithm == TWILL_COLL_BINOMIAL;
    case TWILL_COLL_REDUCE_SCATTER:
    case TWILL_COLL_ALL_GATHER: return algorithm == TWILL_COLL_RING;
    case TWILL_COLL_ALL_TO_ALL: return algorithm == TWILL_COLL_PAIRWISE || algorithm == TWILL_COLL_BRUCK;
    case TWILL_COLL_BARRIER: return algorithm == TWILL_COLL_BRUCK;
    }
    return false;
}

TWILL_API enum twill_coll_error twill_coll_config_check(const struct twill_coll_config *config)
{
    if (!config->ranks || config->ranks > TWILL_COLL_MAX_RANKS)
        return TWILL_COLL_ERR_RANKS;
    if (config->root >= config->ranks)
        return TWILL_COLL_ERR_ROOT;
    if (config->count > TWILL_DIV64((1ull << 56) - 1, config->ranks))
        return TWILL_COLL_ERR_COUNT;
    if (config->algorithm == TWILL_COLL_TWO_TIER && !config->domain_ranks)
        return TWILL_COLL_ERR_DOMAIN;
    return twill_coll_does_(config->algorithm, config->operation) ? TWILL_COLL_OK : TWILL_COLL_ERR_ALGORITHM;
}

/* -- Plans -- */

TWILL_PRIVATE struct twill_coll_plan twill_coll_plan_of_(struct twill_coll_config config)
{
    struct twill_coll_plan plan = {config, false, 0, {0, 0, NULL}};
    return plan;
}

TWILL_PRIVATE uint32_t twill_coll_stride_(const struct twill_coll_plan *plan)
{
    return plan->group.stride ? plan->group.stride : 1;
}

TWILL_API uint32_t twill_coll_plan_member(const struct twill_coll_plan *plan, uint32_t rank)
{
    if (rank == TWILL_COLL_SWITCH)
        return rank;
    TWILL_ASSERT(rank < plan->config.ranks);
    return plan->group.list ? plan->group.list[rank] : plan->group.first + rank * twill_coll_stride_(plan);
}

TWILL_API uint32_t twill_coll_plan_rank(const struct twill_coll_plan *plan, uint32_t member)
{
    uint32_t ranks = plan->config.ranks;
    uint32_t rank = plan->group.list ? 0 : (member - plan->group.first) / twill_coll_stride_(plan);
    while (plan->group.list && rank < ranks && plan->group.list[rank] != member)
        rank++;
    return rank < ranks && twill_coll_plan_member(plan, rank) == member ? rank : ranks;
}

/* How many consecutive ranks share a domain. 1 unless each domain has as many, or the last fewer. */
TWILL_PRIVATE uint32_t twill_coll_ranks_per_domain_(const struct twill_coll_plan *plan)
{
    uint32_t ranks = plan->config.ranks, members = plan->config.domain_ranks;
    uint32_t stride = twill_coll_stride_(plan), each = 0;
    if (!plan->group.list && members % stride == 0 && plan->group.first % members < stride)
        return members / stride < ranks ? members / stride : ranks;
    for (uint32_t rank = 1; rank < ranks; rank++) {
        bool begins = twill_coll_plan_member(plan, rank) / members != twill_coll_plan_member(plan, rank - 1) / members;
        if (begins && !each)
            each = rank;
        if (each && begins != (rank % each == 0))
            return 1;
    }
    return each ? each : ranks;
}

TWILL_PRIVATE bool twill_coll_keeps_to_rails_(const struct twill_coll_shape_ *config)
{
    uint32_t n = config->ranks, g = config->domain_ranks;
    switch (config->algorithm) {
    case TWILL_COLL_TWO_TIER: return n / g > 1;
    case TWILL_COLL_IN_NETWORK: return n % g == 0;
    case TWILL_COLL_HALVING_DOUBLING:
    case TWILL_COLL_RECURSIVE_DOUBLING: return n % g == 0 && (n & (n - 1)) == 0;
    default: return false;
    }
}

/* Checks a plan, and puts it in the form that all below rely on. */
TWILL_PRIVATE enum twill_coll_error twill_coll_settle_(struct twill_coll_shape_ *shape,
                                                       const struct twill_coll_plan *plan)
{
    const struct twill_coll_config *config = &plan->config;
    enum twill_coll_error error = twill_coll_config_check(config);
    if (error)
        return error;
    if (!plan->group.list &&
        plan->group.first + (uint64_t)(config->ranks - 1) * twill_coll_stride_(plan) >= TWILL_COLL_SWITCH)
        return TWILL_COLL_ERR_RANKS;
    if (plan->channels > TWILL_COLL_MAX_CHANNELS)
        return TWILL_COLL_ERR_DOMAIN;

    shape->operation = config->operation;
    shape->algorithm = config->algorithm;
    shape->ranks = config->ranks;
    shape->root = config->root;
    shape->count = config->count;
    shape->piece_count = config->piece_count;
    shape->in_place = config->in_place;
    uint32_t g = shape->domain_ranks = config->domain_ranks ? twill_coll_ranks_per_domain_(plan) : 0;
    bool rails = plan->rails && g > 1 && g < config->ranks;
    if (config->algorithm != TWILL_COLL_RING || (!plan->channels && !rails))
        shape->channels = 1;
    else
        shape->channels = plan->channels ? plan->channels : g < TWILL_COLL_MAX_CHANNELS ? g : TWILL_COLL_MAX_CHANNELS;
    shape->rails = rails && twill_coll_keeps_to_rails_(shape);
    return TWILL_COLL_OK;
}

TWILL_API uint32_t twill_coll_plan_channels(const struct twill_coll_plan *plan)
{
    struct twill_coll_shape_ shape;
    return twill_coll_settle_(&shape, plan) ? 0 : shape.channels;
}

TWILL_API uint32_t twill_coll_plan_trees(const struct twill_coll_plan *plan)
{
    struct twill_coll_shape_ shape;
    if (twill_coll_settle_(&shape, plan) || shape.algorithm != TWILL_COLL_IN_NETWORK)
        return 0;
    return shape.rails ? shape.domain_ranks : 1;
}

/* -- The shape of a schedule -- */

struct twill_coll_range_ {
    uint64_t offset, count;
};

/* The levels of a binary tree over so many: log2, rounded up. */
TWILL_PRIVATE uint32_t twill_coll_levels_(uint32_t count)
{
    uint32_t levels = 0;
    while ((uint32_t)1 << levels < count)
        levels++;
    return levels;
}

TWILL_PRIVATE uint64_t twill_coll_divide_up_(uint64_t count, uint64_t by)
{
    return count ? TWILL_DIV64(count - 1, by) + 1 : 0;
}

/* Parts `first` to `end` - 1 of a range in `parts` parts, which differ by one element at most. */
TWILL_PRIVATE struct twill_coll_range_ twill_coll_parts_(struct twill_coll_range_ range, uint32_t parts, uint32_t first,
                                                         uint32_t end)
{
    if (parts == 1)
        return range;
    uint64_t each = TWILL_DIV64(range.count, parts), longer = range.count - each * parts;
    uint64_t before = first * each + (first < longer ? first : longer);
    struct twill_coll_range_ run = {range.offset + before, end * each + (end < longer ? end : longer) - before};
    return run;
}

TWILL_PRIVATE struct twill_coll_range_ twill_coll_part_(struct twill_coll_range_ range, uint32_t parts, uint32_t index)
{
    return twill_coll_parts_(range, parts, index, index + 1);
}

/* The most that one pipeline moves. Each tree takes half of the data, and each channel its share. */
TWILL_PRIVATE uint64_t twill_coll_pipeline_count_(const struct twill_coll_shape_ *config)
{
    return twill_coll_divide_up_(config->count, config->algorithm == TWILL_COLL_DOUBLE_TREE ? 2 : config->channels);
}

/* The first piece of a pipeline, which no later one exceeds. */
TWILL_PRIVATE uint64_t twill_coll_piece_count_(const struct twill_coll_shape_ *config)
{
    uint64_t all = twill_coll_pipeline_count_(config);
    return config->piece_count && config->piece_count < all ? config->piece_count : all;
}

TWILL_PRIVATE uint64_t twill_coll_pieces_(const struct twill_coll_shape_ *config)
{
    return twill_coll_divide_up_(twill_coll_pipeline_count_(config), twill_coll_piece_count_(config));
}

TWILL_PRIVATE bool twill_coll_has_tiers_(const struct twill_coll_shape_ *config)
{
    return config->algorithm == TWILL_COLL_TWO_TIER || (config->algorithm == TWILL_COLL_IN_NETWORK && config->rails);
}

TWILL_PRIVATE bool twill_coll_overlaps_(const struct twill_coll_shape_ *config)
{
    return config->rails && twill_coll_has_tiers_(config) && config->piece_count && config->piece_count < config->count;
}

/* Two tiers have three phases: 0 scatters inside each domain, 1 reduces along each rail, and 2 gathers inside. */
TWILL_PRIVATE uint32_t twill_coll_phase_steps_(const struct twill_coll_shape_ *config, uint32_t phase)
{
    if (phase != 1)
        return config->domain_ranks - 1;
    return config->algorithm == TWILL_COLL_IN_NETWORK ? 1 : 2 * (config->ranks / config->domain_ranks - 1);
}

/* Phases that overlap all take as many steps as the longest: a round. */
TWILL_PRIVATE uint32_t twill_coll_round_steps_(const struct twill_coll_shape_ *config)
{
    uint32_t inside = twill_coll_phase_steps_(config, 0), across = twill_coll_phase_steps_(config, 1);
    return inside > across ? inside : across;
}

/* The ranks that an algorithm proper can use. Each other rank hands its data to one of them, and gets the result. */
TWILL_PRIVATE uint32_t twill_coll_core_ranks_(const struct twill_coll_shape_ *config)
{
    if (config->algorithm == TWILL_COLL_HALVING_DOUBLING || config->algorithm == TWILL_COLL_RECURSIVE_DOUBLING)
        return (uint32_t)1 << (twill_coll_levels_(config->ranks + 1) - 1);
    return config->ranks - (config->algorithm == TWILL_COLL_TWO_TIER ? config->ranks % config->domain_ranks : 0);
}

/* The steps in which something is sent. */
TWILL_PRIVATE uint64_t twill_coll_steps_(const struct twill_coll_shape_ *config)
{
    uint32_t ranks = twill_coll_core_ranks_(config), levels = twill_coll_levels_(ranks);
    uint32_t handing_over = ranks < config->ranks ? 2 : 0;
    if (ranks == 1 || (!config->count && config->operation != TWILL_COLL_BARRIER))
        return 0;
    if (twill_coll_overlaps_(config))
        return (twill_coll_pieces_(config) + 2) * twill_coll_round_steps_(config) + handing_over;
    if (twill_coll_has_tiers_(config))
        return 2 * twill_coll_phase_steps_(config, 0) + twill_coll_phase_steps_(config, 1) + handing_over;
    switch (config->algorithm) {
    case TWILL_COLL_RING:
        if (config->operation == TWILL_COLL_BROADCAST || config->operation == TWILL_COLL_REDUCE)
            return ranks - 2 + twill_coll_pieces_(config);
        return (config->operation == TWILL_COLL_ALL_REDUCE ? 2 : 1) * (ranks - 1);
    case TWILL_COLL_DOUBLE_TREE: return 2 * levels - 1 + twill_coll_pieces_(config);
    case TWILL_COLL_HALVING_DOUBLING: return 2 * levels + handing_over;
    case TWILL_COLL_IN_NETWORK: return 1;
    case TWILL_COLL_PAIRWISE: return ranks - 1;
    default: return levels + handing_over;
    }
}

TWILL_API uint64_t twill_coll_scratch_count(struct twill_coll_config config)
{
    if (twill_coll_config_check(&config) || config.ranks == 1)
        return 0;
    if (config.operation == TWILL_COLL_REDUCE)
        return config.count;
    if (config.operation == TWILL_COLL_REDUCE_SCATTER && !config.in_place)
        return 2 * config.count;
    if (config.operation != TWILL_COLL_ALL_TO_ALL)
        return 0;
    return (config.algorithm == TWILL_COLL_BRUCK ? 2 : config.in_place ? 1 : 0) * config.count * config.ranks;
}

/* -- Actions. Each algorithm adds those of one step to the batch; empty ones are left out, by both ends alike. -- */

TWILL_PRIVATE struct twill_coll_place twill_coll_at_(enum twill_coll_buffer buffer, uint64_t offset)
{
    struct twill_coll_place place = {buffer, offset};
    return place;
}

TWILL_PRIVATE enum twill_coll_buffer twill_coll_input_(const struct twill_coll *s)
{
    return s->config_.in_place ? TWILL_COLL_OUTPUT : TWILL_COLL_INPUT;
}

TWILL_PRIVATE void twill_coll_add_(struct twill_coll *s, enum twill_coll_kind kind, uint32_t peer,
                                   struct twill_coll_place target, struct twill_coll_place source, uint64_t count)
{
    struct twill_coll_action action = {s->step_, kind, peer, count, source, target};
    if (count || s->config_.operation == TWILL_COLL_BARRIER)
        s->batch_[s->batch_count_++] = action;
}

TWILL_PRIVATE void twill_coll_copy_(struct twill_coll *s, struct twill_coll_place target,
                                    struct twill_coll_place source, uint64_t count)
{
    if (target.buffer != source.buffer || target.offset != source.offset)
        twill_coll_add_(s, TWILL_COLL_COPY, s->rank_, target, source, count);
}

TWILL_PRIVATE void twill_coll_send_(struct twill_coll *s, uint32_t peer, enum twill_coll_buffer from,
                                    struct twill_coll_range_ range)
{
    struct twill_coll_place place = twill_coll_at_(from, range.offset);
    twill_coll_add_(s, TWILL_COLL_SEND, peer, place, place, range.count);
}

TWILL_PRIVATE void twill_coll_receive_(struct twill_coll *s, uint32_t peer, enum twill_coll_buffer to,
                                       struct twill_coll_range_ range)
{
    struct twill_coll_place place = twill_coll_at_(to, range.offset);
    twill_coll_add_(s, TWILL_COLL_RECEIVE, peer, place, place, range.count);
}

TWILL_PRIVATE void twill_coll_reduce_(struct twill_coll *s, uint32_t peer, enum twill_coll_buffer to,
                                      enum twill_coll_buffer with, struct twill_coll_range_ range)
{
    twill_coll_add_(s, TWILL_COLL_RECEIVE_REDUCE, peer, twill_coll_at_(to, range.offset),
                    twill_coll_at_(with, range.offset), range.count);
}

TWILL_PRIVATE struct twill_coll_range_ twill_coll_blocks_(const struct twill_coll *s, uint64_t first, uint64_t blocks)
{
    struct twill_coll_range_ range = {first * s->config_.count, blocks * s->config_.count};
    return range;
}

/* The current channel's share of a block. */
TWILL_PRIVATE struct twill_coll_range_ twill_coll_share_(const struct twill_coll *s, uint32_t block)
{
    return twill_coll_part_(twill_coll_blocks_(s, block, 1), s->config_.channels, s->channel_);
}

/* The piece that a pipeline moves `delay` turns behind its head. Empty before the first and after the last. */
TWILL_PRIVATE struct twill_coll_range_
twill_coll_piece_in_turn_(const struct twill_coll *s, struct twill_coll_range_ range, uint64_t turn, uint32_t delay)
{
    uint64_t each = twill_coll_piece_count_(&s->config_), index = turn - delay;
    struct twill_coll_range_ piece = {0, 0};
    if (turn >= delay && index < twill_coll_divide_up_(range.count, each)) {
        piece.offset = range.offset + index * each;
        piece.count = range.count - index * each < each ? range.count - index * each : each;
    }
    return piece;
}

TWILL_PRIVATE struct twill_coll_range_ twill_coll_piece_(const struct twill_coll *s, struct twill_coll_range_ range,
                                                         uint32_t delay)
{
    return twill_coll_piece_in_turn_(s, range, s->step_, delay);
}

/* -- Rings -- */

/* A channel's ring passes all ranks of a domain, and leaves on the rail by which it enters the next. So it needs no
 * cable between rails, and as channel c is channel 0 rotated by c, each NIC serves one channel each way:
 *
 *     channel 0:  0 2 3 1 -rail 1- 5 6 7 4 -rail 0-        for two domains of four
 *     channel 1:  1 3 0 2 -rail 2- 6 7 4 5 -rail 1-
 *
 * The rails alternate, and an odd number of domains closes the ring on a third. */
struct twill_coll_passage_ {
    uint32_t first, size; /* the domain's ranks */
    uint32_t entry, exit; /* the first counts from `first`, and the second from the entry */
};

TWILL_PRIVATE uint32_t twill_coll_entry_rail_(uint32_t domain, uint32_t domains)
{
    return domain == domains ? 0 : domain % 2 ? 1 : domain + 1 == domains ? 2 : 0;
}

TWILL_PRIVATE bool twill_coll_rotates_(const struct twill_coll_shape_ *config)
{
    return config->channels > 1 && config->domain_ranks > 1 && config->domain_ranks < config->ranks;
}

/* Through the domain of this rank, or position: both lie in the same. */
TWILL_PRIVATE struct twill_coll_passage_ twill_coll_passage_of_(const struct twill_coll *s, uint32_t rank)
{
    uint32_t n = s->config_.ranks, g = s->config_.domain_ranks, domain = rank / g, domains = (n + g - 1) / g;
    uint32_t size = n - domain * g < g ? n - domain * g : g;
    uint32_t in = twill_coll_entry_rail_(domain, domains), out = twill_coll_entry_rail_(domain + 1, domains);
    uint32_t exit = (out + 2 * size - in) % size;
    struct twill_coll_passage_ passage = {domain * g, size, (s->channel_ + in) % size, exit ? exit : size - 1};
    return passage;
}

/* The rank at a position of the current channel's ring. Positions wrap. */
TWILL_PRIVATE uint32_t twill_coll_rank_at_(const struct twill_coll *s, uint32_t position)
{
    position %= s->config_.ranks;
    if (!twill_coll_rotates_(&s->config_))
        return position;
    struct twill_coll_passage_ passage = twill_coll_passage_of_(s, position);
    uint32_t i = position - passage.first, from_entry = i == passage.size - 1 ? passage.exit : i + (i >= passage.exit);
    return passage.first + (passage.entry + from_entry) % passage.size;
}

TWILL_PRIVATE uint32_t twill_coll_position_of_(const struct twill_coll *s, uint32_t rank)
{
    if (!twill_coll_rotates_(&s->config_))
        return rank;
    struct twill_coll_passage_ passage = twill_coll_passage_of_(s, rank);
    uint32_t from_entry = (rank - passage.first + passage.size - passage.entry) % passage.size;
    return passage.first + (from_entry == passage.exit ? passage.size - 1 : from_entry - (from_entry > passage.exit));
}

/* This rank's place in a ring, and its neighbours. */
struct twill_coll_ring_ {
    uint32_t size, position, previous, next;
};

TWILL_PRIVATE struct twill_coll_ring_ twill_coll_channel_ring_(const struct twill_coll *s)
{
    uint32_t n = s->config_.ranks, position = twill_coll_position_of_(s, s->rank_);
    struct twill_coll_ring_ ring = {n, position, twill_coll_rank_at_(s, position + n - 1),
                                    twill_coll_rank_at_(s, position + 1)};
    return ring;
}

TWILL_PRIVATE struct twill_coll_ring_ twill_coll_strided_ring_(const struct twill_coll *s, uint32_t size,
                                                               uint32_t stride)
{
    uint32_t position = s->rank_ / stride % size, first = s->rank_ - position * stride;
    struct twill_coll_ring_ ring = {size, position, first + (position + size - 1) % size * stride,
                                    first + (position + 1) % size * stride};
    return ring;
}

/* In step j of 2 (size - 1), position p sends part p - 1 - j, and receives what it will send next. The first half
 * reduces, which completes part p at position p, and the second gathers. */
TWILL_PRIVATE uint32_t twill_coll_sent_part_(struct twill_coll_ring_ ring, uint32_t j)
{
    return (ring.position + 2 * ring.size - 1 - j) % ring.size;
}

/* `own` holds this rank's contribution. */
TWILL_PRIVATE void twill_coll_pass_on_(struct twill_coll *s, struct twill_coll_ring_ ring, uint32_t j,
                                       struct twill_coll_range_ incoming, struct twill_coll_range_ outgoing,
                                       enum twill_coll_buffer own)
{
    if (j < ring.size - 1)
        twill_coll_reduce_(s, ring.previous, TWILL_COLL_OUTPUT, own, incoming);
    else
        twill_coll_receive_(s, ring.previous, TWILL_COLL_OUTPUT, incoming);
    twill_coll_send_(s, ring.next, j ? TWILL_COLL_OUTPUT : own, outgoing);
}

TWILL_PRIVATE void twill_coll_ring_step_(struct twill_coll *s, uint32_t j)
{
    struct twill_coll_ring_ ring = twill_coll_channel_ring_(s);
    struct twill_coll_range_ share = twill_coll_share_(s, 0);
    twill_coll_pass_on_(s, ring, j, twill_coll_part_(share, ring.size, twill_coll_sent_part_(ring, j + 1)),
                        twill_coll_part_(share, ring.size, twill_coll_sent_part_(ring, j)), twill_coll_input_(s));
}

/* Reduce-scatter and all-gather are the two halves, with the block of the rank at position p for part p. */
TWILL_PRIVATE void twill_coll_half_ring_step_(struct twill_coll *s, uint32_t j)
{
    struct twill_coll_ring_ ring = twill_coll_channel_ring_(s);
    struct twill_coll_range_ incoming =
        twill_coll_share_(s, twill_coll_rank_at_(s, twill_coll_sent_part_(ring, j + 1)));
    struct twill_coll_range_ outgoing = twill_coll_share_(s, twill_coll_rank_at_(s, twill_coll_sent_part_(ring, j)));
    if (s->config_.in_place || s->config_.operation == TWILL_COLL_ALL_GATHER) {
        twill_coll_pass_on_(s, ring, j, incoming, outgoing, TWILL_COLL_OUTPUT);
        return;
    }
    /* The output has room for one block only, so the partial results take turns in two blocks of scratch. */
    bool is_last = j == ring.size - 2;
    twill_coll_add_(s, TWILL_COLL_RECEIVE_REDUCE, ring.previous,
                    twill_coll_at_(is_last ? TWILL_COLL_OUTPUT : TWILL_COLL_SCRATCH,
                                   twill_coll_share_(s, is_last ? 0 : j % 2).offset),
                    twill_coll_at_(TWILL_COLL_INPUT, incoming.offset), incoming.count);
    twill_coll_send_(s, ring.next, j ? TWILL_COLL_SCRATCH : TWILL_COLL_INPUT,
                     j ? twill_coll_share_(s, (j - 1) % 2) : outgoing);
}

/* -- Two tiers -- */

/* An element's result cannot come before it has left, so both may use the same place. */
TWILL_PRIVATE void twill_coll_through_switch_(struct twill_coll *s, enum twill_coll_buffer own,
                                              struct twill_coll_range_ range)
{
    twill_coll_receive_(s, TWILL_COLL_SWITCH, TWILL_COLL_OUTPUT, range);
    twill_coll_send_(s, TWILL_COLL_SWITCH, own, range);
}

/* Of a message that is cut into `cuts`, those from `first` to `end` - 1. */
struct twill_coll_cut_ {
    uint32_t cuts, first, end;
};

/* Step j of a phase, for one piece. */
TWILL_PRIVATE void twill_coll_phase_step_(struct twill_coll *s, uint32_t phase, uint32_t j,
                                          struct twill_coll_range_ piece, struct twill_coll_cut_ cut,
                                          enum twill_coll_buffer own)
{
    uint32_t g = s->config_.domain_ranks;
    if (phase == 1) {
        piece = twill_coll_part_(piece, g, s->rank_ % g);
        own = g > 1 ? TWILL_COLL_OUTPUT : own;
    }
    if (phase == 1 && s->config_.algorithm == TWILL_COLL_IN_NETWORK) {
        twill_coll_through_switch_(s, own, twill_coll_parts_(piece, cut.cuts, cut.first, cut.end));
        return;
    }
    struct twill_coll_ring_ ring =
        twill_coll_strided_ring_(s, phase == 1 ? s->config_.ranks / g : g, phase == 1 ? g : 1);
    j += phase == 2 ? g - 1 : 0;
    struct twill_coll_range_ incoming = twill_coll_part_(piece, ring.size, twill_coll_sent_part_(ring, j + 1));
    struct twill_coll_range_ outgoing = twill_coll_part_(piece, ring.size, twill_coll_sent_part_(ring, j));
    twill_coll_pass_on_(s, ring, j, twill_coll_parts_(incoming, cut.cuts, cut.first, cut.end),
                        twill_coll_parts_(outgoing, cut.cuts, cut.first, cut.end), own);
}

TWILL_PRIVATE void twill_coll_phases_in_turn_(struct twill_coll *s, uint32_t j, enum twill_coll_buffer own)
{
    struct twill_coll_cut_ whole = {1, 0, 1};
    uint32_t phase = 0;
    while (j >= twill_coll_phase_steps_(&s->config_, phase))
        j -= twill_coll_phase_steps_(&s->config_, phase++);
    twill_coll_phase_step_(s, phase, j, twill_coll_blocks_(s, 0, 1), whole, own);
}

/* In round r, phase p works on piece r - p. To load every step alike, a phase of k messages cuts each into as many
 * as the round has steps, and moves k cuts a step. Two messages, a and b, in a round of three: | a a | a b | b b |
 * A cut of b needs only the same cut of a, which went in an earlier step. */
TWILL_PRIVATE void twill_coll_phases_at_once_(struct twill_coll *s, uint64_t step, enum twill_coll_buffer own)
{
    uint32_t cuts = twill_coll_round_steps_(&s->config_);
    uint64_t round = TWILL_DIV64(step, cuts);
    for (uint32_t phase = 0; phase < 3; phase++) {
        struct twill_coll_range_ piece = twill_coll_piece_in_turn_(s, twill_coll_blocks_(s, 0, 1), round, phase);
        uint32_t k = twill_coll_phase_steps_(&s->config_, phase);
        uint64_t moved = (step - round * cuts) * k, j = TWILL_DIV64(moved, cuts);
        uint32_t first = (uint32_t)(moved - j * cuts), spill = first + k > cuts ? first + k - cuts : 0;
        struct twill_coll_cut_ tail = {cuts, first, first + k - spill}, head = {cuts, 0, spill};
        twill_coll_phase_step_(s, phase, (uint32_t)j, piece, tail, own);
        if (spill)
            twill_coll_phase_step_(s, phase, (uint32_t)j + 1, piece, head, own);
    }
}

/* -- Halving and doubling, between partners whose numbers among the core ranks differ in one bit -- */

TWILL_PRIVATE void twill_coll_doubling_step_(struct twill_coll *s, uint32_t ranks, uint32_t j,
                                             enum twill_coll_buffer own)
{
    uint32_t extra = s->config_.ranks - ranks, levels = twill_coll_levels_(ranks);
    uint32_t me = s->rank_ < 2 * extra ? s->rank_ / 2 : s->rank_ - extra;
    uint32_t level = j < levels ? j : 2 * levels - 1 - j, other = me ^ (uint32_t)1 << level;
    uint32_t peer = other < extra ? 2 * other + 1 : other + extra;

    struct twill_coll_range_ mine = twill_coll_blocks_(s, 0, 1), theirs = mine;
    for (uint32_t i = 0; i <= level && s->config_.algorithm == TWILL_COLL_HALVING_DOUBLING; i++) {
        theirs = twill_coll_part_(mine, 2, ~me >> i & 1);
        mine = twill_coll_part_(mine, 2, me >> i & 1);
    }
    own = j ? TWILL_COLL_OUTPUT : own;
    if (j < levels)
        twill_coll_reduce_(s, peer, TWILL_COLL_OUTPUT, own, mine);
    else
        twill_coll_receive_(s, peer, TWILL_COLL_OUTPUT, theirs);
    twill_coll_send_(s, peer, own, j < levels ? theirs : mine);
}

/* Wraps an algorithm for the core ranks in a first step that hands the other ranks' data over, and a last that answers.
 */
TWILL_PRIVATE void twill_coll_folded_step_(struct twill_coll *s)
{
    uint32_t ranks = twill_coll_core_ranks_(&s->config_), extra = s->config_.ranks - ranks, rank = s->rank_;
    uint32_t g = s->config_.domain_ranks;
    bool tiers = twill_coll_has_tiers_(&s->config_);
    bool outside = tiers ? rank >= ranks : rank < 2 * extra && rank % 2 == 0;
    bool stands_in = tiers ? !outside && rank + g >= ranks && rank + g < ranks + extra : rank < 2 * extra && !outside;
    uint32_t peer = !tiers ? rank ^ 1 : outside ? rank - g : rank + g;
    struct twill_coll_range_ all = twill_coll_blocks_(s, 0, 1);

    if (extra && s->step_ == 0) {
        if (outside)
            twill_coll_send_(s, peer, twill_coll_input_(s), all);
        if (stands_in)
            twill_coll_reduce_(s, peer, TWILL_COLL_OUTPUT, twill_coll_input_(s), all);
    } else if (extra && s->step_ == s->steps_ - 1) {
        if (outside)
            twill_coll_receive_(s, peer, TWILL_COLL_OUTPUT, all);
        if (stands_in)
            twill_coll_send_(s, peer, TWILL_COLL_OUTPUT, all);
    } else if (!outside) {
        uint64_t j = s->step_ - (extra != 0);
        enum twill_coll_buffer own = stands_in ? TWILL_COLL_OUTPUT : twill_coll_input_(s);
        if (twill_coll_overlaps_(&s->config_))
            twill_coll_phases_at_once_(s, j, own);
        else if (tiers)
            twill_coll_phases_in_turn_(s, (uint32_t)j, own);
        else
            twill_coll_doubling_step_(s, ranks, (uint32_t)j, own);
    }
}

/* -- Trees -- */

/* In the first tree a node's level is its lowest set bit, and node 0 is the root. The second tree mirrors or shifts the
 * ranks, so that the leaves of one are the inner nodes of the other. */
TWILL_PRIVATE uint32_t twill_coll_tree_rank_(uint32_t n, uint32_t tree, uint32_t node)
{
    return !tree ? node : n % 2 ? (node + 1) % n : n - 1 - node;
}

/* A node of level L sends each piece up L steps behind the leaves, and the result comes down one level a step. */
TWILL_PRIVATE void twill_coll_tree_step_(struct twill_coll *s, uint32_t tree)
{
    uint32_t n = s->config_.ranks, levels = twill_coll_levels_(n), down = 2 * levels - 1;
    uint32_t node = !tree ? s->rank_ : n % 2 ? (s->rank_ + n - 1) % n : n - 1 - s->rank_;
    uint32_t level = node ? twill_coll_levels_(node & (0 - node)) : levels;
    struct twill_coll_range_ half = twill_coll_part_(twill_coll_blocks_(s, 0, 1), 2, tree);
    enum twill_coll_buffer own = twill_coll_input_(s);

    /* The right child first: it is no higher than the left one, so its piece comes no later. */
    uint32_t right_level = level;
    while (right_level && node + ((uint32_t)1 << (right_level - 1)) >= n)
        right_level--;
    for (int side = 0; side < 2; side++) {
        uint32_t child_level = (side ? level : right_level) - 1;
        if (side ? !node || !level : !right_level)
            continue;
        uint32_t child = twill_coll_tree_rank_(
            n, tree, side ? node - ((uint32_t)1 << child_level) : node + ((uint32_t)1 << child_level));
        twill_coll_reduce_(s, child, TWILL_COLL_OUTPUT, own, twill_coll_piece_(s, half, child_level));
        twill_coll_send_(s, child, TWILL_COLL_OUTPUT, twill_coll_piece_(s, half, down - child_level));
        own = TWILL_COLL_OUTPUT;
    }
    if (node) {
        uint32_t below = node - ((uint32_t)1 << level), above = below | (uint32_t)2 << level;
        uint32_t parent = twill_coll_tree_rank_(n, tree, above < n ? above : below);
        twill_coll_send_(s, parent, own, twill_coll_piece_(s, half, level));
        twill_coll_receive_(s, parent, TWILL_COLL_OUTPUT, twill_coll_piece_(s, half, down - level));
    }
}

/* -- Broadcast and reduce, by a rank's distance from the root -- */

TWILL_PRIVATE uint32_t twill_coll_distance_(const struct twill_coll *s, struct twill_coll_ring_ ring)
{
    return (ring.position + ring.size - twill_coll_position_of_(s, s->config_.root)) % ring.size;
}

TWILL_PRIVATE void twill_coll_broadcast_step_(struct twill_coll *s)
{
    struct twill_coll_ring_ ring = twill_coll_channel_ring_(s);
    uint32_t n = s->config_.ranks, distance = twill_coll_distance_(s, ring);
    enum twill_coll_buffer from = distance ? TWILL_COLL_OUTPUT : twill_coll_input_(s);
    struct twill_coll_range_ all = twill_coll_share_(s, 0);
    if (s->config_.algorithm == TWILL_COLL_RING) {
        if (distance)
            twill_coll_receive_(s, ring.previous, TWILL_COLL_OUTPUT, twill_coll_piece_(s, all, distance - 1));
        if (distance < n - 1)
            twill_coll_send_(s, ring.next, from, twill_coll_piece_(s, all, distance));
        return;
    }
    uint32_t reach = (uint32_t)1 << (uint32_t)s->step_;
    if (distance < reach && distance + reach < n)
        twill_coll_send_(s, (s->rank_ + reach) % n, from, all);
    else if (distance >= reach && distance < 2 * reach)
        twill_coll_receive_(s, (s->rank_ + n - reach) % n, TWILL_COLL_OUTPUT, all);
}

TWILL_PRIVATE void twill_coll_reduce_step_(struct twill_coll *s)
{
    struct twill_coll_ring_ ring = twill_coll_channel_ring_(s);
    uint32_t n = s->config_.ranks, distance = twill_coll_distance_(s, ring);
    enum twill_coll_buffer sum = distance ? TWILL_COLL_SCRATCH : TWILL_COLL_OUTPUT, input = twill_coll_input_(s);
    struct twill_coll_range_ all = twill_coll_share_(s, 0);
    bool is_leaf = distance == n - 1;
    if (s->config_.algorithm == TWILL_COLL_RING) {
        if (!is_leaf)
            twill_coll_reduce_(s, ring.next, sum, input, twill_coll_piece_(s, all, n - 2 - distance));
        if (distance)
            twill_coll_send_(s, ring.previous, is_leaf ? input : sum, twill_coll_piece_(s, all, n - 1 - distance));
        return;
    }
    uint32_t reach = (uint32_t)1 << (uint32_t)s->step_;
    enum twill_coll_buffer own = s->step_ && !is_leaf ? sum : input;
    if (distance % (2 * reach) == reach)
        twill_coll_send_(s, (s->rank_ + n - reach) % n, own, all);
    else if (distance % (2 * reach) == 0 && distance + reach < n)
        twill_coll_reduce_(s, (s->rank_ + reach) % n, sum, own, all);
}

/* -- All-to-all and barrier -- */

TWILL_PRIVATE void twill_coll_pairwise_step_(struct twill_coll *s, uint32_t j)
{
    uint32_t n = s->config_.ranks, i = j + 1;
    bool pairs = (n & (n - 1)) == 0;
    uint32_t to = pairs ? s->rank_ ^ i : (s->rank_ + i) % n, from = pairs ? to : (s->rank_ + n - i) % n;
    if (!j && s->config_.in_place)
        twill_coll_copy_(s, twill_coll_at_(TWILL_COLL_SCRATCH, 0), twill_coll_at_(TWILL_COLL_OUTPUT, 0),
                         n * s->config_.count);
    twill_coll_receive_(s, from, TWILL_COLL_OUTPUT, twill_coll_blocks_(s, from, 1));
    twill_coll_send_(s, to, s->config_.in_place ? TWILL_COLL_SCRATCH : TWILL_COLL_INPUT, twill_coll_blocks_(s, to, 1));
}

/* Of the numbers below n, how many have this bit set. */
TWILL_PRIVATE uint32_t twill_coll_with_bit_(uint32_t n, uint32_t bit)
{
    uint32_t rest = n % (2 * bit);
    return (n - rest) / 2 + (rest > bit ? rest - bit : 0);
}

/* Scratch holds n blocks, of which block i has i ranks to travel, then a packed message out and one in. Round j moves
 * the blocks with bit j set by 2^j ranks. A step unpacks the last round, then packs and starts its own, or sorts the
 * blocks into the output. It comes in parts, and gives true while more follow. */
TWILL_PRIVATE bool twill_coll_bruck_step_(struct twill_coll *s, uint32_t j)
{
    uint32_t n = s->config_.ranks, rank = s->rank_, bit = (uint32_t)1 << j, outbox = n, inbox = n + n / 2;
    uint64_t count = s->config_.count;
    uint32_t part = (uint32_t)s->part_, unpacking = j ? (n + bit / 2 - 1) / bit : 1,
             packing = (n + bit - 1) / (2 * bit);

    if (!j && !part) {
        twill_coll_copy_(s, twill_coll_at_(TWILL_COLL_SCRATCH, 0), twill_coll_at_(twill_coll_input_(s), rank * count),
                         (n - rank) * count);
        twill_coll_copy_(s, twill_coll_at_(TWILL_COLL_SCRATCH, (n - rank) * count),
                         twill_coll_at_(twill_coll_input_(s), 0), rank * count);
    } else if (part < unpacking + packing) {
        bool packs = part >= unpacking;
        uint32_t run = packs ? part - unpacking : part, length = packs ? bit : bit / 2, first = (2 * run + 1) * length;
        struct twill_coll_place loose = twill_coll_at_(TWILL_COLL_SCRATCH, first * count);
        struct twill_coll_place packed =
            twill_coll_at_(TWILL_COLL_SCRATCH, ((packs ? outbox : inbox) + run * length) * count);
        twill_coll_copy_(s, packs ? packed : loose, packs ? loose : packed,
                         (n - first < length ? n - first : length) * count);
    } else if (bit < n) {
        uint32_t blocks = twill_coll_with_bit_(n, bit);
        twill_coll_receive_(s, (rank + n - bit) % n, TWILL_COLL_SCRATCH, twill_coll_blocks_(s, inbox, blocks));
        twill_coll_send_(s, (rank + bit) % n, TWILL_COLL_SCRATCH, twill_coll_blocks_(s, outbox, blocks));
        return false;
    } else {
        uint32_t i = part - unpacking;
        twill_coll_copy_(s, twill_coll_at_(TWILL_COLL_OUTPUT, (rank + n - i) % n * count),
                         twill_coll_at_(TWILL_COLL_SCRATCH, i * count), count);
        return i + 1 < n;
    }
    return true;
}

TWILL_PRIVATE void twill_coll_barrier_step_(struct twill_coll *s, uint32_t j)
{
    uint32_t n = s->config_.ranks;
    twill_coll_receive_(s, (s->rank_ + n - ((uint32_t)1 << j)) % n, TWILL_COLL_OUTPUT, twill_coll_blocks_(s, 0, 0));
    twill_coll_send_(s, (s->rank_ + ((uint32_t)1 << j)) % n, TWILL_COLL_OUTPUT, twill_coll_blocks_(s, 0, 0));
}

/* -- The iterator -- */

/* What a rank keeps of its own input goes to the output by a copy, in step 0. */
TWILL_PRIVATE void twill_coll_keep_own_(struct twill_coll *s)
{
    const struct twill_coll_shape_ *config = &s->config_;
    uint64_t block = s->rank_ * config->count;
    bool pairwise = config->algorithm == TWILL_COLL_PAIRWISE, gathers = config->operation == TWILL_COLL_ALL_GATHER;
    bool broadcasts = config->operation == TWILL_COLL_BROADCAST && s->rank_ == config->root;
    if (config->in_place || config->operation == TWILL_COLL_BARRIER)
        return;
    struct twill_coll_range_ all = twill_coll_blocks_(s, 0, 1);
    struct twill_coll_range_ own = twill_coll_parts_(all, config->channels, s->first_channel_, s->last_channel_ + 1);
    if (config->ranks == 1 || pairwise || gathers || broadcasts)
        twill_coll_copy_(s, twill_coll_at_(TWILL_COLL_OUTPUT, (broadcasts ? 0 : block) + own.offset),
                         twill_coll_at_(TWILL_COLL_INPUT, (pairwise ? block : 0) + own.offset), own.count);
}

TWILL_PRIVATE void twill_coll_all_reduce_step_(struct twill_coll *s)
{
    if (s->config_.algorithm == TWILL_COLL_RING) {
        twill_coll_ring_step_(s, (uint32_t)s->step_);
    } else if (s->config_.algorithm == TWILL_COLL_DOUBLE_TREE) {
        twill_coll_tree_step_(s, 0);
        twill_coll_tree_step_(s, 1);
    } else if (s->config_.algorithm == TWILL_COLL_IN_NETWORK && !s->config_.rails) {
        twill_coll_through_switch_(s, twill_coll_input_(s), twill_coll_blocks_(s, 0, 1));
    } else {
        twill_coll_folded_step_(s);
    }
}

/* Fills the batch. True: the step has a further part. */
TWILL_PRIVATE bool twill_coll_fill_batch_(struct twill_coll *s)
{
    uint32_t n = s->config_.ranks, j = (uint32_t)s->step_;
    switch (s->config_.operation) {
    case TWILL_COLL_ALL_REDUCE: twill_coll_all_reduce_step_(s); break;
    case TWILL_COLL_BROADCAST: twill_coll_broadcast_step_(s); break;
    case TWILL_COLL_REDUCE: twill_coll_reduce_step_(s); break;
    case TWILL_COLL_REDUCE_SCATTER: twill_coll_half_ring_step_(s, j); break;
    case TWILL_COLL_ALL_GATHER: twill_coll_half_ring_step_(s, n - 1 + j); break;
    case TWILL_COLL_ALL_TO_ALL:
        if (s->config_.algorithm == TWILL_COLL_BRUCK)
            return twill_coll_bruck_step_(s, j);
        twill_coll_pairwise_step_(s, j);
        break;
    case TWILL_COLL_BARRIER: twill_coll_barrier_step_(s, j); break;
    }
    return false;
}

TWILL_PRIVATE void twill_coll_start_(struct twill_coll *s, const struct twill_coll_shape_ *config, uint32_t rank,
                                     uint32_t first_channel, uint32_t last_channel)
{
    s->config_ = *config;
    s->rank_ = rank;
    s->channel_ = s->first_channel_ = s->batch_channel_ = first_channel;
    s->last_channel_ = last_channel;
    s->batch_count_ = s->batch_next_ = 0;
    s->step_ = s->part_ = 0;
    s->steps_ = twill_coll_steps_(config);
    if (s->steps_ && config->algorithm == TWILL_COLL_BRUCK && config->operation == TWILL_COLL_ALL_TO_ALL)
        s->steps_++; /* to unpack */
    twill_coll_keep_own_(s);
}

TWILL_API enum twill_coll_error twill_coll_init_plan(struct twill_coll *schedule, const struct twill_coll_plan *plan,
                                                     uint32_t rank, uint32_t channel)
{
    struct twill_coll_shape_ shape;
    bool all = channel == TWILL_COLL_ALL_CHANNELS;
    enum twill_coll_error error = twill_coll_settle_(&shape, plan);
    if (error || rank >= shape.ranks || (!all && channel >= shape.channels))
        return error ? error : TWILL_COLL_ERR_RANK;
    twill_coll_start_(schedule, &shape, rank, all ? 0 : channel, all ? shape.channels - 1 : channel);
    return TWILL_COLL_OK;
}

TWILL_API enum twill_coll_error twill_coll_init(struct twill_coll *schedule, struct twill_coll_config config,
                                                uint32_t rank)
{
    struct twill_coll_plan plan = twill_coll_plan_of_(config);
    return twill_coll_init_plan(schedule, &plan, rank, TWILL_COLL_ALL_CHANNELS);
}

TWILL_API uint32_t twill_coll_current_channel(const struct twill_coll *schedule) { return schedule->batch_channel_; }

TWILL_API bool twill_coll_next(struct twill_coll *schedule, struct twill_coll_action *action)
{
    while (schedule->batch_next_ == schedule->batch_count_) {
        if (schedule->step_ == schedule->steps_)
            return false;
        schedule->batch_count_ = schedule->batch_next_ = 0;
        schedule->batch_channel_ = schedule->channel_;
        if (twill_coll_fill_batch_(schedule)) {
            schedule->part_++;
        } else if (schedule->channel_ < schedule->last_channel_) {
            schedule->channel_++;
        } else {
            schedule->channel_ = schedule->first_channel_;
            schedule->part_ = 0;
            schedule->step_++;
        }
    }
    *action = schedule->batch_[schedule->batch_next_++];
    return true;
}

/* -- Cost -- */

/* The elements of the busiest rank of each step, summed over the steps that cross the network; of one channel. */
TWILL_PRIVATE uint64_t twill_coll_load_(const struct twill_coll_shape_ *config, uint64_t steps)
{
    uint32_t ranks = twill_coll_core_ranks_(config);
    uint64_t count = config->count, load = ranks < config->ranks ? 2 * count : 0,
             piece = twill_coll_piece_count_(config);
    switch (config->algorithm) {
    case TWILL_COLL_RING:
        count = twill_coll_pipeline_count_(config);
        if (config->operation == TWILL_COLL_BROADCAST || config->operation == TWILL_COLL_REDUCE)
            return count + (ranks - 2) * piece;
        return steps * (config->operation == TWILL_COLL_ALL_REDUCE ? twill_coll_divide_up_(count, ranks) : count);
    case TWILL_COLL_DOUBLE_TREE: /* The first piece meets one or two children at each level; a full pipeline moves four.
                                  */
        for (uint32_t bit = 1; bit < ranks; bit *= 2)
            load += (3 * bit < ranks ? 4 : 2) * piece;
        return load + (ranks < 4 ? ranks : 4) * piece * (twill_coll_pieces_(config) - 1);
    case TWILL_COLL_HALVING_DOUBLING:
        for (uint32_t parts = 2; parts <= ranks; parts *= 2)
            load += 2 * twill_coll_divide_up_(count, parts);
        return load;
    case TWILL_COLL_TWO_TIER:
        return load + 2 * (ranks / config->domain_ranks - 1) * twill_coll_divide_up_(count, ranks);
    case TWILL_COLL_IN_NETWORK: return config->rails ? twill_coll_divide_up_(count, config->domain_ranks) : count;
    case TWILL_COLL_BRUCK:
        for (uint32_t bit = 1; bit < ranks && config->operation != TWILL_COLL_BARRIER; bit *= 2)
            load += twill_coll_with_bit_(ranks, bit) * count;
        return load;
    default: return steps * count;
    }
}

TWILL_PRIVATE uint64_t twill_coll_add_ns_(uint64_t a, uint64_t b) { return a + b < a ? TWILL_NEVER_NS : a + b; }

TWILL_PRIVATE uint64_t twill_coll_longer_ns_(uint64_t a, uint64_t b) { return a > b ? a : b; }

/* Of the load, the part that ranks reduce. Most all-reduces spend the other half on passing results round. */
TWILL_PRIVATE uint64_t twill_coll_reduced_(const struct twill_coll_shape_ *config, uint64_t load)
{
    if (config->operation != TWILL_COLL_ALL_REDUCE)
        return config->operation == TWILL_COLL_REDUCE || config->operation == TWILL_COLL_REDUCE_SCATTER ? load : 0;
    if (config->algorithm == TWILL_COLL_RECURSIVE_DOUBLING)
        return load - (twill_coll_core_ranks_(config) < config->ranks ? config->count : 0);
    return config->algorithm == TWILL_COLL_IN_NETWORK ? 0 : load / 2;
}

TWILL_PRIVATE uint64_t twill_coll_elements_ns_(const struct twill_coll_model *model, uint64_t count, uint64_t rate_bps)
{
    return rate_bps ? twill_mul_div_(twill_mul_div_(count, 8ull * model->element_bytes, 1), 1000000000, rate_bps) : 0;
}

TWILL_PRIVATE uint64_t twill_coll_sending_ns_(const struct twill_coll_model *model, bool in_domain, uint64_t steps,
                                              uint64_t load)
{
    in_domain = in_domain && model->domain_rate_bps;
    return twill_coll_add_ns_(
        twill_mul_div_(steps, in_domain ? model->domain_latency_ns : model->latency_ns, 1),
        twill_coll_elements_ns_(model, load, in_domain ? model->domain_rate_bps : model->rate_bps));
}

/* The NIC and the link into the domain work at once. The smallest domain has the most channels on a NIC. */
TWILL_PRIVATE uint64_t twill_coll_channels_ns_(const struct twill_coll_shape_ *config,
                                               const struct twill_coll_model *model, uint64_t steps, uint64_t load)
{
    uint32_t g = config->domain_ranks, nics = config->ranks % g ? config->ranks % g : g, channels = config->channels;
    return twill_coll_longer_ns_(twill_coll_sending_ns_(model, false, steps, (channels + nics - 1) / nics * load),
                                 twill_coll_sending_ns_(model, true, steps, (channels - channels / g) * load));
}

/* Partners that differ in a low bit share a domain, and the others a rail. */
TWILL_PRIVATE uint64_t twill_coll_doubling_ns_(const struct twill_coll_shape_ *config,
                                               const struct twill_coll_model *model)
{
    uint64_t ns = 0, passes = config->algorithm == TWILL_COLL_HALVING_DOUBLING ? 2 : 1;
    for (uint32_t bit = 1; bit < config->ranks; bit *= 2) {
        uint64_t load = passes * twill_coll_divide_up_(config->count, passes == 2 ? 2 * bit : 1);
        ns = twill_coll_add_ns_(ns, twill_coll_sending_ns_(model, bit < config->domain_ranks, passes, load));
    }
    return ns;
}

/* Round r, in which phase p has piece r - p. */
TWILL_PRIVATE uint64_t twill_coll_round_ns_(const struct twill_coll_shape_ *config,
                                            const struct twill_coll_model *model, uint64_t round)
{
    uint64_t pieces = twill_coll_pieces_(config), each = config->piece_count, loads[3];
    uint32_t g = config->domain_ranks, steps = twill_coll_round_steps_(config);
    for (uint32_t phase = 0; phase < 3; phase++) {
        uint64_t index = round - phase;
        uint64_t count = index >= pieces ? 0 : index == pieces - 1 ? config->count - index * each : each;
        uint32_t parts = phase == 1 && config->algorithm == TWILL_COLL_TWO_TIER ? twill_coll_core_ranks_(config) : g;
        loads[phase] = twill_coll_phase_steps_(config, phase) * twill_coll_divide_up_(count, parts);
    }
    return twill_coll_longer_ns_(twill_coll_sending_ns_(model, true, steps, loads[0] + loads[2]),
                                 loads[1] ? twill_coll_sending_ns_(model, false, steps, loads[1]) : 0);
}

/* Two rounds fill the pipeline and three have the last piece. Those between are alike. */
TWILL_PRIVATE uint64_t twill_coll_overlapped_ns_(const struct twill_coll_shape_ *config,
                                                 const struct twill_coll_model *model)
{
    uint64_t pieces = twill_coll_pieces_(config), alike = pieces > 3 ? pieces - 3 : 0;
    uint64_t ns = alike ? twill_mul_div_(alike, twill_coll_round_ns_(config, model, 2), 1) : 0;
    for (uint64_t round = 0; round < pieces + 2; round += round == 1 ? 1 + alike : 1)
        ns = twill_coll_add_ns_(ns, twill_coll_round_ns_(config, model, round));
    if (config->ranks % config->domain_ranks)
        ns = twill_coll_add_ns_(ns, twill_coll_sending_ns_(model, false, 2, 2 * config->count));
    return ns;
}

TWILL_PRIVATE uint64_t twill_coll_settled_cost_ns_(const struct twill_coll_shape_ *config,
                                                   const struct twill_coll_model *model)
{
    bool in_network = config->algorithm == TWILL_COLL_IN_NETWORK;
    if (in_network && !model->in_network)
        return TWILL_NEVER_NS;
    uint64_t steps = twill_coll_steps_(config);
    if (!steps)
        return 0;
    uint64_t load = twill_coll_load_(config, steps), all = config->channels * load;
    uint64_t ns = twill_coll_elements_ns_(model, twill_coll_reduced_(config, all), model->reduce_bps);
    if (twill_coll_rotates_(config))
        return twill_coll_add_ns_(ns, twill_coll_channels_ns_(config, model, steps, load));
    if (config->rails && !twill_coll_has_tiers_(config))
        return twill_coll_add_ns_(ns, twill_coll_doubling_ns_(config, model));
    if (!twill_coll_has_tiers_(config))
        return twill_coll_add_ns_(
            ns, twill_coll_sending_ns_(model, config->ranks == config->domain_ranks && !in_network, steps, all));

    uint32_t inside = 2 * twill_coll_phase_steps_(config, 0);
    uint64_t inside_load = inside * twill_coll_divide_up_(config->count, config->domain_ranks);
    ns = twill_coll_add_ns_(ns, twill_coll_elements_ns_(model, inside_load / 2, model->reduce_bps));
    if (twill_coll_overlaps_(config))
        return twill_coll_add_ns_(ns, twill_coll_overlapped_ns_(config, model));
    ns = twill_coll_add_ns_(ns, twill_coll_sending_ns_(model, true, inside, inside_load));
    return twill_coll_add_ns_(ns, twill_coll_sending_ns_(model, false, steps - inside, load));
}

TWILL_API uint64_t twill_coll_plan_cost_ns(const struct twill_coll_plan *plan, struct twill_coll_model model)
{
    struct twill_coll_shape_ shape;
    if (twill_coll_settle_(&shape, plan) || !model.rate_bps || !model.element_bytes)
        return TWILL_NEVER_NS;
    return twill_coll_settled_cost_ns_(&shape, &model);
}

TWILL_API uint64_t twill_coll_cost_ns(struct twill_coll_config config, struct twill_coll_model model)
{
    struct twill_coll_plan plan = twill_coll_plan_of_(config);
    return twill_coll_plan_cost_ns(&plan, model);
}

/* Halves the pieces of a pipeline, from the whole down, and leaves the cheapest in `piece_count`. */
TWILL_PRIVATE uint64_t twill_coll_best_pieces_ns_(struct twill_coll_shape_ *config,
                                                  const struct twill_coll_model *model)
{
    bool rooted = config->operation == TWILL_COLL_BROADCAST || config->operation == TWILL_COLL_REDUCE;
    bool pipelined = (config->rails && twill_coll_has_tiers_(config)) || config->algorithm == TWILL_COLL_DOUBLE_TREE ||
                     (config->algorithm == TWILL_COLL_RING && rooted);
    uint64_t best_count = config->piece_count = 0, best_ns = twill_coll_settled_cost_ns_(config, model);
    while (pipelined && (config->piece_count = (twill_coll_piece_count_(config) + 1) / 2) > 1) {
        uint64_t cost_ns = twill_coll_settled_cost_ns_(config, model);
        if (cost_ns < best_ns) {
            best_count = config->piece_count;
            best_ns = cost_ns;
        }
    }
    config->piece_count = best_count;
    return best_ns;
}

TWILL_API enum twill_coll_error twill_coll_plan_choose(struct twill_coll_plan *plan, struct twill_coll_model model)
{
    enum twill_coll_error error = TWILL_COLL_ERR_ALGORITHM;
    struct twill_coll_plan trial = *plan;
    uint64_t best_ns = 0;
    if (!model.rate_bps || !model.element_bytes)
        return TWILL_COLL_ERR_MODEL;
    for (unsigned algorithm = 0; algorithm <= TWILL_COLL_BRUCK; algorithm++) {
        struct twill_coll_shape_ shape;
        trial.config.algorithm = (enum twill_coll_algorithm)algorithm;
        enum twill_coll_error refusal = twill_coll_settle_(&shape, &trial);
        if (refusal == TWILL_COLL_ERR_ALGORITHM ||
            (refusal == TWILL_COLL_ERR_DOMAIN && algorithm == TWILL_COLL_TWO_TIER))
            continue;
        if (refusal)
            return refusal;
        uint64_t cost_ns = twill_coll_best_pieces_ns_(&shape, &model);
        if (error || cost_ns < best_ns) {
            plan->config.algorithm = shape.algorithm;
            plan->config.piece_count = shape.piece_count;
            best_ns = cost_ns;
            error = TWILL_COLL_OK;
        }
    }
    return error;
}

TWILL_API enum twill_coll_error twill_coll_choose(struct twill_coll_config *config, struct twill_coll_model model)
{
    struct twill_coll_plan plan = twill_coll_plan_of_(*config);
    enum twill_coll_error error = twill_coll_plan_choose(&plan, model);
    *config = plan.config;
    return error;
}

TWILL_API enum twill_coll_error twill_coll_plan_choose_pieces(struct twill_coll_plan *plan,
                                                              struct twill_coll_model model)
{
    struct twill_coll_shape_ shape;
    enum twill_coll_error error = twill_coll_settle_(&shape, plan);
    if (error || !model.rate_bps || !model.element_bytes)
        return error ? error : TWILL_COLL_ERR_MODEL;
    twill_coll_best_pieces_ns_(&shape, &model);
    plan->config.piece_count = shape.piece_count;
    return TWILL_COLL_OK;
}

TWILL_API uint64_t twill_coll_algbw_bps(struct twill_coll_config config, uint32_t element_bytes, uint64_t elapsed_ns)
{
    if (twill_coll_config_check(&config) || !elapsed_ns || config.operation == TWILL_COLL_BARRIER)
        return 0;
    uint64_t count = config.count * (config.operation >= TWILL_COLL_REDUCE_SCATTER ? config.ranks : 1);
    return twill_mul_div_(twill_mul_div_(count, element_bytes, 1), 8000000000ull, elapsed_ns);
}

TWILL_API uint64_t twill_coll_busbw_bps(struct twill_coll_config config, uint32_t element_bytes, uint64_t elapsed_ns)
{
    uint64_t algbw_bps = twill_coll_algbw_bps(config, element_bytes, elapsed_ns);
    if (!algbw_bps || config.operation == TWILL_COLL_BROADCAST || config.operation == TWILL_COLL_REDUCE)
        return algbw_bps;
    return twill_mul_div_(algbw_bps, (config.operation == TWILL_COLL_ALL_REDUCE ? 2 : 1) * (config.ranks - 1),
                          config.ranks);
}

#endif
