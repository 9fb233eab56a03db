/* Times the all-reduce schedules of coll.h beside MPI_Allreduce, and checks each result against it. */
#include <ctype.h>
#include <inttypes.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>

#include "common/cli.h"
#include "common/rng.h"
#include "transport.h"

static const char help[] =
    "usage: examples/run allreduce [OPTION...]\n"
    "       mpirun ... examples/run allreduce [OPTION...]\n\n"
    "Sums floats across ranks by twill's schedules, checks each result against MPI_Allreduce, and times both.\n\n"
    "  --ranks N         ranks to start on this machine, over shared memory; 4 by default. Under mpirun, its own "
    "count.\n"
    "  --algorithm NAME  ring, double-tree, halving-doubling, recursive-doubling, two-tier, in-network (MPI\n"
    "                    stands for the switches), auto (the cost model's choice) or all, the default, where * marks\n"
    "                    that choice; all includes in-network only with --rails\n"
    "  --min-bytes N     16 by default; sizes take K, M or G, and go up to 4G\n"
    "  --max-bytes N     16M by default\n"
    "  --factor N        from one size to the next; 16 by default\n"
    "  --slice-bytes N   a longer vector is reduced a slice at a time, to stay in the cache; 1M a rank by default\n"
    "  --rounds N        turns that each side takes; the median is shown. 11 by default.\n"
    "  --in-place        one buffer for input and output\n"
    "  --domain N        consecutive ranks that share a scale-up domain, for two-tier; 2 by default\n"
    "  --rails           each rank has a NIC: a ring for each rank of a domain, and tiers that overlap\n"
    "  --channels N      that many rings\n"
    "  --piece-bytes N   of a pipeline; 256K by default, or the cost model's choice\n"
    "  --stride N        N groups at once, each of the ranks that are N apart\n"
    "  --members A,B,C   one group of these ranks, in this order\n"
    "  --latency-ns N, --link-gbps X   the cost model's network; 1000 and 100 by default\n"
    "  --domain-gbps X   and its rate inside a domain, with --rails; 8 times the link's by default\n\n"
    "Exit status: 0 every result is right; 1 one is wrong; 2 bad usage.\n";

enum {
    EVERY_ALGORITHM = -1,
    CHOSEN_ALGORITHM = -2,
    MOST_ROUNDS = 1000,
    MOST_LISTED = 1024
};

struct options {
    uint64_t ranks, min_bytes, max_bytes, slice_bytes, factor, rounds, domain, channels, piece_bytes, stride;
    uint32_t members[MOST_LISTED], member_count;
    int algorithm;
    bool in_place, rails, print_ranks;
    struct twill_coll_model model;
};

/* This rank's group, and all ranks of any group. */
struct team {
    struct twill_coll_plan plan;
    uint32_t rank;
    MPI_Comm group, everyone;
    bool prints;
};

struct buffers {
    float *of_schedule[TWILL_COLL_SCRATCH + 1];
    float *staging, *wanted;
    uint64_t slice_count;
};

static bool cli_size(const char *name, uint64_t *bytes)
{
    const char *text;
    if (!cli_text(name, &text))
        return false;
    char *rest;
    *bytes = isdigit((unsigned char)*text) ? strtoull(text, &rest, 10) : 0;
    const char *units = "KMG", *unit = *bytes && *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (!*bytes || rest[unit != NULL] || *bytes > (4ull << 30) >> shift || (*bytes <<= shift) % sizeof(float))
        cli_refuse("%s takes a multiple of 4 bytes up to 4G, such as 4096 or 16M, not '%s'", name, text);
    return true;
}

static int algorithm_named(const char *name)
{
    for (int algorithm = 0; algorithm <= TWILL_COLL_IN_NETWORK; algorithm++)
        if (!strcasecmp(name, twill_coll_algorithm_name((enum twill_coll_algorithm)algorithm)))
            return algorithm;
    if (strcasecmp(name, "all") != 0 && strcasecmp(name, "auto") != 0)
        cli_refuse("there is no algorithm '%s' here (--help lists them)", name);
    return strcasecmp(name, "all") != 0 ? CHOSEN_ALGORITHM : EVERY_ALGORITHM;
}

