#!/usr/bin/env bash
# The device's end of virtq.h serves Linux's virtio-blk driver over vhost-user, in both forms.
# Tier: full
# Needs: qemu-system-x86 cpio xz-utils
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

[[ $(dpkg --print-architecture) == amd64 ]] || skip "the guest is built from amd64 packages"
expect 0 "$root/examples/run" virtio linux
[[ $(grep -c '^Linux .* wrote and read back /dev/vd., serial twill$' out) == 4 ]] || fail "some disk did not work"
for form in split packed; do
    for features in with without; do
        has out "^$form queue of 128, $features event index, $features indirect tables: [0-9]{3,} requests"
    done
done
has out '^every image holds what the guest wrote$'
