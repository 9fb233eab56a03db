#include "layout.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/cli.h"

enum {
    MARGIN = 30,
    HOST_PITCH = 15,
    SWITCH_PITCH = 26,
    ROW_PITCH = 130,
    FOLDED_PITCH = 17, /* of switches whose names stand upright */
    FOLDED_ROW_PITCH = 280,
    SCALE_UP_ROW = 0,
    HOST_ROW = 1,
    LEAF_ROW = 2
};

struct seat {
    uint32_t node, row;
    double key; /* the order within the row */
};

static int compare_seats(const void *left, const void *right)
{
    const struct seat *a = left;
    const struct seat *b = right;
    if (a->row != b->row)
        return a->row < b->row ? -1 : 1;
    if (a->key < b->key || a->key > b->key)
        return a->key < b->key ? -1 : 1;
    return a->node < b->node ? -1 : 1;
}

static double label_width(const struct topology *topology, uint32_t first, uint32_t count)
{
    size_t longest = 0;
    for (uint32_t node = first; node < first + count; node++)
        longest = strlen(topology->nodes[node].name) > longest ? strlen(topology->nodes[node].name) : longest;
    return 12 + LAYOUT_LETTER_WIDTH * fmin((double)longest, LAYOUT_LONGEST_LABEL + 1);
}

/* A switch's row is its distance from the nearest host. Returns whether all cables run between rows, as in a tree. */
static bool assign_rows(struct seat *seats, const struct topology *topology)
{
    const struct twill_topo *topo = &topology->topo;
    uint32_t nodes = topo->hosts + topo->switches;
    for (uint32_t node = 0; node < nodes; node++) {
        uint32_t row = topology->nodes[node].is_scale_up ? SCALE_UP_ROW : TWILL_TOPO_NONE;
        seats[node] = (struct seat){node, node < topo->hosts ? HOST_ROW : row, node};
    }
    bool is_tree = true;
    for (uint32_t row = HOST_ROW, top = HOST_ROW; row <= top; row++) {
        for (uint32_t node = 0; node < nodes; node++) {
            for (uint32_t port = 0; seats[node].row == row && port < twill_topo_ports(topo, node); port++) {
                uint32_t peer = twill_topo_peer(topo, node, port).node;
                if (peer != TWILL_TOPO_NONE && seats[peer].row == TWILL_TOPO_NONE)
                    seats[peer].row = top = row + 1;
                is_tree &= peer == TWILL_TOPO_NONE || peer == node || seats[peer].row != row;
            }
        }
    }
    for (uint32_t node = 0; node < nodes; node++)
        seats[node].row = seats[node].row == TWILL_TOPO_NONE ? LEAF_ROW : seats[node].row;
    return is_tree;
}

/* Neighbours in a graph come together: switches in the order of a depth-first walk that prefers the lowest row. */
static void number_by_walk(struct seat *seats, const struct twill_topo *topo)
{
    uint32_t *stack = cli_alloc(topo->switches + 1, sizeof *stack);
    bool *seen = cli_alloc(topo->hosts + topo->switches, sizeof *seen);
    uint32_t count = 0;
    for (uint32_t start = topo->hosts; start < topo->hosts + topo->switches; start++) {
        stack[0] = start;
        for (uint32_t depth = !seen[start]; depth > 0;) {
            uint32_t node = stack[depth - 1];
            uint32_t next = TWILL_TOPO_NONE;
            if (!seen[node])
                seats[node].key = count++;
            seen[node] = true;
            for (uint32_t port = 0; port < twill_topo_ports(topo, node); port++) {
                uint32_t peer = twill_topo_peer(topo, node, port).node;
                if (peer - topo->hosts < topo->switches && !seen[peer] &&
                    (next == TWILL_TOPO_NONE || seats[peer].row < seats[next].row))
                    next = peer;
            }
            if (next == TWILL_TOPO_NONE)
                depth--;
            else
                stack[depth++] = next;
        }
    }
    free(stack);
    free(seen);
}

/* Above the leaves, a switch goes over the middle of those below it. */
static void centre_over_children(struct seat *seats, const struct twill_topo *topo)
{
    for (uint32_t row = LEAF_ROW + 1, top = row; row <= top; row++) {
        for (uint32_t node = topo->hosts; node < topo->hosts + topo->switches; node++) {
            top = seats[node].row > top ? seats[node].row : top;
            double sum = 0;
            uint32_t children = 0;
            for (uint32_t port = 0; seats[node].row == row && port < twill_topo_ports(topo, node); port++) {
                uint32_t peer = twill_topo_peer(topo, node, port).node;
                if (peer != TWILL_TOPO_NONE && seats[peer].row < row) {
                    sum += seats[peer].key;
                    children++;
                }
            }
            if (children > 0)
                seats[node].key = sum / children;
        }
    }
}

static void follow_switches(struct seat *seats, const struct twill_topo *topo)
{
    for (uint32_t host = 0; host < topo->hosts; host++) {
        struct twill_topo_end end = twill_topo_peer(topo, host, 0);
        bool has_switch = end.node - topo->hosts < topo->switches;
        seats[host].key = has_switch ? seats[end.node].key + end.port / 65536.0 : HUGE_VAL;
    }
}

