#include "portlist.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli.h"
#include "values.h"

enum {
    LIDS = 0x10000,
    MAX_LINES = 1 << 21
};

/* One end of a cable, as one line tells of it. An adapter whose GUID the format lacks goes by that of its port. */
struct end {
    char *description; /* NULL: the port has no cable, so there is no such end */
    uint64_t node_guid, port_guid;
    uint32_t lid, port, port_count;
    bool is_switch, is_known; /* iblinkinfo gives neither the kind nor the GUID of a far end */
};

struct row {
    struct end ends[2];
    struct netfile_port rate;
    unsigned long line;
};

struct reader {
    struct netfile *file;
    struct lines *lines;
    struct row *rows;
    size_t count, capacity;
    struct end heading; /* iblinkinfo's, for the rows below it */
};

static bool starts_with(const char *text, const char *prefix) { return !strncasecmp(text, prefix, strlen(prefix)); }

static char *after(const struct reader *reader, char *text, const char *mark)
{
    char *found = strcasestr(text, mark);
    if (!found)
        lines_refuse(reader->lines, "expected '%s' after '%.20s'; is the line cut short?", mark, text);
    return found + strlen(mark);
}

static uint64_t take(const struct reader *reader, char **cursor, const char *what, int base, uint64_t highest)
{
    char *start = *cursor + strspn(*cursor, " ");
    uint64_t value = strtoull(start, cursor, base);
    if (!isxdigit((unsigned char)*start) || *cursor == start || value > highest)
        lines_refuse(reader->lines, "expected %s at '%.20s'", what, start);
    return value;
}

static void take_address(const struct reader *reader, char **cursor, struct end *end)
{
    end->lid = (uint32_t)take(reader, cursor, "a LID", 10, LIDS - 1);
    end->port = (uint32_t)take(reader, cursor, "a port number", 10, NETFILE_MAX_PORTS);
}

static uint64_t take_guid(const struct reader *reader, char **cursor)
{
    return take(reader, cursor, "a GUID", 16, UINT64_MAX);
}

static char *copy_between(const struct reader *reader, const char *start, const char *stop)
{
    if (!start || !stop || stop < start)
        lines_refuse(reader->lines, "expected a node's description; is the line cut short?");
    return copy_name(start, (size_t)(stop - start));
}

static struct row *add_row(struct reader *reader)
{
    if (reader->count == MAX_LINES)
        lines_refuse(reader->lines, "over the limit of %d ports", MAX_LINES);
    if (reader->count == reader->capacity) {
        reader->capacity = 2 * reader->capacity + 64;
        reader->rows = cli_resize(reader->rows, reader->capacity, sizeof *reader->rows);
    }
    reader->rows[reader->count] = (struct row){.line = reader->lines->number};
    return &reader->rows[reader->count++];
}

/* ---- CA 8 1 0x100007 4x SDR - SW 3 2 0x200001 ( 'node3' - 'leaf1' ), or with no cable  SW 3 8 0x200001 4x ??? 'leaf1'
 */

static bool is_port_line(const char *line)
{
    bool has_kind = starts_with(line, "CA ") || starts_with(line, "SW ") || starts_with(line, "RT ");
    return has_kind && tolower((unsigned char)line[2 + strspn(line + 2, " 0123456789")]) == 'x';
}

static void take_port_end(const struct reader *reader, char **cursor, struct end *end)
{
    const char *kind = lines_word(cursor);
    end->is_switch = kind && starts_with(kind, "SW");
    end->is_known = true;
    take_address(reader, cursor, end);
    end->node_guid = end->port_guid = take_guid(reader, cursor);
}

static void read_port_line(struct reader *reader, char *cursor)
{
    struct row *row = add_row(reader);
    char *names = after(reader, cursor, "'"), *last = strrchr(names, '\''), *middle = strstr(names, "' - '");
    names[-1] = '\0';
    take_port_end(reader, &cursor, &row->ends[0]);
    char *far = strstr(cursor, " - ");
    row->ends[0].description = copy_between(reader, names, far ? middle : last);
    if (!far)
        return;
    *far = '\0';
    far += 3;
    take_port_end(reader, &far, &row->ends[1]);
    row->ends[1].description = copy_between(reader, middle + 5, last);
    row->rate.width = (unsigned)strtoul(cursor, &cursor, 10) % 16;
    lines_word(&cursor);
    netfile_set_speed(&row->rate, lines_word(&cursor));
}

