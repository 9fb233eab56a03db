#!/usr/bin/env bash
# libFuzzer on the connection manager. FUZZ_SECONDS lengthens the run, and FUZZ_SEED varies it.
# Tier: full
# Needs: clang libclang-rt-dev
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

# Moving bits about teaches the fuzzer nothing, and takes most of its time when it is traced.
printf 'fun:%s\n' 'twill_mad_*' 'twill_cm_*field*' twill_cm_member_ twill_cm_check_message_ 'twill_crc*' >untraced
clang -std=c11 -O1 -g -DTWILL_SIMD=0 -I"$root/include" -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    -fsanitize-coverage-ignorelist=untraced "$root/tests/fuzz/cm.c" -o cm
./cm -max_total_time="${FUZZ_SECONDS:-8}" -seed="${FUZZ_SEED:-1}" -max_len=160 -len_control=0 -timeout=20 2>cm.log ||
    { grep -vE '^#[0-9]' cm.log >&2; fail "fuzzing the connection manager"; }
grep DONE cm.log
