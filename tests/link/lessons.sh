#!/usr/bin/env bash
# The link layer's lessons show what they claim.
# Tier: quick
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"
run=$root/examples/run

expect 0 "$run" round_trip_of_credits
has out '^ +441 +5.% '
has out '^ +882 +100% .*one round trip'
expect 0 "$run" round_trip_of_credits --metres 1000
lacks out '100%'

expect 0 "$run" head_of_line
has out '^one lane +10% +10% '
has out '^two lanes +10% +90% '

expect 0 "$run" port_health
has out '^PortXmitData .* 80.000 Gb/s'
cp "$root"/tests/data/link/perfquery_{before,after}.txt .
health() { expect "$1" "$run" port_health --seconds 0.000001 perfquery_before.txt "${2:-changed.txt}"; }
changed() { sed -E "$1" perfquery_after.txt >changed.txt; }
health 0 perfquery_after.txt
has out '^PortRcvData +3888 +124.416 Gb/s$'
has out 'health: healthy$'
mv out plain

# As Windows saves it.
sed 's/$/\r/; s/Data/DATA/' perfquery_after.txt | iconv -t UTF-16 >changed.txt
health 0
cmp out plain

changed 's/^(LinkDownedCounter:\.+)0/\11/' && health 1 && has out 'health: failing$'
changed 's/^(PortRcvErrors:\.+)0/\11,200/' && health 2 && has err 'changed.txt: line 7: .*PortRcvErrors'
# Two ports of a switch, which the second dump lists in the other order.
{ cat perfquery_before.txt && sed 's/port 1/port 2/' perfquery_before.txt; } >ports_before.txt
{ sed -E 's/port 1/port 2/; s/^(LinkDownedCounter:\.+)0/\11/' perfquery_after.txt && cat perfquery_after.txt; } >ports_after.txt
expect 1 "$run" port_health --seconds 60 ports_before.txt ports_after.txt
has <(grep -E '^Lid|health' out | xargs -d '\n') 'port 1 .*: healthy Lid 1 port 2 .*: failing 1 of 2 ports are healthy$'
health 2 ports_after.txt && has err 'only one has Lid 1 port 2' && lacks out .
changed 's/Lid 1/Lid 2/' && health 2 && has err 'different ports'
changed "/extended/,\$d" && health 2 && has err 'only one is from perfquery -x'
changed d && health 2 && has err 'no line of perfquery'
