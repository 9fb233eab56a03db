#include "mmio.h"

#include "common/virt/machine.h"

/* Registers, as indices of 32-bit words. */
enum {
    DEVICE_FEATURES = 0x10 / 4,
    DEVICE_FEATURES_HALF = 0x14 / 4,
    DRIVER_FEATURES = 0x20 / 4,
    DRIVER_FEATURES_HALF = 0x24 / 4,
    LEGACY_PAGE_BYTES = 0x28 / 4,
    QUEUE_SELECT = 0x30 / 4,
    QUEUE_MAX_SIZE = 0x34 / 4,
    QUEUE_SIZE = 0x38 / 4,
    LEGACY_QUEUE_ALIGN = 0x3c / 4,
    LEGACY_QUEUE_PAGE = 0x40 / 4,
    QUEUE_READY = 0x44 / 4,
    QUEUE_NOTIFY = 0x50 / 4,
    INTERRUPT_STATUS = 0x60 / 4,
    INTERRUPT_ACKNOWLEDGE = 0x64 / 4,
    STATUS = 0x70 / 4,
    QUEUE_DESCRIPTORS = 0x80 / 4,
    QUEUE_DRIVER_AREA = 0x90 / 4,
    QUEUE_DEVICE_AREA = 0xa0 / 4
};

enum {
    ACKNOWLEDGE = 1,
    DRIVER = 2,
    DRIVER_OK = 4,
    FEATURES_OK = 8
};

static uint32_t get(uint32_t *registers, int index) { return TWILL_DMA_LOAD_ACQUIRE(&registers[index]); }
static void put(uint32_t *registers, int index, uint32_t value) { TWILL_DMA_STORE_RELEASE(&registers[index], value); }

uint64_t mmio_negotiate(uint32_t *registers, uint64_t wanted)
{
    uint64_t features = 0;
    put(registers, STATUS, 0);
    put(registers, STATUS, ACKNOWLEDGE | DRIVER);
    for (uint32_t half = 0; half < 2; half++) {
        put(registers, DEVICE_FEATURES_HALF, half);
        uint32_t agreed = get(registers, DEVICE_FEATURES) & (uint32_t)(wanted >> 32 * half);
        put(registers, DRIVER_FEATURES_HALF, half);
        put(registers, DRIVER_FEATURES, agreed);
        features |= (uint64_t)agreed << 32 * half;
    }
    put(registers, STATUS, ACKNOWLEDGE | DRIVER | FEATURES_OK);
    if (!(get(registers, STATUS) & FEATURES_OK))
        machine_fail("the device refuses the features: status %u\n", (unsigned)get(registers, STATUS));
    return features;
}

static void put_address(uint32_t *registers, int index, struct twill_virtq_area area)
{
    put(registers, index, (uint32_t)(uintptr_t)area.memory);
    put(registers, index + 1, (uint32_t)((uint64_t)(uintptr_t)area.memory >> 32));
}

void mmio_start(uint32_t *registers, struct twill_virtq_config config, struct twill_virtq_memory memory)
{
    put(registers, QUEUE_SELECT, 0);
    if (get(registers, QUEUE_MAX_SIZE) < config.capacity)
        machine_fail("the device's queue holds only %u\n", (unsigned)get(registers, QUEUE_MAX_SIZE));
    put(registers, QUEUE_SIZE, config.capacity);
    if (config.legacy_align_bytes) {
        put(registers, LEGACY_PAGE_BYTES, MMIO_PAGE_BYTES);
        put(registers, LEGACY_QUEUE_ALIGN, config.legacy_align_bytes);
        put(registers, LEGACY_QUEUE_PAGE, (uint32_t)((uintptr_t)memory.descriptors.memory / MMIO_PAGE_BYTES));
    } else {
        put_address(registers, QUEUE_DESCRIPTORS, memory.descriptors);
        put_address(registers, QUEUE_DRIVER_AREA, memory.driver);
        put_address(registers, QUEUE_DEVICE_AREA, memory.device);
        put(registers, QUEUE_READY, 1);
    }
    put(registers, STATUS, ACKNOWLEDGE | DRIVER | FEATURES_OK | DRIVER_OK);
}

void mmio_notify(uint32_t *registers) { put(registers, QUEUE_NOTIFY, 0); }

bool mmio_take_interrupt(uint32_t *registers)
{
    uint32_t causes = get(registers, INTERRUPT_STATUS);
    if (causes)
        put(registers, INTERRUPT_ACKNOWLEDGE, causes);
    return causes != 0;
}
