#include "netfile.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <twill/phy/rates.h>

#include "cli.h"
#include "values.h"

enum {
    MAX_PORTS_IN_ALL = 1 << 22,
    MAX_LMC = 7
};

struct reader {
    struct netfile *file;
    struct lines *lines;
    uint64_t switch_guid; /* from the lines above a record */
};

static char *skip_spaces(char *text) { return text + strspn(text, " "); }

static bool starts_with(const char *text, const char *prefix) { return !strncasecmp(text, prefix, strlen(prefix)); }

static uint32_t take_number(struct reader *reader, char **cursor, const char *what, uint32_t lowest, uint32_t highest)
{
    char *start = skip_spaces(*cursor);
    unsigned long value = strtoul(start, cursor, starts_with(start, "0x") ? 16 : 10);
    if (!isdigit((unsigned char)*start) || value < lowest || value > highest)
        lines_refuse(reader->lines, "expected %s from %u to %u at '%.20s'", what, lowest, highest, start);
    return (uint32_t)value;
}

static void take_mark(struct reader *reader, char **cursor, char mark)
{
    *cursor = skip_spaces(*cursor);
    if (!**cursor)
        lines_refuse(reader->lines, "expected '%c' before the end of the line", mark);
    if (**cursor != mark)
        lines_refuse(reader->lines, "expected '%c' at '%.20s'", mark, *cursor);
    ++*cursor;
}

static char *take_id(struct reader *reader, char **cursor)
{
    take_mark(reader, cursor, '"');
    char *start = *cursor;
    size_t length = strcspn(start, "\"");
    *cursor += length;
    take_mark(reader, cursor, '"');
    if (length == 0)
        lines_refuse(reader->lines, "an empty node id");
    return copy_name(start, length);
}

/* [3], then the label on a chassis, [ext 7], and the GUID of an adapter's port, (2c903003421b2), where given. */
static uint32_t take_port(struct reader *reader, char **cursor, uint32_t highest, uint64_t *guid)
{
    take_mark(reader, cursor, '[');
    uint32_t port = take_number(reader, cursor, "a port number", 1, highest);
    take_mark(reader, cursor, ']');
    for (;;) {
        *cursor = skip_spaces(*cursor);
        if (starts_with(*cursor, "[ext")) {
            *cursor += strcspn(*cursor, "]");
            take_mark(reader, cursor, ']');
        } else if (**cursor == '(') {
            *guid = strtoull(*cursor + 1, cursor, 16);
            take_mark(reader, cursor, ')');
        } else {
            return port;
        }
    }
}

/* A comment has at most one description, which may itself hold quotes. The parts are empty where it has none. */
struct comment {
    char *before, *description, *after;
};

/* Also ends `text` where the comment begins. */
static struct comment cut_comment(char *text)
{
    char *start = text + strcspn(text, "#");
    char *end = start + strlen(start);
    if (*start)
        *start++ = '\0';
    char *open = strchr(start, '"');
    char *close = strrchr(start, '"');
    if (open == close)
        return (struct comment){start, end, end};
    *open = *close = '\0';
    return (struct comment){start, open + 1, close + 1};
}

/* Comments are free text in a file that a person wrote, so what does not read as an address is not one. */
static uint32_t number_after(const char *text, const char *word, uint32_t highest)
{
    const char *found = strcasestr(text, word);
    unsigned long value = found ? strtoul(found + strlen(word), NULL, 0) : 0;
    return value <= highest ? (uint32_t)value : 0;
}

static void read_address(struct netfile_port *port, const char *text)
{
    port->lid = number_after(text, "lid ", NETFILE_UNICAST_LIDS - 1);
    port->lmc = number_after(text, "lmc ", MAX_LMC);
}

/* The names stay in place, so that speeds can be compared as pointers. */
static const struct twill_rates_link *one_lane(unsigned speed)
{
    static struct twill_rates_link lanes[TWILL_RATES_GDR + 1];
    twill_rates_infiniband(&lanes[speed], (enum twill_rates_speed)speed, 1);
    return &lanes[speed];
}

static void set_speed(struct netfile_port *port, unsigned speed)
{
    port->speed = one_lane(speed)->name + strlen("1x");
    port->lane_gbps = (double)one_lane(speed)->data_bps / 1e9;
}

