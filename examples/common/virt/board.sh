# shellcheck shell=bash
# Builds bare-metal drivers for QEMU's Arm "virt" machine and runs them there. The guest has no network. A failure ends
# the script, with a message in the name of $program.

virt=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=examples/common/packages.sh
. "$virt/../packages.sh"

refuse() { echo "${program:?}: $*" >&2 && exit 2; }

# number OPTION VALUE LOWEST HIGHEST
number() {
    [[ $2 =~ ^[0-9]{1,9}$ ]] && ((10#$2 >= $3 && 10#$2 <= $4)) && echo $((10#$2)) && return
    refuse "$1 takes a number from $3 to $4, not '$2'"
}

enter_scratch() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" || exit 2
}

# build_for_virt COMPILER_ARGUMENT...: makes driver.elf.
build_for_virt() {
    need_packages gcc-arm-none-eabi qemu-system-arm || exit 2
    arm-none-eabi-gcc -std=c11 -mcpu=cortex-a15 -marm -mno-unaligned-access -O2 -ffreestanding -nostdlib \
        -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wcast-align -Wundef -Werror -Wl,-Ttext=0x40100000 \
        -I"$virt/../../../include" -I"$virt/../.." "$virt/machine.c" "$@" -lgcc -o driver.elf >&2 || exit 2
}

# run_on_virt SECONDS QEMU_ARGUMENT...
run_on_virt() {
    local status=0
    # The second CPU stays off. With only one, QEMU 7 may drop the guest's barriers, which an event index depends on.
    timeout --foreground "$1" qemu-system-arm -M virt,highmem=off -cpu cortex-a15 -smp 2 \
        -display none -monitor none -serial none -nic none \
        -chardev stdio,id=console,signal=on -semihosting-config enable=on,target=native,chardev=console \
        "${@:2}" -kernel driver.elf </dev/null || status=$?
    ((status != 124)) || echo "$program: the driver did not finish in time" >&2
    ((status == 0)) || exit 1
}

# run_on_virt_with_disk BLOCKS QEMU_ARGUMENT...: the drive "disk" starts empty, and must end as machine_fill_block says.
run_on_virt_with_disk() {
    local blocks=$1
    rm -f disk.img
    truncate -s $((blocks * 512)) disk.img
    run_on_virt $((60 + blocks / 100)) -drive file=disk.img,format=raw,if=none,id=disk "${@:2}"
    awk -v blocks="$blocks" 'BEGIN { for (i = 0; i < blocks * 32; i++) printf "block %09d\n", int(i / 32) }' |
        cmp - disk.img >&2 || exit 1
    echo "the disk holds all $blocks blocks"
}