/* ---- { SW Ports:08 ... NodeGUID:20 PortGUID:20 ... {leaf0} LID:0001 PN:01 } { CA ... } PHY=4x LOG=ACT SPD=2.5 */

static bool is_subnet_line(const char *line) { return starts_with(line, "{ ") && strcasestr(line, " NodeGUID:"); }

static uint64_t take_field(const struct reader *reader, char **cursor, const char *name, uint64_t highest)
{
    *cursor = after(reader, *cursor, name);
    return take(reader, cursor, "a hexadecimal number", 16, highest);
}

static void read_subnet_line(struct reader *reader, char *cursor)
{
    struct row *row = add_row(reader);
    for (struct end *end = row->ends; end < row->ends + 2; end++) {
        cursor = after(reader, cursor, "{ ");
        *end = (struct end){.is_switch = starts_with(cursor, "SW"), .is_known = true};
        end->port_count = (uint32_t)take_field(reader, &cursor, "Ports:", NETFILE_MAX_PORTS);
        end->node_guid = take_field(reader, &cursor, "NodeGUID:", UINT64_MAX);
        end->port_guid = take_field(reader, &cursor, "PortGUID:", UINT64_MAX);
        cursor = after(reader, cursor, "{");
        end->description = copy_between(reader, cursor, strcasestr(cursor, "} LID:"));
        end->lid = (uint32_t)take_field(reader, &cursor, "} LID:", LIDS - 1);
        end->port = (uint32_t)take_field(reader, &cursor, "PN:", NETFILE_MAX_PORTS);
    }
    row->rate.width = (unsigned)strtoul(after(reader, cursor, "PHY="), &cursor, 10) % 16;
    char *speed = strcasestr(cursor, "SPD=");
    if (speed) {
        speed += 4;
        netfile_set_speed(&row->rate, lines_word(&speed));
    }
}

/* ---- Under "Switch: 0x200001 leaf1:" or "CA: node3:", where a row of the latter begins with its port's GUID:
 *     3 1[  ] ==( 4X 2.5 Gbps Active/ LinkUp)==> 7 1[  ] "node2" ( )
 * With -l there are no headings. A row begins with a GUID and a quoted description, and the far end with a GUID. */

static bool is_link_heading(const char *line)
{
    bool opens = starts_with(line, "Switch: 0x") || starts_with(line, "Switch 0x") || starts_with(line, "CA: ") ||
                 starts_with(line, "Router: ");
    return opens && line[strlen(line) - 1] == ':';
}

static bool is_link_line(const char *line) { return isdigit((unsigned char)*line) && strstr(line, "==("); }

static void read_link_heading(struct reader *reader, char *cursor)
{
    const char *colon = cursor + strlen(cursor) - 1;
    free(reader->heading.description);
    reader->heading = (struct end){.is_switch = starts_with(lines_word(&cursor), "Switch"), .is_known = true};
    if (reader->heading.is_switch)
        reader->heading.node_guid = reader->heading.port_guid = take_guid(reader, &cursor);
    reader->heading.description = copy_between(reader, cursor + strspn(cursor, " "), colon);
}

static void read_link_line(struct reader *reader, char *cursor)
{
    struct row *row = add_row(reader);
    struct end *near = &row->ends[0], *far = &row->ends[1];
    char *state = after(reader, cursor, "==("), *rest = after(reader, state, ")==>"), *quote = strchr(cursor, '"');
    bool stands_alone = quote && quote < state;
    state[-3] = rest[-4] = '\0';
    if (!stands_alone)
        *near = reader->heading;
    if (starts_with(cursor, "0x"))
        near->node_guid = near->port_guid = take_guid(reader, &cursor);
    if (stands_alone) {
        cursor = strrchr(quote, '"') + 1;
        quote += 1 + strspn(quote + 1, " ");
        near->description = copy_between(reader, quote, cursor - 1);
    } else if (near->description) {
        near->description = copy_text(near->description);
    } else {
        lines_refuse(reader->lines, "a port before the first Switch: or CA: line");
    }
    take_address(reader, &cursor, near);

    rest += strspn(rest, " ");
    if (*rest == '[' || strcasestr(state, "Down/"))
        return;
    if (starts_with(rest, "0x"))
        far->node_guid = far->port_guid = take_guid(reader, &rest);
    take_address(reader, &rest, far);
    quote = after(reader, rest, "\"");
    far->description = copy_between(reader, quote, strrchr(quote, '"'));
    bool is_fdr10 = strcasestr(state, "FDR10");
    row->rate.width = (unsigned)strtoul(state, &state, 10) % 16;
    lines_word(&state);
    netfile_set_speed(&row->rate, is_fdr10 ? "FDR10" : lines_word(&state));
}

