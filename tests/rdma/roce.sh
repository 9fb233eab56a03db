#!/usr/bin/env bash
# examples/roce on loopback and offline, and the lesson on RDMA WRITE.
# Tier: quick
# shellcheck source=tests/support/suite.sh
. "$(dirname "$0")/../support/suite.sh"

roce=$("$root/examples/run" --build roce)
pcapcheck=$("$root/examples/run" --build pcapcheck)
own=$root/tests/data/wire
# Addresses of this run alone, so that runs side by side do not meet.
net=127.$((1 + $$ / 256 % 250)).$(($$ % 256))

same() { cmp "$1" "$2" || fail "$1 and $2 differ"; }
# hex_of FILE OFFSET COUNT
hex_of() { od -An -v -tx1 -j "$2" -N "$3" "$1" | tr -d ' \n' && echo; }

# serve ARGUMENT...: starts an end that listens. served STATUS: waits for it.
serve() {
    : >server.err
    timeout 60 "$roce" "$@" --listen --local "$net.1" >server.out 2>>server.err &
    server=$!
    until grep -q listening server.err; do
        kill -0 "$server" || fail "the server did not start: $(<server.err)"
        sleep 0.02
    done
}
served() {
    local status=0
    wait "$server" || status=$?
    ((status == $1)) || fail "the server's status is $status, not $1: $(<server.err)"
}

echo "the lesson"
expect 0 "$root/examples/run" rdma_write
[[ $(awk '/PSN/ { printf "%s%s ", /NAK/ ? "N" : /ACK/ ? "A" : "", $(NF > 7 && /out of/ ? NF - 5 : NF - 3) }' out) == \
    '100 101 102 103 104 N102 102 103 104 A104 ' ]] || fail "the lesson's packets: $(<out)"

echo "both ends in one process"
expect 0 "$roce"
has out '^1000 round trips of 4096 bytes with 127\.'
expect 0 "$roce" pingpong --count 5 --size 0 --psn 0xfffffe --pcap empty.pcap
expect 0 "$pcapcheck" --tsv empty.pcap
[[ $(awk '$2 == 4 && !seen[$4]++ { print $4 }' out | xargs) == '16777214 16777215 0 1 2' ]] || fail "the PSNs in the capture"
lacks out 'bad|cut'
if grep -qs '^0\{31\}1 ' /proc/net/if_inet6; then
    expect 0 "$roce" --local ::1 --port $((20000 + $$ % 5000 * 2)) --count 20
    lacks out 'bad CRC'
else
    echo "there is no IPv6 loopback here"
fi

seq 400000 >numbers
for bytes in 0 1 65536 $((17 * 65536 + 1)); do
    head -c "$bytes" numbers >from
    expect 0 "$roce" copy from to --mtu 4096
    same from to
done
expect 0 "$roce" copy - - --mtu 256 < <(cat numbers)
same numbers out
expect 0 "$roce" copy numbers to --loss 0.02 --mtu 4096 --pcap lossy.pcap
same numbers to
has out ' [1-9][0-9]* of them again'
expect 0 "$pcapcheck" --summary lossy.pcap

echo "DCQCN slows down on marks, and the pacer holds the rate"
expect 0 "$roce" copy from to --mark 0.01 --rate 1
has out '^DCQCN: [1-9][0-9]* CNPs received.* lowest rate 0\.[0-5]'
expect 0 "$roce" copy from to --rate 0.05
awk '/^copied/ { exit !($(NF - 1) < 51) }' out || fail "faster than --rate: $(<out)"

echo "a failed copy leaves the target as it was"
echo old >to
expect 1 "$roce" copy numbers to --loss 1 --ack-timeout 8
has err 'retries exceeded'
same to <(echo old)

echo "two processes"
serve pingpong --count 50 --qp 5 --psn 9
expect 0 "$roce" pingpong --connect "$net.1" --count 50
served 0
has server.out "^50 round trips of 4096 bytes with $net.2"
serve copy to
expect 0 "$roce" copy --connect "$net.1" numbers
served 0
same numbers to
serve copy never --mtu 512
expect 1 "$roce" copy --connect "$net.1" numbers
served 1
has err 'same --mtu'
[[ ! -e never ]] || fail "a failed copy made its target"
serve pingpong
expect 2 "$roce" --listen --local "$net.1"
has err 'UDP port 4791: Address already in use'
printf '%052d' 0 >"/dev/tcp/$net.1/18515"
served 1
has server.err 'not of the form LID:QPN:PSN:GID'

