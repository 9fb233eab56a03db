/* The fabric that a user means by a name such as fattree:8, or by a file of any known format. */
#ifndef EXAMPLES_COMMON_TOPOLOGY_H
#define EXAMPLES_COMMON_TOPOLOGY_H

#include <twill/fabric/topo.h>

#include "lines.h"

enum {
    TOPOLOGY_MAX_NODES = 1 << 20,
    TOPOLOGY_MAX_FILE_BYTES = 256 << 20
};

#define TOPOLOGY_MIN_GBPS 0.001
#define TOPOLOGY_MAX_GBPS 100000.0
#define TOPOLOGY_MAX_NS 1e7

#define TOPOLOGY_FORMATS \
    "  ibnetdiscover (also with -p), iblinkinfo, OpenSM's opensm-subnet.lst, ibsim's net file, Slurm's " \
    "topology.conf,\n" \
    "  and the topology files of htsim, of SimAI, and of the HPCC simulator and its descendants"

/* For a program's --help. */
#define TOPOLOGY_HELP \
    "TOPOLOGY is a file (- is standard input; at most 256 MiB) in one of these formats:\n" TOPOLOGY_FORMATS "\n" \
    "or a name:\n" \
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

/* In InfiniBand's files, each cabled port of an adapter is a host of its own, as it has its own address. What the input
 * does not say is 0. */
struct topology_node {
    char *name;           /* for people: the description, with the port and the id where it alone is ambiguous */
    char *description;    /* the node description, or else the id */
    char *id;             /* that the file's cables refer to */
    uint64_t guid;        /* of a switch, or of a host's port */
    uint32_t lid, lmc;    /* it answers to 2^lmc addresses from lid */
    uint32_t port_offset; /* add it to a port of twill's for the number on the device */
    uint32_t port_count;  /* of the whole device */
    uint32_t number;      /* by which its file and its users know it, where the topology has node_of_number */
    double latency_ns;    /* through a switch */
    bool is_scale_up;     /* the switch inside a server, such as an NVSwitch */
};

/* A cable, as the record of one of its ends describes it. What that leaves out comes from the other end. */
struct topology_link {
    unsigned width;    /* InfiniBand's lanes, 4 if neither end says; 0 in other formats */
    const char *speed; /* "EDR", or NULL */
    double gbps;       /* of data; 0 if not known */
    double ns, loss;
    bool has_ns;
};

struct topology {
    struct twill_topo topo;
    struct topology_node *nodes; /* hosts and then switches; from a file, each sorted by name, numbers by value */
    struct topology_link *links; /* by twill_topo_link_index(); NULL for a named fabric */
    uint32_t aggregation_nodes;  /* that the file has, and `topo` leaves out */
    uint32_t domain_hosts;       /* in a server with scale-up links; 0 if there are none */
    uint32_t *node_of_number;    /* NULL unless a file numbers its hosts and switches together */
    bool is_from_file;
    void *graph_memory;
};

/* Refuses bad input with its cause. A name wins over a file of the same name: write ./star:4 for the file. */
void topology_load(struct topology *topology, const char *name_or_path);
void topology_free(struct topology *topology);

/* For the readers of the formats. `source` names the input in a refusal. A graph comes without cables. */
void topology_from_config(struct topology *topology, const char *source, struct twill_topo_config config);
void topology_make_graph(struct topology *topology, const struct lines *lines, struct twill_topo_graph_config config);
struct topology_node topology_node_named(const char *name);

/* Whether an adapter of this description is a part of its switch, and no host. */
bool topology_is_aggregation_node(const char *description);

/* "fat tree", "graph" and so on. */
const char *topology_kind_name(const struct topology *topology);

#endif
