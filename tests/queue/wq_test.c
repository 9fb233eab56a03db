#include <twill/queue/wq.h>

#include <string.h>

#include "../support/check.h"
#include "below_wrap.h"
#include "numbered.h"
#include "two_mappings.h"

enum {
    MAX_SLOTS = 64,
    MAX_ENTRY_BYTES = 1024
};
#define START (-3u)

struct queue {
    struct twill_wq_config config;
    size_t bytes;
    struct two_mappings memory;
    struct twill_wq_request requests[MAX_SLOTS];
    struct twill_wq_producer producer;
    struct twill_wq_consumer consumer;
};

static unsigned char any_entry[MAX_ENTRY_BYTES];

/* On poisoned memory, at two addresses, three blocks below the wrap. */
static void open_queue(struct queue *queue, struct twill_wq_config config)
{
    memset(queue, 0xa5, sizeof *queue);
    queue->config = config;
    queue->bytes = twill_wq_size(config);
    queue->memory = map_twice(queue->bytes);
    memset(queue->memory.here, 0xa5, queue->bytes);
    CHECK(!twill_wq_init(queue->memory.here, queue->bytes, config));
    CHECK(!twill_wq_producer_attach(&queue->producer, queue->memory.here, queue->bytes, config, queue->requests,
                                    MAX_SLOTS));
    CHECK(!twill_wq_consumer_attach(&queue->consumer, queue->memory.there, queue->bytes, config));
    wq_start_at(&queue->producer, &queue->consumer, START);
}

/* Blocks of 16 bytes; byte 0 counts units of 4, and byte 1 has the signal. */
static struct twill_wq_config native(uint32_t capacity, uint32_t max_entry_bytes, uint32_t interval_blocks)
{
    return (struct twill_wq_config){.capacity = capacity,
                                    .element_bytes = 16,
                                    .length_unit_bytes = 4,
                                    .max_entry_bytes = max_entry_bytes,
                                    .signal_mask = 0x40,
                                    .signal_offset = 1,
                                    .signal_interval_blocks = interval_blocks};
}

#define CHECK_REFUSED(change) \
    do { \
        struct twill_wq_config config = native(8, 32, 0); \
        config.change; \
        CHECK(twill_wq_size(config) == 0 && twill_wq_blocks_size(config) == 0); \
        CHECK_EQ(twill_wq_init(memory, sizeof memory, config), TWILL_WQ_ERR_CONFIG); \
    } while (0)

Test(wq, bad_configs)
{
    uint64_t memory[128];
    CHECK_EQ(twill_wq_size(native(8, 32, 0)), 384 + 128);
    CHECK_REFUSED(capacity = 0);
    CHECK_REFUSED(capacity = (1u << 30) + 1);
    CHECK_REFUSED(element_bytes = 0);
    CHECK_REFUSED(element_bytes = 24);
    CHECK_REFUSED(protocol = 3);
    CHECK_REFUSED(length_unit_bytes = 3);
    CHECK_REFUSED(length_unit_bytes = 32);
    CHECK_REFUSED(length_offset = 4);
    CHECK_REFUSED(length_offset = 1);
    CHECK_REFUSED(max_entry_bytes = 0);
    CHECK_REFUSED(max_entry_bytes = 30);
    CHECK_REFUSED(max_entry_bytes = 132);
    CHECK_REFUSED(signal_mask = 0x100);
    CHECK_REFUSED(signal_offset = 4);
    CHECK(twill_wq_size(native(100, 1020, 0)) && !twill_wq_size(native(100, 1024, 0)));
    CHECK(!twill_wq_size(twill_wq_config_nvme(1)) && !twill_wq_size(twill_wq_config_nvme(65537)));
    CHECK(!twill_wq_size(twill_wq_config_mlx5_send(12, 64)) && !twill_wq_size(twill_wq_config_mlx5_send(64, 1024)));
    CHECK(twill_wq_size(twill_wq_config_mlx5_send(1 << 15, 64)) &&
          !twill_wq_size(twill_wq_config_mlx5_send(1 << 16, 64)));
    CHECK(!twill_wq_size(twill_wq_config_mlx5_receive(8, 8)) && !twill_wq_size(twill_wq_config_mlx5_receive(6, 16)));
}

