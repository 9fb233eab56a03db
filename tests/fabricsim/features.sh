#!/usr/bin/env bash
# fabricsim's fabrics, traffic, outputs and refusals. TWILL_BUILD_DIR and CFLAGS may choose another build.
# Tier: quick
# shellcheck source=tests/fabricsim/helpers.sh
. "$(dirname "$0")/helpers.sh"

refused() {
    local pattern=$1
    shift
    expect 2 "$simulator" "$@"
    has err "$pattern"
}

no_arguments() {
    sim
    for name in dcqcn timely swift hpcc dctcp nscc ibcca none; do
        has out "^$name "
    done
    (($(awk 'NF == 13 { print $3 }' out | sort -u | wc -l) == 8)) || fail "two algorithms give one result"
    sim --help
    has out '^Usage'
}

# Times that can be worked out by hand: the cables' delays, and each packet's bits at each rate.
topologies() {
    sim --topology star:2 --link-gbps 8 --hop-ns 500 --switch-ns 300 --cc none --traffic flow:0-1,bytes=1000 --flows flows.csv
    near "$(flow 1 fct_us)" "4 * 0.5 + 2 * 0.3 + 2 * (1.048 + 0.060)" 0.01
    sim --topology hpcc_topology.txt --matrix hpcc_flows.txt --cc none --flows flows.csv
    [[ $(cut -d, -f1-4 flows.csv | xargs) == 'src,dst,bytes,start_us 1,4,100000,2000000.000 2,1,1000,2000500.000' ]] ||
        fail "$(cat flows.csv)"
    near "$(flow 1 fct_us)" "14 + (100 * 1048 + 60) * 8 / 25000 + 2 * (1048 + 60) * 8 / 100000" 0.01
    near "$(flow 1 slowdown)" 1 0.01

    sim --topology simai_topology.txt --traffic flow:0-1 --traffic flow:2-0 --cc none --flows flows.csv
    near "$(flow 1 fct_us)" "0.1 + 2096000 * 8 / 2880000" 2
    near "$(flow 2 fct_us)" "2 + 2096000 * 8 / 200000" 1
    sim --topology rail:8 --scale-up-gbps 1600 --scale-up-ns 100 --traffic flow:0-1 --cc none --flows flows.csv
    near "$(flow 1 fct_us)" "0.4 + 2096000 * 8 / 1600000" 1
    sim --topology rail:8 --pxn --traffic flow:0-9 --cc dcqcn --ports ports.csv
    has ports.csv '^H001,1,E01,0\.9'
    for cc in nscc dcqcn; do
        sim --topology rail:8 --pxn --traffic flow:0-9 --cc $cc
        holds "$(figure Packets resent) == 0 && $(awk '/^Deepest/ { kB = $2 } END { print kB + 0 }' out) < 20 && $(figure Slowdown max) < 1.03"
    done
    sim --topology leafspine:4 --fabric-gbps 50 --link E0,H0,gbps=25 --traffic flow:0-7 --traffic flow:2-4 --cc none --flows flows.csv
    near "$(flow 1 fct_us) / $(flow 2 fct_us)" 2 3

    sim --topology ft4.net --traffic permutation,shift=5,bytes=200k --cc ibcca
    holds "$(figure Slowdown max) < 1.05"
    if have_outside_data fabric/topology/edr_2016.topo; then
        sim --topology "$TWILL_TEST_DATA/fabric/topology/edr_2016.topo" --traffic permutation,bytes=100k
    fi
}

routing() {
    local -A slowdown
    for how in static ecmp spray adaptive; do
        for topology in fattree:4 ft4.net; do
            sim --topology $topology --traffic permutation,shift=8,bytes=500k --cc none --routing $how
            slowdown[$how]=$(figure Slowdown max)
            if [[ $how == ecmp ]]; then holds "${slowdown[$how]} > 1.6"; else holds "${slowdown[$how]} < 1.25"; fi
        done
    done
    # All hosts of a group send to the next, over one global link unless they take detours.
    sim --topology dragonfly+:6 --traffic permutation,shift=9,bytes=200k --cc ibcca
    holds "$(figure Slowdown max) > 5"
    sim --topology dragonfly+:6 --traffic permutation,shift=9,bytes=200k --cc ibcca --routing adaptive --adaptive-bytes 8k
    holds "$(figure Slowdown max) < 3"
    has out ' 2 lanes'
}

