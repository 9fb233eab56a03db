#include "kernel.h"

#include <errno.h>
#include <string.h>

#include "common/cli.h"
#include "packets.h"

enum {
    TAG_BIT = 64, /* of the transaction id, whose lower half follows */
    RMPP_FLAGS_AT = 26,
    RMPP_ACTIVE = 1,
    RMPP_FIRST = 2,
    RMPP_LAST = 4,
    OUI_BIT = 296
};

struct request {
    struct request *next;
    struct frame frame; /* with the retries that are left */
    uint64_t deadline_ns;
    uint8_t mad[];
};

void kernel_describe(struct adapter *adapter, const struct node *node)
{
    uint8_t ports = node_ports(node) < UMAD_CA_MAX_PORTS ? node_ports(node) : UMAD_CA_MAX_PORTS - 1;
    memset(adapter, 0, sizeof *adapter);
    adapter->is_switch = node_is_switch(node);
    adapter->ports = adapter->is_switch ? 0 : ports;
    adapter->firmware_version = firmware_version(&node->firmware);
    adapter->node_guid = node->sma.config.node_guid;
    for (uint8_t number = !adapter->is_switch; number <= (uint8_t)adapter->ports; number++) {
        struct twill_sma_port_info info = twill_sma_query_port(&node->sma, number);
        adapter->port[number] = (struct adapter_port){.guid = info.guid,
                                                      .gid_prefix = info.gid_prefix,
                                                      .lid = info.lid,
                                                      .lmc = info.lmc,
                                                      .sm_lid = info.sm_lid,
                                                      .sm_sl = info.sm_sl,
                                                      .state = info.state,
                                                      .physical_state = info.physical_state,
                                                      .gbps = (uint32_t)fabric_gbps(node, number),
                                                      .capabilities = info.capabilities};
        for (uint16_t index = 0; index < (uint16_t)SUBNET_PKEYS; index++)
            adapter->port[number].pkeys[index] = twill_sma_pkey(&node->sma, number, index);
    }
}

/* -- Agents -- */

static bool takes_method(const struct registration *registration, uint8_t method)
{
    return method < 128 && registration->methods[method / 64] >> method % 64 & 1;
}

/* Vendor classes from 0x30 to 0x4F are shared, and told apart by an OUI. */
static bool same_service(const struct registration *a, const struct registration *b)
{
    return a->management_class == b->management_class && a->class_version == b->class_version &&
           (a->management_class < 0x30 || a->management_class > 0x4f || a->oui == b->oui);
}

/* The agent on an end port that takes one of these methods of this service. */
static struct agent *find_server(const struct kernel *kernel, const struct node *node, uint8_t number,
                                 const struct registration *wanted, struct open_port **owner)
{
    for (struct open_port *port = kernel->ports; port; port = port->next) {
        for (struct agent *agent = port->agents;
             port->node == node && port->number == number && agent < port->agents + UMAD_CA_MAX_AGENTS; agent++) {
            const uint64_t *methods = agent->registration.methods;
            if (agent->tag && same_service(&agent->registration, wanted) &&
                (methods[0] & wanted->methods[0] || methods[1] & wanted->methods[1])) {
                *owner = port;
                return agent;
            }
        }
    }
    return NULL;
}

/* Only a subnet manager takes requests by directed route. */
static void note_manager(struct kernel *kernel, struct open_port *port, const struct agent *agent)
{
    if (agent->registration.management_class != TWILL_MAD_CLASS_SUBNET_DIRECTED ||
        !takes_method(&agent->registration, TWILL_MAD_GET))
        return;
    twill_sma_set_manager(&port->node->sma, port->number, agent->tag != 0);
    fabric_note_traps(kernel->fabric, port->node);
}

int kernel_register(struct kernel *kernel, struct open_port *port, const struct registration *registration)
{
    struct open_port *rival;
    if (find_server(kernel, port->node, port->number, registration, &rival))
        return -EPERM;
    for (int i = 0; i < UMAD_CA_MAX_AGENTS; i++) {
        if (!port->agents[i].tag) {
            port->agents[i] = (struct agent){++kernel->names, *registration};
            note_manager(kernel, port, &port->agents[i]);
            return i;
        }
    }
    return -ENOMEM;
}

