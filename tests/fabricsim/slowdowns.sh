#!/usr/bin/env bash
# fabricsim against the slowdowns that the HPCC authors publish. A run takes half a minute, so it makes only the first,
# and the other five with the argument `all`.
# Tier: full
# shellcheck source=tests/fabricsim/helpers.sh
. "$(dirname "$0")/helpers.sh"

sizes=fabric/flowsize
if ! have_outside_data $sizes/FbHdp_distribution.txt || ! have_outside_data $sizes/WebSearch_distribution.txt; then
    skip "the distributions are outside data"
fi

# compare WORKLOAD,CC
compare() {
    local run=(--topology "fattree:20,pods=5,leaves=4,hosts=16,spines=4,uplinks=4" --fabric-gbps 400 --queue-acks --by-size
        --cc "${1#*,}" --set min_bps=1G)
    case $1 in
    FbHdp,*) run+=(--traffic "poisson:$TWILL_TEST_DATA/$sizes/FbHdp_distribution.txt,load=0.5,duration_us=5000"
        --until-us 5000 --warm-up-us 2000 --measure-us 2500) ;;
    *) run+=(--traffic "poisson:$TWILL_TEST_DATA/$sizes/WebSearch_distribution.txt,load=0.3,duration_us=12000"
        --until-us 12000 --warm-up-us 3000 --measure-us 8000) ;;
    esac
    case $1 in
    *hpcc*) run+=(--set eta=0.99) ;;
    *dcqcn | *timely) run+=(--set limit_window=1) ;;
    esac
    mkdir "$1" && cd "$1"
    sim "${run[@]}"
    local least most wanted rows=0
    while IFS=, read -r _ _ least most wanted; do
        near "$(awk -v least="$least" -v most="$most" \
            '$1 == "Size" && $4 >= least && $4 <= most { sum += $12; n++ } END { print sum / n }' out)" "$wanted" 15
        rows=$((rows + 1))
    done < <(grep "^$1," ../slowdowns.csv)
    ((rows > 0))
}

if [[ ${1:-} == all ]]; then
    each compare {FbHdp,WebSearch},{hpcc:ns3,dcqcn} FbHdp,{timely,dctcp}
else
    compare FbHdp,hpcc:ns3
fi
