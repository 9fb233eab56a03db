#include "linkfile.h"

#include <stdlib.h>
#include <string.h>

#include "cablelist.h"
#include "cli.h"
#include "values.h"

enum role {
    HOST,
    SWITCH,
    SCALE_UP_SWITCH
};

struct linkfile {
    struct lines *lines;
    struct where where;
    uint32_t nodes, switches, scale_up_switches, cable_count;
    uint8_t *roles; /* by the file's number */
};

static uint32_t count_up_to(const struct linkfile *file, const char *name, const char *text, uint32_t highest)
{
    return (uint32_t)value_count(file->where, name, text, 0, highest);
}

bool linkfile_begins(const char *line)
{
    size_t digits = strspn(line, "0123456789");
    return digits && line[digits] == ' ' && strspn(line + digits + strspn(line + digits, " "), "0123456789");
}

static void read_sizes(struct linkfile *file, struct topology *topology, char *line)
{
    char *words[6];
    double rate;
    size_t count = split_words(lines_cut_comment(line), words, 6);
    /* Of six words, SimAI's last is a GPU's name, or else too small for a rate. */
    bool has_leaves = count == 4 || (count == 6 && parse_real(words[5], &rate) && rate >= 1e6);
    bool is_simai = !has_leaves && count >= 5 && count <= 7;
    if (count != 3 && !has_leaves && !is_simai)
        refuse_at(file->where,
                  "the first line is NODES SWITCHES LINKS, or NODES SWITCHES LEAF_SWITCHES LINKS, or SimAI's "
                  "NODES GPUS_PER_SERVER NVSWITCHES SWITCHES LINKS GPU_TYPE");
    file->nodes = (uint32_t)value_count(file->where, "the count of nodes", words[0], 2, TOPOLOGY_MAX_NODES);
    if (is_simai) {
        uint32_t server_hosts = count_up_to(file, "the count of GPUs in a server", words[1], TOPOLOGY_MAX_NODES);
        file->scale_up_switches = count_up_to(file, "the count of NVSwitches", words[2], file->nodes);
        topology->domain_hosts = file->scale_up_switches ? server_hosts : 0;
    }
    file->switches = file->scale_up_switches + count_up_to(file, "the count of switches", words[is_simai ? 3 : 1],
                                                           file->nodes - file->scale_up_switches);
    if (has_leaves)
        count_up_to(file, "the count of leaf switches", words[2], file->switches);
    file->cable_count =
        count_up_to(file, "the count of links", words[is_simai ? 4 : 2 + has_leaves], CABLELIST_MAX_CABLES);
}

static void read_switches(struct linkfile *file)
{
    file->roles = cli_alloc(file->nodes, 1);
    for (uint32_t count = 0; count < file->switches;) {
        char *line = lines_next(file->lines);
        if (!line)
            refuse_at(file->where, "the file ends after %u of its %u switches", count, file->switches);
        for (char *word; (word = lines_word(&line)) != NULL; count++) {
            uint32_t number = count_up_to(file, "a switch's number", word, file->nodes - 1);
            if (count == file->switches)
                refuse_at(file->where, "there are more switches than the %u of the first line", file->switches);
            if (file->roles[number] != HOST)
                refuse_at(file->where, "switch %u is listed twice", number);
            file->roles[number] = count < file->scale_up_switches ? SCALE_UP_SWITCH : SWITCH;
        }
    }
}

static void number_nodes(const struct linkfile *file, struct topology *topology)
{
    topology->node_of_number = cli_alloc(file->nodes, sizeof(uint32_t));
    topology->nodes = cli_alloc(file->nodes, sizeof *topology->nodes);
    uint32_t next_host = 0, next_switch = file->nodes - file->switches;
    for (uint32_t number = 0; number < file->nodes; number++) {
        uint32_t node = topology->node_of_number[number] = file->roles[number] == HOST ? next_host++ : next_switch++;
        char name[16];
        snprintf(name, sizeof name, "%c%u", "HSU"[file->roles[number]], number);
        topology->nodes[node] = topology_node_named(name);
        topology->nodes[node].number = number;
        topology->nodes[node].is_scale_up = file->roles[number] == SCALE_UP_SWITCH;
    }
}

static double gbps_of(const struct linkfile *file, const char *text)
{
    static const struct unit rates[] = {{"Gbps", 1},    {"Gb/s", 1},    {"Tbps", 1e3},  {"Tb/s", 1e3},
                                        {"Mbps", 1e-3}, {"Mb/s", 1e-3}, {"kbps", 1e-6}, {"kb/s", 1e-6},
                                        {"bps", 1e-9},  {"b/s", 1e-9},  {"", 1e-9},     {NULL, 0}};
    double gbps = value_in_units(file->where, "the rate", text, rates);
    /* To ns-3 a capital B means bytes, but a file in capitals means bits. */
    if (strstr(text, "Bp") || strstr(text, "B/s"))
        gbps *= 8;
    if (gbps < TOPOLOGY_MIN_GBPS || gbps > TOPOLOGY_MAX_GBPS)
        refuse_at(file->where, "the rate %.40s is not from 1Mbps to 100Tbps; without a unit such as Gbps it is in b/s",
                  text);
    return gbps;
}

static void read_cable(const struct linkfile *file, struct cablelist *list, const struct topology *topology, char *line)
{
    static const struct unit times[] = {{"ns", 1}, {"ps", 1e-3}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {NULL, 0}};
    char *words[5];
    if (split_words(line, words, 5) != 5)
        refuse_at(file->where, "a link is A B RATE DELAY LOSS, as in 0 1 100Gbps 0.001ms 0");
    struct topology_link link = {.gbps = gbps_of(file, words[2]), .has_ns = true};
    link.ns = value_in_units(file->where, "the delay", words[3], times);
    link.loss = value_real(file->where, "the loss", words[4], 0, 1);
    if (link.ns < 0 || link.ns > TOPOLOGY_MAX_NS)
        refuse_at(file->where, "the delay %.40s is not from 0 to 10ms", words[3]);
    uint32_t ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] = topology->node_of_number[count_up_to(file, "a node's number", words[i], file->nodes - 1)];
    cablelist_add(list, ends[0], ends[1], link);
}

void linkfile_read(struct topology *topology, struct lines *lines, char *first_line)
{
    struct linkfile file = {.lines = lines, .where = {.lines = lines}};
    read_sizes(&file, topology, first_line);
    read_switches(&file);
    number_nodes(&file, topology);
    free(file.roles);

    struct cablelist list;
    cablelist_start(&list, lines, file.nodes - file.switches, file.switches);
    for (uint32_t i = 0; i < file.cable_count; i++) {
        char *line = lines_next(lines);
        if (!line)
            refuse_at(file.where, "the file ends after %u of its %u links", i, file.cable_count);
        read_cable(&file, &list, topology, line);
    }
    /* Those simulators stop here too, and their samples rely on it. */
    if (lines_next(lines))
        cli_warn("%s: ignoring line %lu and the rest, after the %u links that the first line counts", lines->name,
                 lines->number, file.cable_count);
    cablelist_finish(&list, topology);
}
