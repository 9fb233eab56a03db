/* A bare-metal driver for QEMU's e1000, whose PHY loops each frame back. Each ring is one twill_wq, and one twill_cq on
 * the same memory. */
#include <twill/queue/cq.h>
#include <twill/queue/wq.h>

#include "common/virt/machine.h"

enum {
    E1000_ID = 0x100e8086,
    DESCRIPTORS = 8,
    FRAMES = 1000,
    FRAME_BYTES = 64,
    NUMBER_AT = 5 /* the word of a frame that holds its number */
};

/* Registers, as indices of 32-bit words. Those of a ring count from its base address. */
enum {
    PHY_ACCESS = 0x20 / 4,
    RX_CONTROL = 0x100 / 4,
    TX_CONTROL = 0x400 / 4,
    RX_RING = 0x2800 / 4,
    TX_RING = 0x3800 / 4,
    RING_BYTES = 2,
    RING_TAIL = 6
};

enum {
    PHY_WRITE_LOOPBACK = 1 << 26 | 1 << 21 | 1 << 14, /* write; PHY 1; to its register 0 */
    RX_ENABLE_ALL = 1 << 26 | 1 << 15 | 1 << 1,       /* strip the CRC; accept broadcasts; enable */
    TX_ENABLE = 1 << 1,
    END_OF_PACKET = 1,
    REPORT_STATUS = 8
};

struct descriptor {
    uint64_t address;
    uint16_t bytes;
    uint8_t checksum_offset, command, status, rest[3];
};
TWILL_CQ_DEFINE(descriptors, struct descriptor)

static struct ring {
    _Alignas(128) struct descriptor descriptors[DESCRIPTORS];
    uint32_t frames[DESCRIPTORS][2048 / 4];
    struct twill_wq_producer work;
    struct twill_cq_consumer done;
    uint32_t *registers;
} tx, rx;

static void open_ring(struct ring *ring, uint32_t *registers)
{
    struct twill_wq_memory memory = {ring->descriptors, sizeof ring->descriptors, NULL, NULL};
    if (twill_wq_producer_adopt(&ring->work, memory, twill_wq_config_e1000(DESCRIPTORS), NULL, 0) ||
        twill_cq_consumer_adopt(&ring->done, memory.blocks, memory.blocks_bytes, NULL,
                                twill_cq_config_e1000(DESCRIPTORS)))
        machine_fail("a ring cannot have %u descriptors\n", DESCRIPTORS);
    ring->registers = registers;
    TWILL_DMA_STORE_RELEASE(&registers[0], (uint32_t)(uintptr_t)ring->descriptors);
    TWILL_DMA_STORE_RELEASE(&registers[RING_BYTES], sizeof ring->descriptors);
}

static uint32_t *next_frame(struct ring *ring) { return ring->frames[twill_wq_tail(&ring->work)]; }

static bool post(struct ring *ring, uint16_t bytes, uint8_t command)
{
    struct descriptor descriptor = {.address = (uintptr_t)next_frame(ring), .bytes = bytes, .command = command};
    if (!twill_wq_push(&ring->work, &descriptor, sizeof descriptor, 0, TWILL_WQ_SIGNALLED))
        return false;
    if (twill_wq_publish(&ring->work))
        TWILL_DMA_STORE_RELEASE(&ring->registers[RING_TAIL], twill_wq_tail(&ring->work));
    return true;
}

/* The number of the next frame that the device has finished with, or 0 if there is none. */
static uint32_t take(struct ring *ring)
{
    struct descriptor descriptor;
    if (!descriptors_pop(&ring->done, &descriptor))
        return 0;
    if (!twill_wq_retire_to(&ring->work, twill_cq_doorbell(&ring->done)))
        machine_fail("descriptor %u is done, but was not posted\n", (unsigned)twill_cq_doorbell(&ring->done));
    if (descriptor.bytes != FRAME_BYTES)
        machine_fail("a frame has %u bytes\n", descriptor.bytes);
    return ((const uint32_t *)(uintptr_t)descriptor.address)[NUMBER_AT];
}

static void send(uint32_t number)
{
    __builtin_memset(next_frame(&tx), 0xff, FRAME_BYTES);
    next_frame(&tx)[NUMBER_AT] = number;
    if (!post(&tx, FRAME_BYTES, END_OF_PACKET | REPORT_STATUS))
        machine_fail("the ring is full at frame %u\n", (unsigned)number);
}

static void expect(struct ring *ring, uint32_t first, uint32_t end)
{
    for (uint32_t number = first, taken; number < end; number++) {
        while ((taken = take(ring)) == 0)
            continue;
        if (taken != number)
            machine_fail("frame %u is out of order\n", (unsigned)taken);
    }
    if (take(ring))
        machine_fail("a surplus frame follows %u\n", (unsigned)end - 1);
}

void machine_main(void)
{
    uint32_t *registers = machine_map_pci(E1000_ID);
    open_ring(&tx, registers + TX_RING);
    open_ring(&rx, registers + RX_RING);
    TWILL_DMA_STORE_RELEASE(&registers[PHY_ACCESS], PHY_WRITE_LOOPBACK);
    TWILL_DMA_STORE_RELEASE(&registers[RX_CONTROL], RX_ENABLE_ALL);
    TWILL_DMA_STORE_RELEASE(&registers[TX_CONTROL], TX_ENABLE);
    post(&rx, 0, 0);
    do { /* the receiver drops all for its first second */
        send(1);
        expect(&tx, 1, 2);
    } while (!take(&rx));

    for (uint32_t number = 1, batch = 1; number <= FRAMES; batch = batch % (DESCRIPTORS - 1) + 1) {
        uint32_t first = number;
        while (post(&rx, 0, 0))
            continue;
        for (; number < first + batch && number <= FRAMES; number++)
            send(number);
        expect(&tx, first, number);
        expect(&rx, first, number);
    }
    machine_print("%u frames sent and received in order, on rings of %u\n", FRAMES, DESCRIPTORS);
}
