#!/usr/bin/env bash
# Every format of topology and of forwarding table gives the fabric that it describes, or a message with the cause.
# Tier: quick
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
check=$("$root/examples/run" --build fabriccheck)
cp "$root"/tests/data/formats/* "$root"/tests/data/fabricsim/*_topology.txt .

refused() { expect 2 "$check" "${@:2}" && has err "$1"; }
findings() { "$check" "$@" 2>err | tail -n +2; }
# same_fabric FILE: as ibnetdiscover's, with twill's routes and with either kind of table.
same_fabric() {
    for tables in '' unicast.fdbs ibroute-with-errors.txt; do
        diff <(findings ${tables:+--lft "$tables"} plain.topo) <(findings ${tables:+--lft "$tables"} "$1") ||
            fail "$1 with the tables '$tables'"
    done
}

expect 0 "$check" plain.topo
has out '^Size +4 hosts, 4 switches, 8 cables'
has out "loads and loops below are those of twill's routes, not the fabric's own"
expect 0 "$check" --lft unicast.fdbs plain.topo
has out '^Worst link load +2 pairs'
lacks out "twill's routes" && lacks err .
expect 0 "$check" --lft ibroute-with-errors.txt plain.topo
has out '^Worst link load +2 pairs' && has err 'line 12: the tool reported an error \(4 in all\)'
sed '0,/^0x0007 .*/s//0x0007 : UNREACHABLE/' unicast.fdbs >broken.fdbs
expect 1 "$check" --lft broken.fdbs plain.topo
has out '^Unreachable +2 '

for file in port-list.txt iblinkinfo.txt subnet.lst; do
    same_fabric $file
    { printf '\xef\xbb\xbfadmin@head:~$ some command\n' && sed 's/$/\r/' $file; } >saved && same_fabric saved
    expect 0 "$check" saved && has err 'line 1: skipped'
done
{ echo 'DR path slid 0; dlid 0; 0,1 -> new Switch {0000000000200000} portnum 0 base lid 1-1"leaf0"' &&
    sed '/ - /!s/SDR/???/' port-list.txt; } >shown && same_fabric shown
# iblinkinfo -l: no headings, and the GUID of each end in each line.
awk 'NR == FNR { if (/^Switch/) guid = $2; else if (/^ +0x/) of[$2] = $1; else if (!/^CA/) of[$1] = guid; next }
    /^CA/ { name = substr($0, 5, length - 5); next } /^Switch/ { name = substr($3, 1, length($3) - 1); next }
    { sub(/^ +0x[0-9a-f]+/, ""); split($0, half, /==>/); split(half[2], far, " ")
      printf "%s \"%30s\"%s==>  %s%s\n", of[$1], name, half[1], of[far[1]], half[2] }' iblinkinfo.txt iblinkinfo.txt >lines.txt
same_fabric lines.txt
# With --switches-only, and before a subnet manager has given out LIDs.
grep -v '^CA\|^ *0x' iblinkinfo.txt >switches.txt
sed -E 's/ [0-9] +([0-9]\[)/ 0 \1/g' iblinkinfo.txt >no_lids.txt
for file in switches.txt no_lids.txt; do
    diff <(findings plain.topo) <(findings $file) || fail $file
done
sed 's/spine1/spine0/' no_lids.txt >twins.txt && refused 'several nodes are called "spine0"' twins.txt
sed '/^Switch.*spine1/,/^Switch/{/^Switch.*spine1/d; /^Switch/!d}' iblinkinfo.txt >cut.txt
refused 'switch "spine1" has no line of its own' cut.txt
head -c -60 subnet.lst >cut.lst && refused 'line 16: .* cut short' cut.lst
{ cat port-list.txt && sed -n '1s/3  2 0x/3  5 0x/p' port-list.txt; } >twice.txt && refused 'has another cable on line' twice.txt

# Each tool has its own word for a speed.
for speed in 5.0:DDR 10.0:QDR '10.0 Gbps (FDR10):FDR10' 14.0625:FDR 25.78125:EDR 53.125:HDR 106.25:NDR 212.5:XDR; do
    sed "s/2.5 Gbps/${speed%:*} Gbps/" iblinkinfo.txt >fast.txt
    has <(findings fast.txt) "^Link rates +8 at 4x${speed#*:}\$"
done
for speed in 14:FDR 25:EDR 50:HDR FDR10:FDR10; do
    sed "s/SPD=2.5/SPD=${speed%:*}/" subnet.lst >fast.lst
    has <(findings fast.lst) "^Link rates +8 at 4x${speed#*:}\$"
done
sed '/node3/s/4x/1x/' port-list.txt >slow.txt && has <(findings slow.txt) '^Slow links +1'

# Slurm.
diff <(findings plain.topo | grep -A 3 '^Hop') <(findings slurm-topology.conf | grep -A 3 '^Hop')
cat >ranges.conf <<'END'
switchname=top Switches=rack[1-2]-leaf LinkSpeed=900 # a comment
SwitchName=rack1-leaf Nodes=r1n[08-10,12],login,\
    gpu[1-2]-[0-1]
SwitchName="rack2-leaf" nodes="r2n9"
END
expect 0 "$check" --svg ranges.svg ranges.conf
has out '^Size +10 hosts, 3 switches, 12 cables'
for name in r1n08 r1n10 r1n12 login gpu2-0; do has ranges.svg "$name"; done
refused 'line 1: switch b has no SwitchName line' - <<<'SwitchName=a Switches=b Nodes=n'
refused 'line 2: switch a is defined twice' - <<<$'SwitchName=a Nodes=n\nSwitchName=a Nodes=m'
refused 'rises' - <<<'SwitchName=a Nodes=n[3-1]'
refused 'over the limit' - <<<'SwitchName=a Nodes=n[0-999999999]'
refused 'say nothing of cables' - <<<'BlockName=a Nodes=n[0-1]'

# The simulators.
expect 0 "$check" tiers.topo
has out '^Size +8 hosts, 4 switches, 12 cables' && has out '^Link rates +12 at 200 Gb/s' && has out '^Bisection +2 cables'
tiers() { printf 'Nodes 16\nTiers 3\nPodsize 4\nTier 0\nRadix_Down 2\nRadix_Up 2\nTier 1\nRadix_Down 2\n%b\n' "$1"; }
diff <(findings fattree:4 | grep -A 4 '^Hop') <(tiers 'Radix_Up 2\nTier 2\nRadix_Down 4' | findings - | grep -A 4 '^Hop')
has <(tiers 'Radix_Up 2\nTier 2\nRadix_Down 8\nBundle 2' | findings -) '^Size +16 hosts, 18 switches, 48 cables'
refused 'Tier 2 needs a Radix_Down of 4' - < <(tiers 'Radix_Up 2\nTier 2\nRadix_Down 6')
refused 'Tier 1 has no Radix_Up' - < <(tiers '')
refused 'connection matrix.* --matrix' "$root/tests/data/fabricsim/one_16.cm"
sed '1s/ 25000000000 .*//' four-counts-two-rates.txt >four-counts.txt
for file in four-counts*.txt; do
    expect 0 "$check" "$file"
    has out '^Size +4 hosts, 3 switches, 6 cables' && has out '^Link rates +2 at 100 Gb/s, 4 at 25 Gb/s'
done
for file in hpcc_topology.txt simai_topology.txt; do
    expect 0 "$check" $file
done
has out '^Slow links +none' # a NIC is no slow NVLink

refused "not a topology in any of these formats" "$root/LICENSE"
has err 'iblinkinfo.*Slurm'
refused 'none of these formats: opensm-lfts.dump' --lft "$root/LICENSE" plain.topo
