#!/usr/bin/env bash
# wq.h and the done bit of cq.h drive both rings of QEMU's e1000, which is attached to no network.
# Tier: full
# Needs: qemu-system-arm gcc-arm-none-eabi
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
# shellcheck source=examples/common/virt/board.sh
. "$root/examples/common/virt/board.sh"
program=e1000

build_for_virt "$root/tests/queue/e1000/driver.c"
run_on_virt 100 -device e1000,addr=1,romfile= | tee out
has out '^1000 frames sent and received in order, on rings of 8$'
