/* SPDX-License-Identifier: MIT
 * Copyright (c) 2026 The twill authors
 * twill/fabric/route_check.h 0.2: finds credit loops, forwarding loops and unreachable pairs in a set of routes.
 *
 * A channel is one virtual lane of one direction of a cable. A packet holds the buffer of one channel while it waits
 * for credits of the next. Each such wait is an edge of the channel dependency graph (CDG; Dally and Seitz, 1987). If
 * the waits form a cycle, a credit loop, a lossless fabric can deadlock although every route arrives. No cycle, no
 * deadlock. With adaptive routes a cycle shows a risk, and does not prove one.
 *
 *     struct twill_topo topo;
 *     if (twill_topo_init(&topo, twill_topo_config_leaf_spine(2, 1)))  // two hosts, their two leaves, one spine
 *         return 1;
 *
 *     struct twill_route_check check;
 *     struct twill_route_check_config config = {.topo = &topo, .lanes = 1};
 *     size_t bytes = twill_route_check_size(config);
 *     void *memory = malloc(bytes);
 *     if (twill_route_check_init(&check, memory, bytes, config))
 *         return 1;
 *
 *     const uint16_t to_host_0[] = {0, 1, 0}, to_host_1[] = {1, 0, 0};  // the spine sends the second back
 *     twill_route_check_add_table(&check, to_host_0, 0);
 *     twill_route_check_add_table(&check, to_host_1, 1);
 *     size_t cycle = twill_route_check_find_cycle(&check, NULL, 0);     // a forwarding loop is not a credit loop
 *     assert(check.counters.delivered_pairs == 1 && check.counters.looping_pairs == 1 && cycle == 0);
 *     free(memory);
 *
 * Needs: topo.h, route_base.h. Threads: one per struct. Knobs: TWILL_API, TWILL_ASSERT.
 */
#ifndef TWILL_FABRIC_ROUTE_CHECK_H
#define TWILL_FABRIC_ROUTE_CHECK_H 200

#include "route_base.h"
#include "topo.h"
#if TWILL_FABRIC_ROUTE_BASE_H + 0 != 200 || TWILL_FABRIC_TOPO_H + 0 != 200 || \
    (defined(TWILL_FABRIC_ROUTE_H) && TWILL_FABRIC_ROUTE_H + 0 != 200)
#error "twill: route_check.h 0.2 is mixed with a file of another release"
#endif

#define TWILL_ROUTE_MAX_HOPS 64

struct twill_route_check_config {
    const struct twill_topo *topo; /* of any kind; must outlive the check, unchanged */
    uint32_t lanes;                /* 1 to 16; routes that ask for a higher lane share the last */
};

/* What leaves `node` by `port` on `lane`. */
struct twill_route_channel {
    uint32_t node;
    uint16_t port;
    uint8_t lane;
};

/* Ordered pairs of different hosts, over all the tables that were added. */
struct twill_route_check_counters {
    uint64_t delivered_pairs;
    uint64_t unreachable_pairs;                       /* no entry, no cable, or the wrong host */
    uint64_t looping_pairs;                           /* forwarded in a circle */
    uint64_t pairs_by_hops[TWILL_ROUTE_MAX_HOPS + 1]; /* delivered, by switches crossed; the last includes more */
};

/* The sources that fail in one way to reach a destination. */
struct twill_route_failure {
    uint32_t sources;
    uint32_t source; /* one of them, if there are any */
    uint32_t node;   /* the last that its packets get to before they are lost, or a switch of their loop */
};

struct twill_route_verdict {
    struct twill_route_failure unreachable;
    struct twill_route_failure looping;
};

struct twill_route_visit_ {
    uint32_t senders, first_sender; /* the hosts that enter the fabric here */
    uint32_t hops;                  /* to the destination, or one of the fates below */
    uint32_t next;                  /* switch, counted from 0 */
    uint32_t link;
    uint32_t end;   /* where a route from here fails */
    uint32_t flows; /* sources whose routes come through here */
};

/* Read `counters`; the other fields are private. */
struct twill_route_check {
    struct twill_route_check_counters counters;

