#!/usr/bin/env bash
# Every algorithm on every kind of switch and route, and the suites of features again, under ASan and UBSan.
# Tier: full
export CFLAGS='-O1 -g -fsanitize=address,undefined'
# shellcheck source=tests/fabricsim/helpers.sh
. "$(dirname "$0")/helpers.sh"

topologies=(fattree:4 dragonfly+:4 "rail:4,rails=2" ft4.net)
routes=(static ecmp spray adaptive)
rates=(10 100 400 1600 25)
count=0
for cc in dcqcn{,:paper} timely{,:erpc} swift{,:falcon} hpcc dctcp{,:linux} nscc{,:dropping} ibcca none; do
    for overload in pfc credits trim drop; do
        count=$((count + 1))
        sim --topology "${topologies[count / 4 % 4]}" --routing "${routes[count % 7 % 4]}" --link-gbps "${rates[count % 5]}" \
            --cc "$cc" --overload $overload --lanes $((count % 3 + 1)) --set queue_bytes=40k --xoff-bytes 20k --credit-bytes 20k \
            --traffic incast,bytes=150k --traffic permutation,bytes=100k,sl=1 --traffic all-reduce:ring,bytes=50k,sl=2 \
            --traffic all-reduce:in-network,bytes=50k --seed $count
        if [[ $overload == pfc || $overload == credits ]]; then
            holds "$(figure Switches drops) + $(figure Packets resent) == 0"
        else
            holds "$(figure Switches drops) + $(figure Switches trims) > 0"
        fi
        holds "$(figure Slowdown min) > 0.9"
    done
done

cd "$caller_dir"
"$root/tests/fabricsim/features.sh"
"$root/tests/fabricsim/hosts.sh"
