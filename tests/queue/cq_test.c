#include <twill/queue/cq.h>

#include <string.h>

#include "../support/check.h"
#include "below_wrap.h"
#include "numbered.h"
#include "two_mappings.h"

TWILL_CQ_DEFINE(verbs, struct twill_cq_entry)

struct queue {
    struct twill_cq_config config;
    size_t bytes;
    struct two_mappings memory;
    struct twill_cq_producer producer;
    struct twill_cq_consumer consumer;
};

/* On poisoned memory, at two addresses, three entries below the wrap. */
static struct queue open_queue(struct twill_cq_config config)
{
    struct queue queue = {.config = config, .bytes = twill_cq_size(config)};
    queue.memory = map_twice(queue.bytes);
    memset(queue.memory.here, config.first_owner ? 0xff : 0, queue.bytes);
    CHECK(!twill_cq_init(queue.memory.here, queue.bytes, config));
    CHECK(!twill_cq_producer_attach(&queue.producer, queue.memory.here, queue.bytes, config));
    CHECK(!twill_cq_consumer_attach(&queue.consumer, queue.memory.there, queue.bytes, config));
    cq_start_at(&queue.producer, &queue.consumer, -3u);
    return queue;
}

static struct queue open_verbs(uint32_t capacity, enum twill_cq_overflow overflow)
{
    struct twill_cq_config config = twill_cq_config_verbs(capacity);
    config.overflow = overflow;
    return open_queue(config);
}

static bool push_id(struct queue *queue, uint64_t work_id)
{
    return verbs_push(&queue->producer, &(struct twill_cq_entry){.work_id = work_id});
}

static void check_pops(struct queue *queue, uint64_t first_id, uint32_t count)
{
    struct twill_cq_entry entries[16];
    CHECK_EQ(verbs_pop_burst(&queue->consumer, entries, 16), count);
    for (uint32_t i = 0; i < count; i++)
        CHECK_EQ(entries[i].work_id, first_id + i);
}

#define CHECK_REFUSED(change) \
    do { \
        struct twill_cq_config config = twill_cq_config_verbs(8); \
        config.change; \
        CHECK(twill_cq_size(config) == 0 && twill_cq_entries_size(config) == 0); \
        CHECK_EQ(twill_cq_init(memory, sizeof memory, config), TWILL_CQ_ERR_CONFIG); \
    } while (0)

Test(cq, bad_configs)
{
    uint64_t memory[128];
    CHECK_EQ(twill_cq_size(twill_cq_config_verbs(8)), 384 + 8 * 32);
    CHECK_REFUSED(capacity = 0);
    CHECK_REFUSED(capacity = TWILL_CQ_MAX_CAPACITY + 1);
    CHECK_REFUSED(element_bytes = 0);
    CHECK_REFUSED(element_bytes = 34);
    CHECK_REFUSED(element_bytes = 65540);
    CHECK_REFUSED(owner_offset = 32);
    CHECK_REFUSED(owner_offset = 2);
    CHECK_REFUSED(owner_mask = 0);
    CHECK_REFUSED(owner_mask = 3u << 24);
    CHECK_REFUSED(first_owner = 2);
    CHECK_REFUSED(invalid_mask = 0xffu << 24);
    CHECK_REFUSED(solicited_mask = ~0u);
    CHECK_REFUSED(protocol = 3);
    CHECK_REFUSED(overflow = 4);
    CHECK(!twill_cq_size(twill_cq_config_nvme(0)) && !twill_cq_size(twill_cq_config_nvme(1)));
    CHECK(!twill_cq_size(twill_cq_config_nvme(65537)));
    CHECK_EQ(twill_cq_entries_size(twill_cq_config_nvme(65536)), 65536 * 16);
    CHECK(!twill_cq_size(twill_cq_config_mlx5(12, 64)) && !twill_cq_size(twill_cq_config_mlx5(16, 32)));
}