echo "offline: the frames that Linux was sent, and those that it answered"
crafted=(--local 198.51.100.2 --peer 198.51.100.1 --qp 0x11 --psn 0xfffffe --rkey 0x242 --address 0x557a8833e000)
expect 0 "$roce" frames write --size 5 "${crafted[@]}"
[[ $(cut -c 85-156 out) == "$(hex_of "$own/rxe-responder.pcap" $((40 + 42)) 36)" ]] || fail "the WRITE differs from the capture's"
expect 0 "$roce" frames write --size 4 --mig-req
has out '^.{84}0a40ffff'
expect 1 "$roce" answer "$own/rxe-responder.pcap" "${crafted[@]:4}" --mtu 256 --pcap answers.pcap
has err '^frame 33: refused: bad ICRC'
expect 0 "$pcapcheck" --tsv answers.pcap
same <(cut -f 2,4 out | sed -n 2,7p) <("$pcapcheck" --tsv "$own/rxe-responder.pcap" 2>/dev/null |
    awk '$3 == 119' | cut -f 2,4 | sed -n 1,6p)

echo "offline: frames and answer fit together"
head -c 3000 numbers >payload
expect 0 "$roce" frames write-imm --data payload --immediate 0xbeef --address 16 --psn 7 --vlan 5 --local 2001:db8::1 --peer 2001:db8::2
mv out write.hex
expect 0 "$roce" answer write.hex --psn 7 --size 3016 --dump region
has err '^frame 3: received 3000 bytes, immediate 0xbeef$'
has out '^.{24}8100000586dd.{96}1100ffff0000001200000009'
same payload <(tail -c 3000 region)
mv out plain.hex
{ printf '\xef\xbb\xbf# a comment\r\n\r\n' && sed 's/../0x&,\t/g; s/$/\r/' write.hex | tr a-f A-F; } >messy.hex
expect 0 "$roce" answer - --psn 7 --size 3016 < <(cat messy.hex)
same out plain.hex
expect 1 "$roce" answer write.hex --psn 100
has err '^frame 1: refused: duplicate: its PSN is 7; see --psn'
expect 1 "$roce" answer <(head -n 2 write.hex) --psn 7
has err 'no last packet'
expect 0 "$roce" answer empty.pcap --psn 0xfffffe
[[ $(grep -c 'received 0 bytes' err) == 5 ]] || fail "one direction of the ping-pong has 5 messages"
expect 1 "$roce" answer write.hex --psn 7 --size 3015
has err '^frame 1: refused: outside the region'
has out '1100ffff000000120000000762000000.{8}$'
for operation in send send-imm send-inv write read fetch-add compare-swap 'send --service uc' 'send --service ud'; do
    read -ra words <<<"$operation"
    expect 0 "$roce" frames "${words[@]}" --pcap one.pcap
    expect 0 "$pcapcheck" one.pcap
    expect 0 "$roce" answer - "${words[@]:1}" < <(cat one.pcap)
    [[ -s out || $operation == *service* ]] || fail "no answer to $operation"
done

echo "bad usage and input"
refuses() {
    local message=$1
    shift
    expect 2 "$roce" "$@"
    has err "$message"
    [[ ! -s out ]] || fail "output in spite of a refusal: $*"
}
expect 0 "$roce" --help
{ cat write.hex && echo 0123456789abcdefg; } >bad.hex
refuses 'bad.hex: line 4: byte 9 is not' answer bad.hex --psn 7
head -c 190 "$own/rxe-responder.pcap" >cut.pcap
refuses 'cut.pcap: ' answer cut.pcap
refuses 'request to queue pair 3' answer write.hex --qp 3
refuses 'has no frames' answer /dev/null
refuses 'missing' answer missing
refuses 'missing' copy missing to
refuses 'both go to standard output' answer write.hex --dump -
refuses 'both go to standard output' copy numbers - --pcap /dev/stdout
refuses 'no command' pong
refuses 'takes 2 operands' copy numbers
refuses 'no operation' frames flush
refuses 'cannot do that operation' frames read --service uc
refuses 'length does not suit' frames fetch-add --size 4
refuses 'both be IPv4' frames send --peer ::1
refuses 'MAC address' frames send --peer-mac 1:2:3
refuses 'On a socket' frames send --count 3
refuses '--mtu must' --mtu 1500
refuses '--size' --size 0x10000001
refuses 'not a numeric' --local nowhere
