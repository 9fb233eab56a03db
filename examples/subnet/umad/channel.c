#include "channel.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define RING_BYTES ((size_t)TWILL_SPSC_BYTES(CHANNEL_BYTES, 1))

enum {
    FABRIC_BELL,
    PROGRAM_BELL,
    MEMORY,
    DESCRIPTORS
};

/* Sends or receives one byte that carries the descriptors. */
static int pass(int socket, int *descriptors, bool sending)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(DESCRIPTORS * sizeof(int))] = {0};
    struct iovec byte = {&(char){0}, 1};
    struct msghdr message = {
        .msg_iov = &byte, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (sending) {
        *header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(DESCRIPTORS * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), descriptors, DESCRIPTORS * sizeof(int));
        return sendmsg(socket, &message, MSG_NOSIGNAL) == 1 ? 0 : -errno;
    }
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != 1 ||
        header->cmsg_len != CMSG_LEN(DESCRIPTORS * sizeof(int)))
        return -EIO;
    memcpy(descriptors, CMSG_DATA(header), DESCRIPTORS * sizeof(int));
    return 0;
}

static int attach(struct channel *channel, const int *descriptors, bool is_fabric)
{
    const struct twill_spsc_config config = {.capacity = CHANNEL_BYTES, .element_bytes = 1};
    channel->bell = descriptors[is_fabric ? FABRIC_BELL : PROGRAM_BELL];
    channel->peer_bell = descriptors[is_fabric ? PROGRAM_BELL : FABRIC_BELL];
    uint8_t *memory = mmap(NULL, 2 * RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptors[MEMORY], 0);
    if (memory == MAP_FAILED)
        return -errno;
    channel->memory = memory;
    uint8_t *out = memory + is_fabric * RING_BYTES, *in = memory + !is_fabric * RING_BYTES;
    if ((is_fabric && (twill_spsc_init(out, RING_BYTES, config) || twill_spsc_init(in, RING_BYTES, config))) ||
        twill_spsc_producer_attach(&channel->out, out, RING_BYTES, 1) ||
        twill_spsc_consumer_attach(&channel->in, in, RING_BYTES, 1))
        return -EIO;
    channel_arm(channel);
    return 0;
}

static int finish_opening(struct channel *channel, const int *descriptors, int error)
{
    close(descriptors[MEMORY]);
    if (error)
        channel_close(channel);
    return error;
}

int channel_offer(struct channel *channel, int socket)
{
    int descriptors[DESCRIPTORS] = {eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                    memfd_create("twill-subnet", MFD_CLOEXEC)};
    *channel = (struct channel){.bell = descriptors[FABRIC_BELL], .peer_bell = descriptors[PROGRAM_BELL]};
    int error = ftruncate(descriptors[MEMORY], (off_t)(2 * RING_BYTES)) ? -errno : attach(channel, descriptors, true);
    return finish_opening(channel, descriptors, error ? error : pass(socket, descriptors, true));
}

int channel_accept(struct channel *channel, int socket)
{
    int descriptors[DESCRIPTORS];
    *channel = (struct channel){0};
    int error = pass(socket, descriptors, false);
    return error ? error : finish_opening(channel, descriptors, attach(channel, descriptors, false));
}

void channel_close(struct channel *channel)
{
    if (channel->memory)
        munmap(channel->memory, 2 * RING_BYTES);
    channel->memory = NULL;
    close(channel->bell);
    close(channel->peer_bell);
}

static uint32_t within_ring(size_t bytes) { return bytes < CHANNEL_BYTES ? (uint32_t)bytes : CHANNEL_BYTES; }

size_t channel_write(struct channel *channel, const void *data, size_t bytes, bool wants_room)
{
    size_t written = twill_spsc_push_burst(&channel->out, data, within_ring(bytes));
    if (written < bytes && wants_room && !twill_spsc_producer_arm(&channel->out, CHANNEL_BYTES / 2, NULL) &&
        !twill_spsc_producer_error(&channel->out))
        eventfd_write(channel->bell, 1);
    return written;
}

size_t channel_read(struct channel *channel, void *data, size_t bytes)
{
    size_t taken = twill_spsc_pop_burst(&channel->in, data, within_ring(bytes));
    if (taken && twill_spsc_should_wake_producer(&channel->in, NULL))
        eventfd_write(channel->peer_bell, 1);
    return taken;
}

void channel_notify(struct channel *channel)
{
    if (twill_spsc_should_wake_consumer(&channel->out, NULL))
        eventfd_write(channel->peer_bell, 1);
}

void channel_arm(struct channel *channel)
{
    if (!twill_spsc_consumer_arm(&channel->in, 1, NULL) && !twill_spsc_consumer_error(&channel->in))
        eventfd_write(channel->bell, 1);
}
