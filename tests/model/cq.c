/* cq.h under the C11 memory model, in each protocol, with a queue of two across the wrap of its positions. */
#include "device.h"

enum {
    CAPACITY = 2,
    SOLICITED = 2
};

struct entry {
    uint32_t number, inverse;
    uint8_t flags[4];
};
TWILL_CQ_DEFINE(entries, struct entry)

static struct twill_cq_config config;
static uint64_t memory[64];
static struct entry backlog[2];
static struct twill_cq_producer producer;
static struct twill_cq_consumer consumer;

static void configure(enum twill_cq_protocol protocol, enum twill_cq_overflow overflow)
{
    config = (struct twill_cq_config){.capacity = CAPACITY,
                                      .element_bytes = sizeof(struct entry),
                                      .owner_offset = 8,
                                      .owner_mask = 1,
                                      .solicited_mask = SOLICITED,
                                      .protocol = protocol,
                                      .overflow = overflow};
    config.invalid_mask = protocol == TWILL_CQ_PROTOCOL_MLX5 ? 0xf0 : 0;
}

static void lay_out_as_configured(void)
{
    twill_cq_init(memory, sizeof memory, config);
    twill_cq_producer_attach(&producer, memory, sizeof memory, config);
    twill_cq_consumer_attach(&consumer, memory, sizeof memory, config);
    twill_cq_set_backlog(&producer, backlog, sizeof backlog);
    cq_start_at(&producer, &consumer, -1u);
}

static void lay_out(enum twill_cq_protocol protocol, enum twill_cq_overflow overflow)
{
    configure(protocol, overflow);
    lay_out_as_configured();
}

#define SETUP(name, protocol, overflow) \
    static void name(void) \
    { \
        lay_out(TWILL_CQ_PROTOCOL_##protocol, TWILL_CQ_OVERFLOW_##overflow); \
        model_share(memory, sizeof memory); \
    }
SETUP(setup_native, NATIVE, REFUSE)
SETUP(setup_nvme, NVME, REFUSE)
SETUP(setup_mlx5, MLX5, REFUSE)
SETUP(setup_backlog, NATIVE, BACKLOG)
SETUP(setup_fatal, NATIVE, FATAL)

static void setup_done_bit(void)
{
    configure(TWILL_CQ_PROTOCOL_NATIVE, TWILL_CQ_OVERFLOW_REFUSE);
    config.first_owner = TWILL_CQ_DONE_BIT;
    lay_out_as_configured();
    model_share(memory, sizeof memory);
}

static bool push(uint32_t number, uint8_t flags)
{
    return entries_push(&producer, &(struct entry){number, ~number, {flags}});
}

static uint32_t poll(uint32_t number)
{
    struct entry polled[CAPACITY];
    uint32_t count = entries_pop_burst(&consumer, polled, CAPACITY);
    for (uint32_t i = 0; i < count; i++)
        MODEL_ASSERT(polled[i].number == number + i && polled[i].inverse == ~(number + i));
    return count;
}

static void all_taken(void) { MODEL_ASSERT(poll(0) == 0 && twill_cq_room(&producer) == CAPACITY); }

static void polled(unsigned index)
{
    for (uint32_t number = 0, moved; number < 2 * CAPACITY + 1; number += moved)
        if (!(moved = index == 0 ? push(number, 0) : poll(number)))
            model_yield();
    while (index == 0 && twill_cq_flush(&producer) != 0)
        model_yield();
}

static void notify(void)
{
    if (twill_cq_should_notify(&producer))
        model_wake();
}

static void sleep_if_empty(enum twill_cq_arm_mode mode)
{
    if (twill_cq_arm(&consumer, mode)) {
        model_sleep();
        twill_cq_on_event(&consumer);
    }
}

/* Only the last entry is solicited, so a consumer that waits for that also depends on the event at overflow. */
static void interrupted(unsigned index, enum twill_cq_arm_mode mode)
{
    for (uint32_t number = 0, moved; number < CAPACITY + 1; number += moved) {
        moved = index == 0 ? push(number, number == CAPACITY ? SOLICITED : 0) : poll(number);
        if (index == 0)
            notify();
        if (!moved)
            index == 0 ? model_yield() : sleep_if_empty(mode);
    }
}

static void armed_for_any(unsigned index) { interrupted(index, TWILL_CQ_ARM_ANY); }
static void armed_for_solicited(unsigned index) { interrupted(index, TWILL_CQ_ARM_SOLICITED); }

/* The consumer gets every entry that was accepted, and learns of the one that was not, even if it sleeps. */
static uint32_t accepted, received;

static void overrun(unsigned index)
{
    uint32_t number = 0;
    if (index == 0) {
        while (number < CAPACITY + 1 && push(number, 0))
            number++;
        accepted = number;
        notify();
        return;
    }
    while (number < CAPACITY + 1) {
        bool faulted = twill_cq_consumer_error(&consumer) != TWILL_CQ_OK;
        uint32_t count = poll(number);
        number += count;
        if (faulted)
            break;
        if (count == 0)
            sleep_if_empty(TWILL_CQ_ARM_ANY);
    }
    received = number;
}

static void none_lost(void) { MODEL_ASSERT(received == accepted); }

static void setup_blank(void)
{
    configure(TWILL_CQ_PROTOCOL_NATIVE, TWILL_CQ_OVERFLOW_REFUSE);
    __builtin_memset(memory, 0, sizeof memory);
    model_share(memory, sizeof memory);
}

static void attach_during_init(unsigned index)
{
    if (index == 0) {
        twill_cq_init(memory, sizeof memory, config);
        return;
    }
    enum twill_cq_error error = twill_cq_consumer_attach(&consumer, memory, sizeof memory, config);
    MODEL_ASSERT((error == TWILL_CQ_OK || error == TWILL_CQ_ERR_MAGIC) && poll(0) == 0);
}

int main(void)
{
    static const struct model_scenario scenarios[] = {
        {"polled", 2, setup_native, polled, all_taken, 10000, 2},
        {"a done bit", 2, setup_done_bit, polled, all_taken, 10000, 2},
        {"polled, NVMe's doorbell", 2, setup_nvme, polled, all_taken, 10000, 1},
        {"polled, mlx5's doorbell", 2, setup_mlx5, polled, all_taken, 10000, 1},
        {"polled, with a backlog", 2, setup_backlog, polled, all_taken, 10000, 1},
        {"armed for any entry", 2, setup_native, armed_for_any, all_taken, 10000, 2},
        {"armed for a solicited entry", 2, setup_native, armed_for_solicited, all_taken, 10000, 2},
        {"fatal overflow", 2, setup_fatal, overrun, none_lost, 10000, 2},
        {"attach during init", 2, setup_blank, attach_during_init, NULL, 1000, 2},
    };
    return model_check("include/twill/queue/cq.h", device_orderings, scenarios, sizeof scenarios / sizeof *scenarios);
}
