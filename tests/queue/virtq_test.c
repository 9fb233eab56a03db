/* virtq.h against Linux's own description of the rings, against a plain model, and beside peers that lie. */
#include <assert.h>
#undef TWILL_ASSERT
#define TWILL_ASSERT(condition) assert(condition)
#include <twill/queue/virtq.h>

#include <linux/virtio_config.h>
#include <linux/virtio_ring.h>
#include <string.h>

#include "../support/check.h"
#include "stored_image.h"

enum {
    MAX_CAPACITY = 64,
    BASE = 0x10000, /* the address of `guest` */
    DATA = BASE + 8192,
    TABLES = DATA + 4096,
    AVAIL = 1 << VRING_PACKED_DESC_F_AVAIL,
    USED = 1 << VRING_PACKED_DESC_F_USED,
    NEXT = VRING_DESC_F_NEXT,
    WRITE = VRING_DESC_F_WRITE,
    INDIRECT = VRING_DESC_F_INDIRECT
};

static _Alignas(4096) unsigned char guest[32768];
static struct twill_virtq_region regions[2];
static struct twill_virtq_memory memory;
static struct twill_virtq_request requests[MAX_CAPACITY];
static struct twill_virtq_driver driver;
static struct twill_virtq_device device;
static struct twill_virtq_chain chain;
static struct twill_virtq_buffer buffers[2 * MAX_CAPACITY];
static struct twill_virtq_completion done;

/* The same memory as Linux sees it. */
static struct vring split;
static struct vring_packed_desc *packed;
static struct vring_packed_desc_event *driver_event, *device_event;

static void *at(uint64_t address) { return guest + (address - BASE); }

static void start(struct twill_virtq_config config)
{
    memset(guest, 0xa5, sizeof guest);
    regions[0] = (struct twill_virtq_region){BASE, sizeof guest, guest};
    regions[1] = (struct twill_virtq_region){0};
    memory = twill_virtq_memory_of(guest, DATA - BASE, config);
    CHECK_EQ(twill_virtq_driver_init(&driver, memory, config, requests, MAX_CAPACITY), 0);
    CHECK_EQ(twill_virtq_device_adopt(&device, memory, config, regions, 2), 0);
    split = (struct vring){config.capacity, memory.descriptors.memory, memory.driver.memory, memory.device.memory};
    packed = memory.descriptors.memory;
    driver_event = memory.driver.memory;
    device_event = memory.device.memory;
}

static void start_form(bool is_packed, uint32_t capacity)
{
    start((struct twill_virtq_config){.capacity = capacity, .packed = is_packed, .indirect = true});
}

static const struct twill_virtq_buffer three[3] = {{DATA, 16, NULL}, {DATA + 512, 512, NULL}, {DATA + 16, 1, NULL}};
static struct twill_virtq_buffer table(void) { return (struct twill_virtq_buffer){TABLES, 48, at(TABLES)}; }

static bool pop(void) { return twill_virtq_pop(&device, &chain, buffers, COUNT_OF(buffers)); }

static void offer(uint32_t count, uint64_t work_id)
{
    CHECK(twill_virtq_push(&driver, three, 1, count - 1, work_id));
    twill_virtq_driver_publish(&driver);
}

static void serve(void)
{
    CHECK(pop());
    twill_virtq_complete(&device, &chain, 0);
    twill_virtq_device_publish(&device);
}

static void go_round(uint32_t chains)
{
    while (chains--) {
        offer(1, 0);
        serve();
        CHECK(twill_virtq_poll(&driver, &done));
    }
}

/* ---- Setting up ---- */

Test(virtq, the_legacy_layout_is_linuxs)
{
    for (uint32_t capacity = 1; capacity <= TWILL_VIRTQ_MAX_CAPACITY; capacity *= 2) {
        for (uint32_t align = 4; align <= 4096; align *= 2) {
            struct twill_virtq_config config = {.capacity = capacity, .legacy_align_bytes = align};
            CHECK_EQ(twill_virtq_size(config), vring_size(capacity, align));
            CHECK_EQ(TWILL_VIRTQ_LEGACY_BYTES(capacity, align), vring_size(capacity, align));
            if (capacity > 512)
                continue;
            struct vring linuxs;
            vring_init(&linuxs, capacity, guest, align);
            memory = twill_virtq_memory_of(guest, vring_size(capacity, align), config);
            CHECK(memory.descriptors.memory == linuxs.desc && memory.driver.memory == linuxs.avail &&
                  memory.device.memory == linuxs.used);
        }
    }
}

Test(virtq, one_block_holds_the_areas_on_lines_of_their_own)
{
    for (uint32_t capacity = 1; capacity <= 1024; capacity++) {
        struct twill_virtq_config config = {.capacity = capacity, .packed = capacity & (capacity - 1)};
        CHECK_EQ(twill_virtq_size(config), TWILL_VIRTQ_BYTES(capacity));
        memory = twill_virtq_memory_of(guest, TWILL_VIRTQ_BYTES(capacity), config);
        size_t driver_at = (size_t)((unsigned char *)memory.driver.memory - guest);
        size_t device_at = (size_t)((unsigned char *)memory.device.memory - guest);
        CHECK(driver_at % 128 == 0 && device_at % 128 == 0 && memory.descriptors.bytes <= driver_at);
        CHECK(driver_at + memory.driver.bytes <= device_at);
        CHECK(device_at + memory.device.bytes <= TWILL_VIRTQ_BYTES(capacity));
    }
}