static void check_attach_refused(void *memory, size_t bytes, struct twill_cq_config config, enum twill_cq_error error,
                                 const char *named)
{
    struct twill_cq_producer producer;
    struct twill_cq_consumer consumer;
    CHECK_EQ(twill_cq_producer_attach(&producer, memory, bytes, config), error);
    CHECK_EQ(twill_cq_consumer_attach(&consumer, memory, bytes, config), error);
    CHECK(twill_cq_producer_error(&producer) == error && twill_cq_consumer_error(&consumer) == error);
    CHECK(strstr(twill_cq_strerror(error), named));

    struct twill_cq_entry entry = {0};
    uint32_t granted;
    twill_cq_set_backlog(&producer, &entry, sizeof entry);
    twill_cq_on_doorbell(&producer, 1);
    CHECK(!verbs_push(&producer, &entry) && !twill_cq_room(&producer) && !twill_cq_should_notify(&producer));
    CHECK(!verbs_pop(&consumer, &entry) && !twill_cq_peek(&consumer, 1, &granted));
    CHECK(!twill_cq_arm(&consumer, TWILL_CQ_ARM_ANY));
}

Test(cq, attach_names_what_is_wrong)
{
    struct queue queue = open_verbs(8, TWILL_CQ_OVERFLOW_REFUSE);
    struct twill_cq_shared_ *shared = (void *)queue.memory.here;
    struct twill_cq_config other_owner = queue.config;
    other_owner.first_owner = 0;
    check_attach_refused(shared, queue.bytes, queue.config, TWILL_CQ_ERR_IN_USE, "attached before");
    check_attach_refused(shared, queue.bytes - 1, queue.config, TWILL_CQ_ERR_SIZE, "size");
    check_attach_refused(shared, queue.bytes, twill_cq_config_verbs(4), TWILL_CQ_ERR_SIZE, "size");
    check_attach_refused(shared, queue.bytes, other_owner, TWILL_CQ_ERR_CONFIG, "config");
    check_attach_refused(shared, queue.bytes, twill_cq_config_verbs(0), TWILL_CQ_ERR_CONFIG, "config");
    check_attach_refused(queue.memory.here + 4, queue.bytes, queue.config, TWILL_CQ_ERR_ALIGNMENT, "aligned");
    shared->version++;
    check_attach_refused(shared, queue.bytes, queue.config, TWILL_CQ_ERR_VERSION, "version");
    shared->magic = __builtin_bswap32(shared->magic);
    check_attach_refused(shared, queue.bytes, queue.config, TWILL_CQ_ERR_BYTE_ORDER, "byte order");
    shared->magic = 0;
    check_attach_refused(shared, queue.bytes, queue.config, TWILL_CQ_ERR_MAGIC, "magic");

    CHECK_EQ(twill_cq_consumer_adopt(&queue.consumer, shared, 255, NULL, queue.config), TWILL_CQ_ERR_SIZE);
    CHECK_EQ(twill_cq_producer_adopt(&queue.producer, shared, 256, queue.memory.here + 2, queue.config),
             TWILL_CQ_ERR_ALIGNMENT);
    CHECK_EQ(twill_cq_clear(shared, 255, queue.config), TWILL_CQ_ERR_SIZE);
}

/* Entry `number` as it should stand in the queue: its own bytes, and the owner bit of its lap. */
static void expected_entry(unsigned char *entry, struct twill_cq_config config, uint32_t number)
{
    uint32_t lap = number / (config.capacity + (config.protocol == TWILL_CQ_PROTOCOL_NVME));
    uint32_t bit = (uint32_t)__builtin_ctz(config.owner_mask);
    unsigned char *owner = entry + config.owner_offset + bit / 8;
    numbered_fill(entry, config.element_bytes, number, 1);
    *owner = (unsigned char)((*owner & ~(1u << bit % 8)) | ((config.first_owner + lap) & 1) << bit % 8);
    if (config.invalid_mask)
        entry[config.owner_offset + 3] &= 0x7f;
}

static uint32_t least(uint32_t a, uint32_t b) { return a < b ? a : b; }

