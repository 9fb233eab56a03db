/* Streams of bits that share links max-min fairly: all rates rise together, and a stream's stops where one of its
 * links is full. After a change, only the streams that a chain of shared links joins to it are shared out again. */
#ifndef FABRICSIM_SHARING_H
#define FABRICSIM_SHARING_H

#include <stdbool.h>
#include <stdint.h>

struct sharing;

struct sharing *sharing_make(uint32_t links);
void sharing_free(struct sharing *sharing);
void sharing_set_rate(struct sharing *sharing, uint32_t link, double bps);

/* A stream needs at least one link. `part` is how much of the stream takes that link: below 1 if it is sprayed. */
uint32_t sharing_open(struct sharing *sharing, double bits, uint64_t owner);
void sharing_use(struct sharing *sharing, uint32_t index, uint32_t link_index, double part);

/* Ends one stream that has run dry by now, and gives its owner. False if none has. */
bool sharing_take_drained(struct sharing *sharing, uint64_t now_ps, uint64_t *owner);
/* Call before time moves on. Returns when the next stream runs dry, or UINT64_MAX. */
uint64_t sharing_settle(struct sharing *sharing, uint64_t now_ps);

#endif