Test(virtq, the_feature_bits_are_linuxs)
{
    const uint64_t modern = 1ull << VIRTIO_F_VERSION_1;
    struct twill_virtq_config config = twill_virtq_config_negotiated(8, modern | 1ull << VIRTIO_F_RING_PACKED);
    CHECK(config.capacity == 8 && config.packed && !config.event_index && !config.indirect);
    config = twill_virtq_config_negotiated(8, modern | 1 << VIRTIO_RING_F_EVENT_IDX);
    CHECK(!config.packed && config.event_index && !config.indirect && !config.legacy_align_bytes);
    config = twill_virtq_config_negotiated(8, 1 << VIRTIO_RING_F_INDIRECT_DESC);
    CHECK(config.indirect && config.legacy_align_bytes == 4096);
    CHECK_EQ(twill_virtq_size(twill_virtq_config_negotiated(8, modern | 1ull << VIRTIO_F_IN_ORDER)), 0);
}

static void check_both_refuse(struct twill_virtq_memory areas, struct twill_virtq_config config,
                              enum twill_virtq_error error)
{
    uint64_t work_id;
    memset(guest, 0xa5, sizeof guest);
    CHECK_EQ(twill_virtq_driver_init(&driver, areas, config, requests, MAX_CAPACITY), error);
    CHECK_EQ(twill_virtq_device_adopt(&device, areas, config, regions, 1), error);
    CHECK(!twill_virtq_push(&driver, three, 1, 0, 0) && !twill_virtq_push_indirect(&driver, three, 1, 0, 0, table()));
    CHECK(!twill_virtq_driver_publish(&driver) && !twill_virtq_poll(&driver, &done) && !twill_virtq_room(&driver));
    CHECK(!twill_virtq_driver_arm(&driver, 1) && !twill_virtq_reclaim(&driver, &work_id));
    CHECK(!pop() && !twill_virtq_device_publish(&device) && !twill_virtq_device_arm(&device));
    CHECK_EQ(twill_virtq_device_resume(&device, 1), error);
    twill_virtq_driver_disarm(&driver);
    twill_virtq_device_disarm(&device);
    for (size_t i = 0; i < sizeof guest; i++)
        CHECK(guest[i] == 0xa5);
}

Test(virtq, bad_set_ups_are_refused_and_touch_nothing)
{
    const struct twill_virtq_config good = {.capacity = 8}, bad[] = {
                                                                {.capacity = 0},
                                                                {.capacity = 6},
                                                                {.capacity = 65536},
                                                                {.capacity = 32769, .packed = true},
                                                                {.capacity = 8, .legacy_align_bytes = 2},
                                                                {.capacity = 8, .legacy_align_bytes = 24},
                                                                {8, .packed = true, .legacy_align_bytes = 16},
                                                            };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        check_both_refuse(twill_virtq_memory_of(guest, sizeof guest, bad[i]), bad[i], TWILL_VIRTQ_ERR_CONFIG);
    check_both_refuse(twill_virtq_memory_of(guest, TWILL_VIRTQ_BYTES(8) - 1, good), good, TWILL_VIRTQ_ERR_SIZE);
    check_both_refuse(twill_virtq_memory_of(NULL, 4096, good), good, TWILL_VIRTQ_ERR_ALIGNMENT);
    for (int part = 0; part < 3; part++) {
        struct twill_virtq_memory areas = twill_virtq_memory_of(guest, sizeof guest, good);
        struct twill_virtq_area *area = part == 0 ? &areas.descriptors : part == 1 ? &areas.driver : &areas.device;
        area->bytes--;
        check_both_refuse(areas, good, TWILL_VIRTQ_ERR_SIZE);
        *area = (struct twill_virtq_area){(char *)area->memory + (int[]){8, 1, 2}[part], 1000};
        check_both_refuse(areas, good, TWILL_VIRTQ_ERR_ALIGNMENT);
    }
    memory = twill_virtq_memory_of(guest, sizeof guest, good);
    CHECK_EQ(twill_virtq_driver_init(&driver, memory, good, requests, 7), TWILL_VIRTQ_ERR_SIZE);
    CHECK_EQ(twill_virtq_device_adopt(&device, memory, (struct twill_virtq_config){8, .indirect = true}, NULL, 0),
             TWILL_VIRTQ_ERR_CONFIG);
    for (int error = 0; error <= TWILL_VIRTQ_ERR_LENGTH; error++)
        CHECK(strcmp(twill_virtq_strerror(error), twill_virtq_strerror(error + 1)) != 0);
}

