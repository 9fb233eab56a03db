/* Two threads on two cores: a stream of single elements, a stream of bursts, one element there and back, and the
 * latency of one way at a set load. */
// Needs: libdpdk-dev libck-dev libboost-dev libreaderwriterqueue-dev libatomic-queue-dev
#include "spsc_cases.h"
#include "spsc_twill.h"

SPSC_TWILL(twill8, NULL, 8)
SPSC_TWILL(twill64, NULL, 64)
extern const struct spsc_contender spsc_paused8, spsc_paused64, spsc_lowest64;

/* What the hardware alone costs: a bare word each way, which is its own flag. It holds one element and never refuses.
 */
struct bare_word {
    _Alignas(128) uint64_t *word;
    _Alignas(128) uint64_t last_taken;
};

/* A round trip creates two. */
static void *bare_create(size_t words_apart)
{
    static _Alignas(128) uint64_t words[32];
    static size_t created;
    struct bare_word *bare = aligned_alloc(128, sizeof *bare);
    if (bare) {
        bare->word = &words[created++ % 2 * words_apart];
        *bare->word = bare->last_taken = 0;
    }
    return bare;
}

static void *in_one_line(void) { return bare_create(1); }
static void *in_two_lines(void) { return bare_create(16); }

static bool bare_push(void *opaque, const void *in)
{
    struct bare_word *bare = opaque;
    __atomic_store_n(bare->word, *(const uint64_t *)in, __ATOMIC_RELEASE);
    return true;
}

static bool bare_pop(void *opaque, void *out)
{
    struct bare_word *bare = opaque;
    uint64_t word = __atomic_load_n(bare->word, __ATOMIC_ACQUIRE);
    if (word == bare->last_taken)
        return false;
    *(uint64_t *)out = bare->last_taken = word;
    return true;
}

static const struct spsc_calls one_line_calls = {8, in_one_line, free, bare_push, bare_pop, NULL, NULL};
static const struct spsc_calls two_lines_calls = {8, in_two_lines, free, bare_push, bare_pop, NULL, NULL};
SPSC_CASE(one_line, one_line_calls, spsc_echo, spsc_time_roundtrip)
SPSC_CASE(two_lines, two_lines_calls, spsc_echo, spsc_time_roundtrip)

static void add_contender(size_t bytes, const struct spsc_contender *queue, bool aside)
{
    struct bench_entry entry = {.peer = queue->name, .run = queue->single, .aside = aside};
    spsc_add("spsc", bytes, "single", entry);
    entry.run = queue->roundtrip;
    spsc_add("spsc", bytes, "roundtrip", entry);
    entry.run = queue->burst;
    entry.work = SPSC_BURST;
    spsc_add("spsc", bytes, "burst32", entry);
}

/* The points of the manual's plot. */
static void add_loads(void)
{
    static const size_t gaps_ns[] = {1000, 400, 200, 100, 60, 40, 30, 24, 20};
    const struct spsc_contender *queues[] = {&twill64, &spsc_cached64, &spsc_paused64, &spsc_lowest64, &spsc_stamped64};
    for (size_t i = 0; i < sizeof gaps_ns / sizeof *gaps_ns; i++)
        for (size_t j = 0; j < sizeof queues / sizeof(void *); j++)
            spsc_add_gap("spsc/load", 64, queues[j], gaps_ns[i], j >= 2);
}

BENCH_REGISTER
{
    for (size_t bytes = 8; bytes <= 64; bytes *= 8) {
        const struct spsc_contender *twill = bytes == 8 ? &twill8 : &twill64;
        const struct spsc_contender *paused = bytes == 8 ? &spsc_paused8 : &spsc_paused64;
        add_contender(bytes, twill, false);
        for (size_t i = 0; spsc_peer(i, bytes); i++)
            add_contender(bytes, spsc_peer(i, bytes), false);
        add_contender(bytes, paused, true);
        spsc_add("spsc", bytes, "roundtrip",
                 (struct bench_entry){.peer = "a bare cache line", .run = one_line, .aside = true});
        spsc_add("spsc", bytes, "roundtrip",
                 (struct bench_entry){.peer = "a bare line each way", .run = two_lines, .aside = true});
        spsc_add_paced("spsc", bytes, twill, false);
        spsc_add_paced("spsc", bytes, bytes == 8 ? &spsc_cached8 : &spsc_cached64, false);
        spsc_add_paced("spsc", bytes, paused, true);
    }
    add_loads();
}
