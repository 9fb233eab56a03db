#!/usr/bin/env bash
# libFuzzer on a port with many queue pairs. FUZZ_SECONDS lengthens the run, and FUZZ_SEED varies it.
# Tier: full
# Needs: clang libclang-rt-dev
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

printf 'fun:%s\n' 'twill_crc*' 'twill_load_*' 'twill_store_*' >untraced
clang -std=c11 -O1 -g -DTWILL_SIMD=0 -I"$root/include" -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    -fsanitize-coverage-ignorelist=untraced "$root/tests/fuzz/nic.c" -o nic
./nic -max_total_time="${FUZZ_SECONDS:-10}" -seed="${FUZZ_SEED:-1}" -max_len=256 -len_control=0 -timeout=20 2>nic.log ||
    { grep -vE '^#[0-9]' nic.log >&2; fail "fuzzing the port"; }
grep DONE nic.log
