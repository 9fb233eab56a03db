/* Each one-to-one queue between a kernel and a host thread, both ways, and between two blocks of a kernel. The rings
 * are small, so that a stale cache line would be met again, and start just below their wraps. An argument names a
 * queue. */
#include <twill/queue/stamped.h>

#include "../../queue/below_wrap.h"
#include "harness.h"

enum : uint32_t {
    TOTAL = 50000,
    CAPACITY = 61,
    BURST = 9
};

/* ---- spsc.h: single, burst and in-place calls, and both ends sleep whenever they can ---- */

template <size_t bytes> struct ring_producer {
    void *memory;
    bell own, peer;

    ANYWHERE bool run(watchdog &watch, unsigned)
    {
        twill_spsc_producer producer;
        EXPECT(!twill_spsc_producer_attach(&producer, memory, TWILL_SPSC_BYTES(CAPACITY, bytes), bytes));
        for (uint32_t sent = 0, turn = 0, moved; sent < TOTAL; sent += moved, turn++) {
            numbered<bytes> burst[BURST], *to = burst;
            moved = TOTAL - sent < BURST || turn % 3 == 0 ? 1 : 1 + sent % BURST;
            if (turn % 3 == 2)
                to = static_cast<numbered<bytes> *>(twill_spsc_reserve(&producer, moved, &moved));
            for (uint32_t i = 0; i < moved; i++)
                to[i].fill(sent + i);
            if (turn % 3 == 2)
                twill_spsc_commit(&producer, moved);
            else
                moved = turn % 3 ? twill_spsc_push_burst(&producer, burst, moved) : twill_spsc_push(&producer, burst);
            if (twill_spsc_should_wake_consumer(&producer, nullptr))
                peer.ring();
            if (!moved && twill_spsc_producer_arm(&producer, 1, nullptr))
                SLEEP(own);
            EXPECT(!twill_spsc_producer_error(&producer));
        }
        return true;
    }
};

template <size_t bytes> struct ring_consumer {
    void *memory;
    bell own, peer;

    ANYWHERE bool run(watchdog &watch, unsigned)
    {
        twill_spsc_consumer consumer;
        EXPECT(!twill_spsc_consumer_attach(&consumer, memory, TWILL_SPSC_BYTES(CAPACITY, bytes), bytes));
        for (uint32_t received = 0, turn = 0, moved; received < TOTAL; received += moved, turn++) {
            numbered<bytes> burst[BURST];
            const numbered<bytes> *from = burst;
            if (turn % 3 == 2)
                from = static_cast<const numbered<bytes> *>(twill_spsc_peek(&consumer, BURST, &moved));
            else
                moved = turn % 3 ? twill_spsc_pop_burst(&consumer, burst, BURST) : twill_spsc_pop(&consumer, burst);
            for (uint32_t i = 0; i < moved; i++)
                EXPECT(from[i].is(received + i));
            if (turn % 3 == 2)
                twill_spsc_release(&consumer, moved);
            if (twill_spsc_should_wake_producer(&consumer, nullptr))
                peer.ring();
            if (!moved && twill_spsc_consumer_arm(&consumer, 1, nullptr))
                SLEEP(own);
            EXPECT(!twill_spsc_consumer_error(&consumer));
        }
        return true;
    }
};

template <size_t bytes> static void try_spsc(const char *name, place where)
{
    trial t(name, where);
    void *memory = t.shared(TWILL_SPSC_BYTES(CAPACITY, bytes));
    REQUIRE(!twill_spsc_init(memory, TWILL_SPSC_BYTES(CAPACITY, bytes), {CAPACITY, bytes}));
    spsc_start_at(memory, 0u - 1000);
    bell for_producer{t.shared<uint32_t>()}, for_consumer{t.shared<uint32_t>()};
    t.run(ring_producer<bytes>{memory, for_producer, for_consumer},
          ring_consumer<bytes>{memory, for_consumer, for_producer});
}

/* ---- stamped.h, with typed calls ---- */

using message = numbered<64>;
TWILL_STAMPED_DEFINE(messages, message)

struct stamper {
    twill_stamped_producer producer;

    ANYWHERE bool run(watchdog &watch, unsigned)
    {
        message sent;
        for (uint32_t number = 0; number < TOTAL; number++)
            for (sent.fill(number); !messages_push(&producer, &sent);)
                IDLE();
        return true;
    }
};

struct stamp_reader {
    twill_stamped_consumer consumer;

    ANYWHERE bool run(watchdog &watch, unsigned)
    {
        message received;
        for (uint32_t number = 0; number < TOTAL; number++) {
            while (!messages_pop(&consumer, &received))
                IDLE();
            EXPECT(received.is(number));
        }
        return true;
    }
};

static void try_stamped(const char *name, place where)
{
    trial t(name, where);
    const size_t bytes = TWILL_STAMPED_BYTES(64, sizeof(message));
    void *memory = t.shared(bytes);
    stamper first;
    stamp_reader second;
    REQUIRE(!twill_stamped_init(memory, bytes, {64, sizeof(message)}));
    REQUIRE(!messages_producer_attach(&first.producer, memory, bytes));
    REQUIRE(!messages_consumer_attach(&second.consumer, memory, bytes));
    t.run(first, second);
}

/* ---- wq.h and cq.h: a driver posts work to a device, and both sleep whenever they can ---- */

enum : uint32_t {
    SLOTS = 64,
    LARGEST_ENTRY = 192,
    CONTROL_BYTES = 16 /* at an entry's start, where the queue writes its length and signal */
};

