#include "sizes.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "common/values.h"
#include "memory.h"
#include "options.h"

enum {
    MAX_FILE_BYTES = 16 << 20
};

static const double rounding = 1e-4; /* by which the last share may miss the whole */

/* Takes the two cells of a row as a spreadsheet saves it, too. Where commas do not part them, one is a decimal point.
 */
static size_t split_cells(char *line, char **cells)
{
    const char *end = line + strcspn(line, ", ;"), *comma = line[0] == '"' ? strstr(line, "\",") : NULL;
    bool by_commas = !strchr(line, ';') && (comma || end[strspn(end, " ")] == ',');
    bool quoted = false;
    for (char *at = line; *at; at++) {
        quoted ^= *at == '"';
        if (strchr("\";%", *at) || (*at == ',' && by_commas && !quoted))
            *at = ' ';
    }
    size_t count = split_words(line, cells, 2);
    if (count == 2 && strchr(cells[1], ','))
        *strchr(cells[1], ',') = '.';
    return count;
}

struct sizes sizes_read(const char *path)
{
    struct sizes sizes = {0};
    struct size_point last = {0, 0};
    struct lines lines;
    const struct where where = {.lines = &lines};
    lines_open(&lines, path, MAX_FILE_BYTES);
    for (char *line; (line = lines_next(&lines)) != NULL;) {
        char *words[2];
        size_t count = split_cells(line, words);
        if (count == 0 || (sizes.count == 0 && !isdigit((unsigned char)*words[0]) && !strchr("+-.", *words[0])))
            continue; /* an empty row, or a title */
        if (count != 2)
            refuse_at(
                where,
                "a line is a size in bytes and a cumulative percentage, with a space, comma or semicolon between");
        struct size_point point = {.bytes = value_real(where, "the size", words[0], 0, MAX_FLOW_BYTES)};
        point.share = value_real(where, "the percentage", words[1], 0, 100 * (1 + rounding));
        if (point.bytes < last.bytes || point.share < last.share)
            refuse_at(where, "sizes and percentages must not fall");
        sizes.mean_bytes += (point.share - last.share) * (sizes.count ? (point.bytes + last.bytes) / 2 : point.bytes);
        sizes.points = memory_reserve(sizes.points, sizes.count + 1, sizeof point, "its flow sizes");
        sizes.points[sizes.count++] = last = point;
    }
    if (sizes.count == 0)
        refuse_at(where, "not a distribution: no line is a size in bytes and a cumulative percentage");
    if (fabs(last.share / 100 - 1) > rounding && fabs(last.share - 1) > rounding)
        refuse_at(where, "the distribution ends at %.15g, and not at 100 or 1", last.share);
    for (size_t i = 0; i < sizes.count; i++)
        sizes.points[i].share /= last.share;
    sizes.mean_bytes = fmax(sizes.mean_bytes / last.share, 1);
    lines_close(&lines);
    return sizes;
}

uint64_t sizes_at(const struct sizes *sizes, double share)
{
    size_t low = 0, high = sizes->count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (sizes->points[middle].share > share)
            high = middle;
        else
            low = middle + 1;
    }
    const struct size_point *above = &sizes->points[high];
    double bytes = above->bytes;
    if (high > 0)
        bytes -= (above->bytes - above[-1].bytes) * (above->share - share) / (above->share - above[-1].share);
    return (uint64_t)fmax(round(bytes), 1);
}
