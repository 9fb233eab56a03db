#include "events.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/uio.h>

#include "port.h"

static LIST_HEAD(, event_queue) queues;

int events_open(struct event_queue *queue)
{
    if ((queue->fd = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC)) < 0)
        return errno;
    TAILQ_INIT(&queue->events);
    LIST_INSERT_HEAD(&queues, queue, link);
    return 0;
}

static void empty(struct event_queue *queue)
{
    for (struct event *event; (event = TAILQ_FIRST(&queue->events));) {
        TAILQ_REMOVE(&queue->events, event, link);
        free(event);
    }
}

void events_close(struct event_queue *queue)
{
    empty(queue);
    LIST_REMOVE(queue, link);
    close(queue->fd);
}

void events_push(struct event_queue *queue, struct event *event)
{
    TAILQ_INSERT_TAIL(&queue->events, event, link);
    eventfd_write(queue->fd, 1);
}

void events_raise(struct event_queue *queue, void *subject, int kind)
{
    struct event *event = malloc(sizeof *event);
    if (!event) {
        complain(ENOMEM, "an event is lost for lack of memory");
        return;
    }
    *event = (struct event){.subject = subject, .kind = kind};
    events_push(queue, event);
}

/* A waiter may have taken the count already. It then finds no event, and waits again. */
struct event *events_withdraw(struct event_queue *queue, const void *subject)
{
    struct event *event;
    eventfd_t one;
    TAILQ_FOREACH (event, &queue->events, link) {
        if (event->subject == subject) {
            TAILQ_REMOVE(&queue->events, event, link);
            preadv2(queue->fd, &(struct iovec){&one, sizeof one}, 1, -1, RWF_NOWAIT);
            return event;
        }
    }
    return NULL;
}

struct event *events_wait(struct event_queue *queue)
{
    for (eventfd_t one; read(queue->fd, &one, sizeof one) > 0; port_unlock()) {
        port_lock();
        struct event *event = TAILQ_FIRST(&queue->events);
        if (event) {
            TAILQ_REMOVE(&queue->events, event, link);
            return event;
        }
    }
    return NULL;
}

void events_after_fork(void)
{
    struct event_queue *queue;
    LIST_FOREACH (queue, &queues, link) {
        int blocking = fcntl(queue->fd, F_GETFL) & O_NONBLOCK ? EFD_NONBLOCK : 0;
        int fresh = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC | blocking);
        dup3(fresh, queue->fd, O_CLOEXEC);
        close_once(&fresh);
        empty(queue);
    }
}
