/* The half of libibumad that talks to /dev/infiniband/umadN. An open port is a channel to the fabric, and its
 * descriptor is the channel's bell, which is readable while a message waits. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "channel.h"
#include "connection.h"
#include "devices.h"

/* OpenSM receives in one thread while others send. */
static struct port {
    bool open;
    int socket;
    struct channel channel;
    uint32_t name; /* the fabric's */
    pthread_mutex_t sending, receiving;
    struct frame frame; /* a message that waits for a larger buffer, if `data` is set */
    uint8_t *data;
} ports[UMAD_MAX_PORTS];
static pthread_mutex_t ports_lock = PTHREAD_MUTEX_INITIALIZER;

static int failure(int error)
{
    errno = -error;
    return error;
}

static struct port *port_of(int portid)
{
    struct port *found = NULL;
    pthread_mutex_lock(&ports_lock);
    for (struct port *port = ports; port < ports + UMAD_MAX_PORTS && !found; port++)
        found = port->open && port->channel.bell == portid ? port : NULL;
    pthread_mutex_unlock(&ports_lock);
    return found;
}

int umad_open_port(const char *ca_name, int portnum)
{
    struct adapter adapter;
    int number = devices_find_port(&adapter, ca_name, portnum);
    if (number < 0)
        return failure(number);
    struct frame frame = {
        .kind = FRAME_OPEN, .bytes = (uint32_t)strlen(connection_node()) + 1, .agent = (uint32_t)number};
    int socket = connection_start(&frame, connection_node(), NULL);
    if (socket < 0)
        return failure(socket);

    struct channel channel;
    int error = frame.status ? -(int)frame.status : channel_accept(&channel, socket);
    if (error) {
        close(socket);
        return failure(error);
    }

    struct port *port = ports;
    pthread_mutex_lock(&ports_lock);
    while (port < ports + UMAD_MAX_PORTS && port->open)
        port++;
    bool has_room = port < ports + UMAD_MAX_PORTS;
    if (has_room)
        *port = (struct port){.open = true,
                              .socket = socket,
                              .channel = channel,
                              .name = frame.agent,
                              .sending = PTHREAD_MUTEX_INITIALIZER,
                              .receiving = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_unlock(&ports_lock);
    if (has_room)
        return channel.bell;
    channel_close(&channel);
    close(socket);
    return failure(-EMFILE);
}

int umad_close_port(int portid)
{
    struct port *port = port_of(portid);
    if (!port)
        return failure(-EINVAL);
    pthread_mutex_lock(&ports_lock);
    free(port->data);
    channel_close(&port->channel);
    close(port->socket);
    port->open = false;
    pthread_mutex_unlock(&ports_lock);
    return 0;
}

int umad_get_fd(int portid) { return portid; }

/* -- Agents -- */

static int register_agent(int portid, struct registration registration, const void *methods)
{
    struct port *port = port_of(portid);
    if (!port)
        return failure(-EINVAL);
    registration.open_port = port->name;
    if (methods)
        memcpy(registration.methods, methods, sizeof registration.methods);
    struct frame frame = {.kind = FRAME_REGISTER, .bytes = sizeof registration};
    int socket = connection_start(&frame, &registration, NULL);
    if (socket < 0)
        return failure(socket);
    close(socket);
    return frame.status ? failure(-(int)frame.status) : (int)frame.agent;
}

int umad_register(int portid, int mgmt_class, int mgmt_version, uint8_t rmpp_version,
                  long method_mask[16 / sizeof(long)])
{
    const uint32_t open_fabrics = 0x001405;
    struct registration registration = {.oui = open_fabrics,
                                        .management_class = (uint8_t)mgmt_class,
                                        .class_version = (uint8_t)mgmt_version,
                                        .rmpp = rmpp_version};
    return register_agent(portid, registration, method_mask);
}

int umad_register_oui(int portid, int mgmt_class, uint8_t rmpp_version, uint8_t oui[3],
                      long method_mask[16 / sizeof(long)])
{
    if (mgmt_class < 0x30 || mgmt_class > 0x4f)
        return failure(-EINVAL);
    struct registration registration = {.oui = (uint32_t)oui[0] << 16 | (uint32_t)oui[1] << 8 | oui[2],
                                        .management_class = (uint8_t)mgmt_class,
                                        .class_version = 1,
                                        .rmpp = rmpp_version};
    return register_agent(portid, registration, method_mask);
}

/* This one gives a positive errno value. */
int umad_register2(int port_fd, struct umad_reg_attr *attr, uint32_t *agent_id)
{
    if (!attr || !agent_id || attr->flags & ~(uint32_t)UMAD_USER_RMPP)
        return EINVAL;
    struct registration registration = {.oui = attr->oui,
                                        .management_class = attr->mgmt_class,
                                        .class_version = attr->mgmt_class_version,
                                        .rmpp = attr->rmpp_version && !attr->flags};
    int agent = register_agent(port_fd, registration, attr->method_mask);
    if (agent >= 0)
        *agent_id = (uint32_t)agent;
    return agent < 0 ? -agent : 0;
}

/* -- Messages -- */

/* A thread that is cancelled must not leave half a frame, or a lock held. */
static int enter(pthread_mutex_t *lock)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(lock);
    return cancel_state;
}

