/* What twill_torch/library.py calls. A group has a thread of its own, since its peers need answers while this rank
 * computes. Any thread may make any call but group_free.
 *
 * A call that fails returns false or NULL. The whole group has then failed, and touches no buffer any more. */
#ifndef EXAMPLES_TORCH_GROUP_H
#define EXAMPLES_TORCH_GROUP_H

#include <twill/fabric/coll.h>
#include <twill/fabric/reduce.h>

#include "messages.h"

struct group;

/* Opens the socket, and fills in *card. NULL only for want of memory; otherwise see group_error. */
struct group *group_new(uint32_t rank, uint32_t ranks, const char *address, double loss, struct card *card);
bool group_connect(struct group *group, const struct card *cards);

/* Why it has failed, or "". */
const char *group_error(struct group *group);
void group_count(struct group *group, struct port_counters *counters);

/* Fails at once. */
void group_abort(struct group *group, const char *cause);
/* Gives open transfers and the goodbyes a few seconds, and then fails. */
void group_leave(struct group *group);
void group_free(struct group *group);

/* Each transfer must be given to group_wait once, which frees it and sets *rank to its peer. */
struct transfer *group_start(struct group *group, bool is_send, uint32_t rank, int64_t tag, void *data, uint64_t bytes);
bool group_wait(struct group *group, struct transfer *transfer, double timeout_s, uint32_t *rank);
/* Whether it ends, well or badly, within so long. Running out of this time is no failure. */
bool group_ends_within(struct group *group, const struct transfer *transfer, double wait_s);

struct collective {
    uint32_t operation;       /* enum twill_coll_operation */
    uint32_t type, reduction; /* of reduce.h */
    uint32_t rank, ranks, root;
    uint64_t count;       /* as coll.h counts */
    void *input, *output; /* no input: in place */
    double timeout_s;     /* for each step */
};

/* One at a time, and in the same order on every rank. It uses the tag -1. */
bool group_run(struct group *group, const struct collective *collective);

#endif
