#include "fabric.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/cli.h"
#include "common/topology.h"
#include "common/values.h"
#include "protocol.h"

/* Slowest first. The rates are those that ibstat shows. */
static const struct speed {
    const char *name;
    uint8_t bit;
    double lane_gbps;
} speeds[] = {{"SDR", TWILL_SMA_SDR, 2.5}, {"DDR", TWILL_SMA_DDR, 5},  {"QDR", TWILL_SMA_QDR, 10},
              {"FDR", TWILL_SMA_FDR, 14},  {"EDR", TWILL_SMA_EDR, 25}, {"HDR", TWILL_SMA_HDR, 50},
              {"NDR", TWILL_SMA_NDR, 100}};
static const struct width {
    unsigned lanes;
    uint8_t bit;
} widths[] = {{1, TWILL_SMA_1X}, {2, TWILL_SMA_2X}, {4, TWILL_SMA_4X}, {8, TWILL_SMA_8X}, {12, TWILL_SMA_12X}};

enum {
    SPEEDS = sizeof speeds / sizeof speeds[0],
    WIDTHS = sizeof widths / sizeof widths[0],
    QDR = 2,
    EDR = 4,
    FOUR_LANES = 2
};

/* The bit that marks an address as locally administered, and room for 255 ports. */
static uint64_t made_up_guid(uint32_t index) { return 0x0200000000000000 | (uint64_t)(index + 1) << 8; }

/* -- Links -- */

static const struct speed *speed_of(const struct node *node, uint8_t port)
{
    const struct speed *speed = speeds;
    for (uint8_t bit = twill_sma_query_port(&node->sma, port).speed; speed->bit != bit;)
        speed++;
    return speed;
}

unsigned fabric_lanes(const struct node *node, uint8_t port)
{
    const struct width *width = widths;
    for (uint8_t bit = twill_sma_query_port(&node->sma, port).width; width->bit != bit;)
        width++;
    return width->lanes;
}

const char *fabric_speed_name(const struct node *node, uint8_t port) { return speed_of(node, port)->name; }
double fabric_gbps(const struct node *node, uint8_t port)
{
    return fabric_lanes(node, port) * speed_of(node, port)->lane_gbps;
}

void fabric_note_traps(struct fabric *fabric, struct node *node)
{
    if (node->has_traps || twill_sma_deadline_ns(&node->sma) == TWILL_NEVER_NS)
        return;
    node->has_traps = true;
    node->next_with_traps = fabric->with_traps;
    fabric->with_traps = node;
}

static void take_down(struct fabric *fabric, struct node *node, uint8_t port)
{
    if (twill_sma_on_link_down(&node->sma, port))
        twill_portstats_add(&node->counters[port], &fabric->counting, TWILL_PORTSTATS_LINK_DOWNED, 1);
}

/* The widest and fastest that the cable carries and both ends have enabled. One end at least must be polling. */
static void train(struct node *node, uint8_t port)
{
    const struct cable *cable = &node->cables[port];
    struct twill_sma_port_info near = twill_sma_query_port(&node->sma, port);
    struct twill_sma_port_info far = twill_sma_query_port(&cable->peer->sma, cable->peer_port);
    int width = cable->width, speed = cable->speed;
    while (width >= 0 && !(widths[width].bit & near.enabled_widths & far.enabled_widths))
        width--;
    while (speed >= 0 && !(speeds[speed].bit & near.enabled_speeds & far.enabled_speeds))
        speed--;
    if (cable->cut || width < 0 || speed < 0 || near.physical_state == TWILL_SMA_DISABLED ||
        far.physical_state == TWILL_SMA_DISABLED ||
        (near.physical_state == TWILL_SMA_SLEEP && far.physical_state == TWILL_SMA_SLEEP))
        return;
    twill_sma_on_link_up(&node->sma, port, widths[width].bit, speeds[speed].bit);
    twill_sma_on_link_up(&cable->peer->sma, cable->peer_port, widths[width].bit, speeds[speed].bit);
}

void fabric_retrain(struct fabric *fabric, struct node *node, uint8_t port)
{
    const struct cable *cable = &node->cables[port];
    if (!cable->peer)
        return;
    take_down(fabric, node, port);
    take_down(fabric, cable->peer, cable->peer_port);
    train(node, port);
    fabric_note_traps(fabric, node);
    fabric_note_traps(fabric, cable->peer);
}

