#!/usr/bin/env bash
# The kernels for AVX-512, GFNI and VPCLMULQDQ on a CPU that lacks them: their Criterion suites, with the intrinsics of
# avx512.h. Every line of those kernels must run. Arguments are further compiler flags, such as -fsanitize=address.
# Tier: full
# Needs: libsimde-dev libcriterion-dev libfec-dev
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

grep -qw avx2 /proc/cpuinfo || skip "targets/avx512 (it needs a CPU with AVX2)"
flags=(-O1 -march=haswell -Wno-psabi -I"$root/include" -D_GNU_SOURCE "-DTESTS_DIR=\"$root/tests\"" "$@")
# gcov loses count of what is inlined before the counters go in.
flags+=(--coverage -fprofile-filter-files=include/twill/ -fno-early-inlining '-DTWILL_INLINE_=static inline')
cp "$root/tests/targets/avx512.h" .
gcc "${flags[@]}" avx512.h # precompiled

run_suite() {
    local name=${1#*/}
    gcc "${flags[@]}" -include avx512.h "$root/tests/$1_test.c" -lcriterion -lfec -lm -o "$name"
    "./$name" --jobs=1 --color=never >"$name.log" 2>&1 || { cat "$name.log" >&2; fail "$1"; }
    echo "$1: $(tail -n 1 "$name.log")"
}
each run_suite phy/rsfec phy/pcs_tx rdma/crc fabric/reduce phy/64b66b_line phy/pam4

# A kernel reaches from a target macro with 512 or GFNI in its name to the next closing brace. It may be in several
# suites, or in none: gcov then gives no count for any of its lines.
mapfile -t headers < <(grep -l '__target__(.*avx512' "$root"/include/twill/*/*.h)
gcov --stdout ./*.gcda >counts
awk -F : '
    FILENAME == "counts" {
        if ($3 == "Source") file = $4
        else if ($1 !~ /-$/) runs[file ":" $2 + 0] += $1
        next
    }
    /^TWILL_[A-Z0-9_]*(512|GFNI)_ / { start = FILENAME ":" FNR; ran = 0; kernels++ }
    !start { next }
    { line = FILENAME ":" FNR }
    line in runs { if (runs[line]) ran = 1; else { print line ": this line never ran"; missed++ } }
    /^}/ { if (!ran) { print start ": this function never ran"; missed++ }; start = ""; seen[FILENAME] }
    END {
        for (i = 2; i < ARGC; i++) if (!(ARGV[i] in seen)) { print ARGV[i] ": no kernel found"; missed++ }
        print kernels + 0 " functions in " ARGC - 2 " headers"
        exit missed || !kernels
    }
' counts "${headers[@]}" || fail "a kernel is not tested"