Test(virtq, an_available_ring_need_only_be_aligned_to_two)
{
    struct twill_virtq_config config = {.capacity = 4, .event_index = true};
    start(config);
    memset(guest, 0xa5, sizeof guest);
    memory.driver.memory = (char *)memory.driver.memory + 2;
    CHECK(!twill_virtq_driver_init(&driver, memory, config, requests, 4));
    CHECK(!twill_virtq_device_adopt(&device, memory, config, regions, 1));
    go_round(9);
    CHECK(twill_virtq_driver_arm(&driver, 1) && twill_virtq_device_arm(&device));
    const unsigned char *ring = memory.driver.memory, *used = memory.device.memory;
    CHECK(ring[-1] == 0xa5 && ring[12] == 9 && ring[14] == 0xa5 && used[36] == 9 && used[38] == 0xa5);
}

/* ---- The bytes, by Linux's structs ---- */

static void check_split(const struct vring_desc *descriptor, int which, unsigned flags)
{
    CHECK(descriptor->addr == three[which].address && descriptor->len == three[which].bytes);
    CHECK_EQ(descriptor->flags, flags);
}

static void check_split_chain(const struct vring_desc *all, unsigned head)
{
    check_split(&all[head], 0, NEXT);
    check_split(&all[all[head].next], 1, NEXT | WRITE);
    check_split(&all[all[all[head].next].next], 2, WRITE);
}

static void check_popped_three(void)
{
    CHECK(pop() && chain.buffers == buffers && chain.readable_count == 1 && chain.writable_count == 2);
    CHECK(chain.readable_bytes == 16 && chain.writable_bytes == 513);
    for (int i = 0; i < 3; i++)
        CHECK(buffers[i].address == three[i].address && buffers[i].bytes == three[i].bytes &&
              buffers[i].memory == at(three[i].address));
}

Test(virtq, a_split_ring_has_linuxs_bytes)
{
    start_form(false, 4);
    CHECK(twill_virtq_push(&driver, three, 1, 2, 7) && twill_virtq_push_indirect(&driver, three, 1, 2, 8, table()));
    CHECK(split.avail->idx == 0 && !pop() && twill_virtq_room(&driver) == 0);
    CHECK(twill_virtq_driver_publish(&driver) && split.avail->idx == 2 && twill_virtq_driver_position(&driver) == 2);
    check_split_chain(split.desc, split.avail->ring[0]);
    const struct vring_desc *indirect = &split.desc[split.avail->ring[1]];
    CHECK(indirect->addr == TABLES && indirect->len == 48 && indirect->flags == INDIRECT);
    check_split_chain(at(TABLES), 0);

    check_popped_three();
    struct twill_virtq_chain first = chain;
    check_popped_three();
    twill_virtq_complete(&device, &chain, 513);
    twill_virtq_complete(&device, &first, 5);
    CHECK(split.used->idx == 0 && twill_virtq_device_publish(&device) && split.used->idx == 2);
    CHECK(split.used->ring[0].id == split.avail->ring[1] && split.used->ring[0].len == 513);
    CHECK(split.used->ring[1].id == split.avail->ring[0] && split.used->ring[1].len == 5);
    CHECK(twill_virtq_poll(&driver, &done) && done.work_id == 8 && done.bytes == 513 && !done.bad_length);
    CHECK(twill_virtq_poll(&driver, &done) && done.work_id == 7 && done.bytes == 5 && twill_virtq_room(&driver) == 4);
}

static void check_packed(const struct vring_packed_desc *descriptor, int which, unsigned flags)
{
    CHECK(descriptor->addr == three[which].address && descriptor->len == three[which].bytes);
    CHECK_EQ(descriptor->flags, flags);
}

Test(virtq, a_packed_ring_has_linuxs_bytes_across_its_end)
{
    start_form(true, 5);
    CHECK(!pop() && !twill_virtq_poll(&driver, &done)); /* zeroed memory has AVAIL equal to USED */
    go_round(3);
    CHECK(twill_virtq_push(&driver, three, 1, 2, 7) && twill_virtq_push_indirect(&driver, three, 1, 2, 8, table()));
    CHECK(packed[3].flags == 0 && !pop());
    CHECK(twill_virtq_driver_publish(&driver) && twill_virtq_driver_position(&driver) == 2);
    check_packed(&packed[3], 0, AVAIL | NEXT);
    check_packed(&packed[4], 1, AVAIL | NEXT | WRITE);
    check_packed(&packed[0], 2, USED | WRITE);
    CHECK(packed[1].addr == TABLES && packed[1].len == 48 && packed[1].flags == (USED | INDIRECT));
    for (int i = 0; i < 3; i++)
        check_packed((struct vring_packed_desc *)at(TABLES) + i, i, i ? WRITE : 0);
    unsigned first_id = packed[0].id, second_id = packed[1].id;
    packed[3].id = packed[4].id = 999; /* only the last descriptor's id counts */

    check_popped_three();
    struct twill_virtq_chain first = chain;
    check_popped_three();
    twill_virtq_complete(&device, &chain, 513);
    twill_virtq_complete(&device, &first, 0);
    CHECK(!twill_virtq_poll(&driver, &done) && twill_virtq_device_publish(&device));
    CHECK(packed[3].id == second_id && packed[3].len == 513 && packed[3].flags == (AVAIL | USED | WRITE));
    CHECK(packed[4].id == first_id && packed[4].flags == (AVAIL | USED));
    CHECK(twill_virtq_poll(&driver, &done) && done.work_id == 8 && done.bytes == 513);
    CHECK(twill_virtq_poll(&driver, &done) && done.work_id == 7 && !twill_virtq_poll(&driver, &done));
    go_round(1);
    CHECK(packed[2].flags == 0 && twill_virtq_device_position(&device) == 3); /* used, on the second lap */
}

