/* Events behind a file descriptor that can be polled: completion channels, asynchronous events and CM channels. */
#ifndef EXAMPLES_VERBS_EVENTS_H
#define EXAMPLES_VERBS_EVENTS_H

#include <sys/queue.h>

/* From malloc, alone or as the first member of something larger. */
struct event {
    TAILQ_ENTRY(event) link;
    void *subject;
    int kind;
};

struct event_queue {
    int fd; /* an eventfd that counts the events */
    TAILQ_HEAD(, event) events;
    LIST_ENTRY(event_queue) link;
};

/* All need the lock. Opening returns 0 or an errno; closing frees the events that are left. */
int events_open(struct event_queue *queue);
void events_close(struct event_queue *queue);
void events_push(struct event_queue *queue, struct event *event);
/* Makes a bare event and pushes it. */
void events_raise(struct event_queue *queue, void *subject, int kind);

/* Takes back the oldest event about `subject`, or returns null. */
struct event *events_withdraw(struct event_queue *queue, const void *subject);

/* Call it without the lock. Waits for an event, unless the program made the descriptor non-blocking, and returns it
 * with the lock held. Null: see errno, and the lock is not held. */
struct event *events_wait(struct event_queue *queue);

/* Gives each queue a descriptor of its own under the old number, and empties it. */
void events_after_fork(void);

#endif
