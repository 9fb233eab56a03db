#!/usr/bin/env bash
# Each option of twill-verbs that acts on packets, by its counts and by the capture. Data must always arrive intact.
# Tier: full
# Needs: libibverbs-dev librdmacm-dev ibverbs-utils tshark
# shellcheck source=tests/verbs/support.bash
. "$(dirname "$0")/support.bash"
build_cases
pcapcheck=$("$root/examples/run" --build pcapcheck)

run() {
    recount
    expect 0 verbs "$@"
}
equal() { (($2 == $3)) || fail "$1: $2, and not $3"; }
# fields FILE FIELD...: Wireshark's reading, a line for each packet.
fields() { tshark -r "$1" -T fields "${@:2}" 2>/dev/null; }

# Each packet once, from all processes, with sound CRCs.
run --pcap all.pcap -- ./cases exchanges
at_least 2000 sent
equal lost "$(counted lost)" 0
fields all.pcap -e infiniband.bth.opcode -e infiniband.bth.destqp >rows
equal "captured packets" "$(grep -cE '^[0-9]+.0x' rows)" "$(counted sent)"
equal "captured queue pairs" "$(cut -f 2 rows | sort -u | wc -l)" 2
expect 0 "$pcapcheck" all.pcap

# From two launchers: into one file, or when only one end captures, which then sees both directions.
both_ends --pcap two.pcap -- ibv_rc_pingpong -g 2 -n 20
equal "captured packets" "$(fields two.pcap -e ipv6.src | grep -c '^::1$')" "$(counted sent)"
expect 0 "$pcapcheck" two.pcap
recount
port=$(free_port)
verbs --pcap one.pcap -- ibv_uc_pingpong -g 0 -n 20 -p "$port" >server &
eventually is_listening "$port"
expect 0 verbs -- ibv_uc_pingpong -g 0 -n 20 -p "$port" 127.0.0.1
wait $!
equal "captured packets" "$(fields one.pcap -e infiniband.bth.psn | wc -l)" 160

run --loss 0.03 --pcap lossy.pcap -- ./cases exchanges
at_least $(($(counted sent) / 60)) lost
(($(counted lost) < $(counted sent) / 15)) || fail "too many lost: $(<stats)"
at_least 10 resent
run --loss 1 -- ./cases hopeless
equal tries "$(counted lost)" 4

run --corrupt 0.03 --pcap corrupt.pcap -- ./cases exchanges
at_least 20 corrupted
at_least $(($(counted corrupted) * 9 / 10)) damaged
expect 1 "$pcapcheck" corrupt.pcap

run --reorder 0.05 --pcap reordered.pcap -- ./cases exchanges
at_least 20 reordered
equal lost "$(counted lost)" 0
fields reordered.pcap -e infiniband.aeth.syndrome >rows
has rows '^96$' # a NAK for a gap

run --loss 0.02 --corrupt 0.02 --reorder 0.02 --delay-us 50 --gbps 5 --cc dcqcn -- ./cases exchanges

# A seed fixes which packets are hit. UC sends nothing again, so the counts are exact.
hits() {
    run --loss 0.5 --seed "$1" --pcap seed.pcap -- ./cases unreliable
    fields seed.pcap -e infiniband.bth.psn | cksum
}
first=$(hits 7)
[[ $(hits 7) == "$first" && $(hits 8) != "$first" ]] || fail "--seed"

# The loss of the very last ACK fails nobody.
for seed in 1 2 3 4 5 6; do
    run --loss 0.3 --seed $seed -- ./cases last_acks
done

# Only limits that no load on the machine can break.
run --delay-us 20000 -- ./cases timing
read -r round_trip_us mbps <out
((round_trip_us >= 40000)) || fail "a round trip of $round_trip_us us"
run --gbps 0.2 -- ./cases timing
read -r round_trip_us mbps <out
((mbps <= 200 * 1024 / 1106)) || fail "$mbps Mb/s"
equal marks "$(counted marked)" 0

for controller in dcqcn dctcp nscc swift timely ibcca; do
    run --gbps 0.5 --cc $controller -- ./cases timing
    at_least 4096 received
done
run --gbps 0.1 --cc dcqcn --pcap cc.pcap -- ./cases timing
at_least 1 marked
fields cc.pcap -e ip.dsfield.ecn -e infiniband.bth.opcode >rows
equal "marks in the capture" "$(grep -c '^3' rows)" "$(counted marked)"
has rows '129$' # a CNP

# --udp, between two addresses of the loopback interface. Those who share an address share its port.
ours=127.$((SRANDOM % 250 + 2)).$((SRANDOM % 256))
on() { verbs --udp "$ours.$1" "${@:2}"; }
mkfifo input
for bystander in 1 2 3; do
    on 1 -- ./cases hold <input >"held$bystander" &
done
exec 9>input
eventually test -s held1 -a -s held2 -a -s held3
recount
port=$(free_port)
on 1 -- ibv_rc_pingpong -g 0 -n 100 -c -p "$port" >server 9>&- &
eventually is_listening "$port"
expect 0 on 2 --loss 0.01 --pcap udp.pcap -- ibv_rc_pingpong -g 0 -n 100 -c -p "$port" 127.0.0.1
wait $!
lacks server 'invalid data'
at_least 900 received
equal "addresses" "$(fields udp.pcap -e ip.src | sort -u | grep -c "^$ours")" 2
expect 0 "$pcapcheck" udp.pcap
exec 9>&-
wait

# Nothing listens on a network unless asked to.
verbs -- sh -c 'echo $$ >pid; exec ./cases hold' <input >held &
exec 9>input
eventually test -s held
find "/proc/$(<pid)/fd" -lname 'socket:*' -printf '%l\n' | tr -dc '0-9\n' >sockets
[[ -s sockets ]] || fail "no socket was found"
while read -r inode; do
    has /proc/net/unix " $inode( |\$)"
done <sockets