    struct twill_route_check_config config_;
    struct twill_route_visit_ *visits_;
    uint64_t *pairs_;  /* by link */
    uint32_t *rows_;   /* by link: where its lanes' rows begin in waits_ */
    uint32_t *waits_;  /* a row for each channel, and in it a bit for each channel that leaves the far node */
    uint32_t *owners_; /* by link: its node */
    uint32_t *marks_;  /* scratch, by channel */
    uint32_t *stack_;  /* scratch, by channel or four to a node */
    uint32_t *row_;    /* scratch, as long as the longest row */
    uint32_t strays_;  /* hosts with no cable to a switch */
};

/* Sets up a check with no routes, in memory aligned to 8 bytes: for each link, about 24 bytes and a bit for each port
 * of the far switch, more with more lanes. The size is 0 if the config is bad. O(links). */
TWILL_API size_t twill_route_check_size(struct twill_route_check_config config);
TWILL_API enum twill_route_error twill_route_check_init(struct twill_route_check *check, void *memory,
                                                        size_t memory_bytes, struct twill_route_check_config config);

/* Follows the route of every other host to `destination`, on lane 0. ports[s] is the port of the s-th switch, and may
 * be any value. Entries that no route uses are ignored, and forwarding loops add no waits. A host sends by its first
 * cabled port: to check all ports of an adapter, make each a host, as InfiniBand gives each a LID. O(switches). */
TWILL_API struct twill_route_verdict twill_route_check_add_table(struct twill_route_check *check, const uint16_t *ports,
                                                                 uint32_t destination);

/* For routes of your own: a packet that came by `from` may leave the far node by `port` on `lane`. False, and nothing
 * added, if there is no such cable or port. O(1). */
TWILL_API bool twill_route_check_add_turn(struct twill_route_check *check, struct twill_route_channel from,
                                          uint32_t port, uint32_t lane);

/* How many delivered pairs of the added tables leave a switch by this port. O(1). */
TWILL_API uint64_t twill_route_check_link_pairs(const struct twill_route_check *check, uint32_t node, uint32_t port);

/* Returns the length of a credit loop, or 0 if there is none, and writes its first `capacity` channels. Each waits for
 * the next, and the last for the first. No loop through the first channel is shorter. O(links + waits). */
TWILL_API uint32_t twill_route_check_find_cycle(struct twill_route_check *check, struct twill_route_channel *cycle,
                                                uint32_t capacity);

/* ---- Implementation ---- */

#define TWILL_ROUTE_UNSEEN_ 0xffffffffu
#define TWILL_ROUTE_WALKING_ 0xfffffffeu
#define TWILL_ROUTE_LOOPS_ 0xfffffffdu
#define TWILL_ROUTE_LOST_ 0xfffffffcu

TWILL_PRIVATE uint32_t twill_route_row_words_(const struct twill_route_check_config *config, uint32_t far_node)
{
    return (twill_topo_ports(config->topo, far_node) * config->lanes + 31) / 32;
}

/* Nothing waits for the link of a host that has one port, so it is on no cycle and gets no row. */
TWILL_PRIVATE uint32_t twill_route_link_words_(const struct twill_route_check_config *config, uint32_t node,
                                               uint32_t port)
{
    const struct twill_topo *topo = config->topo;
    uint32_t peer = twill_topo_peer(topo, node, port).node;
    if (peer == TWILL_TOPO_NONE || (node < topo->hosts && twill_topo_ports(topo, node) == 1) ||
        (peer < topo->hosts && twill_topo_ports(topo, peer) == 1))
        return 0;
    return twill_route_row_words_(config, peer) * config->lanes;
}

