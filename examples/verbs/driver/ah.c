/* Address handles and multicast groups, for UD. */
#include <endian.h>

#include "address.h"
#include "device.h"

EXPORTED struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    LOCKED;
    uint32_t handle;
    struct twill_packet_route route;
    struct ah *ah = address_resolve(&route, attr) ? NULL : object_new(KIND_AH, sizeof *ah, pd->context, pd, &handle);
    if (!ah)
        return NULL;
    *ah = (struct ah){{pd->context, pd, handle}, route};
    return &ah->verbs;
}

EXPORTED int ibv_destroy_ah(struct ibv_ah *ah)
{
    LOCKED;
    if (object_check(KIND_AH, ah, ah->handle))
        return ENOENT;
    object_forget(ah->handle);
    free(ah);
    return 0;
}

/* The 40 bytes before a received datagram hold an IPv6 header, or 20 zeros and an IPv4 header. */
EXPORTED int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc, struct ibv_grh *grh,
                                 struct ibv_ah_attr *ah_attr)
{
    LOCKED;
    (void)context;
    *ah_attr = (struct ibv_ah_attr){.port_num = port_num, .is_global = wc->wc_flags & IBV_WC_GRH};
    if (!ah_attr->is_global)
        return 0;
    struct ibv_global_route *back = &ah_attr->grh;
    union ibv_gid ours = grh->dgid;
    uint32_t first_word = be32toh(grh->version_tclass_flow);
    *back =
        (struct ibv_global_route){grh->sgid, first_word & IB_GRH_FLOWLABEL_MASK, 0, 0xff, (uint8_t)(first_word >> 20)};
    if (first_word >> 28 != 6) {
        const uint8_t *ipv4 = (const uint8_t *)grh + 20;
        back->dgid = ours = (union ibv_gid){.raw = {[10] = 0xff, [11] = 0xff}};
        memcpy(back->dgid.raw + 12, ipv4 + 12, 4);
        memcpy(ours.raw + 12, ipv4 + 16, 4);
        back->traffic_class = ipv4[1];
    }
    int index = gid_is_multicast(ours.raw) ? 0 : address_index(ours.raw);
    if (index < 0) {
        explain(EINVAL, "ibv_init_ah_from_wc: %s is no address of this port", gid_show(ours.raw).text);
        return -1;
    }
    back->sgid_index = (uint8_t)index;
    return 0;
}

EXPORTED struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
                                              uint8_t port_num)
{
    struct ibv_ah_attr attributes;
    return ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attributes) ? NULL : ibv_create_ah(pd, &attributes);
}

static int check_member(struct ibv_qp *qp, const union ibv_gid *gid)
{
    if (object_check(KIND_QP, qp, qp->handle))
        return ENOENT;
    if (qp->qp_type != IBV_QPT_UD)
        return explain(EINVAL, "queue pair %#x cannot be in a multicast group, since it is not UD", qp->qp_num);
    return gid_is_multicast(gid->raw) ? 0 : explain(EINVAL, "%s is no multicast address", gid_show(gid->raw).text);
}

EXPORTED int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    LOCKED;
    (void)lid;
    return check_member(qp, gid) ? errno : port_attach(&((struct qp *)qp)->pair, gid->raw);
}

EXPORTED int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    LOCKED;
    (void)lid;
    return check_member(qp, gid) ? errno : port_detach(&((struct qp *)qp)->pair, gid->raw);
}
