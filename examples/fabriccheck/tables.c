#include "tables.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/cli.h"
#include "common/progress.h"
#include "lookup.h"

enum {
    UNICAST_LIDS = 0xc000,
    NO_ROUTE = 255
};

static const uint64_t max_entries = 1u << 30;

/* What a dump says about one LID. Any of its lines may be the one that names it. */
struct address {
    uint16_t *ports;
    uint64_t guid;
    char *description;
    unsigned long line; /* of its first route; 0 until it has a column */
    bool is_switch;     /* or a part of one */
};

struct reader {
    const struct topology *topology;
    struct lines lines;
    struct lookup hosts, switches;
    unsigned long *table_lines; /* by switch: where its table begins */
    struct address *addresses;  /* by LID */
    uint32_t current;           /* the switch whose table is being read */
    uint64_t entries;
    bool is_first_row;
};

static bool starts_with(const char *text, const char *prefix) { return !strncasecmp(text, prefix, strlen(prefix)); }

static uint16_t *empty_column(struct reader *reader)
{
    uint32_t switches = reader->topology->topo.switches;
    reader->entries += switches;
    if (reader->entries > max_entries)
        cli_refuse("%s: the tables are over the limit of 2^30 entries", reader->lines.name);
    return memset(cli_alloc(switches + 1, sizeof(uint16_t)), 0xff, switches * sizeof(uint16_t));
}

static void add_column(struct tables *tables, uint32_t host, uint32_t lid, uint16_t *ports)
{
    tables->columns[tables->count++] = (struct table_column){host, lid, ports};
}

/* Port 0 is the switch itself, so for a host it is no route either. */
static uint16_t parse_port(struct reader *reader, const char *word)
{
    uint32_t ports = twill_topo_ports(&reader->topology->topo, reader->topology->topo.hosts + reader->current);
    if (!word)
        lines_refuse(&reader->lines, "the port is missing");
    char *end;
    unsigned long port = strtoul(word, &end, 10);
    if (!isdigit((unsigned char)*word) || *end)
        lines_refuse(&reader->lines, "'%.20s' is not a port number", word);
    if (port > ports && port != NO_ROUTE)
        lines_refuse(&reader->lines, "port %.20s, but \"%s\" has only %u", word,
                     reader->topology->nodes[reader->topology->topo.hosts + reader->current].name, ports);
    return (uint16_t)(port == 0 || port > ports ? TWILL_TOPO_NO_PORT : port - 1);
}

static void begin_table(struct reader *reader, uint32_t node, const char *name)
{
    if (node == TWILL_TOPO_NONE)
        lines_refuse(&reader->lines, "the topology has no switch %.100s; are the tables of another fabric?", name);
    if (node == LOOKUP_AMBIGUOUS)
        lines_refuse(&reader->lines, "several switches match %.100s; use ids, or a topology with GUIDs", name);
    reader->current = node - reader->topology->topo.hosts;
    if (reader->table_lines[reader->current])
        lines_refuse(&reader->lines, "\"%s\" already has a table on line %lu", reader->topology->nodes[node].name,
                     reader->table_lines[reader->current]);
    reader->table_lines[reader->current] = reader->lines.number;
}

/* A switch's name, in quotes if it has spaces, and its port for each host. */
static void read_matrix_row(struct reader *reader, struct tables *tables, char *cursor)
{
    char *name = cursor;
    if (*cursor == '"') {
        cursor = strchr(++name, '"');
        if (!cursor)
            lines_refuse(&reader->lines, "the name has no closing quote");
        *cursor++ = '\0';
    } else {
        lines_word(&cursor);
    }
    uint32_t node = lookup_name(&reader->switches, name);
    if (node == TWILL_TOPO_NONE && reader->is_first_row)
        lines_refuse(
            &reader->lines,
            "the topology has no switch %.100s. The tables are of another fabric, or in none of "
            "these formats: opensm-lfts.dump, opensm.fdbs, the output of dump_fts or ibroute, lines of a switch's "
            "name and its port for each host",
            name);
    reader->is_first_row = false;
    begin_table(reader, node, name);

    uint32_t count = 0;
    cursor[strcspn(cursor, "#")] = '\0';
    for (char *word; (word = lines_word(&cursor)); count++)
        if (count < tables->count)
            tables->columns[count].ports[reader->current] = parse_port(reader, word);
    if (count != tables->count)
        lines_refuse(&reader->lines, "%u ports, but the topology has %u hosts", count, tables->count);
}