static void forget(struct request **link)
{
    struct request *request = *link;
    *link = request->next;
    free(request);
}

void kernel_unregister(struct kernel *kernel, struct open_port *port, uint32_t agent)
{
    if (agent >= UMAD_CA_MAX_AGENTS || !port->agents[agent].tag)
        return;
    port->agents[agent].tag = 0;
    note_manager(kernel, port, &port->agents[agent]);
    for (struct request **link = &port->requests; *link;) {
        if ((*link)->frame.agent == agent)
            forget(link);
        else
            link = &(*link)->next;
    }
}

struct open_port *kernel_open(struct kernel *kernel, struct client *client, struct node *node, uint32_t number)
{
    if (node_is_switch(node) ? number != 0 : number < 1 || number > node_ports(node))
        return NULL;
    struct open_port *port = cli_alloc(1, sizeof *port);
    port->next = kernel->ports;
    port->client = client;
    port->node = node;
    port->number = (uint8_t)number;
    port->name = ++kernel->names;
    return kernel->ports = port;
}

void kernel_close(struct kernel *kernel, struct open_port *port)
{
    for (uint32_t agent = 0; agent < UMAD_CA_MAX_AGENTS; agent++)
        kernel_unregister(kernel, port, agent);
    struct open_port **link = &kernel->ports;
    while (*link != port)
        link = &(*link)->next;
    *link = port->next;
    free(port);
}

struct open_port *kernel_find(const struct kernel *kernel, uint32_t name)
{
    struct open_port *port = kernel->ports;
    while (port && port->name != name)
        port = port->next;
    return port;
}

/* -- Messages -- */

static bool is_subnet_class(const uint8_t *mad) { return (mad[1] & 0x7f) == TWILL_MAD_CLASS_SUBNET; }

/* `bytes` is the length as it was sent: a table keeps it, so that its records can be counted. */
static void hand_over(struct open_port *port, uint32_t agent, const struct datagram *datagram, uint32_t bytes)
{
    bool is_table = port->agents[agent].registration.rmpp && datagram->mad[RMPP_FLAGS_AT] & RMPP_ACTIVE;
    struct frame frame = {.kind = FRAME_MAD, .bytes = is_table ? bytes : TWILL_MAD_BYTES, .agent = agent};
    frame.address.qpn = htobe32(is_subnet_class(datagram->mad) ? TWILL_MAD_SUBNET_QP : TWILL_MAD_GENERAL_QP);
    frame.address.lid = htobe16(datagram->slid);
    frame.address.sl = datagram->sl;
    frame.address.pkey_index = datagram->pkey_index;
    if (is_table)
        datagram->mad[RMPP_FLAGS_AT] |= RMPP_FIRST | RMPP_LAST;
    client_queue(port->client, &frame, datagram->mad);
}

/* An answer goes to the request with its transaction id, if that still waits. */
static void deliver_answer(struct kernel *kernel, const struct datagram *datagram, uint32_t bytes)
{
    for (struct open_port *port = kernel->ports; port; port = port->next) {
        for (struct request **link = &port->requests; port->node == datagram->node && *link; link = &(*link)->next) {
            if (!memcmp((*link)->mad + 8, datagram->mad + 8, 8) && (*link)->mad[1] == datagram->mad[1]) {
                hand_over(port, (*link)->frame.agent, datagram, bytes);
                forget(link);
                return;
            }
        }
    }
}

/* A Get or a Set that nobody takes is refused. */
static void deliver(struct kernel *kernel, struct datagram *datagram, uint32_t bytes)
{
    uint8_t *mad = datagram->mad, method = mad[3];
    if (twill_mad_is_request(method)) {
        struct registration wanted = {
            .oui = (uint32_t)twill_mad_get_bits(mad, OUI_BIT, 24), .management_class = mad[1], .class_version = mad[2]};
        wanted.methods[method / 64] = (uint64_t)1 << method % 64;
        struct open_port *port;
        struct agent *agent = find_server(kernel, datagram->node, datagram->port, &wanted, &port);
        if (agent)
            hand_over(port, (uint32_t)(agent - port->agents), datagram, bytes);
        if (agent || (method != TWILL_MAD_GET && method != TWILL_MAD_SET))
            return;
        twill_mad_answer(mad, TWILL_MAD_STATUS_BAD_ATTRIBUTE);
        datagram->dlid = datagram->slid;
        if (!packets_send(kernel->fabric, datagram))
            return;
    }
    deliver_answer(kernel, datagram, bytes);
}

