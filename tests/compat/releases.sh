#!/usr/bin/env bash
# The programs of each release still build, open its stored queues and pass.
# Tier: full
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
compat=$root/tests/compat

run_program() {
    local program=$scratch/${1//\//-}.out
    gcc -std=c11 -Wall -Wextra -Werror -DTWILL_SIMD=0 -I"$root/include" "$compat/$1" -o "$program" || fail "$1 does not build"
    (cd "$compat/${1%/*}" && "$program" >/dev/null) || fail "$1 fails"
}
mapfile -t programs < <(cd "$compat" && printf '%s\n' */*.c)
each run_program "${programs[@]}"