static uint32_t random_poll(struct queue *queue, struct rng *rng, uint32_t popped, uint32_t held)
{
    struct twill_cq_config config = queue->config;
    uint32_t slot_count = config.capacity + (config.protocol == TWILL_CQ_PROTOCOL_NVME);
    uint32_t count = rng_below(rng, config.capacity + 2), seen, moved;
    unsigned char storage[2048], wanted[256];
    const unsigned char *entries = storage + 1;
    switch (rng_below(rng, 3)) {
    case 0: CHECK_EQ(moved = seen = twill_cq_pop(&queue->consumer, storage + 1), held > 0); break;
    case 1:
        CHECK_EQ(moved = seen = twill_cq_pop_burst(&queue->consumer, storage + 1, count), least(count, held));
        break;
    default:
        entries = twill_cq_peek(&queue->consumer, count, &seen);
        CHECK_EQ(seen, least(least(count, held), slot_count - popped % slot_count));
        moved = rng_below(rng, seen + 1);
        twill_cq_release(&queue->consumer, moved);
    }
    for (uint32_t i = 0; i < seen; i++) {
        expected_entry(wanted, config, popped + i);
        CHECK(memcmp(entries + i * config.element_bytes, wanted, config.element_bytes) == 0);
    }
    return moved;
}

Test(cq, random_calls_against_a_model)
{
    const struct twill_cq_config configs[] = {
        twill_cq_config_verbs(1),
        twill_cq_config_verbs(7),
        twill_cq_config_nvme(2),
        twill_cq_config_nvme(5),
        twill_cq_config_mlx5(1, 64),
        twill_cq_config_mlx5(8, 128),
        {.capacity = 3, .element_bytes = 4, .owner_mask = 1},
        {.capacity = 5, .element_bytes = 24, .owner_mask = 1u << 31, .first_owner = 1},
        {.capacity = 6, .element_bytes = 200, .owner_offset = 100, .owner_mask = 1u << 9},
    };
    struct rng rng = {2};
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        struct twill_cq_config config = configs[i], other_lap = config;
        config.overflow = TWILL_CQ_OVERFLOW_REFUSE;
        struct queue queue = open_queue(config);
        uint32_t pushed = 0, popped = 0;
        for (int call = 0; call < 10000; call++) {
            uint32_t room = config.capacity - (pushed - popped), choice = rng_below(&rng, 8);
            unsigned char storage[257];
            other_lap.first_owner = rng_below(&rng, 2); /* the caller's owner bit does not matter */
            expected_entry(storage + 1, other_lap, pushed);
            if (choice < 5) {
                CHECK_EQ(twill_cq_push(&queue.producer, storage + 1), room > 0);
                pushed += room > 0;
            } else if (choice == 5) {
                CHECK_EQ(twill_cq_room(&queue.producer), room);
            } else {
                popped += random_poll(&queue, &rng, popped, pushed - popped);
            }
        }
        CHECK(popped > 100 * config.capacity);
        unmap_both(queue.memory, queue.bytes);
    }
}

/* The controller here is written from the format alone: 16 bytes, the phase in bit 0 of byte 14, 1 on the first lap. */
Test(cq, nvme_host_reads_a_plain_controller_and_never_writes_an_entry)
{
    enum {
        DEPTH = 5
    };
    struct two_mappings memory = map_twice(4096);
    CHECK(mprotect(memory.there, 4096, PROT_READ) == 0);
    _Alignas(4) unsigned char shadow[8] = {0}, entry[16];
    struct twill_cq_consumer host;
    CHECK(!twill_cq_consumer_adopt(&host, memory.there, 4096, shadow, twill_cq_config_nvme(DEPTH)));
    for (unsigned number = 0; number < 4 * DEPTH; number++) {
        CHECK(!twill_cq_pop(&host, entry) && twill_cq_arm(&host, TWILL_CQ_ARM_ANY));
        unsigned char *slot = memory.here + number % DEPTH * 16;
        slot[12] = (unsigned char)number;
        slot[14] = number / DEPTH % 2 ? 0xfe : 0x01;
        CHECK(!twill_cq_arm(&host, TWILL_CQ_ARM_ANY) && twill_cq_pop(&host, entry) && entry[12] == number);
        CHECK_EQ(twill_cq_doorbell(&host), (number + 1) % DEPTH);
        CHECK(memcmp(shadow, (unsigned char[8]){(number + 1) % DEPTH}, 8) == 0);
    }
}