/* -- Names -- */

struct node *fabric_find(const struct fabric *fabric, const char *name, const char **why)
{
    uint64_t guid = 0;
    if (strncasecmp(name, "0x", 2) != 0 || !parse_unsigned(name, &guid))
        guid = 0;
    struct node *found = NULL;
    uint32_t matches = 0;
    for (struct node *node = fabric->nodes; node < fabric->nodes + fabric->count; node++) {
        if (!strcmp(name, node->name))
            return node;
        if (!strcasecmp(name, node->name) || !strcasecmp(name, node->description) || !strcasecmp(name, node->id) ||
            (guid && guid == node->sma.config.node_guid)) {
            found = node;
            matches++;
        }
    }
    *why = matches ? "more than one node has this description: give its id or GUID"
                   : "no such node (inside a fabric, twill-subnet ports lists them)";
    return matches == 1 ? found : NULL;
}

/* -- Building -- */

/* A topology has a host for each cabled port of an adapter; here those become one node again. */
struct builder {
    struct fabric *fabric;
    struct topology topology;
    const char *source;
    struct node **node_of; /* by the topology's number; NULL for a scale-up switch, which is not InfiniBand */
    uint32_t *first_of;    /* the reverse, by the fabric's number */
    uint64_t *guids;       /* all that are given out */
    size_t guid_count;
    bool warned;
};

static void number_nodes(struct builder *builder)
{
    const struct topology *topology = &builder->topology;
    const struct twill_topo *topo = &topology->topo;
    struct fabric *fabric = builder->fabric;
    uint32_t all = topo->hosts + topo->switches, lids = 0;
    for (uint32_t i = 0; i < all; i++)
        lids += !topology->nodes[i].is_scale_up;
    if (lids > FABRIC_MAX_LIDS)
        cli_refuse("%s: its hosts and switches need %u LIDs, and a subnet has 49,151", builder->source, lids);
    if (lids < all)
        cli_warn("%s: the %u scale-up switches are not InfiniBand, and are left out", builder->source, all - lids);

    fabric->nodes = cli_alloc(lids, sizeof *fabric->nodes);
    builder->node_of = cli_alloc(all, sizeof(struct node *));
    builder->first_of = cli_alloc(lids, sizeof *builder->first_of);
    builder->guids = cli_alloc(lids, (TWILL_SMA_MAX_PORTS + 1) * sizeof *builder->guids);
    for (uint32_t i = 0; i < all; i++) {
        if (topology->nodes[i].is_scale_up)
            continue;
        if (i == 0 || i >= topo->hosts || strcmp(topology->nodes[i].id, topology->nodes[i - 1].id) != 0) {
            builder->first_of[fabric->count++] = i;
            fabric->adapters += i < topo->hosts;
        }
        builder->node_of[i] = &fabric->nodes[fabric->count - 1];
    }
}

static uint8_t speed_index(struct builder *builder, const char *name)
{
    for (uint8_t speed = 0; name && speed < SPEEDS; speed++)
        if (!strcmp(name, speeds[speed].name))
            return speed;
    if (name && !builder->warned)
        cli_warn("%s: PortInfo cannot name FDR10 or XDR: such links run at QDR and NDR", builder->source);
    builder->warned |= name != NULL;
    return !name ? EDR : !strcmp(name, "FDR10") ? QDR : SPEEDS - 1;
}

/* For a file that gives only a rate: the fastest link that is no faster, and of equals that with four lanes. */
static void fit_rate(struct cable *cable, double gbps)
{
    double best = 0;
    cable->width = cable->speed = 0;
    for (unsigned width = 0; width <= FOUR_LANES; width++) {
        for (unsigned speed = 0; speed < SPEEDS; speed++) {
            double rate = widths[width].lanes * speeds[speed].lane_gbps;
            if (rate <= gbps && rate >= best) {
                best = rate;
                cable->width = (uint8_t)width;
                cable->speed = (uint8_t)speed;
            }
        }
    }
}

