/* The state of a running workload, for tasks.c and stuck.c. */
#ifndef FABRICSIM_TASKS_STATE_H
#define FABRICSIM_TASKS_STATE_H

#include "workload.h"

#define NO_TASK UINT32_MAX

struct task_state {
    uint32_t waits;   /* for earlier tasks */
    uint32_t next;    /* in the one list that it is in */
    uint32_t partner; /* of a message */
    bool started, arrived, done;
};

struct task_list {
    uint32_t first, last;
};

struct mailbox {
    struct task_list receives, sends; /* that have begun, and have no partner yet */
};

struct tasks {
    const struct workload *workload;
    struct sim *sim; /* NULL in a rehearsal */
    struct task_state *states;
    struct task_list ready, *queues; /* the first of a queue is running */
    struct mailbox *mailboxes;       /* by rank */
    uint32_t *task_of_job;
    uint32_t unfinished, unreceived, rounds;
};

static inline bool tasks_match(const struct task *send, const struct task *receive)
{
    return (receive->peer == ANY || receive->peer == send->group.first) &&
           (receive->tag == ANY || receive->tag == send->tag);
}

/* Names the cycle, or the message without a partner, at which the tasks have stopped. */
__attribute__((noreturn)) void tasks_refuse_stuck(const struct tasks *tasks);

#endif
