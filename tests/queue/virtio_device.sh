#!/usr/bin/env bash
# The vhost-user block device, under the sanitizers, with bad arguments, bad requests and a lying front end.
# Tier: full
# Needs: python3
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

export CFLAGS='-O1 -fsanitize=address,undefined'
serve() { "$root/examples/run" virtio serve "$@"; }

head -c 1024 /dev/zero >disk.img
: >empty.img
expect 0 serve --help
has out '^usage: '
for arguments in '' 'socket' 'socket missing.img' 'socket empty.img' 'socket .' 'empty.img disk.img' \
    'no/folder disk.img' "$(printf %0200d 0) disk.img" 'socket disk.img surplus'; do
    # shellcheck disable=SC2086 # several words
    expect 2 serve $arguments
    has err '^virtio: '
done
[[ -f empty.img ]] || fail "a file was taken for the socket"

python3 "$root/tests/queue/vhost_front_end.py" "$("$root/examples/run" --build virtio)"