Test(cq, nvme_controller_keeps_its_own_phase_and_takes_doorbells)
{
    enum {
        DEPTH = 3
    };
    _Alignas(8) unsigned char slots[DEPTH * 16], entry[16] = {0};
    struct twill_cq_producer controller;
    CHECK(!twill_cq_producer_adopt(&controller, slots, sizeof slots, NULL, twill_cq_config_nvme(DEPTH)));
    CHECK(twill_cq_push(&controller, entry));
    for (unsigned number = 1; number < 4 * DEPTH; number++) {
        memset(slots, number % 2 ? 0xff : 0, sizeof slots);
        CHECK(twill_cq_push(&controller, entry) && !twill_cq_push(&controller, entry));
        CHECK_EQ(slots[number % DEPTH * 16 + 14], !(number / DEPTH % 2));
        CHECK(twill_cq_should_notify(&controller) && !twill_cq_should_notify(&controller));
        twill_cq_on_doorbell(&controller, number % DEPTH);
    }
    twill_cq_on_doorbell(&controller, DEPTH);
    CHECK_EQ(twill_cq_producer_error(&controller), TWILL_CQ_ERR_CORRUPT);
}

Test(cq, a_doorbell_that_jumps_or_goes_back_is_latched)
{
    const struct twill_cq_config configs[] = {twill_cq_config_verbs(8), twill_cq_config_nvme(9),
                                              twill_cq_config_mlx5(8, 64)};
    for (size_t i = 0; i < 2 * COUNT_OF(configs); i++) {
        struct queue queue = open_queue(configs[i / 2]);
        unsigned char entries[4 * 64] = {0};
        for (int n = 0; n < 4; n++)
            CHECK(twill_cq_push(&queue.producer, entries));
        CHECK(twill_cq_pop_burst(&queue.consumer, entries, 2) == 2 && twill_cq_room(&queue.producer) == 6);
        uint32_t doorbell = twill_cq_doorbell(&queue.consumer) + (i % 2 ? 3 : -1u);
        *queue.consumer.end_.record = twill_cq_record_order_(&queue.consumer.end_, doorbell);
        CHECK(twill_cq_room(&queue.producer) == 0 && !twill_cq_push(&queue.producer, entries));
        CHECK_EQ(twill_cq_producer_error(&queue.producer), TWILL_CQ_ERR_CORRUPT);
    }
}

static struct queue overflow_by_one(enum twill_cq_overflow policy)
{
    struct queue queue = open_verbs(4, policy);
    for (uint64_t id = 0; id < 4; id++)
        CHECK(push_id(&queue, id));
    CHECK(!push_id(&queue, 4) && queue.producer.counters.overflows == 1);
    check_pops(&queue, 0, 4);
    return queue;
}

Test(cq, overflow_refuse)
{
    struct queue queue = overflow_by_one(TWILL_CQ_OVERFLOW_REFUSE);
    CHECK(push_id(&queue, 4) && queue.producer.counters.dropped == 0 && twill_cq_dropped(&queue.consumer) == 0);
    check_pops(&queue, 4, 1);
}

Test(cq, overflow_drop)
{
    struct queue queue = overflow_by_one(TWILL_CQ_OVERFLOW_DROP);
    CHECK(push_id(&queue, 5) && queue.producer.counters.dropped == 1 && twill_cq_dropped(&queue.consumer) == 1);
    CHECK(!twill_cq_consumer_error(&queue.consumer));
    check_pops(&queue, 5, 1);
}

Test(cq, overflow_fatal)
{
    struct queue queue = overflow_by_one(TWILL_CQ_OVERFLOW_FATAL);
    CHECK(!push_id(&queue, 5) && !twill_cq_arm(&queue.consumer, TWILL_CQ_ARM_ANY));
    CHECK_EQ(twill_cq_producer_error(&queue.producer), TWILL_CQ_ERR_OVERFLOW);
    CHECK_EQ(twill_cq_consumer_error(&queue.consumer), TWILL_CQ_ERR_OVERFLOW);
}

