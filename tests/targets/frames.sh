#!/usr/bin/env bash
# At -O2 on x86-64, with the vector kernels and every function emitted, no compiler warns and no frame is over 1 KiB.
# Tier: full
# Needs: clang binutils
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

[[ $(uname -m) == x86_64 ]] || skip "frames of the vector kernels (this is not x86-64)"
all_headers | sed 's,.*,#include <twill/&>,' >all.c

check_with() {
    local language=(-std=c11)
    [[ $1 != *++ ]] || language=(-std=c++17 -x c++)
    "$1" "${language[@]}" "${strict[@]}" -O2 -I"$root/include" -DTWILL_API= -DTWILL_PRIVATE= -fstack-usage -c all.c -o "$1.o" ||
        fail "$1"
    has <(objdump -d "$1.o") '%zmm'
    # The lines are: function, bytes, and "static", "dynamic,bounded" or "dynamic".
    awk -F '\t' -v compiler="$1" '$2 > 1024 || $3 == "dynamic" { print compiler ": " $0 }' "$1.su" >"$1.large"
    lacks "$1.large" .
    has "$1.su" 'twill_'
}
each check_with gcc g++ clang
