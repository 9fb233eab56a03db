#include "server.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "commands.h"
#include "common/cli.h"
#include "kernel.h"

struct server {
    struct kernel kernel;
    struct client *clients;
    int epoll;
};

uint64_t server_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void watch(struct server *server, int operation, int fd, uint32_t events, void *owner)
{
    if (epoll_ctl(server->epoll, operation, fd, &(struct epoll_event){events, {owner}}))
        cli_fail("epoll: %s", strerror(errno));
}

static void reply(struct client *client, int status, uint32_t agent, const void *data, size_t bytes)
{
    client_queue(client, &(struct frame){.bytes = (uint32_t)bytes, .agent = agent, .status = (uint32_t)status}, data);
}

static void serve_port(struct server *server, struct client *client)
{
    struct frame frame;
    for (uint8_t *data; (data = client_next_frame(client, &frame));) {
        if (frame.kind == FRAME_MAD)
            kernel_send(&server->kernel, client->port, &frame, data);
        else
            kernel_unregister(&server->kernel, client->port, frame.agent);
    }
}

/* What was sent before must take effect first: an agent that was unregistered, or a program that has ended. */
static void catch_up(struct server *server)
{
    for (struct client *client = server->clients; client; client = client->next) {
        if (!client->port)
            continue;
        client_check_end(client);
        client_read(client);
        serve_port(server, client);
        if (client->ended) {
            kernel_close(&server->kernel, client->port);
            client->port = NULL;
        }
    }
}

static void register_agent(struct server *server, struct client *client, const uint8_t *data)
{
    struct registration registration;
    memcpy(&registration, data, sizeof registration);
    struct open_port *port = kernel_find(&server->kernel, registration.open_port);
    int agent = port ? kernel_register(&server->kernel, port, &registration) : -EINVAL;
    reply(client, agent < 0 ? -agent : 0, (uint32_t)agent, "", 0);
}

static void run_command(struct server *server, struct client *client, char *words, size_t bytes)
{
    char *text = NULL;
    size_t text_bytes = 0;
    FILE *out = open_memstream(&text, &text_bytes);
    if (!out)
        cli_fail("%s", strerror(errno));
    int status = commands_run(server->kernel.fabric, words, bytes, out);
    fclose(out);
    reply(client, status, 0, text, text_bytes);
    free(text);
}

static void open_channel(struct server *server, struct client *client)
{
    reply(client, 0, client->port->name, "", 0);
    if (client_flush(client) && !channel_offer(&client->channel, client->socket))
        watch(server, EPOLL_CTL_ADD, client->channel.bell, EPOLLIN | EPOLLET, client); /* so it need never be read */
    else
        client->ended = true;
}

static void serve_newcomer(struct server *server, struct client *client)
{
    struct frame frame;
    char *data = (char *)client_next_frame(client, &frame);
    if (!data)
        return;
    catch_up(server);
    if (frame.kind == FRAME_REGISTER) {
        register_agent(server, client, (uint8_t *)data);
        return;
    }
    if (!frame.bytes || data[frame.bytes - 1]) {
        client->ended = true;
        return;
    }
    if (frame.kind == FRAME_COMMAND) {
        run_command(server, client, data, frame.bytes);
        return;
    }
    const char *why;
    struct node *node = fabric_find(server->kernel.fabric, data, &why);
    struct adapter adapter;
    if (node && frame.kind == FRAME_DESCRIBE) {
        kernel_describe(&adapter, node);
        reply(client, 0, 0, &adapter, sizeof adapter);
    } else if (node && (client->port = kernel_open(&server->kernel, client, node, frame.agent))) {
        open_channel(server, client);
    } else {
        reply(client, ENODEV, 0, "", 0);
    }
}

static void flush_clients(struct server *server)
{
    for (struct client *client = server->clients; client; client = client->next) {
        bool behind = !client_flush(client);
        if (behind != client->behind)
            watch(server, EPOLL_CTL_MOD, client->socket, behind ? EPOLLIN | EPOLLOUT : EPOLLIN, client);
        client->behind = behind;
        if (client->channel.memory) /* last, so that what came meanwhile needed no bell */
            channel_arm(&client->channel);
    }
}

static void accept_client(struct server *server, int listener)
{
    int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (socket < 0)
        return;
    struct client *client = cli_alloc(1, sizeof *client);
    client->socket = socket;
    client->next = server->clients;
    server->clients = client;
    watch(server, EPOLL_CTL_ADD, socket, EPOLLIN, client);
}

static void drop_clients(struct server *server, bool all)
{
    for (struct client **link = &server->clients; *link;) {
        struct client *client = *link;
        if (!all && !client->ended) {
            link = &client->next;
            continue;
        }
        if (client->port)
            kernel_close(&server->kernel, client->port);
        if (client->channel.memory) /* closing is not enough, since the program may still hold the bell */
            watch(server, EPOLL_CTL_DEL, client->channel.bell, 0, NULL);
        *link = client->next;
        client_free(client);
    }
}

/* The child's status, or -1 while it runs. A terminal's signals reach it by themselves. */
static int take_signal(int signals, pid_t child)
{
    struct signalfd_siginfo signal;
    int status;
    if (read(signals, &signal, sizeof signal) == sizeof signal && signal.ssi_signo != SIGCHLD &&
        signal.ssi_code != SI_KERNEL)
        kill(child, (int)signal.ssi_signo);
    if (waitpid(child, &status, WNOHANG) != child)
        return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int milliseconds_until(uint64_t deadline_ns, uint64_t now_ns)
{
    const uint64_t longest_ms = 1000000;
    if (deadline_ns == TWILL_NEVER_NS)
        return -1;
    uint64_t ms = deadline_ns > now_ns ? (deadline_ns - now_ns + 999999) / 1000000 : 0;
    return (int)(ms < longest_ms ? ms : longest_ms);
}

static void serve(struct server *server, struct client *client, bool hung_up)
{
    if (client->ended)
        return;
    if (client_read(client))
        (client->port ? serve_port : serve_newcomer)(server, client);
    client->ended |= hung_up && client->channel.memory;
}

int server_run(struct fabric *fabric, int listener, int signals, pid_t child)
{
    struct server server = {.kernel = {.fabric = fabric}, .epoll = epoll_create1(EPOLL_CLOEXEC)};
    watch(&server, EPOLL_CTL_ADD, listener, EPOLLIN, &listener);
    watch(&server, EPOLL_CTL_ADD, signals, EPOLLIN, &signals);
    int status = -1;
    while (status < 0) {
        drop_clients(&server, false);
        uint64_t deadline_ns = kernel_tick(&server.kernel);
        flush_clients(&server);
        struct epoll_event events[16];
        int count = epoll_wait(server.epoll, events, 16, milliseconds_until(deadline_ns, fabric->now_ns));
        fabric->now_ns = server_clock_ns();
        for (int i = 0; i < count; i++) {
            struct client *client = events[i].data.ptr;
            if (events[i].data.ptr == &listener)
                accept_client(&server, listener);
            else if (events[i].data.ptr == &signals)
                status = take_signal(signals, child);
            else
                serve(&server, client, events[i].events & EPOLLHUP);
        }
    }
    drop_clients(&server, true);
    close(server.epoll);
    return status;
}