failures() {
    for cc in nscc ibcca dcqcn; do
        sim --topology fattree:4 --traffic permutation,shift=8,bytes=500k --cc $cc --routing spray --fail E0,A0@10 --ports ports.csv
        has out '16 of 16 flows'
        holds "$(figure Links lost-to-failure) > 0 && $(figure Packets resent) > 0"
        (($(awk -F, '$11 == 1' ports.csv | wc -l) == 2)) || fail "LinkDownedCounter"
        sim --topology fattree:4 --traffic permutation,bytes=500k --cc $cc --loss 0.005
        holds "$(figure Links corrupted) > 0 && $(figure Switches drops) == 0"
    done
    # A long wait in a lossless fabric is no loss: neither in a full buffer, nor beside a cable that never worked.
    sim --topology star:18 --link-gbps 10 --traffic incast:16,bytes=200k --cc none --fail H1,E0@5
    holds "$(figure Packets resent) == 0"
    sim --topology star:18 --link-gbps 1 --traffic incast:16,bytes=50k --cc none --xoff-bytes 20k --fail H1,E0@0
    holds "$(figure Packets resent) == 0"
    sim --topology simai_topology.txt --traffic flow:0-1 --fail 0,4@2 --cc dcqcn
    sim --topology fattree:4 --traffic all-reduce:in-network,bytes=1M --loss 0.002 --fail E0,A0@20 --fail E1,A0@20
    holds "$(figure Packets resent) > 0"

    expect 1 "$simulator" --topology star:4 --traffic permutation,shift=1 --fail H0,E0@20 --flows flows.csv
    has out '^Abandoned .* 0->1 3->0'
    has flows.csv '^0,1,2000000,0.000,,$'
    expect 1 "$simulator" --topology star:4 --traffic all-reduce:ring --traffic all-reduce:in-network --loss 1
    expect 1 "$simulator" --topology star:4 --traffic all-reduce:in-network --fail H0,E0@20
    has out '^Unfinished .* 1 collective with no tree'
    expect 1 "$simulator" --topology star:4 --traffic incast --overload drop --timeout-us 0
    has out '^Unfinished'
}

deadlock() {
    local ring=(--topology ring5.net --traffic "permutation,shift=2" --cc none)
    for overload in "credits --credit-bytes 40k" "pfc --xoff-bytes 40k"; do
        # shellcheck disable=SC2086 # several words
        expect 1 "$simulator" "${ring[@]}" --overload $overload
        (($(grep -c 'E0[0-4]\[2\] to E0[0-4], lane 0' out) == 5)) || fail "no cycle of five: $(cat out)"
        # shellcheck disable=SC2086
        sim "${ring[@]}" --overload $overload --graph-routes updown
    done
    # A lane that waits long behind a slow link is no deadlock.
    sim --topology leafspine:4 --link H0,E0,gbps=0.05 --base-rtt-ns 1000 --traffic incast,bytes=50k --cc none --xoff-bytes 9k
    holds "$(figure Switches pauses) > 0 && $(figure Switches drops) == 0"
}

lanes() {
    local two=(--topology star:3 --traffic "flow:1-0,sl=0" --traffic "flow:2-0,sl=1" --cc none --flows flows.csv)
    printf 'max_op_vls 2\nqos_vlarb_high 0:0\nqos_vlarb_low 0:192,1:64\n' >opensm.conf
    for overload in credits pfc; do
        sim "${two[@]}" --overload $overload --qos opensm.conf
        near "$(flow 1 slowdown)" "4 / 3" 3
        near "$(flow 2 slowdown)" 2 3
    done
    # A lane of its own frees the victim of an incast.
    local victim=(--topology leafspine:8 --traffic "flow:31-4,bytes=500k,start_us=100,sl=1" --traffic "incast:3,hosts=0-3"
        --traffic "incast:2,hosts=28-29,to=0" --cc none --overload credits --credit-bytes 64k --flows flows.csv)
    sim "${victim[@]}"
    holds "$(flow 1 slowdown) > 4"
    sim "${victim[@]}" --lanes 2
    holds "$(flow 1 slowdown) < 1.5"
    printf 'qos_vlarb_low 0:4\n' >starved.conf
    refused 'service level 1 has traffic' "${two[@]}" --qos starved.conf
    printf '\nqos_vlarb_low 0:999\n' >bad.conf
    refused 'bad.conf: line 2' --qos bad.conf
}

