#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <twill/queue/virtq.h>

static _Alignas(128) char ring[TWILL_VIRTQ_BYTES(4)], ram[128];
static struct twill_virtq_region region = {.address = 0x1000, .bytes = sizeof ram, .memory = ram};
static struct twill_virtq_request requests[4];
static struct twill_virtq_driver driver;
static struct twill_virtq_device device;
static struct twill_virtq_buffer buffers[4];
static struct twill_virtq_chain chain;

/* Each image: a queue of four, cut up by twill_virtq_memory_of. It offers 4 bytes at 0x1000, and room for 8 at 0x1010.
 */
static void open_stored_queue(const char *name, bool packed)
{
    FILE *file = fopen(name, "rb");
    assert(file && fread(ring, 1, sizeof ring, file) == 384 && fclose(file) == 0);
    struct twill_virtq_config config = {.capacity = 4, .packed = packed};
    assert(!twill_virtq_device_adopt(&device, twill_virtq_memory_of(ring, sizeof ring, config), config, &region, 1));
    assert(twill_virtq_pop(&device, &chain, buffers, 4) && chain.readable_bytes == 4 && chain.writable_bytes == 8);
    assert(buffers[0].memory == ram && buffers[1].address == 0x1010);
    twill_virtq_complete(&device, &chain, 0);
    assert(twill_virtq_device_publish(&device) && !twill_virtq_pop(&device, &chain, buffers, 4));
}

static void serve(struct twill_virtq_config config)
{
    struct twill_virtq_memory memory = twill_virtq_memory_of(ring, sizeof ring, config);
    assert(twill_virtq_size(config) <= sizeof ring && !twill_virtq_driver_init(&driver, memory, config, requests, 4));
    assert(!twill_virtq_device_adopt(&device, memory, config, &region, 1) && twill_virtq_device_arm(&device));

    struct twill_virtq_buffer offer[2] = {{.address = 0x1000, .bytes = 4}, {.address = 0x1010, .bytes = 8}};
    struct twill_virtq_buffer table = {
        .address = 0x1040, .bytes = 2 * TWILL_VIRTQ_DESCRIPTOR_BYTES, .memory = ram + 64};
    memcpy(ram, "why?", 4);
    assert(twill_virtq_push_indirect(&driver, offer, 1, 1, 41, table) && twill_virtq_room(&driver) == 3);
    assert(twill_virtq_driver_publish(&driver) && (twill_virtq_driver_position(&driver) & 0x7fff) == 1);
    assert(twill_virtq_driver_arm(&driver, 1));

    char question[8];
    struct twill_virtq_completion done;
    twill_virtq_device_disarm(&device);
    assert(twill_virtq_pop(&device, &chain, buffers, 4) && twill_virtq_read(&chain, 1, question, 8) == 3);
    twill_virtq_complete(&device, &chain, twill_virtq_write(&chain, 0, question, 3));
    assert(twill_virtq_device_publish(&device) && twill_virtq_poll(&driver, &done) && !memcmp(ram + 16, "hy?", 3));
    assert(done.work_id == 41 && done.bytes == 3 && !done.bad_length && driver.counters.notifications == 1);
    twill_virtq_driver_disarm(&driver);

    uint16_t position = twill_virtq_device_position(&device);
    uint64_t work_id;
    assert(!twill_virtq_device_adopt(&device, memory, config, &region, 1));
    assert(!twill_virtq_device_resume(&device, position) && twill_virtq_push(&driver, offer, 1, 0, 42));
    twill_virtq_driver_publish(&driver);
    assert(twill_virtq_pop(&device, &chain, buffers, 4) && chain.readable_count == 1 && chain.writable_count == 0);
    assert(!twill_virtq_driver_error(&driver) && !twill_virtq_device_error(&device));
    assert(twill_virtq_reclaim(&driver, &work_id) && work_id == 42 && !twill_virtq_reclaim(&driver, &work_id));
}

int main(void)
{
    open_stored_queue("images/virtq_split.bin", false);
    open_stored_queue("images/virtq_packed.bin", true);
    const uint64_t indirect = 1ull << 28, event_index = 1ull << 29, version_1 = 1ull << 32, packed = 1ull << 34;
    serve(twill_virtq_config_negotiated(4, version_1 | indirect));
    serve(twill_virtq_config_negotiated(4, version_1 | indirect | event_index | packed));
    assert(twill_virtq_size(twill_virtq_config_negotiated(4, 0)) == TWILL_VIRTQ_LEGACY_BYTES(4, 4096));
    assert(*twill_virtq_strerror(TWILL_VIRTQ_ERR_LOOP));
}
