#!/usr/bin/env bash
# One set of known answers on every kind of CPU. An argument names one module.
# Tier: full
# Needs: qemu-user qemu-system-arm gcc-arm-none-eabi
# Needs: gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-powerpc-linux-gnu libc6-dev-powerpc-cross
# Needs: gcc-riscv64-linux-gnu libc6-dev-riscv64-cross gcc-mingw-w64-x86-64-win32 wine64
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
# shellcheck source=examples/firmware/board.sh
. "$root/examples/firmware/board.sh"
# shellcheck source=examples/common/modules.sh
. "$root/examples/common/modules.sh"

known=$root/tests/targets/known
checks=("$known"/*.h)
program=(-I"$root/include" "$root/tests/targets/known_main.c")
if (($#)); then
    checks=("$known/$1.h")
    [[ -f $known/$1.h ]] || fail "there is no $known/$1.h"
    program+=(-DKNOWN_ONLY="$1" -DKNOWN_FILE="\"$known/$1.h\"")
fi
hosted=(-std=c11 "${strict[@]}" -static "${program[@]}")

# Wine's server ends with its last program, and the scratch folder must outlast it.
in_wine() {
    export WINEPREFIX=$scratch/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree=;mshtml='
    /usr/lib/wine/wine64 "$1" 2>wine.log | tr -d '\r'
    local status=$?
    /usr/lib/wine/wineserver -w
    return $status
}

run_on() {
    case $1 in
    x86-64) gcc -O2 "${hosted[@]}" -o "$1" && "./$1" && qemu-x86_64 -cpu qemu64 "./$1" >/dev/null ;; # a CPU without AVX
    x86-64-portable) gcc -O1 -DTWILL_SIMD=0 "${hosted[@]}" -o "$1" && "./$1" ;;
    aarch64) aarch64-linux-gnu-gcc -O1 "${hosted[@]}" -o "$1" && qemu-aarch64 "./$1" ;;
    powerpc) powerpc-linux-gnu-gcc -O1 "${hosted[@]}" -o "$1" && qemu-ppc "./$1" ;;
    riscv64) riscv64-linux-gnu-gcc -O1 "${hosted[@]}" -o "$1" && qemu-riscv64 "./$1" ;;
    mingw) x86_64-w64-mingw32-gcc -O1 "${hosted[@]}" -o "$1.exe" && in_wine "$1.exe" ;;
    cortex-m3) run_on_board m3 "$1" "${program[@]}" ;;
    esac >"$1.out" || { grep -v ': ok$' "$1.out" >&2; fail "known answers on $1"; }
    for check in "${checks[@]}"; do
        has "$1.out" "^$(basename "$check" .h): ok$"
    done
    echo "$1: ${#checks[@]} modules agree"
}

for check in "${checks[@]##*/}"; do
    grep -qF "X(${check%.h})" "$known/../known_all.h" || fail "add known/$check to both lists in known_all.h"
done
each run_on x86-64 x86-64-portable mingw aarch64 powerpc riscv64 cortex-m3
(($# == 0)) || exit 0

# Every module needs a check. One that builds on another, as qp_table.h does on qp.h, may share that one's file.
unchecked=()
for header in $(module_headers); do
    name=${header#*/}
    [[ -f $known/$name ]] || grep -qsF "<twill/$header>" "$known/${name%%_*}.h" || unchecked+=("$header")
done
((${#unchecked[@]} == 0)) || fail "no known answers in tests/targets/known/ for: ${unchecked[*]}"
