/* The records of a topology file, as ibnetdiscover writes it and ibsim reads it. Programs use topology.h. */
#ifndef EXAMPLES_COMMON_NETFILE_H
#define EXAMPLES_COMMON_NETFILE_H

#include "lines.h"

enum {
    NETFILE_MAX_PORTS = 255,
    NETFILE_UNICAST_LIDS = 0xc000
};

struct netfile_port {
    struct netfile_node *peer; /* NULL: no cable */
    char *peer_id;             /* NULL unless this end lists the cable */
    unsigned long line;        /* that lists the cable */
    uint32_t peer_port;
    uint32_t lid, lmc;
    uint32_t node; /* the caller's */
    uint64_t guid, peer_guid;
    unsigned width;
    const char *speed;
    double lane_gbps;
};

struct netfile_node {
    char *id, *description;
    unsigned long line;
    bool is_switch;
    uint32_t port_count;
    struct netfile_port *ports; /* by port number; port 0 holds the address of a switch */
};

struct netfile {
    struct netfile_node *nodes;
    size_t count, capacity, ports;
    unsigned long doubts, first_doubt; /* lines to warn of */
};

bool netfile_begins(const char *line);
/* Reads to the end into a zeroed struct and joins the two ends of each cable, or refuses with the line and the cause.
 */
void netfile_read(struct netfile *file, struct lines *lines, char *first_line);
void netfile_free(struct netfile *file);

/* For the readers of other formats, which fill in the nodes and then join them. */
struct netfile_node *netfile_add_node(struct netfile *file, const struct lines *lines, bool is_switch,
                                      uint32_t port_count);
void netfile_join(struct netfile *file, struct lines *lines);
/* From a name such as EDR, or from a lane's Gb/s. Any other text, or NULL, leaves the speed unknown. */
void netfile_set_speed(struct netfile_port *port, const char *text);

/* Redirected output holds remarks, which mean nothing, and the tool's own complaints, which are skipped with a warning.
 */
bool netfile_is_remark(const char *line);
bool netfile_is_complaint(const char *line);
void netfile_doubt(struct netfile *file, unsigned long line);
void netfile_warn(struct netfile *file, const struct lines *lines, const char *what);
#define NETFILE_SKIPPED "skipped, as not part of the topology"

#endif