static void transmit(struct kernel *kernel, struct open_port *port, const struct frame *frame, uint8_t *mad)
{
    struct datagram datagram = {.node = port->node,
                                .port = port->number,
                                .sl = frame->address.sl,
                                .dlid = be16toh(frame->address.lid),
                                .pkey_index = frame->address.pkey_index,
                                .mad = mad,
                                .bytes = frame_data_bytes(frame)};
    bool reaches_qp = is_subnet_class(mad) || (be32toh(frame->address.qpn) == TWILL_MAD_GENERAL_QP &&
                                               be32toh(frame->address.qkey) == TWILL_MAD_GENERAL_QKEY);
    if (reaches_qp && packets_send(kernel->fabric, &datagram))
        deliver(kernel, &datagram, frame->bytes);
}

static uint64_t deadline_of(const struct kernel *kernel, const struct frame *frame)
{
    return frame->timeout_ms < 0 ? TWILL_NEVER_NS : kernel->fabric->now_ns + (uint64_t)frame->timeout_ms * 1000000;
}

void kernel_send(struct kernel *kernel, struct open_port *port, const struct frame *frame, uint8_t *mad)
{
    if (frame->agent >= UMAD_CA_MAX_AGENTS || !port->agents[frame->agent].tag)
        return;
    if (twill_mad_is_request(mad[3])) {
        twill_mad_set_bits(mad, TAG_BIT, 32, port->agents[frame->agent].tag);
        if (frame->timeout_ms) {
            struct request *request = cli_resize(NULL, 1, sizeof *request + frame_data_bytes(frame));
            *request = (struct request){port->requests, *frame, deadline_of(kernel, frame)};
            memcpy(request->mad, mad, frame_data_bytes(frame));
            port->requests = request;
        }
    }
    transmit(kernel, port, frame, mad);
}

/* Retries the first request that is overdue, or gives it back to its sender. False if there is none. */
static bool expire_one(struct kernel *kernel, struct open_port *port)
{
    struct request **link = &port->requests;
    while (*link && (*link)->deadline_ns > kernel->fabric->now_ns)
        link = &(*link)->next;
    if (!*link)
        return false;
    struct frame frame = (*link)->frame;
    if (frame.retries <= 0) {
        frame.status = ETIMEDOUT;
        frame.bytes = TWILL_MAD_BYTES;
        client_queue(port->client, &frame, (*link)->mad);
        forget(link);
        return true;
    }
    (*link)->frame.retries--;
    (*link)->deadline_ns = deadline_of(kernel, &frame);
    uint8_t *copy = memcpy(cli_resize(NULL, frame_data_bytes(&frame), 1), (*link)->mad, frame_data_bytes(&frame));
    transmit(kernel, port, &frame, copy);
    free(copy);
    return true;
}

uint64_t kernel_tick(struct kernel *kernel)
{
    for (struct open_port *port = kernel->ports; port; port = port->next)
        while (expire_one(kernel, port)) {
        }
    uint8_t mad[TWILL_MAD_BYTES];
    for (struct datagram trap = {.mad = mad, .bytes = sizeof mad}; packets_next_trap(kernel->fabric, &trap);)
        deliver(kernel, &trap, sizeof mad);

    uint64_t earliest_ns = packets_deadline_ns(kernel->fabric);
    for (const struct open_port *port = kernel->ports; port; port = port->next)
        for (const struct request *request = port->requests; request; request = request->next)
            earliest_ns = request->deadline_ns < earliest_ns ? request->deadline_ns : earliest_ns;
    return earliest_ns;
}