/* ---- Event suppression ---- */

Test(virtq, a_split_event_index_follows_vring_need_event_across_the_wrap)
{
    start((struct twill_virtq_config){.capacity = 4, .event_index = true});
    go_round(65536 - 60);
    for (unsigned trial = 0; trial < 4 * 9; trial++) {
        uint16_t old = split.avail->idx, count = 1 + trial % 4, event = (uint16_t)(old - 2 + trial / 4);
        vring_avail_event(&split) = vring_used_event(&split) = event;
        bool wanted = vring_need_event(event, (uint16_t)(old + count), old);
        for (int i = 0; i < count; i++)
            CHECK(twill_virtq_push(&driver, three, 1, 0, 0));
        CHECK_EQ(twill_virtq_driver_publish(&driver), wanted);
        while (pop())
            twill_virtq_complete(&device, &chain, 0);
        CHECK_EQ(twill_virtq_device_publish(&device), wanted);
        while (twill_virtq_poll(&driver, &done))
            continue;
    }
    CHECK(split.avail->idx < 100);
}

Test(virtq, a_packed_event_fires_when_its_slot_and_lap_are_written)
{
    enum {
        CAPACITY = 5
    };
    for (unsigned trial = 0; trial < 2 * CAPACITY * 2 * CAPACITY * CAPACITY; trial++) {
        unsigned old = trial % 10, event = trial / 10 % 10, count = 1 + trial / 100;
        start((struct twill_virtq_config){.capacity = CAPACITY, .packed = true, .event_index = true});
        go_round(old);
        *driver_event = *device_event = (struct vring_packed_desc_event){
            (uint16_t)(event % CAPACITY | (event < CAPACITY) << VRING_PACKED_EVENT_F_WRAP_CTR),
            VRING_PACKED_EVENT_FLAG_DESC};
        bool wanted = false;
        for (unsigned i = 0; i < count; i++) {
            wanted |= (old + i) % (2 * CAPACITY) == event;
            CHECK(twill_virtq_push(&driver, three, 1, 0, 0));
        }
        CHECK_EQ(twill_virtq_driver_publish(&driver), wanted);
        while (pop())
            twill_virtq_complete(&device, &chain, 0);
        CHECK_EQ(twill_virtq_device_publish(&device), wanted);
    }
    for (unsigned from = 1; from < CAPACITY; from++) /* back to the slot before is nearly two laps */
        CHECK_EQ(twill_virtq_steps_between_(&driver.end_, true, from, from - 1), 2 * CAPACITY - 1);
    *device_event = (struct vring_packed_desc_event){CAPACITY, VRING_PACKED_EVENT_FLAG_DESC}; /* no such slot */
    CHECK(twill_virtq_poll(&driver, &done) && twill_virtq_push(&driver, three, 1, 0, 0));
    CHECK(twill_virtq_driver_publish(&driver));
}

Test(virtq, arming_and_disarming_write_linuxs_values)
{
    start_form(false, 4);
    twill_virtq_driver_disarm(&driver);
    twill_virtq_device_disarm(&device);
    CHECK(split.avail->flags == VRING_AVAIL_F_NO_INTERRUPT && split.used->flags == VRING_USED_F_NO_NOTIFY);
    CHECK(twill_virtq_driver_arm(&driver, 1) && twill_virtq_device_arm(&device));
    CHECK(split.avail->flags == 0 && split.used->flags == 0);

    start((struct twill_virtq_config){.capacity = 4, .packed = true, .event_index = true});
    go_round(5);
    twill_virtq_driver_disarm(&driver);
    CHECK(twill_virtq_device_arm(&device) && driver_event->flags == VRING_PACKED_EVENT_FLAG_DISABLE);
    CHECK(device_event->flags == VRING_PACKED_EVENT_FLAG_DESC && device_event->off_wrap == 1);
    start_form(true, 4);
    twill_virtq_device_disarm(&device);
    CHECK(twill_virtq_device_arm(&device) && device_event->flags == VRING_PACKED_EVENT_FLAG_ENABLE);
}

