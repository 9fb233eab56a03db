#include "matrix.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/cli.h"
#include "flowfile.h"
#include "memory.h"

enum {
    MAX_TRIGGER_ID = 1 << 24
};

static const char *const matrix_keys[] = {"Connections", "trigger", "failure", "Nodes", "Triggers", "Failures", NULL};

struct reader {
    struct traffic *traffic;
    struct network *network;
    const struct options *options;
    struct lines lines;
    struct where where;
    uint32_t first_flow, first_trigger; /* those before are of other files */
    uint64_t connections;               /* as the file counts them, or NOT_GIVEN */
};

static uint32_t trigger_named(struct reader *reader, const char *text)
{
    struct traffic *traffic = reader->traffic;
    uint32_t index =
        reader->first_trigger + (uint32_t)value_count(reader->where, "the trigger", text, 1, MAX_TRIGGER_ID);
    traffic->triggers = memory_reserve(traffic->triggers, index + 1, sizeof *traffic->triggers, "its triggers");
    while (traffic->trigger_count <= index)
        traffic->triggers[traffic->trigger_count++] = (struct trigger){0};
    return index;
}

static void wait_for(struct traffic *traffic, struct trigger *trigger)
{
    if (trigger->last_waiting)
        traffic->flows[trigger->last_waiting - 1].next_waiting = traffic->flow_count;
    else
        trigger->first_waiting = traffic->flow_count;
    trigger->last_waiting = traffic->flow_count;
}

/* In htsim a flow of size 0 never ends. */
static uint64_t size_of_connection(const struct reader *reader, const char *text)
{
    uint64_t bytes = value_count(reader->where, "size", text, 0, MAX_FLOW_BYTES);
    if (!bytes && reader->options->until_us < 0 && !reader->options->list_parameters)
        refuse_at(reader->where, "a flow of size 0 never ends, so the run needs --until-us");
    return bytes ? bytes : (uint64_t)MAX_FLOW_BYTES;
}

static void read_connection(struct reader *reader, char *source, char *arrow)
{
    enum key {
        START,
        SIZE,
        TRIGGER,
        SENT,
        RECEIVED
    };
    /* The last three steer nothing here: prio is for a receiver's credits, and a message is a flow of its own. */
    static const char *const keys[] = {"start", "size", "trigger", "send_done_trigger", "recv_done_trigger", "id",
                                       "prio",  "msg",  NULL};
    struct where where = reader->where;
    char *rest = arrow + 2;
    *arrow = '\0';
    struct flow_plan flow = {.source = network_host(reader->network, where, lines_word(&source)),
                             .start_ps = ON_TRIGGER};
    flow.destination = network_host(reader->network, where, lines_word(&rest));
    uint32_t trigger = 0;
    for (char *key; (key = lines_word(&rest)) != NULL;) {
        if (!strcasecmp(key, "msg") && !isdigit((unsigned char)rest[strspn(rest, " ")])) /* its number is optional */
            continue;
        const char *value = lines_word(&rest);
        switch (value_choice(where, key, keys)) {
        case START: flow.start_ps = us_to_ps(value_real(where, "start", value, 0, MAX_TIME_US)); break;
        case SIZE: flow.bytes = size_of_connection(reader, value); break;
        case TRIGGER: trigger = trigger_named(reader, value); break;
        case SENT: flow.on_sent = trigger_named(reader, value); break;
        case RECEIVED: flow.on_received = trigger_named(reader, value); break;
        default: value_count(where, key, value, 0, 1e15);
        }
    }
    if (!flow.bytes)
        refuse_at(where, "the flow has no size");
    if ((flow.start_ps == ON_TRIGGER) != (trigger != 0))
        refuse_at(where, "a flow needs either a start or a trigger");
    traffic_add(reader->traffic, reader->network, where, flow);
    if (trigger)
        wait_for(reader->traffic, &reader->traffic->triggers[trigger]);
}

static void read_trigger(struct reader *reader, char *rest)
{
    enum key {
        ID,
        COUNT,
        ONESHOT,
        MULTISHOT,
        BARRIER
    };
    static const char *const keys[] = {"id", "count", "oneshot", "multishot", "barrier", NULL};
    uint32_t index = 0, count = 0, kind = ID;
    for (char *word; (word = lines_word(&rest)) != NULL;) {
        unsigned key = value_choice(reader->where, word, keys);
        if (key == ID)
            index = trigger_named(reader, lines_word(&rest));
        else if (key == COUNT)
            count = (uint32_t)value_count(reader->where, "count", lines_word(&rest), 1, 4e9);
        else
            kind = key;
    }
    if (!index || kind == ID || (kind == BARRIER && !count))
        refuse_at(reader->where, "a trigger is 'trigger id N' and then oneshot, multishot or 'barrier count N'");
    struct trigger *trigger = &reader->traffic->triggers[index];
    if (trigger->count)
        refuse_at(reader->where, "trigger %u is defined twice", index - reader->first_trigger);
    trigger->count = kind == BARRIER ? count : 1;
    trigger->multishot = kind == MULTISHOT;
}

