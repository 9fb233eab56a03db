/* The cache hooks of spsc.h, cq.h, wq.h and virtq.h, on a machine whose write-back caches know nothing of each other.
 *
 * Each party works on its own copy of the memory, which is its cache. A line reaches RAM when it is cleaned, or when
 * it is evicted at random; a clean line may be fetched again at any time. The other parties run inside every hook.
 * Then each hook is left out in turn, and that must make some run fail. */
#include <stddef.h>

static void maintain(int cleans, const void *address, size_t bytes, const char *file, int line);
#define TWILL_CACHE_CLEAN(address, bytes) maintain(1, address, bytes, __FILE__, __LINE__)
#define TWILL_CACHE_INVALIDATE(address, bytes) maintain(0, address, bytes, __FILE__, __LINE__)

#include "../support/check.h"
#include "pair_traffic.h"

enum {
    CREATOR = 2, /* the party that calls init */
    PARTIES = 3,
    MAX_LINES = 2000,
    RUNS = 420
};

struct cache {
    _Alignas(128) unsigned char bytes[TRAFFIC_MAX_BYTES];
    unsigned char when_fetched[TRAFFIC_MAX_BYTES]; /* a line that differs from this is dirty */
    bool busy;
};

static struct machine {
    unsigned char ram[TRAFFIC_MAX_BYTES];
    struct cache caches[PARTIES];
    size_t line_bytes, memory_bytes;
    unsigned evictions; /* tried at each turn */
    bool interleaves;
    const struct traffic_kind *kind;
    struct traffic traffic;
} machine;

static bool hook_ran[MAX_LINES];
static int hook_left_out;

static bool is_dirty(const struct cache *cache, size_t at)
{
    return memcmp(cache->bytes + at, cache->when_fetched + at, machine.line_bytes) != 0;
}

static void write_back(struct cache *cache, size_t at)
{
    if (!is_dirty(cache, at))
        return;
    memcpy(machine.ram + at, cache->bytes + at, machine.line_bytes);
    memcpy(cache->when_fetched + at, cache->bytes + at, machine.line_bytes);
}

static void fetch(struct cache *cache, size_t at)
{
    memcpy(cache->bytes + at, machine.ram + at, machine.line_bytes);
    memcpy(cache->when_fetched + at, machine.ram + at, machine.line_bytes);
}

static void take_turn(void)
{
    struct rng *rng = &machine.traffic.rng;
    for (unsigned i = 0; i < machine.evictions; i++) {
        struct cache *cache = &machine.caches[rng_below(rng, PARTIES)];
        size_t at = rng_below(rng, (uint32_t)machine.memory_bytes) / machine.line_bytes * machine.line_bytes;
        write_back(cache, at);
        fetch(cache, at);
    }
    enum side side = rng_below(rng, 2) ? PRODUCER : CONSUMER;
    struct cache *cache = &machine.caches[side];
    if (cache->busy)
        return;
    cache->busy = true;
    traffic_step(&machine.traffic, machine.kind, side, cache->bytes, machine.memory_bytes);
    cache->busy = false;
}

static void maintain(int cleans, const void *address, size_t bytes, const char *file, int line)
{
    CHECK(line < MAX_LINES);
    line = strstr(file, machine.kind->name) ? line : -1; /* the test's own, which is never left out */
    if (line > 0)
        hook_ran[line] = true;
    size_t party = (size_t)((const char *)address - (const char *)machine.caches) / sizeof(struct cache);
    CHECK(party < PARTIES);
    struct cache *cache = &machine.caches[party];
    size_t first = (size_t)((const unsigned char *)address - cache->bytes);
    CHECK(first + bytes <= machine.memory_bytes);

    if (machine.interleaves)
        take_turn();
    for (size_t at = first - first % machine.line_bytes; at < first + bytes && line != hook_left_out;
         at += machine.line_bytes)
        (cleans ? write_back : fetch)(cache, at);
    if (machine.interleaves)
        take_turn();
}

/* The party goes on with a cache that holds a stale picture of the memory, as on another core. */
static void move_to_other_core(int party)
{
    struct cache *cache = &machine.caches[party];
    rng_fill(&machine.traffic.rng, cache->bytes, sizeof cache->bytes);
    memcpy(cache->when_fetched, cache->bytes, sizeof cache->bytes);
}

