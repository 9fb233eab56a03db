/* broadcast.h against a plain model, with the default copies. broadcast_steps_test.c interrupts its calls. */
#include <twill/queue/broadcast.h>

#include <string.h>

#include "numbered.h"
#include "stored_image.h"
#include "two_mappings.h"

#define REFUSED(name) TWILL_BROADCAST_##name
#include "refusals.h"

#include "broadcast_skip.h"

TWILL_BROADCAST_DEFINE(numbers, uint64_t)

static struct twill_broadcast_writer writer;
static struct twill_broadcast_reader reader;
static uint64_t memory[TWILL_BROADCAST_BYTES(4, 8) / 8 + 1];

static int init_ring(void *memory, size_t bytes)
{
    return twill_broadcast_init(memory, bytes, (struct twill_broadcast_config){4, 8});
}

static int attach_both(void *memory, size_t bytes)
{
    uint64_t number = 0;
    int error = numbers_writer_attach(&writer, memory, bytes);
    CHECK_EQ(numbers_reader_attach(&reader, memory, bytes), error);
    CHECK_EQ(twill_broadcast_reader_error(&reader), error);
    if (error) {
        CHECK(!numbers_push(&writer, &number) && !numbers_pop(&reader, &number, NULL));
        CHECK(!numbers_latest(&reader, &number) && !twill_broadcast_count(&reader));
        CHECK(!twill_broadcast_rewind(&reader, 1));
    }
    return error;
}

static const char *describe(int error) { return twill_broadcast_strerror(error); }

Test(broadcast, bad_set_ups_are_refused)
{
    check_refusals(memory, TWILL_BROADCAST_BYTES(4, 8));
    CHECK_EQ(twill_broadcast_reader_attach(&reader, memory, sizeof memory, 7), TWILL_BROADCAST_ERR_SIZE);
    const struct twill_broadcast_config bad[] = {{0, 4}, {1, 4}, {6, 4}, {1 << 25, 4}, {4, 0}};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_EQ(twill_broadcast_init(memory, sizeof memory, bad[i]), TWILL_BROADCAST_ERR_CONFIG);
}

struct follower {
    struct twill_broadcast_reader handle;
    uint64_t next;
};

static void read_somehow(struct follower *follower, struct twill_broadcast_config config, uint64_t written,
                         struct rng *rng)
{
    unsigned char message[82];
    memset(message, 0x5a, sizeof message);
    uint64_t kept = written < config.capacity ? written : config.capacity, oldest = written - kept, lost = 99;
    uint32_t choice = rng_below(rng, 12), history = rng_below(rng, 2 * config.capacity);
    bool got = false;
    if (choice == 0) {
        CHECK_EQ(twill_broadcast_rewind(&follower->handle, history), history < kept ? history : kept);
        follower->next = history < kept ? written - history : oldest;
    } else if (choice == 1) {
        CHECK_EQ(got = twill_broadcast_latest(&follower->handle, message + 1), written > 0);
        follower->next = written;
    } else {
        CHECK_EQ(got = twill_broadcast_pop(&follower->handle, message + 1, &lost), follower->next < written);
        CHECK_EQ(lost, follower->next < oldest ? oldest - follower->next : 0);
        follower->next += lost + got;
    }
    CHECK(got ? numbered_are(message + 1, config.element_bytes, (uint32_t)follower->next - 1, 1) : message[1] == 0x5a);
    CHECK(message[0] == 0x5a && message[1 + config.element_bytes] == 0x5a);
    CHECK(twill_broadcast_position(&follower->handle) == follower->next);
    CHECK_EQ(twill_broadcast_count(&follower->handle), written - follower->next);
}

Test(broadcast, readers_of_a_read_only_mapping_follow_a_plain_model_across_each_wrap)
{
    const uint64_t starts[] = {0, (1 << 28) - 50, (1u << 31) - 50, (1ull << 32) - 50, (1ull << 45) - 50};
    struct rng rng = {1};
    for (uint32_t bytes = 1; bytes <= 80; bytes++) {
        struct twill_broadcast_config config = {2u << bytes % 3, bytes};
        size_t size = twill_broadcast_size(config);
        CHECK_EQ(size, TWILL_BROADCAST_BYTES(config.capacity, bytes));
        struct two_mappings mappings = map_twice(size);
        memset(mappings.here, 0xa5, size);
        CHECK(!mprotect(mappings.there, size, PROT_READ) && !twill_broadcast_init(mappings.here, size, config));
        CHECK(!twill_broadcast_writer_attach(&writer, mappings.here, size, bytes));
        uint64_t written = starts[bytes % COUNT_OF(starts)];
        if (written)
            broadcast_skip_to(&writer, written);
        struct follower followers[3];
        for (uint32_t step = 0; step < 3000; step++) {
            struct follower *follower = &followers[step < 3 ? step : rng_below(&rng, 3)];
            if (step < 3 || rng_below(&rng, 100) == 0) {
                CHECK(!twill_broadcast_reader_attach(&follower->handle, mappings.there, size, bytes));
                follower->next = written;
            } else if (rng_below(&rng, 4) == 0) {
                unsigned char message[80];
                numbered_fill(message, bytes, (uint32_t)written++, 1);
                CHECK(twill_broadcast_push(&writer, message));
            } else {
                read_somehow(follower, config, written, &rng);
            }
        }
        unmap_both(mappings, size);
    }
}

Test(broadcast, a_reader_that_idles_until_the_stamps_repeat_learns_the_exact_loss)
{
    for (int shift = 28; shift <= 40; shift++) {
        for (int offset = -6; offset <= 6; offset++) {
            uint64_t written = (1ull << shift) + (uint64_t)offset, message, lost;
            CHECK(!init_ring(memory, sizeof memory) && !attach_both(memory, sizeof memory));
            broadcast_skip_to(&writer, written);
            CHECK(numbers_pop(&reader, &message, &lost) && lost == written - 4);
            CHECK(numbered_are(&message, 8, (uint32_t)lost, 1) && twill_broadcast_count(&reader) == 3);
        }
    }
}

Test(broadcast, a_stored_ring_is_still_written_and_read)
{
    uint64_t message, lost;
    CHECK(!init_ring(memory, sizeof memory) && !attach_both(memory, sizeof memory));
    broadcast_skip_to(&writer, (5ull << 32) + 2);
    check_and_load_image("broadcast.bin", memory, TWILL_BROADCAST_BYTES(4, 8));
    CHECK(!attach_both(memory, sizeof memory) && twill_broadcast_rewind(&reader, 9) == 4);
    CHECK(twill_broadcast_position(&reader) == (5ull << 32) - 2);
    CHECK(numbers_pop(&reader, &message, &lost) && lost == 0 && numbered_are(&message, 8, -2u, 1));
}
