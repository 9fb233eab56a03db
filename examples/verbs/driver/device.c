/* The device, its contexts, what it says about itself, and its asynchronous events. */
#include "device.h"

#include <endian.h>
#include <stdio.h>

#include "address.h"

#undef ibv_query_port

static struct {
    struct ibv_device verbs;
    void *provider_ops[16]; /* null, where libmlx5 and its like look to see whether the device is theirs */
} device = {.verbs = {.node_type = IBV_NODE_CA,
                      .transport_type = IBV_TRANSPORT_IB,
                      .name = DEVICE_NAME,
                      .dev_name = DEVICE_FILE,
                      .dev_path = "/sys/class/infiniband_verbs/" DEVICE_FILE,
                      .ibdev_path = "/sys/class/infiniband/" DEVICE_NAME}};

EXPORTED struct ibv_device **ibv_get_device_list(int *num_devices)
{
    LOCKED;
    struct ibv_device **list = port_open() ? NULL : calloc(2, sizeof(struct ibv_device *));
    if (list)
        list[0] = &device.verbs;
    if (num_devices)
        *num_devices = list != NULL;
    return list;
}

EXPORTED void ibv_free_device_list(struct ibv_device **list) { free(list); }

EXPORTED const char *ibv_get_device_name(struct ibv_device *verbs) { return verbs->name; }

EXPORTED int ibv_get_device_index(struct ibv_device *verbs) { return verbs == &device.verbs ? 0 : -1; }

/* Locally administered, and ending as the first address does. */
EXPORTED __be64 ibv_get_device_guid(struct ibv_device *verbs)
{
    LOCKED;
    if (verbs != &device.verbs || port_open())
        return 0;
    return htobe64(UINT64_C(0x02747769) << 32 | (uint32_t)be64toh(address_at(0)->gid.global.interface_id));
}

/* -- Queries -- */

static int check_port(uint32_t number)
{
    return number == 1 ? 0 : explain(EINVAL, "there is no port %u; " DEVICE_NAME " has only port 1", number);
}

EXPORTED int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    *device_attr = (struct ibv_device_attr){
        .fw_ver = "0.2.0",
        .node_guid = ibv_get_device_guid(context->device),
        .sys_image_guid = ibv_get_device_guid(context->device),
        .max_mr_size = UINT64_MAX,
        .page_size_cap = ~(uint64_t)0xfff,
        .vendor_id = 0x027477,
        .max_qp = QPS_PER_SLOT,
        .max_qp_wr = MAX_WORK_REQUESTS,
        .device_cap_flags = IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |
                            IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW_TYPE_2B,
        .max_sge = TWILL_QP_MAX_SGES,
        .max_sge_rd = TWILL_QP_MAX_SGES,
        .max_cq = MAX_OF_A_KIND,
        .max_cqe = MAX_CQ_ENTRIES,
        .max_mr = MAX_REGIONS,
        .max_pd = MAX_OF_A_KIND,
        .max_qp_rd_atom = MAX_OPEN_READS,
        .max_res_rd_atom = MAX_OPEN_READS * QPS_PER_SLOT,
        .max_qp_init_rd_atom = MAX_OPEN_READS,
        .atomic_cap = IBV_ATOMIC_GLOB,
        .max_mw = MAX_REGIONS,
        .max_mcast_grp = MAX_ATTACHMENTS,
        .max_mcast_qp_attach = MAX_ATTACHMENTS,
        .max_total_mcast_qp_attach = MAX_ATTACHMENTS,
        .max_ah = MAX_OF_A_KIND,
        .max_srq = MAX_OF_A_KIND,
        .max_srq_wr = MAX_WORK_REQUESTS,
        .max_srq_sge = TWILL_QP_MAX_SGES,
        .max_pkeys = 1,
        .local_ca_ack_delay = 15,
        .phys_port_cnt = 1};
    return 0;
}

/* The program may know a shorter or a longer struct than we do. */
static void copy_out(void *out, size_t out_bytes, const void *ours, size_t our_bytes)
{
    memset(out, 0, out_bytes);
    memcpy(out, ours, earlier(out_bytes, our_bytes));
}

