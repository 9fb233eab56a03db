#!/usr/bin/env bash
# Workloads and flow mode, against times worked out by hand, a plain model, and the packet mode.
# Tier: full
# Needs: python3
# shellcheck source=tests/fabricsim/helpers.sh
. "$(dirname "$0")/helpers.sh"

# A byte takes a nanosecond, and next to nothing else takes any time.
plain=(--link-gbps 8 --hop-ns 0 --cc none --payload-bytes 1000 --header-bytes 1 --ack-packet-bytes 1)
h100=(--link-gbps 400 --scale-up-gbps 2960 --hop-ns 500 --scale-up-ns 200 --cc ibcca --marking none)

refused() { expect 2 "$simulator" "${@:2}" && has err "$1"; }
goal() { echo "num_ranks $1" >work.goal && printf '%s\n' "${@:2}" >>work.goal; }
refused_goal() { goal "${@:2}" && refused "$1" --workload work.goal; }
# takes TIME COMPUTING NOT_HIDDEN WAITING ARGUMENT...: in milliseconds, and in both modes.
takes() {
    for mode in packet flow; do
        sim "${plain[@]}" --mode $mode "${@:5}"
        has out '^Step +time [0-9.]+ ms'
        near "$(figure Step time)" "$1" 1
        near "$(figure Step computing)" "$2" 0.1 0.001
        near "$(figure Step not-hidden)" "$3" 1.5 0.01
        near "$(figure Step waiting)" "$4" 1.5 0.01
    done
}

fair_shares() {
    sim "${plain[@]}" --mode flow --topology star:5 --traffic incast:3,hosts=0-3,bytes=1M --traffic flow:3-4,bytes=4M --flows flows.csv
    near "$(flow 1 fct_us)" 3000 0.2
    near "$(flow 4 fct_us)" "3000 + (4000 - 3000 * 2 / 3)" 0.2
    lacks out '^(Queue|Packets)'
    printf '1000 0\n200000 100\n' >sizes
    for seed in 1 2 3; do
        sim "${plain[@]}" --mode flow --topology star:6 --traffic poisson:sizes,load=1,duration_us=2000 --seed $seed --flows flows.csv
        python3 "$root/tests/fabricsim/max_min.py" flows.csv
    done
    sim "${plain[@]}" --mode flow --topology star:3 --traffic incast:2,bytes=1M --until-us 1500
    has out '2 flows at --until-us'
    refused 'needs --mode packet' --mode flow --topology fattree:4 --fail E0,A1@5
    refused 'needs --mode packet' --mode flow --trace trace.csv
}

goal_files() {
    goal 2 'rank 0 {' 'work: calc 1000000' 'out: send 2000000b to 1 tag 3' 'out requires work }' \
        'rank 1 { in: recv 2000000b from 0 tag 3 }'
    takes 3 0.5 2 0.5 --topology star:2 --workload work.goal
    takes 3 0.5 2 0.5 --topology star:2 --workload work.goal --steps 3
    sed -i 's/out requires/out irequires/' work.goal
    takes 2 0.5 1.5 0 --topology star:2 --workload work.goal
}