Test(virtq, disarmed_ends_hear_nothing_and_an_arm_looks_again)
{
    for (int form = 0; form < 4; form++) {
        start((struct twill_virtq_config){.capacity = 4, .packed = form & 1, .event_index = form & 2});
        twill_virtq_driver_disarm(&driver);
        twill_virtq_device_disarm(&device);
        go_round(20);
        CHECK(driver.counters.suppressed_notifications == 20 && device.counters.suppressed_notifications == 20);
        offer(1, 0);
        CHECK(!twill_virtq_device_arm(&device));
        serve();
        CHECK(!twill_virtq_driver_arm(&driver, 1) && !twill_virtq_driver_publish(&driver));
    }
}

Test(virtq, a_delayed_interrupt_comes_at_its_count_or_with_the_last_chain)
{
    for (unsigned trial = 0; trial < 2 * 6; trial++) {
        unsigned count = trial / 2, due = count == 0 ? 1 : count > 3 ? 3 : count;
        start((struct twill_virtq_config){.capacity = 4, .packed = trial & 1, .event_index = true});
        go_round(3);
        for (int i = 0; i < 3; i++)
            offer(1, 0);
        CHECK(twill_virtq_driver_arm(&driver, count));
        for (unsigned served = 1; pop(); served++) {
            twill_virtq_complete(&device, &chain, 0);
            CHECK_EQ(twill_virtq_device_publish(&device), served == due);
        }
    }
}

/* ---- A plain model ---- */

struct flight {
    bool flying, popped;
    uint32_t readable, writable, descriptors, written;
    struct twill_virtq_chain chain;
};

/* Chain n is flights[n % 256], and its buffers' addresses and sizes follow from n. */
static struct twill_virtq_buffer buffer_of(uint64_t number, uint32_t i)
{
    return (struct twill_virtq_buffer){DATA + (number * 7 + i * 64) % 3000, 1 + (uint32_t)(number + i) % 50, NULL};
}

static struct {
    struct rng rng;
    struct flight flights[256];
    uint64_t pushed, published, popped, completed, completions_published, polled, order[256];
    uint32_t room;
} model;

static void model_push(uint32_t capacity)
{
    struct flight *flight = &model.flights[model.pushed % 256];
    if (flight->flying)
        return;
    uint32_t count = 1 + rng_below(&model.rng, capacity < 4 ? capacity : 4),
             readable = rng_below(&model.rng, count + 1);
    bool indirect = rng_below(&model.rng, 3) == 0;
    struct twill_virtq_buffer offered[4], own_table = {TABLES + model.pushed % 256 * 65, 64, NULL}; /* unaligned */
    own_table.memory = at(own_table.address);
    for (uint32_t i = 0; i < count; i++)
        offered[i] = buffer_of(model.pushed, i);
    *flight = (struct flight){.readable = readable, .writable = count - readable, .descriptors = indirect ? 1 : count};
    flight->flying =
        indirect ? twill_virtq_push_indirect(&driver, offered, readable, count - readable, model.pushed, own_table)
                 : twill_virtq_push(&driver, offered, readable, count - readable, model.pushed);
    CHECK_EQ(flight->flying, flight->descriptors <= model.room);
    model.room -= flight->flying ? flight->descriptors : 0;
    model.pushed += flight->flying;
}

static void model_pop(void)
{
    CHECK_EQ(pop(), model.popped < model.published);
    if (model.popped == model.published)
        return;
    struct flight *flight = &model.flights[model.popped % 256];
    CHECK(chain.readable_count == flight->readable && chain.writable_count == flight->writable);
    for (uint32_t i = 0; i < flight->readable + flight->writable; i++)
        CHECK(buffers[i].address == buffer_of(model.popped, i).address &&
              buffers[i].bytes == buffer_of(model.popped, i).bytes);
    flight->popped = true;
    flight->chain = chain;
    model.popped++;
}

static void model_complete(void)
{
    uint64_t number = model.popped - 1 - rng_below(&model.rng, 8);
    if (rng_below(&model.rng, 4) == 0) /* the oldest */
        for (number = model.popped - 256; number != model.popped && !model.flights[number % 256].popped;)
            number++;
    struct flight *flight = &model.flights[number % 256];
    if (!flight->popped || number >= model.popped)
        return;
    flight->popped = false;
    flight->written = rng_below(&model.rng, flight->chain.writable_bytes + 1);
    twill_virtq_complete(&device, &flight->chain, flight->written);
    model.order[model.completed++ % 256] = number;
}

static void model_poll(void)
{
    CHECK_EQ(twill_virtq_poll(&driver, &done), model.polled < model.completions_published);
    if (model.polled == model.completions_published)
        return;
    struct flight *flight = &model.flights[done.work_id % 256];
    CHECK(done.work_id == model.order[model.polled++ % 256] && done.bytes == flight->written && !done.bad_length);
    flight->flying = false;
    model.room += flight->descriptors;
}

