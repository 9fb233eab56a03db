#include "group.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#define SECOND_NS UINT64_C(1000000000)
#define LINGER_NS (5 * SECOND_NS)

struct group {
    pthread_mutex_t lock; /* over all the rest */
    pthread_cond_t changed;
    pthread_t thread;
    bool has_thread, is_running;
    int doorbell;
    struct messages messages;
    struct port port;
};

static uint64_t clock_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * SECOND_NS + (uint64_t)time.tv_nsec;
}

static struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / SECOND_NS), (long)(ns % SECOND_NS)};
}

/* False at the deadline. */
static bool await_change(struct group *group, uint64_t deadline_ns)
{
    const struct timespec deadline = timespec_of(deadline_ns);
    return pthread_cond_clockwait(&group->changed, &group->lock, CLOCK_MONOTONIC, &deadline) != ETIMEDOUT;
}

/* -- The thread -- */

static void sleep_until(struct group *group, uint64_t wake_ns)
{
    const uint64_t now_ns = clock_ns();
    const struct timespec wait = timespec_of(wake_ns > now_ns ? wake_ns - now_ns : 0);
    struct pollfd watched[] = {{.fd = group->port.socket, .events = POLLIN}, {.fd = group->doorbell, .events = POLLIN}};
    eventfd_t rings;
    pthread_mutex_unlock(&group->lock);
    if (ppoll(watched, 2, wake_ns == TWILL_NEVER_NS ? NULL : &wait, NULL) > 0 && watched[1].revents)
        eventfd_read(group->doorbell, &rings);
    pthread_mutex_lock(&group->lock);
}

/* Closing the socket is what tells the other ranks of a failure. */
static void *serve(void *argument)
{
    struct group *group = argument;
    pthread_mutex_lock(&group->lock);
    while (!*group->port.error) {
        const uint64_t now_ns = clock_ns(), finished = group->messages.finished;
        port_receive(&group->port, now_ns); /* before the timers, so that a pause of our own is no loss */
        const uint64_t messages_ns = messages_advance(&group->messages, now_ns);
        port_send(&group->port, now_ns);
        if (group->messages.finished != finished)
            pthread_cond_broadcast(&group->changed);
        if (*group->port.error || messages_may_leave(&group->messages))
            break;
        const uint64_t port_ns = port_deadline_ns(&group->port);
        sleep_until(group, port_ns < messages_ns ? port_ns : messages_ns);
    }
    port_fail(&group->port, "the group has been shut down");
    messages_close(&group->messages);
    port_close(&group->port);
    group->is_running = false;
    pthread_cond_broadcast(&group->changed);
    pthread_mutex_unlock(&group->lock);
    return NULL;
}

/* Signals are for Python's own threads. */
static bool start_thread(struct group *group)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(&group->thread, NULL, serve, group);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    group->has_thread = group->is_running = error == 0;
    return error == 0 || port_fail(&group->port, "cannot start a thread: %s", strerror(error));
}

/* After port_fail, and with the lock held. */
static void stop_thread(struct group *group)
{
    eventfd_write(group->doorbell, 1);
    while (group->is_running)
        pthread_cond_wait(&group->changed, &group->lock);
}

/* -- Its life -- */

struct group *group_new(uint32_t rank, uint32_t ranks, const char *address, double loss, struct card *card)
{
    struct group *group = calloc(1, sizeof *group);
    if (!group)
        return NULL;
    pthread_mutex_init(&group->lock, NULL);
    pthread_cond_init(&group->changed, NULL);
    group->port.rank = rank;
    group->port.ranks = ranks;
    group->port.loss = loss;
    group->doorbell = eventfd(0, EFD_CLOEXEC);
    if (group->doorbell < 0)
        port_fail(&group->port, "cannot make an eventfd: %s", strerror(errno));
    port_open(&group->port, address);
    *card = group->port.card;
    return group;
}