/* An adapter's scale-up links are not counted, so that its first port is one of the subnet's. */
static uint32_t ports_before(const struct builder *builder, struct twill_topo_end end)
{
    if (end.node >= builder->topology.topo.hosts)
        return end.port;
    uint32_t count = 0;
    for (uint32_t port = 0; port < end.port; port++) {
        uint32_t peer = twill_topo_peer(&builder->topology.topo, end.node, port).node;
        count += peer == TWILL_TOPO_NONE || builder->node_of[peer];
    }
    return count;
}

static uint8_t port_number(const struct builder *builder, struct twill_topo_end end)
{
    return (uint8_t)(ports_before(builder, end) + builder->topology.nodes[end.node].port_offset);
}

static uint32_t port_count(const struct builder *builder, uint32_t node)
{
    uint32_t all = twill_topo_ports(&builder->topology.topo, node), stated = builder->topology.nodes[node].port_count;
    uint32_t count = stated > all ? stated : ports_before(builder, (struct twill_topo_end){node, all});
    return count ? count : 1;
}

static void plug_cables(struct builder *builder, uint32_t member)
{
    const struct topology *topology = &builder->topology;
    for (uint32_t port = 0; port < twill_topo_ports(&topology->topo, member); port++) {
        struct twill_topo_end far = twill_topo_peer(&topology->topo, member, port);
        if (far.node == TWILL_TOPO_NONE || !builder->node_of[far.node])
            continue;
        struct topology_link link = {0};
        if (topology->links)
            link = topology->links[twill_topo_link_index(&topology->topo, member, port)];
        uint8_t width = link.width ? WIDTHS - 1 : FOUR_LANES;
        while (width && link.width && widths[width].lanes > link.width)
            width--;
        struct cable cable = {builder->node_of[far.node], port_number(builder, far), width,
                              speed_index(builder, link.speed), false};
        if (!link.width && link.gbps > 0)
            fit_rate(&cable, link.gbps);
        builder->node_of[member]->cables[port_number(builder, (struct twill_topo_end){member, port})] = cable;
    }
}

/* A node supports what its best cable carries, and all below. */
static void support_cables(struct twill_sma_config *config, const struct cable *cables)
{
    config->speeds = 0;
    for (unsigned port = 1; port <= config->ports; port++) {
        for (unsigned width = FOUR_LANES + 1; cables[port].peer && width <= cables[port].width; width++)
            config->widths |= widths[width].bit;
        for (unsigned speed = 0; speed <= (cables[port].peer ? cables[port].speed : 0); speed++)
            config->speeds |= speeds[speed].bit;
        if (cables[port].peer)
            config->widths |= widths[cables[port].width].bit;
    }
}

/* ibnetdiscover names an adapter H-GUID, and the lists of ports 0xGUID. */
static uint64_t node_guid(const struct topology_node *record, bool is_switch, uint32_t index)
{
    uint64_t guid = is_switch ? record->guid : 0;
    if (!guid && strlen(record->id) == 18 && (record->id[1] == '-' || !strncmp(record->id, "0x", 2)) &&
        strspn(record->id + 2, "0123456789abcdefABCDEF") == 16)
        guid = strtoull(record->id + 2, NULL, 16);
    return guid ? guid : made_up_guid(index);
}

static void name_node(struct node *node, const struct topology_node *record, bool has_several_hosts)
{
    const char *end = record->name + strlen(record->name);
    while (has_several_hosts && end > record->name && strncmp(end, " port ", 6) != 0)
        end--;
    node->name = copy_text(record->name);
    if (end > record->name)
        node->name[end - record->name] = '\0';
    node->description = copy_text(record->description);
    node->id = copy_text(record->id);
}

static void note_guids(struct builder *builder, const struct twill_sma_config *config)
{
    builder->guids[builder->guid_count++] = config->node_guid;
    for (unsigned i = 0; !config->is_switch && i < config->ports; i++)
        if (config->port_guids[i] != config->node_guid) /* a port may share its own node's */
            builder->guids[builder->guid_count++] = config->port_guids[i];
}

