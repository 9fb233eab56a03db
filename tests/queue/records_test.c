#include "steps.h"

#include <twill/queue/records.h>

#define REFUSED(name) TWILL_RECORDS_##name
#include "refusals.h"
#include "serials.h"

static const struct twill_records_config small = {.capacity_bytes = 128};
static struct twill_records_producer producer;
static struct twill_records_consumer consumer;

static int init_ring(void *memory, size_t bytes) { return twill_records_init(memory, bytes, small); }
static const char *describe(int error) { return twill_records_strerror(error); }

static int attach_both(void *memory, size_t bytes)
{
    enum twill_records_error error = twill_records_producer_attach(&producer, memory, bytes);
    size_t length;
    CHECK_EQ(twill_records_consumer_attach(&consumer, memory, bytes), error);
    CHECK_EQ(twill_records_consumer_arm(&consumer, NULL), !error);
    CHECK_EQ(twill_records_push(&producer, NULL, 0), !error);
    CHECK_EQ(twill_records_should_wake_consumer(&producer, NULL), !error);
    CHECK_EQ(twill_records_used_bytes(&consumer) + twill_records_room_bytes(&producer), error ? 0 : 128);
    CHECK_EQ(twill_records_pop(&consumer, NULL, 0, &length), !error);
    CHECK_EQ(twill_records_max_bytes(&producer), error ? 0 : 56);
    CHECK(twill_records_producer_error(&producer) == error && twill_records_consumer_error(&consumer) == error);
    return error;
}

Test(records, refuses_wrong_memory_by_name)
{
    size_t bytes = twill_records_size(small);
    check_refusals(steps_memory(bytes + 8), bytes);
}

Test(records, refuses_bad_configs)
{
    const struct twill_records_config bad[] = {{0}, {16}, {96}, {1u << 31}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        CHECK_EQ(twill_records_size(bad[i]), 0);
        CHECK_EQ(twill_records_init(steps_memory(1024), 1024, bad[i]), TWILL_RECORDS_ERR_CONFIG);
    }
}

static void open_ring(uint32_t capacity_bytes)
{
    void *memory = steps_memory(TWILL_RECORDS_BYTES(capacity_bytes));
    memset(memory, 0xa5, steps.bytes);
    CHECK_EQ(twill_records_init(memory, steps.bytes, (struct twill_records_config){capacity_bytes}), 0);
    CHECK_EQ(twill_records_producer_attach(&producer, memory, steps.bytes), 0);
    CHECK_EQ(twill_records_consumer_attach(&consumer, memory, steps.bytes), 0);
}

/* The model: a list of records, and byte totals that never wrap. */
enum {
    MAX_RECORDS = 256
};
static struct model {
    struct entry {
        enum {
            OPEN,
            COMMITTED,
            SKIPPED
        } state;
        size_t span, bytes;
        uint8_t *record;
    } entries[MAX_RECORDS];
    uint64_t first, end, head_bytes, tail_bytes;
    size_t capacity;
} model;

static struct entry *entry_at(uint64_t serial) { return &model.entries[serial % MAX_RECORDS]; }

static void model_add(struct entry entry)
{
    *entry_at(model.end++) = entry;
    model.tail_bytes += entry.span;
}

static void reserve_and_compare(struct rng *rng)
{
    size_t bytes = rng_below(rng, rng_below(rng, 4) ? 20 : (uint32_t)model.capacity / 2), span = (bytes + 15) / 8 * 8;
    size_t to_end = model.capacity - model.tail_bytes % model.capacity, gap = to_end < span ? to_end : 0;
    bool fits = span <= model.capacity / 2 && model.tail_bytes + gap + span - model.head_bytes <= model.capacity;
    uint8_t *record = (rng_below(rng, 2) ? twill_records_reserve : twill_records_reserve_sp)(&producer, bytes);
    CHECK_EQ(record != NULL, fits);
    if (!fits)
        return;
    if (gap)
        model_add((struct entry){SKIPPED, gap, 0, NULL});
    CHECK(record == steps.memory + TWILL_RECORDS_BYTES(0) + model.tail_bytes % model.capacity + 8);
    for (size_t i = 0; i < bytes; i++)
        CHECK_EQ(record[i], 0);
    memset(record, 0xff, bytes);
    model_add((struct entry){OPEN, span, bytes, record});
}

static void end_some_reservation(struct rng *rng)
{
    for (uint64_t serial = model.first; serial < model.end; serial++) {
        struct entry *entry = entry_at(serial);
        if (entry->state != OPEN || rng_below(rng, 4) == 0)
            continue;
        entry->state = rng_below(rng, 5) ? COMMITTED : SKIPPED;
        entry->bytes = rng_below(rng, 2) ? entry->bytes : rng_below(rng, (uint32_t)entry->bytes + 1);
        fill_serials(entry->record, serial, 1, entry->bytes);
        if (entry->state == COMMITTED)
            twill_records_commit(&producer, entry->record, entry->bytes);
        else
            twill_records_discard(&producer, entry->record);
        return;
    }
}

