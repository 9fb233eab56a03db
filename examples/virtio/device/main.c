/* A vhost-user back end with one virtqueue, which serves the disk. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cli.h"
#include "disk.h"
#include "message.h"

static const char help[] =
    "usage: examples/run virtio serve [--read-only] SOCKET IMAGE\n"
    "\n"
    "Serves the raw disk IMAGE to one vhost-user front end, on a split or a packed queue, until it disconnects.\n"
    "For QEMU, with as much memory as the guest has:\n"
    "  -object memory-backend-memfd,id=ram,size=1G,share=on -machine memory-backend=ram\n"
    "  -chardev socket,id=disk,path=SOCKET -device vhost-user-blk-pci,chardev=disk,num-queues=1,packed=on\n"
    "Exit status: 0 done; 1 the front end or its driver broke the protocol; 2 bad usage.\n";

enum {
    HAS_PROTOCOL_FEATURES = 1 << 30,
    PROTOCOL_HAS_CONFIG = 1 << 9,
    BATCH = 16,
    MAX_BUFFERS = 1024
};

static struct disk disk;
static uint64_t features;

static struct {
    struct message_region described[MESSAGE_MAX_REGIONS];
    struct twill_virtq_region mapped[MESSAGE_MAX_REGIONS];
    uint32_t count;
} ram;

static struct {
    struct twill_virtq_device device;
    struct twill_virtq_config config;
    struct message addresses;
    uint32_t capacity;
    uint16_t position;
    int kick, call;
    bool running, disabled;
    uint64_t chains, reordered, kicks;
} queue = {.kick = -1, .call = -1};

static void map_ram(const struct message *message)
{
    for (; ram.count > 0; ram.count--) {
        const struct message_region *old = &ram.described[ram.count - 1];
        munmap((char *)ram.mapped[ram.count - 1].memory - old->file_offset, old->file_offset + old->bytes);
    }
    if (message->table.count > MESSAGE_MAX_REGIONS)
        cli_fail("the memory table has more than %d regions", MESSAGE_MAX_REGIONS);
    for (; ram.count < message->table.count; ram.count++) {
        struct message_region region = ram.described[ram.count] = message->table.regions[ram.count];
        int file = message->files[ram.count];
        struct stat status;
        if (fstat(file, &status) || region.bytes > (uint64_t)status.st_size ||
            region.file_offset > (uint64_t)status.st_size - region.bytes)
            cli_fail("region %u of the memory table has no file that holds it", ram.count);
        char *start = mmap(NULL, region.file_offset + region.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (start == MAP_FAILED)
            cli_fail("cannot map region %u: %s", ram.count, strerror(errno));
        ram.mapped[ram.count] =
            (struct twill_virtq_region){region.guest_address, region.bytes, start + region.file_offset};
    }
}

/* All that lies between an address of the front end's and the end of its region. */
static struct twill_virtq_area area_at(uint64_t user_address)
{
    for (uint32_t i = 0; i < ram.count; i++) {
        uint64_t offset = user_address - ram.described[i].user_address;
        if (offset < ram.mapped[i].bytes)
            return (struct twill_virtq_area){(char *)ram.mapped[i].memory + offset, ram.mapped[i].bytes - offset};
    }
    cli_fail("the queue lies outside the memory table");
}

static void start_queue(void)
{
    struct twill_virtq_memory memory = {area_at(queue.addresses.ring.descriptors),
                                        area_at(queue.addresses.ring.driver_area),
                                        area_at(queue.addresses.ring.device_area)};
    queue.config = twill_virtq_config_negotiated(queue.capacity, features);
    if (twill_virtq_device_adopt(&queue.device, memory, queue.config, ram.mapped, ram.count) ||
        twill_virtq_device_resume(&queue.device, queue.position))
        cli_fail("the queue cannot start: %s", twill_virtq_strerror(twill_virtq_device_error(&queue.device)));
    queue.running = true;
}

/* Nothing is in flight between two calls of serve_batch, so the position is all the state there is. */
static void stop_queue(void)
{
    if (queue.running)
        queue.position = twill_virtq_device_position(&queue.device);
    if (queue.chains)
        printf("%s queue of %u, %s event index, %s indirect tables: %" PRIu64 " requests, %" PRIu64
               " out of order; %" PRIu64 " kicks, %" PRIu64 " interrupts, %" PRIu64 " spared\n",
               queue.config.packed ? "packed" : "split", queue.config.capacity,
               queue.config.event_index ? "with" : "without", queue.config.indirect ? "with" : "without", queue.chains,
               queue.reordered, queue.kicks, queue.device.counters.notifications,
               queue.device.counters.suppressed_notifications);
    queue.chains = queue.reordered = queue.kicks = 0;
    queue.running = false;
}

