#include "survey.h"

#include <stdlib.h>

#include "common/cli.h"
#include "common/progress.h"

static void trace_loop(struct finding *finding, const struct twill_topo *topo, const uint16_t *ports)
{
    uint32_t node = finding->failure.node;
    do {
        finding->loop = cli_resize(finding->loop, finding->loop_length + 1, sizeof *finding->loop);
        finding->loop[finding->loop_length++] = (struct twill_topo_end){node, ports[node - topo->hosts]};
        node = twill_topo_peer(topo, node, ports[node - topo->hosts]).node;
    } while (node != finding->failure.node);
}

/* NULL if there is no failure, or the list is full. */
static struct finding *keep(struct survey *survey, struct findings *findings, struct twill_route_failure failure,
                            const struct table_column *column)
{
    uint32_t hosts = survey->topology->topo.hosts;
    if (failure.sources == 0 || findings->destinations++ >= survey->limit)
        return NULL;
    findings->first = cli_resize(findings->first, findings->kept + 1, sizeof *findings->first);
    uint32_t port = failure.node < hosts ? TWILL_TOPO_NO_PORT : column->ports[failure.node - hosts];
    findings->first[findings->kept] = (struct finding){failure, column->host, column->lid, port, NULL, 0};
    return &findings->first[findings->kept++];
}

static void check_column(struct survey *survey, const struct table_column *column)
{
    struct twill_route_verdict verdict = twill_route_check_add_table(&survey->check, column->ports, column->host);
    keep(survey, &survey->unreachable, verdict.unreachable, column);
    struct finding *loop = keep(survey, &survey->looping, verdict.looping, column);
    if (loop)
        trace_loop(loop, &survey->topology->topo, column->ports);
}

static void check_given_tables(struct survey *survey)
{
    for (uint32_t i = 0; i < survey->tables->count; i++) {
        progress_show("checking", i, survey->tables->count);
        check_column(survey, &survey->tables->columns[i]);
    }
}

/* A switch above the leaves is asked only when a route gets there. */
static void fill_route(uint16_t *ports, uint32_t *filled_for, const struct twill_topo *topo, uint32_t leaf,
                       uint32_t destination)
{
    uint32_t node = topo->hosts + leaf;
    struct twill_route_packet packet = {.source = twill_topo_peer(topo, node, 0).node, .destination = destination};
    while (node != destination && filled_for[node - topo->hosts] != destination + 1) {
        filled_for[node - topo->hosts] = destination + 1;
        ports[node - topo->hosts] = twill_route_dmodk(topo, node, &packet).port;
        node = twill_topo_peer(topo, node, ports[node - topo->hosts]).node;
    }
}

/* All leaves of a group but the destination's own go up by the same port, to the same spine. */
static void fill_dmodk(uint16_t *ports, uint32_t *filled_for, const struct twill_topo *topo, uint32_t destination)
{
    uint32_t leaves = topo->config.leaves;
    uint32_t home = twill_topo_peer(topo, destination, 0).node - topo->hosts;
    fill_route(ports, filled_for, topo, home, destination);
    for (uint32_t first = 0; first < topo->config.groups * leaves; first += leaves) {
        uint32_t asked = first + (first == home && leaves > 1);
        fill_route(ports, filled_for, topo, asked, destination);
        for (uint32_t leaf = asked + 1; leaf < first + leaves; leaf++)
            if (leaf != home)
                ports[leaf] = ports[asked];
    }
}

static void check_regular_routes(struct survey *survey, uint16_t *ports)
{
    const struct twill_topo *topo = &survey->topology->topo;
    uint32_t *filled_for = cli_alloc(topo->switches, sizeof *filled_for);
    uint32_t group_hosts = topo->hosts / topo->config.groups;
    for (uint32_t host = 0; host < topo->hosts; host++) {
        progress_show("checking", host, topo->hosts);
        fill_dmodk(ports, filled_for, topo, host);
        check_column(survey, &(struct table_column){host, 0, ports});
        if (survey->routing == ROUTING_ADAPTIVE && host % group_hosts == 0)
            twill_route_check_add_regular_group(&survey->check, host / group_hosts, TWILL_ROUTE_VIA_LEAF);
    }
    free(filled_for);
}