static void place_in_rows(struct layout *layout, struct seat *seats, const struct topology *topology,
                          const struct fold *fold)
{
    const struct twill_topo *topo = &topology->topo;
    const bool upright = fold->folded_hosts > 0;
    const uint32_t nodes = fold->shown;
    qsort(seats, nodes, sizeof *seats, compare_seats);
    uint32_t top = seats[nodes - 1].row;
    double host_label = label_width(topology, 0, topo->hosts);
    double switch_label = label_width(topology, topo->hosts, topo->switches);
    double switch_pitch = upright ? FOLDED_PITCH : switch_label + SWITCH_PITCH / 2.0;
    double row_pitch = upright ? FOLDED_ROW_PITCH : ROW_PITCH;
    double above = MARGIN + (upright ? switch_label : 0);
    uint32_t *counts = cli_alloc(top + 1, sizeof *counts);
    double span = upright ? 1000 : 600;
    for (uint32_t i = 0; i < nodes; i++)
        span = fmax(span, ++counts[seats[i].row] * (seats[i].row == HOST_ROW ? HOST_PITCH : switch_pitch));

    for (uint32_t i = 0, index = 0; i < nodes; i++) {
        uint32_t row = seats[i].row;
        index = i > 0 && seats[i - 1].row == row ? index + 1 : 0;
        double degrees = row == HOST_ROW ? 90 : !upright ? 0 : row > LEAF_ROW ? 270 : 90;
        layout->places[seats[i].node] =
            (struct place){MARGIN + span * (index + 0.5) / counts[row], above + row_pitch * (top - row), degrees};
    }
    double below = seats[0].row == HOST_ROW ? host_label : upright ? switch_label + LAYOUT_COUNT_WIDTH : 0;
    layout->width = span + 2 * MARGIN + switch_label / 2;
    layout->height = above + row_pitch * (top - seats[0].row) + below + MARGIN;
    free(counts);
}

static struct place on_circle(double centre, double radius, double turns)
{
    double angle = (turns - 0.25) * 2 * M_PI;
    return (struct place){centre + radius * cos(angle), centre + radius * sin(angle), (turns - 0.25) * 360};
}

/* Hosts on the rim. A dragonfly+ has its leaves and spines on two rings; any other fabric has its switches on one. */
static void place_round(struct layout *layout, struct seat *seats, const struct topology *topology,
                        const struct fold *fold)
{
    const struct twill_topo *topo = &topology->topo;
    const uint32_t nodes = fold->shown;
    uint32_t counts[LEAF_ROW + 2] = {0};
    for (uint32_t i = 0; i < nodes; i++) {
        if (seats[i].node >= topo->hosts && topo->config.kind == TWILL_TOPO_GRAPH)
            seats[i].row = LEAF_ROW;
        counts[seats[i].row]++;
    }
    qsort(seats, nodes, sizeof *seats, compare_seats);

    double gap = 45 + label_width(topology, topo->hosts, topo->switches);
    double switch_pitch = fold->folded_hosts ? FOLDED_PITCH : SWITCH_PITCH;
    uint32_t inner_row = seats[nodes - 1].row;
    double rim = 130 + gap * (inner_row - HOST_ROW);
    for (uint32_t row = HOST_ROW; row <= inner_row; row++)
        rim = fmax(rim,
                   counts[row] * (row == HOST_ROW ? HOST_PITCH : switch_pitch) / (2 * M_PI) + gap * (row - HOST_ROW));
    double centre = MARGIN + label_width(topology, 0, topo->hosts) + rim;

    for (uint32_t i = 0, index = 0; i < nodes; i++) {
        uint32_t row = seats[i].row;
        index = i > 0 && seats[i - 1].row == row ? index + 1 : 0;
        layout->places[seats[i].node] = on_circle(centre, rim - gap * (row - HOST_ROW), (index + 0.5) / counts[row]);
    }
    layout->width = layout->height = 2 * centre;
}

void layout_fabric(struct layout *layout, const struct topology *topology, const struct fold *fold)
{
    const struct twill_topo *topo = &topology->topo;
    struct seat *seats = cli_alloc(topo->hosts + topo->switches, sizeof *seats);
    layout->places = cli_alloc(topo->hosts + topo->switches, sizeof *layout->places);
    layout->round = !assign_rows(seats, topology);
    if (topo->config.kind == TWILL_TOPO_GRAPH) {
        number_by_walk(seats, topo);
        if (!layout->round)
            centre_over_children(seats, topo);
        follow_switches(seats, topo);
    }
    for (uint32_t node = 0, shown = 0; node < topo->hosts + topo->switches; node++)
        if (fold_shows(fold, node))
            seats[shown++] = seats[node];
    if (layout->round)
        place_round(layout, seats, topology, fold);
    else
        place_in_rows(layout, seats, topology, fold);
    free(seats);
}
