/* The half of libibumad that reads sysfs. A program sees one device: the node on which it runs. */
#include "devices.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "connection.h"

static const char device_name[] = "twill0";

enum {
    ACTIVE = 4,
    LINK_UP = 5
};

static int describe(struct adapter *adapter, const char *name)
{
    if (name && *name && strcmp(name, device_name) != 0)
        return -ENODEV;
    struct frame frame = {.kind = FRAME_DESCRIBE, .bytes = (uint32_t)strlen(connection_node()) + 1};
    uint8_t *reply;
    int fd = connection_start(&frame, connection_node(), &reply);
    if (fd < 0)
        return fd;
    close(fd);
    if (!frame.status)
        memcpy(adapter, reply, sizeof *adapter);
    free(reply);
    return -(int)frame.status;
}

int devices_find_port(struct adapter *adapter, const char *name, int port)
{
    int error = describe(adapter, name);
    if (error)
        return error;
    if (port < 0 || port > (int)adapter->ports)
        return -EINVAL;
    if (port != UMAD_ANY_PORT || adapter->is_switch)
        return port;
    for (port = 1; port <= (int)adapter->ports; port++)
        if (adapter->port[port].state == ACTIVE)
            return port;
    for (port = 1; port <= (int)adapter->ports; port++)
        if (adapter->port[port].physical_state == LINK_UP)
            return port;
    return 1;
}

static int fill_port(umad_port_t *to, const struct adapter *adapter, int number)
{
    const struct adapter_port *port = &adapter->port[number];
    *to = (umad_port_t){.portnum = number,
                        .base_lid = port->lid,
                        .lmc = port->lmc,
                        .sm_lid = port->sm_lid,
                        .sm_sl = port->sm_sl,
                        .state = port->state,
                        .phys_state = port->physical_state,
                        .rate = port->gbps,
                        .capmask = htobe32(port->capabilities),
                        .gid_prefix = htobe64(port->gid_prefix),
                        .port_guid = htobe64(port->guid),
                        .pkeys_size = SUBNET_PKEYS,
                        .pkeys = malloc(sizeof port->pkeys),
                        .link_layer = "InfiniBand"};
    memcpy(to->ca_name, device_name, sizeof device_name);
    if (!to->pkeys)
        return -ENOMEM;
    memcpy(to->pkeys, port->pkeys, sizeof port->pkeys);
    return 0;
}

int umad_init(void) { return 0; }
int umad_done(void) { return 0; }

int umad_get_port(const char *ca_name, int portnum, umad_port_t *port)
{
    struct adapter adapter;
    int number = devices_find_port(&adapter, ca_name, portnum);
    return number < 0 ? number : fill_port(port, &adapter, number);
}

int umad_release_port(umad_port_t *port)
{
    if (!port)
        return -ENODEV;
    free(port->pkeys);
    port->pkeys = NULL;
    port->pkeys_size = 0;
    return 0;
}

int umad_release_ca(umad_ca_t *ca)
{
    if (!ca)
        return -ENODEV;
    for (int number = 0; number < UMAD_CA_MAX_PORTS; number++) {
        umad_release_port(ca->ports[number]);
        free(ca->ports[number]);
        ca->ports[number] = NULL;
    }
    return 0;
}

int umad_get_ca(const char *ca_name, umad_ca_t *ca)
{
    struct adapter adapter;
    int error = describe(&adapter, ca_name);
    if (error)
        return error;
    *ca = (umad_ca_t){.node_type = adapter.is_switch ? 2 : 1,
                      .numports = (int)adapter.ports,
                      .ca_type = "twill",
                      .hw_ver = "0",
                      .node_guid = htobe64(adapter.node_guid),
                      .system_guid = htobe64(adapter.node_guid)};
    memcpy(ca->ca_name, device_name, sizeof device_name);
    snprintf(ca->fw_ver, sizeof ca->fw_ver, "%08x", adapter.firmware_version);
    for (int number = !adapter.is_switch; number <= ca->numports && !error; number++) {
        ca->ports[number] = malloc(sizeof *ca->ports[number]);
        error = ca->ports[number] ? fill_port(ca->ports[number], &adapter, number) : -ENOMEM;
    }
    if (error)
        umad_release_ca(ca);
    return error;
}

int umad_get_cas_names(char cas[][UMAD_CA_NAME_LEN], int max)
{
    struct adapter adapter;
    if (max < 1 || describe(&adapter, NULL))
        return 0;
    memcpy(cas[0], device_name, sizeof device_name);
    return 1;
}

/* The list starts at port 0, which an adapter lacks. */
int umad_get_ca_portguids(const char *ca_name, __be64 *portguids, int max)
{
    struct adapter adapter;
    int error = describe(&adapter, ca_name);
    if (error)
        return error;
    if (portguids && max <= (int)adapter.ports)
        return -ENOMEM;
    for (uint32_t number = 0; portguids && number <= adapter.ports; number++)
        portguids[number] = htobe64(adapter.port[number].guid);
    return (int)adapter.ports + 1;
}

/* A plain file. The fabric knows a subnet manager by what it registers. */
int umad_get_issm_path(const char *ca_name, int portnum, char path[], int max)
{
    struct adapter adapter;
    int number = devices_find_port(&adapter, ca_name, portnum);
    if (number < 0)
        return number;
    return snprintf(path, (size_t)max, "%s/" SUBNET_ISSM, getenv(SUBNET_FOLDER_VARIABLE)) < max ? 0 : -ENAMETOOLONG;
}

struct umad_device_node *umad_get_ca_device_list(void)
{
    struct adapter adapter;
    struct umad_device_node *list = describe(&adapter, NULL) ? NULL : calloc(1, sizeof *list);
    if (list)
        list->ca_name = device_name;
    return list;
}

void umad_free_ca_device_list(struct umad_device_node *head) { free(head); }

/* A list of one is sorted. */
int umad_sort_ca_device_list(struct umad_device_node **head, size_t size)
{
    (void)head;
    (void)size;
    return 0;
}
