// Queues between a host thread and one thread of a kernel that keeps running, in the host's pinned memory.
#include <twill/queue/cq.h>
#include <twill/queue/spsc.h>
#include <twill/queue/stamped.h>
#include <twill/queue/wq.h>

#include <cuda/atomic>

#include <string>

#include "bench.h"

#define ANYWHERE __host__ __device__

namespace
{
constexpr uint32_t capacity = 1024, burst = 32;

template <size_t bytes> struct alignas(bytes < 16 ? bytes : 16) element {
    uint64_t words[bytes / 8];

    ANYWHERE void fill(uint64_t number)
    {
        for (uint64_t &word : words)
            word = number;
    }
    ANYWHERE uint64_t sum() const
    {
        uint64_t total = 0;
        for (uint64_t word : words)
            total += word;
        return total;
    }
};

// Each contender is a queue in one direction: both of its ends, of which the host uses one and the kernel the other.
#define TWILL_RING(module, MODULE, bytes) \
    TWILL_##MODULE##_DEFINE(module##bytes, element<bytes>) struct module##_ring##bytes { \
        using type = element<bytes>; \
        static constexpr size_t memory_bytes = TWILL_##MODULE##_BYTES(capacity, bytes); \
        twill_##module##_producer producer; \
        twill_##module##_consumer consumer; \
        bool init(void *memory) \
        { \
            return !twill_##module##_init(memory, memory_bytes, {capacity, bytes}) && \
                   !module##bytes##_producer_attach(&producer, memory, memory_bytes) && \
                   !module##bytes##_consumer_attach(&consumer, memory, memory_bytes); \
        } \
        ANYWHERE uint32_t push(const type *in, uint32_t count) { return PUSH(module##bytes); } \
        ANYWHERE uint32_t pop(type *out, uint32_t count) { return POP(module##bytes); } \
    };
#define PUSH(name) name##_push_burst(&producer, in, count)
#define POP(name) name##_pop_burst(&consumer, out, count)
TWILL_RING(spsc, SPSC, 8)
TWILL_RING(spsc, SPSC, 64)
#undef PUSH
#undef POP
#define PUSH(name) (count && name##_push(&producer, in))
#define POP(name) (count && name##_pop(&consumer, out))
TWILL_RING(stamped, STAMPED, 8)
TWILL_RING(stamped, STAMPED, 64)

// The textbook ring with cached indices, on libcu++'s atomics, with typed slots and nothing checked.
template <size_t bytes> struct textbook {
    using type = element<bytes>;
    using index = cuda::atomic<uint32_t, cuda::thread_scope_system>;
    struct shared {
        alignas(128) index tail;
        alignas(128) index head;
        alignas(128) type slots[capacity];
    } * ring;
    static constexpr size_t memory_bytes = sizeof(shared);
    uint32_t tail = 0, cached_head = 0, head = 0, cached_tail = 0;

    bool init(void *memory) { return (ring = new (memory) shared{}) != nullptr; }
    ANYWHERE uint32_t push(const type *in, uint32_t count)
    {
        if (capacity - (tail - cached_head) < count)
            cached_head = ring->head.load(cuda::memory_order_acquire);
        count = min(count, capacity - (tail - cached_head));
        for (uint32_t i = 0; i < count; i++)
            ring->slots[tail++ % capacity] = in[i];
        if (count)
            ring->tail.store(tail, cuda::memory_order_release);
        return count;
    }
    ANYWHERE uint32_t pop(type *out, uint32_t count)
    {
        if (cached_tail - head < count)
            cached_tail = ring->tail.load(cuda::memory_order_acquire);
        count = min(count, cached_tail - head);
        for (uint32_t i = 0; i < count; i++)
            out[i] = ring->slots[head++ % capacity];
        if (count)
            ring->head.store(head, cuda::memory_order_release);
        return count;
    }
};

struct pinned {
    void *memory = nullptr;
    pinned(bench *b, size_t bytes) { bench_check(b, !cudaMallocHost(&memory, bytes), "no pinned memory"); }
    ~pinned() { cudaFreeHost(memory); }
};

template <class Ring> Ring ring_in(bench *b, const pinned &block)
{
    Ring ring;
    bench_check(b, ring.init(block.memory), "no ring");
    return ring;
}

void finish(bench *b, bool right)
{
    bench_check(b, !cudaGetLastError() && !cudaDeviceSynchronize(), "the kernel failed");
    bench_check(b, right, "what came out is not what went in");
}

// ---- Round trips. The first, which waits for the launch, is not timed. ----

template <class Ring> __global__ void echo(Ring in, Ring out, uint64_t count)
{
    for (typename Ring::type item; count > 0; count--) {
        while (!in.pop(&item, 1)) {
        }
        while (!out.push(&item, 1)) {
        }
    }
}

template <class Ring> void roundtrip(bench *b)
{
    pinned there_memory(b, Ring::memory_bytes), back_memory(b, Ring::memory_bytes);
    Ring there = ring_in<Ring>(b, there_memory), back = ring_in<Ring>(b, back_memory);
    echo<<<1, 1>>>(there, back, bench_iterations(b) + 1);
    bench_check(b, !cudaGetLastError(), "no launch");
    uint64_t number = 0;
    auto trip = [&] {
        typename Ring::type sent, received;
        sent.fill(++number);
        while (!there.push(&sent, 1)) {
        }
        while (!back.pop(&received, 1)) {
        }
        return received.sum() == sent.sum();
    };
    bool right = trip();
    BENCH_LOOP (b)
        right &= trip();
    finish(b, right);
}

template <size_t bytes> __global__ void echo_once(element<bytes> item, element<bytes> *out) { *out = item; }

// What a program does without a queue.
template <size_t bytes> void launch_and_wait(bench *b)
{
    pinned block(b, bytes);
    auto *received = static_cast<element<bytes> *>(block.memory);
    bool right = true;
    uint64_t number = 0;
    BENCH_LOOP (b) {
        element<bytes> sent;
        sent.fill(++number);
        echo_once<<<1, 1>>>(sent, received);
        right &= !cudaStreamSynchronize(nullptr) && received->sum() == sent.sum();
    }
    finish(b, right);
}

TWILL_CQ_DEFINE(completions, twill_cq_entry)

__global__ void serve(twill_wq_consumer work, twill_cq_producer done, uint64_t count)
{
    for (; count > 0; count--) {
        element<64> command;
        twill_wq_work about;
        while (!twill_wq_pop(&work, &command, sizeof command, &about)) {
        }
        twill_cq_entry entry{};
        entry.work_id = command.sum();
        entry.immediate = about.index;
        while (!completions_push(&done, &entry)) {
        }
    }
}

void command_and_completion(bench *b)
{
    twill_wq_config wq_config = twill_wq_config_nvme(capacity);
    twill_cq_config cq_config = twill_cq_config_verbs(capacity);
    size_t wq_bytes = twill_wq_size(wq_config), cq_bytes = twill_cq_size(cq_config);
    pinned wq(b, wq_bytes), cq(b, cq_bytes);
    twill_wq_producer post;
    twill_wq_consumer fetch;
    twill_cq_producer complete;
    twill_cq_consumer poll;
    bench_check(b,
                !twill_wq_init(wq.memory, wq_bytes, wq_config) && !twill_cq_init(cq.memory, cq_bytes, cq_config) &&
                    !twill_wq_producer_attach(&post, wq.memory, wq_bytes, wq_config, nullptr, 0) &&
                    !twill_wq_consumer_attach(&fetch, wq.memory, wq_bytes, wq_config) &&
                    !twill_cq_producer_attach(&complete, cq.memory, cq_bytes, cq_config) &&
                    !twill_cq_consumer_attach(&poll, cq.memory, cq_bytes, cq_config),
                "no queues");
    serve<<<1, 1>>>(fetch, complete, bench_iterations(b) + 1);
    bench_check(b, !cudaGetLastError(), "no launch");
    uint64_t number = 0;
    auto trip = [&] {
        element<64> command;
        twill_cq_entry entry;
        command.fill(++number);
        bench_check(b, twill_wq_push(&post, &command, sizeof command, 0, TWILL_WQ_SIGNALLED), "no room");
        twill_wq_publish(&post);
        while (!completions_pop(&poll, &entry)) {
        }
        return entry.work_id == command.sum() && twill_wq_retire(&post, entry.immediate, nullptr);
    };
    bool right = trip();
    BENCH_LOOP (b)
        right &= trip();
    finish(b, right);
}

// ---- Streams, in bursts. The clock takes in the launch, and stops when both ends are done. ----

template <class Ring> ANYWHERE void produce(Ring ring, uint64_t count)
{
    typename Ring::type items[burst];
    for (uint64_t sent = 0; sent < count; sent += burst) {
        for (uint32_t i = 0; i < burst; i++)
            items[i].fill(sent + i);
        for (uint32_t done = 0; done < burst;)
            done += ring.push(items + done, burst - done);
    }
}

template <class Ring> ANYWHERE void consume(Ring ring, uint64_t count, uint64_t *total)
{
    typename Ring::type items[burst];
    uint64_t sum = 0;
    for (uint32_t moved; count > 0; count -= moved) {
        moved = ring.pop(items, burst);
        for (uint32_t i = 0; i < moved; i++)
            sum += items[i].sum();
    }
    *total = sum;
}

template <class Ring> __global__ void move(Ring ring, uint64_t count, uint64_t *total)
{
    total ? consume(ring, count, total) : produce(ring, count);
}

template <class Ring> void stream(bench *b)
{
    pinned memory(b, Ring::memory_bytes), result(b, sizeof(uint64_t));
    Ring ring = ring_in<Ring>(b, memory);
    auto *total = static_cast<uint64_t *>(result.memory);
    const bool to_gpu = bench_entry_of(b)->argument;
    const uint64_t count = bench_start(b) * capacity;
    move<<<1, 1>>>(ring, count, to_gpu ? total : nullptr);
    bench_check(b, !cudaGetLastError(), "no launch");
    to_gpu ? produce(ring, count) : consume(ring, count, total);
    finish(b, true);
    bench_stop(b);
    finish(b, *total == count * (count - 1) / 2 * (sizeof(typename Ring::type) / 8));
}

void add(const std::string &name, const char *peer, void (*run)(bench *), double work = 1, size_t argument = 0,
         bool aside = false)
{
    bench_add({name.c_str(), peer, run, BENCH_NS, work, argument, nullptr, aside, 0, 0});
}

template <class Spsc, class Stamped> void add_cases()
{
    constexpr size_t bytes = sizeof(typename Spsc::type);
    const std::string spsc = "gpu/spsc/" + std::to_string(bytes), stamped = "gpu/stamped/" + std::to_string(bytes);
    const char *peer = "cached-index ring";
    add(spsc + "/roundtrip", nullptr, roundtrip<Spsc>);
    add(spsc + "/roundtrip", peer, roundtrip<textbook<bytes>>);
    add(spsc + "/roundtrip", "launch and wait", launch_and_wait<bytes>, 1, 0, true);
    for (bool to_gpu : {true, false}) {
        add(spsc + (to_gpu ? "/to-gpu" : "/to-host"), nullptr, stream<Spsc>, capacity, to_gpu);
        add(spsc + (to_gpu ? "/to-gpu" : "/to-host"), peer, stream<textbook<bytes>>, capacity, to_gpu);
    }
    add(stamped + "/roundtrip", nullptr, roundtrip<Stamped>);
    add(stamped + "/roundtrip", peer, roundtrip<textbook<bytes>>);
}
} // namespace

static const bool registered = [] {
    int gpus = 0;
    if (cudaGetDeviceCount(&gpus) || gpus == 0)
        return fputs("bench/gpu: left out, since there is no GPU\n", stderr) < 0;
    add_cases<spsc_ring8, stamped_ring8>();
    add_cases<spsc_ring64, stamped_ring64>();
    add("gpu/wq-cq/64/roundtrip", nullptr, command_and_completion);
    add("gpu/wq-cq/64/roundtrip", "cached-index ring", roundtrip<textbook<64>>);
    return true;
}();
