/* Writes BLOCK_COUNT blocks through queues of QUEUE_DEPTH and reads them back: the first half with doorbell registers,
 * the second with shadow doorbells and an event index. */
#include "common/virt/machine.h"
#include "nvme.h"

enum {
    QEMU_NVME_ID = 0x00101b36,
    IN_FLIGHT = QUEUE_DEPTH - 1,
    BATCH = 3,
    IDLE = -1
};

static struct nvme_controller nvme;
static struct nvme_queue_pair pairs[2];

/* Commands complete in any order, so each has an id, which names its buffer. */
static _Alignas(MACHINE_BLOCK_BYTES) char buffers[IN_FLIGHT][MACHINE_BLOCK_BYTES];
static int32_t block_of_id[IN_FLIGHT];
static uint16_t idle_ids[IN_FLIGHT];
static uint32_t idle_count;

static bool submit(struct nvme_queue_pair *pair, uint8_t opcode, uint32_t block)
{
    if (idle_count == 0)
        return false;
    uint16_t id = idle_ids[idle_count - 1];
    machine_fill_block(buffers[id], opcode == NVME_WRITE ? block : ~0u / 8); /* a read must replace this */
    struct nvme_command command = {
        .opcode = opcode, .command_id = id, .namespace_id = 1, .pages = {(uintptr_t)buffers[id]}, .dword10 = block};
    if (!nvme_submit(pair, &command))
        return false;
    block_of_id[id] = (int32_t)block;
    idle_count--;
    return true;
}

static void finish(uint16_t id)
{
    if (id >= IN_FLIGHT || block_of_id[id] == IDLE)
        machine_fail("a completion names command %u, which is not in flight\n", id);
    machine_check_block(buffers[id], (uint32_t)block_of_id[id]);
    block_of_id[id] = IDLE;
    idle_ids[idle_count++] = id;
}

static void transfer(struct nvme_queue_pair *pair, uint8_t opcode, uint32_t block, uint32_t end)
{
    while (block < end || idle_count < IN_FLIGHT) {
        for (int batched = 0; batched < BATCH && block < end && submit(pair, opcode, block); batched++)
            block++;
        nvme_ring(pair);
        struct nvme_completion completions[8];
        uint32_t count = nvme_poll(pair, completions, 8);
        for (uint32_t i = 0; i < count; i++)
            finish(completions[i].command_id);
    }
}

static void write_and_read_back(uint32_t id, uint32_t first, uint32_t end)
{
    struct nvme_queue_pair *pair = &pairs[id - 1];
    nvme_create_queue_pair(&nvme, pair, id, QUEUE_DEPTH);
    transfer(pair, NVME_WRITE, first, end);
    transfer(pair, NVME_READ, first, end);
    const struct twill_wq_producer_counters *counters = &pair->sq.counters;
    machine_print("queue pair %u, %s: %u blocks written and read back in %u laps; %u doorbells rung, %u spared\n",
                  (unsigned)id, nvme.uses_shadow_doorbells ? "shadow doorbells" : "doorbell registers",
                  (unsigned)(end - first), (unsigned)counters->entries / QUEUE_DEPTH, (unsigned)counters->doorbells,
                  (unsigned)counters->suppressed_doorbells);
}

void machine_main(void)
{
    for (; idle_count < IN_FLIGHT; idle_count++) {
        idle_ids[idle_count] = (uint16_t)idle_count;
        block_of_id[idle_count] = IDLE;
    }
    nvme_start(&nvme, machine_map_pci(QEMU_NVME_ID));
    machine_print("%s, queues of depth %u\n", nvme.model, QUEUE_DEPTH);
    write_and_read_back(1, 0, BLOCK_COUNT / 2);
    if (!nvme_use_shadow_doorbells(&nvme))
        machine_print("this controller has no shadow doorbells\n");
    write_and_read_back(2, BLOCK_COUNT / 2, BLOCK_COUNT);
}
