/* One algorithm with its fabric: every parameter of a run, from the options and the algorithm's own defaults. */
#ifndef FABRICSIM_MODEL_H
#define FABRICSIM_MODEL_H

#include <twill/cc/cc.h>
#include <twill/fabric/spray.h>
#include <twill/link/pfc.h>
#include <twill/link/vlarb.h>

#include "routing.h"
#include "traffic.h"

enum {
    CREDIT_BLOCK_BYTES = 64,
    PAUSE_FRAME_BYTES = 64
};

struct framing {
    uint32_t payload_bytes, header_bytes, ack_bytes;
    bool window_counts_headers;
    uint32_t telemetry_bytes; /* of the header */
};

/* What depends on a link's rate and delay. */
struct wire_model {
    struct twill_cc_config cc; /* for the marking and the queue of its port */
    struct twill_pfc_config pfc;
    uint32_t credit_blocks;
};

/* What depends on a flow's path. */
struct flow_model {
    const struct twill_cc_config *cc; /* lasts as long as the model */
    uint64_t timeout_ns, reorder_ns;
    uint32_t window_packets; /* the span of sequence numbers */
};

struct model {
    char *name;   /* "hpcc", or "hpcc:ns3" if a preset was named */
    char *choice; /* as --cc gave it */
    const struct options *options;
    const struct network *network;
    struct framing framing;
    enum twill_cc_overload overload;
    enum twill_cc_marking marking;
    bool telemetry;
    bool timers_catch_up;            /* a late timer of its controller makes up for all that were missed */
    uint64_t punctual_ns;            /* but for those within this time of its last event */
    struct twill_spray_config spray; /* where the sender chooses paths */
    enum routing_policy routing;
    enum twill_route_engine engine;
    uint32_t adaptive_bytes;
    uint32_t service_lanes; /* that service levels map to */
    uint32_t lanes;         /* twice those where detours need a second lane */
    struct twill_vlarb_config arbitration;
    uint8_t lane_of_level[TWILL_VLARB_SLS];
    struct path usual_path;
    uint64_t base_rtt_ns;                /* of that path */
    uint64_t longest_rtt_ns, timeout_ns; /* of the longest */
    bool can_lose;
    double drain_ns;          /* of the slowest queue */
    struct tuning **tunings;  /* a hash table of the controller's configs, by rate and round trip */
    struct wire_model *wires; /* as the network's */
    uint32_t host_wire;       /* the one that the hosts' links to the fabric use */
};

struct models {
    struct model *items;
    size_t count;
};

extern const char *const routing_names[], *const overload_names[], *const marking_names[], *const engine_names[];

/* One for each algorithm of --cc. Refuses what makes no sense. */
struct models models_make(const struct options *options, const struct network *network, const struct traffic *traffic);
void models_free(struct models *models);

/* For a path that exists, measured with full packets. Refuses parameters that make no sense on it. */
struct flow_model model_of_path(const struct model *model, const struct path *path);

static inline uint32_t model_packet_bytes(const struct model *model)
{
    return model->framing.payload_bytes + model->framing.header_bytes;
}

/* From PFC's XOFF down to XON. */
static inline uint32_t model_hysteresis_bytes(const struct model *model) { return 2 * model_packet_bytes(model); }

static inline bool model_is_lossless(const struct model *model)
{
    return model->overload == TWILL_CC_OVERLOAD_PFC || model->overload == TWILL_CC_OVERLOAD_CREDITS;
}

#endif