static uint64_t guid_after(const char *text, const char *word)
{
    const char *found = strcasestr(text, word);
    return found ? strtoull(found + strlen(word), NULL, 16) : 0;
}

/* Cuts out what lies between the first `open` and the last `close`. NULL if there is no such pair. */
static char *cut_between(char *text, char open, char close)
{
    char *start = strchr(text, open);
    char *end = strrchr(text, close);
    if (!start || !end || end <= start)
        return NULL;
    *start = *end = '\0';
    return start + 1;
}

/* Unicast lids [0-17] of switch Lid 4 guid 0x0000000000200000 ('E00'):
 * dump_fts gives a directed route in place of the LID, and no quotes. */
static void read_dump_heading(struct reader *reader, struct tables *tables, char *line)
{
    char *description = cut_between(line, '(', ')');
    if (!description)
        lines_refuse(&reader->lines, "the heading has no (description) of its switch");
    char *quoted = *description == '\'' ? cut_between(description, '\'', '\'') : NULL;
    tables->format = quoted ? "OpenSM's dump" : "dump_fts";
    description = quoted ? quoted : description;

    uint64_t guid = guid_after(line, " guid ");
    char name[128];
    snprintf(name, sizeof name, "0x%016llx (%.64s)", (unsigned long long)guid, description);
    begin_table(reader,
                reader->switches.has_guids ? lookup_guid(&reader->switches, guid)
                                           : lookup_name(&reader->switches, description),
                name);
}

/* 0x0002 001 # Channel Adapter portguid 0x0000000000100001: 'H000'
 * dump_fts puts the note in parentheses, and with -n leaves it out. opensm.fdbs has 0x0002 : 001 : 01 : yes. */
static void read_dump_entry(struct reader *reader, char *cursor)
{
    char *word = lines_word(&cursor);
    uint64_t lid;
    if (!parse_unsigned(word, &lid) || lid >= UNICAST_LIDS)
        lines_refuse(&reader->lines, "'%.20s' is not a unicast LID", word);
    cursor += strspn(cursor, " :");
    if (starts_with(cursor, "UNREACHABLE"))
        return;
    uint16_t port = parse_port(reader, lines_word(&cursor));
    struct address *address = &reader->addresses[lid];
    if (!address->description) {
        char *description = cut_between(cursor, '\'', '\'');
        address->description = description ? strdup(description) : NULL;
        address->is_switch |= strcasestr(cursor, "Switch portguid") != NULL;
        address->is_switch |= description && topology_is_aggregation_node(description);
        address->guid = address->guid ? address->guid : guid_after(cursor, "portguid ");
    }
    if (port == TWILL_TOPO_NO_PORT || address->is_switch)
        return;
    if (!address->ports) {
        address->ports = empty_column(reader);
        address->line = reader->lines.number;
    }
    address->ports[reader->current] = port;
}

/* dump_ucast_routes: Switch 0x0000000000200000, where older versions have __osm_ucast_mgr_dump_tables. */
static bool is_fdbs_heading(const char *line) { return strcasestr(line, "dump") && strcasestr(line, ": Switch 0x"); }

static void read_fdbs_heading(struct reader *reader, struct tables *tables, const char *line)
{
    uint64_t guid = guid_after(line, ": Switch ");
    char name[32];
    snprintf(name, sizeof name, "0x%016llx", (unsigned long long)guid);
    if (!reader->switches.has_guids)
        lines_refuse(&reader->lines, "opensm.fdbs knows switches only by their GUIDs, which this topology lacks");
    tables->format = "opensm.fdbs";
    begin_table(reader, lookup_guid(&reader->switches, guid), name);
}

static bool is_heading(const char *line) { return starts_with(line, "Unicast lids") || is_fdbs_heading(line); }

/* As in "src/query_smp.c:195; umad ...". A switch's name, such as "MF0;leaf.c:MQM8700/U1", is not one. */
static bool cites_source_line(const char *line)
{
    const char *found = strstr(line, ".c:");
    size_t digits = found ? strspn(found + 3, "0123456789") : 0;
    return digits > 0 && found[3 + digits] == ';';
}

