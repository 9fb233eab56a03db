#!/usr/bin/env bash
# Debian's unchanged OpenSM and infiniband-diags manage fabrics of sma.h, pma.h and fwupdate.h, under sanitizers.
# Tier: full
# Needs: libibumad-dev infiniband-diags libopensm9 libosmcomp5 libosmvendor5 libwrap0 util-linux
SUBNET_CFLAGS='-O0 -fsanitize=address,undefined -fno-sanitize-recover=all'
# shellcheck source=tests/rdma/subnet_support.bash
. "$(dirname "$0")/subnet_support.bash"
cp "$(CFLAGS='-O1 -fsanitize=address,undefined' "$root/examples/run" --build fabriccheck)" bin/fabriccheck
gcc -I"$root/include" "$root/tests/rdma/subnet_umad.c" -libumad -o bin/subnet_umad

tools() {
    expect 1 twill-subnet status
    expect 1 twill-subnet health
    has err 'run a subnet manager first'
    expect 0 ibnetdiscover
    count out '^(Switch|Ca)' 36
    manager -R ftree -D 0x43 &
    is_up 96 H000 H015
    count out '^\[[0-9]\] -> ' 6

    expect 0 ibstat
    has out 'Rate: 100$'
    has out "SM lid: $(lid H000)\$"
    expect 0 smpquery nodedesc "$(lid C02)"
    has out '\.C02$'
    expect 0 smpquery -D nodeinfo 0,1,3
    has out 'NodeType:\.+Switch'
    expect 0 smpquery -c nodedesc "$(lid A06)" 0,2,2
    has out '\.H015$'
    expect 0 smpquery switchinfo "$(lid E00)"
    has out 'LinearFdbTop:\.+36$'
    expect 0 saquery
    count out NodeRecord 36
    expect 0 saquery -p --slid "$(lid H003)" --dlid "$(lid H009)"
    has out 'mtu\.+0x85'
    expect 0 sminfo
    has out SMINFO_MASTER
    twill-subnet --node H015 -- ibping -S &
    eventually ibping -f -c 1 "$(lid H015)"
    expect 0 ibping -f -c 50 "$(lid H015)"
    has out '50 received'

    # The tables, as OpenSM meant them and as the switches have them, give fabriccheck the routes of the named tree.
    ibnetdiscover >net
    dump_fts >fts
    fabriccheck fattree:4 | sed -n '/^Hop counts/,$p' | sed 's/, on .*//' | grep -E '^(Hop|Unreach|Credit)' >wanted
    count wanted . 3
    for tables in fts opensm-lfts.dump; do
        expect 0 fabriccheck --lft $tables net
        has out '16 hosts'
        count out "$(sed 's/[()+.]/./g' wanted | paste -sd '|')" 3
        sed -n '/^Hop counts/,$p' out >"$tables.routes"
    done
    diff fts.routes opensm-lfts.dump.routes
    expect 0 ibtracert "$(lid H002)" "$(lid H013)"
    sed -nE 's/^\[([0-9]+)\].*"(.*)"$/[\1] > \2/p' out | tr -d '\n' >traced
    expect 0 twill-subnet traffic H002 H013
    [[ $(<out) == "To H013: H002$(<traced)" ]] || fail "$(<out) is not $(<traced)"
    lacks log 'ERR '
}

counters() {
    manager &
    is_up 96 H000 H015
    expect 0 ibqueryerrors
    has out '96 ports checked, 0 ports have errors'
    expect 0 twill-subnet health
    expect 0 twill-subnet traffic H004 H005 40960M
    expect 0 perfquery -x "$(lid E02)" 1
    has out 'PortRcvPkts:\.+100000..$'
    has out 'PortRcvData:\.+1030000....$'
    expect 0 perfquery "$(lid E02)" 2
    has out 'PortXmitData:\.+4294967295$'

    twill-subnet errors E03 A02 70000 >out
    twill-subnet errors H009 portrcverrors 10 >out
    twill-subnet errors C00 2 PortXmitWait 5T >out
    expect 1 ibqueryerrors
    has out 'port 3: \[SymbolErrorCounter == 70000'
    has out 'port 1: \[PortRcvErrors == 10 '
    has out 'port 2: \[PortXmitWait == 5000000000000'
    expect 1 twill-subnet health
    has out '^E03\[3\]: failing: SymbolErrorCounter 70000$'
    has out '^H009\[1\]: degraded: PortRcvErrors 10$'
    has out '96 ports: 94 healthy, 1 degraded, 1 failing'
    expect 0 perfquery -a "$(lid E03)"
    has out 'SymbolErrorCounter:\.+65535$'
    perfquery -R "$(lid C00)" 2
    expect 0 perfquery -x "$(lid C00)" 2
    has out 'PortXmitWait:\.+0$'
    expect 1 ibqueryerrors -k
    expect 0 ibqueryerrors
    expect 0 twill-subnet health
}

