/* librdmacm, over the verbs calls and one manager of cm.h. Its calls fail with -1 and errno, or with null. The
 * functions declared here need the lock unless they say otherwise, and return 0 or an errno, which they also leave in
 * errno. */
#ifndef EXAMPLES_VERBS_RDMACM_H
#define EXAMPLES_VERBS_RDMACM_H

#include <rdma/rdma_cma.h>
#include <twill/rdma/cm.h>

#include "address.h"
#include "device.h"

/* How far an ID has come. From ID_IN_USE on, the manager knows more. */
enum id_stage {
    ID_NEW,
    ID_BOUND,
    ID_ADDRESS_RESOLVED,
    ID_ROUTE_RESOLVED,
    ID_LISTENING,
    ID_IN_USE,
    ID_OF_PARENT /* in the child of a fork */
};

struct group {
    LIST_ENTRY(group) link;
    union ibv_gid gid;
    bool sends_only, attached;
};

struct id {
    struct rdma_cm_id verbs;
    LIST_ENTRY(id) link;
    enum id_stage stage;
    uint32_t number; /* the manager's ID, or 0 */
    uint32_t peer_number, peer_slot;
    uint32_t claim;               /* on its port, or 0 */
    struct twill_cm_endpoint own; /* until it is sent, the limits are those that the program gets by default */
    struct ibv_sa_path_rec path;
    uint8_t traffic_class, ack_timeout;
    bool reuses_address, ipv6_only;
    bool blocks;        /* it has a channel of its own, and each call waits for its event */
    bool is_unanswered; /* a request, not yet accepted */
    bool awaits_rtu;    /* accepted, and not yet reported as established */
    bool is_connected;  /* as far as the program has heard */
    bool has_failed;    /* refused or unreachable, so the end of time-wait is no news */
    bool gives_qps;     /* a listener of rdma_create_ep(): each request gets a queue pair like `qp_wish` */
    struct ibv_qp_init_attr qp_wish;
    LIST_HEAD(, group) groups;
    uint32_t events_taken, events_completed;
};

/* Its subject is the ID that must outlive it, which for a request is the listener. */
struct id_event {
    struct event queued;
    struct rdma_cm_event verbs;
    uint8_t private_data[TWILL_MAD_BYTES];
};

LIST_HEAD(ids, id);
extern struct ids ids;

static inline struct id *id_of(struct rdma_cm_id *verbs) { return (struct id *)verbs; }
static inline bool is_datagram(const struct id *id) { return id->verbs.qp_type == IBV_QPT_UD; }
static inline uint8_t *own_gid(struct id *id) { return id->verbs.route.addr.addr.ibaddr.sgid.raw; }
static inline uint8_t *peer_gid(struct id *id) { return id->verbs.route.addr.addr.ibaddr.dgid.raw; }
static inline uint8_t at_most(uint32_t value, uint8_t most) { return value < most ? (uint8_t)value : most; }

/* What a call of librdmacm returns for 0 or an errno. */
static inline int result_of(int error) { return error ? (errno = error, -1) : 0; }

/* -- manager.c -- */

extern struct twill_cm manager;

/* Starts the port too, once. */
int manager_start(void);
/* Follows each call of cm.h that may send: sends, and explains the error if there is one. */
int manager_finish(const char *call, enum twill_cm_error error);
uint8_t manager_ack_timeout(void);
uint32_t manager_slot_in(uint32_t number);
void manager_take(const struct twill_packet *packet);

/* -- manager_early.c -- */

/* True if the packet is a request that has no listener yet. It comes to manager_take() later, here or elsewhere. */
bool early_keep(const struct twill_packet *packet);
uint64_t early_deadline_ns(void);
void early_on_timer(void);
void early_after_fork(void);

/* -- rdmacm_id.c -- */

/* Null if there is no memory. */
struct id *id_new(struct rdma_event_channel *channel, enum rdma_port_space space);
/* Takes it from the manager, the network and its channel. The memory is the caller's to free. */
void id_retire(struct id *id);
/* Gives it the context and the protection domain that all IDs share. */
int id_take_device(struct id *id);
/* Queues an event, and returns it to be filled in. Null if there is no memory. */
struct id_event *id_raise(struct id *subject, enum rdma_cm_event_type type, int status);
/* Call it without the lock, as the end of a call that leads to an event. Returns that call's result. */
int id_complete(struct id *id, int error);

/* -- rdmacm_address.c -- */

/* A null address is the wildcard of IPv4, with any port. */
int id_bind(struct id *id, const struct sockaddr *address);
void id_unbind(struct id *id);
void id_store_address(struct sockaddr_storage *to, const uint8_t gid[16], uint16_t port_number);
/* Fills in the route from its two GIDs. */
void id_take_path(struct id *id, enum ibv_mtu mtu);
struct ibv_ah_attr id_address_of(struct id *id, const uint8_t destination[16]);

/* -- rdmacm_connect.c -- */

void id_on_event(const struct twill_cm_event *event);
/* The program is taking this event. */
void id_on_delivery(struct id *id, struct rdma_cm_event *event);

/* -- rdmacm_qp.c. These do nothing to an ID without a queue pair. -- */

int id_start_qp(struct id *id);
void id_stop_qp(struct id *id);

/* -- rdmacm_multicast.c -- */

/* The program is taking the event of a join. */
void id_on_joined(struct id *id, struct rdma_cm_event *event);
void id_detach_groups(struct id *id);
void id_leave_groups(struct id *id);

#endif