traffic() {
    sim --topology fattree:4 --matrix triggers.cm --flows flows.csv
    near "$(flow 3 start_us)" "40.5 + $(flow 2 fct_us)" 0.01
    near "$(flow 5 start_us)" "$(flow 4 start_us) + $(flow 4 fct_us)" 0.01
    near "$(flow 6 start_us)" "10 + 2 + 11 * 0.332" 0.1
    { cat one_16.cm && echo 'failure switch_type AGG switch_id 0 link_id 1'; } >failed.cm
    sim --topology fattree:4 --matrix failed.cm --ports ports.csv
    has ports.csv '^A00,4,C01,0.0000,0,0,0,0,0,0,1,'

    # The sizes have a mean of 7950 bytes, and half of them are at most 1000.
    sim --topology star:16 --traffic poisson:sizes.txt,load=0.4,duration_us=500 --flows flows.csv
    near "$(awk -F, 'NR > 1 { sum += $3 } END { print sum }' flows.csv)" "16 * 0.4 * 12500 * 500" 8
    near "$(awk -F, 'NR > 1 { small += $3 <= 1000 } END { print small / (NR - 1) }' flows.csv)" 0.5 5
    if have_outside_data fabric/flowsize/FbHdp_distribution.txt; then
        sim --topology star:8 --traffic "poisson:$TWILL_TEST_DATA/fabric/flowsize/FbHdp_distribution.txt"
    fi

    for name in all-reduce{,:double-tree,:halving-doubling,:recursive-doubling,:two-tier} broadcast{,:binomial} reduce \
        reduce-scatter all-gather all-to-all:{bruck,pairwise} barrier; do
        sim --topology rail:8,rails=4 --traffic "$name,bytes=100k,ranks=14" --traffic incast:3,bytes=100k
        holds "$(figure Collective time) > 0"
    done
    for flows in 20 50 400; do
        sim --topology star:2 --traffic flow:0-1,flows=$flows,bytes=100k
        holds "$(figure Packets resent) <= 1 && $(figure Goodput total) > 95"
    done
    sim --topology star:3 --traffic flow:0-1,bytes=5G --until-us 100 --flows flows.csv
    has flows.csv '^0,1,5000000000,0.000,,$'
}

outputs() {
    local run=(--topology fattree:4 --traffic "permutation,bytes=300k" --traffic "incast:5,bytes=300k" --cc dcqcn --xoff-bytes 30k
        --set ecn_min_bytes=10k --set ecn_max_bytes=50k)
    sim "${run[@]}" --flows flows.csv --trace trace.csv --ports ports.csv --report page.html
    cat out flows.csv trace.csv ports.csv page.html >first
    mv out with_trace
    sim "${run[@]}" --flows flows.csv --trace trace.csv --ports ports.csv --report page.html
    cat out flows.csv trace.csv ports.csv page.html | cmp - first
    sim "${run[@]}"
    cmp out with_trace
    sim "${run[@]}" --seed 2 --flows -
    ! cmp -s out flows.csv || fail "the seed changes nothing"
    [[ $(head -n 1 out) == src,dst,bytes,start_us,fct_us,slowdown ]] || fail "the header of --flows"
    holds "$(awk -F, 'NR > 1 && $5 < 100 && $10 > 0 && $11 > 0' trace.csv | wc -l) > 0"
    holds "$(awk -F, 'NR > 1 { sum += $7 } END { print sum }' ports.csv) == $(awk '/^Packets/ { print $NF }' with_trace)"

    sed 's/"E00"/"=<b>E00"/' ring5.net >odd.net
    sim --topology odd.net --traffic incast,bytes=100k --cc hpcc:ns3,swift --report page.html --ports ports.csv
    (($(grep -c '^<svg xmlns' page.html) == 8)) || fail "the page has not 8 plots"
    has page.html '<td>base_target_ns</td>'
    lacks page.html '<b>|<script|src='
    lacks ports.hpcc-ns3.csv '^='
    sim --cc nscc --link-gbps 400 --set nscc.gamma=0.5 --parameters
    has out 'gamma +0.5 '
}

