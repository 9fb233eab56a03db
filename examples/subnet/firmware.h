/* A node's flash, around fwupdate.h. An image is any bytes and then their digest, which is also its version. */
#ifndef SUBNET_FIRMWARE_H
#define SUBNET_FIRMWARE_H

#include <twill/rdma/fwupdate.h>

enum {
    FIRMWARE_DIGEST_BYTES = 4,
    FIRMWARE_MAX_BYTES = (16 << 20) + FIRMWARE_DIGEST_BYTES
};

/* So that thousands of nodes fit, the flash keeps the records whole, but of an image only what VERIFY needs. */
struct firmware {
    struct twill_fwupdate_device device;
    uint8_t records[2][TWILL_FWUPDATE_RECORD_BYTES];
    uint32_t image_bytes, digest, stated_digest;
    uint32_t boots;
    bool spoils_next_write;
};

void firmware_boot(struct firmware *firmware);
/* True if the MAD is now an answer. The node restarts its firmware, and nothing else, once an update is complete. */
bool firmware_receive(struct firmware *firmware, uint64_t now_ns, uint8_t *mad, size_t bytes);
uint32_t firmware_version(const struct firmware *firmware);

/* Makes an image of `bytes` by writing their digest after them, and gives its version. */
uint32_t firmware_seal(uint8_t *image, size_t bytes);

#endif
