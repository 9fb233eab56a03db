/* The virtio-mmio transport, modern and legacy, for one queue. Each call ends the program if the device refuses. */
#ifndef VIRTIO_DRIVER_MMIO_H
#define VIRTIO_DRIVER_MMIO_H

#include <twill/queue/virtq.h>

enum {
    MMIO_PAGE_BYTES = 4096 /* a legacy queue starts on a page */
};

/* Resets the device, and returns those of the wanted features that it has. */
uint64_t mmio_negotiate(uint32_t *registers, uint64_t wanted);

/* Tells the device of queue 0, and lets it run. */
void mmio_start(uint32_t *registers, struct twill_virtq_config config, struct twill_virtq_memory memory);

void mmio_notify(uint32_t *registers);

/* Has the device raised its interrupt? Acknowledges it. */
bool mmio_take_interrupt(uint32_t *registers);

#endif
