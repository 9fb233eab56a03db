/* How a driver talks to a device: a work queue one way, and a completion queue back. Crossing the bus is what costs, so
 * the driver rings once for a batch, asks for few completions, and finds them by an owner bit in its own memory. */
#include <twill/queue/cq.h>
#include <twill/queue/wq.h>

#include "common/cli.h"

enum {
    REQUESTS = 1024,
    DEPTH = 64,
    ENTRY_BYTES = 64,
    CQ_SLOTS = 4
};

struct habits {
    const char *name;
    unsigned batch, signal_every;
    bool device_sleeps;
};

/* Returns how many completions the device wrote. Here each goes straight to the driver. */
static unsigned run_device(struct twill_wq_consumer *device, struct twill_wq_producer *driver, bool sleeps)
{
    uint8_t entry[ENTRY_BYTES];
    struct twill_wq_work work;
    unsigned completions = 0;
    while (twill_wq_pop(device, entry, sizeof entry, &work))
        if (work.signalled)
            completions += twill_wq_retire(driver, work.index, NULL); /* frees all before it too */
    if (sleeps)
        twill_wq_arm(device); /* "ring for the next one" */
    return completions;
}

static void count_crossings(struct habits habits)
{
    static uint64_t memory[TWILL_WQ_BYTES(DEPTH, ENTRY_BYTES) / 8];
    struct twill_wq_config config = twill_wq_config_mlx5_send(DEPTH, ENTRY_BYTES);
    struct twill_wq_request requests[DEPTH];
    struct twill_wq_producer driver;
    struct twill_wq_consumer device;
    if (twill_wq_init(memory, sizeof memory, config) ||
        twill_wq_producer_attach(&driver, memory, sizeof memory, config, requests, DEPTH) ||
        twill_wq_consumer_attach(&device, memory, sizeof memory, config))
        cli_fail("cannot set the work queue up");

    const uint8_t entry[ENTRY_BYTES] = {0};
    unsigned doorbells = 0, completions = 0;
    for (unsigned id = 1; id <= REQUESTS; id++) {
        enum twill_wq_signal signal = id % habits.signal_every ? TWILL_WQ_UNSIGNALLED : TWILL_WQ_SIGNALLED;
        if (!twill_wq_push(&driver, entry, sizeof entry, id, signal))
            cli_fail("the work queue is full");
        if (id % habits.batch == 0) {
            doorbells += twill_wq_publish(&driver); /* true: write the device's register */
            completions += run_device(&device, &driver, habits.device_sleeps);
        }
    }
    printf("%-28s %9u %12u\n", habits.name, doorbells, completions);
}

struct completion {
    char letter;
    uint8_t unused[2], owner;
};
TWILL_CQ_DEFINE(letters, struct completion)

static void watch_owner_bit(void)
{
    const struct twill_cq_config config = {
        .capacity = CQ_SLOTS, .element_bytes = sizeof(struct completion), .owner_mask = 1 << 24, .first_owner = 1};
    _Alignas(8) struct completion slots[CQ_SLOTS];
    uint32_t record[2] = {0};
    struct twill_cq_producer device;
    struct twill_cq_consumer driver;
    if (twill_cq_clear(slots, sizeof slots, config) ||
        twill_cq_producer_adopt(&device, slots, sizeof slots, record, config) ||
        twill_cq_consumer_adopt(&driver, slots, sizeof slots, record, config))
        cli_fail("cannot set the completion queue up");

    puts("\ndevice writes   slots, with owner bits   driver finds");
    char next = 'a';
    for (int round = 0; round < 3; round++) {
        printf("%c %c %c           ", next, next + 1, next + 2);
        for (int i = 0; i < 3; i++)
            letters_push(&device, &(struct completion){.letter = next++});
        for (int i = 0; i < CQ_SLOTS; i++)
            printf("%c:%d   ", slots[i].letter ? slots[i].letter : '.', slots[i].owner);
        for (struct completion found; letters_pop(&driver, &found);)
            printf(" %c", found.letter);
        putchar('\n');
    }
    puts("\nA new entry has bit 1 on the first lap, 0 on the second, and so on. The driver stops at the other value.");
}

int main(int argc, char **argv)
{
    cli_start("doorbells",
              "usage: examples/run doorbells\n\nCounts doorbells and completions, and then shows the owner bit.\n",
              argc, argv);
    while (cli_more())
        cli_operand(NULL);

    printf("%d requests %14s %9s %12s\n", REQUESTS, "", "doorbells", "completions");
    count_crossings((struct habits){"one at a time", 1, 1, true});
    count_crossings((struct habits){"in batches of 16", 16, 1, true});
    count_crossings((struct habits){"and one signal a batch", 16, 16, true});
    count_crossings((struct habits){"and a device that polls", 16, 16, false});
    puts("\nEach doorbell and each completion is a write across the bus. The work done is the same in every row.");
    watch_owner_bit();
    return cli_finish(0);
}
