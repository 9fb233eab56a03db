#!/usr/bin/env bash
# The queues and packet.h as CUDA device code: compiled with warnings as errors, and run where there is a GPU.
# Tier: full
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

PATH+=:/usr/local/cuda/bin
command -v nvcc >/dev/null || skip "CUDA device code (there is no nvcc)"
nvcc=(nvcc -std=c++17 -arch=sm_80 -Werror all-warnings -Xcompiler '-Wall,-Wextra,-Werror' -I"$root/include" -I.)
sources=$root/tests/targets/cuda

# The known answers are plain C, so here they become device functions. A kernel has no memcmp.
modules=(broadcast cq crc creditpool moderation mpmc mpmc_seq packet records spsc stamped virtq wq)
for module in "${modules[@]}"; do
    printf '#include "%s"\n' "$root"/include/twill/*/"$module.h"
done >headers.cu
{
    cat headers.cu
    for file in known.h "${modules[@]/#/known/}"; do
        sed -E '/^#include/d; s/^static /static __device__ /; s/__builtin_memcmp/differs/g' "$root/tests/targets/${file%.h}.h"
    done
    echo "#define KNOWN_MODULES(X) $(printf 'X(%s) ' "${modules[@]}")"
} >known_on_gpu.h

compile() {
    case $1 in
    every-function) "${nvcc[@]}" -DTWILL_API='__host__ __device__' -G -rdc=true --ptx headers.cu ;;
    *-relaxed)
        "${nvcc[@]}" '-DTWILL_LOAD_ACQUIRE(p)=TWILL_LOAD_RELAXED(p)' "$sources/${1%-*}.cu" -o "$1" ;;
    *) "${nvcc[@]}" "$sources/$1.cu" -o "$1" ;;
    esac
}
each compile every-function pairs crowds known

# nvcc can end a function at an operation that it does not know, so look for the ordering in what it made.
has headers.ptx 'ld\.acquire\.sys'
has headers.ptx 'st\.release\.sys'
for function in spsc_consumer_arm cq_should_notify wq_init packet_build packet_parse; do
    has headers.ptx "^\.visible \.func .*twill_$function"
done
lacks headers.ptx '^\.extern \.func'

status=0
./known || status=$?
((status != 77)) || { echo "SKIP: running the CUDA device code (there is no GPU)" && exit; }
((status == 0)) || fail "the known answers on the GPU"
timeout 600 ./pairs || fail "the one-to-one queues on the GPU"
timeout 600 ./crowds || fail "the many-thread queues on the GPU"

# The test can tell: without its acquires a kernel reads stale lines from its cache.
each compile pairs-relaxed crowds-relaxed
expect 1 timeout 600 ./pairs-relaxed
cat out
expect 1 timeout 600 ./crowds-relaxed
cat out
