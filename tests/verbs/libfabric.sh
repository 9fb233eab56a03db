#!/usr/bin/env bash
# libfabric's verbs provider on twill-verbs: fi_pingpong on each kind of endpoint, and Open MPI on four ranks.
# Tier: full
# Needs: libibverbs-dev librdmacm-dev libfabric-bin openmpi-bin libopenmpi-dev iproute2 util-linux
# shellcheck source=tests/verbs/namespace.bash
. "$(dirname "$0")/namespace.bash"
# shellcheck source=tests/verbs/rdmacm.bash
. "$root/tests/verbs/rdmacm.bash"

# On rdm, fi_pingpong hangs up without waiting for its peer, and libfabric 1.17 has a race there. It finds its completion
# queue empty, then looks for a disconnection, and on one destroys the queue pair before it polls again. That discards
# what completed in between, here as on mlx4 and mlx5. So either end, if it loses its CPU at that point, reports a good
# send as "Work Request Flushed Error", or waits for ever for a message that has come. The test hides the disconnection.
cc -D_GNU_SOURCE -shared -fPIC "$root/tests/verbs/no_hang_up.c" -o no_hang_up.so
without_hang_up() { LD_PRELOAD=$scratch/no_hang_up.so "$@"; }

# With -c it checks each message. The provider passes over `lo`, so the address is that of the namespace's interface.
for endpoint in msg:65536:800 rdm:65536:800 dgram:1024:50; do
    IFS=: read -r kind bytes packets <<<"$endpoint"
    pingpong=(verbs -- fi_pingpong -p verbs -e "$kind" -c -I 25 -S "$bytes")
    [[ $kind != rdm ]] || pingpong=(without_hang_up "${pingpong[@]}")
    serve 47592 "${pingpong[@]}"
    visit "${pingpong[@]}" 198.51.100.1
    has client '^[0-9]+k +25 +=25 '
    has server '^[0-9]+k +25 +=25 '
    at_least "$packets" received
done

mpicc -O1 "$root/tests/verbs/ranks.c" -o ranks
for loss in 0 0.01; do
    recount
    expect 0 verbs --loss $loss -- mpirun -n 4 --oversubscribe --mca mpi_yield_when_idle 1 --mca btl self --mca pml cm \
        --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm' --mca osc pt2pt ./ranks
    lines 4 out '^rank . of 4 is right'
    at_least 4000 received
done
at_least 20 lost
at_least 20 resent
