/* broadcast.h with something happening between any two of its accesses to shared memory: the writer laps the reader, a
 * reader reads, the writer is killed, or the bytes are rewritten. */
#include <setjmp.h>
#include <stdint.h>
#include <string.h>

static uint32_t *checked_word(const uint32_t *word);
#define TWILL_LOAD_RELAXED(p) (*checked_word(p))
#define TWILL_LOAD_ACQUIRE(p) (*checked_word(p))
#define TWILL_STORE_RELAXED(p, v) ((void)(*checked_word(p) = (v)))
#define TWILL_STORE_RELEASE(p, v) ((void)(*checked_word(p) = (v)))
#define TWILL_BROADCAST_WIDE_COPY 0

#include "../support/check.h"
#include "broadcast_skip.h"

enum {
    CAPACITY = 4,
    BYTES = 14
};

static uint64_t memory[TWILL_BROADCAST_BYTES(CAPACITY, BYTES) / 8];
static struct twill_broadcast_writer writer;
static struct twill_broadcast_reader reader;
static struct rng rng;
static void (*before_access)(void);
static uint64_t delivered, losses;

static uint32_t *checked_word(const uint32_t *word)
{
    CHECK((uintptr_t)word - (uintptr_t)memory < sizeof memory);
    void (*hook)(void) = before_access;
    before_access = NULL;
    if (hook)
        hook();
    before_access = hook;
    return (uint32_t *)word;
}

static void start(uint64_t seed)
{
    before_access = NULL;
    rng.state = seed;
    CHECK(!twill_broadcast_init(memory, sizeof memory, (struct twill_broadcast_config){CAPACITY, BYTES}));
    CHECK(!twill_broadcast_writer_attach(&writer, memory, sizeof memory, BYTES));
    broadcast_skip_to(&writer, (1ull << 32) - 5 - seed % 20);
    CHECK(!twill_broadcast_reader_attach(&reader, memory, sizeof memory, BYTES));
}

static void write_one(void)
{
    unsigned char message[BYTES];
    numbered_fill(message, BYTES, (uint32_t)writer.end_.number, 1);
    CHECK(twill_broadcast_push(&writer, message));
}

/* A message is whole and is the one that the position names; a refusal leaves the buffer alone. */
static void read_one(void)
{
    unsigned char message[BYTES] = {0};
    uint64_t before = twill_broadcast_position(&reader), lost = 0;
    bool wants_latest = rng_below(&rng, 8) == 0;
    bool got = wants_latest ? twill_broadcast_latest(&reader, message) : twill_broadcast_pop(&reader, message, &lost);
    uint64_t after = twill_broadcast_position(&reader);
    CHECK(!twill_broadcast_reader_error(&reader) &&
          (wants_latest ? got && after >= before : after == before + lost + got));
    CHECK(got ? numbered_are(message, BYTES, (uint32_t)after - 1, 1) : !memcmp(message, (char[BYTES]){0}, BYTES));
    delivered += got;
    losses += lost != 0;
}

static void write_sometimes(void)
{
    if (rng_below(&rng, 200) == 0) /* exactly so far that the stamps repeat */
        broadcast_skip_to(&writer, writer.end_.number + (1ull << (31 + rng_below(&rng, 3))));
    else if (rng_below(&rng, 8) == 0)
        for (uint32_t count = rng_below(&rng, 2 * CAPACITY); count > 0; count--)
            write_one();
}

Test(broadcast_steps, a_reader_lapped_at_any_access_gets_whole_messages_and_exact_losses)
{
    for (uint64_t seed = 0; seed < 500; seed++) {
        start(seed);
        before_access = write_sometimes;
        for (int i = 0; i < 100; i++) {
            read_one();
            uint64_t least = writer.end_.number - twill_broadcast_position(&reader);
            uint64_t count = twill_broadcast_count(&reader);
            CHECK(count >= least && count <= writer.end_.number - twill_broadcast_position(&reader));
        }
    }
    CHECK(delivered > 20000 && losses > 2000);
}

static unsigned accesses_left;

static void leap_when_due(void)
{
    if (accesses_left-- == 0)
        broadcast_skip_to(&writer, writer.end_.number + (1ull << 33) + 1);
}

Test(broadcast_steps, a_reader_that_stalls_at_any_access_of_its_attach_joins_before_or_after)
{
    for (unsigned due = 0; due < 10; due++) {
        start(0);
        uint64_t before = writer.end_.number;
        accesses_left = due;
        before_access = leap_when_due;
        CHECK(!twill_broadcast_reader_attach(&reader, memory, sizeof memory, BYTES));
        CHECK(twill_broadcast_position(&reader) == before || twill_broadcast_position(&reader) == writer.end_.number);
    }
}

static jmp_buf killed;

static void read_or_kill(void)
{
    if (rng_below(&rng, 12) == 0)
        read_one();
    if (rng_below(&rng, 20) == 0)
        longjmp(killed, 1);
}

Test(broadcast_steps, a_writer_killed_at_any_access_is_succeeded_and_no_number_is_used_twice)
{
    static unsigned deaths, pushes;
    static uint64_t seed;
    for (; seed < 500; seed++) {
        start(seed);
        pushes = 0;
        if (setjmp(killed)) {
            deaths++;
            before_access = read_or_kill;
            CHECK(!twill_broadcast_writer_attach(&writer, memory, sizeof memory, BYTES));
            CHECK(writer.end_.number >= twill_broadcast_position(&reader));
        }
        before_access = read_or_kill;
        for (; pushes < 50; pushes++)
            write_one();
    }
    CHECK(deaths > 2000 && delivered > 10000 && losses > 500);
}

static void scribble(void)
{
    if (rng_below(&rng, 10) != 0)
        return;
    uint32_t choice = rng_below(&rng, 8), *words = (uint32_t *)(void *)memory;
    uint32_t *word = &words[choice == 0 ? 4 : choice < 3 ? 32 : 64 + rng_below(&rng, CAPACITY * 6)];
    *word = rng_below(&rng, 4) ? *word + rng_below(&rng, 21) - 10 : rng_next32(&rng);
}

Test(broadcast_steps, rewritten_bytes_never_lead_outside_the_ring_and_a_fault_stays)
{
    unsigned faults = 0;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        start(seed);
        before_access = scribble;
        for (int i = 0; i < 30; i++) {
            unsigned char message[BYTES];
            bool had_failed = twill_broadcast_reader_error(&reader);
            write_one();
            if (i % 10 == 9)
                CHECK(twill_broadcast_rewind(&reader, 9) <= CAPACITY);
            bool got = i % 5 ? twill_broadcast_pop(&reader, message, NULL) : twill_broadcast_latest(&reader, message);
            CHECK(!had_failed || (!got && twill_broadcast_reader_error(&reader) == TWILL_BROADCAST_ERR_CORRUPT));
            delivered += got;
        }
        faults += twill_broadcast_reader_error(&reader) != 0;
    }
    CHECK(faults > 200 && delivered > 10000);
}