/* ---- From rows to nodes ---- */

static int compare_descriptions(const void *left, const void *right)
{
    const struct end *a = *(struct end *const *)left, *b = *(struct end *const *)right;
    int order = strcmp(a->description, b->description);
    return order ? order : (a->port > b->port) - (a->port < b->port);
}

/* The row of a far end's own port, found by its LID. Before a subnet manager has run, the description has to do. */
static const struct end *own_row_of(const struct reader *reader, struct end *far, struct end **by_lid,
                                    struct end **by_name)
{
    if (far->lid)
        return by_lid[far->lid];
    struct end **found = bsearch(&far, by_name, reader->count, sizeof(struct end *), compare_descriptions);
    if (found && ((found > by_name && !compare_descriptions(found - 1, found)) ||
                  (found + 1 < by_name + reader->count && !compare_descriptions(found + 1, found))))
        lines_refuse(reader->lines, "several nodes are called \"%s\", and have no LID; use iblinkinfo -l",
                     far->description);
    return found ? *found : NULL;
}

/* A node with no row of its own is an adapter, as --switches-only leaves them out. Its LID stands in for a GUID. */
static void identify_far_ends(struct reader *reader)
{
    struct end **by_lid = cli_alloc(LIDS, sizeof(struct end *)),
               **by_name = cli_alloc(reader->count, sizeof(struct end *));
    for (size_t i = 0; i < reader->count; i++)
        by_lid[reader->rows[i].ends[0].lid] = by_name[i] = &reader->rows[i].ends[0];
    qsort(by_name, reader->count, sizeof(struct end *), compare_descriptions);
    for (size_t i = 0; i < reader->count; i++) {
        struct end *far = &reader->rows[i].ends[1];
        reader->lines->number = reader->rows[i].line;
        const struct end *own = far->description && !far->node_guid ? own_row_of(reader, far, by_lid, by_name) : NULL;
        if (own)
            far->node_guid = far->port_guid = own->node_guid;
    }
    free(by_lid);
    free(by_name);
}

struct sighting {
    const struct row *row;
    int side;
};

static const struct end *end_of(struct sighting sighting) { return &sighting.row->ends[sighting.side]; }

static int compare_nodes(const struct end *a, const struct end *b)
{
    if (a->node_guid || b->node_guid)
        return (a->node_guid > b->node_guid) - (a->node_guid < b->node_guid);
    return a->lid != b->lid ? (a->lid > b->lid) - (a->lid < b->lid) : strcmp(a->description, b->description);
}

static int compare_sightings(const void *left, const void *right)
{
    const struct sighting *a = left, *b = right;
    int order = compare_nodes(end_of(*a), end_of(*b));
    return order ? order : a->row != b->row ? (a->row > b->row) - (a->row < b->row) : a->side - b->side;
}

/* The kind is left out of an id, since not every line knows it. */
static char *id_of(const struct end *end)
{
    char id[96];
    if (end->node_guid)
        snprintf(id, sizeof id, "0x%016" PRIx64, end->node_guid);
    else if (end->lid)
        snprintf(id, sizeof id, "lid %" PRIu32, end->lid);
    else
        snprintf(id, sizeof id, "%s", end->description);
    return copy_text(id);
}