TWILL_PRIVATE size_t twill_route_check_lay_out_(struct twill_route_check *check, void *memory,
                                                const struct twill_route_check_config *config)
{
    const struct twill_topo *topo = config->topo;
    uint32_t nodes = topo->hosts + topo->switches;
    uint32_t channels = topo->links * config->lanes;
    uint32_t longest = 0;
    uint64_t words = 0;
    for (uint32_t node = 0; node < nodes; node++) {
        if (twill_route_row_words_(config, node) > longest)
            longest = twill_route_row_words_(config, node);
        for (uint32_t port = 0; port < twill_topo_ports(topo, node); port++)
            words += twill_route_link_words_(config, node, port);
    }
    if (words >> 32 != 0)
        return 0;

    struct twill_route_arena_ arena = {(unsigned char *)memory, 0};
    check->visits_ =
        (struct twill_route_visit_ *)twill_route_take_(&arena, topo->switches, sizeof(struct twill_route_visit_));
    check->pairs_ = (uint64_t *)twill_route_take_(&arena, topo->links, sizeof(uint64_t));
    check->rows_ = (uint32_t *)twill_route_take_(&arena, topo->links + 1, sizeof(uint32_t));
    check->waits_ = (uint32_t *)twill_route_take_(&arena, words, sizeof(uint32_t));
    check->owners_ = (uint32_t *)twill_route_take_(&arena, topo->links, sizeof(uint32_t));
    check->marks_ = (uint32_t *)twill_route_take_(&arena, (uint64_t)channels + nodes, sizeof(uint32_t));
    check->stack_ =
        (uint32_t *)twill_route_take_(&arena, channels > 4 * nodes ? channels : 4 * nodes, sizeof(uint32_t));
    check->row_ = (uint32_t *)twill_route_take_(&arena, longest, sizeof(uint32_t));
    return twill_route_measured_(&arena);
}

TWILL_API size_t twill_route_check_size(struct twill_route_check_config config)
{
    struct twill_route_check measured;
    if (!config.topo || config.lanes < 1 || config.lanes > 16)
        return 0;
    return twill_route_check_lay_out_(&measured, NULL, &config);
}

/* The node at the far end of a host's first cable. */
TWILL_PRIVATE uint32_t twill_route_entry_(const struct twill_topo *topo, uint32_t host)
{
    uint32_t peer = TWILL_TOPO_NONE;
    for (uint32_t port = 0; port < twill_topo_ports(topo, host) && peer == TWILL_TOPO_NONE; port++)
        peer = twill_topo_peer(topo, host, port).node;
    return peer;
}

TWILL_API enum twill_route_error twill_route_check_init(struct twill_route_check *check, void *memory,
                                                        size_t memory_bytes, struct twill_route_check_config config)
{
    size_t bytes = twill_route_check_size(config);
    enum twill_route_error error = twill_route_fits_(memory, memory_bytes, bytes);
    if (error != TWILL_ROUTE_OK)
        return error;
    const struct twill_topo *topo = config.topo;
    __builtin_memset(memory, 0, bytes);
    __builtin_memset(check, 0, sizeof *check);
    twill_route_check_lay_out_(check, memory, &config);
    check->config_ = config;

    for (uint32_t node = 0, link = 0; node < topo->hosts + topo->switches; node++) {
        for (uint32_t port = 0; port < twill_topo_ports(topo, node); port++, link++) {
            check->owners_[link] = node;
            check->rows_[link + 1] = check->rows_[link] + twill_route_link_words_(&config, node, port);
        }
    }
    for (uint32_t host = 0; host < topo->hosts; host++) {
        uint32_t entry = twill_route_entry_(topo, host);
        if (!twill_route_is_switch_(topo, entry))
            check->strays_++;
        else if (check->visits_[entry - topo->hosts].senders++ == 0)
            check->visits_[entry - topo->hosts].first_sender = host;
    }
    return TWILL_ROUTE_OK;
}

TWILL_PRIVATE uint32_t twill_route_fold_lane_(const struct twill_route_check *check, uint32_t lane)
{
    return lane < check->config_.lanes ? lane : check->config_.lanes - 1;
}

/* NULL if the link has no rows. */
TWILL_PRIVATE uint32_t *twill_route_row_(const struct twill_route_check *check, uint32_t link, uint32_t lane,
                                         uint32_t far_node)
{
    if (check->rows_[link] == check->rows_[link + 1])
        return NULL;
    uint32_t skipped = twill_route_fold_lane_(check, lane) * twill_route_row_words_(&check->config_, far_node);
    return check->waits_ + check->rows_[link] + skipped;
}

TWILL_PRIVATE void twill_route_set_wait_(const struct twill_route_check *check, uint32_t *row, uint32_t port,
                                         uint32_t lane)
{
    uint32_t bit = port * check->config_.lanes + twill_route_fold_lane_(check, lane);
    row[bit / 32] |= (uint32_t)1 << bit % 32;
}

