#!/usr/bin/env bash
# UCX's own benchmark on twill-verbs, and Open MPI over UCX, also under loss. UCX is given no other transport.
# Tier: full
# Needs: libibverbs-dev librdmacm-dev ucx-utils openmpi-bin libopenmpi-dev
# shellcheck source=tests/verbs/support.bash
. "$(dirname "$0")/support.bash"
export UCX_TLS=rc_verbs,ud_verbs,self UCX_NET_DEVICES=twill0:1

# benchmark PACKETS ARG...
benchmark() {
    both_ends -- ucx_perftest "${@:2}" -n 200 -w 10
    has client '^Final: +200 '
    lacks client 'ERROR'
    at_least "$1" received
}
benchmark 400 -t tag_lat
benchmark 3200 -t tag_bw -s 65536
benchmark 3200 -t ucp_get -s 65536
benchmark 400 -t ucp_fadd -s 8
benchmark 400 -t am_lat -x ud_verbs -d twill0:1
benchmark 400 -t put_lat -x rc_verbs -d twill0:1

mpicc -O1 "$root/tests/verbs/ranks.c" -o ranks
mpi=(mpirun -np 4 --oversubscribe --mca oob_tcp_if_include lo --mca btl self --mca pml ucx --mca osc ucx
    --mca pml_ucx_tls any --mca pml_ucx_devices any ./ranks)
for loss in 0 0.01; do
    recount
    expect 0 verbs --loss $loss -- "${mpi[@]}"
    (($(grep -c '^rank . of 4 is right' out) == 4)) || fail "$(cat out err)"
    at_least 4000 received
done
at_least 20 lost
at_least 20 resent
