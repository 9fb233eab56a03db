#include "packets.h"

enum {
    DATAGRAM_HEADER_BYTES = PACKETS_HEADER_BYTES + 8,
    MAX_SMP_HOPS = 6 * PACKETS_MAX_HOPS /* three parts of a route, there and back */
};

/* -- Data lanes -- */

static void count(struct fabric *fabric, const struct burst *burst, uint8_t port, unsigned counter, uint64_t amount)
{
    if (amount)
        twill_portstats_add(&burst->node->counters[port], &fabric->counting, counter, amount);
}

static const char *discard(struct fabric *fabric, const struct burst *burst, uint8_t port, unsigned counter,
                           const char *why)
{
    count(fabric, burst, port, counter, burst->packets);
    return why;
}

static const char *cross_cable(struct fabric *fabric, struct burst *burst, uint8_t out)
{
    const struct twill_sma *sma = &burst->node->sma;
    if (twill_sma_port_state(sma, out) != TWILL_SMA_ACTIVE)
        return discard(fabric, burst, out, TWILL_PORTSTATS_XMIT_DISCARDS,
                       "the route leads to a port that is not Active");
    if (twill_sma_map_sl(sma, burst->port, out, burst->sl) == 15)
        return discard(fabric, burst, out, TWILL_PORTSTATS_XMIT_DISCARDS, "the service level is mapped to lane 15");
    if (!twill_sma_pkey_may_leave(sma, out, burst->pkey))
        return discard(fabric, burst, out, TWILL_PORTSTATS_XMIT_CONSTRAINT_ERRORS, "the partition may not leave");
    count(fabric, burst, out, TWILL_PORTSTATS_XMIT_DATA, burst->words);
    count(fabric, burst, out, TWILL_PORTSTATS_XMIT_PACKETS, burst->packets);
    count(fabric, burst, out, TWILL_PMA_UNICAST_XMIT_PACKETS, burst->packets);
    burst->path[burst->hops++] = (struct hop){burst->node, out};

    const struct cable *cable = &burst->node->cables[out];
    uint8_t in = burst->port = cable->peer_port;
    burst->node = cable->peer;
    if (twill_sma_port_state(&burst->node->sma, in) < TWILL_SMA_ARMED)
        return "its port is not Armed yet";
    count(fabric, burst, in, TWILL_PORTSTATS_RCV_DATA, burst->words);
    count(fabric, burst, in, TWILL_PORTSTATS_RCV_PACKETS, burst->packets);
    count(fabric, burst, in, TWILL_PMA_UNICAST_RCV_PACKETS, burst->packets);
    if (!twill_sma_pkey_may_enter(&burst->node->sma, in, burst->pkey))
        return discard(fabric, burst, in, TWILL_PORTSTATS_RCV_CONSTRAINT_ERRORS, "the partition may not enter");
    return NULL;
}

const char *packets_carry(struct fabric *fabric, struct burst *burst)
{
    for (burst->hops = 0; !twill_sma_has_lid(&burst->node->sma, burst->port, burst->dlid);) {
        bool is_switch = node_is_switch(burst->node);
        if (!is_switch && burst->hops)
            return "the route leads to the wrong adapter";
        uint8_t out = is_switch ? twill_sma_forward(&burst->node->sma, burst->dlid) : burst->port;
        if (out == 0 || out == TWILL_SMA_NO_PORT)
            return discard(fabric, burst, burst->port, TWILL_PORTSTATS_RCV_SWITCH_RELAY_ERRORS, "there is no route");
        if (burst->hops == PACKETS_MAX_HOPS)
            return "the route is a loop";
        const char *why = cross_cable(fabric, burst, out);
        if (why)
            return why;
    }
    burst->port = node_is_switch(burst->node) ? 0 : burst->port;
    int32_t index = twill_sma_match_pkey(&burst->node->sma, burst->port, burst->pkey);
    burst->pkey_index = (uint16_t)index;
    return index < 0 ? "the partition is closed to it" : NULL;
}

/* -- MADs -- */

/* Decides the fate of a MAD that leaves its node. */
static bool is_lost(struct fabric *fabric)
{
    bool lost = fabric->loss > 0 && rng_real(&fabric->rng) < fabric->loss;
    fabric->mads++;
    fabric->lost_mads += lost;
    return lost;
}

