/* The stored queues of tests/data/queue, which pin a layout: it is still written, and still read. */
#ifndef TESTS_QUEUE_STORED_IMAGE_H
#define TESTS_QUEUE_STORED_IMAGE_H

#include <string.h>

#include "../support/data.h"

/* Holds the memory equal to the image, which is little-endian, and then fills it from the file. */
static inline void check_and_load_image(const char *name, void *memory, size_t bytes)
{
    static unsigned char image[4096];
    FILE *file = data_open_in(TESTS_DIR "/data/queue", name);
    CHECK_EQ(fread(image, 1, sizeof image, file), bytes);
    fclose(file);
    CHECKF(memcmp(image, memory, bytes) == 0, "the layout is no longer that of %s", name);
    memcpy(memory, image, bytes);
}

#endif