Test(virtq, random_traffic_completes_in_any_order)
{
    const struct twill_virtq_config configs[] = {
        {1, .indirect = true},       {8, .indirect = true},    {64, .indirect = true, .legacy_align_bytes = 16},
        {1, true, .indirect = true}, {7, true, true, true, 0}, {64, true, .indirect = true}};
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        start(configs[i]);
        go_round(65536 - 100);
        memset(&model, 0, sizeof model);
        model.rng.state = i;
        model.room = configs[i].capacity;
        for (int step = 0; step < 60000; step++) {
            switch (rng_below(&model.rng, 6)) {
            case 0: model_push(configs[i].capacity); break;
            case 1: twill_virtq_driver_publish(&driver), model.published = model.pushed; break;
            case 2: model_pop(); break;
            case 3: model_complete(); break;
            case 4: twill_virtq_device_publish(&device), model.completions_published = model.completed; break;
            default: model_poll();
            }
            CHECK_EQ(twill_virtq_room(&driver), model.room);
        }
        CHECKF(model.polled > 500, "config %zu moved %d", i, (int)model.polled);
        CHECK(!twill_virtq_driver_error(&driver) && !twill_virtq_device_error(&device));
    }
}

Test(virtq, the_largest_queue_fills_and_empties)
{
    enum {
        CAPACITY = TWILL_VIRTQ_MAX_CAPACITY
    };
    static _Alignas(128) char ring[TWILL_VIRTQ_BYTES(CAPACITY)];
    static struct twill_virtq_request many_requests[CAPACITY];
    for (int is_packed = 0; is_packed < 2; is_packed++) {
        struct twill_virtq_config config = {.capacity = CAPACITY, .packed = is_packed, .event_index = true};
        memory = twill_virtq_memory_of(ring, sizeof ring, config);
        CHECK(!twill_virtq_driver_init(&driver, memory, config, many_requests, CAPACITY));
        CHECK(!twill_virtq_device_adopt(&device, memory, config, NULL, 0));
        for (int lap = 0; lap < 3; lap++) {
            uint32_t pushed = 0, polled = 0;
            CHECK(twill_virtq_device_arm(&device));
            while (twill_virtq_push(&driver, three, 1, 0, pushed))
                pushed++;
            CHECK(pushed == CAPACITY && twill_virtq_driver_publish(&driver) && twill_virtq_driver_arm(&driver, ~0u));
            while (pop())
                twill_virtq_complete(&device, &chain, 0);
            CHECK(!buffers[0].memory && twill_virtq_read(&chain, 0, guest, 1) == 0);
            CHECK(twill_virtq_device_publish(&device));
            while (twill_virtq_poll(&driver, &done))
                CHECK(done.work_id == polled++);
            CHECK(polled == CAPACITY);
        }
    }
}

/* ---- Buffers ---- */

Test(virtq, a_buffer_that_spans_regions_is_cut_and_copies_follow_the_pieces)
{
    start_form(false, 8);
    static char other[8] = "CDEFGH";
    regions[1] = (struct twill_virtq_region){BASE + sizeof guest, sizeof other, other};
    memcpy(guest + sizeof guest - 2, "AB", 2);
    const uint64_t edge = BASE + sizeof guest;
    struct twill_virtq_buffer offered[] = {
        {edge - 2, 5, NULL}, {0, 0, NULL}, {edge + 3, 2, NULL}, {DATA, 2, NULL}, {DATA + 8, 3, NULL}};
    CHECK(twill_virtq_push(&driver, offered, 3, 2, 0) && twill_virtq_driver_publish(&driver) && pop());
    CHECK(chain.readable_count == 3 && chain.readable_bytes == 7 && buffers[1].memory == other);
    for (uint32_t offset = 0; offset < 9; offset++) {
        for (uint32_t bytes = 0; bytes < 9; bytes++) {
            char text[10] = {0};
            uint32_t left = offset < 7 ? 7 - offset : 0, copied = bytes < left ? bytes : left;
            CHECK_EQ(twill_virtq_read(&chain, offset, text, bytes), copied);
            CHECK(strlen(text) == copied && memcmp(text, &"ABCDEFG\0"[offset], copied) == 0);
        }
    }
    CHECK_EQ(twill_virtq_write(&chain, 1, "vwxyz", 5), 4);
    CHECK(memcmp(at(DATA), "\xa5v\xa5\xa5\xa5\xa5\xa5\xa5wxy\xa5", 12) == 0);
}

Test(virtq, chains_that_can_never_fit_are_counted)
{
    start_form(false, 2);
    struct twill_virtq_buffer huge[2] = {{0, 0x80000000u, NULL}, {0, 0x80000000u, NULL}}, small = table();
    small.bytes = 31;
    CHECK(!twill_virtq_push(&driver, three, 0, 0, 0) && !twill_virtq_push(&driver, three, 1, 2, 0));
    CHECK(!twill_virtq_push(&driver, huge, 1, 1, 0) && !twill_virtq_push(&driver, three, ~0u, 2, 0));
    CHECK(!twill_virtq_push_indirect(&driver, three, 1, 1, 0, small));
    CHECK(driver.counters.bad_chains == 5 && twill_virtq_push(&driver, three, 1, 1, 0));
    CHECK(!twill_virtq_push_indirect(&driver, three, 1, 1, 0, table()) && driver.counters.bad_chains == 5);
    start((struct twill_virtq_config){.capacity = 2});
    CHECK(!twill_virtq_push_indirect(&driver, three, 1, 1, 0, table()) && driver.counters.bad_chains == 1);
}