static bool is_remark(const char *line)
{
    return !*line || *line == '#' || starts_with(line, "//") || starts_with(line, "ibwarn:") ||
           starts_with(line, "***") || starts_with(line, "$ ") || cites_source_line(line);
}

static void read_dump(struct reader *reader, struct tables *tables, char *line)
{
    reader->addresses = cli_alloc(UNICAST_LIDS, sizeof *reader->addresses);
    bool open = false, has_counts = !is_fdbs_heading(line);
    unsigned long failures = 0, first_failure = 0;
    for (; line; line = lines_next_raw(&reader->lines)) {
        if (is_heading(line)) {
            if (is_fdbs_heading(line))
                read_fdbs_heading(reader, tables, line);
            else
                read_dump_heading(reader, tables, line);
            progress_show("reading tables", (double)reader->lines.number, 0);
            open = true;
        } else if (starts_with(line, "0x")) {
            if (!open)
                lines_refuse(&reader->lines, "an entry after the end of its table; is a heading missing?");
            read_dump_entry(reader, line);
        } else if (strcasestr(line, "lids dumped")) {
            open = false;
        } else if (strstr(line, "iberror:")) { /* in the place of a table's count, or of a whole table */
            first_failure = failures++ ? first_failure : reader->lines.number;
            open = false;
        } else if (!is_remark(line) && !starts_with(line, "Lid ") && !starts_with(line, "Port ")) {
            lines_refuse(&reader->lines, "expected 'Unicast lids' or an entry at '%.30s'", line);
        }
    }
    progress_clear();
    if (failures)
        cli_warn("%s: line %lu: the tool reported an error (%lu in all), so a table may lack entries",
                 reader->lines.name, first_failure, failures);
    if (open && has_counts)
        cli_warn("%s: the last table has no 'lids dumped' line; is the file cut short?", reader->lines.name);
}

/* Where names cannot tell, as between the ports of one adapter, the tables do: one of them delivers this LID. */
static uint32_t host_by_delivery(const struct reader *reader, const struct address *address)
{
    const struct twill_topo *topo = &reader->topology->topo;
    const struct lookup_key *keys = NULL;
    size_t count = address->description ? lookup_all(&reader->hosts, &keys, address->description) : 0;
    uint32_t found = count ? LOOKUP_AMBIGUOUS : TWILL_TOPO_NONE;
    for (size_t i = 0; i < count; i++) {
        struct twill_topo_end end = twill_topo_peer(topo, keys[i].node, 0);
        if (count == 1 ||
            (end.node - topo->hosts < topo->switches && address->ports[end.node - topo->hosts] == end.port))
            found = keys[i].node;
    }
    return found;
}

/* GUIDs outlast LIDs, which a subnet manager may have handed out anew since the topology was saved. */
static uint32_t host_at(const struct reader *reader, uint32_t lid)
{
    const struct address *address = &reader->addresses[lid];
    if (address->guid && reader->hosts.has_guids)
        return lookup_guid(&reader->hosts, address->guid);
    if (reader->hosts.has_lids)
        return lookup_lid(&reader->hosts, lid);
    return host_by_delivery(reader, address);
}

static void refuse_address(struct reader *reader, uint32_t lid)
{
    const struct address *address = &reader->addresses[lid];
    reader->lines.number = address->line;
    lines_refuse(&reader->lines, "cannot tell which host has LID %u (%s); use a topology from ibnetdiscover", lid,
                 address->description ? address->description : "the dump does not name it");
}

/* A dump leaves out a LID that no switch routes, though the host answers to it and its other LIDs may work. */
static void add_unrouted_lids(struct reader *reader, struct tables *tables)
{
    for (uint32_t i = 0, routed = tables->count; i < routed; i++) {
        uint32_t host = tables->columns[i].host;
        const struct topology_node *node = &reader->topology->nodes[host];
        if (!node->lid || lookup_lid(&reader->hosts, tables->columns[i].lid) != host)
            continue;
        for (uint32_t lid = node->lid; lid < node->lid + (1u << node->lmc) && lid < UNICAST_LIDS; lid++) {
            struct address *address = &reader->addresses[lid];
            if (!address->line && !address->is_switch) {
                add_column(tables, host, lid, empty_column(reader));
                address->line = reader->lines.number;
            }
        }
    }
}

