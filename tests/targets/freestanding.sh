#!/usr/bin/env bash
# Every function of every header builds for a Cortex-M0 and for 32-bit x86 with no C library, no floating point, no
# recursion and no frame over 1 KiB. On the M0, a header that needs compare-and-swap says so until it has one.
# Tier: full
# Needs: gcc-arm-none-eabi binutils
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

# An unused inline function emits nothing, so TWILL_API is emptied to get every function into the object.
flags=(-std=c11 "${strict[@]}" -ffreestanding -nostdinc -I"$root/include" -DTWILL_API= -DTWILL_PRIVATE=
    -Wframe-larger-than=1024 -Wvla)
m0=(arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb -Os -isystem "$(arm-none-eabi-gcc -print-file-name=include)")
# With no x87 and no SSE, floating point becomes a library call, as it does on the M0.
i386=(gcc -m32 -O2 -mgeneral-regs-only -fno-pic -fno-stack-protector -isystem "$(gcc -print-file-name=include)")
cas=(-include "$root/examples/firmware/cas.h")

# Only integer helpers are named here: a call for floating point or for an atomic operation is a failure.
allowed='mem(cpy|move|set|cmp)|__aeabi_(u?idiv(mod)?|u?ldivmod|lmul|llsl|llsr|lasr)|__gnu_thumb1_case_[a-z]+'
allowed+='|__(u?div|u?mod|u?divmod|clz|ctz|popcount|parity|bswap)[sd]i[234]'

check_alone_on_m0() {
    local header=$1 alone=("${m0[@]}" "${flags[@]}" -fsyntax-only -x c "$root/include/twill/$1") said
    if grep -q 'TWILL_CAS(' "$root/include/twill/$header"; then
        ! said=$("${alone[@]}" 2>&1) || fail "$header builds on a Cortex-M0 with no compare-and-swap"
        has <(grep -m 1 error <<<"$said") '#error .*compare-and-swap'
        alone+=("${cas[@]}")
    fi
    "${alone[@]}" || fail "$header on a Cortex-M0"
}
mapfile -t headers < <(all_headers)
each check_alone_on_m0 "${headers[@]}"

printf '#include <twill/%s>\n' "${headers[@]}" >all.c
check_object() {
    local nm=nm
    case $1 in
    m0) nm=arm-none-eabi-nm && "${m0[@]}" "${flags[@]}" "${cas[@]}" -fcallgraph-info -c all.c -o "$1.o" ;;
    i386) "${i386[@]}" "${flags[@]}" -c all.c -o "$1.o" ;;
    esac || fail "the build for $1"
    $nm "$1.o" >"$1.symbols"
    has "$1.symbols" ' T twill_spsc_push$'
    grep -vE " U ($allowed)\$" "$1.symbols" >"$1.others"
    lacks "$1.others" ' U '
    lacks "$1.symbols" ' [bBdDC] '
    echo "$1: $(grep -c ' T ' "$1.symbols") functions"
}
each check_object m0 i386

sed -nE 's/^edge: . sourcename: "([^"]+)" targetname: "([^"]+)".*/\1 \2/p' m0.ci >calls
has calls '^twill_.* twill_'
lacks calls '^([^ ]+) \1$'
tsort calls >/dev/null || fail "these functions call each other in a circle"