static void check_attach_refused(void *memory, size_t bytes, struct twill_wq_config config, enum twill_wq_error error,
                                 const char *named)
{
    struct twill_wq_request requests[MAX_SLOTS];
    struct twill_wq_producer producer;
    struct twill_wq_consumer consumer;
    struct twill_wq_work work;
    CHECK_EQ(twill_wq_producer_attach(&producer, memory, bytes, config, requests, MAX_SLOTS), error);
    CHECK_EQ(twill_wq_consumer_attach(&consumer, memory, bytes, config), error);
    CHECK(strstr(twill_wq_strerror(error), named));
    CHECK(!twill_wq_push(&producer, any_entry, 16, 0, TWILL_WQ_SIGNALLED) && !twill_wq_publish(&producer));
    CHECK(!twill_wq_retire(&producer, 0, NULL) && !twill_wq_retire_to(&producer, 0) &&
          !twill_wq_room_blocks(&producer));
    twill_wq_on_doorbell(&consumer, 1);
    CHECK(!twill_wq_pop(&consumer, any_entry, sizeof any_entry, &work) && !twill_wq_arm(&consumer));
    CHECK(twill_wq_producer_error(&producer) == error && twill_wq_consumer_error(&consumer) == error);
}

Test(wq, attach_names_what_is_wrong)
{
    struct queue queue;
    open_queue(&queue, native(8, 32, 0));
    struct twill_wq_shared_ *shared = (void *)queue.memory.here;
    check_attach_refused(shared, queue.bytes, queue.config, TWILL_WQ_ERR_IN_USE, "attached before");
    check_attach_refused(shared, queue.bytes - 1, queue.config, TWILL_WQ_ERR_SIZE, "size");
    check_attach_refused(shared, queue.bytes, native(7, 32, 0), TWILL_WQ_ERR_SIZE, "size");
    check_attach_refused(shared, queue.bytes, native(8, 48, 0), TWILL_WQ_ERR_CONFIG, "config");
    check_attach_refused(queue.memory.here + 4, queue.bytes, queue.config, TWILL_WQ_ERR_ALIGNMENT, "aligned");
    shared->version++;
    check_attach_refused(shared, queue.bytes, queue.config, TWILL_WQ_ERR_VERSION, "version");
    shared->magic = __builtin_bswap32(shared->magic);
    check_attach_refused(shared, queue.bytes, queue.config, TWILL_WQ_ERR_BYTE_ORDER, "byte order");
    shared->magic = 0;
    check_attach_refused(shared, queue.bytes, queue.config, TWILL_WQ_ERR_MAGIC, "magic");

    struct twill_wq_memory bare = {shared, 128, NULL, NULL};
    CHECK_EQ(twill_wq_producer_adopt(&queue.producer, bare, queue.config, queue.requests, 7), TWILL_WQ_ERR_SIZE);
    CHECK_EQ(twill_wq_producer_adopt(&queue.producer, bare, queue.config, NULL, 0), TWILL_WQ_ERR_SIZE);
    CHECK_EQ(twill_wq_producer_adopt(&queue.producer, bare, native(8, 16, 0), NULL, 0), TWILL_WQ_OK);
    bare.event_index = &shared->event_index;
    CHECK_EQ(twill_wq_consumer_adopt(&queue.consumer, bare, queue.config), TWILL_WQ_ERR_CONFIG);
    bare.record = queue.memory.here + 130;
    CHECK_EQ(twill_wq_consumer_adopt(&queue.consumer, bare, queue.config), TWILL_WQ_ERR_ALIGNMENT);
}

/* The plain model: every entry ever posted, and how many of them have reached each stage. */
struct model {
    struct {
        uint32_t first_block, bytes;
        bool asked, signalled;
    } entries[20001];
    uint32_t posted, published, popped, retired;
    bool armed;
};

