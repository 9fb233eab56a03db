#!/usr/bin/env bash
# Collectives on every rail and over groups, and the bus bandwidths that are published for H100 servers.
# Tier: full
# shellcheck source=tests/fabricsim/helpers.sh
. "$(dirname "$0")/helpers.sh"

# h100 SERVERS OPTION...: eight GPUs each, a 400 Gb/s NIC for each GPU, and 370 GB/s inside, as measured in one server.
h100() {
    sim --topology "rail:64,groups=1,hosts=$1" --link-gbps 400 --scale-up-gbps 2960 --hop-ns 500 --scale-up-ns 200 \
        --cc ibcca --marking none "${@:2}"
}
busbw() { figure Collective busbw; }

# Rings reach 46 to 48 GB/s on each NIC (NVIDIA/nccl-tests, issue 290). Reduction in the switches reaches 356 to 387 GB/s
# (the README of coreweave/nccl-tests). Each figure must be within 15% of both ends of its range.
published() {
    for operation in all-reduce:ring all-gather; do
        h100 4 --traffic $operation,bytes=128M
        has out '^Collective .* ring on 32 ranks in 8 channels'
        near "$(busbw)" "8 * 46" 15
        near "$(busbw)" "8 * 48" 15
        near "$(figure Collective time)" "$(figure Collective model)" 10
    done
    h100 4 --traffic all-reduce:in-network,bytes=128M
    has out '^Collective .* and 8 trees'
    near "$(busbw)" 356 15
    near "$(busbw)" 387 15
    near "$(figure Collective time)" "$(figure Collective model)" 3
}

mechanisms() {
    local in_turn
    h100 2 --traffic all-reduce:ring,bytes=16M,channels=1
    near "$(busbw)" 49 5
    h100 2 --traffic all-reduce:in-network,bytes=16M,rails=0
    near "$(figure Collective algbw)" 49 5
    h100 2 --traffic all-reduce:two-tier,bytes=64M,piece=64M
    in_turn=$(figure Collective time)
    h100 2 --traffic all-reduce:two-tier,bytes=64M
    holds "$(figure Collective time) < 0.8 * $in_turn"
    near "$(figure Collective time)" "$(figure Collective model)" 3
    h100 2 --traffic all-reduce,bytes=32M
    holds "$(busbw) > 340"

    # One message up each tree and fourteen inside each server, one after the other.
    h100 2 --traffic all-reduce:in-network,bytes=64k
    in_turn=$(figure Collective time)
    h100 2 --traffic all-reduce:in-network,bytes=64k --message-us 100 --scale-up-message-us 1
    near "$(figure Collective time) - $in_turn" 114 2
}

senders() { awk -F, 'NR > 1 { print $1 "-" $2 }' flows.csv | sort -un | xargs; }

groups() {
    h100 4 --traffic all-reduce:ring,bytes=4M,hosts=3-31,stride=8 --flows flows.csv
    [[ $(senders) == '3-11 11-19 19-27 27-3' ]] || fail "the ring is $(senders)"
    h100 4 --traffic all-gather,bytes=1M,list=20/4/9 --flows flows.csv
    [[ $(senders) == '4-9 9-20 20-4' ]] || fail "the ring is $(senders)"
    h100 4 --traffic all-reduce:in-network,bytes=1M,list=25/28/1/4 --traffic all-reduce:in-network,bytes=1M,stride=2
    has out 'on 4 ranks and 2 trees: time'
    has out 'on 16 ranks and 4 trees: time'
    for bad in 'list=1/2/1:twice' 'list=5:two hosts' 'list=1/2,ranks=2:takes the place' 'list=1/99:99' 'stride=16:stride' \
        'stride=8,ranks=3:ranks' 'channels=129:channels' 'rails=1:no servers'; do
        expect 2 "$simulator" --topology star:16 --traffic "all-reduce,${bad%%:*}"
        has err "${bad#*:}"
    done
    expect 2 "$simulator" --topology star:16 --traffic all-reduce:double-tree,channels=2
    has err 'only to a ring'
}

# The sums are checked, so a run that ends has replaced its trees without losing or repeating a piece.
failures() {
    for us in 60 75 90 105; do
        sim --topology rail:8,rails=2,groups=2,spines=2 --traffic all-reduce:in-network,bytes=4M,piece=256k --loss 0.002 \
            --seed $us --fail "E00,C00@$us" --fail "E01,C01@$us" --reroute-us 30
        holds "$(figure Packets resent) > 0"
    done
}

report() {
    h100 2 --traffic all-reduce:in-network,bytes=8M --report report.html
    [[ $(sed -n '3,4s/ .*//p' out | xargs) == 'Collective Note' ]] || fail "the collective does not lead: $(cat out)"
    grep -m1 -A1 '<th>' report.html >first
    has first "<b>$(figure Collective time)</b></td><td><b>$(busbw)</b>"
    has report.html 'not a run of nccl-tests'
    has report.html 'inside its server'
    has report.html 'across the network'
}

published
mechanisms
groups
failures
report
