/* The fabric that a user means by a name such as fattree:8, or by a file from ibnetdiscover or for ibsim. */
#ifndef EXAMPLES_COMMON_TOPOLOGY_H
#define EXAMPLES_COMMON_TOPOLOGY_H

#include <twill/fabric/topo.h>

#include "lines.h"

enum {
    TOPOLOGY_MAX_NODES = 1 << 20,
    TOPOLOGY_MAX_FILE_BYTES = 256 << 20
};

/* For a program's --help. */
#define TOPOLOGY_HELP \
    "TOPOLOGY is a file from ibnetdiscover or for ibsim (- is standard input; at most 256 MiB), or a name:\n" \
    "  star:N         N hosts on one switch\n" \
    "  leafspine:K    the largest two-level tree of switches with K ports\n" \
    "  fattree:K      the largest three-level tree\n" \
    "  rail:K         rail-optimised: servers of 8 hosts, each with a scale-up switch\n" \
    "  dragonfly+:K   the largest dragonfly+\n" \
    "Settings may follow, as in fattree:16,oversub=2,pods=4:\n" \
    "  oversub=N      divide the uplinks of each leaf by N\n" \
    "  groups=N       or pods=N              leaves=N   in a group; or rails=N\n" \
    "  hosts=N        on each leaf           spines=N   above each leaf\n" \
    "  uplinks=N      of each spine\n"

/* In a file, each cabled port of an adapter is a host of its own, as it has its own address. What the input does not
 * say is 0. */
struct topology_node {
    char *name;           /* for people: the description, with the port and the id where it alone is ambiguous */
    char *description;    /* the node description, or else the id */
    char *id;             /* that the file's cables refer to */
    uint64_t guid;        /* of a switch, or of a host's port */
    uint32_t lid, lmc;    /* it answers to 2^lmc addresses from lid */
    uint32_t port_offset; /* add it to a port of twill's for the number on the device */
    uint32_t port_count;  /* of the whole device */
};

/* A cable, as the record of one of its ends describes it. What that leaves out comes from the other end. */
struct topology_link {
    unsigned width;    /* lanes; 4 if neither end says */
    const char *speed; /* "EDR", or NULL */
    double gbps;       /* of data; 0 without a speed */
};

struct topology {
    struct twill_topo topo;
    struct topology_node *nodes; /* hosts and then switches; from a file, each sorted by name, numbers by value */
    struct topology_link *links; /* by twill_topo_link_index(); NULL for a named fabric */
    uint32_t aggregation_nodes;  /* that the file has, and `topo` leaves out */
    void *graph_memory;
};

/* Refuses bad input with its cause. A name wins over a file of the same name: write ./star:4 for the file. */
void topology_load(struct topology *topology, const char *name_or_path);
void topology_free(struct topology *topology);

/* The halves of topology_load, for a program with formats of its own. topology_from_name is false if the text is not
 * meant as a name. `first_line` is a line that the caller has taken from `lines` already, or NULL. */
bool topology_from_name(struct topology *topology, const char *text);
void topology_from_lines(struct topology *topology, struct lines *lines, char *first_line);

/* Whether an adapter of this description is a part of its switch, and no host. */
bool topology_is_aggregation_node(const char *description);

/* "fat tree", "graph" and so on. */
const char *topology_kind_name(const struct topology *topology);

#endif
