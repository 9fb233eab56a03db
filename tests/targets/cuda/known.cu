/* The known answers, computed by a kernel. cuda.sh makes the checks of known/ device functions, and lists them. */
#include "harness.h"

static __device__ bool differs(const void *a, const void *b, size_t bytes)
{
    while (bytes--)
        if (static_cast<const char *>(a)[bytes] != static_cast<const char *>(b)[bytes])
            return true;
    return false;
}

#include "known_on_gpu.h"

#define KERNEL(module) \
    __global__ void run_##module(void *scratch, int *failed_line) { *failed_line = known_##module(scratch); }
KNOWN_MODULES(KERNEL)

static bool passes(const char *module, void (*kernel)(void *, int *))
{
    void *scratch;
    int *failed_line;
    CUDA(cudaMalloc(&scratch, KNOWN_SCRATCH_BYTES));
    CUDA(cudaMemset(scratch, 0xa5, KNOWN_SCRATCH_BYTES));
    CUDA(cudaMallocHost(&failed_line, sizeof *failed_line));
    *failed_line = -1;
    kernel<<<1, 1>>>(scratch, failed_line);
    CUDA(cudaGetLastError());
    CUDA(cudaDeviceSynchronize());
    *failed_line ? printf("%s: WRONG at line %d\n", module, *failed_line) : printf("%s: ok\n", module);
    CUDA(cudaFree(scratch));
    return *failed_line == 0;
}

int main()
{
    bool all_pass = true;
    need_gpu();
#define RUN(module) all_pass &= passes(#module, run_##module);
    KNOWN_MODULES(RUN)
    return !all_pass;
}
