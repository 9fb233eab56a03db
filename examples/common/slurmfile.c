#include "slurmfile.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cablelist.h"
#include "cli.h"
#include "values.h"

enum {
    MAX_NAME_BYTES = 255,
    MAX_MENTIONS = 1 << 21
};

/* A switch's own line, or a child on that line. */
struct mention {
    char *name;
    unsigned long line;
    uint32_t parent; /* the mention that defines the switch above; itself, in that one */
    uint32_t node;
    bool is_switch;
};

struct slurmfile {
    struct lines *lines;
    struct where where;
    struct mention *mentions;
    uint32_t count, capacity;
};

bool slurmfile_begins(const char *line)
{
    return !strncasecmp(line, "SwitchName=", 11) || !strncasecmp(line, "BlockName=", 10);
}

static void mention(struct slurmfile *file, const char *name, bool is_switch, uint32_t parent)
{
    if (!*name)
        refuse_at(file->where, "a name is empty");
    if (file->count == MAX_MENTIONS)
        refuse_at(file->where, "over the limit of %d names", MAX_MENTIONS);
    if (file->count == file->capacity) {
        file->capacity = 2 * file->capacity + 64;
        file->mentions = cli_resize(file->mentions, file->capacity, sizeof *file->mentions);
    }
    file->mentions[file->count++] =
        (struct mention){copy_name(name, strlen(name)), file->lines->number, parent, 0, is_switch};
}

static unsigned long take_bound(const struct slurmfile *file, const char **cursor, int *digits)
{
    *digits = (int)strspn(*cursor, "0123456789");
    if (*digits < 1 || *digits > 9)
        refuse_at(file->where, "expected a number of up to 9 digits at '%.20s'", *cursor);
    *cursor += *digits;
    return strtoul(*cursor - *digits, NULL, 10);
}

/* Spells out rack[1-2]n[01-04,9] after the `length` bytes that `name` has. A range keeps the width of its start. */
static void expand(struct slurmfile *file, char *name, size_t length, const char *pattern, struct mention child)
{
    size_t plain = strcspn(pattern, "[]");
    if (length + plain > MAX_NAME_BYTES)
        refuse_at(file->where, "a name is over the limit of %d bytes", MAX_NAME_BYTES);
    memcpy(name + length, pattern, plain);
    name[length += plain] = '\0';
    pattern += plain;
    if (!*pattern) {
        mention(file, name, child.is_switch, child.parent);
        return;
    }
    const char *close = strchr(pattern, ']');
    if (*pattern != '[' || !close)
        refuse_at(file->where, "the brackets do not match at '%.20s'", pattern);
    while (pattern != close) {
        int width, unused;
        pattern++;
        unsigned long first = take_bound(file, &pattern, &width), last = first;
        if (*pattern == '-')
            pattern++, last = take_bound(file, &pattern, &unused);
        if (last < first || (*pattern != ',' && pattern != close))
            refuse_at(file->where, "a range is as in [0-3,7], and rises");
        if (last - first >= MAX_MENTIONS)
            refuse_at(file->where, "over the limit of %d names", MAX_MENTIONS);
        for (; first <= last; first++)
            expand(file, name, length + (size_t)sprintf(name + length, "%0*lu", width, first), close + 1, child);
    }
}

/* Commas part the patterns, except inside brackets. */
static void read_children(struct slurmfile *file, char *list, struct mention child)
{
    char name[MAX_NAME_BYTES + 16], *start = list + (*list == '"');
    bool in_range = false;
    for (char *at = start;; at++) {
        in_range = *at == '[' || (in_range && *at != ']');
        bool ends = !*at || *at == '"';
        if (!ends && (*at != ',' || in_range))
            continue;
        *at = '\0';
        if (*start)
            expand(file, name, 0, start, child);
        if (ends)
            return;
        start = at + 1;
    }
}