/* Switch by switch, which lets the router reuse its search; then the hosts that have no switch. */
static uint32_t *hosts_by_switch(const struct twill_topo *topo)
{
    uint32_t *hosts = cli_alloc(topo->hosts, sizeof *hosts);
    uint32_t count = 0;
    for (uint32_t node = topo->hosts; node < topo->hosts + topo->switches; node++) {
        for (uint32_t port = 0; port < twill_topo_ports(topo, node); port++) {
            struct twill_topo_end peer = twill_topo_peer(topo, node, port);
            if (peer.node < topo->hosts && peer.port == 0)
                hosts[count++] = peer.node;
        }
    }
    for (uint32_t host = 0; host < topo->hosts; host++)
        if (twill_topo_peer(topo, host, 0).node - topo->hosts >= topo->switches)
            hosts[count++] = host;
    return hosts;
}

static void check_graph_routes(struct survey *survey, uint16_t *ports)
{
    const struct twill_topo *topo = &survey->topology->topo;
    struct twill_route_graph router;
    struct twill_route_graph_config config = {topo, survey->routing == ROUTING_UP_DOWN ? TWILL_ROUTE_UP_DOWN
                                                                                       : TWILL_ROUTE_MIN_HOP};
    size_t bytes = twill_route_graph_size(config);
    void *memory = cli_alloc(bytes, 1);
    enum twill_route_error error = twill_route_graph_init(&router, memory, bytes, config);
    if (error)
        cli_refuse("%s", twill_route_strerror(error));

    uint32_t *hosts = hosts_by_switch(topo);
    for (uint32_t i = 0; i < topo->hosts; i++) {
        progress_show("routing and checking", i, topo->hosts);
        twill_route_graph_table(&router, ports, hosts[i]);
        check_column(survey, &(struct table_column){hosts[i], 0, ports});
    }
    free(hosts);
    free(memory);
}

void survey_run(struct survey *survey)
{
    const struct twill_topo *topo = &survey->topology->topo;
    struct twill_route_check_config config = {topo, survey->lanes};
    size_t bytes = twill_route_check_size(config);
    survey->memory = cli_alloc(bytes, 1);
    enum twill_route_error error = twill_route_check_init(&survey->check, survey->memory, bytes, config);
    if (error)
        cli_refuse("%s", twill_route_strerror(error));

    uint16_t *ports = cli_alloc(topo->switches + 1, sizeof *ports);
    if (survey->routing == ROUTING_TABLES)
        check_given_tables(survey);
    else if (survey->routing == ROUTING_DMODK || survey->routing == ROUTING_ADAPTIVE)
        check_regular_routes(survey, ports);
    else
        check_graph_routes(survey, ports);
    free(ports);
    progress_clear();

    survey->cycle_length = twill_route_check_find_cycle(&survey->check, NULL, 0);
    if (survey->cycle_length > 0) {
        survey->cycle = cli_alloc(survey->cycle_length, sizeof *survey->cycle);
        twill_route_check_find_cycle(&survey->check, survey->cycle, survey->cycle_length);
    }
}

uint64_t survey_host_pairs(const struct survey *survey)
{
    const struct twill_topo *topo = &survey->topology->topo;
    uint64_t most = 1;
    for (uint32_t node = topo->hosts; node < topo->hosts + topo->switches; node++) {
        for (uint32_t port = 0; port < twill_topo_ports(topo, node); port++) {
            uint64_t pairs = twill_route_check_link_pairs(&survey->check, node, port);
            if (twill_topo_peer(topo, node, port).node < topo->hosts && pairs > most)
                most = pairs;
        }
    }
    return most;
}

void survey_free(struct survey *survey)
{
    for (uint32_t i = 0; i < survey->looping.kept; i++)
        free(survey->looping.first[i].loop);
    free(survey->looping.first);
    free(survey->unreachable.first);
    free(survey->cycle);
    free(survey->memory);
}
