#!/usr/bin/env bash
# fabriccheck reads what OpenSM, ibnetdiscover and dump_fts write about simulated fabrics.
# Tier: full
# Needs: libopensm9 libosmcomp5 libosmvendor5 libwrap0 infiniband-diags ibsim-utils util-linux
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
# shellcheck source=examples/common/packages.sh
. "$root/examples/common/packages.sh"
# shellcheck source=examples/common/opensm.sh
. "$root/examples/common/opensm.sh"
need_opensm || skip 'there is no opensm'

# ibsim listens on abstract sockets, which a network namespace of our own keeps apart from any other ibsim.
if [[ ${1:-} != --inside ]]; then
    unshare --net --map-root-user true || skip 'cannot make a network namespace'
    unshare --net --map-root-user "$root/tests/fabric/opensm.sh" --inside
    exit
fi

check=$(CFLAGS='-O1 -fsanitize=address,undefined' "$root/examples/run" --build fabriccheck)
cp "$root"/tests/data/routing/* .
simulator=
trap '[[ -z $simulator ]] || kill "$simulator"; rm -rf "$scratch"' EXIT

# simulate NET OPENSM_OPTION...: leaves the tools' output in the folder `dumps`.
simulate() {
    local net=$1 tries
    shift
    rm -rf dumps && mkdir dumps
    ibsim -n -s "$net" >dumps/ibsim.log 2>&1 &
    simulator=$!
    for ((tries = 0; tries < 100; tries++)); do
        ! grep -q 'sim:ctl' /proc/net/unix || break
        sleep 0.1
    done
    (
        cd dumps
        export OSM_TMP_DIR=$PWD OSM_CACHE_DIR=$PWD
        timeout 60 ibsim-run opensm --once -D 0x43 -f "$PWD/opensm.log" --dump_files_dir "$PWD" "$@" >opensm.out
        timeout 60 ibsim-run ibnetdiscover >discovered
        timeout 60 ibsim-run ibnetdiscover --grouping --full >grouped
        timeout 60 ibsim-run dump_fts >fts 2>&1
        timeout 60 ibsim-run dump_fts --all >fts-all
        timeout 60 ibsim-run dump_fts --no_dests >fts-bare
    ) 2>tools.log || { cat tools.log dumps/ibsim.log >&2 && fail "the tools on $net"; }
    kill "$simulator"
    wait "$simulator" || true
    simulator=
}

routes() { sed -n '/^Hop counts/,$p' out | sed -E 's/ \(LID [0-9]+\)//'; }

# all_agree STATUS NET: each form of the tables gives one report with each form of the topology.
all_agree() {
    local topology tables
    expect "$1" "$check" --lft dumps/opensm-lfts.dump dumps/discovered
    has out "\(OpenSM's dump\), on one lane"
    routes >wanted
    for topology in "$2" dumps/discovered dumps/grouped; do
        for tables in opensm-lfts.dump fts fts-all fts-bare; do
            [[ $topology != "$2" || $tables != fts-bare ]] || continue
            expect "$1" "$check" --lft "dumps/$tables" "$topology"
            [[ ! -s err ]] || fail "$tables with $topology: $(cat err)"
            routes | diff wanted - || fail "$tables with $topology"
        done
    done
    has out '\(dump_fts\), on one lane'
}

for fabric in ft4 ft8 ls8; do
    simulate "$fabric.net" -R ftree
    all_agree 0 "$fabric.net"
    expect 0 "$check" --lft "$fabric.ftree.lft" dumps/discovered
    routes | diff wanted -
done
expect 2 "$check" --lft dumps/fts-bare ls8.net
has err 'cannot tell which host has LID'
expect 2 "$check" --lft dumps/fts ring5.net
has err 'line [0-9]+: '

head -n 50 dumps/opensm-lfts.dump >cut.dump
expect 1 "$check" --lft cut.dump dumps/discovered
has err 'cut short'
has out 'no table for 10 switches'
grep -v "'H007'" dumps/fts >without.dump
expect 1 "$check" --lft without.dump dumps/discovered
has out 'Unreachable +31 pairs, to 1 destination'
has out 'to "H007" from'

simulate ring5.net -R minhop
all_agree 1 ring5.net
has out 'Credit loop +5 links'
expect 1 "$check" --lft ring5.minhop.lft ring5.net
routes | diff wanted -

echo 0x200000 >root.guid
simulate ring5.net -R updn --root_guid_file "$PWD/root.guid"
all_agree 0 ring5.net

# An adapter with two cabled ports, a name with spaces and brackets, and four LIDs for each port.
sed 's/Hca 1 "H004"/Hca 2 "H004"\n[2] "E00"[4]/; s/^Switch 4 "E00"/&\n[4] "H004"[2]/; s/E01/rack (1) top/' ring5.net >dual.net
simulate dual.net -R minhop --lmc 2
all_agree 1 dual.net
has out '6 hosts'
has out 'the hosts have 24 LIDs'
has out 'Unreachable +none'
has out '"rack \(1\) top"'