static void peek_and_compare(struct rng *rng)
{
    while (model.first < model.end && entry_at(model.first)->state == SKIPPED)
        model.head_bytes += entry_at(model.first++)->span;
    struct entry *entry = entry_at(model.first);
    bool ready = model.first < model.end && entry->state == COMMITTED;
    size_t bytes = 1;
    CHECK(twill_records_peek(&consumer, &bytes) == (ready ? entry->record : NULL));
    CHECK_EQ(bytes, ready ? entry->bytes : 0);
    CHECK_EQ(twill_records_consumer_arm(&consumer, NULL), !ready);
    if (ready)
        check_serials(entry->record, model.first, 1, bytes);
    if (rng_below(rng, 8) == 0) { /* a successor sees the same record */
        CHECK_EQ(twill_records_consumer_attach(&consumer, steps.memory, steps.bytes), 0);
        return;
    }
    twill_records_release(&consumer);
    if (ready)
        model.head_bytes += entry_at(model.first++)->span;
}

Test(records, follows_a_plain_model_across_the_wrap)
{
    void (*const calls[])(struct rng *) = {reserve_and_compare, end_some_reservation, peek_and_compare};
    struct rng rng = {3};
    for (uint32_t capacity = 32; capacity <= 1024; capacity *= 2) {
        open_ring(capacity);
        model = (struct model){.capacity = capacity};
        for (int i = 0; i < 60000; i++) {
            calls[rng_below(&rng, COUNT_OF(calls))](&rng);
            CHECK_EQ(twill_records_used_bytes(&consumer), model.tail_bytes - model.head_bytes);
            CHECK_EQ(twill_records_room_bytes(&producer), capacity - (model.tail_bytes - model.head_bytes));
        }
        CHECK(model.head_bytes > 100 * capacity);
    }
}

Test(records, the_longest_record_fits_an_empty_ring_at_every_offset)
{
    uint8_t in[57], out[56];
    size_t bytes;
    fill_serials(in, 0, 1, sizeof in);
    for (int offset = 0; offset < 128; offset += 8) {
        open_ring(128);
        for (int i = 0; i < offset; i += 8)
            CHECK(twill_records_push(&producer, NULL, 0) && twill_records_pop(&consumer, NULL, 0, &bytes));
        CHECK(!twill_records_push(&producer, in, 57) && !twill_records_reserve(&producer, SIZE_MAX));
        CHECK(twill_records_push_sp(&producer, in, 56));
        CHECK(!twill_records_pop(&consumer, out, 55, &bytes) && bytes == 56);
        CHECK(twill_records_pop(&consumer, out, 56, &bytes) && bytes == 56 && memcmp(in, out, 56) == 0);
    }
}

Test(records, one_arm_gives_one_wake_up_on_a_word_that_has_changed)
{
    struct twill_records_wait wait;
    const uint32_t *word;
    open_ring(128);
    CHECK(!twill_records_should_wake_consumer(&producer, NULL));
    CHECK(twill_records_consumer_arm(&consumer, &wait) && *wait.word == wait.value);
    CHECK(twill_records_push(&producer, "a", 1) && twill_records_should_wake_consumer(&producer, &word));
    CHECK(word == wait.word && *word != wait.value);
    CHECK(!twill_records_consumer_arm(&consumer, &wait) && !twill_records_should_wake_consumer(&producer, NULL));
}

static void discard_more(void)
{
    steps.hook = NULL;
    for (void *record; (record = twill_records_reserve(&producer, 0));)
        twill_records_discard(&producer, record);
    steps.hook = discard_more;
}

Test(records, endless_discards_do_not_trap_the_consumer)
{
    size_t bytes;
    open_ring(128);
    discard_more();
    CHECK(!twill_records_peek(&consumer, &bytes) && !twill_records_consumer_arm(&consumer, NULL));
    CHECK_EQ(twill_records_consumer_error(&consumer), 0);
}

Test(records, impossible_headers_and_counters_are_reported)
{
    const struct twill_records_header_ bad[] = {{9, 0}, {2, 9}, {1, 1}, {UINT32_MAX, 0}, {2, UINT32_MAX - 1}};
    size_t bytes;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        open_ring(128);
        consumer.view_.ring[0] = bad[i];
        CHECK(!twill_records_peek(&consumer, &bytes) && !twill_records_consumer_arm(&consumer, NULL));
        CHECK_EQ(twill_records_consumer_error(&consumer), TWILL_RECORDS_ERR_CORRUPT);
    }
    open_ring(128);
    producer.view_.shared->head += 8; /* ahead of the tail, so that reservations would overlap */
    producer.view_.shared->head_seen += 8;
    CHECK(!twill_records_reserve(&producer, 8));
    CHECK_EQ(twill_records_producer_error(&producer), TWILL_RECORDS_ERR_CORRUPT);
}

Test(records, rewritten_shared_bytes_never_lead_outside)
{
    unsigned reported = 0, moved = 0;
    for (int round = 0; round < 4000; round++) {
        open_ring(128);
        steps.hook = scribble;
        for (int i = 0; i < 100; i++) {
            uint8_t message[56] = {0};
            size_t bytes = rng_below(&scribbler, sizeof message + 1);
            uint32_t choice = rng_below(&scribbler, 40);
            if (choice == 0)
                twill_records_consumer_attach(&consumer, steps.memory, steps.bytes);
            else if (choice == 1)
                twill_records_producer_attach(&producer, steps.memory, steps.bytes);
            else if (choice == 2 && twill_records_consumer_arm(&consumer, NULL))
                twill_records_should_wake_consumer(&producer, NULL);
            else if (choice % 2)
                (choice % 3 ? twill_records_push : twill_records_push_sp)(&producer, message, bytes);
            else
                moved += twill_records_pop(&consumer, message, sizeof message, &bytes);
        }
        reported += twill_records_consumer_error(&consumer) == TWILL_RECORDS_ERR_CORRUPT;
    }
    CHECK(reported > 400 && moved > 20000);
}
