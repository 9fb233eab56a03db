/* librdmacm: the device, IDs, channels and events. */
#include <rdma/rsocket.h>
#include <sys/random.h>

#include "rdmacm.h"

struct id_channel {
    struct rdma_event_channel verbs;
    struct event_queue events;
};

struct ids ids;

/* -- The device. As with the real library, it stays open. -- */

static struct ibv_pd *shared_domain(void)
{
    static struct ibv_context *context;
    static struct ibv_pd *domain;
    struct ibv_device **devices = context ? NULL : ibv_get_device_list(NULL);
    if (devices)
        context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    if (context && !domain)
        domain = ibv_alloc_pd(context);
    return domain;
}

EXPORTED struct ibv_context **rdma_get_devices(int *num_devices)
{
    LOCKED;
    struct ibv_pd *domain = shared_domain();
    struct ibv_context **list = domain ? calloc(2, sizeof(struct ibv_context *)) : NULL;
    if (list)
        list[0] = domain->context;
    if (num_devices)
        *num_devices = list != NULL;
    return list;
}

EXPORTED void rdma_free_devices(struct ibv_context **list) { free(list); }

int id_take_device(struct id *id)
{
    struct ibv_pd *domain = shared_domain();
    if (!domain)
        return errno;
    id->verbs.verbs = domain->context;
    id->verbs.pd = id->verbs.pd ? id->verbs.pd : domain;
    id->verbs.port_num = 1;
    id->verbs.route.addr.addr.ibaddr.pkey = 0xffff;
    return 0;
}

/* -- Channels -- */

static struct event_queue *queue_of(struct rdma_event_channel *channel)
{
    return &CONTAINER_OF(channel, struct id_channel, verbs)->events;
}

EXPORTED struct rdma_event_channel *rdma_create_event_channel(void)
{
    LOCKED;
    struct id_channel *channel = port_open() ? NULL : malloc(sizeof *channel);
    if (!channel || events_open(&channel->events)) {
        free(channel);
        return NULL;
    }
    channel->verbs.fd = channel->events.fd;
    return &channel->verbs;
}

EXPORTED void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    LOCKED;
    struct id *id;
    LIST_FOREACH (id, &ids, link) {
        if (id->verbs.channel == channel) { /* with the kernel, they would go with the channel's file */
            id_retire(id);
            id->verbs.channel = NULL;
        }
    }
    events_close(queue_of(channel));
    free(channel);
}

/* Programs wait for a channel with these, which differ from the plain ones only on rsockets. */
EXPORTED int rpoll(struct pollfd *fds, nfds_t nfds, int timeout) { return poll(fds, nfds, timeout); }

EXPORTED int rselect(int nfds, fd_set *readfds, fd_set *writefds, fd_set *exceptfds, struct timeval *timeout)
{
    return select(nfds, readfds, writefds, exceptfds, timeout);
}

/* -- IDs -- */

struct id *id_new(struct rdma_event_channel *channel, enum rdma_port_space space)
{
    struct id *id = calloc(1, sizeof *id);
    if (!id || getrandom(&id->own.psn, sizeof id->own.psn, 0) < 0 ||
        (!channel && !(channel = rdma_create_event_channel()))) {
        free(id);
        return NULL;
    }
    bool is_reliable = space == RDMA_PS_TCP || space == RDMA_PS_IB;
    id->verbs = (struct rdma_cm_id){.channel = channel, .ps = space, .qp_type = is_reliable ? IBV_QPT_RC : IBV_QPT_UD};
    id->own.psn &= 0xffffff;
    id->own.responder_resources = id->own.initiator_depth = MAX_OPEN_READS;
    id->ack_timeout = manager_ack_timeout();
    LIST_INSERT_HEAD(&ids, id, link);
    return id;
}

EXPORTED int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                            enum rdma_port_space ps)
{
    LOCKED;
    if (ps != RDMA_PS_TCP && ps != RDMA_PS_UDP && ps != RDMA_PS_IB && ps != RDMA_PS_IPOIB)
        return result_of(explain(EINVAL, "rdma_create_id: %#x is no port space", ps));
    struct id *made = id_new(channel, ps);
    if (!made)
        return -1;
    made->blocks = !channel;
    made->verbs.context = context;
    *id = &made->verbs;
    return 0;
}

static struct id_event *withdraw_event(struct id *id)
{
    return id->verbs.channel ? (struct id_event *)events_withdraw(queue_of(id->verbs.channel), id) : NULL;
}

/* Requests that the program has not yet seen go with their listener. */
void id_retire(struct id *id)
{
    for (struct id_event *event; (event = withdraw_event(id)); free(event)) {
        if (event->verbs.listen_id) {
            struct id *unseen = id_of(event->verbs.id);
            id_retire(unseen);
            LIST_REMOVE(unseen, link);
            free(unseen);
        }
    }
    if (id->number)
        manager_finish("rdma_destroy_id", twill_cm_close(&manager, port_clock(), id->number));
    id->number = id->peer_slot = 0;
    id_leave_groups(id);
    id_unbind(id);
}

static void acknowledge_own_event(struct id *id)
{
    if (id->verbs.event)
        rdma_ack_cm_event(id->verbs.event);
    id->verbs.event = NULL;
}