Test(cq, overflow_backlog_keeps_the_order)
{
    struct queue queue = open_verbs(4, TWILL_CQ_OVERFLOW_BACKLOG);
    struct twill_cq_entry backlog[5], entry;
    twill_cq_set_backlog(&queue.producer, backlog, sizeof backlog);
    struct rng rng = {3};
    uint32_t pushed = 0, written = 0, popped = 0;
    for (int call = 0; call < 5000; call++) {
        uint32_t choice = rng_below(&rng, 5);
        if (choice < 2) {
            CHECK_EQ(push_id(&queue, pushed), pushed - popped < 9);
            pushed += pushed - popped < 9;
            written = least(pushed, popped + 4);
        } else if (choice == 2) {
            written = least(pushed, popped + 4);
            CHECK_EQ(twill_cq_flush(&queue.producer), pushed - written);
        } else {
            CHECK_EQ(verbs_pop(&queue.consumer, &entry), popped < written);
            CHECK(popped == written || entry.work_id == popped++);
        }
    }
    CHECK(queue.producer.counters.overflows > 100 && queue.producer.counters.dropped == 0);
}

Test(cq, one_arm_gives_one_event)
{
    struct queue queue = open_verbs(8, TWILL_CQ_OVERFLOW_REFUSE);
    CHECK(push_id(&queue, 0) && !twill_cq_should_notify(&queue.producer)); /* never armed */
    check_pops(&queue, 0, 1);
    for (int round = 0; round < 10; round++) {
        for (int arms = 0; arms <= round % 3; arms++) /* arming again while idle changes nothing */
            CHECK(twill_cq_arm(&queue.consumer, TWILL_CQ_ARM_ANY) && !twill_cq_should_notify(&queue.producer));
        CHECK(push_id(&queue, 0) && twill_cq_should_notify(&queue.producer));
        CHECK(push_id(&queue, 1) && !twill_cq_should_notify(&queue.producer));
        twill_cq_on_event(&queue.consumer);
        CHECK(push_id(&queue, 2) && !twill_cq_should_notify(&queue.producer));
        check_pops(&queue, 0, 3);
    }
    CHECK_EQ(queue.producer.counters.events, 10);
}

Test(cq, arm_looks_again)
{
    struct queue queue = open_verbs(8, TWILL_CQ_OVERFLOW_REFUSE);
    CHECK(push_id(&queue, 0) && !twill_cq_should_notify(&queue.producer));
    CHECK(!twill_cq_arm(&queue.consumer, TWILL_CQ_ARM_ANY) && !twill_cq_arm(&queue.consumer, TWILL_CQ_ARM_SOLICITED));
}

Test(cq, solicited_only_fires_for_the_flag_a_failure_or_overflow)
{
    static const struct twill_cq_entry third[] = {
        {.flags = TWILL_CQ_WITH_SOLICITED}, {.status = 0x80}, {.status = 1}, {0}};
    static const struct twill_cq_entry quiet = {.opcode = 0xff, .flags = TWILL_CQ_WITH_IMMEDIATE};
    struct queue queue = open_verbs(4, TWILL_CQ_OVERFLOW_REFUSE);
    for (size_t i = 0; i < COUNT_OF(third); i++) {
        CHECK(twill_cq_arm(&queue.consumer, TWILL_CQ_ARM_SOLICITED));
        CHECK(verbs_push(&queue.producer, &quiet) && verbs_push(&queue.producer, &quiet));
        CHECK(!twill_cq_should_notify(&queue.producer));
        CHECK(verbs_push(&queue.producer, &third[i]) && verbs_push(&queue.producer, &quiet));
        if (i == 3)
            CHECK(!twill_cq_should_notify(&queue.producer) && !verbs_push(&queue.producer, &quiet));
        CHECK(twill_cq_should_notify(&queue.producer));
        twill_cq_on_event(&queue.consumer);
        struct twill_cq_entry entries[4];
        CHECK_EQ(verbs_pop_burst(&queue.consumer, entries, 4), 4);
    }
}