# Its validation waits 8 s for a lease. It sends bad requests on purpose, which OpenSM logs.
administration() {
    manager &
    is_up 96 H000 H015
    for flow in c v m; do
        expect 0 osmtest -f $flow -l "$PWD/osmtest.log"
        has out 'PASS$'
    done
}

quality_of_service() {
    printf '%s\n' 'qos TRUE' 'max_op_vls 3' 'qos_max_vls 2' 'qos_high_limit 0' 'qos_vlarb_high 0:0' \
        'qos_vlarb_low 0:192,1:64,2:128' 'qos_ca_vlarb_low 0:10,1:30' 'qos_sl2vl 0,1,2,15,5' >conf
    sweep
    sweep # OpenSM folds the tables by the lanes that it found, and the first sweep has lowered those
    is_up 96 H000 H015
    expect 0 smpquery vlarb "$(lid E00)" 3
    has out '^WEIGHT: \|0xC0\|0x40\|0x80\|0x0 '
    expect 0 smpquery sl2vl "$(lid E00)" 3
    count out ': \| 0\| 1\| 2\|15\| 1\| 0\|' 5
    expect 0 twill-subnet shares E00 3 0 1 2 3
    diff out <(printf '%s\n' 'dropped      SL 3' 'VL0   50.0%  SL 0' 'VL1   16.7%  SL 1' 'VL2   33.3%  SL 2')
    expect 0 twill-subnet shares H007 1 0 4
    diff out <(printf '%s\n' 'VL0   25.0%  SL 0' 'VL1   75.0%  SL 4') || fail 'an adapter'
    expect 1 twill-subnet traffic H000 H015 1k 3
    has out 'lane 15'
}

library() {
    sweep
    expect 0 subnet_umad
}

default_lanes() {
    sweep --qos
    is_up 8 H000 H003
    expect 0 twill-subnet shares E00 1 1 2 3 4 5 6 7
    count out '^VL[1-7] +14.3%' 7
}

partitions() {
    guid() { twill-subnet --node "$1" -- ibstat -p; }
    printf '%s\n' 'Default=0x7fff: ALL=limited, SELF=full;' \
        "Blue=0x12: $(guid H001)=full, $(guid H002)=limited, $(guid H003)=limited;" >partitions
    manager &
    is_up 96 H000 H015
    expect 0 smpquery pkeys "$(lid H001)"
    has out '^ +0: 0x7fff 0x8012 0x0000'
    expect 0 smpquery pkeys "$(lid E01)" 1
    has out '^ +0: 0x7fff 0x0012 0x0000'
    expect 0 twill-subnet traffic H001 H002
    expect 1 twill-subnet traffic H002 H003
    expect 0 perfquery "$(lid E01)" 2
    has out 'PortXmitConstraintErrors:\.+245$'
    expect 0 perfquery "$(lid H004)"
    expect 255 twill-subnet --node H005 -- perfquery -t 20 "$(lid H004)"
}

keys() {
    printf '%s\n' 'm_key 0x1234' 'm_key_protection_level 2' 'm_key_lease_period 0' >conf
    manager &
    expect 0 twill-subnet wait 120
    expect 0 iblinkinfo -y 0x1234 --line
    count out Active/ 8
    lacks log 'ERR '
    expect 255 smpquery -t 20 nodeinfo "$(lid H002)"
    expect 255 ibportstate -t 20 -y 0x99 "$(lid E00)" 3 disable
    eventually grep -q 'num:256 (Bad M_Key)' log
    expect 0 smpquery -y 0x1234 -K portinfo "$(lid H002)"
    has out 'Mkey:\.+0x0000000000001234'
    has out 'MkeyViolations:\.+[1-9]'
    expect 0 twill-subnet status
    has out '8 of 8 Active'
}

