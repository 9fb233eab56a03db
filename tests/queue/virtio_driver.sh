#!/usr/bin/env bash
# The driver's end of virtq.h writes and reads QEMU's virtio-blk device from bare metal, in every form.
# Tier: full
# Needs: qemu-system-arm gcc-arm-none-eabi
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

virtio() { "$root/examples/run" virtio "$@"; }

expect 0 virtio
mv out featured
expect 0 virtio --plain --depth 4 --blocks=31
for form in split packed legacy; do
    has featured "^$form queue of 16, with event index: 200 blocks written and read back$"
    has out "^$form queue of 4, without event index: 31 blocks"
done
has featured '^  200 chains indirect'
has out '^  0 chains indirect'
[[ $(cat featured out | grep -c '^the disk holds all') == 6 ]] || fail "some disk was not compared"

expect 0 virtio --form packed --depth 7
has out '^packed queue of 7, with'
expect 0 virtio --form split --depth 256 --blocks 33000 # past the wrap of the 16-bit indices
has out '^the disk holds all 33000 blocks$'

expect 0 virtio --help
has out '^usage: '
for arguments in '--depth 3' '--depth 7' '--depth 2048' '--depth' '--form x' '--blocks 0' 'surplus' 'linux x'; do
    # shellcheck disable=SC2086 # several words
    expect 2 virtio $arguments
    has err '^virtio: '
done
