#include "message.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/cli.h"

enum {
    VERSION = 1,
    IS_REPLY = 4,
    MAX_PAYLOAD_BYTES = offsetof(struct message, files) - offsetof(struct message, word)
};

struct header {
    uint32_t request, flags, payload_bytes;
};

static struct sockaddr_un address = {.sun_family = AF_UNIX};

static void remove_name_and_die(int signal_number)
{
    unlink(address.sun_path);
    _exit(128 + signal_number);
}

int message_accept(const char *path)
{
    if (*path == '\0' || strlen(path) >= sizeof address.sun_path)
        cli_refuse("a socket's path takes 1 to %zu bytes", sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1))
        cli_refuse("%s: %s", path, strerror(errno));
    signal(SIGINT, remove_name_and_die);
    signal(SIGTERM, remove_name_and_die);
    printf("waiting for a front end on %s\n", path);
    fflush(stdout);
    int connection = accept(listener, NULL, NULL), cause = errno;
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    unlink(path);
    close(listener);
    if (connection < 0)
        cli_fail("%s: %s", path, strerror(cause));
    return connection;
}

bool message_receive(int connection, struct message *message)
{
    struct header header;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof message->files)];
    struct iovec part = {&header, sizeof header};
    struct msghdr whole = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    ssize_t received = recvmsg(connection, &whole, MSG_WAITALL);
    if (received <= 0)
        return false;
    if (received != sizeof header || (header.flags & 3) != VERSION || header.payload_bytes > MAX_PAYLOAD_BYTES)
        cli_fail("the front end does not speak vhost-user");

    memset(message, 0, sizeof *message);
    memset(message->files, -1, sizeof message->files);
    message->request = header.request;
    message->payload_bytes = header.payload_bytes;
    struct cmsghdr *files = CMSG_FIRSTHDR(&whole);
    if (files && files->cmsg_type == SCM_RIGHTS)
        memcpy(message->files, CMSG_DATA(files), files->cmsg_len - CMSG_LEN(0));
    if (header.payload_bytes && recv(connection, (char *)message + offsetof(struct message, word), header.payload_bytes,
                                     MSG_WAITALL) != header.payload_bytes)
        cli_fail("request %u is cut short", header.request);
    return true;
}

void message_reply(int connection, const struct message *message, uint32_t payload_bytes)
{
    struct header header = {message->request, VERSION | IS_REPLY, payload_bytes};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)&message->word, payload_bytes}};
    if (sendmsg(connection, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL) < 0)
        cli_fail("cannot answer request %u: %s", message->request, strerror(errno));
}

void message_close(struct message *message)
{
    for (int i = 0; i < MESSAGE_MAX_REGIONS; i++)
        if (message->files[i] >= 0)
            close(message->files[i]);
}