standby() {
    printf '%s\n' 'sminfo_polling_timeout 200' 'polling_retry_number 2' 'transaction_timeout 5000' | tee conf >second.conf
    manager -p 5 &
    local master=$!
    is_up 96 H000 H015
    mkdir second
    OSM_CACHE_DIR=$PWD/second twill-subnet --node H012 -- opensm -F second.conf -P partitions -d2 -p 1 -f "$PWD/log2" >out &
    eventually eval "sminfo $(lid H012) | grep -q SMINFO_STANDBY"
    eventually eval "saquery SMIR | grep -q '0x0200000000000d01'"
    kill -KILL $master
    wait $master 2>/dev/null || true
    eventually eval "smpquery portinfo $(lid H007) | grep -qE 'SMLid:\.+$(lid H012)\$'"
    twill-subnet cut E00 A00 >out
    is_up 94 H000 H015
    eventually grep -q 'Entering MASTER state' log2
    has log2 'SUBNET UP'
}

cables() {
    manager --sweep 0 & # so that only a trap can bring a sweep
    is_up 96 H000 H015
    expect 0 twill-subnet cut A00 C00
    has out '^Cut A00\[3\] - C00\[1\]$'
    is_up 94 H000 H015
    expect 0 twill-subnet traffic
    has out '240 of 240'
    expect 1 ibqueryerrors
    count out 'port [0-9]: \[LinkDownedCounter == 1' 2
    ibnetdiscover >net
    dump_fts >fts
    fabriccheck --lft fts net >out || has out 'Credit loop +[0-9]'
    has out 'Unreachable +none'
    has out '47 cables'
    expect 0 twill-subnet mend
    is_up 96 H000 H015

    expect 0 ibportstate "$(lid E05)" 4 disable
    is_up 94 H000 H011
    expect 0 ibportstate "$(lid E05)" 4 width 1
    expect 0 ibportstate "$(lid E05)" 4 enable
    is_up 96 H000 H011
    expect 0 ibnetdiscover
    count out '1xEDR' 2
    expect 0 twill-subnet cut H003
    is_up 94 H000 H002
    expect 1 twill-subnet traffic H000 all
    has out '14 of 15'
}

losses() {
    printf '%s\n' 'transaction_timeout 20' 'transaction_retries 8' >conf
    sweep --qos -R ftree
    expect 0 twill-subnet status
    has out ' [0-9]{2,} lost'
    expect 0 twill-subnet update
    has out '36 of 36 nodes updated'
    twill-subnet loss 0
    is_up 96 H000 H015
}

firmware() {
    head -c 3001 /dev/urandom >image
    sweep
    twill-subnet errors C01 flash >out
    twill-subnet cut H005 >out
    expect 1 twill-subnet update image
    count out ': updated from 00000000 to ' 34
    has out "^C01: failed: the image's digest is wrong"
    has out '^H005: failed: no answer'
    version=$(sed -n 's/^H000: .* to //p' out)
    expect 0 ibstat
    has out "Firmware version: $version"
    expect 0 twill-subnet update - c01 H000 H000 <scene
    has out '^C01: updated from 00000000 '
    has out "^H000: updated from $version "
    has out '^2 of 2 '
    expect 2 twill-subnet update /dev/null
    expect 2 twill-subnet update /dev/zero
    has err '16 MiB'
}

# Two ports on an adapter, a socket with no cable, GUIDs and rates from the file, four LIDs a port, and a manager on a switch.
odd_file() {
    manager --lmc 2 &
    is_up 10 one 'rack (2) top'
    ibnetdiscover >net
    has net '^Ca.2 "H-00000000000000a0".*"dual"'
    has net '^\[2\]\(a2\).*lmc 2 .* 4xHDR'
    has net '^Ca.2 .*"one"'
    count net '2xNDR' 2
    count net '12xDDR' 2
    expect 0 twill-subnet --node dual -- ibstat
    count out 'State: Active' 2
    expect 0 twill-subnet --node dual -- smpquery -P 2 -D nodedesc 0,2
    has out 'rack \(2\) top'
    expect 0 perfquery "$(($(lid dual 2) + 3))" 2
    expect 0 twill-subnet update
    has out '^5 of 5 '
    dump_fts >fts
    expect 0 fabriccheck --lft fts net
    has out '4 hosts'
}
cat >odd.net <<'END'
Switch 8 "left"
[1] "H-00000000000000a0"[1](a1) # "dual" 4xHDR
[2] "one"[1] # 12xDDR
[8] "right"[8] # 2xNDR
Switch 8 "right" # "rack (2) top"
[1] "H-00000000000000a0"[2](a2) # "dual" 4xHDR
[2] "two"[1]
[8] "left"[8]
Ca 2 "H-00000000000000a0" # "dual"
[1](a1) "left"[1]
[2](a2) "right"[1]
Ca 2 "one"
[1] "left"[2]
Ca 1 "two"
[1] "right"[2]
END