Test(virtq, a_device_stops_and_another_resumes)
{
    for (int is_packed = 0; is_packed < 2; is_packed++) {
        start_form(is_packed, 4);
        go_round(7);
        offer(3, 5);
        uint16_t position = twill_virtq_device_position(&device);
        CHECK_EQ(position, is_packed ? 3 : 7);
        CHECK(!twill_virtq_device_adopt(&device, memory, (struct twill_virtq_config){4, .packed = is_packed}, regions,
                                        1));
        CHECK(!twill_virtq_device_resume(&device, position));
        serve();
        CHECK(twill_virtq_poll(&driver, &done) && done.work_id == 5);
    }
    CHECK_EQ(twill_virtq_device_resume(&device, 4), TWILL_VIRTQ_ERR_INDEX);
}

Test(virtq, stored_rings_are_still_written_and_served)
{
    for (int is_packed = 0; is_packed < 2; is_packed++) {
        struct twill_virtq_config config = {4, is_packed, true, false, 0};
        start(config);
        go_round(6);
        offer(3, 9);
        CHECK(twill_virtq_driver_arm(&driver, 1));
        check_and_load_image(is_packed ? "virtq_packed.bin" : "virtq_split.bin", guest, TWILL_VIRTQ_BYTES(4));
        CHECK(!twill_virtq_device_adopt(&device, memory, config, regions, 1));
        CHECK(!twill_virtq_device_resume(&device, is_packed ? 2 : 6));
        check_popped_three();
        twill_virtq_complete(&device, &chain, 1);
        CHECK(twill_virtq_device_publish(&device));
    }
}

/* ---- A driver that lies ---- */

static void check_device_fault(enum twill_virtq_error error)
{
    CHECK(!pop());
    CHECK_EQ(twill_virtq_device_error(&device), error);
    CHECK(!pop() && !twill_virtq_device_arm(&device));
}

/* A published chain of three, direct or indirect, for the test to spoil. */
static void start_with_chain(bool is_packed, bool indirect)
{
    start_form(is_packed, 4);
    CHECK(indirect ? twill_virtq_push_indirect(&driver, three, 1, 2, 0, table())
                   : twill_virtq_push(&driver, three, 1, 2, 0));
    twill_virtq_driver_publish(&driver);
}

