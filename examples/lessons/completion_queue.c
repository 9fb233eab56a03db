/* Lesson: a completion queue with arming and moderation, in simulated time.
 *
 * Arming decides whether the driver wants an interrupt; moderation decides when it gets one. The device needs both to
 * say yes. The table shows the trade: a fixed delay spares interrupts under load and slows a lone request, while an
 * adaptive one tells the two apart. */
#include <twill/queue/cq.h>
#include <twill/queue/moderation.h>

#include <stdlib.h>

#include "common/cli.h"

enum {
    COMPLETIONS = 200000,
    CAPACITY = 512,
    INTERRUPT_NS = 2000 /* from the device's signal to the driver's handler */
};

TWILL_CQ_DEFINE(verbs, struct twill_cq_entry)

struct load {
    const char *name;
    uint64_t gap_ns;
    bool waits_for_reply; /* the gap starts when the driver has seen the previous completion */
};

struct machine {
    struct load load;
    struct twill_cq_producer device;
    struct twill_moderation moderation;
    struct twill_cq_consumer driver;
    uint64_t completion_ns, handler_ns; /* when each is next due */
    uint64_t handled, latency_sum_ns;
};

static void device_may_interrupt(struct machine *machine, uint64_t now_ns)
{
    if (twill_cq_should_notify(&machine->device))
        machine->handler_ns = now_ns + INTERRUPT_NS;
}

static void device_complete(struct machine *machine, uint64_t now_ns)
{
    if (!verbs_push(&machine->device, &(struct twill_cq_entry){.work_id = now_ns, .bytes = 4096}))
        cli_fail("the completion queue overflowed");
    if (twill_moderation_on_completions(&machine->moderation, now_ns, 1, 4096))
        device_may_interrupt(machine, now_ns);
    machine->completion_ns = machine->load.waits_for_reply ? TWILL_NEVER_NS : now_ns + machine->load.gap_ns;
}

/* Acknowledge, drain, arm. The arm looks once more, and sends the handler round again if an entry slipped in. */
static void driver_handle_interrupt(struct machine *machine, uint64_t now_ns)
{
    twill_cq_on_event(&machine->driver);
    do {
        struct twill_cq_entry entries[32];
        uint32_t count;
        while ((count = verbs_pop_burst(&machine->driver, entries, 32)) > 0) {
            for (uint32_t i = 0; i < count; i++)
                machine->latency_sum_ns += now_ns - entries[i].work_id;
            machine->handled += count;
        }
    } while (!twill_cq_arm(&machine->driver, TWILL_CQ_ARM_ANY) && !twill_cq_consumer_error(&machine->driver));

    twill_moderation_on_drained(&machine->moderation); /* the device sees the doorbell catch up */
    machine->handler_ns = TWILL_NEVER_NS;
    if (machine->load.waits_for_reply)
        machine->completion_ns = now_ns + machine->load.gap_ns;
}

static uint64_t earlier(uint64_t a_ns, uint64_t b_ns) { return a_ns < b_ns ? a_ns : b_ns; }

static void simulate(struct load load, const char *policy, struct twill_moderation_config moderation)
{
    struct machine machine = {.load = load, .handler_ns = TWILL_NEVER_NS};
    struct twill_cq_config config = twill_cq_config_verbs(CAPACITY);
    size_t bytes = twill_cq_size(config);
    void *memory = cli_alloc(1, bytes);
    if (twill_cq_init(memory, bytes, config) || twill_cq_producer_attach(&machine.device, memory, bytes, config) ||
        twill_cq_consumer_attach(&machine.driver, memory, bytes, config) ||
        twill_moderation_init(&machine.moderation, moderation))
        cli_fail("cannot set the queue up");
    twill_cq_arm(&machine.driver, TWILL_CQ_ARM_ANY);

    uint64_t now_ns = 0;
    while (machine.handled < COMPLETIONS) {
        now_ns = earlier(earlier(machine.completion_ns, machine.handler_ns),
                         twill_moderation_deadline_ns(&machine.moderation));
        if (now_ns == machine.handler_ns)
            driver_handle_interrupt(&machine, now_ns);
        else if (now_ns == machine.completion_ns)
            device_complete(&machine, now_ns);
        else if (twill_moderation_on_timer(&machine.moderation, now_ns))
            device_may_interrupt(&machine, now_ns);
    }
    double handled = (double)machine.handled;
    printf("%-12s %-12s %14.0f %14.1f %12.1f\n", load.name, policy, handled / (double)now_ns * 1e9,
           handled / (double)machine.device.counters.events, (double)machine.latency_sum_ns / handled / 1000);
    free(memory);
}

int main(int argc, char **argv)
{
    cli_start("completion_queue",
              "usage: examples/run completion_queue\n\n"
              "Simulates a device and its driver under three loads and three kinds of interrupt moderation.\n",
              argc, argv);
    while (cli_more())
        cli_operand(NULL);

    static const struct load loads[] = {{"stream", 500, false}, {"trickle", 200000, false}, {"ping-pong", 3000, true}};
    printf("%-12s %-12s %14s %14s %12s\n", "load", "moderation", "completions/s", "per interrupt", "latency, us");
    for (size_t i = 0; i < sizeof loads / sizeof *loads; i++) {
        simulate(loads[i], "none", twill_moderation_config_fixed(1, 0));
        simulate(loads[i], "128-or-64us", twill_moderation_config_fixed(128, 64000));
        simulate(loads[i], "adaptive", twill_moderation_config_adaptive());
    }
    puts("\nA stream completes a request every 0.5 us, a trickle every 200; ping-pong waits for each before the next.\n"
         "More completions per interrupt spare the CPU. Latency is the mean wait until the driver sees a completion.\n"
         "A fixed delay helps the stream and hurts the other two. The adaptive one tells them apart.");
    return cli_finish(0);
}