bool group_connect(struct group *group, const struct card *cards)
{
    pthread_mutex_lock(&group->lock);
    const bool connected = !*group->port.error && port_connect(&group->port, cards) &&
                           messages_open(&group->messages, &group->port) && start_thread(group);
    pthread_mutex_unlock(&group->lock);
    return connected;
}

const char *group_error(struct group *group)
{
    pthread_mutex_lock(&group->lock);
    const char *error = *group->port.error ? group->port.error : ""; /* once set, it never changes */
    pthread_mutex_unlock(&group->lock);
    return error;
}

void group_count(struct group *group, struct port_counters *counters)
{
    pthread_mutex_lock(&group->lock);
    *counters = group->port.counters;
    pthread_mutex_unlock(&group->lock);
}

void group_abort(struct group *group, const char *cause)
{
    pthread_mutex_lock(&group->lock);
    port_fail(&group->port, "%s", cause);
    stop_thread(group);
    pthread_mutex_unlock(&group->lock);
}

void group_leave(struct group *group)
{
    pthread_mutex_lock(&group->lock);
    group->messages.is_leaving = true;
    eventfd_write(group->doorbell, 1);
    for (const uint64_t deadline_ns = clock_ns() + LINGER_NS; group->is_running && await_change(group, deadline_ns);)
        continue;
    pthread_mutex_unlock(&group->lock);
    group_abort(group, "the group has been shut down");
}

void group_free(struct group *group)
{
    group_abort(group, "the group has been shut down");
    if (group->has_thread)
        pthread_join(group->thread, NULL);
    messages_close(&group->messages);
    port_close(&group->port);
    close(group->doorbell);
    pthread_cond_destroy(&group->changed);
    pthread_mutex_destroy(&group->lock);
    free(group);
}

/* -- Transfers -- */

struct transfer *group_start(struct group *group, bool is_send, uint32_t rank, int64_t tag, void *data, uint64_t bytes)
{
    struct transfer *transfer = NULL;
    pthread_mutex_lock(&group->lock);
    if (rank == group->port.rank || (rank >= group->port.ranks && (is_send || rank != ANY_RANK)))
        port_fail(&group->port, "%u is not another rank of the group", rank);
    else if (group->is_running && (transfer = malloc(sizeof *transfer)) == NULL)
        port_fail(&group->port, "out of memory");
    if (transfer) {
        *transfer = (struct transfer){
            .state = is_send ? OFFER_DUE : UNMATCHED, .rank = rank, .tag = tag, .data = data, .bytes = bytes};
        messages_start(&group->messages, transfer);
    }
    eventfd_write(group->doorbell, 1);
    pthread_mutex_unlock(&group->lock);
    return transfer;
}

bool group_ends_within(struct group *group, const struct transfer *transfer, double wait_s)
{
    const uint64_t deadline_ns = clock_ns() + (uint64_t)((wait_s < 0 ? 0 : wait_s < 1e9 ? wait_s : 1e9) * 1e9);
    pthread_mutex_lock(&group->lock);
    while (group->is_running && transfer->state != DONE && wait_s > 0 && await_change(group, deadline_ns))
        continue;
    const bool has_ended = !group->is_running || transfer->state == DONE;
    pthread_mutex_unlock(&group->lock);
    return has_ended;
}

bool group_wait(struct group *group, struct transfer *transfer, double timeout_s, uint32_t *rank)
{
    group_ends_within(group, transfer, timeout_s);
    pthread_mutex_lock(&group->lock);
    const bool is_done = transfer->state == DONE;
    if (!is_done) {
        if (transfer->rank == ANY_RANK)
            port_fail(&group->port, "timed out, waiting for any rank");
        port_fail(&group->port, "timed out, waiting for rank %u", transfer->rank);
        stop_thread(group);
    }
    pthread_mutex_unlock(&group->lock);
    *rank = transfer->rank;
    free(transfer);
    return is_done;
}