goal_rules() {
    # One cpu does one thing at a time. A label may follow its use, and a task needs none.
    goal 1 '/* two' 'lines */ rank 0{b requires a // first' 'a:calc 1000000 b : calc 1000000 cpu 1 calc 4000000 cpu 2' \
        'calc 1000000 cpu 2 }'
    takes 5 5 0 0 --topology star:2 --workload work.goal
    # Tags, and not the order, pair these; the late message holds up the computation.
    goal 2 'rank 0 { a: send 1b to 1 tag 1 w: calc 2000000 b: send 1b to 1 tag 2 nic 0 b requires w }' \
        'rank 1 { x: recv 1b from 0 tag 2 c: calc 1000000 y: recv 1b from 0 tag 1 c requires x y requires c }'
    takes 3 1.5 0 1.5 --topology star:2 --workload work.goal
    sed -i 's/from 0 tag 2/from -1 tag -1/; s/from 0 tag 1/from -1 tag 2/' work.goal
    takes 2 1.5 0 0.5 --topology star:2 --workload work.goal
    goal 1 'rank 0 { send 8b to 0 r: recv 8b from 0 c: calc 1000000 c requires r }'
    takes 1 1 0 0 --topology star:2 --workload work.goal

    refused_goal 'a cycle of 2' 1 'rank 0 { c: calc 1 a: calc 1 b: calc 1 a requires b b requires a c requires a }'
    has err "rank 0's a: calc" && has err "rank 0's b: calc" && lacks err "'s c:"
    refused_goal 'a cycle of 4' 2 'rank 0 { r: recv 1b from 1 s: send 1b to 1 s requires r }' \
        'rank 1 { r: recv 1b from 0 s: send 1b to 0 s requires r }'
    refused_goal "no send matches rank 1's in: recv 9b from 0 tag 4" 2 'rank 0 { send 9b to 1 tag 5 }' 'rank 1 { in: recv 9b from 0 tag 4 }'
    refused_goal "no receive matches rank 0's out: send 9b to 1 tag 0" 2 'rank 0 { out: send 9b to 1 }'
    refused_goal "no send matches rank 0's recv 1b from -1" 2 'rank 0 { recv 1b from -1 }'
    refused_goal "line 3: rank 0 has no label 'z'" 1 'rank 0 { a: calc 1' 'a requires z' '}'
    refused_goal "label 'a' twice" 1 'rank 0 { a: calc 1 a: calc 2 }'
    refused_goal 'line 2: the rank' 2 'rank 0 { send 1b to 2 }'
    refused_goal 'rank 0 comes twice' 2 'rank 0 { } rank 0 { }'
    refused_goal 'the file ends' 1 'rank 0 { calc 5'
    refused_goal '200 ranks need as many hosts, and the fabric has 128' 200
    refused 'not a workload' --workload sizes.txt
}

