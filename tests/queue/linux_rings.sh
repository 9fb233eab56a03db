#!/usr/bin/env bash
# wq.h drives the running kernel's io_uring, and AF_XDP on a veth pair in a network namespace of its own. What the
# kernel does not allow is skipped.
# Tier: quick
# Needs: iproute2 linux-libc-dev
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

gcc -std=c11 -O1 -D_GNU_SOURCE "${strict[@]}" -I"$root/include" "$root/tests/queue/linux_rings.c" -o linux_rings

ran=0
# check PATTERN COMMAND...
check() {
    local status=0
    "${@:2}" >out || status=$?
    ((status != 77)) || { echo "SKIP: ${*: -1} ($(<out))" && return; }
    ((status == 0)) || fail "status $status from: ${*:2}"
    has out "$1"
    ran=$((ran + 1))
}

check '^[0-9]{5} completions in order; 20000 system calls to submit, 0 spared$' ./linux_rings io_uring
check '^[0-9]{5} completions in order' ./linux_rings big_entries
check '^[0-9]{3,4} completions in order; [1-9][0-9]* system calls' ./linux_rings sqpoll

veth='ip link add va type veth peer name vb && ip link set va up && ip link set vb up'
if unshare --net sh -c "$veth" 2>err; then
    check '^5000 frames completed, and 5000 received in order$' unshare --net sh -c "$veth && ./linux_rings \$0" xdp
else
    echo "SKIP: xdp ($(<err))"
fi
((ran)) || skip "this kernel allows neither io_uring nor AF_XDP"
