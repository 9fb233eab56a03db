#!/usr/bin/env bash
# libFuzzer on the queue pair's input. FUZZ_SECONDS lengthens the run, and FUZZ_SEED varies it.
# Tier: full
# Needs: clang libclang-rt-dev
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

# Filling buffers and summing them teach the fuzzer nothing, and take most of its time when they are traced.
printf 'fun:%s\n' prepare_end pattern holds 'twill_mr_lay_out_' 'twill_mr_free_slot_' 'twill_crc*' >untraced
clang -std=c11 -O1 -g -DTWILL_SIMD=0 -I"$root/include" -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    -fsanitize-coverage-ignorelist=untraced "$root/tests/fuzz/qp.c" -o qp
./qp -max_total_time="${FUZZ_SECONDS:-10}" -seed="${FUZZ_SEED:-1}" -max_len=512 -len_control=0 -timeout=20 2>qp.log ||
    { grep -vE '^#[0-9]' qp.log >&2; fail "fuzzing the queue pair"; }
grep DONE qp.log