/* htsim can fail only the uplinks of aggregation switches, and does so before the run. */
static void read_failure(struct reader *reader, char *rest)
{
    const struct twill_topo *topo = &reader->network->topology.topo;
    char *words[6];
    if (split_words(rest, words, 6) != 6 || strcasecmp(words[0], "switch_type") != 0 ||
        strcasecmp(words[1], "AGG") != 0 || strcasecmp(words[2], "switch_id") != 0 ||
        strcasecmp(words[4], "link_id") != 0)
        refuse_at(reader->where, "a failure is 'failure switch_type AGG switch_id N link_id N'");
    if (topo->config.kind != TWILL_TOPO_FAT_TREE)
        refuse_at(reader->where, "a failure in a matrix needs fattree:K; --fail takes any fabric");
    const struct twill_topo_config *shape = &topo->config;
    uint64_t spine = value_count(reader->where, "switch_id", words[3], 0, shape->groups * shape->spines - 1);
    uint64_t uplink = value_count(reader->where, "link_id", words[5], 0, shape->spine_uplinks - 1);
    struct twill_topo_end end = {topo->hosts + shape->groups * shape->leaves + (uint32_t)spine,
                                 shape->leaves + (uint32_t)uplink};
    network_add_failure(reader->network, end, 0);
}

static void check_nodes(const struct reader *reader, uint64_t nodes)
{
    uint32_t hosts = reader->network->topology.topo.hosts;
    if (nodes != hosts)
        cli_warn("%s: line %lu: the matrix is for %.0f nodes, and runs on the %u hosts of %s; see --topology",
                 reader->lines.name, reader->lines.number, (double)nodes, hosts, reader->options->topology);
}

static void read_matrix_line(struct reader *reader, char *line)
{
    enum key {
        CONNECTIONS,
        TRIGGER,
        FAILURE,
        NODES
    };
    char *arrow = strstr(line, "->");
    if (arrow) {
        read_connection(reader, line, arrow);
        return;
    }
    const char *key = lines_word(&line);
    switch (value_choice(reader->where, key, matrix_keys)) {
    case CONNECTIONS:
        reader->connections = value_count(reader->where, key, line + strspn(line, " "), 0, 1e15);
        traffic_expect(reader->traffic, reader->where, (double)reader->connections);
        break;
    case TRIGGER: read_trigger(reader, line); break;
    case FAILURE: read_failure(reader, line); break;
    case NODES: check_nodes(reader, value_count(reader->where, key, line + strspn(line, " "), 0, 1e15)); break;
    default: value_count(reader->where, key, line + strspn(line, " "), 0, 1e15);
    }
}

static bool is_matrix_heading(const char *line)
{
    for (const char *const *key = matrix_keys; *key; key++)
        if (!strncasecmp(line, *key, strlen(*key)))
            return true;
    return false;
}

static void need_defined(const struct reader *reader, uint32_t index)
{
    if (index && !reader->traffic->triggers[index].count)
        cli_refuse("%s: trigger %u is used, and never defined", reader->lines.name, index - reader->first_trigger);
}

static void check_matrix(const struct reader *reader)
{
    const struct traffic *traffic = reader->traffic;
    uint32_t flows = traffic->flow_count - reader->first_flow;
    if (reader->connections != NOT_GIVEN && reader->connections != flows)
        refuse_at(reader->where, "Connections says %.0f, and the file has %u", (double)reader->connections, flows);
    for (uint32_t i = reader->first_flow; i < traffic->flow_count; i++) {
        need_defined(reader, traffic->flows[i].on_sent);
        need_defined(reader, traffic->flows[i].on_received);
    }
    for (uint32_t i = reader->first_trigger; i < traffic->trigger_count; i++)
        if (traffic->triggers[i].first_waiting)
            need_defined(reader, i);
}

const char *matrix_topology(const char *path)
{
    static char name[32];
    struct stat status;
    if (!strcmp(path, "-") || stat(path, &status) || !S_ISREG(status.st_mode)) /* it could not be read again */
        return NULL;
    struct lines lines;
    uint64_t nodes = 0, radix = 2;
    lines_open(&lines, path, MAX_TRAFFIC_FILE_BYTES);
    for (char *line; (line = lines_next(&lines)) && isalpha((unsigned char)*line) && !nodes;)
        if (!strcasecmp(lines_word(&line), "Nodes") && !parse_unsigned(line + strspn(line, " "), &nodes))
            break;
    lines_close(&lines);
    while (radix < 256 && radix * radix * radix / 4 < nodes)
        radix += 2;
    snprintf(name, sizeof name, "fattree:%u", (unsigned)radix);
    return radix * radix * radix / 4 == nodes ? name : NULL;
}

void matrix_read(struct traffic *traffic, struct network *network, const struct options *options, const char *path)
{
    struct reader reader = {.traffic = traffic,
                            .network = network,
                            .options = options,
                            .where = {.lines = &reader.lines},
                            .first_flow = traffic->flow_count,
                            .first_trigger = traffic->trigger_count,
                            .connections = NOT_GIVEN};
    lines_open(&reader.lines, path, MAX_TRAFFIC_FILE_BYTES);
    char *line = lines_next(&reader.lines);
    if (!line)
        cli_refuse("%s: the file is empty", reader.lines.name);
    if (*line >= '0' && *line <= '9' && !strstr(line, "->")) {
        flowfile_read(traffic, network, options, &reader.lines, line);
    } else {
        if (!strstr(line, "->") && !is_matrix_heading(line))
            refuse_at(reader.where,
                      "neither a connection matrix of htsim, which begins with Nodes or Connections, nor a flow "
                      "file of the HPCC, SimAI, ConWeave or DCQCN simulator, which begins with a count");
        for (; line; line = lines_next(&reader.lines))
            read_matrix_line(&reader, line);
        check_matrix(&reader);
    }
    lines_close(&reader.lines);
}
