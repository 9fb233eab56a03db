#ifndef TESTS_QUEUE_BROADCAST_SKIP_H
#define TESTS_QUEUE_BROADCAST_SKIP_H

#include <twill/queue/broadcast.h>

#include "numbered.h"

/* Leaves a ring as if `written` numbered messages of up to 128 bytes had been pushed; at least a lap more than were. */
static inline void broadcast_skip_to(struct twill_broadcast_writer *writer, uint64_t written)
{
    struct twill_broadcast_end_ *end = &writer->end_;
    twill_broadcast_advance_(end, written - end->capacity, true);
    while (end->number != written) {
        unsigned char message[128];
        numbered_fill(message, end->element_bytes, (uint32_t)end->number, 1);
        twill_broadcast_push(writer, message);
    }
}

#endif
