#include "../support/cpu.h"

#include <math.h>
#include <twill/fabric/reduce.h>

#include "../support/check.h"

/* The reference for floats is this machine's own arithmetic. The narrow types are converted by their definitions. */

static float from_bits(uint32_t bits) { return *(float *)memcpy(&(float){0}, &bits, 4); }
static uint32_t to_bits(float value) { return *(uint32_t *)memcpy(&(uint32_t){0}, &value, 4); }

static float widen(uint32_t bits, unsigned type)
{
    if (type != TWILL_REDUCE_F16)
        return from_bits(type == TWILL_REDUCE_F32 ? bits : bits << 16);
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    float size = exponent == 31
                     ? (fraction ? NAN : INFINITY)
                     : ldexpf((float)(exponent ? 1024 + fraction : fraction), (exponent ? exponent : 1) - 25);
    return bits >> 15 ? -size : size;
}

/* The nearest pattern, by bisection. Infinity counts as the value that would follow the largest finite one. */
static uint32_t narrow(float value, unsigned type)
{
    uint32_t infinity = type == TWILL_REDUCE_F16 ? 0x7c00 : 0x7f80, low = 0, high = infinity;
    if (isnan(value))
        return type == TWILL_REDUCE_F32 ? 0x7fc00000 : type == TWILL_REDUCE_F16 ? 0x7e00 : 0x7fc0;
    if (type == TWILL_REDUCE_F32)
        return to_bits(value);
    while (high - low > 1)
        *(widen((low + high) / 2, type) <= fabsf(value) ? &low : &high) = (low + high) / 2;
    double above = high < infinity ? widen(high, type) : 2.0 * widen(low, type) - widen(low - 1, type);
    double middle = (widen(low, type) + above) / 2, size = fabsf(value);
    return (size > middle || (size == middle && low % 2) ? high : low) | (signbit(value) ? 0x8000 : 0);
}

static uint64_t get(const uint8_t *vector, size_t i, unsigned type)
{
    uint64_t value = 0;
    for (size_t bytes = twill_reduce_element_bytes(type), b = 0; b < bytes; b++)
        value |= (uint64_t)vector[i * bytes + b] << 8 * b;
    return value;
}

static void put(uint8_t *vector, size_t i, unsigned type, uint64_t value)
{
    memcpy(vector + i * twill_reduce_element_bytes(type), &value, twill_reduce_element_bytes(type));
}

static double to_double(uint64_t bits) { return *(double *)memcpy(&(double){0}, &bits, 8); }

/* A double holds the product of two floats exactly, and has enough bits that rounding their sum twice does no harm. */
static double two_floats(double a, double b, unsigned operation)
{
    if (operation == TWILL_REDUCE_SUM || isnan(a) || isnan(b))
        return a + b;
    if (operation == TWILL_REDUCE_PRODUCT)
        return a * b;
    bool less = a < b || (a == b && signbit(a));
    return less == (operation == TWILL_REDUCE_MIN) ? a : b;
}

/* Element i of so many vectors, combined from the left. */
static uint64_t reference(const uint8_t *const *vectors, int count, size_t i, unsigned type, unsigned operation)
{
    uint64_t a = get(vectors[0], i, type);
    if (type == TWILL_REDUCE_F64) {
        double result = to_double(a);
        for (int v = 1; v < count; v++)
            result = two_floats(result, to_double(get(vectors[v], i, type)), operation);
        return isnan(result) ? 0x7ff8000000000000 : *(uint64_t *)memcpy(&a, &result, 8);
    }
    if (type >= TWILL_REDUCE_F32) {
        float result = widen((uint32_t)a, type);
        for (int v = 1; v < count; v++)
            result = (float)two_floats(result, widen((uint32_t)get(vectors[v], i, type), type), operation);
        return narrow(result, type);
    }
    int spare = 64 - 8 * (int)twill_reduce_element_bytes(type);
    for (int v = 1; v < count; v++) {
        uint64_t b = get(vectors[v], i, type);
        bool less = type % 2 ? a < b : (int64_t)(a << spare) < (int64_t)(b << spare);
        uint64_t outcomes[] = {a + b, less ? a : b, less ? b : a, a & b, a | b, a ^ b, a * b};
        a = outcomes[operation] << spare >> spare;
    }
    return a;
}

static bool exists(unsigned type, unsigned operation)
{
    bool bitwise = operation >= TWILL_REDUCE_AND && operation <= TWILL_REDUCE_XOR;
    return type <= TWILL_REDUCE_F64 && operation <= TWILL_REDUCE_PRODUCT && !(bitwise && type >= TWILL_REDUCE_F32);
}