static void match_addresses(struct reader *reader, struct tables *tables)
{
    uint32_t hosts = reader->topology->topo.hosts;
    bool *has_column = cli_alloc(hosts + 1, sizeof *has_column);
    uint32_t strangers = 0;
    uint32_t first_stranger = 0;
    uint32_t previous = TWILL_TOPO_NONE;
    for (uint32_t lid = 1; lid < UNICAST_LIDS; lid++) {
        struct address *address = &reader->addresses[lid];
        if (!address->ports || address->is_switch ||
            (!address->guid && lookup_lid(&reader->switches, lid) != TWILL_TOPO_NONE))
            continue;
        /* dump_fts describes only the first LID of a port. */
        bool same_port = address->guid && address->guid == address[-1].guid;
        uint32_t host = previous = same_port ? previous : host_at(reader, lid);
        if (host == LOOKUP_AMBIGUOUS)
            refuse_address(reader, lid);
        if (host == TWILL_TOPO_NONE) {
            first_stranger = strangers++ ? first_stranger : lid;
            continue;
        }
        add_column(tables, host, lid, address->ports);
        address->ports = NULL;
        has_column[host] = true;
    }
    if (strangers && !tables->count)
        refuse_address(reader, first_stranger);
    if (strangers)
        cli_warn("%s: line %lu: LID %u belongs to no host of the topology and is not checked (%u such in all)",
                 reader->lines.name, reader->addresses[first_stranger].line, first_stranger, strangers);
    add_unrouted_lids(reader, tables);
    for (uint32_t host = 0; host < hosts; host++)
        if (!has_column[host])
            add_column(tables, host, 0, empty_column(reader));
    free(has_column);
}

static char *next_content(struct lines *lines)
{
    char *line = lines_next_raw(lines);
    while (line && (is_remark(line) || strstr(line, "iberror:")))
        line = lines_next_raw(lines);
    return line;
}

static void free_reader(struct reader *reader)
{
    for (uint32_t lid = 0; reader->addresses && lid < UNICAST_LIDS; lid++) {
        free(reader->addresses[lid].ports);
        free(reader->addresses[lid].description);
    }
    free(reader->addresses);
    free(reader->table_lines);
    lookup_free(&reader->hosts);
    lookup_free(&reader->switches);
    lines_close(&reader->lines);
}

void tables_read(struct tables *tables, const struct topology *topology, const char *path)
{
    const struct twill_topo *topo = &topology->topo;
    struct reader reader = {.topology = topology, .table_lines = cli_alloc(topo->switches + 1, sizeof(unsigned long))};
    lookup_init(&reader.hosts, topology, 0, topo->hosts);
    lookup_init(&reader.switches, topology, topo->hosts, topo->switches);
    lines_open(&reader.lines, path, 0);
    reader.is_first_row = true;
    *tables =
        (struct tables){.format = "matrix", .columns = cli_alloc(topo->hosts + UNICAST_LIDS, sizeof *tables->columns)};

    char *line = next_content(&reader.lines);
    if (!line)
        cli_refuse("%s: no forwarding table in this file", reader.lines.name);
    if (starts_with(line, "Multicast mlids"))
        lines_refuse(&reader.lines, "these are multicast tables; run dump_fts without -M");
    if (is_heading(line)) {
        read_dump(&reader, tables, line);
        match_addresses(&reader, tables);
    } else {
        if ((uint64_t)topo->hosts * topo->switches > max_entries)
            cli_refuse("%s: the tables of this fabric are over the limit of 2^30 entries", reader.lines.name);
        for (uint32_t host = 0; host < topo->hosts; host++)
            add_column(tables, host, 0, empty_column(&reader));
        for (; line; line = next_content(&reader.lines))
            read_matrix_row(&reader, tables, line);
    }
    for (uint32_t index = 0; index < topo->switches; index++)
        if (!reader.table_lines[index] && tables->missing_switches++ == 0)
            tables->first_missing_switch = topo->hosts + index;
    free_reader(&reader);
}

void tables_free(struct tables *tables)
{
    for (uint32_t i = 0; i < tables->count; i++)
        free(tables->columns[i].ports);
    free(tables->columns);
}