static void power_on(const struct traffic_kind *kind, uint64_t seed)
{
    machine = (struct machine){
        .kind = kind, .memory_bytes = kind->size(), .traffic = {.rng = {seed}, .total = 30 + seed / 3 % 2}};
    machine.line_bytes = 32u << seed % 3;
    machine.evictions = (unsigned[]){0, 1, 8, 40}[seed % 4];
    machine.interleaves = seed % 5 != 0;
    machine.traffic.polls = seed % 7 == 0;
    rng_fill(&machine.traffic.rng, machine.ram, sizeof machine.ram);
    for (int party = 0; party < PARTIES; party++)
        move_to_other_core(party);
    if (kind->init)
        rng_fill(&machine.traffic.rng, machine.caches[CREATOR].bytes, TRAFFIC_MAX_BYTES); /* all dirty */
}

static bool delivers_everything(const struct traffic_kind *kind, uint64_t seed)
{
    struct traffic *traffic = &machine.traffic;
    power_on(kind, seed);
    if (kind->init)
        kind->init(machine.caches[CREATOR].bytes, machine.memory_bytes);
    for (int turn = 1; turn < 1000 && traffic->received < traffic->total; turn++) {
        take_turn();
        if (kind->init == spsc_init && turn % 9 == 0) {           /* its ends can be replaced */
            const struct cache *left = &machine.caches[turn % 2]; /* a dirty line there could land at any time */
            traffic->wrong |= memcmp(left->bytes, left->when_fetched, sizeof left->bytes) != 0;
            move_to_other_core(turn % 2);
            traffic->attached[turn % 2] = false;
        }
    }
    return traffic->received == traffic->total && !traffic->wrong;
}

static bool refuses_second_handles(const struct traffic_kind *kind)
{
    for (enum side side = PRODUCER; side <= CONSUMER; side++) {
        struct traffic second;
        move_to_other_core(CREATOR);
        if (kind->attach(&second, side, machine.caches[CREATOR].bytes, machine.memory_bytes) == 0)
            return false;
    }
    return true;
}

static bool reports_overflow(void)
{
    static const unsigned char entry[TRAFFIC_ELEMENT_BYTES];
    struct twill_cq_producer *producer = &machine.traffic.producer.cq;
    struct twill_cq_consumer *consumer = &machine.traffic.consumer.cq;
    producer->end_.config.overflow = TWILL_CQ_OVERFLOW_DROP;
    while (twill_cq_push(producer, entry))
        continue;
    bool sees_drop = twill_cq_dropped(consumer) == 1;
    producer->end_.config.overflow = TWILL_CQ_OVERFLOW_FATAL;
    twill_cq_push(producer, entry);
    return sees_drop && twill_cq_consumer_error(consumer) == TWILL_CQ_ERR_OVERFLOW;
}

static bool always_works(const struct traffic_kind *kind)
{
    for (uint64_t seed = 0; seed < RUNS; seed++) {
        if (!delivers_everything(kind, seed))
            return false;
        machine.interleaves = false;
        if ((kind->init != spsc_init && !kind->is_bare && !refuses_second_handles(kind)) ||
            (kind->init == cq_init && !reports_overflow()))
            return false;
    }
    return true;
}

static bool all_work(const struct traffic_kind *kinds, size_t count)
{
    while (count > 0 && always_works(&kinds[count - 1]))
        count--;
    return count == 0;
}

/* The kinds are those of one header. */
static void check_every_hook_is_needed(const struct traffic_kind *kinds, size_t count)
{
    CHECK(all_work(kinds, count));
    for (hook_left_out = 1; hook_left_out < MAX_LINES; hook_left_out++)
        CHECKF(!hook_ran[hook_left_out] || !all_work(kinds, count), "nothing needs the hook at %s:%d", kinds->name,
               hook_left_out);
}

Test(noncoherent, spsc) { check_every_hook_is_needed(&traffic_kinds[TRAFFIC_SPSC], 1); }
Test(noncoherent, cq) { check_every_hook_is_needed(&traffic_kinds[TRAFFIC_CQ], 1); }
Test(noncoherent, wq) { check_every_hook_is_needed(&traffic_kinds[TRAFFIC_WQ], 2); }
Test(noncoherent, virtq) { check_every_hook_is_needed(&traffic_kinds[TRAFFIC_SPLIT], 1); }
