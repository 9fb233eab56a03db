/* The many-thread queues between the blocks of one kernel. A GPU reorders freely and its first-level caches are not
 * coherent, so an ordering that x86 would forgive shows here. An argument names a queue. */
#include <twill/queue/broadcast.h>
#include <twill/queue/mpmc.h>
#include <twill/queue/mpmc_seq.h>
#include <twill/queue/records.h>

#include "harness.h"

enum : uint32_t {
    PER_SIDE = 8,
    EACH = 5000,
    CAPACITY = 64
};

struct item {
    uint32_t producer, serial;
    numbered<28> body;

    ANYWHERE item() {}
    ANYWHERE item(uint32_t producer, uint32_t serial) : producer(producer), serial(serial)
    {
        body.fill(producer * EACH + serial);
    }
    ANYWHERE bool is_whole() const { return producer < PER_SIDE && serial < EACH && body.is(producer * EACH + serial); }
};

/* The three rings get one shape. */
#define RING(module) \
    TWILL_DEFINE_##module(module##_items, item) struct module##_ring { \
        twill_##module##_producer producer; \
        twill_##module##_consumer consumer; \
        ANYWHERE bool attach(void *memory, size_t bytes, bool produces) \
        { \
            return !(produces ? module##_items_producer_attach(&producer, memory, bytes) \
                              : module##_items_consumer_attach(&consumer, memory, bytes)); \
        } \
        ANYWHERE bool push(const item &in) { return module##_items_push(&producer, &in); } \
        ANYWHERE bool pop(item &out) { return module##_items_pop(&consumer, &out); } \
    };
#define TWILL_DEFINE_mpmc TWILL_MPMC_DEFINE
#define TWILL_DEFINE_mpmc_seq TWILL_MPMC_SEQ_DEFINE
RING(mpmc)
RING(mpmc_seq)

struct records_ring {
    twill_records_producer producer;
    twill_records_consumer consumer;

    ANYWHERE bool attach(void *memory, size_t bytes, bool produces)
    {
        return !(produces ? twill_records_producer_attach(&producer, memory, bytes)
                          : twill_records_consumer_attach(&consumer, memory, bytes));
    }
    ANYWHERE bool push(const item &in) { return twill_records_push(&producer, &in, sizeof in); }
    ANYWHERE bool pop(item &out)
    {
        size_t bytes;
        return twill_records_pop(&consumer, &out, sizeof out, &bytes) && bytes == sizeof out;
    }
};

template <class Ring> struct producers {
    void *memory;
    size_t bytes;

    ANYWHERE bool run(watchdog &watch, unsigned index)
    {
        Ring ring;
        EXPECT(ring.attach(memory, bytes, true));
        for (uint32_t serial = 0; serial < EACH; serial++)
            while (!ring.push(item(index, serial)))
                IDLE();
        return true;
    }
};

/* Together they take as many items as were sent, and none twice: so each once. */
template <class Ring> struct consumers {
    void *memory;
    size_t bytes;
    uint32_t share, *deliveries;

    ANYWHERE bool run(watchdog &watch, unsigned)
    {
        Ring ring;
        uint32_t least_serial[PER_SIDE] = {0};
        EXPECT(ring.attach(memory, bytes, false));
        for (uint32_t count = 0; count < share; count++) {
            item got;
            while (!ring.pop(got))
                IDLE();
            EXPECT(got.is_whole() && got.serial >= least_serial[got.producer]);
            EXPECT(atomic(deliveries[got.producer * EACH + got.serial]).fetch_add(1, cuda::memory_order_relaxed) == 0);
            least_serial[got.producer] = got.serial + 1;
        }
        return true;
    }
};

template <class Ring, class Config, class Init>
static void try_ring(const char *name, Config config, size_t (*size)(Config), Init init, uint32_t consumer_count)
{
    trial t(name, place::both_on_gpu);
    void *memory = t.shared(size(config));
    REQUIRE(!init(memory, size(config), config));
    t.run(producers<Ring>{memory, size(config)},
          consumers<Ring>{memory, size(config), PER_SIDE * EACH / consumer_count,
                          t.shared<uint32_t>(PER_SIDE * EACH * sizeof(uint32_t))},
          PER_SIDE, consumer_count);
}

/* ---- broadcast.h: a ring of four, so that the writer is always overwriting what somebody reads ---- */

using message = numbered<64>;
TWILL_BROADCAST_DEFINE(messages, message)

struct writer {
    twill_broadcast_writer handle;

    ANYWHERE bool run(watchdog &watch, unsigned)
    {
        for (uint32_t number = 0; number < PER_SIDE * EACH; number++) {
            message sent;
            sent.fill(number);
            EXPECT(messages_push(&handle, &sent));
        }
        return true;
    }
};

struct readers {
    twill_broadcast_reader handle;

    ANYWHERE bool run(watchdog &watch, unsigned)
    {
        for (uint64_t number = 0, lost; number < PER_SIDE * EACH; number++) {
            message received;
            while (!messages_pop(&handle, &received, &lost))
                IDLE();
            number += lost;
            EXPECT(received.is(static_cast<uint32_t>(number)));
        }
        return true;
    }
};

static void try_broadcast(place where)
{
    trial t("broadcast", where);
    const size_t bytes = TWILL_BROADCAST_BYTES(4, sizeof(message));
    void *memory = t.shared(bytes);
    writer first;
    readers second;
    REQUIRE(!twill_broadcast_init(memory, bytes, {4, sizeof(message)}));
    REQUIRE(!messages_writer_attach(&first.handle, memory, bytes));
    REQUIRE(!messages_reader_attach(&second.handle, memory, bytes));
    t.run(first, second, 1, PER_SIDE);
}

int main(int argc, char **argv)
{
    auto wanted = [&](const char *name) { return argc < 2 || strcmp(argv[1], name) == 0; };
    need_gpu();
    if (wanted("mpmc"))
        try_ring<mpmc_ring>("mpmc", twill_mpmc_config{CAPACITY, sizeof(item), PER_SIDE}, twill_mpmc_size,
                            twill_mpmc_init, PER_SIDE);
    if (wanted("mpmc_seq"))
        try_ring<mpmc_seq_ring>("mpmc_seq", twill_mpmc_seq_config{CAPACITY, sizeof(item)}, twill_mpmc_seq_size,
                                twill_mpmc_seq_init, PER_SIDE);
    if (wanted("records"))
        try_ring<records_ring>("records", twill_records_config{4096}, twill_records_size, twill_records_init, 1);
    for (place where : {place::first_on_gpu, place::second_on_gpu, place::both_on_gpu})
        if (wanted("broadcast"))
            try_broadcast(where);
    return trial::status;
}