static uint32_t index_of(struct twill_wq_config config, uint32_t block)
{
    if (config.protocol == TWILL_WQ_PROTOCOL_NVME)
        return block % (config.capacity + 1);
    return config.protocol == TWILL_WQ_PROTOCOL_MLX5 ? (START + block) % 65536 : START + block;
}

static uint32_t room_of(const struct model *model, struct twill_wq_config config)
{
    return config.capacity - (model->entries[model->posted].first_block - model->entries[model->retired].first_block);
}

static bool post(struct queue *queue, struct model *model, struct rng *rng, uint32_t signal_one_in)
{
    struct twill_wq_config config = queue->config;
    uint32_t unit = config.length_unit_bytes, number = model->posted;
    uint32_t bytes = unit ? unit * (1 + rng_below(rng, config.max_entry_bytes / unit)) : config.element_bytes;
    uint32_t blocks = (bytes + config.element_bytes - 1) / config.element_bytes;
    bool fits = blocks <= room_of(model, config), asked = rng_below(rng, signal_one_in) == 0;
    enum twill_wq_signal signal = asked ? TWILL_WQ_SIGNALLED : TWILL_WQ_UNSIGNALLED;
    unsigned char storage[MAX_ENTRY_BYTES + 1];
    numbered_fill(storage + 1, bytes, number, 1);
    CHECK_EQ(twill_wq_tail(&queue->producer), index_of(config, model->entries[number].first_block));
    if (rng_below(rng, 2)) {
        CHECK_EQ(twill_wq_push(&queue->producer, storage + 1, bytes, 1000 + number, signal), fits);
    } else {
        CHECK_EQ(twill_wq_reserve(&queue->producer, bytes), fits);
        for (uint32_t offset = 0; fits && offset < bytes; offset += 4)
            memcpy(twill_wq_at(&queue->producer, offset), storage + 1 + offset, 4);
        CHECK_EQ(twill_wq_commit(&queue->producer, bytes, 1000 + number, signal), fits);
    }
    if (fits) {
        model->entries[number].bytes = bytes;
        model->entries[number].asked = asked;
        model->entries[++model->posted].first_block = model->entries[number].first_block + blocks;
    }
    return fits;
}

static bool pop(struct queue *queue, struct model *model)
{
    struct twill_wq_config config = queue->config;
    unsigned char got[MAX_ENTRY_BYTES + 1], wanted[MAX_ENTRY_BYTES];
    struct twill_wq_work work;
    uint32_t number = model->popped;
    CHECK_EQ(twill_wq_pop(&queue->consumer, got + 1, MAX_ENTRY_BYTES, &work), number < model->published);
    if (number == model->published)
        return false;
    CHECK_EQ(work.bytes, model->entries[number].bytes);
    CHECK_EQ(work.index, index_of(config, model->entries[number].first_block));
    CHECK(work.signalled || (config.signal_mask && !model->entries[number].asked));
    numbered_fill(wanted, work.bytes, number, 1);
    if (config.length_unit_bytes)
        wanted[config.length_offset] = (unsigned char)(work.bytes / config.length_unit_bytes);
    wanted[config.signal_offset] &= (unsigned char)~config.signal_mask;
    wanted[config.signal_offset] |= (unsigned char)(work.signalled ? config.signal_mask : 0);
    CHECK(memcmp(got + 1, wanted, work.bytes) == 0);
    model->entries[model->popped++].signalled = work.signalled;
    return true;
}

/* Delivers the oldest completion that the device owes, if there is one. */
static bool complete(struct queue *queue, struct model *model)
{
    uint32_t number = model->retired;
    while (number < model->popped && !model->entries[number].signalled)
        number++;
    if (number == model->popped)
        return false;
    uint64_t work_id;
    CHECK(twill_wq_retire(&queue->producer, index_of(queue->config, model->entries[number].first_block), &work_id));
    CHECK_EQ(work_id, 1000 + number);
    model->retired = number + 1;
    return true;
}

