#include "traffic.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <twill/link/vlarb.h>

#include "common/cli.h"
#include "protocol.h"

/* A switch's port 0, or the first port of an adapter that is as far up as any. */
static uint8_t best_port(const struct node *node)
{
    uint8_t best = !node_is_switch(node);
    for (uint8_t port = 2; best && port <= node_ports(node); port++)
        if (twill_sma_port_state(&node->sma, port) > twill_sma_port_state(&node->sma, best))
            best = port;
    return best;
}

/* -- Sending -- */

/* A key by which the two may talk, as the manager would choose for a path; or else the sender's first. */
static uint16_t shared_pkey(struct hop from, struct hop to)
{
    for (uint16_t i = 0; i < (uint16_t)SUBNET_PKEYS; i++) {
        uint16_t own = twill_sma_pkey(&from.node->sma, from.port, i);
        for (uint16_t j = 0; own & 0x7fff && j < SUBNET_PKEYS; j++) {
            uint16_t other = twill_sma_pkey(&to.node->sma, to.port, j);
            if (!((own ^ other) & 0x7fff) && (own | other) & 0x8000)
                return own;
        }
    }
    return twill_sma_pkey(&from.node->sma, from.port, 0);
}

static const char *send_one(struct fabric *fabric, struct burst *burst, struct node *from, struct node *to,
                            uint64_t bytes)
{
    struct hop source = {from, best_port(from)}, target = {to, best_port(to)};
    struct twill_sma_port_info info = twill_sma_query_port(&to->sma, target.port);
    burst->node = from;
    burst->port = source.port;
    burst->hops = 0;
    burst->dlid = info.lid;
    burst->pkey = shared_pkey(source, target);
    burst->packets = (bytes + info.mtu_bytes - 1) / info.mtu_bytes;
    burst->words = (bytes + 3) / 4 + burst->packets * PACKETS_HEADER_BYTES / 4;
    return info.lid ? packets_carry(fabric, burst) : "the destination has no LID: no manager has reached it";
}

static void print_path(const struct burst *burst, const char *why, FILE *out)
{
    for (unsigned i = 0; i < burst->hops; i++)
        fprintf(out, "%s[%u] > ", burst->path[i].node->name, burst->path[i].port);
    fprintf(out, "%s%s%s\n", burst->node->name, why ? ", lost: " : "", why ? why : "");
}

bool traffic_send(struct fabric *fabric, struct node *from, struct node *to, uint64_t bytes, uint8_t sl, FILE *out)
{
    const uint64_t losses_shown = 3;
    uint64_t pairs = 0, lost = 0;
    struct burst burst = {.sl = sl};
    for (uint32_t i = 0; i < (from ? 1 : fabric->adapters); i++) {
        for (uint32_t j = 0; j < (to ? 1 : fabric->adapters); j++) {
            struct node *source = from ? from : &fabric->nodes[i], *target = to ? to : &fabric->nodes[j];
            if (source == target && !(from && to))
                continue;
            const char *why = send_one(fabric, &burst, source, target, bytes);
            pairs++;
            lost += why != NULL;
            if ((from && to) || (why && lost <= losses_shown)) {
                fprintf(out, "To %s: ", target->name);
                print_path(&burst, why, out);
            }
        }
    }
    if (!from || !to)
        fprintf(out, "%" PRIu64 " of %" PRIu64 " flows arrived\n", pairs - lost, pairs);
    return !lost;
}

/* -- Shares -- */

static void start_arbiter(struct twill_vlarb *arbiter, const struct twill_sma *sma, uint8_t port)
{
    struct twill_sma_arbitration tables;
    twill_sma_query_arbitration(sma, port, port, &tables);
    struct twill_vlarb_config config = {.max_vls = tables.max_vls, .high_limit = tables.high_limit};
    memcpy(config.sl2vl, tables.sl2vl, sizeof config.sl2vl);
    memcpy(config.high, tables.high, sizeof config.high);
    memcpy(config.low, tables.low, sizeof config.low);
    enum twill_vlarb_error error = twill_vlarb_init_capped(arbiter, config, tables.table_entries);
    if (error)
        cli_fail("%s", twill_vlarb_strerror(error));
}

void traffic_print_shares(const struct node *node, uint8_t port, uint32_t levels, FILE *out)
{
    const int packets = 100000;
    struct twill_vlarb arbiter;
    start_arbiter(&arbiter, &node->sma, port);
    struct twill_vlarb_lane lanes[TWILL_VLARB_VLS] = {{0, 0}};
    struct twill_vlarb_lane busy = {twill_sma_query_port(&node->sma, port).mtu_bytes, UINT32_MAX};
    for (unsigned sl = 0; sl < TWILL_VLARB_SLS; sl++)
        if (levels >> sl & 1 && twill_vlarb_map(&arbiter, sl) != TWILL_VLARB_NONE)
            lanes[twill_vlarb_map(&arbiter, sl)] = busy;
    int sent[TWILL_VLARB_VLS] = {0};
    for (int i = 0, vl; i < packets && (vl = twill_vlarb_next(&arbiter, lanes)) != TWILL_VLARB_NONE; i++)
        sent[vl]++;

    for (int vl = TWILL_VLARB_NONE; vl < TWILL_VLARB_VLS; vl++) {
        char list[64] = "", *end = list;
        for (unsigned sl = 0; sl < TWILL_VLARB_SLS; sl++)
            if (levels >> sl & 1 && twill_vlarb_map(&arbiter, sl) == vl)
                end += sprintf(end, " %u", sl);
        if (*list && vl == TWILL_VLARB_NONE)
            fprintf(out, "dropped      SL%s\n", list);
        else if (*list)
            fprintf(out, "VL%-2d %5.1f%%  SL%s\n", vl, 100.0 * sent[vl] / packets, list);
    }
}

