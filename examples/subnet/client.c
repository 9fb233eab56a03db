#include "client.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/cli.h"

enum {
    MAX_BACKLOG_BYTES = 64 << 20
};

static size_t held_bytes(const struct buffer *buffer) { return buffer->end - buffer->start; }

static uint8_t *make_room(struct buffer *buffer, size_t bytes)
{
    size_t held = held_bytes(buffer);
    if (buffer->start && buffer->start >= held) {
        memmove(buffer->data, buffer->data + buffer->start, held);
        buffer->start = 0;
        buffer->end = held;
    }
    if (buffer->capacity - buffer->end < bytes) {
        buffer->capacity = 2 * buffer->end + bytes;
        buffer->data = cli_resize(buffer->data, buffer->capacity, 1);
    }
    return buffer->data + buffer->end;
}

void client_check_end(struct client *client)
{
    client->ended |= recv(client->socket, &(char){0}, 1, MSG_DONTWAIT) >= 0 || errno != EAGAIN;
}

bool client_read(struct client *client)
{
    uint8_t *room = make_room(&client->input, CHANNEL_BYTES);
    if (client->channel.memory) {
        size_t taken = channel_read(&client->channel, room, CHANNEL_BYTES);
        client->input.end += taken;
        return taken;
    }
    ssize_t bytes = recv(client->socket, room, CHANNEL_BYTES, MSG_DONTWAIT);
    if (bytes > 0)
        client->input.end += (size_t)bytes;
    else if (bytes == 0 || (errno != EAGAIN && errno != EINTR))
        client->ended = true;
    return bytes > 0;
}

uint8_t *client_next_frame(struct client *client, struct frame *frame)
{
    struct buffer *input = &client->input;
    if (held_bytes(input) < sizeof *frame)
        return NULL;
    uint8_t *start = input->data + input->start;
    memcpy(frame, start, sizeof *frame);
    client->ended |= frame->bytes > FRAME_MOST_BYTES;
    if (held_bytes(input) - sizeof *frame < frame_data_bytes(frame))
        return NULL;
    input->start += sizeof *frame + frame_data_bytes(frame);
    return start + sizeof *frame;
}

void client_queue(struct client *client, const struct frame *frame, const void *data)
{
    if (held_bytes(&client->output) > MAX_BACKLOG_BYTES)
        return;
    size_t bytes = frame_data_bytes(frame);
    uint8_t *to = make_room(&client->output, sizeof *frame + bytes);
    memcpy(to, frame, sizeof *frame);
    memcpy(to + sizeof *frame, data, frame->bytes);
    memset(to + sizeof *frame + frame->bytes, 0, bytes - frame->bytes);
    client->output.end += sizeof *frame + bytes;
}

bool client_flush(struct client *client)
{
    struct buffer *output = &client->output;
    if (!held_bytes(output))
        return true;
    if (client->channel.memory) {
        output->start += channel_write(&client->channel, output->data + output->start, held_bytes(output), true);
        channel_notify(&client->channel);
        return true;
    }
    ssize_t bytes = send(client->socket, output->data + output->start, held_bytes(output), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (bytes >= 0)
        output->start += (size_t)bytes;
    else if (errno != EAGAIN && errno != EINTR)
        output->start = output->end; /* it has gone, but its last frames may be unread */
    return !held_bytes(output);
}

void client_free(struct client *client)
{
    if (client->channel.memory)
        channel_close(&client->channel);
    close(client->socket);
    free(client->input.data);
    free(client->output.data);
    free(client);
}