static void publish(struct queue *queue, struct model *model)
{
    bool is_new = model->published < model->posted, rings = twill_wq_publish(&queue->producer);
    if (!is_new || model->armed)
        CHECK_EQ(rings, is_new);
    else /* a slot number comes round again each lap */
        CHECK(!rings || queue->config.protocol == TWILL_WQ_PROTOCOL_NVME);
    model->armed &= !is_new;
    model->published = model->posted;
}

static void arm(struct queue *queue, struct model *model)
{
    CHECK_EQ(twill_wq_arm(&queue->consumer), model->popped == model->published);
    model->armed |= model->popped == model->published;
}

Test(wq, random_calls_against_a_model)
{
    const struct twill_wq_config configs[] = {native(1, 16, 0),
                                              native(7, 112, 0),
                                              native(13, 40, 5),
                                              twill_wq_config_nvme(2),
                                              twill_wq_config_nvme(6),
                                              twill_wq_config_mlx5_send(4, 192),
                                              twill_wq_config_mlx5_send(32, 1008),
                                              twill_wq_config_mlx5_receive(8, 32)};
    static struct model model;
    struct rng rng = {4};
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        struct queue queue;
        open_queue(&queue, configs[i]);
        memset(&model, 0, sizeof model);
        model.armed = true; /* the event index starts at the first entry */
        for (int call = 0; call < 20000; call++) {
            switch (rng_below(&rng, 10)) {
            case 0: publish(&queue, &model); break;
            case 1: arm(&queue, &model); break;
            case 2: complete(&queue, &model); break;
            case 3:
                CHECK(twill_wq_retire_to(&queue.producer, twill_wq_head(&queue.consumer)));
                model.retired = model.popped;
                break;
            default: rng_below(&rng, 2) ? post(&queue, &model, &rng, 4) : pop(&queue, &model);
            }
            CHECK_EQ(twill_wq_room_blocks(&queue.producer), room_of(&model, configs[i]));
        }
        CHECK(model.retired > 300 && queue.producer.counters.entries == model.posted);
        unmap_both(queue.memory, queue.bytes);
    }
}

Test(wq, unsignalled_work_never_wedges_it)
{
    static struct model model;
    struct rng rng = {5};
    for (uint32_t capacity = 1; capacity <= 9; capacity++) {
        for (uint32_t largest = 1; largest <= capacity; largest++) {
            struct queue queue;
            open_queue(&queue, native(capacity, 16 * largest, ~0u));
            memset(&model, 0, sizeof model);
            while (model.posted < 200) {
                if (post(&queue, &model, &rng, ~0u))
                    continue;
                twill_wq_publish(&queue.producer);
                model.published = model.posted;
                while (pop(&queue, &model) || complete(&queue, &model))
                    continue;
                CHECK(twill_wq_room_blocks(&queue.producer) >= largest);
            }
            unmap_both(queue.memory, queue.bytes);
        }
    }
}

Test(wq, signals_are_forced_at_the_interval_and_no_sooner)
{
    static const struct {
        uint32_t interval_blocks, period;
    } cases[] = {{0, 8}, {1, 1}, {5, 5}, {99, 13}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct queue queue;
        struct twill_wq_work work;
        open_queue(&queue, native(16, 64, cases[i].interval_blocks));
        for (uint32_t number = 1; number <= 40; number++) {
            CHECK(twill_wq_push(&queue.producer, any_entry, 16, 0, TWILL_WQ_UNSIGNALLED));
            twill_wq_publish(&queue.producer);
            CHECK(twill_wq_pop(&queue.consumer, any_entry, 16, &work));
            CHECK_EQ(work.signalled, number % cases[i].period == 0);
            CHECK(!work.signalled || twill_wq_retire(&queue.producer, work.index, NULL));
        }
        CHECK_EQ(queue.producer.counters.forced_signals, 40 / cases[i].period);
    }
}

Test(wq, sizes_that_the_config_rules_out_are_counted)
{
    struct queue queue;
    open_queue(&queue, native(8, 32, 0));
    static const size_t sizes[] = {0, 6, 36, ~(size_t)3};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        CHECK(!twill_wq_commit(&queue.producer, sizes[i], 0, TWILL_WQ_SIGNALLED));
    CHECK(queue.producer.counters.bad_lengths == 4 && twill_wq_room_blocks(&queue.producer) == 8);
}

