/* Writes BLOCK_COUNT blocks to a virtio-blk device through a queue of QUEUE_DEPTH, and reads them back. It takes
 * whichever form and features the device offers. Where it would sleep, it watches the interrupt's status register, so
 * a lost interrupt or kick hangs it. */
#include "../block.h"
#include "common/virt/machine.h"
#include "mmio.h"

enum {
    PARTS = 3,
    BATCH = 5
};

/* The work id of a chain is the index of its request. */
static struct request {
    struct block_header header;
    char data[BLOCK_SECTOR_BYTES];
    uint8_t table[PARTS * TWILL_VIRTQ_DESCRIPTOR_BYTES];
    uint8_t status;
} requests[QUEUE_DEPTH];
static uint32_t idle[QUEUE_DEPTH], idle_count;

static _Alignas(MMIO_PAGE_BYTES) char ring[TWILL_VIRTQ_LEGACY_BYTES(QUEUE_DEPTH, MMIO_PAGE_BYTES) + 128];
static struct twill_virtq_request chains[QUEUE_DEPTH];
static struct twill_virtq_config config;
static struct twill_virtq_driver driver;
static uint32_t *registers;
static unsigned indirect_chains, overtakers, interrupts;

static struct twill_virtq_buffer buffer_of(void *memory, uint32_t bytes)
{
    return (struct twill_virtq_buffer){(uintptr_t)memory, bytes, memory};
}

static bool submit(enum block_request type, uint32_t block)
{
    if (idle_count == 0)
        return false;
    uint32_t index = idle[idle_count - 1], readable = type == BLOCK_WRITE ? 2 : 1;
    struct request *request = &requests[index];
    request->header = (struct block_header){.type = type, .sector = block};
    request->status = BLOCK_UNSUPPORTED;
    machine_fill_block(request->data, type == BLOCK_WRITE ? block : ~0u / 8); /* a read must replace this */
    struct twill_virtq_buffer parts[PARTS] = {buffer_of(&request->header, sizeof request->header),
                                              buffer_of(request->data, sizeof request->data),
                                              buffer_of(&request->status, 1)};
    bool indirect = config.indirect && block % 2;
    if (indirect ? !twill_virtq_push_indirect(&driver, parts, readable, PARTS - readable, index,
                                              buffer_of(request->table, sizeof request->table))
                 : !twill_virtq_push(&driver, parts, readable, PARTS - readable, index))
        return false;
    indirect_chains += indirect;
    idle_count--;
    return true;
}

static void finish(struct twill_virtq_completion done)
{
    static uint64_t previous_sector;
    const struct request *request = &requests[done.work_id];
    if (request->status != BLOCK_OK)
        machine_fail("a request ended with status %u\n", request->status);
    if (done.bad_length || done.bytes != (request->header.type == BLOCK_READ ? BLOCK_SECTOR_BYTES + 1 : 1))
        machine_fail("the device says that it wrote %u bytes\n", (unsigned)done.bytes);
    machine_check_block(request->data, (uint32_t)request->header.sector);
    overtakers += request->header.sector != 0 && request->header.sector < previous_sector;
    previous_sector = request->header.sector;
    idle[idle_count++] = (uint32_t)done.work_id;
}

static void transfer(enum block_request type)
{
    for (uint32_t block = 0; block < BLOCK_COUNT || idle_count < QUEUE_DEPTH;) {
        uint32_t batched = 0;
        for (; batched < BATCH && block < BLOCK_COUNT && submit(type, block); batched++)
            block++;
        if (twill_virtq_driver_publish(&driver))
            mmio_notify(registers);
        if (batched == 0 && twill_virtq_driver_arm(&driver, 2)) {
            while (!mmio_take_interrupt(registers))
                continue;
            interrupts++;
        }
        twill_virtq_driver_disarm(&driver);
        for (struct twill_virtq_completion done; twill_virtq_poll(&driver, &done);)
            finish(done);
        if (twill_virtq_driver_error(&driver))
            machine_fail("the queue has latched fault %u\n", twill_virtq_driver_error(&driver));
    }
}

void machine_main(void)
{
    registers = machine_find_virtio(BLOCK_DEVICE_TYPE);
    uint64_t wanted = FEATURE_VERSION_1 | FEATURE_PACKED | FEATURE_EVENT_INDEX | FEATURE_INDIRECT | FEATURE_BLOCK_FLUSH;
    config = twill_virtq_config_negotiated(QUEUE_DEPTH, mmio_negotiate(registers, wanted));
    struct twill_virtq_memory memory = twill_virtq_memory_of(ring, sizeof ring, config);
    if (twill_virtq_driver_init(&driver, memory, config, chains, QUEUE_DEPTH))
        machine_fail("this form of queue cannot have a depth of %u\n", QUEUE_DEPTH);
    mmio_start(registers, config, memory);
    for (; idle_count < QUEUE_DEPTH; idle_count++)
        idle[idle_count] = idle_count;

    transfer(BLOCK_WRITE);
    transfer(BLOCK_READ);
    const char *form = config.legacy_align_bytes ? "legacy" : config.packed ? "packed" : "split";
    machine_print("%s queue of %u, %s event index: %u blocks written and read back\n", form, QUEUE_DEPTH,
                  config.event_index ? "with" : "without", BLOCK_COUNT);
    machine_print("  %u chains indirect, %u out of order; %u kicks, %u spared; %u interrupts awaited\n",
                  indirect_chains, overtakers, (unsigned)driver.counters.notifications,
                  (unsigned)driver.counters.suppressed_notifications, interrupts);
}
