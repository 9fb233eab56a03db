/* broadcast.h under the C11 memory model: two-word messages in a ring of two, which the writer laps, across an epoch.
 */
#include "model.h"

#define TWILL_FENCE_ACQUIRE() model_fence(MODEL_ACQUIRE, MODEL_HERE)
#define TWILL_FENCE_RELEASE() model_fence(MODEL_RELEASE, MODEL_HERE)
#define TWILL_BROADCAST_WIDE_COPY 0
#include "../queue/broadcast_skip.h"

enum {
    BYTES = 8,
    MESSAGES = 4
};
static const uint64_t first = (1ull << 32) - 2;
static const struct twill_broadcast_config config = {2, BYTES};
static uint64_t memory[TWILL_BROADCAST_BYTES(2, BYTES) / 8];
static struct twill_broadcast_writer writer;
static struct twill_broadcast_reader readers[MODEL_MAX_THREADS];

static void attach(unsigned index)
{
    MODEL_ASSERT(!twill_broadcast_reader_attach(&readers[index], memory, sizeof memory, BYTES));
}

static void setup(void)
{
    MODEL_ASSERT(!twill_broadcast_init(memory, sizeof memory, config));
    MODEL_ASSERT(!twill_broadcast_writer_attach(&writer, memory, sizeof memory, BYTES));
    broadcast_skip_to(&writer, first);
    attach(1);
    attach(2);
    model_share(memory, sizeof memory);
}

static void write_all(void)
{
    for (uint32_t i = 0; i < MESSAGES; i++) {
        unsigned char message[BYTES];
        numbered_fill(message, BYTES, (uint32_t)first + i, 1);
        twill_broadcast_push(&writer, message);
    }
}

static bool read_one(struct twill_broadcast_reader *reader, bool wants_latest)
{
    unsigned char message[BYTES];
    uint64_t before = twill_broadcast_position(reader), lost = 0;
    bool got = wants_latest ? twill_broadcast_latest(reader, message) : twill_broadcast_pop(reader, message, &lost);
    uint64_t after = twill_broadcast_position(reader);
    MODEL_ASSERT(!twill_broadcast_reader_error(reader) && after <= first + MESSAGES);
    MODEL_ASSERT(wants_latest ? got && after >= before : after == before + lost + got);
    MODEL_ASSERT(!got || numbered_are(message, BYTES, (uint32_t)after - 1, 1));
    return got;
}

static void follow(unsigned index)
{
    if (index == 0)
        write_all();
    for (int i = 0; index != 0 && i < 3; i++)
        read_one(&readers[index], index == 2 && i != 1);
}

static void join_late(unsigned index)
{
    if (index == 0) {
        write_all();
        return;
    }
    attach(1);
    uint64_t position = twill_broadcast_position(&readers[1]);
    MODEL_ASSERT(position >= first && position <= first + MESSAGES);
    MODEL_ASSERT(twill_broadcast_rewind(&readers[1], 1) == 1 && read_one(&readers[1], false));
}

static void all_read_the_last(void)
{
    while (read_one(&readers[1], false))
        continue;
    MODEL_ASSERT(twill_broadcast_position(&readers[1]) == first + MESSAGES);
}

static void setup_blank(void)
{
    __builtin_memset(memory, 0, sizeof memory);
    model_share(memory, sizeof memory);
}

static void attach_during_init(unsigned index)
{
    if (index == 0) {
        twill_broadcast_init(memory, sizeof memory, config);
        return;
    }
    enum twill_broadcast_error error = twill_broadcast_reader_attach(&readers[1], memory, sizeof memory, BYTES);
    MODEL_ASSERT(error == TWILL_BROADCAST_OK || error == TWILL_BROADCAST_ERR_MAGIC);
}

int main(void)
{
    static const char *const half_fences[] = {"TWILL_FENCE_ACQUIRE", "TWILL_FENCE_RELEASE", NULL};
    static const struct model_scenario scenarios[] = {
        {"one reader", 2, setup, follow, all_read_the_last, 20000, 1},
        {"one that pops and one that takes the latest", 3, setup, follow, all_read_the_last, 20000, 0},
        {"a late joiner", 2, setup, join_late, all_read_the_last, 20000, 1},
        {"attach during init", 2, setup_blank, attach_during_init, NULL, 1000, 2},
    };
    return model_check("include/twill/queue/broadcast.h", half_fences, scenarios, sizeof scenarios / sizeof *scenarios);
}
