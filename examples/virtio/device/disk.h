/* A virtio-blk device on an image file. */
#ifndef VIRTIO_DEVICE_DISK_H
#define VIRTIO_DEVICE_DISK_H

#include <twill/queue/virtq.h>

enum {
    DISK_MAX_SEGMENTS = 64, /* of data in one request */
    DISK_CONFIG_BYTES = 256
};

struct disk {
    int file;
    uint64_t sectors;
    bool read_only;
};

/* Refuses an image that cannot be opened, or holds no whole sector. */
struct disk disk_open(const char *path, bool read_only);

uint64_t disk_features(const struct disk *disk);
void disk_config(const struct disk *disk, uint8_t config[DISK_CONFIG_BYTES]);

/* Carries a request out, and returns the bytes that it wrote into the chain. */
uint32_t disk_serve(const struct disk *disk, const struct twill_virtq_chain *chain);

#endif
