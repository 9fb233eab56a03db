#!/usr/bin/env bash
# Emulators cannot show a missing device barrier, so this reads the instructions and their order.
# Tier: full
# Needs: clang
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

# emits TARGET STATEMENT PATTERN: the pattern matches the instructions, joined by semicolons.
emits() {
    printf '#include <twill/queue/virtq.h>\nuint32_t f(uint32_t *p) { uint32_t v = 0; %s; return v; }\n' "$2" |
        clang --target="$1" -std=c11 -O2 -ffreestanding "${strict[@]}" -Wno-unused-parameter -I"$root/include" -x c - -S -o - |
        grep -E '^\s+[a-z]' | tr -s '\t ' ' ' | tr '\n' ';' >code
    has code "$3"
}
load='v = TWILL_DMA_LOAD_ACQUIRE(p)' store='TWILL_DMA_STORE_RELEASE(p, 1u)' fence='TWILL_DMA_FENCE()'

emits aarch64-none-elf "$load" 'ldar .*dmb oshld;'
emits aarch64-none-elf "$store" 'dmb osh;.*stlr '
emits aarch64-none-elf "$fence" 'dmb osh;'
emits armv7a-none-eabi "$load" 'ldr .*dmb osh;'
emits armv7a-none-eabi "$store" 'dmb osh;.*str '
emits armv7a-none-eabi "$fence" 'dmb osh;'
emits thumbv6m-none-eabi "$load" 'ldr .*dmb sy;'
emits thumbv6m-none-eabi "$store" 'dmb sy;.*str '
emits riscv64-none-elf "$load" 'lw .*fence ir, iorw;'
emits riscv64-none-elf "$store" 'fence iorw, ow;.*sw '
emits riscv64-none-elf "$fence" 'fence( iorw, iorw)?;'
emits powerpc64le-none-elf "$store" '(^|;) sync;.*stw '
emits powerpc-none-elf "$store" '(^|;) sync;.*stw '
emits x86_64-none-elf "$fence" 'mfence|lock'

load='v = TWILL_DMA_LOAD16_ACQUIRE((uint16_t *)p)' store='TWILL_DMA_STORE16_RELEASE((uint16_t *)p, 1)'
emits aarch64-none-elf "$load" 'ldarh .*dmb oshld;'
emits aarch64-none-elf "$store" 'dmb osh;.*stlrh '
emits thumbv6m-none-eabi "$load" 'ldrh .*dmb sy;'
emits thumbv6m-none-eabi "$store" 'dmb sy;.*strh '
emits riscv64-none-elf "$load" 'lhu? .*fence ir, iorw;'
emits riscv64-none-elf "$store" 'fence iorw, ow;.*sh '
