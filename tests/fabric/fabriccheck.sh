#!/usr/bin/env bash
# fabriccheck on named fabrics, stored files and tables, and bad input.
# Tier: quick
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

check=$("$root/examples/run" --build fabriccheck)
cp "$root"/tests/data/routing/* .

# The report without the lines that depend on how the fabric was given.
routes() { grep -E 'Size|Diameter|through|Worst|Unreachable|loop' out | grep -v '^  [a-z]'; }
refused() {
    local pattern=$1
    shift
    expect 2 "$check" "$@"
    has err "$pattern"
}

named_fabrics() {
    expect 0 "$check"
    has out '128 hosts, 80 switches, 384 cables'
    has out '14336 pairs through 5 switches'
    expect 0 "$check" fattree:24
    has out '3456 hosts'
    expect 0 "$check" Fat-Tree:8,oversub=2:1,pods=4
    has out '64 hosts, 32 switches'
    has out 'Bisection +16 cables, 50%'
    expect 0 "$check" leaf-spine:8,hosts=6,spines=2
    has out '126 pairs in all-to-all, 2.68 times'
    expect 0 "$check" --routing adaptive rail-optimised:8,rails=4
    has out '32 hosts, 20 switches, 96 cables'
    expect 0 "$check" star:1
    expect 0 "$check" dragonfly+:8
    has out 'on 2 lanes'
    expect 1 "$check" --lanes 1 dragonfly+:8
    expect 0 "$check" --routing dmodk dragonfly+:8,groups=5

    refused 'must be even' fattree:7
    refused "'x' is not a whole number" fattree:x
    refused 'does not divide the 4 uplinks' fattree:8,oversub=3
    refused 'must divide the 16 global links' dragonfly+:8,groups=4
    refused "'pod' is not one of" fattree:8,pod
    refused 'does not apply' leafspine:8,pods=2
    refused 'not one of star:N' torus:8
    refused 'over the limit' fattree:128
    refused 'over the limit of 2\^33' leafspine:2,leaves=60000,hosts=5
    refused 'over the limit of 1 GiB' fattree:4,uplinks=60000
    refused 'needs a named fabric' --routing dmodk ring5.net
}

stored_tables() {
    for case in ft4:fattree:4 ft8:fattree:8 ls8:leafspine:8; do
        expect 0 "$check" "${case#*:}"
        routes >wanted
        for topology in "${case%%:*}.net" "${case#*:}"; do
            expect 0 "$check" --lft "${case%%:*}.ftree.lft" "$topology"
            has out 'on one lane'
            routes | diff wanted -
        done
    done
    expect 0 "$check" --lft ft4.ftree.lft ft4.ibnetdiscover.txt
    has out '48 at 4xSDR'
    expect 1 "$check" --lft - ring5.net <ring5.minhop.lft
    has out 'Credit loop +5 links'
    has out '"E04"\[2\] -> "E00"\[3\]'
    expect 0 "$check" --routing updown ring5.net
}

damaged_tables() {
    sed 's/^C00 1 /C00 2 /' ft4.ftree.lft >circle.lft
    expect 1 "$check" --lft circle.lft ft4.ibnetdiscover.txt
    has out 'to "H000" from "H004" and 11 others: "A02"\[3\] -> "C00"\[2\] -> "A02"'
    has out 'Credit loop +none'
    has out 'Unreachable +none'

    sed 's/^E00 1 2 2/E00 255 1 4/' ring5.minhop.lft >lost.lft
    expect 1 "$check" --lft lost.lft ring5.net
    has out 'to "H000" from "H001" and 3 others: "E00" has no route'
    has out 'to "H001" from "H000" and 1 other: "E00"\[1\] -> "H000"\[1\] is the wrong host'
    has out 'to "H002" from "H000": "E00"\[4\] has no cable'

    grep -v '^E03' ft4.ftree.lft >short.lft
    expect 1 "$check" --lft short.lft ft4.net
    has out 'no table for 1 switch, such as "E03"'
    has out 'and 6 more; --all'
    expect 1 "$check" --all --lft short.lft ft4.net
    has out 'to "H015"'

    sed 's/E01/MF0;leaf.c:MQM8700/' ft4.net >dotted.net
    { echo 'src/query_smp.c:195; umad failed' && sed 's/E01/MF0;leaf.c:MQM8700/' ft4.ftree.lft; } >dotted.lft
    expect 0 "$check" --lft dotted.lft dotted.net

    printf '%s\n' 'Switch 2 "s" # "s" lid 1' '[1] "a"[1]' '[2] "b"[1]' 'Ca 1 "a"' '[1] "s"[1] # lid 2 lmc 1 "s"' \
        'Ca 1 "b"' '[1] "s"[2] # lid 4 lmc 1 "s"' >lmc.net
    printf '%s\n' 'Unicast lids [0x0-0x5] of switch Lid 1 guid 0x1 (s):' '0x0002 001' '0x0003 001' '0x0004 002' \
        '0x0005 002' '4 valid lids dumped' >lmc.fts
    expect 0 "$check" --lft lmc.fts lmc.net
    grep -v 0x0005 lmc.fts | expect 1 "$check" --lft - lmc.net
    has out 'to "b" \(LID 5\) from "a": "s" has no route'

    refused 'line 2: 16 ports, but the topology has 128 hosts' --lft ft4.ftree.lft ft8.net
    sed 's/^E01 3/E01 9/' ft4.ftree.lft | refused 'line 3: port 9, but "E01" has only 4' --lft - ft4.net
    sed 's/^E01 3/E01 x/' ft4.ftree.lft | refused "line 3: 'x' is not a port" --lft - ft4.net
    sed 's/^E01/E00/' ft4.ftree.lft | refused 'line 3: .*already has a table on line 2' --lft - ft4.net
    sed 's/^E01/X01/' ft4.ftree.lft | refused 'line 3: the topology has no switch X01' --lft - ft4.net
    refused 'no forwarding table' --lft /dev/null ft4.net
}

files_as_people_have_them() {
    expect 0 "$check" ft4.ibnetdiscover.txt
    routes >wanted
    { printf '\xef\xbb\xbf$ ibnetdiscover\r\n' && sed 's/$/\r/' ft4.ibnetdiscover.txt; } >windows.txt
    tr '[:lower:]' '[:upper:]' <ft4.ibnetdiscover.txt >upper.txt
    sed -E 's/^(\[[0-9]\])(\t"S-[0-9a-f]*"\[[0-9]\])/\1[ext 7]\2[ext 9]/; 20i ibwarn: [1] mad_rpc: failed' \
        ft4.ibnetdiscover.txt >chassis.txt
    grep . ft4.net >dense.txt
    for file in windows.txt upper.txt chassis.txt dense.txt; do
        expect 0 "$check" - <"$file"
        routes | diff wanted -
    done

    sed 's/"E01"\[3\]/& w=1/' ring5.net >narrow.net
    expect 1 "$check" narrow.net
    has out '"E00"\[2\] -> "E01"\[3\]: 1x, where 4x is usual'
    sed '/"H014" lid/s/4xSDR/1xSDR/' ft4.ibnetdiscover.txt >uneven.txt
    expect 0 "$check" uneven.txt
    has out '"H014"\[1\] -> "E07"\[1\]: 4xSDR at the first end, 1xSDR at the second'
    sed 2d ring5.net | expect 0 "$check" --routing updown -
    has err 'line 16: a cable that its other end does not list'
    { cat ring5.net && echo 'Hca 2 "spare"'; } | expect 1 "$check" --routing updown -
    has out 'Unreachable +10 pairs'
    has out '"spare" has no cable to a switch'

    head -n 30 ring5.net | refused 'line [0-9]+: "E0[34]" has no record of its own' -
    sed '2s/\[1\]$/[4]/' ring5.net | refused 'line [0-9]+: .* here, but to .* on line' -
    sed '2s/\[1\]$/[5]/' ring5.net | refused 'line 2: "E00" has no port 5' -
    sed '2s/^\[1/[0/' ring5.net | refused 'line 2: expected a port number from 1 to 1' -
    sed '4s/H001/H000/' ring5.net | refused 'line 4: "H000" already has a record on line 1' -
    sed '16s/Switch/Swich/' ring5.net | refused 'line 16: expected a Switch' -
    refused 'not a topology in any of these formats' ft4.ftree.lft
}

# ibsim and ibnetdiscover report these rates for these settings, but for w=4, which they take for 8x.
ibsim_settings() {
    local case
    for case in w=1:1x w=2:4x w=3:4x w=4:4x w=8:12x w=12:12x w=16:2x s=1:4xSDR s=3:4xDDR s=0:4xQDR 's=4 e=1:4xFDR' \
        'e=2 s=4 w=1:1xEDR' 'e=7:4xHDR'; do
        printf 'Switch 1 "s"\n[1] "h"[1] %s\n\nHca 1 "h"\n[1] "s"[1]\n' "${case%:*}" | expect 0 "$check" -
        has out "Link rates +1 at ${case#*:}\$"
    done
    sed -E 's/^\[.*/& s=4/; /"H003"\[|"E03"\[1\]/s/s=4/s=1/' ring5.net | expect 0 "$check" --routing updown -
    has out '"H003"\[1\] -> "E03"\[1\]: 4xSDR, where 4xQDR is usual'
}

