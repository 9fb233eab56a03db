/* Hex dumps whose lines begin with an offset, as Wireshark, tcpdump -x, xxd, hexdump -C and od -Ax -tx1 write them. An
 * offset of 0 starts a dump, and the text beside the bytes is left out. */
#ifndef EXAMPLES_COMMON_HEXDUMP_H
#define EXAMPLES_COMMON_HEXDUMP_H

#include "lines.h"

enum hexdump_sign {
    HEXDUMP_NO,
    HEXDUMP_MAYBE, /* "0000 02 00" is as well four plain bytes: only a line that goes on with it can tell */
    HEXDUMP_YES
};

struct hexdump {
    uint8_t *bytes;
    size_t count, room;
    size_t last_line_bytes;
    bool repeats; /* a * has stood for more of the last line */
};

/* Whether the line may be one of a dump, whether it starts one, and whether it goes on with one. */
bool hexdump_has_offset(const char *line);
enum hexdump_sign hexdump_starts(const char *line);
bool hexdump_goes_on(const char *line);

/* Adds the line's bytes. Refuses an offset that does not follow from the lines before, and more than `room` bytes. */
void hexdump_take(struct hexdump *dump, const struct lines *lines, const char *line);

#endif