static int leave(pthread_mutex_t *lock, int cancel_state, int result)
{
    pthread_mutex_unlock(lock);
    pthread_setcancelstate(cancel_state, NULL);
    return result < 0 ? failure(result) : result;
}

/* Waits for the bell, or with -1 only for the time. A program that was left running in the background, as a subnet
 * manager often is, ends with its fabric. */
static int sleep_on(const struct port *port, int bell, int timeout_ms)
{
    struct pollfd waits[] = {{.fd = bell, .events = POLLIN}, {.fd = port->socket, .events = POLLIN}};
    int ready = poll(waits, 2, timeout_ms);
    if (ready > 0 && waits[1].revents)
        _exit(EXIT_FAILURE);
    return ready > 0 ? 0 : ready ? -EIO : -ETIMEDOUT;
}

static void write_all(struct port *port, const void *data, size_t bytes)
{
    for (size_t done = 0;
         (done += channel_write(&port->channel, (const char *)data + done, bytes - done, false)) < bytes;) {
        channel_notify(&port->channel);
        sleep_on(port, -1, 1);
    }
}

static int send_frame(int portid, const struct frame *frame, const void *data)
{
    struct port *port = port_of(portid);
    if (!port || frame->agent >= UMAD_CA_MAX_AGENTS)
        return failure(-EINVAL);
    int cancel_state = enter(&port->sending);
    write_all(port, frame, sizeof *frame);
    write_all(port, data, frame->bytes);
    write_all(port, (const uint8_t[FRAME_LEAST_BYTES]){0}, frame_data_bytes(frame) - frame->bytes);
    channel_notify(&port->channel);
    return leave(&port->sending, cancel_state, 0);
}

int umad_unregister(int portid, int agentid)
{
    return send_frame(portid, &(struct frame){.kind = FRAME_UNREGISTER, .agent = (uint32_t)agentid}, "");
}

int umad_send(int portid, int agentid, void *umad, int length, int timeout_ms, int retries)
{
    const int header_bytes = 24;
    ib_user_mad_t *message = umad;
    if (!umad || length < header_bytes || length > FRAME_MOST_BYTES)
        return failure(-EINVAL);
    struct frame frame = {FRAME_MAD, (uint32_t)length, (uint32_t)agentid, 0, timeout_ms, retries, message->addr};
    return send_frame(portid, &frame, message->data);
}

/* False, and the bell silent, if nothing is left to read. */
static bool has_more(struct port *port)
{
    eventfd_t rings;
    if (twill_spsc_count(&port->channel.in))
        return true;
    eventfd_read(port->channel.bell, &rings);
    channel_arm(&port->channel);
    return false;
}

static bool has_message(struct port *port)
{
    int cancel_state = enter(&port->receiving);
    return leave(&port->receiving, cancel_state, port->data || has_more(port));
}

static int64_t clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int umad_poll(int portid, int timeout_ms)
{
    struct port *port = port_of(portid);
    int error = port ? 0 : -EINVAL;
    for (int64_t end_ms = clock_ms() + timeout_ms; !error;) {
        int64_t left_ms = end_ms - clock_ms();
        error = port->data ? 0 : sleep_on(port, portid, timeout_ms < 0 ? -1 : left_ms < 0 ? 0 : (int)left_ms);
        if (!error && has_message(port)) /* the bell may ring for what has been read already */
            return 0;
    }
    return error;
}