/* The queue owns one of a completion's words, which is never among the first two. */
union completion {
    numbered<64> bytes;
    struct {
        uint32_t number, index;
    } of;
};

struct shape {
    twill_wq_config work;
    twill_cq_config completions;

    ANYWHERE uint32_t bytes_of(uint32_t number) const
    {
        return work.length_unit_bytes ? CONTROL_BYTES * (2 + number % 11) : work.element_bytes;
    }
};

struct driver {
    shape format;
    bell own, peer;
    twill_wq_producer work;
    twill_cq_consumer completions;

    ANYWHERE bool post(uint32_t number)
    {
        numbered<LARGEST_ENTRY> entry;
        entry.fill(number);
        memset(entry.byte, 0, CONTROL_BYTES);
        bool asks = number % 7 == 0 || number == TOTAL - 1;
        return twill_wq_push(&work, &entry, format.bytes_of(number), number,
                             asks ? TWILL_WQ_SIGNALLED : TWILL_WQ_UNSIGNALLED);
    }

    ANYWHERE bool run(watchdog &watch, unsigned)
    {
        uint64_t retired = 0;
        for (uint32_t posted = 0; retired != TOTAL - 1;) {
            while (posted < TOTAL && post(posted))
                posted++;
            if (twill_wq_publish(&work))
                peer.ring();
            completion done;
            if (twill_cq_pop(&completions, &done)) {
                EXPECT(done.bytes.is(done.of.number, sizeof done.of, format.completions.owner_offset));
                EXPECT(twill_wq_retire(&work, done.of.index, &retired) && retired == done.of.number);
            } else if (twill_cq_arm(&completions, TWILL_CQ_ARM_ANY)) {
                SLEEP(own);
                twill_cq_on_event(&completions);
            }
            EXPECT(!twill_wq_producer_error(&work) && !twill_cq_consumer_error(&completions));
        }
        return true;
    }
};

struct device {
    shape format;
    bell own, peer;
    twill_wq_consumer work;
    twill_cq_producer completions;

    ANYWHERE bool run(watchdog &watch, unsigned)
    {
        for (uint32_t number = 0; number < TOTAL; number++) {
            numbered<LARGEST_ENTRY> entry;
            twill_wq_work about;
            while (!twill_wq_pop(&work, &entry, sizeof entry, &about)) {
                EXPECT(!twill_wq_consumer_error(&work));
                if (twill_wq_arm(&work))
                    SLEEP(own);
            }
            EXPECT(about.bytes == format.bytes_of(number) && entry.is(number, CONTROL_BYTES, about.bytes));
            if (!about.signalled)
                continue;
            completion done;
            done.bytes.fill(number);
            done.of = {number, about.index};
            memset(done.bytes.byte + format.completions.owner_offset, 0, 4);
            while (twill_cq_room(&completions) == 0)
                IDLE();
            EXPECT(twill_cq_push(&completions, &done));
            if (twill_cq_should_notify(&completions))
                peer.ring();
        }
        return true;
    }
};

static void try_queue_pair(const char *name, place where, shape format)
{
    trial t(name, where);
    size_t wq_bytes = twill_wq_size(format.work), cq_bytes = twill_cq_size(format.completions);
    void *wq = t.shared(wq_bytes), *cq = t.shared(cq_bytes);
    auto *requests = t.shared<twill_wq_request>(SLOTS * sizeof(twill_wq_request));
    bell for_driver{t.shared<uint32_t>()}, for_device{t.shared<uint32_t>()};
    driver first{format, for_driver, for_device, {}, {}};
    device second{format, for_device, for_driver, {}, {}};
    REQUIRE(!twill_wq_init(wq, wq_bytes, format.work) && !twill_cq_init(cq, cq_bytes, format.completions));
    REQUIRE(!twill_wq_producer_attach(&first.work, wq, wq_bytes, format.work, requests, SLOTS));
    REQUIRE(!twill_wq_consumer_attach(&second.work, wq, wq_bytes, format.work));
    REQUIRE(!twill_cq_producer_attach(&second.completions, cq, cq_bytes, format.completions));
    REQUIRE(!twill_cq_consumer_attach(&first.completions, cq, cq_bytes, format.completions));
    wq_start_at(&first.work, &second.work, 0u - 1024);
    cq_start_at(&second.completions, &first.completions, 0u - 1024);
    t.run(first, second);
}

static void try_mlx5(const char *name, place where)
{
    try_queue_pair(name, where, {twill_wq_config_mlx5_send(SLOTS, LARGEST_ENTRY), twill_cq_config_mlx5(16, 64)});
}

static void try_nvme(const char *name, place where)
{
    try_queue_pair(name, where, {twill_wq_config_nvme(SLOTS), twill_cq_config_nvme(16)});
}

static void try_native(const char *name, place where)
{
    twill_wq_config work = twill_wq_config_mlx5_send(SLOTS, LARGEST_ENTRY);
    work.protocol = TWILL_WQ_PROTOCOL_NATIVE;
    work.capacity = CAPACITY;
    try_queue_pair(name, where, {work, twill_cq_config_verbs(13)});
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(const char *name, place where);
    } queues[] = {{"spsc/13", try_spsc<13>}, {"spsc/20", try_spsc<20>}, {"spsc/64", try_spsc<64>},
                  {"stamped", try_stamped},  {"mlx5", try_mlx5},        {"nvme", try_nvme},
                  {"native", try_native}};
    need_gpu();
    for (auto queue : queues)
        for (place where : {place::first_on_gpu, place::second_on_gpu, place::both_on_gpu})
            if (argc < 2 || strcmp(argv[1], queue.name) == 0)
                queue.run(queue.name, where);
    return trial::status;
}