static void read_members(struct options *o, const char *text)
{
    for (const char *at = text; at;) {
        char *rest = NULL;
        unsigned long member = isdigit((unsigned char)*at) ? strtoul(at, &rest, 10) : 0;
        if (!rest || (*rest && *rest != ',') || member >= TWILL_COLL_MAX_RANKS || o->member_count == MOST_LISTED)
            cli_refuse("--members takes up to %d ranks, such as 4,0,2, not '%s'", MOST_LISTED, text);
        for (uint32_t i = 0; i < o->member_count; i++)
            if (o->members[i] == member)
                cli_refuse("--members has rank %lu twice", member);
        o->members[o->member_count++] = (uint32_t)member;
        at = *rest ? rest + 1 : NULL;
    }
}

static void check_groups(const struct options *o)
{
    if (o->member_count && o->stride > 1)
        cli_refuse("give --members or --stride, not both");
    if (o->ranks % o->stride)
        cli_refuse("--stride %" PRIu64 " does not divide %" PRIu64 " ranks", o->stride, o->ranks);
    for (uint32_t i = 0; i < o->member_count; i++)
        if (o->members[i] >= o->ranks)
            cli_refuse("--members has rank %u, and there are only %" PRIu64, o->members[i], o->ranks);
}

static struct options read_options(int argc, char **argv)
{
    struct options o = {.ranks = 4,
                        .factor = 16,
                        .rounds = 11,
                        .domain = 2,
                        .stride = 1,
                        .model = {.element_bytes = sizeof(float), .latency_ns = 1000, .reduce_bps = 200000000000}};
    const char *algorithm = "all", *members = NULL;
    double gbps = 100, domain_gbps = 0;
    cli_start("allreduce", help, argc, argv);
    while (cli_more())
        if (!cli_unsigned("--ranks", &o.ranks, 1, 256) && !cli_text("--algorithm", &algorithm) &&
            !cli_size("--min-bytes", &o.min_bytes) && !cli_size("--max-bytes", &o.max_bytes) &&
            !cli_size("--slice-bytes", &o.slice_bytes) && !cli_unsigned("--factor", &o.factor, 2, 1 << 20) &&
            !cli_unsigned("--rounds", &o.rounds, 1, MOST_ROUNDS) && !cli_flag("--in-place", &o.in_place) &&
            !cli_unsigned("--domain", &o.domain, 1, TWILL_COLL_MAX_RANKS) && !cli_flag("--rails", &o.rails) &&
            !cli_unsigned("--channels", &o.channels, 1, TWILL_COLL_MAX_CHANNELS) &&
            !cli_size("--piece-bytes", &o.piece_bytes) &&
            !cli_unsigned("--stride", &o.stride, 1, TWILL_COLL_MAX_RANKS) && !cli_text("--members", &members) &&
            !cli_real("--domain-gbps", &domain_gbps, 0.001, 1e6) &&
            !cli_unsigned("--latency-ns", &o.model.latency_ns, 0, 1000000000) &&
            !cli_real("--link-gbps", &gbps, 0.001, 1e6) && !cli_flag("--print-ranks", &o.print_ranks))
            cli_operand(NULL);
    if (!o.max_bytes)
        o.max_bytes = o.min_bytes > 16 << 20 ? o.min_bytes : 16 << 20;
    if (!o.min_bytes)
        o.min_bytes = o.max_bytes < 16 ? o.max_bytes : 16;
    if (o.min_bytes > o.max_bytes)
        cli_refuse("--min-bytes is above --max-bytes");
    o.algorithm = algorithm_named(algorithm);
    o.model.rate_bps = (uint64_t)(gbps * 1e9);
    o.model.domain_rate_bps = (uint64_t)((domain_gbps > 0 ? domain_gbps : 8 * gbps) * 1e9);
    o.model.domain_latency_ns = o.model.latency_ns;
    read_members(&o, members);
    cli_warn_unless(o.rails || !o.print_ranks, "--domain-gbps", "it needs --rails");
    cli_warn_unless(o.algorithm <= TWILL_COLL_RING || !o.print_ranks, "--channels", "only a ring has channels");
    return o;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median over the rounds, of the slowest rank. */
static uint64_t median_ns(const struct team *team, double *seconds, int rounds)
{
    MPI_Allreduce(MPI_IN_PLACE, seconds, rounds, MPI_DOUBLE, MPI_MAX, team->everyone);
    qsort(seconds, (size_t)rounds, sizeof *seconds, by_value);
    return (uint64_t)(seconds[rounds / 2] * 1e9) + 1;
}

/* Runs one side once, MPI's if `twill` is NULL, on an output that holds nothing right. Small sizes repeat, for the
 * clock's sake. */
static double take_turn(const struct team *team, const struct endpoint *twill, const struct twill_coll_plan *plan,
                        const struct buffers *b, uint64_t *sent)
{
    const struct twill_coll_config config = plan->config;
    float *in = b->of_schedule[TWILL_COLL_INPUT], *out = b->of_schedule[TWILL_COLL_OUTPUT];
    int repeats = config.count <= 4096 ? 20 : 1;
    double seconds = 0;
    for (int i = 0; i < repeats; i++) {
        if (config.in_place)
            memcpy(out, in, config.count * sizeof *out);
        else
            memset(out, 0xff, config.count * sizeof *out);
        MPI_Barrier(team->everyone);
        seconds -= MPI_Wtime();
        if (twill)
            *sent = run_in_slices(*plan, twill, b->of_schedule, b->slice_count);
        else
            MPI_Allreduce(config.in_place ? MPI_IN_PLACE : in, out, (int)config.count, MPI_FLOAT, MPI_SUM, team->group);
        seconds += MPI_Wtime();
    }
    return seconds / repeats;
}

/* Prints one row, and returns the number of wrong elements. */
static uint64_t measure(const struct team *team, const struct twill_coll_plan *plan, const struct buffers *b,
                        int rounds, bool marked)
{
    static double ours[MOST_ROUNDS], theirs[MOST_ROUNDS];
    const struct twill_coll_config config = plan->config;
    const float *out = b->of_schedule[TWILL_COLL_OUTPUT];
    uint64_t wrong = 0, sent = 0;
    struct endpoint self = {team->rank, MPI_COMM_NULL, b->staging};
    if (twill_coll_plan_trees(plan))
        MPI_Comm_split(team->group, (int)(team->rank % twill_coll_plan_trees(plan)), 0, &self.tree);
    for (int round = 0; round < rounds; round++) {
        theirs[round] = take_turn(team, NULL, plan, b, NULL);
        if (!round)
            memcpy(b->wanted, out, config.count * sizeof *out);
        ours[round] = take_turn(team, &self, plan, b, &sent);
        for (uint64_t i = 0; i < config.count && (!round || round == rounds - 1); i++)
            wrong += out[i] != b->wanted[i];
    }
    if (self.tree != MPI_COMM_NULL)
        MPI_Comm_free(&self.tree);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_UINT64_T, MPI_SUM, team->everyone);
    MPI_Allreduce(MPI_IN_PLACE, &sent, 1, MPI_UINT64_T, MPI_MAX, team->everyone);
    uint64_t our_ns = median_ns(team, ours, rounds), their_ns = median_ns(team, theirs, rounds);
    if (team->prints) {
        printf("%12" PRIu64 " %10" PRIu64 "  %-18s%c %11" PRIu64 " %9.1f %6.2f %6.2f %6" PRIu64 " %10.1f %6.2f %6.2f\n",
               config.count * sizeof *out, config.count, twill_coll_algorithm_name(config.algorithm),
               marked ? '*' : ' ', sent * sizeof *out, (double)our_ns / 1e3,
               (double)twill_coll_algbw_bps(config, sizeof *out, our_ns) / 8e9,
               (double)twill_coll_busbw_bps(config, sizeof *out, our_ns) / 8e9, wrong, (double)their_ns / 1e3,
               (double)twill_coll_busbw_bps(config, sizeof *out, their_ns) / 8e9, (double)their_ns / (double)our_ns);
        fflush(stdout);
    }
    return wrong;
}

