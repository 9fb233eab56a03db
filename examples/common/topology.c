#include "topology.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cli.h"
#include "linkfile.h"
#include "portlist.h"
#include "slurmfile.h"
#include "tierfile.h"
#include "values.h"

enum family {
    STAR,
    LEAF_SPINE,
    FAT_TREE,
    RAIL,
    DRAGONFLY_PLUS,
    NO_FAMILY
};

enum setting {
    OVERSUBSCRIPTION,
    GROUPS,
    LEAVES,
    HOSTS,
    SPINES,
    UPLINKS,
    SETTINGS
};

enum {
    DEFAULT_RAILS = 8
};

struct spelling {
    const char *word;
    int meaning;
};

static const struct spelling families[] = {{"star", STAR},
                                           {"leafspine", LEAF_SPINE},
                                           {"fattree", FAT_TREE},
                                           {"rail", RAIL},
                                           {"railoptimised", RAIL},
                                           {"railoptimized", RAIL},
                                           {"dragonfly+", DRAGONFLY_PLUS},
                                           {"dragonflyplus", DRAGONFLY_PLUS},
                                           {NULL, NO_FAMILY}};

static const struct spelling settings[] = {{"oversub", OVERSUBSCRIPTION},
                                           {"oversubscription", OVERSUBSCRIPTION},
                                           {"groups", GROUPS},
                                           {"pods", GROUPS},
                                           {"leaves", LEAVES},
                                           {"rails", LEAVES},
                                           {"hosts", HOSTS},
                                           {"spines", SPINES},
                                           {"uplinks", UPLINKS},
                                           {NULL, SETTINGS}};

/* Letter case, hyphens and underscores do not matter. */
static int look_up(const struct spelling *table, const char *text, size_t length)
{
    for (; table->word; table++) {
        const char *word = table->word;
        size_t i = 0;
        for (; i < length && (text[i] == '-' || text[i] == '_' || tolower((unsigned char)text[i]) == *word); i++)
            word += text[i] != '-' && text[i] != '_';
        if (i == length && !*word)
            break;
    }
    return table->meaning;
}

static uint32_t parse_count(const char *name, const char *text)
{
    uint64_t value;
    if (!parse_unsigned(text, &value) || value < 1 || value >= TWILL_TOPO_NO_PORT)
        cli_refuse("%s: '%s' is not a whole number from 1 to %u", name, text, TWILL_TOPO_NO_PORT - 1);
    return (uint32_t)value;
}

static void parse_setting(uint32_t *values, const char *name, enum family family, char *text)
{
    size_t length = strcspn(text, "=");
    int setting = look_up(settings, text, length);
    if (setting == SETTINGS || !text[length])
        cli_refuse(
            "%s: '%s' is not one of oversub=N, groups=N, pods=N, leaves=N, rails=N, hosts=N, spines=N, uplinks=N", name,
            text);
    if (family == STAR || (family == LEAF_SPINE && setting == GROUPS) ||
        ((family == LEAF_SPINE || family == RAIL) && setting == UPLINKS))
        cli_refuse("%s: '%s' does not apply to this kind of fabric", name, text);
    if (values[setting])
        cli_refuse("%s: '%s' repeats an earlier setting", name, text);

    char *ratio = strchr(text, ':');
    if (setting == OVERSUBSCRIPTION && ratio && !strcmp(ratio, ":1"))
        *ratio = '\0';
    values[setting] = parse_count(name, text + length + 1);
}

static uint32_t given_or(uint32_t given, uint32_t otherwise) { return given ? given : otherwise; }

static struct twill_topo_config preset(const char *name, enum family family, uint32_t radix, const uint32_t *values)
{
    if (radix % 2)
        cli_refuse("%s: the number of ports must be even", name);
    if (family == LEAF_SPINE)
        return twill_topo_config_leaf_spine(radix, 1);
    if (family == FAT_TREE)
        return twill_topo_config_fat_tree(radix, 1);
    if (family == DRAGONFLY_PLUS)
        return twill_topo_config_dragonfly_plus(radix);
    uint32_t rails = given_or(values[LEAVES], DEFAULT_RAILS);
    if (radix % rails && !values[GROUPS])
        cli_refuse("%s: %u rails do not divide the %u ports of a spine; set rails=N or groups=N", name, rails, radix);
    return twill_topo_config_rail(radix, 1, rails);
}