TWILL_API bool twill_route_check_add_turn(struct twill_route_check *check, struct twill_route_channel from,
                                          uint32_t port, uint32_t lane)
{
    const struct twill_topo *topo = check->config_.topo;
    if (!twill_topo_has_port_(topo, from.node, from.port))
        return false;
    uint32_t far_node = twill_topo_peer(topo, from.node, from.port).node;
    if (!twill_topo_has_port_(topo, far_node, port))
        return false;
    uint32_t *row = twill_route_row_(check, twill_topo_link_index(topo, from.node, from.port), from.lane, far_node);
    if (row)
        twill_route_set_wait_(check, row, port, lane);
    return true;
}

/* Follows the table from switch `index` until it meets a switch whose fate is known, and then settles the fates of
 * the new ones. They are appended to the order in marks_, nearest to the destination first. */
TWILL_PRIVATE void twill_route_follow_(struct twill_route_check *check, uint32_t *settled, const uint16_t *ports,
                                       uint32_t index, uint32_t destination)
{
    const struct twill_topo *topo = check->config_.topo;
    uint32_t depth = 0;
    uint32_t peer = TWILL_TOPO_NONE;
    while (index < topo->switches && check->visits_[index].hops == TWILL_ROUTE_UNSEEN_) {
        struct twill_route_visit_ *visit = &check->visits_[index];
        uint32_t node = topo->hosts + index;
        bool exists = ports[index] < twill_topo_ports(topo, node);
        peer = exists ? twill_topo_peer(topo, node, ports[index]).node : TWILL_TOPO_NONE;
        visit->link = peer == TWILL_TOPO_NONE ? TWILL_TOPO_NONE : twill_topo_link_index(topo, node, ports[index]);
        visit->hops = TWILL_ROUTE_WALKING_;
        visit->flows = 0;
        check->stack_[depth++] = index;
        index = visit->next = peer - topo->hosts;
    }
    if (depth == 0)
        return;

    uint32_t hops = peer == destination ? 0 : TWILL_ROUTE_LOST_;
    uint32_t end = topo->hosts + check->stack_[depth - 1];
    if (index < topo->switches) {
        bool closes_loop = check->visits_[index].hops == TWILL_ROUTE_WALKING_;
        hops = closes_loop ? TWILL_ROUTE_LOOPS_ : check->visits_[index].hops;
        end = closes_loop ? peer : check->visits_[index].end;
    }
    while (depth-- > 0) {
        struct twill_route_visit_ *visit = &check->visits_[check->stack_[depth]];
        hops += hops < TWILL_ROUTE_LOST_;
        visit->hops = hops;
        visit->end = end;
        check->marks_[(*settled)++] = check->stack_[depth];
    }
}

TWILL_PRIVATE void twill_route_note_failure_(struct twill_route_failure *failure, uint32_t sources, uint32_t source,
                                             uint32_t node)
{
    if (failure->sources == 0) {
        failure->source = source;
        failure->node = node;
    }
    failure->sources += sources;
}

/* A host that enters at this switch and is not the destination. There is one. */
TWILL_PRIVATE uint32_t twill_route_sender_(const struct twill_route_check *check, uint32_t index, uint32_t destination)
{
    const struct twill_topo *topo = check->config_.topo;
    uint32_t node = topo->hosts + index;
    uint32_t sender = check->visits_[index].first_sender;
    for (uint32_t port = 0; sender == destination && port < twill_topo_ports(topo, node); port++) {
        uint32_t peer = twill_topo_peer(topo, node, port).node;
        if (peer < topo->hosts && twill_route_entry_(topo, peer) == node)
            sender = peer;
    }
    return sender;
}

TWILL_PRIVATE void twill_route_count_delivered_(struct twill_route_check *check, uint32_t sources, uint32_t hops)
{
    check->counters.delivered_pairs += sources;
    check->counters.pairs_by_hops[hops < TWILL_ROUTE_MAX_HOPS ? hops : TWILL_ROUTE_MAX_HOPS] += sources;
}

