#include "sizes.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "common/cli.h"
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

/* One that ends in a number may be a row whose size is damaged. */
static bool is_title(const struct lines *lines, char **cells, size_t count)
{
    double share;
    if (isdigit((unsigned char)*cells[0]) || strchr("+-.", *cells[0]))
        return false;
    if (count > 1 && parse_real(cells[1], &share))
        cli_warn("%s: line %lu: taken for a title, since '%.20s' is no size", lines->name, lines->number, cells[0]);
    return true;
}

/* Where semicolons part the cells, a point may part the thousands. */
static bool may_be_thousands(const char *size)
{
    const char *point = strchr(size, '.');
    return point && point - size <= 3 && *size != '0' && strlen(point) == 4 && strspn(point + 1, "0123456789") == 3;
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
        bool by_semicolons = strchr(line, ';');
        size_t count = split_cells(line, words);
        if (count == 0 || (sizes.count == 0 && is_title(&lines, words, count)))
            continue;
        if (by_semicolons && may_be_thousands(words[0]))
            refuse_at(where, "the point in %s may part thousands or begin a fraction: write a whole number", words[0]);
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
        cli_refuse("%s: not a distribution: no line is a size in bytes and a cumulative percentage", lines.name);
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
