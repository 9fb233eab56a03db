/* The port's life: its lock, its start, its queue pairs, fork and exit. */
#include "port.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "address.h"
#include "events.h"
#include "link.h"
#include "manager.h"

struct port port;

/* -- The lock -- */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint waiters;
static int cancel_state;
static _Thread_local __attribute__((tls_model("initial-exec"))) unsigned depth;

void port_lock(void)
{
    if (depth++ > 0)
        return;
    /* A thread that polls without pause would win the lock every time. */
    if (atomic_load_explicit(&waiters, memory_order_relaxed) > 0)
        sched_yield();
    if (pthread_mutex_trylock(&mutex)) {
        waiters++;
        pthread_mutex_lock(&mutex);
        waiters--;
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
}

void port_unlock(void)
{
    if (depth == 1 && port.slot && !thread_takes_its_time()) {
        int error = errno;
        port_transmit();
        thread_check();
        errno = error;
    }
    if (--depth > 0)
        return;
    int state = cancel_state;
    pthread_mutex_unlock(&mutex);
    pthread_setcancelstate(state, NULL);
}

uint64_t port_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return port.now_ns = (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

/* -- Start, fork and exit -- */

static uint32_t attachments;

static void leave(void)
{
    shm_close();
    udp_close();
    network_leave();
    thread_after_fork();
    port.slot = attachments = 0;
}

/* The child keeps contexts, domains, regions and queues. The queue pairs stay the parent's, and the child joins the
 * network anew when it makes its first. */
static void after_fork(void)
{
    leave();
    wire_after_fork();
    while (!LIST_EMPTY(&port.pairs))
        port_remove(LIST_FIRST(&port.pairs));
    port.tally = (struct tally){0};
    port.nic.counters = (struct twill_nic_counters){0};
    events_after_fork();
    manager_after_fork();
    waiters = 0;
    port_unlock();
}

static int make_tables(void)
{
    struct twill_mr_config regions = {.capacity = MAX_REGIONS};
    struct twill_nic_config nic = {.capacity = QPS_PER_SLOT, .max_attachments = MAX_ATTACHMENTS};
    if (port.settings.udp) {
        nic.window_bytes = udp_window_bytes();
        nic.packet_overhead_bytes = 1024;
    }
    static uint64_t region_memory[TWILL_MR_BYTES(MAX_REGIONS) / 8];
    static uint64_t nic_memory[TWILL_NIC_BYTES(QPS_PER_SLOT, MAX_ATTACHMENTS) / 8];
    if (twill_mr_init_tagged(&port.regions, region_memory, sizeof region_memory, regions) ||
        twill_nic_init(&port.nic, nic_memory, sizeof nic_memory, nic))
        return complain(EINVAL, "cannot make the device's tables");
    return 0;
}

int port_open(void)
{
    static bool is_open;
    if (is_open)
        return 0;
    const char *complaint = settings_read(&port.settings);
    if (complaint)
        return complain(EINVAL, "%s", complaint);
    struct twill_ecn_config marking = {0};
    if (congestion_open(&marking) || capture_open() || make_tables())
        return errno;
    wire_open(marking.max_bytes ? &marking : NULL);
    address_open();
    is_open = true;
    return pthread_atfork(port_lock, port_unlock, after_fork);
}

int port_start(void)
{
    if (port.slot)
        return 0;
    if (port_open() || network_join(&port.slot) || shm_open_door() || udp_open() || thread_start()) {
        int error = errno;
        leave();
        return errno = error;
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    return pthread_once(&once, guard_open);
}

static void take_counters(struct pair *pair)
{
    struct twill_qp_counters *counters = &pair->nic.qp.counters;
    port.tally.resent += counters->resent;
    port.tally.timeouts += counters->timeouts;
    port.tally.cnps += counters->cnps_sent;
    counters->resent = counters->timeouts = counters->cnps_sent = 0;
}

void port_report(void)
{
    if (!port.settings.stats)
        return;
    struct pair *pair;
    LIST_FOREACH (pair, &port.pairs, link)
        take_counters(pair);
    const struct tally *tally = &port.tally;
    const uint64_t *verdicts = port.nic.counters.received;
    uint64_t received = 0;
    for (int i = 0; i < TWILL_NIC_VERDICT_SLOTS; i++)
        received += verdicts[i];
    if (tally->sent + received == 0)
        return;

    int file = open(port.settings.stats, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file < 0 || dprintf(file,
                            "pid=%d sent=%" PRIu64 " received=%" PRIu64 " resent=%" PRIu64 " timeouts=%" PRIu64
                            " lost=%" PRIu64 " corrupted=%" PRIu64 " reordered=%" PRIu64 " marked=%" PRIu64
                            " cnps=%" PRIu64 " damaged=%" PRIu64 "\n",
                            getpid(), tally->sent, received, tally->resent, tally->timeouts, tally->lost,
                            tally->corrupted, tally->reordered, tally->marked, tally->cnps,
                            verdicts[TWILL_NIC_PACKET_BAD_CRC] + verdicts[TWILL_NIC_PACKET_MALFORMED]) < 0)
        complain(errno, "%s: %s", port.settings.stats, strerror(errno));
    close_once(&file);
    port.tally = (struct tally){0};
    port.nic.counters = (struct twill_nic_counters){0};
}

/* What is on the wire arrives, though its sender has gone. */
static void drain(void)
{
    uint64_t end_ns = port_clock() + SECOND_NS;
    port_transmit();
    while ((shm_drain() && port.now_ns < end_ns) || wire_deadline_ns() != TWILL_NEVER_NS) {
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        port_clock();
        wire_progress();
    }
}

__attribute__((destructor)) static void at_exit(void)
{
    if (depth > 0) /* exit() in a signal handler, in the middle of a call */
        return;
    LOCKED;
    if (!port.slot)
        return;
    struct pair *pair;
    LIST_FOREACH (pair, &port.pairs, link)
        port_settle(pair);
    manager_at_exit();
    drain();
    shm_say_goodbye();
    port_report();
}

/* -- Queue pairs -- */

int port_add(struct pair *pair, void *memory, struct twill_nic_qp_config config)
{
    static uint32_t serial;
    if (port_start())
        return errno;
    uint32_t tries = 0;
    do {
        if (tries++ == QPS_PER_SLOT)
            return explain(ENOMEM, "a process can have %d queue pairs", QPS_PER_SLOT);
        config.qp.number = port.slot << SLOT_SHIFT | serial++ % QPS_PER_SLOT;
    } while (twill_nic_find(&port.nic, config.qp.number));

    config.qp.regions = &port.regions;
    config.reports_congestion = port.settings.cc && config.qp.type == TWILL_QP_RC;
    enum twill_qp_error error = twill_nic_add(&port.nic, &pair->nic, memory, twill_qp_size(config.qp), config);
    if (error)
        return explain(EINVAL, "cannot make a queue pair: %s", twill_qp_strerror(error));
    const struct twill_qp_options as_an_adapter = {
        .notify_marks = true, .checks_late = true, .must_drain = true, .reports_framing = true};
    twill_qp_set_options(&pair->nic.qp, as_an_adapter);
    pair->number = config.qp.number;
    pair->on_port = true;
    pair->give_up_ns = TWILL_NEVER_NS;
    LIST_INSERT_HEAD(&port.pairs, pair, link);
    if (config.reports_congestion && congestion_add(pair)) {
        port_remove(pair);
        return errno = ENOMEM;
    }
    return 0;
}

void port_connect(struct pair *pair, const struct twill_packet_route *route, uint32_t dest_qp)
{
    pair->peer_slot = address_is_here(route->destination_gid) ? dest_qp >> SLOT_SHIFT : 0;
    shm_peer(pair->peer_slot); /* from now on we hear of its death */
}

/* The protocol cannot repair the loss of the very last ACK, and a run with --loss should not fail by that chance. */
void port_settle(struct pair *pair)
{
    if (port.slot)
        port_transmit();
    if (port.slot && pair->lost_ack) {
        port_clock();
        wire_send_safely(pair->lost_ack);
        wire_progress();
    } else {
        free(pair->lost_ack);
    }
    pair->lost_ack = NULL;
    pair->peer_slot = 0;
    pair->peer_died = pair->touched_hole = false;
    pair->give_up_ns = TWILL_NEVER_NS;
}

void port_remove(struct pair *pair)
{
    if (!pair->on_port)
        return;
    port_settle(pair);
    take_counters(pair);
    twill_nic_remove(&port.nic, &pair->nic);
    LIST_REMOVE(pair, link);
    free(pair->sender);
    pair->sender = NULL;
    pair->groups = 0;
    pair->on_port = false;
}

int port_attach(struct pair *pair, const uint8_t gid[16])
{
    if (udp_join(gid))
        return errno;
    enum twill_qp_error error = twill_nic_attach(&port.nic, &pair->nic, gid);
    if (error) {
        udp_leave(gid);
        if (error == TWILL_QP_ERR_EXISTS)
            return 0;
        return explain(error == TWILL_QP_ERR_FULL ? ENOMEM : EINVAL, "ibv_attach_mcast: %s", twill_qp_strerror(error));
    }
    pair->groups++;
    if (attachments++ == 0)
        network_want_multicast(port.slot, true);
    return 0;
}

int port_detach(struct pair *pair, const uint8_t gid[16])
{
    if (twill_nic_detach(&port.nic, &pair->nic, gid))
        return explain(EINVAL, "ibv_detach_mcast: the queue pair is not attached to %s", gid_show(gid).text);
    udp_leave(gid);
    pair->groups--;
    if (--attachments == 0)
        network_want_multicast(port.slot, false);
    return 0;
}