/* A host with no cable to a switch reaches only the host at the end of its cable. */
TWILL_PRIVATE void twill_route_count_strays_(struct twill_route_check *check, struct twill_route_failure *unreachable,
                                             uint32_t destination)
{
    const struct twill_topo *topo = check->config_.topo;
    uint32_t lost = check->strays_ - !twill_route_is_switch_(topo, twill_route_entry_(topo, destination));
    for (uint32_t port = 0; port < twill_topo_ports(topo, destination); port++) {
        struct twill_topo_end peer = twill_topo_peer(topo, destination, port);
        bool first_cable = peer.node < topo->hosts && peer.node != destination;
        for (uint32_t earlier = 0; first_cable && earlier < peer.port; earlier++)
            first_cable = twill_topo_peer(topo, peer.node, earlier).node == TWILL_TOPO_NONE;
        if (first_cable) {
            twill_route_count_delivered_(check, 1, 0);
            lost--;
        }
    }
    for (uint32_t host = 0; lost > 0 && unreachable->sources == 0; host++) {
        uint32_t entry = twill_route_entry_(topo, host);
        if (host != destination && entry != destination && !twill_route_is_switch_(topo, entry)) {
            twill_route_note_failure_(unreachable, 1, host, host);
            lost--;
        }
    }
    unreachable->sources += lost;
}

/* Hands each switch's flows to the next, farthest first, and records what its link waits for. */
TWILL_PRIVATE void twill_route_carry_(struct twill_route_check *check, const uint16_t *ports, uint32_t settled)
{
    while (settled-- > 0) {
        const struct twill_route_visit_ *visit = &check->visits_[check->marks_[settled]];
        if (visit->hops < TWILL_ROUTE_LOST_)
            check->pairs_[visit->link] += visit->flows;
        if (visit->hops == TWILL_ROUTE_LOOPS_ || visit->next >= check->config_.topo->switches)
            continue;
        struct twill_route_visit_ *next = &check->visits_[visit->next];
        next->flows += visit->flows;
        if (next->link != TWILL_TOPO_NONE)
            twill_route_set_wait_(check, check->waits_ + check->rows_[visit->link], ports[visit->next], 0);
    }
}

TWILL_API struct twill_route_verdict twill_route_check_add_table(struct twill_route_check *check, const uint16_t *ports,
                                                                 uint32_t destination)
{
    const struct twill_topo *topo = check->config_.topo;
    TWILL_ASSERT(destination < topo->hosts);
    struct twill_route_verdict verdict = {{0, TWILL_TOPO_NONE, TWILL_TOPO_NONE}, {0, TWILL_TOPO_NONE, TWILL_TOPO_NONE}};
    uint32_t home = twill_route_entry_(topo, destination) - topo->hosts;
    uint32_t settled = 0;
    for (uint32_t index = 0; index < topo->switches; index++)
        check->visits_[index].hops = TWILL_ROUTE_UNSEEN_;

    for (uint32_t index = 0; index < topo->switches; index++) {
        struct twill_route_visit_ *visit = &check->visits_[index];
        uint32_t sources = visit->senders - (index == home);
        if (sources == 0)
            continue;
        twill_route_follow_(check, &settled, ports, index, destination);
        visit->flows += sources;
        if (visit->hops < TWILL_ROUTE_LOST_)
            twill_route_count_delivered_(check, sources, visit->hops);
        else
            twill_route_note_failure_(visit->hops == TWILL_ROUTE_LOST_ ? &verdict.unreachable : &verdict.looping,
                                      sources, twill_route_sender_(check, index, destination), visit->end);
    }
    twill_route_carry_(check, ports, settled);
    if (check->strays_ > 0)
        twill_route_count_strays_(check, &verdict.unreachable, destination);
    check->counters.unreachable_pairs += verdict.unreachable.sources;
    check->counters.looping_pairs += verdict.looping.sources;
    return verdict;
}

TWILL_API uint64_t twill_route_check_link_pairs(const struct twill_route_check *check, uint32_t node, uint32_t port)
{
    return check->pairs_[twill_topo_link_index(check->config_.topo, node, port)];
}