aggregation_nodes() {
    expect 0 "$check" ls8.net
    routes >wanted
    awk -F '"' '/^Switch/ { names[++count] = $2; printf "Switch 9 \"%s\"\n[9] \"an%d\"[1]\n", $2, count; next } 1
        END { for (i = 1; i <= count; i++)
            printf "Ca 1 \"an%d\" # \"Mellanox Technologies Aggregation Node\"\n[1] \"%s\"[9]\n", i, names[i] }' \
        ls8.net >sharp.net
    expect 0 "$check" sharp.net
    has out 'leaving out 12 aggregation nodes'
    routes | diff wanted -

    printf '%s\n' 'Switch 3 "s"' '[1] "a"[1]' '[2] "b"[1]' '[3] "c"[1]' 'Ca 1 "a"' '[1] "s"[1]' 'Ca 1 "b"' '[1] "s"[2]' \
        'Ca 1 "c" # "Mellanox Technologies Aggregation Node"' '[1] "s"[3]' >small.net
    printf '%s\n' "Unicast lids [0-4] of switch Lid 4 guid 0x4 ('s'):" \
        "0x0001 001 # Channel Adapter portguid 0x1: 'a'" "0x0002 002 # Channel Adapter portguid 0x2: 'b'" \
        "0x0003 003 # Channel Adapter portguid 0x3: 'Mellanox Technologies Aggregation Node'" '4 lids dumped' >small.dump
    expect 0 "$check" --lft small.dump small.net
    has out '2 pairs through 1 switch'
    [[ ! -s err ]] || fail "a warning about the aggregation node: $(cat err)"
}