/* Random patterns, edges, and near neighbours of the other operand, where floats cancel and tie. */
static uint64_t awkward(struct rng *rng, unsigned type, uint64_t other)
{
    unsigned bits = 8 * (unsigned)twill_reduce_element_bytes(type);
    unsigned fraction = type == TWILL_REDUCE_F64   ? 52
                        : type == TWILL_REDUCE_F32 ? 23
                        : type == TWILL_REDUCE_F16 ? 10
                                                   : 7;
    uint64_t sign = (uint64_t)rng_below(rng, 2) << (bits - 1),
             infinity = ((1ull << (bits - 1)) - 1) >> fraction << fraction;
    switch (rng_below(rng, 8)) {
    case 0: return sign | rng_below(rng, 3);
    case 1: return sign ^ (infinity - 2 + rng_below(rng, 4));
    case 2: return sign ^ (other + rng_below(rng, 5) - 2);
    case 3: return sign ^ ((other >> fraction) - rng_below(rng, fraction + 4)) << fraction ^ rng_below(rng, 2);
    case 4: return sign | rng_next(rng) >> (63 - fraction);
    /* Near 1, and a product near the subnormals, with few bits set so that products tie. */
    case 5:
        return sign ^ (infinity >> (fraction + 1) << fraction) ^
               (uint64_t)rng_below(rng, 8) << rng_below(rng, fraction - 1);
    case 6:
        return sign ^
               (((infinity >> 1) - (other & infinity) - ((uint64_t)rng_below(rng, fraction + 3) << fraction)) &
                infinity) ^
               (uint64_t)rng_below(rng, 4) << (fraction - 2);
    default: return rng_next(rng);
    }
}

Test(reduce, every_kernel_equals_the_reference)
{
    enum {
        COUNT = 20001
    };
    static uint8_t a[8 * COUNT + 1], b[8 * COUNT + 3], wanted[8 * COUNT], out[8 * COUNT + 9];
    struct rng rng = {1};
    for (unsigned type = 0; type <= TWILL_REDUCE_F64 + 1; type++) {
        for (unsigned operation = 0; operation <= TWILL_REDUCE_PRODUCT + 1; operation++) {
            size_t count = type >= TWILL_REDUCE_F32 ? COUNT : 515, size = twill_reduce_element_bytes(type);
            if (!exists(type, operation)) {
                CHECK_EQ(twill_reduce_combine(out, a, b, 1, type, operation), TWILL_REDUCE_ERR_OPERATION);
                continue;
            }
            for (size_t i = 0; i < count; i++) {
                put(a + 1, i, type, awkward(&rng, type, rng_next(&rng)));
                put(b + 3, i, type, awkward(&rng, type, get(a + 1, i, type)));
                put(wanted, i, type, reference((const uint8_t *[]){a + 1, b + 3}, 2, i, type, operation));
            }
            for (cpu_level = 0; cpu_level < CPU_LEVELS; cpu_level++) {
                for (size_t length = 0; length <= 131; length++) {
                    size_t n = length < 130 ? length : count;
                    memcpy(out, length % 2 ? a + 1 : b + 3, n * size); /* in place, on either side */
                    out[n * size] = 0xee;
                    CHECK(!twill_reduce_combine(out, length % 2 ? out : a + 1, length % 2 ? b + 3 : out, n, type,
                                                operation));
                    CHECKF(!memcmp(out, wanted, n * size) && out[n * size] == 0xee, "type %u, operation %u, level %d",
                           type, operation, cpu_level);
                }
            }
        }
    }
}

Test(reduce, every_narrow_float_survives_adding_zero)
{
    static uint16_t all[65536], zeros[65536], out[65536];
    for (uint32_t i = 0; i < 65536; i++)
        all[i] = (uint16_t)i, zeros[i] = 0x8000;
    for (unsigned type = TWILL_REDUCE_F16; type <= TWILL_REDUCE_BF16; type++) {
        for (cpu_level = 0; cpu_level < CPU_LEVELS; cpu_level++) {
            CHECK(!twill_reduce_combine(out, all, zeros, 65536, type, TWILL_REDUCE_SUM));
            for (uint32_t i = 0; i < 65536; i++)
                CHECK_EQ(out[i], isnan(widen(i, type)) ? narrow(NAN, type) : i);
        }
    }
}