/* Tools print anything from a lane's data rate to its signalling rate: 25 or 25.78125. So 10 is QDR, and not FDR10. */
void netfile_set_speed(struct netfile_port *port, const char *text)
{
    double bps = text ? 1e9 * strtod(text, NULL) : 0;
    for (unsigned speed = TWILL_RATES_SDR; text && speed <= TWILL_RATES_GDR; speed++) {
        const struct twill_rates_link *lane = one_lane(speed);
        if (!strcasecmp(text, lane->name + strlen("1x")) ||
            (bps >= (double)lane->data_bps && bps <= (double)lane->lane_bps + 1)) {
            set_speed(port, speed);
            return;
        }
    }
}

/* Looks for a word such as 4xEDR. */
static void read_rate(struct netfile_port *port, char *text)
{
    for (char *word; (word = lines_word(&text));) {
        char *rest;
        unsigned long width = strtoul(word, &rest, 10);
        if (width < 1 || width > 12 || tolower((unsigned char)*rest) != 'x')
            continue;
        if (isalpha((unsigned char)rest[1]))
            netfile_set_speed(port, rest + 1);
        if (port->speed || rest[1] == '?' || !rest[1])
            port->width = (unsigned)width;
    }
}

/* ibsim's manual gives widths as 1, 4 or 12. It reads them as InfiniBand's mask, which is all that others can mean. */
static unsigned width_of_setting(uint32_t setting)
{
    if (setting == 4)
        return 4;
    return setting & 8 ? 12 : setting & 4 ? 8 : setting & 2 ? 4 : setting & 16 ? 2 : 1;
}

/* ibsim's w= for the width, s= for a mask of the speeds from SDR, and e= for one of those from FDR, which wins. Its
 * other settings do not change the cabling. */
static void read_settings(struct reader *reader, struct netfile_port *port, char *text)
{
    uint32_t mask = 0;
    for (char *word; (word = lines_word(&text));) {
        char *value = strchr(word, '=');
        if (!value)
            lines_refuse(reader->lines, "unexpected '%.20s' after the cable", word);
        value++;
        if (starts_with(word, "w=")) {
            port->width = width_of_setting(take_number(reader, &value, "a width", 1, 31));
        } else if (starts_with(word, "s=")) {
            uint32_t setting = take_number(reader, &value, "a speed", 0, 7);
            mask |= setting ? setting : 4; /* 0 stands for QDR */
        } else if (starts_with(word, "e=")) {
            mask |= take_number(reader, &value, "an extended speed", 0, 31) << 4;
        }
    }
    for (unsigned bit = 0; mask >> bit; bit++)
        set_speed(port, TWILL_RATES_SDR + bit);
}

static void read_cable(struct reader *reader, char *cursor)
{
    if (reader->file->count == 0)
        lines_refuse(reader->lines, "a cable before the first Switch, Ca or Hca line");
    struct netfile_node *node = &reader->file->nodes[reader->file->count - 1];
    uint64_t guid = 0;
    uint32_t number = take_port(reader, &cursor, node->port_count, &guid);
    struct netfile_port *port = &node->ports[number];
    if (port->peer_id)
        lines_refuse(reader->lines, "port %u of \"%s\" is already on line %lu", number, node->id, port->line);
    port->line = reader->lines->number;
    port->guid = guid;
    port->peer_id = take_id(reader, &cursor);
    port->peer_port = take_port(reader, &cursor, NETFILE_MAX_PORTS, &port->peer_guid);

    struct comment comment = cut_comment(cursor);
    read_settings(reader, port, cursor);
    if (!node->is_switch)
        read_address(port, comment.before);
    read_rate(port, *comment.after ? comment.after : comment.before);
}

static uint64_t guid_in_id(const char *id)
{
    bool has_guid = strlen(id) == 18 && id[1] == '-' && strspn(id + 2, "0123456789abcdefABCDEF") == 16;
    return has_guid ? strtoull(id + 2, NULL, 16) : 0;
}

struct netfile_node *netfile_add_node(struct netfile *file, const struct lines *lines, bool is_switch,
                                      uint32_t port_count)
{
    file->ports += port_count;
    if (file->ports > MAX_PORTS_IN_ALL)
        lines_refuse(lines, "over the limit of %d ports in all", MAX_PORTS_IN_ALL);
    if (file->count == file->capacity) {
        file->capacity = file->capacity * 2 + 64;
        file->nodes = cli_resize(file->nodes, file->capacity, sizeof *file->nodes);
    }
    struct netfile_node *node = &file->nodes[file->count++];
    *node = (struct netfile_node){.line = lines->number, .is_switch = is_switch, .port_count = port_count};
    node->ports = cli_alloc(port_count + 1, sizeof *node->ports);
    return node;
}