static uint64_t measure_size(const struct options *o, const struct team *team, const struct buffers *b, uint64_t count)
{
    struct twill_coll_plan choice = team->plan;
    choice.config.count = count;
    choice.config.domain_ranks = o->rails ? choice.config.domain_ranks : 0;
    twill_coll_plan_choose(&choice, o->model);
    /* Groups that lie differently in their domains must still fill the same rows. */
    MPI_Bcast(&choice.config.algorithm, sizeof choice.config.algorithm, MPI_BYTE, 0, team->everyone);
    uint64_t wrong = 0;
    for (int algorithm = 0; algorithm <= TWILL_COLL_IN_NETWORK; algorithm++) {
        struct twill_coll_plan plan = team->plan;
        bool chosen = algorithm == (int)choice.config.algorithm, usual = algorithm != TWILL_COLL_IN_NETWORK || o->rails;
        plan.config.count = count;
        plan.config.algorithm = (enum twill_coll_algorithm)algorithm;
        plan.config.piece_count = o->piece_bytes ? o->piece_bytes / sizeof(float)
                                  : chosen       ? choice.config.piece_count
                                                 : 1 << 16;
        if ((o->algorithm == EVERY_ALGORITHM && usual) || o->algorithm == algorithm ||
            (o->algorithm == CHOSEN_ALGORITHM && chosen))
            wrong += measure(team, &plan, b, (int)o->rounds, chosen && o->algorithm == EVERY_ALGORITHM);
    }
    return wrong;
}