/* A root over two engines and one host, with three and two hosts under the engines. Nodes are hosts, then engines. */
enum {
    HOSTS = 6,
    NODES = 9,
    ROOT = 8,
    MOST_BYTES = 1000,
    IN_FLIGHT = 256
};
static const int parent_of[NODES] = {6, 6, 6, 7, 7, ROOT, ROOT, ROOT, -1};
static const uint32_t place_of[NODES] = {0, 1, 2, 0, 1, 2, 0, 1, 0};

struct tree {
    struct twill_reduce_host hosts[HOSTS];
    struct twill_reduce_engine engines[NODES];
    void *memory[NODES];
    struct message {
        int from, to;
        struct twill_reduce_packet packet;
        uint8_t payload[MOST_BYTES];
    } network[IN_FLIGHT], stragglers[32];
    int in_flight;
    uint32_t loss_percent;
    struct rng rng;
};

static void transmit(struct tree *tree, int from, int to, struct twill_reduce_packet packet)
{
    struct message message = {from, to, packet, {0}};
    memcpy(message.payload, packet.payload, packet.payload_bytes);
    uint32_t copies = rng_below(&tree->rng, 100) < tree->loss_percent ? 2 * rng_below(&tree->rng, 2) : 1;
    for (; copies && tree->in_flight < IN_FLIGHT; copies--)
        tree->network[tree->in_flight++] = message;
    if (tree->loss_percent && !rng_below(&tree->rng, 20))
        tree->stragglers[rng_below(&tree->rng, COUNT_OF(tree->stragglers))] = message; /* to come rounds later */
}

static void deliver(struct tree *tree, struct message message)
{
    struct twill_reduce_packet packet = message.packet;
    packet.payload = message.payload;
    if (message.to < HOSTS) {
        twill_reduce_host_on_result(&tree->hosts[message.to], &packet);
        return;
    }
    struct twill_reduce_engine *engine = &tree->engines[message.to];
    enum twill_reduce_status status = message.from == parent_of[message.to]
                                          ? twill_reduce_engine_on_parent(engine, &packet)
                                          : twill_reduce_engine_on_child(engine, place_of[message.from], &packet);
    for (int node = 0; node < NODES; node++)
        if ((status == TWILL_REDUCE_SEND_UP && node == parent_of[message.to]) ||
            (status == TWILL_REDUCE_REPLY && node == message.from) ||
            (status == TWILL_REDUCE_BROADCAST && parent_of[node] == message.to))
            transmit(tree, message.to, node, packet);
}

static void run_until_done(struct tree *tree, uint64_t *now_ns)
{
    for (int busy = HOSTS, steps = 0; busy; steps++, ++*now_ns) {
        CHECK(steps < 2000000);
        struct twill_reduce_packet packet;
        int host = (int)rng_below(&tree->rng, HOSTS);
        if (twill_reduce_host_next_packet(&tree->hosts[host], *now_ns, &packet))
            transmit(tree, host, parent_of[host], packet);
        if (tree->in_flight) {
            struct message *drawn = &tree->network[rng_below(&tree->rng, (uint32_t)tree->in_flight)], message = *drawn;
            *drawn = tree->network[--tree->in_flight];
            deliver(tree, message);
        }
        struct message *late = &tree->stragglers[rng_below(&tree->rng, COUNT_OF(tree->stragglers))];
        if (late->packet.payload_bytes && !rng_below(&tree->rng, 10))
            deliver(tree, *late);
        for (busy = host = 0; host < HOSTS; host++)
            busy += !twill_reduce_host_done(&tree->hosts[host]);
    }
}

static void all_reduce(struct tree *tree, uint64_t *now_ns, unsigned type, unsigned operation)
{
    static uint8_t in[HOSTS][MOST_BYTES], out[HOSTS][MOST_BYTES], partial[2][MOST_BYTES], wanted[MOST_BYTES];
    size_t size = twill_reduce_element_bytes(type), count = rng_below(&tree->rng, (uint32_t)(MOST_BYTES / size));
    for (size_t i = 0; i < count; i++) {
        uint64_t near = rng_next(&tree->rng);
        for (int host = 0; host < HOSTS; host++)
            put(in[host], i, type,
                i % 2 ? awkward(&tree->rng, type, near) : near ^ rng_next(&tree->rng) >> (67 - 8 * size));
        put(partial[0], i, type, reference((const uint8_t *[]){in[0], in[1], in[2]}, 3, i, type, operation));
        put(partial[1], i, type, reference((const uint8_t *[]){in[3], in[4]}, 2, i, type, operation));
        put(wanted, i, type, reference((const uint8_t *[]){partial[0], partial[1], in[5]}, 3, i, type, operation));
    }
    for (int host = 0; host < HOSTS; host++)
        CHECK(!twill_reduce_host_start(&tree->hosts[host], host % 2 ? in[host] : out[host], in[host], count, type,
                                       operation));
    run_until_done(tree, now_ns);
    for (int host = 0; host < HOSTS; host++)
        CHECKF(!memcmp(host % 2 ? in[host] : out[host], wanted, count * size), "type %u, operation %u", type,
               operation);
}