static int query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                        struct ibv_device_attr_ex *out, size_t out_bytes)
{
    struct ibv_device_attr_ex attributes = {.max_dm_size = MAX_DEVICE_MEMORY_BYTES, .phys_port_cnt_ex = 1};
    if (input && input->comp_mask)
        return EINVAL;
    ibv_query_device(context, &attributes.orig_attr);
    attributes.device_cap_flags_ex = attributes.orig_attr.device_cap_flags;
    copy_out(out, out_bytes, &attributes, sizeof attributes);
    return 0;
}

static int query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *out, size_t out_bytes)
{
    const uint8_t four_lanes = 2, edr = 32, link_up = 5;
    struct ibv_port_attr attributes = {.state = IBV_PORT_ACTIVE,
                                       .max_mtu = IBV_MTU_4096,
                                       .active_mtu = address_mtu(),
                                       .gid_tbl_len = MAX_GIDS,
                                       .port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS,
                                       .max_msg_sz = TWILL_QP_MAX_MESSAGE_BYTES,
                                       .pkey_tbl_len = 1,
                                       .max_vl_num = 1,
                                       .active_width = four_lanes,
                                       .active_speed = edr,
                                       .phys_state = link_up,
                                       .link_layer = IBV_LINK_LAYER_ETHERNET,
                                       .flags = IBV_QPF_GRH_REQUIRED};
    (void)context;
    if (check_port(number))
        return EINVAL;
    copy_out(out, out_bytes, &attributes, sizeof attributes);
    return 0;
}

EXPORTED int ibv_query_port(struct ibv_context *context, uint8_t port_num, struct _compat_ibv_port_attr *port_attr)
{
    return query_port(context, port_num, (struct ibv_port_attr *)port_attr,
                      offsetof(struct ibv_port_attr, port_cap_flags2));
}

EXPORTED int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                               struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    LOCKED;
    (void)context;
    if (check_port(port_num) || flags || gid_index >= MAX_GIDS || entry_size < sizeof *entry)
        return errno = EINVAL;
    if (!address_at(gid_index))
        return errno = ENODATA;
    copy_out(entry, entry_size, address_at(gid_index), sizeof *entry);
    return 0;
}

EXPORTED ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t max_entries,
                                      uint32_t flags, size_t entry_size)
{
    LOCKED;
    uint32_t count = 0;
    for (; address_at(count); count++) {
        void *entry = (char *)entries + count * entry_size;
        if (count == max_entries || _ibv_query_gid_ex(context, 1, count, entry, flags, entry_size))
            return -EINVAL;
    }
    return count;
}

EXPORTED int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
    struct ibv_gid_entry entry = {0};
    int error = ibv_query_gid_ex(context, port_num, (uint32_t)index, &entry, 0);
    *gid = entry.gid;
    return error && error != ENODATA ? -1 : 0;
}

/* Private to rdma-core, but its tools call it. */
EXPORTED int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned index, int *type)
{
    const int roce_v2 = 1;
    union ibv_gid gid;
    *type = roce_v2;
    return ibv_query_gid(context, port_num, (int)index, &gid);
}

EXPORTED int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    (void)context;
    if (check_port(port_num) || (index != 0 && explain(EINVAL, "there is no P_Key at index %d, only at 0", index)))
        return -1;
    *pkey = 0xffff;
    return 0;
}

EXPORTED int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
    (void)context;
    return check_port(port_num) || pkey != 0xffff ? -1 : 0;
}

/* In units of 100 Mb/s. */
EXPORTED int ibv_query_port_speed(struct ibv_context *context, uint32_t port_num, uint64_t *speed)
{
    (void)context;
    *speed = 1000;
    return check_port(port_num);
}

/* -- Contexts. Programs call the tables' entries directly; a null one means "not supported". -- */

