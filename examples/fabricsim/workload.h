/* A workload: a graph of tasks that compute, send, receive or take part in a collective. Rank r runs on host r. */
#ifndef FABRICSIM_WORKLOAD_H
#define FABRICSIM_WORKLOAD_H

#include "traffic.h"

#define ANY UINT32_MAX /* peer or tag of a receive */

enum task_kind {
    TASK_COMPUTE,
    TASK_SEND,
    TASK_RECEIVE,
    TASK_COLLECTIVE
};

struct group {
    uint32_t first, stride, ranks;
};

/* One task stands for all the ranks of its group, which begin it together. */
struct task {
    uint64_t amount; /* picoseconds, or bytes */
    struct group group;
    union {
        uint32_t peer;  /* of a message */
        uint32_t queue; /* a processor or a communicator, which serves one task at a time */
    };
    union {
        uint32_t tag;
        uint32_t job; /* in the traffic */
    };
    uint32_t name;       /* where in `names`; 0 if it has none */
    uint32_t first_edge; /* its followers end where the next task's begin */
    uint8_t kind;
};

struct edge {
    uint32_t from, to;
    bool on_start; /* and not on the end of `from` */
};

struct workload {
    struct traffic *traffic;
    const struct network *network;
    const char *source; /* for messages */
    char title[160];
    uint32_t ranks;
    uint32_t steps;  /* of training, by which the times are divided */
    uint32_t rounds; /* how often the graph runs, each time after all of the last has ended */
    bool has_wildcards, may_reduce_in_network;

    struct task *tasks;
    struct edge *edges;
    uint32_t task_count, edge_count, queue_count;
    char *names;
    uint32_t name_bytes;
    void *known; /* the queues and jobs so far, as a tree of tsearch */
};

/* Reads --workload or takes train:... into traffic->workload. Refuses a cycle, and a message that nothing matches. */
void workload_read(struct traffic *traffic, const struct network *network, const struct options *options);
void workload_train(struct traffic *traffic, const struct network *network, const struct options *options,
                    const char *text);
void workload_free(struct workload *workload);

/* For the readers. Each task's number is one more than the last one's. */
void workload_set_ranks(struct workload *workload, struct where where, double ranks);
uint32_t workload_add_compute(struct workload *workload, struct group group, uint32_t processor, uint64_t time_ps);
uint32_t workload_add_message(struct workload *workload, enum task_kind kind, uint32_t rank, uint32_t peer,
                              uint32_t tag, uint64_t bytes);
uint32_t workload_add_collective(struct workload *workload, struct group group, enum twill_coll_operation operation,
                                 uint64_t bytes, const char *purpose);
void workload_add_edge(struct workload *workload, struct edge edge);
uint32_t workload_add_name(struct workload *workload, const char *name);

#endif