Test(reduce, a_tree_gives_the_same_bits_whatever_the_network_does)
{
    static struct tree tree;
    for (uint32_t trial = 0; trial < 2 * CPU_LEVELS; trial++) {
        tree = (struct tree){.rng = {trial}, .loss_percent = trial % 3 * 15};
        cpu_level = (int)trial / 2;
        struct twill_reduce_config config = {1u << trial % 4, 8 + 40 * (trial % 5), 0xfffffff5,
                                             .integers_only = trial == 7, .timeout_ns = tree.loss_percent ? 300 : 0};
        for (int node = 0; node < NODES; node++) {
            config.children = node == 7 ? 2 : 3;
            config.has_parent = node != ROOT;
            size_t bytes = node < HOSTS ? twill_reduce_host_size(config) : twill_reduce_engine_size(config);
            tree.memory[node] = malloc(bytes);
            CHECK(node < HOSTS ? !twill_reduce_host_init(&tree.hosts[node], tree.memory[node], bytes, config)
                               : !twill_reduce_engine_init(&tree.engines[node], tree.memory[node], bytes, config));
        }
        uint64_t now_ns = 0;
        for (unsigned type = 0; type <= (config.integers_only ? TWILL_REDUCE_U64 : TWILL_REDUCE_F64); type++)
            all_reduce(&tree, &now_ns, type, exists(type, (type + trial) % 7) ? (type + trial) % 7 : TWILL_REDUCE_SUM);

        struct twill_reduce_engine_counters seen = tree.engines[6].counters;
        CHECK(seen.results == tree.hosts[0].counters.packets && !seen.malformed);
        CHECK_EQ(seen.duplicates && seen.out_of_window && tree.hosts[0].counters.resends, tree.loss_percent != 0);
        for (int node = 0; node < NODES; node++)
            free(tree.memory[node]);
    }
}

Test(reduce, bad_packets_are_counted_and_change_nothing)
{
    struct twill_reduce_config config = {2, 16, 0, .children = 2, .has_parent = true, .integers_only = true};
    static uint64_t memory[64], before[64], data[4] = {5, 6};
    struct twill_reduce_engine engine;
    const struct twill_reduce_packet good = {1, TWILL_REDUCE_U64, TWILL_REDUCE_SUM, 16, data};
    struct twill_reduce_packet packet = good, bad[] = {good, good, good, good, good, good, good, good, good};
    CHECK(!twill_reduce_engine_init(&engine, memory, sizeof memory, config));
    CHECK_EQ(twill_reduce_engine_on_child(&engine, 1, &packet), TWILL_REDUCE_KEPT);
    memcpy(before, memory, sizeof memory);
    bad[0].payload_bytes = 0, bad[1].payload_bytes = 24, bad[2].payload_bytes = 12, bad[3].payload_bytes = 8;
    bad[4].type = 99, bad[5].type = TWILL_REDUCE_F32, bad[6].operation = TWILL_REDUCE_MAX;
    bad[7].sequence = 3, bad[8].sequence = UINT32_MAX;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_EQ(twill_reduce_engine_on_child(&engine, 0, &bad[i]), TWILL_REDUCE_DROPPED);
    CHECK_EQ(twill_reduce_engine_on_child(&engine, 2, &packet), TWILL_REDUCE_DROPPED);
    CHECK_EQ(twill_reduce_engine_on_parent(&engine, &packet),
             TWILL_REDUCE_DROPPED); /* a result that was not asked for */
    CHECK(engine.counters.malformed == 8 && engine.counters.out_of_window == 3 &&
          !memcmp(before, memory, sizeof memory));
    CHECK_EQ(twill_reduce_engine_on_child(&engine, 0, &packet), TWILL_REDUCE_SEND_UP);
    CHECK(!memcmp(packet.payload, (uint64_t[]){10, 12}, 16));
    CHECK_EQ(twill_reduce_engine_on_parent(&engine, &bad[1]), TWILL_REDUCE_DROPPED);

    struct twill_reduce_host host;
    config.timeout_ns = 100;
    CHECK(!twill_reduce_host_init(&host, memory, sizeof memory, config));
    CHECK(!twill_reduce_host_start(&host, data, data, 3, TWILL_REDUCE_U64, TWILL_REDUCE_SUM));
    CHECK_EQ(twill_reduce_host_start(&host, data, data, 3, TWILL_REDUCE_U64, TWILL_REDUCE_SUM), TWILL_REDUCE_ERR_BUSY);
    CHECK(twill_reduce_host_next_packet(&host, 1, &packet) && twill_reduce_host_next_packet(&host, 2, &packet));
    CHECK(!twill_reduce_host_next_packet(&host, 100, &packet) && twill_reduce_host_deadline_ns(&host) == 101);
    CHECK(!twill_reduce_host_on_result(&host, &good) && host.counters.malformed == 1); /* longer than the last packet */
}

