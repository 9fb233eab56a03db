#!/usr/bin/env bash
# libFuzzer on the three management agents. FUZZ_SECONDS lengthens the run, and FUZZ_SEED varies it.
# Tier: full
# Needs: clang libclang-rt-dev
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

mkdir seeds
{ printf '\4' && head -c 30 /dev/zero; } >seeds/whole-updates
printf '\1\0\105\1\5\2\123\5\121\4\105\1\5\1\107\11\5\1\5\0' >seeds/switch-with-a-key-and-a-manager
clang -std=c11 -O1 -g -I"$root/include" -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    "$root/tests/fuzz/management.c" -o fuzzer
./fuzzer -max_total_time="${FUZZ_SECONDS:-8}" -seed="${FUZZ_SEED:-1}" -max_len=300 -timeout=20 seeds 2>log ||
    { grep -vE '^#[0-9]' log >&2 && fail 'fuzzing the agents'; }
grep DONE log
