#!/usr/bin/env bash
# The librdmacm of twill-verbs: Debian's own binaries, each of which must have used our packets, and the finer rules.
# Tier: full
# Needs: libibverbs-dev librdmacm-dev rdmacm-utils perftest qperf iproute2 util-linux
# shellcheck source=tests/verbs/namespace.bash
. "$(dirname "$0")/namespace.bash"
# shellcheck source=tests/verbs/rdmacm.bash
. "$root/tests/verbs/rdmacm.bash"

gcc -std=c11 -D_GNU_SOURCE "${strict[@]}" "$root/tests/verbs/rdmacm_calls.c" -lrdmacm -libverbs -pthread -o calls
expect 0 verbs -- ./calls 127.0.0.1 127.0.0.2
expect 0 verbs --loss 0.05 -- ./calls ::1 2001:db8::1

# ping ADDRESS 'OPTION...' [ARG...]: rping checks each ping, which is two SENDs each way, a READ and a WRITE.
ping() {
    local options
    read -ra options <<<"$2"
    serve 7174 verbs "${options[@]}" -- rping -s -a "$1" -C 20 -V -v "${@:3}"
    visit verbs "${options[@]}" -- rping -c -a "$1" -C 20 -V -v "${@:3}"
    lines 20 client '^ping data: rdma-ping-'
    lines 20 server '^server ping data: rdma-ping-'
    at_least $((20 * 8 + 3)) received
}
ping 127.0.0.1 "--pcap $scratch/home/ping.pcap"
expect 0 "$root/examples/run" pcapcheck --tsv home/ping.pcap
has out $'^1\t100\t1\t[0-9]+\tok$'
ping ::1 '' -S 20000
ping 198.51.100.1 '--only replacement' -q
ping 2001:db8::1 '--loss 0.1 --reorder 0.1 --corrupt 0.02'
at_least 5 lost

for loss in 0 0.1; do
    serve 7471 verbs --loss $loss -- ucmatose -c 50 -m
    visit verbs --loss $loss -- ucmatose -c 50 -m -s 198.51.100.1
    has client '^return status 0'
    at_least $((50 * (3 + 2 * 10))) received
done
at_least 50 lost

for address in 127.0.0.1 2001:db8::1; do
    serve 7174 verbs -- udaddy -c 3 -b $address
    visit verbs -- udaddy -c 3 -s $address
    has client '^return status 0'
    (($(counted received) == 3 * (2 + 2 * 10))) || fail "udaddy received $(counted received) packets"
done

serve 7471 verbs -- rdma_server
visit verbs -- rdma_client
has client 'end 0'
at_least 7 received

# Two groups at once, since mckey sleeps for three seconds. Each has two receivers, and a sender that does not listen.
recount
members=()
for group in 239.1.2.3,198.51.100.1 ff0e::123,2001:db8::1; do
    for role in first second '-s -o'; do
        [[ $role == -* ]] && flags=$role || flags=
        # shellcheck disable=SC2086 # two flags
        verbs -- stdbuf -oL mckey -m "${group%,*}" -b "${group#*,}" $flags >"mckey $group $role" 2>&1 &
        members+=($!)
        eventually grep -qs 'joined dgid' "mckey $group $role"
    done
done
for member in "${members[@]}"; do
    wait "$member" || { tail mckey* >&2; fail mckey; }
done
at_least 40 received

serve 19765 verbs -- qperf
visit verbs -- qperf 127.0.0.1 -cm1 -t 1 rc_bw rc_rdma_read_lat rc_compare_swap_mr ver_rc_fetch_add quit
has client 'bw += +[0-9.]+ [KMG]B/sec'
has client 'latency += +[0-9.]+ [num]s'
lines 2 client 'msg_rate += +[0-9.]+ [KM]?/sec'
at_least 1000 received

# perftest PACKETS BYTES PROGRAM [ARG...]
perftest() {
    serve 18515 verbs -- "${@:3}" -F
    visit verbs -- "${@:3}" -F 127.0.0.1
    has client "^ *$2 +[0-9]+ +[0-9.]+ +[0-9.]+"
    has client 'Data ex. method : rdma_cm'
    at_least "$1" received
}
perftest 3200 65536 ib_read_bw -R -n 200
perftest 3200 65536 ib_send_bw -R -n 200 -e
perftest 400 8 ib_atomic_bw -R -n 200
perftest 200 2 ib_send_lat -R -n 100 -c UD
perftest $((1024 * (3 + 5))) 64 ib_write_bw -R -n 5 -s 64 -q 1024

expect 255 verbs --explain -- rping -c -a 127.0.0.1
has err 'RDMA_CM_EVENT_REJECTED, error 8'
has err 'no connection with 127.0.0.1, port 7174: nothing listens there'
expect 255 verbs -- rstream -s 127.0.0.1
has err 'Operation not supported'

# A client that is killed is disconnected, and a server that is killed leaves its port free.
"${launcher[@]}" --net "$scratch" -- rping -s -P >server 2>&1 &
server_pid=$!
eventually is_bound 0x106 7174
expect 255 verbs -- rping -s
has err 'Address already in use'
"${launcher[@]}" --net "$scratch" -- stdbuf -oL rping -c -a 127.0.0.1 -v >client 2>&1 &
eventually grep -q 'ping data' client
kill -9 $!
eventually grep -q 'server DISCONNECT EVENT' server
expect 0 verbs -- rping -c -a 127.0.0.1 -C 2 -V
kill -9 $server_pid
wait $server_pid || true
ping 127.0.0.1 ''
