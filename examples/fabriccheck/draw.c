#include "draw.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/outfile.h"
#include "layout.h"

enum {
    HEADING_HEIGHT = 100,
    LEAST_WIDTH = 640,
    PARALLEL_GAP = 12,
    LOAD_BANDS = 5
};

/* Up to so many times the load of a host's link. */
static const struct {
    double most;
    const char *colour, *key;
} load_bands[LOAD_BANDS] = {{0, "#d4d4d4", "idle"},
                            {0.5, "#8fd0c6", "to 0.5"},
                            {1, "#6b9fd4", "to 1"},
                            {2, "#c7a600", "to 2"},
                            {INFINITY, "#6b3410", "more"}};

struct picture {
    FILE *out;
    const struct survey *survey;
    const struct topology *topology;
    const struct fold *fold;
    struct layout layout;
    double host_pairs;
};

static const char style[] = "<style>\n"
                            "text { font: 11px sans-serif; fill: #222 }\n"
                            ".title { font-size: 16px; font-weight: bold }\n"
                            ".halo { fill: #fff; stroke: #fff; stroke-width: 4; stroke-linejoin: round }\n"
                            "path { fill: none }\n"
                            ".slow { stroke: #e08a00; stroke-width: 2.5; stroke-dasharray: 6 3 }\n"
                            ".mismatched { stroke: #8e44ad; stroke-width: 2.5; stroke-dasharray: 2 3 }\n"
                            ".loop { stroke: #d62728; stroke-width: 3 }\n"
                            ".switch { fill: #1f5f9e }\n"
                            ".host { fill: #2a9d6a }\n"
                            "</style>\n";

static bool is_on_cycle(const struct survey *survey, const struct cable *cable)
{
    for (uint32_t i = 0; i < survey->cycle_length; i++)
        for (int end = 0; end < 2; end++)
            if (survey->cycle[i].node == cable->ends[end].node && survey->cycle[i].port == cable->ends[end].port)
                return true;
    return false;
}

/* Cables between the same two nodes bow apart. */
static double bow_of(const struct twill_topo *topo, const struct cable *cable)
{
    uint32_t node = cable->ends[0].node;
    double earlier = 0;
    double later = 0;
    for (uint32_t port = 0; port < twill_topo_ports(topo, node); port++) {
        struct twill_topo_end peer = twill_topo_peer(topo, node, port);
        if (peer.node != cable->ends[1].node || (peer.node == node && peer.port < port))
            continue;
        earlier += port < cable->ends[0].port;
        later += port > cable->ends[0].port;
    }
    return PARALLEL_GAP * (node == cable->ends[1].node ? earlier + 3 : earlier - later);
}

/* In the busier direction. */
static uint64_t pairs_on(const struct picture *picture, const struct cable *cable)
{
    uint64_t most = 0;
    for (const struct twill_topo_end *end = cable->ends; end < cable->ends + 2; end++) {
        if (end->node < picture->topology->topo.hosts)
            continue;
        uint64_t pairs = twill_route_check_link_pairs(&picture->survey->check, end->node, end->port);
        most = pairs > most ? pairs : most;
    }
    return most;
}

static int band_of(const struct picture *picture, const struct cable *cable)
{
    double load = (double)pairs_on(picture, cable) / picture->host_pairs;
    int band = 0;
    while (load > load_bands[band].most)
        band++;
    return band;
}

static void write_title(const struct picture *picture, const struct cable *cable)
{
    fputs("<title>", picture->out);
    for (int end = 0; end < 2; end++) {
        const struct topology_node *node = &picture->topology->nodes[cable->ends[end].node];
        write_xml_text(picture->out, node->name);
        fprintf(picture->out, " [%u]%s", cable->ends[end].port + node->port_offset, end ? "" : " to ");
    }
    uint64_t pairs = pairs_on(picture, cable);
    fprintf(picture->out, ": %" PRIu64 " pairs, load %.2f</title>", pairs, (double)pairs / picture->host_pairs);
}

