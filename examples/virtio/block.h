/* The requests of virtio-blk, for a little-endian host. A chain is a header, the data, and one writable status byte. */
#ifndef VIRTIO_BLOCK_H
#define VIRTIO_BLOCK_H

#include <stdint.h>

enum {
    BLOCK_DEVICE_TYPE = 2,
    BLOCK_SECTOR_BYTES = 512
};

enum block_request {
    BLOCK_READ = 0,
    BLOCK_WRITE = 1,
    BLOCK_FLUSH = 4,
    BLOCK_GET_ID = 8
};

enum block_status {
    BLOCK_OK = 0,
    BLOCK_IO_ERROR = 1,
    BLOCK_UNSUPPORTED = 2
};

struct block_header {
    uint32_t type, reserved;
    uint64_t sector;
};

#define FEATURE_BLOCK_SEGMENT_LIMIT ((uint64_t)1 << 2)
#define FEATURE_BLOCK_READ_ONLY ((uint64_t)1 << 5)
#define FEATURE_BLOCK_FLUSH ((uint64_t)1 << 9)
#define FEATURE_INDIRECT ((uint64_t)1 << 28)
#define FEATURE_EVENT_INDEX ((uint64_t)1 << 29)
#define FEATURE_VERSION_1 ((uint64_t)1 << 32)
#define FEATURE_PACKED ((uint64_t)1 << 34)

#endif
