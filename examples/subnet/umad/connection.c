#include "connection.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

const char *connection_node(void)
{
    const char *name = getenv(SUBNET_NODE_VARIABLE);
    return name ? name : "";
}

/* Moves all of the parts, however the socket cuts them. */
static int transfer(int socket, struct iovec *parts, size_t count, bool sending)
{
    while (count) {
        struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
        ssize_t result = sending ? sendmsg(socket, &message, MSG_NOSIGNAL) : recvmsg(socket, &message, 0);
        if (result < 0 && errno == EINTR)
            continue;
        if (result <= 0)
            return result ? -errno : -ECONNRESET;
        size_t moved = (size_t)result;
        for (; count && moved >= parts->iov_len; parts++, count--)
            moved -= parts->iov_len;
        if (count)
            *parts = (struct iovec){(char *)parts->iov_base + moved, parts->iov_len - moved};
    }
    return 0;
}

static int connection_send(int socket, const struct frame *frame, const void *data)
{
    static const uint8_t padding[FRAME_LEAST_BYTES];
    struct iovec parts[] = {{(void *)frame, sizeof *frame},
                            {(void *)data, frame->bytes},
                            {(void *)padding, frame_data_bytes(frame) - frame->bytes}};
    return transfer(socket, parts, 3, true);
}

static int connection_receive(int socket, struct frame *frame, uint8_t **data)
{
    uint8_t start[FRAME_LEAST_BYTES];
    struct iovec parts[] = {{frame, sizeof *frame}, {start, sizeof start}};
    int error = transfer(socket, parts, 2, false);
    if (error)
        return error;
    size_t bytes = frame_data_bytes(frame);
    uint8_t *all = malloc(bytes + 1);
    if (!all)
        return -ENOMEM;
    memcpy(all, start, sizeof start);
    all[bytes] = 0;
    error = transfer(socket, &(struct iovec){all + sizeof start, bytes - sizeof start}, bytes > sizeof start, false);
    if (error)
        free(all);
    else
        *data = all;
    return error;
}

int connection_start(struct frame *frame, const void *data, uint8_t **reply)
{
    const char *folder = getenv(SUBNET_FOLDER_VARIABLE);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!folder || snprintf(address.sun_path, sizeof address.sun_path, "%s/" SUBNET_SOCKET, folder) >=
                       (int)sizeof address.sun_path)
        return -ENODEV;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    uint8_t *received = NULL;
    int error = connect(fd, (struct sockaddr *)&address, sizeof address) ? -errno : connection_send(fd, frame, data);
    if (!error)
        error = connection_receive(fd, frame, &received);
    if (error)
        close(fd);
    if (reply)
        *reply = received;
    else
        free(received);
    return error ? error : fd;
}