static bool is_folded(const struct picture *picture, const struct cable *cable)
{
    return !fold_shows(picture->fold, cable->ends[0].node) || !fold_shows(picture->fold, cable->ends[1].node);
}

/* A fault must not vanish with its host, so it becomes a ring round the leaf. */
static void draw_folded_cable(const struct picture *picture, const struct cable *cable, const char *class)
{
    const struct twill_topo_end *ends = cable->ends;
    uint32_t node = fold_shows(picture->fold, ends[1].node) ? ends[1].node : picture->fold->shown_at[ends[0].node];
    struct place place = picture->layout.places[node];
    fprintf(picture->out, "<path class=\"%s\" d=\"M%.1f %.1fa12 12 0 0 0 24 0a12 12 0 0 0-24 0\">", class, place.x - 12,
            place.y);
    write_title(picture, cable);
    fputs("</path>\n", picture->out);
}

static void draw_cable(const struct picture *picture, const struct cable *cable, const char *class)
{
    if (is_folded(picture, cable)) {
        draw_folded_cable(picture, cable, class);
        return;
    }
    FILE *out = picture->out;
    const struct topology *topology = picture->topology;
    struct place a = picture->layout.places[cable->ends[0].node];
    struct place b = picture->layout.places[cable->ends[1].node];
    double bow = bow_of(&topology->topo, cable);
    fprintf(out, "<path class=\"%s\" d=\"M%.1f %.1f", class, a.x, a.y);
    if (cable->ends[0].node == cable->ends[1].node) {
        fprintf(out, "c%.1f %.1f %.1f %.1f 0 0", -bow * 0.7, -bow, bow * 0.7, -bow);
    } else {
        double length = hypot(b.x - a.x, b.y - a.y);
        fprintf(out, "Q%.1f %.1f %.1f %.1f", (a.x + b.x) / 2 + bow * (b.y - a.y) / length,
                (a.y + b.y) / 2 - bow * (b.x - a.x) / length, b.x, b.y);
    }
    fputs("\">", out);
    write_title(picture, cable);
    fputs("</path>\n", out);
}

static bool is_faulty(const struct cable *cable)
{
    return cable->fault == CABLE_SLOW || cable->fault == CABLE_MISMATCHED;
}

/* What matters most is drawn last. */
static void draw_cables(const struct picture *picture, const struct cables *cables)
{
    const struct cable *end = cables->all + cables->count;
    for (int band = 0; band < LOAD_BANDS; band++) {
        fprintf(picture->out, "<g id=\"load%d\" stroke=\"%s\" stroke-width=\"%s\">\n", band, load_bands[band].colour,
                picture->fold->folded_hosts ? "0.6" : "1");
        for (const struct cable *cable = cables->all; cable < end; cable++)
            if (!is_faulty(cable) && !is_folded(picture, cable) && band_of(picture, cable) == band)
                draw_cable(picture, cable, "cable");
        fputs("</g>\n", picture->out);
    }
    for (const struct cable *cable = cables->all; cable < end; cable++)
        if (is_faulty(cable))
            draw_cable(picture, cable, cable->fault == CABLE_SLOW ? "slow" : "mismatched");
    for (const struct cable *cable = cables->all; cable < end; cable++)
        if (is_on_cycle(picture->survey, cable))
            draw_cable(picture, cable, "loop");
}

static void draw_label(FILE *out, struct place place, const char *name, uint32_t hosts, const char *class)
{
    char text[LAYOUT_LONGEST_LABEL + sizeof "..."];
    size_t length = strlen(name);
    if (length > LAYOUT_LONGEST_LABEL)
        for (length = LAYOUT_LONGEST_LABEL - 2; length > 0 && (name[length] & 0xc0) == 0x80;) /* whole characters */
            length--;
    snprintf(text, sizeof text, "%.*s%s", (int)length, name, name[length] ? "..." : "");

    bool upside_down = place.label_degrees > 90.5;
    fprintf(out,
            "<text class=\"%s\" transform=\"translate(%.1f %.1f) rotate(%.1f)\" x=\"%d\" y=\"4\" text-anchor=\"%s\">",
            class, place.x, place.y, place.label_degrees - (upside_down ? 180 : 0), upside_down ? -10 : 10,
            upside_down ? "end" : "start");
    write_xml_text(out, text);
    if (hosts)
        fprintf(out, "<tspan class=\"%s\">: %u host%s</tspan>", strcmp(class, "halo") != 0 ? "host" : class, hosts,
                hosts == 1 ? "" : "s");
    fputs("</text>", out);
}