static struct twill_topo_config shape(const char *name, enum family family, uint32_t radix, const uint32_t *values)
{
    if (family == STAR)
        return twill_topo_config_star(radix);
    struct twill_topo_config config = preset(name, family, radix, values);
    config.leaves = given_or(values[LEAVES], config.leaves);
    config.hosts_per_leaf = given_or(values[HOSTS], config.hosts_per_leaf);
    config.spines = given_or(values[SPINES], config.spines);
    config.spine_uplinks = given_or(values[UPLINKS], config.spine_uplinks);

    uint32_t oversubscription = given_or(values[OVERSUBSCRIPTION], 1);
    if (config.spines % oversubscription)
        cli_refuse("%s: oversub=%u does not divide the %u uplinks of a leaf; set hosts=N and spines=N instead", name,
                   oversubscription, config.spines);
    config.spines /= oversubscription;
    if (family == DRAGONFLY_PLUS)
        config.groups = config.spines * config.spine_uplinks + 1;
    config.groups = given_or(values[GROUPS], config.groups);
    return config;
}

struct topology_node topology_node_named(const char *name)
{
    char *kept = copy_text(name);
    return (struct topology_node){.name = kept, .description = kept, .id = kept, .port_offset = 1};
}

/* Hosts, edge, aggregation and core switches are H000, E00, A00 and C00 onwards; scale-up switches are U00. */
static void name_nodes(struct topology *topology)
{
    const struct twill_topo *topo = &topology->topo;
    const char *letters = topo->config.spine_uplinks ? "HEACUS" : "HECCUS";
    uint32_t counts[TWILL_TOPO_SWITCH + 1] = {0};
    topology->nodes = cli_alloc(topo->hosts + topo->switches, sizeof *topology->nodes);
    for (uint32_t node = 0; node < topo->hosts + topo->switches; node++) {
        enum twill_topo_role role = twill_topo_node_role(topo, node);
        char name[16];
        snprintf(name, sizeof name, "%c%0*u", letters[role], role == TWILL_TOPO_HOST ? 3 : 2, counts[role]++);
        topology->nodes[node] = topology_node_named(name);
        topology->nodes[node].is_scale_up = role == TWILL_TOPO_SCALE_UP;
    }
}

void topology_from_config(struct topology *topology, const char *source, struct twill_topo_config config)
{
    enum twill_topo_error error = twill_topo_init(&topology->topo, config);
    if (error == TWILL_TOPO_ERR_GROUPS)
        cli_refuse("%s: groups less one must divide the %u global links of a group", source,
                   config.spines * config.spine_uplinks);
    if (error)
        cli_refuse("%s: %s", source, twill_topo_strerror(error));
    if (topology->topo.hosts + topology->topo.switches > TOPOLOGY_MAX_NODES)
        cli_refuse("%s: %u nodes are over the limit of %d", source, topology->topo.hosts + topology->topo.switches,
                   TOPOLOGY_MAX_NODES);
    topology->domain_hosts = config.kind == TWILL_TOPO_RAIL ? config.leaves : 0;
    name_nodes(topology);
}

static void warn_of_radix(const struct topology *topology, const char *name, uint32_t radix)
{
    const struct twill_topo *topo = &topology->topo;
    uint32_t widest = 0, most = 0, count = 0;
    for (uint32_t node = topo->hosts; node < topo->hosts + topo->switches; node++) {
        uint32_t ports = topology->nodes[node].is_scale_up ? 0 : twill_topo_ports(topo, node);
        count += ports > radix;
        if (ports > most) {
            most = ports;
            widest = node;
        }
    }
    if (count)
        cli_warn("%s: %u switch%s more than %u ports: %s has %u", name, count, count == 1 ? " needs" : "es need", radix,
                 topology->nodes[widest].name, most);
}

/* False if the text is not meant as a name. */
static bool from_name(struct topology *topology, const char *text)
{
    size_t length = strcspn(text, ":");
    enum family family = (enum family)look_up(families, text, length);
    if (family == NO_FAMILY || !text[length])
        return false;

    char *copy = copy_text(text);
    char *rest = copy + length + 1;
    uint32_t size = parse_count(text, strsep(&rest, ","));
    uint32_t values[SETTINGS] = {0};
    while (rest)
        parse_setting(values, text, family, strsep(&rest, ","));
    free(copy);

    topology_from_config(topology, text, shape(text, family, size, values));
    warn_of_radix(topology, text, size);
    return true;
}