Test(reduce, bad_configs_are_refused_with_their_cause)
{
    static uint64_t memory[64];
    struct twill_reduce_engine engine;
    struct twill_reduce_config config = {.slot_count = 3};
    CHECK_EQ(twill_reduce_engine_init(&engine, memory, sizeof memory, config), TWILL_REDUCE_ERR_SLOTS);
    config.slot_count = 1, config.payload_bytes = 12;
    CHECK(twill_reduce_engine_init(&engine, memory, sizeof memory, config) == TWILL_REDUCE_ERR_PAYLOAD &&
          !twill_reduce_host_size(config));
    config.payload_bytes = 16;
    CHECK_EQ(twill_reduce_engine_init(&engine, memory, sizeof memory, config), TWILL_REDUCE_ERR_CHILDREN);
    config.children = 2;
    CHECK_EQ(twill_reduce_engine_init(&engine, memory, twill_reduce_engine_size(config) - 1, config),
             TWILL_REDUCE_ERR_SIZE);
    CHECK_EQ(twill_reduce_engine_init(&engine, (char *)memory + 4, 400, config), TWILL_REDUCE_ERR_ALIGNMENT);
}

/* Every count of children up to five bytes of the bitmap, with the slot used three times and each child repeated. */
Test(reduce, any_count_of_children_is_counted_once_in_every_round)
{
    static uint64_t memory[TWILL_REDUCE_ENGINE_BYTES(1, 8, 40, false) / 8];
    for (uint32_t children = 1; children <= 40; children++) {
        struct twill_reduce_config config = {.children = children, .slot_count = 1, .payload_bytes = 8};
        struct twill_reduce_engine engine;
        memset(memory, 0xff, sizeof memory);
        CHECK(!twill_reduce_engine_init(&engine, memory, sizeof memory, config));
        for (uint32_t round = 0; round < 3; round++) {
            for (uint32_t turn = 0; turn < 2 * children - 1; turn++) {
                const uint32_t child = (turn / 2 + round) % children;
                double value = child + 1;
                struct twill_reduce_packet packet = {round, TWILL_REDUCE_F64, TWILL_REDUCE_SUM, 8, &value};
                enum twill_reduce_status last = turn % 2 ? TWILL_REDUCE_DROPPED : TWILL_REDUCE_KEPT;
                CHECK_EQ(twill_reduce_engine_on_child(&engine, child, &packet),
                         turn == 2 * children - 2 ? TWILL_REDUCE_BROADCAST : last);
                memcpy(&value, packet.payload, sizeof value);
                CHECK(turn < 2 * children - 2 || 2 * value == children * (children + 1));
            }
        }
    }
}

Test(reduce, the_macros_equal_the_sizes)
{
    for (uint32_t children = 1; children <= TWILL_REDUCE_MAX_CHILDREN; children += 1 + children / 300) {
        struct twill_reduce_config config = {.slot_count = 1u << children % 21,
                                             .payload_bytes = 8 + children * 88 % 65536,
                                             .children = children,
                                             .integers_only = children % 2};
        const size_t bytes = twill_reduce_engine_size(config);
        CHECK_EQ(TWILL_REDUCE_ENGINE_BYTES(config.slot_count, config.payload_bytes, children, children % 2), bytes);
        CHECK_EQ(TWILL_REDUCE_HOST_BYTES(config.slot_count), twill_reduce_host_size(config));
        CHECK(bytes % 8 == 0 &&
              bytes / config.slot_count > (children % 2 ? 2 : children + 1) * config.payload_bytes + children / 8);
    }
}