/* -- Status -- */

struct survey {
    const struct fabric *fabric;
    struct hop *ends; /* the end ports that links reach from the asker, which comes first */
    uint32_t end_count;
    uint32_t *marks; /* by node: 1 once found; then, the last LID to which a switch was seen to have a route, plus 1 */
    uint32_t linked_ports, active_ports;
};

static bool has_link(const struct node *node, uint8_t port)
{
    return node->cables[port].peer && twill_sma_port_state(&node->sma, port) != TWILL_SMA_DOWN;
}

static void cross(struct survey *survey, struct node *node, uint8_t port, bool goes_on)
{
    if (!has_link(node, port))
        return;
    survey->linked_ports++;
    survey->active_ports += twill_sma_port_state(&node->sma, port) == TWILL_SMA_ACTIVE;
    struct hop far = {node->cables[port].peer, node->cables[port].peer_port};
    uint32_t *mark = &survey->marks[far.node - survey->fabric->nodes];
    if (!goes_on ||
        (node_is_switch(far.node) ? *mark : far.node == survey->ends->node && far.port == survey->ends->port))
        return;
    *mark = 1;
    survey->ends[survey->end_count++] = (struct hop){far.node, node_is_switch(far.node) ? 0 : far.port};
}

static void explore(struct survey *survey, struct node *asker)
{
    survey->ends[survey->end_count++] = (struct hop){asker, best_port(asker)};
    survey->marks[asker - survey->fabric->nodes] = 1;
    for (uint32_t i = 0; i < survey->end_count; i++) {
        struct hop end = survey->ends[i];
        if (end.port)
            cross(survey, end.node, end.port, i == 0);
        for (uint8_t port = 1; !end.port && port <= node_ports(end.node); port++)
            cross(survey, end.node, port, true);
    }
}

/* Routes to one LID merge, so a walk ends at the first switch that an earlier one passed. */
static bool has_route(struct survey *survey, struct hop at, uint16_t lid)
{
    uint32_t *passed[PACKETS_MAX_HOPS];
    unsigned hops = 0;
    for (;; hops++) {
        uint32_t *mark = &survey->marks[at.node - survey->fabric->nodes];
        bool is_switch = node_is_switch(at.node);
        if ((is_switch && *mark == lid + 1u) || twill_sma_has_lid(&at.node->sma, at.port, lid))
            break;
        uint8_t out = is_switch ? twill_sma_forward(&at.node->sma, lid) : hops ? 0 : at.port;
        if (hops == PACKETS_MAX_HOPS || !out || out == TWILL_SMA_NO_PORT || !has_link(at.node, out))
            return false;
        passed[hops] = mark;
        at = (struct hop){at.node->cables[out].peer, at.node->cables[out].peer_port};
    }
    while (hops)
        *passed[--hops] = lid + 1u;
    return true;
}

/* The sources are the asker and one adapter of each switch. An engine such as ftree joins not all switches. */
static uint32_t count_routed(struct survey *survey)
{
    struct hop *sources = cli_alloc(survey->end_count, sizeof *sources);
    uint32_t source_count = 0, routed = 0;
    const struct node *last_switch = NULL;
    for (uint32_t i = 0; i < survey->end_count; i++) {
        struct hop end = survey->ends[i];
        if (i == 0 || (end.port && end.node->cables[end.port].peer != last_switch))
            sources[source_count++] = end;
        last_switch = i && end.port ? end.node->cables[end.port].peer : last_switch;
    }
    for (uint32_t i = 0; i < survey->end_count; i++) {
        struct hop end = survey->ends[i];
        uint16_t lid = twill_sma_query_port(&end.node->sma, end.port).lid;
        bool reached = lid != 0;
        for (uint32_t j = 0; reached && j < (end.port ? source_count : 1); j++)
            reached = has_route(survey, sources[j], lid);
        routed += reached;
    }
    free(sources);
    return routed;
}

bool traffic_print_status(const struct fabric *fabric, struct node *asker, FILE *out)
{
    struct survey survey = {.fabric = fabric,
                            .ends = cli_alloc(FABRIC_MAX_LIDS, sizeof *survey.ends),
                            .marks = cli_alloc(fabric->count, sizeof *survey.marks)};
    explore(&survey, asker);
    uint32_t found = 0, cut_ends = 0;
    for (uint32_t i = 0; i < fabric->count; i++) {
        found += survey.marks[i];
        for (uint8_t port = 1; port <= node_ports(&fabric->nodes[i]); port++)
            cut_ends += fabric->nodes[i].cables[port].cut;
    }
    uint32_t routed = survey.active_ports == survey.linked_ports ? count_routed(&survey) : 0;
    bool up = routed == survey.end_count;
    fprintf(out, "Subnet  %s\n", up ? "up" : "not up");
    fprintf(out, "Nodes   %u of %u linked to %s; cut cables: %u\n", found, fabric->count, asker->name, cut_ends / 2);
    fprintf(out, "Ports   %u of %u Active\n", survey.active_ports, survey.linked_ports);
    if (survey.active_ports == survey.linked_ports)
        fprintf(out, "Routes  to %u of %u addresses\n", routed, survey.end_count);
    fprintf(out, "MADs    %" PRIu64 " sent, %" PRIu64 " lost\n", fabric->mads, fabric->lost_mads);
    free(survey.ends);
    free(survey.marks);
    return up;
}