/* A rank outside every group gets no communicators. */
static struct team join_team(const struct options *o, uint32_t member)
{
    const uint32_t stride = (uint32_t)o->stride;
    struct team team = {.plan = {.config = {.ranks = o->member_count ? o->member_count : (uint32_t)o->ranks / stride,
                                            .in_place = o->in_place,
                                            .domain_ranks = (uint32_t)o->domain},
                                 .rails = o->rails,
                                 .channels = (uint32_t)o->channels,
                                 .group = {member % stride, stride, o->member_count ? o->members : NULL}}};
    team.rank = twill_coll_plan_rank(&team.plan, member);
    team.prints = team.rank == 0 && member % stride == 0;
    const bool takes_part = team.rank < team.plan.config.ranks;
    MPI_Comm_split(MPI_COMM_WORLD, takes_part ? (int)(member % stride) : MPI_UNDEFINED, (int)team.rank, &team.group);
    MPI_Comm_split(MPI_COMM_WORLD, takes_part ? 0 : MPI_UNDEFINED, (int)team.rank, &team.everyone);
    return team;
}

/* On huge pages where there are any, for both sides alike: MPI pins each page of a large transfer. */
static float *floats(size_t count)
{
    const size_t page = 2 << 20, bytes = (count * sizeof(float) + page - 1) / page * page;
    float *memory = aligned_alloc(page, bytes);
    if (!memory)
        cli_refuse("not enough memory: each rank needs five times --max-bytes");
#ifdef MADV_HUGEPAGE
    madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

int main(int argc, char **argv)
{
    struct options options = read_options(argc, argv);
    if (options.print_ranks) { /* for the run script */
        check_groups(&options);
        return printf("%" PRIu64 "\n", options.ranks) < 0;
    }
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    options.ranks = (uint64_t)ranks;
    check_groups(&options);
    const struct team team = join_team(&options, (uint32_t)rank);
    if (team.group == MPI_COMM_NULL) {
        MPI_Finalize();
        return EXIT_SUCCESS;
    }

    /* Small whole numbers, whose sums are exact in any order. */
    size_t most = options.max_bytes / sizeof(float);
    struct buffers buffers = {{floats(most), floats(most)},
                              floats(2 * most),
                              floats(most),
                              (options.slice_bytes ? options.slice_bytes : (uint64_t)team.plan.config.ranks << 20) /
                                  sizeof(float)};
    struct rng rng = {(uint64_t)rank << 40};
    for (size_t i = 0; i < most; i++)
        buffers.of_schedule[TWILL_COLL_INPUT][i] = (float)(1 + rng_below(&rng, 128));

    if (team.prints)
        printf("# all-reduce, float, sum, %u ranks, %s; sent: the most bytes that left one rank\n#\n"
               "#%44s%11s %9s %6s %6s %6s %10s %6s %6s\n#%11s %10s  %-19s %11s %9s %6s %6s %6s %10s %6s\n",
               team.plan.config.ranks, options.in_place ? "in-place" : "out-of-place",
               "size      count  algorithm           ", "sent", "time", "algbw", "busbw", "#wrong", "MPI time", "busbw",
               "ratio", "(B)", "(elements)", "", "(B)", "(us)", "(GB/s)", "(GB/s)", "", "(us)", "(GB/s)");
    uint64_t wrong = 0;
    for (uint64_t bytes = options.min_bytes; bytes <= options.max_bytes; bytes *= options.factor)
        wrong += measure_size(&options, &team, &buffers, bytes / sizeof(float));
    if (team.prints)
        printf("# Out of bounds values : %" PRIu64 " %s\n", wrong, wrong ? "FAILED" : "OK");
    MPI_Finalize();
    return cli_finish(wrong ? EXIT_CHECK_FAILED : EXIT_SUCCESS);
}