Test(cq, a_solicited_arm_outlasts_its_24_bits)
{
    struct queue queue = open_verbs(4, TWILL_CQ_OVERFLOW_REFUSE);
    CHECK(twill_cq_arm(&queue.consumer, TWILL_CQ_ARM_SOLICITED) && !twill_cq_should_notify(&queue.producer));
    uint32_t armed_position = queue.producer.armed_position_;
    cq_start_at(&queue.producer, &queue.consumer, armed_position + (1u << 24) - 1);
    queue.producer.limit_ = queue.producer.end_.position + 4;
    queue.producer.armed_position_ = queue.producer.solicited_end_ = armed_position;
    CHECK(verbs_push(&queue.producer, &(struct twill_cq_entry){.flags = TWILL_CQ_WITH_SOLICITED}));
    CHECK(twill_cq_should_notify(&queue.producer));
}

Test(cq, a_backlog_that_fills_the_queue_again_fires_a_solicited_arm)
{
    struct queue queue = open_verbs(2, TWILL_CQ_OVERFLOW_BACKLOG);
    struct twill_cq_entry backlog[3];
    twill_cq_set_backlog(&queue.producer, backlog, sizeof backlog);
    for (uint64_t id = 0; id < 5; id++)
        CHECK(push_id(&queue, id));
    check_pops(&queue, 0, 2);
    CHECK(twill_cq_arm(&queue.consumer, TWILL_CQ_ARM_SOLICITED) && !twill_cq_should_notify(&queue.producer));
    CHECK(twill_cq_flush(&queue.producer) == 1 && twill_cq_should_notify(&queue.producer));
}

Test(cq, an_unwritten_mlx5_entry_has_the_right_owner_and_is_still_not_ready)
{
    struct queue queue = open_queue(twill_cq_config_mlx5(4, 64));
    unsigned char entry[64];
    CHECK_EQ(queue.consumer.end_.entries[63], 0xf0);
    CHECK(!twill_cq_pop(&queue.consumer, entry) && twill_cq_arm(&queue.consumer, TWILL_CQ_ARM_ANY));
}

/* The device is written here from the format: it sets bit 0 of byte 12, and the driver may be slow to post again. */
Test(cq, a_done_bit_is_seen_on_every_lap_and_only_once)
{
    enum {
        COUNT = 8
    };
    _Alignas(16) unsigned char ring[COUNT][16], polled[COUNT][16];
    struct twill_cq_config config = twill_cq_config_e1000(COUNT);
    struct twill_cq_consumer driver;
    struct rng rng = {7};
    CHECK(!twill_cq_entries_size(twill_cq_config_e1000(0)) && !twill_cq_entries_size(twill_cq_config_e1000(12)));
    memset(ring, 0xff, sizeof ring);
    CHECK(!twill_cq_clear(ring, sizeof ring, config) &&
          !twill_cq_consumer_adopt(&driver, ring, sizeof ring, NULL, config));
    for (uint32_t written = 0, seen = 0; seen < 1000;) {
        for (uint32_t count = rng_below(&rng, COUNT - (written - seen)); count > 0; count--, written++)
            memcpy(&ring[written % COUNT][12], (unsigned char[]){3, (unsigned char)written}, 2);
        uint32_t wanted = rng_below(&rng, COUNT + 1), count;
        if (rng_below(&rng, 2)) {
            count = twill_cq_pop_burst(&driver, polled, wanted);
            CHECK_EQ(count, least(wanted, written - seen));
        } else {
            const void *span = twill_cq_peek(&driver, wanted, &count);
            CHECK_EQ(count, least(least(wanted, written - seen), COUNT - seen % COUNT));
            if (span)
                memcpy(polled, span, count * 16);
            twill_cq_release(&driver, count);
        }
        for (uint32_t i = 0; i < count; i++, seen++)
            CHECK(polled[i][12] == 3 && polled[i][13] == (unsigned char)seen && ring[seen % COUNT][12] == 2);
        CHECK_EQ(twill_cq_doorbell(&driver), seen % COUNT);
    }
}

Test(cq, a_producer_sets_the_done_bit_on_every_lap)
{
    struct twill_cq_config config = twill_cq_config_verbs(3);
    config.first_owner = TWILL_CQ_DONE_BIT;
    struct queue queue = open_queue(config);
    for (uint64_t id = 0; id < 40; id += 2) {
        CHECK(push_id(&queue, id) && push_id(&queue, id + 1));
        check_pops(&queue, id, 2);
        check_pops(&queue, 0, 0);
    }
}
