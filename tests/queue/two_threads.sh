#!/usr/bin/env bash
# The one-to-one queues and broadcast.h between two threads: under ThreadSanitizer, and at -O3 with LTO.
# Tier: full
# Needs: clang libclang-rt-dev
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

program=(-std=c11 -D_GNU_SOURCE -pthread -I"$root/include" "$root/tests/queue/two_threads.c")

gcc -O3 -flto "${strict[@]}" "${program[@]}" -o optimised
expect 0 ./optimised

clang -O1 -fsanitize=thread "${program[@]}" -o checked
expect 0 ./checked
has out 'all delivered'

# The sanitizer has to be able to object.
clang -O1 -fsanitize=thread '-DTWILL_STORE_RELEASE(p,v)=TWILL_STORE_RELAXED(p,v)' \
    '-DTWILL_DMA_STORE16_RELEASE(p,v)=TWILL_STORE16_RELAXED(p,v)' "${program[@]}" -o weakened
for queue in spsc wq stamped split packed; do
    ! { TSAN_OPTIONS+=:symbolize=0 ./weakened $queue; } 2>err || fail "ThreadSanitizer let a relaxed store pass in $queue"
    has err 'data race'
done