static void read_switch(struct slurmfile *file, char *line)
{
    enum key {
        NAME,
        NODES,
        SWITCHES
    };
    static const char *const keys[] = {"SwitchName", "Nodes", "Switches", "LinkSpeed", NULL}; /* the last has no unit */
    const uint32_t own = file->count;
    if (!strncasecmp(line, "Block", 5))
        refuse_at(file->where, "blocks (topology/block) say nothing of cables; only SwitchName lines do");
    for (char *value; (value = lines_word(&line));) {
        unsigned key = value_choice(file->where, strsep(&value, "="), keys);
        if (!value || (key == NAME) != (file->count == own))
            refuse_at(file->where, "a line is SwitchName=NAME, and then Nodes=LIST or Switches=LIST");
        if (key == NAME && *value == '"')
            value[1 + strcspn(value + 1, "\"")] = '\0';
        if (key == NAME)
            mention(file, value + (*value == '"'), true, own);
        else if (key <= SWITCHES)
            read_children(file, value, (struct mention){.is_switch = key == SWITCHES, .parent = own});
    }
}

/* A line that ends in a backslash goes on in the next. */
static char *whole_line(struct lines *lines, char *joined, char *line)
{
    for (size_t length = 0; line; line = lines_next(lines)) {
        if (length + strlen(line) >= LINES_LONGEST)
            lines_refuse(lines, "longer than the limit of %d bytes", LINES_LONGEST);
        length = (size_t)(stpcpy(joined + length, line) - joined);
        if (joined[length - 1] != '\\')
            break;
        joined[--length] = '\0';
    }
    return joined;
}

static bool is_definition(const struct slurmfile *file, const struct mention *one)
{
    return one == &file->mentions[one->parent];
}

static int compare_names(const struct mention *a, const struct mention *b)
{
    return a->is_switch != b->is_switch ? a->is_switch - b->is_switch : strverscmp(a->name, b->name);
}

static int compare_mentions(const void *left, const void *right)
{
    const struct mention *a = *(struct mention *const *)left, *b = *(struct mention *const *)right;
    int order = compare_names(a, b);
    return order ? order : (a > b) - (a < b);
}

/* Numbers the nodes, hosts first and each kind by name. Returns how many there are, and leaves *hosts of them hosts. */
static uint32_t number_nodes(struct slurmfile *file, struct topology *topology, uint32_t *hosts)
{
    struct mention **sorted = cli_alloc(file->count, sizeof(struct mention *));
    for (uint32_t i = 0; i < file->count; i++)
        sorted[i] = &file->mentions[i];
    qsort(sorted, file->count, sizeof(struct mention *), compare_mentions);

    uint32_t nodes = 0;
    topology->nodes = cli_alloc(file->count, sizeof *topology->nodes);
    for (uint32_t first = 0, end; first < file->count; first = end, nodes++) {
        uint32_t definitions = 0;
        for (end = first; end < file->count && !compare_names(sorted[first], sorted[end]); end++) {
            sorted[end]->node = nodes;
            file->lines->number = sorted[end]->line;
            if ((definitions += is_definition(file, sorted[end])) > 1)
                refuse_at(file->where, "switch %s is defined twice", sorted[end]->name);
        }
        if (sorted[first]->is_switch && !definitions)
            refuse_at(file->where, "switch %s has no SwitchName line; is the file cut short?", sorted[first]->name);
        if (nodes == TOPOLOGY_MAX_NODES)
            cli_refuse("%s: over the limit of %d nodes", file->lines->name, TOPOLOGY_MAX_NODES);
        topology->nodes[nodes] = topology_node_named(sorted[first]->name);
        *hosts += !sorted[first]->is_switch;
    }
    free(sorted);
    return nodes;
}

void slurmfile_read(struct topology *topology, struct lines *lines, char *first_line)
{
    struct slurmfile file = {.lines = lines, .where = {.lines = lines}};
    char *joined = cli_alloc(LINES_LONGEST, 1);
    for (char *line = lines_cut_comment(first_line); line; line = lines_next(lines))
        read_switch(&file, whole_line(lines, joined, line));
    free(joined);

    uint32_t hosts = 0, nodes = number_nodes(&file, topology, &hosts);
    struct cablelist list;
    cablelist_start(&list, lines, hosts, nodes - hosts);
    for (uint32_t i = 0; i < file.count; i++) {
        struct mention *child = &file.mentions[i];
        lines->number = child->line;
        if (!is_definition(&file, child))
            cablelist_add(&list, child->node, file.mentions[child->parent].node, (struct topology_link){0});
        free(child->name);
    }
    cablelist_finish(&list, topology);
    free(file.mentions);
}
