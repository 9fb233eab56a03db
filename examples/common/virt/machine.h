/* QEMU's Arm "virt" machine with the MMU off, where a pointer is its own DMA address and nothing is cached. */
#ifndef EXAMPLES_COMMON_VIRT_MACHINE_H
#define EXAMPLES_COMMON_VIRT_MACHINE_H

#include <stdint.h>

/* The program's part. */
void machine_main(void);

/* Maps the device in PCI slot 1, which must have this device and vendor id, lets it use DMA, and returns its registers.
 */
uint32_t *machine_map_pci(uint32_t id);

/* The registers of the first virtio-mmio transport that has a device of this type. */
uint32_t *machine_find_virtio(uint32_t type);

/* Knows %s and %u. */
__attribute__((format(printf, 1, 2))) void machine_print(const char *format, ...);

/* Prints the complaint with its one %u, and ends QEMU with status 1. */
__attribute__((noreturn)) void machine_fail(const char *format, unsigned value);

enum {
    MACHINE_BLOCK_BYTES = 512
};

/* What the disk drivers write, and board.sh looks for: 32 lines such as "block 000000123". */
void machine_fill_block(char *buffer, uint32_t block);

/* Ends the program unless the buffer holds that. */
void machine_check_block(const char *buffer, uint32_t block);

#endif