real_fabrics() {
    have_outside_data fabric/topology || return 0
    expect 0 "$check" "$TWILL_TEST_DATA/fabric/topology/edr_2016.topo"
    has out '6 hosts, 2 switches, 10 cables'
    has out '"r-ufm96 HCA-1"\[1\] -> .*: 4xSDR, where 4xFDR is usual'
    has out 'Cables to itself +3'
    expect 0 "$check" "$TWILL_TEST_DATA/fabric/topology/voltaire_2007.topo"
    has out '5 hosts, 2 switches, 7 cables'
    has out 'Mismatched links +2'
    has out '"ISR9024 Voltaire"\[10\] -> "SW-6IB4 Voltaire"\[1\]: 4xSDR at the first end, 1xSDR'
}

pictures() {
    sed 's/H000/<b>\&/' ring5.net >marked.net
    expect 1 "$check" --svg ring.svg marked.net
    has ring.svg '&#60;b&#62;&#38;'
    (($(grep -c 'class="loop".*<title>' ring.svg) == 5)) || fail 'the loop is not drawn'
    for topology in fattree:4 rail:8 dragonfly+:4 star:1 ft4.net; do
        expect 0 "$check" --svg - "$topology"
        has out '^</svg>$'
        lacks out 'nan|inf|Diameter'
    done
    (($(grep -c 'class="cable"' out) == 48)) || fail 'cables are missing'
    # Each of 32 leaves sends 32 x 992 pairs up 32 cables, or up 8, and a host's link carries 1,023.
    band() { sed -n "/id=\"load$1\"/,/^<\/g>/p" out | grep -c "class=\"cable\".*$2"; }
    expect 0 "$check" --svg - rail:64,groups=4
    has out '1024 hosts are folded' && lacks out '<title>[HU][0-9]' && lacks err 'more than 64 ports'
    (($(grep -c '"host">: 32 hosts' out) == 32 && $(band 2 '992 pairs, load 0.97') == 1024)) || fail 'not 32 full leaves'
    expect 0 "$check" --svg - rail:64,groups=4,oversub=4
    (($(band 4 'load 3.88') == 256)) || fail 'the thin uplinks are not marked'
    awk 'BEGIN { print 302, 2, 301; print 300, 301; print "300 301 100Gbps 1us 0"
                 for (h = 0; h < 300; h++) print h, 300 + h % 2, (h == 7 ? 25 : 100) "Gbps 1us 0" }' >slow_host.txt
    expect 0 "$check" --svg - slow_host.txt
    has out '300 hosts are folded' && has out 'class="slow".*a12 12.*<title>H0*7 '
    expect 0 "$check" --svg - "$root/tests/data/fabricsim/simai_topology.txt"
    has err 'sends by its first one only'
    (($(band 0 'S7') == 4)) || fail 'the second plane is not idle'
    expect 0 "$check" rail:8,groups=2
    has err '4 switches need more than 8 ports: C00 has 16'
    refused 'at most 2000 nodes' --svg large.svg fattree:42
    [[ ! -e large.svg ]] || fail 'a refused picture was written'
    refused 'needs both the file to write and the TOPOLOGY' --svg ft4.net
    refused 'would replace an input' --svg ./ft4.net ft4.net
    refused 'would replace an input' --svg ft4.ftree.lft --lft ft4.ftree.lft ft4.net
    cmp ft4.net "$root/tests/data/routing/ft4.net"
}

named_fabrics
stored_tables
damaged_tables
files_as_people_have_them
ibsim_settings
aggregation_nodes
real_fabrics
pictures
expect 0 "$root/examples/run" credit_loop
has out 'up/down: 20 pairs delivered, 2 of them the long way round, and no credit loop'