EXPORTED struct ibv_context *ibv_open_device(struct ibv_device *verbs)
{
    LOCKED;
    if (verbs != &device.verbs)
        return fail(ENODEV);
    struct context *context = port_open() ? NULL : calloc(1, sizeof *context);
    if (!context || events_open(&context->events)) {
        free(context);
        return NULL;
    }
    context->verbs = (struct verbs_context){.query_port = query_port,
                                            .query_device_ex = query_device,
                                            .alloc_dm = dm_alloc,
                                            .free_dm = dm_free,
                                            .reg_dm_mr = dm_register,
                                            .create_cq_ex = cq_create,
                                            .create_qp_ex = qp_create,
                                            .sz = sizeof context->verbs};
    context->verbs.context = (struct ibv_context){.device = verbs,
                                                  .ops = {._compat_query_device = ibv_query_device,
                                                          ._compat_query_port = ibv_query_port,
                                                          .alloc_mw = mw_alloc,
                                                          .bind_mw = mw_bind,
                                                          .dealloc_mw = mw_dealloc,
                                                          .poll_cq = cq_poll,
                                                          .req_notify_cq = cq_arm,
                                                          .post_srq_recv = post_shared_receives,
                                                          .post_send = post_sends,
                                                          .post_recv = post_receives},
                                                  .cmd_fd = context->events.fd, /* open, so that it can be duplicated */
                                                  .async_fd = context->events.fd,
                                                  .num_comp_vectors = 1,
                                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                                  .abi_compat = __VERBS_ABI_IS_EXTENDED};
    return &context->verbs.context;
}

/* As with the kernel, what the program has left stops working, but its memory stays. */
static void retire(enum kind kind, void *object)
{
    switch (kind) {
    case KIND_QP: qp_retire(object); break;
    case KIND_MW: mw_retire(object); break;
    case KIND_MR: mr_retire(object); break;
    case KIND_DM: dm_retire(object); break;
    case KIND_AH: object_forget(((struct ibv_ah *)object)->handle); break;
    case KIND_SRQ: srq_retire(object); break;
    case KIND_CQ: cq_retire(object); break;
    case KIND_PD: object_forget(((struct ibv_pd *)object)->handle); break;
    }
}

EXPORTED int ibv_close_device(struct ibv_context *context)
{
    LOCKED;
    for (enum kind kind = KIND_QP; kind <= KIND_PD; kind++) {
        uint32_t handle = 0;
        for (void *object; (object = object_next(kind, context, &handle));)
            retire(kind, object);
    }
    port_report();
    events_close(&context_of(context)->events);
    free(context_of(context));
    return 0;
}

/* -- Events -- */

void device_on_event(const struct twill_nic_event *event)
{
    if (event->kind == TWILL_NIC_EVENT_COMPLETION) {
        struct cq *cq = event->cq->context;
        if (cq->verbs.channel)
            events_raise(&((struct channel *)cq->verbs.channel)->events, cq, 0);
        return;
    }
    struct qp *qp = event->pair->context;
    if (event->kind == TWILL_NIC_EVENT_WORK_FAILED || event->kind <= TWILL_NIC_EVENT_ACCESS_ERROR)
        explain_failure(&qp->pair);
    if (event->kind > TWILL_NIC_EVENT_COMPLETION ||
        (event->kind == TWILL_NIC_EVENT_DRAINED && !qp->attributes.en_sqd_async_notify))
        return;
    void *subject = event->kind == TWILL_NIC_EVENT_SRQ_LIMIT ? (void *)qp->verbs.srq : qp;
    events_raise(&context_of(qp->verbs.context)->events, subject, (int)event->kind);
}

void withdraw_events(struct event_queue *queue, const void *subject)
{
    for (struct event *event; (event = events_withdraw(queue, subject));)
        free(event);
}

EXPORTED int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    struct event *next = events_wait(&context_of(context)->events);
    if (!next)
        return -1;
    *event = (struct ibv_async_event){.element.qp = next->subject, .event_type = (enum ibv_event_type)next->kind};
    if (event->event_type == IBV_EVENT_SRQ_LIMIT_REACHED)
        ((struct srq *)next->subject)->events_taken++;
    else
        ((struct qp *)next->subject)->events_taken++;
    port_unlock();
    free(next);
    return 0;
}

EXPORTED void ibv_ack_async_event(struct ibv_async_event *event)
{
    bool of_srq = event->event_type == IBV_EVENT_SRQ_LIMIT_REACHED;
    __atomic_add_fetch(of_srq ? &event->element.srq->events_completed : &event->element.qp->events_completed, 1,
                       __ATOMIC_RELEASE);
}