#define DRIVER_LIES(is_packed, indirect, lie, error) \
    (start_with_chain(is_packed, indirect), (lie), check_device_fault(TWILL_VIRTQ_ERR_##error))

Test(virtq, a_split_device_names_each_lie)
{
    struct vring_desc *in_table = at(TABLES);
    DRIVER_LIES(false, false, split.avail->idx = 5, INDEX);
    DRIVER_LIES(false, false, split.avail->idx = 0xffff, INDEX);
    DRIVER_LIES(false, false, split.avail->ring[0] = 4, INDEX);
    DRIVER_LIES(false, false, split.desc[1].next = 4, INDEX);
    DRIVER_LIES(false, false, split.desc[1].next = 1, LOOP);
    DRIVER_LIES(false, false, (split.desc[0].len = 0, split.desc[0].next = 0), LOOP);
    DRIVER_LIES(false, false, split.desc[2].flags = 0, CHAIN);
    DRIVER_LIES(false, false, split.desc[1].addr = BASE - 1, ADDRESS);
    DRIVER_LIES(false, false, split.desc[1].addr = BASE + sizeof guest - 511, ADDRESS);
    DRIVER_LIES(false, false, split.desc[1].len = 0xffffffffu - 16, ADDRESS);
    DRIVER_LIES(false, false, split.desc[1].len = 0xffffffffu - 15, LENGTH);
    DRIVER_LIES(false, false,
                (regions[1] = (struct twill_virtq_region){-8ull, 4096, guest}, split.desc[0].addr = -8ull), ADDRESS);
    DRIVER_LIES(false, true, split.desc[0].flags |= NEXT, CHAIN);
    DRIVER_LIES(false, true, device.end_.indirect = false, CHAIN);
    DRIVER_LIES(false, true, in_table[1].flags |= INDIRECT, CHAIN);
    DRIVER_LIES(false, true, in_table[1].next = 3, INDEX);
    DRIVER_LIES(false, true, in_table[1].next = 1, LOOP);
    DRIVER_LIES(false, true, split.desc[0].len = 0, LENGTH);
    DRIVER_LIES(false, true, split.desc[0].len = 49, LENGTH);
    DRIVER_LIES(false, true, split.desc[0].len = 0xfffffff0u, LENGTH);
    DRIVER_LIES(false, true, split.desc[0].addr = BASE + sizeof guest - 15, ADDRESS);
}

Test(virtq, a_packed_device_names_each_lie)
{
    struct vring_packed_desc *in_table = at(TABLES);
    DRIVER_LIES(true, false, (packed[2].flags |= NEXT, packed[3] = packed[2]), LOOP);
    DRIVER_LIES(true, false, packed[2].flags = AVAIL, CHAIN);
    DRIVER_LIES(true, false, (packed[1] = (struct vring_packed_desc){TABLES, 16, 0, AVAIL | INDIRECT}), CHAIN);
    DRIVER_LIES(true, false, packed[1].addr = 0, ADDRESS);
    DRIVER_LIES(true, true, packed[0].flags |= NEXT, CHAIN);
    DRIVER_LIES(true, true, in_table[2].flags = 0, CHAIN);
    DRIVER_LIES(true, true, packed[0].len = 47, LENGTH);
}

Test(virtq, a_driver_cannot_have_more_in_flight_than_the_queue_holds)
{
    for (int is_packed = 0; is_packed < 2; is_packed++) {
        start_form(is_packed, 2);
        offer(1, 0);
        offer(1, 0);
        CHECK(pop() && pop());
        twill_virtq_complete(&device, &chain, 0); /* not published */
        if (is_packed)
            packed[0].flags = USED;
        else
            split.avail->idx++;
        check_device_fault(is_packed ? TWILL_VIRTQ_ERR_LOOP : TWILL_VIRTQ_ERR_INDEX);
    }
}

Test(virtq, a_split_chain_may_end_in_a_table_and_a_short_array_is_never_overrun)
{
    start_with_chain(false, true);
    split.desc[1] = split.desc[0];
    split.desc[0] = (struct vring_desc){DATA, 4, NEXT, 1};
    CHECK(pop() && chain.readable_count == 2 && chain.writable_count == 2);
    start_with_chain(false, true);
    buffers[2].bytes = 77;
    CHECK(!twill_virtq_pop(&device, &chain, buffers, 2) && buffers[2].bytes == 77);
    check_device_fault(TWILL_VIRTQ_ERR_SIZE);
}

/* ---- A device that lies ---- */

static void claim_used(bool is_packed, unsigned slot, uint32_t id, uint32_t bytes)
{
    if (is_packed) {
        packed[slot] = (struct vring_packed_desc){0, bytes, (uint16_t)id, AVAIL | USED};
    } else {
        split.used->ring[split.used->idx % 4] = (struct vring_used_elem){id, bytes};
        split.used->idx++;
    }
}

static void check_driver_fault(enum twill_virtq_error error, unsigned chains_lost)
{
    CHECK(!twill_virtq_poll(&driver, &done));
    CHECK_EQ(twill_virtq_driver_error(&driver), error);
    CHECK(!twill_virtq_push(&driver, three, 1, 0, 0) && !twill_virtq_driver_arm(&driver, 1));
    uint64_t work_id, sum = 0;
    while (twill_virtq_reclaim(&driver, &work_id))
        sum += work_id;
    CHECK_EQ(sum, chains_lost * 100);
}

Test(virtq, a_driver_names_each_lie_and_gets_its_buffers_back)
{
    for (int is_packed = 0; is_packed < 2; is_packed++) {
        const uint32_t never_offered[] = {is_packed ? 2 : 1, 4, 0xffff, is_packed ? 3 : 0x10000};
        for (size_t i = 0; i < COUNT_OF(never_offered); i++) {
            start_form(is_packed, 4);
            offer(3, 100);
            offer(1, 100);
            requests[4] = requests[0]; /* beyond the queue, and not the driver's to look at */
            claim_used(is_packed, 0, never_offered[i], 0);
            check_driver_fault(TWILL_VIRTQ_ERR_ID, 2);
        }
        start_form(is_packed, 4);
        offer(1, 100);
        offer(1, 100);
        claim_used(is_packed, 0, 0, 0);
        claim_used(is_packed, 1, 0, 0); /* twice */
        CHECK(twill_virtq_poll(&driver, &done));
        check_driver_fault(TWILL_VIRTQ_ERR_ID, 1);

        start_form(is_packed, 4);
        CHECK(twill_virtq_push(&driver, three, 1, 0, 100)); /* not published */
        claim_used(is_packed, 0, 0, 0);
        check_driver_fault(is_packed ? TWILL_VIRTQ_ERR_ID : TWILL_VIRTQ_ERR_INDEX, 1);
    }
}

Test(virtq, a_false_length_is_cut_and_flagged_and_rewritten_descriptors_do_no_harm)
{
    for (int is_packed = 0; is_packed < 2; is_packed++) {
        start_form(is_packed, 4);
        offer(3, 1);
        offer(1, 2);
        memset(memory.descriptors.memory, 0xff, memory.descriptors.bytes);
        claim_used(is_packed, 0, 0, 514);
        claim_used(is_packed, 3, is_packed ? 1 : 3, 16); /* without WRITE, a packed length may be left over */
        CHECK(twill_virtq_poll(&driver, &done) && done.work_id == 1 && done.bytes == 513 && done.bad_length);
        CHECK(twill_virtq_poll(&driver, &done) && done.bytes == 0 && done.bad_length == !is_packed);
        CHECK(driver.counters.bad_lengths == 2u - is_packed && twill_virtq_room(&driver) == 4);
    }
}
