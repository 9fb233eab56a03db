#include "inside.h"

#include <errno.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/cli.h"
#include "common/progress.h"
#include "umad/connection.h"

int inside_ask(const char *const *words, char **text)
{
    size_t bytes = strlen(connection_node()) + 1;
    for (const char *const *word = words; *word; word++)
        bytes += strlen(*word) + 1;
    char *data = cli_alloc(bytes, 1), *end = stpcpy(data, connection_node());
    for (const char *const *word = words; *word; word++)
        end = stpcpy(end + 1, *word);

    struct frame frame = {.kind = FRAME_COMMAND, .bytes = (uint32_t)bytes};
    uint8_t *reply;
    int socket = connection_start(&frame, data, &reply);
    if (socket < 0)
        cli_refuse("the fabric does not answer: %s", strerror(-socket));
    close(socket);
    free(data);
    *text = (char *)reply;
    if (frame.status == EXIT_BAD_INPUT)
        cli_refuse("%s", *text);
    return (int)frame.status;
}

int inside_print(const char *const *words)
{
    char *text;
    int status = inside_ask(words, &text);
    fputs(text, stdout);
    free(text);
    return status;
}

bool inside_wait(double seconds, bool prints_status)
{
    for (double start = wall_seconds();;) {
        char *text;
        double asked = wall_seconds();
        bool up = inside_ask((const char *[]){"status", NULL}, &text) == EXIT_SUCCESS;
        bool done = up || wall_seconds() - start >= seconds;
        if (done && prints_status) {
            progress_clear();
            fputs(text, stdout);
        }
        free(text);
        if (done)
            return up;
        if (prints_status)
            progress_show("seconds of waiting for the subnet", wall_seconds() - start, 0);
        /* A large fabric takes a while to answer, and must have most of its time for the manager. */
        double pause = 0.02 + 4 * (wall_seconds() - asked);
        nanosleep(&(struct timespec){.tv_nsec = (long)((pause < 0.9 ? pause : 0.9) * 1e9)}, NULL);
    }
}

size_t inside_list_ports(const char *node, struct inside_port **ports)
{
    enum {
        NODE,
        KIND,
        PORT,
        LID,
        STATE,
        GBPS,
        LINK,
        PEER,
        PEER_PORT,
        COLUMNS
    };
    char *text;
    inside_ask((const char *[]){"ports", node, NULL}, &text);
    size_t rows = 0, count = 0;
    for (const char *at = text; *at; at++)
        rows += *at == '\n';
    *ports = cli_alloc(rows, sizeof **ports);
    for (char *rest = strchr(text, '\n') + 1; *rest;) {
        char *cells[COLUMNS];
        for (int column = 0; column < COLUMNS; column++)
            cells[column] = strsep(&rest, "\t\n");
        (*ports)[count++] = (struct inside_port){.node = strdup(cells[NODE]),
                                                 .number = (uint8_t)strtoul(cells[PORT], NULL, 10),
                                                 .lid = (uint16_t)strtoul(cells[LID], NULL, 10),
                                                 .of_switch = !strcmp(cells[KIND], "switch"),
                                                 .active = !strcmp(cells[STATE], "Active"),
                                                 .cabled = strcmp(cells[PEER_PORT], "0") != 0,
                                                 .gbps = strtod(cells[GBPS], NULL)};
    }
    free(text);
    return count;
}

void inside_free_ports(struct inside_port *ports, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(ports[i].node);
    free(ports);
}

/* -- MADs -- */

union message {
    ib_user_mad_t header;
    uint8_t bytes[sizeof(ib_user_mad_t) + TWILL_MAD_BYTES];
};

struct inside_agent inside_open(uint8_t management_class)
{
    const unsigned active = 4;
    umad_port_t own;
    if (umad_get_port(NULL, UMAD_ANY_PORT, &own))
        cli_refuse("the fabric does not answer");
    umad_release_port(&own);
    if (own.state != active || !own.base_lid)
        cli_fail("the port of %s is not Active: run a subnet manager first, such as opensm --once -f LOG",
                 connection_node());
    struct inside_agent agent = {umad_open_port(NULL, own.portnum), -1};
    if (agent.port < 0 || (agent.agent = umad_register(agent.port, management_class, 1, 0, NULL)) < 0)
        cli_fail("cannot open the port: %s", strerror(errno));
    return agent;
}

void inside_send(struct inside_agent agent, uint16_t lid, const uint8_t *mad, int timeout_ms, int retries)
{
    union message message = {.bytes = {0}};
    memcpy(umad_get_mad(&message), mad, TWILL_MAD_BYTES);
    umad_set_addr(&message, lid, TWILL_MAD_GENERAL_QP, 0, (int)TWILL_MAD_GENERAL_QKEY);
    if (umad_send(agent.port, agent.agent, &message, TWILL_MAD_BYTES, timeout_ms, retries))
        cli_fail("cannot send: %s", strerror(errno));
}

uint16_t inside_receive(struct inside_agent agent, uint8_t mad[TWILL_MAD_BYTES], int timeout_ms)
{
    union message message;
    int bytes = TWILL_MAD_BYTES;
    if (umad_recv(agent.port, &message, &bytes, timeout_ms) < 0 || umad_status(&message))
        return 0;
    memcpy(mad, umad_get_mad(&message), TWILL_MAD_BYTES);
    return be16toh(message.header.addr.lid);
}