static void read_all(struct port *port, void *data, size_t bytes)
{
    for (size_t done = 0; (done += channel_read(&port->channel, (char *)data + done, bytes - done)) < bytes;)
        if (!has_more(port))
            sleep_on(port, port->channel.bell, -1);
}

static int take_message(struct port *port, ib_user_mad_t *message, int *length)
{
    if (!port->data) {
        if (!has_more(port)) /* another thread was faster */
            return -EWOULDBLOCK;
        read_all(port, &port->frame, sizeof port->frame);
        port->data = malloc(frame_data_bytes(&port->frame));
        if (!port->data)
            abort(); /* the stream cannot go on without this message */
        read_all(port, port->data, frame_data_bytes(&port->frame));
        has_more(port);
    }
    const struct frame *frame = &port->frame;
    *message = (ib_user_mad_t){.agent_id = frame->agent,
                               .status = frame->status,
                               .length = (uint32_t)sizeof *message + frame->bytes,
                               .addr = frame->address};
    bool fits = frame->bytes <= (uint32_t)*length;
    memcpy(message->data, port->data, fits ? frame->bytes : (size_t)*length);
    *length = (int)frame->bytes;
    if (!fits)
        return -ENOSPC;
    free(port->data);
    port->data = NULL;
    return (int)frame->agent;
}

int umad_recv(int portid, void *umad, int *length, int timeout_ms)
{
    struct port *port = port_of(portid);
    if (!port || !umad || !length || *length < 0)
        return failure(-EINVAL);
    int error = umad_poll(portid, timeout_ms);
    if (error)
        return failure(error == -ETIMEDOUT && !timeout_ms ? -EWOULDBLOCK : error);
    int cancel_state = enter(&port->receiving);
    return leave(&port->receiving, cancel_state, take_message(port, umad, length));
}

/* -- The fields before a MAD -- */

size_t umad_size(void) { return sizeof(ib_user_mad_t); }
void *umad_get_mad(void *umad) { return ((ib_user_mad_t *)umad)->data; }
int umad_status(void *umad) { return (int)((ib_user_mad_t *)umad)->status; }
ib_mad_addr_t *umad_get_mad_addr(void *umad) { return &((ib_user_mad_t *)umad)->addr; }
int umad_get_pkey(void *umad) { return umad_get_mad_addr(umad)->pkey_index; }

int umad_set_pkey(void *umad, int pkey_index)
{
    umad_get_mad_addr(umad)->pkey_index = (uint16_t)pkey_index;
    return 0;
}

int umad_set_addr_net(void *umad, __be16 dlid, __be32 dqp, int sl, __be32 qkey)
{
    ib_mad_addr_t *address = umad_get_mad_addr(umad);
    address->lid = dlid;
    address->qpn = dqp;
    address->sl = (uint8_t)sl;
    address->qkey = qkey;
    return 0;
}

int umad_set_addr(void *umad, int dlid, int dqp, int sl, int qkey)
{
    return umad_set_addr_net(umad, htobe16((uint16_t)dlid), htobe32((uint32_t)dqp), sl, htobe32((uint32_t)qkey));
}

int umad_set_grh(void *umad, void *mad_addr)
{
    ib_mad_addr_t *address = umad_get_mad_addr(umad);
    const ib_mad_addr_t *from = mad_addr;
    address->grh_present = from != NULL;
    if (from) {
        memcpy(address->gid, from->gid, sizeof address->gid);
        address->flow_label = htobe32(from->flow_label);
        address->hop_limit = from->hop_limit;
        address->traffic_class = from->traffic_class;
    }
    return 0;
}

/* The library prints nothing of its own, but a tool reads back the level that it set. */
int umad_debug(int level)
{
    static int kept;
    if (level >= 0)
        kept = level;
    return kept;
}

void umad_addr_dump(ib_mad_addr_t *addr)
{
    fprintf(stderr, "LID %u, QP %u, Q_Key 0x%x, SL %u, P_Key index %u\n", be16toh(addr->lid), be32toh(addr->qpn),
            be32toh(addr->qkey), addr->sl, addr->pkey_index);
}

void umad_dump(void *umad)
{
    fprintf(stderr, "agent %u, status %d, ", ((ib_user_mad_t *)umad)->agent_id, umad_status(umad));
    umad_addr_dump(umad_get_mad_addr(umad));
}