/* Hosts before switches, then by description as people count: node9 before node10. */
static int compare_records(const void *left, const void *right)
{
    const struct netfile_node *a = *(struct netfile_node *const *)left;
    const struct netfile_node *b = *(struct netfile_node *const *)right;
    if (a->is_switch != b->is_switch)
        return a->is_switch ? 1 : -1;
    int order = strverscmp(a->description, b->description);
    return order ? order : strcmp(a->id, b->id);
}

static uint32_t cabled_ports(const struct netfile_node *record)
{
    uint32_t cabled = 0;
    for (uint32_t port = 1; port <= record->port_count; port++)
        cabled += record->ports[port].peer != NULL;
    return cabled;
}

static void add_node(struct topology_node *node, const struct netfile_node *record, uint32_t port,
                     bool shares_description)
{
    const struct netfile_port *address = &record->ports[port];
    *node = (struct topology_node){.guid = address->guid, .lid = address->lid, .lmc = address->lmc};
    node->port_offset = record->is_switch ? 1 : port;
    node->port_count = record->port_count;

    /* The three strings share one allocation, which `name` owns. */
    size_t description_bytes = strlen(record->description) + 1;
    size_t id_bytes = strlen(record->id) + 1;
    size_t name_bytes = description_bytes + id_bytes + sizeof " () port 255";
    node->name = cli_alloc(name_bytes + description_bytes + id_bytes, 1);
    node->description = memcpy(node->name + name_bytes, record->description, description_bytes);
    node->id = memcpy(node->description + description_bytes, record->id, id_bytes);

    char *end = stpcpy(node->name, record->description);
    if (shares_description)
        end += sprintf(end, " (%s)", record->id);
    if (!record->is_switch && cabled_ports(record) > 1)
        sprintf(end, " port %u", port);
}

/* A switch that reduces in the network (SHARP) shows its engine as an adapter on an extra port. Routes between such
 * adapters on the spines would go down and up again, and make a sound tree look as if it had a credit loop. */
bool topology_is_aggregation_node(const char *description) { return strcasestr(description, "Aggregation Node"); }

static bool is_left_out(const struct netfile_node *record)
{
    return !record->is_switch && topology_is_aggregation_node(record->description);
}

static void unplug(struct netfile_node *record)
{
    for (uint32_t number = 1; number <= record->port_count; number++) {
        struct netfile_port *end = &record->ports[number];
        if (end->peer)
            end->peer->ports[end->peer_port].peer = NULL;
        end->peer = NULL;
    }
}

/* Gives each switch, and each cabled port of an adapter, its node. An adapter with no cable is one host. */
static struct twill_topo_graph_config number_nodes(struct topology *topology, uint16_t *ports, struct netfile *file)
{
    struct netfile_node **sorted = cli_alloc(file->count, sizeof(struct netfile_node *));
    for (size_t i = 0; i < file->count; i++)
        sorted[i] = &file->nodes[i];
    qsort(sorted, file->count, sizeof(struct netfile_node *), compare_records);

    struct twill_topo_graph_config config = {.ports = ports};
    uint32_t count = 0;
    for (size_t i = 0; i < file->count; i++) {
        struct netfile_node *record = sorted[i];
        bool shared = (i > 0 && !strcmp(record->description, sorted[i - 1]->description)) ||
                      (i + 1 < file->count && !strcmp(record->description, sorted[i + 1]->description));
        for (uint32_t port = 1; port <= record->port_count && !is_left_out(record); port++) {
            bool is_host = !record->is_switch && (record->ports[port].peer || (port == 1 && !cabled_ports(record)));
            if (is_host || (record->is_switch && port == 1)) {
                add_node(&topology->nodes[count], record, is_host ? port : 0, shared);
                ports[count++] = (uint16_t)(is_host ? 1 : record->port_count);
                config.hosts += is_host;
            }
            record->ports[port].node = count - 1;
        }
    }
    config.switches = count - config.hosts;
    free(sorted);
    return config;
}

