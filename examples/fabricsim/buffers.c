#include "buffers.h"

#include "common/cli.h"
#include "memory.h"

/* InfiniBand's blocks. Its 12-bit counters would cap a buffer at 128 KiB, too little for fast and long links. */
static const struct twill_credit_config credit_config = {32, CREDIT_BLOCK_BYTES, 0, false};

static struct link_credits *credits_of(const struct sim *sim, const struct port *port, unsigned lane)
{
    return &sim->credits[(size_t)port->link * sim->model->lanes + lane];
}

static void init_credits(struct sim *sim)
{
    sim->credits = memory_alloc(sim->topo->links, sim->model->lanes * sizeof *sim->credits, "its credits");
    for (uint32_t link = 0; link < sim->topo->links; link++) {
        const struct port *port = port_at(sim, link);
        for (unsigned lane = 0; port->peer && lane < sim->model->lanes; lane++) {
            struct twill_credit_rx *rx = &credits_of(sim, port, lane)->rx;
            struct twill_credit_tx *tx = &credits_of(sim, port->peer, lane)->tx;
            twill_credit_rx_init(rx, credit_config, port->type->model->credit_blocks);
            twill_credit_tx_init(tx, credit_config);
            twill_credit_tx_update(tx, twill_credit_rx_limit(rx));
        }
    }
}

static void init_pfc(struct sim *sim)
{
    sim->pfc = memory_alloc(sim->topo->links, sizeof *sim->pfc, "its ports");
    for (uint32_t link = 0; link < sim->topo->links; link++) {
        const struct port *port = port_at(sim, link);
        if (!port->peer)
            continue;
        twill_pfc_rx_init(&sim->pfc[link].rx, &port->type->model->pfc);
        twill_pfc_tx_init(&sim->pfc[link].tx, &port->type->model->pfc);
    }
}

/* Each node shares what the headroom of its ports leaves of its buffer. */
static void init_pools(struct sim *sim)
{
    const uint32_t nodes = sim->topo->hosts + sim->topo->switches;
    const uint64_t buffer_bytes = sim->options->buffer_bytes;
    uint64_t *headroom_bytes = memory_alloc(nodes, sizeof *headroom_bytes, "its ports");
    for (uint32_t link = 0; link < sim->topo->links; link++) {
        const struct port *port = port_at(sim, link);
        if (port->peer)
            headroom_bytes[port->node] += port->type->model->pfc.headroom_bytes;
    }
    sim->pools = memory_alloc(nodes, sizeof *sim->pools, "its ports");
    bool warned = false;
    for (uint32_t node = 0; node < nodes; node++) {
        const bool fits = headroom_bytes[node] <= buffer_bytes;
        if (!fits && !warned && node >= sim->topo->hosts) {
            cli_warn("%s needs %.0f bytes for PFC headroom alone, more than --buffer-bytes: its ports pause at once",
                     network_name(sim->network, node), (double)headroom_bytes[node]);
            warned = true;
        }
        struct twill_pfc_pool_config config = {.shared_bytes = fits ? buffer_bytes - headroom_bytes[node] : 0,
                                               .alpha_q24 = (uint32_t)(sim->options->pfc_share * TWILL_Q24_ONE + 0.5),
                                               .hysteresis_bytes = model_hysteresis_bytes(sim->model)};
        enum twill_pfc_error error = twill_pfc_pool_init(&sim->pools[node], config);
        if (error)
            cli_refuse("--buffer-bytes: %s", twill_pfc_strerror(error));
    }
    memory_free(headroom_bytes);
}

void buffers_init(struct sim *sim)
{
    if (sim->model->overload == TWILL_CC_OVERLOAD_CREDITS)
        init_credits(sim);
    else if (sim->model->overload == TWILL_CC_OVERLOAD_PFC)
        init_pfc(sim);
    if (sim->pfc && !sim->options->xoff_bytes)
        init_pools(sim);
}

void buffers_free(struct sim *sim)
{
    memory_free(sim->credits);
    memory_free(sim->pfc);
    memory_free(sim->pools);
}

bool buffer_may_send(const struct sim *sim, const struct port *port, unsigned lane, uint32_t bytes)
{
    if (port->down)
        return true;
    if (sim->credits)
        return twill_credit_tx_available_blocks(&credits_of(sim, port, lane)->tx) >=
               twill_credit_blocks(credit_config, bytes);
    return !port->ever_paused || !(twill_pfc_tx_paused(&sim->pfc[port->link].tx, sim_now_ns(sim)) >> lane & 1);
}

bool buffer_is_full(const struct sim *sim, const struct port *port, unsigned lane, uint32_t bytes)
{
    if (port->down)
        return false;
    if (sim->credits)
        return twill_credit_rx_free_blocks(&credits_of(sim, port->peer, lane)->rx) <
               twill_credit_blocks(credit_config, bytes);
    return twill_pfc_rx_full(&sim->pfc[port->peer->link].rx) >> lane & 1;
}

void buffer_on_send(struct sim *sim, struct port *port, struct packet *packet)
{
    if (sim->credits && !port->down)
        twill_credit_tx_take(&credits_of(sim, port, packet->lane)->tx,
                             twill_credit_blocks(credit_config, packet->bytes));
    buffer_release(sim, packet);
}