# Every format of fabriccheck's gives the same two leaves and two spines.
other_format() {
    sweep
    expect 0 twill-subnet traffic
    has out '12 of 12'
    ibnetdiscover >net
    count net '^Switch' 4
    count net '^Ca' 4
    count net '^\[' 16
}

# A file that gives rates in Gb/s.
rates_in_numbers() {
    sweep
    is_up 10 H1 H5
    ibnetdiscover >net
    count net 4xEDR 8
    count net 1xEDR 2
}

# SimAI's GPUs have a cable to an NVSwitch, and then one to each of two planes. A plane is a subnet of its own.
two_planes() {
    expect 0 ibstat
    has out 'Number of ports: 2'
    count out 'Rate: 200$' 2
    sweep
    is_up 8 H0 H3
    sweep --guid "$(ibstat -p | tail -n 1)"
    expect 0 ibstat
    count out 'State: Active' 2
    expect 0 ibnetdiscover -P 2
    count out '^\[2\]\(.*"S7"' 4
}

usage() {
    for words in 'cut' 'cut nobody' 'cut E00' 'cut E00 5' 'cut E00 C00' 'cut H000 1 1' 'errors H000 Wrong' 'loss 101' \
        'traffic all all 0' 'traffic H000 H001 1x' 'shares E00 1 16' 'wait soon' 'health a b' 'update missing' \
        'status --all' '--node nobody -- true' '--loss 1 -- true'; do
        # shellcheck disable=SC2086 # several words
        expect 2 twill-subnet $words
        has err '^twill-subnet: .'
    done
    expect 1 twill-subnet wait 0.1
    expect 0 twill-subnet cut --help
    has out '^usage: twill-subnet '
    expect 0 twill-subnet --topology star:2 -- twill-subnet ports
    count out Init 4
    echo "$TWILL_SUBNET" >folder
}

outside() {
    mkdir -m 777 outside && cd outside
    expect 0 "${subnet[@]}"
    has out '^Cut '
    has out ', lost: '
    count out '^Subnet  up' 3
    has out '15 of 15 flows arrived'
    expect 0 "${subnet[@]}" --topology rail:8,rails=2,groups=2
    has err 'scale-up switches .* left out'
    expect 0 "${subnet[@]}" --topology - --node two <../odd.net
    expect 7 "${subnet[@]}" -- sh -c 'exit 7'
    # shellcheck disable=SC2016 # for that shell
    expect 143 "${subnet[@]}" -- sh -c 'kill $PPID; exec sleep 100'
    expect 127 "${subnet[@]}" -- no-such-program
    expect 2 "${subnet[@]}" --topology fattree:58 -- touch ran
    has err '52983 LIDs.*49,151'
    expect 2 "${subnet[@]}" --topology star:255 -- touch ran
    sed 's/(a2)/(a1)/' ../odd.net >twice.net
    expect 2 "${subnet[@]}" --topology twice.net -- touch ran
    has err 'GUID 0x0+a1 occurs twice'
    expect 2 "${subnet[@]}" --node nobody -- touch ran
    expect 2 "${subnet[@]}" ibstat
    expect 2 "${subnet[@]}" cut H000
    [[ ! -e ran ]] || fail 'a refused fabric ran its command'
}

cp "$root"/tests/data/fabricsim/*_topology.txt "$root"/tests/data/formats/* .
formats() {
    for file in port-list.txt iblinkinfo.txt subnet.lst slurm-topology.conf; do
        scene other_format --topology "$scratch/$file"
        rm -r "$scratch/other_format"
    done
    "${subnet[@]}" --topology tiers.topo -- ibnetdiscover >tiers.net
    count tiers.net 4xHDR 24
}

run() {
    case $1 in
    outside) outside ;;
    keys | default_lanes | library) scene "$1" --topology star:4 ;;
    losses) scene "$1" --loss 1 --seed 3 ;;
    odd_file) scene "$1" --topology "$scratch/odd.net" --node left ;;
    formats) formats ;;
    rates_in_numbers) scene "$1" --topology "$scratch/hpcc_topology.txt" ;;
    two_planes) scene "$1" --topology "$scratch/simai_topology.txt" ;;
    usage) scene usage && [[ ! -e $(<usage/folder) ]] ;;
    *) scene "$1" ;;
    esac
}
(($#)) || set -- administration tools counters quality_of_service default_lanes partitions keys standby cables losses \
    firmware odd_file formats rates_in_numbers two_planes library usage outside
each run "$@"
