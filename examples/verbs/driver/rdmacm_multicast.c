/* librdmacm: multicast. On RoCEv2 a group's GID is its IP address, and to join is only to attach the queue pair. */
#include "rdmacm.h"

static struct group *group_of(struct id *id, const uint8_t gid[16])
{
    struct group *group;
    LIST_FOREACH (group, &id->groups, link) {
        if (memcmp(group->gid.raw, gid, 16) == 0)
            break;
    }
    return group;
}

static int read_group(union ibv_gid *gid, const struct sockaddr *address)
{
    *gid = (union ibv_gid){0};
    if (address && (address->sa_family == AF_INET || address->sa_family == AF_INET6))
        gid_from_socket(gid->raw, address);
    return gid_is_multicast(gid->raw) ? 0 : explain(EINVAL, "%s is no multicast address", gid_show(gid->raw).text);
}

static int join(struct id *id, const struct sockaddr *address, bool sends_only, void *context)
{
    LOCKED;
    union ibv_gid gid;
    if (!is_datagram(id) || !id->verbs.verbs || (id->stage != ID_BOUND && id->stage != ID_ADDRESS_RESOLVED))
        return explain(EINVAL, "to join a group, an ID must be of UD, and be bound to an address or have resolved one");
    if (read_group(&gid, address))
        return errno;
    if (group_of(id, gid.raw))
        return explain(EADDRINUSE, "the ID has joined %s already", gid_show(gid.raw).text);
    struct group *group = malloc(sizeof *group);
    struct id_event *event = group ? id_raise(id, RDMA_CM_EVENT_MULTICAST_JOIN, 0) : NULL;
    if (!event) {
        free(group);
        return errno = ENOMEM;
    }
    *group = (struct group){.gid = gid, .sends_only = sends_only};
    LIST_INSERT_HEAD(&id->groups, group, link);
    event->verbs.param.ud =
        (struct rdma_ud_param){context, 0, id_address_of(id, gid.raw), TWILL_QP_MULTICAST, TWILL_CM_UDP_QKEY};
    return 0;
}

EXPORTED int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *addr, void *context)
{
    return id_complete(id_of(id), join(id_of(id), addr, false, context));
}

EXPORTED int rdma_join_multicast_ex(struct rdma_cm_id *id, struct rdma_cm_join_mc_attr_ex *mc_join_attr, void *context)
{
    uint32_t mask = mc_join_attr->comp_mask,
             flags = mask & RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS ? mc_join_attr->join_flags : 0;
    if (mask >= RDMA_CM_JOIN_MC_ATTR_RESERVED || flags >= RDMA_MC_JOIN_FLAG_RESERVED)
        return result_of(explain(EOPNOTSUPP, "rdma_join_multicast_ex: unknown attributes or flags"));
    return id_complete(id_of(id), join(id_of(id), mask & RDMA_CM_JOIN_MC_ATTR_ADDRESS ? mc_join_attr->addr : NULL,
                                       flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, context));
}

void id_on_joined(struct id *id, struct rdma_cm_event *event)
{
    struct group *group = group_of(id, event->param.ud.ah_attr.grh.dgid.raw);
    if (!group)
        event->status = -ECANCELED;
    else if (id->verbs.qp && !group->sends_only && !group->attached)
        group->attached = (event->status = -ibv_attach_mcast(id->verbs.qp, &group->gid, 0)) == 0;
    if (event->status)
        event->event = RDMA_CM_EVENT_MULTICAST_ERROR;
}

static void detach(struct id *id, struct group *group)
{
    if (group->attached && id->verbs.qp)
        ibv_detach_mcast(id->verbs.qp, &group->gid, 0);
    group->attached = false;
}

void id_detach_groups(struct id *id)
{
    struct group *group;
    LIST_FOREACH (group, &id->groups, link)
        detach(id, group);
}

static void leave(struct id *id, struct group *group)
{
    detach(id, group);
    LIST_REMOVE(group, link);
    free(group);
}

void id_leave_groups(struct id *id)
{
    while (!LIST_EMPTY(&id->groups))
        leave(id, LIST_FIRST(&id->groups));
}

EXPORTED int rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *addr)
{
    LOCKED;
    union ibv_gid gid;
    struct group *group = read_group(&gid, addr) ? NULL : group_of(id_of(id), gid.raw);
    if (!group)
        return result_of(explain(EADDRNOTAVAIL, "the ID has not joined %s", gid_show(gid.raw).text));
    leave(id_of(id), group);
    return 0;
}