static void add_cable(const struct reader *reader, struct netfile_node *node, struct sighting sighting)
{
    const struct end *end = end_of(sighting), *far = &sighting.row->ends[!sighting.side];
    struct netfile_port *port = &node->ports[end->port], *address = &node->ports[node->is_switch ? 0 : end->port];
    address->guid = end->port_guid;
    address->lid = end->lid < NETFILE_UNICAST_LIDS ? end->lid : 0;
    if (!far->description)
        return;
    if (!end->port || !far->port)
        lines_refuse(reader->lines, "a cable on port 0");
    char *peer_id = id_of(far);
    if (port->peer_id && (strcmp(port->peer_id, peer_id) != 0 || port->peer_port != far->port))
        lines_refuse(reader->lines, "port %u of \"%s\" has another cable on line %lu", end->port, node->description,
                     port->line);
    if (!port->peer_id || sighting.side == 0) { /* a port's own line has its own rate */
        port->line = sighting.row->line;
        port->width = sighting.row->rate.width;
        port->speed = sighting.row->rate.speed;
        port->lane_gbps = sighting.row->rate.lane_gbps;
    }
    free(port->peer_id);
    port->peer_id = peer_id;
    port->peer_port = far->port;
}

/* Where no line gives the kind, a node that has several ports under one GUID or LID is a switch. */
static void add_node(struct reader *reader, const struct sighting *sightings, size_t count)
{
    const struct end *first = end_of(sightings[0]);
    bool is_known = false, is_switch = false, has_several = false, is_listed = false;
    uint32_t port_count = 1;
    for (size_t i = 0; i < count; i++) {
        const struct end *end = end_of(sightings[i]);
        is_known |= end->is_known;
        is_switch |= end->is_switch;
        is_listed |= sightings[i].side == 0;
        has_several |= end->port != first->port;
        port_count = end->port > port_count ? end->port : port_count;
        port_count = end->port_count > port_count ? end->port_count : port_count;
    }
    reader->lines->number = sightings[0].row->line;
    is_switch = is_known ? is_switch : has_several;
    if (is_switch && !is_listed)
        lines_refuse(reader->lines, "switch \"%s\" has no line of its own; is the file cut short?", first->description);
    struct netfile_node *node = netfile_add_node(reader->file, reader->lines, is_switch, port_count);
    node->id = id_of(first);
    node->description = copy_text(*first->description ? first->description : node->id);
    for (size_t i = 0; i < count; i++) {
        reader->lines->number = sightings[i].row->line;
        add_cable(reader, node, sightings[i]);
    }
}

static void make_nodes(struct reader *reader)
{
    struct sighting *sightings = cli_alloc(2 * reader->count, sizeof *sightings);
    size_t count = 0;
    for (size_t i = 0; i < 2 * reader->count; i++)
        if (reader->rows[i / 2].ends[i % 2].description)
            sightings[count++] = (struct sighting){&reader->rows[i / 2], (int)(i % 2)};
    qsort(sightings, count, sizeof *sightings, compare_sightings);
    for (size_t first = 0, stop = 0; first < count; first = stop) {
        while (stop < count && !compare_nodes(end_of(sightings[first]), end_of(sightings[stop])))
            stop++;
        add_node(reader, sightings + first, stop - first);
    }
    for (size_t i = 0; i < count; i++)
        free(end_of(sightings[i])->description);
    free(sightings);
}

bool portlist_begins(const char *line)
{
    return is_port_line(line) || is_subnet_line(line) || is_link_heading(line) || is_link_line(line);
}

void portlist_read(struct netfile *file, struct lines *lines, char *first_line)
{
    struct reader reader = {.file = file, .lines = lines};
    for (char *line = first_line; line; line = lines_next_raw(lines)) {
        if (is_port_line(line))
            read_port_line(&reader, line);
        else if (is_subnet_line(line))
            read_subnet_line(&reader, line);
        else if (is_link_heading(line))
            read_link_heading(&reader, line);
        else if (is_link_line(line))
            read_link_line(&reader, line);
        else if (netfile_is_complaint(line))
            netfile_doubt(file, lines->number);
        else if (!netfile_is_remark(line))
            lines_refuse(lines, "expected the line of a port at '%.30s'", line);
    }
    if (!reader.count)
        cli_refuse("%s: it lists no port", lines->name);
    identify_far_ends(&reader);
    make_nodes(&reader);
    netfile_join(file, lines);
    free(reader.heading.description);
    free(reader.rows);
}