# layers HEADER LAYER...
layers() { printf '%s\n' "HYBRID_TRANSFORMER_FWD_IN_BCKWD $1" $(($# - 1)) "${@:2}" >layers.txt; }
simai_files() {
    # Between two ranks an all-reduce sends its size once. The second layer's gradient hides behind the first layer.
    layers 'model_parallel_NPU_group: 2 ep: 1 pp: 1 vpp: 1 ga: 1 all_gpus: 4 checkpoints: 0 checkpoint_initiates: 0' \
        'first -1 1000000 ALLREDUCE 1000000 3000000 NONE 0 0 ALLREDUCE 2000000 0' \
        $'second\t-1\t1000000\tNONE\t0\n0 NONE 7 1000000 ALLREDUCE 2000000 500000'
    takes 9 6.5 2.5 0 --topology star:4 --workload layers.txt
    near "$(figure Step hidden)" 2.5 1.5
    has out 'tensor all-reduce of 1 MB .* on 2 ranks: 1 a step'
    has out 'data all-reduce of 2 MB .* on 2 ranks: 2 a step'
    layers 'model_parallel_NPU_group: 2 ep: 2 all_gpus: 16' 'moe -1 0 ALLTOALL_EP 8000 0 ALLGATHER 4000 0 REDUCESCATTER_DP_EP 16000 0'
    sim "${plain[@]}" --topology star:16 --workload layers.txt --flows flows.csv
    [[ $(awk -F, '$1 == 2 { print $2 }' flows.csv | sort -nu | xargs) == '0 3 6' ]] || fail 'rank 2 has the wrong peers'
    layers 'model_parallel_NPU_group: 1 pp: 2' 'one -1 5 NONE 0 5 NONE 0 5 NONE 0 5'
    sim --workload layers.txt
    has out 'on 128 ranks' && has err 'no bubble'
    layers 'model_parallel_NPU_group: 3' 'one -1 5 NONE 0 5 NONE 0 5 NONE 0 5'
    refused 'line 1: 128 GPUs do not divide' --workload layers.txt
    layers '' 'one -1 5 BROADCAST 1 5 NONE 0 5 NONE 0 5'
    refused 'line 3: .*BROADCAST' --workload layers.txt
}

training() {
    # A layer's forward pass is 24 s h^2 + 4 s^2 h operations, and 1F1B takes (micro-batches + stages - 1) turns.
    local turn='3 * 2 * (24 * 64 * 256^2 + 4 * 64^2 * 256) / 1e6' model=train,layers=8,hidden=256,seq=64,tflops=0.001
    takes "9 * $turn" "6 * $turn" 0 "3 * $turn" --link-gbps 800 --topology star:4 --traffic $model,pp=4,microbatches=6
    # The gradients are 12 h^2 numbers of two bytes for each layer. With overlap only the first layer's are in the way.
    local gradients='2 * 12 * 256^2 / 1e6'
    takes "4 * $turn + 8 * $gradients" "4 * $turn" "8 * $gradients" 0 --topology star:2 --traffic $model,overlap=0
    takes "4 * $turn + $gradients" "4 * $turn" "$gradients" 0 --topology star:2 --traffic $model --timeline time.csv --report page.html
    near "$(awk -F, '$1 == 1 { sum += $5 } END { print sum / 1000 }' time.csv)" "$gradients" 1.5
    has page.html '>Timeline<'
    sim --mode flow --topology star:8 --traffic train:175B,tp=2,pp=2,ep=2
    has out '96 layers of width 12288'
    has out 'tensor all-reduce of 50.33 MB .* 384 a step'
    has out 'expert all-to-all of 50.33 MB .* 384 a step'
    refused 'cannot be split into 3 stages' --traffic train:7B,layers=32,pp=3
    refused 'cannot be cut' --traffic train:7B,dp=6,ep=4
    refused "the model's size" --traffic train
    refused 'one workload' --traffic train:7B --traffic train:1B
}

# agrees LINE LABEL ARGUMENT...
agrees() {
    sim "${@:3}"
    local packets
    packets=$(figure "$1" "$2")
    sim "${@:3}" --mode flow
    echo "$packets by packets, $(figure "$1" "$2") by flows: ${*:3}"
    near "$(figure "$1" "$2")" "$packets" 10
}

both_modes() {
    local rails=(--topology 'rail:16,groups=1,hosts=4' "${h100[@]}")
    agrees Finished end --topology fattree:4 --traffic flow:0-15,bytes=100k
    agrees Finished end --topology fattree:8 --matrix incast8_128.cm
    agrees Finished end --topology fattree:4 --traffic permutation,bytes=4M
    agrees Finished end --topology leafspine:8,oversub=2 --traffic permutation,shift=8,bytes=8M
    agrees Finished end --topology fattree:4 --traffic permutation,bytes=4M --cc ibcca --marking none
    for job in all-reduce:{ring,halving-doubling,recursive-doubling,in-network} all-reduce:double-tree all-to-all broadcast reduce; do
        agrees Collective time --topology fattree:4 --traffic "$job,bytes=4M" --cc ibcca --marking none
    done
    for job in all-reduce:{ring,two-tier,in-network} all-gather; do
        agrees Collective time "${rails[@]}" --traffic "$job,bytes=16M"
    done
    agrees Collective time "${rails[@]}" --traffic all-reduce:ring,bytes=1M --message-us 5
    agrees Step time "${rails[@]}" --traffic train,layers=2,hidden=1024,seq=512,tp=8,pp=2,microbatches=2
    agrees Step time "${rails[@]}" --traffic train,layers=2,hidden=1024,seq=512,tp=8,overlap=0 --in-network
    agrees Step time "${rails[@]}" --traffic train,layers=1,hidden=1024,seq=512,tp=2,ep=4
}

# The manual's table. The first row must fit in 1 GB. It and the third are slow, and have one column checked.
the_question() {
    local pattern ndr xdr ndr_reducing xdr_reducing rows=0
    local cluster=(--mode flow --topology 'rail:64,groups=4' --scale-up-gbps 2960 --hop-ns 500 --scale-up-ns 200 --cc ibcca
        --routing adaptive --memory-mb 1000)
    while read -r pattern ndr xdr _ ndr_reducing xdr_reducing; do
        sim "${cluster[@]}" --traffic "$pattern" --link-gbps 800 --in-network
        near "$(figure Step time)" "$xdr_reducing" 0 0.5
        ((rows++ % 2)) || continue
        sim "${cluster[@]}" --traffic "$pattern" --either --link-gbps 400,800 --or --link-gbps 400 --in-network --end
        [[ $(awk 'NR > 1 { printf "%.0f ", $(NF - 3) }' out) == "$ndr $xdr $ndr_reducing " ]] || fail "$(cat out)"
    done < <(grep '^| .train:175B' "$root/docs/workloads.md" | tr -d '`|')
    ((rows == 4)) || fail "the table has $rows rows"
}

(($#)) || set -- fair_shares goal_files goal_rules simai_files training both_modes the_question
for part; do "$part"; done
