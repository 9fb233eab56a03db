/* The lower half of the driver, which hardware would be: one port of nic.h for each process, the lock around it, and
 * what keeps it moving.
 *
 *     ibv_post_send --> nic.h --> packets.c --> wire.c --> shm.c to a process of this host, or udp.c to another host
 *     ibv_poll_cq   <-- nic.h <-- packets.c <------------- either
 *
 * All but the lock's own calls need the lock. */
#ifndef EXAMPLES_VERBS_PORT_H
#define EXAMPLES_VERBS_PORT_H

#include <infiniband/verbs.h>
#include <string.h>
#include <sys/queue.h>
#include <twill/rdma/nic.h>
#include <unistd.h>

#include "../settings.h"
#include "network.h"

/* Only what is marked so leaves the library. */
#define EXPORTED __attribute__((visibility("default")))

#define MILLISECOND_NS UINT64_C(1000000)
#define SECOND_NS UINT64_C(1000000000)

enum {
    MAX_REGIONS = 1 << 16, /* with windows */
    MAX_ATTACHMENTS = 1024
};

/* A queue pair, as the port sees it. */
struct pair {
    struct twill_nic_qp nic;
    LIST_ENTRY(pair) link;
    uint32_t number, groups;
    bool on_port;                /* false in the child of a fork: the pair is the parent's */
    uint32_t peer_slot;          /* if it is connected to a process of this host, else 0 */
    struct twill_sender *sender; /* with --cc */
    bool touched_hole;           /* in its memory; then not even an ACK may go */
    bool peer_died;
    uint64_t give_up_ns; /* then */
    uint64_t silent_since_ns, accepted_then;
    struct parcel *lost_ack; /* its latest, if an injected fault hit that */
};

/* What --stats adds to the counters of nic.h. */
struct tally {
    uint64_t sent, resent, timeouts, cnps, lost, corrupted, reordered, marked;
};

struct port {
    struct settings settings;
    struct twill_nic nic;
    struct twill_mr_table regions;
    LIST_HEAD(, pair) pairs;
    struct tally tally;
    uint32_t slot;   /* 0 until port_start(), and again in the child of a fork */
    uint64_t now_ns; /* as port_clock() last read it */
};

extern struct port port;

/* One lock guards everything, and a thread may take it again. The outermost unlock sends what is due, passes on events,
 * and sees to it that deadlines are met. It keeps errno. */
void port_lock(void);
void port_unlock(void);

/* Holds the lock to the end of the block. */
#define LOCKED __attribute__((cleanup(port_unlock_at_end), unused)) const int locked_ = (port_lock(), 0)
static inline void port_unlock_at_end(const int *locked)
{
    (void)locked;
    port_unlock();
}

/* Reads the settings and makes the tables, once. Each returns 0 or an errno. */
int port_open(void);
/* Also joins the network and starts the thread, once. Nothing is sent or received before. */
int port_start(void);

uint64_t port_clock(void);

/* Gives the pair a number and puts it on the port. Returns 0 or an errno. */
int port_add(struct pair *pair, void *memory, struct twill_nic_qp_config config);
/* The pair has entered RTR. */
void port_connect(struct pair *pair, const struct twill_packet_route *route, uint32_t dest_qp);
/* Sends the ACK that it may owe, before a reset or a removal. */
void port_settle(struct pair *pair);
void port_remove(struct pair *pair);

/* Multicast. Each returns 0 or an errno. */
int port_attach(struct pair *pair, const uint8_t gid[16]);
int port_detach(struct pair *pair, const uint8_t gid[16]);

/* Appends the counts since the last report to the file of --stats. */
void port_report(void);

/* -- packets.c -- */

/* Takes what has arrived, runs the timers and sends what is due. True if any packet moved. */
bool port_progress(void);
/* That would find nothing, unless a timer is due. */
bool port_is_quiet(void);
/* Only sends. */
void port_transmit(void);
uint64_t port_deadline_ns(void);

/* Sends a packet that comes from no queue pair, such as a MAD, after all that is due. It may be lost. */
void port_send(const struct twill_packet_route *route, const struct twill_packet_transport *transport,
               const void *payload, size_t payload_bytes);

/* -- thread.c -- */

int thread_start(void);
/* A poll that finds its queue empty does the port's work itself. */
void thread_help(void);
/* Ends every poll. True: the caller has waited so long that it should offer its CPU, after the unlock. */
bool thread_note_poll(bool found);
void thread_note_post(bool sends);
/* For the unlock. True if the call that ends may leave what is due to the program's next one. */
bool thread_takes_its_time(void);
/* The program may now sleep until an event comes. */
void thread_note_arming(void);
/* Wakes the thread if it would sleep past something. */
void thread_check(void);
void thread_wake(void);
void thread_after_fork(void);

/* -- What the upper half is told -- */

void device_on_event(const struct twill_nic_event *event);
/* The pair has accepted a packet. */
void device_on_delivery(struct pair *pair);

/* -- explain.c. These say a line on standard error, and return `error` and leave it in errno unless it is 0. -- */

__attribute__((format(printf, 2, 3))) int complain(int error, const char *format, ...);
/* Only with --explain. */
__attribute__((format(printf, 2, 3))) int explain(int error, const char *format, ...);
const char *state_name(enum ibv_qp_state state);
void explain_failure(const struct pair *pair);
void explain_arrival(const struct twill_nic_arrival *arrival, const struct twill_packet *packet);

static inline uint64_t earlier(uint64_t a, uint64_t b) { return a < b ? a : b; }

static inline void close_once(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

#endif