/* The batch completes in reverse, only to show that the order is free. False: there was nothing to do. */
static bool serve_batch(void)
{
    static struct twill_virtq_buffer buffers[MAX_BUFFERS];
    struct twill_virtq_chain chains[BATCH];
    uint32_t written_bytes[BATCH], count = 0;
    for (; count < BATCH && twill_virtq_pop(&queue.device, &chains[count], buffers, MAX_BUFFERS); count++)
        written_bytes[count] = disk_serve(&disk, &chains[count]);
    if (twill_virtq_device_error(&queue.device))
        cli_fail("the driver broke the queue: %s", twill_virtq_strerror(twill_virtq_device_error(&queue.device)));
    for (uint32_t i = count; i-- > 0;)
        twill_virtq_complete(&queue.device, &chains[i], written_bytes[i]);
    if (twill_virtq_device_publish(&queue.device) && queue.call >= 0)
        eventfd_write(queue.call, 1);
    queue.chains += count;
    queue.reordered += count & ~1u;
    return count != 0;
}

static void take_file(int *kept, struct message *message)
{
    if (*kept >= 0)
        close(*kept);
    *kept = message->files[0];
    message->files[0] = -1;
}

static void on_queue_message(int connection, struct message *message)
{
    if ((message->state.queue & 0xff) != 0)
        cli_fail("this device has one queue, but request %u names another", message->request);
    switch (message->request) {
    case SET_VRING_NUM: queue.capacity = message->state.value; break;
    case SET_VRING_ADDR: queue.addresses = *message; break;
    case SET_VRING_BASE: queue.position = (uint16_t)message->state.value; break;
    case SET_VRING_ENABLE: queue.disabled = !message->state.value; break;
    case SET_VRING_CALL: take_file(&queue.call, message); break;
    case SET_VRING_KICK:
        stop_queue();
        take_file(&queue.kick, message);
        if (queue.kick < 0)
            cli_fail("this device needs an eventfd for its kicks");
        start_queue();
        break;
    case GET_VRING_BASE: /* a packed queue has the position of its used side on top */
        stop_queue();
        message->state.value = queue.position * (queue.config.packed ? 0x10001u : 1);
        message_reply(connection, message, sizeof message->state);
        break;
    default: break;
    }
}

static void on_memory_table(const struct message *message)
{
    bool was_running = queue.running;
    stop_queue();
    map_ram(message);
    if (was_running)
        start_queue();
}

static void on_get_config(int connection, struct message *message)
{
    uint8_t config[DISK_CONFIG_BYTES];
    uint32_t offset = message->config.offset, bytes = message->config.bytes;
    if (offset > sizeof config || bytes > sizeof config - offset)
        cli_fail("the front end asks for more config than there is");
    disk_config(&disk, config);
    memcpy(message->config.data, config + offset, bytes);
    message_reply(connection, message, message->payload_bytes);
}

static void on_message(int connection, struct message *message)
{
    const uint64_t offered = disk_features(&disk) | HAS_PROTOCOL_FEATURES;
    switch (message->request) {
    case GET_FEATURES:
    case GET_PROTOCOL_FEATURES:
        message->word = message->request == GET_FEATURES ? offered : PROTOCOL_HAS_CONFIG;
        message_reply(connection, message, sizeof message->word);
        break;
    case SET_FEATURES: features = message->word & offered; break;
    case SET_MEM_TABLE: on_memory_table(message); break;
    case GET_CONFIG: on_get_config(connection, message); break;
    case RESET_OWNER: stop_queue(); break;
    case SET_OWNER:
    case SET_PROTOCOL_FEATURES: break;
    case SET_VRING_NUM:
    case SET_VRING_ADDR:
    case SET_VRING_BASE:
    case GET_VRING_BASE:
    case SET_VRING_KICK:
    case SET_VRING_CALL:
    case SET_VRING_ERR:
    case SET_VRING_ENABLE: on_queue_message(connection, message); break;
    default: cli_fail("request %u is not supported", message->request);
    }
    message_close(message);
}

/* Sleeps only when the arm allows it, and then with no timeout. */
static void serve(int connection)
{
    for (struct message message;;) {
        bool serving = queue.running && !queue.disabled;
        bool busy = serving && (serve_batch() || !twill_virtq_device_arm(&queue.device));
        struct pollfd watched[] = {{connection, POLLIN, 0}, {serving ? queue.kick : -1, POLLIN, 0}};
        poll(watched, 2, busy ? 0 : -1);
        if (serving)
            twill_virtq_device_disarm(&queue.device);
        eventfd_t kicks;
        if (watched[1].revents) {
            if (eventfd_read(queue.kick, &kicks) == 0)
                queue.kicks += kicks;
            else if (errno != EAGAIN)
                cli_fail("the file for kicks is no eventfd");
        }
        if (!watched[0].revents)
            continue;
        if (!message_receive(connection, &message))
            return;
        on_message(connection, &message);
    }
}

int main(int argc, char **argv)
{
    const char *socket_path = NULL, *image = NULL;
    bool read_only = false;
    cli_start("virtio", help, argc, argv);
    while (cli_more())
        if (!cli_flag("--read-only", &read_only))
            cli_operand(socket_path ? &image : &socket_path);
    if (!image)
        cli_refuse("name a socket and an image; see --help");
    disk = disk_open(image, read_only);
    serve(message_accept(socket_path));
    stop_queue();
    return cli_finish(0);
}
