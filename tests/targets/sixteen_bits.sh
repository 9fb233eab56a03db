#!/usr/bin/env bash
# With a 16-bit int, a module gives its known answers on an emulated AVR, or refuses to compile. Arguments name modules.
# Tier: full
# Needs: gcc-avr avr-libc libsimavr-dev libelf-dev clang-tools
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
# shellcheck source=examples/common/modules.sh
. "$root/examples/common/modules.sh"

here=$root/tests/targets
gcc -O1 "$here/avr/emulator.c" -lsimavr -lelf -o emulator
# Not optimised, since Debian's avr-gcc 5.4 then crashes on some 64-bit arithmetic.
avr=(avr-gcc -mmcu=atmega2560 -std=c11 -ffreestanding -Wall -Wextra -Wno-type-limits -Wno-unknown-pragmas -Werror
    -ffunction-sections -fdata-sections -I"$root/include" -include "$here/avr/one_thread.h")

check_module() {
    local header module=$1
    header=$(echo "$root"/include/twill/*/"$module.h")
    if ! "${avr[@]}" -fsyntax-only -x c "$header" 2>"$module.err"; then
        grep -m 1 'error' "$module.err" | grep -q '#error "twill: .* needs an int of 32 bits' ||
            { head -n 20 "$module.err" >&2 && fail "$module.h neither compiles nor says why"; }
        echo "$module: refuses"
        return
    fi
    clang-query -f "$here/avr/widened.query" "$header" -- -x c --target=avr -mmcu=atmega2560 -ffreestanding -w \
        -include "$here/avr/one_thread.h" >"$module.widened"
    has "$module.widened" '^[0-9]+ match'
    lacks "$module.widened" 'binds here|error'
    [[ -f $here/known/$module.h ]] || return 0
    "${avr[@]}" -DKNOWN_ONLY="$module" -DKNOWN_FILE="\"$here/known/$module.h\"" -DKNOWN_SCRATCH_BYTES=32640 \
        "$here/known_main.c" "$here/avr/board.c" -o "$module" \
        -Wl,--gc-sections,--defsym=__DATA_REGION_LENGTH__=0xf000,--defsym=__stack=0xfffe || fail "the check of $module does not build"
    timeout 120 ./emulator "$module" >"$module.out" || { tail -n 3 "$module.out" >&2 && fail "known answers of $module"; }
    grep -x "$module: ok" "$module.out" || fail "$module printed no result"
}

modules=("$@")
(($#)) || mapfile -t modules < <(module_headers | sed 's,.*/,,; s,\.h$,,')
each check_module "${modules[@]}"