/* Entries of two blocks start at 0 (retired), 2, 4 and 6 (not published). */
static bool retires(uint32_t block, bool by_head)
{
    struct queue queue;
    open_queue(&queue, native(8, 32, 0));
    for (int i = 0; i < 4; i++) {
        twill_wq_publish(&queue.producer);
        CHECK(twill_wq_push(&queue.producer, any_entry, 32, 0, TWILL_WQ_SIGNALLED));
    }
    CHECK(twill_wq_retire(&queue.producer, START, NULL));
    bool done = by_head ? twill_wq_retire_to(&queue.producer, START + block)
                        : twill_wq_retire(&queue.producer, START + block, NULL);
    CHECK_EQ(twill_wq_producer_error(&queue.producer), done ? TWILL_WQ_OK : TWILL_WQ_ERR_CORRUPT);
    unmap_both(queue.memory, queue.bytes);
    return done;
}

Test(wq, a_completion_must_name_an_outstanding_entry)
{
    for (uint32_t block = 0; block < 20; block++) {
        CHECK_EQ(retires(block, false), block == 2 || block == 4);
        CHECK_EQ(retires(block, true), block == 2 || block == 4 || block == 6);
    }
}

Test(wq, a_length_must_fit_the_config_the_doorbell_and_the_buffer)
{
    static const struct {
        unsigned char units;
        uint32_t published_bytes, buffer_bytes;
        enum twill_wq_error error;
    } cases[] = {{0, 32, 64, TWILL_WQ_ERR_CORRUPT}, {9, 32, 64, TWILL_WQ_ERR_CORRUPT},
                 {5, 16, 64, TWILL_WQ_ERR_CORRUPT}, {8, 32, 28, TWILL_WQ_ERR_SIZE},
                 {1, 16, 3, TWILL_WQ_ERR_SIZE},     {8, 32, 32, TWILL_WQ_OK}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct queue queue;
        struct twill_wq_work work;
        open_queue(&queue, native(8, 32, 0));
        unsigned char *length = twill_wq_at(&queue.producer, 0);
        for (uint32_t entries = cases[i].published_bytes / 16; entries > 0; entries--)
            CHECK(twill_wq_push(&queue.producer, any_entry, cases[i].published_bytes, 0, TWILL_WQ_SIGNALLED));
        twill_wq_publish(&queue.producer);
        *length = cases[i].units;
        CHECK_EQ(twill_wq_pop(&queue.consumer, any_entry, cases[i].buffer_bytes, &work), !cases[i].error);
        CHECK_EQ(twill_wq_consumer_error(&queue.consumer), cases[i].error);
    }
}

Test(wq, a_doorbell_that_jumps_or_goes_back_is_latched)
{
    const struct {
        struct twill_wq_config config;
        uint32_t doorbell;
    } cases[] = {{native(8, 32, 0), 2},
                 {native(8, 32, 0), 9},
                 {twill_wq_config_nvme(8), 2},
                 {twill_wq_config_nvme(8), 8},
                 {twill_wq_config_mlx5_send(8, 64), 9},
                 {twill_wq_config_mlx5_send(8, 64), 0xffff}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t blocks[64] = {0};
        struct twill_wq_consumer device;
        struct twill_wq_work work;
        CHECK(!twill_wq_consumer_adopt(&device, (struct twill_wq_memory){blocks, sizeof blocks, NULL, NULL},
                                       cases[i].config));
        twill_wq_on_doorbell(&device, 3);
        CHECK(!twill_wq_consumer_error(&device));
        twill_wq_on_doorbell(&device, cases[i].doorbell);
        CHECK(!twill_wq_pop(&device, any_entry, sizeof any_entry, &work));
        CHECK_EQ(twill_wq_consumer_error(&device), TWILL_WQ_ERR_CORRUPT);
    }
}

