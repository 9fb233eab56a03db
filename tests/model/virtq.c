/* virtq.h under the C11 memory model, in both forms and with both kinds of event suppression. Chains of two descriptors
 * and indirect ones go through a queue of four, and the device completes the first two in reverse. */
#include "model.h"

/* The checker tracks 32-bit words. Each word of a split ring has one writer, so a half can be stored with the other. */
static unsigned shift_of(const void *half) { return (uintptr_t)half & 2 ? 16 : 0; }
static uint32_t *word_of(const void *half) { return (uint32_t *)((uintptr_t)half & ~(uintptr_t)3); }
#define LOAD16(p, order) ((uint16_t)(model_load(word_of(p), order, MODEL_HERE) >> shift_of(p)))
#define STORE16(p, v, order) \
    model_store(word_of(p), (*word_of(p) & ~(0xffffu << shift_of(p))) | (uint32_t)(v) << shift_of(p), order, MODEL_HERE)
#define TWILL_LOAD16_RELAXED(p) LOAD16(p, MODEL_RELAXED)
#define TWILL_DMA_LOAD16_ACQUIRE(p) LOAD16(p, MODEL_ACQUIRE)
#define TWILL_STORE16_RELAXED(p, v) STORE16(p, v, MODEL_RELAXED)
#define TWILL_DMA_STORE16_RELEASE(p, v) STORE16(p, v, MODEL_RELEASE)
#include <twill/queue/virtq.h>

enum {
    CAPACITY = 4,
    CHAINS = 4
};

static struct {
    _Alignas(128) char ring[TWILL_VIRTQ_BYTES(CAPACITY)];
    char table[2 * TWILL_VIRTQ_DESCRIPTOR_BYTES];
    uint32_t questions[CHAINS], answers[CHAINS];
} guest;
static const struct twill_virtq_region ram = {0, sizeof guest, &guest};
static struct twill_virtq_request requests[CAPACITY];
static struct twill_virtq_driver driver;
static struct twill_virtq_device device;
static bool device_sleeps; /* or else the driver does: the checker has one semaphore */

static struct twill_virtq_buffer buffer_at(void *memory, uint32_t bytes)
{
    return (struct twill_virtq_buffer){(uintptr_t)memory - (uintptr_t)&guest, bytes, memory};
}

static void setup(bool packed)
{
    struct twill_virtq_config config = {CAPACITY, packed, model_choose(2), true, 0};
    struct twill_virtq_memory memory = twill_virtq_memory_of(guest.ring, sizeof guest.ring, config);
    __builtin_memset(&guest, 0, sizeof guest);
    MODEL_ASSERT(!twill_virtq_driver_init(&driver, memory, config, requests, CAPACITY));
    MODEL_ASSERT(!twill_virtq_device_adopt(&device, memory, config, &ram, 1));
    twill_virtq_driver_disarm(&driver);
    twill_virtq_device_disarm(&device);
    device_sleeps = model_choose(2);
    model_share(&guest, sizeof guest);
}

static void setup_split(void) { setup(false); }
static void setup_packed(void) { setup(true); }

static bool push(uint32_t number)
{
    struct twill_virtq_buffer pair[] = {buffer_at(&guest.questions[number], 4), buffer_at(&guest.answers[number], 4)};
    TWILL_COPY(&guest.questions[number], &(uint32_t){number + 1}, 4);
    return number == 2
               ? twill_virtq_push_indirect(&driver, pair, 1, 1, number, buffer_at(guest.table, sizeof guest.table))
               : twill_virtq_push(&driver, pair, 1, 1, number);
}

static void drive(void)
{
    for (uint32_t pushed = 0, polled = 0; polled < CHAINS;) {
        while (pushed < CHAINS && push(pushed))
            pushed++;
        if (twill_virtq_driver_publish(&driver) && device_sleeps)
            model_wake();
        struct twill_virtq_completion done;
        while (!twill_virtq_poll(&driver, &done)) {
            MODEL_ASSERT(!twill_virtq_driver_error(&driver));
            if (!device_sleeps && twill_virtq_driver_arm(&driver, 1))
                model_sleep();
            else
                model_yield();
            twill_virtq_driver_disarm(&driver);
        }
        uint32_t answer;
        TWILL_COPY(&answer, &guest.answers[done.work_id], 4);
        MODEL_ASSERT(done.work_id == (polled < 2 ? 1 - polled : polled) && done.bytes == 4 &&
                     answer == done.work_id + 1);
        polled++;
    }
}

static void take(struct twill_virtq_chain *chain)
{
    struct twill_virtq_buffer buffers[2];
    while (!twill_virtq_pop(&device, chain, buffers, 2)) {
        MODEL_ASSERT(!twill_virtq_device_error(&device));
        if (device_sleeps && twill_virtq_device_arm(&device))
            model_sleep();
        else
            model_yield();
        twill_virtq_device_disarm(&device);
    }
    uint32_t word;
    MODEL_ASSERT(twill_virtq_read(chain, 0, &word, 4) == 4 && twill_virtq_write(chain, 0, &word, 4) == 4);
}

static void serve(void)
{
    struct twill_virtq_chain first, chain;
    take(&first);
    for (int number = 1; number < CHAINS; number++) {
        take(&chain);
        twill_virtq_complete(&device, &chain, 4);
        if (number == 1)
            twill_virtq_complete(&device, &first, 4);
        if (twill_virtq_device_publish(&device) && !device_sleeps)
            model_wake();
    }
}

static void both_ends(unsigned index) { index == 0 ? drive() : serve(); }

int main(void)
{
    static const char *const orderings[] = {"TWILL_DMA_LOAD_ACQUIRE",   "TWILL_DMA_STORE_RELEASE",   "TWILL_DMA_FENCE",
                                            "TWILL_DMA_LOAD16_ACQUIRE", "TWILL_DMA_STORE16_RELEASE", NULL};
    static const struct model_scenario scenarios[] = {
        {"split", 2, setup_split, both_ends, NULL, 20000, 1},
        {"packed", 2, setup_packed, both_ends, NULL, 20000, 1},
    };
    return model_check("include/twill/queue/virtq.h", orderings, scenarios, sizeof scenarios / sizeof *scenarios);
}
