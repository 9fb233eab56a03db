#!/usr/bin/env bash
# Every function of every header builds in a Linux module, with W=1 and no warning, for amd64 and for i386. The kernel
# has no helpers for 64-bit division or floating point, so a call to one stops the link.
# Tier: full
# Needs: make libelf1 binutils
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
# shellcheck source=examples/kernel/kernel.sh
. "$root/examples/kernel/kernel.sh"
# shellcheck source=examples/common/modules.sh
. "$root/examples/common/modules.sh"

is_debian_amd64 || skip "the Linux module builds (they need Debian on amd64)"

# All headers come after those of a network driver, whose macros they must not meet.
write_module() {
    cat <<'END'
#include <linux/module.h>
#include <linux/netdevice.h>
#include <linux/pci.h>
#include <rdma/ib_verbs.h>
#define TWILL_API static inline __used
MODULE_DESCRIPTION("Every function of twill");
MODULE_LICENSE("Dual MIT/GPL");
END
    all_headers | sed 's,.*,#include <twill/&>,'
}

check_for() {
    local headers folder=$scratch/${1#*:} header alone=()
    headers=$(kernel_headers "$1") || fail "no kernel headers for $1"
    mkdir "$folder" && cd "$folder"
    write_module >all.c
    # Each header is also the only include of a file, so it must bring what it needs of the kernel's.
    [[ $1 != amd64 ]] || for header in $(module_headers); do
        echo "#include <twill/$header>" >"${header//[\/.]/_}.c"
        alone+=("${header//[\/.]/_}.o")
    done
    cat >Kbuild <<END
obj-m := every_function.o
every_function-y := all.o ${alone[*]}
ccflags-y := -I\$(TWILL)/include -Wframe-larger-than=1024
END
    build_module "$headers" "$folder" || fail "the module for $1"
    has <(objdump -f every_function.ko) "file format $2"
    has <(nm every_function.ko) ' t twill_pacer_deadline_ns$'
    nm -u every_function.ko >undefined
    lacks undefined '__u?(div|mod|divmod)[dt]i[34]'
    echo "${headers##*/}: $(nm every_function.ko | grep -c ' t twill_') functions"
}
check_for amd64 elf64-x86-64
check_for 686-pae:i386 elf32-i386