static void plug_cables(struct topology *topology, const struct netfile_node *record)
{
    for (uint32_t number = 1; number <= record->port_count; number++) {
        const struct netfile_port *end = &record->ports[number];
        if (!end->peer)
            continue;
        uint32_t port = number - topology->nodes[end->node].port_offset;
        uint32_t peer = end->peer->ports[end->peer_port].node;
        if (twill_topo_peer(&topology->topo, end->node, port).node == TWILL_TOPO_NONE)
            twill_topo_connect(&topology->topo, end->node, port, peer,
                               end->peer_port - topology->nodes[peer].port_offset);
        topology->links[twill_topo_link_index(&topology->topo, end->node, port)] =
            (struct topology_link){.width = end->width, .speed = end->speed, .gbps = end->width * end->lane_gbps};
    }
}

void topology_make_graph(struct topology *topology, const struct lines *lines, struct twill_topo_graph_config config)
{
    size_t bytes = twill_topo_graph_size(config);
    topology->graph_memory = cli_alloc(bytes, 1);
    enum twill_topo_error error = twill_topo_graph_init(&topology->topo, topology->graph_memory, bytes, config);
    if (error)
        cli_refuse("%s: %s", lines->name, twill_topo_strerror(error));
    topology->links = cli_alloc(topology->topo.links, sizeof *topology->links);
}

static void from_records(struct topology *topology, const struct lines *lines, struct netfile *file)
{
    size_t nodes = 0;
    for (size_t i = 0; i < file->count; i++) {
        if (is_left_out(&file->nodes[i])) {
            unplug(&file->nodes[i]);
            topology->aggregation_nodes++;
        } else {
            nodes += file->nodes[i].is_switch ? 1 : given_or(cabled_ports(&file->nodes[i]), 1);
        }
    }
    if (nodes > TOPOLOGY_MAX_NODES)
        cli_refuse("%s: %zu nodes are over the limit of %d", lines->name, nodes, TOPOLOGY_MAX_NODES);

    topology->nodes = cli_alloc(nodes, sizeof *topology->nodes);
    uint16_t *ports = cli_alloc(nodes, sizeof *ports);
    topology_make_graph(topology, lines, number_nodes(topology, ports, file));
    for (size_t i = 0; i < file->count; i++)
        plug_cables(topology, &file->nodes[i]);
    free(ports);
    netfile_free(file);
}

/* The first line that any format knows decides. A prompt or a title may come before it. */
static void from_lines(struct topology *topology, struct lines *lines)
{
    struct netfile file = {0};
    for (char *line; (line = lines_next_raw(lines));) {
        void (*read)(struct topology *, struct lines *, char *) = slurmfile_begins(line)  ? slurmfile_read
                                                                  : tierfile_begins(line) ? tierfile_read
                                                                  : linkfile_begins(line) ? linkfile_read
                                                                                          : NULL;
        if (portlist_begins(line) || netfile_begins(line)) {
            (portlist_begins(line) ? portlist_read : netfile_read)(&file, lines, line);
            from_records(topology, lines, &file);
            return;
        }
        if (read) {
            netfile_warn(&file, lines, NETFILE_SKIPPED);
            read(topology, lines, line);
            return;
        }
        if (!netfile_is_remark(line))
            netfile_doubt(&file, lines->number);
    }
    cli_refuse("%s: not a topology in any of these formats:\n" TOPOLOGY_FORMATS, lines->name);
}

void topology_load(struct topology *topology, const char *name_or_path)
{
    *topology = (struct topology){0};
    if (from_name(topology, name_or_path))
        return;
    if (strcmp(name_or_path, "-") != 0 && !strpbrk(name_or_path, "/.") && access(name_or_path, F_OK) != 0)
        cli_refuse("%s: no such file, and not one of star:N, leafspine:K, fattree:K, rail:K, dragonfly+:K",
                   name_or_path);
    struct lines lines;
    lines_open(&lines, name_or_path, TOPOLOGY_MAX_FILE_BYTES);
    topology->is_from_file = true;
    from_lines(topology, &lines);
    lines_close(&lines);
}

void topology_free(struct topology *topology)
{
    for (uint32_t node = 0; topology->nodes && node < topology->topo.hosts + topology->topo.switches; node++)
        free(topology->nodes[node].name);
    free(topology->nodes);
    free(topology->links);
    free(topology->node_of_number);
    free(topology->graph_memory);
}

const char *topology_kind_name(const struct topology *topology)
{
    static const char *const names[] = {"graph", "leaf-spine", "fat tree", "rail-optimised", "dragonfly+"};
    const struct twill_topo_config *config = &topology->topo.config;
    return config->kind == TWILL_TOPO_LEAF_SPINE && config->spines == 0 ? "star" : names[config->kind];
}
