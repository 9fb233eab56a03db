#!/usr/bin/env bash
# fabricsim reads traffic and fabrics as other simulators and spreadsheets write them, and warns of idle options.
# Tier: quick
# shellcheck source=tests/fabricsim/helpers.sh
. "$(dirname "$0")/helpers.sh"

refused() { expect 2 "$simulator" "${@:2}" && has err "$1"; }
# planned TEXT OPTION...: source, destination, bytes and start of each flow of that file.
planned() {
    printf '%b\n' "$1" >traffic
    sim --topology star:3 --cc none --matrix traffic --until-us 1 --flows flows.csv "${@:2}"
    tail -n +2 flows.csv | cut -d , -f 1-4 | xargs
}

has <(planned '2\n0 1 3 50000 2.000001\n1 2 3 8000 2.000001') '^0,1,50000,2000001.000 1,2,8000,2000001.000$'
has <(planned '1\n0 2 3 5000 2.0 9.0') '^0,2,5000000,2000000.000$'
has <(planned '1\n0 2 3 10000000 2 9') '^0,2,10000000000,2000000.000$'
has <(planned '2\n0 2 3 100 1 2\n1 2 3 100 5000 2') '^0,2,1,2000000.000 1,2,5000,2000000.000$'
has <(planned '1\n0 2 3 100 2 9' --flow-columns packets) '^0,2,100000,2000000.000$'
has <(planned '1\n0 2 3 100 2 9' --flow-columns bytes) '^0,2,2,9000000.000$'
refused 'say which with --flow-columns' --matrix traffic
planned '1\n0 2 3 10000000 2.0 2.1' >/dev/null && has err 'line 2: this flow cannot end by its stop time'
refused 'line 3: a flow of 5 columns after one of 6' --matrix - <<<$'2\n0 1 3 100 9000 0\n0 1 3 9000 0'
refused 'neither a connection matrix .* nor a flow file' --matrix "$root/LICENSE"

has <(planned 'Nodes 3\n0->1 msg start 0 size 9000\n0->1 msg 2 start 0 size 1 msg') '^0,1,9000,0.000 0,1,1,0.000$'
printf 'Nodes 16\n0->3 start 0 size 0\n' >endless.cm
refused 'size 0 never ends, so the run needs --until-us' --matrix endless.cm
sim --matrix endless.cm --until-us 100 --ports ports.csv
has out '16 hosts, 20 switches' && has out '0 of 1 flows' && lacks err .
sim --matrix endless.cm --traffic flow:100-101 --until-us 1
has out '128 hosts' && has err 'the matrix is for 16 nodes'
sim --matrix - --until-us 1 <endless.cm && has err 'is for 16 nodes, and runs on the 128 hosts of fattree:8'

poisson() { printf '%b\n' "$1" | "$simulator" --topology star:3 --traffic poisson:-,duration_us=20 --flows - 2>err; }
poisson '0 0\n1000 50\n10000 100' >plain
has plain '^[0-2],[0-2],[0-9]{4},'
for sizes in 'size,cdf\n0,0\n1000, 50\n10000,100' 'Web search\nBytes;Share\n0;0\n1000;0,5\n;\n10000;1;' \
    '"0","0"\n"1000","50,0"\n"10000","100"' '0\t0%\n1000\t50%\n10000\t100%' '0 0\n1000 0.49999995\n10000 0.9999999'; do
    poisson "$sizes" | cmp - plain || fail "$sizes: $(cat err)"
done
refused 'line 2: the point in 1.000' --traffic poisson:- <<<$'0;0\n1.000;50\n10.000;100'
poisson 'n/a,0\n1000,50\n10000,100' >/dev/null && has err 'line 1: taken for a title'
refused 'ends at 0.9989,' --traffic poisson:- <<<$'0 0\n9 0.9989'
refused 'line 2: ' --traffic poisson:- <<<$'0 0\n1,000 50\n10,000 100'

# Up and down: four cables of 500 ns and 200 Gb/s each way, and three switches.
sed 's/^Switch_Latency_ns 0/Switch_Latency_ns 100/' "$root/tests/data/formats/tiers.topo" >tiers.topo
sim --topology tiers.topo --cc none --traffic flow:0-7,bytes=1000 --flows flows.csv
near "$(flow 1 fct_us)" "8 * 0.5 + 6 * 0.1 + 4 * (1048 + 60) * 8 / 200000" 0.01
sim --topology "$root/tests/data/formats/iblinkinfo.txt" --cc none --hop-ns 0 --traffic flow:0-1,bytes=1000 --flows flows.csv
near "$(flow 1 fct_us)" "2 * (1048 + 60) * 8 / 8000" 0.01

printf 'Switch 2 "s"\n[1] "a"[1]\n[2] "b"[1]\nCa 1 "a" # " =1+1"\n[1] "s"[1]\nCa 1 "b" # "x; @y"\n[1] "s"[2]\n' >names.net
sim --topology names.net --traffic flow:0-1,bytes=1k --ports ports.csv
has ports.csv "^\"' =1\\+1\"," && has ports.csv "^\"x;' @y\","

# Each option draws a warning where it can do nothing, and none where it can.
while read -r idle heeded option; do
    for setting in "$idle" "$heeded"; do
        # shellcheck disable=SC2086 # several words
        sim --topology fattree:4 --traffic flow:0-15,bytes=1k ${setting//+/ } $option
        if [[ $setting == "$idle" ]]; then has err "^fabricsim: ${option%% *} .*has no effect: "; else lacks err .; fi
    done
done <<'END'
--cc=nscc --cc=nscc,dcqcn --buffer-bytes 9M
--cc=dcqcn+--xoff-bytes=20k --cc=dcqcn --pfc-share 0.01
--cc=nscc --overload=pfc --xoff-bytes 20k
--cc=dcqcn --cc=ibcca --credit-bytes 8k
--routing=spray --routing=adaptive --adaptive-bytes 100
--cc=nscc --fail=E0,A0@0 --graph-routes updown
--fail=E0,A0@0 --fail=E0,A0@1 --reroute-us 5
--cc=nscc --trace=trace.csv --sample-us 5
--parameters --cc=nscc --flows flows.csv
--cc=dcqcn --cc=dcqcn+--overload=drop --set queue_bytes=5000
--cc=dcqcn --cc=ibcca --set fecn_threshold=1
--cc=hpcc,dcqcn --cc=hpcc+--marking=ecn --set hpcc.ecn_min_bytes=1
--cc=dctcp --cc=dctcp:linux --set initial_window_bytes=2000
--cc=dctcp:linux --cc=dctcp:linux,dcqcn --set min_bps=1G
END
sim --topology star:3 --fabric-gbps 1 --cc none --cc hpcc --seed 1 --seed 2
has out '^none ' && has out '^hpcc ' && has err 'fabric-gbps has no effect' && has err 'seed is given again'