/* Channels are numbered link * lanes + lane. */
TWILL_PRIVATE struct twill_route_channel twill_route_channel_at_(const struct twill_route_check *check, uint32_t number)
{
    uint32_t link = number / check->config_.lanes;
    uint32_t node = check->owners_[link];
    struct twill_route_channel channel = {node, (uint16_t)(link - twill_topo_link_index(check->config_.topo, node, 0)),
                                          (uint8_t)(number % check->config_.lanes)};
    return channel;
}

/* The next channel that `number` waits for, from bit *cursor of its row; TWILL_TOPO_NONE after the last. */
TWILL_PRIVATE uint32_t twill_route_next_wait_(const struct twill_route_check *check, uint32_t number, uint32_t *cursor)
{
    const struct twill_topo *topo = check->config_.topo;
    struct twill_route_channel channel = twill_route_channel_at_(check, number);
    uint32_t far_node = twill_topo_peer(topo, channel.node, channel.port).node;
    const uint32_t *row = twill_route_row_(check, number / check->config_.lanes, channel.lane, far_node);
    uint32_t bits = row ? twill_route_row_words_(&check->config_, far_node) * 32 : 0;
    for (uint32_t bit = *cursor; bit < bits; bit++) {
        uint32_t rest = row[bit / 32] >> bit % 32;
        if (rest & 1) {
            *cursor = bit + 1;
            return twill_topo_link_index(topo, far_node, 0) * check->config_.lanes + bit;
        }
        if (rest == 0)
            bit |= 31;
    }
    return TWILL_TOPO_NONE;
}

/* Depth first. A channel's mark is unseen, then its cursor while it is on the stack, and then done. */
TWILL_PRIVATE uint32_t twill_route_channel_on_cycle_(struct twill_route_check *check, uint32_t channels)
{
    const uint32_t done = TWILL_ROUTE_UNSEEN_ - 1;
    __builtin_memset(check->marks_, 0xff, channels * sizeof *check->marks_);
    for (uint32_t start = 0; start < channels; start++) {
        if (check->marks_[start] != TWILL_ROUTE_UNSEEN_)
            continue;
        check->marks_[start] = 0;
        check->stack_[0] = start;
        for (uint32_t depth = 1; depth > 0;) {
            uint32_t top = check->stack_[depth - 1];
            uint32_t next = twill_route_next_wait_(check, top, &check->marks_[top]);
            if (next == TWILL_TOPO_NONE) {
                check->marks_[top] = done;
                depth--;
            } else if (check->marks_[next] == TWILL_ROUTE_UNSEEN_) {
                check->marks_[next] = 0;
                check->stack_[depth++] = next;
            } else if (check->marks_[next] != done) {
                return next;
            }
        }
    }
    return TWILL_TOPO_NONE;
}

/* Breadth first from a channel on a cycle, until it is met again. Leaves each channel's predecessor in marks_. */
TWILL_PRIVATE void twill_route_close_cycle_(struct twill_route_check *check, uint32_t channels, uint32_t start)
{
    __builtin_memset(check->marks_, 0xff, channels * sizeof *check->marks_);
    check->stack_[0] = start;
    for (uint32_t head = 0, tail = 1; head < tail; head++) {
        uint32_t cursor = 0;
        uint32_t next;
        while ((next = twill_route_next_wait_(check, check->stack_[head], &cursor)) != TWILL_TOPO_NONE) {
            if (check->marks_[next] != TWILL_ROUTE_UNSEEN_)
                continue;
            check->marks_[next] = check->stack_[head];
            if (next == start)
                return;
            check->stack_[tail++] = next;
        }
    }
}

TWILL_API uint32_t twill_route_check_find_cycle(struct twill_route_check *check, struct twill_route_channel *cycle,
                                                uint32_t capacity)
{
    uint32_t channels = check->config_.topo->links * check->config_.lanes;
    uint32_t start = twill_route_channel_on_cycle_(check, channels);
    if (start == TWILL_TOPO_NONE)
        return 0;
    twill_route_close_cycle_(check, channels, start);

    uint32_t length = 1;
    for (uint32_t at = check->marks_[start]; at != start; at = check->marks_[at])
        length++;
    for (uint32_t i = length, at = check->marks_[start]; i-- > 0; at = check->marks_[at])
        if (i < capacity)
            cycle[i] = twill_route_channel_at_(check, at);
    return length;
}

#endif