/* The test that NVMe and virtio drivers make, in 16-bit arithmetic, for every old tail, new tail and event index. */
Test(wq, nvme_shadow_doorbell_follows_the_published_rule)
{
    enum {
        DEPTH = 6
    };
    for (uint32_t trial = 0; trial < DEPTH * (DEPTH - 1) * (DEPTH + 1); trial++) {
        uint32_t old = trial % DEPTH, added = 1 + trial / DEPTH % (DEPTH - 1), event = trial / DEPTH / (DEPTH - 1);
        uint64_t blocks[DEPTH * 8];
        _Alignas(4) unsigned char shadow[4] = {0}, event_index[4] = {(unsigned char)event};
        struct twill_wq_producer host;
        CHECK(!twill_wq_producer_adopt(&host, (struct twill_wq_memory){blocks, sizeof blocks, shadow, event_index},
                                       twill_wq_config_nvme(DEPTH), NULL, 0));
        for (uint32_t i = 0; i < old + added; i++) {
            if (i == old) {
                twill_wq_publish(&host);
                CHECK(twill_wq_retire_to(&host, old));
            }
            CHECK(twill_wq_push(&host, any_entry, 64, 0, TWILL_WQ_SIGNALLED));
        }
        uint32_t tail = (old + added) % DEPTH;
        bool crossed = (uint16_t)(tail - event - 1) < (uint16_t)(tail - old);
        CHECK_EQ(twill_wq_publish(&host), crossed || event == DEPTH);
        CHECK(twill_wq_tail(&host) == tail && memcmp(shadow, (unsigned char[4]){(unsigned char)tail}, 4) == 0);
    }
}

/* SPDK's controller writes 0xffffffff while it polls. Linux's rule, in 16 bits, then rings once a lap. */
Test(wq, a_polling_nvme_controller_gets_the_doorbells_that_linux_would_ring)
{
    enum {
        DEPTH = 16
    };
    uint64_t blocks[DEPTH * 8];
    uint32_t shadow = 0, event_index = UINT32_MAX;
    struct twill_wq_producer host;
    struct rng rng = {4};
    CHECK(!twill_wq_producer_adopt(&host, (struct twill_wq_memory){blocks, sizeof blocks, &shadow, &event_index},
                                   twill_wq_config_nvme(DEPTH), NULL, 0));
    for (int batch = 0; batch < 1000; batch++) {
        uint32_t old = twill_wq_tail(&host);
        for (uint32_t count = 1 + rng_below(&rng, DEPTH - 1); count > 0; count--)
            CHECK(twill_wq_push(&host, any_entry, 64, 0, TWILL_WQ_SIGNALLED));
        uint32_t tail = twill_wq_tail(&host);
        CHECK_EQ(twill_wq_publish(&host), (uint16_t)(tail - event_index - 1) < (uint16_t)(tail - old));
        CHECK(twill_wq_retire_to(&host, tail));
    }
}

/* ---- Rings of two counts. linux_rings.c has the kernel at the other end. ---- */

static struct {
    uint64_t blocks[4];
    uint32_t tail, head, flags;
} counted;
static const struct twill_wq_counted_memory counted_memory = {counted.blocks, sizeof counted.blocks, &counted.tail,
                                                              &counted.head, NULL};

