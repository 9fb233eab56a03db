/* Runs the ends of a queue at once, on the host or in kernels. An end is a struct whose `run` can be called on either,
 * and returns false once the run has failed. A failure names its line, and so does a wait that never ends. */
#ifndef TESTS_TARGETS_CUDA_HARNESS_H
#define TESTS_TARGETS_CUDA_HARNESS_H

#include <cuda/atomic>
#include <cuda/std/chrono>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define ANYWHERE __host__ __device__

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(2)))
#define CUDA(call) \
    do { \
        cudaError_t error = (call); \
        if (error) \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(error)), exit(2); \
    } while (0)

/* For use in `run`. */
#define EXPECT(condition) \
    do { \
        if (!(condition)) \
            return watch.fail(__LINE__); \
    } while (0)
#define IDLE() EXPECT(watch.may_wait())

ANYWHERE inline cuda::atomic_ref<uint32_t, cuda::thread_scope_system> atomic(uint32_t &word)
{
    return cuda::atomic_ref<uint32_t, cuda::thread_scope_system>(word);
}

ANYWHERE inline int64_t now_seconds()
{
    using namespace cuda::std::chrono;
    return duration_cast<seconds>(system_clock::now().time_since_epoch()).count();
}

struct watchdog {
    uint32_t *failed_line;
    int64_t start_seconds = now_seconds();
    uint32_t waits = 0;

    ANYWHERE bool has_failed() const { return atomic(*failed_line).load(cuda::memory_order_relaxed) != 0; }
    ANYWHERE bool may_wait() { return ++waits % 4096 != 0 || (!has_failed() && now_seconds() - start_seconds < 30); }
    ANYWHERE bool fail(uint32_t line) const
    {
        if (!has_failed())
            atomic(*failed_line).store(line, cuda::memory_order_relaxed);
        return false;
    }
};

/* Stands for a semaphore, with one writer. A sleeper looks at nothing else, so a lost wake-up ends in the watchdog. */
struct bell {
    uint32_t *rings;
    uint32_t seen = 0;

    ANYWHERE void ring() { atomic(*rings).store(++seen, cuda::memory_order_release); }
    ANYWHERE bool has_rung()
    {
        bool rung = atomic(*rings).load(cuda::memory_order_acquire) != seen;
        seen += rung;
        return rung;
    }
};
#define SLEEP(bell) \
    while (!(bell).has_rung()) \
    IDLE()

/* Every byte follows from the number. */
template <size_t bytes> struct numbered {
    uint8_t byte[bytes];

    ANYWHERE static uint8_t at(uint32_t number, size_t i)
    {
        return ((number + 1) * 0x9e3779b1u + i * 0x85ebca6bu) >> 24;
    }
    ANYWHERE void fill(uint32_t number)
    {
        for (size_t i = 0; i < bytes; i++)
            byte[i] = at(number, i);
    }
    ANYWHERE bool is(uint32_t number, size_t from = 0, size_t to = bytes) const
    {
        for (size_t i = from; i < to; i++)
            if (byte[i] != at(number, i))
                return false;
        return true;
    }
};

enum class place {
    first_on_gpu,
    second_on_gpu,
    both_on_gpu
};

/* A block for each end, and one thread in it. */
template <class First, class Second>
__global__ void run_ends(First first, unsigned first_count, Second second, uint32_t *failed_line)
{
    watchdog watch{failed_line};
    if (blockIdx.x < first_count)
        first.run(watch, blockIdx.x);
    else
        second.run(watch, blockIdx.x - first_count);
}

class trial
{
  public:
    trial(const char *name, place where) : name(name), where(where) { CUDA(cudaMallocHost(&failed_line, 4)); }
    ~trial()
    {
        CUDA(cudaFreeHost(failed_line));
        for (void *block : blocks)
            CUDA(where == place::both_on_gpu ? cudaFree(block) : cudaFreeHost(block));
    }

    /* Zeroed memory for both ends: the host's, pinned; or, between kernels, memory that moves to the GPU. */
    template <class Type = void> Type *shared(size_t bytes = 128)
    {
        void *block;
        CUDA(where == place::both_on_gpu ? cudaMallocManaged(&block, bytes) : cudaMallocHost(&block, bytes));
        blocks.push_back(block);
        return static_cast<Type *>(memset(block, 0, bytes));
    }

    /* The counts are for `both_on_gpu`. All blocks must fit on the GPU at once, since they wait for each other. */
    template <class First, class Second>
    void run(First first, Second second, unsigned first_count = 1, unsigned second_count = 1)
    {
        static const char *const places[] = {"GPU to host", "host to GPU", "within the GPU"};
        *failed_line = 0;
        first_count = where == place::second_on_gpu ? 0 : first_count;
        second_count = where == place::first_on_gpu ? 0 : second_count;
        run_ends<<<first_count + second_count, 1>>>(first, first_count, second, failed_line);
        CUDA(cudaGetLastError());
        watchdog watch{failed_line};
        if (first_count == 0)
            first.run(watch, 0);
        if (second_count == 0)
            second.run(watch, 0);
        CUDA(cudaDeviceSynchronize());
        printf("%s, %s: ", name, places[static_cast<int>(where)]);
        *failed_line ? printf("WRONG at line %u\n", *failed_line) : puts("ok");
        fflush(stdout);
        status |= *failed_line != 0;
    }

    static inline int status = 0;

  private:
    const char *name;
    place where;
    uint32_t *failed_line;
    std::vector<void *> blocks;
};

/* Exits with 77 where there is no GPU, or no driver. */
inline void need_gpu()
{
    int count = 0;
    cudaError_t error = cudaGetDeviceCount(&count);
    if (error || count == 0)
        puts(cudaGetErrorString(error)), exit(77);
}

#endif
