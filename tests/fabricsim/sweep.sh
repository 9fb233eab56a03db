#!/usr/bin/env bash
# A sweep of fabricsim gives what its points give one by one, and its CSV and JSON say what the summary says.
# Tier: quick
# Needs: python3
# shellcheck source=tests/fabricsim/helpers.sh
. "$(dirname "$0")/helpers.sh"

small=(--topology star:5 --traffic "incast:4,bytes=100k")
refused() { expect 2 "$simulator" "${small[@]}" "${@:2}" && has err "$1" && lacks out .; }
# column NAME [FILE]: its values, joined by |.
column() { python3 -c 'import csv, sys; print(*(r[sys.argv[1]] for r in csv.DictReader(sys.stdin)), sep="|")' "$1" <"${2:-all.csv}"; }
is() { [[ $1 == "$2" ]] || fail "'$1' is not '$2', after: $last_command"; }

# Every point is the run that its own command makes.
sim "${small[@]}" --cc hpcc,dcqcn --link-gbps=100,400 --set hpcc.eta=0.5,0.95 --seed 7..8 --csv all.csv --json all.json \
    --flows flows.csv --report page.html
is "$(wc -l <out)" 17 && lacks err .
has <(head -n 1 all.csv) '^point,link_gbps,hpcc.eta,seed,algorithm,overload,'
point=0
for gbps in 100 400; do
    for eta in 0.5 0.95; do
        for seed in 7 8; do
            point=$((point + 1))
            sim "${small[@]}" --cc hpcc --link-gbps $gbps --set hpcc.eta=$eta --seed $seed --flows one.csv
            cmp one.csv flows.$point.hpcc.csv || fail "point $point differs from its own run"
            has all.csv "^$point,$gbps,$eta,$seed,hpcc,pfc,ecmp,1000,90,done,$(figure Finished end),"
            has page.$point.html "link-gbps $gbps --set hpcc.eta=$eta --seed $seed"
        done
    done
done
python3 - <<'END' || fail 'the JSON and the CSV differ'
import csv, json
rows, objects = list(csv.DictReader(open("all.csv"))), json.load(open("all.json"))
assert len(rows) == len(objects) == 16 and objects[0]["hpcc.eta"] == 0.5 and objects[0]["busbw_GBps"] is None
for row, item in zip(rows, objects):
    assert list(row) == list(item)
    assert all(row[k] == "" if v is None else type(v)(row[k]) == v for k, v in item.items())
END

# Without a sweep the summary stays, and the row repeats its figures.
sim --topology fattree:4 --traffic all-reduce:ring,bytes=64k --csv all.csv
is "$(column collective_us) $(column busbw_GBps)" "$(figure Collective time) $(figure Collective busbw)"
is "$(column slowdown_p99) $(column fct_p50_us)" "$(figure Slowdown p99) $(figure FCT p50)"
is "$(column data_packets) $(column goodput_gbps)" "$(figure Packets data) $(figure Goodput total)"
sim "${small[@]}" --until-us 1,1000 --csv - && has err '^point  until_us'
is "$(column status out) $(column finished out)" 'until|done 0|4'
has <(column fct_p50_us out) '^[|][0-9]'

# Alternatives: values with commas, one algorithm twice, nothing, lists inside, and two groups.
sim --topology star:5 --either --traffic incast:2,bytes=9k --or --traffic incast:3,bytes=9k --seed 3,4 --end \
    --either --cc hpcc --set eta=0.5 --or --end --csv all.csv
is "$(column flows) $(column seed)" '2|2|3|3|3|3 1|1|3|3|4|4'
has <(column either) '^traffic=incast:2,bytes=9k[|]' && has <(column either_2) '^cc=hpcc set=eta=0.5[|]default[|]'
has <(column algorithm) '^hpcc[|]nscc[|]'
sim "${small[@]}" --routing ecmp,spray --buffer-bytes 1M --by-size --json -
is "$(grep -c 'has no effect' err)" 2 && has out '"routing": "spray"'
sim "${small[@]}" --cc hpcc --set eta=0.5,0.75 --parameters && has out '^point 2: eta 0.75' && has out 'eta  *0.75'

# Commas that meant something else still do, and so does a file with the name of a keyword.
cp one_16.cm 'a,"b\.cm'
sim --matrix 'a,"b\.cm' --link E00,A00,gbps=50 --fail E01,A00@1 --watch E00,A00 --flows 1,2 --ports --or --until-us 5
has out '^Finished' && has ./1,2 '^src' && has ./--or .
sim --either --matrix 'a,"b\.cm' --or --matrix one_16.cm --end --until-us 1 --json all.json
is "$(python3 -c 'import json; print(json.load(open("all.json"))[0]["either"])')" 'matrix=a,"b\.cm'

# One failed run fails the sweep, and keeps its row.
expect 1 "$simulator" --topology ring5.net --traffic permutation,shift=2 --cc none --overload credits \
    --graph-routes minhop,updown --csv all.csv
is "$(column status)" 'deadlock|done'

# Nothing runs, and nothing is written, if any point is bad.
cp all.csv before.csv
refused "not 'fast'" --link-gbps 100,fast --csv all.csv && cmp all.csv before.csv
refused 'empty value' --seed 1,
refused 'not thousands' --hop-ns 1,000
refused 'whole numbers that rise' --seed 5..1
refused 'at most 10000 points' --seed 1..200 --hop-ns 1..200
refused 'lacks its --end' --either --pxn --or
refused 'needs an --or' --either --pxn --end
refused 'no --either before it' --or --pxn
refused 'for the whole sweep' --either --csv a --or --end
refused 'a file each' --seed 1,2 --flows -
refused 'both go to' --csv - --json -
refused 'read only once' --seed 1,2 --matrix - <one_16.cm
printf 'Nodes 5\n0->1 start 0 size 1\n' >in.2.cm
refused 'would replace an input' --seed 1,2 --matrix in.2.cm --flows in.cm
refused 'would replace an input' --seed 1,2 --matrix in.2.cm --json in.2.cm