static void tell_peer(struct sim *sim, struct port *port)
{
    port->pause_due = true;
    port_kick(sim, port);
}

static bool accept_by_pfc(struct sim *sim, struct port *port, unsigned lane, uint32_t bytes)
{
    struct twill_pfc_rx *rx = &sim->pfc[port->link].rx;
    const struct twill_pfc_config *config = &port->type->model->pfc;
    const unsigned full = twill_pfc_rx_full(rx);
    bool accepted = sim->pools ? twill_pfc_pool_accept(&sim->pools[port->node], rx, config, lane, bytes)
                               : twill_pfc_rx_accept(rx, config, lane, bytes);
    if (twill_pfc_rx_full(rx) != full)
        tell_peer(sim, port);
    return accepted;
}

static void release_by_pfc(struct sim *sim, struct port *port, unsigned lane, uint32_t bytes)
{
    struct twill_pfc_rx *rx = &sim->pfc[port->link].rx;
    const unsigned full = twill_pfc_rx_full(rx);
    if (sim->pools)
        twill_pfc_pool_release(&sim->pools[port->node], rx, lane, bytes);
    else
        twill_pfc_rx_release(rx, &port->type->model->pfc, lane, bytes);
    if (twill_pfc_rx_full(rx) != full)
        tell_peer(sim, port);
}

bool buffer_accept(struct sim *sim, struct port *port, struct packet *packet)
{
    if (sim->pfc && port->node == packet->destination)
        return true; /* a host takes all that its link brings */
    bool accepted = sim->credits ? twill_credit_rx_accept(&credits_of(sim, port, packet->lane)->rx,
                                                          twill_credit_blocks(credit_config, packet->bytes))
                                 : accept_by_pfc(sim, port, packet->lane, packet->bytes);
    packet->ingress = accepted ? port->link : NO_LINK;
    packet->ingress_lane = packet->lane;
    return accepted;
}

void buffer_release_held(struct sim *sim, struct packet *packet)
{
    struct port *port = port_at(sim, packet->ingress);
    packet->ingress = NO_LINK;
    if (sim->pfc) {
        release_by_pfc(sim, port, packet->ingress_lane, packet->bytes);
        return;
    }
    struct twill_credit_rx *rx = &credits_of(sim, port, packet->ingress_lane)->rx;
    twill_credit_rx_release(rx, twill_credit_blocks(credit_config, packet->bytes));
    struct event update = {
        .kind = EVENT_CREDIT, .port = port->peer, .lane = packet->ingress_lane, .number = twill_credit_rx_limit(rx)};
    events_after(&sim->events, port->type->flight, update);
}

void buffer_on_credit(struct sim *sim, struct port *port, unsigned lane, uint32_t limit)
{
    twill_credit_tx_update(&credits_of(sim, port, lane)->tx, limit);
    if (port->held_up)
        port_kick(sim, port);
}

static void arm_repeat(struct sim *sim, struct port *port)
{
    struct link_pfc *pfc = &sim->pfc[port->link];
    uint64_t due_ps = ns_to_ps(twill_pfc_rx_deadline_ns(&pfc->rx));
    if (due_ps != NEVER_PS && !pfc->repeat_ps) {
        pfc->repeat_ps = due_ps;
        events_at(&sim->events, due_ps, (struct event){.kind = EVENT_PFC_REPEAT, .port = port});
    }
}

struct packet *buffer_pause_frame(struct sim *sim, struct port *port)
{
    struct twill_pfc_frame frame;
    bool due = twill_pfc_rx_next_frame(&sim->pfc[port->link].rx, &port->type->model->pfc, sim_now_ns(sim), &frame);
    port->pause_due = false;
    arm_repeat(sim, port);
    if (!due)
        return NULL;
    struct packet *packet = packet_new(&sim->pool);
    *packet = (struct packet){.kind = PACKET_PAUSE, .bytes = PAUSE_FRAME_BYTES, .ingress = NO_LINK};
    packet->pause.named = frame.priorities;
    for (unsigned lane = 0; lane < TWILL_PFC_PRIORITIES; lane++)
        packet->pause.paused |= (uint8_t)((frame.quanta[lane] != 0) << lane);
    return packet;
}

void buffer_on_pfc_repeat(struct sim *sim, struct port *port)
{
    sim->pfc[port->link].repeat_ps = 0;
    tell_peer(sim, port);
}

/* A pause is asked for again before it runs out, and these frames are never lost, so the sender needs no timer. */
void buffer_on_pause(struct sim *sim, struct port *port, struct packet *packet)
{
    const struct twill_pfc_config *config = &port->type->model->pfc;
    struct twill_pfc_tx *tx = &sim->pfc[port->link].tx;
    struct twill_pfc_frame frame = {.priorities = packet->pause.named};
    for (unsigned lane = 0; lane < TWILL_PFC_PRIORITIES; lane++)
        frame.quanta[lane] = packet->pause.paused >> lane & 1 ? config->pause_quanta : 0;
    uint64_t pauses = tx->counters.pauses;
    twill_pfc_tx_on_frame(tx, config, sim_now_ns(sim), &frame);
    sim->results->totals.pauses += tx->counters.pauses - pauses;
    port->ever_paused = true;
    packet_free(&sim->pool, packet);
    port_kick(sim, port);
}