output_names() {
    local run=(--topology ring5.net --traffic "poisson:sizes.txt,duration_us=5" --qos lanes.conf --matrix in.swift.cm)
    echo 'max_op_vls 2' >lanes.conf
    echo '0->1 start 0 size 1000' >in.swift.cm
    cat ring5.net sizes.txt lanes.conf in.swift.cm >inputs
    refused 'would replace an input' "${run[@]}" --flows ./ring5.net
    refused 'would replace an input' "${run[@]}" --trace sizes.txt
    refused 'would replace an input' "${run[@]}" --report lanes.conf
    refused 'in.swift.cm: the output would replace an input' "${run[@]}" --cc nscc,swift --ports in.cm
    cat ring5.net sizes.txt lanes.conf in.swift.cm | cmp - inputs
    [[ ! -e in.nscc.cm ]] || fail "the refusal came after a run"

    sim "${run[@]}" --flows /dev/stdout
    lacks out '^Fabric'
    refused 'two outputs' "${run[@]}" --flows /dev/stdout --ports -
    mkfifo pipe
    refused 'which pipe cannot take' "${run[@]}" --cc nscc,swift --flows pipe
}

refusals() {
    echo kept >flows.csv
    refused "line 3: there is no host '13': the fabric has 8" --topology star:8 --matrix one_16.cm --flows flows.csv
    refused 'which is a switch' --topology hpcc_topology.txt --traffic flow:0-1
    refused 'and no path' --topology star:4 --fail H0,E0@0 --traffic flow:0-1 --flows flows.csv
    has flows.csv kept
    refused 'sends to itself' --traffic flow:3-3
    refused 'too large for memory: with [0-9]+ flows' --traffic poisson,bytes=100,duration_us=1e9
    refused 'too large for memory: with its ports' --topology fattree:40 --memory-mb 10
    refused 'too large for memory: with the packets' --cc none --traffic incast,bytes=1G --memory-mb 60 --buffer-bytes 1T
    refused 'too large for memory: with the messages of its collectives' --topology fattree:16 --traffic all-reduce:ring --memory-mb 50
    refused 'no algorithm of this run has that parameter' --cc dcqcn --set gamma=1
    refused 'hpcc on a link of 100 Gb/s: .*eta' --cc hpcc --set eta=5
    refused 'not dcqcn, timely' --cc reno
    refused 'load does not apply to incast' --traffic incast,load=1
    refused 'no cable joins' --fail H0,H1@5
    refused 'two outputs' --flows a.csv --trace a.csv
    refused 'below the 4160 of one packet' --cc ibcca --credit-bytes 4k

    head -n 5 incast8_128.cm >short.cm
    refused 'Connections says 8, and the file has 3' --matrix short.cm
    grep -v oneshot triggers.cm >undefined.cm
    refused 'trigger 3 is used, and never defined' --matrix undefined.cm
    sed 's/25Gbps/25/' hpcc_topology.txt >bare.txt
    refused 'bare.txt: line 5: .* without a unit' --topology bare.txt
    head -n 4 hpcc_topology.txt >short.txt
    refused 'ends after 2 of its 5 links' --topology short.txt
    head -n 3 sizes.txt >short_sizes.txt
    refused 'ends at 90' --traffic poisson:short_sizes.txt

    sim --topology fattree:4 --matrix triggers.cm
    mv out wanted
    { printf '\xef\xbb\xbf# saved elsewhere\r\n\r\n' && tr 'a-z ' 'A-Z\t' <triggers.cm | sed 's/$/\r/'; } >typed.cm
    sim --topology fattree:4 --matrix - <typed.cm
    cmp out wanted
}

no_arguments
topologies
routing
failures
deadlock
lanes
traffic
outputs
output_names
refusals