EXPORTED int rdma_destroy_id(struct rdma_cm_id *id)
{
    struct id *ours = id_of(id);
    {
        LOCKED;
        acknowledge_own_event(ours);
        id_retire(ours);
        LIST_REMOVE(ours, link);
        if (ours->blocks)
            rdma_destroy_event_channel(id->channel);
    }
    await_acknowledgement(&ours->events_completed, ours->events_taken);
    free(ours);
    return 0;
}

static void move(struct id *id, struct rdma_event_channel *channel)
{
    for (struct id_event *event; (event = withdraw_event(id));) {
        events_push(queue_of(channel), &event->queued);
        if (event->verbs.listen_id)
            move(id_of(event->verbs.id), channel);
    }
    id->verbs.channel = channel;
}

EXPORTED int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
    LOCKED;
    struct id *ours = id_of(id);
    struct rdma_event_channel *from = id->channel, *to = channel;
    if (!channel && ours->blocks)
        return result_of(explain(EINVAL, "rdma_migrate_id: the ID has no channel already"));
    if (channel == from)
        return 0;
    if (!to && !(to = rdma_create_event_channel()))
        return -1;
    move(ours, to);
    if (ours->blocks) {
        acknowledge_own_event(ours);
        rdma_destroy_event_channel(from);
    }
    ours->blocks = !channel;
    return 0;
}

EXPORTED int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
    LOCKED;
    struct id *ours = id_of(id);
    bool is_flag = optname == RDMA_OPTION_ID_REUSEADDR || optname == RDMA_OPTION_ID_AFONLY;
    if (level != RDMA_OPTION_ID || optname < RDMA_OPTION_ID_TOS || optname > RDMA_OPTION_ID_ACK_TIMEOUT)
        return result_of(
            explain(EOPNOTSUPP, "rdma_set_option: option %d of level %d is not supported", optname, level));
    if (optlen != (is_flag ? sizeof(int) : 1))
        return result_of(explain(EINVAL, "rdma_set_option: option %d does not have %zu bytes", optname, optlen));
    if (is_flag)
        *(optname == RDMA_OPTION_ID_AFONLY ? &ours->ipv6_only : &ours->reuses_address) = *(int *)optval != 0;
    else if (optname == RDMA_OPTION_ID_TOS)
        ours->traffic_class = *(uint8_t *)optval;
    else
        ours->ack_timeout = at_most(*(uint8_t *)optval, 31);
    return 0;
}

/* -- Events -- */

struct id_event *id_raise(struct id *subject, enum rdma_cm_event_type type, int status)
{
    struct id_event *event = subject->verbs.channel ? calloc(1, sizeof *event) : NULL;
    if (!event)
        return fail(complain(ENOMEM, "%s is lost for lack of memory or a channel", rdma_event_str(type)));
    event->queued.subject = subject;
    event->verbs = (struct rdma_cm_event){.id = &subject->verbs, .event = type, .status = status};
    events_push(queue_of(subject->verbs.channel), &event->queued);
    return event;
}

EXPORTED int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    struct id_event *next = event ? (struct id_event *)events_wait(queue_of(channel)) : fail(EINVAL);
    if (!next)
        return -1;
    *event = &next->verbs;
    ((struct id *)next->queued.subject)->events_taken++;
    if (next->verbs.event == RDMA_CM_EVENT_MULTICAST_JOIN)
        id_on_joined(id_of(next->verbs.id), *event);
    else
        id_on_delivery(id_of(next->verbs.id), *event);
    port_unlock();
    return 0;
}

EXPORTED int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    if (!event)
        return result_of(EINVAL);
    struct id_event *ours = CONTAINER_OF(event, struct id_event, verbs);
    __atomic_add_fetch(&((struct id *)ours->queued.subject)->events_completed, 1, __ATOMIC_RELEASE);
    free(ours);
    return 0;
}

int id_complete(struct id *id, int error)
{
    if (error || !id->blocks)
        return result_of(error);
    acknowledge_own_event(id);
    if (rdma_get_cm_event(id->verbs.channel, &id->verbs.event))
        return -1;
    const struct rdma_cm_event *event = id->verbs.event;
    return result_of(event->event == RDMA_CM_EVENT_REJECTED ? ECONNREFUSED : abs(event->status));
}

EXPORTED const char *rdma_event_str(enum rdma_cm_event_type event)
{
#define NAME(type) [RDMA_CM_EVENT_##type] = "RDMA_CM_EVENT_" #type
    static const char *const names[] = {
        NAME(ADDR_RESOLVED),   NAME(ADDR_ERROR),       NAME(ROUTE_RESOLVED), NAME(ROUTE_ERROR),
        NAME(CONNECT_REQUEST), NAME(CONNECT_RESPONSE), NAME(CONNECT_ERROR),  NAME(UNREACHABLE),
        NAME(REJECTED),        NAME(ESTABLISHED),      NAME(DISCONNECTED),   NAME(DEVICE_REMOVAL),
        NAME(MULTICAST_JOIN),  NAME(MULTICAST_ERROR),  NAME(ADDR_CHANGE),    NAME(TIMEWAIT_EXIT)};
    return (size_t)event < sizeof names / sizeof *names ? names[event] : "UNKNOWN EVENT";
}