/* Follows an SMP from what its node has decided. It travels on VL15, which the data counters leave out. */
static bool follow_smp(struct fabric *fabric, struct datagram *datagram, struct twill_sma_result result)
{
    struct hop falling = {NULL, 0};
    struct node *node = datagram->node;
    int method = -1;
    for (unsigned hops = 0;; hops++) {
        if (result.change == TWILL_SMA_CHANGED_LINK)
            falling = (struct hop){node, result.changed_port};
        if (result.action != TWILL_SMA_SEND || method != datagram->mad[3]) /* it starts, turns or ends here */
            fabric_note_traps(fabric, node);
        if (result.action != TWILL_SMA_SEND || hops == MAX_SMP_HOPS || (method != datagram->mad[3] && is_lost(fabric)))
            break;
        method = datagram->mad[3];
        const struct cable *cable = &node->cables[result.address.port];
        node = cable->peer;
        result.address.port = cable->peer_port;
        result = twill_sma_on_mad(&node->sma, fabric->now_ns, datagram->mad, datagram->bytes, result.address);
    }
    if (falling.node)
        fabric_retrain(fabric, falling.node, falling.port);
    datagram->node = node;
    datagram->port = result.address.port;
    datagram->slid = result.address.slid;
    datagram->dlid = result.address.dlid;
    datagram->pkey_index = datagram->sl = 0;
    return result.action == TWILL_SMA_DELIVER;
}

static bool carry_general(struct fabric *fabric, struct datagram *datagram)
{
    const struct twill_sma *sma = &datagram->node->sma;
    struct burst burst;
    burst.node = datagram->node;
    burst.port = datagram->port;
    burst.sl = datagram->sl & 15;
    burst.dlid = datagram->dlid;
    burst.pkey = twill_sma_pkey(sma, datagram->port, datagram->pkey_index);
    burst.packets = (datagram->bytes + TWILL_MAD_BYTES - 1) / TWILL_MAD_BYTES;
    burst.words = burst.packets * (DATAGRAM_HEADER_BYTES + TWILL_MAD_BYTES) / 4;
    datagram->slid = twill_sma_query_port(sma, datagram->port).lid;
    if ((!twill_sma_has_lid(sma, burst.port, burst.dlid) && is_lost(fabric)) || packets_carry(fabric, &burst))
        return false;
    datagram->node = burst.node;
    datagram->port = burst.port;
    datagram->pkey_index = burst.pkey_index;
    return true;
}

bool packets_send(struct fabric *fabric, struct datagram *datagram)
{
    uint8_t *mad = datagram->mad, management_class = mad[1];
    if (management_class == TWILL_MAD_CLASS_SUBNET || management_class == TWILL_MAD_CLASS_SUBNET_DIRECTED)
        return follow_smp(fabric, datagram,
                          twill_sma_submit(&datagram->node->sma, fabric->now_ns, mad, datagram->bytes, datagram->port,
                                           datagram->dlid));
    if (!carry_general(fabric, datagram))
        return false;
    if (!twill_mad_is_request(mad[3]) ||
        (management_class != TWILL_MAD_CLASS_PERFORMANCE && management_class != TWILL_FWUPDATE_CLASS))
        return true;
    bool answered = management_class == TWILL_MAD_CLASS_PERFORMANCE
                        ? twill_pma_on_mad(&datagram->node->pma, mad, datagram->bytes, datagram->port)
                        : firmware_receive(&datagram->node->firmware, fabric->now_ns, mad, datagram->bytes);
    datagram->dlid = datagram->slid;
    return answered && carry_general(fabric, datagram);
}

bool packets_next_trap(struct fabric *fabric, struct datagram *datagram)
{
    for (struct node **link = &fabric->with_traps; *link;) {
        struct node *node = *link;
        uint64_t deadline_ns = twill_sma_deadline_ns(&node->sma);
        if (deadline_ns == TWILL_NEVER_NS) {
            *link = node->next_with_traps;
            node->has_traps = false;
        } else if (deadline_ns > fabric->now_ns) {
            link = &node->next_with_traps;
        } else {
            datagram->node = node;
            if (follow_smp(fabric, datagram, twill_sma_next_trap(&node->sma, fabric->now_ns, datagram->mad)))
                return true;
        }
    }
    return false;
}

uint64_t packets_deadline_ns(const struct fabric *fabric)
{
    uint64_t earliest_ns = TWILL_NEVER_NS;
    for (const struct node *node = fabric->with_traps; node; node = node->next_with_traps) {
        uint64_t deadline_ns = twill_sma_deadline_ns(&node->sma);
        earliest_ns = deadline_ns < earliest_ns ? deadline_ns : earliest_ns;
    }
    return earliest_ns;
}