static void read_node(struct reader *reader, char *cursor, bool is_switch)
{
    uint32_t port_count = take_number(reader, &cursor, "a count of ports", 1, NETFILE_MAX_PORTS);
    struct netfile_node *node = netfile_add_node(reader->file, reader->lines, is_switch, port_count);
    node->id = take_id(reader, &cursor);

    struct comment comment = cut_comment(cursor);
    if (*skip_spaces(cursor))
        lines_refuse(reader->lines, "unexpected '%.20s' after the node's id", skip_spaces(cursor));
    const char *description = *skip_spaces(comment.description) ? comment.description : node->id;
    node->description = copy_name(description, strlen(description));
    if (is_switch) {
        read_address(&node->ports[0], comment.after);
        node->ports[0].guid = reader->switch_guid ? reader->switch_guid : guid_in_id(node->id);
    }
    reader->switch_guid = 0;
}

static bool starts_with_any(const char *line, const char *const *prefixes)
{
    while (*prefixes && !starts_with(line, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

/* Whether the line is this word and then a number. */
static bool opens_record(const char *line, const char *type)
{
    size_t length = strlen(type);
    return starts_with(line, type) && line[length] == ' ' &&
           isdigit((unsigned char)line[length + strspn(line + length, " ")]);
}

static bool opens_adapter(const char *line)
{
    return opens_record(line, "Ca") || opens_record(line, "Hca") || opens_record(line, "Rt");
}

bool netfile_begins(const char *line)
{
    return (*line == '[' && isdigit((unsigned char)line[1]) && strchr(line, '"')) || opens_record(line, "Switch") ||
           opens_adapter(line) || starts_with(line, "switchguid=") || starts_with(line, "include ");
}

bool netfile_is_remark(const char *line)
{
    static const char *const remarks[] = {"#",      "//",      "vendid",   "devid",       "sysimgguid", "caguid",
                                          "rtguid", "Chassis", "Hostname", "Non-Chassis", "DR path",    NULL};
    return !*line || starts_with_any(line, remarks);
}

bool netfile_is_complaint(const char *line)
{
    static const char *const messages[] = {"ibwarn:", "ibpanic:", "ibnetdiscover:", "do ", NULL};
    return starts_with_any(line, messages) || strstr(line, ".c:") || strstr(line, "iberror:");
}

void netfile_doubt(struct netfile *file, unsigned long line)
{
    if (file->doubts++ == 0)
        file->first_doubt = line;
}

static void read_line(struct reader *reader, char *line)
{
    if (*line == '[') {
        read_cable(reader, line);
    } else if (opens_record(line, "Switch") || opens_adapter(line)) {
        read_node(reader, strchr(line, ' '), !opens_adapter(line));
    } else if (starts_with(line, "switchguid=")) {
        reader->switch_guid = strtoull(strchr(line, '=') + 1, NULL, 16);
    } else if (starts_with(line, "include ")) {
        lines_refuse(reader->lines, "include is not followed: join the files with cat");
    } else if (!netfile_is_remark(line)) {
        if (reader->file->count > 0 && !netfile_is_complaint(line))
            lines_refuse(reader->lines, "expected a Switch, Ca, Hca or Rt line, or a [port] line, at '%.30s'", line);
        netfile_doubt(reader->file, reader->lines->number);
    }
}

static int compare_ids_in_any_case(const void *left, const void *right)
{
    return strcasecmp(((const struct netfile_node *)left)->id, ((const struct netfile_node *)right)->id);
}

static int compare_ids(const void *left, const void *right)
{
    int order = compare_ids_in_any_case(left, right);
    return order ? order : strcmp(((const struct netfile_node *)left)->id, ((const struct netfile_node *)right)->id);
}

static struct netfile_node *find_node(const struct netfile *file, char *id)
{
    struct netfile_node key = {.id = id};
    struct netfile_node *found = bsearch(&key, file->nodes, file->count, sizeof key, compare_ids);
    return found ? found : bsearch(&key, file->nodes, file->count, sizeof key, compare_ids_in_any_case);
}

static void attach(struct lines *lines, struct netfile_node *node, uint32_t number, struct netfile_node *peer,
                   uint32_t peer_port)
{
    struct netfile_port *port = &node->ports[number];
    if (port->peer && (port->peer != peer || port->peer_port != peer_port))
        lines_refuse(lines, "\"%s\"[%u] leads to \"%s\"[%u] here, but to \"%s\"[%u] on line %lu", node->id, number,
                     peer->id, peer_port, port->peer->id, port->peer_port, port->line);
    port->peer = peer;
    port->peer_port = peer_port;
    if (!port->line)
        port->line = lines->number;
}

/* Calls `visit` on each cable that a record lists, with lines->number set to its line. */
static void each_listed(struct reader *reader, void (*visit)(struct reader *, struct netfile_node *, uint32_t))
{
    for (size_t i = 0; i < reader->file->count; i++) {
        struct netfile_node *node = &reader->file->nodes[i];
        for (uint32_t number = 1; number <= node->port_count; number++) {
            reader->lines->number = node->ports[number].line;
            if (node->ports[number].peer_id)
                visit(reader, node, number);
        }
    }
}

static void find_far_end(struct reader *reader, struct netfile_node *node, uint32_t number)
{
    struct netfile_port *port = &node->ports[number];
    port->peer = find_node(reader->file, port->peer_id);
    if (!port->peer)
        lines_refuse(reader->lines, "\"%s\" has no record of its own; is the file cut short?", port->peer_id);
    if (port->peer_port > port->peer->port_count)
        lines_refuse(reader->lines, "\"%s\" has no port %u, only %u", port->peer_id, port->peer_port,
                     port->peer->port_count);
    if (port->peer == node && port->peer_port == number)
        lines_refuse(reader->lines, "a cable from a port to itself");
}

static void join_far_end(struct reader *reader, struct netfile_node *node, uint32_t number)
{
    struct netfile_port *port = &node->ports[number];
    struct netfile_port *far = &port->peer->ports[port->peer_port];
    attach(reader->lines, port->peer, port->peer_port, node, number);
    if (!far->guid)
        far->guid = port->peer_guid;
    if (!far->peer_id)
        netfile_doubt(reader->file, port->line);
}

/* One end may speak for both, and ibsim's links are 4x unless a file says otherwise. */
static void complete_rate(struct reader *reader, struct netfile_node *node, uint32_t number)
{
    (void)reader;
    struct netfile_port *ends[2] = {&node->ports[number],
                                    &node->ports[number].peer->ports[node->ports[number].peer_port]};
    for (int i = 0; i < 2; i++) {
        struct netfile_port *port = ends[i], *far = ends[!i];
        if (!port->width)
            port->width = far->width ? far->width : 4;
        if (!port->speed) {
            port->speed = far->speed;
            port->lane_gbps = far->lane_gbps;
        }
    }
}

void netfile_warn(struct netfile *file, const struct lines *lines, const char *what)
{
    if (file->doubts == 1)
        cli_warn("%s: line %lu: %s", lines->name, file->first_doubt, what);
    else if (file->doubts > 1)
        cli_warn("%s: line %lu and %lu more: %s", lines->name, file->first_doubt, file->doubts - 1, what);
    file->doubts = 0;
}

void netfile_read(struct netfile *file, struct lines *lines, char *first_line)
{
    struct reader reader = {.file = file, .lines = lines};
    for (char *line = first_line; line; line = lines_next_raw(lines))
        read_line(&reader, line);
    if (file->count == 0)
        cli_refuse("%s: no Switch, Ca or Hca line; is the file cut short?", lines->name);
    netfile_join(file, lines);
}

void netfile_join(struct netfile *file, struct lines *lines)
{
    struct reader reader = {.file = file, .lines = lines};
    netfile_warn(file, lines, NETFILE_SKIPPED);
    qsort(file->nodes, file->count, sizeof *file->nodes, compare_ids);
    for (size_t i = 1; i < file->count; i++) {
        const struct netfile_node *a = &file->nodes[i - 1];
        const struct netfile_node *b = &file->nodes[i];
        lines->number = a->line > b->line ? a->line : b->line;
        if (!strcmp(a->id, b->id))
            lines_refuse(lines, "\"%s\" already has a record on line %lu", a->id, a->line + b->line - lines->number);
    }
    each_listed(&reader, find_far_end);
    each_listed(&reader, join_far_end);
    netfile_warn(file, lines, "a cable that its other end does not list; taken as plugged in");
    each_listed(&reader, complete_rate);
}

void netfile_free(struct netfile *file)
{
    for (size_t i = 0; i < file->count; i++) {
        for (uint32_t port = 1; port <= file->nodes[i].port_count; port++)
            free(file->nodes[i].ports[port].peer_id);
        free(file->nodes[i].ports);
        free(file->nodes[i].id);
        free(file->nodes[i].description);
    }
    free(file->nodes);
}
