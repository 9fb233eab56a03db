#include "hexdump.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static size_t hex_digits(const char *text) { return strspn(text, "0123456789abcdefABCDEF"); }

/* What follows the offset and its colon, or NULL. */
static const char *after_offset(const char *line, size_t *offset)
{
    line += strncasecmp(line, "0x", 2) ? 0 : 2;
    size_t digits = hex_digits(line);
    const char *rest = line + digits + (line[digits] == ':');
    *offset = strtoul(line, NULL, 16);
    return digits >= 4 && digits <= 8 && (!*rest || *rest == ' ') ? rest : NULL;
}

bool hexdump_has_offset(const char *line)
{
    size_t offset;
    const char *rest = after_offset(line, &offset);
    return rest && (rest[-1] == ':' || hex_digits(rest + strspn(rest, " ")) == 2);
}

enum hexdump_sign hexdump_starts(const char *line)
{
    size_t offset;
    const char *rest = after_offset(line, &offset);
    if (!hexdump_has_offset(line) || offset != 0)
        return HEXDUMP_NO;
    return rest[-1] == ':' || strspn(rest, " ") > 1 ? HEXDUMP_YES : HEXDUMP_MAYBE;
}

bool hexdump_goes_on(const char *line)
{
    size_t offset;
    const char *rest = after_offset(line, &offset);
    return !strcmp(line, "*") || (rest && offset != 0 && (!*rest || hexdump_has_offset(line)));
}

static void add(struct hexdump *dump, const struct lines *lines, uint8_t byte)
{
    if (dump->count == dump->room)
        lines_refuse(lines, "the dump is over the limit of %zu bytes", dump->room);
    dump->bytes[dump->count++] = byte;
}

void hexdump_take(struct hexdump *dump, const struct lines *lines, const char *line)
{
    size_t offset, width = 0;
    const char *at = after_offset(line, &offset);
    if (!at) {
        dump->repeats = dump->last_line_bytes > 0;
        return;
    }
    while (dump->repeats && dump->count < offset)
        add(dump, lines, dump->bytes[dump->count - dump->last_line_bytes]);
    if (offset != dump->count)
        lines_refuse(lines, "the offset is 0x%zx, but 0x%zx bytes of the dump came before it", offset, dump->count);

    /* The text beside the bytes may look like hex, but stands further off. Some dumps have a gap after eight bytes. */
    for (size_t gap; (gap = strspn(at, " ")) != 0;) {
        size_t digits = hex_digits(at += gap), taken = dump->count - offset;
        bool is_text = width && (gap > 2 || (gap == 2 && (width != 2 || taken != 8)));
        if (is_text || digits == 0 || digits % 2 || (at[digits] && at[digits] != ' ') || (width && digits > width))
            break;
        for (width = width ? width : digits; digits; digits -= 2, at += 2)
            add(dump, lines, (uint8_t)strtoul((char[]){at[0], at[1], '\0'}, NULL, 16));
    }
    dump->repeats = false;
    dump->last_line_bytes = dump->count - offset;
    /* Text has no more characters than there are bytes, but for its frame and a gap. */
    if (strlen(at) > dump->last_line_bytes + 3)
        lines_refuse(lines, "'%.20s' is not a byte of the dump", at);
}
