/* Connecting. Before two queue pairs can talk, each must know the other's number and first PSN. The connection manager
 * (CM) trades them in three messages, sent to queue pair 1, which every port has. The server's reply also carries the
 * key of its buffer, and the client then writes there. */
#include <string.h>
#include <twill/rdma/cm.h>

#include "common/cli.h"
#include "host.h"

static const char help[] = "usage: examples/run connecting [--lose N] [--port N]\n\n"
                           "Connects two queue pairs as rdma_connect() does, and sends a WRITE.\n\n"
                           "  --lose N   loses the Nth message, from 1 to 3\n"
                           "  --port N   the port that the client asks for; the server listens on 7174\n";

enum {
    PORT = 7174,
    TEXT_BYTES = 6
};

struct end {
    struct host host;
    struct twill_cm_endpoint endpoint;
    struct twill_cm cm;
    uint64_t cm_memory[TWILL_CM_BYTES(4, 4) / 8];
    uint32_t peer_rkey;
    char text[TEXT_BYTES];
};

static uint64_t now_ns, messages, lost_message;

static void require(enum twill_cm_error error)
{
    if (error)
        cli_fail("%s", twill_cm_strerror(error));
}

static void open_end(struct end *end, const char *name, uint32_t qp, uint32_t psn)
{
    host_open(&end->host, name, qp, end->text, sizeof end->text);
    end->endpoint = (struct twill_cm_endpoint){.qp = qp, .psn = psn};
    require(
        twill_cm_init(&end->cm, end->cm_memory, sizeof end->cm_memory, twill_cm_config_default(4, 4, qp, qp << 16)));
}

static void connect_qp(struct end *end, uint32_t id)
{
    struct twill_qp_attributes attributes;
    require(twill_cm_qp_attributes(&end->cm, id, &attributes));
    if (twill_qp_connect(&end->host.qp, &attributes))
        cli_fail("cannot connect");
    printf("%18s the %s now sends to queue pair %u from PSN %u, and expects PSN %u\n", "", end->host.name,
           attributes.dest_qp, attributes.send_psn, attributes.receive_psn);
}

static void on_event(struct end *end, const struct twill_cm_event *event)
{
    if (event->kind == TWILL_CM_EVENT_REQUEST) {
        uint32_t rkey = end->host.keys.rkey;
        require(twill_cm_accept(&end->cm, now_ns, event->id, &end->endpoint, &rkey, sizeof rkey));
        connect_qp(end, event->id);
    } else if (event->kind == TWILL_CM_EVENT_RESPONSE) {
        memcpy(&end->peer_rkey, event->message.private_data, sizeof end->peer_rkey);
        connect_qp(end, event->id);
        require(twill_cm_establish(&end->cm, event->id, NULL, 0));
    } else if (event->kind == TWILL_CM_EVENT_REJECTED) {
        printf("\nThe client is refused: %s.\n", twill_cm_refusal_text(&event->message));
    }
}

/* The wire, for the managers' messages. Returns whether there was one. */
static bool carry_message(struct end *from, struct end *to)
{
    uint8_t mad[TWILL_MAD_BYTES];
    struct twill_packet_route route;
    struct twill_cm_message message;
    struct twill_cm_event event;
    if (!twill_cm_next_mad(&from->cm, &route, mad))
        return false;
    require(twill_cm_parse(&message, mad, sizeof mad));
    bool lost = ++messages == lost_message;
    printf("%4.1f s  %s  %s", (double)now_ns / 1e9, from->host.name, twill_cm_kind_text(message.kind));
    if (message.kind == TWILL_CM_REQ || message.kind == TWILL_CM_REP)
        printf("  \"I am queue pair %u, send to me from PSN %u\"", message.endpoint.qp, message.endpoint.psn);
    puts(lost ? "  LOST" : "");
    if (!lost) {
        twill_cm_on_mad(&to->cm, now_ns, &route, mad, sizeof mad, &event);
        on_event(to, &event);
    }
    return true;
}

static void run_managers(struct end *client, struct end *server)
{
    for (;;) {
        while (carry_message(client, server) || carry_message(server, client))
            continue;
        struct end *next = twill_cm_deadline_ns(&client->cm) <= twill_cm_deadline_ns(&server->cm) ? client : server;
        if (twill_cm_deadline_ns(&next->cm) == TWILL_NEVER_NS)
            return;
        now_ns = twill_cm_deadline_ns(&next->cm);
        for (struct twill_cm_event event; twill_cm_on_timer(&next->cm, now_ns, &event);)
            on_event(next, &event);
    }
}

int main(int argc, char **argv)
{
    uint64_t port = PORT;
    cli_start("connecting", help, argc, argv);
    while (cli_more())
        if (!cli_unsigned("--lose", &lost_message, 1, 3) && !cli_unsigned("--port", &port, 1, 65535))
            cli_operand(NULL);

    static struct end client = {.text = "hello"}, server;
    open_end(&client, "client", 17, 1000);
    open_end(&server, "server", 18, 2000);
    struct twill_cm_listener listener = {.service_id = twill_cm_service_id(TWILL_CM_SPACE_TCP, PORT)};
    struct twill_packet_route route = host_route(client.endpoint.qp, server.endpoint.qp);
    struct twill_cm_request request = twill_cm_request_default(
        &route, twill_cm_service_id(TWILL_CM_SPACE_TCP, (uint16_t)port), client.endpoint.qp, client.endpoint.psn);
    uint32_t listening, connection;
    require(twill_cm_listen(&server.cm, &listening, &listener));
    require(twill_cm_connect(&client.cm, now_ns, &connection, &request));

    puts("REQ is a request, REP its reply, RTU \"ready to use\" and REJ a refusal. Time is simulated.\n");
    run_managers(&client, &server);
    if (twill_cm_current_state(&client.cm, connection) != TWILL_CM_STATE_ESTABLISHED)
        return cli_finish(0);

    uint8_t frame[TWILL_PACKET_MAX_BYTES];
    host_write(&client.host, 1, TEXT_BYTES, client.peer_rkey);
    twill_qp_on_frame(&server.host.qp, now_ns, frame,
                      twill_qp_next_packet(&client.host.qp, now_ns, frame, sizeof frame));
    printf("\nThe client writes with the key that came in the REP. The server's buffer holds \"%s\".\n", server.text);
    return cli_finish(strcmp(server.text, client.text) == 0 ? 0 : EXIT_CHECK_FAILED);
}
