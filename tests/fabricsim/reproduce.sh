#!/usr/bin/env bash
# fabricsim against the results of uet-htsim and ns-3, and against what theory says.
# Tier: quick
# shellcheck source=tests/fabricsim/helpers.sh
. "$(dirname "$0")/helpers.sh"

# htsim SCENARIO COLUMN: the mean over its seeds.
htsim() { awk -F, -v name="$1" -v column="$2" '$1 == name { sum += $column; n++ } END { print sum / n }' nscc_results.csv; }
last=9 resends=11 queue=13

nscc() {
    sim --topology fattree:4 --cc nscc --matrix one_16.cm
    near "$(figure FCT max)" "$(htsim one $last)" 2
    for senders in 8 32; do
        sim --topology fattree:8 --cc nscc --matrix incast${senders}_128.cm
        near "$(figure FCT max)" "$(htsim incast$senders $last)" 5
        near "$(figure Queue mid-run) * 1000" "$(htsim incast$senders $queue)" 25
        near "$(figure Packets resent)" "$(htsim incast$senders $resends)" 10
    done
    sim --topology fattree:8 --cc nscc --matrix perm_128.cm
    near "$(figure FCT max)" "$(htsim perm_spray $last)" 10
    sim --topology fattree:8 --cc nscc:dropping --matrix incast8_128.cm
    near "$(figure FCT max)" "$(htsim incast8_notrim $last)" 10
    near "$(figure Packets resent)" "$(htsim incast8_notrim $resends)" 10
    sim --topology fattree:8 --cc nscc --matrix perm_128.cm --routing ecmp
    near "$(figure FCT p50)" "$(htsim perm_onepath 8)" 15
}

nscc_at_other_rates() {
    while IFS=, read -r matrix hosts bytes gbps ns wanted_us wanted_resends; do
        sed "s/size .*/size $bytes/" "$matrix" >scaled.cm
        sim --topology fattree:$((hosts == 16 ? 4 : 8)) --link-gbps "$gbps" --hop-ns "$ns" --matrix scaled.cm
        case $matrix in one*) percent=2 ;; incast*) percent=5 ;; *) percent=10 ;; esac
        near "$(figure FCT max)" "$wanted_us" $percent
        near "$(figure Packets resent)" "$wanted_resends" 15 50
    done < <(tail -n +2 nscc_scaled.csv)
}

slow_spine() {
    local slow=()
    for leaf in {0..15}; do
        slow+=(--link "E$leaf,C0,gbps=25")
    done
    while IFS=, read -r how ack_bytes least_us most_us; do
        sim --topology leafspine:16 --matrix perm_128.cm "${slow[@]}" --routing "$how" --set "ack_bytes=$ack_bytes"
        near "$(figure FCT max)" "($least_us + $most_us) / 2" 10
    done < <(tail -n +2 slow_spine.csv)
}

ns3() {
    sim --topology star:17 --traffic incast:16,bytes=4M --cc none --queue-window-us 4000
    local uncontrolled_kb rows=0
    uncontrolled_kb=$(figure Queue p95)
    while IFS=, read -r _ cc senders gbps bytes _ window step _ _ _ _ _ _ _ wanted_us span_us _ wanted_kb _; do
        sim --topology star:$((senders + 1)) --link-gbps "$gbps" --traffic "incast:$senders,bytes=$bytes" --cc "$cc" \
            --set min_bps=1G --set "additive_bps=${step}M" --set "limit_window=$window" --queue-window-us "$span_us"
        near "$(figure FCT max)" "$wanted_us" 10
        near "$(figure Queue p95)" "$wanted_kb" 25 3
        holds "$(figure Switches pauses) + $(figure Switches drops) == 0"
        ! is_near "$uncontrolled_kb" "$wanted_kb" 25 3 || fail "--cc none passes for $cc"
        rows=$((rows + 1))
    done < <(tail -n +2 incast_results.csv)
    ((rows == 8))
}

ns3_at_other_rates() {
    while IFS=, read -r cc senders gbps ns bytes window step span_us wanted_us wanted_kb; do
        sim --topology star:$((senders + 1)) --link-gbps "$gbps" --hop-ns "$ns" --traffic "incast,bytes=$bytes" --cc "$cc" \
            --set min_bps=1G --set "additive_bps=${step}M" --set "limit_window=$window" --queue-window-us "$span_us"
        near "$(figure FCT max)" "$wanted_us" 10
        near "$(figure Queue p95)" "$wanted_kb" 25 3
    done < <(tail -n +2 incast_scaled.csv)
}

# The flows' additive steps hold the delay a little above the target, by the same amount at each.
swift() {
    for target_us in 15 25 40 70; do
        sim --topology star:11 --link-gbps 50 --traffic incast:10,flows=10,bytes=100M --until-us 20000 --cc swift \
            --payload-bytes 1000 --set scaling_range_ns=0 --set hop_ns=0 --set base_target_ns=${target_us}k
        holds "$(figure Goodput mean-RTT) > $target_us && $(figure Goodput mean-RTT) < $target_us + 12"
        holds "$(figure Goodput total) > 0.97 * 50 * 1000 / 1064"
    done
}

credits() {
    for load in 0.3 1 3; do
        sim --topology fattree:4 --traffic "poisson:sizes.txt,load=$load,duration_us=60" --cc none --overload credits \
            --credit-bytes 8k --routing ecmp
        holds "$(figure Switches drops) == 0 && $(figure Switches credit-stalls) > 0"
    done
    # Host 31 shares an uplink with two of the five senders to host 0, and no destination.
    local victim=(--topology leafspine:8 --traffic "flow:31-4,bytes=5M,start_us=3000" --traffic "incast:3,hosts=0-3,bytes=20M"
        --traffic "incast:2,hosts=28-29,to=0,bytes=20M" --flows flows.csv)
    sim "${victim[@]}" --cc ibcca --marking none
    holds "$(flow 1 slowdown) > 5 && $(figure Switches drops) == 0"
    sim "${victim[@]}" --cc ibcca
    holds "$(flow 1 slowdown) < 2.5 && $(figure Switches drops) == 0"
}

# On a star every path is alike, so the model can be worked out here too: 2 us and one packet time for each step.
all_reduce() {
    for bytes in 4000 256000 4000000; do
        for algorithm in ring in-network; do
            for fabric in "fattree:4" "leafspine:4 --link-gbps 400 --hop-ns 250"; do
                # shellcheck disable=SC2086 # the fabric is several words
                sim --topology $fabric --traffic all-reduce:$algorithm,bytes=$bytes
                near "$(figure Collective time)" "$(figure Collective model)" 10
            done
        done
    done
    sim --topology star:8 --traffic all-reduce:ring,bytes=4M
    near "$(figure Collective time)" "14 * (2.332 + 500000 / 12500)" 3
    sim --topology star:8 --traffic all-reduce:in-network,bytes=4M
    near "$(figure Collective time)" "2.332 + 4000000 / 12500" 3
}

nscc
nscc_at_other_rates
slow_spine
ns3
ns3_at_other_rates
swift
credits
all_reduce
