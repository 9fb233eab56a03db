#!/usr/bin/env bash
# twill-verbs --udp between two network namespaces. The link's own counter must show the packets.
# Tier: full
# Needs: libibverbs-dev librdmacm-dev rdmacm-utils ibverbs-utils perftest iproute2 util-linux
# shellcheck source=tests/verbs/namespace.bash
. "$(dirname "$0")/namespace.bash"
# shellcheck source=tests/verbs/rdmacm.bash
. "$root/tests/verbs/rdmacm.bash"

# near and far [OPTION...] -- COMMAND...: at the two ends of the link, whose addresses are $prefix with 1 and with 2.
near() { timeout -k 5 "$limit_s" "${launcher[@]}" --net "$scratch" --udp "${prefix}1" "$@"; }
far() { afar timeout -k 5 "$limit_s" "${launcher[@]}" --net "$scratch" --udp "${prefix}2" "$@"; }

# crossed COUNT: so many packets went over the link since the last call, and arrived whole.
carried=0
crossed() {
    local before=$carried
    carried=$(awk '$1 == "v0:" { print $3 + $11 }' /proc/net/dev)
    ((carried - before >= $1)) || fail "the link carried $((carried - before)) packets, and not $1 or more"
    at_least "$1" received
    (($(counted damaged) == 0)) || fail "damaged packets"
}

for prefix in 198.51.100. 2001:db8::; do
    for loss in 0 0.05; do
        serve 7174 near --loss $loss -- rping -s -a "${prefix}1" -C 10 -S 10000 -V
        visit far --loss $loss -- rping -c -a "${prefix}1" -C 10 -S 10000 -V -v
        lines 10 client '^ping data: rdma-ping-'
        crossed $((10 * 10))
    done
    at_least 1 lost

    serve 7174 near -- udaddy -b "${prefix}1"
    visit far -- udaddy -s "${prefix}1"
    has client '^return status 0'
    crossed 22
done

prefix=198.51.100.
serve 18515 near -- ibv_rc_pingpong -g 0 -n 50 -c
visit far -- ibv_rc_pingpong -g 0 -n 50 -c "${prefix}1"
lacks server 'invalid data'
crossed 400

# The port's window keeps 64 queue pairs from overrunning the socket.
serve 18515 near -- ib_write_bw -F -R -q 64 -n 10
visit far -- ib_write_bw -F -R -q 64 -n 10 "${prefix}1"
crossed $((64 * 10 * 16))
(($(counted resent) < 64 * 16)) || fail "$(counted resent) packets were resent"

# Two processes share one address, and each gets its own requests and data, whichever the kernel hands them to.
near -- ucmatose -c 8 -p 7000 >other 2>&1 &
other=$!
serve 7001 near -- ucmatose -c 8 -p 7001
eventually is_bound 0x106 7000
expect 0 far -- ucmatose -c 8 -p 7000 -s "${prefix}1"
visit far -- ucmatose -c 8 -p 7001 -s "${prefix}1"
wait $other || fail "$(cat other)"
crossed $((2 * 8 * 23))

recount
near -- stdbuf -oL mckey -m 239.1.2.3 -b "${prefix}1" >server 2>&1 &
server_pid=$!
eventually grep -q 'joined dgid' server
visit far -- mckey -m 239.1.2.3 -b "${prefix}2" -s
crossed 10

# Without --udp nothing listens on a network.
serve 7174 verbs -- rping -s -C 1
lacks /proc/net/udp ':12B7 '
lacks /proc/net/udp6 ':12B7 '
visit verbs -- rping -c -a 127.0.0.1 -C 1
