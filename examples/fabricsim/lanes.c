#include "lanes.h"

#include <string.h>

#include "common/cli.h"
#include "memory.h"

enum {
    EQUAL_WEIGHT_BLOCKS = 64,
    MAX_FILE_BYTES = 1 << 20,
    DATA_LANES = TWILL_VLARB_VLS - 1
};

static struct twill_vlarb_config read_qos(const char *path)
{
    struct twill_vlarb_config config = twill_vlarb_config_opensm();
    config.max_vls = TWILL_PFC_PRIORITIES; /* what most ports have */
    struct lines lines;
    lines_open(&lines, path, MAX_FILE_BYTES);
    char *text = NULL;
    size_t bytes = 0;
    for (const char *line; (line = lines_next_raw(&lines)) != NULL; text[bytes++] = '\n') {
        text = memory_reserve(text, bytes + strlen(line) + 1, 1, "its options");
        bytes = (size_t)(stpcpy(text + bytes, line) - text);
    }
    struct twill_vlarb_position position;
    enum twill_vlarb_error error =
        twill_vlarb_parse(&config, text ? text : "", bytes, TWILL_VLARB_SWITCH_PORT, &position);
    if (error) {
        lines.number = position.line;
        lines_refuse(&lines, "%s", twill_vlarb_strerror(error));
    }
    if (!text || !memmem(text, bytes, "_", 1))
        cli_refuse("%s: this is not an opensm.conf", lines.name);
    lines_close(&lines);
    memory_free(text);
    return config;
}

struct twill_vlarb_config lanes_read(const struct options *options)
{
    struct twill_vlarb_config config = {.max_vls = 1};
    if (options->qos)
        config = read_qos(options->qos);
    config.max_vls = (uint8_t)count_or(options->lanes, config.max_vls);
    if (!options->qos) {
        for (uint8_t level = 0; level < TWILL_VLARB_SLS; level++)
            config.sl2vl[level] = level % config.max_vls;
        for (uint8_t lane = 0; lane < config.max_vls; lane++)
            config.low[lane] = (struct twill_vlarb_entry){lane, EQUAL_WEIGHT_BLOCKS};
    }
    return config;
}

/* Gives the second lane of each pair the weight of the first. */
static void double_entries(struct twill_vlarb_entry *entries, uint8_t lanes)
{
    struct twill_vlarb_entry doubled[TWILL_VLARB_MAX_ENTRIES] = {{0}};
    for (size_t i = 0, count = 0; i < TWILL_VLARB_MAX_ENTRIES; i++) {
        if (entries[i].weight_blocks == 0)
            continue;
        if (count == TWILL_VLARB_MAX_ENTRIES)
            cli_refuse("--qos: with the second lanes of a dragonfly+, a table may have %d entries",
                       TWILL_VLARB_MAX_ENTRIES / 2);
        for (unsigned second = 0; second < 2; second++)
            doubled[count++] =
                (struct twill_vlarb_entry){(uint8_t)(entries[i].vl % lanes + second * lanes), entries[i].weight_blocks};
    }
    memcpy(entries, doubled, sizeof doubled);
}

void lanes_arrange(struct model *model, const struct network *network, const struct traffic *traffic)
{
    struct twill_vlarb_config *config = &model->arbitration;
    struct twill_vlarb arbiter;
    enum twill_vlarb_error error = twill_vlarb_init(&arbiter, *config);
    if (error)
        cli_refuse("--qos: %s", twill_vlarb_strerror(error));
    for (unsigned level = 0; level < TWILL_VLARB_SLS; level++) {
        int lane = twill_vlarb_map(&arbiter, level);
        if (traffic->service_levels >> level & 1 && (lane < 0 || twill_vlarb_starved_sls(&arbiter) >> level & 1))
            cli_refuse("--qos: service level %u has traffic, and %s", level,
                       lane < 0 ? "is mapped to lane 15, which drops it" : "its lane has no weight");
        model->lane_of_level[level] = (uint8_t)lane;
    }

    bool detours =
        model->routing == ROUTING_ADAPTIVE && network->topology.topo.config.kind == TWILL_TOPO_DRAGONFLY_PLUS;
    unsigned most_lanes = model->overload == TWILL_CC_OVERLOAD_PFC ? TWILL_PFC_PRIORITIES : DATA_LANES;
    model->service_lanes = config->max_vls;
    model->lanes = model->service_lanes * (detours ? 2 : 1);
    if (model->lanes > most_lanes)
        cli_refuse("%u lanes%s are more than the %u that %s has; lower --lanes", model->lanes,
                   detours ? ", with those for detours," : "", most_lanes, most_lanes == DATA_LANES ? "a port" : "PFC");
    if (detours) {
        struct twill_vlarb_config defaults = twill_vlarb_config_opensm();
        if (!memcmp(config->low, defaults.low, sizeof defaults.low)) /* as vlarb.h does, keep its lanes equal */
            for (unsigned i = config->max_vls; i < DATA_LANES; i++)
                config->low[i].weight_blocks = 0;
        double_entries(config->high, config->max_vls);
        double_entries(config->low, config->max_vls);
        config->max_vls = (uint8_t)model->lanes;
    }
}