static void draw_node(FILE *out, struct place place, const char *name, uint32_t hosts, bool is_host)
{
    fputs("<g><title>", out);
    write_xml_text(out, name);
    fputs("</title>", out);
    draw_label(out, place, name, hosts, "halo");
    draw_label(out, place, name, hosts, "label");
    if (is_host)
        fprintf(out, "<circle class=\"host\" cx=\"%.1f\" cy=\"%.1f\" r=\"4.5\"/>", place.x, place.y);
    else
        fprintf(out, "<rect class=\"switch\" x=\"%.1f\" y=\"%.1f\" width=\"14\" height=\"14\" rx=\"3\"/>", place.x - 7,
                place.y - 7);
    fputs("</g>\n", out);
}

static void draw_heading(FILE *out, const char *title, const struct fold *fold)
{
    static const char *const keys[][2] = {
        {"loop", "credit loop"}, {"slow", "slow link"}, {"mismatched", "ends disagree"}};
    fputs("<text class=\"title\" x=\"20\" y=\"26\">", out);
    write_xml_text(out, title);
    fputs("</text>\n<rect class=\"switch\" x=\"20\" y=\"40\" width=\"12\" height=\"12\" rx=\"3\"/>"
          "<text x=\"38\" y=\"50\">switch</text>\n"
          "<circle class=\"host\" cx=\"100\" cy=\"46\" r=\"4.5\"/><text x=\"110\" y=\"50\">host</text>\n",
          out);
    for (int i = 0; i < 3; i++)
        fprintf(out, "<path class=\"%s\" d=\"M%d 46h28\"/><text x=\"%d\" y=\"50\">%s</text>\n", keys[i][0],
                160 + 110 * i, 194 + 110 * i, keys[i][1]);
    fputs("<text x=\"20\" y=\"70\">all-to-all load, where a host's link has 1:</text>\n", out);
    for (int i = 0; i < LOAD_BANDS; i++)
        fprintf(out, "<path stroke=\"%s\" stroke-width=\"4\" d=\"M%d 66h22\"/><text x=\"%d\" y=\"70\">%s</text>\n",
                load_bands[i].colour, 270 + 72 * i, 297 + 72 * i, load_bands[i].key);
    if (fold->folded_hosts)
        fprintf(out,
                "<text x=\"20\" y=\"90\">%u hosts are folded into their leaves, where a ring marks a host's faulty "
                "cable</text>\n",
                fold->folded_hosts);
}

void draw_svg(FILE *out, const char *title, const struct survey *survey, const struct cables *cables,
              const struct fold *fold)
{
    const struct topology *topology = survey->topology;
    struct layout layout;
    layout_fabric(&layout, topology, fold);
    const struct picture picture = {out, survey, topology, fold, layout, (double)survey_host_pairs(survey)};
    double width = fmax(layout.width, LEAST_WIDTH);
    double height = layout.height + HEADING_HEIGHT;
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%.0f\" height=\"%.0f\" viewBox=\"0 0 %.0f %.0f\">\n%s",
            width, height, width, height, style);
    fputs("<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n", out);
    draw_heading(out, title, fold);

    fprintf(out, "<g transform=\"translate(%.0f %d)\">\n", (width - layout.width) / 2, HEADING_HEIGHT);
    draw_cables(&picture, cables);
    for (uint32_t node = 0; node < topology->topo.hosts + topology->topo.switches; node++)
        if (fold_shows(fold, node))
            draw_node(out, layout.places[node], topology->nodes[node].name, fold->hosts[node],
                      node < topology->topo.hosts);
    fputs("</g>\n</svg>\n", out);
    free(layout.places);
}