/* Fills in all but the agents, and gives the SMA's config. */
static struct twill_sma_config describe_node(struct builder *builder, uint32_t index, uint64_t *port_guids)
{
    const struct topology *topology = &builder->topology;
    struct node *node = &builder->fabric->nodes[index];
    uint32_t first = builder->first_of[index], end = first + 1;
    const struct topology_node *record = &topology->nodes[first];
    bool is_switch = first >= topology->topo.hosts;
    while (end < topology->topo.hosts && builder->node_of[end] == node)
        end++;
    uint32_t ports = port_count(builder, first);
    if (ports > TWILL_SMA_MAX_PORTS)
        cli_refuse("%s: %s has %u ports, and InfiniBand allows 254", builder->source, record->name, ports);

    name_node(node, record, end > first + 1);
    node->cables = cli_alloc(ports + 1, sizeof *node->cables);
    node->counters = cli_alloc(ports + 1, sizeof *node->counters);
    struct twill_sma_config config = (is_switch ? twill_sma_config_switch : twill_sma_config_adapter)(
        node_guid(record, is_switch, index), (uint8_t)ports);
    for (uint32_t port = 1; port <= ports; port++)
        port_guids[port - 1] = made_up_guid(index) + port;
    for (uint32_t member = first; member < end; member++) {
        plug_cables(builder, member);
        if (topology->nodes[member].guid)
            port_guids[topology->nodes[member].port_offset - 1] = topology->nodes[member].guid;
    }
    support_cables(&config, node->cables);
    config.port_guids = port_guids;
    config.pkeys = SUBNET_PKEYS;
    return config;
}

static void power_on(struct builder *builder, struct node *node, struct twill_sma_config config)
{
    /* Not cleared, so that the pages of the forwarding tables cost nothing until a manager fills them. */
    size_t bytes = twill_sma_size(config);
    node->sma_memory = cli_resize(NULL, bytes, 1);
    enum twill_sma_error error = twill_sma_init(&node->sma, node->sma_memory, bytes, config);
    struct twill_pma_config counters = {config.is_switch, config.ports, node->counters[!config.is_switch].values,
                                        sizeof *node->counters};
    if (error || twill_pma_init(&node->pma, counters))
        cli_refuse("%s: %s: %s", builder->source, node->name, twill_sma_strerror(error));
    twill_sma_set_description(&node->sma, node->description, strlen(node->description));
    firmware_boot(&node->firmware);
}

static int compare_guids(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* OpenSM would sweep for ever. */
static void refuse_shared_guids(struct builder *builder)
{
    qsort(builder->guids, builder->guid_count, sizeof *builder->guids, compare_guids);
    for (size_t i = 1; i < builder->guid_count; i++)
        if (builder->guids[i] == builder->guids[i - 1])
            cli_refuse("%s: GUID 0x%016" PRIx64 " occurs twice", builder->source, builder->guids[i]);
}

struct node *fabric_build(struct fabric *fabric, const char *topology, const char *home_name)
{
    *fabric = (struct fabric){.counting = twill_portstats_config_wide(1)};
    struct builder builder = {.fabric = fabric, .source = topology};
    topology_load(&builder.topology, topology);
    number_nodes(&builder);
    uint64_t port_guids[TWILL_SMA_MAX_PORTS];
    for (uint32_t i = 0; i < fabric->count; i++) {
        struct twill_sma_config config = describe_node(&builder, i, port_guids);
        note_guids(&builder, &config);
        power_on(&builder, &fabric->nodes[i], config);
    }
    refuse_shared_guids(&builder);

    const char *why;
    struct node *home = home_name ? fabric_find(fabric, home_name, &why) : fabric->nodes;
    if (!home)
        cli_refuse("--node %s: %s", home_name, why);
    if (node_is_switch(home)) { /* a switch that runs software is a managed one */
        struct twill_sma_config config = home->sma.config;
        config.enhanced_port_0 = true;
        free(home->sma_memory);
        power_on(&builder, home, config);
    }
    for (struct node *node = fabric->nodes; node < fabric->nodes + fabric->count; node++)
        for (uint8_t port = 1; port <= node_ports(node); port++)
            if (node->cables[port].peer && twill_sma_port_state(&node->sma, port) == TWILL_SMA_DOWN)
                train(node, port);

    topology_free(&builder.topology);
    free(builder.node_of);
    free(builder.first_of);
    free(builder.guids);
    return home;
}