Test(wq, joined_ends_follow_a_plain_model_and_can_be_replaced)
{
    const struct twill_wq_config config = twill_wq_config_xdp_addresses(4);
    struct twill_wq_producer producer;
    struct twill_wq_consumer consumer;
    struct rng rng = {5};
    uint64_t sent = counted.tail = counted.head = -101u, received = sent, entries[6];
    for (int step = 0; step < 5000; step++) {
        if (step % 7 == 0)
            CHECK(!twill_wq_producer_join(&producer, counted_memory, config));
        if (step % 11 == 0)
            CHECK(!twill_wq_consumer_join(&consumer, counted_memory, config));
        for (uint32_t count = rng_below(&rng, 6); count > 0; count--) {
            CHECK_EQ(twill_wq_push(&producer, &sent, 8, 0, TWILL_WQ_SIGNALLED), sent - received < 4);
            sent += sent - received < 4;
        }
        twill_wq_publish(&producer);
        uint32_t wanted = rng_below(&rng, 6), count, expected = (uint32_t)(sent - received);
        struct twill_wq_work work;
        if (step % 3 == 0) {
            count = twill_wq_pop_burst(&consumer, entries, wanted);
        } else if (step % 3 == 1) {
            count = twill_wq_pop(&consumer, entries, 8, &work);
            wanted = 1;
        } else {
            const void *span = twill_wq_peek(&consumer, wanted, &count);
            CHECK(span == (count ? &counted.blocks[received % 4] : NULL));
            memcpy(entries, &counted.blocks[received % 4], count * 8);
            twill_wq_release(&consumer, count);
            wanted = wanted < 4 - received % 4 ? wanted : 4 - (uint32_t)(received % 4);
        }
        CHECK_EQ(count, wanted < expected ? wanted : expected);
        for (uint32_t i = 0; i < count; i++)
            CHECK(entries[i] == received++);
        CHECK(counted.tail == (uint32_t)sent && counted.head == (uint32_t)received);
        if (step % 5 == 0)
            CHECK_EQ(twill_wq_pending_blocks(&producer), sent - received);
    }
}

Test(wq, a_joined_producer_wakes_its_peer_only_when_the_flag_says_so)
{
    struct twill_wq_counted_memory memory = counted_memory;
    struct twill_wq_producer producer;
    memory.wakeup_flags = &counted.flags;
    CHECK(!twill_wq_producer_join(&producer, memory, twill_wq_config_xdp_addresses(4)));
    for (counted.flags = 0; counted.flags < 4; counted.flags++) {
        CHECK(twill_wq_push(&producer, any_entry, 8, 0, TWILL_WQ_SIGNALLED));
        CHECK(twill_wq_publish(&producer) == (counted.flags & 1) &&
              twill_wq_needs_wakeup(&producer) == (counted.flags & 1));
    }
}

Test(wq, a_join_refuses_what_it_cannot_serve)
{
    struct twill_wq_config config = twill_wq_config_xdp_addresses(4);
    const struct twill_wq_config bad[] = {twill_wq_config_xdp_addresses(3),
                                          twill_wq_config_io_uring(2, 8),
                                          twill_wq_config_nvme(3),
                                          native(2, 16, 0),
                                          {.capacity = 3, .element_bytes = 8}};
    struct twill_wq_producer producer;
    struct twill_wq_consumer consumer;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_EQ(twill_wq_producer_join(&producer, counted_memory, bad[i]), TWILL_WQ_ERR_CONFIG);
    CHECK(!twill_wq_push(&producer, any_entry, 8, 0, TWILL_WQ_SIGNALLED) && !twill_wq_pending_blocks(&producer));
    CHECK_EQ(twill_wq_consumer_join(&consumer, counted_memory, twill_wq_config_xdp_descriptors(4)), TWILL_WQ_ERR_SIZE);
    struct twill_wq_counted_memory memory = counted_memory;
    memory.wakeup_flags = &counted.flags;
    CHECK_EQ(twill_wq_consumer_join(&consumer, memory, config), TWILL_WQ_ERR_CONFIG);
    memory.head = NULL;
    CHECK_EQ(twill_wq_producer_join(&producer, memory, config), TWILL_WQ_ERR_ALIGNMENT);

    counted.tail = 5;
    CHECK_EQ(twill_wq_producer_join(&producer, counted_memory, config), TWILL_WQ_ERR_CORRUPT);
    CHECK(!twill_wq_consumer_join(&consumer, counted_memory, config) && !twill_wq_pop_burst(&consumer, any_entry, 1));
    CHECK_EQ(twill_wq_consumer_error(&consumer), TWILL_WQ_ERR_CORRUPT);
    counted.tail = 2;
    CHECK(!twill_wq_producer_join(&producer, counted_memory, config));
    counted.head = 3;
    CHECK(!twill_wq_pending_blocks(&producer) && twill_wq_producer_error(&producer) == TWILL_WQ_ERR_CORRUPT);
}
