#!/usr/bin/env bash
# Debian's own binaries on twill-verbs: rdma-core's examples and perftest. Each run must have used our packets.
# Tier: full
# Needs: libibverbs-dev librdmacm-dev ibverbs-utils perftest
# shellcheck source=tests/verbs/support.bash
. "$(dirname "$0")/support.bash"

for form in preloaded replacement; do
    expect 0 verbs --only $form -- ibv_devinfo -v
    has out 'hca_id:.twill0'
    has out 'state:.*PORT_ACTIVE'
    has out 'GID\[ *1\]:.*127\.0\.0\.1, RoCE v2'
    has out 'GID\[ *2\]:.*::1, RoCE v2'
done

# pingpong PACKETS [OPTION...] -- PROGRAM [ARG...]: 50 exchanges, with the buffers checked.
pingpong() {
    both_ends "${@:2}" -n 50 -c
    has client '^50 iters in'
    lacks server 'invalid data'
    at_least "$1" received
}
pingpong 500 -- ibv_rc_pingpong -g 0
pingpong 500 -- ibv_rc_pingpong -g 2 -e
pingpong 500 -- ibv_rc_pingpong -g 1 -N
pingpong 500 -- ibv_rc_pingpong
pingpong 500 --only replacement -- ibv_rc_pingpong -g 0
pingpong 400 --only preloaded -- ibv_uc_pingpong -g 0
pingpong 100 -- ibv_ud_pingpong -g 0
pingpong 100 -- ibv_ud_pingpong -g 2 -e
pingpong 400 -- ibv_srq_pingpong -g 0

# perftest PACKETS BYTES PROGRAM [ARG...]: its table must have a row for that size.
perftest() {
    both_ends -- "${@:3}" -F
    has client "^ *$2 +[0-9]+ +[0-9.]+ +[0-9.]+"
    at_least "$1" received
    (($(counted damaged) == 0)) || fail "damaged packets in: $*"
}
perftest 8000 65536 ib_write_bw -n 500
perftest 8000 65536 ib_read_bw -n 500
perftest 8000 65536 ib_send_bw -n 500
perftest 1000 8 ib_atomic_bw -n 500
perftest 1000 8 ib_atomic_bw -n 500 -A CMP_AND_SWAP
perftest 400 2 ib_write_lat -n 100
perftest 200 2 ib_read_lat -n 100
perftest 400 2 ib_send_lat -n 100
perftest 200 8 ib_atomic_lat -n 100
perftest 400 2 ib_send_lat -n 100 -e
perftest 8000 65536 ib_read_bw -n 500 -e
perftest 8000 65536 ib_send_bw -n 500 -e
perftest 16000 65536 ib_write_bw -n 500 -b
perftest 500 64 ib_write_bw -n 512 -s 64 -I 64 -l 16
perftest 8000 65536 ib_write_bw -n 500 -c UC
perftest 200 2 ib_send_lat -n 100 -c UD
perftest 8000 65536 ib_send_bw -n 500 --use-srq
perftest 10240 8192 ib_write_bw -q 1024 -n 5 -s 8192
perftest 5120 1024 ib_send_bw -q 1024 -n 5 -s 1024
both_ends --only replacement -- ib_write_bw -F -n 500
at_least 8000 received

# What twill0 lacks is refused, and nothing crashes.
port=$(free_port)
verbs -- ib_write_bw -F -c XRC -p "$port" >server 2>&1 &
eventually is_listening "$port"
expect 1 verbs -- ib_write_bw -F -c XRC -p "$port" 127.0.0.1
has err 'xrc|XRC'
