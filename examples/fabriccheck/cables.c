#include "cables.h"

#include <stdlib.h>

#include "common/cli.h"

static bool same_rate(struct topology_link a, struct topology_link b)
{
    return a.width == b.width && a.speed == b.speed && !(a.gbps < b.gbps || a.gbps > b.gbps);
}

static bool slower(struct topology_link a, struct topology_link b)
{
    return a.gbps > 0 && b.gbps > 0 ? a.gbps < b.gbps : a.width < b.width;
}

static int compare_rates(const void *left, const void *right)
{
    struct topology_link a = ((const struct cable_rate *)left)->rate;
    struct topology_link b = ((const struct cable_rate *)right)->rate;
    if (a.gbps < b.gbps || a.gbps > b.gbps)
        return a.gbps < b.gbps ? 1 : -1;
    return (int)b.width - (int)a.width;
}

static struct cable describe(const struct topology *topology, struct twill_topo_end here, struct twill_topo_end there)
{
    const struct twill_topo *topo = &topology->topo;
    struct cable cable = {.ends = {here, there},
                          .class = here.node < topo->hosts ? CABLE_TO_HOST : CABLE_BETWEEN_SWITCHES};
    if (topology->nodes[here.node].is_scale_up || topology->nodes[there.node].is_scale_up)
        cable.class = CABLE_IN_SERVER;
    for (int end = 0; topology->links && end < 2; end++)
        cable.rates[end] = topology->links[twill_topo_link_index(topo, cable.ends[end].node, cable.ends[end].port)];
    cable.rate = cable.rates[slower(cable.rates[1], cable.rates[0])];
    return cable;
}

static void count_rate(struct cables *cables, const struct cable *cable)
{
    uint32_t i = 0;
    while (i < cables->rate_count && !same_rate(cables->rates[i].rate, cable->rate))
        i++;
    if (i == cables->rate_count) {
        cables->rates = cli_resize(cables->rates, ++cables->rate_count, sizeof *cables->rates);
        cables->rates[i] = (struct cable_rate){.rate = cable->rate};
    }
    cables->rates[i].cables[cable->class]++;
}

static void find_usual(struct cables *cables, enum cable_class class)
{
    uint32_t most = 0;
    for (uint32_t i = 0; i < cables->rate_count; i++) {
        if (cables->rates[i].cables[class] > most) {
            most = cables->rates[i].cables[class];
            cables->usual[class] = cables->rates[i].rate;
        }
    }
}

static enum cable_fault fault_of(const struct cables *cables, const struct cable *cable)
{
    if (!same_rate(cable->rates[0], cable->rates[1]))
        return CABLE_MISMATCHED;
    if (slower(cable->rate, cables->usual[cable->class]))
        return CABLE_SLOW;
    return cable->ends[0].node == cable->ends[1].node ? CABLE_TO_ITSELF : CABLE_FINE;
}

void cables_judge(struct cables *cables, const struct topology *topology)
{
    const struct twill_topo *topo = &topology->topo;
    *cables = (struct cables){.all = cli_alloc(topo->cables + 1, sizeof *cables->all)};
    for (uint32_t node = 0; node < topo->hosts + topo->switches; node++) {
        for (uint32_t port = 0; port < twill_topo_ports(topo, node); port++) {
            struct twill_topo_end peer = twill_topo_peer(topo, node, port);
            if (peer.node == TWILL_TOPO_NONE || peer.node < node || (peer.node == node && peer.port < port))
                continue;
            cables->all[cables->count] = describe(topology, (struct twill_topo_end){node, port}, peer);
            count_rate(cables, &cables->all[cables->count++]);
        }
    }
    if (cables->rate_count > 0)
        qsort(cables->rates, cables->rate_count, sizeof *cables->rates, compare_rates);
    for (enum cable_class class = 0; class < CABLE_CLASSES; class ++)
        find_usual(cables, class);
    for (uint32_t i = 0; i < cables->count; i++)
        cables->all[i].fault = fault_of(cables, &cables->all[i]);
}

void cables_free(struct cables *cables)
{
    free(cables->all);
    free(cables->rates);
}
