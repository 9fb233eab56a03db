#include "nvme.h"

#include "common/virt/machine.h"

TWILL_CQ_DEFINE(completions, struct nvme_completion)

/* Registers, as indices of 32-bit words. */
enum {
    CAPABILITIES_HIGH = 0x04 / 4,
    CONFIGURATION = 0x14 / 4,
    STATUS = 0x1c / 4,
    ADMIN_DEPTHS = 0x24 / 4,
    ADMIN_SQ = 0x28 / 4,
    ADMIN_CQ = 0x30 / 4,
    DOORBELLS = 0x1000 / 4
};

enum {
    ENABLE_WITH_STANDARD_ENTRIES = 4 << 20 | 6 << 16 | 1, /* completions of 2^4 bytes, commands of 2^6 */
    READY = 1,
    FATAL = 2,
    ADMIN_DEPTH = 2, /* the least, so that even this queue goes round */
    CREATE_SQ = 0x01,
    CREATE_CQ = 0x05,
    IDENTIFY = 0x06,
    DOORBELL_BUFFER_CONFIG = 0x7c,
    IDENTIFY_CONTROLLER = 1,
    CONTIGUOUS = 1
};

/* A store that waits for all earlier accesses, as Linux's writel does. */
static void write_register(uint32_t *address, uint32_t value) { TWILL_DMA_STORE_RELEASE(address, value); }

bool nvme_submit(struct nvme_queue_pair *pair, const struct nvme_command *command)
{
    return twill_wq_push(&pair->sq, command, sizeof *command, 0, TWILL_WQ_SIGNALLED);
}

void nvme_ring(struct nvme_queue_pair *pair)
{
    if (twill_wq_publish(&pair->sq))
        write_register(pair->sq_doorbell, twill_wq_tail(&pair->sq));
}

uint32_t nvme_poll(struct nvme_queue_pair *pair, struct nvme_completion *completions, uint32_t count)
{
    uint32_t polled = completions_pop_burst(&pair->cq, completions, count);
    for (uint32_t i = 0; i < polled; i++) {
        if (completions[i].status >> 1 != 0)
            machine_fail("a command ended with status %u\n", completions[i].status >> 1);
        if (!twill_wq_retire_to(&pair->sq, completions[i].sq_head))
            machine_fail("the controller reports an impossible head, %u\n", completions[i].sq_head);
    }
    if (polled > 0)
        write_register(pair->cq_doorbell, twill_cq_doorbell(&pair->cq));
    return polled;
}

static void administer(struct nvme_controller *nvme, struct nvme_command command)
{
    struct nvme_completion completion;
    nvme_submit(&nvme->admin, &command);
    nvme_ring(&nvme->admin);
    while (nvme_poll(&nvme->admin, &completion, 1) == 0)
        continue;
}

static void prepare_queue_pair(struct nvme_controller *nvme, struct nvme_queue_pair *pair, uint32_t id, uint32_t depth)
{
    uint32_t sq_word = 2 * id * nvme->doorbell_stride_words, cq_word = sq_word + nvme->doorbell_stride_words;
    pair->sq_doorbell = &nvme->registers[DOORBELLS + sq_word];
    pair->cq_doorbell = &nvme->registers[DOORBELLS + cq_word];

    struct twill_wq_memory sq_memory = {.blocks = pair->commands, .blocks_bytes = sizeof pair->commands};
    uint32_t *cq_record = NULL;
    if (nvme->uses_shadow_doorbells) {
        sq_memory.record = &nvme->shadow_doorbells[sq_word];
        sq_memory.event_index = &nvme->event_indices[sq_word];
        cq_record = &nvme->shadow_doorbells[cq_word];
    }
    struct twill_cq_config cq_config = twill_cq_config_nvme(depth);
    if (twill_wq_producer_adopt(&pair->sq, sq_memory, twill_wq_config_nvme(depth), NULL, 0) ||
        twill_cq_clear(pair->completions, sizeof pair->completions, cq_config) ||
        twill_cq_consumer_adopt(&pair->cq, pair->completions, sizeof pair->completions, cq_record, cq_config))
        machine_fail("a queue cannot have a depth of %u\n", (unsigned)depth);
}

void nvme_create_queue_pair(struct nvme_controller *nvme, struct nvme_queue_pair *pair, uint32_t id, uint32_t depth)
{
    prepare_queue_pair(nvme, pair, id, depth);
    uint32_t shape = (depth - 1) << 16 | id;
    administer(nvme, (struct nvme_command){.opcode = CREATE_CQ,
                                           .pages = {(uintptr_t)pair->completions},
                                           .dword10 = shape,
                                           .dword11 = CONTIGUOUS});
    administer(nvme, (struct nvme_command){.opcode = CREATE_SQ,
                                           .pages = {(uintptr_t)pair->commands},
                                           .dword10 = shape,
                                           .dword11 = id << 16 | CONTIGUOUS});
}

bool nvme_use_shadow_doorbells(struct nvme_controller *nvme)
{
    if (!(nvme->identity[257] & 1)) /* bit 8 of the optional admin commands */
        return false;
    administer(nvme,
               (struct nvme_command){.opcode = DOORBELL_BUFFER_CONFIG,
                                     .pages = {(uintptr_t)nvme->shadow_doorbells, (uintptr_t)nvme->event_indices}});
    nvme->uses_shadow_doorbells = true;
    return true;
}

static void write_address(uint32_t *registers, const void *address)
{
    write_register(&registers[0], (uint32_t)(uintptr_t)address);
    write_register(&registers[1], (uint32_t)((uint64_t)(uintptr_t)address >> 32));
}

void nvme_start(struct nvme_controller *nvme, uint32_t *registers)
{
    nvme->registers = registers;
    nvme->doorbell_stride_words = 1u << (TWILL_DMA_LOAD_ACQUIRE(&registers[CAPABILITIES_HIGH]) & 15);
    prepare_queue_pair(nvme, &nvme->admin, 0, ADMIN_DEPTH);
    write_register(&registers[ADMIN_DEPTHS], (ADMIN_DEPTH - 1) << 16 | (ADMIN_DEPTH - 1));
    write_address(&registers[ADMIN_SQ], nvme->admin.commands);
    write_address(&registers[ADMIN_CQ], nvme->admin.completions);
    write_register(&registers[CONFIGURATION], ENABLE_WITH_STANDARD_ENTRIES);
    uint32_t status;
    while (!((status = TWILL_DMA_LOAD_ACQUIRE(&registers[STATUS])) & READY))
        if (status & FATAL)
            machine_fail("the controller did not start: status %u\n", (unsigned)status);

    administer(nvme, (struct nvme_command){
                         .opcode = IDENTIFY, .pages = {(uintptr_t)nvme->identity}, .dword10 = IDENTIFY_CONTROLLER});
    __builtin_memcpy(nvme->model, &nvme->identity[24], 40);
    for (int last = 39; last >= 0 && nvme->model[last] == ' '; last--)
        nvme->model[last] = '\0';
}
