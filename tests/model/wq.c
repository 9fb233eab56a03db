/* A queue pair under the C11 memory model: work goes out on wq.h, and its blocks come back by completions on cq.h.
 * Entries of one and two blocks go through a ring of three, so one of them crosses its end. */
#include "device.h"

enum {
    CAPACITY = 3,
    ENTRIES = 3
};

struct completion {
    uint32_t index, owner;
};
TWILL_CQ_DEFINE(completions, struct completion)

static struct twill_wq_config config = {.capacity = CAPACITY,
                                        .element_bytes = 8,
                                        .length_unit_bytes = 8,
                                        .max_entry_bytes = 16,
                                        .signal_mask = 1,
                                        .signal_offset = 1,
                                        .signal_interval_blocks = ~0u};
static const struct twill_cq_config cq_config = {
    .capacity = ENTRIES, .element_bytes = sizeof(struct completion), .owner_offset = 4, .owner_mask = 1};

static uint64_t memory[64], cq_memory[64];
static struct twill_wq_request requests[CAPACITY + 1];
static struct twill_wq_producer driver;
static struct twill_wq_consumer device;
static struct twill_cq_producer device_completions;
static struct twill_cq_consumer driver_completions;

static void setup(enum twill_wq_protocol protocol)
{
    config.protocol = protocol;
    twill_wq_init(memory, sizeof memory, config);
    twill_wq_producer_attach(&driver, memory, sizeof memory, config, requests, CAPACITY + 1);
    twill_wq_consumer_attach(&device, memory, sizeof memory, config);
    wq_start_at(&driver, &device, -1u);
    twill_cq_init(cq_memory, sizeof cq_memory, cq_config);
    twill_cq_producer_attach(&device_completions, cq_memory, sizeof cq_memory, cq_config);
    twill_cq_consumer_attach(&driver_completions, cq_memory, sizeof cq_memory, cq_config);
    model_share(memory, sizeof memory);
    model_share(cq_memory, sizeof cq_memory);
}

static void setup_native(void) { setup(TWILL_WQ_PROTOCOL_NATIVE); }
static void setup_nvme(void) { setup(TWILL_WQ_PROTOCOL_NVME); }
static void setup_mlx5(void) { setup(TWILL_WQ_PROTOCOL_MLX5); }

static uint32_t bytes_of(uint32_t number) { return number == 1 ? 8 : 16; }

static void ring_doorbell(void)
{
    if (twill_wq_publish(&driver))
        model_wake();
}

/* It asks for no completion, so only the queue's own request lets the third entry in. */
static void drive(void)
{
    for (uint32_t number = 0; number < ENTRIES; number++) {
        uint32_t entry[4] = {0, number + 1, number + 1, number + 1};
        while (!twill_wq_push(&driver, entry, bytes_of(number), number, TWILL_WQ_UNSIGNALLED)) {
            struct completion completion;
            if (completions_pop(&driver_completions, &completion))
                MODEL_ASSERT(twill_wq_retire(&driver, completion.index, NULL));
            else
                model_yield();
        }
        ring_doorbell();
    }
}

static void serve(bool sleeps)
{
    for (uint32_t number = 0; number < ENTRIES; number++) {
        uint32_t entry[4];
        struct twill_wq_work work;
        while (!twill_wq_pop(&device, entry, sizeof entry, &work)) {
            MODEL_ASSERT(!twill_wq_consumer_error(&device));
            if (!sleeps)
                model_yield();
            else if (twill_wq_arm(&device))
                model_sleep();
        }
        MODEL_ASSERT(work.bytes == bytes_of(number) && entry[1] == number + 1 &&
                     entry[work.bytes / 4 - 1] == number + 1);
        if (work.signalled)
            MODEL_ASSERT(completions_push(&device_completions, &(struct completion){work.index, 0}));
    }
}

static void polling_device(unsigned index) { index == 0 ? drive() : serve(false); }
static void sleeping_device(unsigned index) { index == 0 ? drive() : serve(true); }

/* A ring of two counts. The consumer stops polling as the kernel does: it sets the flag, fences, and looks again. */
static struct {
    uint64_t blocks[2];
    uint32_t tail, head, flags;
} counted;

static void setup_counted(void)
{
    struct twill_wq_counted_memory ring = {counted.blocks, sizeof counted.blocks, &counted.tail, &counted.head, NULL};
    counted.tail = counted.head = -1u;
    counted.flags = 0;
    MODEL_ASSERT(!twill_wq_consumer_join(&device, ring, twill_wq_config_xdp_addresses(2)));
    ring.wakeup_flags = &counted.flags;
    MODEL_ASSERT(!twill_wq_producer_join(&driver, ring, twill_wq_config_xdp_addresses(2)));
    model_share(&counted, sizeof counted);
}

static void counted_ends(unsigned index)
{
    for (uint64_t number = 1; index == 0 && number <= 4; number++) {
        while (!twill_wq_push(&driver, &number, 8, 0, TWILL_WQ_SIGNALLED))
            model_yield();
        ring_doorbell();
    }
    for (uint64_t number = 1, entry = 0; index == 1 && number <= 4; number++) {
        while (!twill_wq_pop_burst(&device, &entry, 1)) {
            uint32_t waiting;
            TWILL_STORE_RELAXED(&counted.flags, 1);
            TWILL_FENCE();
            if (!twill_wq_peek(&device, 1, &waiting))
                model_sleep();
            TWILL_STORE_RELAXED(&counted.flags, 0);
        }
        MODEL_ASSERT(entry == number);
    }
}

static void setup_blank(void)
{
    __builtin_memset(memory, 0, sizeof memory);
    model_share(memory, sizeof memory);
}

static void attach_during_init(unsigned index)
{
    if (index == 0) {
        twill_wq_init(memory, sizeof memory, config);
        return;
    }
    enum twill_wq_error error = twill_wq_consumer_attach(&device, memory, sizeof memory, config);
    MODEL_ASSERT(error == TWILL_WQ_OK || error == TWILL_WQ_ERR_MAGIC);
}

int main(void)
{
    static const struct model_scenario scenarios[] = {
        {"a device that polls", 2, setup_native, polling_device, NULL, 10000, 2},
        {"a device that sleeps", 2, setup_native, sleeping_device, NULL, 10000, 2},
        {"it sleeps, with NVMe's indices", 2, setup_nvme, sleeping_device, NULL, 10000, 1},
        {"it sleeps, with mlx5's indices", 2, setup_mlx5, sleeping_device, NULL, 10000, 1},
        {"a ring of two counts", 2, setup_counted, counted_ends, NULL, 10000, 1},
        {"attach during init", 2, setup_blank, attach_during_init, NULL, 1000, 2},
    };
    return model_check("include/twill/queue/wq.h", device_orderings, scenarios, sizeof scenarios / sizeof *scenarios);
}
