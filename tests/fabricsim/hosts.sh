#!/usr/bin/env bash
# fabricsim's senders: their settings, ports, paths, costs and controllers, and the statistics of their flows.
# Tier: quick
# shellcheck source=tests/fabricsim/helpers.sh
. "$(dirname "$0")/helpers.sh"

# fabric FILE NODES "SWITCH..." "A B RATE DELAY"...: a topology file of the HPCC simulator.
fabric() {
    printf '%s %s %s\n%s\n' "$2" "$(wc -w <<<"$3")" $(($# - 3)) "$3" >"$1"
    printf '%s 0\n' "${@:4}" >>"$1"
}

bystanders() {
    local incast=(--traffic "incast:3,to=0,hosts=0-3,bytes=500k" --flows flows.csv)
    fabric far.txt 7 '5 6' {0..3}' 5 100Gbps 1us' '4 6 100Gbps 1us' '5 6 100Gbps 500us'
    for cc in nscc hpcc dcqcn swift; do
        sim --topology star:5 "${incast[@]}" --cc $cc --routing ecmp
        mv flows.csv alone.csv
        for odd in far.txt "star:5 --link H4,E0,gbps=1" "star:5 --link H4,E0,ns=90000" "star:12 --link H4,E0,ns=1"; do
            # shellcheck disable=SC2086 # several words
            sim --topology $odd "${incast[@]}" --cc $cc --routing ecmp
            cmp flows.csv alone.csv || fail "an idle host changes the flows of $last_command"
        done
    done
    # The far flow needs a window and a timeout for its own round trip.
    for cc in nscc hpcc; do
        sim --topology far.txt --traffic flow:0-4,bytes=5M --cc $cc
        holds "$(figure Slowdown max) < 1.05 && $(figure Packets resent) == 0"
    done
    sim --topology far.txt --traffic flow:0-4,bytes=500k --cc hpcc --base-rtt-ns 4200
    holds "$(figure Slowdown max) > 5"
}

planes() {
    fabric planes.txt 6 '3 4 5' {0,1}' '{3,4,5}' 100Gbps 1us' '2 3 100Gbps 1us'
    for how in spray adaptive reps; do
        for cc in none nscc dcqcn; do
            sim --topology planes.txt --traffic flow:0-1,bytes=3M --routing $how --cc $cc
            holds "$(figure Goodput total) > 260 && $(figure Packets resent) == 0"
            near "$(figure Slowdown max)" 1 2
        done
    done
    sim --topology planes.txt --traffic flow:0-1 --routing ecmp
    holds "$(figure Goodput total) < 100"
    # A plane that is busy with another flow holds up none of the others.
    sim --topology planes.txt --traffic flow:0-1,bytes=5M --traffic flow:0-2,bytes=1M --routing spray --cc none
    holds "$(figure Goodput total) > 270"
    sim --topology planes.txt --traffic flow:0-1,bytes=10M --fail 0,4@20 --reroute-us 10
    holds "$(figure Packets resent) > 0 && $(figure Goodput total) > 150 && $(figure Goodput total) < 210"
}

forwarding() {
    fabric ring.txt 4 '' '0 1 100Gbps 1us' '1 2 100Gbps 1us' '2 3 100Gbps 1us' '3 0 100Gbps 1us'
    expect 2 "$simulator" --topology ring.txt --traffic flow:0-2
    has err 'see --hosts-forward'
    local ring=(--topology ring.txt --hosts-forward)
    sim "${ring[@]}" --traffic flow:0-2,bytes=1000 --cc none --flows flows.csv
    near "$(flow 1 fct_us)" "4 + 2 * (1048 + 60) * 8 / 100000" 0.1
    sim "${ring[@]}" --traffic flow:0-2 --cc nscc
    holds "$(figure Goodput total) > 180"
    sim "${ring[@]}" --traffic flow:0-1 --fail 0,1@20 --ports ports.csv
    has out '1 of 1 flows'
    sim "${ring[@]}" --traffic all-to-all,bytes=100k --cc ibcca
    # A forwarding host signals congestion as a switch does.
    fabric line.txt 3 '' '0 1 100Gbps 1us' '1 2 100Gbps 1us'
    sim --topology line.txt --hosts-forward --traffic incast,to=2 --cc nscc
    holds "$(figure Switches marks) > 0 && $(figure Goodput total) > 90"
    sim --topology line.txt --hosts-forward --traffic incast,to=2 --cc none --xoff-bytes 20k
    holds "$(figure Switches pauses) > 0 && $(figure Switches drops) == 0"
    expect 2 "$simulator" "${ring[@]}" --graph-routes updown
}

entropies() {
    local run=(--topology leafspine:8 --traffic "permutation,shift=4,bytes=500k")
    sim "${run[@]}" --routing oblivious
    holds "$(figure Slowdown max) < 1.5"
    sim "${run[@]}" --routing oblivious --entropies 1
    holds "$(figure Slowdown max) > 1.8"
    expect 2 "$simulator" "${run[@]}" --routing reps --entropies 100
    sim "${run[@]}" --entropies 64
    has err 'entropies has no effect'
    # Until routes avoid a dead cable, REPS keeps off it and oblivious spraying does not.
    local dead=(--topology leafspine:8 --traffic "flow:0-31,bytes=10M" --fail "E0,C0@50" --reroute-us 100000)
    sim "${dead[@]}" --routing oblivious
    local oblivious_lost
    oblivious_lost=$(figure Links lost-to-failure)
    sim "${dead[@]}" --routing reps
    holds "$(figure Links lost-to-failure) * 5 < $oblivious_lost"
}

# The ACK of the small flow meets the incast's queue.
acks() {
    local run=(--topology star:4 --traffic "incast:2,to=0,hosts=0-2,bytes=1M" --traffic "flow:0-3,bytes=100,start_us=42"
        --cc none --flows flows.csv)
    sim "${run[@]}"
    holds "$(flow 3 fct_us) < 4.3"
    sim "${run[@]}" --queue-acks
    near "$(flow 3 fct_us)" "4 + 42 + 2" 5
    for overload in "credits --credit-bytes 10k" "pfc --xoff-bytes 10k" "trim --set queue_bytes=10k" "drop --set queue_bytes=10k"; do
        # shellcheck disable=SC2086 # several words
        sim --topology fattree:4 --traffic all-to-all,bytes=200k --traffic incast,bytes=50k --queue-acks --overload $overload
    done
}

host_cost() {
    local run=(--topology rail:8 --traffic "flow:0-1,bytes=1000" --traffic "flow:2-10,bytes=1000" --flows flows.csv)
    sim "${run[@]}"
    local inside between
    inside=$(flow 1 fct_us) between=$(flow 2 fct_us)
    sim "${run[@]}" --message-us 20 --scale-up-message-us 7
    near "$(flow 1 fct_us)" "$inside + 7" 0.01
    near "$(flow 2 fct_us)" "$between + 20" 0.01
    near "$(figure Slowdown max)" 1 0.01
}

pairs() {
    # Short messages start at the full window each, unless they share one.
    local many=(--topology star:5 --traffic "incast,flows=50,bytes=40k")
    sim "${many[@]}"
    local trims
    trims=$(figure Switches trims)
    sim "${many[@]}" --keep-controllers
    holds "$(figure Switches trims) * 10 < $trims && $(figure Goodput total) > 90"
    # A later message inherits the rate that an incast has left.
    local later=(--topology star:9 --traffic "incast,bytes=500k" --traffic "flow:8-0,bytes=100k,start_us=400" --cc dcqcn
        --flows flows.csv)
    sim "${later[@]}" --until-us 2000 --set ecn_min_bytes=20k --set ecn_max_bytes=40k --set min_bps=12G
    near "$(flow 9 slowdown)" 1 1
    sim "${later[@]}" --until-us 2000 --set ecn_min_bytes=20k --set ecn_max_bytes=40k --set min_bps=12G --keep-controllers
    holds "$(flow 9 slowdown) > 2"
    for cc in dcqcn timely swift hpcc dctcp nscc ibcca; do
        sim --topology fattree:4 --traffic all-reduce:ring,bytes=200k --traffic incast,flows=3,bytes=30k --keep-controllers \
            --cc $cc --loss 0.01 --routing mixed
    done
    expect 1 "$simulator" "${many[@]}" --keep-controllers --fail H1,E0@10
    has out '^Abandoned .* 50 flows'
}

# Flows that wait behind one port must not each keep a timer running.
waiting_flows() {
    sim --topology star:21 --traffic incast,flows=100,bytes=3k --cc dcqcn --link-gbps 1 --xoff-bytes 20k
    holds "$(figure Controller events) < 8 * $(figure Packets data)"
}

measuring() {
    sim --topology star:2 --traffic flow:0-1 --cc hpcc --set eta=2
    near "$(figure Slowdown max)" "1090 / 1048" 0.5

    local run=(--topology star:8 --traffic "poisson:sizes.txt,duration_us=300" --warm-up-us 100 --measure-us 150 --by-size)
    sim "${run[@]}" --flows flows.csv
    awk -F, -v first="$(tail -n +2 flows.csv | cut -d, -f4 | sort -g | sed -n 1p)" \
        'NR > 1 && $4 >= first + 100 && $4 < first + 250' flows.csv >measured.csv
    has out "^Measured +$(wc -l <measured.csv) of"
    (($(grep -c '^Size' out) > 10)) || fail "too few groups: $(cat out)"
    local below=-1 bytes flows p95
    while read -r _ _ _ bytes _ _ flows _ _ _ _ p95 _; do
        awk -F, -v low="$below" -v high="$bytes" '$3 > low && $3 <= high { print $6 }' measured.csv | sort -g >group
        holds "$flows == $(wc -l <group)"
        near "$p95" "$(sed -n "$(((flows * 95 + 99) / 100))p" group)" 0.5
        below=$bytes
    done < <(grep '^Size' out)
    sim --topology star:2 --traffic flow:0-1 --until-us 10 --by-size
    has out '^Size .* p50 +inf'

    sim "${run[@]}" --cc dcqcn,hpcc,dctcp --report page.html
    has out '1000\+48 +B, 95.4% payload: dcqcn, dctcp$'
    has page.html 'Slowdown by flow size: 95th'
    has page.html 'rows use different packets'
    sim "${run[@]}" --cc dcqcn,hpcc --header-bytes 64 --report page.html
    lacks out 'different packets'
    lacks page.html 'different packets'
}

bystanders
planes
forwarding
entropies
acks
host_cost
pairs
waiting_flows
measuring
